// Each choice is made by counting the instructions that it would take.
#include "cpu/vectorise.h"

#include "cpu/interior.h"
#include "cpu/interleave.h"
#include "cpu/tuning.h"
#include "cpu/words.h"
#include "ir/reduction.h"

// Instructions that an expression takes besides those of its inputs.
enum {
  QUOTIENT_OPS = 8,     // A multiplication's high half, in two halves of a vector, and shifts.
  INDEX_OPS = 3,        // A clamp, a range test, or an index as a value.
  SHUFFLED_OPS = 2,     // For each vector that a strided load covers: a load and a shuffle.
  TRANSPOSED_OPS = 5,   // For each vector of a tile.
  PERMUTED_OPS = 3,     // For each vector that a nearby gather covers.
  LANE_BY_LANE_OPS = 3, // For each lane of a gather or a scatter.
  // A store with a mask. A later load that overlaps it, even in idle lanes, waits for it to finish.
  MASKED_STORE_OPS = 4,
};

// Other things being equal, memory is best read in order.
static const double outer_strip_penalty = 1.25;

static int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }

bool rp_is_transposed_load(const rp_expr *expr, int along, int across) {
  // A transposed tile has no interior, so shuffles serve a guarded load up to a longer stride.
  int shuffled = expr->operand_count ? RP_MAX_WIDE_SHUFFLED_STRIDE + 1 : RP_MAX_SHUFFLED_STRIDE;
  return expr->kind == RP_EXPR_LOAD && !(expr->depends & RP_VOLATILE) &&
         rp_index_scale(expr->index, across) == 1 &&
         magnitude(rp_index_scale(expr->index, along)) > shuffled &&
         rp_index_is_linear_in(expr->index, across) && rp_index_is_linear_in(expr->index, along);
}

// `shuffled` is the greatest stride that shuffles can serve.
static int64_t access_ops(rp_index index, int variable, int active, int shuffled) {
  int64_t stride = magnitude(rp_index_scale(index, variable));
  bool is_linear = rp_index_is_linear_in(index, variable);
  if (active == 1 || (is_linear && (stride == 0 || rp_index_scale(index, variable) == 1))) return 1;
  return is_linear && stride <= shuffled ? SHUFFLED_OPS * stride : LANE_BY_LANE_OPS * active;
}

static bool is_hoisted(const rp_vector_loops *loops, const rp_expr *load) {
  if (!loops->unrolled_in || load->operand_count) return false;
  for (size_t i = 0; i < load->index.count; i++)
    if (load->index.terms[i].atom->kind != RP_EXPR_VARIABLE) return false;
  return rp_frame_is_steady(loops->unrolled_in, &load->address);
}

// For a gather that loads a few vectors and permutes them, or zero. Its variables alone spread its
// lanes over `span` elements.
static int64_t permuted_ops(const rp_expr *load, uint64_t varying, int64_t span, int lanes) {
  int64_t down, up;
  if (load->operand_count || load->element == RP_I1 ||
      !rp_index_clamps_reach(load->index, varying, &down, &up) || down == up)
    return 0;
  int64_t vectors = rp_saturating_add(up - down, span) / lanes + 1;
  return vectors <= rp_max_permuted_vectors(lanes) ? PERMUTED_OPS * vectors : 0;
}

// For a vector of rows that lie end to end: the runs of memory that hold its elements.
static int64_t row_load_ops(const rp_vector_loops *loops, const rp_expr *load) {
  rp_index index = load->index;
  int row = loops->strip_variable, column = (int)loops->kernel->variables.count - 1;
  int64_t down = rp_index_scale(index, row), along = rp_index_scale(index, column);
  int64_t columns = rp_min(loops->row_length, loops->lanes);
  int64_t rows = rp_ceil_div(loops->lanes - 1, loops->row_length) + 1;
  int64_t row_span = (columns - 1) * magnitude(along), column_span = (rows - 1) * magnitude(down);
  if (!rp_index_is_linear_in(index, row) || !rp_index_is_linear_in(index, column)) {
    int64_t ops = permuted_ops(load, rp_variable_bit(row) | rp_variable_bit(column),
                               row_span + column_span, loops->lanes);
    return ops ? ops : (int64_t)LANE_BY_LANE_OPS * loops->lanes;
  }
  if (along == 1 && down == loops->row_length) return 1;
  int64_t by_rows = rows * (row_span / loops->lanes + 1);
  int64_t by_columns = columns * (column_span / loops->lanes + 1);
  int64_t as_one = (row_span + column_span) / loops->lanes + 1;
  return SHUFFLED_OPS * rp_min(rp_min(as_one, loops->lanes), rp_min(by_rows, by_columns));
}

