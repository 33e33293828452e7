// Ops that make or move elements without computing on them.
#include "eval/evaluator.h"

void rp_eval_constant(const rp_eval_step *step) {
  rp_tensor result = *step->out, literal = {result.type, (void *)step->attrs->literal.data};
  if (!step->attrs->literal.is_splat) {
    rp_tensor_copy(result, literal);
    return;
  }
  rp_item item = rp_tensor_get(literal, 0);
  for (int64_t i = 0, count = rp_type_count(result.type); i < count; i++)
    rp_tensor_set(result, i, item);
}

void rp_eval_iota(const rp_eval_step *step) {
  rp_tensor result = *step->out;
  rp_lines lines = rp_lines_of(step->arena, result, step->attrs->dimension);
  for (int64_t i = 0; i < lines.length; i++) {
    rp_item item = rp_item_convert(RP_I64, result.type.element, (rp_item){(uint64_t)i});
    for (size_t line = 0; line < lines.starts.count; line++)
      rp_tensor_set(result, lines.starts.at[line] + i * lines.stride, item);
  }
}

// The elements of both tensors, laid end to end, are the same little-endian string of bits.
void rp_eval_bitcast(const rp_eval_step *step) {
  rp_tensor x = step->in[0], result = *step->out;
  int from = rp_element_bits(x.type.element), to = rp_element_bits(result.type.element);
  if (from == to || (from >= 8 && to >= 8)) {
    rp_tensor same_bytes = {result.type, x.data};
    for (int64_t i = 0, count = rp_type_count(result.type); i < count; i++)
      rp_tensor_set(result, i, rp_tensor_get(from == to ? x : same_bytes, i));
    return;
  }
  const uint8_t *in = x.data;
  uint8_t *out = result.data;
  for (int64_t bit = 0, count = rp_type_count(result.type) * to; bit < count; bit++) {
    unsigned byte = from < 8 ? (unsigned)rp_tensor_get(x, bit / from).bits : in[bit / 8];
    unsigned value = byte >> bit % rp_min(from, 8) & 1;
    out[bit / rp_min(to, 8)] |= (uint8_t)(value << bit % rp_min(to, 8));
  }
}

static rp_view view_of(const rp_eval_step *step) {
  const rp_attrs *attrs = step->attrs;
  rp_dims shape = step->in[0].type.shape;
  size_t rank = step->out->type.shape.count;
  rp_view view = {rp_dims_range(step->arena, 0, rank), rp_dims_filled(step->arena, rank, 1),
                  rp_dims_new(step->arena, shape.count)};
  switch (step->node->op) {
  case RP_OP_BROADCAST:
    for (size_t r = 0; r < rank; r++)
      view.source_dims.at[r] = rp_max((int64_t)r - (int64_t)attrs->dimensions.count, -1);
    return view;
  case RP_OP_BROADCAST_IN_DIM:
    for (size_t r = 0; r < rank; r++) {
      int64_t d = rp_dims_find(attrs->dimensions, (int64_t)r);
      view.source_dims.at[r] = d >= 0 && shape.at[d] != 1 ? d : -1;
    }
    return view;
  case RP_OP_REVERSE:
    for (size_t i = 0; i < attrs->dimensions.count; i++) {
      int64_t d = attrs->dimensions.at[i];
      view.steps.at[d] = -1;
      view.offsets.at[d] = shape.at[d] - 1;
    }
    return view;
  case RP_OP_SLICE: return (rp_view){view.source_dims, attrs->slice.strides, attrs->slice.starts};
  case RP_OP_TRANSPOSE: return (rp_view){attrs->permutation, view.steps, view.offsets};
  default: return attrs->view;
  }
}

// Where in `x` each element of a view of it lies.
static rp_dims view_offsets(rp_arena *arena, rp_tensor x, rp_view view, rp_dims shape) {
  rp_dims strides = rp_dims_strides(arena, x.type.shape), steps = rp_dims_new(arena, shape.count);
  for (size_t r = 0; r < shape.count; r++)
    if (view.source_dims.at[r] >= 0 && shape.at[r] > 1)
      steps.at[r] = view.steps.at[r] * strides.at[view.source_dims.at[r]];
  int64_t first = 0;
  for (size_t d = 0; d < strides.count; d++) first += view.offsets.at[d] * strides.at[d];
  rp_dims offsets = rp_offsets(arena, shape, steps);
  for (size_t i = 0; i < offsets.count; i++) offsets.at[i] += first;
  return offsets;
}

