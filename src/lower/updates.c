#include "ir/analysis.h"
#include "lower/steps.h"

typedef struct {
  const rp_node *node;
  size_t operand;
  int64_t start;
  rp_dims positions; // Of each tensor dimension among the walk's.
  // A scatter's last window dimension is cut into strips this long, which the walk's first numbers.
  int64_t strip;
  bool has_guard;
} update;

static rp_index *coordinates(const rp_walk *walk, const rp_point *point) {
  return rp_arena_copy(walk->body->graph.arena, point->at, point->rank, sizeof(rp_index));
}

// Stores a whole operand into the result, at its offset.
static void describe_part(rp_walk *walk, const rp_point *point, const void *context) {
  const update *self = context;
  const rp_node *node = self->node;
  rp_body *body = walk->body;
  rp_index *at = coordinates(walk, point);
  for (size_t d = 0; d < point->rank; d++) {
    if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE)
      at[d] = rp_index_add(&body->graph, at[d], rp_dynamic_start(body, node, d), 1);
    else if ((int64_t)d == node->attrs->dimension)
      at[d] = rp_index_shift(&body->graph, at[d], self->start);
  }
  rp_add_store(walk, &walk->stores, node->results.at[0], rp_point_of(body, at, point->rank),
               rp_element_at(body, node->operands.at[self->operand], point));
}

// Parts that differ only along a short last dimension are interleaved in one pass over the result.
static void describe_interleaving(rp_walk *walk, const rp_point *point, const void *context) {
  const rp_value *result = context;
  rp_index *at = RP_NEW_ARRAY(walk->body->graph.arena, rp_index, point->rank + 1);
  for (size_t d = 0; d < point->rank; d++) at[d] = point->at[d];
  for (int64_t i = 0; i < result->type.shape.at[point->rank]; i++) {
    at[point->rank] = rp_index_constant(i);
    const rp_point *element = rp_point_of(walk->body, at, point->rank + 1);
    rp_add_store(walk, &walk->stores, result, element,
                 rp_compute_element(walk->body, result, element));
  }
}

void rp_lower_concatenate(rp_lowerer *self, const rp_step *step) {
  enum { LONGEST_INTERLEAVED = 4 };
  const rp_node *node = step->node;
  rp_dims shape = node->results.at[0]->type.shape;
  int64_t d = node->attrs->dimension;
  if (d + 1 == (int64_t)shape.count && shape.at[d] <= LONGEST_INTERLEAVED) {
    rp_run_map(self, node, (rp_dims){shape.at, shape.count - 1}, &step->reads,
               describe_interleaving, node->results.at[0]);
    return;
  }
  rp_reads deciding = rp_first_vector_in_registers(self, &step->reads); // Once for all parts.
  for (update part = {.node = node}; part.operand < node->operands.count; part.operand++) {
    rp_dims part_shape = node->operands.at[part.operand]->type.shape;
    rp_run_map(self, node, part_shape, &deciding, describe_part, &part);
    part.start += part_shape.at[d];
  }
}

void rp_lower_update(rp_lowerer *self, const rp_step *step) {
  rp_run_map(self, step->node, step->node->operands.at[1]->type.shape, &step->reads, describe_part,
             &(update){.node = step->node, .operand = 1});
}

// Builds and runs a walk over `sizes`. Its last dimensions stand for those of a tensor, in `order`.
static void run_in_order(rp_lowerer *self, update context, rp_dims sizes, rp_dims order,
                         const rp_role *roles, rp_describe *describe) {
  context.positions = rp_dims_new(self->arena, order.count);
  for (size_t i = 0; i < order.count; i++)
    context.positions.at[order.at[i]] = (int64_t)(sizes.count - order.count + i);
  rp_run_walk(self, context.node, rp_build_walk(self, sizes, roles, describe, &context));
}

// A window that is out of bounds is clamped and stores back what it loaded, so it needs no branch.
static void describe_scatter(rp_walk *walk, const rp_point *point, const void *context) {
  const update *self = context;
  const rp_node *node = self->node;
  rp_body *body = walk->body;
  rp_index *at = coordinates(walk, point), *last = at + point->rank - 1;
  if (self->strip) *last = rp_index_add(&body->graph, *last, at[0], self->strip);
  point = rp_point_pick(body, rp_point_of(body, at, point->rank), self->positions);
  const rp_expr *is_inside;
  const rp_point *target = rp_indexed_point(body, node, point, &is_inside);

  size_t count = node->results.count;
  const rp_expr **arguments = RP_NEW_ARRAY(body->graph.arena, const rp_expr *, 2 * count);
  for (size_t k = 0; k < count; k++) {
    const rp_value *result = node->results.at[k];
    arguments[k] =
        rp_expr_load(&body->graph, result->type.element, rp_memory_of(body->lowerer, result),
                     rp_stored_position(body, result, target), rp_type_count(result->type), true);
    arguments[count + k] = rp_element_at(body, node->operands.at[count + 1 + k], point);
  }
  const rp_expr **combined = rp_region_exprs(body, node->regions[0], arguments);
  for (size_t k = 0; k < count; k++)
    rp_add_store(walk, &walk->stores, node->results.at[k], target,
                 rp_expr_select(&body->graph, is_inside, combined[k], arguments[k]));
  if (self->has_guard && walk->stores.count) walk->guard = is_inside;
}

