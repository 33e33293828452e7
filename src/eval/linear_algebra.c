// Cholesky factorisation and triangular solves, by the textbook recurrences.
#include <math.h>

#include "eval/evaluator.h"

// One matrix of a batch, perhaps transposed.
typedef struct {
  rp_tensor tensor;
  int64_t start, rows, columns, row_stride, column_stride;
} matrix;

static int64_t matrix_size(rp_tensor x) {
  const int64_t *sizes = x.type.shape.at + x.type.shape.count - 2;
  return sizes[0] * sizes[1];
}

static matrix matrix_of(rp_tensor x, int64_t batch, bool is_transposed) {
  const int64_t *sizes = x.type.shape.at + x.type.shape.count - 2;
  int64_t start = batch * matrix_size(x);
  return is_transposed ? (matrix){x, start, sizes[1], sizes[0], 1, sizes[1]}
                       : (matrix){x, start, sizes[0], sizes[1], sizes[1], 1};
}

static rp_number entry(matrix m, int64_t i, int64_t j) {
  return rp_tensor_number(m.tensor, m.start + i * m.row_stride + j * m.column_stride);
}

static void set_entry(matrix m, int64_t i, int64_t j, rp_number number) {
  rp_tensor_set_number(m.tensor, m.start + i * m.row_stride + j * m.column_stride, number);
}

// Returns false if `a` is not positive definite.
static bool factorise(matrix a, rp_number *lower) {
  int64_t n = a.rows;
  for (int64_t j = 0; j < n; j++)
    for (int64_t i = j; i < n; i++) {
      rp_number rest = entry(a, i, j);
      for (int64_t k = 0; k < j; k++)
        rest -= rp_number_product(lower[i * n + k], conjl(lower[j * n + k]));
      if (i == j && !(creall(rest) >= 0)) return false;
      lower[i * n + j] = i == j ? sqrtl(creall(rest)) : rest / creall(lower[j * n + j]);
    }
  return true;
}

// The transpose of an upper factor is the lower factor of the transposed matrix.
void rp_eval_cholesky(const rp_eval_step *step) {
  rp_tensor result = *step->out;
  rp_number *lower = RP_NEW_ARRAY(step->arena, rp_number, (size_t)matrix_size(result));
  for (int64_t batch = 0; batch < rp_type_count(result.type) / matrix_size(result); batch++) {
    matrix factor = matrix_of(result, batch, !step->attrs->lower);
    bool exists = factorise(matrix_of(step->in[0], batch, !step->attrs->lower), lower);
    for (int64_t i = 0; i < factor.rows; i++)
      for (int64_t j = 0; j < factor.rows; j++)
        set_entry(factor, i, j, exists ? lower[i * factor.rows + j] : rp_number_of(NAN, NAN));
  }
}

typedef struct {
  matrix a;
  bool is_lower, is_conjugated, has_unit_diagonal;
} triangle;

static rp_number triangle_entry(const triangle *t, int64_t i, int64_t j) {
  return t->is_conjugated ? conjl(entry(t->a, i, j)) : entry(t->a, i, j);
}

static void substitute(const triangle *t, matrix b, int64_t column, rp_number *x) {
  bool is_complex = rp_is_complex(b.tensor.type.element);
  for (int64_t done = 0, n = b.rows; done < n; done++) {
    int64_t i = t->is_lower ? done : n - 1 - done, first = t->is_lower ? 0 : i + 1;
    rp_number rest = entry(b, i, column);
    for (int64_t k = first; k < first + done; k++)
      rest -= rp_number_product(triangle_entry(t, i, k), x[k]);
    rp_number pivot = t->has_unit_diagonal ? 1 : triangle_entry(t, i, i);
    x[i] = is_complex ? rest / pivot : creall(rest) / creall(pivot);
  }
}

// x a = b is the transpose of a system with the triangle on the left.
void rp_eval_triangular_solve(const rp_eval_step *step) {
  rp_tensor result = *step->out;
  bool is_right = !step->attrs->triangular_solve.left_side;
  int64_t transposition = step->attrs->triangular_solve.transpose;
  bool transposes = (transposition != RP_NO_TRANSPOSE) != is_right;
  triangle t = {.is_lower = step->attrs->triangular_solve.lower != transposes,
                .is_conjugated = transposition == RP_ADJOINT,
                .has_unit_diagonal = step->attrs->triangular_solve.unit_diagonal};
  rp_number *x = RP_NEW_ARRAY(step->arena, rp_number, (size_t)matrix_of(result, 0, is_right).rows);
  for (int64_t batch = 0; batch < rp_type_count(result.type) / matrix_size(result); batch++) {
    t.a = matrix_of(step->in[0], batch, transposes);
    matrix solution = matrix_of(result, batch, is_right);
    for (int64_t column = 0; column < solution.columns; column++) {
      substitute(&t, matrix_of(step->in[1], batch, is_right), column, x);
      for (int64_t i = 0; i < solution.rows; i++) set_entry(solution, i, column, x[i]);
    }
  }
}
