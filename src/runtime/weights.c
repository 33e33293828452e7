#include "runtime/weights.h"

#include "base/memory.h"
#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/tuning.h"

static _Atomic int64_t counted_bytes;

rp_packed_weights *rp_packed_weights_create(size_t size_bytes, const uint64_t *versions,
                                            size_t version_count) {
  rp_packed_weights *weights = rp_malloc(sizeof *weights + version_count * sizeof *versions);
  if (!weights) return NULL;
  atomic_init(&weights->references, 1);
  weights->size_bytes = size_bytes;
  weights->version_count = version_count;
  for (size_t i = 0; i < version_count; i++) weights->versions[i] = versions[i];
  weights->data = rp_allocate(size_bytes);
  if (weights->data) return weights;
  rp_free(weights);
  return NULL;
}

void rp_packed_weights_release(rp_packed_weights *weights) {
  if (!weights || atomic_fetch_sub(&weights->references, 1) > 1) return;
  rp_deallocate(weights->data, weights->size_bytes);
  rp_free(weights);
}

static bool are_from(const rp_packed_weights *weights, const uint64_t *versions) {
  for (size_t i = 0; i < weights->version_count; i++)
    if (weights->versions[i] != versions[i]) return false;
  return true;
}

rp_packed_weights *rp_packed_weights_find(rp_packed_weights **kept, const uint64_t *versions) {
  rp_runtime_lock();
  rp_packed_weights *weights = *kept;
  bool fits = weights && are_from(weights, versions);
  if (fits) atomic_fetch_add(&weights->references, 1);
  else *kept = NULL;
  rp_runtime_unlock();
  if (fits) return weights;
  rp_packed_weights_release(weights);
  return NULL;
}

void rp_packed_weights_keep(rp_packed_weights **kept, rp_packed_weights *weights) {
  atomic_fetch_add(&weights->references, 1);
  rp_runtime_lock();
  rp_packed_weights *old = *kept;
  *kept = weights;
  rp_runtime_unlock();
  rp_packed_weights_release(old);
}

int64_t rp_packed_weights_room_bytes(void) {
  static _Atomic int64_t limit_bytes; // Asking is slow.
  if (!limit_bytes) limit_bytes = rp_machine_memory_bytes() / RP_PACKED_WEIGHTS_SHARE;
  return rp_max(limit_bytes - counted_bytes, 0);
}

void rp_packed_weights_count(int64_t bytes) { atomic_fetch_add(&counted_bytes, bytes); }
