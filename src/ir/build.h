// Shorthands that build one common op, or a few, and work out the result type.
#pragma once

#include "ir/builder.h"

// Splat constants. `rp_build_number` takes any real or complex type, and rounds.
rp_value *rp_build_bits(rp_builder *b, rp_type type, uint64_t bits);
rp_value *rp_build_number(rp_builder *b, rp_type type, double value);
rp_value *rp_build_integer(rp_builder *b, rp_type type, int64_t value);
rp_value *rp_build_iota(rp_builder *b, rp_type type, int64_t dimension);

// Element-wise ops whose result has the type of their operands.
rp_value *rp_build_unary(rp_builder *b, rp_op op, rp_value *x);
rp_value *rp_build_binary(rp_builder *b, rp_op op, rp_value *x, rp_value *y);
rp_value *rp_build_compare(rp_builder *b, rp_direction direction, rp_value *x, rp_value *y);
rp_value *rp_build_select(rp_builder *b, rp_value *test, rp_value *if_true, rp_value *if_false);

// These return `x` itself when they would change nothing.
rp_value *rp_build_convert(rp_builder *b, rp_value *x, rp_element element);
rp_value *rp_build_bitcast(rp_builder *b, rp_value *x, rp_element element_of_same_width);
rp_value *rp_build_reshape(rp_builder *b, rp_value *x, rp_dims shape);

// These build a `view`. Dimension d of `x` becomes dimensions[d] of the broadcast.
rp_value *rp_build_view(rp_builder *b, rp_value *x, rp_view view, rp_dims shape);
rp_value *rp_build_broadcast(rp_builder *b, rp_value *x, rp_dims dimensions, rp_dims shape);
rp_value *rp_build_transpose(rp_builder *b, rp_value *x, rp_dims permutation);
rp_value *rp_build_slice_in_dim(rp_builder *b, rp_value *x, int64_t dimension, int64_t start,
                                int64_t size, int64_t step);

rp_value *rp_build_pad(rp_builder *b, rp_value *x, rp_value *padding, rp_dims low, rp_dims high,
                       rp_dims interior);
rp_value *rp_build_dynamic_slice(rp_builder *b, rp_value *x, rp_values starts, rp_dims sizes);
rp_value *rp_build_dynamic_update(rp_builder *b, rp_value *x, rp_value *update, rp_values starts);
rp_value *rp_build_concatenate(rp_builder *b, rp_values parts, int64_t dimension);
rp_value *rp_build_dot(rp_builder *b, rp_value *x, rp_value *y, rp_dot dot, rp_element element);

// Closes the open region, which makes `if_true`, and builds a `case` that runs it if the i1 holds.
rp_value *rp_close_branch(rp_builder *b, rp_value *test, rp_value *if_true, rp_value *if_false);

// A region that applies `op` to two scalars.
rp_region *rp_build_combiner(rp_builder *b, rp_op op, rp_element element);
rp_value *rp_build_reduce(rp_builder *b, rp_op op, rp_value *x, rp_value *initial,
                          rp_dims dimensions);
