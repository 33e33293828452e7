// Replaces a loop that only stacks what it computes from tiny tensors, such as a `lax.map` of a
// scalar function, by the same ops on all iterations at once. Those run along vectors.
//
// A value that changes from one iteration to the next gains a first dimension, the batch.
#include "ir/numerics.h"
#include "ir/stacks.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  const rp_node *varies_in; // The loop from whose counter it is computed.
  rp_value *batched;
  bool is_map; // For a loop's first result.
} value_facts;

typedef struct {
  value_facts *facts;
  bool has_work;
} vectoriser;

static bool varies(const vectoriser *self, const rp_node *loop, const rp_value *value) {
  return self->facts[value->id].varies_in == loop;
}

// The one dimension along which a slice moves, if it takes the others whole. Otherwise -1.
static int64_t sliced_dimension(const rp_node *slice) {
  rp_dims whole = slice->operands.at[0]->type.shape;
  int64_t found = -1;
  for (size_t d = 0; d < whole.count; d++) {
    if (slice->attrs->slice_sizes.at[d] == whole.at[d]) continue;
    if (found >= 0) return -1;
    found = (int64_t)d;
  }
  return found;
}

bool rp_can_batch(const rp_node *node, bool fixed_varies) {
  if (rp_type_count(rp_result_type(node)) > RP_VECTORISED_ELEMENTS) return false;
  switch (node->op) {
  case RP_OP_CONCATENATE:
  case RP_OP_RESHAPE:
  case RP_OP_VIEW: return true;
  case RP_OP_DYNAMIC_SLICE: return !fixed_varies && sliced_dimension(node) >= 0;
  case RP_OP_REDUCE: return rp_combiner_op(node->regions[0]) != RP_OP_NONE && !fixed_varies;
  default: return rp_op_is(node->op, RP_ELEMENTWISE);
  }
}

static bool can_batch(const vectoriser *self, const rp_node *loop, const rp_node *node) {
  return rp_can_batch(node, varies(self, loop, node->operands.at[node->op == RP_OP_REDUCE]));
}

static bool stores_an_item(const rp_region *body, const rp_node *node) {
  if (node->op != RP_OP_DYNAMIC_UPDATE_SLICE) return false;
  const rp_value *stack = node->operands.at[0];
  return stack->index < body->parameters.count && body->parameters.at[stack->index] == stack;
}

static void examine_loop(const rp_node *loop, void *context) {
  vectoriser *self = context;
  int64_t counter = loop->op == RP_OP_WHILE ? rp_plain_counter(loop) : -1;
  if (counter < 0 || rp_has_effects(loop) ||
      rp_trip_count(loop) > INT64_MAX / 16 / RP_VECTORISED_ELEMENTS)
    return;
  for (size_t k = 0; k < loop->results.count; k++)
    if ((int64_t)k != counter && !rp_unread_stack_of(loop, k).item) return;

  const rp_region *body = loop->regions[1];
  self->facts[body->parameters.at[counter]->id].varies_in = loop;
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    if (stores_an_item(body, node)) continue;
    // A region could capture what varies.
    if (node->region_count && (node->op != RP_OP_REDUCE || !can_batch(self, loop, node))) return;
    bool has_varying_operand = false;
    for (size_t k = 0; k < node->operands.count; k++)
      has_varying_operand |= varies(self, loop, node->operands.at[k]);
    if (!has_varying_operand) continue;
    if (node->results.count != 1 || !can_batch(self, loop, node)) return;
    self->facts[node->results.at[0]->id].varies_in = loop;
  }
  self->has_work = self->facts[loop->results.at[0]->id].is_map = true;
}

static rp_dims with_batch(rp_builder *b, const rp_node *loop, rp_dims shape) {
  return rp_dims_join(b->arena, RP_DIMS(rp_trip_count(loop)), shape);
}

static rp_value *renamed(rp_builder *b, rp_value *old) {
  return rp_renamed(b->arena, RP_VALUES(old)).at[0];
}

static rp_value *batched(rp_builder *b, const rp_node *loop, rp_value *old) {
  const vectoriser *self = b->context;
  if (varies(self, loop, old)) return self->facts[old->id].batched;
  return rp_build_broadcast(b, renamed(b, old), rp_dims_range(b->arena, 1, rp_rank(old)),
                            with_batch(b, loop, old->type.shape));
}

// Renumbers the dimensions of an operand that has gained a batch.
static rp_dims past_batch(rp_arena *arena, rp_dims dimensions) {
  rp_dims next = rp_dims_copy(arena, dimensions);
  for (size_t i = 0; i < next.count; i++) next.at[i] += next.at[i] >= 0;
  return next;
}

