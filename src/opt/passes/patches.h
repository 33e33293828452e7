// A patch is a node that copies a tensor and changes part of it: a dynamic update, a scatter, or a
// pad, which puts its operand into a splat. These functions reach that part in any tensor of as
// many elements.
//
// They are for copy rules: patches are old nodes that were already copied, and values are new.
#pragma once

#include "ir/builder.h"

typedef RP_LIST(const rp_node *) rp_patches;

bool rp_is_patch(const rp_node *node);

// Roughly the time that it takes to read and write the part, counted in elements of a dense loop.
int64_t rp_patch_cost(const rp_node *patch);

// The old value of which `node` only changes the shape, or null.
rp_value *rp_reshaped_operand(rp_arena *arena, const rp_node *node);

// What `old` has become.
static inline rp_value *rp_new_value(const rp_value *old) { return old->renamed; }

rp_value *rp_read_part(rp_builder *b, rp_value *x, const rp_node *patch);
rp_values rp_read_parts(rp_builder *b, rp_value *x, rp_patches patches);

// These return a tensor of any shape. Where parts overlap, the last counts.
rp_value *rp_replace_parts(rp_builder *b, rp_value *x, rp_patches patches, rp_values parts);
rp_value *rp_fill_parts(rp_builder *b, rp_value *x, rp_patches patches, rp_value *scalar);

// Applies `patch` to `x` in place of its own operand, which `x` must equal within the part.
rp_value *rp_apply_patch(rp_builder *b, rp_value *x, const rp_node *patch);

// Whether the result of rp_apply_patch depends on what `x` holds within the part.
bool rp_patch_reads_part(const rp_node *patch);
