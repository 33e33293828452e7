// An FFT goes one dimension at a time, in the order that it has on one device. Before each, the
// axes that cut it move to another dimension.
#include "ir/build.h"
#include "spmd/partitioner.h"

// The longest dimension that can take the axes of `d`, and at best one that has none. Or `d`.
static size_t find_spare_dimension(rp_sharding sharding, rp_dims shape, size_t d) {
  size_t best = d;
  int64_t best_score = 0;
  for (size_t e = 0; e < shape.count; e++) {
    int64_t parts = rp_axes_size(sharding.dims[e]) * rp_axes_size(sharding.dims[d]);
    if (e == d || shape.at[e] < parts || (sharding.dims[e].count && shape.at[e] % parts)) continue;
    int64_t score = sharding.dims[e].count ? 1 : shape.at[e];
    if (score <= best_score) continue;
    best = e;
    best_score = score;
  }
  return best;
}

static rp_placed free_dimension(rp_partitioner *p, rp_placed x, rp_dims shape, size_t d) {
  if (!x.at.sharding.dims[d].count) return x;
  rp_shard_placement to = rp_placement_copy(p->arena, x.at);
  rp_axes *dims = to.sharding.dims;
  size_t spare = find_spare_dimension(to.sharding, shape, d);
  if (spare != d) dims[spare] = rp_axes_join(p->arena, dims[spare], dims[d]);
  dims[d] = (rp_axes){0};
  to.spans[spare] = rp_usual_span(dims[spare], shape.at[spare]);
  to.spans[d] = rp_usual_span(dims[d], shape.at[d]);
  x = (rp_placed){rp_move_shards(&p->s, x, to), to};
  if (spare == d) rp_note_gather(&p->s, x.value->type);
  return x;
}

static rp_value *swap_with_last(rp_builder *b, rp_value *x, size_t d) {
  size_t last = rp_rank(x) - 1;
  if (d == last) return x;
  rp_dims order = rp_dims_range(b->arena, 0, last + 1);
  order.at[d] = (int64_t)last;
  order.at[last] = (int64_t)d;
  return rp_build(b, RP_OP_TRANSPOSE, RP_VALUES(x), &(rp_attrs){.permutation = order},
                  (rp_type){x->type.element, rp_dims_pick(b->arena, x->type.shape, order)});
}

bool rp_partition_fft(rp_partitioner *p, const rp_node *node) {
  const rp_value *operand = node->operands.at[0], *result = node->results.at[0];
  rp_dims shape = rp_dims_copy(p->arena, operand->type.shape), lengths = node->attrs->fft.lengths;
  rp_sharding sharding = rp_planned_sharding(p, operand);
  size_t first = shape.count - lengths.count, last = shape.count - 1;
  bool is_cut = false;
  for (size_t d = first; d <= last; d++) is_cut |= sharding.dims[d].count > 0;
  if (!is_cut || !rp_dims_product(shape) || !rp_type_count(result->type)) return false;

  sharding.unreduced = (rp_axes){0};
  rp_placed x = {.at = rp_usual_placement(p->arena, sharding, shape)};
  x.value = rp_fetch(p, operand, x.at);
  int64_t type = node->attrs->fft.type;
  bool is_inverse = type == RP_FFT_INVERSE || type == RP_FFT_REAL_INVERSE;
  for (size_t i = 0; i < lengths.count; i++) {
    size_t d = is_inverse ? first + i : last - i;
    x = free_dimension(p, x, shape, d);
    rp_value *rows = swap_with_last(&p->s.b, x.value, d);
    rp_type made = {d == last ? result->type.element : rows->type.element,
                    rp_dims_copy(p->arena, rows->type.shape)};
    made.shape.at[last] = shape.at[d] = result->type.shape.at[d];
    rp_attrs attrs = {.fft = {d == last    ? type
                              : is_inverse ? RP_FFT_INVERSE
                                           : RP_FFT_FORWARD,
                              RP_DIMS(lengths.at[d - first])}};
    rows = rp_build(&p->s.b, RP_OP_FFT, RP_VALUES(rows), &attrs, made);
    x = (rp_placed){swap_with_last(&p->s.b, rows, d), rp_placement_copy(p->arena, x.at)};
    x.at.spans[d] = rp_usual_span((rp_axes){0}, shape.at[d]);
  }
  rp_define(p, result, x);
  return true;
}
