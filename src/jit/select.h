// What all instruction selectors share: the walk over a function, its control flow and calls, and
// literals.
//
// Selection is one pass, and relies on the allocator to drop what turns out unused. So a load is
// selected although its user may read the memory itself, and a scalar integer that came from a
// vector register is computed in both banks, which spares the slow moves between them.
#pragma once

#include "jit/machine.h"

// A scalar integer or mask always has a general form; a mask's is 0 or 1. Floats and vectors have
// a vector form alone. That of a mask is a predicate where there are such registers. Lanes and bits
// beyond a value's type are unspecified.
typedef struct {
  rp_vreg general, vector;
  rp_vreg shorts;        // The lanes' low 16 bits side by side, if the vector was made from them.
  uint32_t epoch, block; // When it was selected.
} rp_selected;

typedef struct rp_selector {
  rp_machine *m;
  const rp_inst *insts;
  rp_selected *values;
  size_t capacity;
  uint32_t epoch;        // Counts stores, calls and control markers, which no load may pass.
  uint32_t block;        // Counts functions, calls and control markers.
  RP_LIST(rp_ref) loops; // Open ones.
  void *memo;            // The back end's, kept between functions.
} rp_selector;

// A back end's part. Those that return nothing fill in the value's forms.
struct rp_selection {
  // Returns the instruction that sets the flags from a scalar mask, with the condition for true.
  rp_minst (*test)(rp_selector *, rp_ref mask);
  void (*access)(rp_selector *, rp_ref);
  void (*conversion)(rp_selector *, rp_ref);
  void (*lanes)(rp_selector *, rp_ref);
  // Arithmetic. A scalar integer op is asked whether it has a vector instruction too.
  rp_vreg (*general)(rp_selector *, rp_ref);
  rp_vreg (*vector)(rp_selector *, const rp_inst *);
  bool (*has_vector_op)(const rp_selector *, const rp_inst *, int kind);
  // The general form of a scalar whose vector form exists.
  rp_vreg (*to_general)(rp_selector *, rp_ref);
};

static inline bool rp_moves_lanes(int op) { return op >= RP_LOOP_SPLAT && op <= RP_LOOP_JOIN; }

static inline int rp_operand_kind(const rp_inst *insts, const rp_inst *inst) {
  return rp_inst_is(inst, RP_INST_COMPARES) ? insts[inst->args[0]].kind : inst->kind;
}

static inline bool rp_is_indexed(const rp_inst *insts, const rp_inst *access) {
  return access->args[RP_ARG_INDEX] && insts[access->args[RP_ARG_INDEX]].lanes > 1;
}

static inline int rp_vector_size(const rp_inst *inst) {
  return rp_inst_bytes(inst) < 16 ? 16 : rp_inst_bytes(inst);
}

static inline bool rp_is_general(const rp_inst *inst) {
  return inst->lanes == 1 && !rp_kind_is_float(inst->kind);
}

static inline rp_bank rp_mask_bank(const rp_selector *s) {
  return s->m->backend->banks[RP_PREDICATE] ? RP_PREDICATE : RP_VECTOR;
}

static inline bool rp_has_vector(const rp_selector *s, rp_ref ref) {
  return s->values[ref].vector || rp_inst_has_lanes(&s->insts[ref]);
}

static inline void rp_select_add(rp_selector *s, rp_minst_kind kind, rp_minst inst) {
  inst.kind = (uint8_t)kind;
  *rp_machine_add(s->m, kind) = inst;
}

rp_vreg rp_general_form(rp_selector *s, rp_ref ref);
// Zero unless rp_has_vector.
rp_vreg rp_vector_form(rp_selector *s, rp_ref ref);

rp_vreg rp_word_literal(rp_selector *s, rp_bank bank, int size, uint64_t bits);
rp_vreg rp_vector_literal(rp_selector *s, int size, const void *data);
// A mask of `size` bytes, with a bit of `lanes` for each lane.
rp_vreg rp_mask_literal(rp_selector *s, int lane_bytes, int size, unsigned lanes);

// Whether the value is a plain load of `size_bytes` that could happen here instead.
bool rp_can_reload(const rp_selector *s, rp_ref ref, int size_bytes);
// Replaces the negation of a float with its operand.
bool rp_strip_negation(const rp_selector *s, rp_ref *ref);
// Like `test`, but it looks through negations and changes of width.
rp_minst rp_select_test(rp_selector *s, rp_ref mask);
// The picks of a shuffle for lanes of 32 bits, in registers of rp_vector_size. -1 is any.
void rp_shuffle_picks(const rp_selector *s, const rp_inst *shuffle, int *picks);
