// Transforms of any length and type, from batches of smooth ones. A template, as fft_stages.h is.
//
// A real signal of even length is a complex one of half that. A length with a large prime factor is
// a convolution of a smooth length. A long signal is a matrix, transformed by columns and by rows.
// An inverse is a forward transform with the planes exchanged.
#pragma once

#include "routines/fft_tables.h"

enum {
  SPLIT_IF_FEW_MIN = 256, // From this length, splitting a signal beats leaving lanes idle.
  SPLIT_MIN = 8192,       // From this one, a vector of signals outgrows the cache. It decides bits.
  TASK_ELEMENTS = 4096,
  POINT_NS = 8, // For a vector of them, through all stages.
  // Less work is done before its data could reach a second core. Several cores fetch their parts
  // side by side, so they gain from less.
  SHARED_NS = 24000,
  MOST_FETCHING_CORES = 3,
};

static void spread(workspace *space, rp_task_function *kernel, const void *job, int64_t tasks,
                   int64_t cost_ns) {
  bool is_shared = cost_ns * rp_min(space->context->threads - 1, MOST_FETCHING_CORES) >= SHARED_NS;
  space->context->routine_for(space->context, kernel, job, tasks, is_shared ? cost_ns : 0);
}

static bool run_batch(workspace *space, batch job) {
  int64_t vectors = rp_ceil_div(job.signals, LANES), all = job.groups * vectors;
  int64_t cost_ns = all * job.stages.length * (job.chirp.re ? 2 : 1) * POINT_NS;
  bool has_columns = job.out.step > LINE_BYTES || job.in.step > LINE_BYTES;
  job.context = space->context;
  job.panel = has_columns ? MAX_PANEL : 1;
  while (job.panel > 1 && all < 4 * job.panel * job.context->threads) job.panel /= 2;
  spread(space, transform_panels, &job, job.groups * rp_ceil_div(vectors, job.panel), cost_ns);
  return !space->context->is_stopped;
}

// Forward transforms of `rows` signals. The input and the output may be the same.
typedef struct {
  int64_t rows, length;
  planes in, out;
  real scale;
  int64_t more_groups; // As many signals again, each group `length` steps on. Only for one batch.
  real_ends ends;      // Likewise.
} transform;

// Element j of a signal is at row j / width, column j % width. The columns are transformed and
// stored as rows; the new columns are transformed. The batches come with their stages.
static bool transform_split(workspace *space, transform t, batch first, stages second) {
  int64_t height = first.stages.length, width = second.length;
  // Rows a power of two apart would compete for the same cache sets.
  int64_t pitch = height % 128 ? height : height + LINE_BYTES / (int64_t)sizeof(real);
  planes middle;
  if (!first.stages.roots || !second.roots || !take_planes(space, t.rows, width * pitch, &middle))
    return false;
  first.length = height;
  first.signals = width;
  first.groups = t.rows;
  first.in = (planes){t.in.re, t.in.im, width * t.in.step, t.in.step};
  first.out = (planes){middle.re, middle.im, 1, pitch};
  first.in_group_step = t.in.signal_step;
  first.out_group_step = middle.signal_step;
  first.scale = 1;
  batch last = {.length = width,
                .signals = height,
                .groups = t.rows,
                .in = {middle.re, middle.im, pitch, 1},
                .out = {t.out.re, t.out.im, height * t.out.step, t.out.step},
                .in_group_step = middle.signal_step,
                .out_group_step = t.out.signal_step,
                .scale = t.scale,
                .stages = second};
  bool has_run = run_batch(space, first) && run_batch(space, last);
  give_back_last(space);
  return has_run;
}

// Two whole transforms with a twist between them, which needs only small tables.
static bool transform_long(workspace *space, transform t) {
  int64_t width = balanced_divisor(t.length);
  const twist_table *twists = twists_of(space, t.length);
  if (!twists) return false;
  batch first = {.stages = all_stages(space, t.length / width),
                 .twist = &twists->roots,
                 .lane_twists = twists->lanes};
  return transform_split(space, t, first, all_stages(space, width));
}

// The very operations of the whole transform, in another order, so that the bits do not depend on
// the number of rows.
static bool transform_across_lanes(workspace *space, transform t) {
  int64_t height = first_stages_length(t.length), width = t.length / height;
  const factor *roots = all_stages(space, t.length).roots;
  const point *lane_roots = lane_roots_of(space, t.length);
  return lane_roots &&
         transform_split(space, t, (batch){.stages = {height, roots, width, lane_roots}},
                         (stages){width, roots, height});
}

