// Sorts positions with a bitonic network whose every comparison puts the lesser first, so a row is
// padded to a power of two by leaving comparisons out. Ties go by position, which makes it stable.
//
// A stage merges runs of `run` elements, comparing at distances from run / 2 down to 1. A thread
// has one pair. While the distance stays within a segment, one launch goes from stage to stage in
// shared memory. If only a short prefix is wanted, only that much of each segment goes on.
#include "gpu/codegen/builder.h"

typedef struct {
  rp_gpu_lowerer *lowerer;
  const rp_node *node;
  rp_body *body;
  const rp_expr *is_less; // Of the elements at the flat positions in variables 0 and 1.
  const rp_expr **keys;   // What that loads: for each operand, at each of the two.
  size_t shared_keys;     // All the operands, or none if they would not fit.
  rp_element position;
  int64_t rows, length, threads;
  rp_gpu_builder *k;
  rp_ref row;
} sorter;

// Rows of positions.
typedef struct {
  const rp_address *address; // Null stands for all of them, in order.
  int64_t length;
} list;

// A position, then the keys there.
typedef rp_ref *entry;

static rp_element field_element(const sorter *self, size_t field) {
  return field ? self->keys[2 * (field - 1)]->element : self->position;
}

static int64_t entry_bytes(const sorter *self, size_t fields) {
  int64_t bytes = 0;
  for (size_t i = 0; i < fields; i++) bytes += rp_element_bytes(field_element(self, i));
  return bytes;
}

static entry new_entry(const sorter *self) {
  return RP_NEW_ARRAY(self->lowerer->arena, rp_ref, 1 + self->shared_keys);
}

static rp_emitter *emitter_at(const sorter *self, rp_ref a, rp_ref b) {
  rp_loop *f = self->k->f;
  rp_emitter *emitter = rp_emitter_new(self->k->frame, &self->body->graph);
  rp_bind(emitter, 0, rp_times_plus(f, self->row, self->length, rp_loop_convert(f, a, RP_LOOP_I64)),
          0);
  rp_bind(emitter, 1, rp_times_plus(f, self->row, self->length, rp_loop_convert(f, b, RP_LOOP_I64)),
          0);
  return emitter;
}

static entry entry_for(const sorter *self, rp_ref position) {
  entry made = new_entry(self);
  made[0] = position;
  rp_emitter *emitter = emitter_at(self, position, position);
  for (size_t i = 0; i < self->shared_keys; i++) made[1 + i] = rp_emit(emitter, self->keys[2 * i]);
  return made;
}

// The comparator is asked one way round: whether the later position must come first.
static rp_ref is_out_of_order(const sorter *self, entry low, entry high) {
  rp_loop *f = self->k->f;
  rp_ref is_swapped = rp_loop_binary(f, RP_LOOP_LT, high[0], low[0]);
  rp_emitter *emitter = emitter_at(self, rp_loop_binary(f, RP_LOOP_MAX, low[0], high[0]),
                                   rp_loop_binary(f, RP_LOOP_MIN, low[0], high[0]));
  for (size_t i = 0; i < self->shared_keys; i++) {
    rp_provide(emitter, self->keys[2 * i], rp_loop_select(f, is_swapped, low[1 + i], high[1 + i]));
    rp_provide(emitter, self->keys[2 * i + 1],
               rp_loop_select(f, is_swapped, high[1 + i], low[1 + i]));
  }
  return rp_loop_binary(f, RP_LOOP_XOR, is_swapped, rp_emit(emitter, self->is_less));
}

// The lower of a pair's two places. Sets the other. A run's first comparisons mirror its halves.
static rp_ref find_places(rp_loop *f, rp_ref pair, rp_ref run, rp_ref distance, rp_ref *high) {
  rp_ref within =
      rp_loop_binary(f, RP_LOOP_AND, pair, rp_with_constant(f, RP_LOOP_SUB, distance, 1));
  rp_ref low = rp_times_plus(f, rp_loop_binary(f, RP_LOOP_SUB, pair, within), 2, within);
  rp_ref mirrors =
      rp_loop_binary(f, RP_LOOP_EQ, rp_with_constant(f, RP_LOOP_MUL, distance, 2), run);
  *high = rp_loop_binary(
      f, RP_LOOP_XOR, low,
      rp_loop_select(f, mirrors, rp_with_constant(f, RP_LOOP_SUB, run, 1), distance));
  return low;
}