static bool takes_column(const rp_vector_loops *loops, const rp_expr *load, int variable,
                         int lanes) {
  return load->kind == RP_EXPR_LOAD && !load->operand_count && !(load->depends & RP_VOLATILE) &&
         rp_index_is_linear_in(load->index, variable) &&
         rp_splits_rows(&load->address, load->element, rp_index_scale(load->index, variable), lanes,
                        loops->vector_bytes);
}

// Its share of the work of taking the rows apart, or zero if it is no column of short rows.
static int64_t column_ops(const rp_vector_loops *loops, const rp_expr *load, int variable,
                          int active) {
  if (active & (active - 1) || loops->unrolled_in || loops->exprs.count > RP_MAX_COLUMN_EXPRS ||
      !takes_column(loops, load, variable, active))
    return 0;
  int64_t length = rp_index_scale(load->index, variable), columns = 0;
  int last = (int)loops->kernel->variables.count - 1;
  for (size_t i = 0; i < load->index.count; i++) {
    const rp_expr *atom = load->index.terms[i].atom;
    bool is_unrolled =
        loops->reduces_columns && atom->kind == RP_EXPR_VARIABLE && atom->number == last;
    if (!is_unrolled && load->index.terms[i].scale % length) return 0;
  }
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *other = loops->exprs.at[i];
    columns += other->kind == RP_EXPR_LOAD && other->address.slot == load->address.slot &&
               other->depends == load->depends &&
               other->index.constant / length == load->index.constant / length;
  }
  if (loops->reduces_columns && rp_index_scale(load->index, last) % length)
    columns *= loops->kernel->variables.at[last].size;
  return rp_min(rp_ceil_div(rp_splitting_ops(length, loops->vector_bytes), rp_min(columns, length)),
                SHUFFLED_OPS * length);
}

static int64_t load_ops(const rp_vector_loops *loops, const rp_expr *load, int variable,
                        int active) {
  if (is_hoisted(loops, load)) return 1;
  if (loops->row_length && loops->transposed_variable >= 0) return TRANSPOSED_OPS;
  if (loops->row_length) return row_load_ops(loops, load);
  int64_t span = (active - 1) * magnitude(rp_index_scale(load->index, variable));
  int64_t ops =
      permuted_ops(load, rp_variable_bit(variable), span, rp_lanes_for(active, RP_MAX_LANES));
  if (!ops) ops = column_ops(loops, load, variable, active);
  return ops ? ops
             : access_ops(load->index, variable, active,
                          rp_max_shuffled_stride(loops->vector_bytes, active));
}

// Instructions for one vector of `active` points along `variable`, in the loops that `varying`
// names.
static int64_t count_ops(const rp_vector_loops *loops, uint64_t varying, int variable, int active) {
  int64_t ops = 0;
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *expr = loops->exprs.at[i];
    if (!(expr->depends & (varying | RP_VOLATILE))) continue;
    switch (expr->kind) {
    case RP_EXPR_OP:
      ops += rp_op_instructions(expr->op.op, expr->op.operand, expr->op.result);
      break;
    case RP_EXPR_LOAD: ops += load_ops(loops, expr, variable, active); break;
    case RP_EXPR_QUOTIENT: ops += QUOTIENT_OPS; break;
    case RP_EXPR_VARIABLE:
    case RP_EXPR_PLACEHOLDER: break;
    default: ops += INDEX_OPS; break;
    }
  }
  if (loops->row_length) return ops + (int64_t)loops->kernel->stores.count;
  for (size_t i = 0, count; i < loops->kernel->stores.count; i += count) {
    count = active > 1 ? rp_interleaved_stores(&loops->kernel->stores, i, variable) : 1;
    // Each interleaved vector takes a permutation and a blend for each value, and a store.
    ops += count > 1 ? (int64_t)(2 * count * count)
                     : access_ops(loops->kernel->stores.at[i].index, variable, active, 0);
    if (active & (active - 1)) ops += MASKED_STORE_OPS;
  }
  return rp_max(ops, 1);
}

