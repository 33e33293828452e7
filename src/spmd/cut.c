#include "spmd/cut.h"

#include "ir/analysis.h"
#include "ir/numerics.h"

// Relative to moving one byte between partitions.
static const double step_cost = 1.0 / RP_STEPS_PER_MOVED_BYTE;

typedef struct {
  rp_arena *arena;
  const rp_device_grid *grid;
  const rp_node *node;
  const rp_sharding *present;
  size_t count, result;
  rp_factoring factoring;
  const rp_cut_freedom *freedom;
  rp_axes kept;           // Unreduced axes that pass from operands to the result.
  rp_reduction reduction; // What the result is wanted as, along its unreduced axes.
  size_t linear[2];       // The range of the operands that they come from.
} chooser;

static bool is_sum(const rp_node *reduce) {
  uint64_t bits;
  return rp_combiner_op(reduce->regions[0]) == RP_OP_ADD &&
         rp_splat_bits(reduce->operands.at[1], &bits) && !bits;
}

static void keep_unreduced(chooser *c, size_t first, size_t end) {
  rp_sharding wanted = c->present[c->result];
  c->linear[0] = first;
  c->linear[1] = end;
  for (size_t t = first; t < end; t++) {
    if (c->present[t].reduction != wanted.reduction) continue;
    rp_axes shared = rp_axes_among(c->arena, c->present[t].unreduced, wanted.unreduced);
    c->kept = rp_axes_join(c->arena, c->kept, rp_axes_without(c->arena, shared, c->kept));
  }
}

// A maximum or minimum can stay unreduced through more of its kind, and through a change of shape.
static void find_extreme_operands(chooser *c, rp_op extreme) {
  rp_op op = c->node->op;
  if (op == extreme) keep_unreduced(c, 0, 2);
  else if (op == RP_OP_RESHAPE || op == RP_OP_TRANSPOSE || op == RP_OP_BROADCAST_IN_DIM ||
           (op == RP_OP_REDUCE && rp_combiner_op(c->node->regions[0]) == extreme))
    keep_unreduced(c, 0, 1);
}

// A linear op can work on addends, if its result is wanted as addends too.
static void find_linear_operands(chooser *c) {
  size_t first = 0, end = 1;
  switch (c->node->op) {
  case RP_OP_ADD:
  case RP_OP_CONCATENATE:
  case RP_OP_SUBTRACT: end = c->result; break;
  case RP_OP_DYNAMIC_UPDATE_SLICE:
  case RP_OP_PAD: end = 2; break;
  case RP_OP_SELECT: first = 1, end = 3; break;
  case RP_OP_CONVOLUTION:
  case RP_OP_DOT_GENERAL:
  case RP_OP_MULTIPLY: first = !c->present[0].unreduced.count, end = first + 1; break;
  case RP_OP_CONVERT:
  case RP_OP_DIVIDE:
    if (rp_is_float(c->node->operands.at[0]->type.element) &&
        rp_is_float(c->node->results.at[0]->type.element))
      break;
    return;
  case RP_OP_REDUCE:
    if (is_sum(c->node)) break;
    return;
  default:
    if (c->node->op != RP_OP_NEGATE && !rp_op_is(c->node->op, RP_REINDEXES)) return;
  }
  keep_unreduced(c, first, end);
}

// Gives the factors as many more of a tensor's axes as they can take.
static void follow(const chooser *c, size_t tensor, rp_axes *axes, rp_axes *taken) {
  const rp_factoring *f = &c->factoring;
  for (size_t u = 0; u < f->uses.count; u++) {
    size_t factor = f->uses.at[u].factor;
    if (f->uses.at[u].tensor != tensor || f->factors.at[factor].kind == RP_FACTOR_WHOLE) continue;
    rp_axes own = rp_project(f, u, c->present[tensor]).axes;
    if (c->freedom[factor] == RP_CUT_EVENLY)
      own = rp_axes_dividing(own, f->factors.at[factor].size);
    if (!rp_axes_start(own, axes[factor])) continue;
    rp_axes more = rp_axes_independent(c->grid, rp_axes_after(own, axes[factor].count), *taken);
    axes[factor] = rp_axes_join(c->arena, axes[factor], more);
    *taken = rp_axes_join(c->arena, *taken, more);
  }
}

// A shard is contiguous, so a dimension's minor factor can be cut only if the major ones are cut
// down to single indices.
static void drop_strided_cuts(const rp_factoring *f, rp_axes *axes) {
  for (size_t u = 1; u < f->uses.count; u++) {
    size_t major = f->uses.at[u - 1].factor, minor = f->uses.at[u].factor;
    if (!rp_continues_dimension(f, u) || !axes[minor].count ||
        rp_axes_size(axes[major]) == f->factors.at[major].size)
      continue;
    axes[minor].count = 0;
    u = 0;
  }
}

