// The driver for CUDA and for HIP, whose module and compiler interfaces mirror CUDA's call for
// call. A process uses at most one of the two through any one plugin.
#pragma once

#include "gpu/drivers/cuda_abi.h"
#include "gpu/drivers/driver.h"

#define RP_CALL_FIELD(field, cuda, hip, ...) int (*field)(__VA_ARGS__);
typedef struct {
  RP_DRIVER_CALLS(RP_CALL_FIELD)
  RP_COMPILER_CALLS(RP_CALL_FIELD)
} rp_vendor_calls;
#undef RP_CALL_FIELD

// What differs between the two.
typedef struct {
  const char *name, *driver_name, *compiler_name;
  const char *const *driver_files;
  const rp_symbol *driver_symbols;
  rp_status (*load_compiler)(int device, rp_vendor_calls *table);
  const char *(*describe)(int error);
  int (*make_current)(int ordinal, int device);
  const char *options[3]; // For the compiler.
  size_t stream_bytes;    // A vendor may extend rp_vendor_stream.
} rp_vendor;

typedef struct {
  rp_stream base;
  void *event;
} rp_vendor_stream;

// Null stands for success. `doing` completes "failed while".
rp_status rp_vendor_check(int error, const char *doing);

// Takes the devices that are like the first, whose handle it gives. `vendor` must last.
rp_status rp_vendor_open(const rp_vendor *vendor, rp_accelerator *devices, int *first);

// The rest of rp_gpu_driver.
rp_status rp_vendor_build(const char *source, size_t kernel_count, void **out);
void rp_vendor_unload(void *module);
void *rp_vendor_allocate(int ordinal, size_t size_bytes);
void rp_vendor_release(int ordinal, void *memory);
rp_status rp_vendor_create_stream(int ordinal, rp_stream **out);
rp_status rp_vendor_enter(rp_stream *stream);
rp_status rp_vendor_copy(rp_stream *stream, void *to, const void *from, size_t size_bytes,
                         rp_copy_direction direction);
rp_status rp_vendor_launch(rp_stream *stream, void *module, const rp_kernel_call *call);
rp_status rp_vendor_wait(rp_stream *stream);
rp_status rp_vendor_wait_for_foreign(void *native);

#define RP_VENDOR_DRIVER                                                                \
  .build = rp_vendor_build, .unload = rp_vendor_unload, .allocate = rp_vendor_allocate, \
  .release = rp_vendor_release, .create_stream = rp_vendor_create_stream,               \
  .enter = rp_vendor_enter, .copy = rp_vendor_copy, .launch = rp_vendor_launch,         \
  .wait = rp_vendor_wait, .wait_for_foreign = rp_vendor_wait_for_foreign
