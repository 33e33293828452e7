// The gamma functions to about 42 bits, in F64 arithmetic, for results that are rounded to F32.
// They take the same steps as the accurate ones.
#include "loop/math.h"
#include "loop/math_gamma.h"
#include "loop/math_gamma_tables.h"

rp_ref rp_math_rough_lgamma(rp_loop *f, rp_ref x) {
  rp_ref n = nearest_integer(f, x), t = sub(f, x, n);
  rp_ref factors = choose(f, is_number(f, n, 3), plus(f, x, -1), x);
  factors = choose(f, is_number(f, n, 2), number(f, x, 1), factors);
  factors = choose(f, is_number(f, n, 0), mul_add(f, x, x, x), factors);
  rp_ref logarithm = rp_math_log(f, factors), inverse = over(f, number(f, x, 1), x);
  rp_ref steps = choose(f, below(f, n, 2), negated(f, logarithm), logarithm);
  rp_ref near = mul_add(f, t, rp_math_evaluate(f, rough_lgamma_near, t), steps);
  rp_ref rest = mul_add(f, inverse, rp_math_evaluate(f, rough_lgamma_far, mul(f, inverse, inverse)),
                        number(f, x, stirling_pieces[0]));
  return choose(f, above(f, n, 3), mul_add(f, plus(f, x, -0.5), plus(f, logarithm, -1), rest),
                near);
}

rp_ref rp_math_rough_digamma(rp_loop *f, rp_ref x) {
  rp_ref n = rp_loop_unary(f, RP_LOOP_FLOOR, magnitude(f, x)), t = sub(f, x, n);
  rp_ref is_far = above(f, n, 3), is_three = is_number(f, n, 3);
  rp_ref numerator = choose(f, is_three, times_plus(f, x, 2, number(f, x, -3)), plus(f, n, -1));
  rp_ref divisor = choose(f, is_number(f, n, 2), plus(f, x, -1), x);
  divisor = choose(f, is_three, mul_add(f, x, plus(f, x, -3), number(f, x, 2)), divisor);
  rp_ref steps = over(f, choose(f, is_far, number(f, x, -1), numerator), divisor);
  rp_ref from_root = plus(f, plus(f, t, 1 - digamma_root[0]), -digamma_root[1]);
  rp_ref series = rp_math_evaluate(f, rough_digamma_near, plus(f, t, -0.5));
  rp_ref tail = rp_math_evaluate(f, rough_digamma_far, mul(f, steps, steps));
  tail = mul_add(f, negated(f, steps), tail, number(f, x, 0.5));
  return choose(f, is_far, mul_add(f, steps, tail, rp_math_log(f, x)),
                mul_add(f, from_root, series, steps));
}

// Next to a zero too many of the bits cancel.
static rp_ref unless_cancelled(rp_loop *f, rp_ref x, rp_ref rough,
                               rp_ref (*accurate)(rp_loop *, rp_ref)) {
  rp_ref cancels = bit_and(f, below(f, magnitude(f, rough), 0x1p-8), below(f, x, 0));
  begin_mending(f, cancels);
  return end_mending(f, cancels, accurate(f, x), rough);
}

rp_ref rp_math_rough_lgamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive) {
  rp_ref t = magnitude(f, sub(f, x, nearest_integer(f, x)));
  rp_ref sine = mul(f, t, rp_math_evaluate(f, &sine_of_half_turns.highs, mul(f, t, t)));
  rp_ref rough = sub(f, negated(f, rp_math_log(f, mul(f, negated(f, x), sine))), positive.high);
  rough = choose(f, is_number(f, x, -INFINITY), number(f, x, INFINITY), rough);
  return unless_cancelled(f, x, rough, rp_math_lgamma);
}

rp_ref rp_math_rough_digamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive) {
  rp_ref t = sub(f, x, nearest_integer(f, x));
  rp_ref poles = over(f, add(f, x, t), mul(f, x, t)); // 1/x + 1/t
  rp_ref tail = rp_math_evaluate(f, rough_cotangent, mul(f, t, t));
  rp_ref rough = mul_add(f, negated(f, t), tail, sub(f, positive.high, poles));
  rough = choose(f, is_number(f, t, 0), number(f, x, NAN), rough);
  return unless_cancelled(f, x, rough, rp_math_digamma);
}
