#include "runtime/caller.h"

#include "base/os.h"
#include "runtime/interrupt.h"
#include "runtime/tuning.h"

typedef struct rp_caller_request {
  rp_caller_function *function;
  void *data;
  rp_status outcome;
} request;

typedef struct deputy {
  _Atomic(rp_caller_run *) run; // Null while it is idle.
  pthread_cond_t has_run;
  struct deputy *next_idle;
} deputy;

static deputy *idle_deputies; // The latest first, which may still spin. Under the runtime's lock.
static _Thread_local int serving_depth;

// The condition is not the caller's own, which may be gone as soon as it sees the change. Taking
// the lock orders this after a sleeper's last look.
static void announce_change(void) {
  rp_runtime_lock();
  rp_runtime_unlock();
  pthread_cond_broadcast(rp_event_progress());
}

static bool has_run(void *self) { return atomic_load(&((deputy *)self)->run); }
static bool is_answered(void *caller) { return !atomic_load(&((rp_caller *)caller)->request); }
static bool is_wanted(void *caller) {
  return !is_answered(caller) || !atomic_load(&((rp_caller *)caller)->runs);
}

// Returns false if interrupted, which a deputy never is.
static bool await(pthread_cond_t *change, bool (*is_over)(void *), void *subject,
                  int64_t *poll_ns) {
  int64_t since = rp_now_ns();
  for (int64_t step = 0; !rp_spin(step) || rp_now_ns() - since < RP_IDLE_SPIN_NS; step++)
    if (is_over(subject)) return true;
  bool goes_on = true;
  rp_runtime_lock();
  while (goes_on && !is_over(subject)) goes_on = rp_wait_interruptibly(change, poll_ns);
  rp_runtime_unlock();
  return goes_on;
}

static void *deputise(void *first_run) {
  deputy self = {first_run};
  pthread_cond_init(&self.has_run, NULL);
  while (await(&self.has_run, has_run, &self, &(int64_t){0})) {
    rp_caller_run run = *atomic_exchange(&self.run, NULL);
    run.function(run.data);
    // It is idle before the caller goes on, so that the next launch finds it.
    rp_runtime_lock();
    self.next_idle = idle_deputies;
    idle_deputies = &self;
    rp_runtime_unlock();
    if (atomic_fetch_sub(&run.caller->runs, 1) == 1) announce_change();
  }
  return NULL;
}

rp_status rp_caller_delegate(rp_caller_run *run) {
  rp_caller *caller = run->caller;
  atomic_fetch_add(&caller->runs, 1);
  rp_runtime_lock();
  deputy *idle = idle_deputies;
  if (idle) {
    idle_deputies = idle->next_idle;
    atomic_store(&idle->run, run);
  }
  rp_runtime_unlock();
  if (idle) {
    pthread_cond_signal(&idle->has_run);
    return RP_OK;
  }
  pthread_t thread;
  rp_status status =
      rp_thread_start("redpoll-deputy", RP_THREAD_STACK_BYTES, deputise, run, &thread);
  if (status) atomic_fetch_sub(&caller->runs, 1);
  else pthread_detach(thread);
  return status;
}

void rp_caller_forget_deputies(void) { idle_deputies = NULL; }

bool rp_caller_serve(rp_caller *caller) {
  for (int64_t poll_ns = 0; await(rp_event_progress(), is_wanted, caller, &poll_ns);) {
    request *asked = atomic_load(&caller->request);
    if (!asked) return true;
    serving_depth++;
    asked->outcome = asked->function(asked->data);
    serving_depth--;
    atomic_store(&caller->request, NULL);
    announce_change();
  }
  return false;
}

bool rp_caller_is_serving(void) { return serving_depth > 0; }

rp_status rp_caller_call(rp_caller *caller, rp_caller_function *function, void *data) {
  request own = {function, data};
  atomic_store(&caller->request, &own);
  announce_change();
  await(rp_event_progress(), is_answered, caller, &(int64_t){0});
  return own.outcome;
}
