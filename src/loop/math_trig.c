// Trigonometric functions. An angle is first reduced to n pi/2 + r, with |r| about pi/4 at most.
#include "loop/math.h"
#include "loop/math_parts.h"
#include "loop/math_tables.h"

// The parts of a reduced angle, all floats: r as a sum, and n in the low bits of the third.
enum { HIGH, LOW, QUADRANT, PARTS };

// Up to here three pieces of pi/2 are enough.
static double short_limit(rp_loop *f, rp_ref like) { return is_wide(f, like) ? 0x1p30 : 0x1p17; }

// Cody and Waite's reduction. Unless `is_long`, the high part carries one rounding error.
static void reduce_short(rp_loop *f, rp_ref x, bool is_long, rp_ref *parts) {
  const double *pieces = half_pi[is_wide(f, x)];
  parts[QUADRANT] = times_plus(f, x, M_2_PI, number(f, x, rounder(f, x)));
  rp_ref n = plus(f, parts[QUADRANT], -rounder(f, x));
  rp_ref exact = times_plus(f, n, -pieces[0], x);
  if (!is_long) {
    parts[HIGH] = times_plus(f, n, -pieces[1], exact);
    parts[LOW] = times(f, n, -pieces[2]);
    return;
  }
  rp_math_sum second = exact_product(f, n, number(f, x, -pieces[1]));
  rp_math_sum r = exact_sum(f, exact, second.high);
  r = exact_sum(f, r.high, add(f, r.low, times_plus(f, n, -pieces[2], second.low)));
  parts[HIGH] = r.high;
  parts[LOW] = r.low;
}

// The three words of 2/pi that start at bit `position` of the table.
static void load_window(rp_loop *f, rp_ref position, rp_ref *window) {
  rp_loop_access access = {.base = rp_loop_table(f, two_over_pi_words, sizeof two_over_pi_words),
                           .index = shift_right(f, position, 6)};
  rp_ref words[4], left = masked(f, position, 63), right = with_bits(f, RP_LOOP_XOR, left, 63);
  for (int i = 0; i < 4; i++, access.offset_bytes += 8)
    words[i] = rp_loop_load(f, (rp_loop_type){RP_LOOP_I64, 1}, access);
  for (int i = 0; i < 3; i++) {
    rp_ref upper = rp_loop_binary(f, RP_LOOP_SHL, words[i], left);
    window[i] =
        bit_or(f, upper, rp_loop_binary(f, RP_LOOP_SHR, shift_right(f, words[i + 1], 1), right));
  }
}

static rp_ref scaled_float(rp_loop *f, rp_ref integer, double scale) {
  return times(f, rp_loop_convert(f, integer, RP_LOOP_F64), scale);
}

// Payne and Hanek's reduction of an F64 scalar: its mantissa times those bits of 2/pi that matter
// modulo 4, as a fixed-point number with 126 bits of fraction. Sets `quadrant` to an F64.
static rp_math_sum reduce_huge(rp_loop *f, rp_ref x, rp_ref *quadrant) {
  rp_ref bits = as_integer(f, x), window[3];
  rp_ref mantissa = with_bits(f, RP_LOOP_OR, masked(f, bits, low_ones(52)), UINT64_C(1) << 52);
  load_window(f, with_bits(f, RP_LOOP_SUB, shift_right(f, bits, 52), 1075 - 62), window);
  rp_ref partial = mul(f, mantissa, window[1]);
  rp_ref lower = add(f, partial, rp_loop_binary(f, RP_LOOP_UMUL_HIGH, mantissa, window[2]));
  rp_ref upper = rp_loop_convert(f, rp_loop_binary(f, RP_LOOP_ULT, lower, partial), RP_LOOP_I64);
  upper = add(f, upper, rp_loop_binary(f, RP_LOOP_UMUL_HIGH, mantissa, window[1]));
  upper = add(f, upper, mul(f, mantissa, window[0]));
  rp_ref nearest = shift_right(f, with_bits(f, RP_LOOP_ADD, upper, UINT64_C(1) << 61), 62);
  *quadrant = rp_loop_convert(f, nearest, RP_LOOP_F64);

  // The signed fraction, in three pieces that each convert exactly.
  rp_ref first = scaled_float(f, shift_left(f, masked(f, upper, ~low_ones(9)), 2), 0x1p-64);
  rp_ref second = shift_left(f, masked(f, upper, low_ones(9)), 44);
  second = scaled_float(f, bit_or(f, second, shift_right(f, lower, 20)), 0x1p-106);
  rp_math_sum turns = exact_sum(f, first, second);
  turns.low = add(f, turns.low, scaled_float(f, masked(f, lower, low_ones(20)), 0x1p-126));

  rp_math_sum r = exact_product(f, turns.high, number(f, x, half_pi[1][0]));
  r.low = times_plus(f, turns.high, half_pi[1][1], times_plus(f, turns.low, half_pi[1][0], r.low));
  return exact_sum(f, r.high, r.low);
}

