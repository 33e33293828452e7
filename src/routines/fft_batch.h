// Stockham's transform of a smooth length, on one signal in each lane of a vector.
//
// This is a template: its includer defines `real`, `lane_number` of its size, and EACH_LANE. Lanes
// never mix and nothing is fused, so the bits are the same with any instructions.
#pragma once

#include "routines/fft_roots.h"
#include "routines/routines.h"

// Every function that takes a vector is inlined, so no calling convention is at stake.
#pragma GCC diagnostic ignored "-Wpsabi"
#define INLINE static inline __attribute__((always_inline))

enum { VECTOR_BYTES = 32, LANES = VECTOR_BYTES / sizeof(real), MAX_RADIX = 127 };

typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(16)));

typedef struct {
  vector re, im;
} point;

typedef struct {
  real re, im;
} factor;

// Element k of signal s is at k * step + s * signal_step.
typedef struct {
  real *re, *im;
  int64_t step, signal_step;
} planes;

INLINE factor factor_at(const rp_roots *roots, int64_t k) {
  rp_root root = rp_root_at(roots, k);
  return (factor){(real)root.real, (real)root.imag};
}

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
INLINE point product(point a, point b) {
  return (point){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

typedef struct {
  const point *in;
  point *out;
  int64_t in_step, out_step;
  const factor *roots; // Of the whole length.
  int64_t turn;        // Output r is turned by roots[r * turn].
} butterfly;

INLINE point input(butterfly b, int64_t r) { return get(b.in + r * b.in_step); }
INLINE void put(butterfly b, int64_t r, point value) {
  if (b.turn) value = turned(value, b.roots[r * b.turn]);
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

// Inputs r and -r share their cosines and sines, and so do outputs. The two arrays are scratch.
INLINE void odd_radix(butterfly b, int radix, point *sums, point *differences) {
  int half = radix / 2;
  point first = input(b, 0), total = first;
#pragma GCC unroll 2
  for (int r = 0; r < half; r++) {
    point near = input(b, r + 1), far = input(b, radix - 1 - r);
    set(sums + r, sum(near, far));
    set(differences + r, difference(near, far));
    total = sum(total, get(sums + r));
  }
  set(b.out, total);
#pragma GCC unroll 2
  for (int k = 1; k <= half; k++) {
    factor w = b.roots[k * b.in_step];
    point cosines = sum(first, scaled(get(sums), w.re)), sines = scaled(get(differences), w.im);
    for (int r = 1, power = k; r < half; r++) {
      power += power + k < radix ? k : k - radix;
      w = b.roots[power * b.in_step];
      cosines = sum(cosines, scaled(get(sums + r), w.re));
      sines = sum(sines, scaled(get(differences + r), w.im));
    }
    put(b, k, plus_i(cosines, sines));
    put(b, radix - k, minus_i(cosines, sines));
  }
}

// One decimation in frequency. `b.out_step` is the product of the earlier radices.
INLINE void stage(butterfly b, int radix, point *sums, point *differences) {
  for (; b.turn < b.in_step; b.turn += b.out_step, b.out += (radix - 1) * b.out_step)
    for (int64_t q = 0; q < b.out_step; q++, b.in++, b.out++) {
      if (radix == 2) radix_two(b);
      else if (radix == 4) radix_four(b);
      else if (radix == 8) radix_eight(b);
      else odd_radix(b, radix, sums, differences);
    }
}

// The next radix for a length, or zero if its prime factors are all too large.
static int radix_for(int64_t length) {
  if (length % 8 == 0 && length % 32 != 16) return 8;
  if (length % 4 == 0) return 4;
  for (int radix = 2; radix <= MAX_RADIX; radix++)
    if (length % radix == 0) return radix;
  return 0;
}

// The transforms of `signals` signals in each of `groups` groups.
typedef struct {
  rp_context *context;
  int64_t length, signals, groups;
  planes in, out;
  int64_t in_group_step, out_group_step;
  real scale;
  // If these are given, output k of signal s is turned by root k * s.
  const rp_roots *twist;
  const point *lane_twists; // For each k, the roots of the first signals.
  const factor *roots;
} batch;

// Returns whichever of the two arrays has the result.
INLINE point *transform_lanes(const batch *job, point *from, point *to) {
  point sums[MAX_RADIX / 2], differences[MAX_RADIX / 2], few_sums[2], few_differences[2];
  for (int64_t done = 1; done < job->length;) {
    int radix = radix_for(job->length / done);
    butterfly b = {from, to, job->length / radix, done, job->roots, 0};
    switch (radix) {
    case 2: stage(b, 2, NULL, NULL); break;
    case 3: stage(b, 3, few_sums, few_differences); break;
    case 4: stage(b, 4, NULL, NULL); break;
    case 5: stage(b, 5, few_sums, few_differences); break;
    case 8: stage(b, 8, NULL, NULL); break;
    default: stage(b, radix, sums, differences); break;
    }
    done *= radix;
    point *result = to;
    to = from;
    from = result;
  }
  return from;
}

typedef real loose_vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
typedef lane_number picks __attribute__((vector_size(VECTOR_BYTES)));
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (picks){__VA_ARGS__})
#endif

#define MIRRORED(lane, unused) (LANES - 1 - (lane))
#define LOW_BLOCKS(lane, size) ((lane) & (size) ? LANES + (lane) - (size) : (lane))
#define HIGH_BLOCKS(lane, size) ((lane) & (size) ? LANES + (lane) : ((lane) + (size)) % LANES)
#define EXCHANGE_BLOCKS(rows, size)                                        \
  _Pragma("GCC unroll 8") for (int i = 0; i + (size) < LANES; i++) {       \
    if (i & (size)) continue;                                              \
    vector low = (rows)[i], high = (rows)[i + (size)];                     \
    (rows)[i] = SHUFFLE(low, high, EACH_LANE(LOW_BLOCKS, size));           \
    (rows)[i + (size)] = SHUFFLE(low, high, EACH_LANE(HIGH_BLOCKS, size)); \
  }

// Transposes a square. Each side's rows are `step` elements apart.
INLINE void transpose(real *to, int64_t to_step, const real *from, int64_t from_step) {
  vector rows[LANES];
#pragma GCC unroll 8
  for (int i = 0; i < LANES; i++) rows[i] = *(const loose_vector *)(from + i * from_step);
  EXCHANGE_BLOCKS(rows, 4)
  EXCHANGE_BLOCKS(rows, 2)
  EXCHANGE_BLOCKS(rows, 1)
#pragma GCC unroll 8
  for (int i = 0; i < LANES; i++) *(loose_vector *)(to + i * to_step) = rows[i];
}

INLINE void read_lanes(vector *value, const real *from, int64_t step, int64_t lanes) {
  vector gathered = {0};
  if (lanes == LANES && step == 1) {
    gathered = *(const loose_vector *)from;
  } else if (lanes == LANES && step == -1) {
    gathered = *(const loose_vector *)(from + 1 - LANES);
    gathered = SHUFFLE(gathered, gathered, EACH_LANE(MIRRORED, 0));
  } else if (lanes == LANES) {
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++) gathered[lane] = from[lane * step];
  } else if (lanes == 1) {
    gathered = (vector){*from};
  } else {
    real some[LANES] = {0};
    for (int64_t lane = 0; lane < lanes; lane++) some[lane] = from[lane * step];
    gathered = *(const loose_vector *)some;
  }
  *value = gathered;
}

INLINE void write_lanes(real *to, int64_t step, int64_t lanes, const vector *value) {
  if (lanes == LANES && step == 1) {
    *(loose_vector *)to = *value;
  } else if (lanes == LANES && step == -1) {
    *(loose_vector *)(to + 1 - LANES) = SHUFFLE(*value, *value, EACH_LANE(MIRRORED, 0));
  } else if (lanes == LANES) {
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++) to[lane * step] = (*value)[lane];
  } else {
    for (int64_t lane = 0; lane < lanes; lane++) to[lane * step] = (*value)[lane];
  }
}

