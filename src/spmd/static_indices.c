#include "spmd/static_indices.h"

#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/numerics.h"

static bool evaluate(const rp_value *value, int64_t element, int depth, int64_t *out);

static bool evaluate_node(const rp_node *node, int64_t element, int depth, int64_t *out) {
  rp_value *const *in = node->operands.at;
  int64_t x, y;
  switch (node->op) {
  case RP_OP_CONSTANT: {
    rp_literal literal = node->attrs->literal;
    rp_element type = node->results.at[0]->type.element;
    uint64_t bits = rp_element_load(type, literal.data, literal.is_splat ? 0 : element);
    *out = type == RP_I32 ? (int32_t)bits : (int64_t)bits;
    return true;
  }
  case RP_OP_BROADCAST_IN_DIM:
  case RP_OP_CONVERT:
  case RP_OP_RESHAPE: return evaluate(in[0], element, depth, out);
  case RP_OP_CONCATENATE:
    for (; element >= rp_type_count((*in)->type); in++) element -= rp_type_count((*in)->type);
    return evaluate(*in, element, depth, out);
  case RP_OP_SELECT:
    return evaluate(in[0], element, depth, &x) && evaluate(in[x ? 1 : 2], element, depth, out);
  case RP_OP_ADD:
  case RP_OP_COMPARE:
    if (!evaluate(in[0], element, depth, &x) || !evaluate(in[1], element, depth, &y)) return false;
    *out = node->op == RP_OP_ADD ? x + y : x < y;
    return node->op == RP_OP_ADD || node->attrs->compare.direction == RP_LT;
  default: return false;
  }
}

// Only values that all the accepted types hold alike are known, so nothing wraps.
static bool evaluate(const rp_value *value, int64_t element, int depth, int64_t *out) {
  rp_element type = value->type.element;
  bool is_known_type = type == RP_I32 || type == RP_I64 || type == RP_U32 ||
                       (type == RP_I1 && rp_made_by(value, RP_OP_COMPARE));
  if (!value->node || !is_known_type || rp_rank(value) > 1 || depth > RP_STATIC_INDEX_DEPTH)
    return false;
  if (rp_type_count(value->type) == 1) element = 0;
  return evaluate_node(value->node, element, depth + 1, out) && *out <= INT32_MAX &&
         *out >= (type == RP_U32 ? 0 : INT32_MIN);
}

bool rp_known_index(const rp_value *value, int64_t element, int64_t *out) {
  return evaluate(value, element, 0, out);
}

// Clamps the starts, as a gather does.
static rp_value *build_window(rp_builder *b, rp_value *x, rp_dims starts, rp_dims sizes) {
  rp_attrs attrs = {.slice = {starts, rp_dims_new(b->arena, sizes.count),
                              rp_dims_filled(b->arena, sizes.count, 1)}};
  for (size_t d = 0; d < sizes.count; d++) {
    starts.at[d] = rp_max(rp_min(starts.at[d], x->type.shape.at[d] - sizes.at[d]), 0);
    attrs.slice.limits.at[d] = starts.at[d] + sizes.at[d];
  }
  return rp_build(b, RP_OP_SLICE, RP_VALUES(x), &attrs, (rp_type){x->type.element, sizes});
}

static bool find_starts(const rp_node *node, rp_dims starts) {
  rp_value *const *in = node->operands.at;
  if (node->op == RP_OP_DYNAMIC_SLICE) {
    for (size_t d = 0; d < starts.count; d++)
      if (!rp_known_index(in[1 + d], 0, &starts.at[d])) return false;
    return true;
  }
  const rp_indexing *x = &node->attrs->indexing;
  if (rp_rank(in[1]) != 1 || x->index_vector_dim) return false;
  for (size_t k = 0; k < x->index_map.count; k++)
    if (!rp_known_index(in[1], (int64_t)k, &starts.at[x->index_map.at[k]])) return false;
  return true;
}

static rp_value *expand_scatter(rp_builder *b, const rp_node *node, rp_dims starts) {
  rp_value *x = node->operands.at[0], *update = node->operands.at[2];
  const rp_region *region = node->regions[0];
  rp_op op = rp_combiner_op(region);
  if (region->results.at[0]->type.element != x->type.element ||
      (op == RP_OP_NONE && region->results.at[0] != region->parameters.at[1]))
    return NULL;
  rp_dims sizes = rp_dims_filled(b->arena, starts.count, 1);
  for (size_t d = 0, next = 0; d < sizes.count; d++) {
    if (!rp_dims_has(node->attrs->indexing.collapsed_dims, (int64_t)d))
      sizes.at[d] = update->type.shape.at[next++];
    if (starts.at[d] < 0 || starts.at[d] + sizes.at[d] > x->type.shape.at[d]) return NULL;
  }
  update = rp_build_reshape(b, update, sizes);
  if (op != RP_OP_NONE) update = rp_build_binary(b, op, build_window(b, x, starts, sizes), update);
  rp_values indices = rp_values_new(b->arena, starts.count);
  for (size_t d = 0; d < starts.count; d++)
    indices.at[d] = rp_build_integer(b, rp_scalar_type(RP_I64), starts.at[d]);
  return rp_build_dynamic_update(b, x, update, indices);
}

bool rp_expand_static_indexing(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_op op = node->op;
  if ((op != RP_OP_GATHER && op != RP_OP_SCATTER && op != RP_OP_DYNAMIC_SLICE) ||
      node->results.count != 1)
    return false;
  rp_value *x = node->operands.at[0];
  rp_type type = node->results.at[0]->type;
  rp_dims starts = rp_dims_new(b->arena, rp_rank(x));
  if (!starts.count || !rp_type_count(type) || !find_starts(node, starts)) return false;
  if (op == RP_OP_SCATTER) return (results[0] = expand_scatter(b, node, starts)) != NULL;
  rp_dims sizes = op == RP_OP_GATHER ? node->attrs->indexing.slice_sizes : type.shape;
  if (!rp_dims_product(sizes)) return false;
  results[0] = rp_build_reshape(b, build_window(b, x, starts, sizes), type.shape);
  return true;
}
