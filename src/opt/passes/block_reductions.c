// Cuts long reductions and scans into blocks, for accuracy and so that threads can share them. Only
// shapes decide the blocks, so results do not depend on the machine.
//
// A region is taken to be associative, with its initial value as an identity, as the specification
// requires of any whose result is to be defined. Blocks keep the order of the elements.
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

// Whether the region adds or multiplies floats, so that its error grows with the terms.
static bool is_rounded(const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    if ((node->op == RP_OP_ADD || node->op == RP_OP_MULTIPLY) &&
        rp_is_float(rp_result_type(node).element))
      return true;
  }
  return false;
}

// How many chains share the terms of a block. A short last dimension may get no lanes, so then a
// block is no longer than one chain may be.
static int64_t chains_per_block(const rp_value *x, rp_dims dimensions, const rp_region *region) {
  int64_t last = (int64_t)rp_rank(x) - 1;
  if (rp_combiner_op(region) == RP_OP_NONE || !rp_dims_has(dimensions, last)) return 1;
  return x->type.shape.at[last] >= RP_SHORTEST_CONTIGUOUS_LANES
             ? RP_REDUCTION_LANES
             : RP_LONGEST_CHAIN / (RP_FEWEST_BLOCKS * RP_REDUCTION_CHAIN);
}

// The number of elements that a block should reduce, or 0 to leave the reduction whole.
static int64_t block_size(const rp_value *x, rp_dims dimensions, const rp_region *region) {
  int64_t length = 1, total = rp_type_count(x->type);
  for (size_t i = 0; i < dimensions.count; i++) length *= x->type.shape.at[dimensions.at[i]];
  int64_t chains = chains_per_block(x, dimensions, region), size = chains * RP_REDUCTION_CHAIN;
  if (is_rounded(region) && length > RP_FEWEST_BLOCKS * size) return size;
  bool is_narrow = total >= RP_SHARED_ELEMENTS && total / length < RP_SHARED_CHAINS / chains;
  return is_narrow && length >= RP_FEWEST_BLOCKS * size ? size : 0;
}

typedef struct {
  rp_builder *b;
  const rp_region *region; // The old one: each level takes a copy.
  rp_op op;
  bool is_product; // The one input is a product with no other use, which must stay next to its sum.
} reduction;

static rp_values build_level(const reduction *r, rp_values inputs, rp_values initial,
                             rp_dims dimensions) {
  rp_arena *arena = r->b->arena;
  rp_dims shape = inputs.at[0]->type.shape;
  rp_type *types = rp_types_of(arena, inputs);
  for (size_t i = 0; i < inputs.count; i++)
    types[i].shape = rp_dims_pick(arena, shape, rp_dims_others(arena, shape.count, dimensions));
  rp_region *region = rp_copy_region(r->b, r->region);
  return rp_build_node(r->b, &(rp_node_spec){RP_OP_REDUCE, rp_values_join(arena, inputs, initial),
                                             &(rp_attrs){.dimensions = dimensions}, types,
                                             inputs.count, &region, 1});
}

typedef struct {
  int64_t dimension, start, count, size;
} stretch;

static rp_value *view_stretch(rp_builder *b, rp_value *x, stretch part) {
  x = rp_build_slice_in_dim(b, x, part.dimension, part.start, part.count * part.size, 1);
  return rp_build_blocks(b, x, part.dimension, part.count, part.size);
}

// Reduces each block of a stretch, together with the `inner` dimensions, which come after it.
static rp_values reduce_stretch(const reduction *r, rp_values inputs, rp_values identity,
                                stretch part, rp_dims inner) {
  rp_builder *b = r->b;
  rp_values blocks = rp_values_new(b->arena, inputs.count);
  if (r->is_product) {
    rp_value *const *factors = inputs.at[0]->node->operands.at;
    rp_value *first = view_stretch(b, factors[0], part);
    blocks.at[0] = rp_build_binary(b, RP_OP_MULTIPLY, first, view_stretch(b, factors[1], part));
  } else {
    for (size_t i = 0; i < inputs.count; i++) blocks.at[i] = view_stretch(b, inputs.at[i], part);
  }
  rp_dims dimensions = rp_dims_join(b->arena, RP_DIMS(part.dimension), inner);
  for (size_t i = 0; i < dimensions.count; i++) dimensions.at[i]++;
  return build_level(r, blocks, identity, dimensions);
}

