// Builds kernels, and finds the loop variables that keep their indices simple.
#include "kernel/kernel.h"

#include "ir/reduction.h"
#include "kernel/bands.h"

enum { SPLITTING_ROUNDS = 6 };

static rp_kernel *new_kernel(const rp_kernel_context *context) {
  rp_kernel *kernel = RP_NEW(context->plan->arena, rp_kernel);
  kernel->body = rp_body_new(context);
  return kernel;
}

void rp_add_store(rp_kernel *kernel, rp_stores *stores, const rp_value *value,
                  const rp_point *point, const rp_expr *expr) {
  const rp_slot *slot = rp_placement_of(kernel->body->context->plan, value)->slot;
  if (!slot) return;
  rp_store store = {{.slot = slot}, rp_stored_position(kernel->body, value, point), expr};
  RP_PUSH(kernel->body->graph.arena, *stores, store);
}

static void add_store_roots(rp_arena *arena, const rp_stores *stores, rp_exprs *roots) {
  for (size_t i = 0; i < stores->count; i++) {
    RP_PUSH(arena, *roots, stores->at[i].value);
    for (size_t k = 0; k < stores->at[i].index.count; k++)
      RP_PUSH(arena, *roots, stores->at[i].index.terms[k].atom);
  }
}

rp_exprs rp_kernel_exprs(const rp_kernel *kernel) {
  rp_arena *arena = kernel->body->graph.arena;
  rp_exprs roots = {0};
  add_store_roots(arena, &kernel->stores, &roots);
  add_store_roots(arena, &kernel->final_stores, &roots);
  for (size_t i = 0; i < kernel->accumulators.count; i++) {
    RP_PUSH(arena, roots, kernel->accumulators.at[i].initial);
    RP_PUSH(arena, roots, kernel->accumulators.at[i].next);
  }
  if (kernel->prefix_length) RP_PUSH(arena, roots, kernel->prefix_length);
  if (kernel->matmul.product) {
    RP_PUSH(arena, roots, kernel->matmul.left);
    RP_PUSH(arena, roots, kernel->matmul.right);
    RP_PUSH(arena, roots, kernel->matmul.product);
    if (kernel->matmul.initial) RP_PUSH(arena, roots, kernel->matmul.initial);
    for (size_t side = 0; side < 2; side++)
      rp_add_band_roots(kernel, &kernel->matmul.bands[side], &roots);
  }
  return rp_reachable(&kernel->body->graph, roots);
}

static const rp_point *point_of_variables(rp_kernel *kernel, size_t rank) {
  rp_graph *graph = &kernel->body->graph;
  if (kernel->variables.count > RP_MAX_VARIABLES - 2)
    rp_fail(graph->arena, RP_RESOURCE_EXHAUSTED, "an op has more than 2^%d points to compute",
            RP_MAX_VARIABLES - 2);
  rp_index *at = RP_NEW_ARRAY(graph->arena, rp_index, rank);
  for (size_t v = 0; v < kernel->variables.count; v++) {
    rp_variable variable = kernel->variables.at[v];
    at[variable.dimension] = rp_index_add(graph, rp_index_variable(graph, (int)v, variable.size),
                                          at[variable.dimension], variable.size);
  }
  return rp_point_of(kernel->body, at, rank);
}

// Whether lanes take the same elements if a dimension is cut into runs of `inner`.
static bool keeps_lanes(const rp_kernel *kernel, int64_t inner) {
  return kernel->is_order_free || inner % RP_REDUCTION_LANES == 0;
}

// For each variable, the size of an inner part to split off, or zero. Null if there is none.
static int64_t *find_splits(const rp_kernel *kernel, rp_exprs exprs) {
  int64_t *splits = NULL;
  for (size_t i = 0; i < exprs.count; i++) {
    const rp_expr *quotient = exprs.at[i];
    for (size_t k = 0; quotient->kind == RP_EXPR_QUOTIENT && k < quotient->index.count; k++) {
      rp_term term = quotient->index.terms[k];
      if (term.atom->kind != RP_EXPR_VARIABLE || quotient->number % term.scale) continue;
      rp_variable variable = kernel->variables.at[term.atom->number];
      int64_t inner = quotient->number / (term.scale < 0 ? -term.scale : term.scale);
      if (inner >= variable.size || variable.has_prefix || variable.size % inner ||
          (variable.role == RP_ROLE_LANES && !keeps_lanes(kernel, inner)))
        continue;
      if (!splits)
        splits = RP_NEW_ARRAY(kernel->body->graph.arena, int64_t, kernel->variables.count);
      splits[term.atom->number] = inner;
    }
  }
  return splits;
}

static bool steps_evenly(rp_index index, int outer, int inner, int64_t inner_size) {
  return rp_index_scale(index, outer) ==
         rp_wrapping_sum(0, rp_index_scale(index, inner), inner_size);
}

