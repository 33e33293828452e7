// Turns an HLO module's computations into functions and regions.
#include <inttypes.h>

#include "read/hlo/translator.h"
#include "read/markers.h"

// A computation that is used once, or is small and calls nothing, is copied to where it is used.
enum { MOST_COPIED = 32, DEEPEST_COPY = 64 };

void rp_hlo_fail(const rp_hlo_translator *t, rp_error_code code, const char *format, ...) {
  const char *place = rp_location_text(t->arena, &t->instruction->location);
  va_list args;
  va_start(args, format);
  rp_status cause = rp_error_v(code, format, args);
  va_end(args);
  rp_status status = rp_error(code, "%.*s at %s: %s", RP_SPAN(t->instruction->opcode), place,
                              rp_status_message(cause));
  rp_status_free(cause);
  rp_throw(t->arena, status);
}

rp_source_op *rp_hlo_emit(rp_hlo_translator *t, const char *name, rp_hlo_values operands,
                          const rp_entries *attrs, const rp_source_type *type) {
  rp_binding *kind = rp_binding_of(t->arena, &t->kinds, rp_bytes_of(name));
  if (!kind->meaning)
    kind->meaning = rp_source_kind_of(
        t->arena,
        rp_bytes_of(strchr(name, '.') ? name : rp_format(t->arena, "stablehlo.%s", name)));
  rp_source_op *op = RP_NEW(t->arena, rp_source_op);
  *op = (rp_source_op){
      .kind = kind->meaning,
      .location = &t->instruction->location,
      .operands = rp_arena_copy(t->arena, operands.at, operands.count, sizeof *operands.at),
      .operand_count = operands.count,
      .results = rp_arena_copy(t->arena, &(rp_source_value){type}, 1, sizeof(rp_source_value)),
      .result_count = type != NULL,
      .attributes = attrs && attrs->items.count ? rp_hlo_dict(t->arena, *attrs) : NULL,
  };
  *t->link = op;
  t->link = &op->next;
  return op;
}

const rp_source_type *rp_hlo_tensor(rp_arena *arena, rp_type type) {
  return rp_hlo_array(arena, type.element, rp_dims_copy(arena, type.shape), (rp_hlo_layout){0})
      .type;
}

rp_source_value *rp_hlo_emit_simple(rp_hlo_translator *t, const char *name, rp_hlo_values operands,
                                    rp_type type, const char *attr_name, const rp_attr *attr) {
  rp_entries attrs = {0};
  if (attr) rp_hlo_set(t->arena, &attrs, attr_name, attr);
  const rp_source_type *tensor = rp_hlo_tensor(t->arena, type);
  if (tensor->unsupported) rp_hlo_fail(t, RP_UNIMPLEMENTED, "it needs %s", tensor->unsupported);
  return rp_hlo_emit(t, name, operands, &attrs, tensor)->results;
}

static void focus(rp_hlo_translator *t, rp_hlo_instruction *instruction) {
  t->instruction = instruction;
  const rp_hlo_module *m = t->module;
  uint64_t frame = (uint64_t)instruction->frame - 1;
  uint64_t place = frame < m->frames.count ? (uint64_t)m->frames.at[frame] - 1 : UINT64_MAX;
  uint64_t file = place < m->places.count ? (uint64_t)m->places.at[place].file - 1 : UINT64_MAX;
  if (file < m->files.count)
    instruction->location = (rp_location){m->files.at[file], m->places.at[place].line,
                                          m->places.at[place].column, instruction->location.name};
}

typedef RP_LIST(rp_hlo_instruction *) instruction_list;

static bool is_parameter(const rp_hlo_instruction *instruction) {
  return rp_bytes_are(instruction->opcode, "parameter");
}

static instruction_list parameters_of(rp_hlo_translator *t, const rp_hlo_computation *computation) {
  instruction_list parameters = {0};
  for (size_t i = 0; i < computation->instructions.count; i++)
    if (is_parameter(computation->instructions.at[i])) RP_PUSH(t->arena, parameters, NULL);
  for (size_t i = 0; i < computation->instructions.count; i++) {
    rp_hlo_instruction *instruction = computation->instructions.at[i];
    if (!is_parameter(instruction)) continue;
    uint64_t number = (uint64_t)instruction->parameter_number;
    if (number >= parameters.count || parameters.at[number]) {
      t->instruction = instruction;
      rp_hlo_fail(t, RP_INVALID_ARGUMENT,
                  "the parameters of %.*s must be numbered 0 to %zu, each once",
                  RP_SPAN(computation->name), parameters.count - 1);
    }
    parameters.at[number] = instruction;
  }
  return parameters;
}

