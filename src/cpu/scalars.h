// Tensors in registers. Each element is a scalar, which may be a lane of a vector that is never
// really taken apart: ops pack their operands again where that is free or pays.
#pragma once

#include "cpu/lowerer.h"
#include "cpu/superwords.h"

// Computes a node's results into registers.
void rp_lower_scalars(rp_lowerer *self, const rp_node *node);

// Stores scalars side by side, as vectors where they are vectors already.
void rp_store_scalars(rp_loop *f, rp_element element, const rp_ref *scalars, int count,
                      rp_loop_access access);

// How a tensor of this shape fills vectors, where the widest element is `element`.
rp_packing rp_packing_of(const rp_loop *f, rp_element element, rp_dims shape);
