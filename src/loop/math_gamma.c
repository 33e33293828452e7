// The logarithm of the gamma function, and its derivative. Both carry their leading terms in twice
// the precision and round once. Negative arguments are rare and long, so they are out of line.
#include "loop/math_gamma.h"

#include "loop/math.h"
#include "loop/math_gamma_tables.h"

// (x - 1/2) (log(x) - 1) + log(2 pi) / 2 - 1/2 + 1 / (12 x) + ...
static rp_math_sum stirling(rp_loop *f, rp_ref x, rp_ref inverse, rp_math_sum logarithm) {
  rp_math_sum first = quotient_by(f, constant_sum(f, x, twelfth_pieces), as_sum(x), inverse);
  rp_ref square = mul(f, inverse, inverse);
  first.low =
      mul_add(f, mul(f, square, inverse), rp_math_evaluate(f, lgamma_far, square), first.low);
  rp_math_sum rest = ordered_total(f, constant_sum(f, x, stirling_pieces), first);
  rp_math_sum less_one = {plus(f, logarithm.high, -1), logarithm.low};
  return ordered_total(f, product(f, exact_sum(f, x, number(f, x, -0.5)), less_one), rest);
}

// A small argument moves by whole steps to 2 + t, which keeps the zeros at 1 and 2 exact.
static rp_math_sum lgamma_of_positive(rp_loop *f, rp_ref x) {
  rp_ref n = nearest_integer(f, x), t = sub(f, x, n), zero = number(f, x, 0);
  rp_ref is_far = above(f, n, 3), is_low = below(f, n, 2);
  // The steps' factors: x (x + 1), x, 1 or x - 1.
  rp_ref factor = choose(f, is_number(f, n, 3), plus(f, x, -1), x);
  factor = choose(f, is_number(f, n, 2), number(f, x, 1), factor);
  rp_ref small = choose(f, is_number(f, n, 0), x, zero), factors = mul_add(f, small, small, factor);
  rp_ref inverse = over(f, number(f, x, 1), at_least(f, factors, 0x1p-500));
  rp_math_sum logarithm = rp_math_long_log(f, factors);

  rp_ref lost = mul_add(f, small, small, sub(f, factor, factors));
  rp_ref sign = choose(f, is_low, number(f, x, -0.0), zero);
  rp_math_sum steps = {bit_xor(f, logarithm.high, sign),
                       bit_xor(f, mul_add(f, lost, inverse, logarithm.low), sign)};
  rp_math_sum near = product(f, rp_math_long_series(f, &lgamma_near, as_sum(t)), as_sum(t));
  return choose_sum(f, is_far, stirling(f, x, inverse, logarithm), total(f, near, steps));
}

// A small argument moves by whole steps to [1, 2), where the root is a factor. The steps'
// reciprocals are summed over one denominator. It also holds for a tiny negative argument.
static rp_math_sum digamma_of_positive(rp_loop *f, rp_ref x) {
  rp_ref n = rp_loop_unary(f, RP_LOOP_FLOOR, magnitude(f, x)), t = sub(f, x, n);
  rp_ref is_far = above(f, n, 3), is_three = is_number(f, n, 3), one = number(f, x, 1);
  // -1 / x, 0, 1 / (x - 1), or (2 x - 3) / ((x - 1) (x - 2)); further out, -1 / (2 x).
  rp_ref numerator = choose(f, is_three, times_plus(f, x, 2, number(f, x, -3)), plus(f, n, -1));
  numerator = choose(f, is_far, number(f, x, -0.5), numerator);
  rp_ref factor = choose(f, and_not(f, above(f, n, 1), is_far), plus(f, x, -1), x);
  rp_math_sum divisor = exact_product(f, factor, choose(f, is_three, plus(f, x, -2), one));
  rp_ref inverse = over(f, one, divisor.high), square = mul(f, inverse, inverse);
  rp_math_sum steps = quotient_by(f, as_sum(numerator), divisor, inverse);

  rp_math_sum rough = exact_sum(f, number(f, x, 1 - digamma_root[0]), t);
  rp_math_sum from_root = exact_sum(f, rough.high, number(f, x, -digamma_root[1]));
  from_root.low = add(f, from_root.low, plus(f, rough.low, -digamma_root[2]));
  rp_math_sum near = rp_math_long_series(f, &digamma_near, as_sum(plus(f, t, -0.5)));
  rp_math_sum far = rp_math_long_log(f, x);
  far.low = mul_add(f, negated(f, square), rp_math_evaluate(f, digamma_far, square), far.low);
  return total(f, choose_sum(f, is_far, far, product(f, near, from_root)), steps);
}

