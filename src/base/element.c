#include "base/element.h"

#include <math.h>

#define SIGN_BITS(specials) ((specials) != RP_SPECIALS_UNSIGNED && (specials) != RP_SPECIALS_SCALE)
#define ELEMENT_INFO(id, name, kind, bits, exponent, bias, specials)       \
  {name,                                                                   \
   kind,                                                                   \
   bits,                                                                   \
   exponent,                                                               \
   (exponent) ? (bits)-SIGN_BITS(RP_SPECIALS_##specials) - (exponent) : 0, \
   bias,                                                                   \
   RP_SPECIALS_##specials},
const rp_element_info rp_elements[RP_ELEMENT_COUNT] = {RP_ELEMENTS(ELEMENT_INFO)};

static uint64_t ones(int count) { return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1; }

uint64_t rp_element_load(rp_element element, const void *data, int64_t index) {
  int bytes = rp_element_bytes(element);
  uint64_t bits = 0;
  memcpy(&bits, (const char *)data + index * bytes, (size_t)bytes);
  return element == RP_I1 ? bits != 0 : bits & ones(rp_element_bits(element));
}

void rp_element_store(rp_element element, void *data, int64_t index, uint64_t bits) {
  int bytes = rp_element_bytes(element);
  memcpy((char *)data + index * bytes, &bits, (size_t)bytes);
}

int64_t rp_integer_from_bits(rp_element element, uint64_t bits) {
  if (!rp_is_signed(element)) return (int64_t)bits;
  uint64_t sign = UINT64_C(1) << (rp_element_bits(element) - 1);
  return (int64_t)((bits ^ sign) - sign);
}

uint64_t rp_integer_to_bits(rp_element element, int64_t value) {
  return (uint64_t)value & ones(rp_element_bits(element));
}

double rp_float_from_bits(rp_element element, uint64_t bits) {
  const rp_element_info *format = &rp_elements[element];
  if (element == RP_F64) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
  if (format->specials == RP_SPECIALS_SCALE)
    return bits == ones(format->bits) ? NAN : ldexp(1, (int)bits - format->bias);

  if (format->specials == RP_SPECIALS_UNSIGNED && bits == ones(format->bits)) return NAN;

  uint64_t magnitude = bits & ones(format->exponent_bits + format->mantissa_bits);
  uint64_t mantissa = bits & ones(format->mantissa_bits);
  int exponent = (int)(magnitude >> format->mantissa_bits);
  double sign = magnitude == bits ? 1 : -1;
  if (format->specials == RP_SPECIALS_IEEE && exponent == (int)ones(format->exponent_bits))
    return copysign(mantissa ? NAN : INFINITY, sign);
  if (format->specials == RP_SPECIALS_NAN_ONES && magnitude == ones(format->bits - 1))
    return copysign(NAN, sign);
  if (format->specials == RP_SPECIALS_NAN_MINUS && magnitude == 0 && sign < 0) return NAN;

  if (exponent) mantissa |= UINT64_C(1) << format->mantissa_bits;
  int scale = (exponent ? exponent : 1) - format->bias - format->mantissa_bits;
  return sign * ldexp((double)mantissa, scale);
}

// The encoding of a finite `magnitude`, as if the format had no largest exponent.
static uint64_t round_magnitude(const rp_element_info *format, double magnitude) {
  if (magnitude == 0) return 0;
  int least = format->specials == RP_SPECIALS_SCALE ? -format->bias : 1 - format->bias;
  int exponent = (int)rp_max(ilogb(magnitude), least);
  double scaled = ldexp(magnitude, format->mantissa_bits - exponent);
  uint64_t steps = (uint64_t)scaled;
  double rest = scaled - (double)steps;
  steps += rest > 0.5 || (rest == 0.5 && steps % 2);
  // The leading one in `steps` adds to the exponent field, and so does a carry from rounding.
  int64_t encoded = (int64_t)(exponent + format->bias - 1) * (INT64_C(1) << format->mantissa_bits);
  return (uint64_t)rp_max(encoded + (int64_t)steps, 0);
}

uint64_t rp_float_to_bits(rp_element element, double value) {
  const rp_element_info *format = &rp_elements[element];
  if (element == RP_F64) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
  }
  uint64_t magnitude = isfinite(value) ? round_magnitude(format, fabs(value)) : UINT64_MAX;
  uint64_t sign_bit = UINT64_C(1) << (format->bits - 1), top = sign_bit - 1;
  uint64_t sign = signbit(value) ? sign_bit : 0;

  switch (format->specials) {
  case RP_SPECIALS_IEEE: {
    uint64_t infinity = top & ~ones(format->mantissa_bits);
    if (isnan(value)) return sign | infinity | UINT64_C(1) << (format->mantissa_bits - 1);
    return sign | (magnitude < infinity ? magnitude : infinity);
  }
  case RP_SPECIALS_NAN_MINUS: return magnitude > top ? sign_bit : magnitude ? sign | magnitude : 0;
  case RP_SPECIALS_UNSIGNED: return value >= 0 && magnitude <= 0xff ? magnitude : 0xff;
  case RP_SPECIALS_SCALE: return value > 0 && magnitude <= (sign_bit | top) ? magnitude : 0xff;
  case RP_SPECIALS_NONE:
    if (isnan(value)) return sign ^ sign_bit; // As ml_dtypes has it.
    break;
  case RP_SPECIALS_NAN_ONES: break;
  }
  return sign | (magnitude < top ? magnitude : top);
}
