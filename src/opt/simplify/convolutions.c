// Convolutions, as products over a view of sliding windows.
#include "ir/numerics.h"
#include "opt/shapes.h"
#include "opt/simplify/products.h"
#include "opt/simplify/simplify.h"

// Splits `dimension` into `groups` parts, and moves the index of the part to a new last dimension.
static rp_value *split_groups(rp_builder *b, rp_value *x, int64_t dimension, int64_t groups) {
  rp_view view = rp_identity_view(b->arena, rp_rank(x));
  rp_dims shape = rp_dims_join(b->arena, x->type.shape, RP_DIMS(groups));
  shape.at[dimension] /= groups;
  view.source_dims = rp_dims_join(b->arena, view.source_dims, RP_DIMS(dimension));
  view.steps = rp_dims_join(b->arena, view.steps, RP_DIMS(shape.at[dimension]));
  return rp_build_view(b, x, view, shape);
}

static rp_value *reverse_windows(rp_builder *b, rp_value *kernel, const rp_convolution *conv) {
  for (size_t i = 0; i < conv->reversal.count; i++) {
    int64_t d = conv->kernel_spatial.at[i], size = kernel->type.shape.at[d];
    if (conv->reversal.at[i]) kernel = rp_build_slice_in_dim(b, kernel, d, size - 1, size, -1);
  }
  return kernel;
}

// The input's batch and spatial dimensions, in the order that the output has them.
static rp_dims rows_in_output_order(rp_arena *arena, const rp_convolution *conv) {
  rp_dims input = rp_dims_join(arena, RP_DIMS(conv->input_batch), conv->input_spatial);
  rp_dims output = rp_dims_join(arena, RP_DIMS(conv->output_batch), conv->output_spatial);
  rp_dims ascending = rp_dims_others(arena, input.count + 1, RP_DIMS(conv->output_feature));
  return rp_dims_pick(arena, input, rp_renumber(arena, ascending, output));
}

// With channels first, the rows of a small image would fill vectors badly. Its windows are then
// better copied, if they take no more memory than the kernel: all their positions become one run.
static bool should_copy_windows(const rp_convolution *conv, const rp_value *kernel, rp_dims shape) {
  int64_t last = (int64_t)shape.count - 1, outputs = shape.at[conv->output_feature];
  int64_t taps = rp_type_count(kernel->type) / outputs / kernel->type.shape.at[conv->kernel_input];
  return conv->feature_groups * conv->batch_groups == 1 && conv->output_feature != last &&
         conv->kernel_output == 0 && conv->kernel_input == 1 && taps > 1 &&
         taps <= RP_MOST_COPIED_TAPS && shape.at[last] < RP_SHORT_IMAGE_ROW &&
         outputs >= RP_LEAST_WEIGHTS_SIDE && rp_dims_product(shape) / outputs <= outputs;
}

// [group, rows..., window..., feature] => [group, feature, tap, rows...], as a tensor of its own.
static rp_value *copy_windows(rp_builder *b, rp_value *windows, size_t spatial) {
  rp_arena *arena = b->arena;
  int64_t first = (int64_t)spatial + 2, feature = (int64_t)rp_rank(windows) - 1;
  rp_dims sizes = {windows->type.shape.at + first, spatial}, tap = rp_dims_new(arena, spatial);
  rp_dims kept =
      rp_dims_join(arena, RP_DIMS(0, feature, first), rp_dims_range(arena, 1, spatial + 1));
  RP_LIST(rp_value *) parts = {0};
  do {
    rp_value *part = windows;
    for (size_t i = 0; i < spatial; i++)
      part = rp_build_slice_in_dim(b, part, first + (int64_t)i, tap.at[i], 1, 1);
    RP_PUSH(arena, parts, rp_build_keeping(b, part, kept));
  } while (rp_dims_advance(sizes, tap.at));
  return rp_build_concatenate(b, (rp_values){parts.at, parts.count}, 2);
}

