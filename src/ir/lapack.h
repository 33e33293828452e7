// Reads the custom calls with which JAX reaches LAPACK, for the passes that compile some of them.
#pragma once

#include "ir/ir.h"

// Whether the target is this routine, such as "getrf", for the type of the first operand.
bool rp_lapack_is_named(const rp_node *call, const char *real_name, const char *complex_name);

// The letter that an attribute holds, if it is one of `letters`. Otherwise zero.
char rp_lapack_option(const rp_node *call, const char *name, const char *letters);

// Whether the call has these operands and results, with the matrices among them in columns. Each is
// a digit: its rank without the batch.
bool rp_lapack_has_ports(const rp_node *call, const char *operands, const char *results);

typedef enum {
  RP_DENSE_SOLVE,     // trsm, on the left and not transposed.
  RP_DENSE_CHOLESKY,  // potrf, of the lower triangle.
  RP_DENSE_LU,        // getrf.
  RP_DENSE_QR,        // geqrf.
  RP_DENSE_FORM_Q,    // orgqr.
  RP_DENSE_MULTIPLY_Q // ormqr, on the left.
} rp_dense_routine;

// The work on one real matrix of a batch.
typedef struct {
  rp_dense_routine routine;
  rp_element element;
  int64_t rows, columns; // Of the matrix that is overwritten.
  int64_t steps;         // Pivots or reflections.
  bool is_lower, has_unit_diagonal, transposes_q;
} rp_dense_problem;

// Whether a call that is laid out is valid, and small enough that generated code beats a library.
bool rp_read_dense_problem(const rp_node *call, rp_dense_problem *out);
