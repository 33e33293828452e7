// Lowers the plan's loop nests, alone or row by row.
#include "ir/analysis.h"
#include "lower/counted.h"
#include "lower/interleave.h"
#include "lower/steps.h"
#include "lower/tuning.h"
#include "plan/reduction.h"

typedef struct {
  const rp_nest *nest;
  rp_dims
      positions; // Of each of the nest's dimensions among the walk's. Null if they are the same.
} nest_walk;

static void describe_reduction(rp_walk *walk, const rp_node *reduce, const rp_point *point) {
  rp_body *body = walk->body;
  rp_arena *arena = body->graph.arena;
  size_t count = reduce->results.count;
  const rp_expr **running = RP_NEW_ARRAY(arena, const rp_expr *, count);
  for (size_t k = 0; k < count; k++)
    running[k] = rp_expr_hole(&body->graph, reduce->results.at[k]->type.element, RP_VOLATILE);
  const rp_expr **next = rp_reduce_element(body, reduce, running, point);

  walk->is_order_free =
      rp_reduces_exactly(reduce) && (walk->is_order_free || walk->accumulators.count == 0);
  const rp_point *kept =
      rp_point_pick(body, point, rp_dims_others(arena, point->rank, reduce->attrs->dimensions));
  for (size_t k = 0; k < count; k++) {
    rp_accumulator accumulator = {running[k],
                                  rp_scalar_element(body, reduce->operands.at[count + k]), next[k],
                                  rp_combiner_op(reduce->regions[0])};
    RP_PUSH(arena, walk->accumulators, accumulator);
    rp_add_store(walk, &walk->final_stores, reduce->results.at[k], kept, running[k]);
  }
}

void rp_describe_roots(rp_walk *walk, const rp_nest *nest, size_t first, const rp_point *point) {
  for (size_t r = first; r < nest->roots.count; r++) {
    const rp_node *root = nest->roots.at[r];
    if (root->op == RP_OP_REDUCE) {
      describe_reduction(walk, root, point);
      continue;
    }
    const rp_value *result = root->results.at[0];
    const rp_expr *expr = rp_compute_element(walk->body, result, point);
    rp_define_element(walk->body, result, point, expr);
    rp_add_store(walk, &walk->stores, result, point, expr);
  }
}

static void describe_nest(rp_walk *walk, const rp_point *point, const void *context) {
  const nest_walk *self = context;
  if (self->positions.at) point = rp_point_pick(walk->body, point, self->positions);
  rp_describe_roots(walk, self->nest, 0, point);
}

// Kept dimensions come first, then the reduced ones in their order.
rp_walk *rp_build_nest(rp_lowerer *self, const rp_nest *nest, size_t row_rank) {
  rp_arena *arena = self->arena;
  size_t rank = nest->shape.count;
  rp_dims reduced = nest->reduction ? rp_reduction_order(arena, nest->reduction) : (rp_dims){0};
  rp_dims order = rp_dims_join(arena, rp_dims_others(arena, rank, reduced), reduced);
  int64_t lanes = nest->reduction ? rp_lane_dimension(nest->reduction) : -1;

  nest_walk context = {nest, rp_dims_new(arena, rank)};
  rp_role *roles = RP_NEW_ARRAY(arena, rp_role, rank);
  for (size_t i = 0; i < rank; i++) {
    context.positions.at[order.at[i]] = (int64_t)i;
    if (i < rank - reduced.count) roles[i] = i < row_rank ? RP_ROLE_GIVEN : RP_ROLE_FREE;
    else roles[i] = order.at[i] == lanes ? RP_ROLE_LANES : RP_ROLE_FOLD;
  }
  return rp_build_walk(self, rp_dims_pick(arena, nest->shape, order), roles, describe_nest,
                       &context);
}

rp_reads rp_first_vector_in_registers(const rp_lowerer *self, const rp_reads *reads) {
  for (size_t i = 0; i < reads->count; i++) {
    const rp_value *value = reads->at[i].value;
    if (rp_placement_of(self->plan, value)->home == RP_HOME_REGISTERS &&
        rp_type_count(value->type) > 1)
      return (rp_reads){reads->at + i, 1, 1};
  }
  return (rp_reads){0};
}

