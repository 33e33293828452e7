// LU with partial pivoting. It works on a copy in rows, where exchanging two of them and updating
// one are both whole vectors. Each step looks for the next pivot as it updates the rows.
#include "cpu/linalg/dense.h"
#include "cpu/transpose.h"
#include "ir/numerics.h"
#include "loop/math_ops.h"

enum { MAX_ROW_VECTORS = RP_COMPILED_SIDE / 2 };

// `lines` runs of `length` elements, which become `length` runs of `lines`.
typedef struct {
  rp_ref from, to;
  int64_t lines, length, from_stride, to_stride;
  bool has_padding; // After each new run, up to a whole vector. It gets copies of other elements.
} transposition;

static void transpose_block(const rp_dense *d, transposition t, rp_ref line, rp_ref place) {
  rp_ref from = rp_dense_advance(d, t.from, line, t.from_stride), vectors[RP_MAX_LANES];
  rp_ref to = rp_dense_advance(d, t.to, place, t.to_stride);
  for (int i = 0; i < d->lanes; i++)
    vectors[i] =
        i < t.lines ? rp_dense_load(d, rp_dense_access(d, from, place, i * t.from_stride, t.length))
                    : vectors[0];
  rp_transpose_vectors(d->f, vectors);
  for (int i = 0; i < rp_min(d->lanes, t.length); i++)
    rp_loop_store(
        d->f, vectors[i],
        rp_dense_access(d, to, line, i * t.to_stride, t.has_padding ? d->lanes : t.lines));
}

// Along the lines if `line` is zero, and then along their length.
static void transpose(const rp_dense *d, transposition t, rp_ref line) {
  rp_loop *f = d->f;
  int64_t *size = line ? &t.length : &t.lines, whole = *size / d->lanes * d->lanes;
  int64_t bounds[] = {0, whole, *size};
  for (int part = 0; part < 2; part++) {
    *size = bounds[part + 1] - bounds[part];
    if (!*size) continue;
    rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, bounds[part]),
                                       rp_loop_i64(f, bounds[part + 1]), d->lanes, NULL, 0);
    if (line) transpose_block(d, t, line, loop.position);
    else transpose(d, t, loop.position);
    rp_counted_end(&loop, NULL, 0);
  }
}

// Magnitudes are compared by their bits, which takes a cycle or two from one row to the next.
enum { LARGEST, ITS_ROW, SEARCH_STATE };

static rp_ref begin_search(const rp_dense *d, rp_ref first_row, rp_ref *search) {
  rp_loop *f = d->f;
  search[LARGEST] = as_integer(f, rp_loop_float(f, (rp_loop_type){d->kind, 1}, 0));
  search[ITS_ROW] = first_row;
  return rp_begin_range(f, first_row, rp_loop_i64(f, d->problem.rows), search, SEARCH_STATE);
}

// Returns the row of the first candidate that is largest.
static rp_ref end_search(rp_loop *f, rp_ref row, const rp_ref *search, rp_ref candidate) {
  rp_ref size = as_integer(f, magnitude(f, candidate)), is_larger = less(f, search[LARGEST], size);
  rp_loop_next(f, search[LARGEST], choose(f, is_larger, size, search[LARGEST]));
  rp_loop_next(f, search[ITS_ROW], choose(f, is_larger, row, search[ITS_ROW]));
  rp_end_range(f, row, 1);
  return search[ITS_ROW];
}

typedef struct {
  const rp_dense *d;
  rp_ref copy;
  int64_t stride;
  int vectors; // In a row.
} factoriser;

static rp_loop_access part_of(const factoriser *self, rp_ref row, int v) {
  return rp_dense_access(self->d, row, 0, (int64_t)v * self->d->lanes, self->d->lanes);
}

enum { PIVOT_ROW, INFO, STEP_STATE };

