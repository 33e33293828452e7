// The cost model: how long work takes, from its arithmetic, the bytes that it moves at each level
// of the cache, and how it is shared between threads. Times are in nanoseconds.
//
// The rates are those of a Zen 3 core, and need only rank choices. None can change a result.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

typedef struct {
  const rp_target *target;
  int threads;
} rp_processor;

enum {
  // One core's vector instructions in a nanosecond, and the bytes that it moves from its first and
  // second caches, from the cache that cores share, and from memory.
  RP_OPS_PER_NS = 6,
  RP_NEAREST_BYTES_PER_NS = 96,
  RP_CACHED_BYTES_PER_NS = 48,
  RP_SHARED_BYTES_PER_NS = 24,
  RP_MEMORY_BYTES_PER_NS = 8,
  // A matmul copies its right operand into panels at this rate.
  RP_PACKED_BYTES_PER_NS = 6,
  // What a program can count on of the shared cache.
  RP_SHARED_CACHE_BYTES = 16 << 20,

  // A fork and join, with the traffic of data that moves to another core. Shorter work than the
  // second number stays on one thread.
  RP_FORK_NS = 1500,
  RP_THREADED_COST_NS = 5000,
};

// About how many instructions an element-wise op takes, for one vector.
int rp_op_instructions(rp_op op, rp_element operand, rp_element result);

// A part of a node's work: `share` of it, which leaves runs of `run` adjacent elements.
typedef struct {
  double share;
  int64_t run;
} rp_work_part;

// The arithmetic of a node that is not control flow, on one core.
double rp_arithmetic_ns(const rp_target *target, const rp_node *node, rp_work_part part);

// For one of the machine's threads to move `bytes`, when together they keep using `held_bytes`.
double rp_traffic_ns(rp_processor processor, double bytes, double held_bytes);

// The pages of a very large temporary are not kept between runs, and must be faulted in.
double rp_allocation_ns(double bytes);

// Until the last thread is done with equal tasks, fork included.
double rp_tasks_ns(int threads, int64_t tasks, double each_ns);

// For work that can be cut as finely as the threads need.
double rp_shared_ns(int threads, double work_ns);
