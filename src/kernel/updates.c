// The kernels whose points run in order: scatters and scans.
#include "ir/analysis.h"
#include "kernel/steps.h"

typedef struct {
  const rp_node *node;
  rp_dims positions; // Of each tensor dimension among the kernel's.
  // A scatter's last window dimension is cut into strips this long, or zero.
  int64_t strip;
  size_t inner_rank; // How many dimensions of the window run inside the updates.
  bool has_guard;
} update;

// The last dimensions of `sizes` stand for those of a tensor, in `order`.
static rp_kernel *build_in_order(const rp_kernel_context *context, update data, rp_dims sizes,
                                 rp_dims order, const rp_variable_role *roles,
                                 rp_describe *describe) {
  data.positions = rp_dims_new(context->plan->arena, order.count);
  for (size_t i = 0; i < order.count; i++)
    data.positions.at[order.at[i]] = (int64_t)(sizes.count - order.count + i);
  return rp_build_kernel(context, (rp_description){sizes, describe, &data}, roles);
}

// The dimension of the result that the window's dimension number `i` runs along.
static int64_t window_dimension(const rp_indexing *indexing, size_t i) {
  for (int64_t d = 0;; d++)
    if (!rp_dims_has(indexing->collapsed_dims, d) &&
        !rp_dims_has(indexing->operand_batching_dims, d) && i-- == 0)
      return d;
}

static bool moves_window(const rp_indexing *indexing, size_t i) {
  return rp_dims_has(indexing->index_map, window_dimension(indexing, i));
}

static bool may_overlap(const rp_node *node) {
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims updates = node->operands.at[node->results.count + 1]->type.shape;
  for (size_t i = 0; i < indexing->window_dims.count; i++) {
    int64_t size = updates.at[indexing->window_dims.at[i]];
    if (moves_window(indexing, i) && size > 1 &&
        size < node->results.at[0]->type.shape.at[window_dimension(indexing, i)])
      return true;
  }
  return false;
}

static const rp_point *point_of_updates(rp_body *body, const update *self, rp_index *at,
                                        size_t rank) {
  if (self->strip) at[rank - 1] = rp_index_add(&body->graph, at[rank - 1], at[0], self->strip);
  return rp_point_pick(body, rp_point_of(body, at, rank), self->positions);
}

// A window that is out of bounds is clamped and stores back what it loaded, so it needs no branch.
static void describe_scatter(rp_kernel *kernel, const rp_point *point, const void *data) {
  const update *self = data;
  const rp_node *node = self->node;
  rp_body *body = kernel->body;
  rp_graph *graph = &body->graph;
  rp_scatter_body *parts = RP_NEW(graph->arena, rp_scatter_body);
  kernel->scatter = parts;
  parts->may_overlap = may_overlap(node);
  rp_index *first = rp_coordinates(body, point);
  for (size_t d = point->rank - self->inner_rank; d < point->rank; d++)
    first[d] = rp_index_constant(0);
  parts->start = rp_stored_position(
      body, node->results.at[0],
      rp_indexed_point(body, node, point_of_updates(body, self, first, point->rank), NULL));
  point = point_of_updates(body, self, rp_coordinates(body, point), point->rank);
  const rp_point *target = rp_indexed_point(body, node, point, &parts->is_inside);

  size_t count = node->results.count;
  const rp_expr **elements = RP_NEW_ARRAY(graph->arena, const rp_expr *, 2 * count);
  parts->arguments = RP_NEW_ARRAY(graph->arena, const rp_expr *, 2 * count);
  parts->updates = elements + count;
  for (size_t k = 0; k < count; k++) {
    const rp_value *result = node->results.at[k];
    elements[k] =
        rp_expr_load(graph, result->type.element, rp_address_of(body->context, result),
                     rp_stored_position(body, result, target), rp_type_count(result->type), true);
    parts->updates[k] = rp_element_at(body, node->operands.at[count + 1 + k], point);
  }
  for (size_t k = 0; k < 2 * count; k++)
    parts->arguments[k] = rp_expr_placeholder(graph, elements[k]->element, RP_VOLATILE);
  parts->next = rp_region_exprs(body, node->regions[0], elements);
  parts->combined = rp_region_exprs(body, node->regions[0], parts->arguments);
  for (size_t k = 0; k < count; k++)
    rp_add_store(kernel, &kernel->stores, node->results.at[k], target,
                 rp_expr_select(graph, parts->is_inside, parts->next[k], elements[k]));
  if (self->has_guard && kernel->stores.count) kernel->guard = parts->is_inside;
}

// Threads can share wide windows, each applying every update to its own strip. Many updates are
// better shared by their positions, unless there is a strip for every thread.
static int64_t count_strips(const rp_node *node, int64_t width, int64_t most, int64_t updates) {
  enum { NARROWEST_STRIP_BYTES = 256 };
  int64_t bytes = width * rp_element_bytes(node->results.at[0]->type.element);
  int64_t strips = rp_max(rp_min(most, bytes / NARROWEST_STRIP_BYTES), 1);
  while (width % strips) strips--;
  return strips == most || updates < strips || may_overlap(node) ? strips : 1;
}