// Step k, whose column is in vector `first` of each row.
static void eliminate(const factoriser *self, rp_ref k, int first, rp_ref *state) {
  const rp_dense *d = self->d;
  rp_loop *f = d->f;
  rp_ref displaced = rp_dense_advance(d, self->copy, k, self->stride), top[MAX_ROW_VECTORS] = {0};
  rp_ref chosen = rp_dense_advance(d, self->copy, state[PIVOT_ROW], self->stride);
  rp_ref pivot = rp_dense_scalar(d, chosen, k, 0), beside_pivot = rp_dense_scalar(d, chosen, k, 1);
  for (int v = 0; v < self->vectors; v++) {
    top[v] = rp_dense_load(d, part_of(self, chosen, v));
    rp_loop_store(f, rp_dense_load(d, part_of(self, displaced, v)), part_of(self, chosen, v));
    rp_loop_store(f, top[v], part_of(self, displaced, v));
  }
  rp_ref counted =
      rp_loop_convert(f, rp_with_constant(f, RP_LOOP_ADD, state[PIVOT_ROW], 1), RP_LOOP_I32);
  rp_loop_store(f, counted, (rp_loop_access){rp_loop_parameter(f, 1), k});
  rp_ref is_singular = is_number(f, pivot, 0), next = rp_with_constant(f, RP_LOOP_ADD, k, 1);
  rp_ref is_first = bit_and(f, is_singular, rp_with_constant(f, RP_LOOP_EQ, state[INFO], 0));
  state[INFO] = choose(f, is_first, next, state[INFO]);
  pivot = choose(f, is_singular, number(f, pivot, 1), pivot);

  rp_ref positions = rp_dense_positions(d, 0, (int64_t)first * d->lanes), search[SEARCH_STATE];
  rp_ref column = rp_loop_convert(f, k, kind_of(f, positions)), i = begin_search(d, next, search);
  rp_ref row = rp_dense_advance(d, self->copy, i, self->stride);
  rp_ref factor = over(f, rp_dense_scalar(d, row, k, 0), pivot);
  rp_ref candidate = mul_add(f, negated(f, beside_pivot), factor, rp_dense_scalar(d, row, k, 1));
  for (int v = first; v < self->vectors; v++) {
    rp_ref old = rp_dense_load(d, part_of(self, row, v));
    rp_ref updated = mul_add(f, negated(f, top[v]), factor, old);
    if (v == first)
      updated = choose(f, less(f, column, positions), updated,
                       choose(f, equal(f, column, positions), factor, old));
    rp_loop_store(f, updated, part_of(self, row, v));
  }
  state[PIVOT_ROW] = end_search(f, i, search, candidate);
}

// The workspace has a line after the copy, since the last step looks one column too far.
void rp_emit_lu(const rp_dense *d) {
  rp_loop *f = d->f;
  int64_t rows = d->problem.rows, columns = d->problem.columns, steps = d->problem.steps;
  factoriser self = {d, rp_loop_parameter(f, 3), rp_padded_length(d->problem.element, columns),
                     (int)rp_ceil_div(columns, d->lanes)};
  rp_ref matrix = rp_loop_parameter(f, 0), zero = rp_loop_i64(f, 0), search[SEARCH_STATE];
  transpose(d, (transposition){matrix, self.copy, columns, rows, rows, self.stride, true}, 0);

  rp_ref i = begin_search(d, zero, search);
  rp_ref state[STEP_STATE] = {end_search(f, i, search, rp_dense_scalar(d, matrix, i, 0)), zero};
  for (int64_t k = 0; k < steps; k += d->lanes) {
    rp_counted loop = rp_counted_begin(
        f, rp_loop_i64(f, k), rp_loop_i64(f, rp_min(k + d->lanes, steps)), 1, state, STEP_STATE);
    eliminate(&self, loop.position, (int)(k / d->lanes), state);
    rp_counted_end(&loop, state, STEP_STATE);
  }
  transpose(d, (transposition){self.copy, matrix, rows, columns, self.stride, rows}, 0);
  rp_loop_store(f, rp_loop_convert(f, state[INFO], RP_LOOP_I32),
                (rp_loop_access){rp_loop_parameter(f, 2)});
}
