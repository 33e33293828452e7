// Lowers a scatter. Its updates are cut into parts. Parts that cannot collide are tasks; others go
// to the runtime's `scatter`, which gives each thread a range of the result.
//
// Updates of single elements are staged: vector code finds the positions and values of a strip of
// them, and a scalar loop then applies those in order. So are windows that fit one vector, which
// leave their numbers in place of their values.
#include "base/abi.h"
#include "cpu/loops.h"
#include "cpu/steps.h"
#include "cpu/tuning.h"
#include "loop/counted.h"

typedef struct {
  const rp_kernel *kernel;
  const rp_scatter_body *body;
  int count; // Of the variables outside the window, which come first.
  // A part is one iteration of each loop before `last`, and `chunk` iterations of that one.
  int last;
  int64_t chunk, parts, places;
  // A window's position, or -1 if it is dropped. The second also drops those outside the range that
  // the placeholders `least` and `most` give.
  const rp_expr *position, *owned_position, *least, *most;
  rp_exprs staged;    // All that staging computes.
  int lanes;          // In which updates are staged.
  int position_lanes; // In which their positions alone are found.
  bool is_staged;
  const rp_expr **items; // By result: what staging stores for each update, or null.
  int window_lanes;      // That hold a staged update.
  bool is_grouped;       // The loop that applies them is unrolled.
  rp_vector_loops loops; // Otherwise.
} scatter;

typedef struct scatter_emitter {
  const scatter *s;
  rp_loop *f;
  rp_emitter *emitter;
  rp_loop_range ranges[RP_MAX_VARIABLES];
  // Does a range of the innermost variable.
  void (*emit_row)(struct scatter_emitter *self, rp_loop_range range);
  rp_ref carried[3];
  size_t carried_count;
} scatter_emitter;

static int64_t size_of(const scatter *s, int variable) {
  return s->kernel->variables.at[variable].size;
}

static bool has_windows(const scatter *s) { return s->count < (int)s->kernel->variables.count; }

static rp_ref position_constant(const scatter_emitter *self, int64_t value, int lanes) {
  rp_element element = self->s->position->element;
  return rp_emit_constant(self->f, element, rp_integer_to_bits(element, value), lanes);
}

static rp_ref next_of(rp_loop *f, rp_ref i) { return rp_with_constant(f, RP_LOOP_ADD, i, 1); }

static void emit_rows(scatter_emitter *self, int variable) {
  rp_loop_range range = self->ranges[variable];
  rp_enter_scope(self->emitter);
  rp_hoist(self->emitter, self->s->staged, rp_variables_from(variable));
  if (variable == self->s->count - 1) {
    self->emit_row(self, range);
  } else {
    rp_counted loop =
        rp_counted_begin(self->f, range.begin, range.end, 1, self->carried, self->carried_count);
    rp_bind(self->emitter, variable, loop.position, 0);
    emit_rows(self, variable + 1);
    rp_counted_end(&loop, self->carried, self->carried_count);
  }
  rp_leave_scope(self->emitter);
}

// The last vector of a row overlaps the one before, so there is no tail. Returns where it starts.
static rp_ref bind_vector(scatter_emitter *self, rp_ref start) {
  const scatter *s = self->s;
  int64_t size = size_of(s, s->count - 1);
  if (size % s->lanes || s->chunk % s->lanes)
    start = rp_with_constant(self->f, RP_LOOP_MIN, start, size - s->lanes);
  rp_bind_lanes(self->emitter, s->count - 1, start, 0, s->lanes, s->lanes);
  return start;
}

static void measure_row(scatter_emitter *self, rp_loop_range range) {
  rp_loop *f = self->f;
  rp_ref *span = self->carried;
  rp_counted loop =
      rp_counted_begin(f, range.begin, range.end, self->s->lanes, span, self->carried_count);
  bind_vector(self, loop.position);
  span[2] = rp_loop_splat(f, rp_emit(self->emitter, self->s->position), self->s->lanes);
  span[0] = rp_loop_binary(f, RP_LOOP_UMIN, span[0], span[2]);
  span[1] = rp_loop_binary(f, RP_LOOP_MAX, span[1], span[2]);
  rp_counted_end(&loop, span, self->carried_count);
}

// A strip of updates on the stack. It has an array of values for each of the `items`.
typedef struct {
  rp_ref positions, *values, length;
} stage;

// With room for a vector that overhangs either end.
static rp_ref new_stage_array(rp_loop *f, rp_element element) {
  int64_t bytes = rp_element_bytes(element);
  rp_ref start = rp_loop_stack(f, (size_t)((RP_STAGED_UPDATES + 2 * RP_MAX_LANES) * bytes));
  return rp_with_constant(f, RP_LOOP_ADD, start, RP_MAX_LANES * bytes);
}

