// Steps that combine or sort many elements.
#include "ir/analysis.h"
#include "support/generator.h"

// A combining op, an operand on which its order cannot matter, and the facts of the result.
typedef struct {
  rp_op op;
  rp_value *x, *initial;
  facts known;
} reduction_inputs;

static reduction_inputs random_reduction_inputs(generator *g, rp_value *x, int64_t terms,
                                                bool needs_identity) {
  rp_element element = x->type.element;
  rp_op op = (rp_op)ONE_OF(g, RP_OP_ADD, RP_OP_ADD, RP_OP_ADD, RP_OP_ADD, RP_OP_MAXIMUM,
                           RP_OP_MAXIMUM, RP_OP_MINIMUM, RP_OP_MULTIPLY);
  if (rp_is_complex(element)) op = RP_OP_ADD;
  if (!is_inexact(element) && percent(g, element == RP_I1 ? 80 : 20))
    op = (rp_op)ONE_OF(g, RP_OP_AND, RP_OP_OR, RP_OP_XOR);
  double limit = rp_real_element(element) == RP_F64 ? 0x1p53 : 0x1p24;
  if (op == RP_OP_ADD) x = tamed(g, x, limit / (double)(terms + 1) - 3, rp_is_complex(element));
  if (op == RP_OP_MULTIPLY) x = tamed(g, x, 1, false);

  rp_type scalar = rp_scalar_type(x->type.element);
  facts known = facts_of(g, x);
  known.bound = fmax(known.bound, 3) * (op == RP_OP_ADD ? (double)(terms + 1) : 1);
  if (!needs_identity && percent(g, 20)) {
    rp_value *initial = tamed(g, value_like(g, scalar), 3, true);
    return (reduction_inputs){op, x, converted(g, initial, scalar.element), known};
  }
  if (op == RP_OP_ADD) return (reduction_inputs){op, x, small_constant(g, scalar, 0), known};
  known.is_finite &= op == RP_OP_MULTIPLY || (terms > 0 && !needs_identity);
  return (reduction_inputs){
      op, x, rp_build_bits(g->b, scalar, rp_identity_bits(op, scalar.element)), known};
}

static int64_t count_along(generator *g, const rp_value *x, rp_dims dimensions) {
  return rp_dims_product(rp_dims_pick(g->arena, x->type.shape, dimensions));
}

static rp_dims shape_without(generator *g, const rp_value *x, rp_dims dimensions) {
  return rp_dims_pick(g->arena, x->type.shape, rp_dims_others(g->arena, rp_rank(x), dimensions));
}

static rp_dims random_dimensions(generator *g, const rp_value *x) {
  size_t rank = rp_rank(x);
  if (rank && percent(g, 35)) return rp_dims_range(g->arena, (int64_t)rank - 1, 1);
  return random_subset(g, rank, 55);
}

static rp_value *reduce_along(generator *g, rp_value *x, rp_dims dimensions) {
  reduction_inputs f = random_reduction_inputs(g, x, count_along(g, x, dimensions), false);
  return noting(g, rp_build_reduce(g->b, f.op, f.x, f.initial, dimensions), f.known);
}

rp_value *step_reduce(generator *g, rp_value *x) {
  rp_dims dimensions = random_dimensions(g, x);
  if (!dimensions.count && percent(g, 85)) return NULL;
  if (percent(g, 15))
    dimensions = rp_dims_pick(g->arena, dimensions, random_permutation(g, dimensions.count));
  return reduce_along(g, x, dimensions);
}

// Reduces, spreads the result back over what was reduced, and combines the two, as softmax does.
rp_value *step_row_chain(generator *g, rp_value *x) {
  rp_dims dimensions = random_dimensions(g, x);
  if (!dimensions.count || rp_is_complex(x->type.element) || x->type.element == RP_I1) return NULL;
  rp_dims kept = rp_dims_others(g->arena, rp_rank(x), dimensions);
  for (int64_t left = between(g, 1, 3); left; left--) {
    x = tamed(g, x, 1e5, false);
    rp_value *summary = reduce_along(g, x, dimensions);
    if (percent(g, 20)) RP_PUSH(g->arena, g->pool, summary);
    facts known = either(facts_of(g, x), facts_of(g, summary));
    known.bound *= 2;
    rp_value *spread = broadcast_to(g, summary, kept, x->type.shape);
    x = noting(g, rp_build_binary(g->b, RP_OP_SUBTRACT, x, spread), known);
    if (percent(g, 30)) x = step_binary(g, x);
  }
  return x;
}

