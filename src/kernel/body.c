#include "kernel/body.h"

#include "ir/reduction.h"

typedef struct {
  const rp_value *value;
  const rp_point *point;
  const rp_expr *expr;
} known_element;

rp_address rp_address_of(const rp_kernel_context *context, const rp_value *value) {
  const rp_slot *slot = rp_placement_of(context->plan, value)->slot;
  if (slot || !context->address_without_slot) return (rp_address){slot};
  return context->address_without_slot(context->back_end, value);
}

rp_body *rp_body_new(const rp_kernel_context *context) {
  rp_body *body = RP_NEW(context->plan->arena, rp_body);
  body->graph.arena = context->plan->arena;
  body->context = context;
  return body;
}

static rp_index *new_indices(const rp_body *body, size_t count) {
  return RP_NEW_ARRAY(body->graph.arena, rp_index, count);
}

static const rp_expr **new_exprs(const rp_body *body, size_t count) {
  return RP_NEW_ARRAY(body->graph.arena, const rp_expr *, count);
}

static bool same_point(const void *item, const void *key) {
  const rp_point *a = item, *b = key;
  for (size_t d = 0; a->rank == b->rank && d < a->rank; d++)
    if (!rp_index_equal(a->at[d], b->at[d])) return false;
  return a->rank == b->rank;
}

const rp_point *rp_point_of(rp_body *body, const rp_index *at, size_t rank) {
  static const rp_point scalar = {NULL, 0};
  if (rank == 0) return &scalar;
  uint64_t hash = rank;
  for (size_t d = 0; d < rank; d++) hash = rp_index_hash(hash, at[d]);
  rp_point wanted = {at, rank}, *point = rp_table_find(&body->points, hash, same_point, &wanted);
  if (point) return point;
  wanted.at = rp_arena_copy(body->graph.arena, at, rank, sizeof *at);
  point = rp_arena_copy(body->graph.arena, &wanted, 1, sizeof wanted);
  rp_table_add(body->graph.arena, &body->points, hash, point);
  return point;
}

static const rp_point *unflatten(rp_body *body, rp_dims shape, rp_index flat) {
  rp_index *at = new_indices(body, shape.count);
  size_t outermost = 0;
  while (outermost < shape.count && shape.at[outermost] == 1) outermost++;
  for (size_t d = shape.count; d-- > outermost;) {
    if (d == outermost) {
      at[d] = flat;
    } else if (flat.count == 0 && flat.constant >= 0) {
      at[d] = rp_index_constant(flat.constant % shape.at[d]);
      flat = rp_index_constant(flat.constant / shape.at[d]);
    } else if (shape.at[d] > 1) {
      flat = rp_index_divide(&body->graph, flat, shape.at[d], &at[d]);
    }
  }
  return rp_point_of(body, at, shape.count);
}

static rp_index flatten(rp_body *body, rp_dims shape, const rp_point *point, size_t first) {
  rp_index flat = rp_index_constant(0);
  int64_t stride = 1;
  for (size_t d = shape.count; d-- > first; stride *= shape.at[d])
    if (shape.at[d] > 1) flat = rp_index_add(&body->graph, flat, point->at[d], stride);
  return flat;
}

const rp_point *rp_point_at(rp_body *body, rp_dims shape, int64_t flat_position) {
  return unflatten(body, shape, rp_index_constant(flat_position));
}

const rp_point *rp_point_pick(rp_body *body, const rp_point *point, rp_dims dimensions) {
  rp_index *at = new_indices(body, dimensions.count);
  for (size_t i = 0; i < dimensions.count; i++) at[i] = point->at[dimensions.at[i]];
  return rp_point_of(body, at, dimensions.count);
}

static bool same_element(const void *item, const void *key) {
  const known_element *a = item, *b = key;
  return a->value == b->value && a->point == b->point;
}

static uint64_t hash_element(const rp_value *value, const rp_point *point) {
  return rp_hash_mix(rp_hash_mix(0, value->id), (uintptr_t)point);
}

