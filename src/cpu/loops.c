#include "cpu/loops.h"

#include "cpu/interior.h"
#include "cpu/interleave.h"
#include "cpu/lookahead.h"
#include "cpu/scalars.h"
#include "cpu/transpose.h"
#include "cpu/tuning.h"
#include "cpu/words.h"
#include "ir/analysis.h"
#include "loop/counted.h"

// Consecutive values of a variable that one iteration covers.
typedef struct {
  rp_ref base;
  int64_t offset, width;
  int64_t spacing; // If not zero, the values are this far apart instead.
} strip;

typedef struct {
  rp_emitter *emitter;
  rp_loop *f;
  const rp_vector_loops *loops;
  const rp_loop_range *ranges;
  strip strip, transposed;
  // The accumulators of each strip part, and within that of each lane part.
  // Where parts share a vector of words, the first of them holds those in `packed`.
  rp_ref *running, *packed;
  size_t running_count; // Of both, which lie end to end.
  int parts, lane_parts;
  rp_interior interior;
} loop_emitter;

static int part_lanes(const rp_vector_loops *loops) {
  return rp_has_vector_strip(loops) ? loops->lanes : 1;
}

// How many values of the lane variable one accumulator takes at once.
static int summed_lanes(const rp_vector_loops *loops) {
  return rp_has_vector_strip(loops) ? 1 : loops->lanes;
}

static void bind_part(loop_emitter *self, int variable, strip whole, int part, int lanes) {
  int64_t start = (int64_t)part * lanes;
  if (variable >= 0)
    rp_bind_lanes(self->emitter, variable, whole.base,
                  whole.offset + start * rp_max(whole.spacing, 1), lanes,
                  (int)rp_min(whole.width - start, lanes));
}

static int last_variable(const rp_vector_loops *loops) {
  return (int)loops->kernel->variables.count - 1;
}

static void bind_strip_part(loop_emitter *self, int part) {
  const rp_vector_loops *loops = self->loops;
  rp_row_lanes rows = {last_variable(loops), loops->row_length, self->strip.width,
                       (int64_t)part * loops->lanes};
  if (rows.length)
    rp_bind_rows(self->emitter, loops->strip_variable, self->strip.base, self->strip.offset, rows,
                 loops->lanes);
  else bind_part(self, loops->strip_variable, self->strip, part, part_lanes(loops));
}

// Whether a variable is bound only in the innermost body, once for each of its parts.
static bool has_parts(const rp_vector_loops *loops, int variable) {
  if (loops->row_length && variable >= loops->strip_variable) return true;
  if (variable == loops->strip_variable)
    return loops->strip_parts > 1 || loops->transposed_variable >= 0;
  return variable == loops->transposed_variable || variable == loops->lane_variable;
}

// Emits what will not change inside the loop of `variable`.
static void hoist(loop_emitter *self, int variable) {
  const rp_vector_loops *loops = self->loops;
  uint64_t inner = 0;
  for (int v = 0; v < (int)loops->kernel->variables.count; v++)
    if (loops->kernel->variables.at[v].role != RP_ROLE_GIVEN &&
        (v >= variable || has_parts(loops, v)))
      inner |= rp_variable_bit(v);
  rp_hoist(self->emitter, loops->exprs, inner);
}

// A result may share its slot with an input, so all loads come before all stores.
static void emit_stores(loop_emitter *self, const rp_stores *stores) {
  rp_emitter *emitter = self->emitter;
  rp_ref *values = RP_NEW_ARRAY(emitter->graph->arena, rp_ref, stores->count);
  for (size_t i = 0; i < stores->count; i++) values[i] = rp_emit(emitter, stores->at[i].value);
  for (size_t i = 0, count; i < stores->count; i += count) {
    const rp_store *store = &stores->at[i];
    rp_element element = store->value->element;
    bool has_loops = self->loops->kernel->variables.count;
    count = has_loops ? rp_interleaved_stores(stores, i, emitter->lane_variable)
                      : rp_consecutive_stores(stores, i);
    if (count == 1) rp_emit_store_at(emitter, &store->address, element, store->index, values[i]);
    else if (has_loops) rp_emit_interleaved_stores(emitter, store, values + i, (int)count);
    else
      rp_store_scalars(self->f, element, values + i, (int)count,
                       rp_emit_access(emitter, &store->address, element, store->index));
  }
}