static rp_loop_access place_in(const sorter *self, list positions, rp_ref at) {
  return rp_access_at(rp_frame_access(self->k->frame, positions.address),
                      rp_times_plus(self->k->f, self->row, positions.length, at));
}

static rp_ref is_below(rp_loop *f, rp_ref is_active, rp_ref at, int64_t limit) {
  return rp_loop_binary(f, RP_LOOP_AND, is_active, rp_with_constant(f, RP_LOOP_ULT, at, limit));
}

// One stage, whose run and distance are the kernel's numbers.
static rp_gpu_command make_distant_stage(sorter *self, list all) {
  int64_t half = rp_power_above(self->length) / 2, pairs = self->rows * half;
  rp_ref is_active, high;
  self->k = rp_begin_spread(self->lowerer, self->node, pairs, &self->row, &is_active);
  rp_loop *f = self->k->f;
  rp_ref pair = rp_take_short_coordinate(f, &self->row, &pairs, half);
  rp_ref low = find_places(f, pair, rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER),
                           rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER + 1), &high);
  rp_ref compares = is_below(f, is_active, high, self->length);
  rp_when(f, compares);
  rp_loop_access first = place_in(self, all, low), second = place_in(self, all, high);
  entry a = entry_for(self, rp_emit_load(f, self->position, 1, first));
  entry b = entry_for(self, rp_emit_load(f, self->position, 1, second));
  first.mask = second.mask = is_out_of_order(self, a, b);
  rp_emit_store(f, self->position, b[0], first);
  rp_emit_store(f, self->position, a[0], second);
  rp_end_when(f, compares);
  return rp_end_kernel(self->k);
}

// Each field has an array, with two places for each thread.
static rp_loop_access shared_field(const sorter *self, size_t field, rp_ref place) {
  int64_t places = rp_round_up(2 * self->k->grid.threads, sizeof(uint64_t));
  return rp_access_at(rp_shared_memory(self->k, places * entry_bytes(self, field),
                                       places * rp_element_bytes(field_element(self, field))),
                      place);
}

static entry load_shared(const sorter *self, rp_ref place) {
  entry made = new_entry(self);
  for (size_t i = 0; i <= self->shared_keys; i++)
    made[i] = rp_emit_load(self->k->f, field_element(self, i), 1, shared_field(self, i, place));
  return made;
}

static void store_shared(const sorter *self, entry fields, rp_ref place) {
  for (size_t i = 0; i <= self->shared_keys; i++)
    rp_emit_store(self->k->f, field_element(self, i), fields[i], shared_field(self, i, place));
}

typedef struct {
  int64_t size, length; // Of the segment, and of the list's rows.
  rp_ref number, shared_start, pair, is_active;
} segment;

// From the run and the distance in the kernel's numbers, until the segment is in order.
static void emit_near_stages(const sorter *self, segment s) {
  rp_loop *f = self->k->f;
  rp_ref first_run = rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER);
  rp_ref first_distance = rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER + 1);
  rp_loop_begin(f);
  rp_ref run = rp_loop_carry(f, first_run), distance = rp_loop_carry(f, first_distance);
  rp_ref high, low = find_places(f, s.pair, run, distance, &high);
  rp_ref compares = is_below(f, s.is_active, rp_times_plus(f, s.number, s.size, high), s.length);
  rp_when(f, compares);
  low = rp_loop_binary(f, RP_LOOP_ADD, s.shared_start, low);
  high = rp_loop_binary(f, RP_LOOP_ADD, s.shared_start, high);
  entry a = load_shared(self, low), b = load_shared(self, high);
  rp_ref swaps = is_out_of_order(self, a, b);
  if (rp_when(f, swaps)) {
    store_shared(self, b, low);
    store_shared(self, a, high);
  }
  rp_end_when(f, swaps);
  rp_end_when(f, compares);
  rp_barrier(self->k);

  rp_ref is_merged = rp_with_constant(f, RP_LOOP_EQ, distance, 1);
  rp_ref next_distance =
      rp_loop_select(f, is_merged, run, rp_with_constant(f, RP_LOOP_SHR, distance, 1));
  rp_loop_next(f, run, rp_loop_select(f, is_merged, rp_with_constant(f, RP_LOOP_MUL, run, 2), run));
  rp_loop_next(f, distance, next_distance);
  rp_loop_exit_unless(f, rp_with_constant(f, RP_LOOP_LT, next_distance, s.size));
  rp_loop_end(f);
}

