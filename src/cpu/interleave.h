// Stores to adjacent places, such as the parts of a complex number or the channels of a pixel. Each
// alone is strided, but shuffles interleave a few of them into whole vectors.
#pragma once

#include "kernel/emit.h"
#include "kernel/kernel.h"

enum { RP_MAX_INTERLEAVED_STORES = 4 };

// How many stores from `first` on go to consecutive places.
size_t rp_consecutive_stores(const rp_stores *stores, size_t first);

// How many stores from `first` on fill memory between them as `variable` advances. Otherwise 1.
size_t rp_interleaved_stores(const rp_stores *stores, size_t first, int variable);

// Stores the active lanes of that many values, of which `first` is the first's store.
void rp_emit_interleaved_stores(rp_emitter *emitter, const rp_store *first, const rp_ref *values,
                                int count);
