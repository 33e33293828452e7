#include "opt/passes/patches.h"

#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

enum {
  WINDOW_COST = 16,   // Of finding and clamping one start.
  SCATTER_PASSES = 4, // A scatter's part is read and written several times.
  SEARCHED_NODES = 32 // Between an update and the slice that it is computed from.
};

bool rp_is_patch(const rp_node *node) {
  if (node->op == RP_OP_PAD) {
    for (size_t d = 0; d < node->attrs->pad.interior.count; d++)
      if (node->attrs->pad.interior.at[d]) return false;
    return true;
  }
  return node->op == RP_OP_DYNAMIC_UPDATE_SLICE ||
         (node->op == RP_OP_SCATTER && node->results.count == 1);
}

static rp_value *update_of(const rp_node *patch) {
  return patch->operands.at[patch->op == RP_OP_PAD ? 0 : patch->op == RP_OP_SCATTER ? 2 : 1];
}

int64_t rp_patch_cost(const rp_node *patch) {
  int64_t elements = rp_type_count(update_of(patch)->type);
  if (patch->op != RP_OP_SCATTER) return rp_saturating_add(elements, WINDOW_COST);
  int64_t indices = rp_type_count(patch->operands.at[1]->type);
  return rp_saturating_add(rp_saturating_multiply(elements, SCATTER_PASSES),
                           rp_saturating_multiply(indices, WINDOW_COST));
}

rp_value *rp_reshaped_operand(rp_arena *arena, const rp_node *node) {
  bool reshapes =
      node->op == RP_OP_RESHAPE ||
      (node->op == RP_OP_VIEW && rp_only_reshapes(arena, node->operands.at[0], node->attrs->view,
                                                  rp_result_type(node).shape));
  return reshapes ? node->operands.at[0] : NULL;
}

static rp_values starts_of(rp_builder *b, const rp_node *patch) {
  size_t rank = rp_rank(patch->results.at[0]);
  if (patch->op != RP_OP_PAD) return rp_renamed(b->arena, rp_values_part(patch->operands, 2, rank));
  rp_values starts = rp_values_new(b->arena, rank);
  for (size_t d = 0; d < rank; d++)
    starts.at[d] = rp_build_integer(b, rp_scalar_type(RP_I64), patch->attrs->pad.low.at[d]);
  return starts;
}

static rp_value *shaped_for(rp_builder *b, rp_value *x, const rp_node *patch) {
  return rp_build_reshape(b, x, rp_result_type(patch).shape);
}

static bool has_same_values(rp_value *const *a, rp_values b) {
  return memcmp(a, b.at, b.count * sizeof *a) == 0;
}

// A window that is out of bounds is clamped here, and dropped when it is written.
rp_value *rp_read_part(rp_builder *b, rp_value *x, const rp_node *patch) {
  x = shaped_for(b, x, patch);
  rp_type type = {x->type.element, update_of(patch)->type.shape};
  if (patch->op == RP_OP_SCATTER) {
    rp_attrs attrs = *patch->attrs;
    attrs.indexing.slice_sizes =
        rp_window_sizes(b->arena, &attrs.indexing, rp_rank(x), update_of(patch));
    return rp_build(b, RP_OP_GATHER, RP_VALUES(x, rp_new_value(patch->operands.at[1])), &attrs,
                    type);
  }
  rp_values starts = starts_of(b, patch);
  const rp_node *last = rp_made_by(x, RP_OP_DYNAMIC_UPDATE_SLICE);
  if (last && rp_type_equal(update_of(last)->type, type) &&
      has_same_values(last->operands.at + 2, starts))
    return update_of(last);
  return rp_build_dynamic_slice(b, x, starts, type.shape);
}

rp_values rp_read_parts(rp_builder *b, rp_value *x, rp_patches patches) {
  rp_values parts = rp_values_new(b->arena, patches.count);
  for (size_t i = 0; i < parts.count; i++) parts.at[i] = rp_read_part(b, x, patches.at[i]);
  return parts;
}

