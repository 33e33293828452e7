// The slots of the API's function tables, in order.
//
// CALL(name, handle, last) is served by rp_pjrt_NAME, once the argument struct is known to reach
// the field `last` and to have a `handle` that is not null. That is the last field we need, not the
// newest, so that older callers keep working. `struct_size` stands in where no handle is required.
// ABSENT(name) answers UNIMPLEMENTED.
#pragma once

// clang-format off
// These follow Error_Destroy and Error_Message, which return nothing.
#define PJRT_CORE_SLOTS(CALL, ABSENT) \
  CALL(Error_GetCode, error, code) \
  CALL(Plugin_Initialize, struct_size, struct_size) \
  CALL(Plugin_Attributes, struct_size, num_attributes) \
  CALL(Event_Destroy, struct_size, event) \
  CALL(Event_IsReady, event, is_ready) \
  CALL(Event_Error, event, event) \
  CALL(Event_Await, event, event) \
  CALL(Event_OnReady, event, user_arg) \
  CALL(Client_Create, struct_size, client) \
  CALL(Client_Destroy, struct_size, client) \
  CALL(Client_PlatformName, client, platform_name_size) \
  CALL(Client_ProcessIndex, client, process_index) \
  CALL(Client_PlatformVersion, client, platform_version_size) \
  CALL(Client_Devices, client, num_devices) \
  CALL(Client_AddressableDevices, client, num_addressable_devices) \
  CALL(Client_LookupDevice, client, device) \
  CALL(Client_LookupAddressableDevice, client, addressable_device) \
  CALL(Client_AddressableMemories, client, num_addressable_memories) \
  CALL(Client_Compile, client, executable) \
  CALL(Client_DefaultDeviceAssignment, client, default_assignment) \
  CALL(Client_BufferFromHostBuffer, client, buffer) \
  CALL(DeviceDescription_Id, device_description, id) \
  CALL(DeviceDescription_ProcessIndex, device_description, process_index) \
  CALL(DeviceDescription_Attributes, device_description, attributes) \
  CALL(DeviceDescription_Kind, device_description, device_kind_size) \
  CALL(DeviceDescription_DebugString, device_description, debug_string_size) \
  CALL(DeviceDescription_ToString, device_description, to_string_size) \
  CALL(Device_GetDescription, device, device_description) \
  CALL(Device_IsAddressable, device, is_addressable) \
  CALL(Device_LocalHardwareId, device, local_hardware_id) \
  CALL(Device_AddressableMemories, device, num_memories) \
  CALL(Device_DefaultMemory, device, memory) \
  CALL(Device_MemoryStats, device, peak_pool_bytes_is_set) \
  CALL(Memory_Id, memory, id) \
  CALL(Memory_Kind, memory, kind_size) \
  CALL(Memory_DebugString, memory, debug_string_size) \
  CALL(Memory_ToString, memory, to_string_size) \
  CALL(Memory_AddressableByDevices, memory, num_devices) \
  CALL(Executable_Destroy, struct_size, executable) \
  CALL(Executable_Name, executable, executable_name_size) \
  CALL(Executable_NumReplicas, executable, num_replicas) \
  CALL(Executable_NumPartitions, executable, num_partitions) \
  CALL(Executable_NumOutputs, executable, num_outputs) \
  CALL(Executable_SizeOfGeneratedCodeInBytes, executable, size_in_bytes) \
  CALL(Executable_GetCostAnalysis, executable, properties) \
  CALL(Executable_OutputMemoryKinds, executable, memory_kind_sizes) \
  CALL(Executable_OptimizedProgram, executable, program) \
  CALL(Executable_Serialize, executable, serialized_executable_deleter) \
  CALL(LoadedExecutable_Destroy, struct_size, executable) \
  CALL(LoadedExecutable_GetExecutable, loaded_executable, executable) \
  CALL(LoadedExecutable_AddressableDevices, executable, num_addressable_devices) \
  CALL(LoadedExecutable_Delete, executable, executable) \
  CALL(LoadedExecutable_IsDeleted, executable, is_deleted) \
  CALL(LoadedExecutable_Execute, executable, execute_device) \
  CALL(Executable_DeserializeAndLoad, client, loaded_executable) \
  CALL(LoadedExecutable_Fingerprint, executable, executable_fingerprint_size) \
  CALL(Buffer_Destroy, struct_size, buffer) \
  CALL(Buffer_ElementType, buffer, type) \
  CALL(Buffer_Dimensions, buffer, num_dims) \
  CALL(Buffer_UnpaddedDimensions, buffer, num_dims) \
  CALL(Buffer_DynamicDimensionIndices, buffer, num_dynamic_dims) \
  CALL(Buffer_GetMemoryLayout, buffer, layout.type) \
  CALL(Buffer_OnDeviceSizeInBytes, buffer, on_device_size_in_bytes) \
  CALL(Buffer_Device, buffer, device) \
  CALL(Buffer_Memory, buffer, memory) \
  CALL(Buffer_Delete, buffer, buffer) \
  CALL(Buffer_IsDeleted, buffer, is_deleted) \
  CALL(Buffer_CopyToDevice, buffer, dst_buffer) \
  CALL(Buffer_ToHostBuffer, src, event) \
  CALL(Buffer_IsOnCpu, buffer, is_on_cpu) \
  CALL(Buffer_ReadyEvent, buffer, event) \
  CALL(Buffer_UnsafePointer, buffer, buffer_pointer) \
  CALL(Buffer_IncreaseExternalReferenceCount, buffer, buffer) \
  CALL(Buffer_DecreaseExternalReferenceCount, buffer, buffer) \
  CALL(Buffer_OpaqueDeviceMemoryDataPointer, buffer, device_memory_ptr) \
  CALL(CopyToDeviceStream_Destroy, stream, stream) \
  CALL(CopyToDeviceStream_AddChunk, stream, transfer_complete) \
  CALL(CopyToDeviceStream_TotalBytes, stream, total_bytes) \
  CALL(CopyToDeviceStream_GranuleSize, stream, granule_size_in_bytes) \
  CALL(CopyToDeviceStream_CurrentBytes, stream, current_bytes) \
  ABSENT(TopologyDescription_Create) \
  ABSENT(TopologyDescription_Destroy) \
  ABSENT(TopologyDescription_PlatformName) \
  ABSENT(TopologyDescription_PlatformVersion) \
  ABSENT(TopologyDescription_GetDeviceDescriptions) \
  ABSENT(TopologyDescription_Serialize) \
  ABSENT(TopologyDescription_Attributes) \
  ABSENT(Compile) \
  CALL(Executable_OutputElementTypes, executable, num_output_types) \
  CALL(Executable_OutputDimensions, executable, dim_sizes) \
  CALL(Buffer_CopyToMemory, buffer, dst_buffer) \
  CALL(Client_CreateViewOfDeviceBuffer, client, buffer) \
  CALL(Executable_Fingerprint, executable, executable_fingerprint_size) \
  ABSENT(Client_TopologyDescription) \
  CALL(Executable_GetCompiledMemoryStats, executable, host_temp_size_in_bytes) \
  CALL(Memory_Kind_Id, memory, kind_id) \
  CALL(ExecuteContext_Create, struct_size, context) \
  CALL(ExecuteContext_Destroy, struct_size, context) \
  CALL(Buffer_CopyRawToHost, buffer, event) \
  CALL(AsyncHostToDeviceTransferManager_Destroy, struct_size, transfer_manager) \
  CALL(AsyncHostToDeviceTransferManager_TransferData, transfer_manager, done_with_h2d_transfer) \
  CALL(Client_CreateBuffersForAsyncHostToDevice, client, transfer_manager) \
  CALL(AsyncHostToDeviceTransferManager_RetrieveBuffer, transfer_manager, buffer_out) \
  CALL(AsyncHostToDeviceTransferManager_Device, transfer_manager, device_out) \
  CALL(AsyncHostToDeviceTransferManager_BufferCount, transfer_manager, buffer_count) \
  CALL(AsyncHostToDeviceTransferManager_BufferSize, transfer_manager, buffer_size) \
  CALL(AsyncHostToDeviceTransferManager_SetBufferError, transfer_manager, error_message_size) \
  CALL(AsyncHostToDeviceTransferManager_AddMetadata, transfer_manager, transfer_manager) \
  CALL(Client_DmaMap, client, client) \
  CALL(Client_DmaUnmap, client, client) \
  CALL(Client_CreateUninitializedBuffer, client, buffer) \
  CALL(Client_UpdateGlobalProcessInfo, client, client) \
  ABSENT(TopologyDescription_Deserialize) \
  ABSENT(Client_CreateAliasBuffer) \
  ABSENT(Client_FulfillAliasBuffer) \
  CALL(LoadedExecutable_GetDeviceAssignment, executable, serialized_device_assignment_deleter) \
  ABSENT(Client_CreateErrorBuffer) \
  ABSENT(AsyncHostToDeviceTransferManager_TransferLiteral) \
  ABSENT(Buffer_CopyRawToHostFuture) \
  ABSENT(Device_PoisonExecution) \
  CALL(Device_CreateAsyncTrackingEvent, device, event) \
  CALL(AsyncTrackingEvent_Destroy, struct_size, event) \
  CALL(Executable_GetCompileOptions, executable, serialized_compile_options_deleter) \
  ABSENT(Buffer_DonateWithControlDependency) \
  CALL(Event_Create, struct_size, event) \
  CALL(Event_Set, event, error_message_size) \
  CALL(Device_GetAttributes, device, attributes_deleter) \
  ABSENT(Client_Load) \
  CALL(LoadedExecutable_AddressableDeviceLogicalIds, executable, num_addressable_device_logical_ids) \
  CALL(Buffer_Bitcast, buffer, out_buffer) \
  CALL(Error_ForEachPayload, error, user_arg) \
  ABSENT(TopologyDescription_Fingerprint) \
  CALL(Executable_ParameterMemoryKinds, executable, memory_kind_sizes) \
  CALL(Device_ClearMemoryStats, device, device) \
  ABSENT(TopologyDescription_MakeCanonicalShapeForMemorySpace) \
  ABSENT(TopologyDescription_GetMemorySpaceKindIds)

