// Random numbers as element-wise ops on counters: Threefry-2x32-20 and Philox-4x32-10 (Salmon and
// others, 2011). They give the bits that XLA:CPU gives, where the default is Philox.
#include <math.h>

#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

static rp_value *with_constant(rp_builder *b, rp_op op, rp_value *x, int64_t constant) {
  return rp_build_binary(b, op, x, rp_build_integer(b, x->type, constant));
}

// A scalar `y` stands for all elements.
static rp_value *with_scalar(rp_builder *b, rp_op op, rp_value *x, rp_value *y) {
  return rp_build_binary(b, op, x, rp_build_splat(b, y, x->type.shape));
}

static void split_words(rp_builder *b, rp_value *x, rp_value **words) {
  words[0] = rp_build_convert(b, x, RP_U32);
  words[1] = rp_build_convert(b, with_constant(b, RP_OP_SHIFT_RIGHT_LOGICAL, x, 32), RP_U32);
}

static rp_value *join_words(rp_builder *b, rp_value *const *words) {
  rp_value *high = with_constant(b, RP_OP_SHIFT_LEFT, rp_build_convert(b, words[1], RP_U64), 32);
  return rp_build_binary(b, RP_OP_OR, rp_build_convert(b, words[0], RP_U64), high);
}

static void threefry_rounds(rp_builder *b, rp_value *key, rp_value **words) {
  static const int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  rp_value *keys[3];
  split_words(b, key, keys);
  keys[2] =
      with_constant(b, RP_OP_XOR, rp_build_binary(b, RP_OP_XOR, keys[0], keys[1]), 0x1bd11bda);
  for (int group = 0;; group++) {
    words[0] = with_scalar(b, RP_OP_ADD, words[0], keys[group % 3]);
    words[1] = with_scalar(b, RP_OP_ADD, words[1],
                           with_constant(b, RP_OP_ADD, keys[(group + 1) % 3], group));
    if (group == 5) return;
    for (int round = 0; round < 4; round++) {
      int rotation = rotations[group % 2][round];
      words[0] = rp_build_binary(b, RP_OP_ADD, words[0], words[1]);
      rp_value *up = with_constant(b, RP_OP_SHIFT_LEFT, words[1], rotation);
      rp_value *down = with_constant(b, RP_OP_SHIFT_RIGHT_LOGICAL, words[1], 32 - rotation);
      words[1] = rp_build_binary(b, RP_OP_XOR, rp_build_binary(b, RP_OP_OR, up, down), words[0]);
    }
  }
}

static void philox_rounds(rp_builder *b, rp_value *key, rp_value **words) {
  static const int64_t multipliers[] = {0xcd9e8d57, 0xd2511f53}, steps[] = {0x9e3779b9, 0xbb67ae85};
  rp_value *keys[2];
  split_words(b, key, keys);
  for (int round = 0; round < 10; round++) {
    rp_value *factors[] = {words[2], words[0]};
    for (size_t half = 0; half < 2; half++) {
      rp_value *product[2], *wide = rp_build_convert(b, factors[half], RP_U64);
      split_words(b, with_constant(b, RP_OP_MULTIPLY, wide, multipliers[half]), product);
      rp_value *mixed = rp_build_binary(b, RP_OP_XOR, product[1], words[2 * half + 1]);
      words[2 * half] = with_scalar(b, RP_OP_XOR, mixed,
                                    with_constant(b, RP_OP_ADD, keys[half], round * steps[half]));
      words[2 * half + 1] = product[0];
    }
  }
}

// start, start + 1, ... in row-major order.
static rp_value *counters(rp_builder *b, rp_value *start, rp_dims shape) {
  rp_value *line = rp_build_iota(b, (rp_type){RP_U64, RP_DIMS(rp_dims_product(shape))}, 0);
  return with_scalar(b, RP_OP_ADD, rp_build_reshape(b, line, shape), start);
}

