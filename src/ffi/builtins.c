#include "ffi/builtins.h"

#include "base/os.h"
#include "ffi/api.h"
#include "ffi/lapack.h"
#include "ir/ops.h"

static XLA_FFI_Error *fresh_seed(XLA_FFI_CallFrame *frame) {
  const XLA_FFI_Buffer *seed = frame->rets.size == 1 ? frame->rets.rets[0] : NULL;
  if (!seed || seed->dtype != XLA_FFI_DataType_U64 || seed->rank)
    return rp_ffi_error(rp_error(RP_INVALID_ARGUMENT, "a seed must be one ui64"));
  *(uint64_t *)seed->data = rp_fresh_seed();
  return NULL;
}

bool rp_ffi_find_builtin(rp_arena *arena, rp_bytes name, rp_ffi_target *out) {
  if (!rp_bytes_are(name, RP_SEED_CALL)) return rp_lapack_find_target(arena, name, out);
  *out = (rp_ffi_target){.stages[XLA_FFI_ExecutionStage_EXECUTE] = fresh_seed,
                         .traits = RP_FFI_TRAIT_ON_HOST};
  return true;
}
