// A launch takes microseconds, so small steps share one block, with barriers between them. So does
// a whole loop or branch that has only such steps, and the host then need not read its conditions.
//
// No kernel may run for long, or nothing could stop it. A loop that might is *resumable*: when the
// kernel's fuel is spent it leaves that loop's number in memory and returns, and the host launches
// it again. All else that it needs is in memory already. Until it is back at that loop it skips
// every step.
#include "gpu/codegen/builder.h"

// Of some steps.
typedef struct {
  int64_t steps, most_points;
  int64_t fuel;  // For one pass, without their resumable loops.
  int64_t loops; // That are resumable.
} extent;

static bool fits(extent e) {
  return e.steps <= RP_GPU_MAX_LOOPED_STEPS && e.most_points <= RP_GPU_LOOPED_POINTS;
}

static extent joined(extent a, extent b) {
  return (extent){a.steps + b.steps, rp_max(a.most_points, b.most_points), a.fuel + b.fuel,
                  a.loops + b.loops};
}

static extent extent_of(int64_t steps, int64_t points) {
  return (extent){steps, points, steps + rp_min(points, INT32_MAX) / RP_GPU_BLOCK_THREADS};
}

static extent measure_step(const rp_gpu_lowerer *self, const rp_step *step);

static extent measure_block(const rp_gpu_lowerer *self, const rp_block *block) {
  extent all = {0};
  for (size_t s = 0; s < block->steps.count && fits(all); s++)
    all = joined(all, measure_step(self, block->steps.at[s]));
  return all;
}

static extent measure_regions(const rp_gpu_lowerer *self, const rp_step *step) {
  extent all = extent_of(1, 1);
  for (size_t r = 0; r < step->node->region_count && fits(all); r++)
    all = joined(all, measure_block(self, &step->blocks[r]));
  return all;
}

static extent measure_loop(const rp_gpu_lowerer *self, const rp_step *step) {
  extent all = measure_regions(self, step);
  int64_t trips = step->node->attrs->loop.trip_count;
  all.fuel = trips > 0 ? rp_saturating_multiply(all.fuel, trips) : INT64_MAX;
  if (all.loops || all.fuel > self->limits->fuel) {
    all.loops++;
    all.fuel = 1;
  }
  return all;
}

static extent measure_parts(const rp_gpu_lowerer *self, const rp_step *step) {
  rp_descriptions parts = rp_describe_parts(&self->kernels, step);
  extent all = {0};
  for (size_t i = 0; i < parts.count; i++)
    all = joined(all, extent_of(1, rp_dims_product(parts.at[i].shape)));
  return all;
}

static extent measure_step(const rp_gpu_lowerer *self, const rp_step *step) {
  const extent too_large = {.most_points = INT64_MAX};
  const rp_node *node = step->node;
  if (step->kind == RP_STEP_COPY)
    return rp_is_copied_in_place(self, step) ? (extent){0} : measure_parts(self, step);
  if (step->kind == RP_STEP_KERNEL) {
    const rp_nest *nest = step->nests.at[0];
    if (step->nests.count > 1) {
      extent all = {0};
      for (size_t n = 0; n < step->nests.count; n++)
        all = joined(all, extent_of(1, rp_dims_product(step->nests.at[n]->shape)));
      bool is_small = rp_count_rows(step) <= RP_GPU_LOOPED_ROWS &&
                      step->local_bytes <= self->limits->shared_bytes / 2;
      return is_small ? all : too_large;
    }
    return extent_of(1, nest->matmul ? rp_matmul_points(nest) : rp_dims_product(nest->shape));
  }
  switch (node->op) {
  case RP_OP_WHILE: return measure_loop(self, step);
  case RP_OP_CASE: return measure_regions(self, step);
  case RP_OP_CONCATENATE:
  case RP_OP_PAD:
  case RP_OP_DYNAMIC_UPDATE_SLICE: return measure_parts(self, step);
  case RP_OP_SCATTER: return extent_of(1, rp_scatter_points(node));
  case RP_OP_SCAN: return extent_of(1, rp_type_count(node->results.at[0]->type));
  case RP_OP_AFTER_ALL: return (extent){0};
  default: return too_large;
  }
}

rp_gpu_builder *rp_small_step(rp_gpu_lowerer *self, const rp_node *node, int64_t points) {
  if (!self->is_in_small_loop) {
    if (points > RP_GPU_SMALL_POINTS) return NULL;
    if (self->small_steps == RP_GPU_MAX_SMALL_STEPS) rp_end_small_steps(self);
    self->small_steps++;
  }
  if (self->small) rp_barrier(self->small);
  else
    self->small =
        rp_begin_kernel(self, node, 1, rp_block_threads(self->limits, RP_GPU_BLOCK_THREADS));
  return self->small;
}

