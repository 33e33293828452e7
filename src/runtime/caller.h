// The thread that launched an execution, while it waits for runs on threads of their own.
//
// A thread inside generated code cannot notice an interrupt, and the client's callbacks expect the
// thread-local state of their caller. So a long run gets a thread, and sends its callbacks back.
#pragma once

#include "runtime/event.h"

typedef rp_status rp_caller_function(void *data);

typedef struct rp_caller {
  pthread_cond_t has_changed;
  atomic_size_t runs;                          // That have not left.
  _Atomic(struct rp_caller_request *) request; // Null once it is answered.
} rp_caller;

void rp_caller_init(rp_caller *caller, size_t runs);
// Once the runs' threads have been joined.
void rp_caller_destroy(rp_caller *caller);

// On the caller's thread: serves requests until every run has left. Returns false if it is
// interrupted first; it must then stop the runs and call again.
bool rp_caller_serve(rp_caller *caller);
// Whether this thread is serving a request.
bool rp_caller_is_serving(void);

// On a run's thread, and one at a time: has the caller's thread call `function`.
rp_status rp_caller_call(rp_caller *caller, rp_caller_function *function, void *data);
void rp_caller_leave(rp_caller *caller);
