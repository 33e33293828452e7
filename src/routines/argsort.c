// Keys are sorted as items: 32 bits of key above 32 bits of position. Longer keys take two rounds.
#include "routines/routines.h"

enum {
  COUNTED_MAX = 96,       // Up to here, comparing all pairs beats clearing histograms.
  WIDE_DIGITS_MIN = 4096, // From here, three passes beat four.
  WIDE_DIGIT_BITS = 11,
  BLOCK = 16,     // Keys that one vectorised step compares.
  TOP_SPARE = 48, // Candidates, beyond twice the count, that are gathered between two sorts.
  STACK_WORDS = 1024,
};

static uint64_t item_of(uint64_t key, uint64_t position) { return key << 32 | position; }
static uint32_t position_of(uint64_t item) { return (uint32_t)item; }

static uint64_t key_at(const void *keys, int64_t key_bytes, int64_t i) {
  return key_bytes == 4 ? ((const uint32_t *)keys)[i] : ((const uint64_t *)keys)[i];
}

// An item's place is the number of smaller keys, plus that of the equal ones before it.
static void sort_by_counting(uint64_t *items, uint64_t *spare, int64_t count) {
  int32_t keys[COUNTED_MAX], smaller[COUNTED_MAX];
  uint8_t equal[COUNTED_MAX] = {0};
  for (int64_t i = 0; i < rp_round_up(count, BLOCK / 2); i++)
    keys[i] = i < count ? (int32_t)((int64_t)(items[i] >> 32) + INT32_MIN) : 0;
  for (int64_t first = 0; first < count; first += BLOCK / 2) {
    int32_t sums[BLOCK / 2] = {0};
    for (int64_t j = 0; j < count; j++) {
#pragma GCC unroll 8
      for (int i = 0; i < BLOCK / 2; i++) sums[i] += keys[j] < keys[first + i];
    }
    memcpy(smaller + first, sums, sizeof sums);
  }
  for (int64_t i = 0; i < count; i++) spare[smaller[i] + equal[smaller[i]]++] = items[i];
  memcpy(items, spare, (size_t)count * sizeof *items);
}

static inline __attribute__((always_inline)) void sort_by_digits(uint64_t *items, uint64_t *spare,
                                                                 int64_t count, int bits) {
  int passes = (32 + bits - 1) / bits;
  uint32_t starts[3 << WIDE_DIGIT_BITS], mask = (1U << bits) - 1;
  memset(starts, 0, sizeof *starts * (size_t)passes << bits);
  for (int64_t i = 0; i < count; i++) {
#pragma GCC unroll 4
    for (int pass = 0; pass < passes; pass++)
      starts[((size_t)pass << bits) + (items[i] >> (32 + pass * bits) & mask)]++;
  }
  uint64_t *from = items, *to = spare;
#pragma GCC unroll 4
  for (int pass = 0; pass < passes; pass++) {
    uint32_t *start = starts + ((size_t)pass << bits), total = 0;
    int shift = 32 + pass * bits;
    if (start[from[0] >> shift & mask] == count) continue;
    for (uint32_t digit = 0; digit <= mask; digit++) {
      uint32_t size = start[digit];
      start[digit] = total;
      total += size;
    }
    for (int64_t i = 0; i < count; i++) to[start[from[i] >> shift & mask]++] = from[i];
    uint64_t *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != items) memcpy(items, from, (size_t)count * sizeof *items);
}

static void sort_items(uint64_t *items, uint64_t *spare, int64_t count) {
  if (count <= COUNTED_MAX) sort_by_counting(items, spare, count);
  else if (count < WIDE_DIGITS_MIN) sort_by_digits(items, spare, count, 8);
  else sort_by_digits(items, spare, count, WIDE_DIGIT_BITS);
}

