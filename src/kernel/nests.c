// The kernels of the plan's loop nests: element-wise roots, reductions and matmuls.
#include "ir/analysis.h"
#include "ir/reduction.h"
#include "kernel/bands.h"
#include "kernel/factors.h"
#include "kernel/steps.h"

typedef struct {
  const rp_nest *nest;
  rp_dims positions; // Of the nest's dimensions among the kernel's.
} ordered_nest;

static void describe_reduction(rp_kernel *kernel, const rp_node *reduce, const rp_point *point) {
  rp_body *body = kernel->body;
  rp_arena *arena = body->graph.arena;
  size_t count = reduce->results.count;
  const rp_expr **running = RP_NEW_ARRAY(arena, const rp_expr *, count);
  for (size_t k = 0; k < count; k++)
    running[k] =
        rp_expr_placeholder(&body->graph, reduce->results.at[k]->type.element, RP_VOLATILE);
  const rp_expr **next = rp_reduce_element(body, reduce, running, point);

  kernel->is_order_free =
      rp_reduces_exactly(reduce) && (kernel->is_order_free || kernel->accumulators.count == 0);
  const rp_point *kept =
      rp_point_pick(body, point, rp_dims_others(arena, point->rank, reduce->attrs->dimensions));
  for (size_t k = 0; k < count; k++) {
    rp_accumulator accumulator = {running[k], rp_initial_element(body, reduce, k, kept), next[k],
                                  rp_combiner_op(reduce->regions[0])};
    RP_PUSH(arena, kernel->accumulators, accumulator);
    rp_add_store(kernel, &kernel->final_stores, reduce->results.at[k], kept, running[k]);
  }
}

// Adds the roots from `first` on.
static void describe_roots(rp_kernel *kernel, const rp_nest *nest, size_t first,
                           const rp_point *point) {
  for (size_t r = first; r < nest->roots.count; r++) {
    const rp_node *root = nest->roots.at[r];
    if (root->op == RP_OP_REDUCE) {
      describe_reduction(kernel, root, point);
      continue;
    }
    const rp_value *result = root->results.at[0];
    const rp_expr *expr = rp_compute_element(kernel->body, result, point);
    rp_define_element(kernel->body, result, point, expr);
    rp_add_store(kernel, &kernel->stores, result, point, expr);
  }
}

static void describe_nest(rp_kernel *kernel, const rp_point *point, const void *data) {
  const ordered_nest *self = data;
  if (self->nest->reduction) point = rp_point_pick(kernel->body, point, self->positions);
  describe_roots(kernel, self->nest, 0, point);
}

static rp_description with_prefix(rp_description description, const rp_nest *nest,
                                  rp_dims positions) {
  const rp_prefix *prefix = nest->prefix;
  if (!prefix) return description;
  description.prefix_length = prefix->length;
  description.prefix_dimension = prefix->kind == RP_PREFIX_OF_TERMS ? nest->shape.count
                                 : positions.at ? (size_t)positions.at[prefix->dimension]
                                                : prefix->dimension;
  description.lengths_dimension =
      positions.at ? (size_t)positions.at[prefix->lengths_dimension] : prefix->lengths_dimension;
  return description;
}

// The nest's dimensions in the order of their loops, which has the reduced ones last.
static rp_dims loop_order(rp_arena *arena, const rp_nest *nest) {
  rp_dims reduced = nest->reduction ? rp_reduction_order(arena, nest->reduction) : (rp_dims){0};
  return rp_dims_join(arena, rp_dims_others(arena, nest->shape.count, reduced), reduced);
}

rp_description rp_describe_nest(rp_arena *arena, const rp_nest *nest) {
  rp_dims order = loop_order(arena, nest);
  ordered_nest *data = RP_NEW(arena, ordered_nest);
  *data = (ordered_nest){nest, rp_dims_new(arena, order.count)};
  for (size_t i = 0; i < order.count; i++) data->positions.at[order.at[i]] = (int64_t)i;
  rp_description description = {rp_dims_pick(arena, nest->shape, order), describe_nest, data};
  return with_prefix(description, nest, data->positions);
}

