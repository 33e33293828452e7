// Functions of complex numbers, on their parts. Each part is accurate on its own wherever the
// function is well conditioned, and nothing overflows or underflows on the way.
#include "opt/expand/complex.h"
#include "opt/expand/formula.h"
#include "opt/expand/special.h"

static rp_parts choose_parts(rp_builder *b, term test, rp_parts if_true, rp_parts if_false) {
  term re = choose(b, test, if_true.re, if_false.re);
  return (rp_parts){re, choose(b, test, if_true.im, if_false.im)};
}

static rp_parts scaled(rp_builder *b, rp_parts z, term factor) {
  term re = mul(b, z.re, factor);
  return (rp_parts){re, mul(b, z.im, factor)};
}

static rp_parts converted(rp_builder *b, rp_parts z, rp_element element) {
  term re = rp_build_convert(b, z.re, element);
  return (rp_parts){re, rp_build_convert(b, z.im, element)};
}

static rp_parts real_number(rp_builder *b, rp_parts like, double value) {
  term re = number(b, like.re, value);
  return (rp_parts){re, number(b, re, 0)};
}

static rp_parts swapped(rp_parts z) { return (rp_parts){z.im, z.re}; }
static rp_parts times_i(rp_builder *b, rp_parts z) { return (rp_parts){negated(b, z.im), z.re}; }
static rp_parts over_i(rp_builder *b, rp_parts z) { return (rp_parts){z.im, negated(b, z.re)}; }
static rp_parts one_plus(rp_builder *b, rp_parts z) { return (rp_parts){plus(b, z.re, 1), z.im}; }

static rp_parts opposite(rp_builder *b, rp_parts z) {
  term re = negated(b, z.re);
  return (rp_parts){re, negated(b, z.im)};
}

static term is_real_number(rp_builder *b, rp_parts z, double value) {
  term is_real = is_number(b, z.im, 0);
  return both(b, is_real, is_number(b, z.re, value));
}

static term has_infinity(rp_builder *b, rp_parts z) {
  term re = is_infinite(b, z.re);
  return either(b, re, is_infinite(b, z.im));
}

static term larger_part(rp_builder *b, rp_parts z) {
  term re = magnitude(b, z.re);
  return larger(b, re, magnitude(b, z.im));
}

static term has_huge_part(rp_builder *b, rp_parts z) {
  return either(b, has_infinity(b, z), above(b, larger_part(b, z), huge_bound()));
}

// Neither product of a pair is fused, so that z conj(z) is real and z w is w z.
static rp_parts product(rp_builder *b, rp_parts z, rp_parts w) {
  rp_parts by_real = scaled(b, z, w.re), by_imaginary = scaled(b, z, w.im);
  term re = sub(b, by_real.re, by_imaginary.im);
  return (rp_parts){re, add(b, by_imaginary.re, by_real.im)};
}

// A product in which zero beats infinity and NaN.
static term vanishing_product(rp_builder *b, term x, term y) {
  term plain = mul(b, x, y), has_zero = either(b, is_number(b, x, 0), is_number(b, y, 0));
  return choose(b, has_zero, signed_as(b, signed_as(b, number(b, x, 0), x), y), plain);
}

// z, scaled by a power of two if its square would be out of range.
typedef struct {
  rp_parts z;
  term square; // Of its modulus; infinite if either part is.
  term is_large, is_small;
} balanced;

static int balancing_exponent(const rp_value *like) { return is_f64(like) ? 700 : 90; }

static term by_size(rp_builder *b, const balanced *z, double if_large, double if_small,
                    double otherwise) {
  return number_if(b, z->is_large, if_large,
                   number_if(b, z->is_small, if_small, number(b, z->z.re, otherwise)));
}

// What undoes the scaling of z^power.
static term restoring_factor(rp_builder *b, const balanced *z, double power) {
  int exponent = (int)(balancing_exponent(z->z.re) * power);
  return by_size(b, z, ldexp(1, exponent), ldexp(1, -exponent), 1);
}

static balanced balance(rp_builder *b, rp_parts z) {
  double bound = is_f64(z.re) ? 0x1p450 : 0x1p50;
  term size = larger_part(b, z), is_large = above(b, size, bound);
  balanced result = {z, NULL, is_large, below(b, size, 1 / bound)};
  result.z = scaled(b, z, restoring_factor(b, &result, -1));
  term square = mul_add(b, result.z.re, result.z.re, mul(b, result.z.im, result.z.im));
  result.square = number_if(b, has_infinity(b, z), INFINITY, square);
  return result;
}

