// Matrix products, and so convolutions. A block copies a strip of each operand to its shared
// memory, from which every thread adds to a small tile of results. The operands are expressions, so
// padding, windows and conversions happen as the strips are read. A product with too few tiles to
// fill the device is split along its contraction, and a second kernel adds up the parts.
#include "gpu/codegen/builder.h"

enum { LEFT, RIGHT };

typedef struct {
  rp_roles roles; // Rows or columns.
  int64_t size, threads, results;
  int64_t tile, tiles; // Elements in a block's tile, and blocks along the side.
  rp_ref first, thread;
  rp_loop_access strip; // By depth, then along the side.
} side;

typedef struct {
  rp_gpu_builder *k;
  const rp_kernel *kernel;
  rp_element element;
  side sides[2];
  int64_t contracted, depth;
  int64_t parts, part_size; // Of the contraction.
  rp_ref batch, part;
  rp_address partials; // If there are several parts: the product of each.
} matmul;

// One more than the tile, so that threads which run along the depth write to different banks.
static int64_t pitch(const side *s) { return s->tile + 1; }

// The innermost one that has more than one value, or -1.
static int last_contracted_variable(const rp_kernel *kernel) {
  int v = (int)kernel->variables.count - 1;
  while (v >= 0 &&
         (kernel->variables.at[v].role != RP_ROLE_REDUCED || kernel->variables.at[v].size == 1))
    v--;
  return v;
}

bool rp_lies_along_depth(const rp_kernel *kernel, const rp_expr *operand) {
  int contracted = last_contracted_variable(kernel);
  rp_exprs exprs = rp_reachable(&kernel->body->graph, (rp_exprs){&operand, 1, 1});
  for (size_t i = 0; i < exprs.count; i++) {
    int64_t scale = rp_index_scale(exprs.at[i]->index, contracted);
    if (exprs.at[i]->kind == RP_EXPR_LOAD && (scale == 1 || scale == -1)) return true;
  }
  return false;
}

static rp_emitter *start_emitter(const matmul *self) {
  rp_emitter *emitter = rp_emitter_new(self->k->frame, &self->kernel->body->graph);
  rp_bind_point(emitter, self->kernel, RP_ROLES(GIVEN), self->batch);
  return emitter;
}

// Whether a position along the side is inside the matrix.
static rp_ref is_inside(rp_loop *f, const side *s, rp_ref position) {
  return rp_is_below(f, position, s->tiles * s->tile, s->size);
}

// What lies outside the operand is zero.
static void load_strip(const matmul *self, int which, rp_ref start) {
  rp_gpu_builder *k = self->k;
  rp_loop *f = k->f;
  const side *s = &self->sides[which];
  const rp_expr *operand = which == LEFT ? self->kernel->matmul.left : self->kernel->matmul.right;
  int64_t count = s->tile * self->depth;
  rp_turns each = rp_begin_turns(k, count);
  rp_ref high = each.number;
  bool is_deep = rp_lies_along_depth(self->kernel, operand);
  rp_ref low = rp_take_short_coordinate(f, &high, &count, is_deep ? self->depth : s->tile);
  rp_ref deep = is_deep ? low : high, along = is_deep ? high : low;
  rp_ref position = rp_loop_binary(f, RP_LOOP_ADD, s->first, along);
  rp_ref contracted = rp_loop_binary(f, RP_LOOP_ADD, start, deep);
  rp_ref exists =
      rp_loop_binary(f, RP_LOOP_AND, is_inside(f, s, position),
                     rp_is_below(f, contracted, self->parts * self->part_size, self->contracted));

  rp_loop_if(f, exists, false);
  rp_emitter *emitter = start_emitter(self);
  rp_bind_point(emitter, self->kernel, s->roles, position);
  rp_bind_point(emitter, self->kernel, RP_ROLES(REDUCED), contracted);
  rp_ref value = rp_emit(emitter, operand);
  rp_loop_else(f, &value, 1);
  value = rp_emit_constant(f, self->element, 0, 1);
  rp_loop_end_if(f, &value, 1);
  rp_emit_store(f, self->element, value,
                rp_access_at(s->strip, rp_times_plus(f, deep, pitch(s), along)));
  rp_end_turns(&each);
}

