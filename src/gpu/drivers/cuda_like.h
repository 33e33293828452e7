// The driver for CUDA and for HIP, whose module and compiler interfaces mirror CUDA's call for
// call. A process uses at most one of the two through any one plugin.
#pragma once

#include "gpu/drivers/driver.h"

// Each returns zero or an error. A device address is 64 bits wide, and a device an int.
// clang-format off
#define RP_DRIVER_CALLS(X)                                                                          \
  /* field        CUDA                     HIP                          parameters */               \
  X(init,         cuInit,                  hipInit,                     unsigned)                   \
  X(count,        cuDeviceGetCount,        hipGetDeviceCount,           int *)                      \
  X(device,       cuDeviceGet,             hipDeviceGet,                int *, int)                 \
  X(name,         cuDeviceGetName,         hipDeviceGetName,            char *, int, int)           \
  X(memory,       cuDeviceTotalMem_v2,     hipDeviceTotalMem,           size_t *, int)              \
  X(allocate,     cuMemAlloc_v2,           hipMalloc,                   void **, size_t)            \
  X(release,      cuMemFree_v2,            hipFree,                     void *)                     \
  X(to_device,    cuMemcpyHtoDAsync_v2,    hipMemcpyHtoDAsync,          void *, const void *, size_t, void *) \
  X(to_host,      cuMemcpyDtoHAsync_v2,    hipMemcpyDtoHAsync,          void *, const void *, size_t, void *) \
  X(on_device,    cuMemcpyDtoDAsync_v2,    hipMemcpyDtoDAsync,          void *, const void *, size_t, void *) \
  X(new_stream,   cuStreamCreate,          hipStreamCreateWithFlags,    void **, unsigned)          \
  X(end_stream,   cuStreamDestroy_v2,      hipStreamDestroy,            void *)                     \
  X(new_event,    cuEventCreate,           hipEventCreateWithFlags,     void **, unsigned)          \
  X(record,       cuEventRecord,           hipEventRecord,              void *, void *)             \
  X(await,        cuEventSynchronize,      hipEventSynchronize,         void *)                     \
  X(load,         cuModuleLoadData,        hipModuleLoadData,           void **, const void *)      \
  X(unload,       cuModuleUnload,          hipModuleUnload,             void *)                     \
  X(function,     cuModuleGetFunction,     hipModuleGetFunction,        void **, void *, const char *) \
  X(launch,       cuLaunchKernel,          hipModuleLaunchKernel,       void *, unsigned, unsigned, unsigned, \
                                           unsigned, unsigned, unsigned, unsigned, void *, void **, void **)

#define RP_COMPILER_CALLS(X)                                                                        \
  X(new_program,  nvrtcCreateProgram,      hiprtcCreateProgram,         void **, const char *, const char *, \
                                           int, const char *const *, const char *const *)           \
  X(compile,      nvrtcCompileProgram,     hiprtcCompileProgram,        void *, int, const char *const *) \
  X(log_size,     nvrtcGetProgramLogSize,  hiprtcGetProgramLogSize,     void *, size_t *)           \
  X(log,          nvrtcGetProgramLog,      hiprtcGetProgramLog,         void *, char *)             \
  X(code_size,    nvrtcGetCUBINSize,       hiprtcGetCodeSize,           void *, size_t *)           \
  X(code,         nvrtcGetCUBIN,           hiprtcGetCode,               void *, char *)             \
  X(end_program,  nvrtcDestroyProgram,     hiprtcDestroyProgram,        void **)
// clang-format on

#define RP_CALL_FIELD(field, cuda, hip, ...) int (*field)(__VA_ARGS__);
typedef struct {
  RP_DRIVER_CALLS(RP_CALL_FIELD)
  RP_COMPILER_CALLS(RP_CALL_FIELD)
} rp_vendor_calls;
#undef RP_CALL_FIELD

// What differs between the two.
typedef struct {
  const char *name, *driver_name, *compiler_name;
  const char *const *driver_files, *const *compiler_files;
  const rp_symbol *driver_symbols, *compiler_symbols;
  const char *(*describe)(int error);
  int (*make_current)(int ordinal, int device);
  const char *options[3]; // For the compiler.
  int option_count;
} rp_vendor;

typedef struct {
  rp_stream base;
  void *event, *blas;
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

#define RP_VENDOR_DRIVER(platform, open, gemm)                                       \
  {                                                                                  \
    platform, open, rp_vendor_build, rp_vendor_unload, NULL, rp_vendor_allocate,     \
        rp_vendor_release, rp_vendor_create_stream, rp_vendor_enter, rp_vendor_copy, \
        rp_vendor_launch, gemm, rp_vendor_wait                                       \
  }
