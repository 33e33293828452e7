#include "runtime/exchange.h"

#include "base/memory.h"
#include "runtime/allocator.h"
#include "runtime/mpi_exchange.h"
#include "runtime/permute.h"
#include "runtime/sum.h"
#include "runtime/team.h"
#include "runtime/tuning.h"

// A large sum takes two passes: each member sums one part, and then all fetch the others' parts.
typedef enum { ONLY_PASS, SUM_OWN_PART, FETCH_PARTS } pass_kind;

typedef struct {
  rp_member *self;
  const rp_exchange *exchange;
  const rp_role *role;
  pass_kind kind;
} pass;

// What one member hands to another.
typedef struct {
  size_t from_offset, to_offset, bytes;
} piece;

static piece part_of_sum(const pass *p, int64_t position) {
  int64_t total = (int64_t)p->exchange->result_bytes;
  int64_t each = rp_round_up(rp_ceil_div(total, p->role->size), RP_BUFFER_ALIGNMENT);
  int64_t start = rp_min(each * position, total);
  return (piece){(size_t)start, (size_t)start, (size_t)rp_min(each, total - start)};
}

static piece piece_between(const pass *p, int64_t from, int64_t to) {
  const rp_exchange *x = p->exchange;
  if (p->kind == SUM_OWN_PART) return part_of_sum(p, to);
  if (p->kind == FETCH_PARTS) return from == to ? (piece){0} : part_of_sum(p, from);
  size_t whole = x->operand_bytes, part = whole / (size_t)p->role->size;
  switch (x->kind) {
  case RP_EXCHANGE_GATHER: return (piece){0, (size_t)from * whole, whole};
  case RP_EXCHANGE_TRANSPOSE: return (piece){(size_t)to * part, (size_t)from * part, part};
  case RP_EXCHANGE_SUM_SCATTER: return (piece){(size_t)to * part, 0, part};
  case RP_EXCHANGE_COPY:
    return (piece){.bytes =
                       x->roles[p->role->group[to]].source == p->role->group[from] ? whole : 0};
  default: return (piece){.bytes = whole};
  }
}

// Null if it is in another process.
static const rp_member *member_at(const pass *p, int64_t position) {
  return rp_team_member(p->self->team, p->role->group[position]);
}

static const char *offered_by(const pass *p, const rp_member *member) {
  return p->kind == FETCH_PARTS ? member->result : member->operand;
}

static rp_status send_pieces(const pass *p) {
  rp_status status = RP_OK;
  for (int64_t to = 0; to < p->role->size && !status; to++) {
    piece out = piece_between(p, p->role->position, to);
    if (out.bytes && !member_at(p, to))
      status = rp_links_send(p->self->links, p->role->group[to], p->exchange->signature,
                             offered_by(p, p->self) + out.from_offset, out.bytes);
  }
  return status;
}

static rp_status copy_pieces(const pass *p) {
  rp_status status = RP_OK;
  for (int64_t i = 0; i < p->role->size && !status; i++) {
    int64_t from = (p->role->position + i) % p->role->size; // Not all read one member at once.
    piece in = piece_between(p, from, p->role->position);
    const rp_member *member = member_at(p, from);
    char *to = p->self->result + in.to_offset;
    if (!in.bytes) continue;
    if (member) memcpy(to, offered_by(p, member) + in.from_offset, in.bytes);
    else
      status = rp_links_receive(p->self->links, p->role->group[from], p->exchange->signature, to,
                                in.bytes);
  }
  return status;
}

static rp_status sum_pieces(const pass *p) {
  piece in = piece_between(p, 0, p->role->position);
  if (!in.bytes) return RP_OK;
  size_t count = (size_t)p->role->size, memory_bytes = count * sizeof(char *);
  for (int64_t from = 0; from < p->role->size; from++)
    memory_bytes += member_at(p, from) ? 0 : in.bytes;
  const char **terms = rp_allocate(memory_bytes);
  if (!terms) return rp_allocation_failure(memory_bytes);
  char *landing = (char *)(terms + count);
  rp_status status = RP_OK;
  for (int64_t from = 0; from < p->role->size && !status; from++) {
    const rp_member *member = member_at(p, from);
    terms[from] = member ? member->operand + in.from_offset : landing;
    if (member) continue;
    status = rp_links_receive(p->self->links, p->role->group[from], p->exchange->signature, landing,
                              in.bytes);
    landing += in.bytes;
  }
  if (!status)
    rp_sum_terms(p->exchange->element, p->self->result + in.to_offset, terms, count, in.bytes);
  rp_deallocate((void *)terms, memory_bytes);
  return status;
}

// Ends with a barrier whatever happens, because the others may be reading this member's memory.
static void run_pass(pass p, pass_kind kind) {
  p.kind = kind;
  rp_exchange_kind what = p.exchange->kind;
  bool sums = (what == RP_EXCHANGE_SUM && kind != FETCH_PARTS) || what == RP_EXCHANGE_SUM_SCATTER;
  rp_links *links = p.self->links;
  // After a failure here, other processes must not take what there is for a sum.
  if (!rp_team_has_failed(p.self->team)) {
    rp_status status = links ? send_pieces(&p) : RP_OK;
    if (!status) status = sums ? sum_pieces(&p) : copy_pieces(&p);
    if (!status && links) status = rp_links_flush(links);
    if (status) rp_team_fail(p.self->team, rp_annotate(status, "in %s", p.exchange->place));
  }
  rp_member_meet(p.self, p.exchange, 1 + (int)kind);
}

