// Concatenates, pads, dynamic slices and dynamic updates, and views that read one part of them.
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

enum {
  // Each view of a concatenate searches its parts.
  SEARCHED_PARTS = 1024,
  FLATTENED_PARTS = 256,
  // Reading around an update keeps the old tensor alive, so that the update has to copy it.
  COPIED_ELEMENTS = 64,
};

typedef enum { INSIDE, OUTSIDE, ACROSS } overlap;

// How `box` lies to a block of `sizes` that starts at `starts`.
static overlap overlap_with(rp_box box, rp_dims starts, rp_dims sizes) {
  overlap found = INSIDE;
  for (size_t d = 0; d < starts.count; d++) {
    int64_t first = box.first.at[d] - starts.at[d], last = box.last.at[d] - starts.at[d];
    if (last < 0 || first >= sizes.at[d]) return OUTSIDE;
    if (first < 0 || last >= sizes.at[d]) found = ACROSS;
  }
  return found;
}

static rp_value *view_of_block(rp_builder *b, rp_value *block, rp_dims starts, rp_view view,
                               rp_dims shape) {
  view.offsets = rp_dims_copy(b->arena, view.offsets);
  for (size_t d = 0; d < starts.count; d++) view.offsets.at[d] -= starts.at[d];
  return rp_build_view(b, block, view, shape);
}

static rp_value *view_of_concatenate(rp_builder *b, const rp_node *node, rp_view view,
                                     rp_dims shape) {
  if (node->operands.count > SEARCHED_PARTS) return NULL;
  rp_box box = rp_view_box(b->arena, view, shape);
  int64_t d = node->attrs->dimension;
  rp_dims starts = rp_dims_new(b->arena, view.offsets.count);
  rp_value *const *part = node->operands.at;
  for (; starts.at[d] + (*part)->type.shape.at[d] <= box.first.at[d]; part++)
    starts.at[d] += (*part)->type.shape.at[d];
  if (overlap_with(box, starts, (*part)->type.shape) != INSIDE) return NULL;
  return view_of_block(b, *part, starts, view, shape);
}

static bool has_nonzero(rp_dims dims) {
  for (size_t d = 0; d < dims.count; d++)
    if (dims.at[d]) return true;
  return false;
}

static rp_value *view_of_pad(rp_builder *b, const rp_node *pad, rp_view view, rp_dims shape) {
  if (has_nonzero(pad->attrs->pad.interior)) return NULL;
  rp_value *x = pad->operands.at[0];
  rp_dims low = pad->attrs->pad.low;
  switch (overlap_with(rp_view_box(b->arena, view, shape), low, x->type.shape)) {
  case INSIDE: return view_of_block(b, x, low, view, shape);
  case OUTSIDE: return rp_build_splat(b, pad->operands.at[1], shape);
  default: return NULL;
  }
}

// Where a block of `sizes` starts in `x` after clamping, if that is known.
static bool known_starts(rp_arena *arena, const rp_value *x, rp_dims sizes,
                         rp_value *const *indices, rp_dims *starts) {
  *starts = rp_dims_new(arena, sizes.count);
  for (size_t d = 0; d < sizes.count; d++) {
    uint64_t bits, room = (uint64_t)(x->type.shape.at[d] - sizes.at[d]);
    if (!room) continue;
    if (!rp_splat_bits(indices[d], &bits)) return false;
    rp_element element = indices[d]->type.element;
    if (rp_is_signed(element) && rp_integer_from_bits(element, bits) < 0) continue;
    starts->at[d] = (int64_t)(bits < room ? bits : room);
  }
  return true;
}

static rp_value *view_of_update(rp_builder *b, const rp_node *node, rp_view view, rp_dims shape) {
  rp_value *x = node->operands.at[0], *update = node->operands.at[1];
  rp_dims starts;
  if (rp_type_count(x->type) > COPIED_ELEMENTS ||
      !known_starts(b->arena, x, update->type.shape, node->operands.at + 2, &starts))
    return NULL;
  switch (overlap_with(rp_view_box(b->arena, view, shape), starts, update->type.shape)) {
  case INSIDE: return view_of_block(b, update, starts, view, shape);
  case OUTSIDE: return rp_build_view(b, x, view, shape);
  default: return NULL;
  }
}

