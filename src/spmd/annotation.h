// Reads the text of Shardy's shardings and of `mhlo.sharding`, and writes what clients ask for.
#pragma once

#include "ir/ir.h"
#include "spmd/sharding.h"

typedef struct {
  rp_bytes name;
  int64_t stride, size; // Among the positions.
  rp_axes axes;
} rp_mesh_axis;

typedef struct {
  rp_bytes text;
  RP_LIST(rp_mesh_axis) names;
  const int64_t *positions; // By partition: where it is in the mesh's row-major order.
  int64_t device;           // The only one, or -1.
} rp_mesh;

typedef struct {
  rp_sharding sharding;
  bool *is_open;       // By dimension: propagation may add axes.
  rp_axes replicated;  // Propagation may not add these.
  const rp_mesh *mesh; // Shardy only.
  int64_t device;      // The one partition that has the value, or -1.
  bool is_manual;      // `mhlo.sharding` only: the value is inside manual code, along `manual`.
  rp_axes manual;
} rp_annotation;

// Create with `{grid, meshes}`.
typedef struct {
  rp_device_grid *grid;
  const rp_attr *symbols; // The text of the module's meshes, by name.
  RP_LIST(rp_mesh *) meshes;
  rp_mesh tiled; // `mhlo.sharding` has no mesh, but each tile dimension is whole axes of one.
} rp_annotation_reader;

// These fail the arena on text that is malformed, or does not suit the rank or the partitions.
// `text` is in either form. `place` names its owner in errors.
rp_annotation *rp_read_annotation(rp_annotation_reader *reader, const rp_attr *text, size_t rank,
                                  const char *place);
// `{"x", "y"}`.
rp_axes rp_read_axis_names(rp_annotation_reader *reader, const rp_mesh *mesh, const rp_attr *text,
                           const char *place);

// Opens the dimensions that a custom call's `unspecified_dims=[0,2]` lists.
void rp_read_unspecified_dims(rp_annotation_reader *reader, const rp_attr *config,
                              rp_annotation *annotation, const char *place);

// The text of the sharding among these attributes, or null. `attributes` may be null.
const rp_attr *rp_sharding_text(const rp_attr *attributes);

// The longest prefix that consists of whole axes of a mesh read so far. Clients have no way to say
// "half of x".
rp_axes rp_named_prefix(const rp_annotation_reader *reader, rp_axes axes);

// A serialized OpSharding, and the same as `mhlo.sharding` has it.
rp_bytes rp_write_op_sharding(const rp_device_grid *grid, rp_sharding sharding);
const char *rp_write_sharding_text(const rp_device_grid *grid, rp_sharding sharding);
