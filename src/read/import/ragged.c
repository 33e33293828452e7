// chlo.ragged_dot, as the composite of that name. `opt` knows the composite. Its decomposition, in
// which every row meets every group, defines it for the evaluator and the partitioner.
#include "ir/build.h"
#include "read/import/importer.h"

// In the order of the composite's attribute.
static const char *const list_names[] = {"lhs_batching_dimensions",    "rhs_batching_dimensions",
                                         "lhs_contracting_dimensions", "rhs_contracting_dimensions",
                                         "lhs_ragged_dimensions",      "rhs_group_dimensions"};

typedef struct {
  rp_importer *im;
  rp_dot dot;
  int64_t ragged, length; // A dimension of the left operand, and its size.
  rp_dims group;          // The right operand's, unless the ragged one is contracted.
  rp_type type;
  rp_value *starts, *ends; // Of the groups, which are along their last dimension.
} ragged_dot;

static rp_value *broadcast(rp_importer *im, rp_value *x, rp_dims dimensions, rp_dims shape) {
  return rp_import_build(im, RP_OP_BROADCAST_IN_DIM, RP_VALUES(x),
                         &(rp_attrs){.dimensions = dimensions}, (rp_type){x->type.element, shape});
}

static rp_value *multiply(const ragged_dot *p, rp_value *left, rp_value *right, rp_dot dot) {
  return rp_import_build(p->im, RP_OP_DOT_GENERAL, RP_VALUES(left, right), &(rp_attrs){.dot = dot},
                         p->type);
}

static rp_value *or_zero(rp_builder *b, rp_value *mask, rp_value *x) {
  return rp_build_select(b, mask, x, rp_build_bits(b, x->type, 0));
}

static rp_value *sum_along(rp_builder *b, rp_value *x, int64_t dimension) {
  rp_value *zero = rp_build_bits(b, rp_scalar_type(x->type.element), 0);
  return rp_build_reduce(b, RP_OP_ADD, x, zero, RP_DIMS(dimension));
}

// A negative size counts as zero.
static void find_bounds(ragged_dot *p, rp_value *sizes) {
  rp_builder *b = &p->im->builder;
  sizes = rp_build_convert(b, sizes, RP_I64);
  sizes = rp_build_binary(b, RP_OP_MAXIMUM, sizes, rp_build_integer(b, sizes->type, 0));
  sizes = rp_build_binary(b, RP_OP_MINIMUM, sizes, rp_build_integer(b, sizes->type, p->length));
  int64_t last = (int64_t)rp_rank(sizes) - 1;
  rp_dims pairs = rp_dims_join(b->arena, sizes->type.shape, RP_DIMS(sizes->type.shape.at[last]));
  rp_value *terms = broadcast(p->im, sizes, rp_dims_range(b->arena, 0, rp_rank(sizes)), pairs);
  rp_value *is_earlier = rp_build_compare(b, RP_LT, rp_build_iota(b, terms->type, last),
                                          rp_build_iota(b, terms->type, last + 1));
  p->starts = sum_along(b, or_zero(b, is_earlier, terms), last);
  p->ends = rp_build_binary(b, RP_OP_ADD, p->starts, sizes);
}

// `x`, with zeros where the position along `ragged` is outside the group along `group`. The sizes
// vary along `prefix`, or else along none.
static rp_value *within_groups(const ragged_dot *p, rp_value *x, rp_dims prefix, int64_t ragged,
                               int64_t group) {
  rp_builder *b = &p->im->builder;
  rp_dims shape = x->type.shape;
  if (rp_rank(p->starts) == 1) prefix.count = 0;
  rp_dims places = rp_dims_join(b->arena, prefix, RP_DIMS(group));
  rp_dims wanted = rp_dims_pick(b->arena, shape, places);
  RP_IMPORT_REQUIRE(p->im, rp_dims_equal(p->starts->type.shape, wanted),
                    "the groups' sizes must have the shape %s", rp_dims_text(b->arena, wanted));
  rp_value *position = rp_build_iota(b, (rp_type){RP_I64, shape}, ragged);
  rp_value *has_begun =
      rp_build_compare(b, RP_GE, position, broadcast(p->im, p->starts, places, shape));
  rp_value *goes_on =
      rp_build_compare(b, RP_LT, position, broadcast(p->im, p->ends, places, shape));
  return or_zero(b, rp_build_binary(b, RP_OP_AND, has_begun, goes_on), x);
}

static int64_t free_position(rp_arena *arena, const rp_value *x, rp_dims batch, rp_dims contracting,
                             int64_t dimension) {
  return rp_dims_find(rp_dims_others(arena, rp_rank(x), rp_dims_join(arena, batch, contracting)),
                      dimension);
}

// Each row takes the product with its own group.
static rp_value *with_ragged_rows(const ragged_dot *p, rp_value *left, rp_value *right) {
  rp_arena *arena = p->im->arena;
  rp_dot dot = p->dot;
  rp_value *all = multiply(p, left, right, dot);
  int64_t row = (int64_t)dot.lhs_batch.count +
                free_position(arena, left, dot.lhs_batch, dot.lhs_contracting, p->ragged);
  int64_t column = p->group.count == 1 ? free_position(arena, right, dot.rhs_batch,
                                                       dot.rhs_contracting, p->group.at[0])
                                       : -1;
  RP_IMPORT_REQUIRE(p->im, column >= 0, "it needs one free dimension in rhs_group_dimensions");
  int64_t group = (int64_t)(rp_rank(left) - dot.lhs_contracting.count) + column;
  all = within_groups(p, all, rp_dims_range(arena, 0, (size_t)row), row, group);
  return sum_along(&p->im->builder, all, group);
}

