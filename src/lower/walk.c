// Builds walks, and finds the loop variables that keep their indices simple.
#include "lower/walk.h"

#include "plan/reduction.h"

enum { SPLITTING_ROUNDS = 6 };

static rp_walk *new_walk(rp_lowerer *lowerer) {
  rp_walk *walk = RP_NEW(lowerer->arena, rp_walk);
  walk->body = rp_body_new(lowerer);
  return walk;
}

void rp_add_store(rp_walk *walk, rp_stores *stores, const rp_value *value, const rp_point *point,
                  const rp_expr *expr) {
  const rp_slot *slot = rp_placement_of(walk->body->lowerer->plan, value)->slot;
  if (!slot) return;
  rp_store store = {{.slot = slot}, rp_stored_position(walk->body, value, point), expr};
  RP_PUSH(walk->body->graph.arena, *stores, store);
}

static void add_store_roots(rp_arena *arena, const rp_stores *stores, rp_exprs *roots) {
  for (size_t i = 0; i < stores->count; i++) {
    RP_PUSH(arena, *roots, stores->at[i].value);
    for (size_t k = 0; k < stores->at[i].index.count; k++)
      RP_PUSH(arena, *roots, stores->at[i].index.terms[k].atom);
  }
}

rp_exprs rp_walk_exprs(const rp_walk *walk) {
  rp_arena *arena = walk->body->graph.arena;
  rp_exprs roots = {0};
  add_store_roots(arena, &walk->stores, &roots);
  add_store_roots(arena, &walk->final_stores, &roots);
  for (size_t i = 0; i < walk->accumulators.count; i++) {
    RP_PUSH(arena, roots, walk->accumulators.at[i].initial);
    RP_PUSH(arena, roots, walk->accumulators.at[i].next);
  }
  for (size_t i = 0; i < walk->extra_roots.count; i++)
    RP_PUSH(arena, roots, walk->extra_roots.at[i]);
  return rp_reachable(&walk->body->graph, roots);
}

static const rp_point *point_of_variables(rp_walk *walk, size_t rank) {
  rp_graph *graph = &walk->body->graph;
  if (walk->variables.count > RP_MAX_VARIABLES - 2)
    rp_fail(graph->arena, RP_RESOURCE_EXHAUSTED, "an op has more than 2^%d points to compute",
            RP_MAX_VARIABLES - 2);
  rp_index *at = RP_NEW_ARRAY(graph->arena, rp_index, rank);
  for (size_t v = 0; v < walk->variables.count; v++) {
    rp_variable variable = walk->variables.at[v];
    at[variable.dimension] = rp_index_add(graph, rp_index_variable(graph, (int)v, variable.size),
                                          at[variable.dimension], variable.size);
  }
  return rp_point_of(walk->body, at, rank);
}

// Whether lanes take the same elements if a dimension is cut into runs of `inner`.
static bool keeps_lanes(const rp_walk *walk, int64_t inner) {
  return walk->is_order_free || inner % RP_REDUCTION_LANES == 0;
}

// For each variable, the size of an inner part to split off, or zero. Null if there is none.
static int64_t *find_splits(const rp_walk *walk, rp_exprs exprs) {
  int64_t *splits = NULL;
  for (size_t i = 0; i < exprs.count; i++) {
    const rp_expr *quotient = exprs.at[i];
    for (size_t k = 0; quotient->kind == RP_EXPR_QUOTIENT && k < quotient->index.count; k++) {
      rp_term term = quotient->index.terms[k];
      if (term.atom->kind != RP_EXPR_VARIABLE || quotient->number % term.scale) continue;
      rp_variable variable = walk->variables.at[term.atom->number];
      int64_t inner = quotient->number / (term.scale < 0 ? -term.scale : term.scale);
      if (inner >= variable.size || variable.size % inner ||
          (variable.role == RP_ROLE_LANES && !keeps_lanes(walk, inner)))
        continue;
      if (!splits) splits = RP_NEW_ARRAY(walk->body->graph.arena, int64_t, walk->variables.count);
      splits[term.atom->number] = inner;
    }
  }
  return splits;
}

static bool steps_evenly(rp_index index, int outer, int inner, int64_t inner_size) {
  return rp_index_scale(index, outer) ==
         rp_wrapping_sum(0, rp_index_scale(index, inner), inner_size);
}

