// Skips what a mask discards. In a tile of rows, a causal mask keeps nothing past some column. Ops
// whose results are discarded there stop at that column, and so do sums whose terms are zero there.
//
// Whether those terms are zero depends on the data: a row may be masked whole, and zero times
// infinity is NaN. A zero also changes a sum that has underflowed to -0. So each tile checks, and
// if any check fails the loop runs again without skipping.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "plan/tile/region.h"
#include "plan/tile/tails.h"
#include "plan/tuning.h"

// Whether a matmul makes the value, with at most a few element-wise ops after it.
static bool follows_product(const rp_value *value, int ops) {
  const rp_node *node = value->node;
  if (!node || node->op == RP_OP_DOT_GENERAL) return node;
  for (size_t k = 0; ops && k < node->operands.count; k++)
    if ((node->op == RP_OP_VIEW || rp_op_is(node->op, RP_ELEMENTWISE)) &&
        follows_product(node->operands.at[k], ops - 1))
      return true;
  return false;
}

size_t rp_masked_operand(const rp_node *node) {
  enum { OPS_AFTER_PRODUCT = 5 };
  if (node->op != RP_OP_SELECT) return 0;
  rp_dims shape = node->results.at[0]->type.shape;
  const rp_value *test = node->operands.at[0];
  int64_t last = (int64_t)shape.count - 1;
  if (last < 1 || shape.at[last] < RP_SHORTEST_MASKED_ROW ||
      follows_product(test, OPS_AFTER_PRODUCT) ||
      (rp_made_by(test, RP_OP_VIEW) && rp_viewed_dim(test->node, last) < 0))
    return 0;
  uint64_t bits;
  for (size_t k = 1; k < 3; k++)
    if (rp_splat_bits(node->operands.at[3 - k], &bits) &&
        follows_product(node->operands.at[k], OPS_AFTER_PRODUCT))
      return k;
  return 0;
}

typedef struct {
  uint32_t uses; // By readers that stop at the prefix, along this dimension:
  int64_t dim;
  bool is_mixed; // Or along several.
  bool feeds_length;
} reading;

typedef struct {
  rp_builder *b;
  rp_region *body;
  rp_tails tails;
  int64_t size; // Of the masked dimension.
  rp_value *length, *holds;
  RP_LIST(size_t) carried_sums; // The loop's results that must hold no -0.
  reading *readings;            // By value id, from `first_id` on.
  uint32_t first_id, end_id;
} skipper;

static reading *reading_of(const skipper *self, const rp_value *value) {
  return value->id >= self->first_id && value->id < self->end_id
             ? &self->readings[value->id - self->first_id]
             : NULL;
}

static rp_value *index_constant(rp_builder *b, int64_t integer) {
  return rp_build_integer(b, rp_scalar_type(RP_I64), integer);
}

static rp_value *reduce_all(rp_builder *b, rp_op op, rp_value *x) {
  rp_type scalar = rp_scalar_type(x->type.element);
  return rp_build_reduce(b, op, x, rp_build_bits(b, scalar, rp_identity_bits(op, scalar.element)),
                         rp_dims_range(b->arena, 0, rp_rank(x)));
}

rp_value *rp_build_kept_length(rp_builder *b, rp_value *keeps, int64_t dim) {
  rp_value *whole = index_constant(b, keeps->type.shape.at[dim]);
  rp_dims others = rp_dims_others(b->arena, rp_rank(keeps), RP_DIMS(dim));
  if (others.count)
    keeps = rp_build_reduce(b, RP_OP_OR, keeps, rp_build_bits(b, rp_scalar_type(RP_I1), 0), others);
  rp_type positions = {RP_I32, keeps->type.shape};
  rp_value *none = rp_build_broadcast(b, rp_build_integer(b, rp_scalar_type(RP_I32), 0),
                                      (rp_dims){0}, positions.shape);
  rp_value *last =
      reduce_all(b, RP_OP_MAXIMUM, rp_build_select(b, keeps, rp_build_iota(b, positions, 0), none));
  last = rp_build_binary(b, RP_OP_OR, rp_build_convert(b, last, RP_I64),
                         index_constant(b, RP_PREFIX_BLOCK - 1));
  rp_value *length = rp_build_binary(b, RP_OP_ADD, last, index_constant(b, 1 + RP_PREFIX_BLOCK));
  return rp_build_binary(b, RP_OP_MINIMUM, length, whole);
}

