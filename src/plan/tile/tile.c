// Each round looks at every block, grows a region from each large value and each loop, and builds
// those that pay. The next round may tile the insides of these along another axis.
#include <stdlib.h>

#include "ir/analysis.h"
#include "ir/build.h"
#include "plan/passes.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

typedef struct {
  rp_tiler tiler;
  bool is_last, has_tiled;
  const rp_tile_facts *earlier; // Those of the round before, for this many values:
  uint32_t earlier_count;
} tiling_round;

static void add_use(rp_tiler *self, const rp_value *value, rp_value_use use) {
  RP_PUSH(self->arena, rp_facts_of(self, value)->uses, use);
}

static void gather_facts(rp_tiler *self, const rp_plan *homes, const rp_region *region,
                         const rp_node *owner, uint32_t depth) {
  for (size_t k = 0; k < region->parameters.count; k++)
    *rp_facts_of(self, region->parameters.at[k]) = (rp_tile_facts){.owner = owner, .depth = depth};
  for (uint32_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t k = 0; k < node->operands.count; k++)
      add_use(self, node->operands.at[k], (rp_value_use){node, k});
    for (size_t k = 0; k < node->results.count; k++) {
      bool is_fused = rp_placement_of(homes, node->results.at[k])->home == RP_HOME_FUSED;
      *rp_facts_of(self, node->results.at[k]) =
          (rp_tile_facts){.owner = owner, .depth = depth, .position = i, .is_fused = is_fused};
    }
    for (size_t r = 0; r < node->region_count; r++)
      gather_facts(self, homes, node->regions[r], node, depth + 1);
  }
  for (size_t k = 0; k < region->results.count; k++)
    add_use(self, region->results.at[k], (rp_value_use){owner, k, region});
  // What a light tile stores is as good as stored: an inner loop would store it in the same place.
  if (!rp_is_tiled_loop(owner) || region != owner->regions[1] || !rp_has_only_light_ops(region))
    return;
  for (size_t k = 0; k < region->results.count; k++) {
    const rp_node *update = rp_tile_store(owner, k);
    if (update) rp_facts_of(self, update->operands.at[1])->is_fused = false;
  }
}

static bool is_large(rp_tile_options options, const rp_value *value) {
  return options.is_forced ? rp_type_count(value->type) > 1
                           : rp_seed_bytes(value) >= options.processor.target->l2_bytes;
}

// A loop's seed is its largest result.
static const rp_value *seed_of(tiling_round *round, const rp_node *node, int threads,
                               bool is_light_tile) {
  rp_tiler *self = &round->tiler;
  if (!node->results.count || !node->operands.count) return NULL;
  const rp_value *largest = node->results.at[0];
  for (size_t k = 1; k < node->results.count; k++)
    if (rp_type_bytes(node->results.at[k]->type) > rp_type_bytes(largest->type))
      largest = node->results.at[k];
  if (rp_facts_of(self, largest)->is_fused) return NULL;
  // What the round before looked at and left alone is no different now.
  if (largest->id < round->earlier_count && round->earlier[largest->id].is_settled) {
    rp_facts_of(self, largest)->is_settled = true;
    return NULL;
  }
  if (is_large(self->options, largest) ||
      (is_light_tile && rp_seed_bytes(largest) > self->options.processor.target->l1_bytes))
    return largest;
  // Work that would otherwise stay on one thread.
  double serial_ns = 0;
  if (node->op == RP_OP_CUSTOM_CALL)
    serial_ns = rp_arithmetic_ns(self->options.processor.target, node, (rp_work_part){1});
  if (node->op == RP_OP_WHILE && threads > 1) {
    int64_t trips = rp_trip_count(node);
    serial_ns =
        (double)(trips < 0 ? RP_GUESSED_TRIPS : trips) * rp_iteration_ns(self, node, threads);
  }
  return threads > 1 && serial_ns > 2 * RP_LEAST_TILING_GAIN_NS ? largest : NULL;
}

// Loops come first, as a region around one gains the most; then the largest values.
static int compare_seeds(const void *first, const void *second) {
  const rp_value *a = *(const rp_value *const *)first, *b = *(const rp_value *const *)second;
  bool a_loops = a->node->op == RP_OP_WHILE, b_loops = b->node->op == RP_OP_WHILE;
  int64_t a_bytes = rp_type_bytes(a->type), b_bytes = rp_type_bytes(b->type);
  if (a_loops != b_loops) return a_loops ? -1 : 1;
  if (a_bytes != b_bytes) return a_bytes > b_bytes ? -1 : 1;
  return a->id < b->id ? -1 : 1;
}

