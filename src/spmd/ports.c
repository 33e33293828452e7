#include "spmd/ports.h"

#include "spmd/annotation.h"

static const char parameters_attribute[] = "mhlo.spmd_parameters_shardings";
static const char results_attribute[] = "mhlo.spmd_output_sharding";

static rp_attr *text_attr(rp_arena *arena, const char *text) {
  return rp_arena_copy(arena, &(rp_attr){RP_ATTR_STRING, .text = rp_bytes_of(text)}, 1,
                       sizeof(rp_attr));
}

// A copy of `dict`, which may be null, without that entry and with room for two more.
static rp_attr *without(rp_arena *arena, const rp_attr *dict, const char *name) {
  size_t count = dict ? dict->count : 0;
  rp_attr *kept = RP_NEW(arena, rp_attr);
  *kept = (rp_attr){RP_ATTR_DICT, .items = RP_NEW_ARRAY(arena, const rp_attr *, count + 2),
                    .names = RP_NEW_ARRAY(arena, rp_bytes, count + 2)};
  for (size_t i = 0; i < count; i++) {
    if (rp_bytes_are(dict->names[i], name)) continue;
    kept->names[kept->count] = dict->names[i];
    kept->items[kept->count++] = dict->items[i];
  }
  return kept;
}

static void drop(rp_arena *arena, const rp_attr **attrs, const char *name) {
  if (!rp_attr_find(*attrs, name)) return;
  *attrs = without(arena, *attrs, name);
  if (!(*attrs)->count) *attrs = NULL;
}

static void drop_shardings(rp_arena *arena, const rp_attr **attrs, size_t count) {
  for (size_t i = 0; attrs && i < count; i++) {
    drop(arena, &attrs[i], "sdy.sharding");
    drop(arena, &attrs[i], "mhlo.sharding");
  }
}

// A client that does not know the results' shardings offers every donated argument. As with XLA,
// one survives unless some result's shards have its size.
static void drop_useless_donors(rp_arena *arena, const rp_function *main_function) {
  const rp_attr **attrs = main_function->parameter_attrs;
  rp_values parameters = main_function->body->parameters, results = main_function->body->results;
  rp_dims wanted = rp_dims_new(arena, results.count);
  for (size_t i = 0; i < results.count; i++) wanted.at[i] = rp_type_bytes(results.at[i]->type);
  for (size_t i = 0; attrs && i < parameters.count; i++) {
    const rp_attr *alias = rp_attr_find(attrs[i], "tf.aliasing_output");
    if (alias && alias->bits < results.count) wanted.at[alias->bits] = -1;
  }
  for (size_t i = 0; attrs && i < parameters.count; i++) {
    if (!rp_attr_find(attrs[i], "jax.buffer_donor")) continue;
    int64_t taker = rp_dims_find(wanted, rp_type_bytes(parameters.at[i]->type));
    if (taker >= 0) wanted.at[taker] = -1;
    else drop(arena, &attrs[i], "jax.buffer_donor");
  }
}

static void record_shardings(rp_module *module, const rp_device_grid *grid,
                             const rp_sharding *inputs, const rp_sharding *outputs) {
  rp_arena *arena = module->arena;
  const rp_region *body = module->main->body;
  size_t parameters = body->parameters.count, results = body->results.count;
  rp_attr *list = RP_NEW(arena, rp_attr);
  *list = (rp_attr){RP_ATTR_LIST, .items = RP_NEW_ARRAY(arena, const rp_attr *, parameters),
                    .count = parameters};
  for (size_t i = 0; i < parameters; i++)
    list->items[i] = text_attr(arena, rp_write_sharding_text(grid, inputs[i]));
  rp_text tuple = {.arena = arena};
  rp_append(&tuple, "%s", results == 1 ? "" : "{");
  for (size_t i = 0; i < results; i++)
    rp_append(&tuple, "%s%s", i ? ", " : "", rp_write_sharding_text(grid, outputs[i]));
  rp_append(&tuple, "%s", results == 1 ? "" : results ? "}" : "replicated}");

  rp_attr *attrs = without(arena, module->attrs, RP_MESHES_ATTRIBUTE);
  attrs->names[attrs->count] = rp_bytes_of(results_attribute);
  attrs->items[attrs->count++] = text_attr(arena, tuple.data);
  attrs->names[attrs->count] = rp_bytes_of(parameters_attribute);
  attrs->items[attrs->count++] = list;
  module->attrs = attrs;
  drop_shardings(arena, module->main->parameter_attrs, parameters);
  drop_shardings(arena, module->main->result_attrs, results);
}

static rp_bytes *serialized(const rp_device_grid *grid, const rp_sharding *shardings,
                            size_t count) {
  rp_bytes *all = RP_NEW_ARRAY(grid->arena, rp_bytes, count);
  for (size_t i = 0; i < count; i++) all[i] = rp_write_op_sharding(grid, shardings[i]);
  return all;
}

bool rp_is_partitioned(const rp_module *module) {
  return rp_attr_find(module->attrs, results_attribute) != NULL;
}

rp_port_shardings rp_record_ports(rp_module *module, const rp_device_grid *grid,
                                  const rp_sharding *inputs, const rp_sharding *outputs) {
  const rp_region *body = module->main->body;
  record_shardings(module, grid, inputs, outputs);
  drop_useless_donors(module->arena, module->main);
  return (rp_port_shardings){serialized(grid, inputs, body->parameters.count),
                             serialized(grid, outputs, body->results.count)};
}
