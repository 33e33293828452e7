#include "plan/tile/tails.h"

#include "ir/analysis.h"
#include "ir/build.h"

enum { DEEPEST = 64 };

// Its exponential is zero, even after a large score is subtracted.
static const double very_negative = -1e4;

typedef struct {
  const rp_value *value;
  int64_t dim;
  rp_tail tail;
} known_tail;

static bool is_same_tail(const void *item, const void *key) {
  const known_tail *a = item, *b = key;
  return a->value == b->value && a->dim == b->dim;
}

int64_t rp_viewed_dim(const rp_node *view, int64_t dim) {
  rp_view map = view->attrs->view;
  int64_t source = map.source_dims.at[dim];
  if (source < 0 || map.steps.at[dim] != 1 ||
      view->operands.at[0]->type.shape.at[source] != view->results.at[0]->type.shape.at[dim])
    return -1;
  return source;
}

size_t rp_discarded_operand(const rp_tails *self, const rp_node *node, int64_t dim) {
  if (node->op != RP_OP_SELECT) return 0;
  const rp_value *test = node->operands.at[0];
  if (test != self->mask && rp_made_by(test, RP_OP_VIEW)) {
    dim = rp_viewed_dim(test->node, dim);
    test = test->node->operands.at[0];
  }
  if (test != self->mask || dim != self->dim) return 0;
  return self->discarding ? 2 : 1;
}

rp_value *rp_build_is_zero(rp_builder *b, rp_value *x) {
  rp_value *largest = rp_build_largest(b, x);
  return rp_build_compare(b, RP_EQ, largest, rp_build_bits(b, largest->type, 0));
}

rp_value *rp_build_largest(rp_builder *b, rp_value *x) {
  rp_value *zero = rp_build_bits(b, rp_scalar_type(x->type.element), 0);
  return rp_build_reduce(b, RP_OP_MAXIMUM, rp_build_unary(b, RP_OP_ABS, x), zero,
                         rp_dims_range(b->arena, 0, rp_rank(x)));
}

static rp_dims tail_shape(rp_arena *arena, const rp_value *value, int64_t dim) {
  rp_dims shape = rp_dims_copy(arena, value->type.shape);
  shape.at[dim] = 1;
  return shape;
}

static rp_tail_guess guess_of_constant(const rp_value *value) {
  uint64_t bits;
  if (!rp_is_float(value->type.element) || !rp_splat_bits(value, &bits)) return RP_TAIL_ANY;
  double number = rp_float_from_bits(value->type.element, bits);
  return number == 0 ? RP_TAIL_ZERO : number <= very_negative ? RP_TAIL_VERY_NEGATIVE : RP_TAIL_ANY;
}

static rp_tail find_tail(rp_tails *self, rp_value *value, int64_t dim, int depth);

static rp_tail tail_of_view(rp_tails *self, rp_value *value, int64_t dim, int depth) {
  const rp_node *view = value->node;
  rp_tail tail = {RP_TAIL_UNIFORM, guess_of_constant(value), false, view->operands.at[0]};
  if (view->attrs->view.source_dims.at[dim] >= 0) {
    int64_t source = rp_viewed_dim(view, dim);
    tail = source < 0 ? (rp_tail){0} : find_tail(self, view->operands.at[0], source, depth);
  }
  if (tail.kind)
    tail.value = rp_build_view(self->b, tail.value, view->attrs->view,
                               tail_shape(self->b->arena, value, dim));
  return tail;
}

// Twice the sum of the largest terms, which leaves room for rounding.
static rp_tail tail_of_product(rp_tails *self, const rp_value *value, int64_t dim) {
  rp_builder *b = self->b;
  const rp_node *dot = value->node;
  if (dot->operands.count > 2 || !rp_is_float(value->type.element)) return (rp_tail){0};
  rp_dims contracted =
      rp_dims_pick(b->arena, dot->operands.at[0]->type.shape, dot->attrs->dot.lhs_contracting);
  rp_value *bound = rp_build_number(b, rp_scalar_type(value->type.element),
                                    2.0 * (double)rp_dims_product(contracted));
  for (size_t k = 0; k < 2; k++)
    bound = rp_build_binary(
        b, RP_OP_MULTIPLY, bound,
        rp_build_convert(b, rp_build_largest(b, dot->operands.at[k]), value->type.element));
  return (rp_tail){RP_TAIL_BOUNDED, .value = rp_build_broadcast(b, bound, (rp_dims){0},
                                                                tail_shape(b->arena, value, dim))};
}

