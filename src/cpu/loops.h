// Emits the loops that were chosen for a kernel.
#pragma once

#include "cpu/vectorise.h"

// Part of a variable's range, or all of it if zero. It is not empty, and each end is a multiple of
// the variable's step or else its size.
typedef struct {
  rp_ref begin, end;
} rp_loop_range;

// `ranges` is by variable, or null.
void rp_emit_loops(rp_emitter *emitter, const rp_vector_loops *loops, const rp_loop_range *ranges);