static rp_ref multiply_add(rp_loop *f, rp_element element, rp_ref x, rp_ref y, rp_ref sum) {
  return rp_is_float(element)
             ? rp_loop_fma(f, x, y, sum)
             : rp_loop_binary(f, RP_LOOP_ADD, rp_loop_binary(f, RP_LOOP_MUL, x, y), sum);
}

static void multiply_strips(const matmul *self, rp_ref *sums, size_t count) {
  rp_loop *f = self->k->f;
  rp_counted loop =
      rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, self->depth), 1, sums, count);
  rp_ref factors[2][RP_GPU_TILE_RESULTS];
  for (int which = LEFT; which <= RIGHT; which++) {
    const side *s = &self->sides[which];
    rp_ref own = rp_times_plus(f, loop.position, pitch(s), s->thread);
    for (int64_t i = 0; i < s->results; i++)
      factors[which][i] = rp_emit_load(
          f, self->element, 1,
          rp_access_at(s->strip, rp_with_constant(f, RP_LOOP_ADD, own, i * s->threads)));
  }
  size_t columns = (size_t)self->sides[RIGHT].results;
  for (size_t i = 0; i < count; i++)
    sums[i] = multiply_add(f, self->element, factors[LEFT][i / columns],
                           factors[RIGHT][i % columns], sums[i]);
  rp_counted_end(&loop, sums, count);
}

static void finish_point(const matmul *self, const rp_ref *positions, rp_ref sum) {
  rp_loop *f = self->k->f;
  if (self->parts > 1) {
    rp_ref index =
        rp_times_plus(f, self->part, rp_count_points(self->kernel, RP_ROLES(GIVEN)), self->batch);
    for (int which = LEFT; which <= RIGHT; which++)
      index = rp_times_plus(f, index, self->sides[which].size, positions[which]);
    rp_emit_store(f, self->element, sum,
                  rp_access_at(rp_frame_access(self->k->frame, &self->partials), index));
    return;
  }
  rp_emitter *emitter = start_emitter(self);
  for (int which = LEFT; which <= RIGHT; which++)
    rp_bind_point(emitter, self->kernel, self->sides[which].roles, positions[which]);
  rp_provide(emitter, self->kernel->matmul.product, sum);
  rp_emit_stores(emitter, &self->kernel->stores);
}

// The sums go through an array, so that the epilogue's code is there once.
static void emit_epilogue(const matmul *self, const rp_ref *sums, size_t count) {
  rp_loop *f = self->k->f;
  rp_loop_access array = {.base =
                              rp_loop_stack(f, count * (size_t)rp_element_bytes(self->element))};
  for (size_t i = 0; i < count; i++)
    rp_emit_store(f, self->element, sums[i], rp_access_at(array, rp_loop_i64(f, (int64_t)i)));

  int64_t range = (int64_t)count;
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, range), 1, NULL, 0);
  rp_ref number = loop.position, positions[2], exists = rp_emit_constant(f, RP_I1, 1, 1);
  for (int which = RIGHT; which >= LEFT; which--) {
    const side *s = &self->sides[which];
    positions[which] =
        rp_times_plus(f, rp_take_short_coordinate(f, &number, &range, s->results), s->threads,
                      rp_loop_binary(f, RP_LOOP_ADD, s->first, s->thread));
    exists = rp_loop_binary(f, RP_LOOP_AND, exists, is_inside(f, s, positions[which]));
  }
  rp_when(f, exists);
  finish_point(self, positions,
               rp_emit_load(f, self->element, 1, rp_access_at(array, loop.position)));
  rp_end_when(f, exists);
  rp_counted_end(&loop, NULL, 0);
}

static side choose_side(const rp_kernel *kernel, rp_roles roles, int64_t most_threads) {
  side s = {roles, rp_count_points(kernel, roles)};
  s.threads = rp_min(most_threads, rp_power_above(s.size));
  s.results = rp_min(RP_GPU_TILE_RESULTS, rp_ceil_div(s.size, s.threads));
  s.tile = s.threads * s.results;
  s.tiles = rp_ceil_div(s.size, s.tile);
  return s;
}

