// The logarithm of the gamma function, and its derivative. Negative arguments are rare and take as
// long again, so they have a branch of their own.
#include "loop/counted.h"
#include "loop/math.h"
#include "loop/math_gamma_tables.h"
#include "loop/math_parts.h"

static rp_ref nearest_integer(rp_loop *f, rp_ref x) {
  return rp_loop_unary(f, RP_LOOP_ROUND_EVEN, x);
}

static rp_ref reciprocal(rp_loop *f, rp_ref x) { return over(f, number(f, x, 1), x); }

// The leading terms go one by one, so that only the last rounding counts in full.
static rp_ref series(rp_loop *f, const rp_polynomial *polynomial, rp_ref x) {
  enum { LEADING = 2 };
  rp_polynomial tail = {polynomial->count - LEADING, polynomial->coefficients + LEADING};
  rp_ref sum = rp_math_evaluate(f, &tail, x);
  for (int i = LEADING; i-- > 0;)
    sum = mul_add(f, sum, x, number(f, x, polynomial->coefficients[i]));
  return sum;
}

// A small argument moves by whole steps to 2 + t, which keeps the zeros at 1 and 2 exact.
static rp_ref lgamma_of_positive(rp_loop *f, rp_ref x) {
  enum { STIRLING_FROM = 8 };
  rp_ref n = nearest_integer(f, x), t = sub(f, x, n), factors = plus(f, t, 2);
  for (int k = 3; k < STIRLING_FROM - 1; k++)
    factors = mul(f, factors, choose(f, above(f, n, k), plus(f, t, k), number(f, x, 1)));
  rp_ref is_far = above(f, n, STIRLING_FROM - 1), is_low = below(f, n, 2);
  rp_ref other = choose(f, is_number(f, n, 0), mul_add(f, x, x, x), x);
  other = choose(f, is_number(f, n, 2), number(f, x, 1), other);
  rp_ref logarithm = rp_math_log(f, choose(f, and_not(f, above(f, n, 2), is_far), factors, other));
  rp_ref near =
      mul_add(f, t, series(f, lgamma_near, t), choose(f, is_low, negated(f, logarithm), logarithm));

  rp_ref inverse = reciprocal(f, x);
  const double half_log_two_pi = 0.91893853320467274178;
  rp_ref rest = mul_add(f, inverse, series(f, lgamma_far, mul(f, inverse, inverse)),
                        number(f, x, half_log_two_pi - 0.5));
  return choose(f, is_far, mul_add(f, plus(f, x, -0.5), plus(f, logarithm, -1), rest), near);
}

enum { HIGH, MIDDLE, LOW, PARTS };

// sum = sum x + addend, in three times the precision.
static void triple_mul_add(rp_loop *f, rp_ref *sum, rp_ref x, const rp_ref *addend) {
  rp_math_sum high = exact_product(f, sum[HIGH], x), middle = exact_product(f, sum[MIDDLE], x);
  rp_ref low = add(f, mul_add(f, sum[LOW], x, addend[LOW]), middle.low);
  rp_math_sum head = unordered_sum(f, high.high, addend[HIGH]);
  rp_ref terms[] = {high.low, head.low, addend[MIDDLE]};
  for (size_t i = 0; i < RP_COUNT_OF(terms); i++) {
    middle = unordered_sum(f, middle.high, terms[i]);
    low = add(f, low, middle.low);
  }
  sum[HIGH] = head.high;
  sum[MIDDLE] = middle.high;
  sum[LOW] = low;
}

// From here down, no double is near enough to a pole for lgamma to come back to zero.
enum { LAST_POLE = 19 };

// At x = t - n, 1 / gamma(x) is t (t - 1) ... (t - n) / gamma(1 + t), whose factors are exact. It
// may be within an ulp of 1, so its logarithm needs over twice the precision.
static rp_ref lgamma_near_zero(rp_loop *f, rp_ref x) {
  rp_ref t = sub(f, x, nearest_integer(f, x)), zero = number(f, x, 0), addend[PARTS];
  rp_ref sum[PARTS] = {zero, zero, zero}, first = rp_loop_i64(f, 0);
  rp_ref table = rp_loop_table(f, reciprocal_gamma, sizeof reciprocal_gamma);
  rp_counted loop =
      rp_counted_begin(f, first, rp_loop_i64(f, RP_COUNT_OF(reciprocal_gamma)), PARTS, sum, PARTS);
  for (int i = 0; i < PARTS; i++)
    addend[i] = rp_loop_load(f, (rp_loop_type){RP_LOOP_F64, 1},
                             (rp_loop_access){table, loop.position, i * (int64_t)sizeof(double)});
  triple_mul_add(f, sum, t, addend);
  rp_counted_end(&loop, sum, PARTS);

  loop = rp_counted_begin(f, first, rp_loop_i64(f, LAST_POLE + 1), 1, sum, PARTS);
  rp_ref factor = sub(f, t, rp_loop_convert(f, loop.position, RP_LOOP_F64));
  factor = choose(f, less(f, factor, plus(f, x, -0.5)), number(f, x, 1), magnitude(f, factor));
  triple_mul_add(f, sum, factor, (rp_ref[]){zero, zero, zero});
  rp_counted_end(&loop, sum, PARTS);
  return negated(f, rp_math_log_of_sum(f, sum[HIGH], sum[MIDDLE], sum[LOW]));
}