// Seeds that share an axis would find the same region again.
static void mark_tried(const rp_tiled_region *region) {
  for (size_t i = 0; i < region->members.count; i++)
    for (size_t k = 0; k < region->members.at[i]->results.count; k++) {
      const rp_value *result = region->members.at[i]->results.at[k];
      int dim = rp_along(region->tiler, result)->dim;
      if (dim == RP_NO_DIM || dim >= RP_TRIED_DIMS || result->type.shape.at[dim] != region->units)
        continue;
      rp_tile_facts *facts = rp_facts_of(region->tiler, result);
      facts->tried_dims |= UINT32_C(1) << dim;
      facts->lightly_tried_dims |= (uint32_t)region->is_light << dim;
    }
}

static bool pays(const rp_tiled_region *region, rp_tile_choice choice) {
  if (!choice.tile || region->tiler->options.is_forced) return choice.tile;
  int share = region->is_row_wise ? RP_LEAST_ROW_TILING_GAIN : RP_LEAST_TILING_GAIN;
  int least_ns = region->is_row_wise ? RP_LEAST_ROW_TILING_GAIN_NS : RP_LEAST_TILING_GAIN_NS;
  return choice.gain_ns * share > choice.untiled_ns - choice.unavoidable_ns &&
         choice.gain_ns * (double)region->repeats > least_ns;
}

// What only a reduction or a small tile seeds, or what leaves out its heavy ops, must be row-wise.
// And it must not take a mask away from the tiles around it, which could skip what that discards.
static bool is_candidate(const rp_tiled_region *region, const rp_value *seed) {
  rp_tile_options options = region->tiler->options;
  bool is_for_rows =
      region->must_be_light || (rp_is_light(seed->node) && !options.is_forced &&
                                rp_type_bytes(seed->type) < options.processor.target->l2_bytes);
  if (region->is_row_wise && region->is_in_masked_tile) return false;
  return region->is_row_wise || !is_for_rows;
}

typedef struct {
  rp_tile_choice choice;
  rp_tiled_region empty; // What it grows from.
  int dim;
} best_region;

// Sums over the tiles put those in order, and matmuls want large tiles. So a region that has either
// is tried without as well.
static void try_regions(tiling_round *self, rp_tiled_region empty, const rp_value *seed, int dim,
                        int threads, best_region *best) {
  int long_dims = 0;
  for (size_t d = 0; d < rp_rank(seed); d++) long_dims += seed->type.shape.at[d] > 1;
  long_dims += rp_seed_bytes(seed) > rp_type_bytes(seed->type);
  for (empty.may_accumulate = true; self->tiler.budget > 0;) {
    rp_tiled_region region = empty;
    bool has_grown = rp_grow_region(&region, seed, dim);
    if (has_grown) mark_tried(&region);
    if (has_grown && is_candidate(&region, seed)) {
      rp_tile_choice choice = rp_choose_tile(&region, threads, !self->is_last && long_dims > 2);
      if (pays(&region, choice) && (!best->choice.tile || choice.gain_ns > best->choice.gain_ns))
        *best = (best_region){choice, empty, dim};
    }
    if (empty.may_accumulate && (!has_grown || region.accumulates)) empty.may_accumulate = false;
    else if (empty.must_be_light || !rp_is_light(seed->node) || (has_grown && region.is_light))
      return;
    else empty.must_be_light = true;
  }
}

// Returns whether it has built a region.
static bool tile_around(tiling_round *self, rp_tiled_region empty, const rp_value *seed,
                        int threads, rp_replacement *out) {
  rp_tile_facts *facts = rp_facts_of(&self->tiler, seed);
  facts->is_settled = true;
  uint32_t tried_dims = facts->tried_dims;
  best_region best = {0};
  for (int dim = 0; dim < rp_min((int64_t)rp_rank(seed), RP_TRIED_DIMS); dim++) {
    empty.must_be_light = tried_dims >> dim & 1;
    if (seed->type.shape.at[dim] < 2 || facts->lightly_tried_dims >> dim & 1 ||
        (empty.must_be_light && !rp_is_light(seed->node)))
      continue;
    try_regions(self, empty, seed, dim, threads, &best);
  }
  rp_tiled_region chosen = best.empty;
  if (!best.choice.tile || !rp_grow_region(&chosen, seed, best.dim)) return false;
  *out = rp_build_region(&chosen, best.choice.tile, threads > 1 && !chosen.accumulates);
  return self->has_tiled = true;
}

