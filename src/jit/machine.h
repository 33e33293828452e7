// Machine IR: a target's instructions on virtual registers, in SSA form with structured control.
//
// A back end selects it, the allocator replaces each value with a location, and the back end
// encodes it. Nothing here knows an instruction set. docs/jit.md explains the method.
#pragma once

#include "loop/inst.h"
#include "target/target.h"

typedef enum { RP_GENERAL, RP_VECTOR, RP_PREDICATE, RP_BANK_COUNT } rp_bank;

// A virtual register, or a position in the instructions. Zero is none.
typedef uint32_t rp_vreg;
#define RP_NEVER UINT32_MAX

// A register, a spill slot or a literal. Register zero is never allocated, so zero is no location.
typedef uint32_t rp_jit_location;
typedef uint64_t rp_registers;
enum { RP_REGISTER_COUNT = 64 };
#define RP_LITERAL_BIT 0x80000000u
#define RP_REGISTERS(first, last) (((rp_registers)2 << (last)) - ((rp_registers)1 << (first)))

static inline rp_registers rp_register_bit(rp_jit_location r) { return (rp_registers)1 << r; }
static inline bool rp_is_register(rp_jit_location at) { return at < RP_REGISTER_COUNT; }
static inline bool rp_is_literal(rp_jit_location at) { return at & RP_LITERAL_BIT; }
static inline bool rp_is_slot(rp_jit_location at) {
  return !rp_is_register(at) && !rp_is_literal(at);
}

typedef enum {
  RP_LITERAL_WORD,     // `bits`, repeated to fill the size.
  RP_LITERAL_WORDS,    // `words`.
  RP_LITERAL_TABLE,    // The address of table number `bits`,
  RP_LITERAL_FUNCTION, // of function number `bits`,
  RP_LITERAL_STACK,    // or of offset `bits` in the stack area.
} rp_jit_literal_kind;

typedef struct {
  rp_jit_literal_kind kind;
  rp_bank bank;
  int bytes;
  uint64_t bits;
  const uint64_t *words;

  uint32_t index;
  int function;           // The latest to use it, plus one,
  rp_vreg vreg;           // and as what.
  size_t data_offsets[2]; // Of one word and of the whole, plus one; zero until needed.
} rp_jit_literal;

typedef struct {
  uint8_t bank, bytes;
  uint8_t reg;            // Where it is now, if anywhere.
  bool is_marked;         // By whichever pass is running.
  uint32_t born;          // Zero for a literal.
  uint32_t loop;          // The innermost one that defines it.
  uint32_t next;          // The next use, or RP_NEVER.
  uint32_t until;         // It lives at least this long, because of a loop.
  uint32_t touched;       // The last time that code relied on `reg`.
  rp_jit_location memory; // A valid copy, if there is one.
  rp_vreg hint;           // A carried value whose home would suit it.
  rp_jit_location home;   // Of a carried value in an open loop: where it is at the head.
} rp_vreg_info;

typedef enum {
  RP_M_DEAD,
  RP_M_PURE,      // Dropped if its result is unused.
  RP_M_EFFECT,    // Never dropped.
  RP_M_PREFIX,    // Sets the flags for the next instruction, and is dropped with it.
  RP_M_PARAMETER, // `immediate` is its position, as for an argument.
  RP_M_ARGUMENT,
  RP_M_CALL,
  RP_M_RETURN,
  RP_M_LOOP,
  RP_M_EXIT, // This and IF are also an instruction, which sets the flags for `condition`.
  RP_M_END_LOOP,
  RP_M_IF,
  RP_M_ELSE,
  RP_M_END_IF,
} rp_minst_kind;

// Three operands, then the registers of an address.
enum { RP_USE_BASE = 3, RP_USE_INDEX, RP_USE_COUNT };
// No test has a third operand, so an exit that polls has the address of its flag there.
enum { RP_USE_FLAG = 2 };

// The result may share a register with any operand, unless it is tied to another.
typedef struct {
  uint8_t kind;
  uint8_t tied; // Bits: the result must replace one of these operands.
  // Bits: one of these operands, but not the replaced one, may stay in memory.
  uint8_t memory_operands;
  uint8_t clobbers; // Indexes the back end's list. Operands avoid these registers.

  // The back end's own.
  uint16_t form;
  uint8_t size, options;
  uint8_t condition; // Flipping the lowest bit negates it.
  uint8_t address_at, scale;
  int32_t offset, immediate;

  // Virtual registers, until the allocator makes them locations.
  union {
    rp_vreg def;
    uint32_t construct; // Of a control marker.
  };
  rp_vreg uses[RP_USE_COUNT];
  union {
    uint32_t next_uses[RP_USE_COUNT];
    uint32_t last_move; // Once allocated: of a circular list of moves that come first, or zero.
  };
} rp_minst;

typedef struct {
  rp_jit_location to, from;
  uint8_t bank, bytes;
  uint32_t next;
} rp_move;

// A carried or merged value. Its sources are the initial and next values, or one from each arm.
typedef struct {
  rp_vreg vreg, sources[2];
  uint32_t next_uses[2];
  rp_jit_location first_source;
} rp_phi;

