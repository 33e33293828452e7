// Turns each node that is not fused into a step, and finds the stored values that the step reads.
#include "plan/passes.h"

typedef struct {
  uint32_t search; // The last search to reach the value. The other fields belong to it.
  rp_read read;
  size_t position;
} visit;

typedef struct {
  rp_plan *plan;
  visit *visits;
  uint32_t search;
  rp_reads reads;
  int64_t op_count, function_count;
  rp_schedule_tables *schedule_tables;
  rp_group_tables *group_tables;
} step_maker;

// Whether operand `k` and the result are indexed alike along dimension `d`, given that they are
// along all before it.
static bool keeps_dimension(const rp_node *node, size_t k, size_t d) {
  rp_dims from = node->operands.at[k]->type.shape, to = node->results.at[0]->type.shape;
  if (d >= from.count || d >= to.count || from.at[d] != to.at[d]) return false;
  const rp_attrs *attrs = node->attrs;
  switch (node->op) {
  case RP_OP_VIEW:
    return to.at[d] == 1 ||
           (attrs->view.source_dims.at[d] == (int64_t)d && attrs->view.steps.at[d] == 1);
  case RP_OP_PAD: return attrs->pad.low.at[d] == 0 && attrs->pad.interior.at[d] == 0;
  case RP_OP_REDUCE: return !rp_dims_has(attrs->dimensions, (int64_t)d);
  case RP_OP_CONCATENATE:
  case RP_OP_COPY:
  case RP_OP_DYNAMIC_SLICE:
  case RP_OP_RESHAPE: return true;
  default: return false;
  }
}

static void read_value(step_maker *self, rp_read read);

static void read_captures(step_maker *self, const rp_node *node) {
  rp_value_list captures = rp_scalar_captures(self->plan, node);
  for (size_t i = 0; i < captures.count; i++) read_value(self, (rp_read){captures.at[i]});
}

static void read_operands(step_maker *self, const rp_node *node, size_t aligned_rank,
                          bool is_flat) {
  bool is_elementwise = rp_op_is(node->op, RP_ELEMENTWISE);
  is_flat = is_flat && (is_elementwise || rp_keeps_bytes(node));
  self->op_count++;
  self->function_count += rp_op_is(node->op, RP_ELEMENTARY) && node->op != RP_OP_RSQRT;
  for (size_t k = 0; k < node->operands.count; k++) {
    size_t kept = is_elementwise ? aligned_rank : 0;
    while (kept < aligned_rank && keeps_dimension(node, k, kept)) kept++;
    read_value(self, (rp_read){node->operands.at[k], kept,
                               is_flat || (node->op == RP_OP_DOT_GENERAL && k == 2)});
  }
  read_captures(self, node);
}

// A value is visited again only if this read is less aligned than the earlier ones.
static void read_value(step_maker *self, rp_read read) {
  visit *seen = &self->visits[read.value->id];
  bool is_new = seen->search != self->search;
  if (!is_new) {
    read.aligned_rank =
        (size_t)rp_min((int64_t)read.aligned_rank, (int64_t)seen->read.aligned_rank);
    read.is_flat &= seen->read.is_flat;
    if (read.aligned_rank == seen->read.aligned_rank && read.is_flat == seen->read.is_flat) return;
  }
  seen->search = self->search;
  seen->read = read;

  if (rp_placement_of(self->plan, read.value)->home == RP_HOME_FUSED) {
    read_operands(self, read.value->node, read.aligned_rank, read.is_flat);
  } else if (is_new) {
    seen->position = self->reads.count;
    RP_PUSH(self->plan->arena, self->reads, read);
  } else {
    self->reads.at[seen->position] = read;
  }
}

static void start_search(step_maker *self) {
  self->search++;
  self->reads = (rp_reads){0};
  self->op_count = self->function_count = 0;
}

static rp_nest *make_nest(step_maker *self, const rp_node *node) {
  rp_nest *nest = RP_NEW(self->plan->arena, rp_nest);
  RP_PUSH(self->plan->arena, nest->roots, node);
  if (node->op == RP_OP_REDUCE) {
    nest->reduction = node;
    nest->shape = node->operands.at[0]->type.shape;
    for (size_t k = 0; k < node->operands.count; k++) {
      bool is_input = k < node->results.count;
      read_value(self, (rp_read){node->operands.at[k], is_input ? nest->shape.count : 0, is_input});
    }
    read_captures(self, node);
  } else {
    if (node->op == RP_OP_DOT_GENERAL) nest->matmul = node;
    nest->shape = node->results.at[0]->type.shape;
    read_operands(self, node, nest->shape.count, true);
  }
  nest->prefix = rp_placement_of(self->plan, node->results.at[0])->prefix;
  if (nest->prefix) read_value(self, (rp_read){nest->prefix->length});
  nest->reads = self->reads;
  nest->op_count = self->op_count;
  nest->function_count = self->function_count;
  return nest;
}

// The value in memory whose bytes a copy takes, or null if it has to compute them.
static const rp_value *stored_source(const rp_plan *plan, const rp_node *copy) {
  const rp_value *value = copy->operands.at[0];
  while (rp_placement_of(plan, value)->home == RP_HOME_FUSED && rp_keeps_bytes(value->node))
    value = value->node->operands.at[0];
  return rp_placement_of(plan, value)->home == RP_HOME_MEMORY ? value : NULL;
}

