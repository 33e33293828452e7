// Chooses how a walk uses vectors and unrolling, by counting the instructions of each choice.
#include "lower/interior.h"
#include "lower/interleave.h"
#include "lower/tuning.h"
#include "lower/walk.h"
#include "plan/reduction.h"

static int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }

bool rp_is_transposed_load(const rp_expr *expr, int block_variable, int tile_variable) {
  return expr->kind == RP_EXPR_LOAD && !expr->operand_count && !(expr->depends & RP_VOLATILE) &&
         rp_index_scale(expr->index, tile_variable) == 1 &&
         magnitude(rp_index_scale(expr->index, block_variable)) > RP_MAX_SHUFFLED_STRIDE &&
         rp_index_is_linear_in(expr->index, tile_variable) &&
         rp_index_is_linear_in(expr->index, block_variable);
}

static int64_t access_ops(rp_index index, int variable, int active, bool can_shuffle) {
  int64_t stride = magnitude(rp_index_scale(index, variable));
  bool is_linear = rp_index_is_linear_in(index, variable);
  if (active == 1 || (is_linear && (stride == 0 || rp_index_scale(index, variable) == 1))) return 1;
  return is_linear && can_shuffle && stride <= RP_MAX_SHUFFLED_STRIDE ? 2 * stride : 3 * active;
}

// Instructions for one vector of `active` points along `variable`, in the loops that `varying`
// names.
static int64_t count_ops(const rp_walk *walk, uint64_t varying, int variable, int active) {
  int64_t ops = 0;
  for (size_t i = 0; i < walk->exprs.count; i++) {
    const rp_expr *expr = walk->exprs.at[i];
    if (!(expr->depends & (varying | RP_VOLATILE))) continue;
    switch (expr->kind) {
    case RP_EXPR_OP: ops += rp_element_op_cost(expr->op); break;
    case RP_EXPR_LOAD:
      ops += access_ops(expr->index, variable, active, !expr->operand_count);
      break;
    case RP_EXPR_QUOTIENT: ops += 8; break;
    case RP_EXPR_VARIABLE:
    case RP_EXPR_HOLE: break;
    default: ops += 3; break;
    }
  }
  for (size_t i = 0, count; i < walk->stores.count; i += count) {
    count = active > 1 ? rp_interleaved_stores(&walk->stores, i, variable) : 1;
    // Each woven vector takes a permutation and a blend for each value, and a store.
    ops += count > 1 ? (int64_t)(2 * count * count)
                     : access_ops(walk->stores.at[i].index, variable, active, false);
  }
  return rp_max(ops, 1);
}

static int max_lanes(const rp_walk *walk, const rp_target *target, int variable) {
  int lanes = rp_max_lanes(&walk->body->graph, walk->exprs, rp_variable_bit(variable) | RP_VOLATILE,
                           target->vector_bytes);
  // A value that is the same in all lanes still has to fit them to be stored or accumulated.
  const rp_stores *lists[] = {&walk->stores, &walk->final_stores};
  for (size_t list = 0; list < RP_COUNT_OF(lists); list++)
    for (size_t i = 0; i < lists[list]->count; i++)
      if (rp_element_bytes(lists[list]->at[i].value->element) == 8)
        lanes = target->vector_bytes / 8;
  for (size_t i = 0; i < walk->accumulators.count; i++)
    if (rp_element_bytes(walk->accumulators.at[i].next->element) == 8)
      lanes = target->vector_bytes / 8;
  return lanes;
}

static bool is_free(const rp_walk *walk, int variable) {
  if (walk->guard && walk->guard->depends & rp_variable_bit(variable)) return false;
  return walk->variables.at[variable].role == RP_ROLE_FREE && walk->variables.at[variable].size > 1;
}

// The variables whose loops run inside that of `variable`, and itself.
static uint64_t from_inwards(int variable) {
  return variable < 0 ? 0 : ~(rp_variable_bit(variable) - 1) & ~RP_VOLATILE;
}

