#include "kernel/elements_parts.h"

rp_loop_kind rp_held_kind(rp_element element) {
  if (element == RP_I1) return RP_LOOP_M32;
  if (element == RP_F32) return RP_LOOP_F32;
  if (element == RP_F64) return RP_LOOP_F64;
  return rp_element_bits(element) == 64 ? RP_LOOP_I64 : RP_LOOP_I32;
}

rp_ref rp_emit_constant(rp_loop *f, rp_element element, uint64_t bits, int lanes) {
  rp_loop_type type = {rp_held_kind(element), lanes};
  uint64_t extended = (uint64_t)rp_integer_from_bits(element, bits);
  return rp_loop_constant(f, type, extended & low_ones(8 * rp_loop_kind_bytes(type.kind)));
}

static rp_loop_width stored_width(rp_element element) {
  if (element == RP_I8) return RP_SIGNED_BYTE;
  if (element == RP_I16) return RP_SIGNED_SHORT;
  int bytes = rp_element_bytes(element);
  return bytes == 1 ? RP_BYTE : bytes == 2 ? RP_SHORT : RP_FULL;
}

static rp_ref from_stored(rp_loop *f, rp_element element, rp_ref value) {
  if (element == RP_I1) return less(f, pattern(f, value, 0), value);
  int bits = rp_element_bits(element);
  return bits < 8 ? rp_emit_extend(f, value, bits, rp_is_signed(element)) : value;
}

rp_ref rp_emit_load(rp_loop *f, rp_element element, int lanes, rp_loop_access access) {
  access.width = stored_width(element);
  rp_loop_kind kind = element == RP_I1 ? RP_LOOP_I32 : rp_held_kind(element);
  return from_stored(f, element, rp_loop_load(f, (rp_loop_type){kind, lanes}, access));
}

void rp_emit_prefetch(rp_loop *f, rp_element element, rp_loop_access access) {
  access.width = stored_width(element);
  rp_loop_prefetch(f, rp_element_bytes(element) == 8 ? RP_LOOP_I64 : RP_LOOP_I32, access);
}

rp_ref rp_emit_top_element(rp_loop *f, rp_element element, rp_ref word) {
  rp_loop_width width = stored_width(element);
  bool is_signed = width == RP_SIGNED_BYTE || width == RP_SIGNED_SHORT;
  uint64_t below = 32 - 8 * (uint64_t)rp_element_bytes(element);
  return from_stored(f, element, with_bits(f, is_signed ? RP_LOOP_SAR : RP_LOOP_SHR, word, below));
}

void rp_emit_store(rp_loop *f, rp_element element, rp_ref value, rp_loop_access access) {
  access.width = stored_width(element);
  int bits = rp_element_bits(element);
  if (element == RP_I1) value = rp_loop_convert(f, value, RP_LOOP_I32);
  if (bits < 8 && rp_is_signed(element)) value = rp_emit_extend(f, value, bits, false);
  rp_loop_store(f, value, access);
}

static rp_ref bitcast(rp_loop *f, rp_ref x, rp_element from, rp_element to) {
  int bits = rp_element_bits(to);
  if (bits >= 32) return rp_loop_bitcast(f, x, rp_held_kind(to));
  return rp_is_signed(from) == rp_is_signed(to) ? x : rp_emit_extend(f, x, bits, rp_is_signed(to));
}

// A signed integer that sorts as the float does in IEEE's total order.
static rp_ref total_order_key(rp_loop *f, rp_element element, rp_ref x) {
  const rp_element_info *format = &rp_elements[element];
  if (rp_is_unsigned_float(element)) return x;
  // Such a NaN has no sign of its own, and sorts last.
  if (format->specials == RP_SPECIALS_NAN_MINUS)
    return total_order_key(f, RP_F32, rp_emit_widen(f, element, x));
  rp_ref bits = rp_emit_extend(f, as_integer(f, x), format->bits, true);
  rp_ref signs = with_bits(f, RP_LOOP_SAR, bits, (uint64_t)width_of(f, bits) - 1);
  return bit_xor(f, bits, shift_right(f, signs, 1));
}

static rp_ref comparable(rp_loop *f, rp_element_op op, rp_ref x) {
  if (op.operand == RP_I1) return rp_loop_convert(f, x, RP_LOOP_I32);
  if (!rp_is_float(op.operand)) return x;
  if (op.attrs->compare.order == RP_ORDER_TOTAL) return total_order_key(f, op.operand, x);
  return rp_emit_widen(f, op.operand, x);
}

static rp_ref compare(rp_loop *f, rp_element_op op, rp_ref x, rp_ref y) {
  bool is_unsigned = op.operand == RP_U32 || op.operand == RP_U64;
  rp_loop_op strict = is_unsigned ? RP_LOOP_ULT : RP_LOOP_LT;
  rp_loop_op loose = is_unsigned ? RP_LOOP_ULE : RP_LOOP_LE;
  switch (op.attrs->compare.direction) {
  case RP_EQ: return equal(f, x, y);
  case RP_NE: return unequal(f, x, y);
  case RP_LT: return rp_loop_binary(f, strict, x, y);
  case RP_GT: return rp_loop_binary(f, strict, y, x);
  case RP_LE: return rp_loop_binary(f, loose, x, y);
  default: return rp_loop_binary(f, loose, y, x);
  }
}

rp_ref rp_emit_element_op(rp_loop *f, rp_element_op op, const rp_ref *operands) {
  if (op.op == RP_OP_SELECT) return choose(f, operands[0], operands[1], operands[2]);
  int count = rp_ops[op.op].operands, lanes = 1;
  rp_ref in[3] = {0};
  RP_ASSERT(rp_loop_arena(f), count >= 1 && count <= (int)RP_COUNT_OF(in));
  for (int i = 0; i < count; i++) lanes = (int)rp_max(lanes, lanes_of(f, operands[i]));
  for (int i = 0; i < count; i++) in[i] = rp_loop_splat(f, operands[i], lanes);
  switch (op.op) {
  case RP_OP_CONVERT: return rp_emit_convert(f, in[0], op.operand, op.result);
  case RP_OP_BITCAST_CONVERT: return bitcast(f, in[0], op.operand, op.result);
  case RP_OP_COMPARE: return compare(f, op, comparable(f, op, in[0]), comparable(f, op, in[1]));
  default: break;
  }
  return rp_is_float(op.operand) ? rp_emit_float_op(f, op, in)
                                 : rp_emit_integer_op(f, op.op, op.operand, in);
}
