// Expands the instructions that a back end lacks, with the same results. The builder applies this
// again to what it makes here, so an expansion need only be simpler than what it replaces.
#include "jit/machine.h"

static rp_ref binary(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y) {
  return rp_loop_binary(f, op, x, y);
}

static rp_ref like(rp_loop *f, rp_ref x, uint64_t bits) {
  return rp_loop_constant(f, rp_loop_type_of(f, x), bits);
}

static rp_ref with(rp_loop *f, rp_loop_op op, rp_ref x, uint64_t bits) {
  return binary(f, op, x, like(f, x, bits));
}

static rp_ref lane_by_lane(rp_loop *f, rp_inst inst) {
  rp_ref lanes[RP_MAX_LANES];
  for (int i = 0; i < inst.lanes; i++) {
    rp_ref x = rp_loop_extract(f, inst.args[0], i);
    lanes[i] = inst.op == RP_LOOP_CONVERT
                   ? rp_loop_convert(f, x, inst.kind)
                   : binary(f, inst.op, x, rp_loop_extract(f, inst.args[1], i));
  }
  return rp_loop_pack(f, lanes, inst.lanes, inst.lanes);
}

// The two orders of LESSER or GREATER differ only for NaN and for zeros of opposite signs.
static rp_ref float_extreme(rp_loop *f, rp_inst inst) {
  rp_ref x = inst.args[0], y = inst.args[1];
  bool is_max = inst.op == RP_LOOP_MAX;
  rp_loop_op pick = is_max ? RP_LOOP_GREATER : RP_LOOP_LESSER;
  uint64_t sign = rp_kind_sign(inst.kind), bits;
  uint64_t infinity = inst.kind == RP_LOOP_F32 ? 0x7f800000u : 0x7ff0000000000000u;
  if (rp_loop_is_constant(f, y, &bits)) {
    uint64_t magnitude = bits & ~sign;
    if (bits == (is_max ? 0 : sign))
      return rp_loop_select(f, binary(f, RP_LOOP_LE, is_max ? x : y, is_max ? y : x), y, x);
    if (magnitude == 0 || (magnitude & infinity && magnitude <= infinity))
      return binary(f, pick, y, x);
  }
  // A maximum is the minimum of the negations, negated. Along a chain of them, those cancel.
  uint64_t flip = is_max ? sign : 0;
  x = with(f, RP_LOOP_XOR, x, flip);
  y = with(f, RP_LOOP_XOR, y, flip);
  rp_ref first = binary(f, RP_LOOP_LESSER, x, y), second = binary(f, RP_LOOP_LESSER, y, x);
  return with(f, RP_LOOP_XOR, binary(f, RP_LOOP_OR, first, second), flip);
}

static rp_ref integer_extreme(rp_loop *f, rp_inst inst) {
  rp_ref x = inst.args[0], y = inst.args[1];
  bool is_min = inst.op == RP_LOOP_MIN || inst.op == RP_LOOP_UMIN;
  rp_ref is_less = binary(f, inst.op <= RP_LOOP_MAX ? RP_LOOP_LT : RP_LOOP_ULT, x, y);
  return rp_loop_select(f, is_less, is_min ? x : y, is_min ? y : x);
}

// The product of the low halves of 64-bit lanes.
static rp_ref halves(rp_loop *f, rp_ref x, rp_ref y) {
  uint64_t bits;
  if (rp_loop_is_constant(f, y, &bits) && (uint32_t)bits == 0) return like(f, x, 0);
  return rp_loop_pure(f, rp_inst_of(RP_LOOP_MUL_HALVES, rp_loop_type_of(f, x), x, y));
}

static rp_ref high(rp_loop *f, rp_ref x) { return with(f, RP_LOOP_SHR, x, 32); }

static rp_ref low_product(rp_loop *f, rp_ref x, rp_ref y) {
  rp_ref cross = halves(f, high(f, x), y);
  cross = binary(f, RP_LOOP_ADD, cross, halves(f, x, high(f, y)));
  cross = with(f, RP_LOOP_SHL, cross, 32);
  return binary(f, RP_LOOP_ADD, cross, halves(f, x, y));
}

