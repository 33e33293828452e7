// Products of a few rows with a large matrix, as in decoding. Their time is that of reading the
// matrix, so each takes the form that reads it once and in the order of memory. Narrow or packed
// weights are unpacked on the way, by code that later stages fuse into the product.
#include "ir/numerics.h"
#include "opt/shapes.h"
#include "opt/simplify/products.h"
#include "opt/simplify/simplify.h"

enum { MOST_UNPACKING_NODES = 16, MOST_JOINED_PARTS = 8 };

static int64_t extent(rp_arena *arena, const rp_value *x, rp_dims dimensions) {
  return rp_dims_product(rp_dims_pick(arena, x->type.shape, dimensions));
}

static bool is_rearranged(const rp_value *x) {
  return rp_made_by(x, RP_OP_VIEW) || rp_made_by(x, RP_OP_RESHAPE);
}

static bool has_repeats(const rp_value *x) {
  int64_t count = rp_type_count(x->type);
  for (int i = 0; i < MOST_UNPACKING_NODES && is_rearranged(x); i++) {
    x = x->node->operands.at[0];
    if (rp_type_count(x->type) < count) return true;
  }
  return false;
}

bool rp_are_weights(rp_arena *arena, rp_multiplicand w, rp_multiplicand x) {
  int64_t outputs = extent(arena, w.value, w.free), depth = extent(arena, w.value, w.contracting);
  return extent(arena, x.value, x.free) <= RP_FEW_ROWS && !has_repeats(w.value) &&
         rp_min(outputs, depth) >= RP_LEAST_WEIGHTS_SIDE && outputs * depth >= RP_LEAST_WEIGHTS;
}

// If `x` is a cheap function of one tensor that is no wider, and of broadcasts such as scales, the
// number of that operand. Otherwise -1.
static int unpacked_operand(const rp_value *x) {
  const rp_node *node = x->node;
  if (!node || !rp_op_is(node->op, RP_ELEMENTWISE) || rp_op_is(node->op, RP_COSTLY)) return -1;
  int found = -1;
  for (size_t k = 0; k < node->operands.count; k++) {
    const rp_value *operand = node->operands.at[k];
    if (has_repeats(operand)) continue;
    if (found >= 0 || rp_element_bytes(operand->type.element) > rp_element_bytes(x->type.element))
      return -1;
    found = (int)k;
  }
  return found;
}

bool rp_is_unpacked(const rp_value *x) {
  const rp_value *origin = x;
  for (int i = 0; i < MOST_UNPACKING_NODES; i++) {
    bool moves = is_rearranged(origin) || rp_made_by(origin, RP_OP_CONCATENATE);
    int k = moves ? 0 : unpacked_operand(origin);
    if (k < 0) break;
    origin = origin->node->operands.at[k];
  }
  return rp_element_bytes(origin->type.element) < rp_element_bytes(x->type.element);
}

// view(op(x, y)) => op(view(x), view(y)), through the unpacking. Sets the value at which it stops.
static rp_value *sink_views(rp_builder *b, rp_value *x, int budget, rp_value **leaf) {
  rp_value *base = rp_view_base(x);
  int k = budget ? unpacked_operand(base) : -1;
  if (k < 0) return *leaf = x;
  rp_values operands = rp_values_join(b->arena, base->node->operands, (rp_values){0});
  for (size_t i = 0; base != x && i < operands.count; i++)
    operands.at[i] = rp_build_view(b, operands.at[i], x->node->attrs->view, x->type.shape);
  operands.at[k] = sink_views(b, operands.at[k], budget - 1, leaf);
  return rp_rebuild(b, base->node, operands, base->node->attrs, x->type.shape).at[0];
}

static rp_view view_of(rp_arena *arena, rp_value *x) {
  return rp_made_by(x, RP_OP_VIEW) ? x->node->attrs->view : rp_identity_view(arena, rp_rank(x));
}

