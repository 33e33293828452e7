// Planning: fuses core ops into kernels, orders them, and gives every stored value its memory.
//
// A plan lives in the module's arena, and never changes once made.
#pragma once

#include "ir/ir.h"
#include "target/target.h"

// Where a value is while it is live.
typedef enum {
  RP_HOME_FUSED,     // Nowhere: each reader computes the elements that it needs.
  RP_HOME_NONE,      // It has no bytes.
  RP_HOME_REGISTERS, // One scalar an element.
  RP_HOME_NEST,      // Made and used up at each point of one loop nest.
  RP_HOME_ROW,       // One row at a time, in the memory of the block of a GPU that takes that row.
  RP_HOME_MEMORY,
} rp_home;

typedef enum {
  RP_SLOT_SCRATCH,
  RP_SLOT_LOCAL,
  RP_SLOT_TASK,     // Of the thread that runs an iteration of the enclosing parallel loop.
  RP_SLOT_ARGUMENT, // Read-only. A donated argument that is written is a result's slot.
  RP_SLOT_RESULT,
  RP_SLOT_CONSTANT,
} rp_slot_kind;

// A stretch of a function's time, both ends included. A step reads at an even time, and writes at
// the odd time after it. Branches come one after another, and a loop's body comes once.
typedef struct {
  int64_t first, last;
} rp_span;

// Memory that one value after another occupies, dense and row-major.
typedef struct {
  rp_slot_kind kind;
  int64_t at; // The byte offset in scratch or local memory, or else the position in its list.
  int64_t size_bytes;
  // A temporary is in scratch memory, or at an offset in a result's while that holds nothing.
  bool is_temporary;
  int64_t offset_bytes;
  rp_span life;
  uint32_t number; // Among its function's slots.
} rp_slot;

// A stored value that a step reads, directly or through fused ops.
typedef struct {
  const rp_value *value;
  size_t aligned_rank; // How many leading dimensions are indexed just as the reader's own are.
  bool is_flat;        // Element n is read only at the reader's point n.
} rp_read;

typedef RP_LIST(rp_read) rp_reads;

// One loop nest over `shape` that computes all its roots. A root is a node of that shape, or a
// `reduce` of operands of that shape. Roots read each other only at the same point.
typedef struct {
  rp_dims shape;
  RP_LIST(const rp_node *) roots;
  const rp_node *reduction; // The first `reduce` root; the others reduce in the same way.
  const rp_node *matmul;    // The first root, if it is a dot_general. The rest are its epilogue.
  const rp_prefix *prefix;  // That of all its roots, or of its matmul. Or null.
  rp_reads reads;
  int64_t op_count, function_count; // At each point: all ops, and the elementary functions.
} rp_nest;

typedef enum {
  RP_STEP_SCALARS, // `node`, element by element, into registers.
  RP_STEP_COPY,    // `source` to the result of `node`. Nothing, if they share a slot.
  RP_STEP_KERNEL,  // One of `nests`, or on a GPU several that run row by row.
  RP_STEP_NODE,    // `node`, which has a lowering of its own.
} rp_step_kind;

typedef struct rp_block rp_block;

typedef struct {
  rp_step_kind kind;
  const rp_node *node; // For a kernel, its first root.
  rp_reads reads;      // Not for a kernel, whose nests have them. Includes what regions capture.
  uint32_t position;   // In its block.
  rp_span time;
  const rp_value *source;
  bool is_swap;          // The copy's two slots trade addresses instead; see `swapped`.
  const rp_node *update; // The dynamic_update_slice that overwrites the copy, if one does.
  RP_LIST(rp_nest *) nests;
  size_t row_rank;     // The leading dimensions that the nests share, and that number the rows.
  int64_t local_bytes; // For the values whose home is a row, or a parallel loop's temporaries.
  rp_block *blocks;    // One for each region of a `while` or `case`.
  rp_slot *frame;      // A call's scratch memory.
  // The slots that copies directly in a loop's body swap. The loop carries their addresses, and
  // afterwards moves their contents back to where they belong.
  RP_LIST(const rp_slot *) swapped;
} rp_step;

