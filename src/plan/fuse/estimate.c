#include "plan/fuse/estimate.h"

#include <math.h>

#include "ir/reduction.h"
#include "plan/cost.h"
#include "plan/passes.h"

enum {
  // A pad, a concatenate or a gather: a range test, a masked load and a blend, which only the edges
  // of a loop need. In a window or under a broadcast every point may be near an edge.
  INDEXING_INSTRUCTIONS = 4,
  REPEATED_INDEXING_INSTRUCTIONS = 24,
  // Division and the elementary functions wait for one unit, or for a chain of their own steps.
  COSTLY_FACTOR = 2,
  // A reader runs this many cheap ones for each vector while it waits for its loads, unless it is a
  // sum of products, which keeps the arithmetic busy, or its loads wait for them.
  HIDDEN_INSTRUCTIONS = 3,
  // The passes of readers that cannot be counted: matmuls, tiles, or too many.
  GUESSED_PASSES = 16,
  // For each element that is gathered from one more array.
  GATHER_NS = 2,
};

// The other values that are not fused turn out to be used up in the nest that makes them.
static const double share_leaving_its_nest = 0.5;

static bool tests_indices(const rp_node *node) {
  return node->op == RP_OP_CONCATENATE || node->op == RP_OP_GATHER || node->op == RP_OP_PAD;
}

static int64_t own_instructions(const rp_node *node) {
  if (tests_indices(node)) return INDEXING_INSTRUCTIONS;
  if (node->op == RP_OP_REDUCE) return (int64_t)node->regions[0]->nodes.count;
  if (!rp_op_is(node->op, RP_ELEMENTWISE)) return 0;
  // Between fused ops a narrow element is already widened. Only a narrow float must be rounded.
  rp_element operand = node->operands.at[node->operands.count - 1]->type.element;
  rp_element result = node->results.at[0]->type.element;
  if (rp_element_bits(operand) < 32) operand = rp_is_float(operand) ? RP_F32 : RP_I32;
  if (rp_is_integer(result)) result = RP_I32;
  return (int64_t)rp_op_instructions(node->op, operand, result) *
         (rp_op_is(node->op, RP_COSTLY) ? COSTLY_FACTOR : 1);
}

// Costly work goes with its reader only if that takes each element once, and nothing else does.
static bool is_probably_stored(const rp_node *reader, const rp_value *operand,
                               const rp_element_cost *cost) {
  bool takes_all = operand->uses == 1 && rp_op_is(reader->op, RP_ELEMENTWISE);
  return !cost->is_computed || operand->node->op == RP_OP_REDUCE ||
         operand->node->op == RP_OP_DYNAMIC_UPDATE_SLICE || (cost->has_costly_op && !takes_all);
}

// Of a node's result, without what a view repeats.
static int64_t distinct_bytes(const rp_node *node) {
  rp_type type = node->results.at[0]->type;
  int64_t bytes = rp_type_bytes(type);
  for (size_t d = 0; node->op == RP_OP_VIEW && bytes && d < type.shape.count; d++)
    if (node->attrs->view.source_dims.at[d] < 0) bytes /= type.shape.at[d];
  return bytes;
}

rp_element_cost rp_element_cost_of(const rp_node *node, const rp_element_cost *earlier) {
  int64_t own = own_instructions(node);
  rp_element_cost cost = {true, rp_op_is(node->op, RP_COSTLY), tests_indices(node) ? own : own > 0,
                          own, tests_indices(node)};
  for (size_t k = 0; k < node->operands.count; k++) {
    const rp_value *operand = node->operands.at[k];
    if (rp_type_count(operand->type) == 1) continue;
    rp_element_cost part = earlier[operand->id];
    if (is_probably_stored(node, operand, &part))
      part = (rp_element_cost){.loaded_bytes = rp_type_bytes(operand->type)};
    cost.has_costly_op |= part.has_costly_op;
    cost.has_indexing |= part.has_indexing;
    cost.ops = rp_saturating_add(cost.ops, part.ops);
    cost.instructions = rp_saturating_add(cost.instructions, part.instructions);
    if (!part.loaded_bytes) continue;
    const rp_value *input = part.sole_input ? part.sole_input : operand;
    if (!rp_op_is(node->op, RP_ELEMENTWISE)) input = NULL;
    if (input && input == cost.sole_input) continue;
    cost.sole_input = cost.loaded_bytes ? NULL : input;
    cost.loaded_bytes = rp_saturating_add(cost.loaded_bytes, part.loaded_bytes);
  }
  if (node->op == RP_OP_REDUCE)
    cost.instructions = rp_saturating_multiply(cost.instructions, rp_reduced_count(node));
  if (rp_op_is(node->op, RP_REINDEXES) && node->op != RP_OP_CONCATENATE)
    cost.loaded_bytes = rp_min(cost.loaded_bytes, distinct_bytes(node));
  return cost;
}

