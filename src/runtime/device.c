#include "runtime/device.h"

#include <stdlib.h>
#include <time.h>

#include "base/memory.h"
#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/caller.h"
#include "runtime/interrupt.h"
#include "runtime/pool.h"
#include "runtime/tuning.h"

enum { EXIT_WAIT_MS = 2000 };

static rp_device *devices[RP_MAX_DEVICES];
static int device_limit; // Above the highest ordinal in use.
static atomic_bool is_exiting;
static _Thread_local bool is_device_thread;

void rp_job_add_input(rp_job *job, rp_event *event) {
  if (rp_event_succeeded(event)) return;
  if (job->input_count && job->inputs[job->input_count - 1] == event) return;
  job->inputs[job->input_count++] = rp_event_add_reader(event);
  job->reads_inputs = true;
}

static void stop(rp_job *job) {
  if (job->is_stopped) atomic_store(job->is_stopped, 1);
}

static void stop_reading_inputs(rp_job *job) {
  if (!job->reads_inputs) return;
  job->reads_inputs = false;
  for (size_t i = 0; i < job->input_count; i++) rp_event_remove_reader(job->inputs[i]);
}

void rp_job_join(rp_job *job, rp_job *other) {
  job->partner = other->partner ? other->partner : other;
  other->partner = job;
}

static rp_job *next_in_ring(const rp_job *job, const rp_job *first) {
  return job->partner == first ? NULL : job->partner;
}

// A job that is sure to end still runs: skipping it would flatter anyone who times a loop of calls.
static void give_up_if_abandoned(rp_job *first) {
  for (const rp_job *job = first; job; job = next_in_ring(job, first))
    if (!job->is_abandoned) return;
  for (rp_job *job = first; job; job = next_in_ring(job, first)) {
    if (job->is_endless) stop(job);
    stop_reading_inputs(job);
  }
}

static void abandon(rp_event *event) {
  rp_job *job = (rp_job *)event;
  job->is_abandoned = !job->has_effects;
  give_up_if_abandoned(job);
}

static void leave_ring(rp_job *job) {
  rp_job *before = job->partner;
  if (!before || before == job) return;
  while (before->partner != job) before = before->partner;
  before->partner = job->partner;
  job->partner = NULL;
  give_up_if_abandoned(before);
}

static rp_status exit_error(void) { return rp_error(RP_CANCELLED, "the process is exiting"); }

rp_status rp_job_run(rp_job *job, rp_status failure) {
  for (size_t i = 0; i < job->input_count && !failure; i++)
    failure = rp_event_await(job->inputs[i]);
  if (job->input_count) {
    rp_runtime_lock();
    stop_reading_inputs(job);
    rp_runtime_unlock();
    for (size_t i = 0; i < job->input_count; i++) rp_event_release(job->inputs[i]);
  }
  if (!failure && is_device_thread && atomic_load(&is_exiting)) failure = exit_error();
  return job->run(job, failure);
}

static rp_job *await_job(rp_device *device) {
  int64_t since = rp_now_ns();
  for (int64_t step = 0; !atomic_load(&device->job_count); step++)
    if (rp_spin(step) && rp_now_ns() - since > RP_IDLE_SPIN_NS) break;
  rp_runtime_lock();
  while (!device->first) rp_runtime_wait(&device->has_work);
  rp_job *job = device->first;
  rp_runtime_unlock();
  return job;
}

static void *serve(void *data) {
  rp_device *device = data;
  is_device_thread = true;
  for (;;) {
    rp_job *job = await_job(device);
    rp_status status = rp_job_run(job, RP_OK);
    if (!status && atomic_load(&is_exiting)) status = exit_error();
    // The job stays first in the queue until its event is set, so that a fork finds it.
    rp_event_set(&job->done, status);
    rp_runtime_lock();
    leave_ring(job);
    device->first = job->next;
    device->queued_bytes -= job->result_bytes;
    atomic_fetch_sub(&device->job_count, 1);
    rp_event_release(&job->done);
    pthread_cond_broadcast(&device->has_room);
    rp_runtime_unlock();
  }
  return NULL;
}

