// Patterns that other compilers have got wrong, and that chance alone would seldom put together.
#include "support/generator.h"

static bool has_elements(const rp_value *x) { return rp_rank(x) && rp_type_count(x->type); }

// A constant, or the same in a form that no folding sees through.
static rp_value *maybe_hidden(generator *g, rp_value *x) {
  if (percent(g, 40)) return x;
  rp_value *any = value_like(g, rp_scalar_type(RP_U32));
  rp_value *count = rp_build_unary(g->b, RP_OP_POPCNT, any);
  rp_value *always = rp_build_compare(g->b, RP_LT, count, small_constant(g, count->type, 33));
  return noting(g, rp_build_select(g->b, always, x, small_constant(g, x->type, 1)),
                either(facts_of(g, x), (facts){1, true, true}));
}

// A part of `x` moves a little way within it, as in y.at[1:].set(y[:-1]).
static rp_value *shift_in_place(generator *g, rp_value *x) {
  if (!has_elements(x)) return NULL;
  if (percent(g, 60)) x = step_binary(g, x);
  size_t rank = rp_rank(x);
  rp_dims from = rp_dims_new(g->arena, rank), limits = rp_dims_new(g->arena, rank);
  rp_dims sizes = rp_dims_new(g->arena, rank);
  rp_values operands = rp_values_new(g->arena, 2 + rank);
  for (size_t d = 0; d < rank; d++) {
    int64_t room = rp_min(ONE_OF(g, 0, 1, 1, 2, 9), x->type.shape.at[d] - 1);
    sizes.at[d] = x->type.shape.at[d] - room;
    from.at[d] = between(g, 0, room);
    limits.at[d] = from.at[d] + sizes.at[d];
    operands.at[2 + d] =
        maybe_hidden(g, small_constant(g, rp_scalar_type(RP_I32), room - from.at[d]));
  }
  rp_attrs slice = {.slice = {from, limits, rp_dims_filled(g->arena, rank, 1)}};
  operands.at[0] = x;
  operands.at[1] = moved(g, RP_OP_SLICE, RP_VALUES(x), slice, sizes);
  return moved(g, RP_OP_DYNAMIC_UPDATE_SLICE, operands, (rp_attrs){0}, x->type.shape);
}

// Each clamps its own start, so the starts of two do not add up.
static rp_value *nested_slices(generator *g, rp_value *x) {
  if (!has_elements(x)) return NULL;
  for (int64_t left = between(g, 2, 3); left; left--) {
    rp_dims sizes = rp_dims_copy(g->arena, x->type.shape);
    rp_values operands = rp_values_new(g->arena, 1 + sizes.count);
    operands.at[0] = x;
    for (size_t d = 0; d < sizes.count; d++) {
      int64_t room = between(g, 0, sizes.at[d] / 2);
      sizes.at[d] -= room;
      int64_t start = ONE_OF(g, -1, 0, room / 2, room, room + 1, INT32_MIN, INT32_MAX);
      operands.at[1 + d] = maybe_hidden(g, small_constant(g, rp_scalar_type(RP_I32), start));
    }
    x = moved(g, RP_OP_DYNAMIC_SLICE, operands, (rp_attrs){.slice_sizes = sizes}, sizes);
  }
  return x;
}

// What one pad crops must not come back under a later pad with the same value, or under a window.
static rp_value *crop_then_pad(generator *g, rp_value *x) {
  if (!has_elements(x)) return NULL;
  size_t rank = rp_rank(x);
  rp_value *zero = small_constant(g, rp_scalar_type(x->type.element), 0);
  for (int64_t round = 0, rounds = between(g, 1, 3); round < rounds; round++) {
    rp_attrs attrs = {.pad = {rp_dims_new(g->arena, rank), rp_dims_new(g->arena, rank),
                              rp_dims_new(g->arena, rank)}};
    rp_dims shape = rp_dims_copy(g->arena, x->type.shape);
    for (size_t d = 0; d < rank; d++) {
      attrs.pad.interior.at[d] = percent(g, 20);
      shape.at[d] += (shape.at[d] - 1) * attrs.pad.interior.at[d];
      int64_t *const edges[] = {&attrs.pad.low.at[d], &attrs.pad.high.at[d]};
      for (size_t side = 0; side < 2; side++) {
        *edges[side] = round % 2 ? between(g, 0, 2) : -between(g, 0, rp_min(2, shape.at[d] - 1));
        shape.at[d] += *edges[side];
      }
    }
    if (!is_affordable(g, shape)) break;
    x = moved(g, RP_OP_PAD, RP_VALUES(x, zero), attrs, shape);
  }
  step *const readers[] = {step_reduce_window, step_convolution, step_slice, step_dynamic_slice};
  rp_value *read = readers[between(g, 0, RP_COUNT_OF(readers) - 1)](g, x);
  return read ? read : x;
}

// `x`, with `bits` in about a third of its elements.
static rp_value *planted(generator *g, rp_value *x, uint64_t bits) {
  rp_type type = type_like(x, RP_I32);
  rp_value *place = rp_rank(x) ? rp_build_iota(g->b, type, between(g, 0, (int64_t)rp_rank(x) - 1))
                               : value_like(g, type);
  place = rp_build_binary(g->b, RP_OP_REMAINDER, place, small_constant(g, type, between(g, 2, 5)));
  rp_value *is_chosen =
      rp_build_compare(g->b, RP_EQ, place, small_constant(g, type, percent(g, 50)));
  return rp_build_select(g->b, is_chosen, rp_build_bits(g->b, x->type, bits), x);
}

