// Finds the values that a function's results or effects depend on. Unlike counting uses, this sees
// that a value which a loop only passes to its next iteration is dead.
#pragma once

#include "ir/ir.h"

// By value id. A `while`'s result is live if anything needs that position among its carried values.
const bool *rp_find_live_values(const rp_module *module);
