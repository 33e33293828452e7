// Memory straight from the operating system. Any thread may use any function.
#pragma once

#include "base/basics.h"
#include "base/status.h"

enum { RP_HUGE_PAGE_BYTES = 2 << 20 };

// Zeroed and writable, or null. `size_bytes` is a whole number of pages. With a nonzero
// `huge_page_bytes`, it is aligned to that and asks for huge pages.
void *rp_pages_map(size_t size_bytes, size_t huge_page_bytes);
// A hint, for whole pages that are not yet touched.
void rp_pages_prefer_huge(void *pages, size_t size_bytes);
void rp_pages_unmap(void *pages, size_t size_bytes);
int64_t rp_page_bytes(void);

// An executable copy of `image`, for rp_pages_unmap. It is never writable and executable at once.
rp_status rp_code_map(rp_bytes image, void **out);
