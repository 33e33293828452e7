// Asynchronous transfers from the host. Each part is copied during its call.
#include "runtime/upload.h"

#include "base/memory.h"
#include "pjrt/adapter.h"

typedef struct {
  rp_upload upload;
  _Atomic(rp_buffer *) buffer; // Until the client takes it.
} transfer;

struct PJRT_AsyncHostToDeviceTransferManager {
  PJRT_Device *device;
  size_t count;
  transfer *transfers;
};

static void destroy_manager(PJRT_AsyncHostToDeviceTransferManager *manager) {
  if (!manager) return;
  for (size_t i = 0; manager->transfers && i < manager->count; i++) {
    rp_upload_destroy(&manager->transfers[i].upload);
    rp_buffer_destroy(manager->transfers[i].buffer);
  }
  rp_free(manager->transfers);
  rp_free(manager);
}

static rp_status begin(const PJRT_Client_CreateBuffersForAsyncHostToDevice_Args *args, size_t index,
                       transfer *out) {
  const PJRT_ShapeSpec *spec = &args->shape_specs[index];
  rp_shape shape = {0};
  rp_buffer *buffer = NULL;
  rp_status status =
      rp_pjrt_read_shape(spec->element_type, spec->num_dims, spec->dims,
                         args->num_device_layouts ? args->device_layouts[index] : NULL, &shape);
  if (!status) status = rp_upload_begin(&out->upload, &args->memory->memory, &shape, &buffer);
  out->buffer = buffer;
  return rp_annotate(status, "for buffer %zu", index);
}

RP_SERVE(Client_CreateBuffersForAsyncHostToDevice) {
  size_t count = args->num_shape_specs;
  RP_REQUIRE_POINTER(args->memory, "memory");
  RP_REQUIRE_POINTER(args->shape_specs || !count, "shape_specs");
  RP_REQUIRE_POINTER(args->device_layouts || !args->num_device_layouts, "device_layouts");
  if (args->num_device_layouts && args->num_device_layouts != count)
    return rp_error(RP_INVALID_ARGUMENT, "%zu shapes have %zu layouts", count,
                    args->num_device_layouts);
  PJRT_AsyncHostToDeviceTransferManager *manager = rp_malloc(sizeof *manager);
  if (!manager) return rp_out_of_memory();
  *manager = (PJRT_AsyncHostToDeviceTransferManager){args->memory->device, count,
                                                     rp_calloc(count, sizeof(transfer))};
  rp_status status = manager->transfers ? RP_OK : rp_out_of_memory();
  for (size_t i = 0; manager->transfers && i < count && !status; i++)
    status = begin(args, i, &manager->transfers[i]);
  if (status) destroy_manager(manager);
  else args->transfer_manager = manager;
  return status;
}

RP_SERVE(AsyncHostToDeviceTransferManager_Destroy) {
  destroy_manager(args->transfer_manager);
  return RP_OK;
}

RP_SERVE(AsyncHostToDeviceTransferManager_Device) {
  args->device_out = args->transfer_manager->device;
  return RP_OK;
}

RP_SERVE(AsyncHostToDeviceTransferManager_BufferCount) {
  args->buffer_count = args->transfer_manager->count;
  return RP_OK;
}

// It is only for logs.
RP_SERVE(AsyncHostToDeviceTransferManager_AddMetadata) {
  (void)args;
  return RP_OK;
}

static rp_status check_index(const PJRT_AsyncHostToDeviceTransferManager *manager, int index) {
  if ((size_t)index < manager->count) return RP_OK;
  return rp_error(RP_INVALID_ARGUMENT, "there is no buffer %d: the transfer has %zu", index,
                  manager->count);
}

RP_SERVE(AsyncHostToDeviceTransferManager_BufferSize) {
  rp_status status = check_index(args->transfer_manager, args->buffer_index);
  if (status) return status;
  args->buffer_size =
      (size_t)args->transfer_manager->transfers[args->buffer_index].upload.size_bytes;
  return RP_OK;
}

RP_SERVE(AsyncHostToDeviceTransferManager_RetrieveBuffer) {
  rp_status status = check_index(args->transfer_manager, args->buffer_index);
  if (status) return status;
  transfer *t = &args->transfer_manager->transfers[args->buffer_index];
  rp_buffer *buffer = atomic_exchange(&t->buffer, NULL);
  if (!buffer)
    return rp_error(RP_FAILED_PRECONDITION, "buffer %d has been retrieved", args->buffer_index);
  args->buffer_out = (PJRT_Buffer *)buffer;
  return RP_OK;
}

RP_SERVE(AsyncHostToDeviceTransferManager_TransferData) {
  RP_REQUIRE_POINTER(args->data || !args->transfer_size, "data");
  rp_status status = check_index(args->transfer_manager, args->buffer_index);
  if (status) return status;
  args->done_with_h2d_transfer = (PJRT_Event *)rp_event_done();
  return rp_upload_write(&args->transfer_manager->transfers[args->buffer_index].upload, args->data,
                         args->offset, args->transfer_size, args->is_last_transfer);
}

RP_SERVE(AsyncHostToDeviceTransferManager_SetBufferError) {
  rp_status status = check_index(args->transfer_manager, args->buffer_index);
  if (status) return status;
  return rp_upload_fail(
      &args->transfer_manager->transfers[args->buffer_index].upload,
      rp_pjrt_client_error(args->error_code, args->error_message, args->error_message_size));
}

// Registering host memory is a hint, and every copy works without it.
RP_SERVE(Client_DmaMap) {
  (void)args;
  return RP_OK;
}

RP_SERVE(Client_DmaUnmap) {
  (void)args;
  return RP_OK;
}