static void choose_block_variable(rp_walk *walk, const rp_target *target) {
  int innermost = walk->block_variable;
  uint64_t everywhere = ~RP_VOLATILE;
  double best = (double)count_ops(walk, everywhere, innermost, 1);
  for (int v = innermost; v >= 0; v--) {
    if (!is_free(walk, v)) continue;
    int64_t size = walk->variables.at[v].size;
    int lanes = rp_lanes_for(size, max_lanes(walk, target, v));
    double ops = (double)count_ops(walk, everywhere, v, (int)rp_min(size, lanes)) *
                 (double)rp_ceil_div(size, lanes) / (double)size;
    // Other things being equal, memory is best walked in order.
    if (v != innermost) ops *= 1.25;
    if (ops >= best) continue;
    best = ops;
    walk->block_variable = v;
    walk->lanes = lanes;
  }
}

static bool stores_contiguously(const rp_walk *walk, int variable) {
  for (size_t i = 0, count; i < walk->stores.count; i += count) {
    count = rp_interleaved_stores(&walk->stores, i, variable);
    if (count == 1 && access_ops(walk->stores.at[i].index, variable, 2, false) > 1) return false;
  }
  return true;
}

// Looks for loads that are contiguous along another variable than the stores are.
static bool choose_tiles(rp_walk *walk, const rp_target *target) {
  enum { SHORTEST_SIDE = 4 };
  int along = walk->block_variable;
  if (along < 0 || walk->accumulators.count || !stores_contiguously(walk, along) ||
      walk->variables.at[along].size < SHORTEST_SIDE ||
      count_ops(walk, rp_variable_bit(along), along, 1) > RP_MAX_TILED_OPS)
    return false;
  for (int v = 0; v < (int)walk->variables.count; v++) {
    if (walk->variables.at[v].role == RP_ROLE_ORDERED) return false;
    if (v == along || !is_free(walk, v) || walk->variables.at[v].size < SHORTEST_SIDE) continue;
    for (size_t i = 0; i < walk->exprs.count; i++) {
      if (!rp_is_transposed_load(walk->exprs.at[i], along, v)) continue;
      walk->tile_variable = v;
      walk->lanes = rp_lanes_for(rp_max(walk->variables.at[v].size, walk->variables.at[along].size),
                                 max_lanes(walk, target, along));
      return true;
    }
  }
  return false;
}

static int power_of_two_below(int64_t limit) {
  int power = 1;
  while (2 * power <= limit) power *= 2;
  return power;
}

static void choose_lane_parts(rp_walk *walk, const rp_target *target) {
  int v = walk->lane_variable;
  int64_t size = walk->variables.at[v].size;
  walk->lanes = rp_lanes_for(size, max_lanes(walk, target, v));
  int64_t copies = RP_UNROLLED_OPS / count_ops(walk, rp_variable_bit(v), v, walk->lanes);
  walk->lane_parts = walk->is_order_free ? power_of_two_below(rp_min(copies, RP_MAX_UNROLL))
                                         : RP_REDUCTION_LANES / walk->lanes;
  // Several rows at once hide the latency of each one's chain.
  int64_t chains =
      rp_min(walk->lane_parts, rp_ceil_div(size, walk->lanes)) * (int64_t)walk->accumulators.count;
  walk->block_parts =
      power_of_two_below(rp_min(rp_min(copies, RP_MAX_FOLD_UNROLL) / chains, RP_MAX_UNROLL));
}

static int64_t count_points(const rp_walk *walk) {
  int64_t points = 1;
  for (size_t v = 0; v < walk->variables.count; v++)
    points = rp_saturating_multiply(points, walk->variables.at[v].size);
  return points;
}

