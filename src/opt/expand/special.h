// CHLO's functions of real numbers, in terms of core ops.
#pragma once

#include "ir/builder.h"

// A rule. It leaves complex operands to rp_remove_complex.
bool rp_expand_special(rp_builder *b, const rp_node *node, rp_value **results);

// For a composite that stands for such a function, real or complex: ours is the more accurate.
bool rp_expand_special_composite(rp_builder *b, const rp_node *node, rp_value **results);

// sinh(x) and cosh(x) are these times `factor`, which is 1 unless they would overflow.
typedef struct {
  rp_value *sinh, *cosh, *factor;
} rp_hyperbolic;

rp_hyperbolic rp_build_hyperbolic(rp_builder *b, rp_value *x);
