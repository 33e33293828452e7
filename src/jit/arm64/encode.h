// One AArch64 instruction with its final operands, as a word and as text.
#pragma once

#include "jit/arm64/forms.h"
#include "jit/emit.h"

// The first location of each bank. Instructions take the hardware's numbers.
enum { RP_ARM64_X0 = 1, RP_ARM64_V0 = 32 };
// 31 is the stack pointer or zero, depending on the operand.
enum { RP_ARM64_FRAME = 29, RP_ARM64_LINK, RP_ARM64_STACK, RP_ARM64_ZERO = RP_ARM64_STACK };

static inline uint8_t rp_arm64_number(rp_jit_location at) {
  return (uint8_t)(at - (at < RP_ARM64_V0 ? RP_ARM64_X0 : RP_ARM64_V0));
}

// clang-format off
typedef enum {
  RP_ARM64_EQ, RP_ARM64_NE, RP_ARM64_HS, RP_ARM64_LO, RP_ARM64_MI, RP_ARM64_PL, RP_ARM64_VS,
  RP_ARM64_VC, RP_ARM64_HI, RP_ARM64_LS, RP_ARM64_GE, RP_ARM64_LT, RP_ARM64_GT, RP_ARM64_LE,
  RP_ARM64_CONDITION_COUNT
} rp_arm64_condition;
// clang-format on

typedef struct {
  uint16_t form;
  bool is_wide;
  uint8_t registers[4]; // In the order of the form's row.
  int32_t immediate;
  uint8_t scale; // Of an address's index: 1 or the size of the access. Zero if it has an offset.
} rp_arm64_inst;

void rp_arm64_encode(rp_assembler *e, rp_arm64_inst inst);
// Puts the 4096-byte page of some data or a function in a register. The next instruction must be
// an ADD_BY or LDR_Q of zero, which gets the offset in that page.
void rp_arm64_page(rp_assembler *e, int reg, rp_reference_kind kind, size_t target);
void rp_arm64_jump(rp_assembler *e, int condition, uint32_t label);
void rp_arm64_pad(rp_assembler *e, size_t size_bytes);
void rp_arm64_patch(uint8_t *image, size_t field, size_t target);

// As the GNU assembler reads it.
const char *rp_arm64_text(rp_arena *arena, const rp_arm64_inst *inst);
extern const char *const rp_arm64_condition_names[RP_ARM64_CONDITION_COUNT];
