// The state of one partitioning, for the files that build a partition's program together.
#pragma once

#include "spmd/cut.h"
#include "spmd/links.h"

typedef struct {
  bool is_closed;
} rp_region_state;

typedef struct {
  int64_t least, most;
} rp_start_range;

typedef struct {
  rp_placed own;   // Sharded as propagation decided.
  rp_placed other; // The last that was made besides.
  const rp_region_state *other_region;
  int64_t other_time;
  rp_shard_span
      *preferred;         // By dimension, or null: what its users would like. Size 0 says nothing.
  rp_start_range *wishes; // Likewise, all that they asked for.
  // If it only moves its operands' elements: where and how it was cut, and how many such ops
  // would be built again with it. Otherwise zeros.
  const rp_region_state *moved_in;
  rp_sharding moved_as;
  int moves;
} rp_local_value;

typedef struct {
  rp_shard_builder s;
  rp_arena *arena;
  rp_sharding_graph graph;
  rp_local_value *locals; // By value of the flattened program.
  rp_region_state *region;
  int64_t time;
  RP_LIST(rp_inspection) inspections;
} rp_partitioner;

// values.c: a partition's parts of the program's values.

rp_sharding rp_planned_sharding(const rp_partitioner *p, const rp_value *value);
rp_value *rp_fetch(rp_partitioner *p, const rp_value *value, rp_shard_placement at);
// Narrow floats may come as f32, and unreduced elements as the integers of their bits.
void rp_define(rp_partitioner *p, const rp_value *value, rp_placed made);

// align.c: chooses spans so that a stencil's tensors line up, and only its inputs need halos.

void rp_find_preferred_spans(rp_partitioner *p, const rp_region *region);
// By tensor. Where the op reads its neighbours, only the tensor that leads has a useful span.
rp_shard_placement *rp_choose_placements(rp_partitioner *p, const rp_node *node, const rp_cut *cut);

// movement.c: the ops of rp_is_movement.

// Whether the result can be built at this placement.
bool rp_can_build_movement(const rp_node *node, rp_shard_placement at);
rp_value *rp_build_movement(rp_partitioner *p, const rp_node *node, rp_shard_placement at);
// The span of a dimension of `length` that `span` reads once it is dilated and has `low` before
// it. `padding` gets what the part then needs before and after it.
rp_shard_span rp_unpadded_span(rp_shard_span span, int64_t low, int64_t dilation, int64_t length,
                               int64_t *padding);

// windows.c: convolutions, windows and scans that are cut along a dimension that they slide over.

void rp_partition_windowed(rp_partitioner *p, const rp_node *node, const rp_cut *cut,
                           rp_shard_placement *at, rp_region **regions);

// fft.c

// Does nothing and returns false unless a transformed dimension is cut.
bool rp_partition_fft(rp_partitioner *p, const rp_node *node);
