// Walks the flattened program, and builds each partition's.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "spmd/combine.h"
#include "spmd/cut.h"
#include "spmd/flatten.h"
#include "spmd/links.h"
#include "spmd/ports.h"

// A value that was resharded is used again only within this many ops. Later users gather it anew,
// so that weights which the forward pass gathered do not all stay whole until the backward pass.
enum { REUSE_DISTANCE = 12 };

typedef struct {
  bool is_closed;
} region_state;

typedef struct {
  rp_shard own;   // As propagation decided.
  rp_shard other; // The last that was made besides.
  const region_state *other_region;
  int64_t other_time;
} local_value;

typedef struct {
  rp_shard_builder s;
  rp_arena *arena;
  rp_sharding_graph graph;
  local_value *locals; // By value of the flattened program.
  region_state *region;
  int64_t time;
} partitioner;

static rp_sharding planned(const partitioner *p, const rp_value *value) {
  return rp_even_sharding(p->arena, p->graph.slots[value->id]->sharding, value->type.shape);
}

static rp_sharding whole(const partitioner *p, const rp_value *value) {
  return rp_replicated(p->arena, rp_rank(value));
}

static rp_value *generate(partitioner *p, const rp_value *value, rp_sharding sharding) {
  rp_builder *b = &p->s.b;
  const rp_node *node = value->node;
  rp_type type = rp_shard_type(p->arena, value->type, sharding);
  if (node->op == RP_OP_CONSTANT) return rp_build(b, node->op, (rp_values){0}, node->attrs, type);
  if (node->op == RP_OP_IOTA) {
    int64_t d = node->attrs->dimension;
    if (!sharding.dims[d].count) return rp_build_iota(b, type, d);
    rp_dims length = RP_DIMS(type.shape.at[d]);
    rp_value *start =
        rp_build_filled(b, rp_build_place(&p->s, sharding.dims[d], length.at[0]), length);
    rp_value *line = rp_build_binary(b, RP_OP_ADD, rp_build_iota(b, start->type, 0), start);
    return rp_build_spread(b, rp_build_convert(b, line, type.element), RP_DIMS(d), type.shape);
  }
  const rp_value *source = node->operands.at[0];
  rp_dims places = node->attrs->dimensions;
  rp_sharding inner = whole(p, source);
  for (size_t d = 0; d < inner.rank; d++)
    if (source->type.shape.at[d] != 1) inner.dims[d] = sharding.dims[places.at[d]];
  return rp_build_spread(b, generate(p, source, inner), places, type.shape);
}

static void remember(partitioner *p, const rp_value *value, rp_shard shard) {
  local_value *local = &p->locals[value->id];
  *local = (local_value){local->own, shard, p->region, p->time};
}

// This partition's part of a value, under any even sharding.
static rp_value *fetch(partitioner *p, const rp_value *value, rp_sharding sharding) {
  if (rp_is_generated(value))
    return rp_build_once(&p->s, generate(p, value, sharding), sharding.unreduced,
                         rp_reduction_op(sharding.reduction));
  const local_value *local = &p->locals[value->id];
  if (rp_sharding_equal(local->own.sharding, sharding)) return local->own.value;
  if (!local->other.value || local->other_region->is_closed ||
      p->time - local->other_time > REUSE_DISTANCE ||
      !rp_sharding_equal(local->other.sharding, sharding))
    remember(p, value, (rp_shard){rp_reshard(&p->s, local->own, sharding), sharding});
  return local->other.value;
}

static void define(partitioner *p, const rp_value *value, rp_shard made) {
  rp_sharding sharding = planned(p, value);
  rp_element element = value->type.element;
  if (made.value->type.element == element) {
    remember(p, value, made);
    made = (rp_shard){rp_reshard(&p->s, made, sharding), sharding};
  } else if (made.value->type.element == RP_F32) { // Narrow floats that are still to be rounded.
    remember(p, value, (rp_shard){rp_build_convert(&p->s.b, made.value, element), made.sharding});
    made =
        (rp_shard){rp_build_convert(&p->s.b, rp_reshard(&p->s, made, sharding), element), sharding};
  } else { // Bits that are summed, and only one of which is not zero.
    made.value = rp_build_bitcast(&p->s.b, rp_reshard(&p->s, made, sharding), element);
    made.sharding = sharding;
  }
  p->locals[value->id].own = made;
}

static rp_sharding *planned_all(const partitioner *p, rp_values values) {
  rp_sharding *all = RP_NEW_ARRAY(p->arena, rp_sharding, values.count);
  for (size_t i = 0; i < values.count; i++) all[i] = planned(p, values.at[i]);
  return all;
}

static rp_type *shard_types(const partitioner *p, rp_values values, const rp_sharding *shardings) {
  rp_type *types = rp_types_of(p->arena, values);
  for (size_t i = 0; shardings && i < values.count; i++)
    types[i] = rp_shard_type(p->arena, types[i], shardings[i]);
  return types;
}

