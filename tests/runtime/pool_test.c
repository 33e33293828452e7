// The thread pool.
#include "runtime/pool.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "runtime/allocator.h"
#include "support/check.h"

enum { MAX_TASKS = 1000, LOCAL_BYTES = 200, CALLERS = 3 };

static void run(rp_pool_user *user, rp_task_function *function, const void *closure, int64_t tasks,
                int64_t cost_ns) {
  rp_pool_run(user, &(rp_pool_kernel){function, closure, tasks, cost_ns, true});
}

// Each task adds 1 to its count, or more if another thread touched its local memory meanwhile.
static void count_tasks(const void *closure, int64_t begin, int64_t end, void *local) {
  volatile int64_t *own = local;
  *own = begin;
  if (begin % 64 == 1) sched_yield();
  for (int64_t i = begin; i < end; i++) ((int *)closure)[i] += *own == begin ? 1 : 1000;
}

static void *run_kernels(void *mistakes) {
  _Alignas(64) char local[LOCAL_BYTES];
  for (int round = 0; round < 300; round++) {
    int counts[MAX_TASKS] = {0}, tasks = round * 37 % MAX_TASKS;
    rp_pool_user user = {round % 29 ? 1 + round % 7 : 64, .local = local,
                         .local_bytes = 8 + round % 3 * 96};
    for (int kernel = 0; kernel < 2; kernel++)
      run(&user, count_tasks, counts, tasks, round % 11 ? (int64_t)1 << round % 30 : INT64_MAX);
    rp_pool_leave(&user);
    for (int i = 0; i < MAX_TASKS; i++) *(int *)mistakes += counts[i] != (i < tasks ? 2 : 0);
  }
  return NULL;
}

static void test_every_task_runs_once(void) {
  pthread_t callers[CALLERS];
  int mistakes[CALLERS + 1] = {0};
  for (int i = 0; i < CALLERS; i++) pthread_create(&callers[i], NULL, run_kernels, &mistakes[i]);
  for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
  run_kernels(&mistakes[CALLERS]);
  for (int i = 0; i <= CALLERS; i++) CHECK(mistakes[i] == 0);
}

typedef struct {
  int expected;
  atomic_int present;
  pthread_t threads[8]; // By task.
} meeting;

static void await_count(atomic_int *count, int wanted) {
  while (atomic_load(count) < wanted) usleep(100);
}

// Ends only if all the expected tasks run at the same time.
static void meet(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  meeting *m = (meeting *)closure;
  atomic_fetch_add(&m->present, (int)(end - begin));
  await_count(&m->present, m->expected);
}

static void hold_meeting(meeting *m, int threads, int tasks) {
  rp_pool_user user = {.threads = threads};
  run(&user, meet, m, tasks, INT64_MAX);
  rp_pool_leave(&user);
}

// Each of five tasks notes its thread, and waits for the others, so that none can be stolen.
static void note_thread(const void *closure, int64_t begin, int64_t end, void *local) {
  ((meeting *)closure)->threads[begin] = pthread_self();
  meet(closure, begin, end, local);
}

static void test_sleeping_workers_wake_to_the_same_tasks(void) {
  meeting rounds[4] = {{5}, {5}, {5}, {5}};
  for (int round = 0; round < 4; round++) {
    usleep(20000);
    rp_pool_user user = {.threads = 5};
    run(&user, note_thread, &rounds[round], 5, 1000000);
    rp_pool_leave(&user);
    for (int i = 0; i < 5; i++)
      CHECK(pthread_equal(rounds[round].threads[i], rounds[0].threads[i]));
  }
}

static void note_stranger(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)begin, (void)end, (void)local;
  meeting *m = (meeting *)closure;
  if (!pthread_equal(pthread_self(), m->threads[0])) m->present = 1;
  usleep(20);
}

// None of these kernels is worth waking a worker for by itself.
static void test_a_streak_of_short_kernels_wakes_workers(void) {
  while (!rp_pool_is_asleep()) sched_yield();
  meeting m = {.threads = {pthread_self()}};
  for (int round = 0; round < 20000 && !m.present; round++) {
    rp_pool_user user = {.threads = 2};
    run(&user, note_stranger, &m, 2, 20000);
    rp_pool_leave(&user);
  }
  CHECK(m.present);
}

