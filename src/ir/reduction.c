#include "ir/reduction.h"

#include "ir/analysis.h"
#include "ir/visit.h"

int64_t rp_choose_lane_dimension(const rp_node *reduce) {
  if (rp_combiner_op(reduce->regions[0]) == RP_OP_NONE) return -1;
  rp_dims shape = reduce->operands.at[0]->type.shape, reduced = reduce->attrs->dimensions;

  int64_t innermost = -1, longest = -1;
  for (int64_t d = 0; d < (int64_t)shape.count; d++) {
    if (shape.at[d] == 1 || !rp_dims_has(reduced, d)) continue;
    innermost = d;
    if (longest < 0 || shape.at[d] >= shape.at[longest]) longest = d;
  }
  if (innermost < 0) return -1;

  int64_t adjacent = 1;
  for (size_t d = (size_t)innermost + 1; d < shape.count; d++) adjacent *= shape.at[d];
  if (adjacent == 1 && shape.at[innermost] >= RP_SHORTEST_CONTIGUOUS_LANES) return innermost;
  bool has_enough_results = adjacent == 1
                                ? rp_type_count(reduce->results.at[0]->type) >= RP_ENOUGH_RESULTS
                                : adjacent >= RP_ENOUGH_ADJACENT_RESULTS;
  return !has_enough_results && shape.at[longest] >= RP_SHORTEST_STRIDED_LANES ? longest : -1;
}

static bool sums_products(const rp_node *reduce) {
  const rp_value *terms = reduce->operands.at[0];
  rp_element element = terms->type.element;
  return rp_combiner_op(reduce->regions[0]) == RP_OP_ADD && terms->uses == 1 &&
         (element == RP_F32 || element == RP_F64) && rp_made_by(terms, RP_OP_MULTIPLY);
}

static void fix_order(const rp_node *node, void *arena) {
  if (node->op != RP_OP_REDUCE || node->attrs->reduce.is_fixed) return;
  rp_attrs attrs = {.reduce = {node->attrs->dimensions, rp_choose_lane_dimension(node),
                               sums_products(node), true}};
  ((rp_node *)node)->attrs = rp_arena_copy(arena, &attrs, 1, sizeof attrs);
}

void rp_fix_reduction_orders(rp_module *module) {
  rp_visit_module(module, fix_order, module->arena);
}

int64_t rp_lane_dimension(const rp_node *reduce) { return reduce->attrs->reduce.lane_dimension; }

rp_dims rp_reduction_order(rp_arena *arena, const rp_node *reduce) {
  int64_t lanes = rp_lane_dimension(reduce);
  rp_dims order = rp_dims_filled(arena, reduce->attrs->dimensions.count, lanes);
  size_t count = 0;
  for (int64_t d = 0; d < (int64_t)rp_rank(reduce->operands.at[0]); d++)
    if (d != lanes && rp_dims_has(reduce->attrs->dimensions, d)) order.at[count++] = d;
  return order;
}

bool rp_reduces_exactly(const rp_node *reduce) {
  rp_op op = rp_combiner_op(reduce->regions[0]);
  if (op == RP_OP_NONE) return false;
  return !rp_is_float(reduce->results.at[0]->type.element) || op == RP_OP_MAXIMUM ||
         op == RP_OP_MINIMUM;
}

const rp_node *rp_summed_product(const rp_node *reduce) {
  return reduce->attrs->reduce.sums_products ? reduce->operands.at[0]->node : NULL;
}

int64_t rp_reduced_count(const rp_node *reduce) {
  rp_dims shape = reduce->operands.at[0]->type.shape, reduced = reduce->attrs->dimensions;
  int64_t count = 1;
  for (size_t i = 0; i < reduced.count; i++) count *= shape.at[reduced.at[i]];
  return count;
}
