// What each HLO opcode is in StableHLO.
#include <inttypes.h>
#include <stdlib.h>

#include "read/hlo/translator.h"
#include "read/markers.h"

typedef struct opcode opcode;

// An instruction being translated. The last of an asynchronous pair has the first's operands.
typedef struct {
  rp_hlo_translator *t;
  rp_arena *arena;
  const opcode *row;
  const rp_hlo_instruction *source;
  rp_hlo_shape shape;
  rp_hlo_values operands;
  rp_entries attrs;
} step;

struct opcode {
  const char *name;
  const char *op; // StableHLO's, if it is not the same with underscores.
  rp_source_value *(*translate)(step *);
  const char *dimensions; // StableHLO's name for them, if it is another.
  bool has_one_dimension; // Which is then an integer.
};

static rp_type type_of(const rp_source_value *value) { return *value->type->leaves; }

static void set(step *s, const char *name, const rp_attr *attr) {
  rp_hlo_set(s->arena, &s->attrs, name, attr);
}

static rp_source_value *emit(step *s, const char *name, rp_hlo_values operands, rp_type type) {
  return rp_hlo_emit_simple(s->t, name, operands, type, NULL, NULL);
}

// For the ops that are taken apart here, before any verifier sees them.
static void expect_tensors(const step *s, size_t operands, size_t results) {
  bool suits = s->operands.count == operands && s->shape.type->leaf_count == results;
  for (size_t i = 0; suits && i < operands; i++)
    suits = rp_is_static_tensor(s->operands.at[i]->type);
  for (size_t i = 0; suits && i < results; i++)
    suits = s->shape.type->leaves[i].element != RP_TOKEN;
  RP_HLO_REQUIRE(s->t, suits, "it must take %zu arrays and give %zu", operands, results);
}

static rp_hlo_computation *callee(const step *s, size_t index, size_t count) {
  RP_HLO_REQUIRE(s->t, s->source->callees.count == count && s->source->callees.at[index],
                 "it must call %zu computation%s", count, count == 1 ? "" : "s");
  return s->source->callees.at[index];
}

static const char *op_name(const step *s) {
  if (s->row->op) return s->row->op;
  if (!strchr(s->row->name, '-')) return s->row->name;
  char *name = (char *)rp_format(s->arena, "%s", s->row->name);
  for (char *dash; (dash = strchr(name, '-'));) *dash = '_';
  return name;
}

static rp_source_op *emit_whole(step *s, const char *name, size_t region_count) {
  rp_source_op *op = rp_hlo_emit(s->t, name, s->operands, &s->attrs, s->shape.type);
  op->regions = RP_NEW_ARRAY(s->arena, rp_source_region, region_count);
  op->region_count = region_count;
  return op;
}

static rp_source_value *plain(step *s) {
  size_t count = s->source->callees.count;
  rp_source_op *op = emit_whole(s, op_name(s), count);
  for (size_t i = 0; i < count; i++)
    op->regions[i] = rp_hlo_region(s->t, callee(s, i, count), NULL);
  return op->results;
}

static rp_source_value *converted(step *s, rp_source_value *x, rp_element element) {
  if (type_of(x).element == element) return x;
  return emit(s, "convert", RP_HLO_VALUES(x), (rp_type){element, type_of(x).shape});
}

// XLA lets floats of different widths meet.
static rp_source_value *mixed(step *s) {
  const rp_source_type *type = s->shape.type;
  for (size_t i = 0; i < s->operands.count && rp_is_static_tensor(type); i++) {
    rp_source_value **x = &s->operands.at[i];
    if (rp_is_static_tensor((*x)->type) && rp_is_float(type_of(*x).element) &&
        rp_is_float(type->leaves->element))
      *x = converted(s, *x, type->leaves->element);
  }
  return plain(s);
}

// Later versions of XLA give an order in place of a type.
static rp_source_value *compare(step *s) {
  const rp_attr *order = rp_hlo_get(&s->attrs, "order");
  if (order && !rp_bytes_are(order->text, "PARTIAL") && !rp_hlo_get(&s->attrs, "compare_type"))
    set(s, "compare_type",
        rp_string_attr(s->arena,
                       rp_bytes_of(rp_format(s->arena, "%.*sORDER", RP_SPAN(order->text)))));
  return plain(s);
}