static const rp_expr *find_element(const rp_body *body, const rp_value *value,
                                   const rp_point *point) {
  const known_element *known = rp_table_find(&body->elements, hash_element(value, point),
                                             same_element, &(known_element){value, point, NULL});
  return known ? known->expr : NULL;
}

void rp_define_element(rp_body *body, const rp_value *value, const rp_point *point,
                       const rp_expr *expr) {
  known_element *known = RP_NEW(body->graph.arena, known_element);
  *known = (known_element){value, point, expr};
  rp_table_add(body->graph.arena, &body->elements, hash_element(value, point), known);
}

rp_index rp_stored_position(rp_body *body, const rp_value *value, const rp_point *point) {
  const rp_placement *placement = rp_placement_of(body->context->plan, value);
  size_t first = placement->home == RP_HOME_ROW ? placement->step->row_rank : 0;
  return flatten(body, value->type.shape, point, first);
}

static const rp_expr *read_stored(rp_body *body, const rp_value *value, const rp_point *point) {
  const rp_kernel_context *context = body->context;
  rp_graph *graph = &body->graph;
  const rp_placement *placement = rp_placement_of(context->plan, value);
  RP_ASSERT(graph->arena, placement->home != RP_HOME_NEST && placement->home != RP_HOME_NONE);
  rp_element element = value->type.element;
  rp_index position = rp_stored_position(body, value, point);
  int64_t count = placement->slot ? placement->slot->size_bytes / rp_element_bytes(element)
                                  : rp_type_count(value->type);

  if (position.count == 0) {
    int64_t at = position.constant;
    if (at < 0 || at >= count) return rp_expr_constant(graph, element, 0);
    const rp_node *constant = rp_made_by(value, RP_OP_CONSTANT);
    if (constant)
      return rp_expr_constant(graph, element,
                              rp_element_load(element, constant->attrs->literal.data, at));
    if (placement->home == RP_HOME_REGISTERS)
      return context->register_element(context->back_end, graph, value, at);
  }
  return rp_expr_load(graph, element, rp_address_of(context, value), position, count, false);
}

const rp_expr *rp_element_at(rp_body *body, const rp_value *value, const rp_point *point) {
  const rp_expr *expr = find_element(body, value, point);
  if (expr) return expr;
  bool is_fused = rp_placement_of(body->context->plan, value)->home == RP_HOME_FUSED;
  expr = is_fused ? rp_compute_element(body, value, point) : read_stored(body, value, point);
  rp_define_element(body, value, point, expr);
  return expr;
}

const rp_expr *rp_scalar_element(rp_body *body, const rp_value *value) {
  return rp_element_at(body, value, rp_point_of(body, NULL, 0));
}

static const rp_expr *operand_at(rp_body *body, const rp_node *node, size_t k, rp_index *at) {
  const rp_value *operand = node->operands.at[k];
  // A lone element needs no address, which keeps it in its register.
  for (size_t d = 0; d < rp_rank(operand); d++)
    if (operand->type.shape.at[d] == 1) at[d] = rp_index_constant(0);
  return rp_element_at(body, operand, rp_point_of(body, at, rp_rank(operand)));
}

rp_index *rp_coordinates(const rp_body *body, const rp_point *point) {
  return rp_arena_copy(body->graph.arena, point->at, point->rank, sizeof(rp_index));
}

static const rp_expr *splat_constant(rp_body *body, const rp_node *constant) {
  rp_element element = constant->results.at[0]->type.element;
  return rp_expr_constant(&body->graph, element,
                          rp_element_load(element, constant->attrs->literal.data, 0));
}

