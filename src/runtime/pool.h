// The thread pool: one a process, started when work first justifies it.
//
// A kernel's tasks are cut into one share for each thread, and a share into chunks. A worker gets
// the same share of every kernel, so that its cache stays useful, and steals chunks from other
// shares when it is done. The caller works too, and never waits for a worker to start: it takes
// whatever is left. So any number of threads may call at once. Their kernels get idle workers if
// there are enough, and otherwise each worker serves one kernel after another.
#pragma once

#include "base/abi.h"
#include "base/options.h"

// One caller's use of the pool, over any number of kernels.
typedef struct {
  int threads;
  bool keep_subnormals;
  char *local; // The caller's.
  size_t local_bytes;
  int64_t cost_ns; // Of all its kernels together, or 0 if that is not known.

  // These belong to the pool. Zero at first.
  bool is_holding, has_shared;
  int last_job;
} rp_pool_user;

typedef struct {
  rp_task_function *function;
  const void *closure;
  int64_t tasks, cost_ns;
  bool needs_local;
} rp_pool_kernel;

// Returns when every task has run once. If workers or their memory cannot be had, runs alone.
//
// A task may call this too, for the same user. The inner tasks get local memory of their own, and
// stay on that thread if the outer kernel is shared. Only such a call can fail: it returns false,
// and runs nothing, if that memory cannot be had.
bool rp_pool_run(rp_pool_user *user, const rp_pool_kernel *kernel);

// How many threads would share it, on a machine with any number of cores.
int64_t rp_pool_most_threads(const rp_pool_kernel *kernel);

// Whether this thread is in a task of the user's that other threads may be running beside.
bool rp_pool_is_sharing(const rp_pool_user *user);

// Lets the workers, which spin between a user's kernels, go to sleep. Not while it is sharing.
void rp_pool_leave(rp_pool_user *user);

// Whether all workers are asleep. A worker takes local memory from the allocator when it joins a
// kernel, and gives it back before it sleeps.
bool rp_pool_is_asleep(void);

// Starts `task`, which may block, on one of the first `options->threads - 1` workers. It is never
// queued: if none of them is idle it runs here, so waiting for it cannot deadlock.
void rp_pool_schedule(const rp_options *options, void (*task)(void *), void *data);
