// Builds loads and stores, with addresses in the shape that processors compute for free.
#include "loop/builder.h"

enum { MAX_SPLIT_DEPTH = 4, MAX_OFFSET = 1 << 29 };

// An I64 as a sum: what changes in the innermost loop, what does not, and a constant.
typedef struct {
  rp_ref varying, fixed; // Or zero.
  uint64_t constant;
} sum;

static rp_ref add(rp_loop *f, rp_ref x, rp_ref y) {
  return x && y ? rp_loop_binary(f, RP_LOOP_ADD, x, y) : x | y;
}

static rp_ref times(rp_loop *f, rp_ref x, uint64_t factor) {
  return x && factor != 1 ? rp_loop_binary(f, RP_LOOP_MUL, x, rp_loop_i64(f, (int64_t)factor)) : x;
}

static sum split(rp_loop *f, rp_ref value, int depth) {
  rp_inst inst = rp_loop_at(f, value);
  if (inst.op == RP_LOOP_CONSTANT) return (sum){.constant = inst.bits};
  bool is_fixed = f->loops.count == 0 || rp_loop_scope_of(f, value)->loop_depth < f->loops.count;
  sum whole = {is_fixed ? 0 : value, is_fixed ? value : 0, 0};
  if (depth == 0 || rp_loop_has_escaped(f, value)) return whole;

  uint64_t factor;
  if (inst.op == RP_LOOP_ADD) {
    sum x = split(f, inst.args[0], depth - 1), y = split(f, inst.args[1], depth - 1);
    if (!x.constant && !y.constant && (is_fixed || (!x.fixed && !y.fixed))) return whole;
    rp_ref fixed = add(f, x.fixed, y.fixed);
    return (sum){add(f, x.varying, y.varying), fixed, x.constant + y.constant};
  }
  if ((inst.op == RP_LOOP_MUL || inst.op == RP_LOOP_SHL) &&
      rp_loop_is_constant(f, inst.args[1], &factor)) {
    if (inst.op == RP_LOOP_SHL) factor = (uint64_t)1 << factor;
    sum x = split(f, inst.args[0], depth - 1);
    if (!x.constant && (is_fixed || !x.fixed)) return whole;
    rp_ref fixed = times(f, x.fixed, factor);
    return (sum){times(f, x.varying, factor), fixed, x.constant * factor};
  }
  return whole;
}

static void set_address(rp_loop *f, rp_inst *inst, rp_loop_access access) {
  rp_loop_type word = {RP_LOOP_I64, 1};
  sum base = split(f, rp_loop_coerce(f, access.base, word), MAX_SPLIT_DEPTH);
  uint64_t offset = (uint64_t)access.offset_bytes + base.constant;
  rp_ref index = access.index;
  rp_loop_type index_type = index ? rp_loop_type_of(f, index) : word;
  if (index_type.lanes > 1) {
    RP_ASSERT(f->arena, rp_kind_is_integer(index_type.kind) && index_type.lanes == inst->lanes);
  } else if (index) {
    sum parts = split(f, rp_loop_coerce(f, index, word), MAX_SPLIT_DEPTH);
    uint64_t scale = (uint64_t)rp_inst_stored_bytes(inst);
    offset += parts.constant * scale;
    index = parts.varying ? parts.varying : parts.fixed;
    if (parts.varying || base.varying) {
      base.fixed = add(f, base.fixed, times(f, parts.fixed, scale));
      index = parts.varying;
    }
  }
  if (offset + MAX_OFFSET > 2 * (uint64_t)MAX_OFFSET || (!base.fixed && !base.varying)) {
    base.fixed = add(f, base.fixed, rp_loop_i64(f, (int64_t)offset));
    offset = 0;
  }
  inst->args[RP_ARG_BASE] = add(f, base.fixed, base.varying);
  inst->args[RP_ARG_INDEX] = index;
  inst->number = (int64_t)offset;
}

// Returns an instruction with a count of zero if the access touches nothing.
static rp_inst describe(rp_loop *f, int op, rp_loop_type type, rp_loop_access access) {
  RP_ASSERT(f->arena, !rp_kind_is_mask(type.kind) && type.lanes >= 1);
  RP_ASSERT(f->arena, access.width == RP_FULL || type.kind == RP_LOOP_I32);
  RP_ASSERT(f->arena, access.count >= 0 && access.count <= type.lanes);
  rp_inst inst = rp_inst_of(op, type, 0, 0);
  inst.width = access.width;
  int count = access.count ? access.count : type.lanes;
  if (access.mask) {
    rp_ref mask =
        rp_loop_coerce(f, access.mask, (rp_loop_type){rp_mask_kind(type.kind), type.lanes});
    rp_inst lanes = rp_loop_at(f, mask);
    bool is_prefix = rp_inst_has_lanes(&lanes);
    while (is_prefix && count > 0 && !rp_inst_lane(&lanes, count - 1)) count--;
    for (int i = 0; is_prefix && i < count; i++) is_prefix = rp_inst_lane(&lanes, i);
    if (!is_prefix) inst.args[RP_ARG_MASK] = mask;
  }
  inst.count = (uint8_t)count;
  if (count) set_address(f, &inst, access);
  return inst;
}

rp_ref rp_loop_load(rp_loop *f, rp_loop_type type, rp_loop_access access) {
  rp_inst inst = describe(f, RP_LOOP_LOAD, type, access);
  if (inst.count == 0) return rp_loop_constant(f, type, 0);
  if (access.is_invariant) return rp_loop_pure(f, inst);
  if (access.steady_depth) return rp_loop_pure_within(f, inst, access.steady_depth);
  rp_ref stored = rp_loop_forward(f, &inst);
  return stored ? stored : rp_loop_append(f, inst);
}

void rp_loop_store(rp_loop *f, rp_ref value, rp_loop_access access) {
  rp_inst inst = describe(f, RP_LOOP_STORE, rp_loop_type_of(f, value), access);
  inst.args[RP_ARG_VALUE] = value;
  if (inst.count) rp_loop_remember_store(f, rp_loop_append(f, inst));
}

void rp_loop_prefetch(rp_loop *f, rp_loop_kind kind, rp_loop_access access) {
  access.count = 0;
  access.mask = 0;
  rp_loop_append(f, describe(f, RP_LOOP_PREFETCH, (rp_loop_type){kind, 1}, access));
}
