// Sorts any number of keys, by dealing them into buckets that are sorted apart. A template, as
// sort_block.h is.
//
// The keys' range is cut into equal bins, and neighbouring bins are joined until they fill a block.
// So buckets are even however the keys are spread, unless one bin overflows: that is dealt again.
// Threads deal parts of the keys, each to places of its own, which keeps equal keys in order.
#pragma once

#include "base/abi.h"
#include "routines/sort_counting.h"

enum {
  MOST_BIN_BITS = 16,
  KEYS_PER_BIN = 8,     // Few enough that normal floats, which crowd into 2% of the bins, fit.
  MOST_BUCKETS = 2048,  // About. Dealing slows once their ends outgrow the cache.
  SAMPLED_KEYS = 16384, // From here, a sample sizes the buckets.
  SAMPLES_PER_BUCKET = 64,
  PART_KEYS = 4096, // The least.
  MOST_PARTS = 128,
  PREFETCH_BYTES = 64, // There are too many buckets for the hardware to follow.
  SORT_NS_PER_KEY = 4,
};

// Into how many parts to cut a pass over keys.
static int64_t part_count(const rp_context *context, int64_t count, int64_t least_keys) {
  int64_t wanted = context->threads > 1 ? rp_min(4 * context->threads, MOST_PARTS) : 1;
  return rp_max(rp_min(count / least_keys, wanted), 1);
}

typedef struct {
  rp_context *context;
  sequence whole;
  int64_t parts, buckets;
  key_range *ranges; // By part.
  key least;
  int shift;
  uint16_t *bucket_of_bin;
  uint32_t *places; // By part and bucket: a count, and then where the next key goes.
  uint32_t *starts; // By bucket.
  key *keys;
  uint32_t *positions;
  int64_t largest_task; // A bucket with more keys needs all the threads.
} deal;

static int64_t part_begin(const deal *d, int64_t part) { return d->whole.count * part / d->parts; }

VECTORISED static void find_ranges(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const deal *d = closure;
  for (int64_t part = begin; part < end; part++) {
    int64_t first = part_begin(d, part);
    d->ranges[part] = range_of(d->whole.keys + first, part_begin(d, part + 1) - first);
  }
}

// Turns the count of samples in each bin into the bin's bucket. Returns the number of buckets.
static int64_t join_bins(uint16_t *bins, int64_t count, int64_t samples_per_bucket) {
  int64_t bucket = 0, filled = 0;
  for (int64_t bin = 0; bin < count; bin++) {
    if (filled && filled + bins[bin] > samples_per_bucket) bucket++, filled = 0;
    filled += bins[bin];
    bins[bin] = (uint16_t)bucket;
  }
  return bucket + 1;
}

// Only the first deal may sample. Later ones count every key, so that no pattern in them can make
// the recursion deep.
static void choose_buckets(deal *d, int64_t bins, bool may_sample) {
  const key *keys = d->whole.keys;
  int64_t count = d->whole.count, step = 1;
  int64_t size = rp_max(count < SAMPLED_KEYS ? BLOCK_KEYS / 4 : BLOCK_KEYS, count / MOST_BUCKETS);
  if (may_sample && count >= SAMPLED_KEYS) {
    size = size * 13 / 16; // Room for the sample's error.
    step = size / SAMPLES_PER_BUCKET | 1;
  }
  uint16_t *samples = memset(d->bucket_of_bin, 0, (size_t)bins * sizeof *samples);
  key least = d->least;
  int shift = d->shift;
  for (int64_t i = 0; i < count; i += step) {
    uint16_t *bin = &samples[(keys[i] - least) >> shift];
    *bin += *bin < UINT16_MAX;
  }
  d->buckets = join_bins(samples, bins, rp_min(size / step, UINT16_MAX - 1));
}

static void count_keys(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const deal d = *(const deal *)closure;
  for (int64_t part = begin; part < end; part++) {
    uint32_t *counts = memset(d.places + part * d.buckets, 0, (size_t)d.buckets * sizeof *counts);
    const key *last = d.whole.keys + part_begin(&d, part + 1);
#pragma GCC unroll 4
    for (const key *k = d.whole.keys + part_begin(&d, part); k < last; k++)
      counts[d.bucket_of_bin[(*k - d.least) >> d.shift]]++;
  }
}

// Part by part, as the counts lie in memory. `starts` holds each bucket's size, then its end, and
// at last its start.
static void assign_places(const deal *d) {
  int64_t buckets = d->buckets;
  uint32_t *starts = memset(d->starts, 0, (size_t)buckets * sizeof *starts);
  for (int64_t part = 0; part < d->parts; part++)
    for (int64_t b = 0; b < buckets; b++) starts[b] += d->places[part * buckets + b];
  for (int64_t b = 1; b < buckets; b++) starts[b] += starts[b - 1];
  starts[buckets] = starts[buckets - 1];
  for (int64_t part = d->parts; part-- > 0;) {
    uint32_t *places = d->places + part * buckets;
    for (int64_t b = 0; b < buckets; b++) places[b] = starts[b] -= places[b];
  }
}

