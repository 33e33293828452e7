#include "eval/scalar.h"

#include <math.h>

static rp_item of_bits(uint64_t bits) {
  rp_item item = {.f64 = {0, 0}};
  item.bits = bits;
  return item;
}

static uint64_t sign_bit(rp_element element) {
  return UINT64_C(1) << (rp_element_bits(element) - 1);
}

static bool has_sign_bit(rp_element element) {
  return rp_elements[element].specials != RP_SPECIALS_NAN_MINUS && !rp_is_unsigned_float(element);
}

// Where the thread flushes subnormals they compare equal to zero, and here they become zero.
// bf16 has the range of f32, in which it is computed.
static double flushed(rp_element element, double x) {
  bool is_zero = element == RP_BF16 ? (float)x == 0 : x == 0;
  return is_zero ? copysign(0, x) : x;
}

static double float_value(rp_element element, rp_item x) {
  if (element == RP_F32) return x.f32[0];
  return flushed(element, rp_float_from_bits(element, x.bits));
}

static rp_item float_item(rp_element element, double x) {
  if (element != RP_F32) return of_bits(rp_float_to_bits(element, flushed(element, x)));
  rp_item item = of_bits(0);
  item.f32[0] = (float)x;
  return item;
}

rp_number rp_item_number(rp_element element, rp_item x) {
  if (element == RP_C64) return rp_number_of(x.f32[0], x.f32[1]);
  if (element == RP_C128) return rp_number_of(x.f64[0], x.f64[1]);
  return float_value(element, x);
}

rp_item rp_number_item(rp_element element, rp_number number) {
  if (element == RP_C128) return (rp_item){.f64 = {(double)creall(number), (double)cimagl(number)}};
  rp_item item = float_item(rp_real_element(element), (double)creall(number));
  if (element == RP_C64) item.f32[1] = (float)cimagl(number);
  return item;
}

static rp_item complex_part(rp_element element, rp_item x, int part) {
  return of_bits(rp_element_load(rp_real_element(element), &x, part));
}

static rp_item complex_pair(rp_element part, rp_item real, rp_item imag) {
  rp_element_store(part, &real, 1, imag.bits);
  return real;
}

uint64_t rp_item_order_key(rp_element element, rp_item x) {
  if (rp_is_signed(element)) return x.bits ^ sign_bit(element);
  if (!rp_is_float(element)) return x.bits;
  if (!has_sign_bit(element)) {
    x.bits = rp_float_to_bits(RP_F64, rp_float_from_bits(element, x.bits));
    element = RP_F64;
  }
  return x.bits & sign_bit(element) ? rp_integer_to_bits(element, (int64_t)~x.bits)
                                    : x.bits | sign_bit(element);
}

typedef enum { LESS, EQUAL, GREATER, UNORDERED } relation;

static relation relate_floats(double x, double y) {
  return x < y ? LESS : x == y ? EQUAL : x > y ? GREATER : UNORDERED;
}

static relation relate(rp_element element, bool is_total, rp_item x, rp_item y) {
  if (rp_is_complex(element)) {
    rp_number a = rp_item_number(element, x), b = rp_item_number(element, y);
    relation real = relate_floats((double)creall(a), (double)creall(b));
    return real == EQUAL ? relate_floats((double)cimagl(a), (double)cimagl(b)) : real;
  }
  if (rp_is_float(element) && !is_total)
    return relate_floats(float_value(element, x), float_value(element, y));
  uint64_t a = rp_item_order_key(element, x), b = rp_item_order_key(element, y);
  return a < b ? LESS : a == b ? EQUAL : GREATER;
}

static bool satisfies(relation found, rp_direction direction) {
  switch (direction) {
  case RP_EQ: return found == EQUAL;
  case RP_NE: return found != EQUAL;
  case RP_GE: return found == GREATER || found == EQUAL;
  case RP_GT: return found == GREATER;
  case RP_LE: return found == LESS || found == EQUAL;
  case RP_LT: break;
  }
  return found == LESS;
}

