// Seeded random loop IR, with every op, kind and lane count, all forms of access, and more live
// values than registers across loops, branches and calls. Nothing that it stores or returns is
// unspecified, not even the bits of a NaN.
#pragma once

#include "loop/inst.h"

// The parameters of each function. No byte beyond the end of the input or output may be touched.
enum {
  LOOP_INPUT,
  LOOP_OUTPUT,
  LOOP_BELOW_INPUT,  // LOOP_FAR_BYTES before it.
  LOOP_ABOVE_OUTPUT, // LOOP_FAR_BYTES after its start.
  LOOP_CALLEE,       // C that takes six integers and returns one.
  LOOP_SALT,
};

enum { LOOP_BUFFER_BYTES = 16384, LOOP_FAR_BYTES = 0x1234560 };

// The last function is the entry.
rp_loop_program *random_loop_program(rp_arena *arena, int vector_bytes, uint64_t seed);
void random_loop_input(void *input, uint64_t seed);