// Item `i + later`.
static rp_ref load_item(rp_loop *f, rp_element element, rp_ref array, rp_ref i, int64_t later) {
  return rp_emit_load(f, element, 1, (rp_loop_access){array, i, later * rp_element_bytes(element)});
}

static void store_item(rp_loop *f, rp_element element, rp_ref array, rp_ref i, rp_ref value) {
  rp_emit_store(f, element, value, (rp_loop_access){.base = array, .index = i});
}

static rp_ref staged_position(const scatter_emitter *self, const stage *strip, rp_ref i,
                              int later) {
  return load_item(self->f, self->s->position->element, strip->positions, i, later);
}

// Memory would otherwise be idle while a strip is applied.
void rp_prefetch_later_strip(rp_emitter *emitter, rp_exprs staged, int along) {
  for (size_t i = 0; i < staged.count; i++) {
    const rp_expr *load = staged.at[i];
    if (load->kind != RP_EXPR_LOAD || load->index.max < RP_FEWEST_PREFETCHED_UPDATES ||
        rp_index_scale(load->index, along) != 1 ||
        rp_index_depends(load->index) != rp_variable_bit(along) ||
        !rp_index_is_linear_in(load->index, along))
      continue;
    rp_loop_access access = rp_emit_access(emitter, &load->address, load->element, load->index);
    access.offset_bytes += RP_PREFETCHED_UPDATES * rp_element_bytes(load->element);
    rp_emit_prefetch(emitter->f, load->element, access);
  }
}

// Leaves the bitwise OR and AND of the positions in `signs`.
static void fill_stage(scatter_emitter *self, const stage *strip, rp_ref start, rp_ref *signs) {
  const scatter *s = self->s;
  rp_loop *f = self->f;
  signs[0] = position_constant(self, 0, s->lanes);
  signs[1] = position_constant(self, -1, s->lanes);
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), strip->length, s->lanes, signs, 2);
  rp_enter_scope(self->emitter);
  rp_ref wanted = rp_loop_binary(f, RP_LOOP_ADD, start, loop.position);
  rp_ref bound = bind_vector(self, wanted);
  rp_ref i = bound == wanted ? loop.position : rp_loop_binary(f, RP_LOOP_SUB, bound, start);
  rp_prefetch_later_strip(self->emitter, s->staged, s->count - 1);
  rp_ref positions = rp_loop_splat(f, rp_emit(self->emitter, s->owned_position), s->lanes);
  store_item(f, s->position->element, strip->positions, i, positions);
  signs[0] = rp_loop_binary(f, RP_LOOP_OR, signs[0], positions);
  signs[1] = rp_loop_binary(f, RP_LOOP_AND, signs[1], positions);
  for (size_t k = 0; k < s->kernel->stores.count; k++)
    if (s->items[k])
      store_item(f, s->items[k]->element, strip->values[k], i,
                 rp_loop_splat(f, rp_emit(self->emitter, s->items[k]), s->lanes));
  rp_leave_scope(self->emitter);
  rp_counted_end(&loop, signs, 2);
  rp_bind(self->emitter, s->count - 1, 0, 0);
}

// Closes the gaps that dropped updates leave, without a branch. Returns the new length.
static rp_ref compact_stage(scatter_emitter *self, const stage *strip) {
  const scatter *s = self->s;
  rp_loop *f = self->f;
  rp_ref kept = rp_loop_i64(f, 0);
  rp_counted loop = rp_counted_begin(f, kept, strip->length, 1, &kept, 1);
  rp_ref position = staged_position(self, strip, loop.position, 0);
  store_item(f, s->position->element, strip->positions, kept, position);
  for (size_t k = 0; k < s->kernel->stores.count; k++)
    if (s->items[k])
      store_item(f, s->items[k]->element, strip->values[k], kept,
                 load_item(f, s->items[k]->element, strip->values[k], loop.position, 0));
  rp_ref is_kept = rp_loop_binary(f, RP_LOOP_LE, position_constant(self, 0, 1), position);
  kept = rp_loop_binary(f, RP_LOOP_ADD, kept, rp_loop_convert(f, is_kept, RP_LOOP_I64));
  rp_counted_end(&loop, &kept, 1);
  return kept;
}

static rp_loop_access result_access(scatter_emitter *self, size_t k, rp_ref position) {
  rp_loop_access access =
      rp_frame_access(self->emitter->frame, &self->s->kernel->stores.at[k].address);
  access.index = rp_loop_convert(self->f, position, RP_LOOP_I64);
  if (has_windows(self->s) && size_of(self->s, self->s->count) < self->s->window_lanes)
    access.count = (int)size_of(self->s, self->s->count);
  return access;
}

