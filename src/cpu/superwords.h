// Superword parallelism: expressions that apply the same ops to different inputs share vectors.
// The results of a tiny reduction are such, so a 4 x 4 product is 16 instructions rather than 64.
#pragma once

#include "kernel/emit.h"

// How the elements of a tensor in registers fill vectors: `step` at a time, into `lanes`.
typedef struct {
  int step, lanes;
} rp_packing;

// One vector for `count` loads from consecutive places. Zero if the expressions are anything else.
rp_ref rp_load_superword(rp_emitter *emitter, const rp_expr *const *exprs, int count, int lanes);

// Emits `count` expressions in vectors, and leaves each one's lane in `scalars`. Returns false if
// gathering their inputs would cost more than the vectors save.
bool rp_emit_superwords(rp_emitter *emitter, const rp_expr *const *exprs, int count,
                        rp_packing packing, rp_ref *scalars);
