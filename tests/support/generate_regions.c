// Programs of the shapes that tiled regions are for.
#include "ir/analysis.h"
#include "support/generator.h"

static rp_value *build_loop(generator *g, rp_values carried, rp_region *condition, rp_region *body,
                            size_t result) {
  rp_node_spec spec = {RP_OP_WHILE,
                       carried,
                       NULL,
                       rp_types_of(g->arena, carried),
                       carried.count,
                       (rp_region *[]){condition, body},
                       2};
  return rp_build_node(g->b, &spec).at[result];
}

static rp_value **open_loop_region(generator *g, rp_values carried) {
  return rp_open_region(g->b, rp_types_of(g->arena, carried), carried.count)->parameters.at;
}

static rp_value *is_positive(generator *g, rp_value *x) {
  return rp_build_compare(g->b, RP_GT, x, small_constant(g, x->type, 0));
}

// As `vmap` writes a `while`. If members that are done go on changing, tiles must not stop early.
static rp_value *batched_while(generator *g, rp_value *x) {
  rp_builder *b = g->b;
  x = converted(g, x, RP_I32);
  rp_dims batch = RP_DIMS(between(g, 0, (int64_t)rp_rank(x) - 1));
  rp_type counts = {RP_I32, rp_dims_pick(g->arena, x->type.shape, batch)};
  rp_value *steps =
      rp_build_binary(b, RP_OP_AND, value_like(g, counts), small_constant(g, counts, 7));
  rp_values carried = RP_VALUES(x, steps);

  rp_value *goes_on = is_positive(g, open_loop_region(g, carried)[1]);
  rp_value *no = rp_build_bits(b, rp_scalar_type(RP_I1), 0);
  rp_region *condition =
      rp_close_region(b, RP_VALUES(rp_build_reduce(b, RP_OP_OR, goes_on, no, RP_DIMS(0))));

  rp_value **in = open_loop_region(g, carried);
  goes_on = is_positive(g, in[1]);
  rp_value *next = rp_build_binary(b, RP_OP_MULTIPLY, in[0], small_constant(g, x->type, 3));
  next = rp_build_binary(b, RP_OP_ADD, next, broadcast_to(g, in[1], batch, x->type.shape));
  if (percent(g, 80))
    next = rp_build_select(b, broadcast_to(g, goes_on, batch, x->type.shape), next, in[0]);
  rp_value *fewer = rp_build_binary(b, RP_OP_SUBTRACT, in[1], small_constant(g, counts, 1));
  rp_region *body = rp_close_region(b, RP_VALUES(next, rp_build_select(b, goes_on, fewer, in[1])));
  return build_loop(g, carried, condition, body, 0);
}

// As `lax.map` writes it: each row of the result comes from one row of `x`.
static rp_value *map_rows(generator *g, rp_value *x) {
  rp_builder *b = g->b;
  x = converted(g, x, RP_I32);
  rp_type counter = rp_scalar_type(RP_I32);
  int64_t rows = x->type.shape.at[0], trips = percent(g, 85) ? rows : between(g, 1, rows);
  rp_values carried = RP_VALUES(small_constant(g, counter, 0), small_constant(g, x->type, 5));
  rp_value *index = open_loop_region(g, carried)[0];
  rp_region *condition = rp_close_region(
      b, RP_VALUES(rp_build_compare(b, RP_LT, index, small_constant(g, counter, trips))));

  rp_value **in = open_loop_region(g, carried);
  rp_dims sizes = rp_dims_copy(g->arena, x->type.shape);
  sizes.at[0] = 1;
  rp_values starts = rp_values_new(g->arena, sizes.count);
  for (size_t d = 0; d < sizes.count; d++) starts.at[d] = d ? small_constant(g, counter, 0) : in[0];
  rp_value *row = rp_build_dynamic_slice(b, x, starts, sizes);
  rp_value *total = rp_build_reduce(b, RP_OP_ADD, row, small_constant(g, counter, 0),
                                    rp_dims_range(g->arena, 0, sizes.count));
  if (percent(g, 50)) total = rp_build_binary(b, RP_OP_ADD, total, in[0]);
  row = rp_build_binary(b, RP_OP_MULTIPLY, row, broadcast_to(g, total, (rp_dims){0}, sizes));
  if (percent(g, 30))
    starts.at[0] = rp_build_binary(b, RP_OP_SUBTRACT, small_constant(g, counter, trips - 1), in[0]);
  rp_value *next = rp_build_binary(b, RP_OP_ADD, in[0], small_constant(g, counter, 1));
  rp_region *body =
      rp_close_region(b, RP_VALUES(next, rp_build_dynamic_update(b, in[1], row, starts)));
  return build_loop(g, carried, condition, body, 1);
}

