// Producer fusion. A forward walk estimates what it costs to recompute each value; a backward walk
// collects how its readers would ask for it, and stores it if they would repeat too much work.
#include "ir/analysis.h"
#include "ir/reduction.h"
#include "plan/passes.h"
#include "plan/tuning.h"

enum { NOT_CHEAP = 1 << 10 };

// Two readers with one key want the same element at the same point of the same loop nest, so one
// computation serves both.
typedef struct {
  uint64_t key;
  int64_t points; // How many elements it would compute.
} reader;

// How a value would be read.
typedef struct {
  reader readers[RP_MAX_FUSED_READERS];
  int reader_count; // One more than there is room for, if there are more.
  int depth, copies;
  bool repeats;       // An element would be computed many times.
  bool is_by_address; // The reader wants loads, with nothing but index arithmetic before them.
  bool is_copied;     // Its bytes would go to memory as they are.
  bool is_reshaped, is_summed_product;
  bool is_read_often; // By a matmul or by each tile, so more often than `points` says.
  bool is_for_oversized;
  bool is_indexed; // At positions that are known only as the program runs.
  bool is_in_summed_product;
  bool is_in_window;    // By a sum of products of rows in a window, through only views and slices.
  bool is_read_by_runs; // By matmuls alone, whose innermost loops run along its last dimension.
  bool is_streamed; // By a matmul with few columns, which can unpack its left operand as it reads.
  bool is_copied_in_loop, is_read_in_loop; // Whole, in one that the value was made outside of.
  // One more than a dimension whose coordinate every reader knows as it is compiled, or zero.
  int64_t parted;
  // Of the nodes that would compute it: the position of the last, and the most points.
  size_t latest;
  int64_t most_points;
} demand;

typedef struct {
  demand demand;
  int ops;              // To recompute an element from stored values.
  int64_t loaded_bytes; // The sizes of those stored values, added up.
  // If that is the same element of one stored value however often, that value. Otherwise null.
  const rp_value *sole_input;
  int products;    // The results of matmuls among them that nothing else reads.
  size_t position; // Of its node, counted from 1 through all regions.
  // The position of the first op that would like to update its bytes in place, or zero.
  size_t overwritten_at;
  // Likewise for a larger value, a part of which it is computed from. And half the size of that.
  size_t stale_at;
  int64_t part_limit;
  bool is_register_copy, is_handed_over;
  const rp_region *scope; // Its region, or the one around the loops over tiles that hold it.
} value_facts;

typedef struct {
  rp_plan *plan;
  value_facts *facts;
  size_t position; // Of the node that a walk has reached.
} fuser;

bool rp_keeps_bytes(const rp_node *node) {
  if (node->op == RP_OP_COPY || node->op == RP_OP_RESHAPE) return true;
  if (node->op != RP_OP_VIEW) return false;
  rp_type from = node->operands.at[0]->type, to = node->results.at[0]->type;
  if (rp_type_count(from) != rp_type_count(to)) return false;

  const rp_view *view = &node->attrs->view;
  int64_t stride = 1;
  for (size_t r = to.shape.count; r-- > 0; stride *= to.shape.at[r]) {
    if (to.shape.at[r] == 1) continue;
    if (view->source_dims.at[r] < 0) return false;
    int64_t step = view->steps.at[r];
    for (size_t d = (size_t)view->source_dims.at[r] + 1; d < from.shape.count; d++)
      step *= from.shape.at[d];
    if (step != stride) return false;
  }
  return true;
}

bool rp_interleaves(const rp_node *node) {
  if (node->op != RP_OP_CONCATENATE) return false;
  rp_dims shape = node->results.at[0]->type.shape;
  int64_t d = node->attrs->dimension;
  return d + 1 == (int64_t)shape.count && shape.at[d] <= RP_LONGEST_INTERLEAVED;
}

bool rp_has_holes(const rp_node *node) {
  for (size_t d = 0; node->op == RP_OP_PAD && d < node->attrs->pad.interior.count; d++)
    if (node->attrs->pad.interior.at[d]) return true;
  return false;
}

bool rp_pads_whole_rows(const rp_node *node) {
  if (node->op != RP_OP_PAD || rp_has_holes(node) || !rp_rank(node->results.at[0])) return false;
  size_t last = rp_rank(node->results.at[0]) - 1;
  return !node->attrs->pad.low.at[last] && !node->attrs->pad.high.at[last] &&
         node->results.at[0]->type.shape.at[last] >= RP_SHORTEST_WINDOWED_ROW;
}

static bool is_index_arithmetic(rp_op op) {
  return op == RP_OP_VIEW || op == RP_OP_RESHAPE || op == RP_OP_IOTA;
}

