// Gives a network of convolutions its channels last, where they fill vectors better than the rows
// of its images do. Each such convolution makes its result in that order, and the ops after it keep
// the order for as long as they can. Any other reader gets a view in the order that it expects.
#include "ir/numerics.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

// The dimensions from `begin` to `end` hold the channels.
typedef struct {
  int64_t begin, end;
} channels;

// A value with its channels moved to the end.
typedef struct {
  rp_value *value; // Null if there is none.
  channels moved;
} turned;

static rp_dims order_of(rp_arena *arena, size_t rank, channels moved) {
  rp_dims last = rp_dims_range(arena, moved.begin, (size_t)(moved.end - moved.begin));
  return rp_dims_join(arena, rp_dims_others(arena, rank, last), last);
}

// Where `dimensions` are in `order`.
static rp_dims places_in(rp_arena *arena, rp_dims order, rp_dims dimensions) {
  rp_dims places = rp_dims_new(arena, dimensions.count);
  for (size_t i = 0; i < places.count; i++) places.at[i] = rp_dims_find(order, dimensions.at[i]);
  return places;
}

// The context is a `turned` for each value from before the pass.
static turned turned_operand(const rp_builder *b, const rp_node *node, size_t k) {
  return ((const turned *)b->context)[rp_original(node)->operands.at[k]->id];
}

static rp_value *turn(rp_builder *b, const rp_node *node, size_t k, channels moved) {
  turned known = turned_operand(b, node, k);
  if (known.value && known.moved.begin == moved.begin && known.moved.end == moved.end)
    return known.value;
  rp_value *x = node->operands.at[k];
  return rp_rank(x) ? rp_build_transpose(b, x, order_of(b->arena, rp_rank(x), moved)) : x;
}

// Builds `node` on these operands, with the channels of its results last.
static bool rebuild(rp_builder *b, const rp_node *node, rp_values operands, rp_attrs attrs,
                    channels moved, rp_value **results) {
  rp_dims shape = rp_result_type(node).shape, order = order_of(b->arena, shape.count, moved);
  rp_node copy = *node;
  copy.regions = RP_NEW_ARRAY(b->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++)
    copy.regions[r] = rp_copy_region(b, node->regions[r]);
  rp_values made = rp_rebuild(b, &copy, operands, &attrs, rp_dims_pick(b->arena, shape, order));
  rp_dims back = places_in(b->arena, order, rp_dims_range(b->arena, 0, shape.count));
  for (size_t i = 0; i < made.count; i++) {
    results[i] = rp_build_transpose(b, made.at[i], back);
    if (moved.begin < moved.end && moved.end < (int64_t)shape.count)
      ((turned *)b->context)[node->results.at[i]->id] = (turned){made.at[i], moved};
  }
  return true;
}

static double share_of_lanes(int64_t length) {
  return (double)length / (double)rp_round_up(length, RP_REDUCTION_LANES);
}

static int64_t taps_of(const rp_node *node) {
  int64_t taps = 1;
  rp_dims spatial = node->attrs->convolution.kernel_spatial;
  for (size_t i = 0; i < spatial.count; i++)
    taps *= node->operands.at[1]->type.shape.at[spatial.at[i]];
  return taps;
}

static bool is_narrow(const rp_value *x) {
  if (rp_made_by(x, RP_OP_CONVERT) && rp_element_bits(x->type.element) > 16 &&
      rp_is_integer(x->type.element) == rp_is_integer(x->node->operands.at[0]->type.element))
    x = x->node->operands.at[0];
  rp_element element = x->type.element;
  return element == RP_BF16 || (rp_is_integer(element) && rp_element_bits(element) <= 16);
}

// Whether its channels, once adjacent, would fill the lanes of dot instructions.
static bool has_narrow_channels(const rp_node *node, int64_t outputs) {
  enum { TERMS_PER_LANE = 4 };
  const rp_value *kernel = node->operands.at[1];
  int64_t count = kernel->type.shape.at[node->attrs->convolution.kernel_input];
  if (rp_is_float(kernel->type.element) && rp_min(count, outputs) < RP_FEWEST_TURNED_BFLOATS)
    return false;
  return count >= RP_SHORTEST_INNER_DEPTH && count % TERMS_PER_LANE == 0 && is_narrow(kernel) &&
         is_narrow(node->operands.at[0]);
}

