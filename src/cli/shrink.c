#include "cli/shrink.h"

#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/visit.h"

typedef struct {
  rp_arena *arena;
  bool (*is_wanted)(const rp_node *);
  RP_LIST(rp_node *) nodes;
} selection;

static void select_node(const rp_node *node, void *context) {
  selection *s = context;
  if (!s->is_wanted || s->is_wanted(node)) RP_PUSH(s->arena, s->nodes, (rp_node *)node);
}

static selection select_nodes(const rp_module *module, bool (*is_wanted)(const rp_node *)) {
  selection s = {module->arena, is_wanted};
  rp_visit_module(module, select_node, &s);
  return s;
}

size_t rp_count_ops(const rp_module *module) { return select_nodes(module, NULL).nodes.count; }

// A rule knows the nodes that it is to change by this location.
static const rp_location chosen;

static void rewrite_chosen(rp_shrinking *s, bool (*is_wanted)(const rp_node *), size_t first,
                           size_t count, rp_rule *rule, void *context) {
  selection all = select_nodes(s->module, is_wanted);
  for (size_t i = first; i < first + count; i++) all.nodes.at[i]->location = &chosen;
  rp_rewrite_module(
      &(rp_builder){s->module, s->module->arena, .copy_rule = rule, .context = context});
}

// The builder would pass the mark on to what a rule builds.
static bool is_chosen(rp_builder *b, const rp_node *node) {
  b->location = NULL;
  return node->location == &chosen;
}

static bool give(rp_values values, rp_value **results) {
  for (size_t i = 0; i < values.count; i++) results[i] = values.at[i];
  return true;
}

static void tidy(rp_module *module) {
  rp_remove_dead_code(module);
  rp_order_functions(module);
}

// Calls.

static bool is_call(const rp_node *node) {
  return node->op == RP_OP_CALL || node->op == RP_OP_COMPOSITE;
}
static size_t count_calls(const rp_module *module) {
  return select_nodes(module, is_call).nodes.count;
}

static bool inline_call(rp_builder *b, const rp_node *node, rp_value **results) {
  enum { MOST_VALUES = 1 << 20 };
  if (!is_chosen(b, node)) return false;
  if (b->module->value_count > MOST_VALUES) rp_throw(b->arena, rp_out_of_memory());
  return give(rp_inline_region(b, node->attrs->call.callee->body, node->operands), results);
}

static void inline_calls(rp_shrinking *s) {
  rewrite_chosen(s, is_call, s->first, s->count, inline_call, NULL);
  rp_order_functions(s->module);
}

// Results and parameters.

static void remove_range(rp_values *values, const rp_attr **attrs, size_t first, size_t count) {
  values->count -= count;
  for (size_t i = first; i < values->count; i++) {
    values->at[i] = values->at[i + count];
    if (attrs) attrs[i] = attrs[i + count];
  }
}

static size_t count_results(const rp_module *module) {
  size_t count = module->main->body->results.count;
  return count > 1 ? count : 0;
}

static void drop_results(rp_shrinking *s) {
  rp_function *entry = s->module->main;
  RP_ASSERT(s->module->arena, s->count < entry->body->results.count);
  remove_range(&entry->body->results, entry->result_attrs, s->first, s->count);
  tidy(s->module);
}

static size_t count_unused_parameters(const rp_module *module) {
  rp_count_uses((rp_module *)module);
  rp_values parameters = module->main->body->parameters;
  size_t count = 0;
  for (size_t i = 0; i < parameters.count; i++) count += !parameters.at[i]->uses;
  return count;
}

static void drop_parameters(rp_shrinking *s) {
  rp_count_uses(s->module);
  rp_function *entry = s->module->main;
  rp_values *parameters = &entry->body->parameters;
  for (size_t i = 0, unused = 0; i < parameters->count; i++) {
    if (!parameters->at[i]->uses && unused++ - s->first < s->count) continue;
    parameters->at[s->origins.count] = parameters->at[i];
    if (entry->parameter_attrs)
      entry->parameter_attrs[s->origins.count] = entry->parameter_attrs[i];
    RP_PUSH(s->module->arena, s->origins, i);
  }
  parameters->count = s->origins.count;
}