void rp_run_epilogue(rp_gpu_lowerer *self, const rp_node *node, const rp_kernel *kernel,
                     const rp_address *partials, int64_t parts) {
  rp_type type = node->results.at[0]->type;
  int64_t count = rp_type_count(type);
  rp_ref number, is_active;
  rp_gpu_builder *k = rp_begin_spread(self, node, count, &number, &is_active);
  rp_loop *f = k->f;
  rp_when(f, is_active);
  rp_loop_access access = rp_frame_access(k->frame, partials);
  rp_ref sum = rp_emit_load(f, type.element, 1, rp_access_at(access, number));
  if (parts > 1) {
    rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 1), rp_loop_i64(f, parts), 1, &sum, 1);
    access = rp_access_at(access, rp_times_plus(f, loop.position, count, number));
    sum = rp_loop_binary(f, RP_LOOP_ADD, sum, rp_emit_load(f, type.element, 1, access));
    rp_counted_end(&loop, &sum, 1);
  }
  rp_emitter *emitter = rp_emitter_new(k->frame, &kernel->body->graph);
  rp_bind_point(emitter, kernel, RP_ROLES(GIVEN) | RP_ROLES(ROW) | RP_ROLES(COLUMN), number);
  rp_provide(emitter, kernel->matmul.product, sum);
  rp_emit_stores(emitter, &kernel->stores);
  rp_end_when(f, is_active);
  rp_add_command(self, rp_end_kernel(k));
}

static void choose_parts(matmul *self, int64_t blocks) {
  int64_t parts = rp_min(RP_GPU_ENOUGH_BLOCKS / blocks, self->contracted / RP_GPU_SHORTEST_PART);
  self->part_size = rp_round_up(rp_ceil_div(self->contracted, rp_max(parts, 1)), self->depth);
  self->parts = rp_ceil_div(self->contracted, self->part_size);
}

static void run_tiles(rp_gpu_lowerer *lowerer, const rp_node *node, const rp_kernel *kernel) {
  matmul self = {.kernel = kernel,
                 .element = node->results.at[0]->type.element,
                 .contracted = rp_count_points(kernel, RP_ROLES(REDUCED))};
  side *rows = &self.sides[LEFT], *columns = &self.sides[RIGHT];
  int64_t threads = rp_block_threads(lowerer->limits, RP_GPU_TILE_THREADS * RP_GPU_TILE_THREADS);
  int64_t bytes = rp_element_bytes(self.element), layer_bytes;
  for (;; threads /= 2) {
    *columns = choose_side(kernel, RP_ROLES(COLUMN), rp_min(threads, RP_GPU_TILE_THREADS));
    *rows = choose_side(kernel, RP_ROLES(ROW), threads / columns->threads);
    layer_bytes = (pitch(rows) + pitch(columns)) * bytes;
    if (threads == 1 || 2 * layer_bytes <= lowerer->limits->shared_bytes) break;
  }
  self.depth = rp_power_below(rp_min(rp_min(RP_GPU_TILE_DEPTH, rp_power_above(self.contracted)),
                                     rp_max(lowerer->limits->shared_bytes / layer_bytes, 1)));

  threads = rows->threads * columns->threads;
  int64_t blocks = rp_count_points(kernel, RP_ROLES(GIVEN)) * rows->tiles * columns->tiles;
  choose_parts(&self, blocks);
  blocks *= self.parts;
  if (self.parts > 1)
    rp_workspace(lowerer, self.parts * rp_type_bytes(node->results.at[0]->type), &self.partials, 1);
  rp_gpu_builder *k = self.k = rp_begin_kernel(lowerer, node, blocks, threads);
  rp_loop *f = k->f;
  rp_ref thread = k->thread;
  self.batch = k->block;
  self.part = rp_take_short_coordinate(f, &self.batch, &blocks, self.parts);
  for (int which = RIGHT; which >= LEFT; which--) {
    side *s = &self.sides[which];
    s->first = rp_with_constant(
        f, RP_LOOP_MUL, rp_take_short_coordinate(f, &self.batch, &blocks, s->tiles), s->tile);
    s->thread = rp_take_short_coordinate(f, &thread, &threads, s->threads);
    s->strip = rp_shared_memory(k, k->shared_bytes, self.depth * pitch(s) * bytes);
  }

  rp_ref sums[RP_GPU_TILE_RESULTS * RP_GPU_TILE_RESULTS];
  size_t count = (size_t)(rows->results * columns->results);
  for (size_t i = 0; i < count; i++) sums[i] = rp_emit_constant(f, self.element, 0, 1);
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), rp_loop_i64(f, self.part_size),
                                     self.depth, sums, count);
  rp_ref start = rp_times_plus(f, self.part, self.part_size, loop.position);
  for (int which = LEFT; which <= RIGHT; which++) load_strip(&self, which, start);
  rp_barrier(k);
  multiply_strips(&self, sums, count);
  if (loop.is_loop) rp_barrier(k);
  rp_counted_end(&loop, sums, count);
  emit_epilogue(&self, sums, count);
  rp_add_command(lowerer, rp_end_kernel(k));
  if (self.parts > 1) rp_run_epilogue(lowerer, node, kernel, &self.partials, self.parts);
}