static void load_segment(const sorter *self, segment s, list from) {
  rp_loop *f = self->k->f;
  for (int64_t offset = 0; offset < s.size; offset += s.size / 2) {
    rp_ref within = rp_with_constant(f, RP_LOOP_ADD, s.pair, offset);
    rp_ref at = rp_times_plus(f, s.number, s.size, within);
    rp_ref exists = is_below(f, s.is_active, at, s.length);
    rp_when(f, exists);
    rp_ref position = from.address ? rp_emit_load(f, self->position, 1, place_in(self, from, at))
                                   : rp_loop_convert(f, at, rp_held_kind(self->position));
    store_shared(self, entry_for(self, position),
                 rp_loop_binary(f, RP_LOOP_ADD, s.shared_start, within));
    rp_end_when(f, exists);
  }
}

static void store_segment(const sorter *self, segment s, list to, int64_t kept) {
  rp_loop *f = self->k->f;
  for (int64_t offset = 0; offset < kept; offset += s.size / 2) {
    rp_ref within = rp_with_constant(f, RP_LOOP_ADD, s.pair, offset);
    rp_ref exists = is_below(f, s.is_active, rp_times_plus(f, s.number, s.size, within), s.length);
    rp_ref stays = is_below(f, exists, within, kept);
    rp_when(f, stays);
    entry found = load_shared(self, rp_loop_binary(f, RP_LOOP_ADD, s.shared_start, within));
    rp_emit_store(f, self->position, found[0],
                  place_in(self, to, rp_times_plus(f, s.number, kept, within)));
    rp_end_when(f, stays);
  }
}

static int64_t segment_size(const sorter *self, int64_t length) {
  return rp_max(rp_min(rp_power_above(length), 2 * self->threads), 2);
}

// The first `kept` of each segment go to `to`. As it is returned, the command sorts each segment
// from the start.
static rp_gpu_command make_near_stages(sorter *self, list from, list to, int64_t kept) {
  segment s = {segment_size(self, from.length), from.length};
  int64_t half = s.size / 2, segments = rp_ceil_div(s.length, s.size);
  int64_t pairs = self->rows * segments * half;
  int64_t threads =
      rp_max(half, rp_min(rp_power_above(pairs), rp_min(self->threads, RP_GPU_BLOCK_THREADS)));
  int64_t blocks = rp_ceil_div(pairs, threads);
  rp_gpu_builder *k = self->k = rp_begin_kernel(self->lowerer, self->node, blocks, threads);
  rp_loop *f = k->f;
  self->row = rp_times_plus(f, k->block, threads, k->thread);
  s.is_active = rp_is_below(f, self->row, blocks * threads, pairs);
  s.pair = rp_with_constant(f, RP_LOOP_AND, k->thread, half - 1);
  rp_take_short_coordinate(f, &self->row, &pairs, half);
  s.number = rp_take_short_coordinate(f, &self->row, &pairs, segments);
  s.shared_start =
      rp_with_constant(f, RP_LOOP_MUL, rp_loop_binary(f, RP_LOOP_SUB, k->thread, s.pair), 2);

  load_segment(self, s, from);
  rp_barrier(k);
  emit_near_stages(self, s);
  store_segment(self, s, to, kept);
  rp_gpu_command launch = rp_end_kernel(k);
  launch.numbers[0] = 2;
  launch.numbers[1] = 1;
  return launch;
}

static void sort_whole(sorter *self, list all) {
  int64_t size = segment_size(self, self->length);
  rp_add_command(self->lowerer, make_near_stages(self, (list){NULL, all.length}, all, size));
  if (self->length <= size) return;
  rp_gpu_command distant = make_distant_stage(self, all);
  rp_gpu_command near = make_near_stages(self, all, all, size);
  for (int64_t run = 2 * size; run / 2 < self->length; run *= 2)
    for (int64_t distance = run / 2; distance >= size / 2; distance /= 2) {
      rp_gpu_command launch = distance < size ? near : distant;
      launch.numbers[0] = run;
      launch.numbers[1] = distance;
      rp_add_command(self->lowerer, launch);
    }
}