void rp_end_small_steps(rp_gpu_lowerer *self) {
  if (!self->small) return;
  RP_ASSERT(self->arena, !self->is_in_small_loop);
  rp_gpu_command launch = rp_end_kernel(self->small);
  RP_PUSH(self->lasting, *self->commands, launch);
  self->small = NULL;
  self->small_steps = 0;
}

// Every thread has the same values.
typedef struct {
  rp_ref sought; // The loop at which to go on, or zero while steps run.
  rp_ref fuel;
} progress;

enum { PROGRESS_VALUES = 2 };

static rp_ref is_running(rp_loop *f, progress p) {
  return rp_with_constant(f, RP_LOOP_EQ, p.sought, 0);
}

// Loops are numbered from 1 as they begin, so those within a step are consecutive.
static rp_ref seeks_among(rp_loop *f, progress p, int64_t first, int64_t count) {
  return rp_with_constant(f, RP_LOOP_ULT, rp_with_constant(f, RP_LOOP_SUB, p.sought, first), count);
}

// Ends an `if` whose body took `before` to `*p`.
static void end_if(rp_loop *f, progress before, progress *p) {
  rp_loop_else(f, (rp_ref[]){p->sought, p->fuel}, PROGRESS_VALUES);
  rp_ref merged[] = {before.sought, before.fuel};
  rp_loop_end_if(f, merged, PROGRESS_VALUES);
  *p = (progress){merged[0], merged[1]};
}

// The next step may overwrite it, but only after a barrier.
static rp_ref load_scalar(rp_gpu_lowerer *self, const rp_value *value) {
  rp_gpu_builder *k = self->small;
  rp_address address = rp_address_of(&self->kernels, value);
  rp_barrier(k);
  return rp_emit_load(k->f, value->type.element, 1, rp_frame_access(k->frame, &address));
}

static void emit_block(rp_gpu_lowerer *self, const rp_block *block, int64_t first, progress *p);

static void emit_case(rp_gpu_lowerer *self, const rp_step *step, int64_t first, progress *p) {
  rp_loop *f = self->small->f;
  int64_t count = (int64_t)step->node->region_count;
  rp_ref index = rp_loop_zero_extend(f, load_scalar(self, step->node->operands.at[0]));
  index = rp_with_constant(f, RP_LOOP_UMIN, index, count - 1);
  progress entry = *p;
  for (int64_t i = 0; i < count; i++) {
    int64_t loops = measure_block(self, &step->blocks[i]).loops;
    rp_ref is_picked = rp_loop_binary(f, RP_LOOP_AND, is_running(f, entry),
                                      rp_with_constant(f, RP_LOOP_EQ, index, i));
    progress before = *p;
    rp_loop_if(f, rp_loop_binary(f, RP_LOOP_OR, is_picked, seeks_among(f, entry, first, loops)),
               false);
    emit_block(self, &step->blocks[i], first, p);
    end_if(f, before, p);
    first += loops;
  }
}

static void emit_resumable_loop(rp_gpu_lowerer *self, const rp_step *step, int64_t number,
                                progress *p) {
  rp_loop *f = self->small->f;
  rp_loop_begin(f);
  progress carried;
  carried.sought = rp_loop_carry(f, p->sought);
  carried.fuel = rp_loop_carry(f, p->fuel);
  rp_ref has_arrived = rp_with_constant(f, RP_LOOP_EQ, carried.sought, number);
  *p = (progress){rp_loop_select(f, has_arrived, rp_loop_i64(f, 0), carried.sought), carried.fuel};
  emit_block(self, &step->blocks[0], number + 1, p);
  rp_ref holds = load_scalar(self, step->node->regions[0]->results.at[0]);
  rp_ref enters =
      rp_loop_binary(f, RP_LOOP_OR, holds, rp_with_constant(f, RP_LOOP_NE, p->sought, 0));

  progress before = *p;
  rp_loop_if(f, enters, false);
  emit_block(self, &step->blocks[1], number + 1 + measure_block(self, &step->blocks[0]).loops, p);
  p->fuel = rp_with_constant(f, RP_LOOP_SUB, p->fuel, measure_regions(self, step).fuel);
  rp_ref pauses = rp_loop_binary(f, RP_LOOP_AND, is_running(f, *p),
                                 rp_with_constant(f, RP_LOOP_LT, p->fuel, 0));
  p->sought = rp_loop_select(f, pauses, rp_loop_i64(f, number), p->sought);
  end_if(f, before, p);

  rp_loop_exit_unless(f, rp_loop_binary(f, RP_LOOP_AND, enters, is_running(f, *p)));
  rp_loop_next(f, carried.sought, p->sought);
  rp_loop_next(f, carried.fuel, p->fuel);
  rp_loop_end(f);
}

