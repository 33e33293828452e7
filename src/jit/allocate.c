// Allocates registers for straight-line code and calls.
#include "jit/allocator.h"

// A spilled value that is used again this soon is loaded, rather than read in place each time.
enum { SOON = 24 };

void rp_release(rp_allocator *a, rp_vreg_info *v) {
  rp_vacate(a, v);
  if (v->memory) rp_free_slot(a, v);
}

rp_jit_location rp_wanted_home(const rp_allocator *a, const rp_vreg_info *v) {
  enum { MAX_STEPS = 4 };
  for (int step = 0; step < MAX_STEPS && v->hint; step++) {
    v = &a->vregs[v->hint];
    if (v->home) return v->home;
  }
  return 0;
}

// The outermost region that may be amended and that `v` comes from outside of.
static size_t first_foreign_region(const rp_allocator *a, const rp_vreg_info *v) {
  size_t low = a->floor, high = a->regions.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (a->regions.at[middle].construct->begin > v->born) high = middle;
    else low = middle + 1;
  }
  return low;
}

static void forget(rp_open_construct *region, rp_vreg vreg, rp_jit_location reg) {
  if (region->head.in[reg] == vreg) region->head.in[reg] = 0;
  if (region->side.in[reg] == vreg) region->side.in[reg] = 0;
}

// Phis are numbered in order, but literals may take numbers between theirs.
static const rp_phi *find_phi(const rp_machine *m, const rp_construct *c, rp_vreg vreg) {
  uint32_t low = c->first_phi, high = low + c->phi_count - 1;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    if (m->phis.at[middle].vreg < vreg) low = middle + 1;
    else high = middle;
  }
  return &m->phis.at[low];
}

// Makes a carried value that its loop has not touched yet live in memory from the start.
static void rehome(rp_allocator *a, rp_open_construct *loop, rp_vreg vreg) {
  rp_vreg_info *v = &a->vregs[vreg];
  const rp_phi *phi = find_phi(a->m, loop->construct, vreg);
  forget(loop, vreg, v->reg);
  if (!rp_try_slot(a, vreg, phi->first_source, v->born + 1)) rp_give_slot(a, vreg, v->born);
  v->home = v->memory;
  rp_hold_slot(a, v->home);
}

static void spill(rp_allocator *a, rp_vreg vreg, size_t region) {
  rp_vreg_info *v = &a->vregs[vreg];
  uint32_t position = a->now;
  rp_jit_location from = v->reg;
  if (region < a->regions.count) {
    const rp_holders *entry = &a->regions.at[region].entry;
    position = a->regions.at[region].construct->begin;
    if (entry->in[from] != vreg)
      for (from = RP_REGISTER_COUNT - 1; from && entry->in[from] != vreg;) from--;
  }
  // After an unlikely arm the value is back in its register, which the arm has relied on.
  if (v->touched < position) v->touched = position;
  rp_give_slot(a, vreg, position);
  rp_add_move(a, position, v, v->memory, from);
}

void rp_evict(rp_allocator *a, rp_jit_location reg) {
  rp_vreg vreg = a->holders.in[reg];
  rp_vreg_info *v = &a->vregs[vreg];
  size_t foreign = first_foreign_region(a, v), depth = a->regions.count;
  for (; depth > foreign && v->touched <= a->regions.at[depth - 1].construct->begin; depth--)
    forget(&a->regions.at[depth - 1], vreg, reg);
  if (v->home && v->touched == v->born && !v->memory &&
      a->regions.at[depth - 1].construct->begin == v->born)
    rehome(a, &a->regions.at[depth - 1], vreg);
  if (!v->memory) spill(a, vreg, foreign);
  rp_vacate(a, v);
}

rp_jit_location rp_choose_victim(const rp_allocator *a, rp_registers candidates) {
  const rp_construct *loop = &a->m->constructs.at[a->m->loop];
  rp_jit_location victim = 0;
  uint64_t latest = 0;
  for (; candidates; candidates &= candidates - 1) {
    rp_jit_location reg = rp_first_register(candidates);
    const rp_vreg_info *v = &a->vregs[a->holders.in[reg]];
    uint64_t distance = (uint64_t)(v->next == RP_NEVER ? v->until : v->next) - a->now + 1;
    // What the loop has used it uses again next time. What it never uses leaves at no cost to it.
    if (v->next > loop->end && v->born < loop->begin)
      distance = v->touched >= loop->begin ? loop->end - a->now + 2 : distance + RP_NEVER;
    if (v->memory) distance *= 2;
    if (distance > latest) {
      latest = distance;
      victim = reg;
    }
  }
  RP_ASSERT(a->m->arena, victim != 0);
  return victim;
}

