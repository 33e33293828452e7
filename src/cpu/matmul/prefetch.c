#include "cpu/matmul/prefetch.h"

#include "loop/counted.h"

enum {
  CACHED_BYTES = 1 << 19, // A smaller operand is likely to be in this core's cache.
  // Smaller tensors are left to the hardware. Weights come from further away.
  LEAST_PREFETCHED_BYTES = 128 << 10,
  LEAST_PACKED_BYTES = 32 << 10,
  MOST_LINES_AT_ONCE = 4,
  MOST_LINES = 1 << 16,
  // Only the last rows of tiles fetch the next panels. From earlier ones the lines would not last,
  // and those of far rows evict the current panels: 5% of a 2,048-square product on a Zen 5.
  PREFETCHING_TILE_ROWS = 16,
};

// `extents` says how many values each variable takes, and `scales` how far apart they are.
static rp_footprint footprint_of(const rp_expr *load, const int64_t *extents,
                                 const int64_t *scales) {
  rp_footprint none = {0}, found = {load, 1};
  for (size_t i = 0; i < load->index.count; i++)
    if (load->index.terms[i].atom->kind == RP_EXPR_CLAMP && load->index.terms[i].atom->depends)
      return none; // Finding the address would read past the end of the indices.
  int64_t bytes = rp_element_bytes(load->element), run_bytes = bytes;
  uint64_t pending = 0;
  for (int v = 0; v < RP_MAX_VARIABLES; v++) {
    if (extents[v] < 2 || !(load->depends & rp_variable_bit(v))) continue;
    if (!rp_index_is_linear_in(load->index, v) || scales[v] < 0) return none;
    pending |= rp_variable_bit(v);
  }
  while (pending) {
    int densest = __builtin_ctzll(pending);
    for (int v = densest; pending >> v; v++)
      if (pending >> v & 1 && scales[v] < scales[densest]) densest = v;
    pending &= ~rp_variable_bit(densest);
    int64_t stride = scales[densest] * bytes;
    if (stride <= rp_max(run_bytes, RP_MATMUL_LINE_BYTES) && found.runs == 1) {
      run_bytes += (extents[densest] - 1) * stride;
      continue;
    }
    if (found.runs == 1) found.stride_bytes = stride;
    if (stride != found.stride_bytes * found.runs) return none;
    found.runs *= extents[densest];
  }
  found.run_lines = rp_ceil_div(run_bytes, RP_MATMUL_LINE_BYTES) +
                    (found.stride_bytes % RP_MATMUL_LINE_BYTES != 0);
  return found.runs * found.run_lines <= MOST_LINES ? found : none;
}

static rp_footprint right_footprint(const rp_tiling *t) {
  const rp_expr *load = t->right_load;
  if (!load) return (rp_footprint){0};
  int64_t extents[RP_MAX_VARIABLES] = {0}, scales[RP_MAX_VARIABLES] = {0};
  for (int v = 0; v <= rp_last_reduced(t); v++) scales[v] = rp_index_scale(load->index, v);
  for (int v = t->blocked; v <= rp_last_reduced(t); v++) extents[v] = rp_size_of(t, v);
  extents[t->blocked] = t->run;
  extents[t->column] = rp_min(t->group_columns, rp_size_of(t, t->column));
  extents[rp_last_reduced(t)] *= rp_loads_per_step(t, load);
  scales[rp_last_reduced(t)] /= rp_loads_per_step(t, load);
  return footprint_of(load, extents, scales);
}

static rp_footprint packed_footprint(const rp_matmul *self) {
  const rp_tiling *t = &self->tiling;
  int64_t step_bytes = t->panel_columns * t->element_bytes;
  return (rp_footprint){self->packed_right, t->group_columns / t->panel_columns,
                        rp_ceil_div(t->panel_depth * step_bytes, RP_MATMUL_LINE_BYTES),
                        t->depth * step_bytes};
}

static bool is_large(const rp_expr *load, int64_t bytes) {
  return load && !rp_is_from_band(load) &&
         load->index.max >= bytes / rp_element_bytes(load->element);
}

static rp_index next_tile_index(const rp_matmul *self) {
  const rp_tiling *t = &self->tiling;
  rp_index index = t->streamed_left->index;
  for (int v = t->first_reduced; v <= rp_last_reduced(t); v++)
    index = rp_index_add(self->graph, index, rp_index_variable(self->graph, v, rp_size_of(t, v)),
                         rp_index_scale(index, v) * (t->tile_rows - 1));
  return rp_index_add(self->graph, index, rp_index_constant(rp_index_scale(index, t->row)),
                      t->tile_rows);
}

