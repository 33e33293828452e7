// reduce(f(transpose(x), ...)) => transpose(reduce(f(x, ...))), for element-wise f. A reduction's
// lanes follow the order of its operand's dimensions, so that should be their order in memory.
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/products.h"
#include "opt/simplify/simplify.h"

enum { SEARCH_DEPTH = 5, FEWEST_ELEMENTS = 4096, SHORTEST_SIDE = 8 };

// Whether the op that makes `x` can be moved to the transposed side without being repeated.
static bool is_movable(const rp_value *x, int depth) {
  return depth < SEARCH_DEPTH && x->uses == 1 && x->node && rp_op_is(x->node->op, RP_ELEMENTWISE);
}

// Sets `*order` to the dimensions as they lie in memory, in each input that varies along them all.
// False if two differ, or one is no view or has overlapping windows.
static bool find_order(rp_arena *arena, const rp_value *x, int depth, rp_dims *order) {
  if (is_movable(x, depth)) {
    for (size_t k = 0; k < x->node->operands.count; k++)
      if (!find_order(arena, x->node->operands.at[k], depth + 1, order)) return false;
    return true;
  }
  if (!rp_made_by(x, RP_OP_VIEW)) return false;
  rp_dims sources = x->node->attrs->view.source_dims, own = rp_dims_new(arena, sources.count);
  if (rp_dims_has(sources, -1)) return true;
  own.count = 0;
  for (int64_t d = 0; d < (int64_t)rp_rank(x->node->operands.at[0]); d++)
    if (rp_dims_has(sources, d)) own.at[own.count++] = rp_dims_find(sources, d);
  if (own.count != sources.count || (order->count && !rp_dims_equal(*order, own))) return false;
  // What is viewed may itself be computed from a transpose.
  rp_multiplicand whole = {(rp_value *)x};
  if (!rp_dims_equal(own, rp_memory_order(arena, whole))) return false;
  *order = own;
  return true;
}

// The order in which a node should reduce, or none if it is no such reduction or has that order.
static rp_dims better_order(rp_arena *arena, const rp_node *node) {
  rp_dims order = {0};
  if (node->op != RP_OP_REDUCE || rp_combiner_op(node->regions[0]) == RP_OP_NONE ||
      rp_type_count(node->operands.at[0]->type) < FEWEST_ELEMENTS ||
      !find_order(arena, node->operands.at[0], 0, &order) || !order.count ||
      order.at[order.count - 1] + 1 == (int64_t)order.count)
    return (rp_dims){0};
  // Short dimensions are left to the choice of layouts.
  rp_dims shape = node->operands.at[0]->type.shape;
  bool is_long = shape.at[order.at[order.count - 1]] >= SHORTEST_SIDE &&
                 shape.at[shape.count - 1] >= SHORTEST_SIDE;
  return is_long ? order : (rp_dims){0};
}

static rp_value *build_transposed(rp_builder *b, const rp_value *x, int depth, rp_dims order) {
  if (!is_movable(x, depth)) return rp_build_transpose(b, x->renamed, order);
  rp_values operands = rp_values_new(b->arena, x->node->operands.count);
  for (size_t k = 0; k < operands.count; k++)
    operands.at[k] = build_transposed(b, x->node->operands.at[k], depth + 1, order);
  rp_type type = {x->type.element, operands.at[0]->type.shape};
  return rp_build(b, x->node->op, operands, x->node->attrs, type);
}

static bool copy_oriented(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_REDUCE) return false;
  rp_arena *arena = b->arena;
  rp_dims order = better_order(arena, rp_original(node));
  if (!order.count) return false;
  rp_dims reduced = rp_dims_new(arena, node->attrs->dimensions.count);
  for (size_t i = 0; i < reduced.count; i++)
    reduced.at[i] = rp_dims_find(order, node->attrs->dimensions.at[i]);
  rp_value *terms = build_transposed(b, rp_original(node)->operands.at[0], 0, order);
  rp_value *total =
      rp_build_reduce(b, rp_combiner_op(node->regions[0]), terms, node->operands.at[1], reduced);

  rp_dims kept = rp_dims_pick(arena, order, rp_dims_others(arena, order.count, reduced));
  rp_dims back = rp_dims_others(arena, order.count, node->attrs->dimensions);
  for (size_t i = 0; i < back.count; i++) back.at[i] = rp_dims_find(kept, back.at[i]);
  results[0] = rp_build_transpose(b, total, back);
  return true;
}

typedef struct {
  rp_arena *arena;
  bool has_found;
} search;

static void look_for_transposes(const rp_node *node, void *context) {
  search *self = context;
  self->has_found = self->has_found || better_order(self->arena, node).count;
}

void rp_orient_reductions(rp_module *module) {
  search self = {module->arena};
  rp_visit_module(module, look_for_transposes, &self);
  if (self.has_found) rp_simplify_module(module, copy_oriented, NULL);
}
