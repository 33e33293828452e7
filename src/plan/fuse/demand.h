// How the readers of a value would ask for its elements, if it were fused into them. The demand
// passes backwards through fused ops, and starts afresh at each that is stored.
#pragma once

#include "plan/plan.h"
#include "plan/tuning.h"

// Two readers with one key want the same element at the same point of the same loop nest, so one
// computation serves both.
typedef struct {
  uint64_t key;
  int64_t points; // How many elements it would compute.
} rp_reader;

// How a value would be read.
typedef struct {
  rp_reader readers[RP_MAX_FUSED_READERS];
  int reader_count; // One more than there is room for, if there are more.
  int depth, copies;
  bool repeats;       // An element would be computed many times.
  bool is_by_address; // The reader wants loads, with nothing but index arithmetic before them.
  bool is_copied;     // Its bytes would go to memory as they are.
  bool is_reshaped, is_summed_product;
  bool is_read_often; // By a matmul or by each tile, so more often than `points` says.
  rp_burden burden;   // The greatest of its own, and of the fused values that are made from it.
  bool is_indexed;    // At positions that are known only as the program runs.
  bool is_gathered, is_for_index; // As the operand of a gather, and as its indices.
  bool is_in_summed_product;
  bool is_in_window;    // By a sum of products of rows in a window, through only views and slices.
  bool is_read_by_runs; // By matmuls alone, whose innermost loops run along its last dimension.
  bool is_read_by_windows; // By matmuls alone, each through a view of windows that overlap.
  bool is_streamed; // By a matmul with few columns, which can unpack its left operand as it reads.
  bool is_copied_in_loop, is_read_in_loop; // Whole, in one that the value was made outside of.
  // One more than a dimension whose coordinate every reader knows as it is compiled, or zero.
  int64_t parted;
  // Of the nodes that would compute it: the position of the last, and the most points.
  size_t latest;
  int64_t most_points;
} rp_demand;

static inline int rp_known_readers(const rp_demand *wanted) {
  return (int)rp_min(wanted->reader_count, RP_MAX_FUSED_READERS);
}

void rp_add_demand(rp_demand *to, const rp_demand *from);

// What `node` asks of operand `k`, when `wanted` is asked of it.
rp_demand rp_pass_demand(const rp_node *node, size_t k, rp_demand wanted, bool is_fused);

// What filling bands asks of a node, in place of what the matmuls that read them do.
rp_demand rp_demand_of_bands(const rp_node *node, const rp_demand *wanted);

// Whether the node is a concatenate, of which each reader knows the operand that it wants.
bool rp_is_parted(const rp_node *node, const rp_demand *wanted);
// Whether it sums products of long rows, as a depthwise convolution does with channels last.
bool rp_sums_whole_rows(const rp_node *node);
// Whether dimension `d` of a view takes one element after another of its operand's rows.
bool rp_runs_along_rows(const rp_node *view, int64_t d);