void rp_plan_prefetches(rp_matmul *self) {
  const rp_tiling *t = &self->tiling;
  if (t->streamed_left) self->next_tile = next_tile_index(self);
  rp_footprint right = t->is_packed_ahead ? packed_footprint(self) : right_footprint(t);
  if (rp_reads_panels(t) && (t->tasks > 1 || rp_is_blocked(t)) &&
      is_large(right.load, LEAST_PACKED_BYTES))
    self->right_block = right;
}

rp_ref rp_footprint_start(rp_emitter *emitter, const rp_footprint *footprint) {
  const rp_expr *load = footprint->load;
  rp_loop *f = emitter->f;
  rp_loop_access access = rp_frame_access(emitter->frame, &load->address);
  rp_ref offset = rp_with_constant(f, RP_LOOP_MUL, rp_emit_outer_terms(emitter, load->index, 0),
                                   rp_element_bytes(load->element));
  return rp_loop_binary(f, RP_LOOP_ADD,
                        rp_with_constant(f, RP_LOOP_ADD, access.base, access.offset_bytes), offset);
}

static void prefetch_tile_of(rp_matmul_task *self, const rp_address *address, rp_element element,
                             rp_index index) {
  const rp_tiling *t = self->t;
  int64_t bytes = rp_element_bytes(element), row_bytes = rp_index_scale(index, t->row) * bytes;
  if (index.max < LEAST_PREFETCHED_BYTES / bytes || !row_bytes ||
      rp_index_scale(index, t->column) != 1 || !rp_index_is_linear_in(index, t->row) ||
      !rp_index_is_linear_in(index, t->column))
    return;
  for (size_t i = 0; i < index.count; i++)
    if (index.terms[i].atom->kind != RP_EXPR_VARIABLE && index.terms[i].atom->depends) return;
  rp_loop_access first = rp_emit_access(self->emitter, address, element, index);
  for (int row = 0; row < self->rows; row++)
    for (int64_t at = 0; at < self->columns * bytes; at += RP_MATMUL_LINE_BYTES) {
      rp_loop_access line = first;
      line.offset_bytes += row * row_bytes + at;
      rp_emit_prefetch(self->f, element, line);
    }
}

void rp_prefetch_results(rp_matmul_task *self) {
  const rp_matmul *plan = self->matmul;
  if (!rp_when(self->f, self->is_last_block)) return;
  rp_enter_scope(self->emitter);
  rp_bind(self->emitter, self->t->row, self->first_row, 0);
  rp_bind(self->emitter, self->t->column, self->first_column, 0);
  for (size_t i = 0; i < plan->epilogue_loops.exprs.count; i++) {
    const rp_expr *load = plan->epilogue_loops.exprs.at[i];
    if (load->kind == RP_EXPR_LOAD && load != plan->product)
      prefetch_tile_of(self, &load->address, load->element, load->index);
  }
  for (size_t i = 0; i < plan->epilogue.stores.count; i++) {
    const rp_store *store = &plan->epilogue.stores.at[i];
    prefetch_tile_of(self, &store->address, store->value->element, store->index);
  }
  rp_leave_scope(self->emitter);
  rp_end_when(self->f, self->is_last_block);
}

static rp_ref panel_in_group(const rp_matmul_task *self) {
  rp_ref columns = rp_loop_binary(self->f, RP_LOOP_SUB, self->first_column, self->group.begin);
  return rp_with_constant(self->f, RP_LOOP_UDIV, columns, self->t->panel_columns);
}

