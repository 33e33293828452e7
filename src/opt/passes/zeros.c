#include "opt/passes/zeros.h"

#include "opt/simplify/simplify.h"

struct rp_zero_signs {
  rp_minus_zero *values; // In terms of the innermost loop's parameters.
  const rp_node **loops; // By the id of a body's parameter that passes its lack of -0 on.
};

static const rp_minus_zero never = {true}, unknown = {false};

static rp_minus_zero if_both(rp_minus_zero a, rp_minus_zero b) {
  if (a.is_never || b.is_never) return a.is_never ? b : a;
  return a.state == b.state ? a : unknown;
}

static rp_minus_zero if_either(rp_minus_zero a, rp_minus_zero b) {
  return a.is_never || (a.state && !b.is_never) ? a : b;
}

static rp_minus_zero of_operand(const rp_zero_signs *signs, const rp_node *node, size_t k) {
  return signs->values[node->operands.at[k]->id];
}

// The condition is the same whichever way the tensor is cut, so slices keep it.
static rp_minus_zero of_result(const rp_zero_signs *signs, const rp_node *node) {
  rp_element element = rp_result_type(node).element;
  uint64_t bits;
  if (!rp_is_float(element)) return never;
  if (rp_splat_bits(node->results.at[0], &bits))
    return bits == rp_identity_bits(RP_OP_ADD, element) ? unknown : never;
  switch (node->op) {
  case RP_OP_ADD: return if_either(of_operand(signs, node, 0), of_operand(signs, node, 1));
  case RP_OP_SUBTRACT:
  case RP_OP_DYNAMIC_SLICE:
  case RP_OP_GATHER:
  case RP_OP_RESHAPE:
  case RP_OP_VIEW: return of_operand(signs, node, 0);
  case RP_OP_SELECT: return if_both(of_operand(signs, node, 1), of_operand(signs, node, 2));
  case RP_OP_PAD:
  case RP_OP_DYNAMIC_UPDATE_SLICE:
    return if_both(of_operand(signs, node, 0), of_operand(signs, node, 1));
  case RP_OP_SCATTER:
    return rp_combiner_op(node->regions[0]) == RP_OP_ADD ? of_operand(signs, node, 0) : unknown;
  default: return unknown;
  }
}

static void visit(rp_zero_signs *signs, const rp_region *region);

static void visit_loop(rp_zero_signs *signs, const rp_node *loop) {
  const rp_region *body = loop->regions[1];
  for (size_t i = 0; i < body->parameters.count; i++)
    signs->values[body->parameters.at[i]->id].state = body->parameters.at[i];
  visit(signs, loop->regions[0]);
  visit(signs, body);
  for (size_t i = 0; i < body->parameters.count; i++) {
    rp_minus_zero next = signs->values[body->results.at[i]->id];
    if (!next.is_never && next.state != body->parameters.at[i]) continue;
    signs->loops[body->parameters.at[i]->id] = loop;
    signs->values[loop->results.at[i]->id] = of_operand(signs, loop, i);
  }
}

static void visit_case(rp_zero_signs *signs, const rp_node *node) {
  for (size_t r = 0; r < node->region_count; r++) visit(signs, node->regions[r]);
  for (size_t i = 0; i < node->results.count; i++) {
    rp_minus_zero all = never;
    for (size_t r = 0; r < node->region_count; r++)
      all = if_both(all, signs->values[node->regions[r]->results.at[i]->id]);
    signs->values[node->results.at[i]->id] = all;
  }
}

static void visit(rp_zero_signs *signs, const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    if (node->op == RP_OP_WHILE) visit_loop(signs, node);
    else if (node->op == RP_OP_CASE) visit_case(signs, node);
    else if (node->results.count == 1)
      signs->values[node->results.at[0]->id] = of_result(signs, node);
  }
}

rp_zero_signs *rp_find_zero_signs(const rp_module *module) {
  rp_zero_signs *signs = RP_NEW(module->arena, rp_zero_signs);
  signs->values = RP_NEW_ARRAY(module->arena, rp_minus_zero, module->value_count);
  signs->loops = RP_NEW_ARRAY(module->arena, const rp_node *, module->value_count);
  for (size_t i = 0; i < module->functions.count; i++) visit(signs, module->functions.at[i]->body);
  return signs;
}

// Follows the state out through as many loops as pass its lack of -0 on.
rp_minus_zero rp_minus_zero_in(const rp_zero_signs *signs, const rp_value *value) {
  if (!rp_is_float(value->type.element)) return never;
  rp_minus_zero found = unknown, outer = signs->values[value->id];
  while (outer.state && signs->loops[outer.state->id]) {
    found = outer;
    outer = of_operand(signs, signs->loops[found.state->id], found.state->index);
  }
  return outer.is_never ? never : found;
}
