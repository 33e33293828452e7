// Rewrites the ops that tensor IR lacks in terms of those that it has.
#include <inttypes.h>
#include <math.h>

#include "ir/build.h"
#include "ir/verify.h"
#include "read/import/importer.h"

static void expect_operands(rp_importer *im, rp_values operands, size_t count) {
  RP_IMPORT_REQUIRE(im, operands.count == count, "the number of operands is %zu, but must be %zu",
                    operands.count, count);
}

static rp_type declared_result(rp_importer *im) {
  size_t count;
  const rp_type *types = rp_import_types(im, im->op->results, im->op->result_count, &count);
  RP_IMPORT_REQUIRE(im, count == 1, "it must have one result");
  return *types;
}

rp_value *rp_import_build(rp_importer *im, rp_op op, rp_values operands, const rp_attrs *attrs,
                          rp_type type) {
  rp_value *value = rp_build(&im->builder, op, operands, attrs, type);
  rp_infer_shapes(im->arena, value->node);
  return value;
}

static rp_dims known_operand(rp_importer *im, rp_values operands, size_t index) {
  const rp_dims *known = rp_known_integers(im, operands.at[index]);
  if (!known)
    rp_import_fail(im, RP_UNIMPLEMENTED,
                   "operand %zu decides a shape, so it must be known at compile time", index);
  return *known;
}

// The result's shape: the declared one if it is static, and else what an operand holds.
static rp_dims result_shape(rp_importer *im, rp_values operands, size_t index) {
  if (!im->op->results->type->is_dynamic && !rp_known_integers(im, operands.at[index]))
    return declared_result(im).shape;
  return known_operand(im, operands, index);
}

// Whether `limits` is `starts` plus known sizes.
static const rp_dims *known_difference(rp_importer *im, const rp_value *limits,
                                       const rp_value *starts) {
  const rp_node *sum = rp_made_by(limits, RP_OP_ADD);
  for (size_t i = 0; sum && sum->operands.count == 2 && i < 2; i++)
    if (sum->operands.at[i] == starts) return rp_known_integers(im, sum->operands.at[1 - i]);
  return NULL;
}

// A real_dynamic_slice of known size, from a place that is not known.
static rp_value *import_moving_slice(rp_importer *im, rp_values operands, rp_type type) {
  rp_value *x = operands.at[0], *starts = operands.at[1];
  size_t rank = rp_rank(x);
  const rp_dims *sizes = im->op->results->type->is_dynamic
                             ? known_difference(im, operands.at[2], starts)
                             : &type.shape;
  if (!sizes || !rp_dims_equal(known_operand(im, operands, 3), rp_dims_filled(im->arena, rank, 1)))
    rp_import_fail(im, RP_UNIMPLEMENTED,
                   "with start indices that vary, the sizes must be known and the strides 1");
  RP_IMPORT_REQUIRE(im, rp_dims_equal(starts->type.shape, RP_DIMS((int64_t)rank)),
                    "it needs %zu start indices", rank);
  rp_values parts = rp_values_new(im->arena, 1 + rank);
  parts.at[0] = x;
  for (int64_t d = 0; d < (int64_t)rank; d++) {
    rp_attrs slice = {.slice = {RP_DIMS(d), RP_DIMS(d + 1), RP_DIMS(1)}};
    rp_type scalar = rp_scalar_type(starts->type.element);
    parts.at[1 + d] = rp_import_build(
        im, RP_OP_RESHAPE,
        RP_VALUES(rp_import_build(im, RP_OP_SLICE, RP_VALUES(starts), &slice, scalar)), NULL,
        scalar);
  }
  return rp_import_build(im, RP_OP_DYNAMIC_SLICE, parts, &(rp_attrs){.slice_sizes = *sizes}, type);
}

