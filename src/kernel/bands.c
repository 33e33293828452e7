#include "kernel/bands.h"

static const rp_point *point_in_value(rp_body *body, const rp_band *band, const rp_value *operand,
                                      const rp_point *point) {
  for (; operand != band->value; operand = operand->node->operands.at[0])
    point = rp_point_of(body, rp_viewed_coordinates(body, operand->node, point),
                        rp_rank(operand->node->operands.at[0]));
  return point;
}

// The dimension along which the last of a matmul's columns runs, or else the last.
static size_t dimension_of_columns(const rp_kernel *kernel, const rp_point *point) {
  int column = (int)kernel->variables.count - 1;
  while (column >= 0 && kernel->variables.at[column].role != RP_ROLE_COLUMN) column--;
  for (size_t d = 0; d < point->rank; d++)
    if (rp_index_scale(point->at[d], column)) return d;
  return point->rank - 1;
}

rp_band rp_find_band(rp_kernel *kernel, const rp_value *operand, const rp_point *point) {
  rp_body *body = kernel->body;
  rp_arena *arena = body->graph.arena;
  const rp_plan *plan = body->context->plan;
  const rp_value *value = operand;
  while (rp_made_by(value, RP_OP_VIEW) && rp_placement_of(plan, value)->home == RP_HOME_FUSED)
    value = value->node->operands.at[0];
  if (!rp_placement_of(plan, value)->is_banded) return (rp_band){0};

  size_t rank = rp_rank(value);
  rp_band band = {value, RP_NEW(arena, rp_slot), .strides = rp_dims_new(arena, rank),
                  .after = rp_dims_new(arena, rank)};
  band.slot->kind = RP_SLOT_LOCAL;
  band.point = point_in_value(body, &band, operand, point);
  band.innermost = dimension_of_columns(kernel, band.point);
  rp_lay_out_band(&band, value->type.shape);
  return band;
}

static rp_index position_in(rp_graph *graph, const rp_band *band, const rp_index *at) {
  rp_index position = rp_index_constant(0);
  for (size_t d = 0; d < band->strides.count; d++)
    position = rp_index_add(graph, position, at[d], band->strides.at[d]);
  return position;
}

const rp_expr *rp_band_element(rp_body *body, rp_band *band, const rp_value *operand,
                               const rp_point *point) {
  point = point_in_value(body, band, operand, point);
  for (size_t d = 0; d < point->rank; d++)
    band->after.at[d] =
        rp_max(band->after.at[d], point->at[d].constant - band->point->at[d].constant);
  return rp_expr_load(&body->graph, band->value->type.element, (rp_address){band->slot},
                      position_in(&body->graph, band, point->at), INT64_MAX, false);
}

// A few channels that come last may merge with the taps before them. A band then holds them all.
static bool may_merge_channels(const rp_kernel *kernel, const rp_band *band) {
  enum { FEW = 48 };
  size_t last = band->point->rank - 1;
  rp_index channel = band->point->at[last];
  int64_t channels = band->value->type.shape.at[last];
  if (!last || band->innermost != last || channels > FEW || channel.count != 1 ||
      channel.constant || channel.max + band->after.at[last] + 1 != channels)
    return false;
  const rp_variable *variables = kernel->variables.at;
  rp_index before = band->point->at[last - 1];
  for (size_t i = 0; i < before.count; i++) {
    const rp_expr *other = before.terms[i].atom;
    if (variables[other->number].role == variables[channel.terms[0].atom->number].role &&
        other->max >= FEW)
      return false;
  }
  return true;
}

void rp_add_band_roots(const rp_kernel *kernel, const rp_band *band, rp_exprs *roots) {
  if (!band->value) return;
  rp_graph *graph = &kernel->body->graph;
  rp_index *at = rp_coordinates(kernel->body, band->point);
  size_t count = band->point->rank;
  if (may_merge_channels(kernel, band)) {
    count--;
    at[count - 1] =
        rp_index_add(graph, at[count], at[count - 1], band->value->type.shape.at[count]);
  }
  for (size_t d = 0; d < count; d++)
    RP_PUSH(graph->arena, *roots, rp_expr_index(graph, RP_I64, at[d]));
}

void rp_lay_out_band(rp_band *band, rp_dims shape) {
  int64_t stride = shape.at[band->innermost];
  for (size_t d = shape.count; d-- > 0;) {
    band->strides.at[d] = d == band->innermost ? 1 : stride;
    if (d != band->innermost) stride = rp_saturating_multiply(stride, shape.at[d]);
  }
  band->slot->size_bytes =
      rp_saturating_multiply(stride, rp_element_bytes(band->value->type.element));
}

typedef struct {
  const rp_band *band;
  const rp_slot *corner;
  rp_dims last_corner;
  rp_dims places; // Of the value's dimensions among the kernel's.
} filling;

static void describe_fill(rp_kernel *kernel, const rp_point *point, const void *data) {
  const filling *self = data;
  rp_body *body = kernel->body;
  rp_graph *graph = &body->graph;
  point = rp_point_pick(body, point, self->places);
  rp_index *at = rp_coordinates(body, point);
  for (size_t d = 0; d < point->rank; d++) {
    const rp_expr *start = rp_expr_load(graph, RP_I64, (rp_address){self->corner},
                                        rp_index_constant((int64_t)d), INT64_MAX, false);
    at[d] = rp_index_add(graph, at[d], rp_index_clamp(graph, start, self->last_corner.at[d]), 1);
  }
  const rp_expr *element =
      rp_compute_element(body, self->band->value, rp_point_of(body, at, point->rank));
  RP_PUSH(graph->arena, kernel->stores,
          (rp_store){{self->band->slot}, position_in(graph, self->band, point->at), element});
}

rp_kernel *rp_build_fill_kernel(const rp_kernel_context *context, const rp_band *band,
                                rp_dims shape, const rp_slot *corner, rp_dims last_corner) {
  rp_arena *arena = context->plan->arena;
  rp_dims last = RP_DIMS((int64_t)band->innermost);
  rp_dims order = rp_dims_join(arena, rp_dims_others(arena, shape.count, last), last);
  filling data = {band, corner, last_corner, rp_dims_new(arena, shape.count)};
  for (size_t i = 0; i < order.count; i++) data.places.at[order.at[i]] = (int64_t)i;
  return rp_build_kernel(
      context, (rp_description){rp_dims_pick(arena, shape, order), describe_fill, &data}, NULL);
}
