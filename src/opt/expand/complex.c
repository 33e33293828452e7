// While the copy is made, a complex value is a `complex` node of its two parts. Its users look
// through that node, so in the end it is dead.
#include "opt/expand/complex.h"

#include "ir/analysis.h"
#include "ir/numerics.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/expand/special.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

static bool is_complex(const rp_value *x) { return rp_is_complex(x->type.element); }

static bool has_complex(rp_values values) {
  for (size_t i = 0; i < values.count; i++)
    if (is_complex(values.at[i])) return true;
  return false;
}

static rp_type part_type(rp_type type) {
  return (rp_type){rp_real_element(type.element), type.shape};
}

static rp_value *joined(rp_builder *b, rp_parts z) {
  rp_type type = {z.re->type.element == RP_F32 ? RP_C64 : RP_C128, z.re->type.shape};
  return rp_build(b, RP_OP_COMPLEX, RP_VALUES(z.re, z.im), NULL, type);
}

// A real value is both its parts, as an index or a condition must be.
static rp_value *part_of(rp_value *x, int part) {
  return is_complex(x) ? x->node->operands.at[part] : x;
}

static rp_parts parts_of(rp_value *x) { return (rp_parts){part_of(x, 0), part_of(x, 1)}; }

// The type that a value has in memory, where it crosses the program's boundary.
static rp_type packed_type(rp_arena *arena, rp_type type) {
  if (!rp_is_complex(type.element)) return type;
  return (rp_type){rp_real_element(type.element), rp_dims_join(arena, type.shape, RP_DIMS(2))};
}

static rp_value *unpacked(rp_builder *b, rp_value *packed, rp_type type) {
  if (!rp_is_complex(type.element)) return packed;
  size_t rank = type.shape.count;
  rp_view view = rp_identity_view(b->arena, rank);
  view.offsets = rp_dims_new(b->arena, rank + 1);
  rp_value *re = rp_build_view(b, packed, view, type.shape);
  view.offsets.at[rank] = 1;
  return joined(b, (rp_parts){re, rp_build_view(b, packed, view, type.shape)});
}

// Whether `part` is that part of the complex number which `whole` holds packed.
static bool is_unpacked_part(const rp_value *part, const rp_value *whole, int64_t which) {
  size_t rank = rp_rank(part);
  if (!rp_made_by(part, RP_OP_VIEW) || part->node->operands.at[0] != whole ||
      rp_rank(whole) != rank + 1 || whole->type.shape.at[rank] != 2)
    return false;
  rp_view view = part->node->attrs->view;
  for (size_t d = 0; d < rank; d++)
    if (view.source_dims.at[d] != (int64_t)d || view.steps.at[d] != 1 ||
        part->type.shape.at[d] != whole->type.shape.at[d])
      return false;
  return view.offsets.at[rank] == which;
}

// What a complex `x` was unpacked from, or null.
static rp_value *packed_source(rp_value *x) {
  rp_value *whole = rp_view_base(part_of(x, 0));
  return is_unpacked_part(part_of(x, 0), whole, 0) && is_unpacked_part(part_of(x, 1), whole, 1)
             ? whole
             : NULL;
}

static bool has_one_part_throughout(rp_value *x) {
  uint64_t re, im;
  return rp_splat_bits(part_of(x, 0), &re) && rp_splat_bits(part_of(x, 1), &im) && re == im;
}

static rp_value *packed(rp_builder *b, rp_value *x) {
  if (!is_complex(x)) return x;
  if (packed_source(x)) return packed_source(x);
  if (has_one_part_throughout(x) && !rp_is_empty(x))
    return rp_build_splat(b, rp_build_keeping(b, part_of(x, 0), (rp_dims){0}),
                          packed_type(b->arena, x->type).shape);
  rp_dims shape = rp_dims_join(b->arena, x->type.shape, RP_DIMS(1));
  rp_value *re = rp_build_reshape(b, part_of(x, 0), shape);
  rp_value *im = rp_build_reshape(b, part_of(x, 1), shape);
  return rp_build_concatenate(b, RP_VALUES(re, im), (int64_t)rp_rank(x));
}

// How a list of values is passed: each complex one packed, or as two values. A comparator takes its
// values in pairs, so it gets both real parts and then both imaginary ones.
typedef enum { PACKED, SPLIT, SPLIT_IN_PAIRS } passing;

typedef RP_LIST(rp_type) type_list;

