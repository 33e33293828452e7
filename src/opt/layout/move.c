// Rebuilds ops, loops and branches with a dimension moved last.
#include "opt/layout/layouts.h"

#include "ir/factors.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

// One tensor's dimension that moves.
typedef struct {
  size_t rank;
  int dim;
} move;

// For each new place, the old one.
static rp_dims old_places(rp_arena *arena, move m) {
  if (m.dim == RP_STAYS) return rp_dims_range(arena, 0, m.rank);
  return rp_dims_join(arena, rp_dims_others(arena, m.rank, RP_DIMS(m.dim)), RP_DIMS(m.dim));
}

static int64_t new_place(move m, int64_t d) {
  if (m.dim == RP_STAYS || d < m.dim) return d;
  return d >= (int64_t)m.rank ? d : d == m.dim ? (int64_t)m.rank - 1 : d - 1;
}

static rp_dims new_places(rp_arena *arena, move m, rp_dims dimensions) {
  rp_dims places = rp_dims_copy(arena, dimensions);
  for (size_t i = 0; i < places.count; i++) places.at[i] = new_place(m, places.at[i]);
  return places;
}

// For a list with an entry for each dimension.
static rp_dims reordered(rp_arena *arena, move m, rp_dims entries) {
  return rp_dims_pick(arena, entries, old_places(arena, m));
}

// Keeps an increasing list of dimensions so, and takes `partners`, if given, along.
static rp_dims new_sorted_places(rp_arena *arena, move m, rp_dims dimensions, rp_dims *partners) {
  move within = {dimensions.count, (int)rp_dims_find(dimensions, m.dim)};
  if (partners) *partners = reordered(arena, within, *partners);
  return reordered(arena, within, new_places(arena, m, dimensions));
}

static rp_value *moved(rp_builder *b, rp_value *x, int dim) {
  if (dim == RP_STAYS) return x;
  return rp_build_transpose(b, x, old_places(b->arena, (move){rp_rank(x), dim}));
}

static rp_value *moved_back(rp_builder *b, rp_value *x, int dim) {
  if (dim == RP_STAYS) return x;
  return rp_build_transpose(
      b, x, new_places(b->arena, (move){rp_rank(x), dim}, rp_dims_range(b->arena, 0, rp_rank(x))));
}

static rp_values map_values(rp_builder *b, rp_value *(*map)(rp_builder *, rp_value *, int),
                            rp_values values, const int *dims) {
  rp_values mapped = rp_values_new(b->arena, values.count);
  for (size_t k = 0; k < values.count; k++) mapped.at[k] = map(b, values.at[k], dims[k]);
  return mapped;
}

static rp_type *moved_types(rp_arena *arena, rp_values values, const int *dims) {
  rp_type *types = rp_types_of(arena, values);
  for (size_t k = 0; k < values.count; k++)
    types[k].shape = reordered(arena, (move){types[k].shape.count, dims[k]}, types[k].shape);
  return types;
}

static move move_of(const rp_node *node, const int *dims, size_t tensor) {
  return (move){rp_rank(rp_node_tensor(node, tensor)), dims[tensor]};
}

static void move_indexing(rp_arena *arena, const rp_node *node, const int *dims, rp_indexing *x) {
  size_t count = node->results.count;
  move operand = move_of(node, dims, 0), indices = move_of(node, dims, count);
  x->window_dims = new_sorted_places(arena, move_of(node, dims, count + 1), x->window_dims, NULL);
  x->collapsed_dims = new_places(arena, operand, x->collapsed_dims);
  x->index_batching_dims = new_places(arena, indices, x->index_batching_dims);
  x->operand_batching_dims =
      new_sorted_places(arena, operand, x->operand_batching_dims, &x->index_batching_dims);
  x->index_map = new_places(arena, operand, x->index_map);
  x->index_vector_dim = new_place(indices, x->index_vector_dim);
  if (node->op == RP_OP_GATHER) x->slice_sizes = reordered(arena, operand, x->slice_sizes);
  x->is_sorted &= indices.dim == RP_STAYS;
}

static void move_starts(rp_arena *arena, move m, rp_values operands) {
  rp_value **starts = operands.at + operands.count - m.rank;
  rp_value **old = rp_arena_copy(arena, (void *)starts, m.rank, sizeof *starts);
  for (size_t d = 0; d < m.rank; d++) starts[new_place(m, (int64_t)d)] = old[d];
}

