// Runs kernels on threads. Each free point gets a team, of one thread unless it has much to reduce.
// A team's threads take turns at the reduced points, then combine their totals in a tree.
#include "gpu/codegen/builder.h"
#include "ir/analysis.h"

enum { ACCUMULATED = RP_ROLES(REDUCED) | RP_ROLES(LANES), TOTAL_BYTES = 8 };

int64_t rp_count_points(const rp_kernel *kernel, rp_roles roles) {
  int64_t count = 1;
  for (size_t v = 0; v < kernel->variables.count; v++)
    if (roles >> kernel->variables.at[v].role & 1)
      count = rp_saturating_multiply(count, kernel->variables.at[v].size);
  return count;
}

void rp_bind_point(rp_emitter *emitter, const rp_kernel *kernel, rp_roles roles, rp_ref number) {
  int64_t range = rp_count_points(kernel, roles);
  for (int v = (int)kernel->variables.count; v-- > 0;) {
    rp_variable variable = kernel->variables.at[v];
    if (roles >> variable.role & 1)
      rp_bind(emitter, v, rp_take_short_coordinate(emitter->f, &number, &range, variable.size), 0);
  }
}

static rp_ref *emit_values(rp_emitter *emitter, const rp_stores *stores) {
  rp_ref *values = RP_NEW_ARRAY(emitter->graph->arena, rp_ref, stores->count);
  for (size_t i = 0; i < stores->count; i++) values[i] = rp_emit(emitter, stores->at[i].value);
  return values;
}

static void store_values(rp_emitter *emitter, const rp_stores *stores, const rp_ref *values) {
  for (size_t i = 0; i < stores->count; i++) {
    const rp_store *store = &stores->at[i];
    rp_emit_store_at(emitter, &store->address, store->value->element, store->index, values[i]);
  }
}

// A result may share its slot with an input, so all loads come before all stores.
void rp_emit_stores(rp_emitter *emitter, const rp_stores *stores) {
  store_values(emitter, stores, emit_values(emitter, stores));
}

static rp_teams choose_teams(const rp_kernel *kernel, int64_t threads, int64_t shared_bytes) {
  int64_t results = rp_count_points(kernel, RP_ROLES(GIVEN) | RP_ROLES(FREE));
  int64_t reduced = rp_count_points(kernel, ACCUMULATED);
  bool can_share = kernel->final_stores.count > 0 &&
                   (int64_t)kernel->accumulators.count * threads * TOTAL_BYTES <= shared_bytes;
  for (size_t i = 0; i < kernel->accumulators.count; i++)
    can_share &= kernel->accumulators.at[i].lane_op != RP_OP_NONE;

  rp_teams made = {.width = 1, .is_contiguous = rp_count_points(kernel, RP_ROLES(LANES)) > 1};
  int64_t busy = reduced / RP_GPU_POINTS_PER_THREAD;
  if (can_share && made.is_contiguous) {
    made.width = rp_max(busy, rp_min(reduced, RP_GPU_WARP));
  } else if (can_share && results < RP_GPU_ENOUGH_THREADS) {
    int64_t neighbours =
        rp_min(rp_power_above(rp_count_points(kernel, RP_ROLES(FREE))), RP_GPU_WARP);
    // Narrower blocks are more, and so reach more of the device.
    if (results / neighbours < RP_GPU_ENOUGH_BLOCKS) neighbours = rp_min(neighbours, RP_GPU_SECTOR);
    made.width = rp_min(busy / RP_GPU_POINTS_PER_THREAD, threads / neighbours);
  }
  made.width = rp_power_below(rp_max(rp_min(made.width, threads), 1));
  made.count = threads / made.width;
  return made;
}

rp_ref rp_find_team(rp_gpu_builder *k, rp_teams teams, rp_ref *lane) {
  int64_t threads = k->grid.threads;
  rp_ref high = k->thread;
  rp_ref low = rp_take_short_coordinate(k->f, &high, &threads,
                                        teams.is_contiguous ? teams.width : teams.count);
  *lane = teams.width == 1 ? rp_loop_i64(k->f, 0) : teams.is_contiguous ? low : high;
  return teams.is_contiguous ? high : low;
}

