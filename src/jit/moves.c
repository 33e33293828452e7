// Spill slots, and moves between locations.
#include "jit/allocator.h"

static uint32_t *free_queue(rp_allocator *a, int bytes) {
  return a->free_slots[__builtin_ctz((unsigned)bytes / 8)];
}

// The queue yields the slot that has been free the longest, which suits an early spill best.
static rp_jit_location take_slot(rp_allocator *a, int bytes, uint32_t since) {
  rp_machine *m = a->m;
  uint32_t *queue = free_queue(a, bytes);
  rp_jit_location first = queue[0];
  if (first && m->slots.at[first].freed_at < since) {
    queue[0] = m->slots.at[first].next_free;
    return first;
  }
  int64_t offset = rp_round_up(m->spill_bytes, bytes);
  m->spill_bytes = offset + bytes;
  if (bytes > m->spill_alignment) m->spill_alignment = bytes;
  RP_PUSH(m->arena, m->slots, (rp_spill_slot){.offset = offset, .bytes = bytes});
  return (rp_jit_location)m->slots.count - 1;
}

static void recycle_if_unused(rp_allocator *a, rp_jit_location at) {
  rp_spill_slot *slot = &a->m->slots.at[at];
  if (slot->owner || slot->holds) return;
  uint32_t *queue = free_queue(a, slot->bytes);
  slot->freed_at = a->now;
  slot->next_free = 0;
  if (queue[0]) a->m->slots.at[queue[1]].next_free = at;
  else queue[0] = at;
  queue[1] = at;
}

bool rp_try_slot(rp_allocator *a, rp_vreg vreg, rp_jit_location at, uint32_t since) {
  if (!rp_is_slot(at)) return false;
  rp_spill_slot *slot = &a->m->slots.at[at];
  if (slot->owner || slot->freed_at >= since || slot->bytes != a->vregs[vreg].bytes) return false;
  slot->owner = vreg;
  a->vregs[vreg].memory = at;
  return true;
}

void rp_give_slot(rp_allocator *a, rp_vreg vreg, uint32_t since) {
  rp_vreg_info *v = &a->vregs[vreg];
  if (rp_try_slot(a, vreg, rp_wanted_home(a, v), since)) return;
  v->memory = take_slot(a, v->bytes, since);
  a->m->slots.at[v->memory].owner = vreg;
}

void rp_free_slot(rp_allocator *a, rp_vreg_info *v) {
  if (!rp_is_slot(v->memory)) return;
  rp_spill_slot *slot = &a->m->slots.at[v->memory];
  slot->owner = 0;
  slot->freed_at = a->now;
  recycle_if_unused(a, v->memory);
  v->memory = 0;
}

void rp_hold_slot(rp_allocator *a, rp_jit_location at) {
  if (rp_is_slot(at)) a->m->slots.at[at].holds++;
}

void rp_unhold_slot(rp_allocator *a, rp_jit_location at) {
  if (!rp_is_slot(at)) return;
  a->m->slots.at[at].holds--;
  recycle_if_unused(a, at);
}

static void append(rp_machine *m, uint32_t position, rp_move move) {
  uint32_t *last = &m->insts.at[position].last_move, index = (uint32_t)m->moves.count;
  move.next = *last ? m->moves.at[*last].next : index;
  RP_PUSH(m->arena, m->moves, move);
  if (*last) m->moves.at[*last].next = index;
  *last = index;
}

void rp_add_move(rp_allocator *a, uint32_t position, const rp_vreg_info *v, rp_jit_location to,
                 rp_jit_location from) {
  RP_ASSERT(a->m->arena, to && from);
  append(a->m, position, (rp_move){to, from, v->bank, v->bytes, 0});
}

void rp_plan_move(rp_allocator *a, const rp_vreg_info *v, rp_jit_location to,
                  rp_jit_location from) {
  RP_ASSERT(a->m->arena, to && from);
  if (to != from) RP_PUSH(a->m->arena, a->pending, (rp_move){to, from, v->bank, v->bytes, 0});
}

// Makes the move into `to`, then the one into its source if that has no other reader, and so on.
static void drain(rp_allocator *a, uint32_t position, rp_jit_location to) {
  rp_spill_slot *slots = a->m->slots.at;
  while (slots[to].writer && slots[to].readers == 0) {
    rp_move move = a->pending.at[slots[to].writer - 1];
    slots[to].writer = 0;
    append(a->m, position, move);
    if (rp_is_literal(move.from)) return;
    to = move.from;
    slots[to].readers--;
  }
}

// Sets the source of `first` aside. A move between slots needs the scratch register itself.
static void break_cycle(rp_allocator *a, uint32_t position, rp_move *first) {
  rp_machine *m = a->m;
  bool needs_scratch = false;
  const rp_move *move = first;
  do {
    needs_scratch |= rp_is_slot(move->to) && rp_is_slot(move->from);
    move = &a->pending.at[m->slots.at[move->from].writer - 1];
  } while (move != first);

  rp_jit_location source = first->from;
  rp_jit_location aside =
      needs_scratch ? take_slot(a, first->bytes, 0) : m->backend->scratch[first->bank];
  append(m, position, (rp_move){aside, source, first->bank, first->bytes, 0});
  first->from = aside;
  m->slots.at[aside].readers++;
  m->slots.at[source].readers--;
  drain(a, position, source);
  if (needs_scratch) recycle_if_unused(a, aside);
}

void rp_commit_moves(rp_allocator *a, uint32_t position) {
  rp_machine *m = a->m;
  rp_move *moves = a->pending.at;
  for (size_t i = 0; i < a->pending.count; i++) {
    RP_ASSERT(m->arena, !m->slots.at[moves[i].to].writer);
    m->slots.at[moves[i].to].writer = (uint32_t)i + 1;
    if (!rp_is_literal(moves[i].from)) m->slots.at[moves[i].from].readers++;
  }
  for (size_t i = 0; i < a->pending.count; i++) drain(a, position, moves[i].to);
  for (size_t i = 0; i < a->pending.count; i++)
    if (m->slots.at[moves[i].to].writer) break_cycle(a, position, &moves[i]);
  a->pending.count = 0;
}
