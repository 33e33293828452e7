// Exchanges as MPI's own collectives, so that a cluster's tuned algorithms apply. MPI only moves
// bytes: its reductions promise no order.
#pragma once

#include "runtime/team.h"

// The same for all members of a group. Each must be its process's only device, since a second
// thread could not go on while the first waits for a new communicator.
bool rp_is_mpi_exchange(const rp_exchange *exchange, const rp_member *self);

// From the member's operand to its result.
rp_status rp_mpi_exchange(const rp_exchange *exchange, rp_member *self);
