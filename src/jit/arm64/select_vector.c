// Selects arithmetic in the vector registers.
#include <float.h>
#include <math.h>

#include "base/element.h"
#include "jit/arm64/selector.h"

typedef struct {
  uint16_t integers, floats;
  bool has_scalar_form; // For floats, in the next row.
} vector_op;

// Comparisons for less are those for greater, with their operands exchanged.
static const vector_op ops[RP_LOOP_OP_COUNT] = {
    [RP_LOOP_ADD] = {RP_ARM64_VADD, RP_ARM64_FADD, true},
    [RP_LOOP_SUB] = {RP_ARM64_VSUB, RP_ARM64_FSUB, true},
    [RP_LOOP_MUL] = {RP_ARM64_VMUL, RP_ARM64_FMUL, true},
    [RP_LOOP_MIN] = {RP_ARM64_SMIN, RP_ARM64_FMIN},
    [RP_LOOP_MAX] = {RP_ARM64_SMAX, RP_ARM64_FMAX},
    [RP_LOOP_UMIN] = {RP_ARM64_UMIN},
    [RP_LOOP_UMAX] = {RP_ARM64_UMAX},
    [RP_LOOP_MUL_HIGH] = {RP_ARM64_VSMULL},
    [RP_LOOP_UMUL_HIGH] = {RP_ARM64_VUMULL},
    [RP_LOOP_AND] = {RP_ARM64_VAND, RP_ARM64_VAND},
    [RP_LOOP_AND_NOT] = {RP_ARM64_VBIC, RP_ARM64_VBIC},
    [RP_LOOP_OR] = {RP_ARM64_VORR, RP_ARM64_VORR},
    [RP_LOOP_XOR] = {RP_ARM64_VEOR, RP_ARM64_VEOR},
    [RP_LOOP_NOT] = {RP_ARM64_VNOT},
    [RP_LOOP_SHL] = {RP_ARM64_SHL},
    [RP_LOOP_SHR] = {RP_ARM64_USHR},
    [RP_LOOP_SAR] = {RP_ARM64_SSHR},
    [RP_LOOP_ROTATE_LEFT] = {RP_ARM64_SHL},
    [RP_LOOP_FDIV] = {0, RP_ARM64_FDIV, true},
    [RP_LOOP_LESSER] = {0, RP_ARM64_FCMGT},
    [RP_LOOP_GREATER] = {0, RP_ARM64_FCMGT},
    [RP_LOOP_EQ] = {RP_ARM64_CMEQ, RP_ARM64_FCMEQ},
    [RP_LOOP_NE] = {RP_ARM64_CMEQ, RP_ARM64_FCMEQ},
    [RP_LOOP_LT] = {RP_ARM64_CMGT, RP_ARM64_FCMGT},
    [RP_LOOP_LE] = {RP_ARM64_CMGE, RP_ARM64_FCMGE},
    [RP_LOOP_ULT] = {RP_ARM64_CMHI},
    [RP_LOOP_ULE] = {RP_ARM64_CMHS},
    [RP_LOOP_SQRT] = {0, RP_ARM64_FSQRT, true},
    [RP_LOOP_ROUND_EVEN] = {0, RP_ARM64_FRINTN},
    [RP_LOOP_FLOOR] = {0, RP_ARM64_FRINTM},
    [RP_LOOP_CEIL] = {0, RP_ARM64_FRINTP},
    [RP_LOOP_TRUNC] = {0, RP_ARM64_FRINTZ},
    [RP_LOOP_FMA] = {0, RP_ARM64_FMLA},
    [RP_LOOP_SELECT] = {RP_ARM64_BSL, RP_ARM64_BSL},
};

static int form_of(int op, int kind) {
  return rp_kind_is_float(kind) ? ops[op].floats : ops[op].integers;
}

bool rp_arm64_has_vector_op(const rp_inst *insts, const rp_inst *inst, int kind) {
  if (inst->op == RP_LOOP_ROTATE_LEFT) return insts[inst->args[1]].op == RP_LOOP_CONSTANT;
  int form = form_of(inst->op, kind);
  return form && (kind % 2 == 0 || rp_arm64_forms[form].wide);
}

static rp_minst of(rp_selector *s, int form, rp_ref x, rp_ref y) {
  rp_vreg first = rp_vector_form(s, x);
  return rp_arm64_of(form, s->insts[x].kind, first, y ? rp_vector_form(s, y) : 0, 0);
}

static rp_vreg apply(rp_selector *s, int form, rp_ref x, rp_ref y) {
  return rp_arm64_define(s, of(s, form, x, y), RP_VECTOR);
}

