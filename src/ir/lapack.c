#include "ir/lapack.h"

#include <stdio.h>

#include "ir/numerics.h"

bool rp_lapack_is_named(const rp_node *call, const char *real_name, const char *complex_name) {
  if (call->op != RP_OP_CUSTOM_CALL || !call->operands.count) return false;
  rp_element element = call->operands.at[0]->type.element;
  bool is_complex = rp_is_complex(element);
  if (is_complex ? !complex_name : element != RP_F32 && element != RP_F64) return false;
  char name[32];
  snprintf(name, sizeof name, "lapack_%c%s_ffi",
           "sdcz"[2 * is_complex + (element == RP_F64 || element == RP_C128)],
           is_complex ? complex_name : real_name);
  return rp_bytes_are(call->attrs->custom_call.target, name);
}

char rp_lapack_option(const rp_node *call, const char *name, const char *letters) {
  const rp_attr *attr = rp_attr_find(call->attrs->custom_call.config, name);
  return attr && attr->bits < 128 && strchr(letters, (int)attr->bits) ? (char)attr->bits : 0;
}

// Without its layout, the routine would read a matrix as its transpose.
static bool has_layout(const rp_attr *layouts, size_t index, size_t rank, bool is_matrix) {
  if (rank < 2 || (!is_matrix && !layouts)) return true;
  if (!layouts || index >= layouts->count || layouts->items[index]->literal.is_splat) return false;
  const rp_attr *layout = layouts->items[index];
  if (rp_type_count(layout->type) != (int64_t)rank) return false;
  for (size_t d = 0; d < rank; d++)
    if (rp_element_load(layout->type.element, layout->literal.data, (int64_t)d) !=
        (is_matrix && d < 2 ? rank - 2 + d : rank - 1 - d))
      return false;
  return true;
}

static bool are_ports(rp_values values, const rp_attr *layouts, rp_dims batch, const char *ranks) {
  if (values.count != strlen(ranks)) return false;
  for (size_t i = 0; i < values.count; i++) {
    rp_dims shape = values.at[i]->type.shape;
    if (shape.count != batch.count + (size_t)(ranks[i] - '0') ||
        !rp_dims_equal(batch, (rp_dims){shape.at, batch.count}) ||
        !has_layout(layouts, i, shape.count, ranks[i] == '2'))
      return false;
  }
  return true;
}

bool rp_lapack_has_ports(const rp_node *call, const char *operands, const char *results) {
  rp_dims first = call->operands.at[0]->type.shape;
  if (first.count < 2) return false;
  rp_dims batch = {first.at, first.count - 2};
  return are_ports(call->operands, call->attrs->custom_call.operand_layouts, batch, operands) &&
         are_ports(call->results, call->attrs->custom_call.result_layouts, batch, results);
}

// A matrix that is laid out has its columns first.
static int64_t last_size(const rp_value *x) { return x->type.shape.at[x->type.shape.count - 1]; }
static int64_t column_count(const rp_value *x) { return x->type.shape.at[x->type.shape.count - 2]; }

static bool is_vector(const rp_value *x, rp_element element, int64_t size) {
  return x->type.element == element && last_size(x) == size;
}

static bool read_solve(const rp_node *call, rp_dense_problem *p) {
  const rp_value *triangle = call->operands.at[0];
  char half = rp_lapack_option(call, "uplo", "LU"), diagonal = rp_lapack_option(call, "diag", "NU");
  p->is_lower = half == 'L';
  p->has_unit_diagonal = diagonal == 'U';
  int64_t most_rows =
      p->columns <= RP_FEW_SOLVED_COLUMNS ? RP_LONGEST_CHAIN : RP_COMPILED_TRIANGLE_SIDE;
  return half && diagonal && rp_lapack_option(call, "side", "L") &&
         rp_lapack_option(call, "trans_x", "N") && last_size(triangle) == p->rows &&
         column_count(triangle) == p->rows && p->rows <= most_rows;
}

