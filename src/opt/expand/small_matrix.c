#include "opt/expand/small_matrix.h"

typedef rp_matrix_entry entry;

entry rp_entry_conjugate(rp_builder *b, entry x) {
  return (entry){x.re, x.im ? negated(b, x.im) : NULL};
}

entry rp_entry_negated(rp_builder *b, entry x) {
  x.re = negated(b, x.re);
  return rp_entry_conjugate(b, x);
}

// A null term is zero.
static term add_product(rp_builder *b, term x, term y, term addend) {
  if (!x || !y) return addend;
  return addend ? mul_add(b, x, y, addend) : mul(b, x, y);
}

entry rp_entry_mul_add(rp_builder *b, entry x, entry y, entry addend) {
  term re = add_product(b, x.re, y.re, addend.re);
  if (x.im && y.im) re = mul_add(b, negated(b, x.im), y.im, re);
  return (entry){re, add_product(b, x.im, y.re, add_product(b, x.re, y.im, addend.im))};
}

entry rp_entry_product(rp_builder *b, entry x, entry y) {
  return rp_entry_mul_add(b, x, y, (entry){0});
}

entry rp_entry_less_product(rp_builder *b, entry from, entry x, entry y) {
  return rp_entry_mul_add(b, rp_entry_negated(b, x), y, from);
}

term rp_entry_add_square(rp_builder *b, entry x, term addend) {
  return add_product(b, x.im, x.im, add_product(b, x.re, x.re, addend));
}

term rp_entry_size(rp_builder *b, entry x) {
  term size = magnitude(b, x.re);
  return x.im ? larger(b, size, magnitude(b, x.im)) : size;
}

rp_scaling rp_scaling_for(rp_builder *b, term size) {
  int fraction_bits = is_f64(size) ? 52 : 23;
  int64_t one = (int64_t)(is_f64(size) ? 1023 : 127) << fraction_bits;
  int64_t least = INT64_C(1) << fraction_bits, most = 2 * one - least;
  term bits = rp_build_bitcast(b, size, is_f64(size) ? RP_I64 : RP_I32);
  bits = both(b, bits, rp_build_integer(b, bits->type, 2 * one + least));
  // Neither power may be subnormal.
  bits = larger(b, bits, rp_build_integer(b, bits->type, least));
  bits = smaller(b, bits, rp_build_integer(b, bits->type, most));
  term down = sub(b, rp_build_integer(b, bits->type, 2 * one), bits);
  down = rp_build_bitcast(b, down, size->type.element);
  return (rp_scaling){down, rp_build_bitcast(b, bits, size->type.element)};
}

entry rp_entry_quotient(rp_builder *b, entry x, entry y) {
  if (!y.im) {
    term re = over(b, x.re, y.re);
    return (entry){re, x.im ? over(b, x.im, y.re) : NULL};
  }
  entry down = rp_real_entry(rp_scaling_for(b, rp_entry_size(b, y)).down);
  y = rp_entry_product(b, y, down);
  entry square = rp_real_entry(rp_entry_add_square(b, y, NULL));
  entry inverse = rp_entry_quotient(b, rp_entry_conjugate(b, y), square);
  return rp_entry_product(b, rp_entry_product(b, x, inverse), down);
}

static term imaginary_part(rp_builder *b, entry x) { return x.im ? x.im : number(b, x.re, 0); }

entry rp_entry_choose(rp_builder *b, term test, entry x, entry y) {
  term re = choose(b, test, x.re, y.re);
  if (!x.im && !y.im) return rp_real_entry(re);
  term im = imaginary_part(b, x);
  return (entry){re, choose(b, test, im, imaginary_part(b, y))};
}

static entry entry_of(rp_builder *b, rp_value *x) {
  if (!rp_is_complex(x->type.element)) return rp_real_entry(x);
  rp_type type = {x->type.element == RP_C64 ? RP_F32 : RP_F64, x->type.shape};
  term re = rp_build(b, RP_OP_REAL, RP_VALUES(x), NULL, type);
  return (entry){re, rp_build(b, RP_OP_IMAG, RP_VALUES(x), NULL, type)};
}

rp_small_matrix rp_matrix_of(rp_builder *b, rp_value *x) {
  int64_t d = (int64_t)rp_rank(x) - 2;
  rp_small_matrix m = {.rows = (int)x->type.shape.at[d], .columns = (int)x->type.shape.at[d + 1]};
  for (int i = 0; i < m.rows; i++)
    for (int j = 0; j < m.columns; j++) {
      rp_value *one =
          rp_build_slice_in_dim(b, rp_build_slice_in_dim(b, x, d, i, 1, 1), d + 1, j, 1, 1);
      m.at[i][j] = entry_of(b, rp_build_reshape(b, one, (rp_dims){x->type.shape.at, (size_t)d}));
    }
  return m;
}

rp_small_matrix rp_row_of(rp_builder *b, rp_value *x) {
  rp_dims batch = {x->type.shape.at, rp_rank(x) - 1};
  rp_dims shape = rp_dims_join(b->arena, batch, RP_DIMS(1, x->type.shape.at[batch.count]));
  return rp_matrix_of(b, rp_build_reshape(b, x, shape));
}

// Along a new first dimension, where each entry is contiguous, and then moved to the end.
static rp_value *stack_parts(rp_builder *b, const entry *entries, rp_dims sizes,
                             bool is_imaginary) {
  rp_arena *arena = b->arena;
  rp_dims batch = entries[0].re->type.shape;
  rp_values parts = rp_values_new(arena, (size_t)rp_dims_product(sizes));
  for (size_t i = 0; i < parts.count; i++) {
    term part = is_imaginary ? imaginary_part(b, entries[i]) : entries[i].re;
    parts.at[i] = rp_build_reshape(b, part, rp_dims_join(arena, RP_DIMS(1), batch));
  }
  rp_value *all =
      rp_build_reshape(b, rp_build_concatenate(b, parts, 0), rp_dims_join(arena, sizes, batch));
  return rp_build_transpose(b, all,
                            rp_dims_join(arena,
                                         rp_dims_range(arena, (int64_t)sizes.count, batch.count),
                                         rp_dims_range(arena, 0, sizes.count)));
}

rp_value *rp_stack_entries(rp_builder *b, const entry *entries, rp_dims sizes, rp_element element) {
  rp_value *re = stack_parts(b, entries, sizes, false);
  if (!rp_is_complex(element)) return re;
  return rp_build(b, RP_OP_COMPLEX, RP_VALUES(re, stack_parts(b, entries, sizes, true)), NULL,
                  (rp_type){element, re->type.shape});
}

rp_value *rp_stack_matrix(rp_builder *b, const rp_small_matrix *m, rp_element element) {
  entry entries[RP_UNROLLED_SIDE * RP_UNROLLED_SIDE] = {{0}};
  for (int i = 0; i < m->rows * m->columns; i++) entries[i] = m->at[i / m->columns][i % m->columns];
  return rp_stack_entries(b, entries, RP_DIMS(m->rows, m->columns), element);
}

void rp_transpose_matrix(rp_small_matrix *m) {
  rp_small_matrix old = *m;
  m->rows = old.columns;
  m->columns = old.rows;
  for (int i = 0; i < m->rows; i++)
    for (int j = 0; j < m->columns; j++) m->at[i][j] = old.at[j][i];
}

void rp_conjugate_matrix(rp_builder *b, rp_small_matrix *m) {
  for (int i = 0; i < m->rows; i++)
    for (int j = 0; j < m->columns; j++) m->at[i][j] = rp_entry_conjugate(b, m->at[i][j]);
}
