// Logarithms, powers, roots and remainders: the functions that take a float's exponent apart.
#include "loop/math.h"
#include "loop/math_parts.h"
#include "loop/math_tables.h"

typedef rp_math_decomposition decomposition;

// x = 2^exponent mantissa, where least <= mantissa < 2 least, for a positive finite x. `shift` is
// taken from the exponent.
static decomposition decompose_normal(rp_loop *f, rp_ref x, double least, rp_ref shift) {
  int places = mantissa_bits_of(f, x);
  rp_ref bits = as_integer(f, x), one = as_integer(f, number(f, x, 1));
  rp_ref least_bits = as_integer(f, number(f, x, least));
  rp_ref moved = add(f, bits, sub(f, one, least_bits));
  rp_ref mantissa = add(f, masked(f, moved, low_ones(places)), least_bits);
  rp_ref offset = number(f, x, rounder(f, x));
  rp_ref biased = bit_or(f, as_float(f, shift_right(f, moved, places)), offset);
  rp_ref exponent = sub(f, biased, shift);
  return (decomposition){exponent, as_float(f, mantissa), sub(f, bits, mantissa)};
}

static rp_ref exponent_shift(rp_loop *f, rp_ref like, int scaled_by) {
  return number(f, like, rounder(f, like) + bias_of(f, like) + scaled_by);
}

static decomposition decompose(rp_loop *f, rp_ref x, double least) {
  rp_ref is_subnormal = below(f, x, is_wide(f, x) ? 0x1p-1022 : 0x1p-126);
  rp_ref normal = choose(f, is_subnormal, times(f, x, 0x1p60), x);
  rp_ref shift = choose(f, is_subnormal, exponent_shift(f, x, 60), exponent_shift(f, x, 0));
  return decompose_normal(f, normal, least, shift);
}

// log(x) where that is not finite, and `usual` elsewhere.
static rp_ref with_special_logs(rp_loop *f, rp_ref x, rp_ref usual) {
  rp_ref special = choose(f, below(f, x, 0), number(f, x, NAN), number(f, x, -INFINITY));
  rp_ref unless_low = choose(f, below(f, x, INFINITY), usual, x);
  return choose(f, less_equal(f, x, number(f, x, 0)), special, unless_low);
}

decomposition rp_math_decompose(rp_loop *f, rp_ref x) {
  if (rp_loop_has_exponent_ops(f)) {
    rp_ref mantissa = rp_loop_mantissa(f, x), exponent = rp_loop_exponent(f, x);
    return (decomposition){sub(f, exponent, rp_loop_exponent(f, mantissa)), mantissa};
  }
  decomposition parts = decompose(f, x, 0.75);
  parts.exponent = with_special_logs(f, x, parts.exponent);
  return parts;
}

// exponent ln 2 + log(1 + x), for x in [-1/4, 1/2]. For F64, a division saves twelve terms.
static rp_ref log_from_parts(rp_loop *f, rp_ref exponent, rp_ref x) {
  const double *pieces = ln2[is_wide(f, x)];
  rp_ref factor, series;
  if (is_wide(f, x)) {
    factor = over(f, x, plus(f, x, 2));
    rp_ref square = mul(f, factor, factor);
    series = mul_add(f, rp_math_evaluate(f, atanh_series, square), square, negated(f, x));
  } else {
    factor = mul(f, x, x);
    series = mul_add(f, rp_math_evaluate(f, log_tail, x), x, number(f, x, -0.5));
  }
  rp_ref tail = mul_add(f, factor, series, times(f, exponent, pieces[1]));
  return add(f, times_plus(f, exponent, pieces[0], x), tail);
}

rp_ref rp_math_log(rp_loop *f, rp_ref operand) {
  decomposition parts = rp_math_decompose(f, in_vector(f, operand));
  return shaped_like(f, operand, log_from_parts(f, parts.exponent, plus(f, parts.mantissa, -1)));
}

// 1 + x, being rounded, gives only the exponent k. The mantissa less one is x 2^-k + (2^-k - 1).
rp_ref rp_math_log1p(rp_loop *f, rp_ref operand) {
  rp_ref x = in_vector(f, operand), sum = plus(f, x, 1);
  // The bounds keep the arithmetic finite under a special value.
  rp_ref bounded = at_most(f, at_least(f, x, is_wide(f, x) ? 0x1p-53 - 1 : 0x1p-24 - 1),
                           is_wide(f, x) ? 0x1.fffffffffffffp1023 : 0x1.fffffep127);
  decomposition parts = decompose_normal(f, plus(f, bounded, 1), 0.75, exponent_shift(f, x, 0));
  rp_ref scaled = as_float(f, sub(f, as_integer(f, bounded), parts.exponent_bits));
  rp_ref four_scales = as_float(f, sub(f, as_integer(f, number(f, x, 4)), parts.exponent_bits));
  rp_ref fraction = add(f, scaled, times_plus(f, four_scales, 0.25, number(f, x, -1)));
  rp_ref result = log_from_parts(f, with_special_logs(f, sum, parts.exponent), fraction);
  return shaped_like(f, operand, unless_tiny(f, x, result));
}

