// Estimates a region's time, whole and in tiles of each size, with the cost model.
#include <math.h>

#include "ir/analysis.h"
#include "ir/reduction.h"
#include "plan/passes.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

// A matmul hides about half of its traffic behind its arithmetic.
static const double exposed_by_matmul = 0.5;

// Where threads share each kernel of a tile, one reads from the cache of another.
static const double passing_between_cores = 1.15;

// The hardware fetches this far ahead in a stream. So while one kernel of a small tile computes,
// the next tile arrives, which hides this share of its traffic.
enum { PREFETCHED_BYTES = 4096 };
static const double hidden_by_prefetching = 0.3;

// A kernel of a tile waits for the one before it, and ends its sums across lanes.
static const double tile_kernel_ns = 6;

typedef struct {
  rp_tiler *tiler;
  const rp_tiled_region *region; // Null for nodes that are on no axis.
  double share;                  // Of the axis that a tile covers.
  int kernel_threads;            // That share each kernel.
  int tiles_at_once;
  double most_tile_bytes; // A later round will cut a larger tile down to this.
  double largest_bytes;   // That one value has taken so far, on all threads.
  double hidden_share;
} estimator;

static bool is_row_wise_tile(const estimator *self) {
  return self->share < 1 && self->region->is_row_wise;
}

static int dim_of(const estimator *self, const rp_node *node, size_t tensor) {
  const rp_axis_cut *cut = self->region ? rp_cut_of(self->tiler, node) : NULL;
  return cut && cut->dims ? cut->dims[tensor] : RP_NO_DIM;
}

static rp_work_part part_of(const estimator *self, const rp_value *value, int dim) {
  if (dim == RP_NO_DIM) return (rp_work_part){1};
  rp_dims inner = {value->type.shape.at + dim, value->type.shape.count - (size_t)dim};
  return (rp_work_part){self->share, llround((double)rp_dims_product(inner) * self->share)};
}

static bool is_made_inside(const estimator *self, const rp_value *value) {
  return self->region && (rp_along(self->tiler, value)->is_member ||
                          rp_facts_of(self->tiler, value)->depth > self->region->depth);
}

static bool is_stored(const estimator *self, const rp_value *value) {
  return !rp_facts_of(self->tiler, value)->is_fused ||
         (self->share < 1 && rp_along(self->tiler, value)->is_exported);
}

// Whether the value is a product that goes straight into its epilogue, as it would not if that
// stored a tile of a larger value.
static bool is_finished_in_place(const estimator *self, const rp_value *value) {
  enum { MOST_EPILOGUE_OPS = 16 };
  if (!self->region || self->share < 1 || !rp_made_by(value, RP_OP_DOT_GENERAL)) return false;
  for (int i = 0; i < MOST_EPILOGUE_OPS; i++) {
    const rp_tile_facts *facts = rp_facts_of(self->tiler, value);
    if (facts->uses.count != 1 || facts->uses.at[0].region ||
        !rp_op_is(facts->uses.at[0].node->op, RP_ELEMENTWISE))
      return false;
    value = facts->uses.at[0].node->results.at[0];
    if (is_stored(self, value)) return rp_along(self->tiler, value)->is_exported;
  }
  return false;
}

static rp_processor processor_of(const estimator *self) {
  return (rp_processor){self->tiler->options.processor.target,
                        self->kernel_threads * self->tiles_at_once};
}

// To move `bytes` of a value that stays where the untiled program has it.
static double outside_ns(const estimator *self, const rp_value *stored, double bytes,
                         rp_work_part part) {
  double run_bytes = (double)part.run * rp_element_bytes(stored->type.element);
  bool is_one_run = run_bytes >= bytes;
  if (part.share < 1 && is_one_run && is_row_wise_tile(self))
    bytes *=
        1 - self->hidden_share * fmin(PREFETCHED_BYTES / fmin(bytes, self->most_tile_bytes), 1);
  else if (part.share < 1) bytes *= 1 + RP_WASTED_BYTES_PER_RUN / run_bytes;
  return rp_traffic_ns(processor_of(self), bytes,
                       RP_VALUES_AT_ONCE * (double)rp_type_bytes(stored->type));
}

