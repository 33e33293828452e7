// Buffers: a client's handles to arrays, and the reference-counted storage behind them.
//
// Storage outlives its handle for as long as a job or a view needs it. Its contents never change,
// except when it is donated. Any thread may call, but none may use a handle once it is destroyed.
#pragma once

#include "runtime/device.h"
#include "runtime/shape.h"

// They are all main memory. Programs name them, so they must exist.
typedef enum {
  RP_MEMORY_DEVICE,
  RP_MEMORY_PINNED_HOST,
  RP_MEMORY_UNPINNED_HOST,
  RP_MEMORY_KIND_COUNT
} rp_memory_kind;

extern const char *const rp_memory_kind_names[RP_MEMORY_KIND_COUNT];

// A client's, and must outlive its buffers.
typedef struct {
  rp_device *device;
  rp_memory_kind kind;
  int threads; // For copies.
} rp_memory;

// The two kinds of reference. A job in the queue of the storage's own device is done with it before
// any later job there starts, so it does not stand in the way of donation to such a job.
typedef uint64_t rp_use;
#define RP_HELD ((rp_use)1)
#define RP_QUEUED ((rp_use)1 << 32)

// Called when a view of the client's memory is no longer needed.
typedef void rp_view_deleter(void *data, void *argument);

typedef struct {
  _Atomic rp_use uses;
  void *data;
  size_t size_bytes;
  rp_device *device;
  bool is_view;    // Of the client's memory, which is never written.
  atomic_int note; // Belongs to runtime/notes.c.
  rp_view_deleter *deleter;
  void *deleter_argument;
  _Atomic uint64_t version; // Zero until it is asked for, and again whenever a run writes here.
} rp_buffer_storage;

// Held once. Null on exhaustion.
rp_buffer_storage *rp_buffer_storage_create(rp_device *device, size_t size_bytes);
rp_buffer_storage *rp_buffer_storage_retain(rp_buffer_storage *storage, rp_use use);
// A number that no other storage has had, nor this one with other contents.
uint64_t rp_buffer_storage_version(rp_buffer_storage *storage);
// Accepts null. Not under the runtime's lock, unless another reference remains.
void rp_buffer_storage_release(rp_buffer_storage *storage, rp_use use);

typedef struct {
  rp_shape shape;
  rp_memory *memory;

  // Under the runtime's lock.
  rp_buffer_storage *storage; // Null once deleted or donated.
  rp_event *ready;            // The buffer is its reader for as long as it has storage or pins.
  rp_buffer_storage *pinned;
  size_t pins;
  bool is_being_donated;

  int64_t shape_arrays[]; // The dimensions, then their order.
} rp_buffer;

// Spelled out, even if it is row-major.
static inline const int64_t *rp_buffer_minor_to_major(const rp_buffer *buffer) {
  return buffer->shape_arrays + buffer->shape.rank;
}

// A ready handle with no storage yet. Null on exhaustion.
rp_buffer *rp_buffer_create(rp_memory *memory, const rp_shape *shape);
// Accepts null.
void rp_buffer_destroy(rp_buffer *buffer);

// Copies during the call. Null strides mean row-major. With null `data`, the buffer is zeroed.
rp_status rp_buffer_from_host(rp_memory *memory, const rp_shape *shape, const void *data,
                              const int64_t *byte_strides, rp_buffer **out);
// Does not copy. `deleter` may be null, and is not called on failure.
rp_status rp_buffer_view(rp_memory *memory, const rp_shape *shape, void *data,
                         rp_view_deleter *deleter, void *argument, rp_buffer **out);
// A view if the array is large, aligned and dense, and else a copy. `done` is set once `data` is no
// longer needed.
rp_status rp_buffer_borrow(rp_memory *memory, const rp_shape *shape, const void *data,
                           const int64_t *byte_strides, rp_buffer **out, rp_event **done);
// The same bytes under another shape, which must have as many.
rp_status rp_buffer_share(rp_buffer *source, const rp_shape *shape, rp_buffer **out);
rp_status rp_buffer_copy(rp_buffer *source, rp_memory *memory, rp_buffer **out);

// Copies, once the buffer is ready, into `to`, which is arranged as `shape` says.
rp_status rp_buffer_to_host(rp_buffer *buffer, const rp_shape *shape, void *to, rp_event **done);
// The same for some of its bytes, as they lie.
rp_status rp_buffer_bytes_to_host(rp_buffer *buffer, int64_t offset, int64_t size_bytes, void *to,
                                  rp_event **done);

// Gives up the storage and keeps the handle.
void rp_buffer_delete(rp_buffer *buffer);
bool rp_buffer_is_deleted(rp_buffer *buffer);
rp_status rp_buffer_deleted_error(void);

// The event of a deleted buffer has failed.
rp_status rp_buffer_ready_event(rp_buffer *buffer, rp_event **out);
// Waits until the buffer is written, or never will be. Fails only if interrupted.
rp_status rp_buffer_wait(rp_buffer *buffer);

// The contents are valid only once the buffer is ready.
rp_status rp_buffer_address(rp_buffer *buffer, void **out);

// While pinned, the storage stays in place and unchanged, even if the buffer is deleted.
rp_status rp_buffer_pin(rp_buffer *buffer);
rp_status rp_buffer_unpin(rp_buffer *buffer);

// With the lock held: takes the storage out of the handle. The caller owns that reference.
rp_buffer_storage *rp_buffer_take_storage(rp_buffer *buffer);