// The multiply-adds, idle lanes included, that a convolution would save with its channels last.
// Zero if it would not fill vectors, or if its result is a kernel's gradient rather than an image.
static double saving_of(const rp_node *node) {
  if (node->op != RP_OP_CONVOLUTION || !rp_type_count(node->operands.at[1]->type)) return 0;
  const rp_convolution *conv = &node->attrs->convolution;
  rp_dims shape = rp_result_type(node).shape;
  int64_t count = rp_dims_product(shape), last = (int64_t)shape.count - 1;
  if (!count || conv->output_feature == last || conv->output_batch == last ||
      conv->batch_groups > 1)
    return 0;
  int64_t outputs = shape.at[conv->output_feature], taps = taps_of(node);
  int64_t positions = count / outputs / shape.at[conv->output_batch];
  bool is_depthwise = outputs == conv->feature_groups;
  int64_t columns = is_depthwise ? outputs : outputs / conv->feature_groups;
  if (columns < RP_FEWEST_TURNED_CHANNELS || positions < taps) return 0;
  // Only a convolution that is a plain product runs on from one row to the next.
  int64_t inputs = node->operands.at[0]->type.shape.at[conv->input_feature];
  bool is_plain =
      taps == 1 && rp_type_count(node->operands.at[0]->type) / inputs == count / outputs;
  double first = 1 / share_of_lanes(is_plain ? positions : shape.at[last]);
  if (!is_plain && !is_depthwise && has_narrow_channels(node, columns)) first *= RP_NARROW_SPEEDUP;
  double terms =
      (double)rp_type_count(node->operands.at[1]->type) * (double)count / (double)outputs;
  double saving =
      terms * (is_depthwise ? RP_DEPTHWISE_COST : 1) * (first - 1 / share_of_lanes(columns));
  return saving ? saving : 1; // It keeps the order of its neighbours.
}

static void renumber(rp_arena *arena, channels moved, int64_t *first, int64_t *second,
                     rp_dims *spatial) {
  rp_dims order = order_of(arena, spatial->count + 2, moved);
  *first = rp_dims_find(order, *first);
  *second = rp_dims_find(order, *second);
  *spatial = places_in(arena, order, *spatial);
}

static bool copy_convolution(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_attrs attrs = *node->attrs;
  rp_convolution *conv = &attrs.convolution;
  channels input = turned_operand(b, node, 0).moved, kernel = turned_operand(b, node, 1).moved;
  channels output = {0};
  if (saving_of(node)) {
    output = (channels){conv->output_feature, conv->output_feature + 1};
    input = (channels){conv->input_feature, conv->input_feature + 1};
  }
  rp_values operands = RP_VALUES(turn(b, node, 0, input), turn(b, node, 1, kernel));
  renumber(b->arena, input, &conv->input_batch, &conv->input_feature, &conv->input_spatial);
  renumber(b->arena, kernel, &conv->kernel_input, &conv->kernel_output, &conv->kernel_spatial);
  renumber(b->arena, output, &conv->output_batch, &conv->output_feature, &conv->output_spatial);
  return rebuild(b, node, operands, attrs, output, results);
}

// A reshape may split or merge the channels, and what lies on either side of them.
static bool follow_reshape(rp_dims from, rp_dims to, channels *moved) {
  int64_t before = rp_dims_product((rp_dims){from.at, (size_t)moved->begin});
  int64_t through = rp_dims_product((rp_dims){from.at, (size_t)moved->end});
  int64_t count = 1, d = 0, rank = (int64_t)to.count;
  for (; d < rank && count * to.at[d] <= before; d++) count *= to.at[d];
  if (count != before) return false;
  for (moved->begin = d; d < rank && count < through; d++) count *= to.at[d];
  moved->end = d;
  return count == through;
}

// The positions that the channels have among `dimensions`, which are in order.
static channels among(rp_dims dimensions, channels moved) {
  channels found = {0};
  for (size_t i = 0; i < dimensions.count; i++) {
    found.begin += dimensions.at[i] < moved.begin;
    found.end += dimensions.at[i] < moved.end;
  }
  return found;
}

static void permute(rp_arena *arena, rp_dims *by_dimension, rp_dims order) {
  if (by_dimension->count) *by_dimension = rp_dims_pick(arena, *by_dimension, order);
}

static void permute_window(rp_arena *arena, rp_window *window, rp_dims order) {
  rp_dims pairs = rp_dims_new(arena, 2 * order.count);
  for (size_t i = 0; i < pairs.count; i++) pairs.at[i] = 2 * order.at[i / 2] + (int64_t)i % 2;
  permute(arena, &window->padding, pairs);
  permute(arena, &window->sizes, order);
  permute(arena, &window->strides, order);
  permute(arena, &window->base_dilations, order);
  permute(arena, &window->window_dilations, order);
}

