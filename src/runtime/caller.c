#include "runtime/caller.h"

#include "base/os.h"
#include "runtime/interrupt.h"
#include "runtime/tuning.h"

typedef struct rp_caller_request {
  rp_caller_function *function;
  void *data;
  rp_status outcome;
} request;

static _Thread_local int serving_depth;

void rp_caller_init(rp_caller *caller, size_t runs) {
  pthread_cond_init(&caller->has_changed, NULL);
  atomic_init(&caller->runs, runs);
  atomic_init(&caller->request, NULL);
}

void rp_caller_destroy(rp_caller *caller) { pthread_cond_destroy(&caller->has_changed); }

// Taking the lock orders this after a sleeper's last look.
static void announce_change(rp_caller *caller) {
  rp_runtime_lock();
  pthread_cond_broadcast(&caller->has_changed);
  rp_runtime_unlock();
}

static bool is_answered(rp_caller *caller) { return !atomic_load(&caller->request); }
static bool is_wanted(rp_caller *caller) {
  return atomic_load(&caller->request) || !atomic_load(&caller->runs);
}

// Returns false if interrupted, which a run's thread never is.
static bool await(rp_caller *caller, bool (*is_over)(rp_caller *), int64_t *poll_ns) {
  int64_t since = rp_now_ns();
  for (int64_t step = 0; !is_over(caller); step++)
    if (rp_spin(step) && rp_now_ns() - since > RP_IDLE_SPIN_NS) break;
  bool goes_on = true;
  rp_runtime_lock();
  while (goes_on && !is_over(caller))
    goes_on = rp_wait_interruptibly(&caller->has_changed, poll_ns);
  rp_runtime_unlock();
  return goes_on;
}

bool rp_caller_serve(rp_caller *caller) {
  for (int64_t poll_ns = 0; await(caller, is_wanted, &poll_ns);) {
    request *asked = atomic_load(&caller->request);
    if (!asked) return true;
    serving_depth++;
    asked->outcome = asked->function(asked->data);
    serving_depth--;
    atomic_store(&caller->request, NULL);
    announce_change(caller);
  }
  return false;
}

bool rp_caller_is_serving(void) { return serving_depth > 0; }

rp_status rp_caller_call(rp_caller *caller, rp_caller_function *function, void *data) {
  request own = {function, data};
  atomic_store(&caller->request, &own);
  announce_change(caller);
  await(caller, is_answered, &(int64_t){0});
  return own.outcome;
}

void rp_caller_leave(rp_caller *caller) {
  if (atomic_fetch_sub(&caller->runs, 1) == 1) announce_change(caller);
}
