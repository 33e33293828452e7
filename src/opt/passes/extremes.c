// Turns argmax and argmin along a long last dimension into two plain reductions: the extreme, and
// the least index that has it. Those run along vectors in any order, which a region that is only
// known to be associative cannot. Any other gets a region that compares no indices.
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

// Shorter rows do better side by side in the lanes.
enum { SHORTEST_ROW = 16 };

static bool is_comparison(const rp_value *test, rp_direction direction, const rp_value *x,
                          const rp_value *y) {
  const rp_node *node = rp_made_by(test, RP_OP_COMPARE);
  return node && node->attrs->compare.order == RP_ORDER_NATURAL &&
         node->attrs->compare.direction == direction && node->operands.at[0] == x &&
         node->operands.at[1] == y;
}

// The test by which `chosen` is either `x` or `y`, or null.
static const rp_value *test_between(const rp_value *chosen, const rp_value *x, const rp_value *y) {
  const rp_node *node = rp_made_by(chosen, RP_OP_SELECT);
  return node && node->operands.at[1] == x && node->operands.at[2] == y ? node->operands.at[0]
                                                                        : NULL;
}

// RP_OP_MAXIMUM or RP_OP_MINIMUM for a region on (x, i, y, k) that keeps x if it is better or NaN,
// and i then or if x == y and i < k. Otherwise RP_OP_NONE.
static rp_op extreme_of_region(const rp_region *region) {
  rp_value *const *in = region->parameters.at;
  const rp_value *x = in[0], *i = in[1], *y = in[2], *k = in[3];
  const rp_value *keeps_x = test_between(region->results.at[0], x, y);
  const rp_value *keeps_i = test_between(region->results.at[1], i, k);
  const rp_node *either = keeps_x && keeps_i ? rp_made_by(keeps_i, RP_OP_OR) : NULL;
  if (!either) return RP_OP_NONE;
  size_t side = either->operands.at[0] == keeps_x;
  const rp_node *tie = rp_made_by(either->operands.at[side], RP_OP_AND);
  if (either->operands.at[!side] != keeps_x || !tie ||
      !is_comparison(tie->operands.at[0], RP_EQ, x, y) ||
      !is_comparison(tie->operands.at[1], RP_LT, i, k))
    return RP_OP_NONE;

  const rp_value *is_better = keeps_x;
  const rp_node *or_nan = rp_made_by(keeps_x, RP_OP_OR);
  if (or_nan && is_comparison(or_nan->operands.at[1], RP_NE, x, x))
    is_better = or_nan->operands.at[0];
  else if (rp_is_float(x->type.element)) return RP_OP_NONE;
  return is_comparison(is_better, RP_GT, x, y)   ? RP_OP_MAXIMUM
         : is_comparison(is_better, RP_LT, x, y) ? RP_OP_MINIMUM
                                                 : RP_OP_NONE;
}

static bool counts_along(rp_value *indices, int64_t dimension) {
  if (rp_made_by(indices, RP_OP_IOTA)) return true; // Its rank is 1.
  const rp_node *node = rp_made_by(indices, RP_OP_VIEW);
  if (!node || !rp_made_by(node->operands.at[0], RP_OP_IOTA)) return false;
  rp_view view = node->attrs->view;
  for (int64_t d = 0; d < (int64_t)rp_rank(indices); d++)
    if (view.source_dims.at[d] != (d == dimension ? 0 : -1)) return false;
  return view.steps.at[dimension] == 1 && view.offsets.at[0] == 0;
}

// The extreme itself must be unused: of two zeros, the region keeps the later.
static rp_op extreme_of(const rp_node *node) {
  if (node->op != RP_OP_REDUCE || node->results.count != 2 || node->results.at[0]->uses)
    return RP_OP_NONE;
  rp_value *const *in = node->operands.at;
  rp_dims shape = in[0]->type.shape, reduced = node->attrs->dimensions;
  rp_element index = in[1]->type.element;
  if (reduced.count != 1 || shape.at[reduced.at[0]] > INT32_MAX || !rp_is_integer(index) ||
      rp_element_bits(index) < 32 || !counts_along(in[1], reduced.at[0]))
    return RP_OP_NONE;
  rp_op op = extreme_of_region(node->regions[0]);
  uint64_t start, first_index;
  return op != RP_OP_NONE && rp_splat_bits(in[2], &start) && rp_splat_bits(in[3], &first_index) &&
                 start == rp_identity_bits(op, in[0]->type.element) && !first_index
             ? op
             : RP_OP_NONE;
}

// Elements come in order, so the running index is the lesser, and wins a tie.
static bool keep_first_extreme(rp_builder *b, const rp_node *node, rp_op op, rp_value **results) {
  rp_values in =
      rp_open_region(b, rp_types_of(b->arena, node->regions[0]->parameters), 4)->parameters;
  rp_value *x = in.at[0], *y = in.at[2];
  rp_value *keeps =
      rp_build_binary(b, RP_OP_OR, rp_build_compare(b, op == RP_OP_MAXIMUM ? RP_GE : RP_LE, x, y),
                      rp_build_compare(b, RP_NE, x, x));
  rp_value *extreme = rp_build_select(b, keeps, x, y);
  rp_region *region =
      rp_close_region(b, RP_VALUES(extreme, rp_build_select(b, keeps, in.at[1], in.at[3])));
  rp_build_into(b,
                &(rp_node_spec){RP_OP_REDUCE, node->operands, node->attrs,
                                rp_types_of(b->arena, node->results), 2, &region, 1},
                results);
  return true;
}

static bool copy_split(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_op op = node->op == RP_OP_REDUCE ? extreme_of(rp_original(node)) : RP_OP_NONE;
  if (op == RP_OP_NONE) return false;
  rp_value *x = node->operands.at[0];
  rp_dims shape = x->type.shape, reduced = node->attrs->dimensions;
  if (reduced.at[0] != (int64_t)shape.count - 1 || shape.at[reduced.at[0]] < SHORTEST_ROW)
    return keep_first_extreme(b, node, op, results);
  results[0] = rp_build_reduce(b, op, x, node->operands.at[2], reduced);
  rp_value *extreme =
      rp_build_broadcast(b, results[0], rp_dims_range(b->arena, 0, shape.count - 1), shape);
  // With a NaN in the row the extreme is NaN, and equals nothing.
  rp_value *has_it = rp_build_binary(b, RP_OP_OR, rp_build_compare(b, RP_EQ, x, extreme),
                                     rp_build_compare(b, RP_NE, x, x));
  rp_type indices = {RP_I32, shape};
  rp_value *candidates = rp_build_select(b, has_it, rp_build_iota(b, indices, reduced.at[0]),
                                         rp_build_integer(b, indices, INT32_MAX));
  rp_value *first =
      rp_build_reduce(b, RP_OP_MINIMUM, candidates,
                      rp_build_integer(b, rp_scalar_type(RP_I32), INT32_MAX), reduced);
  results[1] = rp_build_convert(b, first, node->results.at[1]->type.element);
  return true;
}

static bool is_arg_extreme(const rp_node *node) { return extreme_of(node) != RP_OP_NONE; }

void rp_split_arg_extremes(rp_module *module) {
  if (rp_any_node(module, is_arg_extreme)) rp_simplify_module(module, copy_split, NULL);
}
