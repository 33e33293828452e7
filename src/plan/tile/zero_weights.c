// Stops attention's product with a cache of values after the last weight that is not zero. Zero
// times an infinity or a NaN is NaN, so it stops only while the cache is known to be finite.
//
// The terms that are left out are zeros of either sign, which change no sum but -0. A sum is -0
// only after an underflow, and then the product is made again, whole.
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/reduction.h"
#include "ir/visit.h"
#include "plan/tile/finite.h"
#include "plan/tile/region.h"
#include "plan/tile/tails.h"
#include "plan/tuning.h"

enum { LONGEST_PATH = 8 };

typedef struct {
  rp_node *sum;           // A matmul, or a `reduce` of `product`.
  const rp_node *product; // Its operands are the factors.
  size_t cache;           // Which of them. The other holds the weights.
  // Dimensions of the weights. `opt` cuts a long sum into blocks, which are summed apart.
  int64_t terms_dim, blocks_dim;
  rp_node *total; // The sum; or, if that starts each block from -0, the `reduce` that adds them up.
} site;

typedef struct {
  rp_module *module;
  rp_zero_tails zeros;
  RP_LIST(site) sites; // In program order.
  size_t next;
  bool *has_prefix; // By value id.
  rp_finiteness *finiteness;
} skipper;

static rp_value *cache_of(const site *at) { return at->product->operands.at[at->cache]; }
static rp_value *weights_of(const site *at) { return at->product->operands.at[!at->cache]; }
static bool is_matmul(const site *at) { return at->sum == at->product; }

static int64_t size_of(const site *at, int64_t dim) {
  return dim < 0 ? 1 : weights_of(at)->type.shape.at[dim];
}

static bool only_reads(const rp_node *node) {
  return node && (node->op == RP_OP_VIEW || node->op == RP_OP_RESHAPE ||
                  node->op == RP_OP_CONVERT || node->op == RP_OP_DYNAMIC_SLICE);
}

// Whether it is an exponential of masked scores, perhaps scaled. This only guesses where zeros are.
static bool is_masked_softmax(const rp_value *x) {
  bool has_exponential = false, has_mask = false;
  for (int i = 0; i < 3 * LONGEST_PATH && x->node && !(has_exponential && has_mask); i++) {
    const rp_node *node = x->node;
    if (rp_is_tiled_loop(node)) {
      x = node->regions[1]->results.at[x->index];
    } else if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE && node->attrs->is_in_place) {
      x = node->operands.at[1];
    } else if (node->op == RP_OP_SELECT) {
      uint64_t bits;
      has_mask = true;
      x = node->operands.at[rp_splat_bits(node->operands.at[1], &bits) ? 2 : 1];
    } else if (only_reads(node) || rp_op_is(node->op, RP_ELEMENTWISE)) {
      has_mask |= has_exponential && (node->op == RP_OP_ADD || node->op == RP_OP_FMA);
      has_exponential |= node->op == RP_OP_EXP || node->op == RP_OP_EXP2;
      x = node->operands.at[0];
    } else {
      break;
    }
  }
  return has_exponential && has_mask;
}

// Whether it is in memory anyway, so that a second product with it would store nothing more.
static bool is_read_from_memory(const rp_value *x) {
  for (int i = 0; i < LONGEST_PATH && only_reads(x->node); i++) x = x->node->operands.at[0];
  return !x->node || x->node->op == RP_OP_DYNAMIC_UPDATE_SLICE ||
         !rp_op_is(x->node->op, RP_ELEMENTWISE | RP_REINDEXES);
}

// How many times it holds each element.
static int64_t repeats_of(const rp_value *x) {
  int64_t repeats = 1;
  for (size_t d = 0; rp_made_by(x, RP_OP_VIEW) && d < rp_rank(x); d++)
    if (x->node->attrs->view.source_dims.at[d] < 0) repeats *= x->type.shape.at[d];
  return repeats;
}

