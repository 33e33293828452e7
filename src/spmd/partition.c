// Walks the flattened program, and builds each partition's.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "spmd/combine.h"
#include "spmd/flatten.h"
#include "spmd/partitioner.h"
#include "spmd/ports.h"

// A value is built again for a reader only if that takes no more ops than this.
enum { MOST_MOVES = 16 };
// A smaller gather is not worth a warning.
enum { LARGE_GATHER_BYTES = 16 << 20 };

static rp_sharding planned_evenly(const rp_partitioner *p, const rp_value *value) {
  return rp_even_sharding(p->arena, p->graph.slots[value->id]->sharding, value->type.shape);
}

static rp_sharding whole(const rp_partitioner *p, const rp_value *value) {
  return rp_replicated(p->arena, rp_rank(value));
}

static rp_value *fetch(rp_partitioner *p, const rp_value *value, rp_sharding sharding) {
  return rp_fetch(p, value, rp_usual_placement(p->arena, sharding, value->type.shape));
}

static void define(rp_partitioner *p, const rp_value *value, rp_shard made) {
  rp_define(
      p, value,
      (rp_placed){made.value, rp_usual_placement(p->arena, made.sharding, value->type.shape)});
}

static rp_sharding *planned_all(const rp_partitioner *p, rp_values values) {
  rp_sharding *all = RP_NEW_ARRAY(p->arena, rp_sharding, values.count);
  for (size_t i = 0; i < values.count; i++) all[i] = rp_planned_sharding(p, values.at[i]);
  return all;
}

// For code that sees its shards' shapes.
static rp_sharding *all_planned_evenly(const rp_partitioner *p, rp_values values) {
  rp_sharding *all = RP_NEW_ARRAY(p->arena, rp_sharding, values.count);
  for (size_t i = 0; i < values.count; i++) all[i] = planned_evenly(p, values.at[i]);
  return all;
}

static rp_type *shard_types(const rp_partitioner *p, rp_values values,
                            const rp_sharding *shardings) {
  rp_type *types = rp_types_of(p->arena, values);
  for (size_t i = 0; shardings && i < values.count; i++)
    types[i] = rp_shard_type(p->arena, types[i], shardings[i]);
  return types;
}

// Null shardings are replicated.
static rp_values fetch_all(rp_partitioner *p, rp_values values, const rp_sharding *shardings) {
  rp_values parts = rp_values_new(p->arena, values.count);
  for (size_t i = 0; i < values.count; i++)
    parts.at[i] = fetch(p, values.at[i], shardings ? shardings[i] : whole(p, values.at[i]));
  return parts;
}

static void define_all(rp_partitioner *p, rp_values values, rp_values parts,
                       const rp_sharding *shardings) {
  for (size_t i = 0; i < values.count; i++)
    define(p, values.at[i],
           (rp_shard){parts.at[i], shardings ? shardings[i] : whole(p, values.at[i])});
}

static void partition_nodes(rp_partitioner *p, const rp_region *region);

static rp_region *partition_region(rp_partitioner *p, const rp_region *region,
                                   const rp_sharding *inputs, const rp_sharding *outputs) {
  rp_region_state *outer = p->region;
  rp_table outer_halos = p->s.halos;
  p->region = RP_NEW(p->arena, rp_region_state);
  p->s.halos = (rp_table){0};
  rp_values parameters = region->parameters;
  rp_region *made = rp_open_region(&p->s.b, shard_types(p, parameters, inputs), parameters.count);
  define_all(p, parameters, made->parameters, inputs);
  partition_nodes(p, region);
  rp_close_region(&p->s.b, fetch_all(p, region->results, outputs));
  p->region->is_closed = true;
  p->region = outer;
  p->s.halos = outer_halos;
  return made;
}

// Loops, branches and barriers: values pass through them as they are planned to come out.
static void partition_control(rp_partitioner *p, const rp_node *node) {
  const rp_sharding *carried = planned_all(p, node->results);
  bool is_branch = node->op == RP_OP_CASE || node->op == RP_OP_IF;
  rp_values operands = fetch_all(p, node->operands, is_branch ? NULL : carried);
  rp_region **regions = RP_NEW_ARRAY(p->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++)
    regions[r] = partition_region(p, node->regions[r], carried, is_branch || r ? carried : NULL);
  rp_node_spec spec = {node->op,
                       operands,
                       node->attrs,
                       shard_types(p, node->results, carried),
                       node->results.count,
                       regions,
                       node->region_count};
  define_all(p, node->results, rp_build_node(&p->s.b, &spec), carried);
}

