// Unrolls LAPACK's factorisations and triangular solves of small matrices. A call costs many times
// their arithmetic, and hides them from fusion.
#include "ir/lapack.h"
#include "opt/expand/small_orthogonal.h"
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

typedef rp_matrix_entry entry;
typedef rp_small_matrix matrix;

static rp_element element_of(const rp_node *node) { return node->operands.at[0]->type.element; }

static rp_value *stack_reals(rp_builder *b, const entry *entries, int count) {
  return rp_stack_entries(b, entries, RP_DIMS(count), entries[0].re->type.element);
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

// The size that LAPACK pivots by.
static term sum_of_parts(rp_builder *b, entry x) {
  term size = magnitude(b, x.re);
  return x.im ? add(b, size, magnitude(b, x.im)) : size;
}

// Exchanges row k with the first of the rows from there on that is largest in column k.
static term pivot(rp_builder *b, matrix *m, int k) {
  term largest = sum_of_parts(b, m->at[k][k]), chosen = position(b, largest, k + 1);
  for (int i = k + 1; i < m->rows; i++) {
    term size = sum_of_parts(b, m->at[i][k]), is_larger = rp_build_compare(b, RP_GT, size, largest);
    largest = choose(b, is_larger, size, largest);
    chosen = choose(b, is_larger, position(b, size, i + 1), chosen);
  }
  for (int j = 0; j < m->columns; j++) {
    entry displaced = m->at[k][j];
    for (int i = k + 1; i < m->rows; i++) {
      term is_chosen = rp_build_compare(b, RP_EQ, chosen, position(b, chosen, i + 1));
      m->at[k][j] = rp_entry_choose(b, is_chosen, m->at[i][j], m->at[k][j]);
      m->at[i][j] = rp_entry_choose(b, is_chosen, displaced, m->at[i][j]);
    }
  }
  return chosen;
}

static bool factor_lu(rp_builder *b, const rp_node *node, rp_value **results) {
  matrix m = rp_matrix_of(b, node->operands.at[0]);
  int steps = (int)rp_min(m.rows, m.columns);
  entry pivots[RP_UNROLLED_SIDE] = {{0}};
  term is_singular[RP_UNROLLED_SIDE];
  for (int k = 0; k < steps; k++) {
    pivots[k].re = pivot(b, &m, k);
    entry divisor = m.at[k][k];
    is_singular[k] = is_number(b, divisor.im ? sum_of_parts(b, divisor) : divisor.re, 0);
    divisor.re = number_if(b, is_singular[k], 1, divisor.re);
    for (int i = k + 1; i < m.rows; i++) {
      m.at[i][k] = rp_entry_quotient(b, m.at[i][k], divisor);
      for (int j = k + 1; j < m.columns; j++)
        m.at[i][j] = rp_entry_less_product(b, m.at[i][j], m.at[i][k], m.at[k][j]);
    }
  }
  results[0] = rp_stack_matrix(b, &m, element_of(node));
  results[1] = stack_reals(b, pivots, steps);
  results[2] = first_failure(b, is_singular, steps);
  return true;
}

// The other triangle stays as it is.
static bool factor_cholesky(rp_builder *b, const rp_node *node, rp_value **results) {
  char triangle = rp_lapack_option(node, "uplo", "LU");
  matrix m = rp_matrix_of(b, node->operands.at[0]);
  if (!triangle || m.rows != m.columns) return false;
  term has_failed[RP_UNROLLED_SIDE];
  if (triangle == 'U') rp_transpose_matrix(&m);
  for (int j = 0; j < m.rows; j++)
    for (int i = j; i < m.rows; i++) {
      entry rest = m.at[i][j];
      for (int k = 0; k < j; k++)
        rest = rp_entry_less_product(b, rest, m.at[i][k], rp_entry_conjugate(b, m.at[j][k]));
      if (i == j) has_failed[j] = rp_build_unary(b, RP_OP_NOT, above(b, rest.re, 0));
      m.at[i][j] =
          i == j ? rp_real_entry(root_of(b, rest.re)) : rp_entry_quotient(b, rest, m.at[j][j]);
    }
  if (triangle == 'U') rp_transpose_matrix(&m);
  results[0] = rp_stack_matrix(b, &m, element_of(node));
  results[1] = first_failure(b, has_failed, m.rows);
  return true;
}

static bool solve(rp_builder *b, const rp_node *node, rp_value **results) {
  char side = rp_lapack_option(node, "side", "LR"), triangle = rp_lapack_option(node, "uplo", "LU");
  char form = rp_lapack_option(node, "trans_x", "NTC"),
       diagonal = rp_lapack_option(node, "diag", "NU");
  matrix a = rp_matrix_of(b, node->operands.at[0]), x = rp_matrix_of(b, node->operands.at[1]);
  bool transposes = (form != 'N') != (side == 'R'), is_lower = (triangle == 'L') != transposes;
  if (transposes) rp_transpose_matrix(&a);
  if (form == 'C') rp_conjugate_matrix(b, &a);
  if (side == 'R') rp_transpose_matrix(&x);
  if (!side || !triangle || !form || !diagonal || a.rows != a.columns || a.rows != x.rows)
    return false;

  for (int step = 0; step < a.rows; step++) {
    int i = is_lower ? step : a.rows - 1 - step;
    for (int j = 0; j < x.columns; j++) {
      for (int earlier = 0; earlier < step; earlier++) {
        int k = is_lower ? earlier : a.rows - 1 - earlier;
        x.at[i][j] = rp_entry_less_product(b, x.at[i][j], a.at[i][k], x.at[k][j]);
      }
      if (diagonal == 'N') x.at[i][j] = rp_entry_quotient(b, x.at[i][j], a.at[i][i]);
    }
  }
  if (side == 'R') rp_transpose_matrix(&x);
  results[0] = rp_stack_matrix(b, &x, element_of(node));
  return true;
}

static bool factor_qr(rp_builder *b, const rp_node *node, rp_value **results) {
  matrix m = rp_matrix_of(b, node->operands.at[0]);
  entry taus[RP_UNROLLED_SIDE];
  rp_factor_qr(b, &m, taus);
  results[0] = rp_stack_matrix(b, &m, element_of(node));
  results[1] = rp_stack_entries(b, taus, RP_DIMS(rp_min(m.rows, m.columns)), element_of(node));
  return true;
}

static bool form_q(rp_builder *b, const rp_node *node, rp_value **results) {
  matrix m = rp_matrix_of(b, node->operands.at[0]), taus = rp_row_of(b, node->operands.at[1]);
  if (m.rows < m.columns || m.columns < taus.columns) return false;
  rp_multiply_reflections(b, &m, taus.at[0], taus.columns);
  results[0] = rp_stack_matrix(b, &m, element_of(node));
  return true;
}

static term info_unless(rp_builder *b, term succeeds, int info) {
  term zero = position(b, succeeds, 0);
  return choose(b, succeeds, zero, position(b, succeeds, info));
}

static bool decompose_hermitian(rp_builder *b, const rp_node *node, rp_value **results) {
  char triangle = rp_lapack_option(node, "uplo", "LU");
  matrix m = rp_matrix_of(b, node->operands.at[0]);
  if (!triangle || !rp_lapack_option(node, "mode", "VN") || m.rows != m.columns) return false;
  if (triangle == 'L') {
    rp_transpose_matrix(&m);
    rp_conjugate_matrix(b, &m);
  }
  rp_small_spectrum found = rp_find_eigenvalues(b, m);
  results[0] = rp_stack_matrix(b, &found.right, element_of(node));
  results[1] = stack_reals(b, found.values, m.rows);
  results[2] = info_unless(b, found.is_finite, 1);
  return true;
}

// LAPACK leaves the first result undefined, and without vectors the two that would hold them.
static bool decompose_singular(rp_builder *b, const rp_node *node, rp_value **results) {
  enum { MATRIX_IS_INVALID = -4 };
  char mode = rp_lapack_option(node, "mode", "ASN");
  matrix m = rp_matrix_of(b, node->operands.at[0]);
  if (!mode) return false;
  bool is_wide = m.rows < m.columns;
  if (is_wide) {
    rp_transpose_matrix(&m);
    rp_conjugate_matrix(b, &m);
  }
  rp_small_spectrum found = rp_find_singular_values(b, m, mode == 'A' ? m.rows : m.columns);
  matrix *u = is_wide ? &found.right : &found.left, *v = is_wide ? &found.left : &found.right;
  rp_transpose_matrix(v);
  rp_conjugate_matrix(b, v);
  results[0] = node->operands.at[0];
  results[1] = stack_reals(b, found.values, m.columns);
  for (size_t i = 2; i < 4; i++)
    results[i] =
        mode == 'N'
            ? rp_build_number(b, (rp_type){element_of(node), node->results.at[i]->type.shape}, 0)
            : rp_stack_matrix(b, i == 2 ? u : v, element_of(node));
  results[4] = info_unless(b, found.is_finite, MATRIX_IS_INVALID);
  return true;
}

typedef struct {
  const char *real_name, *complex_name;
  // A digit for each operand and result: its rank without the batch.
  const char *operands, *results;
  int real_side;   // Real matrices up to this side are unrolled in any batch. Or zero.
  int least_batch; // Of any matrices.
  int nodes;       // About how many there are for each entry and row, if they are real.
  bool (*build)(rp_builder *b, const rp_node *node, rp_value **results);
} routine;

static const routine routines[] = {
    {"trsm", "trsm", "22", "2", RP_UNROLLED_SIDE, 1, 1, solve},
    {"potrf", "potrf", "2", "20", RP_UNROLLED_SIDE, 1, 1, factor_cholesky},
    {"getrf", "getrf", "2", "210", RP_UNROLLED_LU_SIDE, 1, 1, factor_lu},
    {"geqrf", "geqrf", "2", "21", 0, 1, 3, factor_qr},
    {"orgqr", "ungqr", "21", "2", 0, 1, 2, form_q},
    {"syevd", "heevd", "2", "210", 0, RP_JACOBI_BATCH, 12, decompose_hermitian},
    {"gesdd", "gesdd", "2", "21220", 0, RP_JACOBI_BATCH, 24, decompose_singular},
};

// Whether the operands are of one batch and type, and small enough.
static bool is_small(const rp_node *node, const routine *r) {
  const rp_value *first = node->operands.at[0];
  if (rp_rank(first) < 2) return false;
  rp_dims batch = {first->type.shape.at, rp_rank(first) - 2};
  int64_t count = rp_dims_product(batch);
  int max_side = count >= RP_LARGE_BATCH ? RP_BATCHED_SIDE : RP_LONE_SIDE;
  if (r->real_side && !rp_is_complex(element_of(node))) max_side = r->real_side;
  for (size_t i = 0; i < node->operands.count; i++) {
    rp_type type = node->operands.at[i]->type;
    if (type.element != element_of(node) || !rp_type_count(type) ||
        type.shape.count != batch.count + (size_t)(r->operands[i] - '0') ||
        !rp_dims_equal(batch, (rp_dims){type.shape.at, batch.count}))
      return false;
    for (size_t d = batch.count; d < type.shape.count; d++)
      if (type.shape.at[d] > max_side) return false;
  }
  return count >= r->least_batch;
}

// Null if the node is not to be unrolled.
static const routine *routine_of(const rp_node *node) {
  if (node->op != RP_OP_CUSTOM_CALL) return NULL;
  for (const routine *r = routines; r < routines + RP_COUNT_OF(routines); r++)
    if (node->operands.count == strlen(r->operands) && node->results.count == strlen(r->results) &&
        rp_lapack_is_named(node, r->real_name, r->complex_name))
      return is_small(node, r) ? r : NULL;
  return NULL;
}

int64_t rp_small_lapack_size(const rp_node *node) {
  enum { NODES_PER_ENTRY = 6 }; // To take it out of its matrix, and to put it back.
  enum { COMPLEX_FACTOR = 4 };
  const routine *r = routine_of(node);
  if (!r) return 0;
  const rp_value *first = node->operands.at[0];
  const rp_value *last = r->operands[1] == '2' ? node->operands.at[1] : first;
  const int64_t *sides = last->type.shape.at + rp_rank(last) - 2;
  int64_t each = r->nodes * first->type.shape.at[rp_rank(first) - 1] + NODES_PER_ENTRY;
  return sides[0] * sides[1] * each * (rp_is_complex(element_of(node)) ? COMPLEX_FACTOR : 1);
}

bool rp_expand_small_lapack(rp_builder *b, const rp_node *node, rp_value **results) {
  enum { MAX_RESULTS = 5 };
  const routine *r = routine_of(node);
  if (!r || node->attrs->custom_call.is_laid_out ||
      !rp_lapack_has_ports(node, r->operands, r->results))
    return false;
  b->module->unrolled_size += rp_small_lapack_size(node);
  rp_value *made[MAX_RESULTS];
  if (b->module->unrolled_size > RP_UNROLLED_LAPACK_NODES || !r->build(b, node, made)) return false;
  // A call that declares other results is left to its handler, which says what is wrong.
  for (size_t i = 0; i < node->results.count; i++)
    if (!rp_type_equal(made[i]->type, node->results.at[i]->type)) return false;
  return rp_replace_with((rp_values){made, node->results.count}, results);
}
