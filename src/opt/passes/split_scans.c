// Takes out of a scan over tiny tensors the costly work that is no part of its recurrence. What
// follows from the inputs alone, such as random numbers, becomes a map before the loop. What only
// goes to the stacked results, such as a likelihood, becomes a map after it. Maps run along
// vectors.
#include "ir/numerics.h"
#include "ir/stacks.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

// About how many instructions a step saves or spends.
enum { FUNCTION_OPS = 24, COSTLY_OPS = 6, STACKING_OPS = 3, LEAST_SAVED_OPS = 8 };

typedef enum { INVARIANT, OF_INPUTS, OF_STATE } origin;

typedef struct {
  rp_values values; // That a stack takes from one loop to the next.
  int64_t saved_ops, stacked_bytes;
} crossing;

typedef struct {
  crossing before, after;
} split;

typedef struct {
  const rp_node *loop; // Whose body has it. The next fields hold only for that loop.
  origin origin;
  int64_t path_ops; // The most on any path to it from the inputs.
  size_t map_uses;  // By the map that is being chosen.
  bool is_early, feeds_only_stacks, is_late, is_stacked;
} value_facts;

typedef struct {
  rp_arena *arena;
  value_facts *facts;
  const split **splits; // By a loop's first result.
  bool has_work;
} splitter;

static value_facts *facts_of(const splitter *self, const rp_value *value) {
  return &self->facts[value->id];
}

static origin origin_of(const splitter *self, const rp_node *loop, const rp_value *value) {
  return facts_of(self, value)->loop == loop ? facts_of(self, value)->origin : INVARIANT;
}

static rp_value *only_result(const rp_node *node) {
  return node->results.count == 1 ? node->results.at[0] : NULL;
}

static bool can_map(const splitter *self, const rp_node *loop, const rp_node *node) {
  size_t fixed = node->op == RP_OP_REDUCE;
  return only_result(node) &&
         rp_can_batch(node, node->operands.count > fixed &&
                                origin_of(self, loop, node->operands.at[fixed]) != INVARIANT);
}

// A value that fills a vector by itself gains nothing.
static int64_t saved_ops(const rp_node *node) {
  int64_t count = rp_type_count(rp_result_type(node));
  if (!rp_op_is(node->op, RP_ELEMENTWISE) || count > RP_MAPPED_ELEMENTS) return 0;
  return rp_op_is(node->op, RP_ELEMENTARY) ? FUNCTION_OPS
         : rp_op_is(node->op, RP_COSTLY)   ? COSTLY_OPS
                                           : 1;
}

static void find_origins(splitter *self, const rp_node *loop, size_t counter) {
  const rp_region *body = loop->regions[1];
  for (size_t k = 0; k < body->parameters.count; k++)
    *facts_of(self, body->parameters.at[k]) =
        (value_facts){loop, k == counter ? OF_INPUTS : OF_STATE};
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    value_facts facts = {loop};
    for (size_t k = 0; k < node->operands.count; k++) {
      origin from = origin_of(self, loop, node->operands.at[k]);
      if (from > facts.origin) facts.origin = from;
      if (from == OF_INPUTS)
        facts.path_ops = rp_max(facts.path_ops, facts_of(self, node->operands.at[k])->path_ops);
    }
    bool is_plain = rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) ||
                    node->op == RP_OP_CONSTANT || node->op == RP_OP_IOTA;
    if (facts.origin == INVARIANT ? !is_plain : !can_map(self, loop, node)) facts.origin = OF_STATE;
    if (facts.origin == OF_INPUTS) facts.path_ops += saved_ops(node);
    for (size_t k = 0; k < node->results.count; k++) *facts_of(self, node->results.at[k]) = facts;
  }
}

static void add_crossing(splitter *self, crossing *to, rp_value *value) {
  to->values = rp_values_join(self->arena, to->values, RP_VALUES(value));
  to->saved_ops -= STACKING_OPS;
  to->stacked_bytes += rp_type_bytes(value->type);
}

