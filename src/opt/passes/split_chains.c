// Splits the short sums of a recurrence into parts that can run side by side. A loop over a small
// state waits for each addition of a chain, and has nothing else to do meanwhile.
#include "ir/analysis.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  bool *follows_state, *is_split; // By value.
  bool has_any;
} finder;

static int64_t part_count(const rp_node *node) {
  if (node->op != RP_OP_REDUCE || node->attrs->dimensions.count != 1 ||
      rp_combiner_op(node->regions[0]) != RP_OP_ADD || rp_choose_lane_dimension(node) >= 0)
    return 1;
  rp_type type = rp_result_type(node);
  int64_t terms = rp_reduced_count(node), results = rp_type_count(type);
  if ((type.element != RP_F32 && type.element != RP_F64) || terms < RP_SHORTEST_SPLIT_CHAIN ||
      terms > RP_LONGEST_SPLIT_CHAIN || results > RP_MOST_SPLIT_RESULTS)
    return 1;
  return terms >= RP_QUARTERED_CHAIN ? 4 : 2;
}

static void find_chains(finder *self, const rp_region *region, bool is_small_loop) {
  for (size_t i = 0; i < region->parameters.count; i++) {
    const rp_value *state = region->parameters.at[i];
    self->follows_state[state->id] = is_small_loop && rp_is_float(state->type.element);
  }
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    bool follows = false;
    for (size_t k = 0; k < node->operands.count; k++)
      follows |= self->follows_state[node->operands.at[k]->id];
    for (size_t k = 0; k < node->results.count; k++)
      self->follows_state[node->results.at[k]->id] = follows;
    if (follows && is_small_loop && part_count(node) > 1)
      self->has_any = self->is_split[node->results.at[0]->id] = true;
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      find_chains(self, node->regions[r],
                  (is_small_loop || node->op == RP_OP_WHILE) &&
                      node->regions[r]->nodes.count <= RP_LATENCY_BOUND_NODES);
  }
}

// The terms from `first` up to `end`. A product with no other use stays next to its sums.
static rp_value *sum_of_part(rp_builder *b, const rp_node *node, int64_t first, int64_t end) {
  rp_value *x = node->operands.at[0], *initial = node->operands.at[1], *terms;
  int64_t d = node->attrs->dimensions.at[0];
  if (rp_made_by(x, RP_OP_MULTIPLY) && rp_original(node)->operands.at[0]->uses == 1) {
    rp_value *left = rp_build_slice_in_dim(b, x->node->operands.at[0], d, first, end - first, 1);
    rp_value *right = rp_build_slice_in_dim(b, x->node->operands.at[1], d, first, end - first, 1);
    terms = rp_build_binary(b, RP_OP_MULTIPLY, left, right);
  } else {
    terms = rp_build_slice_in_dim(b, x, d, first, end - first, 1);
  }
  if (first)
    initial = rp_build_bits(b, rp_scalar_type(x->type.element),
                            rp_identity_bits(RP_OP_ADD, x->type.element));
  return rp_build_reduce(b, RP_OP_ADD, terms, initial, node->attrs->dimensions);
}

static rp_value *sum_in_parts(rp_builder *b, const rp_node *node, int64_t first, int64_t end,
                              int64_t parts) {
  if (parts == 1) return sum_of_part(b, node, first, end);
  int64_t middle = (first + end + 1) / 2;
  rp_value *low = sum_in_parts(b, node, first, middle, parts / 2);
  return rp_build_binary(b, RP_OP_ADD, low, sum_in_parts(b, node, middle, end, parts / 2));
}

static bool copy_split(rp_builder *b, const rp_node *node, rp_value **results) {
  const bool *is_split = b->context;
  if (node->op != RP_OP_REDUCE || !is_split[node->results.at[0]->id] ||
      rp_rank(node->operands.at[1]))
    return false;
  results[0] = sum_in_parts(b, node, 0, rp_reduced_count(node), part_count(node));
  return true;
}

void rp_split_chains(rp_module *module) {
  finder self = {RP_NEW_ARRAY(module->arena, bool, module->value_count),
                 RP_NEW_ARRAY(module->arena, bool, module->value_count)};
  for (size_t i = 0; i < module->functions.count; i++)
    find_chains(&self, module->functions.at[i]->body, false);
  if (self.has_any) rp_simplify_module(module, copy_split, self.is_split);
}