// Null shardings are replicated.
static rp_values fetch_all(partitioner *p, rp_values values, const rp_sharding *shardings) {
  rp_values parts = rp_values_new(p->arena, values.count);
  for (size_t i = 0; i < values.count; i++)
    parts.at[i] = fetch(p, values.at[i], shardings ? shardings[i] : whole(p, values.at[i]));
  return parts;
}

static void define_all(partitioner *p, rp_values values, rp_values parts,
                       const rp_sharding *shardings) {
  for (size_t i = 0; i < values.count; i++)
    define(p, values.at[i],
           (rp_shard){parts.at[i], shardings ? shardings[i] : whole(p, values.at[i])});
}

static void partition_nodes(partitioner *p, const rp_region *region);

static rp_region *partition_region(partitioner *p, const rp_region *region,
                                   const rp_sharding *inputs, const rp_sharding *outputs) {
  region_state *outer = p->region;
  p->region = RP_NEW(p->arena, region_state);
  rp_values parameters = region->parameters;
  rp_region *made = rp_open_region(&p->s.b, shard_types(p, parameters, inputs), parameters.count);
  define_all(p, parameters, made->parameters, inputs);
  partition_nodes(p, region);
  rp_close_region(&p->s.b, fetch_all(p, region->results, outputs));
  p->region->is_closed = true;
  p->region = outer;
  return made;
}

