// Element-wise steps, and the results that are only approximate.
#include "support/generator.h"

static rp_value *unary(generator *g, rp_op op, rp_value *x) { return rp_build_unary(g->b, op, x); }

static rp_value *binary(generator *g, rp_op op, rp_value *x, rp_value *y) {
  return rp_build_binary(g->b, op, x, y);
}

static rp_value *float_unary(generator *g, rp_value *x) {
  facts known = facts_of(g, x);
  rp_op op = (rp_op)ONE_OF(g, RP_OP_NEGATE, RP_OP_ABS, RP_OP_SIGN, RP_OP_FLOOR, RP_OP_CEIL,
                           RP_OP_ROUND_AWAY, RP_OP_ROUND_EVEN, RP_OP_SQRT, RP_OP_IS_FINITE,
                           RP_OP_REDUCE_PRECISION);
  if (op == RP_OP_IS_FINITE) return rp_build(g->b, op, RP_VALUES(x), NULL, type_like(x, RP_I1));
  if (op == RP_OP_SQRT) return noting(g, unary(g, op, x), (facts){INFINITY, false, true});
  if (op != RP_OP_REDUCE_PRECISION) return noting(g, unary(g, op, x), known);
  rp_attrs attrs = {.precision = {between(g, 2, 11)}};
  attrs.precision.mantissa_bits = between(g, 1, 24);
  if (rp_element_bits(x->type.element) < 16) return NULL;
  return rp_build(g->b, op, RP_VALUES(x), &attrs, x->type);
}

rp_value *step_unary(generator *g, rp_value *x) {
  rp_element element = x->type.element;
  if (element == RP_I1) return unary(g, RP_OP_NOT, x);
  if (rp_is_complex(element)) return noting(g, unary(g, RP_OP_NEGATE, x), facts_of(g, x));
  if (rp_is_float(element)) return float_unary(g, x);
  if (rp_is_signed(element) && percent(g, 40))
    return unary(g, (rp_op)ONE_OF(g, RP_OP_ABS, RP_OP_SIGN), x);
  return unary(g, (rp_op)ONE_OF(g, RP_OP_NEGATE, RP_OP_NOT, RP_OP_CLZ, RP_OP_POPCNT), x);
}

static rp_value *sum(generator *g, rp_op op, rp_value *x, rp_value *y) {
  if (rp_element_bits(x->type.element) >= 32) {
    if (!facts_of(g, x).has_no_product) x = tamed(g, x, 30, false);
    if (!facts_of(g, y).has_no_product) y = tamed(g, y, 30, false);
  }
  facts known = either(facts_of(g, x), facts_of(g, y));
  known.bound = facts_of(g, x).bound + facts_of(g, y).bound;
  return noting(g, binary(g, op, x, y), known);
}

static rp_value *product(generator *g, rp_value *x, rp_value *y) {
  bool is_complex = rp_is_complex(x->type.element);
  if (is_complex) {
    x = tamed(g, x, 2000, true);
    y = tamed(g, y, 2000, true);
  }
  facts known = either(facts_of(g, x), facts_of(g, y));
  known.bound = fmax(facts_of(g, x).bound, 1) * fmax(facts_of(g, y).bound, 1) * (1 + is_complex);
  known.has_no_product &= known.bound <= exact_limit(x->type.element);
  return noting(g, binary(g, RP_OP_MULTIPLY, x, y), known);
}

static rp_value *integer_binary(generator *g, rp_value *x, rp_value *y) {
  rp_op op = (rp_op)ONE_OF(g, RP_OP_AND, RP_OP_OR, RP_OP_XOR, RP_OP_XOR, RP_OP_DIVIDE,
                           RP_OP_REMAINDER, RP_OP_SHIFT_LEFT, RP_OP_SHIFT_RIGHT_LOGICAL,
                           RP_OP_SHIFT_RIGHT_ARITHMETIC, RP_OP_POWER);
  if (rp_op_is(op, RP_COMMUTES) || percent(g, 40)) return binary(g, op, x, y);
  if (percent(g, 50)) return binary(g, op, x, indices_like(g, x->type, 33));
  return binary(g, op, x,
                small_constant(g, x->type, ONE_OF(g, -7, -1, 0, 1, 2, 3, 8, 31, 32, 641)));
}

