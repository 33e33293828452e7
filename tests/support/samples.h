// Seeded operands for element-wise ops, and the distance between floats.
#pragma once

#include "base/element.h"

// The bits of an element of a real type. The first `edge_count` samples are its edge cases: all
// values of a type of up to 8 bits. Later ones are random, at every scale.
int64_t edge_count(rp_element element);
uint64_t sample_bits(rp_element element, int64_t index, uint64_t stream);

// Operand `which` of two, such that the first samples pair every edge case with every other.
uint64_t paired_sample_bits(rp_element element, int64_t index, int which);

// In ulps of `scale`. Zero for equal values or two NaNs, and infinite if only one is finite.
double ulps_between(rp_element element, long double expected, double actual, long double scale);
