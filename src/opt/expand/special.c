#include "opt/expand/special.h"

#include "ir/numerics.h"
#include "opt/expand/formula.h"
#include "opt/expand/special_tables.h"
#include "opt/shapes.h"

static term horner(rp_builder *b, const rp_polynomial *polynomial, term x) {
  term sum = number(b, x, polynomial->coefficients[polynomial->count - 1]);
  for (int i = polynomial->count - 2; i >= 0; i--)
    sum = mul_add(b, sum, x, number(b, x, polynomial->coefficients[i]));
  return sum;
}

static term one_less_square(rp_builder *b, term x) {
  return mul_add(b, negated(b, x), x, number(b, x, 1));
}

// x + x z P(z), for an odd function's table, which has z = x^2.
static term odd_series(rp_builder *b, const rp_polynomial tail[2], term x, term z) {
  return mul_add(b, mul(b, x, z), horner(b, &tail[is_f64(x)], z), x);
}

// Both are some quarter turns and a multiple of asin(s), with s at most 1/2: nearer to 1,
// asin(a) = pi/2 - 2 asin(sqrt((1 - a) / 2)).
static term build_arc(rp_builder *b, term x, bool is_sine) {
  term a = magnitude(b, x), is_steep = above(b, a, 0.5), half = number(b, x, 0.5);
  term z = choose(b, is_steep, mul_add(b, a, number(b, x, -0.5), half), mul(b, a, a));
  term twice_root = times(b, root_of(b, z), 2), turns, lead;
  if (is_sine) {
    turns = number_if(b, is_steep, 1, number(b, x, 0));
    lead = choose(b, is_steep, negated(b, twice_root), a);
  } else {
    turns = choose(b, is_steep, number_if(b, below(b, x, 0), 2, number(b, x, 0)), number(b, x, 1));
    lead = signed_as(b, choose(b, is_steep, twice_root, negated(b, a)), x);
  }
  double high = is_f64(x) ? M_PI_2 : (float)M_PI_2, low = M_PI_2 - high + 0x1.1a62633145c07p-54;
  term head = mul_add(b, turns, number(b, x, high), lead);
  term lost = add(b, mul_add(b, turns, number(b, x, high), negated(b, head)), lead);
  lost = mul_add(b, turns, number(b, x, low), lost);
  term angle = add(b, head, mul_add(b, mul(b, lead, z), horner(b, &asin_tail[is_f64(x)], z), lost));
  return is_sine ? signed_as(b, angle, x) : angle;
}

// log(1 + excess), or log(2 + 2 excess) where `is_halved`.
static term log_of_sum(rp_builder *b, term excess, term is_halved) {
  term logarithm = log1p_of(b, excess);
  return choose(b, is_halved, plus(b, logarithm, M_LN2), logarithm);
}

// Halving keeps a huge sum finite, and brings one of about 2 to where log1p is at its best.
static term build_asinh(rp_builder *b, term x) {
  term a = magnitude(b, x), hypotenuse = root_of(b, mul_add(b, a, a, number(b, a, 1)));
  term is_middling = below(b, a, 1.5), is_huge = above(b, a, huge_bound());
  term excess =
      mul_add(b, a, over(b, a, plus(b, hypotenuse, 1)), choose(b, is_middling, plus(b, a, -1), a));
  excess = choose(b, is_middling, times(b, excess, 0.5), choose(b, is_huge, a, excess));
  term far = log_of_sum(b, excess, either(b, is_middling, is_huge));
  term near = odd_series(b, asinh_tail, a, mul(b, a, a));
  return signed_as(b, choose(b, below(b, a, 0.625), near, far), x);
}

// Near 1, acosh(1 + t) = 2 asinh(sqrt(t / 2)).
static term build_acosh(rp_builder *b, term x) {
  term t = plus(b, x, -1), is_huge = above(b, x, huge_bound());
  term excess = add(b, t, root_of(b, mul_add(b, x, x, number(b, x, -1))));
  term far = log_of_sum(b, choose(b, is_huge, x, excess), is_huge);
  term near = odd_series(b, asinh_tail, root_of(b, add(b, t, t)), times(b, t, 0.5));
  return choose(b, below(b, t, 0.75), near, far);
}

static term build_atanh(rp_builder *b, term x) {
  term a = magnitude(b, x), excess = over(b, add(b, a, a), subtracted_from(b, 1, a));
  term far = number_if(b, above(b, a, 1), NAN, times(b, log1p_of(b, excess), 0.5));
  return signed_as(b, choose(b, below(b, a, 0.5), odd_series(b, atanh_tail, a, mul(b, a, a)), far),
                   x);
}

