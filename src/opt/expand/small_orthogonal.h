// Orthogonal factorisations of small matrices: QR by Householder's reflections, and eigenvalues and
// singular values by Jacobi's rotations. A matrix's results do not depend on the rest of its batch.
#pragma once

#include "opt/expand/small_matrix.h"

// As LAPACK's geqrf: leaves R on and above the diagonal, the reflections below it, and their
// factors in `taus`.
void rp_factor_qr(rp_builder *b, rp_small_matrix *m, rp_matrix_entry *taus);
// As its orgqr: replaces the first `count` reflections with the leading columns of their product.
void rp_multiply_reflections(rp_builder *b, rp_small_matrix *m, const rp_matrix_entry *taus,
                             int count);

typedef struct {
  rp_matrix_entry values[RP_UNROLLED_SIDE]; // NaN unless `is_finite`.
  rp_small_matrix left, right;              // The vectors are columns.
  term is_finite;                           // Whether the whole matrix was.
} rp_small_spectrum;

// Of the Hermitian matrix with this upper triangle. The values ascend, and `left` is not set.
rp_small_spectrum rp_find_eigenvalues(rp_builder *b, rp_small_matrix m);
// Of a matrix that is not wide. The values descend.
rp_small_spectrum rp_find_singular_values(rp_builder *b, rp_small_matrix m, int left_columns);
