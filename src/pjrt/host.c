// A program's `send` and `recv`, as calls to the callbacks in an execution's options.
#include "base/memory.h"
#include "base/os.h"
#include "pjrt/adapter.h"

enum { STOP_POLL_NS = 10 * 1000 * 1000 };

typedef struct {
  rp_host base;
  size_t send_count, receive_count;
  PJRT_RecvCallbackInfo *receives;
  PJRT_SendCallbackInfo sends[];
} host;

// The client may fill it after its callback has returned, from any thread.
struct PJRT_CopyToDeviceStream {
  pthread_mutex_t lock;
  pthread_cond_t has_changed;
  int users;  // The client and the device.
  char *data; // Null once the device has stopped waiting.
  size_t total_bytes, current_bytes;
};

static rp_status no_callback(const char *kind, int64_t channel) {
  return rp_error(RP_INVALID_ARGUMENT, "the execution has no %s callback for channel %lld", kind,
                  (long long)channel);
}

static PJRT_Error *make_error(int code, const char *message, size_t size) {
  return rp_pjrt_error(rp_pjrt_client_error(code, message, size));
}

static void delete_chunk(void *data, void *unused) {
  (void)unused;
  rp_free(data);
}

static rp_status send_to_host(const rp_host *base, int64_t channel, const void *data,
                              size_t bytes) {
  const host *self = (const host *)base;
  const PJRT_SendCallbackInfo *info = self->sends, *end = info + self->send_count;
  while (info < end && info->channel_id != channel) info++;
  if (info == end || !info->send_callback) return no_callback("send", channel);
  PJRT_Chunk chunk = {rp_malloc(bytes), bytes, delete_chunk}; // The client keeps it.
  if (!chunk.data) return rp_out_of_memory();
  if (bytes) memcpy(chunk.data, data, bytes);
  PJRT_CallbackError maker = make_error;
  PJRT_Error *error = info->send_callback(&chunk, &maker, bytes, true, info->user_arg);
  if (!error) return RP_OK;
  PJRT_Error_Message_Args text = {sizeof text, NULL, error};
  PJRT_Error_GetCode_Args code = {sizeof code, NULL, error};
  rp_pjrt_Error_Message(&text);
  rp_status_free(rp_pjrt_Error_GetCode(&code));
  rp_status status =
      rp_error((rp_error_code)code.code, "%.*s", (int)text.message_size, text.message);
  rp_pjrt_Error_Destroy(&(PJRT_Error_Destroy_Args){sizeof(PJRT_Error_Destroy_Args), NULL, error});
  return status;
}

// With the lock held. Gives it up.
static void leave_stream(PJRT_CopyToDeviceStream *stream) {
  bool is_last = --stream->users == 0;
  pthread_cond_signal(&stream->has_changed);
  pthread_mutex_unlock(&stream->lock);
  if (!is_last) return;
  pthread_cond_destroy(&stream->has_changed);
  pthread_mutex_destroy(&stream->lock);
  rp_free(stream);
}

static rp_status receive_from_host(const rp_host *base, int64_t channel, void *data, size_t bytes,
                                   const atomic_int *is_stopped) {
  const host *self = (const host *)base;
  const PJRT_RecvCallbackInfo *info = self->receives, *end = info + self->receive_count;
  while (info < end && info->channel_id != channel) info++;
  if (info == end || !info->recv_callback) return no_callback("recv", channel);
  PJRT_CopyToDeviceStream *stream = rp_malloc(sizeof *stream);
  if (!stream) return rp_out_of_memory();
  *stream = (PJRT_CopyToDeviceStream){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 2, data,
                                      bytes};
  info->recv_callback(stream, info->user_arg);

  pthread_mutex_lock(&stream->lock);
  while (stream->current_bytes < bytes && stream->users == 2 && !atomic_load(is_stopped))
    rp_condition_wait_at_most(&stream->has_changed, &stream->lock, STOP_POLL_NS);
  size_t arrived = stream->current_bytes;
  stream->data = NULL;
  leave_stream(stream);
  if (arrived == bytes || atomic_load(is_stopped)) return RP_OK;
  return rp_error(RP_INVALID_ARGUMENT,
                  "the stream of channel %lld ended after %zu of its %zu bytes", (long long)channel,
                  arrived, bytes);
}

rp_status rp_pjrt_host_create(const PJRT_ExecuteOptions *options, size_t device, rp_host **out) {
  if (!options || !PJRT_HAS(options, num_recv_ops)) return RP_OK;
  size_t sends = options->num_send_ops, receives = options->num_recv_ops;
  if (!sends && !receives) return RP_OK;
  RP_REQUIRE_POINTER(!sends || (options->send_callbacks && options->send_callbacks[device]),
                     "a list of send callbacks");
  RP_REQUIRE_POINTER(!receives || (options->recv_callbacks && options->recv_callbacks[device]),
                     "a list of recv callbacks");
  host *self =
      rp_malloc(sizeof *self + sends * sizeof *self->sends + receives * sizeof *self->receives);
  if (!self) return rp_out_of_memory();
  *self = (host){{send_to_host, receive_from_host},
                 sends,
                 receives,
                 (PJRT_RecvCallbackInfo *)(self->sends + sends)};
  for (size_t i = 0; i < sends; i++) self->sends[i] = options->send_callbacks[device][i];
  for (size_t i = 0; i < receives; i++) self->receives[i] = options->recv_callbacks[device][i];
  *out = &self->base;
  return RP_OK;
}

RP_SERVE(CopyToDeviceStream_Destroy) {
  pthread_mutex_lock(&args->stream->lock);
  leave_stream(args->stream);
  return RP_OK;
}

RP_SERVE(CopyToDeviceStream_AddChunk) {
  PJRT_CopyToDeviceStream *stream = args->stream;
  const PJRT_Chunk *chunk = args->chunk;
  RP_REQUIRE_POINTER(chunk && (chunk->data || !chunk->size), "the chunk");
  rp_status status = RP_OK;
  pthread_mutex_lock(&stream->lock);
  size_t room = stream->total_bytes - stream->current_bytes;
  if (chunk->size > room) {
    status =
        rp_error(RP_INVALID_ARGUMENT, "the chunk has %zu bytes, but the stream has room for %zu",
                 chunk->size, room);
  } else if (chunk->size) {
    if (stream->data) memcpy(stream->data + stream->current_bytes, chunk->data, chunk->size);
    stream->current_bytes += chunk->size;
    pthread_cond_signal(&stream->has_changed);
  }
  pthread_mutex_unlock(&stream->lock);
  if (chunk->deleter) chunk->deleter(chunk->data, chunk->deleter_arg);
  if (!status) args->transfer_complete = (PJRT_Event *)rp_event_done();
  return status;
}

RP_SERVE(CopyToDeviceStream_TotalBytes) {
  args->total_bytes = (int64_t)args->stream->total_bytes;
  return RP_OK;
}

RP_SERVE(CopyToDeviceStream_GranuleSize) {
  args->granule_size_in_bytes = 1;
  return RP_OK;
}

RP_SERVE(CopyToDeviceStream_CurrentBytes) {
  pthread_mutex_lock(&args->stream->lock);
  args->current_bytes = (int64_t)args->stream->current_bytes;
  pthread_mutex_unlock(&args->stream->lock);
  return RP_OK;
}
