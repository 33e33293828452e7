// Views and element-wise code that several rules build.
#pragma once

#include "ir/build.h"

rp_view rp_identity_view(rp_arena *arena, size_t rank);

// The first and the last index of the operand that a view reads along each of its dimensions.
typedef struct {
  rp_dims first, last;
} rp_box;
rp_box rp_view_box(rp_arena *arena, rp_view view, rp_dims shape);

// What `x` is a view of, or `x`.
rp_value *rp_view_base(rp_value *x);

// Whether `x` is known to hold the same elements at every index of `dimension`.
bool rp_repeats_along(const rp_value *x, size_t dimension);

// The dimensions along which any of `values`, all of one shape, may vary.
rp_dims rp_varying_dims(rp_arena *arena, rp_values values);

// `x` with only these dimensions, in this order, read at index 0 of the others.
rp_value *rp_build_keeping(rp_builder *b, rp_value *x, rp_dims dimensions);

rp_value *rp_build_splat(rp_builder *b, rp_value *scalar, rp_dims shape);

// The one element of `x` if it is known to have only one, as a scalar. Otherwise null.
rp_value *rp_splat_source(rp_value *x);

// Each element's row-major position, as an i32 or i64.
rp_value *rp_build_positions(rp_builder *b, rp_dims shape);

// Cuts `count` blocks of `size` from the start of `dimension`, which becomes two dimensions.
rp_value *rp_build_blocks(rp_builder *b, rp_value *x, int64_t dimension, int64_t count,
                          int64_t size);

// A size of at most `wanted` that leaves no remainder of `length`, if one is near. Along a last
// dimension it is whole vectors.
int64_t rp_even_block(int64_t length, int64_t wanted, bool is_last_dimension);

rp_value *rp_build_pad_in_dim(rp_builder *b, rp_value *x, rp_value *padding, int64_t dimension,
                              int64_t low, int64_t high);

// Pads `x` as `window` says and views it with one more dimension at the end for each of
// `dimensions`, which runs over a window. The old ones run over the windows' `counts` positions.
rp_value *rp_build_windows(rp_builder *b, rp_value *x, rp_value *padding, rp_dims dimensions,
                           rp_window window, rp_dims counts);

rp_value *rp_build_scan(rp_builder *b, rp_value *x, rp_region *combiner, int64_t dimension,
                        bool reverse);

// Whether a region holds nothing but element-wise ops and constants, on scalars.
bool rp_is_scalar_code(const rp_region *region);

// Applies a region on scalars to every element of `arguments`, which have one shape. If it is
// scalar code, rp_applied_value then gives what any value that it defines or captures has become.
rp_values rp_apply_region(rp_builder *b, const rp_region *region, rp_values arguments);
rp_value *rp_applied_value(rp_builder *b, rp_value *value, rp_dims shape);

// Converts each value to the element type of the parameter at its position.
rp_values rp_convert_for_region(rp_builder *b, rp_values values, const rp_region *region);

// The unsigned type of that many bits, or RP_ELEMENT_COUNT.
rp_element rp_unsigned_element(int bits);

// The narrower of i32 and i64 that holds `count`.
static inline rp_element rp_index_element(int64_t count) {
  return count <= INT32_MAX ? RP_I32 : RP_I64;
}