const rp_expr **rp_region_exprs(rp_body *body, const rp_region *region,
                                const rp_expr *const *arguments) {
  // Elements are cached by value and point, so each application of the region gets a dummy point.
  const rp_point *key = RP_NEW(body->graph.arena, rp_point);
  for (size_t i = 0; i < region->parameters.count; i++)
    rp_define_element(body, region->parameters.at[i], key, arguments[i]);

  const rp_expr **inputs = new_exprs(body, region->results.count + 3);
  for (size_t i = 0;; i++) {
    const rp_node *node = i < region->nodes.count ? region->nodes.at[i] : NULL;
    if (node && node->op != RP_OP_CONSTANT && !rp_op_is(node->op, RP_ELEMENTWISE))
      rp_fail_at(body->graph.arena, node, RP_UNIMPLEMENTED,
                 "only element-wise ops are supported in a scalar function");
    rp_values used = node ? node->operands : region->results;
    for (size_t k = 0; k < used.count; k++) {
      inputs[k] = find_element(body, used.at[k], key);
      if (!inputs[k]) inputs[k] = rp_scalar_element(body, used.at[k]);
    }
    if (!node) return inputs;
    const rp_value *result = node->results.at[0];
    rp_define_element(body, result, key,
                      node->op == RP_OP_CONSTANT ? splat_constant(body, node)
                                                 : rp_expr_op(&body->graph, node->op, node->attrs,
                                                              result->type.element, inputs));
  }
}

rp_index *rp_viewed_coordinates(rp_body *body, const rp_node *node, const rp_point *point) {
  const rp_view *view = &node->attrs->view;
  rp_index *at = new_indices(body, view->offsets.count);
  for (size_t d = 0; d < view->offsets.count; d++) at[d] = rp_index_constant(view->offsets.at[d]);
  for (size_t r = 0; r < point->rank; r++) {
    int64_t d = view->source_dims.at[r];
    if (d >= 0) at[d] = rp_index_add(&body->graph, at[d], point->at[r], view->steps.at[r]);
  }
  return at;
}

static const rp_expr *reshape_element(rp_body *body, const rp_node *node, const rp_point *point) {
  const rp_value *operand = node->operands.at[0];
  rp_dims from = operand->type.shape, to = node->results.at[0]->type.shape;
  // Leading dimensions that stay as they are keep their indices, and with them their rows.
  size_t kept = 0;
  while (kept < from.count && kept < to.count && from.at[kept] == to.at[kept]) kept++;
  const rp_point *rest =
      unflatten(body, (rp_dims){kept ? from.at + kept : from.at, from.count - kept},
                flatten(body, to, point, kept));
  rp_index *at = new_indices(body, from.count);
  for (size_t d = 0; d < from.count; d++) at[d] = d < kept ? point->at[d] : rest->at[d - kept];
  return operand_at(body, node, 0, at);
}

static bool has_dynamic_start(rp_index index) {
  for (size_t i = 0; i < index.count; i++)
    if (index.terms[i].atom->kind == RP_EXPR_CLAMP && !index.terms[i].atom->depends)
      return rp_index_depends(index) != 0;
  return false;
}

// Whether coordinate `d` is within the shape. A few elements inside that dimension join in the
// test, since then their loops can merge into one that fills vectors.
static const rp_expr *is_within(rp_body *body, rp_dims shape, const rp_index *at, size_t d,
                                bool joins_any) {
  enum { MAX_JOINED = 7 };
  rp_dims inner = {shape.at + d, shape.count - d};
  if (rp_dims_product(inner) > MAX_JOINED * shape.at[d] && !joins_any) inner.count = 1;
  // Elsewhere in the expression, an inner coordinate may be out of its own range.
  for (size_t i = 1; i < inner.count; i++)
    if (at[d + i].min < 0 || at[d + i].max >= inner.at[i]) inner.count = 1;
  rp_index flat = at[d];
  for (size_t i = 1; i < inner.count; i++)
    flat = rp_index_add(&body->graph, at[d + i], flat, inner.at[i]);
  return rp_expr_in_range(&body->graph, flat, rp_dims_product(inner));
}

