// Cuts a scatter that combines many updates in few places, such as a histogram or a segment sum,
// into blocks. Each block has a result of its own, and a `reduce` combines those. That keeps sums
// of floats short, and lets threads share the blocks.
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

// These decide only for exact ops, so they change no bit.
enum { FEWEST_UPDATES_PER_PLACE = 2, NARROW_WINDOW = 4, CACHED_RESULT_BYTES = 1 << 20 };

// Blocks of `size` along one dimension of the updates, and its counterpart in the indices.
typedef struct {
  int64_t in_updates, in_indices, size;
} cut;

// The size is zero if the scatter stays whole.
static cut choose_cut(const rp_node *node) {
  cut longest = {0};
  rp_op op = node->op == RP_OP_SCATTER ? rp_combiner_op(node->regions[0]) : RP_OP_NONE;
  if (op == RP_OP_NONE) return longest;
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims updates = node->operands.at[2]->type.shape;
  // Blocks of an exact op are only for threads, which can share sorted updates as they are. A
  // product of floats stays whole, since its blocks could overflow where it does not.
  bool is_float = rp_is_float(rp_result_type(node).element),
       is_exact = !is_float || op != RP_OP_ADD;
  if (is_exact && (indexing->is_sorted || (is_float && op == RP_OP_MULTIPLY) ||
                   rp_dims_product(updates) < RP_SHARED_ELEMENTS))
    return longest;
  // `windows` may meet in one element, and each covers one part in `places` of the result.
  int64_t windows = 1, places = rp_type_count(rp_result_type(node)), length = 0, batches = 1;
  for (int64_t d = 0, scattered = 0; d < (int64_t)updates.count; d++) {
    bool is_window = rp_dims_has(indexing->window_dims, d);
    int64_t in_indices = scattered + (scattered >= indexing->index_vector_dim);
    scattered += !is_window;
    if (is_window || rp_dims_has(indexing->index_batching_dims, in_indices)) {
      places /= updates.at[d];
      batches *= is_window ? 1 : updates.at[d];
      continue;
    }
    windows *= updates.at[d];
    if (updates.at[d] <= length) continue;
    length = updates.at[d];
    longest = (cut){d, in_indices};
  }
  int64_t wanted = rp_max(RP_LONGEST_CHAIN / RP_FEWEST_BLOCKS,
                          rp_saturating_multiply(places, RP_UPDATES_PER_PLACE));
  if (is_exact) wanted = rp_max(wanted, windows / rp_max(RP_SHARED_BLOCKS / batches, 1));
  if (windows <= rp_saturating_multiply(RP_FEWEST_BLOCKS, wanted)) {
    // Threads could not share narrow updates to a result in the cache in any other way.
    bool is_cached = rp_type_bytes(rp_result_type(node)) <= CACHED_RESULT_BYTES;
    int64_t each = windows / rp_max(places, 1) / FEWEST_UPDATES_PER_PLACE;
    if (is_exact && is_cached && each >= 2 && rp_dims_product(updates) / windows <= NARROW_WINDOW)
      longest.size = length / (each >= 8 ? 4 : 2);
    return longest;
  }
  // Threads share a few blocks evenly if their number is a power of two.
  int64_t blocks = RP_FEWEST_BLOCKS;
  while (blocks * wanted < windows) blocks *= 2;
  if (blocks <= RP_SHARED_BLOCKS) wanted = windows / blocks;
  longest.size = rp_even_block(length, rp_max(wanted / (windows / length), 1), false);
  return longest;
}

// The dimension numbers, once a dimension is inserted at `inserted`.
static rp_dims shifted(rp_arena *arena, rp_dims dims, int64_t inserted) {
  dims = rp_dims_copy(arena, dims);
  for (size_t i = 0; i < dims.count; i++) dims.at[i] += dims.at[i] >= inserted;
  return dims;
}

static rp_value *view_blocks(rp_builder *b, rp_value *x, int64_t dimension, int64_t start,
                             int64_t count, int64_t size) {
  x = rp_build_slice_in_dim(b, x, dimension, start, count * size, 1);
  return rp_build_blocks(b, x, dimension, count, size);
}

// The total of what `count` blocks from `start` on bring to the result.
static rp_value *sum_blocks(rp_builder *b, const rp_node *node, rp_value *updates, cut along,
                            int64_t start, int64_t count) {
  rp_arena *arena = b->arena;
  rp_indexing old = node->attrs->indexing;
  rp_attrs attrs = {
      .indexing = {
          .window_dims = shifted(arena, old.window_dims, along.in_updates),
          .collapsed_dims = shifted(arena, old.collapsed_dims, 0),
          .operand_batching_dims =
              rp_dims_join(arena, RP_DIMS(0), shifted(arena, old.operand_batching_dims, 0)),
          .index_batching_dims =
              rp_dims_join(arena, RP_DIMS(along.in_indices),
                           shifted(arena, old.index_batching_dims, along.in_indices)),
          .index_map = shifted(arena, old.index_map, 0),
          .index_vector_dim = old.index_vector_dim + (old.index_vector_dim > along.in_indices),
      }};
  rp_element element = updates->type.element;
  rp_op op = rp_combiner_op(node->regions[0]);
  rp_type type = {element, rp_dims_join(arena, RP_DIMS(count), rp_result_type(node).shape)};
  rp_value *identity = rp_build_bits(b, rp_scalar_type(element), rp_identity_bits(op, element));
  rp_value *fresh = rp_build_splat(b, identity, type.shape);
  rp_value *indices =
      view_blocks(b, node->operands.at[1], along.in_indices, start, count, along.size);
  updates = view_blocks(b, updates, along.in_updates, start, count, along.size);
  rp_region *combiner = rp_build_combiner(b, op, element);
  rp_values partial =
      rp_build_node(b, &(rp_node_spec){RP_OP_SCATTER, RP_VALUES(fresh, indices, updates), &attrs,
                                       &type, 1, &combiner, 1});
  return rp_build_reduce(b, op, partial.at[0], identity, RP_DIMS(0));
}

static bool copy_in_blocks(rp_builder *b, const rp_node *node, rp_value **results) {
  cut along = choose_cut(node);
  if (!along.size) return false;
  rp_element element = rp_result_type(node).element;
  rp_op op = rp_combiner_op(node->regions[0]);
  rp_element wide = rp_accumulates_in_f32(op, element) ? RP_F32 : element;
  rp_value *updates = rp_build_convert(b, node->operands.at[2], wide);
  int64_t length = updates->type.shape.at[along.in_updates], rest = length % along.size;
  rp_value *sum = sum_blocks(b, node, updates, along, 0, length / along.size);
  along.size = rest;
  if (rest)
    sum = rp_build_binary(b, op, sum, sum_blocks(b, node, updates, along, length - rest, 1));
  sum = rp_build_binary(b, op, rp_build_convert(b, node->operands.at[0], wide), sum);
  results[0] = rp_build_convert(b, sum, element);
  return true;
}

static bool needs_blocks(const rp_node *node) { return choose_cut(node).size != 0; }

void rp_block_scatters(rp_module *module) {
  if (rp_any_node(module, needs_blocks)) rp_simplify_module(module, copy_in_blocks, NULL);
}
