#include "cpu/matmul/bands.h"

#include "kernel/bands.h"
#include "kernel/steps.h"
#include "loop/counted.h"
#include "plan/memory/storage.h"
#include "plan/tuning.h"

enum {
  BATCHES_PER_THREAD = 4, // Of tasks that share a band. With fewer, threads end unevenly.
  // A band of one window's rows would be filled once for each tap. So with wide rows it may outgrow
  // its room, to the size of this many windows, and up to the whole cache.
  WINDOWS_IN_WIDE_BAND = 3,
  // A strided load may read whole rows, around the elements that it wants.
  SLACK_BYTES = RP_LONGEST_SPLIT_ROW * RP_WORD_BYTES,
};

// A band's record, in words: its corner, the first value of each variable, and then the address
// that loads count from, which is zero while the band is empty.
typedef struct rp_matmul_band {
  const rp_band *band;
  size_t side;
  int64_t spans[RP_MAX_VARIABLES];
  rp_slot record;
  rp_vector_loops fill;
} held_band;

static bool is_merged(const rp_tiling *t, int variable) {
  return rp_size_of(t, variable) != t->kernel->variables.at[variable].own_size;
}

// How many values of the variable the operand's reader takes at once.
static int64_t least_span(const rp_tiling *t, int variable) {
  int64_t size = rp_size_of(t, variable);
  if (variable > t->blocked || is_merged(t, variable)) return size;
  return rp_min(size, variable == t->blocked  ? t->run
                      : variable == t->row    ? t->tile_rows
                      : variable == t->column ? t->group_columns
                                              : 1);
}

static bool is_cut(const rp_tiling *t, const held_band *self, int variable) {
  bool is_read = false;
  for (size_t d = 0; d < self->band->point->rank; d++)
    is_read |= rp_index_scale(self->band->point->at[d], variable) != 0;
  return is_read && self->spans[variable] < rp_size_of(t, variable);
}

static int64_t extent_of(const rp_tiling *t, const held_band *self, size_t d) {
  rp_index at = self->band->point->at[d];
  int64_t extent = 1 + self->band->after.at[d];
  for (size_t i = 0; i < at.count; i++) {
    const rp_expr *variable = at.terms[i].atom;
    int v = (int)variable->number;
    extent += at.terms[i].scale * (is_cut(t, self, v) ? self->spans[v] - 1 : variable->max);
  }
  return extent;
}

static int64_t bytes_of(const rp_tiling *t, const held_band *self) {
  int64_t bytes = rp_element_bytes(self->band->value->type.element);
  for (size_t d = 0; d < self->band->point->rank; d++)
    bytes = rp_saturating_multiply(bytes, extent_of(t, self, d));
  return bytes;
}

static int64_t bytes_with(const rp_tiling *t, held_band trial, int variable, int64_t span) {
  trial.spans[variable] = span;
  return bytes_of(t, &trial);
}

// Sets the longest span that fits the room and cuts `length` evenly, or else the least.
static void fit_span(const rp_tiling *t, held_band *self, int variable, int64_t length,
                     int64_t room_bytes) {
  int64_t step = least_span(t, variable), steps = rp_ceil_div(length, step), fits = 1;
  for (int64_t most = steps; fits < most;) {
    int64_t middle = most - (most - fits) / 2;
    if (bytes_with(t, *self, variable, middle * step) <= room_bytes) fits = middle;
    else most = middle - 1;
  }
  self->spans[variable] = rp_ceil_div(steps, rp_ceil_div(steps, fits)) * step;
}

static int64_t wide_room(int64_t room_bytes, int64_t window_bytes) {
  int64_t bytes = rp_saturating_multiply(window_bytes, WINDOWS_IN_WIDE_BAND);
  return rp_min(rp_max(bytes, room_bytes), RP_BANDS_IN_CACHE * room_bytes);
}

