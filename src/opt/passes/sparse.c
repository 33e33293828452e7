#include "opt/passes/sparse.h"

#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

// The sparse operand that a patch or a reshape passes on. That of a pad is a scalar.
static const rp_value *underlying(const rp_node *node) {
  return node->operands.at[node->op == RP_OP_PAD];
}

// The positions of an element-wise op's operands with the most patches, and of the other that has
// any, or -1. The second is computed while the first is set aside.
typedef struct {
  int major, minor;
} roles;

static roles roles_in(const rp_sparsity *all, const rp_node *node) {
  roles found = {-1, -1};
  for (int k = 0; k < (int)node->operands.count; k++) {
    int64_t patches = all[node->operands.at[k]->id].patches;
    if (!patches) continue;
    if (found.major < 0 || patches > all[node->operands.at[found.major]->id].patches)
      found = (roles){k, found.major};
    else found.minor = k;
  }
  return found;
}

// Adding +0 changes only a -0, and an earlier such addition has left none outside its own patches.
// So a long sum does not go over all its earlier terms again for each new one.
static const rp_value *changed_by_background(const rp_sparsity *all, const rp_node *node) {
  roles outer = roles_in(all, node);
  const rp_value *major = node->operands.at[outer.major];
  if (node->op != RP_OP_ADD || !all[node->operands.at[!outer.major]->id].is_zero) return major;
  const rp_node *sum = rp_made_by(major, RP_OP_ADD);
  const rp_value *last_term = sum ? sum->operands.at[!roles_in(all, sum).major] : NULL;
  return last_term && all[last_term->id].is_zero ? last_term : major;
}

static rp_sparsity of_elementwise(const rp_sparsity *all, const rp_node *node) {
  rp_value *const *in = node->operands.at;
  bool selects = node->op == RP_OP_SELECT;
  rp_sparsity sum = {true, selects || node->op == RP_OP_ADD, .steps = 1};
  for (size_t k = 0, patched = 0; k < node->operands.count; k++) {
    rp_sparsity operand = all[in[k]->id];
    bool is_test = selects && k == 0;
    // Any mask may choose between two backgrounds of zero.
    if (is_test && !operand.patches && all[in[1]->id].is_zero && all[in[2]->id].is_zero) continue;
    bool fits_canvas = in[k]->type.element == rp_result_type(node).element && !is_test;
    if (!operand.is_sparse || (operand.patches && (!fits_canvas || ++patched > 2)))
      return (rp_sparsity){0};
    sum.is_zero &= operand.is_zero;
    sum.patches += operand.patches;
    sum.steps += operand.steps;
    sum.cost = rp_saturating_add(sum.cost, operand.cost);
  }
  if (!sum.patches) return (rp_sparsity){0};
  roles operands = roles_in(all, node);
  sum.steps += all[changed_by_background(all, node)->id].patches;
  if (operands.minor >= 0) sum.steps += all[in[operands.minor]->id].patches;
  return sum;
}

static bool is_uniform(const rp_value *x) {
  for (size_t d = 0; d < rp_rank(x); d++)
    if (!rp_repeats_along(x, d)) return false;
  return true;
}

void rp_note_sparsity(rp_arena *arena, rp_sparsity *all, const rp_node *node) {
  if (node->results.count != 1 || rp_is_empty(node->results.at[0])) return;
  rp_value *x = node->results.at[0];
  rp_sparsity found = {0};
  uint64_t bits;
  if (is_uniform(x)) {
    found = (rp_sparsity){true, rp_splat_bits(x, &bits) && !bits};
  } else if (rp_is_patch(node)) {
    found = all[underlying(node)->id];
    found.is_sparse |= node->op == RP_OP_PAD;
    found.patches++;
    found.steps++;
    found.cost = rp_saturating_add(found.cost, rp_patch_cost(node));
  } else if (rp_op_is(node->op, RP_ELEMENTWISE)) {
    found = of_elementwise(all, node);
  } else if (node->operands.count && all[node->operands.at[0]->id].patches &&
             rp_reshaped_operand(arena, node)) {
    found = all[underlying(node)->id];
    found.steps++;
  }
  if (found.is_sparse && found.steps <= RP_MAX_PATCH_STEPS) all[x->id] = found;
}

void rp_list_patches(rp_arena *arena, const rp_sparsity *all, const rp_value *x, rp_patches *list) {
  if (!all[x->id].patches) return;
  if (rp_op_is(x->node->op, RP_ELEMENTWISE)) {
    for (size_t k = 0; k < x->node->operands.count; k++)
      rp_list_patches(arena, all, x->node->operands.at[k], list);
    return;
  }
  rp_list_patches(arena, all, underlying(x->node), list);
  if (rp_is_patch(x->node)) RP_PUSH(arena, *list, x->node);
}

