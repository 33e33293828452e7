// Loops and branches: what they carry and return, and unrolling.
//
// These are copy rules, so a node's operands are new values, and its regions and results old ones.
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/liveness.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  const bool *is_live;
  int64_t budget; // The nodes that unrolling may still add.
} pruner;

// `is_live` may be null, for all.
static bool is_wanted(const bool *is_live, const rp_value *value) {
  return !is_live || is_live[value->id];
}

static bool are_equal_splats(const rp_value *x, const rp_value *y) {
  uint64_t x_bits, y_bits;
  return rp_splat_bits(x, &x_bits) && rp_splat_bits(y, &y_bits) && x_bits == y_bits;
}

static bool is_invariant(const rp_node *loop, size_t slot) {
  const rp_region *body = loop->regions[1];
  const rp_value *next = body->results.at[slot];
  if (next == body->parameters.at[slot] || rp_is_empty(next)) return true;
  return are_equal_splats(loop->operands.at[slot], next);
}

static rp_values pick(rp_arena *arena, rp_values values, rp_dims positions) {
  rp_values picked = rp_values_new(arena, positions.count);
  for (size_t i = 0; i < picked.count; i++) picked.at[i] = values.at[positions.at[i]];
  return picked;
}

static void place(rp_values values, rp_dims positions, rp_value **all) {
  for (size_t i = 0; i < values.count; i++) all[positions.at[i]] = values.at[i];
}

// Whether a slot starts and steps as the counter does, as the index of JAX's `fori_loop` does.
static bool repeats_counter(const rp_node *loop, rp_counter counter, size_t slot) {
  if (counter.trips < 0 || slot == counter.slot) return false;
  const rp_region *body = loop->regions[1];
  const rp_value *model = body->results.at[counter.slot];
  const rp_node *next = rp_made_by(body->results.at[slot], RP_OP_ADD);
  return next && next->operands.at[0] == body->parameters.at[slot] &&
         rp_type_equal(body->results.at[slot]->type, model->type) &&
         are_equal_splats(next->operands.at[1], model->node->operands.at[1]) &&
         are_equal_splats(loop->operands.at[slot], loop->operands.at[counter.slot]);
}

static void copy_counter(const rp_node *loop, rp_counter counter, rp_value **state) {
  for (size_t i = 0; i < loop->operands.count; i++)
    if (repeats_counter(loop, counter, i)) state[i] = state[counter.slot];
}

static void copy_while(rp_builder *b, const rp_node *loop, const bool *is_live,
                       rp_value **results) {
  rp_arena *arena = b->arena;
  rp_counter counter = rp_counter_of(loop);
  rp_dims carried = {rp_dims_new(arena, loop->operands.count).at, 0};
  for (size_t i = 0; i < loop->operands.count; i++)
    if (is_wanted(is_live, loop->results.at[i]) && !is_invariant(loop, i) &&
        !repeats_counter(loop, counter, i))
      carried.at[carried.count++] = (int64_t)i;
  rp_values operands = pick(arena, loop->operands, carried);
  rp_type *types = rp_types_of(arena, operands);

  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) {
    rp_values arguments = rp_values_join(arena, loop->operands, (rp_values){0});
    place(rp_open_region(b, types, carried.count)->parameters, carried, arguments.at);
    copy_counter(loop, counter, arguments.at);
    rp_values returned = rp_inline_region(b, loop->regions[r], arguments);
    regions[r] = rp_close_region(b, r ? pick(arena, returned, carried) : returned);
  }
  rp_replace_with(loop->operands, results);
  rp_node_spec spec = {RP_OP_WHILE, operands, NULL, types, carried.count, regions, 2};
  place(rp_build_node(b, &spec), carried, results);
  copy_counter(loop, counter, results);
}

// Only a value from outside can be the result of two branches.
static bool is_same_in_all_branches(const rp_node *node, size_t slot) {
  for (size_t r = 1; r < node->region_count; r++)
    if (node->regions[r]->results.at[slot] != node->regions[0]->results.at[slot]) return false;
  return true;
}

static void copy_case(rp_builder *b, const rp_node *node, const bool *is_live, rp_value **results) {
  rp_arena *arena = b->arena;
  uint64_t bits = 0, last = node->region_count - 1;
  if (!last || rp_splat_bits(node->operands.at[0], &bits)) {
    // Any index out of range means the last branch. The bits of a negative one are large.
    rp_replace_with(rp_inline_region(b, node->regions[bits < last ? bits : last], (rp_values){0}),
                    results);
    return;
  }
  rp_dims kept = {rp_dims_new(arena, node->results.count).at, 0};
  for (size_t i = 0; i < node->results.count; i++)
    if (is_wanted(is_live, node->results.at[i]) && !is_same_in_all_branches(node, i))
      kept.at[kept.count++] = (int64_t)i;
  rp_region **regions = RP_NEW_ARRAY(arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++) {
    rp_open_region(b, NULL, 0);
    rp_values returned = rp_inline_region(b, node->regions[r], (rp_values){0});
    regions[r] = rp_close_region(b, pick(arena, returned, kept));
    rp_replace_with(returned, results);
  }
  rp_type *types = rp_types_of(arena, pick(arena, node->results, kept));
  rp_node_spec spec = {RP_OP_CASE, node->operands,    NULL, types, kept.count,
                       regions,    node->region_count};
  place(rp_build_node(b, &spec), kept, results);
}