// To move `bytes` among values of which a tile has `tile_bytes` each.
static double cached_ns(const estimator *self, double bytes, double tile_bytes) {
  double held_bytes = fmin(tile_bytes, self->most_tile_bytes) * self->tiles_at_once;
  // Matmuls and the state of loops leave no room in the first cache, nor do strided tiles.
  if (is_row_wise_tile(self) && self->region->rows >= self->region->units &&
      RP_VALUES_AT_ONCE * held_bytes <=
          (double)processor_of(self).target->l1_bytes * self->tiles_at_once)
    return bytes / RP_NEAREST_BYTES_PER_NS;
  return rp_traffic_ns(processor_of(self), bytes, RP_VALUES_AT_ONCE * held_bytes);
}

static double inside_ns(const estimator *self, const rp_value *stored, double bytes) {
  bool is_tiled = rp_along(self->tiler, stored)->dim != RP_NO_DIM;
  double tile_bytes = (double)rp_type_bytes(stored->type) * (is_tiled ? self->share : 1);
  return cached_ns(self, bytes, tile_bytes);
}

static bool only_renumbers(const rp_node *node) {
  return node && (node->op == RP_OP_VIEW || node->op == RP_OP_RESHAPE);
}

static bool updates_in_place(const rp_node *node, size_t k) {
  return k < node->results.count &&
         (node->op == RP_OP_DYNAMIC_UPDATE_SLICE || node->op == RP_OP_SCATTER);
}

// The largest stored value that a few fused ops make `value` from.
static const rp_value *largest_source(const estimator *self, const rp_value *value, int depth) {
  if (!depth || !value->node || !rp_facts_of(self->tiler, value)->is_fused ||
      value->node->op == RP_OP_GATHER)
    return value;
  const rp_value *largest = NULL;
  for (size_t k = 0; k < value->node->operands.count; k++) {
    const rp_value *source = largest_source(self, value->node->operands.at[k], depth - 1);
    if (!largest || rp_type_bytes(source->type) > rp_type_bytes(largest->type)) largest = source;
  }
  return largest ? largest : value;
}

// Whether an earlier kernel of the tile has read the same part of an input.
static bool is_in_cache_by_now(const estimator *self, const rp_value *input, double bytes) {
  if (!is_row_wise_tile(self)) return false;
  rp_axis_facts *along = rp_along(self->tiler, input);
  bool was_read = along->last_estimate == self->tiler->estimates;
  along->last_estimate = self->tiler->estimates;
  return was_read || bytes == (double)rp_type_bytes(input->type);
}

static double reading_ns(const estimator *self, const rp_node *node, size_t k) {
  enum { FUSED_OPS = 5 };
  const rp_value *operand = node->operands.at[k], *stored = operand;
  while (only_renumbers(stored->node)) stored = stored->node->operands.at[0];
  rp_work_part part = part_of(self, operand, dim_of(self, node, k));
  double bytes = (double)rp_type_bytes(operand->type) * part.share;
  // A matmul reads a small right operand in place. A few columns of a large one are no quicker.
  bool takes_columns = dim_of(self, node, 0) == RP_NO_DIM && !is_made_inside(self, stored);
  bool is_packed = node->op == RP_OP_DOT_GENERAL && k == 1 &&
                   2 * (takes_columns ? bytes / part.share : bytes) >
                       (double)self->tiler->options.processor.target->l1_bytes;
  double packing_ns = is_packed ? bytes / RP_PACKED_BYTES_PER_NS : 0;
  // A fused operand may be no member of the region, yet each tile reads what it is made from.
  if (self->region && !is_made_inside(self, stored) &&
      (self->region->is_row_wise || (node->op == RP_OP_REDUCE && rp_summed_product(node)))) {
    stored = largest_source(self, stored, FUSED_OPS);
    bytes *=
        (double)rp_element_bytes(stored->type.element) / rp_element_bytes(operand->type.element);
  }
  if (rp_facts_of(self->tiler, stored)->is_fused || updates_in_place(node, k) ||
      is_finished_in_place(self, stored))
    return packing_ns;
  double asked_bytes = bytes;
  bytes = fmin(bytes, (double)rp_type_bytes(stored->type));
  if (node->op == RP_OP_DYNAMIC_SLICE || node->op == RP_OP_GATHER) {
    const rp_value *taken = node->results.at[0];
    double share = part_of(self, taken, dim_of(self, node, node->operands.count)).share;
    bytes = fmin(bytes, (double)rp_type_bytes(taken->type) * share);
  }
  if (node->op == RP_OP_DOT_GENERAL) bytes *= exposed_by_matmul;
  if (is_made_inside(self, stored)) return packing_ns + inside_ns(self, stored, bytes);
  if (is_in_cache_by_now(self, stored, bytes))
    return packing_ns + cached_ns(self, asked_bytes, asked_bytes);
  return packing_ns + outside_ns(self, stored, bytes, part);
}