static int64_t cache_count(const site *at) {
  return rp_type_count(cache_of(at)->type) / repeats_of(cache_of(at));
}

// The dimension of the result that the blocks become, or -1 if they cannot have their own lengths.
static int64_t place_of_blocks(const site *at, int64_t dim) {
  if (is_matmul(at)) {
    const rp_dot *dot = &at->sum->attrs->dot;
    return rp_dims_find(at->cache ? dot->lhs_batch : dot->rhs_batch, dim);
  }
  // Vectors run along a later dimension.
  bool has_later = false;
  for (int64_t d = dim + 1; d < (int64_t)rp_rank(weights_of(at)); d++)
    has_later |= d != at->terms_dim && size_of(at, d) > 1;
  return has_later && rp_lane_dimension(at->sum) < 0 ? dim : -1;
}

static int64_t find_blocks(const site *at) {
  const rp_value *weights = weights_of(at);
  if (!rp_made_by(weights, RP_OP_VIEW)) return -1;
  rp_view view = weights->node->attrs->view;
  int64_t terms = at->terms_dim;
  for (int64_t d = 0; d < (int64_t)rp_rank(weights); d++)
    if (d != terms && size_of(at, d) > 1 && view.source_dims.at[d] == view.source_dims.at[terms] &&
        view.steps.at[d] == view.steps.at[terms] * size_of(at, terms) &&
        place_of_blocks(at, d) >= 0)
      return d;
  return -1;
}

// Sets the site's dimensions.
static bool is_attention(site *at) {
  const rp_node *sum = at->sum;
  const rp_value *weights = weights_of(at), *result = sum->results.at[0];
  rp_dims summed = !is_matmul(at) ? sum->attrs->dimensions
                   : at->cache    ? sum->attrs->dot.lhs_contracting
                                  : sum->attrs->dot.rhs_contracting;
  if (summed.count != 1 || !rp_type_count(weights->type) || !rp_type_count(result->type))
    return false;
  at->terms_dim = summed.at[0];
  if (rp_made_by(weights, RP_OP_VIEW) &&
      weights->node->attrs->view.source_dims.at[at->terms_dim] < 0)
    return false;
  at->blocks_dim = find_blocks(at);
  int64_t slots = size_of(at, at->terms_dim) * size_of(at, at->blocks_dim);
  int64_t terms = rp_saturating_multiply(rp_type_count(result->type), size_of(at, at->terms_dim));
  int64_t width = terms / (rp_type_count(weights->type) / repeats_of(weights));
  return slots >= RP_FEWEST_CACHE_SLOTS && slots <= INT32_MAX && width >= RP_NARROWEST_CACHE &&
         cache_count(at) >= RP_LEAST_CACHE_ELEMENTS &&
         terms / cache_count(at) <= RP_MOST_MASKED_ROWS && is_masked_softmax(weights) &&
         is_read_from_memory(cache_of(at));
}

// Whether it adds, from +0 or from -0.
static bool adds_from_zero(const rp_node *node) {
  uint64_t bits;
  return node->op == RP_OP_REDUCE && rp_combiner_op(node->regions[0]) == RP_OP_ADD &&
         rp_is_float(node->results.at[0]->type.element) &&
         rp_splat_bits(node->operands.at[1], &bits) &&
         rp_float_from_bits(node->results.at[0]->type.element, bits) == 0;
}

static uint64_t initial_bits(const rp_node *sum) {
  uint64_t bits = 0;
  if (sum->op == RP_OP_REDUCE) rp_splat_bits(sum->operands.at[1], &bits);
  return bits;
}

// The product that the node sums, or null.
static const rp_node *summed_product(const rp_node *node) {
  if (node->op == RP_OP_DOT_GENERAL)
    return node->operands.count == 2 && rp_is_float(node->results.at[0]->type.element) ? node
                                                                                       : NULL;
  return adds_from_zero(node) ? rp_summed_product(node) : NULL;
}

