// Steps that move data.
#include "ir/numerics.h"
#include "support/generator.h"

static rp_dims zeros(generator *g, size_t count) { return rp_dims_new(g->arena, count); }

rp_value *step_broadcast(generator *g, rp_value *x) {
  size_t rank = rp_rank(x) + (size_t)between(g, 0, 2);
  rp_dims places = percent(g, 25) ? random_permutation(g, rank) : rp_dims_range(g->arena, 0, rank);
  while (places.count > rp_rank(x)) {
    int64_t gone = between(g, 0, (int64_t)--places.count);
    memmove(places.at + gone, places.at + gone + 1, (places.count - (size_t)gone) * sizeof gone);
  }
  rp_dims shape = zeros(g, rank);
  int64_t room = 2 * g->size_limit / rp_max(rp_type_count(x->type), 1);
  for (size_t r = 0; r < rank; r++) {
    int64_t d = rp_dims_find(places, (int64_t)r);
    bool grows = d < 0 || x->type.shape.at[d] == 1;
    shape.at[r] = grows ? random_size(g, room) : x->type.shape.at[d];
    if (grows) room /= shape.at[r];
  }
  return is_affordable(g, shape) ? broadcast_to(g, x, places, shape) : NULL;
}

rp_value *step_transpose(generator *g, rp_value *x) {
  if (rp_rank(x) < 2) return NULL;
  rp_attrs attrs = {.permutation = random_permutation(g, rp_rank(x))};
  return moved(g, RP_OP_TRANSPOSE, RP_VALUES(x), attrs,
               rp_dims_pick(g->arena, x->type.shape, attrs.permutation));
}

rp_value *step_slice(generator *g, rp_value *x) {
  size_t rank = rp_rank(x);
  if (!rank) return NULL;
  rp_dims starts = zeros(g, rank), limits = zeros(g, rank), strides = zeros(g, rank);
  rp_dims shape = zeros(g, rank);
  for (size_t d = 0; d < rank; d++) {
    int64_t size = x->type.shape.at[d], cut = ONE_OF(g, 0, 0, 1, 2, size / 2, size - 1);
    starts.at[d] = between(g, 0, rp_min(cut, size - 1));
    limits.at[d] = size - between(g, 0, rp_min(cut, size - starts.at[d] - !percent(g, 3)));
    strides.at[d] = ONE_OF(g, 1, 1, 1, 1, 1, 2, 3);
    shape.at[d] = rp_ceil_div(limits.at[d] - starts.at[d], strides.at[d]);
  }
  return moved(g, RP_OP_SLICE, RP_VALUES(x), (rp_attrs){.slice = {starts, limits, strides}}, shape);
}

rp_value *step_reverse(generator *g, rp_value *x) {
  rp_attrs attrs = {.dimensions = random_subset(g, rp_rank(x), 60)};
  return rp_rank(x) ? moved(g, RP_OP_REVERSE, RP_VALUES(x), attrs, x->type.shape) : NULL;
}

// Joins a run of dimensions, and splits it again in some other way.
rp_value *step_reshape(generator *g, rp_value *x) {
  rp_dims old = x->type.shape;
  size_t first = (size_t)between(g, 0, (int64_t)old.count - 1);
  size_t end =
      (size_t)between(g, rp_min((int64_t)first + 1, (int64_t)old.count), (int64_t)old.count);
  int64_t rest = rp_dims_product((rp_dims){old.at + first, end - first});
  rp_dims shape = {old.at, first};
  for (int64_t splits = between(g, 0, 2); splits; splits--) {
    int64_t factor = between(g, 1, rp_min(rest, 40));
    while (rest % factor) factor--;
    if (rest && percent(g, 40)) factor = rest / factor;
    shape = rp_dims_join(g->arena, shape, RP_DIMS(factor));
    rest /= factor;
  }
  if (rest != 1 || percent(g, 30)) shape = rp_dims_join(g->arena, shape, RP_DIMS(rest));
  shape = rp_dims_join(g->arena, shape, (rp_dims){old.at + end, old.count - end});
  return is_affordable(g, shape) ? moved(g, RP_OP_RESHAPE, RP_VALUES(x), (rp_attrs){0}, shape)
                                 : NULL;
}

