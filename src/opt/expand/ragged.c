// Grouped products (chlo.ragged_dot). One dimension of the left operand is cut into consecutive
// groups, whose sizes are known only at run time. If it is a free one, each group meets its own
// part of the right operand. If it is contracted, each group has its own result.
//
// A loop over the groups covers each with windows of a few fixed sizes, which are plain products.
// What a window holds of other groups is masked, so no NaN crosses from one group to another.
#include "ir/numerics.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

// Where a dimension of the left operand is in the right one and in the result, or -1.
typedef struct {
  int64_t left, right, result;
} axis;

typedef struct {
  rp_value *left, *right, *sizes;
  rp_dot dot;
  rp_dims rows, columns; // The operands' free dimensions.
  rp_dims prefix;        // The left operand's dimensions along which the sizes vary.
  axis ragged, group;
  int64_t length, groups;
  bool is_contracted;
} ragged_dot;

// Where a window starts, and its sizes, in one tensor.
typedef struct {
  rp_values starts;
  rp_dims sizes;
} box;

typedef struct {
  box left, right, result;
} window;

static bool read_dimensions(rp_arena *arena, const rp_attr *list, size_t rank, rp_dims *out) {
  if (list->kind != RP_ATTR_TENSOR || list->type.element != RP_I64 ||
      rp_type_count(list->type) > (int64_t)rank)
    return false;
  *out = rp_dims_new(arena, (size_t)rp_type_count(list->type));
  for (size_t i = 0; i < out->count; i++) {
    uint64_t d =
        rp_element_load(RP_I64, list->literal.data, list->literal.is_splat ? 0 : (int64_t)i);
    if (d >= rank) return false;
    out->at[i] = (int64_t)d;
  }
  return true;
}

static rp_dims sizes_of(rp_arena *arena, const rp_value *x, rp_dims dimensions) {
  return rp_dims_pick(arena, x->type.shape, dimensions);
}

static axis axis_of(const ragged_dot *p, int64_t d) {
  int64_t batch = rp_dims_find(p->dot.lhs_batch, d), row = rp_dims_find(p->rows, d);
  if (batch >= 0) return (axis){d, p->dot.rhs_batch.at[batch], p->is_contracted + batch};
  if (row >= 0) return (axis){d, -1, p->is_contracted + (int64_t)p->dot.lhs_batch.count + row};
  return (axis){d, p->dot.rhs_contracting.at[rp_dims_find(p->dot.lhs_contracting, d)], -1};
}

// Whether the node is a valid product whose ragged dimension is free or contracted.
static bool read_ragged_dot(rp_arena *arena, const rp_node *node, ragged_dot *p) {
  const rp_attr *numbers =
      rp_attr_find(node->attrs->call.attributes, "ragged_dot_dimension_numbers");
  rp_dims ragged, group;
  rp_dims *fields[] = {&p->dot.lhs_batch,       &p->dot.rhs_batch, &p->dot.lhs_contracting,
                       &p->dot.rhs_contracting, &ragged,           &group};
  if (node->operands.count != 3 || node->results.count != 1 || !numbers ||
      numbers->kind != RP_ATTR_LIST || numbers->count != RP_COUNT_OF(fields))
    return false;
  for (size_t i = 0; i < RP_COUNT_OF(fields); i++)
    if (!read_dimensions(arena, numbers->items[i], rp_rank(node->operands.at[i % 2]), fields[i]))
      return false;
  p->left = node->operands.at[0], p->right = node->operands.at[1], p->sizes = node->operands.at[2];
  if (ragged.count != 1 || rp_dims_has(p->dot.lhs_batch, ragged.at[0]) || !rp_rank(p->sizes) ||
      !rp_is_integer(p->sizes->type.element) || rp_is_empty(p->left) || rp_is_empty(p->right) ||
      rp_is_empty(p->sizes))
    return false;
  p->is_contracted = rp_dims_has(p->dot.lhs_contracting, ragged.at[0]);
  p->length = p->left->type.shape.at[ragged.at[0]];
  p->groups = p->sizes->type.shape.at[rp_rank(p->sizes) - 1];

  rp_dims lhs_paired = rp_dims_join(arena, p->dot.lhs_batch, p->dot.lhs_contracting);
  rp_dims rhs_paired = rp_dims_join(arena, p->dot.rhs_batch, p->dot.rhs_contracting);
  p->rows = rp_dims_others(arena, rp_rank(p->left), lhs_paired);
  p->columns = rp_dims_others(arena, rp_rank(p->right), rp_dims_join(arena, rhs_paired, group));
  rp_dims groups = RP_DIMS(p->groups), none = {0};
  if (p->rows.count + lhs_paired.count != rp_rank(p->left) ||
      p->columns.count + rhs_paired.count + group.count != rp_rank(p->right) ||
      p->dot.lhs_batch.count != p->dot.rhs_batch.count ||
      !rp_dims_equal(sizes_of(arena, p->left, lhs_paired), sizes_of(arena, p->right, rhs_paired)) ||
      !rp_dims_equal(sizes_of(arena, p->right, group), p->is_contracted ? none : groups))
    return false;
  p->ragged = axis_of(p, ragged.at[0]);
  p->group = p->is_contracted ? (axis){-1, -1, 0} : (axis){-1, group.at[0], -1};

  rp_dims peers = p->is_contracted ? p->dot.lhs_contracting : p->rows;
  peers.count = (size_t)rp_dims_find(peers, ragged.at[0]);
  p->prefix = rp_rank(p->sizes) > 1 ? rp_dims_join(arena, p->dot.lhs_batch, peers) : none;
  rp_dims shape = sizes_of(arena, p->left, rp_dims_join(arena, p->dot.lhs_batch, p->rows));
  shape = rp_dims_join(arena, shape, sizes_of(arena, p->right, p->columns));
  return rp_dims_equal(p->sizes->type.shape,
                       rp_dims_join(arena, sizes_of(arena, p->left, p->prefix), groups)) &&
         rp_dims_equal(rp_result_type(node).shape,
                       rp_dims_join(arena, p->is_contracted ? groups : none, shape));
}

