// A sparse tensor holds one value, its background, everywhere but in a few patches: a splat, a
// patch of a sparse tensor, or an element-wise op on sparse tensors. The gradient of a lookup is
// one. Its elements within the patches can be computed in the same places of any other tensor, with
// the operations in their original order, so it never needs memory of its own.
#pragma once

#include "opt/passes/patches.h"

// Bounds every walk along patches, and so what one op can grow into.
enum { RP_MAX_PATCH_STEPS = 1024 };

typedef struct {
  bool is_sparse;
  bool is_zero;    // The background's bits are known to be clear.
  int64_t patches; // How many.
  int64_t steps;   // How many nodes, reads and writes it takes to compute them.
  int64_t cost;    // Theirs, as for rp_patch_cost.
} rp_sparsity;

// `all` is by value id. Fills in the result of `node`, from its operands.
void rp_note_sparsity(rp_arena *arena, rp_sparsity *all, const rp_node *node);

// The rest is for copy rules, and `x` is an old sparse value.
void rp_list_patches(rp_arena *arena, const rp_sparsity *all, const rp_value *x, rp_patches *list);
rp_value *rp_build_background(rp_builder *b, const rp_sparsity *all, const rp_value *x);

// The elements of `x` in each of its `patches`. They are worked out in `*canvas`, whose own
// elements in those places are lost.
rp_values rp_build_sparse_parts(rp_builder *b, const rp_sparsity *all, const rp_value *x,
                                rp_patches patches, rp_value **canvas);