// As JAX writes it: the first NaN wins, or else the first of the best.
static rp_region *arg_extreme_region(generator *g, rp_direction better, const rp_type *types) {
  rp_builder *b = g->b;
  rp_value **in = rp_open_region(b, types, 4)->parameters.at;
  rp_value *wins = rp_build_compare(b, better, in[0], in[2]);
  wins = rp_build_binary(b, RP_OP_OR, wins, rp_build_compare(b, RP_NE, in[0], in[0]));
  rp_value *ties = rp_build_compare(b, RP_EQ, in[0], in[2]);
  ties = rp_build_binary(b, RP_OP_AND, ties, rp_build_compare(b, RP_LT, in[1], in[3]));
  rp_value *keeps = rp_build_binary(b, RP_OP_OR, wins, ties);
  rp_value *value = rp_build_select(b, wins, in[0], in[2]);
  return rp_close_region(b, RP_VALUES(value, rp_build_select(b, keeps, in[1], in[3])));
}

rp_value *step_variadic_reduce(generator *g, rp_value *x) {
  if (!rp_rank(x) || rp_is_complex(x->type.element)) return NULL;
  rp_attrs attrs = {.dimensions = RP_DIMS(between(g, 0, (int64_t)rp_rank(x) - 1))};
  bool finds_position = percent(g, 65), is_maximum = percent(g, 50);
  rp_op op = is_maximum ? RP_OP_MAXIMUM : RP_OP_MINIMUM;
  rp_type first = rp_scalar_type(x->type.element);
  rp_type second = rp_scalar_type(percent(g, 70) ? RP_I32 : RP_I64);
  rp_type types[] = {first, second, first, second};
  rp_value *y;
  rp_region *region;
  if (finds_position) {
    y = rp_build_iota(g->b, type_like(x, second.element), attrs.dimensions.at[0]);
    region = arg_extreme_region(g, is_maximum ? RP_GT : RP_LT, types);
  } else {
    attrs.dimensions = random_dimensions(g, x);
    y = value_like(g, type_like(x, second.element));
    // (1 + a)(1 + b) - 1 is associative, and no single op.
    rp_value **in = rp_open_region(g->b, types, 4)->parameters.at;
    rp_value *total = rp_build_binary(g->b, RP_OP_ADD, in[1], in[3]);
    total = rp_build_binary(g->b, RP_OP_ADD, total,
                            rp_build_binary(g->b, RP_OP_MULTIPLY, in[1], in[3]));
    region = rp_close_region(g->b, RP_VALUES(rp_build_binary(g->b, op, in[0], in[2]), total));
  }
  rp_value *worst = rp_build_bits(g->b, first, rp_identity_bits(op, first.element));
  rp_dims shape = shape_without(g, x, attrs.dimensions);
  rp_node_spec spec = {RP_OP_REDUCE,
                       RP_VALUES(x, y, worst, small_constant(g, second, 0)),
                       &attrs,
                       (rp_type[]){{first.element, shape}, {second.element, shape}},
                       2,
                       &region,
                       1};
  rp_values results = rp_build_node(g->b, &spec);
  // Which of two equal zeros is the best value depends on the order.
  if (!finds_position || !rp_is_float(first.element)) RP_PUSH(g->arena, g->pool, results.at[0]);
  return results.at[1];
}

static rp_window unit_window(generator *g, size_t rank) {
  return (rp_window){rp_dims_filled(g->arena, rank, 1), rp_dims_filled(g->arena, rank, 1),
                     rp_dims_new(g->arena, 2 * rank), rp_dims_filled(g->arena, rank, 1),
                     rp_dims_filled(g->arena, rank, 1)};
}

int64_t count_windows(const rp_window *window, size_t d, int64_t size, int64_t window_size) {
  int64_t padded = (size ? (size - 1) * window->base_dilations.at[d] + 1 : 0) +
                   window->padding.at[2 * d] + window->padding.at[2 * d + 1];
  int64_t span = (window_size - 1) * window->window_dilations.at[d] + 1;
  return padded < span ? 0 : (padded - span) / window->strides.at[d] + 1;
}

