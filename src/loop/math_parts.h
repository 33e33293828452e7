// What the elementary functions share.
#pragma once

#include "base/polynomial.h"
#include "loop/math_ops.h"

// An unevaluated sum, for about twice the precision. An operand's low part may be absent.
typedef struct {
  rp_ref high, low;
} rp_math_sum;

rp_ref rp_math_evaluate(rp_loop *f, const rp_polynomial *polynomial, rp_ref x);

// `table` holds the polynomial for F32, then that for F64.
static inline rp_ref rp_math_polynomial(rp_loop *f, const rp_polynomial table[2], rp_ref x) {
  return rp_math_evaluate(f, &table[is_wide(f, x)], x);
}

// The polynomial's value at `x`. Each leading term must outweigh all that follow it twice over.
rp_math_sum rp_math_long_series(rp_loop *f, const rp_long_polynomial *series, rp_math_sum x);

// x = 2^exponent mantissa. Both are floats.
typedef struct {
  rp_ref exponent, mantissa;
  rp_ref exponent_bits; // For some callers: the exponent as an integer, in its field's place.
} rp_math_decomposition;

// The mantissa is in [3/4, 3/2). Where the logarithm is not finite, it takes the exponent's place,
// beside the longest chain of instructions.
rp_math_decomposition rp_math_decompose(rp_loop *f, rp_ref x);

// With about ten bits more than a float has. The low part may be a few thousand ulps of the high.
rp_math_sum rp_math_long_log(rp_loop *f, rp_ref x);

// exp(x.high + x.low), for a low part under 2^-9, within little more than half an ulp.
rp_ref rp_math_long_exp(rp_loop *f, rp_math_sum x);

// The logarithm of a sum of ever smaller parts, the first positive and normal, within little more
// than half an ulp.
rp_ref rp_math_log_of_sum(rp_loop *f, rp_ref high, rp_ref middle, rp_ref low);

// A scalar works in lane 0 of a short vector, where its bits are at hand without a trip through an
// integer register.
static inline rp_ref in_vector(rp_loop *f, rp_ref x) {
  if (lanes_of(f, x) > 1 || rp_loop_vector_bytes(f) == RP_NO_VECTORS) return x;
  return rp_loop_pack(f, &x, 1, is_wide(f, x) ? 2 : 4);
}
static inline rp_ref shaped_like(rp_loop *f, rp_ref operand, rp_ref result) {
  return lanes_of(f, operand) < lanes_of(f, result) ? rp_loop_extract(f, result, 0) : result;
}

// Adding this rounds a small float to an integer, and leaves that in the sum's low bits.
static inline double rounder(rp_loop *f, rp_ref like) {
  return is_wide(f, like) ? 0x1.8p52 : 0x1.8p23;
}

// The float whose biased exponent is the low bits of an integer.
static inline rp_ref from_exponent(rp_loop *f, rp_ref biased) {
  return as_float(f, shift_left(f, biased, mantissa_bits_of(f, biased)));
}

// Exact if x is a multiple of y's ulp, as it is when it is the larger.
static inline rp_math_sum exact_sum(rp_loop *f, rp_ref x, rp_ref y) {
  rp_ref high = add(f, x, y);
  return (rp_math_sum){high, add(f, sub(f, x, high), y)};
}

static inline rp_math_sum unordered_sum(rp_loop *f, rp_ref x, rp_ref y) {
  rp_ref high = add(f, x, y), of_y = sub(f, high, x), of_x = sub(f, high, of_y);
  rp_ref lost = sub(f, x, of_x);
  return (rp_math_sum){high, add(f, lost, sub(f, y, of_y))};
}

static inline rp_math_sum exact_product(rp_loop *f, rp_ref x, rp_ref y) {
  rp_ref high = mul(f, x, y);
  return (rp_math_sum){high, mul_add(f, x, y, negated(f, high))};
}

static inline rp_math_sum as_sum(rp_ref x) { return (rp_math_sum){x, 0}; }

static inline rp_math_sum constant_sum(rp_loop *f, rp_ref like, const double *pieces) {
  return (rp_math_sum){number(f, like, pieces[0]), number(f, like, pieces[1])};
}

static inline rp_math_sum choose_sum(rp_loop *f, rp_ref mask, rp_math_sum x, rp_math_sum y) {
  rp_ref high = choose(f, mask, x.high, y.high);
  return (rp_math_sum){high, choose(f, mask, x.low, y.low)};
}

static inline rp_math_sum total(rp_loop *f, rp_math_sum x, rp_math_sum y) {
  rp_math_sum sum = unordered_sum(f, x.high, y.high);
  return (rp_math_sum){sum.high, add(f, sum.low, add(f, x.low, y.low))};
}

// Where x is the larger.
static inline rp_math_sum ordered_total(rp_loop *f, rp_math_sum x, rp_math_sum y) {
  rp_math_sum sum = exact_sum(f, x.high, y.high);
  return (rp_math_sum){sum.high, add(f, sum.low, add(f, x.low, y.low))};
}

static inline rp_math_sum product(rp_loop *f, rp_math_sum x, rp_math_sum y) {
  rp_math_sum result = exact_product(f, x.high, y.high);
  if (y.low) result.low = mul_add(f, x.high, y.low, result.low);
  if (x.low) result.low = mul_add(f, x.low, y.high, result.low);
  return result;
}

// `inverse` is that of y.high.
static inline rp_math_sum quotient_by(rp_loop *f, rp_math_sum x, rp_math_sum y, rp_ref inverse) {
  rp_ref high = mul(f, x.high, inverse), rest = mul_add(f, negated(f, high), y.high, x.high);
  if (x.low) rest = add(f, rest, x.low);
  if (y.low) rest = mul_add(f, negated(f, high), y.low, rest);
  return (rp_math_sum){high, mul(f, rest, inverse)};
}

// Keeps the sign of a zero, and the bits of a number too small to matter beside its square.
static inline rp_ref unless_tiny(rp_loop *f, rp_ref x, rp_ref result) {
  return choose(f, below(f, magnitude(f, x), is_wide(f, x) ? 0x1p-54 : 0x1p-25), x, result);
}
