// The passes that rp_optimize runs, in its order. Each rebuilds the bodies of the functions.
#pragma once

#include "ir/builder.h"

// About how many nodes the rules below make of `node`. The last two are zero for others' ops.
int64_t rp_expanded_size(const rp_node *node);
int64_t rp_small_lapack_size(const rp_node *node);
int64_t rp_linear_algebra_size(const rp_node *node);

// If the expansions would add much, makes equal ones calls of one function.
void rp_outline_expansions(rp_module *module);

// Inlines calls and composites within a budget. Every node that it copies goes through `rule`.
void rp_inline_calls(rp_module *module, rp_rule *rule);

// Rules that replace ops which are only shorthand for others. They accept complex types.
bool rp_expand_shorthand(rp_builder *b, const rp_node *node, rp_value **results);
bool rp_expand_custom_call(rp_builder *b, const rp_node *node, rp_value **results);
bool rp_expand_batch_norm(rp_builder *b, const rp_node *node, rp_value **results);
bool rp_expand_linear_algebra(rp_builder *b, const rp_node *node, rp_value **results);
bool rp_expand_small_lapack(rp_builder *b, const rp_node *node, rp_value **results);
bool rp_expand_random(rp_builder *b, const rp_node *node, rp_value **results);
bool rp_expand_collective(rp_builder *b, const rp_node *node, rp_value **results);
bool rp_expand_known_composite(rp_builder *b, const rp_node *node, rp_value **results);
// For the composite chlo.ragged_dot. It builds loops, which a partitioner could not divide.
bool rp_expand_ragged_dot(rp_builder *b, const rp_node *node, rp_value **results);

// Makes one product of those that the steps of a loop have with the same weights.
void rp_batch_scan_products(rp_module *module);

// Transposes, before a long loop, the weights that its steps multiply one vector by.
void rp_turn_weights(rp_module *module);

// Moves the channels of convolutions last, and of the ops between them, where that pays.
void rp_put_channels_last(rp_module *module);

// Leaves only core ops. This pass and all later ones simplify what they build
// (opt/simplify/simplify.h).
void rp_expand_to_core(rp_module *module);

// Makes a loop step that changes little of a large tensor touch only that part.
void rp_localize_updates(rp_module *module);

// Drops what loops and branches compute for nothing, and unrolls short loops.
void rp_prune_control_flow(rp_module *module);

// Makes a loop carry only those slices of a tensor that it changes.
void rp_carry_parts(rp_module *module);

void rp_hoist_invariants(rp_module *module);

// Does all iterations at once of a loop that only stacks tiny results.
void rp_vectorise_maps(rp_module *module);
// Whether such a loop may hold a node with one result. A slice's source and a reduction's initial
// value must be the same in all iterations, and `fixed_varies` says that it is not.
bool rp_can_batch(const rp_node *node, bool fixed_varies);

// Turns what a scan computes apart from its recurrence into such loops, before and after it.
void rp_split_scans(rp_module *module);

// Makes a loop store only those of its stacked results that are read.
void rp_thin_stacks(rp_module *module);

// Moves a batch of short rows last (opt/layout/layouts.h).
void rp_lay_out(rp_module *module);

// Asks LAPACK for eigenvalues alone where nothing reads the vectors.
void rp_skip_eigenvectors(rp_module *module);

// Swaps the operands of a product whose result is only transposed.
void rp_orient_products(rp_module *module);

// Reduces transposed values in the order in which they lie in memory.
void rp_orient_reductions(rp_module *module);

// Turns a long argmax or argmin into two plain reductions.
void rp_split_arg_extremes(rp_module *module);

// Turns a sort of which few places are read into a selection.
void rp_select_for_sorts(rp_module *module);

// Makes a sort whose positions only fetch its own values sort those without them.
void rp_sort_values_alone(rp_module *module);

// Turns a scatter whose indices come from the starts of segments into a reduction of each.
void rp_reduce_by_segments(rp_module *module);

// Makes a scatter of many maxima or minima of floats compare integers.
void rp_scatter_extremes_as_integers(rp_module *module);

// These cut long sums into blocks. The first two build reductions, which the last may cut again.
void rp_block_products(rp_module *module);
void rp_block_scatters(rp_module *module);
void rp_block_reductions(rp_module *module);

void rp_split_chains(rp_module *module);
void rp_fuse_multiply_adds(rp_module *module);

// Gives products of small integers narrow operands, if the module's target has dots for them.
void rp_narrow_products(rp_module *module);
