// Matrix products: their types, and the form that each takes.
#include <stdlib.h>

#include "ir/numerics.h"
#include "opt/shapes.h"
#include "opt/simplify/products.h"
#include "opt/simplify/ranges.h"
#include "opt/simplify/simplify.h"

rp_multiplicand rp_multiplicand_of(rp_arena *arena, rp_value *value, rp_dims batch,
                                   rp_dims contracting) {
  rp_dims free = rp_dims_others(arena, rp_rank(value), rp_dims_join(arena, batch, contracting));
  return (rp_multiplicand){value, batch, free, contracting};
}

static int64_t extent(const rp_value *x, rp_dims dimensions) {
  int64_t product = 1;
  for (size_t i = 0; i < dimensions.count; i++) product *= x->type.shape.at[dimensions.at[i]];
  return product;
}

static rp_dot dot_of(rp_multiplicand x, rp_multiplicand y) {
  return (rp_dot){x.batch, y.batch, x.contracting, y.contracting};
}

rp_element rp_sum_element(rp_element lhs, rp_element rhs, rp_element result) {
  if (rp_is_float(result))
    return lhs == RP_F64 || rhs == RP_F64 || result == RP_F64 ? RP_F64 : RP_F32;
  return rp_element_bits(result) < 32 ? RP_I32 : result;
}

rp_value *rp_in_range_of(rp_builder *b, rp_value *x, rp_element result) {
  bool may_differ = result == RP_I1 || (rp_is_integer(result) && rp_is_float(x->type.element));
  return may_differ ? rp_build_convert(b, x, result) : x;
}

// Converts before a view that drops nothing, so that the product still sees the layout in memory.
static rp_value *convert_factor(rp_builder *b, rp_value *x, rp_element element) {
  rp_value *base = rp_view_base(x);
  if (base == x || rp_type_count(base->type) > rp_type_count(x->type))
    return rp_build_convert(b, x, element);
  return rp_build_view(b, rp_build_convert(b, base, element), x->node->attrs->view, x->type.shape);
}

rp_value *rp_set_apart(rp_builder *b, rp_value *x) {
  rp_node_spec barrier = {RP_OP_OPTIMIZATION_BARRIER, RP_VALUES(x), NULL, &x->type, 1,
                          .skips_rule = true};
  return rp_build_node(b, &barrier).at[0];
}

rp_value *rp_store_with_last(rp_builder *b, rp_value *x, int64_t dimension) {
  rp_dims all = rp_dims_range(b->arena, 0, rp_rank(x)), last = RP_DIMS(dimension);
  rp_dims order = rp_dims_join(b->arena, rp_dims_others(b->arena, all.count, last), last);
  return rp_build_transpose(b, rp_set_apart(b, rp_build_transpose(b, x, order)),
                            rp_renumber(b->arena, all, order));
}

rp_dims rp_renumber(rp_arena *arena, rp_dims dimensions, rp_dims kept) {
  rp_dims positions = {rp_dims_new(arena, dimensions.count).at, 0};
  for (size_t i = 0; i < dimensions.count; i++) {
    int64_t position = rp_dims_find(kept, dimensions.at[i]);
    if (position >= 0) positions.at[positions.count++] = position;
  }
  return positions;
}

static rp_multiplicand without_unit_dims(rp_builder *b, rp_multiplicand x) {
  rp_dims shape = x.value->type.shape, kept = {rp_dims_new(b->arena, shape.count).at, 0};
  for (size_t d = 0; d < shape.count; d++)
    if (shape.at[d] != 1) kept.at[kept.count++] = (int64_t)d;
  return rp_multiplicand_of(b->arena, rp_build_keeping(b, x.value, kept),
                            rp_renumber(b->arena, x.batch, kept),
                            rp_renumber(b->arena, x.contracting, kept));
}

