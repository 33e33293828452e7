#include "compiler/signature.h"

#include <stdlib.h>

#include "compiler/free_layouts.h"
#include "ir/build.h"

static const rp_attr *annotation(const rp_attr *const *attrs, size_t index, const char *name) {
  return attrs ? rp_attr_find(attrs[index], name) : NULL;
}

// Without the one that the planner may add for notes.
static size_t clients_parameter_count(const rp_module *module) {
  return module->main->body->parameters.count - (module->noted_ports.count != 0);
}

bool *rp_donated_parameters(const rp_module *module) {
  const rp_function *main_function = module->main;
  size_t count = clients_parameter_count(module);
  bool *is_donated = RP_NEW_ARRAY(module->arena, bool, count + 1);
  for (size_t i = 0; i < count; i++) {
    const rp_attr *donor = annotation(main_function->parameter_attrs, i, "jax.buffer_donor");
    is_donated[i] = annotation(main_function->parameter_attrs, i, "tf.aliasing_output") ||
                    (donor && (donor->kind == RP_ATTR_UNIT || donor->bits));
  }
  return is_donated;
}

bool *rp_constant_parameters(const rp_module *module) {
  size_t count = clients_parameter_count(module);
  bool *is_constant = RP_NEW_ARRAY(module->arena, bool, count + 1);
  for (size_t i = 0; i < count; i++) {
    const rp_attr *mark = annotation(module->main->parameter_attrs, i, "jax.const");
    is_constant[i] = mark && (mark->kind == RP_ATTR_UNIT || mark->bits);
  }
  return is_constant;
}

// Parses "{1,0}", or "{1,0:E(4)}". Returns null where the choice is ours. JAX gives the width of
// any element that is narrower than a byte, but a buffer's own layout says how it is stored.
static int64_t *read_layout(rp_arena *arena, const rp_attr *mode, rp_type type) {
  size_t rank = type.shape.count;
  if (!mode || rp_bytes_are(mode->text, "default") || rp_bytes_are(mode->text, "auto")) return NULL;
  int64_t *order = RP_NEW_ARRAY(arena, int64_t, rank);
  const char *at = rp_format(arena, "%.*s", RP_SPAN(mode->text));
  size_t count = 0;
  for (char *end; count < rank && *at == (count ? ',' : '{'); at = end) {
    order[count] = strtoll(at + 1, &end, 10);
    if (end == at + 1) break;
    count++;
  }
  if (!rank && *at == '{') at++;
  const char *width = rp_format(arena, ":E(%d)}", rp_element_bits(type.element));
  if (count < rank || (strcmp(at, "}") != 0 && strcmp(at, width) != 0))
    rp_fail(arena, RP_UNIMPLEMENTED,
            "the layout %.*s is not supported: it must be an order of %zu dimensions, with no "
            "tiling or packing",
            RP_SPAN(mode->text), rank);
  return order;
}

static rp_memory_kind read_memory_kind(rp_arena *arena, const rp_attr *name) {
  if (!name || !name->text.size) return RP_MEMORY_DEVICE;
  for (int kind = 0; kind < RP_MEMORY_KIND_COUNT; kind++)
    if (rp_bytes_are(name->text, rp_memory_kind_names[kind])) return (rp_memory_kind)kind;
  rp_fail(arena, RP_INVALID_ARGUMENT, "there is no memory of the kind \"%.*s\"",
          RP_SPAN(name->text));
}

static rp_port *read_ports(rp_arena *arena, rp_arena *lasting, rp_values values,
                           const rp_attr *const *attrs, int64_t *const *free_layouts) {
  rp_port *ports = RP_NEW_ARRAY(lasting, rp_port, values.count);
  for (size_t i = 0; i < values.count; i++) {
    rp_type type = values.at[i]->type;
    const int64_t *order = NULL;
    const rp_attr *mode = annotation(attrs, i, "mhlo.layout_mode");
    if (type.element == RP_TOKEN) type = (rp_type){RP_I1, rp_dims_new(arena, 1)};
    else order = read_layout(arena, mode, type);
    if (!order) order = free_layouts[i];
    if (order) order = rp_arena_copy(lasting, order, type.shape.count, sizeof *order);
    rp_dims dims = rp_dims_copy(lasting, type.shape);
    rp_status status = rp_shape_make(type.element, dims.count, dims.at, order, &ports[i].shape);
    if (status) rp_throw(arena, status);
    ports[i].memory_kind = read_memory_kind(arena, annotation(attrs, i, "mhlo.memory_kind"));
    ports[i].donor = -1;
  }
  return ports;
}