static type_list passed_types(rp_arena *arena, rp_values values, passing how) {
  type_list types = {0};
  for (size_t i = 0; i < values.count; i++) {
    rp_type type = values.at[i]->type;
    RP_PUSH(arena, types, how == PACKED ? packed_type(arena, type) : part_type(type));
    if (how != PACKED && rp_is_complex(type.element)) RP_PUSH(arena, types, part_type(type));
  }
  return types;
}

static rp_values passed(rp_builder *b, rp_values values, passing how) {
  rp_values list = rp_values_new(b->arena, 2 * values.count);
  list.count = 0;
  for (size_t i = 0; i < values.count; i++) {
    rp_value *x = values.at[i];
    list.at[list.count++] = how == PACKED ? packed(b, x) : part_of(x, 0);
    if (how != PACKED && is_complex(x)) list.at[list.count++] = part_of(x, 1);
  }
  return list;
}

// The inverse of `passed`, giving values of the types of `originals`.
static rp_values received(rp_builder *b, rp_values list, rp_values originals, passing how) {
  rp_values values = rp_values_new(b->arena, originals.count);
  size_t group = how == SPLIT_IN_PAIRS ? 2 : 1;
  for (size_t i = 0, next = 0; i < values.count; i++, next++) {
    values.at[i] = list.at[next];
    if (!is_complex(originals.at[i])) continue;
    if (how == PACKED) {
      values.at[i] = unpacked(b, list.at[next], originals.at[i]->type);
      continue;
    }
    values.at[i] = joined(b, (rp_parts){list.at[next], list.at[next + group]});
    if (i % group == group - 1) next += group;
  }
  return values;
}

static rp_region *copy_region(rp_builder *b, const rp_region *region, passing how) {
  type_list types = passed_types(b->arena, region->parameters, how);
  rp_values parameters = rp_open_region(b, types.at, types.count)->parameters;
  rp_values results = rp_inline_region(b, region, received(b, parameters, region->parameters, how));
  return rp_close_region(b, passed(b, results, how));
}

static const rp_attr *row_major_layouts(rp_arena *arena, rp_values values) {
  rp_attr *list = RP_NEW(arena, rp_attr), *layouts = RP_NEW_ARRAY(arena, rp_attr, values.count);
  *list = (rp_attr){RP_ATTR_LIST, .items = RP_NEW_ARRAY(arena, const rp_attr *, values.count),
                    .count = values.count};
  for (size_t i = 0; i < values.count; i++) {
    size_t rank = rp_rank(values.at[i]);
    rp_dims order = rp_dims_new(arena, rank);
    for (size_t d = 0; d < rank; d++) order.at[d] = (int64_t)(rank - 1 - d);
    layouts[i] = (rp_attr){
        RP_ATTR_TENSOR, {RP_I64, rp_dims_filled(arena, 1, (int64_t)rank)}, .literal = {order.at}};
    list->items[i] = &layouts[i];
  }
  return list;
}

// A packed value of a custom call is known by a layout that leaves out its last dimension.
static const rp_attrs *with_layouts(rp_arena *arena, const rp_node *node) {
  rp_attrs *attrs = rp_arena_copy(arena, node->attrs, 1, sizeof *attrs);
  rp_custom_call *call = &attrs->custom_call;
  if (!call->operand_layouts) call->operand_layouts = row_major_layouts(arena, node->operands);
  if (!call->result_layouts) call->result_layouts = row_major_layouts(arena, node->results);
  call->is_laid_out = true;
  return attrs;
}

// For calls, control flow, and ops that combine any number of tensors.
static rp_values copy_variadic(rp_builder *b, const rp_node *node) {
  passing how = node->op == RP_OP_CUSTOM_CALL ? PACKED : SPLIT;
  bool compares = node->op == RP_OP_SORT || node->op == RP_OP_ARGSORT_BY;
  rp_region **regions = RP_NEW_ARRAY(b->arena, rp_region *, node->region_count);
  for (size_t r = 0; r < node->region_count; r++)
    regions[r] = copy_region(b, node->regions[r], compares ? SPLIT_IN_PAIRS : SPLIT);
  type_list types = passed_types(b->arena, node->results, how);
  rp_node_spec spec = {node->op,          passed(b, node->operands, how),
                       node->attrs,       types.at,
                       types.count,       regions,
                       node->region_count};
  if (how == PACKED) spec.attrs = with_layouts(b->arena, node);
  return received(b, rp_build_node(b, &spec), node->results, how);
}

static bool keeps_second(const rp_region *combiner) {
  return combiner->parameters.count == 2 && combiner->results.at[0] == combiner->parameters.at[1];
}

