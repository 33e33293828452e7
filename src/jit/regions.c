// Allocates registers across loops and branches: decides where values are where paths meet, and
// adds the moves that put them there.
#include "jit/allocator.h"

// Carried values leave this many registers of a bank to the loop's own work.
enum { SPARE_REGISTERS = 2 };

static rp_open_construct *top(const rp_allocator *a) {
  return &a->regions.at[a->regions.count - 1];
}

static rp_phi *phi_at(const rp_allocator *a, const rp_construct *c, uint32_t i) {
  return &a->m->phis.at[c->first_phi + i];
}

static int bank_size(const rp_allocator *a, int bank) {
  return __builtin_popcountll(a->m->backend->banks[bank]);
}

static rp_open_construct *open_region(rp_allocator *a, const rp_construct *c) {
  if (a->regions.count == a->regions.capacity)
    a->regions.at =
        rp_arena_double(a->m->arena, a->regions.at, &a->regions.capacity, sizeof *a->regions.at);
  rp_open_construct *region = &a->regions.at[a->regions.count++];
  region->construct = c;
  region->entry = region->head = a->holders;
  region->side = (rp_holders){0};
  region->unsaved = 0;
  region->outer_homes = a->homes;
  region->outer_floor = a->floor;
  return region;
}

// Returns to an earlier state, less the values that have died since or were born after `limit`.
static void restore(rp_allocator *a, const rp_holders *state, uint32_t limit) {
  while (~a->free) rp_vacate(a, &a->vregs[a->holders.in[rp_first_register(~a->free)]]);
  for (rp_jit_location reg = 1; reg < RP_REGISTER_COUNT; reg++) {
    const rp_vreg_info *v = &a->vregs[state->in[reg]];
    if (state->in[reg] && v->born < limit && !rp_is_dead(a, v)) rp_assign(a, state->in[reg], reg);
  }
}

static rp_vreg_info *use_source(rp_allocator *a, const rp_phi *phi, int side) {
  rp_vreg_info *source = &a->vregs[phi->sources[side]];
  source->next = phi->next_uses[side];
  if (source->reg) source->touched = a->now;
  return source;
}

static void release_sources(rp_allocator *a, const rp_construct *c, int side) {
  for (uint32_t i = 0; i < c->phi_count; i++) {
    rp_vreg_info *source = &a->vregs[phi_at(a, c, i)->sources[side]];
    if (rp_is_dead(a, source)) rp_release(a, source);
  }
}

static void read_first_sources(rp_allocator *a, const rp_construct *c) {
  for (uint32_t i = 0; i < c->phi_count; i++) {
    rp_phi *phi = phi_at(a, c, i);
    phi->first_source = rp_vreg_location(use_source(a, phi, 0));
    rp_hold_slot(a, phi->first_source);
  }
  release_sources(a, c, 0);
}

static bool is_free_register(const rp_allocator *a, rp_jit_location at) {
  return rp_is_register(at) && a->free >> at & 1;
}

static void assign_at_head(rp_allocator *a, rp_vreg vreg, rp_jit_location reg) {
  rp_assign(a, vreg, reg);
  top(a)->head.in[reg] = vreg;
  a->vregs[vreg].touched = a->now;
}

// A carried value stays where its initial value dies. Otherwise it gets a register while they last.
static void place_carried(rp_allocator *a, const rp_construct *loop) {
  a->homes = 0;
  for (int pass = 0; pass < 2; pass++)
    for (uint32_t i = 0; i < loop->phi_count; i++) {
      const rp_phi *phi = phi_at(a, loop, i);
      rp_vreg_info *v = &a->vregs[phi->vreg];
      if (v->home || rp_is_dead(a, v)) continue;
      int taken = __builtin_popcountll(a->homes & a->m->backend->banks[v->bank]);
      if (pass == 0) {
        if (!is_free_register(a, phi->first_source)) continue;
        v->home = phi->first_source;
      } else if (taken + SPARE_REGISTERS < bank_size(a, v->bank)) {
        v->home = rp_find_register(a, v, a->homes);
      } else {
        if (!rp_try_slot(a, phi->vreg, phi->first_source, a->now + 1))
          rp_give_slot(a, phi->vreg, a->now);
        v->home = v->memory;
        rp_hold_slot(a, v->home);
        continue;
      }
      assign_at_head(a, phi->vreg, v->home);
      a->homes |= rp_register_bit(v->home);
    }
}

