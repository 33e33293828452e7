// Byte spans, integer helpers and hashing.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Borrowed bytes, not NUL-terminated. Print with "%.*s" and RP_SPAN.
typedef struct {
  const char *data;
  size_t size;
} rp_bytes;

#define RP_SPAN(bytes) (int)(bytes).size, (bytes).size ? (bytes).data : ""

static inline rp_bytes rp_bytes_of(const char *text) { return (rp_bytes){text, strlen(text)}; }

static inline bool rp_bytes_equal(rp_bytes a, rp_bytes b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool rp_bytes_are(rp_bytes a, const char *text) {
  return rp_bytes_equal(a, rp_bytes_of(text));
}

static inline int64_t rp_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t rp_max(int64_t a, int64_t b) { return a > b ? a : b; }

// For a >= 0 and b > 0.
static inline int64_t rp_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t rp_round_up(int64_t a, int64_t b) { return rp_ceil_div(a, b) * b; }

// For estimates, which may saturate but must not wrap. Operands are not negative.
static inline int64_t rp_saturating_add(int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t rp_saturating_multiply(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

// a + b * scale, as the machine computes an address. A sum that is in range is right, however large
// its terms were.
static inline int64_t rp_wrapping_sum(int64_t a, int64_t b, int64_t scale) {
  return (int64_t)((uint64_t)a + (uint64_t)b * (uint64_t)scale);
}

static inline uint64_t rp_hash_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
  return hash ^ (hash >> 29);
}

static inline uint64_t rp_hash_bytes(uint64_t hash, const void *data, size_t size) {
  const char *bytes = data;
  uint64_t word = 0;
  for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
    memcpy(&word, bytes, sizeof word);
    hash = rp_hash_mix(hash, word);
  }
  word = 0;
  if (size) memcpy(&word, bytes, size);
  return rp_hash_mix(hash + size, word);
}