rp_value *step_pad(generator *g, rp_value *x) {
  size_t rank = rp_rank(x);
  rp_dims low = zeros(g, rank), high = zeros(g, rank), interior = zeros(g, rank);
  rp_dims shape = rp_dims_copy(g->arena, x->type.shape);
  for (size_t d = 0; d < rank; d++) {
    if (rank > 1 && percent(g, 35)) continue;
    low.at[d] = ONE_OF(g, 0, 0, 1, 1, 2, 3, 17, -1, -2);
    high.at[d] = ONE_OF(g, 0, 0, 1, 1, 2, 5, 16, -1, -3);
    interior.at[d] = ONE_OF(g, 0, 0, 0, 0, 1, 2);
    shape.at[d] += low.at[d] + high.at[d] + rp_max(shape.at[d] - 1, 0) * interior.at[d];
    if (shape.at[d] < 0 || (shape.at[d] == 0 && percent(g, 70))) return NULL;
  }
  if (!rank || !is_affordable(g, shape)) return NULL;
  rp_value *padding = value_like(g, rp_scalar_type(x->type.element));
  return moved(g, RP_OP_PAD, RP_VALUES(x, padding), (rp_attrs){.pad = {low, high, interior}},
               shape);
}

rp_value *step_concatenate(generator *g, rp_value *x) {
  if (!rp_rank(x)) return NULL;
  int64_t dimension = between(g, 0, (int64_t)rp_rank(x) - 1), size = x->type.shape.at[dimension];
  rp_dims sizes = zeros(g, (size_t)ONE_OF(g, 1, 2, 2, 2, 2, 3, 3, 4, 9, 20));
  size_t own = (size_t)between(g, 0, (int64_t)sizes.count - 1);
  rp_dims shape = rp_dims_copy(g->arena, x->type.shape);
  shape.at[dimension] = 0;
  for (size_t i = 0; i < sizes.count; i++) {
    sizes.at[i] = i == own ? size : ONE_OF(g, size, size, size / 2, 1, 1, 2, 3, 0);
    shape.at[dimension] += sizes.at[i];
  }
  if (!is_affordable(g, shape)) return NULL;
  rp_values parts = rp_values_new(g->arena, sizes.count);
  for (size_t i = 0; i < sizes.count; i++) {
    rp_type type = {x->type.element, rp_dims_copy(g->arena, shape)};
    type.shape.at[dimension] = sizes.at[i];
    parts.at[i] = i == own ? x : percent(g, 25) ? fitted(g, x, type) : value_like(g, type);
  }
  return moved(g, RP_OP_CONCATENATE, parts, (rp_attrs){.dimension = dimension}, shape);
}

static int64_t part_of(generator *g, int64_t size) {
  return rp_min(size, ONE_OF(g, 1, 1, size, size, size, rp_max(size - 1, 1), between(g, 1, size)));
}

static rp_dims block_of(generator *g, const rp_value *x) {
  rp_dims sizes = zeros(g, rp_rank(x));
  for (size_t d = 0; d < sizes.count; d++) sizes.at[d] = part_of(g, x->type.shape.at[d]);
  return sizes;
}

// `leading`, then a start for each dimension of the first.
static rp_values with_starts(generator *g, rp_values leading, rp_dims sizes) {
  rp_values operands = rp_values_new(g->arena, leading.count + sizes.count);
  memcpy(operands.at, leading.at, leading.count * sizeof(rp_value *));
  rp_type type = rp_scalar_type(random_index_element(g));
  for (size_t d = 0; d < sizes.count; d++) {
    int64_t most = leading.at[0]->type.shape.at[d] - sizes.at[d];
    operands.at[leading.count + d] =
        !most && percent(g, 80) ? small_constant(g, type, 0) : indices_like(g, type, most);
  }
  return operands;
}

static rp_value *dynamic_slice(generator *g, rp_value *x, rp_dims sizes) {
  return moved(g, RP_OP_DYNAMIC_SLICE, with_starts(g, RP_VALUES(x), sizes),
               (rp_attrs){.slice_sizes = sizes}, sizes);
}

rp_value *step_dynamic_slice(generator *g, rp_value *x) {
  return rp_rank(x) ? dynamic_slice(g, x, block_of(g, x)) : NULL;
}

// Something of that shape that is read from `x`, which an update in place would overwrite.
static rp_value *read_from(generator *g, rp_value *x, rp_dims shape) {
  rp_type type = {x->type.element, shape};
  step *const disguises[] = {step_reverse, step_transpose, step_binary, step_slice, step_row_chain};
  rp_value *disguised = disguises[between(g, 0, RP_COUNT_OF(disguises) - 1)](g, x);
  return fitted(g, disguised ? disguised : x, type);
}

