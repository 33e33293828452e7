#include "jit/x86/backend.h"

#include "jit/x86/selector.h"

#define BIT(reg) ((rp_registers)1 << (reg))

#define GENERAL (RP_REGISTERS(RP_RAX, RP_R15) & ~BIT(RP_RSP) & ~BIT(RP_R11))
#define CALLEE_SAVED (BIT(RP_RBX) | BIT(RP_RBP) | RP_REGISTERS(RP_R12, RP_R15))

#define SYSTEM_V                                                                                  \
  .callee_saved = CALLEE_SAVED, .reluctant = CALLEE_SAVED,                                        \
  .clobbers = {[RP_X86_CLOBBERS_PAIR] = BIT(RP_RAX) | BIT(RP_RDX)},                               \
  .arguments = {RP_RDI, RP_RSI, RP_RDX, RP_RCX, RP_R8, RP_R9}, .callee = RP_RAX,                  \
  .reach_bytes = 1 << 30, .selection = &selection, .prologue = rp_x86_prologue,                   \
  .instruction = rp_x86_instruction, .move = rp_x86_move, .jump = rp_x86_jump, .pad = rp_x86_pad, \
  .patch = rp_x86_patch, .poll = rp_x86_poll, .literal_registers = 2

static bool keeps(bool has_avx512, const rp_inst *insts, const rp_inst *inst) {
  int op = inst->op;
  if (op == RP_LOOP_LOAD || op == RP_LOOP_STORE) return rp_x86_has_access(has_avx512, insts, inst);
  if (op == RP_LOOP_CONVERT)
    return inst->lanes == 1 ||
           rp_x86_has_conversion(has_avx512, insts[inst->args[0]].kind, inst->kind);
  if (op == RP_LOOP_PERMUTE) return rp_kind_bits(inst->kind) == 32;
  if (rp_moves_lanes(op)) return op == RP_LOOP_SPLAT || !rp_kind_is_mask(inst->kind);
  if (op > RP_LOOP_ULE) return true;
  int kind = rp_operand_kind(insts, inst);
  if (inst->lanes == 1 && rp_kind_is_integer(kind))
    return op != RP_LOOP_ROTATE_LEFT || insts[inst->args[1]].op == RP_LOOP_CONSTANT;
  return rp_x86_has_vector_op(has_avx512, op, kind);
}

static bool has_vector_op(const rp_selector *s, const rp_inst *inst, int kind) {
  return rp_x86_has_vector_op(rp_x86_has_avx512(s), inst->op, kind);
}

static const rp_selection selection = {
    .test = rp_x86_test,
    .access = rp_x86_select_access,
    .conversion = rp_x86_select_conversion,
    .lanes = rp_x86_select_lanes,
    .general = rp_x86_select_general,
    .vector = rp_x86_select_vector,
    .has_vector_op = has_vector_op,
    .to_general = rp_x86_to_general,
};

static bool avx2_keeps(const rp_inst *insts, const rp_inst *inst) {
  return keeps(false, insts, inst);
}

static bool avx512_keeps(const rp_inst *insts, const rp_inst *inst) {
  return keeps(true, insts, inst);
}

const rp_backend rp_avx2_backend = {
    .banks = {GENERAL, RP_REGISTERS(RP_XMM0, RP_XMM15 - 1)},
    .scratch = {RP_R11, RP_XMM15},
    .keeps = avx2_keeps,
    SYSTEM_V,
};

// k0 cannot mask an instruction.
const rp_backend rp_avx512_backend = {
    .banks = {GENERAL, RP_REGISTERS(RP_XMM0, RP_XMM31 - 1), RP_REGISTERS(RP_K0 + 1, RP_K7 - 1)},
    .scratch = {RP_R11, RP_XMM31, RP_K7},
    .keeps = avx512_keeps,
    SYSTEM_V,
};
