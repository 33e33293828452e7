// The scheduler and its policies, against definitions that share no code with them.
#include <stdio.h>

#include "schedule/policies.h"
#include "support/check.h"
#include "support/random_dag.h"

static bool can_run(const rp_dag *dag, const bool *has_run, uint32_t op) {
  bool can = !has_run[op];
  for (size_t i = 0; i < rp_dag_predecessors(dag, op).count; i++)
    can &= has_run[rp_dag_predecessors(dag, op).at[i]];
  for (uint32_t other = 0; other < op; other++)
    can &= has_run[other] || dag->ops.at[other].phase == dag->ops.at[op].phase;
  return can;
}

static int64_t bytes_during(const rp_dag *dag, const bool *has_run, uint32_t op) {
  int64_t bytes = dag->ops.at[op].own_bytes;
  for (size_t b = 0; b < dag->buffers.count; b++) {
    rp_id_view users = rp_dag_users(dag, b);
    bool has_begun = false, is_needed = false;
    for (size_t i = 0; i < users.count; i++) {
      has_begun |= has_run[users.at[i]] || users.at[i] == op;
      is_needed |= !has_run[users.at[i]];
    }
    if (has_begun && is_needed) bytes += dag->buffers.at[b].size_bytes;
  }
  return bytes;
}

// Checks that the order is whole and valid, and that its peak is as the scheduler says.
static int64_t checked_peak(const rp_dag *dag, const rp_scheduler *scheduler) {
  rp_id_view order = rp_scheduler_order(scheduler);
  bool *has_run = RP_NEW_ARRAY(dag->arena, bool, dag->ops.count), is_valid = true;
  int64_t peak = 0;
  for (size_t i = 0; i < order.count; i++) {
    is_valid &= can_run(dag, has_run, order.at[i]);
    peak = rp_max(peak, bytes_during(dag, has_run, order.at[i]));
    has_run[order.at[i]] = true;
  }
  CHECK(is_valid && order.count == dag->ops.count && !rp_scheduler_has_ops_left(scheduler));
  CHECK(peak == rp_scheduler_peak_bytes(scheduler) && rp_scheduler_live_bytes(scheduler) == 0);
  return peak;
}

// The least peak of any order, by way of the least for each set of ops that can have run.
static int64_t optimum(const rp_dag *dag) {
  size_t count = dag->ops.count, sets = (size_t)1 << count;
  int64_t *least = RP_NEW_ARRAY(dag->arena, int64_t, sets);
  for (size_t set = 1; set < sets; set++) least[set] = INT64_MAX;
  bool has_run[16];
  for (size_t set = 0; set < sets; set++) {
    if (least[set] == INT64_MAX) continue;
    for (size_t op = 0; op < count; op++) has_run[op] = set >> op & 1;
    for (uint32_t op = 0; op < count; op++) {
      int64_t *next = &least[set | (size_t)1 << op];
      if (can_run(dag, has_run, op))
        *next = rp_min(*next, rp_max(least[set], bytes_during(dag, has_run, op)));
    }
  }
  return least[sets - 1];
}

static bool is_listed(rp_id_view ids, uint32_t op) {
  size_t times = 0;
  for (size_t i = 0; i < ids.count; i++) times += ids.at[i] == op;
  return times == 1;
}

// Checks every answer of the scheduler against the ops that it says have run.
static void check_state(const rp_dag *dag, const rp_scheduler *scheduler) {
  bool *has_run = RP_NEW_ARRAY(dag->arena, bool, dag->ops.count), agrees = true;
  rp_id_view order = rp_scheduler_order(scheduler), ready = rp_scheduler_ready(scheduler);
  for (size_t i = 0; i < order.count; i++) has_run[order.at[i]] = true;
  for (uint32_t op = 0; op < dag->ops.count; op++) {
    bool can = can_run(dag, has_run, op);
    agrees &= can == rp_scheduler_is_ready(scheduler, op) && can == is_listed(ready, op);
    agrees &= !can || rp_scheduler_bytes_during(scheduler, op) == bytes_during(dag, has_run, op);
  }
  CHECK(agrees && rp_scheduler_has_ops_left(scheduler) == (order.count < dag->ops.count));
}