static void reduce_any_scalar(rp_loop *f, rp_ref x, bool is_long, rp_ref *parts) {
  rp_loop_kind kind = kind_of(f, x);
  rp_ref is_finite = below(f, x, INFINITY), quadrant;
  rp_loop_if(f, bit_and(f, is_finite, above(f, x, short_limit(f, x))), false);
  rp_math_sum r = reduce_huge(f, rp_loop_convert(f, x, RP_LOOP_F64), &quadrant);
  parts[HIGH] = rp_loop_convert(f, r.high, kind);
  rp_ref lost = sub(f, r.high, rp_loop_convert(f, parts[HIGH], RP_LOOP_F64));
  parts[LOW] = rp_loop_convert(f, add(f, lost, r.low), kind);
  parts[QUADRANT] = plus(f, rp_loop_convert(f, quadrant, kind), rounder(f, x));
  rp_loop_else(f, parts, PARTS);
  reduce_short(f, x, is_long, parts);
  rp_loop_end_if(f, parts, PARTS);
}

enum { WIDE_VARIANT = 1, LONG_VARIANT = 2 };

// A function of (memory, lanes) that replaces the angles there with each of their parts in turn.
static int build_reduction(rp_loop_program *program, int variant) {
  rp_loop_kind kind = variant & WIDE_VARIANT ? RP_LOOP_F64 : RP_LOOP_F32;
  bool is_long = variant & LONG_VARIANT;
  rp_loop *f = rp_loop_function(program, "reduce_angles", 2);
  rp_ref lanes = rp_loop_parameter(f, 1), parts[PARTS];
  rp_loop_begin(f);
  rp_ref lane = rp_loop_carry(f, rp_loop_i64(f, 0));
  rp_loop_access access = {.base = rp_loop_parameter(f, 0), .index = lane};
  reduce_any_scalar(f, rp_loop_load(f, (rp_loop_type){kind, 1}, access), is_long, parts);
  for (int i = 0; i < PARTS; i++, access.index = add(f, access.index, lanes))
    rp_loop_store(f, parts[i], access);
  rp_ref next = with_bits(f, RP_LOOP_ADD, lane, 1);
  rp_loop_next(f, lane, next);
  rp_loop_exit_unless(f, less(f, next, lanes));
  rp_loop_end(f);
  return rp_loop_finish(f, 0);
}

// Reduces |x|. The parts of a scalar come back in vectors.
static void reduce(rp_loop *f, rp_ref x, bool is_long, rp_ref *parts) {
  rp_loop_type type = rp_loop_type_of(f, x);
  int64_t bytes = (int64_t)type.lanes * rp_loop_kind_bytes(type.kind);
  rp_ref a = magnitude(f, x);
  if (rp_loop_vector_bytes(f) == RP_NO_VECTORS) {
    reduce_any_scalar(f, a, is_long, parts);
    return;
  }
  rp_loop_if(f, any_lane(f, above(f, a, short_limit(f, x))), true);
  rp_loop_access access = {.base = rp_loop_scratch(f)};
  rp_loop_store(f, a, access);
  int variant = (is_wide(f, x) ? WIDE_VARIANT : 0) | (is_long ? LONG_VARIANT : 0);
  rp_ref arguments[] = {access.base, rp_loop_i64(f, type.lanes)};
  rp_loop_call(f, rp_loop_shared_function(f, build_reduction, variant), arguments, 2);
  for (int i = 0; i < PARTS; i++, access.offset_bytes += bytes)
    parts[i] = rp_loop_load(f, type, access);
  rp_loop_else(f, parts, PARTS);
  reduce_short(f, a, is_long, parts);
  rp_loop_end_if(f, parts, PARTS);
  for (int i = 0; i < PARTS; i++) parts[i] = in_vector(f, parts[i]);
}

