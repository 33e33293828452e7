// Matrix products, and so convolutions. A tile of accumulators stays in registers, and each adds
// its products in order with fused multiply-adds; `opt` has already cut long contractions. An
// operand is read in place if its layout suits, and otherwise first packed. A finished row of tiles
// goes through the epilogue while it is in the cache. cpu/matmul/tiling.h decides the sizes.
#include "cpu/loops.h"
#include "cpu/matmul/bands.h"
#include "cpu/matmul/padding.h"
#include "cpu/matmul/prefetch.h"
#include "cpu/matmul/weights.h"
#include "cpu/steps.h"
#include "cpu/tuning.h"
#include "kernel/strided.h"
#include "loop/counted.h"
#include "plan/memory/storage.h"

// The position in a packed operand that holds `stride` elements for each step of the contraction.
static rp_index packed_index(const rp_matmul *self, int64_t stride) {
  const rp_tiling *t = &self->tiling;
  rp_index index = rp_index_constant(0);
  for (int v = rp_last_reduced(t); v >= t->blocked; stride *= rp_size_of(t, v--))
    index = rp_plus_variable(t, index, v, stride);
  return index;
}

static rp_index panel_index(const rp_matmul *self) {
  const rp_tiling *t = &self->tiling;
  rp_index index = packed_index(self, t->panel_columns);
  for (int v = t->first_dense; t->dense_right && v <= rp_last_reduced(t); v++)
    index = rp_plus_variable(t, index, v,
                             rp_index_scale(t->dense_right->index, v) * t->panel_columns -
                                 rp_index_scale(index, v));
  return index;
}

// In the stored tile of the left operand, the distance between two steps of the contraction.
static int64_t left_stride(const rp_matmul *self) {
  return self->tiling.unpacks_left ? 1 : rp_round_up(self->tiling.tile_rows, self->left_lanes);
}

// And between two rows. An odd number of cache lines keeps them out of each other's sets.
static int64_t left_row_stride(const rp_matmul *self) {
  int64_t line = RP_MATMUL_LINE_BYTES / self->tiling.element_bytes;
  return self->tiling.unpacks_left ? (rp_ceil_div(self->tiling.panel_depth, line) | 1) * line : 1;
}

static bool stores_left(const rp_tiling *t) { return t->packs_left || t->unpacks_left; }

static void derive_unpack(rp_matmul *self, const rp_target *target) {
  const rp_tiling *t = &self->tiling;
  int last = rp_last_reduced(t);
  self->unpack = rp_derive_kernel(t, rp_variable_bit(t->row) | rp_variables_from(t->blocked));
  rp_index index = rp_plus_variable(t, self->left_column, t->row, left_row_stride(self));
  RP_PUSH(self->arena, self->unpack.stores, (rp_store){.index = index, .value = t->left});
  int64_t length = t->blocked == last ? t->run : rp_size_of(t, last);
  if (t->kernel->variables.at[last].has_prefix) length = RP_MAX_LANES; // Which divides any prefix.
  self->unpack_loops = rp_vectorise_as(&self->unpack, target, (rp_vector_demand){last, length});
}

static void derive_pack(rp_matmul *self, const rp_target *target, uint64_t reduced) {
  const rp_tiling *t = &self->tiling;
  self->pack = rp_derive_kernel(t, rp_variable_bit(t->column) | reduced);
  RP_PUSH(
      self->arena, self->pack.stores,
      (rp_store){.index = rp_plus_variable(t, self->panel_row, t->column, 1), .value = t->right});
  // The dense variables are packed as one: that which has a stride of 1 runs on past its end.
  for (int v = t->first_dense; t->dense_right && reduced && v <= rp_last_reduced(t); v++) {
    if (rp_size_of(t, v) > 1 && rp_index_scale(t->dense_right->index, v) == 1)
      self->pack.variables.at[v].size = t->dense_depth;
    else self->pack.variables.at[v].role = RP_ROLE_GIVEN;
  }
  bool may_transpose =
      (t->dense_right || t->run % RP_MAX_LANES == 0 || t->run == rp_size_of(t, t->blocked)) &&
      rp_has_whole_vectors(t, target);
  self->pack_loops = rp_vectorise_as(
      &self->pack, target, (rp_vector_demand){t->column, t->panel_columns, may_transpose});
}

static bool is_adjacent_along(rp_index index, int variable) {
  return rp_index_scale(index, variable) == 1 && rp_index_is_linear_in(index, variable);
}

