// Producer fusion. A forward walk estimates what it costs to compute an element of each value; a
// backward walk collects how its readers would ask for it. A value is fused if its readers can take
// it so, and the cost model says that this is quicker than storing it.
#include "ir/analysis.h"
#include "ir/reduction.h"
#include "plan/fuse/estimate.h"
#include "plan/passes.h"
#include "plan/tuning.h"

typedef struct {
  rp_demand demand;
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
  rp_element_cost *element_costs; // By value id, as the facts are.
  size_t position;                // Of the node that a walk has reached.
} fuser;

static bool is_index_arithmetic(rp_op op) {
  return op == RP_OP_VIEW || op == RP_OP_RESHAPE || op == RP_OP_IOTA;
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

static void gather_facts(fuser *self, const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      gather_facts(self, node->regions[r]);

    int products = node->op == RP_OP_DOT_GENERAL;
    bool passes_on_products = rp_op_is(node->op, RP_ELEMENTWISE) || node->op == RP_OP_REDUCE;
    for (size_t k = 0; passes_on_products && k < node->operands.count; k++) {
      const rp_value *operand = node->operands.at[k];
      if (rp_type_count(operand->type) != 1 && operand->uses == 1)
        products += self->facts[operand->id].products > 0;
    }
    for (size_t k = 0; k < node->results.count; k++) {
      value_facts *facts = &self->facts[node->results.at[k]->id];
      facts->products = products;
      if (rp_keeps_bytes(node) && !facts->overwritten_at)
        facts->overwritten_at = self->facts[node->operands.at[0]->id].overwritten_at;
      note_staleness(self, node, facts);
    }
    if (node->results.count && rp_is_pointwise(node->op))
      self->element_costs[node->results.at[0]->id] = rp_element_cost_of(node, self->element_costs);
  }
}

// Reading a small part late would keep the whole alive, and turn its in-place update into a copy.
// Only a nest that is small too is sure to stay before the update.
static bool would_read_late(const value_facts *facts, const rp_demand *wanted) {
  return facts->stale_at && (wanted->latest >= facts->stale_at || wanted->is_read_often ||
                             wanted->most_points > facts->part_limit);
}

static bool is_transpose(const rp_node *node) {
  return node->op == RP_OP_VIEW && !rp_keeps_bytes(node) &&
         rp_type_count(node->results.at[0]->type) == rp_type_count(node->operands.at[0]->type);
}

// Whether a large value is cheaply made from narrower ones, as dequantised weights are, for a
// reader that takes each element only a few times. Storing it would move several times the bytes.
static bool is_unpacked_in_place(const rp_element_cost *cost, const rp_node *node,
                                 const rp_demand *wanted) {
  int64_t count = rp_type_count(node->results.at[0]->type);
  return rp_op_is(node->op, RP_ELEMENTWISE) && cost->ops <= RP_MOST_UNPACKING_OPS &&
         !cost->has_costly_op && count >= RP_LEAST_WEIGHTS / 2 &&
         cost->loaded_bytes / RP_MOST_PACKED_BYTES < count && wanted->reader_count == 1 &&
         !wanted->is_read_often && wanted->readers[0].points / RP_SUMMED_ROWS <= count;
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

// Whether a sum of products reads a strided view so often that it should be a plain load: a vector
// that meets each row of a matrix.
static bool is_worth_staging(const fuser *self, const rp_node *node, const rp_demand *wanted) {
  int64_t count = rp_type_count(node->results.at[0]->type);
  if (node->op != RP_OP_VIEW || !wanted->is_in_summed_product || count < RP_LEAST_WEIGHTS_SIDE ||
      self->plan->module->is_unoptimized)
    return false;
  int64_t reads = wanted->readers[0].points / count;
  if (reads >= RP_LEAST_WEIGHTS_SIDE && takes_columns(node)) return true;
  if (count > RP_MAX_STAGED_ELEMENTS) return false;
  if (is_transpose(node) && reads >= RP_STAGED_TRANSPOSE_READS) return true;
  if (reads < RP_LEAST_WEIGHTS_SIDE) return false;
  rp_dims steps = node->attrs->view.steps;
  return steps.at[steps.count - 1] > 1;
}

static bool widens_half(const rp_node *node) {
  if (node->op != RP_OP_CONVERT || node->results.at[0]->type.element != RP_F32) return false;
  rp_element from = node->operands.at[0]->type.element;
  return from == RP_F16 || from == RP_BF16;
}

static bool is_unrolled(const rp_node *reduce, const rp_demand *wanted) {
  int64_t terms = rp_reduced_count(reduce);
  bool is_window = rp_sums_whole_rows(reduce) && wanted->reader_count == 1 && !wanted->repeats;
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
    if (!rp_runs_along_rows(x->node, (int64_t)rp_rank(x) - 1)) return false;
  }
  return true;
}

