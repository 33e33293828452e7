// Steps with regions and calls.
#include "support/generator.h"

enum { MAX_DEPTH = 3, TAME_BOUND = 200 };

// `x` and a few more values in scope, which may repeat.
static rp_values some_values(generator *g, rp_value *x) {
  rp_values values = rp_values_new(
      g->arena, (size_t)ONE_OF(g, 1, 1, 2, 2, 3, 4, 7, g->size_limit <= 16 && !g->depth ? 24 : 2));
  for (size_t i = 0; i < values.count; i++)
    values.at[i] = i == 0 ? x : percent(g, 50) ? pick_value(g) : value_like(g, x->type);
  return values;
}

static void add_to_pool(generator *g, rp_values values) {
  for (size_t i = 0; i < values.count; i++) RP_PUSH(g->arena, g->pool, values.at[i]);
}

// The rest of the results join the pool.
static rp_value *first_result(generator *g, rp_values results) {
  for (size_t i = 1; i < results.count; i++)
    if (percent(g, 80)) RP_PUSH(g->arena, g->pool, results.at[i]);
  return results.at[0];
}

// A value of the type of `x`: itself, one of `peers`, an update of it or something new.
static rp_value *successor(generator *g, rp_value *x, rp_values peers) {
  rp_value *peer = peers.at[between(g, 0, (int64_t)peers.count - 1)];
  if (percent(g, 30) && rp_type_equal(peer->type, x->type)) return peer;
  if (percent(g, 10)) return value_like(g, x->type);
  rp_value *next = x;
  for (int64_t left = ONE_OF(g, 1, 1, 1, 2, 2, 3, 5); left; left--) {
    step *take = percent(g, 55) ? random_step : percent(g, 50) ? step_binary : step_update;
    next = take(g, next);
  }
  next = fitted(g, next, x->type);
  if (percent(g, 50)) RP_PUSH(g->arena, g->pool, next);
  return next;
}

// Whether a loop keeps a carried float tame, so that its body can sum it as it is.
static bool stays_tame(const generator *g, const rp_value *initial) {
  facts known = facts_of(g, initial);
  return known.bound <= TAME_BOUND && known.is_finite && known.has_no_product;
}

static rp_region *loop_condition(generator *g, rp_values carried, size_t slot, rp_value *limit,
                                 bool counts_down) {
  rp_value **in =
      rp_open_region(g->b, rp_types_of(g->arena, carried), carried.count)->parameters.at;
  rp_value *goes_on = rp_build_compare(g->b, counts_down ? RP_GT : RP_LT, in[slot], limit);
  if (percent(g, 15)) {
    // The data may end the loop early.
    size_t pool_count = g->pool.count;
    rp_value *datum = fitted(g, in[0], rp_scalar_type(RP_I32));
    rp_value *differs = rp_build_compare(g->b, RP_NE, datum, small_constant(g, datum->type, 3));
    goes_on = rp_build_binary(g->b, RP_OP_AND, goes_on, differs);
    g->pool.count = pool_count;
  }
  return rp_close_region(g->b, RP_VALUES(goes_on));
}

// The last carried value is the counter.
static rp_region *loop_body(generator *g, rp_values carried, int64_t increment) {
  rp_values in = rp_open_region(g->b, rp_types_of(g->arena, carried), carried.count)->parameters;
  rp_values data = rp_values_part(in, 0, in.count - 1), next = rp_values_new(g->arena, in.count);
  g->counter = in.at[data.count];
  for (size_t i = 0; i < data.count; i++)
    if (stays_tame(g, carried.at[i])) noting(g, in.at[i], (facts){TAME_BOUND, true, true});
  add_to_pool(g, in);
  for (size_t i = 0; i < data.count; i++) {
    next.at[i] = successor(g, in.at[i], data);
    if (stays_tame(g, carried.at[i])) next.at[i] = tamed(g, next.at[i], TAME_BOUND, true);
  }
  rp_value *counter = in.at[data.count];
  next.at[data.count] =
      rp_build_binary(g->b, RP_OP_ADD, counter, small_constant(g, counter->type, increment));
  return rp_close_region(g->b, next);
}

// Forgets the values of a region that has been closed.
static void leave(generator *g, const generator *outside) {
  g->pool.count = outside->pool.count;
  g->counter = outside->counter;
  g->repeats = outside->repeats;
  g->depth = outside->depth;
}

