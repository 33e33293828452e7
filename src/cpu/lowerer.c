#include "cpu/lowerer.h"

#include "base/abi.h"
#include "cpu/scalars.h"
#include "cpu/tuning.h"

static const rp_loop_type word_type = {RP_LOOP_I64, 1};

static rp_ref fixed_word(rp_loop *f, rp_ref table, int64_t offset_bytes) {
  rp_loop_access access = {.base = table, .offset_bytes = offset_bytes, .is_invariant = true};
  return rp_loop_load(f, word_type, access);
}

rp_ref rp_context_field(rp_lowerer *self, size_t offset) {
  return fixed_word(self->frame.f, self->context, (int64_t)offset);
}

rp_swapped_slot *rp_find_swapped(const rp_lowerer *self, const rp_slot *slot) {
  for (size_t i = self->swapped.count; i-- > 0;)
    if (self->swapped.at[i].slot == slot) return &self->swapped.at[i];
  return NULL;
}

// Whether it is the last parameter or result that the planner added to `main`.
static bool holds_notes(const rp_lowerer *self, const rp_slot *slot) {
  const rp_module *module = self->plan->module;
  if (!self->is_in_main || !module->noted_ports.count) return false;
  return slot->kind == RP_SLOT_ARGUMENT
             ? slot->at == (int64_t)self->parameter_count
             : slot->kind == RP_SLOT_RESULT &&
                   slot->at + 1 == (int64_t)module->main->body->results.count;
}

static rp_loop_access find_slot(void *lowerer, const rp_slot *slot) {
  rp_lowerer *self = lowerer;
  rp_loop *f = self->frame.f;
  const rp_swapped_slot *swapped = rp_find_swapped(self, slot);
  if (swapped) return (rp_loop_access){.base = swapped->address};
  if (slot->kind == RP_SLOT_TASK)
    return (rp_loop_access){.base = self->task->local, .offset_bytes = slot->at};
  if (self->task) return rp_frame_access(self->task, &(rp_address){slot});
  if (slot->kind == RP_SLOT_SCRATCH)
    return (rp_loop_access){.base = self->scratch, .offset_bytes = slot->at};
  if (holds_notes(self, slot)) {
    size_t field = slot->kind == RP_SLOT_ARGUMENT ? offsetof(rp_context, old_notes)
                                                  : offsetof(rp_context, new_notes);
    return (rp_loop_access){.base = rp_context_field(self, field),
                            .offset_bytes = slot->offset_bytes};
  }
  if (slot->kind == RP_SLOT_CONSTANT) self->reads->constants[slot->at] = true;
  if (slot->kind == RP_SLOT_ARGUMENT && self->is_in_main) self->reads->parameters[slot->at] = true;
  rp_ref table = slot->kind == RP_SLOT_CONSTANT
                     ? rp_context_field(self, offsetof(rp_context, constants))
                     : self->buffers;
  int64_t position = slot->at + (slot->kind == RP_SLOT_RESULT ? (int64_t)self->parameter_count : 0);
  return (rp_loop_access){.base = fixed_word(f, table, position * RP_WORD_BYTES),
                          .offset_bytes = slot->offset_bytes};
}

static const rp_expr *register_element(void *lowerer, rp_graph *graph, const rp_value *value,
                                       int64_t position) {
  const rp_lowerer *self = lowerer;
  rp_element element = value->type.element;
  rp_ref scalar = self->values[value->id].scalars[position];
  uint64_t bits;
  return rp_loop_is_constant(self->frame.f, scalar, &bits)
             ? rp_expr_constant(graph, element, rp_integer_to_bits(element, (int64_t)bits))
             : rp_expr_register(graph, element, scalar);
}

// A value in registers is first copied to the stack.
static rp_address address_without_slot(void *lowerer, const rp_value *value) {
  rp_lowerer *self = lowerer;
  if (rp_placement_of(self->plan, value)->home == RP_HOME_NONE)
    return (rp_address){.outer = self->scratch};

  rp_lowered_value *lowered = &self->values[value->id];
  RP_ASSERT(self->arena, lowered->scalars);
  if (!lowered->spilled) {
    lowered->spilled = rp_loop_stack(self->frame.f, (size_t)rp_type_bytes(value->type));
    rp_store_scalars(self->frame.f, value->type.element, lowered->scalars,
                     (int)rp_type_count(value->type), (rp_loop_access){.base = lowered->spilled});
    RP_PUSH(self->arena, self->spills, value);
  }
  return (rp_address){.outer = lowered->spilled};
}