// Whether one element of the result can be computed on its own.
static bool is_pointwise(rp_op op) {
  return rp_op_is(op, RP_ELEMENTWISE | RP_REINDEXES) || op == RP_OP_IOTA || op == RP_OP_REDUCE;
}

bool rp_is_tiny(const rp_node *node, bool is_in_loop) {
  if (!is_pointwise(node->op) ||
      (node->op == RP_OP_DYNAMIC_UPDATE_SLICE && node->attrs->is_in_place))
    return false;
  int64_t limit = is_in_loop ? RP_TINY_IN_LOOP : RP_TINY_ELSEWHERE;
  if (rp_type_count(node->results.at[0]->type) > limit) return false;
  // In a loop, a reduction in lanes is worth a kernel, which has them in vectors.
  return node->op != RP_OP_REDUCE ||
         (rp_type_count(node->operands.at[0]->type) <= RP_TINY_REDUCTION_FACTOR * limit &&
          !(is_in_loop && rp_lane_dimension(node) >= 0));
}

rp_value_list rp_scalar_captures(const rp_plan *plan, const rp_node *node) {
  rp_value_list captures = {0};
  if (node->region_count == 0 || rp_is_control_flow(node)) return captures;
  const rp_region *region = node->regions[0];
  for (size_t i = 0; i <= region->nodes.count; i++) {
    rp_values used = i < region->nodes.count ? region->nodes.at[i]->operands : region->results;
    for (size_t k = 0; k < used.count; k++)
      if (rp_placement_of(plan, used.at[k])->region != region)
        RP_PUSH(plan->arena, captures, used.at[k]);
  }
  return captures;
}

static void mark_overwritten(fuser *self, const rp_value *value) {
  while (!self->facts[value->id].overwritten_at) {
    self->facts[value->id].overwritten_at = self->position;
    if (!value->node || !rp_keeps_bytes(value->node)) return;
    value = value->node->operands.at[0];
  }
}

static const rp_region *inner_scope(const rp_node *node, size_t r, const rp_region *scope) {
  return node->op == RP_OP_WHILE && node->attrs->loop.is_tiled ? scope : node->regions[r];
}

static void note_region(fuser *self, const rp_value *value, const rp_region *region,
                        const rp_region *scope) {
  rp_placement_of(self->plan, value)->region = region;
  self->facts[value->id].scope = scope;
}

static void note_regions(fuser *self, const rp_region *region, const rp_region *scope) {
  for (size_t i = 0; i < region->parameters.count; i++)
    note_region(self, region->parameters.at[i], region, scope);
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    self->position++;
    for (size_t k = 0; k < node->results.count; k++) {
      note_region(self, node->results.at[k], region, scope);
      self->facts[node->results.at[k]->id].position = self->position;
      bool updates = node->op == RP_OP_DYNAMIC_UPDATE_SLICE || node->op == RP_OP_SCATTER ||
                     node->op == RP_OP_WHILE;
      if (updates && rp_type_count(node->results.at[k]->type) > RP_TINY_IN_LOOP)
        mark_overwritten(self, node->operands.at[k]);
    }
    for (size_t r = 0; r < node->region_count; r++) {
      note_regions(self, node->regions[r], inner_scope(node, r, scope));
      rp_values returned = node->regions[r]->results;
      for (size_t k = 0; node->op == RP_OP_CASE && k < returned.count; k++)
        if (rp_type_count(returned.at[k]->type) > RP_TINY_IN_LOOP)
          mark_overwritten(self, returned.at[k]);
    }
  }
}

static int own_ops(const rp_node *node) {
  if (rp_op_is(node->op, RP_COSTLY)) return NOT_CHEAP;
  if (rp_op_is(node->op, RP_ELEMENTWISE)) return 1;
  switch (node->op) {
  case RP_OP_CONSTANT:
  case RP_OP_COPY:
  case RP_OP_DYNAMIC_SLICE:
  case RP_OP_IOTA:
  case RP_OP_RESHAPE:
  case RP_OP_VIEW: return 0;
  case RP_OP_CONCATENATE:
  case RP_OP_GATHER:
  case RP_OP_PAD: return RP_REPEATED_OPS + 1;
  default: return NOT_CHEAP;
  }
}

