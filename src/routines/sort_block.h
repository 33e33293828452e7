// Sorts keys that fit the first-level cache. A template: its includer defines `key`.
//
// A key's leading bits and its index make one word for the network. The few keys that those bits do
// not tell apart are sorted again, by the next ones.
#pragma once

#include "routines/sort_network.h"

enum {
  KEY_LANES = RP_SORT_VECTOR_BYTES / sizeof(key),
  BLOCK_KEYS = 2048,
  COUNTED_KEYS = 8,   // Up to here, comparing all pairs beats the network.
  INSERTED_TIES = 12, // Likewise for inserting.
};

typedef key key_vector
    __attribute__((vector_size(RP_SORT_VECTOR_BYTES), aligned(sizeof(key)), may_alias));
typedef uint32_t word_for_each_key
    __attribute__((vector_size(KEY_LANES * sizeof(uint32_t)), aligned(4), may_alias));

// Keys, in order of position, and where the positions of the `wanted` least of them go. That may be
// `positions` itself. If `positions` is null, they count from zero.
typedef struct {
  const key *keys;
  const uint32_t *positions;
  int64_t count, wanted;
  uint32_t *out;
  key *sorted; // If set, all the keys go here, and there are no positions. It may be `keys`.
} sequence;

typedef struct {
  key least, most;
} key_range;

INLINE key_vector keys_at(const key *at) { return *(const key_vector *)at; }

INLINE key_vector lesser_keys(key_vector a, key_vector b) {
  if (sizeof(key) == 4) return (key_vector)rp_lesser_words((rp_word_vector)a, (rp_word_vector)b);
  return b ^ ((a ^ b) & (key_vector)(a < b));
}

INLINE key_vector greater_keys(key_vector a, key_vector b) {
  if (sizeof(key) == 4) return (key_vector)rp_greater_words((rp_word_vector)a, (rp_word_vector)b);
  return a ^ ((a ^ b) & (key_vector)(a < b));
}

