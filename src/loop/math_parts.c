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