// A small part of an overwritten value goes stale, and so does element-wise work on it.
static void note_staleness(fuser *self, const rp_node *node, value_facts *facts) {
  if (rp_op_is(node->op, RP_REINDEXES)) {
    const rp_value *whole = node->operands.at[0];
    facts->part_limit = rp_type_count(whole->type) / 2;
    if (rp_type_count(node->results.at[0]->type) <= facts->part_limit)
      facts->stale_at = self->facts[whole->id].overwritten_at;
  }
  for (size_t k = 0; rp_op_is(node->op, RP_ELEMENTWISE) && k < node->operands.count; k++) {
    const value_facts *input = &self->facts[node->operands.at[k]->id];
    if (input->stale_at <= facts->position ||
        (facts->stale_at && facts->stale_at <= input->stale_at))
      continue;
    facts->stale_at = input->stale_at;
    facts->part_limit = input->part_limit;
  }
}

static void estimate_costs(fuser *self, const rp_region *region) {
  for (size_t i = 0; i < region->parameters.count; i++)
    self->facts[region->parameters.at[i]->id].ops = NOT_CHEAP;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      estimate_costs(self, node->regions[r]);

    int64_t ops = own_ops(node), loaded_bytes = 0;
    int products = node->op == RP_OP_DOT_GENERAL;
    const rp_value *sole_input = NULL;
    bool passes_on_products = rp_op_is(node->op, RP_ELEMENTWISE) || node->op == RP_OP_REDUCE;
    for (size_t k = 0; k < node->operands.count; k++) {
      const rp_value *operand = node->operands.at[k];
      const value_facts *facts = &self->facts[operand->id];
      if (rp_type_count(operand->type) == 1) continue;
      if (passes_on_products && operand->uses == 1) products += facts->products > 0;
      bool is_stored = facts->ops >= NOT_CHEAP;
      ops += is_stored ? 0 : facts->ops;
      if (!is_stored && !facts->loaded_bytes) continue;
      const rp_value *input = is_stored || !facts->sole_input ? operand : facts->sole_input;
      if (!rp_op_is(node->op, RP_ELEMENTWISE)) input = NULL;
      if (input && input == sole_input) continue;
      sole_input = loaded_bytes ? NULL : input;
      loaded_bytes = rp_saturating_add(loaded_bytes, is_stored ? rp_type_bytes(operand->type)
                                                               : facts->loaded_bytes);
    }
    for (size_t k = 0; k < node->results.count; k++) {
      value_facts *facts = &self->facts[node->results.at[k]->id];
      facts->ops = (int)rp_min(ops, own_ops(node) < NOT_CHEAP ? NOT_CHEAP - 1 : NOT_CHEAP);
      facts->loaded_bytes = loaded_bytes;
      facts->sole_input = sole_input;
      facts->products = products;
      if (rp_op_is(node->op, RP_REINDEXES) && node->op != RP_OP_CONCATENATE)
        facts->loaded_bytes = rp_min(loaded_bytes, rp_type_bytes(node->results.at[k]->type));
      if (rp_keeps_bytes(node) && !facts->overwritten_at)
        facts->overwritten_at = self->facts[node->operands.at[0]->id].overwritten_at;
      note_staleness(self, node, facts);
    }
  }
}

static int known_readers(const demand *wanted) {
  return (int)rp_min(wanted->reader_count, RP_MAX_FUSED_READERS);
}

static void add_reader(demand *to, reader added) {
  for (int i = 0; i < known_readers(to); i++)
    if (to->readers[i].key == added.key) return;
  if (to->reader_count < RP_MAX_FUSED_READERS) to->readers[to->reader_count] = added;
  if (to->reader_count <= RP_MAX_FUSED_READERS) to->reader_count++;
}

static void add_demand(demand *to, const demand *from) {
  to->parted = !to->depth || to->parted == from->parted ? from->parted : 0;
  to->is_in_window = (!to->depth || to->is_in_window) && from->is_in_window;
  to->is_read_by_runs = (!to->depth || to->is_read_by_runs) && from->is_read_by_runs;
  to->latest = from->latest > to->latest ? from->latest : to->latest;
  to->most_points = rp_max(to->most_points, from->most_points);
  to->is_read_in_loop |= from->is_read_in_loop;
  to->is_copied_in_loop |= from->is_copied_in_loop;
  for (int i = 0; i < known_readers(from); i++) add_reader(to, from->readers[i]);
  to->reader_count = (int)rp_max(to->reader_count, from->reader_count);
  to->depth = (int)rp_max(to->depth, from->depth);
  to->copies = (int)rp_max(to->copies, from->copies);
  to->repeats |= from->repeats;
  to->is_by_address |= from->is_by_address;
  to->is_copied |= from->is_copied;
  to->is_reshaped |= from->is_reshaped;
  to->is_summed_product |= from->is_summed_product;
  to->is_read_often |= from->is_read_often;
  to->is_streamed |= from->is_streamed;
  to->is_in_summed_product |= from->is_in_summed_product;
  to->is_for_oversized |= from->is_for_oversized;
  to->is_indexed |= from->is_indexed;
}

