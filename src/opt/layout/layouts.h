// Layouts: a batch of short rows, as `vmap` makes of a small system or as a cloud of points is,
// runs best with the batch last, where it fills vectors. This moves it there, loop state included.
//
// A layout is no part of a type. An op is rebuilt on transposed operands and its result is viewed
// back, so the views between two such ops cancel, and any choice is right. It is made in `opt`
// because the order of a later sum follows the layout.
#pragma once

#include "ir/ir.h"

enum { RP_STAYS = -1 };

// By the id of a node's first result: the dimension that moves last in each of its tensors,
// operands first, or RP_STAYS. For control flow, in each of its results. An entry is null if
// nothing moves, and so is the whole. For tests, `is_forced` moves whatever can move.
const int *const *rp_choose_layouts(const rp_module *module, bool is_forced);

void rp_move_dimensions(rp_module *module, const int *const *moves);