rp_kernel *rp_build_nest_kernel(const rp_kernel_context *context, const rp_nest *nest,
                                size_t row_rank) {
  rp_arena *arena = context->plan->arena;
  rp_dims order = loop_order(arena, nest);
  size_t kept = order.count - (nest->reduction ? nest->reduction->attrs->dimensions.count : 0);
  int64_t lanes = nest->reduction ? rp_lane_dimension(nest->reduction) : -1;
  rp_variable_role *roles = RP_NEW_ARRAY(arena, rp_variable_role, order.count);
  for (size_t i = 0; i < order.count; i++) {
    if (i < kept) roles[i] = i < row_rank ? RP_ROLE_GIVEN : RP_ROLE_FREE;
    else roles[i] = order.at[i] == lanes ? RP_ROLE_LANES : RP_ROLE_REDUCED;
  }
  return rp_build_kernel(context, rp_describe_nest(arena, nest), roles);
}

// Spreads the coordinates from `first` on over an operand's `dimensions`.
static void place(rp_index *at, rp_dims dimensions, const rp_point *point, size_t first) {
  for (size_t i = 0; i < dimensions.count; i++) at[dimensions.at[i]] = point->at[first + i];
}

static const rp_point *operand_point(rp_body *body, const rp_node *node, size_t side,
                                     const rp_point *point) {
  rp_arena *arena = body->graph.arena;
  const rp_dot *dot = &node->attrs->dot;
  const rp_value *operand = node->operands.at[side];
  rp_dims batch = side ? dot->rhs_batch : dot->lhs_batch;
  rp_dims contracted = side ? dot->rhs_contracting : dot->lhs_contracting;
  rp_dims others = rp_dims_others(arena, rp_rank(operand), rp_dims_join(arena, batch, contracted));
  size_t result_rank = point->rank - contracted.count;
  rp_index *at = RP_NEW_ARRAY(arena, rp_index, rp_rank(operand));
  place(at, batch, point, 0);
  place(at, others, point, side ? result_rank - others.count : batch.count);
  place(at, contracted, point, result_rank);
  return rp_point_of(body, at, rp_rank(operand));
}

static const rp_expr *operand_element(rp_kernel *kernel, const rp_node *node, size_t side,
                                      const rp_point *point) {
  rp_band *band = &kernel->matmul.bands[side];
  point = operand_point(kernel->body, node, side, point);
  return band->value ? rp_band_element(kernel->body, band, node->operands.at[side], point)
                     : rp_element_at(kernel->body, node->operands.at[side], point);
}

// How many terms of the last contracted dimension a point of a matmul takes.
static int terms_per_point(const rp_node *node) {
  rp_element terms = node->operands.at[0]->type.element, sum = node->results.at[0]->type.element;
  return (int)(rp_element_bytes(sum) / rp_element_bytes(terms));
}

// Of the `count` terms that a point takes, number `i`.
static const rp_point *term_point(rp_body *body, const rp_point *point, int i, int count) {
  rp_index *at = rp_coordinates(body, point), *last = &at[point->rank - 1];
  *last = rp_index_add(&body->graph, rp_index_constant(i), *last, count);
  return rp_point_of(body, at, point->rank);
}

// Whether one test chooses between each term and one other value.
static bool are_padded_alike(const rp_expr *const *terms, int count) {
  for (int i = 0; i < count; i++)
    if (!rp_is_op(terms[i], RP_OP_SELECT) || terms[i]->operands[0] != terms[0]->operands[0] ||
        terms[i]->operands[2] != terms[0]->operands[2])
      return false;
  return true;
}

static const rp_expr *word_of(rp_graph *graph, const rp_expr *const *terms, int count) {
  return terms[0]->element == RP_BF16 ? rp_expr_bfloat_pair(graph, terms)
                                      : rp_expr_word(graph, terms, count);
}