// The epilogue is then repeated for each register of a tile, which only a short one after a short
// contraction repays.
static bool can_finish_in_registers(const rp_matmul *self) {
  enum { SHORT_DEPTH = 128, MOST_REPEATED_OPS = 16 };
  const rp_tiling *t = &self->tiling;
  const rp_vector_loops *loops = &self->epilogue_loops;
  const rp_stores *stores = &t->kernel->stores;
  int64_t ops = 0;
  if (rp_is_blocked(t) || loops->lanes < t->lanes) return false;
  for (size_t i = 0; i < stores->count; i++)
    if (!is_adjacent_along(stores->at[i].index, t->column)) return false;
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *expr = loops->exprs.at[i];
    if (expr == self->product || expr->kind == RP_EXPR_VARIABLE || !expr->depends) continue;
    if (expr->kind == RP_EXPR_LOAD && expr->depends & rp_variable_bit(t->column) &&
        !is_adjacent_along(expr->index, t->column))
      return false;
    ops += expr->kind == RP_EXPR_OP
               ? rp_op_instructions(expr->op.op, expr->op.operand, expr->op.result)
               : 1;
  }
  return ops <= (t->depth <= SHORT_DEPTH ? MOST_REPEATED_OPS : 0);
}

static void derive_kernels(rp_matmul *self, const rp_target *target) {
  const rp_tiling *t = &self->tiling;
  self->product->kind = RP_EXPR_LOAD;
  self->product->index = rp_plus_variable(
      t, rp_plus_variable(t, rp_index_constant(0), t->column, 1), t->row, t->group_columns);
  self->epilogue = rp_derive_kernel(t, rp_variable_bit(t->row) | rp_variable_bit(t->column));
  self->epilogue.stores = t->kernel->stores;
  if (self->has_column_prefix) self->epilogue.prefix_length = t->kernel->prefix_length;
  self->epilogue_loops =
      rp_vectorise_as(&self->epilogue, target, (rp_vector_demand){t->column, t->group_columns});
  self->finishes_in_registers = can_finish_in_registers(self);

  rp_exprs operands = {0};
  if (t->left_test) RP_PUSH(self->arena, operands, t->left_test);
  else if (!stores_left(t)) RP_PUSH(self->arena, operands, t->left);
  if (!rp_reads_panels(t)) RP_PUSH(self->arena, operands, t->right);
  self->operand_exprs = rp_reachable(self->graph, operands);
  self->panel_row = panel_index(self);
  self->left_column = packed_index(self, left_stride(self));
  if (t->unpacks_left) derive_unpack(self, target);
  self->step = packed_index(self, 1);
  self->position_in_run = rp_plus_variable(t, rp_index_constant(0), rp_last_reduced(t), 1);
  rp_plan_prefetches(self);
  if (!t->packs_right) return;
  derive_pack(self, target, rp_variables_from(t->blocked));
  self->packs_by_rows = self->pack_loops.transposed_variable < 0;
  if (self->packs_by_rows) derive_pack(self, target, 0);
}

// address + count * scale elements
static rp_ref moved(const rp_matmul_task *self, rp_ref address, rp_ref count, int64_t scale) {
  return rp_loop_binary(
      self->f, RP_LOOP_ADD, address,
      rp_with_constant(self->f, RP_LOOP_MUL, count, scale * self->t->element_bytes));
}

static rp_ref local_memory(const rp_matmul_task *self, int64_t offset_bytes) {
  return rp_with_constant(self->f, RP_LOOP_ADD, self->emitter->frame->local, offset_bytes);
}

// Where a packed operand would start if it held the blocks before the current one.
static rp_ref before_block(const rp_matmul_task *self, rp_ref address, int64_t stride) {
  const rp_tiling *t = self->t;
  return moved(self, address, self->ranges[t->blocked].begin, -t->panel_depth / t->run * stride);
}

static rp_loop_access packed_access(const rp_matmul_task *self, const rp_address *address,
                                    rp_index index, int64_t element) {
  rp_loop_access access = rp_emit_access(self->emitter, address, self->matmul->element, index);
  access.offset_bytes += element * self->t->element_bytes;
  return access;
}

// A pass over the steps of the contraction that a panel holds.
typedef struct {
  void (*emit_step)(rp_matmul_task *);
  size_t accumulator_count;
  int unroll;
} sweep;

