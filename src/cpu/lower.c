// Lowers functions, blocks and control flow, and hands every other step to its own lowering.
#include "cpu/lower.h"

#include "base/abi.h"
#include "cpu/affinity.h"
#include "cpu/matmul/weights.h"
#include "cpu/overlap.h"
#include "cpu/scalars.h"
#include "cpu/steps.h"
#include "cpu/tuning.h"
#include "kernel/emit.h"
#include "plan/traffic.h"
#include "plan/tuning.h"

typedef RP_LIST(rp_ref) refs;

static bool is_in_registers(const rp_lowerer *self, const rp_value *value) {
  return rp_placement_of(self->plan, value)->home == RP_HOME_REGISTERS;
}

// How a value crosses the edges of control flow: as vectors if arithmetic makes it, since that will
// probably work on vectors, and otherwise as scalars.
static rp_packing carried_packing(const rp_lowerer *self, const rp_value *handed_over) {
  const rp_node *maker = rp_copied_value(handed_over)->node;
  if (rp_type_count(handed_over->type) <= 2 || !maker ||
      !(rp_op_is(maker->op, RP_ELEMENTWISE) || maker->op == RP_OP_REDUCE))
    return (rp_packing){1, 1};
  return rp_packing_of(self->frame.f, handed_over->type.element, handed_over->type.shape);
}

// The registers of those `values` that have any, each packed as its counterpart in `model` is.
static refs pack_registers(rp_lowerer *self, rp_values values, rp_values model) {
  rp_loop *f = self->frame.f;
  refs all = {0};
  for (size_t i = 0; i < values.count; i++) {
    const rp_value *value = values.at[i];
    if (!is_in_registers(self, value)) continue;
    const rp_ref *scalars = self->values[value->id].scalars;
    int count = (int)rp_type_count(value->type);
    rp_packing packing = carried_packing(self, model.at[i]);
    for (int k = 0; k < count; k += packing.step) {
      int active = (int)rp_min(count - k, packing.step);
      rp_ref part =
          packing.lanes == 1 ? scalars[k] : rp_loop_pack(f, scalars + k, active, packing.lanes);
      RP_PUSH(self->arena, all, rp_conform(f, part, value->type.element, packing.lanes));
    }
  }
  return all;
}

static void unpack_registers(rp_lowerer *self, const rp_ref *all, rp_values values,
                             rp_values model) {
  for (size_t i = 0; i < values.count; i++) {
    const rp_value *value = values.at[i];
    if (!is_in_registers(self, value)) continue;
    int count = (int)rp_type_count(value->type), step = carried_packing(self, model.at[i]).step;
    rp_ref *scalars = RP_NEW_ARRAY(self->arena, rp_ref, (size_t)count);
    // Lanes that a loop's condition took out would serve the code after the loop, at each trip's
    // cost.
    for (int k = 0; k < count && (value->uses || value->node); k++)
      scalars[k] = rp_loop_extract(self->frame.f, all[k / step], k % step);
    self->values[value->id].scalars = scalars;
    all += rp_ceil_div(count, step);
  }
}

// Changes the value's entry among the frame's steady depths, if that is `from`.
static void change_steadiness(rp_lowerer *self, const rp_value *value, int from, int to) {
  const rp_slot *slot = rp_placement_of(self->plan, value)->slot;
  if (!slot) return;
  while (self->frame.steady_depths.count <= slot->number)
    RP_PUSH(self->arena, self->frame.steady_depths, 0);
  int *depth = &self->frame.steady_depths.at[slot->number];
  if (*depth == from) *depth = to;
}

// What a loop captures is live throughout it, so nothing in the loop writes there.
static void begin_steady_reads(rp_lowerer *self, const rp_step *loop) {
  enum { CARRIED = -1 };
  rp_values operands = loop->node->operands;
  for (size_t i = 0; i < operands.count; i++) change_steadiness(self, operands.at[i], 0, CARRIED);
  for (size_t i = 0; i < loop->reads.count; i++)
    change_steadiness(self, loop->reads.at[i].value, 0, rp_loop_depth(self->frame.f));
  for (size_t i = 0; i < operands.count; i++) change_steadiness(self, operands.at[i], CARRIED, 0);
}

