// Buffer assignment. A backward walk finds when each stored value is live. Values that must share
// memory are merged first, then those whose sharing saves a copy, and the rest is packed.
#include "plan/memory/pack.h"
#include "plan/passes.h"
#include "plan/tuning.h"

// Later than any function has steps for.
#define END_OF_TIME (INT64_C(1) << 40)

typedef struct {
  rp_storage *storage;
  int64_t live_until; // Zero while the value is dead, at the walk's position.
  rp_step *task;      // The parallel loop whose body makes it, or null.
} value_state;

typedef struct {
  rp_storage *a, *b;
} storage_pair;

typedef RP_LIST(storage_pair) storage_pairs;

typedef struct {
  rp_step *step, *loop; // The loop is set if the copy is directly in its body.
  bool is_in_task;
} copy_step;

struct rp_buffer_tables {
  value_state *values;
};

typedef struct {
  rp_plan *plan;
  rp_function_plan *function;
  value_state *values;
  int64_t now;          // Even, and counts down.
  rp_value_list stored; // Of this function.
  rp_storage_list temporaries, results;
  rp_step *task; // The parallel loop that is being walked, or null.
  rp_storage_list of_tasks;
  storage_pairs required, copies, reuses;
  RP_LIST(copy_step) copy_steps;
} assigner;

// Each moment has two times. A value that is last read at the first may share its slot with one
// that is made at the second.
static int64_t reading(const assigner *self) { return self->now; }
static int64_t writing(const assigner *self) { return self->now + 1; }
static void step_back(assigner *self) { self->now -= 2; }

static bool is_stored(const assigner *self, const rp_value *value) {
  return rp_placement_of(self->plan, value)->home == RP_HOME_MEMORY;
}

static const rp_value *content_of(const rp_plan *plan, const rp_value *value) {
  for (;;) {
    const rp_step *step = rp_placement_of(plan, value)->step;
    if (!step || step->kind != RP_STEP_COPY) return value;
    value = step->source;
  }
}

static rp_storage *storage_of(assigner *self, const rp_value *value) {
  value_state *state = &self->values[value->id];
  if (!state->storage) {
    state->storage = rp_storage_new(self->plan->arena, rp_type_bytes(value->type),
                                    content_of(self->plan, value));
    if (rp_made_by(value, RP_OP_CONSTANT)) state->storage->given = value;
    RP_PUSH(self->plan->arena, self->stored, value);
  }
  return state->storage;
}

static void use(assigner *self, const rp_value *value, int64_t time) {
  value_state *state = &self->values[value->id];
  if (!is_stored(self, value)) return;
  storage_of(self, value);
  state->live_until = rp_max(state->live_until, time);
}

static void define(assigner *self, const rp_value *value, int64_t time) {
  if (!is_stored(self, value)) return;
  rp_storage *storage = storage_of(self, value);
  value_state *state = &self->values[value->id];
  rp_lifetime lifetime = {time, rp_max(state->live_until, time | 1), storage->content};
  rp_storage_occupy(self->plan->arena, storage, lifetime);
  RP_PUSH(self->plan->arena, self->function->residences,
          (rp_residence){value, {lifetime.first, lifetime.last}});
  state->live_until = 0;
  // A value from outside a branch is also defined at its start, so the last definition counts.
  state->task = self->task;
}

// These two each take a moment of their own.
static void use_all(assigner *self, rp_values values) {
  step_back(self);
  for (size_t i = 0; i < values.count; i++) use(self, values.at[i], writing(self));
}

static void define_all(assigner *self, rp_values values) {
  step_back(self);
  for (size_t i = 0; i < values.count; i++) define(self, values.at[i], reading(self));
}

static void pair(assigner *self, storage_pairs *pairs, const rp_value *a, const rp_value *b) {
  if (!is_stored(self, a) || !is_stored(self, b)) return;
  storage_pair both = {storage_of(self, a), storage_of(self, b)};
  RP_PUSH(self->plan->arena, *pairs, both);
}

