// Chooses a region among the nodes on an axis.
//
// A tiled value that is needed whole, or along another dimension, is there only when its loop has
// ended. So each node gets a level, the number of such waits before it, and the region is the
// tiled nodes of the seed's level. No path then leaves the region and comes back.
#include "plan/passes.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

// The dimension along which a value's tiles can be read, or RP_NO_DIM.
static int tiled_dim(const rp_tiler *self, const rp_value *value) {
  const rp_axis_facts *along = rp_along(self, value);
  const rp_axis_cut *cut = value->node ? rp_cut_of(self, value->node) : NULL;
  if (!cut || !cut->dims) return along->dim;
  return cut->dims[value->node->operands.count + value->index];
}

// Whether a reader that wants tiles along `dim`, or else the whole, can have them in the same loop.
static bool agrees(const rp_tiler *self, const rp_value *value, int dim) {
  return !rp_along(self, value)->is_tiled || (dim != RP_NO_DIM && dim == tiled_dim(self, value));
}

static bool reads_tiles(const rp_tiler *self, const rp_node *node) {
  for (size_t k = 0; k < node->operands.count; k++)
    if (rp_along(self, node->operands.at[k])->is_tiled) return true;
  return false;
}

static void mark_tiled(const rp_tiler *self, const rp_node *node) {
  for (size_t k = 0; k < node->results.count; k++) {
    rp_axis_facts *along = rp_along(self, node->results.at[k]);
    along->dim = tiled_dim(self, node->results.at[k]);
    along->is_tiled = !rp_is_control_flow(node) || along->dim != RP_NO_DIM;
  }
}

typedef void input_visitor(rp_tiled_region *region, const rp_value *input, void *data);

// The values of the block that a node reads, in its regions too.
static void visit_inputs(rp_tiled_region *region, const rp_node *node, input_visitor *visit,
                         void *data) {
  rp_tiler *self = region->tiler;
  self->budget--;
  for (size_t k = 0; k < node->operands.count; k++)
    if (rp_facts_of(self, node->operands.at[k])->depth == region->depth)
      visit(region, node->operands.at[k], data);
  for (size_t r = 0; r < node->region_count; r++) {
    const rp_region *inner = node->regions[r];
    for (size_t i = 0; i < inner->nodes.count; i++)
      visit_inputs(region, inner->nodes.at[i], visit, data);
    for (size_t k = 0; k < inner->results.count; k++)
      if (rp_facts_of(self, inner->results.at[k])->depth == region->depth)
        visit(region, inner->results.at[k], data);
  }
}

static bool can_tile_control_flow(rp_tiled_region *region, const rp_node *node);

// Inside control flow there is no waiting: whatever reads a tile must agree with it.
static bool can_tile_nodes(rp_tiled_region *region, const rp_region *inner,
                           const rp_node *stop_test) {
  rp_tiler *self = region->tiler;
  for (size_t i = 0; i < inner->nodes.count; i++) {
    const rp_node *node = inner->nodes.at[i];
    if (rp_is_control_flow(node)) {
      if (!can_tile_control_flow(region, node)) return false;
      continue;
    }
    if (!reads_tiles(self, node)) continue;
    const rp_axis_cut *cut = rp_cut_of(self, node);
    if (!cut || (cut->is_reduced && node != stop_test)) return false;
    for (size_t k = 0; k < node->operands.count; k++)
      if (!agrees(self, node->operands.at[k], cut->dims[k])) return false;
    if (node != stop_test) mark_tiled(self, node);
  }
  return true;
}

static bool hands_over(const rp_tiler *self, rp_values values, const rp_node *node) {
  for (size_t k = 0; k < values.count; k++)
    if (!agrees(self, values.at[k], rp_along(self, node->results.at[k])->dim)) return false;
  return true;
}

