// What the planner and the back ends ask about a single node.
#include "ir/analysis.h"
#include "ir/reduction.h"
#include "plan/passes.h"
#include "plan/tuning.h"

bool rp_keeps_bytes(const rp_node *node) {
  if (node->op == RP_OP_COPY || node->op == RP_OP_RESHAPE) return true;
  if (node->op != RP_OP_VIEW) return false;
  rp_type from = node->operands.at[0]->type, to = node->results.at[0]->type;
  if (rp_type_count(from) != rp_type_count(to)) return false;

  const rp_view *view = &node->attrs->view;
  int64_t stride = 1;
  for (size_t r = to.shape.count; r-- > 0; stride *= to.shape.at[r]) {
    if (to.shape.at[r] == 1) continue;
    if (view->source_dims.at[r] < 0) return false;
    int64_t step = view->steps.at[r];
    for (size_t d = (size_t)view->source_dims.at[r] + 1; d < from.shape.count; d++)
      step *= from.shape.at[d];
    if (step != stride) return false;
  }
  return true;
}

bool rp_interleaves(const rp_node *node) {
  if (node->op != RP_OP_CONCATENATE) return false;
  rp_dims shape = node->results.at[0]->type.shape;
  int64_t d = node->attrs->dimension;
  return d + 1 == (int64_t)shape.count && shape.at[d] <= RP_LONGEST_INTERLEAVED;
}

bool rp_has_holes(const rp_node *node) {
  for (size_t d = 0; node->op == RP_OP_PAD && d < node->attrs->pad.interior.count; d++)
    if (node->attrs->pad.interior.at[d]) return true;
  return false;
}

bool rp_pads_whole_rows(const rp_node *node) {
  if (node->op != RP_OP_PAD || rp_has_holes(node) || !rp_rank(node->results.at[0])) return false;
  size_t last = rp_rank(node->results.at[0]) - 1;
  return !node->attrs->pad.low.at[last] && !node->attrs->pad.high.at[last] &&
         node->results.at[0]->type.shape.at[last] >= RP_SHORTEST_WINDOWED_ROW;
}

bool rp_is_pointwise(rp_op op) {
  return rp_op_is(op, RP_ELEMENTWISE | RP_REINDEXES) || op == RP_OP_IOTA || op == RP_OP_REDUCE;
}

bool rp_is_tiny(const rp_node *node, bool is_in_loop) {
  if (!rp_is_pointwise(node->op) ||
      (node->op == RP_OP_DYNAMIC_UPDATE_SLICE && node->attrs->is_in_place))
    return false;
  int64_t limit = is_in_loop ? RP_TINY_IN_LOOP : RP_TINY_ELSEWHERE;
  if (rp_type_count(node->results.at[0]->type) > limit) return false;
  // In a loop, a reduction in lanes is worth a kernel, which has them in vectors.
  return node->op != RP_OP_REDUCE ||
         (rp_type_count(node->operands.at[0]->type) <= RP_TINY_REDUCTION_FACTOR * limit &&
          !(is_in_loop && rp_lane_dimension(node) >= 0));
}

rp_value_list rp_scalar_captures(const rp_plan *plan, const rp_node *node) {
  rp_value_list captures = {0};
  if (node->region_count == 0 || rp_is_control_flow(node)) return captures;
  const rp_region *region = node->regions[0];
  for (size_t i = 0; i <= region->nodes.count; i++) {
    rp_values used = i < region->nodes.count ? region->nodes.at[i]->operands : region->results;
    for (size_t k = 0; k < used.count; k++)
      if (rp_placement_of(plan, used.at[k])->region != region)
        RP_PUSH(plan->arena, captures, used.at[k]);
  }
  return captures;
}
