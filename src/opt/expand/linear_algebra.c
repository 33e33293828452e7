// Cholesky factorisations and triangular solves, as loops over rows and matrix products.
//
// The functions here work on [batch, rows, columns]. A large problem is halved until it is a leaf,
// so most of its work is in products. Leaves grow with the problem, which bounds the code.
#include <math.h>

#include "ir/numerics.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

enum { BATCH, ROWS, COLUMNS };

static int64_t size_of(const rp_value *x, int dimension) { return x->type.shape.at[dimension]; }

static rp_value *transposed(rp_builder *b, rp_value *x) {
  return rp_build_transpose(b, x, RP_DIMS(BATCH, COLUMNS, ROWS));
}

static rp_value *part_of(rp_builder *b, rp_op part, rp_value *x) {
  if (!rp_is_complex(x->type.element)) return x;
  return rp_build(b, part, RP_VALUES(x), NULL,
                  (rp_type){rp_real_element(x->type.element), x->type.shape});
}

static rp_value *conjugated(rp_builder *b, rp_value *x) {
  if (!rp_is_complex(x->type.element)) return x;
  rp_value *real = part_of(b, RP_OP_REAL, x);
  rp_value *imag = rp_build_unary(b, RP_OP_NEGATE, part_of(b, RP_OP_IMAG, x));
  return rp_build(b, RP_OP_COMPLEX, RP_VALUES(real, imag), NULL, x->type);
}

static rp_value *half_of(rp_builder *b, rp_value *x, int dimension, bool is_second) {
  int64_t size = size_of(x, dimension), first = size / 2;
  return rp_build_slice_in_dim(b, x, dimension, is_second ? first : 0,
                               is_second ? size - first : first, 1);
}

static rp_value *quarter_of(rp_builder *b, rp_value *x, bool is_bottom, bool is_right) {
  return half_of(b, half_of(b, x, ROWS, is_bottom), COLUMNS, is_right);
}

static rp_value *reversed(rp_builder *b, rp_value *x, int dimension) {
  return rp_build_slice_in_dim(b, x, dimension, size_of(x, dimension) - 1, size_of(x, dimension),
                               -1);
}

// from - x y
static rp_value *less_product(rp_builder *b, rp_value *from, rp_value *x, rp_value *y) {
  rp_dot dot = {RP_DIMS(BATCH), RP_DIMS(BATCH), RP_DIMS(COLUMNS), RP_DIMS(ROWS)};
  return rp_build_binary(b, RP_OP_SUBTRACT, from, rp_build_dot(b, x, y, dot, x->type.element));
}

// The row or column at a variable index.
static rp_value *line_at(rp_builder *b, rp_value *x, int dimension, rp_value *index) {
  rp_value *zero = rp_build_bits(b, index->type, 0);
  rp_values operands = RP_VALUES(x, zero, zero, zero);
  operands.at[1 + dimension] = index;
  rp_attrs attrs = {.slice_sizes = rp_dims_copy(b->arena, x->type.shape)};
  attrs.slice_sizes.at[dimension] = 1;
  return rp_build(b, RP_OP_DYNAMIC_SLICE, operands, &attrs,
                  (rp_type){x->type.element, attrs.slice_sizes});
}

static rp_value *spread_like(rp_builder *b, rp_value *x, const rp_value *model) {
  return rp_build_broadcast(b, x, RP_DIMS(BATCH, ROWS, COLUMNS), model->type.shape);
}

// `row` in the columns that lie in that direction from `index`, and `other` in the rest.
static rp_value *where_column(rp_builder *b, rp_direction direction, rp_value *index, rp_value *row,
                              rp_value *other) {
  rp_value *columns = rp_build_iota(b, (rp_type){index->type.element, row->type.shape}, COLUMNS);
  rp_value *test =
      rp_build_compare(b, direction, columns, rp_build_splat(b, index, row->type.shape));
  return rp_build_select(b, test, row, other);
}

typedef struct {
  rp_value *matrix, *right_side;
  bool has_unit_diagonal;
} problem;

// Row `index` of a result, from its earlier rows. The later ones are zero.
typedef rp_value *row_rule(rp_builder *b, const problem *p, rp_value *earlier, rp_value *index);

