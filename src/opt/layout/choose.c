// An axis is the dimensions of values that ops treat alike and apart, found by union-find over the
// dimension maps. It moves last if that saves more idle lanes than it adds transposes, where it
// meets arguments, results and ops that cannot move it.
#include <math.h>

#include "ir/analysis.h"
#include "ir/factors.h"
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/layout/layouts.h"
#include "opt/shapes.h"

// Vectors along a very short row are so wasteful that a kernel shuffles them from an outer
// dimension instead, which costs about this many times the plain work. So does a transpose.
static const double shuffled_cost = 4;
// The estimate is rough, so the gain must be this many times the cost.
static const double least_return = 1.5;
static const double guessed_trips = 16, most_trips = 1e6;

typedef struct {
  uint32_t parent;
  double gain, cost; // In elements' worth of work. Those of a root are the axis's.
} axis;

typedef struct {
  uint32_t first_axis;
  double runs;     // How often it is computed.
  bool is_movable; // Not an argument, a constant, or the result of an op that cannot move it.
} value_facts;

typedef struct {
  rp_arena *arena;
  value_facts *facts;
  RP_LIST(axis) axes; // One for each dimension of each value, from 1 on.
  const int **moves;
  bool is_forced, has_moves;
} chooser;

static bool can_move_dimension(const rp_node *node) {
  switch (node->op) {
  case RP_OP_CONCATENATE:
  case RP_OP_DYNAMIC_SLICE:
  case RP_OP_DYNAMIC_UPDATE_SLICE:
  case RP_OP_GATHER:
  case RP_OP_PAD:
  case RP_OP_REDUCE:
  case RP_OP_RESHAPE:
  case RP_OP_SCAN:
  case RP_OP_SCATTER: return true;
  default: return rp_op_is(node->op, RP_ELEMENTWISE);
  }
}

static int last_long_dimension(const rp_value *value) {
  int d = (int)rp_rank(value) - 1;
  while (d >= 0 && value->type.shape.at[d] == 1) d--;
  return d;
}

static bool would_move(const rp_value *value, int dim) { return dim < last_long_dimension(value); }

// Whether the dimension is last already, or would be a better last one.
static bool may_be_last(const rp_value *value, int dim) {
  int64_t size = value->type.shape.at[dim];
  if (size < RP_SHORTEST_BATCH) return false;
  int64_t row = value->type.shape.at[last_long_dimension(value)];
  if (!rp_type_count(value->type)) return false;
  return !would_move(value, dim) || (row < RP_LONG_ROW && row < size);
}

static axis *axis_of(chooser *self, const rp_value *value, int dim) {
  value_facts *facts = &self->facts[value->id];
  if (!facts->first_axis) {
    facts->first_axis = (uint32_t)self->axes.count;
    for (size_t d = 0; d < rp_rank(value); d++)
      RP_PUSH(self->arena, self->axes, (axis){facts->first_axis + (uint32_t)d});
  }
  axis *all = self->axes.at;
  uint32_t i = facts->first_axis + (uint32_t)dim;
  while (all[i].parent != i) i = all[i].parent = all[all[i].parent].parent;
  return &all[i];
}

static void unite(chooser *self, const rp_value *x, int x_dim, const rp_value *y, int y_dim) {
  uint32_t root = axis_of(self, x, x_dim)->parent;
  axis *other = axis_of(self, y, y_dim);
  if (other->parent == root) return;
  other->parent = root;
  self->axes.at[root].gain += other->gain;
  self->axes.at[root].cost += other->cost;
}

static double elements(const rp_value *value) { return (double)rp_type_count(value->type); }

// The work for each element, where vectors must end after `run` of them.
static double lane_cost(int64_t run) {
  return fmin((double)rp_round_up(run, RP_REDUCTION_LANES) / (double)run, shuffled_cost);
}

// The elements at the end of a view that are all adjacent in its source, or all the same.
static int64_t run_of_view(rp_arena *arena, const rp_node *node) {
  const rp_view *view = &node->attrs->view;
  rp_dims shape = node->results.at[0]->type.shape;
  rp_dims strides = rp_dims_strides(arena, node->operands.at[0]->type.shape);
  int64_t run = 1, unit = 0;
  for (size_t d = shape.count; d-- > 0; run *= shape.at[d]) {
    if (shape.at[d] == 1) continue;
    int64_t source = view->source_dims.at[d];
    int64_t stride = source < 0 ? 0 : strides.at[source] * view->steps.at[d];
    if (run == 1) unit = stride != 0;
    if (stride != unit * run) break;
  }
  return run;
}

