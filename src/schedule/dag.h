// What a scheduler orders: ops, the edges between them, and the buffers that they use.
//
// Ops are numbered in program order, which is always a valid order. A buffer is live from the first
// of its users that runs to the last. A graph lives in an arena.
#pragma once

#include "base/arena.h"

typedef RP_LIST(uint32_t) rp_ids;

// Borrowed.
typedef struct {
  const uint32_t *at;
  size_t count;
} rp_id_view;

// Every op of one phase runs before any op of the next.
typedef enum { RP_SET_UP, RP_BODY, RP_TEAR_DOWN } rp_phase;

// A part of one of the graph's lists. One list for all ops keeps a large graph in the cache.
typedef struct {
  uint32_t first, count;
} rp_id_range;

typedef struct {
  rp_id_range predecessors, successors, buffers, awaited;
  int64_t own_bytes; // Needed only while it runs.
  rp_phase phase;
  uint32_t last_successor;
} rp_dag_op;

typedef struct {
  int64_t size_bytes;
  rp_id_range users;
  uint32_t last_user;
} rp_dag_buffer;

// Create with `{.arena = arena}`.
typedef struct {
  rp_arena *arena;
  RP_LIST(rp_dag_op) ops;
  RP_LIST(rp_dag_buffer) buffers;
  rp_ids predecessors, uses, awaited;
  uint32_t *successors, *users; // Null until the graph is finished.
  int64_t total_bytes; // Sizes are cut short where this would overflow, so no sum of them can.
} rp_dag;

uint32_t rp_dag_add_buffer(rp_dag *dag, int64_t size_bytes);

// Phases are added in their order.
uint32_t rp_dag_add_op(rp_dag *dag, rp_phase phase, int64_t own_bytes);

// These describe the op that was added last. Repeats are ignored.
void rp_dag_follow(rp_dag *dag, uint32_t earlier);
void rp_dag_use(rp_dag *dag, uint32_t buffer);
// The op could take the buffer over, if all its users had run.
void rp_dag_await(rp_dag *dag, uint32_t buffer);

// After this the graph can be read and scheduled, and must not change.
void rp_dag_finish(rp_dag *dag);

static inline rp_id_view rp_ids_in(const uint32_t *list, rp_id_range range) {
  return (rp_id_view){range.count ? list + range.first : NULL, range.count};
}

static inline rp_id_view rp_dag_predecessors(const rp_dag *dag, size_t op) {
  return rp_ids_in(dag->predecessors.at, dag->ops.at[op].predecessors);
}

// Ascending.
static inline rp_id_view rp_dag_successors(const rp_dag *dag, size_t op) {
  return rp_ids_in(dag->successors, dag->ops.at[op].successors);
}

static inline rp_id_view rp_dag_buffers(const rp_dag *dag, size_t op) {
  return rp_ids_in(dag->uses.at, dag->ops.at[op].buffers);
}

static inline rp_id_view rp_dag_awaited(const rp_dag *dag, size_t op) {
  return rp_ids_in(dag->awaited.at, dag->ops.at[op].awaited);
}

// Ascending.
static inline rp_id_view rp_dag_users(const rp_dag *dag, size_t buffer) {
  return rp_ids_in(dag->users, dag->buffers.at[buffer].users);
}
