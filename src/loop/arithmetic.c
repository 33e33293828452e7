// Builds the ops that work lane by lane, and applies the identities that keep every bit.
//
// A rule returns zero if it does not apply. Floats get none but those of their bits: x * 1 flushes
// a subnormal, x + 0 loses -0, and x - x and x == x forget NaN.
#include "loop/builder.h"

// Returns the constant that the instruction computes, or zero.
static rp_ref fold(rp_loop *f, const rp_inst *inst) {
  const rp_inst *insts = f->insts.at;
  for (int i = 0; i < 3 && inst->args[i]; i++)
    if (!rp_inst_has_lanes(&insts[inst->args[i]])) return 0;
  bool is_uniform = true;
  for (int i = 0; i < 3; i++) is_uniform &= insts[inst->args[i]].op != RP_LOOP_VECTOR;

  uint64_t results[RP_MAX_LANES] = {0}, operands[3];
  for (int lane = 0; lane < (is_uniform ? 1 : inst->lanes); lane++) {
    for (int i = 0; i < 3; i++) operands[i] = rp_inst_lane(&insts[inst->args[i]], lane);
    if (!rp_loop_fold_lane(inst, insts[inst->args[0]].kind, operands, &results[lane])) return 0;
  }
  return is_uniform ? rp_loop_constant(f, rp_inst_type(inst), results[0])
                    : rp_loop_constant_lanes(f, rp_inst_type(inst), results);
}

static rp_ref fold_or_build(rp_loop *f, rp_inst inst) {
  rp_ref folded = fold(f, &inst);
  return folded ? folded : rp_loop_pure(f, inst);
}

rp_ref rp_loop_coerce(rp_loop *f, rp_ref value, rp_loop_type type) {
  rp_loop_type actual = rp_loop_type_of(f, value);
  if (actual.kind != type.kind) {
    RP_ASSERT(f->arena, rp_kind_is_mask(actual.kind) && rp_kind_is_mask(type.kind));
    value = rp_loop_convert(f, value, type.kind);
  }
  return actual.lanes == type.lanes ? value : rp_loop_splat(f, value, type.lanes);
}

static rp_loop_type common_type(rp_loop_type x, rp_loop_type y) {
  if (x.lanes != y.lanes) return x.lanes > y.lanes ? x : y;
  return x.kind < y.kind ? x : y;
}

static void check_kind(const rp_loop *f, rp_loop_op op, rp_loop_kind kind) {
  if (!(rp_loop_ops[op].kinds >> kind & 1))
    rp_fail(f->arena, RP_INTERNAL, "redpoll has a bug: %s applies %s to the wrong kind of value",
            f->name, rp_loop_ops[op].name);
}

// not(x < y) => y <= x, and so on. With floats only equality has an opposite.
static rp_ref negate_comparison(rp_loop *f, rp_inst x) {
  static const rp_loop_op opposites[] = {RP_LOOP_NE, RP_LOOP_EQ,  RP_LOOP_LE,
                                         RP_LOOP_LT, RP_LOOP_ULE, RP_LOOP_ULT};
  if (x.op > RP_LOOP_NE && rp_kind_is_float(rp_loop_at(f, x.args[0]).kind)) return 0;
  return rp_loop_binary(f, opposites[x.op - RP_LOOP_EQ], x.args[1], x.args[0]);
}

static rp_ref any_lane(rp_loop *f, rp_ref mask, rp_inst x) {
  rp_loop_type type = {x.kind, 1};
  if (x.lanes == 1) return mask;
  if (x.op == RP_LOOP_SPLAT) return x.args[0];
  if (rp_inst_has_lanes(&x)) return rp_loop_constant(f, type, x.op == RP_LOOP_VECTOR || x.bits);
  return rp_loop_pure(f, rp_inst_of(RP_LOOP_ANY, type, mask, 0));
}

rp_ref rp_loop_unary(rp_loop *f, rp_loop_op op, rp_ref x) {
  RP_ASSERT(f->arena, op >= RP_LOOP_NOT && op < RP_LOOP_FIRST_PRIVATE_OP);
  rp_inst operand = rp_loop_at(f, x);
  rp_loop_type type = rp_inst_type(&operand);
  check_kind(f, op, type.kind);
  if (op == RP_LOOP_ANY) return any_lane(f, x, operand);
  if (op == RP_LOOP_NOT && operand.op == RP_LOOP_NOT) return operand.args[0];
  if (op == RP_LOOP_NOT && rp_inst_is(&operand, RP_INST_COMPARES) && !rp_loop_has_escaped(f, x)) {
    rp_ref negated = negate_comparison(f, operand);
    if (negated) return negated;
  }
  if (op == RP_LOOP_HALF_TO_FLOAT) type.kind = RP_LOOP_F32;
  if (op == RP_LOOP_FLOAT_TO_HALF) type.kind = RP_LOOP_I32;
  return fold_or_build(f, rp_inst_of(op, type, x, 0));
}

