#include "runtime/pool.h"

#include <time.h>

#include "base/options.h"
#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/tuning.h"

enum { LINE_BYTES = 128, KEPT_LOCAL_BYTES = 8 << 20 };

// Seat 0 is the caller's.
typedef struct {
  _Alignas(LINE_BYTES) atomic_int unclaimed; // Chunks left in this seat's share.
  atomic_bool is_asleep;
  rp_semaphore alarm;
} seat;

typedef struct {
  rp_task_function *kernel;
  const void *closure;
  int64_t first, tasks;
  int chunks_per_seat, chunks;
  bool keep_subnormals;
} split;

// Only whoever set `is_taken` writes the plain fields. A worker reads them only after it has
// claimed a chunk, and the kernel cannot end before that worker reports.
static struct {
  _Alignas(LINE_BYTES) atomic_bool is_taken;
  int workers;
  _Alignas(LINE_BYTES) split work;
  atomic_int seats_in_use;
  _Atomic(char *) locals;
  size_t locals_bytes, local_stride;
  _Alignas(LINE_BYTES) atomic_int finished_chunks;
  _Alignas(LINE_BYTES) atomic_int holders;
  seat seats[RP_MAX_THREADS];
} pool;

// Where part `index` of `parts` nearly equal ones begins.
static int64_t part_start(int64_t total, int64_t parts, int64_t index) {
  return total / parts * index + total % parts * index / parts;
}

// Returns how many chunks the share had left before this one was taken, or 0.
static int claim(seat *share) {
  int left = atomic_load_explicit(&share->unclaimed, memory_order_relaxed);
  while (left > 0 && !atomic_compare_exchange_weak(&share->unclaimed, &left, left - 1)) continue;
  return left;
}

static void run_chunk(int owner, int left, void *local) {
  const split *work = &pool.work;
  int chunk = (owner + 1) * work->chunks_per_seat - left;
  work->kernel(work->closure, work->first + part_start(work->tasks, work->chunks, chunk),
               work->first + part_start(work->tasks, work->chunks, chunk + 1), local);
}

// Runs the rest of its own share, then what the others have left. Returns the number of chunks.
static int drain(int self, void *local) {
  int seats = atomic_load_explicit(&pool.seats_in_use, memory_order_relaxed), done = 0;
  for (int i = 0; i < seats; i++) {
    int owner = (self + i) % seats;
    for (int left; (left = claim(&pool.seats[owner])); done++) run_chunk(owner, left, local);
  }
  return done;
}

// Waking is a system call, so it spreads as a tree.
static void wake_children(int self) {
  int seats = atomic_load(&pool.seats_in_use);
  for (int child = 2 * self + 1; child <= 2 * self + 2 && child < seats; child++) {
    seat *sleeper = &pool.seats[child];
    if (atomic_load(&sleeper->is_asleep) && atomic_exchange(&sleeper->is_asleep, false))
      rp_semaphore_post(&sleeper->alarm);
  }
}

static void sleep_until_woken(seat *self) {
  atomic_store(&self->is_asleep, true);
  if (atomic_load(&self->unclaimed) > 0 && atomic_exchange(&self->is_asleep, false)) return;
  rp_semaphore_wait(&self->alarm);
}

static int await_chunk(int index) {
  seat *self = &pool.seats[index];
  int64_t since = rp_now_ns();
  for (int64_t step = 0;; step++) {
    int left = claim(self);
    if (left) return left;
    if (!rp_spin(step)) continue;
    if (rp_now_ns() - since < (atomic_load(&pool.holders) ? RP_BUSY_SPIN_NS : RP_IDLE_SPIN_NS))
      continue;
    sleep_until_woken(self);
    wake_children(index);
    since = rp_now_ns();
  }
}

static void *serve(void *data) {
  int self = (int)((seat *)data - pool.seats);
  for (;;) {
    int left = await_chunk(self);
    wake_children(self);
    rp_float_state_enter(pool.work.keep_subnormals);
    char *local = pool.locals + (size_t)(self - 1) * pool.local_stride;
    run_chunk(self, left, local);
    atomic_fetch_add(&pool.finished_chunks, 1 + drain(self, local));
  }
  return NULL;
}

static void start_workers(int count) {
  while (pool.workers < count) {
    seat *next = &pool.seats[pool.workers + 1];
    rp_semaphore_init(&next->alarm);
    pthread_t thread;
    rp_status status =
        rp_thread_start("redpoll-worker", RP_THREAD_STACK_BYTES, serve, next, &thread);
    if (status) {
      rp_status_free(status);
      return;
    }
    pthread_detach(thread);
    pool.workers++;
  }
}

