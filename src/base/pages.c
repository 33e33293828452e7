#include "base/pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

// One fault for all pages is cheaper than one for each.
#ifdef MAP_POPULATE
enum { PREFAULT = MAP_POPULATE };
#else
enum { PREFAULT = 0 };
#endif

static char *map(size_t size_bytes, int flags) {
  void *pages =
      mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | flags, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

void *rp_pages_map(size_t size_bytes, size_t huge_page_bytes) {
  char *start = map(size_bytes + huge_page_bytes, 0);
  if (!start || !huge_page_bytes) return start;
  size_t before = -(uintptr_t)start % huge_page_bytes;
  if (before) munmap(start, before);
  start += before;
  munmap(start + size_bytes, huge_page_bytes - before);
  rp_pages_prefer_huge(start, size_bytes);
  return start;
}

void rp_pages_prefer_huge(void *pages, size_t size_bytes) {
#ifdef MADV_HUGEPAGE
  madvise(pages, size_bytes, MADV_HUGEPAGE);
#else
  (void)pages, (void)size_bytes;
#endif
}

void rp_pages_unmap(void *pages, size_t size_bytes) { munmap(pages, size_bytes); }

int64_t rp_page_bytes(void) { return sysconf(_SC_PAGESIZE); }

rp_status rp_code_map(rp_bytes image, void **out) {
  char *code = map(image.size, PREFAULT);
  if (!code)
    return rp_error(RP_RESOURCE_EXHAUSTED, "out of memory for %zu bytes of code", image.size);
  memcpy(code, image.data, image.size);
  if (mprotect(code, image.size, PROT_READ | PROT_EXEC) != 0) {
    rp_status status =
        rp_error(RP_FAILED_PRECONDITION,
                 "cannot make generated code executable: %s. REDPOLL_ISA=none runs without any",
                 strerror(errno));
    munmap(code, image.size);
    return status;
  }
  // Arm's instruction cache does not see stores.
  __builtin___clear_cache(code, code + image.size);
  *out = code;
  return RP_OK;
}