static rp_ref with_constant(rp_loop *f, rp_loop_op op, rp_ref x, uint64_t bits) {
  return rp_loop_binary(f, op, x, rp_loop_constant(f, rp_loop_type_of(f, x), bits));
}

// Whether `value` is op(x, c) for a constant c.
static bool match_constant(const rp_loop *f, rp_ref value, rp_loop_op op, rp_ref *x, uint64_t *c) {
  const rp_inst *inst = &f->insts.at[value];
  *x = inst->args[0];
  return inst->op == op && !rp_loop_has_escaped(f, value) &&
         rp_loop_is_constant(f, inst->args[1], c);
}

// part(v ^ c) ^ c => part(v). The maxima of a tree across lanes then negate only at its ends.
static rp_ref cancel_through_lanes(rp_loop *f, rp_ref x, uint64_t c) {
  rp_inst part = rp_loop_at(f, x);
  rp_ref whole;
  uint64_t d;
  if ((part.op != RP_LOOP_HALF && part.op != RP_LOOP_EXTRACT) || rp_loop_has_escaped(f, x) ||
      !match_constant(f, part.args[0], RP_LOOP_XOR, &whole, &d) || d != c)
    return 0;
  return (part.op == RP_LOOP_HALF ? rp_loop_half : rp_loop_extract)(f, whole, (int)part.number);
}

static rp_ref simplify_bits(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y, uint64_t c) {
  int kind = rp_loop_at(f, x).kind;
  bool is_ones = c == rp_kind_ones(kind);
  rp_ref inner;
  uint64_t d;
  if (op == RP_LOOP_AND_NOT) return with_constant(f, RP_LOOP_AND, x, c ^ rp_kind_ones(kind));
  if (c == 0) return op == RP_LOOP_AND ? y : x;
  if (is_ones && op != RP_LOOP_XOR) return op == RP_LOOP_AND ? x : y;
  if (is_ones && !rp_kind_is_float(kind)) return rp_loop_unary(f, RP_LOOP_NOT, x);
  if (!match_constant(f, x, op, &inner, &d))
    return op == RP_LOOP_XOR && f->expander ? cancel_through_lanes(f, x, c) : 0;
  return with_constant(f, op, inner, op == RP_LOOP_AND ? c & d : op == RP_LOOP_OR ? c | d : c ^ d);
}

static rp_ref simplify_product(rp_loop *f, rp_ref x, rp_ref y, uint64_t c) {
  rp_ref inner;
  uint64_t d;
  if (c == 0) return y;
  if (match_constant(f, x, RP_LOOP_MUL, &inner, &d))
    return with_constant(f, RP_LOOP_MUL, inner, c * d);
  if ((c & (c - 1)) == 0) return with_constant(f, RP_LOOP_SHL, x, (uint64_t)__builtin_ctzll(c));
  if (match_constant(f, x, RP_LOOP_SHL, &inner, &d))
    return with_constant(f, RP_LOOP_MUL, inner, c << d);
  return 0;
}

static rp_ref simplify_shift(rp_loop *f, rp_loop_op op, rp_ref x, uint64_t c) {
  uint64_t width = (uint64_t)rp_kind_bits(rp_loop_at(f, x).kind), d;
  rp_ref inner;
  if (c >= width) return with_constant(f, op, x, c % width);
  if (c == 0) return x;
  if (match_constant(f, x, op, &inner, &d) && c + d < width)
    return with_constant(f, op, inner, c + d);
  // x >> c << c only clears bits, as when a bf16 is rounded and used again.
  if (op == RP_LOOP_SHL && match_constant(f, x, RP_LOOP_SHR, &inner, &d) && d == c)
    return with_constant(f, RP_LOOP_AND, inner, rp_kind_ones(rp_loop_at(f, x).kind) >> c << c);
  return 0;
}

// convert(mask) != 0 => mask, and likewise for == 0.
static rp_ref simplify_zero_test(rp_loop *f, rp_loop_op op, rp_ref x) {
  rp_inst inst = rp_loop_at(f, x);
  if (inst.op != RP_LOOP_CONVERT || !rp_kind_is_mask(rp_loop_at(f, inst.args[0]).kind)) return 0;
  return op == RP_LOOP_NE ? inst.args[0] : rp_loop_unary(f, RP_LOOP_NOT, inst.args[0]);
}

