// What the rules for matrix products share.
#pragma once

#include "ir/builder.h"

// An operand of a product, with the role of each of its dimensions.
typedef struct {
  rp_value *value;
  rp_dims batch, free, contracting;
} rp_multiplicand;

rp_multiplicand rp_multiplicand_of(rp_arena *arena, rp_value *value, rp_dims batch,
                                   rp_dims contracting);

// The type in which a product with these operands and this result is summed.
rp_element rp_sum_element(rp_element lhs, rp_element rhs, rp_element result);
// An operand takes on the range of a result that is no float, even if the sum is wider.
rp_value *rp_in_range_of(rp_builder *b, rp_value *x, rp_element result);

// The positions in `kept` of those `dimensions` that it has.
rp_dims rp_renumber(rp_arena *arena, rp_dims dimensions, rp_dims kept);

// The dimensions of `x` from the largest stride in memory to the smallest.
rp_dims rp_memory_order(rp_arena *arena, rp_multiplicand x);

// The sum of `count` products of one shape, as element-wise ops and a `reduce`. The terms have the
// dimensions of `xs` in `order`, with the free ones of `ys` after the first `outer` of them. The
// result has the batch, the free dimensions of `xs`, and those of `ys`.
rp_value *rp_multiply_and_sum(rp_builder *b, const rp_multiplicand *xs, const rp_multiplicand *ys,
                              size_t count, rp_dims order, size_t outer);

// weights.c. Whether `x` is a few rows and `w` a large matrix, whose reading takes the time.
bool rp_are_weights(rp_arena *arena, rp_multiplicand w, rp_multiplicand x);
// Their product in the form that reads `w` once and in order, or null if it has that form.
rp_value *rp_multiply_weights(rp_builder *b, rp_multiplicand w, rp_multiplicand x, bool w_is_left);
// Whether `x` is cheaply made from a narrower tensor.
bool rp_is_unpacked(const rp_value *x);

// Keeps a view from composing with later ones, so that the plan can store it.
rp_value *rp_set_apart(rp_builder *b, rp_value *x);
// The same tensor, as a view of a copy that has `dimension` last.
rp_value *rp_store_with_last(rp_builder *b, rp_value *x, int64_t dimension);
