// Finds the interior of a loop: where the range tests of pads, concatenations and their loads each
// have one known answer, so that a second copy of the body can do without masks.
#pragma once

#include "cpu/vectorise.h"

typedef struct {
  rp_range_answer *answers; // By expression id. Null if there is no interior.
  rp_exprs checked;         // The tests whose answer also depends on outer loops.
  int64_t begin, end;       // Along the strip variable.
} rp_interior;

rp_interior rp_find_interior(const rp_vector_loops *loops);

// Whether the checked tests have their answers throughout the interior, for the outer loops'
// values.
rp_ref rp_emit_interior_holds(rp_emitter *emitter, const rp_vector_loops *loops,
                              const rp_interior *interior);