INLINE bool has_any(rp_word_vector mask) {
#ifdef __x86_64__
  return _mm256_movemask_epi8((__m256i)mask);
#else
  return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

INLINE key_range widened(key_range range, key least, key most) {
  return (key_range){least < range.least ? least : range.least,
                     most > range.most ? most : range.most};
}

// Of a vector of keys or more.
INLINE key_range range_of(const key *keys, int64_t count) {
  key_vector least = keys_at(keys + count - KEY_LANES), most = least;
  for (int64_t i = 0; i < count - KEY_LANES; i += KEY_LANES) {
    least = lesser_keys(least, keys_at(keys + i));
    most = greater_keys(most, keys_at(keys + i));
  }
  key_range range = {least[0], most[0]};
#pragma GCC unroll 8
  for (int lane = 1; lane < KEY_LANES; lane++) range = widened(range, least[lane], most[lane]);
  return range;
}

static int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

// How many low bits of a key's distance from the least must go, for `bits` to hold the rest.
static int excess_bits(key_range range, int bits) {
  return (int)rp_max(bit_length(range.most - range.least) - bits, 0);
}

typedef struct {
  const key *keys;
  int index_bits;
  uint32_t *spare;
} block;

static void insert_ties(const block *b, uint32_t *words, int64_t count) {
  uint32_t mask = (1U << b->index_bits) - 1;
  for (int64_t i = 1, j; i < count; i++) {
    uint32_t word = words[i];
    for (j = i; j && b->keys[word & mask] < b->keys[words[j - 1] & mask]; j--)
      words[j] = words[j - 1];
    words[j] = word;
  }
}

VECTORISED static void break_ties(const block *b, uint32_t *words, int64_t count);

// The keys agree in 21 more bits each time, which bounds the recursion.
static void sort_ties(const block *b, uint32_t *words, int64_t count) {
  uint32_t mask = (1U << b->index_bits) - 1;
  key_range range = {(key)-1, 0};
  for (int64_t i = 0; i < count; i++) {
    key k = b->keys[words[i] & mask];
    range = (key_range){k < range.least ? k : range.least, k > range.most ? k : range.most};
  }
  if (range.least == range.most) return;
  int shift = excess_bits(range, 32 - b->index_bits);
  for (int64_t i = 0; i < count; i++) {
    uint32_t index = words[i] & mask;
    b->spare[i] = (uint32_t)((b->keys[index] - range.least) >> shift) << b->index_bits | index;
  }
  rp_sort_words(b->spare, count, words);
  if (shift) break_ties(b, words, count);
}

VECTORISED static void break_ties(const block *b, uint32_t *words, int64_t count) {
  enum { LANES = sizeof(rp_word_vector) / sizeof *words };
  int bits = b->index_bits;
  for (int64_t begin = 0, end; begin < count - 1; begin = end) {
    const rp_word_vector *these = (void *)(words + begin), *next = (void *)(words + begin + 1);
    end = begin + LANES;
    if (end < count && !has_any((rp_word_vector)((*these ^ *next) >> bits == 0))) continue;
    while (begin < count - 1 && (words[begin] ^ words[begin + 1]) >> bits) begin++;
    for (end = begin + 1; end < count && !((words[begin] ^ words[end]) >> bits);) end++;
    if (end - begin <= INSERTED_TIES) insert_ties(b, words + begin, end - begin);
    else sort_ties(b, words + begin, end - begin);
  }
}

// A key's place is the number of keys that go before it.
INLINE void order_by_counting(const key *keys, int64_t count, uint32_t *order) {
  uint32_t places[COUNTED_KEYS] = {0};
#pragma GCC unroll 8
  for (int i = 1; i < COUNTED_KEYS; i++) {
    if (i >= count) break;
#pragma GCC unroll 8
    for (int j = 0; j < i; j++) {
      places[j] += keys[i] < keys[j];
      places[i] += keys[i] >= keys[j];
    }
  }
  for (uint32_t i = 0; i < count; i++) order[places[i]] = i;
}

static void keep_order(const sequence *s) {
  if (s->sorted) memmove(s->sorted, s->keys, (size_t)s->count * sizeof(key));
  else if (s->positions) memmove(s->out, s->positions, (size_t)s->wanted * sizeof *s->out);
  else
    for (int64_t i = 0; i < s->wanted; i++) s->out[i] = (uint32_t)i;
}

// `order` has the keys' indices in its low bits.
__attribute__((noinline)) static void move_keys(const sequence *s, const uint32_t *order,
                                                uint32_t mask) {
  key copy[BLOCK_KEYS];
  const key *keys = s->keys;
  if (keys == s->sorted) keys = memcpy(copy, keys, (size_t)s->count * sizeof(key));
#pragma GCC unroll 4
  for (int64_t i = 0; i < s->count; i++) s->sorted[i] = keys[order[i] & mask];
}

// Not inlined, so that its arrays are not in the frames of a recursion.
__attribute__((noinline)) VECTORISED static void sort_block(const sequence *s) {
  _Alignas(RP_SORT_VECTOR_BYTES) uint32_t words[BLOCK_KEYS], sorted[BLOCK_KEYS];
  const key *keys = s->keys;
  int64_t count = s->count, wanted = s->wanted;
  int bits = bit_length((uint64_t)count - 1);
  if (s->sorted && sizeof(key) == sizeof *words) { // The keys are words as they are.
    rp_sort_words(memcpy(words, keys, (size_t)count * sizeof *words), count, (uint32_t *)s->sorted);
    return;
  }
  if (count <= COUNTED_KEYS) {
    order_by_counting(keys, count, sorted);
  } else {
    key_range range = range_of(keys, count);
    if (range.least == range.most) {
      keep_order(s);
      return;
    }
    int shift = excess_bits(range, 32 - bits);
    static const uint32_t lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int64_t next = 0; next < count; next += KEY_LANES) {
      int64_t i = rp_min(next, count - KEY_LANES);
      key_vector leading = (keys_at(keys + i) - range.least) >> shift;
      *(word_for_each_key *)(words + i) = __builtin_convertvector(leading, word_for_each_key)
                                              << bits |
                                          (*(const word_for_each_key *)lane_numbers + (uint32_t)i);
    }
    rp_sort_words(words, count, sorted);
    if (shift) break_ties(&(block){keys, bits, words}, sorted, count);
  }

  uint32_t mask = (1U << bits) - 1, *out = s->out;
  if (s->sorted) {
    move_keys(s, sorted, mask);
    return;
  }
  const uint32_t *positions = s->positions;
  if (positions == out) positions = memcpy(words, positions, (size_t)count * sizeof *words);
  int64_t i = 0;
  if (positions) {
#pragma GCC unroll 4
    for (; i < wanted; i++) out[i] = positions[sorted[i] & mask];
  }
  for (; i + KEY_LANES <= wanted; i += KEY_LANES)
    *(word_for_each_key *)(out + i) = *(word_for_each_key *)(sorted + i) & mask;
  for (; i < wanted; i++) out[i] = sorted[i] & mask;
}
