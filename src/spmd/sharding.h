// Axes and shardings: how a tensor is laid over the partitions.
//
// An axis is a function from partitions to a prime number of places. A mesh's axes, their sub-axes
// and the tile assignments of `mhlo.sharding` are all lists of such axes, so shardings from
// different meshes and device orders can meet in one op. Equal axes are one object.
#pragma once

#include "base/table.h"
#include "ir/ops.h"
#include "ir/type.h"

typedef struct {
  int64_t size;
  int64_t stride;        // If not 0, the place is partition / stride % size.
  const int32_t *places; // By partition.
} rp_axis;

// From major to minor. Never changed once shared.
typedef struct {
  const rp_axis **at;
  size_t count;
} rp_axes;

// Create with `{arena, partitions}`.
typedef struct {
  rp_arena *arena;
  int64_t partitions;
  rp_table axes;
} rp_device_grid;

// The axes that spell `position / stride % size`, given each partition's position.
rp_axes rp_axes_of(rp_device_grid *grid, const int64_t *positions, int64_t stride, int64_t size);

int64_t rp_axes_size(rp_axes axes);
// The number that the partition's places spell.
int64_t rp_axes_place(rp_axes axes, int64_t partition);
bool rp_axes_have(rp_axes axes, const rp_axis *axis);
size_t rp_axes_common_prefix(rp_axes a, rp_axes b);
rp_axes rp_axes_join(rp_arena *arena, rp_axes a, rp_axes b);
rp_axes rp_axes_among(rp_arena *arena, rp_axes axes, rp_axes others);
rp_axes rp_axes_without(rp_arena *arena, rp_axes axes, rp_axes others);
// The longest prefix whose size divides `size`.
rp_axes rp_axes_dividing(rp_axes axes, int64_t size);

static inline rp_axes rp_axes_first(rp_axes axes, size_t count) {
  return (rp_axes){axes.at, count};
}
static inline rp_axes rp_axes_after(rp_axes axes, size_t count) {
  return count < axes.count ? (rp_axes){axes.at + count, axes.count - count} : (rp_axes){0};
}
static inline bool rp_axes_start(rp_axes axes, rp_axes prefix) {
  return rp_axes_common_prefix(axes, prefix) == prefix.count;
}
static inline bool rp_axes_equal(rp_axes a, rp_axes b) {
  return a.count == b.count && rp_axes_start(a, b);
}

// The longest prefix of `axes` that can be used along with `taken`: every combination of their
// places must belong to equally many partitions.
rp_axes rp_axes_independent(const rp_device_grid *grid, rp_axes axes, rp_axes taken);

typedef enum { RP_REDUCTION_SUM, RP_REDUCTION_MAX, RP_REDUCTION_MIN } rp_reduction;

static inline rp_op rp_reduction_op(rp_reduction reduction) {
  return (const rp_op[]){RP_OP_ADD, RP_OP_MAXIMUM, RP_OP_MINIMUM}[reduction];
}

typedef struct {
  rp_axes *dims;
  size_t rank;
  rp_axes unreduced; // Along these, the value is the shards' sum, or their maximum or minimum.
  rp_reduction reduction;
} rp_sharding;

rp_sharding rp_replicated(rp_arena *arena, size_t rank);
rp_sharding rp_sharding_copy(rp_arena *arena, rp_sharding sharding);
bool rp_is_replicated(rp_sharding sharding);
bool rp_sharding_equal(rp_sharding a, rp_sharding b);
// Those of the dimensions in order, then the unreduced ones.
rp_axes rp_sharding_axes(rp_arena *arena, rp_sharding sharding);
// Without the axes that would cut `shape` unevenly.
rp_sharding rp_even_sharding(rp_arena *arena, rp_sharding sharding, rp_dims shape);
// Rounds up.
rp_type rp_shard_type(rp_arena *arena, rp_type whole, rp_sharding sharding);

// Lists the partitions in groups that differ in `across`, by their place in it, and agree in
// `fixed`.
rp_dims rp_group_partitions(const rp_device_grid *grid, rp_axes across, rp_axes fixed);