static void move_node(rp_builder *b, const rp_node *node, const int *dims, rp_value **results) {
  rp_arena *arena = b->arena;
  rp_values operands = map_values(b, moved, node->operands, dims);
  rp_attrs attrs = node->attrs ? *node->attrs : (rp_attrs){0};
  move m = move_of(node, dims, 0);
  switch (node->op) {
  case RP_OP_CONCATENATE: attrs.dimension = new_place(m, attrs.dimension); break;
  case RP_OP_DYNAMIC_SLICE:
    attrs.slice_sizes = reordered(arena, m, attrs.slice_sizes);
    move_starts(arena, m, operands);
    break;
  case RP_OP_DYNAMIC_UPDATE_SLICE: move_starts(arena, m, operands); break;
  case RP_OP_GATHER:
  case RP_OP_SCATTER: move_indexing(arena, node, dims, &attrs.indexing); break;
  case RP_OP_PAD:
    attrs.pad.low = reordered(arena, m, attrs.pad.low);
    attrs.pad.high = reordered(arena, m, attrs.pad.high);
    attrs.pad.interior = reordered(arena, m, attrs.pad.interior);
    break;
  case RP_OP_REDUCE: attrs.dimensions = new_sorted_places(arena, m, attrs.dimensions, NULL); break;
  case RP_OP_SCAN: attrs.scan.dimension = new_place(m, attrs.scan.dimension); break;
  default: break;
  }
  rp_region *region = node->region_count ? rp_copy_region(b, node->regions[0]) : NULL;
  dims += operands.count;
  rp_node_spec spec = {node->op,
                       operands,
                       &attrs,
                       moved_types(arena, node->results, dims),
                       node->results.count,
                       &region,
                       node->region_count};
  rp_replace_with(map_values(b, moved_back, rp_build_node(b, &spec), dims), results);
}

static void move_control_flow(rp_builder *b, const rp_node *node, const int *dims,
                              rp_value **results) {
  bool is_loop = node->op == RP_OP_WHILE;
  size_t count = node->results.count;
  rp_type *types = moved_types(b->arena, node->results, dims);
  rp_values operands = is_loop ? map_values(b, moved, node->operands, dims) : node->operands;
  rp_region **regions = RP_NEW_ARRAY(b->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++) {
    rp_values in = rp_open_region(b, types, is_loop ? count : 0)->parameters;
    rp_values out = rp_inline_region(b, node->regions[r], map_values(b, moved_back, in, dims));
    regions[r] = rp_close_region(b, is_loop && r == 0 ? out : map_values(b, moved, out, dims));
  }
  rp_node_spec spec = {node->op, operands, node->attrs, types, count, regions, node->region_count};
  rp_replace_with(map_values(b, moved_back, rp_build_node(b, &spec), dims), results);
}

// A sum along the dimension that moved in its products follows them, to stay next to them.
static bool follow_products(rp_builder *b, const rp_node *node, rp_value **results) {
  const int *const *moves = b->context;
  if (node->op != RP_OP_REDUCE || rp_combiner_op(node->regions[0]) != RP_OP_ADD) return false;
  const rp_value *terms = rp_original(node)->operands.at[0];
  const int *dims = rp_made_by(terms, RP_OP_MULTIPLY) ? moves[terms->id] : NULL;
  if (!dims || !rp_dims_has(node->attrs->dimensions, dims[terms->node->operands.count]))
    return false;
  move_node(b, node, (int[]){dims[terms->node->operands.count], RP_STAYS, RP_STAYS}, results);
  return true;
}

static bool copy_moved(rp_builder *b, const rp_node *node, rp_value **results) {
  const int *const *moves = b->context;
  const int *dims = node->results.count ? moves[node->results.at[0]->id] : NULL;
  if (!dims) return follow_products(b, node, results);
  if (rp_is_control_flow(node)) move_control_flow(b, node, dims, results);
  else move_node(b, node, dims, results);
  return true;
}

void rp_move_dimensions(rp_module *module, const int *const *moves) {
  if (!moves) return;
  rp_simplify_module(module, copy_moved, (void *)moves);
  rp_hoist_invariants(module); // Loops have gained transposes of what they only read.
}

void rp_lay_out(rp_module *module) { rp_move_dimensions(module, rp_choose_layouts(module, false)); }
