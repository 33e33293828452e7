// Batch normalisation as reductions and element-wise ops. Narrow floats are worked on in f32.
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  rp_builder *b;
  rp_dims shape;
  int64_t feature;
} batch;

// Applies an op to each element of `x` and the value for its feature.
static rp_value *by_feature(const batch *n, rp_op op, rp_value *x, rp_value *values) {
  return rp_build_binary(n->b, op, x,
                         rp_build_broadcast(n->b, values, RP_DIMS(n->feature), n->shape));
}

static rp_value *sum_by_feature(const batch *n, rp_value *x) {
  rp_value *zero = rp_build_bits(n->b, rp_scalar_type(x->type.element), 0);
  return rp_build_reduce(n->b, RP_OP_ADD, x, zero,
                         rp_dims_others(n->b->arena, n->shape.count, RP_DIMS(n->feature)));
}

static rp_value *mean_of_sum(const batch *n, rp_value *sum) {
  int64_t count = rp_dims_product(n->shape) / rp_max(n->shape.at[n->feature], 1);
  return rp_build_binary(n->b, RP_OP_DIVIDE, sum, rp_build_integer(n->b, sum->type, count));
}

static void differentiate(const batch *n, rp_value *normalised, rp_value *factor,
                          rp_value *gradient, rp_value **results) {
  rp_builder *b = n->b;
  results[1] = sum_by_feature(n, rp_build_binary(b, RP_OP_MULTIPLY, gradient, normalised));
  results[2] = sum_by_feature(n, gradient);
  rp_value *shared = by_feature(n, RP_OP_MULTIPLY, normalised, mean_of_sum(n, results[1]));
  shared = by_feature(n, RP_OP_ADD, shared, mean_of_sum(n, results[2]));
  results[0] =
      by_feature(n, RP_OP_MULTIPLY, rp_build_binary(b, RP_OP_SUBTRACT, gradient, shared), factor);
}

bool rp_expand_batch_norm(rp_builder *b, const rp_node *node, rp_value **results) {
  bool trains = node->op == RP_OP_BATCH_NORM_TRAINING,
       is_gradient = node->op == RP_OP_BATCH_NORM_GRAD;
  if (!trains && !is_gradient && node->op != RP_OP_BATCH_NORM_INFERENCE) return false;
  rp_type type = rp_result_type(node);
  rp_value **in = rp_values_new(b->arena, node->operands.count).at;
  for (size_t i = 0; i < node->operands.count; i++)
    in[i] = rp_build_convert(b, node->operands.at[i], type.element == RP_F64 ? RP_F64 : RP_F32);
  const batch *n = &(batch){b, type.shape, node->attrs->batch_norm.feature_index};

  rp_value *mean = trains ? mean_of_sum(n, sum_by_feature(n, in[0])) : in[is_gradient ? 2 : 3];
  rp_value *centred = by_feature(n, RP_OP_SUBTRACT, in[0], mean);
  rp_value *variance =
      trains
          ? mean_of_sum(n, sum_by_feature(n, rp_build_binary(b, RP_OP_MULTIPLY, centred, centred)))
          : in[is_gradient ? 3 : 4];
  rp_value *epsilon = rp_build_number(b, variance->type, node->attrs->batch_norm.epsilon);
  rp_value *inverse =
      rp_build_unary(b, RP_OP_RSQRT, rp_build_binary(b, RP_OP_ADD, variance, epsilon));
  rp_value *factor = rp_build_binary(b, RP_OP_MULTIPLY, in[1], inverse);

  if (is_gradient)
    differentiate(n, by_feature(n, RP_OP_MULTIPLY, centred, inverse), factor, in[4], results);
  else results[0] = by_feature(n, RP_OP_ADD, by_feature(n, RP_OP_MULTIPLY, centred, factor), in[2]);
  if (trains) {
    results[1] = mean;
    results[2] = variance;
  }
  for (size_t i = 0; i < node->results.count; i++)
    results[i] = rp_build_convert(b, results[i], type.element);
  return true;
}
