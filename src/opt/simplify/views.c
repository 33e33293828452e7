// Views and reshapes: every chain of them becomes as short as index arithmetic allows.
#include <stdlib.h>

#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

rp_value *rp_expand_to_view(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0];
  rp_dims shape = rp_result_type(node).shape;
  const rp_attrs *attrs = node->attrs;
  switch (node->op) {
  case RP_OP_BROADCAST: {
    rp_dims trailing = rp_dims_range(b->arena, (int64_t)attrs->dimensions.count, rp_rank(x));
    return rp_build_broadcast(b, x, trailing, shape);
  }
  case RP_OP_BROADCAST_IN_DIM: return rp_build_broadcast(b, x, attrs->dimensions, shape);
  case RP_OP_TRANSPOSE: return rp_build_transpose(b, x, attrs->permutation);
  default: break;
  }
  rp_view view = rp_identity_view(b->arena, shape.count);
  if (node->op == RP_OP_SLICE)
    return rp_build_view(
        b, x, (rp_view){view.source_dims, attrs->slice.strides, attrs->slice.starts}, shape);
  for (size_t i = 0; i < attrs->dimensions.count; i++) {
    int64_t d = attrs->dimensions.at[i];
    view.offsets.at[d] = shape.at[d] - 1;
    view.steps.at[d] = -1;
  }
  return rp_build_view(b, x, view, shape);
}

static bool changes_nothing(const rp_value *x, rp_view view, rp_dims shape) {
  if (!rp_dims_equal(x->type.shape, shape)) return false;
  for (size_t d = 0; d < shape.count; d++) {
    bool is_straight = view.source_dims.at[d] == (int64_t)d && view.steps.at[d] == 1;
    if (shape.at[d] != 1 && !is_straight) return false;
  }
  return true;
}

// A dimension that moves nothing has source -1 and step 1, so that equal views look equal.
static bool needs_canonical_form(rp_view view, rp_dims shape, size_t d) {
  bool is_still = shape.at[d] == 1 || view.source_dims.at[d] < 0 || view.steps.at[d] == 0;
  return is_still && (view.source_dims.at[d] != -1 || view.steps.at[d] != 1);
}

static rp_value *canonical_view(rp_builder *b, rp_value *x, rp_view view, rp_dims shape) {
  size_t d = 0;
  while (d < shape.count && !needs_canonical_form(view, shape, d)) d++;
  if (d == shape.count) return NULL;
  view.source_dims = rp_dims_copy(b->arena, view.source_dims);
  view.steps = rp_dims_copy(b->arena, view.steps);
  for (; d < shape.count; d++) {
    if (!needs_canonical_form(view, shape, d)) continue;
    view.source_dims.at[d] = -1;
    view.steps.at[d] = 1;
  }
  return rp_build_view(b, x, view, shape);
}

static rp_view repeating_view(rp_arena *arena, size_t rank, rp_dims offsets) {
  return (rp_view){rp_dims_filled(arena, rank, -1), rp_dims_filled(arena, rank, 1),
                   rp_dims_copy(arena, offsets)};
}

static rp_view compose(rp_arena *arena, rp_view inner, rp_view outer, rp_dims shape) {
  rp_view view = repeating_view(arena, shape.count, inner.offsets);
  for (size_t m = 0; m < inner.source_dims.count; m++)
    if (inner.source_dims.at[m] >= 0)
      view.offsets.at[inner.source_dims.at[m]] += inner.steps.at[m] * outer.offsets.at[m];
  for (size_t r = 0; r < shape.count; r++) {
    int64_t m = outer.source_dims.at[r];
    if (m < 0 || shape.at[r] == 1 || inner.source_dims.at[m] < 0) continue;
    view.source_dims.at[r] = inner.source_dims.at[m];
    view.steps.at[r] = inner.steps.at[m] * outer.steps.at[r];
  }
  return view;
}

