#include "loop/math_parts.h"

// Term `index` of a level: the coefficients from index 2^level on, as far as the next term's.
static rp_ref term(rp_loop *f, const rp_polynomial *polynomial, rp_ref x, int level, int index) {
  if (level == 0) return number(f, x, polynomial->coefficients[index]);
  if ((2 * index + 1) << (level - 1) >= polynomial->count)
    return term(f, polynomial, x, level - 1, 2 * index);
  rp_ref high = term(f, polynomial, x, level - 1, 2 * index + 1), power = x;
  for (int i = 1; i < level; i++) power = mul(f, power, power);
  return mul_add(f, high, power, term(f, polynomial, x, level - 1, 2 * index));
}

// Estrin's scheme shortens the chain of dependent instructions, for one product a level. Going
// depth first keeps few terms in registers.
rp_ref rp_math_evaluate(rp_loop *f, const rp_polynomial *polynomial, rp_ref x) {
  int count = polynomial->count, level = 0;
  rp_ref power = x;
  for (; count > 3; count = (count + 1) / 2, level++) power = mul(f, power, power);
  rp_ref sum = term(f, polynomial, x, level, --count);
  while (count--) sum = mul_add(f, sum, power, term(f, polynomial, x, level, count));
  return sum;
}

rp_math_sum rp_math_long_series(rp_loop *f, const rp_long_polynomial *series, rp_math_sum x) {
  const double *highs = series->highs.coefficients;
  int leading = series->lows.count;
  rp_polynomial tail = {series->highs.count - leading, highs + leading};
  rp_math_sum sum = as_sum(rp_math_evaluate(f, &tail, x.high));
  for (int i = leading; i-- > 0;) {
    rp_ref coefficient = number(f, x.high, highs[i]);
    rp_ref low = number(f, x.high, series->lows.coefficients[i]);
    if (x.low) low = mul_add(f, sum.high, x.low, low);
    if (sum.low) low = mul_add(f, sum.low, x.high, low);
    rp_ref high = mul_add(f, sum.high, x.high, coefficient);
    sum = (rp_math_sum){high, add(f, low, mul_add(f, sum.high, x.high, sub(f, coefficient, high)))};
  }
  return sum;
}
