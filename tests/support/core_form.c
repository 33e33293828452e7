#include "support/core_form.h"

#include "ir/analysis.h"
#include "ir/visit.h"
#include "opt/shapes.h"

static bool has_dimension_of_one(rp_values values) {
  for (size_t i = 0; i < values.count; i++)
    if (rp_dims_has(values.at[i]->type.shape, 1)) return true;
  return false;
}

static bool has_empty_tensor(rp_values values) {
  for (size_t i = 0; i < values.count; i++)
    if (!rp_type_count(values.at[i]->type)) return true;
  return false;
}

static const char *view_fault(const rp_node *node) {
  if (rp_made_by(node->operands.at[0], RP_OP_VIEW)) return "reads a view";
  rp_dims shape = node->results.at[0]->type.shape;
  for (size_t d = 0; d < shape.count; d++)
    if (shape.at[d] == 1 && node->attrs->view.source_dims.at[d] != -1)
      return "has a source for a dimension of size 1";
  return NULL;
}

static const char *elementwise_fault(rp_arena *arena, const rp_node *node) {
  rp_dims shape = node->results.at[0]->type.shape;
  for (size_t i = 0; i < node->operands.count; i++)
    if (!rp_dims_equal(node->operands.at[i]->type.shape, shape)) return "changes the shape";
  return rp_varying_dims(arena, node->operands).count < shape.count ? "repeats its work" : NULL;
}

static const char *dot_fault(const rp_node *node) {
  rp_element element = node->results.at[0]->type.element;
  size_t paired = node->attrs->dot.lhs_batch.count + node->attrs->dot.lhs_contracting.count;
  for (size_t i = 0; i < 2; i++) {
    if (node->operands.at[i]->type.element != element) return "converts an operand";
    if (rp_rank(node->operands.at[i]) == paired) return "has one row or one column";
  }
  if (has_dimension_of_one(node->operands)) return "has a dimension of size 1";
  return rp_element_bits(element) < 32 ? "has a narrow type" : NULL;
}

static const char *combining_fault(const rp_node *node) {
  if (node->op == RP_OP_REDUCE && has_dimension_of_one(node->operands))
    return "has a dimension of size 1";
  for (size_t i = 0; i < node->results.count; i++)
    if (node->operands.at[i]->type.element != node->results.at[i]->type.element)
      return "converts an operand";
  rp_op op = rp_combiner_op(node->regions[0]);
  bool accumulates = node->op != RP_OP_SCATTER && (op == RP_OP_ADD || op == RP_OP_MULTIPLY);
  return accumulates && rp_is_narrow_float(node->results.at[0]->type.element)
             ? "accumulates in a narrow type"
             : NULL;
}

static const char *pad_fault(const rp_node *node) {
  for (size_t d = 0; d < node->attrs->pad.low.count; d++)
    if (node->attrs->pad.low.at[d] < 0 || node->attrs->pad.high.at[d] < 0) return "crops";
  return NULL;
}

static const char *fault_of(rp_arena *arena, const rp_node *node) {
  bool is_used = rp_has_effects(node);
  for (size_t i = 0; i < node->results.count; i++) {
    is_used |= node->results.at[i]->uses > 0;
    if (rp_is_complex(node->results.at[i]->type.element)) return "has a complex result";
  }
  if (!is_used) return "is dead";
  if (rp_is_control_flow(node) || node->op == RP_OP_CALL || node->op == RP_OP_CUSTOM_CALL)
    return NULL;
  if (has_empty_tensor(node->operands)) return "reads an empty tensor";
  if (has_empty_tensor(node->results)) return node->op == RP_OP_CONSTANT ? NULL : "is empty";

  switch (node->op) {
  case RP_OP_CONSTANT:
    return node->attrs->literal.is_splat && rp_rank(node->results.at[0]) ? "is a splat" : NULL;
  case RP_OP_IOTA: return rp_rank(node->results.at[0]) == 1 ? NULL : "is not of rank 1";
  case RP_OP_VIEW: return view_fault(node);
  case RP_OP_PAD: return pad_fault(node);
  case RP_OP_DOT_GENERAL: return dot_fault(node);
  case RP_OP_REDUCE:
  case RP_OP_SCAN:
  case RP_OP_SCATTER: return combining_fault(node);
  default: return rp_op_is(node->op, RP_ELEMENTWISE) ? elementwise_fault(arena, node) : NULL;
  }
}

static void check_node(const rp_node *node, void *arena) {
  const char *fault = fault_of(arena, node);
  if (fault) rp_fail_at(arena, node, RP_INTERNAL, "after optimizing, this op %s", fault);
}

void require_core_form(const rp_module *module) {
  rp_visit_module(module, check_node, module->arena);
}