// The low part of an infinity is NaN.
static rp_ref rounded(rp_loop *f, rp_math_sum x) {
  return choose(f, below(f, magnitude(f, x.high), INFINITY), add(f, x.high, x.low), x.high);
}

typedef rp_ref reflection(rp_loop *f, rp_ref x, rp_math_sum positive);
enum { LGAMMA, DIGAMMA, ROUGH_LGAMMA, ROUGH_DIGAMMA, FUNCTION_COUNT };
static reflection *const reflections[] = {rp_math_lgamma_of_negative, rp_math_digamma_of_negative,
                                          rp_math_rough_lgamma_of_negative,
                                          rp_math_rough_digamma_of_negative};

// A function of the address of a reflection's three operands. The result replaces the first.
static int build_reflection(rp_loop_program *program, int variant) {
  rp_loop *f = rp_loop_function(program, "reflect_gamma", 1);
  rp_loop_type type = {RP_LOOP_F64, variant / FUNCTION_COUNT};
  rp_loop_access memory = {.base = rp_loop_parameter(f, 0)}, access = memory;
  rp_ref in[3];
  for (int i = 0; i < 3; i++, access.offset_bytes += type.lanes * (int64_t)sizeof(double))
    in[i] = rp_loop_load(f, type, access);
  reflection *reflect = reflections[variant % FUNCTION_COUNT];
  rp_loop_store(f, reflect(f, in[0], (rp_math_sum){in[1], in[2]}), memory);
  return rp_loop_finish(f, 0);
}

static rp_ref call_reflection(rp_loop *f, int function, rp_ref x, rp_math_sum positive) {
  if (rp_loop_vector_bytes(f) == RP_NO_VECTORS) return reflections[function](f, x, positive);
  rp_loop_access memory = {.base = rp_loop_scratch(f)}, access = memory;
  rp_ref operands[] = {x, positive.high, positive.low ? positive.low : x};
  for (int i = 0; i < 3; i++, access.offset_bytes += lanes_of(f, x) * (int64_t)sizeof(double))
    rp_loop_store(f, operands[i], access);
  int variant = lanes_of(f, x) * FUNCTION_COUNT + function;
  rp_loop_call(f, rp_loop_shared_function(f, build_reflection, variant), &memory.base, 1);
  return rp_loop_load(f, rp_loop_type_of(f, x), memory);
}

static rp_ref reflected_where(rp_loop *f, rp_ref mask, int function, rp_ref x,
                              rp_math_sum positive) {
  rp_ref result = positive.low ? rounded(f, positive) : positive.high;
  rp_loop_if(f, any_lane(f, mask), true);
  rp_ref mended = choose(f, mask, call_reflection(f, function, x, positive), result);
  rp_loop_else(f, &mended, 1);
  rp_loop_end_if(f, &result, 1);
  return result;
}

static rp_ref wide_lgamma(rp_loop *f, rp_ref x, bool is_rough) {
  rp_ref a = magnitude(f, x);
  rp_math_sum positive = is_rough ? as_sum(rp_math_rough_lgamma(f, a)) : lgamma_of_positive(f, a);
  return reflected_where(f, below(f, x, -0x1p-70), is_rough ? ROUGH_LGAMMA : LGAMMA, x, positive);
}

static rp_ref wide_digamma(rp_loop *f, rp_ref x, bool is_rough) {
  rp_ref is_reflected = bit_or(f, below(f, x, -0x1p-70), is_number(f, x, 0));
  rp_ref a = choose(f, is_reflected, negated(f, x), x);
  rp_math_sum positive = is_rough ? as_sum(rp_math_rough_digamma(f, a)) : digamma_of_positive(f, a);
  return reflected_where(f, is_reflected, is_rough ? ROUGH_DIGAMMA : DIGAMMA, x, positive);
}

// F32 is computed in F64, by halves if that does not fit a register.
static rp_ref in_f64(rp_loop *f, rp_ref x, rp_ref (*function)(rp_loop *, rp_ref, bool)) {
  if (lanes_of(f, x) * (int)sizeof(double) > rp_loop_vector_bytes(f)) {
    rp_ref low = in_f64(f, rp_loop_half(f, x, 0), function);
    return rp_loop_join(f, low, in_f64(f, rp_loop_half(f, x, 1), function));
  }
  rp_ref result = function(f, in_vector(f, rp_loop_convert(f, x, RP_LOOP_F64)), !is_wide(f, x));
  return rp_loop_convert(f, shaped_like(f, x, result), kind_of(f, x));
}

rp_ref rp_math_lgamma(rp_loop *f, rp_ref x) { return in_f64(f, x, wide_lgamma); }
rp_ref rp_math_digamma(rp_loop *f, rp_ref x) { return in_f64(f, x, wide_digamma); }