typedef struct {
  rp_gpu_builder *k;
  const rp_kernel *kernel;
  rp_teams teams;
  rp_ref row, result, lane;
  rp_ref *running;
} team;

static rp_emitter *start_emitter(const team *self) {
  rp_emitter *emitter = rp_emitter_new(self->k->frame, &self->kernel->body->graph);
  rp_bind_point(emitter, self->kernel, RP_ROLES(GIVEN), self->row);
  rp_bind_point(emitter, self->kernel, RP_ROLES(FREE), self->result);
  return emitter;
}

static void provide_running(const team *self, rp_emitter *emitter) {
  rp_forget(emitter, RP_VOLATILE);
  for (size_t i = 0; i < self->kernel->accumulators.count; i++)
    rp_provide(emitter, self->kernel->accumulators.at[i].running, self->running[i]);
}

static void set_running(const team *self, size_t i, rp_ref value) {
  rp_element element = self->kernel->accumulators.at[i].next->element;
  self->running[i] = rp_conform(self->k->f, value, element, 1);
}

static void emit_reduction(const team *self, rp_emitter *emitter) {
  const rp_kernel *kernel = self->kernel;
  rp_loop *f = self->k->f;
  size_t count = kernel->accumulators.count;
  rp_counted loop =
      rp_counted_begin(f, self->lane, rp_loop_i64(f, rp_count_points(kernel, ACCUMULATED)),
                       self->teams.width, self->running, count);
  rp_enter_scope(emitter);
  rp_bind_point(emitter, kernel, ACCUMULATED, loop.position);
  provide_running(self, emitter);
  for (size_t i = 0; i < count; i++)
    set_running(self, i, rp_emit(emitter, kernel->accumulators.at[i].next));
  rp_emit_stores(emitter, &kernel->stores);
  rp_leave_scope(emitter);
  rp_counted_end(&loop, self->running, count);
}

static void emit_final_stores(const team *self, rp_emitter *emitter) {
  rp_bind_point(emitter, self->kernel, ACCUMULATED, rp_loop_i64(self->k->f, 0));
  provide_running(self, emitter);
  rp_emit_stores(emitter, &self->kernel->final_stores);
}

rp_ref rp_combine(rp_loop *f, const rp_accumulator *accumulator, rp_ref a, rp_ref b) {
  rp_element element = accumulator->next->element;
  rp_element_op op = {accumulator->lane_op, NULL, element, element};
  return rp_emit_element_op(f, op, (rp_ref[]){a, b});
}

static rp_loop_access total_of(const team *self, size_t accumulator, rp_ref thread) {
  rp_gpu_builder *k = self->k;
  int64_t bytes = k->grid.threads * TOTAL_BYTES;
  return rp_access_at(rp_shared_memory(k, k->kept_bytes + (int64_t)accumulator * bytes, bytes),
                      thread);
}

static rp_ref load_total(const team *self, size_t i, rp_ref thread) {
  rp_element element = self->kernel->accumulators.at[i].next->element;
  return rp_emit_load(self->k->f, element, 1, total_of(self, i, thread));
}

static void store_total(const team *self, size_t i, rp_ref value) {
  rp_element element = self->kernel->accumulators.at[i].next->element;
  rp_emit_store(self->k->f, element, value, total_of(self, i, self->k->thread));
}

// Leaves the team's totals with its first thread.
static void emit_tree(const team *self, rp_ref is_active) {
  rp_gpu_builder *k = self->k;
  rp_loop *f = k->f;
  rp_loop_begin(f);
  rp_ref half = rp_loop_carry(f, rp_loop_i64(f, self->teams.width / 2));
  rp_barrier(k);
  rp_ref takes =
      rp_loop_binary(f, RP_LOOP_AND, is_active, rp_loop_binary(f, RP_LOOP_ULT, self->lane, half));
  rp_when(f, takes);
  rp_ref other =
      rp_times_plus(f, half, self->teams.is_contiguous ? 1 : self->teams.count, k->thread);
  for (size_t i = 0; i < self->kernel->accumulators.count; i++) {
    rp_ref own = load_total(self, i, k->thread);
    store_total(self, i,
                rp_combine(f, &self->kernel->accumulators.at[i], own, load_total(self, i, other)));
  }
  rp_end_when(f, takes);
  rp_ref next = rp_with_constant(f, RP_LOOP_SHR, half, 1);
  rp_loop_next(f, half, next);
  rp_loop_exit_unless(f, rp_with_constant(f, RP_LOOP_NE, next, 0));
  rp_loop_end(f);
}