static rp_value *index_constant(rp_builder *b, int64_t value) {
  return rp_build_integer(b, rp_scalar_type(RP_I64), value);
}

static rp_value *with_index(rp_builder *b, rp_op op, rp_value *x, int64_t value) {
  return rp_build_binary(b, op, x, index_constant(b, value));
}

static box whole(rp_builder *b, const rp_value *x) {
  box all = {rp_values_new(b->arena, rp_rank(x)), rp_dims_copy(b->arena, x->type.shape)};
  for (size_t d = 0; d < all.starts.count; d++) all.starts.at[d] = index_constant(b, 0);
  return all;
}

static void narrow(window *w, axis along, rp_value *start, int64_t size) {
  box *boxes[] = {&w->left, &w->right, &w->result};
  int64_t dimensions[] = {along.left, along.right, along.result};
  for (size_t i = 0; i < RP_COUNT_OF(boxes); i++) {
    if (dimensions[i] < 0) continue;
    boxes[i]->starts.at[dimensions[i]] = start;
    boxes[i]->sizes.at[dimensions[i]] = size;
  }
}

static rp_value *read_box(rp_builder *b, rp_value *x, box part) {
  return rp_build_dynamic_slice(b, x, part.starts, part.sizes);
}

// `x` where `mask` holds along dimension `d`. Elsewhere it is `other`, or zero if that is null.
static rp_value *masked(rp_builder *b, rp_value *mask, int64_t d, rp_value *x, rp_value *other) {
  return rp_build_select(b, rp_build_broadcast(b, mask, RP_DIMS(d), x->type.shape), x,
                         other ? other : rp_build_bits(b, x->type, 0));
}

// Brings into `result` the positions from `begin` that are before `end`, up to `size` of them.
static rp_value *multiply_window(rp_builder *b, const ragged_dot *p, window *w, rp_value *result,
                                 rp_value *begin, rp_value *end, int64_t size) {
  rp_dims line = RP_DIMS(size);
  rp_value *start = with_index(b, RP_OP_MINIMUM, begin, p->length - size);
  rp_value *positions = rp_build_binary(b, RP_OP_ADD, rp_build_iota(b, (rp_type){RP_I64, line}, 0),
                                        rp_build_splat(b, start, line));
  rp_value *mask = rp_build_compare(b, RP_GE, positions, rp_build_splat(b, begin, line));
  mask = rp_build_binary(b, RP_OP_AND, mask,
                         rp_build_compare(b, RP_LT, positions, rp_build_splat(b, end, line)));
  narrow(w, p->ragged, start, size);
  rp_value *left = read_box(b, p->left, w->left), *right = read_box(b, p->right, w->right);
  if (p->is_contracted) {
    left = masked(b, mask, p->ragged.left, left, NULL);
    right = masked(b, mask, p->ragged.right, right, NULL);
  }
  rp_value *product = rp_build_dot(b, left, right, p->dot, result->type.element);
  product = rp_build_reshape(b, product, w->result.sizes);
  rp_value *old = read_box(b, result, w->result);
  rp_value *part = p->is_contracted ? rp_build_binary(b, RP_OP_ADD, old, product)
                                    : masked(b, mask, p->ragged.result, product, old);
  return rp_build_dynamic_update(b, result, part, w->result.starts);
}