static int compare_replacements(const void *a, const void *b) {
  return ((const rp_replacement *)a)->first < ((const rp_replacement *)b)->first ? -1 : 1;
}

// The exports become results of the new loops, so their readers need no change.
static void replace_nodes(rp_arena *arena, rp_region *block, rp_replacement *all, size_t count) {
  qsort(all, count, sizeof *all, compare_replacements);
  rp_node **old = block->nodes.at;
  size_t old_count = block->nodes.count, next = 0;
  block->nodes.at = NULL;
  block->nodes.count = block->nodes.capacity = 0;
  for (const rp_replacement *r = all; r < all + count; next = r++->last + 1) {
    for (; next < r->first; next++) RP_PUSH(arena, block->nodes, old[next]);
    for (size_t i = 0; i < r->nodes.count; i++)
      RP_PUSH(arena, block->nodes, (rp_node *)r->nodes.at[i]);
    for (size_t i = 0; i < r->exports.count; i++) {
      rp_value *exported = (rp_value *)r->exports.at[i];
      exported->node = r->made.at[i]->node;
      exported->index = r->made.at[i]->index;
      exported->node->results.at[exported->index] = exported;
    }
  }
  for (; next < old_count; next++) RP_PUSH(arena, block->nodes, old[next]);
}

static rp_attrs *own_attrs(rp_arena *arena, rp_node *node) {
  rp_attrs *attrs = rp_arena_copy(arena, node->attrs, 1, sizeof *attrs);
  node->attrs = attrs;
  return attrs;
}

// Threads take whole iterations, unless they would do better sharing the kernels of each.
static void share_iterations(rp_tiler *self, rp_node *loop, int threads) {
  int64_t counter = threads > 1 ? rp_independent_counter(self, loop) : -1;
  if (counter < 0) return;
  int64_t trips = rp_trip_count(loop);
  double serial_ns = (double)trips * rp_iteration_ns(self, loop, threads);
  double parallel_ns = rp_tasks_ns(threads, trips, rp_iteration_ns(self, loop, 1));
  if (!self->options.is_forced && (serial_ns < RP_THREADED_COST_NS ||
                                   parallel_ns > serial_ns + serial_ns / RP_LEAST_TILING_GAIN))
    return;
  rp_attrs *attrs = own_attrs(self->arena, loop);
  attrs->loop.is_parallel = true;
  attrs->loop.counter = (size_t)counter;
  for (size_t k = 0; k < loop->results.count; k++)
    if ((int64_t)k != counter)
      own_attrs(self->arena, loop->regions[1]->results.at[k]->node)->is_in_place = true;
}

static void tile_block(tiling_round *self, rp_region *block, uint32_t depth, int threads,
                       int64_t repeats) {
  rp_tiler *tiler = &self->tiler;
  rp_value_list seeds = {0};
  bool is_light_tile = repeats > 1 && rp_has_only_light_ops(block);
  for (size_t i = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    if (node->op == RP_OP_WHILE && !node->attrs->loop.is_tiled && !node->attrs->loop.is_parallel)
      share_iterations(tiler, node, threads);
    const rp_value *seed = seed_of(self, node, threads, is_light_tile);
    if (seed) RP_PUSH(tiler->arena, seeds, seed);
  }
  if (seeds.count) qsort((void *)seeds.at, seeds.count, sizeof *seeds.at, compare_seeds);

  RP_LIST(rp_replacement) replacements = {0};
  rp_tiled_region empty = {tiler, block, depth, .repeats = is_light_tile ? repeats : 1};
  for (size_t i = 0; repeats > 1 && i < block->nodes.count; i++)
    empty.is_in_masked_tile |= rp_masked_operand(block->nodes.at[i]) != 0;
  for (size_t i = 0; i < seeds.count; i++) {
    rp_replacement made;
    if (!rp_facts_of(tiler, seeds.at[i])->is_taken &&
        tile_around(self, empty, seeds.at[i], threads, &made))
      RP_PUSH(tiler->arena, replacements, made);
  }

  for (size_t i = 0; i < block->nodes.count; i++) {
    const rp_node *node = block->nodes.at[i];
    if (!rp_is_control_flow(node) || !node->results.count ||
        rp_facts_of(tiler, node->results.at[0])->is_taken)
      continue;
    for (size_t r = 0; r < node->region_count; r++)
      tile_block(self, node->regions[r], depth + 1, rp_is_parallel_loop(node) ? 1 : threads,
                 rp_is_tiled_loop(node) ? rp_saturating_multiply(repeats, rp_trip_count(node)) : 1);
  }
  if (replacements.count) replace_nodes(tiler->arena, block, replacements.at, replacements.count);
}

