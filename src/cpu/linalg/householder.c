// QR by Householder's reflections, I - tau v v', and the product with their Q.
//
// The workspace holds the current v as a whole column, with zeros above its leading one. A column
// is walked a line of memory at a time, and a sum has one chain for each place in a line.
#include "cpu/linalg/dense.h"
#include "loop/math_ops.h"

enum { MAX_PARTS = 8 };

// One vector of a walk down the rows.
typedef struct {
  rp_ref line; // Its first row, less `offset`. Or zero.
  int64_t offset;
  int count;
} rows;

typedef struct walk walk;
// Returns the new value of its running vector, if the walk has any.
typedef rp_ref visitor(const walk *w, rows at, rp_ref running);

struct walk {
  const rp_dense *d;
  rp_ref k, vector;
  rp_ref column, scale, factor, head; // As each visitor needs.
};

static int64_t line_rows(const rp_dense *d) {
  return RP_DENSE_LINE_BYTES / rp_loop_kind_bytes(d->kind);
}

static int part_count(const rp_dense *d) {
  return (int)rp_ceil_div(rp_min(line_rows(d), d->problem.rows), d->lanes);
}

// Visits the rows from `line` on, which starts a line. `running` may be null.
static void visit_from(const walk *w, rp_ref line, visitor *visit, rp_ref *running) {
  const rp_dense *d = w->d;
  rp_loop *f = d->f;
  int64_t whole = d->problem.rows / line_rows(d) * line_rows(d);
  if (whole) {
    line = rp_begin_range(f, line, rp_loop_i64(f, whole), running,
                          running ? (size_t)part_count(d) : 0);
    for (int p = 0; p < part_count(d); p++) {
      rp_ref next =
          visit(w, (rows){line, (int64_t)p * d->lanes, d->lanes}, running ? running[p] : 0);
      if (running) rp_loop_next(f, running[p], next);
    }
    rp_end_range(f, line, line_rows(d));
  }
  for (int64_t row = whole, p = 0; row < d->problem.rows; row += d->lanes, p++) {
    rows at = {0, row, (int)rp_min(d->problem.rows - row, d->lanes)};
    rp_ref next = visit(w, at, running ? running[p] : 0);
    if (running) running[p] = next;
  }
}

// From the line that holds row k.
static void visit_lower_rows(const walk *w, visitor *visit, rp_ref *running) {
  visit_from(w, rp_with_constant(w->d->f, RP_LOOP_AND, w->k, -line_rows(w->d)), visit, running);
}

static rp_ref reduce_lower_rows(const walk *w, visitor *visit, rp_loop_op op) {
  rp_loop *f = w->d->f;
  rp_ref running[MAX_PARTS] = {0};
  int parts = part_count(w->d);
  for (int p = 0; p < parts; p++)
    running[p] = rp_loop_float(f, (rp_loop_type){w->d->kind, w->d->lanes}, 0);
  visit_lower_rows(w, visit, running);
  for (int half = MAX_PARTS / 2; half; half /= 2)
    for (int p = 0; p < half && p + half < parts; p++)
      running[p] = rp_loop_binary(f, op, running[p], running[p + half]);
  rp_ref total = running[0];
  while (lanes_of(f, total) > 1)
    total = rp_loop_binary(f, op, rp_loop_half(f, total, 0), rp_loop_half(f, total, 1));
  return total;
}

static rp_loop_access in_column(const walk *w, rows at) {
  return rp_dense_access(w->d, w->column, at.line, at.offset, at.count);
}

static rp_loop_access in_vector(const walk *w, rows at) {
  return rp_dense_access(w->d, w->vector, at.line, at.offset, w->d->lanes);
}

// Chooses by each lane's row: above k, at it, or below it.
static rp_ref by_row(const walk *w, rows at, rp_ref upper, rp_ref middle, rp_ref lower) {
  rp_loop *f = w->d->f;
  rp_ref positions = rp_dense_positions(w->d, at.line, at.offset);
  rp_ref k = rp_loop_convert(f, w->k, kind_of(f, positions));
  return choose(f, less(f, k, positions), lower, choose(f, equal(f, k, positions), middle, upper));
}