static rp_ref *running_values(const loop_emitter *self, int part, int lane_part) {
  return self->running + ((size_t)part * (size_t)self->lane_parts + (size_t)lane_part) *
                             self->loops->kernel->accumulators.count;
}

static rp_ref *packed_values(const loop_emitter *self, int part, int lane_part) {
  return self->packed + (running_values(self, part, lane_part) - self->running);
}

// Whether the parts from `part` on fill a vector of words.
static bool starts_words(const loop_emitter *self, int part, int64_t width) {
  const rp_vector_loops *loops = self->loops;
  return loops->packing > 1 && part % loops->packing == 0 &&
         (int64_t)(part + loops->packing) * loops->lanes <= width;
}

static void provide_running(loop_emitter *self, const rp_ref *values) {
  rp_forget(self->emitter, RP_VOLATILE);
  for (size_t i = 0; i < self->loops->kernel->accumulators.count; i++)
    rp_provide(self->emitter, self->loops->kernel->accumulators.at[i].running, values[i]);
}

static rp_ref active_lanes(rp_loop *f, int lanes, int active) {
  uint64_t bits[RP_MAX_LANES];
  for (int i = 0; i < lanes; i++) bits[i] = i < active;
  return rp_loop_constant_lanes(f, (rp_loop_type){RP_LOOP_M32, lanes}, bits);
}

static void emit_jammed(loop_emitter *self) {
  rp_emitter *first = self->emitter, **link = &first->follower;
  bind_strip_part(self, 0);
  for (int part = 1; part < self->parts; part++, link = &(*link)->follower) {
    *link = self->emitter = rp_emitter_copy(first);
    self->emitter->follower = NULL;
    bind_strip_part(self, part);
  }
  for (self->emitter = first; self->emitter; self->emitter = self->emitter->follower)
    emit_stores(self, &self->loops->kernel->stores);
  first->follower = NULL;
  self->emitter = first;
}

static void prefetch_stream(loop_emitter *self, int part) {
  enum { LINE_BYTES = 64, STRIPS_AHEAD = 2 };
  const rp_vector_loops *loops = self->loops;
  const rp_expr *load = loops->streamed;
  int64_t part_bytes = (int64_t)loops->lanes * rp_element_bytes(load->element);
  bool has_lanes = loops->lane_variable >= 0;
  if (has_lanes ? part && !self->strip.spacing : part * part_bytes % LINE_BYTES != 0) return;
  rp_loop_access access = rp_emit_access(self->emitter, &load->address, load->element, load->index);
  access.offset_bytes += has_lanes ? RP_PREFETCHED_BYTES * (self->strip.spacing ? 1 : RP_MAX_UNROLL)
                                   : STRIPS_AHEAD * part_bytes * loops->strip_parts;
  rp_emit_prefetch(self->f, load->element, access);
}

// Does one vector of points, for every part of the strip.
static void emit_points(loop_emitter *self, int lane_part) {
  const rp_vector_loops *loops = self->loops;
  rp_emitter *emitter = self->emitter;
  if (loops->is_jammed) {
    emit_jammed(self);
    return;
  }
  for (int part = 0; part < self->parts; part++) {
    if (loops->lane_variable < 0 && starts_words(self, part, self->strip.width) &&
        rp_can_emit_words(emitter, loops)) {
      rp_bind(emitter, loops->strip_variable, self->strip.base,
              self->strip.offset + (int64_t)part * loops->lanes);
      rp_emit_words(emitter, loops, packed_values(self, part, 0));
      part += loops->packing - 1;
      continue;
    }
    bind_strip_part(self, part);
    if (loops->streamed && !lane_part) prefetch_stream(self, part);
    rp_ref *running = running_values(self, part, lane_part);
    provide_running(self, running);
    for (size_t i = 0; i < loops->kernel->accumulators.count; i++) {
      const rp_expr *next = loops->kernel->accumulators.at[i].next;
      rp_ref value = rp_emit(emitter, next);
      if (!rp_has_vector_strip(loops) && emitter->active < emitter->lanes)
        value = rp_loop_select(self->f, active_lanes(self->f, emitter->lanes, emitter->active),
                               value, running[i]);
      running[i] = rp_conform(self->f, value, next->element, loops->lanes);
    }
    emit_stores(self, &loops->kernel->stores);
  }
}