// Takes windows of `size` while more than `smaller` positions are left before `end`. The state is
// the first position that is left, and the result.
static rp_values cover(rp_builder *b, const ragged_dot *p, window *w, rp_values state,
                       rp_value *end, int64_t size, int64_t smaller) {
  rp_type *types = rp_types_of(b->arena, state);
  rp_value **in = rp_open_region(b, types, 2)->parameters.at;
  rp_value *goes_on = rp_build_compare(b, RP_LT, with_index(b, RP_OP_ADD, in[0], smaller), end);
  rp_region *regions[] = {rp_close_region(b, RP_VALUES(goes_on)), NULL};
  in = rp_open_region(b, types, 2)->parameters.at;
  rp_value *result = multiply_window(b, p, w, in[1], in[0], end, size);
  rp_value *next = with_index(b, RP_OP_ADD, in[0], size);
  regions[1] = rp_close_region(b, RP_VALUES(next, result));
  return rp_build_node(b, &(rp_node_spec){RP_OP_WHILE, state, NULL, types, 2, regions, 2});
}

// The windows' sizes are multiples of a step, which is a fraction of the mean group.
static rp_value *multiply_group(rp_builder *b, const ragged_dot *p, window *w, rp_value *result,
                                rp_value *begin, rp_value *end) {
  int64_t mean = rp_ceil_div(p->length, p->groups);
  int64_t step = rp_ceil_div(2 * mean, RP_RAGGED_WINDOWS);
  if (step > 2) step = rp_min(rp_round_up(step, RP_RAGGED_STEP), RP_LONGEST_RAGGED_STEP);
  rp_values state = RP_VALUES(begin, result);
  for (int64_t size = rp_min(RP_RAGGED_WINDOWS * step, p->length), smaller; size; size = smaller) {
    smaller = (size - 1) / step * step;
    state = cover(b, p, w, state, end, size, smaller);
  }
  return state.at[1];
}

bool rp_expand_ragged_dot(rp_builder *b, const rp_node *node, rp_value **results) {
  ragged_dot p;
  if (!rp_bytes_are(node->attrs->call.name, "chlo.ragged_dot") ||
      !read_ragged_dot(b->arena, node, &p))
    return false;
  rp_type type = rp_result_type(node), sums = type;
  if (p.is_contracted && rp_is_narrow_float(type.element)) sums.element = RP_F32;
  rp_value *sizes = rp_build_flat(b, rp_build_convert(b, p.sizes, RP_I64));
  rp_value *zero = index_constant(b, 0);
  rp_counted_loop loop =
      rp_begin_loop(b, rp_type_count(sizes->type), RP_VALUES(zero, rp_build_bits(b, sums, 0)));

  rp_value *result = loop.carried.at[1], *number = rp_build_convert(b, loop.index, RP_I64);
  window w = {whole(b, p.left), whole(b, p.right), whole(b, result)};
  rp_value *group = with_index(b, RP_OP_REMAINDER, number, p.groups);
  narrow(&w, p.group, group, 1);
  for (int64_t i = (int64_t)p.prefix.count, inner = p.groups; i-- > 0;) {
    int64_t size = p.sizes->type.shape.at[i];
    number = with_index(b, RP_OP_DIVIDE, number, inner);
    narrow(&w, axis_of(&p, p.prefix.at[i]), with_index(b, RP_OP_REMAINDER, number, size), 1);
    inner = size;
  }

  // A negative size counts as zero, and groups end with the dimension.
  rp_value *begin =
      rp_build_select(b, rp_build_compare(b, RP_EQ, group, zero), zero, loop.carried.at[0]);
  rp_value *size = with_index(b, RP_OP_MAXIMUM, rp_build_item_at(b, sizes, loop.index), 0);
  rp_value *room = rp_build_binary(b, RP_OP_SUBTRACT, index_constant(b, p.length), begin);
  rp_value *end =
      rp_build_binary(b, RP_OP_ADD, begin, rp_build_binary(b, RP_OP_MINIMUM, size, room));
  result = multiply_group(b, &p, &w, result, begin, end);
  results[0] =
      rp_build_convert(b, rp_end_loop(b, &loop, RP_VALUES(end, result)).at[1], type.element);
  return true;
}
