// Bands. A matmul that slides windows over a large padded image reads it from a band: a box of the
// image, which a thread computes into its own memory and replaces as the windows move on.
//
// This says how a band is read and filled. A back end chooses its size, and when to fill it.
#pragma once

#include "kernel/kernel.h"

// For an operand of a matmul, which reads it at `point`. Its `value` is null unless the plan has
// that read by bands. It is laid out as if it held all of the value.
rp_band rp_find_band(rp_kernel *kernel, const rp_value *operand, const rp_point *point);

// Loads an element of the operand. The index counts from where the value's first element would be.
const rp_expr *rp_band_element(rp_body *body, rp_band *band, const rp_value *operand,
                               const rp_point *point);

// The indices that must step evenly for two variables to merge, whatever the band's size.
void rp_add_band_roots(const rp_kernel *kernel, const rp_band *band, rp_exprs *roots);

// Sets the strides and the slot's size.
void rp_lay_out_band(rp_band *band, rp_dims shape);

// The kernel that fills a band of `shape`. Its first element is the one that `corner` lists, as
// 64-bit integers that are at most `last_corner`.
rp_kernel *rp_build_fill_kernel(const rp_kernel_context *context, const rp_band *band,
                                rp_dims shape, const rp_slot *corner, rp_dims last_corner);
