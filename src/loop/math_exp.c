// The exponential and its kin: exp(x) = 2^k exp(r), where x = k ln 2 + r and |r| <= ln(2)/2.
#include "loop/math.h"
#include "loop/math_parts.h"
#include "loop/math_tables.h"

typedef struct {
  rp_ref k;
  rp_ref biased; // An integer whose low bits are k plus the caller's bias.
  rp_ref rest;   // Exact: r, but for k times the low piece of ln 2.
} reduction;

static reduction reduce(rp_loop *f, rp_ref x, int bias) {
  double offset = rounder(f, x) + bias;
  rp_ref shifted = times_plus(f, x, M_LOG2E, number(f, x, offset));
  rp_ref k = plus(f, shifted, -offset);
  return (reduction){k, as_integer(f, shifted), times_plus(f, k, -ln2[is_wide(f, x)][0], x)};
}

static double minus_ln2_low(rp_loop *f, rp_ref like) { return -ln2[is_wide(f, like)][1]; }

// exp(r) - 1 - r + addend
static rp_ref tail_plus(rp_loop *f, rp_ref r, rp_ref addend) {
  rp_ref tail = rp_math_polynomial(f, exp_tail, r);
  return mul_add(f, mul(f, r, r), tail, addend);
}

static rp_ref reduced_expm1(rp_loop *f, reduction x) {
  rp_ref r = times_plus(f, x.k, minus_ln2_low(f, x.k), x.rest);
  return tail_plus(f, r, r);
}

// Just past where the result overflows, and where it rounds to zero.
static double overflow_bound(rp_loop *f, rp_ref like) { return is_wide(f, like) ? 710 : 89; }
static double underflow_bound(rp_loop *f, rp_ref like) { return is_wide(f, like) ? -746 : -104; }

static rp_ref clamped(rp_loop *f, rp_ref x) {
  return at_least(f, at_most(f, x, overflow_bound(f, x)), underflow_bound(f, x));
}

// 2^k is two factors, since it may be no normal number. `x` has twice the format's bias.
static rp_ref first_factor(rp_loop *f, reduction x) {
  return from_exponent(f, shift_right(f, x.biased, 1));
}
static rp_ref second_factor(rp_loop *f, reduction x) {
  return from_exponent(f, sub(f, x.biased, shift_right(f, x.biased, 1)));
}

// 2^k (1 + fraction)
static rp_ref scaled_by_power(rp_loop *f, reduction x, rp_ref fraction) {
  if (rp_loop_has_exponent_ops(f)) return rp_loop_scale(f, plus(f, fraction, 1), x.k);
  rp_ref factor = first_factor(f, x);
  rp_ref scaled = mul_add(f, fraction, factor, factor);
  return mul(f, scaled, second_factor(f, x));
}

static rp_ref exp_of_clamped(rp_loop *f, rp_ref x) {
  reduction reduced = reduce(f, x, 2 * bias_of(f, x));
  return scaled_by_power(f, reduced, reduced_expm1(f, reduced));
}

rp_ref rp_math_exp2(rp_loop *f, rp_ref operand) {
  rp_ref x = in_vector(f, operand);
  int bias = bias_of(f, x);
  x = at_least(f, at_most(f, x, bias + 1), -bias - mantissa_bits_of(f, x) - 2);
  double offset = rounder(f, x) + 2 * bias;
  rp_ref shifted = plus(f, x, offset), k = plus(f, shifted, -offset);
  rp_ref r = times(f, sub(f, x, k), M_LN2);
  reduction reduced = {k, as_integer(f, shifted), r};
  return shaped_like(f, operand, scaled_by_power(f, reduced, tail_plus(f, r, r)));
}

rp_ref rp_math_exp(rp_loop *f, rp_ref x) {
  return shaped_like(f, x, exp_of_clamped(f, clamped(f, in_vector(f, x))));
}

