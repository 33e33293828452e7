// Selects arithmetic in the vector and predicate registers.
#include "jit/x86/selector.h"

typedef struct {
  uint16_t integers, floats, predicates;
  uint8_t immediate; // A comparison's predicate, or a rounding mode without the inexact exception.
} vector_op;

static const vector_op ops[RP_LOOP_OP_COUNT] = {
    [RP_LOOP_ADD] = {RP_X86_VPADDD, RP_X86_VADDPS, 0, 0},
    [RP_LOOP_SUB] = {RP_X86_VPSUBD, RP_X86_VSUBPS, 0, 0},
    [RP_LOOP_MUL] = {RP_X86_VPMULLD, RP_X86_VMULPS, 0, 0},
    [RP_LOOP_MUL_HALVES] = {RP_X86_VPMULUDQ - 1, 0, 0, 0},
    [RP_LOOP_MIN] = {RP_X86_VPMINSD, 0, 0, 0},
    [RP_LOOP_MAX] = {RP_X86_VPMAXSD, 0, 0, 0},
    [RP_LOOP_UMIN] = {RP_X86_VPMINUD, 0, 0, 0},
    [RP_LOOP_UMAX] = {RP_X86_VPMAXUD, 0, 0, 0},
    [RP_LOOP_AND] = {RP_X86_VPANDD, RP_X86_VANDPS, RP_X86_KAND, 0},
    [RP_LOOP_AND_NOT] = {RP_X86_VPANDND, RP_X86_VANDNPS, RP_X86_KANDN, 0},
    [RP_LOOP_OR] = {RP_X86_VPORD, RP_X86_VORPS, RP_X86_KOR, 0},
    [RP_LOOP_XOR] = {RP_X86_VPXORD, RP_X86_VXORPS, RP_X86_KXOR, 0},
    [RP_LOOP_NOT] = {RP_X86_VPXORD, 0, RP_X86_KNOT, 0},
    [RP_LOOP_SHL] = {RP_X86_VPSLLVD, 0, 0, 0},
    [RP_LOOP_SHR] = {RP_X86_VPSRLVD, 0, 0, 0},
    [RP_LOOP_SAR] = {RP_X86_VPSRAVD, 0, 0, 0},
    [RP_LOOP_ROTATE_LEFT] = {RP_X86_VPROLVD, 0, 0, 0},
    [RP_LOOP_FDIV] = {0, RP_X86_VDIVPS, 0, 0},
    [RP_LOOP_LESSER] = {0, RP_X86_VMINPS, 0, 0},
    [RP_LOOP_GREATER] = {0, RP_X86_VMAXPS, 0, 0},
    [RP_LOOP_EQ] = {RP_X86_VPCMPEQD, RP_X86_VCMPPS, RP_X86_KPCMPD, 0},
    [RP_LOOP_NE] = {RP_X86_VPCMPEQD, RP_X86_VCMPPS, RP_X86_KPCMPD, 4},
    [RP_LOOP_LT] = {RP_X86_VPCMPGTD, RP_X86_VCMPPS, RP_X86_KPCMPD, 1},
    [RP_LOOP_LE] = {RP_X86_VPCMPGTD, RP_X86_VCMPPS, RP_X86_KPCMPD, 2},
    [RP_LOOP_ULT] = {RP_X86_KPCMPUD, 0, RP_X86_KPCMPUD, 1},
    [RP_LOOP_ULE] = {RP_X86_KPCMPUD, 0, RP_X86_KPCMPUD, 2},
    [RP_LOOP_SQRT] = {0, RP_X86_VSQRTPS, 0, 0},
    [RP_LOOP_ROUND_EVEN] = {0, RP_X86_VROUNDPS, 0, 8},
    [RP_LOOP_FLOOR] = {0, RP_X86_VROUNDPS, 0, 9},
    [RP_LOOP_CEIL] = {0, RP_X86_VROUNDPS, 0, 10},
    [RP_LOOP_TRUNC] = {0, RP_X86_VROUNDPS, 0, 11},
    [RP_LOOP_FMA] = {0, RP_X86_VFMADD132PS, 0, 0},
    [RP_LOOP_SCALE] = {0, RP_X86_VSCALEFPS, 0, 0},
    [RP_LOOP_EXPONENT] = {0, RP_X86_VGETEXPPS, 0, 0},
    [RP_LOOP_MANTISSA] = {0, RP_X86_VGETMANTPS, 0, 15}, // Its interval, and what a sign does.
    [RP_LOOP_SELECT] = {RP_X86_VBLENDVPS, RP_X86_VBLENDVPS, 0, 0},
};