rp_value *rp_build_has_negative_zero(rp_builder *b, rp_value *x) {
  bool is_wide = x->type.element == RP_F64;
  if (!is_wide) x = rp_build_convert(b, x, RP_F32);
  rp_value *bits = rp_build_bitcast(b, x, is_wide ? RP_I64 : RP_I32);
  rp_value *sign = rp_build_integer(b, bits->type, is_wide ? INT64_MIN : INT32_MIN);
  return reduce_all(b, RP_OP_OR, rp_build_compare(b, RP_EQ, bits, sign));
}

static rp_value *build_length(const skipper *self, rp_value *is_second_try) {
  rp_builder *b = self->b;
  rp_value *keeps = (rp_value *)self->tails.mask;
  if (self->tails.discarding) keeps = rp_build_unary(b, RP_OP_NOT, keeps);
  rp_value *length = rp_build_kept_length(b, keeps, self->tails.dim);
  return rp_build_select(b, is_second_try, index_constant(b, self->size), length);
}

static void require(skipper *self, rp_value *test) {
  self->holds = rp_build_binary(self->b, RP_OP_AND, self->holds, test);
}

// Whether the tail of an operand should be zero. If so, the program will check that it is.
static bool expect_zero(skipper *self, rp_value *operand, int64_t dim) {
  if (operand->type.shape.at[dim] != self->size) return false;
  rp_tail tail = rp_tail_of(&self->tails, operand, dim);
  if (!tail.kind || !tail.is_masked || tail.guess != RP_TAIL_ZERO) return false;
  require(self, rp_build_is_zero(self->b, tail.value));
  return true;
}

// Zeros can only turn a -0 into +0, so a sum that goes on from tile to tile is checked at its end.
static void expect_no_negative_zero(skipper *self, const rp_node *sum) {
  rp_value *result = sum->results.at[0];
  if (!rp_is_float(result->type.element)) return;
  const rp_region *body = self->body;
  for (size_t k = 0; sum->op == RP_OP_DOT_GENERAL && k < body->results.count; k++) {
    if (body->results.at[k] != result || result->uses != 1 || sum->operands.count < 3 ||
        sum->operands.at[2] != body->parameters.at[k] || body->parameters.at[k]->uses != 1)
      continue;
    RP_PUSH(self->b->arena, self->carried_sums, k);
    return;
  }
  require(self, rp_build_unary(self->b, RP_OP_NOT, rp_build_has_negative_zero(self->b, result)));
}

static void note_reader(const skipper *self, const rp_value *operand, int64_t dim) {
  reading *read = reading_of(self, operand);
  if (!read) return;
  read->is_mixed |= read->uses && read->dim != dim;
  read->uses++;
  read->dim = dim;
}

static void add_prefix(const skipper *self, const rp_node *node, rp_prefix_kind kind, int64_t dim) {
  RP_PUSH(self->b->arena, self->b->module->prefixes,
          (rp_prefix){node->results.at[0], kind, (size_t)dim, self->length});
}

static void shorten_reduction(skipper *self, const rp_node *node) {
  rp_value *x = node->operands.at[0];
  rp_op op = rp_combiner_op(node->regions[0]);
  if (node->attrs->dimensions.count != 1) return;
  int64_t dim = node->attrs->dimensions.at[0];
  if (op == RP_OP_MAXIMUM || op == RP_OP_MINIMUM) {
    rp_tail tail = rp_tail_of(&self->tails, x, dim);
    if (tail.kind != RP_TAIL_UNIFORM || !tail.is_masked) return;
  } else {
    uint64_t initial;
    if (op != RP_OP_ADD || !rp_splat_bits(node->operands.at[1], &initial) || initial ||
        !expect_zero(self, x, dim))
      return;
    expect_no_negative_zero(self, node);
  }
  note_reader(self, x, dim);
  add_prefix(self, node, RP_PREFIX_OF_POINTS, dim);
}

