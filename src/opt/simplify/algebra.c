// Identities of element-wise ops.
//
// These are not valid for floats: x + 0 (-0), x * 0, x - x and x / x (NaN), x == x (NaN), and any
// change of grouping.
#include <math.h>
#include <stdlib.h>

#include "opt/shapes.h"
#include "opt/simplify/ranges.h"
#include "opt/simplify/simplify.h"

// op(broadcast(x), broadcast(y)) => broadcast(op(x, y)). Dimensions of size 1 go the same way.
static rp_value *compute_before_broadcast(rp_builder *b, const rp_node *node) {
  rp_dims shape = rp_result_type(node).shape, varying = rp_varying_dims(b->arena, node->operands);
  if (varying.count == shape.count) return NULL;
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t i = 0; i < operands.count; i++)
    operands.at[i] = rp_build_keeping(b, node->operands.at[i], varying);
  rp_value *smaller = rp_rebuild(b, node, operands, node->attrs, operands.at[0]->type.shape).at[0];
  return rp_build_broadcast(b, smaller, varying, shape);
}

static bool is_splat_constant(const rp_value *x) {
  uint64_t bits;
  return rp_splat_bits(x, &bits);
}

static rp_value *operand_if(const rp_value *x, rp_op op) {
  return rp_made_by(x, op) ? x->node->operands.at[0] : NULL;
}

// The exponent, if `bits` is a power of two. Otherwise -1.
static int exact_log2(uint64_t bits) {
  return bits && !(bits & (bits - 1)) ? __builtin_ctzll(bits) : -1;
}

static rp_value *with_integer(rp_builder *b, rp_op op, rp_value *x, int64_t integer) {
  return rp_build_binary(b, op, x, rp_build_integer(b, x->type, integer));
}

// Division rounds towards zero, so a negative dividend gains 2^shift - 1 before it is shifted.
static rp_value *divide_by_shifting(rp_builder *b, rp_op op, rp_value *x, int shift) {
  int64_t mask = (int64_t)((UINT64_C(1) << shift) - 1);
  rp_range range;
  if (rp_is_unsigned(x->type.element) || !shift || (rp_known_range(x, &range) && range.least >= 0))
    return op == RP_OP_DIVIDE ? with_integer(b, RP_OP_SHIFT_RIGHT_LOGICAL, x, shift)
                              : with_integer(b, RP_OP_AND, x, mask);
  int bits = rp_element_bits(x->type.element);
  rp_value *sign = shift == 1 ? x : with_integer(b, RP_OP_SHIFT_RIGHT_ARITHMETIC, x, bits - 1);
  rp_value *bias = with_integer(b, RP_OP_SHIFT_RIGHT_LOGICAL, sign, bits - shift);
  rp_value *biased = rp_build_binary(b, RP_OP_ADD, x, bias);
  if (op == RP_OP_DIVIDE) return with_integer(b, RP_OP_SHIFT_RIGHT_ARITHMETIC, biased, shift);
  return rp_build_binary(b, RP_OP_SUBTRACT, with_integer(b, RP_OP_AND, biased, mask), bias);
}

static rp_value *shift_by_constant(rp_builder *b, rp_op op, rp_value *x, uint64_t amount) {
  if (!amount) return x;
  if (op == RP_OP_SHIFT_RIGHT_ARITHMETIC) return NULL;
  rp_range range;
  bool loses_all = amount >= (uint64_t)rp_element_bits(x->type.element) ||
                   (op == RP_OP_SHIFT_RIGHT_LOGICAL && rp_known_range(x, &range) &&
                    range.least >= 0 && range.most >> amount == 0);
  return loses_all ? rp_build_bits(b, x->type, 0) : NULL;
}

// The operand of `maximum` or `minimum` that always wins, or null.
static rp_value *known_winner(rp_op op, rp_value *x, rp_value *y) {
  rp_range left, right;
  if (!rp_known_range(x, &left) || !rp_known_range(y, &right)) return NULL;
  if (left.least >= right.most) return op == RP_OP_MAXIMUM ? x : y;
  if (left.most <= right.least) return op == RP_OP_MAXIMUM ? y : x;
  return NULL;
}

