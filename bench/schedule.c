// Times the scheduler's policies, and the whole planner, on 10,000 and 100,000 ops. Fails if ten
// times the ops take the scheduler more than fifteen times as long.
#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ir/build.h"
#include "plan/plan.h"
#include "schedule/policies.h"
#include "support/random_dag.h"

enum { SMALL = 10000, LARGE = 100000, ROUNDS = 5, MOST_RATIO = 15 };

static double processor_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static rp_dag narrow(rp_arena *arena, uint32_t count) { return random_dag(arena, 0, count, 10); }
static rp_dag wide(rp_arena *arena, uint32_t count) { return random_dag(arena, 0, count, 1000); }

// A forward pass whose every value the backward pass reads.
static rp_dag gradient(rp_arena *arena, uint32_t count) {
  rp_dag dag = {arena};
  for (uint32_t op = 0; op < count; op++) {
    rp_dag_add_op(&dag, RP_BODY, 0);
    rp_dag_use(&dag, rp_dag_add_buffer(&dag, 1024));
    if (op) rp_dag_follow(&dag, op - 1);
    if (op) rp_dag_use(&dag, op - 1);
    if (op >= count / 2) rp_dag_follow(&dag, count - 1 - op);
    if (op >= count / 2) rp_dag_use(&dag, count - 1 - op);
  }
  rp_dag_finish(&dag);
  return dag;
}

// All branches start before any ends.
static rp_dag breadth_first(rp_arena *arena, uint32_t count) {
  rp_dag dag = {arena};
  for (uint32_t op = 0; op < count; op++) {
    rp_dag_add_op(&dag, RP_BODY, 0);
    if (op < count / 2) rp_dag_add_buffer(&dag, 1024);
    else rp_dag_follow(&dag, op - count / 2);
    rp_dag_use(&dag, op % (count / 2));
  }
  rp_dag_finish(&dag);
  return dag;
}

// Products, written breadth first, so that every pass of the planner has work.
static rp_module *products(rp_arena *arena, uint32_t count) {
  rp_module *module = RP_NEW(arena, rp_module);
  *module = (rp_module){arena, .main = RP_NEW(arena, rp_function)};
  RP_PUSH(arena, module->functions, module->main);
  rp_builder b = {.module = module, .arena = arena};
  rp_type type = {RP_F32, rp_dims_filled(arena, 2, 64)};
  rp_dot dot = {.lhs_contracting = RP_DIMS(1), .rhs_contracting = RP_DIMS(0)};
  rp_value *x = rp_open_region(&b, &type, 1)->parameters.at[0], *total = x;
  rp_values factors = rp_values_new(arena, count / 2);
  for (size_t i = 0; i < factors.count; i++) factors.at[i] = rp_build_dot(&b, x, x, dot, RP_F32);
  for (size_t i = 0; i < factors.count; i++)
    total = rp_build_dot(&b, total, factors.at[i], dot, RP_F32);
  module->main->body = rp_close_region(&b, RP_VALUES(total));
  return module;
}

typedef struct {
  const char *name;
  rp_dag (*make)(rp_arena *, uint32_t count); // Null for the planner.
} family;

typedef struct {
  const family *family;
  uint32_t count;
  double seconds;
} timing;

static void time_once(rp_arena *arena, void *data) {
  timing *t = data;
  rp_dag dag = t->family->make ? t->family->make(arena, t->count) : (rp_dag){0};
  rp_module *module = t->family->make ? NULL : products(arena, t->count);
  double start = processor_seconds();
  if (module) {
    rp_target target = rp_target_for(RP_ISA_AVX2);
    rp_plan_module(module, &target, NULL);
  } else {
    rp_order_as_written(&dag);
    rp_order_for_memory(&dag);
  }
  t->seconds = processor_seconds() - start;
}

// In a process of its own. Otherwise only the small size would run in memory that malloc had kept.
static double time_in_child(const family *of, uint32_t count) {
  timing t = {of, count, NAN};
  int ends[2];
  if (pipe(ends) != 0) return NAN;
  if (fork() == 0) {
    if (rp_arena_run(&(rp_arena){0}, time_once, &t)) _exit(1);
    _exit(write(ends[1], &t.seconds, sizeof t.seconds) < 0);
  }
  close(ends[1]);
  if (read(ends[0], &t.seconds, sizeof t.seconds) < 0) perror("read");
  close(ends[0]);
  wait(NULL);
  return t.seconds;
}

int main(void) {
  static const family families[] = {{"random, narrow", narrow},
                                    {"random, wide", wide},
                                    {"gradient", gradient},
                                    {"breadth first", breadth_first},
                                    {"whole planner"}};
  bool is_linear = true;
  printf("%-16s %10d ops %10d ops   ratio\n", "", SMALL, LARGE);
  for (size_t f = 0; f < RP_COUNT_OF(families); f++) {
    double small = NAN, large = NAN;
    for (int i = 0; i < ROUNDS; i++) {
      small = fmin(small, time_in_child(&families[f], SMALL));
      large = fmin(large, time_in_child(&families[f], LARGE));
    }
    double ratio = large / small;
    printf("%-16s %11.2f ms %11.2f ms %7.1f\n", families[f].name, 1e3 * small, 1e3 * large, ratio);
    is_linear &= !families[f].make || ratio <= MOST_RATIO;
  }
  return !is_linear;
}
