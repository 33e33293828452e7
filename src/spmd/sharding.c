#include "spmd/sharding.h"

typedef struct {
  const int32_t *places;
  size_t bytes;
} axis_key;

static bool has_places(const void *axis, const void *data) {
  const axis_key *key = data;
  return !memcmp(((const rp_axis *)axis)->places, key->places, key->bytes);
}

static int64_t regular_stride(const int32_t *places, int64_t partitions, int64_t size) {
  int64_t stride = 1;
  while (stride < partitions && !places[stride]) stride++;
  for (int64_t p = 0; p < partitions; p++)
    if (places[p] != p / stride % size) return 0;
  return stride;
}

static const rp_axis *axis_of(rp_device_grid *grid, const int64_t *positions, int64_t stride,
                              int64_t size) {
  int32_t *places = RP_NEW_ARRAY(grid->arena, int32_t, (size_t)grid->partitions);
  for (int64_t p = 0; p < grid->partitions; p++)
    places[p] = (int32_t)(positions[p] / stride % size);
  axis_key key = {places, (size_t)grid->partitions * sizeof *places};
  uint64_t hash = rp_hash_bytes(0, places, key.bytes);
  rp_axis *axis = rp_table_find(&grid->axes, hash, has_places, &key);
  if (axis) return axis;
  axis = RP_NEW(grid->arena, rp_axis);
  *axis = (rp_axis){size, regular_stride(places, grid->partitions, size), places};
  rp_table_add(grid->arena, &grid->axes, hash, axis);
  return axis;
}

rp_axes rp_axes_of(rp_device_grid *grid, const int64_t *positions, int64_t stride, int64_t size) {
  RP_LIST(const rp_axis *) axes = {0};
  for (int64_t prime = 2; size > 1; prime++)
    while (size % prime == 0) {
      size /= prime;
      RP_PUSH(grid->arena, axes, axis_of(grid, positions, stride * size, prime));
    }
  return (rp_axes){axes.at, axes.count};
}

int64_t rp_axes_size(rp_axes axes) {
  int64_t size = 1;
  for (size_t i = 0; i < axes.count; i++) size *= axes.at[i]->size;
  return size;
}

int64_t rp_axes_place(rp_axes axes, int64_t partition) {
  int64_t place = 0;
  for (size_t i = 0; i < axes.count; i++)
    place = place * axes.at[i]->size + axes.at[i]->places[partition];
  return place;
}

bool rp_axes_have(rp_axes axes, const rp_axis *axis) {
  for (size_t i = 0; i < axes.count; i++)
    if (axes.at[i] == axis) return true;
  return false;
}

size_t rp_axes_common_prefix(rp_axes a, rp_axes b) {
  size_t count = 0;
  while (count < a.count && count < b.count && a.at[count] == b.at[count]) count++;
  return count;
}

rp_axes rp_axes_join(rp_arena *arena, rp_axes a, rp_axes b) {
  if (!a.count || !b.count) return a.count ? a : b;
  rp_axes both = {RP_NEW_ARRAY(arena, const rp_axis *, a.count + b.count), a.count + b.count};
  memcpy(both.at, a.at, a.count * sizeof *a.at);
  memcpy(both.at + a.count, b.at, b.count * sizeof *b.at);
  return both;
}

static rp_axes filter(rp_arena *arena, rp_axes axes, rp_axes others, bool keeps_common) {
  if (!axes.count) return axes;
  rp_axes kept = {RP_NEW_ARRAY(arena, const rp_axis *, axes.count), 0};
  for (size_t i = 0; i < axes.count; i++)
    if (rp_axes_have(others, axes.at[i]) == keeps_common) kept.at[kept.count++] = axes.at[i];
  return kept;
}

rp_axes rp_axes_among(rp_arena *arena, rp_axes axes, rp_axes others) {
  return filter(arena, axes, others, true);
}

rp_axes rp_axes_without(rp_arena *arena, rp_axes axes, rp_axes others) {
  return filter(arena, axes, others, false);
}

rp_axes rp_axes_dividing(rp_axes axes, int64_t size) {
  size_t count = 0;
  while (count < axes.count && size % axes.at[count]->size == 0) size /= axes.at[count++]->size;
  return rp_axes_first(axes, count);
}

