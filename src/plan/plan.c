#include "plan/plan.h"

#include "ir/analysis.h"
#include "plan/passes.h"
#include "plan/tuning.h"

rp_plan *rp_plan_again(const rp_plan *earlier, const uint32_t *barriers) {
  rp_module *module = earlier->module;
  rp_arena *arena = module->arena;
  rp_plan *plan = RP_NEW(arena, rp_plan);
  *plan = (rp_plan){
      .module = module,
      .arena = arena,
      .has_registers = earlier->has_registers,
      .is_donated = earlier->is_donated,
      .register_copies = earlier->register_copies,
      .barriers = barriers,
      .oversized = earlier->oversized,
      .value_count = module->value_count,
      .placements = RP_NEW_ARRAY(arena, rp_placement, module->value_count),
      .functions = RP_NEW_ARRAY(arena, rp_function_plan, module->functions.count),
  };
  for (size_t i = 0; i < module->prefixes.count; i++)
    rp_placement_of(plan, module->prefixes.at[i].result)->prefix = &module->prefixes.at[i];
  rp_choose_homes(plan, plan->register_copies);
  rp_make_steps(plan);
  rp_buffer_tables *tables = NULL;
  for (size_t f = 0; f < module->functions.count; f++) {
    plan->functions[f].first_constant = plan->constants.count;
    rp_assign_buffers(plan, &plan->functions[f], &tables);
    rp_reorder_function(plan, &plan->functions[f], &tables);
  }
  return plan;
}

// Returns whether the plan stores any.
static bool mark_oversized(rp_plan *plan) {
  rp_usage usage = rp_plan_usage(plan);
  int64_t own_bytes = rp_saturating_add(usage.argument_bytes, usage.result_bytes);
  int64_t limit =
      rp_max(rp_saturating_multiply(own_bytes, RP_OVERSIZED_FACTOR), RP_MIN_OVERSIZED_BYTES);
  if (usage.scratch_bytes <= limit) return false;
  bool *marks = RP_NEW_ARRAY(plan->arena, bool, plan->value_count), has_any = false;
  for (size_t f = 0; f < plan->module->functions.count; f++)
    for (size_t i = 0; i < plan->functions[f].residences.count; i++) {
      const rp_value *value = plan->functions[f].residences.at[i].value;
      if (rp_type_bytes(value->type) > limit) has_any = marks[value->id] = true;
    }
  plan->oversized.at = marks;
  plan->oversized.count = plan->value_count;
  return has_any;
}

static rp_plan *make_plan(rp_module *module, const bool *is_donated, bool has_registers) {
  rp_plan start = {module, .has_registers = has_registers, .is_donated = is_donated,
                   .register_copies = rp_insert_copies(module, has_registers)};
  const uint32_t *barriers = rp_remove_barriers(module);
  rp_count_uses(module);
  rp_plan *plan = rp_plan_again(&start, barriers);
  if (!mark_oversized(plan)) return plan;
  // Only a finished plan shows which huge values reach memory. Those are worth computing several
  // times, so plan again.
  rp_plan *leaner = rp_plan_again(plan, barriers);
  plan->oversized.count = 0;
  return rp_plan_usage(leaner).scratch_bytes < rp_plan_usage(plan).scratch_bytes ? leaner : plan;
}

rp_plan *rp_plan_module(rp_module *module, const bool *is_donated) {
  return make_plan(module, is_donated, true);
}

rp_plan *rp_plan_without_registers(rp_module *module, const bool *is_donated) {
  return make_plan(module, is_donated, false);
}

size_t rp_function_number(const rp_plan *plan, const rp_function *function) {
  size_t number = 0;
  while (plan->module->functions.at[number] != function) number++;
  return number;
}