static bool can_tile_control_flow(rp_tiled_region *region, const rp_node *node) {
  rp_tiler *self = region->tiler;
  bool is_loop = node->op == RP_OP_WHILE, is_cut = rp_cut_of(self, node);
  for (size_t k = 0; k < node->results.count; k++) {
    rp_axis_facts *result = rp_along(self, node->results.at[k]);
    if (!is_cut) result->dim = RP_NO_DIM;
    for (size_t r = 0; is_loop && r < node->region_count; r++) {
      rp_axis_facts *parameter = rp_along(self, node->regions[r]->parameters.at[k]);
      parameter->dim = result->dim;
      parameter->is_tiled = result->dim != RP_NO_DIM;
    }
  }
  if (is_loop ? !hands_over(self, node->operands, node) : reads_tiles(self, node)) return false;
  for (size_t r = 0; r < node->region_count; r++) {
    const rp_region *inner = node->regions[r];
    bool is_condition = is_loop && r == 0;
    const rp_node *stop_test =
        is_condition && is_cut && rp_members_stop_alone(node) ? inner->results.at[0]->node : NULL;
    if (!can_tile_nodes(region, inner, stop_test)) return false;
    if (is_condition ? rp_along(self, inner->results.at[0])->is_tiled
                     : !hands_over(self, inner->results, node))
      return false;
  }
  mark_tiled(self, node);
  return true;
}

static bool try_tiling(rp_tiled_region *region, const rp_node *node) {
  rp_tiler *self = region->tiler;
  if (!rp_cut_of(self, node)) return false;
  if (rp_is_control_flow(node)) return can_tile_control_flow(region, node);
  // Otherwise it can be computed wherever it is read.
  if (rp_facts_of(self, node->results.at[0])->is_fused && !reads_tiles(self, node)) return false;
  mark_tiled(self, node);
  return true;
}

typedef struct {
  uint32_t level;
  bool takes_tiles;
} leveller;

static void raise_level(rp_tiled_region *region, const rp_value *input, void *data) {
  leveller *state = data;
  const rp_axis_facts *along = rp_along(region->tiler, input);
  bool is_total = along->is_tiled && along->dim == RP_NO_DIM;
  bool waits = along->is_member && (is_total || !state->takes_tiles);
  state->level = (uint32_t)rp_max(state->level, along->level + waits);
}

// At this point, every tiled node counts as a member.
static void assign_levels(rp_tiled_region *region) {
  rp_tiler *self = region->tiler;
  uint32_t effect_level = 0;
  region->first_levelled = region->first;
  region->levels = RP_NEW_ARRAY(self->arena, uint32_t, region->last - region->first + 1);
  for (uint32_t i = region->first; i <= region->last; i++) {
    const rp_node *node = region->block->nodes.at[i];
    bool is_tiled = try_tiling(region, node);
    leveller state = {rp_has_effects(node) ? effect_level : 0, is_tiled};
    visit_inputs(region, node, raise_level, &state);
    const rp_axis_cut *cut = rp_cut_of(self, node);
    for (size_t k = 0; is_tiled && cut->dims && k < node->operands.count; k++)
      if (!agrees(self, node->operands.at[k], cut->dims[k]))
        state.level =
            (uint32_t)rp_max(state.level, rp_along(self, node->operands.at[k])->level + 1);
    if (rp_has_effects(node)) effect_level = state.level;
    region->levels[i - region->first] = state.level;
    for (size_t k = 0; k < node->results.count; k++) {
      rp_along(self, node->results.at[k])->level = state.level;
      rp_along(self, node->results.at[k])->is_member = is_tiled;
    }
  }
}

// A matmul keeps at least two rows, columns and terms.
static void note_least_tile(rp_tiled_region *region, const rp_node *node) {
  const rp_axis_cut *cut = rp_cut_of(region->tiler, node);
  if (cut && node->op == RP_OP_DOT_GENERAL &&
      !rp_dims_has(node->attrs->dot.lhs_batch, cut->dims[0]))
    region->least_tile = 2;
  for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
    for (size_t i = 0; i < node->regions[r]->nodes.count; i++)
      note_least_tile(region, node->regions[r]->nodes.at[i]);
}