rp_jit_location rp_find_register(rp_allocator *a, const rp_vreg_info *v, rp_registers locked) {
  const rp_backend *backend = a->m->backend;
  rp_registers allowed = backend->banks[v->bank] & ~locked, free = a->free & allowed;
  if (!free) {
    rp_jit_location victim = rp_choose_victim(a, allowed);
    rp_evict(a, victim);
    return victim;
  }
  if (v->hint) {
    rp_jit_location home = rp_wanted_home(a, v);
    if (rp_is_register(home) && free >> home & 1) return home;
  }
  if (free & ~a->homes) free &= ~a->homes;
  if (free & ~backend->reluctant) free &= ~backend->reluctant;
  return rp_first_register(free);
}

static void relocate(rp_allocator *a, rp_vreg vreg, rp_registers locked) {
  rp_vreg_info *v = &a->vregs[vreg];
  rp_jit_location reg = rp_find_register(a, v, locked);
  rp_add_move(a, a->now, v, reg, rp_vreg_location(v));
  rp_vacate(a, v);
  rp_assign(a, vreg, reg);
  v->touched = a->now;
}

static void clear_clobbered(rp_allocator *a, rp_registers clobbered) {
  for (rp_registers taken; (taken = clobbered & ~a->free);) {
    rp_jit_location reg = rp_first_register(taken);
    const rp_vreg_info *v = &a->vregs[a->holders.in[reg]];
    if (!v->memory && a->free & a->m->backend->banks[v->bank] & ~clobbered)
      relocate(a, a->holders.in[reg], clobbered);
    else rp_evict(a, reg);
  }
}

// Prefers an operand that dies here, above all in the result's home; then one that must be loaded.
static int choose_tied(const rp_allocator *a, const rp_minst *inst) {
  rp_jit_location home = rp_wanted_home(a, &a->vregs[inst->def]);
  int best = 0, best_rank = -1;
  for (int k = 0; k < RP_USE_BASE; k++) {
    if (!(inst->tied >> k & 1)) continue;
    const rp_vreg_info *v = &a->vregs[inst->uses[k]];
    int rank = !v->reg ? 1 : !rp_is_dead(a, v) ? 0 : v->reg == home ? 3 : 2;
    if (rank > best_rank) {
      best = k;
      best_rank = rank;
    }
  }
  return best;
}

static bool stays_in_memory(const rp_allocator *a, const rp_vreg_info *v) {
  return rp_is_literal(v->memory) || v->next - a->now > SOON ||
         !(a->free & a->m->backend->banks[v->bank]);
}

// Brings the operands into registers, except the tied one and one that may stay in memory.
static rp_registers load_operands(rp_allocator *a, const rp_minst *inst, int tied,
                                  rp_registers locked) {
  int memory_operands = inst->memory_operands;
  for (int k = RP_USE_COUNT - 1; k >= 0; k--) {
    const rp_vreg_info *v = &a->vregs[inst->uses[k]];
    if (!inst->uses[k] || v->reg || k == tied) continue;
    if (memory_operands >> k & 1 && stays_in_memory(a, v)) {
      memory_operands = 0;
      continue;
    }
    relocate(a, inst->uses[k], locked);
    locked |= rp_register_bit(v->reg);
  }
  return locked;
}

