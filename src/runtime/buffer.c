#include "runtime/buffer.h"

#include "base/memory.h"
#include "runtime/allocator.h"
#include "runtime/copy.h"
#include "runtime/interrupt.h"
#include "runtime/notes.h"
#include "runtime/tuning.h"

const char *const rp_memory_kind_names[RP_MEMORY_KIND_COUNT] = {"device", "pinned_host",
                                                                "unpinned_host"};

// Small storage shares one allocation with its header.
enum { HEADER_BYTES = RP_BUFFER_ALIGNMENT, JOINED_BYTES = 4096 };
_Static_assert(sizeof(rp_buffer_storage) <= HEADER_BYTES, "the header overlaps the data");

static bool is_joined(size_t size_bytes) {
  return size_bytes <= (rp_device_accelerator ? 0 : JOINED_BYTES);
}

static void *allocate_on(const rp_device *device, size_t size_bytes) {
  rp_accelerator *accelerator = rp_device_accelerator;
  return accelerator ? accelerator->allocate(accelerator, device->ordinal, size_bytes)
                     : rp_allocate(size_bytes);
}

static void deallocate_on(const rp_device *device, void *data, size_t size_bytes) {
  rp_accelerator *accelerator = rp_device_accelerator;
  if (accelerator) accelerator->release(accelerator, device->ordinal, data, size_bytes);
  else rp_deallocate(data, size_bytes);
}

rp_buffer_storage *rp_buffer_storage_create(rp_device *device, size_t size_bytes) {
  rp_buffer_storage *storage = rp_allocate(HEADER_BYTES + (is_joined(size_bytes) ? size_bytes : 0));
  if (!storage) return NULL;
  void *data =
      is_joined(size_bytes) ? (char *)storage + HEADER_BYTES : allocate_on(device, size_bytes);
  if (!data) {
    rp_deallocate(storage, HEADER_BYTES);
    return NULL;
  }
  *storage = (rp_buffer_storage){RP_HELD, data, size_bytes, device};
  rp_device_count_bytes(device, (int64_t)size_bytes);
  return storage;
}

rp_buffer_storage *rp_buffer_storage_retain(rp_buffer_storage *storage, rp_use use) {
  atomic_fetch_add(&storage->uses, use);
  return storage;
}

uint64_t rp_buffer_storage_version(rp_buffer_storage *storage) {
  static _Atomic uint64_t last;
  if (!storage->version) atomic_compare_exchange_strong(&storage->version, &(uint64_t){0}, ++last);
  return storage->version;
}

void rp_buffer_storage_release(rp_buffer_storage *storage, rp_use use) {
  if (!storage || atomic_fetch_sub(&storage->uses, use) != use) return;
  size_t size_bytes = storage->size_bytes;
  if (storage->deleter) storage->deleter(storage->data, storage->deleter_argument);
  rp_device_count_bytes(storage->device, -(int64_t)size_bytes);
  if (!is_joined(size_bytes)) deallocate_on(storage->device, storage->data, size_bytes);
  rp_deallocate(storage, HEADER_BYTES + (is_joined(size_bytes) ? size_bytes : 0));
}

rp_buffer *rp_buffer_create(rp_memory *memory, const rp_shape *shape) {
  rp_buffer *buffer = rp_malloc(sizeof *buffer + 2 * shape->rank * sizeof(int64_t));
  if (!buffer) return NULL;
  *buffer = (rp_buffer){.shape = *shape, .memory = memory, .ready = rp_event_done()};
  for (size_t i = 0; i < shape->rank; i++) {
    buffer->shape_arrays[i] = shape->dims[i];
    buffer->shape_arrays[shape->rank + i] = rp_shape_minor(shape, i);
  }
  buffer->shape.dims = buffer->shape_arrays;
  if (shape->minor_to_major) buffer->shape.minor_to_major = rp_buffer_minor_to_major(buffer);
  return buffer;
}

static void stop_reading_if_unreachable(rp_buffer *buffer) {
  if (buffer->storage || buffer->pins) return;
  rp_event_remove_reader(buffer->ready);
  rp_event_release(buffer->ready);
  buffer->ready = rp_event_done();
}