// The value, once it is known to have the declared shape. Tuples may nest in another way.
static rp_source_value *declared(step *s, rp_source_value *value) {
  RP_HLO_REQUIRE(s->t, rp_hlo_same_leaves(value->type, s->shape.type),
                 "its shape is not that of the value that it gives");
  return value;
}

static rp_source_value *first_operand(step *s) {
  RP_HLO_REQUIRE(s->t, s->operands.count, "it needs an operand");
  return declared(s, s->operands.at[0]);
}

static rp_source_value *gathered(step *s, rp_hlo_values leaves) {
  if (!s->shape.type->is_tuple) return declared(s, leaves.at[0]);
  return rp_hlo_emit(s->t, "tuple", leaves, NULL, s->shape.type)->results;
}

static rp_hlo_values new_values(const step *s, size_t count) {
  return (rp_hlo_values){RP_NEW_ARRAY(s->arena, rp_source_value *, count), count};
}

static rp_source_value *fusion(step *s) {
  return declared(s, rp_hlo_apply(s->t, callee(s, 0, 1), s->operands));
}

static rp_source_value *call(step *s) {
  return declared(s, rp_hlo_call(s->t, callee(s, 0, 1), s->operands));
}

static rp_source_value *loop(step *s) {
  rp_source_op *op = emit_whole(s, "while", 2);
  for (size_t i = 0; i < 2; i++) op->regions[i] = rp_hlo_region(s->t, callee(s, 1 - i, 2), NULL);
  return op->results;
}

static rp_source_value *conditional(step *s) {
  rp_hlo_values operands = s->operands;
  RP_HLO_REQUIRE(s->t, operands.count > 1 && rp_is_static_tensor(operands.at[0]->type),
                 "it needs an index, and an operand for each branch");
  size_t count = operands.count - 1;
  s->operands.count = 1;
  rp_source_op *op = emit_whole(s, type_of(operands.at[0]).element == RP_I1 ? "if" : "case", count);
  for (size_t i = 0; i < count; i++)
    op->regions[i] =
        rp_hlo_region(s->t, callee(s, i, count), &(rp_hlo_values){operands.at + 1 + i, 1});
  return op->results;
}

static rp_source_value *constant(step *s) {
  const rp_attr *value = rp_hlo_get(&s->attrs, "value");
  RP_HLO_REQUIRE(s->t, value, "it has no literal");
  rp_hlo_values leaves = new_values(s, value->count);
  for (size_t i = 0; i < leaves.count; i++) {
    bool is_elided = value->items[i]->kind == RP_ATTR_UNIT;
    leaves.at[i] = rp_hlo_emit_simple(
        s->t, is_elided ? "custom_call" : "constant", (rp_hlo_values){0}, s->shape.type->leaves[i],
        is_elided ? "call_target_name" : "value",
        is_elided ? rp_string_attr(s->arena, rp_bytes_of(RP_ELIDED_CONSTANT_CALL))
                  : value->items[i]);
  }
  return gathered(s, leaves);
}

static rp_source_value *splat(step *s, rp_type type, uint64_t bits) {
  uint64_t *data = RP_NEW_ARRAY(s->arena, uint64_t, 2);
  data[0] = bits;
  rp_attr value = {RP_ATTR_TENSOR, type, .literal = {data, rp_type_count(type) > 0}};
  return rp_hlo_emit_simple(s->t, "constant", (rp_hlo_values){0}, type, "value",
                            rp_new_attr(s->arena, value));
}

static rp_source_value *reshaped(step *s, rp_source_value *x, rp_dims shape) {
  if (rp_dims_equal(type_of(x).shape, shape)) return x;
  return emit(s, "reshape", RP_HLO_VALUES(x), (rp_type){type_of(x).element, shape});
}

static rp_source_value *transposed(step *s, rp_source_value *x, rp_dims order) {
  if (rp_dims_equal(order, rp_dims_range(s->arena, 0, order.count))) return x;
  rp_type type = {type_of(x).element, rp_dims_pick(s->arena, type_of(x).shape, order)};
  return rp_hlo_emit_simple(s->t, "transpose", RP_HLO_VALUES(x), type, "permutation",
                            rp_dims_attr(s->arena, order));
}