rp_value *step_update(generator *g, rp_value *x) {
  rp_dims sizes = block_of(g, x);
  rp_values operands = with_starts(g, RP_VALUES(x, x), sizes);
  rp_value *update;
  if (percent(g, 35)) {
    update = value_like(g, (rp_type){x->type.element, sizes});
  } else if (percent(g, 40)) {
    update = read_from(g, x, sizes);
  } else {
    // The block that is about to be written, or another that may overlap it.
    rp_values same_place = rp_values_part(operands, 1, operands.count - 1);
    update = percent(g, 50) ? dynamic_slice(g, x, sizes)
                            : moved(g, RP_OP_DYNAMIC_SLICE, same_place,
                                    (rp_attrs){.slice_sizes = sizes}, sizes);
    if (percent(g, 70))
      update = percent(g, 60) ? step_binary(g, update) : read_from(g, update, sizes);
  }
  operands.at[1] = update;
  return moved(g, RP_OP_DYNAMIC_UPDATE_SLICE, operands, (rp_attrs){0}, x->type.shape);
}

typedef struct {
  rp_attrs attrs;
  rp_value *indices; // Null if nothing suits.
  rp_dims windowed_shape;
} indexing;

static void append(generator *g, rp_dims *list, int64_t value) {
  *list = rp_dims_join(g->arena, *list, RP_DIMS(value));
}

// Gives each dimension of `x` its role, and returns the sizes of a window.
static rp_dims choose_roles(generator *g, const rp_value *x, rp_indexing *numbers) {
  rp_dims window = {0};
  for (int64_t d = 0; d < (int64_t)rp_rank(x); d++) {
    int64_t size = x->type.shape.at[d];
    bool is_batch = percent(g, 12), is_collapsed = !is_batch && percent(g, 45);
    append(g, &numbers->slice_sizes, is_batch || is_collapsed ? 1 : part_of(g, size));
    if (is_batch) append(g, &numbers->operand_batching_dims, d);
    else if (is_collapsed) append(g, &numbers->collapsed_dims, d);
    else append(g, &window, numbers->slice_sizes.at[d]);
    if (!is_batch && percent(g, is_collapsed ? 92 : 35)) append(g, &numbers->index_map, d);
  }
  numbers->index_map =
      rp_dims_pick(g->arena, numbers->index_map, random_permutation(g, numbers->index_map.count));
  return window;
}

static indexing random_indexing(generator *g, const rp_value *x) {
  indexing chosen = {.attrs.indexing = {.index_vector_dim = 0}};
  rp_indexing *numbers = &chosen.attrs.indexing;
  if (!rp_rank(x) || !rp_type_count(x->type)) return chosen;
  rp_dims window = choose_roles(g, x, numbers);
  if (!numbers->index_map.count && percent(g, 90)) return chosen;

  rp_dims batch = rp_dims_pick(g->arena, x->type.shape, numbers->operand_batching_dims);
  int64_t room = rp_max(1, g->size_limit / rp_dims_product(window) / rp_dims_product(batch));
  batch = rp_dims_join(g->arena, batch, random_shape(g, rp_min(room, percent(g, 50) ? room : 20)));
  rp_dims order = random_permutation(g, batch.count);
  batch = rp_dims_pick(g->arena, batch, order);

  int64_t rank = (int64_t)batch.count, vector_dim = percent(g, 70) ? rank : between(g, 0, rank);
  numbers->index_vector_dim = vector_dim;
  rp_dims shape = {batch.at, (size_t)vector_dim};
  if (vector_dim < rank || numbers->index_map.count != 1 || percent(g, 70))
    append(g, &shape, (int64_t)numbers->index_map.count);
  shape =
      rp_dims_join(g->arena, shape, (rp_dims){batch.at + vector_dim, (size_t)(rank - vector_dim)});
  for (size_t i = 0; i < numbers->operand_batching_dims.count; i++) {
    int64_t d = rp_dims_find(order, (int64_t)i);
    append(g, &numbers->index_batching_dims, d + (d >= vector_dim));
  }

  bool windows_are_last = percent(g, 60);
  for (size_t b = 0, w = 0; b < batch.count || w < window.count;) {
    bool is_window = b == batch.count || (w < window.count && !windows_are_last && percent(g, 50));
    if (is_window) append(g, &numbers->window_dims, (int64_t)(b + w));
    append(g, &chosen.windowed_shape, is_window ? window.at[w++] : batch.at[b++]);
  }
  if (!is_affordable(g, chosen.windowed_shape) || !is_affordable(g, shape)) return chosen;
  int64_t d = numbers->index_map.count ? one_of(g, numbers->index_map) : 0;
  chosen.indices = indices_like(g, (rp_type){random_index_element(g), shape},
                                x->type.shape.at[d] - numbers->slice_sizes.at[d]);
  return chosen;
}