// A reduction down wide columns reads a few vectors from each row, and no prefetcher follows that.
static double striding_ns(const estimator *self, const rp_node *node) {
  enum { STRIP_BYTES = 256, FOLLOWED_ROWS = 49 }; // So few rows, as of a window, are followed.
  if (node->op != RP_OP_REDUCE || rp_reduced_count(node) <= FOLLOWED_ROWS) return 0;
  const rp_value *x = node->operands.at[0];
  rp_dims reduced = node->attrs->dimensions;
  int first_kept = (int)reduced.at[reduced.count - 1] + 1, dim = dim_of(self, node, 0);
  double row_bytes = rp_element_bytes(x->type.element) * (dim >= first_kept ? self->share : 1);
  for (size_t d = (size_t)first_kept; d < rp_rank(x); d++) row_bytes *= (double)x->type.shape.at[d];
  double bytes = (double)rp_type_bytes(x->type) * part_of(self, x, dim).share;
  if (row_bytes <= 2 * STRIP_BYTES || !is_made_inside(self, x)) return 0;
  return inside_ns(self, x, bytes) * RP_STRIDING_PENALTY;
}

static double writing_ns(estimator *self, const rp_node *node, size_t k) {
  const rp_value *result = node->results.at[k];
  rp_work_part part = part_of(self, result, dim_of(self, node, node->operands.count + k));
  double bytes = (double)rp_type_bytes(result->type) * part.share;
  if (updates_in_place(node, k) || is_finished_in_place(self, result)) bytes = 0;
  double moved_bytes = node->op == RP_OP_DOT_GENERAL ? bytes * exposed_by_matmul : bytes;
  if (!self->region) return outside_ns(self, result, moved_bytes, part);
  if (!rp_along(self->tiler, result)->is_exported) {
    double held_bytes = fmin(bytes, self->most_tile_bytes) * self->tiles_at_once;
    self->largest_bytes = fmax(self->largest_bytes, held_bytes);
    return inside_ns(self, result, moved_bytes);
  }
  self->largest_bytes = fmax(self->largest_bytes, (double)rp_type_bytes(result->type));
  // A running total is read as well.
  bool accumulates = self->share < 1 && rp_cut_of(self->tiler, node)->is_reduced;
  return outside_ns(self, result, accumulates ? 2 * bytes : moved_bytes, part);
}

static double nodes_ns(estimator *self, const rp_node *const *nodes, size_t count);

static double region_ns(estimator *self, const rp_region *region) {
  return nodes_ns(self, (const rp_node *const *)region->nodes.at, region->nodes.count);
}

static double control_flow_ns(estimator *self, const rp_node *node) {
  double total = 0;
  for (size_t r = 0; r < node->region_count; r++) total += region_ns(self, node->regions[r]);
  if (node->op == RP_OP_CASE) return total / (double)node->region_count;
  int64_t trips = rp_trip_count(node);
  if (trips >= 0) return total * (double)trips;
  if (self->share == 1 || !rp_members_stop_alone(node)) return total * RP_GUESSED_TRIPS;
  // The longest of n runs grows about as the root of log n, if their lengths are normal.
  double units = (double)self->region->units;
  return total * RP_GUESSED_TRIPS * sqrt(log2(2 * units * self->share) / log2(2 * units));
}

static bool has_one_task(const rp_node *node) {
  return node->op == RP_OP_CUSTOM_CALL ||
         (node->op == RP_OP_SCATTER && !node->attrs->indexing.index_batching_dims.count);
}

