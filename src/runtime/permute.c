#include "runtime/permute.h"

#include "runtime/allocator.h"

static rp_status send_operand(rp_member *self, rp_started_permute *started, const void *operand) {
  const rp_exchange *x = started->exchange;
  int64_t target = x->roles[self->number].target;
  if (target < 0) return RP_OK;
  if (rp_team_member(self->team, target)) return rp_member_post(self, x, operand);
  if (!(started->sent = rp_allocate(x->operand_bytes)))
    return rp_allocation_failure(x->operand_bytes);
  started->sent_bytes = x->operand_bytes;
  memcpy(started->sent, operand, x->operand_bytes);
  return rp_links_send(self->links, target, x->signature, started->sent, x->operand_bytes);
}

static rp_status receive_result(rp_member *self, const rp_started_permute *started) {
  const rp_exchange *x = started->exchange;
  int64_t source = x->roles[self->number].source;
  if (source < 0) {
    memset(started->result, 0, x->result_bytes);
    return RP_OK;
  }
  if (rp_team_member(self->team, source)) return rp_member_collect(self, x, started->result);
  return rp_links_receive(self->links, source, x->signature, started->result, x->result_bytes);
}

rp_status rp_permute_start(rp_member *self, const rp_exchange *exchange, const void *operand,
                           void *result) {
  rp_status status =
      self->started_count == RP_MOST_PERMUTES_IN_FLIGHT ? rp_permutes_await(self) : RP_OK;
  if (status || rp_team_has_failed(self->team)) return status;
  rp_started_permute *started = &self->started[self->started_count++];
  *started = (rp_started_permute){exchange, result};
  status = send_operand(self, started, operand);
  return status ? rp_annotate(status, "in %s", exchange->place) : RP_OK;
}

rp_status rp_permutes_await(rp_member *self) {
  for (size_t i = 0; i < self->started_count; i++) {
    rp_status status = receive_result(self, &self->started[i]);
    // A send may end only once its target receives, so each device receives all before it flushes.
    bool is_last = i + 1 == self->started_count;
    if (!status && is_last && self->links) status = rp_links_flush(self->links);
    if (status) return rp_annotate(status, "in %s", self->started[i].exchange->place);
    if (rp_team_has_failed(self->team)) return RP_OK;
  }
  rp_member_forget_permutes(self);
  return RP_OK;
}
