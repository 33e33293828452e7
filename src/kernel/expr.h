// The body of a kernel: what happens at one point, as a graph of scalar expressions over loop
// variables. It says nothing of loop order or vectors, so one body is emitted many times.
//
// All data movement is gone, into the indices of loads. An index is affine in atoms: variables,
// clamped run-time values, and quotients. A remainder is the dividend less a multiple of the
// quotient, so a flat position that is taken apart and put together again cancels back to itself.
#pragma once

#include "base/table.h"
#include "kernel/elements.h"
#include "kernel/frame.h"

typedef struct rp_expr rp_expr;

typedef struct {
  const rp_expr *atom;
  int64_t scale;
} rp_term;

typedef struct {
  int64_t constant;
  int64_t min, max;     // Bounds on the value, which saturate.
  const rp_term *terms; // In the order of their atoms' ids.
  size_t count;
} rp_index;

typedef enum {
  // Atoms, from 0 to `max`.
  RP_EXPR_VARIABLE, // Number `number`.
  RP_EXPR_CLAMP,    // The integer operands[0], clamped.
  RP_EXPR_QUOTIENT, // `index`, which is not negative, divided by `number`.
  // Elements.
  RP_EXPR_CONSTANT,    // The bits `number`.
  RP_EXPR_REGISTER,    // The scalar `number` of the code around the kernel.
  RP_EXPR_PLACEHOLDER, // Whatever the emitter is given.
  RP_EXPR_INDEX,       // `index`, as an integer.
  RP_EXPR_IN_RANGE,    // Whether 0 <= `index` < `number`.
  RP_EXPR_LOAD,        // Element `index` from `address`. Any value where an operands[0] is false.
  RP_EXPR_OP,
} rp_expr_kind;

enum { RP_MAX_VARIABLES = 63 };

// In `depends`: the value may differ from one point to the next, whatever the variables are.
#define RP_VOLATILE (UINT64_C(1) << RP_MAX_VARIABLES)

static inline uint64_t rp_variable_bit(int variable) {
  return variable < 0 ? 0 : UINT64_C(1) << variable;
}

// The variables whose loops run inside that of `variable`, and itself.
static inline uint64_t rp_variables_from(int variable) {
  return variable < 0 ? 0 : ~(rp_variable_bit(variable) - 1) & ~RP_VOLATILE;
}

struct rp_expr {
  rp_expr_kind kind;
  rp_element element;
  uint32_t id;      // Greater than those of its inputs.
  uint64_t depends; // A bit for each variable.
  const rp_expr *operands[3];
  size_t operand_count;
  rp_index index;
  int64_t number, max;
  rp_element_op op;
  rp_address address;
};

typedef RP_LIST(const rp_expr *) rp_exprs;

// Equal expressions are one. Create with `{.arena = arena}`.
typedef struct {
  rp_arena *arena;
  RP_LIST(rp_expr *) exprs; // By id.
  rp_table known;
  bool has_wide_indices; // Some index does not fit 32 bits.
} rp_graph;

static inline bool rp_is_innermost_dependency(const rp_expr *expr, int variable) {
  return expr->depends >> variable == 1;
}

// Operands, then the atoms of the index.
static inline size_t rp_input_count(const rp_expr *expr) {
  return expr->operand_count + expr->index.count;
}

static inline const rp_expr *rp_input(const rp_expr *expr, size_t i) {
  return i < expr->operand_count ? expr->operands[i]
                                 : expr->index.terms[i - expr->operand_count].atom;
}

// The roots and all that they need, inputs first.
rp_exprs rp_reachable(const rp_graph *graph, rp_exprs roots);

static inline rp_index rp_index_constant(int64_t value) { return (rp_index){value, value, value}; }
rp_index rp_index_variable(rp_graph *graph, int number, int64_t size);
// a + scale * b
rp_index rp_index_add(rp_graph *graph, rp_index a, rp_index b, int64_t scale);
rp_index rp_index_shift(rp_graph *graph, rp_index index, int64_t offset);
// Rounds down, and sets the remainder.
rp_index rp_index_divide(rp_graph *graph, rp_index index, int64_t divisor, rp_index *remainder);
rp_index rp_index_clamp(rp_graph *graph, const rp_expr *integer, int64_t max);

// The factor of a variable's own term. The variable may be inside other atoms as well.
int64_t rp_index_scale(rp_index index, int variable);
uint64_t rp_index_depends(rp_index index);
// Whether the variable is nowhere but in its own term.
bool rp_index_is_linear_in(rp_index index, int variable);
// If the only atoms that depend on these bits, variables apart, are clamps: how far they can move
// the index down and up.
bool rp_index_clamps_reach(rp_index index, uint64_t depends, int64_t *down, int64_t *up);
bool rp_index_equal(rp_index a, rp_index b);
uint64_t rp_index_hash(uint64_t hash, rp_index index);

const rp_expr *rp_expr_constant(rp_graph *graph, rp_element element, uint64_t bits);
const rp_expr *rp_expr_register(rp_graph *graph, rp_element element, rp_ref outer_value);
rp_expr *rp_expr_placeholder(rp_graph *graph, rp_element element, uint64_t depends);
const rp_expr *rp_expr_index(rp_graph *graph, rp_element element, rp_index index);
const rp_expr *rp_expr_in_range(rp_graph *graph, rp_index index, int64_t size);
// Memory outside the `count` elements is not read, so pads and their like need no other guard.
const rp_expr *rp_expr_load(rp_graph *graph, rp_element element, rp_address address, rp_index index,
                            int64_t count, bool is_volatile);
// `attrs` must last.
const rp_expr *rp_expr_op(rp_graph *graph, rp_op op, const rp_attrs *attrs, rp_element result,
                          const rp_expr *const *operands);
const rp_expr *rp_expr_and(rp_graph *graph, const rp_expr *a, const rp_expr *b);
const rp_expr *rp_expr_select(rp_graph *graph, const rp_expr *test, const rp_expr *if_true,
                              const rp_expr *if_false);
const rp_expr *rp_expr_convert(rp_graph *graph, const rp_expr *x, rp_element element);

static inline bool rp_is_op(const rp_expr *expr, rp_op op) {
  return expr->kind == RP_EXPR_OP && expr->op.op == op;
}

static inline bool rp_expr_is(const rp_expr *expr, int64_t bits) {
  return expr->kind == RP_EXPR_CONSTANT && expr->number == bits;
}
