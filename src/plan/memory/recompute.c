// Lowers a plan's peak by computing values twice. A value that is only waiting at the peak is
// dropped there, and its later readers get a clone, made from values that are live anyway.
//
// What a clone is made from stays for this round, so a round drops at most every other link of a
// chain, and further rounds thin the chain out as checkpointing would.
#include "base/heap.h"
#include "ir/rewrite.h"
#include "plan/passes.h"
#include "plan/tuning.h"

typedef struct {
  bool is_read_at_peak, is_read_later;
  bool is_kept;   // A clone will read it.
  bool is_cloned; // Dropped, or needed for the clone of one that is.
  uint32_t visit;
  rp_value *late; // What readers after the peak get, once that is known.
  bool is_placed, is_needed;
  uint32_t barrier;
} value_state;

// A block that is running at the peak, and its step that is.
typedef struct {
  const rp_block *block;
  uint32_t position;
  bool has_clones;
} cut;

typedef struct {
  const rp_value *value;
  size_t cut;
} candidate;

typedef struct {
  rp_value_list cloned, kept;
  int64_t cost, kept_bytes; // The bytes are of those that would otherwise be dead at the peak.
} recipe;

typedef struct {
  rp_plan *plan;
  rp_arena *arena;
  RP_LIST(value_state) values; // Grows with the clones.
  RP_LIST(cut) cuts;           // Outermost first.
  uint32_t visit;
  recipe recipe;
  rp_region *region; // The one being rewritten.
  uint32_t barrier;
} recomputer;

static value_state *state_of(const recomputer *self, const rp_value *value) {
  return &self->values.at[value->id];
}

static void find_cuts(recomputer *self, const rp_function_plan *function, rp_measure measure) {
  const rp_plan *plan = self->plan;
  int64_t time = rp_peak_time(plan, function, measure);
  const rp_step *step;
  for (const rp_block *block = &function->body; block && (step = rp_step_at(block, time));) {
    RP_PUSH(self->arena, self->cuts, (cut){block, step->position});
    block = NULL;
    for (size_t r = 0; step->blocks && r < step->node->region_count && !block; r++)
      if (step->blocks[r].time.last >= time) block = &step->blocks[r];
    if (!step->frame) continue;
    function = &plan->functions[rp_function_number(plan, step->node->attrs->call.callee)];
    time = rp_peak_time(plan, function, measure);
    block = &function->body;
  }
}

static void note_readers(recomputer *self, const cut *at) {
  for (size_t s = at->position; s < at->block->steps.count; s++) {
    const rp_step *step = at->block->steps.at[s];
    for (size_t list = 0; list < rp_read_list_count(step); list++) {
      const rp_reads *reads = rp_read_list(step, list);
      for (size_t i = 0; i < reads->count; i++) {
        const rp_step *producer = rp_local_step(self->plan, at->block, reads->at[i].value);
        if (!producer || producer == step) continue;
        if (s == at->position) state_of(self, reads->at[i].value)->is_read_at_peak = true;
        else state_of(self, reads->at[i].value)->is_read_later = true;
      }
    }
  }
}

static bool can_clone(const rp_node *node) {
  if (node->results.count != 1 || node->op == RP_OP_DYNAMIC_UPDATE_SLICE || node->op == RP_OP_COPY)
    return false;
  return rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) || node->op == RP_OP_IOTA ||
         node->op == RP_OP_REDUCE || node->op == RP_OP_DOT_GENERAL;
}

// In additions. A matmul does several in the time that other loops take for one.
static int64_t cost_of(rp_arena *arena, const rp_node *node) {
  enum { COSTLY = 8, MATMUL_SPEED = 4 };
  int64_t count = rp_type_count(node->results.at[0]->type);
  if (node->op == RP_OP_REDUCE) return rp_type_count(node->operands.at[0]->type);
  if (node->op == RP_OP_VIEW || node->op == RP_OP_RESHAPE) return 0;
  if (node->op != RP_OP_DOT_GENERAL)
    return rp_saturating_multiply(count, rp_op_is(node->op, RP_COSTLY) ? COSTLY : 1);
  rp_dims depth =
      rp_dims_pick(arena, node->operands.at[0]->type.shape, node->attrs->dot.lhs_contracting);
  return rp_saturating_multiply(count, 1 + rp_dims_product(depth) / MATMUL_SPEED);
}

static void add_input(recomputer *self, const cut *at, const rp_value *value);

static void add_clone(recomputer *self, const cut *at, const rp_value *value) {
  recipe *made = &self->recipe;
  RP_PUSH(self->arena, made->cloned, value);
  made->cost = rp_saturating_add(made->cost, cost_of(self->arena, value->node));
  for (size_t k = 0; k < value->node->operands.count; k++)
    if (made->cloned.count <= RP_MAX_RECOMPUTED_OPS)
      add_input(self, at, value->node->operands.at[k]);
}

