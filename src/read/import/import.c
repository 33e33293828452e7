// The module and its functions.
#include "read/import/import.h"
#include "base/exchange.h"
#include "ir/build.h"
#include "read/import/importer.h"

typedef struct {
  rp_bytes name;
  const rp_source_op *op;
  rp_function *general; // The instance for its declared types.
  size_t instance_count;
  bool is_active;
} source_function;

typedef struct rp_function_instance {
  source_function *source;
  rp_function *function;
  rp_bytes arguments; // Their types and known integers, as text.
  const rp_location *call_site;
} instance;

static bool is_named(const void *item, const void *name) {
  return rp_bytes_equal(((const source_function *)item)->name, *(const rp_bytes *)name);
}

static uint64_t hash_text(rp_bytes text) { return rp_hash_bytes(0, text.data, text.size); }

static source_function *find_function(rp_importer *im, rp_bytes name) {
  return rp_table_find(&im->functions, hash_text(name), is_named, &name);
}

// One dictionary or null for each leaf. A tuple's annotations describe none of its leaves.
static const rp_attr **annotations(rp_importer *im, const char *name, size_t leaf_count) {
  const rp_attr *list = rp_source_attr(im->op, name);
  if (!list || list->kind != RP_ATTR_LIST || !leaf_count || list->count != leaf_count) return NULL;
  const rp_attr **attrs = RP_NEW_ARRAY(im->arena, const rp_attr *, leaf_count);
  for (size_t i = 0; i < leaf_count; i++)
    if (list->items[i]->kind == RP_ATTR_DICT && list->items[i]->count) attrs[i] = list->items[i];
  return attrs;
}

static const rp_dims *known_scalar(rp_importer *im, const rp_value *value) {
  return rp_rank(value) ? NULL : rp_known_integers(im, value);
}

static rp_region *import_specialized(rp_importer *im, const rp_source_region *body,
                                     rp_values arguments) {
  rp_builder *b = &im->builder;
  rp_values parameters =
      rp_open_region(b, rp_types_of(im->arena, arguments), arguments.count)->parameters;
  rp_values values = rp_values_new(im->arena, arguments.count);
  for (size_t i = 0; i < values.count; i++) {
    const rp_dims *known = known_scalar(im, arguments.at[i]);
    values.at[i] =
        known ? rp_build_integer(b, arguments.at[i]->type, known->at[0]) : parameters.at[i];
  }
  return rp_close_region(b, rp_import_inline(im, body, values));
}

static void import_body(rp_importer *im, const instance *made, const rp_values *arguments) {
  source_function *source = made->source;
  if (source->is_active)
    rp_import_fail(im, RP_UNIMPLEMENTED, "@%.*s is recursive", RP_SPAN(source->name));
  const rp_source_op *caller = im->op;
  rp_builder outer = im->builder;
  const rp_location *outer_site = im->call_site;
  im->builder = (rp_builder){outer.module, im->arena};
  im->call_site = made->call_site;
  rp_import_focus(im, source->op);
  RP_IMPORT_REQUIRE(im, im->op->region_count == 1 && im->op->regions->first, "@%.*s has no body",
                    RP_SPAN(source->name));

  source->is_active = true;
  rp_function *function = made->function;
  function->body = arguments ? import_specialized(im, im->op->regions, *arguments)
                             : rp_import_region(im, im->op->regions, NULL);
  function->parameter_attrs = annotations(im, "arg_attrs", function->body->parameters.count);
  function->result_attrs = annotations(im, "res_attrs", function->body->results.count);
  source->is_active = false;
  im->builder = outer;
  im->call_site = outer_site;
  im->op = caller;
}

static instance *new_instance(rp_importer *im, source_function *source) {
  rp_function *function = RP_NEW(im->arena, rp_function);
  *function = (rp_function){source->name, .location = source->op->location};
  while (source->instance_count++ && find_function(im, function->name))
    function->name = rp_bytes_of(
        rp_format(im->arena, "%.*s.%zu", RP_SPAN(source->name), source->instance_count));
  RP_PUSH(im->arena, im->builder.module->functions, function);
  return rp_arena_copy(im->arena, &(instance){source, function, .call_site = im->builder.location},
                       1, sizeof(instance));
}

static bool is_same_instance(const void *item, const void *key) {
  const instance *a = item, *b = key;
  return a->source == b->source && rp_bytes_equal(a->arguments, b->arguments);
}

