// Selects loads, stores, gathers and scatters.
#include "jit/x86/selector.h"

// Whether an instruction without a mask touches just these lanes.
static bool has_exact_size(const rp_inst *inst) {
  return (inst->count & (inst->count - 1)) == 0 && (inst->width == RP_FULL || inst->count >= 4);
}

bool rp_x86_has_access(bool has_avx512, const rp_inst *insts, const rp_inst *inst) {
  bool is_masked = inst->args[RP_ARG_MASK];
  if (inst->lanes == 1) return !is_masked;
  if (!rp_is_indexed(insts, inst))
    return has_avx512 || (is_masked ? inst->width == RP_FULL : has_exact_size(inst));
  // At known offsets, a move for each lane is faster than a gather or a scatter.
  if (!is_masked && rp_inst_has_lanes(&insts[inst->args[RP_ARG_INDEX]])) return false;
  // So it is for the few lanes of 64 bits, and more cache misses overlap: 1.7 times on a Zen 5.
  if (!is_masked && inst->op == RP_LOOP_LOAD && rp_kind_bits(inst->kind) == 64) return false;
  return inst->width == RP_FULL && inst->count > 2 && (has_avx512 || inst->op == RP_LOOP_LOAD);
}

// The lanes that the access touches, with none set beyond its type's.
static rp_vreg mask_of(rp_selector *s, const rp_inst *inst) {
  int size = rp_vector_size(inst), lane_bytes = rp_loop_kind_bytes(inst->kind);
  rp_ref mask = inst->args[RP_ARG_MASK];
  // A move of narrow lanes may have more of them than the type, and then heeds more of the mask.
  bool heeds_more = inst->width != RP_FULL && inst->count * rp_inst_stored_bytes(inst) < 16;
  if (mask && inst->count * lane_bytes == size && !heeds_more) return rp_x86_vector(s, mask);
  rp_vreg first = rp_mask_literal(s, lane_bytes, size, (1u << inst->count) - 1);
  if (!mask) return first;
  rp_minst both = rp_x86_has_avx512(s) ? rp_x86_of(RP_X86_KAND, 0) : rp_x86_of(RP_X86_VANDPS, size);
  both.uses[0] = rp_x86_vector(s, mask);
  both.uses[1] = first;
  return rp_x86_define(s, both, rp_mask_bank(s));
}

static rp_minst indexed(rp_selector *s, const rp_inst *inst, int first_form, int address_use) {
  const rp_inst *index = &s->insts[inst->args[RP_ARG_INDEX]];
  rp_minst result = rp_x86_of(first_form + inst->kind % 2 + 2 * (index->kind % 2),
                              (int)rp_max(rp_inst_bytes(inst), rp_inst_bytes(index)));
  result.options = RP_X86_INDEXED | (rp_x86_has_avx512(s) ? RP_X86_MASKED : 0);
  result.uses[2] = mask_of(s, inst);
  rp_x86_set_address(s, &result, address_use, inst);
  if (!result.memory_operands) result.memory_operands = 4;
  return result;
}

// The result replaces a zero, so it is in a register of its own, as the instruction demands.
static rp_vreg gather(rp_selector *s, const rp_inst *inst) {
  rp_minst result =
      indexed(s, inst, rp_x86_has_avx512(s) ? RP_X86_KGATHERDPS : RP_X86_VGATHERDPS, 1);
  result.uses[0] = rp_word_literal(s, RP_VECTOR, rp_inst_bytes(inst), 0);
  result.tied = 1;
  if (result.uses[0] == result.uses[RP_USE_INDEX])
    result.uses[RP_USE_INDEX] = rp_x86_apply(s, RP_X86_VMOVAPS, result.size, result.uses[0], 0, 0);
  return rp_x86_define(s, result, RP_VECTOR);
}

// Vector moves of 4, 8 or more bytes, whose rows start at `first_form`.
static rp_minst move_of(int first_form, int size_bytes) {
  return size_bytes < 16 ? rp_x86_of(first_form + 2 + size_bytes / 8, 16)
                         : rp_x86_of(first_form, size_bytes);
}

// An extending load takes a mask too, but under Bochs it faults on the lanes that are off, so it
// could not be tested there.
static rp_vreg load_narrow_lanes(rp_selector *s, const rp_inst *inst) {
  int stored_bytes = rp_inst_stored_bytes(inst);
  rp_minst load =
      rp_x86_of(RP_X86_VMOVDQU8 + stored_bytes / 2, (int)rp_max(16, inst->lanes * stored_bytes));
  load.options = RP_X86_MASKED | RP_X86_ZEROING;
  load.uses[2] = mask_of(s, inst);
  rp_x86_set_address(s, &load, 0, inst);
  return rp_x86_define(s, load, RP_VECTOR);
}