// Every operand and result of control flow that has bytes is in registers, or else already in the
// slot where its receiver expects it. So is the operand that an update or a scatter overwrites.
struct rp_block {
  const rp_region *region;
  RP_LIST(rp_step *) steps;
  size_t final_copies; // A loop's body ends with those into its carried buffers.
  rp_span time;
};

typedef struct {
  rp_home home;
  bool is_banded; // It is fused into matmuls, which compute it a band at a time (kernel/bands.h).
  const rp_region *region;
  rp_step *step; // Null for a parameter, a constant and a fused value.
  const rp_nest *nest;
  rp_slot *slot;
  const rp_prefix *prefix; // Of its node, or null.
} rp_placement;

// A value in memory, and a time for which it is needed there.
typedef struct {
  const rp_value *value;
  rp_span time;
} rp_residence;

typedef struct {
  const rp_function *function;
  rp_block body;
  int64_t scratch_bytes;
  int64_t *donors; // For each result, the donated parameter whose memory it takes over, or -1.
  int64_t donated_bytes;
  int64_t copied_bytes;     // By the copies that remain, each counted once.
  RP_LIST(rp_slot *) slots; // All but the local ones.
  RP_LIST(rp_residence) residences;
  size_t first_constant;
} rp_function_plan;

typedef RP_LIST(const rp_value *) rp_value_list;

// What an earlier plan showed of storing a value.
typedef enum {
  RP_BURDEN_NONE,
  RP_BURDEN_UNCACHED,  // It went to memory whole, and no cache holds that much.
  RP_BURDEN_OVERSIZED, // It also dwarfs the program's arguments and results.
} rp_burden;

typedef struct rp_plan {
  rp_module *module;
  rp_arena *arena;
  const rp_target *target; // For estimates.
  bool has_registers;
  const bool *is_donated;
  rp_value_list register_copies;
  // By value id, or null: the number of the last barrier that a value comes after. Kernels do not
  // merge across a barrier: that would undo jax.checkpoint, and our own recomputation.
  const uint32_t *barriers;
  struct {
    const rp_burden *at; // By value id.
    size_t count;
  } burdens;
  uint32_t value_count;        // The module's, when the plan was made.
  rp_placement *placements;    // By value id.
  rp_function_plan *functions; // In the module's order.
  RP_LIST(rp_bytes) constants;
} rp_plan;

// The module has been through rp_optimize, and gains copies. `is_donated` has an entry for each
// parameter of `main`, or is null.
rp_plan *rp_plan_module(rp_module *module, const rp_target *target, const bool *is_donated);

// For a GPU, where nothing but memory outlasts a kernel: tiny values are planned like any other.
rp_plan *rp_plan_without_registers(rp_module *module, const bool *is_donated);

// The bytes that running a plan takes besides its own.
typedef int64_t rp_plan_overhead(rp_plan *plan, void *context);

// A plan whose total usage (plan/memory/usage.h) and overhead together are within the limit: this
// one, or else a new one that computes some values twice, and after which this one is invalid. It
// is the last that `overhead`, which may be null, has seen. If it finds none, it fails with the
// bytes needed and the largest values.
rp_plan *rp_fit_plan(rp_plan *plan, int64_t limit_bytes, rp_plan_overhead *overhead, void *context);

void rp_plan_print(const rp_plan *plan, rp_text *out);

static inline rp_placement *rp_placement_of(const rp_plan *plan, const rp_value *value) {
  return &plan->placements[value->id];
}

static inline bool rp_is_parallel_loop(const rp_node *node) {
  return node->op == RP_OP_WHILE && node->attrs->loop.is_parallel;
}

// What the planner's copy is a copy of.
static inline const rp_value *rp_copied_value(const rp_value *copy) {
  return copy->node->operands.at[0];
}

// The position of a function in the module's order.
size_t rp_function_number(const rp_plan *plan, const rp_function *function);

// Whether the node joins along a last dimension so short that one pass stores all its operands.
bool rp_interleaves(const rp_node *node);

// Whether the node pads between elements. It is stored as a fill, and then a strided store.
bool rp_has_holes(const rp_node *node);
// Whether it pads only with whole, long rows, so that a vector is all inside or all outside.
bool rp_pads_whole_rows(const rp_node *node);