// Changes the attributes to suit turned operands, and `moved` to the channels of the results.
// Returns false if the op cannot keep the order.
static bool follow(rp_arena *arena, const rp_node *node, rp_attrs *attrs, channels *moved) {
  rp_dims from = node->operands.at[0]->type.shape, to = rp_result_type(node).shape;
  rp_dims order = order_of(arena, from.count, *moved);
  switch (node->op) {
  case RP_OP_CONCATENATE: attrs->dimension = rp_dims_find(order, attrs->dimension); return true;
  case RP_OP_PAD:
    permute(arena, &attrs->pad.low, order);
    permute(arena, &attrs->pad.high, order);
    permute(arena, &attrs->pad.interior, order);
    return true;
  case RP_OP_SLICE:
    permute(arena, &attrs->slice.starts, order);
    permute(arena, &attrs->slice.limits, order);
    permute(arena, &attrs->slice.strides, order);
    return true;
  case RP_OP_REDUCE_WINDOW:
  case RP_OP_SELECT_AND_SCATTER:
    for (int64_t d = moved->begin; d < moved->end; d++)
      if (attrs->window.sizes.at[d] != 1) return false;
    permute_window(arena, &attrs->window, order);
    return true;
  case RP_OP_RESHAPE: return follow_reshape(from, to, moved);
  case RP_OP_REDUCE:
    *moved = among(rp_dims_others(arena, from.count, attrs->dimensions), *moved);
    // Taking the complement twice sorts them.
    attrs->dimensions = rp_dims_others(
        arena, from.count,
        rp_dims_others(arena, from.count, places_in(arena, order, attrs->dimensions)));
    return true;
  case RP_OP_BROADCAST_IN_DIM: {
    rp_dims dimensions = attrs->dimensions;
    *moved = (channels){dimensions.at[moved->begin], dimensions.at[moved->end - 1] + 1};
    if (moved->begin >= moved->end) return false;
    attrs->dimensions =
        places_in(arena, order_of(arena, to.count, *moved), rp_dims_pick(arena, dimensions, order));
    return true;
  }
  default: return false;
  }
}

// A sum of floats may take any order, but a user's own reduction need not commute.
static bool may_be_reordered(const rp_node *node) {
  return node->op != RP_OP_REDUCE || rp_combiner_op(node->regions[0]) != RP_OP_NONE;
}

static bool copy_turned(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op == RP_OP_CONVOLUTION) return copy_convolution(b, node, results);
  if (!node->results.count || rp_is_empty(node->results.at[0])) return false;
  channels moved = {0};
  for (size_t k = 0; k < node->operands.count && !moved.end; k++)
    moved = turned_operand(b, node, k).moved;
  if (!moved.end || !may_be_reordered(node)) return false;
  rp_attrs attrs = node->attrs ? *node->attrs : (rp_attrs){0};
  channels of_results = moved;
  bool is_elementwise =
      rp_op_is(node->op, RP_ELEMENTWISE) &&
      rp_rank(node->results.at[0]) ==
          rp_rank(node->operands.at[node->op == RP_OP_SELECT || node->op == RP_OP_CLAMP]);
  if (!is_elementwise && !follow(b->arena, node, &attrs, &of_results)) return false;
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t k = 0; k < operands.count; k++) operands.at[k] = turn(b, node, k, moved);
  return rebuild(b, node, operands, attrs, of_results, results);
}

typedef struct {
  double saving;
  int64_t largest_image;
} estimate;

static void add_to_estimate(const rp_node *node, void *context) {
  estimate *total = context;
  double saving = saving_of(node);
  if (!saving) return;
  total->saving += saving;
  total->largest_image =
      rp_max(total->largest_image, rp_max(rp_type_count(rp_result_type(node)),
                                          rp_type_count(node->operands.at[0]->type)));
}

void rp_put_channels_last(rp_module *module) {
  estimate total = {0};
  rp_visit_module(module, add_to_estimate, &total);
  if (total.saving <= RP_TURNING_COST * (double)total.largest_image) return;
  rp_builder b = {.module = module,
                  .arena = module->arena,
                  .copy_rule = copy_turned,
                  .context = RP_NEW_ARRAY(module->arena, turned, module->value_count)};
  rp_rewrite_module(&b);
  rp_remove_dead_code(module);
}
