// The custom calls that mean something without a registered handler. The verifier knows nothing of
// their signatures, so each is checked here.
#include "base/os.h"
#include "eval/evaluator.h"
#include "ir/analysis.h"

static void require(const rp_eval_step *step, bool holds) {
  if (!holds)
    rp_fail_at(step->arena, step->node, RP_INVALID_ARGUMENT,
               "the operands, results or attributes do not suit @%.*s",
               RP_SPAN(step->attrs->custom_call.target));
}

static void eval_identity(const rp_eval_step *step) {
  require(step, step->in_count == step->out_count);
  for (size_t i = 0; i < step->out_count; i++) {
    require(step, rp_type_equal(step->in[i].type, step->out[i].type));
    rp_tensor_copy(step->out[i], step->in[i]);
  }
}

static void eval_allocation(const rp_eval_step *step) { require(step, step->out_count == 1); }

static void eval_sink(const rp_eval_step *step) { require(step, step->out_count == 0); }

static void eval_seed(const rp_eval_step *step) {
  require(step, step->out_count == 1 && rp_type_equal(step->out->type, rp_scalar_type(RP_U64)));
  rp_tensor_set(*step->out, 0, (rp_item){rp_fresh_seed()});
}

static void eval_function(const rp_eval_step *step) {
  require(step, step->in_count == 1 && step->out_count == 1 &&
                    rp_type_equal(step->in->type, step->out->type) &&
                    rp_is_float(step->in->type.element));
  rp_op function = rp_called_function(step->attrs->custom_call.target);
  rp_element element = step->in->type.element;
  for (int64_t i = 0, count = rp_type_count(step->out->type); i < count; i++) {
    rp_item x = rp_tensor_get(*step->in, i), y = rp_item_apply(function, NULL, element, &x);
    // CHLO's digamma is NaN at zero, where the handlers give the limit from that side.
    if (function == RP_OP_DIGAMMA && rp_float_from_bits(element, x.bits) == 0)
      y.bits = rp_float_to_bits(element, -1 / rp_float_from_bits(element, x.bits));
    rp_tensor_set(*step->out, i, y);
  }
}

// Each result must be the first operand's shape, cut to one length along `dimension`.
static void require_prefixes(const rp_eval_step *step, int64_t dimension) {
  rp_dims shape = rp_dims_copy(step->arena, step->in->type.shape), cut = step->out->type.shape;
  require(step, dimension >= 0 && dimension < (int64_t)shape.count && cut.count == shape.count);
  shape.at[dimension] = rp_min(shape.at[dimension], cut.at[dimension]);
  for (size_t k = 0; k < step->out_count; k++)
    require(step, rp_dims_equal(step->out[k].type.shape, shape));
}

static void eval_top_k(const rp_eval_step *step) {
  require(step, step->in_count == 1 && step->out_count == 2);
  rp_element element = step->in->type.element;
  require(step, step->out[0].type.element == element && !rp_is_complex(element) &&
                    step->out[1].type.element == RP_I32);
  require_prefixes(step, (int64_t)step->in->type.shape.count - 1);
  rp_eval_top_k(step);
}

// An exact answer is also a good approximation.
static void eval_approximate_top_k(const rp_eval_step *step) {
  const rp_custom_call *call = &step->attrs->custom_call;
  const rp_attr *dimension = rp_attr_find(call->config, "reduction_dim");
  require(step, dimension && call->computation && step->out_count &&
                    step->in_count == 2 * step->out_count);
  require_prefixes(step, (int64_t)dimension->bits);
  const rp_region *body = call->computation->body;
  require(step, body->parameters.count == step->in_count && body->results.count == 1 &&
                    rp_type_equal(body->results.at[0]->type, rp_scalar_type(RP_I1)));
  for (size_t i = 0; i < body->parameters.count; i++) {
    rp_type type = step->in[i / 2].type;
    require(step, rp_dims_equal(type.shape, step->in->type.shape) &&
                      type.element == step->out[i / 2].type.element &&
                      rp_type_equal(body->parameters.at[i]->type, rp_scalar_type(type.element)));
  }
  rp_scalar_call less = rp_scalar_call_new(step, body);
  less.function = call->computation;
  rp_sort_tensors(step, &less, (int64_t)dimension->bits);
}

static const struct {
  const char *target;
  rp_op_meaning *meaning;
} known_calls[] = {
    {"ApproxTopK", eval_approximate_top_k},
    {"LayoutConstraint", eval_identity},
    {"SPMDFullToShardShape", eval_identity},
    {"SPMDShardToFullShape", eval_identity},
    {"Sharding", eval_identity},
    {"annotate_device_placement", eval_identity},
    {"MoveToDevice", eval_identity},
    {"MoveToHost", eval_identity},
    {"xla.sdy.FuncResultSharding", eval_identity},
    {"AllocateBuffer", eval_allocation},
    {RP_SEED_CALL, eval_seed},
    {"dce_sink", eval_sink},
    {"mhlo.topk", eval_top_k},
};

static rp_op_meaning *meaning_of(rp_bytes target) {
  if (rp_called_function(target) != RP_OP_NONE) return eval_function;
  for (size_t i = 0; i < RP_COUNT_OF(known_calls); i++)
    if (rp_bytes_are(target, known_calls[i].target)) return known_calls[i].meaning;
  return NULL;
}

bool rp_eval_knows_target(rp_bytes target) { return meaning_of(target) != NULL; }

void rp_eval_custom_call(const rp_eval_step *step) {
  rp_bytes target = step->attrs->custom_call.target;
  if (!meaning_of(target))
    rp_fail_at(step->arena, step->node, RP_UNIMPLEMENTED, "the evaluator cannot call @%.*s",
               RP_SPAN(target));
  meaning_of(target)(step);
}
