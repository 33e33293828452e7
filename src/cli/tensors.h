// Makes tensors in an arena.
#pragma once

#include "eval/eval.h"

// Zeroed, and aligned as generated code wants its buffers.
void *rp_aligned_bytes(rp_arena *arena, int64_t size_bytes);
rp_tensor rp_new_tensor(rp_arena *arena, rp_type type);
rp_tensor rp_tensor_of_literal(rp_arena *arena, rp_type type, rp_literal literal);
// Filled with copies of `tile`, whose size divides the tensor's.
rp_tensor rp_tiled_tensor(rp_arena *arena, rp_type type, const void *tile, int64_t tile_bytes);
rp_tensor rp_random_tensor(rp_arena *arena, rp_type type, uint64_t state);
// Scales each float by a random power of two, so that they span their type's range.
void rp_spread_floats(rp_tensor tensor, uint64_t state);
