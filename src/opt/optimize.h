// Turns a verified module into a simpler one of core ops, without regard to any target.
//
// Afterwards:
// - Only RP_CORE ops remain; any other, and any unsupported case, has failed with its location.
//   There is no dead code, `uses` is set, callees come before callers, and every node has a
//   location if its source had one.
// - Calls are inlined, within a budget that keeps the size linear. Regions other than those of
//   `while` and `case` hold only element-wise ops and constants, all on scalars, and may capture.
// - There is no complex type. Where one crosses into or out of `main` or a custom call, it is its
//   real type with an extra last dimension of 2, which is the same in memory.
// - An empty tensor is made only by `constant`, parameters, control flow and custom calls, and is
//   read only by the last two.
// - An element-wise op's operands all have the result's shape; a bitcast keeps the width.
// - No element-wise op, `reduce` or `dot_general` has a dimension of size 1, and no element-wise op
//   has one along which all its operands repeat: views around the op drop and restore them.
// - An `iota` has rank 1. A `pad` has no negative padding.
// - Broadcasts, transposes, slices and reverses are views, and no view reads a view or changes
//   nothing. A result dimension of size 1 has source -1. A reshape that only adds, drops or splits
//   dimensions is a view too. A splat is a scalar constant, or a view of one.
// - A `copy` reads a view, which is then stored in its own order.
// - A custom call's operands and results are transposed so that row-major order is the layout that
//   it asked for. Its layouts remain, to recover the logical shapes.
// - A product with one use is fused into its addition as `fma`, unless the other term is a product
//   too. One whose only use is an `add` reduction stays a `multiply`, and is fused by `lower`.
// - A `reduce` or `scan` of narrow floats with `add` or `multiply` works in f32. The operands of a
//   `reduce`, `scan` or `scatter` have their region's types.
// - A `reduce` or `scan` is cut into blocks of fixed size, each level a node of its own, where it
//   is long enough to lose accuracy or has too few results to share between threads. So is
//   a long contraction of floats, and a `scatter` that combines many updates in few places.
// - The operands of a `dot_general` have its result's type: f32, f64, or a 32- or 64-bit integer.
//   Only for a target's dots may they be bf16, or 8- or 16-bit integers, under a 32-bit result.
//   It has more than one row and more than one column, and is large enough to be worth tiling;
//   other products are `multiply` and `reduce`. A convolution is one of the two, over a view.
// - An `optimization_barrier` remains around each of its operands that is not tiny.
// - A `while` carries nothing that it does not change or that nothing needs, and its body holds no
//   loop-invariant work that is safe and cheap to hoist. Short constant loops are unrolled.
// - In a loop, adding a mostly uniform tensor to a stored one, or choosing between a tensor and a
//   small update of it, is an update of just the elements that may change.
#pragma once

#include "ir/ir.h"

void rp_optimize(rp_module *module);

typedef struct {
  const char *name;
  void (*run)(rp_module *);
  bool is_optional; // An unoptimised module skips it, and so lacks what it promises above.
} rp_pass;

// What rp_optimize runs. Ends with a null name. The module can be evaluated after each.
extern const rp_pass rp_passes[];
void rp_run_pass(const rp_pass *pass, rp_module *module);
