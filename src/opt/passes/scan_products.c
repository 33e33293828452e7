// Takes products with large weights out of a counted loop, where each step has too few rows to
// repay reading the weights, and makes each one large product.
//
// - The product of each step's input: dot(xs[i], w) => dot(xs, w)[i], which hoisting then moves.
// - A gradient summed over the steps: total += dot(a, b). The loop stacks `a` and `b` instead.
//
// This runs before the simplifier, which would turn such thin products into sums.
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/serial.h"
#include "opt/simplify/simplify.h"

typedef struct {
  const rp_node *varies_in; // The loop at the top of whose body the value changes.
  const rp_node *slice;     // For a product of a step's input: the slice that reads that.
  size_t side;              // And which operand it is.
  const rp_node *summed;    // For a loop's result: the product that each step adds to it.
  const rp_node *transpose; // Between that product and the addition, or null.
} value_facts;

typedef struct {
  rp_arena *arena;
  value_facts *facts;
  bool has_work;
} batcher;

static int64_t count_of(const rp_value *x) { return rp_type_count(x->type); }

static rp_dims batch_of(const rp_dot *dot, size_t side) {
  return side ? dot->rhs_batch : dot->lhs_batch;
}

static rp_dims contracting_of(const rp_dot *dot, size_t side) {
  return side ? dot->rhs_contracting : dot->lhs_contracting;
}

// Whether `count` more elements for each step are little beside `kept`.
static bool is_affordable(int64_t steps, int64_t count, int64_t kept) {
  return rp_saturating_multiply(steps, count) / RP_STACKED_GROWTH <= kept;
}

// The slice, if `x` is one whole item along the first dimension of a tensor.
static const rp_node *item_slice(const rp_value *x) {
  for (int i = 0; i < 2 && rp_made_by(x, RP_OP_RESHAPE); i++) x = x->node->operands.at[0];
  const rp_node *slice = rp_made_by(x, RP_OP_DYNAMIC_SLICE);
  if (!slice || !rp_rank(x) || x->type.shape.at[0] != 1) return NULL;
  const rp_value *all = slice->operands.at[0];
  return count_of(all) / all->type.shape.at[0] == count_of(x) ? slice : NULL;
}

static void find_input_product(batcher *self, const rp_node *loop, const rp_node *dot) {
  const rp_value *result = dot->results.at[0];
  for (size_t side = 0; side < 2; side++) {
    const rp_value *x = dot->operands.at[side], *w = dot->operands.at[!side];
    const rp_node *slice = item_slice(x);
    if (!slice || self->facts[w->id].varies_in == loop || count_of(w) < RP_LEAST_WEIGHTS) continue;
    const rp_value *all = slice->operands.at[0];
    int64_t steps = all->type.shape.at[0];
    int64_t depth = rp_dims_product(
        rp_dims_pick(self->arena, x->type.shape, contracting_of(&dot->attrs->dot, side)));
    if (self->facts[all->id].varies_in == loop || steps > rp_trip_count(loop) ||
        count_of(x) / depth > RP_THIN_STEP_ROWS ||
        !is_affordable(steps, count_of(result), rp_saturating_add(count_of(all), count_of(w))))
      continue;
    self->facts[result->id].slice = slice;
    self->facts[result->id].side = side;
    self->has_work = true;
  }
}

static void find_summed_product(batcher *self, const rp_node *loop, size_t slot) {
  const rp_value *total = loop->regions[1]->parameters.at[slot];
  const rp_value *next = loop->regions[1]->results.at[slot];
  const rp_node *sum = rp_made_by(next, RP_OP_ADD);
  if (!sum || total->uses != 1 || next->uses != 1 || loop->regions[0]->parameters.at[slot]->uses ||
      (sum->operands.at[0] != total && sum->operands.at[1] != total) ||
      count_of(total) < RP_LEAST_WEIGHTS || !rp_is_float(total->type.element))
    return;
  const rp_value *term = sum->operands.at[sum->operands.at[0] == total];
  const rp_node *transpose = term->uses == 1 ? rp_made_by(term, RP_OP_TRANSPOSE) : NULL;
  if (transpose) term = transpose->operands.at[0];
  const rp_node *dot = rp_made_by(term, RP_OP_DOT_GENERAL);
  if (!dot || term->uses != 1 || self->facts[term->id].varies_in != loop) return;
  const rp_value *left = dot->operands.at[0], *right = dot->operands.at[1];
  int64_t depth =
      rp_dims_product(rp_dims_pick(self->arena, left->type.shape, dot->attrs->dot.lhs_contracting));
  int64_t stacked = rp_saturating_add(count_of(left), count_of(right));
  if (depth > RP_THIN_STEP_ROWS || !is_affordable(rp_trip_count(loop), stacked, count_of(total)))
    return;
  self->facts[loop->results.at[slot]->id].summed = dot;
  self->facts[loop->results.at[slot]->id].transpose = transpose;
  self->facts[term->id].slice = NULL;
  self->has_work = true;
}