static void emit_sweep(rp_matmul_task *self, sweep how, int variable) {
  const rp_tiling *t = self->t;
  rp_loop *f = self->f;
  bool is_last = variable == rp_last_reduced(t);
  if (how.accumulator_count)
    rp_hoist(self->emitter, self->matmul->operand_exprs,
             rp_variables_from(variable) | rp_variable_bit(t->row) | rp_variable_bit(t->column));
  if (is_last && how.accumulator_count && t->left_test) rp_choose_row_starts(self);
  rp_loop_range range = self->ranges[variable];
  if (!range.end)
    range = (rp_loop_range){rp_loop_i64(f, 0), rp_loop_i64(f, rp_size_of(t, variable))};
  int step = is_last ? how.unroll : 1;
  rp_counted loop =
      rp_counted_begin(f, range.begin, range.end, step, self->accumulators, how.accumulator_count);
  rp_enter_scope(self->emitter);
  for (int i = 0; i < step; i++) {
    rp_bind(self->emitter, variable, loop.position, i);
    if (is_last && !i && how.accumulator_count) rp_prefetch_operands(self, step);
    if (is_last) how.emit_step(self);
    else emit_sweep(self, how, variable + 1);
  }
  rp_leave_scope(self->emitter);
  rp_counted_end(&loop, self->accumulators, how.accumulator_count);
}

// `columns` are those of the group before it.
static rp_ref find_panel(rp_matmul_task *self, rp_ref columns) {
  const rp_tiling *t = self->t;
  const rp_expr *packed = self->matmul->packed_right;
  if (!packed)
    return rp_loop_binary(self->f, RP_LOOP_ADD,
                          before_block(self, local_memory(self, 0), t->panel_columns),
                          rp_with_constant(self->f, RP_LOOP_MUL, columns,
                                           self->matmul->panel_bytes / t->panel_columns));
  rp_bind(self->emitter, t->column, self->first_column, 0);
  return moved(self, rp_frame_address(self->emitter->frame, &packed->address),
               rp_emit_outer_terms(self->emitter, packed->index, rp_variables_from(t->blocked)), 1);
}

static void emit_over_panels(rp_matmul_task *self, void (*emit_panel)(rp_matmul_task *)) {
  const rp_tiling *t = self->t;
  bool is_single = t->group_columns == t->panel_columns;
  rp_counted loop = {.position = self->group.begin};
  rp_ref end = self->group.end;
  if (self->matmul->has_column_prefix)
    end = rp_loop_binary(self->f, RP_LOOP_MIN, end, self->prefix_length);
  if (!is_single)
    loop = rp_counted_begin(self->f, self->group.begin, end, t->panel_columns, NULL, 0);
  rp_ref columns = rp_loop_binary(self->f, RP_LOOP_SUB, loop.position, self->group.begin);
  self->first_column = loop.position;
  self->panel.inner = find_panel(self, columns);
  if (self->row_sums) self->sums = moved(self, self->row_sums, columns, 1);
  rp_enter_scope(self->emitter);
  emit_panel(self);
  rp_leave_scope(self->emitter);
  rp_counted_end(&loop, NULL, 0);
}

static void pack_panel(rp_matmul_task *self) {
  const rp_tiling *t = self->t;
  rp_kernel *pack = &self->matmul->pack;
  pack->stores.at[0].address.inner = moved(self, self->panel.inner, self->first_column, -1);
  self->ranges[t->column] =
      rp_run_from(self->f, self->first_column, t->panel_columns, rp_size_of(t, t->column));
  if (self->matmul->packs_by_rows) rp_prefetch_later_row(self);
  rp_loop_range ranges[RP_MAX_VARIABLES];
  memcpy(ranges, self->ranges, sizeof ranges);
  for (int v = t->first_dense;
       t->dense_right && !self->matmul->packs_by_rows && v <= rp_last_reduced(t); v++) {
    rp_bind(self->emitter, v, 0, 0);
    ranges[v] = (rp_loop_range){0};
  }
  rp_emit_loops(self->emitter, &self->matmul->pack_loops, ranges);
}

static void pack_row_of_panels(rp_matmul_task *self) { emit_over_panels(self, pack_panel); }

static void pack_left_column(rp_matmul_task *self) {
  const rp_matmul *plan = self->matmul;
  for (int i = 0; i < self->rows; i += plan->left_lanes) {
    rp_bind_lanes(self->emitter, self->t->row, self->first_row, i, plan->left_lanes,
                  (int)rp_min(self->rows - i, plan->left_lanes));
    rp_ref values = rp_emit(self->emitter, self->t->left);
    rp_emit_store(self->f, plan->element, values,
                  packed_access(self, &self->left, plan->left_column, i));
  }
  rp_bind(self->emitter, self->t->row, self->first_row, 0);
}