rp_ref rp_math_long_exp(rp_loop *f, rp_math_sum x) {
  reduction reduced = reduce(f, clamped(f, x.high), 2 * bias_of(f, x.high));
  rp_ref low = times_plus(f, reduced.k, minus_ln2_low(f, x.low), x.low);
  rp_ref tail = tail_plus(f, add(f, reduced.rest, low), low);
  rp_math_sum head = exact_sum(f, number(f, low, 1), reduced.rest);
  rp_ref unscaled = add(f, head.high, add(f, head.low, tail));
  if (rp_loop_has_exponent_ops(f)) return rp_loop_scale(f, unscaled, reduced.k);
  rp_ref scaled = mul(f, unscaled, first_factor(f, reduced));
  return mul(f, scaled, second_factor(f, reduced));
}

// Twice s - 1/2 + s (exp(r) - 1), with s = 2^(k - 1), which cannot overflow. The exact part of r
// goes in first, because it cancels against s - 1/2.
rp_ref rp_math_expm1(rp_loop *f, rp_ref operand) {
  rp_ref x = in_vector(f, operand);
  rp_ref bounded = at_least(f, at_most(f, x, overflow_bound(f, x)), -40);
  reduction reduced = reduce(f, bounded, bias_of(f, x) - 1);
  rp_ref low = times(f, reduced.k, minus_ln2_low(f, x));
  rp_ref tail = tail_plus(f, add(f, reduced.rest, low), low);
  rp_ref scale = from_exponent(f, reduced.biased);
  rp_ref half = mul_add(f, scale, tail, mul_add(f, scale, reduced.rest, plus(f, scale, -0.5)));
  return shaped_like(f, operand, unless_tiny(f, x, add(f, half, half)));
}

// 1 / (1 + e) or e / (1 + e), with e = exp(-|x|). A step of refinement undoes the rounding of the
// denominator.
rp_ref rp_math_logistic(rp_loop *f, rp_ref operand) {
  rp_ref x = in_vector(f, operand), one = number(f, x, 1);
  rp_ref negative = with_bits(f, RP_LOOP_OR, x, top_bit(f, x));
  rp_ref e = exp_of_clamped(f, at_least(f, negative, underflow_bound(f, x)));
  rp_ref numerator = choose(f, below(f, x, 0), e, one);
  rp_ref inverse = over(f, one, add(f, e, one));
  rp_ref quotient = mul(f, numerator, inverse);
  rp_ref excess = mul_add(f, quotient, e, sub(f, quotient, numerator));
  return shaped_like(f, operand, mul_add(f, negated(f, excess), inverse, quotient));
}

// With |x| = u + k ln(2) / 2, s = 2^k and u coth(u) = 1 + w, the result is the ratio of
// (s - 1)(1 + w) + (s + 1) u to (s + 1)(1 + w) + (s - 1) u. Only its distance from min(|x|, 1)
// comes from the division, so the roundings count for little.
rp_ref rp_math_tanh(rp_loop *f, rp_ref operand) {
  rp_ref x = in_vector(f, operand), a = at_most(f, magnitude(f, x), 20), guess = at_most(f, a, 1);
  double offset = rounder(f, x) + bias_of(f, x);
  rp_ref shifted = times_plus(f, a, 2 * M_LOG2E, number(f, x, offset));
  rp_ref u = times_plus(f, plus(f, shifted, -offset), -M_LN2 / 2, a), square = mul(f, u, u);
  // Where s + 1 is rounded, these two still differ by 2.
  rp_ref more = plus(f, from_exponent(f, as_integer(f, shifted)), 1), fewer = plus(f, more, -2);
  rp_ref w = mul(f, square, rp_math_polynomial(f, coth_tail, square));
  rp_ref even = mul_add(f, negated(f, guess), more, fewer);
  rp_ref odd = mul_add(f, negated(f, guess), fewer, more);
  rp_ref excess = mul_add(f, even, w, mul_add(f, odd, u, even));
  rp_ref denominator = mul_add(f, more, w, mul_add(f, fewer, u, more));
  rp_ref result = add(f, guess, over(f, excess, denominator));
  return shaped_like(f, operand, bit_or(f, result, sign_of(f, x)));
}
