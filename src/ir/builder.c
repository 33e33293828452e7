#include "ir/builder.h"

struct rp_scope {
  struct rp_scope *outer;
  rp_region *region;
  size_t depth;
  bool is_closed;
};

typedef struct {
  const rp_node *node;
  const struct rp_scope *scope;
} known_node;

static const rp_attrs no_attrs;

// Values of these types, not yet numbered. They share the types' shapes.
static rp_values new_values(rp_arena *arena, const rp_type *types, size_t count) {
  rp_values values = rp_values_new(arena, count);
  rp_value *storage = RP_NEW_ARRAY(arena, rp_value, count);
  for (size_t i = 0; i < count; i++) {
    storage[i] = (rp_value){.type = types[i], .index = (uint32_t)i};
    values.at[i] = &storage[i];
  }
  return values;
}

static rp_values lasting_values(rp_builder *b, const rp_type *types, size_t count,
                                bool has_lasting_shapes) {
  if (count > UINT32_MAX - b->module->value_count)
    rp_fail(b->arena, RP_RESOURCE_EXHAUSTED, "the program has too many values");
  rp_values values = new_values(b->arena, types, count);
  for (size_t i = 0; i < count; i++) {
    values.at[i]->id = b->module->value_count++;
    if (!has_lasting_shapes) values.at[i]->type.shape = rp_dims_copy(b->arena, types[i].shape);
  }
  return values;
}

static rp_values copy_list(rp_arena *arena, rp_values values) {
  return (rp_values){rp_arena_copy(arena, values.at, values.count, sizeof(rp_value *)),
                     values.count};
}

size_t rp_region_depth(const rp_builder *b) { return b->scope ? b->scope->depth : 0; }

rp_region *rp_open_region(rp_builder *b, const rp_type *parameter_types, size_t count) {
  if (rp_region_depth(b) >= RP_MAX_REGION_DEPTH)
    rp_fail(b->arena, RP_RESOURCE_EXHAUSTED, "regions nest more than %d deep at %s",
            RP_MAX_REGION_DEPTH, rp_location_text(b->arena, b->location));
  rp_region *region = RP_NEW(b->arena, rp_region);
  region->parameters = lasting_values(b, parameter_types, count, false);
  struct rp_scope *scope = RP_NEW(b->arena, struct rp_scope);
  *scope = (struct rp_scope){b->scope, region, rp_region_depth(b) + 1, false};
  b->scope = scope;
  return region;
}

rp_region *rp_close_region(rp_builder *b, rp_values results) {
  struct rp_scope *scope = b->scope;
  scope->region->results = copy_list(b->arena, results);
  scope->is_closed = true;
  b->scope = scope->outer;
  if (!b->scope) b->known = (rp_table){0};
  return scope->region;
}

static const rp_attrs *lasting_attrs(rp_arena *arena, const rp_node_spec *spec) {
  if (!spec->attrs) return &no_attrs;
  if (spec->is_lasting) return spec->attrs;
  rp_attrs *attrs = rp_arena_copy(arena, spec->attrs, 1, sizeof *attrs);
  for (const rp_field *field = rp_ops[spec->op].fields; field->name; field++) {
    if (field->kind != RP_FIELD_DIMS && field->kind != RP_FIELD_PAIRS) continue;
    rp_dims *dims = (rp_dims *)((char *)attrs + field->offset);
    *dims = rp_dims_copy(arena, *dims);
  }
  return attrs;
}

static uint64_t hash_node(const rp_node *node) {
  uint64_t hash = rp_hash_attrs(node);
  for (size_t i = 0; i < node->operands.count; i++)
    hash = rp_hash_mix(hash, node->operands.at[i]->id);
  for (size_t i = 0; i < node->results.count; i++) {
    rp_type type = node->results.at[i]->type;
    hash = rp_hash_bytes(hash + type.element, type.shape.at, type.shape.count * sizeof(int64_t));
  }
  return hash;
}

static bool same_signature(const rp_node *a, const rp_node *b) {
  if (a->operands.count != b->operands.count || a->results.count != b->results.count) return false;
  for (size_t i = 0; i < a->results.count; i++)
    if (!rp_type_equal(a->results.at[i]->type, b->results.at[i]->type)) return false;
  return a->region_count == b->region_count && rp_same_attrs(a, b);
}

