#include "jit/select.h"

rp_vreg rp_word_literal(rp_selector *s, rp_bank bank, int size, uint64_t bits) {
  return rp_machine_literal(s->m, (rp_jit_literal){.kind = RP_LITERAL_WORD,
                                                   .bank = bank,
                                                   .bytes = bank == RP_VECTOR ? size : 8,
                                                   .bits = bits});
}

rp_vreg rp_vector_literal(rp_selector *s, int size, const void *data) {
  uint64_t words[8];
  memcpy(words, data, (size_t)size);
  if (memcmp(words, words + 1, (size_t)size - 8) == 0)
    return rp_word_literal(s, RP_VECTOR, size, words[0]);
  return rp_machine_literal(
      s->m,
      (rp_jit_literal){.kind = RP_LITERAL_WORDS, .bank = RP_VECTOR, .bytes = size, .words = words});
}

rp_vreg rp_mask_literal(rp_selector *s, int lane_bytes, int size, unsigned lanes) {
  if (rp_mask_bank(s) == RP_PREDICATE) return rp_word_literal(s, RP_PREDICATE, 8, lanes);
  uint8_t bytes[32];
  for (int i = 0; i < size; i++) bytes[i] = lanes >> i / lane_bytes & 1 ? 0xff : 0;
  return rp_vector_literal(s, size, bytes);
}

static rp_vreg literal_lanes(rp_selector *s, const rp_inst *inst) {
  int size = rp_vector_size(inst), lane_bytes = rp_loop_kind_bytes(inst->kind);
  if (rp_kind_is_mask(inst->kind)) {
    unsigned lanes = 0;
    for (int i = 0; i < size / lane_bytes; i++)
      lanes |= (unsigned)(rp_inst_lane(inst, i % inst->lanes) != 0) << i;
    return rp_mask_literal(s, lane_bytes, size, lanes);
  }
  if (inst->op == RP_LOOP_CONSTANT)
    return rp_word_literal(s, RP_VECTOR, size,
                           lane_bytes == 8 ? inst->bits : inst->bits << 32 | inst->bits);
  uint8_t bytes[64];
  for (int i = 0; i < size / lane_bytes; i++)
    memcpy(bytes + (ptrdiff_t)i * lane_bytes, &inst->lane_bits[i % inst->lanes],
           (size_t)lane_bytes);
  return rp_vector_literal(s, size, bytes);
}

rp_vreg rp_general_form(rp_selector *s, rp_ref ref) {
  rp_selected *value = &s->values[ref];
  if (value->general) return value->general;
  const rp_inst *inst = &s->insts[ref];
  RP_ASSERT(s->m->arena, rp_inst_is(inst, RP_INST_LITERAL));
  rp_jit_literal_kind kind = inst->op == RP_LOOP_TABLE      ? RP_LITERAL_TABLE
                             : inst->op == RP_LOOP_STACK    ? RP_LITERAL_STACK
                             : inst->op == RP_LOOP_FUNCTION ? RP_LITERAL_FUNCTION
                                                            : RP_LITERAL_WORD;
  return value->general = rp_machine_literal(
             s->m,
             (rp_jit_literal){.kind = kind, .bank = RP_GENERAL, .bytes = 8, .bits = inst->bits});
}

rp_vreg rp_vector_form(rp_selector *s, rp_ref ref) {
  rp_selected *value = &s->values[ref];
  if (!value->vector && rp_inst_has_lanes(&s->insts[ref]))
    value->vector = literal_lanes(s, &s->insts[ref]);
  return value->vector;
}

bool rp_can_reload(const rp_selector *s, rp_ref ref, int size_bytes) {
  const rp_inst *load = &s->insts[ref];
  return load->op == RP_LOOP_LOAD && s->values[ref].epoch == s->epoch &&
         load->count == load->lanes && !load->args[RP_ARG_MASK] &&
         load->lanes * rp_inst_stored_bytes(load) == size_bytes && !rp_is_indexed(s->insts, load);
}

bool rp_strip_negation(const rp_selector *s, rp_ref *ref) {
  const rp_inst *inst = &s->insts[*ref], *sign = &s->insts[inst->args[1]];
  if (inst->op != RP_LOOP_XOR || sign->op != RP_LOOP_CONSTANT ||
      sign->bits != rp_kind_sign(inst->kind))
    return false;
  *ref = inst->args[0];
  return true;
}