static bool has_bits(const rp_selector *s, rp_ref ref, uint64_t bits) {
  return s->insts[ref].op == RP_LOOP_CONSTANT && s->insts[ref].bits == bits;
}

// Gives EQ in place of NE.
static rp_vreg compare(rp_selector *s, const rp_inst *inst) {
  return apply(s, form_of(inst->op, s->insts[inst->args[0]].kind), inst->args[1], inst->args[0]);
}

static rp_vreg blend(rp_selector *s, rp_vreg mask, rp_ref if_true, rp_ref if_false) {
  rp_vreg x = rp_vector_form(s, if_true), y = rp_vector_form(s, if_false);
  if (has_bits(s, if_false, 0)) return rp_arm64_in_vector(s, RP_ARM64_VAND, 0, x, mask, 0);
  if (has_bits(s, if_true, 0)) return rp_arm64_in_vector(s, RP_ARM64_VBIC, 0, y, mask, 0);
  return rp_arm64_define(s, (rp_minst){.form = RP_ARM64_BSL, .tied = 7, .uses = {mask, x, y}},
                         RP_VECTOR);
}

static rp_vreg choose(rp_selector *s, const rp_inst *inst) {
  rp_ref mask = inst->args[0], if_true = inst->args[1], if_false = inst->args[2];
  if (!rp_has_vector(s, mask)) {
    rp_vreg x = rp_vector_form(s, if_true), y = rp_vector_form(s, if_false);
    return rp_arm64_choose(s, rp_select_test(s, mask), inst->kind, x, y);
  }
  if (rp_arm64_can_absorb(s, mask, RP_LOOP_NE))
    return blend(s, compare(s, &s->insts[mask]), if_false, if_true);
  return blend(s, rp_vector_form(s, mask), if_true, if_false);
}

static rp_vreg fused(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0], y = inst->args[1], addend = inst->args[2];
  bool subtracts = rp_strip_negation(s, &x) != rp_strip_negation(s, &y);
  if (inst->lanes == 1) {
    bool negates_addend = rp_strip_negation(s, &addend);
    rp_minst result = of(s, RP_ARM64_FMADD + subtracts + 2 * negates_addend, x, y);
    result.uses[2] = rp_vector_form(s, addend);
    return rp_arm64_define(s, result, RP_VECTOR);
  }
  // A factor that is one scalar is read from its lane, so that a matrix product needs no splats.
  bool swaps = s->insts[x].op == RP_LOOP_SPLAT;
  const rp_inst *second = &s->insts[swaps ? x : y];
  rp_minst result = of(s, RP_ARM64_FMLA + subtracts, swaps ? y : x, swaps ? x : y);
  if (second->op == RP_LOOP_SPLAT) {
    result.form = (uint16_t)(RP_ARM64_FMLA_LANE + subtracts);
    result.uses[1] = rp_arm64_find_lane(s, second->args[0], &result.immediate);
  }
  return rp_arm64_update(s, result, rp_vector_form(s, addend));
}

static rp_vreg dot(rp_selector *s, const rp_inst *inst) {
  RP_ASSERT(s->m->arena, s->m->target->narrow_dots & inst->number);
  rp_minst result = of(s, RP_ARM64_SDOT, inst->args[0], inst->args[1]);
  return rp_arm64_update(s, result, rp_vector_form(s, inst->args[2]));
}

static rp_vreg fields(rp_selector *s, const rp_inst *inst) {
  static const uint16_t short_forms[] = {
      [RP_LOOP_ADD] = RP_ARM64_ADD_SHORTS,  [RP_LOOP_SUB] = RP_ARM64_SUB_SHORTS,
      [RP_LOOP_MUL] = RP_ARM64_MUL_SHORTS,  [RP_LOOP_MIN] = RP_ARM64_SMIN_SHORTS,
      [RP_LOOP_MAX] = RP_ARM64_SMAX_SHORTS, [RP_LOOP_UMIN] = RP_ARM64_UMIN_SHORTS,
      [RP_LOOP_UMAX] = RP_ARM64_UMAX_SHORTS};
  return apply(s, short_forms[inst->number] - (inst->width == RP_BYTE), inst->args[0],
               inst->args[1]);
}

