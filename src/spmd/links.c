#include "spmd/links.h"

#include "ir/numerics.h"
#include "spmd/flatten.h"
#include "spmd/neighbours.h"

typedef struct {
  int64_t id;
  RP_LIST(rp_sharding_slot *) slots;
} sharding_group;

typedef struct {
  rp_sharding_graph *graph;
  rp_arena *arena;
  const rp_manual_scope *scope;
  RP_LIST(sharding_group) groups;
  RP_LIST(rp_sharding_slot *) requested;
} linker;

bool rp_is_generated(const rp_value *value) {
  if (!rp_rank(value)) return false;
  for (int i = 0; i < RP_GENERATED_BROADCASTS && rp_made_by(value, RP_OP_BROADCAST_IN_DIM); i++)
    value = value->node->operands.at[0];
  const rp_node *constant = rp_made_by(value, RP_OP_CONSTANT);
  return rp_made_by(value, RP_OP_IOTA) ||
         (constant && (constant->attrs->literal.is_splat || !rp_rank(value)));
}

static rp_sharding_slot *new_slot(linker *l, rp_dims shape) {
  rp_sharding_slot *slot = RP_NEW(l->arena, rp_sharding_slot);
  *slot = (rp_sharding_slot){shape, rp_replicated(l->arena, shape.count), .scope = l->scope};
  return slot;
}

static rp_sharding_slot *define(linker *l, const rp_value *value) {
  return l->graph->slots[value->id] = new_slot(l, value->type.shape);
}

static rp_sharding_slot *use(linker *l, const rp_value *value) {
  if (rp_is_generated(value) || rp_made_by(value, RP_OP_CONSTANT))
    return new_slot(l, value->type.shape);
  return l->graph->slots[value->id];
}

static void close_slot(linker *l, rp_sharding_slot *slot) {
  slot->is_open = RP_NEW_ARRAY(l->arena, bool, slot->shape.count);
}

static void declare(linker *l, rp_sharding_slot *slot, const rp_annotation *annotation) {
  if (annotation->is_manual) { // Without Shardy, manual code is not partitioned further.
    close_slot(l, slot);
    return;
  }
  slot->declared = annotation;
  slot->sharding = rp_sharding_copy(l->arena, annotation->sharding);
  slot->is_open = annotation->is_open;
  slot->replicated = annotation->replicated;
}

// A closed constraint decides how its operand is computed, unless something else does.
static void request(linker *l, rp_sharding_slot *slot, const rp_annotation *annotation) {
  for (size_t d = 0; d < slot->shape.count; d++)
    if (annotation->is_open[d] && !annotation->sharding.unreduced.count) return;
  if (!slot->requested) RP_PUSH(l->arena, l->requested, slot);
  else if (!rp_sharding_equal(slot->requested->sharding, annotation->sharding))
    slot->has_rival_requests = true;
  slot->requested = annotation;
}

static rp_link *add_link(linker *l, rp_link link) {
  link.slots = rp_arena_copy(l->arena, link.slots, link.count, sizeof *link.slots);
  rp_link *added = rp_arena_copy(l->arena, &link, 1, sizeof link);
  RP_PUSH(l->arena, l->graph->links, added);
  for (size_t t = 0; t < link.count; t++) RP_PUSH(l->arena, link.slots[t]->links, added);
  return added;
}

// From all but the last of `slots`, to that one.
static rp_link *add_edge(linker *l, rp_sharding_slot **slots, size_t count) {
  rp_factoring factoring = rp_identity_factoring(l->arena, slots[0]->shape, count);
  return add_link(l, (rp_link){factoring, slots, count, count - 1, RP_LINK_ALIKE, RP_BOTH_WAYS});
}

static rp_link *join(linker *l, rp_sharding_slot *from, rp_sharding_slot *to) {
  return add_edge(l, (rp_sharding_slot *[]){from, to}, 2);
}

static const char *place_of(rp_arena *arena, const rp_node *node) {
  return rp_format(arena, "the sharding at %s", rp_location_text(arena, node->location));
}

