// The register allocator's state, shared by its files.
//
// One forward sweep keeps each value in a register until one is needed, and then gives up the value
// that is needed latest. It can amend what it has passed: the spill goes before the outermost loop
// or branch that the value comes from outside of, and a loop that has not touched the value yet is
// made to start without it.
#pragma once

#include "jit/machine.h"

typedef struct {
  rp_vreg in[RP_REGISTER_COUNT];
} rp_holders;

// An open loop or branch.
typedef struct {
  const rp_construct *construct;
  rp_holders entry; // Just before it.
  rp_holders head;  // At the head of the loop, or the start of each arm.
  rp_holders side;  // At the exit, or the end of the first arm.
  // Of an unlikely arm: the values in `entry` that had no copy in memory, and where the arm put
  // one.
  rp_registers unsaved;
  rp_jit_location borrowed[RP_REGISTER_COUNT];
  rp_registers outer_homes;
  size_t outer_floor;
} rp_open_construct;

enum { RP_SLOT_SIZES = 4 };

typedef struct rp_allocator {
  rp_machine *m;
  rp_vreg_info *vregs;
  uint32_t now;
  rp_holders holders;
  rp_registers free;
  rp_registers homes; // Of the innermost loop's carried values.

  RP_LIST(rp_open_construct) regions;
  size_t floor; // Regions below this enclose an unlikely arm or are it, and are never amended.

  uint32_t free_slots[RP_SLOT_SIZES][2]; // Queues: first and last.
  RP_LIST(rp_move) pending;              // The parallel move being gathered.
  RP_LIST(rp_vreg) wanted;
} rp_allocator;

static inline rp_jit_location rp_first_register(rp_registers set) {
  return (rp_jit_location)__builtin_ctzll(set);
}

static inline bool rp_is_dead(const rp_allocator *a, const rp_vreg_info *v) {
  return v->next == RP_NEVER && v->until < a->now;
}

static inline rp_jit_location rp_vreg_location(const rp_vreg_info *v) {
  return v->reg ? v->reg : v->memory;
}

static inline void rp_assign(rp_allocator *a, rp_vreg vreg, rp_jit_location reg) {
  a->holders.in[reg] = vreg;
  a->vregs[vreg].reg = (uint8_t)reg;
  a->free &= ~rp_register_bit(reg);
  a->m->used_registers |= rp_register_bit(reg);
}

static inline void rp_vacate(rp_allocator *a, rp_vreg_info *v) {
  if (!v->reg) return;
  a->holders.in[v->reg] = 0;
  a->free |= rp_register_bit(v->reg);
  v->reg = 0;
}

// allocate.c
void rp_release(rp_allocator *a, rp_vreg_info *v);
void rp_evict(rp_allocator *a, rp_jit_location reg);
// The home of the carried value that this one will become, or zero.
rp_jit_location rp_wanted_home(const rp_allocator *a, const rp_vreg_info *v);
// The register among `candidates`, which are all taken, whose value is needed latest.
rp_jit_location rp_choose_victim(const rp_allocator *a, rp_registers candidates);
// Returns a free register for `v` outside `locked`, evicting a value if it must.
rp_jit_location rp_find_register(rp_allocator *a, const rp_vreg_info *v, rp_registers locked);
// Allocates an instruction's operands and result.
void rp_allocate_instruction(rp_allocator *a, rp_minst *inst);

// moves.c
// Gives `vreg` a slot that nothing has used from position `since` on.
void rp_give_slot(rp_allocator *a, rp_vreg vreg, uint32_t since);
// Gives it the slot `at`, if that is free from `since` on and of the right size.
bool rp_try_slot(rp_allocator *a, rp_vreg vreg, rp_jit_location at, uint32_t since);
void rp_free_slot(rp_allocator *a, rp_vreg_info *v);
// These ignore a location that is no slot.
void rp_hold_slot(rp_allocator *a, rp_jit_location at);
void rp_unhold_slot(rp_allocator *a, rp_jit_location at);
// Adds a move of `v`'s size before the instruction at `position`, after those already there.
void rp_add_move(rp_allocator *a, uint32_t position, const rp_vreg_info *v, rp_jit_location to,
                 rp_jit_location from);
// Gathers moves that take effect together, and then orders and adds them.
void rp_plan_move(rp_allocator *a, const rp_vreg_info *v, rp_jit_location to, rp_jit_location from);
void rp_commit_moves(rp_allocator *a, uint32_t position);

// regions.c
void rp_allocate_marker(rp_allocator *a, rp_minst *inst);
