// Selects the instructions that move lanes. Shuffles see every vector as lanes of 32 bits, in
// groups of four.
#include "jit/x86/selector.h"

enum { GROUP = 4, ANY = -1, LOW_HALVES = 0x44, HIGH_HALVES = 0xee };

typedef struct {
  rp_vreg sources[2];
  int size, count;
  int picks[RP_MAX_LANES];
} shuffle;

static bool agrees(int *known, int value) {
  if (*known == ANY) *known = value;
  return *known == value;
}

// Whether each group takes the same `pattern` from that group of the sources, numbered 0 to 7.
static bool repeats_in_groups(const shuffle *h, int *pattern) {
  for (int i = 0; i < GROUP; i++) pattern[i] = ANY;
  for (int i = 0; i < h->count; i++) {
    int pick = h->picks[i];
    if (pick == ANY) continue;
    if (pick % h->count / GROUP != i / GROUP ||
        !agrees(&pattern[i % GROUP], pick / h->count * GROUP + pick % GROUP))
      return false;
  }
  return true;
}

// Whether whole groups move; `pattern` numbers them through both sources.
static bool moves_groups(const shuffle *h, int *pattern) {
  for (int i = 0; i < GROUP; i++) pattern[i] = ANY;
  for (int i = 0; i < h->count; i++) {
    int pick = h->picks[i];
    if (pick != ANY && (pick % GROUP != i % GROUP || !agrees(&pattern[i / GROUP], pick / GROUP)))
      return false;
  }
  return true;
}

// For instructions whose result has `count` parts, the first half from one source and the rest from
// one. Returns zero if the pattern is not like that.
static rp_vreg by_halves(rp_selector *s, const shuffle *h, int form, const int *pattern,
                         int count) {
  int sides[2] = {ANY, ANY}, immediate = 0;
  for (int i = 0; i < count; i++) {
    if (pattern[i] == ANY) continue;
    if (!agrees(&sides[2 * i / count], pattern[i] / count)) return 0;
    immediate |= pattern[i] % count << i * count / 2;
  }
  return rp_x86_apply(s, form, h->size, h->sources[sides[0] == 1], h->sources[sides[1] == 1],
                      immediate);
}

static rp_vreg interleave(rp_selector *s, const shuffle *h, const int *pattern) {
  int sides[2] = {ANY, ANY}, half = ANY;
  for (int i = 0; i < GROUP; i++)
    if (pattern[i] != ANY && !(pattern[i] % 2 == i / 2 && agrees(&half, pattern[i] % GROUP / 2) &&
                               agrees(&sides[i % 2], pattern[i] / GROUP)))
      return 0;
  return rp_x86_apply(s, RP_X86_VUNPCKLPS + (half == 1), h->size, h->sources[sides[0] == 1],
                      h->sources[sides[1] == 1], 0);
}

static rp_vreg blend(rp_selector *s, const shuffle *h, rp_vreg x, rp_vreg y) {
  int from_y = 0;
  for (int i = 0; i < h->count; i++) from_y |= (h->picks[i] >= h->count) << i;
  if (!rp_x86_has_avx512(s)) return rp_x86_apply(s, RP_X86_VBLENDPS, h->size, x, y, from_y);
  rp_minst result = {.form = RP_X86_VBLENDMPS,
                     .size = (uint8_t)h->size,
                     .options = RP_X86_MASKED,
                     .memory_operands = 2,
                     .uses = {x, y, rp_mask_literal(s, 4, h->size, (unsigned)from_y)}};
  return rp_x86_define(s, result, RP_VECTOR);
}

static rp_vreg by_indices(rp_selector *s, const shuffle *h, bool stays_in_groups) {
  int32_t indices[RP_MAX_LANES];
  for (int i = 0; i < h->count; i++) indices[i] = h->picks[i] == ANY ? i : h->picks[i];
  rp_vreg x = h->sources[0], y = h->sources[1], table = rp_vector_literal(s, h->size, indices);
  rp_minst result = {
      .form = RP_X86_VPERMT2PS, .tied = 1, .memory_operands = 4, .uses = {x, table, y}};
  if (x == y && stays_in_groups)
    result = (rp_minst){.form = RP_X86_VPERMILPS, .memory_operands = 2, .uses = {x, table}};
  else if (x == y)
    result = (rp_minst){.form = RP_X86_VPERMPS, .memory_operands = 2, .uses = {table, x}};
  result.size = (uint8_t)h->size;
  return rp_x86_define(s, result, RP_VECTOR);
}

