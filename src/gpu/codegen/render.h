// Renders kernels from loop IR as CUDA C, HIP or OpenCL C, which differ only in their preludes.
#pragma once

#include "gpu/codegen/lower.h"

// Appends one translation unit, which includes nothing.
void rp_gpu_render(const rp_gpu_lowered *lowered, rp_gpu_platform platform, rp_text *out);

// What each platform's source starts with. All define the same names.
extern const char *const rp_gpu_preludes[RP_GPU_PLATFORM_COUNT];
