// Decides how an op is cut among the partitions, and builds one partition's part of it.
#pragma once

#include "spmd/neighbours.h"
#include "spmd/placement.h"
#include "spmd/projection.h"

typedef struct {
  rp_factoring factoring;
  rp_axes *axes;          // By factor.
  rp_axes reduced;        // Those of the factors that no result has.
  rp_sharding *shardings; // By tensor: how the op wants its operands, and leaves its results.
  const rp_cut_freedom *freedom; // By factor.
} rp_cut;

// `present` has, by tensor, how the operands are sharded and how the results are wanted. Of the
// cuts that suit at least one of them, this is the one that costs least.
rp_cut rp_choose_cut(const rp_shard_builder *s, const rp_node *node, const rp_sharding *present);

// `at` has each tensor's placement, and `regions` are copies of the node's. A result may be
// unreduced, and may then hold its elements' bits as integers. Narrow floats may come as f32.
void rp_build_part(rp_shard_builder *s, const rp_node *node, const rp_cut *cut,
                   const rp_shard_placement *at, rp_values operands, rp_region **regions,
                   rp_placed *results);
