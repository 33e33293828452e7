// Custom calls and composites that the compiler itself implements, and the layouts of the others.
#include "ir/analysis.h"
#include "ir/lapack.h"
#include "ir/numerics.h"
#include "opt/expand/formula.h"
#include "opt/expand/special.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

static void require(rp_builder *b, const rp_node *node, bool holds, const char *expectation) {
  if (!holds)
    rp_fail_at(b->arena, node, RP_INVALID_ARGUMENT, "@%.*s needs %s",
               RP_SPAN(node->attrs->custom_call.target), expectation);
}

// Whether `part` has the shape of `whole`, but for being no longer along `dimension`.
static bool is_prefix_shape(rp_dims part, rp_dims whole, size_t dimension) {
  if (part.count != whole.count || dimension >= whole.count) return false;
  for (size_t d = 0; d < whole.count; d++)
    if (d == dimension ? part.at[d] > whole.at[d] : part.at[d] != whole.at[d]) return false;
  return true;
}

static bool build_top_k(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->operands.count != 1 || node->results.count != 2) return false;
  rp_type x = node->operands.at[0]->type, *types = rp_types_of(b->arena, node->results);
  if (!is_prefix_shape(types[0].shape, x.shape, x.shape.count - 1) ||
      types[0].element != x.element || rp_is_complex(x.element) ||
      !rp_type_equal(types[1], (rp_type){RP_I32, types[0].shape}))
    return false;
  rp_attrs attrs = {.k = types[0].shape.at[x.shape.count - 1]};
  return rp_replace_with(
      rp_build_node(b, &(rp_node_spec){RP_OP_TOP_K, node->operands, &attrs, types, 2}), results);
}

bool rp_expand_known_composite(rp_builder *b, const rp_node *node, rp_value **results) {
  if (rp_bytes_are(node->attrs->call.name, "chlo.top_k")) return build_top_k(b, node, results);
  return rp_expand_special_composite(b, node, results);
}

static bool compares(const rp_region *comparator, rp_values inputs) {
  if (comparator->parameters.count != 2 * inputs.count || comparator->results.count != 1)
    return false;
  for (size_t i = 0; i < comparator->parameters.count; i++)
    if (!rp_type_equal(comparator->parameters.at[i]->type,
                       rp_scalar_type(inputs.at[i / 2]->type.element)))
      return false;
  return rp_type_equal(comparator->results.at[0]->type, rp_scalar_type(RP_I1));
}

// The exact answer meets any recall.
static void expand_approximate_top_k(rp_builder *b, const rp_node *node, rp_value **results) {
  const rp_custom_call *call = &node->attrs->custom_call;
  size_t count = node->results.count;
  require(b, node, count && node->operands.count == 2 * count,
          "an input and an initial value for each result");
  rp_values inputs = rp_values_part(node->operands, 0, count);
  require(b, node, call->computation && compares(call->computation->body, inputs),
          "a comparator of its inputs");
  const rp_attr *dimension = rp_attr_find(call->config, "reduction_dim");
  rp_dims whole = inputs.at[0]->type.shape, part = rp_result_type(node).shape;
  require(b, node, dimension && is_prefix_shape(part, whole, dimension->bits),
          "a reduction_dim along which its results are cut");
  for (size_t i = 0; i < count; i++) {
    rp_type input = inputs.at[i]->type;
    require(b, node,
            rp_dims_equal(input.shape, whole) &&
                rp_type_equal(node->results.at[i]->type, (rp_type){input.element, part}),
            "inputs of one shape, and results of their element types");
  }
  rp_region *comparator = rp_copy_region(b, call->computation->body);
  rp_attrs attrs = {.sort = {(int64_t)dimension->bits, true}};
  rp_values sorted =
      rp_build_node(b, &(rp_node_spec){RP_OP_SORT, inputs, &attrs, rp_types_of(b->arena, inputs),
                                       count, &comparator, 1});
  attrs = (rp_attrs){
      .slice = {rp_dims_new(b->arena, part.count), part, rp_dims_filled(b->arena, part.count, 1)}};
  for (size_t i = 0; i < count; i++)
    results[i] =
        rp_build(b, RP_OP_SLICE, RP_VALUES(sorted.at[i]), &attrs, node->results.at[i]->type);
}

// The dimensions of a value from major to minor.
static rp_dims layout_order(rp_arena *arena, const rp_attr *layouts, size_t index, size_t rank) {
  rp_dims order = rp_dims_range(arena, 0, rank);
  if (!layouts || index >= layouts->count) return order;
  const rp_attr *layout = layouts->items[index];
  for (size_t d = 0; d < rank; d++)
    order.at[rank - 1 - d] = (int64_t)rp_element_load(layout->type.element, layout->literal.data,
                                                      layout->literal.is_splat ? 0 : (int64_t)d);
  return order;
}

