// Lowers a loop whose iterations are independent. Its whole body becomes a task function, in which
// the steps run one after another on one thread, with their temporaries in that thread's memory.
#include "base/abi.h"
#include "cpu/steps.h"
#include "cpu/tuning.h"
#include "loop/counted.h"

static rp_ref *one_scalar(rp_arena *arena, rp_ref scalar) {
  return rp_arena_copy(arena, &scalar, 1, sizeof scalar);
}

// Gives the task its own copies of the values in registers that it reads. Returns the old ones.
static rp_lowered_value *import_registers(rp_lowerer *self, const rp_reads *reads, rp_frame *task) {
  rp_lowered_value *outside = RP_NEW_ARRAY(self->arena, rp_lowered_value, reads->count);
  for (size_t i = 0; i < reads->count; i++) {
    const rp_value *value = reads->at[i].value;
    outside[i] = self->values[value->id];
    if (!outside[i].scalars) continue;
    size_t count = (size_t)rp_type_count(value->type);
    rp_ref *scalars = RP_NEW_ARRAY(self->arena, rp_ref, count);
    for (size_t k = 0; k < count; k++)
      scalars[k] = rp_frame_import(task, outside[i].scalars[k], value->type.element);
    self->values[value->id] = (rp_lowered_value){scalars};
  }
  return outside;
}

// Makes the task the function that steps go into.
static void enter_task(rp_lowerer *self, rp_frame *task, int64_t temporary_bytes) {
  self->context = rp_frame_import(task, self->context, RP_I64);
  self->scratch = task->local; // Only empty tensors have this address.
  self->frame.f = task->f;
  self->frame.local = rp_with_constant(task->f, RP_LOOP_ADD, task->local, temporary_bytes);
  self->frame.steady_depths = task->steady_depths;
  self->task = task;
  self->options.threads = 1;
  self->options.marks_steps = false;
  self->swapped.at = NULL;
  self->swapped.count = self->swapped.capacity = self->call_area_words = 0;
  self->out.local_bytes = 0;
  self->cost_ns = 1;
}

static void emit_iterations(rp_lowerer *self, const rp_step *step) {
  rp_loop *f = self->frame.f;
  const rp_node *node = step->node;
  const rp_value *counter = node->regions[1]->parameters.at[node->attrs->loop.counter];
  rp_counted loop =
      rp_counted_begin(f, rp_loop_parameter(f, 1), rp_loop_parameter(f, 2), 1, NULL, 0);
  rp_loop_access flag = {.base = self->context, .offset_bytes = offsetof(rp_context, is_stopped)};
  rp_ref is_stopped = rp_loop_load(f, (rp_loop_type){RP_LOOP_I32, 1}, flag);
  rp_ref goes_on = rp_loop_binary(f, RP_LOOP_EQ, is_stopped, rp_emit_constant(f, RP_I32, 0, 1));
  rp_when(f, goes_on);
  self->values[counter->id].scalars = one_scalar(
      self->arena, rp_loop_convert(f, loop.position, rp_held_kind(counter->type.element)));
  rp_lower_block(self, &step->blocks[1]);
  rp_end_when(f, goes_on);
  rp_counted_end(&loop, NULL, 0);
}

void rp_lower_parallel_loop(rp_lowerer *self, const rp_step *step) {
  const rp_node *node = step->node;
  int64_t trips = node->attrs->loop.trip_count;
  rp_frame *task = rp_begin_tasks(self, node);
  rp_lowered_value *outside = import_registers(self, &step->reads, task);
  rp_lowerer outer = *self;
  enter_task(self, task, step->local_bytes);
  emit_iterations(self, step);

  int64_t cost_ns = rp_saturating_multiply(self->cost_ns, trips);
  int64_t local_bytes = rp_saturating_add(step->local_bytes, self->out.local_bytes);
  self->out.local_bytes = rp_max(outer.out.local_bytes, local_bytes);
  outer.out = self->out;
  outer.weights = self->weights;
  outer.known_weights = self->known_weights;
  outer.program_allowance = self->program_allowance;
  outer.cost_ns = rp_saturating_add(outer.cost_ns, cost_ns);
  *self = outer;
  for (size_t i = 0; i < step->reads.count; i++)
    self->values[step->reads.at[i].value->id] = outside[i];
  rp_share_tasks(self, task, trips, cost_ns);

  const rp_value *counter = node->results.at[node->attrs->loop.counter];
  self->values[counter->id].scalars = one_scalar(
      self->arena, rp_emit_constant(self->frame.f, counter->type.element, (uint64_t)trips, 1));
}
