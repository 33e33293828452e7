// A fitted polynomial, as tools/fit_polynomials.py writes it.
#pragma once

#include <stdint.h>

enum { RP_MAX_COEFFICIENTS = 32 };

typedef struct {
  int count;
  const double *coefficients; // The constant term first.
} rp_polynomial;

// The leading coefficients have a low part too, for twice the precision.
typedef struct {
  rp_polynomial highs, lows;
} rp_long_polynomial;
