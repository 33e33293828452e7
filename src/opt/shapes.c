#include "opt/shapes.h"

#include "ir/numerics.h"
#include "ir/rewrite.h"
#include "opt/simplify/serial.h"

rp_view rp_identity_view(rp_arena *arena, size_t rank) {
  return (rp_view){rp_dims_range(arena, 0, rank), rp_dims_filled(arena, rank, 1),
                   rp_dims_new(arena, rank)};
}

rp_box rp_view_box(rp_arena *arena, rp_view view, rp_dims shape) {
  rp_box box = {rp_dims_copy(arena, view.offsets), rp_dims_copy(arena, view.offsets)};
  for (size_t r = 0; r < shape.count; r++) {
    int64_t source = view.source_dims.at[r];
    if (source < 0) continue;
    int64_t reach = view.steps.at[r] * (shape.at[r] - 1);
    (reach < 0 ? box.first : box.last).at[source] += reach;
  }
  return box;
}

rp_value *rp_view_base(rp_value *x) {
  return rp_made_by(x, RP_OP_VIEW) ? x->node->operands.at[0] : x;
}

bool rp_repeats_along(const rp_value *x, size_t dimension) {
  const rp_node *view = rp_made_by(x, RP_OP_VIEW);
  return x->type.shape.at[dimension] == 1 ||
         (view && view->attrs->view.source_dims.at[dimension] < 0);
}

rp_dims rp_varying_dims(rp_arena *arena, rp_values values) {
  size_t rank = rp_rank(values.at[0]);
  rp_dims varying = {rp_dims_new(arena, rank).at, 0};
  for (size_t d = 0; d < rank; d++) {
    bool varies = false;
    for (size_t i = 0; i < values.count && !varies; i++)
      varies = !rp_repeats_along(values.at[i], d);
    if (varies) varying.at[varying.count++] = (int64_t)d;
  }
  return varying;
}

rp_value *rp_build_keeping(rp_builder *b, rp_value *x, rp_dims dimensions) {
  if (!dimensions.count && !rp_rank(rp_view_base(x))) return rp_view_base(x);
  return rp_build_transpose(b, x, dimensions);
}

rp_value *rp_build_splat(rp_builder *b, rp_value *scalar, rp_dims shape) {
  return shape.count ? rp_build_broadcast(b, scalar, (rp_dims){0}, shape) : scalar;
}

rp_value *rp_splat_source(rp_value *x) {
  rp_value *base = rp_view_base(x);
  return rp_rank(base) ? NULL : base;
}

rp_value *rp_build_positions(rp_builder *b, rp_dims shape) {
  int64_t count = rp_dims_product(shape);
  return rp_build_reshape(
      b, rp_build_iota(b, (rp_type){rp_index_element(count), RP_DIMS(count)}, 0), shape);
}

static rp_dims with_inserted(rp_arena *arena, rp_dims dims, int64_t position, int64_t value) {
  rp_dims longer = rp_dims_filled(arena, dims.count + 1, value);
  for (int64_t d = 0; d < (int64_t)dims.count; d++) longer.at[d + (d >= position)] = dims.at[d];
  return longer;
}

rp_value *rp_build_blocks(rp_builder *b, rp_value *x, int64_t dimension, int64_t count,
                          int64_t size) {
  rp_view view = rp_identity_view(b->arena, rp_rank(x));
  view.source_dims = with_inserted(b->arena, view.source_dims, dimension, dimension);
  view.steps = with_inserted(b->arena, view.steps, dimension, size);
  rp_dims shape = with_inserted(b->arena, x->type.shape, dimension, count);
  shape.at[dimension + 1] = size;
  return rp_build_view(b, x, view, shape);
}

int64_t rp_even_block(int64_t length, int64_t wanted, bool is_last_dimension) {
  if (wanted >= length) return length;
  int64_t step = is_last_dimension && wanted >= 2 * RP_REDUCTION_LANES ? RP_REDUCTION_LANES : 1;
  int64_t largest = wanted / step * step;
  int64_t least = rp_max(rp_ceil_div(wanted, 2), largest - RP_LONGEST_CHAIN);
  for (int64_t size = largest; size >= least; size -= step)
    if (length % size == 0) return size;
  return largest;
}

