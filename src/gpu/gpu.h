// A platform's devices, as the compiler and the runtime see them. Any thread may call.
//
// The compiler reaches the back end only through this record, so a plugin for the CPU links none
// of it.
#pragma once

#include "gpu/codegen/lower.h"
#include "gpu/drivers/driver.h"
#include "runtime/program.h"

typedef struct rp_gpu rp_gpu;
struct rp_gpu {
  rp_accelerator accelerator;
  const rp_gpu_driver *driver;
  rp_gpu_limits limits;

  // Makes `program` run a plan without registers on any of the devices, given their addresses for
  // its buffers. Its custom calls are left to the caller. Fails the plan's arena.
  rp_gpu_lowered (*compile)(rp_gpu *, const rp_plan *, rp_program *program);
};

// The driver's devices, which last as long as the process. A missing driver or device is an error.
rp_status rp_gpu_open(const rp_gpu_driver *driver, rp_gpu **out);