rp_value *step_while(generator *g, rp_value *x) {
  int64_t trips = ONE_OF(g, 0, 1, 2, 2, 3, 3, 4, 5, 9, 20, 70);
  if (g->depth == MAX_DEPTH || trips * g->repeats * (g->size_limit + 500) > 700000) return NULL;
  rp_values data = some_values(g, x), carried = rp_values_new(g->arena, data.count + 1);
  memcpy(carried.at, data.at, data.count * sizeof(rp_value *));
  rp_type type = rp_scalar_type(percent(g, 75) ? RP_I32 : RP_I64);
  rp_value *count = small_constant(g, type, trips);
  if (percent(g, 30)) {
    rp_value *fewer =
        rp_build_binary(g->b, RP_OP_AND, value_like(g, type), small_constant(g, type, 1));
    count = rp_build_binary(g->b, RP_OP_SUBTRACT, count, fewer);
  }
  bool counts_down = percent(g, 12);
  rp_value *least = small_constant(g, type, ONE_OF(g, 0, 0, 0, 0, 1, 2, -1));
  carried.at[data.count] = counts_down ? count : least;

  generator outside = *g;
  g->depth++;
  g->repeats *= rp_max(trips, 1);
  rp_region *regions[2] = {
      loop_condition(g, carried, data.count, counts_down ? least : count, counts_down)};
  regions[1] = loop_body(g, carried, (counts_down ? -1 : 1) * ONE_OF(g, 1, 1, 1, 1, 2, 3, 5));
  leave(g, &outside);
  rp_node_spec spec = {RP_OP_WHILE,   carried, NULL, rp_types_of(g->arena, carried),
                       carried.count, regions, 2};
  rp_values results = rp_build_node(g->b, &spec);
  for (size_t i = 0; i < data.count; i++)
    noting(g, results.at[i], facts_of(g, regions[1]->parameters.at[i]));
  return first_result(g, rp_values_part(results, 0, data.count + percent(g, 15)));
}

// `leading`, then the starts of the row of the first that `index` names.
static rp_values at_row(generator *g, rp_values leading, rp_value *index) {
  rp_values operands = rp_values_new(g->arena, leading.count + rp_rank(leading.at[0]));
  rp_value *zero = small_constant(g, index->type, 0);
  for (size_t i = 0; i < operands.count; i++)
    operands.at[i] = i < leading.count ? leading.at[i] : i == leading.count ? index : zero;
  return operands;
}

// As JAX writes `scan`: each row of `x` updates a state, and yields a row of the result.
rp_value *step_scan_loop(generator *g, rp_value *x) {
  if (g->depth == MAX_DEPTH || !rp_rank(x) || !rp_type_count(x->type)) return NULL;
  int64_t trips = x->type.shape.at[0], size_limit = g->size_limit;
  if (trips * g->repeats * (rp_type_count(x->type) + 2000) > 4000000) return NULL;
  rp_type counter = rp_scalar_type(RP_I32),
          row = {x->type.element, {x->type.shape.at + 1, rp_rank(x) - 1}};
  rp_value *state = value_like(g, row), *zero = small_constant(g, counter, 0);
  rp_values carried = RP_VALUES(state, percent(g, 20) ? x : small_constant(g, x->type, 0), zero);
  rp_value *limit = small_constant(g, counter, trips),
           *last = small_constant(g, counter, trips - 1);

  generator outside = *g;
  g->depth++;
  g->repeats *= trips;
  g->size_limit = rp_max(rp_type_count(row), size_limit / trips);
  rp_region *regions[2] = {loop_condition(g, carried, 2, limit, false)};
  rp_value **in = rp_open_region(g->b, rp_types_of(g->arena, carried), 3)->parameters.at;
  g->counter = percent(g, 70) ? in[2] : rp_build_binary(g->b, RP_OP_SUBTRACT, last, in[2]);
  rp_attrs attrs = {.slice_sizes = rp_dims_join(g->arena, RP_DIMS(1), row.shape)};
  rp_value *slice =
      moved(g, RP_OP_DYNAMIC_SLICE, at_row(g, RP_VALUES(percent(g, 85) ? x : in[1]), g->counter),
            attrs, attrs.slice_sizes);
  rp_values peers = RP_VALUES(in[0], fitted(g, slice, row));
  g->pool = (value_list){0};
  add_to_pool(g, peers);
  rp_value *yielded = fitted(g, successor(g, peers.at[1], peers), slice->type);
  rp_value *rows =
      moved(g, RP_OP_DYNAMIC_UPDATE_SLICE, at_row(g, RP_VALUES(in[1], yielded), g->counter),
            (rp_attrs){0}, x->type.shape);
  rp_value *next = rp_build_binary(g->b, RP_OP_ADD, in[2], small_constant(g, counter, 1));
  regions[1] = rp_close_region(g->b, RP_VALUES(successor(g, in[0], peers), rows, next));
  g->pool = outside.pool;
  g->size_limit = size_limit;
  leave(g, &outside);

  rp_node_spec spec = {RP_OP_WHILE, carried, NULL, rp_types_of(g->arena, carried), 3, regions, 2};
  rp_values results = rp_build_node(g->b, &spec);
  if (trips > 4 && percent(g, 30)) { // Only some rows are kept.
    int64_t first = between(g, 0, trips - 1), stride = between(g, 1, 4);
    int64_t kept = between(g, 1, (trips - 1 - first) / stride + 1);
    return rp_build_slice_in_dim(g->b, results.at[1], 0, first, kept, stride);
  }
  return first_result(g, RP_VALUES(results.at[1], results.at[0]));
}

