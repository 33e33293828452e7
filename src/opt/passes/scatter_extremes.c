// Makes a scatter of many maxima or minima of floats work on integers in the same order. With its
// NaNs and signed zeros, an extreme of floats takes six instructions, and a scatter applies its
// updates one at a time. The integers are made with vectors.
#include "ir/analysis.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

// Each place of the result is turned back, so it needs some updates to repay that.
enum { FEWEST_UPDATES = 1024, UPDATES_PER_PLACE = 2 };

static bool takes_many_extremes(const rp_node *node) {
  rp_op op = node->op == RP_OP_SCATTER ? rp_combiner_op(node->regions[0]) : RP_OP_NONE;
  if (op != RP_OP_MAXIMUM && op != RP_OP_MINIMUM) return false;
  rp_type updates = node->operands.at[2]->type;
  rp_dims windows = node->attrs->indexing.window_dims;
  for (size_t i = 0; i < windows.count; i++)
    if (updates.shape.at[windows.at[i]] > 1) return false;
  return rp_is_float(updates.element) && rp_element_bits(updates.element) >= 32 &&
         rp_type_count(updates) >= FEWEST_UPDATES &&
         rp_type_count(updates) / UPDATES_PER_PLACE >= rp_type_count(rp_result_type(node));
}

// Between the bits of floats and signed integers that ascend as they do, either way.
static rp_value *flip_negatives(rp_builder *b, rp_value *x) {
  rp_value *last_bit = rp_build_integer(b, x->type, rp_element_bits(x->type.element) - 1);
  rp_value *if_negative = rp_build_binary(b, RP_OP_SHIFT_RIGHT_ARITHMETIC, x, last_bit);
  rp_value *magnitude = rp_build_bits(b, x->type, rp_identity_bits(RP_OP_MINIMUM, x->type.element));
  return rp_build_binary(b, RP_OP_XOR, x, rp_build_binary(b, RP_OP_AND, if_negative, magnitude));
}

static bool copy_on_integers(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!takes_many_extremes(node)) return false;
  rp_op op = rp_combiner_op(node->regions[0]);
  rp_value *updates = node->operands.at[2];
  rp_element element = updates->type.element, integer = element == RP_F32 ? RP_I32 : RP_I64;
  rp_value *keys = flip_negatives(b, rp_build_bitcast(b, updates, integer));
  // The integer that beats all others turns back into a NaN.
  uint64_t winner = rp_identity_bits(op == RP_OP_MAXIMUM ? RP_OP_MINIMUM : RP_OP_MAXIMUM, integer);
  keys = rp_build_select(b, rp_build_compare(b, RP_NE, updates, updates),
                         rp_build_bits(b, keys->type, winner), keys);

  rp_type type = {integer, rp_result_type(node).shape};
  rp_value *fresh = flip_negatives(b, rp_build_bits(b, type, rp_identity_bits(op, element)));
  rp_region *combiner = rp_build_combiner(b, op, integer);
  rp_node_spec spec = {RP_OP_SCATTER,
                       RP_VALUES(fresh, node->operands.at[1], keys),
                       node->attrs,
                       &type,
                       1,
                       &combiner,
                       1};
  rp_value *extremes = flip_negatives(b, rp_build_node(b, &spec).at[0]);
  results[0] = rp_build_binary(b, op, node->operands.at[0], rp_build_bitcast(b, extremes, element));
  return true;
}

void rp_scatter_extremes_as_integers(rp_module *module) {
  if (!module->is_for_gpu && rp_any_node(module, takes_many_extremes))
    rp_simplify_module(module, copy_on_integers, NULL);
}
