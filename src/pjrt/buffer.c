// Buffers and their layouts.
#include <stdio.h>

#include "base/memory.h"
#include "pjrt/adapter.h"
#include "runtime/accelerator.h"
#include "runtime/bitcast.h"
#include "runtime/interrupt.h"

static rp_buffer *unwrap(PJRT_Buffer *buffer) { return (rp_buffer *)buffer; }

static PJRT_Memory *memory_of(PJRT_Buffer *buffer) {
  return (PJRT_Memory *)((char *)unwrap(buffer)->memory - offsetof(PJRT_Memory, memory));
}

#define TYPE_OF_ELEMENT(name, number, element) [RP_##element] = (number),
static const int buffer_types[RP_ELEMENT_COUNT] = {PJRT_BUFFER_TYPES(TYPE_OF_ELEMENT)};

int rp_pjrt_buffer_type(rp_element element) { return buffer_types[element]; }

// `layout` may be null.
static rp_status arrange(rp_element element, size_t rank, const int64_t *dims,
                         const PJRT_Buffer_MemoryLayout *layout, rp_shape *out) {
  if (!layout) return rp_shape_make(element, rank, dims, NULL, out);
  const PJRT_Buffer_MemoryLayout_Tiled *tiled = &layout->tiled;
  if (layout->type != PJRT_Buffer_MemoryLayout_Type_Tiled || tiled->num_tiles)
    return rp_error(RP_UNIMPLEMENTED,
                    "a layout must be an order of the dimensions, with no tiles or strides");
  if (tiled->minor_to_major_size != rank || (rank && !tiled->minor_to_major))
    return rp_error(RP_INVALID_ARGUMENT, "an array of rank %zu has a layout of rank %zu", rank,
                    tiled->minor_to_major ? tiled->minor_to_major_size : 0);
  return rp_shape_make(element, rank, dims, tiled->minor_to_major, out);
}

rp_status rp_pjrt_read_shape(int type, size_t rank, const int64_t *dims,
                             const PJRT_Buffer_MemoryLayout *layout, rp_shape *out) {
  static const int64_t empty[] = {0};
  if (type == PJRT_Buffer_Type_TOKEN) return rp_shape_make(RP_I1, 1, empty, NULL, out);
  for (int element = 0; element < RP_ELEMENT_COUNT; element++)
    if (buffer_types[element] == type) return arrange((rp_element)element, rank, dims, layout, out);
  return rp_error(RP_UNIMPLEMENTED, "the PJRT_Buffer_Type %d is not supported", type);
}

static rp_status choose_memory(PJRT_Memory *memory, PJRT_Device *device, rp_memory **out) {
  RP_REQUIRE_POINTER(memory || device, "each of `memory` and `device`");
  *out = memory ? &memory->memory : &device->memories[RP_MEMORY_DEVICE].memory;
  return memory ? RP_OK : rp_pjrt_require_addressable(device);
}

// JAX lends a callback's operands too, which are gone when the callback returns.
static bool may_borrow(int semantics) {
  return (semantics == PJRT_HostBufferSemantics_kImmutableZeroCopy ||
          semantics == PJRT_HostBufferSemantics_kMutableZeroCopy) &&
         !rp_is_inside_run();
}

RP_SERVE(Client_BufferFromHostBuffer) {
  rp_memory *memory = NULL;
  rp_shape shape = {0};
  rp_status status = choose_memory(args->memory, args->device, &memory);
  if (!status)
    status =
        rp_pjrt_read_shape(args->type, args->num_dims, args->dims, args->device_layout, &shape);
  if (status) return status;
  RP_REQUIRE_POINTER(args->data || !shape.size_bytes, "the host's data");
  if (args->num_byte_strides && (args->num_byte_strides != args->num_dims || !args->byte_strides))
    return rp_error(RP_INVALID_ARGUMENT, "an array of rank %zu has %zu strides", args->num_dims,
                    args->byte_strides ? args->num_byte_strides : 0);
  const int64_t *strides = args->num_byte_strides ? args->byte_strides : NULL;
  rp_buffer **out = (rp_buffer **)&args->buffer;
  rp_event **done = (rp_event **)&args->done_with_host_buffer;
  if (may_borrow(args->host_buffer_semantics))
    return rp_buffer_borrow(memory, &shape, args->data, strides, out, done);
  *done = rp_event_done();
  return rp_buffer_from_host(memory, &shape, args->data, strides, out);
}

RP_SERVE(Client_CreateUninitializedBuffer) {
  rp_memory *memory = NULL;
  rp_shape shape = {0};
  rp_status status = choose_memory(args->memory, args->device, &memory);
  if (!status)
    status = rp_pjrt_read_shape(args->shape_element_type, args->shape_num_dims, args->shape_dims,
                                args->shape_layout, &shape);
  return status ? status
                : rp_buffer_from_host(memory, &shape, NULL, NULL, (rp_buffer **)&args->buffer);
}

