// How loop IR is stored, for the code that consumes it.
//
// A finished function is an array of instructions in execution order, without dead ones, and a
// reference is an index into it. Control flow is marked in line:
//
//   LOOP CARRY* ... EXIT ... END_LOOP        IF ... ELSE ... END_IF MERGE*        ARGUMENT* CALL
#pragma once

#include "base/table.h"
#include "loop/loop.h"

// These continue rp_loop_op.
enum {
  // Literals, which are available everywhere after they appear.
  RP_LOOP_CONSTANT = RP_LOOP_FIRST_PRIVATE_OP, // `bits` in every lane.
  RP_LOOP_VECTOR,                              // `lane_bits`.
  RP_LOOP_TABLE,                               // `number` indexes the program's tables.
  RP_LOOP_STACK,                               // `number` is an offset in the stack area.
  RP_LOOP_FUNCTION,                            // `number`.

  RP_LOOP_PARAMETER, // `number`.
  RP_LOOP_FMA,
  RP_LOOP_DOT, // `number` is an rp_narrow_dot.
  RP_LOOP_SCALE,
  RP_LOOP_EXPONENT,
  RP_LOOP_MANTISSA,
  RP_LOOP_FIELDS, // `number` is an rp_loop_op, and `width` RP_BYTE or RP_SHORT.
  RP_LOOP_SELECT,
  RP_LOOP_CONVERT,
  RP_LOOP_ZERO_EXTEND,
  RP_LOOP_BITCAST,    // Keeps the total size, but may regroup the lanes.
  RP_LOOP_MUL_HALVES, // The product of the unsigned low halves of I64 vector lanes.
  RP_LOOP_SPLAT,
  RP_LOOP_EXTRACT, // `number` is the lane.
  RP_LOOP_INSERT,  // A vector of at most 16 bytes, and the scalar for its lane `number`.
  RP_LOOP_SHUFFLE, // The third argument is a literal that holds the picks.
  RP_LOOP_PERMUTE,
  RP_LOOP_HALF, // `number` says which.
  RP_LOOP_JOIN,

  // Arguments are indexed by RP_ARG_*, and `number` is the offset, which fits 31 bits.
  RP_LOOP_LOAD,
  RP_LOOP_STORE,
  RP_LOOP_PREFETCH,

  RP_LOOP_LOOP,
  RP_LOOP_CARRY, // The initial value, and the next: the only reference that may point forwards.
  RP_LOOP_EXIT,  // Leaves unless its mask is set. It may poll its second argument plus `number`.
  RP_LOOP_END_LOOP,
  RP_LOOP_IF, // `number` is 1 if the first arm is unlikely.
  RP_LOOP_ELSE,
  RP_LOOP_END_IF,
  RP_LOOP_MERGE,    // What each arm yields.
  RP_LOOP_ARGUMENT, // `number` is its position.
  RP_LOOP_CALL,
  RP_LOOP_RETURN,
  RP_LOOP_OP_COUNT
};

enum { RP_ARG_BASE, RP_ARG_INDEX, RP_ARG_MASK, RP_ARG_VALUE, RP_INST_ARGS };
enum { RP_MAX_PARAMETERS = 6 };

typedef struct {
  uint8_t op, kind, lanes; // A store has its value's type.
  uint8_t width : 3;       // Of an access, or of fields.
  uint8_t count : 5;       // The lanes that an access may touch.
  rp_ref args[RP_INST_ARGS];
  union {
    uint32_t scope; // While building.
    uint32_t uses;  // Once finished.
  };
  union {
    uint64_t bits;
    int64_t number;
    const uint64_t *lane_bits; // Equal lanes have one address in a program.
  };
} rp_inst;

typedef struct {
  const char *name;
  int number, parameter_count;
  rp_inst *insts; // Element zero is unused.
  size_t count;
  int64_t stack_bytes;
} rp_loop_code;

typedef struct {
  rp_loop_recipe *build;
  int variant, function;
} rp_shared_function;

