// A team: the runs of one execution on this process's devices, each on a thread of its own.
//
// Its members wait for each other here. The first failure stops them all, and becomes the outcome
// of each that has not finished. If all that remain are waiting, that is a failure too, so a team
// cannot deadlock. Only its own thread calls a member's functions.
#pragma once

#include "runtime/exchange.h"
#include "runtime/links.h"
#include "runtime/program.h"

// The client's end of one device's `send` and `recv`. It is one block from rp_malloc.
typedef struct rp_host {
  rp_status (*send)(const struct rp_host *, int64_t channel, const void *data, size_t bytes);
  // Gives up once `is_stopped` is set.
  rp_status (*receive)(const struct rp_host *, int64_t channel, void *data, size_t bytes,
                       const atomic_int *is_stopped);
} rp_host;

typedef struct rp_team rp_team;

typedef struct {
  const rp_exchange *exchange;
  void *result;
  void *sent; // From rp_allocate: the copy of the operand that MPI is sending, or null.
  size_t sent_bytes;
} rp_started_permute;

typedef struct rp_member {
  rp_team *team;
  int64_t number;
  const rp_host *host; // May be null.
  rp_links *links;     // Null unless the team exchanges data with other processes.
  bool has_greeted;
  atomic_int *is_stopped;
  const char *operand; // Of the exchange that it is in.
  char *result;
  rp_started_permute started[RP_MOST_PERMUTES_IN_FLIGHT];
  size_t started_count;

  // Under the team's lock.
  _Atomic(const rp_exchange *) awaited;
  int round;
  bool is_asleep, is_dismissed, has_left;
  pthread_cond_t wake;
  struct rp_parcel *parcels;
  int uncollected; // Of the parcels of its own permutes.
} rp_member;

// `device_ids` has the program's devices by number. `count` of them must join before any runs.
rp_status rp_team_create(const rp_program *program, const int64_t *device_ids, size_t count,
                         rp_team **out);
// Sets the run's member and its share of the pool.
void rp_team_join(rp_team *team, int64_t number, rp_run *run, const rp_host *host);
// For a team that nobody has joined.
void rp_team_destroy(rp_team *team);

// Whether the program makes its devices wait for some in other processes.
bool rp_team_spans_processes(const rp_team *team);
// Null for a device of another process.
rp_member *rp_team_member(const rp_team *team, int64_t number);
int rp_team_device_id(const rp_team *team, int64_t number);

// Takes the status.
void rp_team_fail(rp_team *team, rp_status status);
bool rp_team_has_failed(const rp_team *team);

// Greets the devices of other processes, unless it has or there are none. It must come before the
// member waits for any other.
rp_status rp_member_greet(rp_member *self);

// Waits until the members of its group in this process have come to this round. Round 0 returns
// false if the team fails first; those who pass it must come to the later ones.
bool rp_member_meet(rp_member *self, const rp_exchange *exchange, int round);

// The two ends of a transfer or a permute between devices of this process. Posting leaves a copy.
// Only a permute's waits, and only if it is far ahead of its targets.
rp_status rp_member_post(rp_member *self, const rp_exchange *exchange, const void *data);
rp_status rp_member_collect(rp_member *self, const rp_exchange *exchange, void *data);

// Empties `started`. MPI must be done with what was sent.
void rp_member_forget_permutes(rp_member *self);

// Takes no further part, and tells other processes so. Takes the status, which is the run's own.
void rp_member_leave(rp_member *self, rp_status status);
// Leaves, if it has not, and returns the member's outcome. The last member frees the team.
rp_status rp_member_finish(rp_member *self, rp_status status);
