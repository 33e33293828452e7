// Structure, scoping, control flow and what the rules share.
#include "ir/verify_rules.h"

const char *rp_type_defect(rp_type type) {
  if (type.element == RP_TOKEN) return type.shape.count ? "a token has no dimensions" : NULL;
  if (type.shape.count > RP_MAX_RANK) return "its rank is too large";
  int64_t bytes = rp_element_bytes(type.element);
  for (size_t d = 0; d < type.shape.count; d++) {
    if (type.shape.at[d] < 0) return "its shape is not static";
    bytes = rp_saturating_multiply(bytes, rp_max(type.shape.at[d], 1));
  }
  return bytes > RP_MAX_EXTENT ? "it is too large" : NULL;
}

static void expect_valid(const rp_check *c, const char *what, size_t index, rp_type type) {
  const char *defect = rp_type_defect(type);
  RP_REQUIRE(c, !defect, "%s %zu cannot be %s: %s", what, index, rp_type_text(c->arena, type),
             defect);
}

static void expect_type(const rp_check *c, const char *what, size_t index, rp_type actual,
                        rp_type expected) {
  RP_REQUIRE(c, rp_type_equal(actual, expected), "%s %zu is %s, but must be %s", what, index,
             rp_type_text(c->arena, actual), rp_type_text(c->arena, expected));
}

static void expect_count(const rp_check *c, const char *what, size_t actual, size_t expected) {
  RP_REQUIRE(c, actual == expected, "the number of %ss is %zu, but must be %zu", what, actual,
             expected);
}

static void expect_types(const rp_check *c, const char *what, rp_values actual, rp_values like) {
  expect_count(c, what, actual.count, like.count);
  for (size_t i = 0; i < like.count; i++)
    expect_type(c, what, i, actual.at[i]->type, like.at[i]->type);
}

static rp_type tensor_at(const rp_check *c, const char *what, rp_values values, size_t index) {
  RP_REQUIRE(c, index < values.count, "%s %zu is missing", what, index);
  rp_type type = values.at[index]->type;
  RP_REQUIRE(c, type.element != RP_TOKEN, "%s %zu is a token, but must be a tensor", what, index);
  return type;
}

rp_type rp_check_operand(const rp_check *c, size_t index) {
  return tensor_at(c, "operand", c->node->operands, index);
}

rp_element rp_check_result_element(const rp_check *c, size_t index) {
  return tensor_at(c, "result", c->node->results, index).element;
}

rp_type rp_check_result(const rp_check *c, size_t index) {
  rp_type type = tensor_at(c, "result", c->node->results, index);
  if (c->infers) expect_valid(c, "result", index, type);
  return type;
}

void rp_expect_operand(const rp_check *c, size_t index, rp_type type) {
  expect_type(c, "operand", index, rp_check_operand(c, index), type);
}

void rp_expect_result(const rp_check *c, size_t index, rp_type type) {
  RP_REQUIRE(c, index < c->node->results.count, "result %zu is missing", index);
  rp_value *result = c->node->results.at[index];
  if (c->infers) result->type.shape = rp_dims_copy(c->arena, type.shape);
  expect_type(c, "result", index, result->type, type);
}

void rp_expect_result_count(const rp_check *c, size_t count) {
  expect_count(c, "result", c->node->results.count, count);
}

void rp_expect_only_result(const rp_check *c, rp_element element, rp_dims shape) {
  rp_expect_result_count(c, 1);
  rp_expect_result(c, 0, (rp_type){element, shape});
}

void rp_expect_length(const rp_check *c, const char *what, rp_dims list, size_t count) {
  RP_REQUIRE(c, list.count == count, "%s is %s, but must have %zu entries", what,
             rp_dims_text(c->arena, list), count);
}

void rp_expect_dimension(const rp_check *c, const char *what, int64_t dimension, size_t rank) {
  RP_REQUIRE(c, dimension >= 0 && dimension < (int64_t)rank,
             "%s has dimension %" PRId64 ", which is out of range for rank %zu", what, dimension,
             rank);
}

void rp_expect_distinct(const rp_check *c, const char *what, rp_dims dimensions, size_t rank) {
  for (size_t i = 0; i < dimensions.count; i++) {
    rp_expect_dimension(c, what, dimensions.at[i], rank);
    RP_REQUIRE(c, !rp_dims_has((rp_dims){dimensions.at, i}, dimensions.at[i]),
               "%s repeats dimension %" PRId64, what, dimensions.at[i]);
  }
}

