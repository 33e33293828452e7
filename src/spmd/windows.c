// Each partition fetches the span that its windows cover, and runs the op with no padding there.
#include "ir/analysis.h"
#include "ir/build.h"
#include "opt/simplify/simplify.h"
#include "spmd/partitioner.h"

typedef struct {
  rp_partitioner *p;
  rp_builder *b;
  const rp_node *node;
  const rp_cut *cut;
  rp_shard_placement *at; // By tensor.
  rp_region **regions;
  rp_attrs attrs;
} windowed;

static bool has_halos(const windowed *w, size_t tensor, int64_t d) {
  const rp_factoring *f = &w->cut->factoring;
  for (const rp_factor_use *use = f->uses.at; use && use < f->uses.at + f->uses.count; use++)
    if (use->tensor == tensor && (int64_t)use->dim == d)
      return w->cut->freedom[use->factor] == RP_CUT_WITH_HALOS && w->cut->axes[use->factor].count;
  return false;
}

static int64_t length_of(const windowed *w, size_t tensor, int64_t d) {
  return rp_node_tensor(w->node, tensor)->type.shape.at[d];
}

// The positions under windows of `extent`, of which the one at position j starts at j * step.
static rp_shard_span covered(rp_shard_span windows, int64_t step, int64_t extent) {
  return (rp_shard_span){windows.start * step, windows.stride * step,
                         (windows.size - 1) * step + extent, windows.low * step,
                         (windows.high - 1) * step + extent};
}

static rp_values fetch_operands(windowed *w) {
  rp_values operands = rp_values_new(w->p->arena, w->node->operands.count);
  for (size_t t = 0; t < operands.count; t++)
    operands.at[t] = rp_fetch(w->p, w->node->operands.at[t], w->at[t]);
  return operands;
}

static rp_value *fill_beyond(windowed *w, size_t tensor, int64_t d, rp_value *x, rp_value *filler) {
  return rp_build_within(&w->p->s, w->at[tensor], (size_t)d, 0, length_of(w, tensor, d), x, filler);
}

static void build_and_define(windowed *w, rp_values operands) {
  rp_node local = *w->node;
  local.attrs = &w->attrs;
  rp_placed *results = RP_NEW_ARRAY(w->p->arena, rp_placed, local.results.count);
  rp_build_part(&w->p->s, &local, w->cut, w->at, operands, w->regions, results);
  for (size_t i = 0; i < local.results.count; i++) rp_define(w->p, local.results.at[i], results[i]);
}

static void partition_convolution(windowed *w) {
  rp_convolution *c = &w->attrs.convolution;
  rp_window *window = &c->window;
  window->padding = rp_dims_copy(w->p->arena, window->padding);
  for (size_t i = 0; i < c->input_spatial.count; i++) {
    int64_t d = c->input_spatial.at[i], tap = c->kernel_spatial.at[i],
            out = c->output_spatial.at[i];
    if (!has_halos(w, 0, d)) continue;
    int64_t stride = window->strides.at[i], spacing = window->window_dilations.at[i];
    rp_shard_span span =
        has_halos(w, 1, tap)
            ? covered(w->at[1].spans[tap], spacing, (length_of(w, 2, out) - 1) * stride + 1)
            : covered(w->at[2].spans[out], stride, (length_of(w, 1, tap) - 1) * spacing + 1);
    int64_t *padding = &window->padding.at[2 * i];
    w->at[0].spans[d] = rp_unpadded_span(span, padding[0], window->base_dilations.at[i],
                                         length_of(w, 0, d), padding);
  }
  rp_values operands = fetch_operands(w);
  rp_value *zero = rp_build_integer(w->b, rp_scalar_type(operands.at[0]->type.element), 0);
  for (size_t i = 0; i < c->input_spatial.count; i++)
    if (has_halos(w, 0, c->input_spatial.at[i]))
      operands.at[0] = fill_beyond(w, 0, c->input_spatial.at[i], operands.at[0], zero);
  build_and_define(w, operands);
}

static void partition_reduce_window(windowed *w) {
  rp_window *window = &w->attrs.window;
  window->padding = rp_dims_copy(w->p->arena, window->padding);
  size_t count = w->node->results.count, result = w->node->operands.count;
  rp_op op = rp_combiner_op(w->regions[0]);
  for (int64_t d = 0; d < (int64_t)window->sizes.count; d++) {
    if (!has_halos(w, 0, d)) continue;
    rp_shard_span span = covered(w->at[result].spans[d], window->strides.at[d],
                                 (window->sizes.at[d] - 1) * window->window_dilations.at[d] + 1);
    int64_t *padding = &window->padding.at[2 * d];
    span = rp_unpadded_span(span, padding[0], window->base_dilations.at[d], length_of(w, 0, d),
                            padding);
    for (size_t t = 0; t < count; t++) w->at[t].spans[d] = span;
  }
  rp_values operands = fetch_operands(w);
  for (int64_t d = 0; d < (int64_t)window->sizes.count && op != RP_OP_NONE; d++)
    if (has_halos(w, 0, d))
      operands.at[0] =
          fill_beyond(w, 0, d, operands.at[0], rp_build_neutral(w->b, op, operands.at[1]));
  build_and_define(w, operands);
}

