// Fills an op's typed attributes from its named ones, as the op table's fields direct.
#include <inttypes.h>

#include "ir/verify.h"
#include "read/import/importer.h"

static bool is_whole(rp_element element) { return element == RP_I1 || rp_is_integer(element); }

static int64_t to_integer(rp_importer *im, const char *name, const rp_attr *attr) {
  RP_IMPORT_REQUIRE(im, attr, "the attribute %s is missing", name);
  RP_IMPORT_REQUIRE(im, attr->kind == RP_ATTR_SCALAR && is_whole(attr->type.element),
                    "%s must be an integer", name);
  return rp_integer_from_bits(attr->type.element, attr->bits);
}

rp_dims rp_import_integers(rp_importer *im, const char *name, const rp_attr *attr, int64_t most) {
  if (!attr) return (rp_dims){0};
  if (attr->kind == RP_ATTR_LIST) {
    RP_IMPORT_REQUIRE(im, (int64_t)attr->count <= most, "%s is too long", name);
    RP_LIST(int64_t) list = {0};
    for (size_t i = 0; i < attr->count; i++) {
      const rp_attr *item = attr->items[i];
      if (item->kind != RP_ATTR_LIST) RP_PUSH(im->arena, list, to_integer(im, name, item));
      RP_IMPORT_REQUIRE(im, item->kind != RP_ATTR_LIST || item->count == 2,
                        "%s must hold integers or pairs", name);
      for (size_t k = 0; k < item->count; k++)
        RP_PUSH(im->arena, list, to_integer(im, name, item->items[k]));
    }
    return (rp_dims){list.at, list.count};
  }
  rp_element element = attr->type.element;
  RP_IMPORT_REQUIRE(im, attr->kind == RP_ATTR_TENSOR && is_whole(element),
                    "%s must be a list of integers", name);
  int64_t count = rp_type_count(attr->type);
  RP_IMPORT_REQUIRE(im, count / 2 <= most, "%s is too long", name);
  rp_dims dims = rp_dims_new(im->arena, (size_t)count);
  for (int64_t i = 0; i < count; i++)
    dims.at[i] = rp_integer_from_bits(
        element, rp_element_load(element, attr->literal.data, attr->literal.is_splat ? 0 : i));
  return dims;
}

static rp_dims to_dims(rp_importer *im, const char *name, const rp_attr *attr) {
  return rp_import_integers(im, name, attr, RP_MAX_RANK);
}

int64_t rp_import_integer(rp_importer *im, const char *name) {
  return to_integer(im, name, rp_source_attr(im->op, name));
}
rp_dims rp_import_dims(rp_importer *im, const char *name) {
  return to_dims(im, name, rp_source_attr(im->op, name));
}

static int64_t to_choice(rp_importer *im, const rp_field *field, const rp_attr *attr) {
  bool is_name = attr && attr->kind == RP_ATTR_STRING;
  int64_t number = is_name ? -1 : to_integer(im, field->name, attr);
  for (int64_t i = 0; field->choices[i]; i++)
    if (is_name ? rp_bytes_are(attr->text, field->choices[i]) : i == number) return i;
  if (is_name)
    rp_import_fail(im, RP_INVALID_ARGUMENT, "%s cannot be %.*s", field->name, RP_SPAN(attr->text));
  rp_import_fail(im, RP_INVALID_ARGUMENT, "%s cannot be %" PRId64, field->name, number);
}

static rp_bytes to_string(rp_importer *im, const char *name, const rp_attr *attr) {
  RP_IMPORT_REQUIRE(im, attr && attr->kind == RP_ATTR_STRING, "%s must be a string or a symbol",
                    name);
  return attr->text;
}

static rp_literal to_literal(rp_importer *im, const rp_attr *attr) {
  RP_IMPORT_REQUIRE(im, attr && attr->kind == RP_ATTR_TENSOR, "its value must be dense elements");
  const rp_source_op *op = im->op;
  RP_IMPORT_REQUIRE(im,
                    op->result_count == 1 && rp_is_static_tensor(op->results->type) &&
                        rp_type_equal(attr->type, *op->results->type->leaves),
                    "its value is %s, but its result is not", rp_type_text(im->arena, attr->type));
  return attr->literal;
}

static rp_function *to_function(rp_importer *im, const char *name, const rp_attr *attr,
                                rp_values operands) {
  if (im->op->kind->op != RP_OP_CUSTOM_CALL)
    return rp_import_callee(im, to_string(im, name, attr), &operands);
  if (!attr || attr->kind != RP_ATTR_LIST || !attr->count) return NULL;
  return rp_import_callee(im, to_string(im, name, attr->items[0]), NULL);
}