void rp_expect_within(const rp_check *c, const char *what, rp_dims list, int64_t least) {
  for (size_t i = 0; i < list.count; i++)
    RP_REQUIRE(c, list.at[i] >= least && list.at[i] <= RP_MAX_EXTENT,
               "%s has the entry %" PRId64 ", which is too %s", what, list.at[i],
               list.at[i] < least ? "small" : "large");
}

int64_t rp_check_padded_size(const rp_check *c, int64_t size, int64_t low, int64_t high,
                             int64_t interior) {
  int64_t gaps = rp_saturating_multiply(rp_max(size - 1, 0), interior);
  RP_REQUIRE(
      c, gaps <= RP_MAX_EXTENT && size + gaps + rp_max(low, 0) + rp_max(high, 0) <= RP_MAX_EXTENT,
      "a dimension of size %" PRId64 " is too large once it is padded or dilated", size);
  return size + gaps + low + high;
}

rp_dims rp_check_common_shape(const rp_check *c, size_t first, size_t count) {
  rp_dims shape = rp_check_operand(c, first).shape;
  for (size_t i = first + 1; i < first + count; i++)
    rp_expect_operand(c, i, (rp_type){rp_check_operand(c, i).element, shape});
  return shape;
}

void rp_expect_promotable(const rp_check *c, size_t operand, rp_element element) {
  rp_element from = rp_check_operand(c, operand).element;
  bool is_same_kind = rp_elements[from].kind == rp_elements[element].kind ||
                      (rp_is_integer(from) && rp_is_integer(element));
  RP_REQUIRE(c, is_same_kind && rp_element_bits(from) <= rp_element_bits(element),
             "operand %zu has elements of %s, but the region takes %s", operand,
             rp_elements[from].name, rp_elements[element].name);
}

void rp_expect_combiner(const rp_check *c, size_t region, size_t first, size_t count) {
  const rp_region *body = c->node->regions[region];
  expect_count(c, "region parameter", body->parameters.count, 2 * count);
  expect_count(c, "region result", body->results.count, count);
  for (size_t i = 0; i < count; i++) {
    rp_type scalar = rp_scalar_type(rp_combined_element(c, region, i));
    rp_expect_promotable(c, first + i, scalar.element);
    expect_type(c, "region parameter", i, body->parameters.at[i]->type, scalar);
    expect_type(c, "region parameter", count + i, body->parameters.at[count + i]->type, scalar);
    expect_type(c, "region result", i, body->results.at[i]->type, scalar);
  }
}

static void expect_scalar_parameters(const rp_check *c, size_t operands, size_t each) {
  rp_values parameters = c->node->regions[0]->parameters;
  expect_count(c, "region parameter", parameters.count, operands * each);
  for (size_t i = 0; i < parameters.count; i++)
    expect_type(c, "region parameter", i, parameters.at[i]->type,
                rp_scalar_type(rp_check_operand(c, i / each).element));
}

static void expect_scalar_yield(const rp_check *c, rp_element element) {
  rp_values results = c->node->regions[0]->results;
  expect_count(c, "region result", results.count, 1);
  expect_type(c, "region result", 0, results.at[0]->type, rp_scalar_type(element));
}

void rp_expect_comparator(const rp_check *c, size_t count) {
  expect_scalar_parameters(c, count, 2);
  expect_scalar_yield(c, RP_I1);
}

void rp_check_map(const rp_check *c) {
  rp_dims shape = rp_check_common_shape(c, 0, c->node->operands.count);
  RP_REQUIRE(c, rp_dims_equal(c->attrs->dimensions, rp_dims_range(c->arena, 0, shape.count)),
             "dimensions must list every dimension, in order");
  rp_expect_only_result(c, rp_check_result_element(c, 0), shape);
  expect_scalar_parameters(c, c->node->operands.count, 1);
  expect_scalar_yield(c, rp_check_result_element(c, 0));
}

static void expect_results_like(const rp_check *c, rp_values values) {
  rp_expect_result_count(c, values.count);
  for (size_t i = 0; i < values.count; i++) rp_expect_result(c, i, values.at[i]->type);
}

void rp_check_identity(const rp_check *c) { expect_results_like(c, c->node->operands); }

void rp_check_after_all(const rp_check *c) {
  for (size_t i = 0; i < c->node->operands.count; i++)
    expect_type(c, "operand", i, c->node->operands.at[i]->type, rp_scalar_type(RP_TOKEN));
  rp_expect_only_result(c, RP_TOKEN, (rp_dims){0});
}

