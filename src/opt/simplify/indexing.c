// Gather and scatter: those with a single index become dynamic slices and updates.
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

static bool has_single_index(const rp_indexing *indexing, const rp_value *indices) {
  for (size_t d = 0; d < rp_rank(indices); d++)
    if ((int64_t)d != indexing->index_vector_dim && indices->type.shape.at[d] != 1) return false;
  return true;
}

// Where the windows start in each of the operand's dimensions, but for batching. Each has the
// `batch` dimensions of `indices`, and is read at index 0 of the others.
static rp_values window_starts(rp_builder *b, const rp_indexing *indexing, rp_value *indices,
                               rp_dims batch, size_t rank) {
  rp_values starts = rp_values_new(b->arena, rank);
  rp_type type = {indices->type.element, rp_dims_pick(b->arena, indices->type.shape, batch)};
  for (size_t d = 0; d < rank; d++) {
    int64_t position = rp_dims_find(indexing->index_map, (int64_t)d);
    rp_value *part =
        position > 0 ? rp_build_slice_in_dim(b, indices, indexing->index_vector_dim, position, 1, 1)
                     : indices;
    starts.at[d] = position < 0 ? rp_build_integer(b, type, 0) : rp_build_keeping(b, part, batch);
  }
  return starts;
}

// Index vectors of length 0 are an empty tensor. This indexes a new last dimension, of size 1, of
// each of the first `count` operands instead.
static rp_values index_new_dimension(rp_builder *b, const rp_node *node, size_t count,
                                     rp_attrs *attrs) {
  rp_arena *arena = b->arena;
  rp_values operands = rp_values_join(arena, node->operands, (rp_values){0});
  rp_indexing *indexing = &attrs->indexing;
  *indexing = node->attrs->indexing;
  indexing->index_map = rp_dims_filled(arena, 1, (int64_t)rp_rank(operands.at[0]));
  indexing->collapsed_dims = rp_dims_join(arena, indexing->collapsed_dims, indexing->index_map);
  for (size_t i = 0; i < count; i++)
    operands.at[i] = rp_build_reshape(b, operands.at[i],
                                      rp_dims_join(arena, operands.at[i]->type.shape, RP_DIMS(1)));
  rp_dims shape = rp_dims_copy(arena, operands.at[count]->type.shape);
  shape.at[indexing->index_vector_dim] = 1;
  operands.at[count] = rp_build_integer(b, (rp_type){RP_I32, shape}, 0);
  return operands;
}

rp_value *rp_simplify_gather(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *indices = node->operands.at[1];
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_type type = rp_result_type(node);
  if (rp_is_empty(x) || !rp_dims_product(indexing->slice_sizes)) return rp_build_bits(b, type, 0);
  if (rp_splat_source(x)) return rp_build_splat(b, rp_splat_source(x), type.shape);
  if (has_single_index(indexing, indices)) {
    rp_values starts = window_starts(b, indexing, indices, (rp_dims){0}, rp_rank(x));
    return rp_build_reshape(b, rp_build_dynamic_slice(b, x, starts, indexing->slice_sizes),
                            type.shape);
  }
  if (!rp_is_empty(indices)) return NULL;
  rp_attrs attrs;
  rp_values operands = index_new_dimension(b, node, 1, &attrs);
  attrs.indexing.slice_sizes = rp_dims_join(b->arena, indexing->slice_sizes, RP_DIMS(1));
  return rp_build(b, RP_OP_GATHER, operands, &attrs, type);
}

// Whether a window of `sizes` at `starts` lies wholly within `shape`.
static rp_value *build_fits(rp_builder *b, rp_values starts, rp_dims sizes, rp_dims shape,
                            rp_dims batch_shape) {
  rp_value *fits = rp_build_bits(b, (rp_type){RP_I1, batch_shape}, 1);
  for (size_t d = 0; d < starts.count; d++) {
    int64_t room = shape.at[d] - sizes.at[d];
    bool is_wide = room > INT32_MAX || rp_element_bits(starts.at[d]->type.element) > 32;
    // As an unsigned number, a negative start is too large.
    rp_value *start = rp_build_convert(b, starts.at[d], is_wide ? RP_U64 : RP_U32);
    rp_value *within = rp_build_compare(b, RP_LE, start, rp_build_integer(b, start->type, room));
    fits = rp_build_binary(b, RP_OP_AND, fits, within);
  }
  return fits;
}

rp_dims rp_window_sizes(rp_arena *arena, const rp_indexing *indexing, size_t rank,
                        const rp_value *updates) {
  rp_dims absent = rp_dims_join(arena, indexing->collapsed_dims, indexing->operand_batching_dims);
  rp_dims present = rp_dims_others(arena, rank, absent), sizes = rp_dims_filled(arena, rank, 1);
  for (size_t i = 0; i < present.count; i++)
    sizes.at[present.at[i]] = updates->type.shape.at[indexing->window_dims.at[i]];
  return sizes;
}

