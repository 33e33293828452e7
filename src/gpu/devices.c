#include "gpu/devices.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"

enum {
  // A size is rounded up to one of this many steps between two powers of two.
  CLASS_STEPS = 8,
  SIZE_CLASSES = 64 * CLASS_STEPS,
  // The part of a device's memory that may lie idle in the pool. All is given up under pressure.
  IDLE_SHARE = 4,
  IDLE_MODULES = 64,
};

// A skew heap, with the lowest address on top. The order of releases then does not matter, so a
// loop of calls comes back to the same addresses, and to its recordings.
typedef struct idle_block {
  void *memory;
  struct idle_block *left, *right;
} idle_block;

static idle_block *merged(idle_block *a, idle_block *b) {
  idle_block *top = NULL, **link = &top;
  while (a && b) {
    bool is_a_lower = (uintptr_t)a->memory < (uintptr_t)b->memory;
    idle_block *lower = is_a_lower ? a : b;
    b = is_a_lower ? b : a;
    a = lower->right;
    lower->right = lower->left;
    *link = lower;
    link = &lower->left;
  }
  *link = a ? a : b;
  return top;
}

typedef struct {
  idle_block *idle[SIZE_CLASSES];
  int64_t idle_bytes;
  rp_stream *idle_streams;
  rp_stream *_Atomic lent; // To other libraries, for good.
} device;

typedef struct {
  rp_gpu gpu;
  pid_t process;
  pthread_mutex_t lock;
  rp_gpu_module *modules; // Latest first.
  device devices[];
} platform;

bool rp_gpu_has_forked(const rp_gpu *gpu) { return getpid() != ((const platform *)gpu)->process; }

static rp_status fork_error(const rp_gpu *gpu) {
  return rp_error(RP_FAILED_PRECONDITION,
                  "%s cannot be used in the child of a fork: start the process with \"spawn\"",
                  gpu->accelerator.platform);
}

// Rounds the size up to its class.
static size_t size_class(size_t *size_bytes) {
  int64_t size = rp_max((int64_t)*size_bytes, RP_DEVICE_ALIGNMENT), power = rp_power_below(size);
  int64_t step = rp_max(power / CLASS_STEPS, RP_DEVICE_ALIGNMENT);
  size = rp_round_up(size, step);
  *size_bytes = (size_t)size;
  return (size_t)(__builtin_ctzll((uint64_t)power) * CLASS_STEPS +
                  (size - power) * CLASS_STEPS / power);
}

// Returns whether there was anything to give up.
static bool empty_pool(platform *self, int ordinal) {
  device *d = &self->devices[ordinal];
  pthread_mutex_lock(&self->lock);
  bool had_any = d->idle_bytes > 0;
  for (size_t i = 0; i < SIZE_CLASSES; i++)
    for (idle_block *block; (block = d->idle[i]); rp_free(block)) {
      d->idle[i] = merged(block->left, block->right);
      self->gpu.driver->release(ordinal, block->memory);
    }
  d->idle_bytes = 0;
  pthread_mutex_unlock(&self->lock);
  return had_any;
}

static void *allocate(rp_accelerator *accelerator, int ordinal, size_t size_bytes) {
  platform *self = (platform *)accelerator;
  if (size_bytes > (size_t)accelerator->memory_bytes || rp_gpu_has_forked(&self->gpu)) return NULL;
  device *d = &self->devices[ordinal];
  idle_block **heap = &d->idle[size_class(&size_bytes)];
  pthread_mutex_lock(&self->lock);
  idle_block *block = *heap;
  if (block) {
    *heap = merged(block->left, block->right);
    d->idle_bytes -= (int64_t)size_bytes;
  }
  pthread_mutex_unlock(&self->lock);
  void *memory = block ? block->memory : self->gpu.driver->allocate(ordinal, size_bytes);
  rp_free(block);
  if (!memory && empty_pool(self, ordinal))
    memory = self->gpu.driver->allocate(ordinal, size_bytes);
  return memory;
}

// Whoever used the memory has waited for its stream, so the next may use it on any other.
static void release(rp_accelerator *accelerator, int ordinal, void *memory, size_t size_bytes) {
  platform *self = (platform *)accelerator;
  if (rp_gpu_has_forked(&self->gpu)) return;
  device *d = &self->devices[ordinal];
  idle_block **heap = &d->idle[size_class(&size_bytes)], *block = rp_malloc(sizeof *block);
  pthread_mutex_lock(&self->lock);
  bool keeps =
      block && d->idle_bytes + (int64_t)size_bytes <= accelerator->memory_bytes / IDLE_SHARE;
  if (keeps) {
    *block = (idle_block){memory};
    *heap = merged(*heap, block);
    d->idle_bytes += (int64_t)size_bytes;
  }
  pthread_mutex_unlock(&self->lock);
  if (keeps) return;
  rp_free(block);
  self->gpu.driver->release(ordinal, memory);
}

static void make_idle(platform *self, rp_stream *stream) {
  pthread_mutex_lock(&self->lock);
  stream->next_idle = self->devices[stream->ordinal].idle_streams;
  self->devices[stream->ordinal].idle_streams = stream;
  pthread_mutex_unlock(&self->lock);
}

rp_status rp_stream_take(rp_gpu *gpu, int ordinal, rp_stream **out) {
  platform *self = (platform *)gpu;
  if (rp_gpu_has_forked(&self->gpu)) return fork_error(gpu);
  pthread_mutex_lock(&self->lock);
  rp_stream *stream = self->devices[ordinal].idle_streams;
  if (stream) self->devices[ordinal].idle_streams = stream->next_idle;
  pthread_mutex_unlock(&self->lock);
  rp_status status = stream ? RP_OK : gpu->driver->create_stream(ordinal, &stream);
  if (status) return status;
  status = gpu->driver->enter(stream);
  if (status) make_idle(self, stream);
  else *out = stream;
  return status;
}