static void count_map_uses(splitter *self, const rp_node *loop, const rp_node *node) {
  for (size_t k = 0; k < node->operands.count; k++)
    if (origin_of(self, loop, node->operands.at[k]) != INVARIANT)
      facts_of(self, node->operands.at[k])->map_uses++;
}

// The map ends with its last arithmetic, so that no broadcast is stored.
static crossing find_early_work(splitter *self, const rp_node *loop) {
  crossing found = {0};
  const rp_region *body = loop->regions[1];
  for (size_t i = body->nodes.count; i-- > 0;) {
    const rp_node *node = body->nodes.at[i];
    rp_value *value = only_result(node);
    value_facts *facts = value ? facts_of(self, value) : NULL;
    if (!facts || facts->origin != OF_INPUTS || facts->path_ops < COSTLY_OPS ||
        !(facts->map_uses || saved_ops(node)))
      continue;
    found.saved_ops += saved_ops(node);
    count_map_uses(self, loop, node);
    facts->is_early = facts->map_uses < value->uses;
    if (facts->is_early) add_crossing(self, &found, value);
  }
  return found;
}

// The item of a stack that a map could fill, if it follows from the state. Otherwise null.
static const rp_value *late_item(const splitter *self, const rp_node *loop, size_t slot) {
  const rp_value *item = rp_unread_stack_of(loop, slot).item;
  if (!item || origin_of(self, loop, item) != OF_STATE) return NULL;
  rp_values operands = loop->regions[1]->results.at[slot]->node->operands;
  for (size_t k = 2; k < operands.count; k++)
    if (origin_of(self, loop, operands.at[k]) == OF_STATE) return NULL;
  return item;
}

// The map starts with its first costly ops, so that it has few inputs.
static crossing find_late_work(splitter *self, const rp_node *loop) {
  const rp_region *body = loop->regions[1];
  for (size_t k = 0; k < body->results.count; k++) {
    const rp_value *item = late_item(self, loop, k);
    if (item) facts_of(self, item)->map_uses++;
  }
  for (size_t i = body->nodes.count; i-- > 0;) {
    const rp_node *node = body->nodes.at[i];
    if (!can_map(self, loop, node)) continue;
    value_facts *facts = facts_of(self, only_result(node));
    facts->feeds_only_stacks =
        facts->origin == OF_STATE && facts->map_uses == only_result(node)->uses;
    if (facts->feeds_only_stacks) count_map_uses(self, loop, node);
  }

  crossing found = {0};
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    value_facts *facts = only_result(node) ? facts_of(self, only_result(node)) : NULL;
    if (!facts || !facts->feeds_only_stacks) continue;
    facts->is_late = saved_ops(node) >= COSTLY_OPS;
    for (size_t k = 0; k < node->operands.count; k++)
      facts->is_late |= origin_of(self, loop, node->operands.at[k]) == OF_STATE &&
                        facts_of(self, node->operands.at[k])->is_late;
    if (!facts->is_late) continue;
    found.saved_ops += saved_ops(node);
    for (size_t k = 0; k < node->operands.count; k++) {
      value_facts *input = facts_of(self, node->operands.at[k]);
      if (origin_of(self, loop, node->operands.at[k]) != OF_STATE || input->is_late ||
          input->is_stacked)
        continue;
      input->is_stacked = true;
      add_crossing(self, &found, node->operands.at[k]);
    }
  }
  return found;
}

// What the loop already stacks or slices, for each step.
static int64_t streamed_bytes(const splitter *self, const rp_node *loop) {
  int64_t bytes = 0;
  const rp_region *body = loop->regions[1];
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    bool is_input =
        node->op == RP_OP_DYNAMIC_SLICE && facts_of(self, only_result(node))->origin == OF_INPUTS;
    if (is_input || node->op == RP_OP_DYNAMIC_UPDATE_SLICE)
      bytes =
          rp_saturating_add(bytes, rp_type_bytes(node->operands.at[0]->type) / rp_trip_count(loop));
  }
  return bytes;
}

