// A huge value that a region makes and that much later ops read, such as attention's weights in a
// gradient, would have to leave the region whole. If it follows cheaply from small values, the late
// readers get a clone instead, around which they can form a region of their own.
#include <stdlib.h>

#include "ir/rewrite.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

static bool is_cloneable(const rp_node *node) {
  return node && (rp_op_is(node->op, RP_ELEMENTWISE) || node->op == RP_OP_VIEW ||
                  node->op == RP_OP_RESHAPE || node->op == RP_OP_DOT_GENERAL);
}

static bool is_read_later(const rp_tiled_region *region, rp_value_use use) {
  if (use.region || !use.node->results.count) return false;
  const rp_tile_facts *reader = rp_facts_of(region->tiler, use.node->results.at[0]);
  return reader->depth == region->depth && reader->position > region->last &&
         (is_cloneable(use.node) || use.node->op == RP_OP_REDUCE);
}

// New nodes, and the position in their block before which they go.
typedef struct {
  uint32_t position;
  const rp_region *clones;
} insertion;

typedef struct {
  const rp_tiled_region *region;
  int64_t large_bytes;
  bool *is_cloned; // By position in the region.
  uint32_t first_reader;
  double cloned_ns;
  int64_t kept_bytes, dropped_bytes;
} recipe;

// Marks a large member that late ops read, or that a clone does. False if it has to be stored.
static bool add_clone(recipe *self, const rp_node *node) {
  rp_tiler *tiler = self->region->tiler;
  const rp_value *result = node->results.at[0];
  const rp_tile_facts *facts = rp_facts_of(tiler, result);
  bool *is_cloned = &self->is_cloned[facts->position - self->region->first];
  if (rp_type_bytes(result->type) < self->large_bytes) return true;
  bool is_read_late = false;
  for (size_t i = 0; i < facts->uses.count; i++) {
    if (!is_read_later(self->region, facts->uses.at[i])) continue;
    is_read_late = true;
    self->first_reader = (uint32_t)rp_min(
        self->first_reader, rp_facts_of(tiler, facts->uses.at[i].node->results.at[0])->position);
  }
  *is_cloned |= is_read_late;
  if (!*is_cloned) return true;
  if (!is_cloneable(node)) return false;
  self->cloned_ns += rp_arithmetic_ns(tiler->options.processor.target, node, (rp_work_part){1});
  if (is_read_late) self->dropped_bytes = rp_max(self->dropped_bytes, rp_type_bytes(result->type));
  for (size_t k = 0; k < node->operands.count; k++) {
    const rp_value *operand = node->operands.at[k];
    if (rp_along(tiler, operand)->is_member && rp_type_bytes(operand->type) >= self->large_bytes) {
      self->is_cloned[rp_facts_of(tiler, operand)->position - self->region->first] = true;
      continue;
    }
    while (rp_made_by(operand, RP_OP_VIEW)) operand = operand->node->operands.at[0];
    if (!rp_facts_of(tiler, operand)->is_fused || node->op == RP_OP_DOT_GENERAL)
      self->kept_bytes = rp_saturating_add(self->kept_bytes, rp_type_bytes(operand->type));
  }
  return true;
}

static bool pays(const recipe *self) {
  if (!self->dropped_bytes) return false;
  rp_tile_options options = self->region->tiler->options;
  double bytes = (double)self->dropped_bytes;
  double stored_ns =
      rp_traffic_ns(options.processor, RP_VALUES_AT_ONCE * bytes, bytes) + rp_allocation_ns(bytes);
  return options.is_forced || (self->kept_bytes <= self->dropped_bytes / RP_SMALLER_INPUTS &&
                               self->cloned_ns <= RP_RECOMPUTING_ALLOWANCE * stored_ns);
}

