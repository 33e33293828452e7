// The thread pool: one a process, started when work first justifies it.
//
// Each thread has the same share of every kernel, so that its cache stays useful, and takes from
// the others' shares when it is done. The caller is one of them and never waits for a worker to
// start. The workers serve one kernel at a time; other callers work alone until they are free.
// Any thread may call, but not from inside a kernel.
#pragma once

#include "base/abi.h"

// One caller's use of the pool, over any number of kernels.
typedef struct {
  int threads;
  bool keep_subnormals;
  char *local; // The caller's.
  size_t local_bytes;
  int64_t cost_ns; // Of all its kernels together, or 0 if that is not known.
  bool is_holding; // Belongs to the pool. False at first.
} rp_pool_user;

// Returns when every task has run once. If workers or their memory cannot be had, runs alone.
void rp_pool_run(rp_pool_user *user, rp_task_function *kernel, const void *closure, int64_t tasks,
                 int64_t cost_ns);

// Lets the workers, which spin between a user's kernels, go to sleep.
void rp_pool_leave(rp_pool_user *user);

// In the child of a fork, which has lost the workers.
void rp_pool_forget_workers(void);
