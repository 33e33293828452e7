#include "base/os.h"

#include <fenv.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "base/pages.h"

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t rp_now_ns(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t rp_thread_time_ns(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

bool rp_spin(int64_t step) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (step % 256 != 255) return false;
  sched_yield();
  return true;
}

rp_status rp_thread_start(const char *name, size_t stack_bytes, void *(*body)(void *), void *data,
                          pthread_t *out) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGPROF};
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (size_t i = 0; i < RP_COUNT_OF(faults); i++) sigdelset(&blocked, faults[i]);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  int error = pthread_attr_setstacksize(&attributes,
                                        (size_t)rp_round_up((int64_t)stack_bytes, rp_page_bytes()));
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  if (!error) error = pthread_create(out, &attributes, body, data);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
  if (error) return rp_error(RP_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(error));
  rp_thread_name(*out, name);
  return RP_OK;
}

#if defined(__x86_64__)

uint64_t rp_float_state_enter(bool keep_subnormals) {
  enum { ALL_MASKED = 0x1f80, FLUSH_OPERANDS = 0x40, FLUSH_RESULTS = 0x8000, STICKY_FLAGS = 0x3f };
  unsigned previous = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr((previous & STICKY_FLAGS) | ALL_MASKED |
                         (keep_subnormals ? 0 : FLUSH_OPERANDS | FLUSH_RESULTS));
  return previous;
}

void rp_float_state_restore(uint64_t state) { __builtin_ia32_ldmxcsr((unsigned)state); }

#elif defined(__aarch64__)

uint64_t rp_float_state_enter(bool keep_subnormals) {
  enum { FLUSH = 1 << 24 };
  uint64_t previous;
  __asm__ volatile("mrs %0, fpcr" : "=r"(previous));
  rp_float_state_restore(keep_subnormals ? 0 : FLUSH);
  return previous;
}

void rp_float_state_restore(uint64_t state) { __asm__ volatile("msr fpcr, %0" : : "r"(state)); }

#else // C has no way to ask for flushing, so subnormals stay.

uint64_t rp_float_state_enter(bool keep_subnormals) {
  (void)keep_subnormals;
  int previous = fegetround();
  fesetround(FE_TONEAREST);
  return (uint64_t)previous;
}

void rp_float_state_restore(uint64_t state) { fesetround((int)state); }

#endif

uint64_t rp_fresh_seed(void) {
  static atomic_uint_fast64_t next;
  return atomic_fetch_add_explicit(&next, 1, memory_order_relaxed);
}

void rp_condition_wait_at_most(pthread_cond_t *condition, pthread_mutex_t *lock,
                               int64_t duration_ns) {
  enum { SECOND_NS = 1000 * 1000 * 1000 };
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_sec += (until.tv_nsec + duration_ns) / SECOND_NS;
  until.tv_nsec = (until.tv_nsec + duration_ns) % SECOND_NS;
  pthread_cond_timedwait(condition, lock, &until);
}