static bool has_role(const rp_tiling *t, int variable, rp_variable_role role) {
  return t->kernel->variables.at[variable].role == role && rp_size_of(t, variable) > 1;
}

// Whether most of the band is the same for all its values, as for the taps of a window.
static bool mostly_overlaps(const rp_tiling *t, const held_band *self, int variable) {
  return bytes_with(t, *self, variable, least_span(t, variable)) / 2 >
         bytes_with(t, *self, variable, rp_size_of(t, variable)) / 3;
}

// Covers all that one task reads.
static void span_task(const rp_tiling *t, held_band *self) {
  for (int v = 0; v <= rp_last_reduced(t); v++)
    self->spans[v] = v < t->first_reduced ? least_span(t, v) : rp_size_of(t, v);
  int64_t tiles = 1; // For one value of the variable.
  for (int place = t->first_reduced; place-- > 0 && tiles < t->chunk_tiles;) {
    int v = rp_variable_at(t, place);
    if (!has_role(t, v, RP_ROLE_ROW)) continue;
    int64_t steps = rp_ceil_div(t->chunk_tiles, tiles) + (t->chunk_tiles % tiles != 0);
    self->spans[v] = rp_min(rp_saturating_multiply(self->spans[v], steps), rp_size_of(t, v));
    tiles *= rp_tiling_steps(t, v);
  }
}

double rp_left_band_traffic(const rp_tiling *t) {
  held_band self = {&t->kernel->matmul.bands[0]};
  if (!self.band->value) return 0;
  span_task(t, &self);
  rp_type type = self.band->value->type;
  int64_t run = extent_of(t, &self, type.shape.count - 1);
  int64_t wasted = rp_min(type.shape.at[type.shape.count - 1] - run,
                          RP_WASTED_BYTES_PER_RUN / rp_element_bytes(type.element));
  return (double)bytes_of(t, &self) * (1 + (double)rp_max(wasted, 0) / (double)run);
}

// Cuts the task's loops from the outermost in. Each value of a tap would fill again whatever is cut
// inside its loop, so among the rows the cutting ends there.
static void shrink(const rp_tiling *t, held_band *self, int64_t room_bytes) {
  for (int v = t->first_reduced; v <= t->blocked; v++)
    fit_span(t, self, v, self->spans[v], room_bytes);
  bool is_in_taps = false;
  int64_t first_room_bytes = room_bytes;
  for (int place = 0; self->side == 0 && place < t->first_reduced; place++) {
    int v = rp_variable_at(t, place);
    if (!has_role(t, v, RP_ROLE_ROW) || is_merged(t, v)) continue;
    bool is_tap = mostly_overlaps(t, self, v);
    is_in_taps |= is_tap;
    if (is_tap) self->spans[v] = rp_size_of(t, v);
    if (is_in_taps) continue;
    int64_t step = least_span(t, v), least_bytes = bytes_with(t, *self, v, step);
    bool has_halo = bytes_with(t, *self, v, 2 * step) / 2 < least_bytes;
    if (has_halo) room_bytes = rp_max(room_bytes, wide_room(first_room_bytes, least_bytes));
    fit_span(t, self, v, self->spans[v], room_bytes);
  }
}

// A task may take as little as one row of an image, and most of what it reads is the next one's
// too. Returns how many adjacent tasks share the band.
static int64_t span_tasks(const rp_tiling *t, held_band *self, int64_t room_bytes, int threads) {
  enum { IMAGE_VARIABLES = 2 };
  int64_t most = threads > 1 ? t->tasks / ((int64_t)BATCHES_PER_THREAD * threads) : t->tasks;
  int64_t tasks = t->shares_by_rows ? 1 : rp_ceil_div(t->row_tiles, t->chunk_tiles);
  if (tasks > most) return 1;
  for (int v = t->first_reduced, seen = 0; v-- > 0 && seen < IMAGE_VARIABLES;) {
    if (!has_role(t, v, RP_ROLE_COLUMN)) continue;
    int64_t step = v == t->column ? t->group_columns : 1;
    fit_span(t, self, v, rp_min(rp_size_of(t, v), most / tasks * step), room_bytes);
    tasks *= rp_min(rp_ceil_div(self->spans[v], step), most / tasks);
    if (self->spans[v] < rp_size_of(t, v)) break;
    seen++;
  }
  return tasks;
}