rp_value *rp_build_pad_in_dim(rp_builder *b, rp_value *x, rp_value *padding, int64_t dimension,
                              int64_t low, int64_t high) {
  rp_dims lows = rp_dims_new(b->arena, rp_rank(x)), highs = rp_dims_new(b->arena, rp_rank(x));
  lows.at[dimension] = low;
  highs.at[dimension] = high;
  return rp_build_pad(b, x, padding, lows, highs, rp_dims_new(b->arena, rp_rank(x)));
}

rp_value *rp_build_windows(rp_builder *b, rp_value *x, rp_value *padding, rp_dims dimensions,
                           rp_window window, rp_dims counts) {
  rp_arena *arena = b->arena;
  size_t rank = rp_rank(x);
  rp_dims low = rp_dims_new(arena, rank), high = rp_dims_new(arena, rank);
  rp_dims interior = rp_dims_new(arena, rank);
  rp_view view = rp_identity_view(arena, rank);
  view.source_dims = rp_dims_join(arena, view.source_dims, dimensions);
  view.steps = rp_dims_join(arena, view.steps, window.window_dilations);
  rp_dims shape = rp_dims_join(arena, x->type.shape, window.sizes);
  for (size_t i = 0; i < dimensions.count; i++) {
    int64_t d = dimensions.at[i];
    low.at[d] = window.padding.at[2 * i];
    high.at[d] = window.padding.at[2 * i + 1];
    interior.at[d] = window.base_dilations.at[i] - 1;
    view.steps.at[d] = window.strides.at[i];
    shape.at[d] = counts.at[i];
  }
  return rp_build_view(b, rp_build_pad(b, x, padding, low, high, interior), view, shape);
}

rp_value *rp_build_scan(rp_builder *b, rp_value *x, rp_region *combiner, int64_t dimension,
                        bool reverse) {
  rp_attrs attrs = {.scan = {dimension, reverse}};
  rp_node_spec spec = {RP_OP_SCAN, RP_VALUES(x), &attrs, &x->type, 1, &combiner, 1};
  return rp_build_node(b, &spec).at[0];
}

bool rp_is_scalar_code(const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    if (node->op != RP_OP_CONSTANT && !rp_op_is(node->op, RP_ELEMENTWISE)) return false;
    if (rp_rank(node->results.at[0]) || (node->operands.count && rp_rank(node->operands.at[0])))
      return false;
  }
  return true;
}

rp_value *rp_applied_value(rp_builder *b, rp_value *value, rp_dims shape) {
  return value->renamed ? value->renamed : rp_build_splat(b, value, shape);
}

static rp_values applied_values(rp_builder *b, rp_values values, rp_dims shape) {
  rp_values applied = rp_values_new(b->arena, values.count);
  for (size_t i = 0; i < values.count; i++)
    applied.at[i] = rp_applied_value(b, values.at[i], shape);
  return applied;
}

rp_values rp_apply_region(rp_builder *b, const rp_region *region, rp_values arguments) {
  if (!rp_is_scalar_code(region)) return rp_map_serially(b, region, arguments);
  rp_dims shape = arguments.at[0]->type.shape;
  rp_rename(region->parameters, arguments);
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    rp_type type = {node->results.at[0]->type.element, shape};
    rp_attrs attrs = *node->attrs;
    if (node->op == RP_OP_CONSTANT) attrs.literal.is_splat = true;
    rp_value *applied =
        rp_build(b, node->op, applied_values(b, node->operands, shape), &attrs, type);
    rp_rename(node->results, RP_VALUES(applied));
  }
  return applied_values(b, region->results, shape);
}

rp_values rp_convert_for_region(rp_builder *b, rp_values values, const rp_region *region) {
  rp_values converted = rp_values_new(b->arena, values.count);
  for (size_t i = 0; i < values.count; i++)
    converted.at[i] = rp_build_convert(b, values.at[i], region->parameters.at[i]->type.element);
  return converted;
}

rp_element rp_unsigned_element(int bits) {
  rp_element element = 0;
  while (element < RP_ELEMENT_COUNT &&
         !(rp_is_unsigned(element) && rp_element_bits(element) == bits))
    element++;
  return element;
}