// exp(a) / 2 + weight / exp(a). Where exp(a) may overflow, a little more than log(2) comes off a,
// exactly, and a small multiple of the power makes up for the excess.
static term half_exp_plus(rp_builder *b, term a, double weight) {
  const double shift = 89.0 / 128, correction = 0x1.1c1ec85295575p-9; // exp(shift) / 2 - 1
  term is_large = above(b, a, exp_limit(a));
  term power = exp_of(b, choose(b, is_large, plus(b, a, -shift), a));
  term rest = choose(b, is_large, power, over(b, number(b, a, weight), power));
  return mul_add(b, power, number_if(b, is_large, correction, number(b, a, 0.5)), rest);
}

static term build_sinh(rp_builder *b, term x) {
  term a = magnitude(b, x), near = odd_series(b, sinh_tail, a, mul(b, a, a));
  return signed_as(b, choose(b, below(b, a, 1), near, half_exp_plus(b, a, -0.5)), x);
}

rp_hyperbolic rp_build_hyperbolic(rp_builder *b, rp_value *x) {
  term a = magnitude(b, x), is_large = above(b, a, exp_limit(x));
  a = choose(b, is_large, times(b, a, 0.5), a);
  term less_one = rp_build_unary(b, RP_OP_EXPM1, a), whole = plus(b, less_one, 1);
  term one = number(b, a, 1), half = number(b, a, 0.5);
  term ratio = choose(b, is_large, one, over(b, less_one, whole));
  term sinh_of_x = signed_as(b, times(b, add(b, less_one, ratio), 0.5), x);
  term cosh_of_x = mul_add(b, whole, half, over(b, half, whole));
  return (rp_hyperbolic){sinh_of_x, cosh_of_x, choose(b, is_large, whole, one)};
}

static term erf_of_small(rp_builder *b, term x) {
  return mul_add(b, x, horner(b, &erf_near[is_f64(x)], mul(b, x, x)), x);
}

static term build_erf(rp_builder *b, term x) {
  term a = smaller(b, magnitude(b, x), number(b, x, is_f64(x) ? 6 : 4));
  term root = horner(b, &erf_far[is_f64(x)], plus(b, a, -1));
  term far = one_less_square(b, mul(b, root, root));
  return signed_as(b, choose(b, below(b, a, 1), erf_of_small(b, a), far), x);
}

static term build_erfc(rp_builder *b, term x) {
  term a = smaller(b, magnitude(b, x), number(b, x, is_f64(x) ? 28 : 10.25));
  term excess = horner(b, &erfc_scaled[is_f64(x)], over(b, plus(b, a, -3), plus(b, a, 3)));
  // The exponential would magnify the rounding of the square.
  term exponent = mul(b, negated(b, a), a), lost = mul_add(b, a, a, exponent);
  excess = sub(b, excess, mul_add(b, excess, lost, lost));
  term gaussian = exp_of(b, exponent);
  term far = over(b, mul_add(b, gaussian, excess, gaussian), plus(b, add(b, a, a), 1));
  far = choose(b, below(b, x, 0), subtracted_from(b, 2, far), far);
  return choose(b, below(b, a, 0.5), subtracted_from(b, 1, erf_of_small(b, x)), far);
}

static term build_erf_inv(rp_builder *b, term x) {
  term w = negated(b, log_of(b, one_less_square(b, x)));
  term near = horner(b, &erf_inv_near[is_f64(x)], plus(b, w, -2));
  term far = horner(b, &erf_inv_far[is_f64(x)], plus(b, root_of(b, w), -4));
  term ratio = choose(b, below(b, w, 6.25), near, far);
  return mul(b, x, number_if(b, is_number(b, w, INFINITY), INFINITY, ratio));
}

// The functions from here to `expand_function` take f64 alone.

static term nearest_integer(rp_builder *b, term x) {
  return rp_build_unary(b, RP_OP_ROUND_EVEN, x);
}
static term is_integer(rp_builder *b, term x) {
  return rp_build_compare(b, RP_EQ, nearest_integer(b, x), x);
}
static term is_even(rp_builder *b, term x) { return is_integer(b, times(b, x, 0.5)); }
static term at_most_zero(rp_builder *b, term x) {
  return rp_build_compare(b, RP_LE, x, number(b, x, 0));
}

