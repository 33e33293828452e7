// Chance, facts and the supply of operands.
#include "support/generator.h"

uint64_t random_bits(generator *g) {
  g->state += 0x9e3779b97f4a7c15u;
  return rp_hash_mix(rp_hash_mix(g->state >> 31, g->state), 0);
}

int64_t between(generator *g, int64_t least, int64_t most) {
  return most <= least ? least : least + (int64_t)(random_bits(g) % (uint64_t)(most - least + 1));
}

bool percent(generator *g, int chance) { return between(g, 0, 99) < chance; }

int64_t one_of(generator *g, rp_dims choices) {
  return choices.at[between(g, 0, (int64_t)choices.count - 1)];
}

rp_dims random_permutation(generator *g, size_t count) {
  rp_dims order = rp_dims_new(g->arena, count);
  for (int64_t i = 0; i < (int64_t)count; i++) {
    int64_t j = between(g, 0, i);
    order.at[i] = order.at[j];
    order.at[j] = i;
  }
  return order;
}

rp_dims random_subset(generator *g, size_t count, int chance) {
  rp_dims subset = {rp_dims_new(g->arena, count).at, 0};
  for (size_t i = 0; i < count; i++)
    if (percent(g, chance)) subset.at[subset.count++] = (int64_t)i;
  return subset;
}

// Sizes crowd around the multiples of vector lengths, where tails begin.
int64_t random_size(generator *g, int64_t most) {
  int64_t size = percent(g, 45) ? between(g, 1, 7)
                                : ONE_OF(g, 8, 8, 16, 16, 24, 32, 48, 64, 128, 256, 1024) +
                                      ONE_OF(g, -1, 0, 0, 0, 1, 3);
  return size <= most ? size : between(g, 1, most);
}

rp_dims random_shape(generator *g, int64_t most_elements) {
  size_t rank =
      (size_t)(percent(g, 4) ? between(g, 5, 10) : ONE_OF(g, 0, 1, 1, 2, 2, 2, 2, 3, 3, 4));
  rp_dims shape = rp_dims_new(g->arena, rank), order = random_permutation(g, rank);
  for (size_t i = 0; i < rank; i++) {
    int64_t size = random_size(g, rank > 4 ? rp_min(most_elements, 3) : most_elements);
    if (i + 1 == rank && percent(g, 70)) size = between(g, most_elements / 2 + 1, most_elements);
    shape.at[order.at[i]] = size;
    most_elements /= size;
  }
  if (rank && percent(g, 2)) shape.at[order.at[0]] = 0;
  return shape;
}

rp_element random_element(generator *g) {
  if (percent(g, 55)) return g->favourite;
  if (percent(g, 15)) return (rp_element)between(g, 0, RP_TOKEN - 1);
  return (rp_element)ONE_OF(g, RP_F32, RP_F32, RP_F32, RP_F32, RP_F64, RP_F64, RP_BF16, RP_F16,
                            RP_I32, RP_I32, RP_I32, RP_U32, RP_I64, RP_U64, RP_I8, RP_U8, RP_I16,
                            RP_I1, RP_C64);
}

rp_element random_index_element(generator *g) {
  return (rp_element)ONE_OF(g, RP_I32, RP_I32, RP_I32, RP_I32, RP_I64, RP_I64, RP_U32, RP_U64,
                            RP_I8, RP_U8, RP_I16);
}

facts facts_of(const generator *g, const rp_value *x) {
  rp_element element = x->type.element;
  if (!is_inexact(element)) return (facts){ldexp(1, rp_element_bits(element)), true, true};
  return x->id < g->facts.count ? g->facts.at[x->id] : (facts){INFINITY};
}

rp_value *noting(generator *g, rp_value *x, facts known) {
  rp_element element = rp_real_element(x->type.element);
  // Rounding keeps an integer whole, but may enlarge it. The smallest floats hold few integers.
  if (known.bound > exact_limit(element)) known.bound *= 1.01;
  if (known.bound > (element == RP_F16 ? 6e4 : 1e30)) known.is_finite = false;
  if (rp_element_bits(element) < 16) known = (facts){INFINITY, false, known.has_no_product};
  while (g->facts.count <= x->id) RP_PUSH(g->arena, g->facts, (facts){INFINITY});
  g->facts.at[x->id] = known;
  return x;
}

facts either(facts a, facts b) {
  return (facts){fmax(a.bound, b.bound), a.is_finite && b.is_finite,
                 a.has_no_product && b.has_no_product};
}

