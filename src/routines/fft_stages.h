// Stockham's transform of a smooth length, on one signal in each lane of a vector.
//
// This is a template: its includer defines `real`, `lane_number` of its size, EACH_LANE and perhaps
// WIDE_VECTORS. Lanes never mix and nothing is fused, so the bits are the same with any
// instructions.
#pragma once

#include "routines/fft_roots.h"
#include "routines/routines.h"
#include "routines/vectors.h"

enum {
  LANES = VECTOR_BYTES / sizeof(real),
  MAX_RADIX = 127,      // A length with a larger prime factor is a convolution. It decides bits.
  OUTPUTS_TOGETHER = 3, // Of a large radix. Their sums fill twelve registers.
};

typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(16)));

typedef struct {
  vector re, im;
} point;

typedef struct {
  real re, im;
} factor;

static inline factor factor_at(const rp_roots *roots, int64_t k) {
  rp_root root = rp_root_at(roots, k);
  return (factor){(real)root.real, (real)root.imag};
}

typedef lane_number picks __attribute__((vector_size(VECTOR_BYTES)));

#define FIRST_LANE(lane, unused) ((lane) ? LANES + (lane) : 0)

// By fields, since a compiler may copy a whole struct in pieces narrower than a vector.
INLINE point get(const point *at) { return (point){at->re, at->im}; }
INLINE void set(point *at, point value) {
  at->re = value.re;
  at->im = value.im;
}

