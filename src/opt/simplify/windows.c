// Reductions over sliding windows, and their gradient.
#include "ir/numerics.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

int64_t rp_cumulative_dimension(const rp_window *window, rp_dims shape, bool *reverse) {
  int64_t found = -1;
  for (size_t d = 0; d < shape.count; d++) {
    int64_t size = window->sizes.at[d];
    int64_t low = window->padding.at[2 * d], high = window->padding.at[2 * d + 1];
    if (window->strides.at[d] != 1 || window->base_dilations.at[d] != 1) return -1;
    if (size == 1 && !low && !high) continue;
    if (found >= 0 || window->window_dilations.at[d] != 1 || size < shape.at[d]) return -1;
    if (!(low == size - 1 && !high) && !(high == size - 1 && !low)) return -1;
    found = (int64_t)d;
    *reverse = high != 0;
  }
  return found;
}

static rp_value *apply_to_pair(rp_builder *b, const rp_region *region, rp_value *x, rp_value *y) {
  return rp_apply_region(b, region, RP_VALUES(x, y)).at[0];
}

static bool is_zero(const rp_value *x) {
  uint64_t bits;
  return rp_splat_bits(x, &bits) && !bits;
}

static rp_value *as_scan(rp_builder *b, const rp_node *node, rp_value *x, rp_value *initial) {
  rp_region *region = node->regions[0];
  bool reverse = false;
  int64_t dimension = rp_cumulative_dimension(&node->attrs->window, x->type.shape, &reverse);
  if (dimension < 0 || !rp_is_scalar_code(region)) return NULL;
  rp_op op = rp_combiner_op(region);
  if (op == RP_OP_NONE && x->type.shape.at[dimension] < RP_SCANNED_WINDOW) return NULL;
  rp_value *initials = rp_build_splat(b, initial, x->type.shape);
  // Adding 0 only turns -0 into 0. Done first, it fuses into the scan.
  if (op == RP_OP_ADD && is_zero(initial))
    return rp_build_scan(b, apply_to_pair(b, region, initials, x), region, dimension, reverse);

  // From the end, the running value is the later of the two.
  rp_value **in = rp_open_region(b, (rp_type[]){initial->type, initial->type}, 2)->parameters.at;
  rp_value *combined = apply_to_pair(b, region, in[reverse], in[!reverse]);
  rp_value *running =
      rp_build_scan(b, x, rp_close_region(b, RP_VALUES(combined)), dimension, reverse);
  return apply_to_pair(b, region, initials, running);
}

// `scan` has one input, so several, such as the parts of a complex product, go by doubling: after
// each round, an element stands for twice as many.
static bool scan_by_doubling(rp_builder *b, const rp_node *node, rp_values inputs,
                             rp_values initial, rp_value **results) {
  bool reverse = false;
  rp_dims shape = inputs.at[0]->type.shape;
  int64_t d = rp_cumulative_dimension(&node->attrs->window, shape, &reverse);
  if (d < 0 || shape.at[d] < RP_SCANNED_WINDOW) return false;
  size_t count = inputs.count;
  int64_t size = shape.at[d];
  rp_values running = rp_values_join(b->arena, inputs, (rp_values){0});
  rp_values pairs = rp_values_new(b->arena, 2 * count);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    for (size_t i = 0; i < pairs.count; i++)
      pairs.at[i] = rp_build_slice_in_dim(b, running.at[i % count], d, i < count ? 0 : reach,
                                          size - reach, 1);
    rp_values combined = rp_apply_region(b, node->regions[0], pairs);
    for (size_t i = 0; i < count; i++) {
      rp_value *parts[2];
      parts[reverse] =
          rp_build_slice_in_dim(b, running.at[i], d, reverse ? size - reach : 0, reach, 1);
      parts[!reverse] = combined.at[i];
      running.at[i] = rp_build_concatenate(b, (rp_values){parts, 2}, d);
    }
  }
  for (size_t i = 0; i < count; i++) {
    pairs.at[i] = rp_build_splat(b, initial.at[i], shape);
    pairs.at[count + i] = running.at[i];
  }
  return rp_replace_with(rp_apply_region(b, node->regions[0], pairs), results);
}

