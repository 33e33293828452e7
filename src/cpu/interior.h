// Finds the interior of a loop: where the range tests of pads, concatenations and their loads each
// have one known answer, so that another copy of the body can do without masks.
//
// A loop over two parts, as of a roll, has a side for each. Where they meet is found as it runs.
#pragma once

#include "cpu/vectorise.h"

enum { RP_MAX_SIDES = 2 };

typedef struct {
  int sides;                              // Zero if there is no interior.
  rp_range_answer *answers[RP_MAX_SIDES]; // By expression id.
  int64_t begin, end;                     // Along the strip variable, of all sides together.
  rp_exprs checked;  // The tests with one answer throughout, unless outer loops change it.
  rp_exprs dividing; // The tests that tell the sides apart.
} rp_interior;

rp_interior rp_find_interior(const rp_vector_loops *loops);

// The positions from `begin` on, and fewer than `count` of them, at which a strip may start.
typedef struct {
  rp_ref begin, count;
} rp_strip_starts;

// Where strips of `width` lie within a side, for the outer loops' values.
rp_strip_starts rp_emit_interior_starts(rp_emitter *emitter, const rp_vector_loops *loops,
                                        const rp_interior *interior, int side, int64_t width);
