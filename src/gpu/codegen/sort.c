// Sorts positions with a bitonic network whose every comparison puts the lesser first, so a row is
// padded to a power of two by leaving comparisons out. Ties go by position, which makes it stable.
//
// A stage merges runs of `run` elements, comparing at distances from run / 2 down to 1. A thread
// has one pair. While the distance stays within a block, one launch goes from stage to stage.
#include "gpu/codegen/builder.h"

typedef struct {
  rp_gpu_builder *k;
  rp_body *body;
  const rp_expr *is_less; // Of the elements at the flat positions in variables 0 and 1.
  rp_element position;
  int64_t length;
  rp_ref row_start;
  rp_loop_access row;
} sorter;

static const rp_expr *describe_order(rp_body *body, const rp_node *node) {
  static const rp_attrs less = {.compare = {RP_LT, RP_ORDER_NATURAL}};
  const rp_expr **arguments = rp_compared_elements(body, node);
  return node->op != RP_OP_ARGSORT_BY
             ? rp_expr_op(&body->graph, RP_OP_COMPARE, &less, RP_I1, arguments)
             : rp_region_exprs(body, node->regions[0], arguments)[0];
}

static rp_ref emit_is_less(const sorter *self, rp_ref a, rp_ref b) {
  rp_emitter *emitter = rp_emitter_new(self->k->frame, &self->body->graph);
  rp_bind(emitter, 0, rp_loop_binary(self->k->f, RP_LOOP_ADD, self->row_start, a), 0);
  rp_bind(emitter, 1, rp_loop_binary(self->k->f, RP_LOOP_ADD, self->row_start, b), 0);
  return rp_emit(emitter, self->is_less);
}

static rp_ref load_position(const sorter *self, rp_ref at) {
  rp_loop *f = self->k->f;
  return rp_loop_convert(f, rp_emit_load(f, self->position, 1, rp_access_at(self->row, at)),
                         RP_LOOP_I64);
}

static void store_position(const sorter *self, rp_ref at, rp_ref position, rp_ref mask) {
  rp_loop *f = self->k->f;
  rp_loop_access access = rp_access_at(self->row, at);
  access.mask = mask;
  rp_emit_store(f, self->position, rp_loop_convert(f, position, rp_held_kind(self->position)),
                access);
}

static rp_ref exists(const sorter *self, rp_ref is_active, rp_ref at) {
  rp_loop *f = self->k->f;
  return rp_loop_binary(f, RP_LOOP_AND, is_active,
                        rp_with_constant(f, RP_LOOP_ULT, at, self->length));
}

// A run's first comparisons mirror its halves.
static void emit_comparison(const sorter *self, rp_ref is_active, rp_ref pair, rp_ref run,
                            rp_ref distance) {
  rp_loop *f = self->k->f;
  rp_ref within =
      rp_loop_binary(f, RP_LOOP_AND, pair, rp_with_constant(f, RP_LOOP_SUB, distance, 1));
  rp_ref low = rp_times_plus(f, rp_loop_binary(f, RP_LOOP_SUB, pair, within), 2, within);
  rp_ref mirrors =
      rp_loop_binary(f, RP_LOOP_EQ, rp_with_constant(f, RP_LOOP_MUL, distance, 2), run);
  rp_ref high = rp_loop_binary(
      f, RP_LOOP_XOR, low,
      rp_loop_select(f, mirrors, rp_with_constant(f, RP_LOOP_SUB, run, 1), distance));

  rp_ref compares = exists(self, is_active, high);
  rp_when(f, compares);
  rp_ref a = load_position(self, low), b = load_position(self, high);
  rp_ref earlier = rp_loop_binary(f, RP_LOOP_MIN, a, b),
         later = rp_loop_binary(f, RP_LOOP_MAX, a, b);
  rp_ref overtakes = emit_is_less(self, later, earlier);
  store_position(self, low, rp_loop_select(f, overtakes, later, earlier), 0);
  store_position(self, high, rp_loop_select(f, overtakes, earlier, later), 0);
  rp_end_when(f, compares);
}

