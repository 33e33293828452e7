// The ways to sort one row. Each may spread its work with `routine_for`.
#pragma once

#include "base/abi.h"

// Writes the positions of the `wanted` least of `count` keys, in order. Ties go by position.
void rp_sort_keys_u32(rp_context *context, const uint32_t *keys, int64_t count, int64_t wanted,
                      uint32_t *positions);
void rp_sort_keys_u64(rp_context *context, const uint64_t *keys, int64_t count, int64_t wanted,
                      uint32_t *positions);

// Writes the keys themselves.
void rp_sort_values_u32(rp_context *context, const uint32_t *keys, int64_t count, uint32_t *sorted);
void rp_sort_values_u64(rp_context *context, const uint64_t *keys, int64_t count, uint64_t *sorted);

// For any call, but slowly.
void rp_merge_sort(rp_context *context, const rp_argsort_call *call, int64_t row);