static rp_vreg one_side(rp_selector *s, const shuffle *h, int side) {
  int picks[RP_MAX_LANES];
  for (int i = 0; i < h->count; i++)
    picks[i] = h->picks[i] != ANY && h->picks[i] / h->count == side ? h->picks[i] : ANY;
  return rp_x86_shuffle(s, h->sources[0], h->sources[1], h->size, picks);
}

static rp_vreg by_pattern(rp_selector *s, const shuffle *h) {
  int pattern[GROUP];
  if (repeats_in_groups(h, pattern)) {
    rp_vreg result = by_halves(s, h, RP_X86_VSHUFPS, pattern, GROUP);
    return result ? result : interleave(s, h, pattern);
  }
  if (!moves_groups(h, pattern)) return 0;
  if (rp_x86_has_avx512(s)) return by_halves(s, h, RP_X86_VSHUFF32X4, pattern, h->count / GROUP);
  return rp_x86_apply(s, RP_X86_VPERM2F128, h->size, h->sources[0], h->sources[1],
                      (pattern[0] & 3) | (pattern[1] & 3) << 4);
}

rp_vreg rp_x86_shuffle(rp_selector *s, rp_vreg x, rp_vreg y, int size, const int *picks) {
  shuffle h = {{x, y}, size, size / 4, {0}};
  bool reads[2] = {false, false}, stays = true, stays_in_groups = true;
  for (int i = 0; i < h.count; i++) {
    if (picks[i] == ANY) continue;
    reads[picks[i] >= h.count] = true;
    stays &= picks[i] % h.count == i;
    stays_in_groups &= picks[i] % h.count / GROUP == i / GROUP;
  }
  if (!reads[0]) h.sources[0] = y;
  if (!reads[1]) h.sources[1] = h.sources[0];
  bool is_single = h.sources[0] == h.sources[1];
  for (int i = 0; i < h.count; i++) h.picks[i] = is_single ? picks[i] % h.count : picks[i];
  if (stays && is_single) return h.sources[0];
  if (stays && !rp_x86_has_avx512(s)) return blend(s, &h, x, y);

  rp_vreg result = by_pattern(s, &h);
  if (result) return result;
  if (is_single || (rp_x86_has_avx512(s) && !stays)) return by_indices(s, &h, stays_in_groups);
  x = one_side(s, &h, 0);
  return blend(s, &h, x, one_side(s, &h, 1));
}

static rp_vreg select_shuffle(rp_selector *s, const rp_inst *inst) {
  int size = rp_vector_size(inst), picks[RP_MAX_LANES];
  rp_shuffle_picks(s, inst, picks);
  return rp_x86_shuffle(s, rp_x86_vector(s, inst->args[0]), rp_x86_vector(s, inst->args[1]), size,
                        picks);
}

static rp_vreg permute(rp_selector *s, const rp_inst *inst) {
  int size = rp_vector_size(inst);
  rp_vreg x = rp_x86_vector(s, inst->args[0]), picks = rp_x86_vector(s, inst->args[1]);
  return size == 16 ? rp_x86_apply(s, RP_X86_VPERMILPS, size, x, picks, 0)
                    : rp_x86_apply(s, RP_X86_VPERMPS, size, picks, x, 0);
}

static rp_vreg splat(rp_selector *s, const rp_inst *inst) {
  rp_ref x = inst->args[0];
  int size = rp_vector_size(inst), is_wide = inst->kind % 2;
  if (rp_kind_is_mask(inst->kind) && rp_x86_has_avx512(s)) {
    rp_minst negate = {.form = RP_X86_NEG, .size = 4, .tied = 1, .uses = {rp_general_form(s, x)}};
    rp_minst move = {.form = RP_X86_KMOV_IN, .uses = {rp_x86_define(s, negate, RP_GENERAL)}};
    return rp_x86_define(s, move, RP_PREDICATE);
  }
  // vmovddup would do for a pair, but Bochs 2.7 reads 16 bytes for its EVEX form, not 8.
  rp_minst result = rp_x86_of(
      is_wide && size == 16 ? RP_X86_VBROADCAST_PAIR : RP_X86_VBROADCASTSS + is_wide, size);
  if (s->insts[x].width == RP_FULL && rp_can_reload(s, x, rp_loop_kind_bytes(inst->kind))) {
    rp_x86_set_address(s, &result, 0, &s->insts[x]);
  } else if (rp_x86_has_avx512(s) && !rp_has_vector(s, x)) {
    result.form = (uint16_t)(RP_X86_VPBROADCASTD + is_wide);
    result.uses[0] = rp_general_form(s, x);
  } else {
    result.memory_operands = 1;
    result.uses[0] = rp_x86_vector(s, x);
  }
  return rp_x86_define(s, result, RP_VECTOR);
}

