// What a process keeps for a platform's devices: memory to use again, idle streams, and compiled
// kernels. Any thread may call.
#pragma once

#include "gpu/gpu.h"

// No driver survives a fork.
bool rp_gpu_has_forked(const rp_gpu *gpu);

// The stream is the caller's alone, and its device the thread's current one.
rp_status rp_stream_take(rp_gpu *gpu, int ordinal, rp_stream **out);
// Waits for the stream's work, even after a failure, since that work may be using the caller's
// memory. Returns the first failure.
rp_status rp_stream_finish(rp_gpu *gpu, rp_stream *stream, rp_status status);

typedef struct rp_gpu_module {
  void *native;
  char *source;
  uint64_t hash;
  size_t users;
  struct rp_gpu_module *next;
} rp_gpu_module;

// Compiles the source, unless a module of it is in use or was recently.
rp_status rp_module_get(rp_gpu *gpu, rp_bytes source, size_t kernel_count, rp_gpu_module **out);
// Accepts null.
void rp_module_release(rp_gpu *gpu, rp_gpu_module *module);

// The `drain` of rp_accelerator.
rp_status rp_gpu_drain(void *device_state);

// The `compile` of rp_gpu.
rp_gpu_lowered rp_gpu_compile(rp_gpu *gpu, const rp_plan *plan, rp_program *program);