rp_value *step_binary(generator *g, rp_value *x) {
  rp_element element = x->type.element;
  rp_value *y = value_like(g, x->type);
  if (percent(g, 50)) {
    rp_value *first = y;
    y = x;
    x = first;
  }
  if (element == RP_I1)
    return binary(g,
                  (rp_op)ONE_OF(g, RP_OP_AND, RP_OP_OR, RP_OP_XOR, RP_OP_XOR, RP_OP_ADD,
                                RP_OP_MULTIPLY, RP_OP_MAXIMUM, RP_OP_MINIMUM),
                  x, y);
  if (percent(g, 45)) return sum(g, percent(g, 60) ? RP_OP_ADD : RP_OP_SUBTRACT, x, y);
  if (percent(g, 35) || rp_is_complex(element)) return product(g, x, y);
  if (percent(g, 35))
    return noting(g, binary(g, percent(g, 50) ? RP_OP_MAXIMUM : RP_OP_MINIMUM, x, y),
                  either(facts_of(g, x), facts_of(g, y)));
  if (rp_is_integer(element)) return integer_binary(g, x, y);
  return binary(g, percent(g, 75) ? RP_OP_DIVIDE : RP_OP_REMAINDER, x, y);
}

rp_value *step_multiply_add(generator *g, rp_value *x) {
  if (x->type.element == RP_I1) return NULL;
  x = tamed(g, x, 4000, false);
  rp_value *scaled = product(g, x, tamed(g, value_like(g, x->type), 4000, false));
  rp_value *other = value_like(g, x->type);
  rp_op op = percent(g, 50) ? RP_OP_ADD : RP_OP_SUBTRACT;
  return percent(g, 50) ? sum(g, op, scaled, other) : sum(g, op, other, scaled);
}

static rp_value *comparison(generator *g, rp_value *x) {
  rp_value *y = value_like(g, x->type);
  rp_attrs attrs = {.compare = {between(g, RP_EQ, rp_is_complex(x->type.element) ? RP_NE : RP_LT)}};
  if (rp_is_float(x->type.element) && percent(g, 15)) {
    attrs.compare.order = RP_ORDER_TOTAL;
    x = with_one_nan(g, x);
    y = with_one_nan(g, y);
  }
  return rp_build(g->b, RP_OP_COMPARE, RP_VALUES(x, y), &attrs, type_like(x, RP_I1));
}

rp_value *step_select(generator *g, rp_value *x) {
  if (percent(g, 20)) return comparison(g, x);
  rp_value *y = value_like(g, x->type);
  facts known = either(facts_of(g, x), facts_of(g, y));
  rp_type other = {random_element(g), percent(g, 12) ? (rp_dims){0} : x->type.shape};
  if (percent(g, 15) && !rp_is_complex(x->type.element)) {
    rp_value *least = value_like(g, (rp_type){x->type.element, other.shape});
    return noting(g, rp_build(g->b, RP_OP_CLAMP, RP_VALUES(least, x, y), NULL, x->type),
                  either(known, facts_of(g, least)));
  }
  rp_value *test = comparison(g, percent(g, 50) ? x : value_like(g, other));
  return noting(
      g, percent(g, 50) ? rp_build_select(g->b, test, x, y) : rp_build_select(g->b, test, y, x),
      known);
}

// Many values of mixed types that are live at once, or one very deep chain, to run out of
// registers.
rp_value *step_tangle(generator *g, rp_value *x) {
  int64_t width = ONE_OF(g, 1, 6, 20, 40), length = ONE_OF(g, 30, 80, 250);
  if (length * g->repeats * (rp_type_count(x->type) + 20) > 1000000) return NULL;
  value_list outer = g->pool;
  g->pool = (value_list){0};
  for (int64_t i = 0; i < width; i++) RP_PUSH(g->arena, g->pool, x);
  step *const kinds[] = {step_binary, step_binary, step_binary,
                         step_unary,  step_select, step_multiply_add};
  for (int64_t i = 0; i < length; i++) {
    rp_value *from = g->pool.at[between(g, 0, width - 1)];
    if (percent(g, 4) || from->type.element == RP_I1) from = step_convert(g, from);
    rp_value *next = kinds[between(g, 0, RP_COUNT_OF(kinds) - 1)](g, from);
    if (next) g->pool.at[i % width] = next;
  }
  // A sum of integers forgets none of its terms.
  rp_value *total = converted(g, g->pool.at[0], RP_I32);
  for (int64_t i = 1; i < width; i++)
    total = binary(g, RP_OP_ADD, total, converted(g, g->pool.at[i], RP_I32));
  g->pool = outer;
  return converted(g, total, x->type.element);
}

