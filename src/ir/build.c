#include "ir/build.h"

rp_value *rp_build_bits(rp_builder *b, rp_type type, uint64_t bits) {
  // The second word is a complex number's imaginary part.
  uint64_t *data = RP_NEW_ARRAY(b->arena, uint64_t, 2);
  data[0] = bits;
  return rp_build(b, RP_OP_CONSTANT, (rp_values){0}, &(rp_attrs){.literal = {data, true}}, type);
}

rp_value *rp_build_number(rp_builder *b, rp_type type, double value) {
  rp_element real = rp_real_element(type.element);
  if (!rp_is_float(real)) return rp_build_integer(b, type, (int64_t)value);
  return rp_build_bits(b, type, rp_float_to_bits(real, value));
}

rp_value *rp_build_integer(rp_builder *b, rp_type type, int64_t value) {
  rp_element real = rp_real_element(type.element);
  return rp_build_bits(b, type,
                       rp_is_float(real) ? rp_float_to_bits(real, (double)value)
                                         : rp_integer_to_bits(real, value));
}

rp_value *rp_build_iota(rp_builder *b, rp_type type, int64_t dimension) {
  return rp_build(b, RP_OP_IOTA, (rp_values){0}, &(rp_attrs){.dimension = dimension}, type);
}

rp_value *rp_build_unary(rp_builder *b, rp_op op, rp_value *x) {
  return rp_build(b, op, RP_VALUES(x), NULL, x->type);
}

rp_value *rp_build_binary(rp_builder *b, rp_op op, rp_value *x, rp_value *y) {
  return rp_build(b, op, RP_VALUES(x, y), NULL, x->type);
}

rp_value *rp_build_compare(rp_builder *b, rp_direction direction, rp_value *x, rp_value *y) {
  rp_attrs attrs = {.compare = {direction, RP_ORDER_NATURAL}};
  return rp_build(b, RP_OP_COMPARE, RP_VALUES(x, y), &attrs, (rp_type){RP_I1, x->type.shape});
}

rp_value *rp_build_select(rp_builder *b, rp_value *test, rp_value *if_true, rp_value *if_false) {
  return rp_build(b, RP_OP_SELECT, RP_VALUES(test, if_true, if_false), NULL, if_true->type);
}

rp_value *rp_build_convert(rp_builder *b, rp_value *x, rp_element element) {
  if (x->type.element == element) return x;
  return rp_build(b, RP_OP_CONVERT, RP_VALUES(x), NULL, (rp_type){element, x->type.shape});
}

rp_value *rp_build_bitcast(rp_builder *b, rp_value *x, rp_element element_of_same_width) {
  if (x->type.element == element_of_same_width) return x;
  rp_type type = {element_of_same_width, x->type.shape};
  return rp_build(b, RP_OP_BITCAST_CONVERT, RP_VALUES(x), NULL, type);
}

rp_value *rp_build_reshape(rp_builder *b, rp_value *x, rp_dims shape) {
  if (rp_dims_equal(x->type.shape, shape)) return x;
  return rp_build(b, RP_OP_RESHAPE, RP_VALUES(x), NULL, (rp_type){x->type.element, shape});
}

rp_value *rp_build_view(rp_builder *b, rp_value *x, rp_view view, rp_dims shape) {
  rp_type type = {x->type.element, shape};
  return rp_build(b, RP_OP_VIEW, RP_VALUES(x), &(rp_attrs){.view = view}, type);
}

static rp_view unit_step_view(rp_arena *arena, const rp_value *x, rp_dims source_dims) {
  return (rp_view){source_dims, rp_dims_filled(arena, source_dims.count, 1),
                   rp_dims_new(arena, rp_rank(x))};
}

rp_value *rp_build_broadcast(rp_builder *b, rp_value *x, rp_dims dimensions, rp_dims shape) {
  rp_dims source_dims = rp_dims_filled(b->arena, shape.count, -1);
  for (size_t d = 0; d < dimensions.count; d++)
    if (x->type.shape.at[d] != 1) source_dims.at[dimensions.at[d]] = (int64_t)d;
  return rp_build_view(b, x, unit_step_view(b->arena, x, source_dims), shape);
}

rp_value *rp_build_transpose(rp_builder *b, rp_value *x, rp_dims permutation) {
  return rp_build_view(b, x, unit_step_view(b->arena, x, permutation),
                       rp_dims_pick(b->arena, x->type.shape, permutation));
}