// The dimension of a matmul's result that a dimension of an operand becomes.
static int64_t result_dim(rp_arena *arena, const rp_node *node, size_t side, int64_t dim) {
  const rp_dot *dot = &node->attrs->dot;
  rp_dims paired = side ? rp_dims_join(arena, dot->rhs_batch, dot->rhs_contracting)
                        : rp_dims_join(arena, dot->lhs_batch, dot->lhs_contracting);
  rp_dims free = rp_dims_others(arena, rp_rank(node->operands.at[side]), paired);
  int64_t place = rp_dims_find(free, dim);
  size_t first = side ? rp_rank(node->results.at[0]) - free.count : dot->lhs_batch.count;
  return place < 0 ? -1 : (int64_t)first + place;
}

static bool shorten_product(skipper *self, const rp_node *node) {
  rp_builder *b = self->b;
  const rp_dot *dot = &node->attrs->dot;
  if (!rp_is_float(node->results.at[0]->type.element)) return false;
  for (size_t side = 0; side < 2; side++) {
    rp_value *operand = node->operands.at[side];
    rp_dims contracted = side ? dot->rhs_contracting : dot->lhs_contracting;
    for (int64_t dim = 0; dim < (int64_t)rp_rank(operand); dim++) {
      bool is_summed = contracted.count == 1 && contracted.at[0] == dim;
      int64_t kept = result_dim(b->arena, node, side, dim);
      if ((!is_summed && kept < 0) || !expect_zero(self, operand, dim)) continue;
      rp_value *largest = rp_build_largest(b, node->operands.at[!side]);
      require(self, rp_build(b, RP_OP_IS_FINITE, RP_VALUES(largest), NULL, rp_scalar_type(RP_I1)));
      if (is_summed || node->operands.count > 2) expect_no_negative_zero(self, node);
      note_reader(self, operand, dim);
      if (is_summed) add_prefix(self, node, RP_PREFIX_OF_TERMS, 0);
      else add_prefix(self, node, RP_PREFIX_OF_SUMS, kept);
      return true;
    }
  }
  return false;
}

// Looks at the nodes from the last to the first, and so knows how each result is read.
static void shorten_node(skipper *self, const rp_node *node, bool is_shortened_sum) {
  if (is_shortened_sum || node->results.count != 1) return;
  const rp_value *result = node->results.at[0];
  const reading *read = reading_of(self, result);
  bool is_short = read && read->uses && read->uses == result->uses && !read->is_mixed;
  if (is_short && node->op == RP_OP_VIEW && rp_viewed_dim(node, read->dim) >= 0) {
    note_reader(self, node->operands.at[0], rp_viewed_dim(node, read->dim));
  } else if (is_short && node->op == RP_OP_DOT_GENERAL) {
    if (read->dim >= (int64_t)node->attrs->dot.lhs_batch.count)
      add_prefix(self, node, RP_PREFIX_OF_POINTS, read->dim);
  } else if (is_short && rp_op_is(node->op, RP_ELEMENTWISE)) {
    for (size_t k = 0; k < node->operands.count; k++)
      note_reader(self, node->operands.at[k], read->dim);
    add_prefix(self, node, RP_PREFIX_OF_POINTS, read->dim);
  } else if (rp_rank(result)) {
    int64_t last = (int64_t)rp_rank(result) - 1;
    size_t discarded = rp_discarded_operand(&self->tails, node, last);
    if (discarded) note_reader(self, node->operands.at[discarded], last);
  }
}

static void mark_inputs_of_length(const skipper *self) {
  reading *mask = reading_of(self, self->tails.mask);
  if (mask) mask->feeds_length = true;
  for (size_t i = self->body->nodes.count; i-- > 0;) {
    const rp_node *node = self->body->nodes.at[i];
    if (!reading_of(self, node->results.at[0])->feeds_length) continue;
    for (size_t k = 0; k < node->operands.count; k++)
      if (reading_of(self, node->operands.at[k]))
        reading_of(self, node->operands.at[k])->feeds_length = true;
  }
}

// The first `length_nodes` of the new nodes make the length. They and their inputs go first, as any
// node may stop at it. The checks go last.
static rp_node_list ordered_nodes(const skipper *self, const rp_region *added,
                                  size_t length_nodes) {
  rp_arena *arena = self->b->arena;
  mark_inputs_of_length(self);
  rp_node_list ordered = {0};
  for (int is_early = 1; is_early >= 0; is_early--) {
    for (size_t i = 0; i < self->body->nodes.count; i++)
      if (reading_of(self, self->body->nodes.at[i]->results.at[0])->feeds_length == is_early)
        RP_PUSH(arena, ordered, self->body->nodes.at[i]);
    size_t end = is_early ? length_nodes : added->nodes.count;
    for (size_t i = is_early ? 0 : length_nodes; i < end; i++)
      RP_PUSH(arena, ordered, added->nodes.at[i]);
  }
  return ordered;
}