void rp_read_signature(rp_module *module, rp_program *program) {
  rp_free_layouts chosen = rp_choose_free_layouts(module);
  const rp_function *main_function = module->main;
  const rp_region *body = main_function->body;
  rp_arena *lasting = &program->arena;
  rp_bytes name = module->name.size ? module->name : main_function->name;
  program->name = (rp_bytes){rp_arena_copy(lasting, name.data, name.size, 1), name.size};
  program->has_effects = main_function->has_effects;
  program->parameter_count = body->parameters.count;
  program->result_count = body->results.count;
  program->parameters = read_ports(module->arena, lasting, body->parameters,
                                   main_function->parameter_attrs, chosen.parameters);
  program->results = read_ports(module->arena, lasting, body->results, main_function->result_attrs,
                                chosen.results);
  const bool *is_donated = rp_donated_parameters(module);
  for (size_t i = 0; i < body->parameters.count; i++)
    program->parameters[i].is_donated = is_donated[i];
}

static void keep_shardings(rp_arena *lasting, const rp_bytes *shardings, rp_port *ports,
                           size_t count) {
  for (size_t i = 0; i < count; i++)
    ports[i].sharding = (rp_bytes){rp_arena_copy(lasting, shardings[i].data, shardings[i].size, 1),
                                   shardings[i].size};
}

void rp_keep_shardings(rp_port_shardings shardings, rp_program *program) {
  program->is_partitioned = shardings.results != NULL;
  if (!program->is_partitioned) return;
  keep_shardings(&program->arena, shardings.parameters, program->parameters,
                 program->parameter_count);
  keep_shardings(&program->arena, shardings.results, program->results, program->result_count);
}

static bool any_has_layout(const rp_port *ports, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (ports[i].shape.minor_to_major) return true;
  return false;
}

// The permutation from the logical order to that in memory, or its inverse.
static rp_dims physical_order(rp_arena *arena, const rp_shape *shape, bool inverse) {
  rp_dims order = rp_dims_new(arena, shape->rank);
  for (size_t i = 0; i < shape->rank; i++) {
    int64_t logical = rp_shape_minor(shape, shape->rank - 1 - i);
    if (inverse) order.at[logical] = (int64_t)i;
    else order.at[i] = logical;
  }
  return order;
}

static rp_values transpose_ports(rp_builder *b, rp_values values, const rp_port *ports,
                                 bool to_logical) {
  rp_values moved = rp_values_new(b->arena, values.count);
  for (size_t i = 0; i < values.count; i++) {
    const rp_shape *shape = &ports[i].shape;
    moved.at[i] = values.at[i];
    if (shape->minor_to_major)
      moved.at[i] =
          rp_build_transpose(b, values.at[i], physical_order(b->arena, shape, to_logical));
  }
  return moved;
}

void rp_apply_layouts(rp_module *module, const rp_program *program) {
  if (!any_has_layout(program->parameters, program->parameter_count) &&
      !any_has_layout(program->results, program->result_count))
    return;
  rp_arena *arena = module->arena;
  rp_function *inner = module->main, *outer = rp_arena_copy(arena, inner, 1, sizeof *inner);
  inner->name = rp_bytes_of("main.logical");
  rp_type *types = rp_types_of(arena, inner->body->parameters);
  for (size_t i = 0; i < program->parameter_count; i++) {
    const rp_shape *shape = &program->parameters[i].shape;
    if (shape->minor_to_major)
      types[i].shape = rp_dims_pick(arena, types[i].shape, physical_order(arena, shape, false));
  }

  rp_builder b = {.module = module, .arena = arena, .location = inner->location};
  rp_region *body = rp_open_region(&b, types, program->parameter_count);
  rp_node_spec call = {.op = RP_OP_CALL,
                       .operands = transpose_ports(&b, body->parameters, program->parameters, true),
                       .attrs = &(rp_attrs){.call = {.callee = inner}},
                       .result_types = rp_types_of(arena, inner->body->results),
                       .result_count = program->result_count};
  rp_values results = rp_build_node(&b, &call);
  outer->body = rp_close_region(&b, transpose_ports(&b, results, program->results, false));
  RP_PUSH(arena, module->functions, outer);
  module->main = outer;
}
