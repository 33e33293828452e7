// Stockham's transform of a smooth length, on one signal in each lane of a vector.
//
// This is a template: its includer defines `real`, `lane_number` of its size, and EACH_LANE. Lanes
// never mix and nothing is fused, so the bits are the same with any instructions.
#pragma once

#include "routines/fft_roots.h"
#include "routines/routines.h"
#include "routines/vectors.h"

enum {
  VECTOR_BYTES = 32,
  LANES = VECTOR_BYTES / sizeof(real),
  MAX_RADIX = 127, // A length with a larger prime factor is a convolution. It decides bits.
  MAX_PANEL = 8,
  LINE_BYTES = 64,
  PREFETCHED_ROWS = 8,
  PREFETCHED_BYTES = 256,
};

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

static inline factor factor_at(const rp_roots *roots, int64_t k) {
  rp_root root = rp_root_at(roots, k);
  return (factor){(real)root.real, (real)root.imag};
}

typedef real loose_vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));

typedef lane_number picks __attribute__((vector_size(VECTOR_BYTES)));

#define MIRRORED(lane, unused) (LANES - 1 - (lane))
#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define ALTERNATING(lane, first) ((first) + (lane) / 2 + (lane) % 2 * LANES)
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
    factor w = root(b, k * b.in_step);
    point cosines = sum(first, scaled(get(sums), w.re)), sines = scaled(get(differences), w.im);
    for (int r = 1, power = k; r < half; r++) {
      power += power + k < radix ? k : k - radix;
      w = root(b, power * b.in_step);
      cosines = sum(cosines, scaled(get(sums + r), w.re));
      sines = sum(sines, scaled(get(differences + r), w.im));
    }
    put(b, k, plus_i(cosines, sines));
    put(b, radix - k, minus_i(cosines, sines));
  }
}

// One decimation in frequency. `b.out_step` is the product of the earlier radices.
INLINE void stage(butterfly b, int radix, point *sums, point *differences) {
  for (; b.turn < b.in_step; b.turn += b.out_step, b.out += (radix - 1) * b.out_step) {
    for (int64_t q = 0; q < b.out_step; q++, b.in++, b.out++) {
      if (radix == 2) radix_two(b);
      else if (radix == 4) radix_four(b);
      else if (radix == 8) radix_eight(b);
      else odd_radix(b, radix, sums, differences);
    }
    if (b.lane_roots) b.lane_roots += radix - 1;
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
    case 2: stage(b, 2, NULL, NULL); break;
    case 3: stage(b, 3, few_sums, few_differences); break;
    case 4: stage(b, 4, NULL, NULL); break;
    case 5: stage(b, 5, few_sums, few_differences); break;
    case 8: stage(b, 8, NULL, NULL); break;
    default: stage(b, radix, sums, differences); break;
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

// The transforms of `signals` signals in each of `groups` groups.
typedef struct {
  rp_context *context;
  int64_t length, signals, groups;
  planes in, out;
  int64_t in_group_step, out_group_step;
  real scale;
  stages stages;
  // If these are given, output k of signal s is turned by root k * s.
  const rp_roots *twist;
  const point *lane_twists; // For each k, the roots of the first signals.
  planes chirp, filter;     // If these are given, the stages are those of a convolution.
  int64_t panel;            // How many vectors of signals one task takes.
} batch;

#define LOW_BLOCKS(lane, size) ((lane) & (size) ? LANES + (lane) - (size) : (lane))
#define HIGH_BLOCKS(lane, size) ((lane) & (size) ? LANES + (lane) : ((lane) + (size)) % LANES)
#define EXCHANGE_BLOCKS(rows, size)                                               \
  _Pragma("GCC unroll 8") for (int i = 0; i + (size) < LANES; i++) {              \
    if (i & (size)) continue;                                                     \
    vector low = (rows)[i], high = (rows)[i + (size)];                            \
    (rows)[i] = SHUFFLE(picks, low, high, EACH_LANE(LOW_BLOCKS, size));           \
    (rows)[i + (size)] = SHUFFLE(picks, low, high, EACH_LANE(HIGH_BLOCKS, size)); \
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
    gathered = SHUFFLE(picks, gathered, gathered, EACH_LANE(MIRRORED, 0));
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
    *(loose_vector *)(to + 1 - LANES) = SHUFFLE(picks, *value, *value, EACH_LANE(MIRRORED, 0));
  } else if (lanes == LANES) {
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++) to[lane * step] = (*value)[lane];
  } else {
    for (int64_t lane = 0; lane < lanes; lane++) to[lane * step] = (*value)[lane];
  }
}

