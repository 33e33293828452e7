// Sizes the bands of a matmul's operands (kernel/bands.h), and keeps them filled. A band covers a
// span of each variable. Before an operand is read, the thread checks that its band still covers
// what comes next, and otherwise fills it again from there on.
#pragma once

#include "cpu/lowerer.h"
#include "cpu/matmul/task.h"

// The bytes that one task fetches to fill the left operand's bands. Zero if that has none.
double rp_left_band_traffic(const rp_tiling *t);

// Once the tiling is final. Makes its operands read the bands.
void rp_plan_bands(rp_lowerer *lowerer, const rp_nest *nest, rp_kernel *kernel, int threads,
                   rp_matmul *matmul);
// Puts them in the thread's memory from `offset_bytes` on, and returns where they end.
int64_t rp_place_bands(rp_matmul *matmul, int64_t offset_bytes);

// Before any task.
void rp_empty_bands(rp_matmul_task *task);
// Before a row of tiles reads the left operand, or a block the right one.
void rp_update_band(rp_matmul_task *task, size_t side);
