// Cuts a product's long contraction into blocks, so that its error does not grow with the length,
// and so that threads can share a product with a small result.
//
// The blocks become a batch of products, which a `reduce` adds up. Where their results would take
// much memory, the contraction is first cut into a few parts, each added to the one before.
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  rp_value *left, *right;
  rp_dot dot;
} product;

static rp_dims contracted_sizes(rp_arena *arena, product p) {
  return rp_dims_pick(arena, p.left->type.shape, p.dot.lhs_contracting);
}

static rp_value *build_product(rp_builder *b, product p) {
  return rp_build_dot(b, p.left, p.right, p.dot, p.left->type.element);
}

// The product over a range of contracted dimension number `i`.
static product part_of(rp_builder *b, product p, size_t i, int64_t start, int64_t size) {
  p.left = rp_build_slice_in_dim(b, p.left, p.dot.lhs_contracting.at[i], start, size, 1);
  p.right = rp_build_slice_in_dim(b, p.right, p.dot.rhs_contracting.at[i], start, size, 1);
  return p;
}

// Splits contracted dimension number `cut` of an operand into blocks. The blocks, and the
// contracted dimensions before them, become its first batch dimensions.
static rp_value *batch_blocks(rp_builder *b, rp_value *x, rp_dims *batch, rp_dims *contracting,
                              size_t cut, int64_t size) {
  int64_t split = contracting->at[cut];
  size_t count = contracting->count;
  rp_dims all = rp_dims_join(b->arena, *contracting, *batch);
  for (size_t i = 0; i < all.count; i++) all.at[i] += all.at[i] > split;
  *batch = rp_dims_join(b->arena, (rp_dims){all.at, cut + 1},
                        (rp_dims){all.at + count, all.count - count});
  all.at[cut]++;
  *contracting = (rp_dims){all.at + cut, count - cut};
  return rp_build_blocks(b, x, split, x->type.shape.at[split] / size, size);
}

// `size` divides contracted dimension number `cut`.
static rp_value *sum_blocks(rp_builder *b, product p, size_t cut, int64_t size) {
  p.left = batch_blocks(b, p.left, &p.dot.lhs_batch, &p.dot.lhs_contracting, cut, size);
  p.right = batch_blocks(b, p.right, &p.dot.rhs_batch, &p.dot.rhs_contracting, cut, size);
  rp_value *zero = rp_build_bits(b, rp_scalar_type(p.left->type.element), 0);
  return rp_build_reduce(b, RP_OP_ADD, build_product(b, p), zero,
                         rp_dims_range(b->arena, 0, cut + 1));
}

// A block takes the last contracted dimensions whole, and a run of the one before them.
static rp_value *multiply_as_batch(rp_builder *b, product p) {
  rp_dims sizes = contracted_sizes(b->arena, p);
  size_t cut = sizes.count - 1;
  int64_t room = RP_LONGEST_CHAIN;
  for (; cut > 0 && sizes.at[cut] <= room; cut--) room /= sizes.at[cut];
  int64_t length = sizes.at[cut], size = rp_even_block(length, room, cut == sizes.count - 1);
  int64_t rest = length % size;
  rp_value *sum = sum_blocks(b, part_of(b, p, cut, 0, length - rest), cut, size);
  if (!rest) return sum;
  rp_value *last = sum_blocks(b, part_of(b, p, cut, length - rest, rest), cut, rest);
  return rp_build_binary(b, RP_OP_ADD, sum, last);
}

// Windows repeat the elements of their base, and slices leave some out.
static int64_t stored_count(rp_value *x) {
  return rp_min(rp_type_count(x->type), rp_type_count(rp_view_base(x)->type));
}

static rp_value *multiply_in_blocks(rp_builder *b, product p, int64_t result_count,
                                    int64_t most_parts) {
  rp_dims sizes = contracted_sizes(b->arena, p);
  int64_t blocks = rp_ceil_div(rp_dims_product(sizes), RP_LONGEST_CHAIN);
  if (blocks == 1) return build_product(b, p);
  int64_t operands = rp_saturating_add(stored_count(p.left), stored_count(p.right));
  int64_t allowed = rp_max(operands / RP_OPERANDS_PER_PARTIAL, RP_FREE_PARTIALS);
  if (most_parts == 1 || rp_saturating_multiply(blocks, result_count) <= allowed)
    return multiply_as_batch(b, p);

  size_t cut = 0;
  while (sizes.at[cut] == 1) cut++;
  int64_t length = sizes.at[cut], size = rp_ceil_div(length, rp_min(blocks, most_parts));
  if (cut == sizes.count - 1) size = rp_round_up(size, RP_REDUCTION_LANES);
  rp_value *sum = NULL;
  for (int64_t start = 0; start < length; start += size) {
    rp_value *part = multiply_in_blocks(b, part_of(b, p, cut, start, rp_min(size, length - start)),
                                        result_count, most_parts / rp_ceil_div(length, size));
    sum = sum ? rp_build_binary(b, RP_OP_ADD, sum, part) : part;
  }
  return sum;
}

static bool has_long_chains(const rp_node *node) {
  if (node->op != RP_OP_DOT_GENERAL || !rp_is_float(rp_result_type(node).element)) return false;
  rp_dims shape = node->operands.at[0]->type.shape, contracted = node->attrs->dot.lhs_contracting;
  int64_t depth = 1;
  for (size_t i = 0; i < contracted.count; i++) depth *= shape.at[contracted.at[i]];
  return depth > RP_LONGEST_CHAIN;
}

static bool copy_in_blocks(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!has_long_chains(node)) return false;
  product p = {node->operands.at[0], node->operands.at[1], node->attrs->dot};
  results[0] = multiply_in_blocks(b, p, rp_type_count(rp_result_type(node)), RP_SERIAL_PARTS);
  return true;
}

void rp_block_products(rp_module *module) {
  if (rp_any_node(module, has_long_chains)) rp_simplify_module(module, copy_in_blocks, NULL);
}
