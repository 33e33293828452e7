#include "opt/expand/small_orthogonal.h"

#include "ir/numerics.h"

typedef rp_matrix_entry entry;
typedef rp_small_matrix matrix;

static double roundoff(term like) { return is_f64(like) ? 0x1p-53 : 0x1p-24; }

static entry constant_entry(rp_builder *b, entry like, double value) {
  return rp_real_entry(number(b, like.re, value));
}

static entry scaled(rp_builder *b, entry x, term factor) {
  return rp_entry_product(b, x, rp_real_entry(factor));
}

// `so_far` may be null.
static term largest(rp_builder *b, entry x, term so_far) {
  term size = rp_entry_size(b, x);
  return so_far ? larger(b, so_far, size) : size;
}

// The length of column j from row `first` down, once scaled so that no square overflows.
static term scaled_length(rp_builder *b, const matrix *m, int first, int j, rp_scaling *scaling) {
  term size = NULL, sum = NULL;
  for (int i = first; i < m->rows; i++) size = largest(b, m->at[i][j], size);
  *scaling = rp_scaling_for(b, size);
  for (int i = first; i < m->rows; i++)
    sum = rp_entry_add_square(b, scaled(b, m->at[i][j], scaling->down), sum);
  return root_of(b, sum);
}

// Makes column k real on the diagonal, and puts the vector that clears the rest of it there. A
// column that needs nothing gets the identity, whose factor is zero.
static entry find_reflection(rp_builder *b, matrix *m, int k) {
  entry head = m->at[k][k];
  term rest = head.im ? magnitude(b, head.im) : NULL;
  for (int i = k + 1; i < m->rows; i++) rest = largest(b, m->at[i][k], rest);
  if (!rest) return constant_entry(b, head, 0);
  term is_done = is_number(b, rest, 0);

  rp_scaling scaling;
  term beta = negated(b, signed_as(b, scaled_length(b, m, k, k, &scaling), head.re));
  entry gap = scaled(b, head, scaling.down);
  gap.re = sub(b, gap.re, beta);
  for (int i = k + 1; i < m->rows; i++) {
    entry part = rp_entry_quotient(b, scaled(b, m->at[i][k], scaling.down), gap);
    m->at[i][k] = rp_entry_choose(b, is_done, m->at[i][k], part);
  }
  m->at[k][k] = rp_real_entry(choose(b, is_done, head.re, mul(b, beta, scaling.up)));
  entry tau = rp_entry_quotient(b, gap, rp_real_entry(negated(b, beta)));
  return rp_entry_choose(b, is_done, constant_entry(b, head, 0), tau);
}

// Applies I - tau v v* to the columns after k. The vector is in column k, with 1 for its head.
static void reflect(rp_builder *b, matrix *m, int k, entry tau) {
  for (int j = k + 1; j < m->columns; j++) {
    entry sum = m->at[k][j];
    for (int i = k + 1; i < m->rows; i++)
      sum = rp_entry_mul_add(b, rp_entry_conjugate(b, m->at[i][k]), m->at[i][j], sum);
    m->at[k][j] = rp_entry_less_product(b, m->at[k][j], tau, sum);
    sum = rp_entry_product(b, tau, sum);
    for (int i = k + 1; i < m->rows; i++)
      m->at[i][j] = rp_entry_less_product(b, m->at[i][j], m->at[i][k], sum);
  }
}

void rp_factor_qr(rp_builder *b, matrix *m, entry *taus) {
  for (int k = 0; k < rp_min(m->rows, m->columns); k++) {
    bool is_last_and_real = k + 1 == m->rows && !m->at[k][k].im;
    taus[k] = find_reflection(b, m, k);
    if (!is_last_and_real) reflect(b, m, k, rp_entry_conjugate(b, taus[k]));
  }
}

void rp_multiply_reflections(rp_builder *b, matrix *m, const entry *taus, int count) {
  entry like = m->at[0][0];
  for (int j = count; j < m->columns; j++)
    for (int i = 0; i < m->rows; i++) m->at[i][j] = constant_entry(b, like, i == j);
  for (int k = count; k-- > 0;) {
    reflect(b, m, k, taus[k]);
    entry minus_tau = rp_entry_negated(b, taus[k]);
    for (int i = 0; i < m->rows; i++)
      m->at[i][k] =
          i > k ? rp_entry_product(b, m->at[i][k], minus_tau) : constant_entry(b, like, 0);
    m->at[k][k] = (entry){plus(b, minus_tau.re, 1), minus_tau.im};
  }
}