static int max_lanes(const rp_vector_loops *loops, const rp_target *target, int variable) {
  int lanes = rp_max_lanes(&loops->kernel->body->graph, loops->exprs,
                           rp_variable_bit(variable) | RP_VOLATILE, target->vector_bytes);
  // A value that is the same in all lanes still has to fit them to be stored or accumulated.
  const rp_stores *lists[] = {&loops->kernel->stores, &loops->kernel->final_stores};
  for (size_t list = 0; list < RP_COUNT_OF(lists); list++)
    for (size_t i = 0; i < lists[list]->count; i++)
      if (rp_element_bytes(lists[list]->at[i].value->element) == 8)
        lanes = target->vector_bytes / 8;
  for (size_t i = 0; i < loops->kernel->accumulators.count; i++)
    if (rp_element_bytes(loops->kernel->accumulators.at[i].next->element) == 8)
      lanes = target->vector_bytes / 8;
  return lanes;
}

static int64_t count_points(const rp_vector_loops *loops) {
  int64_t points = 1;
  for (size_t v = 0; v < loops->kernel->variables.count; v++)
    points = rp_saturating_multiply(points, loops->kernel->variables.at[v].size);
  return points;
}

static bool is_free(const rp_vector_loops *loops, int variable) {
  if (loops->kernel->guard && loops->kernel->guard->depends & rp_variable_bit(variable))
    return false;
  const rp_expr *length = loops->kernel->prefix_length;
  if (length && length->depends & rp_variable_bit(variable)) return false;
  return loops->kernel->variables.at[variable].role == RP_ROLE_FREE &&
         loops->kernel->variables.at[variable].size > 1;
}

// Returns the instructions for each point.
static double choose_strip_variable(rp_vector_loops *loops, const rp_target *target) {
  int innermost = loops->strip_variable;
  uint64_t everywhere = ~RP_VOLATILE;
  double best = (double)count_ops(loops, everywhere, innermost, 1);
  for (int v = innermost; v >= 0; v--) {
    if (!is_free(loops, v)) continue;
    int64_t size = loops->kernel->variables.at[v].size;
    int lanes = rp_lanes_for(size, max_lanes(loops, target, v));
    int64_t whole = size / lanes;
    double ops = (double)whole * (double)count_ops(loops, everywhere, v, lanes);
    if (size % lanes) ops += (double)count_ops(loops, everywhere, v, (int)(size % lanes));
    ops /= (double)size;
    if (v != innermost) ops *= outer_strip_penalty;
    if (ops >= best) continue;
    best = ops;
    loops->strip_variable = v;
    loops->lanes = lanes;
  }
  return best;
}

// Lays short rows end to end. If they cannot be, the loops are left unfit for use.
static bool join_rows(rp_vector_loops *loops, const rp_target *target) {
  const rp_kernel *kernel = loops->kernel;
  int column = (int)kernel->variables.count - 1, row = column - 1;
  while (row >= 0 && kernel->variables.at[row].size == 1) row--;
  if (row < 0 || kernel->accumulators.count || kernel->guard || kernel->prefix_length ||
      !is_free(loops, row) || !is_free(loops, column))
    return false;
  int64_t length = kernel->variables.at[column].size, rows = kernel->variables.at[row].size;
  if (length > RP_LONGEST_JOINED_ROW) return false;
  for (size_t i = 0; i < kernel->stores.count; i++) {
    rp_index index = kernel->stores.at[i].index;
    if (rp_index_scale(index, row) != length || rp_index_scale(index, column) != 1 ||
        !rp_index_is_linear_in(index, row) || !rp_index_is_linear_in(index, column))
      return false;
  }
  loops->strip_variable = row;
  loops->row_length = length;
  loops->lanes = (int)rp_min(max_lanes(loops, target, row), max_lanes(loops, target, column));
  // The fewest vectors that hold whole rows.
  loops->strip_parts = (int)(length / rp_min(length & -length, loops->lanes));
  return length % loops->lanes && rows >= rp_loop_step(loops, row);
}

