// Transforms a batch of signals, a vector of them at a time. A template, as fft_stages.h is.
#pragma once

#include "routines/fft_moves.h"

enum { TWISTED_LANES = 64 / sizeof(real) }; // The most that any vector has. It decides bits.

// Where a complex transform stands for a real one: of the same odd length, or of twice its length.
typedef enum { NOT_REAL, FROM_EVEN, FROM_ODD, TO_EVEN, TO_ODD } real_kind;

typedef struct {
  real_kind kind;
  planes weights; // For an even length, its first roots.
} real_ends;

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
  const point *lane_twists; // For each vector of the first TWISTED_LANES signals, and each k.
  planes chirp, filter;     // If these are given, the stages are those of a convolution.
  real_ends ends;
  int64_t panel; // How many vectors of signals one task takes.
} batch;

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
  int64_t length = job->length, past = first % TWISTED_LANES;
  point *result = job->chirp.re            ? convolve(job, from, to)
                  : job->stages.lane_roots ? run_first_stages(job->stages, first, from, to)
                                           : run_last_stages(&job->stages, from, to);
  for (int64_t k = 1; job->twist && k < length; k++) {
    point twist = turned(get(job->lane_twists + past / LANES * length + k),
                         factor_at(job->twist, k * (first - past)));
    set(result + k, product(get(result + k), twist));
  }
  for (int64_t k = 0; job->scale != 1 && k < length; k++)
    set(result + k, scaled(get(result + k), job->scale));
  return result;
}

// Turns elements k and half - k of the spectrum of a real signal's pairs into those of its own.
// `weight` is root k of 2 half, and with its real part negated this does the reverse.
INLINE void untangle(point *near, point *far, point weight) {
  point a = get(near), b = conjugate(get(far));
  point even = sum(a, b), odd = product(difference(a, b), weight);
  set(far, conjugate(scaled(plus_i(even, odd), (real)0.5)));
  set(near, scaled(minus_i(even, odd), (real)0.5));
}

#define SAME(lane, x) (x)

INLINE void untangle_all(point *x, int64_t half, planes weights, bool is_inverse) {
  for (int64_t k = 1; k <= half / 2; k++) {
    real re = is_inverse ? -weights.re[k] : weights.re[k], im = weights.im[k];
    untangle(x + k, x + half - k, (point){{EACH_LANE(SAME, re)}, {EACH_LANE(SAME, im)}});
  }
}

// These two do to a vector of signals what fft_rows.h does in steps to long ones, to the bit.
INLINE void begin_real(real_ends ends, point *x, int64_t length) {
  if (ends.kind == FROM_ODD) {
    for (int64_t k = 0; k < length; k++) x[k].im = (vector){0};
  } else if (ends.kind == TO_ODD) {
    x->im = (vector){0};
    for (int64_t k = 1; k <= length / 2; k++) set(x + length - k, conjugate(get(x + k)));
  } else if (ends.kind == TO_EVEN) {
    set(x, (point){(x->re + x[length].re) / 2, (x->re - x[length].re) / 2});
    untangle_all(x, length, ends.weights, true);
  }
}

INLINE void end_real(real_ends ends, point *x, int64_t length) {
  if (ends.kind == FROM_ODD) {
    x->im = (vector){0};
  } else if (ends.kind == FROM_EVEN) {
    set(x + length, (point){x->re - x->im});
    set(x, (point){x->re + x->im});
    untangle_all(x, length, ends.weights, false);
  }
}

static int64_t count_elements(const batch *job, real_kind even, real_kind odd) {
  return job->ends.kind == even  ? job->length + 1
         : job->ends.kind == odd ? job->length / 2 + 1
                                 : job->length;
}

static planes exchanged(planes x) { return (planes){x.im, x.re, x.step, x.signal_step}; }

// Interleaved parts move fastest in their own order, and are exchanged in the panel.
INLINE bool has_exchanged_pairs(planes x) {
  return !x.re || (x.im && x.re == x.im + 1 && (x.step == 2 || x.signal_step == 2));
}

INLINE void swap_parts(point *x, int64_t length) {
  for (int64_t k = 0; k < length; k++) set(x + k, swapped(get(x + k)));
}

// All of a panel's signals are read before any is written, so input and output may be the same.
INLINE void transform_panel(const batch *job, int64_t group, panel *p) {
  bool swaps_in = has_exchanged_pairs(job->in), swaps_out = has_exchanged_pairs(job->out);
  planes in = swaps_in ? exchanged(job->in) : job->in;
  planes out = swaps_out ? exchanged(job->out) : job->out;
  read_panel(p, in, group * job->in_group_step, count_elements(job, TO_EVEN, TO_ODD));
  for (int64_t v = 0; v * LANES < p->signals; v++) {
    begin_real(job->ends, p->vectors[v], job->length);
    if (swaps_in) swap_parts(p->vectors[v], job->length);
    point *result = transform_vector(job, p->first + v * LANES, p->vectors[v], p->spare);
    if (result == p->spare) p->spare = p->vectors[v];
    p->vectors[v] = result;
    if (swaps_out) swap_parts(result, job->length);
    end_real(job->ends, result, job->length);
  }
  write_panel(p, out, group * job->out_group_step, count_elements(job, FROM_EVEN, FROM_ODD));
}

VECTORISED static void transform_panels(const void *closure, int64_t begin, int64_t end,
                                        void *local) {
  (void)local;
  const batch job = *(const batch *)closure;
  // A few points more: for a real signal's last, and as arrays of a power of two would compete for
  // the same cache sets.
  int64_t array_points = job.stages.length + 3;
  size_t bytes = (size_t)((job.panel + 1) * array_points) * sizeof(point);
  point *work = job.context->allocate(job.context, bytes);
  if (!work) return;
  // Idle lanes must hold numbers, as subnormals can be slow.
  if (job.length < LANES) memset(work, 0, bytes);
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