// For integers and bools. Every element of `y` is `bits`.
static rp_value *exact_with_constant(rp_builder *b, rp_op op, rp_value *x, rp_value *y,
                                     uint64_t bits) {
  rp_element element = x->type.element;
  if (rp_op_is(op, RP_COMMUTES)) {
    if (bits == rp_identity_bits(op, element)) return x;
    if ((op == RP_OP_MULTIPLY || op == RP_OP_AND) && !bits) return y;
    if (op == RP_OP_OR && bits == rp_identity_bits(RP_OP_AND, element)) return y;
    // (x op c) op d => x op (c op d)
    if (rp_made_by(x, op) && is_splat_constant(x->node->operands.at[1]))
      return rp_build_binary(b, op, x->node->operands.at[0],
                             rp_build_binary(b, op, x->node->operands.at[1], y));
  }
  switch (op) {
  case RP_OP_MAXIMUM:
  case RP_OP_MINIMUM: return known_winner(op, x, y);
  case RP_OP_SUBTRACT: return with_integer(b, RP_OP_ADD, x, (int64_t)(0 - bits));
  case RP_OP_SHIFT_LEFT:
  case RP_OP_SHIFT_RIGHT_ARITHMETIC:
  case RP_OP_SHIFT_RIGHT_LOGICAL: return shift_by_constant(b, op, x, bits);
  case RP_OP_DIVIDE:
  case RP_OP_REMAINDER: {
    bool is_positive_power = rp_integer_from_bits(element, bits) > 0 && exact_log2(bits) >= 0;
    return is_positive_power ? divide_by_shifting(b, op, x, exact_log2(bits)) : NULL;
  }
  case RP_OP_POWER: return bits == 1 ? x : NULL;
  default: return NULL;
  }
}

// Only the exponents for which one correctly rounded op gives the power.
static rp_value *float_power(rp_builder *b, rp_value *x, double exponent) {
  if (exponent == 0) return rp_build_number(b, x->type, 1);
  if (exponent == 1) return x;
  if (exponent == 2) return rp_build_binary(b, RP_OP_MULTIPLY, x, x);
  if (exponent == -1) return rp_build_binary(b, RP_OP_DIVIDE, rp_build_number(b, x->type, 1), x);
  if (exponent != 0.5) return NULL;
  // Unlike their square roots, these powers of -0 and -infinity are positive.
  rp_value *magnitude = rp_build_unary(b, RP_OP_ABS, rp_build_unary(b, RP_OP_SQRT, x));
  rp_value *is_lowest = rp_build_compare(b, RP_EQ, x, rp_build_number(b, x->type, -INFINITY));
  return rp_build_select(b, is_lowest, rp_build_number(b, x->type, INFINITY), magnitude);
}

static bool has_exact_reciprocal(rp_element element, double value) {
  int exponent;
  bool is_power_of_two = fabs(frexp(value, &exponent)) == 0.5;
  return is_power_of_two && abs(exponent - 1) < rp_elements[element].bias;
}

static rp_value *float_with_constant(rp_builder *b, rp_op op, rp_value *x, uint64_t bits) {
  rp_element element = x->type.element;
  if (rp_elements[element].specials != RP_SPECIALS_IEEE) return NULL;
  if (rp_op_is(op, RP_COMMUTES) && bits == rp_identity_bits(op, element)) return x;
  double value = rp_float_from_bits(element, bits);
  switch (op) {
  case RP_OP_SUBTRACT: return bits ? NULL : x;
  case RP_OP_MULTIPLY: return value == -1 ? rp_build_unary(b, RP_OP_NEGATE, x) : NULL;
  case RP_OP_DIVIDE:
    if (!has_exact_reciprocal(element, value)) return NULL;
    return rp_build_binary(b, RP_OP_MULTIPLY, x, rp_build_number(b, x->type, 1 / value));
  case RP_OP_POWER: return float_power(b, x, value);
  default: return NULL;
  }
}

static bool has_sign(rp_element element) { return !rp_is_unsigned_float(element); }

