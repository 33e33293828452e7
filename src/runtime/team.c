#include "runtime/team.h"

#include <sched.h>

#include "base/memory.h"
#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/tuning.h"

// Bounds the memory of a device that only sends. It is more than can be in flight, so the device
// that is furthest behind never waits for room.
enum { MOST_UNCOLLECTED = 2 * RP_MOST_PERMUTES_IN_FLIGHT };

typedef struct rp_parcel {
  struct rp_parcel *next;
  int64_t source;
  const rp_exchange *exchange; // The sender's.
  size_t bytes;
  char data[];
} parcel;

typedef struct {
  int id;
  rp_member *member;
} place;

struct rp_team {
  pthread_mutex_t lock;
  _Atomic(rp_status) failure;
  size_t count, joined; // Of members.
  size_t idle;          // Members that wait for another, or have left.
  atomic_size_t unfinished;
  const rp_program *program;
  int64_t run_id;
  bool is_crowded; // Whether members share cores.
  size_t device_count;
  place *places; // By number.
  rp_member members[];
};

rp_status rp_team_create(const rp_program *program, const int64_t *device_ids, size_t count,
                         rp_team **out) {
  size_t devices = rp_program_device_count(program);
  rp_team *team = rp_calloc(1, sizeof *team + count * sizeof(rp_member) + devices * sizeof(place));
  if (!team) return rp_out_of_memory();
  pthread_mutex_init(&team->lock, NULL);
  team->count = count;
  team->program = program;
  atomic_init(&team->unfinished, count);
  team->run_id = (int64_t)rp_fresh_seed() + 1;
  team->is_crowded = count > (size_t)program->options.threads;
  team->device_count = devices;
  team->places = (place *)(team->members + count);
  for (size_t i = 0; i < devices; i++) team->places[i].id = (int)device_ids[i];
  rp_status status = RP_OK;
  for (size_t i = 0; i < count && count < devices && program->devices_meet && !status; i++)
    status = rp_links_create(device_ids, devices, program->options.timeout_seconds,
                             &team->members[i].links);
  if (status) rp_team_destroy(team);
  else *out = team;
  return status;
}

void rp_team_join(rp_team *team, int64_t number, rp_run *run, const rp_host *host) {
  rp_member *self = team->places[number].member = run->member = &team->members[team->joined++];
  self->team = team;
  self->number = number;
  self->host = host;
  self->is_stopped = &run->context.is_stopped;
  pthread_cond_init(&self->wake, NULL);
  if (self->links) rp_links_open(self->links, number, self->is_stopped);
  run->id = team->run_id;
  // The pool serves one member at a time, so that one may have all the cores that are left.
  run->pool.threads = (int)rp_max(run->pool.threads - ((int64_t)team->count - 1), 1);
}

static void free_parcel(parcel *p) { rp_deallocate(p, sizeof *p + p->bytes); }

void rp_member_forget_permutes(rp_member *self) {
  for (size_t i = 0; i < self->started_count; i++)
    rp_deallocate(self->started[i].sent, self->started[i].sent_bytes);
  self->started_count = 0;
}

void rp_team_destroy(rp_team *team) {
  for (size_t i = 0; i < team->count; i++) {
    rp_member *member = &team->members[i];
    for (parcel *next; member->parcels; member->parcels = next) {
      next = member->parcels->next;
      free_parcel(member->parcels);
    }
    rp_member_forget_permutes(member);
    if (member->team) pthread_cond_destroy(&member->wake);
    rp_links_destroy(member->links);
  }
  rp_status_free(atomic_load(&team->failure));
  pthread_mutex_destroy(&team->lock);
  rp_free(team);
}

bool rp_team_spans_processes(const rp_team *team) { return team->members[0].links != NULL; }
rp_member *rp_team_member(const rp_team *team, int64_t number) {
  return team->places[number].member;
}
int rp_team_device_id(const rp_team *team, int64_t number) { return team->places[number].id; }
bool rp_team_has_failed(const rp_team *team) { return atomic_load(&team->failure) != RP_OK; }

// The functions from here to `await` run under the team's lock.

static void release(rp_member *member) {
  member->team->idle--;
  atomic_store(&member->awaited, NULL);
  if (member->is_asleep) pthread_cond_signal(&member->wake);
}

