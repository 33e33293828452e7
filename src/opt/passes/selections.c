// Turns an argsort of which few places are ever read, as for a median or a quantile, into an
// argpartition at those places. Its readers stay as they are.
//
// The places are found by applying the same readers to a tensor of positions.
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

enum {
  // Shorter rows sort as quickly, and so do those of which more than one place in this many is
  // read.
  SHORTEST_ROW = 256,
  ELEMENTS_PER_PLACE = 128,
  // These bound the work for one sort.
  MAX_READS = 16,
  MAX_DEPTH = 8,
  MAX_EARLY_NODES = 128,
};

typedef struct {
  RP_LIST(const rp_value *) reads; // Small values, through which all else reads the sort.
  int64_t place_count;
  size_t unexplained_uses;
  int early_nodes;
} sort_readers;

// A value that is traced has one element of `sort` behind each of its own.
typedef struct {
  size_t moment; // When it is made, in program order.
  const rp_value *sort;
  const rp_value *source; // The traced operand that it comes from.
  int depth;
  sort_readers *readers; // Of a sort.
} trace;

typedef struct {
  rp_arena *arena;
  trace *traces; // By id.
  size_t moment;
} tracer;

static bool is_long_full_sort(const rp_node *node) {
  if (node->op != RP_OP_ARGSORT) return false;
  rp_dims shape = rp_result_type(node).shape;
  return shape.at[shape.count - 1] >= SHORTEST_ROW &&
         rp_dims_equal(shape, node->operands.at[0]->type.shape);
}

static bool is_few(const rp_value *sort, int64_t places) {
  return places <= rp_type_count(sort->type) / ELEMENTS_PER_PLACE;
}

// Whether each element of the result is a function of the same one of operand `k`.
static bool maps_elements(const rp_node *node, size_t k) {
  if (node->op == RP_OP_CONVERT || node->op == RP_OP_RESHAPE) return true;
  return node->op == RP_OP_GATHER && k == 1 && !node->attrs->indexing.window_dims.count &&
         rp_type_count(rp_result_type(node)) == rp_type_count(node->operands.at[1]->type);
}

static bool picks_elements(const rp_node *node, size_t k) {
  return k == 0 &&
         (node->op == RP_OP_VIEW || node->op == RP_OP_GATHER || node->op == RP_OP_DYNAMIC_SLICE);
}

// Whether `x` comes before the sort, or could cheaply be computed there.
static bool can_be_early(const tracer *self, const rp_value *x, const trace *sort) {
  if (self->traces[x->id].moment < sort->moment) return true;
  const rp_node *node = x->node;
  if (++sort->readers->early_nodes > MAX_EARLY_NODES ||
      !(rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) || node->op == RP_OP_CONSTANT ||
        node->op == RP_OP_IOTA))
    return false;
  for (size_t k = 0; k < node->operands.count; k++)
    if (!can_be_early(self, node->operands.at[k], sort)) return false;
  return true;
}

static void follow(tracer *self, const rp_node *node, size_t k) {
  const rp_value *source = node->operands.at[k];
  const trace *from = &self->traces[source->id];
  if (!from->sort || from->depth == MAX_DEPTH) return;
  const trace *sort = &self->traces[from->sort->id];
  if (!maps_elements(node, k)) {
    if (!picks_elements(node, k)) return;
    for (size_t i = 1; i < node->operands.count; i++)
      if (!can_be_early(self, node->operands.at[i], sort)) return;
  }
  const rp_value *result = node->results.at[0];
  trace *to = &self->traces[result->id];
  if (to->source) return;
  to->source = source;
  sort->readers->unexplained_uses--;
  if (is_few(from->sort, rp_type_count(result->type))) {
    RP_PUSH(self->arena, sort->readers->reads, result);
    sort->readers->place_count += rp_type_count(result->type);
  } else {
    to->sort = from->sort;
    to->depth = from->depth + 1;
    sort->readers->unexplained_uses += result->uses;
  }
}

// A reader in an inner region stays unexplained, since it may run many times.
static void trace_region(tracer *self, const rp_region *region) {
  size_t start = self->moment;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      trace_region(self, node->regions[r]);
    self->moment++;
    for (size_t k = 0; k < node->results.count; k++)
      self->traces[node->results.at[k]->id].moment = self->moment;
    for (size_t k = 0; k < node->operands.count; k++)
      if (self->traces[node->operands.at[k]->id].moment > start) follow(self, node, k);
    if (!is_long_full_sort(node)) continue;
    const rp_value *sort = node->results.at[0];
    self->traces[sort->id].sort = sort;
    self->traces[sort->id].readers = RP_NEW(self->arena, sort_readers);
    self->traces[sort->id].readers->unexplained_uses = sort->uses;
  }
}

// The copy that comes later, in the node's own place, merges with this one.
static rp_value *copy_early(rp_builder *b, rp_value *x, size_t moment) {
  const tracer *self = b->context;
  if (self->traces[x->id].moment > moment) {
    for (size_t k = 0; k < x->node->operands.count; k++)
      copy_early(b, x->node->operands.at[k], moment);
    rp_copy_node(b, x->node);
  }
  return rp_renamed(b->arena, RP_VALUES(x)).at[0];
}

// For each element of `x`, the row-major position of the element of `sort` behind it.
static rp_value *places_behind(rp_builder *b, const rp_value *x, const rp_value *sort) {
  if (x == sort) return rp_build_positions(b, sort->type.shape);
  const tracer *self = b->context;
  const rp_node *node = x->node;
  const rp_value *source = self->traces[x->id].source;
  rp_value *places = places_behind(b, source, sort);
  if (maps_elements(node, source != node->operands.at[0]))
    return rp_build_reshape(b, places, x->type.shape);
  rp_values operands = rp_values_new(b->arena, node->operands.count);
  operands.at[0] = places;
  for (size_t k = 1; k < operands.count; k++)
    operands.at[k] = copy_early(b, node->operands.at[k], self->traces[sort->id].moment);
  return rp_build(b, node->op, operands, node->attrs,
                  (rp_type){places->type.element, x->type.shape});
}

static bool copy_as_partition(rp_builder *b, const rp_node *node, rp_value **results) {
  if (!is_long_full_sort(node)) return false;
  const rp_value *sort = node->results.at[0];
  const sort_readers *readers = ((const tracer *)b->context)->traces[sort->id].readers;
  if (readers->unexplained_uses || !readers->reads.count || readers->reads.count > MAX_READS ||
      !is_few(sort, readers->place_count))
    return false;
  rp_values places = rp_values_new(b->arena, readers->reads.count);
  for (size_t i = 0; i < places.count; i++) {
    const rp_value *read = readers->reads.at[i];
    places.at[i] =
        rp_build_reshape(b, places_behind(b, read, sort), RP_DIMS(rp_type_count(read->type)));
  }
  rp_value *all = rp_build_convert(b, rp_build_concatenate(b, places, 0), RP_I64);
  results[0] =
      rp_build(b, RP_OP_ARGPARTITION, RP_VALUES(node->operands.at[0], all), NULL, sort->type);
  return true;
}

void rp_select_for_sorts(rp_module *module) {
  if (!rp_any_node(module, is_long_full_sort)) return;
  tracer self = {module->arena, RP_NEW_ARRAY(module->arena, trace, module->value_count)};
  rp_count_uses(module);
  for (size_t f = 0; f < module->functions.count; f++)
    trace_region(&self, module->functions.at[f]->body);
  rp_simplify_module(module, copy_as_partition, &self);
}
