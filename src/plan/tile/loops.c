// What the tiler needs to know of the program's own loops.
#include "ir/analysis.h"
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

static bool is_integer(const rp_value *value, int64_t integer) {
  uint64_t bits;
  return rp_splat_bits(value, &bits) && rp_integer_from_bits(value->type.element, bits) == integer;
}

// The position of a counter that goes from zero in steps of one, or -1.
static int64_t plain_counter(const rp_node *loop) {
  if (rp_trip_count(loop) < 1) return -1;
  size_t k = loop->regions[0]->results.at[0]->node->operands.at[0]->index;
  const rp_value *step = loop->regions[1]->results.at[k]->node->operands.at[1];
  return is_integer(loop->operands.at[k], 0) && is_integer(step, 1) ? (int64_t)k : -1;
}

// Whether `start` takes each value below `trips` once, forwards or backwards.
static bool counts_through(const rp_value *start, const rp_value *counter, int64_t trips) {
  const rp_node *reversed = rp_made_by(start, RP_OP_SUBTRACT);
  return start == counter || (reversed && reversed->operands.at[1] == counter &&
                              is_integer(reversed->operands.at[0], trips - 1));
}

bool rp_overwrites_whole(const rp_tiler *self, const rp_node *loop, size_t k) {
  int64_t counter = plain_counter(loop), trips = rp_trip_count(loop);
  const rp_region *body = loop->regions[1];
  const rp_node *update = rp_made_by(body->results.at[k], RP_OP_DYNAMIC_UPDATE_SLICE);
  if (counter < 0 || !update || update->operands.at[0] != body->parameters.at[k] ||
      rp_facts_of(self, body->parameters.at[k])->uses.count != 1 ||
      rp_facts_of(self, body->results.at[k])->uses.count != 1 ||
      rp_facts_of(self, loop->regions[0]->parameters.at[k])->uses.count)
    return false;
  rp_dims whole = update->operands.at[0]->type.shape, part = update->operands.at[1]->type.shape;
  size_t stacked = 0;
  for (size_t d = 0; d < whole.count; d++) {
    if (part.at[d] == whole.at[d]) continue;
    if (part.at[d] != 1 || whole.at[d] != trips ||
        !counts_through(update->operands.at[2 + d], body->parameters.at[counter], trips))
      return false;
    stacked++;
  }
  return stacked == 1;
}

int64_t rp_independent_counter(const rp_tiler *self, const rp_node *loop) {
  int64_t counter = plain_counter(loop);
  if (counter < 0 || !rp_runs_in_task(loop)) return -1;
  for (size_t k = 0; k < loop->results.count; k++)
    if ((int64_t)k != counter && !rp_overwrites_whole(self, loop, k)) return -1;
  return counter;
}