static int64_t survivors(const sorter *self, int64_t length, int64_t wanted) {
  int64_t size = segment_size(self, length);
  return length / size * wanted + rp_min(length % size, wanted);
}

static void find_least(sorter *self, list result) {
  int64_t wanted = result.length;
  int64_t most = rp_saturating_multiply(self->rows, survivors(self, self->length, wanted));
  rp_address between[2];
  rp_workspace(self->lowerer, rp_saturating_multiply(most, rp_element_bytes(self->position)),
               between, 2);
  list from = {.length = self->length};
  for (int round = 0; from.length > wanted; round++) {
    list to = {&between[round % 2], survivors(self, from.length, wanted)};
    if (to.length == wanted) to = result;
    rp_add_command(self->lowerer, make_near_stages(self, from, to, wanted));
    from = to;
  }
}

typedef struct {
  const rp_value *result;
  rp_address all;
  int64_t length, count;
} prefixes;

static void describe_prefixes(rp_kernel *kernel, const rp_point *point, const void *context) {
  const prefixes *self = context;
  rp_graph *graph = &kernel->body->graph;
  rp_dims shape = self->result->type.shape;
  rp_index from = rp_index_add(graph, point->at[1], point->at[0], self->length);
  rp_store store = {
      rp_address_of(kernel->body->context, self->result),
      rp_index_add(graph, point->at[1], point->at[0], shape.at[shape.count - 1]),
      rp_expr_load(graph, self->result->type.element, self->all, from, self->count, false)};
  RP_PUSH(graph->arena, kernel->stores, store);
}

static sorter describe_sort(rp_gpu_lowerer *lowerer, const rp_node *node) {
  static const rp_attrs less = {.compare = {RP_LT, RP_ORDER_NATURAL}};
  rp_dims shape = node->operands.at[0]->type.shape;
  bool has_region = node->op == RP_OP_ARGSORT_BY;
  sorter self = {lowerer,
                 node,
                 rp_body_new(&lowerer->kernels),
                 .shared_keys = has_region ? node->operands.count : 1,
                 .position = node->results.at[0]->type.element,
                 .length = shape.at[shape.count - 1]};
  self.rows = rp_dims_product(shape) / self.length;
  self.keys = rp_compared_elements(self.body, node);
  self.is_less = has_region ? rp_region_exprs(self.body, node->regions[0], self.keys)[0]
                            : rp_expr_op(&self.body->graph, RP_OP_COMPARE, &less, RP_I1, self.keys);
  int64_t room = lowerer->limits->shared_bytes / 2;
  if (entry_bytes(&self, 1 + self.shared_keys) * RP_GPU_WARP > room) self.shared_keys = 0;
  self.threads =
      rp_block_threads(lowerer->limits, rp_min(RP_GPU_SORTING_THREADS,
                                               room / entry_bytes(&self, 1 + self.shared_keys)));
  return self;
}

void rp_gpu_lower_sort(rp_gpu_lowerer *lowerer, const rp_node *node) {
  const rp_value *result = node->results.at[0];
  sorter self = describe_sort(lowerer, node);
  int64_t wanted = result->type.shape.at[rp_rank(result) - 1], count = self.rows * self.length;
  rp_address address = rp_address_of(&lowerer->kernels, result);
  list all = {&address, wanted};
  if (wanted == self.length) {
    sort_whole(&self, all);
  } else if (wanted <= self.threads || self.length <= 2 * self.threads) {
    find_least(&self, all);
  } else {
    all.length = self.length;
    rp_workspace(lowerer, rp_saturating_multiply(count, rp_element_bytes(self.position)), &address,
                 1);
    sort_whole(&self, all);
    rp_description prefix = {RP_DIMS(self.rows, wanted), describe_prefixes,
                             &(prefixes){result, address, self.length, count}};
    rp_gpu_run_kernel(lowerer, node, rp_build_kernel(&lowerer->kernels, prefix, NULL));
  }
}
