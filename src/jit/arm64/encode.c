#include "jit/arm64/encode.h"

enum { WORD_BYTES = 4, PAGE_BITS = 12, CONDITIONAL_REACH_BYTES = 1 << 20 };
enum { BRANCH = 0x14000000, CONDITIONAL_BRANCH = 0x54000000 };
#define PAGE_ADDRESS 0x90000000u

static void add_bits(uint8_t *word, uint32_t bits) {
  for (int i = 0; i < WORD_BYTES; i++) word[i] |= (uint8_t)(bits >> 8 * i);
}

static void put(rp_assembler *e, uint32_t bits) {
  add_bits(memset(rp_byte_buffer_room(e->m->arena, &e->code, WORD_BYTES), 0, WORD_BYTES), bits);
  e->code.size += WORD_BYTES;
}

static uint32_t address_bits(const rp_arm64_inst *inst) {
  enum { INDEXED = 0x206800, SCALED_INDEX = 1 << 12, SCALED_OFFSET = 1 << 24 };
  if (inst->scale) return INDEXED | (inst->scale > 1 ? SCALED_INDEX : 0);
  int bytes = rp_arm64_memory_bytes(inst->form, inst->is_wide);
  if (rp_arm64_is_scaled(inst->immediate, bytes))
    return SCALED_OFFSET | (uint32_t)(inst->immediate / bytes) << 10;
  return ((uint32_t)inst->immediate & 511) << 12;
}

static uint32_t immediate_bits(const rp_arm64_inst *inst) {
  uint32_t i = (uint32_t)inst->immediate, wide = inst->is_wide, width = 32u << wide;
  switch (rp_arm64_forms[inst->form].immediate) {
  case RP_ARM64_TWELVE_BITS: return i < 4096 ? i << 10 : 1 << 22 | i >> 12 << 10;
  case RP_ARM64_PATTERN:
  case RP_ARM64_SHIFTED: return i << 10;
  case RP_ARM64_QUARTER: return i << 5;
  case RP_ARM64_LEFT: return (width - i) % width << 16 | (width - 1 - i) << 10;
  case RP_ARM64_RIGHT: return i << 16 | (width - 1) << 10;
  case RP_ARM64_ROTATION: return (uint32_t)inst->registers[1] << 16 | i << 10;
  case RP_ARM64_CONDITION: return i << 12;
  case RP_ARM64_OPPOSITE: return (i ^ 1) << 12;
  case RP_ARM64_LANES_LEFT: return (width + i) << 16;
  case RP_ARM64_LANES_RIGHT: return (2 * width - i) << 16;
  case RP_ARM64_LANE:
  case RP_ARM64_LANE_ZERO:
  case RP_ARM64_TWO_LANES: return (i % 4 * 2 + 1) << (18 + wide) | i / 4 << (13 + wide);
  case RP_ARM64_FACTOR_LANE: return wide ? i << 11 : i / 2 << 11 | i % 2 << 21;
  case RP_ARM64_BYTE_COUNT: return i << 11;
  case RP_ARM64_LANE_BYTE:
  case RP_ARM64_BYTE_MASK: return (i & 31) << 5 | (i >> 5 & 7) << 16 | i >> 8 << 13;
  case RP_ARM64_OFFSET: return address_bits(inst);
  case RP_ARM64_PAIR_OFFSET: return i / 8 << 15;
  default: return 0;
  }
}

void rp_arm64_encode(rp_assembler *e, rp_arm64_inst inst) {
  const rp_arm64_form_info *form = &rp_arm64_forms[inst.form];
  uint32_t bits = form->bits ^ (inst.is_wide && form->wide != RP_ARM64_SAME ? form->wide : 0);
  for (int i = 0; form->fields[i]; i++) {
    char field = form->fields[i];
    bits |= (uint32_t)inst.registers[i] << (field == 'd'   ? 0
                                            : field == 'n' ? 5
                                            : field == 'a' ? 10
                                                           : 16);
  }
  put(e, bits | immediate_bits(&inst));
  if (e->is_listing) rp_emit_line(e, e->code.size - WORD_BYTES, rp_arm64_text(e->m->arena, &inst));
}

void rp_arm64_page(rp_assembler *e, int reg, rp_reference_kind kind, size_t target) {
  rp_emit_reference(e, kind, e->code.size, target);
  put(e, PAGE_ADDRESS | (uint32_t)reg);
  if (e->is_listing)
    rp_emit_line(e, e->code.size - WORD_BYTES,
                 rp_format(e->m->arena, "adrp x%d, %s%zu", reg,
                           kind == RP_TO_DATA ? "data+" : "function", target));
}

// Where a label ahead will be is unknown, but not beyond the function's end.
static bool is_in_reach(const rp_assembler *e, uint32_t label) {
  enum { MOST_BYTES_EACH = 48, FRAME_CODE_BYTES = 256 };
  size_t placed = e->labels.at[label];
  size_t distance =
      placed ? e->code.size + 1 - placed
             : MOST_BYTES_EACH * (e->m->insts.count + e->m->moves.count) + FRAME_CODE_BYTES;
  return distance < CONDITIONAL_REACH_BYTES;
}

void rp_arm64_jump(rp_assembler *e, int condition, uint32_t label) {
  if (condition != RP_ALWAYS && !is_in_reach(e, label)) {
    put(e, CONDITIONAL_BRANCH | 2 << 5 | (uint32_t)(condition ^ 1));
    if (e->is_listing)
      rp_emit_line(e, e->code.size - WORD_BYTES,
                   rp_format(e->m->arena, "b.%s .+8", rp_arm64_condition_names[condition ^ 1]));
    condition = RP_ALWAYS;
  }
  rp_emit_reference(e, RP_TO_LABEL, e->code.size, label);
  put(e, condition == RP_ALWAYS ? BRANCH : CONDITIONAL_BRANCH | (uint32_t)condition);
  if (!e->is_listing) return;
  rp_emit_line(e, e->code.size - WORD_BYTES,
               condition == RP_ALWAYS ? rp_format(e->m->arena, "b .L%u", label)
                                      : rp_format(e->m->arena, "b.%s .L%u",
                                                  rp_arm64_condition_names[condition], label));
}

void rp_arm64_pad(rp_assembler *e, size_t size_bytes) {
  for (; size_bytes; size_bytes -= WORD_BYTES) rp_arm64_encode(e, (rp_arm64_inst){RP_ARM64_NOP});
}

void rp_arm64_patch(uint8_t *image, size_t field, size_t target) {
  uint8_t *word = image + field;
  uint32_t words = (uint32_t)((target - field) / WORD_BYTES);
  if (word[3] == BRANCH >> 24) {
    add_bits(word, words & 0x3ffffff);
  } else if (word[3] == CONDITIONAL_BRANCH >> 24) {
    add_bits(word, (words & 0x7ffff) << 5);
  } else {
    uint32_t pages = (uint32_t)((target >> PAGE_BITS) - (field >> PAGE_BITS));
    uint32_t offset = (uint32_t)target % (1 << PAGE_BITS);
    add_bits(word, (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5);
    bool is_load = word[WORD_BYTES + 3] & 8;
    add_bits(word + WORD_BYTES, (is_load ? offset / 16 : offset) << 10);
  }
}
