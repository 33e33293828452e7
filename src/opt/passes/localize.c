// Makes a loop step that changes little of a large tensor touch only that part. Two forms would
// otherwise cost the whole tensor in every step:
//
//   total + sparse               the gradient of a lookup; or any op with an identity
//   select(mask, patched(x), x)  a conditional update, or a loop or a branch under vmap
//
// Each becomes reads and writes of the patches, with the same operations in the same order.
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/passes/sparse.h"
#include "opt/passes/zeros.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

enum {
  LEAST_ELEMENTS = 128, // Smaller state may be in registers.
  LEAST_SAVING = 4,     // The whole tensor has to cost this many times its patches.
  MAX_NESTED_CASES = 16,
  // The whole program may take this many steps along patches, and this many for each value.
  FREE_STEPS = 20000,
  STEPS_PER_VALUE = 2,
};

typedef struct {
  // The value equals `parent`, but for its shape and within `patches`.
  const rp_value *parent;
  rp_patches patches;
  int64_t depth; // The number of its ancestors.

  bool is_localized;
  // For a result of a `case`: the op that takes it as its sparse operand, and moves into the
  // branches. That op's own result is then `is_sunk`.
  const rp_node *sunk_op;
  bool is_sunk;

  // For a parameter of a loop's body: whether it may still hold -0, as a new value of the loop.
  bool needs_flag;
  rp_value *flag;
} value_facts;

typedef struct {
  rp_arena *arena;
  value_facts *facts;
  rp_sparsity *sparsity;
  rp_zero_signs *signs;
  int64_t budget;
  bool has_any;
} localizer;

static value_facts *facts_of(const localizer *self, const rp_value *x) {
  return &self->facts[x->id];
}

static void set_parent(localizer *self, const rp_value *x, const rp_value *parent,
                       rp_patches patches) {
  facts_of(self, x)->parent = parent;
  facts_of(self, x)->patches = patches;
  facts_of(self, x)->depth = facts_of(self, parent)->depth + 1;
}

static bool is_worth_it(localizer *self, const rp_value *x, int64_t cost, int64_t steps) {
  if (cost > rp_type_count(x->type) / LEAST_SAVING || steps > self->budget) return false;
  self->budget -= steps;
  return self->has_any = true;
}

// Accumulations.

// Whether a tensor is in memory anyway. Any other would be better fused into the dense op.
static bool is_stored(const localizer *self, const rp_value *x) {
  const rp_value *source = x->node ? rp_reshaped_operand(self->arena, x->node) : NULL;
  if (source) x = source;
  const value_facts *facts = facts_of(self, x);
  return !self->sparsity[x->id].is_sparse &&
         (!x->node || rp_is_control_flow(x->node) || facts->patches.count || facts->is_localized ||
          facts->is_sunk);
}

// Whether `x` is sparse, or comes from branches that all return something sparse and can take over
// its only use, since `total` is there before them. Adds up what it takes.
static bool is_sparse_term(const localizer *self, const rp_value *x, const rp_value *total,
                           int depth, rp_sparsity *sum) {
  rp_sparsity own = self->sparsity[x->id];
  if (own.is_sparse) {
    *sum = (rp_sparsity){true, sum->is_zero && own.is_zero, sum->patches + own.patches,
                         sum->steps + own.steps, rp_max(sum->cost, own.cost)};
    return true;
  }
  if (!rp_made_by(x, RP_OP_CASE) || x->uses != 1 || depth == MAX_NESTED_CASES ||
      total->id >= x->node->results.at[0]->id)
    return false;
  for (size_t r = 0; r < x->node->region_count; r++) {
    const rp_value *result = x->node->regions[r]->results.at[x->index];
    if (!is_sparse_term(self, result, total, depth + 1, sum)) return false;
  }
  return true;
}

static void sink_into_branches(localizer *self, const rp_value *x, const rp_node *op) {
  if (self->sparsity[x->id].is_sparse) return;
  facts_of(self, x)->sunk_op = op;
  for (size_t r = 0; r < x->node->region_count; r++)
    sink_into_branches(self, x->node->regions[r]->results.at[x->index], op);
}

