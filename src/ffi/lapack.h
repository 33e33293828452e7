// jaxlib's LAPACK targets, such as "lapack_sgetrf_ffi", served from the system's LAPACK.
#pragma once

#include "base/arena.h"
#include "ffi/lapack_routines.h"
#include "ffi/registry.h"

// Returns false for any other name. Loads the library if need be, and fails the arena if it cannot.
bool rp_lapack_find_target(rp_arena *arena, rp_bytes name, rp_ffi_target *out);

// The rest is for other libraries that serve the same targets.

typedef struct {
  const rp_lapack_routine *routine;
  rp_element element;
  rp_bytes core; // Such as "sgetrf". It points into the target's name.
} rp_lapack_name;

// Returns false for any other name.
bool rp_lapack_read_name(rp_bytes name, rp_lapack_name *out);

typedef struct {
  const char *text;           // In the signature.
  const XLA_FFI_Buffer *from; // Null if the port does not exist.
  size_t matrix_bytes;
  int copied; // The operand that it starts as, or -1.
} rp_lapack_port;

typedef struct {
  const rp_lapack_routine *routine;
  rp_lapack_call call;
  int64_t count; // Of matrices. -1 until it is known, as is each size.
  rp_lapack_port in[RP_LAPACK_MAX_PORTS], out[RP_LAPACK_MAX_PORTS];
  rp_lapack_needs needs;
} rp_lapack_batch;

// Checks the frame's types, shapes and attributes against the routine. Touches no buffer's data.
rp_status rp_lapack_read_call(rp_lapack_name name, const XLA_FFI_CallFrame *frame,
                              rp_lapack_batch *out);
// Sets the call's `in` and `out` to those of one matrix.
void rp_lapack_point_at(rp_lapack_batch *batch, int64_t index);
