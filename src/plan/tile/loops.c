// What the tiler needs to know of the program's own loops.
#include "ir/analysis.h"
#include "ir/stacks.h"
#include "plan/passes.h"
#include "plan/tile/region.h"

bool rp_runs_in_task(const rp_node *node) {
  if (node->op == RP_OP_CUSTOM_CALL) return rp_is_lapack_call(node);
  if (rp_is_parallel_loop(node)) return false;
  if (!rp_is_control_flow(node)) return node->op != RP_OP_CALL && !rp_has_effects(node);
  for (size_t r = 0; r < node->region_count; r++)
    for (size_t i = 0; i < node->regions[r]->nodes.count; i++)
      if (!rp_runs_in_task(node->regions[r]->nodes.at[i])) return false;
  return true;
}

static bool is_parameter(const rp_value *value, const rp_region *region) {
  return value->index < region->parameters.count && region->parameters.at[value->index] == value;
}

// Whether the condition and the body compute these alike from their parameters. Gives up after
// `*budget` nodes.
static bool same_test(const rp_node *loop, const rp_value *in_condition, const rp_value *in_body,
                      int *budget) {
  if (in_condition == in_body) return true;
  const rp_node *a = in_condition->node, *b = in_body->node;
  if (!a || !b)
    return is_parameter(in_condition, loop->regions[0]) &&
           is_parameter(in_body, loop->regions[1]) && in_condition->index == in_body->index;
  if (--*budget < 0 || !rp_type_equal(in_condition->type, in_body->type) || a->results.count != 1 ||
      a->operands.count != b->operands.count || !rp_same_attrs(a, b) || rp_is_control_flow(a))
    return false;
  if (a->region_count && (rp_combiner_op(a->regions[0]) == RP_OP_NONE ||
                          rp_combiner_op(a->regions[0]) != rp_combiner_op(b->regions[0])))
    return false;
  for (size_t k = 0; k < a->operands.count; k++)
    if (!same_test(loop, a->operands.at[k], b->operands.at[k], budget)) return false;
  return true;
}

// This is how `vmap` writes a loop whose members take different numbers of steps.
bool rp_members_stop_alone(const rp_node *loop) {
  enum { LONGEST_TEST = 256 };
  const rp_region *body = loop->regions[1];
  const rp_node *any = rp_made_by(loop->regions[0]->results.at[0], RP_OP_REDUCE);
  uint64_t initial;
  if (!any || rp_combiner_op(any->regions[0]) != RP_OP_OR ||
      !rp_splat_bits(any->operands.at[1], &initial) || initial)
    return false;
  const rp_value *known = NULL;
  for (size_t k = 0; k < body->results.count; k++) {
    const rp_node *select = rp_made_by(body->results.at[k], RP_OP_SELECT);
    if (!select || select->operands.at[2] != body->parameters.at[k]) return false;
    const rp_value *goes_on = select->operands.at[0];
    if (rp_made_by(goes_on, RP_OP_VIEW)) goes_on = goes_on->node->operands.at[0];
    if (goes_on != known && !same_test(loop, any->operands.at[0], goes_on, &(int){LONGEST_TEST}))
      return false;
    known = goes_on;
  }
  return true;
}

bool rp_overwrites_whole(const rp_tiler *self, const rp_node *loop, size_t k) {
  const rp_region *body = loop->regions[1];
  return rp_stack_of(loop, k).item && rp_facts_of(self, body->parameters.at[k])->uses.count == 1 &&
         rp_facts_of(self, body->results.at[k])->uses.count == 1 &&
         !rp_facts_of(self, loop->regions[0]->parameters.at[k])->uses.count;
}

int64_t rp_independent_counter(const rp_tiler *self, const rp_node *loop) {
  int64_t counter = rp_plain_counter(loop);
  if (counter < 0 || !rp_runs_in_task(loop)) return -1;
  for (size_t k = 0; k < loop->results.count; k++)
    if ((int64_t)k != counter && !rp_overwrites_whole(self, loop, k)) return -1;
  return counter;
}

bool rp_has_only_light_ops(const rp_region *block) {
  for (size_t i = 0; i < block->nodes.count; i++)
    if (block->nodes.at[i]->operands.count && !rp_is_light(block->nodes.at[i])) return false;
  return true;
}
