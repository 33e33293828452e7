// Builds a region's loop over tiles. It carries a counter and the exports, each of which a tile
// either stores a part of or adds to.
#include "ir/build.h"
#include "ir/analysis.h"
#include "ir/rewrite.h"
#include "plan/passes.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

typedef struct {
  const rp_tiled_region *region;
  rp_tiler *tiler;
  rp_builder *b;
  int64_t tile;          // In units.
  rp_value *first_unit;  // Of the tile. Past the last whole tile, slices and updates clamp it.
  const rp_region *open; // The region that nodes go into.
  rp_values totals;      // By export, what the tiles so far have made.
} tile_builder;

static rp_value *index_constant(rp_builder *b, int64_t integer) {
  return rp_build_integer(b, rp_scalar_type(RP_I64), integer);
}

static rp_type tile_type(const tile_builder *self, rp_type type, int dim) {
  if (dim == RP_NO_DIM) return type;
  type.shape = rp_dims_copy(self->b->arena, type.shape);
  type.shape.at[dim] = type.shape.at[dim] / self->region->units * self->tile;
  return type;
}

static rp_values tile_starts(const tile_builder *self, rp_type type, int dim) {
  rp_values starts = rp_values_new(self->b->arena, type.shape.count);
  for (size_t d = 0; d < starts.count; d++) starts.at[d] = index_constant(self->b, 0);
  if (dim == RP_NO_DIM) return starts;
  rp_value *scale = index_constant(self->b, type.shape.at[dim] / self->region->units);
  starts.at[dim] = rp_build_binary(self->b, RP_OP_MULTIPLY, self->first_unit, scale);
  return starts;
}

static rp_value *whole_of(const tile_builder *self, rp_value *value) {
  rp_facts_of(self->tiler, value)->is_read_whole = true;
  return value->renamed ? value->renamed : value;
}

static void set_tile(const tile_builder *self, const rp_value *value, int dim, rp_value *tile) {
  rp_axis_facts *along = rp_along(self->tiler, value);
  along->tile = tile;
  along->tile_dim = dim;
  along->tile_region = self->open;
}

static void build_node(tile_builder *self, const rp_node *node, const rp_axis_cut *cut, int depth);

// What is fused, or inside a loop of the region, is computed for the tile alone. A summed product
// must be, or it would be rounded before its sum.
static bool may_compute_tile(const tile_builder *self, const rp_value *value, int depth) {
  const rp_tile_facts *facts = rp_facts_of(self->tiler, value);
  if (!value->node || facts->depth < self->region->depth) return false;
  if (depth > RP_MAX_FUSED_DEPTH + (value->node->op == RP_OP_MULTIPLY)) return false;
  return facts->is_fused || facts->depth > self->region->depth;
}

static rp_value *tile_of(tile_builder *self, rp_value *value, int dim, int depth) {
  if (dim == RP_NO_DIM) return whole_of(self, value);
  const rp_axis_facts *along = rp_along(self->tiler, value);
  if (along->is_tiled || (along->tile_region == self->open && along->tile_dim == dim))
    return along->tile;
  const rp_node *node = value->node;
  const rp_axis_cut *cut =
      may_compute_tile(self, value, depth)
          ? rp_find_cut(self->region, node, node->operands.count + value->index, dim)
          : NULL;
  if (cut && (node->op != RP_OP_DOT_GENERAL || self->tile > 1)) {
    build_node(self, node, cut, depth + 1);
    return along->tile;
  }
  rp_value *whole = whole_of(self, value);
  return rp_build_dynamic_slice(self->b, whole, tile_starts(self, value->type, dim),
                                tile_type(self, value->type, dim).shape);
}

static rp_value *total_of(const tile_builder *self, const rp_value *exported) {
  size_t i = 0;
  while (self->region->exports.at[i] != exported) i++;
  return self->totals.at[i];
}