static rp_ref is_odd(rp_loop *f, rp_ref n) { return with_bits(f, RP_LOOP_EQ, masked(f, n, 1), 1); }

// Bit `bit` of n, as a float's sign.
static rp_ref sign_from_bit(rp_loop *f, rp_ref n, int bit) {
  return sign_of(f, as_float(f, shift_left(f, n, width_of(f, n) - 1 - bit)));
}

// sin(|x| + quarter_turns pi/2), with its sign flipped by that of `flip`.
static rp_ref turned_sine(rp_loop *f, rp_ref x, int quarter_turns, rp_ref flip) {
  rp_ref parts[PARTS];
  reduce(f, x, false, parts);
  rp_ref n = with_bits(f, RP_LOOP_ADD, as_integer(f, parts[QUADRANT]), (uint64_t)quarter_turns);
  rp_ref r = parts[HIGH], square = mul(f, r, r);
  rp_ref series = rp_math_polynomial(f, sin_tail, square);
  rp_ref sine = add(f, r, mul_add(f, mul(f, square, r), series, parts[LOW]));
  rp_ref cosine = mul_add(f, square, rp_math_polynomial(f, cos_tail, square), number(f, r, 1));
  rp_ref result = choose(f, is_odd(f, n), cosine, sine);
  rp_ref sign = bit_xor(f, sign_from_bit(f, n, 1), sign_of(f, in_vector(f, flip)));
  return shaped_like(f, x, bit_xor(f, result, sign));
}

rp_ref rp_math_sin(rp_loop *f, rp_ref x) { return turned_sine(f, x, 0, x); }

rp_ref rp_math_cos(rp_loop *f, rp_ref x) { return turned_sine(f, x, 1, number(f, x, 0)); }

// tan(r) in an even quadrant, and -1 / tan(r) in an odd one.
rp_ref rp_math_tan(rp_loop *f, rp_ref x) {
  rp_ref parts[PARTS];
  reduce(f, x, true, parts);
  rp_ref r = parts[HIGH], square = mul(f, r, r);
  rp_ref series = rp_math_polynomial(f, tan_tail, square);
  rp_ref low = mul_add(f, parts[LOW], square, parts[LOW]);
  rp_math_sum tangent = exact_sum(f, r, mul_add(f, mul(f, square, r), series, low));

  rp_ref inverse = over(f, number(f, r, -1), tangent.high);
  rp_ref error = mul_add(f, inverse, tangent.high, number(f, r, 1));
  inverse = mul_add(f, inverse, mul_add(f, inverse, tangent.low, error), inverse);
  rp_ref result = choose(f, is_odd(f, as_integer(f, parts[QUADRANT])), inverse, tangent.high);
  result = shaped_like(f, x, result);
  return bit_xor(f, result, sign_of(f, x));
}

// 0, 1 or 2 quarter turns, plus or minus atan(t) for t in [0, 1].
rp_ref rp_math_atan2(rp_loop *f, rp_ref y_operand, rp_ref x_operand) {
  rp_ref y = in_vector(f, y_operand), x = in_vector(f, x_operand);
  rp_ref rise = magnitude(f, y), run = magnitude(f, x), is_steep = less(f, run, rise);
  rp_ref zero = number(f, x, 0), one = number(f, x, 1);
  rp_ref shorter = choose(f, is_steep, run, rise), longer = choose(f, is_steep, rise, run);
  rp_ref tie = choose(f, is_number(f, run, 0), zero, one), t = over(f, shorter, longer);
  t = choose(f, equal(f, rise, run), tie, t);

  rp_ref is_left = has_sign(f, x);
  rp_ref turns = choose(f, is_steep, one, choose(f, is_left, number(f, x, 2), zero));
  rp_ref minus_t = negated(f, t);
  t = choose(f, bit_xor(f, is_steep, is_left), minus_t, t);

  const double *pieces = half_pi[is_wide(f, x)];
  rp_ref square = mul(f, t, t), series = rp_math_polynomial(f, atan_tail, square);
  rp_ref low = times(f, turns, pieces[1]), tail = mul_add(f, mul(f, square, t), series, low);
  rp_ref angle = add(f, times_plus(f, turns, pieces[0], t), tail);
  return shaped_like(f, x_operand, bit_or(f, angle, sign_of(f, y)));
}