struct rp_loop_program {
  rp_arena *arena;
  int vector_bytes;
  RP_LIST(rp_loop_code *) functions;
  RP_LIST(rp_bytes) tables;
  RP_LIST(rp_shared_function) shared_functions;

  rp_table known_functions, known_tables, known_vectors;
  rp_loop *idle_builders;
};

enum {
  RP_INST_COMMUTES = 1,
  RP_INST_COMPARES = 2,
  RP_INST_LITERAL = 4,
  RP_INST_EFFECT = 8, // Has to stay even when nothing uses it.
  RP_INST_NO_VALUE = 16,
};

typedef struct {
  const char *name;
  uint8_t kinds; // A bit for each kind that an op of rp_loop_op takes.
  uint8_t flags;
} rp_loop_op_info;

extern const rp_loop_op_info rp_loop_ops[RP_LOOP_OP_COUNT];

static inline bool rp_inst_is(const rp_inst *inst, int flag) {
  return rp_loop_ops[inst->op].flags & flag;
}

static inline bool rp_kind_is_integer(int kind) { return kind <= RP_LOOP_I64; }
static inline bool rp_kind_is_mask(int kind) { return kind >= RP_LOOP_M32; }
static inline bool rp_kind_is_float(int kind) { return kind == RP_LOOP_F32 || kind == RP_LOOP_F64; }
static inline int rp_kind_bits(int kind) { return 8 * rp_loop_kind_bytes(kind); }
static inline rp_loop_kind rp_integer_kind(int kind) { return RP_LOOP_I32 + kind % 2; }
static inline rp_loop_kind rp_mask_kind(int kind) { return RP_LOOP_M32 + kind % 2; }
static inline uint64_t rp_kind_sign(int kind) { return (uint64_t)1 << (rp_kind_bits(kind) - 1); }

static inline uint64_t rp_kind_ones(int kind) {
  return rp_kind_is_mask(kind) ? 1 : 2 * rp_kind_sign(kind) - 1;
}

static inline int64_t rp_kind_signed(int kind, uint64_t bits) {
  return kind % 2 ? (int64_t)bits : (int32_t)bits;
}

static inline rp_loop_type rp_inst_type(const rp_inst *inst) {
  return (rp_loop_type){inst->kind, inst->lanes};
}

static inline int rp_inst_bytes(const rp_inst *inst) {
  return rp_loop_kind_bytes(inst->kind) * inst->lanes;
}

// The size in memory of one lane of an access.
static inline int rp_inst_stored_bytes(const rp_inst *inst) {
  return inst->width == RP_FULL ? rp_loop_kind_bytes(inst->kind) : inst->width < RP_SHORT ? 1 : 2;
}

static inline bool rp_inst_has_lanes(const rp_inst *inst) {
  return inst->op == RP_LOOP_CONSTANT || inst->op == RP_LOOP_VECTOR;
}

static inline uint64_t rp_inst_lane(const rp_inst *inst, int lane) {
  return inst->op == RP_LOOP_VECTOR ? inst->lane_bits[lane] : inst->bits;
}

// Returns a copy of `code` in which `expand` has replaced each instruction that `keeps` refuses,
// or `code` itself if there is none. `expand` builds straight-line code, which is expanded in turn,
// and returns the value if there is one. Both see references into the array that they are given.
typedef struct {
  bool (*keeps)(const rp_inst *insts, const rp_inst *inst);
  rp_ref (*expand)(rp_loop *f, rp_inst inst);
} rp_loop_expander;

rp_loop_code rp_loop_expand(rp_loop_program *program, const rp_loop_code *code,
                            rp_loop_expander expander);

static inline rp_inst rp_inst_of(int op, rp_loop_type type, rp_ref x, rp_ref y) {
  return (rp_inst){
      .op = (uint8_t)op, .kind = (uint8_t)type.kind, .lanes = (uint8_t)type.lanes, .args = {x, y}};
}

// These add an instruction with no folding. A pure one may be reused and hoisted.
rp_ref rp_loop_pure(rp_loop *f, rp_inst inst);
rp_ref rp_loop_append(rp_loop *f, rp_inst inst);
