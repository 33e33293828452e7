#include "jit/machine.h"

void rp_machine_start(rp_machine *m, rp_loop_code code) {
  m->code = code;
  m->insts.count = m->vregs.count = m->phis.count = m->constructs.count = 0;
  m->lives.count = m->moves.count = m->slots.count = 0;
  m->makes_calls = false;
  m->widest_bytes = 0;
  // Doubling would touch twice the memory, and most loop instructions become one of these.
  size_t expected = code.count + code.count / 4 + 16;
  if (m->insts.capacity < expected) {
    expected = (size_t)rp_max((int64_t)expected, 2 * (int64_t)m->insts.capacity);
    m->insts.at = rp_arena_reserve(m->arena, expected, sizeof *m->insts.at);
    m->vregs.at = rp_arena_reserve(m->arena, expected, sizeof *m->vregs.at);
    m->insts.capacity = m->vregs.capacity = expected;
  }
  rp_machine_add(m, RP_M_DEAD);
  RP_PUSH(m->arena, m->vregs, (rp_vreg_info){0});
  RP_PUSH(m->arena, m->constructs, (rp_construct){.end = RP_NEVER});
  RP_PUSH(m->arena, m->lives, (rp_life){0});
  RP_PUSH(m->arena, m->moves, (rp_move){0});
}

static rp_vreg new_vreg(rp_machine *m, rp_bank bank, int bytes) {
  // A narrower vector is spilled as 16 bytes, so any instruction may read it there.
  if (bank == RP_VECTOR && bytes < 16) bytes = 16;
  if (bank == RP_VECTOR && bytes > m->widest_bytes) m->widest_bytes = bytes;
  rp_vreg_info info = {.bank = (uint8_t)bank,
                       .bytes = (uint8_t)(bank == RP_VECTOR ? bytes : 8),
                       .born = (uint32_t)m->insts.count - 1,
                       .loop = m->loop,
                       .next = RP_NEVER};
  RP_PUSH(m->arena, m->vregs, info);
  return (rp_vreg)m->vregs.count - 1;
}

static bool is_same_literal(const void *item, const void *key) {
  const rp_jit_literal *a = item, *b = key;
  return a->kind == b->kind && a->bank == b->bank && a->bytes == b->bytes && a->bits == b->bits &&
         (!a->words || memcmp(a->words, b->words, (size_t)a->bytes) == 0);
}

rp_vreg rp_machine_literal(rp_machine *m, rp_jit_literal literal) {
  uint64_t hash = rp_hash_mix(rp_hash_mix(0, literal.bits), (uint64_t)literal.bytes + literal.kind);
  if (literal.words) hash = rp_hash_bytes(hash, literal.words, (size_t)literal.bytes);
  rp_jit_literal *known = rp_table_find(&m->known_literals, hash, is_same_literal, &literal);
  if (!known) {
    if (literal.words)
      literal.words = rp_arena_copy(m->arena, literal.words, (size_t)literal.bytes, 1);
    literal.index = (uint32_t)m->literals.count;
    known = rp_arena_copy(m->arena, &literal, 1, sizeof literal);
    rp_table_add(m->arena, &m->known_literals, hash, known);
    RP_PUSH(m->arena, m->literals, known);
  }
  if (known->function != m->code.number + 1) {
    known->function = m->code.number + 1;
    known->vreg = new_vreg(m, literal.bank, literal.bytes);
    rp_vreg_info *info = &m->vregs.at[known->vreg];
    info->born = info->loop = 0;
    info->memory = RP_LITERAL_BIT | known->index;
  }
  return known->vreg;
}

rp_minst *rp_machine_add(rp_machine *m, rp_minst_kind kind) {
  RP_PUSH(m->arena, m->insts, (rp_minst){.kind = (uint8_t)kind});
  return &m->insts.at[m->insts.count - 1];
}

rp_vreg rp_machine_define(rp_machine *m, rp_bank bank, int bytes) {
  return m->insts.at[m->insts.count - 1].def = new_vreg(m, bank, bytes);
}

void rp_machine_mark(rp_machine *m, bool is_unlikely) {
  uint32_t position = (uint32_t)m->insts.count - 1;
  rp_minst *inst = &m->insts.at[position];
  if (inst->kind == RP_M_LOOP || inst->kind == RP_M_IF) {
    rp_construct construct = {.begin = position,
                              .outer_loop = m->loop,
                              .is_loop = inst->kind == RP_M_LOOP,
                              .is_unlikely = is_unlikely};
    RP_PUSH(m->arena, m->open, (uint32_t)m->constructs.count);
    RP_PUSH(m->arena, m->constructs, construct);
  }
  inst->construct = m->open.at[m->open.count - 1];
  rp_construct *construct = &m->constructs.at[inst->construct];
  if (inst->kind == RP_M_LOOP) {
    m->constructs.at[m->loop].has_inner_loop = true;
    m->loop = inst->construct;
  } else if (inst->kind == RP_M_EXIT || inst->kind == RP_M_ELSE) {
    construct->middle = position;
  } else if (inst->kind != RP_M_IF) {
    construct->end = position;
    m->loop = construct->outer_loop;
    m->open.count--;
  }
}

rp_phi *rp_machine_phi(rp_machine *m, rp_bank bank, int bytes) {
  rp_construct *construct = &m->constructs.at[m->insts.at[m->insts.count - 1].construct];
  if (construct->phi_count++ == 0) construct->first_phi = (uint32_t)m->phis.count;
  rp_phi phi = {.vreg = new_vreg(m, bank, bytes)};
  RP_PUSH(m->arena, m->phis, phi);
  return &m->phis.at[m->phis.count - 1];
}