// Joins rows if that takes fewer instructions than `best` for each point.
static bool choose_rows(rp_vector_loops *loops, const rp_target *target, double best) {
  rp_vector_loops joined = *loops;
  if (!join_rows(&joined, target)) return false;
  int row = joined.strip_variable;
  int64_t ops = count_ops(&joined, ~RP_VOLATILE, row, joined.lanes);
  if (loops->kernel->variables.at[row].size < 2 * rp_loop_step(&joined, row) ||
      joined.strip_parts * ops > RP_MAX_JOINED_OPS ||
      (double)ops / joined.lanes * outer_strip_penalty >= best)
    return false;
  *loops = joined;
  return true;
}

static bool stores_contiguously(const rp_vector_loops *loops, int variable) {
  for (size_t i = 0, count; i < loops->kernel->stores.count; i += count) {
    count = rp_interleaved_stores(&loops->kernel->stores, i, variable);
    if (count == 1 && access_ops(loops->kernel->stores.at[i].index, variable, 2, 0) > 1)
      return false;
  }
  return true;
}

// Looks for loads that are contiguous along another variable than the stores are.
static bool choose_transposing(rp_vector_loops *loops, const rp_target *target) {
  enum { SHORTEST_SIDE = 4 };
  int along = loops->strip_variable;
  if (along < 0 || loops->kernel->accumulators.count || !stores_contiguously(loops, along) ||
      loops->kernel->variables.at[along].size < SHORTEST_SIDE ||
      count_ops(loops, rp_variable_bit(along), along, 1) > RP_MAX_TRANSPOSED_OPS)
    return false;
  for (int v = 0; v < (int)loops->kernel->variables.count; v++) {
    if (loops->kernel->variables.at[v].role == RP_ROLE_ORDERED) return false;
    if (v == along || !is_free(loops, v) || loops->kernel->variables.at[v].size < SHORTEST_SIDE)
      continue;
    for (size_t i = 0; i < loops->exprs.count; i++) {
      if (!rp_is_transposed_load(loops->exprs.at[i], along, v)) continue;
      loops->transposed_variable = v;
      loops->lanes = rp_lanes_for(
          rp_max(loops->kernel->variables.at[v].size, loops->kernel->variables.at[along].size),
          max_lanes(loops, target, along));
      return true;
    }
  }
  return false;
}

// Short rows that lie end to end make whole tiles for a transpose too.
static bool choose_transposing_rows(rp_vector_loops *loops, const rp_target *target) {
  const rp_kernel *kernel = loops->kernel;
  rp_vector_loops joined = *loops;
  if (count_points(loops) < RP_FEWEST_JOINED_POINTS || !join_rows(&joined, target) ||
      joined.strip_parts > RP_MAX_JOINED_PARTS ||
      count_ops(loops, ~RP_VOLATILE, joined.strip_variable, 1) > RP_MAX_TRANSPOSED_OPS)
    return false;
  for (int v = 0; v < joined.strip_variable; v++) {
    if (kernel->variables.at[v].role == RP_ROLE_ORDERED) return false;
    if (!is_free(loops, v) || 2 * kernel->variables.at[v].size < joined.lanes) continue;
    for (size_t i = 0; i < loops->exprs.count; i++)
      if (rp_is_transposed_load(loops->exprs.at[i], joined.strip_variable, v))
        joined.transposed_variable = v;
  }
  if (joined.transposed_variable >= 0) *loops = joined;
  return joined.transposed_variable >= 0;
}

static int power_of_two_below(int64_t limit) {
  int power = 1;
  while (2 * power <= limit) power *= 2;
  return power;
}

static const rp_expr *find_streamed_load(const rp_vector_loops *loops, int along) {
  const rp_expr *largest = NULL;
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *load = loops->exprs.at[i];
    if (load->kind == RP_EXPR_LOAD && !load->operand_count && !(load->depends & RP_VOLATILE) &&
        rp_index_scale(load->index, along) == 1 && rp_index_is_linear_in(load->index, along) &&
        load->index.max >= RP_MIN_STREAMED_BYTES / rp_element_bytes(load->element) &&
        load->address.slot && load->address.slot->kind != RP_SLOT_SCRATCH &&
        (!largest || load->index.max > largest->index.max))
      largest = load;
  }
  return largest;
}