static size_t count_annotations(const rp_module *module) {
  return module->main->parameter_attrs || module->main->result_attrs;
}

static void drop_annotations(rp_shrinking *s) {
  s->module->main->parameter_attrs = s->module->main->result_attrs = NULL;
}

static const rp_attr **widened(rp_arena *arena, const rp_attr **attrs, size_t count, size_t more) {
  const rp_attr **wider = RP_NEW_ARRAY(arena, const rp_attr *, count + more);
  for (size_t i = 0; attrs && i < count; i++) wider[i] = attrs[i];
  return wider;
}

// Turns values of `main` into parameters. The nodes that made them must then go.
static void promote(rp_shrinking *s, rp_values values) {
  rp_arena *arena = s->module->arena;
  rp_function *entry = s->module->main, whole = *entry;
  if (!values.count) return;
  entry->body = &(rp_region){whole.body->parameters, .results = values};
  entry->body->nodes = whole.body->nodes;
  entry->result_attrs = NULL;
  rp_print_module(s->module, &s->probe);
  *entry = whole;

  rp_values *parameters = &entry->body->parameters;
  entry->parameter_attrs = widened(arena, entry->parameter_attrs, parameters->count, values.count);
  *parameters = rp_values_join(arena, *parameters, values);
  for (size_t i = 0; i < parameters->count; i++) {
    parameters->at[i]->node = NULL;
    RP_PUSH(arena, s->origins, i);
  }
}

// Ops of `main`.

static void mark_operands(const rp_node *node, void *is_used) {
  for (size_t i = 0; i < node->operands.count; i++)
    ((bool *)is_used)[node->operands.at[i]->id] = true;
  for (size_t r = 0; r < node->region_count; r++)
    for (size_t i = 0; i < node->regions[r]->results.count; i++)
      ((bool *)is_used)[node->regions[r]->results.at[i]->id] = true;
}

static bool *used_by(const rp_module *module, size_t first, size_t end) {
  bool *is_used = RP_NEW_ARRAY(module->arena, bool, module->value_count);
  rp_region part = {.nodes = {module->main->body->nodes.at + first, end - first}};
  rp_visit_region(&part, mark_operands, is_used);
  return is_used;
}

static rp_values results_among(const rp_module *module, size_t first, size_t end,
                               const bool *marks) {
  RP_LIST(rp_value *) found = {0};
  for (size_t n = first; n < end; n++) {
    rp_values results = module->main->body->nodes.at[n]->results;
    for (size_t i = 0; i < results.count; i++)
      if (marks[results.at[i]->id]) RP_PUSH(module->arena, found, results.at[i]);
  }
  return (rp_values){found.at, found.count};
}

static size_t count_main_ops(const rp_module *module) { return module->main->body->nodes.count; }

// What the ops read becomes results, and what they gave becomes parameters. So every other op still
// sees the values that it saw, and whatever it gets wrong still shows.
static void cut_ops(rp_shrinking *s) {
  rp_module *module = s->module;
  rp_function *entry = module->main;
  rp_region *body = entry->body;
  size_t end = s->first + s->count;
  bool *is_exposed = used_by(module, s->first, end);
  bool *is_cut = RP_NEW_ARRAY(module->arena, bool, module->value_count);
  for (size_t n = s->first; n < end; n++)
    for (size_t i = 0; i < body->nodes.at[n]->results.count; i++)
      is_cut[body->nodes.at[n]->results.at[i]->id] = true;
  for (size_t i = body->results.count; i-- > 0;) {
    is_exposed[body->results.at[i]->id] = false;
    if (is_cut[body->results.at[i]->id]) remove_range(&body->results, entry->result_attrs, i, 1);
  }
  rp_values exposed = results_among(module, 0, s->first, is_exposed);
  entry->result_attrs =
      widened(module->arena, entry->result_attrs, body->results.count, exposed.count);
  body->results = rp_values_join(module->arena, body->results, exposed);
  promote(s, results_among(module, s->first, end, used_by(module, end, body->nodes.count)));
  memmove((void *)(body->nodes.at + s->first), (void *)(body->nodes.at + end),
          (body->nodes.count - end) * sizeof *body->nodes.at);
  body->nodes.count -= s->count;
  rp_order_functions(module);
}