static rp_cut cut_led_by(const chooser *c, size_t leader) {
  const rp_factoring *f = &c->factoring;
  rp_cut cut = {*f, RP_NEW_ARRAY(c->arena, rp_axes, f->factors.count),
                .shardings = RP_NEW_ARRAY(c->arena, rp_sharding, c->count), c->freedom};
  rp_axes taken = c->kept;
  follow(c, leader, cut.axes, &taken);
  for (size_t i = 0; i < c->count && i < RP_CUT_LEADERS; i++)
    follow(c, (c->result + i) % c->count, cut.axes, &taken);
  drop_strided_cuts(f, cut.axes);

  for (size_t t = 0; t < c->count; t++) {
    cut.shardings[t] = rp_replicated(c->arena, c->present[t].rank);
    cut.shardings[t].reduction = c->reduction;
    if (t >= c->result || (t >= c->linear[0] && t < c->linear[1]))
      cut.shardings[t].unreduced = c->kept;
  }
  for (size_t u = 0; u < f->uses.count; u++) {
    rp_axes *dim = &cut.shardings[f->uses.at[u].tensor].dims[f->uses.at[u].dim];
    *dim = rp_axes_join(c->arena, *dim, cut.axes[f->uses.at[u].factor]);
  }
  for (size_t i = 0; i < f->factors.count; i++)
    if (f->factors.at[i].kind == RP_FACTOR_REDUCED)
      cut.reduced = rp_axes_join(c->arena, cut.reduced, cut.axes[i]);
  return cut;
}

static double shard_bytes(rp_type whole, rp_sharding sharding) {
  double bytes = (double)rp_type_bytes(whole);
  for (size_t d = 0; d < sharding.rank; d++) bytes /= (double)rp_axes_size(sharding.dims[d]);
  return bytes;
}

static double moved_bytes(rp_type whole, rp_sharding from, rp_sharding to) {
  double before = shard_bytes(whole, from), after = shard_bytes(whole, to);
  for (size_t d = 0; d < from.rank; d++)
    if (!rp_axes_start(to.dims[d], from.dims[d])) return before > after ? before : after;
  return 0;
}

static double cost_of(const chooser *c, const rp_cut *cut) {
  double cost = step_cost;
  for (size_t i = 0; i < c->factoring.factors.count; i++) {
    const rp_factor *factor = &c->factoring.factors.at[i];
    bool is_work = !rp_op_is(c->node->op, RP_REINDEXES) && c->node->op != RP_OP_SCATTER;
    if (is_work) cost *= (double)factor->size;
    cost /= (double)rp_axes_size(cut->axes[i]);
  }
  for (size_t t = 0; t < c->count; t++) {
    rp_type whole = rp_node_tensor(c->node, t)->type;
    if (t < c->result) {
      cost += moved_bytes(whole, c->present[t], cut->shardings[t]);
      continue;
    }
    cost += moved_bytes(whole, cut->shardings[t], c->present[t]);
    // A sum is scattered, and then gathered unless the result is wanted in shards.
    rp_axes summed = rp_axes_without(c->arena, cut->reduced, c->present[t].unreduced);
    rp_axes gathered = rp_axes_without(c->arena, summed, rp_sharding_axes(c->arena, c->present[t]));
    cost += ((summed.count > 0) + (gathered.count > 0)) * shard_bytes(whole, cut->shardings[t]);
  }
  return cost;
}

// A program that asks for addends means those that its own shards give.
static size_t missing_addends(const chooser *c, const rp_cut *cut) {
  if (c->result == c->count) return 0;
  return rp_axes_without(c->arena, c->present[c->result].unreduced, cut->reduced).count;
}

rp_cut rp_choose_cut(const rp_shard_builder *s, const rp_node *node, const rp_sharding *present) {
  size_t result = node->operands.count, count = result + node->results.count;
  chooser c = {s->b.arena, s->grid, node, present, count, result};
  if (!count) return (rp_cut){0};
  bool is_whole = true;
  for (size_t t = 0; t < count; t++) is_whole &= rp_is_replicated(present[t]);
  if (node->results.count == 1 && present[result].unreduced.count) {
    c.reduction = present[result].reduction;
    if (c.reduction == RP_REDUCTION_SUM) find_linear_operands(&c);
    else find_extreme_operands(&c, rp_reduction_op(c.reduction));
  }

  // Addends are passed on only by the op as it is, on even shards.
  if (!is_whole)
    c.factoring =
        c.kept.count ? rp_factor_node(c.arena, node) : rp_factor_with_updates(c.arena, node);
  c.freedom = c.kept.count ? RP_NEW_ARRAY(c.arena, rp_cut_freedom, c.factoring.factors.count)
                           : rp_free_factors(c.arena, node, &c.factoring);

  rp_cut best = cut_led_by(&c, result % count);
  double least = cost_of(&c, &best);
  for (size_t t = 0; t < result && t < RP_CUT_LEADERS; t++) {
    if (rp_is_replicated(present[t]) || rp_sharding_equal(present[t], best.shardings[t])) continue;
    rp_cut other = cut_led_by(&c, t);
    double cost = cost_of(&c, &other);
    size_t missing = missing_addends(&c, &other), fewest = missing_addends(&c, &best);
    if (missing > fewest || (missing == fewest && cost >= least)) continue;
    best = other;
    least = cost;
  }
  return best;
}
