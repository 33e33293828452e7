#include "cpu/tasks.h"

#include "base/abi.h"
#include "cpu/loops.h"
#include "cpu/tuning.h"
#include "loop/counted.h"

static bool is_worth_threads(int64_t cost_ns) { return cost_ns >= RP_THREADED_COST_NS; }

rp_frame *rp_begin_tasks(rp_lowerer *self, const rp_node *node) {
  const char *name = rp_format(self->arena, "%s at %s", rp_ops[node->op].name,
                               rp_location_text(self->arena, node->location));
  rp_frame *outlined = rp_outline(self->arena, self->out.program, name, 4);
  outlined->local = rp_loop_parameter(outlined->f, 3);
  return outlined;
}

void rp_share_tasks(rp_lowerer *self, rp_frame *outlined, int64_t tasks, int64_t cost_ns) {
  rp_loop *f = self->frame.f;
  rp_ref arguments[] = {self->context, 0, 0, rp_loop_i64(f, tasks), rp_loop_i64(f, cost_ns)};
  rp_finish_outline(self, outlined, 0, &arguments[1], &arguments[2]);
  rp_loop_call(f, rp_context_field(self, offsetof(rp_context, parallel_for)), arguments, 5);
}

void rp_run_tasks(rp_lowerer *self, const rp_node *node, int64_t tasks, int64_t cost_ns,
                  rp_emit_tasks *emit, void *context) {
  rp_loop *f = self->frame.f;
  self->cost_ns = rp_saturating_add(self->cost_ns, cost_ns);
  if (tasks == 1 || self->task || self->keeps_to_thread || !is_worth_threads(cost_ns)) {
    emit(&self->frame, rp_loop_i64(f, 0), rp_loop_i64(f, tasks), context);
    return;
  }
  rp_frame *outlined = rp_begin_tasks(self, node);
  emit(outlined, rp_loop_parameter(outlined->f, 1), rp_loop_parameter(outlined->f, 2), context);
  rp_share_tasks(self, outlined, tasks, cost_ns);
}

// A task is one iteration of each loop before `last`, and `chunk` iterations of that one.
typedef struct {
  const rp_vector_loops *loops;
  int last;
  int64_t chunk, tasks;
} partition;

static int64_t iterations(const rp_vector_loops *loops, int variable) {
  return rp_ceil_div(loops->kernel->variables.at[variable].size, rp_loop_step(loops, variable));
}

static partition partition_loops(const rp_vector_loops *loops) {
  partition parts = {loops, -1, 1, 1};
  if (!is_worth_threads(loops->cost_ns)) return parts;
  int64_t wanted = rp_min(RP_WANTED_TASKS, loops->cost_ns / RP_SHORTEST_TASK_NS);
  for (int v = 0; v < (int)loops->kernel->variables.count && 2 * parts.tasks < wanted; v++) {
    if (loops->kernel->variables.at[v].role != RP_ROLE_FREE) break;
    int64_t count = iterations(loops, v);
    if (count == 1) continue;
    parts.last = v;
    parts.chunk = rp_max(count / rp_ceil_div(wanted, parts.tasks), 1);
    parts.tasks *= rp_ceil_div(count, parts.chunk);
    if (parts.chunk > 1) break;
  }
  return parts;
}

static rp_loop_range range_of(rp_loop *f, const partition *parts, int variable, rp_ref begin,
                              rp_ref end) {
  int64_t size = parts->loops->kernel->variables.at[variable].size;
  int64_t points =
      rp_loop_step(parts->loops, variable) * (variable == parts->last ? parts->chunk : 1);
  end = rp_with_constant(f, RP_LOOP_MUL, end, points);
  return (rp_loop_range){rp_with_constant(f, RP_LOOP_MUL, begin, points),
                         size % points ? rp_with_constant(f, RP_LOOP_MIN, end, size) : end};
}

static void emit_tasks(rp_frame *frame, rp_ref begin, rp_ref end, void *context) {
  const partition *parts = context;
  const rp_vector_loops *loops = parts->loops;
  rp_loop *f = frame->f;
  rp_emitter *emitter = rp_emitter_new(frame, &loops->kernel->body->graph);
  rp_loop_range ranges[RP_MAX_VARIABLES] = {{0}};
  int64_t chunks = parts->last < 0 ? 1 : rp_ceil_div(iterations(loops, parts->last), parts->chunk);
  if (chunks == parts->tasks) {
    if (parts->last >= 0) ranges[parts->last] = range_of(f, parts, parts->last, begin, end);
    rp_emit_loops(emitter, loops, ranges);
    return;
  }

  rp_counted loop = rp_counted_begin(f, begin, end, 1, NULL, 0);
  rp_ref number = loop.position;
  int64_t range = parts->tasks;
  for (int v = parts->last; v >= 0; v--) {
    rp_ref coordinate =
        rp_take_coordinate(f, &number, &range, v == parts->last ? chunks : iterations(loops, v));
    ranges[v] = range_of(f, parts, v, coordinate, rp_with_constant(f, RP_LOOP_ADD, coordinate, 1));
  }
  rp_emit_loops(emitter, loops, ranges);
  rp_counted_end(&loop, NULL, 0);
}

// Strips down a few long columns narrow, to as little as a cache line, until each thread has one.
static void narrow_strips(rp_vector_loops *loops, int threads) {
  enum { NARROWEST_STRIP = 16 };
  if (!loops->kernel->accumulators.count || loops->lane_variable >= 0 ||
      loops->cost_ns < (int64_t)RP_THREADED_COST_NS * threads)
    return;
  while (loops->strip_parts * loops->lanes >= 2 * NARROWEST_STRIP && loops->strip_parts > 1 &&
         partition_loops(loops).tasks < threads)
    loops->strip_parts /= 2;
}

static void unroll_if_small(rp_lowerer *self, rp_vector_loops *loops) {
  if (self->repeats < RP_FEWEST_UNROLLED_REPEATS || is_worth_threads(loops->cost_ns)) return;
  rp_unrolled_loops unrolled = rp_vectorise_unrolled(loops, self->target, &self->frame);
  int64_t all_ops = unrolled.ops + unrolled.hoisted_ops;
  if (!unrolled.ops || unrolled.ops > rp_min(RP_UNROLLED_KERNEL_OPS, self->loop_allowance) ||
      unrolled.hoisted_ops > RP_HOISTED_KERNEL_OPS || all_ops > self->program_allowance)
    return;
  self->loop_allowance -= unrolled.ops;
  self->program_allowance -= all_ops;
  *loops = unrolled.loops;
}

void rp_run_kernel(rp_lowerer *self, const rp_node *node, const rp_kernel *kernel) {
  rp_vector_loops loops = rp_vectorise(kernel, self->target);
  unroll_if_small(self, &loops);
  narrow_strips(&loops, self->options.threads);
  partition parts =
      self->task || self->keeps_to_thread ? (partition){&loops, -1, 1, 1} : partition_loops(&loops);
  rp_run_tasks(self, node, parts.tasks, loops.cost_ns, emit_tasks, &parts);
}
