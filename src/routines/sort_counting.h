// Sorts values that lie close together, as bytes do, by counting each. A template, as sort_block.h
// is.
#pragma once

#include "base/abi.h"
#include "routines/sort_block.h"

enum { MOST_COUNTED_VALUES = 1024, FEWEST_HISTOGRAM_KEYS = 256 };

typedef struct {
  sequence whole;
  key least;
  int64_t values, parts;
  uint32_t *counts; // By part and value. Then the first part's become where each value ends.
} histogram;

// A cheap guess, which spares most sorts the search for their range.
static bool may_count(const sequence *s) {
  return s->sorted && s->count >= FEWEST_HISTOGRAM_KEYS &&
         (key)(s->keys[0] - s->keys[s->count / 2] + MOST_COUNTED_VALUES) < 2 * MOST_COUNTED_VALUES;
}

static bool can_count(const sequence *s, key_range range) {
  return may_count(s) && range.most - range.least < (key)rp_min(MOST_COUNTED_VALUES, s->count);
}

// A batch is loaded first, or each key would wait for the address of the store before it.
static void count_values(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  enum { BATCH = 8 };
  const histogram t = *(const histogram *)closure;
  for (int64_t part = begin; part < end; part++) {
    uint32_t *counts = memset(t.counts + part * t.values, 0, (size_t)t.values * sizeof *counts);
    const key *next = t.whole.keys + t.whole.count * part / t.parts;
    const key *last = t.whole.keys + t.whole.count * (part + 1) / t.parts;
    for (; last - next >= BATCH; next += BATCH) {
      key batch[BATCH];
#pragma GCC unroll 8
      for (int i = 0; i < BATCH; i++) batch[i] = next[i] - t.least;
#pragma GCC unroll 8
      for (int i = 0; i < BATCH; i++) counts[batch[i]]++;
    }
    for (; next < last; next++) counts[*next - t.least]++;
  }
}

// A vector may overshoot its value's run, as the next values overwrite that.
VECTORISED static void write_values(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const histogram t = *(const histogram *)closure;
  int64_t at = t.whole.count * begin / t.parts, last = t.whole.count * end / t.parts;
  for (int64_t value = 0; at < last; value++) {
    int64_t run_end = rp_min(t.counts[value], last);
    if (run_end < at) continue;
    key_vector repeated = (key_vector){0} + (key)(t.least + (key)value);
    for (; at <= run_end && at + KEY_LANES <= last; at += KEY_LANES)
      *(key_vector *)(t.whole.sorted + at) = repeated;
    for (; at < run_end; at++) t.whole.sorted[at] = repeated[0];
    at = run_end;
  }
}

// Not inlined, so that its array is not in the frames of a recursion.
__attribute__((noinline)) static void sort_by_counting(rp_context *context, sequence s,
                                                       key_range range, int64_t parts) {
  uint32_t own[MOST_COUNTED_VALUES];
  histogram t = {s, range.least, (int64_t)(range.most - range.least) + 1, parts, own};
  size_t bytes = (size_t)(parts * t.values) * sizeof *t.counts;
  if (parts > 1) t.counts = context->allocate(context, bytes);
  if (!t.counts) return;
  context->routine_for(context, count_values, &t, parts, s.count / 2);
  for (int64_t part = 1; part < parts; part++)
    for (int64_t value = 0; value < t.values; value++)
      t.counts[value] += t.counts[part * t.values + value];
  for (int64_t value = 1; value < t.values; value++) t.counts[value] += t.counts[value - 1];
  if (!context->is_stopped) context->routine_for(context, write_values, &t, parts, s.count / 8);
  if (parts > 1) context->release(context, t.counts, bytes);
}