// log(1 + x) = 2 atanh(s/2), with s = x / (1 + x/2). The terms in s and s^3 get twice the
// precision.
static rp_math_sum long_log1p(rp_loop *f, rp_ref x) {
  rp_ref one = number(f, x, 1), minus_half = times(f, x, -0.5);
  rp_ref inverse = over(f, one, sub(f, one, minus_half));
  rp_ref s = mul(f, x, inverse);
  rp_ref s_low = mul(f, mul_add(f, s, minus_half, sub(f, x, s)), inverse);

  rp_math_sum square = exact_product(f, s, s), cube = exact_product(f, square.high, s);
  cube.low = mul_add(f, square.low, s, cube.low);
  const double *pieces = twelfth[is_wide(f, x)];
  rp_ref series = rp_math_polynomial(f, long_log_tail, square.high);
  rp_ref leading = number(f, x, pieces[0]), factor = mul_add(f, square.high, series, leading);
  rp_ref factor_low = plus(f, mul_add(f, square.high, series, sub(f, leading, factor)), pieces[1]);
  rp_math_sum tail = exact_product(f, cube.high, factor);
  tail.low = mul_add(f, cube.high, factor_low, mul_add(f, cube.low, factor, tail.low));

  rp_ref slope = times_plus(f, square.high, 1.0 / 16, number(f, x, 0.25));
  slope = mul_add(f, slope, square.high, one);
  rp_math_sum sum = exact_sum(f, s, tail.high);
  return (rp_math_sum){sum.high, add(f, sum.low, mul_add(f, s_low, slope, tail.low))};
}

rp_math_sum rp_math_long_log(rp_loop *f, rp_ref x) {
  const double *pieces = ln2[is_wide(f, x)];
  decomposition parts = rp_math_decompose(f, x);
  rp_math_sum fraction = long_log1p(f, plus(f, parts.mantissa, -1));
  rp_math_sum sum = exact_sum(f, times(f, parts.exponent, pieces[0]), fraction.high);
  rp_ref low = add(f, sum.low, times_plus(f, parts.exponent, pieces[1], fraction.low));
  return (rp_math_sum){sum.high, low};
}

rp_ref rp_math_log_of_sum(rp_loop *f, rp_ref high, rp_ref middle, rp_ref low) {
  const double *pieces = ln2[is_wide(f, high)];
  decomposition parts = decompose_normal(f, high, M_SQRT1_2, exponent_shift(f, high, 0));
  rp_ref scale = over(f, parts.mantissa, high);
  rp_math_sum x = unordered_sum(f, plus(f, parts.mantissa, -1), mul(f, middle, scale));
  x = unordered_sum(f, x.high, mul_add(f, low, scale, x.low));
  rp_math_sum fraction = long_log1p(f, x.high);
  rp_math_sum sum = exact_sum(f, times(f, parts.exponent, pieces[0]), fraction.high);
  rp_ref rest = add(f, fraction.low, over(f, x.low, plus(f, x.high, 1)));
  return add(f, sum.high, add(f, sum.low, times_plus(f, parts.exponent, pieces[1], rest)));
}

rp_ref rp_math_log2(rp_loop *f, rp_ref operand) {
  rp_ref x = in_vector(f, operand);
  decomposition parts = rp_math_decompose(f, x);
  rp_math_sum natural = long_log1p(f, plus(f, parts.mantissa, -1));
  double high = is_wide(f, x) ? M_LOG2E : (float)M_LOG2E;
  double low = M_LOG2E - high + 0x1.777d0ffda0d24p-56;
  rp_ref head = times_plus(f, natural.high, high, parts.exponent);
  rp_ref tail = times_plus(f, natural.low, high, times(f, natural.high, low));
  return shaped_like(f, operand, add(f, head, tail));
}

static rp_ref has_fraction(rp_loop *f, rp_ref x) {
  return unequal(f, rp_loop_unary(f, RP_LOOP_TRUNC, x), x);
}

rp_ref rp_math_pow(rp_loop *f, rp_ref base, rp_ref exponent) {
  rp_ref x = in_vector(f, base), y = in_vector(f, exponent);
  rp_ref a = magnitude(f, x), zero = number(f, x, 0);
  rp_math_sum logarithm = rp_math_long_log(f, a), power = exact_product(f, y, logarithm.high);
  rp_ref low = mul_add(f, y, logarithm.low, power.low);
  power.low = choose(f, below(f, magnitude(f, power.high), 800), low, zero);
  rp_ref is_unit = is_number(f, a, 1);
  power.high = choose(f, bit_or(f, is_unit, is_number(f, y, 0)), zero, power.high);
  rp_ref result = rp_math_long_exp(f, power);

  rp_ref is_fractional = has_fraction(f, y);
  rp_ref is_odd = and_not(f, has_fraction(f, times(f, y, 0.5)), is_fractional);
  result = bit_or(f, result, choose(f, is_odd, sign_of(f, x), zero));
  rp_ref is_negative = below(f, x, 0);
  rp_ref is_complex = bit_and(f, bit_and(f, is_negative, below(f, a, INFINITY)), is_fractional);
  return shaped_like(f, base, choose(f, is_complex, number(f, x, NAN), result));
}