// Whether the axes take separate parts of the partition's number, as a mesh's coordinates do.
static bool are_coordinates(rp_axes axes) {
  for (size_t i = 0; i < axes.count; i++)
    for (size_t k = 0; k < i; k++) {
      const rp_axis *a = axes.at[i], *b = axes.at[k];
      if (!a->stride || !b->stride ||
          (a->stride % (b->stride * b->size) && b->stride % (a->stride * a->size)))
        return false;
    }
  return true;
}

static bool are_independent(const rp_device_grid *grid, rp_axes axes) {
  if (are_coordinates(axes)) return true;
  int64_t size = rp_axes_size(axes);
  if (grid->partitions % size) return false;
  rp_arena mark = *grid->arena;
  int64_t *counts = RP_NEW_ARRAY(grid->arena, int64_t, (size_t)size), p = 0;
  while (p < grid->partitions && ++counts[rp_axes_place(axes, p)] <= grid->partitions / size) p++;
  rp_arena_rewind(grid->arena, &mark);
  return p == grid->partitions;
}

rp_axes rp_axes_independent(const rp_device_grid *grid, rp_axes axes, rp_axes taken) {
  if (!axes.count || rp_axes_have(taken, axes.at[0])) return (rp_axes){0};
  rp_axes all = rp_axes_join(grid->arena, taken, axes);
  size_t count = 0;
  while (count < axes.count && are_independent(grid, rp_axes_first(all, taken.count + count + 1)))
    count++;
  return rp_axes_first(axes, count);
}

rp_sharding rp_replicated(rp_arena *arena, size_t rank) {
  return (rp_sharding){RP_NEW_ARRAY(arena, rp_axes, rank), rank};
}

rp_sharding rp_sharding_copy(rp_arena *arena, rp_sharding sharding) {
  sharding.dims = rp_arena_copy(arena, sharding.dims, sharding.rank, sizeof *sharding.dims);
  return sharding;
}

bool rp_is_replicated(rp_sharding sharding) {
  for (size_t d = 0; d < sharding.rank; d++)
    if (sharding.dims[d].count) return false;
  return !sharding.unreduced.count;
}

bool rp_sharding_equal(rp_sharding a, rp_sharding b) {
  for (size_t d = 0; d < a.rank; d++)
    if (!rp_axes_equal(a.dims[d], b.dims[d])) return false;
  return rp_axes_equal(a.unreduced, b.unreduced) &&
         (!a.unreduced.count || a.reduction == b.reduction);
}

rp_axes rp_sharding_axes(rp_arena *arena, rp_sharding sharding) {
  rp_axes all = {0};
  for (size_t d = 0; d < sharding.rank; d++) all = rp_axes_join(arena, all, sharding.dims[d]);
  return rp_axes_join(arena, all, sharding.unreduced);
}

rp_sharding rp_even_sharding(rp_arena *arena, rp_sharding sharding, rp_dims shape) {
  rp_sharding even = rp_sharding_copy(arena, sharding);
  for (size_t d = 0; d < even.rank; d++) even.dims[d] = rp_axes_dividing(even.dims[d], shape.at[d]);
  return even;
}

rp_type rp_shard_type(rp_arena *arena, rp_type whole, rp_sharding sharding) {
  rp_type shard = {whole.element, rp_dims_copy(arena, whole.shape)};
  for (size_t d = 0; d < sharding.rank; d++)
    shard.shape.at[d] = rp_ceil_div(shard.shape.at[d], rp_axes_size(sharding.dims[d]));
  return shard;
}

rp_dims rp_group_partitions(const rp_device_grid *grid, rp_axes across, rp_axes fixed) {
  int64_t size = rp_axes_size(across), tiles = rp_axes_size(fixed) * size;
  int64_t copies = grid->partitions / tiles;
  rp_dims ids = rp_dims_new(grid->arena, (size_t)grid->partitions);
  int64_t *seen = RP_NEW_ARRAY(grid->arena, int64_t, (size_t)tiles);
  for (int64_t p = 0; p < grid->partitions; p++) {
    int64_t outer = rp_axes_place(fixed, p), place = rp_axes_place(across, p);
    int64_t copy = seen[outer * size + place]++;
    RP_ASSERT(grid->arena, copy < copies);
    ids.at[(outer * copies + copy) * size + place] = p;
  }
  return ids;
}