INLINE point read_point(planes from, int64_t offset, int64_t step, int64_t lanes) {
  point value;
  read_lanes(&value.re, from.re + offset, step, lanes);
  read_lanes(&value.im, from.im + offset, step, lanes);
  return value;
}

INLINE void write_point(planes to, int64_t offset, int64_t step, int64_t lanes, point value) {
  write_lanes(to.re + offset, step, lanes, &value.re);
  write_lanes(to.im + offset, step, lanes, &value.im);
}

// Moves the first elements of a whole vector of signals as squares, if each signal is contiguous or
// has its planes interleaved. Returns how many.
INLINE int64_t move_squares(planes x, int64_t start, point *work, int64_t length, bool is_read) {
  bool is_paired = x.step == 2 && x.im == x.re + 1;
  if (x.step != 1 && !is_paired) return 0;
  int64_t count = length / LANES * LANES;
  for (int plane = 0; plane < (is_paired ? 1 : 2); plane++) {
    real *outside = (plane ? x.im : x.re) + start;
    real *inside = (real *)work + (int64_t)plane * LANES;
    int64_t inside_step = is_paired ? LANES : 2 * LANES;
    for (int64_t k = 0; k < count * x.step; k += LANES)
      if (is_read) transpose(inside + k * inside_step, inside_step, outside + k, x.signal_step);
      else transpose(outside + k, x.signal_step, inside + k * inside_step, inside_step);
  }
  return count;
}

