// Selects the instructions that move lanes. Shuffles see every vector as four lanes of 32 bits.
#include "jit/arm64/selector.h"

enum { LANES = 4, ANY = -1 };

// One instruction, and the lanes that it takes from its first operand followed by its second.
typedef struct {
  uint16_t form;
  uint8_t is_wide, immediate;
  int8_t picks[LANES];
} permutation;

// clang-format off
static const permutation permutations[] = {
    {RP_ARM64_ZIP1, 0, 0, {0, 4, 1, 5}}, {RP_ARM64_ZIP2, 0, 0, {2, 6, 3, 7}},
    {RP_ARM64_ZIP1, 1, 0, {0, 1, 4, 5}}, {RP_ARM64_ZIP2, 1, 0, {2, 3, 6, 7}},
    {RP_ARM64_UZP1, 0, 0, {0, 2, 4, 6}}, {RP_ARM64_UZP2, 0, 0, {1, 3, 5, 7}},
    {RP_ARM64_TRN1, 0, 0, {0, 4, 2, 6}}, {RP_ARM64_TRN2, 0, 0, {1, 5, 3, 7}},
    {RP_ARM64_EXT, 0, 4, {1, 2, 3, 4}},  {RP_ARM64_EXT, 0, 8, {2, 3, 4, 5}},
    {RP_ARM64_EXT, 0, 12, {3, 4, 5, 6}}, {RP_ARM64_REV64, 0, 0, {1, 0, 3, 2}},
    {RP_ARM64_DUP, 0, 0, {0, 0, 0, 0}},  {RP_ARM64_DUP, 0, 1, {1, 1, 1, 1}},
    {RP_ARM64_DUP, 0, 2, {2, 2, 2, 2}},  {RP_ARM64_DUP, 0, 3, {3, 3, 3, 3}},
};
// clang-format on

// Returns zero if no choice of operands among `sources` gives the picks.
static rp_vreg permute(rp_selector *s, const permutation *p, const rp_vreg *sources,
                       const int *picks) {
  rp_vreg operands[2] = {0, 0};
  for (int i = 0; i < LANES; i++) {
    if (picks[i] == ANY) continue;
    rp_vreg *operand = &operands[p->picks[i] / LANES], source = sources[picks[i] / LANES];
    if (p->picks[i] % LANES != picks[i] % LANES || (*operand && *operand != source)) return 0;
    *operand = source;
  }
  if (!operands[0]) operands[0] = operands[1];
  if (!operands[1] && rp_arm64_forms[p->form].fields[2]) operands[1] = operands[0];
  return rp_arm64_in_vector(s, p->form, p->is_wide, operands[0], operands[1], p->immediate);
}

// Keeps one source but for at most one lane or aligned pair. Returns zero if that will not do.
static rp_vreg amend(rp_selector *s, const rp_vreg *sources, const int *picks, int kept) {
  unsigned changed = 0;
  for (int i = 0; i < LANES; i++)
    changed |= (unsigned)(picks[i] != ANY && picks[i] != kept * LANES + i) << i;
  if (!changed) return sources[kept];
  int lane = __builtin_ctz(changed), pick = picks[lane];
  bool is_pair =
      changed >> lane == 3 && lane % 2 == 0 && pick % 2 == 0 && picks[lane + 1] == pick + 1;
  if (changed >> lane != 1 && !is_pair) return 0;
  int lanes = (lane >> is_pair) + 4 * (pick % LANES >> is_pair);
  return rp_arm64_update(s, rp_arm64_of(RP_ARM64_INS, is_pair, sources[pick / LANES], 0, lanes),
                         sources[kept]);
}

// A table of two registers would need adjacent ones, so each source is looked up by itself.
static rp_vreg look_up(rp_selector *s, const rp_vreg *sources, const int *picks) {
  rp_vreg result = 0;
  for (int side = 0; side < 2; side++) {
    uint8_t indices[4 * LANES];
    bool reads = false;
    for (int i = 0; i < 4 * LANES; i++) {
      bool is_here = picks[i / 4] != ANY && picks[i / 4] / LANES == side;
      indices[i] = is_here ? (uint8_t)(picks[i / 4] % LANES * 4 + i % 4) : UINT8_MAX;
      reads |= is_here;
    }
    if (!reads) continue;
    rp_minst inst = rp_arm64_of(result ? RP_ARM64_TBX : RP_ARM64_TBL, 0, sources[side],
                                rp_vector_literal(s, sizeof indices, indices), 0);
    result = result ? rp_arm64_update(s, inst, result) : rp_arm64_define(s, inst, RP_VECTOR);
  }
  return result;
}

static rp_vreg shuffle(rp_selector *s, const rp_inst *inst) {
  int picks[LANES];
  rp_shuffle_picks(s, inst, picks);
  rp_vreg sources[2], result = 0;
  for (int side = 0; side < 2; side++) sources[side] = rp_vector_form(s, inst->args[side]);
  for (size_t i = 0; i < RP_COUNT_OF(permutations) && !result; i++)
    result = permute(s, &permutations[i], sources, picks);
  for (int side = 0; side < 2 && !result; side++) result = amend(s, sources, picks, side);
  return result ? result : look_up(s, sources, picks);
}

