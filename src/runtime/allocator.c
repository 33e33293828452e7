#include "runtime/allocator.h"

#include "base/memory.h"
#include "base/os.h"
#include "base/pages.h"
#include "runtime/tuning.h"

#if defined(__SANITIZE_ADDRESS__) // The sanitizer sees overruns and stale pointers only in malloc.
#define CACHES(size_bytes) ((size_bytes) > (size_t)1 << 30)
#else
#define CACHES(size_bytes) ((size_bytes) >= RP_CACHED_BLOCK_BYTES)
#endif

// Blocks start at different offsets in their first page, or streams through several of them would
// compete for the same cache sets.
enum { COLOUR_SPAN_BYTES = 4096, COLOUR_STEP_BYTES = 9 * RP_BUFFER_ALIGNMENT };

typedef struct {
  char *memory;
  int64_t bytes; // A size class.
} block;

static struct {
  pthread_mutex_t lock;
  block free[RP_CACHED_BLOCKS]; // The oldest first.
  size_t count;
  int64_t limit_bytes, cached_bytes, used_bytes, peak_used_bytes;
  atomic_uint colour;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .limit_bytes = 256 << 20};

void rp_allocator_lock(void) { pthread_mutex_lock(&cache.lock); }
void rp_allocator_unlock(void) { pthread_mutex_unlock(&cache.lock); }

// Eight classes to a doubling. Pages beyond the size asked for are never touched.
static int64_t size_class(size_t size_bytes) {
  int64_t step = (int64_t)1 << (60 - __builtin_clzll(size_bytes));
  return rp_round_up((int64_t)size_bytes, step);
}

static size_t mapped_bytes(int64_t class_bytes) {
  return (size_t)rp_round_up(class_bytes + COLOUR_SPAN_BYTES, rp_page_bytes());
}

static char *map_block(int64_t class_bytes) {
  char *start = rp_pages_map(mapped_bytes(class_bytes),
                             class_bytes >= RP_HUGE_PAGE_BYTES ? RP_HUGE_PAGE_BYTES : 0);
  if (!start) return NULL;
  return start + atomic_fetch_add(&cache.colour, COLOUR_STEP_BYTES) % COLOUR_SPAN_BYTES;
}

static void unmap_block(block old) {
  rp_pages_unmap(old.memory - (uintptr_t)old.memory % COLOUR_SPAN_BYTES, mapped_bytes(old.bytes));
}

static block take(size_t index) {
  block taken = cache.free[index];
  cache.count--;
  memmove(&cache.free[index], &cache.free[index + 1], (cache.count - index) * sizeof taken);
  cache.cached_bytes -= taken.bytes;
  return taken;
}

// Called with the lock held, which it drops around each system call.
static void shrink_to(int64_t bytes) {
  while (cache.count && (cache.cached_bytes > bytes || cache.count == RP_CACHED_BLOCKS)) {
    block oldest = take(0);
    rp_allocator_unlock();
    unmap_block(oldest);
    rp_allocator_lock();
  }
}

static void count_use(int64_t bytes) {
  cache.used_bytes += bytes;
  cache.peak_used_bytes = rp_max(cache.peak_used_bytes, cache.used_bytes);
}

static void *reuse(int64_t bytes) {
  void *memory = NULL;
  rp_allocator_lock();
  for (size_t i = cache.count; i-- > 0 && !memory;)
    if (cache.free[i].bytes == bytes) memory = take(i).memory;
  if (memory) count_use(bytes);
  rp_allocator_unlock();
  return memory;
}

// With overcommit the mapping could succeed, and the process be killed later. Asking is slow, so it
// is done again only before a refusal: a container's limit may have been raised.
static bool exceeds_machine(int64_t bytes) {
  static _Atomic int64_t known_bytes;
  if (bytes > known_bytes) known_bytes = rp_machine_memory_bytes();
  return bytes > known_bytes;
}

static void *allocate_large(size_t size_bytes) {
  if (size_bytes > INT64_MAX / 4) return NULL;
  int64_t bytes = size_class(size_bytes);
  void *memory = reuse(bytes);
  if (memory) return memory;
  if (exceeds_machine((int64_t)size_bytes)) return NULL;

  // Blocks of other sizes must not push the footprint far above what the process ever needed.
  rp_allocator_lock();
  int64_t needed = cache.used_bytes + bytes;
  shrink_to(rp_max(cache.peak_used_bytes - needed, 0) + RP_CACHE_SLACK_BYTES);
  rp_allocator_unlock();

  memory = map_block(bytes);
  rp_allocator_lock();
  if (!memory) {
    shrink_to(0);
    memory = map_block(bytes);
  }
  if (memory) count_use(bytes);
  rp_allocator_unlock();
  return memory;
}

void *rp_allocate(size_t size_bytes) {
  if (CACHES(size_bytes)) return allocate_large(size_bytes);
  // Aligning by hand is several times faster than aligned_alloc.
  unsigned char *start = rp_malloc(size_bytes + RP_BUFFER_ALIGNMENT);
  if (!start) return NULL;
  size_t offset = RP_BUFFER_ALIGNMENT - (uintptr_t)start % RP_BUFFER_ALIGNMENT;
  start[offset - 1] = (unsigned char)offset;
  return start + offset;
}

void rp_deallocate(void *memory, size_t size_bytes) {
  if (!memory) return;
  if (!CACHES(size_bytes)) {
    unsigned char *aligned = memory;
    rp_free(aligned - aligned[-1]);
    return;
  }
  block freed = {memory, size_class(size_bytes)};
  rp_allocator_lock();
  cache.used_bytes -= freed.bytes;
  bool is_kept = freed.bytes <= cache.limit_bytes;
  if (is_kept) {
    shrink_to(cache.limit_bytes - freed.bytes);
    cache.free[cache.count++] = freed;
    cache.cached_bytes += freed.bytes;
  }
  rp_allocator_unlock();
  if (!is_kept) unmap_block(freed);
}

rp_status rp_allocation_failure(size_t size_bytes) {
  return rp_error(RP_RESOURCE_EXHAUSTED, "out of memory: cannot allocate %zu bytes", size_bytes);
}

void rp_allocator_set_limit(int64_t cache_bytes) {
  rp_allocator_lock();
  cache.limit_bytes = cache_bytes;
  shrink_to(cache_bytes);
  rp_allocator_unlock();
}

int64_t rp_allocator_cached_bytes(void) {
  rp_allocator_lock();
  int64_t bytes = cache.cached_bytes;
  rp_allocator_unlock();
  return bytes;
}
