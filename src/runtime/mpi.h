// The few calls of MPI that redpoll uses, from a library that is loaded at run time.
//
// It knows MPI's standard binary interface, that of MPICH, which Intel MPI, MVAPICH and Cray MPI
// share, and that of Open MPI. All data is bytes, on communicators of our own. Any thread may call:
// one lock keeps the calls apart, and only rp_mpi_start and rp_mpi_group_of wait for others.
#pragma once

#include "base/basics.h"
#include "base/status.h"

enum { RP_MPI_MOST_BYTES = 1 << 30 }; // In one message, or in all of one collective's buffer.

typedef uintptr_t rp_mpi_request, rp_mpi_group;

// Together with all other processes, and before any message. A library that is not loaded yet is
// sought in `directory`, unless that is empty, before the system's. Fails unless MPI has `size`
// processes. `all` gets each one's `bytes`, by rank. If this begins MPI, it also ends it, at exit.
rp_status rp_mpi_start(const char *directory, int size, const void *own, int bytes, void *all);

rp_status rp_mpi_send(int rank, int tag, const void *data, size_t bytes, rp_mpi_request *out);
rp_status rp_mpi_receive(int rank, int tag, void *data, size_t bytes, rp_mpi_request *out);
// The size of the next message, or -1 if none has come.
rp_status rp_mpi_probe(int rank, int tag, int64_t *bytes);
// A request that is done is gone.
rp_status rp_mpi_test(rp_mpi_request *request, bool *is_done);

// The communicator of these ranks, in this order. It lasts for life. The first call for it waits
// until all of them have made theirs.
rp_status rp_mpi_group_of(const int *ranks, int count, rp_mpi_group *out);

typedef enum { RP_MPI_ALL_GATHER, RP_MPI_ALL_TO_ALL, RP_MPI_BROADCAST } rp_mpi_pattern;

// Where each member's part lies in a buffer. With null arrays, they are equal and in order.
typedef struct {
  size_t bytes;
  const int *sizes, *offsets;
} rp_mpi_parts;

// `sent.bytes` is all of `from`, and `received.bytes` one equal part. A broadcast has `to` alone,
// and goes from the first member. A collective cannot be withdrawn, so all must be sure to start
// it.
rp_status rp_mpi_collective(rp_mpi_group group, rp_mpi_pattern pattern, const void *from,
                            rp_mpi_parts sent, void *to, rp_mpi_parts received,
                            rp_mpi_request *out);

// For when another process has stopped answering. MPI is never called again, since its requests
// refer to memory that is about to be freed, and everything fails with this error.
void rp_mpi_abandon(int64_t waited_seconds);

// What this process has handed to MPI so far.
typedef struct {
  int64_t messages, collectives, bytes;
} rp_mpi_traffic;

rp_mpi_traffic rp_mpi_count_traffic(void);
