// Conversions between element types. Each rounds once, and agrees with base/element.c.
#include "kernel/elements_parts.h"

enum { F32_MANTISSA = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000 };

rp_ref rp_emit_extend(rp_loop *f, rp_ref x, int bits, bool is_signed) {
  int spare = width_of(f, x) - bits;
  if (spare == 0) return x;
  if (!is_signed) return masked(f, x, low_ones(bits));
  return with_bits(f, RP_LOOP_SAR, shift_left(f, x, spare), (uint64_t)spare);
}

static rp_ref exceeds(rp_loop *f, rp_ref x, uint64_t bound) {
  return less(f, pattern(f, x, bound), x);
}

static double smallest_subnormal(const rp_element_info *format) {
  return ldexp(1, 1 - format->bias - format->mantissa_bits);
}

static uint64_t rebias(const rp_element_info *format) {
  return (uint64_t)(F32_BIAS - format->bias) << F32_MANTISSA;
}

static uint64_t infinity_bits(const rp_element_info *format) {
  return low_ones(format->exponent_bits) << format->mantissa_bits;
}

static rp_ref widen_scale(rp_loop *f, rp_ref x) {
  // The least scale, 2^-127, is a subnormal; the same bit makes NaN of the top exponent.
  rp_ref is_extreme = bit_or(f, with_bits(f, RP_LOOP_EQ, x, 0), with_bits(f, RP_LOOP_EQ, x, 0xff));
  rp_ref bits = shift_left(f, x, F32_MANTISSA);
  return as_float(f, choose(f, is_extreme, with_bits(f, RP_LOOP_OR, bits, 1 << 22), bits));
}

static rp_ref widen_small(rp_loop *f, const rp_element_info *format, rp_ref x) {
  uint64_t top = low_ones(format->exponent_bits + format->mantissa_bits);
  rp_ref size = masked(f, x, top);
  rp_ref moved = shift_left(f, size, F32_MANTISSA - format->mantissa_bits);
  rp_ref normal = as_float(f, with_bits(f, RP_LOOP_ADD, moved, rebias(format)));
  rp_ref subnormal = times(f, rp_loop_convert(f, size, RP_LOOP_F32), smallest_subnormal(format));
  rp_ref value = choose(f, exceeds(f, size, low_ones(format->mantissa_bits)), normal, subnormal);
  if (format->specials == RP_SPECIALS_IEEE)
    value = choose(f, exceeds(f, size, infinity_bits(format) - 1),
                   as_float(f, with_bits(f, RP_LOOP_OR, moved, F32_INFINITY)), value);
  if (format->specials == RP_SPECIALS_NAN_ONES || format->specials == RP_SPECIALS_UNSIGNED)
    value = choose(f, with_bits(f, RP_LOOP_EQ, size, top), number(f, value, NAN), value);
  if (format->specials == RP_SPECIALS_UNSIGNED) return value;
  value = bit_or(f, value, sign_of(f, as_float(f, shift_left(f, x, 32 - format->bits))));
  if (format->specials == RP_SPECIALS_NAN_MINUS)
    value = choose(f, with_bits(f, RP_LOOP_EQ, x, top + 1), number(f, value, NAN), value);
  return value;
}

rp_ref rp_emit_widen(rp_loop *f, rp_element element, rp_ref x) {
  switch (element) {
  case RP_F32:
  case RP_F64: return x;
  case RP_BF16: return as_float(f, shift_left(f, x, 16));
  case RP_F16: return rp_loop_unary(f, RP_LOOP_HALF_TO_FLOAT, x);
  case RP_F8E5M2: return rp_loop_unary(f, RP_LOOP_HALF_TO_FLOAT, shift_left(f, x, 8));
  case RP_F8E8M0FNU: return widen_scale(f, x);
  default: return widen_small(f, &rp_elements[element], x);
  }
}

rp_ref rp_emit_rounding_carry(rp_loop *f, rp_ref bits, int count) {
  rp_ref last_kept = masked(f, shift_right(f, bits, count), 1);
  return add(f, with_bits(f, RP_LOOP_ADD, bits, low_ones(count) >> 1), last_kept);
}

static rp_ref round_to_bf16(rp_loop *f, rp_ref x) {
  rp_ref bits = as_integer(f, x), quiet = with_bits(f, RP_LOOP_OR, bits, 1 << 22);
  return shift_right(f, choose(f, equal(f, x, x), rp_emit_rounding_carry(f, bits, 16), quiet), 16);
}

static rp_ref round_to_scale(rp_loop *f, rp_ref x) {
  rp_ref bits = as_integer(f, x);
  rp_ref exponent = shift_right(f, with_bits(f, RP_LOOP_ADD, bits, 1 << 22), F32_MANTISSA);
  exponent = choose(f, exceeds(f, bits, (3 << 21) - 1), exponent, pattern(f, bits, 0));
  rp_ref is_positive = with_bits(f, RP_LOOP_ULT, with_bits(f, RP_LOOP_SUB, bits, 1), F32_INFINITY);
  return choose(f, is_positive, exponent, pattern(f, bits, 0xff));
}