static void transpose_to_layouts(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_arena *arena = b->arena;
  const rp_custom_call *call = &node->attrs->custom_call;
  rp_values operands = rp_values_join(arena, node->operands, (rp_values){0});
  for (size_t i = 0; i < operands.count; i++)
    if (rp_rank(operands.at[i]) > 1)
      operands.at[i] = rp_build_transpose(
          b, operands.at[i],
          layout_order(arena, call->operand_layouts, i, rp_rank(operands.at[i])));
  rp_type *types = rp_types_of(arena, node->results);
  for (size_t i = 0; i < node->results.count; i++)
    types[i].shape = rp_dims_pick(
        arena, types[i].shape, layout_order(arena, call->result_layouts, i, types[i].shape.count));

  rp_attrs attrs = *node->attrs;
  attrs.custom_call.is_laid_out = true;
  rp_values stored = rp_build_node(b, &(rp_node_spec){RP_OP_CUSTOM_CALL, operands, &attrs, types,
                                                      node->results.count, .skips_rule = true});
  for (size_t i = 0; i < stored.count; i++) {
    rp_dims shape = node->results.at[i]->type.shape;
    rp_dims order = layout_order(arena, call->result_layouts, i, shape.count);
    results[i] = shape.count > 1 ? rp_build_broadcast(b, stored.at[i], order, shape) : stored.at[i];
  }
}

static const rp_attr *with_option(rp_arena *arena, const rp_attr *config, const char *name,
                                  char letter) {
  rp_attr *changed = rp_arena_copy(arena, config, 1, sizeof *config);
  changed->items = rp_arena_copy(arena, config->items, config->count, sizeof *config->items);
  for (size_t i = 0; i < config->count; i++) {
    if (!rp_bytes_are(config->names[i], name)) continue;
    rp_attr *item = rp_arena_copy(arena, config->items[i], 1, sizeof *item);
    item->bits = (uint64_t)letter;
    changed->items[i] = item;
  }
  return changed;
}

static rp_value *transposed_if(rp_builder *b, bool transposes, rp_value *matrices) {
  if (!transposes) return matrices;
  int64_t row = (int64_t)rp_rank(matrices) - 2;
  return rp_build_transpose(
      b, matrices,
      rp_dims_join(b->arena, rp_dims_range(b->arena, 0, (size_t)row), RP_DIMS(row + 1, row)));
}

// Generated code solves only on the left, with a triangle that is not transposed. The transposes
// that this takes often cancel those of the layouts.
static bool solve_on_the_left(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->attrs->custom_call.is_laid_out || !rp_lapack_is_named(node, "trsm", NULL) ||
      !rp_lapack_has_ports(node, "22", "2"))
    return false;
  char side = rp_lapack_option(node, "side", "LR"), half = rp_lapack_option(node, "uplo", "LU");
  char form = rp_lapack_option(node, "trans_x", "NTC");
  rp_value *triangle = node->operands.at[0], *x = node->operands.at[1];
  if (!side || !half || !form || (side == 'L' && form == 'N') ||
      triangle->type.shape.at[rp_rank(triangle) - 1] > RP_COMPILED_TRIANGLE_SIDE ||
      !rp_type_equal(x->type, rp_result_type(node)))
    return false;
  bool transposes = (form != 'N') != (side == 'R');
  rp_attrs attrs = *node->attrs;
  const rp_attr **config = &attrs.custom_call.config;
  *config = with_option(b->arena, with_option(b->arena, *config, "side", 'L'), "trans_x", 'N');
  *config = with_option(b->arena, *config, "uplo", (half == 'L') != transposes ? 'L' : 'U');
  triangle = transposed_if(b, transposes, triangle);
  x = transposed_if(b, side == 'R', x);
  results[0] = transposed_if(
      b, side == 'R', rp_build(b, RP_OP_CUSTOM_CALL, RP_VALUES(triangle, x), &attrs, x->type));
  return true;
}

static rp_value *build_function(rp_builder *b, const rp_node *node) {
  require(b, node,
          node->operands.count == 1 && node->results.count == 1 &&
              rp_is_float(rp_result_type(node).element) &&
              rp_type_equal(node->operands.at[0]->type, rp_result_type(node)),
          "one float operand and a result of its type");
  rp_op function = rp_called_function(node->attrs->custom_call.target);
  rp_value *x = node->operands.at[0], *y = rp_build_unary(b, function, x);
  if (function != RP_OP_DIGAMMA) return y;
  // CHLO's is NaN at zero, where the handlers give the limit from that side.
  return choose(b, is_number(b, x, 0), over(b, number(b, x, -1), x), y);
}

bool rp_expand_custom_call(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_CUSTOM_CALL) return false;
  const rp_custom_call *call = &node->attrs->custom_call;
  if (rp_is_identity_call(node)) return rp_replace_with(node->operands, results);
  // These advise an optimizer or a scheduler, and change no result.
  bool is_hint =
      rp_bytes_are(call->target, "dce_sink") || rp_bytes_are(call->target, "control_dep");
  if ((is_hint && !node->results.count) || solve_on_the_left(b, node, results)) return true;

  if (rp_bytes_are(call->target, "AllocateBuffer")) {
    require(b, node, node->results.count == 1 && rp_result_type(node).element != RP_TOKEN,
            "one tensor result");
    results[0] = rp_build_bits(b, rp_result_type(node), 0);
  } else if (rp_called_function(call->target) != RP_OP_NONE) {
    results[0] = build_function(b, node);
  } else if (rp_bytes_are(call->target, "mhlo.topk")) {
    const rp_attr *largest = rp_attr_find(call->config, "largest");
    require(b, node, (!largest || largest->bits) && build_top_k(b, node, results),
            "the operands and results of chlo.top_k");
  } else if (rp_bytes_are(call->target, "ApproxTopK")) {
    expand_approximate_top_k(b, node, results);
  } else if (!call->is_laid_out && (call->operand_layouts || call->result_layouts)) {
    transpose_to_layouts(b, node, results);
  } else {
    return false;
  }
  return true;
}