// The same bytes as elements of another type, in any shape.
static rp_source_value *reinterpreted(step *s, rp_source_value *x, rp_type to) {
  rp_type from = type_of(x);
  if (from.element == to.element) return x;
  int64_t from_bits = rp_element_bits(from.element), to_bits = rp_element_bits(to.element);
  if (from_bits > to_bits)
    to.shape = rp_dims_join(s->arena, from.shape, RP_DIMS(from_bits / to_bits));
  else if (from_bits < to_bits)
    x = reshaped(s, x, rp_dims_join(s->arena, to.shape, RP_DIMS(to_bits / from_bits)));
  else to.shape = from.shape;
  return emit(s, "bitcast_convert", RP_HLO_VALUES(x), to);
}

// The operand's memory, read in the result's shape and layout.
static rp_source_value *bitcast(step *s) {
  expect_tensors(s, 1, 1);
  rp_hlo_shape from = s->source->operands.at[0]->shape;
  RP_HLO_REQUIRE(s->t, rp_type_bytes(*from.type->leaves) == rp_type_bytes(*s->shape.type->leaves),
                 "its operand and its result differ in size");
  rp_source_value *x = transposed(s, s->operands.at[0], rp_hlo_memory_order(s->arena, from, 0));
  rp_dims order = rp_hlo_memory_order(s->arena, s->shape, 0),
          back = rp_dims_new(s->arena, order.count);
  rp_type stored = *s->shape.type->leaves;
  stored.shape = rp_dims_pick(s->arena, stored.shape, order);
  if ((from.layouts->is_tiled || s->shape.layouts->is_tiled) && !rp_type_equal(type_of(x), stored))
    rp_hlo_fail(s->t, RP_UNIMPLEMENTED,
                "it reshapes a tiled layout; use the module before optimisation");
  for (size_t d = 0; d < order.count; d++) back.at[order.at[d]] = (int64_t)d;
  return transposed(s, reshaped(s, reinterpreted(s, x, stored), stored.shape), back);
}

static rp_source_value *sliced(step *s, rp_source_value *x, int64_t dimension, int64_t start,
                               int64_t limit) {
  rp_type type = {type_of(x).element, rp_dims_copy(s->arena, type_of(x).shape)};
  rp_hlo_rows rows = {0};
  for (size_t d = 0; d < type.shape.count; d++)
    RP_PUSH(s->arena, rows, (rp_hlo_row){{0, type.shape.at[d], 1}});
  rows.at[dimension] = (rp_hlo_row){{start, limit, 1}};
  type.shape.at[dimension] = limit - start;
  rp_entries attrs = {0};
  rp_hlo_set_slice(s->arena, &attrs, rows);
  return rp_hlo_emit(s->t, "slice", RP_HLO_VALUES(x), &attrs, rp_hlo_tensor(s->arena, type))
      ->results;
}

static rp_dims dims_named(const step *s, const char *name) {
  const rp_attr *attr = rp_hlo_get(&s->attrs, name);
  return attr ? (rp_dims){(int64_t *)attr->literal.data, (size_t)rp_type_count(attr->type)}
              : (rp_dims){0};
}

// A rotation moves the element at `shift` to the front.
static rp_source_value *shuffle(step *s) {
  expect_tensors(s, 1, 1);
  const rp_attr *mode = rp_hlo_get(&s->attrs, "mode");
  if (!mode || !rp_bytes_are(mode->text, "ROTATE"))
    rp_hlo_fail(s->t, RP_UNIMPLEMENTED, "a mode other than rotate is not supported");
  rp_dims dimensions = dims_named(s, "dimensions"), shifts = dims_named(s, "shifts");
  rp_source_value *x = s->operands.at[0];
  rp_type type = type_of(x);
  RP_HLO_REQUIRE(s->t, shifts.count == dimensions.count && shifts.count <= type.shape.count,
                 "it needs one shift for each of its dimensions");
  for (size_t i = 0; i < shifts.count; i++) {
    int64_t d = dimensions.at[i];
    RP_HLO_REQUIRE(s->t, (uint64_t)d < type.shape.count, "the operand has no dimension %" PRId64,
                   d);
    int64_t size = type.shape.at[d], first = size ? (shifts.at[i] % size + size) % size : 0;
    rp_source_value *front = sliced(s, x, d, first, size), *back = sliced(s, x, d, 0, first);
    x = rp_hlo_emit_simple(s->t, "concatenate", RP_HLO_VALUES(front, back), type, "dimension",
                           rp_integer_attr(s->arena, d));
  }
  return declared(s, x);
}