// The position of the operand that an accumulation changes.
static size_t total_position(const localizer *self, const rp_node *node) {
  return rp_op_is(node->op, RP_COMMUTES) &&
         is_sparse_term(self, node->operands.at[0], node->operands.at[1], 0, &(rp_sparsity){0});
}

static bool has_identity(rp_op op, rp_element element) {
  if (rp_is_float(element) && rp_elements[element].specials != RP_SPECIALS_IEEE) return false;
  return op == RP_OP_SUBTRACT || rp_op_is(op, RP_COMMUTES);
}

static void consider_accumulation(localizer *self, const rp_node *node) {
  size_t position = total_position(self, node);
  const rp_value *total = node->operands.at[position], *term = node->operands.at[!position];
  const rp_value *result = node->results.at[0];
  rp_sparsity sum = {.is_zero = true};
  if (!is_stored(self, total) || !is_sparse_term(self, term, total, 0, &sum)) return;
  // The other part of a complex sum may be nothing but zeros.
  if (!sum.patches && !(sum.is_zero && node->op == RP_OP_ADD)) return;
  bool sinks = !self->sparsity[term->id].is_sparse;

  bool adds = node->op == RP_OP_ADD || node->op == RP_OP_SUBTRACT;
  if (sum.is_zero && !adds && rp_identity_bits(node->op, result->type.element)) return;
  rp_minus_zero minus_zero = rp_minus_zero_in(self->signs, total);
  bool keeps_rest = sum.is_zero && (node->op != RP_OP_ADD || minus_zero.is_never);
  if (!keeps_rest && sum.is_zero && !minus_zero.state) return;
  if (!is_worth_it(self, result, sum.cost, sum.steps)) return;
  if (!keeps_rest && adds && minus_zero.state) facts_of(self, minus_zero.state)->needs_flag = true;

  facts_of(self, result)->is_sunk = sinks;
  facts_of(self, result)->is_localized = !sinks;
  sink_into_branches(self, term, node);
  if (sinks || !keeps_rest) return;
  rp_patches patches = {0};
  rp_list_patches(self->arena, self->sparsity, term, &patches);
  set_parent(self, result, total, patches);
}

static rp_value *has_bits(rp_builder *b, rp_value *x, uint64_t bits) {
  if (rp_is_float(x->type.element))
    x = rp_build_bitcast(b, x, rp_unsigned_element(rp_element_bits(x->type.element)));
  return rp_build_compare(b, RP_EQ, x, rp_build_bits(b, x->type, bits));
}

static rp_value *truth(rp_builder *b, bool value) {
  return rp_build_bits(b, rp_scalar_type(RP_I1), value);
}

// Whether `total op background` is `total`.
static rp_value *changes_nothing(rp_builder *b, rp_op op, const rp_value *total,
                                 rp_value *background) {
  const localizer *self = b->context;
  rp_element element = total->type.element;
  uint64_t identity = op == RP_OP_SUBTRACT ? 0 : rp_identity_bits(op, element);
  rp_value *is_identity = has_bits(b, background, identity);
  if (!rp_is_float(element) || (op != RP_OP_ADD && op != RP_OP_SUBTRACT)) return is_identity;
  rp_minus_zero minus_zero = rp_minus_zero_in(self->signs, total);
  rp_value *flag = minus_zero.state ? facts_of(self, minus_zero.state)->flag : NULL;
  rp_value *has_none = flag ? rp_build_unary(b, RP_OP_NOT, flag) : truth(b, minus_zero.is_never);
  rp_value *is_other_zero =
      has_bits(b, background, identity ^ rp_identity_bits(RP_OP_ADD, element));
  return rp_build_binary(b, RP_OP_OR, is_identity,
                         rp_build_binary(b, RP_OP_AND, is_other_zero, has_none));
}

