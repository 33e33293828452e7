// A loop stores only the items of a stack that are read afterwards, as in `samples[burn_in::10]`.
//
// Every iteration still writes its item, to the place of the next one that is kept, so the body
// needs no branch. The iterations after the last kept one write to a spare place.
#include "ir/stacks.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

// For a loop's result. It keeps `count` items, `step` apart from `first` on.
typedef struct {
  int64_t first, step, count;
  size_t dim;
  rp_value *thinned;
} kept_items;

typedef struct {
  kept_items *kept;
  bool has_work;
} thinner;

// The iterations of such a loop can run in parallel, which shared places would prevent.
static bool carries_only_stacks(const rp_node *loop) {
  size_t stacks = 0;
  for (size_t k = 0; k < loop->results.count; k++) stacks += !!rp_unread_stack_of(loop, k).item;
  return stacks + 1 == loop->results.count;
}

static void examine_view(const rp_node *node, void *context) {
  thinner *self = context;
  const rp_value *all = node->op == RP_OP_VIEW ? node->operands.at[0] : NULL;
  if (!all || all->uses != 1 || !rp_made_by(all, RP_OP_WHILE)) return;
  rp_stack stack = rp_unread_stack_of(all->node, all->index);
  if (!stack.item || stack.is_reversed) return;

  const rp_view *view = &node->attrs->view;
  kept_items kept = {view->offsets.at[stack.dim], 1, 1, stack.dim};
  for (size_t r = 0; r < view->source_dims.count; r++) {
    if (view->source_dims.at[r] != (int64_t)stack.dim) continue;
    if (kept.count > 1 || view->steps.at[r] < 1) return;
    kept.step = view->steps.at[r];
    kept.count = rp_result_type(node).shape.at[r];
  }
  if (kept.count >= all->type.shape.at[stack.dim] / 2 || carries_only_stacks(all->node)) return;
  self->kept[all->id] = kept;
  self->has_work = true;
}

// An update clamps its start, which takes care of the iterations before the first kept item.
static rp_value *write_item(rp_builder *b, const kept_items *kept, rp_value *stack, rp_value *item,
                            rp_value *counter) {
  rp_type index = rp_scalar_type(RP_I64);
  rp_value *rounded_up = rp_build_binary(b, RP_OP_ADD, rp_build_convert(b, counter, RP_I64),
                                         rp_build_integer(b, index, kept->step - 1 - kept->first));
  rp_values starts = rp_values_new(b->arena, rp_rank(stack));
  for (size_t d = 0; d < starts.count; d++) starts.at[d] = rp_build_integer(b, index, 0);
  starts.at[kept->dim] =
      rp_build_binary(b, RP_OP_DIVIDE, rounded_up, rp_build_integer(b, index, kept->step));
  return rp_build_dynamic_update(b, stack, item, starts);
}

// The old body updates the initial stack in place of the carried one, and that update is dead.
static bool copy_loop(rp_builder *b, const rp_node *loop, rp_value **results) {
  rp_arena *arena = b->arena;
  kept_items *all = ((thinner *)b->context)->kept;
  size_t count = loop->results.count;
  rp_values operands = rp_values_join(arena, loop->operands, (rp_values){0});
  rp_dims slots = {rp_dims_new(arena, count).at, 0};
  for (size_t k = 0; k < count; k++) {
    const kept_items *kept = &all[loop->results.at[k]->id];
    if (!kept->count) continue;
    rp_type type = operands.at[k]->type;
    type.shape = rp_dims_copy(arena, type.shape);
    type.shape.at[kept->dim] = kept->count + 1;
    operands.at[k] = rp_build_bits(b, type, 0);
    slots.at[slots.count++] = (int64_t)k;
  }
  if (!slots.count) return false;

  const rp_node *old = rp_original(loop);
  rp_type *types = rp_types_of(arena, operands);
  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) {
    rp_values in = rp_open_region(b, types, count)->parameters;
    rp_values arguments = rp_values_join(arena, in, (rp_values){0});
    for (size_t i = 0; i < slots.count; i++)
      arguments.at[slots.at[i]] = loop->operands.at[slots.at[i]];
    rp_values next = rp_inline_region(b, loop->regions[r], arguments);
    for (size_t i = 0; r == 1 && i < slots.count; i++) {
      size_t k = (size_t)slots.at[i];
      rp_value *item = rp_renamed(arena, RP_VALUES(rp_stack_of(old, k).item)).at[0];
      next.at[k] = write_item(b, &all[loop->results.at[k]->id], in.at[k], item,
                              in.at[rp_plain_counter(old)]);
    }
    regions[r] = rp_close_region(b, next);
  }
  rp_build_into(b, &(rp_node_spec){RP_OP_WHILE, operands, loop->attrs, types, count, regions, 2},
                results);
  for (size_t i = 0; i < slots.count; i++) {
    size_t k = (size_t)slots.at[i];
    all[loop->results.at[k]->id].thinned = results[k];
    results[k] = loop->operands.at[k]; // Its only reader takes the thinned one instead.
  }
  return true;
}

static bool copy_thinned(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op == RP_OP_WHILE) return copy_loop(b, node, results);
  if (node->op != RP_OP_VIEW) return false;
  const kept_items *kept = &((thinner *)b->context)->kept[rp_original(node)->operands.at[0]->id];
  if (!kept->count) return false;
  rp_view view = node->attrs->view;
  view.steps = rp_dims_copy(b->arena, view.steps);
  view.offsets = rp_dims_copy(b->arena, view.offsets);
  view.offsets.at[kept->dim] = 0;
  for (size_t r = 0; r < view.steps.count; r++)
    if (view.source_dims.at[r] == (int64_t)kept->dim) view.steps.at[r] = 1;
  results[0] = rp_build_view(b, kept->thinned, view, rp_result_type(node).shape);
  return true;
}

void rp_thin_stacks(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE)) return;
  thinner self = {RP_NEW_ARRAY(module->arena, kept_items, module->value_count)};
  rp_visit_module(module, examine_view, &self);
  if (self.has_work) rp_simplify_module(module, copy_thinned, &self);
}
