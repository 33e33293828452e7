#include "cpu/matmul/tiling.h"

#include <stdlib.h>

#include "cpu/matmul/bands.h"
#include "cpu/matmul/padding.h"
#include "ir/numerics.h"
#include "plan/cost.h"

enum {
  FMA_CHAINS = 8,        // Independent sums that keep two FMA units of latency four busy.
  PANEL_VECTOR_TIME = 4, // Half-cycles to bring one from the second-level cache.
  FEWEST_TILE_ROWS = 4,  // When tiles shrink for the sake of threads.
  MOST_PADDED_ROWS = 8,  // Each has its address in a register, of which x86 has few.
  CACHE_WAY_BYTES = 4096,
  CACHE_WAYS = 8, // More rows of the left operand than this may evict each other.
  // Wider panels divide unevenly among threads, which costs up to 15% on an Ice Lake.
  MOST_PANEL_ROW_BYTES = 256,
  // The second-level cache holds a group of panels, what is prefetched for the next, and the rest.
  GROUPS_IN_CACHE = 3,
  // A panel is shallow enough for the cache to hold this many, or a group that is this wide.
  WANTED_PANELS = 8,
  WANTED_GROUP_ROW_BYTES = 768,
  // With so few rows of tiles, packing the right operand does not pay. It is read in place instead,
  // STREAMED_ROWS rows at a time, which the hardware can prefetch.
  FEW_ROW_TILES = 3,
  STREAMED_ROWS = 16,
  // The first panels are packed with nothing to overlap that. Up to this many rows of tiles it
  // shows, so panels are shallow.
  SEVERAL_ROW_TILES = 16,
  SHALLOW_PANEL = 128,
  // Elements of the left operand that are this many bytes apart crowd into few of the cache's sets.
  FAR_BYTES = 512,
  PANELS_THAT_REPAY_PACKING = 6, // Of such an operand, unless all its elements fall in one set.
  // Partial sums are read once a block, so they may lie beyond the second-level cache. A longer
  // chunk packs less often, which gains 2% to 4% on a Zen 3.
  MOST_SUMS_BYTES = 2 << 20,
};

// What a tile's step takes beyond its multiply-adds, as a share of them. The first two were fitted
// to sweeps of tile shapes over large products, and the last only breaks ties.

// Loading the panel from the second-level cache. A tile's rows share this.
static const double panel_load_share = 0.3;
// Broadcasting an element of the left operand. A tile's vectors share this.
static const double left_load_share = 0.2;
// Conflict misses, if a tile has more rows than the cache has ways.
static const double eviction_share = 0.01;

// Half-cycles to bring in one step of the contraction: a vector of the right operand, or an element
// of the left. These are rough counts of instructions and misses.
static const double right_in_place = 2, right_packed = 16, right_transposed = 20;
// And for each lane of a vector that has to be gathered.
static const double right_gathered = 4;
// To start on a row of the right operand that is far from the one before.
static const double right_row_start = 100;
static const double left_contiguous = 0.25, left_strided = 2;

// Half-cycles for a byte of the left operand's band. Tasks that split its taps each fill all of it.
static const double band_filled = 0.25;

// Half-cycles for an element of the result that is in another core's cache, when it is written and
// when it is next read. Fitted to MobileNet on two cores of a Zen 5 that share no cache.
static const double result_crossing = 1.5;

// Threads neither start together nor run at one speed, so the last ends this part of a task late.
static const double straggling_tasks = 0.25;

// A smaller tile must promise to save this share of the time.
static const double smaller_tile_margin = 0.05;

// Half-cycles for one step of a tile: the multiply-adds, the loads, or the latency of a chain.
static int64_t step_time(int64_t rows, int64_t vectors) {
  int64_t loads = rp_max(rows + vectors + 1, PANEL_VECTOR_TIME * vectors);
  return rows && vectors ? rp_max(rp_max(rows * vectors, loads), FMA_CHAINS) + 1 : 0;
}

static int64_t row_time(int64_t rows, int64_t vectors, int tile_vectors) {
  return vectors / tile_vectors * step_time(rows, tile_vectors) +
         step_time(rows, vectors % tile_vectors);
}

