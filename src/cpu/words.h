// Kernels on 8- or 16-bit integers and bools alone keep them as they are in memory, several to each
// 32-bit lane, if all their ops can work on such fields. So do those that only move 16-bit floats.
#pragma once

#include "cpu/vectorise.h"

// How many elements along the lane variable, or else the strip variable, should share a lane: 1, 2
// or 4.
int rp_choose_packing(const rp_vector_loops *loops);

// Whether the loops are packed, and the emitter knows the answer of each range test that varies
// along the strip.
bool rp_can_emit_words(const rp_emitter *emitter, const rp_vector_loops *loops);

// Does `lanes * packing` points, from the one that the variable is bound to. `running` has the
// words of each accumulator.
void rp_emit_words(rp_emitter *emitter, const rp_vector_loops *loops, rp_ref *running);

// Words with these bits in each field.
rp_ref rp_repeat_in_words(rp_emitter *emitter, const rp_vector_loops *loops, uint64_t bits);

// Spreads the fields over `packing` vectors of elements, in order.
void rp_unpack_words(rp_loop *f, rp_ref words, rp_element element, rp_ref *vectors);