static void drop_locals(void) {
  // Cleared first, so that the child of a fork at any moment can trust what it finds.
  char *locals = atomic_exchange(&pool.locals, NULL);
  rp_deallocate(locals, pool.locals_bytes);
  pool.locals_bytes = pool.local_stride = 0;
}

// Never empty, as a leak checker would not see a pointer to the end of a block.
static bool reserve_locals(size_t local_bytes) {
  size_t stride = (size_t)rp_max(rp_round_up((int64_t)local_bytes + !local_bytes, LINE_BYTES),
                                 (int64_t)pool.local_stride);
  size_t bytes = (size_t)rp_saturating_multiply((int64_t)stride, pool.workers);
  if (pool.locals && bytes <= pool.locals_bytes) return true;
  drop_locals();
  char *locals = rp_allocate(bytes);
  if (!locals) return false;
  pool.locals_bytes = bytes;
  pool.local_stride = stride;
  pool.locals = locals;
  return true;
}

// Returns how many threads will share the kernel, the caller included.
static int recruit(rp_pool_user *user, int wanted, int64_t cost_ns) {
  if (rp_max(cost_ns, user->cost_ns) >= RP_WAKE_NS) start_workers(wanted - 1);
  else if (atomic_load(&pool.seats[1].is_asleep)) return 1;
  if (!pool.workers || !reserve_locals(user->local_bytes)) return 1;
  if (!user->is_holding) atomic_fetch_add(&pool.holders, 1);
  user->is_holding = true;
  return (int)rp_min(wanted, pool.workers + 1);
}

static void await_workers(int chunks) {
  int64_t since = 0;
  for (int64_t step = 0; atomic_load(&pool.finished_chunks) < chunks; step++) {
    if (!rp_spin(step)) continue;
    int64_t now = rp_now_ns();
    if (!since) since = now;
    if (now - since > RP_BUSY_SPIN_NS) nanosleep(&(struct timespec){0, RP_IDLE_SPIN_NS}, NULL);
  }
}

static void share(split work, int seats, int64_t cost_ns, char *local) {
  int64_t worthwhile = rp_min(cost_ns / RP_CHUNK_NS, work.tasks) / seats;
  work.chunks_per_seat = (int)rp_max(1, rp_min(worthwhile, RP_CHUNKS_PER_THREAD));
  work.chunks = work.chunks_per_seat * seats;
  pool.work = work;
  atomic_store_explicit(&pool.finished_chunks, 0, memory_order_relaxed);
  atomic_store_explicit(&pool.seats_in_use, seats, memory_order_relaxed);
  // Children first, so that a worker never wakes one whose share is still to come.
  for (int i = seats - 1; i > 0; i--)
    atomic_store_explicit(&pool.seats[i].unclaimed, work.chunks_per_seat, memory_order_release);
  atomic_store(&pool.seats[0].unclaimed, work.chunks_per_seat);
  wake_children(0);
  await_workers(work.chunks - drain(0, local));
}

void rp_pool_run(rp_pool_user *user, rp_task_function *kernel, const void *closure, int64_t tasks,
                 int64_t cost_ns) {
  split work = {kernel, closure, .tasks = tasks, .keep_subnormals = user->keep_subnormals};
  while (work.tasks > 0) {
    int wanted = (int)rp_min(user->threads, rp_min(work.tasks, cost_ns / RP_SHARE_NS));
    int64_t alone = work.tasks;
    if (wanted > 1 && !atomic_exchange(&pool.is_taken, true)) {
      int seats = recruit(user, wanted, cost_ns);
      if (seats > 1) share(work, seats, cost_ns, user->local);
      if (pool.local_stride > KEPT_LOCAL_BYTES) drop_locals();
      atomic_store_explicit(&pool.is_taken, false, memory_order_release);
      if (seats > 1) return;
    } else if (wanted > 1 && cost_ns >= RP_WAKE_NS) {
      alone = rp_ceil_div(work.tasks, RP_CHUNKS_PER_THREAD); // Then ask again.
      cost_ns -= cost_ns / RP_CHUNKS_PER_THREAD;
    }
    kernel(closure, work.first, work.first + alone, user->local);
    work.first += alone;
    work.tasks -= alone;
  }
}

void rp_pool_leave(rp_pool_user *user) {
  if (user->is_holding) atomic_fetch_sub(&pool.holders, 1);
  user->is_holding = false;
}

void rp_pool_forget_workers(void) {
  for (int i = 0; i <= pool.workers + 1 && i < RP_MAX_THREADS; i++) {
    atomic_store(&pool.seats[i].unclaimed, 0);
    atomic_store(&pool.seats[i].is_asleep, false);
  }
  atomic_store(&pool.is_taken, false);
  drop_locals();
  pool.workers = 0;
  atomic_store(&pool.holders, 0);
}
