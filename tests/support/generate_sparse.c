// Loops whose steps change little of a large tensor, in forms that seem to touch all of it.
#include "support/generator.h"

static rp_value *start_in(generator *g, int64_t most) {
  rp_type type = rp_scalar_type(RP_I32);
  // Most are close together, so that patches overlap.
  return indices_like(g, type, percent(g, 70) ? rp_min(most, 3) : most);
}

static rp_value *terms_like(generator *g, rp_type type) {
  if (is_inexact(type.element) && percent(g, 20)) return rp_build_number(g->b, type, -0.0);
  return tamed(g, value_like(g, type), 30, false);
}

static rp_value *scattered(generator *g, rp_value *x) {
  int64_t count = between(g, 2, 4);
  rp_value *indices = indices_like(g, (rp_type){RP_I32, RP_DIMS(count)}, 2);
  rp_value *updates = terms_like(g, (rp_type){x->type.element, RP_DIMS(count, between(g, 1, 2))});
  rp_type scalar = rp_scalar_type(x->type.element);
  rp_value **in = rp_open_region(g->b, (rp_type[]){scalar, scalar}, 2)->parameters.at;
  rp_value *combined = percent(g, 70) ? rp_build_binary(g->b, RP_OP_ADD, in[0], in[1]) : in[1];
  rp_region *region = rp_close_region(g->b, RP_VALUES(combined));
  rp_attrs attrs = {.indexing = {.window_dims = RP_DIMS(1),
                                 .collapsed_dims = RP_DIMS(0),
                                 .index_map = RP_DIMS(0),
                                 .index_vector_dim = 1}};
  rp_node_spec spec = {
      RP_OP_SCATTER, RP_VALUES(x, indices, updates), &attrs, &x->type, 1, &region, 1};
  return rp_build_node(g->b, &spec).at[0];
}

static rp_value *patched(generator *g, rp_value *x) {
  if (percent(g, 30)) return scattered(g, x);
  rp_dims shape = x->type.shape, sizes = RP_DIMS(between(g, 1, 2), between(g, 1, 2));
  if (percent(g, 10)) {
    rp_value *turned = rp_build_reshape(g->b, x, RP_DIMS(shape.at[1], shape.at[0]));
    return rp_build_reshape(g->b, patched(g, turned), shape);
  }
  rp_values starts =
      RP_VALUES(start_in(g, shape.at[0] - sizes.at[0]), start_in(g, shape.at[1] - sizes.at[1]));
  rp_value *update = terms_like(g, (rp_type){x->type.element, sizes});
  if (percent(g, 40)) {
    rp_values from = percent(g, 80) ? starts : RP_VALUES(starts.at[1], starts.at[0]);
    update = rp_build_binary(g->b, RP_OP_ADD, rp_build_dynamic_slice(g->b, x, from, sizes), update);
  }
  return rp_build_dynamic_update(g->b, x, update, starts);
}

static rp_value *mask_like(generator *g, rp_type type) {
  return value_like(g, percent(g, 50) ? rp_scalar_type(RP_I1) : (rp_type){RP_I1, type.shape});
}

static rp_value *sparse(generator *g, rp_type type, int depth);

static rp_value *sparse_from_branches(generator *g, rp_type type, int depth) {
  rp_value *choice = indices_like(g, rp_scalar_type(RP_I32), 1);
  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) {
    size_t pool_count = g->pool.count;
    rp_open_region(g->b, NULL, 0);
    regions[r] = rp_close_region(g->b, RP_VALUES(sparse(g, type, depth)));
    g->pool.count = pool_count;
  }
  rp_node_spec spec = {RP_OP_CASE, RP_VALUES(choice), NULL, &type, 1, regions, 2};
  return rp_build_node(g->b, &spec).at[0];
}