// The vectors from part `start` on take turns at all that does not wait for a running value.
static void emit_jammed_lanes(loop_emitter *self, strip lanes, int start, int count) {
  const rp_vector_loops *loops = self->loops;
  rp_emitter *outer = self->emitter, *copies[RP_MAX_UNROLL];
  for (int i = 0; i < count; i++) {
    copies[i] = self->emitter = rp_emitter_copy(outer);
    bind_part(self, loops->lane_variable, lanes, start + i, loops->lanes);
    bind_strip_part(self, 0);
    if (i) copies[i - 1]->follower = copies[i];
  }
  for (size_t i = 0; i < loops->exprs.count; i++) {
    const rp_expr *expr = loops->exprs.at[i];
    if (expr->kind == RP_EXPR_OP && expr->depends & rp_variable_bit(loops->lane_variable) &&
        !(expr->depends & RP_VOLATILE))
      rp_emit(copies[0], expr);
  }
  for (int i = 0; i < count; i++) {
    self->emitter = copies[i];
    self->emitter->follower = NULL;
    emit_points(self, (start + i) % loops->lane_parts);
  }
  self->emitter = outer;
}

static void emit_lane_strip(loop_emitter *self, strip lanes) {
  const rp_vector_loops *loops = self->loops;
  if (loops->jammed_vectors > 1) {
    int parts = (int)rp_ceil_div(lanes.width, loops->lanes);
    for (int part = 0; part < parts; part += loops->jammed_vectors)
      emit_jammed_lanes(self, lanes, part, (int)rp_min(loops->jammed_vectors, parts - part));
    return;
  }
  for (int part = 0; (int64_t)part * summed_lanes(loops) < lanes.width; part++) {
    if (!starts_words(self, part, lanes.width)) {
      bind_part(self, loops->lane_variable, lanes, part, summed_lanes(loops));
      emit_points(self, part);
      continue;
    }
    rp_bind(self->emitter, loops->lane_variable, lanes.base,
            lanes.offset + (int64_t)part * loops->lanes);
    for (int row = 0; row < self->parts; row++) {
      bind_strip_part(self, row);
      rp_emit_words(self->emitter, loops, packed_values(self, row, part));
    }
    part += loops->packing - 1;
  }
}

// Where the variable may stop, or zero.
static rp_ref prefix_length(const loop_emitter *self, int variable) {
  const rp_kernel *kernel = self->loops->kernel;
  bool has_prefix = kernel->prefix_length && kernel->variables.at[variable].has_prefix;
  return has_prefix ? rp_emit(self->emitter, kernel->prefix_length) : 0;
}

// A prefix that is not the whole dimension ends before its last, partial strip.
static void emit_last_lanes(loop_emitter *self, strip lanes, rp_ref length, size_t count) {
  rp_loop *f = self->f;
  if (length) {
    rp_loop_if(f, rp_with_constant(f, RP_LOOP_LE, length, lanes.offset), false);
    rp_loop_else(f, self->running, count);
    rp_enter_scope(self->emitter);
  }
  emit_lane_strip(self, lanes);
  if (!length) return;
  rp_leave_scope(self->emitter);
  rp_loop_end_if(f, self->running, count);
}

static void emit_reduction(loop_emitter *self, int variable);

static void emit_terms(loop_emitter *self, int variable, strip terms) {
  rp_enter_scope(self->emitter);
  if (variable == self->loops->lane_variable) {
    emit_lane_strip(self, terms);
  } else {
    rp_bind(self->emitter, variable, terms.base, terms.offset);
    emit_reduction(self, variable + 1);
  }
  rp_leave_scope(self->emitter);
}