static const rp_expr *factor_at(rp_kernel *kernel, const rp_node *node, size_t side,
                                const rp_point *point) {
  enum { MOST_TERMS = 4 };
  rp_body *body = kernel->body;
  int count = terms_per_point(node);
  if (count == 1) return operand_element(kernel, node, side, point);
  rp_graph *graph = &body->graph;
  rp_dims contracted = node->attrs->dot.lhs_contracting;
  int64_t size = node->operands.at[0]->type.shape.at[contracted.at[contracted.count - 1]];
  const rp_expr *terms[MOST_TERMS] = {0};
  for (int i = 0; i < count; i++) {
    const rp_point *own = term_point(body, point, i, count);
    const rp_expr *term = operand_element(kernel, node, side, own);
    terms[i] = rp_expr_select(graph, rp_expr_in_range(graph, own->at[own->rank - 1], size), term,
                              rp_expr_constant(graph, term->element, 0));
  }
  const rp_expr *select = terms[0], *paddings[MOST_TERMS];
  bool is_padded = are_padded_alike(terms, count);
  for (int i = 0; is_padded && i < count; i++) {
    paddings[i] = select->operands[2];
    terms[i] = terms[i]->operands[1];
  }
  if (!side && terms[0]->element != RP_BF16)
    kernel->matmul.is_left_in_memory = rp_are_adjacent_loads(graph, terms, count);
  const rp_expr *word = word_of(graph, terms, count);
  return is_padded
             ? rp_expr_select(graph, select->operands[0], word, word_of(graph, paddings, count))
             : word;
}

static void describe_matmul(rp_kernel *kernel, const rp_point *point, const void *data) {
  const rp_nest *nest = data;
  rp_body *body = kernel->body;
  const rp_value *result = nest->matmul->results.at[0];
  kernel->matmul.point = point;
  const rp_point *first = term_point(body, point, 0, terms_per_point(nest->matmul));
  for (size_t side = 0; side < 2; side++)
    kernel->matmul.bands[side] = rp_find_band(kernel, nest->matmul->operands.at[side],
                                              operand_point(body, nest->matmul, side, first));
  kernel->matmul.left = factor_at(kernel, nest->matmul, 0, point);
  kernel->matmul.right = factor_at(kernel, nest->matmul, 1, point);
  kernel->matmul.left_terms = nest->matmul->operands.at[0]->type.element;
  kernel->matmul.right_terms = nest->matmul->operands.at[1]->type.element;
  point = rp_point_of(body, point->at, rp_rank(result));
  if (nest->matmul->operands.count > 2)
    kernel->matmul.initial = rp_element_at(body, nest->matmul->operands.at[2], point);
  uint64_t depends = 0;
  for (size_t d = 0; d < point->rank; d++) depends |= rp_index_depends(point->at[d]);
  const rp_expr *product = rp_expr_placeholder(&body->graph, result->type.element, depends);
  kernel->matmul.product = product;
  rp_define_element(body, result, point, product);
  rp_add_store(kernel, &kernel->stores, result, point, product);
  describe_roots(kernel, nest, 1, point);
}

rp_kernel *rp_build_matmul_kernel(const rp_kernel_context *context, const rp_nest *nest) {
  rp_arena *arena = context->plan->arena;
  const rp_dot *dot = &nest->matmul->attrs->dot;
  rp_dims left = nest->matmul->operands.at[0]->type.shape;
  rp_dims depths = rp_dims_pick(arena, left, dot->lhs_contracting);
  int64_t *last = &depths.at[depths.count - 1];
  int terms = terms_per_point(nest->matmul);
  *last = rp_ceil_div(*last, terms);
  // A dimension of size 1 gets no variable, and a matmul needs one to sum over.
  if (terms > 1 && rp_dims_product(depths) == 1) *last = 2;
  rp_dims shape = rp_dims_join(arena, nest->shape, depths);
  rp_variable_role *roles = RP_NEW_ARRAY(arena, rp_variable_role, shape.count);
  for (size_t d = 0; d < shape.count; d++) {
    if (d < dot->lhs_batch.count) roles[d] = RP_ROLE_GIVEN;
    else if (d < left.count - dot->lhs_contracting.count) roles[d] = RP_ROLE_ROW;
    else roles[d] = d < nest->shape.count ? RP_ROLE_COLUMN : RP_ROLE_REDUCED;
  }
  return rp_build_kernel(
      context, with_prefix((rp_description){shape, describe_matmul, nest}, nest, (rp_dims){0}),
      roles);
}

void rp_resize_band(rp_kernel *kernel, const rp_nest *nest, size_t side, rp_dims shape) {
  rp_lay_out_band(&kernel->matmul.bands[side], shape);
  *(side ? &kernel->matmul.right : &kernel->matmul.left) =
      factor_at(kernel, nest->matmul, side, kernel->matmul.point);
}