// The caller has opened the region that runs if `test` is false.
static rp_value *end_unless(rp_builder *b, rp_value *test, rp_value *if_false, rp_value *if_true) {
  rp_region *regions[2] = {rp_close_region(b, RP_VALUES(if_false))};
  rp_open_region(b, NULL, 0);
  regions[1] = rp_close_region(b, RP_VALUES(if_true));
  rp_value *index = rp_build_convert(b, test, RP_I32);
  rp_node_spec spec = {RP_OP_CASE, RP_VALUES(index), NULL, &if_true->type, 1, regions, 2};
  return rp_build_node(b, &spec).at[0];
}

// Applies the background to all of `total`, in the rare steps when that changes anything.
static rp_value *apply_background(rp_builder *b, rp_op op, const rp_value *total,
                                  rp_value *background) {
  rp_value *x = rp_new_value(total), *is_needless = changes_nothing(b, op, total, background);
  uint64_t bits;
  if (rp_splat_bits(is_needless, &bits) && bits) return x;
  rp_open_region(b, NULL, 0);
  rp_value *swept = rp_build_binary(b, op, x, rp_build_splat(b, background, x->type.shape));
  return end_unless(b, is_needless, swept, x);
}

static rp_value *accumulate(rp_builder *b, const rp_node *node, const rp_value *term) {
  const localizer *self = b->context;
  const rp_value *total = node->operands.at[total_position(self, node)];
  rp_patches patches = {0};
  rp_list_patches(b->arena, self->sparsity, term, &patches);
  rp_values parts = rp_read_parts(b, rp_new_value(total), patches);
  rp_value *x = apply_background(b, node->op, total, rp_build_background(b, self->sparsity, term));
  rp_values terms = rp_build_sparse_parts(b, self->sparsity, term, patches, &x);
  for (size_t i = 0; i < parts.count; i++)
    parts.at[i] = rp_build_binary(b, node->op, parts.at[i], terms.at[i]);
  return rp_build_reshape(b, rp_replace_parts(b, x, patches, parts), total->type.shape);
}

// Selections.

// How the two sides of a `select` descend from one tensor.
typedef struct {
  const rp_value *ancestor;
  rp_patches patches[2]; // The latest first.
  bool is_plain[2];      // The side is a chain of those patches, and so can be applied again.
  int64_t steps, cost;
} fork_of_values;

static fork_of_values find_fork(const localizer *self, const rp_node *select, int64_t most_steps) {
  fork_of_values fork = {.is_plain = {true, true}};
  const rp_value *sides[] = {select->operands.at[1], select->operands.at[2]};
  while (sides[0] != sides[1]) {
    size_t s = facts_of(self, sides[1])->depth > facts_of(self, sides[0])->depth;
    const value_facts *facts = facts_of(self, sides[s]);
    fork.steps += 1 + (int64_t)facts->patches.count;
    if (!facts->parent || fork.steps > most_steps) return fork;
    for (size_t i = 0; i < facts->patches.count; i++) {
      RP_PUSH(self->arena, fork.patches[s], facts->patches.at[i]);
      fork.cost = rp_saturating_add(fork.cost, rp_patch_cost(facts->patches.at[i]));
    }
    fork.is_plain[s] &= !facts->is_localized;
    sides[s] = facts->parent;
  }
  fork.ancestor = sides[0];
  return fork;
}

static void consider_selection(localizer *self, const rp_node *node) {
  const rp_value *result = node->results.at[0];
  if (!facts_of(self, node->operands.at[1])->parent &&
      !facts_of(self, node->operands.at[2])->parent)
    return;
  fork_of_values fork = find_fork(self, node, rp_min(self->budget, RP_MAX_PATCH_STEPS));
  self->budget -= fork.steps;
  rp_patches all = {0};
  for (size_t s = 0; s < 2; s++)
    for (size_t i = 0; i < fork.patches[s].count; i++)
      RP_PUSH(self->arena, all, fork.patches[s].at[i]);
  if (!fork.ancestor || !all.count || (!fork.is_plain[0] && !fork.is_plain[1]) ||
      !is_worth_it(self, result, fork.cost, 0))
    return;
  facts_of(self, result)->is_localized = true;
  set_parent(self, result, fork.ancestor, all);
}

