// The part of the PJRT C API 0.114 that redpoll serves, declared from its binary layout.
//
// Names are upstream's, so that they can be looked up there. Enums are `int`. A test checks every
// field's offset and size, and every constant.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pjrt/slots.h"

enum { PJRT_API_MAJOR = 0, PJRT_API_MINOR = 114 };

// Whether the caller's version of a struct has this field.
#define PJRT_HAS(args, field) \
  ((args)->struct_size >= offsetof(__typeof__(*(args)), field) + sizeof(__typeof__((args)->field)))

// clang-format off
#define PJRT_TYPE(name, ...) typedef struct PJRT_##name { __VA_ARGS__ } PJRT_##name;
#define PJRT_STRUCT(name, ...) \
  PJRT_TYPE(name, size_t struct_size; PJRT_Extension_Base *extension_start; __VA_ARGS__)
#define PJRT_ARGS(name, ...) PJRT_STRUCT(name##_Args, __VA_ARGS__)
#define PJRT_TEXT(name) const char *name; size_t name##_size;
// Bytes that the caller frees by passing `owner` to its deleter.
#define PJRT_SERIALIZED(owner) \
  PJRT_TEXT(serialized_bytes) void *owner; void (*owner##_deleter)(void *);

typedef struct PJRT_AsyncHostToDeviceTransferManager PJRT_AsyncHostToDeviceTransferManager;
typedef struct PJRT_Buffer PJRT_Buffer;
typedef struct PJRT_Client PJRT_Client;
typedef struct PJRT_CopyToDeviceStream PJRT_CopyToDeviceStream;
typedef struct PJRT_Device PJRT_Device;
typedef struct PJRT_DeviceDescription PJRT_DeviceDescription;
typedef struct PJRT_Error PJRT_Error;
typedef struct PJRT_Event PJRT_Event;
typedef struct PJRT_Executable PJRT_Executable;
typedef struct PJRT_ExecuteContext PJRT_ExecuteContext;
typedef struct PJRT_Layouts_MemoryLayout PJRT_Layouts_MemoryLayout;
typedef struct PJRT_LoadedExecutable PJRT_LoadedExecutable;
typedef struct PJRT_Memory PJRT_Memory;

enum { PJRT_Extension_Type_Profiler = 1, PJRT_Extension_Type_Stream = 3,
       PJRT_Extension_Type_Layouts = 4, PJRT_Extension_Type_FFI = 5,
       PJRT_Extension_Type_Shardings = 19 };
enum { PJRT_NamedValue_kString, PJRT_NamedValue_kInt64, PJRT_NamedValue_kInt64List,
       PJRT_NamedValue_kFloat, PJRT_NamedValue_kBool };
enum { PJRT_Buffer_MemoryLayout_Type_Tiled, PJRT_Buffer_MemoryLayout_Type_Strides };
enum { PJRT_HostBufferSemantics_kImmutableZeroCopy = 2, PJRT_HostBufferSemantics_kMutableZeroCopy };

// PJRT's name, its number, and our element.
#define PJRT_BUFFER_TYPES(X) \
  X(PRED, 1, I1) X(S8, 2, I8) X(S16, 3, I16) X(S32, 4, I32) X(S64, 5, I64) X(U8, 6, U8) \
  X(U16, 7, U16) X(U32, 8, U32) X(U64, 9, U64) X(F16, 10, F16) X(F32, 11, F32) X(F64, 12, F64) \
  X(BF16, 13, BF16) X(C64, 14, C64) X(C128, 15, C128) X(F8E5M2, 16, F8E5M2) \
  X(F8E4M3FN, 17, F8E4M3FN) X(F8E4M3B11FNUZ, 18, F8E4M3B11FNUZ) X(F8E5M2FNUZ, 19, F8E5M2FNUZ) \
  X(F8E4M3FNUZ, 20, F8E4M3FNUZ) X(S4, 21, I4) X(U4, 22, U4) X(TOKEN, 23, TOKEN) X(S2, 24, I2) \
  X(U2, 25, U2) X(F8E4M3, 26, F8E4M3) X(F8E3M4, 27, F8E3M4) X(F8E8M0FNU, 28, F8E8M0FNU) \
  X(F4E2M1FN, 29, F4E2M1FN) X(F6E2M3FN, 32, F6E2M3FN) X(F6E3M2FN, 33, F6E3M2FN) \
  X(F8E5M3FNU, 34, F8E5M3FNU)
#define PJRT_BUFFER_TYPE(name, number, element) PJRT_Buffer_Type_##name = (number),
enum { PJRT_BUFFER_TYPES(PJRT_BUFFER_TYPE) };

PJRT_TYPE(Extension_Base, size_t struct_size; int type; const struct PJRT_Extension_Base *next;)
PJRT_STRUCT(Api_Version, int major_version, minor_version;)
PJRT_STRUCT(NamedValue, PJRT_TEXT(name) int type;
            union { const char *string_value; int64_t int64_value; const int64_t *int64_array_value;
                    float float_value; bool bool_value; };
            size_t value_size;)
PJRT_STRUCT(Program, char *code; size_t code_size; PJRT_TEXT(format))
PJRT_STRUCT(Buffer_MemoryLayout_Tiled, const int64_t *minor_to_major; size_t minor_to_major_size;
            const int64_t *tile_dims; const size_t *tile_dim_sizes; size_t num_tiles;)
PJRT_STRUCT(Buffer_MemoryLayout_Strides, const int64_t *byte_strides; size_t num_byte_strides;)
PJRT_STRUCT(Buffer_MemoryLayout,
            union { PJRT_Buffer_MemoryLayout_Tiled tiled;
                    PJRT_Buffer_MemoryLayout_Strides strides; };
            int type;)
PJRT_STRUCT(ShapeSpec, const int64_t *dims; size_t num_dims; int element_type;)
PJRT_TYPE(LogicalDeviceIds, int replica, partition;)

// An error and a memory each begin with a pointer to their table.
typedef void PJRT_Error_PayloadVisitor(const char *, size_t, const char *, size_t, void *);
PJRT_TYPE(Error_FunctionTable, size_t struct_size, instance_size;
          PJRT_Extension_Base *extension_start; void (*destroy)(PJRT_Error *);
          void (*message)(const PJRT_Error *, const char **, size_t *);
          int (*get_code)(const PJRT_Error *);
          void (*for_each_payload)(const PJRT_Error *, PJRT_Error_PayloadVisitor *, void *);)
PJRT_STRUCT(Memory_FunctionTable, size_t instance_struct_size;
            void *(*get_user_data)(PJRT_Memory *, const void *key);
            void (*set_user_data)(PJRT_Memory *, const void *key, void *data, void (*)(void *));)

PJRT_ARGS(Error_Destroy, PJRT_Error *error;)
PJRT_ARGS(Error_Message, const PJRT_Error *error; PJRT_TEXT(message))
PJRT_ARGS(Error_GetCode, const PJRT_Error *error; int code;)
PJRT_ARGS(Error_ForEachPayload, const PJRT_Error *error; PJRT_Error_PayloadVisitor *visitor;
          void *user_arg;)
PJRT_ARGS(Plugin_Initialize, )
PJRT_ARGS(Plugin_Attributes, const PJRT_NamedValue *attributes; size_t num_attributes;)

PJRT_ARGS(Event_Destroy, PJRT_Event *event;)
PJRT_ARGS(Event_IsReady, PJRT_Event *event; bool is_ready;)
PJRT_ARGS(Event_Error, PJRT_Event *event;)
PJRT_ARGS(Event_Await, PJRT_Event *event;)
PJRT_ARGS(Event_OnReady, PJRT_Event *event; void (*callback)(PJRT_Error *, void *); void *user_arg;)
PJRT_ARGS(Event_Create, PJRT_Event *event;)
PJRT_ARGS(Event_Set, PJRT_Event *event; int error_code; PJRT_TEXT(error_message))

#define PJRT_CLIENT(name, ...) PJRT_ARGS(Client_##name, PJRT_Client *client; __VA_ARGS__)
PJRT_ARGS(Client_Create, const PJRT_NamedValue *create_options; size_t num_options;
          void *kv_get_callback, *kv_get_user_arg, *kv_put_callback, *kv_put_user_arg;
          PJRT_Client *client; void *kv_try_get_callback, *kv_try_get_user_arg;)
PJRT_CLIENT(Destroy, )
PJRT_CLIENT(PlatformName, PJRT_TEXT(platform_name))
PJRT_CLIENT(PlatformVersion, PJRT_TEXT(platform_version))
PJRT_CLIENT(ProcessIndex, int process_index;)
PJRT_CLIENT(Devices, PJRT_Device *const *devices; size_t num_devices;)
PJRT_CLIENT(AddressableDevices, PJRT_Device *const *addressable_devices;
            size_t num_addressable_devices;)
PJRT_CLIENT(LookupDevice, int id; PJRT_Device *device;)
PJRT_CLIENT(LookupAddressableDevice, int local_hardware_id; PJRT_Device *addressable_device;)
PJRT_CLIENT(AddressableMemories, PJRT_Memory *const *addressable_memories;
            size_t num_addressable_memories;)
PJRT_CLIENT(DefaultDeviceAssignment, int num_replicas, num_partitions;
            size_t default_assignment_size; int *default_assignment;)
PJRT_CLIENT(UpdateGlobalProcessInfo, void *process_infos; size_t num_process_infos;)
PJRT_CLIENT(Compile, const PJRT_Program *program; PJRT_TEXT(compile_options)
            PJRT_LoadedExecutable *executable;)
PJRT_CLIENT(BufferFromHostBuffer, const void *data; int type; const int64_t *dims; size_t num_dims;
            const int64_t *byte_strides; size_t num_byte_strides; int host_buffer_semantics;
            PJRT_Device *device; PJRT_Memory *memory; PJRT_Buffer_MemoryLayout *device_layout;
            PJRT_Event *done_with_host_buffer; PJRT_Buffer *buffer;)
PJRT_CLIENT(CreateUninitializedBuffer, const int64_t *shape_dims; size_t shape_num_dims;
            int shape_element_type; PJRT_Buffer_MemoryLayout *shape_layout; PJRT_Device *device;
            PJRT_Memory *memory; PJRT_Buffer *buffer;)
PJRT_CLIENT(CreateViewOfDeviceBuffer, void *device_buffer_ptr; const int64_t *dims; size_t num_dims;
            int element_type; PJRT_Buffer_MemoryLayout *layout; PJRT_Device *device;
            void (*on_delete_callback)(void *, void *); void *on_delete_callback_arg;
            intptr_t stream; PJRT_Buffer *buffer; PJRT_Memory *memory;)
PJRT_CLIENT(DmaMap, void *data; size_t size;)
PJRT_CLIENT(DmaUnmap, void *data;)
PJRT_CLIENT(CreateBuffersForAsyncHostToDevice, PJRT_ShapeSpec *shape_specs; size_t num_shape_specs;
            PJRT_Buffer_MemoryLayout **device_layouts; size_t num_device_layouts;
            PJRT_Memory *memory; PJRT_AsyncHostToDeviceTransferManager *transfer_manager;)

#define PJRT_MANAGER(name, ...) PJRT_ARGS(AsyncHostToDeviceTransferManager_##name, \
  PJRT_AsyncHostToDeviceTransferManager *transfer_manager; __VA_ARGS__)
