// Emits a body's expressions as loop IR, for whatever its variables are currently bound to.
//
// An expression is emitted once, and again only after a variable that it depends on is rebound. At
// most one variable runs along the lanes of a vector, or two that make short rows laid end to end.
// What does not depend on them stays scalar.
#pragma once

#include "kernel/columns.h"
#include "kernel/expr.h"

typedef struct {
  rp_ref base; // May be zero.
  int64_t offset;
  uint32_t age; // When `base` last changed, so that addresses add the stable parts first.
} rp_variable_binding;

// A strip of `count` rows. Lane 0 is its element `start`.
typedef struct {
  int column; // The variable along a row.
  int64_t length, count, start;
} rp_row_lanes;

typedef enum { RP_UNANSWERED, RP_BELOW_RANGE, RP_IN_RANGE, RP_ABOVE_RANGE } rp_range_answer;

typedef struct rp_emitter {
  rp_frame *frame;
  rp_loop *f;
  const rp_graph *graph;
  rp_ref *emitted; // By expression id.
  rp_exprs live;   // Those with an entry in `emitted`.
  uint32_t *depths, depth, clock;
  rp_exprs stack;
  rp_variable_binding bindings[RP_MAX_VARIABLES];
  int lane_variable;              // Or -1.
  int lanes, active;              // Lanes from `active` on are idle: they touch no memory.
  rp_row_lanes rows;              // If it has a length, the lane variable numbers its rows.
  const rp_range_answer *answers; // By expression id, or null: what range tests are known to give.
  rp_row_cache loaded_rows;
  // In unrolled code, a load of one instruction that left its loop would only be spilled.
  bool keeps_plain_loads;
  // Emits each expression right after this one does, so that their chains of latency overlap.
  struct rp_emitter *follower;
} rp_emitter;

// The graph must be complete. An unbound variable is zero.
rp_emitter *rp_emitter_new(rp_frame *frame, const rp_graph *graph);

// Has the same bindings and values, and goes its own way from here.
rp_emitter *rp_emitter_copy(const rp_emitter *self);

void rp_bind(rp_emitter *self, int variable, rp_ref base, int64_t offset);
// Lane i stands for base + offset + i. One lane is a scalar.
void rp_bind_lanes(rp_emitter *self, int variable, rp_ref base, int64_t offset, int lanes,
                   int active);

// The strip's first row is base + offset.
void rp_bind_rows(rp_emitter *self, int variable, rp_ref base, int64_t offset, rp_row_lanes rows,
                  int lanes);
// Ends that, and leaves the rows' variable a scalar.
void rp_unbind_rows(rp_emitter *self);

// Forgets the expressions that depend on any of these bits.
void rp_forget(rp_emitter *self, uint64_t depends);
// Makes `value` stand for the expression until it is forgotten.
void rp_provide(rp_emitter *self, const rp_expr *expr, rp_ref value);

// Around a loop's body or a branch's arm, whose values are of no use after it.
void rp_enter_scope(rp_emitter *self);
void rp_leave_scope(rp_emitter *self);

rp_ref rp_emit(rp_emitter *self, const rp_expr *expr);
// Emits now those of `exprs` that depend on none of the `inner` bits.
void rp_hoist(rp_emitter *self, rp_exprs exprs, uint64_t inner);

// The constant and the terms that depend on none of the `inner` bits, as an I64.
rp_ref rp_emit_outer_terms(rp_emitter *self, rp_index index, uint64_t inner);

// The access to the element of lane 0.
rp_loop_access rp_emit_access(rp_emitter *self, const rp_address *address, rp_element element,
                              rp_index index);

// Stores the active lanes.
void rp_emit_store_at(rp_emitter *self, const rp_address *address, rp_element element,
                      rp_index index, rp_ref value);

// `value` with exactly this many lanes and the kind that holds `element`, as loops must carry it.
rp_ref rp_conform(rp_loop *f, rp_ref value, rp_element element, int lanes);

// The most lanes for which all of `exprs` that depend on any of these bits fit a register.
int rp_max_lanes(const rp_graph *graph, rp_exprs exprs, uint64_t varying, int vector_bytes);
// The fewest lanes that hold `count` elements, or `limit`.
int rp_lanes_for(int64_t count, int limit);
