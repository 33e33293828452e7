// How the dimensions of an op's operands and results correspond, as an einsum's letters would say.
// Shardings propagate along these factors, and an op may be cut along them.
#pragma once

#include "ir/ir.h"

typedef enum {
  RP_FACTOR_PARALLEL, // Each part of it is an op of its own.
  RP_FACTOR_REDUCED,  // No result has it: the parts' results must be combined.
  RP_FACTOR_WHOLE,    // Shardings propagate along it, but the op needs all of it.
} rp_factor_kind;

typedef struct {
  int64_t size;
  rp_factor_kind kind;
  bool is_indexed; // The op's indices point into it, so a part of it needs them shifted.
} rp_factor;

// Tensors are numbered operands first, then results.
typedef struct {
  size_t tensor, dim, factor;
} rp_factor_use;

// A dimension that has no factor is needed whole. One that has several, as in a reshape, has
// consecutive uses, from major to minor.
typedef struct {
  RP_LIST(rp_factor) factors;
  RP_LIST(rp_factor_use) uses;
} rp_factoring;

size_t rp_add_factor(rp_arena *arena, rp_factoring *f, int64_t size, rp_factor_kind kind);

// For `count` tensors of one shape.
rp_factoring rp_identity_factoring(rp_arena *arena, rp_dims shape, size_t count);
// Empty for an op that has no rule.
rp_factoring rp_factor_node(rp_arena *arena, const rp_node *node);

static inline rp_value *rp_node_tensor(const rp_node *node, size_t tensor) {
  size_t count = node->operands.count;
  return tensor < count ? node->operands.at[tensor] : node->results.at[tensor - count];
}

// Whether `use` and the one before it are of one dimension.
bool rp_continues_dimension(const rp_factoring *f, size_t use);

// The unsigned type whose sum with zeros keeps an element's bits, or RP_TOKEN if there is none.
rp_element rp_summable_bits(rp_element element);
