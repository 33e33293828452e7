// Traces an axis through the dimension maps of ops, forwards and backwards, and through control
// flow. Where two ways disagree about a value the first wins; members.c sorts that out.
#include "ir/analysis.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "plan/passes.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

rp_axis_facts *rp_along(const rp_tiler *self, const rp_value *value) {
  rp_axis_facts *along = &rp_facts_of(self, value)->along;
  if (along->axis != self->axes) *along = (rp_axis_facts){self->axes, .dim = RP_NO_DIM};
  return along;
}

const rp_axis_cut *rp_cut_of(const rp_tiler *self, const rp_node *node) {
  return node->results.count ? rp_along(self, node->results.at[0])->cut : NULL;
}

static const rp_factoring *factoring_of(const rp_tiler *self, const rp_node *node) {
  rp_tile_facts *facts = rp_facts_of(self, node->results.at[0]);
  if (!facts->factoring) {
    rp_factoring made = rp_factor_node(self->arena, node);
    facts->factoring = rp_arena_copy(self->arena, &made, 1, sizeof made);
  }
  return facts->factoring;
}

// Whether the tiles, one after another, would take the terms in the order that `opt` fixed.
static bool continues_in_order(const rp_node *node, int dim) {
  if (node->op == RP_OP_DOT_GENERAL) return node->attrs->dot.lhs_contracting.at[0] == dim;
  if (node->op != RP_OP_REDUCE) return false;
  return rp_reduces_exactly(node) ||
         (rp_lane_dimension(node) < 0 && node->attrs->dimensions.at[0] == dim);
}

const rp_axis_cut *rp_find_cut(const rp_tiled_region *region, const rp_node *node, size_t tensor,
                               int dim) {
  rp_tiler *self = region->tiler;
  self->budget--;
  if (!node->results.count || rp_is_control_flow(node) || !rp_runs_in_task(node)) return NULL;
  const rp_factoring *f = factoring_of(self, node);
  size_t found = 0;
  while (found < f->uses.count &&
         (f->uses.at[found].tensor != tensor || f->uses.at[found].dim != (size_t)dim))
    found++;
  if (found == f->uses.count) return NULL;
  size_t number = f->uses.at[found].factor;
  rp_factor factor = f->factors.at[number];
  if (factor.kind == RP_FACTOR_WHOLE || factor.is_indexed || factor.size % region->units)
    return NULL;

  size_t count = node->operands.count + node->results.count;
  rp_axis_cut cut = {RP_NEW_ARRAY(self->arena, int, count), factor.kind == RP_FACTOR_REDUCED};
  for (size_t t = 0; t < count; t++) cut.dims[t] = RP_NO_DIM;
  for (size_t u = 0; u < f->uses.count; u++) {
    if (f->uses.at[u].factor != number) continue;
    if (rp_continues_dimension(f, u)) return NULL; // Its tiles would not be runs of the dimension.
    cut.dims[f->uses.at[u].tensor] = (int)f->uses.at[u].dim;
  }
  if (cut.is_reduced && !continues_in_order(node, cut.dims[0])) return NULL;
  return rp_arena_copy(self->arena, &cut, 1, sizeof cut);
}

typedef struct {
  rp_tiled_region *region;
  rp_tiler *tiler;
  int64_t large_bytes, seed_position, reach;
  rp_value_list queue; // In the order in which they were reached.
} tracer;

static bool is_in_block(const tracer *self, const rp_value *value) {
  return rp_facts_of(self->tiler, value)->depth == self->region->depth;
}

// A fused value that was reached from a reader says nothing of its other readers: it may be a
// constant that they merely share. The slices that an enclosing tile takes are its inputs, though.
static void reach(tracer *self, const rp_value *value, int dim, int hops, bool is_forward) {
  const rp_tile_facts *facts = rp_facts_of(self->tiler, value);
  rp_axis_facts *along = rp_along(self->tiler, value);
  if (facts->depth < self->region->depth || facts->is_taken) return;
  bool is_large = rp_type_bytes(value->type) >= self->large_bytes;
  if (is_in_block(self, value) && !facts->is_fused) hops = is_large ? 0 : hops + 1;
  else if (is_in_block(self, value) && !is_large) hops = (int)rp_max(hops, 1);
  bool is_input = self->region->repeats > 1 && rp_made_by(value, RP_OP_DYNAMIC_SLICE);
  bool is_followed = is_forward || !facts->is_fused || is_input;
  bool is_news =
      !along->is_on_axis ||
      (along->dim == dim && ((is_followed && !along->is_followed) || hops < along->hops));
  if (!is_news) return;
  along->hops = along->is_on_axis ? (int)rp_min(along->hops, hops) : hops;
  along->is_on_axis = true;
  along->is_followed |= is_followed;
  along->dim = dim;
  RP_PUSH(self->tiler->arena, self->queue, value);
}

