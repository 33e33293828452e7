// Prefetching for gathers. The hardware cannot foresee their addresses, and its window holds only a
// few iterations, so the misses of a large table would hardly overlap.
#pragma once

#include "cpu/vectorise.h"

// At the top of a variable's loop. If that picks rows of a large table, or elements from each of
// its rows, this prefetches a later row. The emitter's bindings stay as they are.
void rp_prefetch_gathers(const rp_emitter *emitter, const rp_vector_loops *loops, int variable,
                         rp_ref position);
