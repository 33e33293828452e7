#include "ir/analysis.h"
#include "ir/rewrite.h"
#include "plan/passes.h"
#include "plan/tuning.h"

typedef struct {
  rp_value_list register_copies;
  bool has_registers, is_in_loop;
} inserter;

static rp_value *copy(rp_builder *b, rp_value *value) {
  if (rp_type_bytes(value->type) == 0) return value;
  return rp_build(b, RP_OP_COPY, RP_VALUES(value), NULL, value->type);
}

bool rp_is_carried_in_registers(const rp_node *node, size_t k, rp_type type) {
  // Threads share what a parallel loop makes.
  if (node && rp_is_parallel_loop(node)) return k == node->attrs->loop.counter;
  if (rp_type_count(type) > RP_TINY_IN_LOOP) return false;
  if (!node || node->op != RP_OP_WHILE) return true;
  const rp_value *next = node->regions[1]->results.at[k];
  while (rp_made_by(next, RP_OP_COPY)) next = next->node->operands.at[0];
  return !rp_made_by(next, RP_OP_DYNAMIC_UPDATE_SLICE) || !next->node->attrs->is_in_place;
}

// Registers cannot be indexed, so a small table of which a loop only reads and writes single
// elements stays in memory.
static void keep_table_in_memory(const rp_region *body, size_t k) {
  const rp_value *table = body->parameters.at[k];
  rp_node *update = (rp_node *)rp_made_by(body->results.at[k], RP_OP_DYNAMIC_UPDATE_SLICE);
  int64_t count = rp_type_count(table->type);
  if (!update || update->operands.at[0] != table || count <= RP_TINY_ELSEWHERE ||
      count > RP_TINY_IN_LOOP || rp_type_count(update->operands.at[1]->type) > 1 ||
      body->results.at[k]->uses > 1)
    return;
  size_t uses = 1;
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    uses += node->op == RP_OP_DYNAMIC_SLICE && node->operands.at[0] == table &&
            rp_type_count(node->results.at[0]->type) == 1;
  }
  static const rp_attrs in_place = {.is_in_place = true};
  if (uses == table->uses) update->attrs = &in_place;
}

static bool travels_in_registers(const rp_builder *b, const rp_node *node, rp_values values,
                                 size_t k) {
  const inserter *self = b->context;
  return self->has_registers && rp_is_carried_in_registers(node, k, values.at[k]->type);
}

// For values that enter or leave control flow. `node` is null for a loop's condition.
static rp_values hand_over(rp_builder *b, const rp_node *node, rp_values values) {
  inserter *self = b->context;
  rp_values copies = rp_values_new(b->arena, values.count);
  for (size_t i = 0; i < values.count; i++) {
    copies.at[i] = copy(b, values.at[i]);
    if (copies.at[i] != values.at[i] && travels_in_registers(b, node, values, i))
      RP_PUSH(b->arena, self->register_copies, copies.at[i]);
  }
  return copies;
}

static rp_region *copy_block(rp_builder *b, const rp_node *node, size_t r) {
  const rp_region *old = node->regions[r];
  bool is_loop = node->op == RP_OP_WHILE, is_loop_body = is_loop && r == 1;
  rp_type *types = rp_types_of(b->arena, old->parameters);
  rp_region *region = rp_open_region(b, types, old->parameters.count);
  rp_values results =
      hand_over(b, is_loop && r == 0 ? NULL : node, rp_inline_region(b, old, region->parameters));
  // A second round overwrites the carried buffers only when all next values are safely made.
  for (size_t i = 0; is_loop_body && i < results.count; i++)
    if (!travels_in_registers(b, node, results, i)) results.at[i] = copy(b, results.at[i]);
  return rp_close_region(b, results);
}

// How many leading operands the node needs in buffers.
static size_t buffered_operands(const inserter *self, const rp_node *node) {
  switch (node->op) {
  case RP_OP_DYNAMIC_UPDATE_SLICE:
    return !self->has_registers || !rp_is_tiny(node, self->is_in_loop);
  case RP_OP_SCATTER: return node->results.count;
  case RP_OP_ARGPARTITION:
  case RP_OP_ARGSORT:
  case RP_OP_ARGSORT_BY:
  case RP_OP_CALL:
  case RP_OP_CUSTOM_CALL:
  case RP_OP_SORT_KEYS:
  case RP_OP_FFT_ALONG: return node->operands.count;
  default: return 0;
  }
}

static bool copy_with_copies(rp_builder *b, const rp_node *node, rp_value **results) {
  inserter *self = b->context;
  if (!rp_is_control_flow(node)) {
    size_t count = buffered_operands(self, node);
    for (size_t i = 0; i < count; i++) node->operands.at[i] = copy(b, node->operands.at[i]);
    return false;
  }

  bool was_in_loop = self->is_in_loop, is_loop = node->op == RP_OP_WHILE;
  rp_attrs attrs = *node->attrs;
  if (is_loop) {
    rp_counter counter = rp_counter_of(node);
    attrs.loop.trip_count = counter.trips;
    attrs.loop.counter = counter.slot;
    attrs.loop.first = counter.first;
    attrs.loop.last = counter.last;
    for (size_t k = 0; k < node->results.count; k++) keep_table_in_memory(node->regions[1], k);
  }
  rp_values operands = hand_over(b, node, node->operands);
  self->is_in_loop |= is_loop;
  rp_region **regions = RP_NEW_ARRAY(b->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++) regions[r] = copy_block(b, node, r);
  self->is_in_loop = was_in_loop;

  rp_values made = rp_build_node(
      b, &(rp_node_spec){node->op, operands, &attrs, rp_types_of(b->arena, node->results),
                         node->results.count, regions, node->region_count});
  for (size_t i = 0; i < made.count; i++) results[i] = made.at[i];
  return true;
}

rp_value_list rp_insert_copies(rp_module *module, bool has_registers) {
  inserter self = {.has_registers = has_registers};
  rp_builder b = {
      .module = module, .arena = module->arena, .copy_rule = copy_with_copies, .context = &self};
  for (size_t f = 0; f < module->functions.count; f++) {
    rp_function *function = module->functions.at[f];
    const rp_region *old = function->body;
    rp_region *body =
        rp_open_region(&b, rp_types_of(b.arena, old->parameters), old->parameters.count);
    rp_values results = rp_inline_region(&b, old, body->parameters);
    for (size_t i = 0; i < results.count; i++) {
      b.location = results.at[i]->node ? results.at[i]->node->location : function->location;
      results.at[i] = copy(&b, results.at[i]);
    }
    b.location = NULL;
    function->body = rp_close_region(&b, results);
  }
  size_t kept = 0;
  for (size_t i = 0; i < module->prefixes.count; i++) {
    rp_prefix prefix = module->prefixes.at[i];
    prefix.result = prefix.result->renamed;
    prefix.length = prefix.length->renamed;
    if (prefix.result) module->prefixes.at[kept++] = prefix;
  }
  module->prefixes.count = kept;
  return self.register_copies;
}