static bool fits_a_nest(const rp_node *node) {
  rp_op op = node->op;
  if (op == RP_OP_CONCATENATE || op == RP_OP_DYNAMIC_UPDATE_SLICE || rp_has_holes(node))
    return false;
  return rp_op_is(op, RP_ELEMENTWISE | RP_REINDEXES) || op == RP_OP_IOTA || op == RP_OP_REDUCE ||
         op == RP_OP_DOT_GENERAL;
}

static void make_block(step_maker *self, const rp_region *region, bool is_loop_body,
                       rp_block *block);

static void read_block_captures(step_maker *self, const rp_block *block) {
  for (size_t s = 0; s < block->steps.count; s++) {
    const rp_step *step = block->steps.at[s];
    for (size_t list = 0; list < rp_read_list_count(step); list++) {
      const rp_reads *reads = rp_read_list(step, list);
      for (size_t i = 0; i < reads->count; i++)
        if (rp_placement_of(self->plan, reads->at[i].value)->region != block->region)
          read_value(self, (rp_read){reads->at[i].value});
    }
  }
}

static rp_step *make_step(step_maker *self, const rp_node *node) {
  rp_plan *plan = self->plan;
  rp_step *step = RP_NEW(plan->arena, rp_step);
  *step = (rp_step){.kind = RP_STEP_NODE, .node = node};
  if (rp_is_control_flow(node)) {
    step->blocks = RP_NEW_ARRAY(plan->arena, rp_block, node->region_count);
    for (size_t r = 0; r < node->region_count; r++)
      make_block(self, node->regions[r], node->op == RP_OP_WHILE && r == 1, &step->blocks[r]);
  } else if (node->results.count &&
             rp_placement_of(plan, node->results.at[0])->home == RP_HOME_REGISTERS) {
    step->kind = RP_STEP_SCALARS;
  } else if (node->op == RP_OP_COPY && (step->source = stored_source(plan, node))) {
    step->kind = RP_STEP_COPY;
  } else if (fits_a_nest(node)) {
    step->kind = RP_STEP_KERNEL;
  }

  if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE && step->kind == RP_STEP_NODE)
    rp_placement_of(plan, node->operands.at[0])->step->update = node;

  start_search(self);
  rp_nest *nest = NULL;
  if (step->kind == RP_STEP_KERNEL) {
    nest = make_nest(self, node);
    RP_PUSH(plan->arena, step->nests, nest);
  } else {
    read_operands(self, node, 0, false);
    for (size_t r = 0; step->blocks && r < node->region_count; r++)
      read_block_captures(self, &step->blocks[r]);
    step->reads = self->reads;
  }
  for (size_t k = 0; k < node->results.count; k++) {
    rp_placement *placement = rp_placement_of(plan, node->results.at[k]);
    placement->step = step;
    placement->nest = nest;
  }
  return step;
}

static bool needs_a_step(const rp_plan *plan, const rp_node *node) {
  if (node->op == RP_OP_CONSTANT) return false;
  return !node->results.count || rp_placement_of(plan, node->results.at[0])->home != RP_HOME_FUSED;
}

static void make_block(step_maker *self, const rp_region *region, bool is_loop_body,
                       rp_block *block) {
  rp_plan *plan = self->plan;
  // The copies into a loop's carried buffers are the body's last nodes, and stay last.
  size_t movable = region->nodes.count;
  for (size_t i = 0; is_loop_body && i < region->results.count; i++)
    movable -= rp_placement_of(plan, region->results.at[i])->home == RP_HOME_MEMORY;

  block->region = region;
  for (size_t i = 0; i < movable; i++)
    if (needs_a_step(plan, region->nodes.at[i]))
      RP_PUSH(plan->arena, block->steps, make_step(self, region->nodes.at[i]));
  rp_schedule_block(plan, block, false, &self->schedule_tables);
  rp_group_block(plan, block, &self->group_tables);
  for (size_t i = movable; i < region->nodes.count; i++)
    RP_PUSH(plan->arena, block->steps, make_step(self, region->nodes.at[i]));
  block->final_copies = region->nodes.count - movable;
  rp_schedule_block(plan, block, true, &self->schedule_tables);
}

rp_value_list rp_step_results(rp_arena *arena, const rp_step *step) {
  rp_value_list results = {0};
  for (size_t k = 0; !step->nests.count && k < step->node->results.count; k++)
    RP_PUSH(arena, results, step->node->results.at[k]);
  for (size_t n = 0; n < step->nests.count; n++)
    for (size_t r = 0; r < step->nests.at[n]->roots.count; r++) {
      rp_values made = step->nests.at[n]->roots.at[r]->results;
      for (size_t k = 0; k < made.count; k++) RP_PUSH(arena, results, made.at[k]);
    }
  return results;
}

void rp_make_steps(rp_plan *plan) {
  step_maker self = {.plan = plan,
                     .visits = RP_NEW_ARRAY(plan->arena, visit, plan->module->value_count)};
  for (size_t f = 0; f < plan->module->functions.count; f++) {
    rp_function_plan *function = &plan->functions[f];
    function->function = plan->module->functions.at[f];
    make_block(&self, function->function->body, false, &function->body);
  }
}
