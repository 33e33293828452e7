// Instructions that multiply the narrow integers in each 32-bit lane, and add the products to a
// lane of sums. They wrap, so results are exact whichever of them a machine has.
#pragma once

// A set of them is the sum of their values.
typedef enum {
  RP_DOT_OF_SHORTS = 1,      // Two signed 16-bit factors a lane.
  RP_DOT_OF_BYTES = 2,       // Four signed bytes.
  RP_DOT_OF_MIXED_BYTES = 4, // Four unsigned bytes times four signed ones.
} rp_integer_dot;