// The elements at the end of `part` that stay together in `whole`.
static int64_t run_of_part(rp_dims part, rp_dims whole) {
  int64_t run = 1;
  for (size_t d = part.count; d-- > 0;) {
    run *= part.at[d];
    if (part.at[d] != whole.at[d]) break;
  }
  return run;
}

static int64_t trailing_run(rp_dims shape, rp_dims marked) {
  int64_t run = 1, last = (int64_t)shape.count - 1;
  for (int64_t d = last; d >= 0 && rp_dims_has(marked, d) == rp_dims_has(marked, last); d--)
    run *= shape.at[d];
  return run;
}

// The tensor whose points a node visits, and how many of them at its end it treats alike.
typedef struct {
  const rp_value *walked;
  int64_t run;
} walk;

static walk walk_of(const rp_node *node) {
  const rp_value *first = node->operands.at[0], *result = node->results.at[0];
  const rp_value *last = node->operands.at[node->operands.count - 1];
  switch (node->op) {
  case RP_OP_CONCATENATE:
  case RP_OP_PAD: return (walk){result, run_of_part(first->type.shape, result->type.shape)};
  case RP_OP_DYNAMIC_SLICE:
    return (walk){result, run_of_part(result->type.shape, first->type.shape)};
  case RP_OP_DYNAMIC_UPDATE_SLICE:
    return (walk){node->operands.at[1],
                  run_of_part(node->operands.at[1]->type.shape, first->type.shape)};
  case RP_OP_REDUCE: return (walk){first, trailing_run(first->type.shape, node->attrs->dimensions)};
  case RP_OP_SCAN:
    return (walk){first, trailing_run(first->type.shape, RP_DIMS(node->attrs->scan.dimension))};
  case RP_OP_GATHER:
  case RP_OP_SCATTER: {
    const rp_value *windows = node->op == RP_OP_GATHER ? result : last;
    return (walk){windows, trailing_run(windows->type.shape, node->attrs->indexing.window_dims)};
  }
  default: return (walk){result, rp_type_count(result->type)};
  }
}

// Fills `dims` with the dimension of each tensor that is factor `number`, if that can move.
static bool find_dimensions(const rp_node *node, const rp_factoring *f, size_t number, int *dims) {
  rp_factor factor = f->factors.at[number];
  if (factor.kind != RP_FACTOR_PARALLEL || factor.is_indexed || factor.size < RP_SHORTEST_BATCH)
    return false;
  for (size_t t = 0; t < node->operands.count + node->results.count; t++) dims[t] = RP_STAYS;
  for (size_t u = 0; u < f->uses.count; u++) {
    rp_factor_use use = f->uses.at[u];
    if (use.factor != number) continue;
    const rp_value *tensor = rp_node_tensor(node, use.tensor);
    if (tensor->type.shape.at[use.dim] != factor.size || !may_be_last(tensor, (int)use.dim))
      return false;
    dims[use.tensor] = (int)use.dim;
  }
  return dims[node->operands.count] != RP_STAYS;
}

// Counts a change in the work for each element, if the axis were to move.
static void account(axis *moved, double count, double before, double after) {
  if (after < before) moved->gain += count * (before - after);
  else moved->cost += count * (after - before);
}

// A set of dimensions. The rare ones past the last bit share others', which only blurs an estimate.
typedef uint64_t dim_set;

static dim_set set_of(int dim) { return UINT64_C(1) << dim % 64; }

// A reader needs the stored value behind `value` as it is, unless a `joined` dimension moves.
static void charge_reader(chooser *self, rp_value *value, dim_set joined, double runs) {
  const rp_value *base = rp_view_base(value);
  for (int d = 0; self->facts[base->id].is_movable && d < (int)rp_rank(base); d++)
    if (!(joined & set_of(d)) && may_be_last(base, d) && would_move(base, d))
      account(axis_of(self, base, d), fmin(elements(value), elements(base)) * runs, 1,
              shuffled_cost);
}

static bool is_slice(const rp_value *value) {
  return rp_made_by(value, RP_OP_DYNAMIC_SLICE) || rp_made_by(value, RP_OP_GATHER);
}

