// Kernels that only move, mask, add and compare 8- or 16-bit elements keep them as they are in
// memory, several to each 32-bit lane. Masks stop the carries between them.
#pragma once

#include "cpu/vectorise.h"

// How many elements along the strip variable should share a lane: 1, 2 or 4.
int rp_choose_packing(const rp_vector_loops *loops);

// Whether the emitter knows the answer of each range test that varies along the strip.
bool rp_can_emit_words(const rp_emitter *emitter, const rp_vector_loops *loops);

// Computes and stores `lanes * packing` points, from the one that the strip variable is bound to.
void rp_emit_words(rp_emitter *emitter, const rp_vector_loops *loops);
