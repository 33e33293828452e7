// Emits the loops that were chosen for a kernel.
#pragma once

#include "cpu/vectorise.h"
#include "loop/counted.h"

// Part of a variable's range, or all of it if zero. It is not empty, and each end is a multiple of
// the variable's step or else its size.
typedef struct {
  rp_ref begin, end;
} rp_loop_range;

// The `length` values from `begin`, a multiple of that, or as many as are below `size`.
static inline rp_loop_range rp_run_from(rp_loop *f, rp_ref begin, int64_t length, int64_t size) {
  rp_ref end = rp_with_constant(f, RP_LOOP_ADD, begin, length);
  return (rp_loop_range){begin, size % length ? rp_with_constant(f, RP_LOOP_MIN, end, size) : end};
}

// `ranges` is by variable, or null.
void rp_emit_loops(rp_emitter *emitter, const rp_vector_loops *loops, const rp_loop_range *ranges);