// Checks of operands that are the same for all tiles go before the loop, with the slices that they
// read.
static void place_nodes(const skipper *self, rp_node_list nodes, rp_region *before) {
  rp_arena *arena = self->b->arena;
  rp_region *body = self->body;
  bool *varies = RP_NEW_ARRAY(arena, bool, self->b->module->value_count);
  for (size_t k = 0; k < body->parameters.count; k++) varies[body->parameters.at[k]->id] = true;
  body->nodes.count = 0;
  for (size_t i = 0; i < nodes.count; i++) {
    rp_node *node = (rp_node *)nodes.at[i];
    const rp_value *result = node->results.at[0];
    bool is_free = node->op == RP_OP_VIEW || node->op == RP_OP_DYNAMIC_SLICE ||
                   (!rp_rank(result) && !node->region_count);
    bool stays = reading_of(self, result) && !is_free;
    for (size_t k = 0; k < node->operands.count; k++) stays |= varies[node->operands.at[k]->id];
    varies[result->id] = stays;
    RP_PUSH(arena, (stays ? body : before)->nodes, node);
  }
}

static void count_new_uses(const rp_region *added) {
  for (size_t i = 0; i < added->nodes.count; i++)
    for (size_t k = 0; k < added->nodes.at[i]->operands.count; k++)
      added->nodes.at[i]->operands.at[k]->uses++;
}

// Makes the loop skip, and gives it one more result: for each tile, whether that was right.
static rp_value *shorten_loop(skipper *self, rp_node *loop, rp_value *is_second_try,
                              rp_region *before) {
  rp_builder *b = self->b;
  rp_region *body = self->body;
  rp_type verdicts = {RP_I1, rp_dims_filled(b->arena, 1, rp_trip_count(loop))};
  rp_value *unset = rp_build(b, RP_OP_UNDEFINED, (rp_values){0}, NULL, verdicts);
  loop->operands = rp_values_join(b->arena, loop->operands, RP_VALUES(unset));
  rp_append_value(b->module, verdicts, NULL, &loop->regions[0]->parameters);
  rp_value *so_far = rp_append_value(b->module, verdicts, NULL, &body->parameters);

  const rp_region *added = rp_open_region(b, NULL, 0);
  self->length = build_length(self, is_second_try);
  size_t length_nodes = added->nodes.count;
  self->holds = rp_build_bits(b, rp_scalar_type(RP_I1), 1);
  bool *is_shortened = RP_NEW_ARRAY(b->arena, bool, body->nodes.count);
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    if (node->op == RP_OP_REDUCE) shorten_reduction(self, node);
    is_shortened[i] = node->op == RP_OP_DOT_GENERAL && shorten_product(self, node);
  }
  rp_value *is_whole = rp_build_compare(b, RP_EQ, self->length, index_constant(b, self->size));
  rp_value *verdict = rp_build_broadcast(b, rp_build_binary(b, RP_OP_OR, self->holds, is_whole),
                                         (rp_dims){0}, RP_DIMS(1));
  rp_value *next =
      rp_build(b, RP_OP_DYNAMIC_UPDATE_SLICE, RP_VALUES(so_far, verdict, body->parameters.at[0]),
               &(rp_attrs){.is_in_place = true}, verdicts);
  rp_close_region(b, (rp_values){0});
  body->results = rp_values_join(b->arena, body->results, RP_VALUES(next));

  count_new_uses(added);
  for (size_t i = body->nodes.count; i-- > 0;)
    shorten_node(self, body->nodes.at[i], is_shortened[i]);
  place_nodes(self, ordered_nodes(self, added, length_nodes), before);
  return rp_append_value(b->module, verdicts, loop, &loop->results);
}

