// The layouts of the arguments and results for which the client leaves the choice to us, as
// `Layout.AUTO` does. Each lies as the optimised program would transpose it, so nothing moves.
#pragma once

#include "ir/ir.h"

// For each port, its dimensions from minor to major, or null for row-major.
typedef struct {
  int64_t **parameters, **results;
} rp_free_layouts;

// If any layout is free, this optimises a copy of the module.
rp_free_layouts rp_choose_free_layouts(rp_module *module);
