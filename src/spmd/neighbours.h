// Which ops can be cut along a dimension in which they read their neighbours, and which unevenly.
#pragma once

#include "ir/factors.h"

typedef enum {
  RP_CUT_EVENLY,
  RP_CUT_ANYWHERE,   // At any spans, if all its tensors have the same.
  RP_CUT_WITH_HALOS, // Its tensors' spans differ.
} rp_cut_freedom;

// Slices, pads, reversals, short concatenations, and updates at a constant place.
bool rp_is_movement(const rp_node *node);

// What to add to a position of the result to get that of an operand. It ignores strides and
// reversal, and is 0 for any other op.
int64_t rp_operand_offset(const rp_node *node, size_t operand, size_t d);

// As rp_factor_node, but an update at a constant place shares its operand's factors.
rp_factoring rp_factor_with_updates(rp_arena *arena, const rp_node *node);

// By factor. Those that halos can serve stop being RP_FACTOR_WHOLE.
rp_cut_freedom *rp_free_factors(rp_arena *arena, const rp_node *node, rp_factoring *f);
