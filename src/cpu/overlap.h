// Overlaps permutes with computation. A permute's step only starts it, and the first step that
// reads its result awaits it. If that is a kernel which reads it only near the edges of its
// iteration space, as a stencil reads a halo, the kernel's interior runs before the wait.
#pragma once

#include "cpu/lowerer.h"

// `in_flight` holds the results that a block has yet to await, and starts out empty.

// Adds the step's result, if the step is a permute.
void rp_note_permute(rp_lowerer *self, rp_value_list *in_flight, const rp_step *step);

// Awaits what the step needs. Returns true if it has lowered the step too, on both sides of the
// wait.
bool rp_await_for_step(rp_lowerer *self, rp_value_list *in_flight, const rp_step *step);

void rp_await_permutes(rp_lowerer *self, rp_value_list *in_flight);
