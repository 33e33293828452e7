// Transforms of any length and type, from batches of smooth ones. A template, as fft_batch.h is.
//
// A real signal of even length is a complex one of half that. A length with a large prime factor is
// a convolution of a smooth length. A long signal is a matrix, transformed by columns and by rows.
// An inverse is a forward transform with the planes exchanged.
#pragma once

#include "routines/fft_batch.h"

enum {
  SPLIT_IF_FEW_MIN = 256, // From this length, splitting a signal beats leaving lanes idle.
  SPLIT_MIN = 8192,       // From this one, a vector of signals outgrows the cache.
  MAX_BLOCKS = 24,        // More than the deepest path takes.
  TASK_ELEMENTS = 4096,
};

// The memory of one call, all released at its end.
typedef struct {
  rp_context *context;
  struct {
    void *memory;
    size_t bytes;
  } blocks[MAX_BLOCKS];
  int count;
} workspace;

static void *take(workspace *space, int64_t count, size_t item_bytes) {
  size_t bytes = (size_t)rp_saturating_multiply(count, (int64_t)item_bytes);
  void *memory = space->context->allocate(space->context, bytes);
  if (!memory) return NULL;
  space->blocks[space->count].memory = memory;
  space->blocks[space->count++].bytes = bytes;
  return memory;
}

static bool take_planes(workspace *space, int64_t rows, int64_t length, planes *out) {
  real *memory = take(space, rp_saturating_multiply(rows, length), 2 * sizeof(real));
  if (memory) *out = (planes){memory, memory + rows * length, 1, length};
  return memory != NULL;
}

static bool take_roots(workspace *space, int64_t order, rp_roots *out) {
  void *memory = take(space, 1, rp_roots_bytes(order));
  if (memory) *out = rp_roots_in(memory, order);
  return memory != NULL;
}

static planes exchanged(planes x) { return (planes){x.im, x.re, x.step, x.signal_step}; }

static void spread(workspace *space, rp_task_function *kernel, const void *job, int64_t tasks,
                   int64_t cost_ns) {
  space->context->routine_for(space->context, kernel, job, tasks, cost_ns);
}

static bool run_batch(workspace *space, batch job) {
  rp_roots roots;
  factor *table = take(space, job.length, sizeof *table);
  if (!table || !take_roots(space, job.length, &roots)) return false;
  for (int64_t k = 0; k < job.length; k++) table[k] = factor_at(&roots, k);
  job.context = space->context;
  job.roots = table;
  int64_t tasks = job.groups * rp_ceil_div(job.signals, LANES);
  spread(space, transform_vectors_kernel(), &job, tasks, tasks * job.length * 2 * LANES);
  return !space->context->is_stopped;
}

// Forward transforms of `rows` signals. The input and the output may be the same.
typedef struct {
  int64_t rows, length;
  planes in, out;
  real scale;
} transform;

// A divisor near the square root, as far as radices allow, or 0 if there is a large prime factor.
static int64_t balanced_divisor(int64_t length) {
  int radices[64], count = 0;
  for (int64_t rest = length; rest > 1; rest /= radices[count++]) {
    radices[count] = radix_for(rest);
    if (!radices[count]) return 0;
  }
  int64_t parts[] = {1, 1};
  while (count) parts[parts[1] < parts[0]] *= radices[--count];
  return rp_min(parts[0], parts[1]);
}

// Element j of a signal is at row j / width, column j % width. The columns are transformed, twisted
// and stored as rows; the new columns are transformed.
static bool transform_split(workspace *space, transform t, int64_t width) {
  int64_t height = t.length / width;
  rp_roots roots;
  planes middle;
  point *lane_twists = take(space, height, sizeof *lane_twists);
  if (!lane_twists || !take_roots(space, t.length, &roots) ||
      !take_planes(space, t.rows, t.length, &middle))
    return false;
  for (int64_t k = 0; k < height; k++)
    for (int lane = 0; lane < LANES; lane++) {
      factor w = factor_at(&roots, lane < width ? k * lane : 0);
      lane_twists[k].re[lane] = w.re;
      lane_twists[k].im[lane] = w.im;
    }
  batch first = {.length = height,
                 .signals = width,
                 .groups = t.rows,
                 .in = {t.in.re, t.in.im, width * t.in.step, t.in.step},
                 .out = {middle.re, middle.im, 1, height},
                 .in_group_step = t.in.signal_step,
                 .out_group_step = t.length,
                 .scale = 1,
                 .twist = &roots,
                 .lane_twists = lane_twists};
  batch second = {.length = width,
                  .signals = height,
                  .groups = t.rows,
                  .in = {middle.re, middle.im, height, 1},
                  .out = {t.out.re, t.out.im, height * t.out.step, t.out.step},
                  .in_group_step = t.length,
                  .out_group_step = t.out.signal_step,
                  .scale = t.scale};
  return run_batch(space, first) && run_batch(space, second);
}

