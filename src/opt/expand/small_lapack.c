// Unrolls LAPACK's real LU and Cholesky factorisations and triangular solves of small matrices. A
// call costs many times their arithmetic, and hides them from fusion. Each entry of a matrix is a
// tensor of the batch's shape, so a batch runs along vectors.
#include <stdio.h>

#include "ir/numerics.h"
#include "opt/expand/formula.h"
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  term at[RP_UNROLLED_SIDE][RP_UNROLLED_SIDE];
  int rows, columns;
} matrix;

static bool is_small(const rp_value *x, int max_side) {
  const int64_t *end = x->type.shape.at + rp_rank(x);
  return rp_rank(x) >= 2 && rp_type_count(x->type) > 0 && end[-1] <= max_side &&
         end[-2] <= max_side;
}

static rp_dims batch_shape(const rp_value *x) {
  return (rp_dims){x->type.shape.at, rp_rank(x) - 2};
}

static matrix take_apart(rp_builder *b, rp_value *x) {
  int64_t d = (int64_t)rp_rank(x) - 2;
  matrix m = {.rows = (int)x->type.shape.at[d], .columns = (int)x->type.shape.at[d + 1]};
  for (int i = 0; i < m.rows; i++)
    for (int j = 0; j < m.columns; j++) {
      rp_value *entry =
          rp_build_slice_in_dim(b, rp_build_slice_in_dim(b, x, d, i, 1, 1), d + 1, j, 1, 1);
      m.at[i][j] = rp_build_reshape(b, entry, batch_shape(x));
    }
  return m;
}

// Along a new first dimension, where each entry is contiguous, and then moved to the end.
static rp_value *stack(rp_builder *b, const term *entries, rp_dims sizes) {
  rp_arena *arena = b->arena;
  rp_dims batch = entries[0]->type.shape;
  rp_values parts = rp_values_new(arena, (size_t)rp_dims_product(sizes));
  for (size_t i = 0; i < parts.count; i++)
    parts.at[i] = rp_build_reshape(b, entries[i], rp_dims_join(arena, RP_DIMS(1), batch));
  rp_value *all =
      rp_build_reshape(b, rp_build_concatenate(b, parts, 0), rp_dims_join(arena, sizes, batch));
  return rp_build_transpose(b, all,
                            rp_dims_join(arena,
                                         rp_dims_range(arena, (int64_t)sizes.count, batch.count),
                                         rp_dims_range(arena, 0, sizes.count)));
}

static rp_value *put_together(rp_builder *b, const matrix *m) {
  term entries[RP_UNROLLED_SIDE * RP_UNROLLED_SIDE];
  for (int i = 0; i < m->rows * m->columns; i++) entries[i] = m->at[i / m->columns][i % m->columns];
  return stack(b, entries, RP_DIMS(m->rows, m->columns));
}

static void transpose_if(bool condition, matrix *m) {
  if (!condition) return;
  matrix old = *m;
  m->rows = old.columns;
  m->columns = old.rows;
  for (int i = 0; i < m->rows; i++)
    for (int j = 0; j < m->columns; j++) m->at[i][j] = old.at[j][i];
}

static term less_product(rp_builder *b, term from, term x, term y) {
  return mul_add(b, negated(b, x), y, from);
}

static term position(rp_builder *b, term like, int counted_from_one) {
  return rp_build_integer(b, (rp_type){RP_I32, like->type.shape}, counted_from_one);
}

// LAPACK's `info`: the first step that failed, counted from one, or zero.
static term first_failure(rp_builder *b, const term *has_failed, int steps) {
  term info = position(b, has_failed[0], 0);
  for (int k = steps; k > 0; k--) info = choose(b, has_failed[k - 1], position(b, info, k), info);
  return info;
}

