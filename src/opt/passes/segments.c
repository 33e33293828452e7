// Turns a scatter whose indices were expanded from the starts of segments into a reduction of each
// segment, and a scatter of the totals. That is how JAX spells a product in CSR form, or a
// `segment_sum` by `repeat`:
//
//   numbers = cumsum(zeros(n).at[starts].add(1))
//   x.at[f(numbers)].add(updates)   =>   x.at[f(iota)].add(reduce_segments(updates, sort(starts)))
//
// Element i has the number of starts that are at most i, so it holds for any starts, in any order.
#include "ir/analysis.h"
#include "ir/numerics.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/passes/patches.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

enum { MAX_INDEX_STEPS = 64 };

typedef struct {
  const rp_value *numbers; // For a scatter that is to change: the scan behind its indices.
  bool needs_bounds;       // For such a scan.
  rp_value *bounds;        // While copying.
} value_facts;

static bool is_splat_of(const rp_value *x, uint64_t wanted) {
  uint64_t bits;
  return rp_splat_bits(x, &bits) && bits == wanted;
}

// Whether the node has one index for each element of the vector `x`, and no batch.
static bool has_plain_indices(const rp_node *node, const rp_value *x) {
  const rp_indexing *indexing = &node->attrs->indexing;
  return rp_rank(x) == 1 && !indexing->window_dims.count && !indexing->index_batching_dims.count &&
         indexing->index_map.count == 1 && indexing->index_vector_dim == 1;
}

// The starts, if `x` numbers segments as above. Otherwise null.
static rp_value *starts_behind(const rp_value *x) {
  const rp_node *scan = rp_made_by(x, RP_OP_SCAN);
  if (!scan || rp_rank(x) != 1 || scan->attrs->scan.reverse || !rp_is_integer(x->type.element) ||
      rp_element_bits(x->type.element) < 32 || rp_combiner_op(scan->regions[0]) != RP_OP_ADD)
    return NULL;
  const rp_node *marks = rp_made_by(scan->operands.at[0], RP_OP_SCATTER);
  return marks && rp_combiner_op(marks->regions[0]) == RP_OP_ADD &&
                 has_plain_indices(marks, marks->operands.at[2]) &&
                 rp_element_bits(marks->operands.at[1]->type.element) >= 32 &&
                 is_splat_of(marks->operands.at[0], 0) && is_splat_of(marks->operands.at[2], 1)
             ? marks->operands.at[1]
             : NULL;
}

// The first operand that an element of the result takes just its own element of, or -1. All the
// later ones are then such too.
static int64_t first_mapped_operand(rp_arena *arena, const rp_node *node) {
  if (rp_op_is(node->op, RP_ELEMENTWISE) || rp_reshaped_operand(arena, node)) return 0;
  return node->op == RP_OP_GATHER && has_plain_indices(node, node->results.at[0]) ? 1 : -1;
}

// Whether each element of `x` is one function of that element of one scan, which goes in
// `*numbers`.
static bool maps_numbers(rp_arena *arena, rp_value *x, const rp_value **numbers, int *steps) {
  if (--*steps < 0 || !x->node || !rp_rank(x) || x->type.shape.at[0] != rp_type_count(x->type))
    return false;
  if (rp_splat_source(x) || x == *numbers) return true;
  if (!*numbers && starts_behind(x)) {
    *numbers = x;
    return true;
  }
  int64_t first = first_mapped_operand(arena, x->node);
  for (size_t k = (size_t)first; first >= 0 && k < x->node->operands.count; k++)
    if (!maps_numbers(arena, x->node->operands.at[k], numbers, steps)) return false;
  return first >= 0;
}

typedef struct {
  rp_arena *arena;
  value_facts *facts;
  bool has_any;
} finder;

static void consider(const rp_node *node, void *context) {
  finder *self = context;
  rp_op op = node->op == RP_OP_SCATTER ? rp_combiner_op(node->regions[0]) : RP_OP_NONE;
  // The parts of a product of floats could overflow where it does not.
  if (op == RP_OP_NONE || op == RP_OP_MULTIPLY) return;
  const rp_value *updates = node->operands.at[2], *numbers = NULL;
  int64_t length = rp_type_count(updates->type);
  if (!has_plain_indices(node, updates) || rp_element_bits(updates->type.element) < 32 ||
      length < RP_FEWEST_SEGMENTED || length > INT32_MAX ||
      !maps_numbers(self->arena, node->operands.at[1], &numbers, &(int){MAX_INDEX_STEPS}) ||
      !numbers)
    return;
  int64_t mean_length = length / rp_type_count(starts_behind(numbers)->type);
  if (mean_length < RP_SHORTEST_MEAN_SEGMENT || mean_length > RP_LONGEST_MEAN_SEGMENT) return;
  self->facts[node->results.at[0]->id].numbers = numbers;
  self->has_any = self->facts[numbers->id].needs_bounds = true;
}