rp_buffer_storage *rp_buffer_take_storage(rp_buffer *buffer) {
  rp_buffer_storage *storage = buffer->storage;
  buffer->storage = NULL;
  stop_reading_if_unreachable(buffer);
  return storage;
}

void rp_buffer_delete(rp_buffer *buffer) {
  rp_runtime_lock();
  rp_buffer_storage *storage = rp_buffer_take_storage(buffer);
  rp_runtime_unlock();
  rp_buffer_storage_release(storage, RP_HELD);
}

void rp_buffer_destroy(rp_buffer *buffer) {
  if (!buffer) return;
  buffer->pins = 0;
  if (buffer->ready == rp_event_done()) rp_buffer_storage_release(buffer->storage, RP_HELD);
  else rp_buffer_delete(buffer);
  rp_buffer_storage_release(buffer->pinned, RP_HELD);
  rp_free(buffer);
}

// Gives the buffer `owned_bytes` of storage.
static rp_status create_with_storage(rp_memory *memory, const rp_shape *shape, int64_t owned_bytes,
                                     rp_buffer **out) {
  rp_buffer *buffer = rp_buffer_create(memory, shape);
  if (buffer) buffer->storage = rp_buffer_storage_create(memory->device, (size_t)owned_bytes);
  if (!buffer || !buffer->storage) {
    rp_buffer_destroy(buffer);
    return rp_allocation_failure((size_t)owned_bytes);
  }
  *out = buffer;
  return RP_OK;
}

rp_status rp_buffer_from_host(rp_memory *memory, const rp_shape *shape, const void *data,
                              const int64_t *byte_strides, rp_buffer **out) {
  rp_buffer *buffer = NULL;
  rp_status status = create_with_storage(memory, shape, shape->size_bytes, &buffer);
  if (!buffer) return status;
  status = rp_copy_from_host(memory->device, shape, buffer->storage->data, data, byte_strides,
                             memory->threads);
  if (status) rp_buffer_destroy(buffer);
  else *out = buffer;
  return status;
}

// JAX looks for the words "is not aligned to".
static rp_status check_alignment(const rp_shape *shape, const void *data) {
  int alignment = rp_element_bytes(rp_real_element(shape->element));
  if ((uintptr_t)data % (size_t)alignment == 0) return RP_OK;
  return rp_error(RP_INVALID_ARGUMENT, "cannot view %p as %s: it is not aligned to %d bytes.", data,
                  rp_shape_describe(shape).text, alignment);
}

rp_status rp_buffer_view(rp_memory *memory, const rp_shape *shape, void *data,
                         rp_view_deleter *deleter, void *argument, rp_buffer **out) {
  if (!data && shape->size_bytes)
    return rp_error(RP_INVALID_ARGUMENT, "cannot view a null pointer as %s",
                    rp_shape_describe(shape).text);
  rp_buffer *buffer = NULL;
  rp_status status = check_alignment(shape, data);
  if (!status) status = create_with_storage(memory, shape, 0, &buffer);
  if (!buffer) return status;
  rp_buffer_storage *storage = buffer->storage;
  storage->data = data;
  storage->is_view = true;
  storage->deleter = deleter;
  storage->deleter_argument = argument;
  *out = buffer;
  return RP_OK;
}

static void give_back(void *data, void *done) {
  (void)data;
  rp_event_set(done, RP_OK);
  rp_event_release(done);
}

// A view could be less aligned. But XLA copies such an array, so its users may well write to it.
rp_status rp_buffer_borrow(rp_memory *memory, const rp_shape *shape, const void *data,
                           const int64_t *byte_strides, rp_buffer **out, rp_event **done) {
  if (rp_device_accelerator || shape->size_bytes < RP_BORROWED_BYTES ||
      (uintptr_t)data % RP_BUFFER_ALIGNMENT || !rp_lies_densely(shape, byte_strides)) {
    *done = rp_event_done();
    return rp_buffer_from_host(memory, shape, data, byte_strides, out);
  }
  rp_event *event = rp_event_create(sizeof *event);
  if (!event) return rp_out_of_memory();
  rp_status status = rp_buffer_view(memory, shape, (void *)data, give_back, event, out);
  if (status) rp_event_release(event);
  else *done = rp_event_retain(event);
  return status;
}

