// JAX writes `x.at[1:-1].set(y)` as a scatter, and its gradient as a gather. With constant indices
// these are slices and updates, which halos can serve.
#pragma once

#include "ir/builder.h"

// Whether an element of an integer scalar or vector follows from constants, and its value.
bool rp_known_index(const rp_value *value, int64_t element, int64_t *out);

// A rule for gathers, scatters and dynamic slices of one window at a constant place.
bool rp_expand_static_indexing(rp_builder *b, const rp_node *node, rp_value **results);