// Passes in order over what will be packed next, while the tiles of this block are multiplied.
static void prefetch_next_panels(rp_matmul_task *self, int steps) {
  enum { RECIPROCAL_BITS = 32 };
  const rp_footprint *block = &self->matmul->right_block;
  const rp_tiling *t = self->t;
  rp_loop *f = self->f;
  int64_t panels = t->group_columns / t->panel_columns;
  int64_t run_bytes = block->run_lines * RP_MATMUL_LINE_BYTES;
  int64_t window = rp_min(t->chunk_tiles, PREFETCHING_TILE_ROWS);
  int64_t step_bytes = rp_ceil_div(block->runs * run_bytes, window * panels * t->panel_depth);
  int64_t lines = rp_min(rp_ceil_div(steps * step_bytes, RP_MATMUL_LINE_BYTES), MOST_LINES_AT_ONCE);
  if (lines > 1) step_bytes = lines * RP_MATMUL_LINE_BYTES / steps;

  rp_ref row = rp_with_constant(f, RP_LOOP_SUB, self->tile_in_chunk, t->chunk_tiles - window);
  if (window < t->chunk_tiles) row = rp_with_constant(f, RP_LOOP_MAX, row, 0);
  rp_ref tile = rp_loop_binary(f, RP_LOOP_ADD, rp_with_constant(f, RP_LOOP_MUL, row, panels),
                               panel_in_group(self));
  rp_ref before = rp_loop_binary(
      f, RP_LOOP_SUB, rp_with_constant(f, RP_LOOP_MUL, tile, t->panel_depth),
      rp_with_constant(f, RP_LOOP_MUL, self->ranges[t->blocked].begin, t->panel_depth / t->run));
  rp_ref step = rp_loop_binary(f, RP_LOOP_ADD, before,
                               rp_emit_outer_terms(self->emitter, self->matmul->step, 0));
  rp_loop_access access = {.base = self->next_right, .width = RP_BYTE};
  for (int64_t i = 0; i < lines; i++) {
    access.offset_bytes = i * RP_MATMUL_LINE_BYTES;
    if (!i || block->run_lines % lines) {
      access.index = rp_with_constant(f, RP_LOOP_MUL, step, step_bytes);
      // Dividing by a rounded reciprocal is near enough for a hint.
      int64_t reciprocal = rp_ceil_div(INT64_C(1) << RECIPROCAL_BITS, run_bytes);
      rp_ref scaled = rp_with_constant(
          f, RP_LOOP_MUL, rp_with_constant(f, RP_LOOP_ADD, access.index, access.offset_bytes),
          reciprocal);
      rp_ref run = rp_with_constant(f, RP_LOOP_SHR, scaled, RECIPROCAL_BITS);
      int64_t gap_bytes = block->runs > 1 ? block->stride_bytes - run_bytes : 0;
      access.index = rp_loop_binary(f, RP_LOOP_ADD, access.index,
                                    rp_with_constant(f, RP_LOOP_MUL, run, gap_bytes));
    }
    rp_loop_prefetch(f, RP_LOOP_I32, access);
  }
}

// The rows of the next tile are in other pages, so the hardware would not fetch them in time. Each
// panel fetches a share of them while it is multiplied.
static void prefetch_left(rp_matmul_task *self) {
  enum { MOST_ROWS_AT_ONCE = 3 };
  const rp_tiling *t = self->t;
  const rp_expr *left = t->left_load;
  if (t->packs_left || t->streamed_left || !is_large(left, CACHED_BYTES) || left->operand_count ||
      rp_index_scale(left->index, rp_last_reduced(t)) != rp_loads_per_step(t, left) ||
      t->group_columns == t->panel_columns)
    return;
  rp_loop *f = self->f;
  int64_t share =
      rp_min(rp_ceil_div(t->tile_rows, t->group_columns / t->panel_columns), MOST_ROWS_AT_ONCE);
  int64_t row_bytes = rp_index_scale(left->index, t->row) * rp_element_bytes(left->element);
  rp_bind(self->emitter, t->row, self->first_row, 0);
  rp_loop_access access = rp_emit_access(self->emitter, &left->address, left->element, left->index);
  access.base =
      rp_loop_binary(f, RP_LOOP_ADD, access.base,
                     rp_with_constant(f, RP_LOOP_MUL, panel_in_group(self), share * row_bytes));
  access.offset_bytes += t->tile_rows * row_bytes;
  for (int64_t i = 0; i < share; i++, access.offset_bytes += row_bytes)
    rp_emit_prefetch(f, left->element, access);
}

// The next tile's rows follow this one's in memory, and are fetched in order while it is
// multiplied.
static void prefetch_next_tile(rp_matmul_task *self, int steps) {
  const rp_expr *load = self->t->streamed_left;
  rp_bind(self->emitter, self->t->row, self->first_row, 0);
  rp_loop_access access =
      rp_emit_access(self->emitter, &load->address, load->element, self->matmul->next_tile);
  int64_t bytes = (int64_t)steps * self->t->tile_rows * rp_loads_per_step(self->t, load) *
                  rp_element_bytes(load->element);
  for (; bytes > 0; bytes -= RP_MATMUL_LINE_BYTES, access.offset_bytes += RP_MATMUL_LINE_BYTES)
    rp_emit_prefetch(self->f, load->element, access);
}

