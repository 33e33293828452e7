// Builds the code that each partition runs to turn one sharding of a value into another.
#pragma once

#include "ir/collectives.h"
#include "spmd/sharding.h"

typedef struct {
  rp_builder b;
  const rp_device_grid *grid;
  rp_axes manual; // No data moves along these.
  rp_table halos; // Those that the open region has fetched.
  // The most bytes that an op gathered because it could not be cut, and where.
  int64_t gathered_bytes;
  const rp_location *gathered_at;
} rp_shard_builder;

// A partition's part of a value. The sharding cuts the value evenly.
typedef struct {
  rp_value *value;
  rp_sharding sharding;
} rp_shard;

rp_value *rp_reshard(rp_shard_builder *s, rp_shard from, rp_sharding to);

// The partitions that differ only in `across`. `held` may include those.
rp_groups rp_groups_across(const rp_shard_builder *s, rp_axes across, rp_axes held);

// A scalar i64: this partition's place in the axes, times `scale`.
rp_value *rp_build_place(rp_shard_builder *s, rp_axes axes, int64_t scale);

// A scalar i64: the entry for this partition's place in the axes.
rp_value *rp_build_by_place(rp_shard_builder *s, rp_axes axes, rp_dims entries);

void rp_note_gather(rp_shard_builder *s, rp_type type);

// A scalar that changes nothing in a reduction that starts from `initial`. `op` may be RP_OP_NONE.
rp_value *rp_build_neutral(rp_builder *b, rp_op op, rp_value *initial);

// `x` on the first partition along the axes, and on the others what changes nothing under `op`.
rp_value *rp_build_once(rp_shard_builder *s, rp_value *x, rp_axes axes, rp_op op);

// These build plain StableHLO, where ir/build.h would build a view.
rp_value *rp_build_spread(rp_builder *b, rp_value *x, rp_dims dimensions, rp_dims shape);
rp_value *rp_build_filled(rp_builder *b, rp_value *scalar, rp_dims shape);
// `size` indices of dimension `d`, from `start`. Zeros lie beyond `x`.
rp_value *rp_build_range(rp_builder *b, rp_value *x, size_t d, int64_t start, int64_t size);
