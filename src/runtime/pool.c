#include "runtime/pool.h"

#include <time.h>

#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/tuning.h"

enum { LINE_BYTES = 128, MAX_JOBS = 64, CHUNK_BITS = 6, CHUNK_MASK = (1 << CHUNK_BITS) - 1 };

// A share's number, above the count of its unclaimed chunks.
typedef _Atomic uint16_t offer;
_Static_assert(RP_MAX_THREADS << CHUNK_BITS <= 1 << 16 && (int)RP_MOST_CHUNKS <= CHUNK_MASK,
               "an offer must hold any share");

// A worker leaves IDLE by an exchange: to WORKING by itself, to RESERVED by rp_pool_schedule.
typedef enum { IDLE, WORKING, RESERVED, SCHEDULED } worker_state;

typedef struct {
  _Alignas(LINE_BYTES) offer offers[MAX_JOBS]; // By job, so that one line shows all its work.

  _Alignas(LINE_BYTES) atomic_bool is_asleep;
  rp_semaphore alarm;

  _Alignas(LINE_BYTES) atomic_int state;
  void (*task)(void *);
  void *task_data;
  bool task_keeps_subnormals;
  _Atomic(char *) local; // Null while it changes, so that the child of a fork can trust it.
  size_t local_bytes;
} worker;

// A kernel that is being shared. Only whoever set `is_taken` writes the plain fields. A worker
// reads them only after it has claimed a chunk, and the job cannot end before that worker reports.
typedef struct {
  _Alignas(LINE_BYTES) atomic_bool is_taken;

  _Alignas(LINE_BYTES) rp_task_function *function;
  const void *closure;
  const rp_pool_user *user;
  int64_t tasks;
  size_t local_bytes;
  int shares, chunks_per_share;
  int victim_stride, patience; // A thief gives up after `patience` empty shares in a row.
  bool keep_subnormals;
  bool is_backwards; // Each share's chunks run from the last to the first.
  _Alignas(LINE_BYTES) offer callers_offer;
  _Alignas(LINE_BYTES) atomic_int finished_chunks;
  _Atomic(char *) lent_local; // The caller's, once it only waits.

  _Alignas(LINE_BYTES) uint16_t owners[RP_MAX_THREADS]; // By share. Share 0 is the caller's.
} job;

static struct {
  _Alignas(LINE_BYTES) atomic_int worker_count;
  atomic_int job_limit;  // No job from here on was ever taken.
  atomic_int wake_limit; // Workers below this one are woken by their parents.
  atomic_int hardware_threads, full_cores;
  atomic_bool is_growing;
  _Alignas(LINE_BYTES) atomic_int holders; // Users between a shared kernel and rp_pool_leave.
  atomic_int scheduled_tasks;
  // The latest streak of kernels that were too short to wake workers for: its work, and its end.
  _Alignas(LINE_BYTES) _Atomic int64_t streak_ns, streak_end_ns;
  job jobs[MAX_JOBS];
  worker workers[RP_MAX_THREADS]; // From 1, so that worker `i` usually owns share `i`.
} pool;

// The kernel that a thread is in.
typedef struct scope {
  const rp_pool_user *user;
  bool is_shared;
  char *inner_local; // For the kernels that its tasks run. Null until one needs it.
  struct scope *outer;
} scope;

static _Thread_local scope *current_scope;

static void enter_scope(scope *s, const rp_pool_user *user, bool is_shared) {
  *s = (scope){user, is_shared, .outer = current_scope};
  current_scope = s;
}

static void leave_scope(const scope *s) {
  if (s->inner_local) rp_deallocate(s->inner_local, s->user->local_bytes);
  current_scope = s->outer;
}

static int peek(const atomic_int *value) {
  return atomic_load_explicit(value, memory_order_relaxed);
}

// Where part `index` of `parts` nearly equal ones begins.
static int64_t part_start(int64_t total, int64_t parts, int64_t index) {
  return total / parts * index + total % parts * index / parts;
}

// Returns the offer as it was before one chunk was taken, or 0 if it had none.
static int claim(offer *from) {
  uint16_t seen = atomic_load_explicit(from, memory_order_relaxed);
  while (seen & CHUNK_MASK)
    if (atomic_compare_exchange_weak(from, &seen, (uint16_t)(seen - 1))) return seen;
  return 0;
}