// The encoding of |x|, as if the format had no largest exponent.
static rp_ref round_magnitude(rp_loop *f, const rp_element_info *format, rp_ref x) {
  int dropped = F32_MANTISSA - format->mantissa_bits;
  rp_ref size = magnitude(f, x);
  rp_ref moved = with_bits(f, RP_LOOP_SUB, as_integer(f, size), rebias(format));
  rp_ref normal = shift_right(f, rp_emit_rounding_carry(f, moved, dropped), dropped);
  // The ulp of this number is the format's smallest subnormal, so the addition rounds.
  rp_ref offset = number(f, x, ldexp(smallest_subnormal(format), F32_MANTISSA));
  rp_ref subnormal = sub(f, as_integer(f, add(f, size, offset)), as_integer(f, offset));
  return choose(f, below(f, size, ldexp(1, 1 - format->bias)), subnormal, normal);
}

static rp_ref round_to_small(rp_loop *f, const rp_element_info *format, rp_ref x) {
  uint64_t top = low_ones(format->bits - 1);
  rp_ref size = round_magnitude(f, format, x), is_nan = unequal(f, x, x);
  rp_ref sign = shift_right(f, as_integer(f, sign_of(f, x)), 32 - format->bits);
  rp_ref minus = pattern(f, size, top + 1);
  rp_ref saturated = bit_or(f, sign, with_bits(f, RP_LOOP_MIN, size, top));
  switch (format->specials) {
  case RP_SPECIALS_IEEE: {
    uint64_t infinity = infinity_bits(format);
    rp_ref nan = pattern(f, size, infinity | UINT64_C(1) << (format->mantissa_bits - 1));
    return bit_or(f, sign, choose(f, is_nan, nan, with_bits(f, RP_LOOP_MIN, size, infinity)));
  }
  case RP_SPECIALS_NAN_MINUS:
    return choose(f, exceeds(f, size, top), minus,
                  choose(f, exceeds(f, size, 0), bit_or(f, sign, size), size));
  case RP_SPECIALS_NONE: return choose(f, is_nan, bit_xor(f, sign, minus), saturated);
  default: return saturated;
  }
}

// Every negative number becomes NaN, however small, but -0 does not.
static rp_ref round_to_unsigned(rp_loop *f, const rp_element_info *format, rp_ref x) {
  rp_ref size = with_bits(f, RP_LOOP_MIN, round_magnitude(f, format, x), 0xff);
  rp_ref is_negative =
      less(f, pattern(f, size, 0), with_bits(f, RP_LOOP_XOR, as_integer(f, x), top_bit(f, size)));
  return choose(f, is_negative, pattern(f, size, 0xff), size);
}

rp_ref rp_emit_round_to_odd(rp_loop *f, rp_ref x, rp_ref is_inexact, rp_ref overshoots) {
  rp_ref truncated = sub(f, as_integer(f, x), rp_loop_convert(f, overshoots, RP_LOOP_I32));
  return as_float(f, bit_or(f, truncated, rp_loop_convert(f, is_inexact, RP_LOOP_I32)));
}

rp_ref rp_emit_round(rp_loop *f, rp_element element, rp_ref x) {
  if (!rp_is_narrow_float(element)) return rp_loop_convert(f, x, rp_held_kind(element));
  if (is_wide(f, x)) {
    rp_ref nearest = rp_loop_convert(f, x, RP_LOOP_F32);
    rp_ref back = rp_loop_convert(f, nearest, RP_LOOP_F64);
    x = rp_emit_round_to_odd(f, nearest, unequal(f, back, x),
                             less(f, magnitude(f, x), magnitude(f, back)));
  }
  switch (element) {
  case RP_BF16: return round_to_bf16(f, x);
  case RP_F16: return rp_loop_unary(f, RP_LOOP_FLOAT_TO_HALF, x);
  case RP_F8E5M3FNU: return round_to_unsigned(f, &rp_elements[element], x);
  case RP_F8E8M0FNU: return round_to_scale(f, x);
  default: return round_to_small(f, &rp_elements[element], x);
  }
}

static rp_ref integer_to_float(rp_loop *f, rp_ref x, rp_element from, rp_loop_kind kind) {
  if (from == RP_U32 && kind == RP_LOOP_F64)
    return plus(f, rp_loop_convert(f, with_bits(f, RP_LOOP_XOR, x, top_bit(f, x)), kind), 0x1p31);
  if (from == RP_U32)
    return times_plus(f, rp_loop_convert(f, shift_right(f, x, 16), kind), 0x1p16,
                      rp_loop_convert(f, masked(f, x, 0xffff), kind));
  if (from != RP_U64) return rp_loop_convert(f, x, kind);
  // Half of a large number fits, and its last bit still decides a tie.
  rp_ref is_large = with_bits(f, RP_LOOP_LT, x, 0);
  rp_ref half = bit_or(f, shift_right(f, x, 1), masked(f, x, 1));
  rp_ref value = rp_loop_convert(f, choose(f, is_large, half, x), kind);
  return choose(f, is_large, add(f, value, value), value);
}