static term modulus(rp_builder *b, rp_parts z) {
  balanced w = balance(b, z);
  return mul(b, root_of(b, w.square), restoring_factor(b, &w, 1));
}

static rp_parts direction(rp_builder *b, rp_parts z) {
  balanced w = balance(b, z);
  term size = number_if(b, is_number(b, w.square, 0), 1, root_of(b, w.square));
  // Scaling down comes last, so that a small part does not vanish on the way.
  z = choose_parts(b, w.is_large, z, w.z);
  term re = over(b, z.re, size);
  return scaled(b, (rp_parts){re, over(b, z.im, size)},
                by_size(b, &w, ldexp(1, -balancing_exponent(re)), 1, 1));
}

// Smith's method, which squares nothing.
static rp_parts finite_quotient(rp_builder *b, rp_parts z, rp_parts w) {
  term size = larger(b, larger_part(b, z), larger_part(b, w));
  term factor =
      number_if(b, above(b, size, is_f64(size) ? 0x1p1022 : 0x1p126), 0.5, number(b, size, 1));
  term is_steep = rp_build_compare(b, RP_LT, magnitude(b, w.re), magnitude(b, w.im));
  z = scaled(b, choose_parts(b, is_steep, over_i(b, z), z), factor);
  w = scaled(b, choose_parts(b, is_steep, over_i(b, w), w), factor);
  term slope = over(b, w.im, w.re), divisor = mul_add(b, w.im, slope, w.re);
  term re = over(b, mul_add(b, z.im, slope, z.re), divisor);
  return (rp_parts){re, over(b, mul_add(b, negated(b, z.re), slope, z.im), divisor)};
}

// If `has_any`, 1 in place of an infinite part and 0 in place of another, with their signs.
static term unit_infinity(rp_builder *b, term has_any, term x) {
  return choose(b, has_any, signed_as(b, number_if(b, is_infinite(b, x), 1, number(b, x, 0)), x),
                x);
}

// As in C, a quotient is infinite or zero rather than NaN where its limit is.
static rp_parts quotient(rp_builder *b, rp_parts z, rp_parts w) {
  rp_parts plain = finite_quotient(b, z, w);
  term is_over = has_infinity(b, z), is_under = has_infinity(b, w);
  rp_parts top = {unit_infinity(b, is_over, z.re), unit_infinity(b, is_over, z.im)};
  rp_parts bottom = {unit_infinity(b, is_under, w.re),
                     negated(b, unit_infinity(b, is_under, w.im))};
  term factor = number_if(b, is_over, INFINITY, number(b, z.re, NAN));
  factor = choose(b, is_under, number_if(b, is_over, NAN, number(b, z.re, 0)), factor);
  rp_parts limit = choose_parts(b, is_real_number(b, w, 0),
                                scaled(b, z, signed_as(b, number(b, z.re, INFINITY), w.re)),
                                scaled(b, product(b, top, bottom), factor));
  return choose_parts(b, both(b, is_nan(b, plain.re), is_nan(b, plain.im)), limit, plain);
}

static rp_parts square(rp_builder *b, rp_parts z) {
  term x = magnitude(b, z.re), y = magnitude(b, z.im), gap = sub(b, x, y);
  term re = choose(b, is_number(b, gap, 0), gap, mul(b, gap, add(b, x, y)));
  return (rp_parts){re, times(b, mul(b, z.re, z.im), 2)};
}

static rp_parts square_root(rp_builder *b, rp_parts z) {
  balanced w = balance(b, z);
  term mean = times(b, add(b, magnitude(b, w.z.re), root_of(b, w.square)), 0.5);
  term major = mul(b, root_of(b, mean), restoring_factor(b, &w, 0.5)), y = magnitude(b, z.im);
  term minor = choose(b, is_number(b, major, 0), major, over(b, y, add(b, major, major)));
  rp_parts root =
      choose_parts(b, below(b, z.re, 0), (rp_parts){minor, major}, (rp_parts){major, minor});
  root = choose_parts(b, is_infinite(b, y), (rp_parts){y, y}, root);
  return (rp_parts){root.re, signed_as(b, root.im, z.im)};
}

// Returns x + y, and adds its rounding error to `error`.
static term compensated_sum(rp_builder *b, term x, term y, term *error) {
  term sum = add(b, x, y), taken = sub(b, sum, x);
  term lost = sub(b, x, sub(b, sum, taken));
  *error = add(b, *error, add(b, lost, sub(b, y, taken)));
  return sum;
}