rp_window random_window(generator *g, size_t rank, bool is_plain) {
  rp_window window = unit_window(g, rank);
  for (size_t d = 0; d < rank; d++) {
    if (rank > 2 && percent(g, 50)) continue;
    window.sizes.at[d] = ONE_OF(g, 1, 2, 2, 3, 3, 5);
    window.strides.at[d] = ONE_OF(g, 1, 1, 1, 2, 3);
    for (size_t side = 2 * d; side < 2 * d + 2; side++)
      window.padding.at[side] =
          is_plain ? between(g, 0, window.sizes.at[d] - 1) : ONE_OF(g, 0, 0, 0, 1, 1, 2, -1);
    if (is_plain) continue;
    window.base_dilations.at[d] = ONE_OF(g, 1, 1, 1, 1, 2, 3);
    window.window_dilations.at[d] = ONE_OF(g, 1, 1, 1, 2);
  }
  return window;
}

// False if the windows are too many or too large, and usually if there are none.
static bool find_windows(generator *g, const rp_value *x, const rp_window *window, rp_dims *shape) {
  *shape = rp_dims_new(g->arena, rp_rank(x));
  for (size_t d = 0; d < shape->count; d++)
    shape->at[d] = count_windows(window, d, x->type.shape.at[d], window->sizes.at[d]);
  double work = (double)rp_dims_product(*shape) * (double)rp_dims_product(window->sizes);
  return shape->count && is_affordable(g, *shape) && work * (double)g->repeats < 2e6 &&
         (work > 0 || percent(g, 10));
}

static rp_value *reduce_windows(generator *g, rp_value *x, rp_window window) {
  rp_dims shape;
  if (!find_windows(g, x, &window, &shape)) return NULL;
  reduction_inputs f = random_reduction_inputs(g, x, rp_dims_product(window.sizes), true);
  rp_type type = {f.x->type.element, shape};
  rp_region *region = rp_build_combiner(g->b, f.op, type.element);
  rp_node_spec spec = {RP_OP_REDUCE_WINDOW,
                       RP_VALUES(f.x, f.initial),
                       &(rp_attrs){.window = window},
                       &type,
                       1,
                       &region,
                       1};
  return noting(g, rp_build_node(g->b, &spec).at[0], f.known);
}

rp_value *step_reduce_window(generator *g, rp_value *x) {
  return reduce_windows(g, x, random_window(g, rp_rank(x), percent(g, 50)));
}

rp_value *step_cumulative(generator *g, rp_value *x) {
  if (!rp_rank(x) || !rp_type_count(x->type)) return NULL;
  int64_t d = between(g, 0, (int64_t)rp_rank(x) - 1), size = x->type.shape.at[d];
  bool reverses = percent(g, 30);
  rp_window window = unit_window(g, rp_rank(x));
  window.sizes.at[d] = size;
  window.padding.at[2 * d + reverses] = size - 1;
  rp_value *windowed = reduce_windows(g, x, window);
  if (windowed || rp_is_complex(x->type.element)) return windowed;

  // The evaluator would need quadratic time for JAX's form.
  reduction_inputs f = random_reduction_inputs(g, x, size, true);
  if (rp_is_narrow_float(f.x->type.element)) return NULL;
  rp_region *region = rp_build_combiner(g->b, f.op, f.x->type.element);
  rp_node_spec spec = {
      RP_OP_SCAN, RP_VALUES(f.x), &(rp_attrs){.scan = {d, reverses}}, &f.x->type, 1, &region, 1};
  return noting(g, rp_build_node(g->b, &spec).at[0], f.known);
}

rp_value *step_select_and_scatter(generator *g, rp_value *x) {
  rp_attrs attrs = {.window = random_window(g, rp_rank(x), true)};
  rp_dims shape;
  if (rp_is_complex(x->type.element) || !find_windows(g, x, &attrs.window, &shape)) return NULL;
  if (rp_is_narrow_float(x->type.element)) x = converted(g, x, RP_F32);
  x = tamed(g, x, INFINITY, true);
  rp_type scalar = rp_scalar_type(x->type.element);
  rp_value *source = tamed(g, value_like(g, (rp_type){scalar.element, shape}), 30, true);
  rp_value *zero = small_constant(g, scalar, 0);
  rp_value **in = rp_open_region(g->b, (rp_type[]){scalar, scalar}, 2)->parameters.at;
  rp_value *keeps =
      rp_build_compare(g->b, (rp_direction)ONE_OF(g, RP_GE, RP_GE, RP_LE), in[0], in[1]);
  rp_region *regions[2] = {rp_close_region(g->b, RP_VALUES(keeps))};
  regions[1] = rp_build_combiner(g->b, RP_OP_ADD, scalar.element);
  rp_node_spec spec = {
      RP_OP_SELECT_AND_SCATTER, RP_VALUES(x, source, zero), &attrs, &x->type, 1, regions, 2};
  return rp_build_node(g->b, &spec).at[0];
}

