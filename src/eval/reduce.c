// Ops that run a region on scalars: map, and the reductions.
#include "eval/evaluator.h"
#include "ir/analysis.h"

static rp_tensor *scalar_tensors(rp_arena *arena, rp_values values, rp_item **items) {
  rp_tensor *tensors = RP_NEW_ARRAY(arena, rp_tensor, values.count);
  *items = RP_NEW_ARRAY(arena, rp_item, values.count);
  for (size_t i = 0; i < values.count; i++)
    tensors[i] = (rp_tensor){values.at[i]->type, *items + i};
  return tensors;
}

rp_scalar_call rp_scalar_call_new(const rp_eval_step *step, const rp_region *region) {
  rp_scalar_call call = {step, region};
  call.argument_tensors = scalar_tensors(step->arena, region->parameters, &call.arguments);
  call.result_tensors = scalar_tensors(step->arena, region->results, &call.results);
  return call;
}

void rp_scalar_call_run(const rp_scalar_call *call) {
  if (call->function)
    rp_eval_function(call->step, call->function, call->argument_tensors, call->result_tensors);
  else rp_eval_region(call->step, call->region, call->argument_tensors, call->result_tensors);
}

void rp_eval_map(const rp_eval_step *step) {
  rp_scalar_call call = rp_scalar_call_new(step, step->node->regions[0]);
  for (int64_t i = 0, count = rp_type_count(step->out->type); i < count; i++) {
    for (size_t k = 0; k < step->in_count; k++) call.arguments[k] = rp_tensor_get(step->in[k], i);
    rp_scalar_call_run(&call);
    rp_tensor_set(*step->out, i, call.results[0]);
  }
}

rp_combiner rp_combiner_new(const rp_eval_step *step, const rp_region *region, bool widens) {
  rp_combiner combiner = {rp_scalar_call_new(step, region), rp_combiner_op(region),
                          region->results.count};
  combiner.accumulators = combiner.call.arguments;
  combiner.elements = RP_NEW_ARRAY(step->arena, rp_element, combiner.count);
  for (size_t k = 0; k < combiner.count; k++)
    combiner.elements[k] = region->results.at[k]->type.element;
  if (widens && rp_accumulates_in_f32(combiner.op, combiner.elements[0]))
    combiner.elements[0] = RP_F32;
  // One chain of single precision would lose digits that the compiled blocks keep.
  if (widens && combiner.op == RP_OP_ADD && rp_real_element(combiner.elements[0]) == RP_F32)
    combiner.elements[0] = rp_is_complex(combiner.elements[0]) ? RP_C128 : RP_F64;
  return combiner;
}

static void load_items(const rp_combiner *combiner, const rp_tensor *tensors, int64_t index,
                       rp_item *items) {
  for (size_t k = 0; k < combiner->count; k++)
    items[k] = rp_item_convert(tensors[k].type.element, combiner->elements[k],
                               rp_tensor_get(tensors[k], index));
}

void rp_combiner_load(const rp_combiner *combiner, const rp_tensor *tensors, int64_t index) {
  load_items(combiner, tensors, index, combiner->accumulators);
}

void rp_combiner_add(const rp_combiner *combiner, const rp_tensor *tensors, int64_t index) {
  rp_item *items = combiner->accumulators;
  load_items(combiner, tensors, index, items + combiner->count);
  if (combiner->op != RP_OP_NONE) {
    items[0] = rp_item_apply(combiner->op, NULL, combiner->elements[0], items);
    return;
  }
  rp_scalar_call_run(&combiner->call);
  memcpy(items, combiner->call.results, combiner->count * sizeof *items);
}

void rp_combiner_store(const rp_combiner *combiner, const rp_tensor *tensors, int64_t index) {
  for (size_t k = 0; k < combiner->count; k++)
    rp_tensor_set(
        tensors[k], index,
        rp_item_convert(combiner->elements[k], tensors[k].type.element, combiner->accumulators[k]));
}

void rp_eval_reduce(const rp_eval_step *step) {
  rp_arena *arena = step->arena;
  rp_combiner combiner = rp_combiner_new(step, step->node->regions[0], true);
  rp_tensor x = step->in[0];
  rp_dims kept = rp_dims_others(arena, x.type.shape.count, step->attrs->dimensions);
  rp_dims starts = rp_offsets_along(arena, x, kept), terms = rp_offsets_across(arena, x, kept);
  for (size_t i = 0; i < starts.count; i++) {
    rp_combiner_load(&combiner, step->in + combiner.count, 0);
    for (size_t t = 0; t < terms.count; t++)
      rp_combiner_add(&combiner, step->in, starts.at[i] + terms.at[t]);
    rp_combiner_store(&combiner, step->out, (int64_t)i);
  }
}