// The kernel's numbers are the run and the distance at which it starts.
static void emit_stages(const sorter *self, rp_ref is_active, rp_ref pair, int64_t padded) {
  rp_loop *f = self->k->f;
  rp_ref first_run = rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER);
  rp_ref first_distance = rp_loop_parameter(f, RP_KERNEL_FIRST_NUMBER + 1);
  rp_ref starts =
      rp_loop_binary(f, RP_LOOP_AND, is_active, rp_with_constant(f, RP_LOOP_EQ, first_run, 2));
  for (int i = 0; i < 2; i++) {
    rp_ref at = rp_times_plus(f, pair, 2, rp_loop_i64(f, i));
    store_position(self, at, at, exists(self, starts, at));
  }

  rp_loop_begin(f);
  rp_ref run = rp_loop_carry(f, first_run), distance = rp_loop_carry(f, first_distance);
  emit_comparison(self, is_active, pair, run, distance);
  rp_barrier(self->k);
  rp_ref is_merged = rp_with_constant(f, RP_LOOP_EQ, distance, 1);
  rp_ref next_run = rp_loop_select(f, is_merged, rp_with_constant(f, RP_LOOP_MUL, run, 2), run);
  rp_ref next_distance =
      rp_loop_select(f, is_merged, run, rp_with_constant(f, RP_LOOP_SHR, distance, 1));
  rp_loop_next(f, run, next_run);
  rp_loop_next(f, distance, next_distance);
  rp_ref farthest = rp_loop_binary(f, RP_LOOP_MAX, distance, next_distance);
  rp_loop_exit_unless(
      f, rp_with_constant(f, RP_LOOP_LE, farthest, rp_min(self->k->grid.threads, padded / 2)));
  rp_loop_end(f);
}

static void add_launches(rp_gpu_lowerer *self, rp_gpu_command launch, int64_t threads,
                         int64_t padded) {
  launch.numbers[0] = 2;
  launch.numbers[1] = 1;
  rp_add_command(self, launch);
  for (int64_t run = 4 * threads; run <= padded; run *= 2)
    for (int64_t distance = run / 2; distance >= threads; distance /= 2) {
      launch.numbers[0] = run;
      launch.numbers[1] = distance;
      rp_add_command(self, launch);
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

void rp_gpu_lower_sort(rp_gpu_lowerer *lowerer, const rp_node *node) {
  const rp_value *result = node->results.at[0];
  rp_dims shape = node->operands.at[0]->type.shape;
  int64_t count = rp_dims_product(shape), wanted = result->type.shape.at[shape.count - 1];
  sorter self = {.body = rp_body_new(&lowerer->kernels),
                 .position = result->type.element,
                 .length = shape.at[shape.count - 1]};
  self.is_less = describe_order(self.body, node);
  int64_t rows = count / self.length, padded = rp_max(rp_power_above(self.length), 2);
  rp_address all = rp_address_of(&lowerer->kernels, result);
  if (wanted < self.length)
    rp_workspace(lowerer, rp_saturating_multiply(count, rp_element_bytes(self.position)), &all, 1);

  int64_t pairs = rows * (padded / 2);
  rp_ref row, is_active;
  rp_gpu_builder *k = self.k = rp_begin_spread(lowerer, node, pairs, &row, &is_active);
  rp_ref pair = rp_take_short_coordinate(k->f, &row, &pairs, padded / 2);
  self.row_start = rp_with_constant(k->f, RP_LOOP_MUL, row, self.length);
  self.row.base = rp_times_plus(k->f, self.row_start, rp_element_bytes(self.position),
                                rp_frame_address(k->frame, &all));
  emit_stages(&self, is_active, pair, padded);
  add_launches(lowerer, rp_end_kernel(k), k->grid.threads, padded);
  if (wanted == self.length) return;

  rp_description prefix = {RP_DIMS(rows, wanted), describe_prefixes,
                           &(prefixes){result, all, self.length, count}};
  rp_gpu_run_kernel(lowerer, node, rp_build_kernel(&lowerer->kernels, prefix, NULL));
}
