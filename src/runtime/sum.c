#include "runtime/sum.h"

#include "runtime/tuning.h"

// `to` may be `a`.
typedef void adder(char *to, const char *a, const char *b, size_t bytes);

#define ADD_ALL(type)                                       \
  for (type x, y; at + sizeof x <= bytes; at += sizeof x) { \
    memcpy(&x, a + at, sizeof x);                           \
    memcpy(&y, b + at, sizeof y);                           \
    x += y;                                                 \
    memcpy(to + at, &x, sizeof x);                          \
  }
#define DEFINE_ADDER(name, type)                                           \
  static void name(char *to, const char *a, const char *b, size_t bytes) { \
    typedef type vector __attribute__((vector_size(16)));                  \
    size_t at = 0;                                                         \
    ADD_ALL(vector)                                                        \
    ADD_ALL(type)                                                          \
  }
DEFINE_ADDER(add_f32, float)
DEFINE_ADDER(add_f64, double)
DEFINE_ADDER(add_32, uint32_t)
DEFINE_ADDER(add_64, uint64_t)

// In blocks, so that the running sum stays in the nearest cache.
void rp_sum_terms(rp_element element, char *to, const char *const *terms, size_t count,
                  size_t bytes) {
  adder *add = rp_element_bits(element) == 32 ? rp_is_float(element) ? add_f32 : add_32
               : rp_is_float(element)         ? add_f64
                                              : add_64;
  if (count == 1) memcpy(to, terms[0], bytes);
  for (size_t at = 0; at < bytes; at += RP_SUM_BLOCK_BYTES) {
    size_t size = (size_t)rp_min((int64_t)(bytes - at), RP_SUM_BLOCK_BYTES);
    for (size_t i = 1; i < count; i++)
      add(to + at, (i == 1 ? terms[0] : to) + at, terms[i] + at, size);
  }
}