// Steps from `*leaf`, the first of a value of `type`, to the leaf that `path` leads to.
static void follow_path(rp_importer *im, const rp_source_type *type, rp_dims path, size_t *leaf) {
  for (size_t i = 0; i < path.count; i++) {
    RP_IMPORT_REQUIRE(im, (uint64_t)path.at[i] < type->item_count,
                      "an alias names a tuple element that does not exist");
    for (int64_t k = 0; k < path.at[i]; k++) *leaf += type->items[k]->leaf_count;
    type = type->items[path.at[i]];
  }
  RP_IMPORT_REQUIRE(im, !type->is_tuple, "an alias must name a tensor, not a tuple");
}

static size_t aliased_result(rp_importer *im, rp_dims path) {
  const rp_source_op *op = im->op;
  size_t index = 0, leaf = 0;
  if (op->result_count > 1) {
    RP_IMPORT_REQUIRE(im, path.count, "an alias must say which result it is for");
    index = (size_t)path.at[0];
    path = (rp_dims){path.at + 1, path.count - 1};
  }
  RP_IMPORT_REQUIRE(im, index < op->result_count, "an alias names a result that does not exist");
  for (size_t i = 0; i < index; i++) leaf += op->results[i].type->leaf_count;
  follow_path(im, op->results[index].type, path, &leaf);
  return leaf;
}

static rp_dims to_aliases(rp_importer *im, const char *name, const rp_attr *list) {
  if (!list) return (rp_dims){0};
  RP_IMPORT_REQUIRE(im, list->kind == RP_ATTR_LIST, "%s must be a list", name);
  const rp_source_op *op = im->op;
  rp_dims pairs = rp_dims_new(im->arena, 2 * list->count);
  for (size_t i = 0; i < list->count; i++) {
    const rp_attr *alias = list->items[i];
    size_t index = (size_t)to_integer(im, "operand_index", rp_attr_find(alias, "operand_index")),
           leaf = 0;
    RP_IMPORT_REQUIRE(im, index < op->operand_count,
                      "an alias names an operand that does not exist");
    for (size_t k = 0; k < index; k++) leaf += op->operands[k]->leaves.count;
    follow_path(im, op->operands[index]->type,
                to_dims(im, name, rp_attr_find(alias, "operand_tuple_indices")), &leaf);
    pairs.at[2 * i] =
        (int64_t)aliased_result(im, to_dims(im, name, rp_attr_find(alias, "output_tuple_indices")));
    pairs.at[2 * i + 1] = (int64_t)leaf;
  }
  return pairs;
}

// Whether an integer may be left out, and what it is then.
static bool has_default(rp_op op, const char *name, int64_t *value) {
  *value = !strcmp(name, "api_version") || strstr(name, "_group_count") ? 1
           : op == RP_OP_SORT                                           ? -1
                                                                        : 0;
  return *value || !strcmp(name, "index_vector_dim") || !strcmp(name, "compare_type") ||
         !strcmp(name, "channel_id");
}

static bool is_empty(const rp_attr *attr) {
  return (attr->kind == RP_ATTR_LIST && !attr->count) ||
         (attr->kind == RP_ATTR_STRING && !attr->text.size);
}

static void fill_field(rp_importer *im, rp_op op, const rp_field *field, rp_values operands,
                       void *member) {
  const char *name = field->name;
  const rp_attr *attr = rp_source_attr(im->op, name);
  switch (field->kind) {
  case RP_FIELD_INTEGER:
    if (attr || !has_default(op, name, member))
      *(int64_t *)member = field->choices ? to_choice(im, field, attr) : to_integer(im, name, attr);
    break;
  case RP_FIELD_BOOL:
    *(bool *)member = attr && (attr->kind == RP_ATTR_UNIT || to_integer(im, name, attr));
    break;
  case RP_FIELD_FLOAT:
    RP_IMPORT_REQUIRE(im, attr && attr->kind == RP_ATTR_SCALAR && rp_is_float(attr->type.element),
                      "%s must be a float", name);
    *(double *)member = rp_float_from_bits(attr->type.element, attr->bits);
    break;
  case RP_FIELD_DIMS:
  case RP_FIELD_PAIRS:
    *(rp_dims *)member =
        op == RP_OP_CUSTOM_CALL ? to_aliases(im, name, attr) : to_dims(im, name, attr);
    break;
  case RP_FIELD_STRING: *(rp_bytes *)member = to_string(im, name, attr); break;
  case RP_FIELD_LITERAL: *(rp_literal *)member = to_literal(im, attr); break;
  case RP_FIELD_FUNCTION: *(rp_function **)member = to_function(im, name, attr, operands); break;
  case RP_FIELD_ATTR: *(const rp_attr **)member = attr && !is_empty(attr) ? attr : NULL; break;
  }
}