// Jacobi's methods rotate pairs of columns of `a`, which is scaled to about 1, and of `v`.
typedef struct {
  matrix a, v;
} jacobi;

typedef struct {
  void (*rotate)(rp_builder *b, jacobi *state, int p, int q);
  term (*is_unfinished)(rp_builder *b, const jacobi *state, int p, int q);
} jacobi_method;

// Diagonalises [first, off; off*, second], whose diagonal then moves apart by `shift` each.
typedef struct {
  entry cosine, sine;
  term shift;
} rotation;

static rotation find_rotation(rp_builder *b, term first, term second, entry off) {
  term gap = sub(b, second, first), square = rp_entry_add_square(b, off, NULL);
  term root = root_of(b, mul_add(b, gap, gap, times(b, square, 4)));
  term divisor = add(b, gap, signed_as(b, root, gap));
  // Here the squares may have underflowed, and `off` is nothing beside the matrix.
  term is_tiny = below(b, root, roundoff(root) * roundoff(root));
  term ratio = number_if(b, is_tiny, 0, over(b, number(b, root, 2), divisor));
  term shift = mul(b, ratio, square);
  term cosine = reciprocal(b, root_of(b, mul_add(b, ratio, shift, number(b, root, 1))));
  return (rotation){rp_real_entry(cosine), scaled(b, off, mul(b, ratio, cosine)), shift};
}

static void rotate_pair(rp_builder *b, rotation r, entry *x, entry *y) {
  entry old = *x;
  *x = rp_entry_less_product(b, rp_entry_product(b, r.cosine, old), rp_entry_conjugate(b, r.sine),
                             *y);
  *y = rp_entry_mul_add(b, r.sine, old, rp_entry_product(b, r.cosine, *y));
}

static void rotate_columns(rp_builder *b, rotation r, matrix *m, int p, int q) {
  for (int i = 0; i < m->rows; i++) rotate_pair(b, r, &m->at[i][p], &m->at[i][q]);
}

// Between an entry of the upper triangle and that of row i and column j.
static entry mirrored_if_lower(rp_builder *b, entry x, int i, int j) {
  return i > j ? rp_entry_conjugate(b, x) : x;
}

// Only the upper triangle is kept.
static void rotate_hermitian(rp_builder *b, jacobi *state, int p, int q) {
  matrix *a = &state->a;
  rotation r = find_rotation(b, a->at[p][p].re, a->at[q][q].re, a->at[p][q]);
  a->at[p][p].re = sub(b, a->at[p][p].re, r.shift);
  a->at[q][q].re = add(b, a->at[q][q].re, r.shift);
  a->at[p][q] = constant_entry(b, r.cosine, 0);
  for (int i = 0; i < a->rows; i++) {
    if (i == p || i == q) continue;
    entry *at_p = &a->at[rp_min(i, p)][rp_max(i, p)], *at_q = &a->at[rp_min(i, q)][rp_max(i, q)];
    entry x = mirrored_if_lower(b, *at_p, i, p), y = mirrored_if_lower(b, *at_q, i, q);
    rotate_pair(b, r, &x, &y);
    *at_p = mirrored_if_lower(b, x, i, p);
    *at_q = mirrored_if_lower(b, y, i, q);
  }
  rotate_columns(b, r, &state->v, p, q);
}

// Whether `off` exceeds `tolerance` times the geometric mean of the other two, and matters at all.
static term is_coupled(rp_builder *b, term first, term second, entry off, double tolerance) {
  term bound = times(b, magnitude(b, mul(b, first, second)), tolerance * tolerance);
  double least = roundoff(bound) * roundoff(bound);
  term square = rp_entry_add_square(b, off, NULL);
  term matters = above(b, square, least * least);
  return both(b, matters, rp_build_compare(b, RP_GT, square, bound));
}

static term is_off_diagonal(rp_builder *b, const jacobi *state, int p, int q) {
  const matrix *a = &state->a;
  return is_coupled(b, a->at[p][p].re, a->at[q][q].re, a->at[p][q], roundoff(a->at[p][p].re));
}

typedef struct {
  term first, second;
  entry off;
} column_products;