// Does one free point a team, from `first` on. With all its teams, the caller covers `range`.
static void emit_teams(rp_gpu_builder *k, const rp_kernel *kernel, rp_teams shape, rp_ref row,
                       rp_ref first, int64_t range) {
  rp_loop *f = k->f;
  const rp_accumulator *accumulators = kernel->accumulators.at;
  size_t count = kernel->accumulators.count;
  team self = {k, kernel, shape, row, .running = RP_NEW_ARRAY(rp_loop_arena(f), rp_ref, count)};
  self.result = rp_loop_binary(f, RP_LOOP_ADD, first, rp_find_team(k, shape, &self.lane));
  rp_ref is_active = rp_is_below(f, self.result, range, rp_count_points(kernel, RP_ROLES(FREE)));

  rp_when(f, is_active);
  rp_emitter *emitter = start_emitter(&self);
  for (size_t i = 0; i < count; i++) {
    rp_element element = accumulators[i].next->element;
    set_running(
        &self, i,
        shape.width == 1
            ? rp_emit(emitter, accumulators[i].initial)
            : rp_emit_constant(f, element, rp_identity_bits(accumulators[i].lane_op, element), 1));
  }
  emit_reduction(&self, emitter);
  if (shape.width == 1) emit_final_stores(&self, emitter);
  for (size_t i = 0; shape.width > 1 && i < count; i++) store_total(&self, i, self.running[i]);
  rp_end_when(f, is_active);
  if (shape.width == 1) return;

  emit_tree(&self, is_active);
  rp_ref is_first =
      rp_loop_binary(f, RP_LOOP_AND, is_active, rp_with_constant(f, RP_LOOP_EQ, self.lane, 0));
  rp_when(f, is_first);
  emitter = start_emitter(&self);
  for (size_t i = 0; i < count; i++) {
    rp_ref initial = rp_emit(emitter, accumulators[i].initial);
    set_running(&self, i,
                rp_combine(f, &accumulators[i], initial, load_total(&self, i, k->thread)));
  }
  emit_final_stores(&self, emitter);
  rp_end_when(f, is_first);
}

// One block does all that the kernel has for a row.
static void emit_in_block(rp_gpu_builder *k, const rp_kernel *kernel, rp_ref row) {
  rp_loop *f = k->f;
  rp_teams shape =
      choose_teams(kernel, k->grid.threads, k->lowerer->limits->shared_bytes - k->kept_bytes);
  int64_t results = rp_count_points(kernel, RP_ROLES(FREE));
  rp_counted loop =
      rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, results), shape.count, NULL, 0);
  emit_teams(k, kernel, shape, row, loop.position, rp_round_up(results, shape.count));
  if (loop.is_loop && shape.width > 1) rp_barrier(k);
  rp_counted_end(&loop, NULL, 0);
}

// A thread loads for all its points before it stores, so that the loads overlap.
static void run_unrolled(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel,
                         int64_t blocks, int64_t threads) {
  rp_gpu_builder *k = rp_begin_kernel(self, node, blocks, threads);
  rp_ref first = rp_times_plus(k->f, k->block, threads * RP_GPU_POINTS_PER_THREAD, k->thread);
  rp_emitter *emitters[RP_GPU_POINTS_PER_THREAD];
  rp_ref *values[RP_GPU_POINTS_PER_THREAD];
  for (int i = 0; i < RP_GPU_POINTS_PER_THREAD; i++) {
    emitters[i] = rp_emitter_new(k->frame, &kernel->body->graph);
    rp_bind_point(emitters[i], kernel, RP_ROLES(FREE),
                  rp_with_constant(k->f, RP_LOOP_ADD, first, i * threads));
    values[i] = emit_values(emitters[i], &kernel->stores);
  }
  for (int i = 0; i < RP_GPU_POINTS_PER_THREAD; i++)
    store_values(emitters[i], &kernel->stores, values[i]);
  rp_add_command(self, rp_end_kernel(k));
}

