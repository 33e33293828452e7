// Selects conversions between kinds.
#include "jit/x86/selector.h"

enum { NUMBER_KINDS = RP_LOOP_F64 + 1 };

// By the kind of the source, and then of the result.
static const uint16_t packed_forms[NUMBER_KINDS][NUMBER_KINDS] = {
    {0, RP_X86_VPMOVSXDQ, RP_X86_VCVTDQ2PS, RP_X86_VCVTDQ2PD},
    {RP_X86_VPMOVQD, 0, RP_X86_VCVTQQ2PS, RP_X86_VCVTQQ2PD},
    {RP_X86_VCVTTPS2DQ, RP_X86_VCVTTPS2QQ, 0, RP_X86_VCVTPS2PD},
    {RP_X86_VCVTTPD2DQ, RP_X86_VCVTTPD2QQ, RP_X86_VCVTPD2PS, 0},
};

bool rp_x86_has_conversion(bool has_avx512, int from, int to) {
  return has_avx512 || rp_kind_is_mask(from) ||
         (rp_kind_is_integer(from) && rp_kind_is_integer(to)) ||
         rp_x86_forms[packed_forms[from][to]].encoding != RP_X86_EVEX;
}

rp_vreg rp_x86_narrow(rp_selector *s, rp_ref value, int size, int stored_bytes) {
  const rp_selected *forms = &s->values[value];
  if (stored_bytes == 2 && forms->shorts && forms->block == s->block) return forms->shorts;
  rp_vreg x = rp_x86_vector(s, value);
  if (rp_x86_has_avx512(s))
    return rp_x86_apply(s, stored_bytes == 1 ? RP_X86_VPMOVDB : RP_X86_VPMOVDW, size, x, 0, 0);
  uint8_t picks[32];
  for (int i = 0; i < size; i++)
    picks[i] = (uint8_t)((i / stored_bytes * 4 + i % stored_bytes) % 16);
  rp_minst gather = {.form = RP_X86_VPSHUFB,
                     .size = (uint8_t)size,
                     .memory_operands = 2,
                     .uses = {x, rp_vector_literal(s, size, picks)}};
  rp_vreg low = rp_x86_define(s, gather, RP_VECTOR);
  if (size == 16) return low;
  rp_vreg high = rp_x86_apply(s, RP_X86_VEXTRACT128, size, low, 0, 1);
  return rp_x86_apply(s, RP_X86_VBLENDPS, 16, low, high, stored_bytes == 1 ? 2 : 12);
}

static rp_vreg unary(rp_selector *s, int form, int size, rp_bank from, rp_ref x, rp_bank to) {
  rp_minst result = rp_x86_of(form, size);
  result.memory_operands = rp_x86_forms[form].operands[2] == 'm';
  rp_x86_set_uses(s, &result, from, x, 0, 0);
  return rp_x86_define(s, result, to);
}

// Also for masks that are vectors.
static rp_vreg convert_lanes(rp_selector *s, const rp_inst *inst, int from, int to) {
  static const int even_lanes[] = {0, 2, 4, 6, -1, -1, -1, -1};
  rp_ref x = inst->args[0];
  int size = (int)rp_max(rp_vector_size(inst), rp_vector_size(&s->insts[x]));
  int form = inst->op == RP_LOOP_ZERO_EXTEND ? RP_X86_VPMOVZXDQ : packed_forms[from][to];
  if (form != RP_X86_VPMOVQD || (rp_x86_has_avx512(s) && size > 16))
    return unary(s, form, size, RP_VECTOR, x, RP_VECTOR);
  rp_vreg wide = rp_x86_vector(s, x);
  return inst->lanes == 1 ? wide : rp_x86_shuffle(s, wide, wide, size, even_lanes);
}

