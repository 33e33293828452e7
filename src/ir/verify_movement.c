// Type rules for ops that move elements: reshaping, slicing, gather, scatter and sorting.
#include "ir/verify_rules.h"

void rp_check_broadcast(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  rp_expect_only_result(c, x.element, rp_dims_join(c->arena, c->attrs->dimensions, x.shape));
}

void rp_check_broadcast_in_dim(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  rp_dims shape = rp_check_result(c, 0).shape, dims = c->attrs->dimensions;
  rp_expect_length(c, "dims", dims, x.shape.count);
  rp_expect_distinct(c, "dims", dims, shape.count);
  for (size_t d = 0; d < dims.count; d++)
    RP_REQUIRE(c, x.shape.at[d] == 1 || x.shape.at[d] == shape.at[dims.at[d]],
               "dimension %zu of size %" PRId64 " cannot become one of size %" PRId64, d,
               x.shape.at[d], shape.at[dims.at[d]]);
  rp_expect_only_result(c, x.element, shape);
}

void rp_check_concatenate(const rp_check *c) {
  rp_type first = rp_check_operand(c, 0);
  int64_t dimension = c->attrs->dimension, total = 0;
  rp_expect_dimension(c, "dim", dimension, first.shape.count);
  rp_dims shape = rp_dims_copy(c->arena, first.shape);
  for (size_t i = 0; i < c->node->operands.count; i++) {
    rp_dims part = rp_check_operand(c, i).shape;
    if (part.count == shape.count) shape.at[dimension] = part.at[dimension];
    rp_expect_operand(c, i, (rp_type){first.element, shape});
    total = rp_saturating_add(total, shape.at[dimension]);
  }
  shape.at[dimension] = total;
  rp_expect_only_result(c, first.element, shape);
}

static void expect_fits(const rp_check *c, const char *what, rp_dims sizes, rp_dims shape) {
  rp_expect_length(c, what, sizes, shape.count);
  for (size_t d = 0; d < shape.count; d++)
    RP_REQUIRE(c, sizes.at[d] >= 0 && sizes.at[d] <= shape.at[d], "%s %s does not fit in %s", what,
               rp_dims_text(c->arena, sizes), rp_dims_text(c->arena, shape));
}

static void expect_start_indices(const rp_check *c, size_t first, size_t rank) {
  RP_REQUIRE(c, c->node->operands.count == first + rank, "it needs %zu start indices", rank);
  for (size_t i = first; i < first + rank; i++) {
    rp_element element = rp_check_operand(c, i).element;
    RP_REQUIRE(c, rp_is_integer(element), "start indices must be integers");
    rp_expect_operand(c, i, rp_scalar_type(element));
  }
}

void rp_check_dynamic_slice(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  expect_start_indices(c, 1, x.shape.count);
  expect_fits(c, "sizes", c->attrs->slice_sizes, x.shape);
  rp_expect_only_result(c, x.element, c->attrs->slice_sizes);
}

void rp_check_dynamic_update_slice(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0), update = rp_check_operand(c, 1);
  expect_start_indices(c, 2, x.shape.count);
  rp_expect_operand(c, 1, (rp_type){x.element, update.shape});
  expect_fits(c, "the update's shape", update.shape, x.shape);
  rp_expect_only_result(c, x.element, x.shape);
}

void rp_check_pad(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  rp_dims low = c->attrs->pad.low, high = c->attrs->pad.high, interior = c->attrs->pad.interior;
  rp_expect_operand(c, 1, rp_scalar_type(x.element));
  rp_expect_length(c, "low", low, x.shape.count);
  rp_expect_length(c, "high", high, x.shape.count);
  rp_expect_length(c, "interior", interior, x.shape.count);
  rp_expect_within(c, "low", low, -RP_MAX_EXTENT);
  rp_expect_within(c, "high", high, -RP_MAX_EXTENT);
  rp_expect_within(c, "interior", interior, 0);
  rp_dims shape = rp_dims_new(c->arena, x.shape.count);
  for (size_t d = 0; d < shape.count; d++) {
    shape.at[d] = rp_check_padded_size(c, x.shape.at[d], low.at[d], high.at[d], interior.at[d]);
    RP_REQUIRE(c, shape.at[d] >= 0, "padding leaves dimension %zu with a negative size", d);
  }
  rp_expect_only_result(c, x.element, shape);
}