// A view that reads only one operand of the node that makes `x` is a view of that operand.
rp_value *rp_view_part(rp_builder *b, rp_value *x, rp_view view, rp_dims shape) {
  switch (x->node->op) {
  case RP_OP_CONCATENATE: return view_of_concatenate(b, x->node, view, shape);
  case RP_OP_PAD: return view_of_pad(b, x->node, view, shape);
  case RP_OP_DYNAMIC_UPDATE_SLICE: return view_of_update(b, x->node, view, shape);
  default: return NULL;
  }
}

// The one view that reads `first` and then `second` along `dimension`, or null.
static rp_value *join_views(rp_builder *b, rp_value *first, rp_value *second, int64_t dimension) {
  rp_value *base = rp_view_base(first);
  if (base == first || base == second || base != rp_view_base(second)) return NULL;
  rp_view view = first->node->attrs->view, next = second->node->attrs->view;
  rp_dims shape = rp_dims_copy(b->arena, first->type.shape);
  for (size_t r = 0; r < shape.count; r++)
    if ((int64_t)r != dimension &&
        (view.source_dims.at[r] != next.source_dims.at[r] || view.steps.at[r] != next.steps.at[r]))
      return NULL;

  // The offsets say how the joined view has to move. Each part must agree, if it moves at all.
  int64_t source = -1, step = 1, size = shape.at[dimension];
  for (size_t d = 0; d < view.offsets.count; d++) {
    int64_t distance = next.offsets.at[d] - view.offsets.at[d];
    if (!distance) continue;
    if (source >= 0 || distance != size) return NULL;
    source = (int64_t)d;
  }
  rp_value *parts[] = {first, second};
  for (size_t i = 0; i < RP_COUNT_OF(parts); i++) {
    rp_view part = parts[i]->node->attrs->view;
    bool agrees = part.source_dims.at[dimension] == source && part.steps.at[dimension] == step;
    if (parts[i]->type.shape.at[dimension] != 1 && !agrees) return NULL;
  }
  view.source_dims = rp_dims_copy(b->arena, view.source_dims);
  view.source_dims.at[dimension] = source;
  shape.at[dimension] += second->type.shape.at[dimension];
  return rp_build_view(b, base, view, shape);
}

// JAX joins many arrays in a tree, whose every level would copy them all. A chain is left alone, as
// its links tend to have other readers.
static rp_value *flatten_tree(rp_builder *b, const rp_node *node) {
  RP_LIST(rp_value *) leaves = {0};
  size_t branches = 0;
  for (size_t i = 0; i < node->operands.count; i++) {
    const rp_node *inner = rp_made_by(node->operands.at[i], RP_OP_CONCATENATE);
    bool is_branch = inner && inner->attrs->dimension == node->attrs->dimension;
    if (!is_branch && i + 1 < node->operands.count) return NULL;
    rp_values parts = is_branch ? inner->operands : rp_values_part(node->operands, i, 1);
    if (leaves.count + parts.count > FLATTENED_PARTS) return NULL;
    for (size_t k = 0; k < parts.count; k++) RP_PUSH(b->arena, leaves, parts.at[k]);
    branches += is_branch;
  }
  return branches > 1
             ? rp_build_concatenate(b, (rp_values){leaves.at, leaves.count}, node->attrs->dimension)
             : NULL;
}

rp_value *rp_simplify_concatenate(rp_builder *b, const rp_node *node) {
  rp_value *flat = flatten_tree(b, node);
  if (flat) return flat;
  int64_t dimension = node->attrs->dimension;
  rp_values parts = {rp_values_new(b->arena, node->operands.count).at, 0};
  for (size_t i = 0; i < node->operands.count; i++) {
    rp_value *part = node->operands.at[i];
    if (rp_is_empty(part)) continue;
    rp_value *joined =
        parts.count ? join_views(b, parts.at[parts.count - 1], part, dimension) : NULL;
    if (joined) parts.at[parts.count - 1] = joined;
    else parts.at[parts.count++] = part;
  }
  if (parts.count == 1) return parts.at[0];
  return parts.count < node->operands.count ? rp_build_concatenate(b, parts, dimension) : NULL;
}

