// What redpoll calls in NVIDIA's libraries, and in HIP where that mirrors them. Each function
// returns zero or an error. Handles and device addresses are `void *`; enums and devices are `int`.
// A test checks every CUDA function and constant against the toolkit's headers.
#pragma once

#include <stddef.h>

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
  X(synchronize,  cuStreamSynchronize,     hipStreamSynchronize,        void *)                     \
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

#define RP_CUDA_CONSTANTS(X)                                                                       \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)         \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6) X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7)                \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)                                            \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                              \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                             \
  X(CUDA_R_32F, 0) X(CUDA_R_64F, 1) X(CUDA_R_16F, 2) X(CUDA_R_16BF, 14)                            \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3) X(CUBLAS_COMPUTE_32F, 68) X(CUBLAS_COMPUTE_64F, 70)             \
  X(CUBLAS_GEMM_DEFAULT, -1) X(CUBLAS_OP_N, 0) X(CUBLAS_OP_T, 1) X(CUBLAS_OP_C, 2)                 \
  X(CUBLAS_FILL_MODE_LOWER, 0) X(CUBLAS_FILL_MODE_UPPER, 1) X(CUBLAS_SIDE_LEFT, 0)                 \
  X(CUBLAS_SIDE_RIGHT, 1) X(CUBLAS_DIAG_NON_UNIT, 0) X(CUBLAS_DIAG_UNIT, 1)                        \
  X(CUSOLVER_STATUS_ALLOC_FAILED, 2) X(CUSOLVER_EIG_MODE_NOVECTOR, 0)                              \
  X(CUSOLVER_EIG_MODE_VECTOR, 1)                                                                   \
  X(CUFFT_ALLOC_FAILED, 2) X(CUFFT_C2C, 0x29) X(CUFFT_Z2Z, 0x69) X(CUFFT_FORWARD, -1)              \
  X(CUFFT_INVERSE, 1)

#define RP_CUDA_CALLS(X)                                                                           \
  X(cuGetErrorString, int, const char **)                                                          \
  X(cuDriverGetVersion, int *)                                                                     \
  X(cuDeviceGetAttribute, int *, int, int)                                                         \
  X(cuDevicePrimaryCtxRetain, void **, int)                                                        \
  X(cuCtxSetCurrent, void *)                                                                       \
  X(cuStreamBeginCapture_v2, void *, int)                                                          \
  X(cuStreamEndCapture, void *, void **)                                                           \
  X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                              \
  X(cuGraphDestroy, void *)                                                                        \
  X(cuGraphLaunch, void *, void *)                                                                 \
  X(cuGraphExecDestroy, void *)                                                                    \
  X(cuMemsetD8Async, void *, unsigned char, size_t, void *)

#define RP_NVRTC_CALLS(X)                                                                          \
  X(nvrtcVersion, int *, int *)                                                                    \
  X(nvrtcGetNumSupportedArchs, int *)                                                              \
  X(nvrtcGetSupportedArchs, int *)

// These take the places of the two that fetch machine code.
#define RP_PTX_CALLS(X)                                                                            \
  X(code_size, nvrtcGetPTXSize, , void *, size_t *)                                                \
  X(code, nvrtcGetPTX, , void *, char *)

#define RP_CUBLAS_CALLS(X)                                                                         \
  X(cublasCreate_v2, void **)                                                                      \
  X(cublasSetStream_v2, void *, void *)                                                            \
  X(cublasSetWorkspace_v2, void *, void *, size_t)                                                 \
  X(cublasGemmStridedBatchedEx, void *, int, int, int, int, int, const void *,                     \
    const void *, int, int, long long, const void *, int, int, long long, const void *,            \
    void *, int, int, long long, int, int, int)

#define RP_CUFFT_CALLS(X)                                                                          \
  X(cufftCreate, int *)                                                                            \
  X(cufftMakePlanMany64, int, int, long long *, long long *, long long, long long, long long *,    \
    long long, long long, int, long long, size_t *)                                                \
  X(cufftSetStream, int, void *)                                                                   \
  X(cufftExecC2C, int, void *, void *, int)                                                        \
  X(cufftExecZ2Z, int, void *, void *, int)                                                        \
  X(cufftDestroy, int)

#define RP_CUSOLVER_CALLS(X)                                                                       \
  X(cusolverDnCreate, void **)                                                                     \
  X(cusolverDnSetStream, void *, void *)

// Each of these exists for four element types: its name for real ones, then for complex ones. The
// symbol has the library's prefix and one of the letters S, D, C and Z before that.
#define RP_TYPED_CUBLAS_CALLS(X)                                                                   \
  X(geam, geam, void *, int, int, int, int, const void *, const void *, int, const void *,         \
    const void *, int, void *, int)                                                                \
  X(getrfBatched, getrfBatched, void *, int, void *, int, void *, void *, int)                     \
  X(trsm_v2, trsm_v2, void *, int, int, int, int, int, int, const void *, const void *, int,       \
    void *, int)                                                                                   \
  X(trsmBatched, trsmBatched, void *, int, int, int, int, int, int, const void *, const void *,    \
    int, void *, int, int)

#define RP_TYPED_CUSOLVER_CALLS(X)                                                                 \
  X(getrf_bufferSize, getrf_bufferSize, void *, int, int, void *, int, int *)                      \
  X(getrf, getrf, void *, int, int, void *, int, void *, void *, void *)                           \
  X(potrf_bufferSize, potrf_bufferSize, void *, int, int, void *, int, int *)                      \
  X(potrf, potrf, void *, int, int, void *, int, void *, int, void *)                              \
  X(potrfBatched, potrfBatched, void *, int, int, void *, int, void *, int)                        \
  X(geqrf_bufferSize, geqrf_bufferSize, void *, int, int, void *, int, int *)                      \
  X(geqrf, geqrf, void *, int, int, void *, int, void *, void *, int, void *)                      \
  X(orgqr_bufferSize, ungqr_bufferSize, void *, int, int, int, void *, int, void *, int *)         \
  X(orgqr, ungqr, void *, int, int, int, void *, int, void *, void *, int, void *)                 \
  X(ormqr_bufferSize, unmqr_bufferSize, void *, int, int, int, int, int, void *, int, void *,      \
    void *, int, int *)                                                                            \
  X(ormqr, unmqr, void *, int, int, int, int, int, void *, int, void *, void *, int, void *, int,  \
    void *)                                                                                        \
  X(syevd_bufferSize, heevd_bufferSize, void *, int, int, int, void *, int, void *, int *)         \
  X(syevd, heevd, void *, int, int, int, void *, int, void *, void *, int, void *)                 \
  X(gesvd_bufferSize, gesvd_bufferSize, void *, int, int, int *)                                   \
  X(gesvd, gesvd, void *, signed char, signed char, int, int, void *, int, void *, void *, int,    \
    void *, int, void *, int, void *, void *)
// clang-format on

#define RP_CUDA_CONSTANT(name, value) RP_##name = (value),
enum { RP_CUDA_CONSTANTS(RP_CUDA_CONSTANT) };

#define RP_CUDA_FIELD(name, ...) int (*name)(__VA_ARGS__);
#define RP_TYPED_CUDA_FIELD(real, complex, ...) int (*real)(__VA_ARGS__);
