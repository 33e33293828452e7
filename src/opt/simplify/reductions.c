// Reduce and scan: their element types, and the dimensions that need no work.
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

static bool is_idempotent(rp_op op) {
  return op == RP_OP_MAXIMUM || op == RP_OP_MINIMUM || op == RP_OP_AND || op == RP_OP_OR;
}

// Drops dimensions of size 1, repeats that are kept, and repeats that cannot change the result. The
// reduced dimensions that remain come out ascending.
static bool drop_repeats(rp_builder *b, const rp_node *node, rp_op op, rp_value **results) {
  rp_arena *arena = b->arena;
  size_t count = node->results.count;
  rp_values operands = rp_values_join(arena, node->operands, (rp_values){0});
  rp_dims shape = operands.at[0]->type.shape, dimensions = node->attrs->dimensions;
  rp_dims varying = rp_varying_dims(arena, rp_values_part(operands, 0, count));
  bool is_integer_sum = op == RP_OP_ADD && rp_is_integer(operands.at[0]->type.element);

  RP_LIST(int64_t) remaining = {0}, reduced = {0}, places = {0}, kept_sizes = {0};
  int64_t repeats = 1, place = 0;
  for (int64_t d = 0; d < (int64_t)shape.count; d++) {
    bool is_reduced = rp_dims_has(dimensions, d), stays = rp_dims_has(varying, d);
    if (is_reduced && !stays) {
      stays = shape.at[d] != 1 && !is_idempotent(op) && !is_integer_sum;
      if (is_integer_sum) repeats *= shape.at[d];
    }
    if (stays && is_reduced) RP_PUSH(arena, reduced, (int64_t)remaining.count);
    if (stays && !is_reduced) {
      RP_PUSH(arena, places, place);
      RP_PUSH(arena, kept_sizes, shape.at[d]);
    }
    if (stays) RP_PUSH(arena, remaining, d);
    place += !is_reduced;
  }
  rp_attrs attrs = {.dimensions = {reduced.at, reduced.count}};
  if (remaining.count == shape.count && rp_dims_equal(attrs.dimensions, dimensions)) return false;

  for (size_t i = 0; i < count; i++)
    operands.at[i] = rp_build_keeping(b, operands.at[i], (rp_dims){remaining.at, remaining.count});
  if (repeats != 1)
    operands.at[0] = rp_build_binary(b, RP_OP_MULTIPLY, operands.at[0],
                                     rp_build_integer(b, operands.at[0]->type, repeats));
  rp_values smaller =
      rp_rebuild(b, node, operands, &attrs, (rp_dims){kept_sizes.at, kept_sizes.count});
  for (size_t i = 0; i < count; i++)
    results[i] = rp_build_broadcast(b, smaller.at[i], (rp_dims){places.at, places.count},
                                    rp_result_type(node).shape);
  return true;
}

// Combines one slice after another, in a loop.
static rp_values reduce_serially(rp_builder *b, const rp_node *node, rp_values initial) {
  rp_dims reduced = node->attrs->dimensions, shape = node->operands.at[0]->type.shape;
  rp_dims order = rp_dims_join(b->arena, reduced, rp_dims_others(b->arena, shape.count, reduced));
  int64_t length = rp_dims_product(rp_dims_pick(b->arena, shape, reduced));
  rp_dims stacked = rp_dims_join(b->arena, RP_DIMS(length), rp_result_type(node).shape);
  rp_counted_loop loop = rp_begin_loop(b, length, initial);
  rp_values arguments = rp_values_join(b->arena, loop.carried, loop.carried);
  for (size_t i = 0; i < initial.count; i++) {
    rp_value *slices =
        rp_build_reshape(b, rp_build_transpose(b, node->operands.at[i], order), stacked);
    arguments.at[initial.count + i] = rp_build_item_at(b, slices, loop.index);
  }
  return rp_end_loop(b, &loop, rp_apply_region(b, node->regions[0], arguments));
}

// Whether `x` is a sum that has had this zero added already. Gradients of broadcasts sum twice.
static bool is_sum_from(rp_value *x, const rp_value *zero) {
  const rp_node *sum = rp_made_by(rp_view_base(x), RP_OP_REDUCE);
  uint64_t bits;
  return sum && rp_combiner_op(sum->regions[0]) == RP_OP_ADD && sum->operands.at[1] == zero &&
         rp_splat_bits(zero, &bits) && !bits;
}

