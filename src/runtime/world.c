#include "runtime/world.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "runtime/device.h"
#include "runtime/interrupt.h"
#include "runtime/links.h"
#include "runtime/mpi.h"

enum { LEAVING_TAG = 0, LEAVING_BIT = 1 << 30, POLL_NS = 1000 * 1000 };
// What each process tells the others as it joins.
enum { INDEX, DEVICES, WORDS };

static pthread_mutex_t join_lock = PTHREAD_MUTEX_INITIALIZER;
static rp_world world;
static atomic_int owner; // The id of the process that joined, which a forked child does not have.
static atomic_int holds;

const rp_world *rp_world_get(void) { return atomic_load(&owner) ? &world : NULL; }

int rp_world_first_id(void) {
  return rp_world_get() ? world.processes[world.own_index].first_id : 0;
}

static rp_status place_processes(const int32_t *told) {
  for (int rank = 0; rank < world.process_count; rank++, told += WORDS) {
    if (told[INDEX] < 0 || told[INDEX] >= world.process_count ||
        world.processes[told[INDEX]].device_count)
      return rp_error(RP_INVALID_ARGUMENT, "two processes have the index %d", told[INDEX]);
    world.processes[told[INDEX]] = (rp_process){rank, 0, told[DEVICES]};
  }
  for (int p = 0; p < world.process_count; p++) {
    world.processes[p].first_id = world.device_count;
    world.device_count += world.processes[p].device_count;
  }
  if (world.device_count > RP_MAX_DEVICES)
    return rp_error(RP_INVALID_ARGUMENT, "the processes have %d devices, but at most %d can exist",
                    world.device_count, RP_MAX_DEVICES);
  size_t count = (size_t)world.device_count;
  world.process_of = rp_calloc(count, sizeof(int));
  world.is_gone = rp_calloc(count, (size_t)world.processes[world.own_index].device_count);
  if (!world.process_of || !world.is_gone) return rp_out_of_memory();
  for (int p = 0, id = 0; p < world.process_count; p++)
    for (int i = 0; i < world.processes[p].device_count; i++) world.process_of[id++] = p;
  return RP_OK;
}

static rp_status create(const char *mpi_directory, int process_count, int own_index, int devices) {
  world = (rp_world){process_count, own_index,
                     .processes = rp_calloc((size_t)process_count, sizeof(rp_process))};
  int32_t own[WORDS] = {own_index, devices}, *told = rp_calloc((size_t)process_count, sizeof own);
  rp_status status = told && world.processes ? RP_OK : rp_out_of_memory();
  if (!status) status = rp_mpi_start(mpi_directory, process_count, own, sizeof own, told);
  if (!status) status = place_processes(told);
  rp_free(told);
  // The first device installs the exit handler that stops all work. Ours must run before it.
  if (!status) status = rp_device_get(world.processes[own_index].first_id, &(rp_device *){0});
  if (status) {
    rp_free(world.processes);
    rp_free(world.process_of);
    rp_free(world.is_gone);
    return status;
  }
  atomic_store(&owner, getpid());
  atexit(rp_world_leave);
  return RP_OK;
}

rp_status rp_world_join(const char *mpi_directory, int process_count, int own_index,
                        int own_devices, const rp_world **out) {
  pthread_mutex_lock(&join_lock);
  rp_status status =
      rp_world_get() ? RP_OK : create(mpi_directory, process_count, own_index, own_devices);
  pthread_mutex_unlock(&join_lock);
  if (status) return status;
  int joined_devices = world.processes[world.own_index].device_count;
  if (process_count != world.process_count || own_index != world.own_index ||
      own_devices != joined_devices)
    return rp_error(RP_FAILED_PRECONDITION,
                    "this is process %d of %d with %d devices, so it cannot become process %d of "
                    "%d with %d",
                    world.own_index, world.process_count, joined_devices, own_index, process_count,
                    own_devices);
  *out = &world;
  return RP_OK;
}

rp_status rp_world_hold(void) {
  if (atomic_load(&owner) != getpid())
    return rp_error(RP_FAILED_PRECONDITION, "the child of a fork cannot reach other processes");
  if (!(atomic_fetch_add(&holds, 1) & LEAVING_BIT)) return RP_OK;
  rp_world_release();
  return rp_error(RP_CANCELLED, "the process is exiting");
}

void rp_world_release(void) { atomic_fetch_sub(&holds, 1); }

// Returns whether the request is done, or has failed.
static bool settle(rp_mpi_request *request) {
  bool is_done = !*request;
  if (!is_done) rp_status_free(rp_mpi_test(request, &is_done));
  if (is_done) *request = 0;
  return is_done;
}

static bool settle_all(rp_mpi_request *requests, size_t count) {
  bool are_done = true;
  for (size_t i = 0; i < count; i++) are_done &= settle(&requests[i]);
  return are_done;
}

static void nap(void) { nanosleep(&(struct timespec){0, POLL_NS}, NULL); }

void rp_world_leave(void) {
  if (atomic_load(&owner) != getpid() || atomic_fetch_or(&holds, LEAVING_BIT) & LEAVING_BIT) return;
  size_t count = 2 * (size_t)world.process_count;
  rp_mpi_request *notices = rp_calloc(count, sizeof *notices);
  if (!notices) return;
  for (size_t p = 0; p < (size_t)world.process_count; p++) {
    int rank = world.processes[p].rank;
    rp_status_free(rp_mpi_send(rank, LEAVING_TAG, "", 0, &notices[2 * p]));
    rp_status_free(rp_mpi_receive(rank, LEAVING_TAG, notices, 0, &notices[2 * p + 1]));
  }
  // Once every process is leaving, nobody wants what is still running.
  for (; atomic_load(&holds) != LEAVING_BIT; nap())
    if (settle_all(notices, count) || rp_interrupt_poll()) rp_devices_stop_all();
  rp_links_close_for_ever();
  while (!settle_all(notices, count) && !rp_interrupt_poll()) nap();
  rp_free(notices);
}
