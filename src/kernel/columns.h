// Loads of the columns of short rows. The rows are loaded once, as whole vectors, and the columns
// share the shuffles that take them apart.
#pragma once

#include "kernel/frame.h"
#include "kernel/strided.h"

enum { RP_LONGEST_SPLIT_ROW = 16, RP_REMEMBERED_ROWS = 6 };

// As many rows as a vector has lanes.
typedef struct {
  rp_loop_access start;
  rp_strided column;
  uint32_t depth; // Of the scope that loaded them.
  rp_ref vectors[RP_LONGEST_SPLIT_ROW];
} rp_loaded_rows;

// Empty when zeroed.
typedef struct {
  rp_loaded_rows at[RP_REMEMBERED_ROWS];
  size_t count; // Of all that were ever loaded.
} rp_row_cache;

// Whether columns of this tensor can be loaded so, if its rows have `length` elements.
bool rp_splits_rows(const rp_address *address, rp_element element, int64_t length, int lanes,
                    int vector_bytes);

// The instructions for all the columns together.
int64_t rp_splitting_ops(int64_t length, int vector_bytes);

// `start` is the access to the first row. No store may change what the kernel has yet to read.
rp_ref rp_load_column(rp_loop *f, rp_row_cache *cache, rp_strided vector, rp_loop_access start,
                      int column, uint32_t depth);

// Forgets the rows of scopes deeper than this.
void rp_forget_rows(rp_row_cache *cache, uint32_t depth);