void rp_check_reshape(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0), result = rp_check_result(c, 0);
  RP_REQUIRE(c, rp_type_count(x) == rp_type_count(result),
             "%s and %s differ in their number of elements", rp_type_text(c->arena, x),
             rp_type_text(c->arena, result));
  rp_expect_only_result(c, x.element, result.shape);
}

void rp_check_reverse(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  rp_expect_distinct(c, "dims", c->attrs->dimensions, x.shape.count);
  rp_expect_only_result(c, x.element, x.shape);
}

void rp_check_slice(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  rp_dims starts = c->attrs->slice.starts, limits = c->attrs->slice.limits;
  rp_dims strides = c->attrs->slice.strides;
  expect_fits(c, "limit_indices", limits, x.shape);
  expect_fits(c, "start_indices", starts, limits);
  rp_expect_length(c, "strides", strides, x.shape.count);
  rp_expect_within(c, "strides", strides, 1);
  rp_dims shape = rp_dims_new(c->arena, x.shape.count);
  for (size_t d = 0; d < shape.count; d++)
    shape.at[d] = rp_ceil_div(limits.at[d] - starts.at[d], strides.at[d]);
  rp_expect_only_result(c, x.element, shape);
}

void rp_check_transpose(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  rp_expect_length(c, "dims", c->attrs->permutation, x.shape.count);
  rp_expect_distinct(c, "dims", c->attrs->permutation, x.shape.count);
  rp_expect_only_result(c, x.element, rp_dims_pick(c->arena, x.shape, c->attrs->permutation));
}

void rp_check_view(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0), result = rp_check_result(c, 0);
  const rp_view *view = &c->attrs->view;
  rp_expect_only_result(c, x.element, result.shape);
  rp_expect_length(c, "dims", view->source_dims, result.shape.count);
  rp_expect_length(c, "steps", view->steps, result.shape.count);
  rp_expect_length(c, "offsets", view->offsets, x.shape.count);
  rp_expect_within(c, "steps", view->steps, -RP_MAX_EXTENT);
  rp_expect_within(c, "offsets", view->offsets, -RP_MAX_EXTENT);
  for (size_t r = 0; r < result.shape.count; r++)
    if (view->source_dims.at[r] != -1)
      rp_expect_dimension(c, "dims", view->source_dims.at[r], x.shape.count);
  if (rp_type_count(result) == 0) return;

  for (size_t d = 0; d < x.shape.count; d++) {
    int64_t below = 0, above = 0, offset = view->offsets.at[d];
    for (size_t r = 0; r < result.shape.count; r++) {
      if (view->source_dims.at[r] != (int64_t)d) continue;
      int64_t step = view->steps.at[r], *side = step < 0 ? &below : &above;
      *side = rp_saturating_add(
          *side, rp_saturating_multiply(step < 0 ? -step : step, result.shape.at[r] - 1));
    }
    RP_REQUIRE(c, below <= offset && above < x.shape.at[d] - offset,
               "it reads outside dimension %zu of %s", d, rp_type_text(c->arena, x));
  }
}

static void expect_ascending(const rp_check *c, const char *what, rp_dims dims) {
  for (size_t i = 1; i < dims.count; i++)
    RP_REQUIRE(c, dims.at[i - 1] < dims.at[i], "%s %s must ascend", what,
               rp_dims_text(c->arena, dims));
}

typedef struct {
  rp_dims kept_dims;   // Those of the operand that appear in the window.
  rp_dims batch_shape; // Of the indices, less the index vector.
  size_t windowed_rank;
} indexing_shape;