static rp_ref call_area(rp_lowerer *self, size_t words) {
  if (words >= self->call_area_words) {
    self->call_area_words = 2 * words + 16;
    self->call_area = rp_loop_stack(self->frame.f, self->call_area_words * RP_WORD_BYTES);
  }
  return self->call_area;
}

rp_ref rp_pass_words(rp_lowerer *self, const rp_ref *words, size_t count) {
  rp_loop_access access = {.base = call_area(self, count)};
  for (size_t i = 0; i < count; i++, access.offset_bytes += RP_WORD_BYTES)
    rp_loop_store(self->frame.f, words[i], access);
  return access.base;
}

void rp_finish_outline(rp_lowerer *self, rp_frame *outlined, rp_ref result, rp_ref *address,
                       rp_ref *closure) {
  int number = rp_loop_finish(outlined->f, result);
  rp_loop_access access = {.base = call_area(self, outlined->captures.count)};
  for (size_t i = 0; i < outlined->captures.count; i++, access.offset_bytes += RP_WORD_BYTES) {
    rp_capture capture = outlined->captures.at[i];
    if (capture.slot)
      capture.outer_value = rp_frame_address(&self->frame, &(rp_address){.slot = capture.slot});
    rp_emit_store(self->frame.f, capture.element, capture.outer_value, access);
  }
  *address = rp_loop_function_address(self->frame.f, number);
  *closure = access.base;
}

static rp_input_reads no_reads(const rp_plan *plan) {
  return (rp_input_reads){
      RP_NEW_ARRAY(plan->arena, bool, plan->constants.count),
      RP_NEW_ARRAY(plan->arena, bool, plan->module->main->body->parameters.count)};
}

rp_lowerer *rp_lowerer_new(const rp_plan *plan, const rp_target *target, rp_lower_options options) {
  rp_arena *arena = plan->arena;
  rp_lowerer *self = RP_NEW(arena, rp_lowerer);
  *self = (rp_lowerer){
      .arena = arena,
      .plan = plan,
      .target = target,
      .options = options,
      .dense_functions = RP_NEW(arena, rp_table),
      .program_allowance = RP_UNROLLED_PROGRAM_OPS,
      .kernels = {plan, register_element, address_without_slot, self},
      .out = {.program = rp_loop_program_new(arena, target->vector_bytes),
              .packer_reads = no_reads(plan),
              .program_reads = no_reads(plan)},
      .reads = &self->out.program_reads,
      .values = RP_NEW_ARRAY(arena, rp_lowered_value, plan->module->value_count),
      .functions = RP_NEW_ARRAY(arena, rp_lowered_function, plan->module->functions.count),
  };
  return self;
}

// `main` is an rp_entry. Any other function also takes its table of buffers and its scratch memory.
void rp_begin_function(rp_lowerer *self, const rp_function_plan *function, const char *name) {
  bool is_main = self->is_in_main = function->function == self->plan->module->main;
  rp_loop *f = rp_loop_function(self->out.program, name, is_main ? 1 : 3);
  self->frame = (rp_frame){f, .find_slot = find_slot, .back_end = self};
  self->context = rp_loop_parameter(f, 0);
  self->frame.local = rp_context_field(self, offsetof(rp_context, local));
  self->buffers =
      is_main ? rp_context_field(self, offsetof(rp_context, buffers)) : rp_loop_parameter(f, 1);
  self->scratch =
      is_main ? rp_context_field(self, offsetof(rp_context, scratch)) : rp_loop_parameter(f, 2);
  self->parameter_count =
      function->body.region->parameters.count - (is_main && self->plan->module->noted_ports.count);
  self->call_area_words = 0;
  self->cost_ns = self->repeats = 1;
}
