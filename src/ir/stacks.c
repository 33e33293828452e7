#include "ir/stacks.h"

#include "ir/analysis.h"

static bool is_integer(const rp_value *value, int64_t integer) {
  uint64_t bits;
  return rp_splat_bits(value, &bits) && rp_integer_from_bits(value->type.element, bits) == integer;
}

int64_t rp_plain_counter(const rp_node *loop) {
  rp_counter counter = rp_counter_of(loop);
  if (counter.trips < 1 || counter.first != 0) return -1;
  const rp_value *step = loop->regions[1]->results.at[counter.slot]->node->operands.at[1];
  return is_integer(step, 1) ? (int64_t)counter.slot : -1;
}

bool rp_is_reversed_counter(const rp_node *loop, const rp_value *index) {
  rp_counter counter = rp_counter_of(loop);
  // JAX writes either `last - i` or `(trips - i) + -1`.
  const rp_node *sum = rp_made_by(index, RP_OP_ADD);
  if (sum && !is_integer(sum->operands.at[1], -1)) return false;
  const rp_node *difference = rp_made_by(sum ? sum->operands.at[0] : index, RP_OP_SUBTRACT);
  return difference &&
         difference->operands.at[1] == loop->regions[1]->parameters.at[counter.slot] &&
         is_integer(difference->operands.at[0], sum ? counter.trips : counter.last);
}

rp_stack rp_stack_of(const rp_node *loop, size_t k) {
  const rp_stack none = {0};
  const rp_region *body = loop->regions[1];
  const rp_node *update = rp_made_by(body->results.at[k], RP_OP_DYNAMIC_UPDATE_SLICE);
  int64_t counter = update ? rp_plain_counter(loop) : -1;
  if (counter < 0 || update->operands.at[0] != body->parameters.at[k]) return none;
  rp_dims whole = update->operands.at[0]->type.shape, part = update->operands.at[1]->type.shape;
  rp_stack stack = none;
  for (size_t d = 0; d < whole.count; d++) {
    if (part.at[d] == whole.at[d]) continue;
    const rp_value *start = update->operands.at[2 + d];
    bool is_reversed = rp_is_reversed_counter(loop, start);
    if (stack.item || part.at[d] != 1 || whole.at[d] != rp_trip_count(loop) ||
        (!is_reversed && start != body->parameters.at[counter]))
      return none;
    stack = (rp_stack){update->operands.at[1], d, is_reversed};
  }
  return stack;
}

rp_stack rp_unread_stack_of(const rp_node *loop, size_t k) {
  const rp_region *body = loop->regions[1];
  bool is_read = body->parameters.at[k]->uses != 1 || body->results.at[k]->uses != 1 ||
                 loop->regions[0]->parameters.at[k]->uses;
  return is_read ? (rp_stack){0} : rp_stack_of(loop, k);
}