// What an innermost loop asks of each bank.
typedef struct {
  int live[RP_BANK_COUNT], peak[RP_BANK_COUNT]; // Its own values.
  int resident[RP_BANK_COUNT];                  // Those from outside that are in registers,
  int needed[RP_BANK_COUNT];                    // and those that are not but would be loaded.
} demand;

#define NEEDS_REGISTER 0x80000000u

static void count_birth(demand *d, const rp_vreg_info *v) {
  if (++d->live[v->bank] > d->peak[v->bank]) d->peak[v->bank] = d->live[v->bank];
}

// Values from outside that have been counted are unmarked until the survey is over.
static void survey_operands(rp_allocator *a, demand *d, const rp_minst *inst, uint32_t position) {
  for (int k = 0; k < RP_USE_COUNT; k++) {
    rp_vreg vreg = inst->uses[k];
    rp_vreg_info *v = &a->vregs[vreg];
    if (!vreg || (k > 0 && vreg == inst->uses[k - 1])) continue;
    if (v->born >= a->now) {
      d->live[v->bank] -= inst->next_uses[k] == RP_NEVER && v->until < position;
    } else if (v->is_marked) {
      v->is_marked = false;
      bool needs_register = !v->reg && !(inst->memory_operands >> k & 1);
      d->resident[v->bank] += v->reg != 0;
      d->needed[v->bank] += needs_register;
      RP_PUSH(a->m->arena, a->wanted, vreg | (needs_register ? NEEDS_REGISTER : 0));
    }
  }
}

// Returns false if the loop makes a call, which would undo the preloading.
static bool survey(rp_allocator *a, const rp_construct *loop, demand *d) {
  for (int bank = 0; bank < RP_BANK_COUNT; bank++)
    d->live[bank] = d->peak[bank] = __builtin_popcountll(a->homes & a->m->backend->banks[bank]);
  for (uint32_t position = loop->begin + 1; position < loop->end; position++) {
    const rp_minst *inst = &a->m->insts.at[position];
    if (inst->kind == RP_M_CALL) return false;
    if (inst->kind == RP_M_DEAD) continue;
    survey_operands(a, d, inst, position);
    if (inst->kind < RP_M_LOOP) {
      if (inst->def) count_birth(d, &a->vregs[inst->def]);
      continue;
    }
    const rp_construct *c = &a->m->constructs.at[inst->construct];
    if (inst->kind == RP_M_IF && c->is_unlikely) position = c->middle;
    for (uint32_t i = 0; inst->kind == RP_M_END_IF && i < c->phi_count; i++) {
      const rp_phi *phi = phi_at(a, c, i);
      const rp_vreg_info *source = &a->vregs[phi->sources[1]];
      d->live[source->bank] -= phi->next_uses[1] == RP_NEVER && source->until < position;
      count_birth(d, &a->vregs[phi->vreg]);
    }
  }
  return true;
}

// Loads literals and spilled values before an innermost loop, into the registers it can spare.
static void preload(rp_allocator *a, const rp_construct *loop) {
  demand d = {0};
  a->wanted.count = 0;
  bool is_worthwhile = survey(a, loop, &d);
  rp_registers locked = a->homes;
  for (size_t i = 0; i < a->wanted.count; i++) {
    rp_vreg_info *v = &a->vregs[a->wanted.at[i] & ~NEEDS_REGISTER];
    v->is_marked = true;
    locked |= rp_register_bit(v->reg);
  }
  if (!is_worthwhile) return;

  int spare[RP_BANK_COUNT];
  for (int bank = 0; bank < RP_BANK_COUNT; bank++) {
    spare[bank] = bank_size(a, bank) - d.peak[bank] - d.resident[bank];
    if (d.needed[bank] > spare[bank]) spare[bank]--;
  }
  for (int pass = 0; pass < 2; pass++)
    for (size_t i = 0; i < a->wanted.count; i++) {
      rp_vreg vreg = a->wanted.at[i] & ~NEEDS_REGISTER;
      rp_vreg_info *v = &a->vregs[vreg];
      if (v->reg || spare[v->bank] <= 0 || (pass == 0 && vreg == a->wanted.at[i])) continue;
      assign_at_head(a, vreg, rp_find_register(a, v, locked));
      locked |= rp_register_bit(v->reg);
      spare[v->bank]--;
    }
}

static void begin_loop(rp_allocator *a, uint32_t number) {
  const rp_construct *loop = &a->m->constructs.at[number];
  read_first_sources(a, loop);
  open_region(a, loop);
  a->m->loop = number;
  place_carried(a, loop);
  if (!loop->has_inner_loop) preload(a, loop);
}