static const rp_expr *pad_element(rp_body *body, const rp_node *node, const rp_point *point) {
  rp_graph *graph = &body->graph;
  rp_dims shape = node->operands.at[0]->type.shape;
  const rp_expr *is_inside = rp_expr_constant(graph, RP_I1, 1);
  rp_index *at = rp_coordinates(body, point);
  for (size_t d = 0; d < shape.count; d++) {
    at[d] = rp_index_add(graph, at[d], rp_index_constant(node->attrs->pad.low.at[d]), -1);
    if (node->attrs->pad.interior.at[d] && shape.at[d] > 1) {
      rp_index gap;
      at[d] = rp_index_divide(graph, at[d], node->attrs->pad.interior.at[d] + 1, &gap);
      is_inside = rp_expr_and(graph, is_inside, rp_expr_in_range(graph, gap, 1));
    }
  }
  for (size_t d = 0; d < shape.count; d++)
    is_inside = rp_expr_and(graph, is_inside, is_within(body, shape, at, d, false));
  const rp_expr *padding = rp_scalar_element(body, node->operands.at[1]);
  if (rp_expr_is(is_inside, 0)) return padding;
  // Reading the nearest row instead takes a few scalar ops, and spares each load its mask.
  const rp_placement *placement = rp_placement_of(body->context->plan, node->results.at[0]);
  bool is_fused = placement->home == RP_HOME_FUSED && !placement->is_banded;
  for (size_t d = 0; is_fused && rp_pads_whole_rows(node) && d < shape.count; d++)
    if (at[d].min < 0 || at[d].max >= shape.at[d])
      at[d] = rp_index_clamp(graph, rp_expr_index(graph, RP_I64, at[d]), shape.at[d] - 1);
  return rp_expr_select(graph, is_inside, operand_at(body, node, 0, at), padding);
}

static const rp_expr *concatenate_element(rp_body *body, const rp_node *node,
                                          const rp_point *point) {
  rp_graph *graph = &body->graph;
  int64_t d = node->attrs->dimension, start = 0;
  const rp_expr *chosen = NULL;
  for (size_t k = 0; k < node->operands.count; k++) {
    int64_t size = node->operands.at[k]->type.shape.at[d];
    rp_index position = rp_index_shift(graph, point->at[d], -start);
    start += size;
    const rp_expr *is_inside = rp_expr_in_range(graph, position, size);
    if (rp_expr_is(is_inside, 0)) continue;
    rp_index *at = rp_coordinates(body, point);
    at[d] = position;
    // As one merged loop, a roll by a variable has one place where it changes operands.
    if (has_dynamic_start(position))
      is_inside = is_within(body, node->operands.at[k]->type.shape, at, (size_t)d, true);
    const rp_expr *part = operand_at(body, node, k, at);
    chosen = chosen ? rp_expr_select(graph, is_inside, part, chosen) : part;
  }
  return chosen ? chosen : rp_expr_constant(graph, node->results.at[0]->type.element, 0);
}

rp_index rp_dynamic_start(rp_body *body, const rp_node *node, size_t d) {
  bool is_update = node->op == RP_OP_DYNAMIC_UPDATE_SLICE;
  const rp_value *part = is_update ? node->operands.at[1] : node->results.at[0];
  int64_t last = node->operands.at[0]->type.shape.at[d] - part->type.shape.at[d];
  return rp_index_clamp(&body->graph, rp_scalar_element(body, node->operands.at[1 + is_update + d]),
                        last);
}

static const rp_expr *dynamic_element(rp_body *body, const rp_node *node, const rp_point *point) {
  rp_graph *graph = &body->graph;
  bool is_update = node->op == RP_OP_DYNAMIC_UPDATE_SLICE;
  rp_index *at = rp_coordinates(body, point);
  for (size_t d = 0; d < point->rank; d++)
    at[d] = rp_index_add(graph, at[d], rp_dynamic_start(body, node, d), is_update ? -1 : 1);
  if (!is_update) return operand_at(body, node, 0, at);

  const rp_expr *is_inside = rp_expr_constant(graph, RP_I1, 1);
  for (size_t d = 0; d < point->rank; d++)
    is_inside = rp_expr_and(graph, is_inside,
                            rp_expr_in_range(graph, at[d], node->operands.at[1]->type.shape.at[d]));
  return rp_expr_select(graph, is_inside, operand_at(body, node, 1, at),
                        rp_element_at(body, node->operands.at[0], point));
}

