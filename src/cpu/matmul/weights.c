#include "cpu/matmul/weights.h"

#include "base/abi.h"
#include "cpu/tasks.h"
#include "loop/counted.h"
#include "plan/cost.h"
#include "plan/memory/storage.h"

enum {
  // A task with more rows than this spends under 2% of its time on packing.
  MOST_ROWS = 1024,
  // Idle columns and repeated elements may make the packed form this many times larger.
  MOST_GROWTH = 2,
};

typedef struct rp_packed_operand {
  const rp_node *dot;
  rp_tiling tiling;
  int64_t offset_bytes;
} packed_operand;

static bool is_outer(const rp_tiling *t, int variable) {
  return variable != t->column && t->kernel->variables.at[variable].role != RP_ROLE_ROW;
}

static int64_t panels_across(const rp_tiling *t) {
  return rp_ceil_div(rp_size_of(t, t->column), t->panel_columns);
}

static int64_t panel_count(const rp_tiling *t) {
  int64_t count = panels_across(t);
  for (int v = 0; v < t->first_reduced; v++)
    if (is_outer(t, v)) count = rp_saturating_multiply(count, rp_size_of(t, v));
  return count;
}

static int64_t panel_bytes(const rp_tiling *t) {
  return rp_saturating_multiply(t->depth, t->panel_columns * t->element_bytes);
}

static int64_t packed_bytes(const rp_tiling *t) {
  return rp_saturating_multiply(panel_count(t), panel_bytes(t));
}

// The position of a step's first element in its panel.
static rp_index step_index(const rp_tiling *t) {
  rp_index index = rp_index_constant(0);
  int64_t stride = t->panel_columns;
  for (int v = rp_last_reduced(t); v >= t->first_reduced; stride *= rp_size_of(t, v--))
    index = rp_plus_variable(t, index, v, stride);
  return index;
}

// The same among all panels. It holds only where the column is a panel's first.
static rp_index packed_index(const rp_tiling *t) {
  rp_index index = rp_plus_variable(t, step_index(t), t->column, t->depth);
  int64_t stride = panels_across(t) * t->panel_columns * t->depth;
  for (int v = t->first_reduced; v-- > 0;) {
    if (!is_outer(t, v)) continue;
    index = rp_plus_variable(t, index, v, stride);
    stride *= rp_size_of(t, v);
  }
  return index;
}

static bool is_same_in_every_run(const rp_lowerer *lowerer, const rp_slot *slot) {
  const bool *is_constant = lowerer->options.is_constant_parameter;
  return slot && (slot->kind == RP_SLOT_CONSTANT ||
                  (slot->kind == RP_SLOT_ARGUMENT && lowerer->is_in_main && is_constant &&
                   is_constant[slot->at]));
}

static bool has_weights(const rp_lowerer *lowerer, const rp_tiling *t) {
  rp_exprs roots = {0};
  RP_PUSH(lowerer->arena, roots, t->right);
  rp_exprs all = rp_reachable(&t->kernel->body->graph, roots);
  for (size_t i = 0; i < all.count; i++) {
    const rp_expr *expr = all.at[i];
    if (expr->kind == RP_EXPR_REGISTER ||
        (expr->kind == RP_EXPR_LOAD && !is_same_in_every_run(lowerer, expr->address.slot)))
      return false;
  }
  return t->right_load && !t->kernel->prefix_length;
}

// Narrow weights stay narrow: reading a widened copy would take longer than widening them.
static bool gains_from_packing_ahead(const rp_tiling *t) {
  const rp_expr *load = t->right_load;
  return (t->packs_right || t->streamed_right) && t->chunk_tiles * t->tile_rows <= MOST_ROWS &&
         rp_loads_per_step(t, load) * rp_element_bytes(load->element) >= t->element_bytes;
}

static bool is_packed_alike(const void *item, const void *key) {
  const packed_operand *a = item, *b = key;
  const rp_dot *x = &a->dot->attrs->dot, *y = &b->dot->attrs->dot;
  return a->dot->operands.at[1] == b->dot->operands.at[1] &&
         rp_dims_equal(x->rhs_batch, y->rhs_batch) &&
         rp_dims_equal(x->rhs_contracting, y->rhs_contracting) &&
         a->tiling.panel_columns == b->tiling.panel_columns &&
         rp_size_of(&a->tiling, a->tiling.column) == rp_size_of(&b->tiling, b->tiling.column);
}