void rp_check_undefined(const rp_check *c) {
  rp_expect_only_result(c, rp_check_result_element(c, 0), rp_check_result(c, 0).shape);
}

void rp_check_device_id(const rp_check *c) { rp_expect_only_result(c, RP_U32, (rp_dims){0}); }

void rp_check_call(const rp_check *c) {
  const rp_function *callee = c->attrs->call.callee;
  RP_REQUIRE(c, callee && callee->body, "it names no function");
  expect_types(c, "operand", c->node->operands, callee->body->parameters);
  expect_results_like(c, callee->body->results);
}

void rp_check_branches(const rp_check *c) {
  rp_expect_operand(c, 0, rp_scalar_type(c->node->op == RP_OP_IF ? RP_I1 : RP_I32));
  RP_REQUIRE(c, c->node->region_count, "it has no branch");
  expect_results_like(c, c->node->regions[0]->results);
  for (size_t r = 0; r < c->node->region_count; r++) {
    expect_count(c, "branch parameter", c->node->regions[r]->parameters.count, 0);
    expect_types(c, "branch result", c->node->regions[r]->results, c->node->results);
  }
}

void rp_check_while_loop(const rp_check *c) {
  rp_values carried = c->node->operands;
  expect_types(c, "condition parameter", c->node->regions[0]->parameters, carried);
  expect_scalar_yield(c, RP_I1);
  expect_types(c, "body parameter", c->node->regions[1]->parameters, carried);
  expect_types(c, "body result", c->node->regions[1]->results, carried);
  expect_results_like(c, carried);
}

static void expect_layouts(const rp_check *c, const char *what, const rp_attr *layouts,
                           rp_values values) {
  if (!layouts) return;
  RP_REQUIRE(c, layouts->kind == RP_ATTR_LIST && layouts->count == values.count,
             "%s must list %zu layouts", what, values.count);
  for (size_t i = 0; i < values.count; i++) {
    const rp_attr *layout = layouts->items[i];
    RP_REQUIRE(c,
               layout->kind == RP_ATTR_TENSOR && layout->type.element == RP_I64 &&
                   layout->type.shape.count == 1,
               "%s must hold lists of dimensions", what);
    rp_type type = values.at[i]->type;
    size_t rank = (size_t)layout->type.shape.at[0];
    // Once complex numbers are pairs, they have a last dimension that no layout mentions.
    bool is_pair = c->attrs->custom_call.is_laid_out &&
                   (type.element == RP_F32 || type.element == RP_F64) &&
                   type.shape.count == rank + 1 && type.shape.at[rank] == 2;
    RP_REQUIRE(c, rank == type.shape.count || is_pair, "entry %zu of %s does not suit %s", i, what,
               rp_type_text(c->arena, type));
    rp_dims order = rp_dims_new(c->arena, rank);
    for (size_t d = 0; d < rank; d++)
      order.at[d] = (int64_t)rp_element_load(RP_I64, layout->literal.data,
                                             layout->literal.is_splat ? 0 : (int64_t)d);
    rp_expect_distinct(c, what, order, rank);
  }
}

void rp_check_custom_call(const rp_check *c) {
  const rp_custom_call *call = &c->attrs->custom_call;
  rp_values operands = c->node->operands, results = c->node->results;
  RP_REQUIRE(c,
             !call->config || call->config->kind == RP_ATTR_DICT ||
                 call->config->kind == RP_ATTR_STRING,
             "backend_config must be a dictionary or a string");
  expect_layouts(c, "operand_layouts", call->operand_layouts, operands);
  expect_layouts(c, "result_layouts", call->result_layouts, results);
  if (!call->aliases.count) return;

  RP_REQUIRE(c, call->aliases.count % 2 == 0, "output_operand_aliases must hold pairs");
  bool *is_aliased = RP_NEW_ARRAY(c->arena, bool, results.count);
  for (size_t i = 0; i < call->aliases.count; i += 2) {
    size_t result = (size_t)call->aliases.at[i], operand = (size_t)call->aliases.at[i + 1];
    RP_REQUIRE(c, result < results.count && operand < operands.count,
               "an alias names a result or an operand that does not exist");
    RP_REQUIRE(c, !is_aliased[result], "result %zu has two aliases", result);
    is_aliased[result] = true;
    // Shapes may differ, as `opt` transposes each side to its layout.
    rp_type to = results.at[result]->type, from = operands.at[operand]->type;
    if (c->infers) rp_expect_result(c, result, to = from);
    RP_REQUIRE(c, to.element == from.element && rp_type_count(to) == rp_type_count(from),
               "result %zu is %s, so it cannot alias operand %zu, which is %s", result,
               rp_type_text(c->arena, to), operand, rp_type_text(c->arena, from));
  }
}

