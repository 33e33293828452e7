// Finds the tensors that hold no -0, so that adding +0 to them changes nothing. A sum is -0 only if
// both its terms are, so an accumulator that starts without one never gets one. Like the
// simplifier, this takes no account of subnormals that are flushed.
#pragma once

#include "ir/ir.h"

typedef struct rp_zero_signs rp_zero_signs;

rp_zero_signs *rp_find_zero_signs(const rp_module *module);

typedef struct {
  bool is_never; // The value never holds -0.
  // Otherwise, it holds none if this parameter of an enclosing loop's body holds none, and then
  // neither will that in any later step. Null if nothing is known.
  const rp_value *state;
} rp_minus_zero;

rp_minus_zero rp_minus_zero_in(const rp_zero_signs *signs, const rp_value *value);