// The loop moves into a new one, which takes over its node and its results. That carries a number
// of tries where the loop has its counter.
static void run_at_most_twice(skipper *self, rp_node *outer) {
  rp_builder *b = self->b;
  rp_type *types = rp_types_of(b->arena, outer->results);
  size_t count = outer->results.count;
  rp_value *tries = rp_open_region(b, types, count)->parameters.at[0];
  rp_region *condition =
      rp_close_region(b, RP_VALUES(rp_build_compare(b, RP_LT, tries, index_constant(b, 2))));

  rp_region *body = rp_open_region(b, types, count);
  rp_node *loop = rp_arena_copy(b->arena, outer, 1, sizeof *outer);
  loop->operands = rp_values_join(b->arena, outer->operands, (rp_values){0});
  loop->results = (rp_values){0};
  loop->operands.at[0] = index_constant(b, 0);
  for (size_t k = 0; k < count; k++) {
    rp_append_value(b->module, types[k], loop, &loop->results);
    if (rp_made_by(loop->operands.at[k], RP_OP_UNDEFINED))
      loop->operands.at[k] = rp_build(b, RP_OP_UNDEFINED, (rp_values){0}, NULL, types[k]);
  }
  tries = body->parameters.at[0];
  rp_value *verdicts =
      shorten_loop(self, loop, rp_build_compare(b, RP_GT, tries, index_constant(b, 0)), body);
  RP_PUSH(b->arena, body->nodes, loop);
  rp_values results =
      rp_values_join(b->arena, rp_values_part(loop->results, 0, count), (rp_values){0});
  rp_value *again = rp_build_binary(b, RP_OP_ADD, tries, index_constant(b, 1));
  self->holds = reduce_all(b, RP_OP_AND, verdicts);
  for (size_t i = 0; i < self->carried_sums.count; i++) {
    rp_value *sum = results.at[self->carried_sums.at[i]];
    require(self, rp_build_unary(b, RP_OP_NOT, rp_build_has_negative_zero(b, sum)));
  }
  results.at[0] = rp_build_select(b, self->holds, index_constant(b, 2), again);
  rp_close_region(b, results);

  for (size_t k = 1; k < count; k++)
    outer->operands.at[k] = rp_build(b, RP_OP_UNDEFINED, (rp_values){0}, NULL, types[k]);
  outer->regions =
      rp_arena_copy(b->arena, (rp_region *[]){condition, body}, 2, sizeof(rp_region *));
  outer->attrs = rp_arena_copy(b->arena, &(rp_attrs){.loop.is_tiled = true}, 1, sizeof(rp_attrs));
}

static bool find_mask(skipper *self) {
  const rp_region *body = self->body;
  self->first_id = UINT32_MAX;
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    if (rp_is_control_flow(node) || node->results.count != 1) return false;
    self->first_id = (uint32_t)rp_min(self->first_id, node->results.at[0]->id);
    self->end_id = (uint32_t)rp_max(self->end_id, node->results.at[0]->id + 1);
    size_t masked = self->tails.mask ? 0 : rp_masked_operand(node);
    if (!masked) continue;
    const rp_value *mask = node->operands.at[0];
    int64_t dim = (int64_t)rp_rank(mask) - 1;
    self->size = mask->type.shape.at[dim];
    if (rp_made_by(mask, RP_OP_VIEW)) {
      dim = rp_viewed_dim(mask->node, dim);
      mask = mask->node->operands.at[0];
    }
    self->tails = (rp_tails){self->b, mask, dim, masked == 2};
  }
  if (!self->tails.mask || self->size > INT32_MAX) return false;
  self->readings = RP_NEW_ARRAY(self->b->arena, reading, self->end_id - self->first_id);
  return true;
}

static void skip_in_block(rp_module *module, rp_region *block) {
  rp_builder b = {.module = module, .arena = module->arena};
  rp_region *rebuilt = rp_open_region(&b, NULL, 0);
  for (size_t i = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    b.location = node->location;
    skipper self = {&b, node->op == RP_OP_WHILE && node->attrs->loop.is_tiled ? node->regions[1]
                                                                              : NULL};
    if (self.body && find_mask(&self)) run_at_most_twice(&self, node);
    else
      for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
        skip_in_block(module, node->regions[r]);
    RP_PUSH(b.arena, rebuilt->nodes, node);
  }
  block->nodes = rebuilt->nodes;
}

void rp_skip_masked_tails(rp_module *module) {
  uint32_t first_new = module->value_count;
  for (size_t f = 0; f < module->functions.count; f++)
    skip_in_block(module, module->functions.at[f]->body);
  if (module->value_count == first_new) return;
  rp_remove_dead_code(module);
  rp_fix_reduction_orders(module);
}