// Accounts for `reader`'s dimension `dim` running along dimension `along` of `value`. Returns the
// dimension of the stored value that is now on the same axis, if any.
static dim_set follow(chooser *self, const rp_value *reader, int dim, rp_value *value, int along,
                      double runs) {
  const rp_value *base = rp_view_base(value);
  const rp_view *view = base == value ? NULL : &value->node->attrs->view;
  int source = view ? (int)view->source_dims.at[along] : along;
  int64_t size = value->type.shape.at[along], step = view ? view->steps.at[along] : 1;
  bool is_joined = source >= 0 && step == 1 && base->type.shape.at[source] == size &&
                   self->facts[base->id].is_movable && may_be_last(base, source);
  if (is_joined) unite(self, reader, dim, base, source);
  bool is_strided = source >= 0 && !is_joined && (step != 1 || would_move(base, source));
  int64_t run = view ? run_of_view(self->arena, value->node) : rp_type_count(value->type);
  if (!is_joined && !would_move(value, along)) return 0;
  axis *moved = axis_of(self, reader, dim);
  // A loop reads a transposed copy of what it does not change (passes/hoist.c).
  double made = fmax(self->facts[base->id].runs, 1);
  if (is_strided && made < runs && elements(value) <= elements(base) && !is_slice(reader)) {
    account(moved, elements(value) * made, 0, shuffled_cost);
    is_strided = false;
  }
  account(moved, elements(value) * runs, lane_cost(run),
          is_strided ? shuffled_cost : lane_cost(rp_max(size, run)));
  return is_joined ? set_of(source) : 0;
}

static bool has_batch(const rp_node *node) {
  if (!node->results.count || !can_move_dimension(node)) return false;
  rp_dims shape = node->results.at[0]->type.shape;
  for (size_t d = 0; d < shape.count; d++)
    if (shape.at[d] >= RP_SHORTEST_BATCH) return true;
  return false;
}

static void examine_node(chooser *self, const rp_node *node, double runs) {
  size_t operands = node->operands.count;
  rp_factoring f = has_batch(node) ? rp_factor_node(self->arena, node) : (rp_factoring){0};
  int *dims = RP_NEW_ARRAY(self->arena, int, operands + node->results.count);
  dim_set *joined = RP_NEW_ARRAY(self->arena, dim_set, operands);
  for (size_t number = 0; number < f.factors.count; number++) {
    if (!find_dimensions(node, &f, number, dims)) continue;
    const rp_value *result = node->results.at[0];
    int dim = dims[operands];
    for (size_t k = 0; k < node->results.count; k++) {
      self->facts[node->results.at[k]->id].is_movable = true;
      unite(self, result, dim, node->results.at[k], dims[operands + k]);
    }
    for (size_t k = 0; k < operands; k++)
      if (dims[k] != RP_STAYS)
        joined[k] |= follow(self, result, dim, node->operands.at[k], dims[k], runs);
    walk now = walk_of(node);
    int64_t size = f.factors.at[number].size;
    // Where each member of the batch has indices of its own, short rows move best whole.
    bool is_indexed_apart = (node->op == RP_OP_GATHER || node->op == RP_OP_SCATTER) &&
                            dims[node->results.count] != RP_STAYS;
    account(axis_of(self, result, dim), elements(now.walked) * runs, lane_cost(now.run),
            is_indexed_apart ? shuffled_cost : lane_cost(rp_max(size, now.run)));
  }
  for (size_t k = 0; k < operands; k++) charge_reader(self, node->operands.at[k], joined[k], runs);
}

// `value` is handed over as `carried`, a result of control flow.
static void hand_over(chooser *self, const rp_value *carried, rp_value *value, double runs) {
  dim_set joined = 0;
  for (int d = 0; d < (int)rp_rank(carried); d++)
    if (may_be_last(carried, d)) joined |= follow(self, carried, d, value, d, runs);
  charge_reader(self, value, joined, runs);
}

static void examine_region(chooser *self, const rp_region *region, double runs);