static double nodes_ns(estimator *self, const rp_node *const *nodes, size_t count) {
  self->tiler->budget -= (int64_t)count;
  double total = 0, kernel_ns = 0; // Fused nodes count towards the next one that is stored.
  for (size_t i = 0; i < count; i++) {
    const rp_node *node = nodes[i];
    if (rp_is_control_flow(node)) total += control_flow_ns(self, node);
    if (rp_is_control_flow(node) || !node->results.count || !node->operands.count ||
        (only_renumbers(node) && !is_stored(self, node->results.at[0])))
      continue;
    size_t walked = rp_op_is(node->op, RP_ELEMENTWISE | RP_REINDEXES) ? node->operands.count : 0;
    if (node->op == RP_OP_DOT_GENERAL && dim_of(self, node, 0) == RP_NO_DIM) walked = 1;
    rp_work_part part = part_of(self, rp_node_tensor(node, walked), dim_of(self, node, walked));
    kernel_ns += rp_arithmetic_ns(self->tiler->options.processor.target, node, part);
    for (size_t k = 0; k < node->operands.count; k++) kernel_ns += reading_ns(self, node, k);
    kernel_ns += striding_ns(self, node);
    if (!is_stored(self, node->results.at[0])) continue;
    for (size_t k = 0; k < node->results.count; k++) kernel_ns += writing_ns(self, node, k);
    if (is_row_wise_tile(self)) kernel_ns += tile_kernel_ns;
    total += rp_shared_ns(has_one_task(node) ? 1 : self->kernel_threads, kernel_ns);
    kernel_ns = 0;
  }
  return total + rp_shared_ns(self->kernel_threads, kernel_ns);
}

// Only an element-wise kernel stores its tile straight into the whole, and what the untiled program
// updates in place must come into the tile first.
static double copies_ns(const estimator *self) {
  double total = 0;
  for (size_t i = 0; i < self->region->members.count; i++) {
    const rp_node *node = self->region->members.at[i];
    for (size_t k = 0; k < node->results.count; k++) {
      const rp_value *result = node->results.at[k];
      const rp_axis_facts *along = rp_along(self->tiler, result);
      rp_work_part part = part_of(self, result, along->dim);
      double bytes = (double)rp_type_bytes(result->type) * part.share;
      bool is_updated = updates_in_place(node, k) || node->op == RP_OP_WHILE;
      if (is_updated && !is_made_inside(self, node->operands.at[k]) &&
          !rp_facts_of(self->tiler, node->operands.at[k])->is_fused)
        total += outside_ns(self, result, bytes, part) + inside_ns(self, result, bytes);
      if (along->is_exported && is_updated) total += outside_ns(self, result, bytes, part);
      if (along->is_exported && !rp_op_is(node->op, RP_ELEMENTWISE) && part.share < 1)
        total += 2 * inside_ns(self, result, bytes);
    }
  }
  return rp_shared_ns(self->kernel_threads, total);
}

// The share of the work that is left once tiles skip what a mask discards. The mask is taken to be
// a triangle, so tiles of rows do the steps along its diagonal, and all below them.
static double unmasked_share(const estimator *self, bool will_tile_again) {
  enum { LATER_TILES = 8 };
  for (size_t i = 0; i < self->region->members.count; i++) {
    const rp_node *node = self->region->members.at[i];
    if (!rp_masked_operand(node)) continue;
    const rp_node *view = rp_made_by(node->operands.at[0], RP_OP_VIEW);
    int dim = rp_cut_of(self->tiler, node)->dims[0];
    rp_dims shape = node->operands.at[0]->type.shape;
    if (dim + 1 == (int)shape.count) return 1;
    if (view && view->attrs->view.source_dims.at[dim] < 0)
      return will_tile_again ? (1 + 1.0 / LATER_TILES) / 2 : 1;
    double height = fmin((double)shape.at[dim] / (double)shape.at[shape.count - 1], 1);
    return 1 - height * (1 - self->share) / 2;
  }
  return 1;
}