static rp_ref scalar_number(const walk *w, double value) {
  return rp_loop_float(w->d->f, (rp_loop_type){w->d->kind, 1}, value);
}

static rp_ref below_head(const walk *w, rows at) {
  rp_ref zero = scalar_number(w, 0);
  return by_row(w, at, zero, zero, rp_dense_load(w->d, in_column(w, at)));
}

static rp_ref take_magnitude(const walk *w, rows at, rp_ref largest) {
  return rp_loop_binary(w->d->f, RP_LOOP_GREATER, magnitude(w->d->f, below_head(w, at)), largest);
}

static rp_ref add_square(const walk *w, rows at, rp_ref sum) {
  rp_ref x = mul(w->d->f, below_head(w, at), w->scale);
  return mul_add(w->d->f, x, x, sum);
}

static void set_vector(const walk *w, rows at, rp_ref lower) {
  rp_loop_store(w->d->f, by_row(w, at, scalar_number(w, 0), scalar_number(w, 1), lower),
                in_vector(w, at));
}

static rp_ref store_reflection(const walk *w, rows at, rp_ref unused) {
  rp_loop *f = w->d->f;
  rp_ref old = rp_dense_load(w->d, in_column(w, at));
  rp_ref lower = mul(f, mul(f, old, w->scale), w->factor);
  rp_loop_store(f, by_row(w, at, old, w->head, lower), in_column(w, at));
  set_vector(w, at, lower);
  return unused;
}

static rp_ref load_reflection(const walk *w, rows at, rp_ref unused) {
  set_vector(w, at, rp_dense_load(w->d, in_column(w, at)));
  return unused;
}

static rp_ref store_unit_column(const walk *w, rows at, rp_ref unused) {
  rp_ref zero = scalar_number(w, 0);
  rp_loop_store(w->d->f, by_row(w, at, zero, scalar_number(w, 1), zero), in_column(w, at));
  return unused;
}

static rp_ref add_projection(const walk *w, rows at, rp_ref sum) {
  rp_ref x = rp_dense_load(w->d, in_column(w, at));
  return mul_add(w->d->f, x, rp_dense_load(w->d, in_vector(w, at)), sum);
}

static rp_ref add_multiple(const walk *w, rows at, rp_ref unused) {
  rp_ref x = rp_dense_load(w->d, in_column(w, at));
  x = mul_add(w->d->f, w->factor, rp_dense_load(w->d, in_vector(w, at)), x);
  rp_loop_store(w->d->f, x, in_column(w, at));
  return unused;
}

static void reflect_columns(walk w, rp_ref tau, rp_ref matrix, rp_ref first_column) {
  rp_loop *f = w.d->f;
  rp_ref j = rp_begin_range(f, first_column, rp_loop_i64(f, w.d->problem.columns), NULL, 0);
  w.column = rp_dense_advance(w.d, matrix, j, w.d->problem.rows);
  w.factor = mul(f, reduce_lower_rows(&w, add_projection, RP_LOOP_ADD), negated(f, tau));
  visit_lower_rows(&w, add_multiple, NULL);
  rp_end_range(f, j, 1);
}

// The power of two at or below `size`, kept where neither it nor its reciprocal is subnormal.
static rp_ref power_near(rp_loop *f, rp_ref size) {
  double least = ldexp(1, 1 - bias_of(f, size));
  size = at_most(f, at_least(f, size, least), 1 / least);
  return masked(f, size, ~low_ones(mantissa_bits_of(f, size)));
}

