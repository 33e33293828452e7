// Radix selection. A histogram of the keys shows which digits hold the wanted ranks, and only the
// keys with those digits go on, in their order. The few that are left in the end are sorted.
#include "routines/routines.h"

enum {
  MAX_DIGIT_BITS = 11,
  KEYS_PER_DIGIT = 8,
  // The digits cover the range of this many samples. Keys beyond it get the first or last digit.
  SAMPLES = 64,
  SORTED_KEYS = 64, // No more than this are sorted without another round.
  PART_KEYS = 1 << 15,
  MAX_PARTS = 128,
  NS_PER_KEY = 1, // Of one pass.
};

// Keys of one row, with their positions in it. Without positions, they are the whole row.
typedef struct {
  void *keys;
  int64_t *positions;
  int64_t count, key_bytes;
  size_t size_bytes; // Of the allocation at `positions`.
} candidates;

typedef struct {
  candidates from, to;
  uint64_t least, last_digit;
  int shift;
  int64_t parts;
  uint32_t *counts; // By part and digit.
  int64_t starts[MAX_PARTS];
  bool is_wanted[1 << MAX_DIGIT_BITS];
} sieve;

static inline uint64_t word_at(const void *words, int64_t bytes, int64_t i) {
  return bytes == 4 ? ((const uint32_t *)words)[i] : ((const uint64_t *)words)[i];
}

static inline void set_word(void *words, int64_t bytes, int64_t i, uint64_t word) {
  if (bytes == 4) ((uint32_t *)words)[i] = (uint32_t)word;
  else ((uint64_t *)words)[i] = word;
}

static inline uint64_t digit_of(uint64_t key, uint64_t least, int shift, uint64_t last) {
  uint64_t digit = ((key > least ? key : least) - least) >> shift;
  return digit < last ? digit : last;
}

static int64_t part_start(const sieve *s, int64_t part) { return s->from.count * part / s->parts; }

static uint32_t *counts_of(const sieve *s, int64_t part) {
  return s->counts + (uint64_t)part * (s->last_digit + 1);
}

static void count_digits(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const sieve *s = closure;
  candidates from = s->from;
  uint64_t least = s->least, last = s->last_digit;
  int shift = s->shift;
  for (int64_t part = begin; part < end; part++) {
    uint32_t *counts = memset(counts_of(s, part), 0, (last + 1) * sizeof *counts);
    for (int64_t i = part_start(s, part), stop = part_start(s, part + 1); i < stop; i++)
      counts[digit_of(word_at(from.keys, from.key_bytes, i), least, shift, last)]++;
  }
}

static void keep_wanted(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const sieve *s = closure;
  candidates from = s->from, to = s->to;
  uint64_t least = s->least, last = s->last_digit;
  int shift = s->shift;
  int64_t kept = s->starts[begin];
  for (int64_t i = part_start(s, begin), stop = part_start(s, end); i < stop; i++) {
    uint64_t key = word_at(from.keys, from.key_bytes, i);
    if (!s->is_wanted[digit_of(key, least, shift, last)]) continue;
    set_word(to.keys, to.key_bytes, kept, key);
    to.positions[kept++] = from.positions ? from.positions[i] : i;
  }
}

static void choose_digits(sieve *s) {
  int64_t count = s->from.count;
  uint64_t least = UINT64_MAX, most = 0;
  for (int64_t i = 0; i < SAMPLES; i++) {
    // Uneven steps, so that keys with a period do not give equal samples.
    int64_t at = (count / SAMPLES) * i + i * i % (count / SAMPLES);
    uint64_t key = word_at(s->from.keys, s->from.key_bytes, at);
    least = key < least ? key : least;
    most = key > most ? key : most;
  }
  int bits = MAX_DIGIT_BITS;
  while ((int64_t)KEYS_PER_DIGIT << bits > count) bits--;
  s->least = least;
  s->last_digit = (UINT64_C(1) << bits) - 1;
  s->shift = (int)rp_max(64 - __builtin_clzll((most - least) | 1) - bits, 0);
  s->parts = rp_max(rp_min(count / PART_KEYS, MAX_PARTS), 1);
}

// Makes the ascending `ranks` count only the keys with wanted digits. Returns how many those are.
static int64_t mark_digits(sieve *s, int64_t *ranks, int64_t rank_count) {
  int64_t below = 0, dropped = 0, next = 0;
  memset(s->starts, 0, (size_t)s->parts * sizeof *s->starts);
  for (uint64_t digit = 0; digit <= s->last_digit; digit++) {
    int64_t size = 0;
    for (int64_t part = 0; part < s->parts; part++) size += counts_of(s, part)[digit];
    below += size;
    s->is_wanted[digit] = next < rank_count && ranks[next] < below;
    while (next < rank_count && ranks[next] < below) ranks[next++] -= dropped;
    if (!s->is_wanted[digit]) dropped += size;
    for (int64_t part = 0; s->is_wanted[digit] && part + 1 < s->parts; part++)
      s->starts[part + 1] += counts_of(s, part)[digit];
  }
  for (int64_t part = 1; part < s->parts; part++) s->starts[part] += s->starts[part - 1];
  return below - dropped;
}