static rp_ref *load_results(scatter_emitter *self, rp_ref position) {
  size_t count = self->s->kernel->stores.count;
  rp_ref *values = RP_NEW_ARRAY(rp_loop_arena(self->f), rp_ref, count);
  for (size_t k = 0; k < count; k++) {
    rp_element element = self->s->body->updates[k]->element;
    int lanes = self->s->window_lanes;
    values[k] =
        rp_conform(self->f, rp_emit_load(self->f, element, lanes, result_access(self, k, position)),
                   element, lanes);
  }
  return values;
}

static void store_results(scatter_emitter *self, rp_ref position, const rp_ref *values) {
  for (size_t k = 0; k < self->s->kernel->stores.count; k++)
    rp_emit_store(self->f, self->s->body->updates[k]->element, values[k],
                  result_access(self, k, position));
}

// Applies staged update `i + later` to `values`.
static void combine(scatter_emitter *self, const stage *strip, rp_ref i, int later,
                    rp_ref *values) {
  const scatter *s = self->s;
  const rp_scatter_body *body = s->body;
  rp_loop *f = self->f;
  size_t count = s->kernel->stores.count;
  rp_enter_scope(self->emitter);
  if (has_windows(s)) {
    rp_ref number = load_item(f, s->items[0]->element, strip->values[0], i, later);
    rp_bind(self->emitter, s->count - 1, rp_loop_convert(f, number, RP_LOOP_I64), 0);
    rp_bind_lanes(self->emitter, s->count, 0, 0, s->window_lanes, (int)size_of(s, s->count));
  }
  for (size_t k = 0; k < count; k++) {
    rp_provide(self->emitter, body->arguments[k], values[k]);
    rp_provide(self->emitter, body->arguments[count + k],
               s->items[k] && !has_windows(s)
                   ? load_item(f, s->items[k]->element, strip->values[k], i, later)
                   : rp_emit(self->emitter, body->updates[k]));
  }
  for (size_t k = 0; k < count; k++)
    values[k] = rp_conform(f, rp_emit(self->emitter, body->combined[k]), body->combined[k]->element,
                           s->window_lanes);
  rp_leave_scope(self->emitter);
  if (has_windows(s)) rp_bind(self->emitter, s->count, 0, 0);
}

// Applies whole groups of updates from `begin` on, and returns where they end. A load may have to
// wait for the addresses of all stores before it, so a group loads its positions first.
static rp_ref apply_groups(scatter_emitter *self, const stage *strip, rp_ref begin, int group) {
  rp_loop *f = self->f;
  rp_ref end = rp_with_constant(f, RP_LOOP_AND, strip->length, -group);
  rp_ref has_any = rp_loop_binary(f, RP_LOOP_LT, begin, end), positions[RP_GROUPED_UPDATES];
  rp_when(f, has_any);
  rp_counted loop = rp_counted_begin(f, begin, end, group, NULL, 0);
  for (int i = 0; i < group; i++)
    positions[i] = rp_loop_convert(f, staged_position(self, strip, loop.position, i), RP_LOOP_I64);
  for (int i = 0; i < group; i++) {
    rp_ref *values = load_results(self, positions[i]);
    combine(self, strip, loop.position, i, values);
    store_results(self, positions[i], values);
  }
  rp_counted_end(&loop, NULL, 0);
  rp_end_when(f, has_any);
  return end;
}

static void apply_singly(scatter_emitter *self, const stage *strip) {
  rp_ref done = rp_loop_i64(self->f, 0);
  if (self->s->is_grouped) done = apply_groups(self, strip, done, RP_GROUPED_UPDATES);
  apply_groups(self, strip, done, 1);
}

// Applies `count` updates at a time to `values`, from `i` on, while all of them go to `position`.
// Returns the first that is left.
static rp_ref follow_run(scatter_emitter *self, const stage *strip, rp_ref position, rp_ref i,
                         int count, rp_ref *values) {
  rp_loop *f = self->f;
  size_t results = self->s->kernel->stores.count;
  rp_loop_begin(f);
  i = rp_loop_carry(f, i);
  for (size_t k = 0; k < results; k++) values[k] = rp_loop_carry(f, values[k]);
  rp_ref positions =
      rp_emit_load(f, self->s->position->element, count, (rp_loop_access){strip->positions, i});
  rp_ref differs = rp_loop_binary(f, RP_LOOP_NE, positions, position);
  rp_loop_exit_unless(
      f, count == 1 ? rp_loop_binary(f, RP_LOOP_EQ, positions, position)
                    : rp_loop_unary(f, RP_LOOP_NOT, rp_loop_unary(f, RP_LOOP_ANY, differs)));
  rp_ref *next = rp_arena_copy(rp_loop_arena(f), values, results, sizeof *values);
  for (int later = 0; later < count; later++) combine(self, strip, i, later, next);
  rp_loop_next(f, i, rp_with_constant(f, RP_LOOP_ADD, i, count));
  for (size_t k = 0; k < results; k++) rp_loop_next(f, values[k], next[k]);
  rp_loop_end(f);
  return i;
}