double exact_limit(rp_element element) {
  return ldexp(2, rp_elements[rp_real_element(element)].mantissa_bits);
}

bool is_affordable(const generator *g, rp_dims shape) {
  int64_t count = 1;
  for (size_t d = 0; d < shape.count; d++)
    count = rp_saturating_multiply(count, rp_max(shape.at[d], 1));
  return count <= 2 * g->size_limit + 4 && shape.count <= 12;
}

static uint64_t awkward_bits(generator *g, rp_element element) {
  uint64_t any = rp_integer_to_bits(element, (int64_t)random_bits(g));
  if (percent(g, 15)) return any;
  if (rp_is_float(element)) {
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0, 1, -1, 0.5, 2.5, 0x1p31};
    double ordinary = ldexp((double)(int64_t)random_bits(g), (int)between(g, -64, -58));
    return rp_float_to_bits(
        element, percent(g, 12) ? specials[between(g, 0, RP_COUNT_OF(specials) - 1)] : ordinary);
  }
  uint64_t sign = UINT64_C(1) << (rp_element_bits(element) - 1);
  if (percent(g, 15)) return sign - percent(g, 50);
  return percent(g, 50) ? any : rp_integer_to_bits(element, between(g, -2, 2));
}

static rp_tensor random_tensor(generator *g, rp_type type, facts *known) {
  rp_tensor x = {type, rp_arena_array(g->arena, (size_t)rp_type_bytes(type), 1)};
  rp_element element = rp_real_element(type.element);
  bool is_small = percent(g, rp_is_float(element) ? 70 : 50);
  int64_t bound = rp_is_float(element) ? ONE_OF(g, 2, 4, 9) : ONE_OF(g, 3, 40, 1000);
  *known = (facts){is_small ? (double)bound : INFINITY, is_small, true};
  for (int64_t i = 0, count = rp_type_count(type) * (1 + (element != type.element)); i < count;
       i++) {
    int64_t small = between(g, -bound, bound);
    rp_element_store(element, x.data, i,
                     !is_small              ? awkward_bits(g, element)
                     : rp_is_float(element) ? rp_float_to_bits(element, (double)small)
                                            : rp_integer_to_bits(element, small));
  }
  return x;
}

rp_value *small_constant(generator *g, rp_type type, int64_t value) {
  facts known = {fabs((double)value), true, true};
  if (percent(g, 50)) return noting(g, rp_build_integer(g->b, type, value), known);
  rp_value *scalar = noting(g, rp_build_integer(g->b, rp_scalar_type(type.element), value), known);
  return broadcast_to(g, scalar, (rp_dims){0}, type.shape);
}

static rp_value *counting(generator *g, rp_type type) {
  if (!type.shape.count) return small_constant(g, type, between(g, -2, 3));
  int64_t dimension = between(g, 0, (int64_t)type.shape.count - 1);
  bool is_direct = rp_element_bits(type.element) >= 32;
  rp_value *iota = rp_build_iota(g->b, is_direct ? type : (rp_type){RP_I32, type.shape}, dimension);
  return converted(g, noting(g, iota, (facts){(double)type.shape.at[dimension], true, true}),
                   type.element);
}

rp_value *new_input(generator *g, rp_type type) {
  bool is_parameter = g->is_in_main && percent(g, 88);
  if (!is_parameter && rp_type_count(type) > 2000) return counting(g, type);
  facts known;
  rp_tensor data = random_tensor(g, type, &known);
  if (!is_parameter) {
    rp_attrs attrs = {.literal = {data.data}};
    return noting(g, rp_build(g->b, RP_OP_CONSTANT, (rp_values){0}, &attrs, type), known);
  }
  // `main` is still open, and gets its list of parameters when it is closed.
  rp_value *parameter = RP_NEW(g->arena, rp_value);
  data.type.shape = rp_dims_copy(g->arena, type.shape);
  *parameter =
      (rp_value){data.type, NULL, (uint32_t)g->parameters.count, g->b->module->value_count++};
  RP_PUSH(g->arena, g->parameters, parameter);
  RP_PUSH(g->arena, g->arguments, data);
  return noting(g, parameter, known);
}

rp_value *pick_value(generator *g) {
  int64_t last = (int64_t)g->pool.count - 1;
  return g->pool.at[between(g, rp_max(0, last - ONE_OF(g, 0, 0, 0, 1, 3, last)), last)];
}