// Gives ops after the region clones of the large members that they read, if that pays.
static bool clone_members(const rp_tiled_region *region, int64_t large_bytes, insertion *out) {
  rp_tiler *tiler = region->tiler;
  recipe self = {region, large_bytes,
                 RP_NEW_ARRAY(tiler->arena, bool, region->last - region->first + 1), UINT32_MAX};
  for (size_t i = region->members.count; i-- > 0;)
    if (!add_clone(&self, region->members.at[i])) return false;
  if (!pays(&self)) return false;

  rp_builder b = {.module = tiler->module, .arena = tiler->arena};
  *out = (insertion){self.first_reader, rp_open_region(&b, NULL, 0)};
  rp_node *const *nodes = region->block->nodes.at + region->first;
  for (size_t i = 0; i <= region->last - region->first; i++)
    if (self.is_cloned[i]) rp_copy_node(&b, nodes[i]);
  for (size_t i = 0; i <= region->last - region->first; i++) {
    if (!self.is_cloned[i]) continue;
    rp_value *result = nodes[i]->results.at[0];
    rp_tile_facts *facts = rp_facts_of(tiler, result);
    for (size_t u = 0; u < facts->uses.count; u++) {
      rp_value_use use = facts->uses.at[u];
      if (!is_read_later(region, use)) continue;
      use.node->operands.at[use.index] = result->renamed;
      rp_facts_of(tiler, use.node->results.at[0])->is_taken = true; // Its facts are out of date.
    }
    result->renamed = NULL;
  }
  return true;
}

static bool is_huge(rp_tile_options options, const rp_value *value) {
  enum { FORCED_ELEMENTS = 64 };
  return options.is_forced ? rp_type_count(value->type) >= FORCED_ELEMENTS
                           : rp_type_bytes(value->type) >= RP_SHARED_CACHE_BYTES;
}

// The axis whose region reaches furthest says which readers no region can take in.
static bool rematerialize_seed(rp_tiler *self, rp_tiled_region empty, const rp_value *seed,
                               insertion *out) {
  int best_dim = RP_NO_DIM;
  uint32_t furthest = 0;
  for (int dim = 0; dim < (int)rp_rank(seed) && self->budget > 0; dim++) {
    rp_tiled_region region = empty;
    if (seed->type.shape.at[dim] < 2 || !rp_grow_region(&region, seed, dim) ||
        region.last <= furthest)
      continue;
    furthest = region.last;
    best_dim = dim;
  }
  if (best_dim == RP_NO_DIM || !rp_grow_region(&empty, seed, best_dim)) return false;
  bool has_cloned = clone_members(&empty, rp_type_bytes(seed->type) / 4, out);
  for (size_t i = 0; i < empty.members.count; i++)
    for (size_t k = 0; k < empty.members.at[i]->results.count; k++)
      rp_facts_of(self, empty.members.at[i]->results.at[k])->is_taken = true;
  return has_cloned;
}

static int compare_insertions(const void *first, const void *second) {
  const insertion *a = first, *b = second;
  if (a->position != b->position) return a->position < b->position ? -1 : 1;
  return a->clones->nodes.at[0]->results.at[0]->id < b->clones->nodes.at[0]->results.at[0]->id ? -1
                                                                                               : 1;
}

void rp_rematerialize(rp_tiler *self, rp_region *block) {
  RP_LIST(insertion) insertions = {0};
  for (size_t i = 0; i < block->nodes.count; i++) {
    const rp_node *node = block->nodes.at[i];
    insertion made;
    if (node->op == RP_OP_DOT_GENERAL && is_huge(self->options, node->results.at[0]) &&
        !rp_facts_of(self, node->results.at[0])->is_taken &&
        rematerialize_seed(self, (rp_tiled_region){self, block, .may_accumulate = true},
                           node->results.at[0], &made))
      RP_PUSH(self->arena, insertions, made);
  }
  if (!insertions.count) return;
  qsort(insertions.at, insertions.count, sizeof *insertions.at, compare_insertions);
  rp_region merged = {0};
  for (size_t i = 0, next = 0; i < block->nodes.count; i++) {
    for (; next < insertions.count && insertions.at[next].position == i; next++)
      for (size_t k = 0; k < insertions.at[next].clones->nodes.count; k++)
        RP_PUSH(self->arena, merged.nodes, insertions.at[next].clones->nodes.at[k]);
    RP_PUSH(self->arena, merged.nodes, block->nodes.at[i]);
  }
  block->nodes = merged.nodes;
}