static bool read_cholesky(const rp_node *call, rp_dense_problem *p) {
  return rp_lapack_option(call, "uplo", "L") && p->rows == p->columns &&
         call->results.at[1]->type.element == RP_I32 && p->rows <= RP_COMPILED_TRIANGLE_SIDE;
}

static bool read_lu(const rp_node *call, rp_dense_problem *p) {
  p->steps = rp_min(p->rows, p->columns);
  return is_vector(call->results.at[1], RP_I32, p->steps) &&
         call->results.at[2]->type.element == RP_I32 &&
         rp_max(p->rows, p->columns) <= RP_COMPILED_SIDE;
}

static bool is_worth_reflecting(const rp_dense_problem *p) {
  return p->steps <= RP_COMPILED_SIDE && p->rows * p->columns <= RP_COMPILED_REFLECTED_ELEMENTS;
}

static bool read_qr(const rp_node *call, rp_dense_problem *p) {
  p->steps = rp_min(p->rows, p->columns);
  return is_vector(call->results.at[1], p->element, p->steps) && is_worth_reflecting(p);
}

static bool read_form_q(const rp_node *call, rp_dense_problem *p) {
  p->steps = last_size(call->operands.at[1]);
  return p->steps <= p->columns && p->columns <= p->rows && is_worth_reflecting(p);
}

static bool read_multiply_q(const rp_node *call, rp_dense_problem *p) {
  const rp_attr *config = call->attrs->custom_call.config;
  const rp_attr *left = rp_attr_find(config, "left"),
                *transpose = rp_attr_find(config, "transpose");
  const rp_value *reflections = call->operands.at[0];
  p->steps = last_size(call->operands.at[1]);
  p->transposes_q = transpose && transpose->bits;
  return left && left->bits && transpose && last_size(reflections) == p->rows &&
         p->steps <= rp_min(p->rows, column_count(reflections)) && is_worth_reflecting(p);
}

static const struct {
  const char *name, *operands, *results;
  size_t overwritten; // The operand that becomes the first result.
  bool (*read)(const rp_node *call, rp_dense_problem *p);
} routines[] = {
    [RP_DENSE_SOLVE] = {"trsm", "22", "2", 1, read_solve},
    [RP_DENSE_CHOLESKY] = {"potrf", "2", "20", 0, read_cholesky},
    [RP_DENSE_LU] = {"getrf", "2", "210", 0, read_lu},
    [RP_DENSE_QR] = {"geqrf", "2", "21", 0, read_qr},
    [RP_DENSE_FORM_Q] = {"orgqr", "21", "2", 0, read_form_q},
    [RP_DENSE_MULTIPLY_Q] = {"ormqr", "212", "2", 2, read_multiply_q},
};

static bool overwrites_only(const rp_node *call, size_t operand) {
  rp_dims aliases = call->attrs->custom_call.aliases;
  return aliases.count == 2 && aliases.at[0] == 0 && aliases.at[1] == (int64_t)operand &&
         rp_type_equal(call->operands.at[operand]->type, call->results.at[0]->type);
}

bool rp_read_dense_problem(const rp_node *call, rp_dense_problem *out) {
  size_t r = 0;
  while (r < RP_COUNT_OF(routines) && !rp_lapack_is_named(call, routines[r].name, NULL)) r++;
  if (r == RP_COUNT_OF(routines) || !call->attrs->custom_call.is_laid_out ||
      !rp_lapack_has_ports(call, routines[r].operands, routines[r].results) ||
      !overwrites_only(call, routines[r].overwritten))
    return false;
  const rp_value *matrix = call->results.at[0];
  for (size_t i = 0; i < call->operands.count; i++) {
    rp_type type = call->operands.at[i]->type;
    if (type.element != matrix->type.element || !rp_type_count(type)) return false;
  }
  *out = (rp_dense_problem){(rp_dense_routine)r, matrix->type.element, last_size(matrix),
                            column_count(matrix)};
  return routines[r].read(call, out);
}