PJRT_MANAGER(Destroy, )
PJRT_MANAGER(Device, PJRT_Device *device_out;)
PJRT_MANAGER(BufferCount, size_t buffer_count;)
PJRT_MANAGER(BufferSize, int buffer_index; size_t buffer_size;)
PJRT_MANAGER(RetrieveBuffer, int buffer_index; PJRT_Buffer *buffer_out;)
PJRT_MANAGER(TransferData, int buffer_index; const void *data; int64_t offset, transfer_size;
             bool is_last_transfer; PJRT_Event *done_with_h2d_transfer;)
PJRT_MANAGER(SetBufferError, int buffer_index, error_code; PJRT_TEXT(error_message))
PJRT_MANAGER(AddMetadata, const PJRT_NamedValue *transfer_metadata; size_t num_metadata;)

#define PJRT_DESCRIPTION(name, ...) \
  PJRT_ARGS(DeviceDescription_##name, PJRT_DeviceDescription *device_description; __VA_ARGS__)
PJRT_DESCRIPTION(Id, int id;)
PJRT_DESCRIPTION(ProcessIndex, int process_index;)
PJRT_DESCRIPTION(Attributes, size_t num_attributes; const PJRT_NamedValue *attributes;)
PJRT_DESCRIPTION(Kind, PJRT_TEXT(device_kind))
PJRT_DESCRIPTION(DebugString, PJRT_TEXT(debug_string))
PJRT_DESCRIPTION(ToString, PJRT_TEXT(to_string))

#define PJRT_DEVICE(name, ...) PJRT_ARGS(Device_##name, PJRT_Device *device; __VA_ARGS__)
#define PJRT_STAT(name) int64_t name; bool name##_is_set;
PJRT_DEVICE(GetDescription, PJRT_DeviceDescription *device_description;)
PJRT_DEVICE(IsAddressable, bool is_addressable;)
PJRT_DEVICE(LocalHardwareId, int local_hardware_id;)
PJRT_DEVICE(AddressableMemories, PJRT_Memory *const *memories; size_t num_memories;)
PJRT_DEVICE(DefaultMemory, PJRT_Memory *memory;)
PJRT_DEVICE(GetAttributes, const PJRT_NamedValue *attributes; size_t num_attributes;
            void *device_attributes; void (*attributes_deleter)(void *);)
PJRT_DEVICE(MemoryStats, int64_t bytes_in_use; PJRT_STAT(peak_bytes_in_use) PJRT_STAT(num_allocs)
            PJRT_STAT(largest_alloc_size) PJRT_STAT(bytes_limit) PJRT_STAT(bytes_reserved)
            PJRT_STAT(peak_bytes_reserved) PJRT_STAT(bytes_reservable_limit)
            PJRT_STAT(largest_free_block_bytes) PJRT_STAT(pool_bytes) PJRT_STAT(peak_pool_bytes)
            PJRT_STAT(peak_allocated_bytes))
PJRT_DEVICE(ClearMemoryStats, )
PJRT_DEVICE(CreateAsyncTrackingEvent, PJRT_TEXT(description) void *event;)
PJRT_ARGS(AsyncTrackingEvent_Destroy, void *event;)

#define PJRT_MEMORY(name, ...) PJRT_ARGS(Memory_##name, PJRT_Memory *memory; __VA_ARGS__)
PJRT_MEMORY(Id, int id;)
PJRT_MEMORY(Kind, PJRT_TEXT(kind))
PJRT_MEMORY(Kind_Id, int kind_id;)
PJRT_MEMORY(DebugString, PJRT_TEXT(debug_string))
PJRT_MEMORY(ToString, PJRT_TEXT(to_string))
PJRT_MEMORY(AddressableByDevices, PJRT_Device *const *devices; size_t num_devices;)

#define PJRT_EXECUTABLE(name, ...) \
  PJRT_ARGS(Executable_##name, PJRT_Executable *executable; __VA_ARGS__)
#define PJRT_MEMORY_KINDS const char *const *memory_kinds; const size_t *memory_kind_sizes;
PJRT_EXECUTABLE(Destroy, )
PJRT_EXECUTABLE(Name, PJRT_TEXT(executable_name))
PJRT_EXECUTABLE(NumReplicas, size_t num_replicas;)
PJRT_EXECUTABLE(NumPartitions, size_t num_partitions;)
PJRT_EXECUTABLE(NumOutputs, size_t num_outputs;)
PJRT_EXECUTABLE(SizeOfGeneratedCodeInBytes, int64_t size_in_bytes;)
PJRT_EXECUTABLE(GetCostAnalysis, size_t num_properties; const PJRT_NamedValue *properties;)
PJRT_EXECUTABLE(OutputMemoryKinds, size_t num_outputs; PJRT_MEMORY_KINDS)
PJRT_EXECUTABLE(ParameterMemoryKinds, size_t num_parameters; PJRT_MEMORY_KINDS)
PJRT_EXECUTABLE(OutputElementTypes, int *output_types; size_t num_output_types;)
PJRT_EXECUTABLE(OutputDimensions, size_t num_outputs; const int64_t *dims; const size_t *dim_sizes;)
PJRT_EXECUTABLE(OptimizedProgram, PJRT_Program *program;)
PJRT_EXECUTABLE(Fingerprint, PJRT_TEXT(executable_fingerprint))
PJRT_EXECUTABLE(Serialize, PJRT_SERIALIZED(serialized_executable))
PJRT_EXECUTABLE(GetCompileOptions, PJRT_SERIALIZED(serialized_compile_options))
PJRT_EXECUTABLE(GetCompiledMemoryStats,
                int64_t generated_code_size_in_bytes, argument_size_in_bytes, output_size_in_bytes,
                alias_size_in_bytes, temp_size_in_bytes, host_generated_code_size_in_bytes,
                host_argument_size_in_bytes, host_output_size_in_bytes, host_alias_size_in_bytes,
                host_temp_size_in_bytes, peak_memory_in_bytes, total_size_in_bytes,
                total_allocation_bytes, indefinite_allocations, peak_unpadded_heap_bytes;)
PJRT_ARGS(Executable_DeserializeAndLoad, PJRT_Client *client; PJRT_TEXT(serialized_executable)
          PJRT_LoadedExecutable *loaded_executable; PJRT_TEXT(overridden_serialized_compile_options)
          void *load_options;)

PJRT_ARGS(ExecuteContext_Create, PJRT_ExecuteContext *context;)
PJRT_ARGS(ExecuteContext_Destroy, PJRT_ExecuteContext *context;)

PJRT_TYPE(Chunk, void *data; size_t size; void (*deleter)(void *, void *); void *deleter_arg;)
typedef PJRT_Error *(*PJRT_CallbackError)(int code, const char *message, size_t size);
PJRT_TYPE(SendCallbackInfo, int64_t channel_id; void *user_arg;
          PJRT_Error *(*send_callback)(PJRT_Chunk *, PJRT_CallbackError *, size_t total_bytes,
                                       bool is_done, void *user_arg);)
PJRT_TYPE(RecvCallbackInfo, int64_t channel_id; void *user_arg;
          void (*recv_callback)(PJRT_CopyToDeviceStream *, void *user_arg);)
#define PJRT_STREAM(name, ...) \
  PJRT_ARGS(CopyToDeviceStream_##name, PJRT_CopyToDeviceStream *stream; __VA_ARGS__)
PJRT_STREAM(Destroy, )
PJRT_STREAM(AddChunk, PJRT_Chunk *chunk; PJRT_Event *transfer_complete;)
PJRT_STREAM(TotalBytes, int64_t total_bytes;)
PJRT_STREAM(GranuleSize, int64_t granule_size_in_bytes;)
PJRT_STREAM(CurrentBytes, int64_t current_bytes;)

PJRT_STRUCT(ExecuteOptions, PJRT_SendCallbackInfo **send_callbacks;
            PJRT_RecvCallbackInfo **recv_callbacks;
            size_t num_send_ops, num_recv_ops; int launch_id;
            const int64_t *non_donatable_input_indices; size_t num_non_donatable_input_indices;
            PJRT_ExecuteContext *context; const char *call_location; size_t num_tasks;
            int *task_ids; int64_t *incarnation_ids; void *multi_slice_config;
            bool use_major_to_minor_data_layout_for_callbacks;
            void *hlo_output_callbacks; size_t num_hlo_output_callbacks;
            const PJRT_NamedValue *custom_options; size_t num_custom_options;) // After 0.114.
#define PJRT_LOADED(name, ...) \
  PJRT_ARGS(LoadedExecutable_##name, PJRT_LoadedExecutable *executable; __VA_ARGS__)
PJRT_LOADED(Destroy, )
PJRT_LOADED(Delete, )
PJRT_LOADED(IsDeleted, bool is_deleted;)
PJRT_LOADED(Fingerprint, PJRT_TEXT(executable_fingerprint))
PJRT_LOADED(AddressableDevices, PJRT_Device *const *addressable_devices;
            size_t num_addressable_devices;)
PJRT_LOADED(AddressableDeviceLogicalIds, PJRT_LogicalDeviceIds *addressable_device_logical_ids;
            size_t num_addressable_device_logical_ids;)
PJRT_LOADED(GetDeviceAssignment, PJRT_SERIALIZED(serialized_device_assignment))
PJRT_LOADED(Execute, PJRT_ExecuteOptions *options; PJRT_Buffer *const *const *argument_lists;
            size_t num_devices, num_args; PJRT_Buffer **const *output_lists;
            PJRT_Event **device_complete_events; PJRT_Device *execute_device;)
PJRT_ARGS(LoadedExecutable_GetExecutable, PJRT_LoadedExecutable *loaded_executable;
          PJRT_Executable *executable;)

#define PJRT_BUFFER(name, ...) PJRT_ARGS(Buffer_##name, PJRT_Buffer *buffer; __VA_ARGS__)
PJRT_BUFFER(Destroy, )
PJRT_BUFFER(Delete, )
PJRT_BUFFER(IsDeleted, bool is_deleted;)
PJRT_BUFFER(IsOnCpu, bool is_on_cpu;)
PJRT_BUFFER(ElementType, int type;)
PJRT_BUFFER(Dimensions, const int64_t *dims; size_t num_dims;)
PJRT_BUFFER(UnpaddedDimensions, const int64_t *unpadded_dims; size_t num_dims;)
PJRT_BUFFER(DynamicDimensionIndices, const size_t *dynamic_dim_indices; size_t num_dynamic_dims;)
PJRT_BUFFER(GetMemoryLayout, PJRT_Buffer_MemoryLayout layout;)
PJRT_BUFFER(OnDeviceSizeInBytes, size_t on_device_size_in_bytes;)
PJRT_BUFFER(Device, PJRT_Device *device;)
PJRT_BUFFER(Memory, PJRT_Memory *memory;)
PJRT_BUFFER(CopyToDevice, PJRT_Device *dst_device; PJRT_Buffer *dst_buffer;)
PJRT_BUFFER(CopyToMemory, PJRT_Memory *dst_memory; PJRT_Buffer *dst_buffer;)
PJRT_BUFFER(CopyRawToHost, void *dst; int64_t offset, transfer_size; PJRT_Event *event;)
PJRT_BUFFER(Bitcast, int element_type; const int64_t *dims; size_t num_dims;
            PJRT_Buffer_MemoryLayout *device_layout; PJRT_Buffer *out_buffer;)
PJRT_BUFFER(ReadyEvent, PJRT_Event *event;)
PJRT_BUFFER(UnsafePointer, uintptr_t buffer_pointer;)
PJRT_BUFFER(IncreaseExternalReferenceCount, )
PJRT_BUFFER(DecreaseExternalReferenceCount, )
PJRT_BUFFER(OpaqueDeviceMemoryDataPointer, void *device_memory_ptr;)
PJRT_ARGS(Buffer_ToHostBuffer, PJRT_Buffer *src; PJRT_Buffer_MemoryLayout *host_layout; void *dst;
          size_t dst_size; PJRT_Event *event;)

PJRT_ARGS(Layouts_MemoryLayout_Destroy, PJRT_Layouts_MemoryLayout *layout;)
PJRT_ARGS(Layouts_MemoryLayout_Serialize, PJRT_Layouts_MemoryLayout *layout;
          PJRT_SERIALIZED(serialized_layout))
PJRT_ARGS(Layouts_PJRT_Client_GetDefaultLayout, PJRT_Client *client; int type; const int64_t *dims;
          size_t num_dims; PJRT_Layouts_MemoryLayout *layout;)
PJRT_ARGS(Layouts_PJRT_Buffer_MemoryLayout, PJRT_Buffer *buffer; PJRT_Layouts_MemoryLayout *layout;)
PJRT_ARGS(Layouts_PJRT_Executable_GetOutputLayouts, PJRT_Executable *executable; size_t num_outputs;
          PJRT_Layouts_MemoryLayout **layouts;)
PJRT_ARGS(Layouts_PJRT_Executable_GetParameterLayouts, PJRT_Executable *executable;
          size_t num_parameters; PJRT_Layouts_MemoryLayout **layouts;)

PJRT_ARGS(Shardings_PJRT_Executable_ParameterShardings, PJRT_Executable *executable;
          size_t num_parameters; const char *const *shardings; const size_t *sharding_sizes;)
PJRT_ARGS(Shardings_PJRT_Executable_OutputShardings, PJRT_Executable *executable;
          size_t num_outputs; const char *const *shardings; const size_t *sharding_sizes;)

PJRT_TYPE(FFI_Type_Info, void (*deleter)(void *), (*serialize)(void), (*deserialize)(void);)
PJRT_TYPE(FFI_UserData, int64_t type_id; void *data;)
PJRT_ARGS(FFI_Type_Register, PJRT_TEXT(type_name) int64_t type_id; PJRT_FFI_Type_Info *type_info;)
PJRT_ARGS(FFI_UserData_Add, PJRT_ExecuteContext *context; PJRT_FFI_UserData user_data;)
PJRT_TYPE(FFI_Register_Handler_Args, size_t struct_size; PJRT_TEXT(target_name) void *handler;
          PJRT_TEXT(platform_name) uint32_t traits;)
PJRT_TYPE(FFI_Extension, PJRT_Extension_Base base;
          PJRT_Error *(*type_register)(PJRT_FFI_Type_Register_Args *);
          PJRT_Error *(*user_data_add)(PJRT_FFI_UserData_Add_Args *);
          PJRT_Error *(*register_handler)(PJRT_FFI_Register_Handler_Args *);)

PJRT_TYPE(Get_Stream_For_External_Ready_Events_Args, size_t struct_size; PJRT_Device *device;
          intptr_t stream;)
PJRT_TYPE(Wait_Until_Buffer_Ready_On_Stream_Args, size_t struct_size; intptr_t stream;
          PJRT_Buffer *buffer;)
PJRT_TYPE(Stream_Extension, PJRT_Extension_Base base;
          PJRT_Error *(*get_stream)(PJRT_Get_Stream_For_External_Ready_Events_Args *);
          PJRT_Error *(*wait_stream)(PJRT_Wait_Until_Buffer_Ready_On_Stream_Args *);)

// A profiler's errors are opaque, and ours are those of PJRT.
#define PLUGIN_ARGS(name, ...) typedef struct PLUGIN_Profiler_##name##_Args \
  { size_t struct_size; __VA_ARGS__ } PLUGIN_Profiler_##name##_Args;
typedef struct PLUGIN_Profiler PLUGIN_Profiler;
PLUGIN_ARGS(Error_Destroy, void *priv; PJRT_Error *error;)
PLUGIN_ARGS(Error_Message, void *priv; const PJRT_Error *error; PJRT_TEXT(message))
PLUGIN_ARGS(Error_GetCode, void *priv; const PJRT_Error *error; int code;)
PLUGIN_ARGS(Create, PJRT_TEXT(options) PLUGIN_Profiler *profiler;)
PLUGIN_ARGS(Destroy, PLUGIN_Profiler *profiler;)
PLUGIN_ARGS(Start, PLUGIN_Profiler *profiler;)
PLUGIN_ARGS(Stop, PLUGIN_Profiler *profiler;)
PLUGIN_ARGS(CollectData, PLUGIN_Profiler *profiler; uint8_t *buffer; size_t buffer_size_in_bytes;)
typedef struct PLUGIN_Profiler_Api {
  size_t struct_size; void *priv;
  void (*error_destroy)(PLUGIN_Profiler_Error_Destroy_Args *);
  void (*error_message)(PLUGIN_Profiler_Error_Message_Args *);
  PJRT_Error *(*error_get_code)(PLUGIN_Profiler_Error_GetCode_Args *);
  PJRT_Error *(*create)(PLUGIN_Profiler_Create_Args *);
  PJRT_Error *(*destroy)(PLUGIN_Profiler_Destroy_Args *);
  PJRT_Error *(*start)(PLUGIN_Profiler_Start_Args *);
  PJRT_Error *(*stop)(PLUGIN_Profiler_Stop_Args *);
  PJRT_Error *(*collect_data)(PLUGIN_Profiler_CollectData_Args *);
  void *consume, *consume_result_destroy, *serialize; // For continuous profiling, and may be null.
} PLUGIN_Profiler_Api;
PJRT_TYPE(Profiler_Extension, PJRT_Extension_Base base; const PLUGIN_Profiler_Api *profiler_api;
          int64_t traceme_context_id;)

#define PJRT_SLOT(name, handle, last) PJRT_Error *(*PJRT_##name)(PJRT_##name##_Args *);
#define PJRT_UNTYPED_SLOT(name) PJRT_Error *(*PJRT_##name)(void *);
PJRT_STRUCT(Api, PJRT_Api_Version pjrt_api_version;
            void (*PJRT_Error_Destroy)(PJRT_Error_Destroy_Args *);
            void (*PJRT_Error_Message)(PJRT_Error_Message_Args *);
            PJRT_CORE_SLOTS(PJRT_SLOT, PJRT_UNTYPED_SLOT))
PJRT_TYPE(Layouts_Extension, PJRT_Extension_Base base;
          PJRT_LAYOUTS_SLOTS(PJRT_SLOT, PJRT_UNTYPED_SLOT))
PJRT_TYPE(Shardings_Extension, PJRT_Extension_Base base;
          PJRT_SHARDINGS_SLOTS(PJRT_SLOT, PJRT_UNTYPED_SLOT))
// clang-format on

__attribute__((visibility("default"))) const PJRT_Api *GetPjrtApi(void);