static bool can_merge(const rp_kernel *kernel, rp_exprs exprs, int outer, int inner) {
  rp_variable a = kernel->variables.at[outer], b = kernel->variables.at[inner];
  bool feeds_lanes =
      a.role == RP_ROLE_REDUCED && b.role == RP_ROLE_LANES && keeps_lanes(kernel, b.size);
  if ((a.role != b.role && !feeds_lanes) || a.has_prefix || b.has_prefix) return false;
  for (size_t i = 0; i < exprs.count; i++)
    if (!steps_evenly(exprs.at[i]->index, outer, inner, b.size)) return false;
  for (size_t i = 0; i < kernel->stores.count; i++)
    if (!steps_evenly(kernel->stores.at[i].index, outer, inner, b.size)) return false;
  for (size_t i = 0; i < kernel->final_stores.count; i++)
    if (!steps_evenly(kernel->final_stores.at[i].index, outer, inner, b.size)) return false;
  return true;
}

// The inner variable runs on past its size while the outer stays zero, so no index changes.
static void merge_variables(rp_kernel *kernel, rp_exprs exprs) {
  for (size_t v = 0; v < kernel->variables.count; v++)
    kernel->variables.at[v].own_size = kernel->variables.at[v].size;
  for (int inner = (int)kernel->variables.count - 1, outer = inner - 1; outer >= 0; outer--) {
    if (can_merge(kernel, exprs, outer, inner)) {
      kernel->variables.at[inner].size *= kernel->variables.at[outer].size;
      kernel->variables.at[outer].size = 1;
    } else {
      inner = outer;
    }
  }
}

rp_kernel *rp_build_kernel(const rp_kernel_context *context, rp_description description,
                           const rp_variable_role *roles) {
  rp_dims shape = description.shape;
  rp_arena *arena = context->plan->arena;
  rp_kernel *kernel = new_kernel(context);
  for (size_t d = 0; d < shape.count; d++)
    if (shape.at[d] > 1)
      RP_PUSH(arena, kernel->variables,
              (rp_variable){roles ? roles[d] : RP_ROLE_FREE, shape.at[d], d,
                            .has_prefix =
                                description.prefix_length && d == description.prefix_dimension});

  for (int round = 0;; round++) {
    const rp_point *point = point_of_variables(kernel, shape.count);
    description.describe(kernel, point, description.data);
    const rp_value *length = description.prefix_length;
    if (length)
      kernel->prefix_length = rp_element_at(
          kernel->body, length,
          rp_point_of(kernel->body, &point->at[description.lengths_dimension], rp_rank(length)));
    rp_exprs exprs = rp_kernel_exprs(kernel);
    const int64_t *splits = round < SPLITTING_ROUNDS ? find_splits(kernel, exprs) : NULL;
    if (!splits) {
      merge_variables(kernel, exprs);
      return kernel;
    }
    rp_kernel *finer = new_kernel(context);
    for (size_t v = 0; v < kernel->variables.count; v++) {
      rp_variable inner = kernel->variables.at[v], outer = inner;
      if (splits[v]) {
        outer.size /= inner.size = splits[v];
        if (outer.role == RP_ROLE_LANES) outer.role = RP_ROLE_REDUCED;
        RP_PUSH(arena, finer->variables, outer);
      }
      RP_PUSH(arena, finer->variables, inner);
    }
    kernel = finer;
  }
}

// The stores were added a point at a time. Puts those to one value side by side.
static void group_stores(rp_kernel *kernel, size_t points) {
  size_t count = kernel->stores.count, each = count / points;
  const rp_store *old =
      rp_arena_copy(kernel->body->graph.arena, kernel->stores.at, count, sizeof *old);
  for (size_t i = 0; i < count; i++) kernel->stores.at[i % each * points + i / each] = old[i];
}

rp_kernel *rp_unroll_variable(const rp_kernel *looped, size_t unrolled,
                              rp_description description) {
  size_t rank = description.shape.count;
  rp_kernel *kernel = new_kernel(looped->body->context);
  rp_graph *graph = &kernel->body->graph;
  for (size_t v = 0; v < looped->variables.count; v++) {
    rp_variable variable = looped->variables.at[v];
    variable.size = variable.own_size;
    if (v != unrolled) RP_PUSH(graph->arena, kernel->variables, variable);
  }
  rp_variable gone = looped->variables.at[unrolled];
  const rp_point *outer = point_of_variables(kernel, rank);
  for (int64_t i = 0; i < gone.size; i++) {
    rp_index *at = rp_arena_copy(graph->arena, outer->at, rank, sizeof *at);
    at[gone.dimension] = rp_index_add(graph, rp_index_constant(i), at[gone.dimension], gone.size);
    description.describe(kernel, rp_point_of(kernel->body, at, rank), description.data);
  }
  group_stores(kernel, (size_t)gone.size);
  merge_variables(kernel, rp_kernel_exprs(kernel));
  return kernel;
}

rp_kernel *rp_build_unrolled_kernel(const rp_kernel_context *context, rp_description description) {
  rp_dims shape = description.shape;
  rp_kernel *kernel = new_kernel(context);
  for (int64_t i = 0; i < rp_dims_product(shape); i++)
    description.describe(kernel, rp_point_at(kernel->body, shape, i), description.data);
  return kernel;
}
