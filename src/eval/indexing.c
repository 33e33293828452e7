// Gather and scatter: windows of an operand, at starts that a tensor of indices gives.
#include "eval/evaluator.h"

typedef struct {
  rp_dims sizes;           // Of a window, by operand dimension.
  rp_dims in_operand;      // The offsets of a window's elements from its start, in the operand.
  rp_dims in_windowed;     // Likewise in the windowed tensor.
  rp_dims windowed_starts; // By window.
  rp_dims operand_starts;  // By window. -1 for one that does not fit.
} windows;

// Where the window at `batch_index` starts in each dimension of the operand.
static void find_start(const rp_indexing *indexing, rp_tensor indices, rp_dims index_strides,
                       const int64_t *batch_index, rp_dims start) {
  int64_t vector_dim = indexing->index_vector_dim, rank = (int64_t)index_strides.count, offset = 0;
  for (int64_t d = 0; d < rank; d++)
    if (d != vector_dim) offset += batch_index[d - (d > vector_dim)] * index_strides.at[d];
  int64_t stride = vector_dim < rank ? index_strides.at[vector_dim] : 0;

  for (size_t d = 0; d < start.count; d++) start.at[d] = 0;
  for (size_t i = 0; i < indexing->index_map.count; i++)
    start.at[indexing->index_map.at[i]] = rp_tensor_index(indices, offset + (int64_t)i * stride);
  for (size_t i = 0; i < indexing->operand_batching_dims.count; i++) {
    int64_t d = indexing->index_batching_dims.at[i];
    start.at[indexing->operand_batching_dims.at[i]] = batch_index[d - (d > vector_dim)];
  }
}

static windows find_windows(const rp_eval_step *step, rp_tensor indices, rp_tensor windowed,
                            bool clamps) {
  rp_arena *arena = step->arena;
  const rp_indexing *indexing = &step->attrs->indexing;
  rp_dims shape = step->in[0].type.shape, strides = rp_dims_strides(arena, shape);
  rp_dims kept = rp_dims_others(
      arena, shape.count,
      rp_dims_join(arena, indexing->collapsed_dims, indexing->operand_batching_dims));
  windows found = {rp_dims_filled(arena, shape.count, 1)};
  for (size_t i = 0; i < kept.count; i++)
    found.sizes.at[kept.at[i]] = windowed.type.shape.at[indexing->window_dims.at[i]];
  found.in_operand = rp_offsets(arena, found.sizes, strides);
  found.in_windowed = rp_offsets_along(arena, windowed, indexing->window_dims);
  found.windowed_starts = rp_offsets_across(arena, windowed, indexing->window_dims);
  found.operand_starts = rp_dims_new(arena, found.windowed_starts.count);

  rp_dims batch_shape =
      rp_dims_pick(arena, windowed.type.shape,
                   rp_dims_others(arena, windowed.type.shape.count, indexing->window_dims));
  rp_dims index_strides = rp_dims_strides(arena, indices.type.shape);
  rp_dims start = rp_dims_new(arena, shape.count);
  int64_t *batch_index = rp_dims_new(arena, batch_shape.count).at;
  for (size_t w = 0; w < found.operand_starts.count; w++) {
    find_start(indexing, indices, index_strides, batch_index, start);
    int64_t offset = 0;
    for (size_t d = 0; d < shape.count && offset >= 0; d++) {
      int64_t last = shape.at[d] - found.sizes.at[d];
      int64_t position = clamps ? rp_max(0, rp_min(start.at[d], last)) : start.at[d];
      offset = position < 0 || position > last ? -1 : offset + position * strides.at[d];
    }
    found.operand_starts.at[w] = offset;
    rp_dims_advance(batch_shape, batch_index);
  }
  return found;
}

void rp_eval_gather(const rp_eval_step *step) {
  if (rp_type_count(step->in[0].type) == 0) return;
  windows found = find_windows(step, step->in[1], *step->out, true);
  for (size_t w = 0; w < found.operand_starts.count; w++)
    for (size_t i = 0; i < found.in_operand.count; i++)
      rp_tensor_set(
          *step->out, found.windowed_starts.at[w] + found.in_windowed.at[i],
          rp_tensor_get(step->in[0], found.operand_starts.at[w] + found.in_operand.at[i]));
}

void rp_eval_scatter(const rp_eval_step *step) {
  size_t count = step->out_count;
  const rp_tensor *updates = step->in + count + 1;
  for (size_t k = 0; k < count; k++) rp_tensor_copy(step->out[k], step->in[k]);
  if (rp_type_count(updates->type) == 0) return;

  windows found = find_windows(step, step->in[count], *updates, false);
  rp_combiner combiner = rp_combiner_new(step, step->node->regions[0], false);
  for (size_t w = 0; w < found.operand_starts.count; w++) {
    if (found.operand_starts.at[w] < 0) continue;
    for (size_t i = 0; i < found.in_operand.count; i++) {
      int64_t target = found.operand_starts.at[w] + found.in_operand.at[i];
      rp_combiner_load(&combiner, step->out, target);
      rp_combiner_add(&combiner, updates, found.windowed_starts.at[w] + found.in_windowed.at[i]);
      rp_combiner_store(&combiner, step->out, target);
    }
  }
}