static void require_all(assigner *self, rp_values a, rp_values b) {
  for (size_t i = 0; i < a.count; i++) pair(self, &self->required, a.at[i], b.at[i]);
}

// `loop` is set if the block is its body.
static void walk_block(assigner *self, rp_block *block, rp_step *loop);

static void walk_while(assigner *self, rp_step *step) {
  const rp_node *node = step->node;
  const rp_region *condition = node->regions[0], *body = node->regions[1];
  step->swapped.count = 0;
  define_all(self, node->results);
  use_all(self, body->results);
  // What the regions capture is needed again by the next iteration. The operands are not.
  for (size_t i = 0; i < step->reads.count; i++) use(self, step->reads.at[i].value, writing(self));
  for (size_t i = 0; i < node->operands.count; i++)
    self->values[node->operands.at[i]->id].live_until = 0;

  step->local_bytes = 0;
  if (rp_is_parallel_loop(node)) self->task = step;
  walk_block(self, &step->blocks[1], step);
  if (rp_is_parallel_loop(node)) self->task = NULL;
  define_all(self, body->parameters);
  use_all(self, condition->parameters);
  use_all(self, condition->results);
  walk_block(self, &step->blocks[0], NULL);
  define_all(self, condition->parameters);
  use_all(self, node->operands);

  require_all(self, node->results, body->results);
  require_all(self, node->results, body->parameters);
  require_all(self, node->results, condition->parameters);
  require_all(self, node->results, node->operands);
}

static void walk_case(assigner *self, const rp_step *step) {
  const rp_node *node = step->node;
  define_all(self, node->results);
  // A value that dies in the branches is dead in one branch's remainder, whatever the others read.
  rp_value_list dying = {0};
  for (size_t i = 0; i < step->reads.count; i++)
    if (!self->values[step->reads.at[i].value->id].live_until)
      RP_PUSH(self->plan->arena, dying, step->reads.at[i].value);

  for (size_t r = node->region_count; r-- > 0;) {
    use_all(self, node->regions[r]->results);
    walk_block(self, &step->blocks[r], NULL);
    step_back(self);
    for (size_t i = 0; i < dying.count; i++)
      if (self->values[dying.at[i]->id].live_until) define(self, dying.at[i], reading(self));
    require_all(self, node->results, node->regions[r]->results);
  }
  step_back(self);
  for (size_t i = 0; i < dying.count; i++) use(self, dying.at[i], writing(self));
}

static rp_slot *new_slot(assigner *self, rp_slot slot) {
  return rp_arena_copy(self->plan->arena, &slot, 1, sizeof slot);
}

static void add_slot(assigner *self, rp_storage *root, rp_slot slot) {
  rp_arena *arena = self->plan->arena;
  slot.is_temporary = slot.kind == RP_SLOT_SCRATCH;
  slot.number = (uint32_t)self->function->slots.count;
  if (root->lifetimes.count) slot.life = rp_storage_life(root);
  root->slot = new_slot(self, slot);
  RP_PUSH(arena, self->function->slots, root->slot);
  if (slot.is_temporary) RP_PUSH(arena, self->temporaries, root);
  if (slot.kind == RP_SLOT_TASK) RP_PUSH(arena, self->of_tasks, root);
  if (slot.kind == RP_SLOT_RESULT) RP_PUSH(arena, self->results, root);
}

static void place_row_value(assigner *self, rp_step *kernel, const rp_value *value) {
  int64_t rows = rp_dims_product((rp_dims){value->type.shape.at, kernel->row_rank});
  rp_slot slot = {RP_SLOT_LOCAL, kernel->local_bytes, rp_type_bytes(value->type) / rows};
  rp_placement_of(self->plan, value)->slot = new_slot(self, slot);
  kernel->local_bytes += rp_aligned_size(slot.size_bytes);
}

