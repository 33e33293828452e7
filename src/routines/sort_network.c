// Batcher's bitonic network, on a matrix whose rows are vectors. The order runs down each column in
// turn, so that all but a few stages compare whole rows and need no shuffle.
#include "routines/sort_network.h"

typedef rp_word_vector row;

enum { LANES = sizeof(row) / sizeof(uint32_t), FEWEST_WORDS = 16 };

#ifdef __x86_64__
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#else
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#endif
#define PARTNER(lane, mask) (((lane) ^ (mask)) % LANES)
#define SECOND_IF(lane, bit) ((lane) & (bit) ? LANES + (lane) : (lane))

// Each lane gets the one whose number differs from its own by `mask`.
INLINE row partners(row x, int mask) {
  switch (mask) {
  case 1: return SHUFFLE(row, x, x, EACH_LANE(PARTNER, 1));
  case 2: return SHUFFLE(row, x, x, EACH_LANE(PARTNER, 2));
  case 3: return SHUFFLE(row, x, x, EACH_LANE(PARTNER, 3));
  default: return SHUFFLE(row, x, x, EACH_LANE(PARTNER, 7));
  }
}

// From `set` where the lane's number has the bit, and otherwise from `clear`.
INLINE row blend(row clear, row set, int bit) {
  switch (bit) {
  case 1: return SHUFFLE(row, clear, set, EACH_LANE(SECOND_IF, 1));
  case 2: return SHUFFLE(row, clear, set, EACH_LANE(SECOND_IF, 2));
  default: return SHUFFLE(row, clear, set, EACH_LANE(SECOND_IF, 4));
  }
}

INLINE void order(row *low, row *high) {
  row least = rp_lesser_words(*low, *high);
  *high = rp_greater_words(*low, *high);
  *low = least;
}

// The first stages of a merge of each `size` rows, on `count` of them at a time, in registers. If
// `mirrors`, the two halves of those rows are sorted; otherwise they are bitonic together.
INLINE void merge_stages(row *rows, int64_t height, int64_t size, int count, bool mirrors) {
  int64_t step = size / count;
  for (row *block = rows; block < rows + height; block += size)
    for (int64_t i = 0; i < step; i++) {
      row x[8], *lower = block + i, *upper = mirrors ? block + step - 1 - i : lower;
#pragma GCC unroll 8
      for (int k = 0; k < count; k++) x[k] = (2 * k < count ? lower : upper)[k * step];
#pragma GCC unroll 4
      for (int k = 0; k < count / 2; k++) order(&x[k], &x[mirrors ? count - 1 - k : k + count / 2]);
#pragma GCC unroll 8
      for (int k = 0; k < count - 2; k++)
        if (count > 4 && !(k & 2)) order(&x[k], &x[k + 2]);
#pragma GCC unroll 4
      for (int k = 0; k < count; k += 2)
        if (count > 2) order(&x[k], &x[k + 1]);
#pragma GCC unroll 8
      for (int k = 0; k < count; k++) (2 * k < count ? lower : upper)[k * step] = x[k];
    }
}

INLINE void merge_rows(row *rows, int64_t height, int64_t size, bool mirrors) {
  if (mirrors && size >= 8) {
    merge_stages(rows, height, size, 8, true);
    size /= 8;
    mirrors = false;
  }
  for (; size >= 8; size /= 8) merge_stages(rows, height, size, 8, false);
  if (size == 4) merge_stages(rows, height, 4, 4, mirrors);
  if (size == 2) merge_stages(rows, height, 2, 2, mirrors);
}

INLINE row order_lanes(row x, int bit) {
  row other = partners(x, bit);
  return blend(rp_lesser_words(x, other), rp_greater_words(x, other), bit);
}

// Merges sorted runs of `columns` / 2 columns in pairs.
INLINE void merge_columns(row *rows, int64_t height, int columns) {
  for (row *top = rows, *bottom = rows + height - 1; top < bottom; top++, bottom--) {
    row least = *top, most = partners(*bottom, columns - 1);
    order(&least, &most);
    row a = blend(least, most, columns / 2);
    row b = partners(blend(most, least, columns / 2), columns - 1);
    if (columns > 4) a = order_lanes(a, 2), b = order_lanes(b, 2);
    if (columns > 2) a = order_lanes(a, 1), b = order_lanes(b, 1);
    *top = a;
    *bottom = b;
  }
  merge_rows(rows, height, height, false);
}

INLINE void sort_matrix(row *rows, int64_t height) {
  merge_rows(rows, height, 2, true);
  if (height >= 4) merge_rows(rows, height, 4, true);
  for (int64_t size = 8; size <= height; size *= 2) merge_rows(rows, height, size, true);
  merge_columns(rows, height, 2);
  merge_columns(rows, height, 4);
  if (LANES > 4) merge_columns(rows, height, 8);
}

VECTORISED void rp_sort_words(uint32_t *words, int64_t count, uint32_t *sorted) {
  int64_t padded = FEWEST_WORDS;
  while (padded < count) padded *= 2;
  memset(words + count, 0xff, (size_t)(padded - count) * sizeof *words);
  int64_t height = padded / LANES;
  switch (height) { // With a constant height, the loops go.
  case 2: sort_matrix((row *)words, 2); break;
  case 4: sort_matrix((row *)words, 4); break;
  case 8: sort_matrix((row *)words, 8); break;
  default: sort_matrix((row *)words, height); break;
  }
  for (const uint32_t *column = words; count > 0; column++, count -= height, sorted += height) {
    int64_t length = rp_min(height, count);
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i++) sorted[i] = column[i * LANES];
  }
}
