// Makes a sort of values alone sort their keys and turn those back, with no positions.
//
// That is right if every key turns back into its own value, bit for bit. It need not: -0 and +0 may
// share a key, and so may NaNs, and a stable sort keeps each in its place. So the program checks,
// and otherwise goes through the positions.
#include "ir/analysis.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

enum { FEWEST_KEYS = 1024, SHORTEST_ROW = 16, MAX_KEY_STEPS = 64 };

// Whether `x` is computed from `source`, element by element.
static bool comes_from(rp_value *x, const rp_value *source, int *steps) {
  if (rp_view_base(x) == source) return true;
  const rp_node *node = rp_view_base(x)->node;
  if (--*steps < 0 || !node || !rp_op_is(node->op, RP_ELEMENTWISE)) return false;
  for (size_t k = 0; k < node->operands.count; k++)
    if (comes_from(node->operands.at[k], source, steps)) return true;
  return false;
}

static bool takes_from_rows(const rp_node *gather) {
  const rp_indexing *indexing = &gather->attrs->indexing;
  rp_dims shape = rp_result_type(gather).shape;
  int64_t last = (int64_t)shape.count - 1;
  for (size_t d = 0; d < indexing->operand_batching_dims.count; d++)
    if (indexing->operand_batching_dims.at[d] != (int64_t)d ||
        indexing->index_batching_dims.at[d] != (int64_t)d)
      return false;
  return rp_dims_equal(shape, gather->operands.at[0]->type.shape) &&
         rp_dims_equal(shape, gather->operands.at[1]->type.shape) && !indexing->window_dims.count &&
         (int64_t)indexing->operand_batching_dims.count == last && indexing->index_map.count == 1;
}

static bool sorts_values(const rp_node *node) {
  if (node->op != RP_OP_GATHER) return false;
  rp_value *x = node->operands.at[0];
  const rp_value *positions = node->operands.at[1];
  rp_element element = x->type.element;
  if (!rp_made_by(positions, RP_OP_ARGSORT) || positions->uses != 1 || !takes_from_rows(node))
    return false;
  rp_value *keys = positions->node->operands.at[0];
  int64_t length = x->type.shape.at[rp_rank(x) - 1];
  return (rp_is_float(element) ? rp_elements[element].specials == RP_SPECIALS_IEEE
                               : rp_is_integer(element)) &&
         rp_element_bits(element) % 8 == 0 &&
         rp_element_bits(element) <= rp_element_bits(keys->type.element) &&
         rp_dims_equal(keys->type.shape, x->type.shape) && rp_type_count(x->type) >= FEWEST_KEYS &&
         length >= SHORTEST_ROW && length <= INT32_MAX &&
         comes_from(keys, rp_view_base(x), &(int){MAX_KEY_STEPS});
}

static rp_value *with_bits(rp_builder *b, rp_op op, rp_value *x, uint64_t bits) {
  return rp_build_binary(b, op, x, rp_build_bits(b, x->type, bits));
}

// The bits of the elements that simplify/sorting.c gives these keys, in an ascending sort.
static rp_value *bits_behind(rp_builder *b, rp_value *keys, rp_element element) {
  int bits = rp_element_bits(element);
  uint64_t sign = UINT64_C(1) << (bits - 1);
  keys = rp_build_convert(b, keys, rp_unsigned_element(bits));
  if (!rp_is_float(element))
    return rp_is_signed(element) ? with_bits(b, RP_OP_XOR, keys, sign) : keys;
  rp_value *if_negative = with_bits(b, RP_OP_SHIFT_RIGHT_ARITHMETIC,
                                    rp_build_unary(b, RP_OP_NOT, keys), (uint64_t)bits - 1);
  return rp_build_binary(b, RP_OP_XOR, keys, with_bits(b, RP_OP_OR, if_negative, sign));
}

static rp_value *sort_values(rp_builder *b, const rp_node *gather, const rp_node *argsort) {
  rp_value *x = gather->operands.at[0], *keys = rp_renamed(b->arena, argsort->operands).at[0];
  rp_element element = x->type.element;
  rp_value *restored = bits_behind(b, keys, element);
  rp_value *differs =
      rp_build_compare(b, RP_NE, restored, rp_build_bitcast(b, x, restored->type.element));
  rp_value *any = rp_build_reduce(b, RP_OP_OR, differs, rp_build_bits(b, rp_scalar_type(RP_I1), 0),
                                  rp_dims_range(b->arena, 0, rp_rank(x)));
  rp_value *branch = rp_build_convert(b, any, RP_I32);

  rp_region *regions[2];
  rp_open_region(b, NULL, 0);
  rp_value *sorted = rp_build(b, RP_OP_SORT_KEYS, RP_VALUES(keys), NULL, keys->type);
  regions[0] =
      rp_close_region(b, RP_VALUES(rp_build_bitcast(b, bits_behind(b, sorted, element), element)));
  rp_open_region(b, NULL, 0);
  rp_value *positions = rp_build(b, RP_OP_ARGSORT, RP_VALUES(keys), NULL, rp_result_type(argsort));
  regions[1] = rp_close_region(
      b, RP_VALUES(rp_build(b, RP_OP_GATHER, RP_VALUES(x, positions), gather->attrs, x->type)));
  return rp_build_node(
             b, &(rp_node_spec){RP_OP_CASE, RP_VALUES(branch), NULL, &x->type, 1, regions, 2})
      .at[0];
}

// The argsort is left out, or its copy in the branch would merge with it.
static bool copy_without_positions(rp_builder *b, const rp_node *node, rp_value **results) {
  const bool *is_chosen = b->context;
  if (node->results.count != 1 || !is_chosen[node->results.at[0]->id]) return false;
  if (node->op == RP_OP_ARGSORT) results[0] = rp_build_bits(b, rp_result_type(node), 0);
  else results[0] = sort_values(b, node, rp_original(node)->operands.at[1]->node);
  return true;
}

// In a loop, the check would tie rows together that threads could otherwise take through all steps.
static void choose_sorts(const rp_region *region, bool is_in_loop, bool *is_chosen) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      choose_sorts(node->regions[r], is_in_loop || node->op == RP_OP_WHILE, is_chosen);
    if (sorts_values(node) && (!is_in_loop || rp_rank(node->results.at[0]) == 1))
      is_chosen[node->results.at[0]->id] = is_chosen[node->operands.at[1]->id] = true;
  }
}

void rp_sort_values_alone(rp_module *module) {
  if (module->is_for_gpu || !rp_any_node(module, sorts_values)) return;
  bool *is_chosen = RP_NEW_ARRAY(module->arena, bool, module->value_count);
  for (size_t f = 0; f < module->functions.count; f++)
    choose_sorts(module->functions.at[f]->body, false, is_chosen);
  rp_simplify_module(module, copy_without_positions, is_chosen);
}