static rp_ref power_of_two(rp_loop *f, rp_ref k) {
  return from_exponent(f, as_integer(f, add(f, k, exponent_shift(f, k, 0))));
}

// With |x| = 8^q w and w in [1, 8), Newton's method on an exact residual finds the root of w.
rp_ref rp_math_cbrt(rp_loop *f, rp_ref operand) {
  rp_ref x = in_vector(f, operand), a = magnitude(f, x);
  decomposition parts = decompose(f, a, 1);
  rp_ref q = times_plus(f, parts.exponent, 1.0 / 3, number(f, x, 0.125));
  q = rp_loop_unary(f, RP_LOOP_FLOOR, q);
  rp_ref spare = times_plus(f, q, -3, parts.exponent);
  rp_ref minus_w = mul(f, negated(f, parts.mantissa), power_of_two(f, spare));

  // The parabola through cbrt(2^spare) at 0, 1 and 2.
  rp_ref factor = times_plus(f, spare, 0.033779476089226, number(f, x, 0.226141573805647));
  factor = mul_add(f, factor, spare, number(f, x, 1));
  rp_ref root = mul(f, rp_math_polynomial(f, cbrt_guess, parts.mantissa), factor);
  for (int step = is_wide(f, x) ? 3 : 2; step > 0; step--) {
    rp_math_sum square = exact_product(f, root, root);
    rp_ref excess = mul_add(f, square.high, root, minus_w);
    if (step == 1) excess = mul_add(f, square.low, root, excess);
    root = mul_add(f, excess, over(f, number(f, x, -1.0 / 3), square.high), root);
  }
  root = mul(f, root, power_of_two(f, q));
  root = bit_or(f, root, sign_of(f, x));
  rp_ref is_positive = above(f, a, 0);
  return shaped_like(f, operand,
                     choose(f, bit_and(f, is_positive, below(f, a, INFINITY)), root, x));
}

rp_ref rp_math_rsqrt(rp_loop *f, rp_ref x) {
  return over(f, number(f, x, 1), rp_loop_unary(f, RP_LOOP_SQRT, x));
}

// The remainder of positive numbers whose quotient is an exact integer once truncated. If the
// division rounded up to an integer, the remainder's sign shows it, even when flushed to zero.
static rp_ref short_remainder(rp_loop *f, rp_ref x, rp_ref y) {
  rp_ref quotient = rp_loop_unary(f, RP_LOOP_TRUNC, over(f, x, y)), minus_y = negated(f, y);
  rp_ref rest = mul_add(f, quotient, minus_y, x);
  rp_ref larger = mul_add(f, plus(f, quotient, -1), minus_y, x);
  return choose(f, has_sign(f, rest), larger, rest);
}

static double quotient_scale(rp_loop *f, rp_ref like) {
  return is_wide(f, like) ? 0x1p-50 : 0x1p-21;
}

static rp_ref has_long_quotient(rp_loop *f, rp_ref x, rp_ref y) {
  return less(f, y, times(f, x, quotient_scale(f, x)));
}

// Takes remainders by y 2^j, for falling j, until the quotient is short.
static rp_ref shorten_quotient(rp_loop *f, rp_ref x, rp_ref y) {
  uint64_t mantissa = low_ones(mantissa_bits_of(f, x));
  rp_ref digits = masked(f, decompose(f, y, 1).mantissa, mantissa);
  rp_ref is_divisor = above(f, y, 0);
  rp_ref is_valid = bit_and(f, is_divisor, below(f, x, INFINITY));
  rp_loop_begin(f);
  rp_ref rest = rp_loop_carry(f, x);
  rp_ref is_long = bit_and(f, is_valid, has_long_quotient(f, rest, y));
  rp_loop_exit_unless(f, any_lane(f, is_long));
  rp_ref multiple = times(f, bit_or(f, masked(f, rest, ~mantissa), digits), quotient_scale(f, x));
  multiple = rp_loop_binary(f, RP_LOOP_GREATER, multiple, y);
  rp_loop_next(f, rest, choose(f, is_long, short_remainder(f, rest, multiple), rest));
  rp_loop_end(f);
  return rest;
}

rp_ref rp_math_fmod(rp_loop *f, rp_ref x, rp_ref y) {
  rp_ref dividend = magnitude(f, x), divisor = magnitude(f, y), rest = dividend;
  rp_loop_if(f, any_lane(f, has_long_quotient(f, dividend, divisor)), true);
  rp_ref shortened = shorten_quotient(f, dividend, divisor);
  rp_loop_else(f, &shortened, 1);
  rp_loop_end_if(f, &rest, 1);
  rest = short_remainder(f, rest, divisor);
  rest = choose(f, less(f, dividend, divisor), dividend, rest);
  return bit_or(f, rest, sign_of(f, x));
}