const rp_annotation *rp_call_annotation(rp_sharding_graph *graph, const rp_node *node,
                                        size_t result) {
  const rp_attr *all = node->attrs->custom_call.annotations, *text = rp_sharding_text(all);
  if (result) {
    const rp_attr *list = rp_attr_find(all, "sdy.sharding");
    text = list && list->count == node->results.count ? list->items[result] : NULL;
  }
  if (!text) return NULL;
  rp_arena *arena = graph->reader.grid->arena;
  size_t rank = node->results.count ? rp_rank(node->results.at[result]) : 0;
  rp_annotation *made = rp_read_annotation(&graph->reader, text, rank, place_of(arena, node));
  const rp_attr *config = node->attrs->custom_call.config;
  if (config && config->text.size && rp_marker_of(node))
    rp_read_unspecified_dims(&graph->reader, config, made, place_of(arena, node));
  return made;
}

static void require_free_axes(linker *l, const rp_node *node, const rp_annotation *annotation) {
  if (!l->scope) return;
  rp_axes axes = rp_sharding_axes(l->arena, annotation->sharding);
  if (rp_axes_independent(l->graph->reader.grid, axes, l->scope->manual).count < axes.count)
    rp_fail_at(l->arena, node, RP_INVALID_ARGUMENT,
               "its sharding names an axis that is manual here");
}

static void join_group(linker *l, const rp_node *node, int64_t id, rp_sharding_slot *slot) {
  size_t i = 0;
  while (i < l->groups.count && l->groups.at[i].id != id) i++;
  if (i == l->groups.count) RP_PUSH(l->arena, l->groups, (sharding_group){id});
  else if (!rp_dims_equal(l->groups.at[i].slots.at[0]->shape, slot->shape))
    rp_fail_at(l->arena, node, RP_INVALID_ARGUMENT, "a sharding group's values differ in shape");
  RP_PUSH(l->arena, l->groups.at[i].slots, slot);
}

static void link_constraint(linker *l, const rp_node *node) {
  const rp_attr *all = node->attrs->custom_call.annotations;
  rp_sharding_slot *operand = use(l, node->operands.at[0]),
                   *result = l->graph->slots[node->results.at[0]->id];
  const rp_annotation *annotation = rp_call_annotation(l->graph, node, 0);
  if (annotation) {
    require_free_axes(l, node, annotation);
    declare(l, result, annotation);
    request(l, operand, annotation);
  }
  const rp_attr *group = rp_attr_find(all, "group_id"),
                *flow = rp_attr_find(all, "allowed_direction");
  if (group) join_group(l, node, (int64_t)group->bits, result);
  rp_link *link = join(l, operand, result);
  link->carries_unreduced = true;
  if (flow) link->flow = (rp_flow)(flow->bits & RP_BOTH_WAYS);
}

static void link_nodes(linker *l, const rp_region *region);

static void link_while(linker *l, const rp_node *node) {
  rp_sharding_slot **slots = l->graph->slots;
  for (size_t r = 0; r < 2; r++) {
    const rp_region *region = node->regions[r];
    for (size_t i = 0; i < region->parameters.count; i++)
      slots[region->parameters.at[i]->id] = slots[node->results.at[i]->id];
    link_nodes(l, region);
  }
  for (size_t i = 0; i < node->results.count; i++) {
    rp_sharding_slot *carried = slots[node->results.at[i]->id];
    carried->has_rival_requests = true; // Where it comes from has as much to say.
    rp_sharding_slot *ends[] = {use(l, node->operands.at[i]),
                                use(l, node->regions[1]->results.at[i]), carried};
    add_edge(l, ends, RP_COUNT_OF(ends))->carries_unreduced = true;
  }
}

static void link_branches(linker *l, const rp_node *node) {
  size_t count = node->region_count;
  for (size_t r = 0; r < count; r++) link_nodes(l, node->regions[r]);
  rp_sharding_slot **ends = RP_NEW_ARRAY(l->arena, rp_sharding_slot *, count + 1);
  for (size_t i = 0; i < node->results.count; i++) {
    for (size_t r = 0; r < count; r++) ends[r] = use(l, node->regions[r]->results.at[i]);
    ends[count] = l->graph->slots[node->results.at[i]->id];
    add_edge(l, ends, count + 1)->carries_unreduced = true;
  }
}