static void add_input(recomputer *self, const cut *at, const rp_value *value) {
  const rp_placement *placement = rp_placement_of(self->plan, value);
  value_state *state = state_of(self, value);
  if (state->visit == self->visit || placement->region != at->block->region || !value->node ||
      value->node->op == RP_OP_CONSTANT || placement->home == RP_HOME_REGISTERS ||
      placement->home == RP_HOME_NONE)
    return;
  state->visit = self->visit;

  recipe *made = &self->recipe;
  int64_t bytes = rp_type_bytes(value->type);
  bool is_live = state->is_read_at_peak || state->is_read_later || state->is_kept;
  bool is_small = bytes <= rp_type_bytes(made->cloned.at[0]->type) / RP_SMALL_INPUT;
  if (!state->is_cloned && placement->home != RP_HOME_FUSED &&
      (is_live || is_small || !can_clone(value->node) || placement->prefix)) {
    RP_PUSH(self->arena, made->kept, value);
    if (!is_live) made->kept_bytes = rp_saturating_add(made->kept_bytes, bytes);
  } else {
    add_clone(self, at, value);
  }
}

// Fills `self->recipe`. Returns how many bytes following it would save at the peak.
static int64_t find_recipe(recomputer *self, candidate dropped) {
  recipe *made = &self->recipe;
  made->cloned.count = made->kept.count = 0;
  made->cost = made->kept_bytes = 0;
  self->visit++;
  add_clone(self, &self->cuts.at[dropped.cut], dropped.value);
  if (made->cloned.count > RP_MAX_RECOMPUTED_OPS) return 0;
  return rp_type_bytes(dropped.value->type) - made->kept_bytes;
}

static bool only_waits(const recomputer *self, const rp_block *block, const rp_value *value) {
  const rp_placement *placement = rp_placement_of(self->plan, value);
  const value_state *state = state_of(self, value);
  return placement->home == RP_HOME_MEMORY && placement->slot->is_temporary &&
         placement->slot->life.first >= block->time.first && state->is_read_later &&
         !state->is_read_at_peak && can_clone(value->node) && !placement->prefix;
}

// Chooses the values that cost least for each byte saved. Returns whether there are any.
static bool choose_drops(recomputer *self, int64_t wanted_bytes) {
  enum { PRECISION = 16 };
  RP_LIST(candidate) candidates = {0};
  rp_heap cheapest = {0};
  for (size_t c = 0; c < self->cuts.count; c++) {
    const cut *at = &self->cuts.at[c];
    note_readers(self, at);
    for (size_t s = 0; s <= at->position; s++) {
      rp_value_list made = rp_step_results(self->arena, at->block->steps.at[s]);
      for (size_t i = 0; i < made.count; i++) {
        if (!only_waits(self, at->block, made.at[i])) continue;
        rp_heap_push(self->arena, &cheapest, -1, (uint32_t)candidates.count);
        RP_PUSH(self->arena, candidates, (candidate){made.at[i], c});
      }
    }
  }

  int64_t left = wanted_bytes;
  while (left > 0 && cheapest.count) {
    rp_heap_entry entry = rp_heap_pop(&cheapest);
    candidate next = candidates.at[entry.id];
    int64_t saved = state_of(self, next.value)->is_kept ? 0 : find_recipe(self, next);
    if (saved < RP_MIN_DROPPED_BYTES) continue;
    // Earlier choices may have made it dearer since it was queued.
    int64_t price = rp_saturating_multiply(self->recipe.cost, PRECISION) / saved;
    if (price > entry.key) {
      rp_heap_push(self->arena, &cheapest, price, entry.id);
      continue;
    }
    for (size_t i = 0; i < self->recipe.cloned.count; i++)
      state_of(self, self->recipe.cloned.at[i])->is_cloned = true;
    for (size_t i = 0; i < self->recipe.kept.count; i++)
      state_of(self, self->recipe.kept.at[i])->is_kept = true;
    self->cuts.at[next.cut].has_clones = true;
    left -= saved;
  }
  return left < wanted_bytes;
}

typedef void use_visitor(recomputer *self, rp_value **use);

// The node's operands, and all that its regions use.
static void visit_uses(recomputer *self, const rp_node *node, use_visitor *visit) {
  for (size_t k = 0; k < node->operands.count; k++) visit(self, &node->operands.at[k]);
  for (size_t r = 0; r < node->region_count; r++) {
    const rp_region *region = node->regions[r];
    for (size_t i = 0; i < region->nodes.count; i++) visit_uses(self, region->nodes.at[i], visit);
    for (size_t k = 0; k < region->results.count; k++) visit(self, &region->results.at[k]);
  }
}

static bool is_in_block(const recomputer *self, const rp_value *value) {
  return value->id < self->plan->value_count && value->node &&
         rp_placement_of(self->plan, value)->region == self->region;
}

static void place_operand(recomputer *self, rp_value **use);