static void find_sites(skipper *self, const rp_region *block) {
  site found = {0};
  for (size_t i = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++) {
      find_sites(self, node->regions[r]);
      found.sum = NULL;
    }
    const rp_node *product = summed_product(node);
    if (product && !self->has_prefix[node->results.at[0]->id]) {
      found = (site){node, product};
      while (found.cache < 2 && !is_attention(&found)) found.cache++;
      if (found.cache == 2) found.sum = NULL;
    }
    if (!found.sum) continue;
    bool ends = found.blocks_dim < 0 || !initial_bits(found.sum) ||
                (adds_from_zero(node) && node->operands.at[0]->node == found.sum &&
                 node->operands.at[0]->uses == 1);
    if (!ends) continue;
    found.total = node;
    RP_PUSH(self->module->arena, self->sites, found);
    found.sum = NULL;
  }
}

// The weights, each once, with the blocks end to end in a last dimension.
static rp_value *build_rows(rp_builder *b, const site *at) {
  rp_value *weights = weights_of(at);
  bool is_view = rp_made_by(weights, RP_OP_VIEW);
  size_t rank = rp_rank(weights);
  rp_view view = is_view ? weights->node->attrs->view
                         : (rp_view){.source_dims = rp_dims_range(b->arena, 0, rank),
                                     .steps = rp_dims_filled(b->arena, rank, 1),
                                     .offsets = rp_dims_new(b->arena, rank)};
  rp_dims kept = {rp_dims_new(b->arena, rp_rank(weights)).at, 0};
  for (int64_t d = 0; d < (int64_t)rp_rank(weights); d++)
    if (d != at->terms_dim && d != at->blocks_dim && view.source_dims.at[d] >= 0)
      kept.at[kept.count++] = d;
  kept.at[kept.count++] = at->terms_dim;
  rp_dims shape = rp_dims_pick(b->arena, weights->type.shape, kept);
  shape.at[shape.count - 1] *= size_of(at, at->blocks_dim);
  view.source_dims = rp_dims_pick(b->arena, view.source_dims, kept);
  view.steps = rp_dims_pick(b->arena, view.steps, kept);
  return rp_build_view(b, is_view ? weights->node->operands.at[0] : weights, view, shape);
}

static rp_value *is_nonzero(rp_builder *b, rp_value *x) {
  return rp_build_compare(b, RP_NE, x, rp_build_bits(b, x->type, 0));
}

// One weight tells if the cache is nearly full. Looking at them all would then cost more than it
// saves.
static rp_value *is_worth_searching(rp_builder *b, rp_value *rows) {
  enum { LEAST_SKIPPED_SHARE = 8 };
  size_t last = rp_rank(rows) - 1;
  rp_view corner = {.offsets = rp_dims_new(b->arena, last + 1)};
  corner.offsets.at[last] =
      rows->type.shape.at[last] - rows->type.shape.at[last] / LEAST_SKIPPED_SHARE;
  return rp_build_unary(b, RP_OP_NOT, is_nonzero(b, rp_build_view(b, rows, corner, (rp_dims){0})));
}

// If the rows are made from a value whose tail is zero: where that starts, and their own tail.
static rp_value *find_known_length(const skipper *self, rp_builder *b, rp_value *rows,
                                   rp_value **tail) {
  const rp_value *x = rows;
  for (int i = 0; x->id >= self->zeros.count || !self->zeros.at[x->id]; i++) {
    if (i == LONGEST_PATH || !x->node ||
        (x->node->op != RP_OP_VIEW && !rp_op_is(x->node->op, RP_ELEMENTWISE)))
      return NULL;
    x = x->node->operands.at[0];
  }
  rp_tail found = rp_tail_of(&(rp_tails){b, .zeroed = x}, rows, (int64_t)rp_rank(rows) - 1);
  *tail = found.value;
  return found.kind == RP_TAIL_UNIFORM && found.is_masked ? self->zeros.at[x->id] : NULL;
}

