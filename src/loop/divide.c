// Division by a constant, as a multiplication by its scaled reciprocal (Granlund and Montgomery).
#include "loop/builder.h"

static rp_ref with(rp_loop *f, rp_loop_op op, rp_ref x, uint64_t bits) {
  return rp_loop_binary(f, op, x, rp_loop_constant(f, rp_loop_type_of(f, x), bits));
}

static uint64_t floor_log2(uint64_t x) { return 63 - (uint64_t)__builtin_clzll(x); }

static rp_ref divide_unsigned(rp_loop *f, rp_ref x, uint64_t width, uint64_t divisor) {
  uint64_t shift = floor_log2(divisor);
  if ((divisor & (divisor - 1)) == 0) return with(f, RP_LOOP_SHR, x, shift);

  unsigned __int128 scale = (unsigned __int128)1 << (width + shift);
  uint64_t factor = (uint64_t)(scale / divisor), remainder = (uint64_t)(scale % divisor);
  if (divisor - remainder <= (uint64_t)1 << shift)
    return with(f, RP_LOOP_SHR, with(f, RP_LOOP_UMUL_HIGH, x, factor + 1), shift);

  // The factor needs one more bit than a lane has. Its top bit adds x, halved against overflow.
  factor = 2 * factor + (remainder >= divisor - remainder) + 1;
  rp_ref high = with(f, RP_LOOP_UMUL_HIGH, x, factor);
  rp_ref rest = with(f, RP_LOOP_SHR, rp_loop_binary(f, RP_LOOP_SUB, x, high), 1);
  return with(f, RP_LOOP_SHR, rp_loop_binary(f, RP_LOOP_ADD, rest, high), shift);
}

static rp_ref divide_by_magnitude(rp_loop *f, rp_ref x, uint64_t width, uint64_t divisor) {
  if (divisor == 1) return x;
  uint64_t shift = floor_log2(divisor);
  rp_ref sign = with(f, RP_LOOP_SAR, x, width - 1);
  if ((divisor & (divisor - 1)) == 0) {
    rp_ref bias = with(f, RP_LOOP_SHR, sign, width - shift);
    return with(f, RP_LOOP_SAR, rp_loop_binary(f, RP_LOOP_ADD, x, bias), shift);
  }
  uint64_t factor = (uint64_t)(((unsigned __int128)1 << (width + shift)) / divisor) + 1;
  // A CPU's register holds the whole product, which saves an addition and x86's fixed registers.
  if (width == 32 && rp_loop_type_of(f, x).lanes == 1 && rp_loop_vector_bytes(f) != RP_NO_VECTORS) {
    rp_ref product = with(f, RP_LOOP_MUL, rp_loop_convert(f, x, RP_LOOP_I64), factor);
    rp_ref floor = rp_loop_convert(f, with(f, RP_LOOP_SAR, product, width + shift), RP_LOOP_I32);
    return rp_loop_binary(f, RP_LOOP_SUB, floor, sign);
  }
  // The factor's top bit is set, so as a signed number it falls short by 2^width.
  rp_ref high = rp_loop_binary(f, RP_LOOP_ADD, with(f, RP_LOOP_MUL_HIGH, x, factor), x);
  return rp_loop_binary(f, RP_LOOP_SUB, with(f, RP_LOOP_SAR, high, shift), sign);
}

rp_ref rp_loop_divide_by_constant(rp_loop *f, rp_loop_op op, rp_ref x, uint64_t divisor) {
  rp_loop_type type = rp_loop_type_of(f, x);
  uint64_t width = (uint64_t)rp_kind_bits(type.kind);
  if (divisor == 0) return x; // The caller has made sure that this never counts.
  if (op == RP_LOOP_UDIV) return divide_unsigned(f, x, width, divisor);
  if (!(divisor & rp_kind_sign(type.kind))) return divide_by_magnitude(f, x, width, divisor);
  rp_ref quotient = divide_by_magnitude(f, x, width, (0 - divisor) & rp_kind_ones(type.kind));
  return rp_loop_binary(f, RP_LOOP_SUB, rp_loop_constant(f, type, 0), quotient);
}
