// Elementary functions of F32 and F64 scalars and vectors, as loop IR.
//
// Each is within 2 ulp on its whole range and has C's special values, whether or not subnormals are
// flushed. A lane's bits depend on nothing but that lane's operands. Two operands have one type.
#pragma once

#include "loop/loop.h"

rp_ref rp_math_exp(rp_loop *f, rp_ref x);
rp_ref rp_math_exp2(rp_loop *f, rp_ref x);
rp_ref rp_math_expm1(rp_loop *f, rp_ref x);
rp_ref rp_math_logistic(rp_loop *f, rp_ref x);
rp_ref rp_math_tanh(rp_loop *f, rp_ref x);

rp_ref rp_math_log(rp_loop *f, rp_ref x);
rp_ref rp_math_log2(rp_loop *f, rp_ref x);
rp_ref rp_math_log1p(rp_loop *f, rp_ref x);
rp_ref rp_math_pow(rp_loop *f, rp_ref x, rp_ref y);
rp_ref rp_math_cbrt(rp_loop *f, rp_ref x);
rp_ref rp_math_rsqrt(rp_loop *f, rp_ref x);

rp_ref rp_math_sin(rp_loop *f, rp_ref x);
rp_ref rp_math_cos(rp_loop *f, rp_ref x);
rp_ref rp_math_tan(rp_loop *f, rp_ref x);
rp_ref rp_math_atan2(rp_loop *f, rp_ref y, rp_ref x);

// These compute in F64, and are within little more than half an ulp.
rp_ref rp_math_lgamma(rp_loop *f, rp_ref x);
rp_ref rp_math_digamma(rp_loop *f, rp_ref x);

// Exact, with the sign of `x`.
rp_ref rp_math_fmod(rp_loop *f, rp_ref x, rp_ref y);