rp_sharding rp_manual_part(rp_arena *arena, const rp_manual *manual,
                           const rp_annotation *boundary) {
  rp_sharding part = rp_sharding_copy(arena, boundary->sharding);
  for (size_t d = 0; d < part.rank; d++)
    part.dims[d] = rp_axes_among(arena, part.dims[d], manual->own);
  part.unreduced = rp_axes_among(arena, part.unreduced, manual->own);
  return part;
}

// Joins a value outside a manual computation, whose slot has the boundary's sharding, to the part
// of it that the body has.
static void link_boundary(linker *l, const rp_manual *manual, rp_sharding_slot *outer,
                          rp_sharding_slot *inner) {
  rp_sharding part = rp_manual_part(l->arena, manual, outer->declared);
  outer->replicated =
      rp_axes_join(l->arena, outer->replicated,
                   rp_axes_without(l->arena, manual->own, rp_sharding_axes(l->arena, part)));
  outer->scope = &manual->scope;
  rp_factoring f = {0};
  for (size_t d = 0; d < part.rank; d++) {
    int64_t parts = rp_axes_size(part.dims[d]);
    if (!rp_axes_start(outer->sharding.dims[d], part.dims[d]))
      rp_fail_at(l->arena, manual->node, RP_INVALID_ARGUMENT,
                 "manual axes must come before the other axes of a dimension");
    if (inner->shape.count != part.rank ||
        rp_saturating_multiply(inner->shape.at[d], parts) != outer->shape.at[d])
      rp_fail_at(l->arena, manual->node, RP_INVALID_ARGUMENT,
                 "its body has the shape %s, which is not a shard of %s under its sharding",
                 rp_dims_text(l->arena, inner->shape), rp_dims_text(l->arena, outer->shape));
    size_t major = rp_add_factor(l->arena, &f, parts, RP_FACTOR_WHOLE);
    size_t minor = rp_add_factor(l->arena, &f, inner->shape.at[d], RP_FACTOR_PARALLEL);
    RP_PUSH(l->arena, f.uses, (rp_factor_use){0, d, major});
    RP_PUSH(l->arena, f.uses, (rp_factor_use){0, d, minor});
    RP_PUSH(l->arena, f.uses, (rp_factor_use){1, d, minor});
  }
  if (manual->scope.free.count)
    add_link(l,
             (rp_link){f, (rp_sharding_slot *[]){outer, inner}, 2, 1, RP_LINK_EDGE, RP_BOTH_WAYS});
}

static rp_annotation **read_boundary(linker *l, const rp_node *node, const char *name,
                                     rp_values outer, rp_values inner, const rp_mesh **mesh) {
  const rp_attr *list = rp_attr_find(node->attrs->custom_call.annotations, name);
  if ((list ? list->count : 0) != outer.count || inner.count != outer.count)
    rp_fail_at(l->arena, node, RP_INVALID_ARGUMENT, "its %s and its body must each have %zu values",
               name, outer.count);
  rp_annotation **all = RP_NEW_ARRAY(l->arena, rp_annotation *, outer.count);
  const char *place = place_of(l->arena, node);
  for (size_t i = 0; i < outer.count; i++) {
    if (outer.at[i]->type.element != inner.at[i]->type.element ||
        rp_rank(outer.at[i]) != rp_rank(inner.at[i]))
      rp_fail_at(l->arena, node, RP_INVALID_ARGUMENT, "its body has %s in place of %s",
                 rp_type_text(l->arena, inner.at[i]->type),
                 rp_type_text(l->arena, outer.at[i]->type));
    all[i] = rp_read_annotation(&l->graph->reader, list->items[i], rp_rank(outer.at[i]), place);
    require_free_axes(l, node, all[i]);
    if (all[i]->mesh && (!*mesh || !(*mesh)->names.count)) *mesh = all[i]->mesh;
  }
  return all;
}

