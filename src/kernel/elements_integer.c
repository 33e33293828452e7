// Element-wise ops on integers and bools.
#include "kernel/elements_parts.h"

static rp_ref wrapped(rp_loop *f, rp_element element, rp_ref x) {
  return rp_emit_extend(f, x, rp_element_bits(element), rp_is_signed(element));
}

static rp_ref unsigned_bits(rp_loop *f, rp_element element, rp_ref x) {
  return rp_is_signed(element) ? rp_emit_extend(f, x, rp_element_bits(element), false) : x;
}

static rp_ref is_value(rp_loop *f, rp_ref x, int64_t value) {
  return with_bits(f, RP_LOOP_EQ, x, (uint64_t)value);
}

static rp_ref opposite(rp_loop *f, rp_ref x) { return sub(f, pattern(f, x, 0), x); }

static rp_ref count_ones(rp_loop *f, rp_ref x, int bits) {
  const uint64_t pairs = 0x5555555555555555u, nibbles = 0x3333333333333333u;
  x = sub(f, x, masked(f, shift_right(f, x, 1), pairs));
  x = add(f, masked(f, x, nibbles), masked(f, shift_right(f, x, 2), nibbles));
  x = masked(f, add(f, x, shift_right(f, x, 4)), 0x0f0f0f0f0f0f0f0fu);
  for (int step = 8; step < bits; step *= 2) x = add(f, x, shift_right(f, x, step));
  return masked(f, x, 0x7f);
}

static rp_ref count_leading_zeros(rp_loop *f, rp_ref x, int bits) {
  for (int step = 1; step < bits; step *= 2) x = bit_or(f, x, shift_right(f, x, step));
  return sub(f, pattern(f, x, (uint64_t)bits), count_ones(f, x, bits));
}

// A negative count is a large one.
static rp_ref shift(rp_loop *f, rp_op op, rp_element element, rp_ref x, rp_ref count) {
  int bits = rp_element_bits(element);
  if (op == RP_OP_SHIFT_RIGHT_ARITHMETIC) {
    count = with_bits(f, RP_LOOP_UMIN, count, (uint64_t)bits - 1);
    if (rp_is_signed(element)) return rp_loop_binary(f, RP_LOOP_SAR, x, count);
    x = rp_emit_extend(f, x, bits, true);
    return wrapped(f, element, rp_loop_binary(f, RP_LOOP_SAR, x, count));
  }
  rp_ref moved = op == RP_OP_SHIFT_LEFT
                     ? rp_loop_binary(f, RP_LOOP_SHL, x, count)
                     : rp_loop_binary(f, RP_LOOP_SHR, unsigned_bits(f, element, x), count);
  if (op == RP_OP_SHIFT_LEFT || rp_is_signed(element)) moved = wrapped(f, element, moved);
  return choose(f, with_bits(f, RP_LOOP_ULT, count, (uint64_t)bits), moved, pattern(f, x, 0));
}

// No vector divides integers, but a float that holds both operands truncates to their quotient.
static rp_ref divide_through_floats(rp_loop *f, rp_element element, rp_ref x, rp_ref y) {
  rp_element real = rp_element_bits(element) < 32 ? RP_F32 : RP_F64;
  if (lanes_of(f, x) * rp_element_bytes(real) > rp_loop_vector_bytes(f))
    return rp_loop_join(
        f, divide_through_floats(f, element, rp_loop_half(f, x, 0), rp_loop_half(f, y, 0)),
        divide_through_floats(f, element, rp_loop_half(f, x, 1), rp_loop_half(f, y, 1)));
  rp_ref quotient =
      over(f, rp_emit_convert(f, x, element, real), rp_emit_convert(f, y, element, real));
  return element == RP_U32 ? rp_emit_convert(f, quotient, real, element)
                           : rp_loop_convert(f, quotient, RP_LOOP_I32);
}

// For up to 16 bits. The factor is a little too large, so that a whole quotient is reached, but by
// far less than the distance of any other from the next integer.
static rp_ref divide_by_reciprocal(rp_loop *f, rp_ref x, int32_t divisor) {
  rp_ref real = rp_loop_convert(f, x, RP_LOOP_F32);
  rp_ref factor = rp_loop_float(f, rp_loop_type_of(f, real), (1 + 0x1p-20) / divisor);
  return rp_loop_convert(f, mul(f, real, factor), RP_LOOP_I32);
}