static rp_source_value *copy_body(rp_hlo_translator *t, rp_hlo_computation *computation,
                                  rp_hlo_values arguments) {
  instruction_list parameters = parameters_of(t, computation);
  RP_HLO_REQUIRE(t, parameters.count == arguments.count, "%.*s takes %zu arguments, not %zu",
                 RP_SPAN(computation->name), parameters.count, arguments.count);
  for (size_t i = 0; i < parameters.count; i++) {
    RP_HLO_REQUIRE(t, rp_hlo_same_leaves(parameters.at[i]->shape.type, arguments.at[i]->type),
                   "parameter %zu of %.*s has another shape than its argument", i,
                   RP_SPAN(computation->name));
    parameters.at[i]->value = arguments.at[i];
  }
  rp_hlo_instruction *caller = t->instruction;
  t->depth++;
  for (size_t i = 0; i < computation->instructions.count; i++) {
    rp_hlo_instruction *instruction = computation->instructions.at[i];
    if (is_parameter(instruction)) continue;
    focus(t, instruction);
    instruction->value = rp_hlo_translate_instruction(t);
  }
  t->depth--;
  t->instruction = caller;
  RP_HLO_REQUIRE(t, computation->root->value, "%.*s returns an asynchronous op that is not done",
                 RP_SPAN(computation->name));
  return computation->root->value;
}

const rp_attr *rp_hlo_symbol(rp_hlo_translator *t, rp_hlo_computation *computation) {
  if (!computation->symbol.size) {
    rp_bytes name = computation->name.size ? computation->name : rp_bytes_of("region");
    rp_binding *taken = rp_binding_of(t->arena, &t->symbols, name);
    for (rp_binding *first = taken; taken->count++;)
      taken = rp_binding_of(
          t->arena, &t->symbols,
          rp_bytes_of(rp_format(t->arena, "%.*s.%zu", RP_SPAN(name), first->count++)));
    computation->symbol = taken->name;
    RP_PUSH(t->arena, t->functions, computation);
  }
  return rp_string_attr(t->arena, computation->symbol);
}

rp_source_value *rp_hlo_call(rp_hlo_translator *t, rp_hlo_computation *computation,
                             rp_hlo_values arguments) {
  rp_entries attrs = {0};
  rp_hlo_set(t->arena, &attrs, "callee", rp_hlo_symbol(t, computation));
  return rp_hlo_emit(t, "func.call", arguments, &attrs, computation->root->shape.type)->results;
}

rp_source_value *rp_hlo_apply(rp_hlo_translator *t, rp_hlo_computation *computation,
                              rp_hlo_values arguments) {
  bool is_small = computation->instructions.count <= MOST_COPIED;
  for (size_t i = 0; is_small && i < computation->instructions.count; i++)
    is_small = !computation->instructions.at[i]->callees.count;
  bool is_copied = is_small || (computation->uses == 1 && t->depth < DEEPEST_COPY);
  return (is_copied ? copy_body : rp_hlo_call)(t, computation, arguments);
}

typedef rp_source_value *application(rp_hlo_translator *, rp_hlo_computation *, rp_hlo_values);

static rp_source_region make_region(rp_hlo_translator *t, rp_hlo_computation *computation,
                                    const rp_hlo_values *captured, application *apply) {
  rp_source_region region = {0};
  rp_hlo_values arguments = captured ? *captured : (rp_hlo_values){0};
  if (!captured) {
    instruction_list parameters = parameters_of(t, computation);
    region.parameter_count = arguments.count = parameters.count;
    region.parameters = RP_NEW_ARRAY(t->arena, rp_source_value, parameters.count);
    arguments.at = RP_NEW_ARRAY(t->arena, rp_source_value *, parameters.count);
    for (size_t i = 0; i < parameters.count; i++) {
      region.parameters[i].type = parameters.at[i]->shape.type;
      arguments.at[i] = &region.parameters[i];
    }
  }
  rp_source_op **outer = t->link;
  t->link = &region.first;
  rp_hlo_emit(t, "return", RP_HLO_VALUES(apply(t, computation, arguments)), NULL, NULL);
  t->link = outer;
  return region;
}

