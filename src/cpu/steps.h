// The lowering of each kind of step. All of them add to the lowerer's current function.
#pragma once

#include "cpu/tasks.h"
#include "ir/lapack.h"
#include "kernel/emit.h"
#include "kernel/steps.h"

// lower.c
void rp_lower_block(rp_lowerer *self, const rp_block *block);

// parallel.c
void rp_lower_parallel_loop(rp_lowerer *self, const rp_step *step);

// nests.c
void rp_lower_nests(rp_lowerer *self, const rp_step *step);
// Builds and runs a kernel whose points are all free.
void rp_run_description(rp_lowerer *self, const rp_node *node, rp_description description,
                        bool reads_registers);
// A concatenate, a pad, a dynamic_update_slice, or a copy that really moves bytes.
void rp_lower_parts(rp_lowerer *self, const rp_step *step);

// copies.c
void rp_lower_copy(rp_lowerer *self, const rp_step *step);
// After a loop, moves the contents of its swapped slots back from the `addresses` where they ended.
void rp_restore_swapped(rp_lowerer *self, const rp_step *loop, rp_ref *addresses);

// matmul/matmul.c
void rp_lower_matmul(rp_lowerer *self, const rp_nest *nest);

// linalg/batches.c
void rp_lower_dense_problem(rp_lowerer *self, const rp_node *node, rp_dense_problem problem);

// scatter.c
void rp_lower_scatter(rp_lowerer *self, const rp_node *node);
// While a strip is staged: prefetches for a later one what the `staged` loads read in order.
void rp_prefetch_later_strip(rp_emitter *emitter, rp_exprs staged, int along);

// segments.c
void rp_lower_reduce_segments(rp_lowerer *self, const rp_node *node);

// calls.c
// Calls the routine at an offset in the context. RP_WORD names a field's place in its record.
void rp_call_routine(rp_lowerer *self, size_t routine, const rp_ref *record, size_t size_bytes);
#define RP_WORD(type, field) [offsetof(type, field) / sizeof(int64_t)]
void rp_lower_call(rp_lowerer *self, const rp_step *step);
void rp_lower_custom_call(rp_lowerer *self, const rp_node *node);
void rp_lower_argpartition(rp_lowerer *self, const rp_node *node);
void rp_lower_argsort(rp_lowerer *self, const rp_node *node);
void rp_lower_fft(rp_lowerer *self, const rp_node *node);