// x + -y => x - y, -x + y => y - x, x - -y => x + y, -x * -y => x * y
static rp_value *absorb_negations(rp_builder *b, rp_op op, rp_value *x, rp_value *y) {
  rp_value *minus_x = operand_if(x, RP_OP_NEGATE), *minus_y = operand_if(y, RP_OP_NEGATE);
  if (!has_sign(x->type.element)) return NULL;
  if (op == RP_OP_ADD && minus_y) return rp_build_binary(b, RP_OP_SUBTRACT, x, minus_y);
  if (op == RP_OP_ADD && minus_x) return rp_build_binary(b, RP_OP_SUBTRACT, y, minus_x);
  if (op == RP_OP_SUBTRACT && minus_y) return rp_build_binary(b, RP_OP_ADD, x, minus_y);
  if (op == RP_OP_MULTIPLY && minus_x && minus_y) return rp_build_binary(b, op, minus_x, minus_y);
  return NULL;
}

static rp_value *simplify_binary(rp_builder *b, rp_op op, rp_value *x, rp_value *y) {
  bool is_float = rp_is_float(x->type.element);
  uint64_t bits;
  if (rp_splat_bits(y, &bits)) {
    if (is_splat_constant(x) && !rp_op_is(op, RP_ELEMENTARY)) return NULL; // It will be folded.
    return is_float ? float_with_constant(b, op, x, bits) : exact_with_constant(b, op, x, y, bits);
  }
  if (rp_op_is(op, RP_COMMUTES) && is_splat_constant(x)) return rp_build_binary(b, op, y, x);
  if (x == y) {
    if (op == RP_OP_AND || op == RP_OP_OR || op == RP_OP_MAXIMUM || op == RP_OP_MINIMUM) return x;
    if (!is_float && (op == RP_OP_XOR || op == RP_OP_SUBTRACT)) return rp_build_bits(b, x->type, 0);
  }
  return absorb_negations(b, op, x, y);
}

// Bit 0: x may be less than y. Bit 1: equal to it. Bit 2: greater.
static unsigned possible_orders(const rp_value *x, const rp_value *y) {
  rp_range left, right;
  if (x == y) return 2;
  if (!rp_known_range(x, &left) || !rp_known_range(y, &right)) return 7;
  bool may_equal = left.least <= right.most && right.least <= left.most;
  return (left.least < right.most ? 1U : 0) | (may_equal ? 2U : 0) |
         (left.most > right.least ? 4U : 0);
}

static rp_value *simplify_compare(rp_builder *b, const rp_node *node) {
  static const rp_direction mirrored[] = {[RP_EQ] = RP_EQ, [RP_NE] = RP_NE, [RP_GE] = RP_LE,
                                          [RP_GT] = RP_LT, [RP_LE] = RP_GE, [RP_LT] = RP_GT};
  static const unsigned accepted_orders[] = {
      [RP_EQ] = 2, [RP_NE] = 5, [RP_GE] = 6, [RP_GT] = 4, [RP_LE] = 3, [RP_LT] = 1};
  rp_value *x = node->operands.at[0], *y = node->operands.at[1];
  rp_attrs attrs = *node->attrs;
  int64_t direction = attrs.compare.direction;
  bool is_float = rp_is_float(x->type.element);
  if (attrs.compare.order != RP_ORDER_NATURAL &&
      !(is_float && attrs.compare.order == RP_ORDER_TOTAL))
    return rp_build_compare(b, (rp_direction)direction, x, y);
  if (is_splat_constant(x) && !is_splat_constant(y)) {
    attrs.compare.direction = mirrored[direction];
    return rp_build(b, RP_OP_COMPARE, RP_VALUES(y, x), &attrs, rp_result_type(node));
  }
  if (is_float) return NULL;

  unsigned possible = possible_orders(x, y), accepted = possible & accepted_orders[direction];
  if (!accepted || accepted == possible)
    return rp_build_bits(b, rp_result_type(node), accepted != 0);
  // A bool that was converted to be compared with a constant decides the comparison.
  rp_value *source = x->type.element == RP_I1 ? x : operand_if(x, RP_OP_CONVERT);
  uint64_t bits;
  if (!source || source->type.element != RP_I1 || !rp_splat_bits(y, &bits) || bits > 1) return NULL;
  return accepted & (bits ? 2 : 4) ? source : rp_build_unary(b, RP_OP_NOT, source);
}

// Whether these are x < y and x != y, both of which JAX's remainder tests.
static bool implies_inequality(const rp_value *first, const rp_value *second) {
  const rp_node *less = rp_made_by(first, RP_OP_COMPARE),
                *other = rp_made_by(second, RP_OP_COMPARE);
  return less && other && less->attrs->compare.direction == RP_LT &&
         other->attrs->compare.direction == RP_NE &&
         less->operands.at[0] == other->operands.at[0] &&
         less->operands.at[1] == other->operands.at[1] &&
         rp_is_integer(less->operands.at[0]->type.element);
}