RP_SERVE(Client_CreateViewOfDeviceBuffer) {
  rp_memory *memory = NULL;
  rp_shape shape = {0};
  rp_status status =
      choose_memory(PJRT_HAS(args, memory) ? args->memory : NULL, args->device, &memory);
  if (!status)
    status =
        rp_pjrt_read_shape(args->element_type, args->num_dims, args->dims, args->layout, &shape);
  rp_accelerator *devices = rp_device_accelerator;
  if (!status && args->stream && devices && devices->wait_for_stream)
    status = devices->wait_for_stream(devices, memory->device->ordinal, (void *)args->stream);
  if (status) return status;
  return rp_buffer_view(memory, &shape, args->device_buffer_ptr, args->on_delete_callback,
                        args->on_delete_callback_arg, (rp_buffer **)&args->buffer);
}

RP_SERVE(Get_Stream_For_External_Ready_Events) {
  rp_accelerator *devices = rp_device_accelerator;
  if (!devices || !devices->lend_stream)
    return rp_error(RP_UNIMPLEMENTED, "only CUDA and ROCm devices have streams to share");
  void *stream = NULL;
  rp_status status = devices->lend_stream(devices, args->device->local_index, &stream);
  args->stream = (intptr_t)stream;
  return status;
}

// A buffer is ready only once the host has waited for its work, and then it is for every stream.
RP_SERVE(Wait_Until_Buffer_Ready_On_Stream) {
  rp_event *ready = NULL;
  rp_status status = rp_buffer_ready_event(unwrap(args->buffer), &ready);
  if (status) return status;
  status = rp_event_await(ready);
  rp_event_release(ready);
  return status;
}

RP_SERVE(Buffer_Destroy) {
  rp_buffer_destroy(unwrap(args->buffer));
  return RP_OK;
}

RP_SERVE(Buffer_Delete) {
  rp_buffer_delete(unwrap(args->buffer));
  return RP_OK;
}

RP_SERVE(Buffer_IsDeleted) {
  args->is_deleted = rp_buffer_is_deleted(unwrap(args->buffer));
  return RP_OK;
}

RP_SERVE(Buffer_IsOnCpu) {
  args->is_on_cpu = !rp_accelerator_platform();
  return RP_OK;
}

RP_SERVE(Buffer_ElementType) {
  args->type = buffer_types[unwrap(args->buffer)->shape.element];
  return RP_OK;
}

RP_SERVE(Buffer_Dimensions) {
  args->dims = unwrap(args->buffer)->shape.dims;
  args->num_dims = unwrap(args->buffer)->shape.rank;
  return RP_OK;
}

RP_SERVE(Buffer_UnpaddedDimensions) {
  args->unpadded_dims = unwrap(args->buffer)->shape.dims;
  args->num_dims = unwrap(args->buffer)->shape.rank;
  return RP_OK;
}

RP_SERVE(Buffer_DynamicDimensionIndices) {
  args->dynamic_dim_indices = NULL;
  args->num_dynamic_dims = 0;
  return RP_OK;
}

RP_SERVE(Buffer_GetMemoryLayout) {
  const rp_buffer *buffer = unwrap(args->buffer);
  args->layout.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  args->layout.tiled = (PJRT_Buffer_MemoryLayout_Tiled){
      sizeof args->layout.tiled, NULL, rp_buffer_minor_to_major(buffer), buffer->shape.rank};
  return RP_OK;
}

RP_SERVE(Buffer_OnDeviceSizeInBytes) {
  args->on_device_size_in_bytes = (size_t)unwrap(args->buffer)->shape.size_bytes;
  return RP_OK;
}

RP_SERVE(Buffer_Device) {
  args->device = memory_of(args->buffer)->device;
  return RP_OK;
}

RP_SERVE(Buffer_Memory) {
  args->memory = memory_of(args->buffer);
  return RP_OK;
}

RP_SERVE(Buffer_CopyToDevice) {
  RP_REQUIRE_POINTER(args->dst_device, "dst_device");
  rp_memory *memory = NULL;
  rp_status status = choose_memory(NULL, args->dst_device, &memory);
  return status ? status
                : rp_buffer_copy(unwrap(args->buffer), memory, (rp_buffer **)&args->dst_buffer);
}

RP_SERVE(Buffer_CopyToMemory) {
  RP_REQUIRE_POINTER(args->dst_memory, "dst_memory");
  return rp_buffer_copy(unwrap(args->buffer), &args->dst_memory->memory,
                        (rp_buffer **)&args->dst_buffer);
}