static rp_ref high_product_64(rp_loop *f, rp_ref x, rp_ref y) {
  rp_ref x1 = high(f, x), y1 = high(f, y), carry = high(f, halves(f, x, y));
  rp_ref first = binary(f, RP_LOOP_ADD, halves(f, x1, y), carry);
  rp_ref second = with(f, RP_LOOP_AND, first, UINT32_MAX);
  second = high(f, binary(f, RP_LOOP_ADD, halves(f, x, y1), second));
  rp_ref top = binary(f, RP_LOOP_ADD, high(f, first), second);
  return binary(f, RP_LOOP_ADD, halves(f, x1, y1), top);
}

static rp_ref pair_lanes(rp_loop *f, rp_ref x) {
  rp_loop_type type = {RP_LOOP_I64, rp_loop_type_of(f, x).lanes / 2};
  uint64_t bits;
  if (rp_loop_is_constant(f, x, &bits)) return rp_loop_constant(f, type, bits << 32 | bits);
  return rp_loop_pure(f, rp_inst_of(RP_LOOP_BITCAST, type, x, 0));
}

static rp_ref high_product_32(rp_loop *f, rp_inst inst) {
  rp_ref x = pair_lanes(f, inst.args[0]), y = pair_lanes(f, inst.args[1]);
  rp_ref even = high(f, halves(f, x, y)), x1 = high(f, x);
  rp_ref odd = with(f, RP_LOOP_AND_NOT, halves(f, x1, high(f, y)), UINT32_MAX);
  rp_ref both = binary(f, RP_LOOP_OR, even, odd);
  return rp_loop_pure(f, rp_inst_of(RP_LOOP_BITCAST, rp_inst_type(&inst), both, 0));
}

static rp_ref high_product(rp_loop *f, rp_inst inst) {
  if (inst.lanes == 2) return lane_by_lane(f, inst);
  if (inst.op == RP_LOOP_UMUL_HIGH)
    return inst.kind == RP_LOOP_I32 ? high_product_32(f, inst)
                                    : high_product_64(f, inst.args[0], inst.args[1]);
  // Read as unsigned, a negative operand is 2^width too large, which adds the other operand.
  rp_ref product = binary(f, RP_LOOP_UMUL_HIGH, inst.args[0], inst.args[1]);
  for (int i = 0; i < 2; i++) {
    rp_ref sign = with(f, RP_LOOP_SAR, inst.args[i], (uint64_t)rp_kind_bits(inst.kind) - 1);
    product = binary(f, RP_LOOP_SUB, product, binary(f, RP_LOOP_AND, sign, inst.args[1 - i]));
  }
  return product;
}

// A double holds the quotient of two I32 closely enough that truncating it is exact.
static rp_ref divide(rp_loop *f, rp_inst inst) {
  if (inst.op == RP_LOOP_UDIV || inst.kind == RP_LOOP_I64) return lane_by_lane(f, inst);
  rp_ref x = inst.args[0], y = inst.args[1];
  if (8 * inst.lanes > rp_loop_vector_bytes(f)) {
    rp_ref parts[2];
    for (int i = 0; i < 2; i++) {
      rp_ref dividend = rp_loop_half(f, x, i);
      parts[i] = binary(f, RP_LOOP_SDIV, dividend, rp_loop_half(f, y, i));
    }
    return rp_loop_join(f, parts[0], parts[1]);
  }
  x = rp_loop_convert(f, x, RP_LOOP_F64);
  y = rp_loop_convert(f, y, RP_LOOP_F64);
  return rp_loop_convert(f, binary(f, RP_LOOP_FDIV, x, y), RP_LOOP_I32);
}

static rp_ref shift_arithmetically(rp_loop *f, rp_inst inst) {
  rp_ref sign =
      binary(f, RP_LOOP_SHR, like(f, inst.args[0], rp_kind_sign(inst.kind)), inst.args[1]);
  rp_ref shifted = binary(f, RP_LOOP_SHR, inst.args[0], inst.args[1]);
  return binary(f, RP_LOOP_SUB, binary(f, RP_LOOP_XOR, shifted, sign), sign);
}

