// A convolution over a dilated input, such as the gradient of a strided one, mostly multiplies the
// zeros that the dilation inserts. Along a dimension, outputs that meet the input at the same taps
// of the kernel form a phase, and are a dense convolution with just those taps.
//
// Neighbouring phases that read the same inputs form a run, and are the output features of one
// convolution. With no stride and no dilation of the kernel, a dimension has at most three runs.
// Where there are many, those of one shape share the code of a loop.
#include <math.h>

#include "ir/numerics.h"
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

typedef struct {
  int64_t phase, tap; // The first phase, and its first tap. Later phases start at earlier taps.
  int64_t position;   // Of the input under that tap, for the phase's first output.
  int64_t length, tap_count;
} run;

// Runs of one length and tap count, which one piece of code computes.
typedef RP_LIST(run) family;

typedef struct {
  int64_t phases, outputs;              // Outputs in each phase. Some may lie past the end.
  int64_t tap_step;                     // Between the taps of one phase.
  int64_t stride, dilation;             // Of a phase's own convolution.
  int64_t first_position, end_position; // Of all that is read. They may lie in the padding.
  family all;                           // Every run, of whatever shape.
  RP_LIST(family) families;
} axis;

typedef struct {
  rp_builder *b;
  const rp_convolution *conv;
  rp_value *input, *kernel;
  axis *axes;
  size_t rank;         // Spatial.
  rp_dims shape;       // Of the output.
  rp_dims features;    // The output's, as groups and features within one.
  rp_value *bad_total; // For floats: how many taps of each output feature are not finite.
} splitter;

// Also finds the `factor` for which factor * a = gcd, modulo b.
static int64_t extended_gcd(int64_t a, int64_t b, int64_t *factor) {
  int64_t next_factor = 0;
  for (*factor = 1; b;) {
    int64_t quotient = a / b, rest = a % b, later_factor = *factor - quotient * next_factor;
    a = b;
    b = rest;
    *factor = next_factor;
    next_factor = later_factor;
  }
  return a;
}

static int64_t modulo(int64_t x, int64_t m) { return (x % m + m) % m; }

static int64_t positions_read(const axis *a, const run *r) {
  return (a->outputs - 1) * a->stride + (r->tap_count - 1) * a->dilation + 1;
}

// Output o meets input i at tap t if o * stride + t * spacing - padding = i * base_dilation.
static bool find_runs(const splitter *p, size_t s, axis *a) {
  const rp_window *window = &p->conv->window;
  int64_t base_dilation = window->base_dilations.at[s], stride = window->strides.at[s];
  int64_t spacing = window->window_dilations.at[s], padding = window->padding.at[2 * s];
  int64_t taps = p->kernel->type.shape.at[p->conv->kernel_spatial.at[s]];
  int64_t size = p->shape.at[p->conv->output_spatial.at[s]], inverse;
  int64_t shared = extended_gcd(spacing, base_dilation, &inverse);
  *a = (axis){.tap_step = base_dilation / shared, .dilation = spacing / shared};
  shared = extended_gcd(stride, base_dilation, &inverse);
  int64_t period = base_dilation / shared, residues = rp_min(a->tap_step, taps);
  if (period > INT32_MAX || residues > RP_MAX_TAP_RESIDUES) return false;
  a->stride = stride / shared;
  a->phases = rp_min(period, size);
  a->outputs = rp_ceil_div(size, period);
  for (int64_t tap = 0; tap < residues; tap++) {
    int64_t offset = padding - tap * spacing;
    int64_t phase = modulo(modulo(offset / shared, period) * inverse, period);
    if (offset % shared || phase >= a->phases) continue;
    run next = {phase, tap, (phase * stride - offset) / base_dilation, 1,
                rp_ceil_div(taps - tap, a->tap_step)};
    a->first_position = a->all.count ? rp_min(a->first_position, next.position) : next.position;
    a->end_position = rp_max(a->all.count ? a->end_position : INT64_MIN,
                             next.position + positions_read(a, &next));
    const run *last = a->all.count ? &a->all.at[a->all.count - 1] : NULL;
    if (last && last->phase == phase + 1 && last->tap == tap - 1 &&
        last->position == next.position && last->tap_count == next.tap_count) {
      next.length += last->length;
      a->all.count--;
    }
    RP_PUSH(p->b->arena, a->all, next);
  }
  for (size_t i = 0; i < a->all.count; i++)
    RP_PUSH(p->b->arena, a->families, (family){&a->all.at[i], 1, 1});
  return true;
}