static void walk_kernel(assigner *self, rp_step *step) {
  // A lone nest finishes with a point's inputs before it writes that point's outputs.
  bool is_lone = step->nests.count == 1;
  step->local_bytes = 0;
  for (size_t n = 0; n < step->nests.count; n++) {
    const rp_reads *reads = &step->nests.at[n]->reads;
    for (size_t i = 0; i < reads->count; i++)
      use(self, reads->at[i].value,
          is_lone && reads->at[i].is_flat ? reading(self) : writing(self));
  }
  for (size_t n = 0; n < step->nests.count; n++) {
    const rp_nest *nest = step->nests.at[n];
    for (size_t r = 0; r < nest->roots.count; r++) {
      const rp_node *root = nest->roots.at[r];
      bool may_overwrite_inputs = is_lone && root->op != RP_OP_REDUCE;
      for (size_t k = 0; k < root->results.count; k++) {
        const rp_value *result = root->results.at[k];
        if (rp_placement_of(self->plan, result)->home == RP_HOME_ROW)
          place_row_value(self, step, result);
        define(self, result, may_overwrite_inputs ? writing(self) : reading(self));
        for (size_t i = 0; may_overwrite_inputs && i < nest->reads.count; i++)
          if (nest->reads.at[i].is_flat) pair(self, &self->reuses, result, nest->reads.at[i].value);
      }
    }
  }
}

const rp_value *rp_overwritten_operand(const rp_node *node, size_t k) {
  if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE || node->op == RP_OP_SCATTER)
    return node->operands.at[k];
  if (node->op != RP_OP_CUSTOM_CALL) return NULL;
  rp_dims aliases = node->attrs->custom_call.aliases;
  for (size_t i = 0; i < aliases.count; i += 2)
    if (aliases.at[i] == (int64_t)k) return node->operands.at[aliases.at[i + 1]];
  return NULL;
}

static void add_frame(assigner *self, rp_step *call) {
  rp_plan *plan = self->plan;
  size_t callee = rp_function_number(plan, call->node->attrs->call.callee);
  rp_storage *frame = rp_storage_new(plan->arena, plan->functions[callee].scratch_bytes, NULL);
  rp_storage_occupy(plan->arena, frame, (rp_lifetime){self->now, writing(self), NULL});
  add_slot(self, frame, (rp_slot){RP_SLOT_SCRATCH, 0, frame->size_bytes});
  call->frame = frame->slot;
}

static void walk_node(assigner *self, rp_step *step) {
  const rp_node *node = step->node;
  for (size_t i = 0; i < step->reads.count; i++) use(self, step->reads.at[i].value, writing(self));
  for (size_t k = 0; k < node->results.count; k++) {
    const rp_value *old = rp_overwritten_operand(node, k);
    define(self, node->results.at[k], old ? writing(self) : reading(self));
    // An update in registers only reads its operand.
    if (!old || !is_stored(self, old) || !is_stored(self, node->results.at[k])) continue;
    // It is a copy made for this op alone, so its life ends as the result's begins.
    self->values[old->id].live_until = self->now;
    pair(self, &self->required, node->results.at[k], old);
  }
  if (node->op == RP_OP_CALL) add_frame(self, step);
}

static void walk_block(assigner *self, rp_block *block, rp_step *loop) {
  block->time.last = self->now - 1;
  for (size_t s = block->steps.count; s-- > 0;) {
    rp_step *step = block->steps.at[s];
    step_back(self);
    step->time.last = writing(self);
    if (step->kind == RP_STEP_KERNEL) {
      walk_kernel(self, step);
    } else if (step->kind == RP_STEP_COPY) {
      define(self, step->node->results.at[0], writing(self));
      use(self, step->source, reading(self));
      pair(self, &self->copies, step->node->results.at[0], step->source);
      RP_PUSH(self->plan->arena, self->copy_steps, (copy_step){step, loop, self->task});
    } else if (step->node->op == RP_OP_WHILE) {
      walk_while(self, step);
    } else if (step->node->op == RP_OP_CASE) {
      walk_case(self, step);
    } else {
      walk_node(self, step);
    }
    step->time.first = self->now;
  }
  block->time.first = self->now;
}

