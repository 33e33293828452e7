#include "runtime/links.h"

#include <time.h>

#include "base/memory.h"
#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/tuning.h"
#include "runtime/world.h"

enum { SECOND_NS = 1000 * 1000 * 1000 };

// It follows an empty message, which data never is. A failure's text comes next.
typedef struct {
  uint64_t digest; // Of the signatures of what was sent.
  int32_t code;    // 0 for success.
  int32_t text_bytes;
  int64_t is_last;
} closing;

typedef struct {
  int own_id, other_id;
  bool is_neighbour;
  bool is_closed;           // Whether the other end's closing has been read.
  uint64_t received_digest; // Of the signatures under which data was taken.
  closing own;
} stream;

struct rp_links {
  const rp_world *world;
  const atomic_int *is_stopped;
  bool holds_world;
  bool is_greeted; // With success.
  int64_t own, timeout_seconds;
  rp_status failure;     // The first that a closing brought.
  rp_mpi_request *sends; // Unfinished.
  size_t send_count, send_capacity;
  size_t count;
  stream streams[];
};

static const rp_process *process_of(const rp_world *world, int id) {
  return &world->processes[world->process_of[id]];
}

// The ranks at its two ends say the rest. Tag 0 is the world's own.
static int tag_between(const rp_world *world, int from_id, int to_id) {
  const rp_process *from = process_of(world, from_id), *to = process_of(world, to_id);
  return 1 + (from_id - from->first_id) * to->device_count + (to_id - to->first_id);
}

static bool *is_gone(const rp_links *links, const stream *s) {
  int row = s->own_id - process_of(links->world, s->own_id)->first_id;
  return &links->world->is_gone[row * links->world->device_count + s->other_id];
}

static rp_links *allocate_links(size_t streams) {
  rp_links *links = rp_calloc(1, sizeof *links + streams * sizeof(stream));
  if (links) links->world = rp_world_get();
  return links;
}

// Room for the closings is always kept, so that closing cannot run out of memory.
static rp_status reserve_sends(rp_links *links, size_t more) {
  size_t wanted = links->send_count + more + 3 * links->count;
  if (wanted <= links->send_capacity) return RP_OK;
  rp_mpi_request *sends = rp_calloc(2 * wanted, sizeof *sends);
  if (!sends) return rp_out_of_memory();
  if (links->sends) memcpy(sends, links->sends, links->send_count * sizeof *sends);
  rp_free(links->sends);
  links->sends = sends;
  links->send_capacity = 2 * wanted;
  return RP_OK;
}

rp_status rp_links_create(const int64_t *device_ids, size_t count, int64_t timeout_seconds,
                          rp_links **out) {
  rp_links *links = allocate_links(count);
  if (!links) return rp_out_of_memory();
  links->count = count;
  links->timeout_seconds = timeout_seconds;
  for (size_t i = 0; i < count; i++) links->streams[i].other_id = (int)device_ids[i];
  rp_status status = rp_world_hold();
  links->holds_world = !status;
  if (!status) status = reserve_sends(links, 0);
  if (status) rp_links_destroy(links);
  else *out = links;
  return status;
}

void rp_links_open(rp_links *links, int64_t own, const atomic_int *is_stopped) {
  links->is_stopped = is_stopped;
  links->own = own;
  for (size_t i = 0; i < links->count; i++) links->streams[i].own_id = links->streams[own].other_id;
}

void rp_links_add_neighbour(rp_links *links, int64_t other) {
  stream *s = &links->streams[other];
  s->is_neighbour = links->world->process_of[s->other_id] != links->world->own_index;
}

void rp_links_destroy(rp_links *links) {
  if (!links) return;
  if (links->holds_world) rp_world_release();
  rp_status_free(links->failure);
  rp_free(links->sends);
  rp_free(links);
}

// MPI makes progress only inside its calls, so waiting is polling. It slows as the wait grows.
typedef struct {
  int64_t step, since_ns;
} poller;

// Once the time is up, the next call of MPI fails.
static void pause_polling(const rp_links *links, poller *p) {
  if (!p->step) p->since_ns = rp_now_ns();
  int64_t waited = rp_now_ns() - p->since_ns;
  if (links->timeout_seconds && waited / SECOND_NS >= links->timeout_seconds)
    rp_mpi_abandon(links->timeout_seconds);
  rp_spin(p->step++);
  if (waited > RP_BUSY_SPIN_NS)
    nanosleep(&(struct timespec){0, rp_min(waited / RP_POLLS_PER_WAIT, RP_LONGEST_POLL_NS)}, NULL);
}

static rp_status stopped_error(void) { return rp_error(RP_CANCELLED, "the execution was stopped"); }

static rp_status gone_error(const rp_links *links, const stream *s) {
  return rp_error(RP_FAILED_PRECONDITION, "process %d has exited, but its device %d is needed",
                  links->world->process_of[s->other_id], s->other_id);
}

static rp_status disagreement(const stream *s) {
  return rp_error(RP_FAILED_PRECONDITION,
                  "devices %d and %d disagree about what to exchange: all processes must run the "
                  "same programs, in the same order and along the same path",
                  s->own_id, s->other_id);
}

