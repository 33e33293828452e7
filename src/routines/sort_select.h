// Finds a few least keys among many. A template, as sort_block.h is.
//
// The keys are read as a matrix, with more columns than keys are wanted. If k columns have a
// minimum of at most some bound, so have k keys. Few others do, even if the keys came sorted, and
// only those are gathered and sorted.
#pragma once

#include "routines/sort_buckets.h"

enum {
  FEWEST_ROWS = 4,
  SCANNED_PART_KEYS = 16384,
  KEYS_PER_NS = 8, // Of one pass.
  STACK_KEYS = 256,
};

// How many of a part's keys are under the bound, and at it. Then, those that it gathers, and where.
typedef struct {
  uint32_t under, at, first;
} tally;

typedef struct {
  const key *keys;
  int64_t count, columns, parts;
  key *minima; // By part and column.
  key bound;
  tally *tallies;
  key *found_keys;
  uint32_t *found_positions;
} selection;

static int64_t scan_begin(const selection *s, int64_t part) { return s->count * part / s->parts; }

// A part's last, broken row is left out, which only loosens the bound.
VECTORISED static void find_minima(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const selection *s = closure;
  int64_t columns = s->columns;
  for (int64_t part = begin; part < end; part++) {
    key *minima = s->minima + part * columns;
    const key *row = s->keys + scan_begin(s, part), *last = s->keys + scan_begin(s, part + 1);
    for (int64_t i = 0; i < columns; i += KEY_LANES) *(key_vector *)(minima + i) = keys_at(row + i);
    for (row += columns; last - row >= 3 * columns; row += 3 * columns)
      for (int64_t i = 0; i < columns; i += KEY_LANES) {
        key_vector least = lesser_keys(keys_at(row + i), keys_at(row + columns + i));
        least = lesser_keys(least, keys_at(row + 2 * columns + i));
        *(key_vector *)(minima + i) = lesser_keys(least, keys_at(minima + i));
      }
    for (; last - row >= columns; row += columns)
      for (int64_t i = 0; i < columns; i += KEY_LANES)
        *(key_vector *)(minima + i) = lesser_keys(keys_at(row + i), keys_at(minima + i));
  }
}

VECTORISED static void tally_keys(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const selection *s = closure;
  key bound = s->bound;
  for (int64_t part = begin; part < end; part++) {
    const key *k = s->keys + scan_begin(s, part), *last = s->keys + scan_begin(s, part + 1);
    key_vector under = {0}, at = {0};
    for (; last - k >= KEY_LANES; k += KEY_LANES) {
      under -= (key_vector)(keys_at(k) < bound);
      at -= (key_vector)(keys_at(k) == bound);
    }
    tally t = {0};
#pragma GCC unroll 8
    for (int lane = 0; lane < KEY_LANES; lane++) {
      t.under += (uint32_t)under[lane];
      t.at += (uint32_t)at[lane];
    }
    for (; k < last; k++) t.under += *k < bound, t.at += *k == bound;
    s->tallies[part] = t;
  }
}

// One bit for each lane.
INLINE uint32_t set_lanes(key_vector mask) {
#ifdef __x86_64__
  return (uint32_t)(sizeof(key) == 4 ? _mm256_movemask_ps((__m256)mask)
                                     : _mm256_movemask_pd((__m256d)mask));
#else
  uint32_t bits = 0;
  for (int lane = 0; lane < KEY_LANES; lane++) bits |= (uint32_t)mask[lane] & 1U << lane;
  return bits;
#endif
}

// One bit for each of up to 64 keys, set if it is at most `bound`.
INLINE uint64_t mark_keys(const key *keys, int64_t count, key bound) {
  uint64_t marks = 0;
  int64_t i = 0;
#pragma GCC unroll 8
  for (; i + KEY_LANES <= count; i += KEY_LANES)
    marks |= (uint64_t)set_lanes((key_vector)(keys_at(keys + i) <= bound)) << i;
  for (; i < count; i++) marks |= (uint64_t)(keys[i] <= bound) << i;
  return marks;
}