// A shift by a register goes right if its count is negative.
static rp_vreg shift(rp_selector *s, const rp_inst *inst) {
  int op = inst->op, kind = inst->kind, width = rp_kind_bits(kind);
  rp_ref y = inst->args[1];
  rp_vreg x = rp_vector_form(s, inst->args[0]);
  if (s->insts[y].op != RP_LOOP_CONSTANT) {
    rp_vreg counts = op == RP_LOOP_SHL ? rp_vector_form(s, y) : apply(s, RP_ARM64_VNEG, y, 0);
    return rp_arm64_in_vector(s, op == RP_LOOP_SAR ? RP_ARM64_SSHL : RP_ARM64_USHL, kind, x, counts,
                              0);
  }
  int count = (int)(s->insts[y].bits % (uint64_t)width);
  if (count == 0) return x;
  rp_vreg shifted = rp_arm64_in_vector(s, ops[op].integers, kind, x, 0, count);
  if (op != RP_LOOP_ROTATE_LEFT) return shifted;
  return rp_arm64_update(s, rp_arm64_of(RP_ARM64_SRI, kind, x, 0, width - count), shifted);
}

static rp_vreg high_product(rp_selector *s, const rp_inst *inst) {
  int form = ops[inst->op].integers;
  rp_vreg low = apply(s, form, inst->args[0], inst->args[1]);
  rp_vreg high = inst->lanes > 2 ? apply(s, form + 1, inst->args[0], inst->args[1]) : low;
  return rp_arm64_in_vector(s, RP_ARM64_UZP2, RP_LOOP_I32, low, high, 0);
}

// Against such a constant, LESSER and GREATER are MIN and MAX. Those also flush a subnormal, as x86
// does, which a choice would keep.
static bool is_bound(const rp_inst *inst) {
  if (inst->op != RP_LOOP_CONSTANT) return false;
  double size = fabs(rp_float_from_bits(inst->kind == RP_LOOP_F32 ? RP_F32 : RP_F64, inst->bits));
  return size >= FLT_MIN;
}

// Returns zero if the instruction is none of those that have a shorter way.
static rp_vreg by_idiom(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0], y = inst->args[1];
  uint64_t sign = rp_kind_sign(inst->kind);
  // These two change nothing but the sign bit, whatever the rest is.
  if (inst->op == RP_LOOP_XOR && has_bits(s, y, sign)) return apply(s, RP_ARM64_FNEG, x, 0);
  if (inst->op == RP_LOOP_AND && has_bits(s, y, sign - 1)) return apply(s, RP_ARM64_FABS, x, 0);
  if (inst->op != RP_LOOP_ADD || inst->kind != RP_LOOP_I32 || inst->lanes == 1) return 0;
  for (int k = 0; k < 2; k++) {
    if (!rp_arm64_can_absorb(s, inst->args[k], RP_LOOP_MUL)) continue;
    const rp_ref *factors = s->insts[inst->args[k]].args;
    rp_vreg addend = rp_vector_form(s, inst->args[1 - k]);
    return rp_arm64_update(s, of(s, RP_ARM64_VMLA, factors[0], factors[1]), addend);
  }
  return 0;
}

rp_vreg rp_arm64_select_vector(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0], y = inst->args[1];
  switch (inst->op) {
  case RP_LOOP_SELECT: return choose(s, inst);
  case RP_LOOP_FMA: return fused(s, inst);
  case RP_LOOP_DOT: return dot(s, inst);
  case RP_LOOP_FIELDS: return fields(s, inst);
  case RP_LOOP_LESSER:
    return is_bound(&s->insts[x]) ? apply(s, RP_ARM64_FMIN, x, y)
                                  : blend(s, apply(s, RP_ARM64_FCMGT, y, x), x, y);
  case RP_LOOP_GREATER:
    return is_bound(&s->insts[x]) ? apply(s, RP_ARM64_FMAX, x, y)
                                  : blend(s, apply(s, RP_ARM64_FCMGT, x, y), x, y);
  case RP_LOOP_NE: return rp_arm64_in_vector(s, RP_ARM64_VNOT, 0, compare(s, inst), 0, 0);
  case RP_LOOP_MUL_HIGH:
  case RP_LOOP_UMUL_HIGH: return high_product(s, inst);
  case RP_LOOP_SHL:
  case RP_LOOP_SHR:
  case RP_LOOP_SAR:
  case RP_LOOP_ROTATE_LEFT: return shift(s, inst);
  default: break;
  }
  if (rp_inst_is(inst, RP_INST_COMPARES)) return compare(s, inst);
  rp_vreg result = by_idiom(s, inst);
  if (result) return result;
  int form = form_of(inst->op, inst->kind);
  RP_ASSERT(s->m->arena, form != 0);
  return apply(
      s, form + (inst->lanes == 1 && rp_kind_is_float(inst->kind) && ops[inst->op].has_scalar_form),
      x, y);
}