// Whether a whole vector of points, `step` apart, is one run of interleaved parts.
INLINE bool is_run(planes x, int64_t step, int64_t lanes) {
  return lanes == LANES && (step == 2 || step == -2) && x.im == x.re + 1;
}

INLINE loose_vector *run_at(planes x, int64_t offset, int64_t step) {
  return (loose_vector *)(x.re + offset + (step < 0 ? step * (LANES - 1) : 0));
}

INLINE point mirrored(point a) {
  return (point){SHUFFLE(picks, a.re, a.re, EACH_LANE(MIRRORED, 0)),
                 SHUFFLE(picks, a.im, a.im, EACH_LANE(MIRRORED, 0))};
}

INLINE point read_point(planes from, int64_t offset, int64_t step, int64_t lanes) {
  point value;
  if (is_run(from, step, lanes)) {
    const loose_vector *pairs = run_at(from, offset, step);
    value = (point){SHUFFLE(picks, pairs[0], pairs[1], EACH_LANE(EVERY_OTHER, 0)),
                    SHUFFLE(picks, pairs[0], pairs[1], EACH_LANE(EVERY_OTHER, 1))};
    return step < 0 ? mirrored(value) : value;
  }
  read_lanes(&value.re, from.re + offset, step, lanes);
  read_lanes(&value.im, from.im + offset, step, lanes);
  return value;
}

INLINE void write_point(planes to, int64_t offset, int64_t step, int64_t lanes, point value) {
  if (is_run(to, step, lanes)) {
    loose_vector *pairs = run_at(to, offset, step);
    if (step < 0) value = mirrored(value);
    pairs[0] = SHUFFLE(picks, value.re, value.im, EACH_LANE(ALTERNATING, 0));
    pairs[1] = SHUFFLE(picks, value.re, value.im, EACH_LANE(ALTERNATING, LANES / 2));
    return;
  }
  write_lanes(to.re + offset, step, lanes, &value.re);
  write_lanes(to.im + offset, step, lanes, &value.im);
}

INLINE void prefetch(const real *at, bool is_read) {
  if (is_read) __builtin_prefetch(at, 0);
  else __builtin_prefetch(at, 1);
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
    for (int64_t k = 0; k < count * x.step; k += LANES) {
      // Stores wait for their lines in turn, which is slow if another core has them.
      int64_t ahead = k + PREFETCHED_BYTES / (int64_t)sizeof(real);
      if (!is_read && k % (2 * LANES) == 0 && ahead < count * x.step)
#pragma GCC unroll 8
        for (int i = 0; i < LANES; i++) prefetch(outside + i * x.signal_step + ahead, false);
      if (is_read) transpose(inside + k * inside_step, inside_step, outside + k, x.signal_step);
      else transpose(outside + k, x.signal_step, inside + k * inside_step, inside_step);
    }
  }
  return count;
}

// Neighbouring vectors of signals, each in an array of its own. Where the signals are a matrix's
// columns, they move together, so that each visit to a row uses whole cache lines.
typedef struct {
  int64_t first, signals;
  point *vectors[MAX_PANEL], *spare;
} panel;

INLINE void prefetch_row(planes x, int64_t at, int64_t signals, bool is_read) {
  for (int64_t i = 0; i < signals * x.signal_step; i += LINE_BYTES / sizeof(real)) {
    prefetch(x.re + at + i, is_read);
    if (x.signal_step == 1) prefetch(x.im + at + i, is_read);
  }
}

INLINE void move_panel(const panel *p, planes x, int64_t start, int64_t length, bool is_read) {
  start += p->first * x.signal_step;
  int64_t whole = p->signals / LANES, rest = p->signals % LANES, moved = 0;
  int64_t vector_step = LANES * x.signal_step;
  for (int64_t v = 0; v < whole; v++)
    moved = move_squares(x, start + v * vector_step, p->vectors[v], length, is_read);
  // The hardware does not prefetch from one page to the next.
  int64_t ahead = x.step > LINE_BYTES && x.signal_step <= 2 ? PREFETCHED_ROWS : length;
  for (int64_t k = moved; k < length; k++) {
    int64_t at = start + k * x.step;
    if (k + ahead < length) prefetch_row(x, at + ahead * x.step, p->signals, is_read);
    for (int64_t v = 0; v < whole; v++, at += vector_step)
      if (is_read) set(p->vectors[v] + k, read_point(x, at, x.signal_step, LANES));
      else write_point(x, at, x.signal_step, LANES, get(p->vectors[v] + k));
  }
  for (int64_t k = 0, at = start + whole * vector_step; rest && k < length; k++, at += x.step)
    if (is_read) set(p->vectors[whole] + k, read_point(x, at, x.signal_step, rest));
    else write_point(x, at, x.signal_step, rest, get(p->vectors[whole] + k));
}