rp_value *rp_build_background(rp_builder *b, const rp_sparsity *all, const rp_value *x) {
  rp_type scalar = rp_scalar_type(x->type.element);
  if (all[x->id].is_zero) return rp_build_bits(b, scalar, 0);
  if (!all[x->id].patches) return rp_build_keeping(b, rp_new_value(x), (rp_dims){0});
  const rp_node *node = x->node;
  if (!rp_op_is(node->op, RP_ELEMENTWISE)) return rp_build_background(b, all, underlying(node));
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t k = 0; k < operands.count; k++)
    operands.at[k] = rp_build_background(b, all, node->operands.at[k]);
  return rp_build(b, node->op, operands, node->attrs, scalar);
}

// Applies an element-wise op within each of `patches`. `known` has the parts of some operands, by
// position. The others are their backgrounds there, or are masks.
static rp_values apply_to_parts(rp_builder *b, const rp_sparsity *all, const rp_node *node,
                                rp_patches patches, const rp_values *known) {
  rp_values results = rp_values_new(b->arena, patches.count);
  for (size_t i = 0; i < patches.count; i++) {
    rp_type type = known[roles_in(all, node).major].at[i]->type;
    rp_values operands = rp_values_new(b->arena, node->operands.count);
    for (size_t k = 0; k < operands.count; k++) {
      const rp_value *old = node->operands.at[k];
      if (known[k].count) operands.at[k] = known[k].at[i];
      else if (!all[old->id].is_sparse)
        operands.at[k] = rp_read_part(b, rp_new_value(old), patches.at[i]);
      else operands.at[k] = rp_build_splat(b, rp_build_background(b, all, old), type.shape);
    }
    results.at[i] = rp_build(b, node->op, operands, node->attrs, type);
  }
  return results;
}

static rp_value *paint(rp_builder *b, const rp_sparsity *all, const rp_value *x, rp_value *canvas);

static rp_value *paint_elementwise(rp_builder *b, const rp_sparsity *all, const rp_node *node,
                                   rp_value *canvas) {
  roles operands = roles_in(all, node);
  const rp_value *major = node->operands.at[operands.major];
  const rp_value *minor = operands.minor < 0 ? NULL : node->operands.at[operands.minor];
  rp_patches alone = {0}, shared = {0};
  rp_list_patches(b->arena, all, changed_by_background(all, node), &alone);
  if (minor) rp_list_patches(b->arena, all, minor, &shared);
  canvas = rp_fill_parts(b, canvas, shared, rp_build_background(b, all, major));
  canvas = paint(b, all, major, canvas);

  rp_values in_alone[3] = {0}, in_shared[3] = {0};
  in_alone[operands.major] = rp_read_parts(b, canvas, alone);
  in_shared[operands.major] = rp_read_parts(b, canvas, shared);
  if (minor) in_shared[operands.minor] = rp_build_sparse_parts(b, all, minor, shared, &canvas);
  canvas = rp_replace_parts(b, canvas, alone, apply_to_parts(b, all, node, alone, in_alone));
  return rp_replace_parts(b, canvas, shared, apply_to_parts(b, all, node, shared, in_shared));
}

// Makes `canvas` equal `x` within the patches of `x`, and leaves the rest of it alone.
static rp_value *paint(rp_builder *b, const rp_sparsity *all, const rp_value *x, rp_value *canvas) {
  if (!all[x->id].patches) return canvas;
  const rp_node *node = x->node;
  if (rp_op_is(node->op, RP_ELEMENTWISE)) return paint_elementwise(b, all, node, canvas);
  if (!rp_is_patch(node)) return paint(b, all, underlying(node), canvas);
  if (rp_patch_reads_part(node))
    canvas = rp_fill_parts(b, canvas, (rp_patches){&node, 1}, rp_build_background(b, all, x));
  return rp_apply_patch(b, paint(b, all, underlying(node), canvas), node);
}

rp_values rp_build_sparse_parts(rp_builder *b, const rp_sparsity *all, const rp_value *x,
                                rp_patches patches, rp_value **canvas) {
  rp_value *painted = paint(b, all, x, *canvas);
  rp_values parts = rp_read_parts(b, painted, patches);
  // A lone block is read straight from what was to be written, so nothing need be.
  if (patches.count > 1 || (patches.count && patches.at[0]->op == RP_OP_SCATTER)) *canvas = painted;
  return parts;
}