void rp_gpu_run_kernel(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel) {
  int64_t results = rp_count_points(kernel, RP_ROLES(FREE));
  rp_gpu_builder *small =
      rp_small_step(self, node, rp_count_points(kernel, RP_ROLES(FREE) | ACCUMULATED));
  if (small) {
    emit_in_block(small, kernel, small->block);
    return;
  }
  if (rp_run_as_transpose(self, node, kernel)) return;
  int64_t threads = rp_block_threads(self->limits, RP_GPU_BLOCK_THREADS);
  int64_t unrolled = threads * RP_GPU_POINTS_PER_THREAD;
  if (!kernel->accumulators.count && results / RP_GPU_POINTS_PER_THREAD >= RP_GPU_ENOUGH_THREADS &&
      results % unrolled == 0 && rp_kernel_exprs(kernel).count <= RP_GPU_UNROLLED_EXPRS) {
    run_unrolled(self, node, kernel, results / unrolled, threads);
    return;
  }
  rp_teams shape = choose_teams(kernel, threads, self->limits->shared_bytes);
  shape.count = rp_min(shape.count, rp_power_above(results));
  int64_t blocks = rp_ceil_div(results, shape.count);
  rp_gpu_builder *k = rp_begin_kernel(self, node, blocks, shape.width * shape.count);
  emit_teams(k, kernel, shape, k->block, rp_with_constant(k->f, RP_LOOP_MUL, k->block, shape.count),
             rp_saturating_multiply(blocks, shape.count));
  rp_add_command(self, rp_end_kernel(k));
}

int64_t rp_count_rows(const rp_step *step) {
  return rp_dims_product((rp_dims){step->nests.at[0]->shape.at, step->row_rank});
}

void rp_gpu_lower_rows(rp_gpu_lowerer *self, const rp_step *step) {
  size_t count = step->nests.count;
  rp_kernel **kernels = RP_NEW_ARRAY(self->arena, rp_kernel *, count);
  int64_t wanted = RP_GPU_WARP;
  for (size_t n = 0; n < count; n++) {
    kernels[n] = rp_build_nest_kernel(&self->kernels, step->nests.at[n], step->row_rank);
    wanted = rp_max(wanted, rp_count_points(kernels[n], RP_ROLES(FREE) | ACCUMULATED) /
                                RP_GPU_POINTS_PER_THREAD);
  }
  int64_t rows = rp_count_rows(step), threads = rp_min(wanted, RP_GPU_BLOCK_THREADS);
  rp_gpu_builder *k =
      self->is_in_small_loop
          ? self->small
          : rp_begin_kernel(self, step->node, rows, rp_block_threads(self->limits, threads));

  // The row's values leave half of the block's memory to the totals.
  if (step->local_bytes <= self->limits->shared_bytes / 2) {
    k->kept_bytes = step->local_bytes;
    k->frame->local = rp_shared_memory(k, 0, step->local_bytes).base;
  } else {
    rp_address all;
    rp_workspace(self, rp_saturating_multiply(rows, step->local_bytes), &all, 1);
    k->frame->local =
        rp_times_plus(k->f, k->block, step->local_bytes, rp_frame_address(k->frame, &all));
  }
  bool is_shared = k == self->small; // One block then takes the rows in turn.
  rp_counted loop = rp_counted_begin(k->f, rp_loop_i64(k->f, 0),
                                     rp_loop_i64(k->f, is_shared ? rows : 1), 1, NULL, 0);
  for (size_t n = 0; n < count; n++) {
    if (n || is_shared) rp_barrier(k);
    emit_in_block(k, kernels[n], is_shared ? loop.position : k->block);
  }
  rp_counted_end(&loop, NULL, 0);
  k->kept_bytes = 0;
  if (!is_shared) rp_add_command(self, rp_end_kernel(k));
}