rp_value *step_convert(generator *g, rp_value *x) { return converted(g, x, random_element(g)); }

rp_value *step_bitcast(generator *g, rp_value *x) {
  rp_element element = random_element(g);
  int from = rp_element_bits(x->type.element), to = rp_element_bits(element);
  if (rp_is_complex(element) || rp_is_complex(x->type.element) || from == 1 || to == 1) return NULL;
  if (from % to && to % from) return NULL;
  rp_dims shape = x->type.shape;
  if (from > to) shape = rp_dims_join(g->arena, shape, RP_DIMS(from / to));
  if (from < to && (!shape.count || shape.at[--shape.count] != to / from)) return NULL;
  if (!is_affordable(g, shape)) return NULL;
  return rp_build(g->b, RP_OP_BITCAST_CONVERT, RP_VALUES(with_one_nan(g, x)), NULL,
                  (rp_type){element, shape});
}

rp_value *step_map(generator *g, rp_value *x) {
  rp_value *y = value_like(g, x->type);
  rp_type scalar = rp_scalar_type(x->type.element);
  if (rp_is_complex(scalar.element)) return NULL;
  rp_value **in = rp_open_region(g->b, (rp_type[]){scalar, scalar}, 2)->parameters.at;
  rp_value *larger =
      rp_build_select(g->b, rp_build_compare(g->b, RP_GT, in[0], in[1]), in[0], in[1]);
  rp_region *region = rp_close_region(g->b, RP_VALUES(larger));
  rp_attrs attrs = {.dimensions = rp_dims_range(g->arena, 0, rp_rank(x))};
  rp_node_spec spec = {RP_OP_MAP, RP_VALUES(x, y), &attrs, &x->type, 1, &region, 1};
  return noting(g, rp_build_node(g->b, &spec).at[0], either(facts_of(g, x), facts_of(g, y)));
}

// Numbers between 1/7 and about 5 that use all their digits, so that sums of them round.
static rp_value *rough_positive(generator *g, rp_value *x) {
  x = unary(g, RP_OP_ABS, tamed(g, x, 30, true));
  x = binary(g, RP_OP_ADD, x, small_constant(g, x->type, 1));
  return binary(g, RP_OP_DIVIDE, x, small_constant(g, x->type, 7));
}

static void add_elementary(generator *g, rp_value *x) {
  rp_op op = (rp_op)ONE_OF(g, RP_OP_EXP, RP_OP_EXP2, RP_OP_LOG2, RP_OP_EXPM1, RP_OP_LOG,
                           RP_OP_LOG1P, RP_OP_SINE, RP_OP_COSINE, RP_OP_TAN, RP_OP_TANH,
                           RP_OP_LOGISTIC, RP_OP_RSQRT, RP_OP_CBRT, RP_OP_ATAN2, RP_OP_POWER);
  rp_value *result =
      rp_ops[op].operands == 1 ? unary(g, op, x) : binary(g, op, x, value_like(g, x->type));
  if (percent(g, 30)) result = percent(g, 50) ? step_transpose(g, result) : step_pad(g, result);
  if (result) add_result(g, result, (tolerance){rp_is_narrow_float(x->type.element) ? 1 : 3});
}

// The operand stays off the axes, where the branch cuts and poles are.
static void add_complex_function(generator *g, rp_value *x) {
  rp_value *real = rough_positive(g, x), *imag = rough_positive(g, value_like(g, x->type));
  if (percent(g, 50)) imag = unary(g, RP_OP_NEGATE, imag);
  rp_type type = type_like(x, x->type.element == RP_F64 ? RP_C128 : RP_C64);
  rp_value *z = rp_build(g->b, RP_OP_COMPLEX, RP_VALUES(real, imag), NULL, type);
  rp_op op = (rp_op)ONE_OF(g, RP_OP_EXP, RP_OP_LOG1P, RP_OP_SQRT, RP_OP_RSQRT, RP_OP_SINE,
                           RP_OP_COSINE, RP_OP_TANH, RP_OP_SIGN, RP_OP_DIVIDE, RP_OP_MULTIPLY);
  rp_value *result = rp_ops[op].operands == 1
                         ? unary(g, op, z)
                         : binary(g, op, tamed(g, value_like(g, type), 99, true), z);
  add_result(g, result, (tolerance){16});
}

