// The gamma functions of negative arguments, by reflection. Both have zeros between their poles,
// where the terms cancel. There they take a slower way, in more precision.
#include "loop/counted.h"
#include "loop/math_gamma.h"
#include "loop/math_gamma_tables.h"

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

// From here down, no double is near enough to a pole for lgamma to come back to zero, and twice
// the precision is enough for digamma.
static const double last_pole = -19;

// A polynomial's value and its derivative, each in three parts.
enum { VALUE = 0, SLOPE = PARTS, BOTH = 2 * PARTS };

// At x = t - n, 1 / gamma(x) is t (t - 1) ... (t - n) / gamma(1 + t), whose factors are exact.
// Only the lanes that are wanted get all their factors.
static void reciprocal_gamma_at(rp_loop *f, rp_ref x, rp_ref is_wanted, rp_ref *out) {
  rp_ref t = sub(f, x, nearest_integer(f, x)), zero = number(f, x, 0), addend[PARTS];
  rp_ref table = rp_loop_table(f, reciprocal_gamma, sizeof reciprocal_gamma);
  rp_ref end = rp_loop_i64(f, RP_COUNT_OF(reciprocal_gamma));
  for (int i = 0; i < BOTH; i++) out[i] = zero;
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), end, PARTS, out, BOTH);
  for (int i = 0; i < PARTS; i++)
    addend[i] = rp_loop_load(f, (rp_loop_type){RP_LOOP_F64, 1},
                             (rp_loop_access){table, loop.position, i * (int64_t)sizeof(double)});
  triple_mul_add(f, out + SLOPE, t, out + VALUE);
  triple_mul_add(f, out + VALUE, t, addend);
  rp_counted_end(&loop, out, BOTH);

  rp_loop_begin(f);
  rp_ref factor = rp_loop_carry(f, t), next[BOTH];
  for (int i = 0; i < BOTH; i++) next[i] = out[i] = rp_loop_carry(f, out[i]);
  rp_ref goes_on = bit_and(f, is_wanted, less_equal(f, x, factor));
  rp_loop_exit_unless(f, any_lane(f, goes_on));
  triple_mul_add(f, next + SLOPE, factor, next + VALUE);
  triple_mul_add(f, next + VALUE, factor, (rp_ref[]){zero, zero, zero});
  for (int i = 0; i < BOTH; i++) rp_loop_next(f, out[i], choose(f, goes_on, next[i], out[i]));
  rp_loop_next(f, factor, plus(f, factor, -1));
  rp_loop_end(f);
}

// 1 / gamma(x) may be within an ulp of 1, so its logarithm needs over twice the precision.
static rp_ref lgamma_near_zero(rp_loop *f, rp_ref x, rp_ref is_wanted) {
  rp_ref parts[BOTH];
  reciprocal_gamma_at(f, x, is_wanted, parts);
  rp_ref sign = sign_of(f, parts[HIGH]);
  for (int i = 0; i < PARTS; i++) parts[i] = bit_xor(f, parts[i], sign);
  return negated(f, rp_math_log_of_sum(f, parts[HIGH], parts[MIDDLE], parts[LOW]));
}

// -log |x sin(pi x) / pi| - lgamma(-x)
rp_ref rp_math_lgamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive) {
  rp_ref t = magnitude(f, sub(f, x, nearest_integer(f, x)));
  rp_math_sum sine = rp_math_long_series(f, &sine_of_half_turns, exact_product(f, t, t));
  rp_math_sum divisor = product(f, exact_product(f, negated(f, x), t), sine);
  rp_math_sum logarithm = rp_math_long_log(f, divisor.high);
  logarithm.low = add(f, logarithm.low, over(f, divisor.low, divisor.high));
  rp_math_sum sum = total(f, logarithm, positive);
  rp_ref result = negated(f, add(f, sum.high, sum.low));

  rp_ref cancels = less(f, magnitude(f, result), times(f, x, -1.0 / 16));
  cancels = bit_and(f, cancels, above(f, x, last_pole));
  begin_mending(f, cancels);
  result = end_mending(f, cancels, lgamma_near_zero(f, x, cancels), result);
  rp_ref is_pole = bit_or(f, is_number(f, t, 0), is_number(f, x, -INFINITY));
  return choose(f, is_pole, number(f, x, INFINITY), result);
}

