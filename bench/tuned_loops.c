// Three loops over small arrays, tuned for one core. limits.py times redpoll against them.
//
// Vectors are the compiler's own types, so it picks the instructions. Sums are trees, and rows stay
// in registers.
#include <math.h>
#include <stdint.h>
#include <string.h>

void kalman(int64_t steps, const double *f, const double *q, const double *h, const double *r,
            const double *readings, double *states);
void hmc(int64_t steps, const double *x, const double *momenta, const double *coins,
         double *samples);
void collatz(int64_t count, const int32_t *starts, int32_t *lengths);

typedef double row __attribute__((vector_size(32), aligned(8)));

// The rows, weighted by the lanes of `weights`.
static inline row mix(row weights, const row *rows) {
  return (weights[0] * rows[0] + weights[1] * rows[1]) +
         (weights[2] * rows[2] + weights[3] * rows[3]);
}

// Four states and two readings. It writes each state, and then the sum of the log determinants.
void kalman(int64_t steps, const double *f, const double *q, const double *h, const double *r,
            const double *readings, double *states) {
  const row *f_rows = (const row *)f, *q_rows = (const row *)q, *h_rows = (const row *)h;
  row f_columns[4], h_columns[4], p[4] = {{1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}}, x = {0};
  for (int j = 0; j < 4; j++) {
    f_columns[j] = (row){f[j], f[4 + j], f[8 + j], f[12 + j]};
    h_columns[j] = (row){h[j], h[4 + j]};
  }
  double total = 0;
  for (int64_t t = 0; t < steps; t++) {
    row ahead[4];
    for (int i = 0; i < 4; i++) ahead[i] = mix(mix(f_rows[i], p), f_columns) + q_rows[i];
    x = mix(x, f_columns);
    row hp[2] = {mix(h_rows[0], ahead), mix(h_rows[1], ahead)};
    row top = mix(hp[0], h_columns) + (row){r[0], r[1]};
    row bottom = mix(hp[1], h_columns) + (row){r[2], r[3]};
    double determinant = top[0] * bottom[1] - top[1] * bottom[0];
    row gain[2] = {(bottom[1] * hp[0] - top[1] * hp[1]) / determinant,
                   (top[0] * hp[1] - bottom[0] * hp[0]) / determinant};
    row miss = (row){readings[2 * t], readings[2 * t + 1]} - mix(x, h_columns);
    x += miss[0] * gain[0] + miss[1] * gain[1];
    for (int i = 0; i < 4; i++) p[i] = ahead[i] - gain[0][i] * hp[0] - gain[1][i] * hp[1];
    total += log(determinant);
    *(row *)&states[4 * t] = x;
  }
  states[4 * steps] = total;
}

enum { POINTS = 32, WEIGHTS = 6, LANES = 8, PARTS = POINTS / LANES, LEAPS = 8 };
typedef double wide __attribute__((vector_size(64), aligned(8)));
typedef int64_t wide_bits __attribute__((vector_size(64), aligned(8)));

static inline wide choose(wide_bits test, wide x, wide y) {
  return (wide)((test & (wide_bits)x) | (~test & (wide_bits)y));
}

// To about an ulp, where the result is a normal number.
static inline wide exponential(wide x) {
  const double rounder = 0x1.8p52 + 1023;
  wide shifted = x * M_LOG2E + rounder, k = shifted - rounder;
  wide a = x - k * 0x1.62e42fefa38p-1 - k * 0x1.ef35793c7673p-45, a2 = a * a, a4 = a2 * a2;
  wide low = (1.0 / 2 + a * (1.0 / 6)) + a2 * (1.0 / 24 + a * (1.0 / 120));
  wide middle = (1.0 / 720 + a * (1.0 / 5040)) + a2 * (1.0 / 40320 + a * (1.0 / 362880));
  wide high =
      (1.0 / 3628800 + a * (1.0 / 39916800)) + a2 * (1.0 / 479001600 + a * (1.0 / 6227020800));
  wide scale = (wide)((wide_bits)shifted << 52);
  return scale + scale * (a + a2 * (low + a4 * middle + a4 * a4 * high));
}

// log(1 + x) for x in [0, 1], as twice an inverse hyperbolic tangent.
static inline wide log_of_one_plus(wide x) {
  wide_bits is_high = x > M_SQRT2 - 1;
  wide s = choose(is_high, x - 1, x) / choose(is_high, x + 3, x + 2), z = s * s, sum = {0};
#pragma GCC unroll 11
  for (int k = 21; k > 0; k -= 2) sum = sum * z + 2.0 / k;
  return s * sum + choose(is_high, (wide){0} + M_LN2, (wide){0});
}

static inline double sum_of_lanes(wide x) {
  return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

typedef struct {
  wide rows[POINTS], columns[PARTS][WEIGHTS];
} design;

static inline wide margins(const design *d, int part, wide w) {
  const wide *c = d->columns[part];
  return (w[0] * c[0] + w[1] * c[1] + w[2] * c[2]) + (w[3] * c[3] + w[4] * c[4] + w[5] * c[5]);
}

static inline double energy(const design *d, wide w, wide p) {
  wide sum = 0.5 * (w * w + p * p), zero = {0};
#pragma GCC unroll 4
  for (int part = 0; part < PARTS; part++) {
    wide m = margins(d, part, w);
    sum += choose(m > 0, m, zero) + log_of_one_plus(exponential(choose(m > 0, -m, m)));
  }
  return sum_of_lanes(sum);
}

static inline wide gradient(const design *d, wide w) {
  wide sums[PARTS] = {w};
#pragma GCC unroll 4
  for (int part = 0; part < PARTS; part++) {
    wide slopes = 1 / (1 + exponential(-margins(d, part, w)));
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++) sums[part] += slopes[i] * d->rows[part * LANES + i];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Hamiltonian Monte Carlo on a logistic regression. The random numbers are given.
void hmc(int64_t steps, const double *x, const double *momenta, const double *coins,
         double *samples) {
  design d = {0};
  for (int i = 0; i < POINTS; i++)
    for (int j = 0; j < WEIGHTS; j++)
      d.rows[i][j] = d.columns[i / LANES][j][i % LANES] = x[i * WEIGHTS + j];
  wide current = {0};
  for (int64_t t = 0; t < steps; t++) {
    const double *m = &momenta[t * WEIGHTS];
    wide w = current, p = {m[0], m[1], m[2], m[3], m[4], m[5]};
    double before = energy(&d, w, p);
    for (int leap = 0; leap < LEAPS; leap++) {
      w += 0.03 * p;
      p -= 0.06 * gradient(&d, w);
      w += 0.03 * p;
    }
    if (coins[t] < before - energy(&d, w, p)) current = w;
    memcpy(&samples[t * WEIGHTS], &current, WEIGHTS * sizeof *samples);
  }
}

#ifndef __clang__
#pragma GCC optimize("no-split-paths")
#endif

// One sequence after another, without a branch on the parity.
void collatz(int64_t count, const int32_t *starts, int32_t *lengths) {
  for (int64_t i = 0; i < count; i++) {
    int32_t length = 0;
    for (int32_t n = starts[i]; n > 1; length++) {
      int32_t tripled = 3 * n + 1, halved = n >> 1;
      __asm__("" : "+r"(tripled), "+r"(halved)); // Both are computed, or GCC would branch.
      n = n & 1 ? tripled : halved;
    }
    lengths[i] = length;
  }
}