static rp_ref multiply_add(const rp_matmul_task *self, rp_ref a, rp_ref b, rp_ref sum) {
  rp_loop *f = self->f;
  rp_element element = self->matmul->element;
  rp_element left = self->t->kernel->matmul.left_terms, right = self->t->kernel->matmul.right_terms;
  if (left == RP_BF16) return rp_loop_dot(f, RP_DOT_OF_BFLOATS, a, b, sum);
  if (left == RP_U8) return rp_loop_dot(f, RP_DOT_OF_MIXED_BYTES, a, b, sum);
  if (right == RP_U8) return rp_loop_dot(f, RP_DOT_OF_MIXED_BYTES, b, a, sum);
  if (left != element)
    return rp_loop_dot(f, left == RP_I8 ? RP_DOT_OF_BYTES : RP_DOT_OF_SHORTS, a, b, sum);
  if (rp_is_float(element)) return rp_loop_fma(f, a, b, sum);
  return rp_loop_binary(f, RP_LOOP_ADD, sum, rp_loop_binary(f, RP_LOOP_MUL, a, b));
}

static rp_ref right_vector(rp_matmul_task *self, int j) {
  const rp_tiling *t = self->t;
  int64_t start = (int64_t)j * t->lanes;
  int active = (int)rp_min(self->columns - start, t->lanes);
  if (!rp_reads_panels(t)) {
    rp_bind_lanes(self->emitter, t->column, self->first_column, start, t->lanes, active);
    return rp_emit(self->emitter, t->right);
  }
  rp_loop_access access = packed_access(self, &self->panel, self->matmul->panel_row, start);
  access.count = active < t->lanes ? active : 0;
  return rp_emit_load(self->f, self->matmul->element, t->lanes, access);
}

static rp_ref left_element(rp_matmul_task *self, int i) {
  const rp_matmul *plan = self->matmul;
  if (stores_left(self->t))
    return rp_emit_load(
        self->f, plan->element, 1,
        packed_access(self, &self->left, plan->left_column, i * left_row_stride(plan)));
  if (self->t->left_test)
    return rp_emit_load(
        self->f, plan->element, 1,
        packed_access(self, &(rp_address){.inner = self->row_starts[i]}, plan->position_in_run, 0));
  rp_bind(self->emitter, self->t->row, self->first_row, i);
  const rp_expr *left = self->t->left, *first = self->t->left_load;
  if (left == first || !rp_is_left_in_memory(self->t)) return rp_emit(self->emitter, left);
  rp_loop_access access =
      rp_emit_access(self->emitter, &first->address, first->element, first->index);
  return rp_emit_load(self->f, plan->element, 1,
                      rp_without_index(self->f, access, rp_element_bytes(first->element)));
}

static void multiply_step(rp_matmul_task *self) {
  rp_ref right[RP_MAX_TILE_VECTORS];
  for (int j = 0; j < self->vectors; j++) right[j] = right_vector(self, j);
  for (int i = 0; i < self->rows; i++) {
    rp_ref left = rp_loop_splat(self->f, left_element(self, i), self->t->lanes);
    rp_ref *row = self->accumulators + (ptrdiff_t)i * self->vectors;
    for (int j = 0; j < self->vectors; j++) row[j] = multiply_add(self, left, right[j], row[j]);
  }
}

static rp_loop_access sum_access(const rp_matmul_task *self, int accumulator) {
  const rp_tiling *t = self->t;
  int64_t at = accumulator / self->vectors * t->group_columns +
               (int64_t)(accumulator % self->vectors) * t->lanes;
  return (rp_loop_access){.base = self->sums, .offset_bytes = at * t->element_bytes};
}

// Whether the tile at the current row and column lies before the end of a prefix of the result. A
// tile that starts in the prefix's last block would read past it, and has only zeros to add.
static rp_ref has_terms(rp_matmul_task *self) {
  const rp_matmul *plan = self->matmul;
  rp_loop *f = self->f;
  if (!plan->prefix || plan->prefix->kind == RP_PREFIX_OF_TERMS || plan->has_column_prefix)
    return rp_emit_constant(f, RP_I1, 1, 1);
  rp_bind(self->emitter, self->t->row, self->first_row, 0);
  rp_bind(self->emitter, self->t->column, self->first_column, 0);
  rp_ref end = self->prefix_length;
  if (plan->prefix->kind == RP_PREFIX_OF_SUMS)
    end = rp_loop_select(f, rp_with_constant(f, RP_LOOP_LE, end, plan->prefix_position.max),
                         rp_with_constant(f, RP_LOOP_SUB, end, RP_PREFIX_BLOCK), end);
  return rp_loop_binary(f, RP_LOOP_LT, rp_emit_outer_terms(self->emitter, plan->prefix_position, 0),
                        end);
}