static rp_sharding joined(const rp_partitioner *p, rp_sharding major, rp_sharding minor) {
  rp_sharding both = rp_sharding_copy(p->arena, major);
  for (size_t d = 0; d < both.rank; d++)
    both.dims[d] = rp_axes_join(p->arena, major.dims[d], minor.dims[d]);
  both.unreduced = rp_axes_join(p->arena, major.unreduced, minor.unreduced);
  if (!major.unreduced.count) both.reduction = minor.reduction;
  return both;
}

// A shard of a value outside is a shard, along the free axes, of the value in the body.
static void partition_manual(rp_partitioner *p, const rp_node *node) {
  const rp_manual *manual = rp_manual_of(&p->graph, node);
  const rp_region *body = node->regions[0];
  const rp_sharding *inputs = all_planned_evenly(p, body->parameters);
  for (size_t i = 0; i < node->operands.count; i++) {
    rp_sharding outer = joined(p, rp_manual_part(p->arena, manual, manual->inputs[i]), inputs[i]);
    define(p, body->parameters.at[i], (rp_shard){fetch(p, node->operands.at[i], outer), inputs[i]});
  }
  rp_axes outside = p->s.manual;
  p->s.manual = manual->scope.manual;
  partition_nodes(p, body);
  rp_sharding *outputs = all_planned_evenly(p, body->results);
  for (size_t i = 0; i < body->results.count; i++) // A sharding has only one kind of reduction.
    if (outputs[i].reduction != manual->outputs[i]->sharding.reduction)
      outputs[i].unreduced.count = 0;
  rp_values results = fetch_all(p, body->results, outputs);
  p->s.manual = outside;
  for (size_t i = 0; i < results.count; i++) {
    rp_sharding outer = joined(p, rp_manual_part(p->arena, manual, manual->outputs[i]), outputs[i]);
    define(p, node->results.at[i], (rp_shard){results.at[i], outer});
  }
}

// The part of an annotation's sharding that makes `shard` of `full`.
static rp_sharding sharding_between(rp_partitioner *p, const rp_node *node, rp_sharding sharding,
                                    rp_type full, rp_type shard) {
  bool is_valid = full.element == shard.element && full.shape.count == shard.shape.count;
  sharding = rp_sharding_copy(p->arena, sharding);
  for (size_t d = 0; is_valid && d < sharding.rank; d++) {
    if (shard.shape.at[d])
      sharding.dims[d] = rp_axes_dividing(sharding.dims[d], full.shape.at[d] / shard.shape.at[d]);
    is_valid = rp_saturating_multiply(shard.shape.at[d], rp_axes_size(sharding.dims[d])) ==
               full.shape.at[d];
  }
  if (!is_valid)
    rp_fail_at(p->arena, node, RP_INVALID_ARGUMENT, "%s is not a shard of %s under its sharding",
               rp_type_text(p->arena, shard), rp_type_text(p->arena, full));
  return sharding;
}

// Between the two markers, values count as replicated: nothing is sent, and nothing is cut further.
static void partition_manual_bound(rp_partitioner *p, const rp_node *node, bool enters) {
  const rp_value *operand = node->operands.at[0], *result = node->results.at[0];
  const rp_value *full = enters ? operand : result, *shard = enters ? result : operand;
  const rp_annotation *annotation = rp_made_by(full, RP_OP_CUSTOM_CALL)
                                        ? rp_call_annotation(&p->graph, full->node, full->index)
                                        : NULL;
  rp_sharding sharding =
      sharding_between(p, node, annotation ? annotation->sharding : planned_evenly(p, full),
                       full->type, shard->type);
  rp_axes outside = p->s.manual;
  if (annotation && annotation->is_manual && !outside.count) p->s.manual = annotation->manual;
  if (enters) define(p, result, (rp_shard){fetch(p, operand, sharding), whole(p, result)});
  else define(p, result, (rp_shard){fetch(p, operand, whole(p, operand)), sharding});
  p->s.manual = outside;
}

static rp_value *broadcast_from(rp_partitioner *p, rp_value *x, int64_t device) {
  if (x->type.element == RP_TOKEN) return x;
  rp_dims ids = rp_dims_range(p->arena, 0, (size_t)p->s.grid->partitions);
  ids.at[device] = 0;
  ids.at[0] = device;
  return rp_build_collective_broadcast(&p->s.b, x, (rp_groups){ids, (int64_t)ids.count});
}