static void examine_control_flow(chooser *self, const rp_node *node, double runs) {
  bool is_loop = node->op == RP_OP_WHILE;
  int64_t trips = is_loop ? rp_trip_count(node) : 1;
  double inner_runs = runs * (trips < 0 ? guessed_trips : fmin((double)trips, most_trips));
  for (size_t k = 0; k < node->results.count; k++) {
    const rp_value *carried = node->results.at[k];
    self->facts[carried->id].is_movable = true;
    if (is_loop) hand_over(self, carried, node->operands.at[k], runs);
    for (size_t r = 0; is_loop && r < node->region_count; r++) {
      const rp_value *parameter = node->regions[r]->parameters.at[k];
      self->facts[parameter->id].is_movable = true;
      for (int d = 0; d < (int)rp_rank(carried); d++) unite(self, carried, d, parameter, d);
    }
  }
  for (size_t r = 0; r < node->region_count; r++) {
    examine_region(self, node->regions[r], inner_runs);
    for (size_t k = 0; (!is_loop || r == 1) && k < node->results.count; k++)
      hand_over(self, node->results.at[k], node->regions[r]->results.at[k], inner_runs);
  }
}

static void examine_region(chooser *self, const rp_region *region, double runs) {
  for (size_t k = 0; k < region->parameters.count; k++)
    self->facts[region->parameters.at[k]->id].runs = runs;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t k = 0; k < node->results.count; k++)
      self->facts[node->results.at[k]->id].runs = runs;
    if (rp_is_control_flow(node)) examine_control_flow(self, node, runs);
    else if (node->op != RP_OP_VIEW) examine_node(self, node, runs);
  }
}

// What moving the axis of this dimension saves, if it is to move. Otherwise zero.
static double saving(chooser *self, const rp_value *value, int dim) {
  if (!self->facts[value->id].first_axis || !may_be_last(value, dim)) return 0;
  const axis *a = axis_of(self, value, dim);
  if (self->is_forced) return a->gain + a->cost + would_move(value, dim);
  return a->gain > least_return * a->cost + RP_LEAST_LAYOUT_GAIN ? a->gain - a->cost : 0;
}

static int best_dimension(chooser *self, const rp_value *value) {
  int best = RP_STAYS;
  double most = 0;
  for (int d = (int)rp_rank(value); d-- > 0;) {
    double saved = saving(self, value, d);
    if (saved <= most) continue;
    most = saved;
    best = d;
  }
  return best;
}

static bool find_moves(chooser *self, const rp_node *node, int *dims) {
  if (rp_is_control_flow(node)) {
    for (size_t k = 0; k < node->results.count; k++)
      dims[k] = best_dimension(self, node->results.at[k]);
    return true;
  }
  int dim = best_dimension(self, node->results.at[0]);
  rp_factoring f = dim == RP_STAYS ? (rp_factoring){0} : rp_factor_node(self->arena, node);
  for (size_t number = 0; number < f.factors.count; number++)
    if (find_dimensions(node, &f, number, dims) && dims[node->operands.count] == dim) return true;
  return false;
}

static void note_moves(const rp_node *node, void *context) {
  chooser *self = context;
  if (!node->results.count || !self->facts[node->results.at[0]->id].is_movable) return;
  size_t first = rp_is_control_flow(node) ? node->operands.count : 0;
  size_t count = node->operands.count + node->results.count - first;
  int *dims = RP_NEW_ARRAY(self->arena, int, count);
  if (!find_moves(self, node, dims)) return;
  for (size_t t = 0; t < count; t++) {
    if (dims[t] == RP_STAYS) continue;
    if (!would_move(rp_node_tensor(node, first + t), dims[t])) {
      if (rp_is_control_flow(node)) dims[t] = RP_STAYS;
      continue;
    }
    self->moves[node->results.at[0]->id] = dims;
    self->has_moves = true;
  }
}

static bool has_short_rows(const rp_node *node) {
  for (size_t k = 0; k < node->results.count; k++)
    for (int d = 0; d < last_long_dimension(node->results.at[k]); d++)
      if (may_be_last(node->results.at[k], d)) return true;
  return false;
}

const int *const *rp_choose_layouts(const rp_module *module, bool is_forced) {
  if (!rp_any_node(module, has_short_rows)) return NULL;
  rp_arena *arena = module->arena;
  chooser self = {arena, RP_NEW_ARRAY(arena, value_facts, module->value_count),
                  .moves = RP_NEW_ARRAY(arena, const int *, module->value_count),
                  .is_forced = is_forced};
  RP_PUSH(arena, self.axes, (axis){0});
  for (size_t f = 0; f < module->functions.count; f++) {
    const rp_region *body = module->functions.at[f]->body;
    examine_region(&self, body, 1);
    for (size_t k = 0; k < body->results.count; k++)
      charge_reader(&self, body->results.at[k], 0, 1);
  }
  rp_visit_module(module, note_moves, &self);
  return self.has_moves ? self.moves : NULL;
}