static rp_vreg load_vector(rp_selector *s, const rp_inst *inst) {
  int size = rp_vector_size(inst), extension = RP_X86_VPMOVZXBD + inst->width - RP_BYTE;
  int address_use = 0;
  rp_minst load;
  if (!inst->args[RP_ARG_MASK] && has_exact_size(inst)) {
    int bytes = inst->count * rp_loop_kind_bytes(inst->kind);
    load = inst->width == RP_FULL ? move_of(RP_X86_VMOVUPS, bytes) : rp_x86_of(extension, bytes);
  } else if (rp_x86_has_avx512(s) && inst->width != RP_FULL) {
    load = rp_x86_of(extension, size);
    load.uses[0] = load_narrow_lanes(s, inst);
    return rp_x86_define(s, load, RP_VECTOR);
  } else if (rp_x86_has_avx512(s)) {
    load = rp_x86_of(RP_X86_VMOVUPS + inst->kind % 2, size);
    load.options = RP_X86_MASKED | RP_X86_ZEROING;
    load.uses[2] = mask_of(s, inst);
  } else {
    load = rp_x86_of(RP_X86_VMASKMOVPS + inst->kind % 2, size);
    load.uses[address_use++] = mask_of(s, inst);
  }
  rp_x86_set_address(s, &load, address_use, inst);
  // A short load clears the rest of the register, and that is part of the value.
  rp_select_add(s, RP_M_PURE, load);
  return rp_machine_define(s->m, RP_VECTOR, size);
}

static rp_vreg load_general(rp_selector *s, const rp_inst *inst) {
  rp_minst load = rp_x86_of(RP_X86_MOV + inst->width, rp_inst_bytes(inst));
  rp_x86_set_address(s, &load, 0, inst);
  return rp_x86_define(s, load, RP_GENERAL);
}

static rp_minst store_vector(rp_selector *s, const rp_inst *inst) {
  int size = rp_vector_size(inst), stored_bytes = rp_inst_stored_bytes(inst);
  bool is_exact = !inst->args[RP_ARG_MASK] && has_exact_size(inst);
  rp_vreg value = rp_x86_vector(s, inst->args[RP_ARG_VALUE]);
  rp_minst store;
  if (is_exact) {
    if (inst->width != RP_FULL)
      value = rp_x86_narrow(s, inst->args[RP_ARG_VALUE], 4 * inst->count, stored_bytes);
    store = move_of(RP_X86_VMOVUPS_STORE, inst->count * stored_bytes);
    store.uses[1] = value;
  } else if (rp_x86_has_avx512(s)) {
    store = rp_x86_of(inst->width == RP_FULL ? RP_X86_VMOVUPS_STORE + inst->kind % 2
                                             : RP_X86_VPMOVDB + stored_bytes / 2,
                      size);
    store.options = RP_X86_MASKED;
    store.uses[1] = value;
    store.uses[2] = mask_of(s, inst);
  } else {
    store = rp_x86_of(RP_X86_VMASKMOVPS_STORE + inst->kind % 2, size);
    store.uses[1] = mask_of(s, inst);
    store.uses[2] = value;
  }
  return store;
}

static rp_minst store_general(rp_selector *s, const rp_inst *inst) {
  rp_ref value = inst->args[RP_ARG_VALUE];
  int bytes = rp_inst_stored_bytes(inst);
  rp_minst store = rp_x86_of(bytes < 4 ? RP_X86_STORE + bytes : RP_X86_STORE, bytes);
  if (bytes >= 4 && rp_x86_is_immediate(s, value, &store.immediate)) store.form = RP_X86_MOV_SIGNED;
  else store.uses[1] = rp_general_form(s, value);
  return store;
}

static void store(rp_selector *s, const rp_inst *inst) {
  rp_ref value = inst->args[RP_ARG_VALUE];
  rp_minst result;
  if (rp_is_indexed(s->insts, inst)) {
    result = indexed(s, inst, RP_X86_VSCATTERDPS, 0);
    result.uses[1] = rp_x86_vector(s, value);
  } else {
    bool is_general = rp_is_general(inst) && (inst->width != RP_FULL || !s->values[value].vector);
    result = is_general ? store_general(s, inst) : store_vector(s, inst);
    rp_x86_set_address(s, &result, 0, inst);
  }
  rp_select_add(s, RP_M_EFFECT, result);
}

void rp_x86_select_access(rp_selector *s, rp_ref ref) {
  const rp_inst *inst = &s->insts[ref];
  rp_selected *result = &s->values[ref];
  if (inst->op == RP_LOOP_PREFETCH) {
    rp_minst hint = rp_x86_of(RP_X86_PREFETCH, 8);
    rp_x86_set_address(s, &hint, 0, inst);
    rp_select_add(s, RP_M_EFFECT, hint);
  } else if (inst->op == RP_LOOP_STORE) {
    store(s, inst);
  } else if (rp_is_general(inst)) {
    result->general = load_general(s, inst);
  } else {
    result->vector = rp_is_indexed(s->insts, inst) ? gather(s, inst) : load_vector(s, inst);
  }
}