static void wander(const rp_dag *dag, rp_scheduler *scheduler, size_t steps, uint64_t seed) {
  for (size_t i = 0; i < steps && rp_scheduler_has_ops_left(scheduler); i++) {
    rp_id_view ready = rp_scheduler_ready(scheduler);
    rp_scheduler_take(scheduler, ready.at[rp_hash_mix(seed, i) % ready.count], NULL);
    check_state(dag, scheduler);
  }
}

static bool has_order(const rp_scheduler *scheduler, const uint32_t *ops, size_t count) {
  rp_id_view order = rp_scheduler_order(scheduler);
  return order.count == count && !memcmp(order.at, ops, count * sizeof *ops);
}

static void check_snapshots(rp_arena *arena, uint64_t seed) {
  rp_dag dag = random_dag(arena, seed, 1 + seed % 40, 8);
  rp_scheduler *original = rp_scheduler_new(&dag);
  wander(&dag, original, dag.ops.count / 2, seed);
  rp_id_view so_far = rp_scheduler_order(original);
  uint32_t *prefix = rp_arena_copy(arena, so_far.at, so_far.count, sizeof *prefix);

  rp_scheduler *kept = rp_scheduler_snapshot(original), *other = rp_scheduler_snapshot(original);
  wander(&dag, other, SIZE_MAX, seed + 1);
  checked_peak(&dag, other);
  CHECK(has_order(original, prefix, so_far.count));
  wander(&dag, original, SIZE_MAX, seed + 2);
  checked_peak(&dag, original);
  CHECK(has_order(kept, prefix, so_far.count));
  check_state(&dag, kept);

  rp_scheduler_restore(original, kept);
  wander(&dag, original, SIZE_MAX, seed + 1);
  CHECK(has_order(original, rp_scheduler_order(other).at, dag.ops.count));
}

// Returns the peak of the default policy as a share of that of program order, or of the optimum.
static double check_policies(rp_arena *arena, uint64_t seed, uint32_t count, bool is_exhaustive) {
  rp_dag dag = random_dag(arena, seed, count, 2 + seed % 23);
  const rp_scheduler *written = rp_order_as_written(&dag), *found = rp_order_for_memory(&dag);
  bool is_in_order = true;
  for (uint32_t op = 0; op < count; op++) is_in_order &= rp_scheduler_order(written).at[op] == op;
  CHECK(is_in_order);
  int64_t before = checked_peak(&dag, written), after = checked_peak(&dag, found);
  CHECK_MESSAGE(after < before || has_order(found, rp_scheduler_order(written).at, count),
                "seed %llu", (unsigned long long)seed);
  if (!is_exhaustive) return (double)after / (double)before;
  int64_t least = optimum(&dag);
  CHECK(after >= least);
  return (double)after / (double)least;
}

static void test_random_graphs(rp_arena *arena, void *unused) {
  (void)unused;
  seed_range seeds = chosen_seeds(300, 5000);
  double small = 0, worst = 0, large = 0, count = (double)(seeds.last - seeds.first + 1);
  rp_arena mark = *arena;
  for (uint64_t seed = seeds.first; seed <= seeds.last; seed++) {
    check_snapshots(arena, seed);
    double ratio = check_policies(arena, seed, 12 - seed % 5, true);
    small += ratio;
    worst = ratio > worst ? ratio : worst;
    large += check_policies(arena, seed, 13 + seed % 150, false);
    rp_arena_rewind(arena, &mark);
  }
  printf("8 to 12 ops: %.4f of the optimum on average, %.3f at worst\n", small / count, worst);
  printf("13 to 162 ops: %.3f of program order on average\n", large / count);
  CHECK(small / count <= 1.05);
}

