#include "ir/build.h"
#include "spmd/partitioner.h"

// A value that was resharded is used again only within this many ops. Later users gather it anew,
// so that weights which the forward pass gathered do not all stay whole until the backward pass.
enum { REUSE_DISTANCE = 12 };

rp_sharding rp_planned_sharding(const rp_partitioner *p, const rp_value *value) {
  rp_sharding sharding = rp_sharding_copy(p->arena, p->graph.slots[value->id]->sharding);
  for (size_t d = 0; d < sharding.rank; d++)
    while (value->type.shape.at[d] && rp_axes_size(sharding.dims[d]) > value->type.shape.at[d])
      sharding.dims[d].count--;
  return sharding;
}

static rp_value *generate_iota(rp_partitioner *p, rp_type type, int64_t d, rp_shard_placement at) {
  rp_builder *b = &p->s.b;
  if (!at.sharding.dims[d].count) return rp_build_iota(b, type, d);
  rp_shard_span span = at.spans[d];
  rp_dims starts = rp_dims_new(p->arena, (size_t)rp_axes_size(at.sharding.dims[d]));
  for (size_t i = 0; i < starts.count; i++) starts.at[i] = span.start + (int64_t)i * span.stride;
  rp_value *start =
      rp_build_filled(b, rp_build_by_place(&p->s, at.sharding.dims[d], starts), RP_DIMS(span.size));
  rp_value *line = rp_build_binary(b, RP_OP_ADD, rp_build_iota(b, start->type, 0), start);
  if (span.period)
    line = rp_build_binary(b, RP_OP_REMAINDER, line, rp_build_integer(b, line->type, span.period));
  return rp_build_spread(b, rp_build_convert(b, line, type.element), RP_DIMS(d), type.shape);
}

static rp_value *generate(rp_partitioner *p, const rp_value *value, rp_shard_placement at) {
  rp_builder *b = &p->s.b;
  const rp_node *node = value->node;
  rp_type type = rp_placed_type(p->arena, value->type.element, at);
  if (node->op == RP_OP_CONSTANT) return rp_build(b, node->op, (rp_values){0}, node->attrs, type);
  if (node->op == RP_OP_IOTA) return generate_iota(p, type, node->attrs->dimension, at);
  const rp_value *source = node->operands.at[0];
  rp_dims places = node->attrs->dimensions, shape = source->type.shape;
  rp_shard_placement inner =
      rp_usual_placement(p->arena, rp_replicated(p->arena, shape.count), shape);
  for (size_t d = 0; d < shape.count; d++) {
    if (shape.at[d] == 1) continue;
    inner.sharding.dims[d] = at.sharding.dims[places.at[d]];
    inner.spans[d] = at.spans[places.at[d]];
  }
  return rp_build_spread(b, generate(p, source, inner), places, type.shape);
}

static void remember(rp_partitioner *p, const rp_value *value, rp_placed placed) {
  rp_local_value *local = &p->locals[value->id];
  local->other = placed;
  local->other_region = p->region;
  local->other_time = p->time;
}

rp_value *rp_fetch(rp_partitioner *p, const rp_value *value, rp_shard_placement at) {
  if (rp_is_generated(value))
    return rp_build_once(&p->s, generate(p, value, at), at.sharding.unreduced,
                         rp_reduction_op(at.sharding.reduction));
  const rp_local_value *local = &p->locals[value->id];
  if (rp_placement_serves(local->own.at, at)) return local->own.value;
  if (local->other.value && !local->other_region->is_closed &&
      p->time - local->other_time <= REUSE_DISTANCE && rp_placement_serves(local->other.at, at))
    return local->other.value;
  // Elements go straight from where they were made to where they are read. The first build is then
  // often dead.
  bool is_built_again = local->moved_in == p->region &&
                        rp_sharding_equal(local->moved_as, at.sharding) &&
                        rp_can_build_movement(value->node, at);
  rp_value *made = is_built_again ? rp_build_movement(p, value->node, at)
                                  : rp_move_shards(&p->s, local->own, at);
  remember(p, value, (rp_placed){made, rp_placement_copy(p->arena, at)});
  return made;
}

void rp_define(rp_partitioner *p, const rp_value *value, rp_placed made) {
  rp_builder *b = &p->s.b;
  rp_shard_placement at =
      rp_usual_placement(p->arena, rp_planned_sharding(p, value), value->type.shape);
  for (size_t d = 0; d < at.sharding.rank; d++)
    if (rp_axes_equal(at.sharding.dims[d], made.at.sharding.dims[d]))
      at.spans[d] = made.at.spans[d];
  rp_element element = value->type.element;
  rp_value *own = rp_move_shards(&p->s, made, at);
  if (own->type.element == element) {
    remember(p, value, made);
  } else if (own->type.element == RP_F32) { // Narrow floats that are still to be rounded.
    remember(p, value, (rp_placed){rp_build_convert(b, made.value, element), made.at});
    own = rp_build_convert(b, own, element);
  } else { // Bits that are summed, and only one of which is not zero.
    own = rp_build_bitcast(b, own, element);
  }
  p->locals[value->id].own = (rp_placed){own, at};
}