// Renumbers `dimensions` for a tensor in which `d` has become two.
static rp_dims after_split(rp_arena *arena, rp_dims dimensions, int64_t d) {
  RP_LIST(int64_t) split = {0};
  for (size_t i = 0; i < dimensions.count; i++) {
    if (dimensions.at[i] == d) RP_PUSH(arena, split, d);
    RP_PUSH(arena, split, dimensions.at[i] + (dimensions.at[i] >= d));
  }
  return (rp_dims){split.at, split.count};
}

// Cuts contracted dimension number `i` into whole blocks of `size`.
static rp_multiplicand split(rp_builder *b, rp_multiplicand x, size_t i, int64_t size) {
  int64_t d = x.contracting.at[i];
  return rp_multiplicand_of(
      b->arena, rp_build_blocks(b, x.value, d, x.value->type.shape.at[d] / size, size),
      after_split(b->arena, x.batch, d), after_split(b->arena, x.contracting, d));
}

static rp_multiplicand slice(rp_builder *b, rp_multiplicand x, size_t i, int64_t start,
                             int64_t size) {
  x.value = rp_build_slice_in_dim(b, x.value, x.contracting.at[i], start, size, 1);
  return x;
}

static rp_value *multiply(rp_builder *b, rp_multiplicand w, rp_multiplicand x, bool w_is_left) {
  if (!w_is_left) return multiply(b, x, w, true);
  rp_dot dot = {w.batch, x.batch, w.contracting, x.contracting};
  return rp_build_dot(b, w.value, x.value, dot, w.value->type.element);
}

// The size of the blocks that a reshape under `leaf` merged into its dimension `d`, or zero.
static int64_t merged_block(rp_arena *arena, rp_value *leaf, int64_t d) {
  const rp_value *merged = rp_view_base(leaf);
  rp_view view = view_of(arena, leaf);
  if (!rp_made_by(merged, RP_OP_RESHAPE) || view.source_dims.at[d] < 0) return 0;
  int64_t size = leaf->type.shape.at[d];
  int64_t stride =
      view.steps.at[d] * rp_dims_strides(arena, merged->type.shape).at[view.source_dims.at[d]];
  rp_dims strides = rp_dims_strides(arena, merged->node->operands.at[0]->type.shape);
  for (size_t i = 0; stride > 0 && i < strides.count; i++) {
    int64_t block = strides.at[i] % stride ? 0 : strides.at[i] / stride;
    if (block > 1 && block < size && size % block == 0) return block;
  }
  return 0;
}

// The concatenation whose parts dimension `d` of `leaf` runs through, or null.
static const rp_node *joined_along(rp_arena *arena, rp_value *leaf, int64_t d) {
  const rp_value *base = rp_view_base(leaf);
  const rp_node *join = rp_made_by(base, RP_OP_CONCATENATE);
  rp_view view = view_of(arena, leaf);
  return join && join->operands.count <= MOST_JOINED_PARTS &&
                 view.source_dims.at[d] == join->attrs->dimension && view.steps.at[d] == 1 &&
                 leaf->type.shape.at[d] == base->type.shape.at[join->attrs->dimension]
             ? join
             : NULL;
}

// Exchanges the free dimensions of `w` and `x` in a product that has those of `w` first.
static rp_value *rows_first(rp_builder *b, rp_value *product, rp_multiplicand w) {
  rp_dims outputs = rp_dims_range(b->arena, (int64_t)w.batch.count, w.free.count);
  rp_dims others = rp_dims_others(b->arena, rp_rank(product), outputs);
  return rp_build_transpose(b, product, rp_dims_join(b->arena, others, outputs));
}

// How many of the dimensions in `order` come before the last run of contracted ones.
static size_t outer_count(rp_multiplicand w, rp_dims order) {
  size_t outer = order.count;
  while (outer && rp_dims_has(w.contracting, order.at[outer - 1])) outer--;
  return outer;
}

static bool is_summed_along_rows(rp_arena *arena, rp_multiplicand w, rp_multiplicand x,
                                 rp_dims order) {
  return extent(arena, x.value, x.free) <= RP_SUMMED_ROWS && outer_count(w, order) < order.count;
}