// Reading a small part late would keep the whole alive, and turn its in-place update into a copy.
// Only a nest that is small too is sure to stay before the update.
static bool would_read_late(const value_facts *facts, const demand *wanted) {
  return facts->stale_at && (wanted->latest >= facts->stale_at || wanted->is_read_often ||
                             wanted->most_points > facts->part_limit);
}

static bool is_transpose(const rp_node *node) {
  return node->op == RP_OP_VIEW && !rp_keeps_bytes(node) &&
         rp_type_count(node->results.at[0]->type) == rp_type_count(node->operands.at[0]->type);
}

static bool is_parted(const rp_node *node, const demand *wanted) {
  return node->op == RP_OP_CONCATENATE && wanted->parted == node->attrs->dimension + 1;
}

static bool is_worth_recomputing(const value_facts *facts, const rp_value *value,
                                 const demand *wanted) {
  if (wanted->is_copied) return false;
  // Storing for two readers moves the value three times, so each may load twice its size instead.
  // Narrow elements count as the lanes that they fill, and the slack is for a row or a column.
  int64_t streams = wanted->reader_count == 2 && !wanted->repeats ? 2 : 1;
  int64_t bytes = rp_saturating_multiply(rp_type_count(value->type),
                                         rp_max(rp_element_bytes(value->type.element), 4));
  int64_t slack_bytes = bytes / 4;
  bool loads_little = facts->loaded_bytes / streams - slack_bytes <= bytes;
  return loads_little && facts->ops <= (wanted->repeats ? RP_REPEATED_OPS : RP_DUPLICATED_OPS);
}

// Whether the readers of a large value compute few enough elements in all, whatever each costs.
static bool is_computed_seldom(const rp_value *value, const demand *wanted) {
  if (wanted->reader_count > RP_MAX_FUSED_READERS || wanted->is_read_often ||
      rp_type_bytes(value->type) < RP_MIN_SPLIT_BYTES)
    return false;
  int64_t points = 0, count = rp_type_count(value->type);
  for (int i = 0; i < wanted->reader_count; i++)
    points = rp_saturating_add(points, wanted->readers[i].points);
  if (wanted->is_for_oversized) return points / RP_OVERSIZED_PASSES <= count;
  // Readers that jump about would do so in each of the value's inputs, so they must take less.
  return points <= (wanted->repeats ? count / RP_SPARSE_READ : count);
}

// Whether a large value is cheaply made from narrower ones, as dequantised weights are, for a
// reader that takes each element only a few times. Storing it would move several times the bytes.
static bool is_unpacked_in_place(const value_facts *facts, const rp_node *node,
                                 const demand *wanted) {
  int64_t count = rp_type_count(node->results.at[0]->type);
  return rp_op_is(node->op, RP_ELEMENTWISE) && facts->ops <= RP_DUPLICATED_OPS &&
         count >= RP_LEAST_WEIGHTS / 2 && facts->loaded_bytes / RP_MOST_PACKED_BYTES < count &&
         wanted->reader_count == 1 && !wanted->is_read_often &&
         wanted->readers[0].points / RP_SUMMED_ROWS <= count;
}

// Whether it is a view, with no repeats, whose rows run down its operand's columns.
static bool takes_columns(const rp_node *node) {
  if (node->op != RP_OP_VIEW || !rp_rank(node->results.at[0])) return false;
  rp_dims sources = node->attrs->view.source_dims;
  const rp_value *from = node->operands.at[0];
  int64_t last = sources.at[sources.count - 1];
  return last >= 0 && last + 1 < (int64_t)rp_rank(from) &&
         rp_dims_product(
             (rp_dims){from->type.shape.at + last + 1, rp_rank(from) - (size_t)last - 1}) > 1 &&
         rp_type_count(node->results.at[0]->type) <= rp_type_count(from->type);
}

// Whether dimension `d` of a view takes one element after another of its operand's rows.
static bool runs_along_rows(const rp_node *view, int64_t d) {
  int64_t last = (int64_t)rp_rank(view->operands.at[0]) - 1;
  return last >= 0 && view->attrs->view.source_dims.at[d] == last &&
         view->attrs->view.steps.at[d] == 1;
}