// The kernel is [group, window..., feature, output].
static rp_value *multiply_copied_windows(rp_builder *b, rp_value *windows, rp_value *kernel,
                                         size_t spatial) {
  rp_arena *arena = b->arena;
  rp_value *copied = copy_windows(b, windows, spatial);
  int64_t feature = (int64_t)spatial + 1;
  rp_dims order =
      rp_dims_join(arena, RP_DIMS(0, feature + 1, feature), rp_dims_range(arena, 1, spatial));
  kernel = rp_build_transpose(b, kernel, order);
  rp_dims shape =
      rp_dims_join(arena, (rp_dims){kernel->type.shape.at, 3}, RP_DIMS(copied->type.shape.at[2]));
  rp_dot dot = {RP_DIMS(0), RP_DIMS(0), RP_DIMS(1, 2), RP_DIMS(2, 3)};
  return rp_build_swapped_dot(b, copied, rp_build_reshape(b, kernel, shape), dot,
                              copied->type.element);
}

// A product of [group, rows..., window..., feature] and [group, window..., feature, output].
static rp_value *convolve(rp_builder *b, const rp_convolution *conv, rp_value *input,
                          rp_value *kernel, rp_dims shape) {
  rp_arena *arena = b->arena;
  size_t spatial = conv->input_spatial.count;
  int64_t rank = (int64_t)spatial + 2, groups = conv->feature_groups * conv->batch_groups;
  rp_element element = input->type.element;
  bool copies_windows = should_copy_windows(conv, kernel, shape);

  rp_window window = conv->window;
  window.sizes = rp_dims_pick(arena, kernel->type.shape, conv->kernel_spatial);
  input =
      rp_build_windows(b, input, rp_build_bits(b, rp_scalar_type(element), 0), conv->input_spatial,
                       window, rp_dims_pick(arena, shape, conv->output_spatial));
  input = split_groups(b, input, conv->batch_groups > 1 ? conv->input_batch : conv->input_feature,
                       groups);
  rp_dims order =
      rp_dims_join(arena, RP_DIMS(rank + (int64_t)spatial), rows_in_output_order(arena, conv));
  order = rp_dims_join(arena, order, rp_dims_range(arena, rank, spatial));
  input = rp_build_transpose(b, input, rp_dims_join(arena, order, RP_DIMS(conv->input_feature)));

  kernel = split_groups(b, kernel, conv->kernel_output, groups);
  order = rp_dims_join(arena, RP_DIMS(rank), conv->kernel_spatial);
  kernel = rp_build_transpose(
      b, kernel, rp_dims_join(arena, order, RP_DIMS(conv->kernel_input, conv->kernel_output)));

  rp_dot dot = {RP_DIMS(0), RP_DIMS(0), rp_dims_range(arena, rank, spatial + 1),
                rp_dims_range(arena, 1, spatial + 1)};
  rp_value *product = copies_windows ? multiply_copied_windows(b, input, kernel, spatial)
                                     : rp_build_dot(b, input, kernel, dot, element);

  // The group and the output within it merge into the output's feature.
  size_t before = (size_t)conv->output_feature;
  order = rp_dims_join(arena, rp_dims_range(arena, 1, before), RP_DIMS(0, rank));
  order =
      rp_dims_join(arena, order, rp_dims_range(arena, (int64_t)before + 1, spatial + 1 - before));
  return rp_build_reshape(b, rp_build_transpose(b, product, order), shape);
}

rp_value *rp_expand_convolution(rp_builder *b, const rp_node *node) {
  const rp_convolution *conv = &node->attrs->convolution;
  rp_type type = rp_result_type(node);
  rp_value *input = rp_in_range_of(b, node->operands.at[0], type.element);
  rp_value *kernel = rp_in_range_of(b, node->operands.at[1], type.element);
  if (rp_is_empty(kernel)) return rp_build_integer(b, type, 0);
  rp_element wide = rp_sum_element(input->type.element, kernel->type.element, type.element);
  input = rp_build_convert(b, input, wide);
  kernel = reverse_windows(b, rp_build_convert(b, kernel, wide), conv);
  rp_value *output = rp_convolve_by_phases(b, conv, input, kernel, type.shape);
  if (!output) output = convolve(b, conv, input, kernel, type.shape);
  return rp_build_convert(b, output, type.element);
}