// A matmul takes the running total as a third operand, and a reduction as its initial values.
static rp_values continuing_operands(const tile_builder *self, const rp_node *node,
                                     rp_values operands) {
  size_t inputs = node->op == RP_OP_REDUCE ? node->results.count : 2;
  rp_values totals = rp_values_new(self->b->arena, node->results.count);
  for (size_t k = 0; k < totals.count; k++) totals.at[k] = total_of(self, node->results.at[k]);
  return rp_values_join(self->b->arena, rp_values_part(operands, 0, inputs), totals);
}

static void build_node(tile_builder *self, const rp_node *node, const rp_axis_cut *cut, int depth) {
  rp_builder *b = self->b;
  size_t count = node->operands.count;
  rp_values operands = rp_values_new(b->arena, count);
  for (size_t k = 0; k < count; k++)
    operands.at[k] = tile_of(self, node->operands.at[k], cut->dims[k], depth);
  bool is_member = rp_along(self->tiler, node->results.at[0])->is_member;
  if (cut->is_reduced && is_member) operands = continuing_operands(self, node, operands);

  rp_attrs attrs = *node->attrs;
  rp_dims *sizes = node->op == RP_OP_DYNAMIC_SLICE ? &attrs.slice_sizes
                   : node->op == RP_OP_GATHER      ? &attrs.indexing.slice_sizes
                                                   : NULL;
  // A batching dimension of a gather has a slice of one, whatever its size.
  if (sizes && cut->dims[0] != RP_NO_DIM && sizes->at[cut->dims[0]] > 1)
    *sizes = tile_type(self, (rp_type){.shape = *sizes}, cut->dims[0]).shape;
  rp_type *types = rp_types_of(b->arena, node->results);
  for (size_t k = 0; k < node->results.count; k++)
    types[k] = tile_type(self, types[k], cut->dims[count + k]);
  rp_region *function = node->region_count ? rp_copy_region(b, node->regions[0]) : NULL;
  b->location = node->location;
  rp_values made = rp_build_node(
      b, &(rp_node_spec){node->op, operands, sizes ? &attrs : node->attrs, types,
                         node->results.count, &function, node->region_count, .is_lasting = !sizes});
  for (size_t k = 0; k < made.count; k++)
    set_tile(self, node->results.at[k], cut->dims[count + k], made.at[k]);
}

// For values that stand for the results of control flow, and are laid out as those are.
static rp_values carried_tiles(tile_builder *self, const rp_node *node, rp_values values) {
  rp_values tiles = rp_values_new(self->b->arena, values.count);
  for (size_t k = 0; k < values.count; k++)
    tiles.at[k] = tile_of(self, values.at[k], rp_along(self->tiler, node->results.at[k])->dim, 0);
  return tiles;
}

static void define_carried(const tile_builder *self, rp_values values, rp_values made) {
  for (size_t k = 0; k < values.count; k++) {
    const rp_axis_facts *along = rp_along(self->tiler, values.at[k]);
    if (along->is_tiled) set_tile(self, values.at[k], along->dim, made.at[k]);
    else values.at[k]->renamed = made.at[k];
  }
}

static void build_control_flow(tile_builder *self, const rp_node *node);

static void build_inner_node(tile_builder *self, const rp_node *node) {
  bool reads_tiles = node->results.count && rp_along(self->tiler, node->results.at[0])->is_tiled;
  for (size_t k = 0; k < node->operands.count; k++)
    reads_tiles |= rp_along(self->tiler, node->operands.at[k])->is_tiled;
  if (rp_is_control_flow(node)) {
    build_control_flow(self, node);
  } else if (!reads_tiles) {
    rp_copy_node(self->b, node); // Dead, if only its tiles are read.
  } else {
    const rp_axis_cut *cut = rp_cut_of(self->tiler, node);
    build_node(self, node, cut, 0);
    // The test of whether any member goes on now asks only those of the tile.
    if (cut->is_reduced)
      node->results.at[0]->renamed = rp_along(self->tiler, node->results.at[0])->tile;
  }
}