static rp_value *build_length(const skipper *self, rp_builder *b, const site *at) {
  rp_value *rows = build_rows(b, at), *tail;
  int64_t last = (int64_t)rp_rank(rows) - 1;
  rp_value *whole = rp_build_integer(b, rp_scalar_type(RP_I64), rows->type.shape.at[last]);
  rp_value *known = find_known_length(self, b, rows, &tail);
  rp_value *may_stop =
      rp_build_binary(b, RP_OP_AND, rp_build_is_finite(self->finiteness, b, cache_of(at)),
                      known ? rp_build_is_zero(b, tail) : is_worth_searching(b, rows));
  if (known) return rp_build_select(b, may_stop, known, whole);
  rp_open_region(b, NULL, 0);
  return rp_close_branch(b, may_stop, rp_build_kept_length(b, is_nonzero(b, rows), last), whole);
}

// Such a block is summed whole, or else has only zeros to add. From +0, their sum is +0.
static bool has_short_blocks(const site *at) {
  return at->blocks_dim >= 0 && !is_matmul(at) && size_of(at, at->terms_dim) <= RP_REDUCTION_CHAIN;
}

static rp_value *with_integer(rp_builder *b, rp_op op, rp_value *x, int64_t integer) {
  return rp_build_binary(b, op, x, rp_build_integer(b, x->type, integer));
}

static rp_value *build_lengths_of_blocks(rp_builder *b, const site *at, rp_value *length) {
  int64_t size = size_of(at, at->terms_dim);
  rp_type type = {RP_I64, rp_dims_filled(b->arena, 1, size_of(at, at->blocks_dim))};
  rp_value *left =
      rp_build_binary(b, RP_OP_SUBTRACT, rp_build_broadcast(b, length, (rp_dims){0}, type.shape),
                      with_integer(b, RP_OP_MULTIPLY, rp_build_iota(b, type, 0), size));
  // Every loop runs at least once.
  int64_t least = has_short_blocks(at) ? 1 : RP_PREFIX_BLOCK;
  if (has_short_blocks(at)) left = with_integer(b, RP_OP_MULTIPLY, left, size);
  else
    left = with_integer(b, RP_OP_AND, with_integer(b, RP_OP_ADD, left, RP_PREFIX_BLOCK - 1),
                        -RP_PREFIX_BLOCK);
  return with_integer(b, RP_OP_MINIMUM, with_integer(b, RP_OP_MAXIMUM, left, least), size);
}

// Work from outside a branch would not be fused into it.
static rp_value *read_again(rp_builder *b, rp_value *x) {
  if (!only_reads(x->node)) return x;
  rp_values operands = rp_values_join(b->arena, x->node->operands, (rp_values){0});
  operands.at[0] = read_again(b, operands.at[0]);
  return rp_build(b, x->node->op, operands, x->node->attrs, x->type);
}

static rp_value *add_again(rp_builder *b, const rp_node *sum, rp_value *terms) {
  rp_type type = sum->results.at[0]->type;
  rp_values operands =
      RP_VALUES(terms, rp_build_bits(b, rp_scalar_type(type.element), initial_bits(sum)));
  rp_region *adder = rp_build_combiner(b, RP_OP_ADD, type.element);
  return rp_build_node(b, &(rp_node_spec){RP_OP_REDUCE, operands, sum->attrs, &type, 1, &adder, 1})
      .at[0];
}

static rp_value *build_whole_total(rp_builder *b, const site *at) {
  rp_values factors = rp_values_join(b->arena, at->product->operands, (rp_values){0});
  factors.at[at->cache] = read_again(b, factors.at[at->cache]);
  rp_value *x =
      rp_build(b, at->product->op, factors, at->product->attrs, at->product->results.at[0]->type);
  if (!is_matmul(at)) x = add_again(b, at->sum, x);
  return at->total == at->sum ? x : add_again(b, at->total, x);
}