static rp_ref rotate(rp_loop *f, rp_inst inst) {
  rp_ref x = inst.args[0], back = binary(f, RP_LOOP_SUB, like(f, x, 0), inst.args[1]);
  back =
      binary(f, RP_LOOP_SHR, x, with(f, RP_LOOP_AND, back, (uint64_t)rp_kind_bits(inst.kind) - 1));
  return binary(f, RP_LOOP_OR, binary(f, RP_LOOP_SHL, x, inst.args[1]), back);
}

static rp_ref compare_unsigned(rp_loop *f, rp_inst inst) {
  rp_ref x = with(f, RP_LOOP_XOR, inst.args[0], rp_kind_sign(inst.kind));
  rp_ref y = with(f, RP_LOOP_XOR, inst.args[1], rp_kind_sign(inst.kind));
  return binary(f, inst.op == RP_LOOP_ULT ? RP_LOOP_LT : RP_LOOP_LE, x, y);
}

// Each half becomes the mantissa of a double, exactly; only their sum rounds.
static rp_ref long_to_double(rp_loop *f, rp_ref x) {
  const uint64_t two_52 = 0x4330000000000000u, two_84_63 = 0x4530000080000000u;
  rp_ref low = with(f, RP_LOOP_OR, with(f, RP_LOOP_AND, x, UINT32_MAX), two_52);
  rp_ref top = rp_loop_bitcast(f, with(f, RP_LOOP_XOR, high(f, x), two_84_63), RP_LOOP_F64);
  top = with(f, RP_LOOP_SUB, top, two_84_63 + (1 << 20));
  return binary(f, RP_LOOP_ADD, top, rp_loop_bitcast(f, low, RP_LOOP_F64));
}

static rp_ref convert(rp_loop *f, rp_inst inst) {
  rp_loop_kind from = rp_loop_type_of(f, inst.args[0]).kind;
  if (rp_kind_is_mask(from)) {
    rp_ref one = rp_loop_constant(f, rp_inst_type(&inst), 1);
    return rp_loop_select(f, inst.args[0], one, like(f, one, 0));
  }
  if (from == RP_LOOP_I64 && inst.kind == RP_LOOP_F64) return long_to_double(f, inst.args[0]);
  return lane_by_lane(f, inst);
}

static rp_ref move_mask_lanes(rp_loop *f, rp_inst inst) {
  inst.kind = (uint8_t)rp_integer_kind(inst.kind);
  for (int i = 0; i < 2 && inst.args[i]; i++)
    inst.args[i] = rp_loop_convert(f, inst.args[i], inst.kind);
  return with(f, RP_LOOP_NE, rp_loop_pure(f, inst), 0);
}

// Moves both halves of each lane.
static rp_ref permute_wide_lanes(rp_loop *f, rp_inst inst) {
  rp_loop_type type = {RP_LOOP_I32, 2 * inst.lanes};
  rp_ref low = with(f, RP_LOOP_SHL, with(f, RP_LOOP_AND, inst.args[1], inst.lanes - 1U), 1);
  rp_ref picks = binary(f, RP_LOOP_OR, low, with(f, RP_LOOP_SHL, with(f, RP_LOOP_OR, low, 1), 32));
  rp_ref x = rp_loop_pure(f, rp_inst_of(RP_LOOP_BITCAST, type, inst.args[0], 0));
  x = rp_loop_permute(f, x, rp_loop_pure(f, rp_inst_of(RP_LOOP_BITCAST, type, picks, 0)));
  return rp_loop_pure(f, rp_inst_of(RP_LOOP_BITCAST, rp_inst_type(&inst), x, 0));
}

// An access that is switched off goes to a harmless place instead, which takes no branch.
static rp_ref redirect(rp_loop *f, rp_inst inst, rp_ref harmless) {
  rp_ref address = with(f, RP_LOOP_ADD, inst.args[RP_ARG_BASE], (uint64_t)inst.number);
  if (inst.args[RP_ARG_INDEX]) {
    uint64_t scale = (uint64_t)rp_inst_stored_bytes(&inst);
    address = binary(f, RP_LOOP_ADD, address, with(f, RP_LOOP_MUL, inst.args[RP_ARG_INDEX], scale));
  }
  inst.args[RP_ARG_BASE] = rp_loop_select(f, inst.args[RP_ARG_MASK], address, harmless);
  inst.args[RP_ARG_INDEX] = inst.args[RP_ARG_MASK] = 0;
  inst.number = 0;
  return rp_loop_append(f, inst);
}

