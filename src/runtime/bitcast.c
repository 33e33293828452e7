#include "runtime/bitcast.h"

#include "runtime/allocator.h"

// How many of the bits of each stored byte count.
static int bits_per_byte(const rp_shape *shape) {
  return shape->element == RP_I1 ? 8 : (int)rp_min(rp_element_bits(shape->element), 8);
}

static void repack(const uint8_t *from, int from_bits, uint8_t *to, int to_bits, size_t to_bytes) {
  unsigned pending = 0;
  int pending_bits = 0;
  for (size_t i = 0; i < to_bytes; i++) {
    for (; pending_bits < to_bits; pending_bits += from_bits)
      pending |= (*from++ & ((1u << from_bits) - 1)) << pending_bits;
    to[i] = (uint8_t)(pending & ((1u << to_bits) - 1));
    pending >>= to_bits;
    pending_bits -= to_bits;
  }
}

static rp_status read_bytes(rp_buffer *source, void *to) {
  rp_event *done = NULL;
  rp_status status = rp_buffer_bytes_to_host(source, 0, source->shape.size_bytes, to, &done);
  if (!status) status = rp_event_await(done);
  rp_event_release(done);
  return status;
}

static rp_status copy_repacked(rp_buffer *source, const rp_shape *shape, rp_buffer **out) {
  if (shape->minor_to_major || source->shape.minor_to_major)
    return rp_error(RP_UNIMPLEMENTED, "a bitcast of narrow elements needs row-major layouts");
  size_t from_bytes = (size_t)source->shape.size_bytes, to_bytes = (size_t)shape->size_bytes;
  uint8_t *from = rp_allocate(from_bytes + to_bytes);
  if (!from) return rp_allocation_failure(from_bytes + to_bytes);
  rp_status status = read_bytes(source, from);
  if (!status) {
    uint8_t *to = from + from_bytes;
    repack(from, bits_per_byte(&source->shape), to, bits_per_byte(shape), to_bytes);
    status = rp_buffer_from_host(source->memory, shape, to, NULL, out);
  }
  rp_deallocate(from, from_bytes + to_bytes);
  return status;
}

rp_status rp_buffer_bitcast(rp_buffer *source, const rp_shape *shape, rp_buffer **out) {
  int from_bits = bits_per_byte(&source->shape), to_bits = bits_per_byte(shape);
  if (rp_saturating_multiply(source->shape.size_bytes, from_bits) !=
      rp_saturating_multiply(shape->size_bytes, to_bits))
    return rp_error(RP_INVALID_ARGUMENT, "cannot bitcast %s to %s, which has another size",
                    rp_shape_describe(&source->shape).text, rp_shape_describe(shape).text);
  return from_bits == to_bits ? rp_buffer_share(source, shape, out)
                              : copy_repacked(source, shape, out);
}