static rp_values reduce_in_blocks(reduction r, rp_values inputs, rp_values initial,
                                  rp_dims dimensions) {
  rp_builder *b = r.b;
  rp_value *x = inputs.at[0];
  int64_t wanted = block_size(x, dimensions, r.region);
  if (!wanted) return build_level(&r, inputs, initial, dimensions);

  // A block takes the last reduced dimensions whole, and a part of the one before them. It
  // stretches to avoid such a cut, as a view between a reduction and its operand keeps their loops
  // apart.
  size_t cut = dimensions.count - 1;
  int64_t whole = 1;
  for (; whole < wanted && cut > 0 &&
         whole * x->type.shape.at[dimensions.at[cut]] <= RP_FEWEST_BLOCKS * wanted;
       cut--)
    whole *= x->type.shape.at[dimensions.at[cut]];
  int64_t dimension = dimensions.at[cut], length = x->type.shape.at[dimension];
  int64_t size = whole * RP_FEWEST_BLOCKS >= wanted
                     ? 1
                     : rp_even_block(length, wanted / whole, dimension == (int64_t)rp_rank(x) - 1);
  rp_dims inner = {dimensions.at + cut + 1, dimensions.count - cut - 1};

  rp_values identity = rp_values_join(b->arena, initial, (rp_values){0});
  if (r.op != RP_OP_NONE)
    identity.at[0] = rp_build_bits(b, initial.at[0]->type, rp_identity_bits(r.op, x->type.element));
  rp_values partial =
      reduce_stretch(&r, inputs, identity, (stretch){dimension, 0, length / size, size}, inner);
  if (length % size) {
    stretch rest = {dimension, length - length % size, 1, length % size};
    rp_values last = reduce_stretch(&r, inputs, identity, rest, inner);
    for (size_t i = 0; i < partial.count; i++)
      last.at[i] = rp_build_concatenate(b, RP_VALUES(partial.at[i], last.at[i]), dimension);
    partial = last;
  }
  r.is_product = false;
  return reduce_in_blocks(r, partial, initial, (rp_dims){dimensions.at, cut + 1});
}

static bool is_long_scan(const rp_value *x, int64_t dimension, const rp_region *region) {
  int64_t length = x->type.shape.at[dimension], total = rp_type_count(x->type);
  if (!total || length <= RP_FEWEST_BLOCKS * RP_SCAN_BLOCK) return false;
  // Adjacent rows share their vectors and cache lines, and so their thread.
  int64_t adjacent = 1;
  for (size_t d = (size_t)dimension + 1; d < rp_rank(x); d++) adjacent *= x->type.shape.at[d];
  int64_t rows = total / length / adjacent * rp_ceil_div(adjacent, RP_REDUCTION_LANES);
  return is_rounded(region) || (total >= RP_SHARED_ELEMENTS && rows < RP_SHARED_SCAN_ROWS);
}

static rp_value *scan_in_blocks(rp_builder *b, rp_value *x, const rp_region *old_region,
                                int64_t dimension, bool reverse) {
  rp_region *region = rp_copy_region(b, old_region);
  if (!is_long_scan(x, dimension, region) || !rp_is_scalar_code(region))
    return rp_build_scan(b, x, region, dimension, reverse);
  int64_t length = x->type.shape.at[dimension], size = rp_even_block(length, RP_SCAN_BLOCK, true);
  int64_t count = rp_ceil_div(length, size), extra = count * size - length;
  rp_value *zero = rp_build_bits(b, rp_scalar_type(x->type.element), 0);
  rp_value *padded =
      rp_build_pad_in_dim(b, x, zero, dimension, reverse ? extra : 0, reverse ? 0 : extra);
  rp_value *local = rp_build_scan(b, rp_build_blocks(b, padded, dimension, count, size), region,
                                  dimension + 1, reverse);
  rp_dims shape = local->type.shape,
          outer = rp_dims_others(b->arena, shape.count, RP_DIMS(dimension + 1));

  // Each block but the first continues from the total of those before it.
  rp_value *totals = rp_build_slice_in_dim(b, local, dimension + 1, reverse ? 0 : size - 1, 1, 1);
  totals = scan_in_blocks(b, rp_build_keeping(b, totals, outer), old_region, dimension, reverse);
  rp_value *before =
      rp_build_pad_in_dim(b, totals, zero, dimension, reverse ? -1 : 1, reverse ? 1 : -1);
  before = rp_build_broadcast(b, before, outer, shape);
  rp_value *continued =
      rp_apply_region(b, rp_copy_region(b, old_region), RP_VALUES(before, local)).at[0];
  rp_type index = {rp_index_element(count), shape};
  rp_value *block = rp_build_iota(b, index, dimension);
  rp_value *is_first =
      rp_build_compare(b, RP_EQ, block, rp_build_integer(b, index, reverse ? count - 1 : 0));
  rp_value *whole =
      rp_build_reshape(b, rp_build_select(b, is_first, local, continued), padded->type.shape);
  return rp_build_slice_in_dim(b, whole, dimension, reverse ? extra : 0, length, 1);
}