static void keep_level(rp_tiled_region *region) {
  rp_tiler *self = region->tiler;
  uint32_t first = region->last, last = region->first;
  for (uint32_t i = region->first; i <= region->last; i++) {
    const rp_node *node = region->block->nodes.at[i];
    if (!node->results.count) continue;
    rp_axis_facts *along = rp_along(self, node->results.at[0]);
    bool is_member = along->is_member && along->level == region->level;
    int64_t read_bytes = 0;
    for (size_t k = 0; is_member && k < node->operands.count; k++)
      read_bytes = rp_saturating_add(read_bytes, rp_along(self, node->operands.at[k])->tiled_bytes);
    for (size_t k = 0; k < node->results.count; k++) {
      const rp_value *result = node->results.at[k];
      along = rp_along(self, result);
      along->is_member = is_member;
      along->is_tiled &= is_member;
      if (is_member)
        along->tiled_bytes =
            rp_facts_of(self, result)->is_fused ? read_bytes : rp_type_bytes(result->type);
    }
    if (!is_member) continue;
    RP_PUSH(self->arena, region->members, node);
    region->accumulates |= rp_cut_of(self, node)->is_reduced;
    region->is_light &= rp_is_light(node);
    note_least_tile(region, node);
    first = (uint32_t)rp_min(first, i);
    last = i;
  }
  region->first = first;
  region->last = last;
}

static bool is_inside_member(const rp_tiled_region *region, const rp_node *node) {
  const rp_tiler *self = region->tiler;
  while (node && node->results.count &&
         rp_facts_of(self, node->results.at[0])->depth > region->depth)
    node = rp_facts_of(self, node->results.at[0])->owner;
  return node && node->results.count && rp_along(self, node->results.at[0])->is_member;
}

static bool is_needed_outside(const rp_tiled_region *region, const rp_value *value) {
  const rp_tile_facts *facts = rp_facts_of(region->tiler, value);
  bool is_needed = facts->is_read_whole || rp_along(region->tiler, value)->is_needed_outside;
  for (size_t i = 0; i < facts->uses.count && !is_needed; i++)
    is_needed = !is_inside_member(region, facts->uses.at[i].node);
  return is_needed;
}

// A fused value can instead be computed outside, from exports. That is better if it is larger.
static bool is_best_exported(const rp_tiler *self, const rp_value *value) {
  const rp_tile_facts *facts = rp_facts_of(self, value);
  if (!facts->is_fused || rp_cut_of(self, value->node)->is_reduced) return true;
  if (facts->uses.count == 1 && facts->uses.at[0].node &&
      facts->uses.at[0].node->op == RP_OP_REDUCE &&
      facts->uses.at[0].node->attrs->reduce.sums_products)
    return false;
  int64_t bytes = rp_type_bytes(value->type), inputs = rp_along(self, value)->tiled_bytes;
  return rp_op_is(value->node->op, RP_REINDEXES) ? bytes < inputs : bytes <= inputs;
}

static void mark_needed(rp_tiled_region *region, const rp_value *input, void *data) {
  (void)data;
  rp_along(region->tiler, input)->is_needed_outside = true;
}

static bool choose_exports(rp_tiled_region *region) {
  rp_tiler *self = region->tiler;
  for (size_t i = region->members.count; i-- > 0;) {
    const rp_node *node = region->members.at[i];
    for (size_t k = 0; k < node->results.count; k++) {
      const rp_value *result = node->results.at[k];
      rp_axis_facts *along = rp_along(self, result);
      // A total is carried from tile to tile, whether or not it is read afterwards.
      along->is_needed_outside =
          rp_cut_of(self, node)->is_reduced || is_needed_outside(region, result);
      if (!along->is_needed_outside) continue;
      along->is_exported = is_best_exported(self, result);
      if (along->is_exported) RP_PUSH(self->arena, region->exports, result);
      else visit_inputs(region, node, mark_needed, NULL);
    }
  }
  return region->exports.count;
}