// Whether each part of the one result depends on that part of the operands alone.
static bool is_separable(const rp_node *node) {
  rp_op op = node->op;
  if (op == RP_OP_REDUCE || op == RP_OP_REDUCE_WINDOW || op == RP_OP_SCATTER || op == RP_OP_SCAN)
    return rp_combiner_op(node->regions[0]) == RP_OP_ADD || keeps_second(node->regions[0]);
  return rp_op_is(op, RP_REINDEXES) || op == RP_OP_ADD || op == RP_OP_SUBTRACT ||
         op == RP_OP_NEGATE || op == RP_OP_SELECT;
}

// A separable op, on real operands.
static rp_value *copy_real(rp_builder *b, const rp_node *node, rp_values operands,
                           const rp_attrs *attrs, rp_type type) {
  rp_type scalar = rp_scalar_type(type.element);
  rp_region *combiner = NULL;
  if (node->region_count && keeps_second(node->regions[0])) {
    rp_values parameters = rp_open_region(b, (rp_type[]){scalar, scalar}, 2)->parameters;
    combiner = rp_close_region(b, rp_values_part(parameters, 1, 1));
  } else if (node->region_count) {
    combiner = rp_build_combiner(b, RP_OP_ADD, type.element);
  }
  rp_node_spec spec = {node->op, operands, attrs, &type, 1, &combiner, node->region_count};
  return rp_build_node(b, &spec).at[0];
}

static rp_value *copy_part(rp_builder *b, const rp_node *node, int part) {
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t i = 0; i < operands.count; i++) operands.at[i] = part_of(node->operands.at[i], part);
  return copy_real(b, node, operands, node->attrs, part_type(rp_result_type(node)));
}

// A scatter into zeros would miss the cache in both planes. One with few indices stays in planes,
// where a loop can update only the places concerned.
static bool is_better_packed(const rp_node *scatter) {
  enum { MOST_ELEMENTS_PER_INDEX = 64 };
  int64_t count = rp_type_count(rp_result_type(scatter));
  return has_one_part_throughout(scatter->operands.at[0]) && count >= RP_SHARED_ELEMENTS &&
         rp_type_count(scatter->operands.at[1]->type) >= count / MOST_ELEMENTS_PER_INDEX;
}

// Changing a part of a packed value leaves it packed, so that the rest need not move. Null for
// other ops. Other views need no such rule, as those of the two parts join again.
static rp_value *copy_packed(rp_builder *b, const rp_node *node) {
  rp_arena *arena = b->arena;
  rp_op op = node->op;
  bool keeps_packing = op == RP_OP_DYNAMIC_UPDATE_SLICE || op == RP_OP_SCATTER ||
                       op == RP_OP_RESHAPE || op == RP_OP_SLICE || op == RP_OP_CONCATENATE;
  if (!keeps_packing || !is_complex(node->operands.at[0])) return NULL;
  bool starts_packed = op == RP_OP_SCATTER && is_better_packed(node);
  for (size_t i = 0; i < (op == RP_OP_CONCATENATE ? node->operands.count : 1); i++)
    if (!starts_packed && !packed_source(node->operands.at[i])) return NULL;

  rp_values operands = passed(b, node->operands, PACKED);
  rp_attrs attrs = *node->attrs;
  if (op == RP_OP_SCATTER) {
    attrs.indexing.window_dims = rp_dims_join(arena, attrs.indexing.window_dims,
                                              RP_DIMS((int64_t)rp_rank(node->operands.at[2])));
  } else if (op == RP_OP_SLICE) {
    attrs.slice.starts = rp_dims_join(arena, attrs.slice.starts, RP_DIMS(0));
    attrs.slice.limits = rp_dims_join(arena, attrs.slice.limits, RP_DIMS(2));
    attrs.slice.strides = rp_dims_join(arena, attrs.slice.strides, RP_DIMS(1));
  } else if (op == RP_OP_DYNAMIC_UPDATE_SLICE) {
    rp_type index = operands.count > 2 ? operands.at[2]->type : rp_scalar_type(RP_I32);
    operands = rp_values_join(arena, operands, RP_VALUES(rp_build_integer(b, index, 0)));
  }
  rp_type type = rp_result_type(node);
  return unpacked(b, copy_real(b, node, operands, &attrs, packed_type(arena, type)), type);
}