// Whether `x` is read no less simply with its last two dimensions as one.
static bool has_joinable_rows(const rp_value *x, int *budget) {
  const rp_node *node = x->node;
  if (!node) return true;
  if (--*budget < 0 || node->op == RP_OP_IOTA) return false;
  size_t last = rp_rank(x) - 1;
  if (rp_op_is(node->op, RP_REINDEXES))
    return rp_repeats_along(x, last) && rp_repeats_along(x, last - 1);
  for (size_t k = 0; rp_op_is(node->op, RP_ELEMENTWISE) && k < node->operands.count; k++)
    if (!has_joinable_rows(node->operands.at[k], budget)) return false;
  return true;
}

// A reduction of many short rows at once would leave lanes idle, or get none.
static bool joins_rows(const rp_node *node) {
  enum { SEARCHED_NODES = 32 };
  if (node->op != RP_OP_REDUCE || rp_combiner_op(node->regions[0]) == RP_OP_NONE) return false;
  const rp_value *x = node->operands.at[0];
  int64_t last = (int64_t)rp_rank(x) - 1;
  rp_dims reduced = node->attrs->dimensions;
  if (reduced.count < 2 || reduced.at[reduced.count - 1] != last ||
      reduced.at[reduced.count - 2] != last - 1)
    return false;
  int64_t length = x->type.shape.at[last], rows = x->type.shape.at[last - 1];
  return length < RP_LONG_ROW && length % RP_REDUCTION_LANES && length > 1 && rows > 1 &&
         rows * length >= RP_LONG_ROW && rp_type_count(x->type) >= RP_LEAST_LAYOUT_GAIN &&
         has_joinable_rows(x, &(int){SEARCHED_NODES});
}

static rp_value *join_rows(rp_builder *b, rp_value *x, bool is_product) {
  if (is_product) {
    rp_value *const *factors = x->node->operands.at, *first = join_rows(b, factors[0], false);
    return rp_build_binary(b, RP_OP_MULTIPLY, first, join_rows(b, factors[1], false));
  }
  rp_dims shape = rp_dims_copy(b->arena, x->type.shape);
  shape.count--;
  shape.at[shape.count - 1] *= shape.at[shape.count];
  return rp_build_reshape(b, x, shape);
}

static bool needs_blocks(const rp_node *node) {
  if (node->op != RP_OP_SCAN && node->op != RP_OP_REDUCE) return false;
  const rp_region *region = node->regions[0];
  if (node->op == RP_OP_SCAN)
    return is_long_scan(node->operands.at[0], node->attrs->scan.dimension, region);
  return joins_rows(node) || block_size(node->operands.at[0], node->attrs->dimensions, region) != 0;
}

// Under `vmap`, a loop goes on while any member does, and the others keep their state. That test
// stays whole, so that the planner can give each tile of members a loop of its own.
static void note_stop_test(const rp_node *node, void *stays_whole) {
  if (node->op != RP_OP_WHILE) return;
  const rp_value *test = node->regions[0]->results.at[0];
  const rp_region *body = node->regions[1];
  if (!rp_made_by(test, RP_OP_REDUCE) || rp_combiner_op(test->node->regions[0]) != RP_OP_OR) return;
  for (size_t k = 0; k < body->results.count; k++) {
    const rp_node *select = rp_made_by(body->results.at[k], RP_OP_SELECT);
    if (!select || select->operands.at[2] != body->parameters.at[k]) return;
  }
  ((bool *)stays_whole)[test->id] = true;
}

static bool copy_in_blocks(rp_builder *b, const rp_node *node, rp_value **results) {
  const bool *stays_whole = b->context;
  if (!needs_blocks(node) || stays_whole[rp_original(node)->results.at[0]->id]) return false;
  rp_value *x = node->operands.at[0];
  if (node->op == RP_OP_SCAN) {
    results[0] = scan_in_blocks(b, x, node->regions[0], node->attrs->scan.dimension,
                                node->attrs->scan.reverse);
    return true;
  }
  size_t count = node->results.count;
  reduction r = {b, node->regions[0], rp_combiner_op(node->regions[0])};
  const rp_value *old_input = rp_original(node)->operands.at[0];
  r.is_product = r.op == RP_OP_ADD && rp_made_by(x, RP_OP_MULTIPLY) && old_input->uses == 1;
  rp_values inputs = rp_values_part(node->operands, 0, count);
  rp_dims dimensions = node->attrs->dimensions;
  if (joins_rows(node)) {
    x = join_rows(b, x, r.is_product);
    r.is_product = r.is_product && rp_made_by(x, RP_OP_MULTIPLY);
    inputs.at = &x;
    dimensions.count--;
  }
  return rp_replace_with(
      reduce_in_blocks(r, inputs, rp_values_part(node->operands, count, count), dimensions),
      results);
}

void rp_block_reductions(rp_module *module) {
  if (!rp_any_node(module, needs_blocks)) return;
  bool *stays_whole = RP_NEW_ARRAY(module->arena, bool, module->value_count);
  rp_visit_module(module, note_stop_test, stays_whole);
  rp_simplify_module(module, copy_in_blocks, stays_whole);
}