static void scatter_one_window(rp_builder *b, const rp_node *node, rp_value **results) {
  size_t count = node->results.count;
  rp_value *const *inputs = node->operands.at, *const *updates = inputs + count + 1;
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims shape = inputs[0]->type.shape;
  rp_dims sizes = rp_window_sizes(b->arena, indexing, shape.count, updates[0]);
  rp_values starts = window_starts(b, indexing, inputs[count], (rp_dims){0}, shape.count);
  rp_value *fits = rp_build_splat(b, build_fits(b, starts, sizes, shape, (rp_dims){0}), sizes);

  rp_values arguments = rp_values_new(b->arena, 2 * count);
  for (size_t i = 0; i < count; i++) {
    arguments.at[i] = rp_build_dynamic_slice(b, inputs[i], starts, sizes);
    arguments.at[count + i] = rp_build_reshape(b, updates[i], sizes);
  }
  rp_values combined = rp_apply_region(b, node->regions[0], arguments);
  for (size_t i = 0; i < count; i++) {
    rp_value *window = rp_build_select(b, fits, combined.at[i], arguments.at[i]);
    results[i] = rp_build_dynamic_update(b, inputs[i], window, starts);
  }
}

// For each element of the updates, its position in the flattened input, or -1 if it is dropped.
static rp_value *update_targets(rp_builder *b, const rp_node *node) {
  rp_arena *arena = b->arena;
  rp_value *indices = node->operands.at[node->results.count];
  const rp_value *updates = node->operands.at[node->results.count + 1];
  rp_dims shape = rp_result_type(node).shape;
  rp_attrs attrs = *node->attrs;
  rp_indexing *indexing = &attrs.indexing;
  indexing->slice_sizes = rp_window_sizes(arena, indexing, shape.count, updates);
  rp_value *positions = rp_build_positions(b, shape);
  rp_type type = {positions->type.element, updates->type.shape};
  rp_value *targets = rp_build(b, RP_OP_GATHER, RP_VALUES(positions, indices), &attrs, type);

  rp_dims batch = rp_dims_others(arena, rp_rank(indices), RP_DIMS(indexing->index_vector_dim));
  rp_value *fits =
      build_fits(b, window_starts(b, indexing, indices, batch, shape.count), indexing->slice_sizes,
                 shape, rp_dims_pick(arena, indices->type.shape, batch));
  fits = rp_build_broadcast(b, fits, rp_dims_others(arena, type.shape.count, indexing->window_dims),
                            type.shape);
  return rp_build_select(b, fits, targets, rp_build_integer(b, type, -1));
}

// Applies one element after another, in a loop.
static void scatter_serially(rp_builder *b, const rp_node *node, rp_value **results) {
  size_t count = node->results.count;
  rp_value *targets = rp_build_flat(b, update_targets(b, node));
  rp_values flat = rp_values_new(b->arena, count), arguments = rp_values_new(b->arena, 2 * count);
  for (size_t i = 0; i < count; i++) flat.at[i] = rp_build_flat(b, node->operands.at[i]);

  rp_counted_loop loop = rp_begin_loop(b, rp_type_count(targets->type), flat);
  rp_value *target = rp_build_item_at(b, targets, loop.index);
  rp_value *applies = rp_build_compare(b, RP_GE, target, rp_build_integer(b, target->type, 0));
  for (size_t i = 0; i < count; i++) {
    arguments.at[i] = rp_build_item_at(b, loop.carried.at[i], target);
    arguments.at[count + i] =
        rp_build_item_at(b, rp_build_flat(b, node->operands.at[count + 1 + i]), loop.index);
  }
  rp_values combined = rp_apply_region(b, node->regions[0], arguments);
  for (size_t i = 0; i < count; i++)
    flat.at[i] = rp_build_item_update(b, loop.carried.at[i], target,
                                      rp_build_select(b, applies, combined.at[i], arguments.at[i]));
  flat = rp_end_loop(b, &loop, flat);
  for (size_t i = 0; i < count; i++)
    results[i] = rp_build_reshape(b, flat.at[i], rp_result_type(node).shape);
}

bool rp_simplify_scatter(rp_builder *b, const rp_node *node, rp_value **results) {
  size_t count = node->results.count;
  const rp_region *region = node->regions[0];
  rp_value *indices = node->operands.at[count];
  rp_dims shape = rp_result_type(node).shape;
  rp_values inputs = rp_convert_for_region(b, rp_values_part(node->operands, 0, count), region);
  rp_values updates =
      rp_convert_for_region(b, rp_values_part(node->operands, count + 1, count), region);
  if (rp_is_empty(updates.at[0])) return rp_replace_with(inputs, results);

  rp_values operands =
      rp_values_join(b->arena, inputs, rp_values_join(b->arena, RP_VALUES(indices), updates));
  if (memcmp(operands.at, node->operands.at, operands.count * sizeof(rp_value *)) != 0)
    return rp_replace_with(rp_rebuild(b, node, operands, node->attrs, shape), results);
  if (has_single_index(&node->attrs->indexing, indices)) {
    scatter_one_window(b, node, results);
    return true;
  }
  if (!rp_is_scalar_code(region)) {
    scatter_serially(b, node, results);
    return true;
  }
  if (!rp_is_empty(indices)) return false;
  rp_attrs attrs;
  operands = index_new_dimension(b, node, count, &attrs);
  rp_values longer = rp_rebuild(b, node, operands, &attrs, operands.at[0]->type.shape);
  for (size_t i = 0; i < count; i++) results[i] = rp_build_reshape(b, longer.at[i], shape);
  return true;
}
