#include "cli/subject.h"

#include <stdio.h>

#include "ir/analysis.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "read/read.h"

static bool is_check(const rp_node *node) {
  static const char prefix[] = "check.expect_";
  if (node->op != RP_OP_CUSTOM_CALL) return false;
  rp_bytes target = node->attrs->custom_call.target;
  return target.size >= sizeof prefix && !memcmp(target.data, prefix, sizeof prefix - 1);
}

typedef struct {
  rp_subject *subject;
  RP_LIST(rp_value *) results;
  RP_LIST(const rp_function *) checking; // The functions that reach a check.
} hoisting;

static bool calls_check(const hoisting *h, const rp_node *node) {
  for (size_t i = 0; node->op == RP_OP_CALL && i < h->checking.count; i++)
    if (h->checking.at[i] == node->attrs->call.callee) return true;
  return false;
}

static bool reaches_check(const hoisting *h, const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    if (is_check(node) || calls_check(h, node)) return true;
    for (size_t r = 0; r < node->region_count; r++)
      if (reaches_check(h, node->regions[r])) return true;
  }
  return false;
}

static double setting(const rp_node *node, const char *name, double otherwise) {
  const rp_attr *attr = rp_attr_find(node->attrs->custom_call.config, name);
  if (!attr || attr->kind != RP_ATTR_SCALAR) return otherwise;
  rp_element element = attr->type.element;
  return rp_is_float(element) ? rp_float_from_bits(element, attr->bits) : (double)attr->bits;
}

// The defaults are those that StableHLO's interpreter gives to the custom calls.
static rp_bounds bounds_of(rp_arena *arena, const rp_node *node) {
  const char *name = rp_format(arena, "%.*s", RP_SPAN(node->attrs->custom_call.target));
  if (rp_is_among(name, "check.expect_eq check.expect_eq_const")) return (rp_bounds){0};
  if (rp_is_among(name, "check.expect_almost_eq check.expect_almost_eq_const"))
    return (rp_bounds){.absolute = setting(node, "tolerance", 1e-3)};
  if (!rp_is_among(name, "check.expect_close"))
    rp_fail_at(arena, node, RP_UNIMPLEMENTED, "%s is not supported", name);
  return (rp_bounds){.ulps = setting(node, "max_ulp_difference", 3),
                     .least_ulps = setting(node, "min_ulp_difference", 0)};
}

static bool hoist_check(rp_builder *b, const rp_node *node, rp_value **results) {
  hoisting *h = b->context;
  if (calls_check(h, node)) {
    rp_values made = rp_inline_region(b, node->attrs->call.callee->body, node->operands);
    for (size_t i = 0; i < made.count; i++) results[i] = made.at[i];
    return true;
  }
  if (!is_check(node)) return false;
  if (rp_region_depth(b) > 1)
    rp_fail_at(b->arena, node, RP_UNIMPLEMENTED, "a check cannot stand inside another op's region");
  rp_expectation check = {rp_arena_copy(b->arena, node, 1, sizeof *node), h->results.count,
                          .bounds = bounds_of(b->arena, node)};
  const rp_attr *value = rp_attr_find(node->attrs->custom_call.config, "value");
  if (value && value->kind == RP_ATTR_TENSOR)
    check.literal = rp_tensor_of_literal(b->arena, value->type, value->literal);
  rp_values operands = node->operands;
  if (node->results.count || operands.count != (check.literal.data ? 1 : 2) ||
      !rp_type_equal(operands.at[0]->type,
                     check.literal.data ? check.literal.type : operands.at[1]->type))
    rp_fail_at(b->arena, node, RP_INVALID_ARGUMENT,
               "a check compares two tensors of one type, and has no results");
  for (size_t i = 0; i < operands.count; i++) RP_PUSH(b->arena, h->results, operands.at[i]);
  RP_PUSH(b->arena, h->subject->checks, check);
  return true;
}

static bool invent_constant(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_CUSTOM_CALL || node->results.count != 1 ||
      !rp_bytes_are(node->attrs->custom_call.target, RP_ELIDED_CONSTANT_CALL))
    return false;
  rp_subject *subject = b->context;
  rp_tensor value =
      rp_random_tensor(b->arena, node->results.at[0]->type, ++subject->invented_constants);
  results[0] =
      rp_build(b, RP_OP_CONSTANT, (rp_values){0}, &(rp_attrs){.literal = {value.data}}, value.type);
  return true;
}