// Runs an op on one partition, which sends its results to the others.
static void partition_on_device(rp_partitioner *p, const rp_node *node, int64_t device) {
  rp_builder *b = &p->s.b;
  rp_values operands = fetch_all(p, node->operands, NULL);
  rp_type *types = rp_types_of(p->arena, node->results);
  size_t count = node->results.count;
  rp_value *id = rp_build_partition_id(b);
  rp_value *is_here = rp_build_compare(b, RP_EQ, id, rp_build_integer(b, id->type, device));

  rp_attrs attrs = *node->attrs;
  if (node->op == RP_OP_CUSTOM_CALL) attrs.custom_call.annotations = NULL;
  rp_region *branches[2];
  rp_open_region(b, NULL, 0);
  branches[0] = rp_close_region(
      b, rp_build_node(b, &(rp_node_spec){node->op, operands, &attrs, types, count}));
  rp_open_region(b, NULL, 0);
  rp_values idle = rp_values_new(p->arena, count);
  for (size_t i = 0; i < count; i++)
    idle.at[i] = types[i].element == RP_TOKEN
                     ? rp_build(b, RP_OP_AFTER_ALL, (rp_values){0}, NULL, types[i])
                     : rp_build_bits(b, types[i], 0);
  branches[1] = rp_close_region(b, idle);

  rp_values results = rp_build_node(
      b, &(rp_node_spec){RP_OP_IF, RP_VALUES(is_here), NULL, types, count, branches, 2});
  for (size_t i = 0; i < count; i++) results.at[i] = broadcast_from(p, results.at[i], device);
  define_all(p, node->results, results, NULL);
}

// The one partition that must run an op, or -1.
static int64_t device_of(rp_partitioner *p, const rp_node *node) {
  if (p->s.manual.count) return -1;
  if (node->op == RP_OP_RNG) return 0; // Each partition would draw other numbers.
  const rp_annotation *annotation =
      node->op == RP_OP_CUSTOM_CALL ? rp_call_annotation(&p->graph, node, 0) : NULL;
  return annotation ? annotation->device : -1;
}

// JAX's `partitioned=True`: each partition shows its own shards. At most a token comes back.
static bool is_shard_callback(const rp_node *node) {
  return node->op == RP_OP_CUSTOM_CALL &&
         rp_bytes_are(node->attrs->custom_call.target, "xla_ffi_partitioned_python_cpu_callback") &&
         node->results.count <= 1 &&
         (!node->results.count || node->results.at[0]->type.element == RP_TOKEN);
}

static void partition_shard_callback(rp_partitioner *p, const rp_node *node) {
  rp_attrs attrs = *node->attrs;
  attrs.custom_call.annotations = NULL;
  rp_node_spec spec = {node->op,
                       fetch_all(p, node->operands, all_planned_evenly(p, node->operands)), &attrs,
                       rp_types_of(p->arena, node->results), node->results.count};
  define_all(p, node->results, rp_build_node(&p->s.b, &spec), NULL);
}

// A gather is a fallback if the op has no other use for the axes that it gives up.
static void note_fallbacks(rp_partitioner *p, const rp_node *node, const rp_cut *cut,
                           const rp_sharding *present) {
  rp_axes used = {0};
  for (size_t i = 0; i < cut->factoring.factors.count; i++)
    used = rp_axes_join(p->arena, used, cut->axes[i]);
  for (size_t t = 0; t < node->operands.count; t++)
    for (size_t d = 0; d < present[t].rank; d++)
      if (rp_axes_without(p->arena, present[t].dims[d], used).count)
        rp_note_gather(&p->s,
                       rp_shard_type(p->arena, node->operands.at[t]->type, cut->shardings[t]));
}

static bool has_cut(const rp_cut *cut, rp_cut_freedom freedom) {
  for (size_t i = 0; i < cut->factoring.factors.count; i++)
    if (cut->axes[i].count && cut->freedom[i] == freedom) return true;
  return false;
}

static void partition_movement(rp_partitioner *p, const rp_node *node, rp_shard_placement at) {
  rp_local_value *local = &p->locals[node->results.at[0]->id];
  rp_define(p, node->results.at[0], (rp_placed){rp_build_movement(p, node, at), at});
  int moves = 1;
  for (size_t t = 0; t < node->operands.count; t++)
    moves += p->locals[node->operands.at[t]->id].moves;
  if (moves > MOST_MOVES) return;
  local->moved_in = p->region;
  local->moved_as = at.sharding;
  local->moves = moves;
}