static rp_manual *read_manual(linker *l, const rp_node *node) {
  rp_manual *manual = RP_NEW(l->arena, rp_manual);
  const rp_region *body = node->regions[0];
  const rp_mesh *mesh = NULL;
  manual->node = node;
  manual->inputs = read_boundary(l, node, "in_shardings", node->operands, body->parameters, &mesh);
  manual->outputs = read_boundary(l, node, "out_shardings", node->results, body->results, &mesh);
  if (l->scope) manual->scope.manual = l->scope->manual;
  if (!mesh) return manual; // Nothing crosses its boundary.
  manual->own = rp_read_axis_names(
      &l->graph->reader, mesh, rp_attr_find(node->attrs->custom_call.annotations, "manual_axes"),
      place_of(l->arena, node));
  if (rp_axes_independent(l->graph->reader.grid, manual->own, manual->scope.manual).count <
      manual->own.count)
    rp_fail_at(l->arena, node, RP_INVALID_ARGUMENT, "one of its manual axes is already manual");
  manual->scope.manual = rp_axes_join(l->arena, manual->scope.manual, manual->own);
  for (size_t i = 0; i < mesh->names.count; i++)
    manual->scope.free =
        rp_axes_join(l->arena, manual->scope.free,
                     rp_axes_without(l->arena, mesh->names.at[i].axes, manual->scope.manual));
  return manual;
}

static bool is_manual_of(const void *manual, const void *node) {
  return ((const rp_manual *)manual)->node == node;
}

const rp_manual *rp_manual_of(const rp_sharding_graph *graph, const rp_node *node) {
  return rp_table_find(&graph->manuals, rp_hash_mix(0, (uintptr_t)node), is_manual_of, node);
}

static void link_manual(linker *l, const rp_node *node) {
  rp_manual *manual = read_manual(l, node);
  rp_table_add(l->arena, &l->graph->manuals, rp_hash_mix(0, (uintptr_t)node), manual);
  const rp_region *body = node->regions[0];
  const rp_manual_scope *outside = l->scope;
  for (size_t i = 0; i < node->operands.count; i++) {
    l->scope = outside;
    rp_sharding_slot *operand = use(l, node->operands.at[i]),
                     *entering = new_slot(l, operand->shape);
    declare(l, entering, manual->inputs[i]);
    request(l, operand, manual->inputs[i]);
    join(l, operand, entering);
    l->scope = &manual->scope;
    rp_sharding_slot *parameter = define(l, body->parameters.at[i]);
    parameter->sharding.unreduced =
        rp_axes_without(l->arena, entering->sharding.unreduced, manual->own);
    parameter->sharding.reduction = entering->sharding.reduction;
    link_boundary(l, manual, entering, parameter);
  }
  l->scope = &manual->scope;
  link_nodes(l, body);
  for (size_t i = 0; i < node->results.count; i++) {
    rp_sharding_slot *result = l->graph->slots[node->results.at[i]->id];
    declare(l, result, manual->outputs[i]);
    link_boundary(l, manual, result, use(l, body->results.at[i]));
  }
  l->scope = outside;
}

static rp_link_kind link_kind(rp_op op) {
  if (op == RP_OP_BROADCAST_IN_DIM) return RP_LINK_BROADCAST;
  bool is_alike = rp_op_is(op, RP_ELEMENTWISE) || op == RP_OP_RESHAPE || op == RP_OP_TRANSPOSE ||
                  op == RP_OP_DYNAMIC_SLICE || op == RP_OP_DYNAMIC_UPDATE_SLICE;
  return is_alike ? RP_LINK_ALIKE : RP_LINK_OTHER;
}

static void link_plain(linker *l, const rp_node *node) {
  for (size_t r = 0; r < node->region_count; r++) {
    const rp_region *region = node->regions[r];
    for (size_t i = 0; i < region->parameters.count; i++) {
      rp_sharding_slot *parameter = define(l, region->parameters.at[i]);
      close_slot(l, parameter);
    }
    link_nodes(l, region);
  }
  if (node->results.count == 1 && rp_is_generated(node->results.at[0])) return;
  rp_factoring factoring = rp_factor_with_updates(l->arena, node);
  if (!factoring.uses.count) return;
  size_t operands = node->operands.count, count = operands + node->results.count;
  rp_sharding_slot **slots = RP_NEW_ARRAY(l->arena, rp_sharding_slot *, count);
  for (size_t t = 0; t < count; t++) slots[t] = use(l, rp_node_tensor(node, t));
  add_link(l, (rp_link){factoring, slots, count, operands, link_kind(node->op), RP_BOTH_WAYS});
}