// Whether a region is one op on its two parameters, in order: the body of most reductions.
static bool is_plain_combiner(const rp_region *region) {
  if (region->nodes.count != 1 || region->results.count != 1) return false;
  const rp_node *node = region->nodes.at[0];
  return node->operands.count == 2 && region->parameters.count == 2 && !node->region_count &&
         node->operands.at[0] == region->parameters.at[0] &&
         node->operands.at[1] == region->parameters.at[1] && region->results.at[0]->node == node;
}

static bool is_mergeable(const rp_node *node) {
  if (node->region_count > 1) return false;
  if (node->region_count == 1 && !is_plain_combiner(node->regions[0])) return false;
  return !rp_has_effects(node);
}

static bool is_equal(const void *item, const void *key) {
  const known_node *known = item;
  const rp_node *a = known->node, *b = key;
  if (!same_signature(a, b)) return false;
  for (size_t i = 0; i < a->operands.count; i++)
    if (a->operands.at[i] != b->operands.at[i]) return false;
  return !a->region_count || same_signature(a->regions[0]->nodes.at[0], b->regions[0]->nodes.at[0]);
}

static const rp_node *append_node(rp_builder *b, const rp_node_spec *spec) {
  rp_node *node = RP_NEW(b->arena, rp_node);
  *node = (rp_node){
      .op = spec->op,
      .operands = copy_list(b->arena, spec->operands),
      .results = lasting_values(b, spec->result_types, spec->result_count, spec->is_lasting),
      .attrs = lasting_attrs(b->arena, spec),
      .regions = rp_arena_copy(b->arena, spec->regions, spec->region_count, sizeof(rp_region *)),
      .region_count = spec->region_count,
      .location = b->location,
  };
  for (size_t i = 0; i < node->results.count; i++) node->results.at[i]->node = node;
  RP_PUSH(b->arena, b->scope->region->nodes, node);
  return node;
}

// Most proposals are replaced or merged, so they take nothing from the arena.
void rp_build_into(rp_builder *b, const rp_node_spec *spec, rp_value **results) {
  size_t count = spec->result_count;
  rp_value only = {0}, *pointer = &only;
  if (count == 1) only.type = spec->result_types[0];
  rp_node proposal = {
      .op = spec->op,
      .operands = spec->operands,
      .results =
          count == 1 ? (rp_values){&pointer, 1} : new_values(b->arena, spec->result_types, count),
      .attrs = spec->attrs ? spec->attrs : &no_attrs,
      .regions = (rp_region **)spec->regions,
      .region_count = spec->region_count,
      .location = b->location,
  };
  for (size_t i = 0; i < count; i++) proposal.results.at[i]->node = &proposal;

  if (b->rule && !spec->skips_rule) {
    b->rule_depth++;
    bool is_replaced = b->rule(b, &proposal, results);
    b->rule_depth--;
    if (is_replaced) return;
  }
  bool merges = b->merges_equals && is_mergeable(&proposal);
  uint64_t hash = merges ? hash_node(&proposal) : 0;
  known_node *known = merges ? rp_table_find(&b->known, hash, is_equal, &proposal) : NULL;
  bool is_visible = known && !known->scope->is_closed;
  const rp_node *node = is_visible ? known->node : append_node(b, spec);
  if (merges && !known) {
    known = RP_NEW(b->arena, known_node);
    rp_table_add(b->arena, &b->known, hash, known);
  }
  // It takes the place of its equal in a closed region, or those would pile up under one hash.
  if (merges && !is_visible) *known = (known_node){node, b->scope};
  for (size_t i = 0; i < count; i++) results[i] = node->results.at[i];
}

rp_values rp_build_node(rp_builder *b, const rp_node_spec *spec) {
  rp_values results = rp_values_new(b->arena, spec->result_count);
  rp_build_into(b, spec, results.at);
  return results;
}

rp_value *rp_build(rp_builder *b, rp_op op, rp_values operands, const rp_attrs *attrs,
                   rp_type result_type) {
  rp_value *result;
  rp_build_into(b, &(rp_node_spec){op, operands, attrs, &result_type, 1}, &result);
  return result;
}

rp_type *rp_types_of(rp_arena *arena, rp_values values) {
  rp_type *types = RP_NEW_ARRAY(arena, rp_type, values.count);
  for (size_t i = 0; i < values.count; i++) types[i] = values.at[i]->type;
  return types;
}
