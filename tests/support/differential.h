// Compares some way of running programs with the evaluator.
#pragma once

#include "support/random_program.h"

typedef struct {
  test_program program;
  rp_bytes text;
  const rp_tensor *expected;
} trial;

// Fails the arena if something is wrong.
typedef void trial_check(rp_arena *arena, const trial *t);

// Checks the random programs with seeds below `quick_count`, or `full_count` under
// REDPOLL_TEST_FULL=1, or those that REDPOLL_TEST_SEEDS names, as "7" or "100-199". Each runs in a
// process of its own, so a crash or a hang is one failure. A failing program is shrunk and printed.
void check_random_programs(trial_check *check, uint64_t quick_count, uint64_t full_count,
                           scatter_order order);

// 1, 7 or 64, for a check that runs each program on one number of threads.
int threads_for(const trial *t);

rp_bytes module_text(rp_arena *arena, const rp_module *module);

// The results, in the arena. Only the data of `arguments` is used.
rp_tensor *evaluate(rp_arena *arena, const rp_module *module, const rp_tensor *arguments);

// Fails the arena, naming `what` and the first element that is wrong.
void require_close(rp_arena *arena, const char *what, rp_tensor expected, const void *actual,
                   tolerance allowed);