// Moves negative padding into a slice of the operand, and drops interior padding that has no place.
static rp_value *crop_first(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *padding = node->operands.at[1];
  rp_dims low = rp_dims_copy(b->arena, node->attrs->pad.low);
  rp_dims high = rp_dims_copy(b->arena, node->attrs->pad.high);
  rp_dims interior = rp_dims_copy(b->arena, node->attrs->pad.interior);
  rp_dims kept = rp_dims_copy(b->arena, x->type.shape);
  rp_view view = rp_identity_view(b->arena, kept.count);
  bool has_changed = false;
  for (size_t d = 0; d < kept.count; d++) {
    has_changed |= low.at[d] < 0 || high.at[d] < 0 || (kept.at[d] == 1 && interior.at[d]);
    int64_t pitch = interior.at[d] + 1;
    int64_t before = low.at[d] < 0 ? rp_ceil_div(-low.at[d], pitch) : 0;
    int64_t after = high.at[d] < 0 ? rp_ceil_div(-high.at[d], pitch) : 0;
    if (before >= kept.at[d] - after) return rp_build_splat(b, padding, rp_result_type(node).shape);
    view.offsets.at[d] = before;
    kept.at[d] -= before + after;
    low.at[d] += before * pitch;
    high.at[d] += after * pitch;
    if (kept.at[d] == 1) interior.at[d] = 0;
  }
  if (!has_changed) return NULL;
  return rp_build_pad(b, rp_build_view(b, x, view, kept), padding, low, high, interior);
}

rp_value *rp_simplify_pad(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *padding = node->operands.at[1];
  rp_dims shape = rp_result_type(node).shape;
  if (shape.count && (rp_is_empty(x) || rp_splat_source(x) == padding))
    return rp_build_splat(b, padding, shape);
  rp_value *cropped = crop_first(b, node);
  return cropped ? cropped : rp_dims_equal(x->type.shape, shape) ? x : NULL;
}

rp_value *rp_simplify_dynamic_slice(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *element = rp_splat_source(x);
  rp_dims shape = rp_result_type(node).shape;
  if (element) return rp_build_splat(b, element, shape);
  rp_view view = rp_identity_view(b->arena, shape.count);
  if (!known_starts(b->arena, x, shape, node->operands.at + 1, &view.offsets)) return NULL;
  return rp_build_view(b, x, view, shape);
}

// update(splat, y) => pad(y), which fuses into its readers. A small update is faster as a fill.
static rp_value *update_as_pad(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *update = node->operands.at[1];
  rp_dims low, high = rp_dims_copy(b->arena, x->type.shape);
  if (!rp_splat_source(x) || rp_type_count(update->type) <= rp_type_count(x->type) / 2 ||
      !known_starts(b->arena, x, update->type.shape, node->operands.at + 2, &low))
    return NULL;
  for (size_t d = 0; d < high.count; d++) high.at[d] -= low.at[d] + update->type.shape.at[d];
  return rp_build_pad(b, update, rp_splat_source(x), low, high, rp_dims_new(b->arena, low.count));
}

// update(x, column) => select(iota == start, column, x), for many rows of at most a cache line. The
// update would touch every line as well, with a store for each row, and could fuse with nothing.
static rp_value *update_as_select(rp_builder *b, const rp_node *node) {
  enum { LINE_BYTES = 64, FEWEST_ROWS = 4096 };
  rp_value *x = node->operands.at[0], *column = node->operands.at[1];
  rp_dims shape = x->type.shape;
  size_t last = shape.count - 1;
  const rp_value *start = node->operands.at[2 + last];
  int64_t length = shape.at[last], rows = rp_type_count(column->type);
  uint64_t bits;
  if (column->type.shape.at[last] != 1 || rows < FEWEST_ROWS ||
      rows != rp_type_count(x->type) / length ||
      length * rp_element_bytes(x->type.element) > LINE_BYTES || !rp_splat_bits(start, &bits) ||
      (uint64_t)rp_integer_from_bits(start->type.element, bits) >= (uint64_t)length)
    return NULL;
  rp_type index = {RP_I32, shape};
  rp_value *is_column = rp_build_compare(b, RP_EQ, rp_build_iota(b, index, (int64_t)last),
                                         rp_build_integer(b, index, (int64_t)bits));
  rp_dims outer = rp_dims_range(b->arena, 0, last);
  return rp_build_select(
      b, is_column, rp_build_broadcast(b, rp_build_keeping(b, column, outer), outer, shape), x);
}

rp_value *rp_simplify_dynamic_update(rp_builder *b, const rp_node *node) {
  rp_value *x = node->operands.at[0], *update = node->operands.at[1];
  if (rp_dims_equal(x->type.shape, update->type.shape)) return update;
  bool is_same_splat = rp_splat_source(x) && rp_splat_source(x) == rp_splat_source(update);
  if (rp_is_empty(update) || is_same_splat) return x;
  rp_value *pad = update_as_pad(b, node);
  return pad ? pad : update_as_select(b, node);
}