rp_value *step_gather(generator *g, rp_value *x) {
  indexing chosen = random_indexing(g, x);
  if (!chosen.indices) return NULL;
  return moved(g, RP_OP_GATHER, RP_VALUES(x, chosen.indices), chosen.attrs, chosen.windowed_shape);
}

// Overwrites the first tensor, and keeps the larger element in the second.
static rp_value *scatter_pair(generator *g, rp_value *x, rp_value *updates,
                              const indexing *chosen) {
  rp_value *y = value_like(g, type_like(x, RP_I32));
  rp_value *more = value_like(g, type_like(updates, RP_I32));
  rp_type first = rp_scalar_type(x->type.element), second = rp_scalar_type(RP_I32);
  rp_value **in = rp_open_region(g->b, (rp_type[]){first, second, first, second}, 4)->parameters.at;
  rp_region *region =
      rp_close_region(g->b, RP_VALUES(in[2], rp_build_binary(g->b, RP_OP_MAXIMUM, in[1], in[3])));
  rp_node_spec spec = {RP_OP_SCATTER,
                       RP_VALUES(x, y, chosen->indices, updates, more),
                       &chosen->attrs,
                       (rp_type[]){x->type, y->type},
                       2,
                       &region,
                       1};
  rp_values results = rp_build_node(g->b, &spec);
  RP_PUSH(g->arena, g->pool, results.at[1]);
  return results.at[0];
}

rp_value *step_scatter(generator *g, rp_value *x) {
  indexing chosen = random_indexing(g, x);
  if (!chosen.indices) return NULL;
  chosen.attrs.indexing.slice_sizes = (rp_dims){0};
  rp_type type = {x->type.element, chosen.windowed_shape}, scalar = rp_scalar_type(type.element);
  rp_value *updates = percent(g, 30) ? read_from(g, x, type.shape) : value_like(g, type);
  facts known = either(facts_of(g, x), facts_of(g, updates));
  if (percent(g, 8)) return noting(g, scatter_pair(g, x, updates, &chosen), known);

  // If updates apply in a fixed order, even a sum that rounds has one right answer.
  rp_op op = (rp_op)ONE_OF(g, RP_OP_ADD, RP_OP_ADD, RP_OP_MAXIMUM, RP_OP_NONE, RP_OP_NONE);
  if (op == RP_OP_ADD && !known.has_no_product) op = RP_OP_NONE;
  if (op == RP_OP_MAXIMUM && rp_is_complex(type.element)) op = RP_OP_NONE;
  bool may_regroup = g->scatters == SCATTERS_IN_ANY_ORDER || rp_type_count(type) > RP_LONGEST_CHAIN;
  if (op == RP_OP_ADD && is_inexact(type.element) && may_regroup) {
    double bound = exact_limit(type.element) / (double)(1 + rp_type_count(type));
    if (bound < 1 || rp_element_bits(type.element) < 16) {
      op = RP_OP_NONE;
    } else {
      x = tamed(g, x, bound, false);
      updates = tamed(g, updates, bound, false);
      known = either(facts_of(g, x), facts_of(g, updates));
    }
  }
  if (op == RP_OP_ADD) known.bound *= 2 * (double)(1 + rp_type_count(type));
  rp_value *factor = rp_is_integer(type.element) && percent(g, 25) ? value_like(g, scalar) : NULL;
  rp_value **in = rp_open_region(g->b, (rp_type[]){scalar, scalar}, 2)->parameters.at;
  rp_value *old = factor ? rp_build_binary(g->b, RP_OP_MULTIPLY, in[0], factor) : in[0];
  rp_region *region = rp_close_region(
      g->b, RP_VALUES(op == RP_OP_NONE ? in[1] : rp_build_binary(g->b, op, old, in[1])));
  rp_node_spec spec = {
      RP_OP_SCATTER, RP_VALUES(x, chosen.indices, updates), &chosen.attrs, &x->type, 1, &region, 1};
  return noting(g, rp_build_node(g->b, &spec).at[0], known);
}