static void exit_loop(rp_allocator *a, const rp_construct *loop) {
  top(a)->side = a->holders;
  for (uint32_t i = loop->escapes; i; i = a->m->lives.at[i].link) {
    rp_life *life = &a->m->lives.at[i];
    rp_vreg_info *v = &a->vregs[life->vreg];
    life->reg = v->reg;
    life->memory = v->memory;
    rp_hold_slot(a, v->memory);
    v->touched = a->now;
    if (v->next == RP_NEVER && v->until == a->now) rp_release(a, v);
  }
}

// The head's state is final only now, so the moves into it from before the loop are too.
static void connect_head(rp_allocator *a, const rp_open_construct *region, bool is_entry) {
  const rp_construct *loop = region->construct;
  for (uint32_t i = 0; i < loop->phi_count; i++) {
    const rp_phi *phi = phi_at(a, loop, i);
    const rp_vreg_info *v = &a->vregs[phi->vreg], *next = use_source(a, phi, 1);
    if (v->home && is_entry) rp_plan_move(a, v, v->home, phi->first_source);
    else if (v->home && next->memory != v->home)
      rp_plan_move(a, v, v->home, rp_vreg_location(next));
  }
  for (rp_jit_location reg = 1; reg < RP_REGISTER_COUNT; reg++) {
    rp_vreg vreg = region->head.in[reg];
    rp_vreg_info *v = &a->vregs[vreg];
    if (!vreg || v->born == loop->begin) continue;
    if (is_entry && region->entry.in[reg] != vreg) rp_plan_move(a, v, reg, v->memory);
    if (!is_entry) rp_plan_move(a, v, reg, rp_vreg_location(v));
  }
  rp_commit_moves(a, is_entry ? loop->begin : loop->end);
}

static void end_loop(rp_allocator *a, const rp_construct *loop) {
  const rp_open_construct *region = top(a);
  rp_life *lives = a->m->lives.at;
  connect_head(a, region, true);
  connect_head(a, region, false);
  release_sources(a, loop, 1);
  for (uint32_t i = loop->expiring; i; i = lives[i].link) {
    rp_vreg_info *v = &a->vregs[lives[i].vreg];
    if (v->next != RP_NEVER || v->until != a->now) continue;
    v->until = 0;
    rp_release(a, v);
  }

  restore(a, &region->side, loop->begin);
  for (uint32_t i = loop->escapes; i; i = lives[i].link) {
    rp_vreg_info *v = &a->vregs[lives[i].vreg];
    v->next = lives[i].next;
    v->until = lives[i].until;
    v->memory = lives[i].memory;
    if (lives[i].reg) rp_assign(a, lives[i].vreg, lives[i].reg);
    if (v->memory) a->m->slots.at[v->memory].owner = lives[i].vreg;
    rp_unhold_slot(a, v->memory);
  }
  for (uint32_t i = 0; i < loop->phi_count; i++) {
    const rp_phi *phi = phi_at(a, loop, i);
    rp_unhold_slot(a, phi->first_source);
    rp_unhold_slot(a, a->vregs[phi->vreg].home);
    a->vregs[phi->vreg].home = 0;
  }
  a->homes = region->outer_homes;
  a->m->loop = loop->outer_loop;
  a->regions.count--;
}

static void begin_branch(rp_allocator *a, const rp_construct *branch) {
  rp_open_construct *region = open_region(a, branch);
  if (!branch->is_unlikely) return;
  a->floor = a->regions.count;
  for (rp_registers taken = ~a->free; taken; taken &= taken - 1) {
    rp_jit_location reg = rp_first_register(taken);
    if (!a->vregs[a->holders.in[reg]].memory) region->unsaved |= rp_register_bit(reg);
  }
}

static void begin_second_arm(rp_allocator *a, const rp_construct *branch) {
  rp_open_construct *region = top(a);
  read_first_sources(a, branch);
  region->side = a->holders;
  for (rp_registers set = region->unsaved; set; set &= set - 1) {
    rp_jit_location reg = rp_first_register(set);
    rp_vreg_info *v = &a->vregs[region->entry.in[reg]];
    region->borrowed[reg] = v->memory;
    rp_hold_slot(a, v->memory);
    rp_free_slot(a, v);
  }
  a->floor = region->outer_floor;
  restore(a, &region->head, branch->begin);
}