static void emit_reduction(loop_emitter *self, int variable) {
  const rp_vector_loops *loops = self->loops;
  if (variable == (int)loops->kernel->variables.count) {
    emit_points(self, 0);
    return;
  }
  rp_loop *f = self->f;
  size_t count = self->running_count;
  int64_t size = loops->kernel->variables.at[variable].size, step = rp_loop_step(loops, variable);
  int64_t whole = size / step * step;
  hoist(self, variable);
  rp_ref length = prefix_length(self, variable);
  if (loops->reduces_columns && variable == last_variable(loops)) {
    for (int64_t at = 0; at < size; at++) { // In one scope, which keeps the rows that it loads.
      rp_bind(self->emitter, variable, 0, at);
      emit_points(self, 0);
    }
  } else if (loops->unrolled_in) {
    for (int64_t at = 0; at < whole; at += step) emit_terms(self, variable, (strip){0, at, step});
  } else if (whole) {
    rp_ref end = length ? rp_with_constant(f, RP_LOOP_MIN, length, whole) : rp_loop_i64(f, whole);
    rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), end, step, self->running, count);
    emit_terms(self, variable, (strip){loop.position, 0, step});
    rp_counted_end(&loop, self->running, count);
  }
  if (whole < size) emit_last_lanes(self, (strip){0, whole, size - whole}, length, count);
}

static rp_ref combine(rp_loop *f, const rp_accumulator *accumulator, rp_ref a, rp_ref b) {
  rp_element element = accumulator->next->element;
  rp_element_op op = {accumulator->lane_op, NULL, element, element};
  return rp_emit_element_op(f, op, (rp_ref[]){a, b});
}

// Lane parts that took no element hold the identity, and are left out of the tree.
static rp_ref total_of_lanes(loop_emitter *self, int part, size_t i) {
  rp_loop *f = self->f;
  const rp_accumulator *accumulator = &self->loops->kernel->accumulators.at[i];
  for (int half = self->loops->lane_parts / 2; half; half /= 2)
    for (int low = 0; low < half && low + half < self->lane_parts; low++) {
      rp_ref *sum = &running_values(self, part, low)[i];
      *sum = combine(f, accumulator, *sum, running_values(self, part, low + half)[i]);
    }
  rp_ref total = running_values(self, part, 0)[i];
  bool is_and = accumulator->lane_op == RP_OP_AND;
  // With parted lanes, each lane of the vector is a result of its own.
  bool is_across = summed_lanes(self->loops) > 1;
  if (is_across && accumulator->next->element == RP_I1 &&
      (is_and || accumulator->lane_op == RP_OP_OR)) {
    total = rp_loop_unary(f, RP_LOOP_ANY, is_and ? rp_loop_unary(f, RP_LOOP_NOT, total) : total);
    if (is_and) total = rp_loop_unary(f, RP_LOOP_NOT, total);
  }
  while (is_across && rp_loop_type_of(f, total).lanes > 1)
    total = combine(f, accumulator, rp_loop_half(f, total, 0), rp_loop_half(f, total, 1));
  return combine(f, accumulator, rp_emit(self->emitter, accumulator->initial), total);
}

static void start_accumulators(loop_emitter *self) {
  const rp_vector_loops *loops = self->loops;
  size_t count = loops->kernel->accumulators.count;
  size_t total = (size_t)self->parts * (size_t)self->lane_parts * count;
  self->running_count = loops->packing > 1 ? 2 * total : total;
  self->running = RP_NEW_ARRAY(self->emitter->graph->arena, rp_ref, self->running_count + 1);
  self->packed = self->running + total;
  for (size_t i = 0; i < total; i++) {
    const rp_accumulator *accumulator = &loops->kernel->accumulators.at[i % count];
    rp_element element = accumulator->next->element;
    if (accumulator->initial->depends) bind_strip_part(self, (int)(i / count) / self->lane_parts);
    rp_ref start = loops->lane_variable < 0
                       ? rp_emit(self->emitter, accumulator->initial)
                       : rp_emit_constant(self->f, element,
                                          rp_identity_bits(accumulator->lane_op, element), 1);
    self->running[i] = rp_conform(self->f, start, element, loops->lanes);
    if (loops->packing > 1)
      self->packed[i] =
          rp_repeat_in_words(self->emitter, loops, rp_identity_bits(accumulator->lane_op, element));
  }
}