static void examine_loop(const rp_node *loop, void *context) {
  batcher *self = context;
  if (loop->op != RP_OP_WHILE || rp_trip_count(loop) < RP_FEWEST_BATCHED_STEPS) return;
  const rp_region *body = loop->regions[1];
  for (size_t i = 0; i < body->parameters.count; i++)
    if (body->results.at[i] != body->parameters.at[i])
      self->facts[body->parameters.at[i]->id].varies_in = loop;
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    // Only what is sure to be hoisted counts as invariant.
    bool varies = !rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) && node->op != RP_OP_CONSTANT;
    bool is_empty = false;
    for (size_t k = 0; k < node->operands.count; k++) {
      varies |= self->facts[node->operands.at[k]->id].varies_in == loop;
      is_empty |= rp_is_empty(node->operands.at[k]);
    }
    for (size_t k = 0; varies && k < node->results.count; k++)
      self->facts[node->results.at[k]->id].varies_in = loop;
    if (node->op == RP_OP_DOT_GENERAL && !is_empty) find_input_product(self, loop, node);
  }
  for (size_t slot = 0; slot < body->parameters.count; slot++)
    find_summed_product(self, loop, slot);
}

// Renumbers `dimensions` for a tensor with a new first one.
static rp_dims shifted(rp_arena *arena, rp_dims dimensions) {
  rp_dims next = rp_dims_copy(arena, dimensions);
  for (size_t i = 0; i < next.count; i++) next.at[i]++;
  return next;
}

static rp_value *multiply_all_inputs(rp_builder *b, const rp_node *node, const value_facts *facts) {
  rp_arena *arena = b->arena;
  const rp_dot *dot = &node->attrs->dot;
  size_t side = facts->side;
  rp_values sliced = rp_renamed(arena, facts->slice->operands);
  rp_value *x = node->operands.at[side], *w = node->operands.at[!side];
  rp_value *all = rp_build_reshape(
      b, sliced.at[0], rp_dims_join(arena, RP_DIMS(sliced.at[0]->type.shape.at[0]), x->type.shape));
  rp_dot stacked = {shifted(arena, batch_of(dot, side)), batch_of(dot, !side),
                    shifted(arena, contracting_of(dot, side)), contracting_of(dot, !side)};
  rp_value *products = rp_build_dot(b, all, w, stacked, rp_result_type(node).element);

  size_t batch = dot->lhs_batch.count, rows = rp_rank(x) - batch - dot->lhs_contracting.count;
  rp_dims of_x = rp_dims_range(arena, (int64_t)batch + 1, rows);
  rp_dims of_w =
      rp_dims_range(arena, (int64_t)(batch + 1 + rows), rp_rank(products) - batch - 1 - rows);
  rp_dims order = rp_dims_join(arena, RP_DIMS((int64_t)batch), rp_dims_range(arena, 0, batch));
  order = rp_dims_join(arena, order, rp_dims_join(arena, side ? of_w : of_x, side ? of_x : of_w));
  return rp_build_item_at(b, rp_build_transpose(b, products, order), sliced.at[1]);
}