// For a `reduce` that `lower` has no need or no way to run.
static rp_values reduce_otherwise(rp_builder *b, const rp_node *node) {
  size_t count = node->results.count;
  rp_values inputs = rp_values_part(node->operands, 0, count),
            initial = rp_values_new(b->arena, count);
  for (size_t i = 0; i < count; i++)
    initial.at[i] = rp_build_splat(b, node->operands.at[count + i], rp_result_type(node).shape);
  if (rp_is_empty(inputs.at[0])) return initial;
  if (node->attrs->dimensions.count) return reduce_serially(b, node, initial);
  if (rp_combiner_op(node->regions[0]) == RP_OP_ADD &&
      is_sum_from(inputs.at[0], node->operands.at[1]))
    return inputs;
  return rp_apply_region(b, node->regions[0], rp_values_join(b->arena, initial, inputs));
}

// The extreme of 16-bit floats is the same in F32, where no step waits for two conversions.
static bool is_extreme_of_halves(const rp_node *node, rp_op op) {
  enum { FEWEST_TERMS = 16 };
  rp_element element = rp_result_type(node).element;
  return (op == RP_OP_MAXIMUM || op == RP_OP_MINIMUM) &&
         (element == RP_F16 || element == RP_BF16) &&
         rp_type_count(node->operands.at[0]->type) / FEWEST_TERMS >=
             rp_type_count(rp_result_type(node));
}

bool rp_simplify_reduce(rp_builder *b, const rp_node *node, rp_value **results) {
  size_t count = node->results.count;
  const rp_region *region = node->regions[0];
  rp_type type = rp_result_type(node);
  rp_values operands = rp_convert_for_region(b, node->operands, region);
  if (memcmp(operands.at, node->operands.at, operands.count * sizeof(rp_value *)) != 0)
    return rp_replace_with(rp_rebuild(b, node, operands, node->attrs, type.shape), results);

  if (rp_is_empty(operands.at[0]) || !node->attrs->dimensions.count || !rp_is_scalar_code(region))
    return rp_replace_with(reduce_otherwise(b, node), results);

  rp_op op = rp_combiner_op(region);
  if (drop_repeats(b, node, op, results)) return true;
  if (rp_accumulates_in_f32(op, type.element) || is_extreme_of_halves(node, op)) {
    rp_value *x = rp_build_convert(b, operands.at[0], RP_F32);
    rp_value *initial = rp_build_convert(b, operands.at[1], RP_F32);
    results[0] = rp_build_convert(b, rp_build_reduce(b, op, x, initial, node->attrs->dimensions),
                                  type.element);
    return true;
  }
  results[0] = count == 1 ? rp_fold(b, node) : NULL;
  return results[0] != NULL;
}

// scan([x, y]) => [x, op(x, y)], along very short rows, whose columns then run along vectors.
static rp_value *unroll_scan(rp_builder *b, const rp_node *node, rp_op op) {
  enum { LONGEST_ROW = 4, FEWEST_ELEMENTS = 1024 };
  rp_value *x = node->operands.at[0];
  int64_t last = (int64_t)rp_rank(x) - 1, length = x->type.shape.at[last];
  if (op == RP_OP_NONE || node->attrs->scan.dimension != last || length > LONGEST_ROW ||
      rp_type_count(x->type) < FEWEST_ELEMENTS)
    return NULL;
  rp_values columns = rp_values_new(b->arena, (size_t)length);
  rp_value *running = NULL;
  for (int64_t i = 0; i < length; i++) {
    int64_t at = node->attrs->scan.reverse ? length - 1 - i : i;
    rp_value *column = rp_build_slice_in_dim(b, x, last, at, 1, 1);
    columns.at[at] = running = running ? rp_build_binary(b, op, running, column) : column;
  }
  return rp_build_concatenate(b, columns, last);
}

rp_value *rp_simplify_scan(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0];
  int64_t dimension = node->attrs->scan.dimension;
  if (x->type.shape.at[dimension] == 1) return x;
  rp_op op = rp_combiner_op(node->regions[0]);
  if (!rp_accumulates_in_f32(op, x->type.element)) return unroll_scan(b, node, op);
  rp_value *wide = rp_build_convert(b, x, RP_F32);
  wide = rp_build_scan(b, wide, rp_build_combiner(b, op, RP_F32), dimension,
                       node->attrs->scan.reverse);
  return rp_build_convert(b, wide, x->type.element);
}
