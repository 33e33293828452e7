// Bounds on the elements of an integer value, from the few ops that lead to it.
#pragma once

#include "ir/ir.h"

typedef struct {
  int64_t least, most;
} rp_range;

// False if the value is no integer or bool, or is a ui64 that may not fit an int64_t.
bool rp_known_range(const rp_value *value, rp_range *range);

// Whether an integer type holds every number in the range.
bool rp_range_fits(rp_range range, rp_element element);
