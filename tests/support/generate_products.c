// Steps that sum products: dot and convolution.
#include "support/generator.h"

static const double max_products = 2e7;

// Tames both operands, and returns the facts and type of their contraction.
static facts prepare(generator *g, rp_value **x, rp_value **y, int64_t terms, bool must_be_finite,
                     rp_element *element) {
  bool is_complex = rp_is_complex((*x)->type.element);
  double count = (double)(terms + 1) * (1 + is_complex), bound = sqrt(0x1p24 / count);
  *x = tamed(g, *x, bound, must_be_finite || is_complex);
  *y = tamed(g, *y, bound, must_be_finite || is_complex);
  *element = (*x)->type.element;
  if (rp_element_bits(*element) < 32 && *element != RP_I1 && percent(g, 50))
    *element = rp_is_float(*element) ? RP_F32 : rp_is_signed(*element) ? RP_I32 : RP_U32;
  facts known = either(facts_of(g, *x), facts_of(g, *y));
  known.bound = facts_of(g, *x).bound * facts_of(g, *y).bound * count;
  return known;
}

static rp_value *with_epilogue(generator *g, rp_value *x) {
  while (percent(g, 40)) x = step_binary(g, x);
  return x;
}

// Most shapes have one long dimension, and would make products that are not worth tiling.
static rp_value *as_matrices(generator *g, rp_value *x) {
  int64_t batch = ONE_OF(g, 1, 1, 1, 2, 3), area = g->size_limit / batch;
  int64_t side = (int64_t)sqrt((double)area);
  int64_t rows = percent(g, 50) ? between(g, 2, side) : random_size(g, side);
  rp_dims shape = RP_DIMS(batch, rows, between(g, side / 3, area / rows));
  if (batch == 1) shape = (rp_dims){shape.at + 1, 2};
  rp_type type = {x->type.element,
                  rp_dims_pick(g->arena, shape, random_permutation(g, shape.count))};
  return percent(g, 50) ? fitted(g, x, type) : value_like(g, type);
}

rp_value *step_dot(generator *g, rp_value *x) {
  if (g->size_limit >= 300 && percent(g, 60)) x = as_matrices(g, x);
  rp_arena *arena = g->arena;
  size_t rank = rp_rank(x);
  rp_dims roles = random_permutation(g, rank);
  size_t contracted = (size_t)rp_min((int64_t)rank, ONE_OF(g, 1, 1, 1, 1, 1, 1, 1, 2, 2, 0));
  size_t batched =
      (size_t)rp_min((int64_t)(rank - contracted), rank > 2 ? between(g, 0, 2) : percent(g, 10));
  if (!rank && percent(g, 80)) return NULL;
  rp_dot dot = {.lhs_contracting = {roles.at, contracted},
                .lhs_batch = {roles.at + contracted, batched}};
  rp_dims shared = rp_dims_pick(arena, x->type.shape, (rp_dims){roles.at, contracted + batched});
  int64_t terms = rp_dims_product((rp_dims){shared.at, contracted});
  int64_t others = rp_dims_product(
      rp_dims_pick(arena, x->type.shape, (rp_dims){roles.at + contracted, rank - contracted}));
  int64_t room = 2 * g->size_limit / rp_max(rp_max(others, rp_dims_product(shared)), 1);
  double work =
      (double)(rp_type_count(x->type) * g->repeats) * (rp_is_float(x->type.element) ? 1 : 5);
  room = rp_max(1, rp_min(room, (int64_t)(max_products / (work + 1))));
  rp_dims columns =
      percent(g, 60) ? RP_DIMS(between(g, room / 3 + 1, room)) : random_shape(g, room);

  rp_dims sizes = rp_dims_join(arena, shared, columns), places = random_permutation(g, sizes.count);
  rp_type type = {x->type.element, rp_dims_new(arena, sizes.count)};
  for (size_t i = 0; i < sizes.count; i++) type.shape.at[places.at[i]] = sizes.at[i];
  if (rank + columns.count > 10 || !is_affordable(g, type.shape)) return NULL;
  dot.rhs_contracting = (rp_dims){places.at, contracted};
  dot.rhs_batch = (rp_dims){places.at + contracted, batched};

  rp_value *y = value_like(g, type);
  rp_element element;
  facts known = prepare(g, &x, &y, terms, false, &element);
  rp_dot swapped = {dot.rhs_batch, dot.lhs_batch, dot.rhs_contracting, dot.lhs_contracting};
  rp_value *result = percent(g, 70) ? rp_build_dot(g->b, x, y, dot, element)
                                    : rp_build_dot(g->b, y, x, swapped, element);
  return with_epilogue(g, noting(g, result, known));
}

