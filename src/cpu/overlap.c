#include "cpu/overlap.h"

#include "base/abi.h"
#include "base/exchange.h"
#include "cpu/steps.h"
#include "cpu/tuning.h"
#include "ir/collectives.h"
#include "plan/passes.h"

// Some of a description's points: all but `low` and `high` at the two ends of each dimension.
typedef struct {
  rp_description whole;
  rp_dims low, high;
} box;

static void describe_box(rp_kernel *kernel, const rp_point *point, const void *data) {
  const box *self = data;
  rp_index *at = rp_coordinates(kernel->body, point);
  for (size_t d = 0; d < point->rank; d++)
    at[d] = rp_index_shift(&kernel->body->graph, at[d], self->low.at[d]);
  self->whole.describe(kernel, rp_point_of(kernel->body, at, point->rank), self->whole.data);
}

static rp_description points_of(rp_arena *arena, box part) {
  rp_dims shape = rp_dims_copy(arena, part.whole.shape);
  for (size_t d = 0; d < shape.count; d++) shape.at[d] -= part.low.at[d] + part.high.at[d];
  part.low = rp_dims_copy(arena, part.low);
  return (rp_description){shape, describe_box, rp_arena_copy(arena, &part, 1, sizeof part)};
}

// Indices know their bounds, so a kernel has no load from a part of a concatenation that none of
// its points reaches.
static bool must_wait(rp_lowerer *self, const rp_value_list *in_flight, rp_description points) {
  rp_exprs exprs = rp_kernel_exprs(rp_build_kernel(&self->kernels, points, NULL));
  for (size_t i = 0; i < exprs.count; i++)
    for (size_t k = 0; exprs.at[i]->kind == RP_EXPR_LOAD && k < in_flight->count; k++)
      if (exprs.at[i]->address.slot == rp_placement_of(self->plan, in_flight->at[k])->slot)
        return true;
  return false;
}

// No margin takes more than a quarter of its dimension.
static box with_margins(rp_arena *arena, rp_description whole, int64_t margin) {
  rp_dims low = rp_dims_new(arena, whole.shape.count);
  for (size_t d = 0; d < low.count; d++)
    low.at[d] = rp_min(d + 1 < low.count ? margin : rp_round_up(margin, RP_EDGE_COLUMNS),
                       whole.shape.at[d] / 4);
  return (box){whole, low, rp_dims_copy(arena, low)};
}

// Widens all margins until the points between them need not wait, then drops the margins that make
// no difference. Returns false if there is no such interior.
static bool find_interior(rp_lowerer *self, const rp_value_list *in_flight, rp_description whole,
                          box *interior) {
  rp_arena *arena = self->arena;
  if (rp_dims_product(whole.shape) < RP_FEWEST_OVERLAPPED_POINTS ||
      must_wait(self, in_flight, points_of(arena, with_margins(arena, whole, RP_WIDEST_EDGE))))
    return false;
  for (int64_t margin = 1;; margin *= 2) {
    *interior = with_margins(arena, whole, margin);
    if (!must_wait(self, in_flight, points_of(arena, *interior))) break;
  }
  for (size_t i = 0; i < 2 * whole.shape.count; i++) {
    int64_t *side = &(i % 2 ? interior->high : interior->low).at[i / 2], width = *side;
    *side = 0;
    if (width && must_wait(self, in_flight, points_of(arena, *interior))) *side = width;
  }
  return true;
}

// The slabs before and after the interior, along each dimension in turn.
static void add_edges(rp_arena *arena, box interior, rp_descriptions *edges) {
  rp_dims shape = interior.whole.shape;
  box slab = {interior.whole, rp_dims_new(arena, shape.count), rp_dims_new(arena, shape.count)};
  for (size_t d = 0; d < shape.count; d++) {
    slab.high.at[d] = shape.at[d] - interior.low.at[d];
    if (interior.low.at[d]) RP_PUSH(arena, *edges, points_of(arena, slab));
    slab.low.at[d] = shape.at[d] - interior.high.at[d];
    slab.high.at[d] = 0;
    if (interior.high.at[d]) RP_PUSH(arena, *edges, points_of(arena, slab));
    slab.low.at[d] = interior.low.at[d];
    slab.high.at[d] = interior.high.at[d];
  }
}

