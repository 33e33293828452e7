// Elementary and special functions, computed with more digits than their results keep.
#include <math.h>

#include "eval/scalar.h"

static const long double pi = 3.14159265358979323846264338327950288L;

// B(2), B(4), ...: with an argument above ASYMPTOTIC_FROM, enough for 64 bits.
static const long double bernoulli[] = {1.0L / 6,  -1.0L / 30,     1.0L / 42, -1.0L / 30,
                                        5.0L / 66, -691.0L / 2730, 7.0L / 6,  -3617.0L / 510};
enum { ASYMPTOTIC_FROM = 32, MAX_SERIES_TERMS = 1 << 16 };

static long double erf_inverse(long double y) {
  long double size = fabsl(y);
  if (size == 0 || !(size < 1)) return size == 0 ? y : size == 1 ? y * INFINITY : NAN;
  // Newton's method: on erf near zero, and on the almost quadratic log(erfc) in the tail.
  bool is_tail = size > 0.5L;
  long double x = is_tail ? sqrtl(-logl(1 - size)) : size;
  for (int step = 0; step < 8; step++) {
    long double slope = 2 / sqrtl(pi) * expl(-x * x);
    x += is_tail ? logl(erfcl(x) / (1 - size)) * erfcl(x) / slope : (size - erfl(x)) / slope;
  }
  return copysignl(x, y);
}

static long double digamma(long double x) {
  if (x <= 0) return x == floorl(x) ? NAN : digamma(1 - x) - pi / tanl(pi * (x - roundl(x)));
  long double sum = 0, power = 1;
  while (x < ASYMPTOTIC_FROM) sum -= 1 / x++;
  for (size_t k = 0; k < RP_COUNT_OF(bernoulli); k++) {
    power /= x * x;
    sum -= bernoulli[k] * power / (long double)(2 * k + 2);
  }
  return sum + logl(x) - 1 / (2 * x);
}

// Hurwitz's, by the Euler-Maclaurin formula.
static long double zeta(long double s, long double q) {
  if (isnan(s) || isnan(q) || s < 1) return NAN;
  if (s == 1) return INFINITY;
  if (q <= 0 && s != floorl(s)) return NAN;
  if (q <= 0 && q == floorl(q)) return fmodl(s, 2) == 0 ? INFINITY : NAN;
  if (isinf(q)) return 0;
  // The terms far below zero add up to another zeta function.
  if (q < 0) {
    long double fraction = q - floorl(q);
    return zeta(s, fraction) + powl(-1, s) * (zeta(s, 1 - fraction) - zeta(s, 1 - q));
  }
  long double sum = 0;
  for (int k = 0; q < ASYMPTOTIC_FROM + 2 * s; k++) {
    long double term = powl(q++, -s);
    sum += term;
    if (term * q <= sum * 0x1p-70L || k == MAX_SERIES_TERMS) return sum;
  }
  long double term = powl(q, -s);
  sum += term * (q / (s - 1) + 0.5L);
  term *= s / (2 * q);
  for (size_t k = 0; k < RP_COUNT_OF(bernoulli); k++) {
    long double order = (long double)(2 * k + 2);
    sum += bernoulli[k] * term;
    term *= (s + order - 1) * (s + order) / ((order + 1) * (order + 2) * q * q);
  }
  return sum;
}

static long double polygamma(long double n, long double x) {
  if (n < 0 || n != floorl(n)) return NAN;
  return n == 0 ? digamma(x) : powl(-1, n + 1) * tgammal(n + 1) * zeta(n + 1, x);
}

// exp(-|x|) I1(x): the power series, or for large arguments the asymptotic one.
static long double bessel_i1e(long double x) {
  long double size = fabsl(x), sum = 0;
  bool is_large = !(size < ASYMPTOTIC_FROM);
  long double term = is_large ? 1 / sqrtl(2 * pi * size) : expl(-size) * size / 2;
  // The asymptotic series diverges before it reaches the 113 bits of AArch64's long double.
  for (int k = 1; !(fabsl(term) <= sum * 0x1p-70L) && !isnan(sum); k++) {
    sum += term;
    term *= is_large ? ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * size)
                     : size * size / (4 * k * (k + 1));
  }
  return copysignl(sum, x);
}

