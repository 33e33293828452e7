#include "spmd/combine.h"

#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/visit.h"

// Above the first size, copying an operand twice takes longer than a barrier.
enum { MOST_OPERAND_BYTES = 16 << 10, MOST_MEMBERS = 64, MOST_BATCHES = 4 };

typedef struct {
  const rp_node *members[MOST_MEMBERS];
  size_t count;
} batch;

typedef struct {
  rp_builder b;
  batch **waits_in; // By value, or null.
} combiner;

static bool is_small_all_reduce(const rp_node *node) {
  if (node->op != RP_OP_ALL_REDUCE || node->operands.count != 1) return false;
  rp_type type = node->operands.at[0]->type;
  return rp_combiner_op(node->regions[0]) != RP_OP_NONE &&
         rp_type_bytes(type) <= MOST_OPERAND_BYTES &&
         type.element == node->results.at[0]->type.element;
}

static bool same_groups(const rp_attr *a, const rp_attr *b) {
  return a && b && rp_type_equal(a->type, b->type) && !a->literal.is_splat &&
         !b->literal.is_splat &&
         !memcmp(a->literal.data, b->literal.data, (size_t)rp_type_bytes(a->type));
}

static bool are_alike(const rp_node *a, const rp_node *b) {
  const rp_collective *x = &a->attrs->collective, *y = &b->attrs->collective;
  return a->results.at[0]->type.element == b->results.at[0]->type.element &&
         rp_combiner_op(a->regions[0]) == rp_combiner_op(b->regions[0]) &&
         x->uses_global_ids == y->uses_global_ids && (x->channel > 0) == (y->channel > 0) &&
         same_groups(x->groups, y->groups);
}

static void build_joined(rp_builder *b, const batch *waiting) {
  const rp_node *first = waiting->members[0];
  rp_values parts = rp_values_new(b->arena, waiting->count);
  b->location = first->location;
  for (size_t i = 0; i < parts.count; i++) {
    rp_value *x = rp_renamed(b->arena, waiting->members[i]->operands).at[0];
    parts.at[i] = rp_build_reshape(b, x, RP_DIMS(rp_type_count(x->type)));
  }
  rp_value *all = rp_build_concatenate(b, parts, 0);
  rp_region *region = rp_copy_region(b, first->regions[0]);
  all = rp_build_node(
            b, &(rp_node_spec){first->op, RP_VALUES(all), first->attrs, &all->type, 1, &region, 1})
            .at[0];
  int64_t start = 0;
  for (size_t i = 0; i < parts.count; i++) {
    rp_values result = waiting->members[i]->results;
    int64_t end = start + rp_type_count(parts.at[i]->type);
    rp_attrs range = {.slice = {RP_DIMS(start), RP_DIMS(end), RP_DIMS(1)}};
    rp_value *part = rp_build(b, RP_OP_SLICE, RP_VALUES(all), &range, parts.at[i]->type);
    part = rp_build_reshape(b, part, result.at[0]->type.shape);
    rp_rename(result, RP_VALUES(part));
    start = end;
  }
}

static void flush(combiner *c, batch *waiting) {
  if (waiting->count == 1) rp_copy_node(&c->b, waiting->members[0]);
  if (waiting->count > 1) build_joined(&c->b, waiting);
  while (waiting->count) c->waits_in[waiting->members[--waiting->count]->results.at[0]->id] = NULL;
}

static void flush_for(combiner *c, rp_values needed) {
  for (size_t i = 0; i < needed.count; i++)
    if (c->waits_in[needed.at[i]->id]) flush(c, c->waits_in[needed.at[i]->id]);
}

// For a node and, since regions capture, for each node inside it.
static void flush_for_node(const rp_node *node, void *c) {
  flush_for(c, node->operands);
  for (size_t r = 0; r < node->region_count; r++) flush_for(c, node->regions[r]->results);
}

static void hold_back(combiner *c, batch *batches, const rp_node *node) {
  batch *chosen = batches;
  for (batch *other = batches; other < batches + MOST_BATCHES; other++) {
    if (other->count && are_alike(other->members[0], node)) {
      chosen = other;
      break;
    }
    if (!other->count) chosen = other;
  }
  if (chosen->count == MOST_MEMBERS || (chosen->count && !are_alike(chosen->members[0], node)))
    flush(c, chosen);
  chosen->members[chosen->count++] = node;
  c->waits_in[node->results.at[0]->id] = chosen;
}

static rp_region *combine_in(combiner *c, const rp_region *region);

static void copy_control_flow(combiner *c, const rp_node *node) {
  rp_arena *arena = c->b.arena;
  rp_region **regions = RP_NEW_ARRAY(arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++) regions[r] = combine_in(c, node->regions[r]);
  c->b.location = node->location;
  rp_node_spec spec = {node->op,
                       rp_renamed(arena, node->operands),
                       node->attrs,
                       rp_types_of(arena, node->results),
                       node->results.count,
                       regions,
                       node->region_count};
  rp_rename(node->results, rp_build_node(&c->b, &spec));
}

static rp_region *combine_in(combiner *c, const rp_region *region) {
  rp_arena *arena = c->b.arena;
  batch *batches = RP_NEW_ARRAY(arena, batch, MOST_BATCHES);
  rp_values parameters = region->parameters;
  rp_rename(parameters,
            rp_open_region(&c->b, rp_types_of(arena, parameters), parameters.count)->parameters);
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    flush_for_node(node, c);
    for (size_t r = 0; r < node->region_count; r++)
      rp_visit_region(node->regions[r], flush_for_node, c);
    if (is_small_all_reduce(node)) hold_back(c, batches, node);
    else if (rp_is_control_flow(node)) copy_control_flow(c, node);
    else rp_copy_node(&c->b, node);
  }
  for (size_t i = 0; i < MOST_BATCHES; i++) flush(c, &batches[i]);
  return rp_close_region(&c->b, rp_renamed(arena, region->results));
}

void rp_combine_all_reduces(rp_module *module) {
  if (!rp_module_has(module, RP_OP_ALL_REDUCE)) return;
  combiner c = {{module, module->arena}, RP_NEW_ARRAY(module->arena, batch *, module->value_count)};
  module->main->body = combine_in(&c, module->main->body);
}