// Exchanges row k with the first of the rows from there on that is largest in column k.
static term pivot(rp_builder *b, matrix *m, int k) {
  term largest = magnitude(b, m->at[k][k]), chosen = position(b, largest, k + 1);
  for (int i = k + 1; i < m->rows; i++) {
    term size = magnitude(b, m->at[i][k]), is_larger = rp_build_compare(b, RP_GT, size, largest);
    largest = choose(b, is_larger, size, largest);
    chosen = choose(b, is_larger, position(b, size, i + 1), chosen);
  }
  for (int j = 0; j < m->columns; j++) {
    term displaced = m->at[k][j];
    for (int i = k + 1; i < m->rows; i++) {
      term is_chosen = rp_build_compare(b, RP_EQ, chosen, position(b, chosen, i + 1));
      m->at[k][j] = choose(b, is_chosen, m->at[i][j], m->at[k][j]);
      m->at[i][j] = choose(b, is_chosen, displaced, m->at[i][j]);
    }
  }
  return chosen;
}

static void factor_lu(rp_builder *b, matrix m, rp_value **results) {
  int steps = (int)rp_min(m.rows, m.columns);
  term pivots[RP_UNROLLED_SIDE], is_singular[RP_UNROLLED_SIDE];
  for (int k = 0; k < steps; k++) {
    pivots[k] = pivot(b, &m, k);
    is_singular[k] = is_number(b, m.at[k][k], 0);
    term divisor = number_if(b, is_singular[k], 1, m.at[k][k]);
    for (int i = k + 1; i < m.rows; i++) {
      m.at[i][k] = over(b, m.at[i][k], divisor);
      for (int j = k + 1; j < m.columns; j++)
        m.at[i][j] = less_product(b, m.at[i][j], m.at[i][k], m.at[k][j]);
    }
  }
  results[0] = put_together(b, &m);
  results[1] = stack(b, pivots, RP_DIMS(steps));
  results[2] = first_failure(b, is_singular, steps);
}

// The other triangle stays as it is.
static void factor_cholesky(rp_builder *b, matrix m, bool is_upper, rp_value **results) {
  term has_failed[RP_UNROLLED_SIDE];
  transpose_if(is_upper, &m);
  for (int j = 0; j < m.rows; j++)
    for (int i = j; i < m.rows; i++) {
      term rest = m.at[i][j];
      for (int k = 0; k < j; k++) rest = less_product(b, rest, m.at[i][k], m.at[j][k]);
      if (i == j) has_failed[j] = rp_build_unary(b, RP_OP_NOT, above(b, rest, 0));
      m.at[i][j] = i == j ? root_of(b, rest) : over(b, rest, m.at[j][j]);
    }
  transpose_if(is_upper, &m);
  results[0] = put_together(b, &m);
  results[1] = first_failure(b, has_failed, m.rows);
}

// The letter that an attribute holds, if it is one of `letters`. Otherwise zero.
static char option(const rp_node *node, const char *name, const char *letters) {
  const rp_attr *attr = rp_attr_find(node->attrs->custom_call.config, name);
  return attr && attr->bits < 128 && strchr(letters, (int)attr->bits) ? (char)attr->bits : 0;
}

static bool solve(rp_builder *b, const rp_node *node, rp_value **results) {
  char side = option(node, "side", "LR"), triangle = option(node, "uplo", "LU");
  char form = option(node, "trans_x", "NTC"), diagonal = option(node, "diag", "NU");
  matrix a = take_apart(b, node->operands.at[0]), x = take_apart(b, node->operands.at[1]);
  bool transposes = (form != 'N') != (side == 'R'), is_lower = (triangle == 'L') != transposes;
  transpose_if(transposes, &a);
  transpose_if(side == 'R', &x);
  if (!side || !triangle || !form || !diagonal || a.rows != a.columns || a.rows != x.rows)
    return false;

  for (int step = 0; step < a.rows; step++) {
    int i = is_lower ? step : a.rows - 1 - step;
    for (int j = 0; j < x.columns; j++) {
      for (int earlier = 0; earlier < step; earlier++) {
        int k = is_lower ? earlier : a.rows - 1 - earlier;
        x.at[i][j] = less_product(b, x.at[i][j], a.at[i][k], x.at[k][j]);
      }
      if (diagonal == 'N') x.at[i][j] = over(b, x.at[i][j], a.at[i][i]);
    }
  }
  transpose_if(side == 'R', &x);
  results[0] = put_together(b, &x);
  return true;
}