// Takes from each part in turn along `dimension`, until that has `size` elements.
static rp_value *interleave(rp_builder *b, rp_values parts, int64_t dimension, int64_t size) {
  rp_dims shape = rp_dims_copy(b->arena, parts.at[0]->type.shape);
  size_t split = (size_t)dimension + 1;
  rp_dims apart =
      rp_dims_join(b->arena, rp_dims_join(b->arena, (rp_dims){shape.at, split}, RP_DIMS(1)),
                   (rp_dims){shape.at + split, shape.count - split});
  for (size_t i = 0; i < parts.count; i++) parts.at[i] = rp_build_reshape(b, parts.at[i], apart);
  shape.at[dimension] *= (int64_t)parts.count;
  rp_value *all = rp_build_reshape(b, rp_build_concatenate(b, parts, dimension + 1), shape);
  return rp_build_slice_in_dim(b, all, dimension, 0, size, 1);
}

// Each generator advances `state` and returns ui64 elements if `is_wide`, or else ui32, as many as
// `shape` has.

static rp_value *threefry(rp_builder *b, rp_values state, rp_dims shape, bool is_wide) {
  if (!shape.count) shape = rp_dims_filled(b->arena, 1, 1);
  // A block's two words are neighbours along the first even dimension, or else the longest.
  int64_t paired = 0;
  for (int64_t d = 1; d < (int64_t)shape.count && shape.at[paired] % 2; d++)
    if (shape.at[d] % 2 == 0 || shape.at[d] > shape.at[paired]) paired = d;
  rp_dims blocks = rp_dims_copy(b->arena, shape);
  if (!is_wide) blocks.at[paired] = rp_ceil_div(blocks.at[paired], 2);

  rp_value *words[2];
  split_words(b, counters(b, state.at[1], blocks), words);
  threefry_rounds(b, state.at[0], words);
  state.at[1] = with_constant(b, RP_OP_ADD, state.at[1], rp_dims_product(blocks));
  return is_wide ? join_words(b, words)
                 : interleave(b, (rp_values){words, 2}, paired, shape.at[paired]);
}

// The high half of a 128-bit counter whose low half has gone from `start` to `low`.
static rp_value *carried(rp_builder *b, rp_value *high, rp_value *start, rp_value *low) {
  rp_value *wrapped = rp_build_compare(b, RP_LT, low, rp_build_splat(b, start, low->type.shape));
  return with_scalar(b, RP_OP_ADD, rp_build_convert(b, wrapped, RP_U64), high);
}

static rp_value *philox(rp_builder *b, rp_values state, rp_dims shape, bool is_wide) {
  int64_t count = rp_dims_product(shape), blocks = rp_ceil_div(count, is_wide ? 2 : 4);
  // A state of two words lends its key to the counter.
  rp_value *start = state.at[1], *high = state.at[state.count > 2 ? 2 : 0];
  rp_value *words[4], *low = counters(b, start, RP_DIMS(blocks));
  split_words(b, low, words);
  split_words(b, carried(b, high, start, low), words + 2);
  philox_rounds(b, state.at[0], words);
  state.at[1] = with_constant(b, RP_OP_ADD, start, blocks);
  if (state.count > 2) state.at[2] = carried(b, high, start, state.at[1]);
  if (!is_wide) return interleave(b, (rp_values){words, 4}, 0, count);
  rp_value *first = join_words(b, words);
  return interleave(b, RP_VALUES(first, join_words(b, words + 2)), 0, count);
}

static void expand_bit_generator(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_type state_type = node->operands.at[0]->type, type = node->results.at[1]->type;
  int bits = rp_element_bits(type.element);
  if (rp_unsigned_element(bits) == RP_ELEMENT_COUNT)
    rp_fail_at(b->arena, node, RP_UNIMPLEMENTED, "it cannot yield %s",
               rp_elements[type.element].name);

  // JAX's state is of 32-bit words, which are 64-bit ones in memory.
  int64_t count = rp_type_bytes(state_type) / 8;
  rp_type wide = {RP_U64, RP_DIMS(count)}, grouped = state_type;
  if (state_type.shape.at[0] != count) grouped.shape = rp_dims_copy(b->arena, RP_DIMS(count, 2));
  rp_value *packed = rp_build_reshape(b, node->operands.at[0], grouped.shape);
  packed = rp_build(b, RP_OP_BITCAST_CONVERT, RP_VALUES(packed), NULL, wide);
  rp_values state = rp_values_new(b->arena, (size_t)count);
  for (int64_t i = 0; i < count; i++)
    state.at[i] = rp_build_reshape(b, rp_build_slice_in_dim(b, packed, 0, i, 1, 1), (rp_dims){0});

  rp_value *words =
      (node->attrs->rng == RP_RNG_THREEFRY ? threefry : philox)(b, state, type.shape, bits == 64);
  words = rp_build_convert(b, rp_build_reshape(b, words, type.shape), rp_unsigned_element(bits));
  results[1] = rp_build_bitcast(b, words, type.element);

  for (int64_t i = 0; i < count; i++) state.at[i] = rp_build_reshape(b, state.at[i], RP_DIMS(1));
  packed = rp_build(b, RP_OP_BITCAST_CONVERT, RP_VALUES(rp_build_concatenate(b, state, 0)), NULL,
                    grouped);
  results[0] = rp_build_reshape(b, packed, state_type.shape);
}