static bool is_split(int64_t rows, int64_t length) {
  return length >= (2 * rows <= LANES ? SPLIT_IF_FEW_MIN : SPLIT_MIN);
}

// One signal in each lane.
static batch batch_of(transform t, stages s) {
  return (batch){.length = t.length,
                 .signals = t.rows,
                 .groups = 1 + t.more_groups,
                 .in = t.in,
                 .out = t.out,
                 .in_group_step = t.length * t.in.step,
                 .out_group_step = t.length * t.out.step,
                 .scale = t.scale,
                 .stages = s,
                 .ends = t.ends};
}

static bool transform_smooth(workspace *space, transform t) {
  if (t.length >= SPLIT_MIN) return transform_long(space, t);
  if (is_split(t.rows, t.length)) return transform_across_lanes(space, t);
  stages s = all_stages(space, t.length);
  return s.roots && run_batch(space, batch_of(t, s));
}

typedef enum {
  COPY, // Times `weights` and `scale`, if there are weights. A null plane is left out.
  CLEAR,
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
  if (step->in.im) value = read_point(step->in, in, step->in.step, lanes);
  else value.re = read_lanes(step->in.re + in, step->in.step, lanes);
  if (step->weights.re)
    value = scaled(product(value, read_point(step->weights, k, 1, lanes)), step->scale);
  out += k * step->out.step;
  if (step->out.im) write_point(step->out, out, step->out.step, lanes, value);
  else write_lanes(step->out.re + out, step->out.step, lanes, value.re);
}

INLINE void mirror_elements(const row_step *step, int64_t in, int64_t out, int64_t first,
                            int64_t lanes) {
  for (int64_t k = first; k < first + lanes; k++) {
    int64_t source = rp_min(k, step->count - k);
    real imag = k ? step->in.im[in + source * step->in.step] : 0;
    step->out.re[out + k] = step->in.re[in + source * step->in.step];
    step->out.im[out + k] = source == k ? imag : -imag;
  }
}

INLINE void prefetch_for_writing(planes x, int64_t at) {
  prefetch(x.re + at, false);
  if (x.step == 1) prefetch(x.im + at, false);
}

// Elements from k + 1 up, and from half - k - 1 down. The weights are the roots of 2 half.
INLINE void pair_elements(const row_step *step, int64_t in, int64_t out, int64_t k, int64_t lanes) {
  int64_t in_step = step->in.step, out_step = step->out.step, opposite = step->half - k - 1;
  point near = read_point(step->in, in + (k + 1) * in_step, in_step, lanes);
  point far = read_point(step->in, in + opposite * in_step, -in_step, lanes);
  point weight = read_point(step->weights, k + 1, 1, lanes);
  int64_t ahead = k + 2 * (int64_t)(PREFETCHED_BYTES / sizeof(real));
  if (lanes == LANES && 2 * ahead < step->half) { // Another core may have written them.
    prefetch_for_writing(step->out, out + ahead * out_step);
    prefetch_for_writing(step->out, out + (step->half - ahead) * out_step);
  }
  if (step->kind == INTERTWINE) weight.re = -weight.re;
  untangle(&near, &far, weight);
  write_point(step->out, out + opposite * out_step, -out_step, lanes, far);
  write_point(step->out, out + (k + 1) * out_step, out_step, lanes, near);
}

INLINE void step_elements(const row_step *step, int64_t row, int64_t k, int64_t lanes) {
  int64_t in = row * step->in.signal_step, out = row * step->out.signal_step;
  if (step->kind == COPY) copy_elements(step, in, out, k, lanes);
  else if (step->kind == CLEAR) write_point(step->out, out + k, 1, lanes, (point){0});
  else if (step->kind == MIRROR) mirror_elements(step, in, out, k, lanes);
  else pair_elements(step, in, out, k, lanes);
}

// Elements 0 and half of a real signal's spectrum are real, and make element 0 of its pairs'.
INLINE void pair_ends(const row_step *step, int64_t row) {
  const real *in_re = step->in.re + row * step->in.signal_step;
  real *re = step->out.re + row * step->out.signal_step;
  real *im = step->out.im + row * step->out.signal_step;
  real first = in_re[0];
  if (step->kind == INTERTWINE) {
    re[0] = (first + in_re[step->half * step->in.step]) / 2;
    im[0] = (first - in_re[step->half * step->in.step]) / 2;
    return;
  }
  real second = step->in.im[row * step->in.signal_step];
  re[0] = first + second;
  re[step->half * step->out.step] = first - second;
  im[0] = im[step->half * step->out.step] = 0;
}