// Single phases come in two shapes at most: some have one tap more than the others.
static void group_by_shape(rp_arena *arena, axis *a) {
  family shapes[2] = {0};
  for (size_t i = 0; i < a->all.count; i++) {
    run r = a->all.at[i];
    for (int64_t k = 0; k < r.length; k++)
      RP_PUSH(arena, shapes[r.tap_count % 2],
              (run){r.phase + k, r.tap - k, r.position, 1, r.tap_count});
  }
  a->families.count = 0;
  for (size_t i = 0; i < RP_COUNT_OF(shapes); i++)
    if (shapes[i].count) RP_PUSH(arena, a->families, shapes[i]);
}

// Returns how many families each dimension is left with.
static rp_dims limit_products(const splitter *p) {
  rp_dims counts = rp_dims_new(p->b->arena, p->rank);
  for (;;) {
    size_t most = 0;
    for (size_t s = 0; s < p->rank; s++) {
      counts.at[s] = (int64_t)p->axes[s].families.count;
      if (counts.at[s] > counts.at[most]) most = s;
    }
    if (rp_dims_product(counts) <= RP_PHASE_PRODUCTS || counts.at[most] <= 2) return counts;
    group_by_shape(p->b->arena, &p->axes[most]);
  }
}

static bool is_worth_splitting(const splitter *p) {
  const rp_convolution *conv = p->conv;
  int64_t base_dilation = rp_dims_product(conv->window.base_dilations);
  int64_t depth = rp_type_count(p->kernel->type) / p->shape.at[conv->output_feature];
  return base_dilation > 1 && !rp_is_empty(p->input) &&
         (rp_saturating_multiply(rp_dims_product(p->shape), depth) >= RP_LEAST_PHASED_WORK ||
          rp_saturating_multiply(rp_type_count(p->input->type), base_dilation) >=
              RP_LEAST_PHASED_WORK);
}

// Pads once for all phases, so that each dimension starts at its first position.
static rp_value *pad_input(const splitter *p) {
  rp_arena *arena = p->b->arena;
  size_t rank = rp_rank(p->input);
  rp_dims low = rp_dims_new(arena, rank), high = rp_dims_new(arena, rank);
  for (size_t s = 0; s < p->rank; s++) {
    int64_t d = p->conv->input_spatial.at[s];
    low.at[d] = -p->axes[s].first_position;
    high.at[d] = p->axes[s].end_position - p->input->type.shape.at[d];
  }
  rp_value *zero = rp_build_bits(p->b, rp_scalar_type(p->input->type.element), 0);
  return rp_build_pad(p->b, p->input, zero, low, high, rp_dims_new(arena, rank));
}

// The output is built with two dimensions for each of its own. A spatial one has the output within
// a phase, and the phase; the feature has the group, and the feature within it.
static rp_dims split_shape(const splitter *p, rp_dims phases) {
  rp_dims shape = rp_dims_filled(p->b->arena, 2 * p->shape.count, 1);
  shape.at[2 * p->conv->output_batch] = p->shape.at[p->conv->output_batch];
  memcpy(shape.at + 2 * p->conv->output_feature, p->features.at, 2 * sizeof(int64_t));
  for (size_t s = 0; s < p->rank; s++) {
    shape.at[2 * p->conv->output_spatial.at[s]] = p->axes[s].outputs;
    shape.at[2 * p->conv->output_spatial.at[s] + 1] = phases.at[s];
  }
  return shape;
}

// The dimensions of the split shape that a run's convolution has as its output features.
static rp_dims feature_places(const splitter *p) {
  rp_dims places = rp_dims_filled(p->b->arena, p->rank + 2, 2 * p->conv->output_feature);
  for (size_t s = 0; s < p->rank; s++) places.at[s + 1] = 2 * p->conv->output_spatial.at[s] + 1;
  places.at[p->rank + 1]++;
  return places;
}

