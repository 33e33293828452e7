// Lowers a reduce_segments. Tasks take runs of segments. Vector code computes a strip of the
// elements onto the stack, so that no lane is idle however short the segments are, and each segment
// then takes its own from there.
#include "cpu/steps.h"
#include "cpu/tuning.h"
#include "ir/analysis.h"
#include "ir/numerics.h"
#include "kernel/emit.h"
#include "loop/counted.h"

enum { ELEMENT, BOUND }; // The variables.

typedef struct {
  rp_body *body;
  const rp_expr *element, *bound;
  rp_exprs staged;
  rp_address totals;
  rp_op op;
  int64_t length, segments, segments_per_task;
  int64_t strip;   // How many elements are staged at a time.
  int stage_lanes; // In which they are computed.
  int lanes;       // Of each vector of chains.
} reduction;

typedef struct {
  const reduction *r;
  rp_loop *f;
  rp_emitter *emitter;
  rp_ref stage;
} segment_emitter;

// The strip that is staged starts at element `first`. It serves RP_SEGMENT_CHAINS elements from any
// that is less than `reach` further on.
enum { FIRST, REACH, STAGE_WORDS };

static rp_ref combine(const segment_emitter *self, rp_ref a, rp_ref b) {
  rp_element element = self->r->element->element;
  return rp_emit_element_op(self->f, (rp_element_op){self->r->op, NULL, element, element},
                            (rp_ref[]){a, b});
}

static rp_ref identity(const segment_emitter *self) {
  rp_element element = self->r->element->element;
  return rp_emit_constant(self->f, element, rp_identity_bits(self->r->op, element), self->r->lanes);
}

static rp_ref bound_at(segment_emitter *self, rp_ref segment, int later) {
  rp_bind(self->emitter, BOUND, segment, later);
  rp_ref bound = rp_loop_convert(self->f, rp_emit(self->emitter, self->r->bound), RP_LOOP_I64);
  return rp_with_constant(self->f, RP_LOOP_UMIN, bound, self->r->length);
}

static void stage_from(segment_emitter *self, rp_ref wanted, rp_ref *staged) {
  const reduction *r = self->r;
  rp_loop *f = self->f;
  int64_t last_strip = r->length - r->strip;
  staged[FIRST] = rp_with_constant(f, RP_LOOP_MIN, wanted, last_strip);
  staged[REACH] = rp_loop_select(f, rp_with_constant(f, RP_LOOP_LT, wanted, last_strip),
                                 rp_loop_i64(f, r->strip - RP_SEGMENT_CHAINS + 1),
                                 rp_loop_i64(f, r->strip + 1));
  rp_counted loop =
      rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, r->strip), r->stage_lanes, NULL, 0);
  rp_enter_scope(self->emitter);
  rp_bind_lanes(self->emitter, ELEMENT,
                rp_loop_binary(f, RP_LOOP_ADD, staged[FIRST], loop.position), 0, r->stage_lanes,
                r->stage_lanes);
  rp_prefetch_later_strip(self->emitter, r->staged, ELEMENT);
  rp_emit_store(f, r->element->element,
                rp_loop_splat(f, rp_emit(self->emitter, r->element), r->stage_lanes),
                (rp_loop_access){self->stage, loop.position});
  rp_leave_scope(self->emitter);
  rp_counted_end(&loop, NULL, 0);
  rp_bind(self->emitter, ELEMENT, 0, 0);
}

// Gives each chain one of the elements from `i` on, if that is before `end`.
static void extend_chains(segment_emitter *self, rp_ref i, rp_ref end, rp_ref *staged,
                          rp_ref *chains) {
  const reduction *r = self->r;
  rp_loop *f = self->f;
  rp_ref before[] = {staged[FIRST], staged[REACH]};
  rp_ref offset = rp_loop_binary(f, RP_LOOP_SUB, i, staged[FIRST]);
  rp_loop_if(f, rp_loop_binary(f, RP_LOOP_ULE, staged[REACH], offset), true);
  stage_from(self, i, staged);
  rp_loop_else(f, staged, STAGE_WORDS);
  rp_loop_end_if(f, before, STAGE_WORDS);
  memcpy(staged, before, sizeof before);

  rp_element element = r->element->element;
  int64_t bytes = rp_element_bytes(element);
  rp_loop_type numbers = {bytes == 8 ? RP_LOOP_I64 : RP_LOOP_I32, r->lanes};
  rp_ref left = rp_loop_convert(f, rp_loop_binary(f, RP_LOOP_SUB, end, i), numbers.kind);
  offset = rp_loop_binary(f, RP_LOOP_SUB, i, staged[FIRST]);
  for (int first = 0; first < RP_SEGMENT_CHAINS; first += r->lanes, chains++) {
    uint64_t lane_numbers[RP_SEGMENT_CHAINS];
    for (int lane = 0; lane < r->lanes; lane++)
      lane_numbers[lane] = (uint64_t)first + (uint64_t)lane;
    rp_ref is_own =
        rp_loop_binary(f, RP_LOOP_LT, rp_loop_constant_lanes(f, numbers, lane_numbers), left);
    rp_ref terms =
        rp_emit_load(f, element, r->lanes, (rp_loop_access){self->stage, offset, first * bytes});
    *chains = combine(self, *chains, rp_loop_select(f, is_own, terms, identity(self)));
  }
}

