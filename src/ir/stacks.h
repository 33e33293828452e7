// The stacks of a counted loop: results of which each iteration writes one item, as in a `scan`.
#pragma once

#include "ir/ir.h"

// The slot of a counter that goes from zero in steps of one, at least once. Otherwise -1.
int64_t rp_plain_counter(const rp_node *loop);

// Whether `index` is the counter of such a loop, counted back from its last value.
bool rp_is_reversed_counter(const rp_node *loop, const rp_value *index);

typedef struct {
  rp_value *item; // What the body writes, with a size of 1 along `dim`. Null if there is no stack.
  size_t dim;
  bool is_reversed;
} rp_stack;

// Slot `k`, if the iterations overwrite all of it. The loop may read it too.
rp_stack rp_stack_of(const rp_node *loop, size_t k);

// Likewise, if the loop does not read it. This needs `uses`.
rp_stack rp_unread_stack_of(const rp_node *loop, size_t k);
