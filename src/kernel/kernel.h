// A kernel: an iteration space, and what each of its points stores and accumulates. Every op that
// runs as loops is described as one. It says nothing of vectors, threads or blocks of threads,
// which `cpu` and `gpu` choose.
//
// It lives in the plan's arena.
#pragma once

#include "kernel/body.h"

typedef enum {
  RP_ROLE_GIVEN,   // Bound by whoever emits the kernel.
  RP_ROLE_FREE,    // Its points may run in any order, or at once.
  RP_ROLE_ORDERED, // Its points may store to the same place, so they run in order.
  RP_ROLE_REDUCED, // Accumulated over, in order.
  RP_ROLE_LANES,   // Accumulated over in lanes, as ir/reduction.h defines.
  RP_ROLE_ROW,     // A matmul's.
  RP_ROLE_COLUMN,
} rp_variable_role;

typedef struct {
  rp_variable_role role;
  int64_t size;     // 1 once it has been merged into the next.
  size_t dimension; // Of the shape that the kernel was built from.
  int64_t own_size; // Before merging.
  bool has_prefix;  // It is then a whole dimension, neither split nor merged.
} rp_variable;

typedef struct {
  rp_address address;
  rp_index index;
  const rp_expr *value;
} rp_store;

typedef RP_LIST(rp_store) rp_stores;

typedef struct {
  const rp_expr *running; // A placeholder.
  const rp_expr *initial, *next;
  rp_op lane_op; // What combines two running values, or RP_OP_NONE.
} rp_accumulator;

// A scatter's body in pieces, so that its updates can be found apart from applying them.
typedef struct {
  rp_index start; // The position of the window's first element.
  const rp_expr *is_inside;
  bool may_overlap; // Windows with different starts can meet.
  // By result: the update, and the element with it applied.
  const rp_expr **updates, **next;
  // The region's parameters, as placeholders, and its results.
  const rp_expr **arguments, **combined;
} rp_scatter_body;

// The part of a matmul's operand that a thread holds (kernel/bands.h).
typedef struct {
  const rp_value *value;
  rp_slot *slot; // Local. The back end places it.
  // Where in the value the kernel's point reads, and how much further its other terms lie.
  const rp_point *point;
  rp_dims after;
  size_t innermost; // The dimension whose elements are adjacent. The others keep their order.
  rp_dims strides;
} rp_band;

typedef struct {
  rp_body *body;
  RP_LIST(rp_variable) variables; // Outermost first. Those that are accumulated over come last.
  rp_stores stores;               // At every point.
  RP_LIST(rp_accumulator) accumulators;
  rp_stores final_stores; // After the accumulation, with the totals as the running values.
  // A matmul's factors at a point, and a placeholder for their sum, which the stores use.
  struct {
    const rp_expr *left, *right, *product;
    const rp_expr *initial; // What the sum starts from, or null for zero.
    // If these are narrower than the sum, each factor is a word that holds several of them.
    rp_element left_terms, right_terms;
    bool is_left_in_memory; // Its word, unless padding, is there as it is, but perhaps not aligned.
    const rp_point *point;
    rp_band bands[2]; // Of the left operand and the right.
  } matmul;
  // If set, a point at which it is false changes nothing, and where it is true, the clamps in the
  // stores' indices do nothing. No variable that it depends on runs along vectors.
  const rp_expr *guard;
  const rp_scatter_body *scatter;
  const rp_expr *prefix_length; // Where the variable that has a prefix stops (ir/ir.h), or null.
  bool is_order_free;           // Any order of the lanes gives the same bits.
} rp_kernel;

// Adds to the kernel what happens at `point`. It may be called again for a fresh kernel.
typedef void rp_describe(rp_kernel *kernel, const rp_point *point, const void *data);

// What a kernel is built from.
typedef struct {
  rp_dims shape;
  rp_describe *describe;
  const void *data;
  const rp_value *prefix_length;              // Or null.
  size_t prefix_dimension, lengths_dimension; // The second, if the length is a vector.
} rp_description;

// `roles` is by dimension, or null if all are free. Dimensions are split where that takes a
// division out of an index, then merged where no index tells them apart.
rp_kernel *rp_build_kernel(const rp_kernel_context *context, rp_description description,
                           const rp_variable_role *roles);

// The same kernel, but with each value of a variable described on its own. All variables must be
// free, and that one must be the innermost of its dimension, and not merged.
rp_kernel *rp_unroll_variable(const rp_kernel *looped, size_t unrolled, rp_description description);

// A kernel without variables that does every point.
rp_kernel *rp_build_unrolled_kernel(const rp_kernel_context *context, rp_description description);

// Adds a store of `expr` to an element of `value`, unless nothing reads it from memory.
void rp_add_store(rp_kernel *kernel, rp_stores *stores, const rp_value *value,
                  const rp_point *point, const rp_expr *expr);

// All that the kernel computes, inputs first.
rp_exprs rp_kernel_exprs(const rp_kernel *kernel);