static void choose_block_parts(rp_walk *walk, const rp_target *target, rp_vector_demand demand) {
  int v = walk->block_variable;
  int64_t ops = count_ops(walk, from_inwards(v), v, walk->lanes);
  int64_t limit = RP_MAX_UNROLL, vectors = rp_ceil_div(walk->variables.at[v].size, walk->lanes);
  if (walk->accumulators.count)
    limit =
        rp_min(RP_MAX_FOLD_UNROLL, target->vector_registers / 2 / (int)walk->accumulators.count);
  limit = rp_max(rp_min(limit, RP_UNROLLED_OPS / ops), 1);
  walk->is_interleaved = limit == 1 && !walk->accumulators.count && ops <= RP_MAX_INTERLEAVED_OPS &&
                         count_points(walk) >= RP_MIN_INTERLEAVED_POINTS;
  if (walk->is_interleaved)
    limit = rp_min(RP_MAX_UNROLL, target->vector_registers / (2 * ops <= RP_MAX_INTERLEAVED_OPS
                                                                  ? RP_REGISTERS_PER_PART
                                                                  : RP_REGISTERS_PER_LONG_PART));
  // The blocks at the edges are slower, so they should be a small share.
  if (rp_find_interior(walk).answers)
    limit = rp_max(rp_min(limit, vectors / RP_BLOCKS_PER_EDGE), 1);
  if (demand.is_set) {
    vectors = rp_max(demand.block / walk->lanes, 1);
    while (vectors % limit) limit--;
  }
  // Equal blocks leave the shortest tail.
  walk->block_parts = (int)rp_ceil_div(vectors, rp_ceil_div(vectors, limit));
}

static int64_t estimate_cost(const rp_walk *walk) {
  int along = walk->lane_variable >= 0 ? walk->lane_variable : walk->block_variable;
  double vectors = 1, bytes = 0;
  for (size_t v = 0; v < walk->variables.count; v++)
    vectors *= (double)rp_ceil_div(walk->variables.at[v].size, (int)v == along ? walk->lanes : 1);
  uint64_t varying = along < 0 ? ~RP_VOLATILE : from_inwards(along);
  for (size_t i = 0; i < walk->exprs.count; i++)
    if (walk->exprs.at[i]->kind == RP_EXPR_LOAD && walk->exprs.at[i]->depends & varying)
      bytes += rp_element_bytes(walk->exprs.at[i]->element);
  for (size_t i = 0; i < walk->stores.count; i++)
    bytes += rp_element_bytes(walk->stores.at[i].value->element);
  double arithmetic = (double)count_ops(walk, varying, along, walk->lanes) / RP_OPS_PER_NS;
  double traffic = bytes * walk->lanes / RP_BYTES_PER_NS;
  double cost = vectors * (arithmetic > traffic ? arithmetic : traffic);
  return cost < 1e18 ? (int64_t)cost + 1 : INT64_MAX / 2;
}

void rp_choose_vectors(rp_walk *walk, const rp_target *target, rp_vector_demand demand) {
  walk->exprs = rp_walk_exprs(walk);
  walk->block_variable = walk->tile_variable = walk->lane_variable = -1;
  walk->lanes = walk->block_parts = walk->lane_parts = 1;
  for (int v = 0; v < (int)walk->variables.count; v++) {
    if (is_free(walk, v)) walk->block_variable = v;
    if (walk->variables.at[v].role == RP_ROLE_LANES) walk->lane_variable = v;
  }
  if (demand.is_set) walk->block_variable = demand.variable;

  int v = walk->block_variable;
  if (walk->lane_variable >= 0) {
    choose_lane_parts(walk, target);
    walk->block_parts = v < 0 ? 1 : (int)rp_min(walk->block_parts, walk->variables.at[v].size);
  } else if (v >= 0 && !((!demand.is_set || demand.allows_tiles) && choose_tiles(walk, target))) {
    if (!demand.is_set) choose_block_variable(walk, target);
    else walk->lanes = rp_lanes_for(demand.block, max_lanes(walk, target, v));
    choose_block_parts(walk, target, demand);
  }
  walk->cost_ns = estimate_cost(walk);
}

int64_t rp_walk_step(const rp_walk *walk, int variable) {
  if (variable == walk->tile_variable) return walk->lanes;
  if (variable == walk->lane_variable) return (int64_t)walk->lanes * walk->lane_parts;
  if (variable != walk->block_variable) return 1;
  return (int64_t)walk->block_parts * (walk->lane_variable >= 0 ? 1 : walk->lanes);
}
