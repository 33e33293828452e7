// A barrier has kept `opt` from merging what follows it with what came before, which is what
// jax.checkpoint relies on. Here it becomes a number on the values that follow it, and so costs
// nothing when the program runs.
#include "plan/passes.h"

typedef struct {
  rp_arena *arena;
  rp_value **behind;  // By the id of a barrier's result.
  uint32_t *barriers; // The number of the last barrier that a value depends on.
  uint32_t count;
} remover;

// Returns the last barrier that any of the values comes after.
static uint32_t see_through(const remover *self, rp_values values) {
  uint32_t barrier = 0;
  for (size_t i = 0; self->count && i < values.count; i++) {
    uint32_t id = values.at[i]->id;
    barrier = (uint32_t)rp_max(barrier, self->barriers[id]);
    if (self->behind[id]) values.at[i] = self->behind[id];
  }
  return barrier;
}

static void remove_from(remover *self, const rp_module *module, rp_region *region) {
  uint32_t outer_count = self->count;
  size_t kept = 0;
  for (size_t i = 0; i < region->nodes.count; i++) {
    rp_node *node = region->nodes.at[i];
    uint32_t barrier = see_through(self, node->operands);
    for (size_t r = 0; r < node->region_count; r++) remove_from(self, module, node->regions[r]);
    if (node->op != RP_OP_OPTIMIZATION_BARRIER) {
      region->nodes.at[kept++] = node;
    } else {
      if (!self->count) {
        self->behind = RP_NEW_ARRAY(self->arena, rp_value *, module->value_count);
        self->barriers = RP_NEW_ARRAY(self->arena, uint32_t, module->value_count);
      }
      // Consecutive barrier nodes were one barrier of several operands.
      self->count += !i || region->nodes.at[i - 1]->op != RP_OP_OPTIMIZATION_BARRIER;
      barrier = self->count;
      for (size_t k = 0; k < node->results.count; k++)
        self->behind[node->results.at[k]->id] = node->operands.at[k];
    }
    for (size_t k = 0; barrier > outer_count && k < node->results.count; k++)
      self->barriers[node->results.at[k]->id] = barrier;
  }
  region->nodes.count = kept;
  see_through(self, region->results);
}

const uint32_t *rp_remove_barriers(rp_module *module) {
  remover self = {module->arena};
  for (size_t f = 0; f < module->functions.count; f++)
    remove_from(&self, module, module->functions.at[f]->body);
  return self.barriers;
}