static void fail(rp_team *team, rp_status status) {
  if (rp_team_has_failed(team)) {
    rp_status_free(status);
    return;
  }
  atomic_store(&team->failure, status);
  for (rp_member *member = team->members; member < team->members + team->count; member++) {
    if (!member->has_left) atomic_store(member->is_stopped, 1);
    if (!atomic_load(&member->awaited) || member->round) continue;
    member->is_dismissed = true;
    release(member);
  }
}

static rp_status never_comes(const rp_team *team, int64_t number, const rp_exchange *exchange) {
  return rp_error(RP_FAILED_PRECONDITION,
                  "device %d waits in %s for a device that will never come there: the devices took "
                  "different paths through the program",
                  team->places[number].id, exchange->place);
}

static void count_idle(rp_team *team) {
  if (++team->idle < team->count) return;
  for (rp_member *member = team->members; member < team->members + team->count; member++) {
    const rp_exchange *awaited = atomic_load(&member->awaited);
    if (!awaited) continue;
    fail(team, never_comes(team, member->number, awaited));
    return;
  }
}

// Gives up the lock. Returns false if it was dismissed.
static bool await(rp_member *self, const rp_exchange *exchange, int round) {
  rp_team *team = self->team;
  self->round = round;
  atomic_store(&self->awaited, exchange);
  count_idle(team);
  pthread_mutex_unlock(&team->lock);

  // With a core each, a member that sleeps saves nothing and wakes late. Otherwise the awaited one
  // may need this very core.
  int64_t until = rp_now_ns() + (team->is_crowded ? RP_IDLE_SPIN_NS : RP_BUSY_SPIN_NS);
  for (int64_t step = 0; atomic_load(&self->awaited); step++) {
    if (team->is_crowded) sched_yield();
    else if (!rp_spin(step)) continue;
    if (rp_now_ns() < until) continue;
    pthread_mutex_lock(&team->lock);
    self->is_asleep = true;
    while (atomic_load(&self->awaited)) pthread_cond_wait(&self->wake, &team->lock);
    self->is_asleep = false;
    pthread_mutex_unlock(&team->lock);
  }
  return !self->is_dismissed;
}

void rp_team_fail(rp_team *team, rp_status status) {
  pthread_mutex_lock(&team->lock);
  fail(team, status);
  pthread_mutex_unlock(&team->lock);
}

rp_status rp_member_greet(rp_member *self) {
  if (!self->links || self->has_greeted) return RP_OK;
  self->has_greeted = true;
  const rp_program *program = self->team->program;
  uint64_t digest = 0;
  for (size_t i = 0; i < program->exchange_count; i++) {
    rp_exchange_add_neighbours(&program->exchanges[i], self);
    digest += program->exchanges[i].signature;
  }
  return rp_links_greet(self->links, digest);
}

static bool is_waiting_in(rp_member *member, const rp_exchange *exchange, int round) {
  const rp_exchange *awaited = atomic_load(&member->awaited);
  return awaited && awaited->signature == exchange->signature && member->round == round;
}

bool rp_member_meet(rp_member *self, const rp_exchange *exchange, int round) {
  rp_team *team = self->team;
  const rp_role *role = &exchange->roles[self->number];
  pthread_mutex_lock(&team->lock);
  bool may_meet = round || !rp_team_has_failed(team);
  for (int64_t i = 0; i < role->size && may_meet; i++) {
    rp_member *other = rp_team_member(team, role->group[i]);
    if (other && other != self && !is_waiting_in(other, exchange, round))
      return await(self, exchange, round);
  }
  for (int64_t i = 0; i < role->size && may_meet; i++) {
    rp_member *other = rp_team_member(team, role->group[i]);
    if (other && other != self) release(other);
  }
  pthread_mutex_unlock(&team->lock);
  return may_meet;
}

static rp_status require_nearby(const rp_member *self, int64_t other) {
  if (rp_team_member(self->team, other)) return RP_OK;
  return rp_error(RP_UNIMPLEMENTED,
                  "devices %d and %d are in different processes, and only collectives join those",
                  self->team->places[self->number].id, self->team->places[other].id);
}

static void release_if_transferring(rp_member *member) {
  const rp_exchange *awaited = atomic_load(&member->awaited);
  if (awaited && (awaited->kind == RP_EXCHANGE_RECEIVE || awaited->is_permute)) release(member);
}