static rp_value *batch_slice(rp_builder *b, const rp_node *loop, const rp_node *slice) {
  rp_arena *arena = b->arena;
  rp_value *x = renamed(b, slice->operands.at[0]);
  int64_t dim = sliced_dimension(slice), trips = rp_trip_count(loop);
  rp_value *start = slice->operands.at[1 + dim];
  rp_dims sizes = slice->attrs->slice_sizes, shape = with_batch(b, loop, sizes);
  bool is_reversed = rp_is_reversed_counter(loop, start);
  bool counts = is_reversed || start == loop->regions[1]->parameters.at[rp_plain_counter(loop)];
  if (counts && trips - 1 <= x->type.shape.at[dim] - sizes.at[dim]) {
    rp_view view = rp_identity_view(arena, sizes.count);
    view.source_dims = rp_dims_join(arena, RP_DIMS(dim), view.source_dims);
    view.steps = rp_dims_join(arena, RP_DIMS(is_reversed ? -1 : 1), view.steps);
    view.offsets.at[dim] = is_reversed ? trips - 1 : 0;
    return rp_build_view(b, x, view, shape);
  }
  rp_attrs attrs = {.indexing = {.window_dims = rp_dims_range(arena, 1, sizes.count),
                                 .index_map = RP_DIMS(dim),
                                 .index_vector_dim = 1,
                                 .slice_sizes = sizes}};
  return rp_build(b, RP_OP_GATHER, RP_VALUES(x, batched(b, loop, start)), &attrs,
                  (rp_type){x->type.element, shape});
}

static rp_value *batch_node(rp_builder *b, const rp_node *loop, const rp_node *node) {
  rp_arena *arena = b->arena;
  if (node->op == RP_OP_DYNAMIC_SLICE) return batch_slice(b, loop, node);
  rp_dims shape = with_batch(b, loop, rp_result_type(node).shape);
  rp_values operands = rp_values_new(arena, node->operands.count);
  for (size_t k = 0; k < operands.count; k++)
    operands.at[k] = batched(b, loop, node->operands.at[k]);
  switch (node->op) {
  case RP_OP_CONCATENATE: return rp_build_concatenate(b, operands, node->attrs->dimension + 1);
  case RP_OP_REDUCE:
    return rp_build_reduce(b, rp_combiner_op(node->regions[0]), operands.at[0],
                           renamed(b, node->operands.at[1]),
                           past_batch(arena, node->attrs->dimensions));
  case RP_OP_VIEW: {
    const rp_view *each = &node->attrs->view;
    rp_view all = {rp_dims_join(arena, RP_DIMS(0), past_batch(arena, each->source_dims)),
                   rp_dims_join(arena, RP_DIMS(1), each->steps),
                   rp_dims_join(arena, RP_DIMS(0), each->offsets)};
    return rp_build_view(b, operands.at[0], all, shape);
  }
  default: return rp_rebuild(b, node, operands, node->attrs, shape).at[0];
  }
}

static rp_value *batch_stack(rp_builder *b, const rp_node *loop, size_t k) {
  rp_stack stack = rp_stack_of(loop, k);
  size_t rank = rp_rank(stack.item);
  rp_view view = rp_identity_view(b->arena, rank);
  view.source_dims = rp_dims_range(b->arena, 1, rank);
  view.source_dims.at[stack.dim] = 0;
  view.steps.at[stack.dim] = stack.is_reversed ? -1 : 1;
  view.offsets = rp_dims_join(b->arena, RP_DIMS(stack.is_reversed ? rp_trip_count(loop) - 1 : 0),
                              view.offsets);
  return rp_build_view(b, batched(b, loop, stack.item), view, loop->results.at[k]->type.shape);
}

static bool copy_vectorised(rp_builder *b, const rp_node *node, rp_value **results) {
  vectoriser *self = b->context;
  if (node->op != RP_OP_WHILE || !node->results.count ||
      !self->facts[node->results.at[0]->id].is_map)
    return false;
  const rp_node *loop = rp_original(node);
  const rp_region *body = loop->regions[1];
  size_t slot = (size_t)rp_plain_counter(loop);
  rp_type counter = body->parameters.at[slot]->type;
  self->facts[body->parameters.at[slot]->id].batched =
      rp_build_iota(b, (rp_type){counter.element, with_batch(b, loop, counter.shape)}, 0);
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *inner = body->nodes.at[i];
    b->location = inner->location;
    if (inner->results.count && varies(self, loop, inner->results.at[0]))
      self->facts[inner->results.at[0]->id].batched = batch_node(b, loop, inner);
    else if (!stores_an_item(body, inner)) rp_copy_node(b, inner);
  }
  for (size_t k = 0; k < loop->results.count; k++)
    results[k] =
        k == slot ? rp_build_integer(b, counter, rp_trip_count(loop)) : batch_stack(b, loop, k);
  return true;
}

void rp_vectorise_maps(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE)) return;
  vectoriser self = {RP_NEW_ARRAY(module->arena, value_facts, module->value_count)};
  rp_visit_module(module, examine_loop, &self);
  if (self.has_work) rp_simplify_module(module, copy_vectorised, &self);
}
