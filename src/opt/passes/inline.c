// Inlines calls, within a budget that keeps the program's size linear.
#include "ir/analysis.h"
#include "ir/numerics.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/passes.h"

typedef struct {
  rp_function *function;
  rp_region *new_body;
  int64_t calls;
  int64_t size, depth; // With its inlined callees.
  bool is_inlined, is_still_called;
} function_facts;

typedef struct {
  rp_arena *arena;
  rp_table table;
  int64_t source_size;
  const rp_location *call; // Of the innermost call that is being inlined, or null.
} inliner;

static bool describes(const void *facts, const void *function) {
  return ((const function_facts *)facts)->function == function;
}

static function_facts *facts_of(const inliner *in, const rp_function *function) {
  return rp_table_find(&in->table, rp_hash_mix(0, (uintptr_t)function), describes, function);
}

static function_facts *callee_facts(const inliner *in, const rp_node *node) {
  bool is_call = node->op == RP_OP_CALL || node->op == RP_OP_COMPOSITE;
  return is_call ? facts_of(in, node->attrs->call.callee) : NULL;
}

static void count_node(const rp_node *node, void *context) {
  inliner *in = context;
  in->source_size++;
  function_facts *callee = callee_facts(in, node);
  if (callee) callee->calls++;
  if (node->op == RP_OP_CUSTOM_CALL && node->attrs->custom_call.computation)
    facts_of(in, node->attrs->custom_call.computation)->is_still_called = true;
}

static void measure(const inliner *in, const rp_region *region, int64_t depth,
                    function_facts *facts) {
  facts->depth = rp_max(facts->depth, depth);
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; r < node->region_count; r++) measure(in, node->regions[r], depth + 1, facts);
    const function_facts *callee = callee_facts(in, node);
    bool is_inlined = callee && callee->is_inlined;
    facts->size =
        rp_saturating_add(facts->size, is_inlined ? callee->size + 1 : rp_expanded_size(node));
    if (is_inlined) facts->depth = rp_max(facts->depth, depth + callee->depth);
  }
}

static bool should_inline(const function_facts *facts, int64_t *budget) {
  if (facts->depth >= RP_MAX_INLINED_DEPTH) return false;
  if (facts->calls <= 1 || facts->size <= RP_ALWAYS_INLINED_NODES) return true;
  int64_t growth = rp_saturating_multiply(facts->calls - 1, facts->size);
  if (growth > *budget || facts->size > RP_MAX_INLINED_NODES) return false;
  *budget -= growth;
  return true;
}

static bool copy_inlined(rp_builder *b, const rp_node *node, rp_value **results) {
  inliner *in = b->context;
  if (in->call) b->location = rp_location_in_call(b->arena, node->location, in->call);
  const function_facts *callee = callee_facts(in, node);
  if (!callee) return false;
  if (node->op == RP_OP_COMPOSITE &&
      (rp_expand_known_composite(b, node, results) || rp_expand_ragged_dot(b, node, results)))
    return true;
  rp_values returned;
  if (callee->is_inlined && rp_region_depth(b) + (size_t)callee->depth < RP_MAX_REGION_DEPTH) {
    const rp_location *outer_call = in->call;
    if (b->location && b->location->line) in->call = b->location;
    returned = rp_inline_region(b, callee->function->body, node->operands);
    in->call = outer_call;
  } else {
    callee_facts(in, node)->is_still_called = true;
    rp_attrs attrs = {.call = {callee->function}};
    returned = rp_build_node(b, &(rp_node_spec){RP_OP_CALL, node->operands, &attrs,
                                                rp_types_of(b->arena, node->results),
                                                node->results.count});
  }
  for (size_t i = 0; i < returned.count; i++) results[i] = returned.at[i];
  return true;
}

void rp_inline_calls(rp_module *module, rp_rule *rule) {
  size_t count = module->functions.count;
  inliner in = {module->arena};
  function_facts *all = RP_NEW_ARRAY(module->arena, function_facts, count);
  for (size_t i = 0; i < count; i++) {
    all[i].function = module->functions.at[i];
    rp_table_add(module->arena, &in.table, rp_hash_mix(0, (uintptr_t)all[i].function), &all[i]);
  }
  rp_visit_module(module, count_node, &in);
  int64_t budget = RP_FREE_GROWTH + RP_GROWTH_FACTOR * in.source_size;
  for (size_t i = 0; i < count; i++) {
    measure(&in, all[i].function->body, 1, &all[i]);
    all[i].is_inlined = should_inline(&all[i], &budget);
  }

  // Callers come first, and every copy is made from the old bodies.
  rp_builder b = {.module = module,
                  .arena = module->arena,
                  .rule = rule,
                  .copy_rule = copy_inlined,
                  .context = &in};
  facts_of(&in, module->main)->is_still_called = true;
  for (size_t i = count; i-- > 0;)
    if (all[i].is_still_called) all[i].new_body = rp_copy_region(&b, all[i].function->body);
  for (size_t i = 0; i < count; i++)
    if (all[i].new_body) all[i].function->body = all[i].new_body;
  rp_order_functions(module);
}
