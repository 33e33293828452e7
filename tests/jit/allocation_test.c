// The register allocator keeps every value where its users look for it. Random functions are
// allocated for each instruction set, whatever this machine runs, and walked along random paths
// with a name in place of each value.
#include <inttypes.h>

#include "jit/machine.h"
#include "support/check.h"
#include "support/random_loop.h"

enum { PATHS = 8, MAX_FAILURES = 10 };

typedef struct {
  rp_machine *m;
  const rp_minst *before; // The instructions on virtual registers.
  const rp_vreg_info *vregs;
  uint32_t *names;    // By virtual register. A literal's is its location.
  uint32_t *contents; // By location.
  uint32_t last_name;
  uint64_t state;
} walker;

static bool coin(walker *w) { return (w->state = rp_hash_mix(w->state, 1)) >> 40 & 1; }

static uint32_t name_of(const walker *w, rp_vreg vreg) {
  return w->vregs[vreg].memory ? w->vregs[vreg].memory : w->names[vreg];
}

static uint32_t content(const walker *w, rp_jit_location at) {
  return rp_is_literal(at) ? at : w->contents[at];
}

static void require_value(const walker *w, uint32_t position, rp_vreg vreg, rp_jit_location at) {
  if (content(w, at) != name_of(w, vreg))
    rp_fail(w->m->arena, RP_INTERNAL, "instruction %u does not find value %u in location %u",
            position, vreg, at);
}

static void clobber(walker *w, rp_registers set) {
  for (; set; set &= set - 1) w->contents[__builtin_ctzll(set)] = 0;
}

static void make_moves(walker *w, const rp_minst *inst) {
  for (uint32_t i = inst->last_move; i;) {
    const rp_move *move = &w->m->moves.at[i = w->m->moves.at[i].next];
    if (!rp_is_register(move->to) && !rp_is_register(move->from))
      w->contents[w->m->backend->scratch[move->bank]] = 0;
    w->contents[move->to] = content(w, move->from);
    if (i == inst->last_move) break;
  }
}

static void merge(walker *w, const rp_construct *c, int side) {
  if (!c->phi_count) return;
  const rp_phi *phis = &w->m->phis.at[c->first_phi];
  uint32_t *names = RP_NEW_ARRAY(w->m->arena, uint32_t, c->phi_count);
  for (uint32_t i = 0; i < c->phi_count; i++) names[i] = name_of(w, phis[i].sources[side]);
  for (uint32_t i = 0; i < c->phi_count; i++) w->names[phis[i].vreg] = names[i];
}

static void call(walker *w, uint32_t position) {
  const rp_backend *backend = w->m->backend;
  require_value(w, position, w->before[position].uses[0], backend->callee);
  for (const rp_minst *argument = &w->before[position - 1]; argument->kind == RP_M_ARGUMENT;
       argument--)
    require_value(w, position, argument->uses[0], backend->arguments[argument->immediate]);
  clobber(w, ~backend->callee_saved);
}

// Returns the position after which the path goes on.
static uint32_t step(walker *w, uint32_t position) {
  const rp_minst *old = &w->before[position], *inst = &w->m->insts.at[position];
  if (inst->kind == RP_M_DEAD || inst->kind == RP_M_ARGUMENT) return position;
  make_moves(w, inst);
  clobber(w, w->m->backend->clobbers[inst->clobbers]);
  if (inst->kind == RP_M_CALL) call(w, position);
  for (int k = 0; k < RP_USE_COUNT && inst->kind != RP_M_CALL; k++)
    if (old->uses[k]) require_value(w, position, old->uses[k], inst->uses[k]);
  if (inst->kind < RP_M_LOOP) {
    rp_jit_location at =
        inst->kind == RP_M_PARAMETER ? w->m->backend->arguments[inst->immediate] : inst->def;
    if (old->def) w->contents[at] = w->names[old->def] = ++w->last_name;
    return position;
  }
  const rp_construct *c = &w->m->constructs.at[inst->construct];
  if (inst->kind == RP_M_EXIT) return coin(w) ? position : c->end;
  if (inst->kind == RP_M_IF) return coin(w) ? position : c->middle;
  merge(w, c, position == c->end);
  return c->is_loop ? c->begin : c->end;
}

typedef struct {
  rp_target target;
  uint64_t seed;
} trial;

static void run_trial(rp_arena *arena, void *context) {
  const trial *t = context;
  rp_loop_program *program = random_loop_program(arena, t->target.vector_bytes, t->seed);
  rp_machine m = {.arena = arena, .target = &t->target, .backend = rp_backends[t->target.isa]};
  for (size_t i = 0; i < program->functions.count; i++) {
    rp_select_function(&m, program, program->functions.at[i]);
    rp_analyze_liveness(&m);
    walker w = {&m, rp_arena_copy(arena, m.insts.at, m.insts.count, sizeof *m.insts.at),
                rp_arena_copy(arena, m.vregs.at, m.vregs.count, sizeof *m.vregs.at),
                RP_NEW_ARRAY(arena, uint32_t, m.vregs.count), .state = t->seed};
    rp_allocate_registers(&m);
    w.contents = RP_NEW_ARRAY(arena, uint32_t, m.slots.count);
    for (int path = 0; path < PATHS; path++)
      for (uint32_t position = 1; position < m.insts.count; position++)
        position = step(&w, position);
  }
}

int main(void) {
  seed_range seeds = chosen_seeds(3000, 30000);
  int failures = 0;
  for (uint64_t seed = seeds.first; seed <= seeds.last && failures < MAX_FAILURES; seed++)
    for (rp_isa isa = RP_ISA_NONE + 1; isa < RP_ISA_COUNT; isa++) {
      trial t = {rp_target_for(isa), seed};
      rp_arena arena = {0};
      failures +=
          !CHECK_OK(rp_annotate(rp_arena_run(&arena, run_trial, &t),
                                "for %s with REDPOLL_TEST_SEEDS=%" PRIu64, t.target.name, seed));
      rp_arena_destroy(&arena);
    }
  return check_exit_status();
}
