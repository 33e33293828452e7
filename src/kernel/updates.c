// The kernels whose points run in order: scatters and scans.
#include "ir/analysis.h"
#include "kernel/steps.h"

typedef struct {
  const rp_node *node;
  rp_dims positions; // Of each tensor dimension among the kernel's.
  // A scatter's last window dimension is cut into strips this long, or zero.
  int64_t strip;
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

// A window that is out of bounds is clamped and stores back what it loaded, so it needs no branch.
static void describe_scatter(rp_kernel *kernel, const rp_point *point, const void *data) {
  const update *self = data;
  const rp_node *node = self->node;
  rp_body *body = kernel->body;
  rp_index *at = rp_coordinates(body, point), *last = at + point->rank - 1;
  if (self->strip) *last = rp_index_add(&body->graph, *last, at[0], self->strip);
  point = rp_point_pick(body, rp_point_of(body, at, point->rank), self->positions);
  const rp_expr *is_inside;
  const rp_point *target = rp_indexed_point(body, node, point, &is_inside);

  size_t count = node->results.count;
  const rp_expr **arguments = RP_NEW_ARRAY(body->graph.arena, const rp_expr *, 2 * count);
  for (size_t k = 0; k < count; k++) {
    const rp_value *result = node->results.at[k];
    arguments[k] =
        rp_expr_load(&body->graph, result->type.element, rp_address_of(body->context, result),
                     rp_stored_position(body, result, target), rp_type_count(result->type), true);
    arguments[count + k] = rp_element_at(body, node->operands.at[count + 1 + k], point);
  }
  const rp_expr **combined = rp_region_exprs(body, node->regions[0], arguments);
  for (size_t k = 0; k < count; k++)
    rp_add_store(kernel, &kernel->stores, node->results.at[k], target,
                 rp_expr_select(&body->graph, is_inside, combined[k], arguments[k]));
  if (self->has_guard && kernel->stores.count) kernel->guard = is_inside;
}

// Threads can share wide windows, each applying every update to its own strip.
static int64_t count_strips(const rp_node *node, int64_t width, int64_t most) {
  enum { NARROWEST_STRIP_BYTES = 128 };
  int64_t bytes = width * rp_element_bytes(node->results.at[0]->type.element);
  int64_t strips = rp_max(rp_min(most, bytes / NARROWEST_STRIP_BYTES), 1);
  while (width % strips) strips--;
  return strips;
}

// Whether the indices decide where a window starts along its last dimension.
static bool moves_last_window(const rp_node *node) {
  const rp_indexing *indexing = &node->attrs->indexing;
  int64_t d = (int64_t)rp_rank(node->operands.at[0]) - 1;
  while (rp_dims_has(indexing->collapsed_dims, d)) d--;
  return rp_dims_has(indexing->index_map, d);
}

rp_kernel *rp_build_scatter_kernel(const rp_kernel_context *context, const rp_node *node,
                                   int64_t most_strips) {
  rp_arena *arena = context->plan->arena;
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims shape = node->operands.at[node->results.count + 1]->type.shape;
  rp_dims scattered = rp_dims_others(arena, shape.count, indexing->window_dims);

  // Batches never collide, and neither do the points of one window.
  rp_dims order = rp_dims_new(arena, shape.count);
  rp_variable_role *all_roles = RP_NEW_ARRAY(arena, rp_variable_role, shape.count + 1),
                   *roles = all_roles + 1;
  size_t count = 0;
  for (int wants_batch = 1; wants_batch >= 0; wants_batch--)
    for (int64_t i = 0; i < (int64_t)scattered.count; i++) {
      int64_t in_indices = i + (i >= indexing->index_vector_dim);
      if (rp_dims_has(indexing->index_batching_dims, in_indices) != wants_batch) continue;
      roles[count] = wants_batch ? RP_ROLE_FREE : RP_ROLE_ORDERED;
      order.at[count++] = scattered.at[i];
    }
  for (size_t i = 0; i < indexing->window_dims.count; i++) {
    roles[count] = RP_ROLE_FREE;
    order.at[count++] = indexing->window_dims.at[i];
  }
  // Many updates in each batch are best applied one by one, and few with vectors across batches.
  enum { MANY_UPDATES = 16 };
  int64_t updates = 1;
  for (size_t i = 0; i < count; i++)
    if (roles[i] == RP_ROLE_ORDERED) updates *= shape.at[order.at[i]];
  bool is_batched = indexing->index_batching_dims.count > 0;
  update data = {.node = node, .has_guard = !is_batched || updates >= MANY_UPDATES};
  rp_dims sizes = rp_dims_join(arena, RP_DIMS(1), rp_dims_pick(arena, shape, order));
  all_roles[0] = RP_ROLE_FREE;
  if (!is_batched && indexing->window_dims.count && !moves_last_window(node)) {
    sizes.at[0] = count_strips(node, sizes.at[count], most_strips);
    data.strip = sizes.at[count] /= sizes.at[0];
  }
  return build_in_order(context, data, sizes, order, all_roles, describe_scatter);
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