static bool copy_wanted(rp_builder *b, const rp_node *node, const bool *is_live,
                        rp_value **results) {
  if (node->op == RP_OP_WHILE) copy_while(b, node, is_live, results);
  else if (node->op == RP_OP_CASE) copy_case(b, node, is_live, results);
  else return false;
  return true;
}

bool rp_copy_control_flow(rp_builder *b, const rp_node *node, rp_value **results) {
  return copy_wanted(b, node, NULL, results);
}

// The size of a loop when it and those in it are unrolled. More than RP_UNROLLED_LOOP_NODES if it
// should stay a loop: around a reduction or a product, the loop costs little and saves compile
// time.
static int64_t unrolled_size(const rp_node *loop) {
  const int64_t too_large = RP_UNROLLED_LOOP_NODES + 1, trips = rp_trip_count(loop);
  if (trips < 0 || trips > RP_UNROLLED_TRIPS) return too_large;
  const rp_region *body = loop->regions[1];
  int64_t size = 0;
  for (size_t i = 0; i < body->nodes.count && size < too_large; i++) {
    const rp_node *node = body->nodes.at[i];
    if (node->op == RP_OP_WHILE) size += unrolled_size(node);
    else if (rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES)) size += node->op != RP_OP_VIEW;
    else if (node->op != RP_OP_CONSTANT && node->op != RP_OP_IOTA) return too_large;
  }
  return rp_min(size * trips, too_large);
}

static bool has_effects(const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++)
    if (rp_has_effects(region->nodes.at[i])) return true;
  return false;
}

static bool unroll(rp_builder *b, const rp_node *loop, rp_value **results) {
  int64_t trips = rp_trip_count(loop);
  if (trips < 0 || has_effects(loop->regions[0])) return false;
  pruner *self = b->context;
  int64_t size = trips > 1 ? unrolled_size(loop) : 0;
  if (size > rp_min(RP_UNROLLED_LOOP_NODES, self->budget)) return false;
  self->budget -= size;
  rp_values carried = loop->operands;
  for (int64_t i = 0; i < trips; i++) carried = rp_inline_region(b, loop->regions[1], carried);
  return rp_replace_with(carried, results);
}

static bool is_best_selected(const rp_node *node) {
  if (node->region_count != 2) return false;
  int64_t ops = 0;
  for (size_t i = 0; i < node->results.count; i++) {
    if (node->results.at[i]->type.element == RP_TOKEN) return false;
    if (!is_same_in_all_branches(node, i))
      ops = rp_saturating_add(ops, rp_type_count(node->results.at[i]->type));
  }
  for (size_t r = 0; r < 2; r++)
    for (size_t i = 0; i < node->regions[r]->nodes.count && ops <= RP_IF_CONVERTED_OPS; i++) {
      const rp_node *inner = node->regions[r]->nodes.at[i];
      if (inner->op == RP_OP_CONSTANT || inner->op == RP_OP_VIEW) continue;
      if (!rp_op_is(inner->op, RP_ELEMENTWISE) || rp_op_is(inner->op, RP_COSTLY)) return false;
      ops = rp_saturating_add(ops, rp_type_count(rp_result_type(inner)));
    }
  return ops <= RP_IF_CONVERTED_OPS;
}

static bool select_branches(rp_builder *b, const rp_node *node, rp_value **results) {
  rp_value *index = node->operands.at[0];
  const rp_node *widening = rp_made_by(index, RP_OP_CONVERT);
  rp_value *is_second = widening && widening->operands.at[0]->type.element == RP_I1
                            ? widening->operands.at[0]
                            : rp_build_compare(b, RP_NE, index, rp_build_bits(b, index->type, 0));
  rp_replace_with(rp_inline_region(b, node->regions[0], (rp_values){0}), results);
  rp_values second = rp_inline_region(b, node->regions[1], (rp_values){0});
  for (size_t i = 0; i < second.count; i++)
    if (second.at[i] != results[i])
      results[i] = rp_build_select(b, rp_build_splat(b, is_second, results[i]->type.shape),
                                   second.at[i], results[i]);
  return true;
}

static bool copy_pruned(rp_builder *b, const rp_node *node, rp_value **results) {
  const bool *is_live = ((const pruner *)b->context)->is_live;
  bool is_needed = false;
  for (size_t i = 0; i < node->results.count; i++) is_needed |= is_live[node->results.at[i]->id];
  if (!is_needed && !rp_has_effects(node)) return true;
  if (node->op == RP_OP_WHILE && unroll(b, node, results)) return true;
  if (node->op == RP_OP_CASE && is_best_selected(node)) return select_branches(b, node, results);
  return copy_wanted(b, node, is_live, results);
}

static void add_allowance(const rp_node *node, void *self) {
  (void)node;
  ((pruner *)self)->budget += RP_GROWTH_FACTOR;
}

void rp_prune_control_flow(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE) && !rp_module_has(module, RP_OP_CASE)) return;
  pruner self = {rp_find_live_values(module), RP_FREE_GROWTH};
  rp_visit_module(module, add_allowance, &self);
  rp_simplify_module(module, copy_pruned, &self);
}