static void partition_plain(rp_partitioner *p, const rp_node *node) {
  if (node->op == RP_OP_FFT && rp_partition_fft(p, node)) return;
  const rp_sharding *present =
      planned_all(p, rp_values_join(p->arena, node->operands, node->results));
  rp_cut cut = rp_choose_cut(&p->s, node, present);
  note_fallbacks(p, node, &cut, present);
  rp_shard_placement *at = rp_choose_placements(p, node, &cut);
  bool has_halos = has_cut(&cut, RP_CUT_WITH_HALOS);
  if (rp_is_movement(node) && (has_halos || has_cut(&cut, RP_CUT_ANYWHERE))) {
    partition_movement(p, node, at[node->operands.count]);
    return;
  }
  rp_region **regions = RP_NEW_ARRAY(p->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++)
    regions[r] = partition_region(p, node->regions[r], NULL, NULL);
  if (has_halos) {
    rp_partition_windowed(p, node, &cut, at, regions);
    return;
  }
  rp_values operands = rp_values_new(p->arena, node->operands.count);
  for (size_t t = 0; t < operands.count; t++)
    operands.at[t] = rp_fetch(p, node->operands.at[t], at[t]);
  rp_placed *results = RP_NEW_ARRAY(p->arena, rp_placed, node->results.count);
  rp_build_part(&p->s, node, &cut, at, operands, regions, results);
  for (size_t i = 0; i < node->results.count; i++) rp_define(p, node->results.at[i], results[i]);
}

// The operand's shards stay where they are along the dimensions that keep their axes.
static void partition_constraint(rp_partitioner *p, const rp_value *operand,
                                 const rp_value *result) {
  rp_shard_placement at =
      rp_usual_placement(p->arena, rp_planned_sharding(p, result), result->type.shape);
  const rp_placed *own = &p->locals[operand->id].own;
  for (size_t d = 0; own->value && d < at.sharding.rank; d++)
    if (rp_axes_equal(own->at.sharding.dims[d], at.sharding.dims[d]))
      at.spans[d] = own->at.spans[d];
  rp_define(p, result, (rp_placed){rp_fetch(p, operand, at), at});
}

static bool is_inspection(const rp_node *node) {
  return node->op == RP_OP_CUSTOM_CALL &&
         rp_bytes_are(node->attrs->custom_call.target, "InspectSharding") &&
         node->attrs->custom_call.config && node->operands.count == 1 && node->results.count == 1 &&
         rp_type_equal(node->operands.at[0]->type, node->results.at[0]->type);
}

static void inspect(rp_partitioner *p, const rp_node *node) {
  rp_sharding sharding = rp_planned_sharding(p, node->operands.at[0]);
  for (size_t d = 0; d < sharding.rank; d++)
    sharding.dims[d] = rp_named_prefix(&p->graph.reader, sharding.dims[d]);
  RP_PUSH(p->arena, p->inspections,
          (rp_inspection){node->attrs->custom_call.config->text,
                          rp_write_op_sharding(p->s.grid, sharding)});
  partition_constraint(p, node->operands.at[0], node->results.at[0]);
}

static void partition_node(rp_partitioner *p, const rp_node *node) {
  if (node->results.count == 1 && rp_is_generated(node->results.at[0])) return;
  rp_marker marker = rp_marker_of(node);
  p->time += !marker;
  int64_t device = marker ? -1 : device_of(p, node);
  if (marker == RP_MARKER_CONSTRAINT) {
    partition_constraint(p, node->operands.at[0], node->results.at[0]);
  } else if (marker == RP_MARKER_MANUAL) {
    partition_manual(p, node);
  } else if (marker) {
    partition_manual_bound(p, node, marker == RP_MARKER_TO_SHARD);
  } else if (rp_is_control_flow(node) || node->op == RP_OP_OPTIMIZATION_BARRIER) {
    partition_control(p, node);
  } else if (is_inspection(node)) {
    inspect(p, node);
  } else if (is_shard_callback(node)) {
    partition_shard_callback(p, node);
  } else if (device >= 0) {
    partition_on_device(p, node, device);
  } else {
    partition_plain(p, node);
  }
}

static void partition_nodes(rp_partitioner *p, const rp_region *region) {
  const rp_location *outer = p->s.b.location;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    p->s.b.location = node->location ? node->location : outer;
    partition_node(p, node);
  }
  p->s.b.location = outer;
}