static rp_variable_role role_of(const rp_tiling *t, int variable) {
  return t->kernel->variables.at[variable].role;
}

// The load in `expr` with the most elements, or null. Of those from one tensor, the first.
static const rp_expr *largest_load(const rp_tiling *t, const rp_expr *expr) {
  rp_graph *graph = &t->kernel->body->graph;
  rp_exprs roots = {0};
  RP_PUSH(graph->arena, roots, expr);
  rp_exprs all = rp_reachable(graph, roots);
  const rp_expr *largest = NULL;
  for (size_t i = 0; i < all.count; i++) {
    const rp_expr *load = all.at[i];
    if (load->kind != RP_EXPR_LOAD) continue;
    if (!largest || (t->terms > 1 && load->address.slot == largest->address.slot
                         ? load->index.constant < largest->index.constant
                         : load->index.max > largest->index.max))
      largest = load;
  }
  return largest;
}

// Whether the rows of the left operand along `variable` all fall in one set of the cache.
static bool has_aliased_rows(const rp_tiling *t, int variable) {
  return t->left->kind == RP_EXPR_LOAD &&
         rp_index_scale(t->left->index, variable) * t->element_bytes % CACHE_WAY_BYTES == 0;
}

typedef struct {
  int rows, vectors;
} tile_size;

// Picks the variable whose values are a tile's rows, and the tile's size.
static void choose_tile(rp_tiling *t, const rp_target *target, tile_size largest) {
  int64_t vectors = rp_ceil_div(rp_size_of(t, t->column), t->lanes);
  int64_t widest = rp_min(largest.vectors, MOST_PANEL_ROW_BYTES / target->vector_bytes);
  // Without VNNI, x86 needs a register for the products of shorts.
  int spare = 2 + (t->kernel->matmul.left_terms == RP_I16 &&
                   !(target->narrow_dots & RP_DOT_OF_MIXED_BYTES));
  double best = 0;
  for (int v = t->first_reduced; v-- > 0;) {
    int64_t size = rp_size_of(t, v);
    if (role_of(t, v) != RP_ROLE_ROW || size == 1) continue;
    for (int width = (int)rp_min(vectors, widest); width > 0; width--) {
      int64_t most = (target->vector_registers - width - spare) / width;
      if (has_aliased_rows(t, v)) most = rp_min(most, CACHE_WAYS);
      if (t->left_test) most = rp_min(most, MOST_PADDED_ROWS);
      for (int rows = (int)rp_min(rp_min(most, size), largest.rows); rows > 0; rows--) {
        int64_t whole_tiles = size / rows;
        double time = ((double)whole_tiles * (double)row_time(rows, vectors, width) +
                       (double)row_time(size % rows, vectors, width)) /
                      (double)size;
        time *= 1 + panel_load_share / rows + left_load_share / width +
                (rows > CACHE_WAYS ? eviction_share : 0);
        if (best && time >= best) continue;
        best = time;
        t->row = v;
        t->tile_rows = rows;
        t->tile_vectors = width;
      }
    }
  }
  t->panel_columns = (int64_t)t->tile_vectors * t->lanes;
}

int64_t rp_tiling_steps(const rp_tiling *t, int variable) {
  int64_t step = variable == t->row ? t->tile_rows : variable == t->column ? t->group_columns : 1;
  return rp_ceil_div(rp_size_of(t, variable), step);
}

rp_kernel rp_derive_kernel(const rp_tiling *t, uint64_t free_bits) {
  rp_kernel kernel = {.body = t->kernel->body};
  for (int v = 0; v <= rp_last_reduced(t); v++) {
    rp_variable variable = t->kernel->variables.at[v];
    variable.role = free_bits & rp_variable_bit(v) ? RP_ROLE_FREE : RP_ROLE_GIVEN;
    RP_PUSH(kernel.body->graph.arena, kernel.variables, variable);
  }
  return kernel;
}

static int64_t steps_of_role(const rp_tiling *t, rp_variable_role role) {
  int64_t count = 1;
  for (int v = 0; v <= rp_last_reduced(t); v++)
    if (role_of(t, v) == role) count = rp_saturating_multiply(count, rp_tiling_steps(t, v));
  return count;
}