// The total gets a new result, and a `case` takes over its old one.
static void repeat_if_zero_is_negative(rp_builder *b, const site *at) {
  rp_value *old = at->total->results.at[0];
  at->total->results = (rp_values){0};
  rp_value *shortened = rp_append_value(b->module, old->type, at->total, &at->total->results);
  rp_value *repeats = rp_build_has_negative_zero(b, shortened);
  rp_open_region(b, NULL, 0);
  old->node = rp_close_branch(b, repeats, build_whole_total(b, at), shortened)->node;
  old->node->results.at[0] = old;
}

static void shorten(const skipper *self, rp_builder *b, const site *at, rp_region *rebuilt) {
  b->location = at->sum->location;
  rp_prefix prefix = {.kind = is_matmul(at) ? RP_PREFIX_OF_TERMS : RP_PREFIX_OF_POINTS,
                      .dimension = (size_t)at->terms_dim,
                      .length = build_length(self, b, at)};
  if (at->blocks_dim >= 0) {
    prefix.length = build_lengths_of_blocks(b, at, prefix.length);
    prefix.lengths_dimension = (size_t)place_of_blocks(at, at->blocks_dim);
  }
  RP_PUSH(b->arena, rebuilt->nodes, at->sum);
  if (at->total != at->sum) RP_PUSH(b->arena, rebuilt->nodes, at->total);
  if (!has_short_blocks(at) || initial_bits(at->sum)) repeat_if_zero_is_negative(b, at);
  prefix.result = at->sum->results.at[0];
  RP_PUSH(b->arena, b->module->prefixes, prefix);
}

// A sum moves down to its total, which alone reads it.
static bool is_waiting(const skipper *self, const rp_node *node) {
  return self->next < self->sites.count && self->sites.at[self->next].sum == node;
}

static void shorten_in_block(skipper *self, rp_region *block) {
  rp_builder b = {.module = self->module, .arena = self->module->arena};
  rp_region *rebuilt = rp_open_region(&b, NULL, 0);
  for (size_t i = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      shorten_in_block(self, node->regions[r]);
    if (self->next < self->sites.count && self->sites.at[self->next].total == node)
      shorten(self, &b, &self->sites.at[self->next++], rebuilt);
    else if (!is_waiting(self, node)) RP_PUSH(b.arena, rebuilt->nodes, node);
  }
  block->nodes = rebuilt->nodes;
}

static void keep_sites_that_pay(skipper *self) {
  for (size_t i = 0; i < self->sites.count; i++) {
    const site *at = &self->sites.at[i];
    rp_offer_saving(self->finiteness, cache_of(at), at->sum->results.at[0], cache_count(at));
  }
  size_t kept = 0;
  for (size_t i = 0; i < self->sites.count; i++)
    if (rp_ask_finiteness(self->finiteness, cache_of(&self->sites.at[i])))
      self->sites.at[kept++] = self->sites.at[i];
  self->sites.count = kept;
}

void rp_skip_zero_weights(rp_module *module, rp_zero_tails zeros, bool has_notes) {
  if (module->is_unoptimized ||
      (!rp_module_has(module, RP_OP_EXP) && !rp_module_has(module, RP_OP_EXP2)))
    return;
  rp_count_uses(module);
  skipper self = {module, zeros,
                  .has_prefix = RP_NEW_ARRAY(module->arena, bool, module->value_count)};
  for (size_t i = 0; i < module->prefixes.count; i++)
    self.has_prefix[module->prefixes.at[i].result->id] = true;
  for (size_t f = 0; f < module->functions.count; f++)
    find_sites(&self, module->functions.at[f]->body);
  if (!self.sites.count) return;
  self.finiteness = rp_trace_finiteness(module, has_notes);
  keep_sites_that_pay(&self);
  if (!self.sites.count) return;
  rp_build_finiteness(self.finiteness);
  for (size_t f = 0; f < module->functions.count; f++)
    shorten_in_block(&self, module->functions.at[f]->body);
  rp_remove_dead_code(module);
  rp_fix_reduction_orders(module);
}