// Sorts by the first 32 bits of the keys' range, and then each run of ties by the rest.
static void sort_long_keys(const uint64_t *keys, int64_t count, uint64_t *items, uint64_t *spare) {
  uint64_t least = UINT64_MAX, most = 0;
  for (int64_t i = 0; i < count; i++) {
    least = keys[i] < least ? keys[i] : least;
    most = keys[i] > most ? keys[i] : most;
  }
  int shift = (most - least) >> 32 ? 32 - __builtin_clzll(most - least) : 0;
  for (int64_t i = 0; i < count; i++) items[i] = item_of((keys[i] - least) >> shift, (uint64_t)i);
  sort_items(items, spare, count);
  for (int64_t begin = 0, end = 1; shift && begin < count; begin = end++) {
    while (end < count && items[end] >> 32 == items[begin] >> 32) end++;
    if (end - begin == 1) continue;
    for (int64_t i = begin; i < end; i++)
      items[i] = item_of(keys[position_of(items[i])] - least, position_of(items[i]));
    sort_items(items + begin, spare, end - begin);
  }
}

// Leaves the items at the start of `words`, which has room for twice as many.
static void sort_keys(const void *keys, int64_t key_bytes, int64_t count, uint64_t *words) {
  if (key_bytes == 8) {
    sort_long_keys(keys, count, words, words + count);
    return;
  }
  for (int64_t i = 0; i < count; i++) words[i] = item_of(((const uint32_t *)keys)[i], (uint64_t)i);
  sort_items(words, words + count, count);
}

static int64_t candidate_limit(const rp_argsort_call *call) { return 2 * call->count + TOP_SPARE; }

typedef struct {
  uint64_t *keys, *positions, *words;
  int64_t count;
} candidates;

static void keep_best(candidates *found, int64_t wanted) {
  sort_keys(found->keys, sizeof *found->keys, found->count, found->words);
  uint64_t *lists[] = {found->keys, found->positions}, *spare = found->words + found->count;
  for (size_t list = 0; list < RP_COUNT_OF(lists); list++) {
    for (int64_t i = 0; i < wanted; i++) spare[i] = lists[list][position_of(found->words[i])];
    memcpy(lists[list], spare, (size_t)wanted * sizeof *spare);
  }
  found->count = wanted;
}

static bool block_has_smaller(const void *keys, int64_t key_bytes, int64_t first, uint64_t bound) {
  int32_t smaller = 0;
  if (key_bytes == 4)
    for (int i = 0; i < BLOCK; i++)
      smaller += ((const uint32_t *)keys)[first + i] < (uint32_t)bound;
  else
    for (int i = 0; i < BLOCK; i++) smaller += ((const uint64_t *)keys)[first + i] < bound;
  return smaller != 0;
}

// One pass gathers the keys that beat the worst of the best so far. Their positions end up first in
// `words`.
static void select_smallest(const rp_argsort_call *call, const void *keys, uint64_t *words) {
  int64_t limit = candidate_limit(call), key_bytes = call->key_bytes, length = call->length;
  candidates found = {words + limit, words, words + 2 * limit, limit};
  for (int64_t i = 0; i < limit; i++) {
    found.keys[i] = key_at(keys, key_bytes, i);
    found.positions[i] = (uint64_t)i;
  }
  for (int64_t first = limit; first < length; first += BLOCK) {
    if (found.count + BLOCK > limit) keep_best(&found, call->count);
    uint64_t bound = found.keys[call->count - 1];
    if (first + BLOCK <= length && !block_has_smaller(keys, key_bytes, first, bound)) continue;
    for (int64_t i = first; i < rp_min(first + BLOCK, length); i++) {
      uint64_t key = key_at(keys, key_bytes, i);
      found.keys[found.count] = key;
      found.positions[found.count] = (uint64_t)i;
      found.count += key < bound;
    }
  }
  keep_best(&found, call->count);
}