static column_products multiply_columns(rp_builder *b, const matrix *a, int p, int q) {
  column_products sums = {0};
  for (int i = 0; i < a->rows; i++) {
    sums.first = rp_entry_add_square(b, a->at[i][p], sums.first);
    sums.second = rp_entry_add_square(b, a->at[i][q], sums.second);
    sums.off = rp_entry_mul_add(b, rp_entry_conjugate(b, a->at[i][p]), a->at[i][q], sums.off);
  }
  return sums;
}

static void rotate_one_side(rp_builder *b, jacobi *state, int p, int q) {
  column_products sums = multiply_columns(b, &state->a, p, q);
  rotation r = find_rotation(b, sums.first, sums.second, sums.off);
  rotate_columns(b, r, &state->a, p, q);
  rotate_columns(b, r, &state->v, p, q);
}

// The tolerance allows for the rounding of the product itself.
static term are_oblique(rp_builder *b, const jacobi *state, int p, int q) {
  column_products sums = multiply_columns(b, &state->a, p, q);
  return is_coupled(b, sums.first, sums.second, sums.off, state->a.rows * roundoff(sums.first));
}

typedef RP_LIST(term *) term_places;

static term_places places_of(rp_arena *arena, jacobi *state) {
  term_places places = {0};
  matrix *both_matrices[] = {&state->a, &state->v};
  for (size_t k = 0; k < RP_COUNT_OF(both_matrices); k++) {
    matrix *m = both_matrices[k];
    for (int i = 0; i < m->rows * m->columns; i++) {
      entry *x = &m->at[i / m->columns][i % m->columns];
      if (x->re) RP_PUSH(arena, places, &x->re);
      if (x->im) RP_PUSH(arena, places, &x->im);
    }
  }
  return places;
}

static term has_sweeps_left(rp_builder *b, term sweeps) {
  return rp_build_compare(b, RP_GT, sweeps, rp_build_integer(b, sweeps->type, 0));
}

// Returns whether another sweep is needed.
static term sweep(rp_builder *b, jacobi *state, jacobi_method method) {
  int side = state->a.columns;
  for (int p = 0; p < side; p++)
    for (int q = p + 1; q < side; q++) method.rotate(b, state, p, q);
  term goes_on = method.is_unfinished(b, state, 0, 1);
  for (int p = 0; p < side; p++)
    for (int q = (int)rp_max(p + 1, 2); q < side; q++)
      goes_on = either(b, goes_on, method.is_unfinished(b, state, p, q));
  return goes_on;
}

// A loop as `vmap` writes it, in which a matrix that is done stays as it is.
static void converge(rp_builder *b, jacobi *state, jacobi_method method, term is_finite) {
  if (state->a.columns == 1) return;
  term_places places = places_of(b->arena, state);
  rp_values initial = rp_values_new(b->arena, places.count + 1);
  for (size_t i = 0; i < places.count; i++) initial.at[i] = *places.at[i];
  rp_type counter = {RP_I32, is_finite->type.shape};
  term none = rp_build_integer(b, counter, 0);
  initial.at[places.count] =
      choose(b, is_finite, rp_build_integer(b, counter, RP_JACOBI_SWEEPS), none);
  rp_type *types = rp_types_of(b->arena, initial);

  rp_region *regions[2];
  rp_values in = rp_open_region(b, types, initial.count)->parameters;
  term goes_on = has_sweeps_left(b, in.at[places.count]);
  goes_on = rp_build_reduce(b, RP_OP_OR, goes_on, rp_build_bits(b, rp_scalar_type(RP_I1), 0),
                            rp_dims_range(b->arena, 0, counter.shape.count));
  regions[0] = rp_close_region(b, RP_VALUES(goes_on));

  in = rp_open_region(b, types, initial.count)->parameters;
  for (size_t i = 0; i < places.count; i++) *places.at[i] = in.at[i];
  term sweeps = in.at[places.count], is_unfinished = sweep(b, state, method);
  term fewer = sub(b, sweeps, rp_build_integer(b, counter, 1));
  rp_values next = rp_values_new(b->arena, initial.count);
  next.at[places.count] = choose(b, is_unfinished, fewer, rp_build_integer(b, counter, 0));
  for (size_t i = 0; i < places.count; i++)
    next.at[i] = *places.at[i] ? *places.at[i] : number(b, in.at[i], 0);
  goes_on = has_sweeps_left(b, sweeps);
  for (size_t i = 0; i < next.count; i++) next.at[i] = choose(b, goes_on, next.at[i], in.at[i]);
  regions[1] = rp_close_region(b, next);

  rp_values last = rp_build_node(
      b, &(rp_node_spec){RP_OP_WHILE, initial, NULL, types, initial.count, regions, 2});
  for (size_t i = 0; i < places.count; i++) *places.at[i] = last.at[i];
}