// The first operand, if `x` is made by `op` and its second is this constant.
static rp_value *operand_beside(const rp_value *x, rp_op op, uint64_t constant) {
  uint64_t bits;
  return rp_made_by(x, op) && rp_splat_bits(x->node->operands.at[1], &bits) && bits == constant
             ? x->node->operands.at[0]
             : NULL;
}

// r < 0 ? r + 2^k : r => x & (2^k - 1), where r is x's remainder as divide_by_shifting makes it.
static rp_value *floored_remainder(rp_builder *b, rp_value *test, rp_value *raised, rp_value *r) {
  uint64_t divisor;
  if (!rp_is_signed(r->type.element) || !rp_made_by(r, RP_OP_SUBTRACT) ||
      operand_beside(test, RP_OP_COMPARE, 0) != r ||
      test->node->attrs->compare.direction != RP_LT || operand_if(raised, RP_OP_ADD) != r ||
      !rp_splat_bits(raised->node->operands.at[1], &divisor) || exact_log2(divisor) < 1)
    return NULL;
  rp_value *bias = r->node->operands.at[1];
  rp_value *biased = operand_beside(r->node->operands.at[0], RP_OP_AND, divisor - 1);
  uint64_t dropped = (uint64_t)(rp_element_bits(r->type.element) - exact_log2(divisor));
  if (!biased || !rp_made_by(biased, RP_OP_ADD) || biased->node->operands.at[1] != bias ||
      !operand_beside(bias, RP_OP_SHIFT_RIGHT_LOGICAL, dropped))
    return NULL;
  return with_integer(b, RP_OP_AND, biased->node->operands.at[0], (int64_t)(divisor - 1));
}

static rp_value *simplify_select(rp_builder *b, const rp_node *node) {
  rp_value *test = node->operands.at[0], *x = node->operands.at[1], *y = node->operands.at[2];
  uint64_t bits;
  if (rp_splat_bits(test, &bits)) return bits ? x : y;
  if (x == y) return x;
  rp_value *opposite = operand_if(test, RP_OP_NOT);
  return opposite ? rp_build_select(b, opposite, y, x) : floored_remainder(b, test, x, y);
}

static rp_value *simplify_unary(rp_builder *b, rp_op op, rp_value *x) {
  if (!has_sign(x->type.element)) return NULL;
  if (op == RP_OP_NEGATE || op == RP_OP_NOT) return operand_if(x, op);
  if (op != RP_OP_ABS) return NULL;
  if (rp_made_by(x, RP_OP_ABS)) return x;
  bool drops_negation = rp_made_by(x, RP_OP_NEGATE) && !rp_is_unsigned(x->type.element);
  return drops_negation ? rp_build_unary(b, op, x->node->operands.at[0]) : NULL;
}

rp_value *rp_simplify_elementwise(rp_builder *b, const rp_node *node) {
  rp_value *const *in = node->operands.at;
  rp_type type = rp_result_type(node);
  if (node->op == RP_OP_BITCAST_CONVERT && rp_rank(in[0]) != type.shape.count)
    return rp_expand_resizing_bitcast(b, node);
  if (node->op == RP_OP_SELECT && rp_rank(in[0]) != type.shape.count)
    return rp_build_select(b, rp_build_splat(b, in[0], type.shape), in[1], in[2]);
  rp_value *smaller = compute_before_broadcast(b, node);
  if (smaller) return smaller;

  switch (node->op) {
  case RP_OP_BITCAST_CONVERT: return rp_simplify_bitcast(b, node);
  case RP_OP_COMPARE: return simplify_compare(b, node);
  case RP_OP_CONVERT: return rp_simplify_convert(b, node);
  case RP_OP_SELECT: return simplify_select(b, node);
  default: break;
  }
  if (b->module->is_unoptimized) return NULL;
  if (node->op == RP_OP_AND && implies_inequality(in[0], in[1])) return in[0];
  if (node->operands.count == 1) return simplify_unary(b, node->op, in[0]);
  return node->operands.count == 2 ? simplify_binary(b, node->op, in[0], in[1]) : NULL;
}
