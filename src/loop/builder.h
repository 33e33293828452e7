// The builder's state, shared by the files that implement loop.h.
#pragma once

#include "loop/inst.h"

// A loop has two scopes, split at its exit, and a branch has one for each arm.
typedef enum {
  RP_SCOPE_FUNCTION,
  RP_SCOPE_BEFORE_EXIT,
  RP_SCOPE_AFTER_EXIT,
  RP_SCOPE_THEN,
  RP_SCOPE_ELSE
} rp_scope_kind;

typedef struct {
  rp_scope_kind kind;
  uint32_t parent;
  uint32_t heir; // Itself while open; then the scope that sees its values, or zero if none does.
  uint32_t loop_depth;
  uint32_t floor;      // The loop depth of the innermost unlikely arm, which nothing leaves.
  uint32_t hoisted[2]; // Of a loop: the first and last link of what goes before it,
  uint32_t carries[2]; // and of its carried values.
  rp_ref begin;        // Of a loop: its marker.
  rp_ref counter;      // In a loop: a value with known bounds, or zero.
  int64_t least, most;
  size_t first_yield; // Of a second arm: where the first arm's values are in `yields`.
} rp_loop_scope;

typedef struct {
  rp_ref inst;
  uint32_t next;
} rp_loop_link;

// In an instruction's `scope`: it runs where a list of links says, not where it was made.
#define RP_SCOPE_MOVED 0x80000000u

enum { RP_REMEMBERED_STORES = 64 };

struct rp_loop {
  rp_loop_program *program;
  rp_arena *arena;
  const char *name;
  int parameter_count;
  int64_t stack_bytes;
  rp_ref scratch;

  RP_LIST(rp_inst) insts;
  RP_LIST(rp_loop_scope) scopes; // Zero is no scope, and one is the function's.
  RP_LIST(uint32_t) loops;       // The first scope of each open loop.
  RP_LIST(rp_loop_link) links;
  RP_LIST(rp_ref) yields;
  uint32_t scope;

  // A hash set of the pure instructions. Only literals are reused from before `first_reusable`.
  rp_ref *known;
  size_t known_count, known_size, known_capacity;
  rp_ref first_reusable;

  // A ring of the latest stores, which have no control flow or call after them.
  rp_ref stores[RP_REMEMBERED_STORES];
  size_t store_count;

  const rp_loop_expander *expander;
  rp_loop *next_idle;
};

// A copy, because building moves the array.
static inline rp_inst rp_loop_at(const rp_loop *f, rp_ref value) {
  RP_ASSERT(f->arena, value != 0 && value < f->insts.count);
  return f->insts.at[value];
}

// Moves an instruction to the end of a loop's `hoisted` or `carries`.
void rp_loop_move(rp_loop *f, rp_ref inst, uint32_t *list);

// The open scope that a value belongs to. It fails if the value is out of reach.
const rp_loop_scope *rp_loop_scope_of(rp_loop *f, rp_ref value);
// Whether the value was made in a loop that has ended. A rule that reached for the operands of such
// a value would keep them alive in the loop.
bool rp_loop_has_escaped(const rp_loop *f, rp_ref value);

// Like rp_loop_pure, for an instruction that is pure only within the open loop of this depth.
rp_ref rp_loop_pure_within(rp_loop *f, rp_inst inst, int depth);

void rp_loop_remember_store(rp_loop *f, rp_ref store);
// What the load would give, if recent stores have it. Otherwise zero.
rp_ref rp_loop_forward(rp_loop *f, const rp_inst *load);

// Splats a scalar and resizes a mask, and fails unless that gives `type`.
rp_ref rp_loop_coerce(rp_loop *f, rp_ref value, rp_loop_type type);

// Computes one lane of an op on constants, unless the result could depend on the floating-point
// state or is unspecified. `kind` is that of the operands.
bool rp_loop_fold_lane(const rp_inst *inst, int kind, const uint64_t *operands, uint64_t *out);

// Applies what is known of the loops' counters to a MIN, MAX, LT or LE. Returns zero if it does not
// settle the result.
rp_ref rp_loop_settle_by_ranges(rp_loop *f, rp_loop_op op, rp_ref x, rp_ref y);

rp_ref rp_loop_divide_by_constant(rp_loop *f, rp_loop_op op, rp_ref x, uint64_t divisor);