// One side is computed in place as it stands, and read. If the other has patches too, the first is
// undone and they are applied in its place.
static rp_value *select_parts(rp_builder *b, const rp_node *node) {
  const localizer *self = b->context;
  fork_of_values fork = find_fork(self, node, RP_MAX_PATCH_STEPS);
  size_t second = fork.is_plain[1] && (!fork.is_plain[0] || fork.patches[0].count), first = !second;
  rp_patches all = facts_of(self, node->results.at[0])->patches, again = fork.patches[second];
  rp_value *original = rp_new_value(fork.ancestor), *x = rp_new_value(node->operands.at[1 + first]);
  rp_values parts[2];
  parts[first] = rp_read_parts(b, x, all);
  if (again.count) {
    x = rp_replace_parts(b, x, fork.patches[first],
                         rp_read_parts(b, original, fork.patches[first]));
    for (size_t i = again.count; i-- > 0;) x = rp_apply_patch(b, x, again.at[i]);
  }
  parts[second] = rp_read_parts(b, again.count ? x : original, all);
  rp_values chosen = rp_read_parts(b, rp_new_value(node->operands.at[0]), all);
  for (size_t i = 0; i < chosen.count; i++)
    chosen.at[i] = rp_build_select(b, chosen.at[i], parts[0].at[i], parts[1].at[i]);
  // A lone block was read straight from what was to be written, so that need not be.
  if (all.count == 1 && all.at[0]->op != RP_OP_SCATTER && all.at[0]->results.at[0]->uses == 1)
    x = original;
  return rp_build_reshape(b, rp_replace_parts(b, x, all, chosen), rp_result_type(node).shape);
}

// The pass.

static void consider(localizer *self, const rp_node *node, bool is_in_loop) {
  rp_note_sparsity(self->arena, self->sparsity, node);
  if (!is_in_loop || node->results.count != 1) return;
  const rp_value *result = node->results.at[0];
  if (rp_type_count(result->type) < LEAST_ELEMENTS || self->sparsity[result->id].is_sparse) return;
  if (rp_is_patch(node) && node->op != RP_OP_PAD) {
    rp_patches own = {0};
    RP_PUSH(self->arena, own, node);
    set_parent(self, result, node->operands.at[0], own);
  } else if (rp_reshaped_operand(self->arena, node)) {
    set_parent(self, result, node->operands.at[0], (rp_patches){0});
  } else if (node->op == RP_OP_SELECT) {
    consider_selection(self, node);
  } else if (has_identity(node->op, result->type.element)) {
    consider_accumulation(self, node);
  }
}

static void consider_region(localizer *self, const rp_region *region, bool is_in_loop) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; r < node->region_count && rp_is_control_flow(node); r++)
      consider_region(self, node->regions[r], is_in_loop || node->op == RP_OP_WHILE);
    consider(self, node, is_in_loop);
  }
}

static rp_value *holds_minus_zero(rp_builder *b, rp_value *x) {
  return rp_build_reduce(b, RP_OP_OR, has_bits(b, x, rp_identity_bits(RP_OP_ADD, x->type.element)),
                         truth(b, false), rp_dims_range(b->arena, 0, rp_rank(x)));
}