static rp_value *fill_by_rows(rp_builder *b, const problem *p, row_rule *next_row) {
  rp_value *zeros = rp_build_bits(b, p->right_side->type, 0);
  rp_counted_loop loop = rp_begin_loop(b, size_of(zeros, ROWS), RP_VALUES(zeros));
  rp_value *earlier = loop.carried.at[0], *row = next_row(b, p, earlier, loop.index);
  rp_value *zero = rp_build_bits(b, loop.index->type, 0);
  rp_value *filled = rp_build_dynamic_update(b, earlier, row, RP_VALUES(zero, loop.index, zero));
  return rp_end_loop(b, &loop, RP_VALUES(filled)).at[0];
}

static rp_value *solution_row(rp_builder *b, const problem *p, rp_value *earlier, rp_value *index) {
  rp_value *row = line_at(b, p->matrix, ROWS, index);
  rp_value *known = where_column(b, RP_LT, index, row, rp_build_bits(b, row->type, 0));
  rp_value *rest = less_product(b, line_at(b, p->right_side, ROWS, index), known, earlier);
  if (p->has_unit_diagonal) return rest;
  return rp_build_binary(b, RP_OP_DIVIDE, rest,
                         spread_like(b, line_at(b, row, COLUMNS, index), rest));
}

// Reads only the matrix's lower triangle.
static rp_value *solve_lower(rp_builder *b, problem p, int64_t leaf_rows) {
  if (size_of(p.matrix, ROWS) <= leaf_rows) return fill_by_rows(b, &p, solution_row);
  problem top = p, bottom = p;
  top.matrix = quarter_of(b, p.matrix, false, false);
  top.right_side = half_of(b, p.right_side, ROWS, false);
  rp_value *first = solve_lower(b, top, leaf_rows);
  bottom.matrix = quarter_of(b, p.matrix, true, true);
  rp_value *coupling = quarter_of(b, p.matrix, true, false);
  bottom.right_side = less_product(b, half_of(b, p.right_side, ROWS, true), coupling, first);
  return rp_build_concatenate(b, RP_VALUES(first, solve_lower(b, bottom, leaf_rows)), ROWS);
}

static rp_value *adjoint(rp_builder *b, rp_value *x) { return conjugated(b, transposed(b, x)); }

static rp_value *factor_row(rp_builder *b, const problem *p, rp_value *earlier, rp_value *index) {
  rp_value *column = adjoint(b, line_at(b, earlier, COLUMNS, index));
  rp_value *rest = less_product(b, line_at(b, p->matrix, ROWS, index), column, earlier);
  rp_value *root =
      rp_build_unary(b, RP_OP_SQRT, part_of(b, RP_OP_REAL, line_at(b, rest, COLUMNS, index)));
  rp_value *pivot = spread_like(b, rp_build_convert(b, root, rest->type.element), rest);
  rp_value *start = where_column(b, RP_EQ, index, pivot, rp_build_bits(b, rest->type, 0));
  return where_column(b, RP_GT, index, rp_build_binary(b, RP_OP_DIVIDE, rest, pivot), start);
}

// The upper triangular u for which a is adjoint(u) u. Reads only the upper triangle of `a`.
static rp_value *factor_upper(rp_builder *b, rp_value *a, int64_t leaf_rows) {
  if (size_of(a, ROWS) <= leaf_rows) return fill_by_rows(b, &(problem){a, a}, factor_row);
  rp_value *first = factor_upper(b, quarter_of(b, a, false, false), leaf_rows);
  problem beside = {adjoint(b, first)};
  beside.right_side = quarter_of(b, a, false, true);
  rp_value *corner = solve_lower(b, beside, leaf_rows), *rest = quarter_of(b, a, true, true);
  rp_value *last = factor_upper(b, less_product(b, rest, adjoint(b, corner), corner), leaf_rows);
  rp_value *zero = rp_build_bits(b, rp_scalar_type(a->type.element), 0);
  rp_value *bottom = rp_build_pad_in_dim(b, last, zero, COLUMNS, size_of(first, COLUMNS), 0);
  rp_value *top = rp_build_concatenate(b, RP_VALUES(first, corner), COLUMNS);
  return rp_build_concatenate(b, RP_VALUES(top, bottom), ROWS);
}

