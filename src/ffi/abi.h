// The XLA FFI C API 0.6, declared from its binary layout.
//
// Names are upstream's, so that they can be looked up there. Enums are `int`. A test checks every
// field's offset and size, and every constant.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { XLA_FFI_API_MAJOR = 0, XLA_FFI_API_MINOR = 6 };

// The `struct_size` of a struct that ends with this field.
#define XLA_FFI_SIZE_TO(type, field) \
  (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)))

// clang-format off
#define XLA_FFI_TYPE(name, ...) typedef struct XLA_FFI_##name { __VA_ARGS__ } XLA_FFI_##name;
#define XLA_FFI_STRUCT(name, ...) \
  XLA_FFI_TYPE(name, size_t struct_size; XLA_FFI_InternalExtension *extension_start; __VA_ARGS__)
#define XLA_FFI_ARGS(name, ...) XLA_FFI_STRUCT(name##_Args, __VA_ARGS__)
#define XLA_FFI_CONTEXT_ARGS(name, ...) XLA_FFI_ARGS(name, XLA_FFI_InvokeContext *ctx; __VA_ARGS__)

typedef struct XLA_FFI_Api XLA_FFI_Api;
typedef struct XLA_FFI_Error XLA_FFI_Error;
typedef struct XLA_FFI_Future XLA_FFI_Future;
typedef struct XLA_FFI_InvokeContext XLA_FFI_InvokeContext;

enum { XLA_FFI_Extension_Metadata = 1, XLA_FFI_ArgType_BUFFER = 1, XLA_FFI_RetType_BUFFER = 1 };
enum { XLA_FFI_AttrType_ARRAY = 1, XLA_FFI_AttrType_DICTIONARY, XLA_FFI_AttrType_SCALAR,
       XLA_FFI_AttrType_STRING };
enum { XLA_FFI_ExecutionStage_INSTANTIATE, XLA_FFI_ExecutionStage_PREPARE,
       XLA_FFI_ExecutionStage_INITIALIZE, XLA_FFI_ExecutionStage_EXECUTE };
enum { XLA_FFI_Error_Code_OK, XLA_FFI_Error_Code_UNAUTHENTICATED = 16 };

// The FFI's name, its number, and our element.
#define XLA_FFI_DATA_TYPES(X) \
  X(PRED, 1, I1) X(S8, 2, I8) X(S16, 3, I16) X(S32, 4, I32) X(S64, 5, I64) X(U8, 6, U8) \
  X(U16, 7, U16) X(U32, 8, U32) X(U64, 9, U64) X(F16, 10, F16) X(F32, 11, F32) X(F64, 12, F64) \
  X(C64, 15, C64) X(BF16, 16, BF16) X(TOKEN, 17, TOKEN) X(C128, 18, C128) X(F8E5M2, 19, F8E5M2) \
  X(F8E4M3FN, 20, F8E4M3FN) X(S4, 21, I4) X(U4, 22, U4) X(F8E4M3B11FNUZ, 23, F8E4M3B11FNUZ) \
  X(F8E5M2FNUZ, 24, F8E5M2FNUZ) X(F8E4M3FNUZ, 25, F8E4M3FNUZ) X(S2, 26, I2) X(U2, 27, U2) \
  X(F8E4M3, 28, F8E4M3) X(F8E3M4, 29, F8E3M4) X(F4E2M1FN, 32, F4E2M1FN) \
  X(F8E8M0FNU, 33, F8E8M0FNU) X(F8E5M3FNU, 37, F8E5M3FNU)
#define XLA_FFI_DATA_TYPE(name, number, element) XLA_FFI_DataType_##name = (number),
enum { XLA_FFI_DataType_INVALID, XLA_FFI_DATA_TYPES(XLA_FFI_DATA_TYPE) };

XLA_FFI_TYPE(InternalExtension, size_t struct_size; int type;
             struct XLA_FFI_InternalExtension *next;)
XLA_FFI_STRUCT(Api_Version, int major_version, minor_version;)
XLA_FFI_TYPE(ByteSpan, const char *ptr; size_t len;)
XLA_FFI_TYPE(Scalar, int dtype; void *value;)
XLA_FFI_TYPE(Array, int dtype; size_t size; void *data;)
XLA_FFI_TYPE(TypeId, int64_t type_id;)
XLA_FFI_STRUCT(TypeInfo, void (*deleter)(void *);)
XLA_FFI_TYPE(Metadata, size_t struct_size; XLA_FFI_Api_Version api_version; uint32_t traits;
             XLA_FFI_TypeId state_type_id;)
XLA_FFI_TYPE(Metadata_Extension, XLA_FFI_InternalExtension extension_base;
             XLA_FFI_Metadata *metadata;)

XLA_FFI_STRUCT(Buffer, int dtype; void *data; int64_t rank; int64_t *dims;)
XLA_FFI_STRUCT(Args, int64_t size; int *types; void **args;)
XLA_FFI_STRUCT(Rets, int64_t size; int *types; void **rets;)
XLA_FFI_STRUCT(Attrs, int64_t size; int *types; XLA_FFI_ByteSpan **names; void **attrs;)
XLA_FFI_STRUCT(CallFrame, const XLA_FFI_Api *api; XLA_FFI_InvokeContext *ctx; int stage;
               XLA_FFI_Args args; XLA_FFI_Rets rets; XLA_FFI_Attrs attrs; XLA_FFI_Future *future;)