// Each pick becomes the numbers of its lane's four bytes.
static rp_vreg select_permute(rp_selector *s, const rp_inst *inst) {
  const uint64_t last_lane = 0x0000000300000003, lane_bytes = 0x0404040404040404;
  const uint64_t within_lane = 0x0302010003020100;
  rp_vreg picks = rp_vector_form(s, inst->args[1]);
  picks = rp_arm64_in_vector(s, RP_ARM64_VAND, 0, picks,
                             rp_word_literal(s, RP_VECTOR, 16, last_lane), 0);
  picks = rp_arm64_in_vector(s, RP_ARM64_VMUL, 0, picks,
                             rp_word_literal(s, RP_VECTOR, 16, lane_bytes), 0);
  picks = rp_arm64_in_vector(s, RP_ARM64_VORR, 0, picks,
                             rp_word_literal(s, RP_VECTOR, 16, within_lane), 0);
  return rp_arm64_in_vector(s, RP_ARM64_TBL, 0, rp_vector_form(s, inst->args[0]), picks, 0);
}

rp_vreg rp_arm64_find_lane(rp_selector *s, rp_ref scalar, int *lane) {
  const rp_inst *inst = &s->insts[scalar];
  *lane = inst->op == RP_LOOP_EXTRACT ? (int)inst->number : 0;
  return rp_arm64_to_vector(s, inst->op == RP_LOOP_EXTRACT ? inst->args[0] : scalar);
}

static bool is_only_general(const rp_selector *s, rp_ref scalar) {
  return !rp_has_vector(s, scalar) && !rp_can_reload(s, scalar, rp_inst_bytes(&s->insts[scalar]));
}

static rp_vreg splat(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0];
  int kind = inst->kind, lane;
  if (s->insts[x].uses == 1 && rp_can_reload(s, x, rp_loop_kind_bytes(kind)))
    return rp_arm64_in_vector(s, RP_ARM64_LD1R, kind, rp_arm64_address(s, &s->insts[x]), 0, 0);
  if (is_only_general(s, x)) {
    rp_vreg bits = rp_general_form(s, x);
    if (rp_kind_is_mask(kind)) bits = rp_arm64_in_general(s, RP_ARM64_NEG, kind, bits, 0, 0);
    return rp_arm64_in_vector(s, RP_ARM64_DUP_IN, kind, bits, 0, 0);
  }
  rp_vreg source = rp_arm64_find_lane(s, x, &lane);
  return rp_arm64_in_vector(s, RP_ARM64_DUP, kind, source, 0, lane);
}

static rp_vreg insert(rp_selector *s, const rp_inst *inst) {
  rp_ref scalar = inst->args[1];
  int lane = 0;
  bool is_general = is_only_general(s, scalar);
  rp_vreg source = is_general ? rp_general_form(s, scalar) : rp_arm64_find_lane(s, scalar, &lane);
  rp_minst result = rp_arm64_of(is_general ? RP_ARM64_INS_IN : RP_ARM64_INS, inst->kind, source, 0,
                                (int)inst->number + 4 * lane);
  return rp_arm64_update(s, result, rp_vector_form(s, inst->args[0]));
}

// Also a half, which is a lane of 64 bits.
static void extract(rp_selector *s, const rp_inst *inst, rp_selected *result) {
  int lane = (int)inst->number, is_wide = rp_inst_bytes(inst) == 8;
  rp_vreg x = result->vector = rp_vector_form(s, inst->args[0]);
  if (lane == 0) return;
  result->vector = rp_arm64_in_vector(s, RP_ARM64_DUP, is_wide, x, 0, lane);
  if (!rp_is_general(inst)) return;
  result->general = rp_arm64_in_general(s, RP_ARM64_UMOV, is_wide, x, 0, lane);
  if (rp_kind_is_mask(inst->kind))
    result->general = rp_arm64_in_general(s, RP_ARM64_AND_BY, RP_LOOP_I32, result->general, 0,
                                          rp_arm64_pattern(1, false));
}

static rp_vreg join(rp_selector *s, const rp_inst *inst) {
  rp_vreg low = rp_arm64_to_vector(s, inst->args[0]), high = rp_arm64_to_vector(s, inst->args[1]);
  return rp_arm64_in_vector(s, RP_ARM64_ZIP1, rp_inst_bytes(inst) == 16, low, high, 0);
}

void rp_arm64_select_lanes(rp_selector *s, rp_ref ref) {
  const rp_inst *inst = &s->insts[ref];
  rp_selected *result = &s->values[ref];
  if (inst->op == RP_LOOP_EXTRACT || inst->op == RP_LOOP_HALF) extract(s, inst, result);
  else if (inst->op == RP_LOOP_SPLAT) result->vector = splat(s, inst);
  else if (inst->op == RP_LOOP_INSERT) result->vector = insert(s, inst);
  else if (inst->op == RP_LOOP_SHUFFLE) result->vector = shuffle(s, inst);
  else if (inst->op == RP_LOOP_PERMUTE) result->vector = select_permute(s, inst);
  else result->vector = join(s, inst);
}