static int64_t leaf_rows_for(const rp_value *a) {
  return rp_max(RP_LEAST_LEAF_ROWS, rp_ceil_div(size_of(a, ROWS), RP_MAX_LEAVES));
}

// A matrix that is not positive definite gives NaN throughout. Any NaN reaches the last pivot.
static rp_value *cholesky(rp_builder *b, rp_value *a, bool is_lower) {
  rp_value *factor = factor_upper(b, is_lower ? transposed(b, a) : a, leaf_rows_for(a));
  int64_t last = size_of(a, ROWS) - 1;
  rp_value *pivot = rp_build_slice_in_dim(b, factor, ROWS, last, 1, 1);
  pivot = part_of(b, RP_OP_REAL, rp_build_slice_in_dim(b, pivot, COLUMNS, last, 1, 1));
  rp_value *nan = rp_build_number(b, (rp_type){pivot->type.element, a->type.shape}, NAN);
  if (rp_is_complex(a->type.element))
    nan = rp_build(b, RP_OP_COMPLEX, RP_VALUES(nan, nan), NULL, a->type);
  rp_value *has_failed = spread_like(b, rp_build_compare(b, RP_NE, pivot, pivot), a);
  return rp_build_select(b, has_failed, nan, is_lower ? transposed(b, factor) : factor);
}

// Transposing brings the triangle to the left side, and reversing makes it a lower one.
static rp_value *triangular_solve(rp_builder *b, const rp_attrs *attrs, rp_value *a, rp_value *x) {
  bool is_right = !attrs->triangular_solve.left_side;
  bool transposes = (attrs->triangular_solve.transpose != RP_NO_TRANSPOSE) != is_right;
  bool reverses = attrs->triangular_solve.lower == transposes;
  if (attrs->triangular_solve.transpose == RP_ADJOINT) a = conjugated(b, a);
  if (transposes) a = transposed(b, a);
  if (is_right) x = transposed(b, x);
  if (reverses) {
    a = reversed(b, reversed(b, a, ROWS), COLUMNS);
    x = reversed(b, x, ROWS);
  }
  x = solve_lower(b, (problem){a, x, attrs->triangular_solve.unit_diagonal}, leaf_rows_for(a));
  if (reverses) x = reversed(b, x, ROWS);
  return is_right ? transposed(b, x) : x;
}

static rp_value *as_batch(rp_builder *b, rp_value *x) {
  const int64_t *sizes = x->type.shape.at + rp_rank(x) - 2;
  if (rp_is_narrow_float(x->type.element)) x = rp_build_convert(b, x, RP_F32);
  return rp_build_reshape(
      b, x, RP_DIMS(rp_type_count(x->type) / sizes[0] / sizes[1], sizes[0], sizes[1]));
}

int64_t rp_linear_algebra_size(const rp_node *node) {
  enum { NODES_PER_LEAF = 50 };
  if (node->op != RP_OP_CHOLESKY && node->op != RP_OP_TRIANGULAR_SOLVE) return 0;
  const rp_value *a = node->operands.at[0];
  int64_t rows = a->type.shape.at[rp_rank(a) - 1];
  int64_t leaves = rp_min(rp_ceil_div(rows, RP_LEAST_LEAF_ROWS), RP_MAX_LEAVES);
  // A factorisation also solves for a corner at each level.
  return leaves * NODES_PER_LEAF * (node->op == RP_OP_CHOLESKY ? 3 : 1);
}

bool rp_expand_linear_algebra(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_CHOLESKY && node->op != RP_OP_TRIANGULAR_SOLVE) return false;
  rp_type type = rp_result_type(node);
  if (rp_type_count(type) == 0)
    return rp_replace_with(RP_VALUES(rp_build_bits(b, type, 0)), results);
  rp_value *a = as_batch(b, node->operands.at[0]);
  rp_value *result = node->op == RP_OP_CHOLESKY
                         ? cholesky(b, a, node->attrs->lower)
                         : triangular_solve(b, node->attrs, a, as_batch(b, node->operands.at[1]));
  results[0] = rp_build_convert(b, rp_build_reshape(b, result, type.shape), type.element);
  return true;
}