// The step as parts whose points may all run in any order. Empty if it is not of that kind.
static rp_descriptions free_parts(rp_lowerer *self, const rp_step *step) {
  rp_descriptions parts = {0};
  rp_op op = step->node->op;
  if (step->kind == RP_STEP_NODE && (op == RP_OP_CONCATENATE || op == RP_OP_DYNAMIC_UPDATE_SLICE))
    return rp_describe_parts(&self->kernels, step);
  const rp_nest *nest = step->nests.count == 1 ? step->nests.at[0] : NULL;
  if (nest && !nest->matmul && !nest->reduction && !nest->prefix)
    RP_PUSH(self->arena, parts, rp_describe_nest(self->arena, nest));
  return parts;
}

// Returns whether the step reads any. A flat read may be overwritten in place by the step itself.
static bool reads_any(const rp_step *step, const rp_value_list *values, bool *is_flat) {
  bool reads = false;
  for (size_t list = 0; list < rp_read_list_count(step); list++) {
    const rp_reads *all = rp_read_list(step, list);
    for (size_t i = 0; i < all->count; i++)
      for (size_t k = 0; k < values->count; k++) {
        reads |= all->at[i].value == values->at[k];
        *is_flat |= all->at[i].value == values->at[k] && all->at[i].is_flat;
      }
  }
  return reads;
}

bool rp_await_for_step(rp_lowerer *self, rp_value_list *in_flight, const rp_step *step) {
  if (!in_flight->count) return false;
  // Devices may spend very different times in control flow, and MPI may deliver a message only once
  // its sender waits.
  if (step->blocks || step->node->op == RP_OP_CALL || in_flight->count > RP_MOST_PERMUTES_IN_FLIGHT)
    rp_await_permutes(self, in_flight);
  bool is_flat = false;
  if (!reads_any(step, in_flight, &is_flat)) return false;

  rp_descriptions parts = is_flat ? (rp_descriptions){0} : free_parts(self, step);
  rp_descriptions early = {0}, late = {0};
  for (size_t i = 0; i < parts.count; i++) {
    box interior;
    if (find_interior(self, in_flight, parts.at[i], &interior)) {
      RP_PUSH(self->arena, early, points_of(self->arena, interior));
      add_edges(self->arena, interior, &late);
    } else {
      RP_PUSH(self->arena, late, parts.at[i]);
    }
  }
  for (size_t i = 0; i < early.count; i++) rp_run_description(self, step->node, early.at[i], false);
  rp_await_permutes(self, in_flight);
  if (!early.count) return false;
  for (size_t i = 0; i < late.count; i++) rp_run_description(self, step->node, late.at[i], false);
  return true;
}

void rp_note_permute(rp_lowerer *self, rp_value_list *in_flight, const rp_step *step) {
  const rp_node *node = step->node;
  if (node->op != RP_OP_CUSTOM_CALL || node->results.count != 1 ||
      !rp_bytes_are(node->attrs->custom_call.target, RP_EXCHANGE_CALL))
    return;
  const rp_attr *kind = rp_attr_find(node->attrs->custom_call.config, "kind");
  if (!kind || kind->bits != RP_EXCHANGE_COPY) return;
  RP_PUSH(self->arena, *in_flight, node->results.at[0]);
  // Nothing may keep the result's memory for it.
  if (node->attrs->custom_call.has_side_effect) rp_await_permutes(self, in_flight);
}

void rp_await_permutes(rp_lowerer *self, rp_value_list *in_flight) {
  if (!in_flight->count) return;
  rp_loop *f = self->frame.f;
  rp_ref arguments[] = {self->context, rp_loop_i64(f, RP_AWAIT_PERMUTES), rp_loop_i64(f, 0)};
  rp_loop_call(f, rp_context_field(self, offsetof(rp_context, exchange)), arguments, 3);
  in_flight->count = 0;
}