// A thread for each result, which reads its operands where they lie.
static void emit_in_block(rp_gpu_builder *k, const rp_kernel *kernel, rp_element element) {
  rp_loop *f = k->f;
  rp_roles results = RP_ROLES(GIVEN) | RP_ROLES(ROW) | RP_ROLES(COLUMN);
  rp_turns each = rp_begin_turns(k, rp_count_points(kernel, results));
  rp_emitter *emitter = rp_emitter_new(k->frame, &kernel->body->graph);
  rp_bind_point(emitter, kernel, results, each.number);
  rp_ref sum = rp_emit_constant(f, element, 0, 1);
  rp_ref depth = rp_loop_i64(f, rp_count_points(kernel, RP_ROLES(REDUCED)));
  rp_counted loop = rp_counted_begin(f, rp_loop_i64(f, 0), depth, 1, &sum, 1);
  rp_enter_scope(emitter);
  rp_bind_point(emitter, kernel, RP_ROLES(REDUCED), loop.position);
  rp_ref left = rp_emit(emitter, kernel->matmul.left);
  sum = multiply_add(f, element, left, rp_emit(emitter, kernel->matmul.right), sum);
  rp_leave_scope(emitter);
  rp_counted_end(&loop, &sum, 1);
  rp_provide(emitter, kernel->matmul.product, sum);
  rp_emit_stores(emitter, &kernel->stores);
  rp_end_turns(&each);
}

int64_t rp_matmul_points(const rp_nest *nest) {
  const rp_node *node = nest->matmul;
  rp_dims left = node->operands.at[0]->type.shape, contracted = node->attrs->dot.lhs_contracting;
  int64_t depth = 1;
  for (size_t i = 0; i < contracted.count; i++) depth *= left.at[contracted.at[i]];
  int64_t results = rp_max(rp_dims_product(nest->shape), RP_GPU_BLOCK_THREADS);
  return rp_saturating_multiply(results, rp_ceil_div(depth, RP_GPU_TERMS_PER_POINT));
}

void rp_gpu_lower_matmul(rp_gpu_lowerer *self, const rp_nest *nest) {
  const rp_kernel *kernel = rp_build_matmul_kernel(&self->kernels, nest);
  RP_ASSERT(self->arena, !kernel->matmul.initial); // Only the CPU's tiled regions have one.
  rp_gpu_builder *small = rp_small_step(self, nest->matmul, rp_matmul_points(nest));
  if (small) emit_in_block(small, kernel, nest->matmul->results.at[0]->type.element);
  else if (!rp_run_with_blas(self, nest->matmul, kernel)) run_tiles(self, nest->matmul, kernel);
}
