// Fetches what a matmul will need next while it multiplies, a few cache lines in each iteration of
// a tile's loop. The hardware would not: the operands come in short runs that lie far apart.
#pragma once

#include "cpu/matmul/task.h"

// Decides what is prefetched.
void rp_plan_prefetches(rp_matmul *self);

// The address at which a footprint starts, for the emitter's bindings.
rp_ref rp_footprint_start(rp_emitter *emitter, const rp_footprint *footprint);

// Before a tile's loop: what its epilogue will read and write.
void rp_prefetch_results(rp_matmul_task *self);
// In an iteration of that loop, which takes `steps` steps of the contraction.
void rp_prefetch_operands(rp_matmul_task *self, int steps);
// Before a row of a panel is packed.
void rp_prefetch_later_row(rp_matmul_task *self);
