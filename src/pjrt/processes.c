// What the shim needs for several processes before there is a client, and as the process exits.
#include <stdio.h>

#include "runtime/mpi.h"
#include "runtime/world.h"

#define EXPORTED __attribute__((visibility("default")))

// As rp_mpi_start. Returns null, or an error's text, which lasts until this thread calls again.
EXPORTED const char *redpoll_gather_from_processes(const char *mpi_directory, int count,
                                                   const void *own, int bytes, void *all);
// For a client that would otherwise wait for the other processes before this one exits.
EXPORTED void redpoll_leave_processes(void);
// Messages, collectives and their bytes, so far.
EXPORTED void redpoll_count_traffic(rp_mpi_traffic *out);

const char *redpoll_gather_from_processes(const char *mpi_directory, int count, const void *own,
                                          int bytes, void *all) {
  static _Thread_local char text[512];
  rp_status status = rp_mpi_start(mpi_directory, count, own, bytes, all);
  if (!status) return NULL;
  snprintf(text, sizeof text, "%s", rp_status_message(status));
  rp_status_free(status);
  return text;
}

void redpoll_count_traffic(rp_mpi_traffic *out) { *out = rp_mpi_count_traffic(); }

void redpoll_leave_processes(void) { rp_world_leave(); }
