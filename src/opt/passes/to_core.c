// The first pass through the simplifier. It also tells each sort how much of its result is read.
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

// By the id of a sort's result.
typedef struct {
  uint32_t slices;
  int64_t limit; // The largest of theirs, along the sorted dimension.
} sliced_uses;

static size_t sorted_dimension(const rp_node *sort) {
  int64_t rank = (int64_t)rp_rank(sort->results.at[0]);
  return (size_t)((sort->attrs->sort.dimension + rank) % rank);
}

static void note_slice(const rp_node *node, void *context) {
  const rp_node *sort =
      node->op == RP_OP_SLICE ? rp_made_by(node->operands.at[0], RP_OP_SORT) : NULL;
  if (!sort) return;
  sliced_uses *uses = (sliced_uses *)context + node->operands.at[0]->id;
  uses->slices++;
  uses->limit = rp_max(uses->limit, node->attrs->slice.limits.at[sorted_dimension(sort)]);
}

static int64_t wanted_count(const rp_node *sort, const sliced_uses *uses) {
  int64_t count = 1;
  for (size_t i = 0; i < sort->results.count; i++) {
    const rp_value *result = sort->results.at[i];
    if (uses[result->id].slices != result->uses)
      return result->type.shape.at[sorted_dimension(sort)];
    count = rp_max(count, uses[result->id].limit);
  }
  return count;
}

static bool copy_sort_or_control_flow(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_SORT || rp_is_empty(node->results.at[0]))
    return rp_copy_control_flow(b, node, results);
  rp_expand_sort(b, node, rp_copy_region(b, node->regions[0]), wanted_count(node, b->context),
                 results);
  return true;
}

void rp_expand_to_core(rp_module *module) {
  sliced_uses *uses = NULL;
  if (rp_module_has(module, RP_OP_SORT)) {
    uses = RP_NEW_ARRAY(module->arena, sliced_uses, module->value_count);
    rp_count_uses(module);
    rp_visit_module(module, note_slice, uses);
  }
  rp_simplify_module(module, copy_sort_or_control_flow, uses);
}
