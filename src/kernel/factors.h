// Narrow numbers, several to a 32-bit word, as dot instructions take their factors.
#pragma once

#include "kernel/expr.h"

// Whether they are plain loads of whole bytes, each just after the one before.
bool rp_are_adjacent_loads(rp_graph *graph, const rp_expr *const *parts, int count);

// The I32 that holds these `count` elements, the first in its lowest bits. They fill it. Elements
// that are adjacent in memory become one load.
const rp_expr *rp_expr_word(rp_graph *graph, const rp_expr *const *parts, int count);

// The F32 whose bits are two of bf16. The first is the high half, which a dot adds first.
const rp_expr *rp_expr_bfloat_pair(rp_graph *graph, const rp_expr *const *parts);
