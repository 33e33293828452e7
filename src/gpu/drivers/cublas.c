// Matrix products through cuBLAS.
#include "gpu/drivers/cuda.h"

static struct blas_calls { RP_CUBLAS_CALLS(RP_CUDA_FIELD) } calls;

static rp_status check(int error) {
  return rp_cuda_library_check("cuBLAS", error, RP_CUBLAS_STATUS_ALLOC_FAILED);
}

bool rp_cublas_load(void) {
#define SYMBOL(name, ...) {#name, offsetof(struct blas_calls, name)},
  static const rp_symbol symbols[] = {RP_CUBLAS_CALLS(SYMBOL){NULL}};
  rp_status missing = rp_cuda_load(RP_CUBLAS, symbols, &calls);
  bool is_loaded = !missing;
  rp_status_free(missing);
  return is_loaded;
}

// Without working memory of its own, a recorded product would allocate some in each replay.
static int prepare(void *handle, const rp_stream *stream) {
  enum { WORKSPACE_BYTES = 32 << 20 }; // As NVIDIA advises for Hopper.
  int error = calls.cublasSetStream_v2(handle, stream->native);
  void *workspace = error ? NULL : rp_vendor_allocate(stream->ordinal, WORKSPACE_BYTES);
  return workspace ? calls.cublasSetWorkspace_v2(handle, workspace, WORKSPACE_BYTES) : error;
}

rp_status rp_cublas_handle(rp_stream *base, void **out) {
  rp_cuda_stream *stream = (rp_cuda_stream *)base;
  void *handle = stream->blas;
  int error = handle ? 0 : calls.cublasCreate_v2(&handle);
  if (!error && !stream->blas) error = prepare(handle, base);
  if (!error) *out = stream->blas = handle;
  return check(error);
}

static int data_type(rp_element element) {
  switch (element) {
  case RP_F16: return RP_CUDA_R_16F;
  case RP_BF16: return RP_CUDA_R_16BF;
  case RP_F32: return RP_CUDA_R_32F;
  default: return RP_CUDA_R_64F;
  }
}

// These compute types sum in the result's own precision, and never round an f32 to TF32.
rp_status rp_cublas_multiply(rp_stream *stream, const rp_gemm *g, const void *a, const void *b,
                             void *c) {
  static const float floats[] = {1, 0};
  static const double doubles[] = {1, 0};
  void *handle = NULL;
  rp_status status = rp_cublas_handle(stream, &handle);
  if (status) return status;
  bool is_wide = g->element == RP_F64;
  const void *one = is_wide ? (const void *)doubles : floats;
  const void *zero = is_wide ? (const void *)&doubles[1] : &floats[1];
  int type = data_type(g->element), bytes = rp_element_bytes(g->element);
  return check(calls.cublasGemmStridedBatchedEx(
      handle, g->a.is_transposed ? RP_CUBLAS_OP_T : RP_CUBLAS_OP_N,
      g->b.is_transposed ? RP_CUBLAS_OP_T : RP_CUBLAS_OP_N, (int)g->m, (int)g->n, (int)g->k, one,
      (const char *)a + g->a.offset * bytes, type, (int)g->a.leading, g->a.batch_stride,
      (const char *)b + g->b.offset * bytes, type, (int)g->b.leading, g->b.batch_stride, zero, c,
      is_wide ? RP_CUDA_R_64F : RP_CUDA_R_32F, (int)g->m, g->m * g->n, (int)g->batches,
      is_wide ? RP_CUBLAS_COMPUTE_64F : RP_CUBLAS_COMPUTE_32F, RP_CUBLAS_GEMM_DEFAULT));
}