// The same for fewer than `count` updates in all, with no branch to mispredict.
static rp_ref finish_run(scatter_emitter *self, const stage *strip, rp_ref position, rp_ref i,
                         int count, rp_ref *values) {
  rp_loop *f = self->f;
  size_t results = self->s->kernel->stores.count;
  rp_ref *further = rp_arena_copy(rp_loop_arena(f), values, results, sizeof *values);
  rp_ref goes_on = rp_emit_constant(f, RP_I1, 1, 1), next = i;
  for (int later = 0; later < count - 1; later++) {
    rp_ref is_same =
        rp_loop_binary(f, RP_LOOP_EQ, staged_position(self, strip, i, later), position);
    goes_on = rp_loop_binary(f, RP_LOOP_AND, goes_on, is_same);
    combine(self, strip, i, later, further);
    for (size_t k = 0; k < results; k++)
      values[k] = rp_loop_select(f, goes_on, further[k], values[k]);
    next = rp_loop_binary(f, RP_LOOP_ADD, next, rp_loop_convert(f, goes_on, RP_LOOP_I64));
  }
  return next;
}

// Whether the run at `first` seems to have `length` updates.
static rp_ref has_length(scatter_emitter *self, const stage *strip, rp_ref position, rp_ref first,
                         rp_ref length) {
  rp_loop *f = self->f;
  rp_ref end =
      rp_loop_binary(f, RP_LOOP_MIN, rp_loop_binary(f, RP_LOOP_ADD, first, length), strip->length);
  return rp_loop_binary(
      f, RP_LOOP_AND,
      rp_loop_binary(f, RP_LOOP_EQ, staged_position(self, strip, end, -1), position),
      rp_loop_binary(f, RP_LOOP_NE, staged_position(self, strip, end, 0), position));
}

// A segmented reduction: a run of updates to one place stays in registers. Branches find its end
// sooner than arithmetic does, but only if they are predicted, as where runs have one length.
static void apply_by_runs(scatter_emitter *self, const stage *strip) {
  const scatter *s = self->s;
  rp_loop *f = self->f;
  size_t results = s->kernel->stores.count;
  store_item(f, s->position->element, strip->positions, strip->length,
             position_constant(self, -1, 1));
  rp_loop_begin(f);
  rp_ref first = rp_loop_carry(f, rp_loop_i64(f, 0));
  rp_ref last_length = rp_loop_carry(f, rp_loop_i64(f, 1));
  rp_ref position = staged_position(self, strip, first, 0), *values = load_results(self, position);
  int count = s->is_grouped && !has_windows(s) ? (int)rp_min(s->lanes, RP_RUN_UPDATES) : 1;
  rp_ref next = follow_run(self, strip, position, first, count, values);
  if (count > 1) {
    rp_ref *others = rp_arena_copy(rp_loop_arena(f), values, results, sizeof *values);
    rp_loop_if(f, has_length(self, strip, position, first, last_length), false);
    rp_ref end = follow_run(self, strip, position, next, 1, others);
    store_results(self, position, others);
    rp_loop_else(f, &end, 1);
    next = finish_run(self, strip, position, next, count, values);
    store_results(self, position, values);
    rp_loop_end_if(f, &next, 1);
  } else {
    store_results(self, position, values);
  }
  rp_loop_exit_unless(f, rp_loop_binary(f, RP_LOOP_LT, next, strip->length));
  rp_loop_next(f, last_length, rp_loop_binary(f, RP_LOOP_SUB, next, first));
  rp_loop_next(f, first, next);
  rp_loop_end(f);
}