// Returns tau. A column that needs nothing gets the identity, whose tau is zero.
static rp_ref find_reflection(walk w) {
  rp_loop *f = w.d->f;
  rp_ref head = rp_dense_scalar(w.d, w.column, w.k, 0), zero = scalar_number(&w, 0);
  rp_ref rest = reduce_lower_rows(&w, take_magnitude, RP_LOOP_GREATER);
  rp_ref unit = power_near(f, rp_loop_binary(f, RP_LOOP_GREATER, rest, magnitude(f, head)));
  w.scale = over(f, scalar_number(&w, 1), unit); // So that no square overflows.
  rp_ref squares = reduce_lower_rows(&w, add_square, RP_LOOP_ADD), scaled = mul(f, head, w.scale);
  rp_ref length = rp_loop_unary(f, RP_LOOP_SQRT, mul_add(f, scaled, scaled, squares));
  rp_ref minus_beta = bit_xor(f, length, sign_of(f, head)), gap = add(f, scaled, minus_beta);
  rp_ref is_done = is_number(f, add(f, rest, squares), 0); // The squares show a NaN.
  w.factor = choose(f, is_done, zero, over(f, scalar_number(&w, 1), gap));
  w.head = choose(f, is_done, head, mul(f, negated(f, minus_beta), unit));
  visit_lower_rows(&w, store_reflection, NULL);
  return choose(f, is_done, zero, over(f, gap, minus_beta));
}

// Starts a loop over the reflections, whose vectors are in the first parameter.
static rp_counted begin_steps(const rp_dense *d, bool ascends, rp_ref workspace, walk *w) {
  rp_loop *f = d->f;
  int64_t steps = d->problem.steps;
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, steps), 1, NULL, 0);
  *w = (walk){d, ascends ? loop.position : sub(f, rp_loop_i64(f, steps - 1), loop.position),
              workspace};
  w->column = rp_dense_advance(d, rp_loop_parameter(f, 0), w->k, d->problem.rows);
  return loop;
}

void rp_emit_qr(const rp_dense *d) {
  rp_loop *f = d->f;
  walk w;
  rp_counted loop = begin_steps(d, true, rp_loop_parameter(f, 2), &w);
  rp_ref tau = find_reflection(w);
  rp_loop_store(f, tau, (rp_loop_access){rp_loop_parameter(f, 1), w.k});
  reflect_columns(w, tau, rp_loop_parameter(f, 0), rp_with_constant(f, RP_LOOP_ADD, w.k, 1));
  rp_counted_end(&loop, NULL, 0);
}

// The last reflection comes first. Each changes only the columns from its own on.
void rp_emit_form_q(const rp_dense *d) {
  rp_loop *f = d->f;
  rp_ref matrix = rp_loop_parameter(f, 0), zero = rp_loop_i64(f, 0);
  walk w = {d};
  if (d->problem.steps < d->problem.columns) {
    w.k = rp_begin_range(f, rp_loop_i64(f, d->problem.steps), rp_loop_i64(f, d->problem.columns),
                         NULL, 0);
    w.column = rp_dense_advance(d, matrix, w.k, d->problem.rows);
    visit_from(&w, zero, store_unit_column, NULL);
    rp_end_range(f, w.k, 1);
  }
  rp_counted loop = begin_steps(d, false, rp_loop_parameter(f, 2), &w);
  visit_lower_rows(&w, load_reflection, NULL);
  visit_from(&w, zero, store_unit_column, NULL);
  reflect_columns(w, rp_dense_scalar(d, rp_loop_parameter(f, 1), w.k, 0), matrix, w.k);
  rp_counted_end(&loop, NULL, 0);
}

void rp_emit_multiply_q(const rp_dense *d) {
  rp_loop *f = d->f;
  walk w;
  rp_counted loop = begin_steps(d, d->problem.transposes_q, rp_loop_parameter(f, 3), &w);
  visit_lower_rows(&w, load_reflection, NULL);
  reflect_columns(w, rp_dense_scalar(d, rp_loop_parameter(f, 1), w.k, 0), rp_loop_parameter(f, 2),
                  rp_loop_i64(f, 0));
  rp_counted_end(&loop, NULL, 0);
}