static void apply_rule(const rp_check *c) {
#define RULE(id, name, operands, regions, flags, attributes, rule) rp_check_##rule,
  static void (*const rules[RP_OP_COUNT])(const rp_check *) = {RP_OPS(RULE)};
#undef RULE
  const rp_node *node = c->node;
  const rp_op_info *info = &rp_ops[node->op];
  if (info->operands != RP_ANY)
    expect_count(c, "operand", node->operands.count, (size_t)info->operands);
  if (info->regions != RP_ANY) expect_count(c, "region", node->region_count, (size_t)info->regions);
  rules[node->op](c);
}

static void expect_all_valid(const rp_check *c, const char *what, rp_values values) {
  for (size_t i = 0; i < values.count; i++) expect_valid(c, what, i, values.at[i]->type);
}

void rp_verify_node(rp_arena *arena, const rp_node *node) {
  rp_check c = {arena, node, node->attrs, false};
  expect_all_valid(&c, "result", node->results);
  apply_rule(&c);
}

void rp_infer_shapes(rp_arena *arena, const rp_node *node) {
  rp_check c = {arena, node, node->attrs, true};
  apply_rule(&c);
  expect_all_valid(&c, "result", node->results);
}

typedef struct {
  const rp_module *module;
  const rp_function *function;
  const rp_value **visible; // By id.
} walk;

// `owner` is null for a function's own body.
static _Noreturn void fail_in(const walk *w, const rp_node *owner, const char *what, size_t index,
                              const char *problem) {
  rp_arena *arena = w->module->arena;
  if (owner) rp_fail_at(arena, owner, RP_INVALID_ARGUMENT, "%s %zu: %s", what, index, problem);
  rp_fail(arena, RP_INVALID_ARGUMENT, "@%.*s at %s: %s %zu: %s", RP_SPAN(w->function->name),
          rp_location_text(arena, w->function->location), what, index, problem);
}

static void use(const walk *w, const rp_node *owner, const char *what, rp_values values) {
  for (size_t i = 0; i < values.count; i++) {
    const rp_value *value = values.at[i];
    if (!value || value->id >= w->module->value_count || w->visible[value->id] != value)
      fail_in(w, owner, what, i, "the value is not defined here");
  }
}

static void define(const walk *w, const rp_node *owner, const rp_node *maker, rp_values values) {
  for (size_t i = 0; i < values.count; i++) {
    const rp_value *value = values.at[i];
    const char *defect = maker ? NULL : rp_type_defect(value->type);
    if (value->id >= w->module->value_count || w->visible[value->id] || value->node != maker ||
        value->index != i)
      defect = "the value is defined elsewhere";
    if (defect) fail_in(w, owner, maker ? "result" : "parameter", i, defect);
    w->visible[value->id] = value;
  }
}

static void forget(const walk *w, rp_values values) {
  for (size_t i = 0; i < values.count; i++) w->visible[values.at[i]->id] = NULL;
}

static void verify_region(const walk *w, const rp_node *owner, const rp_region *region,
                          size_t index, int depth) {
  if (!region) fail_in(w, owner, "region", index, "it is missing");
  if (depth > RP_MAX_REGION_DEPTH) fail_in(w, owner, "region", index, "it nests too deeply");
  define(w, owner, NULL, region->parameters);
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    use(w, node, "operand", node->operands);
    for (size_t r = 0; r < node->region_count; r++)
      verify_region(w, node, node->regions[r], r, depth + 1);
    rp_verify_node(w->module->arena, node);
    define(w, node, node, node->results);
  }
  use(w, owner, "returned value", region->results);
  forget(w, region->parameters);
  for (size_t i = 0; i < region->nodes.count; i++) forget(w, region->nodes.at[i]->results);
}

void rp_verify_module(const rp_module *module) {
  if (!module->main) rp_fail(module->arena, RP_INVALID_ARGUMENT, "the module has no @main");
  walk w = {module, NULL, RP_NEW_ARRAY(module->arena, const rp_value *, module->value_count)};
  for (size_t i = 0; i < module->functions.count; i++) {
    w.function = module->functions.at[i];
    verify_region(&w, NULL, w.function->body, 0, 1);
  }
}