void rp_allocate_instruction(rp_allocator *a, rp_minst *inst) {
  rp_vreg_info *vregs = a->vregs;
  rp_vreg uses[RP_USE_COUNT], def = inst->kind < RP_M_LOOP ? inst->def : 0;
  uint32_t next_uses[RP_USE_COUNT];
  memcpy(uses, inst->uses, sizeof uses);
  memcpy(next_uses, inst->next_uses, sizeof next_uses);
  inst->last_move = 0;

  rp_registers locked = a->m->backend->clobbers[inst->clobbers];
  if (locked) clear_clobbered(a, locked);
  bool lacks_operand = false;
  for (int k = 0; k < RP_USE_COUNT; k++) {
    if (!uses[k]) continue;
    rp_vreg_info *v = &vregs[uses[k]];
    v->next = next_uses[k];
    if (v->reg) v->touched = a->now;
    lacks_operand |= !v->reg;
    locked |= rp_register_bit(v->reg);
  }
  int tied = inst->tied ? choose_tied(a, inst) : -1;
  if (lacks_operand) locked = load_operands(a, inst, tied, locked);

  rp_jit_location result = 0;
  if (tied >= 0) {
    const rp_vreg_info *v = &vregs[uses[tied]];
    result = v->reg;
    if (!result || !rp_is_dead(a, v)) {
      result = rp_find_register(a, &vregs[def], locked);
      rp_add_move(a, a->now, &vregs[def], result, rp_vreg_location(v));
    }
  }
  for (int k = 0; k < RP_USE_COUNT; k++)
    inst->uses[k] = k == tied ? result : rp_vreg_location(&vregs[uses[k]]);
  for (int k = 0; k < RP_USE_COUNT; k++)
    if (uses[k] && rp_is_dead(a, &vregs[uses[k]])) rp_release(a, &vregs[uses[k]]);
  if (!def) return;

  inst->def = result ? result : rp_find_register(a, &vregs[def], 0);
  rp_assign(a, def, inst->def);
  vregs[def].touched = a->now;
  if (rp_is_dead(a, &vregs[def])) rp_vacate(a, &vregs[def]);
}

static void allocate_call(rp_allocator *a, rp_minst *call) {
  const rp_backend *backend = a->m->backend;
  rp_minst *first = call;
  while (first[-1].kind == RP_M_ARGUMENT) first--;
  for (rp_minst *inst = first; inst <= call; inst++) {
    rp_vreg_info *v = &a->vregs[inst->uses[0]];
    rp_jit_location to = inst == call ? backend->callee : backend->arguments[inst->immediate];
    rp_plan_move(a, v, to, rp_vreg_location(v));
    v->next = inst->next_uses[0];
    v->touched = a->now;
    inst->last_move = 0;
  }
  for (rp_minst *inst = first; inst <= call; inst++)
    if (rp_is_dead(a, &a->vregs[inst->uses[0]])) rp_release(a, &a->vregs[inst->uses[0]]);
  for (rp_registers taken; (taken = ~a->free & ~backend->callee_saved);)
    rp_evict(a, rp_first_register(taken));
  rp_commit_moves(a, a->now);
  a->m->makes_calls = true;

  rp_vreg result = call->def;
  call->def = 0;
  if (rp_is_dead(a, &a->vregs[result])) return;
  call->def = rp_find_register(a, &a->vregs[result], 0);
  rp_assign(a, result, call->def);
}

static rp_allocator *start(rp_machine *m) {
  if (!m->allocator) m->allocator = RP_NEW(m->arena, rp_allocator);
  rp_allocator *a = m->allocator;
  a->m = m;
  a->vregs = m->vregs.at;
  a->holders = (rp_holders){0};
  a->free = ~(rp_registers)0;
  memset(a->free_slots, 0, sizeof a->free_slots);
  m->spill_bytes = 0;
  m->spill_alignment = 16;
  m->used_registers = 0;
  for (int i = 0; i < RP_REGISTER_COUNT; i++) RP_PUSH(m->arena, m->slots, (rp_spill_slot){0});
  return a;
}

void rp_allocate_registers(rp_machine *m) {
  rp_allocator *a = start(m);
  for (a->now = 1; a->now < m->insts.count; a->now++) {
    rp_minst *inst = &m->insts.at[a->now];
    switch (inst->kind) {
    case RP_M_DEAD:
    case RP_M_ARGUMENT: break;
    case RP_M_PARAMETER:
      inst->last_move = 0;
      if (!rp_is_dead(a, &a->vregs[inst->def]))
        rp_assign(a, inst->def, m->backend->arguments[inst->immediate]);
      break;
    case RP_M_CALL: allocate_call(a, inst); break;
    default:
      rp_allocate_instruction(a, inst);
      if (inst->kind >= RP_M_LOOP) rp_allocate_marker(a, inst);
    }
  }
}