static bool transform_smooth(workspace *space, transform t) {
  if (t.length >= (2 * t.rows <= LANES ? SPLIT_IF_FEW_MIN : SPLIT_MIN))
    return transform_split(space, t, balanced_divisor(t.length));
  return run_batch(space, (batch){.length = t.length,
                                  .signals = t.rows,
                                  .groups = 1,
                                  .in = t.in,
                                  .out = t.out,
                                  .scale = t.scale});
}

typedef enum {
  COPY,      // Times `weights` and `scale`, if there are weights. A null plane is left out.
  MIRROR,    // The whole spectrum of a real signal of odd length, from its first half.
  UNTANGLE,  // From the spectrum of a real signal's pairs to its own, for elements k and half - k.
  INTERTWINE // The reverse.
} step_kind;

// An element-wise step on `count` elements of each row.
typedef struct {
  step_kind kind;
  int64_t count;
  planes in, out, weights;
  real scale;
  int64_t half;
} row_step;

INLINE void copy_elements(const row_step *step, int64_t in, int64_t out, int64_t k, int64_t lanes) {
  point value = {0};
  in += k * step->in.step;
  read_lanes(&value.re, step->in.re + in, step->in.step, lanes);
  if (step->in.im) read_lanes(&value.im, step->in.im + in, step->in.step, lanes);
  if (step->weights.re)
    value = scaled(product(value, read_point(step->weights, k, 1, lanes)), step->scale);
  out += k * step->out.step;
  write_lanes(step->out.re + out, step->out.step, lanes, &value.re);
  if (step->out.im) write_lanes(step->out.im + out, step->out.step, lanes, &value.im);
}

INLINE void mirror_elements(const row_step *step, int64_t in, int64_t out, int64_t first,
                            int64_t lanes) {
  for (int64_t k = first; k < first + lanes; k++) {
    int64_t source = rp_min(k, step->count - k);
    real imag = k ? step->in.im[in + source] : 0;
    step->out.re[out + k] = step->in.re[in + source];
    step->out.im[out + k] = source == k ? imag : -imag;
  }
}

// Elements from k + 1 up, and from half - k - 1 down. The weights are the roots of 2 half.
INLINE void pair_elements(const row_step *step, int64_t in, int64_t out, int64_t k, int64_t lanes) {
  point near = read_point(step->in, in + k + 1, 1, lanes);
  point far = read_point(step->in, in + step->half - k - 1, -1, lanes);
  point weight = read_point(step->weights, k + 1, 1, lanes);
  far.im = -far.im;
  if (step->kind == INTERTWINE) weight.re = -weight.re;
  point even = sum(near, far), odd = product(difference(near, far), weight);
  far = scaled(plus_i(even, odd), (real)0.5);
  far.im = -far.im;
  write_point(step->out, out + step->half - k - 1, -1, lanes, far);
  write_point(step->out, out + k + 1, 1, lanes, scaled(minus_i(even, odd), (real)0.5));
}

INLINE void step_elements(const row_step *step, int64_t row, int64_t k, int64_t lanes) {
  int64_t in = row * step->in.signal_step, out = row * step->out.signal_step;
  if (step->kind == COPY) copy_elements(step, in, out, k, lanes);
  else if (step->kind == MIRROR) mirror_elements(step, in, out, k, lanes);
  else pair_elements(step, in, out, k, lanes);
}

INLINE void step_rows(const row_step *job, int64_t begin, int64_t end) {
  row_step step = *job;
  int64_t pieces = rp_ceil_div(step.count, TASK_ELEMENTS);
  for (int64_t task = begin; task < end; task++) {
    int64_t row = task / pieces, k = task % pieces * TASK_ELEMENTS;
    int64_t stop = rp_min(k + TASK_ELEMENTS, step.count);
    for (; k + LANES <= stop; k += LANES) step_elements(&step, row, k, LANES);
    if (k < stop) step_elements(&step, row, k, stop - k);
  }
}

KERNEL(step_rows)

static void run_step(workspace *space, int64_t rows, row_step step) {
  if (step.count > 0)
    spread(space, step_rows_kernel(), &step, rows * rp_ceil_div(step.count, TASK_ELEMENTS),
           rows * step.count / 2);
}

// The least 2^a 3^b 5^c, with few odd factors, that is no less.
static int64_t smooth_length(int64_t least) {
  static const int odd_parts[] = {1, 3, 5, 9, 15, 25};
  int64_t best = INT64_MAX;
  for (size_t i = 0; i < RP_COUNT_OF(odd_parts); i++) {
    int64_t length = odd_parts[i];
    while (length < least) length *= 2;
    best = rp_min(best, length);
  }
  return best;
}

