#include "runtime/mpi_exchange.h"

#include "runtime/allocator.h"
#include "runtime/sum.h"
#include "runtime/tuning.h"
#include "runtime/world.h"

typedef struct {
  const rp_exchange *x;
  const rp_role *role;
  rp_member *self;
  size_t count;      // Of members.
  size_t term_bytes; // Of each term that this member adds.
  rp_mpi_group group;
  // In one block:
  const char **terms;
  int *ranks, *sizes, *offsets, *term_sizes, *term_offsets;
  char *landing; // Room for the terms, and then for their sum.
} collective;

static const rp_process *process_at(const rp_member *self, int64_t number) {
  const rp_world *world = rp_world_get();
  return &world->processes[world->process_of[rp_team_device_id(self->team, number)]];
}

static bool splits_sum(const rp_exchange *x, size_t count) {
  return x->kind == RP_EXCHANGE_SUM && x->operand_bytes * count >= RP_MPI_SPLIT_SUM_BYTES;
}

bool rp_is_mpi_exchange(const rp_exchange *x, const rp_member *self) {
  const rp_role *role = &x->roles[self->number];
  if (!self->links || role->size < 3 || !x->operand_bytes || x->operand_bytes > RP_MPI_MOST_BYTES ||
      x->result_bytes > RP_MPI_MOST_BYTES)
    return false;
  for (int64_t i = 0; i < role->size; i++)
    if (process_at(self, role->group[i])->device_count > 1 ||
        (x->kind == RP_EXCHANGE_COPY && x->roles[role->group[i]].source != role->group[0]))
      return false;
  return true;
}

static rp_status run(const collective *c, rp_mpi_pattern pattern, const void *from,
                     rp_mpi_parts sent, void *to, rp_mpi_parts received) {
  rp_mpi_request request;
  rp_status status = rp_mpi_collective(c->group, pattern, from, sent, to, received, &request);
  return status ? status : rp_links_await(c->self->links, request);
}

// Where a member's part of a split sum begins.
static size_t part_offset(const collective *c, size_t position) {
  int64_t total = (int64_t)c->x->operand_bytes;
  int64_t each = rp_round_up(rp_ceil_div(total, c->role->size), RP_BUFFER_ALIGNMENT);
  return (size_t)rp_min(each * (int64_t)position, total);
}

static void add_terms(const collective *c, char *to) {
  for (size_t i = 0; i < c->count; i++) c->terms[i] = c->landing + i * c->term_bytes;
  rp_sum_terms(c->x->element, to, c->terms, c->count, c->term_bytes);
}

// Each member adds one part, and then all gather the parts.
static rp_status split_sum(const collective *c) {
  for (size_t i = 0; i < c->count; i++) {
    c->offsets[i] = (int)part_offset(c, i);
    c->sizes[i] = (int)part_offset(c, i + 1) - c->offsets[i];
    c->term_sizes[i] = (int)c->term_bytes;
    c->term_offsets[i] = (int)(i * c->term_bytes);
  }
  rp_mpi_parts parts = {c->x->operand_bytes, c->sizes, c->offsets};
  rp_status status = run(c, RP_MPI_ALL_TO_ALL, c->self->operand, parts, c->landing,
                         (rp_mpi_parts){0, c->term_sizes, c->term_offsets});
  if (status) return status;
  char *sum = c->landing + c->count * c->term_bytes;
  add_terms(c, sum);
  return run(c, RP_MPI_ALL_GATHER, sum, (rp_mpi_parts){c->term_bytes}, c->self->result, parts);
}

static rp_status move(const collective *c) {
  const rp_exchange *x = c->x;
  rp_member *self = c->self;
  rp_mpi_parts whole = {x->operand_bytes}, part = {x->operand_bytes / c->count};
  if (splits_sum(x, c->count)) return split_sum(c);
  if (x->kind == RP_EXCHANGE_COPY) {
    if (!c->role->position) memcpy(self->result, self->operand, x->operand_bytes);
    return run(c, RP_MPI_BROADCAST, NULL, c->role->position ? (rp_mpi_parts){0} : whole,
               self->result, whole);
  }
  bool gathers = x->kind == RP_EXCHANGE_GATHER || x->kind == RP_EXCHANGE_SUM;
  rp_status status = run(c, gathers ? RP_MPI_ALL_GATHER : RP_MPI_ALL_TO_ALL, self->operand, whole,
                         c->term_bytes ? c->landing : self->result, gathers ? whole : part);
  if (!status && c->term_bytes) add_terms(c, self->result);
  return status;
}

rp_status rp_mpi_exchange(const rp_exchange *x, rp_member *self) {
  const rp_role *role = &x->roles[self->number];
  size_t count = (size_t)role->size, position = (size_t)role->position;
  collective c = {x, role, self, count};
  if (splits_sum(x, count))
    c.term_bytes = part_offset(&c, position + 1) - part_offset(&c, position);
  else if (x->kind == RP_EXCHANGE_SUM || x->kind == RP_EXCHANGE_SUM_SCATTER)
    c.term_bytes = x->result_bytes;

  // Whatever can fail here does so before the members agree to start.
  int **lists[] = {&c.ranks, &c.sizes, &c.offsets, &c.term_sizes, &c.term_offsets};
  size_t bytes =
      count * (sizeof *c.terms + RP_COUNT_OF(lists) * sizeof(int)) + (count + 1) * c.term_bytes;
  c.terms = rp_allocate(bytes);
  if (!c.terms) return rp_allocation_failure(bytes);
  int *next = (int *)(c.terms + count);
  for (size_t i = 0; i < RP_COUNT_OF(lists); i++, next += count) *lists[i] = next;
  c.landing = (char *)next;
  for (size_t i = 0; i < count; i++) c.ranks[i] = process_at(self, role->group[i])->rank;

  rp_status status =
      rp_links_agree(self->links, role->group, role->size, role->position, &x->signature);
  if (!status) status = rp_mpi_group_of(c.ranks, (int)count, &c.group);
  if (!status) status = move(&c);
  if (!status) status = rp_links_flush(self->links);
  rp_deallocate((void *)c.terms, bytes);
  return status;
}