rp_status rp_buffer_share(rp_buffer *source, const rp_shape *shape, rp_buffer **out) {
  rp_buffer *buffer = rp_buffer_create(source->memory, shape);
  if (!buffer) return rp_out_of_memory();
  rp_runtime_lock();
  if (source->storage) {
    buffer->storage = rp_buffer_storage_retain(source->storage, RP_HELD);
    buffer->ready = rp_event_add_reader(source->ready);
  }
  rp_runtime_unlock();
  rp_status status =
      buffer->storage ? check_alignment(shape, buffer->storage->data) : rp_buffer_deleted_error();
  if (status) rp_buffer_destroy(buffer);
  else *out = buffer;
  return status;
}

rp_status rp_buffer_deleted_error(void) {
  return rp_error(RP_INVALID_ARGUMENT, "the buffer has been deleted or donated");
}

// A copy out of a buffer. If the buffer is not ready, it is a job on the buffer's device.
typedef struct {
  rp_job job;
  rp_event *input;
  rp_buffer_storage *from, *to_storage;
  rp_use from_use;
  const rp_device *to_device; // Null for the client's memory.
  void *to;
  int64_t offset;
  int threads;
  rp_buffer *from_shape, *to_shape; // Empty handles, since the real ones may be destroyed.
} transfer;

static rp_status run_transfer(rp_job *job, rp_status failure) {
  transfer *t = (transfer *)job;
  if (!failure && t->to_shape->shape.size_bytes)
    failure =
        rp_copy_from_device(t->to_device, &t->to_shape->shape, t->to, t->from->device,
                            &t->from_shape->shape, (char *)t->from->data + t->offset, t->threads);
  rp_buffer_storage_release(t->from, t->from_use);
  rp_buffer_storage_release(t->to_storage, RP_HELD);
  rp_buffer_destroy(t->from_shape);
  rp_buffer_destroy(t->to_shape);
  return failure;
}

typedef struct {
  const rp_shape *from_shape, *to_shape;
  int64_t offset;
  void *to;
  rp_buffer *to_buffer; // If `to` is its storage. No other thread knows it yet.
} transfer_request;

static rp_status start_transfer(rp_buffer *source, transfer_request request, rp_event **done) {
  transfer *t = (transfer *)rp_event_create(sizeof *t);
  if (!t) return rp_out_of_memory();
  t->job.run = run_transfer;
  t->job.inputs = &t->input;
  t->job.has_effects = !request.to_buffer;
  t->to = request.to;
  t->to_device = request.to_buffer ? request.to_buffer->memory->device : NULL;
  t->offset = request.offset;
  t->threads = source->memory->threads;
  t->from_shape = rp_buffer_create(source->memory, request.from_shape);
  t->to_shape = rp_buffer_create(source->memory, request.to_shape);
  rp_status status = t->from_shape && t->to_shape ? RP_OK : rp_out_of_memory();

  rp_device *device = source->memory->device;
  rp_runtime_lock();
  bool is_queued = !status && !rp_event_succeeded(source->ready);
  if (is_queued) status = rp_device_make_room(device);
  if (!status && !source->storage) status = rp_buffer_deleted_error();
  if (!status) {
    t->from_use = is_queued ? RP_QUEUED : RP_HELD;
    t->from = rp_buffer_storage_retain(source->storage, t->from_use);
  }
  is_queued = is_queued && !status;
  if (is_queued) {
    if (request.to_buffer) {
      t->to_storage = rp_buffer_storage_retain(request.to_buffer->storage, RP_HELD);
      t->job.result_bytes = request.to_shape->size_bytes;
      request.to_buffer->ready = rp_event_add_reader(&t->job.done);
    }
    rp_job_add_input(&t->job, source->ready);
    rp_device_enqueue(device, &t->job);
  }
  rp_runtime_unlock();

  if (!is_queued) {
    status = run_transfer(&t->job, status);
    rp_event_release(&t->job.done);
  }
  if (!status) *done = is_queued ? &t->job.done : rp_event_done();
  return status;
}