// Null if it would take too much memory.
static const packed_operand *place(rp_lowerer *lowerer, packed_operand wanted) {
  uint64_t hash = rp_hash_mix(0, wanted.dot->operands.at[1]->id);
  packed_operand *placed = rp_table_find(&lowerer->known_weights, hash, is_packed_alike, &wanted);
  if (placed) return placed;
  int64_t bytes = packed_bytes(&wanted.tiling), *used_bytes = &lowerer->out.packed_bytes;
  if (bytes / MOST_GROWTH > wanted.tiling.right_load->address.slot->size_bytes ||
      bytes > lowerer->options.most_packed_bytes - *used_bytes)
    return NULL;
  wanted.offset_bytes = *used_bytes;
  *used_bytes += rp_aligned_size(bytes);
  placed = rp_arena_copy(lowerer->arena, &wanted, 1, sizeof wanted);
  rp_table_add(lowerer->arena, &lowerer->known_weights, hash, placed);
  RP_PUSH(lowerer->arena, lowerer->weights, placed);
  return placed;
}

static rp_ref address_of(rp_lowerer *lowerer, const packed_operand *operand) {
  return rp_with_constant(lowerer->frame.f, RP_LOOP_ADD,
                          rp_context_field(lowerer, offsetof(rp_context, packed_weights)),
                          operand->offset_bytes);
}

void rp_try_packing_ahead(rp_lowerer *lowerer, const rp_node *dot, int threads, rp_matmul *matmul) {
  rp_tiling *t = &matmul->tiling;
  if (!lowerer->options.most_packed_bytes || !has_weights(lowerer, t) ||
      !gains_from_packing_ahead(t))
    return;
  rp_tiling ahead = rp_choose_tiling(t->kernel, lowerer->target, threads, true);
  const packed_operand *operand = place(lowerer, (packed_operand){dot, ahead});
  if (!operand) return;
  *t = ahead;
  matmul->packed_right = rp_expr_load(matmul->graph, matmul->element,
                                      (rp_address){.outer = address_of(lowerer, operand)},
                                      packed_index(t), INT64_MAX, false);
}

typedef struct {
  const rp_tiling *t;
  rp_kernel kernel;
  rp_vector_loops loops;
  rp_ref address;
} packer;

// A task packs one panel.
static void emit_panels(rp_frame *frame, rp_ref begin, rp_ref end, void *context) {
  packer *self = context;
  const rp_tiling *t = self->t;
  rp_loop *f = frame->f;
  rp_emitter *emitter = rp_emitter_new(frame, &t->kernel->body->graph);
  rp_counted loop = rp_counted_begin(f, begin, end, 1, NULL, 0);
  rp_ref number = loop.position;
  int64_t range = panel_count(t);
  rp_ref first = rp_with_constant(
      f, RP_LOOP_MUL, rp_take_coordinate(f, &number, &range, panels_across(t)), t->panel_columns);
  for (int v = t->first_reduced; v-- > 0;)
    if (is_outer(t, v))
      rp_bind(emitter, v, rp_take_coordinate(f, &number, &range, rp_size_of(t, v)), 0);

  rp_ref offset = rp_loop_binary(f, RP_LOOP_SUB,
                                 rp_with_constant(f, RP_LOOP_MUL, loop.position, panel_bytes(t)),
                                 rp_with_constant(f, RP_LOOP_MUL, first, t->element_bytes));
  self->kernel.stores.at[0].address.inner =
      rp_loop_binary(f, RP_LOOP_ADD, rp_frame_import(frame, self->address, RP_I64), offset);
  rp_loop_range ranges[RP_MAX_VARIABLES] = {{0}};
  ranges[t->column] = rp_run_from(f, first, t->panel_columns, rp_size_of(t, t->column));
  rp_emit_loops(emitter, &self->loops, ranges);
  rp_counted_end(&loop, NULL, 0);
}

static void lower_packing(rp_lowerer *lowerer, const packed_operand *operand) {
  const rp_tiling *t = &operand->tiling;
  packer self = {
      t, rp_derive_kernel(t, rp_variable_bit(t->column) | rp_variables_from(t->first_reduced)),
      .address = address_of(lowerer, operand)};
  RP_PUSH(lowerer->arena, self.kernel.stores,
          (rp_store){.index = rp_plus_variable(t, step_index(t), t->column, 1), .value = t->right});
  self.loops = rp_vectorise_as(
      &self.kernel, lowerer->target,
      (rp_vector_demand){t->column, t->panel_columns, rp_has_whole_vectors(t, lowerer->target)});
  rp_run_tasks(lowerer, operand->dot, panel_count(t), packed_bytes(t) / RP_PACKED_BYTES_PER_NS,
               emit_panels, &self);
}

void rp_lower_weight_packer(rp_lowerer *lowerer, const rp_function_plan *main) {
  if (!lowerer->weights.count) return;
  rp_begin_function(lowerer, main, "pack weights");
  lowerer->reads = &lowerer->out.packer_reads;
  for (size_t i = 0; i < lowerer->weights.count; i++)
    lower_packing(lowerer, lowerer->weights.at[i]);
  lowerer->out.packer = rp_loop_finish(lowerer->frame.f, 0);
}