static const rp_expr *is_at_most(rp_graph *graph, const rp_expr *integer, int64_t max) {
  static const rp_attrs at_most = {.compare = {RP_LE, RP_ORDER_NATURAL}};
  // A negative number becomes a huge one.
  rp_element element = rp_element_bits(integer->element) > 32 || max > INT32_MAX ? RP_U64 : RP_U32;
  const rp_expr *operands[] = {rp_expr_convert(graph, integer, element),
                               rp_expr_constant(graph, element, (uint64_t)max)};
  return rp_expr_op(graph, RP_OP_COMPARE, &at_most, RP_I1, operands);
}

const rp_point *rp_indexed_point(rp_body *body, const rp_node *node, const rp_point *point,
                                 const rp_expr **is_inside) {
  rp_graph *graph = &body->graph;
  const rp_indexing *indexing = &node->attrs->indexing;
  size_t indices_at = node->results.count;
  const rp_value *operand = node->operands.at[0], *indices = node->operands.at[indices_at];
  const rp_value *windowed =
      node->op == RP_OP_GATHER ? node->results.at[0] : node->operands.at[indices_at + 1];

  rp_dims batch_dims = rp_dims_others(graph->arena, point->rank, indexing->window_dims);
  rp_index *in_indices = new_indices(body, rp_rank(indices) + 1);
  for (size_t i = 0; i < batch_dims.count; i++)
    in_indices[i + ((int64_t)i >= indexing->index_vector_dim)] = point->at[batch_dims.at[i]];

  if (is_inside) *is_inside = rp_expr_constant(graph, RP_I1, 1);
  rp_index *at = new_indices(body, rp_rank(operand));
  for (size_t d = 0, windows = 0; d < rp_rank(operand); d++) {
    int64_t batching = rp_dims_find(indexing->operand_batching_dims, (int64_t)d), size = 1;
    if (batching >= 0) {
      at[d] = in_indices[indexing->index_batching_dims.at[batching]];
    } else if (!rp_dims_has(indexing->collapsed_dims, (int64_t)d)) {
      at[d] = point->at[indexing->window_dims.at[windows]];
      size = windowed->type.shape.at[indexing->window_dims.at[windows++]];
    }
    int64_t component = rp_dims_find(indexing->index_map, (int64_t)d);
    if (component < 0) continue;
    in_indices[indexing->index_vector_dim] = rp_index_constant(component);
    const rp_expr *start = operand_at(body, node, indices_at, in_indices);
    int64_t last = operand->type.shape.at[d] - size;
    at[d] = rp_index_add(graph, at[d], rp_index_clamp(graph, start, last), 1);
    if (is_inside) *is_inside = rp_expr_and(graph, *is_inside, is_at_most(graph, start, last));
  }
  return rp_point_of(body, at, rp_rank(operand));
}

const rp_expr **rp_compared_elements(rp_body *body, const rp_node *node) {
  int64_t count = rp_type_count(node->operands.at[0]->type);
  const rp_expr **arguments = new_exprs(body, 2 * node->operands.count);
  for (size_t i = 0; i < 2 * node->operands.count; i++) {
    const rp_value *operand = node->operands.at[i / 2];
    arguments[i] =
        rp_expr_load(&body->graph, operand->type.element, rp_address_of(body->context, operand),
                     rp_index_variable(&body->graph, (int)(i % 2), count), count, false);
  }
  return arguments;
}

const rp_expr *rp_initial_element(rp_body *body, const rp_node *reduce, size_t k,
                                  const rp_point *point) {
  const rp_value *initial = reduce->operands.at[reduce->results.count + k];
  return rp_rank(initial) ? rp_element_at(body, initial, point) : rp_scalar_element(body, initial);
}

const rp_expr **rp_reduce_element(rp_body *body, const rp_node *reduce,
                                  const rp_expr *const *running, const rp_point *point) {
  size_t count = reduce->results.count;
  const rp_expr **arguments = new_exprs(body, 2 * count + 1);
  const rp_node *product = rp_summed_product(reduce);
  if (product) {
    for (size_t k = 0; k < 2; k++)
      arguments[k] = rp_element_at(body, product->operands.at[k], point);
    arguments[2] = running[0];
    arguments[0] = rp_expr_op(&body->graph, RP_OP_FMA, NULL, running[0]->element, arguments);
    return arguments;
  }
  for (size_t k = 0; k < count; k++) {
    arguments[k] = running[k];
    arguments[count + k] = rp_element_at(body, reduce->operands.at[k], point);
  }
  return rp_region_exprs(body, reduce->regions[0], arguments);
}