static void convert_mask(rp_selector *s, const rp_inst *inst, rp_selected *result) {
  rp_ref x = inst->args[0];
  if (inst->lanes == 1) result->general = rp_general_form(s, x);
  if (!rp_has_vector(s, x)) return;
  if (rp_kind_is_mask(inst->kind)) {
    result->vector = rp_x86_has_avx512(s)
                         ? rp_x86_vector(s, x)
                         : convert_lanes(s, inst, rp_integer_kind(s->insts[x].kind),
                                         rp_integer_kind(inst->kind));
    return;
  }
  int size = rp_vector_size(inst), is_wide = inst->kind % 2;
  rp_vreg ones = rp_word_literal(s, RP_VECTOR, size, is_wide ? 1 : 0x100000001u);
  rp_minst pick = rp_x86_of(rp_x86_has_avx512(s) ? RP_X86_VMOVUPS + is_wide : RP_X86_VPANDD, size);
  pick.options = rp_x86_has_avx512(s) ? RP_X86_MASKED | RP_X86_ZEROING : 0;
  pick.memory_operands = rp_x86_has_avx512(s) ? 1 : 3;
  pick.uses[0] = ones;
  pick.uses[rp_x86_has_avx512(s) ? 2 : 1] = rp_x86_vector(s, x);
  result->vector = rp_x86_define(s, pick, RP_VECTOR);
}

static void convert_scalar(rp_selector *s, const rp_inst *inst, rp_selected *result) {
  rp_ref x = inst->args[0];
  int from = s->insts[x].kind, to = inst->kind;
  if (rp_kind_is_float(from) && rp_kind_is_float(to)) {
    rp_vreg source = rp_x86_vector(s, x);
    result->vector = rp_x86_apply(s, RP_X86_VCVTSS2SD + from % 2, 16, source, source, 0);
    return;
  }
  if (rp_has_vector(s, x) && rp_x86_has_conversion(rp_x86_has_avx512(s), from, to))
    result->vector = convert_lanes(s, inst, from, to);
  if (rp_kind_is_float(from)) {
    result->general =
        unary(s, RP_X86_VCVTTSS2SI + from % 2, rp_loop_kind_bytes(to), RP_VECTOR, x, RP_GENERAL);
  } else if (to == RP_LOOP_I32) {
    result->general = rp_general_form(s, x);
  } else if (to == RP_LOOP_I64) {
    int form = inst->op == RP_LOOP_ZERO_EXTEND ? RP_X86_MOV : RP_X86_MOVSXD;
    result->general = unary(s, form, 4, RP_GENERAL, x, RP_GENERAL);
  } else if (!result->vector) {
    result->vector = rp_x86_apply(s, RP_X86_VCVTSI2SS + to % 2, rp_loop_kind_bytes(from),
                                  rp_word_literal(s, RP_VECTOR, 16, 0), rp_general_form(s, x), 0);
  }
}

static rp_vreg half_to_float(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0];
  rp_minst widen = rp_x86_of(RP_X86_VCVTPH2PS, rp_vector_size(inst));
  if (inst->lanes >= 4 && rp_can_reload(s, x, 2 * inst->lanes))
    rp_x86_set_address(s, &widen, 0, &s->insts[x]);
  else if (inst->lanes == 1) widen.uses[0] = rp_x86_vector(s, x);
  else widen.uses[0] = rp_x86_narrow(s, x, widen.size, 2);
  return rp_x86_define(s, widen, RP_VECTOR);
}

static void float_to_half(rp_selector *s, const rp_inst *inst, rp_selected *result) {
  int size = rp_vector_size(inst);
  result->shorts = rp_x86_apply(s, RP_X86_VCVTPS2PH, size, rp_x86_vector(s, inst->args[0]), 0, 0);
  result->vector = rp_x86_apply(s, RP_X86_VPMOVZXWD, size, result->shorts, 0, 0);
}

void rp_x86_select_conversion(rp_selector *s, rp_ref ref) {
  const rp_inst *inst = &s->insts[ref];
  int from = s->insts[inst->args[0]].kind;
  rp_selected *result = &s->values[ref];
  if (inst->op == RP_LOOP_BITCAST) result->vector = rp_x86_vector(s, inst->args[0]);
  else if (inst->op == RP_LOOP_HALF_TO_FLOAT) result->vector = half_to_float(s, inst);
  else if (inst->op == RP_LOOP_FLOAT_TO_HALF) float_to_half(s, inst, result);
  else if (rp_kind_is_mask(from)) convert_mask(s, inst, result);
  else if (inst->lanes == 1) convert_scalar(s, inst, result);
  else result->vector = convert_lanes(s, inst, from, inst->kind);
}