static int64_t origin_word(const held_band *self, int variable) {
  return (int64_t)self->band->point->rank + variable;
}

static int64_t address_word(const rp_tiling *t, const held_band *self) {
  return origin_word(self, rp_last_reduced(t) + 1);
}

static void plan_fill(rp_lowerer *lowerer, const rp_tiling *t, held_band *self, rp_dims shape) {
  rp_dims last_corner = rp_dims_new(lowerer->arena, shape.count);
  for (size_t d = 0; d < shape.count; d++)
    last_corner.at[d] = self->band->point->at[d].max + self->band->after.at[d] + 1 - shape.at[d];
  self->record =
      (rp_slot){RP_SLOT_LOCAL, .size_bytes = (address_word(t, self) + 1) * RP_WORD_BYTES};
  self->fill = rp_vectorise(
      rp_build_fill_kernel(&lowerer->kernels, self->band, shape, &self->record, last_corner),
      lowerer->target);
}

void rp_plan_bands(rp_lowerer *lowerer, const rp_nest *nest, rp_kernel *kernel, int threads,
                   rp_matmul *matmul) {
  rp_tiling *t = &matmul->tiling;
  int64_t room_bytes = lowerer->target->l2_bytes / RP_BANDS_IN_CACHE;
  matmul->batch_tasks = 1;
  for (size_t side = 0; side < 2; side++) {
    if (!kernel->matmul.bands[side].value) continue;
    held_band *self = matmul->bands[side] = RP_NEW(lowerer->arena, held_band);
    *self = (held_band){&kernel->matmul.bands[side], side};
    span_task(t, self);
    int64_t wide_bytes = wide_room(room_bytes, bytes_of(t, self));
    if (side == 1 && bytes_of(t, self) <= wide_bytes)
      matmul->batch_tasks = span_tasks(t, self, wide_bytes, threads);
    else shrink(t, self, room_bytes);

    rp_dims shape = rp_dims_new(lowerer->arena, self->band->point->rank);
    for (size_t d = 0; d < shape.count; d++) shape.at[d] = extent_of(t, self, d);
    rp_resize_band(kernel, nest, side, shape);
    rp_renew_operand(t, side);
    plan_fill(lowerer, t, self, shape);
  }
}

int64_t rp_place_bands(rp_matmul *matmul, int64_t offset_bytes) {
  for (size_t side = 0; side < 2; side++) {
    held_band *self = matmul->bands[side];
    if (!self) continue;
    rp_slot *slot = self->band->slot;
    self->record.at = rp_aligned_size(offset_bytes);
    slot->at = self->record.at + rp_aligned_size(self->record.size_bytes + SLACK_BYTES);
    offset_bytes = rp_saturating_add(slot->at + SLACK_BYTES, slot->size_bytes);
  }
  return offset_bytes;
}

static rp_loop_access word_access(const rp_matmul_task *task, const held_band *self, int64_t word) {
  return (rp_loop_access){.base = task->emitter->frame->local,
                          .offset_bytes = self->record.at + word * RP_WORD_BYTES};
}

static rp_ref load_word(const rp_matmul_task *task, const held_band *self, int64_t word) {
  return rp_emit_load(task->f, RP_I64, 1, word_access(task, self, word));
}

static void store_word(const rp_matmul_task *task, const held_band *self, int64_t word,
                       rp_ref value) {
  rp_emit_store(task->f, RP_I64, value, word_access(task, self, word));
}

void rp_empty_bands(rp_matmul_task *task) {
  for (size_t side = 0; side < 2; side++) {
    const held_band *self = task->matmul->bands[side];
    if (self) store_word(task, self, address_word(task->t, self), rp_loop_i64(task->f, 0));
  }
}