static void refuse_stray_permutes(const rp_member *member) {
  rp_team *team = member->team;
  for (const parcel *p = member->parcels; p && !rp_team_has_failed(team); p = p->next)
    if (p->exchange->is_permute) fail(team, never_comes(team, p->source, p->exchange));
}

rp_status rp_member_post(rp_member *self, const rp_exchange *exchange, const void *data) {
  rp_team *team = self->team;
  int64_t target = exchange->roles[self->number].target;
  rp_status status = require_nearby(self, target);
  if (status) return status;
  parcel *sent = rp_allocate(sizeof *sent + exchange->operand_bytes);
  if (!sent) return rp_allocation_failure(exchange->operand_bytes);
  *sent = (parcel){NULL, self->number, exchange, exchange->operand_bytes};
  if (sent->bytes) memcpy(sent->data, data, sent->bytes);

  rp_member *other = rp_team_member(team, target);
  pthread_mutex_lock(&team->lock);
  while (exchange->is_permute && self->uncollected == MOST_UNCOLLECTED &&
         !rp_team_has_failed(team)) {
    await(self, exchange, 0);
    pthread_mutex_lock(&team->lock);
  }
  self->uncollected += exchange->is_permute;
  parcel **end = &other->parcels;
  while (*end) end = &(*end)->next;
  *end = sent;
  release_if_transferring(other);
  if (other->has_left) refuse_stray_permutes(other);
  pthread_mutex_unlock(&team->lock);
  return RP_OK;
}

static bool is_for(const parcel *p, const rp_exchange *exchange, int64_t source) {
  if (p->source != source || p->exchange->is_permute != exchange->is_permute) return false;
  return exchange->is_permute ? p->exchange->signature == exchange->signature
                              : p->exchange->channel == exchange->channel;
}

// Null if the team fails first.
static parcel *await_parcel(rp_member *self, const rp_exchange *exchange, int64_t source) {
  rp_member *sender = rp_team_member(self->team, source);
  do {
    pthread_mutex_lock(&self->team->lock);
    parcel **at = &self->parcels;
    while (*at && !is_for(*at, exchange, source)) at = &(*at)->next;
    parcel *found = *at;
    if (found) *at = found->next;
    if (found && exchange->is_permute && sender->uncollected-- == MOST_UNCOLLECTED)
      release_if_transferring(sender);
    if (found || rp_team_has_failed(self->team)) {
      pthread_mutex_unlock(&self->team->lock);
      return found;
    }
  } while (await(self, exchange, 0));
  return NULL;
}

rp_status rp_member_collect(rp_member *self, const rp_exchange *exchange, void *data) {
  int64_t source = exchange->roles[self->number].source;
  rp_status status = require_nearby(self, source);
  parcel *found = status ? NULL : await_parcel(self, exchange, source);
  if (!found) return status;
  if (found->bytes != exchange->result_bytes)
    status = rp_error(RP_INVALID_ARGUMENT, "channel %lld carries %zu bytes, but %zu are wanted",
                      (long long)exchange->channel, found->bytes, exchange->result_bytes);
  else if (found->bytes) memcpy(data, found->data, found->bytes);
  free_parcel(found);
  return status;
}

void rp_member_leave(rp_member *self, rp_status status) {
  rp_team *team = self->team;
  if (self->has_left) {
    rp_status_free(status);
    return;
  }
  if (status && team->device_count > 1)
    status = rp_annotate(status, "on device %d", team->places[self->number].id);
  if (!status && atomic_load(self->is_stopped))
    status = rp_error(RP_CANCELLED, "the execution was cancelled");
  pthread_mutex_lock(&team->lock);
  if (status) fail(team, status);
  self->has_left = true;
  refuse_stray_permutes(self);
  count_idle(team);
  pthread_mutex_unlock(&team->lock);
  rp_status_free(rp_member_greet(self)); // Closing reports the same failure.
  if (self->links && (status = rp_links_close(self->links, atomic_load(&team->failure))))
    rp_team_fail(team, status);
}

rp_status rp_member_finish(rp_member *self, rp_status status) {
  rp_team *team = self->team;
  rp_member_leave(self, status);
  status = rp_status_copy(atomic_load(&team->failure));
  if (atomic_fetch_sub(&team->unfinished, 1) == 1) rp_team_destroy(team);
  return status;
}
