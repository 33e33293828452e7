// Events: the outcome of work that may still be running. Reference counted; any thread may call.
//
// Also the runtime's one lock, which guards events, the devices' queues and the contents of buffer
// handles. Nothing slow and nothing of the client's runs under it.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/basics.h"
#include "base/status.h"

void rp_runtime_lock(void);
void rp_runtime_unlock(void);
// With the lock held: sleeps until `condition` is signalled, or for no reason.
void rp_runtime_wait(pthread_cond_t *condition);
void rp_runtime_wait_at_most(pthread_cond_t *condition, int64_t duration_ns);
// In the child of a fork, which has lost the waiting threads.
void rp_runtime_forget_waiters(void);

// Owns `status`.
typedef void rp_event_callback(rp_status status, void *data);

typedef struct rp_event {
  atomic_size_t references;
  atomic_bool is_ready;
  atomic_bool awaits_client; // The client made it, and is yet to set it.
  rp_status status;          // Fixed once ready.
  struct rp_event_waiter *waiters;

  // How many buffers and jobs may still read what the work writes. When the last one goes before
  // the work is done, `abandon` runs, if there is one, under the lock.
  size_t readers;
  void (*abandon)(struct rp_event *);
} rp_event;

// Makes a pending event at the start of `size_bytes` of zeroed memory, all freed with it.
rp_event *rp_event_create(size_t size_bytes);

// Ready and successful. It is never freed, and counting its references is free.
rp_event *rp_event_done(void);

rp_event *rp_event_retain(rp_event *event);
void rp_event_release(rp_event *event);

// Takes `status`, and runs the callbacks on this thread. Once only.
void rp_event_set(rp_event *event, rp_status status);

// Broadcast whenever an event is set.
pthread_cond_t *rp_event_progress(void);

// Returns a copy of the event's status.
rp_status rp_event_await(rp_event *event);

// Calls back when the event is set, or now if it has been.
rp_status rp_event_on_ready(rp_event *event, rp_event_callback *callback, void *data);

static inline bool rp_event_succeeded(const rp_event *event) {
  return atomic_load_explicit(&event->is_ready, memory_order_acquire) && !event->status;
}

// With the lock held. A reader holds a reference too, which it releases separately.
rp_event *rp_event_add_reader(rp_event *event);
void rp_event_remove_reader(rp_event *event);