INLINE point swapped(point a) { return (point){a.im, a.re}; }
INLINE factor factor_in(planes x, int64_t k) { return (factor){x.re[k], x.im[k]}; }

// What `transform_by_chirp` does in steps, with the same bits.
INLINE point *convolve(const batch *job, point *from, point *to) {
  int64_t length = job->length, padded = job->stages.length;
  for (int64_t k = 0; k < length; k++)
    set(from + k, turned(get(from + k), factor_in(job->chirp, k)));
  memset(from + length, 0, (size_t)(padded - length) * sizeof *from);
  point *x = run_last_stages(&job->stages, from, to);
  for (int64_t k = 0; k < padded; k++)
    set(x + k, swapped(turned(get(x + k), factor_in(job->filter, k))));
  x = run_last_stages(&job->stages, x, x == from ? to : from);
  for (int64_t k = 0; k < length; k++)
    set(x + k, turned(swapped(get(x + k)), factor_in(job->chirp, k)));
  return x;
}

INLINE point *transform_vector(const batch *job, int64_t first, point *from, point *to) {
  int64_t length = job->length;
  point *result = job->chirp.re            ? convolve(job, from, to)
                  : job->stages.lane_roots ? run_first_stages(job->stages, first, from, to)
                                           : run_last_stages(&job->stages, from, to);
  for (int64_t k = 1; job->twist && k < length; k++) {
    point twist = turned(get(job->lane_twists + k), factor_at(job->twist, k * first));
    set(result + k, product(get(result + k), twist));
  }
  for (int64_t k = 0; job->scale != 1 && k < length; k++)
    set(result + k, scaled(get(result + k), job->scale));
  return result;
}

static planes exchanged(planes x) { return (planes){x.im, x.re, x.step, x.signal_step}; }

// Interleaved parts move fastest in their own order, and are exchanged in the panel.
INLINE bool has_exchanged_pairs(planes x) {
  return x.re == x.im + 1 && (x.step == 2 || x.signal_step == 2);
}

INLINE void swap_parts(point *x, int64_t length) {
  for (int64_t k = 0; k < length; k++) set(x + k, swapped(get(x + k)));
}

// All of a panel's signals are read before any is written, so input and output may be the same.
INLINE void transform_panel(const batch *job, int64_t group, panel *p) {
  bool swaps_in = has_exchanged_pairs(job->in), swaps_out = has_exchanged_pairs(job->out);
  planes in = swaps_in ? exchanged(job->in) : job->in;
  planes out = swaps_out ? exchanged(job->out) : job->out;
  move_panel(p, in, group * job->in_group_step, job->length, true);
  for (int64_t v = 0; v * LANES < p->signals; v++) {
    if (swaps_in) swap_parts(p->vectors[v], job->length);
    point *result = transform_vector(job, p->first + v * LANES, p->vectors[v], p->spare);
    if (result == p->spare) p->spare = p->vectors[v];
    p->vectors[v] = result;
    if (swaps_out) swap_parts(result, job->length);
  }
  move_panel(p, out, group * job->out_group_step, job->length, false);
}

VECTORISED static void transform_panels(const void *closure, int64_t begin, int64_t end,
                                        void *local) {
  (void)local;
  const batch job = *(const batch *)closure;
  // A few points more, or the arrays of a power of two would compete for the same cache sets.
  int64_t array_points = job.stages.length + 3;
  size_t bytes = (size_t)((job.panel + 1) * array_points) * sizeof(point);
  point *work = job.context->allocate(job.context, bytes);
  if (!work) return;
  panel p = {.spare = work + job.panel * array_points};
  for (int64_t v = 0; v < job.panel; v++) p.vectors[v] = work + v * array_points;
  int64_t width = job.panel * LANES, panels = rp_ceil_div(job.signals, width);
  for (int64_t task = begin; task < end && !job.context->is_stopped; task++) {
    p.first = task % panels * width;
    p.signals = rp_min(width, job.signals - p.first);
    transform_panel(&job, task / panels, &p);
  }
  job.context->release(job.context, work, bytes);
}