// A batch's places are found before any key moves. Otherwise each load of a place would wait for
// the address of the store before it.
static void deal_keys(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  enum { BATCH = 64 };
  const deal d = *(const deal *)closure;
  for (int64_t part = begin; part < end; part++) {
    uint32_t *places = d.places + part * d.buckets, targets[BATCH];
    int64_t last = part_begin(&d, part + 1);
    for (int64_t first = part_begin(&d, part); first < last; first += BATCH) {
      const key *keys = d.whole.keys + first;
      int64_t count = rp_min(BATCH, last - first);
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; i++)
        targets[i] = places[d.bucket_of_bin[(keys[i] - d.least) >> d.shift]]++;
      if (d.whole.sorted) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) {
          __builtin_prefetch((char *)(d.keys + targets[i]) + PREFETCH_BYTES, 1, 2);
          d.keys[targets[i]] = keys[i];
        }
        continue;
      }
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; i++) {
        uint32_t place = targets[i];
        __builtin_prefetch((char *)(d.keys + place) + PREFETCH_BYTES, 1, 2);
        __builtin_prefetch((char *)(d.positions + place) + PREFETCH_BYTES, 1, 2);
        d.keys[place] = keys[i];
        d.positions[place] =
            d.whole.positions ? d.whole.positions[first + i] : (uint32_t)(first + i);
      }
    }
  }
}

static void sort_sequence(rp_context *context, sequence s, bool may_sample);

static void sort_bucket(const deal *d, int64_t bucket, bool is_in_task) {
  int64_t start = d->starts[bucket], count = d->starts[bucket + 1] - start;
  int64_t wanted = rp_min(count, d->whole.wanted - start);
  if (wanted <= 0 || (count <= d->largest_task) != is_in_task || d->context->is_stopped) return;
  sequence s = {d->keys + start, NULL, count, wanted};
  if (d->whole.sorted) s.sorted = d->whole.sorted + start;
  else s.positions = d->positions + start, s.out = d->whole.out + start;
  sort_sequence(d->context, s, false);
}

static void sort_buckets(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  for (int64_t bucket = begin; bucket < end; bucket++) sort_bucket(closure, bucket, true);
}

static void deal_and_sort(deal *d) {
  rp_context *context = d->context;
  int64_t count = d->whole.count, wanted = d->whole.wanted;
  bool needs_positions = !d->whole.sorted && (wanted < count || d->whole.out == d->whole.positions);
  int64_t own_keys = d->whole.sorted && d->whole.sorted != d->whole.keys ? 0 : count;
  int64_t words = (d->parts + 1) * d->buckets + 1 + (needs_positions ? count : 0);
  size_t bytes = (size_t)own_keys * sizeof(key) + (size_t)words * sizeof(uint32_t);
  key *memory = context->allocate(context, bytes);
  if (!memory) return;
  d->keys = own_keys ? memory : d->whole.sorted;
  d->places = (uint32_t *)(memory + own_keys);
  d->starts = d->places + d->parts * d->buckets;
  d->positions = needs_positions ? d->starts + d->buckets + 1 : d->whole.out;
  d->largest_task = d->parts > 1 ? rp_max(count / d->parts, 8 * PART_KEYS) : count;

  context->routine_for(context, count_keys, d, d->parts, count);
  assign_places(d);
  context->routine_for(context, deal_keys, d, d->parts, 2 * count);
  int64_t buckets = 1;
  while (d->starts[buckets] < wanted) buckets++;
  context->routine_for(context, sort_buckets, d, buckets, wanted * SORT_NS_PER_KEY);
  for (int64_t bucket = 0; bucket < buckets; bucket++) sort_bucket(d, bucket, false);
  context->release(context, memory, bytes);
}

static void sort_sequence(rp_context *context, sequence s, bool may_sample) {
  if (s.count <= BLOCK_KEYS && !may_count(&s)) {
    sort_block(&s);
    return;
  }
  key_range ranges[MOST_PARTS];
  deal d = {context, s, part_count(context, s.count, PART_KEYS), .ranges = ranges};
  context->routine_for(context, find_ranges, &d, d.parts, s.count / 8);
  key_range range = ranges[0];
  for (int64_t part = 1; part < d.parts; part++) {
    if (ranges[part].least < range.least) range.least = ranges[part].least;
    if (ranges[part].most > range.most) range.most = ranges[part].most;
  }
  if (range.least == range.most) {
    keep_order(&s);
    return;
  }
  if (can_count(&s, range)) {
    sort_by_counting(context, s, range, d.parts);
    return;
  }
  if (s.count <= BLOCK_KEYS) {
    sort_block(&s);
    return;
  }
  int bin_bits = (int)rp_min(bit_length((uint64_t)s.count / KEYS_PER_BIN), MOST_BIN_BITS);
  d.least = range.least;
  d.shift = excess_bits(range, bin_bits);
  int64_t bins = (int64_t)((range.most - range.least) >> d.shift) + 1;
  size_t bytes = (size_t)bins * sizeof *d.bucket_of_bin;
  d.bucket_of_bin = context->allocate(context, bytes);
  if (!d.bucket_of_bin) return;
  choose_buckets(&d, bins, may_sample);
  deal_and_sort(&d);
  context->release(context, d.bucket_of_bin, bytes);
}