static rp_value *split_constant(rp_builder *b, const rp_node *node) {
  rp_type type = rp_result_type(node), part = part_type(type);
  rp_literal literal = node->attrs->literal;
  if (!literal.is_splat) {
    rp_type whole = packed_type(b->arena, type);
    return unpacked(b, rp_build(b, RP_OP_CONSTANT, (rp_values){0}, node->attrs, whole), type);
  }
  rp_value *re = rp_build_bits(b, part, rp_element_load(part.element, literal.data, 0));
  rp_value *im = rp_build_bits(b, part, rp_element_load(part.element, literal.data, 1));
  return joined(b, (rp_parts){re, im});
}

// Takes a null imaginary part for zero, and drops that part for a real type.
static rp_value *converted(rp_builder *b, rp_parts z, rp_element element) {
  rp_value *re = rp_build_convert(b, z.re, rp_real_element(element));
  if (!rp_is_complex(element)) return re;
  rp_value *im = z.im ? rp_build_convert(b, z.im, re->type.element) : rp_build_bits(b, re->type, 0);
  return joined(b, (rp_parts){re, im});
}

static rp_parts nonzero_parts(rp_value *x) {
  return is_complex(x) ? parts_of(x) : (rp_parts){x, NULL};
}

static rp_value *split_bitcast(rp_builder *b, rp_value *x, rp_type type) {
  rp_type stored = packed_type(b->arena, type);
  x = packed(b, x);
  int64_t from = rp_element_bits(x->type.element), to = rp_element_bits(stored.element);
  int64_t words = rp_min(rp_type_count(x->type), rp_type_count(stored));
  rp_dims pieces = RP_DIMS(words, rp_max(from, to) / rp_min(from, to)), line = {pieces.at, 1};
  x = rp_build_reshape(b, x, from < to ? pieces : line);
  x = rp_build(b, RP_OP_BITCAST_CONVERT, RP_VALUES(x), NULL,
               (rp_type){stored.element, from > to ? pieces : line});
  return unpacked(b, rp_build_reshape(b, x, stored.shape), type);
}

static rp_value *real_product(rp_builder *b, const rp_node *node, rp_value *x, rp_value *y) {
  if (!x || !y) return NULL;
  return rp_build(b, node->op, RP_VALUES(x, y), node->attrs, part_type(rp_result_type(node)));
}

// A dot or a convolution is four real ones, less those with a part that is known to be zero.
static rp_value *split_product(rp_builder *b, const rp_node *node) {
  rp_parts x = nonzero_parts(node->operands.at[0]), y = nonzero_parts(node->operands.at[1]);
  rp_value *re = real_product(b, node, x.re, y.re), *less = real_product(b, node, x.im, y.im);
  rp_value *im = real_product(b, node, x.re, y.im), *more = real_product(b, node, x.im, y.re);
  rp_parts z = {re, im ? im : more};
  if (less) {
    z.re = rp_build_binary(b, RP_OP_SUBTRACT, re, less);
    z.im = rp_build_binary(b, RP_OP_ADD, im, more);
  }
  return converted(b, z, rp_result_type(node).element);
}

// Of a real or a packed `x`, along dimension `d`, whose size becomes `size`.
static rp_value *transform_along(rp_builder *b, rp_value *x, rp_fft_type kind, size_t d,
                                 int64_t size) {
  rp_dims shape = {x->type.shape.at, rp_rank(x) - (kind != RP_FFT_REAL)};
  size_t last = shape.count - 1;
  int64_t columns = rp_dims_product((rp_dims){shape.at + d + 1, last - d});
  if (columns > 1 && columns < RP_FEWEST_FFT_COLUMNS) {
    rp_dims swap = rp_dims_range(b->arena, 0, rp_rank(x));
    swap.at[d] = (int64_t)last;
    swap.at[last] = (int64_t)d;
    x = transform_along(b, rp_build_transpose(b, x, swap), kind, last, size);
    return rp_build_transpose(b, x, swap);
  }
  rp_attrs attrs = {.fft = {kind, RP_DIMS(kind == RP_FFT_REAL ? shape.at[d] : size), (int64_t)d}};
  rp_type type = {x->type.element, rp_dims_join(b->arena, shape, RP_DIMS(2))};
  type.shape.at[d] = size;
  type.shape.count -= kind == RP_FFT_REAL_INVERSE;
  return rp_build(b, RP_OP_FFT_ALONG, RP_VALUES(x), &attrs, type);
}