static int64_t pieces_of(const row_step *step) {
  return rp_max(rp_ceil_div(step->count, TASK_ELEMENTS), 1);
}

VECTORISED static void step_rows(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const row_step step = *(const row_step *)closure;
  int64_t pieces = pieces_of(&step);
  for (int64_t task = begin; task < end; task++) {
    int64_t row = task / pieces, k = task % pieces * TASK_ELEMENTS;
    int64_t stop = rp_min(k + TASK_ELEMENTS, step.count);
    if (!k && step.half) pair_ends(&step, row);
    for (; k + LANES <= stop; k += LANES) step_elements(&step, row, k, LANES);
    if (k < stop) step_elements(&step, row, k, stop - k);
  }
}

static void run_step(workspace *space, int64_t rows, row_step step) {
  spread(space, step_rows, &step, rows * pieces_of(&step), rows * (step.count + LANES) / 2);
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

static int64_t padded_length(int64_t length) { return smooth_length(2 * length - 1); }

// A chirp's table is the chirp, and then the spectrum of the filter.
static planes chirp_in(const real *table, int64_t length) {
  return (planes){(real *)table, (real *)table + length, 1};
}

static planes filter_in(const real *table, int64_t length) {
  return chirp_in(table + 2 * length, padded_length(length));
}

static bool fill_chirp(workspace *space, void *table, int64_t length) {
  int64_t padded = padded_length(length);
  planes chirp = chirp_in(table, length), filter = filter_in(table, length);
  rp_roots roots;
  if (!take_roots(space, 2 * length, &roots)) return false;
  memset(filter.re, 0, 2 * (size_t)padded * sizeof(real));
  for (int64_t k = 0, square = 0; k < length; k++) {
    factor w = factor_at(&roots, square);
    int64_t opposite = k ? padded - k : 0;
    chirp.re[k] = filter.re[k] = filter.re[opposite] = w.re;
    chirp.im[k] = w.im;
    filter.im[k] = filter.im[opposite] = -w.im;
    square += 2 * k + 1;
    if (square >= 2 * length) square -= 2 * length;
  }
  give_back_last(space);
  return transform_smooth(space, (transform){1, padded, filter, filter, 1 / (real)padded});
}

// Bluestein's: jk = (j^2 + k^2 - (k - j)^2) / 2 turns the sum into a convolution with a chirp.
static bool transform_by_chirp(workspace *space, transform t) {
  int64_t padded = padded_length(t.length);
  const real *table =
      table_of(space, CHIRP, t.length, 2 * (size_t)(t.length + padded) * sizeof(real), fill_chirp);
  if (!table) return false;
  planes chirp = chirp_in(table, t.length), filter = filter_in(table, t.length), work;
  if (!is_split(t.rows, padded)) {
    batch job = batch_of(t, all_stages(space, padded));
    job.chirp = chirp;
    job.filter = filter;
    return job.stages.roots && run_batch(space, job);
  }
  if (!take_planes(space, t.rows, padded, &work)) return false;
  planes padding = {work.re + t.length, work.im + t.length, 1, padded};
  run_step(space, t.rows, (row_step){COPY, t.length, t.in, work, chirp, 1});
  run_step(space, t.rows, (row_step){CLEAR, padded - t.length, .out = padding});
  if (!transform_smooth(space, (transform){t.rows, padded, work, work, 1})) return false;
  run_step(space, t.rows, (row_step){COPY, padded, work, work, filter, 1});
  if (!transform_smooth(space, (transform){t.rows, padded, exchanged(work), exchanged(work), 1}))
    return false;
  run_step(space, t.rows, (row_step){COPY, t.length, work, t.out, chirp, t.scale});
  return true;
}

static bool forward(workspace *space, transform t) {
  return balanced_divisor(t.length) ? transform_smooth(space, t) : transform_by_chirp(space, t);
}

static bool is_one_batch(int64_t rows, int64_t length) {
  return !is_split(rows, balanced_divisor(length) ? length : padded_length(length));
}

static transform inverted(transform t) {
  t.in = exchanged(t.in);
  t.out = exchanged(t.out);
  t.scale = 1 / (real)t.length;
  return t;
}

static bool inverse(workspace *space, int64_t rows, int64_t length, planes in, planes out) {
  return forward(space, inverted((transform){rows, length, in, out}));
}

// The step between a real signal's spectrum and that of its pairs.
static bool pair_up(workspace *space, int64_t rows, row_step step) {
  step.count = step.half / 2;
  step.weights = pair_weights_of(space, step.half);
  if (step.weights.re) run_step(space, rows, step);
  return step.weights.re != NULL;
}

static planes in_pairs(planes signal) {
  return (planes){signal.re, signal.re + 1, 2, signal.signal_step};
}

// Short signals are made complex, and real again, while they are in vectors. Returns false for
// others.
static bool real_in_one_batch(workspace *space, transform t, bool is_inverse) {
  bool is_even = t.length % 2 == 0;
  if (is_even) t.length /= 2;
  if (!is_one_batch(t.rows, t.length)) return false;
  if (is_even) {
    planes *signal = is_inverse ? &t.out : &t.in;
    *signal = in_pairs(*signal);
    t.ends = (real_ends){is_inverse ? TO_EVEN : FROM_EVEN, pair_weights_of(space, t.length)};
    if (!t.ends.weights.re) return true;
  } else {
    t.ends.kind = is_inverse ? TO_ODD : FROM_ODD;
  }
  forward(space, is_inverse ? inverted(t) : t);
  return true;
}

static void real_forward(workspace *space, int64_t rows, int64_t length, planes in, planes out) {
  if (real_in_one_batch(space, (transform){rows, length, in, out, 1}, false)) return;
  int64_t half = length / 2;
  if (length % 2) {
    planes work;
    if (!take_planes(space, rows, length, &work)) return;
    run_step(space, rows, (row_step){COPY, length, in, work});
    if (!forward(space, (transform){rows, length, work, work, 1})) return;
    run_step(space, rows, (row_step){COPY, half + 1, work, out});
    run_step(space, rows, (row_step){CLEAR, 1, .out = {out.im, out.im, 1, out.signal_step}});
    return;
  }
  if (!forward(space, (transform){rows, half, in_pairs(in), out, 1})) return;
  pair_up(space, rows, (row_step){.kind = UNTANGLE, .in = out, .out = out, .half = half});
}

// The imaginary parts that a real signal's spectrum cannot have are ignored.
static void real_inverse(workspace *space, int64_t rows, int64_t length, planes in, planes out) {
  if (real_in_one_batch(space, (transform){rows, length, in, out, 1}, true)) return;
  int64_t half = length / 2;
  planes work;
  if (!take_planes(space, rows, length % 2 ? length : half, &work)) return;
  if (length % 2) {
    run_step(space, rows, (row_step){MIRROR, length, in, work});
    if (inverse(space, rows, length, work, work))
      run_step(space, rows, (row_step){COPY, length, work, out});
    return;
  }
  if (pair_up(space, rows, (row_step){.kind = INTERTWINE, .in = in, .out = work, .half = half}))
    inverse(space, rows, half, work, in_pairs(out));
}

// Transforms the columns of `count` matrices, as `t` does those of the first.
static void transform_matrices(workspace *space, int64_t count, transform t) {
  if (is_one_batch(t.rows, t.length)) {
    t.more_groups = count - 1;
    forward(space, t);
    return;
  }
  for (int64_t at = 0; at < count * t.length * t.in.step; at += t.length * t.in.step) {
    transform one = t;
    one.in.re += at;
    one.in.im += at;
    one.out.re += at;
    one.out.im += at;
    if (!forward(space, one)) return;
    while (space->count) give_back_last(space);
  }
}

// The columns of the first matrix, or all rows if there is one column.
static planes interleaved(real *x, int64_t length, int64_t columns) {
  return (planes){x, x + 1, 2 * columns, columns > 1 ? 2 : 2 * length};
}

static void run_fft(rp_context *context, const rp_fft_call *call) {
  enum { FORWARD, INVERSE, REAL_FORWARD, REAL_INVERSE };
  int64_t rows = call->rows, length = call->length, columns = call->columns;
  real *in = (real *)call->in, *out = call->out;
  workspace space = {context};
  if (call->type == REAL_FORWARD) {
    real_forward(&space, rows, length, (planes){in, NULL, 1, length},
                 interleaved(out, length / 2 + 1, 1));
  } else if (call->type == REAL_INVERSE) {
    real_inverse(&space, rows, length, interleaved(in, length / 2 + 1, 1),
                 (planes){out, NULL, 1, length});
  } else {
    transform t = {columns > 1 ? columns : rows, length, interleaved(in, length, columns),
                   interleaved(out, length, columns), 1};
    transform_matrices(&space, columns > 1 ? rows : 1, call->type == INVERSE ? inverted(t) : t);
  }
  while (space.count) give_back_last(&space);
}