// How far apart in memory the elements that `x` is made from lie, along each of its dimensions.
// Where it repeats, INT64_MAX. Element-wise ops, such as a conversion, are looked through.
static rp_dims memory_strides(rp_arena *arena, const rp_value *x, int depth) {
  enum { SEARCH_DEPTH = 5 };
  const rp_node *node = depth < SEARCH_DEPTH ? x->node : NULL;
  if (node && node->op == RP_OP_VIEW) {
    rp_view view = node->attrs->view;
    rp_dims inner = memory_strides(arena, node->operands.at[0], depth + 1);
    rp_dims strides = rp_dims_filled(arena, rp_rank(x), INT64_MAX);
    for (size_t d = 0; d < strides.count; d++)
      if (view.source_dims.at[d] >= 0)
        strides.at[d] =
            rp_saturating_multiply(llabs(view.steps.at[d]), inner.at[view.source_dims.at[d]]);
    return strides;
  }
  // The first operand that does not repeat stands for all.
  for (size_t k = 0; node && rp_op_is(node->op, RP_ELEMENTWISE) && k < node->operands.count; k++)
    if (rp_varying_dims(arena, rp_values_part(node->operands, k, 1)).count == rp_rank(x))
      return memory_strides(arena, node->operands.at[k], depth + 1);
  return rp_dims_strides(arena, x->type.shape);
}

// Of two dimensions with the same stride, a free one comes last: it can be a vector without a sum
// across lanes.
rp_dims rp_memory_order(rp_arena *arena, rp_multiplicand x) {
  rp_dims order = rp_dims_range(arena, 0, rp_rank(x.value));
  rp_dims strides = memory_strides(arena, x.value, 0);
  for (size_t d = 0; d < order.count; d++) {
    bool is_summed = rp_dims_has(x.contracting, (int64_t)d);
    size_t place = d;
    for (; place > 0 && strides.at[order.at[place - 1]] - is_summed < strides.at[d]; place--)
      order.at[place] = order.at[place - 1];
    order.at[place] = (int64_t)d;
  }
  return order;
}

// How far apart the elements of `x` are along dimension `d`, in the tensor that it is a view of.
static double stride_of(rp_arena *arena, rp_value *x, int64_t d) {
  rp_value *base = rp_view_base(x);
  rp_dims strides = rp_dims_strides(arena, base->type.shape);
  if (base == x) return (double)strides.at[d];
  rp_view view = x->node->attrs->view;
  int64_t source = view.source_dims.at[d];
  return source < 0 ? 1 : (double)(llabs(view.steps.at[d]) * strides.at[source]);
}

// How far a step along contracted dimension number `i` moves in both operands.
static double distance_of(rp_arena *arena, rp_multiplicand x, rp_multiplicand y, size_t i) {
  return stride_of(arena, x.value, x.contracting.at[i]) *
         stride_of(arena, y.value, y.contracting.at[i]);
}

// A matmul's innermost loop is its last contracted dimension. So of those that are long enough for
// a loop, the one along which the left factor is densest goes last. Null if it is there.
// It only breaks the ties of order_contraction, which would otherwise undo it without end.
static rp_value *contract_by_stride(rp_builder *b, rp_multiplicand x, rp_multiplicand y) {
  rp_dims sizes = rp_dims_pick(b->arena, x.value->type.shape, x.contracting);
  if (sizes.count < 2) return NULL;
  rp_dims strides = rp_dims_pick(b->arena, memory_strides(b->arena, x.value, 0), x.contracting);
  size_t last = sizes.count - 1, best = last;
  for (size_t i = 0; i < last; i++)
    if (strides.at[i] < strides.at[best] && sizes.at[i] >= RP_SHORTEST_INNER_DEPTH &&
        distance_of(b->arena, x, y, i) == distance_of(b->arena, x, y, last))
      best = i;
  if (best == last) return NULL;
  rp_dims inner = RP_DIMS((int64_t)best);
  rp_dims order = rp_dims_join(b->arena, rp_dims_others(b->arena, sizes.count, inner), inner);
  x.contracting = rp_dims_pick(b->arena, x.contracting, order);
  y.contracting = rp_dims_pick(b->arena, y.contracting, order);
  return rp_build_dot(b, x.value, y.value, dot_of(x, y), x.value->type.element);
}