static rp_values reduce_windows(rp_builder *b, const rp_node *node, rp_values inputs,
                                rp_values padding, rp_values initial, rp_region *region,
                                rp_dims counts) {
  rp_dims all = rp_dims_range(b->arena, 0, counts.count);
  rp_window window = node->attrs->window;
  if (node->op == RP_OP_SELECT_AND_SCATTER)
    window.base_dilations = window.window_dilations = rp_dims_filled(b->arena, counts.count, 1);
  // Dimensions after the last windowed one, such as channels, stay last: they make the best
  // vectors.
  size_t rank = counts.count, leading = rank;
  while (leading && window.sizes.at[leading - 1] == 1) leading--;
  rp_dims order = rp_dims_join(b->arena, (rp_dims){all.at, leading},
                               rp_dims_range(b->arena, (int64_t)rank, rank));
  order = rp_dims_join(b->arena, order, (rp_dims){all.at + leading, rank - leading});

  rp_values windows = rp_values_new(b->arena, inputs.count);
  rp_type *types = rp_types_of(b->arena, inputs);
  for (size_t i = 0; i < inputs.count; i++) {
    windows.at[i] = rp_build_transpose(
        b, rp_build_windows(b, inputs.at[i], padding.at[i], all, window, counts), order);
    types[i].shape = counts;
  }
  rp_attrs attrs = {.dimensions = rp_dims_range(b->arena, (int64_t)leading, rank)};
  return rp_build_node(b, &(rp_node_spec){RP_OP_REDUCE, rp_values_join(b->arena, windows, initial),
                                          &attrs, types, inputs.count, &region, 1});
}

static bool has_identity(rp_op op, rp_element element) {
  return op != RP_OP_ADD || rp_elements[element].specials != RP_SPECIALS_SCALE;
}

static bool is_padded_or_dilated(const rp_window *window) {
  for (size_t d = 0; d < window->sizes.count; d++)
    if (window->padding.at[2 * d] > 0 || window->padding.at[2 * d + 1] > 0 ||
        window->base_dilations.at[d] > 1)
      return true;
  return false;
}

// Like `region`, with a last input that is false for the elements to pass over.
static rp_region *build_skipper(rp_builder *b, const rp_region *region, rp_values initial) {
  size_t count = initial.count - 1;
  rp_values both = rp_values_join(b->arena, initial, initial);
  rp_values in = rp_open_region(b, rp_types_of(b->arena, both), both.count)->parameters;
  rp_values arguments =
      rp_values_join(b->arena, rp_values_part(in, 0, count), rp_values_part(in, count + 1, count));
  rp_values next = rp_apply_region(b, region, arguments);
  for (size_t i = 0; i < count; i++)
    next.at[i] = rp_build_select(b, in.at[in.count - 1], next.at[i], in.at[i]);
  return rp_close_region(b, rp_values_join(b->arena, next, RP_VALUES(in.at[count])));
}

// As in XLA, padding and dilation add nothing, and the initial value counts once.
bool rp_expand_reduce_window(rp_builder *b, const rp_node *node, rp_value **results) {
  size_t count = node->results.count;
  rp_region *region = node->regions[0];
  rp_values operands = rp_convert_for_region(b, node->operands, region);
  rp_values inputs = rp_values_part(operands, 0, count);
  rp_values initial = rp_values_part(operands, count, count), padding = initial;
  results[0] = count == 1 ? as_scan(b, node, inputs.at[0], initial.at[0]) : NULL;
  if (results[0] || scan_by_doubling(b, node, inputs, initial, results)) return true;

  rp_op op = rp_combiner_op(region);
  rp_type scalar = initial.at[0]->type;
  if (op != RP_OP_NONE && has_identity(op, scalar.element)) {
    padding = rp_values_new(b->arena, 1);
    padding.at[0] = rp_build_bits(b, scalar, rp_identity_bits(op, scalar.element));
  } else if (is_padded_or_dilated(&node->attrs->window)) {
    rp_value *yes = rp_build_bits(b, rp_scalar_type(RP_I1), 1);
    inputs = rp_values_join(b->arena, inputs,
                            RP_VALUES(rp_build_splat(b, yes, inputs.at[0]->type.shape)));
    padding = rp_values_join(b->arena, padding, RP_VALUES(rp_build_bits(b, yes->type, 0)));
    initial = rp_values_join(b->arena, initial, RP_VALUES(yes));
    region = build_skipper(b, region, initial);
  }
  rp_values reduced =
      reduce_windows(b, node, inputs, padding, initial, region, rp_result_type(node).shape);
  return rp_replace_with(rp_values_part(reduced, 0, count), results);
}