// The last dimension is the real one: first on the way there, and last on the way back.
static rp_value *split_fft(rp_builder *b, const rp_node *node) {
  rp_type type = rp_result_type(node);
  if (rp_is_empty(node->operands.at[0]) || rp_is_empty(node->results.at[0]))
    return converted(b, (rp_parts){rp_build_bits(b, part_type(type), 0), NULL}, type.element);
  rp_value *x = packed(b, node->operands.at[0]);
  rp_fft_type kind = (rp_fft_type)node->attrs->fft.type;
  bool is_inverse = kind == RP_FFT_INVERSE || kind == RP_FFT_REAL_INVERSE;
  size_t count = node->attrs->fft.lengths.count, last = type.shape.count - 1;
  for (size_t i = 0; i < count; i++) {
    size_t d = last - (is_inverse ? count - 1 - i : i);
    rp_fft_type inner = is_inverse ? RP_FFT_INVERSE : RP_FFT_FORWARD;
    x = transform_along(b, x, d == last ? kind : inner, d, type.shape.at[d]);
  }
  return unpacked(b, x, type);
}

static rp_value *split_function(rp_builder *b, const rp_node *node) {
  rp_values in = node->operands;
  rp_parts result = {NULL, NULL};
  if (rp_op_is(node->op, RP_ELEMENTWISE))
    result = rp_build_complex_op(b, node->op, parts_of(in.at[0]), parts_of(in.at[in.count - 1]));
  if (!result.re) rp_fail_at(b->arena, node, RP_UNIMPLEMENTED, "complex numbers are not supported");
  return result.im ? joined(b, result) : result.re;
}

static rp_value *split_single(rp_builder *b, const rp_node *node) {
  rp_value *const *in = node->operands.at;
  rp_type type = rp_result_type(node);
  switch (node->op) {
  case RP_OP_COMPLEX: return joined(b, (rp_parts){in[0], in[1]});
  case RP_OP_REAL: return part_of(in[0], 0);
  case RP_OP_IMAG: return part_of(in[0], 1);
  case RP_OP_CONSTANT: return split_constant(b, node);
  case RP_OP_IOTA:
    return converted(b, (rp_parts){rp_build_iota(b, part_type(type), node->attrs->dimension), NULL},
                     type.element);
  case RP_OP_CONVERT: return converted(b, nonzero_parts(in[0]), type.element);
  case RP_OP_BITCAST_CONVERT: return split_bitcast(b, in[0], type);
  case RP_OP_COMPARE:
    return rp_build_complex_compare(b, (rp_direction)node->attrs->compare.direction,
                                    parts_of(in[0]), parts_of(in[1]));
  case RP_OP_CONVOLUTION:
  case RP_OP_DOT_GENERAL: return split_product(b, node);
  case RP_OP_FFT: return split_fft(b, node);
  default: return split_function(b, node);
  }
}

static bool copy_split(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!has_complex(node->operands) && !has_complex(node->results)) return false;
  if (is_separable(node)) {
    results[0] = copy_packed(b, node);
    if (results[0]) return true;
    rp_value *re = copy_part(b, node, 0);
    results[0] = joined(b, (rp_parts){re, copy_part(b, node, 1)});
  } else if (rp_ops[node->op].operands == RP_ANY || node->region_count) {
    rp_replace_with(copy_variadic(b, node), results);
  } else {
    results[0] = split_single(b, node);
  }
  return true;
}

static void note_complex(const rp_node *node, void *found) {
  *(bool *)found |= has_complex(node->results);
}

static bool uses_complex(const rp_module *module) {
  bool found = false;
  for (size_t i = 0; i < module->functions.count; i++)
    found |= has_complex(module->functions.at[i]->body->parameters);
  if (!found) rp_visit_module(module, note_complex, &found);
  return found;
}

// It takes one operand and no more, but the ops that it expands to take any number.
static bool expand_select_and_scatter(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_SELECT_AND_SCATTER || !has_complex(node->operands)) return false;
  results[0] = rp_expand_select_and_scatter(b, node);
  return results[0] != NULL;
}

void rp_remove_complex(rp_module *module) {
  if (!uses_complex(module)) return;
  rp_builder b = {.module = module, .arena = module->arena, .rule = expand_select_and_scatter};
  if (rp_module_has(module, RP_OP_SELECT_AND_SCATTER)) rp_rewrite_module(&b);
  b.rule = rp_expand_special;
  b.copy_rule = copy_split;
  b.merges_equals = true;
  for (size_t i = 0; i < module->functions.count; i++) {
    rp_function *function = module->functions.at[i];
    b.location = function->location;
    function->body = copy_region(&b, function->body, function == module->main ? PACKED : SPLIT);
    if (function != module->main) function->parameter_attrs = function->result_attrs = NULL;
  }
  rp_remove_dead_code(module);
}
