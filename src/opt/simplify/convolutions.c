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

// If the taps of a kernel are adjacent in memory, one tap at a time would use little of each cache
// line. `kernel` is [group, window..., feature, output].
static bool should_block_features(const rp_convolution *conv, const rp_value *kernel,
                                  rp_dims shape) {
  int64_t last = (int64_t)shape.count - 1, features = kernel->type.shape.at[last];
  return conv->output_feature == last && conv->kernel_output == 0 && conv->kernel_input == 1 &&
         rp_dims_product((rp_dims){kernel->type.shape.at + 1, shape.count - 2}) > 1 &&
         features > RP_CHANNEL_BLOCK && features % RP_CHANNEL_BLOCK == 0;
}

// The window's dimensions start at `first`, and are followed by a block and a feature within it.
static rp_dims around_window(rp_arena *arena, int64_t first, size_t spatial) {
  int64_t block = first + (int64_t)spatial;
  return rp_dims_join(
      arena, RP_DIMS(block),
      rp_dims_join(arena, rp_dims_range(arena, first, spatial), RP_DIMS(block + 1)));
}

// A product of [group, rows..., window..., feature] and [group, window..., feature, output].
static rp_value *convolve(rp_builder *b, const rp_convolution *conv, rp_value *input,
                          rp_value *kernel, rp_dims shape) {
  rp_arena *arena = b->arena;
  size_t spatial = conv->input_spatial.count;
  int64_t rank = (int64_t)spatial + 2, groups = conv->feature_groups * conv->batch_groups;
  rp_element element = input->type.element;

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

  // Vectors run along the channels of a depthwise convolution, so its kernel needs them last too.
  if (groups == shape.at[rank - 1] && groups >= RP_FEWEST_TURNED_CHANNELS &&
      conv->output_feature == rank - 1 && conv->kernel_output != rank - 1)
    kernel = rp_store_with_last(b, kernel, conv->kernel_output);
  kernel = split_groups(b, kernel, conv->kernel_output, groups);
  order = rp_dims_join(arena, RP_DIMS(rank), conv->kernel_spatial);
  kernel = rp_build_transpose(
      b, kernel, rp_dims_join(arena, order, RP_DIMS(conv->kernel_input, conv->kernel_output)));

  rp_dot dot = {RP_DIMS(0), RP_DIMS(0), rp_dims_range(arena, rank, spatial + 1),
                rp_dims_range(arena, 1, spatial + 1)};
  if (should_block_features(conv, kernel, shape)) {
    // [window..., feature] => [block, window..., feature]
    int64_t blocks = kernel->type.shape.at[spatial + 1] / RP_CHANNEL_BLOCK;
    input = rp_build_blocks(b, input, rank + (int64_t)spatial, blocks, RP_CHANNEL_BLOCK);
    kernel = rp_build_blocks(b, kernel, (int64_t)spatial + 1, blocks, RP_CHANNEL_BLOCK);
    dot.lhs_contracting = around_window(arena, rank, spatial);
    dot.rhs_contracting = around_window(arena, 1, spatial);
  }
  rp_value *product = rp_build_dot(b, input, kernel, dot, element);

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