static void bind_accumulator(rp_matmul_task *self, int i) {
  const rp_tiling *t = self->t;
  int64_t start = (int64_t)(i % self->vectors) * t->lanes;
  rp_bind(self->emitter, t->row, self->first_row, i / self->vectors);
  rp_bind_lanes(self->emitter, t->column, self->first_column, start, t->lanes,
                (int)rp_min(self->columns - start, t->lanes));
}

// Goes down the columns, so that what depends only on the column is computed once.
static void finish_tile(rp_matmul_task *self) {
  const rp_stores *stores = &self->t->kernel->stores;
  rp_ref *values = RP_NEW_ARRAY(self->matmul->arena, rp_ref, stores->count);
  rp_enter_scope(self->emitter);
  for (int j = 0; j < self->vectors; j++)
    for (int i = j; i < self->rows * self->vectors; i += self->vectors) {
      bind_accumulator(self, i);
      rp_provide(self->emitter, self->matmul->product, self->accumulators[i]);
      // A result may share its slot with an input, so all loads come before all stores.
      for (size_t k = 0; k < stores->count; k++)
        values[k] = rp_emit(self->emitter, stores->at[k].value);
      for (size_t k = 0; k < stores->count; k++)
        rp_emit_store_at(self->emitter, &stores->at[k].address, stores->at[k].value->element,
                         stores->at[k].index, values[k]);
    }
  rp_leave_scope(self->emitter);
}

static void store_sums(rp_matmul_task *self) {
  for (int i = 0; i < self->rows * self->vectors; i++)
    rp_emit_store(self->f, self->matmul->element, self->accumulators[i], sum_access(self, i));
}

static void start_sums(rp_matmul_task *self) {
  const rp_tiling *t = self->t;
  const rp_expr *initial = t->kernel->matmul.initial;
  rp_element element = self->matmul->element;
  rp_enter_scope(self->emitter);
  for (int i = 0; i < self->rows * self->vectors; i++) {
    if (!initial) {
      self->accumulators[i] = rp_emit_constant(self->f, element, 0, t->lanes);
      continue;
    }
    bind_accumulator(self, i);
    self->accumulators[i] = rp_conform(self->f, rp_emit(self->emitter, initial), element, t->lanes);
  }
  rp_leave_scope(self->emitter);
}

static void emit_tile(rp_matmul_task *self, int64_t columns) {
  const rp_tiling *t = self->t;
  rp_element element = self->matmul->element;
  rp_loop *f = self->f;
  self->columns = columns;
  self->vectors = (int)rp_ceil_div(columns, t->lanes);
  int count = self->rows * self->vectors;
  if (rp_is_blocked(t)) rp_loop_if(f, self->is_first_block, false);
  start_sums(self);
  if (rp_is_blocked(t)) {
    rp_loop_else(f, self->accumulators, (size_t)count);
    for (int i = 0; i < count; i++)
      self->accumulators[i] = rp_emit_load(f, element, t->lanes, sum_access(self, i));
    rp_loop_end_if(f, self->accumulators, (size_t)count);
  }
  bool is_whole = self->rows == t->tile_rows && columns == t->panel_columns;
  rp_prefetch_results(self);
  uint64_t always;
  rp_ref is_live = has_terms(self);
  bool may_skip = !rp_loop_is_constant(f, is_live, &always);
  if (may_skip) {
    rp_loop_if(f, rp_loop_unary(f, RP_LOOP_NOT, is_live), false);
    rp_loop_else(f, self->accumulators, (size_t)count);
  }
  rp_enter_scope(self->emitter);
  // An address adds its most recently bound term last. That should be the contraction's, so that
  // the rest of the sum is loop-invariant.
  rp_bind(self->emitter, t->row, self->first_row, 0);
  rp_bind(self->emitter, t->column, self->first_column, 0);
  emit_sweep(self, (sweep){multiply_step, (size_t)count, is_whole ? self->matmul->unroll : 1},
             t->blocked);
  rp_leave_scope(self->emitter);
  if (may_skip) rp_loop_end_if(f, self->accumulators, (size_t)count);
  if (self->matmul->finishes_in_registers) finish_tile(self);
  else store_sums(self);
}

