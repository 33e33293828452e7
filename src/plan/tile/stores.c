// A tile of light ops takes little longer than a copy of it would. So its results go straight to
// where the whole is kept, through any loops over tiles around it, and its own ops read them there.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

rp_node *rp_tile_store(const rp_node *loop, size_t k) {
  const rp_region *body = loop->regions[1];
  rp_node *update = body->results.at[k]->node;
  bool stores = update && update->op == RP_OP_DYNAMIC_UPDATE_SLICE && update->attrs->is_in_place &&
                update->operands.at[0] == body->parameters.at[k];
  return stores ? update : NULL;
}

// Builds it anew where the builder is. It depends on nothing but counters.
static rp_value *copy_index(rp_builder *b, rp_value *index) {
  const rp_node *node = index->node;
  if (!node) return index;
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t k = 0; k < operands.count; k++) operands.at[k] = copy_index(b, node->operands.at[k]);
  return rp_build(b, node->op, operands, node->attrs, index->type);
}

// With the clamp that the update would apply, for a last tile that overlaps the one before.
static rp_value *start_of(rp_builder *b, const rp_node *update, size_t d) {
  rp_value *start = copy_index(b, update->operands.at[2 + d]);
  int64_t last =
      update->operands.at[0]->type.shape.at[d] - update->operands.at[1]->type.shape.at[d];
  return rp_build_binary(b, RP_OP_MINIMUM, start, rp_build_integer(b, start->type, last));
}

static bool can_store_through(const rp_value *part) {
  const rp_node *inner = part->node;
  return rp_is_tiled_loop(inner) && rp_has_only_light_ops(inner->regions[1]) && part->uses == 1 &&
         rp_made_by(inner->operands.at[part->index], RP_OP_UNDEFINED) &&
         rp_tile_store(inner, part->index);
}

// The inner loop that makes what `outer` stores carries the whole instead, and stores into that.
static void store_through(rp_builder *b, const rp_node *outer) {
  rp_value *whole = outer->operands.at[0], *part = outer->operands.at[1];
  rp_node *loop = part->node, *inner = rp_tile_store(loop, part->index);
  rp_region *body = loop->regions[1], *rebuilt = rp_open_region(b, NULL, 0);
  b->location = inner->location;
  for (size_t d = 0; d < rp_rank(whole); d++)
    inner->operands.at[2 + d] =
        rp_build_binary(b, RP_OP_ADD, start_of(b, outer, d), start_of(b, inner, d));
  for (size_t i = 0; i < body->nodes.count; i++)
    RP_PUSH(b->arena, rebuilt->nodes, body->nodes.at[i]);
  body->nodes = rp_close_region(b, (rp_values){0})->nodes;

  loop->operands.at[part->index] = whole;
  part->type = inner->results.at[0]->type = whole->type;
  for (size_t r = 0; r < loop->region_count; r++)
    loop->regions[r]->parameters.at[part->index]->type = whole->type;
}

// Stores the node's result at once, and turns the node into a read of it. Returns the whole.
static rp_value *store_and_read_back(rp_builder *b, rp_node *node, const rp_node *update) {
  b->location = node->location;
  rp_type type = node->results.at[0]->type;
  rp_value *whole = update->operands.at[0];
  rp_value *tile = rp_build(b, node->op, node->operands, node->attrs, type);
  rp_values starts = rp_values_new(b->arena, rp_rank(whole));
  for (size_t d = 0; d < starts.count; d++)
    starts.at[d] = copy_index(b, update->operands.at[2 + d]);
  whole = rp_build(b, update->op, rp_values_join(b->arena, RP_VALUES(whole, tile), starts),
                   update->attrs, whole->type);
  const rp_node *read = rp_build_dynamic_slice(b, whole, starts, type.shape)->node;
  node->op = read->op;
  node->operands = read->operands;
  node->attrs = read->attrs;
  return whole;
}

static void read_results_back(rp_builder *b, const rp_node *loop) {
  rp_region *body = loop->regions[1], *rebuilt = rp_open_region(b, NULL, 0);
  for (size_t i = 0; i < body->nodes.count; i++) {
    rp_node *node = body->nodes.at[i];
    for (size_t k = 0; k < body->results.count; k++) {
      const rp_node *update = rp_tile_store(loop, k);
      if (update && update->operands.at[1]->node == node && rp_op_is(node->op, RP_ELEMENTWISE) &&
          node->results.at[0]->uses > 1 &&
          rp_type_count(node->results.at[0]->type) > RP_TINY_IN_LOOP)
        body->results.at[k] = store_and_read_back(b, node, update);
    }
    RP_PUSH(b->arena, rebuilt->nodes, node);
  }
  body->nodes = rp_close_region(b, (rp_values){0})->nodes;
}

static void store_in_block(rp_builder *b, const rp_region *block) {
  for (size_t i = 0; i < block->nodes.count; i++) {
    const rp_node *node = block->nodes.at[i];
    for (size_t k = 0; rp_is_tiled_loop(node) && k < node->results.count; k++) {
      const rp_node *update = rp_tile_store(node, k);
      if (!update || !can_store_through(update->operands.at[1])) continue;
      store_through(b, update);
      node->regions[1]->results.at[k] = update->operands.at[1];
    }
    if (rp_is_tiled_loop(node) && rp_has_only_light_ops(node->regions[1]))
      read_results_back(b, node);
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      store_in_block(b, node->regions[r]);
  }
}

void rp_store_tiles_in_place(rp_module *module) {
  rp_builder b = {.module = module, .arena = module->arena};
  for (size_t f = 0; f < module->functions.count; f++)
    store_in_block(&b, module->functions.at[f]->body);
  rp_remove_dead_code(module);
}