// Bluestein's: jk = (j^2 + k^2 - (k - j)^2) / 2 turns the sum into a convolution with a chirp.
static bool transform_by_chirp(workspace *space, transform t) {
  int64_t padded = smooth_length(2 * t.length - 1);
  planes chirp, work;
  rp_roots roots;
  if (!take_planes(space, 1, t.length, &chirp) || !take_planes(space, t.rows + 1, padded, &work) ||
      !take_roots(space, 2 * t.length, &roots))
    return false;
  memset(work.re, 0, 2 * (size_t)(t.rows + 1) * (size_t)padded * sizeof(real));
  planes filter = {work.re + t.rows * padded, work.im + t.rows * padded, 1, padded};
  for (int64_t k = 0, square = 0; k < t.length; k++) {
    factor w = factor_at(&roots, square);
    int64_t opposite = k ? padded - k : 0;
    chirp.re[k] = filter.re[k] = filter.re[opposite] = w.re;
    chirp.im[k] = w.im;
    filter.im[k] = filter.im[opposite] = -w.im;
    square += 2 * k + 1;
    if (square >= 2 * t.length) square -= 2 * t.length;
  }
  run_step(space, t.rows, (row_step){COPY, t.length, t.in, work, chirp, 1});
  if (!transform_smooth(space, (transform){t.rows + 1, padded, work, work, 1})) return false;
  run_step(space, t.rows, (row_step){COPY, padded, work, work, filter, 1 / (real)padded});
  if (!transform_smooth(space, (transform){t.rows, padded, exchanged(work), exchanged(work), 1}))
    return false;
  run_step(space, t.rows, (row_step){COPY, t.length, work, t.out, chirp, t.scale});
  return true;
}

static bool forward(workspace *space, transform t) {
  return balanced_divisor(t.length) ? transform_smooth(space, t) : transform_by_chirp(space, t);
}

static bool inverse(workspace *space, int64_t rows, int64_t length, planes in, planes out) {
  return forward(space, (transform){rows, length, exchanged(in), exchanged(out), 1 / (real)length});
}

// The step between a real signal's spectrum and that of its pairs, but for element 0.
static bool pair_up(workspace *space, int64_t rows, row_step step) {
  rp_roots roots;
  step.count = step.half / 2;
  if (!take_planes(space, 1, step.count + 1, &step.weights) ||
      !take_roots(space, 2 * step.half, &roots))
    return false;
  for (int64_t k = 0; k <= step.count; k++) {
    factor w = factor_at(&roots, k);
    step.weights.re[k] = w.re;
    step.weights.im[k] = w.im;
  }
  run_step(space, rows, step);
  return true;
}

static planes in_pairs(planes signal) {
  return (planes){signal.re, signal.re + 1, 2, signal.signal_step};
}

static void real_forward(workspace *space, int64_t rows, int64_t length, planes in, planes out) {
  int64_t half = length / 2;
  if (length % 2) {
    planes work;
    if (!take_planes(space, rows, length, &work)) return;
    run_step(space, rows, (row_step){COPY, length, in, work});
    if (!forward(space, (transform){rows, length, work, work, 1})) return;
    run_step(space, rows, (row_step){COPY, half + 1, work, out});
    for (int64_t row = 0; row < rows; row++) out.im[row * out.signal_step] = 0;
    return;
  }
  if (!forward(space, (transform){rows, half, in_pairs(in), out, 1})) return;
  pair_up(space, rows, (row_step){.kind = UNTANGLE, .in = out, .out = out, .half = half});
  for (int64_t at = 0; at < rows * out.signal_step; at += out.signal_step) {
    out.re[at + half] = out.re[at] - out.im[at];
    out.re[at] += out.im[at];
    out.im[at] = out.im[at + half] = 0;
  }
}

// The imaginary parts that a real signal's spectrum cannot have are ignored.
static void real_inverse(workspace *space, int64_t rows, int64_t length, planes in, planes out) {
  int64_t half = length / 2;
  planes work;
  if (!take_planes(space, rows, length % 2 ? length : half, &work)) return;
  if (length % 2) {
    run_step(space, rows, (row_step){MIRROR, length, in, work});
    if (inverse(space, rows, length, work, work))
      run_step(space, rows, (row_step){COPY, length, work, out});
    return;
  }
  for (int64_t row = 0; row < rows; row++) {
    real first = in.re[row * in.signal_step], last = in.re[row * in.signal_step + half];
    work.re[row * half] = (first + last) / 2;
    work.im[row * half] = (first - last) / 2;
  }
  if (pair_up(space, rows, (row_step){.kind = INTERTWINE, .in = in, .out = work, .half = half}))
    inverse(space, rows, half, work, in_pairs(out));
}

static void run_fft(rp_context *context, const rp_fft_call *call) {
  enum { FORWARD, INVERSE, REAL_FORWARD, REAL_INVERSE };
  int64_t rows = call->rows, length = call->length, spectrum = length / 2 + 1;
  planes in = {(real *)call->in_real, (real *)call->in_imag, 1,
               call->type == REAL_INVERSE ? spectrum : length};
  planes out = {call->out_real, call->out_imag, 1, call->type == REAL_FORWARD ? spectrum : length};
  workspace space = {context};
  switch (call->type) {
  case FORWARD: forward(&space, (transform){rows, length, in, out, 1}); break;
  case INVERSE: inverse(&space, rows, length, in, out); break;
  case REAL_FORWARD: real_forward(&space, rows, length, in, out); break;
  default: real_inverse(&space, rows, length, in, out); break;
  }
  for (int i = space.count - 1; i >= 0; i--)
    context->release(context, space.blocks[i].memory, space.blocks[i].bytes);
}