static rp_value *find_in_pool(generator *g, rp_type type, bool needs_element) {
  size_t first = (size_t)between(g, 0, (int64_t)g->pool.count);
  for (size_t i = 0; i < g->pool.count; i++) {
    rp_value *x = g->pool.at[(first + i) % g->pool.count];
    if (rp_dims_equal(x->type.shape, type.shape) &&
        (!needs_element || x->type.element == type.element))
      return x;
  }
  return NULL;
}

rp_value *value_like(generator *g, rp_type type) {
  rp_value *found = percent(g, 50) ? find_in_pool(g, type, percent(g, 60)) : NULL;
  if (found) return converted(g, found, type.element);
  if (percent(g, 30)) return fitted(g, pick_value(g), type);
  if (percent(g, 15)) return small_constant(g, type, between(g, -2, 3));
  if (percent(g, 8)) return counting(g, type);
  if (!type.shape.count || percent(g, 75)) return new_input(g, type);
  rp_dims kept = random_subset(g, type.shape.count, 40);
  rp_type smaller = {type.element, rp_dims_pick(g->arena, type.shape, kept)};
  if (!is_affordable(g, smaller.shape)) return new_input(g, type);
  return broadcast_to(g, new_input(g, smaller), kept, type.shape);
}

rp_value *indices_like(generator *g, rp_type type, int64_t most) {
  if (g->counter && !type.shape.count && percent(g, 50))
    return converted(g, g->counter, type.element);
  if (percent(g, 15)) return small_constant(g, type, between(g, -1, most + 1));
  rp_value *x = value_like(g, type);
  if (percent(g, 15)) return x;
  if (rp_is_signed(type.element) && percent(g, 80)) x = rp_build_unary(g->b, RP_OP_ABS, x);
  return rp_build_binary(g->b, RP_OP_REMAINDER, x,
                         small_constant(g, type, most + between(g, 1, 2)));
}

rp_value *with_one_nan(generator *g, rp_value *x) {
  facts known = facts_of(g, x);
  if (known.is_finite) return x;
  rp_value *is_nan = rp_build_compare(g->b, RP_NE, x, x);
  return noting(g, rp_build_select(g->b, is_nan, rp_build_number(g->b, x->type, NAN), x), known);
}

static rp_value *complex_part(generator *g, rp_op op, rp_value *x) {
  rp_type type = type_like(x, rp_real_element(x->type.element));
  return noting(g, rp_build(g->b, op, RP_VALUES(x), NULL, type), facts_of(g, x));
}

static rp_value *complex_pair(generator *g, rp_value *real, rp_value *imag, rp_element element) {
  rp_value *pair =
      rp_build(g->b, RP_OP_COMPLEX, RP_VALUES(real, imag), NULL, type_like(real, element));
  return noting(g, pair, either(facts_of(g, real), facts_of(g, imag)));
}

rp_value *converted(generator *g, rp_value *x, rp_element element) {
  if (x->type.element == element) return x;
  if (rp_is_complex(x->type.element) && !rp_is_complex(element))
    return converted(g, complex_part(g, percent(g, 50) ? RP_OP_REAL : RP_OP_IMAG, x), element);
  if (rp_is_complex(element) && !rp_is_complex(x->type.element) && percent(g, 70)) {
    rp_value *real = converted(g, x, rp_real_element(element));
    return complex_pair(g, real, value_like(g, real->type), element);
  }
  // A format without NaN shows a NaN's sign.
  if (rp_is_float(element) && rp_elements[element].specials == RP_SPECIALS_NONE)
    x = with_one_nan(g, x);
  return noting(g, rp_build_convert(g->b, x, element), facts_of(g, x));
}

rp_value *moved(generator *g, rp_op op, rp_values operands, rp_attrs attrs, rp_dims shape) {
  rp_value *result =
      rp_build(g->b, op, operands, &attrs, (rp_type){operands.at[0]->type.element, shape});
  facts known = facts_of(g, operands.at[0]);
  for (size_t i = 1; i < operands.count; i++)
    if (operands.at[i]->type.element == result->type.element)
      known = either(known, facts_of(g, operands.at[i]));
  return noting(g, result, known);
}

rp_value *broadcast_to(generator *g, rp_value *x, rp_dims dimensions, rp_dims shape) {
  return moved(g, RP_OP_BROADCAST_IN_DIM, RP_VALUES(x), (rp_attrs){.dimensions = dimensions},
               shape);
}