// A guess from three places in the strip. The end of a short run is a mispredicted branch, which
// costs more than going through memory.
static rp_ref has_long_runs(scatter_emitter *self, const stage *strip) {
  rp_loop *f = self->f;
  rp_ref last = rp_with_constant(f, RP_LOOP_SUB, strip->length, 1), votes = rp_loop_i64(f, 0);
  rp_ref quarter = rp_with_constant(f, RP_LOOP_SHR, strip->length, 2);
  for (int place = 0; place < 3; place++) {
    rp_ref i = rp_with_constant(f, RP_LOOP_MUL, quarter, place);
    rp_ref first = staged_position(self, strip, i, 0), is_run = rp_emit_constant(f, RP_I1, 1, 1);
    for (int later = 1; later < 3; later++) {
      i = rp_loop_binary(f, RP_LOOP_MIN, next_of(f, i), last);
      is_run =
          rp_loop_binary(f, RP_LOOP_AND, is_run,
                         rp_loop_binary(f, RP_LOOP_EQ, staged_position(self, strip, i, 0), first));
    }
    votes = rp_loop_binary(f, RP_LOOP_ADD, votes, rp_loop_convert(f, is_run, RP_LOOP_I64));
  }
  return rp_loop_binary(f, RP_LOOP_LT, rp_loop_i64(f, 1), votes);
}

static void apply_stage(scatter_emitter *self, const stage *strip) {
  rp_loop *f = self->f;
  rp_ref has_any = rp_loop_binary(f, RP_LOOP_LT, rp_loop_i64(f, 0), strip->length);
  rp_when(f, has_any);
  rp_loop_if(f, has_long_runs(self, strip), false);
  apply_by_runs(self, strip);
  rp_loop_else(f, NULL, 0);
  apply_singly(self, strip);
  rp_loop_end_if(f, NULL, 0);
  rp_end_when(f, has_any);
}

static void apply_row(scatter_emitter *self, rp_loop_range range) {
  const scatter *s = self->s;
  rp_loop *f = self->f;
  size_t count = s->kernel->stores.count;
  stage strip = {new_stage_array(f, s->position->element),
                 RP_NEW_ARRAY(rp_loop_arena(f), rp_ref, count)};
  for (size_t k = 0; k < count; k++)
    if (s->items[k]) strip.values[k] = new_stage_array(f, s->items[k]->element);

  rp_counted loop = rp_counted_begin(f, range.begin, range.end, RP_STAGED_UPDATES, NULL, 0);
  strip.length = rp_with_constant(
      f, RP_LOOP_MIN, rp_loop_binary(f, RP_LOOP_SUB, range.end, loop.position), RP_STAGED_UPDATES);
  rp_ref signs[2], zero = position_constant(self, 0, 1);
  fill_stage(self, &strip, loop.position, signs);
  rp_ref keeps_any = rp_loop_unary(f, RP_LOOP_ANY, rp_loop_binary(f, RP_LOOP_LE, zero, signs[1]));
  rp_loop_if(f, keeps_any, false);
  rp_loop_if(f, rp_loop_unary(f, RP_LOOP_ANY, rp_loop_binary(f, RP_LOOP_LT, signs[0], zero)),
             false);
  rp_ref kept = compact_stage(self, &strip);
  rp_loop_else(f, &kept, 1);
  rp_loop_end_if(f, &strip.length, 1);
  apply_stage(self, &strip);
  rp_loop_else(f, NULL, 0);
  rp_loop_end_if(f, NULL, 0);
  rp_counted_end(&loop, NULL, 0);
}

// Runs the parts from `begin` to `end`; if `is_sample` is given and holds, just their first points.
static void emit_parts(scatter_emitter *self, rp_ref begin, rp_ref end, rp_ref is_sample) {
  const scatter *s = self->s;
  rp_loop *f = self->f;
  for (int v = 0; v < s->count; v++)
    self->ranges[v] = (rp_loop_range){rp_loop_i64(f, 0), rp_loop_i64(f, size_of(s, v))};
  int64_t chunks = rp_ceil_div(size_of(s, s->last), s->chunk), left = s->parts;
  rp_counted loop = {0};
  if (chunks < s->parts) {
    loop = rp_counted_begin(f, begin, end, 1, self->carried, self->carried_count);
    rp_ref number = loop.position;
    begin = rp_take_coordinate(f, &number, &left, chunks);
    end = next_of(f, begin);
    for (int v = s->last; v-- > 0;) {
      rp_ref coordinate = rp_take_coordinate(f, &number, &left, size_of(s, v));
      self->ranges[v] = (rp_loop_range){coordinate, next_of(f, coordinate)};
    }
  }
  end = rp_with_constant(f, RP_LOOP_MUL, end, s->chunk);
  self->ranges[s->last] =
      (rp_loop_range){rp_with_constant(f, RP_LOOP_MUL, begin, s->chunk),
                      rp_with_constant(f, RP_LOOP_MIN, end, size_of(s, s->last))};
  for (int v = s->last; is_sample && v < s->count; v++)
    self->ranges[v].end =
        rp_loop_select(f, is_sample, next_of(f, self->ranges[v].begin), self->ranges[v].end);
  if (self->emit_row) emit_rows(self, 0);
  else rp_emit_loops(self->emitter, &s->loops, self->ranges);
  rp_counted_end(&loop, self->carried, self->carried_count);
}