// Adds the words that start at these parts to the running values of the parts that they cover.
static void unpack_accumulators(loop_emitter *self, int part, int lane_part) {
  enum { MOST_PACKED = 4 };
  const rp_vector_loops *loops = self->loops;
  bool has_lanes = loops->lane_variable >= 0;
  int64_t width =
      has_lanes ? loops->kernel->variables.at[loops->lane_variable].size : self->strip.width;
  if (!starts_words(self, has_lanes ? lane_part : part, width)) return;
  for (size_t i = 0; i < loops->kernel->accumulators.count; i++) {
    const rp_accumulator *accumulator = &loops->kernel->accumulators.at[i];
    rp_ref vectors[MOST_PACKED];
    rp_unpack_words(self->f, packed_values(self, part, lane_part)[i], accumulator->next->element,
                    vectors);
    for (int k = 0; k < loops->packing; k++) {
      rp_ref *total =
          &running_values(self, has_lanes ? part : part + k, has_lanes ? lane_part + k : 0)[i];
      *total = combine(self->f, accumulator, *total, vectors[k]);
    }
  }
}

// Fewer than the loops' for the last strip.
static int strip_parts(const loop_emitter *self) {
  const rp_vector_loops *loops = self->loops;
  int64_t points = self->strip.width * rp_max(loops->row_length, 1);
  return loops->strip_variable < 0 ? 1 : (int)rp_ceil_div(points, part_lanes(loops));
}

// Everything inside the loops of the variables that are not accumulated over.
static void emit_strip(loop_emitter *self, int first_reduced) {
  const rp_vector_loops *loops = self->loops;
  self->parts = strip_parts(self);
  start_accumulators(self);
  emit_reduction(self, first_reduced);
  if (loops->lane_variable >= 0) rp_bind(self->emitter, loops->lane_variable, 0, 0);
  for (int i = 0; loops->packing > 1 && i < self->parts * self->lane_parts; i++)
    unpack_accumulators(self, i / self->lane_parts, i % self->lane_parts);

  for (int part = 0; loops->kernel->final_stores.count && part < self->parts; part++) {
    bind_strip_part(self, part);
    rp_ref *totals = running_values(self, part, 0);
    for (size_t i = 0; loops->lane_variable >= 0 && i < loops->kernel->accumulators.count; i++)
      totals[i] = total_of_lanes(self, part, i);
    provide_running(self, totals);
    emit_stores(self, &loops->kernel->final_stores);
  }
}

// Binds the strip to one of its points, or to its last if it has no more.
static void bind_strip_point(loop_emitter *self, int64_t point) {
  const rp_vector_loops *loops = self->loops;
  int64_t length = rp_max(loops->row_length, 1);
  point = rp_min(point, self->strip.width * length - 1);
  bind_part(self, loops->strip_variable, self->strip, (int)(point / length), 1);
  if (loops->row_length) rp_bind(self->emitter, last_variable(loops), 0, point % length);
}

static void emit_transposed(loop_emitter *self, int part) {
  const rp_vector_loops *loops = self->loops;
  rp_emitter *emitter = self->emitter;
  int along = loops->strip_variable, across = loops->transposed_variable;
  rp_exprs loads = {0};
  for (size_t i = 0; i < loops->exprs.count; i++)
    if (rp_is_transposed_load(loops->exprs.at[i], along, across))
      RP_PUSH(emitter->graph->arena, loads, loops->exprs.at[i]);

  rp_ref *tiles = RP_NEW_ARRAY(emitter->graph->arena, rp_ref, loads.count * RP_MAX_LANES);
  rp_unbind_rows(emitter);
  bind_part(self, across, self->transposed, 0, loops->lanes);
  for (size_t i = 0; i < loads.count; i++) {
    rp_ref *rows = tiles + i * RP_MAX_LANES;
    for (int row = 0; row < loops->lanes; row++) {
      bind_strip_point(self, (int64_t)part * loops->lanes + row);
      // A row that is all outside its array is a scalar.
      rows[row] =
          rp_conform(self->f, rp_emit(emitter, loads.at[i]), loads.at[i]->element, loops->lanes);
    }
    rp_transpose_vectors(self->f, rows);
  }
  if (loops->row_length) rp_bind(emitter, last_variable(loops), 0, 0);
  for (int row = 0; row < self->transposed.width; row++) {
    bind_part(self, across, self->transposed, row, 1);
    bind_strip_part(self, part);
    for (size_t i = 0; i < loads.count; i++)
      rp_provide(emitter, loads.at[i], tiles[i * RP_MAX_LANES + (size_t)row]);
    emit_stores(self, &loops->kernel->stores);
  }
}