static void meet_and_move(rp_member *self, const rp_exchange *x, void *const *buffers) {
  const rp_role *role = &x->roles[self->number];
  size_t filled = !role->size                     ? 0
                  : x->kind == RP_EXCHANGE_GATHER ? (size_t)role->size * x->operand_bytes
                  : x->kind == RP_EXCHANGE_COPY && role->source < 0 ? 0
                                                                    : x->result_bytes;
  memset((char *)buffers[1] + filled, 0, x->result_bytes - filled);
  self->operand = buffers[0];
  self->result = buffers[1];
  if (!role->size || !rp_member_meet(self, x, 0)) return;
  if (rp_is_mpi_exchange(x, self)) {
    rp_status status = rp_mpi_exchange(x, self);
    if (status) rp_team_fail(self->team, rp_annotate(status, "in %s", x->place));
    return;
  }
  pass p = {self, x, role};
  // Two members read as much in one pass as in two.
  if (x->kind == RP_EXCHANGE_SUM && role->size > 2 && x->operand_bytes >= RP_SPLIT_SUM_BYTES) {
    run_pass(p, SUM_OWN_PART);
    run_pass(p, FETCH_PARTS);
  } else {
    run_pass(p, ONLY_PASS);
  }
}

static rp_status transfer(rp_member *self, const rp_exchange *x, void *data) {
  if (x->kind == RP_EXCHANGE_SEND)
    return x->roles[self->number].target < 0 ? RP_OK : rp_member_post(self, x, data);
  if (x->kind == RP_EXCHANGE_RECEIVE) {
    if (x->roles[self->number].source >= 0) return rp_member_collect(self, x, data);
    memset(data, 0, x->result_bytes);
    return RP_OK;
  }
  if (!self->host)
    return rp_error(RP_INVALID_ARGUMENT, "the execution has no callback for channel %lld",
                    (long long)x->channel);
  if (x->kind == RP_EXCHANGE_TO_HOST)
    return self->host->send(self->host, x->channel, data, x->operand_bytes);
  return self->host->receive(self->host, x->channel, data, x->result_bytes, self->is_stopped);
}

void rp_exchange_add_neighbours(const rp_exchange *x, rp_member *self) {
  if (x->kind == RP_EXCHANGE_DEVICE || x->kind >= RP_EXCHANGE_SEND) return;
  const rp_role *role = &x->roles[self->number];
  if (rp_is_mpi_exchange(x, self)) {
    for (int64_t distance = 1; distance < role->size; distance *= 2) {
      rp_links_add_neighbour(self->links, role->group[(role->position + distance) % role->size]);
      rp_links_add_neighbour(self->links,
                             role->group[(role->position + role->size - distance) % role->size]);
    }
    return;
  }
  for (const int64_t *other = role->group; other < role->group + role->size; other++)
    if (x->kind != RP_EXCHANGE_COPY || *other == role->source ||
        x->roles[*other].source == self->number)
      rp_links_add_neighbour(self->links, *other);
}

// Leaves after any failure. Other processes may still be due parts of the member's memory, and
// leaving settles that.
static bool goes_on(rp_member *self, rp_status status) {
  if (status || rp_team_has_failed(self->team)) rp_member_leave(self, status);
  return !self->has_left;
}

// Returns false, having left, if the member cannot go on.
static bool is_ready(rp_run *run) {
  if (!atomic_load(&run->context.is_stopped))
    return goes_on(run->member, rp_member_greet(run->member));
  rp_member_leave(run->member, rp_status_copy(atomic_load(&run->failure)));
  return false;
}

static rp_status carry_out(rp_member *self, const rp_exchange *x, void *const *buffers) {
  if (x->is_permute) return rp_permute_start(self, x, buffers[0], buffers[1]);
  // The messages of permutes are ahead of this one's.
  rp_status status = rp_permutes_await(self);
  if (status || rp_team_has_failed(self->team)) return status;
  if (x->kind < RP_EXCHANGE_SEND) meet_and_move(self, x, buffers);
  else status = transfer(self, x, buffers[0]);
  return status ? rp_annotate(status, "in %s", x->place) : RP_OK;
}

void rp_exchange_run(rp_context *context, const rp_exchange *exchange, void *const *buffers) {
  rp_run *run = (rp_run *)context;
  if (!run->member)
    context->fail(
        context, rp_error(RP_FAILED_PRECONDITION, "%s needs a launch on devices", exchange->place));
  else if (exchange->kind == RP_EXCHANGE_DEVICE)
    *(uint32_t *)buffers[0] = (uint32_t)run->member->number;
  else if (is_ready(run)) goes_on(run->member, carry_out(run->member, exchange, buffers));
}

void rp_exchange_await(rp_context *context) {
  rp_run *run = (rp_run *)context;
  if (run->member && run->member->started_count && is_ready(run))
    goes_on(run->member, rp_permutes_await(run->member));
}
