// A walk: a body, with the loop variables that it ranges over and what it stores and accumulates.
// Every op that runs as loops is described as one, and shares the code that shapes and emits it.
#pragma once

#include "lower/body.h"
#include "lower/emit.h"

typedef enum {
  RP_ROLE_GIVEN,   // Bound by whoever emits the walk.
  RP_ROLE_FREE,    // Its points may run in any order, or at once.
  RP_ROLE_ORDERED, // Its points may store to the same place, so they run in order.
  RP_ROLE_FOLD,    // Accumulated over, in order.
  RP_ROLE_LANES,   // Accumulated over in lanes, as plan/reduction.h defines.
  RP_ROLE_ROW,     // A matmul's.
  RP_ROLE_COLUMN,
} rp_role;

typedef struct {
  rp_role role;
  int64_t size;     // 1 once it has been merged into the next.
  size_t dimension; // Of the shape that the walk was built from.
  int64_t own_size; // Before merging.
} rp_variable;

typedef struct {
  rp_memory memory;
  rp_index index;
  const rp_expr *value;
} rp_store;

typedef RP_LIST(rp_store) rp_stores;

typedef struct {
  const rp_expr *running; // A hole.
  const rp_expr *initial, *next;
  rp_op lane_op; // What combines lanes.
} rp_accumulator;

typedef struct {
  rp_body *body;
  RP_LIST(rp_variable) variables; // Outermost first. Folds and lanes come last.
  rp_stores stores;               // At every point.
  RP_LIST(rp_accumulator) accumulators;
  rp_stores final_stores; // After the folds, with the totals as the running values.
  rp_exprs extra_roots;   // Further expressions whose indices shape the variables.
  // If set, a point at which it is false changes nothing, and where it is true, the clamps in the
  // stores' indices do nothing. No variable that it depends on runs along vectors.
  const rp_expr *guard;
  bool is_order_free; // Any order of the lanes gives the same bits.

  // Set by rp_choose_vectors.
  rp_exprs exprs;
  int block_variable; // Taken several points at a time, or -1.
  int tile_variable;  // Also taken in blocks, to transpose loads in registers, or -1.
  int lane_variable;  // The one whose role is lanes, or -1. If so, blocks are of scalars.
  int lanes, block_parts, lane_parts;
  bool is_interleaved; // The parts of a block take turns, an expression each.
  int64_t cost_ns;
} rp_walk;

// Adds to the walk what happens at `point`. It may be called again for a fresh walk.
typedef void rp_describe(rp_walk *walk, const rp_point *point, const void *context);

// Describes a walk over `shape`, with a role for each dimension. Dimensions are split where that
// takes a division out of an index, then merged where no index tells them apart.
rp_walk *rp_build_walk(rp_lowerer *lowerer, rp_dims shape, const rp_role *roles,
                       rp_describe *describe, const void *context);

// The same walk over a shape of this rank, but with each value of its last variable described on
// its own. All variables must be free, and the last must not have been merged.
rp_walk *rp_unroll_last_variable(const rp_walk *looped, size_t rank, rp_describe *describe,
                                 const void *context);

// A walk without variables that does every point of `shape`.
rp_walk *rp_build_unrolled_walk(rp_lowerer *lowerer, rp_dims shape, rp_describe *describe,
                                const void *context);

// Adds a store of `expr` to an element of `value`, unless nothing reads it from memory.
void rp_add_store(rp_walk *walk, rp_stores *stores, const rp_value *value, const rp_point *point,
                  const rp_expr *expr);

// All that the walk computes, inputs first.
rp_exprs rp_walk_exprs(const rp_walk *walk);

// What a matmul demands of the walks around its tiles. All zero for any other walk.
typedef struct {
  bool is_set, allows_tiles;
  int variable;
  int64_t block; // A multiple of the variable's step.
} rp_vector_demand;

// Decides which variable runs along vectors, and how far loops are unrolled.
void rp_choose_vectors(rp_walk *walk, const rp_target *target, rp_vector_demand demand);

// How many points an iteration of a variable's loop covers.
int64_t rp_walk_step(const rp_walk *walk, int variable);

// Whether a load is contiguous along the tile variable and far from it along the block variable.
bool rp_is_transposed_load(const rp_expr *expr, int block_variable, int tile_variable);

// Part of a variable's range, or all of it if zero. It is not empty, and each end is a multiple of
// the variable's step or else its size.
typedef struct {
  rp_ref begin, end;
} rp_range;

// Emits the loops. `ranges` is by variable, or null.
void rp_emit_walk(rp_emitter *emitter, const rp_walk *walk, const rp_range *ranges);

// Shapes the walk and runs it, on several threads if it is large. `node` names the kernel.
void rp_run_walk(rp_lowerer *lowerer, const rp_node *node, rp_walk *walk);