// The last part along a variable may be smaller than `step`, and has its own code.
static void emit_both_sizes(rp_matmul_task *self, int variable, rp_ref start, int64_t step,
                            void (*emit_part)(rp_matmul_task *, int64_t size)) {
  int64_t size = rp_size_of(self->t, variable), whole = size / step * step;
  bool has_both = whole && whole < size;
  if (has_both) rp_loop_if(self->f, rp_with_constant(self->f, RP_LOOP_LT, start, whole), false);
  if (whole) emit_part(self, step);
  if (has_both) rp_loop_else(self->f, NULL, 0);
  if (whole < size) emit_part(self, size - whole);
  if (has_both) rp_loop_end_if(self->f, NULL, 0);
}

static void multiply_panel(rp_matmul_task *self) {
  emit_both_sizes(self, self->t->column, self->first_column, self->t->panel_columns, emit_tile);
}

static void unpack_left(rp_matmul_task *self) {
  rp_matmul *plan = self->matmul;
  const rp_tiling *t = self->t;
  plan->unpack.stores.at[0].address.inner =
      moved(self, self->left.inner, self->first_row, -left_row_stride(plan));
  self->ranges[t->row] = rp_run_from(self->f, self->first_row, t->tile_rows, rp_size_of(t, t->row));
  rp_emit_loops(self->emitter, &plan->unpack_loops, self->ranges);
}

static void emit_row_of_tiles(rp_matmul_task *self, int64_t rows) {
  self->rows = (int)rows;
  self->first_column = self->group.begin;
  rp_ref is_live = has_terms(self);
  if (self->t->packs_left && rp_when(self->f, is_live)) {
    rp_enter_scope(self->emitter);
    emit_sweep(self, (sweep){pack_left_column, 0, 1}, self->t->blocked);
    rp_leave_scope(self->emitter);
    rp_end_when(self->f, is_live);
  }
  emit_over_panels(self, multiply_panel);
}

// Binds the variables of one kind to the coordinates of `*number`. Returns where `tiled` starts.
static rp_ref bind_coordinates(rp_matmul_task *self, rp_ref *number, int64_t *range, int tiled,
                               int64_t step) {
  const rp_tiling *t = self->t;
  rp_ref start = 0;
  for (int place = t->first_reduced; place-- > 0;) {
    int v = rp_variable_at(t, place);
    if ((t->kernel->variables.at[v].role == RP_ROLE_ROW) != (tiled == t->row)) continue;
    rp_ref coordinate = rp_take_coordinate(self->f, number, range, rp_tiling_steps(t, v));
    if (v == tiled) start = rp_with_constant(self->f, RP_LOOP_MUL, coordinate, step);
    else rp_bind(self->emitter, v, coordinate, 0);
  }
  return start;
}

// The next block is taken to follow this one in memory, as it does unless the operand is a view.
static rp_ref find_next_right(rp_matmul_task *self) {
  const rp_tiling *t = self->t;
  const rp_footprint *block = &self->matmul->right_block;
  rp_loop *f = self->f;
  rp_loop_range range = self->ranges[t->blocked];
  int64_t step_bytes =
      rp_index_scale(block->load->index, t->blocked) * rp_element_bytes(block->load->element);
  rp_ref bytes = rp_with_constant(
      f, RP_LOOP_MUL, rp_loop_binary(f, RP_LOOP_SUB, range.end, range.begin), step_bytes);
  rp_emitter *emitter = rp_emitter_copy(self->emitter);
  rp_bind(emitter, t->column, self->group.begin, 0);
  for (int v = t->blocked; v <= rp_last_reduced(t); v++)
    rp_bind(emitter, v, v == t->blocked ? range.begin : 0, 0);
  rp_ref next = rp_loop_binary(f, RP_LOOP_ADD, rp_footprint_start(emitter, block), bytes);
  return rp_loop_select(f, self->is_last_block, self->next_task_right, next);
}