static term zeta_of_positive(rp_builder *b, term s, term q) {
  term minus_s = negated(b, s), far = plus(b, q, RP_ZETA_TERMS), inverse = reciprocal(b, far);
  term series = number(b, s, 0), inverse_square = mul(b, inverse, inverse);
  for (int k = (int)RP_COUNT_OF(bernoulli_ratios) - 1; k >= 0; k--) {
    term growth = mul(b, mul(b, plus(b, s, 2 * k + 1), plus(b, s, 2 * k + 2)), inverse_square);
    series = mul_add(b, series, growth, number(b, s, bernoulli_ratios[k]));
  }
  series = mul(b, inverse, mul_add(b, series, mul(b, s, inverse), number(b, s, 0.5)));
  term power = raised(b, far, subtracted_from(b, 1, s));
  term sum = mul(b, power, add(b, reciprocal(b, plus(b, s, -1)), series));
  sum = choose(b, is_number(b, power, 0), power, sum);
  for (int k = RP_ZETA_TERMS - 1; k >= 0; k--) sum = add(b, sum, raised(b, plus(b, q, k), minus_s));
  return sum;
}

// Hurwitz's. The terms below zero are the difference of two more zeta functions.
static term build_zeta(rp_builder *b, term s, term q) {
  term is_low = at_most_zero(b, q), whole = rp_build_unary(b, RP_OP_FLOOR, q);
  term positive = zeta_of_positive(b, s, choose(b, is_low, sub(b, q, whole), q));
  term mirrored = zeta_of_positive(b, s, sub(b, plus(b, whole, 1), q));
  term beyond = zeta_of_positive(b, s, subtracted_from(b, 1, q));
  term even = is_even(b, s), nan = number(b, s, NAN);
  term sign = number_if(b, even, 1, number(b, s, -1));
  term low = mul_add(b, negated(b, sign), beyond, mul_add(b, sign, mirrored, positive));
  low = choose(b, is_integer(b, q), number_if(b, even, INFINITY, nan), low);
  term result = choose(b, is_low, choose(b, is_integer(b, s), low, nan), positive);
  result = number_if(b, is_number(b, s, 1), INFINITY, result);
  return choose(b, either(b, below(b, s, 1), is_nan(b, q)), nan, result);
}

static term build_polygamma(rp_builder *b, term n, term x) {
  term order = plus(b, n, 1);
  term factorial = nearest_integer(b, exp_of(b, rp_build_unary(b, RP_OP_LGAMMA, order)));
  term size = mul(b, factorial, build_zeta(b, order, x));
  term result = choose(b, is_even(b, n), negated(b, size), size);
  result = choose(b, is_number(b, n, 0), rp_build_unary(b, RP_OP_DIGAMMA, x), result);
  return choose(b, is_integer(b, n), result, number(b, x, NAN));
}

static term build_bessel_i1e(rp_builder *b, term x) {
  term a = magnitude(b, x);
  term near = mul(b, mul(b, a, horner(b, bessel_near, mul(b, a, a))), exp_of(b, negated(b, a)));
  term far = over(b, horner(b, bessel_far, reciprocal(b, a)), root_of(b, a));
  return signed_as(b, choose(b, below(b, a, 16), near, far), x);
}

static term expand_function(rp_builder *b, rp_op op, term x, term y) {
  switch (op) {
  case RP_OP_ACOS: return build_arc(b, x, false);
  case RP_OP_ASIN: return build_arc(b, x, true);
  case RP_OP_ATAN: return angle_of(b, x, number(b, x, 1));
  case RP_OP_ACOSH: return build_acosh(b, x);
  case RP_OP_ASINH: return build_asinh(b, x);
  case RP_OP_ATANH: return build_atanh(b, x);
  case RP_OP_COSH: return half_exp_plus(b, magnitude(b, x), 0.5);
  case RP_OP_SINH: return build_sinh(b, x);
  case RP_OP_ERF: return build_erf(b, x);
  case RP_OP_ERFC: return build_erfc(b, x);
  case RP_OP_ERF_INV: return build_erf_inv(b, x);
  case RP_OP_BESSEL_I1E: return build_bessel_i1e(b, x);
  case RP_OP_POLYGAMMA: return build_polygamma(b, x, y);
  default: return build_zeta(b, x, y);
  }
}

static rp_element working_element(rp_op op, rp_element element) {
  bool needs_f64 = op == RP_OP_BESSEL_I1E || op == RP_OP_POLYGAMMA || op == RP_OP_ZETA;
  return needs_f64 || element == RP_F64 ? RP_F64 : RP_F32;
}