static bool runs_along(const rp_expr *expr, int variable) {
  return expr->kind == RP_EXPR_LOAD && !expr->operand_count &&
         rp_index_scale(expr->index, variable) == 1 && rp_index_is_linear_in(expr->index, variable);
}

static bool has_adjacent_terms(const rp_tiling *t, const rp_expr *load) {
  return !load->operand_count && rp_index_is_linear_in(load->index, rp_last_reduced(t)) &&
         rp_index_scale(load->index, rp_last_reduced(t)) == rp_loads_per_step(t, load);
}

static bool has_aliased_columns(const rp_tiling *t) {
  return t->left_column_bytes && t->left_column_bytes % CACHE_WAY_BYTES == 0;
}

// The depth of a panel is at most `limit`.
static void choose_blocks(rp_tiling *t, int64_t limit) {
  int64_t inner = 1;
  t->blocked = rp_last_reduced(t);
  while (t->blocked > t->first_reduced && rp_size_of(t, t->blocked) <= limit / inner)
    inner *= rp_size_of(t, t->blocked--);
  int64_t size = rp_size_of(t, t->blocked), most = limit / inner;
  t->run = rp_ceil_div(size, rp_ceil_div(size, most));
  if (t->run < size)
    t->run = rp_min(rp_round_up(t->run, most < RP_MAX_LANES ? 1 : RP_MAX_LANES), size);
  t->panel_depth = inner * t->run;
}

// Whether the variables from `first` on take each of the load's first `depth` elements once.
static bool is_dense_from(const rp_tiling *t, const rp_expr *load, int first, int64_t depth) {
  for (int64_t covered = 1; covered < depth;) {
    int v = first;
    while (v <= rp_last_reduced(t) &&
           (rp_size_of(t, v) == 1 || rp_index_scale(load->index, v) != covered ||
            !rp_index_is_linear_in(load->index, v)))
      v++;
    if (v > rp_last_reduced(t)) return false;
    covered *= rp_size_of(t, v);
  }
  return true;
}

static void find_dense_right(rp_tiling *t, int64_t deepest) {
  bool is_widened = rp_is_op(t->right, RP_OP_CONVERT);
  const rp_expr *load = is_widened ? t->right->operands[0] : t->right;
  if (load->kind != RP_EXPR_LOAD || load->operand_count || rp_is_from_band(load)) return;
  int64_t depth = rp_size_of(t, rp_last_reduced(t));
  if (rp_index_scale(load->index, rp_last_reduced(t)) == 1) return;
  for (int v = rp_last_reduced(t) - 1; v >= t->first_reduced; v--) {
    depth = rp_saturating_multiply(depth, rp_size_of(t, v));
    if (depth > deepest) return;
    if (depth == 1 || !is_dense_from(t, load, v, depth)) continue;
    t->dense_right = load;
    t->first_dense = v;
    t->dense_depth = depth;
    return;
  }
}

static void choose_panel(rp_tiling *t, const rp_target *target) {
  int64_t columns = rp_size_of(t, t->column), row_bytes = columns * t->element_bytes;
  // Widening is cheap enough to repeat for few rows of tiles.
  bool is_widened = rp_is_op(t->right, RP_OP_CONVERT) && t->row_tiles <= FEW_ROW_TILES;
  const rp_expr *load = is_widened ? t->right->operands[0] : t->right;
  bool is_a_panel = rp_index_scale(load->index, rp_last_reduced(t)) <= t->panel_columns;
  bool is_small = t->depth <= target->l1_bytes / 2 / row_bytes;
  is_small |= rp_is_from_band(load) && t->row_tiles <= FEW_ROW_TILES; // So it is not streamed.
  t->packs_right =
      !t->is_packed_ahead &&
      (!runs_along(load, t->column) || !(is_a_panel || is_small || t->row_tiles <= FEW_ROW_TILES));

  int64_t panel_row_bytes = t->panel_columns * t->element_bytes;
  // No cache keeps such a left operand from one tile to the next, so each should do more with it.
  int64_t wanted_bytes = WANTED_GROUP_ROW_BYTES << has_aliased_columns(t);
  int64_t wanted = rp_min(WANTED_PANELS, wanted_bytes / panel_row_bytes);
  int64_t panels = rp_min(rp_ceil_div(columns, t->panel_columns), wanted);
  int64_t limit = target->l2_bytes / GROUPS_IN_CACHE / (panels * panel_row_bytes);
  if (t->packs_right && t->row_tiles <= SEVERAL_ROW_TILES) limit = rp_min(limit, SHALLOW_PANEL);
  if (t->packs_right) find_dense_right(t, target->l2_bytes / 2 / panel_row_bytes);
  limit = rp_max(limit, t->dense_depth);
  bool streams = !rp_reads_panels(t) && !is_a_panel && !is_small && row_bytes >= FAR_BYTES;
  if (streams) t->streamed_right = load;
  choose_blocks(t, streams ? STREAMED_ROWS : limit);
}