static scatter_emitter start_emitting(const scatter *s, rp_frame *frame, rp_ref least,
                                      rp_ref most) {
  scatter_emitter self = {s, frame->f, rp_emitter_new(frame, &s->kernel->body->graph)};
  rp_loop_kind kind = rp_held_kind(s->position->element);
  rp_provide(self.emitter, s->least, rp_loop_convert(self.f, least, kind));
  rp_provide(self.emitter, s->most, rp_loop_convert(self.f, most, kind));
  self.emit_row = s->is_staged ? apply_row : NULL;
  return self;
}

static void emit_tasks(rp_frame *frame, rp_ref begin, rp_ref end, void *context) {
  const scatter *s = context;
  scatter_emitter self =
      start_emitting(s, frame, rp_loop_i64(frame->f, 0), rp_loop_i64(frame->f, s->places - 1));
  emit_parts(&self, begin, end, 0);
}

// An rp_scatter_pass.
static void emit_pass(const scatter *s, rp_frame *frame) {
  rp_loop *f = frame->f;
  rp_ref begin = rp_loop_parameter(f, 1), end = rp_loop_parameter(f, 2);
  rp_ref span = rp_loop_parameter(f, 3), task = rp_loop_parameter(f, 4);
  rp_loop_if(f, rp_with_constant(f, RP_LOOP_EQ, task, RP_SCATTER_APPLY), false);
  scatter_emitter self =
      start_emitting(s, frame, load_item(f, RP_I64, span, 0, 0), load_item(f, RP_I64, span, 0, 1));
  emit_parts(&self, begin, end, 0);
  rp_loop_else(f, NULL, 0);

  scatter measured = *s;
  measured.lanes = s->position_lanes;
  s = &measured;
  self = start_emitting(s, frame, rp_loop_i64(f, 0), rp_loop_i64(f, 0));
  self.emit_row = measure_row;
  self.carried_count = RP_COUNT_OF(self.carried);
  for (size_t i = 0; i < self.carried_count; i++)
    self.carried[i] = position_constant(&self, -1, s->lanes);
  emit_parts(&self, begin, end, rp_with_constant(f, RP_LOOP_EQ, task, RP_SCATTER_SAMPLE));
  for (size_t i = 0; i < self.carried_count; i++) {
    rp_ref x = self.carried[i];
    for (int lanes = s->lanes; lanes > 1; lanes /= 2)
      x = i == 2 ? rp_loop_half(f, x, 0)
                 : rp_loop_binary(f, i ? RP_LOOP_MAX : RP_LOOP_UMIN, rp_loop_half(f, x, 0),
                                  rp_loop_half(f, x, 1));
    store_item(f, RP_I64, span, rp_loop_i64(f, (int64_t)i), rp_loop_convert(f, x, RP_LOOP_I64));
  }
  rp_loop_end_if(f, NULL, 0);
}

static const rp_expr *is_at_most(rp_graph *graph, const rp_expr *a, const rp_expr *b) {
  static const rp_attrs at_most = {.compare = {RP_LE, RP_ORDER_NATURAL}};
  return rp_expr_op(graph, RP_OP_COMPARE, &at_most, RP_I1, (const rp_expr *[]){a, b});
}

// Returns whether an update is applied.
static const rp_expr *describe_positions(scatter *s) {
  rp_graph *graph = &s->kernel->body->graph;
  rp_element element = s->places <= INT32_MAX ? RP_I32 : RP_I64;
  const rp_expr *start = rp_expr_index(graph, element, s->body->start);
  const rp_expr *nowhere = rp_expr_constant(graph, element, rp_integer_to_bits(element, -1));
  s->least = rp_expr_placeholder(graph, element, 0);
  s->most = rp_expr_placeholder(graph, element, 0);
  const rp_expr *is_owned = rp_expr_and(
      graph, s->body->is_inside,
      rp_expr_and(graph, is_at_most(graph, s->least, start), is_at_most(graph, start, s->most)));
  s->position = rp_expr_select(graph, s->body->is_inside, start, nowhere);
  s->owned_position = rp_expr_select(graph, is_owned, start, nowhere);
  return is_owned;
}

