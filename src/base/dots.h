// Instructions that multiply the narrow numbers in each 32-bit lane, and add the products to a
// lane of sums. Results are the same whichever of them a machine has, since integers wrap.
#pragma once

// A set of them is the sum of their values.
typedef enum {
  RP_DOT_OF_SHORTS = 1,      // Two signed 16-bit factors a lane.
  RP_DOT_OF_BYTES = 2,       // Four signed bytes.
  RP_DOT_OF_MIXED_BYTES = 4, // Four unsigned bytes times four signed ones.
  // Two of bf16, into an f32 sum. It rounds as an fma of the high halves and then one of the low
  // halves do, but always flushes subnormals.
  RP_DOT_OF_BFLOATS = 8,
} rp_narrow_dot;
