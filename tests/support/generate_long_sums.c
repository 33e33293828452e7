// Sums that are long enough to be cut into blocks, at lengths that leave a remainder or none.
#include "ir/numerics.h"
#include "support/generator.h"

enum { TERM_BOUND = 7 };

static int64_t long_length(generator *g) {
  return between(g, 1, 4) * RP_LONGEST_CHAIN + ONE_OF(g, 0, 1, 16, between(g, 1, 4000));
}

// The dimensions that a sum runs over: one long one, perhaps beside a short one.
static rp_dims summed_sizes(generator *g) {
  if (percent(g, 60)) return rp_dims_filled(g->arena, 1, long_length(g));
  int64_t few = between(g, 2, 5);
  return rp_dims_pick(g->arena, RP_DIMS(few, long_length(g) / few + 1), random_permutation(g, 2));
}

// A new operand with these sizes in some order. `places` says where each one went.
static rp_value *shuffled_input(generator *g, rp_element element, rp_dims sizes, rp_dims *places) {
  *places = random_permutation(g, sizes.count);
  rp_type type = {element, rp_dims_new(g->arena, sizes.count)};
  for (size_t i = 0; i < sizes.count; i++) type.shape.at[places->at[i]] = sizes.at[i];
  return tamed(g, new_input(g, type), TERM_BOUND, true);
}

static rp_value *long_product(generator *g, rp_element element) {
  rp_dims summed = summed_sizes(g), places[2];
  rp_dims shared = rp_dims_join(g->arena, summed, RP_DIMS(ONE_OF(g, 1, 1, 2)));
  rp_value *factors[2];
  for (size_t k = 0; k < 2; k++)
    factors[k] = shuffled_input(
        g, element, rp_dims_join(g->arena, shared, RP_DIMS(between(g, 1, 4))), &places[k]);
  size_t count = summed.count;
  rp_dot dot = {{places[0].at + count, 1},
                {places[1].at + count, 1},
                {places[0].at, count},
                {places[1].at, count}};
  return rp_build_dot(g->b, factors[0], factors[1], dot, factors[0]->type.element);
}

static rp_value *long_reduction(generator *g, rp_element element) {
  rp_dims summed = summed_sizes(g), places;
  rp_value *x = shuffled_input(g, element,
                               rp_dims_join(g->arena, summed, RP_DIMS(between(g, 1, 5))), &places);
  x = rp_build_unary(g->b, RP_OP_ABS, x);
  return rp_build_reduce(g->b, RP_OP_ADD, x, small_constant(g, rp_scalar_type(x->type.element), 0),
                         (rp_dims){places.at, summed.count});
}

// Rows of a batch of tables, into which many windows are added.
static rp_value *crowded_scatter(generator *g, rp_element element) {
  int64_t batch = ONE_OF(g, 1, 1, 2), rows = between(g, 1, 9), width = between(g, 1, 3);
  rp_dims sizes = rp_dims_join(g->arena, RP_DIMS(width, batch), summed_sizes(g)), places;
  rp_value *updates = shuffled_input(g, element, sizes, &places);
  rp_dims shape = updates->type.shape, window = {places.at, 1};
  shape = rp_dims_pick(g->arena, shape, rp_dims_others(g->arena, shape.count, window));
  rp_attrs attrs = {
      .indexing = {.window_dims = window,
                   .collapsed_dims = RP_DIMS(1),
                   .operand_batching_dims = RP_DIMS(0),
                   .index_batching_dims = RP_DIMS(places.at[1] - (places.at[1] > places.at[0])),
                   .index_map = RP_DIMS(1),
                   .index_vector_dim = (int64_t)shape.count}};
  rp_value *indices = indices_like(g, (rp_type){RP_I32, shape}, rows);
  rp_type type = {updates->type.element, RP_DIMS(batch, rows, width)};
  rp_value *table = converted(g, tamed(g, value_like(g, type), TERM_BOUND, true), type.element);
  rp_region *adds = rp_build_combiner(g->b, RP_OP_ADD, type.element);
  rp_node_spec spec = {
      RP_OP_SCATTER, RP_VALUES(table, indices, updates), &attrs, &type, 1, &adds, 1};
  return rp_build_node(g->b, &spec).at[0];
}

rp_value *step_long_sum(generator *g, rp_value *x) {
  if (!g->is_in_main || g->repeats > 1) return NULL;
  rp_element element = x->type.element == RP_F64 ? RP_F64 : RP_F32;
  rp_value *(*const kinds[])(generator *, rp_element) = {long_product, long_reduction,
                                                         crowded_scatter};
  rp_value *sum = kinds[between(g, 0, RP_COUNT_OF(kinds) - 1)](g, element);
  return noting(g, sum, (facts){6.0 * RP_LONGEST_CHAIN * TERM_BOUND * TERM_BOUND, true});
}