static bool can_merge(const rp_walk *walk, rp_exprs exprs, int outer, int inner) {
  rp_variable a = walk->variables.at[outer], b = walk->variables.at[inner];
  bool feeds_lanes = a.role == RP_ROLE_FOLD && b.role == RP_ROLE_LANES && keeps_lanes(walk, b.size);
  if (a.role != b.role && !feeds_lanes) return false;
  for (size_t i = 0; i < exprs.count; i++)
    if (!steps_evenly(exprs.at[i]->index, outer, inner, b.size)) return false;
  for (size_t i = 0; i < walk->stores.count; i++)
    if (!steps_evenly(walk->stores.at[i].index, outer, inner, b.size)) return false;
  for (size_t i = 0; i < walk->final_stores.count; i++)
    if (!steps_evenly(walk->final_stores.at[i].index, outer, inner, b.size)) return false;
  return true;
}

// The inner variable runs on past its size while the outer stays zero, so no index changes.
static void merge_variables(rp_walk *walk, rp_exprs exprs) {
  for (size_t v = 0; v < walk->variables.count; v++)
    walk->variables.at[v].own_size = walk->variables.at[v].size;
  for (int inner = (int)walk->variables.count - 1, outer = inner - 1; outer >= 0; outer--) {
    if (can_merge(walk, exprs, outer, inner)) {
      walk->variables.at[inner].size *= walk->variables.at[outer].size;
      walk->variables.at[outer].size = 1;
    } else {
      inner = outer;
    }
  }
}

rp_walk *rp_build_walk(rp_lowerer *lowerer, rp_dims shape, const rp_role *roles,
                       rp_describe *describe, const void *context) {
  rp_arena *arena = lowerer->arena;
  rp_walk *walk = new_walk(lowerer);
  for (size_t d = 0; d < shape.count; d++)
    if (shape.at[d] > 1) RP_PUSH(arena, walk->variables, (rp_variable){roles[d], shape.at[d], d});

  for (int round = 0;; round++) {
    describe(walk, point_of_variables(walk, shape.count), context);
    rp_exprs exprs = rp_walk_exprs(walk);
    const int64_t *splits = round < SPLITTING_ROUNDS ? find_splits(walk, exprs) : NULL;
    if (!splits) {
      merge_variables(walk, exprs);
      return walk;
    }
    rp_walk *finer = new_walk(lowerer);
    for (size_t v = 0; v < walk->variables.count; v++) {
      rp_variable inner = walk->variables.at[v], outer = inner;
      if (splits[v]) {
        outer.size /= inner.size = splits[v];
        if (outer.role == RP_ROLE_LANES) outer.role = RP_ROLE_FOLD;
        RP_PUSH(arena, finer->variables, outer);
      }
      RP_PUSH(arena, finer->variables, inner);
    }
    walk = finer;
  }
}

// The stores were added a point at a time. Puts those to one value side by side.
static void group_stores(rp_walk *walk, size_t points) {
  size_t count = walk->stores.count, each = count / points;
  const rp_store *old = rp_arena_copy(walk->body->graph.arena, walk->stores.at, count, sizeof *old);
  for (size_t i = 0; i < count; i++) walk->stores.at[i % each * points + i / each] = old[i];
}

rp_walk *rp_unroll_last_variable(const rp_walk *looped, size_t rank, rp_describe *describe,
                                 const void *context) {
  rp_walk *walk = new_walk(looped->body->lowerer);
  rp_graph *graph = &walk->body->graph;
  for (size_t v = 0; v + 1 < looped->variables.count; v++) {
    rp_variable variable = looped->variables.at[v];
    variable.size = variable.own_size;
    RP_PUSH(graph->arena, walk->variables, variable);
  }
  rp_variable last = looped->variables.at[walk->variables.count];
  const rp_point *outer = point_of_variables(walk, rank);
  for (int64_t i = 0; i < last.size; i++) {
    rp_index *at = rp_arena_copy(graph->arena, outer->at, rank, sizeof *at);
    at[last.dimension] = rp_index_add(graph, rp_index_constant(i), at[last.dimension], last.size);
    describe(walk, rp_point_of(walk->body, at, rank), context);
  }
  group_stores(walk, (size_t)last.size);
  merge_variables(walk, rp_walk_exprs(walk));
  return walk;
}

rp_walk *rp_build_unrolled_walk(rp_lowerer *lowerer, rp_dims shape, rp_describe *describe,
                                const void *context) {
  rp_walk *walk = new_walk(lowerer);
  for (int64_t i = 0; i < rp_dims_product(shape); i++)
    describe(walk, rp_point_at(walk->body, shape, i), context);
  return walk;
}
