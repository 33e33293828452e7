#include "spmd/placement.h"

#include "ir/build.h"
#include "spmd/halo.h"

rp_shard_span rp_shifted_span(rp_shard_span span, int64_t offset, int64_t length) {
  return (rp_shard_span){span.start + offset, span.stride, span.size, rp_max(span.low + offset, 0),
                         rp_min(span.high + offset, length)};
}

rp_shard_placement rp_usual_placement(rp_arena *arena, rp_sharding sharding, rp_dims shape) {
  rp_shard_placement at = {sharding, RP_NEW_ARRAY(arena, rp_shard_span, shape.count)};
  for (size_t d = 0; d < shape.count; d++)
    at.spans[d] = rp_usual_span(sharding.dims[d], shape.at[d]);
  return at;
}

rp_shard_placement rp_placement_copy(rp_arena *arena, rp_shard_placement at) {
  return (rp_shard_placement){rp_sharding_copy(arena, at.sharding),
                              rp_arena_copy(arena, at.spans, at.sharding.rank, sizeof *at.spans)};
}

static bool span_serves(rp_shard_span held, rp_shard_span wanted) {
  return held.start == wanted.start && held.stride == wanted.stride && held.size == wanted.size &&
         held.low <= wanted.low && held.high >= wanted.high && held.period == wanted.period;
}

bool rp_placement_serves(rp_shard_placement held, rp_shard_placement wanted) {
  for (size_t d = 0; d < held.sharding.rank; d++)
    if (!span_serves(held.spans[d], wanted.spans[d])) return false;
  return rp_sharding_equal(held.sharding, wanted.sharding);
}

rp_type rp_placed_type(rp_arena *arena, rp_element element, rp_shard_placement at) {
  rp_type type = {element, rp_dims_new(arena, at.sharding.rank)};
  for (size_t d = 0; d < at.sharding.rank; d++) type.shape.at[d] = at.spans[d].size;
  return type;
}

static bool is_even(rp_shard_span span, rp_axes axes) {
  return span_serves(rp_abutting_span(0, span.size, span.size * rp_axes_size(axes)), span) &&
         span.high == span.size * rp_axes_size(axes);
}

// Resharding knows only even shards. So a dimension that changes its axes goes there padded, if it
// starts whole, or else by way of being whole. Returns the axes that resharding is to give it.
static rp_axes prepare_dimension(rp_shard_builder *s, rp_placed *x, size_t d, rp_axes axes,
                                 rp_shard_span wanted) {
  rp_arena *arena = s->b.arena;
  rp_axes own = x->at.sharding.dims[d];
  rp_shard_span *span = &x->at.spans[d];
  int64_t length = span->high, parts = rp_axes_size(axes);
  if (rp_axes_equal(own, axes)) return axes;
  if (own.count && (!is_even(*span, own) || length % parts)) return (rp_axes){0};
  bool is_at_hand = !rp_axes_among(arena, axes, rp_sharding_axes(arena, x->at.sharding)).count;
  if (!own.count && is_at_hand && (length % parts || !is_even(wanted, axes))) return (rp_axes){0};
  *span = rp_usual_span(axes, length);
  if (!own.count) x->value = rp_build_range(&s->b, x->value, d, 0, span->size * parts);
  return axes;
}

rp_value *rp_move_shards(rp_shard_builder *s, rp_placed from, rp_shard_placement to) {
  rp_arena *arena = s->b.arena;
  if (rp_placement_serves(from.at, to)) return from.value;
  bool is_wanted = rp_type_count(from.value->type) > 0;
  for (size_t d = 0; d < to.sharding.rank; d++) is_wanted &= to.spans[d].low < to.spans[d].high;
  if (!is_wanted)
    return rp_build_integer(&s->b, rp_placed_type(arena, from.value->type.element, to), 0);

  rp_placed x = {from.value, rp_placement_copy(arena, from.at)};
  rp_sharding between = rp_sharding_copy(arena, to.sharding);
  for (size_t d = 0; d < between.rank; d++)
    between.dims[d] = prepare_dimension(s, &x, d, to.sharding.dims[d], to.spans[d]);
  x.value = rp_reshard(s, (rp_shard){x.value, x.at.sharding}, between);
  for (size_t d = 0; d < between.rank; d++) {
    rp_shard_span span = x.at.spans[d];
    if (between.dims[d].count) continue;
    x.value = rp_build_range(&s->b, x.value, d, -span.start, span.high);
    if (to.sharding.dims[d].count) x.value = rp_pick_span(s, x.value, to, d);
  }
  for (size_t d = 0; d < between.rank; d++)
    if (between.dims[d].count && !span_serves(x.at.spans[d], to.spans[d]))
      x.value = rp_exchange_halos(s, x.value, x.at.spans[d], to, d);
  return x.value;
}

rp_value *rp_build_within(rp_shard_builder *s, rp_shard_placement at, size_t d, int64_t low,
                          int64_t high, rp_value *x, rp_value *other) {
  rp_axes axes = at.sharding.dims[d];
  rp_shard_span span = at.spans[d];
  size_t places = (size_t)rp_axes_size(axes);
  rp_dims firsts = rp_dims_new(s->b.arena, places), ends = rp_dims_new(s->b.arena, places);
  for (int64_t i = 0; i < (int64_t)places; i++) {
    firsts.at[i] = low - (span.start + i * span.stride);
    ends.at[i] = high - (span.start + i * span.stride);
  }
  return rp_build_between(s, axes, d, firsts, ends, x, other);
}
