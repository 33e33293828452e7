// Runs a program on the buffers of one device or several. Any thread may call.
//
// A short program whose arguments are ready has ended when its launch returns. So has one that
// calls back into the client, and one launched from inside another. The rest are queued on the
// device. An interrupt stops a run that the launch is waiting for, and fails its results.
#pragma once

#include "runtime/team.h"

typedef struct {
  rp_program *program;
  rp_memory *memories[RP_MEMORY_KIND_COUNT]; // Of the device.
  rp_buffer *const *arguments;
  size_t argument_count;

  // The positions of arguments that must survive although the program asks for their donation.
  const int64_t *kept;
  size_t kept_count;

  // For custom calls. If there is a `release`, it is called exactly once, when the run has ended or
  // failed to start.
  void *attachment;
  void (*release)(void *attachment);

  int64_t number; // The device's, in the program.
  rp_host *host;  // May be null. The launch frees it.
} rp_launch;

enum { RP_FEW_DEVICES = 8 }; // Records for this many fit on the stack.

// Starts one program on `count` devices, or on none of them. `device_ids` has all the program's
// devices by number, and may be null if there is one. If they meet, each that is in this process
// must have a launch.
//
// Fills each device's `results`, and its `done` if that is not null, only on success. Donated
// arguments are deleted, unless they are kept or pinned. A failure of a run on the caller's thread
// is returned; any other goes to the events.
rp_status rp_launch_start_all(const rp_launch *launches, size_t count, const int64_t *device_ids,
                              rp_buffer **const *results, rp_event **done);

static inline rp_status rp_launch_start(const rp_launch *launch, rp_buffer **results,
                                        rp_event **done) {
  return rp_launch_start_all(launch, 1, NULL, &results, done);
}