static bool is_full(const rp_device *device) {
  int jobs = atomic_load(&device->job_count);
  return jobs >= RP_QUEUE_JOBS || (jobs >= 2 && device->queued_bytes >= RP_QUEUE_BYTES);
}

rp_status rp_device_make_room(rp_device *device) {
  if (atomic_load(&is_exiting)) return exit_error();
  if (!device->has_thread) {
    pthread_t thread;
    rp_status status =
        rp_thread_start("redpoll-device", RP_THREAD_STACK_BYTES, serve, device, &thread);
    if (status) return status;
    pthread_detach(thread);
    device->has_thread = true;
  }
  for (int64_t poll_ns = 0; is_full(device) && !is_device_thread;)
    if (!rp_wait_interruptibly(&device->has_room, &poll_ns)) break;
  return RP_OK;
}

void rp_device_enqueue(rp_device *device, rp_job *job) {
  rp_event_retain(&job->done);
  job->done.abandon = abandon;
  if (device->first) device->last->next = job;
  else device->first = job;
  device->last = job;
  device->queued_bytes += job->result_bytes;
  atomic_fetch_add(&device->job_count, 1);
  pthread_cond_signal(&device->has_work);
}

bool rp_devices_stop_all(void) {
  bool is_busy = false;
  rp_runtime_lock();
  for (int i = 0; i < device_limit; i++)
    for (rp_job *job = devices[i] ? devices[i]->first : NULL; job; job = job->next) {
      stop(job);
      is_busy = true;
    }
  rp_runtime_unlock();
  return is_busy;
}

// Jobs call into libraries that are about to be torn down, so they get a moment to end.
static void at_exit(void) {
  atomic_store(&is_exiting, true);
  for (int ms = 0; rp_devices_stop_all() && !is_device_thread && ms < EXIT_WAIT_MS; ms++)
    nanosleep(&(struct timespec){0, 1000000}, NULL);
}

static void before_fork(void) {
  rp_runtime_lock();
  rp_allocator_lock();
}

static void after_fork(void) {
  rp_allocator_unlock();
  rp_runtime_unlock();
}

// The lost jobs' callbacks are not run: they may need locks that other lost threads hold.
static void after_fork_in_child(void) {
  after_fork();
  rp_runtime_forget_waiters();
  rp_caller_forget_deputies();
  for (int i = 0; i < device_limit; i++) {
    rp_device *device = devices[i];
    if (!device) continue;
    for (rp_job *job = device->first; job; job = job->next) {
      if (atomic_load(&job->done.is_ready)) continue;
      job->done.status = rp_error(RP_FAILED_PRECONDITION,
                                  "this result was still being computed when the process forked");
      atomic_store(&job->done.is_ready, true);
    }
    device->first = NULL;
    device->queued_bytes = 0;
    device->has_thread = false;
    atomic_store(&device->job_count, 0);
    pthread_cond_init(&device->has_work, NULL);
    pthread_cond_init(&device->has_room, NULL);
  }
}

static void install_process_hooks(void) {
  atexit(at_exit);
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

rp_status rp_device_get(int ordinal, rp_device **out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (ordinal < 0 || ordinal >= RP_MAX_DEVICES)
    return rp_error(RP_INVALID_ARGUMENT, "there is no device %d: at most %d can exist", ordinal,
                    RP_MAX_DEVICES);
  pthread_once(&once, install_process_hooks);
  rp_runtime_lock();
  rp_device *device = devices[ordinal];
  if (!device && (device = rp_calloc(1, sizeof *device))) {
    device->ordinal = ordinal;
    pthread_cond_init(&device->has_work, NULL);
    pthread_cond_init(&device->has_room, NULL);
    devices[ordinal] = device;
    device_limit = (int)rp_max(device_limit, ordinal + 1);
  }
  rp_runtime_unlock();
  if (!device) return rp_out_of_memory();
  *out = device;
  return RP_OK;
}

void rp_device_count_bytes(rp_device *device, int64_t change) {
  int_least64_t now = atomic_fetch_add(&device->bytes_in_use, change) + change;
  int_least64_t peak = atomic_load_explicit(&device->peak_bytes_in_use, memory_order_relaxed);
  while (now > peak && !atomic_compare_exchange_weak(&device->peak_bytes_in_use, &peak, now))
    continue;
}
