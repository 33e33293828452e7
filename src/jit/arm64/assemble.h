// Turns allocated machine IR into AArch64 instructions.
//
// An rp_minst's registers are, in the order of its form's row: its result, then its uses less the
// tied one. Its size is 8 if the form is wide. A condition is its immediate.
#pragma once

#include "jit/arm64/encode.h"

// The first two are for moves, and the third for addresses that an instruction cannot hold.
enum { RP_ARM64_GENERAL_SCRATCH = 16, RP_ARM64_VECTOR_SCRATCH = 31, RP_ARM64_ADDRESS_SCRATCH = 17 };

size_t rp_arm64_prologue(rp_assembler *e);
void rp_arm64_instruction(rp_assembler *e, const rp_minst *inst);
int rp_arm64_poll(rp_assembler *e, rp_jit_location base, int32_t offset);
void rp_arm64_move(rp_assembler *e, const rp_move *move);