static void merge_storages(assigner *self) {
  rp_arena *arena = self->plan->arena;
  for (size_t i = 0; i < self->required.count; i++)
    RP_ASSERT(arena, rp_storage_merge(arena, self->required.at[i].a, self->required.at[i].b));
  // Latest first, so that a chain of updates has reached a result by the time that it meets a
  // donated argument.
  for (size_t i = 0; i < self->copies.count; i++)
    rp_storage_merge(arena, self->copies.at[i].a, self->copies.at[i].b);
  for (size_t i = 0; i < self->reuses.count; i++)
    rp_storage_merge(arena, self->reuses.at[i].a, self->reuses.at[i].b);
}

// Offers each donated argument that is still unused to a result of its size.
static void use_up_donations(assigner *self, const rp_region *body) {
  enum { OFFERS = 64 };
  // The client has no buffer for the notes.
  size_t first_free = 0, count = body->results.count - (self->plan->module->noted_ports.count != 0);
  for (size_t p = 0; p < body->parameters.count; p++) {
    rp_storage *donated = self->values[body->parameters.at[p]->id].storage;
    if (!donated || !rp_storage_root(donated)->is_donated) continue;
    for (size_t r = first_free; r < count && r < first_free + OFFERS; r++) {
      if (rp_storage_root(donated)->result >= 0) break;
      rp_storage *result = self->values[body->results.at[r]->id].storage;
      if (result) rp_storage_merge(self->plan->arena, donated, result);
      if (r == first_free && (!result || rp_storage_root(result)->given)) first_free++;
    }
  }
}

static rp_slot slot_for(assigner *self, rp_storage *root) {
  rp_plan *plan = self->plan;
  rp_function_plan *function = self->function;
  if (root->result >= 0) {
    if (root->given) {
      function->donors[root->result] = root->given->index;
      function->donated_bytes = rp_saturating_add(function->donated_bytes, root->size_bytes);
    }
    return (rp_slot){RP_SLOT_RESULT, root->result, root->size_bytes};
  }
  if (!root->given)
    return (rp_slot){root->task ? RP_SLOT_TASK : RP_SLOT_SCRATCH, 0, root->size_bytes};
  if (!root->given->node) return (rp_slot){RP_SLOT_ARGUMENT, root->given->index, root->size_bytes};
  rp_bytes data = {root->given->node->attrs->literal.data, (size_t)root->size_bytes};
  RP_PUSH(plan->arena, plan->constants, data);
  return (rp_slot){RP_SLOT_CONSTANT, (int64_t)plan->constants.count - 1, root->size_bytes};
}

static void add_swapped(assigner *self, rp_step *loop, rp_storage *root) {
  rp_span *reserved = &root->reserved;
  if (!reserved->last) *reserved = loop->time;
  *reserved =
      (rp_span){rp_min(reserved->first, loop->time.first), rp_max(reserved->last, loop->time.last)};
  root->slot->life = rp_storage_life(root);
  for (size_t i = 0; i < loop->swapped.count; i++)
    if (loop->swapped.at[i] == root->slot) return;
  RP_PUSH(self->plan->arena, loop->swapped, root->slot);
}

// A copy that would run in every iteration can trade addresses with a source that dies at it.
static bool can_swap(copy_step copy, const rp_storage *from) {
  if (!copy.loop || (from->given && from->result < 0)) return false;
  int64_t trips = copy.loop->node->attrs->loop.trip_count;
  return !rp_storage_is_live(from, copy.step->time.last) &&
         from->size_bytes >= RP_MIN_SWAPPED_BYTES &&
         (trips < 0 || trips >= RP_MIN_SWAPPING_TRIPS) &&
         copy.loop->swapped.count < RP_MAX_SWAPPED_SLOTS;
}

