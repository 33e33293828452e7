// One device's connections, during one execution, to that execution's devices in other processes.
//
// Between two devices, MPI delivers messages in order. Executions take their turns on that stream:
// each sends its data, and then a closing that gives its outcome. A device reads each neighbour's
// stream up to the closing, whatever has happened, so nothing is left behind for the next
// execution.
//
// What concerns all devices goes round them in a logarithmic number of steps: at first that they
// run the same program, and so agree on who is whose neighbour, and at last any failure.
//
// Devices go by their number in the program. Only the device's own thread may call.
#pragma once

#include <stdatomic.h>

#include "base/basics.h"
#include "base/status.h"
#include "runtime/mpi.h"

typedef struct rp_links rp_links;

// A wait of more than `timeout_seconds`, unless that is 0, counts as the loss of a process.
rp_status rp_links_create(const int64_t *device_ids, size_t count, int64_t timeout_seconds,
                          rp_links **out);
// Waiting for data ends with an error once `is_stopped` is set.
void rp_links_open(rp_links *links, int64_t own, const atomic_int *is_stopped);
// Accepts null.
void rp_links_destroy(rp_links *links);

// Before the greeting, and at both ends. A device of this process is passed over.
void rp_links_add_neighbour(rp_links *links, int64_t other);
// Before any data, and before closing. Fails on all devices unless they give the same digest.
rp_status rp_links_greet(rp_links *links, uint64_t digest);

// With a neighbour. The data is not empty. It must last until a flush has succeeded, or the links
// have been closed. If the two ends give different signatures, closing fails.
rp_status rp_links_send(rp_links *links, int64_t to, uint64_t signature, const void *data,
                        size_t bytes);
rp_status rp_links_flush(rp_links *links);
rp_status rp_links_receive(rp_links *links, int64_t from, uint64_t signature, void *data,
                           size_t bytes);

// Succeeds for all members of the group or for none, and only if all have come with this signature,
// which must last as data does. Those at a distance of a power of two must be neighbours.
rp_status rp_links_agree(rp_links *links, const int64_t *group, int64_t size, int64_t position,
                         const uint64_t *signature);
rp_status rp_links_await(const rp_links *links, rp_mpi_request request);

// Waits until all devices have closed, and returns a failure if any had one. Borrows `outcome`.
rp_status rp_links_close(rp_links *links, rp_status outcome);

// With no execution left: ends all streams of this process, and waits until the others have.
void rp_links_close_for_ever(void);