// Combines pairs of a value and its position. Padding has position -1, and is never chosen.
static rp_region *build_chooser(rp_builder *b, const rp_region *select, rp_type value,
                                rp_type index) {
  rp_value **in = rp_open_region(b, (rp_type[]){value, index, value, index}, 4)->parameters.at;
  rp_value *zero = rp_build_integer(b, index, 0);
  rp_value *wins = apply_to_pair(b, select, in[0], in[2]);
  wins = rp_build_binary(b, RP_OP_AND, wins, rp_build_compare(b, RP_GE, in[1], zero));
  wins = rp_build_binary(b, RP_OP_OR, wins, rp_build_compare(b, RP_LT, in[3], zero));
  rp_value *chosen = rp_build_select(b, wins, in[0], in[2]);
  return rp_close_region(b, RP_VALUES(chosen, rp_build_select(b, wins, in[1], in[3])));
}

// How many leading dimensions have windows that take each position alone.
static size_t count_batch_dims(const rp_window *window) {
  size_t d = 0;
  while (d + 1 < window->sizes.count && window->sizes.at[d] == 1 && window->strides.at[d] == 1 &&
         !window->padding.at[2 * d] && !window->padding.at[2 * d + 1])
    d++;
  return d;
}

// The scatter keeps the batch apart, so that threads and tiles can.
rp_value *rp_expand_select_and_scatter(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *source = node->operands.at[1];
  rp_dims shape = x->type.shape;
  size_t batch_rank = count_batch_dims(&node->attrs->window);
  rp_dims batch = rp_dims_range(b->arena, 0, batch_rank);
  rp_dims image_dims = rp_dims_others(b->arena, shape.count, batch);
  rp_dims image = rp_dims_pick(b->arena, shape, image_dims);
  rp_dims lines =
      rp_dims_join(b->arena, rp_dims_pick(b->arena, shape, batch), RP_DIMS(rp_dims_product(image)));
  rp_value *positions = rp_build_broadcast(b, rp_build_positions(b, image), image_dims, shape);
  rp_type value = rp_scalar_type(x->type.element), index = rp_scalar_type(positions->type.element);
  rp_value *nothing = rp_build_bits(b, value, 0), *nowhere = rp_build_integer(b, index, -1);
  rp_values padding = RP_VALUES(nothing, nowhere);
  rp_region *chooser = build_chooser(b, node->regions[0], value, index);
  rp_value *chosen = reduce_windows(b, node, RP_VALUES(x, positions), padding, padding, chooser,
                                    source->type.shape)
                         .at[1];

  rp_attrs attrs = {.indexing = {.collapsed_dims = RP_DIMS((int64_t)batch_rank),
                                 .operand_batching_dims = batch,
                                 .index_batching_dims = batch,
                                 .index_map = RP_DIMS((int64_t)batch_rank),
                                 .index_vector_dim = (int64_t)rp_rank(source)}};
  rp_value *initial = rp_build_splat(b, node->operands.at[2], lines);
  rp_type type = {rp_result_type(node).element, lines};
  rp_node_spec scatter = {
      RP_OP_SCATTER, RP_VALUES(initial, chosen, source), &attrs, &type, 1, &node->regions[1], 1};
  return rp_build_reshape(b, rp_build_node(b, &scatter).at[0], x->type.shape);
}