// A loop could reach values in registers only through memory.
static bool is_best_unrolled(const rp_lowerer *self, rp_dims shape, const rp_reads *reads) {
  return rp_dims_product(shape) <= RP_UNROLLED_POINTS &&
         rp_first_vector_in_registers(self, reads).count;
}

// A last variable that is too short for vectors may do better unrolled, with its stores woven.
static rp_walk *cheapest_walk(rp_lowerer *self, rp_walk *looped, size_t rank, rp_describe *describe,
                              const void *context) {
  if (self->runner || looped->variables.count < 2) return looped;
  rp_variable last = looped->variables.at[looped->variables.count - 1];
  if (last.size > RP_MAX_INTERLEAVED_STORES || last.size != last.own_size) return looped;
  rp_choose_vectors(looped, self->target, (rp_vector_demand){0});
  if (looped->cost_ns < RP_SHORTEST_WOVEN_NS || looped->exprs.count > RP_MAX_WOVEN_EXPRS)
    return looped;
  rp_walk *unrolled = rp_unroll_last_variable(looped, rank, describe, context);
  rp_choose_vectors(unrolled, self->target, (rp_vector_demand){0});
  return unrolled->cost_ns < looped->cost_ns - looped->cost_ns / 4 ? unrolled : looped;
}

void rp_run_map(rp_lowerer *self, const rp_node *node, rp_dims shape, const rp_reads *reads,
                rp_describe *describe, const void *context) {
  rp_role *roles = RP_NEW_ARRAY(self->arena, rp_role, shape.count);
  for (size_t d = 0; d < shape.count; d++) roles[d] = RP_ROLE_FREE;
  rp_run_walk(self, node,
              is_best_unrolled(self, shape, reads)
                  ? rp_build_unrolled_walk(self, shape, describe, context)
                  : cheapest_walk(self, rp_build_walk(self, shape, roles, describe, context),
                                  shape.count, describe, context));
}

typedef struct {
  rp_walk **walks;
  size_t count;
  int64_t rows;
} row_kernel;

static void emit_rows(rp_frame *frame, rp_ref begin, rp_ref end, void *context) {
  const row_kernel *kernel = context;
  rp_counted loop = rp_counted_begin(frame->f, begin, end, 1, NULL, 0);
  for (size_t n = 0; n < kernel->count; n++) {
    const rp_walk *walk = kernel->walks[n];
    rp_emitter *emitter = rp_emitter_new(frame, &walk->body->graph);
    rp_ref row = loop.position;
    int64_t range = kernel->rows;
    for (int v = (int)walk->variables.count; v-- > 0;)
      if (walk->variables.at[v].role == RP_ROLE_GIVEN)
        rp_bind(emitter, v, rp_take_digit(frame->f, &row, &range, walk->variables.at[v].size), 0);
    rp_emit_walk(emitter, walk, NULL);
  }
  rp_counted_end(&loop, NULL, 0);
}

static void lower_rows(rp_lowerer *self, const rp_step *step) {
  row_kernel kernel = {RP_NEW_ARRAY(self->arena, rp_walk *, step->nests.count), step->nests.count,
                       rp_dims_product((rp_dims){step->nests.at[0]->shape.at, step->row_rank})};
  int64_t cost_ns = 0;
  for (size_t n = 0; n < kernel.count; n++) {
    kernel.walks[n] = rp_build_nest(self, step->nests.at[n], step->row_rank);
    rp_choose_vectors(kernel.walks[n], self->target, (rp_vector_demand){0});
    cost_ns = rp_saturating_add(cost_ns, kernel.walks[n]->cost_ns);
  }
  self->out.local_bytes = rp_max(self->out.local_bytes, step->local_bytes);
  rp_run_tasks(self, step->node, kernel.rows, cost_ns, emit_rows, &kernel);
}

void rp_lower_kernel(rp_lowerer *self, const rp_step *step) {
  const rp_nest *nest = step->nests.at[0];
  if (step->nests.count > 1) lower_rows(self, step);
  else if (nest->matmul) rp_lower_matmul(self, nest);
  else if (nest->reduction) rp_run_walk(self, step->node, rp_build_nest(self, nest, 0));
  else rp_run_map(self, step->node, nest->shape, &nest->reads, describe_nest, &(nest_walk){nest});
}
