#include "opt/liveness.h"

#include "ir/visit.h"

typedef struct {
  rp_arena *arena;
  bool *is_live;
  bool *is_node_live;    // By the id of the first result.
  const rp_node **loops; // By the id of a parameter of one of their regions.
  RP_LIST(const rp_value *) pending;
} liveness;

static void mark(liveness *state, const rp_value *value) {
  if (state->is_live[value->id]) return;
  state->is_live[value->id] = true;
  RP_PUSH(state->arena, state->pending, value);
}

static void mark_all(liveness *state, rp_values values) {
  for (size_t i = 0; i < values.count; i++) mark(state, values.at[i]);
}

// Marks what the node needs whichever of its results is used.
static void mark_node(liveness *state, const rp_node *node) {
  if (node->results.count) {
    bool *is_live = &state->is_node_live[node->results.at[0]->id];
    if (*is_live) return;
    *is_live = true;
  }
  if (node->op == RP_OP_WHILE) {
    mark_all(state, node->regions[0]->results);
    return;
  }
  mark_all(state, node->operands);
  if (node->op == RP_OP_CASE) return;
  for (size_t r = 0; r < node->region_count; r++) mark_all(state, node->regions[r]->results);
}

static void propagate(liveness *state, const rp_value *value) {
  const rp_node *node = value->node;
  if (!node) {
    if (state->loops[value->id]) mark(state, state->loops[value->id]->results.at[value->index]);
    return;
  }
  mark_node(state, node);
  if (node->op == RP_OP_WHILE) {
    mark(state, node->operands.at[value->index]);
    mark(state, node->regions[1]->results.at[value->index]);
  } else if (node->op == RP_OP_CASE) {
    for (size_t r = 0; r < node->region_count; r++)
      mark(state, node->regions[r]->results.at[value->index]);
  }
}

static void note_node(const rp_node *node, void *context) {
  liveness *state = context;
  if (rp_has_effects(node)) mark_node(state, node);
  if (node->op != RP_OP_WHILE) return;
  for (size_t r = 0; r < node->region_count; r++)
    for (size_t i = 0; i < node->operands.count; i++)
      state->loops[node->regions[r]->parameters.at[i]->id] = node;
}

const bool *rp_find_live_values(const rp_module *module) {
  rp_arena *arena = module->arena;
  liveness state = {arena, RP_NEW_ARRAY(arena, bool, module->value_count),
                    RP_NEW_ARRAY(arena, bool, module->value_count),
                    RP_NEW_ARRAY(arena, const rp_node *, module->value_count)};
  rp_visit_module(module, note_node, &state);
  for (size_t i = 0; i < module->functions.count; i++)
    mark_all(&state, module->functions.at[i]->body->results);
  while (state.pending.count) propagate(&state, state.pending.at[--state.pending.count]);
  return state.is_live;
}
