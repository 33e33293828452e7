// Turns allocated machine IR into x86 instructions.
//
// An rp_minst's operands are, in the order of its form's row: its result, then its uses less the
// tied one. `address_at`, if not zero, is one more than the use that the address stands for.
#pragma once

#include "jit/x86/encode.h"

// The `options` of an rp_minst: one way to assemble it, and flags.
enum {
  RP_X86_PLAIN,
  RP_X86_SUM,     // An addition that is not tied.
  RP_X86_FLAG,    // The condition, as 0 or 1.
  RP_X86_IN_PAIR, // A division or a wide product, in rax and rdx.
  RP_X86_FUSED_ANY_ORDER,
  RP_X86_INDEXED, // A gather or scatter, which destroys a copy of the mask in its last use.
  RP_X86_SEQUENCE = 7,

  RP_X86_MASKED = 8, // By the predicate in its last use.
  RP_X86_ZEROING = 16,
  RP_X86_BROADCAST = 32,
};

enum { RP_X86_CLOBBERS_PAIR = 1 };

size_t rp_x86_prologue(rp_assembler *e);
void rp_x86_instruction(rp_assembler *e, const rp_minst *inst);
int rp_x86_poll(rp_assembler *e, rp_jit_location base, int32_t offset);
void rp_x86_move(rp_assembler *e, const rp_move *move);