static rp_value *count_bad_taps(const splitter *p, rp_value *kernel, rp_dims dimensions) {
  rp_builder *b = p->b;
  rp_type count = rp_scalar_type(rp_index_element(rp_type_count(p->kernel->type)));
  rp_value *zeros = rp_build_binary(b, RP_OP_MULTIPLY, kernel, rp_build_bits(b, kernel->type, 0));
  rp_value *is_bad = rp_build_convert(b, rp_build_compare(b, RP_NE, zeros, zeros), count.element);
  return rp_build_reduce(b, RP_OP_ADD, is_bad, rp_build_bits(b, count, 0), dimensions);
}

// What the inserted zeros would have added to phases that have `own` bad taps: zero, or NaN if a
// tap over one is not finite. The dimensions of `own` are at `places` of `shape`.
static rp_value *sum_over_zeros(const splitter *p, rp_value *own, rp_dims places, rp_dims shape) {
  rp_builder *b = p->b;
  rp_dims ends = RP_DIMS(0, (int64_t)rp_rank(own) - 1);
  rp_value *total = rp_build_broadcast(b, p->bad_total, ends, own->type.shape);
  rp_type type = {p->kernel->type.element, own->type.shape};
  rp_value *sums = rp_build_select(b, rp_build_compare(b, RP_LT, own, total),
                                   rp_build_number(b, type, NAN), rp_build_bits(b, type, 0));
  return rp_build_broadcast(b, sums, places, shape);
}

// From the stretch of the kernel that some runs use, to [taps..., input, group, phases..., output].
static rp_value *taps_by_phase(const splitter *p, rp_value *stretch, rp_dims lengths,
                               rp_dims tap_counts) {
  rp_arena *arena = p->b->arena;
  const rp_convolution *conv = p->conv;
  rp_dims tap_steps = rp_dims_new(arena, p->rank);
  rp_view view = {.offsets = rp_dims_new(arena, rp_rank(stretch))};
  for (size_t s = 0; s < p->rank; s++) {
    tap_steps.at[s] = p->axes[s].tap_step;
    view.offsets.at[conv->kernel_spatial.at[s]] = lengths.at[s] - 1;
  }
  view.source_dims = rp_dims_join(
      arena,
      rp_dims_join(arena, conv->kernel_spatial, RP_DIMS(conv->kernel_input, conv->kernel_output)),
      rp_dims_join(arena, conv->kernel_spatial, RP_DIMS(conv->kernel_output)));
  view.steps = rp_dims_join(arena, rp_dims_join(arena, tap_steps, RP_DIMS(1, p->features.at[1])),
                            rp_dims_join(arena, rp_dims_filled(arena, p->rank, -1), RP_DIMS(1)));
  int64_t inputs = stretch->type.shape.at[conv->kernel_input];
  rp_dims shape =
      rp_dims_join(arena, rp_dims_join(arena, tap_counts, RP_DIMS(inputs, p->features.at[0])),
                   rp_dims_join(arena, lengths, RP_DIMS(p->features.at[1])));
  return rp_build_view(p->b, stretch, view, shape);
}