static offer *offer_of(job *j, int share) {
  return share ? &pool.workers[j->owners[share]].offers[j - pool.jobs] : &j->callers_offer;
}

static void run_chunk(const job *j, int claimed, void *local) {
  int chunks = j->shares * j->chunks_per_share;
  int left = claimed & CHUNK_MASK;
  int chunk = (claimed >> CHUNK_BITS) * j->chunks_per_share +
              (j->is_backwards ? left - 1 : j->chunks_per_share - left);
  int64_t begin = part_start(j->tasks, chunks, chunk);
  int64_t end = part_start(j->tasks, chunks, chunk + 1);
  if (begin < end) j->function(j->closure, begin, end, local);
}

// Runs the rest of one share, then what others have left. Returns the number of chunks.
static int drain(job *j, int share, int patience, void *local) {
  int done = 0;
  for (int visited = 0, misses = 0; visited < j->shares && misses <= patience; visited++) {
    misses++;
    for (int claimed; (claimed = claim(offer_of(j, share))); done++, misses = 0)
      run_chunk(j, claimed, local);
    share += j->victim_stride;
    if (share >= j->shares) share -= j->shares;
  }
  return done;
}

static void wake(worker *w) {
  if (atomic_load(&w->is_asleep) && atomic_exchange(&w->is_asleep, false))
    rp_semaphore_post(&w->alarm);
}

// Waking is a system call, so it spreads as a tree.
static void wake_children(int parent) {
  int limit = atomic_load(&pool.wake_limit);
  for (int child = 2 * parent + 1; child <= 2 * parent + 2 && child < limit; child++)
    if (atomic_load(&pool.workers[child].is_asleep) && peek(&pool.holders))
      wake(&pool.workers[child]);
}

// The first job after `last`, in a circle, that offers this worker a chunk. Or -1.
static int next_offer(worker *self, int last) {
  int limit = atomic_load(&pool.job_limit);
  for (int i = 0; i < limit; i++) {
    if (++last >= limit) last = 0;
    if (atomic_load(&self->offers[last]) & CHUNK_MASK) return last;
  }
  return -1;
}

static bool has_work(worker *self) {
  return next_offer(self, 0) >= 0 || atomic_load(&self->state) == SCHEDULED;
}

static void drop_local(worker *self) {
  rp_deallocate(atomic_exchange(&self->local, NULL), self->local_bytes);
  self->local_bytes = 0;
}

// Null on exhaustion.
static char *reserve_local(worker *self, size_t bytes) {
  if (self->local && bytes <= self->local_bytes) return self->local;
  drop_local(self);
  self->local_bytes = (size_t)rp_round_up((int64_t)bytes, LINE_BYTES);
  char *local = rp_allocate(self->local_bytes);
  self->local = local;
  return local;
}

static void sleep_until_woken(worker *self) {
  drop_local(self);
  atomic_store(&self->is_asleep, true);
  if (has_work(self) && atomic_exchange(&self->is_asleep, false)) return;
  rp_semaphore_wait(&self->alarm);
}

// A worker with no core of its own would spin at the cost of one that has work.
static int64_t spin_ns(int index) {
  if (index >= peek(&pool.full_cores)) return 0;
  return peek(&pool.holders) ? RP_BUSY_SPIN_NS : RP_IDLE_SPIN_NS;
}

static void await_work(int index) {
  worker *self = &pool.workers[index];
  int64_t since = 0;
  for (int64_t step = 0; !has_work(self); step++) {
    if (!rp_spin(step)) continue;
    int64_t now = rp_now_ns();
    if (!since) since = now;
    if (now - since < spin_ns(index)) continue;
    sleep_until_woken(self);
    wake_children(index);
    since = 0;
  }
}

// One step of a wait for a thread that is running tasks. Returns true now and then.
static bool wait_for_tasks(int64_t step, int64_t *since) {
  if (!rp_spin(step)) return false;
  int64_t now = rp_now_ns();
  if (!*since) *since = now;
  if (now - *since > RP_BUSY_SPIN_NS) nanosleep(&(struct timespec){0, RP_IDLE_SPIN_NS}, NULL);
  return true;
}

// A claimed chunk cannot be given back, so a worker without memory waits for the caller's.
static void run_in_lent_memory(job *j, int claimed) {
  char *local;
  for (int64_t step = 0, since = 0; !(local = atomic_exchange(&j->lent_local, NULL)); step++)
    wait_for_tasks(step, &since);
  run_chunk(j, claimed, local);
  atomic_store(&j->lent_local, local);
}

