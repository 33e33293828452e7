#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "base/os.h"

// These are blocked, except while await_signal waits.
static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};
static sigset_t awaited, others_blocked;
static volatile sig_atomic_t is_interrupted;

static void note_signal(int number) {
  if (number != SIGCHLD) is_interrupted = true;
}

static void handle_awaited(void (*handler)(int)) {
  for (size_t i = 0; i < RP_COUNT_OF(signals); i++)
    if (sigismember(&awaited, signals[i]))
      sigaction(signals[i], &(struct sigaction){.sa_handler = handler}, NULL);
}

void rp_catch_interrupts(void) {
  sigemptyset(&awaited);
  sigprocmask(SIG_BLOCK, NULL, &others_blocked);
  for (size_t i = 0; i < RP_COUNT_OF(signals); i++) {
    struct sigaction action; // Under nohup, a hang-up must stay ignored.
    if (signals[i] == SIGHUP && !sigaction(SIGHUP, NULL, &action) && action.sa_handler == SIG_IGN)
      continue;
    sigaddset(&awaited, signals[i]);
    sigdelset(&others_blocked, signals[i]);
  }
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  handle_awaited(note_signal);
}

// macOS has no sigtimedwait, and refuses a wait of years.
static void await_signal(int64_t ns) {
  enum { SECOND_NS = 1000 * 1000 * 1000 };
  struct timespec limit = {.tv_nsec = rp_min(ns, SECOND_NS - 1)};
  pselect(0, NULL, NULL, NULL, &limit, &others_blocked);
}

bool rp_is_interrupted(void) {
  sigprocmask(SIG_UNBLOCK, &awaited, NULL);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  return is_interrupted;
}

void *rp_map_for_children(rp_arena *arena, size_t size_bytes) {
  void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) rp_throw(arena, rp_out_of_memory());
  return memory;
}

void rp_child_enter(rp_child *child, int phase) {
  int64_t now = rp_now_ns();
  child->longest_phase_ns = rp_max(child->longest_phase_ns, now - child->phase_start_ns);
  child->phase_start_ns = now;
  child->phase = phase;
}

typedef struct {
  int (*work)(rp_arena *, rp_child *, void *);
  void *data;
  rp_child *child;
} task;

static void do_task(rp_arena *arena, void *data) {
  const task *t = data;
  _exit(t->work(arena, t->child, t->data));
}

static _Noreturn void be_child(rp_arena *arena, task *t) {
  setpgid(0, 0);
#ifdef __linux__ // Elsewhere the child outlives a parent that SIGKILL ends.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  handle_awaited(SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &awaited, NULL);
  int nothing = open("/dev/null", O_RDWR);
  for (int file = 0; file <= STDERR_FILENO; file++) dup2(nothing, file);
  rp_status status = rp_arena_run(arena, do_task, t);
  snprintf(t->child->message, sizeof t->child->message, "%s", rp_status_message(status));
  t->child->end = RP_CHILD_THREW;
  _exit(1);
}

// Leaves the child unreaped, so that its id still names its group.
static bool has_ended(pid_t id) {
  siginfo_t info = {0};
  return waitid(P_PID, (id_t)id, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

rp_child rp_run_child(rp_arena *arena, rp_arena *work_arena, double seconds_a_phase,
                      int (*work)(rp_arena *, rp_child *, void *), void *data) {
  rp_child *child = rp_map_for_children(arena, sizeof *child);
  child->phase_start_ns = rp_now_ns();
  pid_t id = fork();
  if (id < 0) rp_fail(arena, RP_RESOURCE_EXHAUSTED, "cannot start a process: %s", strerror(errno));
  if (!id) be_child(work_arena, &(task){work, data, child});
  setpgid(id, id);

  int64_t limit_ns = seconds_a_phase < 1e9 ? (int64_t)(seconds_a_phase * 1e9) : INT64_MAX / 2,
          left = 1;
  while (!has_ended(id) && !is_interrupted &&
         (left = child->phase_start_ns + limit_ns - rp_now_ns()) > 0)
    await_signal(left);
  kill(-id, SIGKILL);
  int status = 0;
  waitpid(id, &status, 0);
  rp_child_enter(child, child->phase);
  rp_child result = *child;
  munmap(child, sizeof *child);
  result.code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
  if (is_interrupted) result.end = RP_CHILD_INTERRUPTED;
  else if (left <= 0) result.end = RP_CHILD_TIMED_OUT;
  else if (WIFSIGNALED(status)) result.end = RP_CHILD_CRASHED;
  return result;
}