rp_status rp_stream_finish(rp_gpu *gpu, rp_stream *stream, rp_status status) {
  rp_status waited = gpu->driver->wait(stream);
  make_idle((platform *)gpu, stream);
  if (!status) return waited;
  rp_status_free(waited);
  return status;
}

static rp_status copy(rp_accelerator *accelerator, int ordinal, void *to, const void *from,
                      size_t size_bytes, rp_copy_direction direction) {
  rp_gpu *gpu = (rp_gpu *)accelerator;
  rp_stream *stream = NULL;
  rp_status status = rp_stream_take(gpu, ordinal, &stream);
  if (status) return status;
  return rp_stream_finish(gpu, stream, gpu->driver->copy(stream, to, from, size_bytes, direction));
}

static rp_status lend_stream(rp_accelerator *accelerator, int ordinal, void **out) {
  platform *self = (platform *)accelerator;
  rp_stream *_Atomic *lent = &self->devices[ordinal].lent;
  if (!*lent) {
    rp_stream *stream = NULL, *none = NULL;
    rp_status status = rp_stream_take(&self->gpu, ordinal, &stream);
    if (status) return status;
    if (!atomic_compare_exchange_strong(lent, &none, stream)) make_idle(self, stream);
  }
  *out = atomic_load(lent)->native;
  return RP_OK;
}

static rp_status wait_for_stream(rp_accelerator *accelerator, int ordinal, void *native) {
  rp_gpu *gpu = (rp_gpu *)accelerator;
  rp_stream *own = NULL; // Taking one makes the device current.
  rp_status status = rp_stream_take(gpu, ordinal, &own);
  return status ? status : rp_stream_finish(gpu, own, gpu->driver->wait_for_foreign(native));
}

static void destroy_module(const rp_gpu *gpu, rp_gpu_module *module) {
  if (!module) return;
  if (module->native) gpu->driver->unload(module->native);
  rp_free(module->source);
  rp_free(module);
}

static void add_user(platform *self, rp_gpu_module *module) {
  module->users++;
  module->next = self->modules;
  self->modules = module;
}

rp_status rp_module_get(rp_gpu *gpu, rp_bytes source, size_t kernel_count, rp_gpu_module **out) {
  platform *self = (platform *)gpu;
  if (rp_gpu_has_forked(&self->gpu)) return fork_error(gpu);
  uint64_t hash = rp_hash_bytes(0, source.data, source.size);
  pthread_mutex_lock(&self->lock);
  rp_gpu_module **link = &self->modules, *module;
  while ((module = *link) && !(module->hash == hash && rp_bytes_are(source, module->source)))
    link = &module->next;
  if (module) {
    *link = module->next;
    add_user(self, *out = module);
  }
  pthread_mutex_unlock(&self->lock);
  if (module) return RP_OK;

  module = rp_calloc(1, sizeof *module);
  if (module) *module = (rp_gpu_module){.source = rp_calloc(source.size + 1, 1), .hash = hash};
  rp_status status = module && module->source
                         ? gpu->driver->build(memcpy(module->source, source.data, source.size),
                                              kernel_count, &module->native)
                         : rp_out_of_memory();
  if (status) {
    destroy_module(gpu, module);
    return status;
  }
  pthread_mutex_lock(&self->lock);
  add_user(self, *out = module);
  pthread_mutex_unlock(&self->lock);
  return RP_OK;
}

void rp_module_release(rp_gpu *gpu, rp_gpu_module *module) {
  platform *self = (platform *)gpu;
  if (!module || rp_gpu_has_forked(&self->gpu)) return;
  pthread_mutex_lock(&self->lock);
  module->users--;
  rp_gpu_module **link = &self->modules;
  for (int idle = 0; *link && ((*link)->users || ++idle <= IDLE_MODULES);) link = &(*link)->next;
  rp_gpu_module *evicted = *link;
  if (evicted) *link = evicted->next;
  pthread_mutex_unlock(&self->lock);
  destroy_module(gpu, evicted);
}

static rp_status create(const rp_gpu_driver *driver, platform **out) {
  rp_gpu gpu = {
      {rp_gpu_platform_names[driver->platform], .allocate = allocate, release, copy, rp_gpu_drain},
      driver,
      rp_gpu_limits_for(driver->platform),
      rp_gpu_compile,
  };
  if (driver->wait_for_foreign) {
    gpu.accelerator.lend_stream = lend_stream;
    gpu.accelerator.wait_for_stream = wait_for_stream;
  }
  rp_status status = driver->open(&gpu.accelerator, &gpu.limits);
  if (!status) status = rp_gpu_limits_from_environment(&gpu.limits);
  if (status) return status;
  platform *self =
      rp_calloc(1, sizeof *self + (size_t)gpu.accelerator.device_count * sizeof(device));
  if (!self) return rp_out_of_memory();
  self->gpu = gpu;
  self->process = getpid();
  pthread_mutex_init(&self->lock, NULL);
  *out = self;
  return RP_OK;
}

rp_status rp_gpu_open(const rp_gpu_driver *driver, rp_gpu **out) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static platform *opened[RP_GPU_PLATFORM_COUNT];
  pthread_mutex_lock(&lock);
  platform **self = &opened[driver->platform];
  rp_status status = *self ? RP_OK : create(driver, self);
  if (!status) *out = &(*self)->gpu;
  pthread_mutex_unlock(&lock);
  return status;
}