// One value nearly everywhere. All are small integers, so a product is exact.
static rp_value *sparse(generator *g, rp_type type, int depth) {
  if (!depth--) {
    if (percent(g, 85)) return rp_build_number(g->b, type, percent(g, 90) ? 0.0 : -0.0);
    return broadcast_to(g, terms_like(g, rp_scalar_type(type.element)), (rp_dims){0}, type.shape);
  }
  if (percent(g, 10)) return sparse_from_branches(g, type, depth);
  if (percent(g, 10)) {
    rp_dims low = RP_DIMS(between(g, 0, 2), between(g, 0, 1));
    rp_dims high = RP_DIMS(type.shape.at[0] - low.at[0] - 2, type.shape.at[1] - low.at[1] - 1);
    rp_value *part = terms_like(g, (rp_type){type.element, RP_DIMS(2, 1)});
    return rp_build_pad(g->b, part, sparse(g, rp_scalar_type(type.element), 0), low, high,
                        RP_DIMS(0, 0));
  }
  rp_value *x = sparse(g, type, depth);
  if (!depth || percent(g, 25)) return patched(g, x);
  if (percent(g, 20)) {
    rp_value *factor = terms_like(g, rp_scalar_type(type.element));
    return rp_build_binary(g->b, RP_OP_MULTIPLY, x,
                           broadcast_to(g, factor, (rp_dims){0}, type.shape));
  }
  rp_value *y = sparse(g, type, (int)between(g, 0, depth));
  if (percent(g, 20)) return rp_build_select(g->b, mask_like(g, type), y, x);
  rp_op op = (rp_op)ONE_OF(g, RP_OP_ADD, RP_OP_ADD, RP_OP_ADD, RP_OP_SUBTRACT, RP_OP_MAXIMUM);
  return percent(g, 50) ? rp_build_binary(g->b, op, x, y) : rp_build_binary(g->b, op, y, x);
}

static rp_value *changed(generator *g, rp_value *x, int depth) {
  if (percent(g, 50)) {
    rp_value *term = sparse(g, x->type, (int)between(g, 1, 3));
    rp_op op = (rp_op)ONE_OF(g, RP_OP_ADD, RP_OP_ADD, RP_OP_ADD, RP_OP_SUBTRACT, RP_OP_MAXIMUM);
    return percent(g, 70) ? rp_build_binary(g->b, op, x, term) : rp_build_binary(g->b, op, term, x);
  }
  if (!depth) return patched(g, x);
  rp_value *sides[] = {x, x};
  for (int64_t left = between(g, 1, 3); left; left--) {
    rp_value **side = &sides[percent(g, 50)];
    *side = percent(g, 70) ? patched(g, *side) : changed(g, *side, depth - 1);
  }
  return rp_build_select(g->b, mask_like(g, x->type), sides[0], sides[1]);
}

static rp_value *sparse_loop(generator *g, rp_value *x, bool may_nest) {
  rp_type types[] = {x->type, rp_scalar_type(RP_I32)};
  rp_value *zero = small_constant(g, types[1], 0), *outer_counter = g->counter;
  rp_value *trips = small_constant(g, types[1], ONE_OF(g, 0, 1, 2, 3, 9, 10));
  size_t pool_count = g->pool.count;
  rp_value **in = rp_open_region(g->b, types, 2)->parameters.at;
  rp_region *regions[2] = {
      rp_close_region(g->b, RP_VALUES(rp_build_compare(g->b, RP_LT, in[1], trips)))};
  in = rp_open_region(g->b, types, 2)->parameters.at;
  g->counter = in[1];
  rp_value *next = in[0];
  for (int64_t left = ONE_OF(g, 1, 1, 2); left; left--)
    next = may_nest && percent(g, 10) ? sparse_loop(g, next, false) : changed(g, next, 2);
  rp_value *count = rp_build_binary(g->b, RP_OP_ADD, in[1], small_constant(g, types[1], 1));
  regions[1] = rp_close_region(g->b, RP_VALUES(next, count));
  g->pool.count = pool_count;
  g->counter = outer_counter;
  rp_node_spec spec = {RP_OP_WHILE, RP_VALUES(x, zero), NULL, types, 2, regions, 2};
  return rp_build_node(g->b, &spec).at[0];
}

rp_value *step_sparse_loop(generator *g, rp_value *x) {
  if (g->depth || g->size_limit < 1500) return NULL;
  rp_type type = {(rp_element)ONE_OF(g, RP_F32, RP_F32, RP_F32, RP_F64, RP_I32),
                  RP_DIMS(between(g, 30, 70), between(g, 2, 21))};
  if (percent(g, 30)) x = small_constant(g, type, 0);
  else if (percent(g, 30)) x = rp_build_number(g->b, type, -0.0);
  else x = tamed(g, fitted(g, x, type), 30, false);
  return sparse_loop(g, x, true);
}
