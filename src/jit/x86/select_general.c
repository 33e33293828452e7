// Selects arithmetic in the general registers, and the instructions that set the flags.
#include "jit/x86/selector.h"

static int size_of(const rp_inst *inst) { return inst->kind == RP_LOOP_I64 ? 8 : 4; }

static const uint8_t conditions[RP_LOOP_OP_COUNT] = {
    [RP_LOOP_EQ] = RP_X86_EQUAL,   [RP_LOOP_NE] = RP_X86_UNEQUAL,
    [RP_LOOP_LT] = RP_X86_LESS,    [RP_LOOP_LE] = RP_X86_LESS_OR_EQUAL,
    [RP_LOOP_ULT] = RP_X86_BELOW,  [RP_LOOP_ULE] = RP_X86_BELOW_OR_EQUAL,
    [RP_LOOP_MIN] = RP_X86_LESS,   [RP_LOOP_MAX] = RP_X86_GREATER,
    [RP_LOOP_UMIN] = RP_X86_BELOW, [RP_LOOP_UMAX] = RP_X86_ABOVE,
};

// The condition that holds with the operands exchanged.
static uint8_t mirrored(uint8_t condition) {
  if (condition == RP_X86_EQUAL || condition == RP_X86_UNEQUAL) return condition;
  return condition ^ (condition >= RP_X86_LESS ? 3 : 5);
}

static rp_minst compare(rp_selector *s, rp_ref x, rp_ref y, uint8_t condition) {
  if (s->insts[x].op == RP_LOOP_CONSTANT && s->insts[y].op != RP_LOOP_CONSTANT)
    return compare(s, y, x, mirrored(condition));
  rp_minst test = rp_x86_of(RP_X86_CMP, size_of(&s->insts[x]));
  test.condition = condition;
  test.memory_operands = 2;
  if (rp_x86_is_immediate(s, y, &test.immediate)) {
    const rp_inst *bits = &s->insts[x];
    bool tests_bits = test.immediate == 0 && bits->op == RP_LOOP_AND && bits->uses == 1 &&
                      rp_x86_is_immediate(s, bits->args[1], &test.immediate);
    test.form = tests_bits ? RP_X86_TEST_BY : RP_X86_CMP_BY;
    test.memory_operands = 1;
    x = tests_bits ? bits->args[0] : x;
    y = 0;
  }
  rp_x86_set_uses(s, &test, RP_GENERAL, x, y, 0);
  return test;
}

static rp_minst test_any(rp_selector *s, rp_ref ref) {
  const rp_inst *mask = &s->insts[ref];
  rp_vreg lanes = rp_x86_vector(s, ref);
  if (rp_x86_has_avx512(s) && mask->lanes >= 8)
    return (rp_minst){.form = mask->lanes == 8 ? RP_X86_KORTESTB : RP_X86_KORTESTW,
                      .condition = RP_X86_UNEQUAL,
                      .uses = {lanes, lanes}};
  rp_minst move = rp_x86_has_avx512(s)
                      ? rp_x86_of(RP_X86_KMOV_OUT, 0)
                      : rp_x86_of(RP_X86_VMOVMSKPS + mask->kind % 2, rp_vector_size(mask));
  move.uses[0] = lanes;
  return (rp_minst){.form = RP_X86_TEST_BY,
                    .size = 4,
                    .condition = RP_X86_UNEQUAL,
                    .immediate = (1 << mask->lanes) - 1,
                    .uses = {rp_x86_define(s, move, RP_GENERAL)}};
}

// Only "above" conditions are false for a NaN, so the operands are exchanged.
static rp_minst compare_floats(rp_selector *s, const rp_inst *inst) {
  rp_minst test = rp_x86_of(RP_X86_VUCOMISS + inst->kind % 2, 16);
  test.condition = inst->op == RP_LOOP_LT ? RP_X86_ABOVE : RP_X86_ABOVE_OR_EQUAL;
  test.memory_operands = 2;
  rp_x86_set_uses(s, &test, RP_VECTOR, inst->args[1], inst->args[0], 0);
  return test;
}

rp_minst rp_x86_test(rp_selector *s, rp_ref mask) {
  const rp_inst *inst = &s->insts[mask];
  if (inst->op == RP_LOOP_ANY) return test_any(s, inst->args[0]);
  if (rp_inst_is(inst, RP_INST_COMPARES)) {
    if (rp_kind_is_integer(s->insts[inst->args[0]].kind))
      return compare(s, inst->args[0], inst->args[1], conditions[inst->op]);
    if (inst->op == RP_LOOP_LT || inst->op == RP_LOOP_LE) return compare_floats(s, inst);
  }
  rp_minst test = {.form = RP_X86_TEST, .size = 4, .condition = RP_X86_UNEQUAL};
  bool is_conjunction = inst->op == RP_LOOP_AND && inst->uses == 1 && !s->values[mask].vector;
  rp_x86_set_uses(s, &test, RP_GENERAL, is_conjunction ? inst->args[0] : mask,
                  is_conjunction ? inst->args[1] : mask, 0);
  return test;
}