static rp_value *multiply_stacks(rp_builder *b, const value_facts *facts, rp_value *const *stacks) {
  rp_arena *arena = b->arena;
  const rp_dot *dot = &facts->summed->attrs->dot;
  rp_dot stacked = {shifted(arena, dot->lhs_batch), shifted(arena, dot->rhs_batch),
                    rp_dims_join(arena, RP_DIMS(0), shifted(arena, dot->lhs_contracting)),
                    rp_dims_join(arena, RP_DIMS(0), shifted(arena, dot->rhs_contracting))};
  rp_value *sum =
      rp_build_dot(b, stacks[0], stacks[1], stacked, rp_result_type(facts->summed).element);
  return facts->transpose ? rp_build_transpose(b, sum, facts->transpose->attrs->permutation) : sum;
}

// The loop also carries a count of its steps, and two stacks for each summed product.
static bool stack_summed_products(rp_builder *b, const rp_node *loop, rp_value **results) {
  rp_arena *arena = b->arena;
  const value_facts *all = ((const batcher *)b->context)->facts;
  size_t count = loop->results.count;
  RP_LIST(rp_value *) stacked = {0};
  for (size_t slot = 0; slot < count; slot++) {
    const rp_node *dot = all[loop->results.at[slot]->id].summed;
    for (size_t k = 0; dot && k < 2; k++) RP_PUSH(arena, stacked, dot->operands.at[k]);
  }
  if (!stacked.count) return false;
  rp_dims steps = RP_DIMS(rp_trip_count(rp_original(loop)));
  rp_values operands =
      rp_values_join(arena, loop->operands, rp_values_new(arena, stacked.count + 1));
  for (size_t i = 0; i < stacked.count; i++) {
    rp_type type = stacked.at[i]->type;
    type.shape = rp_dims_join(arena, steps, type.shape);
    operands.at[count + i] = rp_build_bits(b, type, 0);
  }
  size_t last = operands.count - 1;
  operands.at[last] = rp_build_bits(b, rp_scalar_type(RP_I64), 0);
  rp_type *types = rp_types_of(arena, operands);

  rp_values in = rp_open_region(b, types, operands.count)->parameters;
  rp_region *regions[2] = {
      rp_close_region(b, rp_inline_region(b, loop->regions[0], rp_values_part(in, 0, count)))};
  in = rp_open_region(b, types, operands.count)->parameters;
  rp_values next = rp_inline_region(b, loop->regions[1], rp_values_part(in, 0, count));
  next = rp_values_join(arena, next, rp_values_part(in, count, stacked.count + 1));
  rp_values items = rp_renamed(arena, (rp_values){stacked.at, stacked.count});
  for (size_t i = 0; i < items.count; i++)
    next.at[count + i] = rp_build_item_update(b, in.at[count + i], in.at[last], items.at[i]);
  next.at[last] = rp_build_binary(b, RP_OP_ADD, in.at[last], rp_build_integer(b, types[last], 1));
  for (size_t slot = 0; slot < count; slot++)
    if (all[loop->results.at[slot]->id].summed) next.at[slot] = in.at[slot];
  regions[1] = rp_close_region(b, next);

  rp_values out = rp_build_node(
      b, &(rp_node_spec){RP_OP_WHILE, operands, loop->attrs, types, operands.count, regions, 2});
  for (size_t slot = 0, stack = count; slot < count; slot++) {
    const value_facts *facts = &all[loop->results.at[slot]->id];
    results[slot] = out.at[slot];
    if (!facts->summed) continue;
    results[slot] =
        rp_build_binary(b, RP_OP_ADD, operands.at[slot], multiply_stacks(b, facts, out.at + stack));
    stack += 2;
  }
  return true;
}

static bool copy_batched(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op == RP_OP_WHILE) return stack_summed_products(b, node, results);
  if (node->op != RP_OP_DOT_GENERAL) return false;
  const value_facts *facts = &((const batcher *)b->context)->facts[node->results.at[0]->id];
  if (facts->slice) results[0] = multiply_all_inputs(b, node, facts);
  return facts->slice;
}

void rp_batch_scan_products(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE) || !rp_module_has(module, RP_OP_DOT_GENERAL)) return;
  batcher self = {module->arena, RP_NEW_ARRAY(module->arena, value_facts, module->value_count)};
  rp_count_uses(module);
  rp_visit_module(module, examine_loop, &self);
  if (!self.has_work) return;
  rp_rewrite_module(&(rp_builder){
      .module = module, .arena = module->arena, .copy_rule = copy_batched, .context = &self});
  rp_remove_dead_code(module);
}