// What gather and scatter share.
static indexing_shape check_indexing(const rp_check *c, rp_dims operand, rp_type indices) {
  const rp_indexing *n = &c->attrs->indexing;
  rp_arena *arena = c->arena;
  size_t index_rank = indices.shape.count;
  RP_REQUIRE(c, rp_is_integer(indices.element), "indices must be integers");
  rp_expect_dimension(c, "index_vector_dim", n->index_vector_dim, index_rank + 1);
  bool has_vector = n->index_vector_dim < (int64_t)index_rank;
  rp_expect_length(c, "the index map", n->index_map,
                   has_vector ? (size_t)indices.shape.at[n->index_vector_dim] : 1);

  rp_dims dropped = rp_dims_join(arena, n->collapsed_dims, n->operand_batching_dims);
  rp_expect_distinct(c, "the list of collapsed and batching dimensions", dropped, operand.count);
  rp_expect_distinct(c, "the index map, with the batching dimensions,",
                     rp_dims_join(arena, n->index_map, n->operand_batching_dims), operand.count);
  rp_expect_length(c, "the indices' batching list", n->index_batching_dims,
                   n->operand_batching_dims.count);
  rp_expect_distinct(c, "the indices' batching list", n->index_batching_dims, index_rank);
  RP_REQUIRE(c, !rp_dims_has(n->index_batching_dims, n->index_vector_dim),
             "index_vector_dim cannot be a batching dimension");
  RP_REQUIRE(c,
             rp_dims_equal(rp_dims_pick(arena, operand, n->operand_batching_dims),
                           rp_dims_pick(arena, indices.shape, n->index_batching_dims)),
             "the batching dimensions of the operand and the indices differ in size");

  indexing_shape shape = {
      rp_dims_others(arena, operand.count, dropped),
      rp_dims_pick(arena, indices.shape,
                   rp_dims_others(arena, index_rank, RP_DIMS(n->index_vector_dim)))};
  shape.windowed_rank = shape.kept_dims.count + shape.batch_shape.count;
  rp_expect_length(c, "the list of window dimensions", n->window_dims, shape.kept_dims.count);
  rp_expect_distinct(c, "the list of window dimensions", n->window_dims, shape.windowed_rank);
  expect_ascending(c, "the window dimensions", n->window_dims);
  return shape;
}

static rp_dims windowed_shape(const rp_check *c, const indexing_shape *parts, rp_dims window) {
  rp_dims shape = rp_dims_new(c->arena, parts->windowed_rank);
  for (size_t d = 0, w = 0; d < shape.count; d++) {
    bool is_window = w < window.count && c->attrs->indexing.window_dims.at[w] == (int64_t)d;
    shape.at[d] = is_window ? window.at[w] : parts->batch_shape.at[d - w];
    w += is_window;
  }
  return shape;
}

void rp_check_gather(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  indexing_shape parts = check_indexing(c, x.shape, rp_check_operand(c, 1));
  rp_dims sizes = c->attrs->indexing.slice_sizes;
  expect_fits(c, "slice_sizes", sizes, x.shape);
  rp_dims shape = windowed_shape(c, &parts, rp_dims_pick(c->arena, sizes, parts.kept_dims));
  for (size_t d = 0; d < sizes.count; d++) {
    if (rp_dims_has(parts.kept_dims, (int64_t)d)) continue;
    // An empty slice has no element to give, unless none is asked for.
    bool is_batching = rp_dims_has(c->attrs->indexing.operand_batching_dims, (int64_t)d);
    RP_REQUIRE(
        c, sizes.at[d] == 1 || (sizes.at[d] == 0 && (is_batching || rp_dims_product(shape) == 0)),
        "dimension %zu is collapsed or batched, so its slice size must be 1", d);
  }
  rp_expect_only_result(c, x.element, shape);
}