// Whether a sum of products reads a small value so often that it should be a plain load: a vector
// that meets each row of a matrix.
static bool is_worth_staging(const fuser *self, const rp_node *node, const demand *wanted) {
  int64_t count = node->results.count ? rp_type_count(node->results.at[0]->type) : 0;
  if (!wanted->is_in_summed_product || count < RP_LEAST_WEIGHTS_SIDE ||
      self->plan->module->is_unoptimized)
    return false;
  int64_t reads = wanted->readers[0].points / count;
  if (reads >= RP_LEAST_WEIGHTS_SIDE && takes_columns(node)) return true;
  if (count > RP_MAX_STAGED_ELEMENTS) return false;
  if (is_transpose(node) && reads >= RP_STAGED_TRANSPOSE_READS) return true;
  if (reads < RP_LEAST_WEIGHTS_SIDE) return false;
  if (node->op != RP_OP_VIEW) return rp_op_is(node->op, RP_ELEMENTWISE);
  rp_dims steps = node->attrs->view.steps;
  return steps.at[steps.count - 1] > 1;
}

static bool widens_half(const rp_node *node) {
  if (node->op != RP_OP_CONVERT || node->results.at[0]->type.element != RP_F32) return false;
  rp_element from = node->operands.at[0]->type.element;
  return from == RP_F16 || from == RP_BF16;
}

// Whether it sums products of long rows, as a depthwise convolution does with channels last.
static bool sums_whole_rows(const rp_node *node) {
  if (node->op != RP_OP_REDUCE || !rp_summed_product(node)) return false;
  rp_dims shape = node->operands.at[0]->type.shape;
  return shape.count && shape.at[shape.count - 1] >= RP_SHORTEST_WINDOWED_ROW &&
         !rp_dims_has(node->attrs->dimensions, (int64_t)shape.count - 1);
}

// Whether it sums products along long rows, as a convolution does with one output feature.
static bool sums_along_rows(const rp_node *node) {
  if (node->op != RP_OP_REDUCE || !rp_summed_product(node)) return false;
  rp_dims shape = node->operands.at[0]->type.shape;
  return rp_lane_dimension(node) + 1 == (int64_t)shape.count && node->attrs->dimensions.count > 1 &&
         shape.at[shape.count - 1] >= RP_SHORTEST_WINDOWED_ROW;
}

static bool is_unrolled(const rp_node *reduce, const demand *wanted) {
  int64_t terms = rp_reduced_count(reduce);
  bool is_window = sums_whole_rows(reduce) && wanted->reader_count == 1 && !wanted->repeats;
  return reduce->results.count == 1 && terms * wanted->copies <= RP_MAX_FUSED_COPIES &&
         terms <= (is_window ? RP_FUSED_WINDOW_SIZE : RP_FUSED_REDUCTION_SIZE);
}

// Storing it is a few plain copies, but each reader would choose an operand for each short row.
static bool stacks_short_rows(const rp_node *node) {
  if (node->op != RP_OP_CONCATENATE) return false;
  rp_dims shape = node->results.at[0]->type.shape;
  return node->attrs->dimension + 1 < (int64_t)shape.count &&
         shape.at[shape.count - 1] < RP_SHORTEST_WINDOWED_ROW;
}

// Whether neighbours along the last dimension of `x` are neighbours in what it is a view of.
static bool has_rows_in_memory(const rp_value *x) {
  for (; x->node && is_index_arithmetic(x->node->op); x = x->node->operands.at[0]) {
    if (x->node->op == RP_OP_IOTA) return false;
    if (x->node->op == RP_OP_RESHAPE) return !rp_made_by(x->node->operands.at[0], RP_OP_VIEW);
    if (!runs_along_rows(x->node, (int64_t)rp_rank(x) - 1)) return false;
  }
  return true;
}

