// Regions and plain ops.
#include "ir/verify.h"
#include "read/import/importer.h"

void rp_import_focus(rp_importer *im, const rp_source_op *op) {
  im->op = op;
  im->builder.location = rp_location_in_call(im->arena, op->location, im->call_site);
}

void rp_import_fail(const rp_importer *im, rp_error_code code, const char *format, ...) {
  const char *place = rp_location_text(im->arena, im->builder.location);
  va_list args;
  va_start(args, format);
  rp_status cause = rp_error_v(code, format, args);
  va_end(args);
  rp_status status =
      rp_error(code, "%s at %s: %s", im->op->kind->name, place, rp_status_message(cause));
  rp_status_free(cause);
  rp_throw(im->arena, status);
}

const rp_type *rp_import_types(rp_importer *im, const rp_source_value *values, size_t count,
                               size_t *leaf_count) {
  *leaf_count = 0;
  for (size_t i = 0; i < count; i++) {
    const rp_source_type *type = values[i].type;
    if (type->unsupported)
      rp_import_fail(im, RP_UNIMPLEMENTED, "%s is not supported", type->unsupported);
    RP_IMPORT_REQUIRE(im, !type->is_element, "a value of type %s must be in a tensor",
                      rp_elements[type->leaves->element].name);
    *leaf_count += type->leaf_count;
  }
  if (count == 1) return values->type->leaves;
  rp_type *types = RP_NEW_ARRAY(im->arena, rp_type, *leaf_count), *next = types;
  for (size_t i = 0; i < count; i++)
    for (size_t k = 0; k < values[i].type->leaf_count; k++) *next++ = values[i].type->leaves[k];
  return types;
}

static bool admits(rp_type declared, rp_type actual) {
  if (declared.element != actual.element) return false;
  if (declared.shape.count == 1 && declared.shape.at[0] == RP_UNKNOWN_RANK) return true;
  if (declared.shape.count != actual.shape.count) return false;
  for (size_t d = 0; d < actual.shape.count; d++)
    if (declared.shape.at[d] >= 0 && declared.shape.at[d] != actual.shape.at[d]) return false;
  return true;
}

static void check_declared(rp_importer *im, const char *what, const rp_source_value *values,
                           size_t count, rp_values leaves) {
  size_t leaf_count;
  const rp_type *types = rp_import_types(im, values, count, &leaf_count);
  RP_IMPORT_REQUIRE(im, leaf_count == leaves.count, "the number of %ss is %zu, but must be %zu",
                    what, leaf_count, leaves.count);
  for (size_t i = 0; i < leaf_count; i++)
    RP_IMPORT_REQUIRE(im, admits(types[i], leaves.at[i]->type), "%s %zu is %s, but must be %s",
                      what, i, rp_type_text(im->arena, types[i]),
                      rp_type_text(im->arena, leaves.at[i]->type));
}

static void bind(rp_source_value *values, size_t count, rp_values leaves) {
  for (size_t i = 0, first = 0; i < count; first += values[i++].type->leaf_count)
    values[i].leaves = rp_values_part(leaves, first, values[i].type->leaf_count);
}

static rp_values operand_leaves(rp_importer *im) {
  const rp_source_op *op = im->op;
  size_t count = 0;
  for (size_t i = 0; i < op->operand_count; i++) {
    RP_IMPORT_REQUIRE(im, op->operands[i]->leaves.at, "operand %zu is not defined here", i);
    count += op->operands[i]->leaves.count;
  }
  if (op->operand_count == 1) return op->operands[0]->leaves;
  rp_values leaves = rp_values_new(im->arena, count);
  count = 0;
  for (size_t i = 0; i < op->operand_count; i++)
    for (size_t k = 0; k < op->operands[i]->leaves.count; k++)
      leaves.at[count++] = op->operands[i]->leaves.at[k];
  return leaves;
}

static bool has_dynamic_type(const rp_source_value *values, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (values[i].type->is_dynamic) return true;
  return false;
}

