// Ops that are only shorthand for others.
#include "ir/numerics.h"
#include "ir/rewrite.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

static rp_value *in_shape_of(rp_builder *b, rp_value *bound, const rp_value *x) {
  return rp_rank(bound) == rp_rank(x) ? bound : rp_build_splat(b, bound, x->type.shape);
}

static rp_value *expand_clamp(rp_builder *b, rp_value *least, rp_value *x, rp_value *most) {
  rp_value *raised = rp_build_binary(b, RP_OP_MAXIMUM, x, in_shape_of(b, least, x));
  return rp_build_binary(b, RP_OP_MINIMUM, raised, in_shape_of(b, most, x));
}

static rp_values expand_if(rp_builder *b, const rp_node *node) {
  rp_value *index = rp_build_convert(b, node->operands.at[0], RP_I32);
  rp_region *branches[] = {node->regions[1], node->regions[0]};
  return rp_build_node(b, &(rp_node_spec){RP_OP_CASE, RP_VALUES(index), NULL,
                                          rp_types_of(b->arena, node->results), node->results.count,
                                          branches, 2});
}

// One barrier for each operand, so that unused ones can go. Small values are not worth the trouble.
static bool split_barrier(rp_builder *b, const rp_node *node, rp_value **results) {
  for (size_t i = 0; i < node->operands.count; i++) {
    rp_value *x = results[i] = node->operands.at[i];
    rp_node_spec one = {node->op, RP_VALUES(x), NULL, &x->type, 1, .skips_rule = true};
    if (rp_type_count(x->type) > RP_BARRIER_FREE_ELEMENTS) rp_build_into(b, &one, &results[i]);
  }
  return true;
}

static rp_value *expand_single_result(rp_builder *b, const rp_node *node) {
  rp_value *const *in = node->operands.at;
  switch (node->op) {
  case RP_OP_CLAMP: return expand_clamp(b, in[0], in[1], in[2]);
  case RP_OP_DOT: {
    rp_dot dot = {.lhs_contracting = RP_DIMS((int64_t)rp_rank(in[0]) - 1),
                  .rhs_contracting = RP_DIMS(0)};
    return rp_build_dot(b, in[0], in[1], dot, rp_result_type(node).element);
  }
  case RP_OP_MAP: return rp_apply_region(b, node->regions[0], node->operands).at[0];
  default: return NULL;
  }
}

bool rp_expand_shorthand(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op == RP_OP_IF) return rp_replace_with(expand_if(b, node), results);
  if (node->op == RP_OP_OPTIMIZATION_BARRIER) return split_barrier(b, node, results);
  rp_value *expanded = expand_single_result(b, node);
  if (expanded) results[0] = expanded;
  return expanded != NULL;
}