// start + |z|^2, in twice the precision.
static term plus_square_modulus(rp_builder *b, term start, rp_parts z) {
  term xx = mul(b, z.re, z.re), yy = mul(b, z.im, z.im);
  term error = mul_add(b, z.re, z.re, negated(b, xx));
  error = add(b, error, mul_add(b, z.im, z.im, negated(b, yy)));
  term sum = compensated_sum(b, compensated_sum(b, start, yy, &error), xx, &error);
  return add(b, sum, error);
}

static term log_modulus(rp_builder *b, const balanced *z) {
  double shift = balancing_exponent(z->square) * M_LN2;
  term half = number(b, z->square, 0.5);
  return mul_add(b, log_of(b, z->square), half, by_size(b, z, shift, -shift, 0));
}

// Near the unit circle, the real part comes from `excess`, which is |z|^2 - 1.
static rp_parts logarithm_with(rp_builder *b, rp_parts z, term excess) {
  balanced w = balance(b, z);
  term is_near = both(b, above(b, excess, -0.6), below(b, excess, 2));
  term re = choose(b, is_near, times(b, log1p_of(b, excess), 0.5), log_modulus(b, &w));
  return (rp_parts){re, angle_of(b, z.im, z.re)};
}

static rp_parts logarithm(rp_builder *b, rp_parts z) {
  return logarithm_with(b, z, plus_square_modulus(b, number(b, z.re, -1), z));
}

// size * factor * (cos(angle), sin(angle)), in an order that overflows only if the result does.
static rp_parts polar(rp_builder *b, term size, term factor, term angle) {
  term re = mul(b, mul(b, size, cosine_of(b, angle)), factor);
  term im = mul(b, mul(b, size, sine_of(b, angle)), factor);
  return (rp_parts){re, choose(b, is_number(b, angle, 0), angle, im)};
}

static rp_parts exponential(rp_builder *b, rp_parts z) {
  term is_large = above(b, z.re, exp_limit(z.re));
  term size = exp_of(b, choose(b, is_large, times(b, z.re, 0.5), z.re));
  return polar(b, size, choose(b, is_large, size, number(b, size, 1)), z.im);
}

static rp_parts power_of_two(rp_builder *b, rp_parts z) {
  term is_large = above(b, z.re, exp_limit(z.re));
  term size = rp_build_unary(b, RP_OP_EXP2, choose(b, is_large, times(b, z.re, 0.5), z.re));
  return polar(b, size, choose(b, is_large, size, number(b, size, 1)), times(b, z.im, M_LN2));
}

static rp_parts exponential_less_one(rp_builder *b, rp_parts z) {
  rp_parts whole = exponential(b, z);
  term half_sine = sine_of(b, times(b, z.im, 0.5));
  term near = mul_add(b, rp_build_unary(b, RP_OP_EXPM1, z.re), cosine_of(b, z.im),
                      mul(b, times(b, half_sine, -2), half_sine));
  return (rp_parts){choose(b, below(b, z.re, 1), near, plus(b, whole.re, -1)), whole.im};
}

static rp_parts logistic(rp_builder *b, rp_parts z) {
  term is_left = below(b, z.re, 0);
  rp_parts e = exponential(b, choose_parts(b, is_left, z, opposite(b, z)));
  return finite_quotient(b, choose_parts(b, is_left, e, real_number(b, z, 1)), one_plus(b, e));
}

static rp_parts hyperbolic(rp_builder *b, rp_parts z, bool is_sine) {
  rp_hyperbolic h = rp_build_hyperbolic(b, z.re);
  term re = vanishing_product(b, is_sine ? h.sinh : h.cosh, cosine_of(b, z.im));
  term im = vanishing_product(b, is_sine ? h.cosh : h.sinh, sine_of(b, z.im));
  re = vanishing_product(b, re, h.factor);
  return (rp_parts){re, vanishing_product(b, im, h.factor)};
}

// Kahan's form, in which nothing cancels.
static rp_parts hyperbolic_tangent(rp_builder *b, rp_parts z) {
  rp_hyperbolic h = rp_build_hyperbolic(b, z.re);
  term one = number(b, z.re, 1), t = rp_build_unary(b, RP_OP_TAN, z.im);
  term secant_square = mul_add(b, t, t, one), stretched = mul(b, secant_square, h.sinh);
  term divisor = mul_add(b, stretched, h.sinh, one);
  rp_parts near = {over(b, mul(b, stretched, h.cosh), divisor), over(b, t, divisor)};
  near.im = choose(b, is_number(b, z.im, 0), z.im, near.im);

  term a = magnitude(b, z.re), decay = exp_of(b, times(b, a, -2));
  rp_parts far = {signed_as(b, one, z.re),
                  vanishing_product(b, times(b, over(b, t, secant_square), 4), decay)};
  term is_far = choose(b, is_nan(b, t), is_infinite(b, a), above(b, a, 22));
  return choose_parts(b, is_far, far, near);
}

