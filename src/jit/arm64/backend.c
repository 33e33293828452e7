#include "jit/arm64/backend.h"

#include "jit/arm64/selector.h"

#define X(number) (RP_ARM64_X0 + (number))
#define V(number) (RP_ARM64_V0 + (number))

static bool keeps(const rp_inst *insts, const rp_inst *inst) {
  int op = inst->op;
  if (op == RP_LOOP_LOAD || op == RP_LOOP_STORE)
    return !inst->args[RP_ARG_MASK] && !rp_is_indexed(insts, inst) && inst->count != 3;
  if (op == RP_LOOP_CONVERT)
    return inst->lanes == 1 || rp_arm64_has_conversion(insts[inst->args[0]].kind, inst->kind);
  if (op == RP_LOOP_PERMUTE) return rp_kind_bits(inst->kind) == 32;
  if (op > RP_LOOP_ULE) return true;
  int kind = rp_operand_kind(insts, inst);
  return (inst->lanes == 1 && rp_kind_is_integer(kind)) ||
         rp_arm64_has_vector_op(insts, inst, kind);
}

static bool has_vector_op(const rp_selector *s, const rp_inst *inst, int kind) {
  return rp_arm64_has_vector_op(s->insts, inst, kind);
}

static const rp_selection selection = {
    .test = rp_arm64_test,
    .access = rp_arm64_select_access,
    .conversion = rp_arm64_select_conversion,
    .lanes = rp_arm64_select_lanes,
    .general = rp_arm64_select_general,
    .vector = rp_arm64_select_vector,
    .has_vector_op = has_vector_op,
    .to_general = rp_arm64_to_general,
};

// x18 belongs to the operating system on macOS.
const rp_backend rp_neon_backend = {
    .banks = {RP_REGISTERS(X(0), X(15)) | RP_REGISTERS(X(19), X(28)), RP_REGISTERS(V(0), V(30))},
    .scratch = {X(RP_ARM64_GENERAL_SCRATCH), V(RP_ARM64_VECTOR_SCRATCH)},
    .callee_saved = RP_REGISTERS(X(19), X(28)),
    .reluctant = RP_REGISTERS(X(19), X(28)) | RP_REGISTERS(V(8), V(15)),
    .arguments = {X(0), X(1), X(2), X(3), X(4), X(5)},
    .callee = X(8),
    .reach_bytes = 1 << 27,
    .keeps = keeps,
    .selection = &selection,
    .prologue = rp_arm64_prologue,
    .instruction = rp_arm64_instruction,
    .move = rp_arm64_move,
    .poll = rp_arm64_poll,
    .literal_registers = 12,
    .jump = rp_arm64_jump,
    .pad = rp_arm64_pad,
    .patch = rp_arm64_patch,
};
