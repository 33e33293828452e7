// Moves loop-invariant work out of as many loops as it can leave.
//
// A level is a number of enclosing loops. No op traps, so only cost decides: nothing leaves a
// branch, and cheap work stays if its result would take more memory than what it is made from.
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  size_t level;      // The outermost at which it could be computed.
  size_t levels_up;  // How many levels its users need it to move.
  size_t home;       // The level where it is now.
  int64_t footprint; // The bytes in memory from which it is computed.
  bool is_worth_moving, has_moved;
  RP_LIST(const rp_node *)
  preheader; // Of the loop whose first result this is. The last comes first.
} value_facts;

typedef struct {
  rp_arena *arena;
  value_facts *facts;
  value_facts *loops[RP_MAX_REGION_DEPTH]; // The enclosing ones, by level.
} hoister;

typedef void input_visitor(hoister *h, const rp_value *input, value_facts *user);

// The operands, and what scalar regions may capture.
static void visit_inputs(hoister *h, const rp_node *node, input_visitor *visit, value_facts *user) {
  for (size_t i = 0; i < node->operands.count; i++) visit(h, node->operands.at[i], user);
  for (size_t r = 0; r < node->region_count; r++) {
    const rp_region *region = node->regions[r];
    for (size_t i = 0; i < region->nodes.count; i++)
      visit_inputs(h, region->nodes.at[i], visit, user);
    for (size_t i = 0; i < region->results.count; i++) visit(h, region->results.at[i], user);
  }
}

static void depend_on(hoister *h, const rp_value *input, value_facts *user) {
  const value_facts *facts = &h->facts[input->id];
  if (facts->level > user->level) user->level = facts->level;
  user->footprint = rp_saturating_add(user->footprint, facts->footprint);
}

static bool is_pinned(const rp_node *node) {
  return rp_is_control_flow(node) || node->op == RP_OP_CALL || node->op == RP_OP_CUSTOM_CALL ||
         node->op == RP_OP_AFTER_ALL || node->op == RP_OP_OPTIMIZATION_BARRIER;
}

static bool is_index_arithmetic(const rp_node *node) {
  return node->op == RP_OP_VIEW || node->op == RP_OP_RESHAPE || node->op == RP_OP_IOTA ||
         node->op == RP_OP_DYNAMIC_SLICE;
}

static void pin(hoister *h, rp_values values, size_t level) {
  for (size_t i = 0; i < values.count; i++)
    h->facts[values.at[i]->id] = (value_facts){
        .level = level, .home = level, .footprint = rp_type_bytes(values.at[i]->type)};
}

static void assess(hoister *h, const rp_node *node, size_t level, size_t floor) {
  value_facts facts = {.level = floor, .home = level};
  visit_inputs(h, node, depend_on, &facts);
  int64_t bytes = rp_type_bytes(rp_result_type(node));
  bool is_cheap =
      rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) && !rp_op_is(node->op, RP_COSTLY);
  // Bytes that are only masked or shifted are packed weights. Each part would be another copy.
  rp_element element = rp_result_type(node).element;
  bool unpacks = is_cheap && rp_is_integer(element) && rp_element_bytes(element) == 1 &&
                 bytes >= RP_LEAST_WEIGHTS / 2 && 2 * bytes > facts.footprint;
  facts.is_worth_moving = !is_index_arithmetic(node) && !unpacks &&
                          (!is_cheap || bytes <= rp_max(facts.footprint, RP_FREELY_HOISTED_BYTES));
  facts.footprint = facts.is_worth_moving ? bytes : rp_min(bytes, facts.footprint);
  for (size_t i = 0; i < node->results.count; i++) h->facts[node->results.at[i]->id] = facts;
}

// A loop without results has no place for a preheader, and is treated like a branch.
static bool is_loop(const rp_node *node) { return node->op == RP_OP_WHILE && node->results.count; }

// A custom call takes its operands in memory, so a transpose for one is real work.
static void note_transposed_operands(hoister *h, const rp_node *call) {
  for (size_t i = 0; i < call->operands.count; i++) {
    const rp_value *operand = call->operands.at[i];
    if (rp_made_by(operand, RP_OP_VIEW) &&
        rp_type_count(operand->type) == rp_type_count(operand->node->operands.at[0]->type))
      h->facts[operand->id].is_worth_moving = true;
  }
}

// These ops would shuffle a column together in every iteration.
static void note_strided_operands(hoister *h, const rp_node *node) {
  if (!rp_reads_each_element(node)) return;
  for (size_t i = 0; i < node->operands.count; i++) {
    const rp_value *operand = node->operands.at[i];
    if (operand->node && rp_reads_down_short_rows(operand->node))
      h->facts[operand->id].is_worth_moving = true;
  }
}

static void find_levels(hoister *h, const rp_region *region, size_t level, size_t floor) {
  pin(h, region->parameters, level);
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    if (!is_pinned(node)) {
      assess(h, node, level, floor);
      note_strided_operands(h, node);
      continue;
    }
    pin(h, node->results, level);
    if (node->op == RP_OP_CUSTOM_CALL) note_transposed_operands(h, node);
    for (size_t r = 0; r < node->region_count; r++)
      find_levels(h, node->regions[r], level + is_loop(node), is_loop(node) ? floor : level);
  }
}

// `user->level` is where the user is going.
static void pull_along(hoister *h, const rp_value *input, value_facts *user) {
  if (!input->node) return;
  value_facts *facts = &h->facts[input->node->results.at[0]->id];
  if (facts->home > user->level + facts->levels_up) facts->levels_up = facts->home - user->level;
}

static void fill_preheaders(hoister *h, const rp_region *region, size_t level) {
  for (size_t i = region->nodes.count; i-- > 0;) {
    const rp_node *node = region->nodes.at[i];
    if (is_pinned(node)) {
      if (is_loop(node)) h->loops[level] = &h->facts[node->results.at[0]->id];
      for (size_t r = 0; r < node->region_count; r++)
        fill_preheaders(h, node->regions[r], level + is_loop(node));
      continue;
    }
    value_facts *facts = &h->facts[node->results.at[0]->id];
    if (!facts->is_worth_moving) facts->level = level - facts->levels_up;
    if (facts->level == level) continue;
    RP_PUSH(h->arena, h->loops[facts->level]->preheader, node);
    visit_inputs(h, node, pull_along, facts);
  }
}

static bool copy_hoisted(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!node->results.count) return false;
  value_facts *all = b->context, *facts = &all[node->results.at[0]->id];
  if (facts->has_moved) return rp_replace_with(rp_renamed(b->arena, node->results), results);
  for (size_t i = facts->preheader.count; i-- > 0;) {
    const rp_node *moved = facts->preheader.at[i];
    rp_copy_node(b, moved);
    all[moved->results.at[0]->id].has_moved = true;
  }
  return rp_copy_control_flow(b, node, results);
}

void rp_hoist_invariants(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE)) return;
  hoister *h = RP_NEW(module->arena, hoister);
  h->arena = module->arena;
  h->facts = RP_NEW_ARRAY(module->arena, value_facts, module->value_count);
  for (size_t i = 0; i < module->functions.count; i++) {
    find_levels(h, module->functions.at[i]->body, 0, 0);
    fill_preheaders(h, module->functions.at[i]->body, 0);
  }
  rp_simplify_module(module, copy_hoisted, h->facts);
}
