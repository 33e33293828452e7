// The lowering of each kind of step. All of them add to the host function.
#pragma once

#include "lower/walk.h"

// Another back end's way of running walks.
typedef struct rp_walk_runner {
  void (*run)(rp_lowerer *, const rp_node *, const rp_walk *);
} rp_walk_runner;

// kernels.c
void rp_lower_kernel(rp_lowerer *self, const rp_step *step);
// The first `row_rank` dimensions are given.
rp_walk *rp_build_nest(rp_lowerer *self, const rp_nest *nest, size_t row_rank);
// Adds a nest's roots, from `first` on, at a point of its shape.
void rp_describe_roots(rp_walk *walk, const rp_nest *nest, size_t first, const rp_point *point);
// Builds and runs a walk whose points are all free. `reads` are those of its step.
void rp_run_map(rp_lowerer *self, const rp_node *node, rp_dims shape, const rp_reads *reads,
                rp_describe *describe, const void *context);

// copies.c
void rp_lower_copy(rp_lowerer *self, const rp_step *step);
// After a loop, moves the contents of its swapped slots back from the `addresses` where they ended.
void rp_restore_swapped(rp_lowerer *self, const rp_step *loop, rp_ref *addresses);

// matmul.c
void rp_lower_matmul(rp_lowerer *self, const rp_nest *nest);
// Batch variables are given. The extra roots are the left element, the right element, and a hole
// for the product, which the stores use.
rp_walk *rp_build_matmul(rp_lowerer *lowerer, const rp_nest *nest);

// updates.c: ops that store elsewhere than at the point that they are at.
void rp_lower_concatenate(rp_lowerer *self, const rp_step *step);
void rp_lower_update(rp_lowerer *self, const rp_step *step);
void rp_lower_scatter(rp_lowerer *self, const rp_node *node);
void rp_lower_scan(rp_lowerer *self, const rp_node *node);

// calls.c
void rp_lower_call(rp_lowerer *self, const rp_step *step);
void rp_lower_custom_call(rp_lowerer *self, const rp_node *node);
void rp_lower_argsort(rp_lowerer *self, const rp_node *node);
// Each operand of a sort, at the flat position in variable 0 and then at that in variable 1.
const rp_expr **rp_compared_elements(rp_body *body, const rp_node *node);
void rp_lower_fft(rp_lowerer *self, const rp_node *node);

// The first of `reads` that is more than a scalar and in registers, or none. rp_run_map looks at
// nothing else of them.
rp_reads rp_first_vector_in_registers(const rp_lowerer *self, const rp_reads *reads);
