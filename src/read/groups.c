#include "read/groups.h"

#include "base/exchange.h"
#include "ir/verify.h"

static const rp_attr *matrix(rp_arena *arena, const int64_t *items, int64_t rows, int64_t columns) {
  rp_type type = {RP_I64, rp_dims_copy(arena, RP_DIMS(rows, columns))};
  return rp_new_attr(arena, (rp_attr){RP_ATTR_TENSOR, type, .literal = {items}});
}

const rp_attr *rp_listed_groups(rp_arena *arena, rp_device_lists groups) {
  size_t width = 0;
  for (size_t g = 0; g < groups.count; g++)
    if (groups.at[g].count > width) width = groups.at[g].count;
  if (width > RP_MAX_DEVICES || groups.count > RP_MAX_DEVICES) return NULL;
  rp_dims items = rp_dims_filled(arena, groups.count * width, -1);
  for (size_t g = 0; g < groups.count; g++)
    for (size_t i = 0; i < groups.at[g].count; i++) items.at[g * width + i] = groups.at[g].at[i];
  return matrix(arena, items.at, (int64_t)groups.count, (int64_t)width);
}

const rp_dims *rp_device_iota(rp_arena *arena, rp_dims shape, rp_dims order) {
  if (!order.count) order = rp_dims_range(arena, 0, shape.count);
  for (size_t d = 0; d < shape.count; d++)
    if (shape.at[d] < 1) return NULL;
  if (order.count != shape.count || shape.count > RP_MAX_RANK || !rp_is_permutation(order) ||
      rp_dims_product(shape) > RP_MAX_DEVICES)
    return NULL;
  rp_dims ids = rp_transposed_iota(arena, shape, order);
  return rp_arena_copy(arena, &ids, 1, sizeof ids);
}

const rp_attr *rp_equal_groups(rp_arena *arena, const rp_dims *devices, int64_t group_size) {
  if (!devices || group_size < 1 || (int64_t)devices->count % group_size) return NULL;
  return matrix(arena, devices->at, (int64_t)devices->count / group_size, group_size);
}

const rp_attr *rp_mesh_groups(rp_arena *arena, rp_dims mesh, const rp_dims *devices,
                              const rp_group_axis *axes, size_t axis_count) {
  const rp_dims *positions = rp_device_iota(arena, mesh, (rp_dims){0});
  if (!positions || !devices || devices->count != positions->count) return NULL;
  // A position's group is what is left of it without its coordinates along the axes, which give its
  // rank there.
  size_t count = devices->count;
  rp_dims strides = rp_dims_strides(arena, mesh), ranks = rp_dims_new(arena, count);
  rp_dims leaders = rp_dims_copy(arena, *positions), members = rp_dims_filled(arena, count, -1);
  int64_t group_size = 1, groups = 0;
  for (const rp_group_axis *a = axes; a < axes + axis_count; a++) {
    if ((uint64_t)a->axis >= mesh.count || a->size < 0 || a->before < 0) return NULL;
    int64_t whole = mesh.at[a->axis], size = a->size ? a->size : whole;
    int64_t span = rp_saturating_multiply(rp_max(a->before, 1), size);
    if (whole % span || (int64_t)count % (group_size *= size)) return NULL;
    int64_t stride = strides.at[a->axis] * (whole / span);
    for (size_t p = 0; p < count; p++) {
      int64_t coordinate = leaders.at[p] / stride % size;
      ranks.at[p] = ranks.at[p] * size + coordinate;
      leaders.at[p] -= coordinate * stride;
    }
  }
  rp_dims group_of = rp_dims_new(arena, count);
  for (size_t p = 0; p < count; p++) {
    if (leaders.at[p] == (int64_t)p) group_of.at[p] = groups++;
    if (groups * group_size > (int64_t)count) return NULL; // The axes overlap.
    members.at[group_of.at[leaders.at[p]] * group_size + ranks.at[p]] = devices->at[p];
  }
  return rp_equal_groups(arena, &members, group_size);
}