// Each partition scans its own shard, and then takes in the totals of those before it.
static void partition_scan(windowed *w, int64_t d, bool reverse) {
  rp_builder *b = w->b;
  rp_shard_builder *s = &w->p->s;
  rp_shard_placement at = w->at[2];
  rp_op op = rp_combiner_op(w->regions[0]);
  rp_values operands = fetch_operands(w);
  rp_element element = operands.at[0]->type.element;
  if (rp_accumulates_in_f32(op, element)) element = RP_F32;
  rp_value *initial = rp_build_convert(b, operands.at[1], element);
  rp_value *neutral = rp_build_neutral(b, op, initial);
  rp_value *x = fill_beyond(w, 0, d, rp_build_convert(b, operands.at[0], element), neutral);

  rp_window *window = &w->attrs.window;
  int64_t size = at.spans[d].size;
  window->sizes = rp_dims_copy(b->arena, window->sizes);
  window->padding = rp_dims_copy(b->arena, window->padding);
  window->sizes.at[d] = size;
  window->padding.at[2 * d + reverse] = size - 1;
  rp_region *region = rp_build_combiner(b, op, element);
  x = rp_build_node(b, &(rp_node_spec){RP_OP_REDUCE_WINDOW, RP_VALUES(x, neutral), &w->attrs,
                                       &x->type, 1, &region, 1})
          .at[0];

  rp_groups groups =
      rp_groups_across(s, at.sharding.dims[d], rp_sharding_axes(b->arena, at.sharding));
  rp_value *totals =
      rp_build_all_gather(b, rp_build_range(b, x, (size_t)d, reverse ? 0 : size - 1, 1), groups, d);
  rp_shard_placement others =
      rp_placement_copy(b->arena, at); // Positions count from its own total.
  others.spans[d] = (rp_shard_span){0, -1, groups.size};
  totals = rp_build_within(s, others, (size_t)d, reverse ? 1 : -groups.size,
                           reverse ? groups.size : 0, totals, neutral);
  rp_value *carry = rp_build_reduce(b, op, totals, initial, RP_DIMS(d));
  carry =
      rp_build_spread(b, carry, rp_dims_others(b->arena, rp_rank(x), RP_DIMS(d)), x->type.shape);
  rp_define(w->p, w->node->results.at[0], (rp_placed){rp_build_binary(b, op, carry, x), at});
}

// Each partition runs all the windows that touch its shard, and keeps what lands there.
static void partition_select_and_scatter(windowed *w) {
  const rp_window *window = &w->attrs.window;
  rp_shard_placement kept = w->at[3];
  for (int64_t d = 0; d < (int64_t)window->sizes.count; d++) {
    if (!has_halos(w, 0, d)) continue;
    int64_t extent = window->sizes.at[d], step = window->strides.at[d], padding[2];
    rp_shard_span starts = kept.spans[d];
    starts.size += extent - 1;
    starts.high += extent - 1;
    rp_shard_span windows = rp_unpadded_span(starts, extent - 1, step, length_of(w, 1, d), padding);
    w->at[1].spans[d] = windows;
    w->at[0].spans[d] = covered(windows, step, extent);
  }
  rp_values operands = fetch_operands(w);
  for (int64_t d = 0; d < (int64_t)window->sizes.count; d++)
    if (has_halos(w, 0, d))
      operands.at[1] =
          fill_beyond(w, 1, d, operands.at[1], rp_build_neutral(w->b, RP_OP_ADD, operands.at[2]));
  rp_value *x = rp_build_node(w->b, &(rp_node_spec){w->node->op, operands, &w->attrs,
                                                    &operands.at[0]->type, 1, w->regions, 2})
                    .at[0];
  // Between windows, nothing is added to the initial value.
  rp_dims low = rp_dims_new(w->p->arena, rp_rank(x)), high = rp_dims_copy(w->p->arena, low);
  rp_dims interior = rp_dims_copy(w->p->arena, low);
  for (size_t d = 0; d < low.count; d++) {
    low.at[d] = w->at[0].spans[d].start - kept.spans[d].start;
    high.at[d] = kept.spans[d].size - low.at[d] - x->type.shape.at[d];
  }
  x = rp_build_pad(w->b, x, operands.at[2], low, high, interior);
  rp_define(w->p, w->node->results.at[0], (rp_placed){x, kept});
}

void rp_partition_windowed(rp_partitioner *p, const rp_node *node, const rp_cut *cut,
                           rp_shard_placement *at, rp_region **regions) {
  windowed w = {p, &p->s.b, node, cut, at, regions, *node->attrs};
  bool reverse = false;
  int64_t scanned =
      node->op == RP_OP_REDUCE_WINDOW
          ? rp_cumulative_dimension(&w.attrs.window, node->operands.at[0]->type.shape, &reverse)
          : -1;
  if (scanned >= 0) partition_scan(&w, scanned, reverse);
  else if (node->op == RP_OP_REDUCE_WINDOW) partition_reduce_window(&w);
  else if (node->op == RP_OP_CONVOLUTION) partition_convolution(&w);
  else partition_select_and_scatter(&w);
}
