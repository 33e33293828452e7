// Copies arrays between the memories of the client and of devices. A null device stands for the
// client. Any thread may call, and a copy has ended when the call returns.
#pragma once

#include "runtime/accelerator.h"
#include "runtime/device.h"
#include "runtime/shape.h"

// Between two dense arrangements of one array, which on two devices must be the same.
rp_status rp_copy_from_device(const rp_device *to_device, const rp_shape *to_shape, void *to,
                              const rp_device *from_device, const rp_shape *from_shape,
                              const void *from, int threads);

// Whether an array with these strides is arranged as `shape` says. Null strides mean row-major.
bool rp_lies_densely(const rp_shape *shape, const int64_t *byte_strides);

// Null strides mean row-major, and a null source zeros.
rp_status rp_copy_from_host(const rp_device *device, const rp_shape *shape, void *to,
                            const void *from, const int64_t *byte_strides, int threads);