static rp_source_value *binary(step *s, const char *name, rp_source_value *x, rp_source_value *y) {
  return emit(s, name, RP_HLO_VALUES(x, y), type_of(x));
}

static rp_source_value *with_number(step *s, const char *name, rp_source_value *x, uint64_t bits) {
  return binary(s, name, x, splat(s, type_of(x), bits));
}

// From halves, of which only the high ones have a sign.
static rp_source_value *multiply_high(step *s) {
  expect_tensors(s, 2, 1);
  rp_source_value *x = s->operands.at[0], *y = s->operands.at[1];
  rp_element element = type_of(x).element;
  RP_HLO_REQUIRE(s->t, rp_is_integer(element), "it takes integers");
  uint64_t half = (uint64_t)rp_element_bits(element) / 2, mask = (UINT64_C(1) << half) - 1;
  const char *shift = rp_is_signed(element) ? "shift_right_arithmetic" : "shift_right_logical";
  rp_source_value *x_low = with_number(s, "and", x, mask), *x_high = with_number(s, shift, x, half);
  rp_source_value *y_low = with_number(s, "and", y, mask), *y_high = with_number(s, shift, y, half);
  rp_source_value *first =
      with_number(s, "shift_right_logical", binary(s, "multiply", x_low, y_low), half);
  first = binary(s, "add", first, binary(s, "multiply", x_high, y_low));
  rp_source_value *second = with_number(s, "and", first, mask);
  second = binary(s, "add", second, binary(s, "multiply", x_low, y_high));
  rp_source_value *high = binary(s, "multiply", x_high, y_high);
  high = binary(s, "add", high, with_number(s, shift, first, half));
  return declared(s, binary(s, "add", high, with_number(s, shift, second, half)));
}

static rp_source_value *top_k(step *s) {
  expect_tensors(s, 1, 2);
  const rp_type *results = s->shape.type->leaves;
  RP_HLO_REQUIRE(s->t, results->shape.count, "it needs a dimension");
  const rp_attr *largest = rp_hlo_get(&s->attrs, "largest");
  set(s, "k", rp_integer_attr(s->arena, results->shape.at[results->shape.count - 1]));
  if (!largest || largest->bits) return emit_whole(s, "chlo.top_k", 0)->results;
  const char *flip = rp_is_float(results->element) ? "negate" : "not";
  s->operands.at[0] = emit(s, flip, s->operands, type_of(s->operands.at[0]));
  rp_source_value *pair = emit_whole(s, "chlo.top_k", 0)->results;
  rp_hlo_values leaves = new_values(s, 2);
  for (size_t i = 0; i < 2; i++)
    leaves.at[i] = rp_hlo_emit_simple(s->t, "get_tuple_element", RP_HLO_VALUES(pair), results[i],
                                      "index", rp_integer_attr(s->arena, (int64_t)i));
  leaves.at[0] = emit(s, flip, RP_HLO_VALUES(leaves.at[0]), *results);
  return gathered(s, leaves);
}

static rp_source_value *rng(step *s) {
  expect_tensors(s, 2, 1);
  const rp_attr *sizes = rp_dims_attr(s->arena, s->shape.type->leaves->shape);
  rp_source_value *shape =
      rp_hlo_emit_simple(s->t, "constant", (rp_hlo_values){0}, sizes->type, "value", sizes);
  return rp_hlo_emit(s->t, "rng", RP_HLO_VALUES(s->operands.at[0], s->operands.at[1], shape),
                     &s->attrs, s->shape.type)
      ->results;
}

// What XLA makes of `rng`. Any fresh bits will do.
static rp_source_value *rng_state(step *s) {
  s->operands = new_values(s, 2);
  for (size_t i = 0; i < 2; i++) s->operands.at[i] = splat(s, rp_scalar_type(RP_U64), 0 - i);
  set(s, "rng_distribution", rp_integer_attr(s->arena, RP_RNG_UNIFORM));
  return rng(s);
}