static rp_ref total_of(const segment_emitter *self, rp_ref *chains) {
  for (int half = RP_SEGMENT_CHAINS / self->r->lanes / 2; half; half /= 2)
    for (int i = 0; i < half; i++) chains[i] = combine(self, chains[i], chains[i + half]);
  rp_ref x = chains[0];
  for (int lanes = self->r->lanes; lanes > 1; lanes /= 2)
    x = combine(self, rp_loop_half(self->f, x, 0), rp_loop_half(self->f, x, 1));
  return x;
}

static void emit_tasks(rp_frame *frame, rp_ref begin, rp_ref end, void *context) {
  const reduction *r = context;
  rp_loop *f = frame->f;
  rp_element element = r->element->element;
  size_t stage_bytes = (size_t)((r->strip + RP_SEGMENT_CHAINS) * rp_element_bytes(element));
  segment_emitter self = {r, f, rp_emitter_new(frame, &r->body->graph),
                          rp_loop_stack(f, stage_bytes)};
  begin = rp_with_constant(f, RP_LOOP_MUL, begin, r->segments_per_task);
  end = rp_with_constant(f, RP_LOOP_MUL, end, r->segments_per_task);
  end = rp_with_constant(f, RP_LOOP_MIN, end, r->segments);

  rp_ref state[STAGE_WORDS + RP_SEGMENT_CHAINS] = {rp_loop_i64(f, 0), rp_loop_i64(f, 0)};
  rp_ref *chains = state + STAGE_WORDS;
  size_t words = STAGE_WORDS + (size_t)(RP_SEGMENT_CHAINS / r->lanes);
  rp_counted segments = rp_counted_begin(f, begin, end, 1, state, STAGE_WORDS);
  rp_ref first = bound_at(&self, segments.position, 0),
         stop = bound_at(&self, segments.position, 1);
  for (size_t i = STAGE_WORDS; i < words; i++) state[i] = identity(&self);
  rp_counted elements = rp_counted_begin(f, first, stop, RP_SEGMENT_CHAINS, state, words);
  extend_chains(&self, elements.position, stop, state, chains);
  rp_counted_end(&elements, state, words);
  rp_loop_access total = rp_frame_access(frame, &r->totals);
  total.index = segments.position;
  rp_emit_store(f, element, total_of(&self, chains), total);
  rp_counted_end(&segments, state, STAGE_WORDS);
}

static const rp_expr *element_along(rp_body *body, const rp_value *x, int variable) {
  rp_index at = rp_index_variable(&body->graph, variable, rp_type_count(x->type));
  return rp_element_at(body, x, rp_point_of(body, &at, 1));
}

void rp_lower_reduce_segments(rp_lowerer *self, const rp_node *node) {
  const rp_value *x = node->operands.at[0], *totals = node->results.at[0];
  reduction r = {.body = rp_body_new(&self->kernels),
                 .totals = rp_address_of(&self->kernels, totals),
                 .op = rp_combiner_op(node->regions[0]),
                 .length = rp_type_count(x->type),
                 .segments = rp_type_count(totals->type)};
  r.element = element_along(r.body, x, ELEMENT);
  r.bound = element_along(r.body, node->operands.at[1], BOUND);
  r.staged = rp_reachable(&r.body->graph, (rp_exprs){&r.element, 1});
  int vector_bytes = self->target->vector_bytes,
      most_lanes = vector_bytes / (int)rp_element_bytes(x->type.element);
  r.strip = rp_min(r.length, RP_STAGED_UPDATES);
  r.stage_lanes = (int)rp_min(
      rp_max_lanes(&r.body->graph, r.staged, rp_variable_bit(ELEMENT), vector_bytes), most_lanes);
  if (r.strip % r.stage_lanes) r.stage_lanes = 1;
  r.lanes = (int)rp_min(most_lanes, RP_SEGMENT_CHAINS);

  int64_t cost_ns =
      rp_saturating_add(r.length / 2, rp_saturating_multiply(r.segments, RP_SEGMENT_NS));
  // Each task stages a strip of its own, part of which it wastes.
  int64_t tasks = rp_max(rp_min(RP_WANTED_TASKS, r.length / r.strip / RP_STRIPS_PER_TASK), 1);
  r.segments_per_task = rp_ceil_div(r.segments, tasks);
  rp_run_tasks(self, node, rp_ceil_div(r.segments, r.segments_per_task), cost_ns, emit_tasks, &r);
}