static void end_steady_reads(rp_lowerer *self, const rp_step *loop) {
  for (size_t i = 0; i < loop->reads.count; i++)
    change_steadiness(self, loop->reads.at[i].value, rp_loop_depth(self->frame.f), 0);
}

// The state is the registers, then the addresses of the swapped slots.
static void take_state(rp_lowerer *self, const rp_step *loop, refs state, rp_values values) {
  unpack_registers(self, state.at, values, loop->node->regions[1]->results);
  for (size_t i = 1; i <= loop->swapped.count; i++)
    self->swapped.at[self->swapped.count - i].address = state.at[state.count - i];
}

static void exit_unless_condition(rp_lowerer *self, const rp_step *loop, refs state, bool polls) {
  const rp_region *condition = loop->node->regions[0];
  take_state(self, loop, state, condition->parameters);
  rp_lower_block(self, &loop->blocks[0]);
  rp_ref goes_on = self->values[condition->results.at[0]->id].scalars[0];
  rp_loop_polling_exit_unless(self->frame.f, goes_on, polls ? self->context : 0,
                              polls ? offsetof(rp_context, is_stopped) : 0);
}

// Returns the next state.
static refs lower_body(rp_lowerer *self, const rp_step *loop, refs state) {
  const rp_region *body = loop->node->regions[1];
  const rp_attrs *attrs = loop->node->attrs;
  take_state(self, loop, state, body->parameters);
  if (attrs->loop.trip_count > 0) { // The increment uses the counter, so it has been unpacked.
    const rp_value *counter = body->parameters.at[attrs->loop.counter];
    rp_loop_assume_range(self->frame.f, self->values[counter->id].scalars[0], attrs->loop.first,
                         attrs->loop.last);
  }
  rp_lower_block(self, &loop->blocks[1]);
  refs next = pack_registers(self, body->results, body->results);
  for (size_t i = self->swapped.count - loop->swapped.count; i < self->swapped.count; i++)
    RP_PUSH(self->arena, next, self->swapped.at[i].address);
  return next;
}

// A loop that is sure to run tests at its end, and by then knows whether it is long enough to poll.
static bool is_rotated(const rp_node *loop) {
  const rp_region *condition = loop->regions[0];
  for (size_t i = 0; i < condition->nodes.count; i++)
    if (rp_has_effects(condition->nodes.at[i])) return false;
  return loop->attrs->loop.trip_count > 0;
}

// Returns the final state.
static refs emit_loop(rp_lowerer *self, const rp_step *loop, refs state) {
  rp_loop *f = self->frame.f;
  int64_t trips = loop->node->attrs->loop.trip_count;
  bool rotates = is_rotated(loop->node);
  rp_loop_begin(f);
  begin_steady_reads(self, loop);
  for (size_t i = 0; i < state.count; i++) state.at[i] = rp_loop_carry(f, state.at[i]);
  if (!rotates) exit_unless_condition(self, loop, state, true);
  refs next = lower_body(self, loop, state);
  if (rotates)
    exit_unless_condition(self, loop, next,
                          trips > RP_UNPOLLED_TRIPS &&
                              rp_saturating_multiply(trips, self->cost_ns) > RP_UNPOLLED_NS);
  for (size_t i = 0; i < state.count; i++) rp_loop_next(f, state.at[i], next.at[i]);
  end_steady_reads(self, loop);
  rp_loop_end(f);
  return rotates ? next : state;
}