static rp_value *scatter(rp_builder *b, rp_value *x, const rp_node *patch, rp_value *updates,
                         rp_region *region) {
  rp_values operands = RP_VALUES(x, rp_new_value(patch->operands.at[1]), updates);
  rp_node_spec spec = {RP_OP_SCATTER, operands, patch->attrs, &x->type, 1, &region, 1};
  return rp_build_node(b, &spec).at[0];
}

static rp_value *write_part(rp_builder *b, rp_value *x, const rp_node *patch, rp_value *part) {
  x = shaped_for(b, x, patch);
  if (patch->op != RP_OP_SCATTER) return rp_build_dynamic_update(b, x, part, starts_of(b, patch));
  rp_type scalar = rp_scalar_type(x->type.element);
  rp_value *later = rp_open_region(b, (rp_type[]){scalar, scalar}, 2)->parameters.at[1];
  return scatter(b, x, patch, part, rp_close_region(b, RP_VALUES(later)));
}

rp_value *rp_replace_parts(rp_builder *b, rp_value *x, rp_patches patches, rp_values parts) {
  for (size_t i = 0; i < patches.count; i++) x = write_part(b, x, patches.at[i], parts.at[i]);
  return x;
}

rp_value *rp_fill_parts(rp_builder *b, rp_value *x, rp_patches patches, rp_value *scalar) {
  for (size_t i = 0; i < patches.count; i++)
    x = write_part(b, x, patches.at[i],
                   rp_build_splat(b, scalar, update_of(patches.at[i])->type.shape));
  return x;
}

// An update is often computed from what it replaces, as in x.at[i].add(y).
static bool is_replaced_part(const rp_value *value, const rp_node *update) {
  const rp_node *slice = rp_made_by(value, RP_OP_DYNAMIC_SLICE);
  return slice && slice->operands.at[0] == update->operands.at[0] &&
         rp_type_equal(value->type, update_of(update)->type) &&
         has_same_values(slice->operands.at + 1,
                         rp_values_part(update->operands, 2, rp_rank(value)));
}

static bool is_searched(const rp_value *value, int *fuel) {
  return value->node && --*fuel >= 0 &&
         (rp_op_is(value->node->op, RP_ELEMENTWISE) || value->node->op == RP_OP_VIEW);
}

static bool uses_replaced_part(const rp_value *value, const rp_node *update, int *fuel) {
  if (is_replaced_part(value, update)) return true;
  if (!is_searched(value, fuel)) return false;
  for (size_t k = 0; k < value->node->operands.count; k++)
    if (uses_replaced_part(value->node->operands.at[k], update, fuel)) return true;
  return false;
}

// `value` again, computed from `part`. What does not depend on that merges with its first copy.
static rp_value *recomputed(rp_builder *b, const rp_value *value, const rp_node *update,
                            rp_value *part, int *fuel) {
  if (is_replaced_part(value, update)) return part;
  if (!is_searched(value, fuel)) return rp_new_value(value);
  const rp_node *node = value->node;
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t k = 0; k < operands.count; k++)
    operands.at[k] = recomputed(b, node->operands.at[k], update, part, fuel);
  return rp_build(b, node->op, operands, node->attrs, value->type);
}

bool rp_patch_reads_part(const rp_node *patch) {
  if (patch->op != RP_OP_DYNAMIC_UPDATE_SLICE) return patch->op == RP_OP_SCATTER;
  return uses_replaced_part(update_of(patch), patch, &(int){SEARCHED_NODES});
}

rp_value *rp_apply_patch(rp_builder *b, rp_value *x, const rp_node *patch) {
  rp_value *update = rp_new_value(update_of(patch));
  if (patch->op == RP_OP_SCATTER)
    return scatter(b, shaped_for(b, x, patch), patch, update, rp_copy_region(b, patch->regions[0]));
  if (rp_patch_reads_part(patch))
    update =
        recomputed(b, update_of(patch), patch, rp_read_part(b, x, patch), &(int){SEARCHED_NODES});
  return write_part(b, x, patch, update);
}
