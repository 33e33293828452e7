// Roots of unity, from two tables of about the square root of their number.
#pragma once

#include "base/basics.h"

typedef struct {
  double real, imag;
} rp_root;

typedef struct {
  int shift;
  rp_root *coarse;
  rp_root *fine; // Less one, which keeps a product's error near that of the coarse factor.
} rp_roots;

size_t rp_roots_bytes(int64_t order);
rp_roots rp_roots_in(void *memory, int64_t order);

// exp(-2 pi i k / order), for 0 <= k < order.
static inline rp_root rp_root_at(const rp_roots *roots, int64_t k) {
  rp_root a = roots->coarse[k >> roots->shift];
  rp_root b = roots->fine[k & ((INT64_C(1) << roots->shift) - 1)];
  return (rp_root){a.real + (a.real * b.real - a.imag * b.imag),
                   a.imag + (a.real * b.imag + a.imag * b.real)};
}