typedef XLA_FFI_Error *XLA_FFI_Handler(XLA_FFI_CallFrame *);
XLA_FFI_TYPE(Handler_Bundle,
             XLA_FFI_Handler *instantiate, *prepare, *initialize, *execute, *record;)

XLA_FFI_ARGS(Error_Create, const char *message; int errc;)
XLA_FFI_ARGS(Error_GetDetails, XLA_FFI_Error *error; const char *message; int errc;)
XLA_FFI_ARGS(Error_Destroy, XLA_FFI_Error *error;)
XLA_FFI_ARGS(Handler_Register, XLA_FFI_ByteSpan name, platform; XLA_FFI_Handler_Bundle bundle;
             uint32_t traits;)
XLA_FFI_ARGS(Type_Register, XLA_FFI_ByteSpan name; XLA_FFI_TypeId *type_id;
             const XLA_FFI_TypeInfo *type_info;)
XLA_FFI_ARGS(Future_Create, XLA_FFI_Future *future;)
XLA_FFI_ARGS(Future_SetAvailable, XLA_FFI_Future *future;)
XLA_FFI_ARGS(Future_SetError, XLA_FFI_Future *future; XLA_FFI_Error *error;)
XLA_FFI_CONTEXT_ARGS(Stream_Get, void *stream;)
XLA_FFI_CONTEXT_ARGS(InvokeContext_Get, XLA_FFI_TypeId *type_id; void *data;)
XLA_FFI_CONTEXT_ARGS(InvokeContext_FindExtension, int64_t extension_type; const void *extension;)
XLA_FFI_CONTEXT_ARGS(State_Set, int stage; XLA_FFI_TypeId *type_id; void *state;)
XLA_FFI_CONTEXT_ARGS(State_Get, int stage; XLA_FFI_TypeId *type_id; void *state;)
XLA_FFI_CONTEXT_ARGS(DeviceMemory_Allocate, size_t size, alignment; void *data;)
XLA_FFI_CONTEXT_ARGS(DeviceMemory_Free, size_t size; void *data;)
XLA_FFI_CONTEXT_ARGS(ThreadPool_Schedule, void (*task)(void *); void *data;)
XLA_FFI_CONTEXT_ARGS(ThreadPool_NumThreads, int64_t *num_threads;)
XLA_FFI_CONTEXT_ARGS(RunId_Get, int64_t run_id;)
XLA_FFI_CONTEXT_ARGS(DeviceOrdinal_Get, int32_t device_ordinal;)
XLA_FFI_CONTEXT_ARGS(CustomOptions_Get, const XLA_FFI_Attrs *attrs;)
XLA_FFI_CONTEXT_ARGS(LogicalDeviceInfo_Get,
                     int32_t replica_id, partition_id, replica_count, partition_count;)

// The slots after the three for errors, each with the last field that every version has.
#define XLA_FFI_SLOTS(X) \
  X(Handler_Register, bundle.execute) X(Stream_Get, stream) X(Type_Register, type_id) \
  X(InvokeContext_Get, data) X(State_Set, type_id) X(State_Get, type_id) \
  X(DeviceMemory_Allocate, data) X(DeviceMemory_Free, data) X(ThreadPool_Schedule, data) \
  X(ThreadPool_NumThreads, num_threads) X(Future_Create, extension_start) \
  X(Future_SetAvailable, future) X(Future_SetError, error) X(RunId_Get, run_id) \
  X(DeviceOrdinal_Get, device_ordinal) X(InvokeContext_FindExtension, extension) \
  X(CustomOptions_Get, attrs) X(LogicalDeviceInfo_Get, partition_count)
#define XLA_FFI_SLOT(name, last) XLA_FFI_Error *(*XLA_FFI_##name)(XLA_FFI_##name##_Args *);
struct XLA_FFI_Api {
  size_t struct_size;
  XLA_FFI_InternalExtension *extension_start;
  XLA_FFI_Api_Version api_version;
  const void *internal_api;
  XLA_FFI_Error *(*XLA_FFI_Error_Create)(XLA_FFI_Error_Create_Args *);
  void (*XLA_FFI_Error_GetDetails)(XLA_FFI_Error_GetDetails_Args *);
  void (*XLA_FFI_Error_Destroy)(XLA_FFI_Error_Destroy_Args *);
  XLA_FFI_SLOTS(XLA_FFI_SLOT)
};
// clang-format on

// Our own traits of a handler, in the bits that XLA will reach last.
// The execute stage is an untyped function, for custom calls with an api_version below 4.
#define RP_FFI_TRAIT_UNTYPED 0x80000000u
// The handler runs the client's own code: its program has ended when the launch returns, and
// subnormals are not flushed while it runs.
#define RP_FFI_TRAIT_CALLS_CLIENT 0x40000000u
// Elements narrower than a byte are not packed, but lie in the low bits of a byte each.
#define RP_FFI_TRAIT_UNPACKED 0x20000000u
// The handler would take an error from Stream_Get for one of XLA's own objects. It gets a null
// stream instead.
#define RP_FFI_TRAIT_NULL_STREAM 0x10000000u
// The handler works on the host's memory. On a GPU, its buffers are copied there and back.
#define RP_FFI_TRAIT_ON_HOST 0x08000000u

__attribute__((visibility("default"))) const XLA_FFI_Api *XLA_FFI_GetApi(void);