static rp_math_sum quotient(rp_loop *f, rp_math_sum x, rp_math_sum y) {
  return quotient_by(f, x, y, over(f, number(f, y.high, 1), y.high));
}

static rp_math_sum normalised(rp_loop *f, const rp_ref *parts) {
  rp_math_sum sum = unordered_sum(f, parts[HIGH], parts[MIDDLE]);
  return unordered_sum(f, sum.high, add(f, sum.low, parts[LOW]));
}

static rp_ref digamma_near_zero(rp_loop *f, rp_ref x, rp_ref is_wanted) {
  rp_ref parts[BOTH];
  reciprocal_gamma_at(f, x, is_wanted, parts);
  rp_math_sum ratio = quotient(f, normalised(f, parts + SLOPE), normalised(f, parts + VALUE));
  return negated(f, add(f, ratio.high, ratio.low));
}

// digamma(x) + 1/x in twice the precision, from -last_pole on. With x = 2^k m, the logarithm is
// k log(2) + 2 atanh((m - 1) / (m + 1)).
static rp_math_sum long_digamma(rp_loop *f, rp_ref x, rp_math_sum inverse) {
  rp_math_decomposition parts = rp_math_decompose(f, x);
  rp_ref m = parts.mantissa, one = number(f, x, 1);
  rp_math_sum s = quotient(f, as_sum(sub(f, m, one)), exact_sum(f, one, m));
  rp_math_sum fraction = product(f, s, rp_math_long_series(f, &long_atanh, product(f, s, s)));
  rp_math_sum square = product(f, inverse, inverse);
  rp_math_sum tail = product(f, square, rp_math_long_series(f, &long_digamma_far, square));
  rp_math_sum half = {times(f, inverse.high, 0.5), times(f, inverse.low, 0.5)};
  rp_math_sum whole = product(f, constant_sum(f, x, ln2_pieces), as_sum(parts.exponent));
  return total(f, whole, total(f, fraction, total(f, half, tail)));
}

static rp_ref rounded_difference(rp_loop *f, rp_math_sum x, rp_math_sum y) {
  rp_math_sum sum = total(f, x, (rp_math_sum){negated(f, y.high), negated(f, y.low)});
  return add(f, sum.high, sum.low);
}

// digamma(-x) - 1/x - pi cot(pi x)
rp_ref rp_math_digamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive) {
  rp_ref a = negated(f, x), t = sub(f, x, nearest_integer(f, x));
  rp_math_sum inverse = quotient(f, as_sum(number(f, x, 1)), as_sum(a));
  rp_math_sum series = rp_math_long_series(f, &cotangent_of_half_turns, exact_product(f, t, t));
  rp_math_sum cotangent =
      total(f, quotient(f, as_sum(number(f, x, 1)), as_sum(t)), product(f, series, as_sum(t)));
  rp_ref result = rounded_difference(f, total(f, positive, inverse), cotangent);

  rp_ref cancels = below(f, magnitude(f, result), 0.25), is_near = above(f, x, last_pole);
  rp_ref mask = bit_and(f, cancels, is_near);
  begin_mending(f, mask);
  result = end_mending(f, mask, digamma_near_zero(f, x, mask), result);
  mask = and_not(f, cancels, is_near);
  begin_mending(f, mask);
  result =
      end_mending(f, mask, rounded_difference(f, long_digamma(f, a, inverse), cotangent), result);
  return choose(f, is_number(f, t, 0), number(f, x, NAN), result);
}
