// Interrupts: how a client, such as Python after Ctrl-C, ends a wait on one of its own threads.
//
// The runtime installs no signal handler. It asks the client now and then, from the waiting thread.
#pragma once

#include "runtime/event.h"

// `is_interrupted` is called only on `thread`, without the runtime's lock, and may run the client's
// code. Call this once, before any wait.
void rp_interrupt_enable(pthread_t thread, bool (*is_interrupted)(void));

// Whether this thread's waits can be interrupted.
bool rp_is_interruptible(void);

// Asks the client whether this thread is interrupted. Not under the runtime's lock.
bool rp_interrupt_poll(void);

// As rp_runtime_wait, but returns false if interrupted. The client is asked once the time in
// `*poll_ns` has come. That starts at zero, and the rounds of one wait share it.
bool rp_wait_interruptibly(pthread_cond_t *condition, int64_t *poll_ns);

// Waits until the event is set, whatever its status. Returns false if interrupted.
bool rp_event_wait_interruptibly(rp_event *event);

static inline rp_status rp_interrupted_error(void) {
  return rp_error(RP_CANCELLED, "the wait was interrupted");
}