static bool has_counted_readers(const rp_demand *wanted) {
  return wanted->reader_count <= RP_MAX_FUSED_READERS && !wanted->is_read_often;
}

// How many times its readers together would compute the value, in vectors of `lanes`.
static double passes_over(const rp_value *value, const rp_demand *wanted, int64_t lanes) {
  double vectors = 0;
  for (int i = 0; i < rp_known_readers(wanted); i++)
    vectors += (double)rp_ceil_div(wanted->readers[i].points, lanes);
  double passes = vectors / (double)rp_max(rp_ceil_div(rp_type_count(value->type), lanes), 1);
  return has_counted_readers(wanted) ? passes : fmax(passes, GUESSED_PASSES);
}

// A stored value may share a kernel or a tile with its readers, and then stays in the nearest
// cache. That is assumed until a plan shows otherwise. Even so, only a reader's first pass goes
// further.
static double moving_ns(const rp_target *target, const rp_demand *wanted, double bytes,
                        double passes) {
  double far = wanted->burden == RP_BURDEN_NONE ? 0 : fmin(passes, wanted->reader_count);
  return rp_traffic_ns((rp_processor){target, 1}, far * bytes, 2 * bytes) +
         (passes - far) * bytes / RP_NEAREST_BYTES_PER_NS;
}

// An op that tests indices, further up, may refuse several readers and need a nest of its own.
static bool can_hide(const rp_node *node, const rp_element_cost *cost, const rp_demand *wanted) {
  if (cost->has_costly_op || (cost->has_indexing && !tests_indices(node))) return false;
  return !wanted->repeats || !(wanted->is_in_summed_product || wanted->is_for_index);
}

static bool is_quicker_fused(const rp_target *target, const rp_value *value,
                             const rp_element_cost *cost, const rp_demand *wanted) {
  // Narrow elements count as the lanes that they fill.
  int64_t lane_bytes = rp_max(rp_element_bytes(value->type.element), 4);
  int64_t count = rp_type_count(value->type), lanes = target->vector_bytes / lane_bytes;
  double bytes = (double)count * (double)lane_bytes, loaded_bytes = (double)cost->loaded_bytes;
  double passes = passes_over(value, wanted, lanes);
  double instruction_ns = (double)rp_ceil_div(count, lanes) / RP_OPS_PER_NS;
  bool hides = can_hide(value->node, cost, wanted);
  int64_t exposed = rp_max(cost->instructions - (hides ? HIDDEN_INSTRUCTIONS : 0), 0);
  if (cost->has_indexing && wanted->repeats)
    exposed = rp_saturating_add(exposed, REPEATED_INDEXING_INSTRUCTIONS);

  double fused_ns =
      passes * (double)exposed * instruction_ns + moving_ns(target, wanted, loaded_bytes, passes);
  if (wanted->is_gathered)
    fused_ns += passes * fmax(loaded_bytes - bytes, 0) / (double)lane_bytes * GATHER_NS;
  double stored_share = wanted->burden == RP_BURDEN_NONE ? share_leaving_its_nest : 1;
  double stored_ns =
      (double)cost->instructions * instruction_ns + moving_ns(target, wanted, loaded_bytes, 1) +
      stored_share * moving_ns(target, wanted, bytes, 1) + moving_ns(target, wanted, bytes, passes);
  return fused_ns <= stored_ns;
}

bool rp_is_best_fused(const rp_target *target, const rp_value *value, const rp_element_cost *cost,
                      const rp_demand *wanted) {
  if (wanted->reader_count == 1 && !wanted->repeats) return true;
  bool is_large = rp_type_bytes(value->type) >= RP_MIN_SPLIT_BYTES;
  if (wanted->burden == RP_BURDEN_OVERSIZED && is_large && has_counted_readers(wanted) &&
      passes_over(value, wanted, 1) <= RP_OVERSIZED_PASSES)
    return true;
  if (wanted->is_copied) return false; // It is stored in any case.
  return (is_large || cost->instructions <= RP_MOST_COPIED_INSTRUCTIONS) &&
         is_quicker_fused(target, value, cost, wanted);
}
