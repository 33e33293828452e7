// Skips the products that a mask discards for a few long rows, as in attention over a cache whose
// later slots are unused. Nothing reads those products, so unlike masks.c this needs no check.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "plan/tile/region.h"
#include "plan/tile/tails.h"
#include "plan/tuning.h"

enum { LONGEST_PATH = 8 };

// By the id of a value from before the pass.
typedef struct {
  const rp_region *block;
  bool has_prefix, is_moved;
  rp_value *length; // For a mask: what it keeps along `dim`.
  int64_t dim;
} slot_facts;

// The nodes from an operand of a `select` back to a product, each of which only the one before
// reads.
typedef struct {
  const rp_node *select;
  rp_node *nodes[LONGEST_PATH];
  int count;
  int64_t dim; // The product's, in the shape of its loops.
  rp_value *mask;
  int64_t mask_dim;
} path;

static bool ends_path(rp_arena *arena, const rp_node *node, int64_t *dim) {
  if (node->op == RP_OP_DOT_GENERAL) return *dim >= (int64_t)node->attrs->dot.lhs_batch.count;
  if (node->op != RP_OP_REDUCE || !rp_summed_product(node)) return false;
  *dim = rp_dims_others(arena, rp_rank(node->operands.at[0]), node->attrs->dimensions).at[*dim];
  return true;
}

static bool follow(rp_arena *arena, const slot_facts *facts, const rp_region *block, rp_value *x,
                   int64_t dim, path *found) {
  rp_node *node = x->node;
  if (!node || x->uses != 1 || facts[x->id].block != block || facts[x->id].has_prefix ||
      found->count == LONGEST_PATH)
    return false;
  found->nodes[found->count++] = node;
  found->dim = dim;
  if (ends_path(arena, node, &found->dim)) return true;
  if (node->op == RP_OP_VIEW && rp_viewed_dim(node, dim) >= 0 &&
      follow(arena, facts, block, node->operands.at[0], rp_viewed_dim(node, dim), found))
    return true;
  for (size_t k = 0; rp_op_is(node->op, RP_ELEMENTWISE) && k < node->operands.count; k++)
    if (follow(arena, facts, block, node->operands.at[k], dim, found)) return true;
  found->count--;
  return false;
}

// Only the selects of jnp.where(mask, scores, constant).
static bool find_path(rp_arena *arena, const slot_facts *facts, const rp_region *block,
                      const rp_node *select, path *found) {
  uint64_t bits;
  if (select->op != RP_OP_SELECT || !rp_splat_bits(select->operands.at[2], &bits)) return false;
  rp_dims shape = select->results.at[0]->type.shape;
  int64_t last = (int64_t)shape.count - 1, size = last < 0 ? 0 : shape.at[last];
  if (size < RP_SHORTEST_MASKED_ROW || size > INT32_MAX) return false;
  *found = (path){.mask = select->operands.at[0], .mask_dim = last};
  const rp_node *view = rp_made_by(found->mask, RP_OP_VIEW);
  if (view) *found = (path){.mask = view->operands.at[0], .mask_dim = rp_viewed_dim(view, last)};
  return found->mask_dim >= 0 && rp_type_count(found->mask->type) / size <= RP_MOST_MASKED_ROWS &&
         follow(arena, facts, block, select->operands.at[1], last, found);
}

// The path moves down to its select, where the mask is known.
static void shorten(rp_builder *b, slot_facts *facts, const path *found, rp_region *rebuilt) {
  slot_facts *mask = &facts[found->mask->id];
  if (!mask->length || mask->dim != found->mask_dim) {
    mask->dim = found->mask_dim;
    mask->length = rp_build_kept_length(b, found->mask, found->mask_dim);
  }
  for (int i = found->count; i-- > 0;) RP_PUSH(b->arena, rebuilt->nodes, found->nodes[i]);
  RP_PUSH(b->arena, b->module->prefixes,
          (rp_prefix){found->nodes[found->count - 1]->results.at[0], RP_PREFIX_OF_POINTS,
                      (size_t)found->dim, mask->length});
}

static void skip_in_block(rp_module *module, slot_facts *facts, rp_region *block) {
  rp_arena *arena = module->arena;
  RP_LIST(path) paths = {0};
  for (size_t i = 0; i < block->nodes.count; i++) {
    const rp_node *node = block->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      skip_in_block(module, facts, node->regions[r]);
    path found;
    if (find_path(arena, facts, block, node, &found)) {
      for (int k = 0; k < found.count; k++)
        facts[found.nodes[k]->results.at[0]->id].is_moved = true;
      found.select = node;
      RP_PUSH(arena, paths, found);
    } else if (node->results.count == 1) {
      facts[node->results.at[0]->id].block = block;
    }
  }
  if (!paths.count) return;

  rp_builder b = {.module = module, .arena = arena};
  rp_region *rebuilt = rp_open_region(&b, NULL, 0);
  for (size_t i = 0, next = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    b.location = node->location;
    if (next < paths.count && paths.at[next].select == node)
      shorten(&b, facts, &paths.at[next++], rebuilt);
    if (!node->results.count || !facts[node->results.at[0]->id].is_moved)
      RP_PUSH(arena, rebuilt->nodes, node);
  }
  block->nodes = rebuilt->nodes;
  // What was measured here cannot be seen from other blocks.
  for (size_t i = 0; i < paths.count; i++) facts[paths.at[i].mask->id].length = NULL;
}

void rp_skip_unused_slots(rp_module *module) {
  if (module->is_unoptimized || !rp_module_has(module, RP_OP_SELECT)) return;
  uint32_t count = module->value_count;
  slot_facts *facts = RP_NEW_ARRAY(module->arena, slot_facts, count);
  for (size_t i = 0; i < module->prefixes.count; i++)
    facts[module->prefixes.at[i].result->id].has_prefix = true;
  rp_count_uses(module);
  for (size_t f = 0; f < module->functions.count; f++)
    skip_in_block(module, facts, module->functions.at[f]->body);
  if (module->value_count == count) return;
  rp_remove_dead_code(module);
  rp_fix_reduction_orders(module);
}