// How many copies of a long body may take turns.
static int jammed_copies(const rp_vector_loops *loops, const rp_target *target, int64_t ops) {
  if (ops > RP_MAX_JAMMED_OPS || count_points(loops) < RP_MIN_JAMMED_POINTS) return 1;
  int registers = 2 * ops <= RP_MAX_JAMMED_OPS ? RP_REGISTERS_PER_PART : RP_REGISTERS_PER_LONG_PART;
  return (int)rp_min(RP_MAX_UNROLL, target->vector_registers / registers);
}

static void choose_lane_parts(rp_vector_loops *loops, const rp_target *target) {
  int v = loops->lane_variable;
  int64_t size = loops->kernel->variables.at[v].size;
  loops->lanes = rp_lanes_for(size, max_lanes(loops, target, v));
  int64_t ops = count_ops(loops, rp_variable_bit(v), v, loops->lanes);
  int64_t copies = RP_UNROLLED_OPS / ops;
  loops->lane_parts = loops->kernel->is_order_free
                          ? power_of_two_below(rp_min(copies, RP_MAX_UNROLL))
                          : RP_REDUCTION_LANES / loops->lanes;
  loops->streamed = find_streamed_load(loops, v);
  // Each accumulator waits for its last addition, so several rows at once hide that latency.
  int64_t sums = (int64_t)loops->kernel->accumulators.count;
  int64_t chains = rp_min(loops->lane_parts, rp_ceil_div(size, loops->lanes)) * sums;
  int64_t wanted = rp_min(copies, RP_MAX_REDUCTION_UNROLL);
  if (loops->streamed && 2 * ops <= RP_UNROLLED_OPS * sums) wanted = target->vector_registers / 2;
  loops->strip_parts = power_of_two_below(rp_min(wanted / chains, RP_MAX_UNROLL));
  if (loops->strip_parts == 1 && 2 * ops > RP_UNROLLED_OPS * sums)
    loops->jammed_vectors = power_of_two_below(jammed_copies(loops, target, ops));
}

static void choose_strip_parts(rp_vector_loops *loops, const rp_target *target,
                               const rp_vector_demand *demand) {
  int v = loops->strip_variable;
  int64_t ops = count_ops(loops, rp_variables_from(v), v, loops->lanes);
  int64_t limit = RP_MAX_UNROLL,
          vectors = rp_ceil_div(loops->kernel->variables.at[v].size, loops->lanes);
  // A strip down the columns of a large matrix should take several cache lines of each row.
  bool streams =
      loops->kernel->accumulators.count && loops->lanes > 1 && find_streamed_load(loops, v);
  if (loops->kernel->accumulators.count)
    limit = target->vector_registers / 2 / (int)loops->kernel->accumulators.count;
  if (!streams) limit = rp_min(limit, RP_MAX_REDUCTION_UNROLL);
  limit = rp_max(rp_min(limit, (streams ? RP_MAX_UNROLL : 1) * RP_UNROLLED_OPS / ops), 1);
  int copies = jammed_copies(loops, target, ops);
  loops->is_jammed = limit == 1 && !loops->kernel->accumulators.count && copies > 1;
  if (loops->is_jammed) limit = copies;
  // The strips at the edges are slower, so they should be a small share.
  if (rp_find_interior(loops).sides) limit = rp_max(rp_min(limit, vectors / RP_STRIPS_PER_EDGE), 1);
  if (demand) {
    vectors = rp_max(demand->length / loops->lanes, 1);
    while (vectors % limit) limit--;
  }
  // Equal strips leave the shortest tail.
  loops->strip_parts = (int)rp_ceil_div(vectors, rp_ceil_div(vectors, limit));
}

static const rp_expr *find_prefetched_columns(const rp_vector_loops *loops) {
  if (!loops->kernel->accumulators.count || loops->lanes == 1 ||
      2 * loops->strip_parts <= RP_MAX_REDUCTION_UNROLL)
    return NULL;
  const rp_expr *load = find_streamed_load(loops, loops->strip_variable);
  int64_t elements = (int64_t)loops->strip_parts * loops->lanes;
  return load && elements * rp_element_bytes(load->element) < RP_FOLLOWED_STRIP_BYTES ? load : NULL;
}

