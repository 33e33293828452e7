// Propagation only ever appends axes to open dimensions, so it ends. Ops that keep elements in
// place go first, then the others, then factors that need collectives, and last broadcasts from
// operand to result: where shardings conflict, the earlier wins. XLA has the same order, so results
// come out alike.
#include "spmd/links.h"

typedef enum { EDGES, ALIKE, PARALLEL, ALL_FACTORS, BROADCASTS, ROUND_COUNT } round_kind;

typedef struct {
  rp_axes axes;
  bool is_settled; // The tensors disagree after `axes`.
  size_t source;   // The largest tensor that has the axes.
  int64_t source_size;
} candidate;

typedef struct {
  rp_arena *arena;
  const rp_device_grid *grid;
  round_kind round;
  RP_LIST(rp_link *) queue;
  RP_LIST(candidate) candidates; // By factor of the current link.
} propagator;

static bool takes_part(const propagator *p, const rp_link *link) {
  return p->round >= (link->kind == RP_LINK_EDGE    ? EDGES
                      : link->kind == RP_LINK_ALIKE ? ALIKE
                                                    : PARALLEL);
}

static void enqueue(propagator *p, rp_link *link) {
  if (link->is_queued || !takes_part(p, link)) return;
  link->is_queued = true;
  RP_PUSH(p->arena, p->queue, link);
}

static void wake_links(propagator *p, const rp_sharding_slot *slot) {
  for (size_t i = 0; i < slot->links.count; i++) enqueue(p, slot->links.at[i]);
}

// As many of `axes` as the slot can take.
static rp_axes acceptable(const propagator *p, const rp_sharding_slot *slot, rp_axes axes) {
  for (size_t i = 0; slot->scope && i < axes.count; i++)
    if (!rp_axes_have(slot->scope->free, axes.at[i])) axes.count = i;
  if (!axes.count) return axes;
  rp_axes taken =
      rp_axes_join(p->arena, rp_sharding_axes(p->arena, slot->sharding), slot->replicated);
  return rp_axes_independent(p->grid, axes, taken);
}

static void extend(propagator *p, const rp_link *link, size_t use, rp_axes axes) {
  rp_sharding_slot *slot = link->slots[link->factoring.uses.at[use].tensor];
  size_t dim = link->factoring.uses.at[use].dim;
  if (slot->is_open && !slot->is_open[dim]) return;
  rp_projection own = rp_project(&link->factoring, use, slot->sharding);
  if (!rp_axes_start(axes, own.axes)) return;
  rp_axes more =
      acceptable(p, slot, rp_axes_dividing(rp_axes_after(axes, own.axes.count), own.room));
  if (!more.count) return;
  slot->sharding.dims[dim] = rp_axes_join(p->arena, slot->sharding.dims[dim], more);
  wake_links(p, slot);
}

static rp_axes axes_at(const rp_link *link, size_t use) {
  const rp_sharding_slot *slot = link->slots[link->factoring.uses.at[use].tensor];
  return rp_project(&link->factoring, use, slot->sharding).axes;
}

// For each factor, the longest axes that no tensor contradicts.
static void find_candidates(propagator *p, const rp_link *link) {
  const rp_factoring *f = &link->factoring;
  p->candidates.count = 0;
  for (size_t i = 0; i < f->factors.count; i++) RP_PUSH(p->arena, p->candidates, (candidate){0});
  for (size_t u = 0; u < f->uses.count; u++) {
    size_t factor = f->uses.at[u].factor;
    if (f->factors.at[factor].size == 1) continue;
    if (f->factors.at[factor].kind != RP_FACTOR_PARALLEL && p->round < ALL_FACTORS) continue;
    candidate *c = &p->candidates.at[factor];
    rp_axes axes = axes_at(link, u);
    size_t common = rp_axes_common_prefix(axes, c->axes);
    if (common < axes.count && common < c->axes.count)
      *c = (candidate){rp_axes_first(axes, common), true};
    else if (axes.count > c->axes.count && !c->is_settled) c->axes = axes;
  }
  for (size_t u = 0; u < f->uses.count; u++) {
    candidate *c = &p->candidates.at[f->uses.at[u].factor];
    int64_t size = rp_dims_product(link->slots[f->uses.at[u].tensor]->shape) / 2 + 1;
    if (!c->axes.count || size <= c->source_size || !rp_axes_start(axes_at(link, u), c->axes))
      continue;
    c->source = f->uses.at[u].tensor;
    c->source_size = size;
  }
}

// Factors compete for axes. That of the larger tensor wins, since the smaller is cheaper to move.
static bool precedes(const rp_link *link, const candidate *a, const candidate *b) {
  if (a->source_size != b->source_size) return a->source_size > b->source_size;
  int64_t finer = rp_axes_size(a->axes) - rp_axes_size(b->axes);
  if (link->kind == RP_LINK_ALIKE && finer) return finer > 0;
  return a->source < b->source;
}

static candidate *next_candidate(const propagator *p, const rp_link *link) {
  candidate *best = NULL;
  for (size_t i = 0; i < p->candidates.count; i++) {
    candidate *c = &p->candidates.at[i];
    if (c->axes.count && (!best || precedes(link, c, best))) best = c;
  }
  return best;
}

static void carry_unreduced(propagator *p, const rp_link *link) {
  rp_sharding_slot *target = link->slots[link->operand_count];
  for (size_t t = 0; t < link->operand_count && !target->is_open; t++) {
    rp_axes axes = link->slots[t]->sharding.unreduced;
    if (!axes.count || target->sharding.unreduced.count ||
        acceptable(p, target, axes).count < axes.count)
      continue;
    target->sharding.unreduced = axes;
    target->sharding.reduction = link->slots[t]->sharding.reduction;
    wake_links(p, target);
  }
}

static void propagate_through(propagator *p, const rp_link *link) {
  if (link->carries_unreduced) carry_unreduced(p, link);
  rp_flow flow =
      link->kind == RP_LINK_BROADCAST && p->round < BROADCASTS ? RP_BACKWARD : link->flow;
  const rp_factoring *f = &link->factoring;
  find_candidates(p, link);
  for (candidate *c; (c = next_candidate(p, link)); c->axes.count = 0)
    for (size_t u = 0; u < f->uses.count; u++) {
      rp_flow needed = f->uses.at[u].tensor < link->operand_count ? RP_BACKWARD : RP_FORWARD;
      if (&p->candidates.at[f->uses.at[u].factor] == c && flow & needed)
        extend(p, link, u, c->axes);
    }
}

void rp_propagate(rp_sharding_graph *graph) {
  propagator p = {graph->reader.grid->arena, graph->reader.grid};
  for (; p.round < ROUND_COUNT; p.round++) {
    p.queue.count = 0;
    for (size_t i = 0; i < graph->links.count; i++) enqueue(&p, graph->links.at[i]);
    for (size_t i = 0; i < p.queue.count; i++) {
      p.queue.at[i]->is_queued = false;
      propagate_through(&p, p.queue.at[i]);
    }
  }
}
