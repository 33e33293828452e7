#include "ffi/api.h"

#include <errno.h>

#include "base/os.h"
#include "ffi/user_data.h"
#include "runtime/accelerator.h"
#include "runtime/allocator.h"

#define HAS(args, field) ((args)->struct_size >= XLA_FFI_SIZE_TO(__typeof__(*(args)), field))
#define SERVE(name) static rp_status serve_##name(XLA_FFI_##name##_Args *args)
#define REQUIRE(pointer) \
  if (!args->pointer) return rp_error(RP_INVALID_ARGUMENT, "a handler passed a null `%s`", #pointer)

rp_status rp_ffi_status(XLA_FFI_Error *error) {
  rp_status status = (rp_status)error;
  if (!status || (int)rp_status_code(status) != XLA_FFI_Error_Code_OK) return status;
  rp_status_free(status);
  return RP_OK;
}

rp_status rp_ffi_invoke(XLA_FFI_Handler *handler, XLA_FFI_CallFrame *frame) {
  frame->future = NULL;
  rp_status status = rp_ffi_status(handler(frame));
  rp_event *future = (rp_event *)frame->future;
  if (future && !status) status = rp_event_await(future);
  rp_event_release(future);
  return status;
}

static XLA_FFI_Error *create_error(XLA_FFI_Error_Create_Args *args) {
  bool is_known = (unsigned)args->errc <= XLA_FFI_Error_Code_UNAUTHENTICATED;
  return rp_ffi_error(rp_error(is_known ? (rp_error_code)args->errc : RP_UNKNOWN, "%s",
                               args->message ? args->message : ""));
}

static void describe_error(XLA_FFI_Error_GetDetails_Args *args) {
  rp_status status = (rp_status)args->error;
  args->message = status ? rp_status_message(status) : "";
  if (HAS(args, errc)) args->errc = status ? (int)rp_status_code(status) : XLA_FFI_Error_Code_OK;
}

static void destroy_error(XLA_FFI_Error_Destroy_Args *args) {
  rp_status_free((rp_status)args->error);
}

static rp_bytes bytes_of(XLA_FFI_ByteSpan span) { return (rp_bytes){span.ptr, span.len}; }

SERVE(Handler_Register) {
  const XLA_FFI_Handler_Bundle *bundle = &args->bundle;
  rp_ffi_target target = {
      {bundle->instantiate, bundle->prepare, bundle->initialize, bundle->execute}};
  // The traits follow the bundle, which had no `record` before version 0.4.
  size_t at = HAS(args, traits) ? offsetof(XLA_FFI_Handler_Register_Args, traits)
                                : offsetof(XLA_FFI_Handler_Register_Args, bundle.record);
  if (args->struct_size >= at + sizeof target.traits)
    memcpy(&target.traits, (char *)args + at, sizeof target.traits);
  return rp_ffi_register_target(bytes_of(args->name), bytes_of(args->platform), target);
}

// Version 0.1 has no `type_info`, and later ones do not count it in `struct_size`. So what lies
// there may be anything, and is believed only if it leads to a well-formed XLA_FFI_TypeInfo.
SERVE(Type_Register) {
  REQUIRE(type_id);
  const void *address = NULL;
  XLA_FFI_TypeInfo info = {0};
  if (!rp_copy_if_readable(&address, &args->type_info, sizeof address) ||
      (address && !rp_copy_if_readable(&info, address, sizeof info)))
    return rp_error(RP_RESOURCE_EXHAUSTED, "cannot register a type: %s", strerror(errno));
  bool is_info = info.struct_size == sizeof info && !info.extension_start;
  return rp_ffi_register_type(bytes_of(args->name), is_info ? info.deleter : NULL,
                              &args->type_id->type_id);
}

SERVE(InvokeContext_FindExtension) {
  args->extension = NULL;
  return RP_OK;
}

static rp_status require_run(const XLA_FFI_InvokeContext *ctx, const char *what) {
  if (ctx && ctx->run) return RP_OK;
  return rp_error(RP_FAILED_PRECONDITION, "a handler asked for %s outside an execution", what);
}

SERVE(Stream_Get) {
  if (!rp_accelerator_platform())
    return rp_error(RP_UNIMPLEMENTED, "a handler asked for a stream, but the CPU has none");
  rp_status status = require_run(args->ctx, "the stream");
  if (!status) args->stream = args->ctx->run->stream;
  return status;
}

SERVE(InvokeContext_Get) {
  REQUIRE(ctx);
  REQUIRE(type_id);
  rp_run *run = args->ctx->run;
  return rp_user_data_find(run ? run->attachment : NULL, args->type_id->type_id, &args->data);
}

SERVE(RunId_Get) {
  rp_status status = require_run(args->ctx, "the run id");
  if (!status) args->run_id = args->ctx->run->id;
  return status;
}

SERVE(DeviceOrdinal_Get) {
  rp_status status = require_run(args->ctx, "the device");
  if (!status) args->device_ordinal = args->ctx->run->device_ordinal;
  return status;
}

SERVE(LogicalDeviceInfo_Get) {
  rp_status status = require_run(args->ctx, "the replica and partition");
  if (status) return status;
  const rp_run *run = args->ctx->run;
  args->replica_count = (int32_t)run->program->replicas;
  args->partition_count = (int32_t)run->program->partitions;
  args->replica_id = (int32_t)run->number / args->partition_count;
  args->partition_id = (int32_t)run->number % args->partition_count;
  return RP_OK;
}

SERVE(CustomOptions_Get) {
  static const XLA_FFI_Attrs none = {sizeof none};
  REQUIRE(ctx);
  void *given = NULL;
  rp_run *run = args->ctx->run;
  args->attrs =
      run && rp_user_data_get(run->attachment, RP_CUSTOM_OPTIONS_TYPE, &given) ? given : &none;
  return RP_OK;
}

// The arguments of State_Set and State_Get before version 0.3, when only the instantiate stage had
// a state. Only State_Set of version 0.1 has the deleter.
typedef struct {
  size_t struct_size;
  void *extension_start, *ctx;
  XLA_FFI_TypeId *type_id;
  void *state;
  rp_ffi_deleter *deleter;
} early_state_args;

static bool has_stages(const XLA_FFI_InvokeContext *ctx) { return ctx->minor_version >= 3; }

static rp_ffi_state *state_of(const XLA_FFI_InvokeContext *ctx, int stage) {
  return (size_t)stage < RP_COUNT_OF(ctx->states) ? ctx->states[stage] : NULL;
}

// A state that is refused is deleted, as its handler has let go of it.
static rp_status set_state(XLA_FFI_InvokeContext *ctx, int stage, const XLA_FFI_TypeId *type,
                           void *data, rp_ffi_deleter *deleter) {
  if (!type || !type->type_id)
    return rp_error(RP_FAILED_PRECONDITION, "the type of a handler's state is not registered");
  if (!deleter) deleter = rp_ffi_type_deleter(type->type_id);
  rp_ffi_state *state = stage == ctx->stage ? state_of(ctx, stage) : NULL;
  if (state && !state->type_id) {
    *state = (rp_ffi_state){type->type_id, data, deleter};
    return RP_OK;
  }
  if (deleter) deleter(data);
  return rp_error(RP_FAILED_PRECONDITION, "a state of %s cannot be set: %s",
                  rp_ffi_describe_type(type->type_id).text,
                  state ? "there already is one" : "only the stage that makes it may do so");
}

SERVE(State_Set) {
  REQUIRE(ctx);
  if (has_stages(args->ctx))
    return set_state(args->ctx, args->stage, args->type_id, args->state, NULL);
  early_state_args early = {0};
  memcpy(&early, args, (size_t)rp_min((int64_t)args->struct_size, sizeof early));
  return set_state(args->ctx, XLA_FFI_ExecutionStage_INSTANTIATE, early.type_id, early.state,
                   early.deleter);
}

static rp_status get_state(const XLA_FFI_InvokeContext *ctx, int stage, const XLA_FFI_TypeId *type,
                           void **out) {
  const rp_ffi_state *state = state_of(ctx, stage);
  int64_t wanted = type ? type->type_id : 0;
  if (!state || !state->type_id)
    return rp_error(RP_NOT_FOUND, "no state of %s has been set", rp_ffi_describe_type(wanted).text);
  if (state->type_id != wanted)
    return rp_error(RP_INVALID_ARGUMENT, "the state is of %s, not of %s",
                    rp_ffi_describe_type(state->type_id).text, rp_ffi_describe_type(wanted).text);
  *out = state->data;
  return RP_OK;
}

SERVE(State_Get) {
  REQUIRE(ctx);
  if (HAS(args, state)) return get_state(args->ctx, args->stage, args->type_id, &args->state);
  early_state_args early;
  memcpy(&early, args, offsetof(early_state_args, deleter));
  rp_status status =
      get_state(args->ctx, XLA_FFI_ExecutionStage_INSTANTIATE, early.type_id, &early.state);
  memcpy(args, &early, offsetof(early_state_args, deleter));
  return status;
}

// Lies just before the memory, since the call that frees it does not repeat the alignment.
typedef struct {
  char *start;
  size_t size_bytes;
} scratch_block;

static rp_status allocate_on_accelerator(XLA_FFI_DeviceMemory_Allocate_Args *args) {
  rp_status status = require_run(args->ctx, "device memory");
  if (status) return status;
  if (args->alignment > RP_ACCELERATOR_ALIGNMENT)
    return rp_error(RP_INVALID_ARGUMENT, "device memory is aligned to %d bytes, not %zu",
                    RP_ACCELERATOR_ALIGNMENT, args->alignment);
  rp_context *context = &args->ctx->run->context;
  args->data = context->allocate(context, args->size);
  return args->data ? RP_OK : rp_allocation_failure(args->size);
}

SERVE(DeviceMemory_Allocate) {
  if (rp_accelerator_platform()) return allocate_on_accelerator(args);
  size_t alignment = args->alignment < RP_BUFFER_ALIGNMENT ? RP_BUFFER_ALIGNMENT : args->alignment;
  if (args->alignment & (args->alignment - 1))
    return rp_error(RP_INVALID_ARGUMENT, "the alignment %zu is no power of two", args->alignment);
  scratch_block block = {0};
  if (!__builtin_add_overflow(args->size, alignment, &block.size_bytes) &&
      block.size_bytes <= INT64_MAX)
    block.start = rp_allocate(block.size_bytes);
  if (!block.start) return rp_allocation_failure(args->size);
  args->data = block.start + (alignment - (uintptr_t)block.start % alignment);
  ((scratch_block *)args->data)[-1] = block;
  return RP_OK;
}

SERVE(DeviceMemory_Free) {
  REQUIRE(data);
  if (rp_accelerator_platform()) {
    rp_status status = require_run(args->ctx, "device memory");
    if (!status) args->ctx->run->context.release(&args->ctx->run->context, args->data, args->size);
    return status;
  }
  scratch_block block = ((scratch_block *)args->data)[-1];
  rp_deallocate(block.start, block.size_bytes);
  return RP_OK;
}

SERVE(ThreadPool_Schedule) {
  REQUIRE(ctx);
  REQUIRE(task);
  rp_pool_schedule(args->ctx->options, args->task, args->data);
  return RP_OK;
}

SERVE(ThreadPool_NumThreads) {
  REQUIRE(ctx);
  REQUIRE(num_threads);
  *args->num_threads = args->ctx->options->threads;
  return RP_OK;
}

// One reference is for whoever sets it, and one for rp_ffi_invoke.
SERVE(Future_Create) {
  rp_event *event = rp_event_create(sizeof *event);
  if (!event) return rp_out_of_memory();
  args->future = (XLA_FFI_Future *)rp_event_retain(event);
  return RP_OK;
}

static rp_status complete(XLA_FFI_Future *future, rp_status outcome) {
  rp_event_set((rp_event *)future, outcome);
  rp_event_release((rp_event *)future);
  return RP_OK;
}

SERVE(Future_SetAvailable) {
  REQUIRE(future);
  return complete(args->future, RP_OK);
}

SERVE(Future_SetError) {
  REQUIRE(future);
  rp_status status = rp_ffi_status(args->error);
  return complete(args->future,
                  status ? status : rp_error(RP_UNKNOWN, "a future failed with no error"));
}

#define CHECKED(name, last)                                                                     \
  static XLA_FFI_Error *call_##name(XLA_FFI_##name##_Args *args) {                              \
    if (args && HAS(args, last)) return rp_ffi_error(serve_##name(args));                       \
    return rp_ffi_error(rp_error(RP_INVALID_ARGUMENT,                                           \
                                 "XLA_FFI_%s_Args is null or ends before `%s`", #name, #last)); \
  }
XLA_FFI_SLOTS(CHECKED)

// Does not look at the context: jaxlib lets Python keep one after its call has ended.
static XLA_FFI_Error *get_null_stream(XLA_FFI_Stream_Get_Args *args) {
  args->stream = NULL;
  return NULL;
}

#define ENTRY(name, last) call_##name,
const XLA_FFI_Api rp_ffi_api = {
    sizeof rp_ffi_api,
    NULL,
    {sizeof(XLA_FFI_Api_Version), NULL, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR},
    NULL,
    create_error,
    describe_error,
    destroy_error,
    XLA_FFI_SLOTS(ENTRY)};

static XLA_FFI_Api api_with_null_stream;

static void make_api_with_null_stream(void) {
  api_with_null_stream = rp_ffi_api;
  api_with_null_stream.XLA_FFI_Stream_Get = get_null_stream;
}

const XLA_FFI_Api *rp_ffi_api_for(const rp_ffi_target *target) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!(target->traits & RP_FFI_TRAIT_NULL_STREAM)) return &rp_ffi_api;
  pthread_once(&once, make_api_with_null_stream);
  return &api_with_null_stream;
}
