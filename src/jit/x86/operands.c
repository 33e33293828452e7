// Finds the operands of selected instructions: registers, literals and addresses.
#include "jit/x86/selector.h"

// All lanes of a predicate, but only the first 64 bits of a vector.
static rp_vreg mask_from_general(rp_selector *s, rp_ref ref) {
  rp_minst negate = {.form = RP_X86_NEG, .size = 8, .tied = 1, .uses = {rp_general_form(s, ref)}};
  rp_minst move = rp_x86_of(rp_x86_has_avx512(s) ? RP_X86_KMOV_IN : RP_X86_VMOVQ_IN, 16);
  move.uses[0] = rp_x86_define(s, negate, RP_GENERAL);
  return rp_x86_define(s, move, rp_mask_bank(s));
}

rp_vreg rp_x86_vector(rp_selector *s, rp_ref ref) {
  if (rp_has_vector(s, ref)) return rp_vector_form(s, ref);
  const rp_inst *inst = &s->insts[ref];
  // What is made here may not be available to other users, so it is not kept.
  if (rp_kind_is_mask(inst->kind)) return mask_from_general(s, ref);
  rp_minst move = rp_x86_of(RP_X86_VMOVD_IN + inst->kind % 2, 16);
  move.memory_operands = 1;
  rp_x86_set_uses(s, &move, RP_GENERAL, ref, 0, 0);
  return rp_x86_define(s, move, RP_VECTOR);
}

rp_vreg rp_x86_to_general(rp_selector *s, rp_ref ref) {
  int kind = s->insts[ref].kind;
  bool is_mask = rp_kind_is_mask(kind);
  int form = !is_mask               ? RP_X86_VMOVD_OUT + kind % 2
             : rp_x86_has_avx512(s) ? RP_X86_KMOV_OUT
                                    : RP_X86_VMOVD_OUT;
  rp_minst move = rp_x86_of(form, 16);
  move.uses[0] = s->values[ref].vector;
  rp_vreg bits = rp_x86_define(s, move, RP_GENERAL);
  rp_minst lowest = {.form = RP_X86_AND_BY, .size = 4, .tied = 1, .immediate = 1, .uses = {bits}};
  return is_mask ? rp_x86_define(s, lowest, RP_GENERAL) : bits;
}

bool rp_x86_is_immediate(const rp_selector *s, rp_ref ref, int32_t *immediate) {
  const rp_inst *inst = &s->insts[ref];
  if (inst->op != RP_LOOP_CONSTANT) return false;
  int64_t value = rp_kind_signed(inst->kind, inst->bits);
  if (value == (int32_t)value) *immediate = (int32_t)value;
  return value == (int32_t)value;
}

void rp_x86_set_address(rp_selector *s, rp_minst *inst, int k, const rp_inst *access) {
  rp_ref base = access->args[RP_ARG_BASE], index = access->args[RP_ARG_INDEX];
  int op = s->insts[base].op;
  inst->address_at = (uint8_t)(k + 1);
  inst->tied &= (uint8_t) ~(1 << k);
  inst->offset = (int32_t)access->number;
  inst->scale = (uint8_t)rp_inst_stored_bytes(access);
  inst->uses[RP_USE_BASE] = rp_general_form(s, base);
  if (index)
    inst->uses[RP_USE_INDEX] =
        s->insts[index].lanes > 1 ? rp_x86_vector(s, index) : rp_general_form(s, index);
  // These addresses need no register, as long as their sum with the offset fits.
  bool is_near = access->number >= 0 && access->number < 1 << 20;
  bool is_direct = is_near && (op == RP_LOOP_STACK || (op == RP_LOOP_TABLE && !index));
  inst->memory_operands = is_direct ? 1 << RP_USE_BASE : 0;
}

static bool load_as_operand(rp_selector *s, rp_minst *inst, int k, rp_ref ref) {
  const rp_inst *value = &s->insts[ref];
  if (value->uses != 1 || (value->op != RP_LOOP_LOAD && value->op != RP_LOOP_SPLAT)) return false;
  const rp_x86_form_info *form = &rp_x86_forms[inst->form];
  int size_bytes = rp_x86_memory_bytes(inst->form, inst->size);
  bool is_broadcast = value->op == RP_LOOP_SPLAT;
  if (is_broadcast) {
    if (!rp_x86_has_avx512(s) || form->encoding < RP_X86_EVEX) return false;
    ref = value->args[0];
    size_bytes = form->element_bytes;
  }
  if (s->insts[ref].width != RP_FULL || !rp_can_reload(s, ref, size_bytes)) return false;
  rp_x86_set_address(s, inst, k, &s->insts[ref]);
  if (is_broadcast) inst->options |= RP_X86_BROADCAST;
  return true;
}

void rp_x86_set_uses(rp_selector *s, rp_minst *inst, rp_bank bank, rp_ref x, rp_ref y, rp_ref z) {
  rp_ref refs[RP_USE_BASE] = {x, y, z};
  for (int k = RP_USE_BASE - 1; k >= 0; k--) {
    if (!refs[k] || (inst->memory_operands >> k & 1 && load_as_operand(s, inst, k, refs[k])))
      continue;
    inst->uses[k] = bank == RP_GENERAL ? rp_general_form(s, refs[k]) : rp_x86_vector(s, refs[k]);
  }
}

rp_vreg rp_x86_define(rp_selector *s, rp_minst inst, rp_bank bank) {
  rp_select_add(s, RP_M_PURE, inst);
  const rp_x86_form_info *form = &rp_x86_forms[inst.form];
  return rp_machine_define(s->m, bank, rp_x86_class_bytes(form, form->operands[1], inst.size));
}

rp_vreg rp_x86_apply(rp_selector *s, int form, int size, rp_vreg x, rp_vreg y, int immediate) {
  rp_minst inst = rp_x86_of(form, size);
  inst.uses[0] = x;
  inst.uses[1] = y;
  inst.immediate = immediate;
  return rp_x86_define(s, inst, RP_VECTOR);
}