// Views a factor in the shape of the product, where its dimensions stand at the given places.
static rp_value *spread(rp_builder *b, rp_multiplicand x, rp_dims batch, rp_dims free,
                        rp_dims contracting, rp_dims shape) {
  rp_arena *arena = b->arena;
  rp_dims own = rp_dims_join(arena, x.batch, rp_dims_join(arena, x.free, x.contracting));
  rp_dims places = rp_dims_join(arena, batch, rp_dims_join(arena, free, contracting));
  rp_dims dimensions = rp_dims_new(arena, own.count);
  for (size_t i = 0; i < own.count; i++) dimensions.at[own.at[i]] = places.at[i];
  return rp_build_broadcast(b, x.value, dimensions, shape);
}

rp_value *rp_multiply_and_sum(rp_builder *b, const rp_multiplicand *xs, const rp_multiplicand *ys,
                              size_t count, rp_dims order, size_t outer) {
  rp_multiplicand x = xs[0], y = ys[0];
  rp_arena *arena = b->arena;
  // The free dimensions of `y` are numbered on from those of `x`.
  rp_dims added = rp_dims_range(arena, (int64_t)order.count, y.free.count);
  rp_dims inner = {order.at + outer, order.count - outer};
  order = rp_dims_join(arena, (rp_dims){order.at, outer}, rp_dims_join(arena, added, inner));
  rp_dims sizes = rp_dims_pick(arena, y.value->type.shape, y.free);
  rp_dims shape = rp_dims_pick(arena, rp_dims_join(arena, x.value->type.shape, sizes), order);
  rp_dims batch = rp_renumber(arena, x.batch, order), rows = rp_renumber(arena, x.free, order);
  rp_dims summed = rp_renumber(arena, x.contracting, order);
  rp_dims columns = rp_renumber(arena, added, order);
  rp_value *terms = NULL;
  for (size_t i = 0; i < count; i++) {
    rp_value *left = spread(b, xs[i], batch, rows, summed, shape);
    rp_value *right = spread(b, ys[i], batch, columns, summed, shape);
    terms = i ? rp_build(b, RP_OP_FMA, RP_VALUES(left, right, terms), NULL, terms->type)
              : rp_build_binary(b, RP_OP_MULTIPLY, left, right);
  }
  rp_value *zero = rp_build_bits(b, rp_scalar_type(x.value->type.element), 0);
  rp_value *sum = rp_build_reduce(b, RP_OP_ADD, terms, zero, summed);
  rp_dims wanted = rp_dims_join(arena, batch, rp_dims_join(arena, rows, columns));
  return rp_build_transpose(b, sum,
                            rp_renumber(arena, wanted, rp_dims_others(arena, shape.count, summed)));
}

static rp_value *multiply_and_sum(rp_builder *b, rp_multiplicand x, rp_multiplicand y,
                                  rp_dims order) {
  return rp_multiply_and_sum(b, &x, &y, 1, order, order.count);
}

rp_value *rp_build_swapped_dot(rp_builder *b, rp_value *x, rp_value *y, rp_dot dot,
                               rp_element element) {
  rp_arena *arena = b->arena;
  size_t batch = dot.lhs_batch.count, paired = batch + dot.lhs_contracting.count;
  rp_dims columns = rp_dims_range(arena, (int64_t)batch, rp_rank(y) - paired);
  rp_dims rows = rp_dims_range(arena, (int64_t)(batch + columns.count), rp_rank(x) - paired);
  rp_dims order =
      rp_dims_join(arena, rp_dims_range(arena, 0, batch), rp_dims_join(arena, rows, columns));
  rp_dot swapped = {dot.rhs_batch, dot.lhs_batch, dot.rhs_contracting, dot.lhs_contracting};
  rp_value *product = rp_build_dot(b, y, x, swapped, x->type.element);
  return rp_build_transpose(b, rp_build_convert(b, product, element), order);
}

// The largest magnitude in `x` if that is known to be small. Otherwise zero.
static int64_t small_magnitude(const rp_value *x) {
  enum { LIMIT = 1 << 12 };
  rp_range range;
  if (!rp_known_range(x, &range) || range.least < -LIMIT || range.most > LIMIT) return 0;
  return rp_max(-range.least, range.most);
}

static rp_value *float_part(rp_builder *b, rp_multiplicand x, int64_t start, int64_t size) {
  rp_value *part = rp_build_slice_in_dim(b, x.value, x.contracting.at[0], start, size, 1);
  return convert_factor(b, part, RP_F32);
}