// 64-bit integers are mostly small enough for doubles. Added to the bits of 1.5 * 2^52, one below
// 2^51 in magnitude makes that float larger by its value, which converts either way.
static rp_ref divide_wide_lanes(rp_loop *f, bool is_signed, rp_ref x, rp_ref y) {
  const uint64_t carrier = 0x4338000000000000, bound = UINT64_C(1) << 50;
  uint64_t shift = is_signed ? bound / 2 : 0;
  rp_ref both = bit_or(f, with_bits(f, RP_LOOP_ADD, x, shift), with_bits(f, RP_LOOP_ADD, y, shift));
  rp_loop_if(f, any_lane(f, with_bits(f, RP_LOOP_NE, masked(f, both, -bound), 0)), true);
  rp_ref quotient = rp_loop_binary(f, is_signed ? RP_LOOP_SDIV : RP_LOOP_UDIV, x, y);
  rp_loop_else(f, &quotient, 1);
  rp_ref dividend = plus(f, as_float(f, with_bits(f, RP_LOOP_ADD, x, carrier)), -0x1.8p52);
  rp_ref divisor = plus(f, as_float(f, with_bits(f, RP_LOOP_ADD, y, carrier)), -0x1.8p52);
  rp_ref whole = rp_loop_unary(f, RP_LOOP_TRUNC, over(f, dividend, divisor));
  quotient = with_bits(f, RP_LOOP_SUB, as_integer(f, plus(f, whole, 0x1.8p52)), carrier);
  rp_loop_end_if(f, &quotient, 1);
  return quotient;
}

// The quotient, wrapped. It is unspecified, but no trap, for a divisor of zero.
static rp_ref divide(rp_loop *f, rp_element element, rp_ref x, rp_ref y) {
  bool is_signed = rp_is_signed(element);
  rp_ref one = pattern(f, y, 1), divisor = choose(f, is_value(f, y, 0), one, y);
  if (is_signed) divisor = choose(f, is_value(f, y, -1), one, divisor);
  uint64_t constant;
  bool is_constant = rp_loop_is_constant(f, divisor, &constant), is_vector = lanes_of(f, x) > 1;
  rp_ref quotient;
  if (is_vector && is_constant && rp_element_bits(element) <= 16)
    quotient = divide_by_reciprocal(f, x, (int32_t)constant);
  else if (is_vector && !is_constant && !is_wide(f, x))
    quotient = divide_through_floats(f, element, x, divisor);
  else if (is_vector && !is_constant) quotient = divide_wide_lanes(f, is_signed, x, divisor);
  else quotient = rp_loop_binary(f, is_signed ? RP_LOOP_SDIV : RP_LOOP_UDIV, x, divisor);
  if (!is_signed) return quotient;
  return choose(f, is_value(f, y, -1), wrapped(f, element, opposite(f, x)), quotient);
}

static rp_ref constant_power(rp_loop *f, rp_ref x, uint64_t exponent) {
  rp_ref product = pattern(f, x, 1);
  for (; exponent; exponent /= 2, x = mul(f, x, x))
    if (exponent % 2) product = mul(f, product, x);
  return product;
}

static rp_ref unsigned_power(rp_loop *f, rp_ref x, rp_ref exponent) {
  uint64_t constant;
  if (rp_loop_is_constant(f, exponent, &constant)) return constant_power(f, x, constant);
  rp_ref one = pattern(f, x, 1);
  rp_loop_begin(f);
  rp_ref product = rp_loop_carry(f, one), square = rp_loop_carry(f, x);
  rp_ref rest = rp_loop_carry(f, exponent);
  rp_loop_exit_unless(f, any_lane(f, with_bits(f, RP_LOOP_NE, rest, 0)));
  rp_ref is_odd = is_value(f, masked(f, rest, 1), 1);
  rp_loop_next(f, product, choose(f, is_odd, mul(f, product, square), product));
  rp_loop_next(f, square, mul(f, square, square));
  rp_loop_next(f, rest, shift_right(f, rest, 1));
  rp_loop_end(f);
  return product;
}