rp_minst rp_select_test(rp_selector *s, rp_ref mask) {
  bool is_negated = false;
  for (; s->insts[mask].op == RP_LOOP_NOT || s->insts[mask].op == RP_LOOP_CONVERT;
       mask = s->insts[mask].args[0])
    is_negated ^= s->insts[mask].op == RP_LOOP_NOT;
  rp_minst test = s->m->backend->selection->test(s, mask);
  test.condition ^= is_negated;
  return test;
}

void rp_shuffle_picks(const rp_selector *s, const rp_inst *shuffle, int *picks) {
  int count = rp_vector_size(shuffle) / 4, parts = 1 + shuffle->kind % 2, lanes = shuffle->lanes;
  for (int i = 0; i < count; i++) {
    int lane = i / parts;
    int pick = lane < lanes ? (int32_t)rp_inst_lane(&s->insts[shuffle->args[2]], lane) : -1;
    picks[i] = pick < 0 ? -1 : pick / lanes * count + pick % lanes * parts + i % parts;
  }
}

static bool is_conversion(int op) {
  return op == RP_LOOP_CONVERT || op == RP_LOOP_ZERO_EXTEND || op == RP_LOOP_BITCAST ||
         op == RP_LOOP_HALF_TO_FLOAT || op == RP_LOOP_FLOAT_TO_HALF;
}

static bool has_vector_operands(const rp_selector *s, const rp_inst *inst) {
  for (int k = 0; k < RP_INST_ARGS; k++)
    if (inst->args[k] && !rp_has_vector(s, inst->args[k])) return false;
  return true;
}

static void select_arithmetic(rp_selector *s, rp_ref ref) {
  const rp_selection *selection = s->m->backend->selection;
  const rp_inst *inst = &s->insts[ref];
  rp_selected *result = &s->values[ref];
  int kind = rp_operand_kind(s->insts, inst);
  bool is_general = inst->lanes == 1 && !rp_kind_is_float(kind);
  if (!is_general || (has_vector_operands(s, inst) && selection->has_vector_op(s, inst, kind)))
    result->vector = selection->vector(s, inst);
  if (is_general && !(result->vector && rp_kind_is_mask(kind)))
    result->general = selection->general(s, ref);
}

// The form in which a value crosses control flow. It exists already, so this adds no instruction.
static rp_vreg natural(rp_selector *s, rp_ref ref) {
  return rp_is_general(&s->insts[ref]) ? rp_general_form(s, ref) : rp_vector_form(s, ref);
}

// Adds the phis that follow the marker at `ref`, all at once, as each may be a source of another.
static void add_phis(rp_selector *s, rp_ref ref, int op) {
  for (ref++; s->insts[ref].op == op; ref++) {
    const rp_inst *inst = &s->insts[ref];
    rp_bank bank = rp_is_general(inst)           ? RP_GENERAL
                   : rp_kind_is_mask(inst->kind) ? rp_mask_bank(s)
                                                 : RP_VECTOR;
    rp_phi *phi = rp_machine_phi(s->m, bank, rp_inst_bytes(inst));
    phi->sources[0] = natural(s, inst->args[0]);
    if (op == RP_LOOP_MERGE) phi->sources[1] = natural(s, inst->args[1]);
    *(bank == RP_GENERAL ? &s->values[ref].general : &s->values[ref].vector) = phi->vreg;
  }
}

