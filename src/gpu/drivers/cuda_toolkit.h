// Finds the libraries of a CUDA toolkit that suits the driver and the GPU.
//
// A library is looked for among those that the process has, then in the folders that
// REDPOLL_CUDA_PATH lists, then by the system's loader. After the compiler is chosen, any thread
// may load the others.
#pragma once

#include "gpu/drivers/cuda_like.h"

typedef enum { RP_NVRTC, RP_CUBLAS, RP_CUSOLVER, RP_CUFFT, RP_CUDA_LIBRARY_COUNT } rp_cuda_library;

// What NVRTC is to compile for: the machine code of an architecture, or else its PTX, which the
// driver compiles again.
typedef struct {
  int architecture;
  bool is_ptx;
} rp_cuda_target;

// The driver's version is as in 13010 for 13.1, and an architecture as in 86 for 8.6. Call once.
rp_status rp_cuda_choose_compiler(int driver_version, int architecture, rp_cuda_target *out);

// Of the compiler's toolkit, or else of another that the driver and the GPU allow.
rp_status rp_cuda_load(rp_cuda_library library, const rp_symbol *symbols, void *table);