static rp_value *import_dynamic(rp_importer *im, rp_values operands) {
  rp_op op = im->op->kind->op;
  size_t kept = (size_t)rp_ops[op].operands;
  expect_operands(im, operands, kept + (op == RP_OP_PAD || op == RP_OP_SLICE ? 3 : 1));
  rp_type type = declared_result(im);
  rp_attrs *attrs = rp_import_attrs(im, op, operands);
  switch (op) {
  case RP_OP_CONVOLUTION: attrs->convolution.window.padding = known_operand(im, operands, 2); break;
  case RP_OP_GATHER: attrs->indexing.slice_sizes = known_operand(im, operands, 2); break;
  case RP_OP_PAD:
    attrs->pad.low = known_operand(im, operands, 2);
    attrs->pad.high = known_operand(im, operands, 3);
    attrs->pad.interior = known_operand(im, operands, 4);
    break;
  case RP_OP_SLICE:
    if (!rp_known_integers(im, operands.at[1])) return import_moving_slice(im, operands, type);
    attrs->slice.starts = known_operand(im, operands, 1);
    attrs->slice.limits = known_operand(im, operands, 2);
    attrs->slice.strides = known_operand(im, operands, 3);
    break;
  default: type.shape = result_shape(im, operands, kept);
  }
  return rp_import_build(im, op, rp_values_part(operands, 0, kept), attrs, type);
}

// With one zero and one NaN, which is positive, the total order is the weak one.
static rp_value *canonical_float(rp_builder *b, rp_value *x) {
  if (rp_is_narrow_float(x->type.element)) x = rp_build_convert(b, x, RP_F32);
  rp_value *zero = rp_build_number(b, x->type, 0), *nan = rp_build_number(b, x->type, NAN);
  return rp_build_select(b, rp_build_compare(b, RP_NE, x, x), nan,
                         rp_build_select(b, rp_build_compare(b, RP_EQ, x, zero), zero, x));
}

rp_values rp_import_compared(rp_importer *im, rp_values operands, rp_attrs *attrs) {
  if (attrs->compare.order != RP_ORDER_WEAK) return operands;
  expect_operands(im, operands, 2);
  RP_IMPORT_REQUIRE(im, rp_type_equal(operands.at[0]->type, operands.at[1]->type),
                    "its operands must have one type");
  attrs->compare.order = RP_ORDER_TOTAL;
  rp_values canonical = rp_values_new(im->arena, 2);
  for (size_t i = 0; i < 2; i++) canonical.at[i] = canonical_float(&im->builder, operands.at[i]);
  return canonical;
}

// As in NumPy, unless `broadcast_dimensions` places the operand of lower rank.
static rp_value *import_broadcasting(rp_importer *im, rp_values operands) {
  rp_op op = im->op->kind->op;
  expect_operands(im, operands, (size_t)rp_ops[op].operands);
  size_t rank = 0;
  for (size_t i = 0; i < operands.count; i++)
    if (rp_rank(operands.at[i]) > rank) rank = rp_rank(operands.at[i]);
  rp_dims given = rp_import_dims(im, "broadcast_dimensions"),
          shape = rp_dims_filled(im->arena, rank, 1);
  rp_dims *places = RP_NEW_ARRAY(im->arena, rp_dims, operands.count);
  for (size_t i = 0; i < operands.count; i++) {
    rp_dims own = operands.at[i]->type.shape;
    places[i] = own.count < rank && own.count == given.count
                    ? given
                    : rp_dims_range(im->arena, (int64_t)(rank - own.count), own.count);
    for (size_t d = 0; d < own.count; d++)
      if ((uint64_t)places[i].at[d] < rank && own.at[d] != 1) shape.at[places[i].at[d]] = own.at[d];
  }
  rp_values full = rp_values_new(im->arena, operands.count);
  for (size_t i = 0; i < operands.count; i++)
    full.at[i] = rp_import_build(im, RP_OP_BROADCAST_IN_DIM, rp_values_part(operands, i, 1),
                                 &(rp_attrs){.dimensions = places[i]},
                                 (rp_type){operands.at[i]->type.element, shape});
  rp_attrs *attrs = rp_import_attrs(im, op, full);
  if (op == RP_OP_COMPARE) full = rp_import_compared(im, full, attrs);
  return rp_import_build(im, op, full, attrs, declared_result(im));
}