// asin(z) = atan2(x, run) + i rise, and acos(z) = atan2(run, x) - i rise.
typedef struct {
  term run, rise;
} arc;

// From the roots of 1 - z and 1 + z, as Kahan does. In each sum both terms have one sign.
static arc arc_of(rp_builder *b, rp_parts z) {
  rp_parts left = square_root(b, one_plus(b, opposite(b, z)));
  rp_parts right = square_root(b, one_plus(b, z));
  term run = product(b, left, right).re;
  term rise = product(b, (rp_parts){left.re, negated(b, left.im)}, right).im;
  rise = rp_build_unary(b, RP_OP_ASINH, magnitude(b, rise));
  balanced w = balance(b, z);
  term is_huge = has_huge_part(b, z);
  rise = choose(b, is_huge, plus(b, log_modulus(b, &w), M_LN2), rise);
  run = magnitude(b, choose(b, is_huge, z.im, run));
  return (arc){run, signed_as(b, rise, z.im)};
}

static rp_parts arc_sine(rp_builder *b, rp_parts z) {
  arc a = arc_of(b, z);
  return (rp_parts){choose(b, is_number(b, z.re, 0), z.re, angle_of(b, z.re, a.run)), a.rise};
}

static rp_parts arc_cosine(rp_builder *b, rp_parts z) {
  arc a = arc_of(b, z);
  term angle = number_if(b, is_number(b, z.re, 0), M_PI_2, angle_of(b, a.run, z.re));
  return (rp_parts){angle, negated(b, a.rise)};
}

static rp_parts area_cosine(rp_builder *b, rp_parts z) {
  rp_parts angle = arc_cosine(b, z);
  term re = magnitude(b, angle.im);
  return (rp_parts){re, choose(b, is_nan(b, z.im), angle.re, signed_as(b, angle.re, z.im))};
}

static rp_parts area_tangent(rp_builder *b, rp_parts z) {
  term x = magnitude(b, z.re), y = magnitude(b, z.im), gap = subtracted_from(b, 1, x);
  term excess = over(b, times(b, x, 4), mul_add(b, gap, gap, mul(b, y, y)));
  term re = times(b, log1p_of(b, excess), 0.25);
  term is_by_pole = both(b, is_number(b, x, 1), below(b, y, 1 / huge_bound()));
  re = choose(b, is_by_pole, times(b, plus(b, log_of(b, y), -M_LN2), -0.5), re);
  term run = mul_add(b, negated(b, y), y, mul_add(b, negated(b, x), x, number(b, x, 1)));
  term im = times(b, angle_of(b, add(b, y, y), run), 0.5);

  // Far out, the real part is that of 1/z.
  balanced w = balance(b, z);
  term far = mul(b, over(b, magnitude(b, w.z.re), w.square), restoring_factor(b, &w, -1));
  term is_huge = has_huge_part(b, z);
  re = number_if(b, either(b, has_infinity(b, z), is_number(b, x, 0)), 0,
                 choose(b, is_huge, far, re));
  im = choose(b, is_nan(b, y), y, number_if(b, is_huge, M_PI_2, im));
  re = signed_as(b, re, z.re);
  return (rp_parts){re, signed_as(b, im, z.im)};
}

static rp_parts cube_root(rp_builder *b, rp_parts z) {
  term size = rp_build_unary(b, RP_OP_CBRT, modulus(b, z)), one = number(b, size, 1);
  return polar(b, size, one, over(b, angle_of(b, z.im, z.re), number(b, size, 3)));
}

static rp_parts power(rp_builder *b, rp_parts z, rp_parts w) {
  rp_parts log_z = logarithm(b, z);
  // A real exponent needs no logarithm of the modulus, whose error the exponential would magnify.
  term is_real = is_number(b, w.im, 0);
  rp_parts exponent = product(b, w, log_z);
  term size = choose(b, is_real, raised(b, modulus(b, z), w.re), exp_of(b, exponent.re));
  term angle = choose(b, is_real, mul(b, w.re, log_z.im), exponent.im);
  rp_parts result = polar(b, size, number(b, size, 1), angle);
  result = choose_parts(b, is_number(b, size, 0), real_number(b, z, 0), result);
  result.im = number_if(b, both(b, is_real_number(b, z, 0), is_infinite(b, size)), NAN, result.im);
  term is_one = either(b, is_real_number(b, w, 0), is_real_number(b, z, 1));
  return choose_parts(b, is_one, real_number(b, z, 1), result);
}