// A loop or a branch. Number zero stands for the function.
typedef struct {
  uint32_t begin, middle, end; // LOOP, EXIT and END_LOOP; or IF, ELSE and END_IF.
  uint32_t outer_loop;
  bool is_loop, has_inner_loop, is_unlikely;
  uint32_t first_phi, phi_count;
  uint32_t escapes, expiring; // Of a loop: lists of rp_life.
  int32_t flag_offset;        // Of a loop that polls: from the RP_USE_FLAG of its exit.
} rp_construct;

// A value that is made in a loop and used after it, or whose life a loop prolongs to its end.
typedef struct {
  rp_vreg vreg;
  uint32_t link;
  uint32_t next, until;        // After the loop.
  rp_jit_location reg, memory; // At the exit.
} rp_life;

typedef struct {
  int64_t offset;
  int bytes;
  rp_vreg owner;
  uint32_t holds; // By loops, which keep it from being reused for other values.
  uint32_t freed_at, next_free;
  uint32_t readers, writer; // In a parallel move.
} rp_spill_slot;

typedef struct rp_backend rp_backend;

// One function at a time. The lists keep their memory for the next.
typedef struct {
  rp_arena *arena;
  const rp_target *target;
  const rp_backend *backend;
  RP_LIST(rp_jit_literal *) literals;
  rp_table known_literals;

  rp_loop_code code;
  RP_LIST(rp_minst) insts;
  RP_LIST(rp_vreg_info) vregs;
  RP_LIST(rp_phi) phis;
  RP_LIST(rp_construct) constructs;
  RP_LIST(uint32_t) open;
  uint32_t loop;
  RP_LIST(rp_life) lives;
  RP_LIST(rp_move) moves;
  RP_LIST(rp_spill_slot) slots; // By location, so the first stand for the registers.

  int64_t spill_bytes;
  int spill_alignment;
  rp_registers used_registers;
  bool makes_calls;
  int widest_bytes; // Of any value.

  struct rp_allocator *allocator;
  struct rp_selector *selector;
  struct rp_reorderer *reorderer;
} rp_machine;

typedef struct rp_assembler rp_assembler;
typedef struct rp_selection rp_selection;

enum { RP_ALWAYS = -1 };

struct rp_backend {
  rp_registers banks[RP_BANK_COUNT];      // What may be allocated.
  rp_jit_location scratch[RP_BANK_COUNT]; // Free within one move or instruction.
  rp_registers callee_saved;
  rp_registers reluctant; // Taken last.
  rp_registers clobbers[4];
  rp_jit_location arguments[RP_MAX_PARAMETERS], callee;
  int literal_registers; // How many vector registers a loop should leave to its constants.
  size_t reach_bytes;    // Of jumps and other references, which bounds the image.

  // Whether the selector takes the instruction. The others are expanded first.
  bool (*keeps)(const rp_inst *insts, const rp_inst *inst);
  const rp_selection *selection;

  // Returns the bytes of stack that the function takes.
  size_t (*prologue)(rp_assembler *);
  void (*instruction)(rp_assembler *, const rp_minst *);
  // Compares 32 bits of memory with zero, and returns the condition for unequal.
  int (*poll)(rp_assembler *, rp_jit_location base, int32_t offset);
  // Moves and jumps leave the flags alone.
  void (*move)(rp_assembler *, const rp_move *);
  void (*jump)(rp_assembler *, int condition, uint32_t label);
  void (*pad)(rp_assembler *, size_t size_bytes);
  // Completes the reference that rp_emit_reference noted.
  void (*patch)(uint8_t *image, size_t field, size_t target);
};

extern const rp_backend *const rp_backends[RP_ISA_COUNT];

// For selectors. A returned instruction is valid until the next is added.
void rp_machine_start(rp_machine *m, rp_loop_code code);
rp_vreg rp_machine_literal(rp_machine *m, rp_jit_literal literal);
rp_minst *rp_machine_add(rp_machine *m, rp_minst_kind kind);
// Gives the last instruction a result.
rp_vreg rp_machine_define(rp_machine *m, rp_bank bank, int bytes);
// Makes the last instruction the marker that its kind says.
void rp_machine_mark(rp_machine *m, bool is_unlikely);
// Adds a phi to the loop that has just begun or the branch that has just ended.
rp_phi *rp_machine_phi(rp_machine *m, rp_bank bank, int bytes);

// Which operand the result of an allocated instruction replaces, or -1.
static inline int rp_tied_use(const rp_minst *inst) {
  for (int k = 0; k < RP_USE_BASE; k++)
    if (inst->tied >> k & 1 && inst->uses[k] == inst->def) return k;
  return -1;
}

static inline rp_jit_literal *rp_literal_at(const rp_machine *m, rp_jit_location at) {
  return m->literals.at[at & ~RP_LITERAL_BIT];
}

// Rewrites an instruction that a back end lacks in terms of simpler ones.
rp_ref rp_legalize(rp_loop *f, rp_inst inst);

// Orders the instructions of loops for registers and for latency. The operand is left as it is.
rp_loop_code rp_reorder(rp_machine *m, rp_loop_code code);
// Legalizes, reorders and selects. It may add tables and vectors to the program.
void rp_select_function(rp_machine *m, rp_loop_program *program, const rp_loop_code *code);
// Finds each use's next, and how loops prolong lives. Drops unused instructions.
void rp_analyze_liveness(rp_machine *m);
void rp_allocate_registers(rp_machine *m);