INLINE point sum(point a, point b) { return (point){a.re + b.re, a.im + b.im}; }
INLINE point difference(point a, point b) { return (point){a.re - b.re, a.im - b.im}; }
INLINE point scaled(point a, real s) { return (point){a.re * s, a.im * s}; }
INLINE point plus_i(point a, point b) { return (point){a.re - b.im, a.im + b.re}; }
INLINE point minus_i(point a, point b) { return (point){a.re + b.im, a.im - b.re}; }
INLINE point turned(point a, factor w) { return plus_i(scaled(a, w.re), scaled(a, w.im)); }
INLINE point swapped(point a) { return (point){a.im, a.re}; }
INLINE point conjugate(point a) { return (point){a.re, -a.im}; }
INLINE point product(point a, point b) {
  return (point){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

typedef struct {
  const point *in;
  point *out;
  int64_t in_step, out_step;
  const factor *roots; // Of the whole length, `root_step` apart.
  int64_t root_step;
  int64_t turn; // Output r is turned by root r * turn,
  const point
      *lane_roots;     // or else by element r - 1 of these, if the lanes are parts of one signal.
  bool has_first_lane; // The signal's own first, whose turn is 0 if `turn` is.
} butterfly;

INLINE factor root(butterfly b, int64_t k) { return b.roots[k * b.root_step]; }
INLINE point input(butterfly b, int64_t r) { return get(b.in + r * b.in_step); }

// A turn of 0 is left out, as multiplying by 1 + 0i would not keep an infinity or a negative zero.
INLINE void put(butterfly b, int64_t r, point value) {
  if (b.lane_roots) {
    point all = product(value, get(b.lane_roots + r - 1));
    if (b.turn || !b.has_first_lane) value = all;
    else
      value = (point){SHUFFLE(picks, value.re, all.re, EACH_LANE(FIRST_LANE, 0)),
                      SHUFFLE(picks, value.im, all.im, EACH_LANE(FIRST_LANE, 0))};
  } else if (b.turn) {
    value = turned(value, root(b, r * b.turn));
  }
  set(b.out + r * b.out_step, value);
}

INLINE void radix_two(butterfly b) {
  point first = input(b, 0), second = input(b, 1);
  set(b.out, sum(first, second));
  put(b, 1, difference(first, second));
}

// A transform of four points, to outputs `first`, `first + step` and so on.
INLINE void put_four(butterfly b, int first, int step, point in0, point in1, point in2, point in3) {
  point even_sum = sum(in0, in2), even_difference = difference(in0, in2);
  point odd_sum = sum(in1, in3), odd_difference = difference(in1, in3);
  if (first) put(b, first, sum(even_sum, odd_sum));
  else set(b.out, sum(even_sum, odd_sum));
  put(b, first + 2 * step, difference(even_sum, odd_sum));
  put(b, first + step, minus_i(even_difference, odd_difference));
  put(b, first + 3 * step, plus_i(even_difference, odd_difference));
}

INLINE void radix_four(butterfly b) {
  put_four(b, 0, 1, input(b, 0), input(b, 1), input(b, 2), input(b, 3));
}

INLINE point pair_sum(butterfly b, int r) { return sum(input(b, r), input(b, r + 4)); }
INLINE point pair_difference(butterfly b, int r) {
  return difference(input(b, r), input(b, r + 4));
}

INLINE void radix_eight(butterfly b) {
  const real half_root = (real)0.70710678118654752440;
  put_four(b, 0, 2, pair_sum(b, 0), pair_sum(b, 1), pair_sum(b, 2), pair_sum(b, 3));
  point one = pair_difference(b, 1), two = pair_difference(b, 2), three = pair_difference(b, 3);
  put_four(b, 1, 2, pair_difference(b, 0), scaled(minus_i(one, one), half_root),
           (point){two.im, -two.re}, scaled(plus_i(three, three), -half_root));
}

// Outputs `k` to `k + count - 1`, as far as `radix / 2`, and their opposites. The inputs are those
// that `odd_radix` has made. Their powers of the root go round the circle without a branch.
INLINE void put_opposites(butterfly b, int radix, int k, int count, const point *sums,
                          const point *differences) {
  point first = input(b, 0), cosines[OUTPUTS_TOGETHER], sines[OUTPUTS_TOGETHER];
  int64_t unit = b.in_step * b.root_step, steps[OUTPUTS_TOGETHER];
  uint64_t circle = (uint64_t)(radix * unit), powers[OUTPUTS_TOGETHER];
#pragma GCC unroll 3
  for (int i = 0; i < count; i++) {
    steps[i] = (k + i) * unit;
    powers[i] = (uint64_t)steps[i];
    set(cosines + i, sum(first, scaled(get(sums), b.roots[powers[i]].re)));
    set(sines + i, scaled(get(differences), b.roots[powers[i]].im));
  }
  for (int r = 1; r < radix / 2; r++) {
#pragma GCC unroll 3
    for (int i = 0; i < count; i++) {
      uint64_t next = powers[i] + (uint64_t)steps[i];
      powers[i] = next - circle < next ? next - circle : next;
      set(cosines + i, sum(get(cosines + i), scaled(get(sums + r), b.roots[powers[i]].re)));
      set(sines + i, sum(get(sines + i), scaled(get(differences + r), b.roots[powers[i]].im)));
    }
  }
#pragma GCC unroll 3
  for (int i = 0; i < count; i++) {
    if (k + i > radix / 2) break;
    put(b, k + i, plus_i(get(cosines + i), get(sines + i)));
    put(b, radix - k - i, minus_i(get(cosines + i), get(sines + i)));
  }
}

// Inputs r and -r share their cosines and sines, and so do outputs. The two arrays are scratch.
INLINE void odd_radix(butterfly b, int radix, int together, point *sums, point *differences) {
  point total = input(b, 0);
#pragma GCC unroll 2
  for (int r = 0; r < radix / 2; r++) {
    point near = input(b, r + 1), far = input(b, radix - 1 - r);
    set(sums + r, sum(near, far));
    set(differences + r, difference(near, far));
    total = sum(total, get(sums + r));
  }
  set(b.out, total);
  for (int k = 1; k <= radix / 2; k += together)
    put_opposites(b, radix, k, together, sums, differences);
}

// One decimation in frequency. `b.out_step` is the product of the earlier radices. Only an odd
// radix makes outputs `together`.
INLINE void stage(butterfly b, int radix, int together, point *sums, point *differences) {
  for (; b.turn < b.in_step; b.turn += b.out_step, b.out += (radix - 1) * b.out_step) {
    for (int64_t q = 0; q < b.out_step; q++, b.in++, b.out++) {
      if (together) odd_radix(b, radix, together, sums, differences);
      else if (radix == 2) radix_two(b);
      else if (radix == 4) radix_four(b);
      else radix_eight(b);
    }
    if (b.lane_roots) b.lane_roots += radix - 1;
  }
}

// The next radix for a length, or zero if its prime factors are all too large.
static int radix_for(int64_t length) {
  if (length % 8 == 0 && length % 32 != 16) return 8;
  if (length % 4 == 0) return 4;
  if (length % 2 == 0) return 2;
  for (int radix = 3; radix <= MAX_RADIX; radix += 2) {
    if (length % radix == 0) return radix;
    if ((int64_t)radix * radix > length) return length <= MAX_RADIX ? (int)length : 0;
  }
  return 0;
}

// Some or all of the stages of a transform of `length * root_step` points, whose roots these are.
// They are its last stages, or else, if there are `lane_roots`, its first.
typedef struct {
  int64_t length;
  const factor *roots;
  int64_t root_step;
  const point *lane_roots; // `length` for each vector of signals, in the order of their use.
} stages;

INLINE point *run_stages(stages s, bool has_first_lane, point *from, point *to) {
  point sums[MAX_RADIX / 2], differences[MAX_RADIX / 2], few_sums[2], few_differences[2];
  for (int64_t done = 1; done < s.length;) {
    int radix = radix_for(s.length * (s.lane_roots ? s.root_step : 1) / done);
    butterfly b = {from,        to, s.length / radix, done,          s.roots,
                   s.root_step, 0,  s.lane_roots,     has_first_lane};
    switch (radix) {
    case 2: stage(b, 2, 0, NULL, NULL); break;
    case 3: stage(b, 3, 1, few_sums, few_differences); break;
    case 4: stage(b, 4, 0, NULL, NULL); break;
    case 5: stage(b, 5, 2, few_sums, few_differences); break;
    case 8: stage(b, 8, 0, NULL, NULL); break;
    default: stage(b, radix, OUTPUTS_TOGETHER, sums, differences); break;
    }
    done *= radix;
    if (s.lane_roots) s.lane_roots += s.length / done * (radix - 1);
    point *result = to;
    to = from;
    from = result;
  }
  return from;
}

// Each returns whichever of the two arrays has the result.
__attribute__((noinline)) VECTORISED static point *run_last_stages(const stages *s, point *from,
                                                                   point *to) {
  return run_stages((stages){s->length, s->roots, s->root_step}, false, from, to);
}

__attribute__((noinline)) VECTORISED static point *run_first_stages(stages s, int64_t first,
                                                                    point *from, point *to) {
  s.lane_roots += first / LANES * s.length;
  return run_stages(s, first == 0, from, to);
}