static void declare_call_results(linker *l, const rp_node *node) {
  for (size_t i = 0; i < node->results.count; i++) {
    const rp_annotation *annotation = rp_call_annotation(l->graph, node, i);
    if (!annotation) continue;
    require_free_axes(l, node, annotation);
    declare(l, l->graph->slots[node->results.at[i]->id], annotation);
  }
}

static void link_node(linker *l, const rp_node *node) {
  for (size_t i = 0; i < node->results.count; i++) define(l, node->results.at[i]);
  rp_marker marker = rp_marker_of(node);
  if (node->op == RP_OP_CUSTOM_CALL && marker != RP_MARKER_CONSTRAINT)
    declare_call_results(l, node);
  if (marker == RP_MARKER_CONSTRAINT) link_constraint(l, node);
  else if (marker == RP_MARKER_MANUAL) link_manual(l, node);
  else if (node->op == RP_OP_WHILE) link_while(l, node);
  else if (node->op == RP_OP_CASE || node->op == RP_OP_IF) link_branches(l, node);
  else if (node->op == RP_OP_OPTIMIZATION_BARRIER)
    for (size_t i = 0; i < node->results.count; i++)
      join(l, use(l, node->operands.at[i]), use(l, node->results.at[i]))->carries_unreduced = true;
  else if (!marker) link_plain(l, node);
}

static void link_nodes(linker *l, const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++) link_node(l, region->nodes.at[i]);
}

static bool is_free(rp_dims flags, size_t index) {
  return flags.count == 1 ? flags.at[0] : index < flags.count && flags.at[index];
}

static void declare_port(linker *l, rp_sharding_slot *slot, const rp_attr *const *attrs,
                         size_t index, rp_dims free_ports, const char *noun) {
  const rp_attr *text = attrs ? rp_sharding_text(attrs[index]) : NULL;
  if (text)
    declare(l, slot,
            rp_read_annotation(&l->graph->reader, text, slot->shape.count,
                               rp_format(l->arena, "the sharding of %s %zu", noun, index)));
  if (!text && !is_free(free_ports, index)) close_slot(l, slot);
}

void rp_link_values(rp_sharding_graph *graph, const rp_module *module, const rp_region *body,
                    const rp_spmd_options *options) {
  linker l = {graph, module->arena};
  graph->slots = RP_NEW_ARRAY(l.arena, rp_sharding_slot *, module->value_count);
  graph->results = RP_NEW_ARRAY(l.arena, rp_sharding_slot *, body->results.count);
  for (size_t i = 0; i < body->parameters.count; i++)
    declare_port(&l, define(&l, body->parameters.at[i]), module->main->parameter_attrs, i,
                 options->free_parameters, "parameter");
  link_nodes(&l, body);
  for (size_t i = 0; i < body->results.count; i++) {
    graph->results[i] = new_slot(&l, body->results.at[i]->type.shape);
    declare_port(&l, graph->results[i], module->main->result_attrs, i, options->free_results,
                 "result");
    join(&l, use(&l, body->results.at[i]), graph->results[i])->kind = RP_LINK_EDGE;
  }
  for (size_t i = 0; i < l.groups.count; i++) {
    sharding_group *group = &l.groups.at[i];
    for (size_t k = 1; k < group->slots.count; k++)
      join(&l, group->slots.at[k - 1], group->slots.at[k])->kind = RP_LINK_EDGE;
  }
  for (size_t i = 0; i < l.requested.count; i++) {
    rp_sharding_slot *slot = l.requested.at[i];
    if (!slot->is_open && !slot->has_rival_requests && !slot->sharding.unreduced.count)
      declare(&l, slot, slot->requested);
  }
}
