// The x86 instruction selector's parts.
#pragma once

#include "jit/select.h"
#include "jit/x86/assemble.h"

static inline bool rp_x86_has_avx512(const rp_selector *s) {
  return s->m->target->isa == RP_ISA_AVX512;
}

static inline rp_minst rp_x86_of(int form, int size) {
  return (rp_minst){.form = (uint16_t)form, .size = (uint8_t)size};
}

// operands.c
// This adds instructions if the value has no vector form yet.
rp_vreg rp_x86_vector(rp_selector *s, rp_ref ref);
// Whether the value is a constant that an instruction of its size can hold.
bool rp_x86_is_immediate(const rp_selector *s, rp_ref ref, int32_t *immediate);
// Makes use `k` the address of an access.
void rp_x86_set_address(rp_selector *s, rp_minst *inst, int k, const rp_inst *access);
// Sets the first uses to values in `bank`, and turns a load into a memory operand if it can.
void rp_x86_set_uses(rp_selector *s, rp_minst *inst, rp_bank bank, rp_ref x, rp_ref y, rp_ref z);
// Adds a pure instruction. A vector result has the instruction's size.
rp_vreg rp_x86_define(rp_selector *s, rp_minst inst, rp_bank bank);
// The same for a form without ties, whose last operand stays in a register.
rp_vreg rp_x86_apply(rp_selector *s, int form, int size, rp_vreg x, rp_vreg y, int immediate);
rp_vreg rp_x86_to_general(rp_selector *s, rp_ref ref);

// select_general.c
rp_minst rp_x86_test(rp_selector *s, rp_ref mask);
rp_vreg rp_x86_select_general(rp_selector *s, rp_ref ref);

// select_vector.c
// Whether there is a vector instruction for an arithmetic op on a kind.
bool rp_x86_has_vector_op(bool has_avx512, int op, int kind);
rp_vreg rp_x86_select_vector(rp_selector *s, const rp_inst *inst);

// select_conversion.c
bool rp_x86_has_conversion(bool has_avx512, int from, int to);
void rp_x86_select_conversion(rp_selector *s, rp_ref ref);
// The low one or two bytes of each 32-bit lane, side by side.
rp_vreg rp_x86_narrow(rp_selector *s, rp_ref value, int size, int stored_bytes);

// select_lanes.c
// Lane i of the result is 32-bit lane picks[i] of x followed by y, or anything for -1.
rp_vreg rp_x86_shuffle(rp_selector *s, rp_vreg x, rp_vreg y, int size, const int *picks);
void rp_x86_select_lanes(rp_selector *s, rp_ref ref);

// select_access.c
bool rp_x86_has_access(bool has_avx512, const rp_inst *insts, const rp_inst *inst);
void rp_x86_select_access(rp_selector *s, rp_ref ref);
