// Sums of products: dot and convolution. Floats are summed in a wider type, so that an error of
// the compiled order of addition shows against these.
#include "eval/evaluator.h"

typedef struct {
  rp_tensor x, y, result;   // The operands have the type in which products are added.
  rp_dims x_terms, y_terms; // The offsets of each product's factors.
} contraction;

static contraction start_contraction(const rp_eval_step *step) {
  rp_element element = step->out->type.element;
  if (rp_is_narrow_float(element)) element = RP_F32;
  if (element == RP_C64) element = RP_C128;
  if (element == RP_F32 && step->in[0].type.element == RP_F64) element = RP_F64;
  return (contraction){rp_tensor_as(step->arena, step->in[0], element),
                       rp_tensor_as(step->arena, step->in[1], element), *step->out};
}

static void contract(const contraction *c, int64_t x_start, int64_t y_start, int64_t target) {
  rp_element element = c->x.type.element;
  rp_item sum = {.f64 = {0, 0}};
  double of_singles = 0;
  long double of_doubles = 0;
  for (size_t t = 0; t < c->x_terms.count; t++) {
    rp_item factors[] = {rp_tensor_get(c->x, x_start + c->x_terms.at[t]),
                         rp_tensor_get(c->y, y_start + c->y_terms.at[t])};
    if (element == RP_F32) of_singles += (double)factors[0].f32[0] * factors[1].f32[0];
    else if (element == RP_F64) of_doubles += (long double)factors[0].f64[0] * factors[1].f64[0];
    else
      sum = rp_item_apply(RP_OP_ADD, NULL, element,
                          (rp_item[]){sum, rp_item_apply(RP_OP_MULTIPLY, NULL, element, factors)});
  }
  if (element == RP_F32) sum.f32[0] = (float)of_singles;
  if (element == RP_F64) sum.f64[0] = (double)of_doubles;
  rp_tensor_set(c->result, target, rp_item_convert(element, c->result.type.element, sum));
}

void rp_eval_dot(const rp_eval_step *step) {
  rp_arena *arena = step->arena;
  contraction c = start_contraction(step);
  rp_dot dot = {.lhs_contracting = RP_DIMS((int64_t)c.x.type.shape.count - 1),
                .rhs_contracting = RP_DIMS(0)};
  if (step->node->op == RP_OP_DOT_GENERAL) dot = step->attrs->dot;
  c.x_terms = rp_offsets_along(arena, c.x, dot.lhs_contracting);
  c.y_terms = rp_offsets_along(arena, c.y, dot.rhs_contracting);
  rp_dims x_batches = rp_offsets_along(arena, c.x, dot.lhs_batch);
  rp_dims y_batches = rp_offsets_along(arena, c.y, dot.rhs_batch);
  rp_dims rows =
      rp_offsets_across(arena, c.x, rp_dims_join(arena, dot.lhs_batch, dot.lhs_contracting));
  rp_dims columns =
      rp_offsets_across(arena, c.y, rp_dims_join(arena, dot.rhs_batch, dot.rhs_contracting));
  int64_t target = 0;
  for (size_t batch = 0; batch < x_batches.count; batch++)
    for (size_t i = 0; i < rows.count; i++)
      for (size_t j = 0; j < columns.count; j++)
        contract(&c, x_batches.at[batch] + rows.at[i], y_batches.at[batch] + columns.at[j],
                 target++);
}

// The input dilated and padded with zeros, as far as the windows reach.
static rp_tensor padded_input(const rp_eval_step *step, rp_tensor x) {
  rp_arena *arena = step->arena;
  const rp_convolution *conv = &step->attrs->convolution;
  const rp_window *window = &conv->window;
  rp_dims shape = rp_dims_copy(arena, x.type.shape);
  rp_dims low = rp_dims_new(arena, shape.count), interior = rp_dims_new(arena, shape.count);
  for (size_t s = 0; s < conv->input_spatial.count; s++) {
    int64_t d = conv->input_spatial.at[s];
    int64_t windows = step->out->type.shape.at[conv->output_spatial.at[s]];
    int64_t size = step->in[1].type.shape.at[conv->kernel_spatial.at[s]];
    low.at[d] = window->padding.at[2 * s];
    interior.at[d] = window->base_dilations.at[s] - 1;
    shape.at[d] =
        (windows - 1) * window->strides.at[s] + (size - 1) * window->window_dilations.at[s] + 1;
  }
  rp_tensor padded = rp_tensor_new(arena, (rp_type){x.type.element, shape});
  rp_tensor_pad(arena, padded, x, (rp_item){.f64 = {0, 0}}, low, interior);
  return padded;
}

void rp_eval_convolution(const rp_eval_step *step) {
  rp_arena *arena = step->arena;
  const rp_convolution *conv = &step->attrs->convolution;
  if (rp_type_count(step->in[1].type) == 0) return;
  contraction c = start_contraction(step);
  c.x = padded_input(step, c.x);
  rp_dims shape = c.result.type.shape, kernel_shape = c.y.type.shape;
  rp_dims x_strides = rp_dims_strides(arena, c.x.type.shape);
  rp_dims y_strides = rp_dims_strides(arena, kernel_shape);

  // A window spans the spatial dimensions, and the input features of one group.
  rp_dims y_dims = rp_dims_join(arena, conv->kernel_spatial, RP_DIMS(conv->kernel_input));
  rp_dims x_dims = rp_dims_join(arena, conv->input_spatial, RP_DIMS(conv->input_feature));
  rp_dims sizes = rp_dims_pick(arena, kernel_shape, y_dims);
  rp_dims x_steps = rp_dims_pick(arena, x_strides, x_dims);
  rp_dims y_steps = rp_dims_pick(arena, y_strides, y_dims);
  int64_t y_first = 0;
  for (size_t s = 0; s < conv->input_spatial.count; s++) {
    if (sizes.at[s] > 1) x_steps.at[s] *= conv->window.window_dilations.at[s];
    if (!conv->reversal.at[s]) continue;
    y_first += (sizes.at[s] - 1) * y_steps.at[s];
    y_steps.at[s] = -y_steps.at[s];
  }
  c.x_terms = rp_offsets(arena, sizes, x_steps);
  c.y_terms = rp_offsets(arena, sizes, y_steps);

  int64_t *index = rp_dims_new(arena, shape.count).at, target = 0;
  int64_t features = shape.at[conv->output_feature];
  do {
    int64_t feature = index[conv->output_feature];
    int64_t feature_group = feature / (features / conv->feature_groups);
    int64_t batch_group = feature / (features / conv->batch_groups);
    int64_t batch = batch_group * shape.at[conv->output_batch] + index[conv->output_batch];
    int64_t x_start =
        batch * x_strides.at[conv->input_batch] +
        feature_group * kernel_shape.at[conv->kernel_input] * x_strides.at[conv->input_feature];
    for (size_t s = 0; s < conv->input_spatial.count; s++)
      x_start += index[conv->output_spatial.at[s]] * conv->window.strides.at[s] *
                 x_strides.at[conv->input_spatial.at[s]];
    contract(&c, x_start, y_first + feature * y_strides.at[conv->kernel_output], target++);
  } while (rp_dims_advance(shape, index));
}
