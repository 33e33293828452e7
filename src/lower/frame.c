#include "lower/frame.h"

#include "base/abi.h"
#include "lower/elements.h"
#include "lower/scalars.h"
#include "lower/tuning.h"

enum { WORD_BYTES = 8 };
static const rp_loop_type word_type = {RP_LOOP_I64, 1};

static rp_ref fixed_word(rp_loop *f, rp_ref table, int64_t offset_bytes) {
  rp_loop_access access = {.base = table, .offset_bytes = offset_bytes, .is_invariant = true};
  return rp_loop_load(f, word_type, access);
}

rp_ref rp_context_field(rp_lowerer *self, size_t offset) {
  return fixed_word(self->host.f, self->context, (int64_t)offset);
}

static rp_ref load_capture(rp_frame *frame, rp_capture wanted) {
  size_t position = 0;
  for (; position < frame->captures.count; position++) {
    rp_capture capture = frame->captures.at[position];
    if (capture.slot == wanted.slot && capture.host_value == wanted.host_value &&
        capture.element == wanted.element)
      break;
  }
  if (position == frame->captures.count) RP_PUSH(frame->lowerer->arena, frame->captures, wanted);
  rp_loop_access access = {
      .base = frame->closure, .offset_bytes = (int64_t)position * WORD_BYTES, .is_invariant = true};
  return rp_emit_load(frame->f, wanted.element, 1, access);
}

rp_ref rp_frame_import(rp_frame *frame, rp_ref host_value, rp_element element) {
  return frame->closure ? load_capture(frame, (rp_capture){NULL, host_value, element}) : host_value;
}

rp_moving_slot *rp_find_moving(const rp_lowerer *self, const rp_slot *slot) {
  for (size_t i = self->moving.count; i-- > 0;)
    if (self->moving.at[i].slot == slot) return &self->moving.at[i];
  return NULL;
}

static rp_loop_access host_access(rp_lowerer *self, const rp_slot *slot) {
  rp_loop *f = self->host.f;
  const rp_moving_slot *moving = rp_find_moving(self, slot);
  if (moving) return (rp_loop_access){.base = moving->address};
  if (slot->kind == RP_SLOT_SCRATCH)
    return (rp_loop_access){.base = self->scratch, .offset_bytes = slot->at};
  rp_ref table = slot->kind == RP_SLOT_CONSTANT
                     ? rp_context_field(self, offsetof(rp_context, constants))
                     : self->buffers;
  int64_t position = slot->at + (slot->kind == RP_SLOT_RESULT ? (int64_t)self->parameter_count : 0);
  return (rp_loop_access){.base = fixed_word(f, table, position * WORD_BYTES),
                          .offset_bytes = slot->offset_bytes};
}

rp_loop_access rp_frame_access(rp_frame *frame, const rp_memory *memory) {
  const rp_slot *slot = memory->slot;
  if (memory->frame_address) return (rp_loop_access){.base = memory->frame_address};
  if (!slot) return (rp_loop_access){.base = rp_frame_import(frame, memory->host_address, RP_I64)};
  if (slot->kind == RP_SLOT_LOCAL)
    return (rp_loop_access){.base = frame->local, .offset_bytes = slot->at};
  if (!frame->closure) return host_access(frame->lowerer, slot);
  return (rp_loop_access){.base = load_capture(frame, (rp_capture){slot, 0, RP_I64})};
}

rp_ref rp_frame_address(rp_frame *frame, const rp_memory *memory) {
  rp_loop_access access = rp_frame_access(frame, memory);
  return rp_loop_binary(frame->f, RP_LOOP_ADD, access.base,
                        rp_loop_i64(frame->f, access.offset_bytes));
}

rp_memory rp_memory_of(rp_lowerer *self, const rp_value *value) {
  const rp_placement *placement = rp_placement_of(self->plan, value);
  if (placement->slot) return (rp_memory){.slot = placement->slot};
  if (placement->home == RP_HOME_NONE) return (rp_memory){.host_address = self->scratch};

  rp_lowered_value *lowered = &self->values[value->id];
  RP_ASSERT(self->arena, lowered->scalars);
  if (!lowered->spilled) {
    lowered->spilled = rp_loop_stack(self->host.f, (size_t)rp_type_bytes(value->type));
    rp_store_scalars(self->host.f, value->type.element, lowered->scalars,
                     (int)rp_type_count(value->type), (rp_loop_access){.base = lowered->spilled});
    RP_PUSH(self->arena, self->spills, value);
  }
  return (rp_memory){.host_address = lowered->spilled};
}

static rp_ref call_area(rp_lowerer *self, size_t words) {
  if (words >= self->call_area_words) {
    self->call_area_words = 2 * words + 16;
    self->call_area = rp_loop_stack(self->host.f, self->call_area_words * WORD_BYTES);
  }
  return self->call_area;
}

rp_ref rp_pass_words(rp_lowerer *self, const rp_ref *words, size_t count) {
  rp_loop_access access = {.base = call_area(self, count)};
  for (size_t i = 0; i < count; i++, access.offset_bytes += WORD_BYTES)
    rp_loop_store(self->host.f, words[i], access);
  return access.base;
}

rp_frame *rp_outline(rp_lowerer *self, const char *name, int parameter_count) {
  rp_frame *frame = RP_NEW(self->arena, rp_frame);
  frame->lowerer = self;
  frame->f = rp_loop_function(self->out.program, name, parameter_count);
  frame->closure = rp_loop_parameter(frame->f, 0);
  return frame;
}

void rp_finish_outline(rp_frame *frame, rp_ref result, rp_ref *address, rp_ref *closure) {
  rp_lowerer *self = frame->lowerer;
  int number = rp_loop_finish(frame->f, result);
  rp_loop_access access = {.base = call_area(self, frame->captures.count)};
  for (size_t i = 0; i < frame->captures.count; i++, access.offset_bytes += WORD_BYTES) {
    rp_capture capture = frame->captures.at[i];
    if (capture.slot)
      capture.host_value = rp_frame_address(&self->host, &(rp_memory){.slot = capture.slot});
    rp_emit_store(self->host.f, capture.element, capture.host_value, access);
  }
  *address = rp_loop_function_address(self->host.f, number);
  *closure = access.base;
}

bool rp_is_worth_threads(int64_t cost_ns) { return cost_ns >= RP_THREADED_COST_NS; }

void rp_run_tasks(rp_lowerer *self, const rp_node *node, int64_t tasks, int64_t cost_ns,
                  rp_emit_tasks *emit, void *context) {
  rp_loop *host = self->host.f;
  self->cost_ns = rp_saturating_add(self->cost_ns, cost_ns);
  if (tasks == 1 || !rp_is_worth_threads(cost_ns)) {
    emit(&self->host, rp_loop_i64(host, 0), rp_loop_i64(host, tasks), context);
    return;
  }
  const char *name = rp_format(self->arena, "%s at %s", rp_step_op_name(node),
                               rp_location_text(self->arena, node->location));
  rp_frame *kernel = rp_outline(self, name, 4);
  kernel->local = rp_loop_parameter(kernel->f, 3);
  emit(kernel, rp_loop_parameter(kernel->f, 1), rp_loop_parameter(kernel->f, 2), context);

  rp_ref arguments[] = {self->context, 0, 0, rp_loop_i64(host, tasks), rp_loop_i64(host, cost_ns)};
  rp_finish_outline(kernel, 0, &arguments[1], &arguments[2]);
  rp_loop_call(host, rp_context_field(self, offsetof(rp_context, parallel_for)), arguments, 5);
}
