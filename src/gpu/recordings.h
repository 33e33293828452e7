// The recordings of one run of commands. A recording holds addresses, and the working memory of its
// stream's libraries, so it serves only that stream and those addresses.
#pragma once

#include "gpu/drivers/driver.h"

enum { RP_KEPT_RECORDINGS = 8 };

typedef struct {
  atomic_bool is_taken; // By the one thread that may use the rest.
  int64_t made, replayed;
  struct rp_recording {
    const rp_stream *stream;
    void **addresses;
    void *native;
  } kept[RP_KEPT_RECORDINGS]; // The latest first.
} rp_recordings;

// Where the recording for these is, or is to be put. Null if one is not yet worth making, which is
// so at least the first time.
void **rp_find_recording(rp_recordings *self, const rp_gpu_driver *driver, const rp_stream *stream,
                         void *const *addresses, size_t count);

void rp_recordings_release(rp_recordings *self, const rp_gpu_driver *driver);
