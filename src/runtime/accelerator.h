// Devices whose memory the host cannot touch. An address there is still a pointer, which may be
// added to. An accelerator lasts as long as the process, and any thread may call it.
#pragma once

#include "base/basics.h"
#include "base/status.h"

enum { RP_ACCELERATOR_ALIGNMENT = 128 }; // Of what `allocate` returns.

typedef enum { RP_TO_DEVICE, RP_TO_HOST, RP_ON_DEVICE } rp_copy_direction;

typedef struct rp_accelerator rp_accelerator;
struct rp_accelerator {
  const char *platform;        // Such as "cuda".
  char model[128];             // All its devices are alike.
  char compute_capability[24]; // Such as "9.0", or empty.
  int device_count;
  int64_t memory_bytes; // Of each.

  // Returns null on exhaustion, and never for size 0.
  void *(*allocate)(rp_accelerator *, int ordinal, size_t size_bytes);
  void (*release)(rp_accelerator *, int ordinal, void *memory, size_t size_bytes);
  // Has ended when it returns.
  rp_status (*copy)(rp_accelerator *, int ordinal, void *to, const void *from, size_t size_bytes,
                    rp_copy_direction);
  // Waits for what a run, of which this is the `device_state`, has queued so far.
  rp_status (*drain)(void *device_state);

  // For sharing memory with other libraries, and null where that is not possible. The first gives a
  // stream on which they may queue the work that makes an array, and the second waits for any such.
  rp_status (*lend_stream)(rp_accelerator *, int ordinal, void **out);
  rp_status (*wait_for_stream)(rp_accelerator *, int ordinal, void *stream);
};

// The name of the platform that this plugin is for, or null for the CPU.
const char *rp_accelerator_platform(void);

// What the runtime's devices are, or null for the CPU. Each plugin has a runtime of its own, and
// sets this before it makes any buffer.
extern rp_accelerator *_Atomic rp_device_accelerator;