static rp_vreg flag(rp_selector *s, rp_minst test) {
  rp_select_add(s, RP_M_PREFIX, test);
  return rp_x86_define(
      s, (rp_minst){.form = RP_X86_SET, .options = RP_X86_FLAG, .condition = test.condition},
      RP_GENERAL);
}

// The result replaces the operand that is likelier to die here.
static rp_vreg choose(rp_selector *s, rp_minst test, rp_ref if_true, rp_ref if_false) {
  const rp_inst *kept = &s->insts[if_false];
  bool is_negated = kept->op == RP_LOOP_CONSTANT || (s->insts[if_true].uses == 1 && kept->uses > 1);
  rp_minst move = rp_x86_of(RP_X86_CMOV, size_of(kept));
  move.condition = test.condition ^ is_negated;
  move.tied = 1;
  move.memory_operands = 2;
  rp_x86_set_uses(s, &move, RP_GENERAL, is_negated ? if_true : if_false,
                  is_negated ? if_false : if_true, 0);
  rp_select_add(s, RP_M_PREFIX, test);
  return rp_x86_define(s, move, RP_GENERAL);
}

static rp_vreg finish(rp_selector *s, rp_minst inst, rp_ref x, rp_ref y) {
  rp_x86_set_uses(s, &inst, RP_GENERAL, x, y, 0);
  return rp_x86_define(s, inst, RP_GENERAL);
}

static rp_vreg arithmetic(rp_selector *s, const rp_inst *inst, rp_x86_form form) {
  rp_minst result = rp_x86_of(form, size_of(inst));
  result.tied = 1;
  if (rp_x86_is_immediate(s, inst->args[1], &result.immediate)) {
    result.form++;
    result.memory_operands = form == RP_X86_IMUL;
    result.tied = form != RP_X86_IMUL;
    return finish(s, result, inst->args[0], 0);
  }
  result.memory_operands = 2;
  if (rp_inst_is(inst, RP_INST_COMMUTES)) result.tied = result.memory_operands = 3;
  return finish(s, result, inst->args[0], inst->args[1]);
}

static bool is_scaled(const rp_selector *s, rp_ref ref, uint8_t *scale) {
  const rp_inst *shift = &s->insts[ref];
  int32_t count;
  if (shift->op != RP_LOOP_SHL || shift->uses != 1 ||
      !rp_x86_is_immediate(s, shift->args[1], &count) || count < 0 || count > 3)
    return false;
  *scale = (uint8_t)(1 << count);
  return true;
}

// Whether it is x + scale * x, as an address can be.
static bool is_small_multiple(const rp_selector *s, const rp_inst *inst, uint8_t *scale) {
  int32_t factor;
  if (inst->op != RP_LOOP_MUL || !rp_x86_is_immediate(s, inst->args[1], &factor) ||
      (factor != 3 && factor != 5 && factor != 9))
    return false;
  *scale = (uint8_t)(factor - 1);
  return true;
}

static rp_vreg small_multiple(rp_selector *s, rp_minst sum, rp_ref x) {
  sum.address_at = 1;
  sum.uses[RP_USE_BASE] = sum.uses[RP_USE_INDEX] = rp_general_form(s, x);
  return rp_x86_define(s, sum, RP_GENERAL);
}

static rp_vreg add(rp_selector *s, const rp_inst *inst) {
  rp_minst sum = rp_x86_of(RP_X86_LEA, size_of(inst));
  for (int k = 0; k < 2; k++) {
    const rp_inst *term = &s->insts[inst->args[k]];
    if (term->uses == 1 && rp_can_reload(s, inst->args[k], sum.size))
      return arithmetic(s, inst, RP_X86_ADD);
    if (s->insts[inst->args[1 - k]].op == RP_LOOP_CONSTANT ||
        !is_scaled(s, inst->args[k], &sum.scale))
      continue;
    sum.address_at = 1;
    sum.uses[RP_USE_BASE] = rp_general_form(s, inst->args[1 - k]);
    sum.uses[RP_USE_INDEX] = rp_general_form(s, term->args[0]);
    return rp_x86_define(s, sum, RP_GENERAL);
  }
  const rp_inst *product = &s->insts[inst->args[0]];
  if (product->uses == 1 && is_small_multiple(s, product, &sum.scale) &&
      rp_x86_is_immediate(s, inst->args[1], &sum.offset))
    return small_multiple(s, sum, product->args[0]);
  sum.options = RP_X86_SUM;
  bool has_immediate = rp_x86_is_immediate(s, inst->args[1], &sum.immediate);
  return finish(s, sum, inst->args[0], has_immediate ? 0 : inst->args[1]);
}