rp_source_region rp_hlo_region(rp_hlo_translator *t, rp_hlo_computation *computation,
                               const rp_hlo_values *arguments) {
  return make_region(t, computation, arguments, rp_hlo_apply);
}

static rp_source_op *emit_holder(rp_hlo_translator *t, const char *name, const rp_entries *attrs,
                                 rp_source_region region) {
  rp_source_op *op = rp_hlo_emit(t, name, (rp_hlo_values){0}, attrs, NULL);
  op->regions = rp_arena_copy(t->arena, &region, 1, sizeof region);
  op->region_count = 1;
  return op;
}

static const rp_attr *annotations_of(rp_hlo_translator *t, instruction_list instructions) {
  rp_entries list = {0};
  bool *is_donated = RP_NEW_ARRAY(t->arena, bool, instructions.count);
  for (size_t i = 0; i < t->module->donated.count; i++)
    if ((uint64_t)t->module->donated.at[i] < instructions.count)
      is_donated[t->module->donated.at[i]] = true;
  for (size_t i = 0; i < instructions.count; i++) {
    const rp_source_type *type = instructions.at[i]->shape.type;
    rp_entries *leaves = RP_NEW_ARRAY(t->arena, rp_entries, type->leaf_count);
    if (!type->is_tuple) rp_hlo_add_sharding(t, instructions.at[i], leaves);
    if (is_donated[i] && !type->is_tuple)
      rp_hlo_set(t->arena, leaves, "jax.buffer_donor",
                 rp_new_attr(t->arena, (rp_attr){RP_ATTR_SCALAR, {RP_I1}, 1}));
    for (size_t k = 0; k < type->leaf_count; k++)
      RP_PUSH(t->arena, list.items, rp_hlo_dict(t->arena, leaves[k]));
  }
  return rp_hlo_list(t->arena, list);
}

static void emit_function(rp_hlo_translator *t, rp_hlo_computation *computation) {
  rp_entries attrs = {0};
  focus(t, computation->root);
  rp_hlo_set(t->arena, &attrs, "sym_name", rp_string_attr(t->arena, computation->symbol));
  if (computation == t->module->entry)
    rp_hlo_set(t->arena, &attrs, "arg_attrs", annotations_of(t, parameters_of(t, computation)));
  emit_holder(t, "func.func", &attrs, make_region(t, computation, NULL, copy_body));
}

rp_source_program rp_hlo_translate(rp_hlo_module *module) {
  rp_arena *arena = module->arena;
  rp_source_region body = {0};
  rp_hlo_translator t = {arena, module, &body.first};
  rp_bytes name = module->entry->name; // XLA's partitioner marks it.
  module->is_partitioned = (module->is_scheduled && module->partitions > 1) ||
                           (name.size > 5 && !memcmp(name.data + name.size - 5, "_spmd", 5));
  focus(&t, module->entry->root);
  rp_hlo_emit_meshes(&t);
  module->entry->name = rp_bytes_of("main");
  rp_hlo_symbol(&t, module->entry);
  for (size_t i = 0; i < t.functions.count; i++) emit_function(&t, t.functions.at[i]);

  rp_entries attrs = {0};
  if (module->name.size) rp_hlo_set(arena, &attrs, "sym_name", rp_string_attr(arena, module->name));
  if (module->is_partitioned)
    rp_hlo_set(arena, &attrs, RP_PARTITIONED_ATTR, rp_new_attr(arena, (rp_attr){RP_ATTR_UNIT}));
  if (!module->partitions) module->partitions = t.device_count;
  if (module->replicas)
    rp_hlo_set(arena, &attrs, "mhlo.num_replicas", rp_integer_attr(arena, module->replicas));
  if (module->partitions)
    rp_hlo_set(arena, &attrs, "mhlo.num_partitions", rp_integer_attr(arena, module->partitions));
  rp_source_program program = {0};
  t.link = &program.top.first;
  emit_holder(&t, "builtin.module", &attrs, body);
  return program;
}
