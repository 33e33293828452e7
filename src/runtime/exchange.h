// Carries out the exchanges of base/exchange.h.
//
// The members of a group that share a process meet, read each other's memory and meet again. What
// crosses processes goes through runtime/links.h, or is one of MPI's collectives. A sum is always
// taken here, in the group's order, so its bits do not depend on where the devices are.
#pragma once

#include "base/abi.h"
#include "base/exchange.h"

// One device's part in an exchange. Devices go by their number in the program.
typedef struct {
  const int64_t *group;
  int64_t size; // Of the group. 0 if the device takes no part.
  int64_t position;
  int64_t source; // Or -1.
  int64_t target; // The first device whose source this one is, or -1.
} rp_role;

// One site in a program.
typedef struct {
  rp_exchange_kind kind;
  rp_element element;
  size_t operand_bytes, result_bytes;
  int64_t channel;
  const rp_role *roles; // By device.
  uint64_t signature;   // Equal for sites that may meet each other, as in two branches.
  bool is_permute;      // A short copy that gives no device two targets: see runtime/permute.h.
  const char *place;    // For errors.
} rp_exchange;

struct rp_member;
// Tells the member's links which devices it may send to or receive from at this site.
void rp_exchange_add_neighbours(const rp_exchange *exchange, struct rp_member *self);

// `buffers` holds the operand and the result, as far as there are any. A failure goes to the
// context.
void rp_exchange_run(rp_context *context, const rp_exchange *exchange, void *const *buffers);
// Finishes the permutes that rp_exchange_run has started.
void rp_exchange_await(rp_context *context);
