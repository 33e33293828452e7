// The simplifier: a builder whose rules expand each new node to core ops and put it in the form
// that opt/optimize.h promises. Its input has no complex types.
//
// A rule returns the value that replaces a node's result, or null. It holds for NaN, infinities,
// -0 and wrapping integers, and what it builds is simpler than the node, so rewriting ends. Rules
// never see an empty result.
#pragma once

#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/rewrite.h"

rp_builder rp_simplifier(rp_module *module);

// Rebuilds the module through a simplifier, and removes dead code.
void rp_simplify_module(rp_module *module, rp_rule *copy_rule, void *context);

// A rule that follows a chain of producers asks this first: the input decides the chain's length.
static inline bool rp_may_look_deeper(const rp_builder *b) { return b->rule_depth < 32; }

static inline rp_type rp_result_type(const rp_node *node) { return node->results.at[0]->type; }
static inline bool rp_is_empty(const rp_value *value) { return rp_type_count(value->type) == 0; }

// Builds `node` again on other operands, with results of the same elements and another shape. The
// regions pass to the new node.
rp_values rp_rebuild(rp_builder *b, const rp_node *node, rp_values operands, const rp_attrs *attrs,
                     rp_dims shape);

static inline bool rp_replace_with(rp_values values, rp_value **results) {
  for (size_t i = 0; i < values.count; i++) results[i] = values.at[i];
  return true;
}

// fold.c
rp_value *rp_simplify_constant(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_iota(rp_builder *b, const rp_node *node);
rp_value *rp_fold_before_broadcast(rp_builder *b, const rp_node *view);
rp_value *rp_fold(rp_builder *b, const rp_node *node);
// Whether the node is a constant with an element that folding a product has rounded.
bool rp_holds_folded_product(const rp_module *module, const rp_node *node);

// views.c
rp_value *rp_expand_to_view(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_view(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_reshape(rp_builder *b, const rp_node *node);
// Whether a view reads all of `x`, once, in row-major order.
bool rp_only_reshapes(rp_arena *arena, const rp_value *x, rp_view view, rp_dims shape);

// movement.c
rp_value *rp_view_part(rp_builder *b, rp_value *x, rp_view view, rp_dims shape);
rp_value *rp_simplify_concatenate(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_pad(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_dynamic_slice(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_dynamic_update(rp_builder *b, const rp_node *node);

// indexing.c
rp_value *rp_simplify_gather(rp_builder *b, const rp_node *node);
bool rp_simplify_scatter(rp_builder *b, const rp_node *node, rp_value **results);
// A scatter's window, as the slice sizes of a gather that reads the same elements.
rp_dims rp_window_sizes(rp_arena *arena, const rp_indexing *indexing, size_t rank,
                        const rp_value *updates);

// algebra.c and conversions.c
rp_value *rp_simplify_elementwise(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_convert(rp_builder *b, const rp_node *node);
rp_value *rp_simplify_bitcast(rp_builder *b, const rp_node *node);
rp_value *rp_expand_resizing_bitcast(rp_builder *b, const rp_node *node);

// products.c
rp_value *rp_simplify_dot(rp_builder *b, const rp_node *node);
// The same product, as a view of one with the operands swapped, converted to `element`.
rp_value *rp_build_swapped_dot(rp_builder *b, rp_value *x, rp_value *y, rp_dot dot,
                               rp_element element);

// convolutions.c
rp_value *rp_expand_convolution(rp_builder *b, const rp_node *node);

// phases.c. The operands have the type of the sums, and the kernel is already reversed. Null if the
// convolution is better left whole.
rp_value *rp_convolve_by_phases(rp_builder *b, const rp_convolution *conv, rp_value *input,
                                rp_value *kernel, rp_dims shape);

// reductions.c and windows.c
bool rp_simplify_reduce(rp_builder *b, const rp_node *node, rp_value **results);
rp_value *rp_simplify_scan(rp_builder *b, const rp_node *node);
// The one dimension along which every window reaches from an end of `shape` to its own position,
// or -1.
int64_t rp_cumulative_dimension(const rp_window *window, rp_dims shape, bool *reverse);
bool rp_expand_reduce_window(rp_builder *b, const rp_node *node, rp_value **results);
rp_value *rp_expand_select_and_scatter(rp_builder *b, const rp_node *node);

// sorting.c. Only the first `count` sorted elements are wanted; the others come out as zero.
bool rp_expand_top_k(rp_builder *b, const rp_node *node, rp_value **results);
void rp_expand_sort(rp_builder *b, const rp_node *node, rp_region *comparator, int64_t count,
                    rp_value **results);

// control.c. A copy rule that drops a `while`'s invariants and resolves a constant `case`.
bool rp_copy_control_flow(rp_builder *b, const rp_node *node, rp_value **results);