rp_status rp_buffer_copy(rp_buffer *source, rp_memory *memory, rp_buffer **out) {
  const rp_shape *shape = &source->shape;
  rp_buffer *copy = NULL;
  rp_status status = create_with_storage(memory, shape, shape->size_bytes, &copy);
  if (!copy) return status;
  rp_event *done = NULL;
  status =
      start_transfer(source, (transfer_request){shape, shape, 0, copy->storage->data, copy}, &done);
  rp_event_release(done);
  if (status) rp_buffer_destroy(copy);
  else *out = copy;
  return status;
}

rp_status rp_buffer_to_host(rp_buffer *buffer, const rp_shape *shape, void *to, rp_event **done) {
  return start_transfer(buffer, (transfer_request){&buffer->shape, shape, 0, to}, done);
}

rp_status rp_buffer_bytes_to_host(rp_buffer *buffer, int64_t offset, int64_t size_bytes, void *to,
                                  rp_event **done) {
  if (offset < 0 || size_bytes < 0 || size_bytes > buffer->shape.size_bytes - offset)
    return rp_error(RP_INVALID_ARGUMENT, "%lld bytes at offset %lld are not inside %s",
                    (long long)size_bytes, (long long)offset,
                    rp_shape_describe(&buffer->shape).text);
  rp_shape bytes = {RP_U8, 1, &size_bytes, NULL, size_bytes};
  return start_transfer(buffer, (transfer_request){&bytes, &bytes, offset, to}, done);
}

bool rp_buffer_is_deleted(rp_buffer *buffer) {
  rp_runtime_lock();
  bool is_deleted = !buffer->storage;
  rp_runtime_unlock();
  return is_deleted;
}

rp_status rp_buffer_ready_event(rp_buffer *buffer, rp_event **out) {
  rp_runtime_lock();
  rp_event *event = buffer->storage ? rp_event_retain(buffer->ready) : NULL;
  rp_runtime_unlock();
  if (!event) {
    event = rp_event_create(sizeof *event);
    if (!event) return rp_out_of_memory();
    rp_event_set(event, rp_buffer_deleted_error());
  }
  *out = event;
  return RP_OK;
}

rp_status rp_buffer_wait(rp_buffer *buffer) {
  rp_runtime_lock();
  rp_event *event = buffer->storage ? rp_event_retain(buffer->ready) : rp_event_done();
  rp_runtime_unlock();
  bool is_ready = rp_event_wait_interruptibly(event);
  rp_event_release(event);
  return is_ready ? RP_OK : rp_interrupted_error();
}

rp_status rp_buffer_address(rp_buffer *buffer, void **out) {
  rp_runtime_lock();
  rp_buffer_storage *storage = buffer->storage ? buffer->storage : buffer->pinned;
  if (storage) {
    rp_refuse_notes(storage);
    *out = storage->data;
  }
  rp_runtime_unlock();
  return storage ? RP_OK : rp_buffer_deleted_error();
}

rp_status rp_buffer_pin(rp_buffer *buffer) {
  rp_runtime_lock();
  rp_buffer_storage *storage = buffer->storage;
  if (storage && buffer->pins++ == 0) buffer->pinned = rp_buffer_storage_retain(storage, RP_HELD);
  rp_runtime_unlock();
  return storage ? RP_OK : rp_buffer_deleted_error();
}

rp_status rp_buffer_unpin(rp_buffer *buffer) {
  rp_buffer_storage *freed = NULL;
  rp_runtime_lock();
  bool was_pinned = buffer->pins > 0;
  if (was_pinned && --buffer->pins == 0) {
    freed = buffer->pinned;
    buffer->pinned = NULL;
    stop_reading_if_unreachable(buffer);
  }
  rp_runtime_unlock();
  rp_buffer_storage_release(freed, RP_HELD);
  return was_pinned ? RP_OK
                    : rp_error(RP_INVALID_ARGUMENT, "the buffer has no external reference to drop");
}