rp_region *rp_import_region(rp_importer *im, const rp_source_region *region,
                            const rp_values *parameters) {
  size_t count;
  const rp_type *types = rp_import_types(im, region->parameters, region->parameter_count, &count);
  if (parameters) {
    types = rp_types_of(im->arena, *parameters);
    count = parameters->count;
  } else if (has_dynamic_type(region->parameters, region->parameter_count)) {
    rp_import_fail(im, RP_UNIMPLEMENTED,
                   "a parameter has a dynamic shape, but shapes must be known at compile time");
  }
  rp_region *body = rp_open_region(&im->builder, types, count);
  return rp_close_region(&im->builder, rp_import_inline(im, region, body->parameters));
}

// Exported programs check their shapes this way.
static bool settles_assertion(rp_importer *im, const rp_attrs *attrs, rp_values operands) {
  if (!rp_bytes_are(attrs->custom_call.target, "shape_assertion") || !operands.count ||
      im->op->result_count)
    return false;
  const rp_dims *holds = rp_known_integers(im, operands.at[0]);
  if (!holds || holds->count != 1) return false;
  const rp_attr *message = rp_source_attr(im->op, "error_message");
  rp_bytes text = message ? message->text : (rp_bytes){0};
  RP_IMPORT_REQUIRE(im, holds->at[0], "a shape assertion fails: %.*s", RP_SPAN(text));
  return true;
}

static rp_values import_plain(rp_importer *im, rp_values operands) {
  const rp_source_op *op = im->op;
  rp_node_spec spec = {op->kind->op, operands, .is_lasting = true};
  spec.result_types = rp_import_types(im, op->results, op->result_count, &spec.result_count);
  rp_attrs *attrs = rp_import_attrs(im, spec.op, operands);
  if (spec.op == RP_OP_COMPARE) spec.operands = rp_import_compared(im, operands, attrs);
  spec.attrs = attrs;
  if (spec.op == RP_OP_CUSTOM_CALL && settles_assertion(im, spec.attrs, operands))
    return rp_values_new(im->arena, 0);

  // A composite's regions matter only to those who know it by name.
  if (op->region_count && spec.op != RP_OP_COMPOSITE) {
    rp_region **regions = RP_NEW_ARRAY(im->arena, rp_region *, op->region_count);
    for (size_t r = 0; r < op->region_count; r++)
      regions[r] = rp_import_region(im, &op->regions[r],
                                    spec.op == RP_OP_WHILE && im->specializes ? &operands : NULL);
    spec.regions = regions;
    spec.region_count = op->region_count;
  }
  rp_values results = rp_build_node(&im->builder, &spec);
  if (im->specializes && results.count && has_dynamic_type(op->results, op->result_count)) {
    rp_infer_shapes(im->arena, results.at[0]->node);
    check_declared(im, "result", op->results, op->result_count, results);
  }
  return spec.op == RP_OP_CUSTOM_CALL ? results : rp_import_result_shardings(im, results);
}

static void import_op(rp_importer *im, rp_values operands) {
  const rp_source_op *op = im->op;
  bool is_plain = op->kind->form == RP_FORM_PLAIN;
  rp_values results = is_plain ? import_plain(im, operands) : rp_import_rewritten(im, operands);
  if (!is_plain) check_declared(im, "result", op->results, op->result_count, results);
  bind(op->results, op->result_count, results);
}

rp_values rp_import_inline(rp_importer *im, const rp_source_region *region, rp_values arguments) {
  const rp_source_op *owner = im->op;
  if (++im->depth > RP_MAX_REGION_DEPTH)
    rp_import_fail(im, RP_RESOURCE_EXHAUSTED, "regions and calls nest more than %d deep",
                   RP_MAX_REGION_DEPTH);
  check_declared(im, "parameter", region->parameters, region->parameter_count, arguments);
  bind(region->parameters, region->parameter_count, arguments);

  for (const rp_source_op *op = region->first; op; op = op->next) {
    rp_import_focus(im, op);
    rp_values operands = operand_leaves(im);
    if (op->kind->form != RP_FORM_RETURN) {
      import_op(im, operands);
      continue;
    }
    RP_IMPORT_REQUIRE(im, !op->next && !op->result_count,
                      "it must end its region, and has no results");
    rp_import_focus(im, owner);
    im->depth--;
    return operands;
  }
  rp_import_focus(im, owner);
  rp_import_fail(im, RP_INVALID_ARGUMENT, "its body does not end with a return");
}