// Threads can share wide windows, each applying every update to its own strip.
static int64_t count_strips(const rp_lowerer *self, const rp_node *node, int64_t width) {
  enum { NARROWEST_STRIP_BYTES = 128 };
  int64_t bytes = width * rp_element_bytes(node->results.at[0]->type.element);
  int64_t strips = rp_max(rp_min(self->options.threads, bytes / NARROWEST_STRIP_BYTES), 1);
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

void rp_lower_scatter(rp_lowerer *self, const rp_node *node) {
  rp_arena *arena = self->arena;
  const rp_indexing *indexing = &node->attrs->indexing;
  rp_dims shape = node->operands.at[node->results.count + 1]->type.shape;
  rp_dims scattered = rp_dims_others(arena, shape.count, indexing->window_dims);

  // Batches never collide, and neither do the points of one window.
  rp_dims order = rp_dims_new(arena, shape.count);
  rp_role *all_roles = RP_NEW_ARRAY(arena, rp_role, shape.count + 1), *roles = all_roles + 1;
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
  update context = {.node = node, .has_guard = !is_batched || updates >= MANY_UPDATES};
  rp_dims sizes = rp_dims_join(arena, RP_DIMS(1), rp_dims_pick(arena, shape, order));
  all_roles[0] = RP_ROLE_FREE;
  if (!is_batched && indexing->window_dims.count && !moves_last_window(node)) {
    sizes.at[0] = count_strips(self, node, sizes.at[count]);
    context.strip = sizes.at[count] /= sizes.at[0];
  }
  run_in_order(self, context, sizes, order, all_roles, describe_scatter);
}

static void describe_scan(rp_walk *walk, const rp_point *point, const void *context) {
  const update *self = context;
  const rp_node *node = self->node;
  const rp_value *result = node->results.at[0];
  rp_body *body = walk->body;
  rp_graph *graph = &body->graph;
  int64_t d = node->attrs->scan.dimension;
  rp_index *at = coordinates(walk, rp_point_pick(body, point, self->positions)), progress = at[d];
  if (node->attrs->scan.reverse)
    at[d] = rp_index_add(graph, rp_index_constant(result->type.shape.at[d] - 1), progress, -1);
  point = rp_point_of(body, at, point->rank);

  rp_element element = result->type.element;
  rp_op op = rp_combiner_op(node->regions[0]);
  const rp_expr *arguments[] = {rp_expr_hole(graph, element, RP_VOLATILE),
                                rp_element_at(body, node->operands.at[0], point)};
  const rp_expr *next = rp_region_exprs(body, node->regions[0], arguments)[0];
  // Without an identity to start from, the first element stands alone.
  if (op == RP_OP_COUNT)
    next = rp_expr_select(graph, rp_expr_in_range(graph, progress, 1), arguments[1], next);
  uint64_t start = op == RP_OP_COUNT ? 0 : rp_identity_bits(op, element);
  rp_accumulator accumulator = {arguments[0], rp_expr_constant(graph, element, start), next, op};
  RP_PUSH(graph->arena, walk->accumulators, accumulator);
  rp_add_store(walk, &walk->stores, result, point, next);
}

void rp_lower_scan(rp_lowerer *self, const rp_node *node) {
  rp_arena *arena = self->arena;
  rp_dims shape = node->results.at[0]->type.shape, along = RP_DIMS(node->attrs->scan.dimension);
  rp_dims order = rp_dims_join(arena, rp_dims_others(arena, shape.count, along), along);
  rp_role *roles = RP_NEW_ARRAY(arena, rp_role, shape.count);
  for (size_t i = 0; i < shape.count; i++)
    roles[i] = i + 1 < shape.count ? RP_ROLE_FREE : RP_ROLE_FOLD;
  run_in_order(self, (update){.node = node}, rp_dims_pick(arena, shape, order), order, roles,
               describe_scan);
}