static void emit_block(rp_matmul_task *self) {
  rp_matmul *plan = self->matmul;
  const rp_tiling *t = self->t;
  rp_loop *f = self->f;
  rp_update_band(self, 1);
  if (plan->packs_by_rows) emit_sweep(self, (sweep){pack_row_of_panels, 0, 1}, t->blocked);
  else if (t->packs_right) pack_row_of_panels(self);

  if (plan->right_block.load) self->next_right = find_next_right(self);

  rp_counted tiles = rp_counted_begin(f, self->chunk.begin, self->chunk.end, 1, NULL, 0);
  rp_enter_scope(self->emitter);
  self->first_row = bind_coordinates(self, &(rp_ref){tiles.position}, &(int64_t){t->row_tiles},
                                     t->row, t->tile_rows);
  self->tile_in_chunk = rp_loop_binary(f, RP_LOOP_SUB, tiles.position, self->chunk.begin);
  rp_update_band(self, 0);
  self->row_sums = local_memory(self, plan->sums_offset);
  if (rp_is_blocked(t))
    self->row_sums =
        moved(self, self->row_sums, self->tile_in_chunk, t->tile_rows * t->group_columns);
  if (stores_left(t))
    self->left.inner = before_block(self, local_memory(self, plan->left_offset), left_stride(plan));
  if (t->unpacks_left) unpack_left(self);
  emit_both_sizes(self, t->row, self->first_row, t->tile_rows, emit_row_of_tiles);

  if (!plan->finishes_in_registers && rp_when(f, self->is_last_block)) {
    plan->product->address.inner = moved(self, moved(self, self->row_sums, self->group.begin, -1),
                                         self->first_row, -t->group_columns);
    self->ranges[t->row] = rp_run_from(f, self->first_row, t->tile_rows, rp_size_of(t, t->row));
    self->ranges[t->column] = self->group;
    rp_emit_loops(self->emitter, &plan->epilogue_loops, self->ranges);
    rp_end_when(f, self->is_last_block);
  }
  rp_leave_scope(self->emitter);
  rp_counted_end(&tiles, NULL, 0);
}

// Loops over the parts of the contraction that are too deep for one panel.
static void emit_blocks(rp_matmul_task *self, int variable) {
  const rp_tiling *t = self->t;
  rp_loop *f = self->f;
  int64_t size = rp_size_of(t, variable), step = variable == t->blocked ? t->run : 1;
  bool has_prefix = t->kernel->variables.at[variable].has_prefix;
  rp_ref end = rp_loop_i64(f, size);
  if (has_prefix)
    end = rp_with_constant(f, RP_LOOP_UDIV,
                           rp_with_constant(f, RP_LOOP_ADD, self->prefix_length, t->terms - 1),
                           t->terms);
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), end, step, NULL, 0);
  rp_loop_range range = rp_run_from(f, loop.position, step, size);
  if (has_prefix) range.end = rp_loop_binary(f, RP_LOOP_MIN, range.end, end);
  self->is_first_block = rp_loop_binary(f, RP_LOOP_AND, self->is_first_block,
                                        rp_with_constant(f, RP_LOOP_EQ, range.begin, 0));
  self->is_last_block = rp_loop_binary(f, RP_LOOP_AND, self->is_last_block,
                                       rp_loop_binary(f, RP_LOOP_EQ, range.end, end));
  if (variable == t->blocked) {
    self->ranges[variable] = range;
    emit_block(self);
  } else {
    rp_bind(self->emitter, variable, loop.position, 0);
    emit_blocks(self, variable + 1);
  }
  rp_counted_end(&loop, NULL, 0);
}

static void bind_task(rp_matmul_task *self, rp_ref number) {
  const rp_tiling *t = self->t;
  rp_loop *f = self->f;
  int64_t range = t->tasks;
  int64_t chunks = rp_ceil_div(t->row_tiles, t->chunk_tiles);
  rp_ref chunk = number;
  if (t->shares_by_rows) {
    number = rp_take_coordinate(f, &chunk, &range, t->tasks / chunks);
    range = t->tasks / chunks;
  } else {
    chunk = rp_take_coordinate(f, &number, &range, chunks);
  }
  self->chunk = rp_run_from(f, rp_with_constant(f, RP_LOOP_MUL, chunk, t->chunk_tiles),
                            t->chunk_tiles, t->row_tiles);
  self->group = rp_run_from(f, bind_coordinates(self, &number, &range, t->column, t->group_columns),
                            t->group_columns, rp_size_of(t, t->column));
}