// The lanes of the one vector that holds a window, or 0 if none does. `exprs` apply an update.
static int count_window_lanes(const scatter *s, rp_exprs exprs, const rp_target *target) {
  const rp_kernel *kernel = s->kernel;
  if (!has_windows(s)) return 1;
  if (s->count + 1 < (int)kernel->variables.count || size_of(s, s->count) < 2) return 0;
  for (size_t k = 0; k < kernel->stores.count; k++)
    if (rp_index_scale(kernel->stores.at[k].index, s->count) != 1 ||
        !rp_index_is_linear_in(kernel->stores.at[k].index, s->count))
      return 0;
  int most = rp_max_lanes(&kernel->body->graph, exprs, rp_variable_bit(s->count) | RP_VOLATILE,
                          target->vector_bytes);
  return size_of(s, s->count) <= most ? rp_lanes_for(size_of(s, s->count), most) : 0;
}

static int count_lanes(const scatter *s, rp_exprs exprs, const rp_target *target) {
  int along = s->count - 1, bytes = target->vector_bytes;
  if (size_of(s, along) < RP_SHORTEST_STAGED_ROW) return 1;
  return (int)rp_min(rp_max_lanes(&s->kernel->body->graph, exprs, rp_variable_bit(along), bytes),
                     bytes / rp_element_bytes(s->position->element));
}

static void choose_staging(scatter *s, const rp_target *target) {
  rp_graph *graph = &s->kernel->body->graph;
  size_t count = s->kernel->stores.count;
  int along = s->count - 1;
  rp_exprs roots = {0};
  for (size_t k = 0; k < count; k++) {
    RP_PUSH(graph->arena, roots, s->body->combined[k]);
    RP_PUSH(graph->arena, roots, s->body->arguments[k]);
    if (has_windows(s)) RP_PUSH(graph->arena, roots, s->body->updates[k]);
  }
  rp_exprs applied = rp_reachable(graph, roots);
  s->is_grouped = applied.count * RP_GROUPED_UPDATES <= RP_UNROLLED_OPS;
  s->window_lanes = count_window_lanes(s, applied, target);
  s->is_staged = size_of(s, along) >= RP_SHORTEST_STAGED_ROW && s->window_lanes;

  s->items = RP_NEW_ARRAY(graph->arena, const rp_expr *, count);
  roots = (rp_exprs){0};
  RP_PUSH(graph->arena, roots, s->is_staged ? s->owned_position : s->position);
  if (s->is_staged && has_windows(s)) {
    s->items[0] = rp_expr_index(graph, size_of(s, along) <= INT32_MAX ? RP_I32 : RP_I64,
                                rp_index_variable(graph, along, size_of(s, along)));
    RP_PUSH(graph->arena, roots, s->items[0]);
  }
  for (size_t k = 0; s->is_staged && !has_windows(s) && k < count; k++) {
    RP_PUSH(graph->arena, roots, s->body->updates[k]);
    if (s->body->updates[k]->depends & rp_variable_bit(along)) s->items[k] = s->body->updates[k];
  }
  s->staged = rp_reachable(graph, roots);
  s->position_lanes = count_lanes(s, rp_reachable(graph, (rp_exprs){&s->position, 1}), target);
  s->lanes = count_lanes(s, s->staged, target);
  s->is_staged &= s->lanes > 1;
}

static void choose_loops(scatter *s, const rp_target *target, const rp_expr *is_owned) {
  const rp_kernel *kernel = s->kernel;
  rp_graph *graph = &kernel->body->graph;
  choose_staging(s, target);

  // A window of another thread must not even be stored back, so the guard is always a branch.
  rp_kernel *guarded = rp_arena_copy(graph->arena, kernel, 1, sizeof *kernel);
  guarded->guard = is_owned;
  guarded->stores.at =
      rp_arena_copy(graph->arena, kernel->stores.at, kernel->stores.count, sizeof(rp_store));
  for (size_t k = 0; k < kernel->stores.count; k++) guarded->stores.at[k].value = s->body->next[k];
  s->loops = rp_vectorise(guarded, target);
}

static int64_t count_points(const scatter *s, int variables) {
  int64_t points = 1;
  for (int v = 0; v < variables; v++) points = rp_saturating_multiply(points, size_of(s, v));
  return points;
}

// Into at most `wanted` parts, along the first `variables`.
static void cut_into_parts(scatter *s, int variables, int64_t wanted) {
  s->last = 0;
  s->chunk = size_of(s, 0);
  s->parts = 1;
  for (int v = 0; v < variables && 2 * s->parts <= wanted && (v == 0 || s->chunk == 1); v++) {
    s->last = v;
    s->chunk = rp_ceil_div(size_of(s, v), wanted / s->parts);
    if (v == s->count - 1 && s->is_staged) s->chunk = rp_round_up(s->chunk, s->lanes);
    s->parts *= rp_ceil_div(size_of(s, v), s->chunk);
  }
}

