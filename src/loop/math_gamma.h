// What the two halves of the gamma functions share. All values are F64.
#pragma once

#include "loop/math_parts.h"

// A negative argument's result, from that of its magnitude. Other lanes are unspecified.
rp_ref rp_math_lgamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive);
rp_ref rp_math_digamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive);

static inline rp_ref nearest_integer(rp_loop *f, rp_ref x) {
  return rp_loop_unary(f, RP_LOOP_ROUND_EVEN, x);
}