static void select_marker(rp_selector *s, rp_ref ref, rp_minst_kind kind) {
  rp_machine *m = s->m;
  const rp_inst *inst = &s->insts[ref];
  bool has_test = kind == RP_M_EXIT || kind == RP_M_IF;
  if (kind == RP_M_END_LOOP) {
    size_t phi = m->constructs.at[m->loop].first_phi;
    for (rp_ref carry = s->loops.at[--s->loops.count] + 1; s->insts[carry].op == RP_LOOP_CARRY;
         carry++)
      m->phis.at[phi++].sources[1] = natural(s, s->insts[carry].args[1]);
  }
  rp_minst marker = has_test ? rp_select_test(s, inst->args[0]) : (rp_minst){0};
  if (kind == RP_M_EXIT && inst->args[1]) {
    marker.uses[RP_USE_FLAG] = rp_general_form(s, inst->args[1]);
    m->constructs.at[m->loop].flag_offset = (int32_t)inst->number;
  }
  rp_select_add(s, kind, marker);
  rp_machine_mark(m, kind == RP_M_IF && inst->number);
  s->epoch++;
  s->block++;
  if (kind == RP_M_LOOP) {
    RP_PUSH(m->arena, s->loops, ref);
    add_phis(s, ref, RP_LOOP_CARRY);
  } else if (kind == RP_M_END_IF) {
    add_phis(s, ref, RP_LOOP_MERGE);
  }
}

static void select_linkage(rp_selector *s, rp_ref ref, rp_minst_kind kind) {
  const rp_inst *inst = &s->insts[ref];
  rp_vreg operand = inst->args[0] ? rp_general_form(s, inst->args[0]) : 0;
  rp_select_add(
      s, kind,
      (rp_minst){.immediate = (int32_t)inst->number, .memory_operands = 1, .uses = {operand}});
  if (kind == RP_M_PARAMETER || kind == RP_M_CALL)
    s->values[ref].general = rp_machine_define(s->m, RP_GENERAL, 8);
  s->epoch++;
  s->block++;
}

static void select_instruction(rp_selector *s, rp_ref ref) {
  const rp_selection *selection = s->m->backend->selection;
  const rp_inst *inst = &s->insts[ref];
  rp_selected *result = &s->values[ref];
  result->epoch = s->epoch;
  result->block = s->block;
  switch (inst->op) {
  case RP_LOOP_CARRY:
  case RP_LOOP_MERGE: break;
  case RP_LOOP_LOAD:
  case RP_LOOP_STORE:
  case RP_LOOP_PREFETCH:
    selection->access(s, ref);
    s->epoch += inst->op == RP_LOOP_STORE;
    break;
  case RP_LOOP_LOOP: select_marker(s, ref, RP_M_LOOP); break;
  case RP_LOOP_EXIT: select_marker(s, ref, RP_M_EXIT); break;
  case RP_LOOP_END_LOOP: select_marker(s, ref, RP_M_END_LOOP); break;
  case RP_LOOP_IF: select_marker(s, ref, RP_M_IF); break;
  case RP_LOOP_ELSE: select_marker(s, ref, RP_M_ELSE); break;
  case RP_LOOP_END_IF: select_marker(s, ref, RP_M_END_IF); break;
  case RP_LOOP_PARAMETER: select_linkage(s, ref, RP_M_PARAMETER); break;
  case RP_LOOP_ARGUMENT: select_linkage(s, ref, RP_M_ARGUMENT); break;
  case RP_LOOP_CALL: select_linkage(s, ref, RP_M_CALL); break;
  case RP_LOOP_RETURN: select_linkage(s, ref, RP_M_RETURN); break;
  default:
    if (rp_inst_is(inst, RP_INST_LITERAL)) break;
    if (is_conversion(inst->op)) selection->conversion(s, ref);
    else if (rp_moves_lanes(inst->op)) selection->lanes(s, ref);
    else select_arithmetic(s, ref);
    if (rp_is_general(inst) && !result->general) result->general = selection->to_general(s, ref);
  }
}

void rp_select_function(rp_machine *m, rp_loop_program *program, const rp_loop_code *code) {
  rp_loop_expander legalizer = {m->backend->keeps, rp_legalize};
  rp_machine_start(m, rp_reorder(m, rp_loop_expand(program, code, legalizer)));
  if (!m->selector) m->selector = RP_NEW(m->arena, rp_selector);
  rp_selector *s = m->selector;
  s->m = m;
  s->insts = m->code.insts;
  s->block++;
  if (s->capacity < m->code.count) {
    s->capacity = (size_t)rp_max((int64_t)m->code.count, 2 * (int64_t)s->capacity);
    s->values = rp_arena_reserve(m->arena, s->capacity, sizeof *s->values);
  }
  memset(s->values, 0, m->code.count * sizeof *s->values);
  for (rp_ref ref = 1; ref < m->code.count; ref++) select_instruction(s, ref);
}
