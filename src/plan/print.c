// Lists a plan's steps, each with the values that it makes, where they live and what it reads.
#include <inttypes.h>

#include "plan/memory/usage.h"
#include "plan/passes.h"

typedef struct {
  const rp_plan *plan;
  rp_text *out;
  uint32_t *numbers; // By value id, from 1 in order of appearance.
  uint32_t last_number;
} printer;

static uint32_t number_of(printer *self, const rp_value *value) {
  if (!self->numbers[value->id]) self->numbers[value->id] = ++self->last_number;
  return self->numbers[value->id];
}

static void print_value(printer *self, const rp_value *value) {
  static const char *const homes[] = {"fused", "nowhere", "registers", "the nest"};
  static const char *const slots[] = {"scratch+",  "row+",    "task+",
                                      "argument ", "result ", "constant "};
  const rp_placement *placement = rp_placement_of(self->plan, value);
  rp_append(self->out, "%%%" PRIu32 ": %s in ", number_of(self, value),
            rp_type_text(self->plan->arena, value->type));
  if (!placement->slot) rp_append(self->out, "%s", homes[placement->home]);
  else rp_append(self->out, "%s%" PRId64, slots[placement->slot->kind], placement->slot->at);
  if (placement->slot && placement->slot->is_temporary && placement->slot->kind == RP_SLOT_RESULT)
    rp_append(self->out, "+%" PRId64, placement->slot->offset_bytes);
}

static void print_values(printer *self, rp_values values) {
  for (size_t i = 0; i < values.count; i++) {
    rp_append(self->out, i ? ", " : " ");
    print_value(self, values.at[i]);
  }
}

static void print_node(printer *self, const rp_node *node, int indent) {
  rp_append(self->out, "%*s%s ->", indent, "", rp_short_name(node));
  print_values(self, node->results);
}

static void print_reads(printer *self, const rp_reads *reads) {
  for (size_t i = 0; i < reads->count; i++)
    rp_append(self->out, "%s %%%" PRIu32, i ? "" : "; reads", number_of(self, reads->at[i].value));
  rp_append(self->out, "\n");
}

static void print_kernel(printer *self, const rp_step *step, int indent) {
  rp_arena *arena = self->plan->arena;
  if (step->row_rank) {
    rp_dims rows = {step->nests.at[0]->shape.at, step->row_rank};
    rp_append(self->out, "%*sfor each row of %s\n", indent, "", rp_dims_text(arena, rows));
    indent += 2;
  }
  for (size_t n = 0; n < step->nests.count; n++) {
    const rp_nest *nest = step->nests.at[n];
    rp_append(self->out, "%*snest %s of %" PRId64 " ops", indent, "",
              rp_dims_text(arena, nest->shape), nest->op_count);
    if (nest->prefix) rp_append(self->out, ", stopping early");
    print_reads(self, &nest->reads);
    for (size_t r = 0; r < nest->roots.count; r++) {
      print_node(self, nest->roots.at[r], indent + 2);
      rp_append(self->out, "\n");
    }
  }
}

static void print_block(printer *self, const rp_block *block, int indent) {
  for (size_t s = 0; s < block->steps.count; s++) {
    const rp_step *step = block->steps.at[s];
    if (rp_is_elided(self->plan, step)) {
      self->numbers[step->node->results.at[0]->id] = number_of(self, step->source);
    } else if (step->kind == RP_STEP_KERNEL) {
      print_kernel(self, step, indent);
    } else {
      print_node(self, step->node, indent);
      if (rp_is_parallel_loop(step->node)) rp_append(self->out, " in parallel");
      if (step->is_swap) rp_append(self->out, " by swapping");
      print_reads(self, &step->reads);
    }
    for (size_t r = 0; step->blocks && r < step->node->region_count; r++) {
      rp_append(self->out, "%*sregion", indent + 2, "");
      print_values(self, step->blocks[r].region->parameters);
      rp_append(self->out, "\n");
      print_block(self, &step->blocks[r], indent + 4);
    }
  }
}

void rp_plan_print(const rp_plan *plan, rp_text *out) {
  printer self = {plan, out, RP_NEW_ARRAY(plan->arena, uint32_t, plan->module->value_count), 0};
  for (size_t f = 0; f < plan->module->functions.count; f++) {
    const rp_function_plan *function = &plan->functions[f];
    rp_append(out, "function @%.*s with %" PRId64 " bytes of scratch\n  parameters",
              RP_SPAN(function->function->name), function->scratch_bytes);
    print_values(&self, function->body.region->parameters);
    rp_append(out, "\n");
    print_block(&self, &function->body, 2);
  }
}
