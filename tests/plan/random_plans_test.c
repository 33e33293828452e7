// Plans of random programs: values that are live together never overlap, and scratch memory is
// close to the live peak. Squeezed by a memory limit, a program fits and gives the same bits.
#include <stdio.h>
#include <stdlib.h>

#include "compiler/compiler.h"
#include "compiler/signature.h"
#include "opt/optimize.h"
#include "plan/memory/usage.h"
#include "read/read.h"
#include "support/check.h"
#include "support/differential.h"

static rp_plan *plan_of(rp_arena *arena, rp_bytes text) {
  rp_module *module = rp_read_module(arena, text, "random.mlir");
  const bool *is_donated = rp_donated_parameters(module);
  rp_optimize(module);
  rp_target target = rp_target_for(RP_ISA_AVX2);
  return rp_plan_module(module, &target, is_donated);
}

static bool overlap(const rp_slot *a, const rp_slot *b) {
  bool is_scratch = a->kind == RP_SLOT_SCRATCH;
  if (a == b || a->kind != b->kind || (!is_scratch && a->at != b->at)) return false;
  int64_t distance = is_scratch ? b->at - a->at : b->offset_bytes - a->offset_bytes;
  return distance < a->size_bytes && -distance < b->size_bytes;
}

static void require_apart(const rp_plan *plan, const rp_function_plan *function) {
  const rp_values *results = &function->body.region->results;
  for (size_t i = 0; i < function->residences.count; i++) {
    const rp_residence *a = &function->residences.at[i];
    const rp_slot *slot = rp_placement_of(plan, a->value)->slot;
    if (slot->kind == RP_SLOT_SCRATCH)
      RP_ASSERT(plan->arena, slot->at + slot->size_bytes <= function->scratch_bytes);
    if (slot->kind == RP_SLOT_RESULT)
      RP_ASSERT(plan->arena, slot->offset_bytes + slot->size_bytes <=
                                 rp_type_bytes(results->at[slot->at]->type));
    for (size_t k = 0; k < i; k++) {
      const rp_residence *b = &function->residences.at[k];
      bool meet = a->time.first / 2 <= b->time.last / 2 && b->time.first / 2 <= a->time.last / 2;
      RP_ASSERT(plan->arena, !meet || !overlap(slot, rp_placement_of(plan, b->value)->slot));
    }
  }
}

static rp_status compile_within(const trial *t, int64_t limit_bytes, rp_program **program) {
  rp_compiler compiler = {.options = {.threads = threads_for(t),
                                      .keep_subnormals = true,
                                      .verify = true,
                                      .memory_limit_bytes = limit_bytes}};
  rp_status status = rp_target_host(&compiler.target);
  return status ? status : rp_compile(&compiler, t->text, "random.mlir", program);
}

// What a refusal says that the program needs.
static int64_t least_limit(rp_arena *arena, const trial *t) {
  rp_program *program = NULL;
  rp_status refusal = compile_within(t, 1, &program);
  rp_program_release(program);
  if (!refusal) return 1;
  if (rp_status_code(refusal) != RP_RESOURCE_EXHAUSTED) rp_throw(arena, refusal);
  int64_t bytes = strtoll(strstr(rp_status_message(refusal), "needs ") + 6, NULL, 10);
  rp_status_free(refusal);
  return bytes;
}

static void **run_within(rp_arena *arena, const trial *t, int64_t limit_bytes) {
  rp_program *program;
  rp_status status = compile_within(t, limit_bytes, &program);
  if (status) rp_throw(arena, status);
  int64_t bytes =
      (int64_t)(program->scratch_bytes + program->constant_bytes + program->local_bytes);
  void **arguments = RP_NEW_ARRAY(arena, void *, program->parameter_count);
  for (size_t p = 0; p < program->parameter_count; p++) {
    arguments[p] = t->program.arguments[p].data;
    bytes += program->parameters[p].shape.size_bytes;
  }
  void **results = RP_NEW_ARRAY(arena, void *, program->result_count);
  for (size_t r = 0; r < program->result_count; r++) {
    int64_t size = program->results[r].shape.size_bytes;
    char *memory = rp_arena_array(arena, (size_t)size + RP_BUFFER_ALIGNMENT, 1);
    results[r] = memory + -(uintptr_t)memory % RP_BUFFER_ALIGNMENT;
    if (program->results[r].donor < 0) bytes += size;
  }
  status = rp_program_run(program, arguments, results);
  rp_program_release(program);
  if (status) rp_throw(arena, status);
  RP_ASSERT(arena, !limit_bytes || bytes <= limit_bytes);
  return results;
}

static void check_plan(rp_arena *arena, const trial *t) {
  const rp_plan *plan = plan_of(arena, t->text);
  for (size_t f = 0; f < plan->module->functions.count; f++)
    require_apart(plan, &plan->functions[f]);

  void **free_results = run_within(arena, t, 0);
  void **squeezed = run_within(arena, t, least_limit(arena, t));
  for (size_t r = 0; r < t->program.module->main->body->results.count; r++)
    require_close(arena, rp_format(arena, "under a limit, result %zu", r),
                  (rp_tensor){t->expected[r].type, free_results[r]}, squeezed[r], (tolerance){0});
}

typedef struct {
  rp_plan *plan;
  int64_t limit_bytes;
} fitting;

static void fit(rp_arena *arena, void *data) {
  (void)arena;
  fitting *f = data;
  f->plan = rp_fit_plan(f->plan, f->limit_bytes, NULL, NULL);
}

// Also makes sure that the programs are such that the checks above can fail.
static void test_sizes(rp_arena *arena, void *unused) {
  (void)unused;
  int count = 0, borrowing = 0, shrunk = 0;
  double ratios = 0;
  rp_arena mark = *arena;
  for (uint64_t seed = 0; seed < 1000; seed += 16, rp_arena_rewind(arena, &mark)) {
    rp_plan *plan = plan_of(
        arena, module_text(arena, random_program(arena, seed + 15, SCATTERS_IN_ORDER).module));
    const rp_function_plan *main = &plan->functions[rp_function_number(plan, plan->module->main)];
    rp_timeline timeline = rp_function_timeline(plan, main);
    rp_live_bytes peak =
        timeline.at[rp_moment_of(&timeline, rp_peak_time(plan, main, RP_TEMPORARIES))];
    if (rp_measure_bytes(peak, RP_TEMPORARIES) < 16 << 10) continue;
    count++;
    borrowing += peak.borrowed_bytes > 0;
    ratios += (double)main->scratch_bytes / (double)rp_measure_bytes(peak, RP_TEMPORARIES);
    CHECK_MESSAGE(main->scratch_bytes <= rp_measure_bytes(peak, RP_TEMPORARIES) * 5 / 4, "seed %d",
                  (int)seed + 15);
    rp_status status =
        rp_arena_run(arena, fit, &(fitting){plan, rp_plan_usage(plan).total_bytes - 1});
    shrunk += !status;
    rp_status_free(status);
  }
  printf("%d plans: scratch is %.2f of the live peak; %d use results' memory; %d can shrink\n",
         count, ratios / count, borrowing, shrunk);
  CHECK(ratios / count < 1.02 && borrowing >= 10 && shrunk >= 10);
}

int main(void) {
  rp_target host;
  if (!CHECK_OK(rp_target_host(&host)) || host.isa == RP_ISA_NONE)
    return check_skip("there is no back end for this CPU");
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, test_sizes, NULL));
  rp_arena_destroy(&arena);
  check_random_programs(check_plan, 200, 3000, SCATTERS_IN_ORDER);
  return check_exit_status();
}
