// A merge sort from the bottom up. Every step takes one position from one of two runs, so no answer
// of `less` can lose any. The pieces that threads share depend on the length alone, so that even an
// inconsistent order gives one result.
#include "routines/sort.h"

enum { PIECE = 4096, COMPARISON_NS = 5, STACK_WORDS = 512 };

typedef struct {
  const rp_argsort_call *call;
  int64_t row_start;
  int64_t *from, *to;
  int64_t run;    // The length of those being merged.
  int64_t *lefts; // By piece of the output: where it starts in its left run.
} merger;

static bool sorts_before(const merger *m, int64_t i, int64_t j) {
  const rp_argsort_call *call = m->call;
  int64_t a = m->row_start + i, b = m->row_start + j;
  if (!call->keys) return call->less(call->closure, a, b) != 0;
  if (call->key_bytes == 4)
    return ((const uint32_t *)call->keys)[a] < ((const uint32_t *)call->keys)[b];
  return ((const uint64_t *)call->keys)[a] < ((const uint64_t *)call->keys)[b];
}

static void merge(const merger *m, const int64_t *left, const int64_t *left_end,
                  const int64_t *right, const int64_t *right_end, int64_t *out) {
  while (left < left_end && right < right_end) {
    bool takes_right = sorts_before(m, *right, *left);
    *out++ = *(takes_right ? right : left);
    right += takes_right;
    left += !takes_right;
  }
  while (left < left_end) *out++ = *left++;
  while (right < right_end) *out++ = *right++;
}

static void sort_pieces(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const merger *m = closure;
  for (int64_t first = begin * PIECE; first < end * PIECE; first += PIECE) {
    int64_t length = rp_min(PIECE, m->call->length - first);
    int64_t *from = m->from + first, *to = m->to + first;
    for (int64_t i = 0; i < length; i++) from[i] = first + i;
    for (int64_t run = 1; run < length; run *= 2) {
      for (int64_t left = 0; left < length; left += 2 * run) {
        const int64_t *middle = from + rp_min(left + run, length);
        merge(m, from + left, middle, middle, from + rp_min(left + 2 * run, length), to + left);
      }
      int64_t *merged = to;
      to = from;
      from = merged;
    }
    if (from != m->from + first) memcpy(to, from, (size_t)length * sizeof *to);
  }
}

// The two runs that an output position is made from.
typedef struct {
  int64_t begin, middle, end;
} run_pair;

static run_pair pair_at(const merger *m, int64_t position) {
  int64_t begin = position - position % (2 * m->run), length = m->call->length;
  return (run_pair){begin, rp_min(begin + m->run, length), rp_min(begin + 2 * m->run, length)};
}

// Where the right run is when the left one is at `left` and the output at `out`.
static int64_t right_at(run_pair pair, int64_t left, int64_t out) {
  return pair.middle + out - left;
}

// Each search stays within a piece of the one before it, so the pieces cover both runs.
static void split_runs(const merger *m, int64_t pieces) {
  for (int64_t piece = 0; piece < pieces; piece++) {
    int64_t out = piece * PIECE;
    run_pair pair = pair_at(m, out);
    int64_t low = out, high = out;
    if (out > pair.begin) {
      low = rp_max(m->lefts[piece - 1], out - (pair.end - pair.middle));
      high = rp_min(m->lefts[piece - 1] + PIECE, pair.middle);
    }
    while (low < high) {
      int64_t left = low + (high - low) / 2;
      if (sorts_before(m, m->from[right_at(pair, left, out) - 1], m->from[left])) high = left;
      else low = left + 1;
    }
    m->lefts[piece] = low;
  }
}

static void merge_pieces(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const merger *m = closure;
  for (int64_t piece = begin; piece < end; piece++) {
    int64_t out = piece * PIECE, left = m->lefts[piece];
    run_pair pair = pair_at(m, out);
    int64_t out_end = rp_min(out + PIECE, pair.end);
    int64_t left_end = out_end == pair.end ? pair.middle : m->lefts[piece + 1];
    merge(m, m->from + left, m->from + left_end, m->from + right_at(pair, left, out),
          m->from + right_at(pair, left_end, out_end), m->to + out);
  }
}

void rp_merge_sort(rp_context *context, const rp_argsort_call *call, int64_t row) {
  int64_t length = call->length, pieces = rp_ceil_div(length, PIECE), on_stack[STACK_WORDS];
  size_t bytes = (size_t)rp_saturating_multiply(2 * length + pieces, sizeof(int64_t));
  int64_t *words = bytes <= sizeof on_stack ? on_stack : context->allocate(context, bytes);
  if (!words) return;
  merger m = {call, row * length, words, words + length, PIECE, words + 2 * length};
  int64_t level_ns = length * COMPARISON_NS;
  if (pieces == 1) sort_pieces(&m, 0, 1, NULL);
  else context->routine_for(context, sort_pieces, &m, pieces, level_ns * __builtin_ctz(PIECE));
  for (; m.run < length && !context->is_stopped; m.run *= 2) {
    split_runs(&m, pieces);
    context->routine_for(context, merge_pieces, &m, pieces, level_ns);
    int64_t *merged = m.to;
    m.to = m.from;
    m.from = merged;
  }
  for (int64_t i = 0, first = row * call->count; i < call->count; i++)
    if (call->position_bytes == 4) ((uint32_t *)call->positions)[first + i] = (uint32_t)m.from[i];
    else ((int64_t *)call->positions)[first + i] = m.from[i];
  if (words != on_stack) context->release(context, words, bytes);
}
