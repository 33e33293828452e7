// One x86 instruction with its final operands, as bytes and as text.
#pragma once

#include "jit/emit.h"
#include "jit/x86/forms.h"

// Locations of registers. The hardware's number is the distance from the first of the bank.
// clang-format off
enum {
  RP_K0 = 8, RP_K7 = 15,
  RP_RAX = 16, RP_RCX, RP_RDX, RP_RBX, RP_RSP, RP_RBP, RP_RSI, RP_RDI,
  RP_R8, RP_R9, RP_R10, RP_R11, RP_R12, RP_R13, RP_R14, RP_R15,
  RP_XMM0 = 32, RP_XMM15 = 47, RP_XMM31 = 63,
};

typedef enum {
  RP_X86_BELOW = 2, RP_X86_ABOVE_OR_EQUAL, RP_X86_EQUAL, RP_X86_UNEQUAL,
  RP_X86_BELOW_OR_EQUAL, RP_X86_ABOVE,
  RP_X86_LESS = 12, RP_X86_GREATER_OR_EQUAL, RP_X86_LESS_OR_EQUAL, RP_X86_GREATER,
} rp_x86_condition;
// clang-format on

typedef enum { RP_X86_REGISTER, RP_X86_ADDRESS, RP_X86_DATA, RP_X86_FUNCTION } rp_x86_operand_kind;

typedef struct {
  uint8_t kind;
  uint8_t reg, index, scale; // `reg` is also an address's base. The scale is in bytes.
  bool is_broadcast;
  int32_t offset; // Or a function's number.
} rp_x86_operand;

typedef struct {
  uint16_t form;
  uint8_t size, condition;
  uint8_t mask; // A predicate register, or zero.
  bool is_zeroing;
  rp_x86_operand operands[4]; // In the order of the form's row.
  int64_t immediate;
} rp_x86_inst;

static inline rp_x86_operand rp_x86_register(rp_jit_location reg) {
  return (rp_x86_operand){.reg = (uint8_t)reg};
}

static inline int rp_x86_number(int reg) {
  return reg & (reg >= RP_XMM0 ? 31 : reg >= RP_RAX ? 15 : 7);
}

void rp_x86_encode(rp_assembler *e, const rp_x86_inst *inst);
void rp_x86_jump(rp_assembler *e, int condition, uint32_t label);
void rp_x86_pad(rp_assembler *e, size_t size_bytes);
void rp_x86_patch(uint8_t *image, size_t field, size_t target);

// In Intel syntax, as the GNU assembler reads it.
const char *rp_x86_text(rp_arena *arena, const rp_x86_inst *inst, bool is_evex);
extern const char *const rp_x86_condition_names[16];