static void keep_first(rp_status *first, rp_status status) {
  if (*first) rp_status_free(status);
  else *first = status;
}

static rp_status post(rp_links *links, const stream *s, const void *data, size_t bytes) {
  rp_status status = rp_mpi_send(process_of(links->world, s->other_id)->rank,
                                 tag_between(links->world, s->own_id, s->other_id), data, bytes,
                                 &links->sends[links->send_count]);
  links->send_count += !status;
  return status;
}

static rp_status probe(const rp_links *links, const stream *s, int64_t *bytes) {
  return rp_mpi_probe(process_of(links->world, s->other_id)->rank,
                      tag_between(links->world, s->other_id, s->own_id), bytes);
}

rp_status rp_links_await(const rp_links *links, rp_mpi_request request) {
  for (poller p = {0};; pause_polling(links, &p)) {
    bool is_done;
    rp_status status = rp_mpi_test(&request, &is_done);
    if (is_done) return status;
  }
}

// For a message that is on its way.
static rp_status take(const rp_links *links, const stream *s, void *data, size_t bytes) {
  rp_mpi_request request;
  rp_status status =
      rp_mpi_receive(process_of(links->world, s->other_id)->rank,
                     tag_between(links->world, s->other_id, s->own_id), data, bytes, &request);
  return status ? status : rp_links_await(links, request);
}

static rp_status take_failure(const rp_links *links, const stream *s, closing other) {
  char *text = rp_malloc((size_t)other.text_bytes);
  // Without memory, MPI cuts the message short and reports that.
  rp_status status =
      text ? take(links, s, text, (size_t)other.text_bytes) : take(links, s, &other, 0);
  if (!status)
    status = rp_error((rp_error_code)other.code, "%.*s", other.text_bytes, text ? text : "");
  rp_free(text);
  return status;
}

static rp_status take_closing(rp_links *links, stream *s) {
  closing other = {0};
  s->is_closed = true;
  rp_status status = take(links, s, &other, 0);
  if (!status) status = take(links, s, &other, sizeof other);
  if (status) return status;
  *is_gone(links, s) = other.is_last;
  if (other.is_last) return gone_error(links, s);
  if (other.code) return take_failure(links, s, other);
  return other.digest == s->received_digest ? RP_OK : disagreement(s);
}

rp_status rp_links_send(rp_links *links, int64_t to, uint64_t signature, const void *data,
                        size_t bytes) {
  stream *s = &links->streams[to];
  s->own.digest = rp_hash_mix(s->own.digest, signature);
  if (*is_gone(links, s)) return gone_error(links, s);
  rp_status status = reserve_sends(links, bytes / RP_MPI_MOST_BYTES + 1);
  for (size_t at = 0; at < bytes && !status; at += RP_MPI_MOST_BYTES)
    status = post(links, s, (const char *)data + at,
                  (size_t)rp_min((int64_t)(bytes - at), RP_MPI_MOST_BYTES));
  return status;
}

static rp_status reap_sends(rp_links *links) {
  rp_status status = RP_OK;
  for (bool is_done = true; links->send_count && is_done; links->send_count -= is_done)
    keep_first(&status, rp_mpi_test(&links->sends[links->send_count - 1], &is_done));
  return status;
}

rp_status rp_links_flush(rp_links *links) {
  for (poller p = {0};; pause_polling(links, &p)) {
    rp_status status = reap_sends(links);
    if (status || !links->send_count) return status;
    if (atomic_load(links->is_stopped)) return stopped_error();
  }
}

// `is_stopped` may be null.
static rp_status receive_message(rp_links *links, stream *s, void *data, size_t bytes,
                                 const atomic_int *is_stopped) {
  for (poller p = {0};; pause_polling(links, &p)) {
    int64_t size;
    rp_status status = probe(links, s, &size);
    if (status) return status;
    if (size == (int64_t)bytes) return take(links, s, data, bytes);
    if (size == 0) status = take_closing(links, s);
    keep_first(&links->failure, rp_status_copy(status));
    if (size >= 0) return status ? status : disagreement(s);
    if (is_stopped && atomic_load(is_stopped)) return stopped_error();
  }
}

static rp_status receive(rp_links *links, stream *s, uint64_t signature, void *data, size_t bytes,
                         const atomic_int *is_stopped) {
  s->received_digest = rp_hash_mix(s->received_digest, signature);
  if (*is_gone(links, s)) return gone_error(links, s);
  rp_status status = RP_OK;
  for (size_t at = 0; at < bytes && !status; at += RP_MPI_MOST_BYTES)
    status = receive_message(links, s, (char *)data + at,
                             (size_t)rp_min((int64_t)(bytes - at), RP_MPI_MOST_BYTES), is_stopped);
  return status;
}

rp_status rp_links_receive(rp_links *links, int64_t from, uint64_t signature, void *data,
                           size_t bytes) {
  return receive(links, &links->streams[from], signature, data, bytes, links->is_stopped);
}