// Whether a matmul can point at the rows of the pad's operand, and at one row of padding.
static bool is_padded_by_runs(const fuser *self, const rp_node *node, const rp_demand *wanted) {
  return wanted->is_read_by_runs && self->plan->has_registers && rp_pads_whole_rows(node) &&
         has_rows_in_memory(node->operands.at[0]);
}

// Whether it is a pad, perhaps converted to the type of a product's terms.
static bool is_padded(const rp_node *node) {
  enum { MOST_OPS = 4 };
  for (int i = 0; i < MOST_OPS && node && node->op != RP_OP_PAD; i++) {
    bool is_cheap = rp_op_is(node->op, RP_ELEMENTWISE) && !rp_op_is(node->op, RP_COSTLY);
    node = is_cheap || (i && node->op == RP_OP_VIEW) ? node->operands.at[0]->node : NULL;
  }
  return node && node->op == RP_OP_PAD && !rp_has_holes(node);
}

static bool should_band(const fuser *self, const rp_node *node, const rp_demand *wanted) {
  const rp_plan *plan = self->plan;
  if (!wanted->is_read_by_windows || !plan->has_registers || plan->module->is_unoptimized)
    return false;
  const rp_value *value = node->results.at[0];
  const value_facts *facts = &self->facts[value->id];
  return is_padded(node) && !is_padded_by_runs(self, node, wanted) && !facts->is_handed_over &&
         rp_type_bytes(value->type) > plan->target->l2_bytes / RP_BANDS_IN_CACHE &&
         wanted->depth <= RP_MAX_FUSED_DEPTH && !would_read_late(facts, wanted);
}