// They are seldom out of order.
static rp_value *sorted_if_need_be(rp_builder *b, rp_value *x) {
  int64_t count = rp_type_count(x->type);
  rp_value *descents = rp_build_compare(b, RP_GT, rp_build_slice_in_dim(b, x, 0, 0, count - 1, 1),
                                        rp_build_slice_in_dim(b, x, 0, 1, count - 1, 1));
  rp_value *has_descent = rp_build_reduce(b, RP_OP_OR, descents,
                                          rp_build_bits(b, rp_scalar_type(RP_I1), 0), RP_DIMS(0));
  rp_value *branch = rp_build_convert(b, has_descent, RP_I32);
  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) {
    rp_open_region(b, NULL, 0);
    regions[r] = rp_close_region(
        b, RP_VALUES(r ? rp_build(b, RP_OP_SORT_KEYS, RP_VALUES(x), NULL, x->type) : x));
  }
  return rp_build_node(
             b, &(rp_node_spec){RP_OP_CASE, RP_VALUES(branch), NULL, &x->type, 1, regions, 2})
      .at[0];
}

// Segment k holds the elements whose number is k. A start outside the elements is at their end.
static rp_value *build_bounds(rp_builder *b, const rp_value *numbers) {
  rp_value *starts = rp_new_value(starts_behind(numbers));
  int64_t length = rp_type_count(numbers->type);
  starts = rp_build_reshape(b, starts, RP_DIMS(rp_type_count(starts->type)));
  starts = rp_build_bitcast(b, starts, rp_unsigned_element(rp_element_bits(starts->type.element)));
  starts = rp_build_binary(b, RP_OP_MINIMUM, starts, rp_build_integer(b, starts->type, length));
  rp_type one = {RP_U32, RP_DIMS(1)};
  rp_value *bounds = rp_build_concatenate(b,
                                          RP_VALUES(rp_build_integer(b, one, 0),
                                                    rp_build_convert(b, starts, RP_U32),
                                                    rp_build_integer(b, one, length)),
                                          0);
  return rp_build_bitcast(b, sorted_if_need_be(b, bounds), RP_I32);
}

// What the old value `x` holds for each of `count` segments.
static rp_value *for_each_segment(rp_builder *b, rp_value *x, const rp_value *numbers,
                                  int64_t count) {
  rp_type type = {x->type.element, rp_dims_copy(b->arena, x->type.shape)};
  type.shape.at[0] = count;
  if (x == numbers) return rp_build_iota(b, type, 0);
  if (rp_splat_source(x)) return rp_build_splat(b, rp_new_value(rp_splat_source(x)), type.shape);
  const rp_node *node = x->node;
  rp_values operands = rp_renamed(b->arena, node->operands);
  for (size_t k = (size_t)first_mapped_operand(b->arena, node); k < operands.count; k++)
    operands.at[k] = for_each_segment(b, node->operands.at[k], numbers, count);
  if (rp_reshaped_operand(b->arena, node)) return rp_build_reshape(b, operands.at[0], type.shape);
  return rp_build(b, node->op, operands, node->attrs, type);
}

static bool copy_by_segments(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_SCAN && node->op != RP_OP_SCATTER) return false;
  value_facts *all = b->context, *facts = &all[node->results.at[0]->id];
  // Here, which may be outside a loop that the scatter is in.
  if (facts->needs_bounds) facts->bounds = build_bounds(b, node->results.at[0]);
  if (!facts->numbers) return false;

  rp_value *bounds = all[facts->numbers->id].bounds, *updates = node->operands.at[2];
  int64_t count = rp_type_count(bounds->type) - 1;
  rp_type type = {updates->type.element, RP_DIMS(count)};
  rp_region *combiner = rp_copy_region(b, node->regions[0]);
  rp_node_spec spec = {
      RP_OP_REDUCE_SEGMENTS, RP_VALUES(updates, bounds), NULL, &type, 1, &combiner, 1};
  rp_value *totals = rp_build_node(b, &spec).at[0];
  rp_value *indices = for_each_segment(b, rp_original(node)->operands.at[1], facts->numbers, count);
  // What was claimed of the indices says nothing of empty segments.
  rp_attrs attrs = *node->attrs;
  attrs.indexing.is_sorted = attrs.indexing.is_unique = false;
  type = rp_result_type(node);
  combiner = rp_copy_region(b, node->regions[0]);
  rp_node_spec scatter = {RP_OP_SCATTER,
                          RP_VALUES(node->operands.at[0], indices, totals),
                          &attrs,
                          &type,
                          1,
                          &combiner,
                          1};
  return rp_replace_with(rp_build_node(b, &scatter), results);
}

void rp_reduce_by_segments(rp_module *module) {
  if (module->is_for_gpu || !rp_module_has(module, RP_OP_SCAN)) return;
  finder self = {module->arena, RP_NEW_ARRAY(module->arena, value_facts, module->value_count)};
  rp_visit_module(module, consider, &self);
  if (self.has_any) rp_simplify_module(module, copy_by_segments, self.facts);
}
