// The tail of a value: its elements past the last position at which a mask keeps anything. This
// works out what is known of them without computing them.
#pragma once

#include "ir/builder.h"

typedef enum {
  RP_TAIL_UNKNOWN,
  RP_TAIL_BOUNDED, // No element is larger in magnitude than `value`, which is NaN if any may be.
  RP_TAIL_UNIFORM, // Every element is `value`.
} rp_tail_kind;

// What ordinary inputs make of a tail. It is a guess, which the program must check when it runs.
typedef enum { RP_TAIL_ANY, RP_TAIL_VERY_NEGATIVE, RP_TAIL_ZERO } rp_tail_guess;

typedef struct {
  rp_tail_kind kind;
  rp_tail_guess guess;
  bool is_masked;  // It follows from the mask.
  rp_value *value; // Has the shape of the whole, but for a size of 1 along the mask's dimension.
} rp_tail;

// The mask is `discarding` all along its tail.
typedef struct {
  rp_builder *b; // Tails are built into its open region.
  const rp_value *mask;
  int64_t dim;
  bool discarding;
  rp_table known;
  const rp_value *zeroed; // If not null, its tail along its last dimension is zero.
} rp_tails;

rp_tail rp_tail_of(rp_tails *self, rp_value *value, int64_t dim);

// The operand of a `select` that the mask leaves out of the tail, or 0.
size_t rp_discarded_operand(const rp_tails *self, const rp_node *node, int64_t dim);

// The dimension of a view's operand that `dim` runs along, whole and alone. Otherwise -1.
int64_t rp_viewed_dim(const rp_node *view, int64_t dim);

// A scalar: the largest magnitude in `x`, or NaN.
rp_value *rp_build_largest(rp_builder *b, rp_value *x);
// A scalar: whether all of `x` is zero.
rp_value *rp_build_is_zero(rp_builder *b, rp_value *x);
