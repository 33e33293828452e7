// Long scans. A team of threads takes a row, a strip at a time. Each thread scans a few adjacent
// elements, the team scans their totals in shared memory, and each thread then adds all that came
// before its own.
#include "gpu/codegen/builder.h"
#include "ir/analysis.h"

enum { RUN = RP_GPU_POINTS_PER_THREAD };

typedef struct {
  rp_gpu_builder *k;
  const rp_kernel *kernel;
  rp_teams teams;
  const rp_accumulator *total;
  rp_element element;
  int64_t length;
  rp_ref row, lane, is_active;
} scan;

static rp_ref identity(const scan *self) {
  uint64_t bits = rp_identity_bits(self->total->lane_op, self->element);
  return rp_emit_constant(self->k->f, self->element, bits, 1);
}

static rp_ref has_point(const scan *self, rp_ref at) {
  rp_loop *f = self->k->f;
  int64_t range = rp_round_up(self->length, self->teams.width * RUN);
  return rp_loop_binary(f, RP_LOOP_AND, self->is_active, rp_is_below(f, at, range, self->length));
}

static rp_emitter *emitter_at(const scan *self, rp_ref at) {
  rp_emitter *emitter = rp_emitter_new(self->k->frame, &self->kernel->body->graph);
  rp_bind_point(emitter, self->kernel, RP_ROLES(FREE), self->row);
  rp_bind_point(emitter, self->kernel, RP_ROLES(REDUCED), at);
  return emitter;
}

static rp_ref take_element(const scan *self, rp_ref running, rp_ref at) {
  rp_loop *f = self->k->f;
  rp_loop_if(f, has_point(self, at), false);
  rp_emitter *emitter = emitter_at(self, at);
  rp_provide(emitter, self->total->running, running);
  rp_ref next = rp_conform(f, rp_emit(emitter, self->total->next), self->element, 1);
  rp_loop_else(f, &next, 1);
  rp_loop_end_if(f, &running, 1);
  return running;
}

static void store_element(const scan *self, rp_ref value, rp_ref at) {
  rp_ref exists = has_point(self, at);
  rp_when(self->k->f, exists);
  rp_emitter *emitter = emitter_at(self, at);
  rp_provide(emitter, self->total->next, value);
  rp_emit_stores(emitter, &self->kernel->stores);
  rp_end_when(self->k->f, exists);
}

// The total that the team's thread `lane` has shared.
static rp_loop_access total_of(const scan *self, rp_ref lane) {
  rp_gpu_builder *k = self->k;
  rp_ref ahead = rp_loop_binary(k->f, RP_LOOP_SUB, lane, self->lane);
  int64_t stride = self->teams.is_contiguous ? 1 : self->teams.count;
  return rp_access_at(rp_shared_memory(k, 0, k->grid.threads * rp_element_bytes(self->element)),
                      rp_times_plus(k->f, ahead, stride, k->thread));
}

static rp_ref total_behind(const scan *self, int64_t distance) {
  rp_loop *f = self->k->f;
  rp_ref is_early = rp_with_constant(f, RP_LOOP_LT, self->lane, distance);
  rp_ref lane = rp_loop_select(f, is_early, self->lane,
                               rp_with_constant(f, RP_LOOP_SUB, self->lane, distance));
  return rp_loop_select(f, is_early, identity(self),
                        rp_emit_load(f, self->element, 1, total_of(self, lane)));
}

static void share_total(const scan *self, rp_ref total) {
  rp_barrier(self->k);
  rp_emit_store(self->k->f, self->element, total, total_of(self, self->lane));
  rp_barrier(self->k);
}

// Takes the total before the strip, and returns the one after it.
static rp_ref emit_strip(const scan *self, rp_ref start, rp_ref before) {
  rp_loop *f = self->k->f;
  rp_ref first = rp_times_plus(f, self->lane, RUN, start), own[RUN], total = identity(self);
  for (int i = 0; i < RUN; i++)
    total = own[i] = take_element(self, total, rp_with_constant(f, RP_LOOP_ADD, first, i));
  share_total(self, total);
  for (int64_t distance = 1; distance < self->teams.width; distance *= 2)
    share_total(self, total = rp_combine(f, self->total, total_behind(self, distance), total));

  rp_ref earlier = rp_combine(f, self->total, before, total_behind(self, 1));
  for (int i = 0; i < RUN; i++)
    store_element(self, rp_combine(f, self->total, earlier, own[i]),
                  rp_with_constant(f, RP_LOOP_ADD, first, i));
  rp_loop_access last = total_of(self, rp_loop_i64(f, self->teams.width - 1));
  return rp_combine(f, self->total, before, rp_emit_load(f, self->element, 1, last));
}

// Does one row a team, from `first` on. With all its teams, the caller covers `range`.
static void emit_rows(scan *self, rp_ref first, int64_t range) {
  rp_loop *f = self->k->f;
  rp_ref team = rp_find_team(self->k, self->teams, &self->lane);
  self->row = rp_loop_binary(f, RP_LOOP_ADD, first, team);
  self->is_active = rp_is_below(f, self->row, range, rp_count_points(self->kernel, RP_ROLES(FREE)));
  rp_ref total = identity(self);
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, self->length),
                                     self->teams.width * RUN, &total, 1);
  total = rp_conform(f, emit_strip(self, loop.position, total), self->element, 1);
  rp_counted_end(&loop, &total, 1);
}

void rp_gpu_run_scan(rp_gpu_lowerer *lowerer, const rp_node *node, const rp_kernel *kernel) {
  const rp_accumulator *total = kernel->accumulators.at;
  scan self = {.kernel = kernel,
               .total = total,
               total->next->element,
               rp_count_points(kernel, RP_ROLES(REDUCED))};
  int64_t rows = rp_count_points(kernel, RP_ROLES(FREE));
  int64_t threads = lowerer->is_in_small_loop
                        ? lowerer->small->grid.threads
                        : rp_block_threads(lowerer->limits, RP_GPU_BLOCK_THREADS);
  rp_dims shape = node->results.at[0]->type.shape;
  size_t outer = (size_t)node->attrs->scan.dimension + 1;
  int64_t adjacent = rp_dims_product((rp_dims){shape.at + outer, shape.count - outer});
  if (total->lane_op == RP_OP_NONE || self.length < RP_GPU_SHORTEST_SHARED_SCAN ||
      (adjacent > 1 && rows >= RP_GPU_ENOUGH_THREADS) ||
      threads * rp_element_bytes(self.element) > lowerer->limits->shared_bytes) {
    rp_gpu_run_kernel(lowerer, node, kernel);
    return;
  }
  int64_t most = rp_max(threads / rp_min(rp_power_above(adjacent), RP_GPU_SECTOR), 1);
  int64_t width = rp_min(rp_power_above(rp_ceil_div(self.length, RUN)), most);
  self.teams = (rp_teams){width, threads / width, adjacent == 1};
  int64_t range = rp_round_up(rows, self.teams.count);
  if (lowerer->is_in_small_loop) {
    rp_loop *f = (self.k = rp_small_step(lowerer, node, rows * self.length))->f;
    rp_counted loop =
        rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, rows), self.teams.count, NULL, 0);
    emit_rows(&self, loop.position, range);
    rp_counted_end(&loop, NULL, 0);
    return;
  }
  self.k = rp_begin_kernel(lowerer, node, range / self.teams.count, threads);
  emit_rows(&self, rp_with_constant(self.k->f, RP_LOOP_MUL, self.k->block, self.teams.count),
            range);
  rp_add_command(lowerer, rp_end_kernel(self.k));
}
