// Triangular solves and Cholesky's factorisation. Both look left: a tile of the result stays in
// registers while all that is already known is taken from it.
#include "cpu/linalg/dense.h"
#include "ir/numerics.h"
#include "loop/math_ops.h"

enum { MAX_TILE_VECTORS = 16, LOOPED_TILE_ROWS = 64 };

typedef struct {
  rp_ref matrix;
  int64_t first_row, end_row, first_column;
  int vectors, columns;
  rp_ref at[MAX_TILE_VECTORS]; // Column by column.
} tile;

// A tile takes half the registers.
static int64_t tile_height(const rp_dense *d, int columns) {
  return rp_min(d->registers / 2, MAX_TILE_VECTORS) / columns * d->lanes;
}

static rp_ref *column_of(tile *t, int column) { return &t->at[(ptrdiff_t)column * t->vectors]; }

// The tile's vector `v` of rows, in any matrix of the problem's height.
static rp_loop_access rows_of(const rp_dense *d, const tile *t, rp_ref matrix, int64_t column,
                              int v) {
  int64_t row = t->first_row + (int64_t)v * d->lanes;
  return rp_dense_access(d, matrix, 0, column * d->problem.rows + row, t->end_row - row);
}

static tile load_tile(const rp_dense *d, rp_ref matrix, int64_t first_row, int64_t height,
                      int64_t first_column, int columns) {
  tile t = {matrix, first_row, rp_min(first_row + height, d->problem.rows), first_column,
            .columns = columns};
  t.vectors = (int)rp_ceil_div(t.end_row - first_row, d->lanes);
  for (int j = 0; j < columns; j++)
    for (int v = 0; v < t.vectors; v++)
      column_of(&t, j)[v] = rp_dense_load(d, rows_of(d, &t, matrix, first_column + j, v));
  return t;
}

static rp_ref less_product(rp_loop *f, rp_ref from, rp_ref x, rp_ref y) {
  return mul_add(f, negated(f, x), y, from);
}

// Step k takes column k of `left` times factor (k, j) from the tile's column j.
typedef struct {
  rp_ref left, factors;
  int64_t first;
  rp_ref count;
  int64_t direction;
  int64_t step_stride, column_stride; // Of the factors.
} products;

static void subtract_products(const rp_dense *d, tile *t, products p) {
  rp_loop *f = d->f;
  uint64_t count;
  if (rp_loop_is_constant(f, p.count, &count) && !count) return;
  size_t size = (size_t)t->vectors * (size_t)t->columns;
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), p.count, 1, t->at, size);
  rp_ref left = rp_dense_advance(d, p.left, loop.position, p.direction * d->problem.rows);
  rp_ref factors = rp_dense_advance(d, p.factors, loop.position, p.direction * p.step_stride);
  rp_ref column[MAX_TILE_VECTORS] = {0};
  for (int v = 0; v < t->vectors; v++)
    column[v] = rp_dense_load(d, rows_of(d, t, left, p.first, v));
  for (int j = 0; j < t->columns; j++) {
    rp_ref factor = rp_dense_scalar(
        d, factors, 0, p.first * p.step_stride + (t->first_column + j) * p.column_stride);
    for (int v = 0; v < t->vectors; v++)
      column_of(t, j)[v] = less_product(f, column_of(t, j)[v], column[v], factor);
  }
  rp_counted_end(&loop, t->at, size);
}

// `vector`, with its lanes from `first` up to `end` from `other`.
static rp_ref with_lanes(const rp_dense *d, rp_ref vector, rp_ref other, int first, int end) {
  int picks[RP_MAX_LANES];
  for (int i = 0; i < d->lanes; i++) picks[i] = i >= first && i < end ? d->lanes + i : i;
  return rp_loop_shuffle(d->f, vector, other, picks);
}

static rp_ref spread_row(const rp_dense *d, const rp_ref *column, int row) {
  return rp_loop_splat(d->f, rp_loop_extract(d->f, column[row / d->lanes], row % d->lanes),
                       d->lanes);
}

static rp_ref reciprocal(rp_loop *f, rp_ref x) { return over(f, number(f, x, 1), x); }

// Solves the rows of vector `v`. Lanes that are done go on taking products, which keeps a blend out
// of the chain from row to row.
static void substitute(const rp_dense *d, tile *t, rp_ref triangle, int v) {
  rp_loop *f = d->f;
  bool is_lower = d->problem.is_lower;
  int count = rows_of(d, t, triangle, 0, v).count;
  rp_ref solved[RP_TILE_COLUMNS] = {0}, column[MAX_TILE_VECTORS] = {0};
  int first = is_lower ? v : 0, end = is_lower ? t->vectors : v + 1;
  for (int step = 0; step < count; step++) {
    int lane = is_lower ? step : count - 1 - step, row = v * d->lanes + lane;
    int64_t k = t->first_row + row;
    rp_ref scale = reciprocal(f, rp_dense_scalar(d, triangle, 0, k * d->problem.rows + k));
    for (int u = first; u < end; u++) column[u] = rp_dense_load(d, rows_of(d, t, triangle, k, u));
    for (int j = 0; j < t->columns; j++) {
      rp_ref *rest = column_of(t, j), x = spread_row(d, rest, row);
      if (!d->problem.has_unit_diagonal) x = mul(f, x, scale);
      for (int u = first; u < end; u++) rest[u] = less_product(f, rest[u], column[u], x);
      solved[j] = step ? with_lanes(d, solved[j], x, lane, lane + 1) : x;
    }
  }
  for (int j = 0; j < t->columns; j++) rp_loop_store(f, solved[j], rows_of(d, t, t->matrix, j, v));
}