// A strip down the columns of a matrix takes several cache lines of each row.
static void pack(rp_vector_loops *loops) {
  loops->packing = rp_choose_packing(loops);
  if (loops->packing == 1) return;
  loops->is_jammed = false;
  loops->jammed_vectors = 0;
  loops->streamed = NULL;
  if (loops->lane_variable >= 0) loops->lane_parts = loops->packing;
  else
    loops->strip_parts = loops->packing * (loops->kernel->accumulators.count ? RP_MAX_UNROLL : 1);
}

static int64_t estimate_cost(const rp_vector_loops *loops) {
  int along = loops->lane_variable >= 0 ? loops->lane_variable : loops->strip_variable;
  double vectors = 1, bytes = 0;
  for (size_t v = 0; v < loops->kernel->variables.count; v++)
    vectors *= (double)rp_ceil_div(loops->kernel->variables.at[v].size,
                                   (int)v == along ? loops->lanes : 1);
  if (loops->row_length) vectors = (double)count_points(loops) / loops->lanes;
  uint64_t varying = along < 0 ? ~RP_VOLATILE : rp_variables_from(along);
  for (size_t i = 0; i < loops->exprs.count; i++)
    if (loops->exprs.at[i]->kind == RP_EXPR_LOAD && loops->exprs.at[i]->depends & varying)
      bytes += rp_element_bytes(loops->exprs.at[i]->element);
  for (size_t i = 0; i < loops->kernel->stores.count; i++)
    bytes += rp_element_bytes(loops->kernel->stores.at[i].value->element);
  double arithmetic = (double)count_ops(loops, varying, along, loops->lanes) / RP_OPS_PER_NS /
                      (double)rp_max(loops->packing, 1);
  double traffic = bytes * loops->lanes / RP_CACHED_BYTES_PER_NS;
  double cost = vectors * (arithmetic > traffic ? arithmetic : traffic);
  return cost < 1e18 ? (int64_t)cost + 1 : INT64_MAX / 2;
}

// Scalar loops, with the innermost free variable as the one to strip-mine.
static rp_vector_loops plain_loops(const rp_kernel *kernel, const rp_target *target) {
  rp_vector_loops loops = {
      kernel, rp_kernel_exprs(kernel), -1, -1, -1, 1, 1, 1, .vector_bytes = target->vector_bytes};
  for (int v = 0; v < (int)kernel->variables.count; v++) {
    if (is_free(&loops, v)) loops.strip_variable = v;
    if (kernel->variables.at[v].role == RP_ROLE_LANES) loops.lane_variable = v;
  }
  return loops;
}

// Runs a reduction of short rows along vectors of rows, if that pays.
static bool choose_columns(rp_vector_loops *loops, const rp_target *target) {
  const rp_kernel *kernel = loops->kernel;
  int v = loops->strip_variable, last = (int)kernel->variables.count - 1;
  rp_variable terms = kernel->variables.at[last];
  if (terms.role != RP_ROLE_REDUCED || terms.has_prefix || kernel->stores.count ||
      terms.size * (int64_t)loops->exprs.count > RP_MAX_COLUMN_EXPRS)
    return false;
  int lanes = max_lanes(loops, target, v);
  bool has_rows = false;
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *load = loops->exprs.at[i];
    has_rows |= takes_column(loops, load, v, lanes) &&
                rp_index_scale(load->index, last) % rp_index_scale(load->index, v);
  }
  if (!has_rows || kernel->variables.at[v].size < 2L * lanes) return false;
  rp_vector_loops split = *loops;
  split.reduces_columns = true;
  choose_strip_variable(&split, target);
  if (split.strip_variable != v || split.lanes != lanes) return false;
  *loops = split;
  return true;
}

rp_vector_loops rp_vectorise(const rp_kernel *kernel, const rp_target *target) {
  rp_vector_loops loops = plain_loops(kernel, target);
  int v = loops.strip_variable;
  if (loops.lane_variable >= 0) {
    choose_lane_parts(&loops, target);
    loops.strip_parts = v < 0 ? 1 : (int)rp_min(loops.strip_parts, kernel->variables.at[v].size);
    pack(&loops);
  } else if (v >= 0 && !choose_columns(&loops, target) &&
             !choose_transposing_rows(&loops, target) && !choose_transposing(&loops, target) &&
             !choose_rows(&loops, target, choose_strip_variable(&loops, target))) {
    choose_strip_parts(&loops, target, NULL);
    loops.streamed = find_prefetched_columns(&loops);
    pack(&loops);
  }
  loops.cost_ns = estimate_cost(&loops);
  return loops;
}