static void place(recomputer *self, rp_node *node) {
  visit_uses(self, node, place_operand);
  RP_PUSH(self->arena, self->region->nodes, node);
  for (size_t k = 0; k < node->results.count; k++) {
    state_of(self, node->results.at[k])->is_placed = true;
    state_of(self, node->results.at[k])->barrier = self->barrier;
  }
}

// Fused values and constants go just before their first reader.
static void place_operand(recomputer *self, rp_value **use) {
  bool is_clone =
      (*use)->id >= self->plan->value_count && (*use)->node && state_of(self, *use)->late == *use;
  if ((is_clone || is_in_block(self, *use)) && !state_of(self, *use)->is_placed)
    place(self, (*use)->node);
}

static rp_value *clone(recomputer *self, rp_value *original) {
  rp_builder b = {.module = self->plan->module, .arena = self->arena};
  rp_open_region(&b, NULL, 0);
  rp_copy_node(&b, original->node);
  rp_value *copy = original->renamed;
  original->renamed = NULL;
  while (self->values.count < b.module->value_count)
    RP_PUSH(self->arena, self->values, (value_state){0});
  return state_of(self, copy)->late = copy;
}

static void use_late_version(recomputer *self, rp_value **use) {
  rp_value *value = *use;
  if (!is_in_block(self, value)) return;
  if (!state_of(self, value)->late) {
    bool differs = state_of(self, value)->is_cloned;
    bool is_fused = rp_placement_of(self->plan, value)->home == RP_HOME_FUSED;
    for (size_t k = 0; is_fused && !differs && k < value->node->operands.count; k++) {
      rp_value *operand = value->node->operands.at[k];
      use_late_version(self, &operand);
      differs = operand != value->node->operands.at[k];
    }
    rp_value *late = differs ? clone(self, value) : value;
    state_of(self, value)->late = late;
    if (differs) visit_uses(self, late->node, use_late_version);
  }
  *use = state_of(self, value)->late;
}

static void mark_needed(recomputer *self, rp_value **use) {
  state_of(self, *use)->is_needed = true;
}

// A value that had no reader before the peak has moved.
static void remove_unread(recomputer *self, rp_region *region) {
  size_t first = region->nodes.count;
  for (size_t k = 0; k < region->results.count; k++) mark_needed(self, &region->results.at[k]);
  for (size_t i = region->nodes.count; i-- > 0;) {
    rp_node *node = region->nodes.at[i];
    bool is_pure = can_clone(node) || node->op == RP_OP_CONSTANT;
    if (is_pure && !state_of(self, node->results.at[0])->is_needed) continue;
    visit_uses(self, node, mark_needed);
    region->nodes.at[--first] = node;
  }
  region->nodes.at += first;
  region->nodes.capacity = region->nodes.count -= first;
}

static void place_root(recomputer *self, const rp_node *root, bool is_late) {
  if (is_late) visit_uses(self, root, use_late_version);
  place(self, (rp_node *)root);
}

// Lists the block's nodes in the order of its steps. A barrier before each step keeps a clone from
// merging back into an earlier kernel.
static void rewrite_block(recomputer *self, const cut *at) {
  const rp_block *block = at->block;
  rp_region *region = self->region = (rp_region *)block->region;
  region->nodes.count = 0;
  for (size_t k = 0; k < region->results.count; k++)
    if (rp_made_by(region->results.at[k], RP_OP_CONSTANT))
      place_operand(self, &region->results.at[k]);
  for (size_t s = 0; s < block->steps.count; s++) {
    const rp_step *step = block->steps.at[s];
    self->barrier = (uint32_t)s;
    if (!step->nests.count) place_root(self, step->node, s > at->position);
    for (size_t n = 0; n < step->nests.count; n++)
      for (size_t r = 0; r < step->nests.at[n]->roots.count; r++)
        place_root(self, step->nests.at[n]->roots.at[r], s > at->position);
  }
  remove_unread(self, region);
}

uint32_t *rp_recompute(rp_plan *plan, rp_measure measure, int64_t wanted_bytes) {
  recomputer self = {plan, plan->arena};
  self.values.at = RP_NEW_ARRAY(self.arena, value_state, plan->value_count);
  self.values.count = self.values.capacity = plan->value_count;
  for (size_t id = 0; plan->barriers && id < plan->value_count; id++)
    self.values.at[id].barrier = plan->barriers[id];

  find_cuts(&self, &plan->functions[rp_function_number(plan, plan->module->main)], measure);
  if (!choose_drops(&self, wanted_bytes)) return NULL;
  for (size_t c = 0; c < self.cuts.count; c++)
    if (self.cuts.at[c].has_clones) rewrite_block(&self, &self.cuts.at[c]);

  uint32_t *barriers = RP_NEW_ARRAY(self.arena, uint32_t, self.values.count);
  for (size_t id = 0; id < self.values.count; id++) barriers[id] = self.values.at[id].barrier;
  return barriers;
}