// A fork into two branches, from an op with two results, and their join.
static rp_dag diamond(rp_arena *arena, bool is_tangled) {
  rp_dag dag = {arena};
  uint32_t results[] = {rp_dag_add_buffer(&dag, 1), rp_dag_add_buffer(&dag, 1)};
  rp_dag_add_op(&dag, RP_BODY, 0);
  for (int i = 0; i < 2; i++) rp_dag_use(&dag, results[i]);
  for (int i = 0; i < 2; i++) {
    rp_dag_add_op(&dag, RP_BODY, 0);
    rp_dag_follow(&dag, 0);
    rp_dag_use(&dag, results[i]);
    if (!i) rp_dag_await(&dag, results[1]);
  }
  rp_dag_add_op(&dag, RP_BODY, 0);
  for (uint32_t op = 1; op <= 2; op++) rp_dag_follow(&dag, op);
  if (is_tangled) rp_dag_use(&dag, results[1]);
  rp_dag_finish(&dag);
  return dag;
}

typedef struct {
  rp_scheduler *scheduler, *snapshot;
  uint32_t op;
} request;

static void make_request(rp_arena *arena, void *data) {
  (void)arena;
  const request *r = data;
  if (r->snapshot) rp_scheduler_restore(r->scheduler, r->snapshot);
  else rp_scheduler_take(r->scheduler, r->op, NULL);
}

static void test_errors(rp_arena *arena, void *unused) {
  (void)unused;
  rp_dag dag = diamond(arena, false), empty = {arena};
  rp_dag_finish(&empty);
  rp_scheduler *s = rp_scheduler_new(&dag);
  CHECK_ERROR(rp_arena_run(arena, make_request, &(request){s, .op = 1}), "op 1: it is not ready");
  CHECK_OK(rp_arena_run(arena, make_request, &(request){s, .op = 0}));
  CHECK_ERROR(rp_arena_run(arena, make_request, &(request){s, .op = 0}), "scheduled already");
  CHECK_ERROR(rp_arena_run(arena, make_request, &(request){s, .op = 4}), "no such op");
  CHECK_ERROR(rp_arena_run(arena, make_request, &(request){s, rp_scheduler_new(&empty)}),
              "another graph");
  check_state(&dag, s);
  CHECK(rp_scheduler_ready(s).count == 2);
  CHECK(!rp_scheduler_has_ops_left(rp_order_for_memory(&empty)));
}

static void test_waiting(rp_arena *arena, void *unused) {
  (void)unused;
  rp_dag dag = diamond(arena, false);
  CHECK(has_order(rp_order_as_written(&dag), (uint32_t[]){0, 2, 1, 3}, 4));
  dag = diamond(arena, true); // Now op 1 awaits a buffer that its own successor uses.
  CHECK(has_order(rp_order_as_written(&dag), (uint32_t[]){0, 2, 1, 3}, 4));
}

// Far wider than a window of the search, and with sizes whose sum overflows.
static void test_breadth_first(rp_arena *arena, void *size_bytes) {
  enum { BRANCHES = 100 };
  rp_dag dag = {arena};
  for (uint32_t op = 0; op < 3 * BRANCHES; op++) {
    rp_dag_add_op(&dag, RP_BODY, 0);
    if (op < BRANCHES) rp_dag_add_buffer(&dag, *(int64_t *)size_bytes);
    else rp_dag_follow(&dag, op % BRANCHES);
    rp_dag_use(&dag, op % BRANCHES);
  }
  rp_dag_finish(&dag);
  CHECK(checked_peak(&dag, rp_order_for_memory(&dag)) == dag.buffers.at[0].size_bytes);
}

int main(void) {
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, test_errors, NULL));
  CHECK_OK(rp_arena_run(&arena, test_waiting, NULL));
  CHECK_OK(rp_arena_run(&arena, test_breadth_first, &(int64_t){1000}));
  CHECK_OK(rp_arena_run(&arena, test_breadth_first, &(int64_t){INT64_MAX / 8}));
  CHECK_OK(rp_arena_run(&arena, test_random_graphs, NULL));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