// Whether the left operand was just computed. The kernels before and after the product then
// probably give each thread a run of its rows.
static bool could_share_by_rows(const rp_tiling *t) {
  const rp_slot *slot = t->left->kind == RP_EXPR_LOAD ? t->left->address.slot : NULL;
  return slot && slot->kind != RP_SLOT_ARGUMENT && slot->kind != RP_SLOT_CONSTANT &&
         steps_of_role(t, RP_ROLE_GIVEN) == 1;
}

// In half-cycles for each step of the contraction, until the last thread is done.
static double time_of_tasks(const rp_tiling *t, int64_t tasks, int threads) {
  double panels = (double)t->group_columns / (double)t->panel_columns;
  const rp_expr *load = t->right_load;
  double fetch_right = !t->packs_right                       ? right_in_place
                       : load && runs_along(load, t->column) ? right_packed
                       : !load || runs_along(load, rp_last_reduced(t)) || t->dense_right
                           ? right_transposed
                           : right_gathered * t->lanes;
  double fetch_left =
      t->tile_rows * (runs_along(t->left, rp_last_reduced(t)) ? left_contiguous : left_strided);
  double task = (t->streamed_right ? right_row_start : 0) + panels * t->tile_vectors * fetch_right +
                (double)t->chunk_tiles *
                    (fetch_left + panels * (double)step_time(t->tile_rows, t->tile_vectors));
  if (!t->shares_by_rows && could_share_by_rows(t) && t->group_columns < rp_size_of(t, t->column))
    task += (double)(t->chunk_tiles * t->tile_rows * t->group_columns) / (double)t->depth *
            result_crossing * (1 - 1.0 / threads);
  task += rp_left_band_traffic(t) / (double)t->depth * band_filled;
  return task * ((double)rp_ceil_div(tasks, threads) + (threads > 1 ? straggling_tasks : 0));
}

// The search tries counts a quarter apart, up to this many more for each thread than the fewest.
enum { SPARE_PARTS = 8 };

// Does not pass over `most`.
static int64_t next_count(int64_t count, int64_t most) {
  return count < most ? rp_min(count + 1 + count / 4, most) : most + 1;
}

static bool is_even_share(int64_t count, int64_t threads) {
  enum { MANY_EACH = 4 };
  return threads > 1 && (count % threads == 0 || count >= MANY_EACH * threads);
}

