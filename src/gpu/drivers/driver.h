// What redpoll needs from a vendor's driver. Its libraries are loaded by `open`, and never linked.
//
// `open` is called under a lock until it succeeds. After that any thread may call the rest, but one
// at a time uses a stream.
#pragma once

#include "base/library.h"
#include "ffi/registry.h"
#include "gpu/commands.h"
#include "runtime/accelerator.h"
#include "runtime/program.h"

enum { RP_MAX_GPUS = 32, RP_LOG_BYTES = 4000 }; // The second: of a compiler's log, in an error.

// Work runs in the order in which it was put on a stream. Drivers extend this record.
typedef struct rp_stream {
  int ordinal;
  void *native; // What a custom call receives.
  struct rp_stream *next_idle;
} rp_stream;

// What a run on a device keeps as its `device_state` begins with the address of its stream.
static inline rp_stream *rp_stream_of_run(const rp_run *run) {
  return *(rp_stream *const *)run->device_state;
}

typedef struct {
  const rp_gpu_kernel *kernel;
  size_t number;
  void *const *addresses; // All that it reaches.
  void *table;            // If it takes one, a copy of them on the device.
  const int64_t *numbers;
} rp_kernel_call;

typedef struct {
  rp_gpu_platform platform;
  // Describes the devices, and adjusts the platform's usual limits to theirs.
  rp_status (*open)(rp_accelerator *devices, rp_gpu_limits *limits);

  // One call of the vendor's compiler, whose result serves every device.
  rp_status (*build)(const char *source, size_t kernel_count, void **module);
  void (*unload)(void *module);
  // A compiled kernel's own limit on its blocks. Null where the source dictates it.
  rp_status (*most_threads)(void *module, size_t kernel, int64_t *out);

  // Returns null on exhaustion.
  void *(*allocate)(int ordinal, size_t size_bytes);
  void (*release)(int ordinal, void *memory);

  rp_status (*create_stream)(int ordinal, rp_stream **out);
  // Makes the stream's device the thread's current one, for the calls below and for custom calls.
  rp_status (*enter)(rp_stream *);
  // Host memory must stay as it is until `wait` returns.
  rp_status (*copy)(rp_stream *, void *to, const void *from, size_t size_bytes, rp_copy_direction);
  rp_status (*launch)(rp_stream *, void *module, const rp_kernel_call *);
  rp_status (*wait)(rp_stream *);

  // The rest may be null. This waits for a stream of the current device that is not ours.
  rp_status (*wait_for_foreign)(void *native);
  // Between these two, work is recorded and not run. The second gives null if it failed, or the
  // recording is not wanted. The limits say whether they can be used.
  bool (*begin_recording)(rp_stream *);
  void *(*end_recording)(rp_stream *, bool is_wanted);
  rp_status (*replay)(rp_stream *, void *recording);
  // Replays that are queued still run.
  void (*discard)(void *recording);
  // The vendor's libraries. The limits say whether the first two can be used.
  rp_status (*gemm)(rp_stream *, const rp_gemm *, const void *a, const void *b, void *c);
  rp_status (*fft)(rp_stream *, const rp_gpu_fft *, void *data);
  rp_ffi_finder *find_target;
} rp_gpu_driver;

extern const rp_gpu_driver rp_cuda_driver, rp_rocm_driver, rp_opencl_driver;