static void lower_while(rp_lowerer *self, const rp_step *step) {
  const rp_node *node = step->node;
  rp_values handed_over = node->regions[1]->results;
  int64_t trips = node->attrs->loop.trip_count, cost_before = self->cost_ns;
  int64_t outer_repeats = self->repeats, outer_allowance = self->loop_allowance;
  self->cost_ns = 1;
  self->repeats = rp_saturating_multiply(outer_repeats, trips < 0 ? RP_GUESSED_TRIPS : trips);
  self->loop_allowance = RP_UNROLLED_LOOP_OPS;

  refs state = pack_registers(self, node->operands, handed_over);
  size_t registers = state.count;
  for (size_t i = 0; i < step->swapped.count; i++)
    RP_PUSH(self->arena, state,
            rp_frame_address(&self->frame, &(rp_address){.slot = step->swapped.at[i]}));
  for (size_t i = 0; i < step->swapped.count; i++)
    RP_PUSH(self->arena, self->swapped, (rp_swapped_slot){step->swapped.at[i]});
  state = emit_loop(self, step, state);
  self->swapped.count -= step->swapped.count;
  unpack_registers(self, state.at, node->results, handed_over);

  self->repeats = outer_repeats;
  self->loop_allowance = outer_allowance;
  int64_t cost_ns = trips < 0 ? INT64_MAX : rp_saturating_multiply(self->cost_ns, trips);
  self->cost_ns = rp_saturating_add(cost_before, cost_ns);
  if (step->swapped.count) rp_restore_swapped(self, step, state.at + registers);
}

// A binary search over branches [first, end). An index out of range compares high, as unsigned.
static refs lower_branches(rp_lowerer *self, const rp_step *step, size_t first, size_t end) {
  rp_loop *f = self->frame.f;
  const rp_node *node = step->node;
  if (end - first == 1) {
    rp_lower_block(self, &step->blocks[first]);
    return pack_registers(self, node->regions[first]->results, node->regions[0]->results);
  }
  size_t middle = (first + end) / 2;
  rp_ref index = self->values[node->operands.at[0]->id].scalars[0];
  rp_ref bound = rp_loop_constant(f, rp_loop_type_of(f, index), middle);
  rp_ref is_low = middle == 1
                      ? rp_loop_binary(f, RP_LOOP_EQ, index, rp_emit_constant(f, RP_I32, 0, 1))
                      : rp_loop_binary(f, RP_LOOP_ULT, index, bound);
  rp_loop_if(f, is_low, false);
  refs low = lower_branches(self, step, first, middle);
  rp_loop_else(f, low.at, low.count);
  refs high = lower_branches(self, step, middle, end);
  rp_loop_end_if(f, high.at, high.count);
  return high;
}

static void lower_node(rp_lowerer *self, const rp_step *step) {
  const rp_node *node = step->node;
  switch (node->op) {
  case RP_OP_WHILE:
    (rp_is_parallel_loop(node) ? rp_lower_parallel_loop : lower_while)(self, step);
    break;
  case RP_OP_CASE:
    unpack_registers(self, lower_branches(self, step, 0, node->region_count).at, node->results,
                     node->regions[0]->results);
    break;
  case RP_OP_CONCATENATE:
  case RP_OP_PAD:
  case RP_OP_DYNAMIC_UPDATE_SLICE: rp_lower_parts(self, step); break;
  case RP_OP_SCATTER: rp_lower_scatter(self, node); break;
  case RP_OP_REDUCE_SEGMENTS: rp_lower_reduce_segments(self, node); break;
  case RP_OP_SCAN: rp_run_kernel(self, node, rp_build_scan_kernel(&self->kernels, node)); break;
  case RP_OP_CALL: rp_lower_call(self, step); break;
  case RP_OP_CUSTOM_CALL: rp_lower_custom_call(self, node); break;
  case RP_OP_ARGPARTITION: rp_lower_argpartition(self, node); break;
  case RP_OP_SORT_KEYS:
  case RP_OP_ARGSORT:
  case RP_OP_ARGSORT_BY: rp_lower_argsort(self, node); break;
  case RP_OP_FFT_ALONG: rp_lower_fft(self, node); break;
  case RP_OP_AFTER_ALL: // It only orders the steps.
  case RP_OP_UNDEFINED: break;
  default: rp_fail_at(self->arena, node, RP_UNIMPLEMENTED, "the op cannot be compiled");
  }
}