// Whether the call is of this routine, on matrices of one batch, and returns the last one's type.
static bool is_call_of(const rp_node *node, const char *routine, size_t operands, size_t results,
                       int max_side) {
  if (node->operands.count != operands || node->results.count != results) return false;
  const rp_value *first = node->operands.at[0], *last = node->operands.at[operands - 1];
  rp_element element = last->type.element;
  char name[32];
  snprintf(name, sizeof name, "lapack_%c%s_ffi", element == RP_F32 ? 's' : 'd', routine);
  return (element == RP_F32 || element == RP_F64) &&
         rp_bytes_are(node->attrs->custom_call.target, name) && first->type.element == element &&
         is_small(first, max_side) && is_small(last, max_side) &&
         rp_dims_equal(batch_shape(first), batch_shape(last));
}

// Without a layout, the routine would read the matrix as its transpose.
static bool is_by_columns(const rp_attr *layouts, size_t index, size_t rank) {
  if (!layouts || index >= layouts->count || layouts->items[index]->literal.is_splat) return false;
  const rp_attr *layout = layouts->items[index];
  for (size_t d = 0; d < rank; d++)
    if (rp_element_load(layout->type.element, layout->literal.data, (int64_t)d) !=
        (d < 2 ? rank - 2 + d : rank - 1 - d))
      return false;
  return true;
}

int64_t rp_small_lapack_size(const rp_node *node) {
  enum { NODES_PER_ENTRY = 6 }; // To take it out of its matrix, and to put it back.
  if (node->op != RP_OP_CUSTOM_CALL || !(is_call_of(node, "trsm", 2, 1, RP_UNROLLED_SIDE) ||
                                         is_call_of(node, "potrf", 1, 2, RP_UNROLLED_SIDE) ||
                                         is_call_of(node, "getrf", 1, 3, RP_UNROLLED_LU_SIDE)))
    return 0;
  const rp_value *first = node->operands.at[0], *last = node->operands.at[node->operands.count - 1];
  const int64_t *sides = last->type.shape.at + rp_rank(last) - 2;
  return sides[0] * sides[1] * (first->type.shape.at[rp_rank(first) - 1] + NODES_PER_ENTRY);
}

static bool build(rp_builder *b, const rp_node *node, rp_value **results) {
  if (is_call_of(node, "trsm", 2, 1, RP_UNROLLED_SIDE)) return solve(b, node, results);
  if (is_call_of(node, "getrf", 1, 3, RP_UNROLLED_LU_SIDE)) {
    factor_lu(b, take_apart(b, node->operands.at[0]), results);
    return true;
  }
  if (!is_call_of(node, "potrf", 1, 2, RP_UNROLLED_SIDE) || !option(node, "uplo", "LU"))
    return false;
  matrix m = take_apart(b, node->operands.at[0]);
  if (m.rows == m.columns) factor_cholesky(b, m, option(node, "uplo", "U"), results);
  return m.rows == m.columns;
}

bool rp_expand_small_lapack(rp_builder *b, const rp_node *node, rp_value **results) {
  enum { MAX_RESULTS = 3 };
  if (node->op != RP_OP_CUSTOM_CALL || node->attrs->custom_call.is_laid_out || !node->results.count)
    return false;
  const rp_custom_call *call = &node->attrs->custom_call;
  for (size_t i = 0; i < node->operands.count; i++)
    if (!is_by_columns(call->operand_layouts, i, rp_rank(node->operands.at[i]))) return false;
  b->module->unrolled_size += rp_small_lapack_size(node);
  if (b->module->unrolled_size > RP_UNROLLED_LAPACK_NODES) return false;
  rp_value *made[MAX_RESULTS];
  if (!is_by_columns(call->result_layouts, 0, rp_rank(node->results.at[0])) ||
      !build(b, node, made))
    return false;
  // A call that declares other results is left to its handler, which says what is wrong.
  for (size_t i = 0; i < node->results.count; i++)
    if (!rp_type_equal(made[i]->type, node->results.at[i]->type)) return false;
  return rp_replace_with((rp_values){made, node->results.count}, results);
}
