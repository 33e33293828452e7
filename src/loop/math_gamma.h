// What the files of the gamma functions share. All values are F64.
#pragma once

#include "loop/math_parts.h"

// A negative argument's result, from that of its magnitude. Other lanes are unspecified.
rp_ref rp_math_lgamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive);
rp_ref rp_math_digamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive);

// For results that are rounded to F32. The first two are for positive arguments.
rp_ref rp_math_rough_lgamma(rp_loop *f, rp_ref x);
rp_ref rp_math_rough_digamma(rp_loop *f, rp_ref x);
rp_ref rp_math_rough_lgamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive);
rp_ref rp_math_rough_digamma_of_negative(rp_loop *f, rp_ref x, rp_math_sum positive);

// `usual`, or in the lanes of `mask` what is computed between these two calls.
static inline void begin_mending(rp_loop *f, rp_ref mask) {
  rp_loop_if(f, any_lane(f, mask), false);
}

static inline rp_ref end_mending(rp_loop *f, rp_ref mask, rp_ref mended, rp_ref usual) {
  mended = choose(f, mask, mended, usual);
  rp_loop_else(f, &mended, 1);
  rp_loop_end_if(f, &usual, 1);
  return usual;
}

static inline rp_ref nearest_integer(rp_loop *f, rp_ref x) {
  return rp_loop_unary(f, RP_LOOP_ROUND_EVEN, x);
}