static int64_t count_vectors(const rp_vector_loops *loops, int along) {
  if (along < 0) return count_points(loops);
  int64_t size = loops->kernel->variables.at[along].size;
  return count_points(loops) / size * rp_ceil_div(size, loops->lanes);
}

static rp_unrolled_loops count_unrolled(rp_vector_loops loops) {
  int along = rp_has_vector_strip(&loops) ? loops.strip_variable : loops.lane_variable;
  int active = along < 0 ? 1 : (int)rp_min(loops.lanes, loops.kernel->variables.at[along].size);
  int64_t vectors = count_vectors(&loops, along),
          ops = count_ops(&loops, ~RP_VOLATILE, along, active);
  rp_vector_loops rolled = loops;
  rolled.unrolled_in = NULL;
  rp_unrolled_loops counted = {loops, vectors * ops,
                               vectors * (count_ops(&rolled, ~RP_VOLATILE, along, active) - ops)};
  if (!rp_has_vector_strip(&loops)) { // Each result takes a tree of shuffles and ops, and a store.
    int64_t results = count_points(&loops) / loops.kernel->variables.at[along].size;
    counted.ops += results * (2 * __builtin_ctz((unsigned)loops.lanes) + 2);
  }
  return counted;
}

rp_unrolled_loops rp_vectorise_unrolled(const rp_vector_loops *rolled, const rp_target *target,
                                        const rp_frame *frame) {
  const rp_kernel *kernel = rolled->kernel;
  if (!kernel->variables.count || count_points(rolled) > RP_UNROLLED_KERNEL_POINTS ||
      kernel->guard || kernel->prefix_length || rolled->packing > 1 ||
      rolled->transposed_variable >= 0)
    return (rp_unrolled_loops){0};
  rp_vector_loops loops = *rolled;
  loops.unrolled_in = frame;
  loops.streamed = NULL;
  if (loops.strip_variable < 0) return count_unrolled(loops);

  rp_vector_loops across = plain_loops(kernel, target);
  across.unrolled_in = frame;
  across.cost_ns = loops.cost_ns;
  choose_strip_variable(&across, target);
  if (loops.lane_variable < 0) {
    choose_strip_parts(&across, target, NULL);
    int64_t vectors = rp_ceil_div(kernel->variables.at[across.strip_variable].size, across.lanes);
    across.is_jammed = across.strip_parts == 1 && vectors > 1 && !kernel->accumulators.count;
    if (across.is_jammed) across.strip_parts = (int)rp_min(vectors, RP_MAX_UNROLL);
    return count_unrolled(across);
  }
  across.has_parted_lanes = true;
  across.lane_parts = kernel->is_order_free ? RP_MAX_UNROLL : RP_REDUCTION_LANES;
  rp_unrolled_loops along_rows = count_unrolled(loops), across_rows = count_unrolled(across);
  return across_rows.ops < along_rows.ops ? across_rows : along_rows;
}

rp_vector_loops rp_vectorise_as(const rp_kernel *kernel, const rp_target *target,
                                rp_vector_demand demand) {
  rp_vector_loops loops = plain_loops(kernel, target);
  loops.strip_variable = demand.variable;
  if (!demand.may_transpose || !choose_transposing(&loops, target)) {
    loops.lanes = rp_lanes_for(demand.length, max_lanes(&loops, target, demand.variable));
    choose_strip_parts(&loops, target, &demand);
  }
  loops.cost_ns = estimate_cost(&loops);
  return loops;
}

int64_t rp_loop_step(const rp_vector_loops *loops, int variable) {
  if (variable == loops->transposed_variable) return loops->lanes;
  if (variable == loops->lane_variable)
    return (loops->has_parted_lanes ? 1 : loops->lanes) *
           rp_max(loops->lane_parts, loops->jammed_vectors);
  if (loops->row_length && variable >= loops->strip_variable)
    return variable == loops->strip_variable
               ? (int64_t)loops->strip_parts * loops->lanes / loops->row_length
               : loops->row_length;
  if (variable != loops->strip_variable) return 1;
  return (int64_t)loops->strip_parts * (rp_has_vector_strip(loops) ? loops->lanes : 1);
}
