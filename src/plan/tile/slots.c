// Skips the products that a mask discards for a few long rows, as in attention over a cache whose
// later slots are unused, and their part of a softmax. Unlike masks.c this needs no second try:
// nothing reads those products, and the softmax can tell beforehand whether it may stop.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "plan/tile/region.h"
#include "plan/tile/tails.h"
#include "plan/tuning.h"

enum { LONGEST_PATH = 8 };

// The nodes from an operand of a `select` back to a product, each of which only the one before
// reads.
typedef struct {
  const rp_node *select;
  rp_node *nodes[LONGEST_PATH];
  int count;
  int64_t dim; // The product's, in the shape of its loops.
  rp_value *mask;
  int64_t mask_dim;
  rp_value *length; // That the mask keeps.
} path;

// By the id of a value from before the pass.
typedef struct {
  const rp_region *block;
  bool has_prefix, is_moved;
  rp_value *length; // For a mask: what it keeps along `dim`.
  int64_t dim;
  const path *masked_by; // If it is that `select`, or follows from it by element-wise ops.
  rp_node *sum;          // That adds it up along its last dimension.
} slot_facts;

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
static void shorten(rp_builder *b, slot_facts *facts, path *found, rp_region *rebuilt) {
  slot_facts *mask = &facts[found->mask->id];
  if (!mask->length || mask->dim != found->mask_dim) {
    mask->dim = found->mask_dim;
    mask->length = rp_build_kept_length(b, found->mask, found->mask_dim);
  }
  for (int i = found->count; i-- > 0;) RP_PUSH(b->arena, rebuilt->nodes, found->nodes[i]);
  RP_PUSH(b->arena, b->module->prefixes,
          (rp_prefix){found->nodes[found->count - 1]->results.at[0], RP_PREFIX_OF_POINTS,
                      (size_t)found->dim, mask->length});
  found->length = mask->length;
  const rp_value *result = found->select->results.at[0];
  if (result->type.shape.at[rp_rank(result) - 1] >= RP_FEWEST_CACHE_SLOTS)
    facts[result->id].masked_by = found;
}

static bool reduces_rows(const rp_node *node, rp_op op) {
  return node->op == RP_OP_REDUCE && rp_combiner_op(node->regions[0]) == op &&
         node->attrs->dimensions.count == 1 &&
         node->attrs->dimensions.at[0] + 1 == (int64_t)rp_rank(node->operands.at[0]);
}

// What every element of a row is past the mask's length, or null.
static rp_value *uniform_tail(rp_builder *b, const path *mask, rp_value *x) {
  rp_tail tail = rp_tail_of(&(rp_tails){b, mask->mask, mask->mask_dim}, x, (int64_t)rp_rank(x) - 1);
  return tail.kind == RP_TAIL_UNIFORM ? tail.value : NULL;
}

static void stop_rows(rp_builder *b, const rp_node *node, rp_value *length) {
  RP_PUSH(b->arena, b->module->prefixes,
          (rp_prefix){node->results.at[0], RP_PREFIX_OF_POINTS, rp_rank(node->operands.at[0]) - 1,
                      length});
}

// If the exponentials past the length are zero, they and their sum stop there. `node` then gives
// its other readers those zeros. Returns where they start, or null.
static rp_value *shorten_exponential(rp_builder *b, const path *mask, rp_node *node, rp_node *sum) {
  rp_type type = node->results.at[0]->type;
  rp_value *tail = uniform_tail(b, mask, node->results.at[0]);
  if (!tail || rp_element_bits(type.element) < 32) return NULL;
  int64_t last = (int64_t)type.shape.count - 1;
  rp_value *length = rp_build_select(b, rp_build_is_zero(b, tail), mask->length,
                                     rp_build_integer(b, mask->length->type, type.shape.at[last]));
  rp_value *kept = sum->operands.at[0] = rp_build(b, node->op, node->operands, node->attrs, type);
  stop_rows(b, kept->node, length);
  stop_rows(b, sum, length);

  rp_value *ends =
      rp_build_broadcast(b, rp_build_convert(b, length, RP_I32), (rp_dims){0}, type.shape);
  rp_value *is_kept = rp_build_compare(b, RP_LT, rp_build_iota(b, ends->type, last), ends);
  // A `select` would become a masked load, which is very slow from a page that is not yet mapped.
  rp_value *bits = rp_build_bitcast(b, kept, type.element == RP_F64 ? RP_I64 : RP_I32);
  rp_value *ones = rp_build_select(b, is_kept, rp_build_integer(b, bits->type, -1),
                                   rp_build_integer(b, bits->type, 0));
  node->op = RP_OP_BITCAST_CONVERT;
  node->operands = rp_values_join(b->arena, RP_VALUES(rp_build_binary(b, RP_OP_AND, bits, ones)),
                                  (rp_values){0});
  return length;
}

// The length takes in a whole block of the tail, so a maximum needs no more.
static void shorten_softmax(rp_builder *b, slot_facts *facts, rp_zero_tails zeros, rp_node *node) {
  const path *mask = NULL;
  for (size_t k = 0; k < node->operands.count && !mask; k++)
    if (node->operands.at[k]->id < zeros.count) mask = facts[node->operands.at[k]->id].masked_by;
  if (!mask || node->results.count != 1) return;
  slot_facts *own = &facts[node->results.at[0]->id];
  if (own->has_prefix || own->is_moved) return;
  if (reduces_rows(node, RP_OP_MAXIMUM)) {
    if (uniform_tail(b, mask, node->operands.at[0])) stop_rows(b, node, mask->length);
  } else if (node->op == RP_OP_EXP) {
    if (own->sum) zeros.at[node->results.at[0]->id] = shorten_exponential(b, mask, node, own->sum);
  } else if (rp_op_is(node->op, RP_ELEMENTWISE)) {
    own->masked_by = mask;
  }
}

static void skip_in_block(rp_module *module, slot_facts *facts, rp_zero_tails zeros,
                          rp_region *block) {
  rp_arena *arena = module->arena;
  RP_LIST(path) paths = {0};
  for (size_t i = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      skip_in_block(module, facts, zeros, node->regions[r]);
    if (reduces_rows(node, RP_OP_ADD) && !facts[node->results.at[0]->id].has_prefix &&
        facts[node->operands.at[0]->id].block == block)
      facts[node->operands.at[0]->id].sum = node;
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
    else shorten_softmax(&b, facts, zeros, node);
    if (!node->results.count || !facts[node->results.at[0]->id].is_moved)
      RP_PUSH(arena, rebuilt->nodes, node);
  }
  block->nodes = rebuilt->nodes;
  // What was measured here cannot be seen from other blocks.
  for (size_t i = 0; i < paths.count; i++) facts[paths.at[i].mask->id].length = NULL;
}

rp_zero_tails rp_skip_unused_slots(rp_module *module) {
  if (module->is_unoptimized || !rp_module_has(module, RP_OP_SELECT)) return (rp_zero_tails){0};
  uint32_t count = module->value_count;
  slot_facts *facts = RP_NEW_ARRAY(module->arena, slot_facts, count);
  rp_zero_tails zeros = {RP_NEW_ARRAY(module->arena, rp_value *, count), count};
  for (size_t i = 0; i < module->prefixes.count; i++)
    facts[module->prefixes.at[i].result->id].has_prefix = true;
  rp_count_uses(module);
  for (size_t f = 0; f < module->functions.count; f++)
    skip_in_block(module, facts, zeros, module->functions.at[f]->body);
  if (module->value_count == count) return zeros;
  rp_remove_dead_code(module);
  rp_fix_reduction_orders(module);
  return zeros;
}
