// What a program for several partitions says about shardings becomes custom calls, which `spmd`
// replaces. In any other program it means nothing, and is dropped.
#include "read/import/importer.h"

typedef struct {
  RP_LIST(rp_bytes) names;
  RP_LIST(const rp_attr *) items;
} entries;

static void add(rp_arena *arena, entries *e, rp_bytes name, const rp_attr *attr) {
  if (!attr) return;
  RP_PUSH(arena, e->names, name);
  RP_PUSH(arena, e->items, attr);
}

static const rp_attr *dict_of(rp_arena *arena, const entries *e) {
  if (!e->items.count) return NULL;
  return rp_new_attr(arena,
                     (rp_attr){RP_ATTR_DICT, .items = e->items.at, e->names.at, e->items.count});
}

void rp_import_meshes(rp_importer *im, const rp_source_region *top) {
  rp_module *module = im->builder.module;
  entries meshes = {0}, attrs = {0};
  im->keeps_shardings = module->partitions > 1;
  for (const rp_source_op *op = top->first; op; op = op->next) {
    if (op->kind->form != RP_FORM_MESH) continue;
    const rp_attr *name = rp_source_attr(op, "sym_name"), *mesh = rp_source_attr(op, "mesh");
    rp_import_focus(im, op);
    RP_IMPORT_REQUIRE(im, name && mesh && mesh->kind == RP_ATTR_STRING,
                      "it needs a name and a mesh");
    add(im->arena, &meshes, name->text, mesh);
    im->keeps_shardings |= mesh->bits > 1;
  }
  im->meshes = dict_of(im->arena, &meshes);
  if (!im->keeps_shardings || !im->meshes) return;
  for (size_t i = 0; module->attrs && i < module->attrs->count; i++)
    add(im->arena, &attrs, module->attrs->names[i], module->attrs->items[i]);
  add(im->arena, &attrs, rp_bytes_of(RP_MESHES_ATTRIBUTE), im->meshes);
  module->attrs = dict_of(im->arena, &attrs);
}

const rp_attr *rp_import_annotations(rp_importer *im) {
  static const char *const names[] = {"sdy.sharding",     "mhlo.sharding", "in_shardings",
                                      "out_shardings",    "manual_axes",   "group_id",
                                      "allowed_direction"};
  if (!im->keeps_shardings && !rp_source_attr(im->op, "mhlo.sharding")) return NULL;
  entries kept = {0};
  for (size_t i = 0; i < RP_COUNT_OF(names); i++)
    add(im->arena, &kept, rp_bytes_of(names[i]), rp_source_attr(im->op, names[i]));
  add(im->arena, &kept, rp_bytes_of("num_batch_dims"),
      rp_attr_find(rp_source_attr(im->op, "mhlo.frontend_attributes"), "num_batch_dims"));
  return dict_of(im->arena, &kept);
}

static rp_attrs marker_attrs(const char *target, const rp_attr *annotations) {
  return (rp_attrs){
      .custom_call = {rp_bytes_of(target), .api_version = 1, .annotations = annotations}};
}

static rp_value *annotated(rp_importer *im, rp_value *value, const rp_attr *annotations) {
  if (!annotations) return value;
  rp_attrs attrs = marker_attrs(RP_SHARDING_CALL, annotations);
  return rp_build(&im->builder, RP_OP_CUSTOM_CALL, RP_VALUES(value), &attrs, value->type);
}

static rp_value *constrained(rp_importer *im, rp_value *value, const char *name,
                             const rp_attr *text) {
  entries one = {0};
  add(im->arena, &one, rp_bytes_of(name), text);
  return annotated(im, value, dict_of(im->arena, &one));
}

rp_values rp_import_result_shardings(rp_importer *im, rp_values results) {
  if (!im->keeps_shardings) return results;
  const rp_attr *list = rp_source_attr(im->op, "sdy.sharding");
  bool has_list = list && list->kind == RP_ATTR_LIST && list->count == results.count;
  results = rp_values_join(im->arena, results, (rp_values){0});
  for (size_t i = 0; has_list && i < results.count; i++)
    results.at[i] = constrained(im, results.at[i], "sdy.sharding", list->items[i]);
  if (results.count == 1)
    results.at[0] =
        constrained(im, results.at[0], "mhlo.sharding", rp_source_attr(im->op, "mhlo.sharding"));
  return results;
}

rp_values rp_import_constraint(rp_importer *im, rp_values operands) {
  RP_IMPORT_REQUIRE(im, operands.count == 1, "it must have one operand");
  rp_values results = rp_values_new(im->arena, 1);
  results.at[0] = operands.at[0];
  if (im->keeps_shardings) {
    const rp_attr *text = rp_source_attr(im->op, "sharding");
    if (!text) text = rp_source_attr(im->op, "out_sharding");
    results.at[0] = text ? constrained(im, operands.at[0], "sdy.sharding", text)
                         : annotated(im, operands.at[0], rp_import_annotations(im));
  }
  results.count = im->op->kind->form != RP_FORM_HINT;
  return results;
}

static bool has_inline_mesh(const rp_attr *shardings) {
  for (size_t i = 0; shardings && i < shardings->count; i++)
    if (shardings->items[i]->text.size > 5 && !memcmp(shardings->items[i]->text.data, "<mesh", 5))
      return true;
  return false;
}

rp_values rp_import_manual(rp_importer *im, rp_values operands) {
  const rp_source_op *op = im->op;
  RP_IMPORT_REQUIRE(im, op->region_count == 1, "it must have one region");
  im->keeps_shardings |= has_inline_mesh(rp_source_attr(op, "in_shardings")) ||
                         has_inline_mesh(rp_source_attr(op, "out_shardings"));
  if (!im->keeps_shardings) return rp_import_inline(im, op->regions, operands);

  rp_builder outer = im->builder;
  rp_function *body = RP_NEW(im->arena, rp_function);
  body->name =
      rp_bytes_of(rp_format(im->arena, "redpoll.manual.%zu", outer.module->functions.count));
  body->location = outer.location;
  RP_PUSH(im->arena, outer.module->functions, body);
  im->builder = (rp_builder){outer.module, im->arena, outer.location};
  body->body = rp_import_region(im, op->regions, NULL);
  im->builder = outer;

  rp_attrs attrs = marker_attrs(RP_MANUAL_CALL, rp_import_annotations(im));
  attrs.custom_call.computation = body;
  rp_node_spec spec = {RP_OP_CUSTOM_CALL, operands, &attrs};
  spec.result_types = rp_import_types(im, op->results, op->result_count, &spec.result_count);
  return rp_build_node(&im->builder, &spec);
}
