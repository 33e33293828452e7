// Shrinks shapes: every dimension of one size gets a smaller one, and the rest follows from that.
#include "cli/shrink.h"
#include "cli/tensors.h"
#include "cli/tiles.h"
#include "ir/verify.h"
#include "ir/visit.h"

typedef struct {
  rp_arena *arena;
  RP_LIST(int64_t) sizes; // Descending.
} census;

static void note_sizes(census *c, rp_values values) {
  for (size_t i = 0; i < values.count; i++)
    for (size_t d = 0; d < rp_rank(values.at[i]); d++) {
      int64_t size = values.at[i]->type.shape.at[d];
      if (size < 2 || rp_dims_has((rp_dims){c->sizes.at, c->sizes.count}, size)) continue;
      RP_PUSH(c->arena, c->sizes, size);
      size_t at = c->sizes.count - 1;
      for (; at && c->sizes.at[at - 1] < size; at--) c->sizes.at[at] = c->sizes.at[at - 1];
      c->sizes.at[at] = size;
    }
}

static void note_node(const rp_node *node, void *c) { note_sizes(c, node->results); }

static census take_census(const rp_module *module) {
  census c = {module->arena};
  note_sizes(&c, module->main->body->parameters);
  rp_visit_module(module, note_node, &c);
  return c;
}

// To 1, or by a half, an eighth or one; each keeps either end of the data.
enum { STEPS = 4, CHOICES = 2 * STEPS };

size_t rp_count_resizings(const rp_module *module) {
  return CHOICES * take_census(module).sizes.count;
}

typedef struct {
  rp_arena *arena;
  int64_t from, to;
  bool keeps_end;
} resizing;

static rp_dims resized(const resizing *r, rp_dims dims) {
  dims = rp_dims_copy(r->arena, dims);
  for (size_t d = 0; d < dims.count; d++)
    if (dims.at[d] == r->from) dims.at[d] = r->to;
  return dims;
}

static void resize_values(const resizing *r, rp_values values) {
  for (size_t i = 0; i < values.count; i++)
    values.at[i]->type.shape = resized(r, values.at[i]->type.shape);
}

static void limit_to(rp_dims *sizes, rp_dims most) {
  for (size_t d = 0; d < sizes->count && d < most.count; d++)
    sizes->at[d] = rp_min(sizes->at[d], most.at[d]);
}

// One dimension takes up what the others leave.
static void balance_reshape(const rp_node *node) {
  rp_dims shape = node->results.at[0]->type.shape;
  int64_t wanted = rp_type_count(node->operands.at[0]->type), count = rp_dims_product(shape);
  for (size_t d = 0; d < shape.count && count && count != wanted; d++) {
    int64_t others = count / shape.at[d];
    if (shape.at[d] == 1 || wanted % others) continue;
    shape.at[d] = wanted / others;
    return;
  }
}

static void resize_attrs(const resizing *r, const rp_node *node, rp_type old_type,
                         rp_attrs *attrs) {
  rp_type type = node->results.at[0]->type;
  rp_dims operand = node->operands.count ? node->operands.at[0]->type.shape : (rp_dims){0};
  switch (node->op) {
  case RP_OP_CONSTANT:
    if (attrs->literal.is_splat) break;
    rp_tensor whole = {old_type, (void *)attrs->literal.data};
    attrs->literal.data = rp_cropped(r->arena, whole, type.shape, r->keeps_end).data;
    break;
  case RP_OP_RESHAPE: balance_reshape(node); break;
  case RP_OP_BROADCAST_IN_DIM:
    for (size_t d = 0; d < operand.count; d++)
      if (operand.at[d] != 1) type.shape.at[attrs->dimensions.at[d]] = operand.at[d];
    break;
  case RP_OP_SLICE:
    attrs->slice.limits = rp_dims_copy(r->arena, attrs->slice.limits);
    attrs->slice.starts = rp_dims_copy(r->arena, attrs->slice.starts);
    for (size_t d = 0; d < operand.count; d++) {
      int64_t span = type.shape.at[d] ? (type.shape.at[d] - 1) * attrs->slice.strides.at[d] + 1 : 0;
      span = rp_min(span, operand.at[d]);
      attrs->slice.starts.at[d] = rp_min(attrs->slice.starts.at[d], operand.at[d] - span);
      attrs->slice.limits.at[d] = attrs->slice.starts.at[d] + span;
    }
    break;
  case RP_OP_DYNAMIC_SLICE:
    attrs->slice_sizes = resized(r, attrs->slice_sizes);
    limit_to(&attrs->slice_sizes, operand);
    break;
  case RP_OP_GATHER:
    attrs->indexing.slice_sizes = resized(r, attrs->indexing.slice_sizes);
    limit_to(&attrs->indexing.slice_sizes, operand);
    break;
  case RP_OP_BROADCAST: attrs->dimensions = resized(r, attrs->dimensions); break;
  case RP_OP_FFT: attrs->fft.lengths = resized(r, attrs->fft.lengths); break;
  case RP_OP_TOP_K:
    attrs->k = rp_min(resized(r, RP_DIMS(attrs->k)).at[0], operand.at[operand.count - 1]);
    break;
  default: break;
  }
}

static void resize_region(const resizing *r, const rp_region *region) {
  for (size_t n = 0; n < region->nodes.count; n++) {
    rp_node *node = region->nodes.at[n];
    for (size_t k = 0; k < node->region_count; k++) {
      rp_values parameters = node->regions[k]->parameters;
      for (size_t i = 0; node->op == RP_OP_WHILE && i < parameters.count; i++)
        parameters.at[i]->type = node->operands.at[i]->type;
      resize_region(r, node->regions[k]);
    }
    if (!node->results.count) continue;
    rp_type old_type = node->results.at[0]->type;
    resize_values(r, node->results);
    rp_attrs *attrs = rp_arena_copy(r->arena, node->attrs, 1, sizeof *attrs);
    resize_attrs(r, node, old_type, attrs);
    node->attrs = attrs;
    rp_infer_shapes(r->arena, node);
  }
}

void rp_resize(rp_shrinking *s) {
  rp_module *module = s->module;
  int64_t size = take_census(module).sizes.at[s->first / CHOICES];
  int64_t smaller[STEPS] = {1, size - size / 2, size - rp_max(size / 8, 1), size - (size <= 32)};
  s->keeps_end = s->first % 2;
  resizing r = {module->arena, size, smaller[s->first % CHOICES / 2], s->keeps_end};
  RP_ASSERT(module->arena, r.to < r.from);
  for (size_t i = 0; i < module->functions.count; i++) {
    resize_values(&r, module->functions.at[i]->body->parameters);
    resize_region(&r, module->functions.at[i]->body);
  }
}