// Gives an operand a last dimension for the groups, and adds that to the front of its `batch`.
static rp_value *by_group(const ragged_dot *p, rp_value *x, rp_dims *batch, rp_dims contracting) {
  rp_arena *arena = p->im->arena;
  int64_t groups = p->starts->type.shape.at[rp_rank(p->starts) - 1], last = (int64_t)rp_rank(x);
  x = broadcast(p->im, x, rp_dims_range(arena, 0, rp_rank(x)),
                rp_dims_join(arena, x->type.shape, RP_DIMS(groups)));
  contracting.count = (size_t)rp_dims_find(p->dot.lhs_contracting, p->ragged);
  x = within_groups(p, x, rp_dims_join(arena, *batch, contracting),
                    contracting.at[contracting.count], last);
  *batch = rp_dims_join(arena, RP_DIMS(last), *batch);
  return x;
}

// Each group has its own result.
static rp_value *with_ragged_sums(const ragged_dot *p, rp_value *left, rp_value *right) {
  RP_IMPORT_REQUIRE(p->im, !p->group.count, "rhs_group_dimensions must be empty");
  rp_dot dot = p->dot;
  multiply(p, left, right, dot); // Only to check the dimensions.
  left = by_group(p, left, &dot.lhs_batch, dot.lhs_contracting);
  right = by_group(p, right, &dot.rhs_batch, dot.rhs_contracting);
  return multiply(p, left, right, dot);
}

static rp_function *decompose(ragged_dot *p, rp_values operands) {
  rp_importer *im = p->im;
  rp_builder *b = &im->builder, outer = *b;
  *b = (rp_builder){outer.module, im->arena, .location = outer.location};
  rp_value **in = rp_open_region(b, rp_types_of(im->arena, operands), 3)->parameters.at;
  find_bounds(p, in[2]);
  rp_value *result = rp_dims_has(p->dot.lhs_contracting, p->ragged)
                         ? with_ragged_sums(p, in[0], in[1])
                         : with_ragged_rows(p, in[0], in[1]);
  rp_function *function = RP_NEW(im->arena, rp_function);
  const char *name = rp_format(im->arena, "chlo.ragged_dot.%zu", b->module->functions.count);
  *function = (rp_function){rp_bytes_of(name), rp_close_region(b, RP_VALUES(result)),
                            .location = outer.location};
  RP_PUSH(im->arena, b->module->functions, function);
  *b = outer;
  return function;
}

static const rp_attr *composite_attributes(rp_arena *arena, const rp_dims *lists) {
  size_t count = RP_COUNT_OF(list_names);
  rp_attr *numbers = rp_new_attr(arena, (rp_attr){RP_ATTR_LIST, .count = count});
  numbers->items = RP_NEW_ARRAY(arena, const rp_attr *, count);
  for (size_t i = 0; i < count; i++) numbers->items[i] = rp_dims_attr(arena, lists[i]);
  rp_attr *all = rp_new_attr(arena, (rp_attr){RP_ATTR_DICT, .count = 1});
  all->names = RP_NEW(arena, rp_bytes);
  all->items = RP_NEW(arena, const rp_attr *);
  *all->names = rp_bytes_of("ragged_dot_dimension_numbers");
  *all->items = numbers;
  return all;
}

rp_value *rp_import_ragged_dot(rp_importer *im, rp_values operands, rp_type type) {
  rp_dims lists[RP_COUNT_OF(list_names)];
  for (size_t i = 0; i < RP_COUNT_OF(lists); i++) lists[i] = rp_import_dims(im, list_names[i]);
  rp_value *left = operands.at[0], *sizes = operands.at[2];
  RP_IMPORT_REQUIRE(im, lists[4].count == 1 && (uint64_t)lists[4].at[0] < rp_rank(left),
                    "lhs_ragged_dimensions must be one dimension of the first operand");
  RP_IMPORT_REQUIRE(im, rp_is_integer(sizes->type.element) && rp_rank(sizes),
                    "the groups' sizes must be integers, and not a scalar");
  ragged_dot p = {im,
                  {lists[0], lists[1], lists[2], lists[3]},
                  lists[4].at[0],
                  left->type.shape.at[lists[4].at[0]],
                  lists[5],
                  type};
  // Groups of batches change nothing.
  if (rp_dims_has(p.dot.lhs_batch, p.ragged)) return multiply(&p, left, operands.at[1], p.dot);

  rp_function *callee = decompose(&p, operands);
  rp_attrs attrs = {
      .call = {callee, rp_bytes_of("chlo.ragged_dot"), composite_attributes(im->arena, lists)}};
  return rp_build(&im->builder, RP_OP_COMPOSITE, operands, &attrs,
                  callee->body->results.at[0]->type);
}