static void emit_loops(loop_emitter *self, int variable);

static void emit_guarded(loop_emitter *self, int variable) {
  const rp_vector_loops *loops = self->loops;
  rp_loop *f = self->f;
  rp_loop_if(f, rp_loop_unary(f, RP_LOOP_NOT, rp_emit(self->emitter, loops->kernel->guard)), true);
  rp_loop_else(f, NULL, 0);
  rp_provide(self->emitter, loops->kernel->guard, rp_emit_constant(f, RP_I1, 1, 1));
  rp_index target = loops->kernel->stores.at[0].index;
  for (size_t i = 0; i < target.count; i++) {
    const rp_expr *atom = target.terms[i].atom;
    if (atom->kind != RP_EXPR_CLAMP) continue;
    rp_ref start = rp_emit(self->emitter, atom->operands[0]);
    bool is_unsigned = atom->operands[0]->element == RP_U32;
    rp_provide(self->emitter, atom,
               is_unsigned ? rp_loop_zero_extend(f, start)
                           : rp_loop_convert(f, start, RP_LOOP_I64));
  }
  emit_loops(self, variable);
  rp_loop_end_if(f, NULL, 0);
}

static void emit_iteration(loop_emitter *self, int variable, strip points) {
  const rp_vector_loops *loops = self->loops;
  rp_enter_scope(self->emitter);
  if (variable == loops->strip_variable) self->strip = points;
  if (variable == loops->transposed_variable) self->transposed = points;
  if (!has_parts(loops, variable))
    bind_part(self, variable, points, 0, variable == loops->strip_variable ? part_lanes(loops) : 1);
  if (loops->kernel->guard && rp_is_innermost_dependency(loops->kernel->guard, variable))
    emit_guarded(self, variable + 1);
  else emit_loops(self, variable + 1);
  rp_leave_scope(self->emitter);
}

static rp_ref is_outside(rp_loop *f, rp_strip_starts starts, rp_ref position) {
  return rp_loop_binary(f, RP_LOOP_ULE, starts.count,
                        rp_loop_binary(f, RP_LOOP_SUB, position, starts.begin));
}

static void emit_side(loop_emitter *self, int variable, strip points, int side) {
  self->emitter->answers = self->interior.answers[side];
  emit_iteration(self, variable, points);
  self->emitter->answers = NULL;
}

// Emits the iteration with masks for the edges, and without for each side of the interior.
static void emit_edge_or_side(loop_emitter *self, int variable, strip points,
                              const rp_strip_starts *starts) {
  rp_loop *f = self->f;
  int last = self->interior.sides - 1;
  rp_ref is_outside_first = is_outside(f, starts[0], points.base);
  rp_loop_if(
      f, rp_loop_binary(f, RP_LOOP_AND, is_outside_first, is_outside(f, starts[last], points.base)),
      true);
  emit_iteration(self, variable, points);
  rp_loop_else(f, NULL, 0);
  if (last) {
    rp_loop_if(f, is_outside_first, false);
    emit_side(self, variable, points, last);
    rp_loop_else(f, NULL, 0);
  }
  emit_side(self, variable, points, 0);
  if (last) rp_loop_end_if(f, NULL, 0);
  rp_loop_end_if(f, NULL, 0);
}