static bool should_fuse(const fuser *self, const rp_node *node, const demand *wanted,
                        bool is_tiny) {
  if (wanted->is_summed_product) return true;
  if (!is_pointwise(node->op) || node->op == RP_OP_DYNAMIC_UPDATE_SLICE || node->op == RP_OP_COPY ||
      wanted->depth > RP_MAX_FUSED_DEPTH ||
      would_read_late(&self->facts[node->results.at[0]->id], wanted))
    return false;
  if (is_worth_staging(self, node, wanted)) return false;
  if (wanted->is_read_in_loop && rp_reads_down_short_rows(node)) return false;
  if (is_index_arithmetic(node->op)) return !(wanted->is_copied_in_loop && is_transpose(node));
  // Registers cannot be indexed.
  if (node->op == RP_OP_DYNAMIC_SLICE && wanted->is_indexed) is_tiny = false;
  if (is_tiny || self->plan->module->is_unoptimized) return false;
  if (node->op == RP_OP_DYNAMIC_SLICE) return !self->facts[node->results.at[0]->id].is_handed_over;
  // A GPU's matmul reads 16-bit floats as they are.
  if (!self->plan->has_registers && wanted->is_read_often && widens_half(node)) return true;
  if (wanted->is_read_by_runs && self->plan->has_registers && rp_pads_whole_rows(node) &&
      has_rows_in_memory(node->operands.at[0]))
    return true;
  if (wanted->is_by_address) return false;
  // No reader has to choose between its operands.
  if (is_parted(node, wanted) && wanted->reader_count == 1) return true;
  if (wanted->is_in_window && wanted->reader_count == 1 && rp_pads_whole_rows(node)) return true;
  if (wanted->is_copied && rp_has_holes(node)) return false;
  // Stored under its own shape, it can still join its neighbours' nests, and the copy is free.
  if (wanted->is_copied && wanted->is_reshaped) return false;

  const rp_value *value = node->results.at[0];
  const value_facts *facts = &self->facts[value->id];
  if (!facts->products && is_unpacked_in_place(facts, node, wanted)) return true;
  if (wanted->is_streamed) return false;
  // As the later product's epilogue it frees the earlier, so a sum of many keeps only one.
  if (facts->products > 1) return false;
  if (node->op == RP_OP_CONCATENATE && (node->operands.count > RP_FUSED_CONCATENATE_OPERANDS ||
                                        wanted->is_copied || facts->ops > RP_DUPLICATED_OPS))
    return false;
  if (stacks_short_rows(node) && wanted->reader_count > 2) return false;
  if (node->op == RP_OP_REDUCE && !is_unrolled(node, wanted)) return false;
  return (wanted->reader_count == 1 && !wanted->repeats) ||
         is_worth_recomputing(facts, value, wanted) || is_computed_seldom(value, wanted);
}

// How many elements of operand `k` a node asks for when it runs on its own.
static int64_t points_asked(const rp_node *node, size_t k) {
  // Each part of a scatter's index vectors is read once for each vector, as with a gather.
  if (node->op == RP_OP_SCATTER && k == node->results.count &&
      rp_made_by(node->operands.at[k], RP_OP_CONCATENATE))
    return rp_type_count(node->operands.at[k]->type) /
           rp_max((int64_t)node->attrs->indexing.index_map.count, 1);
  bool walks_result = rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) &&
                      node->op != RP_OP_CONCATENATE && node->op != RP_OP_DYNAMIC_UPDATE_SLICE &&
                      !rp_has_holes(node);
  return rp_type_count((walks_result ? node->results.at[0] : node->operands.at[k])->type);
}

// With few columns, one pass over the left operand serves them all.
static bool streams_left_operand(const rp_node *dot) {
  const rp_value *right = dot->operands.at[1];
  int64_t columns = 1;
  for (size_t d = 0; d < rp_rank(right); d++)
    if (!rp_dims_has(dot->attrs->dot.rhs_batch, (int64_t)d) &&
        !rp_dims_has(dot->attrs->dot.rhs_contracting, (int64_t)d))
      columns *= right->type.shape.at[d];
  return columns <= RP_FEW_ROWS;
}

static bool reads_left_by_runs(const rp_node *dot) {
  const rp_value *left = dot->operands.at[0];
  rp_dims contracted = dot->attrs->dot.lhs_contracting;
  int64_t d = contracted.at[contracted.count - 1];
  return rp_made_by(left, RP_OP_VIEW) && runs_along_rows(left->node, d) &&
         left->type.shape.at[d] >= RP_SHORTEST_WINDOWED_ROW;
}

// The dimension of operand `k` that `node` takes apart as it is compiled, or -1.
static int64_t parted_dimension(const rp_node *node, size_t k, const demand *wanted,
                                bool is_fused) {
  if (node->op == RP_OP_GATHER || node->op == RP_OP_SCATTER)
    return k == node->results.count ? node->attrs->indexing.index_vector_dim : -1;
  // A concatenate that is stored takes the operands of another one by one.
  if (node->op == RP_OP_CONCATENATE && (!is_fused || is_parted(node, wanted)))
    return rp_made_by(node->operands.at[k], RP_OP_CONCATENATE) ? node->attrs->dimension : -1;
  return rp_op_is(node->op, RP_ELEMENTWISE) ? wanted->parted - 1 : -1;
}

// Whether operand `k` of a concatenate is another along the same dimension. They act as one.
static bool is_nested(const rp_node *concatenate, size_t k) {
  const rp_node *inner = rp_made_by(concatenate->operands.at[k], RP_OP_CONCATENATE);
  return inner && inner->attrs->dimension == concatenate->attrs->dimension;
}

