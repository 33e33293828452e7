#include "base/arena.h"

#include "base/memory.h"
#include "base/pages.h"

enum {
  ALIGNMENT = 16,
  FIRST_BLOCK_BYTES = 16 << 10,
  // Below malloc's mmap threshold, since fresh pages cost more than compiling.
  HEAP_BLOCK_BYTES = 96 << 10,
  // An arena of this size gets fresh pages anyway. Huge ones save their faults and TLB misses.
  HUGE_BLOCK_BYTES = 4 * RP_HUGE_PAGE_BYTES,
};
#define MAX_ALLOCATION_BYTES (SIZE_MAX / 4)

struct rp_arena_block {
  struct rp_arena_block *previous;
  _Alignas(ALIGNMENT) char bytes[];
};

void rp_arena_destroy(rp_arena *arena) { rp_arena_rewind(arena, &(rp_arena){0}); }

void rp_arena_rewind(rp_arena *arena, const rp_arena *mark) {
  for (struct rp_arena_block *block = arena->blocks, *previous; block != mark->blocks;
       block = previous) {
    previous = block->previous;
    rp_free(block);
  }
  *arena =
      (rp_arena){mark->blocks, mark->next, mark->free_bytes, mark->total_bytes, arena->handler};
}

rp_status rp_arena_run(rp_arena *arena, void (*work)(rp_arena *, void *), void *context) {
  jmp_buf handler, *outer = arena->handler;
  arena->handler = &handler;
  if (setjmp(handler) == 0) work(arena, context);
  arena->handler = outer;
  rp_status status = arena->failure;
  arena->failure = RP_OK;
  return status;
}

void rp_throw(rp_arena *arena, rp_status status) {
  arena->failure = status;
  longjmp(*arena->handler, 1);
}

void rp_fail(rp_arena *arena, rp_error_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  rp_status status = rp_error_v(code, format, args);
  va_end(args);
  rp_throw(arena, status);
}

static char *add_block(rp_arena *arena, size_t bytes, bool is_zeroed) {
  size_t whole_bytes = sizeof(struct rp_arena_block) + bytes;
  struct rp_arena_block *block = is_zeroed ? rp_calloc(1, whole_bytes) : rp_malloc(whole_bytes);
  if (!block) rp_throw(arena, rp_out_of_memory());
  block->previous = arena->blocks;
  arena->blocks = block;
  arena->total_bytes += bytes;
  return block->bytes;
}

static void grow(rp_arena *arena) {
  if (arena->total_bytes < HUGE_BLOCK_BYTES) {
    size_t bytes = arena->total_bytes < HEAP_BLOCK_BYTES ? FIRST_BLOCK_BYTES : HEAP_BLOCK_BYTES;
    arena->next = add_block(arena, bytes, false);
    arena->free_bytes = bytes;
    return;
  }
  char *start = add_block(arena, HUGE_BLOCK_BYTES + RP_HUGE_PAGE_BYTES, false);
  arena->next = start + -(uintptr_t)start % RP_HUGE_PAGE_BYTES;
  arena->free_bytes = HUGE_BLOCK_BYTES;
  rp_pages_prefer_huge(arena->next, HUGE_BLOCK_BYTES);
}

static void *allocate(rp_arena *arena, size_t count, size_t item_bytes, bool is_zeroed) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > MAX_ALLOCATION_BYTES)
    rp_throw(arena, rp_out_of_memory());
  bytes = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);

  // Much of a large table by value id is for values that are gone. In a block of its own, those
  // pages are never touched.
  if (bytes > HEAP_BLOCK_BYTES) return add_block(arena, bytes, is_zeroed);
  if (bytes >= arena->free_bytes) {
    if (bytes > FIRST_BLOCK_BYTES / 2) return add_block(arena, bytes, is_zeroed);
    grow(arena);
  }
  char *items = arena->next;
  arena->next += bytes;
  arena->free_bytes -= bytes;
  return is_zeroed ? memset(items, 0, bytes) : items;
}

void *rp_arena_reserve(rp_arena *arena, size_t count, size_t item_bytes) {
  return allocate(arena, count, item_bytes, false);
}

void *rp_arena_array(rp_arena *arena, size_t count, size_t item_bytes) {
  return allocate(arena, count, item_bytes, true);
}

void *rp_arena_copy(rp_arena *arena, const void *items, size_t count, size_t item_bytes) {
  void *copy = rp_arena_reserve(arena, count, item_bytes);
  return count ? memcpy(copy, items, count * item_bytes) : copy;
}

void *rp_arena_double(rp_arena *arena, const void *items, size_t *capacity, size_t item_bytes) {
  size_t count = *capacity;
  void *larger = rp_arena_reserve(arena, count ? 2 * count : 4, item_bytes);
  *capacity = count ? 2 * count : 4;
  return count ? memcpy(larger, items, count * item_bytes) : larger;
}