static void lower_step(rp_lowerer *self, const rp_step *step) {
  switch (step->kind) {
  case RP_STEP_SCALARS: rp_lower_scalars(self, step->node); break;
  case RP_STEP_COPY: rp_lower_copy(self, step); break;
  case RP_STEP_KERNEL: rp_lower_nests(self, step); break;
  case RP_STEP_NODE: lower_node(self, step); break;
  }
}

static bool is_worth_marking(const rp_lowerer *self, const rp_step *step) {
  rp_op op = step->node->op;
  if (op == RP_OP_WHILE || op == RP_OP_CUSTOM_CALL) return true;
  rp_traffic traffic = rp_step_traffic(self->plan, step);
  return op != RP_OP_CALL && op != RP_OP_UNDEFINED &&
         traffic.flops + traffic.bytes >= RP_MARKED_TRAFFIC;
}

static void emit_mark(rp_lowerer *self, int64_t mark, bool begins) {
  rp_loop *f = self->frame.f;
  rp_ref arguments[] = {self->context, rp_loop_i64(f, mark), rp_loop_i64(f, begins)};
  rp_loop_call(f, rp_context_field(self, offsetof(rp_context, mark)), arguments, 3);
  self->open_mark = mark;
}

void rp_lower_block(rp_lowerer *self, const rp_block *block) {
  int64_t outer_mark = self->open_mark;
  size_t outer_spills = self->spills.count;
  rp_value_list in_flight = {0};
  for (size_t s = 0; s < block->steps.count; s++) {
    const rp_step *step = block->steps.at[s];
    if (self->options.marks_steps && is_worth_marking(self, step)) {
      RP_PUSH(self->arena, self->out.marked, step);
      emit_mark(self, (int64_t)self->out.marked.count, true);
    }
    self->keeps_to_thread = rp_feeds_serial_updates(self->plan, block, s);
    if (!rp_await_for_step(self, &in_flight, step)) lower_step(self, step);
    self->keeps_to_thread = false;
    rp_note_permute(self, &in_flight, step);
    if (self->open_mark != outer_mark) emit_mark(self, outer_mark, false);
  }
  rp_await_permutes(self, &in_flight);
  while (self->spills.count > outer_spills)
    self->values[self->spills.at[--self->spills.count]->id].spilled = 0;
}

rp_lowered rp_lower(const rp_plan *plan, const rp_target *target, rp_lower_options options) {
  rp_lowerer *self = rp_lowerer_new(plan, target, options);
  for (size_t i = 0; i < plan->module->functions.count; i++) {
    rp_begin_function(self, &plan->functions[i],
                      rp_format(self->arena, "%.*s", RP_SPAN(plan->functions[i].function->name)));
    rp_lower_block(self, &plan->functions[i].body);
    self->functions[i] = (rp_lowered_function){rp_loop_finish(self->frame.f, 0), self->cost_ns};
  }

  size_t main = rp_function_number(plan, plan->module->main);
  rp_lower_weight_packer(self, &plan->functions[main]);
  self->out.entry = self->functions[main].number;
  self->out.cost_ns = self->functions[main].cost_ns;
  self->out.scratch_bytes = plan->functions[main].scratch_bytes;
  self->out.donors = plan->functions[main].donors;
  RP_ASSERT(self->arena, !plan->module->noted_ports.count ||
                             self->out.donors[plan->module->main->body->results.count - 1] < 0);
  for (size_t i = 0; i < plan->constants.count; i++)
    RP_PUSH(self->arena, self->out.constants, plan->constants.at[i]);
  return self->out;
}