// Division by zero, and of the least integer by -1, trap on some CPUs.
static rp_value *trapping_division(generator *g, rp_value *x) {
  x = converted(g, x, (rp_element)ONE_OF(g, RP_I8, RP_I16, RP_I32, RP_I64, RP_I64, RP_U32, RP_U64));
  rp_element element = x->type.element;
  rp_value *y = planted(g, value_like(g, x->type), 0);
  y = maybe_hidden(g, planted(g, y, rp_integer_to_bits(element, -1)));
  x = planted(g, x, UINT64_C(1) << (rp_element_bits(element) - 1));
  return rp_build_binary(g->b, percent(g, 50) ? RP_OP_DIVIDE : RP_OP_REMAINDER, x, y);
}

// Identities of real numbers, such as 0 x = 0 and x - x = 0, that NaN, infinity or -0 break.
static rp_value *false_identity(generator *g, rp_value *x) {
  x = tamed(g, converted(g, x, (rp_element)ONE_OF(g, RP_F32, RP_F32, RP_F64, RP_BF16)), 30, false);
  const double specials[] = {NAN, INFINITY, -INFINITY, -0.0};
  for (int i = 0; i < 2; i++)
    x = planted(g, x, rp_float_to_bits(x->type.element, specials[between(g, 0, 3)]));
  noting(g, x, (facts){30, false, true});
  if (percent(g, 25)) return step_reduce(g, x);
  rp_value *y = percent(g, 30)   ? x
                : percent(g, 50) ? converted(g, value_like(g, type_like(x, RP_I1)), x->type.element)
                                 : small_constant(g, x->type, between(g, -1, 1));
  rp_op op = (rp_op)ONE_OF(g, RP_OP_MULTIPLY, RP_OP_MULTIPLY, RP_OP_ADD, RP_OP_SUBTRACT,
                           RP_OP_DIVIDE, RP_OP_MAXIMUM, RP_OP_MINIMUM);
  return percent(g, 50) ? rp_build_binary(g->b, op, x, y) : rp_build_binary(g->b, op, y, x);
}

// Both uses of a product must see it rounded, or the largest difference is not zero.
static rp_value *shared_product(generator *g, rp_value *x) {
  if (!has_elements(x)) return NULL;
  x = tamed(g, converted(g, x, percent(g, 70) ? RP_F32 : RP_F64), 30, true);
  x = rp_build_binary(g->b, RP_OP_MULTIPLY, x, rp_build_number(g->b, x->type, 1.2345e12 / 7));
  rp_dims along = RP_DIMS(between(g, 0, (int64_t)rp_rank(x) - 1));
  rp_value *least = rp_build_number(g->b, rp_scalar_type(x->type.element), -INFINITY);
  rp_value *largest = broadcast_to(g, rp_build_reduce(g->b, RP_OP_MAXIMUM, x, least, along),
                                   rp_dims_others(g->arena, rp_rank(x), along), x->type.shape);
  return rp_build_binary(g->b, RP_OP_SUBTRACT, x, largest);
}

// If only one of two equal products is rounded, they do not cancel.
static rp_value *equal_products(generator *g, rp_value *x) {
  // Partitioned, one of them may come from another device, and so be rounded already.
  if (g->scatters == SCATTERS_IN_ANY_ORDER) return NULL;
  x = tamed(g, converted(g, x, percent(g, 70) ? RP_F32 : RP_F64), 30, true);
  rp_value *factor = rp_build_number(g->b, x->type, 1.2345e12 / 7);
  rp_value *first = rp_build_binary(g->b, RP_OP_MULTIPLY, x, factor);
  rp_value *second = rp_build_binary(g->b, RP_OP_MULTIPLY, factor, maybe_hidden(g, x));
  if (percent(g, 50)) return rp_build_binary(g->b, RP_OP_SUBTRACT, first, second);
  return rp_build_binary(g->b, RP_OP_ADD, rp_build_unary(g->b, RP_OP_NEGATE, first), second);
}

// A computed value of which several readers each take a part, and so may compute it themselves.
static rp_value *read_in_parts(generator *g, rp_value *x) {
  if (!has_elements(x)) return NULL;
  x = step_binary(g, step_binary(g, x));
  step *const readers[] = {step_slice, step_slice, step_gather, step_dynamic_slice};
  rp_value *part = NULL;
  for (int64_t left = between(g, 1, 4); left; left--) {
    if (part) RP_PUSH(g->arena, g->pool, part);
    part = readers[between(g, 0, RP_COUNT_OF(readers) - 1)](g, x);
  }
  return part;
}

// Many short dimensions, or an empty one, under an op that walks them.
static rp_value *odd_shape(generator *g, rp_value *x) {
  bool is_empty = percent(g, 35);
  rp_dims shape = rp_dims_new(g->arena, (size_t)(is_empty ? between(g, 1, 4) : between(g, 7, 11)));
  rp_dims order = random_permutation(g, shape.count);
  int64_t room = g->size_limit;
  for (size_t i = 0; i < shape.count; i++)
    room /= shape.at[order.at[i]] = rp_min(room, ONE_OF(g, 1, 2, 2, 2, 3, 5, 8));
  if (is_empty) shape.at[order.at[0]] = 0;
  rp_value *y = step_binary(g, fitted(g, x, (rp_type){x->type.element, shape}));
  step *const walkers[] = {step_reduce,         step_reduce, step_dot,
                           step_transpose,      step_pad,    step_concatenate,
                           step_variadic_reduce};
  return walkers[between(g, 0, RP_COUNT_OF(walkers) - 1)](g, y);
}

rp_value *step_hazard(generator *g, rp_value *x) {
  step *const hazards[] = {shift_in_place,    nested_slices,  crop_then_pad,
                           trapping_division, false_identity, shared_product,
                           equal_products,    read_in_parts,  odd_shape};
  return hazards[between(g, 0, RP_COUNT_OF(hazards) - 1)](g, x);
}
