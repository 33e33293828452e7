// Weights are a matmul's right operand, if that is the same in every run. They are packed ahead of
// the runs, by a function of their own, into the memory at the context's `packed_weights`.
//
// A panel there has the whole depth of the contraction, and the panels follow each other.
#pragma once

#include "cpu/lowerer.h"
#include "cpu/matmul/task.h"

// Sets the matmul's `packed_right` and tiles it anew, if its right operand can be packed ahead and
// that pays.
void rp_try_packing_ahead(rp_lowerer *lowerer, const rp_node *dot, int threads, rp_matmul *matmul);

// After all other functions: adds the one that packs, if there is anything to pack.
void rp_lower_weight_packer(rp_lowerer *lowerer, const rp_function_plan *main);