static bool sorts_before(const rp_argsort_call *call, int64_t row_start, uint64_t i, uint64_t j) {
  int64_t a = row_start + (int64_t)i, b = row_start + (int64_t)j;
  if (!call->keys) return call->less(call->closure, a, b) != 0;
  return key_at(call->keys, call->key_bytes, a) < key_at(call->keys, call->key_bytes, b);
}

// Every step takes one position from one of two runs, so no answer of `less` can lose any.
static uint64_t *merge_sort(rp_context *context, const rp_argsort_call *call, int64_t row_start,
                            uint64_t *words) {
  int64_t length = call->length;
  uint64_t *from = words, *to = words + length;
  for (int64_t i = 0; i < length; i++) from[i] = (uint64_t)i;
  for (int64_t run = 1; run < length && !context->is_stopped; run *= 2) {
    for (int64_t left = 0, out = 0; left < length; left = out) {
      int64_t middle = rp_min(left + run, length), end = rp_min(middle + run, length);
      int64_t right = middle;
      while (left < middle && right < end) {
        bool takes_right = sorts_before(call, row_start, from[right], from[left]);
        to[out++] = from[takes_right ? right : left];
        right += takes_right;
        left += !takes_right;
      }
      while (left < middle) to[out++] = from[left++];
      while (right < end) to[out++] = from[right++];
    }
    uint64_t *merged = to;
    to = from;
    from = merged;
  }
  return from;
}

typedef enum { BY_MERGING, BY_SELECTING, BY_ITEMS } method;

static method method_for(const rp_argsort_call *call) {
  if (!call->keys || call->length > UINT32_MAX) return BY_MERGING;
  return call->length >= 4 * candidate_limit(call) ? BY_SELECTING : BY_ITEMS;
}

static void sort_row(rp_context *context, const rp_argsort_call *call, int64_t row,
                     uint64_t *words) {
  method how = method_for(call);
  int64_t start = row * call->length, count = call->count;
  if (how == BY_MERGING) {
    words = merge_sort(context, call, start, words);
  } else {
    const char *keys = (const char *)call->keys + start * call->key_bytes;
    if (how == BY_SELECTING) select_smallest(call, keys, words);
    else sort_keys(keys, call->key_bytes, call->length, words);
  }
  uint64_t mask = how == BY_ITEMS ? UINT32_MAX : UINT64_MAX;
  if (call->position_bytes == 4)
    for (int64_t i = 0; i < count; i++)
      ((uint32_t *)call->positions)[row * count + i] = position_of(words[i]);
  else
    for (int64_t i = 0; i < count; i++)
      ((uint64_t *)call->positions)[row * count + i] = words[i] & mask;
}

typedef struct {
  rp_context *context;
  const rp_argsort_call *call;
} sort_job;

static void sort_rows(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  rp_context *context = ((const sort_job *)closure)->context;
  const rp_argsort_call *call = ((const sort_job *)closure)->call;
  uint64_t on_stack[STACK_WORDS];
  int64_t halves = method_for(call) == BY_SELECTING ? 2 * candidate_limit(call) : call->length;
  size_t bytes = (size_t)rp_saturating_multiply(halves, 2 * sizeof(uint64_t));
  uint64_t *words = bytes <= sizeof on_stack ? on_stack : context->allocate(context, bytes);
  if (!words) return;
  for (int64_t row = begin; row < end && !context->is_stopped; row++)
    sort_row(context, call, row, words);
  if (words != on_stack) context->release(context, words, bytes);
}

void rp_argsort(rp_context *context, const rp_argsort_call *call) {
  static const int64_t ns_per_element[] = {[BY_MERGING] = 50, [BY_SELECTING] = 1, [BY_ITEMS] = 4};
  if (call->rows <= 0 || call->count <= 0) return;
  int64_t elements = rp_saturating_multiply(call->rows, call->length);
  context->routine_for(context, sort_rows, &(sort_job){context, call}, call->rows,
                       rp_saturating_multiply(elements, ns_per_element[method_for(call)]));
}