// What `node` asks of operand `k`, when `wanted` is asked of it.
static demand pass_on(const rp_node *node, size_t k, demand wanted, bool is_fused) {
  wanted.depth++;
  if (!is_fused) wanted.most_points = wanted.readers[0].points = points_asked(node, k);
  bool was_parted = is_parted(node, &wanted);
  wanted.parted = parted_dimension(node, k, &wanted, is_fused) + 1;
  wanted.is_by_address |=
      node->op == RP_OP_PAD && ((wanted.is_in_window && wanted.repeats) || wanted.is_read_by_runs);
  wanted.is_read_by_runs = node->op == RP_OP_DOT_GENERAL
                               ? k == 0 && reads_left_by_runs(node)
                               : wanted.is_read_by_runs && node->op == RP_OP_VIEW;
  wanted.is_in_window =
      (is_fused ? sums_whole_rows(node) : sums_along_rows(node)) ||
      (wanted.is_in_window &&
       (wanted.is_summed_product || node->op == RP_OP_VIEW || node->op == RP_OP_DYNAMIC_SLICE));
  wanted.is_summed_product = node->op == RP_OP_REDUCE && k == 0 && rp_summed_product(node);
  wanted.is_in_summed_product |=
      wanted.is_summed_product ||
      (node->op == RP_OP_REDUCE && k == 0 && rp_made_by(node->operands.at[0], RP_OP_FMA));
  wanted.is_copied = node->op == RP_OP_COPY || (wanted.is_copied && rp_keeps_bytes(node));
  wanted.is_reshaped = wanted.is_copied && node->op != RP_OP_COPY;
  wanted.is_streamed &= !rp_op_is(node->op, RP_ELEMENTWISE);
  if (rp_op_is(node->op, RP_ELEMENTWISE) || node->op == RP_OP_COPY) return wanted;

  wanted.is_indexed |= k == 0 && (node->op == RP_OP_DYNAMIC_SLICE || node->op == RP_OP_GATHER);
  rp_type from = node->operands.at[k]->type;
  uint64_t path = rp_hash_bytes(rp_hash_attrs(node), from.shape.at, from.shape.count * 8);
  bool is_dynamic = node->op != RP_OP_VIEW && node->op != RP_OP_RESHAPE;
  // The operands of a concatenate that interleaves them are all read at one point.
  size_t operand = !is_fused && rp_interleaves(node) ? 0 : k;
  if (is_dynamic)
    path = rp_hash_mix(path, node->op == RP_OP_REDUCE ? 0 : (uintptr_t)node + operand);
  int64_t terms = is_fused && node->op == RP_OP_REDUCE ? rp_reduced_count(node) : 1;
  for (int i = 0; i < known_readers(&wanted); i++)
    wanted.readers[i] = (reader){rp_hash_mix(wanted.readers[i].key, path),
                                 rp_saturating_multiply(wanted.readers[i].points, terms)};

  int64_t count = node->results.count ? rp_type_count(node->results.at[0]->type) : 0;
  switch (node->op) {
  case RP_OP_VIEW: wanted.repeats |= count > rp_type_count(from); break;
  case RP_OP_PAD:
    wanted.repeats |= count / 2 >= rp_type_count(from) && (is_fused || !rp_has_holes(node));
    break;
  case RP_OP_CONCATENATE: wanted.repeats |= is_fused && !was_parted && !is_nested(node, k); break;
  case RP_OP_GATHER: wanted.repeats |= k == 0 || count > rp_type_count(from); break;
  case RP_OP_REDUCE: wanted.copies *= (int)terms; break;
  case RP_OP_DOT_GENERAL:
    // The left operand is read in the innermost loop. The right one is packed first.
    wanted.is_streamed = k == 0 && streams_left_operand(node);
    wanted.repeats = wanted.is_read_often = !wanted.is_streamed;
    // Two of bf16 are one load only if they are stored.
    wanted.is_by_address = (k != 1 && !wanted.is_streamed) || from.element == RP_BF16;
    break;
  default: break;
  }
  return wanted;
}

static void ask_for(fuser *self, const rp_region *scope, const rp_value *value, demand wanted) {
  // Work that was put outside a region must not move into it.
  if (self->facts[value->id].scope != scope) wanted.is_by_address = true;
  add_demand(&self->facts[value->id].demand, &wanted);
}

// Copies do this, once there are any.
static void ask_for_stored(fuser *self, rp_values values) {
  for (size_t i = 0; i < values.count; i++) {
    value_facts *facts = &self->facts[values.at[i]->id];
    facts->is_handed_over = facts->demand.is_by_address = true;
  }
}

static void set_home(fuser *self, const rp_value *value, rp_home home) {
  rp_placement_of(self->plan, value)->home = rp_type_bytes(value->type) ? home : RP_HOME_NONE;
}

