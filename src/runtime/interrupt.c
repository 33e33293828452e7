#include "runtime/interrupt.h"

#include "base/os.h"
#include "runtime/tuning.h"

typedef bool question(void);

static pthread_t interruptible_thread;
static _Atomic(question *) ask_client;

void rp_interrupt_enable(pthread_t thread, bool (*is_interrupted)(void)) {
  interruptible_thread = thread;
  atomic_store(&ask_client, is_interrupted);
}

bool rp_is_interruptible(void) {
  return atomic_load(&ask_client) && pthread_equal(pthread_self(), interruptible_thread);
}

bool rp_interrupt_poll(void) { return rp_is_interruptible() && atomic_load(&ask_client)(); }

bool rp_wait_interruptibly(pthread_cond_t *condition, int64_t *poll_ns) {
  if (!rp_is_interruptible()) {
    rp_runtime_wait(condition);
    return true;
  }
  int64_t now = rp_now_ns();
  if (!*poll_ns) *poll_ns = now + RP_INTERRUPT_POLL_NS;
  if (now < *poll_ns) {
    rp_runtime_wait_at_most(condition, *poll_ns - now);
    return true;
  }
  *poll_ns = 0;
  rp_runtime_unlock();
  bool is_interrupted = rp_interrupt_poll();
  rp_runtime_lock();
  return !is_interrupted;
}

bool rp_event_wait_interruptibly(rp_event *event) {
  if (atomic_load(&event->is_ready)) return true;
  bool goes_on = true;
  int64_t poll_ns = 0;
  rp_runtime_lock();
  while (goes_on && !atomic_load(&event->is_ready))
    goes_on = rp_wait_interruptibly(rp_event_progress(), &poll_ns);
  rp_runtime_unlock();
  return goes_on;
}
