// Element-wise ops on floats. A narrow float is computed in F32, which has more than twice its
// precision, so that rounding twice does no harm to an exact op.
#include "kernel/elements_parts.h"
#include "loop/math.h"

static bool is_constant_number(rp_loop *f, rp_ref x, double *value) {
  uint64_t bits;
  if (!rp_loop_is_constant(f, x, &bits)) return false;
  *value = rp_float_from_bits(is_wide(f, x) ? RP_F64 : RP_F32, bits);
  return true;
}

// Against most constants, neither the order of zeros nor a NaN on that side needs any care.
static rp_ref extreme(rp_loop *f, bool is_maximum, rp_ref x, rp_ref y) {
  double bound;
  if (is_constant_number(f, x, &bound)) {
    rp_ref constant = x;
    x = y;
    y = constant;
  }
  if (is_constant_number(f, y, &bound)) {
    if (fabs(bound) >= 0x1p-126)
      return rp_loop_binary(f, is_maximum ? RP_LOOP_GREATER : RP_LOOP_LESSER, y, x);
    if (is_maximum && y == number(f, y, 0)) return choose(f, less_equal(f, x, y), y, x);
  }
  return rp_loop_binary(f, is_maximum ? RP_LOOP_MAX : RP_LOOP_MIN, x, y);
}

static rp_ref with_sign_of(rp_loop *f, double size, rp_ref x) {
  return bit_or(f, number(f, x, size), sign_of(f, x));
}

static rp_ref round_away(rp_loop *f, rp_ref x) {
  double nearly_half = is_wide(f, x) ? 0.5 - 0x1p-54 : 0.5 - 0x1p-25;
  return rp_loop_unary(f, RP_LOOP_TRUNC, add(f, x, with_sign_of(f, nearly_half, x)));
}

// Too large a number becomes infinity, and too small a one zero. Floats of under 16 bits count as
// the F32 that `x` is.
static rp_ref reduce_precision(rp_loop *f, rp_element element, const rp_attrs *attrs, rp_ref x) {
  int64_t exponent_bits = attrs->precision.exponent_bits;
  int64_t mantissa_bits = attrs->precision.mantissa_bits;
  const rp_element_info *format = &rp_elements[rp_element_bits(element) < 16 ? RP_F32 : element];
  rp_ref size = magnitude(f, x);
  if (mantissa_bits < format->mantissa_bits) {
    int dropped = mantissa_bits_of(f, x) - (int)mantissa_bits;
    rp_ref carried = rp_emit_rounding_carry(f, as_integer(f, size), dropped);
    rp_ref rounded = as_float(f, masked(f, carried, ~low_ones(dropped)));
    if (format->exponent_bits < 8) {
      // The format's subnormals are normal here, but round at a fixed place.
      double offset = ldexp(1, 1 - format->bias + dropped);
      rounded = choose(f, below(f, size, ldexp(1, 1 - format->bias)),
                       plus(f, plus(f, size, offset), -offset), rounded);
    }
    size = rounded;
  }
  if (exponent_bits < format->exponent_bits) {
    int bias = (1 << (exponent_bits - 1)) - 1;
    size = choose(f, below(f, size, ldexp(1, bias + 1)), size, number(f, x, INFINITY));
    size = choose(f, below(f, size, ldexp(1, 1 - bias)), number(f, x, 0), size);
  }
  return choose(f, equal(f, x, x), bit_or(f, size, sign_of(f, x)), x);
}

// The product of narrow floats is exact in F32, so the error of the sum is at hand.
static rp_ref narrow_fma(rp_loop *f, const rp_ref *in) {
  rp_ref product = mul(f, in[0], in[1]), sum = mul_add(f, in[0], in[1], in[2]);
  rp_ref part = sub(f, sum, product);
  rp_ref error = add(f, sub(f, product, sub(f, sum, part)), sub(f, in[2], part));
  rp_ref outward = bit_xor(f, error, sign_of(f, sum));
  return rp_emit_round_to_odd(f, sum, above(f, magnitude(f, error), 0), below(f, outward, 0));
}

