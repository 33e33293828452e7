// A transform's memory, and the tables that are made once for its length. A template, as
// fft_stages.h is. Whatever returns a table returns null on exhaustion.
#pragma once

#include "routines/fft_batch.h"

enum { MAX_BLOCKS = 24 }; // More than the deepest path takes, if no table is kept.

// The memory of one call.
typedef struct {
  rp_context *context;
  struct {
    void *memory;
    size_t bytes;
  } blocks[MAX_BLOCKS];
  int count;
} workspace;

static void hold(workspace *space, void *memory, size_t bytes) {
  space->blocks[space->count].memory = memory;
  space->blocks[space->count++].bytes = bytes;
}

static void *take(workspace *space, int64_t count, size_t item_bytes) {
  size_t bytes = (size_t)rp_saturating_multiply(count, (int64_t)item_bytes);
  void *memory = space->context->allocate(space->context, bytes);
  if (memory) hold(space, memory, bytes);
  return memory;
}

static void give_back_last(workspace *space) {
  space->count--;
  space->context->release(space->context, space->blocks[space->count].memory,
                          space->blocks[space->count].bytes);
}

static bool take_planes(workspace *space, int64_t rows, int64_t length, planes *out) {
  real *memory = take(space, rp_saturating_multiply(rows, length), 2 * sizeof(real));
  if (memory) *out = (planes){memory, memory + rows * length, 1, length};
  return memory != NULL;
}

static bool take_roots(workspace *space, int64_t order, rp_roots *out) {
  void *memory = take(space, 1, rp_roots_bytes(order));
  if (memory) *out = rp_roots_in(memory, order);
  return memory != NULL;
}

typedef enum { ROOTS, LANE_ROOTS, TWISTS, PAIR_WEIGHTS, CHIRP, TABLE_KINDS } table_kind;

static const void *table_of(workspace *space, table_kind kind, int64_t length, size_t bytes,
                            bool (*fill)(workspace *, void *table, int64_t length)) {
  rp_context *context = space->context;
  int variant = 2 * (VECTOR_BYTES == 64) + (sizeof(real) == 8);
  int64_t key = rp_wrapping_sum(4 * kind + variant, length, 4 * (int64_t)TABLE_KINDS);
  const void *known = context->find_table(context, key);
  if (known) return known;
  void *table = context->allocate(context, bytes);
  if (!table) return NULL;
  bool is_filled = fill(space, table, length) && !context->is_stopped;
  if (!is_filled || !context->keep_table(context, key, table, bytes)) hold(space, table, bytes);
  return is_filled ? table : NULL;
}

static bool fill_roots(workspace *space, void *table, int64_t length) {
  rp_roots roots;
  if (!take_roots(space, length, &roots)) return false;
  for (int64_t k = 0; k < length; k++) ((factor *)table)[k] = factor_at(&roots, k);
  give_back_last(space);
  return true;
}

static stages all_stages(workspace *space, int64_t length) {
  return (stages){length,
                  table_of(space, ROOTS, length, (size_t)length * sizeof(factor), fill_roots), 1};
}

static void set_lane(point *at, int lane, factor w) {
  at->re[lane] = w.re;
  at->im[lane] = w.im;
}

// The product of a length's first radices that leaves the fewest lanes idle, before and after it.
static int64_t first_stages_length(int64_t length) {
  int64_t best = 1, fewest = INT64_MAX;
  for (int64_t height = radix_for(length); height < length; height *= radix_for(length / height)) {
    int64_t width = length / height;
    int64_t points = rp_ceil_div(width, LANES) * height + rp_ceil_div(height, LANES) * width;
    if (points < fewest || (points == fewest && height <= width)) best = height, fewest = points;
  }
  return best;
}

static bool fill_lane_roots(workspace *space, void *table, int64_t length) {
  int64_t height = first_stages_length(length), width = length / height;
  rp_roots roots;
  if (!take_roots(space, length, &roots)) return false;
  for (int64_t first = 0; first < width; first += LANES) {
    point *next = (point *)table + first / LANES * height;
    for (int64_t done = 1, radix; done < height; done *= radix) {
      radix = radix_for(length / done);
      for (int64_t row = 0; row < height / done / radix; row++)
        for (int64_t r = 1; r < radix; r++, next++)
          for (int lane = 0; lane < LANES; lane++) {
            int64_t turn = (row * width + rp_min(first + lane, width - 1)) * done;
            set_lane(next, lane, factor_at(&roots, r * turn));
          }
    }
  }
  give_back_last(space);
  return true;
}

static const point *lane_roots_of(workspace *space, int64_t length) {
  int64_t height = first_stages_length(length);
  size_t bytes = (size_t)(rp_ceil_div(length / height, LANES) * height) * sizeof(point);
  return table_of(space, LANE_ROOTS, length, bytes, fill_lane_roots);
}

// A divisor near the square root, as far as its primes allow, or 0 if there is a large prime
// factor.
static int64_t balanced_divisor(int64_t length) {
  int radices[64], count = 0;
  for (int64_t rest = length; rest > 1; rest /= radices[count++]) {
    radices[count] = rest % 2 ? radix_for(rest) : 2;
    if (!radices[count]) return 0;
  }
  int64_t parts[] = {1, 1};
  while (count) parts[parts[1] < parts[0]] *= radices[--count];
  return rp_min(parts[0], parts[1]);
}

// The roots' own memory follows the lanes.
typedef struct {
  rp_roots roots;
  _Alignas(sizeof(point)) point lanes[];
} twist_table;

static bool fill_twists(workspace *space, void *memory, int64_t length) {
  (void)space;
  int64_t width = balanced_divisor(length), height = length / width;
  twist_table *table = memory;
  table->roots = rp_roots_in(table->lanes + TWISTED_LANES / LANES * height, length);
  for (int64_t k = 0; k < height; k++)
    for (int lane = 0; lane < TWISTED_LANES; lane++)
      set_lane(table->lanes + lane / LANES * height + k, lane % LANES,
               factor_at(&table->roots, lane < width ? k * lane : 0));
  return true;
}

static const twist_table *twists_of(workspace *space, int64_t length) {
  size_t lanes_bytes = (size_t)(length / balanced_divisor(length)) * TWISTED_LANES * sizeof(factor);
  return table_of(space, TWISTS, length, sizeof(twist_table) + lanes_bytes + rp_roots_bytes(length),
                  fill_twists);
}

static bool fill_pair_weights(workspace *space, void *table, int64_t half) {
  rp_roots roots;
  if (!take_roots(space, 2 * half, &roots)) return false;
  real *re = table, *im = re + half / 2 + 1;
  for (int64_t k = 0; k <= half / 2; k++) {
    factor w = factor_at(&roots, k);
    re[k] = w.re;
    im[k] = w.im;
  }
  give_back_last(space);
  return true;
}

// The first quarter of the roots of 2 half.
static planes pair_weights_of(workspace *space, int64_t half) {
  size_t count = (size_t)(half / 2 + 1);
  real *re =
      (real *)table_of(space, PAIR_WEIGHTS, half, 2 * count * sizeof(real), fill_pair_weights);
  return (planes){re, re ? re + count : NULL, 1};
}