// Scales the entries that `a` has, and starts `v` as the identity. Returns what undoes the scaling.
static term start_jacobi(rp_builder *b, jacobi *state, term *is_finite) {
  term_places places = places_of(b->arena, state);
  term size = NULL;
  for (size_t i = 0; i < places.count; i++) size = largest(b, rp_real_entry(*places.at[i]), size);
  *is_finite = below(b, size, INFINITY);
  rp_scaling scaling = rp_scaling_for(b, size);
  for (size_t i = 0; i < places.count; i++) *places.at[i] = mul(b, *places.at[i], scaling.down);

  int side = state->v.rows = state->v.columns = state->a.columns;
  term zero = state->a.at[0][side - 1].im ? number(b, size, 0) : NULL;
  for (int i = 0; i < side; i++)
    for (int j = 0; j < side; j++) state->v.at[i][j] = (entry){number(b, size, i == j), zero};
  return choose(b, *is_finite, scaling.up, number(b, size, NAN));
}

static void exchange_if(rp_builder *b, term test, entry *x, entry *y) {
  entry old = *x;
  *x = rp_entry_choose(b, test, *y, old);
  *y = rp_entry_choose(b, test, old, *y);
}

// A stable bubble sort, in which the columns follow their values.
static void sort_columns(rp_builder *b, entry *values, rp_direction is_wrong, jacobi *state) {
  for (int end = state->v.columns; end > 1; end--)
    for (int j = 1; j < end; j++) {
      term swaps = rp_build_compare(b, is_wrong, values[j - 1].re, values[j].re);
      exchange_if(b, swaps, &values[j - 1], &values[j]);
      for (int i = 0; i < state->a.rows; i++)
        exchange_if(b, swaps, &state->a.at[i][j - 1], &state->a.at[i][j]);
      for (int i = 0; i < state->v.rows; i++)
        exchange_if(b, swaps, &state->v.at[i][j - 1], &state->v.at[i][j]);
    }
}

rp_small_spectrum rp_find_eigenvalues(rp_builder *b, matrix m) {
  for (int i = 0; i < m.rows; i++) {
    m.at[i][i].im = NULL;
    for (int j = 0; j < i; j++) m.at[i][j] = (entry){0};
  }
  jacobi state = {m};
  rp_small_spectrum found = {0};
  term up = start_jacobi(b, &state, &found.is_finite);
  converge(b, &state, (jacobi_method){rotate_hermitian, is_off_diagonal}, found.is_finite);
  for (int i = 0; i < m.rows; i++) found.values[i] = scaled(b, state.a.at[i][i], up);
  state.a.rows = 0;
  sort_columns(b, found.values, RP_GT, &state);
  found.right = state.v;
  return found;
}

// The rotated columns are the left vectors times the values. A QR factorisation normalises them,
// since it also finds vectors for those that are zero or mere rounding errors.
rp_small_spectrum rp_find_singular_values(rp_builder *b, matrix m, int left_columns) {
  jacobi state = {m};
  rp_small_spectrum found = {0};
  term up = start_jacobi(b, &state, &found.is_finite);
  converge(b, &state, (jacobi_method){rotate_one_side, are_oblique}, found.is_finite);
  for (int j = 0; j < m.columns; j++) {
    rp_scaling scaling;
    term length = scaled_length(b, &state.a, 0, j, &scaling);
    found.values[j] = rp_real_entry(mul(b, length, scaling.up));
  }
  sort_columns(b, found.values, RP_LT, &state);

  entry taus[RP_UNROLLED_SIDE];
  rp_factor_qr(b, &state.a, taus);
  found.left = state.a;
  found.left.columns = left_columns;
  rp_multiply_reflections(b, &found.left, taus, m.columns);
  found.right = state.v;
  for (int j = 0; j < m.columns; j++) {
    found.values[j] = scaled(b, found.values[j], up);
    term sign = signed_as(b, number(b, up, 1), state.a.at[j][j].re);
    for (int i = 0; i < m.rows; i++) found.left.at[i][j] = scaled(b, found.left.at[i][j], sign);
  }
  return found;
}
