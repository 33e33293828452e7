// Turns elements of tensors into expressions, following fused ops down to what is stored.
#pragma once

#include "kernel/expr.h"

// A position in a tensor. Equal points are one. It may lie outside the tensor, where the element
// is unspecified but safe to compute.
typedef struct {
  const rp_index *at;
  size_t rank;
} rp_point;

// What bodies are built from: a plan, and the back end's way to the values that have no slot.
typedef struct {
  const rp_plan *plan;
  // These may be null if the plan has no registers.
  const rp_expr *(*register_element)(void *back_end, rp_graph *graph, const rp_value *value,
                                     int64_t position);
  rp_address (*address_without_slot)(void *back_end, const rp_value *value);
  void *back_end;
} rp_kernel_context;

// Where a stored value is.
rp_address rp_address_of(const rp_kernel_context *context, const rp_value *value);

// Building may make the back end store a value that was in registers, so build before emitting the
// loops that use the result.
typedef struct {
  rp_graph graph;
  const rp_kernel_context *context;
  rp_table points, elements;
} rp_body;

rp_body *rp_body_new(const rp_kernel_context *context);

const rp_point *rp_point_of(rp_body *body, const rp_index *at, size_t rank);
const rp_point *rp_point_at(rp_body *body, rp_dims shape, int64_t flat_position);
// The coordinates that `dimensions` lists.
const rp_point *rp_point_pick(rp_body *body, const rp_point *point, rp_dims dimensions);

// The coordinates, as an array that may be changed.
rp_index *rp_coordinates(const rp_body *body, const rp_point *point);

// Those in the operand of a `view`, for a point of its result.
rp_index *rp_viewed_coordinates(rp_body *body, const rp_node *node, const rp_point *point);

// Reads an element.
const rp_expr *rp_element_at(rp_body *body, const rp_value *value, const rp_point *point);
const rp_expr *rp_scalar_element(rp_body *body, const rp_value *value);

// Computes an element of a node's result from its operands, wherever the result is kept.
const rp_expr *rp_compute_element(rp_body *body, const rp_value *result, const rp_point *point);

// Makes later reads of that element give `expr`.
void rp_define_element(rp_body *body, const rp_value *value, const rp_point *point,
                       const rp_expr *expr);

// The position of an element in the memory of a stored value.
rp_index rp_stored_position(rp_body *body, const rp_value *value, const rp_point *point);

// Applies a scalar region. Returns its results.
const rp_expr **rp_region_exprs(rp_body *body, const rp_region *region,
                                const rp_expr *const *arguments);

// The start of a dynamic slice or update along dimension `d`, clamped.
rp_index rp_dynamic_start(rp_body *body, const rp_node *node, size_t d);

// The operand's point for a point of a gather's result or a scatter's updates. Starts are clamped;
// `is_inside`, if not null, is set to whether none had to be.
const rp_point *rp_indexed_point(rp_body *body, const rp_node *node, const rp_point *point,
                                 const rp_expr **is_inside);

// Each operand of a sort, at the flat position in variable 0 and then at that in variable 1.
const rp_expr **rp_compared_elements(rp_body *body, const rp_node *node);

// What result `k` of a reduction starts from, at one of its points.
const rp_expr *rp_initial_element(rp_body *body, const rp_node *reduce, size_t k,
                                  const rp_point *point);

// What a reduction makes of its running values and the operands' elements at a point.
const rp_expr **rp_reduce_element(rp_body *body, const rp_node *reduce,
                                  const rp_expr *const *running, const rp_point *point);
