// The tables that routines make, such as an FFT's roots, which a program keeps for its later calls.
//
// They are only added, until the program is freed. All programs' together are bounded. Any thread
// may find or keep one, and takes no lock.
#pragma once

#include "base/abi.h"

// Null at first.
typedef _Atomic(struct rp_kept_table *) rp_tables;

// Null if there is none.
const void *rp_tables_find(rp_tables *tables, int64_t key);
// Takes over `memory`, which came from rp_allocate, unless it returns false.
bool rp_tables_keep(rp_tables *tables, int64_t key, void *memory, size_t size_bytes);
void rp_tables_destroy(rp_tables *tables);
