// Fourier transforms through cuFFT. A plan has working memory, so each stream has its own.
#include "gpu/drivers/cuda.h"

static struct fft_calls { RP_CUFFT_CALLS(RP_CUDA_FIELD) } calls;

static rp_status check(int error) {
  return rp_cuda_library_check("cuFFT", error, RP_CUFFT_ALLOC_FAILED);
}

bool rp_cufft_load(void) {
#define SYMBOL(name, ...) {#name, offsetof(struct fft_calls, name)},
  static const rp_symbol symbols[] = {RP_CUFFT_CALLS(SYMBOL){NULL}};
  rp_status missing = rp_cuda_load(RP_CUFFT, symbols, &calls);
  bool is_loaded = !missing;
  rp_status_free(missing);
  return is_loaded;
}

static bool serves(const struct rp_fft_plan *plan, const rp_gpu_fft *fft) {
  return plan->shape.element == fft->element && plan->shape.length == fft->length &&
         plan->shape.rows == fft->rows;
}

// Adds a plan after the others, in place of the last if they are too many.
static rp_status add_plan(rp_cuda_stream *stream, const rp_gpu_fft *fft) {
  rp_stream *base = &stream->base.base;
  if (stream->plan_count == RP_FFT_PLANS) {
    rp_status status = rp_vendor_wait(base); // Queued work may use it.
    if (status) return status;
    calls.cufftDestroy(stream->plans[--stream->plan_count].handle);
  }
  int handle, error = calls.cufftCreate(&handle);
  if (error) return check(error);
  long long length = fft->length;
  size_t work_bytes;
  error = calls.cufftMakePlanMany64(handle, 1, &length, NULL, 1, length, NULL, 1, length,
                                    fft->element == RP_F64 ? RP_CUFFT_Z2Z : RP_CUFFT_C2C, fft->rows,
                                    &work_bytes);
  if (!error) error = calls.cufftSetStream(handle, base->native);
  if (error) calls.cufftDestroy(handle);
  else stream->plans[stream->plan_count++] = (struct rp_fft_plan){*fft, handle};
  return check(error);
}

rp_status rp_cufft_transform(rp_stream *base, const rp_gpu_fft *fft, void *data) {
  rp_cuda_stream *stream = (rp_cuda_stream *)base;
  size_t at = 0;
  while (at < stream->plan_count && !serves(&stream->plans[at], fft)) at++;
  if (at == stream->plan_count) {
    rp_status status = add_plan(stream, fft);
    if (status) return status;
    at = stream->plan_count - 1;
  }
  struct rp_fft_plan plan = stream->plans[at];
  memmove(stream->plans + 1, stream->plans, at * sizeof plan);
  stream->plans[0] = plan;
  return check((fft->element == RP_F64 ? calls.cufftExecZ2Z : calls.cufftExecC2C)(
      plan.handle, data, data, fft->is_inverse ? RP_CUFFT_INVERSE : RP_CUFFT_FORWARD));
}