// Control flow.

static size_t count_unwrappings(const rp_module *module) {
  selection all = select_nodes(module, rp_is_control_flow);
  size_t count = 0;
  for (size_t i = 0; i < all.nodes.count; i++) count += all.nodes.at[i]->region_count;
  return count;
}

// The loop, made to give the state that its last iteration started from.
static rp_values build_last_state(rp_builder *b, const rp_node *loop) {
  size_t count = loop->operands.count;
  rp_values twice = rp_values_join(b->arena, loop->operands, loop->operands);
  const rp_type *types = rp_types_of(b->arena, twice);
  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) {
    rp_values state = rp_values_part(rp_open_region(b, types, twice.count)->parameters, 0, count);
    rp_values results = rp_inline_region(b, loop->regions[r], state);
    regions[r] = rp_close_region(b, r ? rp_values_join(b->arena, results, state) : results);
  }
  rp_node_spec spec = {RP_OP_WHILE, twice, NULL, types, twice.count, regions, 2};
  return rp_values_part(rp_build_node(b, &spec), count, count);
}

typedef struct {
  size_t region;
  rp_values last_state;
} unwrapping;

// A branch alone, or a loop's first iteration, or its last.
static bool unwrap_node(rp_builder *b, const rp_node *node, rp_value **results) {
  unwrapping *u = b->context;
  if (!is_chosen(b, node)) return false;
  if (node->op != RP_OP_WHILE)
    return give(rp_inline_region(b, node->regions[u->region], (rp_values){0}), results);
  if (u->region) RP_ASSERT(b->arena, rp_region_depth(b) == 1);
  if (u->region) u->last_state = build_last_state(b, node);
  return give(rp_inline_region(b, node->regions[1], u->region ? u->last_state : node->operands),
              results);
}

static void unwrap(rp_shrinking *s) {
  selection all = select_nodes(s->module, rp_is_control_flow);
  unwrapping u = {s->first};
  size_t index = 0;
  while (u.region >= all.nodes.at[index]->region_count)
    u.region -= all.nodes.at[index++]->region_count;
  rewrite_chosen(s, rp_is_control_flow, index, 1, unwrap_node, &u);
  if (!u.last_state.count) return;
  rp_region *body = s->module->main->body;
  size_t position = 0;
  while (position < body->nodes.count && body->nodes.at[position] != u.last_state.at[0]->node)
    position++;
  RP_ASSERT(s->module->arena, position < body->nodes.count);
  promote(s, u.last_state);
  body->nodes.count--;
  for (; position < body->nodes.count; position++)
    body->nodes.at[position] = body->nodes.at[position + 1];
}

static bool is_loop(const rp_node *node) { return node->op == RP_OP_WHILE; }

static size_t count_carried(const rp_module *module) {
  selection loops = select_nodes(module, is_loop);
  size_t count = 0;
  for (size_t i = 0; i < loops.nodes.count; i++) count += loops.nodes.at[i]->operands.count;
  return count;
}

// One value keeps its initial state, which the loop then captures.
static bool freeze_in_loop(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!is_chosen(b, node)) return false;
  size_t frozen = *(const size_t *)b->context, count = node->operands.count - 1;
  rp_values kept = rp_values_join(b->arena, node->operands, (rp_values){0});
  rp_values state = rp_values_join(b->arena, node->operands, (rp_values){0});
  remove_range(&kept, NULL, frozen, 1);
  const rp_type *types = rp_types_of(b->arena, kept);
  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) {
    rp_values parameters = rp_open_region(b, types, count)->parameters;
    for (size_t i = 0; i < count; i++) state.at[i + (i >= frozen)] = parameters.at[i];
    rp_values given = rp_inline_region(b, node->regions[r], state);
    if (r) remove_range(&given, NULL, frozen, 1);
    regions[r] = rp_close_region(b, given);
  }
  rp_values final =
      rp_build_node(b, &(rp_node_spec){RP_OP_WHILE, kept, NULL, types, count, regions, 2});
  for (size_t i = 0; i < count; i++) state.at[i + (i >= frozen)] = final.at[i];
  return give(state, results);
}