// For a step that has resumable loops, of which the first has this number.
static void emit_resumable(rp_gpu_lowerer *self, const rp_step *step, int64_t first, progress *p) {
  if (step->node->op == RP_OP_WHILE) emit_resumable_loop(self, step, first, p);
  else emit_case(self, step, first, p);
}

static void emit_block(rp_gpu_lowerer *self, const rp_block *block, int64_t first, progress *p) {
  rp_loop *f = self->small->f;
  for (size_t s = 0; s < block->steps.count; s++) {
    rp_ref runs = is_running(f, *p);
    int64_t loops = 0;
    rp_when(f, runs);
    for (; s < block->steps.count && !(loops = measure_step(self, block->steps.at[s]).loops); s++)
      rp_gpu_lower_step(self, block->steps.at[s]);
    rp_end_when(f, runs);
    if (!loops) return;

    progress before = *p;
    rp_loop_if(f, rp_loop_binary(f, RP_LOOP_OR, runs, seeks_among(f, *p, first, loops)), false);
    emit_resumable(self, block->steps.at[s], first, p);
    end_if(f, before, p);
    first += loops;
  }
}

// For a step that has no resumable loop.
static void emit_bounded(rp_gpu_lowerer *self, const rp_step *step) {
  rp_loop *f = self->small->f;
  progress p = {rp_loop_i64(f, 0), rp_loop_i64(f, 0)};
  if (step->node->op == RP_OP_CASE) {
    emit_case(self, step, 1, &p);
    return;
  }
  rp_ref trips = rp_loop_i64(f, step->node->attrs->loop.trip_count);
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), trips, 1, NULL, 0);
  emit_block(self, &step->blocks[1], 1, &p);
  rp_counted_end(&loop, NULL, 0);
}

// The kernel's first number says whether it resumes. It leaves the loop's number, and for the host
// whether there is one.
static void run_until_done(rp_gpu_lowerer *self, const rp_step *step) {
  enum { SOUGHT, IS_PAUSED, WORDS };
  rp_gpu_builder *k = self->small;
  rp_loop *f = k->f;
  rp_address words[WORDS];
  rp_workspace(self, sizeof(int64_t), words, WORDS);
  rp_loop_access saved = rp_frame_access(k->frame, &words[SOUGHT]);
  saved.mask = rp_with_constant(f, RP_LOOP_NE, rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER), 0);
  progress p = {rp_emit_load(f, RP_I64, 1, saved), rp_loop_i64(f, self->limits->fuel)};
  emit_resumable(self, step, 1, &p);

  rp_barrier(k);
  rp_loop_access flag = rp_frame_access(k->frame, &words[IS_PAUSED]);
  flag.mask = saved.mask = rp_with_constant(f, RP_LOOP_EQ, k->thread, 0);
  rp_emit_store(f, RP_I64, p.sought, saved);
  rp_emit_store(f, RP_I1, rp_with_constant(f, RP_LOOP_NE, p.sought, 0), flag);
  self->small = NULL;
  rp_gpu_command launch = rp_end_kernel(k);
  rp_add_command(self, launch);

  enum { CONDITION, BODY, BLOCKS };
  rp_gpu_command again = {RP_COMMAND_WHILE,
                          .blocks = RP_NEW_ARRAY(self->lasting, rp_gpu_commands, BLOCKS)};
  launch.numbers[0] = 1;
  RP_PUSH(self->lasting, again.blocks[BODY], launch);
  rp_add_place(self, &again, words[IS_PAUSED]);
  rp_add_command(self, again);
}

bool rp_run_in_one_block(rp_gpu_lowerer *self, const rp_step *step) {
  if (self->is_in_small_loop) {
    emit_bounded(self, step);
    return true;
  }
  extent all = measure_step(self, step);
  if (!self->limits->fuel || !fits(all)) return false;
  rp_end_small_steps(self);
  int64_t threads = rp_min(rp_power_above(all.most_points), RP_GPU_BLOCK_THREADS);
  self->small = rp_begin_kernel(self, step->node, 1, rp_block_threads(self->limits, threads));
  self->is_in_small_loop = true;
  if (all.loops) run_until_done(self, step);
  else emit_bounded(self, step);
  self->is_in_small_loop = false;
  rp_end_small_steps(self);
  return true;
}
