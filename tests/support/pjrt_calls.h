// Calls the plugin through its C API, as a client in C would.
#pragma once

#include <string.h>

#include "base/status.h"
#include "pjrt/abi.h"

// Declares `variable`, the arguments of PJRT_`name`.
#define ARGS(name, variable, ...) PJRT_##name##_Args variable = {sizeof variable, __VA_ARGS__}
// Each gives a status.
#define CALL(name, variable) status_of_error(GetPjrtApi()->PJRT_##name(&(variable)))
#define CALL_WITH(name, ...) \
  CALL(name, ((PJRT_##name##_Args){sizeof(PJRT_##name##_Args), __VA_ARGS__}))

static inline rp_status status_of_error(PJRT_Error *error) {
  if (!error) return RP_OK;
  const PJRT_Api *api = GetPjrtApi();
  ARGS(Error_Message, message, .error = error);
  api->PJRT_Error_Message(&message);
  ARGS(Error_GetCode, code, .error = error);
  api->PJRT_Error_GetCode(&code);
  rp_status status =
      rp_error((rp_error_code)code.code, "%.*s", (int)message.message_size, message.message);
  ARGS(Error_Destroy, destroy, .error = error);
  api->PJRT_Error_Destroy(&destroy);
  return status;
}

static inline rp_status create_client(int64_t devices, PJRT_Client **out) {
  PJRT_NamedValue count = {sizeof count,           NULL,
                           "cpu_device_count",     strlen("cpu_device_count"),
                           PJRT_NamedValue_kInt64, .int64_value = devices};
  ARGS(Client_Create, args, .create_options = &count, .num_options = 1);
  rp_status status = CALL(Client_Create, args);
  *out = args.client;
  return status;
}

static inline PJRT_Device *device_of(PJRT_Client *client, int id) {
  ARGS(Client_LookupDevice, args, .client = client, .id = id);
  rp_status_free(CALL(Client_LookupDevice, args));
  return args.device;
}

// `options` has no zero byte.
static inline rp_status compile_text(PJRT_Client *client, const char *text, const char *options,
                                     PJRT_LoadedExecutable **out) {
  PJRT_Program program = {sizeof program, NULL, (char *)text, strlen(text), "mlir", 4};
  ARGS(Client_Compile, args, NULL, client, &program, options, strlen(options));
  rp_status status = CALL(Client_Compile, args);
  *out = args.executable;
  return status;
}

static inline rp_status upload(PJRT_Client *client, int device, int type, const int64_t *dims,
                               size_t rank, const void *data, PJRT_Buffer **out) {
  ARGS(Client_BufferFromHostBuffer, args, NULL, client, data, type, dims, rank,
       .device = device_of(client, device));
  rp_status status = CALL(Client_BufferFromHostBuffer, args);
  *out = args.buffer;
  return status ? status : CALL_WITH(Event_Destroy, .event = args.done_with_host_buffer);
}

static inline rp_status download(PJRT_Buffer *buffer, void *data, size_t size) {
  ARGS(Buffer_ToHostBuffer, args, .src = buffer, .dst = data, .dst_size = size);
  rp_status status = CALL(Buffer_ToHostBuffer, args);
  if (!status) status = CALL_WITH(Event_Await, .event = args.event);
  rp_status_free(CALL_WITH(Event_Destroy, .event = args.event));
  return status;
}

// `options` and `device` may be null.
static inline rp_status execute(PJRT_LoadedExecutable *executable, PJRT_ExecuteOptions *options,
                                PJRT_Device *device, PJRT_Buffer *const *arguments, size_t count,
                                PJRT_Buffer **results) {
  return CALL_WITH(LoadedExecutable_Execute, NULL, executable, options, &arguments, 1, count,
                   &results, NULL, device);
}

static inline void destroy_buffers(PJRT_Buffer **buffers, size_t count) {
  for (size_t i = 0; i < count; i++) {
    rp_status_free(CALL_WITH(Buffer_Destroy, .buffer = buffers[i]));
    buffers[i] = NULL;
  }
}
