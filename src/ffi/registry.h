// The process's custom call targets and user types, by name.
//
// Entries never change and are never removed. Any thread may call.
#pragma once

#include "base/arena.h"
#include "base/basics.h"
#include "base/status.h"
#include "ffi/abi.h"

enum { RP_FFI_STAGES = XLA_FFI_ExecutionStage_EXECUTE + 1 };

typedef struct {
  XLA_FFI_Handler *stages[RP_FFI_STAGES]; // Only the last is required.
  uint32_t traits;
  const void *data; // A built-in target's own.
} rp_ffi_target;

// Looks for a typed target that needs no registering. What it makes lies in the arena.
typedef bool rp_ffi_finder(rp_arena *arena, rp_bytes name, rp_ffi_target *out);

// Registering the same handlers again does nothing. Typed and untyped targets may share a name. A
// target for another platform than ours is accepted and never found.
rp_status rp_ffi_register_target(rp_bytes name, rp_bytes platform, rp_ffi_target target);
// Null if there is none.
const rp_ffi_target *rp_ffi_find_target(rp_bytes name, bool is_untyped);

typedef void rp_ffi_deleter(void *data);

// With `*id` zero, sets it to the name's id, new or not. Otherwise that is to be the name's id.
// `deleter` may be null.
rp_status rp_ffi_register_type(rp_bytes name, rp_ffi_deleter *deleter, int64_t *id);
// Null if the type has none, or is not registered.
rp_ffi_deleter *rp_ffi_type_deleter(int64_t id);

// `the type "NAME"`, or `the unregistered type ID`, cut short if need be.
typedef struct {
  char text[200];
} rp_ffi_type_text;
rp_ffi_type_text rp_ffi_describe_type(int64_t id);