static void build_control_flow(tile_builder *self, const rp_node *node) {
  rp_builder *b = self->b;
  bool is_loop = node->op == RP_OP_WHILE;
  rp_values operands = is_loop ? carried_tiles(self, node, node->operands)
                               : RP_VALUES(whole_of(self, node->operands.at[0]));
  rp_type *types = rp_types_of(b->arena, node->results);
  for (size_t k = 0; k < node->results.count; k++)
    types[k] = tile_type(self, types[k], rp_along(self->tiler, node->results.at[k])->dim);

  const rp_region *outer = self->open;
  rp_region **regions = RP_NEW_ARRAY(b->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++) {
    const rp_region *old = node->regions[r];
    self->open = rp_open_region(b, types, old->parameters.count);
    define_carried(self, old->parameters, self->open->parameters);
    for (size_t i = 0; i < old->nodes.count; i++) build_inner_node(self, old->nodes.at[i]);
    regions[r] =
        rp_close_region(b, is_loop && r == 0 ? RP_VALUES(whole_of(self, old->results.at[0]))
                                             : carried_tiles(self, node, old->results));
  }
  self->open = outer;
  b->location = node->location;
  define_carried(
      self, node->results,
      rp_build_node(b, &(rp_node_spec){node->op, operands, node->attrs, types, node->results.count,
                                       regions, node->region_count, .is_lasting = true}));
}

static bool is_total(const rp_tiler *tiler, const rp_value *exported) {
  return rp_cut_of(tiler, exported->node)->is_reduced;
}

static rp_value *store_tile(const tile_builder *self, const rp_value *exported, rp_value *whole) {
  const rp_axis_facts *along = rp_along(self->tiler, exported);
  if (is_total(self->tiler, exported)) return along->tile;
  if (!rp_type_count(exported->type)) return whole; // Only control flow takes an empty tensor.
  rp_builder *b = self->b;
  b->location = exported->node->location;
  rp_value *tile = along->is_tiled ? along->tile : exported->renamed;
  rp_values operands =
      rp_values_join(b->arena, RP_VALUES(whole, tile), tile_starts(self, whole->type, along->dim));
  return rp_build(b, RP_OP_DYNAMIC_UPDATE_SLICE, operands, &(rp_attrs){.is_in_place = true},
                  whole->type);
}

static rp_region *build_body(tile_builder *self, const rp_type *types, int64_t first_unit) {
  rp_builder *b = self->b;
  const rp_tiled_region *region = self->region;
  size_t count = region->exports.count;
  self->open = rp_open_region(b, types, 1 + count);
  rp_value *counter = self->open->parameters.at[0];
  self->totals = rp_values_part(self->open->parameters, 1, count);
  self->first_unit = rp_build_binary(b, RP_OP_MULTIPLY, counter, index_constant(b, self->tile));
  self->first_unit = rp_build_binary(b, RP_OP_ADD, self->first_unit, index_constant(b, first_unit));
  for (size_t i = 0; i < region->members.count; i++) {
    const rp_node *node = region->members.at[i];
    if (rp_is_control_flow(node)) build_control_flow(self, node);
    else build_node(self, node, rp_cut_of(self->tiler, node), 0);
  }
  rp_values results = rp_values_new(b->arena, 1 + count);
  results.at[0] = rp_build_binary(b, RP_OP_ADD, counter, index_constant(b, 1));
  for (size_t i = 0; i < count; i++)
    results.at[1 + i] = store_tile(self, region->exports.at[i], self->totals.at[i]);
  return rp_close_region(b, results);
}