// view(reshape(x)) => view(x), if no index carries from one dimension of x into the next.
static rp_value *view_through_reshape(rp_builder *b, const rp_node *reshape, rp_view outer,
                                      rp_dims shape) {
  rp_value *x = reshape->operands.at[0];
  rp_dims sizes = x->type.shape, strides = rp_dims_strides(b->arena, sizes);
  rp_dims outer_strides = rp_dims_strides(b->arena, rp_result_type(reshape).shape);
  rp_view view = repeating_view(b->arena, shape.count, sizes);

  int64_t offset = 0;
  for (size_t m = 0; m < outer_strides.count; m++)
    offset += outer.offsets.at[m] * outer_strides.at[m];
  for (size_t d = 0; d < sizes.count; d++)
    view.offsets.at[d] = offset / strides.at[d] % sizes.at[d];
  for (size_t r = 0; r < shape.count; r++) {
    if (outer.source_dims.at[r] < 0) continue;
    int64_t step = outer.steps.at[r] * outer_strides.at[outer.source_dims.at[r]], d = 0;
    while (strides.at[d] > llabs(step)) d++;
    if (step % strides.at[d]) return NULL;
    view.source_dims.at[r] = d;
    view.steps.at[r] = step / strides.at[d];
  }
  rp_box box = rp_view_box(b->arena, view, shape);
  for (size_t d = 0; d < sizes.count; d++)
    if (box.first.at[d] < 0 || box.last.at[d] >= sizes.at[d]) return NULL;
  return rp_build_view(b, x, view, shape);
}

bool rp_only_reshapes(rp_arena *arena, const rp_value *x, rp_view view, rp_dims shape) {
  if (rp_dims_product(shape) != rp_type_count(x->type)) return false;
  rp_dims from = rp_dims_strides(arena, x->type.shape), to = rp_dims_strides(arena, shape);
  for (size_t r = 0; r < shape.count; r++) {
    int64_t source = view.source_dims.at[r];
    if (shape.at[r] != 1 && (source < 0 || view.steps.at[r] * from.at[source] != to.at[r]))
      return false;
  }
  return true;
}

rp_value *rp_simplify_view(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0];
  rp_view view = node->attrs->view;
  rp_dims shape = rp_result_type(node).shape;
  if (changes_nothing(x, view, shape)) return x;
  if (rp_made_by(x, RP_OP_VIEW))
    return rp_build_view(b, rp_view_base(x), compose(b->arena, x->node->attrs->view, view, shape),
                         shape);
  rp_value *canonical = canonical_view(b, x, view, shape);
  if (canonical || !x->node || !rp_may_look_deeper(b)) return canonical;
  if (x->node->op == RP_OP_RESHAPE) return view_through_reshape(b, x->node, view, shape);
  if (x->node->op == RP_OP_IOTA || x->node->op == RP_OP_CONSTANT)
    return rp_fold_before_broadcast(b, node);
  return rp_view_part(b, x, view, shape);
}

// Consecutive dimensions of a view that advance as one.
typedef struct {
  int64_t source, step, size;
} run;

// Takes the last run of the dimensions below `*end`.
static run take_run(rp_view view, rp_dims shape, size_t *end) {
  run taken = {-1, 1, 1};
  for (; *end > 0; --*end) {
    size_t d = *end - 1;
    if (shape.at[d] == 1) continue;
    int64_t source = view.source_dims.at[d], step = view.steps.at[d];
    if (taken.size == 1) taken = (run){source, step, 1};
    else if (source != taken.source || (source >= 0 && step != taken.step * taken.size)) break;
    taken.size *= shape.at[d];
  }
  return taken;
}

// Gives `view` another shape, if each new dimension lies within one of its runs.
static bool split_runs(rp_arena *arena, rp_view view, rp_dims from, rp_dims to, rp_view *split) {
  *split = repeating_view(arena, to.count, view.offsets);
  size_t end = from.count;
  run rest = {-1, 1, 1};
  for (size_t r = to.count; r-- > 0;) {
    if (to.at[r] == 1) continue;
    if (rest.size == 1) rest = take_run(view, from, &end);
    if (rest.size % to.at[r]) return false;
    split->source_dims.at[r] = rest.source;
    split->steps.at[r] = rest.step;
    rest.step *= to.at[r];
    rest.size /= to.at[r];
  }
  return true;
}

rp_value *rp_simplify_reshape(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *base = rp_view_base(x);
  rp_dims shape = rp_result_type(node).shape;
  if (rp_made_by(x, RP_OP_RESHAPE)) return rp_build_reshape(b, x->node->operands.at[0], shape);
  if (rp_made_by(x, RP_OP_CONSTANT))
    return rp_build(b, RP_OP_CONSTANT, (rp_values){0}, x->node->attrs, rp_result_type(node));
  rp_view view = base == x ? rp_identity_view(b->arena, rp_rank(x)) : x->node->attrs->view, split;
  if (base != x && rp_only_reshapes(b->arena, base, view, x->type.shape))
    return rp_build_reshape(b, base, shape);
  if (!split_runs(b->arena, view, x->type.shape, shape, &split)) return NULL;
  return rp_build_view(b, base, split, shape);
}