// A region grows along large values. Only pointwise ops with small results join it through a few
// small ones: a large value that has nothing else in common with it is better made where it is
// read.
static bool may_join(const tracer *self, const rp_node *node, int hops) {
  if (!node->results.count) return false;
  const rp_value *result = node->results.at[0];
  if (rp_facts_of(self->tiler, result)->is_taken) return false;
  if (node->op == RP_OP_WHILE && (node->attrs->loop.is_tiled || node->attrs->loop.is_parallel))
    return false;
  // The results of an enclosing parallel loop stay where they are.
  if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE && node->attrs->is_in_place) return false;
  if (self->region->must_be_light && !rp_is_light(node)) return false;
  if (!is_in_block(self, result)) return true;
  int64_t distance = (int64_t)rp_facts_of(self->tiler, result)->position - self->seed_position;
  if (distance > self->reach || -distance > self->reach) return false;
  if (hops && rp_type_bytes(result->type) >= self->large_bytes) return false;
  return hops <= (rp_is_pointwise(node->op) ? RP_MAX_SMALL_HOPS : 0);
}

static void set_cut(tracer *self, const rp_node *node, const rp_axis_cut *cut) {
  const rp_value *result = node->results.at[0];
  rp_along(self->tiler, result)->cut = cut;
  if (!is_in_block(self, result)) return;
  uint32_t position = rp_facts_of(self->tiler, result)->position;
  self->region->first = (uint32_t)rp_min(self->region->first, position);
  self->region->last = (uint32_t)rp_max(self->region->last, position);
}

// All that stands for result `k` of control flow, inside it and outside, has one layout.
static void reach_carried(tracer *self, const rp_node *node, size_t k, int dim, int hops) {
  static const rp_axis_cut whole_node = {0};
  if (!rp_cut_of(self->tiler, node)) {
    if (!may_join(self, node, hops) || !rp_runs_in_task(node)) return;
    set_cut(self, node, &whole_node);
  }
  reach(self, node->results.at[k], dim, hops, true);
  bool is_loop = node->op == RP_OP_WHILE;
  if (is_loop) reach(self, node->operands.at[k], dim, hops, false);
  for (size_t r = 0; r < node->region_count; r++) {
    if (is_loop) reach(self, node->regions[r]->parameters.at[k], dim, hops, true);
    if (!is_loop || r == 1) reach(self, node->regions[r]->results.at[k], dim, hops, false);
  }
}

static void reach_node(tracer *self, const rp_node *node, size_t tensor, int dim, int hops) {
  if (!may_join(self, node, hops)) return;
  const rp_axis_cut *cut = rp_cut_of(self->tiler, node);
  if (!cut) {
    cut = rp_find_cut(self->region, node, tensor, dim);
    if (!cut) return;
    if (cut->is_reduced && is_in_block(self, node->results.at[0]) && !self->region->may_accumulate)
      return;
    set_cut(self, node, cut);
  }
  if (cut->dims[tensor] != dim) return;
  size_t operands = node->operands.count;
  for (size_t t = 0; t < operands + node->results.count; t++)
    if (t != tensor && cut->dims[t] != RP_NO_DIM)
      reach(self, rp_node_tensor(node, t), cut->dims[t], hops, t >= operands && tensor < operands);
}

static void follow_use(tracer *self, rp_value_use use, int dim, int hops) {
  const rp_node *node = use.node;
  if (use.region == self->region->block) return;
  if (!rp_is_control_flow(node)) {
    if (!use.region) reach_node(self, node, use.index, dim, hops);
    return;
  }
  bool is_loop = node->op == RP_OP_WHILE;
  bool is_carried = use.region ? !is_loop || use.region == node->regions[1] : is_loop;
  if (is_carried) reach_carried(self, node, use.index, dim, hops);
}

static void follow(tracer *self, const rp_value *value) {
  const rp_tile_facts *facts = rp_facts_of(self->tiler, value);
  rp_axis_facts along = *rp_along(self->tiler, value);
  const rp_node *node = value->node;
  if (node && rp_is_control_flow(node))
    reach_carried(self, node, value->index, along.dim, along.hops);
  else if (node) reach_node(self, node, node->operands.count + value->index, along.dim, along.hops);
  else if (!is_in_block(self, value))
    reach_carried(self, facts->owner, value->index, along.dim, along.hops);

  for (size_t i = 0; along.is_followed && i < facts->uses.count; i++)
    follow_use(self, facts->uses.at[i], along.dim, along.hops);
  self->tiler->budget -= 1 + (along.is_followed ? (int64_t)facts->uses.count : 0);
}

void rp_trace_axis(rp_tiled_region *region, const rp_value *seed, int dim) {
  rp_tiler *tiler = region->tiler;
  tiler->axes++;
  region->first = region->last = rp_facts_of(tiler, seed)->position;
  tracer self = {region, tiler, rp_seed_bytes(seed) / RP_LARGE_SHARE_OF_SEED, region->first,
                 seed->node->op == RP_OP_WHILE ? RP_REACH_OF_LOOP : RP_REACH_OF_VALUE};
  reach(&self, seed, dim, 0, true);
  rp_along(tiler, seed)->hops = 0;
  for (size_t i = 0; i < self.queue.count; i++) follow(&self, self.queue.at[i]);
}
