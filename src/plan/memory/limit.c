// Fits a plan to a limit on memory, by recomputing and planning again.
//
// The series of plans does not depend on the limit, which only says where it stops. So the bytes
// that a refusal asks for are enough.
#include <inttypes.h>

#include "plan/memory/usage.h"
#include "plan/passes.h"
#include "plan/tuning.h"

static _Noreturn void refuse(const rp_plan *plan, rp_usage usage, const rp_text *values,
                             int64_t limit_bytes, int64_t working_bytes) {
  rp_arena *arena = plan->arena;
  int64_t needed = rp_saturating_add(usage.total_bytes, working_bytes);
  rp_fail(arena, RP_RESOURCE_EXHAUSTED,
          "out of memory: the program needs %" PRId64
          " bytes (%s), but the memory limit is %" PRId64
          " (%s). Arguments take %s, constants %s, results %s and temporaries %s. The largest "
          "values at the peak:%s",
          needed, rp_bytes_text(arena, needed), limit_bytes, rp_bytes_text(arena, limit_bytes),
          rp_bytes_text(arena, usage.argument_bytes), rp_bytes_text(arena, usage.constant_bytes),
          rp_bytes_text(arena, usage.result_bytes),
          rp_bytes_text(arena, rp_saturating_add(usage.scratch_bytes, working_bytes)),
          values->size ? values->data : " none");
}

// Asking for too much at once moves the peak instead of lowering it, and too little is lost in
// packing. So each round without progress asks for more, and at another peak.
static const uint32_t *recompute_some(rp_plan *plan, int64_t scratch_bytes, int stalls) {
  int64_t wanted_bytes = rp_ceil_div(scratch_bytes, RP_SAVED_FRACTION) * (1 + stalls % 2);
  const uint32_t *barriers = NULL;
  for (int i = 0; i < RP_MEASURE_COUNT && !barriers; i++)
    barriers = rp_recompute(plan, (rp_measure)((stalls + i) % RP_MEASURE_COUNT), wanted_bytes);
  return barriers;
}

rp_plan *rp_fit_plan(rp_plan *plan, int64_t limit_bytes, rp_plan_overhead *overhead,
                     void *context) {
  int64_t values = rp_max(plan->value_count, 1);
  int64_t rounds = rp_max(RP_REPLANNED_VALUES / values, RP_MIN_ROUNDS);
  rp_usage least = {0};
  int64_t least_needed = 0, least_working = 0;
  rp_text largest = {.arena = plan->arena};
  for (int round = 0, stalls = 0;; round++, stalls++) {
    rp_usage usage = rp_plan_usage(plan);
    bool may_be_least = !round || usage.total_bytes < least_needed;
    int64_t working_bytes = overhead && may_be_least ? overhead(plan, context) : 0;
    int64_t needed = rp_saturating_add(usage.total_bytes, working_bytes);
    if (needed <= limit_bytes) return plan;
    // Recomputing changes the module, so this is the last chance to describe the plan.
    if (!round || needed < least_needed) {
      least = usage;
      least_needed = needed;
      least_working = working_bytes;
      stalls = 0;
      largest.size = 0;
      rp_print_largest_values(plan, &largest);
    }
    bool may_go_on =
        round < rounds && stalls < RP_MAX_STALLS && plan->value_count <= RP_MAX_GROWTH * values;
    const uint32_t *barriers = may_go_on ? recompute_some(plan, usage.scratch_bytes, stalls) : NULL;
    if (!barriers) refuse(plan, least, &largest, limit_bytes, least_working);
    plan = rp_plan_again(plan, barriers);
  }
}
