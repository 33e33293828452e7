#include "plan/memory/usage.h"

#include <inttypes.h>

#include "base/heap.h"
#include "plan/memory/storage.h"
#include "plan/passes.h"

static int64_t total_bytes(rp_values values) {
  int64_t bytes = 0;
  for (size_t i = 0; i < values.count; i++)
    bytes = rp_saturating_add(bytes, rp_type_bytes(values.at[i]->type));
  return bytes;
}

rp_usage rp_plan_usage(const rp_plan *plan) {
  const rp_function_plan *main = &plan->functions[rp_function_number(plan, plan->module->main)];
  rp_usage usage = {.argument_bytes = total_bytes(main->body.region->parameters),
                    .scratch_bytes = main->scratch_bytes,
                    .result_bytes = total_bytes(main->body.region->results) - main->donated_bytes};
  for (size_t i = 0; i < plan->constants.count; i++)
    usage.constant_bytes += rp_aligned_size((int64_t)plan->constants.at[i].size);
  usage.total_bytes =
      rp_saturating_add(rp_saturating_add(usage.argument_bytes, usage.constant_bytes),
                        rp_saturating_add(usage.scratch_bytes, usage.result_bytes));
  return usage;
}

size_t rp_moment_of(const rp_timeline *timeline, int64_t time) {
  return (size_t)rp_min(rp_max(time - timeline->start, 0) / 2, (int64_t)timeline->count - 1);
}

static void count_slot(rp_live_bytes *change, const rp_slot *slot, int64_t bytes) {
  if (slot->kind == RP_SLOT_SCRATCH) change->scratch_bytes += bytes;
  else if (slot->is_temporary) change->borrowed_bytes += bytes;
  else if (slot->kind == RP_SLOT_RESULT) change->result_bytes += bytes;
}

rp_timeline rp_function_timeline(const rp_plan *plan, const rp_function_plan *function) {
  rp_span body = function->body.time;
  size_t count = (size_t)rp_max((body.last + 1 - body.first) / 2, 1);
  rp_timeline timeline = {RP_NEW_ARRAY(plan->arena, rp_live_bytes, count + 1), count, body.first};
  for (size_t i = 0; i < function->slots.count; i++) {
    const rp_slot *slot = function->slots.at[i];
    // No machine has this much, and so the sums cannot overflow.
    int64_t bytes = rp_min(slot->size_bytes, INT64_MAX / (int64_t)function->slots.count);
    count_slot(&timeline.at[rp_moment_of(&timeline, slot->life.first)], slot, bytes);
    count_slot(&timeline.at[rp_moment_of(&timeline, slot->life.last) + 1], slot, -bytes);
  }
  for (size_t i = 1; i < count; i++) {
    rp_live_bytes *now = &timeline.at[i];
    now->scratch_bytes += now[-1].scratch_bytes;
    now->borrowed_bytes += now[-1].borrowed_bytes;
    now->result_bytes += now[-1].result_bytes;
  }
  return timeline;
}

int64_t rp_measure_bytes(rp_live_bytes live, rp_measure measure) {
  return live.scratch_bytes + (measure == RP_IN_SCRATCH ? 0 : live.borrowed_bytes) +
         (measure == RP_ALL_LIVE ? live.result_bytes : 0);
}

int64_t rp_peak_time(const rp_plan *plan, const rp_function_plan *function, rp_measure measure) {
  rp_timeline timeline = rp_function_timeline(plan, function);
  size_t peak = 0;
  for (size_t i = 1; i < timeline.count; i++)
    if (rp_measure_bytes(timeline.at[i], measure) > rp_measure_bytes(timeline.at[peak], measure))
      peak = i;
  return timeline.start + 2 * (int64_t)peak;
}

const rp_step *rp_step_at(const rp_block *block, int64_t time) {
  for (size_t s = 0; s < block->steps.count; s++)
    if (block->steps.at[s]->time.last >= time) return block->steps.at[s];
  return NULL;
}

