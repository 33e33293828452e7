// Permutes that are in flight while their device computes.
//
// Starting one sends a copy of its operand, so the operand's memory is free at once. Its result is
// written only when it is awaited, by the device's own thread. All are awaited together, in the
// order of their starts, which is that of the messages between any two devices.
#pragma once

#include "runtime/team.h"

// For an exchange that `is_permute`. After a failure, the member must leave.
rp_status rp_permute_start(rp_member *self, const rp_exchange *exchange, const void *operand,
                           void *result);
// Also returns early if the team fails.
rp_status rp_permutes_await(rp_member *self);