rp_value *step_case(generator *g, rp_value *x) {
  if (g->depth == MAX_DEPTH) return NULL;
  bool is_if = percent(g, 25);
  size_t count = is_if ? 2 : (size_t)ONE_OF(g, 1, 2, 2, 2, 3, 5);
  rp_value *choice = is_if ? value_like(g, rp_scalar_type(RP_I1))
                           : indices_like(g, rp_scalar_type(RP_I32), (int64_t)count - 1);
  rp_values values = some_values(g, x);
  values.count = (size_t)rp_min((int64_t)values.count, 3);
  rp_region *regions[5];
  generator outside = *g;
  for (size_t r = 0; r < count; r++) {
    g->depth++;
    rp_open_region(g->b, NULL, 0);
    rp_values results = rp_values_new(g->arena, values.count);
    for (size_t i = 0; i < values.count; i++) results.at[i] = successor(g, values.at[i], values);
    regions[r] = rp_close_region(g->b, results);
    leave(g, &outside);
  }
  rp_node_spec spec = {is_if ? RP_OP_IF : RP_OP_CASE,
                       RP_VALUES(choice),
                       NULL,
                       rp_types_of(g->arena, values),
                       values.count,
                       regions,
                       count};
  rp_values results = rp_build_node(g->b, &spec);
  for (size_t i = 0; i < results.count; i++) {
    facts known = facts_of(g, regions[0]->results.at[i]);
    for (size_t r = 1; r < count; r++)
      known = either(known, facts_of(g, regions[r]->results.at[i]));
    noting(g, results.at[i], known);
  }
  return first_result(g, results);
}

// A function whose results have the types of its parameters, so that calls to it can be chained.
static rp_function *new_function(generator *g, rp_values arguments) {
  generator outside = *g;
  g->depth++;
  g->pool = (value_list){0};
  g->counter = NULL;
  g->is_in_main = false;
  rp_values in =
      rp_open_region(g->b, rp_types_of(g->arena, arguments), arguments.count)->parameters;
  add_to_pool(g, in);
  rp_values results = rp_values_new(g->arena, in.count);
  for (size_t i = 0; i < in.count; i++) results.at[i] = successor(g, in.at[i], in);
  rp_function *function = RP_NEW(g->arena, rp_function);
  function->name = rp_bytes_of(rp_format(g->arena, "function_%zu", g->b->module->functions.count));
  function->body = rp_close_region(g->b, results);
  RP_PUSH(g->arena, g->b->module->functions, function);
  g->pool = outside.pool;
  g->is_in_main = outside.is_in_main;
  leave(g, &outside);
  return function;
}

rp_value *step_call(generator *g, rp_value *x) {
  // Many calls exhaust the budget for inlining.
  int64_t calls = g->size_limit * g->repeats <= 300 ? ONE_OF(g, 1, 2, 3, 40) : between(g, 1, 2);
  if (g->depth == MAX_DEPTH || (g->depth && calls > 3)) return NULL;
  rp_values values = some_values(g, x);
  g->repeats *= calls;
  rp_attrs attrs = {.call = {new_function(g, values)}};
  g->repeats /= calls;
  for (; calls; calls--) {
    rp_node_spec spec = {RP_OP_CALL, values, &attrs, rp_types_of(g->arena, values), values.count};
    values = rp_build_node(g->b, &spec);
  }
  return first_result(g, values);
}

rp_value *step_barrier(generator *g, rp_value *x) {
  return moved(g, RP_OP_OPTIMIZATION_BARRIER, RP_VALUES(x), (rp_attrs){0}, x->type.shape);
}