// The outputs of one run in each dimension, in the split shape.
static rp_value *convolve_runs(const splitter *p, rp_value *input, rp_value *kernel) {
  rp_builder *b = p->b;
  rp_arena *arena = b->arena;
  size_t rank = p->rank;
  rp_dims summed = {kernel->type.shape.at, rank + 1}, features = {summed.at + rank + 1, rank + 2};
  rp_attrs attrs = {.convolution = *p->conv};
  rp_convolution *dense = &attrs.convolution;
  dense->window = (rp_window){{0},
                              rp_dims_new(arena, rank),
                              rp_dims_new(arena, 2 * rank),
                              rp_dims_filled(arena, rank, 1),
                              rp_dims_new(arena, rank)};
  dense->reversal = rp_dims_new(arena, rank);
  dense->kernel_spatial = rp_dims_range(arena, 0, rank);
  dense->kernel_input = (int64_t)rank;
  dense->output_batch = 0;
  dense->output_spatial = rp_dims_range(arena, 1, rank);
  dense->kernel_output = dense->output_feature = (int64_t)rank + 1;
  rp_dims rows = rp_dims_filled(arena, rank + 1, p->shape.at[p->conv->output_batch]);
  rp_dims places = rp_dims_filled(arena, rank + 1, 2 * p->conv->output_batch);
  for (size_t s = 0; s < rank; s++) {
    dense->window.strides.at[s] = p->axes[s].stride;
    dense->window.window_dilations.at[s] = p->axes[s].dilation;
    rows.at[s + 1] = p->axes[s].outputs;
    places.at[s + 1] = 2 * p->conv->output_spatial.at[s];
  }
  rp_dims columns = RP_DIMS(rp_dims_product(features));
  rp_value *weights = rp_build_reshape(b, kernel, rp_dims_join(arena, summed, columns));
  rp_value *sums = rp_build(b, RP_OP_CONVOLUTION, RP_VALUES(input, weights), &attrs,
                            (rp_type){input->type.element, rp_dims_join(arena, rows, columns)});

  rp_dims shape = split_shape(p, (rp_dims){features.at + 1, rank});
  sums = rp_build_broadcast(b, rp_build_reshape(b, sums, rp_dims_join(arena, rows, features)),
                            rp_dims_join(arena, places, feature_places(p)), shape);
  if (!p->bad_total) return sums;
  rp_value *own = count_bad_taps(p, kernel, rp_dims_range(arena, 0, rank + 1));
  return rp_build_binary(b, RP_OP_ADD, sums, sum_over_zeros(p, own, feature_places(p), shape));
}

// Where a run starts in the output's phases, the kernel and the padded input.
enum { PHASE, TAP, POSITION, START_COUNT };

static void find_starts(rp_builder *b, const axis *a, const family *runs, rp_value *index,
                        rp_value **starts) {
  for (int kind = 0; kind < START_COUNT; kind++) {
    rp_dims table = rp_dims_new(b->arena, runs->count);
    for (size_t i = 0; i < runs->count; i++) {
      run r = runs->at[i];
      table.at[i] =
          (int64_t[]){r.phase, r.tap - r.length + 1, r.position - a->first_position}[kind];
    }
    rp_type type = {RP_I64, RP_DIMS((int64_t)table.count)};
    starts[kind] = runs->count == 1
                       ? rp_build_integer(b, rp_scalar_type(RP_I64), table.at[0])
                       : rp_build_item_at(b,
                                          rp_build(b, RP_OP_CONSTANT, (rp_values){0},
                                                   &(rp_attrs){.literal = {table.at}}, type),
                                          index);
  }
}

static rp_values zero_starts(rp_builder *b, const rp_value *x) {
  rp_values starts = rp_values_new(b->arena, rp_rank(x));
  for (size_t d = 0; d < starts.count; d++)
    starts.at[d] = rp_build_bits(b, rp_scalar_type(RP_I64), 0);
  return starts;
}