// x op c, for integers.
static rp_ref simplify_integers(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y, uint64_t c) {
  rp_loop_type type = rp_loop_type_of(f, x), mask = {rp_mask_kind(type.kind), type.lanes};
  uint64_t sign = rp_kind_sign(type.kind), ones = rp_kind_ones(type.kind), d;
  rp_ref inner;
  switch (op) {
  case RP_LOOP_ADD:
    if (match_constant(f, x, op, &inner, &d)) return with_constant(f, op, inner, c + d);
    return c == 0 ? x : 0;
  case RP_LOOP_SUB: return with_constant(f, RP_LOOP_ADD, x, 0 - c);
  case RP_LOOP_MUL: return simplify_product(f, x, y, c);
  case RP_LOOP_SHL:
  case RP_LOOP_SHR:
  case RP_LOOP_SAR:
  case RP_LOOP_ROTATE_LEFT: return simplify_shift(f, op, x, c);
  case RP_LOOP_MIN: return c == sign - 1 ? x : c == sign ? y : 0;
  case RP_LOOP_MAX: return c == sign ? x : c == sign - 1 ? y : 0;
  case RP_LOOP_UMIN: return c == ones ? x : c == 0 ? y : 0;
  case RP_LOOP_UMAX: return c == 0 ? x : c == ones ? y : 0;
  case RP_LOOP_SDIV:
  case RP_LOOP_UDIV: return rp_loop_divide_by_constant(f, op, x, c);
  case RP_LOOP_EQ:
  case RP_LOOP_NE:
    if (c == 0) return simplify_zero_test(f, op, x);
    // (x & bit) == bit => (x & bit) != 0, which takes no comparison.
    if ((c & (c - 1)) || !match_constant(f, x, RP_LOOP_AND, &inner, &d) || d != c) return 0;
    return with_constant(f, op == RP_LOOP_EQ ? RP_LOOP_NE : RP_LOOP_EQ, x, 0);
  case RP_LOOP_ULT: return c == 0 ? rp_loop_constant(f, mask, 0) : 0;
  default: return 0;
  }
}

// x op x, for all but float arithmetic.
static rp_ref simplify_twins(rp_loop *f, rp_loop_op op, rp_ref x, rp_loop_type result) {
  switch (op) {
  case RP_LOOP_AND:
  case RP_LOOP_OR:
  case RP_LOOP_MIN:
  case RP_LOOP_MAX:
  case RP_LOOP_UMIN:
  case RP_LOOP_UMAX: return x;
  case RP_LOOP_SUB:
  case RP_LOOP_XOR:
  case RP_LOOP_AND_NOT:
  case RP_LOOP_NE:
  case RP_LOOP_LT:
  case RP_LOOP_ULT: return rp_loop_constant(f, result, 0);
  case RP_LOOP_EQ:
  case RP_LOOP_LE:
  case RP_LOOP_ULE: return rp_loop_constant(f, result, 1);
  default: return 0;
  }
}

// x << c | x >> (width - c). Not while expanding, which may have made this from a rotation.
static rp_ref match_rotation(rp_loop *f, rp_ref left, rp_ref right) {
  rp_ref x, y;
  uint64_t c, d;
  if (f->expander || !match_constant(f, left, RP_LOOP_SHL, &x, &c) ||
      !match_constant(f, right, RP_LOOP_SHR, &y, &d) || x != y ||
      c + d != (uint64_t)rp_kind_bits(f->insts.at[x].kind))
    return 0;
  return with_constant(f, RP_LOOP_ROTATE_LEFT, x, c);
}

static rp_ref simplify_binary(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y, rp_loop_type result) {
  rp_inst left = f->insts.at[x], right = f->insts.at[y];
  bool is_bitwise = op >= RP_LOOP_AND && op <= RP_LOOP_XOR;
  if (rp_kind_is_float(left.kind) && !is_bitwise) return 0;
  if (x == y) return simplify_twins(f, op, x, result);
  if (op == RP_LOOP_MIN || op == RP_LOOP_MAX || op == RP_LOOP_LT || op == RP_LOOP_LE) {
    rp_ref settled = rp_loop_settle_by_ranges(f, op, x, y);
    if (settled) return settled;
  }
  if (right.op == RP_LOOP_CONSTANT)
    return is_bitwise ? simplify_bits(f, op, x, y, right.bits)
                      : simplify_integers(f, op, x, y, right.bits);
  if (op == RP_LOOP_OR)
    return left.op == RP_LOOP_SHL ? match_rotation(f, x, y) : match_rotation(f, y, x);
  if (op == RP_LOOP_AND_NOT && left.op == RP_LOOP_CONSTANT) {
    if (left.bits == 0) return x;
    if (rp_kind_is_mask(left.kind)) return rp_loop_unary(f, RP_LOOP_NOT, y);
  }
  if (op == RP_LOOP_AND && right.op == RP_LOOP_NOT)
    return rp_loop_binary(f, RP_LOOP_AND_NOT, x, right.args[0]);
  if (op == RP_LOOP_AND && left.op == RP_LOOP_NOT)
    return rp_loop_binary(f, RP_LOOP_AND_NOT, y, left.args[0]);
  return 0;
}