// What a loop overwrites whole needs no initial value.
static void drop_initial_values(rp_tiler *self, rp_region *block) {
  rp_builder b = {.module = self->module, .arena = self->arena};
  rp_region *rebuilt = rp_open_region(&b, NULL, 0);
  for (size_t i = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      drop_initial_values(self, node->regions[r]);
    b.location = node->location;
    for (size_t k = 0; node->op == RP_OP_WHILE && k < node->results.count; k++) {
      rp_type type = node->results.at[k]->type;
      if (rp_type_count(type) > RP_TINY_IN_LOOP && rp_overwrites_whole(self, node, k))
        node->operands.at[k] = rp_build(&b, RP_OP_UNDEFINED, (rp_values){0}, NULL, type);
    }
    RP_PUSH(self->arena, rebuilt->nodes, node);
  }
  block->nodes = rebuilt->nodes;
}

static bool has_seeds(const rp_region *block, rp_tile_options options) {
  for (size_t i = 0; i < block->nodes.count; i++) {
    const rp_node *node = block->nodes.at[i];
    if (node->op == RP_OP_WHILE || rp_is_lapack_call(node) ||
        (node->results.count && is_large(options, node->results.at[0])))
      return true;
    for (size_t r = 0; node->op == RP_OP_CASE && r < node->region_count; r++)
      if (has_seeds(node->regions[r], options)) return true;
  }
  return false;
}

static rp_tiler start_round(rp_module *module, rp_tile_options options) {
  rp_arena *arena = module->arena;
  uint32_t count = module->value_count;
  rp_tiler tiler = {module, arena, options, RP_NEW_ARRAY(arena, rp_tile_facts, count),
                    .budget = RP_TILING_BUDGET + RP_TILING_BUDGET_PER_VALUE * (int64_t)count};
  rp_plan homes = {module, arena, options.processor.target, .has_registers = true,
                   .placements = RP_NEW_ARRAY(arena, rp_placement, count)};
  rp_choose_homes(&homes, (rp_value_list){0});
  for (size_t f = 0; f < module->functions.count; f++)
    gather_facts(&tiler, &homes, module->functions.at[f]->body, NULL, 0);
  return tiler;
}

static void tile_module(rp_module *module, rp_tile_options options) {
  bool is_worth_a_look = false;
  for (size_t f = 0; f < module->functions.count; f++)
    is_worth_a_look |= has_seeds(module->functions.at[f]->body, options);
  if (!is_worth_a_look || module->is_unoptimized) return;

  tiling_round round = {start_round(module, options)};
  rp_rematerialize(&round.tiler, module->main->body);
  if (round.tiler.axes) {
    rp_remove_dead_code(module);
    round.tiler = start_round(module, options);
  }
  for (int number = 1; number <= RP_TILING_ROUNDS; number++) {
    round.is_last = number == RP_TILING_ROUNDS;
    round.has_tiled = false;
    uint32_t count = module->value_count;
    for (size_t f = 0; f < module->functions.count; f++)
      tile_block(&round, module->functions.at[f]->body, 0, options.processor.threads, 1);
    if (!round.has_tiled) break;
    rp_remove_dead_code(module);
    int64_t budget = round.tiler.budget;
    round.earlier = round.tiler.facts;
    round.earlier_count = count;
    round.tiler = start_round(module, options);
    round.tiler.budget = budget;
  }
  for (size_t f = 0; f < module->functions.count; f++)
    drop_initial_values(&round.tiler, module->functions.at[f]->body);
  rp_remove_dead_code(module);
  rp_store_tiles_in_place(module);
  rp_skip_masked_tails(module);
}

void rp_tile_module(rp_module *module, rp_tile_options options) {
  tile_module(module, options);
  rp_zero_tails zeros = rp_skip_unused_slots(module);
  rp_skip_zero_weights(module, zeros, options.has_notes);
}