static rp_tail_guess guess_of_result(rp_op op, const rp_tail *in) {
  bool has_zero_factor = in[0].guess == RP_TAIL_ZERO || in[1].guess == RP_TAIL_ZERO;
  switch (op) {
  case RP_OP_CONVERT:
  case RP_OP_DIVIDE: return in[0].guess;
  case RP_OP_NEGATE: return in[0].guess == RP_TAIL_ZERO ? RP_TAIL_ZERO : RP_TAIL_ANY;
  case RP_OP_EXP:
  case RP_OP_EXP2:
  case RP_OP_LOGISTIC: return in[0].guess == RP_TAIL_VERY_NEGATIVE ? RP_TAIL_ZERO : RP_TAIL_ANY;
  case RP_OP_MULTIPLY: return has_zero_factor ? RP_TAIL_ZERO : RP_TAIL_ANY;
  case RP_OP_FMA: return has_zero_factor ? in[2].guess : RP_TAIL_ANY;
  case RP_OP_ADD:
  case RP_OP_SUBTRACT:
    return in[0].guess == RP_TAIL_VERY_NEGATIVE || in[1].guess == RP_TAIL_ZERO ? in[0].guess
                                                                               : RP_TAIL_ANY;
  default: return RP_TAIL_ANY;
  }
}

// The op that takes bounds on the operands' magnitudes to one on the result's, or RP_OP_NONE.
// Rounding keeps the order of magnitudes, so it keeps the bound.
static rp_op bounding_op(const rp_node *node, const rp_tail *in) {
  for (size_t k = 0; k < node->operands.count; k++)
    if (!rp_is_float(node->operands.at[k]->type.element)) return RP_OP_NONE;
  switch (node->op) {
  case RP_OP_ADD:
  case RP_OP_SUBTRACT: return RP_OP_ADD;
  case RP_OP_NEGATE: return RP_OP_ABS;
  case RP_OP_DIVIDE: return in[1].kind == RP_TAIL_UNIFORM ? RP_OP_DIVIDE : RP_OP_NONE;
  case RP_OP_CONVERT: return rp_is_float(node->results.at[0]->type.element) ? node->op : RP_OP_NONE;
  case RP_OP_FMA:
  case RP_OP_MULTIPLY: return node->op;
  default: return RP_OP_NONE;
  }
}

static rp_tail tail_of_elements(rp_tails *self, const rp_value *value, int64_t dim, int depth) {
  rp_builder *b = self->b;
  const rp_node *node = value->node;
  size_t discarded = rp_discarded_operand(self, node, dim);
  if (discarded) {
    rp_tail kept = find_tail(self, node->operands.at[3 - discarded], dim, depth);
    kept.is_masked = true;
    return kept;
  }
  rp_tail in[3] = {{0}}, tail = {RP_TAIL_UNIFORM};
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  for (size_t k = 0; k < operands.count; k++) {
    in[k] = find_tail(self, node->operands.at[k], dim, depth);
    if (!in[k].kind) return in[k];
    if (in[k].kind == RP_TAIL_BOUNDED) tail.kind = RP_TAIL_BOUNDED;
    tail.is_masked |= in[k].is_masked;
    operands.at[k] = in[k].value;
  }
  rp_op op = tail.kind == RP_TAIL_UNIFORM ? node->op : bounding_op(node, in);
  if (op == RP_OP_NONE) return (rp_tail){0};
  for (size_t k = 0; tail.kind == RP_TAIL_BOUNDED && k < operands.count; k++)
    operands.at[k] = rp_build_unary(b, RP_OP_ABS, operands.at[k]);
  tail.guess = guess_of_result(node->op, in);
  tail.value = rp_build(b, op, operands, node->attrs,
                        (rp_type){value->type.element, tail_shape(b->arena, value, dim)});
  return tail;
}

static rp_tail find_tail(rp_tails *self, rp_value *value, int64_t dim, int depth) {
  const rp_node *node = value->node;
  if (!node || depth > DEEPEST) return (rp_tail){0};
  uint64_t hash = rp_hash_mix(value->id, (uint64_t)dim);
  known_tail wanted = {value, dim},
             *known = rp_table_find(&self->known, hash, is_same_tail, &wanted);
  if (known) return known->tail;
  if (value == self->zeroed && dim + 1 == (int64_t)rp_rank(value)) {
    rp_type type = {value->type.element, tail_shape(self->b->arena, value, dim)};
    return (rp_tail){RP_TAIL_UNIFORM, RP_TAIL_ZERO, true, rp_build_bits(self->b, type, 0)};
  }
  if (node->op == RP_OP_VIEW) wanted.tail = tail_of_view(self, value, dim, depth + 1);
  else if (node->op == RP_OP_DOT_GENERAL) wanted.tail = tail_of_product(self, value, dim);
  else if (rp_op_is(node->op, RP_ELEMENTWISE))
    wanted.tail = tail_of_elements(self, value, dim, depth + 1);
  rp_table_add(self->b->arena, &self->known, hash,
               rp_arena_copy(self->b->arena, &wanted, 1, sizeof wanted));
  return wanted.tail;
}

rp_tail rp_tail_of(rp_tails *self, rp_value *value, int64_t dim) {
  return find_tail(self, value, dim, 0);
}
