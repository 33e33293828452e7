#include "spmd/flatten.h"
#include "spmd/partitioner.h"

// Whether a value could be kept at this span: it is covered, and the work is nearly balanced.
static bool is_fit(rp_shard_span span, rp_axes axes, int64_t length) {
  int64_t usual = rp_usual_span(axes, length).size;
  return span.start <= 0 && span.start + span.size * rp_axes_size(axes) >= length &&
         span.size <= rp_min(usual + usual / 8 + 2, length);
}

static rp_axes planned_axes(const rp_partitioner *p, const rp_value *value, size_t d) {
  return p->graph.slots[value->id]->sharding.dims[d];
}

static rp_shard_span preferred_span(const rp_partitioner *p, const rp_value *value, size_t d) {
  const rp_shard_span *spans = p->locals[value->id].preferred;
  return spans ? spans[d] : (rp_shard_span){0};
}

// The last user whose wish is fit decides the size. The start is midway between all wishes of
// that size, so that a stencil's halos are equal on both sides.
static void prefer(rp_partitioner *p, const rp_value *value, size_t d, rp_shard_span span) {
  rp_axes axes = planned_axes(p, value, d);
  int64_t length = value->type.shape.at[d];
  if (!axes.count) return;
  rp_local_value *local = &p->locals[value->id];
  if (!local->preferred) {
    local->preferred = RP_NEW_ARRAY(p->arena, rp_shard_span, rp_rank(value));
    local->wishes = RP_NEW_ARRAY(p->arena, rp_start_range, rp_rank(value));
  }
  rp_shard_span *chosen = &local->preferred[d];
  rp_start_range *wishes = &local->wishes[d];
  if (!is_fit(*chosen, axes, length)) {
    *chosen = span;
    *wishes = (rp_start_range){span.start, span.start};
  } else if (span.size == chosen->size && is_fit(span, axes, length)) {
    *wishes = (rp_start_range){rp_min(wishes->least, span.start), rp_max(wishes->most, span.start)};
    chosen->start = (wishes->least + wishes->most) / 2;
  }
}

static void pass_back(rp_partitioner *p, const rp_node *node) {
  const rp_value *result = node->results.at[0];
  bool is_update = node->op == RP_OP_DYNAMIC_UPDATE_SLICE, moves = rp_is_movement(node);
  if (!p->locals[result->id].preferred && !is_update) return;
  if (!moves && !rp_op_is(node->op, RP_ELEMENTWISE) && rp_marker_of(node) != RP_MARKER_CONSTRAINT)
    return;
  for (size_t d = 0; d < rp_rank(result); d++) {
    rp_axes axes = planned_axes(p, result, d);
    rp_shard_span span = preferred_span(p, result, d);
    int64_t length = result->type.shape.at[d];
    if (is_update && !is_fit(span, axes, length)) span = rp_usual_span(axes, length);
    if (!span.size || (!moves && !is_fit(span, axes, length))) continue;
    for (size_t t = 0; t < node->operands.count; t++) {
      const rp_value *operand = node->operands.at[t];
      if (d >= rp_rank(operand) || !rp_axes_equal(planned_axes(p, operand, d), axes)) continue;
      prefer(p, operand, d,
             rp_abutting_span(span.start + rp_operand_offset(node, t, d), span.size,
                              operand->type.shape.at[d]));
    }
  }
}

void rp_find_preferred_spans(rp_partitioner *p, const rp_region *region) {
  for (size_t i = 0; i < region->results.count; i++) {
    const rp_value *result = region->results.at[i];
    for (size_t d = 0; d < rp_rank(result); d++)
      prefer(p, result, d, rp_usual_span(planned_axes(p, result, d), result->type.shape.at[d]));
  }
  for (size_t i = region->nodes.count; i--;) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; r < node->region_count; r++) rp_find_preferred_spans(p, node->regions[r]);
    if (node->results.count == 1) pass_back(p, node);
  }
}

// What the size of the leading tensor's shards must be a multiple of, for all to have one phase.
static int64_t granule(const rp_node *node, const rp_factor_use *leader) {
  const rp_attrs *a = node->attrs;
  size_t d = leader->dim;
  switch (node->op) {
  case RP_OP_PAD: return a->pad.interior.at[d] + 1;
  case RP_OP_REDUCE_WINDOW: return a->window.base_dilations.at[d];
  case RP_OP_SELECT_AND_SCATTER: return a->window.strides.at[d];
  case RP_OP_CONVOLUTION: {
    const rp_convolution *c = &a->convolution;
    rp_dims spatial = leader->tensor == 1 ? c->kernel_spatial : c->output_spatial;
    return c->window.base_dilations.at[rp_dims_find(spatial, (int64_t)d)];
  }
  default: return 1;
  }
}

// What the result's users prefer, or else what leaves an operand where it is.
static rp_shard_span choose_span(const rp_partitioner *p, const rp_node *node, const rp_cut *cut,
                                 const rp_factor_use *leader) {
  const rp_factoring *f = &cut->factoring;
  const rp_value *value = rp_node_tensor(node, leader->tensor);
  rp_axes axes = cut->axes[leader->factor];
  int64_t length = value->type.shape.at[leader->dim];
  rp_shard_span span = preferred_span(p, value, leader->dim);
  if (leader->tensor < node->operands.count) span.size = 0;
  for (size_t u = 0; u < f->uses.count && !is_fit(span, axes, length); u++) {
    rp_factor_use use = f->uses.at[u];
    if (use.factor != leader->factor || use.tensor >= node->operands.count) continue;
    const rp_placed *own = &p->locals[node->operands.at[use.tensor]->id].own;
    if (!own->value || !rp_axes_equal(own->at.sharding.dims[use.dim], axes)) continue;
    span = own->at.spans[use.dim];
    span = rp_abutting_span(span.start - rp_operand_offset(node, use.tensor, use.dim), span.size,
                            length);
  }
  if (!is_fit(span, axes, length)) span = rp_usual_span(axes, length);
  if (cut->freedom[leader->factor] != RP_CUT_WITH_HALOS) return span;
  return rp_abutting_span(span.start, rp_round_up(span.size, granule(node, leader)), length);
}

rp_shard_placement *rp_choose_placements(rp_partitioner *p, const rp_node *node,
                                         const rp_cut *cut) {
  const rp_factoring *f = &cut->factoring;
  size_t count = node->operands.count + node->results.count;
  rp_shard_placement *at = RP_NEW_ARRAY(p->arena, rp_shard_placement, count);
  for (size_t t = 0; t < count; t++)
    at[t] = rp_usual_placement(p->arena, cut->shardings[t], rp_node_tensor(node, t)->type.shape);
  for (size_t i = 0; i < f->factors.count; i++) {
    if (!cut->axes[i].count || cut->freedom[i] == RP_CUT_EVENLY) continue;
    const rp_factor_use *leader = NULL; // The last tensor that has the factor.
    for (const rp_factor_use *use = f->uses.at; use && use < f->uses.at + f->uses.count; use++)
      if (use->factor == i && (!leader || use->tensor > leader->tensor)) leader = use;
    if (!leader) continue;
    rp_shard_span span = choose_span(p, node, cut, leader);
    for (const rp_factor_use *use = f->uses.at; use && use < f->uses.at + f->uses.count; use++)
      if (use->factor == i) at[use->tensor].spans[use->dim] = span;
  }
  return at;
}