// Returns the number of chunks that it ran.
static int join_job(worker *self, job *j, int claimed) {
  rp_float_state_enter(j->keep_subnormals);
  scope inside;
  enter_scope(&inside, j->user, true);
  int done = 1;
  char *local = j->local_bytes ? reserve_local(self, j->local_bytes) : NULL;
  if (j->local_bytes && !local) {
    run_in_lent_memory(j, claimed);
  } else {
    run_chunk(j, claimed, local);
    done += drain(j, claimed >> CHUNK_BITS, j->patience, local);
  }
  leave_scope(&inside);
  return done;
}

static void *serve(void *data) {
  worker *self = data;
  int index = (int)(self - pool.workers);
  for (int number = 0;;) {
    await_work(index);
    wake_children(index);
    int state = IDLE;
    if (atomic_compare_exchange_strong(&self->state, &state, WORKING)) {
      number = next_offer(self, number);
      int claimed = number < 0 ? 0 : claim(&self->offers[number]);
      int done = claimed ? join_job(self, &pool.jobs[number], claimed) : 0;
      atomic_store_explicit(&self->state, IDLE, memory_order_release);
      if (done) atomic_fetch_add(&pool.jobs[number].finished_chunks, done);
    } else if (state == SCHEDULED) {
      rp_float_state_enter(self->task_keeps_subnormals);
      self->task(self->task_data);
      atomic_fetch_sub(&pool.scheduled_tasks, 1);
      atomic_store(&self->state, IDLE);
    }
  }
  return NULL;
}

// The child of a fork has lost the workers and the other callers. It keeps the local memory.
static void forget_threads(void) {
  for (int i = 1; i <= pool.worker_count + 1 && i < RP_MAX_THREADS; i++) {
    worker *w = &pool.workers[i];
    for (int number = 0; number < MAX_JOBS; number++) w->offers[number] = 0;
    w->is_asleep = false;
    w->state = IDLE;
  }
  for (int number = 0; number < pool.job_limit; number++) pool.jobs[number].is_taken = false;
  pool.worker_count = pool.wake_limit = pool.holders = pool.scheduled_tasks = 0;
  pool.is_growing = false;
}

static void set_up(void) {
  pthread_atfork(NULL, NULL, forget_threads);
  pool.hardware_threads = rp_usable_cores();
  pool.full_cores = (int)rp_max(rp_full_cores(), 2);
}

// Returns how many there are, which is fewer if the system refuses.
static int start_workers(int wanted) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int count = atomic_load(&pool.worker_count);
  if (count >= wanted) return count;
  pthread_once(&once, set_up);
  for (int64_t step = 0; atomic_exchange(&pool.is_growing, true); step++) rp_spin(step);
  for (count = pool.worker_count; count < wanted; pool.worker_count = ++count) {
    worker *next = &pool.workers[count + 1];
    rp_semaphore_init(&next->alarm);
    pthread_t thread;
    rp_status status =
        rp_thread_start("redpoll-worker", RP_THREAD_STACK_BYTES, serve, next, &thread);
    if (status) {
      rp_status_free(status);
      break;
    }
    pthread_detach(thread);
  }
  atomic_store(&pool.is_growing, false);
  return count;
}

// The one that the user had before, if it is free. Null if all are taken.
static job *take_job(rp_pool_user *user) {
  for (int i = 0; i < MAX_JOBS; i++) {
    int number = (user->last_job + i) % MAX_JOBS;
    if (atomic_exchange(&pool.jobs[number].is_taken, true)) continue;
    int limit = peek(&pool.job_limit);
    while (limit <= number && !atomic_compare_exchange_weak(&pool.job_limit, &limit, number + 1))
      continue;
    user->last_job = number;
    return &pool.jobs[number];
  }
  return NULL;
}

// 0.618 of `count`. Multiples of this fraction spread evenly round a circle, however many are
// taken.
static int golden_part(int count) { return (int)((int64_t)count * 40503 >> 16); }

// A thief that steps by this visits every share once, and a run of shares whose owners are busy
// elsewhere is found by all thieves, not only by its neighbours.
static int victim_stride(int shares) {
  for (int stride = golden_part(shares);; stride++) {
    int a = shares, b = stride;
    for (int rest; b; a = b, b = rest) rest = a % b;
    if (a == 1) return stride;
  }
}