// The first value of the variable that is about to be read.
static rp_ref next_value(const rp_matmul_task *task, int variable) {
  const rp_tiling *t = task->t;
  if (variable == t->blocked) return task->ranges[variable].begin;
  if (variable == t->row) return task->first_row;
  if (variable == t->column) return task->group.begin;
  rp_variable_binding bound = task->emitter->bindings[variable];
  return bound.base ? rp_with_constant(task->f, RP_LOOP_ADD, bound.base, bound.offset)
                    : rp_loop_i64(task->f, bound.offset);
}

static rp_ref is_covered(const rp_matmul_task *task, const held_band *self) {
  const rp_tiling *t = task->t;
  rp_loop *f = task->f;
  rp_ref holds = rp_with_constant(f, RP_LOOP_NE, load_word(task, self, address_word(t, self)), 0);
  for (int v = 0; v <= t->blocked; v++) {
    if (!is_cut(t, self, v)) continue;
    int64_t step = least_span(t, v);
    rp_ref first = rp_with_constant(f, RP_LOOP_MIN, next_value(task, v), rp_size_of(t, v) - step);
    rp_ref into =
        rp_loop_binary(f, RP_LOOP_SUB, first, load_word(task, self, origin_word(self, v)));
    holds = rp_loop_binary(f, RP_LOOP_AND, holds,
                           rp_with_constant(f, RP_LOOP_ULT, into, self->spans[v] - step + 1));
  }
  return holds;
}

static void fill(const rp_matmul_task *task, const held_band *self) {
  const rp_tiling *t = task->t;
  const rp_band *band = self->band;
  rp_frame *frame = task->emitter->frame;
  rp_loop *f = task->f;
  rp_ref origins[RP_MAX_VARIABLES] = {0};
  for (int v = 0; v <= t->blocked; v++) {
    if (!is_cut(t, self, v)) continue;
    origins[v] =
        rp_with_constant(f, RP_LOOP_MIN, next_value(task, v), rp_size_of(t, v) - self->spans[v]);
    store_word(task, self, origin_word(self, v), origins[v]);
  }
  rp_ref address = rp_frame_address(frame, &(rp_address){band->slot});
  for (size_t d = 0; d < band->point->rank; d++) {
    rp_index at = band->point->at[d];
    rp_ref start = rp_loop_i64(f, at.constant);
    for (int v = 0; v <= t->blocked; v++)
      if (origins[v])
        start = rp_loop_binary(f, RP_LOOP_ADD, start,
                               rp_with_constant(f, RP_LOOP_MUL, origins[v], rp_index_scale(at, v)));
    store_word(task, self, (int64_t)d, start);
    int64_t stride_bytes = band->strides.at[d] * rp_element_bytes(band->value->type.element);
    address = rp_loop_binary(f, RP_LOOP_SUB, address,
                             rp_with_constant(f, RP_LOOP_MUL, start, stride_bytes));
  }
  store_word(task, self, address_word(t, self), address);
  rp_emit_loops(rp_emitter_new(frame, &self->fill.kernel->body->graph), &self->fill, NULL);
}

void rp_update_band(rp_matmul_task *task, size_t side) {
  const held_band *self = task->matmul->bands[side];
  if (!self) return;
  rp_ref is_stale = rp_loop_unary(task->f, RP_LOOP_NOT, is_covered(task, self));
  if (rp_when(task->f, is_stale)) {
    fill(task, self);
    rp_end_when(task->f, is_stale);
  }
  rp_ref address = load_word(task, self, address_word(task->t, self));
  const rp_graph *graph = task->matmul->graph;
  for (size_t id = 0; id < graph->exprs.count; id++)
    if (graph->exprs.at[id]->address.slot == self->band->slot)
      graph->exprs.at[id]->address.inner = address;
}
