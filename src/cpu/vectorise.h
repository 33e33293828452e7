// Chooses a kernel's loops: which variable runs along vectors, and how far each loop is unrolled.
// No choice here can change a result.
#pragma once

#include "kernel/emit.h"
#include "kernel/kernel.h"
#include "target/target.h"

// A variable of -1 is none.
typedef struct {
  const rp_kernel *kernel;
  rp_exprs exprs; // All that the kernel computes.
  // Strip-mined: an iteration covers `strip_parts` vectors, or scalars if there is a lane variable.
  int strip_variable;
  int transposed_variable; // Strip-mined too, so that loads along it are transposed in registers.
  int lane_variable;       // The one whose role is lanes. An iteration covers `lane_parts` vectors.
  int lanes, strip_parts, lane_parts;
  // If not zero, the last variable has no loop. It makes rows of this length, and those of a strip
  // lie end to end in its parts, so that short rows fill vectors.
  int64_t row_length;
  bool is_jammed; // The parts of a strip take turns, an expression each.
  // If above 1, so do this many vectors along the lane variable, until they are accumulated.
  int jammed_vectors;
  // The load of a large matrix that is summed, or null. It is prefetched. With lanes, the parts of
  // a strip lie far apart in it: memory serves a few long streams best.
  const rp_expr *streamed;
  int packing; // If above 1, this many parts of a strip may share a vector (cpu/words.h).
  const rp_frame *unrolled_in; // If not null, every loop is unrolled whole, in this frame.
  // The strip runs along vectors despite a lane variable, each of whose lanes has its own vector.
  bool has_parted_lanes;
  // The last variable is reduced, and has no loop: it takes the columns of the strip's short rows.
  bool reduces_columns;
  int vector_bytes;
  int64_t cost_ns;
} rp_vector_loops;

static inline bool rp_has_vector_strip(const rp_vector_loops *loops) {
  return loops->lane_variable < 0 || loops->has_parted_lanes;
}

rp_vector_loops rp_vectorise(const rp_kernel *kernel, const rp_target *target);

typedef struct {
  rp_vector_loops loops;
  // Its instructions, or zero if it cannot be unrolled. And those that go before the frame's loop.
  int64_t ops, hoisted_ops;
} rp_unrolled_loops;

// Chooses anew, for code without loops. Gathering from a steady tensor then costs it nothing.
rp_unrolled_loops rp_vectorise_unrolled(const rp_vector_loops *rolled, const rp_target *target,
                                        const rp_frame *frame);

// What a matmul demands of the kernels around its tiles.
typedef struct {
  int variable;   // Runs along vectors.
  int64_t length; // Of the ranges that it gets, which the strips must divide.
  bool may_transpose;
} rp_vector_demand;

rp_vector_loops rp_vectorise_as(const rp_kernel *kernel, const rp_target *target,
                                rp_vector_demand demand);

// How many points an iteration of a variable's loop covers.
int64_t rp_loop_step(const rp_vector_loops *loops, int variable);

// Whether a load is contiguous along `across`, and far from it along `along`.
bool rp_is_transposed_load(const rp_expr *expr, int along, int across);