static int64_t dimension_size(rp_importer *im, rp_values operands, size_t count) {
  expect_operands(im, operands, count);
  int64_t dimension = rp_import_integer(im, "dimension");
  RP_IMPORT_REQUIRE(im, (uint64_t)dimension < rp_rank(operands.at[0]),
                    "the operand has no dimension %" PRId64, dimension);
  return operands.at[0]->type.shape.at[dimension];
}

static rp_value *import_get_size(rp_importer *im, rp_values operands) {
  int64_t size = dimension_size(im, operands, 1);
  RP_IMPORT_REQUIRE(im, size <= INT32_MAX, "the size %" PRId64 " does not fit in i32", size);
  return rp_build_integer(&im->builder, rp_scalar_type(RP_I32), size);
}

static rp_value *import_set_size(rp_importer *im, rp_values operands) {
  dimension_size(im, operands, 2);
  rp_dims size = known_operand(im, operands, 1);
  RP_IMPORT_REQUIRE(im, size.count == 1, "the size must be a scalar");
  rp_type type = operands.at[0]->type;
  rp_attrs attrs = {.slice = {rp_dims_new(im->arena, type.shape.count),
                              rp_dims_copy(im->arena, type.shape),
                              rp_dims_filled(im->arena, type.shape.count, 1)}};
  attrs.slice.limits.at[rp_import_integer(im, "dimension")] = size.at[0];
  return rp_import_build(im, RP_OP_SLICE, rp_values_part(operands, 0, 1), &attrs, type);
}

static rp_value *import_constant_like(rp_importer *im, rp_values operands) {
  const rp_attr *value = rp_source_attr(im->op, "value");
  RP_IMPORT_REQUIRE(im, value && value->kind == RP_ATTR_SCALAR, "its value must be a real number");
  return rp_build_bits(&im->builder, (rp_type){value->type.element, operands.at[0]->type.shape},
                       value->bits);
}

static rp_value *import_conjugate(rp_importer *im, rp_values x) {
  rp_type type = x.at[0]->type, part = {rp_real_element(type.element), type.shape};
  if (!rp_is_complex(type.element)) return x.at[0];
  rp_value *real = rp_import_build(im, RP_OP_REAL, x, NULL, part),
           *imaginary = rp_import_build(im, RP_OP_IMAG, x, NULL, part);
  return rp_import_build(im, RP_OP_COMPLEX,
                         RP_VALUES(real, rp_build_unary(&im->builder, RP_OP_NEGATE, imaginary)),
                         NULL, type);
}

static rp_value *import_is_infinite(rp_importer *im, rp_value *x) {
  rp_builder *b = &im->builder;
  RP_IMPORT_REQUIRE(im, rp_is_float(x->type.element), "it takes only floats");
  if (rp_elements[x->type.element].specials != RP_SPECIALS_IEEE)
    return rp_build_bits(b, (rp_type){RP_I1, x->type.shape}, 0);
  const char *name = im->op->kind->name;
  if (!strcmp(name, "chlo.is_inf")) x = rp_build_unary(b, RP_OP_ABS, x);
  return rp_build_compare(
      b, RP_EQ, x,
      rp_build_number(b, x->type, strcmp(name, "chlo.is_neg_inf") ? INFINITY : -INFINITY));
}

static rp_value *import_replica_sum(rp_importer *im, rp_values operands) {
  rp_type type = operands.at[0]->type;
  rp_region *sum = rp_build_combiner(&im->builder, RP_OP_ADD, type.element);
  rp_attrs *attrs = rp_import_attrs(im, RP_OP_ALL_REDUCE, operands);
  return rp_build_node(&im->builder,
                       &(rp_node_spec){RP_OP_ALL_REDUCE, operands, attrs, &type, 1, &sum, 1})
      .at[0];
}