static void read_view(rp_arena *arena, rp_tensor result, rp_tensor x, rp_view view) {
  rp_dims offsets = view_offsets(arena, x, view, result.type.shape);
  for (size_t i = 0; i < offsets.count; i++)
    rp_tensor_set(result, (int64_t)i, rp_tensor_get(x, offsets.at[i]));
}

static void write_view(rp_arena *arena, rp_tensor result, rp_view view, rp_tensor x) {
  if (rp_type_count(x.type) == 0) return;
  rp_dims offsets = view_offsets(arena, result, view, x.type.shape);
  for (size_t i = 0; i < offsets.count; i++)
    rp_tensor_set(result, offsets.at[i], rp_tensor_get(x, (int64_t)i));
}

void rp_eval_view(const rp_eval_step *step) {
  read_view(step->arena, *step->out, step->in[0], view_of(step));
}

static rp_view block_at(rp_arena *arena, rp_dims starts) {
  return (rp_view){rp_dims_range(arena, 0, starts.count), rp_dims_filled(arena, starts.count, 1),
                   starts};
}

// The block of the first operand that starts as near to `starts` as its sizes allow.
static rp_view clamped_block(const rp_eval_step *step, const rp_tensor *starts, rp_dims sizes) {
  rp_dims shape = step->in[0].type.shape, clamped = rp_dims_new(step->arena, shape.count);
  for (size_t d = 0; d < shape.count; d++)
    clamped.at[d] = rp_max(0, rp_min(rp_tensor_index(starts[d], 0), shape.at[d] - sizes.at[d]));
  return block_at(step->arena, clamped);
}

void rp_eval_dynamic_slice(const rp_eval_step *step) {
  read_view(step->arena, *step->out, step->in[0],
            clamped_block(step, step->in + 1, step->out->type.shape));
}

void rp_eval_dynamic_update_slice(const rp_eval_step *step) {
  rp_tensor update = step->in[1];
  rp_tensor_copy(*step->out, step->in[0]);
  write_view(step->arena, *step->out, clamped_block(step, step->in + 2, update.type.shape), update);
}

void rp_eval_concatenate(const rp_eval_step *step) {
  int64_t dimension = step->attrs->dimension;
  rp_view place = block_at(step->arena, rp_dims_new(step->arena, step->out->type.shape.count));
  for (size_t i = 0; i < step->in_count; i++) {
    write_view(step->arena, *step->out, place, step->in[i]);
    place.offsets.at[dimension] += step->in[i].type.shape.at[dimension];
  }
}

void rp_tensor_pad(rp_arena *arena, rp_tensor result, rp_tensor x, rp_item padding, rp_dims low,
                   rp_dims interior) {
  rp_dims shape = result.type.shape;
  for (int64_t i = 0, count = rp_type_count(result.type); i < count; i++)
    rp_tensor_set(result, i, padding);
  int64_t *index = rp_dims_new(arena, shape.count).at;
  for (int64_t i = 0, count = rp_type_count(x.type); i < count; i++) {
    int64_t offset = 0;
    size_t d = 0;
    for (; d < shape.count; d++) {
      int64_t position = index[d] * interior.at[d] + index[d];
      if (__builtin_add_overflow(position, low.at[d], &position)) break;
      if (position < 0 || position >= shape.at[d]) break;
      offset = offset * shape.at[d] + position;
    }
    if (d == shape.count) rp_tensor_set(result, offset, rp_tensor_get(x, i));
    rp_dims_advance(x.type.shape, index);
  }
}

void rp_eval_pad(const rp_eval_step *step) {
  rp_tensor_pad(step->arena, *step->out, step->in[0], rp_tensor_get(step->in[1], 0),
                step->attrs->pad.low, step->attrs->pad.interior);
}
