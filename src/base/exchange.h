// The few ways in which devices exchange data. The compiler expands every collective into these,
// and the runtime carries them out. Each has at most one operand and one result.
#pragma once

#include "base/element.h"

enum { RP_MAX_DEVICES = 4096 }; // In all processes together.

// A copy is only started at its site. Its result is there once this site has been called.
enum { RP_AWAIT_PERMUTES = -1 };
// Starting one more awaits these first.
enum { RP_MOST_PERMUTES_IN_FLIGHT = 16 };

typedef enum {
  RP_EXCHANGE_DEVICE,      // The result is this device's number, as a ui32.
  RP_EXCHANGE_GATHER,      // Part i of the result is the operand of member i, or else zeros.
  RP_EXCHANGE_TRANSPOSE,   // Part i of member j's result is part j of member i's operand.
  RP_EXCHANGE_COPY,        // The result is the operand of this device's source, or else zeros.
  RP_EXCHANGE_SUM,         // The result is the sum of the members' operands, taken in their order.
  RP_EXCHANGE_SUM_SCATTER, // Member j's result is part j of that sum.
  RP_EXCHANGE_SEND,        // Leaves a copy for the device whose source this one is. Never waits.
  RP_EXCHANGE_RECEIVE,     // Takes the oldest such copy of its channel, or else gives zeros.
  RP_EXCHANGE_TO_HOST,
  RP_EXCHANGE_FROM_HOST,
  RP_EXCHANGE_KIND_COUNT
} rp_exchange_kind;

// Whether the runtime can sum elements of this type.
static inline bool rp_exchange_sums(rp_element element) {
  return (rp_is_integer(element) || rp_is_float(element)) && rp_element_bits(element) >= 32;
}
