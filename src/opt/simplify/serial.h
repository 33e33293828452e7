// Counted loops, and through them a slow but general way to run a region that is more than scalar
// code: one that holds a loop, a branch or a table.
#pragma once

#include "ir/builder.h"

typedef struct {
  rp_value *index;   // Counts from 0.
  rp_values carried; // In the body.
  rp_values operands;
  rp_region *condition;
} rp_counted_loop;

// Between a beginning and the end, nodes go to the loop's body. The end returns the last `next`.
rp_counted_loop rp_begin_loop(rp_builder *b, int64_t trips, rp_values initial);
rp_counted_loop rp_begin_loop_of(rp_builder *b, rp_element element, int64_t trips,
                                 rp_values initial);
rp_values rp_end_loop(rp_builder *b, const rp_counted_loop *loop, rp_values next);

// What `x` has at a variable index of its first dimension, which the result lacks.
rp_value *rp_build_item_at(rp_builder *b, rp_value *x, rp_value *index);
rp_value *rp_build_item_update(rp_builder *b, rp_value *x, rp_value *index, rp_value *item);

rp_value *rp_build_flat(rp_builder *b, rp_value *x);

// Runs `region` on each element of `arguments`, which have one shape, in turn.
rp_values rp_map_serially(rp_builder *b, const rp_region *region, rp_values arguments);
