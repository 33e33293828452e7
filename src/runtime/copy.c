#include "runtime/copy.h"

#include "base/memory.h"
#include "runtime/allocator.h"

rp_accelerator *_Atomic rp_device_accelerator;

__attribute__((weak)) const char *rp_accelerator_platform(void) { return NULL; }

static rp_status move(const rp_device *device, void *to, const void *from, const rp_shape *shape,
                      rp_copy_direction direction) {
  rp_accelerator *accelerator = rp_device_accelerator;
  if (!shape->size_bytes) return RP_OK;
  return accelerator->copy(accelerator, device->ordinal, to, from, (size_t)shape->size_bytes,
                           direction);
}

static rp_status rearrange(const rp_shape *to_shape, void *to, const rp_shape *from_shape,
                           const void *from, int threads) {
  int64_t *strides = NULL;
  if (to_shape->minor_to_major || from_shape->minor_to_major) {
    strides = rp_calloc(from_shape->rank, sizeof *strides);
    if (!strides) return rp_out_of_memory();
    rp_shape_byte_strides(from_shape, strides);
  }
  rp_copy_to_dense(to_shape, to, from, strides, threads);
  rp_free(strides);
  return RP_OK;
}

rp_status rp_copy_from_device(const rp_device *to_device, const rp_shape *to_shape, void *to,
                              const rp_device *from_device, const rp_shape *from_shape,
                              const void *from, int threads) {
  if (!rp_device_accelerator) return rearrange(to_shape, to, from_shape, from, threads);
  if (to_device == from_device) return move(to_device, to, from, to_shape, RP_ON_DEVICE);
  if (!to_device && rp_shape_equal(to_shape, from_shape))
    return move(from_device, to, from, to_shape, RP_TO_HOST);

  size_t bytes = (size_t)to_shape->size_bytes;
  void *staged = rp_allocate(bytes);
  if (!staged) return rp_allocation_failure(bytes);
  rp_status status = move(from_device, staged, from, from_shape, RP_TO_HOST);
  if (!status)
    status = to_device ? move(to_device, to, staged, to_shape, RP_TO_DEVICE)
                       : rearrange(to_shape, to, from_shape, staged, threads);
  rp_deallocate(staged, bytes);
  return status;
}

bool rp_lies_densely(const rp_shape *shape, const int64_t *byte_strides) {
  if (!byte_strides) return !shape->minor_to_major;
  int64_t stride = rp_element_bytes(shape->element);
  for (size_t i = 0; i < shape->rank; i++) {
    int64_t d = rp_shape_minor(shape, i);
    if (shape->dims[d] > 1 && byte_strides[d] != stride) return false;
    stride = rp_saturating_multiply(stride, shape->dims[d]);
  }
  return true;
}

static rp_status gather(const rp_shape *shape, void *to, const void *from,
                        const int64_t *byte_strides, int threads) {
  rp_shape row_major = *shape;
  row_major.minor_to_major = NULL;
  if (!from) memset(to, 0, (size_t)shape->size_bytes);
  else if (byte_strides) rp_copy_to_dense(shape, to, from, byte_strides, threads);
  else return rearrange(shape, to, &row_major, from, threads);
  return RP_OK;
}

rp_status rp_copy_from_host(const rp_device *device, const rp_shape *shape, void *to,
                            const void *from, const int64_t *byte_strides, int threads) {
  if (!rp_device_accelerator) return gather(shape, to, from, byte_strides, threads);
  if (from && rp_lies_densely(shape, byte_strides))
    return move(device, to, from, shape, RP_TO_DEVICE);

  size_t bytes = (size_t)shape->size_bytes;
  void *staged = rp_allocate(bytes);
  if (!staged) return rp_allocation_failure(bytes);
  rp_status status = gather(shape, staged, from, byte_strides, threads);
  if (!status) status = move(device, to, staged, shape, RP_TO_DEVICE);
  rp_deallocate(staged, bytes);
  return status;
}