VECTORISED static void gather_keys(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const selection s = *(const selection *)closure;
  for (int64_t part = begin; part < end; part++) {
    tally t = s.tallies[part];
    uint32_t next = t.first, stop = t.first + t.under + t.at;
    for (int64_t i = scan_begin(&s, part), last = scan_begin(&s, part + 1); next < stop; i += 64) {
      key bound = t.at ? s.bound : s.bound - 1;
      uint64_t marks = last - i >= 64 ? mark_keys(s.keys + i, 64, bound)
                                      : mark_keys(s.keys + i, last - i, bound);
      for (; marks; marks &= marks - 1) {
        int64_t position = i + __builtin_ctzll(marks);
        bool is_at_bound = s.keys[position] == s.bound;
        if (is_at_bound > t.at) continue;
        t.at -= is_at_bound;
        s.found_keys[next] = s.keys[position];
        s.found_positions[next++] = (uint32_t)position;
      }
    }
  }
}

static void scan(rp_context *context, rp_task_function *pass, const selection *s) {
  if (s->parts == 1) pass(s, 0, 1, NULL);
  else context->routine_for(context, pass, s, s->parts, s->count / KEYS_PER_NS);
}

// Room for `count` keys, and after them as many positions. Null on exhaustion.
static key *take_room(rp_context *context, int64_t count, key on_stack[2 * STACK_KEYS]) {
  if (count <= STACK_KEYS) return on_stack;
  return context->allocate(context, (size_t)count * (sizeof(key) + sizeof(uint32_t)));
}

static void release_room(rp_context *context, int64_t count, key *room) {
  if (count > STACK_KEYS)
    context->release(context, room, (size_t)count * (sizeof(key) + sizeof(uint32_t)));
}

VECTORISED static bool find_bound(rp_context *context, selection *s, int64_t wanted) {
  key on_stack[2 * STACK_KEYS];
  int64_t count = s->parts * s->columns;
  key *minima = s->minima = take_room(context, count, on_stack);
  if (!minima) return false;
  scan(context, find_minima, s);
  for (const key *row = minima + s->columns; row < minima + count; row += s->columns)
    for (int64_t i = 0; i < s->columns; i += KEY_LANES)
      *(key_vector *)(minima + i) = lesser_keys(keys_at(row + i), keys_at(minima + i));
  uint32_t *order = (uint32_t *)(minima + count);
  if (wanted > 1) sort_sequence(context, (sequence){minima, NULL, s->columns, wanted, order}, true);
  bool has_bound = !context->is_stopped;
  if (has_bound)
    s->bound = wanted > 1 ? minima[order[wanted - 1]] : range_of(minima, s->columns).least;
  release_room(context, count, minima);
  s->minima = NULL;
  return has_bound;
}

// Of the keys at the bound, only the first are taken, as far as they are needed. Returns the total.
static int64_t assign_tallies(selection *s, int64_t wanted) {
  for (int64_t part = 0; part < s->parts; part++) wanted -= s->tallies[part].under;
  uint32_t total = 0;
  for (tally *t = s->tallies; t < s->tallies + s->parts; t++) {
    t->at = (uint32_t)rp_max(rp_min(t->at, wanted), 0);
    t->first = total;
    wanted -= t->at;
    total += t->under + t->at;
  }
  return total;
}

static void sort_or_select(rp_context *context, const key *keys, int64_t count, int64_t wanted,
                           uint32_t *out) {
  // With twice as many columns, about 1.4 times the wanted keys are gathered.
  int64_t columns = rp_round_up(2 * wanted, 8);
  if (count < FEWEST_ROWS * columns) {
    sort_sequence(context, (sequence){keys, NULL, count, wanted, out}, true);
    return;
  }
  tally tallies[MOST_PARTS];
  int64_t parts = part_count(context, count, rp_max(SCANNED_PART_KEYS, FEWEST_ROWS * columns));
  selection s = {keys, count, columns, parts, .tallies = tallies};
  if (!find_bound(context, &s, wanted)) return;
  scan(context, tally_keys, &s);
  int64_t found = assign_tallies(&s, wanted);
  key on_stack[2 * STACK_KEYS];
  s.found_keys = take_room(context, found, on_stack);
  if (!s.found_keys) return;
  s.found_positions = (uint32_t *)(s.found_keys + found);
  scan(context, gather_keys, &s);
  sort_sequence(context, (sequence){s.found_keys, s.found_positions, found, wanted, out}, true);
  release_room(context, found, s.found_keys);
}