// `positive` is lgamma(-x).
static rp_ref lgamma_of_negative(rp_loop *f, rp_ref x, rp_ref positive) {
  rp_ref t = magnitude(f, sub(f, x, nearest_integer(f, x)));
  rp_ref divisor = mul(f, mul(f, negated(f, x), t), series(f, sine_of_half_turns, mul(f, t, t)));
  rp_ref rough = sub(f, negated(f, rp_math_log(f, divisor)), positive);
  rp_ref cancels = bit_and(f, below(f, magnitude(f, rough), 2), below(f, x, -2));
  rp_loop_if(f, any_lane(f, cancels), false);
  rp_ref result = choose(f, cancels, lgamma_near_zero(f, x), rough);
  rp_loop_else(f, &result, 1);
  rp_loop_end_if(f, &rough, 1);
  return choose(f, is_number(f, t, 0), number(f, x, INFINITY), rough);
}

rp_ref rp_math_lgamma(rp_loop *f, rp_ref x) {
  rp_ref a = magnitude(f, x), result = lgamma_of_positive(f, a);
  rp_ref is_reflected = below(f, x, -0x1p-60);
  rp_loop_if(f, any_lane(f, is_reflected), true);
  rp_ref mended = choose(f, is_reflected, lgamma_of_negative(f, x, result), result);
  rp_loop_else(f, &mended, 1);
  rp_loop_end_if(f, &result, 1);
  return choose(f, is_number(f, a, INFINITY), a, result);
}

// A small argument moves by whole steps to [1, 2), where the root is a factor. The steps'
// reciprocals are summed over one denominator.
static rp_ref digamma_of_positive(rp_loop *f, rp_ref x) {
  enum { ASYMPTOTIC_FROM = 8 };
  const double root = 0x1.762d86356be3fp+0, root_rest = 0x1.b86a722197829p-54;
  rp_ref n = rp_loop_unary(f, RP_LOOP_FLOOR, x), t = sub(f, x, n), y = plus(f, t, 1);
  rp_ref steps = number(f, x, 0), factors = number(f, x, 1);
  for (int k = 1; k < ASYMPTOTIC_FROM - 1; k++) {
    rp_ref is_taken = above(f, n, k), factor = plus(f, t, k);
    steps = choose(f, is_taken, mul_add(f, steps, factor, factors), steps);
    factors = choose(f, is_taken, mul(f, factors, factor), factors);
  }
  rp_ref is_near = below(f, x, ASYMPTOTIC_FROM), takes_steps = and_not(f, is_near, below(f, x, 1));
  rp_ref fraction = over(f, choose(f, takes_steps, steps, number(f, x, -1)),
                         choose(f, takes_steps, factors, x)); // Otherwise -1/x.
  rp_ref from_root = plus(f, plus(f, t, 1 - root), -root_rest);
  rp_ref near =
      mul_add(f, from_root, over(f, series(f, digamma_near, plus(f, t, -0.5)), y), fraction);

  rp_ref tail = series(f, digamma_far, mul(f, fraction, fraction));
  tail = mul_add(f, negated(f, fraction), tail, number(f, x, 0.5));
  return choose(f, is_near, near, mul_add(f, fraction, tail, rp_math_log(f, x)));
}

rp_ref rp_math_digamma(rp_loop *f, rp_ref x) {
  rp_ref is_reflected = less_equal(f, x, number(f, x, 0));
  rp_ref result = digamma_of_positive(f, choose(f, is_reflected, sub(f, number(f, x, 1), x), x));
  rp_loop_if(f, any_lane(f, is_reflected), true);
  rp_ref t = sub(f, x, nearest_integer(f, x));
  rp_ref tail = series(f, cotangent_of_half_turns, mul(f, t, t));
  rp_ref reflected = mul_add(f, negated(f, t), tail, sub(f, result, reciprocal(f, t)));
  reflected = choose(f, is_number(f, t, 0), number(f, x, NAN), reflected);
  reflected = choose(f, is_reflected, reflected, result);
  rp_loop_else(f, &reflected, 1);
  rp_loop_end_if(f, &result, 1);
  return result;
}
