// The kernels of each kind of step.
//
// A back end builds a description itself, and so may unroll it. Their points are all free.
#pragma once

#include "kernel/kernel.h"

typedef RP_LIST(rp_description) rp_descriptions;

// nests.c

// Of a nest that has no matmul. Its reduced dimensions come last.
rp_description rp_describe_nest(rp_arena *arena, const rp_nest *nest);
// Kept dimensions come first, of which the first `row_rank` are given, then the reduced ones.
rp_kernel *rp_build_nest_kernel(const rp_kernel_context *context, const rp_nest *nest,
                                size_t row_rank);
// Batch variables are given.
rp_kernel *rp_build_matmul_kernel(const rp_kernel_context *context, const rp_nest *nest);
// Makes that kernel's left or right factor read a band of this shape.
void rp_resize_band(rp_kernel *kernel, const rp_nest *nest, size_t side, rp_dims shape);

// copies.c

// What a copy, a concatenate, a pad or a dynamic_update_slice stores, part by part and in order.
rp_descriptions rp_describe_parts(const rp_kernel_context *context, const rp_step *step);
// One kernel in their place, which chooses between a concatenate's operands at each point.
rp_description rp_describe_whole(rp_arena *arena, const rp_node *node);

// updates.c

// Its variables are batches, then the updates in order, then the points of a window.
// Wide windows are cut into at most `most_strips` strips, which the first variable numbers.
rp_kernel *rp_build_scatter_kernel(const rp_kernel_context *context, const rp_node *node,
                                   int64_t most_strips);
rp_kernel *rp_build_scan_kernel(const rp_kernel_context *context, const rp_node *node);