// The distance to the rows for scalars, and to those for shifts by an immediate.
enum { SCALAR = 2, BY_IMMEDIATE = 2 };

bool rp_x86_has_vector_op(bool has_avx512, int op, int kind) {
  int form = rp_kind_is_float(kind) ? ops[op].floats : ops[op].integers;
  return form && (has_avx512 || rp_x86_forms[form + kind % 2].encoding != RP_X86_EVEX);
}

static rp_minst start(const rp_inst *inst, int first_form, bool has_scalar_form) {
  int variant = inst->kind % 2 + (has_scalar_form && inst->lanes == 1 ? SCALAR : 0);
  rp_minst result = rp_x86_of(first_form + variant, rp_vector_size(inst));
  result.immediate = ops[inst->op].immediate;
  result.memory_operands = rp_inst_is(inst, RP_INST_COMMUTES) ? 3 : 2;
  return result;
}

static rp_vreg finish(rp_selector *s, rp_minst inst, rp_ref x, rp_ref y, rp_bank bank) {
  rp_x86_set_uses(s, &inst, RP_VECTOR, x, y, 0);
  return rp_x86_define(s, inst, bank);
}

static rp_vreg invert(rp_selector *s, rp_vreg x, int size) {
  rp_minst flip = rp_x86_of(RP_X86_VPXORD, size);
  flip.uses[0] = x;
  flip.uses[1] = rp_word_literal(s, RP_VECTOR, size, UINT64_MAX);
  flip.memory_operands = 2;
  return rp_x86_define(s, flip, RP_VECTOR);
}

static rp_vreg compare(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0], y = inst->args[1];
  if (rp_kind_is_float(s->insts[x].kind))
    return finish(s, start(inst, rp_x86_has_avx512(s) ? RP_X86_KCMPPS : RP_X86_VCMPPS, true), x, y,
                  rp_mask_bank(s));
  if (rp_x86_has_avx512(s))
    return finish(s, start(inst, ops[inst->op].predicates, false), x, y, RP_PREDICATE);
  rp_minst test = start(inst, ops[inst->op].integers, false);
  bool is_less = inst->op == RP_LOOP_LT;
  rp_vreg mask = finish(s, test, is_less ? y : x, is_less ? x : y, RP_VECTOR);
  return is_less || inst->op == RP_LOOP_EQ ? mask : invert(s, mask, test.size);
}

static bool is_zero(const rp_selector *s, rp_ref ref) {
  return s->insts[ref].op == RP_LOOP_CONSTANT && s->insts[ref].bits == 0;
}

static rp_vreg blend(rp_selector *s, const rp_inst *inst) {
  rp_ref mask = inst->args[0], if_true = inst->args[1], if_false = inst->args[2];
  if (s->insts[mask].op == RP_LOOP_NOT) {
    mask = s->insts[mask].args[0];
    if_true = inst->args[2];
    if_false = inst->args[1];
  }
  if (!rp_x86_has_avx512(s) && (is_zero(s, if_true) || is_zero(s, if_false))) {
    bool keeps_true = is_zero(s, if_false);
    return finish(s, start(inst, keeps_true ? RP_X86_VANDPS : RP_X86_VANDNPS, false), mask,
                  keeps_true ? if_true : if_false, RP_VECTOR);
  }
  rp_minst result = start(inst, rp_x86_has_avx512(s) ? RP_X86_VBLENDMPS : RP_X86_VBLENDVPS, false);
  result.options = rp_x86_has_avx512(s) ? RP_X86_MASKED : 0;
  result.uses[2] = rp_x86_vector(s, mask);
  if (!is_zero(s, if_false)) return finish(s, result, if_false, if_true, RP_VECTOR);
  result.form = (uint16_t)(RP_X86_VMOVUPS + inst->kind % 2);
  result.options |= RP_X86_ZEROING;
  result.memory_operands = 1;
  return finish(s, result, if_true, 0, RP_VECTOR);
}

static rp_vreg fused(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0], y = inst->args[1], addend = inst->args[2];
  rp_minst result = start(inst, RP_X86_VFMADD132PS, true);
  if (rp_strip_negation(s, &x) != rp_strip_negation(s, &y)) result.form += RP_X86_NEGATED_PRODUCT;
  if (rp_strip_negation(s, &addend)) result.form += RP_X86_NEGATED_ADDEND;
  result.options = RP_X86_FUSED_ANY_ORDER;
  result.tied = result.memory_operands = 7;
  rp_x86_set_uses(s, &result, RP_VECTOR, x, y, addend);
  return rp_x86_define(s, result, RP_VECTOR);
}