static term step_towards(rp_builder *b, term is_upward, term bits) {
  term one = rp_build_bits(b, bits->type, 1);
  return choose(b, is_upward, add(b, bits, one), sub(b, bits, one));
}

// On the bits, since subnormals may compare equal to zero.
static term next_bits(rp_builder *b, const rp_element_info *format, term x, term y) {
  if (format->specials == RP_SPECIALS_UNSIGNED || format->specials == RP_SPECIALS_SCALE)
    return choose(b, rp_build_compare(b, RP_EQ, x, y), y,
                  step_towards(b, rp_build_compare(b, RP_LT, x, y), x));
  term sign = rp_build_bits(b, x->type, UINT64_C(1) << (format->bits - 1));
  term rest = rp_build_unary(b, RP_OP_NOT, sign), x_size = both(b, x, rest);
  term has_same_sign = rp_build_compare(b, RP_LT, rp_build_binary(b, RP_OP_XOR, x, y), sign);
  term next = step_towards(b, both(b, has_same_sign, rp_build_compare(b, RP_LT, x, y)), x);
  if (format->specials == RP_SPECIALS_NAN_MINUS)
    next = number_if(b, rp_build_compare(b, RP_EQ, next, sign), 0, next);
  term from_zero =
      choose(b, is_number(b, both(b, y, rest), 0), y, either(b, both(b, y, sign), number(b, x, 1)));
  next = choose(b, is_number(b, x_size, 0), from_zero, next);
  return choose(b, rp_build_compare(b, RP_EQ, x, y), y, next);
}

static term build_next_after(rp_builder *b, const rp_node *node, term x, term y) {
  rp_element element = x->type.element, word = rp_unsigned_element(rp_element_bits(element));
  if (word == RP_ELEMENT_COUNT)
    rp_fail_at(b->arena, node, RP_UNIMPLEMENTED, "%s is not supported", rp_elements[element].name);
  term next = next_bits(b, &rp_elements[element], rp_build_bitcast(b, x, word),
                        rp_build_bitcast(b, y, word));
  return choose(b, is_nan(b, x), x, choose(b, is_nan(b, y), y, rp_build_bitcast(b, next, element)));
}

static bool is_special_function(rp_op op) {
  return rp_op_is(op, RP_ELEMENTARY) && !rp_op_is(op, RP_CORE);
}

static term expand(rp_builder *b, const rp_node *node, term x, term y) {
  switch (node->op) {
  case RP_OP_REAL: return x;
  case RP_OP_IMAG: return number(b, x, 0);
  case RP_OP_SQUARE: return mul(b, x, x);
  case RP_OP_NEXT_AFTER: return build_next_after(b, node, x, y);
  default: break;
  }
  if (!is_special_function(node->op)) return NULL;
  rp_element working = working_element(node->op, x->type.element);
  term first = rp_build_convert(b, x, working);
  term result = expand_function(b, node->op, first, rp_build_convert(b, y, working));
  return rp_build_convert(b, result, x->type.element);
}

bool rp_expand_special(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_values in = node->operands;
  if (!rp_op_is(node->op, RP_ELEMENTWISE) || rp_is_complex(in.at[0]->type.element)) return false;
  term result = expand(b, node, in.at[0], in.at[in.count - 1]);
  if (result) results[0] = result;
  return result != NULL;
}

bool rp_expand_special_composite(rp_builder *b, const rp_node *node, rp_value **results) {
  static const rp_op known[] = {RP_OP_ACOS,   RP_OP_ACOSH,  RP_OP_ASIN,    RP_OP_ASINH,
                                RP_OP_ATAN,   RP_OP_ATANH,  RP_OP_COSH,    RP_OP_SINH,
                                RP_OP_ERF,    RP_OP_ERFC,   RP_OP_ERF_INV, RP_OP_BESSEL_I1E,
                                RP_OP_LGAMMA, RP_OP_DIGAMMA};
  enum { FIRST_REAL_ONLY = 8 };
  if (node->operands.count != 1 || node->results.count != 1) return false;
  term x = node->operands.at[0];
  if (!rp_type_equal(x->type, node->results.at[0]->type)) return false;
  for (size_t i = 0; i < RP_COUNT_OF(known); i++) {
    if (!rp_bytes_are(node->attrs->call.name, rp_ops[known[i]].name)) continue;
    if (!rp_is_float(i >= FIRST_REAL_ONLY ? x->type.element : rp_real_element(x->type.element)))
      return false;
    results[0] = rp_build_unary(b, known[i], x);
    return true;
  }
  return false;
}