static double tiled_ns(const rp_tiled_region *region, int64_t tile, int threads,
                       bool may_tile_again, double hidden_share) {
  int64_t tiles = rp_ceil_div(region->units, tile);
  int at_once = region->accumulates || tiles == 1 ? 1 : threads;
  estimator self = {region->tiler,
                    region,
                    (double)tile / (double)region->units,
                    threads / at_once,
                    (int)rp_min(at_once, tiles),
                    INFINITY,
                    .hidden_share = hidden_share};
  if (may_tile_again && tile == 1)
    self.most_tile_bytes = (double)region->tiler->options.processor.target->l2_bytes;
  if (may_tile_again && tile == 1 && region->rows > region->units && !region->accumulates)
    self.most_tile_bytes = 2 * PREFETCHED_BYTES;
  region->tiler->estimates++;
  double each_ns = nodes_ns(&self, region->members.at, region->members.count);
  each_ns *= unmasked_share(&self, may_tile_again && tile == 1);
  if (tiles > 1 && self.kernel_threads > 1) each_ns *= passing_between_cores;
  if (tiles > 1) each_ns += copies_ns(&self);
  return rp_tasks_ns(at_once, tiles, each_ns) +
         rp_allocation_ns(RP_VALUES_AT_ONCE * self.largest_bytes);
}

static void consider(const rp_tiled_region *region, int64_t tile, int threads, bool may_tile_again,
                     rp_tile_choice *best) {
  if (tile < region->least_tile || tile >= region->units) return;
  int64_t rest = region->units % tile;
  if (region->accumulates && rest && rest < region->least_tile) return;
  double gain_ns =
      best->untiled_ns - tiled_ns(region, tile, threads, may_tile_again, hidden_by_prefetching);
  if (best->tile && gain_ns <= best->gain_ns) return;
  best->tile = tile;
  best->gain_ns = gain_ns;
}

// An export that is larger than all the program's results might, without tiles, not be stored.
static double unavoidable_ns(const rp_tiled_region *region) {
  rp_values results = region->tiler->module->main->body->results;
  double result_bytes = 0, largest_bytes = 0;
  for (size_t i = 0; region->is_row_wise && i < results.count; i++)
    result_bytes += (double)rp_type_bytes(results.at[i]->type);
  for (size_t i = 0; i < region->exports.count; i++)
    largest_bytes = fmax(largest_bytes, (double)rp_type_bytes(region->exports.at[i]->type));
  return rp_allocation_ns(RP_VALUES_AT_ONCE * fmin(largest_bytes, result_bytes));
}

rp_tile_choice rp_choose_tile(const rp_tiled_region *region, int threads, bool may_tile_again) {
  rp_tile_choice best = {.untiled_ns = tiled_ns(region, region->units, threads, false, 0)};
  // Every estimate is a pass over the region, which short work cannot repay.
  if (!region->tiler->options.is_forced &&
      best.untiled_ns * (double)region->repeats < RP_LEAST_TILING_GAIN_NS)
    return best;
  best.unavoidable_ns = unavoidable_ns(region);
  // Equal shares for the threads, then sizes that fill vectors and a matmul's register tiles.
  consider(region, rp_ceil_div(region->units, threads), threads, may_tile_again, &best);
  int64_t best_power = 0;
  for (int64_t power = 1; power < region->units; power *= 4) {
    consider(region, power, threads, may_tile_again, &best);
    if (best.tile == power) best_power = power;
  }
  int64_t near = best_power ? best_power : region->least_tile;
  const int64_t neighbours[] = {near / 2, 2 * near, 3 * near / 4, 3 * near / 2, 3 * near};
  for (size_t i = 0; i < RP_COUNT_OF(neighbours); i++)
    consider(region, neighbours[i], threads, may_tile_again, &best);
  // Prefetching favours small tiles over large ones. It serves an untiled kernel as well.
  if (best.tile && region->is_row_wise)
    best.gain_ns = best.untiled_ns - tiled_ns(region, best.tile, threads, may_tile_again, 0);
  return best;
}

double rp_iteration_ns(rp_tiler *self, const rp_node *loop, int threads) {
  return region_ns(&(estimator){self, NULL, 1, threads, 1, INFINITY}, loop->regions[1]);
}