// Bits that differ at each execution.
static rp_value *fresh_bits(rp_builder *b, rp_dims shape) {
  rp_attrs attrs = {.custom_call = {rp_bytes_of(RP_SEED_CALL), 4, true}};
  rp_value *key = rp_build(b, RP_OP_CUSTOM_CALL, (rp_values){0}, &attrs, rp_scalar_type(RP_U64));
  rp_values state = RP_VALUES(key, rp_build_bits(b, key->type, 0));
  return rp_build_reshape(b, threefry(b, state, shape, true), shape);
}

static rp_value *scaled(rp_builder *b, rp_value *x, double factor) {
  return rp_build_binary(b, RP_OP_MULTIPLY, x, rp_build_number(b, x->type, factor));
}

// In [0, 1).
static rp_value *fresh_fractions(rp_builder *b, rp_element element, rp_dims shape) {
  int digits = rp_elements[element].mantissa_bits + 1;
  rp_value *top = with_constant(b, RP_OP_SHIFT_RIGHT_LOGICAL, fresh_bits(b, shape), 64 - digits);
  return scaled(b, rp_build_convert(b, top, element), ldexp(1, -digits));
}

// By Box and Muller's method.
static rp_value *fresh_normals(rp_builder *b, rp_element element, rp_dims shape) {
  rp_value *logarithm =
      rp_build_unary(b, RP_OP_LOG1P, scaled(b, fresh_fractions(b, element, shape), -1));
  rp_value *radius = rp_build_unary(b, RP_OP_SQRT, scaled(b, logarithm, -2));
  rp_value *angle = scaled(b, fresh_fractions(b, element, shape), 2 * M_PI);
  return rp_build_binary(b, RP_OP_MULTIPLY, radius, rp_build_unary(b, RP_OP_COSINE, angle));
}

static rp_value *expand_rng(rp_builder *b, const rp_node *node) {
  rp_type type = rp_result_type(node);
  rp_element work = !rp_is_float(type.element) ? RP_U64 : type.element == RP_F64 ? RP_F64 : RP_F32;
  bool is_uniform = node->attrs->rng == RP_RNG_UNIFORM;
  rp_value *first = rp_build_convert(b, node->operands.at[0], work);
  rp_value *spread = rp_build_convert(b, node->operands.at[1], work), *x;
  if (is_uniform) spread = rp_build_binary(b, RP_OP_SUBTRACT, spread, first);
  if (work == RP_U64)
    x = with_scalar(b, RP_OP_REMAINDER, fresh_bits(b, type.shape),
                    with_constant(b, RP_OP_MAXIMUM, spread, 1));
  else
    x = with_scalar(b, RP_OP_MULTIPLY,
                    (is_uniform ? fresh_fractions : fresh_normals)(b, work, type.shape), spread);
  x = rp_build_convert(b, with_scalar(b, RP_OP_ADD, x, first), type.element);
  if (!is_uniform || work == RP_U64) return x;
  // Rounding must not reach the open end.
  rp_value *is_end =
      rp_build_compare(b, RP_EQ, x, rp_build_splat(b, node->operands.at[1], type.shape));
  return rp_build_select(b, is_end, rp_build_splat(b, node->operands.at[0], type.shape), x);
}

bool rp_expand_random(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op == RP_OP_RNG) results[0] = expand_rng(b, node);
  else if (node->op == RP_OP_RNG_BIT_GENERATOR) expand_bit_generator(b, node, results);
  else return false;
  return true;
}
