// Each of these ops works out which spans of its operands make up the span that is asked of it.
#include "ir/build.h"
#include "spmd/partitioner.h"

static int64_t divide_down(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static int64_t divide_up(int64_t a, int64_t b) { return -divide_down(-a, b); }

rp_shard_span rp_unpadded_span(rp_shard_span span, int64_t low, int64_t dilation, int64_t length,
                               int64_t *padding) {
  int64_t start = span.start - low, first = divide_up(start, dilation);
  int64_t size = rp_max(divide_up(start + span.size, dilation) - first, 1);
  padding[0] = first * dilation - start;
  padding[1] = span.size - padding[0] - ((size - 1) * dilation + 1);
  return (rp_shard_span){first, span.stride / dilation, size,
                         rp_max(divide_up(span.low - low, dilation), 0),
                         rp_min(divide_up(span.high - low, dilation), length)};
}

static bool is_cut(rp_shard_placement at, size_t d) { return at.sharding.dims[d].count > 0; }

bool rp_can_build_movement(const rp_node *node, rp_shard_placement at) {
  for (size_t d = 0; d < at.sharding.rank; d++) {
    rp_shard_span span = at.spans[d];
    if (span.period || span.low >= span.high ||
        (node->op == RP_OP_PAD && is_cut(at, d) &&
         span.stride % (node->attrs->pad.interior.at[d] + 1)))
      return false;
  }
  return node->op != RP_OP_DYNAMIC_UPDATE_SLICE;
}

// Where an operand's elements are at the result's placement. It is whole where that is.
static rp_shard_placement of_operand(rp_partitioner *p, const rp_node *node, size_t operand,
                                     rp_shard_placement at) {
  rp_dims shape = node->operands.at[operand]->type.shape;
  rp_shard_placement inner = rp_usual_placement(p->arena, at.sharding, shape);
  for (size_t d = 0; d < shape.count; d++)
    if (is_cut(at, d))
      inner.spans[d] =
          rp_shifted_span(at.spans[d], rp_operand_offset(node, operand, d), shape.at[d]);
  return inner;
}

static rp_value *build_like(rp_partitioner *p, const rp_node *node, rp_values operands,
                            const rp_attrs *attrs, rp_shard_placement at) {
  return rp_build(&p->s.b, node->op, operands, attrs,
                  rp_placed_type(p->arena, operands.at[0]->type.element, at));
}

static rp_value *build_slice(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  rp_attrs attrs = *node->attrs;
  attrs.slice.starts = rp_dims_copy(p->arena, attrs.slice.starts);
  attrs.slice.limits = rp_dims_copy(p->arena, attrs.slice.limits);
  rp_shard_placement inner = of_operand(p, node, 0, at);
  for (size_t d = 0; d < at.sharding.rank; d++) {
    if (!is_cut(at, d)) continue;
    int64_t first = attrs.slice.starts.at[d], step = attrs.slice.strides.at[d];
    rp_shard_span span = at.spans[d];
    inner.spans[d] =
        (rp_shard_span){first + span.start * step, span.stride * step, (span.size - 1) * step + 1,
                        first + span.low * step, first + (span.high - 1) * step + 1};
    attrs.slice.starts.at[d] = 0;
    attrs.slice.limits.at[d] = inner.spans[d].size;
  }
  return build_like(p, node, RP_VALUES(rp_fetch(p, node->operands.at[0], inner)), &attrs, at);
}

static rp_value *build_pad(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  rp_attrs attrs = *node->attrs;
  attrs.pad.low = rp_dims_copy(p->arena, attrs.pad.low);
  attrs.pad.high = rp_dims_copy(p->arena, attrs.pad.high);
  rp_dims shape = node->operands.at[0]->type.shape;
  rp_shard_placement inner = of_operand(p, node, 0, at);
  for (size_t d = 0; d < shape.count; d++) {
    if (!is_cut(at, d)) continue;
    int64_t padding[2];
    inner.spans[d] = rp_unpadded_span(at.spans[d], attrs.pad.low.at[d],
                                      attrs.pad.interior.at[d] + 1, shape.at[d], padding);
    attrs.pad.low.at[d] = padding[0];
    attrs.pad.high.at[d] = padding[1];
  }
  rp_value *x = rp_fetch(p, node->operands.at[0], inner);
  rp_value *filler = rp_fetch(p, node->operands.at[1], (rp_shard_placement){0});
  for (size_t d = 0; d < shape.count; d++)
    if (is_cut(at, d) && (node->attrs->pad.low.at[d] > 0 || node->attrs->pad.high.at[d] > 0))
      x = rp_build_within(&p->s, inner, d, 0, shape.at[d], x, filler);
  return build_like(p, node, RP_VALUES(x, filler), &attrs, at);
}

static rp_value *build_reverse(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  rp_shard_placement inner = rp_placement_copy(p->arena, at);
  for (size_t d = 0; d < at.sharding.rank; d++) {
    if (!is_cut(at, d) || !rp_dims_has(node->attrs->dimensions, (int64_t)d)) continue;
    rp_shard_span span = at.spans[d];
    int64_t length = node->operands.at[0]->type.shape.at[d];
    inner.spans[d] = (rp_shard_span){length - span.start - span.size, -span.stride, span.size,
                                     length - span.high, length - span.low};
  }
  return build_like(p, node, RP_VALUES(rp_fetch(p, node->operands.at[0], inner)), node->attrs, at);
}

// The value of which `part` is a run of whole cross-sections along `d`, and where that starts.
static const rp_value *source_of(const rp_value *part, size_t d, int64_t *start) {
  const rp_node *slice = rp_made_by(part, RP_OP_SLICE);
  *start = 0;
  if (!slice || slice->attrs->slice.strides.at[d] != 1) return part;
  const rp_value *source = slice->operands.at[0];
  for (size_t e = 0; e < rp_rank(part); e++)
    if (e != d && part->type.shape.at[e] != source->type.shape.at[e]) return part;
  *start = slice->attrs->slice.starts.at[d];
  return source;
}

// A roll or a periodic pad reads one value round and round, so its halos go in a ring. May be null.
static rp_value *build_ring(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  size_t d = (size_t)node->attrs->dimension;
  int64_t first, start;
  const rp_value *source = source_of(node->operands.at[0], d, &first);
  int64_t period = source->type.shape.at[d], next = first;
  for (size_t i = 0; i < node->operands.count; i++) {
    if (source_of(node->operands.at[i], d, &start) != source || start != next % period) return NULL;
    next += node->operands.at[i]->type.shape.at[d];
  }
  if (next > 3 * period) return NULL;
  rp_shard_placement inner = rp_placement_copy(p->arena, at);
  inner.spans[d] = rp_shifted_span(at.spans[d], first, next);
  inner.spans[d].period = period;
  return rp_fetch(p, source, inner);
}

static rp_value *build_concatenate(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  size_t d = (size_t)node->attrs->dimension;
  rp_value *result = is_cut(at, d) ? build_ring(p, node, at) : NULL;
  if (result) return result;
  rp_values parts = rp_values_new(p->arena, node->operands.count);
  for (size_t i = 0; i < parts.count; i++) {
    rp_shard_placement inner = of_operand(p, node, i, at);
    parts.at[i] = rp_fetch(p, node->operands.at[i], inner);
    if (!is_cut(at, d)) continue;
    rp_shard_span span = inner.spans[d];
    result = i ? rp_build_within(&p->s, inner, d, span.low, span.high, parts.at[i], result)
               : parts.at[i];
  }
  return result ? result : build_like(p, node, parts, node->attrs, at);
}

// A choice between the two, rather than a write in place, so that it fuses with the stencil.
static rp_value *build_update(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  rp_builder *b = &p->s.b;
  const rp_value *update = node->operands.at[1];
  rp_shard_placement inner = of_operand(p, node, 1, at);
  rp_value *x = rp_fetch(p, node->operands.at[0], at), *old = x;
  rp_value *fresh = rp_fetch(p, update, inner);
  rp_values starts = rp_values_new(p->arena, rp_rank(x));
  for (size_t d = 0; d < starts.count; d++) {
    int64_t start = is_cut(at, d) ? 0 : -rp_operand_offset(node, 1, d);
    starts.at[d] = rp_build_integer(b, rp_scalar_type(RP_I64), start);
    old = rp_build_range(b, old, d, start, inner.spans[d].size);
  }
  for (size_t d = 0; d < starts.count; d++)
    if (is_cut(at, d) && update->type.shape.at[d] < node->operands.at[0]->type.shape.at[d])
      fresh = rp_build_within(&p->s, inner, d, 0, update->type.shape.at[d], fresh, old);
  return old == x ? fresh : rp_build_dynamic_update(b, x, fresh, starts);
}

rp_value *rp_build_movement(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  switch (node->op) {
  case RP_OP_SLICE: return build_slice(p, node, at);
  case RP_OP_PAD: return build_pad(p, node, at);
  case RP_OP_REVERSE: return build_reverse(p, node, at);
  case RP_OP_CONCATENATE: return build_concatenate(p, node, at);
  default: return build_update(p, node, at);
  }
}