#define PJRT_LAYOUTS_SLOTS(CALL, ABSENT) \
  CALL(Layouts_MemoryLayout_Destroy, struct_size, layout) \
  CALL(Layouts_MemoryLayout_Serialize, layout, serialized_layout_deleter) \
  CALL(Layouts_PJRT_Client_GetDefaultLayout, client, layout) \
  CALL(Layouts_PJRT_Buffer_MemoryLayout, buffer, layout) \
  ABSENT(Layouts_PJRT_Topology_GetDefaultLayout) \
  CALL(Layouts_PJRT_Executable_GetOutputLayouts, executable, layouts) \
  CALL(Layouts_PJRT_Executable_GetParameterLayouts, executable, layouts)

#define PJRT_FFI_SLOTS(CALL, ABSENT) \
  CALL(FFI_Type_Register, struct_size, type_id) \
  CALL(FFI_UserData_Add, context, user_data) \
  CALL(FFI_Register_Handler, struct_size, traits)

#define PJRT_STREAM_SLOTS(CALL, ABSENT) \
  CALL(Get_Stream_For_External_Ready_Events, device, stream) \
  CALL(Wait_Until_Buffer_Ready_On_Stream, buffer, buffer)

#define PJRT_SHARDINGS_SLOTS(CALL, ABSENT) \
  CALL(Shardings_PJRT_Executable_ParameterShardings, executable, sharding_sizes) \
  CALL(Shardings_PJRT_Executable_OutputShardings, executable, sharding_sizes)
// clang-format on