static rp_source_value *custom_call(step *s) {
  enum { TYPED_FFI = 4 };
  const rp_attr *target = rp_hlo_get(&s->attrs, "call_target_name"),
                *version = rp_hlo_get(&s->attrs, "api_version"),
                *config = rp_hlo_get(&s->attrs, "backend_config");
  if (target && rp_bytes_are(target->text, "TopK")) return top_k(s);
  if (version && version->bits == TYPED_FFI && config && config->text.size) {
    const char *place = rp_format(s->arena, "the backend_config of %.*s", RP_SPAN(s->source->name));
    rp_parser parser = {rp_scanner_of(s->arena, config->text, place), s->arena};
    set(s, "mhlo.backend_config", rp_parse_attr(&parser));
  }
  if (rp_hlo_get(&s->attrs, "operand_layouts"))
    set(s, "result_layouts", rp_hlo_layouts_attr(s->arena, s->shape));
  rp_entries callees = {0};
  for (size_t i = 0, count = s->source->callees.count; i < count; i++)
    RP_PUSH(s->arena, callees.items, rp_hlo_symbol(s->t, callee(s, i, count)));
  set(s, "called_computations", rp_hlo_list(s->arena, callees));
  return emit_whole(s, "custom_call", 0)->results;
}

static rp_source_value *collective(step *s) {
  if (!rp_hlo_get(&s->attrs, "replica_groups"))
    set(s, "replica_groups", rp_listed_groups(s->arena, (rp_device_lists){0}));
  if (!rp_hlo_get(&s->attrs, "source_target_pairs"))
    set(s, "source_target_pairs", rp_listed_groups(s->arena, (rp_device_lists){0}));
  return plain(s);
}

static rp_source_value *exchange(step *s, const rp_attr *dimension, int64_t count) {
  set(s, "concat_dimension", dimension);
  set(s, "split_count", rp_integer_attr(s->arena, count));
  return collective(s);
}

// Without a dimension to split, operand i goes to the group's member i.
static rp_source_value *all_to_all(step *s) {
  const rp_attr *dimension = rp_hlo_get(&s->attrs, "split_dimension");
  const rp_attr *groups = rp_hlo_get(&s->attrs, "replica_groups");
  const rp_hlo_module *module = s->t->module;
  int64_t all = rp_hlo_get(&s->attrs, "channel_id") ? module->partitions : module->replicas;
  if (dimension)
    return exchange(s, dimension,
                    groups && rp_type_count(groups->type) ? groups->type.shape.at[1]
                                                          : rp_max(all, 1));

  size_t count = s->operands.count;
  expect_tensors(s, count ? count : 1, count);
  rp_hlo_shape shape = s->shape;
  rp_type part = *shape.type->leaves;
  int64_t size = rp_type_count(part);
  rp_hlo_values parts = new_values(s, count);
  for (size_t i = 0; i < count; i++) parts.at[i] = reshaped(s, s->operands.at[i], RP_DIMS(1, size));
  const rp_attr *zero = rp_integer_attr(s->arena, 0);
  rp_type whole = {part.element, RP_DIMS((int64_t)count, size)};
  s->operands.at[0] = rp_hlo_emit_simple(s->t, "concatenate", parts, whole, "dimension", zero);
  s->operands.count = 1;
  s->shape.type = s->operands.at[0]->type;
  set(s, "split_dimension", zero);
  rp_source_value *received = exchange(s, zero, (int64_t)count);
  for (int64_t i = 0; i < (int64_t)count; i++)
    parts.at[i] = reshaped(s, sliced(s, received, 0, i, i + 1), part.shape);
  s->shape = shape;
  return gathered(s, parts);
}

// StableHLO has it as a custom call.
static rp_source_value *ragged_all_to_all(step *s) {
  rp_entries config = {0};
  const rp_attr *groups = rp_hlo_get(&s->attrs, "replica_groups");
  rp_hlo_set(s->arena, &config, "replica_groups",
             groups ? groups : rp_listed_groups(s->arena, (rp_device_lists){0}));
  rp_hlo_set(s->arena, &config, "channel_id", rp_hlo_get(&s->attrs, "channel_id"));
  set(s, "call_target_name", rp_string_attr(s->arena, rp_bytes_of("ragged_all_to_all")));
  set(s, "mhlo.backend_config", rp_hlo_dict(s->arena, config));
  return emit_whole(s, "custom_call", 0)->results;
}