// Prefers idle workers. Each job looks from a place of its own, so that it finds the same ones for
// its next kernel, and not those that another job is about to take.
static void choose_owners(job *j, int workers) {
  int start = golden_part((int)(j - pool.jobs) * workers), share = 1;
  int spare = workers - (j->shares - 1);
  for (int i = 0; share < j->shares; i++) {
    int index = 1 + (start + i) % workers;
    worker *w = &pool.workers[index];
    if (spare && (peek(&w->state) != IDLE || has_work(w))) spare--;
    else j->owners[share++] = (uint16_t)index;
  }
}

static void describe_job(job *j, const rp_pool_user *user, const rp_pool_kernel *kernel,
                         int shares) {
  int64_t share_ns = kernel->cost_ns / shares;
  int64_t chunks = rp_max(rp_min(share_ns / RP_CHUNK_NS, RP_USUAL_CHUNKS),
                          rp_min(share_ns / RP_LONG_CHUNK_NS, RP_MOST_CHUNKS));
  // A kernel that repeats starts where it last ended, with what is still in the cache.
  j->is_backwards =
      j->function == kernel->function && !j->is_backwards && share_ns <= RP_TURNING_SHARE_NS;
  j->function = kernel->function;
  j->closure = kernel->closure;
  j->user = user;
  j->tasks = kernel->tasks;
  j->local_bytes = kernel->needs_local ? user->local_bytes : 0;
  j->keep_subnormals = user->keep_subnormals;
  j->chunks_per_share = (int)rp_max(1, rp_min(chunks, rp_ceil_div(kernel->tasks, shares)));
  j->patience = (int)rp_min(share_ns / RP_WORK_PER_VICTIM_NS + 1, shares);
  if (j->shares != shares) j->victim_stride = victim_stride(shares);
  j->shares = shares;
  atomic_store_explicit(&j->finished_chunks, 0, memory_order_relaxed);
  atomic_store_explicit(&j->lent_local, NULL, memory_order_relaxed);
}

// The workers past the full cores add little and do not spin, so each must be worth waking.
static int64_t useful_threads(int64_t cost_ns) {
  return rp_max(peek(&pool.full_cores), cost_ns / RP_WAKE_NS);
}

static void post_job(job *j, int workers, int64_t cost_ns) {
  bool is_alone = peek(&pool.holders) == 1 && !peek(&pool.scheduled_tasks);
  int awake = (int)rp_min(j->shares, useful_threads(cost_ns));
  if (awake < j->shares) j->patience = j->shares; // Many shares have only thieves.
  if (is_alone) {
    // A needless store would take the line from the workers' caches.
    for (int share = 1; share < j->shares; share++)
      if (j->owners[share] != share) j->owners[share] = (uint16_t)share;
    if (peek(&pool.wake_limit) != awake) atomic_store(&pool.wake_limit, awake);
  } else {
    choose_owners(j, workers);
  }
  // Children first, so that a worker never wakes one whose share is still to come.
  for (int share = j->shares - 1; share > 0; share--)
    atomic_store_explicit(offer_of(j, share), (uint16_t)(share << CHUNK_BITS | j->chunks_per_share),
                          memory_order_release);
  atomic_store(&j->callers_offer, (uint16_t)j->chunks_per_share);
  if (is_alone) wake_children(0);
  else // The tree would stop at a busy worker.
    for (int share = 1; share < awake; share++) wake(&pool.workers[j->owners[share]]);
}

static void finish_job(job *j, char *local) {
  int chunks = j->shares * j->chunks_per_share - drain(j, 0, j->shares, local);
  bool has_lent = false;
  for (int64_t step = 0, since = 0; atomic_load(&j->finished_chunks) < chunks; step++) {
    if (!wait_for_tasks(step, &since) || has_lent) continue;
    atomic_store(&j->lent_local, local);
    has_lent = true;
  }
  atomic_store_explicit(&j->is_taken, false, memory_order_release);
}

int64_t rp_pool_most_threads(const rp_pool_kernel *kernel) {
  return rp_max(rp_min(kernel->tasks, kernel->cost_ns / RP_SHARE_NS), 1);
}

