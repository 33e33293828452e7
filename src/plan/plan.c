#include "plan/plan.h"

#include "ir/analysis.h"
#include "plan/cost.h"
#include "plan/passes.h"
#include "plan/tuning.h"

rp_plan *rp_plan_again(const rp_plan *earlier, const uint32_t *barriers) {
  rp_module *module = earlier->module;
  rp_arena *arena = module->arena;
  rp_plan *plan = RP_NEW(arena, rp_plan);
  *plan = (rp_plan){
      .module = module,
      .arena = arena,
      .target = earlier->target,
      .has_registers = earlier->has_registers,
      .is_donated = earlier->is_donated,
      .register_copies = earlier->register_copies,
      .barriers = barriers,
      .burdens = earlier->burdens,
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

static bool could_be_fused(const rp_value *value) {
  return value->node && rp_op_is(value->node->op, RP_ELEMENTWISE);
}

// Returns the greatest.
static rp_burden mark_burdens(rp_plan *plan) {
  rp_usage usage = rp_plan_usage(plan);
  int64_t own_bytes = rp_saturating_add(usage.argument_bytes, usage.result_bytes);
  int64_t oversized_bytes =
      rp_max(rp_saturating_multiply(own_bytes, RP_OVERSIZED_FACTOR), RP_MIN_OVERSIZED_BYTES);
  rp_burden *marks = RP_NEW_ARRAY(plan->arena, rp_burden, plan->value_count);
  rp_burden greatest = RP_BURDEN_NONE;
  for (size_t f = 0; f < plan->module->functions.count; f++)
    for (size_t i = 0; i < plan->functions[f].residences.count; i++) {
      const rp_value *value = plan->functions[f].residences.at[i].value;
      int64_t bytes = rp_type_bytes(value->type);
      if (bytes > oversized_bytes) marks[value->id] = RP_BURDEN_OVERSIZED;
      else if (bytes >= RP_SHARED_CACHE_BYTES && could_be_fused(value))
        marks[value->id] = RP_BURDEN_UNCACHED;
      greatest = rp_max(greatest, marks[value->id]);
    }
  plan->burdens.at = marks;
  plan->burdens.count = plan->value_count;
  return greatest;
}

static rp_plan *make_plan(rp_module *module, rp_target target, const bool *is_donated,
                          bool has_registers) {
  rp_plan start = {module, .target = rp_arena_copy(module->arena, &target, 1, sizeof target),
                   .has_registers = has_registers, .is_donated = is_donated,
                   .register_copies = rp_insert_copies(module, has_registers)};
  const uint32_t *barriers = rp_remove_barriers(module);
  rp_count_uses(module);
  rp_plan *plan = rp_plan_again(&start, barriers);
  // Only a finished plan shows which huge values reach memory, rather than stay within a kernel.
  // Those are worth computing several times, so plan again.
  rp_burden greatest = mark_burdens(plan);
  if (greatest == RP_BURDEN_NONE) return plan;
  rp_plan *leaner = rp_plan_again(plan, barriers);
  plan->burdens.count = 0;
  int64_t saved_bytes = rp_plan_usage(plan).scratch_bytes - rp_plan_usage(leaner).scratch_bytes;
  // Repeating work for an oversized value is justified only by memory.
  return saved_bytes > 0 || (!saved_bytes && greatest < RP_BURDEN_OVERSIZED) ? leaner : plan;
}

rp_plan *rp_plan_module(rp_module *module, const rp_target *target, const bool *is_donated) {
  return make_plan(module, *target, is_donated, true);
}

// Of the CPUs, that with the widest vectors is most like a GPU: it has most arithmetic for a byte.
rp_plan *rp_plan_without_registers(rp_module *module, const bool *is_donated) {
  return make_plan(module, rp_target_for(RP_ISA_AVX512), is_donated, false);
}

size_t rp_function_number(const rp_plan *plan, const rp_function *function) {
  size_t number = 0;
  while (plan->module->functions.at[number] != function) number++;
  return number;
}
