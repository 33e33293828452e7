// The functions that handlers call, and what they know about the call in progress.
#pragma once

#include "ffi/registry.h"
#include "runtime/program.h"

// What a handler made in one stage, for the later ones.
typedef struct {
  int64_t type_id; // Zero until it is set.
  void *data;
  rp_ffi_deleter *deleter;
} rp_ffi_state;

// Lasts until the handler has returned and its future, if it has one, is set.
struct XLA_FFI_InvokeContext {
  const rp_options *options;
  rp_run *run; // Null in the instantiate stage. Its attachment is an rp_user_data, or null.
  int stage;
  int minor_version; // The handler's, which decides the layout of some arguments.
  rp_ffi_state *states[XLA_FFI_ExecutionStage_EXECUTE]; // By stage. Null where none can be had.
  const void *target_data;
};

extern const XLA_FFI_Api rp_ffi_api;
// The same, but for what the target's traits change.
const XLA_FFI_Api *rp_ffi_api_for(const rp_ffi_target *target);

// An error is a status under another name, and a future is an event. Both take ownership.
static inline XLA_FFI_Error *rp_ffi_error(rp_status status) { return (XLA_FFI_Error *)status; }
rp_status rp_ffi_status(XLA_FFI_Error *error);

// Calls the handler, and waits for its future.
rp_status rp_ffi_invoke(XLA_FFI_Handler *handler, XLA_FFI_CallFrame *frame);