// The first dimension along which the node repeats its operand, or -1.
static int64_t first_broadcast_dim(const rp_node *node) {
  rp_dims shape = node->results.at[0]->type.shape;
  for (size_t d = 0; node->op == RP_OP_VIEW && d < shape.count; d++)
    if (shape.at[d] > 1 && node->attrs->view.source_dims.at[d] < 0) return (int64_t)d;
  return -1;
}

// Looks for a member that spreads the result of a reduction over a large value.
static void find_rows(rp_tiled_region *region, int64_t large_bytes) {
  for (size_t i = 0; i < region->members.count; i++) {
    const rp_node *node = region->members.at[i];
    const rp_value *result = node->results.at[0];
    bool follows = false;
    for (size_t k = 0; k < node->operands.count; k++)
      follows |= rp_along(region->tiler, node->operands.at[k])->follows_reduction;
    int64_t first = first_broadcast_dim(node);
    if (follows && first >= 0 && rp_type_bytes(result->type) >= large_bytes) {
      region->is_row_wise = true;
      region->rows = rp_dims_product((rp_dims){result->type.shape.at, (size_t)first});
      return;
    }
    follows |= node->op == RP_OP_REDUCE && !rp_facts_of(region->tiler, result)->is_fused;
    for (size_t k = 0; k < node->results.count; k++)
      rp_along(region->tiler, node->results.at[k])->follows_reduction = follows;
  }
}

static void mark_first(rp_tiled_region *region, const rp_value *input, void *data) {
  (void)data;
  rp_along(region->tiler, input)->comes_first = true;
}

// What the members do not need goes after their loop. There it can share a nest with what needs
// them, as the gradients of a norm's gain and bias do.
static void postpone_bystanders(rp_tiled_region *region) {
  for (uint32_t i = region->last + 1; i-- > region->first;) {
    const rp_node *node = region->block->nodes.at[i];
    uint32_t *level = &region->levels[i - region->first_levelled];
    if (*level > region->level) continue;
    bool stays = rp_has_effects(node) || !node->results.count;
    for (size_t k = 0; k < node->results.count; k++) {
      const rp_axis_facts *along = rp_along(region->tiler, node->results.at[k]);
      stays |= along->is_member || along->comes_first;
    }
    if (stays) visit_inputs(region, node, mark_first, NULL);
    else *level = region->level + 1;
  }
}

static bool choose_members(rp_tiled_region *region, const rp_value *seed) {
  assign_levels(region);
  const rp_axis_facts *along = rp_along(region->tiler, seed);
  if (!along->is_member) return false;
  region->level = along->level;
  region->least_tile = 1;
  region->is_light = true;
  keep_level(region);
  if (region->is_light) find_rows(region, rp_seed_bytes(seed) / RP_LARGE_SHARE_OF_SEED);
  if (region->is_row_wise) postpone_bystanders(region);
  return choose_exports(region);
}

static bool overlaps_taken(const rp_tiled_region *region) {
  for (uint32_t i = region->first; i <= region->last; i++) {
    rp_values results = region->block->nodes.at[i]->results;
    if (results.count && rp_facts_of(region->tiler, results.at[0])->is_taken) return true;
  }
  return false;
}

bool rp_grow_region(rp_tiled_region *region, const rp_value *seed, int dim) {
  region->units = seed->type.shape.at[dim];
  rp_trace_axis(region, seed, dim);
  if (!choose_members(region, seed)) return false;
  bool must_wait = overlaps_taken(region);
  if (must_wait) rp_facts_of(region->tiler, seed)->is_settled = false;
  return !must_wait;
}