static rp_value *sum_rows(rp_builder *b, const rp_multiplicand *ws, const rp_multiplicand *xs,
                          size_t count, rp_dims order, bool w_is_left) {
  rp_value *product = rp_multiply_and_sum(b, ws, xs, count, order, outer_count(ws[0], order));
  return w_is_left ? product : rows_first(b, product, ws[0]);
}

// Every row of the weights reads all of `x`, along contracted dimension number `i`. So if `x` lies
// the other way round, it is transposed once.
static rp_multiplicand with_adjacent_terms(rp_builder *b, rp_multiplicand x, int64_t i) {
  int64_t densest = rp_memory_order(b->arena, x).at[rp_rank(x.value) - 1];
  if (rp_dims_has(x.free, densest)) x.value = rp_store_with_last(b, x.value, x.contracting.at[i]);
  return x;
}

// Drops contracted dimension number `i`, whose size is 1.
static rp_multiplicand squeeze(rp_builder *b, rp_multiplicand x, size_t i) {
  int64_t d = x.contracting.at[i];
  rp_dims kept = rp_dims_others(b->arena, rp_rank(x.value), RP_DIMS(d));
  rp_dims batch = rp_dims_copy(b->arena, x.batch);
  rp_dims contracting = rp_dims_pick(
      b->arena, x.contracting, rp_dims_others(b->arena, x.contracting.count, RP_DIMS((int64_t)i)));
  for (size_t k = 0; k < batch.count; k++) batch.at[k] -= batch.at[k] > d;
  for (size_t k = 0; k < contracting.count; k++) contracting.at[k] -= contracting.at[k] > d;
  return rp_multiplicand_of(b->arena, rp_build_keeping(b, x.value, kept), batch, contracting);
}

// Sinks the views of `w`. Its ops get the order of the packed tensor, as later passes take their
// shape for the order of their loops.
static rp_value *unpack_in_memory_order(rp_builder *b, rp_multiplicand w, rp_value **leaf) {
  rp_multiplicand stored = w;
  sink_views(b, w.value, MOST_UNPACKING_NODES, &stored.value);
  *leaf = stored.value;
  rp_dims order = rp_memory_order(b->arena, stored);
  rp_value *ordered =
      sink_views(b, rp_build_transpose(b, w.value, order), MOST_UNPACKING_NODES, &stored.value);
  return rp_build_transpose(b, ordered,
                            rp_renumber(b->arena, rp_dims_range(b->arena, 0, order.count), order));
}

// Values that share a byte are joined along contracted dimension number `i`. Rather than move them
// into place, this sums a product for each part: in one pass, if the parts are alike.
static rp_value *multiply_parts(rp_builder *b, rp_multiplicand w, rp_multiplicand x, size_t i,
                                const rp_node *join, bool w_is_left) {
  rp_multiplicand ws[MOST_JOINED_PARTS], xs[MOST_JOINED_PARTS], stored = w;
  size_t count = join->operands.count;
  bool are_alike = true;
  int64_t start = 0;
  for (size_t k = 0; k < count; k++) {
    int64_t size = join->operands.at[k]->type.shape.at[join->attrs->dimension];
    are_alike &= size * (int64_t)count == w.value->type.shape.at[w.contracting.at[i]];
    ws[k] = slice(b, w, i, start, size), xs[k] = slice(b, x, i, start, size);
    if (size == 1) {
      ws[k] = squeeze(b, ws[k], i), xs[k] = squeeze(b, xs[k], i);
      xs[k].value = rp_set_apart(b, xs[k].value);
    }
    stored = ws[k];
    ws[k].value = unpack_in_memory_order(b, ws[k], &stored.value);
    start += size;
  }
  rp_dims order = rp_memory_order(b->arena, stored);
  if (are_alike && is_summed_along_rows(b->arena, stored, x, order))
    return sum_rows(b, ws, xs, count, order, w_is_left);
  rp_value *sum = NULL;
  for (size_t k = 0; k < count; k++) {
    rp_value *product = multiply(b, ws[k], xs[k], w_is_left);
    sum = sum ? rp_build_binary(b, RP_OP_ADD, sum, product) : product;
  }
  return sum;
}