static rp_ref wide_op(rp_loop *f, rp_element_op op, const rp_ref *in) {
  rp_ref x = in[0], y = in[1];
  switch (op.op) {
  case RP_OP_ADD: return add(f, x, y);
  case RP_OP_SUBTRACT: return sub(f, x, y);
  case RP_OP_MULTIPLY: return mul(f, x, y);
  case RP_OP_DIVIDE: return over(f, x, y);
  case RP_OP_FMA:
    return rp_is_narrow_float(op.operand) ? narrow_fma(f, in) : mul_add(f, x, y, in[2]);
  case RP_OP_REMAINDER: return rp_math_fmod(f, x, y);
  case RP_OP_MAXIMUM: return extreme(f, true, x, y);
  case RP_OP_MINIMUM: return extreme(f, false, x, y);
  case RP_OP_ABS: return magnitude(f, x);
  case RP_OP_NEGATE: return negated(f, x);
  case RP_OP_SIGN: return choose(f, above(f, magnitude(f, x), 0), with_sign_of(f, 1, x), x);
  case RP_OP_CEIL: return rp_loop_unary(f, RP_LOOP_CEIL, x);
  case RP_OP_FLOOR: return rp_loop_unary(f, RP_LOOP_FLOOR, x);
  case RP_OP_ROUND_EVEN: return rp_loop_unary(f, RP_LOOP_ROUND_EVEN, x);
  case RP_OP_ROUND_AWAY: return round_away(f, x);
  case RP_OP_REDUCE_PRECISION: return reduce_precision(f, op.operand, op.attrs, x);
  case RP_OP_SQRT: return rp_loop_unary(f, RP_LOOP_SQRT, x);
  case RP_OP_RSQRT: return rp_math_rsqrt(f, x);
  case RP_OP_CBRT: return rp_math_cbrt(f, x);
  case RP_OP_POWER: return rp_math_pow(f, x, y);
  case RP_OP_EXP: return rp_math_exp(f, x);
  case RP_OP_EXP2: return rp_math_exp2(f, x);
  case RP_OP_EXPM1: return rp_math_expm1(f, x);
  case RP_OP_LOGISTIC: return rp_math_logistic(f, x);
  case RP_OP_TANH: return rp_math_tanh(f, x);
  case RP_OP_LOG: return rp_math_log(f, x);
  case RP_OP_LOG2: return rp_math_log2(f, x);
  case RP_OP_LOG1P: return rp_math_log1p(f, x);
  case RP_OP_SINE: return rp_math_sin(f, x);
  case RP_OP_COSINE: return rp_math_cos(f, x);
  case RP_OP_TAN: return rp_math_tan(f, x);
  case RP_OP_LGAMMA: return rp_math_lgamma(f, x);
  case RP_OP_DIGAMMA: return rp_math_digamma(f, x);
  case RP_OP_ATAN2: return rp_math_atan2(f, x, y);
  default: rp_fail(rp_loop_arena(f), RP_INTERNAL, "%s takes no floats", rp_ops[op.op].name);
  }
}

// An extreme of two bf16 is one of them. A NaN that plain arithmetic makes of them has no low bits
// set, so rounding cannot carry out of it; but a GPU sets them all. Returns zero for any other op.
static rp_ref round_plain_bf16(rp_loop *f, rp_op op, rp_ref x) {
  rp_ref bits = as_integer(f, x);
  if (op == RP_OP_MAXIMUM || op == RP_OP_MINIMUM) return shift_right(f, bits, 16);
  bool is_plain =
      op == RP_OP_ADD || op == RP_OP_SUBTRACT || op == RP_OP_MULTIPLY || op == RP_OP_DIVIDE;
  return is_plain && rp_loop_vector_bytes(f) != RP_NO_VECTORS
             ? shift_right(f, rp_emit_rounding_carry(f, bits, 16), 16)
             : 0;
}

rp_ref rp_emit_float_op(rp_loop *f, rp_element_op op, const rp_ref *operands) {
  const rp_element_info *format = &rp_elements[op.operand];
  if (rp_is_narrow_float(op.operand) && format->specials != RP_SPECIALS_NAN_MINUS &&
      !rp_is_unsigned_float(op.operand)) {
    uint64_t top = low_ones(format->bits - 1);
    if (op.op == RP_OP_ABS) return masked(f, operands[0], top);
    if (op.op == RP_OP_NEGATE) return with_bits(f, RP_LOOP_XOR, operands[0], top + 1);
  }
  rp_ref in[3] = {0};
  for (int i = 0; i < rp_ops[op.op].operands; i++)
    in[i] = rp_emit_widen(f, op.operand, operands[i]);
  if (op.op == RP_OP_IS_FINITE) return below(f, magnitude(f, in[0]), INFINITY);
  rp_ref result = wide_op(f, op, in);
  rp_ref bf16 = op.result == RP_BF16 ? round_plain_bf16(f, op.op, result) : 0;
  if (bf16) return bf16;
  // A format without NaN would show the sign of one, which depends on the machine.
  if (format->specials == RP_SPECIALS_NONE)
    result = choose(f, unequal(f, result, result), number(f, result, 0), result);
  return rp_emit_round(f, op.result, result);
}