static bool pays(crossing found, int64_t allowed_bytes) {
  for (size_t i = 0; i < found.values.count; i++)
    if (rp_type_count(found.values.at[i]->type) > RP_VECTORISED_ELEMENTS) return false;
  return found.saved_ops >= LEAST_SAVED_OPS && found.stacked_bytes <= allowed_bytes;
}

static void examine_loop(const rp_node *loop, void *context) {
  splitter *self = context;
  int64_t counter = loop->op == RP_OP_WHILE ? rp_plain_counter(loop) : -1;
  if (counter < 0 || rp_trip_count(loop) < RP_FEWEST_SPLIT_STEPS || rp_has_effects(loop) ||
      loop->regions[1]->nodes.count > RP_MOST_SPLIT_NODES)
    return;
  find_origins(self, loop, (size_t)counter);
  int64_t allowed_bytes =
      rp_max(RP_FREELY_STACKED_BYTES / rp_trip_count(loop),
             rp_saturating_multiply(streamed_bytes(self, loop), RP_SPLIT_STACK_GROWTH));
  split found = {find_early_work(self, loop)};
  found.after = find_late_work(self, loop);
  if (!pays(found.before, allowed_bytes)) found.before = (crossing){0};
  if (!pays(found.after, allowed_bytes)) found.after = (crossing){0};
  if (!found.before.values.count && !found.after.values.count) return;
  self->has_work = true;
  self->splits[loop->results.at[0]->id] = rp_arena_copy(self->arena, &found, 1, sizeof found);
}

// One loop as it is being split.
typedef struct {
  rp_builder *b;
  const splitter *self;
  const rp_node *loop; // The old one.
  const split *split;
  rp_value *counter; // The old body's.
  rp_values early_stacks;
} job;

static rp_values empty_stacks(const job *j, rp_values items) {
  rp_values stacks = rp_values_new(j->b->arena, items.count);
  for (size_t i = 0; i < items.count; i++) {
    rp_type type = items.at[i]->type;
    type.shape = rp_dims_join(j->b->arena, RP_DIMS(rp_trip_count(j->loop)), type.shape);
    stacks.at[i] = rp_build_bits(j->b, type, 0);
  }
  return stacks;
}

static rp_values stack_items(const job *j, rp_values stacks, rp_values items) {
  rp_values next = rp_renamed(j->b->arena, items);
  for (size_t i = 0; i < items.count; i++)
    next.at[i] = rp_build_item_update(j->b, stacks.at[i], j->counter->renamed, next.at[i]);
  return next;
}

static void take_item(const job *j, rp_value *item, rp_value *stack) {
  rp_rename(RP_VALUES(item), RP_VALUES(rp_build_item_at(j->b, stack, j->counter->renamed)));
}

// What an earlier map has computed is read from its stack, and the copy is then dead.
static void copy_node(const job *j, const rp_node *node) {
  rp_copy_node(j->b, node);
  rp_value *value = only_result(node);
  if (!value || !facts_of(j->self, value)->is_early) return;
  for (size_t i = 0; i < j->early_stacks.count; i++)
    if (j->split->before.values.at[i] == value) take_item(j, value, j->early_stacks.at[i]);
}

static rp_counted_loop begin_map(const job *j, rp_values stacks) {
  rp_counted_loop map =
      rp_begin_loop_of(j->b, j->counter->type.element, rp_trip_count(j->loop), stacks);
  rp_rename(RP_VALUES(j->counter), RP_VALUES(map.index));
  return map;
}

static void copy_mapped_nodes(const job *j, bool takes_late) {
  const rp_region *body = j->loop->regions[1];
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_value *value = only_result(body->nodes.at[i]);
    const value_facts *facts = value ? facts_of(j->self, value) : NULL;
    if (facts && (facts->origin != OF_STATE || (takes_late && facts->is_late)))
      copy_node(j, body->nodes.at[i]);
  }
}

static bool is_filled_late(const job *j, size_t slot) {
  const rp_value *item = late_item(j->self, j->loop, slot);
  return j->split->after.values.count && item && facts_of(j->self, item)->is_late;
}

static rp_values pick(rp_arena *arena, rp_values values, rp_dims slots) {
  rp_values picked = rp_values_new(arena, slots.count);
  for (size_t i = 0; i < slots.count; i++) picked.at[i] = values.at[slots.at[i]];
  return picked;
}