static void fill_if_empty(rp_arena *arena, rp_dims *dims, size_t count, int64_t value) {
  if (!dims->count) *dims = rp_dims_filled(arena, count, value);
}

static void complete_window(rp_arena *arena, rp_window *window, size_t rank) {
  fill_if_empty(arena, &window->strides, rank, 1);
  fill_if_empty(arena, &window->padding, 2 * rank, 0);
  fill_if_empty(arena, &window->base_dilations, rank, 1);
  fill_if_empty(arena, &window->window_dilations, rank, 1);
}

// A ragged all-to-all has its groups in its configuration.
static const rp_attr *with_listed_groups(rp_importer *im, const rp_attr *config) {
  const rp_attr *groups = rp_attr_find(config, "replica_groups");
  if (!rp_attr_find(groups, "mesh")) return config;
  rp_attr *copy = rp_new_attr(im->arena, *config);
  copy->items = RP_NEW_ARRAY(im->arena, const rp_attr *, config->count);
  for (size_t i = 0; i < config->count; i++)
    copy->items[i] = config->items[i] == groups ? rp_import_groups(im, groups) : config->items[i];
  return copy;
}

static void complete_custom_call(rp_importer *im, rp_custom_call *call) {
  enum { TYPED_FFI = 4 };
  const rp_attr *config = rp_source_attr(im->op, "mhlo.backend_config");
  call->config = with_listed_groups(im, config ? config : call->config);
  // Its operands may be futures, whose layouts are not those of the values that stand for them.
  if (rp_bytes_are(call->target, "control_dep"))
    call->operand_layouts = call->result_layouts = NULL;
  if (!call->annotations) call->annotations = rp_import_annotations(im);
  if (call->config && call->config->kind == RP_ATTR_DICT) call->api_version = TYPED_FFI;
  // An untyped function gets such a result through one more pointer.
  const rp_source_type *type = im->op->result_count == 1 ? im->op->results->type : NULL;
  if (call->api_version < TYPED_FFI && type && type->is_tuple && type->leaf_count == 1)
    call->returns_tuple = true;
}

// These give a product more operands, which scale the first two or place their elements.
static void refuse_extensions(rp_importer *im) {
  static const char *const names[] = {"block_scaling_config", "sparsity_config"};
  for (size_t i = 0; i < RP_COUNT_OF(names); i++)
    if (rp_source_attr(im->op, names[i]))
      rp_import_fail(im, RP_UNIMPLEMENTED, "%s is not supported", names[i]);
}

rp_attrs *rp_import_attrs(rp_importer *im, rp_op op, rp_values operands) {
  if (!rp_ops[op].fields->name) return NULL;
  rp_attrs *attrs = RP_NEW(im->arena, rp_attrs);
  for (const rp_field *field = rp_ops[op].fields; field->name; field++)
    fill_field(im, op, field, operands, (char *)attrs + field->offset);

  if (rp_op_is(op, RP_COLLECTIVE))
    attrs->collective.groups = rp_import_groups(im, attrs->collective.groups);
  const rp_attr *handle = rp_attr_find(rp_source_attr(im->op, "channel_handle"), "handle");
  if (handle && rp_op_is(op, RP_COLLECTIVE))
    attrs->collective.channel = to_integer(im, "handle", handle);

  rp_type first = operands.count ? operands.at[0]->type : (rp_type){0};
  switch (op) {
  case RP_OP_COMPARE:
    if ((attrs->compare.order == RP_ORDER_TOTAL || attrs->compare.order == RP_ORDER_WEAK) &&
        !rp_is_float(first.element))
      attrs->compare.order = RP_ORDER_NATURAL;
    break;
  case RP_OP_COMPOSITE:
    if (attrs->call.attributes && !attrs->call.attributes->count) attrs->call.attributes = NULL;
    break;
  case RP_OP_DOT_GENERAL: refuse_extensions(im); break;
  case RP_OP_CONVOLUTION:
    refuse_extensions(im);
    complete_window(im->arena, &attrs->convolution.window, attrs->convolution.input_spatial.count);
    fill_if_empty(im->arena, &attrs->convolution.reversal, attrs->convolution.input_spatial.count,
                  0);
    break;
  case RP_OP_CUSTOM_CALL: complete_custom_call(im, &attrs->custom_call); break;
  case RP_OP_REDUCE_WINDOW:
  case RP_OP_SELECT_AND_SCATTER:
    fill_if_empty(im->arena, &attrs->window.sizes, first.shape.count, 1);
    complete_window(im->arena, &attrs->window, first.shape.count);
    break;
  case RP_OP_SORT:
    if (attrs->sort.dimension < 0) attrs->sort.dimension += (int64_t)first.shape.count;
    break;
  default: break;
  }
  return attrs;
}