// Slices or pads each dimension.
static rp_value *resized(generator *g, rp_value *x, rp_dims shape) {
  size_t rank = shape.count;
  rp_attrs slice = {.slice = {rp_dims_new(g->arena, rank), rp_dims_new(g->arena, rank),
                              rp_dims_filled(g->arena, rank, 1)}};
  rp_attrs pad = {.pad = {rp_dims_new(g->arena, rank), rp_dims_new(g->arena, rank),
                          rp_dims_new(g->arena, rank)}};
  rp_dims common = rp_dims_new(g->arena, rank);
  for (size_t d = 0; d < rank; d++) {
    common.at[d] = rp_min(shape.at[d], x->type.shape.at[d]);
    slice.slice.starts.at[d] = between(g, 0, x->type.shape.at[d] - common.at[d]);
    slice.slice.limits.at[d] = slice.slice.starts.at[d] + common.at[d];
    pad.pad.low.at[d] = between(g, 0, shape.at[d] - common.at[d]);
    pad.pad.high.at[d] = shape.at[d] - common.at[d] - pad.pad.low.at[d];
  }
  if (!rp_dims_equal(common, x->type.shape)) x = moved(g, RP_OP_SLICE, RP_VALUES(x), slice, common);
  if (rp_dims_equal(common, shape)) return x;
  rp_value *padding = small_constant(g, rp_scalar_type(x->type.element), between(g, 0, 2));
  return moved(g, RP_OP_PAD, RP_VALUES(x, padding), pad, shape);
}

static rp_value *reshaped(generator *g, rp_value *x, rp_dims shape) {
  return noting(g, rp_build_reshape(g->b, x, shape), facts_of(g, x));
}

static rp_value *with_shape(generator *g, rp_value *x, rp_dims shape) {
  int64_t count = rp_type_count(x->type), wanted = rp_dims_product(shape);
  if (count == wanted) return reshaped(g, x, shape);
  rp_dims places = {rp_dims_new(g->arena, rp_rank(x)).at, 0};
  for (size_t d = 0; d < shape.count && places.count < rp_rank(x); d++)
    if (shape.at[d] == x->type.shape.at[places.count]) places.at[places.count++] = (int64_t)d;
  if (places.count == rp_rank(x)) return broadcast_to(g, x, places, shape);
  if (rp_rank(x) == shape.count && count >= wanted / 2) return resized(g, x, shape);

  // Repeats the flattened elements until there are enough.
  x = reshaped(g, x, RP_DIMS(count));
  if (count && count < wanted) {
    int64_t copies = rp_ceil_div(wanted, count);
    x = reshaped(g, broadcast_to(g, x, RP_DIMS(1), RP_DIMS(copies, count)),
                 RP_DIMS(copies * count));
  }
  return reshaped(g, resized(g, x, RP_DIMS(wanted)), shape);
}

rp_value *fitted(generator *g, rp_value *x, rp_type type) {
  if (percent(g, 50)) return with_shape(g, converted(g, x, type.element), type.shape);
  return converted(g, with_shape(g, x, type.shape), type.element);
}

rp_value *tamed(generator *g, rp_value *x, double bound, bool must_be_finite) {
  rp_element element = x->type.element;
  if (!is_inexact(element)) return x;
  if (rp_element_bits(element) < 16)
    return tamed(g, converted(g, x, RP_F32), bound, must_be_finite);
  facts known = facts_of(g, x);
  if (known.bound <= bound && known.has_no_product && (known.is_finite || !must_be_finite))
    return x;
  if (rp_is_complex(element)) {
    rp_value *real = tamed(g, complex_part(g, RP_OP_REAL, x), bound, true);
    return complex_pair(g, real, tamed(g, complex_part(g, RP_OP_IMAG, x), bound, true), element);
  }
  int64_t most = (int64_t)fmax(1, fmin(bound, (double)ONE_OF(g, 6, 12, 30)));
  if (must_be_finite || percent(g, 70)) {
    rp_value *whole = rp_build_convert(g->b, x, RP_I32);
    whole = rp_build_binary(g->b, RP_OP_REMAINDER, whole, small_constant(g, whole->type, most + 1));
    return noting(g, rp_build_convert(g->b, whole, element), (facts){(double)most, true, true});
  }
  rp_value *least = small_constant(g, rp_scalar_type(element), -most);
  rp_value *whole = rp_build_unary(g->b, RP_OP_FLOOR, x);
  rp_values operands = RP_VALUES(least, whole, small_constant(g, x->type, most));
  return noting(g, rp_build(g->b, RP_OP_CLAMP, operands, NULL, x->type),
                (facts){(double)most, known.is_finite, true});
}