static void extract(rp_selector *s, const rp_inst *inst, rp_selected *result) {
  int lane_bytes = rp_loop_kind_bytes(inst->kind), offset = (int)inst->number * lane_bytes;
  rp_vreg group = rp_x86_vector(s, inst->args[0]);
  if (offset >= 16)
    group = rp_x86_apply(s, RP_X86_VEXTRACT128, rp_vector_size(&s->insts[inst->args[0]]), group, 0,
                         offset / 16);
  offset %= 16;
  result->vector = group;
  if (offset == 0) return;
  result->vector =
      rp_x86_apply(s, RP_X86_VSHUFPS, 16, group, group, offset == 8 ? HIGH_HALVES : offset / 4);
  if (!rp_kind_is_integer(inst->kind)) return;
  rp_minst move = rp_x86_of(RP_X86_VPEXTRD + inst->kind % 2, lane_bytes);
  move.uses[0] = group;
  move.immediate = offset / lane_bytes;
  result->general = rp_x86_define(s, move, RP_GENERAL);
}

static rp_vreg insert(rp_selector *s, const rp_inst *inst, int lane) {
  rp_ref scalar = inst->args[1];
  rp_minst result = {.memory_operands = 2, .uses = {rp_x86_vector(s, inst->args[0])}};
  bool is_general = !rp_has_vector(s, scalar), is_wide = inst->kind % 2;
  if (!is_general && is_wide) {
    // The other lane of a splat is at hand in its scalar.
    const rp_inst *pair = &s->insts[inst->args[0]];
    bool skips_splat = lane && pair->op == RP_LOOP_SPLAT && pair->uses == 1 &&
                       s->values[inst->args[0]].block == s->block &&
                       rp_has_vector(s, pair->args[0]);
    rp_vreg x = skips_splat ? rp_x86_vector(s, pair->args[0]) : result.uses[0];
    rp_vreg y = rp_x86_vector(s, scalar);
    return rp_x86_apply(s, RP_X86_VSHUFPS, 16, lane ? x : y, lane ? y : x,
                        lane ? LOW_HALVES : 0xe4);
  }
  result.form = is_general ? (uint16_t)(RP_X86_VPINSRD + is_wide) : RP_X86_VINSERTPS;
  result.size = (uint8_t)rp_loop_kind_bytes(inst->kind);
  result.immediate = is_general ? lane : lane << 4;
  rp_x86_set_uses(s, &result, is_general ? RP_GENERAL : RP_VECTOR, 0, scalar, 0);
  return rp_x86_define(s, result, RP_VECTOR);
}

static rp_vreg half(rp_selector *s, const rp_inst *inst) {
  rp_vreg x = rp_x86_vector(s, inst->args[0]);
  int bytes = rp_inst_bytes(inst);
  if (inst->number == 0) return x;
  if (bytes == 8) return rp_x86_apply(s, RP_X86_VSHUFPS, 16, x, x, HIGH_HALVES);
  return rp_x86_apply(s, bytes == 16 ? RP_X86_VEXTRACT128 : RP_X86_VEXTRACT256, 2 * bytes, x, 0, 1);
}

static rp_vreg join(rp_selector *s, const rp_inst *inst) {
  if (inst->lanes == 2) return insert(s, inst, 1);
  int size = rp_inst_bytes(inst);
  rp_minst result = rp_x86_of(size == 16   ? RP_X86_VSHUFPS
                              : size == 32 ? RP_X86_VINSERT128
                                           : RP_X86_VINSERT256,
                              size);
  result.immediate = size == 16 ? LOW_HALVES : 1;
  result.memory_operands = size == 16 ? 0 : 2;
  rp_x86_set_uses(s, &result, RP_VECTOR, inst->args[0], inst->args[1], 0);
  return rp_x86_define(s, result, RP_VECTOR);
}

void rp_x86_select_lanes(rp_selector *s, rp_ref ref) {
  const rp_inst *inst = &s->insts[ref];
  rp_selected *result = &s->values[ref];
  if (inst->lanes == 1) extract(s, inst, result);
  else if (inst->op == RP_LOOP_SPLAT) result->vector = splat(s, inst);
  else if (inst->op == RP_LOOP_INSERT) result->vector = insert(s, inst, (int)inst->number);
  else if (inst->op == RP_LOOP_SHUFFLE) result->vector = select_shuffle(s, inst);
  else if (inst->op == RP_LOOP_PERMUTE) result->vector = permute(s, inst);
  else if (inst->op == RP_LOOP_HALF) result->vector = half(s, inst);
  else result->vector = join(s, inst);
}