rp_ref rp_loop_binary(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y) {
  RP_ASSERT(f->arena, op < RP_LOOP_NOT);
  rp_loop_type type = common_type(rp_loop_type_of(f, x), rp_loop_type_of(f, y));
  check_kind(f, op, type.kind);
  x = rp_loop_coerce(f, x, type);
  y = rp_loop_coerce(f, y, type);
  if (rp_loop_ops[op].flags & RP_INST_COMPARES) type.kind = rp_mask_kind(type.kind);

  // Constants go to the right, and otherwise the older operand to the left.
  bool is_x_constant = rp_inst_has_lanes(&f->insts.at[x]);
  bool is_y_constant = rp_inst_has_lanes(&f->insts.at[y]);
  bool swaps =
      rp_loop_ops[op].flags & RP_INST_COMMUTES && !is_y_constant && (is_x_constant || x > y);
  rp_inst inst = rp_inst_of(op, type, swaps ? y : x, swaps ? x : y);
  rp_ref result = is_x_constant && is_y_constant ? fold(f, &inst) : 0;
  if (!result) result = simplify_binary(f, op, inst.args[0], inst.args[1], type);
  return result ? result : rp_loop_pure(f, inst);
}

rp_ref rp_loop_fma(rp_loop *f, rp_ref x, rp_ref y, rp_ref addend) {
  rp_loop_type type = common_type(common_type(rp_loop_type_of(f, x), rp_loop_type_of(f, y)),
                                  rp_loop_type_of(f, addend));
  RP_ASSERT(f->arena, rp_kind_is_float(type.kind));
  x = rp_loop_coerce(f, x, type);
  y = rp_loop_coerce(f, y, type);
  rp_inst inst = rp_inst_of(RP_LOOP_FMA, type, x < y ? x : y, x < y ? y : x);
  inst.args[2] = rp_loop_coerce(f, addend, type);
  // Adding -0 changes nothing. The partial sums of a product start from it.
  uint64_t bits;
  if (rp_loop_is_constant(f, inst.args[2], &bits) && bits == rp_kind_sign(type.kind))
    return rp_loop_binary(f, RP_LOOP_MUL, x, y);
  return rp_loop_pure(f, inst);
}

rp_ref rp_loop_dot(rp_loop *f, rp_narrow_dot dot, rp_ref x, rp_ref y, rp_ref sums) {
  rp_loop_type type = rp_loop_type_of(f, sums);
  RP_ASSERT(f->arena,
            type.kind == (dot == RP_DOT_OF_BFLOATS ? RP_LOOP_F32 : RP_LOOP_I32) && type.lanes > 1);
  x = rp_loop_coerce(f, x, type);
  rp_inst inst = rp_inst_of(RP_LOOP_DOT, type, x, rp_loop_coerce(f, y, type));
  inst.args[2] = sums;
  inst.number = dot;
  return rp_loop_pure(f, inst);
}

static rp_ref exponent_op(rp_loop *f, int op, rp_ref x, rp_ref y) {
  rp_loop_type type = rp_loop_type_of(f, x);
  RP_ASSERT(f->arena, rp_loop_has_exponent_ops(f) && rp_kind_is_float(type.kind) && type.lanes > 1);
  return rp_loop_pure(f, rp_inst_of(op, type, x, y ? rp_loop_coerce(f, y, type) : 0));
}

rp_ref rp_loop_scale(rp_loop *f, rp_ref x, rp_ref k) { return exponent_op(f, RP_LOOP_SCALE, x, k); }
rp_ref rp_loop_exponent(rp_loop *f, rp_ref x) { return exponent_op(f, RP_LOOP_EXPONENT, x, 0); }
rp_ref rp_loop_mantissa(rp_loop *f, rp_ref x) { return exponent_op(f, RP_LOOP_MANTISSA, x, 0); }

