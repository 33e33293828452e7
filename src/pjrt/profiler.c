// The profiler extension. XLA leaves each `struct_size` here unset, so none is read.
#include <time.h>

#include "base/memory.h"
#include "base/os.h"
#include "pjrt/adapter.h"
#include "pjrt/xspace.h"

struct PLUGIN_Profiler {
  rp_trace *trace; // Null before the first start.
  rp_arena arena;
  rp_bytes collected;
};

static PJRT_Error *missing(void) {
  return rp_pjrt_error(rp_error(RP_INVALID_ARGUMENT, "the profiler is a null pointer"));
}

static void destroy_error(PLUGIN_Profiler_Error_Destroy_Args *args) {
  if (args) rp_pjrt_Error_Destroy(&(PJRT_Error_Destroy_Args){SIZE_MAX, NULL, args->error});
}

static void get_message(PLUGIN_Profiler_Error_Message_Args *args) {
  if (!args) return;
  PJRT_Error_Message_Args text = {sizeof text, NULL, args->error};
  rp_pjrt_Error_Message(&text);
  args->message = text.message;
  args->message_size = text.message_size;
}

static PJRT_Error *get_code(PLUGIN_Profiler_Error_GetCode_Args *args) {
  if (!args) return missing();
  PJRT_Error_GetCode_Args code = {sizeof code, NULL, args->error};
  PJRT_Error *error = GetPjrtApi()->PJRT_Error_GetCode(&code);
  args->code = code.code;
  return error;
}

static PJRT_Error *create(PLUGIN_Profiler_Create_Args *args) {
  if (!args) return missing();
  args->profiler = rp_calloc(1, sizeof *args->profiler);
  return args->profiler ? NULL : rp_pjrt_error(rp_out_of_memory());
}

static void clear(PLUGIN_Profiler *profiler) {
  if (profiler->trace) rp_trace_stop(profiler->trace);
  rp_free(profiler->trace);
  rp_arena_destroy(&profiler->arena);
  *profiler = (PLUGIN_Profiler){0};
}

static PJRT_Error *destroy(PLUGIN_Profiler_Destroy_Args *args) {
  if (!args || !args->profiler) return NULL;
  clear(args->profiler);
  rp_free(args->profiler);
  return NULL;
}

static PJRT_Error *start(PLUGIN_Profiler_Start_Args *args) {
  if (!args || !args->profiler) return missing();
  clear(args->profiler);
  args->profiler->trace = rp_trace_start();
  return args->profiler->trace ? NULL : rp_pjrt_error(rp_out_of_memory());
}

static PJRT_Error *stop(PLUGIN_Profiler_Stop_Args *args) {
  if (!args || !args->profiler) return missing();
  if (args->profiler->trace) rp_trace_stop(args->profiler->trace);
  return NULL;
}

static void write_trace(rp_arena *arena, void *data) {
  PLUGIN_Profiler *profiler = data;
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  int64_t epoch_ns = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec - rp_now_ns();
  profiler->collected = rp_write_xspace(arena, profiler->trace, epoch_ns);
}

// XLA takes the bytes where they lie. Other clients call again, with a buffer of that size.
static PJRT_Error *collect(PLUGIN_Profiler_CollectData_Args *args) {
  if (!args || !args->profiler) return missing();
  PLUGIN_Profiler *profiler = args->profiler;
  if (profiler->trace && !profiler->collected.size) {
    rp_trace_stop(profiler->trace);
    rp_status status = rp_arena_run(&profiler->arena, write_trace, profiler);
    if (status) return rp_pjrt_error(status);
  }
  rp_bytes data = profiler->collected;
  if (!args->buffer) args->buffer = (uint8_t *)data.data;
  else if (data.size) memmove(args->buffer, data.data, data.size);
  args->buffer_size_in_bytes = data.size;
  return NULL;
}

// jaxlib 0.10 crashes on any other size.
const PLUGIN_Profiler_Api rp_pjrt_profiler = {offsetof(PLUGIN_Profiler_Api, consume),
                                              NULL,
                                              destroy_error,
                                              get_message,
                                              get_code,
                                              create,
                                              destroy,
                                              start,
                                              stop,
                                              collect};