// Small integers are multiplied faster as floats, whose sums are exact up to 2^24.
static rp_value *multiply_as_floats(rp_builder *b, rp_multiplicand x, rp_multiplicand y,
                                    int64_t depth) {
  enum { EXACT_SUM = 1 << 24, MAX_PARTS = 16 };
  int64_t largest = small_magnitude(x.value) * small_magnitude(y.value);
  int64_t size = x.value->type.shape.at[x.contracting.at[0]];
  int64_t step = largest ? EXACT_SUM / largest / (depth / size) : 0;
  if (rp_ceil_div(size, MAX_PARTS) > step) return NULL;
  rp_value *sum = NULL;
  for (int64_t start = 0; start < size; start += step) {
    int64_t length = rp_min(step, size - start);
    rp_value *left = float_part(b, x, start, length), *right = float_part(b, y, start, length);
    rp_value *part =
        rp_build_convert(b, rp_build_dot(b, left, right, dot_of(x, y), RP_F32), RP_I32);
    sum = sum ? rp_build_binary(b, RP_OP_ADD, sum, part) : part;
  }
  return rp_build_convert(b, sum, x.value->type.element);
}

// Whether the target has something faster than floats (opt/passes/narrow_products.c). A short last
// dimension would leave much of each lane empty.
static bool suits_integer_dots(const rp_builder *b, rp_multiplicand x) {
  enum { TERMS_PER_LANE = 4 };
  int64_t size = x.value->type.shape.at[x.contracting.at[x.contracting.count - 1]];
  return b->module->narrow_dots && !b->module->is_unoptimized &&
         rp_element_bits(x.value->type.element) == 32 &&
         (x.contracting.count == 1 || size % TERMS_PER_LANE == 0);
}

// The last contracted dimension is the innermost loop, so it should move least in both operands.
static rp_value *order_contraction(rp_builder *b, rp_multiplicand x, rp_multiplicand y) {
  size_t count = x.contracting.count;
  double *distances = RP_NEW_ARRAY(b->arena, double, count);
  rp_dims order = rp_dims_new(b->arena, count);
  bool is_ordered = true;
  for (size_t i = 0; i < count && count > 1; i++) {
    distances[i] = distance_of(b->arena, x, y, i);
    size_t place = i;
    for (; place > 0 && distances[order.at[place - 1]] < distances[i]; place--)
      order.at[place] = order.at[place - 1];
    order.at[place] = (int64_t)i;
    is_ordered &= place == i;
  }
  if (is_ordered) return NULL;
  x.contracting = rp_dims_pick(b->arena, x.contracting, order);
  y.contracting = rp_dims_pick(b->arena, y.contracting, order);
  return rp_build_dot(b, x.value, y.value, dot_of(x, y), x.value->type.element);
}

// The last free dimensions with no other between them. Only these merge into one run of vectors.
static int64_t adjacent_extent(rp_multiplicand x) {
  int64_t run = 1;
  for (size_t i = x.free.count; i-- > 0;) {
    run *= x.value->type.shape.at[x.free.at[i]];
    if (i && x.free.at[i - 1] + 1 != x.free.at[i]) break;
  }
  return run;
}

static bool continues_contraction(rp_multiplicand x, size_t i) {
  return x.contracting.at[i] == x.contracting.at[i - 1] + 1 && !rp_made_by(x.value, RP_OP_VIEW);
}

static rp_dims without_dimension(rp_arena *arena, rp_dims dims, int64_t gone) {
  rp_dims left = {rp_dims_new(arena, dims.count).at, 0};
  for (size_t i = 0; i < dims.count; i++)
    if (dims.at[i] != gone) left.at[left.count++] = dims.at[i] - (dims.at[i] > gone);
  return left;
}

// Joins contracted dimension `i` to the one before it, so that short ones fill vectors together.
static rp_multiplicand merged_with_previous(rp_builder *b, rp_multiplicand x, size_t i) {
  rp_arena *arena = b->arena;
  int64_t gone = x.contracting.at[i];
  rp_dims old = x.value->type.shape;
  rp_dims shape = rp_dims_pick(arena, old, rp_dims_others(arena, old.count, RP_DIMS(gone)));
  shape.at[gone - 1] *= old.at[gone];
  return rp_multiplicand_of(arena, rp_build_reshape(b, x.value, shape),
                            without_dimension(arena, x.batch, gone),
                            without_dimension(arena, x.contracting, gone));
}