// Returns the results for the `kept` slots, and then the stacks for the late map. The updates of
// the other slots are dead.
static rp_values build_recurrence(const job *j, rp_values initial, rp_dims kept) {
  rp_builder *b = j->b;
  rp_arena *arena = b->arena;
  rp_values late = j->split->after.values;
  rp_values operands = rp_values_join(arena, pick(arena, initial, kept), empty_stacks(j, late));
  rp_type *types = rp_types_of(arena, operands);
  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) {
    const rp_region *old = j->loop->regions[r];
    rp_values in = rp_open_region(b, types, operands.count)->parameters;
    rp_rename(old->parameters, initial);
    rp_rename(pick(arena, old->parameters, kept), in);
    for (size_t i = 0; i < old->nodes.count; i++) copy_node(j, old->nodes.at[i]);
    rp_values next = rp_renamed(arena, old->results);
    if (r == 1)
      next = rp_values_join(arena, pick(arena, next, kept),
                            stack_items(j, rp_values_part(in, kept.count, late.count), late));
    regions[r] = rp_close_region(b, next);
  }
  return rp_build_node(
      b, &(rp_node_spec){RP_OP_WHILE, operands, j->loop->attrs, types, operands.count, regions, 2});
}

static rp_values build_late_map(const job *j, rp_values initial, rp_dims slots, rp_values stacks) {
  rp_arena *arena = j->b->arena;
  const rp_region *body = j->loop->regions[1];
  rp_counted_loop map = begin_map(j, pick(arena, initial, slots));
  for (size_t i = 0; i < stacks.count; i++)
    take_item(j, j->split->after.values.at[i], stacks.at[i]);
  rp_rename(pick(arena, body->parameters, slots), map.carried);
  copy_mapped_nodes(j, true);
  rp_values updated = pick(arena, body->results, slots);
  for (size_t i = 0; i < slots.count; i++) rp_copy_node(j->b, updated.at[i]->node);
  return rp_end_loop(j->b, &map, rp_renamed(arena, updated));
}

static bool copy_split(rp_builder *b, const rp_node *node, rp_value **results) {
  const splitter *self = b->context;
  if (node->op != RP_OP_WHILE || !node->results.count || !self->splits[node->results.at[0]->id])
    return false;
  const rp_node *loop = rp_original(node);
  job j = {b, self, loop, self->splits[node->results.at[0]->id],
           loop->regions[1]->parameters.at[rp_plain_counter(loop)]};
  rp_values initial = rp_values_join(b->arena, node->operands, (rp_values){0});
  rp_values early = j.split->before.values;
  if (early.count) {
    rp_counted_loop map = begin_map(&j, empty_stacks(&j, early));
    copy_mapped_nodes(&j, false);
    j.early_stacks = rp_end_loop(b, &map, stack_items(&j, map.carried, early));
  }

  rp_dims late = {rp_dims_new(b->arena, initial.count).at, 0};
  for (size_t k = 0; k < initial.count; k++)
    if (is_filled_late(&j, k)) late.at[late.count++] = (int64_t)k;
  rp_dims kept = rp_dims_others(b->arena, initial.count, late);
  rp_values made = build_recurrence(&j, initial, kept);
  for (size_t i = 0; i < kept.count; i++) results[kept.at[i]] = made.at[i];
  if (!late.count) return true;
  made =
      build_late_map(&j, initial, late, rp_values_part(made, kept.count, made.count - kept.count));
  for (size_t i = 0; i < late.count; i++) results[late.at[i]] = made.at[i];
  return true;
}

void rp_split_scans(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE)) return;
  splitter self = {module->arena, RP_NEW_ARRAY(module->arena, value_facts, module->value_count),
                   RP_NEW_ARRAY(module->arena, const split *, module->value_count)};
  rp_visit_module(module, examine_loop, &self);
  if (!self.has_work) return;
  rp_simplify_module(module, copy_split, &self);
  rp_vectorise_maps(module);
}
