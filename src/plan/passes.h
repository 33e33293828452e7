// The planner's passes, in the order in which they run.
#pragma once

#include "ir/visit.h"
#include "plan/memory/usage.h"
#include "schedule/scheduler.h"

// Puts a copy wherever an op needs a value in a place of its own: in registers, in a dense buffer,
// or in memory that it overwrites. No later pass adds one: a copy either absorbs the ops that
// compute its operand, or shares its operand's slot where that is safe, or else really copies.
// Returns the copies that go to registers.
rp_value_list rp_insert_copies(rp_module *module, bool has_registers);

// Takes the barriers out of the nodes that the last pass built. Returns what becomes the plan's
// `barriers`.
const uint32_t *rp_remove_barriers(rp_module *module);

// Decides for each value whether it is fused, in registers or in memory.
void rp_choose_homes(rp_plan *plan, rp_value_list register_copies);

// Makes a step for each node that is not fused, then orders and groups the steps of each block.
void rp_make_steps(rp_plan *plan);

// These two work on one block's steps, in place. `tables` is theirs, and starts out null. A block
// is put in order both before and after it is grouped.
typedef struct rp_schedule_tables rp_schedule_tables;
void rp_schedule_block(const rp_plan *plan, rp_block *block, bool is_grouped,
                       rp_schedule_tables **tables);
typedef struct rp_group_tables rp_group_tables;
void rp_group_block(rp_plan *plan, rp_block *block, rp_group_tables **tables);

// These two work on one function after another. Assigning again replaces the last assignment.
typedef struct rp_buffer_tables rp_buffer_tables;
void rp_assign_buffers(rp_plan *plan, rp_function_plan *function, rp_buffer_tables **tables);
// Changes the order and the assignment only if that takes less scratch memory and no more copying.
void rp_reorder_function(rp_plan *plan, rp_function_plan *function, rp_buffer_tables **tables);

// Adds clones to the plan's module that should lower its peak by `wanted_bytes`, or as far as one
// round can, and returns the barriers for the next plan. Returns null if it finds nothing to clone.
uint32_t *rp_recompute(rp_plan *plan, rp_measure measure, int64_t wanted_bytes);

// Runs the passes that follow the copies on the module as it is now.
rp_plan *rp_plan_again(const rp_plan *earlier, const uint32_t *barriers);

// What the passes share.

// Whether `node` comes after a barrier that `earlier` does not.
static inline bool rp_crosses_barrier(const rp_plan *plan, const rp_node *earlier,
                                      const rp_node *node) {
  const uint32_t *barriers = plan->barriers;
  return barriers && barriers[node->results.at[0]->id] > barriers[earlier->results.at[0]->id];
}

// Whether the node's result has the bytes of its operand.
bool rp_keeps_bytes(const rp_node *node);

// Whether a value that control flow takes or gives as its number `k` is in registers.
bool rp_is_carried_in_registers(const rp_node *node, size_t k, rp_type type);

// Whether one element of the result can be computed on its own.
bool rp_is_pointwise(rp_op op);

// Whether the node's results live in registers.
bool rp_is_tiny(const rp_node *node, bool is_in_loop);

// The outer values that the scalar function of a node uses, perhaps with repeats.
rp_value_list rp_scalar_captures(const rp_plan *plan, const rp_node *node);

// The operand that result `k` overwrites, or null.
const rp_value *rp_overwritten_operand(const rp_node *node, size_t k);

// Whether the step is a copy whose two sides share a slot.
bool rp_is_elided(const rp_plan *plan, const rp_step *step);

// The results of the step's node, or of all the roots of a kernel.
rp_value_list rp_step_results(rp_arena *arena, const rp_step *step);

// The step of this block that makes the value, or null.
rp_step *rp_local_step(const rp_plan *plan, const rp_block *block, const rp_value *value);

// Adds the op for the block's next step, after those whose values it reads and the last one with
// effects. `*last_effect` starts out as -1.
void rp_add_step_op(const rp_plan *plan, const rp_block *block, int64_t own_bytes, rp_dag *dag,
                    int64_t *last_effect);
void rp_apply_order(rp_arena *arena, rp_block *block, rp_id_view order);
void rp_number_steps(const rp_block *block);

// A step's lists of reads: one for each nest of a kernel, and otherwise one.
static inline size_t rp_read_list_count(const rp_step *step) {
  return step->kind == RP_STEP_KERNEL ? step->nests.count : 1;
}

static inline const rp_reads *rp_read_list(const rp_step *step, size_t list) {
  return step->kind == RP_STEP_KERNEL ? &step->nests.at[list]->reads : &step->reads;
}