double rp_real_function(rp_op op, double x, double y, bool needs_all_bits) {
#define LIBM(name, ...) (needs_all_bits ? (double)name##l(__VA_ARGS__) : name(__VA_ARGS__))
  int sign;
  switch (op) {
  case RP_OP_ACOS: return LIBM(acos, x);
  case RP_OP_ACOSH: return LIBM(acosh, x);
  case RP_OP_ASIN: return LIBM(asin, x);
  case RP_OP_ASINH: return LIBM(asinh, x);
  case RP_OP_ATAN: return LIBM(atan, x);
  case RP_OP_ATAN2: return LIBM(atan2, x, y);
  case RP_OP_ATANH: return LIBM(atanh, x);
  case RP_OP_BESSEL_I1E: return (double)bessel_i1e(x);
  case RP_OP_CBRT: return LIBM(cbrt, x);
  case RP_OP_COSH: return LIBM(cosh, x);
  case RP_OP_COSINE: return LIBM(cos, x);
  case RP_OP_DIGAMMA: return (double)digamma(x);
  case RP_OP_ERF: return LIBM(erf, x);
  case RP_OP_ERFC: return LIBM(erfc, x);
  case RP_OP_ERF_INV: return (double)erf_inverse(x);
  case RP_OP_EXP: return LIBM(exp, x);
  case RP_OP_EXP2: return LIBM(exp2, x);
  case RP_OP_EXPM1: return LIBM(expm1, x);
  case RP_OP_LGAMMA: return (double)lgammal_r(x, &sign);
  case RP_OP_LOG: return LIBM(log, x);
  case RP_OP_LOG2: return LIBM(log2, x);
  case RP_OP_LOG1P: return LIBM(log1p, x);
  case RP_OP_LOGISTIC: return needs_all_bits ? (double)(1 / (1 + expl(-x))) : 1 / (1 + exp(-x));
  case RP_OP_POLYGAMMA: return (double)polygamma(x, y);
  // glibc's powl gives infinity for -infinity to the power of -2^63.
  case RP_OP_POWER: return isinf(x) ? pow(x, y) : LIBM(pow, x, y);
  case RP_OP_RSQRT: return (double)(1 / sqrtl(x));
  case RP_OP_SINE: return LIBM(sin, x);
  case RP_OP_SINH: return LIBM(sinh, x);
  case RP_OP_TAN: return LIBM(tan, x);
  case RP_OP_TANH: return LIBM(tanh, x);
  default: return (double)zeta(x, y);
  }
#undef LIBM
}

rp_number rp_number_product(rp_number x, rp_number y) {
  return rp_number_of(creall(x) * creall(y) - cimagl(x) * cimagl(y),
                      creall(x) * cimagl(y) + cimagl(x) * creall(y));
}

static rp_number complex_expm1(rp_number z) {
  long double x = creall(z), y = cimagl(z), half_sine = sinl(y / 2);
  if (!(fabsl(x) < 1)) return cexpl(z) - 1;
  return rp_number_of(expm1l(x) * cosl(y) - 2 * half_sine * half_sine, expl(x) * sinl(y));
}

// For `1 + z`, clang adds 0 to the imaginary part, which loses the sign of a zero.
static rp_number one_plus(rp_number z) { return rp_number_of(1 + creall(z), cimagl(z)); }

static rp_number complex_log1p(rp_number z) {
  long double x = creall(z), y = cimagl(z);
  if (!(cabsl(z) < 0.5L)) return clogl(one_plus(z));
  return rp_number_of(log1pl(fmal(y, y, 2 * x) + x * x) / 2, atan2l(y, 1 + x));
}

static rp_number complex_power(rp_number x, rp_number y) {
  if (y == 0 || x == 1) return 1;
  if (x == 0 && cimagl(y) == 0 && creall(y) > 0) return 0;
  return cexpl(rp_number_product(y, clogl(x)));
}

static rp_number complex_atan2(rp_number y, rp_number x) {
  rp_number angle = clogl((x + rp_number_of(-cimagl(y), creall(y))) / csqrtl(x * x + y * y));
  return rp_number_of(cimagl(angle), -creall(angle));
}

rp_number rp_complex_function(rp_op op, rp_number x, rp_number y) {
  switch (op) {
  case RP_OP_ABS: return cabsl(x);
  case RP_OP_ACOS: return cacosl(x);
  case RP_OP_ACOSH: return cacoshl(x);
  case RP_OP_ASIN: return casinl(x);
  case RP_OP_ASINH: return casinhl(x);
  case RP_OP_ATAN: return catanl(x);
  case RP_OP_ATAN2: return complex_atan2(x, y);
  case RP_OP_ATANH: return catanhl(x);
  case RP_OP_CBRT: return cbrtl(cabsl(x)) * cexpl(rp_number_of(0, cargl(x) / 3));
  case RP_OP_COSH: return ccoshl(x);
  case RP_OP_COSINE: return ccosl(x);
  case RP_OP_DIVIDE: return x / y;
  case RP_OP_EXP: return cexpl(x);
  case RP_OP_EXP2: return cexpl(x * logl(2));
  case RP_OP_EXPM1: return complex_expm1(x);
  case RP_OP_LOG: return clogl(x);
  case RP_OP_LOG2: return clogl(x) / logl(2);
  case RP_OP_LOG1P: return complex_log1p(x);
  case RP_OP_LOGISTIC: return 1 / one_plus(cexpl(-x));
  case RP_OP_MULTIPLY: return rp_number_product(x, y);
  case RP_OP_POWER: return complex_power(x, y);
  case RP_OP_RSQRT: return 1 / csqrtl(x);
  case RP_OP_SIGN: return x == 0 ? x : x / cabsl(x);
  case RP_OP_SINE: return csinl(x);
  case RP_OP_SINH: return csinhl(x);
  case RP_OP_SQRT: return csqrtl(x);
  // C libraries differ on the zero part beside an angle that is not finite. XLA gives NaN.
  case RP_OP_TAN: return cimagl(x) == 0 && !isfinite(creall(x)) ? rp_number_of(NAN, NAN) : ctanl(x);
  default: return creall(x) == 0 && !isfinite(cimagl(x)) ? rp_number_of(NAN, NAN) : ctanhl(x);
  }
}
