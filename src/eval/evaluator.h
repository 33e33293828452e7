// What the evaluator's files share.
#pragma once

#include "eval/eval.h"
#include "eval/scalar.h"

// One op to evaluate. The results have their memory, zeroed, and are not all empty. Whatever the op
// allocates in the arena is freed when it returns.
typedef struct {
  rp_arena *arena;
  struct rp_eval_frame *frame;
  const rp_node *node;
  const rp_attrs *attrs;
  const rp_tensor *in;
  size_t in_count;
  rp_tensor *out;
  size_t out_count;
} rp_eval_step;

// Runs a region of the step's node, or a function, into `results`, which no argument may overlap.
void rp_eval_region(const rp_eval_step *step, const rp_region *region, const rp_tensor *arguments,
                    rp_tensor *results);
void rp_eval_function(const rp_eval_step *step, const rp_function *function,
                      const rp_tensor *arguments, rp_tensor *results);

// A region of scalars that is run many times: fill `arguments`, call, and read `results`.
typedef struct {
  const rp_eval_step *step;
  const rp_region *region;
  const rp_function *function; // Set if the region is a function's body.
  rp_item *arguments, *results;
  rp_tensor *argument_tensors, *result_tensors;
} rp_scalar_call;

rp_scalar_call rp_scalar_call_new(const rp_eval_step *step, const rp_region *region);
void rp_scalar_call_run(const rp_scalar_call *call);

// Reduces elements into accumulators with a region.
typedef struct {
  rp_scalar_call call;
  rp_op op;             // RP_OP_NONE unless the region is that one op.
  size_t count;         // Of accumulators.
  rp_element *elements; // Their types.
  rp_item *accumulators;
} rp_combiner;

// With `widens`, sums and products of narrow floats are kept in f32.
rp_combiner rp_combiner_new(const rp_eval_step *step, const rp_region *region, bool widens);
// Each takes one tensor for each accumulator, and converts as needed.
void rp_combiner_load(const rp_combiner *combiner, const rp_tensor *tensors, int64_t index);
void rp_combiner_add(const rp_combiner *combiner, const rp_tensor *tensors, int64_t index);
void rp_combiner_store(const rp_combiner *combiner, const rp_tensor *tensors, int64_t index);

rp_tensor rp_tensor_new(rp_arena *arena, rp_type type);
void rp_tensor_copy(rp_tensor to, rp_tensor from);
// Returns `x` itself if it has that type already.
rp_tensor rp_tensor_as(rp_arena *arena, rp_tensor x, rp_element element);
// Pads `x` with `padding` until it has the shape of `result`.
void rp_tensor_pad(rp_arena *arena, rp_tensor result, rp_tensor x, rp_item padding, rp_dims low,
                   rp_dims interior);

// Indices count elements in row-major order.
rp_item rp_tensor_get(rp_tensor x, int64_t index);
void rp_tensor_set(rp_tensor x, int64_t index, rp_item item);
rp_number rp_tensor_number(rp_tensor x, int64_t index);
void rp_tensor_set_number(rp_tensor x, int64_t index, rp_number number);
// An integer element. Unsigned ones saturate.
int64_t rp_tensor_index(rp_tensor x, int64_t index);

// For each index of `shape`, in row-major order, its dot product with `strides`.
rp_dims rp_offsets(rp_arena *arena, rp_dims shape, rp_dims strides);
// Those of the elements of `x` whose indices are zero outside `dimensions`.
rp_dims rp_offsets_along(rp_arena *arena, rp_tensor x, rp_dims dimensions);
// Those of the elements of `x` whose indices are zero in `dimensions`.
rp_dims rp_offsets_across(rp_arena *arena, rp_tensor x, rp_dims dimensions);

// The one-dimensional runs of a tensor along a dimension.
typedef struct {
  rp_dims starts;
  int64_t length, stride;
} rp_lines;

rp_lines rp_lines_of(rp_arena *arena, rp_tensor x, int64_t dimension);

// Writes the first elements of the sorted operands, as many as the results have room for.
void rp_sort_tensors(const rp_eval_step *step, const rp_scalar_call *less, int64_t dimension);

typedef void rp_op_meaning(const rp_eval_step *step);

rp_op_meaning rp_eval_bitcast, rp_eval_concatenate, rp_eval_constant, rp_eval_dynamic_slice,
    rp_eval_dynamic_update_slice, rp_eval_gather, rp_eval_iota, rp_eval_pad, rp_eval_scatter,
    rp_eval_view;
rp_op_meaning rp_eval_map, rp_eval_reduce, rp_eval_reduce_segments, rp_eval_reduce_window,
    rp_eval_scan, rp_eval_select_and_scatter;
rp_op_meaning rp_eval_argpartition, rp_eval_argsort, rp_eval_sort, rp_eval_sort_keys, rp_eval_top_k;
rp_op_meaning rp_eval_cholesky, rp_eval_convolution, rp_eval_dot, rp_eval_triangular_solve;
rp_op_meaning rp_eval_batch_norm, rp_eval_custom_call, rp_eval_fft, rp_eval_fft_along, rp_eval_rng,
    rp_eval_rng_bit_generator;
