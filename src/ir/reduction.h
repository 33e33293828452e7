// The order in which a `reduce` combines its elements. `opt` fixes it last, from the node's shapes,
// so a sum has the same bits however it is then fused, tiled, vectorised or threaded.
//
// In order: the initial value, then each element in row-major order.
//
// In lanes: an element whose position along the lane dimension is p goes to lane p % 16, and each
// lane takes its elements in row-major order of the other reduced dimensions, then of p. Lane i
// then takes lane i + 8, i + 4, i + 2 and i + 1 in turn, and the initial value takes lane 0.
#pragma once

#include "ir/ir.h"
#include "ir/numerics.h"

// Records the order of each `reduce` that has none yet in its attributes, where the functions below
// find it. `uses` is set.
void rp_fix_reduction_orders(rp_module *module);

// What rp_lane_dimension will be, for a node whose order is not yet recorded.
int64_t rp_choose_lane_dimension(const rp_node *reduce);

// The operand dimension along which the node reduces in lanes, or -1 if it reduces in order.
int64_t rp_lane_dimension(const rp_node *reduce);

// The reduced dimensions, outermost first, in the order in which their loops nest.
rp_dims rp_reduction_order(rp_arena *arena, const rp_node *reduce);

// Whether every order gives the same bits.
bool rp_reduces_exactly(const rp_node *reduce);

// The `multiply` whose products the node adds without rounding them, or null.
const rp_node *rp_summed_product(const rp_node *reduce);

// How many elements go into each result.
int64_t rp_reduced_count(const rp_node *reduce);
