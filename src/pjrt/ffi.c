// Execution contexts, and the registration of handlers and types.
#include "ffi/api.h"
#include "ffi/user_data.h"
#include "pjrt/adapter.h"

const XLA_FFI_Api *XLA_FFI_GetApi(void) { return &rp_ffi_api; }

RP_SERVE(ExecuteContext_Create) {
  args->context = (PJRT_ExecuteContext *)rp_user_data_create(NULL);
  return args->context ? RP_OK : rp_out_of_memory();
}

RP_SERVE(ExecuteContext_Destroy) {
  rp_user_data_release(args->context);
  return RP_OK;
}

RP_SERVE(FFI_Type_Register) {
  const PJRT_FFI_Type_Info *info = PJRT_HAS(args, type_info) ? args->type_info : NULL;
  return rp_ffi_register_type((rp_bytes){args->type_name, args->type_name_size},
                              info ? info->deleter : NULL, &args->type_id);
}

RP_SERVE(FFI_UserData_Add) {
  return rp_user_data_add((rp_user_data *)args->context, args->user_data.type_id,
                          args->user_data.data, NULL);
}

RP_SERVE(FFI_Register_Handler) {
  rp_ffi_target target = {.traits = args->traits};
  memcpy(&target.stages[XLA_FFI_ExecutionStage_EXECUTE], &args->handler, sizeof args->handler);
  return rp_ffi_register_target((rp_bytes){args->target_name, args->target_name_size},
                                (rp_bytes){args->platform_name, args->platform_name_size}, target);
}

static rp_status adopt(const Redpoll_UserData_Adopt_Args *args) {
  RP_REQUIRE_POINTER(args, "Redpoll_UserData_Adopt_Args");
  if (!PJRT_HAS(args, deleter))
    return rp_error(RP_INVALID_ARGUMENT,
                    "Redpoll_UserData_Adopt_Args has a struct_size of only %zu", args->struct_size);
  RP_REQUIRE_POINTER(args->context, "the context");
  rp_ffi_deleter *deleter = args->deleter ? args->deleter : rp_ffi_type_deleter(args->type_id);
  if (!deleter)
    return rp_error(RP_INVALID_ARGUMENT, "no deleter was given, and %s has none",
                    rp_ffi_describe_type(args->type_id).text);
  return rp_user_data_add((rp_user_data *)args->context, args->type_id, args->data, deleter);
}

PJRT_Error *rp_pjrt_adopt_user_data(Redpoll_UserData_Adopt_Args *args) {
  return rp_pjrt_error(adopt(args));
}