static rp_vreg multiply(rp_selector *s, const rp_inst *inst) {
  rp_minst sum = rp_x86_of(RP_X86_LEA, size_of(inst));
  return is_small_multiple(s, inst, &sum.scale) ? small_multiple(s, sum, inst->args[0])
                                                : arithmetic(s, inst, RP_X86_IMUL);
}

static rp_vreg shift(rp_selector *s, const rp_inst *inst, rp_x86_form form) {
  rp_minst result = rp_x86_of(form, size_of(inst));
  const rp_inst *count = &s->insts[inst->args[1]];
  if (count->op != RP_LOOP_CONSTANT) return finish(s, result, inst->args[0], inst->args[1]);
  uint64_t distance = form == RP_X86_RORX ? -count->bits : count->bits;
  result.immediate = (int32_t)(distance % (uint64_t)rp_kind_bits(inst->kind));
  if (form != RP_X86_RORX) {
    result.form++;
    result.tied = 1;
  }
  return finish(s, result, inst->args[0], 0);
}

static rp_vreg in_pair(rp_selector *s, const rp_inst *inst, rp_x86_form form) {
  rp_minst result = rp_x86_of(form, size_of(inst));
  result.options = RP_X86_IN_PAIR;
  result.clobbers = RP_X86_CLOBBERS_PAIR;
  return finish(s, result, inst->args[0], inst->args[1]);
}

static rp_vreg invert(rp_selector *s, const rp_inst *inst) {
  bool is_mask = rp_kind_is_mask(inst->kind);
  rp_minst result = rp_x86_of(is_mask ? RP_X86_XOR_BY : RP_X86_NOT, size_of(inst));
  result.tied = 1;
  result.immediate = is_mask;
  return finish(s, result, inst->args[0], 0);
}

rp_vreg rp_x86_select_general(rp_selector *s, rp_ref ref) {
  const rp_inst *inst = &s->insts[ref];
  rp_ref x = inst->args[0], y = inst->args[1];
  switch (inst->op) {
  case RP_LOOP_ADD: return add(s, inst);
  case RP_LOOP_SUB: return arithmetic(s, inst, RP_X86_SUB);
  case RP_LOOP_MUL: return multiply(s, inst);
  case RP_LOOP_AND: return arithmetic(s, inst, RP_X86_AND);
  case RP_LOOP_OR: return arithmetic(s, inst, RP_X86_OR);
  case RP_LOOP_XOR: return arithmetic(s, inst, RP_X86_XOR);
  case RP_LOOP_AND_NOT: return finish(s, rp_x86_of(RP_X86_ANDN, size_of(inst)), y, x);
  case RP_LOOP_NOT: return invert(s, inst);
  case RP_LOOP_SHL: return shift(s, inst, RP_X86_SHL);
  case RP_LOOP_SHR: return shift(s, inst, RP_X86_SHR);
  case RP_LOOP_SAR: return shift(s, inst, RP_X86_SAR);
  case RP_LOOP_ROTATE_LEFT: return shift(s, inst, RP_X86_RORX);
  case RP_LOOP_MUL_HIGH: return in_pair(s, inst, RP_X86_IMUL_WIDE);
  case RP_LOOP_UMUL_HIGH: return in_pair(s, inst, RP_X86_MUL_WIDE);
  case RP_LOOP_SDIV: return in_pair(s, inst, RP_X86_IDIV);
  case RP_LOOP_UDIV: return in_pair(s, inst, RP_X86_DIV);
  case RP_LOOP_SELECT: return choose(s, rp_select_test(s, x), y, inst->args[2]);
  case RP_LOOP_MIN:
  case RP_LOOP_MAX:
  case RP_LOOP_UMIN:
  case RP_LOOP_UMAX: {
    // The operands are read twice, so neither stays in memory.
    rp_minst test = rp_x86_of(RP_X86_CMP, size_of(inst)), move = rp_x86_of(RP_X86_CMOV, test.size);
    rp_x86_set_uses(s, &test, RP_GENERAL, x, y, 0);
    if (rp_x86_is_immediate(s, y, &test.immediate)) {
      test.form = RP_X86_CMP_BY;
      test.uses[1] = 0;
    }
    rp_select_add(s, RP_M_PREFIX, test);
    move.condition = conditions[inst->op] ^ 1;
    move.tied = 1;
    move.memory_operands = s->insts[y].op == RP_LOOP_CONSTANT ? 2 : 0;
    return finish(s, move, x, y);
  }
  default:
    RP_ASSERT(s->m->arena, inst->op == RP_LOOP_ANY || rp_inst_is(inst, RP_INST_COMPARES));
    return flag(s, rp_x86_test(s, ref));
  }
}
