// The graph that shardings propagate through: a slot for each value, and a link for each op or
// edge of control flow, which joins slots by factors.
#pragma once

#include "spmd/annotation.h"
#include "spmd/projection.h"
#include "spmd/spmd.h"

// Inside a manual computation.
typedef struct {
  rp_axes manual; // With those of the computations around it.
  rp_axes free;   // The rest of the mesh: all that values here can be sharded along.
} rp_manual_scope;

typedef struct rp_sharding_slot {
  rp_dims shape;
  rp_sharding sharding;
  const bool *is_open; // Null if all dimensions are.
  rp_axes replicated;
  const rp_manual_scope *scope; // Or null.
  const rp_annotation *declared;
  const rp_annotation *requested; // By the constraints on it, if they agree.
  bool has_rival_requests;
  RP_LIST(struct rp_link *) links;
} rp_sharding_slot;

// The numbers are Shardy's.
typedef enum { RP_NEITHER_WAY, RP_FORWARD, RP_BACKWARD, RP_BOTH_WAYS } rp_flow;

// In the order in which they get their say.
typedef enum { RP_LINK_EDGE, RP_LINK_ALIKE, RP_LINK_OTHER, RP_LINK_BROADCAST } rp_link_kind;

typedef struct rp_link {
  rp_factoring factoring;
  rp_sharding_slot **slots;
  size_t count, operand_count;
  rp_link_kind kind;
  rp_flow flow;
  bool carries_unreduced, is_queued;
} rp_link;

typedef struct {
  const rp_node *node;
  rp_manual_scope scope;
  rp_axes own; // The axes that it makes manual.
  rp_annotation **inputs, **outputs;
} rp_manual;

typedef struct {
  rp_annotation_reader reader;
  rp_sharding_slot **slots;   // By value.
  rp_sharding_slot **results; // Of `main`.
  RP_LIST(rp_link *) links;
  rp_table manuals;
} rp_sharding_graph;

// `body` is from rp_flatten. Fails on annotations that do not suit their values.
void rp_link_values(rp_sharding_graph *graph, const rp_module *module, const rp_region *body,
                    const rp_spmd_options *options);

// Adds axes to the slots until no link has more to give.
void rp_propagate(rp_sharding_graph *graph);

const rp_manual *rp_manual_of(const rp_sharding_graph *graph, const rp_node *node);

// The sharding that a custom call names for a result, or for itself if it has none. May be null.
const rp_annotation *rp_call_annotation(rp_sharding_graph *graph, const rp_node *node,
                                        size_t result);

// The part of a manual computation's sharding that its body does not see.
rp_sharding rp_manual_part(rp_arena *arena, const rp_manual *manual, const rp_annotation *boundary);

// Whether a value is a splat or an iota, or a broadcast of one. Each user makes its own shard of
// such a value, so shardings do not travel through it from one user to another.
bool rp_is_generated(const rp_value *value);
