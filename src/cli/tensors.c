#include "cli/tensors.h"

#include <math.h>

#include "base/abi.h"

void *rp_aligned_bytes(rp_arena *arena, int64_t size_bytes) {
  char *memory = RP_NEW_ARRAY(arena, char, (size_t)size_bytes + RP_BUFFER_ALIGNMENT);
  return memory + (0 - (uintptr_t)memory) % RP_BUFFER_ALIGNMENT;
}

rp_tensor rp_new_tensor(rp_arena *arena, rp_type type) {
  return (rp_tensor){type, rp_aligned_bytes(arena, rp_type_bytes(type))};
}

rp_tensor rp_tiled_tensor(rp_arena *arena, rp_type type, const void *tile, int64_t tile_bytes) {
  rp_tensor tensor = rp_new_tensor(arena, type);
  for (int64_t at = 0, size = rp_type_bytes(type); at < size; at += tile_bytes)
    memcpy((char *)tensor.data + at, tile, (size_t)tile_bytes);
  return tensor;
}

rp_tensor rp_tensor_of_literal(rp_arena *arena, rp_type type, rp_literal literal) {
  return rp_tiled_tensor(arena, type, literal.data,
                         literal.is_splat ? rp_element_bytes(type.element) : rp_type_bytes(type));
}

static uint64_t next_random(uint64_t *state) {
  *state += 0x9e3779b97f4a7c15u;
  return rp_hash_mix(rp_hash_mix(0, *state), *state >> 32);
}

// Integers are small, since they are mostly indices and loop counts.
rp_tensor rp_random_tensor(rp_arena *arena, rp_type type, uint64_t state) {
  rp_tensor tensor = rp_new_tensor(arena, type);
  rp_element element = rp_real_element(tensor.type.element);
  int64_t count = element == RP_TOKEN ? 0 : rp_type_bytes(tensor.type) / rp_element_bytes(element);
  for (int64_t i = 0; i < count; i++) {
    uint64_t random = next_random(&state);
    double value = (double)(random >> 11) * 0x1p-52 - 1;
    if (rp_is_unsigned_float(element)) value = fabs(value);
    rp_element_store(element, tensor.data, i,
                     rp_is_float(element) ? rp_float_to_bits(element, value)
                                          : rp_integer_to_bits(element, (int64_t)(random >> 61)));
  }
  return tensor;
}

void rp_spread_floats(rp_tensor tensor, uint64_t state) {
  rp_element element = rp_real_element(tensor.type.element);
  if (!rp_is_float(element)) return;
  uint64_t half_range = UINT64_C(1) << (rp_elements[element].exponent_bits - 1);
  for (int64_t i = 0; i < rp_type_bytes(tensor.type) / rp_element_bytes(element); i++) {
    double value = rp_float_from_bits(element, rp_element_load(element, tensor.data, i));
    int exponent = (int)(next_random(&state) % (2 * half_range - 1)) - (int)(half_range - 1);
    rp_element_store(element, tensor.data, i, rp_float_to_bits(element, ldexp(value, exponent)));
  }
}
