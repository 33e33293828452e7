// What each CPU offers, as data. Nothing here may change a result: only how fast it arrives.
#pragma once

#include "base/basics.h"
#include "base/dots.h"
#include "base/status.h"

typedef enum { RP_ISA_NONE, RP_ISA_AVX2, RP_ISA_AVX512, RP_ISA_NEON, RP_ISA_COUNT } rp_isa;

typedef struct {
  rp_isa isa;
  const char *name; // "none", "avx2", "avx512", "neon".
  int vector_bytes, vector_registers;
  int64_t l1_bytes, l2_bytes; // Data caches, for one core.
  unsigned narrow_dots;       // A set of rp_narrow_dot.
} rp_target;

// The instruction set with typical caches and no extensions, whatever this machine is.
rp_target rp_target_for(rp_isa isa);

bool rp_host_supports(rp_isa isa);
// The dots that this machine adds to an instruction set: VNNI and BF16 on x86, DotProd on Arm.
unsigned rp_host_narrow_dots(rp_isa isa);

// The best that this CPU and its operating system support, or what REDPOLL_ISA names. A name that
// is unknown, or that the machine cannot run, is an error.
rp_status rp_target_host(rp_target *out);
