// Element-wise kernels with loads that are contiguous along another variable than their stores. A
// block takes a square of the two variables. It reads those loads into shared memory with its
// threads along the one, then does the rest with its threads along the other.
#include "gpu/codegen/builder.h"

enum { LOADED, STORED, SIDES }; // The variable along which each is contiguous.

// One more than the side, so that a column of the square lies in different banks.
enum { SIDE = RP_GPU_WARP, PITCH = SIDE + 1, SQUARE_POINTS = SIDE * SIDE };

typedef struct {
  const rp_kernel *kernel;
  int variables[SIDES];
  rp_exprs loads;
  rp_gpu_builder *k;
  rp_ref coordinates[RP_MAX_VARIABLES]; // The square's first point.
} transpose;

static int64_t square_bytes(const rp_expr *load) {
  return (int64_t)SIDE * PITCH * rp_element_bytes(load->element);
}

static bool is_long(const rp_kernel *kernel, int variable) {
  return kernel->variables.at[variable].size >= RP_GPU_SHORTEST_TRANSPOSED;
}

// The long variable along which the index is contiguous, or -1.
static int contiguous_variable(const rp_kernel *kernel, rp_index index) {
  for (int v = 0; v < (int)kernel->variables.count; v++) {
    int64_t scale = rp_index_scale(index, v);
    if ((scale == 1 || scale == -1) && is_long(kernel, v)) return v;
  }
  return -1;
}

// Takes the loads that agree with the first transposed one, as far as there is room.
static void find_loads(transpose *self, rp_arena *arena, int64_t room_bytes) {
  rp_exprs exprs = rp_kernel_exprs(self->kernel);
  for (size_t i = 0; i < exprs.count; i++) {
    const rp_expr *load = exprs.at[i];
    if (load->kind != RP_EXPR_LOAD || load->depends & RP_VOLATILE) continue;
    int along = contiguous_variable(self->kernel, load->index);
    int64_t across = rp_index_scale(load->index, self->variables[STORED]);
    if (along < 0 || (across >= -1 && across <= 1) || square_bytes(load) > room_bytes ||
        (self->loads.count && along != self->variables[LOADED]))
      continue;
    self->variables[LOADED] = along;
    room_bytes -= square_bytes(load);
    RP_PUSH(arena, self->loads, load);
  }
}

// Visits the square with neighbouring threads along one of its sides.
static void emit_phase(const transpose *self, int phase) {
  rp_gpu_builder *k = self->k;
  rp_loop *f = k->f;
  const rp_kernel *kernel = self->kernel;
  int64_t range = SQUARE_POINTS;
  rp_counted loop =
      rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, range), k->grid.threads, NULL, 0);
  rp_ref number = rp_loop_binary(f, RP_LOOP_ADD, loop.position, k->thread), within[SIDES];
  within[phase] = rp_take_short_coordinate(f, &number, &range, SIDE);
  within[phase == LOADED ? STORED : LOADED] = number;

  rp_emitter *emitter = rp_emitter_new(k->frame, &kernel->body->graph);
  for (int v = 0; v < (int)kernel->variables.count; v++)
    rp_bind(emitter, v, self->coordinates[v], 0);
  rp_ref exists = rp_emit_constant(f, RP_I1, 1, 1);
  for (int side = 0; side < SIDES; side++) {
    int v = self->variables[side];
    int64_t size = kernel->variables.at[v].size;
    rp_ref position = rp_loop_binary(f, RP_LOOP_ADD, self->coordinates[v], within[side]);
    rp_bind(emitter, v, position, 0);
    exists = rp_loop_binary(f, RP_LOOP_AND, exists,
                            rp_is_below(f, position, rp_round_up(size, SIDE), size));
  }
  rp_when(f, exists);
  rp_ref index = rp_times_plus(f, within[STORED], PITCH, within[LOADED]);
  int64_t offset = 0;
  for (size_t i = 0; i < self->loads.count; offset += square_bytes(self->loads.at[i++])) {
    const rp_expr *load = self->loads.at[i];
    rp_loop_access access = rp_access_at(rp_shared_memory(k, offset, square_bytes(load)), index);
    if (phase == LOADED) rp_emit_store(f, load->element, rp_emit(emitter, load), access);
    else rp_provide(emitter, load, rp_emit_load(f, load->element, 1, access));
  }
  if (phase == STORED) rp_emit_stores(emitter, &kernel->stores);
  rp_end_when(f, exists);
  rp_counted_end(&loop, NULL, 0);
}

// How many values of a variable one block takes.
static int64_t step_of(const transpose *self, int variable) {
  return variable == self->variables[LOADED] || variable == self->variables[STORED] ? SIDE : 1;
}

static int64_t blocks_along(const transpose *self, int variable) {
  return rp_ceil_div(self->kernel->variables.at[variable].size, step_of(self, variable));
}

bool rp_run_as_transpose(rp_gpu_lowerer *lowerer, const rp_node *node, const rp_kernel *kernel) {
  if (kernel->accumulators.count || !kernel->stores.count ||
      rp_count_points(kernel, ~RP_ROLES(FREE)) > 1)
    return false;
  transpose self = {kernel,
                    .variables[STORED] = contiguous_variable(kernel, kernel->stores.at[0].index)};
  if (self.variables[STORED] >= 0) find_loads(&self, lowerer->arena, lowerer->limits->shared_bytes);
  if (!self.loads.count) return false;

  int count = (int)kernel->variables.count;
  int64_t blocks = 1;
  for (int v = 0; v < count; v++) blocks *= blocks_along(&self, v);
  rp_gpu_builder *k = self.k = rp_begin_kernel(
      lowerer, node, blocks, rp_block_threads(lowerer->limits, RP_GPU_BLOCK_THREADS));
  rp_ref number = k->block;
  for (int v = count; v-- > 0;) {
    rp_ref block = rp_take_short_coordinate(k->f, &number, &blocks, blocks_along(&self, v));
    self.coordinates[v] = rp_with_constant(k->f, RP_LOOP_MUL, block, step_of(&self, v));
  }
  emit_phase(&self, LOADED);
  rp_barrier(k);
  emit_phase(&self, STORED);
  rp_add_command(lowerer, rp_end_kernel(k));
  return true;
}