const char *rp_bytes_text(rp_arena *arena, int64_t bytes) {
  if (bytes < 1024) return rp_format(arena, "%" PRId64 " bytes", bytes);
  int power = (63 - __builtin_clzll((uint64_t)bytes)) / 10;
  // Integers, because printf's decimal point follows the host's locale.
  int64_t tenths = ((bytes >> 10 * (power - 1)) * 10 + 512) / 1024;
  return rp_format(arena, "%" PRId64 ".%d %ciB", tenths / 10, (int)(tenths % 10), " KMGTPE"[power]);
}

const char *rp_short_name(const rp_node *node) { return strchr(rp_ops[node->op].name, '.') + 1; }

// The node that computes what a copy holds.
static const rp_value *uncopied(const rp_value *value) {
  while (rp_made_by(value, RP_OP_COPY)) value = value->node->operands.at[0];
  return value;
}

static const char *origin_text(const rp_plan *plan, const rp_value *value) {
  const rp_value *source = uncopied(value);
  bool is_argument = rp_placement_of(plan, source)->region == plan->module->main->body;
  if (!source->node && is_argument) return rp_format(plan->arena, "argument %u", source->index);
  if (!source->node) return "the state of a loop";
  return rp_format(plan->arena, "%s at %s", rp_short_name(source->node),
                   rp_location_text(plan->arena, source->node->location));
}

// The plan of the function that is being called at that time, or null.
static const rp_function_plan *callee_at(const rp_plan *plan, const rp_block *block, int64_t time) {
  const rp_step *step = rp_step_at(block, time);
  if (step && step->frame)
    return &plan->functions[rp_function_number(plan, step->node->attrs->call.callee)];
  for (size_t r = 0; step && step->blocks && r < step->node->region_count; r++)
    if (step->blocks[r].time.last >= time) return callee_at(plan, &step->blocks[r], time);
  return NULL;
}

// One value for each slot that counts at the function's peak. What `main` is given or returns
// counts throughout.
static void find_live_values(const rp_plan *plan, const rp_function_plan *function,
                             rp_value_list *live) {
  for (bool is_main = true; function; is_main = false) {
    int64_t time = rp_peak_time(plan, function, RP_TEMPORARIES);
    bool *is_listed = RP_NEW_ARRAY(plan->arena, bool, function->slots.count);
    for (size_t i = 0; i < function->residences.count; i++) {
      const rp_residence *stay = &function->residences.at[i];
      const rp_slot *slot = rp_placement_of(plan, stay->value)->slot;
      bool is_live = stay->time.first <= time + 1 && stay->time.last >= time;
      if (is_listed[slot->number] || !(slot->is_temporary ? is_live : is_main)) continue;
      is_listed[slot->number] = true;
      RP_PUSH(plan->arena, *live, stay->value);
    }
    function = callee_at(plan, &function->body, time);
  }
}

void rp_print_largest_values(const rp_plan *plan, rp_text *out) {
  enum { SHOWN = 8 };
  rp_arena *arena = plan->arena;
  rp_value_list live = {0};
  find_live_values(plan, &plan->functions[rp_function_number(plan, plan->module->main)], &live);
  rp_heap largest = {0};
  for (uint32_t i = 0; i < live.count; i++)
    rp_heap_push(arena, &largest, -rp_type_bytes(live.at[i]->type), i);
  for (int i = 0; i < SHOWN && largest.count; i++) {
    const rp_value *value = live.at[rp_heap_pop(&largest).id];
    const rp_slot *slot = rp_placement_of(plan, value)->slot;
    bool is_result = slot->kind == RP_SLOT_RESULT && !slot->is_temporary;
    rp_append(out, "\n  %10s  %s, %s%s", rp_bytes_text(arena, slot->size_bytes),
              rp_type_text(arena, value->type), is_result ? "a result, " : "",
              origin_text(plan, value));
  }
  if (largest.count) rp_append(out, "\n  and %zu more", largest.count);
}
