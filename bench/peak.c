// Multiply-adds with nothing else to do, for peak.py.
#include <stdint.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, CHAINS = 12 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, CHAINS = 12 };
#else
enum { VECTOR_BYTES = 16, CHAINS = 24 };
#endif

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

// Does that many multiplications and additions. The result keeps them from being optimised away.
float multiply_and_add(int64_t flops);

float multiply_and_add(int64_t flops) {
  vector sums[CHAINS], factor = (vector){0} + 0.999f, term = (vector){0} + 0.37f;
  for (int i = 0; i < CHAINS; i++) sums[i] = (vector){0} + (float)i;
  for (int64_t steps = flops / 2 / CHAINS / (VECTOR_BYTES / 4); steps > 0; steps--) {
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + term;
  }
  for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
  float total = 0;
  for (int lane = 0; lane < VECTOR_BYTES / 4; lane++) total += sums[0][lane];
  return total;
}
