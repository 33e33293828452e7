// Each back end computes what loop IR means, to the bit: compiled random functions leave the same
// memory and result as the interpreter, and touch nothing beyond the end of their buffers.
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/check.h"
#include "support/loop_interpreter.h"
#include "support/machines.h"
#include "support/random_loop.h"

enum { MAX_FAILURES = 10, FENCE_BYTES = 1 << 16 };

typedef struct {
  rp_target target;
  uint64_t seed;
  bool lists;
  char *input, *output;
} trial;

static char current[64];

static void name_the_culprit(int number) {
  signal(number, SIG_DFL);
  if (write(STDERR_FILENO, current, strlen(current)) < 0) _exit(1);
}

static char *before_a_fence(void) {
  char *pages = mmap(NULL, 2 * FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(pages, FENCE_BYTES, PROT_READ | PROT_WRITE) == 0);
  return pages + FENCE_BYTES - LOOP_BUFFER_BYTES;
}

static int64_t mix(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f) {
  return (int64_t)rp_hash_bytes(0, (int64_t[]){a, b, c, d, e, f}, 6 * sizeof a);
}

static void run_trial(rp_arena *arena, void *context) {
  const trial *t = context;
  rp_loop_program *program = random_loop_program(arena, t->target.vector_bytes, t->seed);
  rp_loop_verify(program);
  if (t->lists) {
    rp_text text = {.arena = arena};
    rp_loop_print(program, &text);
    rp_jit_print(program, &t->target, &text);
    fputs(text.data, stderr);
  }
  int64_t input = (intptr_t)t->input, output = (intptr_t)t->output;
  int64_t arguments[] = {input,
                         output,
                         input - LOOP_FAR_BYTES,
                         output + LOOP_FAR_BYTES,
                         (intptr_t)mix,
                         (int64_t)rp_hash_mix(t->seed, 1)};
  memcpy(t->output, t->input, LOOP_BUFFER_BYTES);
  int64_t result = interpret_loop(program, (int)program->functions.count - 1, arguments);
  const char *expected = rp_arena_copy(arena, t->output, LOOP_BUFFER_BYTES, 1);

  memcpy(t->output, t->input, LOOP_BUFFER_BYTES);
  kernel_call call = {rp_jit_compile(program, &t->target)};
  memcpy(call.arguments, arguments, sizeof arguments);
  run_kernels(arena, t->target.isa, true, &call, 1);
  for (int i = 0; i < LOOP_BUFFER_BYTES; i += 4) {
    uint32_t wanted, found;
    memcpy(&wanted, expected + i, 4);
    memcpy(&found, t->output + i, 4);
    if (wanted != found)
      rp_fail(arena, RP_INTERNAL, "the word at %d is %#x, not %#x", i, found, wanted);
  }
  if (call.result != result)
    rp_fail(arena, RP_INTERNAL, "the result is %#" PRIx64 ", not %#" PRIx64, call.result, result);
}

// A loop and a branch that are longer than AArch64's conditional jumps reach.
static void check_long_jumps(rp_arena *arena, void *target) {
  enum { STEPS = 140000, TRIPS = 4 };
  rp_loop_program *program = rp_loop_program_new(arena, 16);
  rp_loop *f = rp_loop_function(program, "long", 1);
  rp_ref x = rp_loop_parameter(f, 0), one = rp_loop_i64(f, 1);
  rp_loop_begin(f);
  rp_ref trip = rp_loop_carry(f, one), carried = rp_loop_carry(f, x), y = carried;
  rp_loop_if(f, rp_loop_binary(f, RP_LOOP_NE, trip, rp_loop_i64(f, 2)), false);
  for (int i = 0; i < STEPS; i++)
    y = rp_loop_binary(f, RP_LOOP_ADD, rp_loop_binary(f, RP_LOOP_XOR, y, x), trip);
  rp_loop_else(f, &y, 1);
  y = carried;
  rp_loop_end_if(f, &y, 1);
  rp_loop_exit_unless(f, rp_loop_binary(f, RP_LOOP_LT, trip, rp_loop_i64(f, TRIPS)));
  rp_loop_next(f, trip, rp_loop_binary(f, RP_LOOP_ADD, trip, one));
  rp_loop_next(f, carried, y);
  rp_loop_end(f);
  int function = rp_loop_finish(f, y);

  kernel_call call = {rp_jit_compile(program, target), {current}};
  run_kernels(arena, ((rp_target *)target)->isa, true, &call, 1);
  CHECK(call.result == interpret_loop(program, function, (int64_t[]){(intptr_t)current}));
}

int main(int argc, char **argv) {
  const char *obstacle = machines_start(argc, argv);
  if (obstacle) return check_skip(obstacle);
  seed_range seeds = chosen_seeds(3000, 60000);
  trial t = {
      .lists = seeds.first == seeds.last, .input = before_a_fence(), .output = before_a_fence()};
  signal(SIGSEGV, name_the_culprit);
  signal(SIGILL, name_the_culprit);
  int failures = 0;
  for (t.seed = seeds.first; t.seed <= seeds.last && failures < MAX_FAILURES; t.seed++) {
    if (t.seed % 64 == 0 || t.seed == seeds.first) random_loop_input(t.input, t.seed / 64);
    for (rp_isa isa = RP_ISA_NONE + 1; isa < RP_ISA_COUNT; isa++) {
      if (!can_run(isa) || is_emulated(isa) != is_any_emulated()) continue;
      t.target = rp_target_for(isa);
      snprintf(current, sizeof current, "on %s with REDPOLL_TEST_SEEDS=%" PRIu64 "\n",
               t.target.name, t.seed);
      rp_arena arena = {0};
      failures += !CHECK_OK(rp_annotate(rp_arena_run(&arena, run_trial, &t), "%s", current));
      rp_arena_destroy(&arena);
    }
  }
  rp_arena arena = {0};
  if (!is_any_emulated()) CHECK_OK(rp_arena_run(&arena, check_long_jumps, &t.target));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