// An accumulator from outside may hold -0, which adding +0 has to change. The loop carries a flag
// for that, and its steps are dense until none is left: as a rule, for one step.
static bool copy_with_flags(rp_builder *b, const rp_node *loop, rp_value **results) {
  const localizer *self = b->context;
  rp_values old = loop->regions[1]->parameters;
  RP_LIST(size_t) flagged = {0};
  for (size_t i = 0; i < old.count; i++)
    if (facts_of(self, old.at[i])->needs_flag) RP_PUSH(b->arena, flagged, i);
  if (!flagged.count) return false;

  rp_values flags = rp_values_new(b->arena, flagged.count);
  for (size_t f = 0; f < flags.count; f++)
    flags.at[f] = holds_minus_zero(b, loop->operands.at[flagged.at[f]]);
  rp_values operands = rp_values_join(b->arena, loop->operands, flags);
  rp_type *types = rp_types_of(b->arena, operands);
  rp_values in = rp_open_region(b, types, operands.count)->parameters;
  rp_region *regions[2] = {rp_close_region(b, rp_inline_region(b, loop->regions[0], in))};

  in = rp_open_region(b, types, operands.count)->parameters;
  for (size_t f = 0; f < flags.count; f++)
    facts_of(self, old.at[flagged.at[f]])->flag = in.at[old.count + f];
  rp_values next = rp_inline_region(b, loop->regions[1], in);
  for (size_t f = 0; f < flags.count; f++) {
    rp_value *had_none = rp_build_unary(b, RP_OP_NOT, in.at[old.count + f]), *no = truth(b, false);
    rp_open_region(b, NULL, 0);
    flags.at[f] = end_unless(b, had_none, holds_minus_zero(b, next.at[flagged.at[f]]), no);
  }
  regions[1] = rp_close_region(b, rp_values_join(b->arena, next, flags));
  rp_node_spec spec = {RP_OP_WHILE, operands, NULL, types, operands.count, regions, 2};
  return rp_replace_with(rp_values_part(rp_build_node(b, &spec), 0, old.count), results);
}

static bool copy_with_sunk_ops(rp_builder *b, const rp_node *node, rp_value **results) {
  const localizer *self = b->context;
  size_t count = node->results.count;
  bool has_any = false;
  for (size_t i = 0; i < count; i++)
    has_any |= facts_of(self, node->results.at[i])->sunk_op != NULL;
  if (!has_any) return false;
  rp_region **regions = RP_NEW_ARRAY(b->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++) {
    rp_open_region(b, NULL, 0);
    rp_values returned = rp_inline_region(b, node->regions[r], (rp_values){0});
    for (size_t i = 0; i < count; i++) {
      const rp_node *op = facts_of(self, node->results.at[i])->sunk_op;
      const rp_value *term = node->regions[r]->results.at[i];
      if (op && self->sparsity[term->id].is_sparse) returned.at[i] = accumulate(b, op, term);
    }
    regions[r] = rp_close_region(b, returned);
  }
  rp_node_spec spec = {
      RP_OP_CASE, node->operands,    NULL, rp_types_of(b->arena, node->results), count,
      regions,    node->region_count};
  return rp_replace_with(rp_build_node(b, &spec), results);
}

static bool copy_localized(rp_builder *b, const rp_node *node, rp_value **results) {
  const localizer *self = b->context;
  if (node->op == RP_OP_WHILE) return copy_with_flags(b, node, results);
  if (node->op == RP_OP_CASE) return copy_with_sunk_ops(b, node, results);
  if (node->results.count != 1) return false;
  const value_facts *facts = facts_of(self, node->results.at[0]);
  if (!facts->is_localized && !facts->is_sunk) return false;
  const rp_node *old = rp_original(node);
  if (node->op == RP_OP_SELECT) {
    results[0] = select_parts(b, old);
  } else {
    const rp_value *term = old->operands.at[!total_position(self, old)];
    results[0] = facts->is_sunk ? rp_new_value(term) : accumulate(b, old, term);
  }
  return true;
}

void rp_localize_updates(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE)) return;
  rp_arena *arena = module->arena;
  localizer self = {arena, RP_NEW_ARRAY(arena, value_facts, module->value_count),
                    RP_NEW_ARRAY(arena, rp_sparsity, module->value_count),
                    rp_find_zero_signs(module),
                    FREE_STEPS + STEPS_PER_VALUE * (int64_t)module->value_count};
  for (size_t i = 0; i < module->functions.count; i++)
    consider_region(&self, module->functions.at[i]->body, false);
  if (self.has_any) rp_simplify_module(module, copy_localized, &self);
}
