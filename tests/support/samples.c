#include "support/samples.h"

#include <math.h>

static const double float_edges[] = {
    0,     INFINITY, NAN,   0.5,    1,      1.5,    2,      2.5,    3,      27,     88.5, 127.5,
    255.5, 709.5,    65520, 0x1p23, 0x1p31, 0x1p32, 0x1p52, 0x1p63, 0x1p64, M_PI_2, 1e-20};
enum { BIT_EDGES = 6, INTEGER_EDGES = 12 };

int64_t edge_count(rp_element element) {
  if (rp_element_bits(element) <= 8) return INT64_C(1) << rp_element_bits(element);
  return 2 * (rp_is_float(element) ? (int64_t)RP_COUNT_OF(float_edges) + BIT_EDGES : INTEGER_EDGES);
}

static uint64_t float_edge(rp_element element, int64_t index) {
  if (index >= BIT_EDGES) return rp_float_to_bits(element, float_edges[index - BIT_EDGES]);
  uint64_t least_normal = UINT64_C(1) << rp_elements[element].mantissa_bits;
  uint64_t one = rp_float_to_bits(element, 1);
  return (uint64_t[]){1,       least_normal, rp_float_to_bits(element, INFINITY) - 1,
                      one - 1, one + 1,      rp_float_to_bits(element, 0.5) - 1}[index];
}

static uint64_t edge_bits(rp_element element, int64_t index) {
  int bits = rp_element_bits(element);
  if (bits <= 8) return (uint64_t)index;
  uint64_t sign = UINT64_C(1) << (bits - 1);
  if (rp_is_float(element)) return float_edge(element, index / 2) | (index % 2 ? sign : 0);
  // The last two lie just past a tie between two bf16 numbers, and between two f32 ones.
  uint64_t edges[INTEGER_EDGES] = {0,
                                   1,
                                   2,
                                   3,
                                   7,
                                   31,
                                   32,
                                   63,
                                   64,
                                   sign - 1,
                                   sign / 2 + (sign >> 9) + 1,
                                   sign / 2 + (sign >> 25) + 1};
  return rp_integer_to_bits(element, (int64_t)(index % 2 ? ~edges[index / 2] : edges[index / 2]));
}

static uint64_t scrambled(uint64_t seed) { return rp_hash_mix(rp_hash_mix(seed, 1), seed); }

uint64_t sample_bits(rp_element element, int64_t index, uint64_t stream) {
  if (index < edge_count(element)) return edge_bits(element, index);
  uint64_t bits = scrambled(rp_hash_mix(stream + 1, (uint64_t)index)), choice = scrambled(bits);
  if (!rp_is_float(element))
    return rp_integer_to_bits(element,
                              choice % 2 ? (int64_t)bits : (int64_t)bits >> (choice >> 8 & 63));
  double unit = (double)(int64_t)bits * 0x1p-63;
  switch (choice % 8) {
  case 0:
  case 1: return rp_integer_to_bits(element, (int64_t)bits);
  case 2: return rp_float_to_bits(element, round(unit * 40) / 2);
  case 3: return rp_float_to_bits(element, 1 + ldexp(unit, -(int)(choice >> 8 & 15)));
  case 4: return rp_float_to_bits(element, ldexp(unit, (int)(choice >> 8 & 63) - 24));
  default: return rp_float_to_bits(element, ldexp(unit, (int)((choice >> 8) % 11) - 1));
  }
}

uint64_t paired_sample_bits(rp_element element, int64_t index, int which) {
  int64_t edges = edge_count(element);
  if (index >= edges * edges) return sample_bits(element, index, (uint64_t)which);
  return edge_bits(element, which % 2 ? index / edges : index % edges);
}

double ulps_between(rp_element element, long double expected, double actual, long double scale) {
  double rounded = rp_float_from_bits(element, rp_float_to_bits(element, (double)expected));
  if (rounded == actual && !isfinite(actual)) return 0;
  if (isnan(rounded) && isnan(actual)) return 0;
  if (!isfinite(rounded) || !isfinite(actual)) return INFINITY;
  const rp_element_info *format = &rp_elements[element];
  int exponent = (int)rp_max(scale == 0 ? INT32_MIN : ilogbl(scale), 1 - format->bias);
  return (double)ldexpl(fabsl(expected - actual), format->mantissa_bits - exponent);
}
