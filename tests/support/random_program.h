// Seeded random programs, with arguments, whose results do not depend on any choice that a compiler
// is free to make, or else come with a bound on how much they may.
#pragma once

#include "eval/eval.h"

// All zero means the same bits, or NaN for NaN.
typedef struct {
  double ulps;      // Of the expected element. A complex one's larger part counts.
  bool is_normwise; // The ulps are those of the tensor's largest element instead.
} tolerance;

typedef struct {
  rp_module *module;
  rp_tensor *arguments;
  tolerance *tolerances; // By result.
} test_program;

// A scatter applies its updates in order, unless they are divided among devices or it is a long
// sum.
typedef enum { SCATTERS_IN_ORDER, SCATTERS_IN_ANY_ORDER } scatter_order;

test_program random_program(rp_arena *arena, uint64_t seed, scatter_order order);

// The attributes with which JAX donates a parameter for that result.
const rp_attr *donation_for(rp_arena *arena, uint64_t result);
