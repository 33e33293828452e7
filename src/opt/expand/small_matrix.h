// A batch of small matrices, real or complex, held entry by entry. Each part of an entry is a
// tensor of the batch's shape, so code that is written for one matrix runs along vectors.
#pragma once

#include "ir/numerics.h"
#include "opt/expand/complex.h"
#include "opt/expand/formula.h"

// `im` is null if the number is known to be real.
typedef rp_parts rp_matrix_entry;

typedef struct {
  rp_matrix_entry at[RP_UNROLLED_SIDE][RP_UNROLLED_SIDE];
  int rows, columns;
} rp_small_matrix;

static inline rp_matrix_entry rp_real_entry(term x) { return (rp_matrix_entry){x, NULL}; }

rp_matrix_entry rp_entry_conjugate(rp_builder *b, rp_matrix_entry x);
rp_matrix_entry rp_entry_negated(rp_builder *b, rp_matrix_entry x);
rp_matrix_entry rp_entry_product(rp_builder *b, rp_matrix_entry x, rp_matrix_entry y);
// x y + addend, and from - x y.
rp_matrix_entry rp_entry_mul_add(rp_builder *b, rp_matrix_entry x, rp_matrix_entry y,
                                 rp_matrix_entry addend);
rp_matrix_entry rp_entry_less_product(rp_builder *b, rp_matrix_entry from, rp_matrix_entry x,
                                      rp_matrix_entry y);
rp_matrix_entry rp_entry_quotient(rp_builder *b, rp_matrix_entry x, rp_matrix_entry y);
rp_matrix_entry rp_entry_choose(rp_builder *b, term test, rp_matrix_entry x, rp_matrix_entry y);
// |x|^2 + addend, which may be null.
term rp_entry_add_square(rp_builder *b, rp_matrix_entry x, term addend);
// The magnitude of the larger part, or NaN.
term rp_entry_size(rp_builder *b, rp_matrix_entry x);

// Powers of two: `down` brings `size` near 1, and `up` brings it back.
typedef struct {
  term down, up;
} rp_scaling;
rp_scaling rp_scaling_for(rp_builder *b, term size);

// `x` has a matrix, or else a vector that becomes one row, at each place of the batch.
rp_small_matrix rp_matrix_of(rp_builder *b, rp_value *x);
rp_small_matrix rp_row_of(rp_builder *b, rp_value *x);
// Stacks entries in new last dimensions of these sizes, as elements of this type.
rp_value *rp_stack_entries(rp_builder *b, const rp_matrix_entry *entries, rp_dims sizes,
                           rp_element element);
rp_value *rp_stack_matrix(rp_builder *b, const rp_small_matrix *m, rp_element element);

void rp_transpose_matrix(rp_small_matrix *m);
void rp_conjugate_matrix(rp_builder *b, rp_small_matrix *m);
