// CUDA: the driver API on each device's primary context, NVRTC, and cuBLAS if it is installed.
#include <stdatomic.h>
#include <stdio.h>

#include "gpu/drivers/cuda_like.h"

#define SYMBOL(field, cuda, ...) {#cuda, offsetof(rp_vendor_calls, field)},
static const rp_symbol driver_symbols[] = {RP_DRIVER_CALLS(SYMBOL){NULL}};
static const rp_symbol compiler_symbols[] = {RP_COMPILER_CALLS(SYMBOL){NULL}};
static const char *const driver_files[] = {"libcuda.so.1", NULL};
static const char *const compiler_files[] = {"libnvrtc.so.13", "libnvrtc.so.12", NULL};
static const char *const blas_files[] = {"libcublas.so.13", "libcublas.so.12", NULL};

enum {
  MAX_THREADS_PER_BLOCK = 1,
  MAX_GRID_DIM_X = 5, // Then y and z.
  MAX_SHARED_MEMORY_PER_BLOCK = 8,
  COMPUTE_CAPABILITY_MAJOR = 75,
  COMPUTE_CAPABILITY_MINOR = 76,
};

typedef int batched_gemm(void *handle, int transposes_a, int transposes_b, int m, int n, int k,
                         const void *alpha, const void *a, int a_leading, long long a_stride,
                         const void *b, int b_leading, long long b_stride, const void *beta,
                         void *c, int c_leading, long long c_stride, int batches);

static struct own_calls {
  int (*cuGetErrorString)(int, const char **);
  int (*cuDeviceGetAttribute)(int *, int, int);
  int (*cuDevicePrimaryCtxRetain)(void **, int);
  int (*cuCtxSetCurrent)(void *);
  int (*cublasCreate_v2)(void **);
  int (*cublasSetStream_v2)(void *, void *);
  batched_gemm *cublasSgemmStridedBatched, *cublasDgemmStridedBatched;
} calls;

#define OWN(name) \
  { #name, offsetof(struct own_calls, name) }
static const rp_symbol own_symbols[] = {OWN(cuGetErrorString),
                                        OWN(cuDeviceGetAttribute),
                                        OWN(cuDevicePrimaryCtxRetain),
                                        OWN(cuCtxSetCurrent),
                                        {NULL}};
static const rp_symbol blas_symbols[] = {OWN(cublasCreate_v2),
                                         OWN(cublasSetStream_v2),
                                         OWN(cublasSgemmStridedBatched),
                                         OWN(cublasDgemmStridedBatched),
                                         {NULL}};

static const char *describe(int error) {
  const char *text = NULL;
  calls.cuGetErrorString(error, &text);
  return text;
}

// A context takes memory, so only the devices that are used get one. It is never given back.
static int make_current(int ordinal, int device) {
  static void *_Atomic contexts[RP_MAX_GPUS];
  void *context = contexts[ordinal];
  int error = context ? 0 : calls.cuDevicePrimaryCtxRetain(&context, device);
  if (error) return error;
  contexts[ordinal] = context;
  return calls.cuCtxSetCurrent(context);
}

static char architecture[48];
static const rp_vendor cuda = {
    "CUDA",
    "NVIDIA's driver",
    "NVRTC",
    driver_files,
    compiler_files,
    driver_symbols,
    compiler_symbols,
    describe,
    make_current,
    {architecture, "--fmad=false", "--disable-warnings"},
    3,
};

static int64_t attribute(int device, int which, int *error) {
  int value = 0;
  if (!*error) *error = calls.cuDeviceGetAttribute(&value, which, device);
  return value;
}

static rp_status open_cuda(rp_accelerator *devices, rp_gpu_limits *limits) {
  int first = 0, error = 0;
  rp_status status = rp_load_library(cuda.driver_name, driver_files, own_symbols, &calls);
  if (!status) status = rp_vendor_open(&cuda, devices, &first);
  if (status) return status;
  for (int d = 0; d < 3; d++) limits->grid[d] = attribute(first, MAX_GRID_DIM_X + d, &error);
  limits->threads = attribute(first, MAX_THREADS_PER_BLOCK, &error);
  limits->shared_bytes = attribute(first, MAX_SHARED_MEMORY_PER_BLOCK, &error);
  int64_t major = attribute(first, COMPUTE_CAPABILITY_MAJOR, &error);
  snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d",
           (int)(10 * major + attribute(first, COMPUTE_CAPABILITY_MINOR, &error)));

  // Without cuBLAS, products are tiled here as they are on the other platforms.
  rp_status missing = rp_load_library("cuBLAS", blas_files, blas_symbols, &calls);
  limits->blas = !missing;
  rp_status_free(missing);
  return rp_vendor_check(error, "describing a device");
}

// A handle's default mode computes in the operands' own precision, never in TF32.
static rp_status gemm(rp_stream *base, const rp_gemm *g, const void *a, const void *b, void *c) {
  static const float floats[] = {1, 0};
  static const double doubles[] = {1, 0};
  rp_vendor_stream *stream = (rp_vendor_stream *)base;
  bool is_wide = g->element_bytes == sizeof(double);
  const char *factors = is_wide ? (const char *)doubles : (const char *)floats;
  batched_gemm *multiply =
      is_wide ? calls.cublasDgemmStridedBatched : calls.cublasSgemmStridedBatched;
  int error = 0;
  if (!stream->blas) {
    void *handle = NULL;
    error = calls.cublasCreate_v2(&handle);
    if (!error) error = calls.cublasSetStream_v2(handle, base->native);
    if (!error) stream->blas = handle;
  }
  if (!error)
    error = multiply(
        stream->blas, g->a.is_transposed, g->b.is_transposed, (int)g->m, (int)g->n, (int)g->k,
        factors, (const char *)a + g->a.offset * g->element_bytes, (int)g->a.leading,
        g->a.batch_stride, (const char *)b + g->b.offset * g->element_bytes, (int)g->b.leading,
        g->b.batch_stride, factors + g->element_bytes, c, (int)g->m, g->m * g->n, (int)g->batches);
  return error ? rp_error(RP_INTERNAL, "cuBLAS failed with status %d", error) : RP_OK;
}

const rp_gpu_driver rp_cuda_driver = RP_VENDOR_DRIVER(RP_CUDA, open_cuda, gemm);
