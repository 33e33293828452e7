// Element-wise ops on every real element type, as loop IR, for scalars and vectors alike.
//
// An element is held as: a mask for a bool; an I32 for an integer of up to 32 bits, extended as
// its signedness says; an I64; an F32 or F64; and for a narrower float its bits, zero-extended in
// an I32. So moving an element never changes it, and each op rounds its own result.
#pragma once

#include "ir/ir.h"
#include "loop/loop.h"

rp_loop_kind rp_held_kind(rp_element element);

rp_ref rp_emit_constant(rp_loop *f, rp_element element, uint64_t bits, int lanes);

// These set `access.width`. A store splats nothing: the value's lanes are stored.
rp_ref rp_emit_load(rp_loop *f, rp_element element, int lanes, rp_loop_access access);
// What a load of a narrow element would give, if its bytes are the highest of an I32.
rp_ref rp_emit_top_element(rp_loop *f, rp_element element, rp_ref word);
void rp_emit_store(rp_loop *f, rp_element element, rp_ref value, rp_loop_access access);
void rp_emit_prefetch(rp_loop *f, rp_element element, rp_loop_access access);

// A core element-wise op, with the meaning that `eval` gives it.
typedef struct {
  rp_op op;
  const rp_attrs *attrs; // For compare and reduce_precision.
  rp_element operand;    // The last operand's type.
  rp_element result;
} rp_element_op;

// Operands may mix scalars with vectors of one length, which the result then has. The caller picks
// a length at which the operand and result types fit a register. No operand value traps, so idle
// lanes may hold anything. A lane's result does not depend on the length or on other lanes.
rp_ref rp_emit_element_op(rp_loop *f, rp_element_op op, const rp_ref *operands);
