// Lowers the ops that call something: a function of the module, a routine or a custom target.
#include "base/abi.h"
#include "cpu/steps.h"
#include "ir/collectives.h"
#include "kernel/emit.h"

enum { SORT_NS_PER_ELEMENT = 8, FFT_NS_PER_FLOAT = 3, CUSTOM_CALL_NS = 1000 };
enum { PARTITION_NS_PER_ELEMENT = 2 };

static rp_ref address_of(rp_lowerer *self, const rp_value *value) {
  rp_address address = rp_address_of(&self->kernels, value);
  return rp_frame_address(&self->frame, &address);
}

// A table of the addresses of the node's operands, then of its results.
static rp_ref pass_buffers(rp_lowerer *self, const rp_node *node) {
  size_t inputs = node->operands.count, count = inputs + node->results.count;
  rp_ref *words = RP_NEW_ARRAY(self->arena, rp_ref, count);
  for (size_t i = 0; i < count; i++)
    words[i] = address_of(self, i < inputs ? node->operands.at[i] : node->results.at[i - inputs]);
  return rp_pass_words(self, words, count);
}

static void add_cost(rp_lowerer *self, int64_t count, int64_t each_ns) {
  self->cost_ns = rp_saturating_add(self->cost_ns, rp_saturating_multiply(count, each_ns));
}

void rp_lower_call(rp_lowerer *self, const rp_step *step) {
  rp_lowered_function callee =
      self->functions[rp_function_number(self->plan, step->node->attrs->call.callee)];
  rp_ref arguments[] = {self->context, pass_buffers(self, step->node),
                        rp_frame_address(&self->frame, &(rp_address){.slot = step->frame})};
  rp_loop_call(self->frame.f, rp_loop_function_address(self->frame.f, callee.number), arguments, 3);
  add_cost(self, 1, callee.cost_ns);
}

void rp_lower_custom_call(rp_lowerer *self, const rp_node *node) {
  rp_dense_problem problem;
  if (rp_read_dense_problem(node, &problem)) {
    rp_lower_dense_problem(self, node, problem);
    return;
  }
  bool is_exchange = rp_bytes_are(node->attrs->custom_call.target, RP_EXCHANGE_CALL);
  rp_sites *sites = is_exchange ? &self->out.exchanges : &self->out.custom_calls;
  size_t server = is_exchange ? offsetof(rp_context, exchange) : offsetof(rp_context, custom_call);
  rp_ref site = rp_loop_i64(self->frame.f, (int64_t)sites->count);
  RP_PUSH(self->arena, *sites, node);
  rp_ref arguments[] = {self->context, site, pass_buffers(self, node)};
  rp_loop_call(self->frame.f, rp_context_field(self, server), arguments, 3);
  add_cost(self, 1, CUSTOM_CALL_NS);
  for (size_t i = 0; i < node->operands.count; i++)
    add_cost(self, rp_type_bytes(node->operands.at[i]->type), 1);
}

// The record has a place of its own, as it may point to a closure.
void rp_call_routine(rp_lowerer *self, size_t routine, const rp_ref *record, size_t size_bytes) {
  rp_loop *f = self->frame.f;
  rp_loop_access access = {.base = rp_loop_stack(f, size_bytes)};
  for (; (size_t)access.offset_bytes < size_bytes; access.offset_bytes += sizeof(int64_t))
    rp_loop_store(f, *record++, access);
  rp_loop_call(f, rp_context_field(self, routine), (rp_ref[]){self->context, access.base}, 2);
}

static void outline_comparator(rp_lowerer *self, const rp_node *node, rp_ref *address,
                               rp_ref *closure) {
  rp_body *body = rp_body_new(&self->kernels);
  const rp_expr *is_less =
      rp_region_exprs(body, node->regions[0], rp_compared_elements(body, node))[0];

  rp_frame *frame = rp_outline(self->arena, self->out.program, "comparator", 3);
  rp_emitter *emitter = rp_emitter_new(frame, &body->graph);
  for (int side = 0; side < 2; side++)
    rp_bind(emitter, side, rp_loop_parameter(frame->f, 1 + side), 0);
  rp_finish_outline(self, frame, rp_loop_convert(frame->f, rp_emit(emitter, is_less), RP_LOOP_I64),
                    address, closure);
}

static int64_t last_size(rp_type type) { return type.shape.at[type.shape.count - 1]; }