static void set_handed_over_homes(fuser *self, const rp_node *node, rp_values values) {
  for (size_t i = 0; i < values.count; i++) {
    bool fits =
        self->plan->has_registers && rp_is_carried_in_registers(node, i, values.at[i]->type);
    set_home(self, values.at[i], fits ? RP_HOME_REGISTERS : RP_HOME_MEMORY);
  }
}

static bool is_oversized(const rp_plan *plan, const rp_value *value) {
  return value->id < plan->oversized.count && plan->oversized.at[value->id];
}

static rp_home choose_home(const fuser *self, const rp_node *node, const demand *wanted,
                           bool is_in_loop) {
  if (node->results.count == 0) return RP_HOME_NONE;
  const rp_value *value = node->results.at[0];
  if (node->op == RP_OP_CONSTANT)
    return node->attrs->literal.is_splat || rp_type_count(value->type) == 1 ? RP_HOME_FUSED
                                                                            : RP_HOME_MEMORY;
  if (node->op == RP_OP_COPY)
    return self->facts[value->id].is_register_copy ? RP_HOME_REGISTERS : RP_HOME_MEMORY;
  bool is_tiny = self->plan->has_registers && rp_is_tiny(node, is_in_loop);
  if (should_fuse(self, node, wanted, is_tiny)) return RP_HOME_FUSED;
  return is_tiny ? RP_HOME_REGISTERS : RP_HOME_MEMORY;
}

static void choose_homes(fuser *self, const rp_region *region, const rp_region *scope,
                         bool is_in_loop) {
  ask_for_stored(self, region->results);
  for (size_t i = region->nodes.count; i-- > 0;) {
    const rp_node *node = region->nodes.at[i];
    if (rp_is_control_flow(node)) {
      ask_for_stored(self, node->operands);
      set_handed_over_homes(self, node, node->results);
      for (size_t r = 0; r < node->region_count; r++) {
        set_handed_over_homes(self, node, node->regions[r]->parameters);
        choose_homes(self, node->regions[r], inner_scope(node, r, scope),
                     is_in_loop || node->op == RP_OP_WHILE);
      }
      continue;
    }

    demand wanted = node->results.count ? self->facts[node->results.at[0]->id].demand : (demand){0};
    wanted.is_for_oversized |= node->results.count && is_oversized(self->plan, node->results.at[0]);
    rp_home home = choose_home(self, node, &wanted, is_in_loop);
    for (size_t k = 0; k < node->results.count; k++) set_home(self, node->results.at[k], home);
    bool is_fused = home == RP_HOME_FUSED;
    if (!is_fused) {
      wanted = (demand){.readers = {{(uintptr_t)node}}, .reader_count = 1, .copies = 1};
      wanted.latest =
          node->results.count ? self->facts[node->results.at[0]->id].position : SIZE_MAX;
    }

    for (size_t k = 0; k < node->operands.count; k++) {
      demand asked = pass_on(node, k, wanted, is_fused);
      // Each tile reads all of a value from outside, unless it takes a slice.
      if (rp_placement_of(self->plan, node->operands.at[k])->region != region &&
          node->op != RP_OP_DYNAMIC_SLICE)
        asked.repeats = asked.is_read_often = true;
      bool is_invariant = is_in_loop && self->facts[node->operands.at[k]->id].scope != scope;
      asked.is_copied_in_loop = is_invariant && asked.is_copied;
      asked.is_read_in_loop = is_invariant && rp_reads_each_element(node);
      ask_for(self, scope, node->operands.at[k], asked);
    }
    rp_value_list captures = rp_scalar_captures(self->plan, node);
    for (size_t k = 0; k < captures.count; k++)
      ask_for(self, node->regions[0], captures.at[k],
              (demand){.depth = wanted.depth + 1, .latest = SIZE_MAX});
  }
}

void rp_choose_homes(rp_plan *plan, rp_value_list register_copies) {
  fuser self = {plan, RP_NEW_ARRAY(plan->arena, value_facts, plan->module->value_count)};
  for (size_t i = 0; i < register_copies.count; i++)
    self.facts[register_copies.at[i]->id].is_register_copy = true;

  for (size_t f = 0; f < plan->module->functions.count; f++) {
    const rp_region *body = plan->module->functions.at[f]->body;
    note_regions(&self, body, body);
    estimate_costs(&self, body);
    choose_homes(&self, body, body, false);
    for (size_t i = 0; i < body->parameters.count; i++)
      set_home(&self, body->parameters.at[i], RP_HOME_MEMORY);
  }
}
