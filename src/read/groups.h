// Groups of devices. Each way that a format has of naming them becomes a matrix with a row for each
// group. These functions return null for what is malformed or too large.
#pragma once

#include "read/source.h"

typedef RP_LIST(rp_dims) rp_device_lists;
typedef struct {
  int64_t axis;
  int64_t before, size; // A sub-axis: the product of those before it, and its own. Otherwise 0.
} rp_group_axis;

const rp_attr *rp_listed_groups(rp_arena *arena, rp_device_lists groups);
// 0, 1, ... in the given shape, transposed. An empty order changes nothing.
const rp_dims *rp_device_iota(rp_arena *arena, rp_dims shape, rp_dims order);
const rp_attr *rp_equal_groups(rp_arena *arena, const rp_dims *devices, int64_t group_size);
// The devices that differ only along `axes`. `devices` is by position in the mesh.
const rp_attr *rp_mesh_groups(rp_arena *arena, rp_dims mesh, const rp_dims *devices,
                              const rp_group_axis *axes, size_t axis_count);
