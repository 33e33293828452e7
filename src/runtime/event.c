#include "runtime/event.h"

#include "base/memory.h"
#include "base/os.h"

struct rp_event_waiter {
  struct rp_event_waiter *next;
  rp_event_callback *callback;
  void *data;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static rp_event done = {.is_ready = true};

void rp_runtime_lock(void) { pthread_mutex_lock(&lock); }
void rp_runtime_unlock(void) { pthread_mutex_unlock(&lock); }
void rp_runtime_wait(pthread_cond_t *condition) { pthread_cond_wait(condition, &lock); }
void rp_runtime_wait_at_most(pthread_cond_t *condition, int64_t duration_ns) {
  rp_condition_wait_at_most(condition, &lock, duration_ns);
}
void rp_runtime_forget_waiters(void) { pthread_cond_init(&progress, NULL); }

pthread_cond_t *rp_event_progress(void) { return &progress; }

rp_event *rp_event_create(size_t size_bytes) {
  rp_event *event = rp_calloc(1, size_bytes);
  if (event) atomic_init(&event->references, 1);
  return event;
}

rp_event *rp_event_done(void) { return &done; }

rp_event *rp_event_retain(rp_event *event) {
  if (event != &done) atomic_fetch_add(&event->references, 1);
  return event;
}

void rp_event_release(rp_event *event) {
  if (!event || event == &done || atomic_fetch_sub(&event->references, 1) > 1) return;
  for (struct rp_event_waiter *waiter = event->waiters, *next; waiter; waiter = next) {
    next = waiter->next;
    rp_free(waiter);
  }
  rp_status_free(event->status);
  rp_free(event);
}

void rp_event_set(rp_event *event, rp_status status) {
  rp_event_retain(event); // A callback may release the caller's reference.
  rp_runtime_lock();
  event->status = status;
  atomic_store(&event->is_ready, true);
  struct rp_event_waiter *waiters = event->waiters;
  event->waiters = NULL;
  rp_runtime_unlock();
  pthread_cond_broadcast(&progress);

  for (struct rp_event_waiter *next; waiters; waiters = next) {
    next = waiters->next;
    waiters->callback(rp_status_copy(status), waiters->data);
    rp_free(waiters);
  }
  rp_event_release(event);
}

rp_status rp_event_await(rp_event *event) {
  if (!atomic_load(&event->is_ready)) {
    rp_runtime_lock();
    while (!atomic_load(&event->is_ready)) rp_runtime_wait(&progress);
    rp_runtime_unlock();
  }
  return rp_status_copy(event->status);
}

rp_status rp_event_on_ready(rp_event *event, rp_event_callback *callback, void *data) {
  if (!atomic_load(&event->is_ready)) {
    struct rp_event_waiter *waiter = rp_malloc(sizeof *waiter);
    if (!waiter) return rp_out_of_memory();
    rp_runtime_lock();
    bool is_pending = !atomic_load(&event->is_ready);
    if (is_pending) {
      *waiter = (struct rp_event_waiter){event->waiters, callback, data};
      event->waiters = waiter;
    }
    rp_runtime_unlock();
    if (is_pending) return RP_OK;
    rp_free(waiter);
  }
  callback(rp_status_copy(event->status), data);
  return RP_OK;
}

rp_event *rp_event_add_reader(rp_event *event) {
  if (event != &done) event->readers++;
  return rp_event_retain(event);
}

void rp_event_remove_reader(rp_event *event) {
  if (event == &done || --event->readers > 0) return;
  if (event->abandon && !atomic_load(&event->is_ready)) event->abandon(event);
}