// Unrolls a reduction, in the order that ir/reduction.h defines.
static const rp_expr *reduce_element(rp_body *body, const rp_value *result, const rp_point *point) {
  const rp_node *node = result->node;
  rp_arena *arena = body->graph.arena;
  rp_dims shape = node->operands.at[0]->type.shape;
  rp_dims kept = rp_dims_others(arena, shape.count, node->attrs->dimensions);
  rp_dims reduced = rp_reduction_order(arena, node), sizes = rp_dims_pick(arena, shape, reduced);
  rp_index *at = new_indices(body, shape.count);
  for (size_t i = 0; i < kept.count; i++) at[kept.at[i]] = point->at[i];

  size_t count = node->results.count;
  const rp_expr **running = new_exprs(body, count), *lanes[RP_REDUCTION_LANES] = {0};
  for (size_t k = 0; k < count; k++) running[k] = rp_initial_element(body, node, k, point);
  bool has_lanes = rp_lane_dimension(node) >= 0;
  int64_t *position = rp_dims_new(arena, reduced.count).at;
  do {
    for (size_t i = 0; i < reduced.count; i++) at[reduced.at[i]] = rp_index_constant(position[i]);
    const rp_point *element = rp_point_of(body, at, shape.count);
    if (has_lanes) {
      const rp_expr **lane = &lanes[position[reduced.count - 1] % RP_REDUCTION_LANES];
      *lane = *lane ? rp_reduce_element(body, node, lane, element)[0]
                    : rp_element_at(body, node->operands.at[0], element);
    } else {
      running = rp_reduce_element(body, node, running, element);
    }
  } while (rp_dims_advance(sizes, position));
  if (!has_lanes) return running[result->index];

  const rp_region *combiner = node->regions[0];
  for (int half = RP_REDUCTION_LANES / 2; half; half /= 2)
    for (int i = 0; i < half && lanes[i + half]; i++)
      lanes[i] = rp_region_exprs(body, combiner, (const rp_expr *[]){lanes[i], lanes[i + half]})[0];
  return rp_region_exprs(body, combiner, (const rp_expr *[]){running[0], lanes[0]})[0];
}

const rp_expr *rp_compute_element(rp_body *body, const rp_value *result, const rp_point *point) {
  const rp_node *node = result->node;
  switch (node->op) {
  case RP_OP_CONSTANT: return splat_constant(body, node);
  case RP_OP_IOTA:
    return rp_expr_index(&body->graph, result->type.element, point->at[node->attrs->dimension]);
  case RP_OP_VIEW: return operand_at(body, node, 0, rp_viewed_coordinates(body, node, point));
  case RP_OP_COPY:
  case RP_OP_RESHAPE: return reshape_element(body, node, point);
  case RP_OP_PAD: return pad_element(body, node, point);
  case RP_OP_CONCATENATE: return concatenate_element(body, node, point);
  case RP_OP_DYNAMIC_SLICE:
  case RP_OP_DYNAMIC_UPDATE_SLICE: return dynamic_element(body, node, point);
  case RP_OP_GATHER:
    return operand_at(body, node, 0,
                      rp_coordinates(body, rp_indexed_point(body, node, point, NULL)));
  case RP_OP_REDUCE: return reduce_element(body, result, point);
  default: break;
  }
  RP_ASSERT(body->graph.arena, rp_op_is(node->op, RP_ELEMENTWISE));
  const rp_expr *operands[3];
  for (size_t k = 0; k < node->operands.count; k++)
    operands[k] = rp_element_at(body, node->operands.at[k], point);
  return rp_expr_op(&body->graph, node->op, node->attrs, result->type.element, operands);
}