// Lays out a tensor whose sizes are, in order, two special ones and then the spatial ones.
static rp_dims lay_out(generator *g, rp_dims sizes, int64_t *first, int64_t *second,
                       rp_dims *spatial) {
  size_t rank = sizes.count;
  rp_dims places = percent(g, 40) ? random_permutation(g, rank) : rp_dims_range(g->arena, 0, rank);
  if (percent(g, 50)) {
    // Features last.
    places =
        rp_dims_join(g->arena, RP_DIMS(0, (int64_t)rank - 1), rp_dims_range(g->arena, 1, rank - 2));
  }
  *first = places.at[0];
  *second = places.at[1];
  *spatial = (rp_dims){places.at + 2, rank - 2};
  rp_dims shape = rp_dims_new(g->arena, rank);
  for (size_t i = 0; i < rank; i++) shape.at[places.at[i]] = sizes.at[i];
  return shape;
}

// As in the gradient of a strided convolution, or in resampling. The kernel may miss some phases.
static void dilate_widely(generator *g, rp_window *window) {
  size_t rank = window->sizes.count;
  bool resamples = percent(g, 50);
  for (size_t s = 0; s < rank; s++) {
    int64_t base_dilation = window->base_dilations.at[s] = between(g, 1,
                                                                   rank == 1   ? 70
                                                                   : rank == 2 ? 13
                                                                               : 4);
    int64_t taps = window->sizes.at[s] =
        percent(g, 30) ? base_dilation : between(g, 1, 2 * base_dilation + 1);
    window->strides.at[s] = resamples ? between(g, base_dilation / 2 + 1, base_dilation + 1) : 1;
    window->padding.at[2 * s] = between(g, -1, taps);
    window->padding.at[2 * s + 1] = between(g, -1, taps);
  }
}

rp_value *step_convolution(generator *g, rp_value *x) {
  if (x->type.element == RP_I1) return NULL;
  size_t rank = (size_t)ONE_OF(g, 0, 1, 1, 2, 2, 2, 2, 3);
  rp_convolution conv = {random_window(g, rank, percent(g, 40)), rp_dims_new(g->arena, rank),
                         .feature_groups = 1, .batch_groups = 1};
  bool is_wide = g->size_limit > 1000 && percent(g, 50);
  if (is_wide) dilate_widely(g, &conv.window);
  int64_t groups = ONE_OF(g, 1, 1, 1, 2, 3, 8), most = is_wide ? 16 : g->size_limit > 1000 ? 35 : 4;
  *(percent(g, 70) ? &conv.feature_groups : &conv.batch_groups) = groups;
  int64_t batch = between(g, 1, 3), inputs = random_size(g, most / groups);
  int64_t outputs = random_size(g, most / groups) * groups;

  rp_dims in = rp_dims_new(g->arena, rank + 2), out = rp_dims_new(g->arena, rank + 2);
  in.at[0] = batch * conv.batch_groups;
  in.at[1] = inputs * conv.feature_groups;
  out.at[0] = batch;
  out.at[1] = outputs;
  rp_dims kernel = rp_dims_join(g->arena, RP_DIMS(inputs, outputs), conv.window.sizes);
  double room = (double)g->size_limit / (double)(in.at[0] * rp_max(in.at[1], outputs));
  if (is_wide)
    room *= (double)rp_dims_product(conv.window.strides) /
            (double)rp_dims_product(conv.window.base_dilations);
  for (size_t s = 0; s < rank; s++) {
    in.at[s + 2] = between(g, 2, 2 + (int64_t)pow(room, 1 / (double)rank));
    out.at[s + 2] = count_windows(&conv.window, s, in.at[s + 2], kernel.at[s + 2]);
    conv.reversal.at[s] = percent(g, 15);
  }
  conv.window.sizes = (rp_dims){0};
  int64_t terms = rp_dims_product(kernel) / outputs;
  double work = (double)(rp_dims_product(out) * terms * g->repeats);
  if (!is_affordable(g, in) || !is_affordable(g, out) || work > max_products / 4) return NULL;
  if ((work == 0 && percent(g, 90)) || (is_wide && !is_affordable(g, kernel))) return NULL;

  in = lay_out(g, in, &conv.input_batch, &conv.input_feature, &conv.input_spatial);
  kernel = lay_out(g, kernel, &conv.kernel_input, &conv.kernel_output, &conv.kernel_spatial);
  rp_type type = {
      .shape = lay_out(g, out, &conv.output_batch, &conv.output_feature, &conv.output_spatial)};
  x = fitted(g, x, (rp_type){x->type.element, in});
  rp_value *y = value_like(g, (rp_type){x->type.element, kernel});
  // Whether padding times infinity counts is the compiler's choice.
  facts known = prepare(g, &x, &y, terms, true, &type.element);
  rp_value *result =
      rp_build(g->b, RP_OP_CONVOLUTION, RP_VALUES(x, y), &(rp_attrs){.convolution = conv}, type);
  return with_epilogue(g, noting(g, result, known));
}
