// The kernels that store a value part by part: copies, concatenations, dilations and updates of
// a slice.
#include "ir/analysis.h"
#include "kernel/steps.h"

// A box of the node's result, or the place in it of one of its operands.
typedef struct {
  const rp_node *node;
  rp_dims start;
  const rp_value *operand;
} part;

static void add_part(rp_arena *arena, rp_descriptions *parts, rp_dims shape, rp_describe *describe,
                     part data) {
  if (!rp_dims_product(shape)) return;
  data.start = rp_dims_copy(arena, data.start);
  rp_description description = {rp_dims_copy(arena, shape), describe,
                                rp_arena_copy(arena, &data, 1, sizeof data)};
  RP_PUSH(arena, *parts, description);
}

static void describe_box(rp_kernel *kernel, const rp_point *point, const void *data) {
  const part *box = data;
  const rp_value *result = box->node->results.at[0];
  rp_body *body = kernel->body;
  rp_index *at = rp_coordinates(body, point);
  for (size_t d = 0; d < point->rank; d++)
    at[d] = rp_index_shift(&body->graph, at[d], box->start.at[d]);
  point = rp_point_of(body, at, point->rank);
  rp_add_store(kernel, &kernel->stores, result, point, rp_compute_element(body, result, point));
}

// Whether an update at a constant place overwrites most of the copy, and where it starts.
static bool is_mostly_overwritten(const rp_kernel_context *context, const rp_step *step,
                                  rp_dims *start) {
  if (!step->update) return false;
  rp_type whole = step->update->results.at[0]->type, update = step->update->operands.at[1]->type;
  if (rp_type_count(update) < rp_type_count(whole) / 4 * 3) return false;
  rp_body *body = rp_body_new(context);
  *start = rp_dims_new(context->plan->arena, whole.shape.count);
  for (size_t d = 0; d < start->count; d++) {
    uint64_t bits;
    if (whole.shape.at[d] == update.shape.at[d]) continue;
    if (!rp_splat_bits(step->update->operands.at[2 + d], &bits)) return false;
    start->at[d] = rp_dynamic_start(body, step->update, d).constant;
  }
  return true;
}

static void add_copy(const rp_kernel_context *context, const rp_step *step,
                     rp_descriptions *parts) {
  rp_arena *arena = context->plan->arena;
  rp_dims whole = step->node->results.at[0]->type.shape, update_start;
  part box = {step->node, rp_dims_new(arena, whole.count)};
  if (!is_mostly_overwritten(context, step, &update_start)) {
    add_part(arena, parts, whole, describe_box, box);
    return;
  }
  // The slabs before and after the update, along each dimension in turn.
  rp_dims update = step->update->operands.at[1]->type.shape, shape = rp_dims_copy(arena, whole);
  for (size_t d = 0; d < whole.count; d++) {
    shape.at[d] = update_start.at[d];
    add_part(arena, parts, shape, describe_box, box);
    box.start.at[d] = update_start.at[d] + update.at[d];
    shape.at[d] = whole.at[d] - box.start.at[d];
    add_part(arena, parts, shape, describe_box, box);
    box.start.at[d] = update_start.at[d];
    shape.at[d] = update.at[d];
  }
}

// Stores a whole operand into the result, at its offset.
static void describe_operand(rp_kernel *kernel, const rp_point *point, const void *data) {
  const part *self = data;
  const rp_node *node = self->node;
  rp_body *body = kernel->body;
  rp_index *at = rp_coordinates(body, point);
  for (size_t d = 0; d < point->rank; d++) {
    if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE)
      at[d] = rp_index_add(&body->graph, at[d], rp_dynamic_start(body, node, d), 1);
    else
      at[d] = rp_index_add(&body->graph, rp_index_constant(self->start.at[d]), at[d],
                           node->op == RP_OP_PAD ? node->attrs->pad.interior.at[d] + 1 : 1);
  }
  rp_add_store(kernel, &kernel->stores, node->results.at[0], rp_point_of(body, at, point->rank),
               rp_element_at(body, self->operand, point));
}

// Parts that differ only along a short last dimension are interleaved in one pass over the result.
static void describe_interleaving(rp_kernel *kernel, const rp_point *point, const void *data) {
  const rp_value *result = ((const part *)data)->node->results.at[0];
  rp_index *at = RP_NEW_ARRAY(kernel->body->graph.arena, rp_index, point->rank + 1);
  for (size_t d = 0; d < point->rank; d++) at[d] = point->at[d];
  for (int64_t i = 0; i < result->type.shape.at[point->rank]; i++) {
    at[point->rank] = rp_index_constant(i);
    const rp_point *element = rp_point_of(kernel->body, at, point->rank + 1);
    rp_add_store(kernel, &kernel->stores, result, element,
                 rp_compute_element(kernel->body, result, element));
  }
}

// Adds the operands of `joined`, from `next->start` on.
static void add_operands(const rp_plan *plan, const rp_node *joined, part *next,
                         rp_descriptions *parts) {
  int64_t d = joined->attrs->dimension;
  for (size_t k = 0; k < joined->operands.count; k++) {
    const rp_value *operand = next->operand = joined->operands.at[k];
    if (rp_made_by(operand, RP_OP_CONCATENATE) && operand->node->attrs->dimension == d &&
        operand->uses == 1 && rp_placement_of(plan, operand)->home == RP_HOME_FUSED) {
      add_operands(plan, operand->node, next, parts);
      continue;
    }
    add_part(plan->arena, parts, operand->type.shape, describe_operand, *next);
    next->start.at[d] += operand->type.shape.at[d];
  }
}

static void add_concatenate(const rp_plan *plan, const rp_node *node, rp_descriptions *parts) {
  rp_dims shape = node->results.at[0]->type.shape;
  part next = {node, rp_dims_new(plan->arena, shape.count)};
  if (rp_interleaves(node))
    add_part(plan->arena, parts, (rp_dims){shape.at, shape.count - 1}, describe_interleaving, next);
  else add_operands(plan, node, &next, parts);
}

static void describe_padding(rp_kernel *kernel, const rp_point *point, const void *data) {
  const rp_node *node = ((const part *)data)->node;
  rp_add_store(kernel, &kernel->stores, node->results.at[0], point,
               rp_scalar_element(kernel->body, node->operands.at[1]));
}

static void add_pad(rp_arena *arena, const rp_node *node, rp_descriptions *parts) {
  const rp_value *operand = node->operands.at[0];
  add_part(arena, parts, node->results.at[0]->type.shape, describe_padding, (part){node});
  add_part(arena, parts, operand->type.shape, describe_operand,
           (part){node, node->attrs->pad.low, operand});
}

rp_descriptions rp_describe_parts(const rp_kernel_context *context, const rp_step *step) {
  rp_arena *arena = context->plan->arena;
  const rp_node *node = step->node;
  rp_descriptions parts = {0};
  if (step->kind == RP_STEP_COPY) add_copy(context, step, &parts);
  else if (node->op == RP_OP_CONCATENATE) add_concatenate(context->plan, node, &parts);
  else if (node->op == RP_OP_PAD) add_pad(arena, node, &parts);
  else
    add_part(arena, &parts, node->operands.at[1]->type.shape, describe_operand,
             (part){node, .operand = node->operands.at[1]});
  return parts;
}

rp_description rp_describe_whole(rp_arena *arena, const rp_node *node) {
  rp_dims shape = node->results.at[0]->type.shape;
  part box = {node, rp_dims_new(arena, shape.count)};
  return (rp_description){shape, describe_box, rp_arena_copy(arena, &box, 1, sizeof box)};
}