static void *bring_three(void *m) {
  hold_meeting(m, 5, 3);
  return NULL;
}

// Two callers and four workers.
static void test_kernels_share_the_pool(void) {
  meeting m = {6};
  pthread_t other;
  pthread_create(&other, NULL, bring_three, &m);
  await_count(&m.present, 3);
  bring_three(&m);
  pthread_join(other, NULL);
  CHECK(m.present == 6);
}

typedef struct {
  rp_pool_user *user;
  int counts[16][40];
  atomic_int mistakes;
} nest;

static void run_inner_kernels(const void *closure, int64_t begin, int64_t end, void *local) {
  nest *n = (nest *)closure;
  volatile int64_t *own = local;
  for (int64_t i = begin; i < end; i++) {
    *own = -1 - i;
    run(n->user, count_tasks, n->counts[i], 40, INT64_MAX);
    n->mistakes += *own != -1 - i;
  }
}

static void test_kernels_inside_tasks(int threads, int tasks) {
  enum { BYTES = 3 << 20 };
  rp_pool_user user = {threads, .local = rp_allocate(BYTES), .local_bytes = BYTES};
  nest n = {&user};
  run(&user, run_inner_kernels, &n, tasks, INT64_MAX);
  CHECK(!rp_pool_is_sharing(&user));
  rp_pool_leave(&user);
  rp_deallocate(user.local, BYTES);
  for (int i = 0; i < 16 * 40; i++) n.mistakes += n.counts[i / 40][i % 40] != (i / 40 < tasks);
  CHECK(n.mistakes == 0);
}

static void count_slowly(const void *closure, int64_t begin, int64_t end, void *local) {
  usleep(1000);
  count_tasks(closure, begin, end, local);
}

static void test_workers_without_memory(void) {
  int64_t local;
  int counts[12] = {0};
  rp_pool_user user = {4, .local = (char *)&local, .local_bytes = (size_t)1 << 50};
  run(&user, count_slowly, counts, 12, INT64_MAX);
  rp_pool_leave(&user);
  for (int i = 0; i < 12; i++) CHECK(counts[i] == 1);
}

static atomic_int tasks_ended;

static void attend(void *m) {
  meet(m, 0, 1, NULL);
  tasks_ended++;
}

static void note_own_thread(void *thread) { *(pthread_t *)thread = pthread_self(); }

static void test_scheduled_tasks(void) {
  meeting m = {5};
  const rp_options three = {.threads = 3};
  usleep(20000);
  for (int i = 0; i < 2; i++) rp_pool_schedule(&three, attend, &m);
  pthread_t third;
  rp_pool_schedule(&three, note_own_thread, &third);
  CHECK(pthread_equal(third, pthread_self()));
  hold_meeting(&m, 5, 3); // It must pass over the two workers that are blocked.
  await_count(&tasks_ended, 2);
}

static void test_fork(void) {
#if !defined(__SANITIZE_THREAD__) // It allows the child no threads.
  meeting m = {4};
  pthread_t other;
  pthread_create(&other, NULL, bring_three, &m);
  await_count(&m.present, 3);
  pid_t child = fork();
  if (!child) {
    hold_meeting(&(meeting){5}, 5, 5);
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  m.present++;
  pthread_join(other, NULL);
#endif
}

int main(void) {
  test_sleeping_workers_wake_to_the_same_tasks();
  test_a_streak_of_short_kernels_wakes_workers();
  test_kernels_share_the_pool();
  test_scheduled_tasks();
  // qemu-user 7.2 crashes when the child of a process with threads starts one.
  if (!getenv("REDPOLL_TEST_UNDER_QEMU")) test_fork();
  test_every_task_runs_once();
  for (int threads = 1; threads < 8; threads += 3) {
    test_kernels_inside_tasks(threads, 1);
    test_kernels_inside_tasks(threads, 16);
  }
  test_workers_without_memory();
  return check_exit_status();
}