// Fetches the same columns of the next block's rows. Each row of tiles takes a share of them.
static void prefetch_next_block(rp_matmul_task *self, int steps) {
  const rp_tiling *t = self->t;
  const rp_expr *load = t->streamed_right;
  int64_t bytes = rp_element_bytes(load->element), share = rp_ceil_div(steps, t->chunk_tiles);
  int64_t row_bytes = rp_index_scale(load->index, rp_last_reduced(t)) * bytes;
  rp_bind(self->emitter, t->column, self->first_column, 0);
  rp_loop_access access = rp_emit_access(self->emitter, &load->address, load->element, load->index);
  access.base = rp_loop_binary(
      self->f, RP_LOOP_ADD, access.base,
      rp_with_constant(self->f, RP_LOOP_MUL, self->tile_in_chunk, share * row_bytes));
  for (int64_t row = 0; row < share; row++)
    for (int64_t at = 0; at < self->columns * bytes; at += RP_MATMUL_LINE_BYTES) {
      rp_loop_access line = access;
      line.offset_bytes += (t->panel_depth + row) * row_bytes + at;
      rp_emit_prefetch(self->f, load->element, line);
    }
}

// Fetches the end of the next tile in each column of the left operand. The panels take turns.
static void prefetch_left_columns(rp_matmul_task *self, int steps) {
  const rp_tiling *t = self->t;
  const rp_expr *left = t->left;
  if (!t->left_column_bytes || !is_large(left, LEAST_PREFETCHED_BYTES)) return;
  int64_t panels = t->group_columns / t->panel_columns, step_bytes = t->left_column_bytes;
  rp_bind(self->emitter, t->row, self->first_row, 0);
  rp_loop_access access = rp_emit_access(self->emitter, &left->address, left->element, left->index);
  int64_t share = rp_ceil_div(steps, panels);
  rp_ref panel = panel_in_group(self);
  access.base = rp_loop_binary(self->f, RP_LOOP_ADD, access.base,
                               rp_with_constant(self->f, RP_LOOP_MUL, panel, share * step_bytes));
  access.offset_bytes += (2 * t->tile_rows - 1) * t->element_bytes;
  for (int i = 0; i < share; i++, access.offset_bytes += step_bytes)
    rp_emit_prefetch(self->f, left->element, access);
}

// The partial sums of a long chunk outgrow the cache. Those of the next row of tiles follow these.
static void prefetch_sums(rp_matmul_task *self, int steps) {
  const rp_tiling *t = self->t;
  rp_loop *f = self->f;
  int64_t tile_bytes = t->tile_rows * t->panel_columns * t->element_bytes;
  int64_t row_bytes = t->tile_rows * t->group_columns * t->element_bytes;
  // An address scales its index by the size of an element for nothing.
  int64_t step_bytes = rp_round_up(rp_ceil_div(tile_bytes, t->panel_depth), t->element_bytes);
  if (!rp_is_blocked(t) || t->chunk_tiles * row_bytes < CACHED_BYTES ||
      steps * step_bytes > RP_MATMUL_LINE_BYTES)
    return;
  rp_ref before = rp_loop_binary(f, RP_LOOP_SUB,
                                 rp_with_constant(f, RP_LOOP_MUL, panel_in_group(self), tile_bytes),
                                 rp_with_constant(f, RP_LOOP_MUL, self->ranges[t->blocked].begin,
                                                  t->panel_depth / t->run * step_bytes));
  rp_ref step = rp_emit_outer_terms(self->emitter, self->matmul->step, 0);
  rp_emit_prefetch(f, self->matmul->element,
                   (rp_loop_access){.base = rp_loop_binary(f, RP_LOOP_ADD, self->row_sums, before),
                                    .index = rp_with_constant(f, RP_LOOP_MUL, step,
                                                              step_bytes / t->element_bytes),
                                    .offset_bytes = row_bytes});
}

void rp_prefetch_operands(rp_matmul_task *self, int steps) {
  const rp_tiling *t = self->t;
  prefetch_sums(self, steps);
  if (t->streamed_left) prefetch_next_tile(self, steps);
  if (t->streamed_right) prefetch_next_block(self, steps);
  if (steps > 1) prefetch_left(self);
  prefetch_left_columns(self, steps);
  if (self->matmul->right_block.load) prefetch_next_panels(self, steps);
}

// The hardware does not prefetch from one row to the next, as they are in different pages.
void rp_prefetch_later_row(rp_matmul_task *self) {
  enum { ROWS_AHEAD = 6 };
  const rp_tiling *t = self->t;
  const rp_expr *load = t->right->kind == RP_EXPR_OP ? t->right->operands[0] : t->right;
  int64_t bytes = rp_element_bytes(load->element);
  if (load->kind != RP_EXPR_LOAD || !is_large(load, CACHED_BYTES)) return;
  rp_bind(self->emitter, t->column, self->first_column, 0);
  rp_loop_access access = rp_emit_access(self->emitter, &load->address, load->element, load->index);
  access.offset_bytes += ROWS_AHEAD * rp_index_scale(load->index, rp_last_reduced(t)) * bytes;
  rp_emit_prefetch(self->f, load->element, access);
}
