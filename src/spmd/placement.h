// Placements: which positions of a value each partition holds, and how to get from one to another.
//
// A sharding says along which axes a dimension is cut; a span says where. That covers uneven
// shards, shards that are shifted so that they line up with another tensor's, and shards with a
// halo. Nothing may depend on what a partition holds outside the span's bounds.
#pragma once

#include "spmd/reshard.h"

// The partition at place i holds `size` positions from `start + i * stride`.
typedef struct {
  int64_t start, stride, size;
  int64_t low, high; // The positions that matter.
  int64_t period;    // If not 0, positions wrap round at this length. They stay below 3 periods.
} rp_shard_span;

typedef struct {
  rp_sharding sharding;
  rp_shard_span *spans; // By dimension. One that is not cut is held whole.
} rp_shard_placement;

// Its spans abut, and cover their dimensions.
typedef struct {
  rp_value *value;
  rp_shard_placement at;
} rp_placed;

static inline rp_shard_span rp_abutting_span(int64_t start, int64_t size, int64_t length) {
  return (rp_shard_span){start, size, size, 0, length};
}
// From position 0, and as short as can be.
static inline rp_shard_span rp_usual_span(rp_axes axes, int64_t length) {
  return rp_abutting_span(0, rp_ceil_div(length, rp_axes_size(axes)), length);
}
// The same elements in a dimension of `length`, where their positions are greater by `offset`.
rp_shard_span rp_shifted_span(rp_shard_span span, int64_t offset, int64_t length);

rp_shard_placement rp_usual_placement(rp_arena *arena, rp_sharding sharding, rp_dims shape);
rp_shard_placement rp_placement_copy(rp_arena *arena, rp_shard_placement at);
// Whether a value at `held` is all that `wanted` asks for.
bool rp_placement_serves(rp_shard_placement held, rp_shard_placement wanted);
rp_type rp_placed_type(rp_arena *arena, rp_element element, rp_shard_placement at);

rp_value *rp_move_shards(rp_shard_builder *s, rp_placed from, rp_shard_placement to);

// `x` at the positions from `low` up to `high` of dimension `d`, and elsewhere `other`, which may
// be a scalar.
rp_value *rp_build_within(rp_shard_builder *s, rp_shard_placement at, size_t d, int64_t low,
                          int64_t high, rp_value *x, rp_value *other);
