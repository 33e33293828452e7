#include "jit/arm64/assemble.h"

enum { TEMPORARY = RP_ARM64_ADDRESS_SCRATCH, STACK = RP_ARM64_STACK };

static void emit(rp_assembler *e, int form, bool is_wide, int x, int y, int z, int64_t immediate) {
  rp_arm64_encode(
      e, (rp_arm64_inst){
             (uint16_t)form, is_wide, {(uint8_t)x, (uint8_t)y, (uint8_t)z}, (int32_t)immediate});
}

static int quarters_equal_to(uint64_t value, uint16_t quarter) {
  int count = 0;
  for (int i = 0; i < 4; i++) count += (uint16_t)(value >> 16 * i) == quarter;
  return count;
}

static void load_integer(rp_assembler *e, int to, uint64_t value) {
  bool is_wide = value >> 32;
  if (!is_wide && value >> 16 == 0xffff) {
    emit(e, RP_ARM64_MOVN, false, to, 0, 0, (uint16_t)~value);
    return;
  }
  uint16_t filler = quarters_equal_to(value, 0xffff) > quarters_equal_to(value, 0) ? 0xffff : 0;
  int pattern = quarters_equal_to(value, filler) < 3 ? rp_arm64_pattern(value, is_wide) : -1;
  if (pattern >= 0) {
    emit(e, RP_ARM64_ORR_BY, is_wide, to, RP_ARM64_ZERO, 0, pattern);
    return;
  }
  int form = filler ? RP_ARM64_MOVN : RP_ARM64_MOVZ;
  for (int i = 3; i >= 0; i--) {
    uint16_t quarter = (uint16_t)(value >> 16 * i);
    if (quarter == filler && (i > 0 || form == RP_ARM64_MOVK)) continue;
    emit(e, form, is_wide, to, 0, 0,
         i << 16 | (form == RP_ARM64_MOVN ? quarter ^ 0xffff : quarter));
    form = RP_ARM64_MOVK;
  }
}

static void add_to_stack(rp_assembler *e, int to, int64_t offset) {
  uint64_t size = (uint64_t)(offset < 0 ? -offset : offset);
  if (rp_arm64_is_twelve_bits(size)) {
    emit(e, offset < 0 ? RP_ARM64_SUB_BY : RP_ARM64_ADD_BY, true, to, STACK, 0, (int64_t)size);
    return;
  }
  load_integer(e, TEMPORARY, size);
  emit(e, offset < 0 ? RP_ARM64_SUB_STACK : RP_ARM64_ADD_STACK, false, to, STACK, TEMPORARY, 0);
}

static void load_general(rp_assembler *e, int to, rp_jit_literal *literal) {
  if (literal->kind == RP_LITERAL_WORD) {
    load_integer(e, to, literal->bits);
  } else if (literal->kind == RP_LITERAL_STACK) {
    add_to_stack(e, to, e->frame.stack_area + (int64_t)literal->bits);
  } else {
    if (literal->kind == RP_LITERAL_FUNCTION) rp_arm64_page(e, to, RP_TO_FUNCTION, literal->bits);
    else rp_arm64_page(e, to, RP_TO_DATA, rp_emit_literal(e, literal, true));
    emit(e, RP_ARM64_ADD_BY, true, to, to, 0, 0);
  }
}

// Makes a repeated word with one instruction and no memory, if it can.
static bool make_vector(rp_assembler *e, int to, uint64_t word) {
  int mask = 0;
  for (int i = 0; i < 8; i++) mask |= (int)(word >> 8 * i & 1) << i;
  if ((word & 0x0101010101010101u) * 0xff == word) {
    emit(e, RP_ARM64_MOVI_BYTES, false, to, 0, 0, mask);
    return true;
  }
  for (int is_inverted = 0; is_inverted < 2 && word >> 32 == (uint32_t)word; is_inverted++) {
    uint32_t lane = (uint32_t)(is_inverted ? ~word : word);
    int byte = __builtin_ctz(lane) / 8;
    if (lane >> 8 * byte > 0xff) continue;
    emit(e, RP_ARM64_MOVI + is_inverted, false, to, 0, 0, byte << 8 | (int)(lane >> 8 * byte));
    return true;
  }
  return false;
}

static void load_vector(rp_assembler *e, int to, rp_jit_literal *literal) {
  if (literal->kind == RP_LITERAL_WORD && make_vector(e, to, literal->bits)) return;
  rp_arm64_page(e, TEMPORARY, RP_TO_DATA, rp_emit_literal(e, literal, true));
  emit(e, RP_ARM64_LDR_Q, false, to, TEMPORARY, 0, 0);
}

static void access_slot(rp_assembler *e, int form, int reg, rp_jit_location slot) {
  bool is_wide = rp_arm64_forms[form].wide;
  int64_t offset = e->m->slots.at[slot].offset;
  if (rp_arm64_is_offset(offset, rp_arm64_memory_bytes(form, is_wide))) {
    emit(e, form, is_wide, reg, STACK, 0, offset);
    return;
  }
  load_integer(e, TEMPORARY, (uint64_t)offset);
  rp_arm64_encode(
      e, (rp_arm64_inst){(uint16_t)form, is_wide, {(uint8_t)reg, STACK, TEMPORARY}, .scale = 1});
}