// All of a vector's signals are read before any is written, so input and output may be the same.
INLINE void transform_vector(const batch *job, int64_t group, int64_t first, point *work) {
  int64_t length = job->length, lanes = rp_min(LANES, job->signals - first);
  planes in = job->in, out = job->out;
  int64_t start = group * job->in_group_step + first * in.signal_step;
  int64_t moved = lanes == LANES ? move_squares(in, start, work, length, true) : 0;
  for (int64_t k = moved; k < length; k++)
    set(work + k, read_point(in, start + k * in.step, in.signal_step, lanes));
  point *result = transform_lanes(job, work, work + length);
  for (int64_t k = 1; job->twist && k < length; k++) {
    point twist = turned(get(job->lane_twists + k), factor_at(job->twist, k * first));
    set(result + k, product(get(result + k), twist));
  }
  for (int64_t k = 0; job->scale != 1 && k < length; k++)
    set(result + k, scaled(get(result + k), job->scale));
  start = group * job->out_group_step + first * out.signal_step;
  if (out.step == 2 && out.re == out.im + 1) {
    for (int64_t k = 0; k < length; k++) set(result + k, (point){result[k].im, result[k].re});
    out = (planes){out.im, out.re, out.step, out.signal_step};
  }
  moved = lanes == LANES ? move_squares(out, start, result, length, false) : 0;
  for (int64_t k = moved; k < length; k++)
    write_point(out, start + k * out.step, out.signal_step, lanes, get(result + k));
}

INLINE void transform_vectors(const batch *job, int64_t begin, int64_t end) {
  rp_context *context = job->context;
  size_t bytes = 2 * (size_t)job->length * sizeof(point);
  point *work = context->allocate(context, bytes);
  if (!work) return;
  int64_t vectors = rp_ceil_div(job->signals, LANES);
  for (int64_t task = begin; task < end && !context->is_stopped; task++)
    transform_vector(job, task / vectors, task % vectors * LANES, work);
  context->release(context, work, bytes);
}

// Defines NAME_kernel(), which returns the best build of NAME(job, begin, end) for this CPU.
#define KERNEL_BUILD(name, build)                                                        \
  static void name##_##build(const void *job, int64_t begin, int64_t end, void *local) { \
    (void)local;                                                                         \
    name(job, begin, end);                                                               \
  }
#ifdef __x86_64__
#define KERNEL(name)                                                      \
  KERNEL_BUILD(name, plain)                                               \
  __attribute__((target("avx2")))                                         \
  KERNEL_BUILD(name, avx2) static rp_task_function *name##_kernel(void) { \
    return __builtin_cpu_supports("avx2") ? name##_avx2 : name##_plain;   \
  }
#else
#define KERNEL(name)        \
  KERNEL_BUILD(name, plain) \
  static rp_task_function *name##_kernel(void) { return name##_plain; }
#endif

KERNEL(transform_vectors)