// -i log((x + iy) / sqrt(x^2 + y^2))
static rp_parts arc_tangent_of_pair(rp_builder *b, rp_parts y, rp_parts x) {
  rp_parts xx = square(b, x), yy = square(b, y);
  rp_parts sum = {add(b, xx.re, yy.re), add(b, xx.im, yy.im)};
  rp_parts point = {sub(b, x.re, y.im), add(b, x.im, y.re)};
  return over_i(b, logarithm(b, quotient(b, point, square_root(b, sum))));
}

rp_value *rp_build_complex_compare(rp_builder *b, rp_direction direction, rp_parts z, rp_parts w) {
  term by_real = rp_build_compare(b, direction, z.re, w.re);
  term by_imag = rp_build_compare(b, direction, z.im, w.im);
  if (direction == RP_EQ) return both(b, by_real, by_imag);
  if (direction == RP_NE) return either(b, by_real, by_imag);
  return choose(b, rp_build_compare(b, RP_EQ, z.re, w.re), by_imag, by_real);
}

// Where the two have no order, the one with a NaN wins.
static rp_parts extreme(rp_builder *b, rp_direction wanted, rp_parts z, rp_parts w) {
  term is_unordered = rp_build_unary(
      b, RP_OP_NOT, rp_build_complex_compare(b, wanted == RP_GE ? RP_LT : RP_GT, z, w));
  term has_nan = either(b, is_nan(b, z.re), is_nan(b, z.im));
  term wins = rp_build_complex_compare(b, wanted, z, w);
  return choose_parts(b, either(b, wins, both(b, is_unordered, has_nan)), z, w);
}

// These lose a few bits, which c64 makes up by working in f64.
static rp_parts long_function(rp_builder *b, rp_op op, rp_parts z, rp_parts w) {
  switch (op) {
  case RP_OP_ACOS: return arc_cosine(b, z);
  case RP_OP_ACOSH: return area_cosine(b, z);
  case RP_OP_ASIN: return arc_sine(b, z);
  case RP_OP_ASINH: return swapped(arc_sine(b, swapped(z)));
  case RP_OP_ATAN: return swapped(area_tangent(b, swapped(z)));
  case RP_OP_ATANH: return area_tangent(b, z);
  case RP_OP_ATAN2: return arc_tangent_of_pair(b, z, w);
  case RP_OP_CBRT: return cube_root(b, z);
  case RP_OP_EXP2: return power_of_two(b, z);
  case RP_OP_EXPM1: return exponential_less_one(b, z);
  case RP_OP_LOG2: return scaled(b, logarithm(b, z), number(b, z.re, M_LOG2E));
  case RP_OP_LOGISTIC: return logistic(b, z);
  case RP_OP_POWER: return power(b, z, w);
  case RP_OP_RSQRT: return quotient(b, real_number(b, z, 1), square_root(b, z));
  case RP_OP_TAN: return swapped(hyperbolic_tangent(b, swapped(z)));
  case RP_OP_TANH: return hyperbolic_tangent(b, z);
  default: return (rp_parts){NULL, NULL};
  }
}

rp_parts rp_build_complex_op(rp_builder *b, rp_op op, rp_parts z, rp_parts w) {
  switch (op) {
  case RP_OP_ABS: return (rp_parts){modulus(b, z), NULL};
  case RP_OP_COSH: return hyperbolic(b, z, false);
  case RP_OP_COSINE: return hyperbolic(b, times_i(b, z), false);
  case RP_OP_DIVIDE: return quotient(b, z, w);
  case RP_OP_EXP: return exponential(b, z);
  case RP_OP_LOG: return logarithm(b, z);
  case RP_OP_LOG1P: {
    term excess = plus_square_modulus(b, add(b, z.re, z.re), z);
    return logarithm_with(b, one_plus(b, z), excess);
  }
  case RP_OP_MAXIMUM: return extreme(b, RP_GE, z, w);
  case RP_OP_MINIMUM: return extreme(b, RP_LE, z, w);
  case RP_OP_MULTIPLY: return product(b, z, w);
  case RP_OP_SIGN: return direction(b, z);
  case RP_OP_SINE: return swapped(hyperbolic(b, swapped(z), true));
  case RP_OP_SINH: return hyperbolic(b, z, true);
  case RP_OP_SQRT: return square_root(b, z);
  case RP_OP_SQUARE: return square(b, z);
  default: break;
  }
  rp_parts wide = converted(b, z, RP_F64);
  wide = long_function(b, op, wide, converted(b, w, RP_F64));
  return wide.re ? converted(b, wide, z.re->type.element) : wide;
}