void rp_eval_scan(const rp_eval_step *step) {
  rp_combiner combiner = rp_combiner_new(step, step->node->regions[0], true);
  rp_lines lines = rp_lines_of(step->arena, step->in[0], step->attrs->scan.dimension);
  for (size_t line = 0; line < lines.starts.count; line++)
    for (int64_t i = 0; i < lines.length; i++) {
      int64_t position = step->attrs->scan.reverse ? lines.length - 1 - i : i;
      int64_t offset = lines.starts.at[line] + position * lines.stride;
      (i ? rp_combiner_add : rp_combiner_load)(&combiner, step->in, offset);
      rp_combiner_store(&combiner, step->out, offset);
    }
}

static int64_t bound_at(const rp_eval_step *step, int64_t k) {
  int64_t bound = rp_tensor_index(step->in[1], k), length = rp_type_count(step->in[0].type);
  return bound < 0 || bound > length ? length : bound;
}

void rp_eval_reduce_segments(const rp_eval_step *step) {
  rp_combiner combiner = rp_combiner_new(step, step->node->regions[0], true);
  for (int64_t k = 0; k < rp_type_count(step->out[0].type); k++) {
    combiner.accumulators[0] = (rp_item){rp_identity_bits(combiner.op, step->in[0].type.element)};
    for (int64_t i = bound_at(step, k); i < bound_at(step, k + 1); i++)
      rp_combiner_add(&combiner, step->in, i);
    rp_combiner_store(&combiner, step->out, k);
  }
}

// Steps through the windows of the first operand, and in each skips the padding and the dilation.
typedef struct {
  const rp_window *window;
  rp_dims shape;
  int64_t *window_index, *position;
} window_cursor;

static window_cursor first_window(const rp_eval_step *step) {
  rp_dims shape = step->in[0].type.shape;
  return (window_cursor){&step->attrs->window, shape, rp_dims_new(step->arena, shape.count).at,
                         rp_dims_new(step->arena, shape.count).at};
}

// The offset of the element at the cursor's position, or -1.
static int64_t cursor_offset(const window_cursor *cursor) {
  const rp_window *window = cursor->window;
  int64_t offset = 0;
  for (size_t d = 0; d < cursor->shape.count; d++) {
    // `select_and_scatter` has no dilations.
    int64_t spacing = window->window_dilations.count ? window->window_dilations.at[d] : 1;
    int64_t dilation = window->base_dilations.count ? window->base_dilations.at[d] : 1;
    int64_t at = cursor->window_index[d] * window->strides.at[d] + cursor->position[d] * spacing -
                 window->padding.at[2 * d];
    if (at < 0 || at % dilation || at / dilation >= cursor->shape.at[d]) return -1;
    offset = offset * cursor->shape.at[d] + at / dilation;
  }
  return offset;
}

void rp_eval_reduce_window(const rp_eval_step *step) {
  rp_combiner combiner = rp_combiner_new(step, step->node->regions[0], true);
  window_cursor cursor = first_window(step);
  for (int64_t i = 0, count = rp_type_count(step->out->type); i < count; i++) {
    rp_combiner_load(&combiner, step->in + combiner.count, 0);
    do {
      int64_t offset = cursor_offset(&cursor);
      if (offset >= 0) rp_combiner_add(&combiner, step->in, offset);
    } while (rp_dims_advance(cursor.window->sizes, cursor.position));
    rp_combiner_store(&combiner, step->out, i);
    rp_dims_advance(step->out->type.shape, cursor.window_index);
  }
}

static int64_t select_in_window(const window_cursor *cursor, const rp_scalar_call *keeps,
                                rp_tensor x) {
  int64_t selected = -1;
  do {
    int64_t offset = cursor_offset(cursor);
    if (offset < 0) continue;
    if (selected >= 0) {
      keeps->arguments[0] = rp_tensor_get(x, selected);
      keeps->arguments[1] = rp_tensor_get(x, offset);
      rp_scalar_call_run(keeps);
    }
    if (selected < 0 || !keeps->results[0].bits) selected = offset;
  } while (rp_dims_advance(cursor->window->sizes, cursor->position));
  return selected;
}

void rp_eval_select_and_scatter(const rp_eval_step *step) {
  const rp_tensor *source = &step->in[1];
  rp_scalar_call keeps = rp_scalar_call_new(step, step->node->regions[0]);
  rp_combiner combiner = rp_combiner_new(step, step->node->regions[1], false);
  rp_combiner_load(&combiner, &step->in[2], 0);
  for (int64_t i = 0, count = rp_type_count(step->out->type); i < count; i++)
    rp_combiner_store(&combiner, step->out, i);

  window_cursor cursor = first_window(step);
  for (int64_t i = 0, count = rp_type_count(source->type); i < count; i++) {
    int64_t selected = select_in_window(&cursor, &keeps, step->in[0]);
    rp_dims_advance(source->type.shape, cursor.window_index);
    if (selected < 0) continue;
    rp_combiner_load(&combiner, step->out, selected);
    rp_combiner_add(&combiner, source, i);
    rp_combiner_store(&combiner, step->out, selected);
  }
}