// Returns their time.
static double choose_tasks(rp_tiling *t, const rp_target *target, int threads) {
  int64_t panels = rp_ceil_div(rp_size_of(t, t->column), t->panel_columns);
  int64_t panel_bytes = t->panel_depth * t->panel_columns * t->element_bytes;
  int64_t fewest_groups =
      rp_ceil_div(panels, rp_max(target->l2_bytes / GROUPS_IN_CACHE / panel_bytes, 1));
  rp_tiling trial = *t;
  double best = 0;
  int64_t most_groups = rp_min(panels, fewest_groups + (int64_t)SPARE_PARTS * threads);
  for (int64_t groups = fewest_groups; groups <= most_groups; groups = next_count(groups, panels)) {
    trial.group_columns = rp_ceil_div(panels, groups) * t->panel_columns;
    int64_t others = rp_saturating_multiply(steps_of_role(&trial, RP_ROLE_GIVEN),
                                            steps_of_role(&trial, RP_ROLE_COLUMN));
    // The partial sums of a blocked contraction wait in the thread's own memory.
    int64_t sums_bytes = t->tile_rows * trial.group_columns * t->element_bytes;
    int64_t fewest_chunks =
        rp_is_blocked(t) ? rp_ceil_div(t->row_tiles, rp_max(MOST_SUMS_BYTES / sums_bytes, 1)) : 1;
    int64_t most_chunks = rp_min(t->row_tiles, fewest_chunks + (int64_t)SPARE_PARTS * threads);
    for (int64_t chunks = fewest_chunks; chunks <= most_chunks;
         chunks = next_count(chunks, t->row_tiles)) {
      trial.chunk_tiles = rp_ceil_div(t->row_tiles, chunks);
      trial.tasks = rp_saturating_multiply(others, rp_ceil_div(t->row_tiles, trial.chunk_tiles));
      trial.shares_by_rows = could_share_by_rows(t) &&
                             is_even_share(rp_ceil_div(t->row_tiles, trial.chunk_tiles), threads);
      double time = time_of_tasks(&trial, trial.tasks, threads);
      if (best && time >= best) continue;
      best = time;
      *t = trial;
    }
  }
  return best;
}

// Whether the variable alone runs along a dimension of the left operand's band, as channels do in
// the gradient of a convolution's weights. Tasks that split it rather than the taps share no band.
static bool divides_band(const rp_tiling *t, int variable) {
  const rp_band *band = &t->kernel->matmul.bands[0];
  for (size_t d = 0; band->value && d < band->point->rank; d++)
    if (rp_index_scale(band->point->at[d], variable))
      return band->point->at[d].count == 1 &&
             rp_size_of(t, variable) == t->kernel->variables.at[variable].own_size;
  return false;
}

// Returns the time of the tasks.
static double cut_up(rp_tiling *t, const rp_target *target, int threads, tile_size largest) {
  choose_tile(t, target, largest);
  t->row_tiles = steps_of_role(t, RP_ROLE_ROW);
  t->does_row_lead = divides_band(t, t->row);
  int64_t stride = rp_index_scale(t->left->index, rp_last_reduced(t)) * t->element_bytes;
  if (!t->left_test && runs_along(t->left, t->row) && llabs(stride) >= FAR_BYTES)
    t->left_column_bytes = stride;
  choose_panel(t, target);
  return choose_tasks(t, target, threads);
}

// Starts from the tile that suits one core, and shrinks it while that leaves threads without work.
static rp_tiling cut_for_threads(const rp_tiling *whole, const rp_target *target, int threads) {
  rp_tiling best = *whole;
  tile_size largest = {RP_MAX_TILE_ROWS, RP_MAX_TILE_VECTORS};
  double least = cut_up(&best, target, threads, largest);
  for (rp_tiling trial = best; trial.tasks < threads;) {
    // Rows that read the right operand in place stay together, so that it is read once.
    if (trial.tile_vectors > 1) largest = (tile_size){trial.tile_rows, trial.tile_vectors - 1};
    else if (trial.tile_rows > FEWEST_TILE_ROWS && !trial.streamed_right)
      largest = (tile_size){trial.tile_rows - 1, 1};
    else break;
    trial = *whole;
    double time = cut_up(&trial, target, threads, largest);
    if (time >= least * (1 - smaller_tile_margin)) continue;
    least = time;
    best = trial;
  }
  return best;
}

static void choose_left_reading(rp_tiling *t) {
  const rp_expr *load = t->left_load;
  bool is_computed = t->left->kind == RP_EXPR_OP && !rp_is_left_in_memory(t);
  t->packs_left =
      t->left_column_bytes && t->group_columns / t->panel_columns >=
                                  (has_aliased_columns(t) ? 2 : PANELS_THAT_REPAY_PACKING);
  // A word that is put together from several loads would be too slow in a tile's loop.
  if (is_computed && t->terms > 1) {
    t->packs_left = load && runs_along(load, t->row);
    t->unpacks_left = !t->packs_left;
  }
  if (t->packs_left || !load || !has_adjacent_terms(t, load)) return;
  t->unpacks_left = is_computed;
  if (rp_size_of(t, t->column) <= RP_FEW_ROWS && !t->left_test && !rp_is_from_band(load) &&
      load->index.max >= RP_LEAST_WEIGHTS / 2)
    t->streamed_left = load;
}