static rp_module *read_without_checks(rp_arena *arena, rp_subject *subject) {
  rp_module *module = rp_read_module(arena, subject->file.content, subject->file.name);
  if (!rp_is_plain_mlir(subject->file.content))
    rp_rewrite_module(
        &(rp_builder){module, arena, .copy_rule = invent_constant, .context = subject});
  rp_function *entry = module->main;
  size_t own_count = subject->own_result_count = entry->body->results.count;
  hoisting h = {subject};
  for (size_t i = 0; i < module->functions.count; i++)
    if (reaches_check(&h, module->functions.at[i]->body))
      RP_PUSH(arena, h.checking, module->functions.at[i]);
  if (!h.checking.count) return module;

  for (size_t i = 0; i < own_count; i++) RP_PUSH(arena, h.results, NULL);
  rp_builder b = {module, arena, .copy_rule = hoist_check, .context = &h};
  rp_values parameters = entry->body->parameters;
  parameters = rp_open_region(&b, rp_types_of(arena, parameters), parameters.count)->parameters;
  rp_values own = rp_inline_region(&b, entry->body, parameters);
  for (size_t i = 0; i < own_count; i++) h.results.at[i] = own.at[i];
  entry->body = rp_close_region(&b, (rp_values){h.results.at, h.results.count});
  const rp_attr **attrs = RP_NEW_ARRAY(arena, const rp_attr *, h.results.count);
  for (size_t i = 0; entry->result_attrs && i < own_count; i++) attrs[i] = entry->result_attrs[i];
  entry->result_attrs = attrs;
  rp_order_functions(module);
  return module;
}

static int64_t device_count(const rp_module *module, const char *name, int64_t asked) {
  const rp_attr *count = rp_attr_find(module->attrs, name);
  return asked > 0 ? asked : count ? rp_max((int64_t)count->bits, 1) : 1;
}

static rp_types types_of(rp_arena *arena, rp_values values, int64_t copies) {
  rp_types types = {rp_types_of(arena, values), values.count};
  for (size_t i = 0; copies > 1 && i < types.count; i++)
    if (types.at[i].element != RP_TOKEN)
      types.at[i].shape = rp_dims_join(arena, RP_DIMS(copies), types.at[i].shape);
  return types;
}

rp_subject *rp_subject_read(rp_arena *arena, rp_file file, int64_t replicas, int64_t partitions) {
  rp_subject *subject = RP_NEW(arena, rp_subject);
  subject->file = file;
  const rp_module *module = subject->module = read_without_checks(arena, subject);
  if (subject->invented_constants)
    fprintf(stderr,
            "redpoll: warning: %s leaves out %zu constant(s), which are random here; XLA keeps "
            "them under --xla_dump_large_constants\n",
            file.name, subject->invented_constants);
  subject->replicas = device_count(module, "mhlo.num_replicas", replicas);
  subject->partitions = device_count(module, "mhlo.num_partitions", partitions);
  subject->is_partitioned = rp_attr_find(module->attrs, RP_PARTITIONED_ATTR);
  subject->copies = subject->replicas * (subject->is_partitioned ? subject->partitions : 1);
  for (size_t i = 0; i < subject->checks.count && subject->copies > 1; i++) {
    rp_tensor *literal = &subject->checks.at[i].literal;
    if (!literal->data) continue;
    rp_type type = {literal->type.element,
                    rp_dims_join(arena, RP_DIMS(subject->copies), literal->type.shape)};
    *literal = rp_tiled_tensor(arena, type, literal->data, rp_type_bytes(literal->type));
  }
  subject->parameters = types_of(arena, module->main->body->parameters, subject->copies);
  subject->results = types_of(arena, module->main->body->results, subject->copies);
  return subject;
}

rp_module *rp_subject_module(const rp_subject *subject) {
  return rp_read_without_checks(subject->module->arena, subject->file);
}

rp_module *rp_read_without_checks(rp_arena *arena, rp_file file) {
  return read_without_checks(arena, &(rp_subject){file});
}

rp_bytes rp_subject_code(const rp_subject *subject) {
  if (!subject->checks.count && rp_is_plain_mlir(subject->file.content))
    return subject->file.content;
  rp_text text = {.arena = subject->module->arena};
  rp_print_module(subject->module, &text);
  return (rp_bytes){text.data, text.size};
}