// Short programs that follow each other closely, as eager ops do, pay for waking workers together.
// A streak ends at a gap that would have put those to sleep again.
static bool is_in_long_streak(int64_t now_ns) {
  if (now_ns - pool.streak_end_ns > RP_IDLE_SPIN_NS) pool.streak_ns = 0;
  return pool.streak_ns >= RP_WAKE_NS;
}

static void extend_streak(int64_t start_ns) {
  int64_t end_ns = rp_now_ns();
  pool.streak_ns += end_ns - start_ns;
  pool.streak_end_ns = end_ns;
}

// Offers the kernel to workers. Null if it is better run alone, or must be. If that is only because
// they sleep, sets the time.
static job *share_kernel(rp_pool_user *user, const rp_pool_kernel *kernel,
                         int64_t *alone_since_ns) {
  int wanted = (int)rp_min(user->threads, rp_pool_most_threads(kernel));
  if (wanted <= 1) return NULL;
  int workers = atomic_load(&pool.worker_count);
  bool may_wake = rp_max(kernel->cost_ns, user->cost_ns) >= RP_WAKE_NS;
  if (!may_wake && (!workers || atomic_load(&pool.workers[1].is_asleep))) {
    int64_t now_ns = rp_now_ns();
    may_wake = is_in_long_streak(now_ns);
    if (!may_wake) {
      *alone_since_ns = now_ns;
      return NULL;
    }
  }
  if (may_wake) {
    bool has_rivals = peek(&pool.holders) > user->is_holding || peek(&pool.scheduled_tasks);
    workers = start_workers((has_rivals ? user->threads : wanted) - 1);
  }
  workers = (int)rp_min(workers, user->threads - 1);
  job *j = workers ? take_job(user) : NULL;
  if (!j) return NULL;
  if (!user->is_holding) atomic_fetch_add(&pool.holders, 1);
  user->is_holding = true;
  // More threads than the machine has stand for a larger one, so they cut the work as it would.
  if (user->threads <= peek(&pool.hardware_threads))
    wanted = (int)rp_min(wanted, useful_threads(kernel->cost_ns));
  describe_job(j, user, kernel, (int)rp_min(wanted, workers + 1));
  post_job(j, workers, kernel->cost_ns);
  return j;
}

bool rp_pool_run(rp_pool_user *user, const rp_pool_kernel *kernel) {
  if (kernel->tasks <= 0) return true;
  scope inside, *outer = current_scope && current_scope->user == user ? current_scope : NULL;
  char *local = user->local;
  if (outer && kernel->needs_local && user->local_bytes) {
    if (!outer->inner_local) outer->inner_local = rp_allocate(user->local_bytes);
    local = outer->inner_local;
    if (!local) return false;
  }
  bool is_in_shared = outer && outer->is_shared;
  int64_t alone_since_ns = 0;
  job *j = is_in_shared ? NULL : share_kernel(user, kernel, &alone_since_ns);
  enter_scope(&inside, user, is_in_shared || j);
  if (j) finish_job(j, local);
  else kernel->function(kernel->closure, 0, kernel->tasks, local);
  leave_scope(&inside);
  if (alone_since_ns) extend_streak(alone_since_ns);
  return true;
}

bool rp_pool_is_sharing(const rp_pool_user *user) {
  return current_scope && current_scope->user == user && current_scope->is_shared;
}

void rp_pool_leave(rp_pool_user *user) {
  if (user->is_holding) atomic_fetch_sub(&pool.holders, 1);
  user->has_shared |= user->is_holding;
  user->is_holding = false;
}

bool rp_pool_is_asleep(void) {
  for (int index = pool.worker_count; index > 0; index--)
    if (!pool.workers[index].is_asleep) return false;
  return true;
}

void rp_pool_schedule(const rp_options *options, void (*task)(void *), void *data) {
  for (int index = 1; index < options->threads && start_workers(index) >= index; index++) {
    worker *w = &pool.workers[index];
    int state = IDLE;
    if (peek(&w->state) != IDLE || !atomic_compare_exchange_strong(&w->state, &state, RESERVED))
      continue;
    w->task = task;
    w->task_data = data;
    w->task_keeps_subnormals = options->keep_subnormals;
    atomic_fetch_add(&pool.scheduled_tasks, 1);
    atomic_store(&w->state, SCHEDULED);
    wake(w);
    return;
  }
  task(data);
}
