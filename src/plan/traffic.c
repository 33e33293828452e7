#include "plan/traffic.h"

// Of at most `elements`, as a slice or a gather may read little of its operand.
static double stored_bytes(const rp_plan *plan, const rp_value *value, int64_t elements) {
  if (rp_placement_of(plan, value)->home != RP_HOME_MEMORY) return 0;
  return (double)rp_min(elements, rp_type_count(value->type)) *
         rp_element_bytes(value->type.element);
}

static double read_bytes(const rp_plan *plan, rp_reads reads, int64_t elements) {
  double bytes = 0;
  for (size_t i = 0; i < reads.count; i++) bytes += stored_bytes(plan, reads.at[i].value, elements);
  return bytes;
}

static double written_bytes(const rp_plan *plan, const rp_node *node) {
  double bytes = 0;
  for (size_t i = 0; i < node->results.count; i++)
    bytes += stored_bytes(plan, node->results.at[i], INT64_MAX);
  return bytes;
}

static void add_nest(const rp_plan *plan, const rp_nest *nest, rp_traffic *total) {
  int64_t points = rp_dims_product(nest->shape);
  int64_t most_read = points;
  double flops_each = (double)nest->op_count;
  if (nest->matmul) {
    rp_dims contracted = rp_dims_pick(plan->arena, nest->matmul->operands.at[0]->type.shape,
                                      nest->matmul->attrs->dot.lhs_contracting);
    flops_each = 2 * (double)rp_dims_product(contracted);
    for (size_t side = 0; side < 2; side++)
      most_read = rp_max(most_read, rp_type_count(nest->matmul->operands.at[side]->type));
  }
  total->flops += flops_each * (double)points;
  total->bytes += read_bytes(plan, nest->reads, most_read);
  for (size_t i = 0; i < nest->roots.count; i++)
    total->bytes += written_bytes(plan, nest->roots.at[i]);
}

rp_traffic rp_step_traffic(const rp_plan *plan, const rp_step *step) {
  rp_traffic total = {0};
  const rp_node *node = step->node;
  if (step->blocks || step->kind == RP_STEP_SCALARS || step->is_swap) return total;
  if (step->kind == RP_STEP_KERNEL) {
    for (size_t i = 0; i < step->nests.count; i++) add_nest(plan, step->nests.at[i], &total);
  } else if (step->kind == RP_STEP_COPY) {
    if (rp_placement_of(plan, step->source)->slot !=
        rp_placement_of(plan, node->results.at[0])->slot)
      total.bytes = 2 * written_bytes(plan, node);
  } else if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE || node->op == RP_OP_SCATTER) {
    size_t updates = node->op == RP_OP_SCATTER ? node->operands.count - 1 : 1;
    total.bytes = 2 * (double)rp_type_bytes(node->operands.at[updates]->type);
  } else {
    int64_t most_read = 0;
    for (size_t i = 0; i < node->operands.count; i++)
      most_read = rp_max(most_read, rp_type_count(node->operands.at[i]->type));
    total.bytes = read_bytes(plan, step->reads, most_read) + written_bytes(plan, node);
  }
  return total;
}