RP_SERVE(Buffer_Bitcast) {
  rp_shape shape = {0};
  rp_status status = rp_pjrt_read_shape(args->element_type, args->num_dims, args->dims,
                                        args->device_layout, &shape);
  return status ? status
                : rp_buffer_bitcast(unwrap(args->buffer), &shape, (rp_buffer **)&args->out_buffer);
}

RP_SERVE(Buffer_ToHostBuffer) {
  rp_buffer *buffer = unwrap(args->src);
  rp_shape shape = buffer->shape;
  rp_status status = args->host_layout
                         ? arrange(shape.element, shape.rank, shape.dims, args->host_layout, &shape)
                         : RP_OK;
  if (status) return status;
  if (!args->dst) { // A question about the size.
    args->dst_size = (size_t)shape.size_bytes;
    args->event = (PJRT_Event *)rp_event_done();
    return RP_OK;
  }
  if (args->dst_size < (size_t)shape.size_bytes)
    return rp_error(RP_INVALID_ARGUMENT, "%s does not fit in %zu bytes",
                    rp_shape_describe(&shape).text, args->dst_size);
  return rp_buffer_to_host(buffer, &shape, args->dst, (rp_event **)&args->event);
}

RP_SERVE(Buffer_CopyRawToHost) {
  RP_REQUIRE_POINTER(args->dst || !args->transfer_size, "dst");
  return rp_buffer_bytes_to_host(unwrap(args->buffer), args->offset, args->transfer_size, args->dst,
                                 (rp_event **)&args->event);
}

RP_SERVE(Buffer_ReadyEvent) {
  return rp_buffer_ready_event(unwrap(args->buffer), (rp_event **)&args->event);
}

RP_SERVE(Buffer_UnsafePointer) {
  void *address = NULL;
  rp_status status = rp_buffer_address(unwrap(args->buffer), &address);
  args->buffer_pointer = (uintptr_t)address;
  return status;
}

RP_SERVE(Buffer_OpaqueDeviceMemoryDataPointer) {
  return rp_buffer_address(unwrap(args->buffer), &args->device_memory_ptr);
}

// jaxlib always waits for the buffer next, and for NumPy it does so without heeding Ctrl-C.
RP_SERVE(Buffer_IncreaseExternalReferenceCount) {
  rp_status status = rp_is_interruptible() ? rp_buffer_wait(unwrap(args->buffer)) : RP_OK;
  return status ? status : rp_buffer_pin(unwrap(args->buffer));
}

RP_SERVE(Buffer_DecreaseExternalReferenceCount) { return rp_buffer_unpin(unwrap(args->buffer)); }

enum { LAYOUT_ITEM_BYTES = 12 }; // A rank is far below 10^10.

size_t rp_pjrt_layout_bytes(const rp_shape *shape) {
  return sizeof(PJRT_Layouts_MemoryLayout) + (shape->rank + 1) * LAYOUT_ITEM_BYTES;
}

void rp_pjrt_write_layout(const rp_shape *shape, PJRT_Layouts_MemoryLayout *out) {
  out->size = 0;
  out->text[out->size++] = '{';
  for (size_t i = 0; i < shape->rank; i++)
    out->size += (size_t)snprintf(out->text + out->size, LAYOUT_ITEM_BYTES, "%s%u", i ? "," : "",
                                  (unsigned)rp_shape_minor(shape, i));
  out->text[out->size++] = '}';
}

static rp_status create_layout(const rp_shape *shape, PJRT_Layouts_MemoryLayout **out) {
  *out = rp_malloc(rp_pjrt_layout_bytes(shape));
  if (!*out) return rp_out_of_memory();
  rp_pjrt_write_layout(shape, *out);
  return RP_OK;
}

RP_SERVE(Layouts_MemoryLayout_Destroy) {
  rp_free(args->layout);
  return RP_OK;
}

rp_status rp_pjrt_hand_over(rp_bytes bytes, const char **data, size_t *size, void **owner,
                            void (**deleter)(void *)) {
  char *copy = rp_malloc(bytes.size);
  if (!copy) return rp_out_of_memory();
  if (bytes.size) memcpy(copy, bytes.data, bytes.size);
  *data = *owner = copy;
  *size = bytes.size;
  *deleter = rp_free;
  return RP_OK;
}

RP_SERVE(Layouts_MemoryLayout_Serialize) {
  return RP_HAND_OVER(serialized_layout, ((rp_bytes){args->layout->text, args->layout->size}));
}

RP_SERVE(Layouts_PJRT_Client_GetDefaultLayout) {
  if (args->num_dims > INT32_MAX)
    return rp_error(RP_INVALID_ARGUMENT, "%zu is no rank", args->num_dims);
  return create_layout(&(rp_shape){.rank = args->num_dims}, &args->layout);
}

RP_SERVE(Layouts_PJRT_Buffer_MemoryLayout) {
  return create_layout(&unwrap(args->buffer)->shape, &args->layout);
}