// In the order of strcmp.
static const opcode opcodes[] = {
    {"abs"},
    {"acos", "chlo.acos"},
    {"acosh", "chlo.acosh"},
    {"add", NULL, mixed},
    {"add-dependency", NULL, first_operand},
    {"after-all"},
    {"all-gather", NULL, collective, "all_gather_dim", true},
    {"all-reduce", NULL, collective},
    {"all-to-all", NULL, all_to_all, "split_dimension", true},
    {"and"},
    {"asin", "chlo.asin"},
    {"asinh", "chlo.asinh"},
    {"async", NULL, fusion},
    {"atan", "chlo.atan"},
    {"atan2"},
    {"atanh", "chlo.atanh"},
    {"batch-norm-grad"},
    {"batch-norm-inference"},
    {"batch-norm-training"},
    {"bitcast", NULL, bitcast},
    {"bitcast-convert"},
    {"broadcast", "broadcast_in_dim", NULL, "broadcast_dimensions"},
    {"call", NULL, call},
    {"cbrt"},
    {"ceil"},
    {"cholesky"},
    {"clamp", NULL, mixed},
    {"collective-broadcast", NULL, collective},
    {"collective-permute", NULL, collective},
    {"collective-reduce", NULL, collective},
    {"compare", NULL, compare},
    {"complex"},
    {"concatenate", NULL, mixed, "dimension", true},
    {"conditional", NULL, conditional},
    {"constant", NULL, constant},
    {"convert"},
    {"convolution"},
    {"copy", NULL, first_operand},
    {"cosh", "chlo.cosh"},
    {"cosine"},
    {"count-leading-zeros"},
    {"custom-call", NULL, custom_call},
    {"divide", NULL, mixed},
    {"domain", NULL, first_operand},
    {"dot", "dot_general"},
    {"dot-general"},
    {"dynamic-slice"},
    {"dynamic-update-slice"},
    {"erf", "chlo.erf"},
    {"exp2"},
    {"exponential"},
    {"exponential-minus-one"},
    {"fft"},
    {"floor"},
    {"fma", NULL, mixed},
    {"fusion", NULL, fusion},
    {"gather"},
    {"get-dimension-size", NULL, NULL, "dimension", true},
    {"get-tuple-element"},
    {"imag"},
    {"infeed"},
    {"iota", NULL, NULL, "iota_dimension", true},
    {"is-finite"},
    {"log"},
    {"log-plus-one"},
    {"log2"},
    {"logistic"},
    {"map"},
    {"maximum", NULL, mixed},
    {"minimum", NULL, mixed},
    {"mulhi", NULL, multiply_high},
    {"multiply", NULL, mixed},
    {"negate"},
    {"not"},
    {"opt-barrier", "optimization_barrier"},
    {"or"},
    {"outfeed"},
    {"pad"},
    {"parameter"},
    {"partition-id"},
    {"popcnt"},
    {"power", NULL, mixed},
    {"ragged-all-to-all", NULL, ragged_all_to_all},
    {"ragged-dot", "chlo.ragged_dot"},
    {"real"},
    {"reduce"},
    {"reduce-precision"},
    {"reduce-scatter", NULL, collective, "scatter_dimension", true},
    {"reduce-window"},
    {"remainder", NULL, mixed},
    {"replica-id"},
    {"reshape"},
    {"reverse"},
    {"rng", NULL, rng},
    {"rng-bit-generator"},
    {"rng-get-and-update-state", NULL, rng_state},
    {"round-nearest-afz"},
    {"round-nearest-even"},
    {"rsqrt"},
    {"scatter"},
    {"select", NULL, mixed},
    {"select-and-scatter"},
    {"shift-left"},
    {"shift-right-arithmetic"},
    {"shift-right-logical"},
    {"shuffle", NULL, shuffle},
    {"sign"},
    {"sine"},
    {"sinh", "chlo.sinh"},
    {"slice"},
    {"sort", NULL, NULL, "dimension", true},
    {"sqrt"},
    {"subtract", NULL, mixed},
    {"tan"},
    {"tanh"},
    {"topk", NULL, top_k},
    {"transpose", NULL, NULL, "permutation"},
    {"triangular-solve"},
    {"tuple"},
    {"while", NULL, loop},
    {"xor"},
};