// Cuts the contraction as the packed tensor under `leaf` has it. Null if it has that form.
static rp_value *follow_packing(rp_builder *b, rp_multiplicand w, rp_multiplicand x, rp_value *leaf,
                                bool w_is_left) {
  for (size_t i = 0; i < w.contracting.count && rp_may_look_deeper(b); i++) {
    int64_t block = merged_block(b->arena, leaf, w.contracting.at[i]);
    if (block) return multiply(b, split(b, w, i, block), split(b, x, i, block), w_is_left);
    const rp_node *join = joined_along(b->arena, leaf, w.contracting.at[i]);
    if (join) return multiply_parts(b, w, x, i, join, w_is_left);
  }
  return NULL;
}

// A vector times weights whose outputs are adjacent. One sum down each column would take a few
// cache lines from every row, so the rows are summed in blocks.
static rp_value *sum_columns(rp_builder *b, rp_multiplicand w, rp_multiplicand x, rp_dims order) {
  rp_arena *arena = b->arena;
  int64_t d = w.contracting.at[0], depth = w.value->type.shape.at[d];
  int64_t outputs = extent(arena, w.value, w.free);
  if (w.contracting.count > 1 || outputs < RP_LEAST_STREAMED_ROW ||
      outputs * depth < RP_LEAST_STREAMED_WEIGHTS)
    return rp_multiply_and_sum(b, &w, &x, 1, order, order.count);
  int64_t size = rp_even_block(depth, RP_STREAMED_CHAIN, false), rest = depth % size;
  rp_multiplicand blocks[] = {split(b, w, 0, size), split(b, x, 0, size)};
  for (size_t i = 0; i < RP_COUNT_OF(blocks); i++) {
    blocks[i].batch = rp_dims_join(arena, blocks[i].batch, RP_DIMS(blocks[i].contracting.at[0]));
    blocks[i].contracting = (rp_dims){blocks[i].contracting.at + 1, 1};
  }
  rp_value *sums = rp_multiply_and_sum(b, &blocks[0], &blocks[1], 1, after_split(arena, order, d),
                                       order.count + 1);
  rp_value *zero = rp_build_bits(b, rp_scalar_type(sums->type.element), 0);
  rp_value *sum = rp_build_reduce(b, RP_OP_ADD, sums, zero, RP_DIMS((int64_t)w.batch.count));
  if (!rest) return sum;
  rp_value *last =
      multiply(b, slice(b, w, 0, depth - rest, rest), slice(b, x, 0, depth - rest, rest), true);
  return rp_build_binary(b, RP_OP_ADD, sum, last);
}

rp_value *rp_multiply_weights(rp_builder *b, rp_multiplicand w, rp_multiplicand x, bool w_is_left) {
  rp_arena *arena = b->arena;
  rp_multiplicand stored = w;
  if (rp_is_unpacked(w.value)) {
    sink_views(b, w.value, MOST_UNPACKING_NODES, &stored.value);
    rp_value *parts = follow_packing(b, w, x, stored.value, w_is_left);
    if (parts) return parts;
  }
  rp_dims order = rp_memory_order(arena, stored);
  if (is_summed_along_rows(arena, w, x, order)) {
    x = with_adjacent_terms(b, x, rp_dims_find(w.contracting, order.at[order.count - 1]));
    return sum_rows(b, &w, &x, 1, order, w_is_left);
  }
  if (extent(arena, x.value, x.free) == 1) return sum_columns(b, w, x, order);
  // A tile takes single elements from its left operand, and vectors of outputs from its right one.
  if ((outer_count(w, order) < order.count) == w_is_left) return NULL;
  rp_multiplicand left = w_is_left ? w : x, right = w_is_left ? x : w;
  return rows_first(b, multiply(b, right, left, true), right);
}
