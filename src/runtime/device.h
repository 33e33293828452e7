// Devices and their queues.
//
// A device is a queue of jobs and the thread that runs them in order. That thread is outside the
// pool, may block, and starts with the first job. Devices belong to the process and are never
// freed, so work and memory may outlive the client that asked for them. At exit, running jobs are
// stopped; in the child of a fork, the unfinished ones have failed.
#pragma once

#include "base/exchange.h"
#include "runtime/event.h"

// Create one with rp_event_create, as the start of a larger record.
typedef struct rp_job {
  rp_event done;
  // Does the work unless `failure` is set, and in either case lets go of what the job holds.
  // Returns the outcome.
  rp_status (*run)(struct rp_job *, rp_status failure);
  atomic_int *is_stopped; // May be null.
  bool has_effects;       // If not, and it is endless, it is stopped once nothing can read it.
  bool is_endless;        // May never end.
  int64_t result_bytes;

  // What must succeed first. The job is a reader of each.
  rp_event **inputs;
  size_t input_count;

  struct rp_job *next;
  struct rp_job *partner; // A ring of the unfinished jobs of one execution, or null.
  bool reads_inputs, is_abandoned;
} rp_job;

typedef struct rp_device {
  int ordinal; // Its id, which no device of any other process has.
  atomic_int_least64_t bytes_in_use, peak_bytes_in_use;

  // Under the runtime's lock. The first job is the running one.
  rp_job *first, *last;
  atomic_int job_count;
  int64_t queued_bytes;
  bool has_thread;
  pthread_cond_t has_work, has_room;
} rp_device;

rp_status rp_device_get(int ordinal, rp_device **out);

void rp_device_count_bytes(rp_device *device, int64_t change);

// Queuing takes two steps under the runtime's lock, and only the first can fail. It starts the
// thread and waits, without the lock, until the queue has room. After an interrupt the queue just
// grows past its limit. The second step takes a reference.
rp_status rp_device_make_room(rp_device *device);
void rp_device_enqueue(rp_device *device, rp_job *job);

// With the lock held, for two queued jobs that need each other: neither is given up while anything
// can read the other.
void rp_job_join(rp_job *job, rp_job *other);

// Asks every job to stop. Returns whether there is any.
bool rp_devices_stop_all(void);

// Waits for the job's inputs, runs it on this thread and returns its outcome. Given a `failure`, it
// only lets go of what the job holds.
rp_status rp_job_run(rp_job *job, rp_status failure);

// With the lock held: makes the job wait for `event`, unless that has succeeded. `inputs` has room.
void rp_job_add_input(rp_job *job, rp_event *event);
