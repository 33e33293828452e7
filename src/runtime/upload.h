// Uploads: buffers that exist before their contents do, and that the client then fills in parts.
//
// Such a buffer may be passed to a program at once; that job, and those behind it on its device,
// wait for the last part. Any thread may call.
#pragma once

#include "runtime/buffer.h"

typedef struct {
  rp_buffer_storage *storage; // Null once the upload has ended.
  rp_event *done;
  rp_element element;
  int64_t size_bytes;

  // Under the runtime's lock.
  size_t writers;
  int64_t written_bytes;
  bool is_closed;
  rp_status failure;
} rp_upload;

// `out` is not ready until the upload ends. The caller owns it, and may destroy it at any time.
rp_status rp_upload_begin(rp_upload *upload, rp_memory *memory, const rp_shape *shape,
                          rp_buffer **out);

// Copies during the call, to the bytes as they lie in the buffer. The upload ends once the last
// part, and any that other threads are still copying, have arrived.
rp_status rp_upload_write(rp_upload *upload, const void *data, int64_t offset, int64_t size_bytes,
                          bool is_last);

// Makes the buffer fail instead. Takes `failure`.
rp_status rp_upload_fail(rp_upload *upload, rp_status failure);

// Fails an upload that has not ended. Accepts a zeroed one.
void rp_upload_destroy(rp_upload *upload);
