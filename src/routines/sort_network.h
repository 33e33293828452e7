// Sorts a few thousand 32-bit words at most, with no branch on their values.
#pragma once

#include "base/basics.h"
#include "routines/vectors.h"

#ifdef __x86_64__
#include <immintrin.h>
enum { RP_SORT_VECTOR_BYTES = 32 };
#else
enum { RP_SORT_VECTOR_BYTES = 16 };
#endif
#ifdef __aarch64__
#include <arm_neon.h>
#endif

typedef uint32_t rp_word_vector
    __attribute__((vector_size(RP_SORT_VECTOR_BYTES), aligned(4), may_alias));

INLINE rp_word_vector rp_lesser_words(rp_word_vector a, rp_word_vector b) {
#if defined(__x86_64__)
  return (rp_word_vector)_mm256_min_epu32((__m256i)a, (__m256i)b);
#elif defined(__aarch64__)
  return (rp_word_vector)vminq_u32((uint32x4_t)a, (uint32x4_t)b);
#else
  return b ^ ((a ^ b) & (rp_word_vector)(a < b));
#endif
}

INLINE rp_word_vector rp_greater_words(rp_word_vector a, rp_word_vector b) {
#if defined(__x86_64__)
  return (rp_word_vector)_mm256_max_epu32((__m256i)a, (__m256i)b);
#elif defined(__aarch64__)
  return (rp_word_vector)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b);
#else
  return a ^ ((a ^ b) & (rp_word_vector)(a < b));
#endif
}

// Writes the `count` words to `sorted`, in order. It overwrites `words`, which has room up to the
// next power of two, and for 16 at least.
void rp_sort_words(uint32_t *words, int64_t count, uint32_t *sorted);
