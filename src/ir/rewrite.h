// Copies IR through a builder, whose rules turn the copy into a pass.
#pragma once

#include "ir/builder.h"

// Rebuilds the body of every function, in the module's order.
void rp_rewrite_module(rp_builder *b);

// A module that can change apart from this one. Callees must come before their callers.
rp_module *rp_clone_module(const rp_module *module);

// Copies the region's nodes to the open region, with `arguments` in place of its parameters, and
// returns the copies of its results.
rp_values rp_inline_region(rp_builder *b, const rp_region *region, rp_values arguments);

rp_region *rp_copy_region(rp_builder *b, const rp_region *region);

// In a copy rule: the node as it was before rewriting, with its old operands and their uses.
static inline const rp_node *rp_original(const rp_node *copied) {
  return copied->results.at[0]->node;
}

// For a pass that walks a region itself. A value that was never renamed stands for itself.
void rp_copy_node(rp_builder *b, const rp_node *node);
void rp_rename(rp_values old_values, rp_values new_values);
rp_values rp_renamed(rp_arena *arena, rp_values old_values);