// VNNI has one encoding for AVX2 and another for AVX-512, and a processor may lack either.
static rp_vreg dot(rp_selector *s, const rp_inst *inst) {
  unsigned dots = s->m->target->narrow_dots;
  RP_ASSERT(s->m->arena, dots & inst->number);
  int size = rp_vector_size(inst);
  if (inst->number == RP_DOT_OF_SHORTS && !(dots & RP_DOT_OF_MIXED_BYTES)) {
    rp_minst products = rp_x86_of(RP_X86_VPMADDWD, size);
    products.memory_operands = 2;
    rp_vreg pairs = finish(s, products, inst->args[0], inst->args[1], RP_VECTOR);
    return rp_x86_apply(s, RP_X86_VPADDD, size, rp_x86_vector(s, inst->args[2]), pairs, 0);
  }
  int form = inst->number == RP_DOT_OF_SHORTS ? RP_X86_VPDPWSSD : RP_X86_VPDPBUSD;
  form = inst->number == RP_DOT_OF_BFLOATS ? RP_X86_VDPBF16PS : form + rp_x86_has_avx512(s);
  rp_minst result = rp_x86_of(form, size);
  result.tied = 1;
  result.memory_operands = 4;
  rp_x86_set_uses(s, &result, RP_VECTOR, inst->args[2], inst->args[0], inst->args[1]);
  return rp_x86_define(s, result, RP_VECTOR);
}

static rp_vreg fields(rp_selector *s, const rp_inst *inst) {
  static const uint16_t short_forms[] = {
      [RP_LOOP_ADD] = RP_X86_VPADDW,  [RP_LOOP_SUB] = RP_X86_VPSUBW,
      [RP_LOOP_MUL] = RP_X86_VPMULLW, [RP_LOOP_MIN] = RP_X86_VPMINSW,
      [RP_LOOP_MAX] = RP_X86_VPMAXSW, [RP_LOOP_UMIN] = RP_X86_VPMINUW,
      [RP_LOOP_UMAX] = RP_X86_VPMAXUW};
  rp_minst result =
      rp_x86_of(short_forms[inst->number] - (inst->width == RP_BYTE), rp_vector_size(inst));
  result.memory_operands = inst->number == RP_LOOP_SUB ? 2 : 3;
  return finish(s, result, inst->args[0], inst->args[1], RP_VECTOR);
}

// A scalar form copies its other lanes from a second source; naming the first adds no dependency.
static rp_vreg float_unary(rp_selector *s, const rp_inst *inst) {
  rp_minst result = start(inst, ops[inst->op].floats, true);
  result.memory_operands = inst->lanes > 1;
  return finish(s, result, inst->args[0], inst->lanes > 1 ? 0 : inst->args[0], RP_VECTOR);
}

static rp_vreg shift_by_immediate(rp_selector *s, const rp_inst *inst) {
  rp_minst result = start(inst, ops[inst->op].integers + BY_IMMEDIATE, false);
  result.immediate = (int32_t)(s->insts[inst->args[1]].bits % (uint64_t)rp_kind_bits(inst->kind));
  return finish(s, result, inst->args[0], 0, RP_VECTOR);
}

rp_vreg rp_x86_select_vector(rp_selector *s, const rp_inst *inst) {
  int op = inst->op;
  bool is_reversed = op == RP_LOOP_AND_NOT, is_float = rp_kind_is_float(inst->kind);
  rp_ref x = inst->args[is_reversed], y = inst->args[!is_reversed];
  if (rp_inst_is(inst, RP_INST_COMPARES)) return compare(s, inst);
  if (op == RP_LOOP_SELECT) return blend(s, inst);
  if (op == RP_LOOP_FMA) return fused(s, inst);
  if (op == RP_LOOP_DOT) return dot(s, inst);
  if (op == RP_LOOP_FIELDS) return fields(s, inst);
  if (rp_kind_is_mask(inst->kind) && rp_x86_has_avx512(s))
    return finish(s, rp_x86_of(ops[op].predicates, 0), x, y, RP_PREDICATE);
  if (op == RP_LOOP_NOT) return invert(s, rp_x86_vector(s, x), rp_vector_size(inst));
  if (!y) return float_unary(s, inst);
  if (op >= RP_LOOP_SHL && op <= RP_LOOP_ROTATE_LEFT && s->insts[y].op == RP_LOOP_CONSTANT)
    return shift_by_immediate(s, inst);
  bool is_bitwise = op >= RP_LOOP_AND && op <= RP_LOOP_XOR;
  rp_minst result =
      start(inst, is_float ? ops[op].floats : ops[op].integers, is_float && !is_bitwise);
  return finish(s, result, x, y, RP_VECTOR);
}