// After each step, a member has heard from twice as many. One that has begun does not stop of its
// own accord, for others may already count on it.
rp_status rp_links_agree(rp_links *links, const int64_t *group, int64_t size, int64_t position,
                         const uint64_t *signature) {
  rp_status status = RP_OK;
  for (int64_t distance = 1; distance < size && !status; distance *= 2) {
    stream *from = &links->streams[group[(position + size - distance) % size]];
    uint64_t theirs = 0;
    status = rp_links_send(links, group[(position + distance) % size], *signature, signature,
                           sizeof theirs);
    if (!status) status = receive(links, from, *signature, &theirs, sizeof theirs, NULL);
    if (!status && theirs != *signature) status = disagreement(from);
  }
  return status;
}

// Reads what has come: a closing, or data that nobody wants. Returns whether there was any.
static bool drain(rp_links *links, stream *s) {
  int64_t size;
  rp_status status = probe(links, s, &size);
  if (status) {
    s->is_closed = true;
  } else if (size == 0) {
    status = take_closing(links, s);
    if (s->own.is_last) s->is_closed = *is_gone(links, s);
  } else if (size > 0) {
    void *waste = rp_allocate((size_t)size);
    status = waste ? take(links, s, waste, (size_t)size) : take(links, s, &size, 0);
    rp_deallocate(waste, (size_t)size);
    if (!status) status = disagreement(s);
  }
  keep_first(&links->failure, status);
  return size >= 0;
}

static void post_closing(rp_links *links, stream *s, rp_status outcome) {
  const char *text = outcome ? rp_status_message(outcome) : "";
  s->own.code = outcome ? (int32_t)rp_status_code(outcome) : 0;
  s->own.text_bytes = (int32_t)rp_min((int64_t)strlen(text), RP_MPI_MOST_BYTES);
  keep_first(&links->failure, post(links, s, &s->own, 0));
  keep_first(&links->failure, post(links, s, &s->own, sizeof s->own));
  if (s->own.code) keep_first(&links->failure, post(links, s, text, (size_t)s->own.text_bytes));
}

// Until these streams are closed, and all that was sent has gone.
static void await_closings(rp_links *links, stream *first, stream *end) {
  for (poller p = {0};; pause_polling(links, &p)) {
    keep_first(&links->failure, reap_sends(links));
    bool is_done = !links->send_count;
    for (stream *s = first; s < end; s++) {
      while (!s->is_closed && drain(links, s)) continue;
      is_done &= s->is_closed;
    }
    if (is_done) return;
  }
}

static void skip_if_gone(rp_links *links, stream *s) {
  if (!*is_gone(links, s)) return;
  s->is_closed = true;
  keep_first(&links->failure, gone_error(links, s));
}

static void close_neighbours(rp_links *links, rp_status outcome) {
  for (stream *s = links->streams; s < links->streams + links->count; s++) {
    s->is_closed |= !s->is_neighbour;
    if (!s->is_neighbour) continue;
    post_closing(links, s, outcome);
    skip_if_gone(links, s);
  }
  await_closings(links, links->streams, links->streams + links->count);
}

// Closings with no data before them. After each step, a device has heard from twice as many.
static void tell_all(rp_links *links, uint64_t digest, rp_status outcome) {
  int64_t count = (int64_t)links->count;
  for (int64_t distance = 1; distance < count; distance *= 2) {
    stream *to = &links->streams[(links->own + distance) % count];
    stream *from = &links->streams[(links->own + count - distance) % count];
    to->own.digest = from->received_digest = digest;
    from->is_closed = false;
    post_closing(links, to, outcome ? outcome : links->failure);
    skip_if_gone(links, from);
    await_closings(links, from, from + 1);
    to->own.digest = from->received_digest = 0;
    from->is_closed = false;
  }
}

rp_status rp_links_greet(rp_links *links, uint64_t digest) {
  tell_all(links, digest, RP_OK);
  links->is_greeted = !links->failure;
  return rp_status_copy(links->failure);
}

rp_status rp_links_close(rp_links *links, rp_status outcome) {
  if (links->is_greeted) {
    // Another device's failure is passed on as it came, so that its text does not grow on the way.
    if (links->failure) outcome = links->failure;
    close_neighbours(links, outcome);
    tell_all(links, 0, outcome);
  }
  return rp_status_copy(links->failure);
}

void rp_links_close_for_ever(void) {
  const rp_world *world = rp_world_get();
  const rp_process *own = &world->processes[world->own_index];
  rp_links *links = allocate_links((size_t)own->device_count * (size_t)world->device_count);
  if (!links) return;
  for (int id = 0; id < world->device_count; id++)
    for (int i = 0; i < own->device_count && world->process_of[id] != world->own_index; i++)
      links->streams[links->count++] = (stream){own->first_id + i, id, true, .own.is_last = true};
  rp_status status = reserve_sends(links, 0);
  if (!status) close_neighbours(links, RP_OK);
  rp_status_free(status);
  rp_links_destroy(links);
}
