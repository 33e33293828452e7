// Facts about a module that several layers need.
#pragma once

#include "ir/ir.h"

// Drops the functions that `main` never reaches, puts callees before their callers, and sets
// `has_effects`. Fails on recursion.
void rp_order_functions(rp_module *module);

// Sets `uses` on every value. Being a region's result is a use, and so is being a prefix's length.
void rp_count_uses(rp_module *module);

// Removes the nodes whose results are unused and that have no effects, and sets `uses`.
void rp_remove_dead_code(rp_module *module);

// Likewise for one region. What it captures gains uses.
void rp_remove_dead_nodes(rp_region *region);

// The op, if the region does nothing but apply one commutative op to its two parameters. Otherwise
// RP_OP_NONE.
rp_op rp_combiner_op(const rp_region *region);

// Whether a reduction with that op keeps its running value in f32, and rounds it once.
static inline bool rp_accumulates_in_f32(rp_op op, rp_element element) {
  return (op == RP_OP_ADD || op == RP_OP_MULTIPLY) && rp_is_narrow_float(element);
}

// The bits of the element that leaves any other unchanged under a commutative `op`.
uint64_t rp_identity_bits(rp_op op, rp_element element);

// Whether every element of a real `value` is known to be the same constant, and its bits.
bool rp_splat_bits(const rp_value *value, uint64_t *bits);

static inline bool rp_reads_each_element(const rp_node *node) {
  return rp_op_is(node->op, RP_ELEMENTWISE) || node->op == RP_OP_REDUCE ||
         node->op == RP_OP_CONCATENATE;
}

// Whether the node is a view that takes a long column of short rows, and no element twice. A loop
// does better to read a copy of that.
bool rp_reads_down_short_rows(const rp_node *node);

// Whether a custom call only annotates its operands, and returns them.
bool rp_is_identity_call(const rp_node *node);

// The element-wise op that a custom call's target stands for, or RP_OP_NONE.
rp_op rp_called_function(rp_bytes target);

// Whether the node calls one of JAX's LAPACK targets, which keep no state.
bool rp_is_lapack_call(const rp_node *node);

// The number of times a `while` runs its body, if a constant counter decides it. Otherwise -1.
int64_t rp_trip_count(const rp_node *loop);

// That number, the counter's place in the state, and the least and greatest values that the body
// sees.
typedef struct {
  int64_t trips;
  size_t slot;
  int64_t first, last;
} rp_counter;

rp_counter rp_counter_of(const rp_node *loop);