static void emit_tasks(rp_frame *frame, rp_ref begin, rp_ref end, void *context) {
  rp_matmul *plan = context;
  const rp_tiling *t = &plan->tiling;
  rp_loop *f = frame->f;
  rp_matmul_task self = {
      .matmul = plan, .t = t, .f = f, .emitter = rp_emitter_new(frame, plan->graph)};
  rp_fill_padding(&self);
  rp_empty_bands(&self);
  if (plan->batch_tasks > 1) {
    begin = rp_with_constant(f, RP_LOOP_MUL, begin, plan->batch_tasks);
    end = rp_with_constant(f, RP_LOOP_MUL, end, plan->batch_tasks);
    end = rp_with_constant(f, RP_LOOP_MIN, end, t->tasks);
  }
  rp_counted loop = rp_counted_begin(f, begin, end, 1, NULL, 0);
  self.is_first_block = self.is_last_block = rp_emit_constant(f, RP_I1, 1, 1);

  if (plan->right_block.load) {
    rp_ref next = rp_with_constant(f, RP_LOOP_ADD, loop.position, 1);
    bind_task(&self, rp_with_constant(f, RP_LOOP_MIN, next, t->tasks - 1));
    rp_bind(self.emitter, t->column, self.group.begin, 0);
    self.next_task_right = rp_footprint_start(self.emitter, &plan->right_block);
  }
  bind_task(&self, loop.position);
  if (plan->prefix) self.prefix_length = rp_emit(self.emitter, t->kernel->prefix_length);
  rp_ref is_read = plan->has_column_prefix
                       ? rp_loop_binary(f, RP_LOOP_LT, self.group.begin, self.prefix_length)
                       : rp_emit_constant(f, RP_I1, 1, 1);
  if (rp_when(f, is_read)) {
    emit_blocks(&self, t->first_reduced);
    rp_end_when(f, is_read);
  }
  rp_counted_end(&loop, NULL, 0);
}

// Returns the bytes that it takes.
static int64_t lay_out_local_memory(rp_matmul *self) {
  const rp_tiling *t = &self->tiling;
  int64_t step_bytes = t->panel_columns * t->element_bytes;
  // One more step keeps the panels' rows out of each other's sets in the cache.
  if (t->packs_right) self->panel_bytes = (t->panel_depth + 1) * step_bytes;
  self->left_offset = rp_aligned_size(t->group_columns / t->panel_columns * self->panel_bytes);
  int64_t left_bytes = t->packs_left ? t->panel_depth * left_stride(self) * t->element_bytes : 0;
  if (t->unpacks_left) left_bytes = t->tile_rows * left_row_stride(self) * t->element_bytes;
  self->padding_offset = self->left_offset + rp_aligned_size(left_bytes);
  self->sums_offset = self->padding_offset + rp_aligned_size(rp_padding_bytes(t));
  int64_t sum_rows = (rp_is_blocked(t) ? t->chunk_tiles : 1) * t->tile_rows;
  return rp_place_bands(self, self->sums_offset + sum_rows * t->group_columns * t->element_bytes);
}

void rp_lower_matmul(rp_lowerer *lowerer, const rp_nest *nest) {
  rp_kernel *kernel = rp_build_matmul_kernel(&lowerer->kernels, nest);
  int threads = lowerer->task ? 1 : lowerer->options.threads;
  rp_matmul self = {.tiling = rp_choose_tiling(kernel, lowerer->target, threads, false),
                    .arena = lowerer->arena,
                    .graph = &kernel->body->graph};
  const rp_tiling *t = &self.tiling;
  self.product = self.graph->exprs.at[kernel->matmul.product->id];
  self.element = self.product->element;
  rp_try_packing_ahead(lowerer, nest->matmul, threads, &self);
  rp_plan_bands(lowerer, nest, kernel, threads, &self);
  self.left_lanes =
      rp_lanes_for(t->tile_rows, lowerer->target->vector_bytes / (int)t->element_bytes);
  self.prefix = nest->prefix;
  for (int v = 0; v < t->first_reduced; v++) {
    if (!kernel->variables.at[v].has_prefix) continue;
    self.prefix_position = rp_index_variable(self.graph, v, rp_size_of(t, v));
    self.has_column_prefix = v == t->column && self.prefix->kind == RP_PREFIX_OF_POINTS;
  }
  self.unroll = RP_MAX_UNROLL;
  while ((self.prefix && RP_PREFIX_BLOCK / t->terms % self.unroll) ||
         rp_size_of(t, rp_last_reduced(t)) % self.unroll ||
         (t->blocked == rp_last_reduced(t) && t->run % self.unroll))
    self.unroll--;
  derive_kernels(&self, lowerer->target);
  lowerer->out.local_bytes = rp_max(lowerer->out.local_bytes, lay_out_local_memory(&self));
  rp_run_tasks(lowerer, nest->matmul, rp_ceil_div(t->tasks, self.batch_tasks), t->cost_ns,
               emit_tasks, &self);
}