// NaN wins, and -0 is less than +0.
static rp_item extreme(rp_element element, relation wanted, rp_item x, rp_item y) {
  relation found = relate(element, false, x, y);
  if (found == UNORDERED) return relate(element, false, x, x) == UNORDERED ? x : y;
  if (found == EQUAL && rp_is_float(element)) found = relate(element, true, x, y);
  return found == wanted || found == EQUAL ? x : y;
}

static uint64_t integer_power(int64_t base, int64_t exponent, bool is_signed) {
  if (is_signed && exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1, square = (uint64_t)base;
  for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return result;
}

// The result may have bits above the element's.
static uint64_t integer_op(rp_op op, rp_element element, uint64_t x, uint64_t y) {
  int64_t a = rp_integer_from_bits(element, x), b = rp_integer_from_bits(element, y);
  uint64_t width = (uint64_t)rp_element_bits(element);
  bool is_signed = rp_is_signed(element), is_negative = is_signed && a < 0;
  switch (op) {
  case RP_OP_ABS: return is_negative ? -x : x;
  case RP_OP_ADD: return element == RP_I1 ? x | y : x + y;
  case RP_OP_AND: return x & y;
  case RP_OP_CLZ: return x ? (uint64_t)__builtin_clzll(x) - (64 - width) : width;
  case RP_OP_DIVIDE:
    if (y == 0) return UINT64_MAX;
    return !is_signed ? x / y : b == -1 ? -x : (uint64_t)(a / b);
  case RP_OP_MULTIPLY: return x * y;
  case RP_OP_NEGATE: return -x;
  case RP_OP_NOT: return ~x;
  case RP_OP_OR: return x | y;
  case RP_OP_POPCNT: return (uint64_t)__builtin_popcountll(x);
  case RP_OP_POWER: return integer_power(a, b, is_signed);
  case RP_OP_REMAINDER:
    if (y == 0) return x;
    return !is_signed ? x % y : b == -1 ? 0 : (uint64_t)(a % b);
  case RP_OP_SHIFT_LEFT: return y < width ? x << y : 0;
  case RP_OP_SHIFT_RIGHT_ARITHMETIC: {
    uint64_t fill = x & sign_bit(element) ? rp_integer_to_bits(element, -1) : 0;
    return fill ^ (y < width ? (x ^ fill) >> y : 0);
  }
  case RP_OP_SHIFT_RIGHT_LOGICAL: return y < width ? x >> y : 0;
  case RP_OP_SIGN: return is_negative ? UINT64_MAX : x != 0;
  case RP_OP_SUBTRACT: return x - y;
  default: return x ^ y;
  }
}

// A product of narrower floats is exact in a double. The sum is rounded to odd, after which a
// second rounding gives what a single one would.
static double fused_for_rounding(double x, double y, double z) {
  double product = x * y, sum = product + z;
  double z_taken = sum - product, error = (product - (sum - z_taken)) + (z - z_taken);
  if (!isfinite(sum) || error == 0 || rp_float_to_bits(RP_F64, sum) & 1) return sum;
  return nextafter(sum, copysign(INFINITY, error));
}

static uint64_t next_after(rp_element element, rp_item x, rp_item y) {
  double from = rp_float_from_bits(element, x.bits), to = rp_float_from_bits(element, y.bits);
  if (isnan(from) || isnan(to)) return isnan(from) ? x.bits : y.bits;
  if (rp_is_unsigned_float(element)) return x.bits + (x.bits < y.bits) - (x.bits > y.bits);
  // By bits alone, since a thread that flushes subnormals cannot compare them.
  uint64_t sign = sign_bit(element), x_size = x.bits & ~sign, y_size = y.bits & ~sign;
  if (x.bits == y.bits || (x_size == 0 && y_size == 0)) return y.bits;
  if (x_size == 0) return (y.bits & sign) | 1;
  if (!((x.bits ^ y.bits) & sign) && x_size < y_size) return x.bits + 1;
  return x_size == 1 && !has_sign_bit(element) ? 0 : x.bits - 1;
}

static rp_item reduce_precision(rp_element element, const rp_attrs *attrs, rp_item x) {
  if (rp_element_bits(element) < 16) {
    rp_item wide = reduce_precision(RP_F32, attrs, rp_item_convert(element, RP_F32, x));
    return rp_item_convert(RP_F32, element, wide);
  }
  if (isnan(float_value(element, x))) return x;
  const rp_element_info *format = &rp_elements[element];
  uint64_t sign = x.bits & sign_bit(element), size = x.bits ^ sign;
  if (attrs->precision.mantissa_bits < format->mantissa_bits) {
    uint64_t unit = UINT64_C(1) << (format->mantissa_bits - attrs->precision.mantissa_bits);
    size = (size + unit / 2 - !(size & unit)) & ~(unit - 1);
  }
  if (attrs->precision.exponent_bits < format->exponent_bits) {
    int64_t exponent = (int64_t)(size >> format->mantissa_bits) - format->bias;
    int64_t largest = (INT64_C(1) << (attrs->precision.exponent_bits - 1)) - 1;
    if (exponent > largest) size = rp_float_to_bits(element, INFINITY);
    else if (exponent <= -largest) size = 0;
  }
  return of_bits(sign | size);
}

// A double has more than twice the digits of any narrower float, so rounding twice is harmless.
static double float_arithmetic(rp_op op, rp_element element, double x, double y, double z) {
  switch (op) {
  case RP_OP_ABS: return fabs(x);
  case RP_OP_ADD: return x + y;
  case RP_OP_CEIL: return ceil(x);
  case RP_OP_DIVIDE: return x / y;
  case RP_OP_FLOOR: return floor(x);
  case RP_OP_FMA: return element == RP_F64 ? fma(x, y, z) : fused_for_rounding(x, y, z);
  case RP_OP_MULTIPLY: return x * y;
  case RP_OP_NEGATE: return -x;
  case RP_OP_REMAINDER: return fmod(x, y);
  case RP_OP_ROUND_AWAY: return round(x);
  case RP_OP_ROUND_EVEN: return nearbyint(x);
  case RP_OP_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
  case RP_OP_SQRT: return sqrt(x);
  case RP_OP_SUBTRACT: return x - y;
  default: return rp_real_function(op, x, y, element == RP_F64);
  }
}

static rp_item float_op(rp_op op, const rp_attrs *attrs, rp_element element, const rp_item *in) {
  if (op == RP_OP_ABS && has_sign_bit(element)) return of_bits(in[0].bits & ~sign_bit(element));
  if (op == RP_OP_NEGATE && has_sign_bit(element)) return of_bits(in[0].bits ^ sign_bit(element));
  switch (op) {
  case RP_OP_COMPLEX: return complex_pair(element, in[0], in[1]);
  case RP_OP_IMAG: return float_item(element, 0);
  case RP_OP_IS_FINITE: return of_bits(isfinite(float_value(element, in[0])) != 0);
  case RP_OP_NEXT_AFTER: return of_bits(next_after(element, in[0], in[1]));
  case RP_OP_REAL: return in[0];
  case RP_OP_REDUCE_PRECISION: return reduce_precision(element, attrs, in[0]);
  default: break;
  }
  double x[3] = {0};
  for (int i = 0; i < rp_ops[op].operands; i++) x[i] = float_value(element, in[i]);
  double result = float_arithmetic(op, element, x[0], x[1], x[2]);
  // Narrow floats are computed in f32, where a tiny result is a zero, which a scale cannot hold.
  if (element == RP_F8E8M0FNU && (float)result == 0) result = 0;
  // A format without NaN would show the sign of one, which depends on the machine.
  if (rp_elements[element].specials == RP_SPECIALS_NONE && isnan(result)) result = 0;
  return float_item(element, result);
}

static rp_item complex_op(rp_op op, rp_element element, rp_item x, rp_item y) {
  rp_element part = rp_real_element(element);
  if (op == RP_OP_REAL || op == RP_OP_IMAG) return complex_part(element, x, op == RP_OP_IMAG);
  if (op == RP_OP_ADD || op == RP_OP_SUBTRACT || op == RP_OP_NEGATE) {
    rp_item real[] = {complex_part(element, x, 0), complex_part(element, y, 0)};
    rp_item imag[] = {complex_part(element, x, 1), complex_part(element, y, 1)};
    return complex_pair(part, float_op(op, NULL, part, real), float_op(op, NULL, part, imag));
  }
  rp_number z = rp_complex_function(op, rp_item_number(element, x), rp_item_number(element, y));
  return rp_number_item(op == RP_OP_ABS ? part : element, z);
}

rp_item rp_item_apply(rp_op op, const rp_attrs *attrs, rp_element element,
                      const rp_item *operands) {
  rp_item x = operands[0], y = operands[rp_ops[op].operands > 1];
  switch (op) {
  case RP_OP_CLAMP: return extreme(element, LESS, extreme(element, GREATER, y, x), operands[2]);
  case RP_OP_COMPARE: {
    relation found = relate(element, attrs->compare.order == RP_ORDER_TOTAL, x, y);
    return of_bits(satisfies(found, (rp_direction)attrs->compare.direction));
  }
  case RP_OP_MAXIMUM: return extreme(element, GREATER, x, y);
  case RP_OP_MINIMUM: return extreme(element, LESS, x, y);
  case RP_OP_SELECT: return x.bits ? y : operands[2];
  case RP_OP_SQUARE: return rp_item_apply(RP_OP_MULTIPLY, NULL, element, (rp_item[]){x, x});
  default: break;
  }
  if (rp_is_float(element)) return float_op(op, attrs, element, operands);
  if (rp_is_complex(element)) return complex_op(op, element, x, y);
  return of_bits(rp_integer_to_bits(element, (int64_t)integer_op(op, element, x.bits, y.bits)));
}

static uint64_t saturated_integer(rp_element to, double x) {
  if (isnan(x)) return 0;
  uint64_t least = rp_is_signed(to) ? sign_bit(to) : 0;
  double limit = (double)sign_bit(to) * (rp_is_signed(to) ? 1 : 2);
  if (x >= limit) return rp_integer_to_bits(to, -1) ^ least;
  if (x <= (rp_is_signed(to) ? -limit : 0)) return least;
  return rp_integer_to_bits(to, x < 0 ? (int64_t)x : (int64_t)(uint64_t)x);
}

static rp_item float_of_integer(rp_element from, rp_element to, uint64_t bits) {
  int64_t value = rp_integer_from_bits(from, bits);
  bool is_negative = rp_is_signed(from) && value < 0;
  uint64_t size = is_negative ? -(uint64_t)value : bits;
  // What a double cannot hold becomes one sticky bit, so that only the last step rounds.
  const uint64_t sticky = UINT64_C(1) << 11;
  if (to != RP_F64 && size >> 53 && size % sticky) size = (size - size % sticky) | sticky;
  return float_item(to, is_negative ? -(double)size : (double)size);
}

rp_item rp_item_convert(rp_element from, rp_element to, rp_item x) {
  if (from == to) return x;
  if (rp_is_complex(from) || rp_is_complex(to)) {
    rp_element from_part = rp_real_element(from), to_part = rp_real_element(to);
    rp_item real = rp_item_convert(from_part, to_part, complex_part(from, x, 0));
    if (!rp_is_complex(from) || !rp_is_complex(to)) return real;
    return complex_pair(to_part, real,
                        rp_item_convert(from_part, to_part, complex_part(from, x, 1)));
  }
  if (!rp_is_float(from)) {
    if (rp_is_float(to)) return float_of_integer(from, to, x.bits);
    return of_bits(to == RP_I1 ? x.bits != 0
                               : rp_integer_to_bits(to, rp_integer_from_bits(from, x.bits)));
  }
  if (to == RP_I1) return of_bits(float_value(from, x) != 0);
  if (!rp_is_float(to)) return of_bits(saturated_integer(to, float_value(from, x)));
  // Narrow floats are converted by their bits, which flushes nothing.
  if (rp_is_narrow_float(from) || rp_is_narrow_float(to))
    return of_bits(rp_float_to_bits(to, rp_float_from_bits(from, x.bits)));
  return float_item(to, float_value(from, x));
}