// Solves `height` rows, after the `solved` that come first in the order of substitution.
static void solve_tile(const rp_dense *d, rp_ref solved, int64_t height) {
  rp_loop *f = d->f;
  rp_ref triangle = rp_loop_parameter(f, 0), matrix = rp_loop_parameter(f, 1);
  bool is_lower = d->problem.is_lower;
  int64_t n = d->problem.rows;
  rp_ref row = is_lower ? solved : sub(f, rp_loop_i64(f, n - height), solved);
  tile t = load_tile(d, rp_dense_advance(d, matrix, row, 1), 0, height, 0, (int)d->problem.columns);
  subtract_products(d, &t,
                    (products){rp_dense_advance(d, triangle, row, 1), matrix, is_lower ? 0 : n - 1,
                               solved, is_lower ? 1 : -1, 1, n});
  for (int v = 0; v < t.vectors; v++)
    substitute(d, &t, rp_dense_advance(d, triangle, row, n + 1), is_lower ? v : t.vectors - 1 - v);
}

// The tile that is not whole comes last in memory, so that the others start at whole vectors.
static void solve_unrolled(const rp_dense *d, int64_t height) {
  int64_t n = d->problem.rows, first = d->problem.is_lower ? height : (n - 1) % height + 1;
  for (int64_t solved = 0, rows; solved < n; solved += rows) {
    rows = rp_min(solved ? height : first, n - solved);
    solve_tile(d, rp_loop_i64(d->f, solved), rows);
  }
}

void rp_emit_solve(const rp_dense *d) {
  rp_loop *f = d->f;
  int64_t n = d->problem.rows, height = tile_height(d, (int)d->problem.columns);
  if (n <= RP_COMPILED_TRIANGLE_SIDE) {
    solve_unrolled(d, height);
    return;
  }
  height = rp_min(height, LOOPED_TILE_ROWS);
  int64_t first = (n - 1) % height + 1;
  solve_tile(d, rp_loop_i64(f, 0), first);
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, first), rp_loop_i64(f, n), height, NULL, 0);
  solve_tile(d, loop.position, height);
  rp_counted_end(&loop, NULL, 0);
}

// What the tile on the diagonal finds, for those below it.
typedef struct {
  rp_ref scales[RP_TILE_COLUMNS], factors[RP_TILE_COLUMNS][RP_TILE_COLUMNS];
  rp_ref info;
} diagonal_block;

// Returns the root of the diagonal's element.
static rp_ref take_pivot(const rp_dense *d, tile *t, int j, diagonal_block *block) {
  rp_loop *f = d->f;
  rp_ref pivot = rp_loop_extract(f, column_of(t, j)[j / d->lanes], j % d->lanes);
  // Less one, so that success is the largest number.
  rp_ref failure = choose(f, above(f, pivot, 0), pattern(f, block->info, UINT32_MAX),
                          pattern(f, block->info, (uint64_t)(t->first_column + j)));
  block->info = rp_loop_binary(f, RP_LOOP_UMIN, block->info, failure);
  rp_ref root = rp_loop_unary(f, RP_LOOP_SQRT, pivot);
  block->scales[j] = reciprocal(f, root);
  return root;
}

// The other triangle stays as it is.
static void store_from_diagonal(const rp_dense *d, tile *t, int j, rp_ref root) {
  int first = j / d->lanes, lane = j % d->lanes;
  for (int v = first; v < t->vectors; v++) {
    rp_loop_access access = rows_of(d, t, t->matrix, t->first_column + j, v);
    rp_ref rows = column_of(t, j)[v];
    if (v == first)
      rows = with_lanes(d, with_lanes(d, rows, root, lane, lane + 1), rp_dense_load(d, access), 0,
                        lane);
    rp_loop_store(d->f, rows, access);
  }
}

static void factor_tile(const rp_dense *d, tile *t, diagonal_block *block) {
  rp_loop *f = d->f;
  bool is_diagonal = t->first_row == t->first_column;
  for (int j = 0; j < t->columns; j++) {
    rp_ref *column = column_of(t, j), root = is_diagonal ? take_pivot(d, t, j, block) : 0;
    for (int v = 0; v < t->vectors; v++) column[v] = mul(f, column[v], block->scales[j]);
    for (int later = j + 1; later < t->columns; later++) {
      if (is_diagonal) block->factors[j][later] = spread_row(d, column, later);
      rp_ref *rest = column_of(t, later);
      for (int v = 0; v < t->vectors; v++)
        rest[v] = less_product(f, rest[v], column[v], block->factors[j][later]);
    }
    if (is_diagonal) store_from_diagonal(d, t, j, root);
    for (int v = 0; !is_diagonal && v < t->vectors; v++)
      rp_loop_store(f, column[v], rows_of(d, t, t->matrix, t->first_column + j, v));
  }
}

void rp_emit_cholesky(const rp_dense *d) {
  rp_loop *f = d->f;
  rp_ref matrix = rp_loop_parameter(f, 0);
  int64_t n = d->problem.rows;
  diagonal_block block = {.info = rp_loop_constant(f, (rp_loop_type){RP_LOOP_I32, 1}, UINT32_MAX)};
  for (int64_t first = 0; first < n; first += RP_TILE_COLUMNS) {
    int columns = (int)rp_min(n - first, RP_TILE_COLUMNS);
    for (int64_t row = first; row < n; row += tile_height(d, columns)) {
      tile t = load_tile(d, matrix, row, tile_height(d, columns), first, columns);
      subtract_products(d, &t, (products){matrix, matrix, 0, rp_loop_i64(f, first), 1, n, 1});
      factor_tile(d, &t, &block);
    }
  }
  rp_loop_store(f, with_bits(f, RP_LOOP_ADD, block.info, 1),
                (rp_loop_access){rp_loop_parameter(f, 1)});
}