// How many of the window's dimensions come before all that the indices move.
static size_t count_leading_windows(const rp_indexing *indexing) {
  size_t count = 0;
  for (; count < indexing->window_dims.count; count++)
    for (size_t k = 0; k < indexing->index_map.count; k++)
      if (indexing->index_map.at[k] <= window_dimension(indexing, count)) return count;
  return count;
}

rp_kernel *rp_build_scatter_kernel(const rp_kernel_context *context, const rp_node *node,
                                   int64_t most_strips) {
  rp_arena *arena = context->plan->arena;
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims shape = node->operands.at[node->results.count + 1]->type.shape;
  rp_dims windows = indexing->window_dims, scattered = rp_dims_others(arena, shape.count, windows);
  rp_dims batches = rp_dims_new(arena, scattered.count), ordered = rp_dims_copy(arena, scattered);
  batches.count = ordered.count = 0;
  for (int64_t i = 0; i < (int64_t)scattered.count; i++) {
    bool is_batch =
        rp_dims_has(indexing->index_batching_dims, i + (i >= indexing->index_vector_dim));
    rp_dims *kind = is_batch ? &batches : &ordered;
    kind->at[kind->count++] = scattered.at[i];
  }
  // Many updates in each batch are best applied one by one, and few with vectors across batches.
  // The leading dimensions of a window are then as good as batches, and keep the stores close.
  enum { MANY_UPDATES = 16 };
  int64_t updates = rp_dims_product(rp_dims_pick(arena, shape, ordered));
  size_t leading = updates >= MANY_UPDATES ? count_leading_windows(indexing) : 0;
  update data = {.node = node,
                 .inner_rank = windows.count - leading,
                 .has_guard = !batches.count || updates >= MANY_UPDATES};

  // Batches never collide, and neither do the points of one window.
  rp_dims outer = rp_dims_join(arena, batches, (rp_dims){windows.at, leading});
  rp_dims order = rp_dims_join(arena, outer, ordered);
  if (data.inner_rank)
    order = rp_dims_join(arena, order, (rp_dims){windows.at + leading, data.inner_rank});
  rp_variable_role *roles = RP_NEW_ARRAY(arena, rp_variable_role, shape.count + 1);
  for (size_t i = 0; i <= shape.count; i++)
    roles[i] = i > outer.count && i <= outer.count + ordered.count ? RP_ROLE_ORDERED : RP_ROLE_FREE;
  rp_dims sizes = rp_dims_join(arena, RP_DIMS(1), rp_dims_pick(arena, shape, order));
  if (!batches.count && data.inner_rank && !moves_window(indexing, windows.count - 1)) {
    sizes.at[0] = count_strips(node, sizes.at[shape.count], most_strips, updates);
    data.strip = sizes.at[shape.count] /= sizes.at[0];
  }
  return build_in_order(context, data, sizes, order, roles, describe_scatter);
}

static void describe_scan(rp_kernel *kernel, const rp_point *point, const void *data) {
  const update *self = data;
  const rp_node *node = self->node;
  const rp_value *result = node->results.at[0];
  rp_body *body = kernel->body;
  rp_graph *graph = &body->graph;
  int64_t d = node->attrs->scan.dimension;
  rp_index *at = rp_coordinates(body, rp_point_pick(body, point, self->positions)),
           progress = at[d];
  if (node->attrs->scan.reverse)
    at[d] = rp_index_add(graph, rp_index_constant(result->type.shape.at[d] - 1), progress, -1);
  point = rp_point_of(body, at, point->rank);

  rp_element element = result->type.element;
  rp_op op = rp_combiner_op(node->regions[0]);
  const rp_expr *arguments[] = {rp_expr_placeholder(graph, element, RP_VOLATILE),
                                rp_element_at(body, node->operands.at[0], point)};
  const rp_expr *next = rp_region_exprs(body, node->regions[0], arguments)[0];
  // Without an identity to start from, the first element stands alone.
  if (op == RP_OP_NONE)
    next = rp_expr_select(graph, rp_expr_in_range(graph, progress, 1), arguments[1], next);
  uint64_t start = op == RP_OP_NONE ? 0 : rp_identity_bits(op, element);
  rp_accumulator accumulator = {arguments[0], rp_expr_constant(graph, element, start), next, op};
  RP_PUSH(graph->arena, kernel->accumulators, accumulator);
  rp_add_store(kernel, &kernel->stores, result, point, next);
}

rp_kernel *rp_build_scan_kernel(const rp_kernel_context *context, const rp_node *node) {
  rp_arena *arena = context->plan->arena;
  rp_dims shape = node->results.at[0]->type.shape, along = RP_DIMS(node->attrs->scan.dimension);
  rp_dims order = rp_dims_join(arena, rp_dims_others(arena, shape.count, along), along);
  rp_variable_role *roles = RP_NEW_ARRAY(arena, rp_variable_role, shape.count);
  for (size_t i = 0; i < shape.count; i++)
    roles[i] = i + 1 < shape.count ? RP_ROLE_FREE : RP_ROLE_REDUCED;
  return build_in_order(context, (update){.node = node}, rp_dims_pick(arena, shape, order), order,
                        roles, describe_scan);
}