static rp_values build_loop(tile_builder *self, rp_values totals, int64_t first_unit, int64_t tiles,
                            bool is_parallel) {
  rp_builder *b = self->b;
  rp_values operands = rp_values_join(b->arena, RP_VALUES(index_constant(b, 0)), totals);
  rp_type *types = rp_types_of(b->arena, operands);
  rp_value *counter = rp_open_region(b, types, operands.count)->parameters.at[0];
  rp_region *regions[2] = {
      rp_close_region(b, RP_VALUES(rp_build_compare(b, RP_LT, counter, index_constant(b, tiles))))};
  regions[1] = build_body(self, types, first_unit);
  b->location = self->region->members.at[0]->location;
  rp_attrs attrs = {.loop = {.is_tiled = true, .is_parallel = is_parallel}};
  rp_values made = rp_build_node(
      b, &(rp_node_spec){RP_OP_WHILE, operands, &attrs, types, operands.count, regions, 2});
  return rp_values_part(made, 1, totals.count);
}

static rp_value *initial_value(const tile_builder *self, const rp_value *exported) {
  rp_builder *b = self->b;
  const rp_node *node = exported->node;
  b->location = node->location;
  if (!is_total(self->tiler, exported))
    return rp_build(b, RP_OP_UNDEFINED, (rp_values){0}, NULL, exported->type);
  // An earlier round may have made the node continue a total already.
  if (node->op == RP_OP_DOT_GENERAL)
    return node->operands.count > 2 ? whole_of(self, node->operands.at[2])
                                    : rp_build_bits(b, exported->type, 0);
  rp_value *initial = whole_of(self, node->operands.at[node->results.count + exported->index]);
  return rp_rank(initial) ? initial
                          : rp_build_broadcast(b, initial, (rp_dims){0}, exported->type.shape);
}

static rp_values build_loops(tile_builder *self, bool is_parallel) {
  const rp_tiled_region *region = self->region;
  rp_values totals = rp_values_new(self->b->arena, region->exports.count);
  for (size_t i = 0; i < totals.count; i++)
    totals.at[i] = initial_value(self, region->exports.at[i]);
  self->b->merges_equals = true; // Not before: each export needs memory of its own.
  // A last tile that overlaps the one before stores the same values again, but would add twice.
  int64_t rest = region->accumulates ? region->units % self->tile : 0;
  totals = build_loop(self, totals, 0, rp_ceil_div(region->units - rest, self->tile), is_parallel);
  self->tile = rest;
  return rest ? build_loop(self, totals, region->units - rest, 1, is_parallel) : totals;
}

static bool stays_outside(const rp_tiler *tiler, const rp_node *member) {
  const rp_axis_facts *along = rp_along(tiler, member->results.at[0]);
  return along->is_needed_outside && !along->is_exported;
}

rp_replacement rp_build_region(const rp_tiled_region *region, int64_t tile, bool is_parallel) {
  rp_tiler *tiler = region->tiler;
  rp_builder b = {.module = tiler->module, .arena = tiler->arena};
  rp_replacement made = {region->first, region->last, .exports = region->exports};
  const rp_region *loops = rp_open_region(&b, NULL, 0);
  made.made = build_loops(&(tile_builder){region, tiler, &b, tile}, is_parallel);

  rp_node_list later = {0};
  for (uint32_t i = region->first; i <= region->last; i++) {
    const rp_node *node = region->block->nodes.at[i];
    bool is_member = node->results.count && rp_along(tiler, node->results.at[0])->is_member;
    if (is_member ? stays_outside(tiler, node) : rp_level_at(region, i) > region->level)
      RP_PUSH(b.arena, later, node);
    else if (!is_member) RP_PUSH(b.arena, made.nodes, node);
    for (size_t k = 0; k < node->results.count; k++) {
      rp_value *result = node->results.at[k];
      result->renamed = NULL;
      rp_facts_of(tiler, result)->is_taken = true;
      if (rp_along(tiler, result)->is_exported) rp_facts_of(tiler, result)->is_fused = false;
    }
  }
  for (size_t i = 0; i < loops->nodes.count; i++) RP_PUSH(b.arena, made.nodes, loops->nodes.at[i]);
  for (size_t i = 0; i < later.count; i++) RP_PUSH(b.arena, made.nodes, later.at[i]);
  return made;
}
