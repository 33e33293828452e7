// A frame: the function that a kernel's code goes into, and how that reaches memory and values.
//
// An outlined function has a closure, a table of words that its caller fills with what the function
// has captured. Any other function asks its back end where a slot is.
#pragma once

#include "loop/loop.h"
#include "plan/plan.h"

// Where a tensor starts. One field is set, or none for an empty tensor.
typedef struct {
  const rp_slot *slot;
  rp_ref outer; // An address that the code around the kernel has, in its back end's own terms.
  rp_ref inner; // An address that the frame's own function has computed.
} rp_address;

// A word of a closure: the address of `slot`, or without one a scalar of the caller.
typedef struct {
  const rp_slot *slot;
  rp_ref outer_value;
  rp_element element;
} rp_capture;

enum { RP_WORD_BYTES = 8 };

typedef struct {
  rp_loop *f;
  rp_ref local; // The address of the memory that only this thread uses.
  rp_ref closure;
  RP_LIST(rp_capture) captures;
  rp_table capture_positions;
  // For a function without a closure.
  rp_loop_access (*find_slot)(void *back_end, const rp_slot *slot);
  void *back_end;
  // By a slot's number: the depth of the outermost open loop that only reads it, if positive.
  RP_LIST(int) steady_depths;
} rp_frame;

// Starts a function whose first parameter is its closure.
rp_frame *rp_outline(rp_arena *arena, rp_loop_program *program, const char *name,
                     int parameter_count);

// An access to the first byte.
rp_loop_access rp_frame_access(rp_frame *frame, const rp_address *address);
rp_ref rp_frame_address(rp_frame *frame, const rp_address *address);

// Whether nothing writes the tensor while the innermost loop of the program runs.
bool rp_frame_is_steady(const rp_frame *frame, const rp_address *address);
// Lets a load from a constant position of the tensor leave the loops that do not write it.
void rp_frame_allow_hoisting(const rp_frame *frame, const rp_address *address,
                             rp_loop_access *access);

// A scalar of the code around the kernel, as the frame sees it.
rp_ref rp_frame_import(rp_frame *frame, rp_ref outer_value, rp_element element);