static bool should_fuse(const fuser *self, const rp_node *node, const rp_demand *wanted,
                        bool is_tiny) {
  if (wanted->is_summed_product) return true;
  if (!rp_is_pointwise(node->op) || node->op == RP_OP_DYNAMIC_UPDATE_SLICE ||
      node->op == RP_OP_COPY || wanted->depth > RP_MAX_FUSED_DEPTH ||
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
  if (is_padded_by_runs(self, node, wanted)) return true;
  if (wanted->is_by_address) return false;
  // No reader has to choose between its operands.
  if (rp_is_parted(node, wanted) && wanted->reader_count == 1) return true;
  if (wanted->is_in_window && wanted->reader_count == 1 && rp_pads_whole_rows(node)) return true;
  if (wanted->is_copied && rp_has_holes(node)) return false;
  // Stored under its own shape, it can still join its neighbours' nests, and the copy is free.
  if (wanted->is_copied && wanted->is_reshaped) return false;

  const rp_value *value = node->results.at[0];
  const value_facts *facts = &self->facts[value->id];
  const rp_element_cost *cost = &self->element_costs[value->id];
  if (!facts->products && is_unpacked_in_place(cost, node, wanted)) return true;
  if (wanted->is_streamed) return false;
  // As the later product's epilogue it frees the earlier, so a sum of many keeps only one.
  if (facts->products > 1) return false;
  if (node->op == RP_OP_CONCATENATE && (node->operands.count > RP_FUSED_CONCATENATE_OPERANDS ||
                                        wanted->is_copied || cost->ops > RP_FUSED_CONCATENATE_OPS))
    return false;
  if (stacks_short_rows(node) && wanted->reader_count > 2) return false;
  if (node->op == RP_OP_REDUCE && !is_unrolled(node, wanted)) return false;
  return rp_is_best_fused(self->plan->target, value, cost, wanted);
}

static void ask_for(fuser *self, const rp_region *scope, const rp_value *value, rp_demand wanted) {
  // Work that was put outside a region must not move into it.
  if (self->facts[value->id].scope != scope) wanted.is_by_address = true;
  rp_add_demand(&self->facts[value->id].demand, &wanted);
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

static rp_burden burden_of(const rp_plan *plan, const rp_value *value) {
  return value->id < plan->burdens.count ? plan->burdens.at[value->id] : RP_BURDEN_NONE;
}

static rp_home choose_home(const fuser *self, const rp_node *node, const rp_demand *wanted,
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

    rp_demand wanted =
        node->results.count ? self->facts[node->results.at[0]->id].demand : (rp_demand){0};
    if (node->results.count)
      wanted.burden = rp_max(wanted.burden, burden_of(self->plan, node->results.at[0]));
    bool is_banded = should_band(self, node, &wanted);
    rp_home home = is_banded ? RP_HOME_FUSED : choose_home(self, node, &wanted, is_in_loop);
    for (size_t k = 0; k < node->results.count; k++) set_home(self, node->results.at[k], home);
    if (is_banded) {
      rp_placement_of(self->plan, node->results.at[0])->is_banded = true;
      wanted = rp_demand_of_bands(node, &wanted);
    }
    bool is_fused = home == RP_HOME_FUSED;
    if (!is_fused) {
      wanted = (rp_demand){.readers = {{(uintptr_t)node}}, .reader_count = 1, .copies = 1};
      wanted.latest =
          node->results.count ? self->facts[node->results.at[0]->id].position : SIZE_MAX;
    }

    for (size_t k = 0; k < node->operands.count; k++) {
      rp_demand asked = rp_pass_demand(node, k, wanted, is_fused);
      // Each tile reads all of a value from outside, unless it takes a slice.
      bool is_outside = rp_placement_of(self->plan, node->operands.at[k])->region != region;
      if (is_outside && node->op != RP_OP_DYNAMIC_SLICE) asked.repeats = asked.is_read_often = true;
      asked.is_read_by_windows &= !is_outside;
      bool is_invariant = is_in_loop && self->facts[node->operands.at[k]->id].scope != scope;
      asked.is_copied_in_loop = is_invariant && asked.is_copied;
      asked.is_read_in_loop = is_invariant && rp_reads_each_element(node);
      ask_for(self, scope, node->operands.at[k], asked);
    }
    rp_value_list captures = rp_scalar_captures(self->plan, node);
    for (size_t k = 0; k < captures.count; k++)
      ask_for(self, node->regions[0], captures.at[k],
              (rp_demand){.depth = wanted.depth + 1, .latest = SIZE_MAX});
  }
}

void rp_choose_homes(rp_plan *plan, rp_value_list register_copies) {
  fuser self = {plan, RP_NEW_ARRAY(plan->arena, value_facts, plan->module->value_count),
                RP_NEW_ARRAY(plan->arena, rp_element_cost, plan->module->value_count)};
  for (size_t i = 0; i < register_copies.count; i++)
    self.facts[register_copies.at[i]->id].is_register_copy = true;

  for (size_t f = 0; f < plan->module->functions.count; f++) {
    const rp_region *body = plan->module->functions.at[f]->body;
    note_regions(&self, body, body);
    gather_facts(&self, body);
    choose_homes(&self, body, body, false);
    for (size_t i = 0; i < body->parameters.count; i++)
      set_home(&self, body->parameters.at[i], RP_HOME_MEMORY);
  }
}