static rp_region *comparator(generator *g, rp_values operands) {
  rp_builder *b = g->b;
  rp_type types[6];
  for (size_t i = 0; i < 2 * operands.count; i++)
    types[i] = rp_scalar_type(operands.at[i / 2]->type.element);
  rp_value *salt = value_like(g, types[0]);
  rp_value **in = rp_open_region(b, types, 2 * operands.count)->parameters.at;
  if (rp_is_integer(types[0].element) && rp_element_bits(types[0].element) < 64 && percent(g, 40)) {
    // An order that reads a value from outside, and that no key of one element reveals.
    rp_value *first = rp_build_convert(b, rp_build_binary(b, RP_OP_XOR, in[0], salt), RP_I64);
    rp_value *second = rp_build_convert(b, rp_build_binary(b, RP_OP_XOR, in[1], salt), RP_I64);
    rp_value *difference = rp_build_binary(b, RP_OP_SUBTRACT, first, second);
    rp_value *zero = rp_build_bits(b, difference->type, 0);
    return rp_close_region(b, RP_VALUES(rp_build_compare(b, RP_LT, difference, zero)));
  }
  rp_attrs attrs = {.compare = {percent(g, 70) ? RP_LT : RP_GT}};
  if (rp_is_float(types[0].element) && (!facts_of(g, operands.at[0]).is_finite || percent(g, 50)))
    attrs.compare.order = RP_ORDER_TOTAL;
  rp_value *less =
      rp_build(b, RP_OP_COMPARE, RP_VALUES(in[0], in[1]), &attrs, rp_scalar_type(RP_I1));
  if (operands.count > 1 && !is_inexact(types[2].element) && percent(g, 50)) {
    attrs.compare.direction = RP_EQ;
    rp_value *ties = rp_build(b, RP_OP_COMPARE, RP_VALUES(in[0], in[1]), &attrs, less->type);
    ties = rp_build_binary(b, RP_OP_AND, ties, rp_build_compare(b, RP_LT, in[2], in[3]));
    less = rp_build_binary(b, RP_OP_OR, less, ties);
  }
  return rp_close_region(b, RP_VALUES(less));
}

static bool is_sortable(const generator *g, const rp_value *x) {
  return rp_rank(x) && !rp_is_complex(x->type.element) &&
         rp_type_count(x->type) * g->repeats < 100000;
}

rp_value *step_sort(generator *g, rp_value *x) {
  if (!is_sortable(g, x)) return NULL;
  int64_t last = (int64_t)rp_rank(x) - 1, dimension = percent(g, 60) ? last : between(g, 0, last);
  rp_values operands = rp_values_new(g->arena, (size_t)ONE_OF(g, 1, 1, 2, 2, 3));
  operands.at[0] = with_one_nan(g, x);
  for (size_t i = 1; i < operands.count; i++)
    operands.at[i] = percent(g, 50) ? rp_build_iota(g->b, type_like(x, RP_I32), dimension)
                                    : value_like(g, type_like(x, random_element(g)));
  rp_region *region = comparator(g, operands);
  rp_node_spec spec = {RP_OP_SORT,
                       operands,
                       &(rp_attrs){.sort = {dimension, true}},
                       rp_types_of(g->arena, operands),
                       operands.count,
                       &region,
                       1};
  rp_values results = rp_build_node(g->b, &spec);
  for (size_t i = 0; i < results.count; i++) noting(g, results.at[i], facts_of(g, operands.at[i]));
  for (size_t i = 1; i < results.count; i++) RP_PUSH(g->arena, g->pool, results.at[i]);
  return results.at[0];
}

rp_value *step_top_k(generator *g, rp_value *x) {
  if (!is_sortable(g, x) || x->type.element == RP_I1) return NULL;
  rp_dims shape = rp_dims_copy(g->arena, x->type.shape);
  int64_t *k = &shape.at[shape.count - 1];
  *k = rp_min(*k, random_size(g, *k));
  rp_node_spec spec = {RP_OP_TOP_K, RP_VALUES(with_one_nan(g, x)), &(rp_attrs){.k = *k},
                       (rp_type[]){{x->type.element, shape}, {RP_I32, shape}}, 2};
  rp_values results = rp_build_node(g->b, &spec);
  RP_PUSH(g->arena, g->pool, results.at[1]);
  return noting(g, results.at[0], facts_of(g, x));
}
