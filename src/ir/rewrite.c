#include "ir/rewrite.h"

void rp_rename(rp_values old_values, rp_values new_values) {
  for (size_t i = 0; i < old_values.count; i++) old_values.at[i]->renamed = new_values.at[i];
}

static rp_values renamed_into(rp_values old_values, rp_value **values) {
  for (size_t i = 0; i < old_values.count; i++) {
    rp_value *old = old_values.at[i];
    values[i] = old->renamed ? old->renamed : old;
  }
  return (rp_values){values, old_values.count};
}

rp_values rp_renamed(rp_arena *arena, rp_values old_values) {
  return renamed_into(old_values, rp_values_new(arena, old_values.count).at);
}

static void copy_with_regions(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_region **regions = RP_NEW_ARRAY(b->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++) regions[r] = rp_copy_region(b, node->regions[r]);
  size_t count = node->results.count;
  rp_node_spec spec = {
      .op = node->op,
      .operands = node->operands,
      .attrs = node->attrs,
      .result_types =
          count == 1 ? &node->results.at[0]->type : rp_types_of(b->arena, node->results),
      .result_count = count,
      .regions = regions,
      .region_count = node->region_count,
      .is_lasting = true,
  };
  rp_build_into(b, &spec, results);
}

void rp_copy_node(rp_builder *b, const rp_node *node) {
  const rp_location *outer_location = b->location;
  if (node->location) b->location = node->location;
  rp_value *few_operands[3], *only_result = NULL;
  rp_node proposal = *node;
  proposal.operands = node->operands.count <= RP_COUNT_OF(few_operands)
                          ? renamed_into(node->operands, few_operands)
                          : rp_renamed(b->arena, node->operands);
  rp_values results = node->results.count == 1 ? (rp_values){&only_result, 1}
                                               : rp_values_new(b->arena, node->results.count);
  if (!b->copy_rule || !b->copy_rule(b, &proposal, results.at))
    copy_with_regions(b, &proposal, results.at);
  rp_rename(node->results, results);
  b->location = outer_location;
}

rp_values rp_inline_region(rp_builder *b, const rp_region *region, rp_values arguments) {
  rp_rename(region->parameters, arguments);
  for (size_t i = 0; i < region->nodes.count; i++) rp_copy_node(b, region->nodes.at[i]);
  return rp_renamed(b->arena, region->results);
}

rp_region *rp_copy_region(rp_builder *b, const rp_region *region) {
  rp_type *types = rp_types_of(b->arena, region->parameters);
  rp_region *copy = rp_open_region(b, types, region->parameters.count);
  return rp_close_region(b, rp_inline_region(b, region, copy->parameters));
}

void rp_rewrite_module(rp_builder *b) {
  for (size_t i = 0; i < b->module->functions.count; i++) {
    rp_function *function = b->module->functions.at[i];
    function->body = rp_copy_region(b, function->body);
  }
}

typedef struct {
  const rp_module *original;
  rp_module *clone;
} cloning;

static bool call_clone(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_CALL) return false;
  const cloning *self = b->context;
  size_t number = 0;
  while (self->original->functions.at[number] != node->attrs->call.callee) number++;
  rp_attrs attrs = *node->attrs;
  attrs.call.callee = self->clone->functions.at[number];
  rp_build_into(b,
                &(rp_node_spec){RP_OP_CALL, node->operands, &attrs,
                                rp_types_of(b->arena, node->results), node->results.count},
                results);
  return true;
}

static void forget_names(const rp_region *region) {
  for (size_t k = 0; k < region->parameters.count; k++) region->parameters.at[k]->renamed = NULL;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t k = 0; k < node->results.count; k++) node->results.at[k]->renamed = NULL;
    for (size_t r = 0; r < node->region_count; r++) forget_names(node->regions[r]);
  }
}

rp_module *rp_clone_module(const rp_module *module) {
  rp_arena *arena = module->arena;
  rp_module *clone = rp_arena_copy(arena, module, 1, sizeof *module);
  clone->functions.at = NULL;
  clone->functions.count = clone->functions.capacity = clone->value_count = 0;
  rp_builder b = {clone, arena, .copy_rule = call_clone, .context = &(cloning){module, clone}};
  for (size_t i = 0; i < module->functions.count; i++) {
    const rp_function *original = module->functions.at[i];
    rp_function *function = rp_arena_copy(arena, original, 1, sizeof *original);
    function->body = rp_copy_region(&b, original->body);
    forget_names(original->body);
    RP_PUSH(arena, clone->functions, function);
    if (original == module->main) clone->main = function;
  }
  return clone;
}