void rp_check_scatter(const rp_check *c) {
  size_t count = c->node->operands.count / 2;
  RP_REQUIRE(c, count && c->node->operands.count % 2,
             "it needs inputs, indices and as many updates");
  rp_dims shape = rp_check_common_shape(c, 0, count);
  rp_dims updates = rp_check_common_shape(c, count + 1, count);
  indexing_shape parts = check_indexing(c, shape, rp_check_operand(c, count));
  rp_expect_length(c, "the updates' shape", updates, parts.windowed_rank);
  rp_dims window = rp_dims_pick(c->arena, updates, c->attrs->indexing.window_dims);
  expect_fits(c, "the update window", window, rp_dims_pick(c->arena, shape, parts.kept_dims));
  updates = windowed_shape(c, &parts, window);
  rp_expect_combiner(c, 0, 0, count);
  rp_expect_result_count(c, count);
  for (size_t i = 0; i < count; i++) {
    rp_expect_operand(c, count + 1 + i, (rp_type){rp_check_operand(c, i).element, updates});
    rp_expect_result(c, i, (rp_type){rp_combined_element(c, 0, i), shape});
  }
}

void rp_check_sort(const rp_check *c) {
  size_t count = c->node->operands.count;
  rp_expect_dimension(c, "dimension", c->attrs->sort.dimension,
                      rp_check_common_shape(c, 0, count).count);
  rp_expect_comparator(c, count);
  rp_check_identity(c);
}

// The shape of the first `k` along the last dimension.
static rp_dims leading(const rp_check *c, rp_dims shape, int64_t k) {
  RP_REQUIRE(c, shape.count, "it does not take a scalar");
  int64_t size = shape.at[shape.count - 1];
  RP_REQUIRE(c, k >= 0 && k <= size, "it cannot take %" PRId64 " of %" PRId64 " elements", k, size);
  shape = rp_dims_copy(c->arena, shape);
  shape.at[shape.count - 1] = k;
  return shape;
}

static int64_t last_size(rp_dims shape) { return shape.count ? shape.at[shape.count - 1] : 0; }

static void expect_positions(const rp_check *c, size_t index, rp_dims from, int64_t k) {
  bool is_wide = rp_check_result_element(c, index) == RP_I64 || last_size(from) - 1 > INT32_MAX;
  rp_expect_result_count(c, index + 1);
  rp_expect_result(c, index, (rp_type){is_wide ? RP_I64 : RP_I32, leading(c, from, k)});
}

void rp_check_top_k(const rp_check *c) {
  rp_type x = rp_check_operand(c, 0);
  RP_REQUIRE(c, !rp_is_complex(x.element), "complex numbers have no order");
  expect_positions(c, 1, x.shape, c->attrs->k);
  rp_expect_result(c, 0, (rp_type){x.element, leading(c, x.shape, c->attrs->k)});
}

void rp_check_argsort(const rp_check *c) {
  rp_type keys = rp_check_operand(c, 0);
  RP_REQUIRE(c, keys.element == RP_U32 || keys.element == RP_U64, "keys must be ui32 or ui64");
  expect_positions(c, 0, keys.shape, last_size(rp_check_result(c, 0).shape));
}

void rp_check_sort_keys(const rp_check *c) {
  rp_type keys = rp_check_operand(c, 0);
  RP_REQUIRE(c, keys.element == RP_U32 || keys.element == RP_U64, "keys must be ui32 or ui64");
  RP_REQUIRE(c, keys.shape.count && last_size(keys.shape) <= INT32_MAX,
             "keys must be in rows of under 2^31");
  rp_expect_only_result(c, keys.element, keys.shape);
}

void rp_check_argpartition(const rp_check *c) {
  rp_check_argsort(c);
  rp_type places = rp_check_operand(c, 1);
  RP_REQUIRE(c, places.element == RP_I64 && places.shape.count == 1,
             "places must be a vector of i64");
  expect_positions(c, 0, rp_check_operand(c, 0).shape, last_size(rp_check_operand(c, 0).shape));
}

void rp_check_argsort_by(const rp_check *c) {
  rp_dims shape = rp_check_common_shape(c, 0, c->node->operands.count);
  rp_expect_comparator(c, c->node->operands.count);
  expect_positions(c, 0, shape, last_size(shape));
}