// A negative exponent leaves nothing of any base but 1 and -1.
static rp_ref power(rp_loop *f, rp_element element, rp_ref x, rp_ref y) {
  if (!rp_is_signed(element)) return unsigned_power(f, x, y);
  rp_ref is_negative = with_bits(f, RP_LOOP_LT, y, 0);
  rp_ref result = unsigned_power(f, x, choose(f, is_negative, masked(f, y, 1), y));
  rp_ref is_unit = bit_or(f, is_value(f, x, 1), is_value(f, x, -1));
  return choose(f, and_not(f, is_negative, is_unit), pattern(f, x, 0), result);
}

static rp_ref bool_op(rp_loop *f, rp_op op, const rp_ref *in) {
  switch (op) {
  case RP_OP_NOT: return rp_loop_unary(f, RP_LOOP_NOT, in[0]);
  case RP_OP_XOR: return bit_xor(f, in[0], in[1]);
  case RP_OP_ADD:
  case RP_OP_MAXIMUM:
  case RP_OP_OR: return bit_or(f, in[0], in[1]);
  case RP_OP_AND:
  case RP_OP_MINIMUM:
  case RP_OP_MULTIPLY: return bit_and(f, in[0], in[1]);
  default: rp_fail(rp_loop_arena(f), RP_INTERNAL, "%s takes no bools", rp_ops[op].name);
  }
}

rp_ref rp_emit_integer_op(rp_loop *f, rp_op op, rp_element element, const rp_ref *operands) {
  if (element == RP_I1) return bool_op(f, op, operands);
  rp_ref x = operands[0], y = rp_ops[op].operands > 1 ? operands[1] : 0;
  int bits = rp_element_bits(element);
  bool is_signed = rp_is_signed(element);
  switch (op) {
  case RP_OP_ADD: return wrapped(f, element, add(f, x, y));
  case RP_OP_SUBTRACT: return wrapped(f, element, sub(f, x, y));
  case RP_OP_MULTIPLY: return wrapped(f, element, mul(f, x, y));
  case RP_OP_NEGATE: return wrapped(f, element, opposite(f, x));
  case RP_OP_POWER: return wrapped(f, element, power(f, element, x, y));
  case RP_OP_DIVIDE:
    return choose(f, is_value(f, y, 0), wrapped(f, element, pattern(f, x, UINT64_MAX)),
                  divide(f, element, x, y));
  case RP_OP_REMAINDER: return wrapped(f, element, sub(f, x, mul(f, divide(f, element, x, y), y)));
  case RP_OP_MAXIMUM: return rp_loop_binary(f, is_signed ? RP_LOOP_MAX : RP_LOOP_UMAX, x, y);
  case RP_OP_MINIMUM: return rp_loop_binary(f, is_signed ? RP_LOOP_MIN : RP_LOOP_UMIN, x, y);
  case RP_OP_ABS:
    return is_signed ? wrapped(f, element, rp_loop_binary(f, RP_LOOP_MAX, x, opposite(f, x))) : x;
  case RP_OP_SIGN:
    if (!is_signed) return with_bits(f, RP_LOOP_UMIN, x, 1);
    return with_bits(f, RP_LOOP_MAX, with_bits(f, RP_LOOP_MIN, x, 1), UINT64_MAX);
  case RP_OP_AND: return bit_and(f, x, y);
  case RP_OP_OR: return bit_or(f, x, y);
  case RP_OP_XOR: return bit_xor(f, x, y);
  case RP_OP_NOT: return with_bits(f, RP_LOOP_XOR, x, is_signed ? UINT64_MAX : low_ones(bits));
  case RP_OP_SHIFT_LEFT:
  case RP_OP_SHIFT_RIGHT_ARITHMETIC:
  case RP_OP_SHIFT_RIGHT_LOGICAL: return shift(f, op, element, x, y);
  case RP_OP_POPCNT: return wrapped(f, element, count_ones(f, unsigned_bits(f, element, x), bits));
  case RP_OP_CLZ:
    return wrapped(f, element, count_leading_zeros(f, unsigned_bits(f, element, x), bits));
  default: rp_fail(rp_loop_arena(f), RP_INTERNAL, "%s takes no integers", rp_ops[op].name);
  }
}
