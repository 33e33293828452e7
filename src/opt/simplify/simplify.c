#include "opt/simplify/simplify.h"

#include "ir/visit.h"

rp_values rp_rebuild(rp_builder *b, const rp_node *node, rp_values operands, const rp_attrs *attrs,
                     rp_dims shape) {
  rp_type *types = rp_types_of(b->arena, node->results);
  for (size_t i = 0; i < node->results.count; i++) types[i].shape = shape;
  return rp_build_node(b, &(rp_node_spec){node->op, operands, attrs, types, node->results.count,
                                          node->regions, node->region_count});
}

static bool may_make_empty_tensors(rp_op op) {
  return op == RP_OP_CONSTANT || op == RP_OP_WHILE || op == RP_OP_CASE || op == RP_OP_CALL ||
         op == RP_OP_CUSTOM_CALL;
}

static bool replace_empty_results(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!node->results.count || may_make_empty_tensors(node->op)) return false;
  for (size_t i = 0; i < node->results.count; i++)
    if (!rp_is_empty(node->results.at[i])) return false;
  for (size_t i = 0; i < node->results.count; i++)
    results[i] = rp_build_bits(b, node->results.at[i]->type, 0);
  return true;
}

static rp_value *simplify_single_result(rp_builder *b, const rp_node *node) {
  switch (node->op) {
  case RP_OP_CONSTANT: return rp_simplify_constant(b, node);
  // A copy of a view asks for the view's layout.
  case RP_OP_COPY:
    return rp_made_by(node->operands.at[0], RP_OP_VIEW) ? NULL : node->operands.at[0];
  case RP_OP_UNDEFINED: return rp_build_bits(b, rp_result_type(node), 0);
  case RP_OP_IOTA: return rp_simplify_iota(b, node);
  case RP_OP_BROADCAST:
  case RP_OP_BROADCAST_IN_DIM:
  case RP_OP_REVERSE:
  case RP_OP_SLICE:
  case RP_OP_TRANSPOSE: return rp_expand_to_view(b, node);
  case RP_OP_VIEW: return rp_simplify_view(b, node);
  case RP_OP_RESHAPE: return rp_simplify_reshape(b, node);
  case RP_OP_CONCATENATE: return rp_simplify_concatenate(b, node);
  case RP_OP_PAD: return rp_simplify_pad(b, node);
  case RP_OP_DYNAMIC_SLICE: return rp_simplify_dynamic_slice(b, node);
  case RP_OP_DYNAMIC_UPDATE_SLICE: return rp_simplify_dynamic_update(b, node);
  case RP_OP_GATHER: return rp_simplify_gather(b, node);
  case RP_OP_DOT_GENERAL: return rp_simplify_dot(b, node);
  case RP_OP_CONVOLUTION: return rp_expand_convolution(b, node);
  case RP_OP_SCAN: return rp_simplify_scan(b, node);
  case RP_OP_SELECT_AND_SCATTER: return rp_expand_select_and_scatter(b, node);
  default: return rp_op_is(node->op, RP_ELEMENTWISE) ? rp_simplify_elementwise(b, node) : NULL;
  }
}

static bool simplify(rp_builder *b, const rp_node *node, rp_value **results) {
  if (replace_empty_results(b, node, results)) return true;
  // Rules recognise regions by what they hold.
  for (size_t r = 0; r < node->region_count && !rp_is_control_flow(node); r++)
    rp_remove_dead_nodes(node->regions[r]);
  switch (node->op) {
  case RP_OP_REDUCE: return rp_simplify_reduce(b, node, results);
  case RP_OP_REDUCE_WINDOW: return rp_expand_reduce_window(b, node, results);
  case RP_OP_SCATTER: return rp_simplify_scatter(b, node, results);
  case RP_OP_TOP_K: return rp_expand_top_k(b, node, results);
  default: break;
  }
  if (node->results.count != 1) return false;
  results[0] = simplify_single_result(b, node);
  if (!results[0]) results[0] = rp_fold(b, node);
  return results[0] != NULL;
}

rp_builder rp_simplifier(rp_module *module) {
  return (rp_builder){
      .module = module, .arena = module->arena, .rule = simplify, .merges_equals = true};
}

void rp_simplify_module(rp_module *module, rp_rule *copy_rule, void *context) {
  rp_builder b = rp_simplifier(module);
  b.copy_rule = copy_rule;
  b.context = context;
  rp_rewrite_module(&b);
  rp_remove_dead_code(module);
}
