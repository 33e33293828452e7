#include "opt/simplify/serial.h"

#include "ir/rewrite.h"
#include "opt/shapes.h"

rp_counted_loop rp_begin_loop(rp_builder *b, int64_t trips, rp_values initial) {
  return rp_begin_loop_of(b, rp_index_element(trips), trips, initial);
}

rp_counted_loop rp_begin_loop_of(rp_builder *b, rp_element element, int64_t trips,
                                 rp_values initial) {
  rp_type counter = rp_scalar_type(element);
  rp_values operands = rp_values_join(b->arena, RP_VALUES(rp_build_bits(b, counter, 0)), initial);
  rp_type *types = rp_types_of(b->arena, operands);
  rp_value *index = rp_open_region(b, types, operands.count)->parameters.at[0];
  rp_value *goes_on = rp_build_compare(b, RP_LT, index, rp_build_integer(b, counter, trips));
  rp_region *condition = rp_close_region(b, RP_VALUES(goes_on));
  rp_values in = rp_open_region(b, types, operands.count)->parameters;
  return (rp_counted_loop){in.at[0], rp_values_part(in, 1, initial.count), operands, condition};
}

rp_values rp_end_loop(rp_builder *b, const rp_counted_loop *loop, rp_values next) {
  rp_value *index =
      rp_build_binary(b, RP_OP_ADD, loop->index, rp_build_integer(b, loop->index->type, 1));
  rp_region *regions[] = {loop->condition,
                          rp_close_region(b, rp_values_join(b->arena, RP_VALUES(index), next))};
  rp_node_spec spec = {
      RP_OP_WHILE,          loop->operands, NULL, rp_types_of(b->arena, loop->operands),
      loop->operands.count, regions,        2};
  return rp_values_part(rp_build_node(b, &spec), 1, next.count);
}

static rp_values item_starts(rp_builder *b, const rp_value *x, rp_value *index) {
  rp_values starts = rp_values_new(b->arena, rp_rank(x));
  for (size_t d = 0; d < starts.count; d++)
    starts.at[d] = d ? rp_build_bits(b, index->type, 0) : index;
  return starts;
}

static rp_dims item_shape(const rp_value *x) {
  return (rp_dims){x->type.shape.at + 1, rp_rank(x) - 1};
}

rp_value *rp_build_item_at(rp_builder *b, rp_value *x, rp_value *index) {
  rp_dims sizes = rp_dims_join(b->arena, RP_DIMS(1), item_shape(x));
  return rp_build_reshape(b, rp_build_dynamic_slice(b, x, item_starts(b, x, index), sizes),
                          item_shape(x));
}

rp_value *rp_build_item_update(rp_builder *b, rp_value *x, rp_value *index, rp_value *item) {
  item = rp_build_reshape(b, item, rp_dims_join(b->arena, RP_DIMS(1), item_shape(x)));
  return rp_build_dynamic_update(b, x, item, item_starts(b, x, index));
}

rp_value *rp_build_flat(rp_builder *b, rp_value *x) {
  return rp_build_reshape(b, x, RP_DIMS(rp_type_count(x->type)));
}

// The region is new, and a pass's copy rule knows only old nodes.
static rp_values inline_as_it_is(rp_builder *b, const rp_region *region, rp_values arguments) {
  rp_rule *copy_rule = b->copy_rule;
  b->copy_rule = NULL;
  rp_values results = rp_inline_region(b, region, arguments);
  b->copy_rule = copy_rule;
  return results;
}

rp_values rp_map_serially(rp_builder *b, const rp_region *region, rp_values arguments) {
  rp_type type = arguments.at[0]->type;
  if (!type.shape.count) return inline_as_it_is(b, region, arguments);
  int64_t count = rp_type_count(type);
  rp_values results = rp_values_new(b->arena, region->results.count);
  for (size_t i = 0; i < results.count; i++)
    results.at[i] =
        rp_build_bits(b, (rp_type){region->results.at[i]->type.element, RP_DIMS(count)}, 0);

  if (count) {
    rp_counted_loop loop = rp_begin_loop(b, count, results);
    rp_values elements = rp_values_new(b->arena, arguments.count);
    for (size_t i = 0; i < elements.count; i++)
      elements.at[i] = rp_build_item_at(b, rp_build_flat(b, arguments.at[i]), loop.index);
    rp_values mapped = inline_as_it_is(b, region, elements);
    for (size_t i = 0; i < results.count; i++)
      results.at[i] = rp_build_item_update(b, loop.carried.at[i], loop.index, mapped.at[i]);
    rp_values filled = rp_end_loop(b, &loop, results);
    for (size_t i = 0; i < results.count; i++) results.at[i] = filled.at[i];
  }
  for (size_t i = 0; i < results.count; i++)
    results.at[i] = rp_build_reshape(b, results.at[i], type.shape);
  return results;
}