static rp_function *specialize(rp_importer *im, source_function *source, rp_values arguments) {
  enum { MOST_VALUES = 1 << 21 }; // Each level of calls can double the number of instances.
  rp_text text = {.arena = im->arena};
  for (size_t i = 0; i < arguments.count; i++) {
    const rp_dims *known = known_scalar(im, arguments.at[i]);
    rp_append(&text, "%s%s", rp_type_text(im->arena, arguments.at[i]->type),
              known ? rp_dims_text(im->arena, *known) : "");
  }
  instance key = {source, NULL, {text.data, text.size}};
  uint64_t hash = rp_hash_mix(hash_text(key.arguments), (uintptr_t)source);
  instance *made = rp_table_find(&im->instances, hash, is_same_instance, &key);
  if (made) return made->function;
  if (im->builder.module->value_count + im->instances.count > MOST_VALUES)
    rp_import_fail(im, RP_RESOURCE_EXHAUSTED,
                   "settling the dynamic shapes makes the program too large");
  made = new_instance(im, source);
  made->arguments = key.arguments;
  import_body(im, made, &arguments);
  rp_table_add(im->arena, &im->instances, hash, made);
  return made->function;
}

rp_function *rp_import_callee(rp_importer *im, rp_bytes name, const rp_values *arguments) {
  source_function *source = find_function(im, name);
  RP_IMPORT_REQUIRE(im, source, "there is no function @%.*s", RP_SPAN(name));
  if (im->specializes && arguments) return specialize(im, source, *arguments);
  if (!source->general) {
    instance *made = new_instance(im, source);
    source->general = made->function;
    RP_PUSH(im->arena, im->pending, made);
  }
  return source->general;
}

static int64_t count_in(const rp_attr *attr) {
  return attr && attr->kind == RP_ATTR_SCALAR ? rp_max((int64_t)attr->bits, 1) : 1;
}

static void describe_module(rp_importer *im, const rp_source_op *op) {
  rp_module *module = im->builder.module;
  const rp_attr *name = rp_source_attr(op, "sym_name");
  if (name) module->name = name->text;
  const rp_attr *replicas = rp_source_attr(op, "mhlo.num_replicas"),
                *partitions = rp_source_attr(op, "mhlo.num_partitions");
  if (replicas) module->replicas = count_in(replicas);
  if (partitions) module->partitions = count_in(partitions);
  int64_t devices = rp_saturating_multiply(count_in(replicas), count_in(partitions));
  RP_IMPORT_REQUIRE(im, devices <= RP_MAX_DEVICES, "it asks for more than %d devices",
                    RP_MAX_DEVICES);
  if (!op->attributes) return;
  // Older bytecode keeps the name among the other attributes.
  rp_attr *attrs = rp_new_attr(im->arena, *op->attributes);
  attrs->items = RP_NEW_ARRAY(im->arena, const rp_attr *, attrs->count);
  attrs->names = RP_NEW_ARRAY(im->arena, rp_bytes, attrs->count);
  attrs->count = 0;
  for (size_t i = 0; i < op->attributes->count; i++) {
    if (rp_bytes_are(op->attributes->names[i], "sym_name")) continue;
    attrs->names[attrs->count] = op->attributes->names[i];
    attrs->items[attrs->count++] = op->attributes->items[i];
  }
  module->attrs = attrs;
}

// Returns the entry's name: "main", or else that of the only public function.
static rp_bytes declare_functions(rp_importer *im, const rp_source_region *region) {
  rp_bytes entry = rp_bytes_of("main"), public_name = {0};
  size_t public_count = 0;
  for (const rp_source_op *op = region->first; op; op = op->next) {
    rp_import_focus(im, op);
    if (op->kind->form == RP_FORM_MESH) continue;
    const rp_attr *name = rp_source_attr(op, "sym_name"),
                  *visibility = rp_source_attr(op, "sym_visibility");
    RP_IMPORT_REQUIRE(im, op->kind->form == RP_FORM_FUNCTION && name,
                      "a module holds only named functions and meshes");
    RP_IMPORT_REQUIRE(im, !find_function(im, name->text), "@%.*s is defined twice",
                      RP_SPAN(name->text));
    source_function *function = RP_NEW(im->arena, source_function);
    *function = (source_function){name->text, op};
    rp_table_add(im->arena, &im->functions, hash_text(name->text), function);
    if (visibility && rp_bytes_are(visibility->text, "private")) continue;
    public_name = name->text;
    public_count++;
  }
  if (find_function(im, entry)) return entry;
  if (public_count != 1)
    rp_fail(im->arena, RP_INVALID_ARGUMENT, "the program has no function @main");
  return public_name;
}

rp_module *rp_import(rp_arena *arena, const rp_source_program *program) {
  rp_module *module = RP_NEW(arena, rp_module);
  module->arena = arena;
  rp_importer im = {arena, {module, arena}, .specializes = program->has_dynamic_types};
  const rp_source_region *top = &program->top;
  while (top->first && top->first->kind->form == RP_FORM_MODULE && !top->first->next &&
         top->first->region_count == 1) {
    rp_import_focus(&im, top->first);
    describe_module(&im, top->first);
    top = top->first->regions;
  }
  rp_import_meshes(&im, top);
  rp_bytes entry = declare_functions(&im, top);
  im.builder.location = NULL;
  module->main = rp_import_callee(&im, entry, NULL);
  for (size_t i = 0; i < im.pending.count; i++) import_body(&im, im.pending.at[i], NULL);
  return module;
}