static int64_t elements_of(const rp_tiling *t, rp_variable_role without) {
  int64_t count = 1;
  for (int v = 0; v <= rp_last_reduced(t); v++)
    if (role_of(t, v) != without) count = rp_saturating_multiply(count, rp_size_of(t, v));
  return count;
}

// The time to read an operand that outgrows a core's cache. It has no variable of role `without`.
static int64_t reading_ns(const rp_tiling *t, const rp_target *target, const rp_expr *load,
                          rp_variable_role without) {
  if (!load) return 0;
  int64_t bytes = rp_saturating_multiply(
      rp_min(elements_of(t, without), load->index.max / rp_loads_per_step(t, load)),
      rp_loads_per_step(t, load) * rp_element_bytes(load->element));
  return bytes > target->l2_bytes / GROUPS_IN_CACHE ? bytes / RP_SHARED_BYTES_PER_NS : 0;
}

// With few rows or columns, reading the other operand takes longer than the arithmetic.
static int64_t estimate_cost(const rp_tiling *t, const rp_target *target) {
  enum { STEPS_PER_RESULT = 8 }; // The fixed cost of a result, in steps of the contraction.
  int64_t steps = rp_saturating_multiply(elements_of(t, RP_ROLE_REDUCED) / t->lanes + 1,
                                         t->depth + STEPS_PER_RESULT);
  return rp_saturating_add(steps / RP_OPS_PER_NS,
                           rp_max(reading_ns(t, target, t->right_load, RP_ROLE_ROW),
                                  reading_ns(t, target, t->left_load, RP_ROLE_COLUMN)));
}

void rp_renew_operand(rp_tiling *t, size_t side) {
  if (side) {
    t->right = t->kernel->matmul.right;
    t->right_load = largest_load(t, t->right);
    return;
  }
  t->left = t->kernel->matmul.left;
  t->left_load = rp_is_op(t->left, RP_OP_SELECT) ? largest_load(t, t->left->operands[1]) : NULL;
  if (!t->left_load) t->left_load = largest_load(t, t->left);
}

rp_tiling rp_choose_tiling(const rp_kernel *kernel, const rp_target *target, int threads,
                           bool is_packed_ahead) {
  rp_tiling t = {.kernel = kernel,
                 .is_packed_ahead = is_packed_ahead,
                 .element_bytes = rp_element_bytes(kernel->matmul.product->element),
                 .row = -1,
                 .column = -1};
  for (; t.first_reduced <= rp_last_reduced(&t) && role_of(&t, t.first_reduced) != RP_ROLE_REDUCED;
       t.first_reduced++) {
    if (role_of(&t, t.first_reduced) == RP_ROLE_ROW) t.row = t.first_reduced;
    if (role_of(&t, t.first_reduced) == RP_ROLE_COLUMN) t.column = t.first_reduced;
  }
  RP_ASSERT(kernel->body->graph.arena,
            t.row >= 0 && t.column >= 0 && t.first_reduced <= rp_last_reduced(&t));

  t.lanes = rp_lanes_for(rp_max(rp_size_of(&t, t.column), 2),
                         target->vector_bytes / (int)t.element_bytes);
  t.terms = (int)(t.element_bytes / rp_element_bytes(kernel->matmul.left_terms));
  for (size_t side = 0; side < 2; side++) rp_renew_operand(&t, side);
  rp_separate_padding(&t);
  t.depth = steps_of_role(&t, RP_ROLE_REDUCED);
  t.cost_ns = estimate_cost(&t, target);
  threads = t.cost_ns < RP_THREADED_COST_NS ? 1 : (int)rp_min(threads, t.cost_ns / RP_FORK_NS);
  t = cut_for_threads(&t, target, threads);
  choose_left_reading(&t);
  return t;
}