static rp_ref access_lane_by_lane(rp_loop *f, rp_inst inst, bool is_gather) {
  static const uint64_t zero;
  bool is_load = inst.op == RP_LOOP_LOAD;
  rp_ref mask = inst.args[RP_ARG_MASK], harmless = 0, lanes[RP_MAX_LANES];
  if (mask) harmless = is_load ? rp_loop_table(f, &zero, sizeof zero) : rp_loop_stack(f, 8);
  for (int i = 0; i < inst.lanes; i++) {
    lanes[i] = rp_loop_constant(f, (rp_loop_type){inst.kind, 1}, 0);
    if (i >= inst.count) continue;
    rp_inst lane = inst;
    lane.lanes = lane.count = 1;
    if (is_gather)
      lane.args[RP_ARG_INDEX] =
          rp_loop_convert(f, rp_loop_extract(f, inst.args[RP_ARG_INDEX], i), RP_LOOP_I64);
    else lane.number += (int64_t)i * rp_inst_stored_bytes(&inst);
    if (!is_load) lane.args[RP_ARG_VALUE] = rp_loop_extract(f, inst.args[RP_ARG_VALUE], i);
    if (mask) lane.args[RP_ARG_MASK] = rp_loop_extract(f, mask, i);
    lanes[i] = mask ? redirect(f, lane, harmless) : rp_loop_append(f, lane);
  }
  return is_load ? rp_loop_pack(f, lanes, inst.lanes, inst.lanes) : 0;
}

static rp_ref access_in_halves(rp_loop *f, rp_inst inst) {
  rp_ref parts[2];
  int lanes = inst.lanes / 2;
  for (int i = 0; i < 2; i++) {
    int count = (int)rp_min(inst.count - i * lanes, lanes);
    rp_inst part = inst;
    part.lanes = (uint8_t)lanes;
    part.number += (int64_t)i * lanes * rp_inst_stored_bytes(&inst);
    parts[i] = rp_loop_constant(f, rp_inst_type(&part), 0);
    if (count <= 0) continue;
    part.count = (uint8_t)count;
    if (inst.op == RP_LOOP_STORE)
      part.args[RP_ARG_VALUE] = rp_loop_half(f, inst.args[RP_ARG_VALUE], i);
    parts[i] = rp_loop_append(f, part);
  }
  return inst.op == RP_LOOP_LOAD ? rp_loop_join(f, parts[0], parts[1]) : 0;
}

static rp_ref access(rp_loop *f, rp_inst inst) {
  rp_ref index = inst.args[RP_ARG_INDEX];
  bool is_gather = index && rp_loop_type_of(f, index).lanes > 1;
  if (is_gather || inst.args[RP_ARG_MASK]) return access_lane_by_lane(f, inst, is_gather);
  return access_in_halves(f, inst);
}

rp_ref rp_legalize(rp_loop *f, rp_inst inst) {
  switch (inst.op) {
  case RP_LOOP_MIN:
  case RP_LOOP_MAX:
  case RP_LOOP_UMIN:
  case RP_LOOP_UMAX:
    return rp_kind_is_float(inst.kind) ? float_extreme(f, inst) : integer_extreme(f, inst);
  case RP_LOOP_MUL:
    return inst.lanes == 2 ? lane_by_lane(f, inst) : low_product(f, inst.args[0], inst.args[1]);
  case RP_LOOP_MUL_HIGH:
  case RP_LOOP_UMUL_HIGH: return high_product(f, inst);
  case RP_LOOP_SDIV:
  case RP_LOOP_UDIV: return divide(f, inst);
  case RP_LOOP_SAR: return shift_arithmetically(f, inst);
  case RP_LOOP_ROTATE_LEFT: return rotate(f, inst);
  case RP_LOOP_ULT:
  case RP_LOOP_ULE: return compare_unsigned(f, inst);
  case RP_LOOP_CONVERT: return convert(f, inst);
  case RP_LOOP_PERMUTE: return permute_wide_lanes(f, inst);
  case RP_LOOP_LOAD:
  case RP_LOOP_STORE: return access(f, inst);
  default: RP_ASSERT(rp_loop_arena(f), rp_kind_is_mask(inst.kind)); return move_mask_lanes(f, inst);
  }
}