// Loops, branches and barriers: values pass through them as they are planned to come out.
static void partition_control(partitioner *p, const rp_node *node) {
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

static rp_sharding joined(const partitioner *p, rp_sharding major, rp_sharding minor) {
  rp_sharding both = rp_sharding_copy(p->arena, major);
  for (size_t d = 0; d < both.rank; d++)
    both.dims[d] = rp_axes_join(p->arena, major.dims[d], minor.dims[d]);
  both.unreduced = rp_axes_join(p->arena, major.unreduced, minor.unreduced);
  if (!major.unreduced.count) both.reduction = minor.reduction;
  return both;
}

// A shard of a value outside is a shard, along the free axes, of the value in the body.
static void partition_manual(partitioner *p, const rp_node *node) {
  const rp_manual *manual = rp_manual_of(&p->graph, node);
  const rp_region *body = node->regions[0];
  const rp_sharding *inputs = planned_all(p, body->parameters);
  for (size_t i = 0; i < node->operands.count; i++) {
    rp_sharding outer = joined(p, rp_manual_part(p->arena, manual, manual->inputs[i]), inputs[i]);
    define(p, body->parameters.at[i], (rp_shard){fetch(p, node->operands.at[i], outer), inputs[i]});
  }
  rp_axes outside = p->s.manual;
  p->s.manual = manual->scope.manual;
  partition_nodes(p, body);
  rp_sharding *outputs = planned_all(p, body->results);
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
static rp_sharding sharding_between(partitioner *p, const rp_node *node, rp_sharding sharding,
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
static void partition_manual_bound(partitioner *p, const rp_node *node, bool enters) {
  const rp_value *operand = node->operands.at[0], *result = node->results.at[0];
  const rp_value *full = enters ? operand : result, *shard = enters ? result : operand;
  const rp_annotation *annotation = rp_made_by(full, RP_OP_CUSTOM_CALL)
                                        ? rp_call_annotation(&p->graph, full->node, full->index)
                                        : NULL;
  rp_sharding sharding = sharding_between(
      p, node, annotation ? annotation->sharding : planned(p, full), full->type, shard->type);
  rp_axes outside = p->s.manual;
  if (annotation && annotation->is_manual && !outside.count) p->s.manual = annotation->manual;
  if (enters) define(p, result, (rp_shard){fetch(p, operand, sharding), whole(p, result)});
  else define(p, result, (rp_shard){fetch(p, operand, whole(p, operand)), sharding});
  p->s.manual = outside;
}

static rp_value *broadcast_from(partitioner *p, rp_value *x, int64_t device) {
  if (x->type.element == RP_TOKEN) return x;
  rp_dims ids = rp_dims_range(p->arena, 0, (size_t)p->s.grid->partitions);
  ids.at[device] = 0;
  ids.at[0] = device;
  return rp_build_collective_broadcast(&p->s.b, x, (rp_groups){ids, (int64_t)ids.count});
}

// Runs an op on one partition, which sends its results to the others.
static void partition_on_device(partitioner *p, const rp_node *node, int64_t device) {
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
static int64_t device_of(partitioner *p, const rp_node *node) {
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

static void partition_shard_callback(partitioner *p, const rp_node *node) {
  rp_attrs attrs = *node->attrs;
  attrs.custom_call.annotations = NULL;
  rp_node_spec spec = {node->op, fetch_all(p, node->operands, planned_all(p, node->operands)),
                       &attrs, rp_types_of(p->arena, node->results), node->results.count};
  define_all(p, node->results, rp_build_node(&p->s.b, &spec), NULL);
}

static void partition_plain(partitioner *p, const rp_node *node) {
  rp_values tensors = rp_values_join(p->arena, node->operands, node->results);
  rp_cut cut = rp_choose_cut(&p->s, node, planned_all(p, tensors));
  rp_values operands = fetch_all(p, node->operands, cut.shardings);
  rp_region **regions = RP_NEW_ARRAY(p->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++)
    regions[r] = partition_region(p, node->regions[r], NULL, NULL);
  rp_shard *results = RP_NEW_ARRAY(p->arena, rp_shard, node->results.count);
  rp_build_part(&p->s, node, &cut, operands, regions, results);
  for (size_t i = 0; i < node->results.count; i++) define(p, node->results.at[i], results[i]);
}

static void partition_node(partitioner *p, const rp_node *node) {
  if (node->results.count == 1 && rp_is_generated(node->results.at[0])) return;
  rp_marker marker = rp_marker_of(node);
  p->time += !marker;
  int64_t device = marker ? -1 : device_of(p, node);
  if (marker == RP_MARKER_CONSTRAINT) {
    const rp_sharding *sharding = planned_all(p, node->results);
    define_all(p, node->results, fetch_all(p, node->operands, sharding), sharding);
  } else if (marker == RP_MARKER_MANUAL) {
    partition_manual(p, node);
  } else if (marker) {
    partition_manual_bound(p, node, marker == RP_MARKER_TO_SHARD);
  } else if (rp_is_control_flow(node) || node->op == RP_OP_OPTIMIZATION_BARRIER) {
    partition_control(p, node);
  } else if (is_shard_callback(node)) {
    partition_shard_callback(p, node);
  } else if (device >= 0) {
    partition_on_device(p, node, device);
  } else {
    partition_plain(p, node);
  }
}

static void partition_nodes(partitioner *p, const rp_region *region) {
  const rp_location *outer = p->s.b.location;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    p->s.b.location = node->location ? node->location : outer;
    partition_node(p, node);
  }
  p->s.b.location = outer;
}

// What was declared stands. What propagation added must be even, and something a client can name.
static rp_sharding port_sharding(const partitioner *p, const rp_sharding_slot *slot) {
  rp_sharding port = rp_even_sharding(p->arena, slot->sharding, slot->shape);
  for (size_t d = 0; d < port.rank; d++) {
    port.dims[d] = rp_dims_product(slot->shape) ? rp_named_prefix(&p->graph.reader, port.dims[d])
                                                : (rp_axes){0};
    if (slot->declared && slot->declared->sharding.dims[d].count > port.dims[d].count)
      port.dims[d] = slot->declared->sharding.dims[d];
  }
  return port;
}

// Where a port's sharding is uneven, its last shards are padded. Inside, such a dimension is whole.
static rp_sharding without_uneven(const partitioner *p, rp_sharding port, rp_dims shape) {
  rp_sharding even = rp_sharding_copy(p->arena, port);
  for (size_t d = 0; d < port.rank; d++)
    if (shape.at[d] % rp_axes_size(port.dims[d])) even.dims[d].count = 0;
  return even;
}

// Pads or crops at the high end.
static rp_value *resized(partitioner *p, rp_value *x, rp_dims shape) {
  if (rp_dims_equal(x->type.shape, shape)) return x;
  rp_dims none = rp_dims_new(p->arena, shape.count), high = rp_dims_copy(p->arena, shape);
  for (size_t d = 0; d < shape.count; d++) high.at[d] -= x->type.shape.at[d];
  return rp_build_pad(&p->s.b, x, rp_build_bits(&p->s.b, rp_scalar_type(x->type.element), 0), none,
                      high, none);
}

static void take_parameter(partitioner *p, const rp_value *parameter, rp_shard given) {
  const rp_annotation *declared = p->graph.slots[parameter->id]->declared;
  if (declared && declared->device >= 0)
    given.value = broadcast_from(p, given.value, declared->device);
  rp_sharding even = without_uneven(p, given.sharding, parameter->type.shape);
  rp_dims shape = rp_shard_type(p->arena, parameter->type, even).shape;
  define(p, parameter, (rp_shard){resized(p, rp_reshard(&p->s, given, even), shape), even});
}

static rp_value *give_result(partitioner *p, const rp_value *result, rp_sharding port) {
  rp_sharding even = without_uneven(p, port, result->type.shape);
  rp_dims padded = rp_shard_type(p->arena, result->type, port).shape;
  for (size_t d = 0; d < port.rank; d++)
    if (!even.dims[d].count) padded.at[d] *= rp_axes_size(port.dims[d]);
  return rp_reshard(&p->s, (rp_shard){resized(p, fetch(p, result, even), padded), even}, port);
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
  partitioner p = {{{module, arena, module->main->location}, &grid},
                   arena,
                   {{&grid, meshes}},
                   RP_NEW_ARRAY(arena, local_value, module->value_count),
                   RP_NEW(arena, region_state)};
  rp_link_values(&p.graph, module, body, options);
  rp_propagate(&p.graph);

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
  return rp_record_ports(module, &grid, inputs, outputs);
}
