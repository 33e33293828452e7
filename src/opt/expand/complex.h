// Removes complex types: each complex value becomes a real and an imaginary tensor.
#pragma once

#include "ir/builder.h"

// Also turns `fft` into `fft_along`. Runs after inlining, and before anything simplifies.
void rp_remove_complex(rp_module *module);

typedef struct {
  rp_value *re, *im;
} rp_parts;

// An element-wise op with a complex result, or null parts if there is no such op. The result of
// `abs` is the real part. A unary op ignores `w`.
rp_parts rp_build_complex_op(rp_builder *b, rp_op op, rp_parts z, rp_parts w);

// In the order of the real parts, and then of the imaginary ones.
rp_value *rp_build_complex_compare(rp_builder *b, rp_direction direction, rp_parts z, rp_parts w);
