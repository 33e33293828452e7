// The counter-based generators Threefry-2x32-20 and Philox-4x32-10 (Salmon and others, 2011), with
// their words in the places where XLA puts them.
#include <math.h>

#include "base/os.h"
#include "eval/evaluator.h"

static uint64_t threefry(uint64_t key, uint64_t counter) {
  static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  uint32_t keys[] = {(uint32_t)key, (uint32_t)(key >> 32),
                     (uint32_t)(key ^ key >> 32 ^ 0x1bd11bda)};
  uint32_t x = (uint32_t)counter + keys[0], y = (uint32_t)(counter >> 32) + keys[1];
  for (uint32_t round = 0; round < 20; round++) {
    int rotation = rotations[round % 8];
    x += y;
    y = (y << rotation | y >> (32 - rotation)) ^ x;
    if (round % 4 != 3) continue;
    uint32_t injection = round / 4 + 1;
    x += keys[injection % 3];
    y += keys[(injection + 1) % 3] + injection;
  }
  return (uint64_t)y << 32 | x;
}

static void philox(uint64_t key, uint64_t low, uint64_t high, uint32_t *words) {
  uint32_t keys[] = {(uint32_t)key, (uint32_t)(key >> 32)};
  memcpy(words, (uint64_t[]){low, high}, 4 * sizeof *words);
  for (int round = 0; round < 10; round++) {
    uint64_t first = words[0] * UINT64_C(0xd2511f53), second = words[2] * UINT64_C(0xcd9e8d57);
    words[0] = (uint32_t)(second >> 32) ^ words[1] ^ keys[0];
    words[1] = (uint32_t)second;
    words[2] = (uint32_t)(first >> 32) ^ words[3] ^ keys[1];
    words[3] = (uint32_t)first;
    keys[0] += 0x9e3779b9;
    keys[1] += 0xbb67ae85;
  }
}

static void set_low_bits(rp_tensor x, int64_t index, uint64_t bits) {
  rp_tensor_set(x, index, (rp_item){rp_integer_to_bits(x.type.element, (int64_t)bits)});
}

// The two words of a block go to neighbours along the first even dimension, or else the longest.
static int64_t paired_dimension(rp_dims shape) {
  size_t longest = 0;
  for (size_t d = 0; d < shape.count; d++) {
    if (shape.at[d] % 2 == 0) return (int64_t)d;
    if (shape.at[d] > shape.at[longest]) longest = d;
  }
  return (int64_t)longest;
}

static void fill_threefry(rp_arena *arena, rp_tensor result, uint64_t *state) {
  int64_t count = rp_type_count(result.type);
  if (rp_element_bits(result.type.element) == 64 || count <= 1) {
    for (int64_t i = 0; i < count; i++) set_low_bits(result, i, threefry(state[0], state[1]++));
    return;
  }
  int64_t dimension = paired_dimension(result.type.shape), length = result.type.shape.at[dimension];
  int64_t stride = rp_dims_strides(arena, result.type.shape).at[dimension];
  for (int64_t i = 0; i < count; i++) {
    int64_t position = i / stride % length;
    if (position % 2) continue;
    uint64_t block = threefry(state[0], state[1]++);
    set_low_bits(result, i, block);
    if (position + 1 < length) set_low_bits(result, i + stride, block >> 32);
  }
}

static void fill_philox(rp_tensor result, uint64_t *state, size_t state_count) {
  // A state of two words lends its key to the counter.
  uint64_t high = state[state_count > 2 ? 2 : 0];
  int64_t per_block = rp_element_bits(result.type.element) == 64 ? 2 : 4;
  uint32_t words[4];
  for (int64_t i = 0, count = rp_type_count(result.type); i < count; i++) {
    if (i % per_block == 0) {
      philox(state[0], state[1], high, words);
      high += ++state[1] == 0;
    }
    set_low_bits(result, i,
                 rp_element_load(per_block == 2 ? RP_U64 : RP_U32, words, i % per_block));
  }
  if (state_count > 2) state[2] = high;
}

void rp_eval_rng_bit_generator(const rp_eval_step *step) {
  // JAX's state is four 32-bit words, which are two 64-bit ones in memory.
  uint64_t state[3];
  size_t state_bytes = (size_t)rp_type_bytes(step->in[0].type);
  memcpy(state, step->in[0].data, state_bytes);
  if (step->attrs->rng == RP_RNG_THREEFRY) fill_threefry(step->arena, step->out[1], state);
  else fill_philox(step->out[1], state, state_bytes / sizeof *state);
  memcpy(step->out[0].data, state, state_bytes);
}

// In [0, 1).
static double unit_interval(uint64_t bits) { return (double)(bits >> 11) * 0x1p-53; }

static rp_item draw(const rp_eval_step *step, uint64_t key, uint64_t index) {
  rp_element element = step->out->type.element;
  rp_item a = rp_tensor_get(step->in[0], 0), b = rp_tensor_get(step->in[1], 0);
  uint64_t bits = threefry(key, 2 * index);
  if (!rp_is_float(element)) {
    uint64_t range = rp_integer_to_bits(element, (int64_t)(b.bits - a.bits));
    return (rp_item){rp_integer_to_bits(element, (int64_t)(a.bits + (range ? bits % range : 0)))};
  }
  rp_number x = rp_item_number(element, a), y = rp_item_number(element, b);
  if (step->attrs->rng == RP_RNG_NORMAL) {
    double angle = 2 * M_PI * unit_interval(threefry(key, 2 * index + 1));
    return rp_number_item(element, x + y * sqrt(-2 * log1p(-unit_interval(bits))) * cos(angle));
  }
  rp_item drawn = rp_number_item(element, x + (y - x) * unit_interval(bits));
  return drawn.bits == b.bits ? a : drawn; // Rounding must not reach the open end.
}

void rp_eval_rng(const rp_eval_step *step) {
  uint64_t key = rp_fresh_seed();
  for (int64_t i = 0, count = rp_type_count(step->out->type); i < count; i++)
    rp_tensor_set(*step->out, i, draw(step, key, (uint64_t)i));
}
