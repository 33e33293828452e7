// What the files behind kernel/elements.h share. Values are held as that header says.
#pragma once

#include "kernel/elements.h"
#include "loop/math_ops.h"

// Reads the low bits of an I32 or I64 as an integer of that many, and extends it.
rp_ref rp_emit_extend(rp_loop *f, rp_ref x, int bits, bool is_signed);

rp_ref rp_emit_convert(rp_loop *f, rp_ref x, rp_element from, rp_element to);

// Any float as an F32 or F64, exactly; and an F32 or F64, rounded to any float.
rp_ref rp_emit_widen(rp_loop *f, rp_element element, rp_ref x);
rp_ref rp_emit_round(rp_loop *f, rp_element element, rp_ref x);

// An inexact F32 moves to whichever neighbour of the true value is odd. That makes a later rounding
// to a narrow float the only one that counts. `overshoots` says that `x` is the larger in
// magnitude.
rp_ref rp_emit_round_to_odd(rp_loop *f, rp_ref x, rp_ref is_inexact, rp_ref overshoots);

// Adds to an integer so that dropping its last `count` bits rounds to nearest even.
rp_ref rp_emit_rounding_carry(rp_loop *f, rp_ref bits, int count);

// The operands have equal lanes. Neither takes a select, a conversion or a comparison.
rp_ref rp_emit_integer_op(rp_loop *f, rp_op op, rp_element element, const rp_ref *operands);
rp_ref rp_emit_float_op(rp_loop *f, rp_element_op op, const rp_ref *operands);