void rp_lower_argsort(rp_lowerer *self, const rp_node *node) {
  rp_loop *f = self->frame.f;
  rp_type keys = node->operands.at[0]->type, positions = node->results.at[0]->type;
  rp_ref null = rp_loop_i64(f, 0), less = null, closure = null;
  bool has_keys = node->op != RP_OP_ARGSORT_BY;
  if (!has_keys) outline_comparator(self, node, &less, &closure);
  rp_ref record[] = {
      RP_WORD(rp_argsort_call, rows) = rp_loop_i64(f, rp_type_count(keys) / last_size(keys)),
      RP_WORD(rp_argsort_call, length) = rp_loop_i64(f, last_size(keys)),
      RP_WORD(rp_argsort_call, count) = rp_loop_i64(f, last_size(positions)),
      RP_WORD(rp_argsort_call, key_bytes) = rp_loop_i64(f, rp_element_bytes(keys.element)),
      RP_WORD(rp_argsort_call, position_bytes) =
          rp_loop_i64(f, node->op == RP_OP_SORT_KEYS ? 0 : rp_element_bytes(positions.element)),
      RP_WORD(rp_argsort_call, keys) = has_keys ? address_of(self, node->operands.at[0]) : null,
      RP_WORD(rp_argsort_call, positions) = address_of(self, node->results.at[0]),
      RP_WORD(rp_argsort_call, less) = less,
      RP_WORD(rp_argsort_call, closure) = closure,
  };
  rp_call_routine(self, offsetof(rp_context, argsort), record, sizeof(rp_argsort_call));
  add_cost(self, rp_type_count(keys), 1); // Those that are not wanted are only looked at.
  add_cost(self, rp_type_count(has_keys ? positions : keys), SORT_NS_PER_ELEMENT);
}

void rp_lower_argpartition(rp_lowerer *self, const rp_node *node) {
  rp_loop *f = self->frame.f;
  const rp_value *keys = node->operands.at[0], *places = node->operands.at[1];
  const rp_value *positions = node->results.at[0];
  int64_t count = rp_type_count(keys->type), length = last_size(keys->type);
  rp_ref record[] = {
      RP_WORD(rp_argpartition_call, rows) = rp_loop_i64(f, length ? count / length : 0),
      RP_WORD(rp_argpartition_call, length) = rp_loop_i64(f, length),
      RP_WORD(rp_argpartition_call, place_count) = rp_loop_i64(f, rp_type_count(places->type)),
      RP_WORD(rp_argpartition_call, key_bytes) =
          rp_loop_i64(f, rp_element_bytes(keys->type.element)),
      RP_WORD(rp_argpartition_call, position_bytes) =
          rp_loop_i64(f, rp_element_bytes(positions->type.element)),
      RP_WORD(rp_argpartition_call, keys) = address_of(self, keys),
      RP_WORD(rp_argpartition_call, places) = address_of(self, places),
      RP_WORD(rp_argpartition_call, positions) = address_of(self, positions),
  };
  rp_call_routine(self, offsetof(rp_context, argpartition), record, sizeof(rp_argpartition_call));
  add_cost(self, count, PARTITION_NS_PER_ELEMENT);
}

void rp_lower_fft(rp_lowerer *self, const rp_node *node) {
  rp_loop *f = self->frame.f;
  rp_type input = node->operands.at[0]->type;
  rp_dims outer = {input.shape.at, (size_t)node->attrs->fft.dimension};
  int64_t floats = node->attrs->fft.type == RP_FFT_REAL ? 1 : 2;
  int64_t rows = rp_dims_product(outer), points = rp_type_count(input) / floats;
  rp_ref record[] = {
      RP_WORD(rp_fft_call, type) = rp_loop_i64(f, node->attrs->fft.type),
      RP_WORD(rp_fft_call, rows) = rp_loop_i64(f, rows),
      RP_WORD(rp_fft_call, length) = rp_loop_i64(f, node->attrs->fft.lengths.at[0]),
      RP_WORD(rp_fft_call, float_bytes) = rp_loop_i64(f, rp_element_bytes(input.element)),
      RP_WORD(rp_fft_call, in) = address_of(self, node->operands.at[0]),
      RP_WORD(rp_fft_call, out) = address_of(self, node->results.at[0]),
      RP_WORD(rp_fft_call, columns) = rp_loop_i64(f, points / rows / input.shape.at[outer.count]),
      RP_WORD(rp_fft_call, vector_bytes) = rp_loop_i64(f, self->target->vector_bytes),
  };
  rp_call_routine(self, offsetof(rp_context, fft), record, sizeof(rp_fft_call));
  add_cost(self, rp_type_count(input), FFT_NS_PER_FLOAT);
}
