#include "runtime/upload.h"

#include "runtime/allocator.h"
#include "runtime/copy.h"

rp_status rp_upload_begin(rp_upload *upload, rp_memory *memory, const rp_shape *shape,
                          rp_buffer **out) {
  size_t bytes = (size_t)shape->size_bytes;
  rp_event *done = rp_event_create(sizeof *done);
  rp_buffer *buffer = done ? rp_buffer_create(memory, shape) : NULL;
  if (buffer) buffer->storage = rp_buffer_storage_create(memory->device, bytes);
  if (!buffer || !buffer->storage) {
    rp_buffer_destroy(buffer);
    rp_event_release(done);
    return rp_allocation_failure(bytes);
  }
  buffer->ready = rp_event_add_reader(done); // No other thread knows either yet.
  *upload = (rp_upload){rp_buffer_storage_retain(buffer->storage, RP_HELD), done, shape->element,
                        shape->size_bytes};
  *out = buffer;
  return RP_OK;
}

static rp_status join(rp_upload *upload, bool is_last) {
  rp_runtime_lock();
  bool was_closed = upload->is_closed;
  upload->writers += !was_closed;
  upload->is_closed |= is_last;
  rp_runtime_unlock();
  return was_closed ? rp_error(RP_FAILED_PRECONDITION, "the buffer has had its last transfer")
                    : RP_OK;
}

// XLA packs such elements. A client that did the same here would get garbage.
static rp_status check_unpacked(const rp_upload *upload) {
  if (rp_element_bits(upload->element) >= 8 || upload->written_bytes >= upload->size_bytes)
    return RP_OK;
  return rp_error(RP_INVALID_ARGUMENT,
                  "only %lld of %lld bytes were transferred: each element of %s takes a whole byte",
                  (long long)upload->written_bytes, (long long)upload->size_bytes,
                  rp_elements[upload->element].name);
}

// Takes `failure`.
static void leave(rp_upload *upload, int64_t written_bytes, rp_status failure) {
  rp_runtime_lock();
  if (upload->failure) rp_status_free(failure);
  else upload->failure = failure;
  upload->written_bytes = rp_saturating_add(upload->written_bytes, written_bytes);
  bool has_ended = --upload->writers == 0 && upload->is_closed;
  rp_runtime_unlock();
  if (!has_ended) return;
  // First, so that whoever sees the event can donate the storage.
  rp_buffer_storage_release(upload->storage, RP_HELD);
  upload->storage = NULL;
  rp_event_set(upload->done, upload->failure ? upload->failure : check_unpacked(upload));
}

rp_status rp_upload_write(rp_upload *upload, const void *data, int64_t offset, int64_t size_bytes,
                          bool is_last) {
  if (offset < 0 || size_bytes < 0 || size_bytes > upload->size_bytes - offset)
    return rp_error(RP_INVALID_ARGUMENT,
                    "%lld bytes at offset %lld are not inside the %lld there are",
                    (long long)size_bytes, (long long)offset, (long long)upload->size_bytes);
  rp_status status = join(upload, is_last);
  if (status) return status;
  rp_shape bytes = {RP_U8, 1, &size_bytes, NULL, size_bytes};
  if (size_bytes)
    status = rp_copy_from_host(upload->storage->device, &bytes,
                               (char *)upload->storage->data + offset, data, NULL, 1);
  leave(upload, size_bytes, rp_status_copy(status));
  return status;
}

rp_status rp_upload_fail(rp_upload *upload, rp_status failure) {
  rp_status status = join(upload, true);
  if (status) rp_status_free(failure);
  else leave(upload, 0, failure);
  return status;
}

void rp_upload_destroy(rp_upload *upload) {
  if (upload->storage)
    rp_status_free(rp_upload_fail(
        upload, rp_error(RP_CANCELLED, "the transfer was given up before its last part")));
  rp_event_release(upload->done);
}