static rp_values import_tuple_element(rp_importer *im, rp_values leaves) {
  RP_IMPORT_REQUIRE(im, im->op->operand_count == 1 && im->op->operands[0]->type->is_tuple,
                    "it takes one tuple");
  const rp_source_type *tuple = im->op->operands[0]->type;
  int64_t index = rp_import_integer(im, "index");
  RP_IMPORT_REQUIRE(im, (uint64_t)index < tuple->item_count, "the tuple has no element %" PRId64,
                    index);
  size_t first = 0;
  for (int64_t i = 0; i < index; i++) first += tuple->items[i]->leaf_count;
  return rp_values_part(leaves, first, tuple->items[index]->leaf_count);
}

static rp_value *import_single(rp_importer *im, rp_values operands) {
  switch (im->op->kind->form) {
  case RP_FORM_DYNAMIC: return import_dynamic(im, operands);
  case RP_FORM_BROADCASTING: return import_broadcasting(im, operands);
  case RP_FORM_GET_SIZE: return import_get_size(im, operands);
  case RP_FORM_SET_SIZE: return import_set_size(im, operands);
  case RP_FORM_EINSUM:
    expect_operands(im, operands, (size_t)rp_ops[im->op->kind->op].operands);
    return rp_import_einsum(im, operands, declared_result(im));
  case RP_FORM_INDEX_SELECT:
    expect_operands(im, operands, 2);
    return rp_import_index_select(im, operands.at[0], operands.at[1], declared_result(im));
  case RP_FORM_HIGH_PRODUCT:
    expect_operands(im, operands, 2);
    return rp_import_high_product(im, operands.at[0], operands.at[1]);
  case RP_FORM_RAGGED_DOT:
    expect_operands(im, operands, 3);
    return rp_import_ragged_dot(im, operands, declared_result(im));
  default: expect_operands(im, operands, 1);
  }
  switch (im->op->kind->form) {
  case RP_FORM_CONSTANT_LIKE: return import_constant_like(im, operands);
  case RP_FORM_REPLICA_SUM: return import_replica_sum(im, operands);
  case RP_FORM_CONJUGATE: return import_conjugate(im, operands);
  default: return import_is_infinite(im, operands.at[0]);
  }
}

rp_values rp_import_rewritten(rp_importer *im, rp_values operands) {
  switch (im->op->kind->form) {
  case RP_FORM_UNSUPPORTED: rp_import_fail(im, RP_UNIMPLEMENTED, "this op is not supported");
  case RP_FORM_MODULE:
  case RP_FORM_FUNCTION:
  case RP_FORM_MESH: rp_import_fail(im, RP_INVALID_ARGUMENT, "it cannot stand inside a function");
  case RP_FORM_BARRIER:
  case RP_FORM_COLLECTIVE:
  case RP_FORM_CONSTRAINT:
  case RP_FORM_HINT: return rp_import_constraint(im, operands);
  case RP_FORM_IDENTITY:
  case RP_FORM_TUPLE: return operands;
  case RP_FORM_TUPLE_ELEMENT: return import_tuple_element(im, operands);
  case RP_FORM_FEED:
    rp_import_fail(im, RP_UNIMPLEMENTED,
                   "the PJRT C API gives a client no way to reach a device's feed; use send or "
                   "recv with is_host_transfer");
  case RP_FORM_MANUAL: return rp_import_manual(im, operands);
  case RP_FORM_INLINE:
    RP_IMPORT_REQUIRE(im, im->op->region_count == 1, "it must have one region");
    // An async_start's region may capture the operands instead.
    if (!im->op->regions->parameter_count) operands.count = 0;
    return rp_import_inline(im, im->op->regions, operands);
  default: break;
  }
  rp_values results = rp_values_new(im->arena, 1);
  results.at[0] = import_single(im, operands);
  return results;
}