rp_ref rp_loop_fields(rp_loop *f, rp_loop_op op, int bits, rp_ref x, rp_ref y) {
  rp_loop_type type = common_type(rp_loop_type_of(f, x), rp_loop_type_of(f, y));
  RP_ASSERT(f->arena, type.kind == RP_LOOP_I32 && type.lanes > 1);
  RP_ASSERT(f->arena, bits == 16 || (bits == 8 && op != RP_LOOP_MUL));
  x = rp_loop_coerce(f, x, type);
  rp_inst inst = rp_inst_of(RP_LOOP_FIELDS, type, x, rp_loop_coerce(f, y, type));
  inst.number = op;
  inst.width = bits == 8 ? RP_BYTE : RP_SHORT;
  return rp_loop_pure(f, inst);
}

rp_ref rp_loop_select(rp_loop *f, rp_ref mask, rp_ref if_true, rp_ref if_false) {
  rp_inst test = rp_loop_at(f, mask);
  RP_ASSERT(f->arena, rp_kind_is_mask(test.kind));
  if (test.op == RP_LOOP_NOT) return rp_loop_select(f, test.args[0], if_false, if_true);
  rp_loop_type type = common_type(rp_loop_type_of(f, if_true), rp_loop_type_of(f, if_false));
  if (test.lanes > type.lanes) {
    type.lanes = test.lanes;
    if (rp_kind_is_mask(type.kind)) type.kind = test.kind;
  }
  if_true = rp_loop_coerce(f, if_true, type);
  if_false = rp_loop_coerce(f, if_false, type);
  if (test.op == RP_LOOP_CONSTANT) return test.bits ? if_true : if_false;
  if (if_true == if_false) return if_true;

  mask = rp_loop_coerce(f, mask, (rp_loop_type){rp_mask_kind(type.kind), type.lanes});
  if (rp_kind_is_mask(type.kind)) {
    uint64_t bits;
    if (rp_loop_is_constant(f, if_true, &bits) && bits)
      return rp_loop_binary(f, RP_LOOP_OR, mask, if_false);
    rp_ref taken = rp_loop_binary(f, RP_LOOP_AND, mask, if_true);
    return rp_loop_binary(f, RP_LOOP_OR, taken, rp_loop_binary(f, RP_LOOP_AND_NOT, if_false, mask));
  }
  rp_inst inst = rp_inst_of(RP_LOOP_SELECT, type, mask, if_true);
  inst.args[2] = if_false;
  return fold_or_build(f, inst);
}

rp_ref rp_loop_convert(rp_loop *f, rp_ref x, rp_loop_kind kind) {
  rp_inst operand = rp_loop_at(f, x);
  if (operand.kind == kind) return x;
  bool is_mask = rp_kind_is_mask(operand.kind);
  RP_ASSERT(f->arena, is_mask ? !rp_kind_is_float(kind) : !rp_kind_is_mask(kind));
  if (is_mask && rp_kind_is_integer(kind)) x = rp_loop_convert(f, x, rp_mask_kind(kind));

  // A mask's round trip loses nothing, and neither does an I32's through I64.
  bool is_round_trip = (operand.op == RP_LOOP_CONVERT || operand.op == RP_LOOP_ZERO_EXTEND) &&
                       rp_loop_at(f, operand.args[0]).kind == kind;
  if (is_round_trip && (is_mask || (kind == RP_LOOP_I32 && operand.kind == RP_LOOP_I64)))
    return operand.args[0];
  return fold_or_build(f, rp_inst_of(RP_LOOP_CONVERT, (rp_loop_type){kind, operand.lanes}, x, 0));
}

rp_ref rp_loop_zero_extend(rp_loop *f, rp_ref i32) {
  rp_loop_type type = rp_loop_type_of(f, i32);
  RP_ASSERT(f->arena, type.kind == RP_LOOP_I32);
  type.kind = RP_LOOP_I64;
  return fold_or_build(f, rp_inst_of(RP_LOOP_ZERO_EXTEND, type, i32, 0));
}

rp_ref rp_loop_bitcast(rp_loop *f, rp_ref x, rp_loop_kind kind) {
  rp_inst operand = rp_loop_at(f, x);
  RP_ASSERT(f->arena, !rp_kind_is_mask(kind) && !rp_kind_is_mask(operand.kind) &&
                          rp_kind_bits(kind) == rp_kind_bits(operand.kind));
  if (operand.kind == kind) return x;
  if (operand.op == RP_LOOP_BITCAST && rp_loop_at(f, operand.args[0]).kind == kind)
    return operand.args[0];
  return fold_or_build(f, rp_inst_of(RP_LOOP_BITCAST, (rp_loop_type){kind, operand.lanes}, x, 0));
}
