#include "routines/fft.h"

#include "routines/routines.h"

void rp_fft(rp_context *context, const rp_fft_call *call) {
  if (call->rows <= 0 || call->length <= 0) return;
#ifdef __x86_64__
  if (call->vector_bytes == 64) {
    if (call->float_bytes == sizeof(float)) rp_fft_f32_wide(context, call);
    else rp_fft_f64_wide(context, call);
    return;
  }
#endif
  if (call->float_bytes == sizeof(float)) rp_fft_f32(context, call);
  else rp_fft_f64(context, call);
}
