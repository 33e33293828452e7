// Sorting, always stable, and the ops that are built on it.
#include "eval/evaluator.h"

typedef struct {
  const rp_tensor *operands;
  const rp_scalar_call *less; // Null to go by the total order of the first operand.
  bool descends;              // Only without `less`.
  int64_t start, stride;      // Of the line being sorted.
} ordering;

static bool is_before(const ordering *order, int64_t i, int64_t j) {
  int64_t x = order->start + i * order->stride, y = order->start + j * order->stride;
  if (!order->less) {
    rp_tensor keys = order->operands[0];
    uint64_t x_key = rp_item_order_key(keys.type.element, rp_tensor_get(keys, x));
    uint64_t y_key = rp_item_order_key(keys.type.element, rp_tensor_get(keys, y));
    return order->descends ? x_key > y_key : x_key < y_key;
  }
  for (size_t k = 0; 2 * k < order->less->region->parameters.count; k++) {
    order->less->arguments[2 * k] = rp_tensor_get(order->operands[k], x);
    order->less->arguments[2 * k + 1] = rp_tensor_get(order->operands[k], y);
  }
  rp_scalar_call_run(order->less);
  return order->less->results[0].bits;
}

static void merge_sort(const ordering *order, int64_t *positions, int64_t *spare, int64_t count) {
  if (count < 2) return;
  int64_t half = count / 2;
  merge_sort(order, positions, spare, half);
  merge_sort(order, positions + half, spare, count - half);
  memcpy(spare, positions, (size_t)half * sizeof *spare);
  for (int64_t left = 0, right = half, next = 0; left < half; next++) {
    bool takes_right = right < count && is_before(order, positions[right], spare[left]);
    positions[next] = takes_right ? positions[right++] : spare[left++];
  }
}

// The first `moved_count` results are the sorted operands, and any other is their positions.
static void sort_lines(const rp_eval_step *step, ordering order, int64_t dimension,
                       size_t moved_count) {
  rp_lines from = rp_lines_of(step->arena, step->in[0], dimension);
  rp_lines to = rp_lines_of(step->arena, step->out[0], dimension);
  int64_t *positions = RP_NEW_ARRAY(step->arena, int64_t, 2 * (size_t)from.length);
  order.stride = from.stride;
  for (size_t line = 0; line < from.starts.count; line++) {
    order.start = from.starts.at[line];
    for (int64_t i = 0; i < from.length; i++) positions[i] = i;
    merge_sort(&order, positions, positions + from.length, from.length);
    for (size_t k = 0; k < step->out_count; k++)
      for (int64_t i = 0; i < to.length; i++) {
        rp_item item = {(uint64_t)positions[i]};
        if (k < moved_count)
          item = rp_tensor_get(step->in[k], order.start + positions[i] * order.stride);
        rp_tensor_set(step->out[k], to.starts.at[line] + i * to.stride, item);
      }
  }
}

static int64_t last_dimension(const rp_eval_step *step) {
  return (int64_t)step->in[0].type.shape.count - 1;
}

void rp_sort_tensors(const rp_eval_step *step, const rp_scalar_call *less, int64_t dimension) {
  if (dimension < 0) dimension += last_dimension(step) + 1;
  sort_lines(step, (ordering){step->in, less}, dimension, step->out_count);
}

void rp_eval_sort(const rp_eval_step *step) {
  rp_scalar_call less = rp_scalar_call_new(step, step->node->regions[0]);
  rp_sort_tensors(step, &less, step->attrs->sort.dimension);
}

void rp_eval_sort_keys(const rp_eval_step *step) {
  sort_lines(step, (ordering){step->in}, last_dimension(step), 1);
}

void rp_eval_top_k(const rp_eval_step *step) {
  sort_lines(step, (ordering){step->in, .descends = true}, last_dimension(step), 1);
}

void rp_eval_argsort(const rp_eval_step *step) {
  ordering order = {step->in};
  rp_scalar_call less;
  if (step->node->region_count) {
    less = rp_scalar_call_new(step, step->node->regions[0]);
    order.less = &less;
  }
  sort_lines(step, order, last_dimension(step), 0);
}

// What is not defined comes out as zero, so that reading it shows.
void rp_eval_argpartition(const rp_eval_step *step) {
  rp_eval_argsort(step);
  int64_t count = rp_type_count(step->out[0].type);
  bool *is_defined = RP_NEW_ARRAY(step->arena, bool, (size_t)count);
  for (int64_t i = 0; i < rp_type_count(step->in[1].type); i++) {
    uint64_t place = rp_tensor_get(step->in[1], i).bits;
    if (place < (uint64_t)count) is_defined[place] = true;
  }
  for (int64_t i = 0; i < count; i++)
    if (!is_defined[i]) rp_tensor_set(step->out[0], i, (rp_item){0});
}