static void share_by_ranges(rp_lowerer *self, const rp_node *node, scatter *s, int64_t find_ns,
                            int64_t apply_ns) {
  rp_loop *f = self->frame.f;
  int64_t cost_ns = rp_saturating_add(find_ns, apply_ns);
  int64_t wanted = rp_max(RP_WANTED_TASKS, (int64_t)RP_PARTS_PER_THREAD * self->options.threads);
  cut_into_parts(s, s->count,
                 rp_min(rp_min(wanted, RP_MAX_SCATTER_PARTS), cost_ns / RP_SHORTEST_PART_NS));
  const char *name =
      rp_format(self->arena, "scatter at %s", rp_location_text(self->arena, node->location));
  rp_frame *outlined = rp_outline(self->arena, self->out.program, name, 5);
  emit_pass(s, outlined);
  rp_ref pass, closure;
  rp_finish_outline(self, outlined, 0, &pass, &closure);
  rp_ref record[] = {
      RP_WORD(rp_scatter_call, parts) = rp_loop_i64(f, s->parts),
      RP_WORD(rp_scatter_call, places) = rp_loop_i64(f, s->places),
      RP_WORD(rp_scatter_call, threads) = rp_loop_i64(f, self->options.threads),
      RP_WORD(rp_scatter_call, find_ns) = rp_loop_i64(f, find_ns),
      RP_WORD(rp_scatter_call, apply_ns) = rp_loop_i64(f, apply_ns),
      RP_WORD(rp_scatter_call, pass) = pass,
      RP_WORD(rp_scatter_call, closure) = closure,
  };
  rp_call_routine(self, offsetof(rp_context, scatter), record, sizeof(rp_scatter_call));
  self->cost_ns = rp_saturating_add(self->cost_ns, cost_ns);
}

static int count_leading_free(const scatter *s) {
  int count = 0;
  while (count < s->count && s->kernel->variables.at[count].role == RP_ROLE_FREE) count++;
  return count;
}

static int64_t misses_ns(int64_t result_bytes, int64_t updates) {
  if (result_bytes <= RP_CACHED_SCATTER_BYTES) return 0;
  return result_bytes <= RP_SHARED_CACHE_BYTES ? updates / RP_SHARED_HITS_PER_NS
                                               : rp_saturating_multiply(updates, RP_MISS_NS);
}

void rp_lower_scatter(rp_lowerer *self, const rp_node *node) {
  int threads = self->options.threads;
  const rp_kernel *kernel = rp_build_scatter_kernel(&self->kernels, node, threads);
  scatter s = {kernel, kernel->scatter, .places = rp_type_count(node->results.at[0]->type)};
  for (int v = 0; v < (int)kernel->variables.count; v++)
    if (kernel->variables.at[v].role == RP_ROLE_ORDERED) s.count = v + 1;
  int64_t updates = count_points(&s, s.count);
  int64_t points = count_points(&s, (int)kernel->variables.count);
  if (!s.count || !kernel->guard || !kernel->guard->depends || points < RP_FEWEST_STAGED_UPDATES) {
    rp_run_kernel(self, node, kernel);
    return;
  }
  choose_loops(&s, self->target, describe_positions(&s));

  bool is_staged = s.is_staged;
  int64_t find_ns = is_staged ? rp_saturating_add(s.loops.cost_ns / s.lanes, updates / 2)
                              : rp_saturating_multiply(updates, RP_MISPREDICTED_NS);
  int64_t apply_ns =
      rp_saturating_add(is_staged && !has_windows(&s) ? updates / 2 : s.loops.cost_ns,
                        misses_ns(rp_type_bytes(node->results.at[0]->type), updates));
  int64_t cost_ns = rp_saturating_add(is_staged ? find_ns : 0, apply_ns);

  // Indices that are falsely called unique only race for elements of the result.
  int independent = node->attrs->indexing.is_unique ? s.count : count_leading_free(&s);
  if (count_points(&s, independent) < threads && !s.body->may_overlap &&
      cost_ns >= RP_SHARED_SCATTER_NS) {
    share_by_ranges(self, node, &s, find_ns, apply_ns);
  } else if (is_staged || (independent == s.count && updates >= threads)) {
    cut_into_parts(&s, self->task ? 0 : independent,
                   rp_min(RP_WANTED_TASKS, cost_ns / RP_SHORTEST_TASK_NS));
    rp_run_tasks(self, node, s.parts, cost_ns, emit_tasks, &s);
  } else {
    rp_run_kernel(self, node, kernel);
  }
}
