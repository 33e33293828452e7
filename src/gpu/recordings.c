#include "gpu/recordings.h"

#include "base/memory.h"

// Making one takes as long as several runs of its commands. Past the first few, each must be earned
// by this many replays, in case the addresses seldom come back.
enum { FREE_RECORDINGS = RP_KEPT_RECORDINGS, REPLAYS_PER_RECORDING = 16 };

static void forget(struct rp_recording *recording, const rp_gpu_driver *driver) {
  if (recording->native) driver->discard(recording->native);
  rp_free((void *)recording->addresses);
}

void **rp_find_recording(rp_recordings *self, const rp_gpu_driver *driver, const rp_stream *stream,
                         void *const *addresses, size_t count) {
  size_t at = 0, bytes = count * sizeof *addresses;
  while (at < RP_KEPT_RECORDINGS &&
         (self->kept[at].stream != stream ||
          memcmp((const void *)self->kept[at].addresses, (const void *)addresses, bytes) != 0))
    at++;
  bool is_new = at == RP_KEPT_RECORDINGS;
  if (is_new) {
    void **copy = rp_malloc(bytes);
    if (!copy) return NULL;
    memcpy((void *)copy, (const void *)addresses, bytes);
    forget(&self->kept[--at], driver);
    self->kept[at] = (struct rp_recording){stream, copy};
  }
  struct rp_recording found = self->kept[at];
  memmove(self->kept + 1, self->kept, at * sizeof found);
  self->kept[0] = found;
  if (found.native) self->replayed++;
  else if (is_new || self->made >= FREE_RECORDINGS + self->replayed / REPLAYS_PER_RECORDING)
    return NULL;
  else self->made++;
  return &self->kept[0].native;
}

void rp_recordings_release(rp_recordings *self, const rp_gpu_driver *driver) {
  for (size_t i = 0; i < RP_KEPT_RECORDINGS; i++) forget(&self->kept[i], driver);
}