rp_value *rp_build_slice_in_dim(rp_builder *b, rp_value *x, int64_t dimension, int64_t start,
                                int64_t size, int64_t step) {
  rp_view view = unit_step_view(b->arena, x, rp_dims_range(b->arena, 0, rp_rank(x)));
  rp_dims shape = rp_dims_copy(b->arena, x->type.shape);
  view.offsets.at[dimension] = start;
  view.steps.at[dimension] = step;
  shape.at[dimension] = size;
  return rp_build_view(b, x, view, shape);
}

rp_value *rp_build_pad(rp_builder *b, rp_value *x, rp_value *padding, rp_dims low, rp_dims high,
                       rp_dims interior) {
  rp_dims shape = rp_dims_copy(b->arena, x->type.shape);
  for (size_t d = 0; d < shape.count; d++)
    shape.at[d] += low.at[d] + high.at[d] + rp_max(shape.at[d] - 1, 0) * interior.at[d];
  rp_attrs attrs = {.pad = {low, high, interior}};
  return rp_build(b, RP_OP_PAD, RP_VALUES(x, padding), &attrs, (rp_type){x->type.element, shape});
}

rp_value *rp_build_dynamic_slice(rp_builder *b, rp_value *x, rp_values starts, rp_dims sizes) {
  return rp_build(b, RP_OP_DYNAMIC_SLICE, rp_values_join(b->arena, RP_VALUES(x), starts),
                  &(rp_attrs){.slice_sizes = sizes}, (rp_type){x->type.element, sizes});
}

rp_value *rp_build_dynamic_update(rp_builder *b, rp_value *x, rp_value *update, rp_values starts) {
  rp_values operands = rp_values_join(b->arena, RP_VALUES(x, update), starts);
  return rp_build(b, RP_OP_DYNAMIC_UPDATE_SLICE, operands, NULL, x->type);
}

rp_value *rp_build_concatenate(rp_builder *b, rp_values parts, int64_t dimension) {
  rp_type type = {parts.at[0]->type.element, rp_dims_copy(b->arena, parts.at[0]->type.shape)};
  for (size_t i = 1; i < parts.count; i++)
    type.shape.at[dimension] += parts.at[i]->type.shape.at[dimension];
  return rp_build(b, RP_OP_CONCATENATE, parts, &(rp_attrs){.dimension = dimension}, type);
}

static rp_dims sizes_without(rp_arena *arena, const rp_value *x, rp_dims dimensions) {
  return rp_dims_pick(arena, x->type.shape, rp_dims_others(arena, rp_rank(x), dimensions));
}

rp_value *rp_build_dot(rp_builder *b, rp_value *x, rp_value *y, rp_dot dot, rp_element element) {
  rp_arena *arena = b->arena;
  rp_dims rows = sizes_without(arena, x, rp_dims_join(arena, dot.lhs_batch, dot.lhs_contracting));
  rp_dims columns =
      sizes_without(arena, y, rp_dims_join(arena, dot.rhs_batch, dot.rhs_contracting));
  rp_dims batch = rp_dims_pick(arena, x->type.shape, dot.lhs_batch);
  rp_type type = {element, rp_dims_join(arena, batch, rp_dims_join(arena, rows, columns))};
  return rp_build(b, RP_OP_DOT_GENERAL, RP_VALUES(x, y), &(rp_attrs){.dot = dot}, type);
}

rp_value *rp_close_branch(rp_builder *b, rp_value *test, rp_value *if_true, rp_value *if_false) {
  rp_region *branches[2] = {NULL, rp_close_region(b, RP_VALUES(if_true))};
  rp_open_region(b, NULL, 0);
  branches[0] = rp_close_region(b, RP_VALUES(if_false));
  rp_values which = RP_VALUES(rp_build_convert(b, test, RP_I32));
  return rp_build_node(b, &(rp_node_spec){RP_OP_CASE, which, NULL, &if_true->type, 1, branches, 2})
      .at[0];
}

rp_region *rp_build_combiner(rp_builder *b, rp_op op, rp_element element) {
  rp_type scalar = rp_scalar_type(element);
  rp_value **in = rp_open_region(b, (rp_type[]){scalar, scalar}, 2)->parameters.at;
  rp_value *combined = rp_build_binary(b, op, in[0], in[1]);
  return rp_close_region(b, RP_VALUES(combined));
}

rp_value *rp_build_reduce(rp_builder *b, rp_op op, rp_value *x, rp_value *initial,
                          rp_dims dimensions) {
  rp_region *combiner = rp_build_combiner(b, op, x->type.element);
  rp_type type = {x->type.element, sizes_without(b->arena, x, dimensions)};
  rp_attrs attrs = {.dimensions = dimensions};
  rp_node_spec spec = {RP_OP_REDUCE, RP_VALUES(x, initial), &attrs, &type, 1, &combiner, 1};
  return rp_build_node(b, &spec).at[0];
}
