// The thread that launched an execution, while it waits for runs on other threads.
//
// A thread inside generated code cannot notice an interrupt, and the client's callbacks expect the
// thread-local state of their caller. So a long run goes to a deputy thread, and sends its
// callbacks back. Deputies are kept for the next run, since starting a thread costs many short
// runs.
#pragma once

#include "runtime/event.h"

typedef rp_status rp_caller_function(void *data);

// Starts zeroed.
typedef struct rp_caller {
  atomic_size_t runs;                          // That have not ended.
  _Atomic(struct rp_caller_request *) request; // Null once it is answered.
} rp_caller;

// Must last until the run has ended.
typedef struct {
  rp_caller *caller;
  void (*function)(void *data);
  void *data;
} rp_caller_run;

// On the caller's thread: starts the run at once on a deputy, whose stack has
// RP_THREAD_STACK_BYTES. Fails if none is idle and no thread can be had.
rp_status rp_caller_delegate(rp_caller_run *run);
// On the caller's thread: serves requests until every run has ended. Returns false if it is
// interrupted first; it must then stop the runs and call again.
bool rp_caller_serve(rp_caller *caller);
// Whether this thread is serving a request.
bool rp_caller_is_serving(void);

// On a deputy, and one at a time: has the caller's thread call `function`.
rp_status rp_caller_call(rp_caller *caller, rp_caller_function *function, void *data);

// In the child of a fork, which has no other threads.
void rp_caller_forget_deputies(void);
