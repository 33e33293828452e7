// Puts a block's steps in program order, except that a step waits for the readers of memory that it
// could then overwrite in place:
// - a copy waits for the readers of its source;
// - the step that makes a loop's next state waits for the readers of the present state;
// - the step that makes a result waits for the readers of a donated argument.
#include "plan/passes.h"
#include "schedule/policies.h"

typedef struct {
  uint32_t buffer;  // In the current block's graph, plus one.
  uint32_t awaiter; // The position, plus one, of the last step that awaits it.
} value_state;

struct rp_schedule_tables {
  value_state *values;
};

typedef struct {
  const rp_plan *plan;
  const rp_block *block;
  value_state *values;
  rp_dag dag;
  rp_value_list *awaited; // By position.
} orderer;

void rp_number_steps(const rp_block *block) {
  for (uint32_t s = 0; s < block->steps.count; s++) block->steps.at[s]->position = s;
}

rp_step *rp_local_step(const rp_plan *plan, const rp_block *block, const rp_value *value) {
  const rp_placement *placement = rp_placement_of(plan, value);
  return placement->region == block->region ? placement->step : NULL;
}

void rp_add_step_op(const rp_plan *plan, const rp_block *block, int64_t own_bytes, rp_dag *dag,
                    int64_t *last_effect) {
  size_t position = dag->ops.count;
  const rp_step *step = block->steps.at[position];
  bool is_final = position >= block->steps.count - block->final_copies;
  rp_dag_add_op(dag, is_final ? RP_TEAR_DOWN : RP_BODY, own_bytes);
  for (size_t list = 0; list < rp_read_list_count(step); list++) {
    const rp_reads *reads = rp_read_list(step, list);
    for (size_t i = 0; i < reads->count; i++) {
      const rp_step *producer = rp_local_step(plan, block, reads->at[i].value);
      if (producer && producer != step) rp_dag_follow(dag, producer->position);
    }
  }
  if (step->kind != RP_STEP_NODE || !rp_has_effects(step->node)) return;
  if (*last_effect >= 0) rp_dag_follow(dag, (uint32_t)*last_effect);
  *last_effect = (int64_t)position;
}

static void await(orderer *self, const rp_step *step, const rp_value *value) {
  value_state *state = &self->values[value->id];
  if (!state->buffer) state->buffer = 1 + rp_dag_add_buffer(&self->dag, 0);
  RP_PUSH(self->plan->arena, self->awaited[step->position], value);
}

// The step that first writes the memory in which `value` could be, or null.
static const rp_step *origin_of(const orderer *self, const rp_value *value) {
  for (;;) {
    const rp_step *step = rp_local_step(self->plan, self->block, value);
    if (!step || rp_placement_of(self->plan, value)->home != RP_HOME_MEMORY) return NULL;
    if (step->kind == RP_STEP_COPY) value = step->source;
    else if (step->kind != RP_STEP_NODE) return step;
    else if (step->node->op == RP_OP_WHILE) value = step->node->operands.at[value->index];
    else if (!(value = rp_overwritten_operand(step->node, value->index))) return step;
  }
}

static void await_state(orderer *self) {
  const rp_region *body = self->block->region;
  for (size_t i = 0; i < body->results.count; i++) {
    const rp_step *origin = origin_of(self, body->results.at[i]);
    if (origin) await(self, origin, body->parameters.at[i]);
  }
}

static void await_donations(orderer *self) {
  const rp_region *body = self->block->region;
  for (size_t r = 0; r < body->results.count; r++) {
    const rp_step *origin = origin_of(self, body->results.at[r]);
    if (!origin || origin->nests.count != 1) continue;
    const rp_reads *reads = &origin->nests.at[0]->reads;
    for (size_t i = 0; i < reads->count; i++) {
      const rp_value *read = reads->at[i].value;
      if (reads->at[i].is_flat && !read->node && self->plan->is_donated[read->index] &&
          rp_type_bytes(read->type) == rp_type_bytes(body->results.at[r]->type))
        await(self, origin, read);
    }
  }
}

static void add_buffers(orderer *self, const rp_step *step) {
  const rp_value_list *awaited = &self->awaited[step->position];
  for (size_t i = 0; i < awaited->count; i++) {
    value_state *value = &self->values[awaited->at[i]->id];
    value->awaiter = step->position + 1;
    rp_dag_await(&self->dag, value->buffer - 1);
  }
  for (size_t list = 0; list < rp_read_list_count(step); list++) {
    const rp_reads *reads = rp_read_list(step, list);
    for (size_t i = 0; i < reads->count; i++) {
      const value_state *value = &self->values[reads->at[i].value->id];
      if (value->buffer && value->awaiter != step->position + 1)
        rp_dag_use(&self->dag, value->buffer - 1);
    }
  }
}

void rp_apply_order(rp_arena *arena, rp_block *block, rp_id_view order) {
  rp_step **old = rp_arena_copy(arena, block->steps.at, order.count, sizeof *old);
  for (size_t s = 0; s < order.count; s++) block->steps.at[s] = old[order.at[s]];
  rp_number_steps(block);
}

static bool has_donations(const rp_plan *plan, const rp_block *block) {
  if (!plan->is_donated || block->region != plan->module->main->body) return false;
  for (size_t i = 0; i < block->region->parameters.count; i++)
    if (plan->is_donated[i]) return true;
  return false;
}

void rp_schedule_block(const rp_plan *plan, rp_block *block, bool is_grouped,
                       rp_schedule_tables **tables) {
  rp_arena *arena = plan->arena;
  rp_number_steps(block);
  if (is_grouped && !block->final_copies && !has_donations(plan, block)) return;
  if (!*tables) {
    *tables = RP_NEW(arena, rp_schedule_tables);
    (*tables)->values = RP_NEW_ARRAY(arena, value_state, plan->module->value_count);
  }
  rp_arena mark = *arena;
  size_t count = block->steps.count;
  orderer self = {
      plan, block, (*tables)->values, {arena}, RP_NEW_ARRAY(arena, rp_value_list, count)};
  for (size_t s = 0; s < count; s++)
    if (block->steps.at[s]->kind == RP_STEP_COPY)
      await(&self, block->steps.at[s], block->steps.at[s]->source);
  // Not before grouping, where waiting could keep nests apart.
  if (is_grouped && block->final_copies) await_state(&self);
  else if (is_grouped) await_donations(&self);

  int64_t last_effect = -1;
  for (size_t s = 0; s < count; s++) {
    rp_add_step_op(plan, block, 0, &self.dag, &last_effect);
    add_buffers(&self, block->steps.at[s]);
  }
  rp_dag_finish(&self.dag);
  rp_apply_order(arena, block, rp_scheduler_order(rp_order_as_written(&self.dag)));
  for (size_t s = 0; s < count; s++)
    for (size_t i = 0; i < self.awaited[s].count; i++)
      self.values[self.awaited[s].at[i]->id] = (value_state){0};
  rp_arena_rewind(arena, &mark);
}