void rp_arm64_move(rp_assembler *e, const rp_move *move) {
  bool is_general = move->bank == RP_GENERAL;
  rp_jit_location from = move->from;
  int to = rp_arm64_number(move->to);
  if (!rp_is_register(move->to)) {
    if (!rp_is_register(from)) {
      from = e->m->backend->scratch[move->bank];
      rp_arm64_move(e, &(rp_move){from, move->from, move->bank, move->bytes, 0});
    }
    access_slot(e, is_general ? RP_ARM64_STR : RP_ARM64_STR_Q, rp_arm64_number(from), move->to);
  } else if (rp_is_literal(from)) {
    (is_general ? load_general : load_vector)(e, to, rp_literal_at(e->m, from));
  } else if (rp_is_slot(from)) {
    access_slot(e, is_general ? RP_ARM64_LDR : RP_ARM64_LDR_Q, to, from);
  } else {
    emit(e, is_general ? RP_ARM64_MOV : RP_ARM64_VORR, true, to, rp_arm64_number(from),
         rp_arm64_number(from), 0);
  }
}

int rp_arm64_poll(rp_assembler *e, rp_jit_location base, int32_t offset) {
  emit(e, RP_ARM64_LDR, false, TEMPORARY, rp_arm64_number(base), 0, offset);
  emit(e, RP_ARM64_CMP_BY, false, TEMPORARY, 0, 0, 0);
  return RP_ARM64_NE;
}

static void copy_general(rp_assembler *e, rp_jit_location to, rp_jit_location from) {
  if (to != from) rp_arm64_move(e, &(rp_move){to, from, RP_GENERAL, 8, 0});
}

// Callees keep the low halves of v8 to v15, which is of no use to us but has to be done. Returns
// the first of each pair of registers to keep.
static rp_registers saved_pairs(const rp_machine *m) {
  const rp_registers general = (rp_registers)0x155 << (RP_ARM64_X0 + 19),
                     vector = (rp_registers)0x55 << (RP_ARM64_V0 + 8);
  return (m->used_registers | m->used_registers >> 1) & (general | vector);
}

// Above the frame are the frame record, which profilers and debuggers follow, and saved registers.
static int64_t saved_bytes(const rp_assembler *e) {
  int pairs = __builtin_popcountll(saved_pairs(e->m));
  return pairs || e->m->makes_calls || e->frame.size_bytes ? 16 * (1 + pairs) : 0;
}

static void transfer_saved(rp_assembler *e, bool is_load) {
  emit(e, RP_ARM64_STP + is_load, false, RP_ARM64_FRAME, RP_ARM64_LINK, STACK, 0);
  int64_t offset = 0;
  for (rp_registers pairs = saved_pairs(e->m); pairs; pairs &= pairs - 1) {
    rp_jit_location first = (rp_jit_location)__builtin_ctzll(pairs);
    emit(e, (first < RP_ARM64_V0 ? RP_ARM64_STP : RP_ARM64_STP_D) + is_load, false,
         rp_arm64_number(first), rp_arm64_number(first) + 1, STACK, offset += 16);
  }
}

size_t rp_arm64_prologue(rp_assembler *e) {
  int64_t saved = saved_bytes(e);
  if (!saved) return 0;
  add_to_stack(e, STACK, -saved);
  transfer_saved(e, false);
  add_to_stack(e, RP_ARM64_FRAME, 0);
  if (e->frame.size_bytes) add_to_stack(e, STACK, -e->frame.size_bytes);
  return (size_t)(saved + e->frame.size_bytes);
}

static void epilogue(rp_assembler *e, rp_jit_location result) {
  if (result) copy_general(e, RP_ARM64_X0, result);
  if (e->frame.size_bytes) add_to_stack(e, STACK, e->frame.size_bytes);
  if (saved_bytes(e)) {
    transfer_saved(e, true);
    add_to_stack(e, STACK, saved_bytes(e));
  }
  emit(e, RP_ARM64_RET, false, 0, 0, 0, 0);
}

static void call(rp_assembler *e, rp_jit_location result) {
  emit(e, RP_ARM64_BLR, false, rp_arm64_number(e->m->backend->callee), 0, 0, 0);
  if (result) copy_general(e, result, RP_ARM64_X0);
}

static void single(rp_assembler *e, const rp_minst *inst) {
  rp_arm64_inst x = {inst->form, inst->size == 8, .immediate = inst->immediate,
                     .scale = inst->scale};
  int count = 0, tied = rp_tied_use(inst);
  if (inst->kind < RP_M_LOOP && inst->def) x.registers[count++] = rp_arm64_number(inst->def);
  for (int k = 0; k < RP_USE_COUNT; k++)
    if (k != tied && inst->uses[k]) x.registers[count++] = rp_arm64_number(inst->uses[k]);
  // A choice has a form for replacing each of its operands. Two of them take the mask last.
  if (x.form == RP_ARM64_BSL && tied > 0) {
    x.form = (uint16_t)(x.form + tied);
    x.registers[1] = x.registers[2];
    x.registers[2] = rp_arm64_number(inst->uses[0]);
  }
  rp_arm64_encode(e, x);
}

void rp_arm64_instruction(rp_assembler *e, const rp_minst *inst) {
  if (inst->kind == RP_M_CALL) call(e, inst->def);
  else if (inst->kind == RP_M_RETURN) epilogue(e, inst->uses[0]);
  else single(e, inst);
}
