// rp_fft for each float type, on at least one element.
#pragma once

#include "base/abi.h"

void rp_fft_f32(rp_context *context, const rp_fft_call *call);
void rp_fft_f64(rp_context *context, const rp_fft_call *call);

// The same bits, with AVX-512. Only x86 has them.
void rp_fft_f32_wide(rp_context *context, const rp_fft_call *call);
void rp_fft_f64_wide(rp_context *context, const rp_fft_call *call);
