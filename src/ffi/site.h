// A call site: all that is known about a custom call before it runs. It lives in its program's
// arena, and does not change once instantiated.
#pragma once

#include "ffi/api.h"
#include "ffi/untyped.h"
#include "ir/ir.h"

typedef struct {
  const char *description; // For errors.
  rp_ffi_target target;
  int minor_version;
  rp_untyped_call untyped;

  size_t operand_count, result_count;
  XLA_FFI_Buffer *buffers; // The operands, then the results. No data.
  size_t *buffer_bytes;
  int *buffer_kinds; // All XLA_FFI_ArgType_BUFFER, which is also the kind of a result.
  int *packed_bits;  // For each buffer whose elements share bytes, their width. May be null.
  XLA_FFI_Attrs attrs;

  rp_ffi_state instance;
  size_t number; // Among the program's distinct sites.
} rp_ffi_site;

// Finds the target and describes the call. Failures unwind to `arena`. `own` is as for
// rp_ffi_bind.
rp_ffi_site *rp_ffi_site_create(rp_arena *arena, const rp_node *node, rp_ffi_finder *own);

// A frame with the site's attributes and these descriptions of its buffers, or with none if null.
XLA_FFI_CallFrame rp_ffi_site_frame(const rp_ffi_site *site, XLA_FFI_InvokeContext *ctx,
                                    void **buffers);

// Runs the instantiate stage, if there is one. Even on failure, `instance` may have been set.
void rp_ffi_site_instantiate(rp_arena *arena, rp_ffi_site *site, const rp_options *options);