static void emit_loops(loop_emitter *self, int variable) {
  const rp_vector_loops *loops = self->loops;
  rp_loop *f = self->f;
  int count = (int)loops->kernel->variables.count;
  while (variable < count && loops->kernel->variables.at[variable].role == RP_ROLE_GIVEN)
    variable++;
  if (loops->row_length && variable > loops->strip_variable) variable = count;
  rp_variable_role role =
      variable < count ? loops->kernel->variables.at[variable].role : RP_ROLE_REDUCED;
  if (role == RP_ROLE_REDUCED || role == RP_ROLE_LANES) {
    if (loops->transposed_variable < 0) emit_strip(self, variable);
    else
      for (int part = 0; part < strip_parts(self); part++) emit_transposed(self, part);
    return;
  }

  int64_t size = loops->kernel->variables.at[variable].size, step = rp_loop_step(loops, variable);
  int64_t whole = size / step * step;
  rp_loop_range range = self->ranges ? self->ranges[variable] : (rp_loop_range){0};
  if (!range.end) range = (rp_loop_range){rp_loop_i64(f, 0), rp_loop_i64(f, size)};
  hoist(self, variable);
  if (loops->unrolled_in) {
    for (int64_t at = 0; at < size; at += step)
      emit_iteration(self, variable, (strip){0, at, rp_min(step, size - at)});
    return;
  }

  rp_ref length = prefix_length(self, variable);
  if (length) {
    rp_ref steps =
        rp_with_constant(f, RP_LOOP_UDIV, rp_with_constant(f, RP_LOOP_ADD, length, step - 1), step);
    range.end =
        rp_loop_binary(f, RP_LOOP_MIN, range.end, rp_with_constant(f, RP_LOOP_MUL, steps, step));
  }
  rp_ref has_whole = whole == size ? rp_emit_constant(f, RP_I1, 1, 1)
                                   : rp_with_constant(f, RP_LOOP_LT, range.begin, whole);
  if (length) // A task may lie past the prefix.
    has_whole = rp_loop_binary(f, RP_LOOP_AND, has_whole,
                               rp_loop_binary(f, RP_LOOP_LT, range.begin, range.end));
  if (whole && rp_when(f, has_whole)) {
    rp_ref end = whole == size ? range.end : rp_with_constant(f, RP_LOOP_MIN, range.end, whole);
    bool has_interior = variable == loops->strip_variable && self->interior.sides;
    rp_strip_starts starts[RP_MAX_SIDES] = {{0}};
    for (int side = 0; has_interior && side < self->interior.sides; side++)
      starts[side] = rp_emit_interior_starts(self->emitter, loops, &self->interior, side, step);
    rp_counted loop = rp_counted_begin(f, range.begin, end, step, NULL, 0);
    strip points = {loop.position, 0, step};
    if (loops->streamed && loops->lane_variable >= 0 && variable == loops->strip_variable &&
        step > 1 && !has_interior && !length &&
        loops->streamed->depends & rp_variable_bit(variable))
      points =
          (strip){rp_with_constant(f, RP_LOOP_UDIV, loop.position, step), 0, step, whole / step};
    if (!self->interior.sides) rp_prefetch_gathers(self->emitter, loops, variable, loop.position);
    if (has_interior) emit_edge_or_side(self, variable, points, starts);
    else emit_iteration(self, variable, points);
    rp_counted_end(&loop, NULL, 0);
    rp_end_when(f, has_whole);
  }
  rp_ref has_tail = rp_with_constant(f, RP_LOOP_EQ, range.end, size);
  if (whole < size && rp_when(f, has_tail)) {
    emit_iteration(self, variable, (strip){0, whole, size - whole});
    rp_end_when(f, has_tail);
  }
}

void rp_emit_loops(rp_emitter *emitter, const rp_vector_loops *loops, const rp_loop_range *ranges) {
  loop_emitter self = {
      .emitter = emitter, .f = emitter->f, .loops = loops, .ranges = ranges, .lane_parts = 1};
  if (loops->lane_variable >= 0)
    self.lane_parts = (int)rp_min(
        loops->lane_parts,
        rp_ceil_div(loops->kernel->variables.at[loops->lane_variable].size, summed_lanes(loops)));
  self.interior = rp_find_interior(loops);
  emitter->keeps_plain_loads = loops->unrolled_in;
  rp_enter_scope(emitter);
  emit_loops(&self, 0);
  rp_leave_scope(emitter);
}