static void add_fft(generator *g, rp_value *x) {
  int64_t rank = (int64_t)rp_rank(x), count = between(g, 1, rp_min(rank, 3));
  if (!rank || !rp_type_count(x->type) || rp_type_count(x->type) > 1500) return;
  rp_attrs attrs = {.fft = {between(g, 0, 3), {x->type.shape.at + rank - count, (size_t)count}}};
  rp_type whole = type_like(x, x->type.element == RP_F64 ? RP_C128 : RP_C64);
  rp_type half = {whole.element, rp_dims_copy(g->arena, whole.shape)};
  half.shape.at[rank - 1] = half.shape.at[rank - 1] / 2 + 1;
  rp_type from[] = {whole, whole, x->type, half}, to[] = {whole, whole, half, x->type};
  rp_value *input = tamed(g, fitted(g, x, from[attrs.fft.type]), 99, true);
  // A real inverse ignores part of its input, and the rest must leave a norm to measure against.
  input = binary(g, RP_OP_ADD, input, small_constant(g, input->type, 100));
  add_result(g, rp_build(g->b, RP_OP_FFT, RP_VALUES(input), &attrs, to[attrs.fft.type]),
             (tolerance){64, true});
}

// Sums of positive terms, whose bits show whether the order of addition is always the same.
static void add_rounded_sum(generator *g, rp_value *x) {
  rp_dims dimensions = random_subset(g, rp_rank(x), 60);
  rp_dims kept = rp_dims_others(g->arena, rp_rank(x), dimensions);
  double terms = (double)rp_dims_product(rp_dims_pick(g->arena, x->type.shape, dimensions));
  if (!is_affordable(g, rp_dims_pick(g->arena, x->type.shape, kept))) return;
  rp_value *zero = small_constant(g, rp_scalar_type(x->type.element), 0);
  x = rough_positive(g, x);
  rp_value *y = rough_positive(g, value_like(g, x->type)), *result;
  switch (between(g, 0, 3)) {
  case 0: result = binary(g, RP_OP_ADD, binary(g, RP_OP_MULTIPLY, x, y), x); break;
  case 1:
    result = rp_build_reduce(g->b, RP_OP_ADD, binary(g, RP_OP_MULTIPLY, x, y), zero, dimensions);
    break;
  case 2: {
    rp_dot dot = {.lhs_contracting = dimensions, .rhs_contracting = dimensions};
    if (rp_type_count(x->type) > 1500) dot.lhs_batch = dot.rhs_batch = kept;
    if (!dot.lhs_batch.count && rp_dims_product(rp_dims_pick(g->arena, x->type.shape, kept)) > 100)
      return;
    result = rp_build_dot(g->b, x, y, dot, x->type.element);
    break;
  }
  default: {
    rp_value *largest = broadcast_to(g, rp_build_reduce(g->b, RP_OP_MAXIMUM, x, zero, dimensions),
                                     kept, x->type.shape);
    rp_value *powers = unary(g, RP_OP_EXP, binary(g, RP_OP_SUBTRACT, x, largest));
    rp_value *total = rp_build_reduce(g->b, RP_OP_ADD, powers, zero, dimensions);
    result = binary(g, RP_OP_DIVIDE, powers, broadcast_to(g, total, kept, x->type.shape));
  }
  }
  add_result(g, result, (tolerance){12 + terms});
}

void add_approximate_result(generator *g, rp_value *x) {
  if (percent(g, 40)) {
    add_elementary(g, rp_is_float(x->type.element) && rp_element_bits(x->type.element) >= 16
                          ? x
                          : converted(g, x, RP_F32));
    return;
  }
  x = converted(g, x, rp_real_element(x->type.element) == RP_F64 ? RP_F64 : RP_F32);
  if (percent(g, 70)) add_rounded_sum(g, x);
  else if (percent(g, 50)) add_complex_function(g, x);
  else add_fft(g, x);
}