static void settle_copy(assigner *self, copy_step copy) {
  rp_storage *from = rp_storage_root(storage_of(self, copy.step->source));
  rp_storage *to = rp_storage_root(storage_of(self, copy.step->node->results.at[0]));
  // Threads would overwrite each other's parts of what they share.
  RP_ASSERT(self->plan->arena, !copy.is_in_task || from == to || to->task);
  copy.step->is_swap = from != to && can_swap(copy, from);
  if (copy.step->is_swap) {
    add_swapped(self, copy.loop, to);
    add_swapped(self, copy.loop, from);
  } else if (from != to) {
    self->function->copied_bytes = rp_saturating_add(self->function->copied_bytes, to->size_bytes);
  }
}

bool rp_is_elided(const rp_plan *plan, const rp_step *step) {
  return step->kind == RP_STEP_COPY && rp_placement_of(plan, step->source)->slot ==
                                           rp_placement_of(plan, step->node->results.at[0])->slot;
}

// Memory belongs to a task if all that it ever holds is made there.
static void find_task_storages(assigner *self) {
  for (int is_clearing = 0; is_clearing < 2; is_clearing++)
    for (size_t i = 0; i < self->stored.count; i++) {
      const value_state *state = &self->values[self->stored.at[i]->id];
      if (!is_clearing || !state->task) rp_storage_root(state->storage)->task = state->task;
    }
}

// The storages of one loop are side by side, as the walk met them.
static void pack_task_storages(assigner *self) {
  rp_storage **all = self->of_tasks.at;
  for (size_t first = 0, end = 0; first < self->of_tasks.count; first = end) {
    while (end < self->of_tasks.count && all[end]->task == all[first]->task) end++;
    rp_storage_list own = {all + first, end - first, end - first};
    all[first]->task->local_bytes = rp_pack(self->plan->arena, own, (rp_storage_list){0});
  }
}

static void assign_function(assigner *self, rp_function_plan *function, const bool *is_donated) {
  const rp_region *body = function->body.region;
  use_all(self, body->results);
  walk_block(self, &function->body, NULL);
  define_all(self, body->parameters);

  function->donors = rp_dims_filled(self->plan->arena, body->results.count, -1).at;
  for (size_t i = 0; i < body->results.count; i++)
    if (is_stored(self, body->results.at[i]))
      storage_of(self, body->results.at[i])->result = (int64_t)i;
  for (size_t i = 0; i < body->parameters.count; i++) {
    if (!is_stored(self, body->parameters.at[i])) continue;
    rp_storage *storage = storage_of(self, body->parameters.at[i]);
    storage->given = body->parameters.at[i];
    storage->is_donated = is_donated && is_donated[i];
  }
  merge_storages(self);
  if (is_donated) use_up_donations(self, body);
  find_task_storages(self);

  for (size_t i = 0; i < self->stored.count; i++) {
    rp_storage *root = rp_storage_root(self->values[self->stored.at[i]->id].storage);
    if (!root->slot) add_slot(self, root, slot_for(self, root));
    rp_placement_of(self->plan, self->stored.at[i])->slot = root->slot;
  }
  for (size_t i = 0; i < self->copy_steps.count; i++) settle_copy(self, self->copy_steps.at[i]);
  function->scratch_bytes = rp_pack(self->plan->arena, self->temporaries, self->results);
  pack_task_storages(self);
}

void rp_assign_buffers(rp_plan *plan, rp_function_plan *function, rp_buffer_tables **tables) {
  if (!*tables) {
    *tables = RP_NEW(plan->arena, rp_buffer_tables);
    (*tables)->values = RP_NEW_ARRAY(plan->arena, value_state, plan->module->value_count);
  }
  *function = (rp_function_plan){function->function, function->body,
                                 .first_constant = function->first_constant};
  plan->constants.count = function->first_constant;
  assigner self = {plan, function, (*tables)->values, .now = END_OF_TIME};
  assign_function(&self, function,
                  function->function == plan->module->main ? plan->is_donated : NULL);
  for (size_t i = 0; i < self.stored.count; i++)
    self.values[self.stored.at[i]->id] = (value_state){0};
}