static void freeze_carried(rp_shrinking *s) {
  selection loops = select_nodes(s->module, is_loop);
  size_t index = 0, position = s->first;
  while (position >= loops.nodes.at[index]->operands.count)
    position -= loops.nodes.at[index++]->operands.count;
  rewrite_chosen(s, is_loop, index, 1, freeze_in_loop, &position);
  tidy(s->module);
}

// Loop counts, among other integers.

static bool is_large_integer(const rp_node *node) {
  if (node->op != RP_OP_CONSTANT) return false;
  rp_type type = node->results.at[0]->type;
  return rp_is_integer(type.element) && !type.shape.count &&
         rp_integer_from_bits(type.element,
                              rp_element_load(type.element, node->attrs->literal.data, 0)) > 1;
}

enum { LOWERINGS = 4 };

static size_t count_lowerings(const rp_module *module) {
  return rp_module_has(module, RP_OP_WHILE)
             ? LOWERINGS * select_nodes(module, is_large_integer).nodes.count
             : 0;
}

// To 1, or by a half, a quarter or an eighth.
static bool lower_constant(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!is_chosen(b, node)) return false;
  rp_type type = node->results.at[0]->type;
  int64_t value = (int64_t)rp_element_load(type.element, node->attrs->literal.data, 0);
  size_t step = *(const size_t *)b->context;
  results[0] = rp_build_integer(b, type, step ? value - rp_max(value >> step, 1) : 1);
  return true;
}

static void lower_integer(rp_shrinking *s) {
  rewrite_chosen(s, is_large_integer, s->first / LOWERINGS, 1, lower_constant,
                 &(size_t){s->first % LOWERINGS});
}

// Ops anywhere.

static bool is_work(const rp_node *node) { return node->op != RP_OP_CONSTANT; }
static size_t count_work(const rp_module *module) {
  return select_nodes(module, is_work).nodes.count;
}

// Each result becomes an operand of its type, or else ones.
static bool bypass_node(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!is_chosen(b, node)) return false;
  for (size_t i = 0; i < node->results.count; i++) {
    rp_type type = node->results.at[i]->type;
    results[i] = NULL;
    for (size_t k = node->operands.count; k-- > 0;) {
      rp_value *operand = node->operands.at[(i + k) % node->operands.count];
      if (rp_type_equal(operand->type, type)) results[i] = operand;
    }
    RP_ASSERT(b->arena, results[i] || type.element != RP_TOKEN);
    if (!results[i]) results[i] = rp_build_number(b, type, 1);
  }
  return true;
}

static void bypass_ops(rp_shrinking *s) {
  rewrite_chosen(s, is_work, s->first, s->count, bypass_node, NULL);
  tidy(s->module);
}

const rp_shrinker rp_shrinkers[] = {
    {"dropping results", count_results, drop_results, true},
    {"inlining", count_calls, inline_calls, true},
    {"cutting ops", count_main_ops, cut_ops, true},
    {"dropping results", count_results, drop_results, true},
    {"dropping parameters", count_unused_parameters, drop_parameters, true},
    {"unwrapping control flow", count_unwrappings, unwrap},
    {"shrinking shapes", rp_count_resizings, rp_resize},
    {"shortening loops", count_lowerings, lower_integer},
    {"freezing loop state", count_carried, freeze_carried},
    {"bypassing ops", count_work, bypass_ops, true},
    {"dropping annotations", count_annotations, drop_annotations},
    {NULL},
};
