// Reorders finished kernels for a lower peak, so it cannot undo any merging of loop nests.
//
// The buffers of a block's graph are the slots of a first assignment, and an edge keeps each read
// of a slot between the same two writes. So values that shared a slot still can in the new order.
#include "plan/passes.h"
#include "plan/tuning.h"
#include "schedule/policies.h"

typedef struct {
  const rp_block *block;  // The rest is about this one.
  int64_t buffer, writer; // Or -1.
  rp_ids readers;         // Since that writer.
} slot_state;

typedef struct {
  rp_block *block;
  rp_step **steps;
} old_order;

typedef struct {
  const rp_plan *plan;
  slot_state *slots;
  RP_LIST(old_order) changes;
} reorderer;

// The state of a slot that the graph's last op uses.
static slot_state *touch(reorderer *self, const rp_block *block, rp_dag *dag, const rp_slot *slot) {
  slot_state *state = &self->slots[slot->number];
  if (state->block != block) {
    // Memory that is in use outside the block as well is there whatever the order.
    bool is_own = slot->is_temporary && slot->life.first >= block->time.first &&
                  slot->life.last <= block->time.last;
    *state = (slot_state){block, -1, -1};
    if (is_own) state->buffer = rp_dag_add_buffer(dag, slot->size_bytes);
  }
  if (state->buffer >= 0) rp_dag_use(dag, (uint32_t)state->buffer);
  if (state->writer >= 0 && (size_t)state->writer != dag->ops.count - 1)
    rp_dag_follow(dag, (uint32_t)state->writer);
  return state;
}

static void add_write(reorderer *self, const rp_block *block, rp_dag *dag, const rp_slot *slot) {
  slot_state *state = touch(self, block, dag, slot);
  uint32_t op = (uint32_t)dag->ops.count - 1;
  for (size_t i = 0; i < state->readers.count; i++)
    if (state->readers.at[i] != op) rp_dag_follow(dag, state->readers.at[i]);
  state->readers.count = 0;
  state->writer = op;
}

static void add_slots(reorderer *self, const rp_block *block, rp_dag *dag, const rp_step *step) {
  const rp_plan *plan = self->plan;
  for (size_t list = 0; list < rp_read_list_count(step); list++) {
    const rp_reads *reads = rp_read_list(step, list);
    for (size_t i = 0; i < reads->count; i++) {
      const rp_placement *read = rp_placement_of(plan, reads->at[i].value);
      if (read->home != RP_HOME_MEMORY) continue;
      slot_state *state = touch(self, block, dag, read->slot);
      RP_PUSH(plan->arena, state->readers, step->position);
    }
  }
  if (rp_is_elided(plan, step)) return;
  rp_value_list made = rp_step_results(plan->arena, step);
  for (size_t i = 0; i < made.count; i++)
    if (rp_placement_of(plan, made.at[i])->home == RP_HOME_MEMORY)
      add_write(self, block, dag, rp_placement_of(plan, made.at[i])->slot);
  for (size_t i = 0; i < step->swapped.count; i++) touch(self, block, dag, step->swapped.at[i]);
  if (step->frame) touch(self, block, dag, step->frame);
}

// Returns the peak of the block's own temporaries.
static int64_t reorder_block(reorderer *self, rp_block *block) {
  rp_arena *arena = self->plan->arena;
  size_t count = block->steps.count;
  int64_t *inner_bytes = RP_NEW_ARRAY(arena, int64_t, count);
  for (size_t s = 0; s < count; s++) {
    const rp_step *step = block->steps.at[s];
    for (size_t r = 0; step->blocks && r < step->node->region_count; r++)
      inner_bytes[s] = rp_max(inner_bytes[s], reorder_block(self, &step->blocks[r]));
  }
  old_order old = {block, rp_arena_copy(arena, block->steps.at, count, sizeof(rp_step *))};

  rp_arena mark = *arena;
  rp_dag dag = {arena};
  int64_t last_effect = -1;
  for (size_t s = 0; s < count; s++) {
    rp_add_step_op(self->plan, block, inner_bytes[s], &dag, &last_effect);
    add_slots(self, block, &dag, block->steps.at[s]);
  }
  rp_dag_finish(&dag);
  int64_t before = rp_scheduler_peak_bytes(rp_order_as_written(&dag)), after = before;
  if (before >= RP_MIN_SAVED_BYTES) {
    const rp_scheduler *found = rp_order_for_memory(&dag);
    if (before - rp_scheduler_peak_bytes(found) >= RP_MIN_SAVED_BYTES) {
      after = rp_scheduler_peak_bytes(found);
      rp_apply_order(arena, block, rp_scheduler_order(found));
    }
  }
  rp_arena_rewind(arena, &mark);
  if (after < before) RP_PUSH(arena, self->changes, old);
  return after;
}

void rp_reorder_function(rp_plan *plan, rp_function_plan *function, rp_buffer_tables **tables) {
  if (function->scratch_bytes < RP_MIN_SAVED_BYTES) return;
  reorderer self = {plan, RP_NEW_ARRAY(plan->arena, slot_state, function->slots.count)};
  reorder_block(&self, &function->body);
  if (!self.changes.count) return;

  // The graph knows neither packing nor what control flow overwrites, so the assignment decides.
  rp_function_plan before = *function;
  rp_assign_buffers(plan, function, tables);
  if (function->scratch_bytes < before.scratch_bytes &&
      function->donated_bytes >= before.donated_bytes &&
      function->copied_bytes <= before.copied_bytes)
    return;
  for (size_t i = 0; i < self.changes.count; i++) {
    rp_block *block = self.changes.at[i].block;
    memcpy(block->steps.at, self.changes.at[i].steps, block->steps.count * sizeof(rp_step *));
    rp_number_steps(block);
  }
  rp_assign_buffers(plan, function, tables);
}