static void release_candidates(rp_context *context, candidates left) {
  if (left.positions) context->release(context, left.positions, left.size_bytes);
}

// Returns candidates without positions if there is no memory.
static candidates sift(rp_context *context, candidates from, int64_t *ranks, int64_t rank_count) {
  sieve s;
  s.from = from;
  choose_digits(&s);
  uint32_t on_stack[1 << MAX_DIGIT_BITS];
  size_t counts_bytes = (size_t)s.parts * sizeof on_stack;
  s.counts = s.parts == 1 ? on_stack : context->allocate(context, counts_bytes);
  if (!s.counts) return (candidates){0};
  context->routine_for(context, count_digits, &s, s.parts, from.count * NS_PER_KEY);
  // Tasks may have been skipped.
  int64_t count = context->is_stopped ? 0 : mark_digits(&s, ranks, rank_count);
  if (s.counts != on_stack) context->release(context, s.counts, counts_bytes);

  s.to = (candidates){.count = count, .key_bytes = from.key_bytes};
  s.to.size_bytes = (size_t)count * (sizeof(int64_t) + (size_t)from.key_bytes);
  s.to.positions = count ? context->allocate(context, s.to.size_bytes) : NULL;
  if (!s.to.positions) return s.to;
  s.to.keys = s.to.positions + count;
  context->routine_for(context, keep_wanted, &s, s.parts, from.count * NS_PER_KEY);
  return s.to;
}

// The stable order of `count` keys, in memory from the context. Null if the execution has stopped.
static int64_t *order_of(rp_context *context, const void *keys, int64_t key_bytes, int64_t count) {
  size_t size_bytes = (size_t)count * sizeof(int64_t);
  int64_t *order = context->allocate(context, size_bytes);
  if (!order) return NULL;
  rp_argsort(context, &(rp_argsort_call){1, count, count, key_bytes, sizeof *order, keys, order});
  if (!context->is_stopped) return order;
  context->release(context, order, size_bytes);
  return NULL;
}

typedef struct {
  rp_context *context;
  const rp_argpartition_call *call;
  int64_t *places, *ranks; // The places ascend, and each has a rank among its row's candidates.
  int64_t count;
} partition_job;

// For places [first, end), which are all those of one row.
static void partition_row(const partition_job *job, int64_t first, int64_t end) {
  rp_context *context = job->context;
  const rp_argpartition_call *call = job->call;
  int64_t start = job->places[first] / call->length * call->length;
  for (int64_t i = first; i < end; i++) job->ranks[i] = job->places[i] - start;
  candidates left = {(char *)call->keys + start * call->key_bytes, NULL, call->length,
                     call->key_bytes};
  for (bool shrinks = call->length <= UINT32_MAX; shrinks && left.count > SORTED_KEYS;) {
    candidates fewer = sift(context, left, job->ranks + first, end - first);
    shrinks = fewer.count <= left.count / 2;
    release_candidates(context, left);
    left = fewer;
    if (!left.positions) return;
  }
  int64_t *order = order_of(context, left.keys, left.key_bytes, left.count);
  for (int64_t i = first; order && i < end; i++) {
    int64_t at = order[job->ranks[i]];
    set_word(call->positions, call->position_bytes, job->places[i],
             (uint64_t)(left.positions ? left.positions[at] : at));
  }
  if (order) context->release(context, order, (size_t)left.count * sizeof *order);
  release_candidates(context, left);
}

// The first of the ascending places that is in this row or a later one.
static int64_t first_place(const partition_job *job, int64_t row) {
  int64_t low = 0, high = job->count;
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (job->places[middle] < row * job->call->length) low = middle + 1;
    else high = middle;
  }
  return low;
}

static void partition_rows(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const partition_job *job = closure;
  for (int64_t row = begin; row < end && !job->context->is_stopped; row++) {
    int64_t first = first_place(job, row), last = first_place(job, row + 1);
    if (first < last) partition_row(job, first, last);
  }
}

void rp_argpartition(rp_context *context, const rp_argpartition_call *call) {
  if (call->rows <= 0 || call->place_count <= 0) return;
  size_t size_bytes = (size_t)call->place_count * sizeof(int64_t);
  partition_job job = {context, call,
                       order_of(context, call->places, sizeof(int64_t), call->place_count)};
  if (!job.places) return;
  int64_t elements = call->rows * call->length;
  for (int64_t i = 0; i < call->place_count; i++) {
    int64_t place = call->places[job.places[i]];
    if (place >= 0 && place < elements) job.places[job.count++] = place;
  }
  job.ranks = context->allocate(context, size_bytes);
  // A row with a part for many threads is shared on its own.
  if (job.ranks && call->length / PART_KEYS > call->rows) partition_rows(&job, 0, call->rows, NULL);
  else if (job.ranks)
    context->routine_for(context, partition_rows, &job, call->rows, 2 * elements * NS_PER_KEY);
  if (job.ranks) context->release(context, job.ranks, size_bytes);
  context->release(context, job.places, size_bytes);
}