// Rounds an integer to odd if the float of its own width would have to round it.
static rp_ref shortened_integer(rp_loop *f, rp_ref x, bool is_signed) {
  int precision = mantissa_bits_of(f, x) + 1;
  uint64_t dropped = low_ones(width_of(f, x) - precision), limit = UINT64_C(1) << precision;
  rp_ref sticky = with_bits(f, RP_LOOP_ADD, masked(f, x, dropped), dropped);
  rp_ref is_exact = is_signed
                        ? with_bits(f, RP_LOOP_ULT, with_bits(f, RP_LOOP_ADD, x, limit), 2 * limit)
                        : with_bits(f, RP_LOOP_ULT, x, limit);
  return choose(f, is_exact, x, masked(f, bit_or(f, x, sticky), ~dropped));
}

static rp_ref integer_to_any_float(rp_loop *f, rp_ref x, rp_element from, rp_element to) {
  if (!rp_is_narrow_float(to)) return integer_to_float(f, x, from, rp_held_kind(to));
  // With a shorter exponent, an integer that F32 rounds overflows anyway.
  if (rp_element_bits(from) < 32 || rp_elements[to].exponent_bits < 8)
    return rp_emit_round(f, to, integer_to_float(f, x, from, RP_LOOP_F32));
  x = shortened_integer(f, x, rp_is_signed(from));
  rp_loop_kind kind = is_wide(f, x) ? RP_LOOP_F64 : RP_LOOP_F32;
  return rp_emit_round(f, to, integer_to_float(f, x, from, kind));
}

// Saturates, and takes NaN to zero.
static rp_ref float_to_integer(rp_loop *f, rp_ref x, rp_element to) {
  rp_loop_kind kind = rp_held_kind(to);
  int value_bits = rp_element_bits(to) - rp_is_signed(to);
  double limit = ldexp(1, value_bits);
  rp_ref zero = number(f, x, 0);
  if (rp_is_signed(to)) x = choose(f, equal(f, x, x), at_least(f, x, -limit), zero);
  else x = rp_loop_binary(f, RP_LOOP_GREATER, x, zero);
  if (value_bits < 32 && value_bits <= mantissa_bits_of(f, x))
    return rp_loop_convert(f, at_most(f, x, limit - 1), kind);

  rp_ref value = rp_loop_convert(f, x, kind);
  if (rp_is_unsigned(to)) {
    rp_ref rest = rp_loop_convert(f, plus(f, x, -limit / 2), kind);
    value =
        choose(f, below(f, x, limit / 2), value, with_bits(f, RP_LOOP_XOR, rest, top_bit(f, rest)));
  }
  return choose(f, below(f, x, limit), value, pattern(f, value, low_ones(value_bits)));
}

static rp_ref integer_to_integer(rp_loop *f, rp_ref x, rp_element from, rp_element to) {
  int bits = rp_element_bits(to);
  x = from == RP_U32 && bits == 64 ? rp_loop_zero_extend(f, x)
                                   : rp_loop_convert(f, x, rp_held_kind(to));
  bool fits = bits > rp_element_bits(from) && (rp_is_signed(to) || !rp_is_signed(from));
  return fits ? x : rp_emit_extend(f, x, bits, rp_is_signed(to));
}

static rp_ref from_bool(rp_loop *f, rp_ref x, rp_element to) {
  if (!rp_is_float(to)) return rp_loop_convert(f, x, rp_held_kind(to));
  int lanes = lanes_of(f, x);
  return choose(f, x, rp_emit_constant(f, to, rp_float_to_bits(to, 1), lanes),
                rp_emit_constant(f, to, rp_float_to_bits(to, 0), lanes));
}

rp_ref rp_emit_convert(rp_loop *f, rp_ref x, rp_element from, rp_element to) {
  if (from == to) return x;
  if (from == RP_I1) return from_bool(f, x, to);
  if (rp_is_float(from)) x = rp_emit_widen(f, from, x);
  if (to == RP_I1) return rp_loop_convert(f, with_bits(f, RP_LOOP_NE, x, 0), rp_held_kind(to));
  if (rp_is_float(from))
    return rp_is_float(to) ? rp_emit_round(f, to, x) : float_to_integer(f, x, to);
  return rp_is_float(to) ? integer_to_any_float(f, x, from, to)
                         : integer_to_integer(f, x, from, to);
}
