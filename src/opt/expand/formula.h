// Short names for element-wise arithmetic on f32 and f64 tensors, so that a formula reads as one. A
// constant takes the type of the value that it meets.
//
// A later pass fuses a product with one use into its addition. A formula that needs the product
// rounded must use it twice.
#pragma once

#include <math.h>

#include "ir/build.h"

typedef rp_value *term;

#define RP_FORMULA_BINARY(name, op)                        \
  static inline term name(rp_builder *b, term x, term y) { \
    return rp_build_binary(b, RP_OP_##op, x, y);           \
  }
RP_FORMULA_BINARY(add, ADD)
RP_FORMULA_BINARY(sub, SUBTRACT)
RP_FORMULA_BINARY(mul, MULTIPLY)
RP_FORMULA_BINARY(over, DIVIDE)
RP_FORMULA_BINARY(larger, MAXIMUM)
RP_FORMULA_BINARY(smaller, MINIMUM)
RP_FORMULA_BINARY(both, AND)
RP_FORMULA_BINARY(either, OR)
RP_FORMULA_BINARY(raised, POWER)
RP_FORMULA_BINARY(angle_of, ATAN2)
#undef RP_FORMULA_BINARY

#define RP_SHORT_UNARY(name, op) \
  static inline term name(rp_builder *b, term x) { return rp_build_unary(b, RP_OP_##op, x); }
RP_SHORT_UNARY(negated, NEGATE)
RP_SHORT_UNARY(magnitude, ABS)
RP_SHORT_UNARY(root_of, SQRT)
RP_SHORT_UNARY(exp_of, EXP)
RP_SHORT_UNARY(log_of, LOG)
RP_SHORT_UNARY(log1p_of, LOG1P)
RP_SHORT_UNARY(sine_of, SINE)
RP_SHORT_UNARY(cosine_of, COSINE)
#undef RP_SHORT_UNARY

static inline bool is_f64(const rp_value *x) { return x->type.element == RP_F64; }

static inline term number(rp_builder *b, const rp_value *like, double value) {
  return rp_build_number(b, like->type, value);
}
static inline term plus(rp_builder *b, term x, double value) {
  return add(b, x, number(b, x, value));
}
static inline term times(rp_builder *b, term x, double value) {
  return mul(b, x, number(b, x, value));
}
static inline term subtracted_from(rp_builder *b, double value, term x) {
  return sub(b, number(b, x, value), x);
}
static inline term reciprocal(rp_builder *b, term x) { return over(b, number(b, x, 1), x); }
static inline term mul_add(rp_builder *b, term x, term y, term addend) {
  return rp_build(b, RP_OP_FMA, RP_VALUES(x, y, addend), NULL, x->type);
}

static inline term below(rp_builder *b, term x, double bound) {
  return rp_build_compare(b, RP_LT, x, number(b, x, bound));
}
static inline term above(rp_builder *b, term x, double bound) {
  return rp_build_compare(b, RP_GT, x, number(b, x, bound));
}
static inline term is_number(rp_builder *b, term x, double value) {
  return rp_build_compare(b, RP_EQ, x, number(b, x, value));
}
static inline term is_nan(rp_builder *b, term x) { return rp_build_compare(b, RP_NE, x, x); }
static inline term is_infinite(rp_builder *b, term x) {
  return is_number(b, magnitude(b, x), INFINITY);
}

static inline term choose(rp_builder *b, term test, term if_true, term if_false) {
  return rp_build_select(b, test, if_true, if_false);
}
static inline term number_if(rp_builder *b, term test, double value, term otherwise) {
  return choose(b, test, number(b, otherwise, value), otherwise);
}

// `size` with its sign flipped if that of `x` is set.
static inline term signed_as(rp_builder *b, term size, term x) {
  term bits = rp_build_bitcast(b, x, is_f64(x) ? RP_U64 : RP_U32);
  term sign = both(b, bits, rp_build_bits(b, bits->type, UINT64_C(1) << (is_f64(x) ? 63 : 31)));
  bits = rp_build_binary(b, RP_OP_XOR, rp_build_bitcast(b, size, bits->type.element), sign);
  return rp_build_bitcast(b, bits, x->type.element);
}

// Just under where exp overflows.
static inline double exp_limit(const rp_value *like) { return is_f64(like) ? 709 : 88; }

// Beyond this, 1 is nothing beside a number, whose square is still finite.
static inline double huge_bound(void) { return 0x1p60; }