static rp_jit_location find_in(const rp_holders *state, rp_vreg vreg, rp_jit_location likely) {
  if (state->in[likely] == vreg) return likely;
  rp_jit_location reg = RP_REGISTER_COUNT - 1;
  while (reg && state->in[reg] != vreg) reg--;
  return reg;
}

// A register that costs no code to take: a free one, or one whose value is also in memory.
static rp_jit_location find_cheap_register(rp_allocator *a, const rp_vreg_info *v) {
  rp_registers bank = a->m->backend->banks[v->bank], saved = 0;
  if (a->free & bank) return rp_find_register(a, v, 0);
  for (; bank; bank &= bank - 1) {
    rp_jit_location reg = rp_first_register(bank);
    if (a->vregs[a->holders.in[reg]].memory) saved |= rp_register_bit(reg);
  }
  if (!saved) return 0;
  rp_jit_location victim = rp_choose_victim(a, saved);
  rp_vacate(a, &a->vregs[a->holders.in[victim]]);
  return victim;
}

// Leaves the locations of the second arm's sources in `wanted`.
static void place_merged(rp_allocator *a, const rp_construct *branch) {
  for (uint32_t i = 0; i < branch->phi_count; i++) {
    rp_jit_location from = rp_vreg_location(use_source(a, phi_at(a, branch, i), 1));
    rp_hold_slot(a, from);
    RP_PUSH(a->m->arena, a->wanted, from);
  }
  release_sources(a, branch, 1);
  for (int pass = 0; pass < 2; pass++)
    for (uint32_t i = 0; i < branch->phi_count; i++) {
      rp_vreg vreg = phi_at(a, branch, i)->vreg;
      rp_vreg_info *v = &a->vregs[vreg];
      rp_jit_location from = a->wanted.at[i];
      if (rp_vreg_location(v) || rp_is_dead(a, v)) continue;
      if (pass == 0) {
        if (is_free_register(a, from)) rp_assign(a, vreg, from);
        else rp_try_slot(a, vreg, from, a->now + 1);
        continue;
      }
      rp_jit_location reg = find_cheap_register(a, v);
      if (reg) rp_assign(a, vreg, reg);
      else rp_give_slot(a, vreg, a->now);
    }
}

// The second arm's state stands, and the first arm adapts to it.
static void end_branch(rp_allocator *a, const rp_construct *branch) {
  const rp_open_construct *region = top(a);
  a->wanted.count = 0;
  place_merged(a, branch);
  for (int side = 1; side >= 0; side--) {
    for (uint32_t i = 0; i < branch->phi_count; i++) {
      const rp_phi *phi = phi_at(a, branch, i);
      rp_vreg_info *v = &a->vregs[phi->vreg];
      rp_jit_location from = side ? a->wanted.at[i] : phi->first_source;
      if (rp_vreg_location(v)) rp_plan_move(a, v, rp_vreg_location(v), from);
      v->touched = a->now;
    }
    if (side) rp_commit_moves(a, branch->end);
  }
  for (rp_registers taken = ~a->free; taken; taken &= taken - 1) {
    rp_jit_location reg = rp_first_register(taken);
    rp_vreg vreg = a->holders.in[reg];
    const rp_vreg_info *v = &a->vregs[vreg];
    if (v->born == a->now) continue;
    rp_jit_location from = find_in(&region->side, vreg, reg);
    if (!from) from = v->memory ? v->memory : region->borrowed[find_in(&region->entry, vreg, reg)];
    rp_plan_move(a, v, reg, from);
  }
  rp_commit_moves(a, branch->middle);

  for (uint32_t i = 0; i < branch->phi_count; i++) {
    rp_unhold_slot(a, phi_at(a, branch, i)->first_source);
    rp_unhold_slot(a, a->wanted.at[i]);
  }
  for (rp_registers set = region->unsaved; set; set &= set - 1)
    rp_unhold_slot(a, region->borrowed[rp_first_register(set)]);
  a->regions.count--;
}

void rp_allocate_marker(rp_allocator *a, rp_minst *inst) {
  const rp_construct *c = &a->m->constructs.at[inst->construct];
  switch (inst->kind) {
  case RP_M_LOOP: begin_loop(a, inst->construct); break;
  case RP_M_EXIT: exit_loop(a, c); break;
  case RP_M_END_LOOP: end_loop(a, c); break;
  case RP_M_IF: begin_branch(a, c); break;
  case RP_M_ELSE: begin_second_arm(a, c); break;
  default: end_branch(a, c);
  }
}