static rp_value *choose_form(rp_builder *b, rp_multiplicand x, rp_multiplicand y) {
  int64_t rows = extent(x.value, x.free), columns = extent(y.value, y.free);
  int64_t depth = extent(x.value, x.contracting);
  bool is_float = rp_is_float(x.value->type.element);
  if (is_float && rp_are_weights(b->arena, x, y)) return rp_multiply_weights(b, x, y, true);
  if (is_float && rp_are_weights(b->arena, y, x)) return rp_multiply_weights(b, y, x, false);
  if (columns == 1) return multiply_and_sum(b, x, y, rp_memory_order(b->arena, x));
  if (rows == 1) return multiply_and_sum(b, y, x, rp_memory_order(b->arena, y));
  if (depth <= RP_UNTILED_DEPTH || rp_max(depth, columns) <= RP_UNTILED_SIDE ||
      rp_saturating_multiply(rows * columns, depth) <= RP_UNTILED_WORK) {
    rp_dims order = rp_dims_join(b->arena, x.batch, rp_dims_join(b->arena, x.free, x.contracting));
    return multiply_and_sum(b, x, y, order);
  }
  if (rows * columns <= RP_FEW_SUMS && depth >= RP_LONGEST_CHAIN) {
    for (size_t i = x.contracting.count; i-- > 1;) {
      if (!continues_contraction(x, i) || !continues_contraction(y, i)) continue;
      x = merged_with_previous(b, x, i);
      y = merged_with_previous(b, y, i);
    }
    rp_dims order = rp_dims_join(b->arena, x.batch, rp_dims_join(b->arena, x.free, x.contracting));
    return multiply_and_sum(b, x, y, order);
  }
  rp_value *ordered = order_contraction(b, x, y);
  if (ordered) return ordered;
  rp_value *exact = suits_integer_dots(b, x) ? NULL : multiply_as_floats(b, x, y, depth);
  if (exact) return exact;
  int64_t run = adjacent_extent(y), rows_run = adjacent_extent(x);
  bool splits_columns = run < RP_ENOUGH_COLUMNS && rows_run >= RP_TRANSPOSED_ROWS;
  if (!splits_columns && (columns >= RP_ENOUGH_COLUMNS || rows < RP_TRANSPOSED_ROWS))
    return contract_by_stride(b, x, y);
  return rp_build_swapped_dot(b, x.value, y.value, dot_of(x, y), x.value->type.element);
}

rp_value *rp_simplify_dot(rp_builder *b, const rp_node *node) {
  const rp_dot *dot = &node->attrs->dot;
  rp_type type = rp_result_type(node);
  rp_multiplicand x =
      rp_multiplicand_of(b->arena, node->operands.at[0], dot->lhs_batch, dot->lhs_contracting);
  rp_multiplicand y =
      rp_multiplicand_of(b->arena, node->operands.at[1], dot->rhs_batch, dot->rhs_contracting);
  if (rp_is_empty(x.value)) return rp_build_integer(b, type, 0);

  rp_element lhs = x.value->type.element, rhs = y.value->type.element;
  rp_element wide = rp_sum_element(lhs, rhs, type.element);
  if (lhs != wide || rhs != wide || type.element != wide) {
    x.value = convert_factor(b, rp_in_range_of(b, x.value, type.element), wide);
    y.value = convert_factor(b, rp_in_range_of(b, y.value, type.element), wide);
    return rp_build_convert(b, rp_build_dot(b, x.value, y.value, dot_of(x, y), wide), type.element);
  }
  if (!rp_dims_has(x.value->type.shape, 1) && !rp_dims_has(y.value->type.shape, 1))
    return choose_form(b, x, y);
  x = without_unit_dims(b, x);
  y = without_unit_dims(b, y);
  return rp_build_reshape(b, rp_build_dot(b, x.value, y.value, dot_of(x, y), wide), type.shape);
}
