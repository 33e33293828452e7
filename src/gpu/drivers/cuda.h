// What the parts of the CUDA driver share. A stream's device must be the current one.
#pragma once

#include "gpu/drivers/cuda_abi.h"
#include "gpu/drivers/cuda_toolkit.h"

enum { RP_FFT_PLANS = 8 }; // That a stream keeps. Each holds device memory.

// The libraries' handles are made when they are first needed.
typedef struct {
  rp_vendor_stream base;
  void *blas, *solver;
  struct rp_fft_plan {
    rp_gpu_fft shape;
    int handle;
  } plans[RP_FFT_PLANS]; // The latest first.
  size_t plan_count;
} rp_cuda_stream;

// cuda.c
rp_status rp_cuda_zero(rp_stream *stream, void *memory, size_t size_bytes);
// The error of a library whose status for exhausted memory is `exhausted`. Null for zero.
rp_status rp_cuda_library_check(const char *library, int error, int exhausted);

// cublas.c
bool rp_cublas_load(void);
rp_status rp_cublas_handle(rp_stream *stream, void **out);
rp_status rp_cublas_multiply(rp_stream *stream, const rp_gemm *gemm, const void *a, const void *b,
                             void *c);

// cufft.c
bool rp_cufft_load(void);
rp_status rp_cufft_transform(rp_stream *stream, const rp_gpu_fft *fft, void *data);

// cusolver.c
rp_ffi_finder rp_cusolver_find_target;