// As a norm does: a reduction goes back into its rows. What it read is used afterwards too.
static rp_value *normalised_rows(generator *g, rp_value *x) {
  rp_builder *b = g->b;
  x = converted(g, x, RP_I32);
  x = rp_build_binary(b, RP_OP_ADD, x, value_like(g, x->type));
  size_t kept = (size_t)between(g, (int64_t)rp_rank(x) / 2, (int64_t)rp_rank(x) - 1);
  rp_value *total = rp_build_reduce(b, RP_OP_ADD, x, small_constant(g, rp_scalar_type(RP_I32), 0),
                                    rp_dims_range(g->arena, (int64_t)kept, rp_rank(x) - kept));
  rp_value *y =
      rp_build_binary(b, RP_OP_MULTIPLY, x,
                      broadcast_to(g, total, rp_dims_range(g->arena, 0, kept), x->type.shape));
  return percent(g, 50) ? y : rp_build_concatenate(b, RP_VALUES(x, y), 0);
}

static rp_value *small_matrix(generator *g, int64_t rows, int64_t columns, bool must_be_finite) {
  return tamed(g, new_input(g, (rp_type){RP_F32, RP_DIMS(rows, columns)}), 5, must_be_finite);
}

// Scores under a slanted mask, and what attention and its gradient do with them.
static rp_value *masked_product(generator *g, rp_value *unused) {
  (void)unused;
  rp_builder *b = g->b;
  if (!g->is_in_main) return NULL;
  int64_t rows = between(g, 4, 30), columns = between(g, 256, 400), depth = between(g, 3, 9);
  rp_value *queries = small_matrix(g, rows, depth, true);
  rp_value *scores = rp_build_dot(b, queries, small_matrix(g, columns, depth, percent(g, 70)),
                                  (rp_dot){{0}, {0}, RP_DIMS(1), RP_DIMS(1)}, RP_F32);
  rp_type places = type_like(scores, RP_I32);
  rp_value *edge = rp_build_binary(b, RP_OP_MULTIPLY, rp_build_iota(b, places, 0),
                                   small_constant(g, places, between(g, 0, 2 * columns / rows)));
  rp_value *column = rp_build_iota(b, places, 1), *zero = small_constant(g, scores->type, 0);
  rp_value *masked =
      percent(g, 50) ? rp_build_select(b, rp_build_compare(b, RP_LT, column, edge), scores, zero)
                     : rp_build_select(b, rp_build_compare(b, RP_GE, column, edge), zero, scores);
  rp_value *result;
  if (percent(g, 30)) {
    rp_op op = percent(g, 50) ? RP_OP_ADD : RP_OP_MAXIMUM;
    rp_value *initial = rp_build_number(b, rp_scalar_type(RP_F32), op == RP_OP_ADD ? 0 : -INFINITY);
    result = rp_build_reduce(b, op, masked, initial, RP_DIMS(1));
  } else {
    int64_t summed = between(g, 0, 1);
    rp_value *values =
        small_matrix(g, masked->type.shape.at[summed], between(g, 2, 20), percent(g, 70));
    result =
        rp_build_dot(b, masked, values, (rp_dot){{0}, {0}, RP_DIMS(summed), RP_DIMS(0)}, RP_F32);
  }
  return noting(g, result, (facts){125.0 * (double)(depth * columns), false});
}

rp_value *step_region(generator *g, rp_value *x) {
  if (!rp_rank(x) || !rp_type_count(x->type) || rp_is_complex(x->type.element) || g->repeats > 1)
    return NULL;
  step *const kinds[] = {batched_while, map_rows, masked_product, normalised_rows};
  return kinds[between(g, 0, RP_COUNT_OF(kinds) - 1)](g, x);
}