// What was declared stands. What propagation added must be even, and something a client can name.
static rp_sharding port_sharding(const rp_partitioner *p, const rp_sharding_slot *slot) {
  rp_sharding port = rp_even_sharding(p->arena, slot->sharding, slot->shape);
  bool is_declared = slot->declared && slot->declared != slot->requested;
  for (size_t d = 0; d < port.rank; d++) {
    port.dims[d] = rp_dims_product(slot->shape) ? rp_named_prefix(&p->graph.reader, port.dims[d])
                                                : (rp_axes){0};
    if (is_declared && slot->declared->sharding.dims[d].count > port.dims[d].count)
      port.dims[d] = slot->declared->sharding.dims[d];
  }
  return port;
}

static void take_parameter(rp_partitioner *p, const rp_value *parameter, rp_shard given) {
  const rp_annotation *declared = p->graph.slots[parameter->id]->declared;
  if (declared && declared->device >= 0)
    given.value = broadcast_from(p, given.value, declared->device);
  define(p, parameter, given);
}

// Where a port's sharding is uneven, its last shards are padded with zeros.
static rp_value *give_result(rp_partitioner *p, const rp_value *result, rp_sharding port) {
  rp_shard_placement at = rp_usual_placement(p->arena, port, result->type.shape);
  rp_value *x = rp_fetch(p, result, at);
  for (size_t d = 0; d < port.rank; d++)
    if (at.spans[d].high % rp_axes_size(port.dims[d]))
      x = rp_build_within(&p->s, at, d, 0, at.spans[d].high, x,
                          rp_build_integer(&p->s.b, rp_scalar_type(x->type.element), 0));
  return x;
}

static const char *gather_warning(const rp_partitioner *p) {
  if (p->s.gathered_bytes < LARGE_GATHER_BYTES) return NULL;
  return rp_format(
      p->arena,
      "the op at %s cannot be cut as its operand is sharded, so each device gathers %lld bytes",
      rp_location_text(p->arena, p->s.gathered_at), (long long)p->s.gathered_bytes);
}

static void refuse_manual(const rp_node *node, void *arena) {
  if (rp_marker_of(node) == RP_MARKER_MANUAL)
    rp_fail_at(arena, node, RP_INVALID_ARGUMENT,
               "a manual computation spans several devices, but the program has 1 partition");
}

rp_port_shardings rp_partition(rp_module *module, const rp_spmd_options *options) {
  rp_arena *arena = module->arena;
  rp_device_grid grid = {arena, rp_partition_count(module)};
  const rp_attr *meshes = rp_attr_find(module->attrs, RP_MESHES_ATTRIBUTE);
  if (grid.partitions == 1 && meshes) rp_visit_module(module, refuse_manual, arena);
  if (grid.partitions == 1 || rp_is_partitioned(module)) return (rp_port_shardings){0};

  const rp_region *body = rp_flatten(module);
  rp_partitioner p = {{{module, arena, module->main->location}, &grid},
                      arena,
                      {{&grid, meshes}},
                      RP_NEW_ARRAY(arena, rp_local_value, module->value_count),
                      RP_NEW(arena, rp_region_state)};
  rp_link_values(&p.graph, module, body, options);
  rp_propagate(&p.graph);
  rp_find_preferred_spans(&p, body);

  rp_values parameters = body->parameters, results = rp_values_new(arena, body->results.count);
  rp_sharding *inputs = RP_NEW_ARRAY(arena, rp_sharding, parameters.count);
  rp_sharding *outputs = RP_NEW_ARRAY(arena, rp_sharding, results.count);
  for (size_t i = 0; i < parameters.count; i++)
    inputs[i] = port_sharding(&p, p.graph.slots[parameters.at[i]->id]);
  for (size_t i = 0; i < results.count; i++) outputs[i] = port_sharding(&p, p.graph.results[i]);

  rp_region *local = rp_open_region(&p.s.b, shard_types(&p, parameters, inputs), parameters.count);
  for (size_t i = 0; i < parameters.count; i++)
    take_parameter(&p, parameters.at[i], (rp_shard){local->parameters.at[i], inputs[i]});
  partition_nodes(&p, body);
  for (size_t i = 0; i < results.count; i++)
    results.at[i] = give_result(&p, body->results.at[i], outputs[i]);
  module->main->body = rp_close_region(&p.s.b, results);
  rp_order_functions(module);
  rp_remove_dead_code(module);
  rp_combine_all_reduces(module);
  rp_port_shardings ports = rp_record_ports(module, &grid, inputs, outputs);
  ports.warning = gather_warning(&p);
  ports.inspections = p.inspections.at;
  ports.inspection_count = p.inspections.count;
  return ports;
}
