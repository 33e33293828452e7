// Works out the small integer tensors that programs compute their shapes with.
#include "ir/verify.h"
#include "read/import/importer.h"

enum { MOST_ELEMENTS = 2 * RP_MAX_RANK, LONGEST_CHAIN = 256 };

typedef struct {
  const rp_value *value;
  const rp_dims *integers;
} entry;

static const rp_dims *known(rp_importer *im, const rp_value *value, int depth);

static bool compare(int64_t direction, int64_t a, int64_t b) {
  return (const bool[]){a == b, a != b, a >= b, a > b, a <= b, a < b}[direction];
}

// Element `i` of an element-wise op, before it wraps to its type.
static bool apply(const rp_node *node, const rp_dims *operands, size_t i, int64_t *result) {
  int64_t x[3] = {0};
  for (size_t k = 0; k < node->operands.count; k++)
    x[k] = operands[k].at[operands[k].count > 1 ? i : 0];
  int64_t a = x[0], b = x[1];
  switch (node->op) {
  case RP_OP_ADD: return !__builtin_add_overflow(a, b, result);
  case RP_OP_SUBTRACT: return !__builtin_sub_overflow(a, b, result);
  case RP_OP_MULTIPLY: return !__builtin_mul_overflow(a, b, result);
  case RP_OP_NEGATE: return !__builtin_sub_overflow(0, a, result);
  case RP_OP_ABS: return !__builtin_mul_overflow(a, a < 0 ? -1 : 1, result);
  case RP_OP_DIVIDE:
  case RP_OP_REMAINDER:
    if (b == 0 || a == INT64_MIN) return false;
    *result = node->op == RP_OP_DIVIDE ? a / b : a % b;
    break;
  case RP_OP_MAXIMUM: *result = rp_max(a, b); break;
  case RP_OP_MINIMUM: *result = rp_min(a, b); break;
  case RP_OP_CLAMP: *result = rp_min(rp_max(a, b), x[2]); break;
  case RP_OP_SIGN: *result = (a > 0) - (a < 0); break;
  case RP_OP_AND: *result = a & b; break;
  case RP_OP_OR: *result = a | b; break;
  case RP_OP_XOR: *result = a ^ b; break;
  case RP_OP_NOT: *result = node->results.at[0]->type.element == RP_I1 ? !a : ~a; break;
  case RP_OP_COMPARE: *result = compare(node->attrs->compare.direction, a, b); break;
  case RP_OP_SELECT: *result = a ? b : x[2]; break;
  case RP_OP_CONVERT:
  case RP_OP_RESHAPE: *result = a; break;
  default: return false;
  }
  return true;
}

static bool compute(const rp_node *node, const rp_dims *operands, rp_dims result) {
  rp_type type = node->results.at[0]->type;
  const rp_attrs *attrs = node->attrs;
  bool is_list = type.shape.count == 1;
  for (size_t i = 0, part = 0, passed = 0; i < result.count; i++) {
    int64_t *element = &result.at[i];
    if (node->op == RP_OP_CONSTANT) {
      *element = (int64_t)rp_element_load(type.element, attrs->literal.data,
                                          attrs->literal.is_splat ? 0 : (int64_t)i);
    } else if (node->op == RP_OP_BROADCAST_IN_DIM && operands->count == 1) {
      *element = operands->at[0];
    } else if (node->op == RP_OP_BROADCAST_IN_DIM && rp_rank(node->operands.at[0]) == 1 &&
               operands->count == result.count) {
      *element = operands->at[i];
    } else if (node->op == RP_OP_SLICE && is_list) {
      *element = operands->at[attrs->slice.starts.at[0] + (int64_t)i * attrs->slice.strides.at[0]];
    } else if (node->op == RP_OP_CONCATENATE && attrs->dimension == 0) {
      while (i - passed >= operands[part].count) passed += operands[part++].count;
      *element = operands[part].at[i - passed];
    } else if (node->operands.count > 3 || !node->operands.count ||
               !(rp_op_is(node->op, RP_ELEMENTWISE) || node->op == RP_OP_RESHAPE) ||
               node->op == RP_OP_BITCAST_CONVERT || !apply(node, operands, i, element)) {
      return false;
    }
    *element = type.element == RP_I1
                   ? *element != 0
                   : rp_integer_from_bits(type.element, rp_integer_to_bits(type.element, *element));
    if (type.element == RP_U64 && *element < 0) return false;
  }
  return true;
}

static const rp_dims *work_out(rp_importer *im, const rp_value *value, int depth) {
  const rp_node *node = value->node;
  if (node->op == RP_OP_CALL) {
    const rp_region *body = node->attrs->call.callee->body;
    if (!body) return NULL;
    rp_verify_node(im->arena, node);
    return known(im, body->results.at[value->index], depth + 1);
  }
  if (node->op != RP_OP_CONSTANT && !rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES)) return NULL;
  rp_verify_node(im->arena, node);
  rp_dims *operands = RP_NEW_ARRAY(im->arena, rp_dims, node->operands.count);
  for (size_t i = 0; i < node->operands.count; i++) {
    const rp_dims *operand = known(im, node->operands.at[i], depth + 1);
    if (!operand) return NULL;
    operands[i] = *operand;
  }
  rp_dims result = rp_dims_new(im->arena, (size_t)rp_type_count(value->type));
  return compute(node, operands, result) ? rp_arena_copy(im->arena, &result, 1, sizeof result)
                                         : NULL;
}

static bool is_for(const void *item, const void *value) {
  return ((const entry *)item)->value == value;
}

static const rp_dims *known(rp_importer *im, const rp_value *value, int depth) {
  rp_element element = value->type.element;
  if (!value->node || (element != RP_I1 && !rp_is_integer(element)) || depth > LONGEST_CHAIN ||
      rp_type_count(value->type) > MOST_ELEMENTS)
    return NULL;
  uint64_t hash = rp_hash_mix(0, value->id);
  entry *found = rp_table_find(&im->known_integers, hash, is_for, value);
  if (!found) {
    found = RP_NEW(im->arena, entry);
    *found = (entry){value, work_out(im, value, depth)};
    rp_table_add(im->arena, &im->known_integers, hash, found);
  }
  return found->integers;
}

const rp_dims *rp_known_integers(rp_importer *im, const rp_value *value) {
  return known(im, value, 0);
}