// Writes the outputs of one run from each `chosen` family. `index` numbers their combinations.
static rp_value *write_runs(const splitter *p, const int64_t *chosen, rp_value *index,
                            rp_value *output) {
  rp_builder *b = p->b;
  const rp_convolution *conv = p->conv;
  rp_values in_output = zero_starts(b, output), in_kernel = zero_starts(b, p->kernel),
            in_input = zero_starts(b, p->input);
  rp_dims stretch = rp_dims_copy(b->arena, p->kernel->type.shape);
  rp_dims read = rp_dims_copy(b->arena, p->input->type.shape);
  rp_dims lengths = rp_dims_new(b->arena, p->rank), tap_counts = rp_dims_new(b->arena, p->rank);
  for (size_t s = 0; s < p->rank; s++) {
    const axis *a = &p->axes[s];
    const family *runs = &a->families.at[chosen[s]];
    rp_value *count = rp_build_integer(b, index->type, (int64_t)runs->count), *starts[START_COUNT];
    find_starts(b, a, runs, rp_build_binary(b, RP_OP_REMAINDER, index, count), starts);
    index = rp_build_binary(b, RP_OP_DIVIDE, index, count);
    in_output.at[2 * conv->output_spatial.at[s] + 1] = starts[PHASE];
    in_kernel.at[conv->kernel_spatial.at[s]] = starts[TAP];
    in_input.at[conv->input_spatial.at[s]] = starts[POSITION];
    lengths.at[s] = runs->at[0].length;
    tap_counts.at[s] = runs->at[0].tap_count;
    stretch.at[conv->kernel_spatial.at[s]] = (tap_counts.at[s] - 1) * a->tap_step + lengths.at[s];
    read.at[conv->input_spatial.at[s]] = positions_read(a, runs->at);
  }
  rp_value *kernel = rp_build_dynamic_slice(b, p->kernel, in_kernel, stretch);
  kernel = taps_by_phase(p, kernel, lengths, tap_counts);
  rp_value *sums = convolve_runs(p, rp_build_dynamic_slice(b, p->input, in_input, read), kernel);
  return rp_build_dynamic_update(b, output, sums, in_output);
}

static rp_value *write_families(const splitter *p, const int64_t *chosen, rp_value *output) {
  int64_t trips = 1;
  for (size_t s = 0; s < p->rank; s++) trips *= (int64_t)p->axes[s].families.at[chosen[s]].count;
  if (trips == 1)
    return write_runs(p, chosen, rp_build_bits(p->b, rp_scalar_type(RP_I32), 0), output);
  rp_counted_loop loop = rp_begin_loop(p->b, trips, RP_VALUES(output));
  output = write_runs(p, chosen, loop.index, loop.carried.at[0]);
  return rp_end_loop(p->b, &loop, RP_VALUES(output)).at[0];
}

// Some phases may meet nothing but inserted zeros.
static rp_value *output_over_zeros(splitter *p, rp_dims shape) {
  rp_builder *b = p->b;
  rp_type type = {p->kernel->type.element, shape};
  if (!rp_is_float(type.element)) return rp_build_bits(b, type, 0);
  rp_dims summed = rp_dims_others(b->arena, rp_rank(p->kernel), RP_DIMS(p->conv->kernel_output));
  p->bad_total = rp_build_reshape(b, count_bad_taps(p, p->kernel, summed), p->features);
  int64_t d = 2 * p->conv->output_feature;
  return sum_over_zeros(p, rp_build_bits(b, p->bad_total->type, 0), RP_DIMS(d, d + 1), shape);
}

rp_value *rp_convolve_by_phases(rp_builder *b, const rp_convolution *conv, rp_value *input,
                                rp_value *kernel, rp_dims shape) {
  rp_arena *arena = b->arena;
  size_t rank = conv->input_spatial.count;
  int64_t groups = conv->feature_groups * conv->batch_groups;
  splitter p = {b,
                conv,
                input,
                kernel,
                RP_NEW_ARRAY(arena, axis, rank),
                rank,
                shape,
                RP_DIMS(groups, shape.at[conv->output_feature] / groups)};
  if (!is_worth_splitting(&p)) return NULL;
  rp_dims phases = rp_dims_new(arena, rank), whole = rp_dims_copy(arena, shape);
  for (size_t s = 0; s < rank; s++) {
    if (!find_runs(&p, s, &p.axes[s])) return NULL;
    phases.at[s] = p.axes[s].phases;
    whole.at[conv->output_spatial.at[s]] = phases.at[s] * p.axes[s].outputs;
  }
  rp_dims counts = limit_products(&p);
  if (rp_dims_product(counts) > RP_MAX_PHASE_PRODUCTS) return NULL;

  rp_value *output = output_over_zeros(&p, split_shape(&p, phases));
  if (rp_dims_product(counts)) {
    p.input = pad_input(&p);
    int64_t *chosen = rp_dims_new(arena, rank).at;
    do output = write_families(&p, chosen, output);
    while (rp_dims_advance(counts, chosen));
  }
  return rp_build_view(b, rp_build_reshape(b, output, whole), rp_identity_view(arena, shape.count),
                       shape);
}
