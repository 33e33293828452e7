#include "cpu/affinity.h"

#include "cpu/tuning.h"

enum { STEPS_AHEAD = 4, LINE_BYTES = 64 };

static bool is_small_update(const rp_step *step) {
  return step->node->op == RP_OP_DYNAMIC_UPDATE_SLICE &&
         rp_type_bytes(step->node->operands.at[1]->type) <= LINE_BYTES;
}

// How many steps a loop takes, if all that they do is scalar work and small updates.
static int64_t count_scalar_trips(const rp_plan *plan, const rp_step *loop) {
  if (rp_is_parallel_loop(loop->node)) return 0;
  const rp_block *body = &loop->blocks[1];
  for (size_t s = 0; s < body->steps.count; s++) {
    const rp_step *step = body->steps.at[s];
    if (step->kind != RP_STEP_SCALARS && step->kind != RP_STEP_COPY && !is_small_update(step))
      return 0;
    if (step->kind == RP_STEP_COPY && rp_placement_of(plan, step->source)->slot !=
                                          rp_placement_of(plan, step->node->results.at[0])->slot)
      return 0;
  }
  return loop->node->attrs->loop.trip_count;
}

// How many windows a scatter has, if they are so narrow that threads would seldom share them.
static int64_t count_serial_windows(const rp_node *scatter) {
  const rp_indexing *indexing = &scatter->attrs->indexing;
  if (indexing->is_sorted || indexing->is_unique || indexing->index_batching_dims.count) return 0;
  rp_type updates = scatter->operands.at[scatter->operands.count - 1]->type;
  int64_t window = 1;
  for (size_t i = 0; i < indexing->window_dims.count; i++) {
    // Threads take the parts of a window that come before the scattered dimensions.
    if (indexing->window_dims.at[i] + (int64_t)(indexing->window_dims.count - i) !=
        (int64_t)updates.shape.count)
      return 0;
    window *= updates.shape.at[indexing->window_dims.at[i]];
  }
  return window && window * rp_element_bytes(updates.element) <= LINE_BYTES
             ? rp_type_count(updates) / window
             : 0;
}

// How often `step` updates `x` in place, on one thread.
static int64_t count_updates(const rp_plan *plan, const rp_step *step, const rp_value *x) {
  const rp_node *node = step->node;
  if (step->kind != RP_STEP_NODE || (node->op != RP_OP_WHILE && node->op != RP_OP_SCATTER))
    return 0;
  for (size_t i = 0; i < node->results.count; i++)
    if (node->operands.at[i] == x)
      return node->op == RP_OP_WHILE ? count_scalar_trips(plan, step) : count_serial_windows(node);
  return 0;
}

bool rp_feeds_serial_updates(const rp_plan *plan, const rp_block *block, size_t position) {
  const rp_step *step = block->steps.at[position];
  bool only_moves =
      step->kind == RP_STEP_COPY ||
      (step->kind == RP_STEP_KERNEL && step->nests.count == 1 &&
       step->nests.at[0]->op_count <= RP_FILLING_OPS && !step->nests.at[0]->function_count &&
       !step->nests.at[0]->matmul && !step->nests.at[0]->reduction);
  if (!only_moves) return false;
  const rp_value *x = step->node->results.at[0];
  int64_t bytes = rp_type_bytes(x->type);
  if (bytes < RP_LEAST_OWN_FILL_BYTES || bytes > RP_MOST_OWN_FILL_BYTES) return false;
  for (size_t s = position + 1; s < block->steps.count && s <= position + STEPS_AHEAD; s++)
    if (count_updates(plan, block->steps.at[s], x) > bytes / RP_FILLED_BYTES_PER_MISS) return true;
  return false;
}
