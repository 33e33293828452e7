// Partitioning: turns a module that works on whole values, annotated with shardings, into the one
// that each partition runs on its shards. The result is plain StableHLO, with collectives and
// `partition_id`. docs/sharding.md has the rules.
#pragma once

#include "ir/ir.h"

typedef struct {
  // Nonzero for those of `main` whose sharding, unless it is declared, is ours to choose. The
  // others are replicated. One flag stands for all.
  rp_dims free_parameters, free_results;
} rp_spmd_options;

// What JAX's `inspect_array_sharding` asked for: its custom call's configuration, and the answer.
typedef struct {
  rp_bytes key, sharding;
} rp_inspection;

// For each parameter and result of `main`, a serialized OpSharding. In the module's arena.
typedef struct {
  rp_bytes *parameters, *results;
  const char *warning; // About the largest gather that an op fell back to, or null.
  const rp_inspection *inspections;
  size_t inspection_count;
} rp_port_shardings;

// Partitions a verified module for its own number of partitions, and records the ports' shardings
// in its attributes as XLA does. Null arrays mean that the module was left as it is, having one
// partition or having been partitioned before. Failures unwind to the module's arena.
rp_port_shardings rp_partition(rp_module *module, const rp_spmd_options *options);
