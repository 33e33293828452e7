// Constants: their canonical form, and evaluating small nodes whose operands are all constant.
#include <math.h>

#include "eval/eval.h"
#include "ir/numerics.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

rp_value *rp_simplify_constant(rp_builder *b, const rp_node *node) {
  rp_type type = rp_result_type(node);
  rp_literal literal = node->attrs->literal;
  if (!type.shape.count || !rp_type_count(type)) return NULL;
  const char *bytes = literal.data;
  size_t width = (size_t)rp_element_bytes(type.element);
  if (!literal.is_splat && memcmp(bytes, bytes + width, (size_t)rp_type_bytes(type) - width) != 0)
    return NULL;
  rp_value *scalar = rp_build(b, RP_OP_CONSTANT, (rp_values){0},
                              &(rp_attrs){.literal = {bytes, true}}, rp_scalar_type(type.element));
  return rp_build_splat(b, scalar, type.shape);
}

rp_value *rp_simplify_iota(rp_builder *b, const rp_node *node) {
  rp_type type = rp_result_type(node);
  int64_t dimension = node->attrs->dimension, size = type.shape.at[dimension];
  if (size == 1) return rp_build_integer(b, type, 0);
  if (type.shape.count == 1) return NULL;
  rp_value *line = rp_build_iota(b, (rp_type){type.element, RP_DIMS(size)}, 0);
  return rp_build_broadcast(b, line, RP_DIMS(dimension), type.shape);
}

static bool is_small(const rp_value *value) {
  return rp_type_count(value->type) <= RP_FOLDED_ELEMENTS;
}

// Whether `value` can be had as a tensor for little work.
static bool is_known(const rp_value *value) {
  if (!value->node) return false;
  switch (value->node->op) {
  case RP_OP_CONSTANT: return !rp_is_empty(value);
  case RP_OP_IOTA: return is_small(value);
  case RP_OP_VIEW: return is_small(value) && is_known(value->node->operands.at[0]);
  default: return false;
  }
}

static rp_tensor evaluate(rp_arena *arena, const rp_node *node) {
  if (node->op == RP_OP_CONSTANT)
    return (rp_tensor){rp_result_type(node), (void *)node->attrs->literal.data};
  rp_tensor *operands = RP_NEW_ARRAY(arena, rp_tensor, node->operands.count);
  for (size_t i = 0; i < node->operands.count; i++)
    operands[i] = evaluate(arena, node->operands.at[i]->node);
  rp_tensor result;
  rp_eval_node(arena, node, operands, &result);
  return result;
}

// A broadcast, and a stretch of an iota, are cheaper to compute than to load.
static bool is_view_worth_folding(const rp_node *view) {
  rp_dims shape = rp_result_type(view).shape;
  if (!shape.count) return true;
  if (!rp_made_by(view->operands.at[0], RP_OP_CONSTANT) || !rp_rank(view->operands.at[0]))
    return false;
  for (size_t d = 0; d < shape.count; d++)
    if (shape.at[d] > 1 && view->attrs->view.source_dims.at[d] < 0) return false;
  return true;
}

// A view that repeats a part of a constant is a broadcast of that part, which may be a splat.
rp_value *rp_fold_before_broadcast(rp_builder *b, const rp_node *view) {
  rp_value *x = view->operands.at[0];
  if (!rp_rank(x)) return NULL;
  rp_dims shape = rp_result_type(view).shape, varying = rp_varying_dims(b->arena, view->results);
  rp_view part = view->attrs->view;
  if (rp_made_by(x, RP_OP_IOTA)) {
    if (varying.count) return NULL;
    rp_value *position = rp_build_integer(b, (rp_type){RP_I64, shape}, part.offsets.at[0]);
    return rp_build_convert(b, position, x->type.element);
  }
  rp_dims sizes = rp_dims_pick(b->arena, shape, varying);
  int64_t count = rp_dims_product(sizes);
  if (count == rp_dims_product(shape) || count >= rp_type_count(x->type) ||
      count > RP_FOLDED_ELEMENTS)
    return NULL;
  part.source_dims = rp_dims_pick(b->arena, part.source_dims, varying);
  part.steps = rp_dims_pick(b->arena, part.steps, varying);
  return rp_build_broadcast(b, rp_build_view(b, x, part, sizes), varying, shape);
}

// The order of a float sum or product is `lower`'s to choose.
static bool is_exact_reduce(const rp_node *node) {
  if (node->op != RP_OP_REDUCE || !is_small(node->operands.at[0])) return false;
  return rp_combiner_op(node->regions[0]) != RP_OP_NONE &&
         !rp_is_float(rp_result_type(node).element);
}

static bool is_foldable(const rp_node *node) {
  if (node->op == RP_OP_VIEW) return is_view_worth_folding(node);
  if (!rp_op_is(node->op, RP_CORE) || rp_op_is(node->op, RP_ELEMENTARY)) return false;
  return rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) || is_exact_reduce(node);
}

static double number_at(rp_tensor x, int64_t i) {
  return x.type.element == RP_F32 ? ((const float *)x.data)[i] : ((const double *)x.data)[i];
}

static bool can_be_fused(rp_type type) { return type.element == RP_F32 || type.element == RP_F64; }

static bool same_magnitude(const void *a, const void *b) {
  return *(const double *)a == *(const double *)b;
}

static bool is_folded_product(const rp_module *module, double magnitude) {
  return rp_table_find(&module->folded_products, rp_hash_bytes(0, &magnitude, sizeof magnitude),
                       same_magnitude, &magnitude);
}

// They are known by value, which outlasts negation, data movement and the merging of constants.
static void note_rounded_products(rp_builder *b, const rp_node *multiply, rp_tensor products) {
  rp_tensor x = evaluate(b->arena, multiply->operands.at[0]->node);
  rp_tensor y = evaluate(b->arena, multiply->operands.at[1]->node);
  for (int64_t i = 0; i < rp_type_count(products.type); i++) {
    double product = number_at(products, i), magnitude = fabs(product);
    if (!isnormal(product) || fma(number_at(x, i), number_at(y, i), -product) == 0 ||
        is_folded_product(b->module, magnitude))
      continue;
    rp_table_add(b->arena, &b->module->folded_products,
                 rp_hash_bytes(0, &magnitude, sizeof magnitude),
                 rp_arena_copy(b->arena, &magnitude, 1, sizeof magnitude));
  }
}

bool rp_holds_folded_product(const rp_module *module, const rp_node *node) {
  if (node->op != RP_OP_CONSTANT || !module->folded_products.count ||
      !can_be_fused(rp_result_type(node)) || !is_small(node->results.at[0]))
    return false;
  rp_tensor x = evaluate(module->arena, node);
  for (int64_t i = 0; i < rp_type_count(x.type); i++)
    if (is_folded_product(module, fabs(number_at(x, i)))) return true;
  return false;
}

rp_value *rp_fold(rp_builder *b, const rp_node *node) {
  if (b->module->is_unoptimized) return NULL;
  for (size_t i = 0; i < node->operands.count; i++)
    if (!is_known(node->operands.at[i])) return NULL;
  if (!is_small(node->results.at[0]) || !is_foldable(node)) return NULL;
  rp_tensor result = evaluate(b->arena, node);
  if (node->op == RP_OP_MULTIPLY && can_be_fused(result.type))
    note_rounded_products(b, node, result);
  rp_attrs attrs = {.literal = {result.data, false}};
  return rp_build(b, RP_OP_CONSTANT, (rp_values){0}, &attrs, rp_result_type(node));
}