static int compare_opcode(const void *key, const void *row) {
  rp_bytes name = *(const rp_bytes *)key, other = rp_bytes_of(((const opcode *)row)->name);
  size_t common = name.size < other.size ? name.size : other.size;
  int order = common ? memcmp(name.data, other.data, common) : 0;
  return order ? order : (name.size > other.size) - (name.size < other.size);
}

static bool ends_with(rp_bytes text, const char *suffix) {
  size_t size = strlen(suffix);
  return text.size > size && !memcmp(text.data + text.size - size, suffix, size);
}

// Any op may be asynchronous: `NAME-start`, perhaps `NAME-update`, and `NAME-done`.
static const opcode *find_opcode(rp_bytes name) {
  static const char *const phases[] = {"-start", "-update", "-done"};
  for (size_t i = 0; i < RP_COUNT_OF(phases); i++)
    if (ends_with(name, phases[i])) name.size -= strlen(phases[i]);
  return bsearch(&name, opcodes, RP_COUNT_OF(opcodes), sizeof *opcodes, compare_opcode);
}

bool rp_hlo_is_supported(rp_bytes name) { return find_opcode(name); }

static const rp_hlo_instruction *start_of(rp_hlo_translator *t, const rp_hlo_instruction *done) {
  const rp_hlo_instruction *start = done;
  do start = start->operands.count == 1 ? start->operands.at[0] : NULL;
  while (start && ends_with(start->opcode, "-update"));
  if (!start || !ends_with(start->opcode, "-start") ||
      find_opcode(start->opcode) != find_opcode(done->opcode))
    rp_hlo_fail(t, RP_UNIMPLEMENTED, "its operand must be its own start");
  return start;
}

static void rename_dimensions(step *s) {
  const rp_attr *dimensions = rp_hlo_get(&s->attrs, "dimensions");
  if (!s->row->dimensions || !dimensions) return;
  if (s->row->has_one_dimension) {
    RP_HLO_REQUIRE(s->t, rp_type_count(dimensions->type) == 1, "it must have one dimension");
    dimensions = rp_integer_attr(s->arena, *(const int64_t *)dimensions->literal.data);
  }
  set(s, s->row->dimensions, dimensions);
}

rp_hlo_values rp_hlo_operands(rp_hlo_translator *t, const rp_hlo_instruction *instruction) {
  rp_hlo_values operands = new_values(&(step){t, t->arena}, instruction->operands.count);
  for (size_t i = 0; i < operands.count; i++)
    if (!(operands.at[i] = instruction->operands.at[i]->value))
      rp_hlo_fail(t, RP_UNIMPLEMENTED, "operand %zu is an asynchronous op that is not done", i);
  return operands;
}

rp_source_value *rp_hlo_translate_instruction(rp_hlo_translator *t) {
  rp_source_value *value;
  if (rp_hlo_translate_shardy(t, &value)) return value;
  const rp_hlo_instruction *instruction = t->instruction;
  rp_bytes name = instruction->opcode;
  step s = {t, t->arena, find_opcode(name), instruction, instruction->shape};
  if (!s.row) rp_hlo_fail(t, RP_UNIMPLEMENTED, "this opcode is not supported");
  if (ends_with(name, "-start") || ends_with(name, "-update")) return NULL;
  if (ends_with(name, "-done")) s.source = start_of(t, instruction);
  // A computation may be translated several times, so the first addition must copy these.
  s.attrs = s.source->attrs;
  s.attrs.names.capacity = s.attrs.items.capacity = s.attrs.items.count;
  s.operands = rp_hlo_operands(t, s.source);
  if (!s.shape.type->is_tuple) rp_hlo_add_sharding(t, s.source, &s.attrs);
  rename_dimensions(&s);
  return (s.row->translate ? s.row->translate : plain)(&s);
}
