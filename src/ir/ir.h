// Tensor IR: a module of functions, whose bodies are regions of nodes in SSA form.
//
// A module lives in one arena. A node does not change once built: a pass builds new regions and
// puts them in place of the old ones (ir/rewrite.h). A region may use values from those around it.
#pragma once

#include "base/table.h"
#include "ir/ops.h"

// Bounds the recursion of every pass. Readers refuse more, and inlining stays within it.
enum { RP_MAX_REGION_DEPTH = 512 };

// Where an op came from. Null stands for an unknown place.
typedef struct {
  rp_bytes file;
  int64_t line, column;
  rp_bytes name;     // Such as "jit(f)/sin".
  bool is_of_a_call; // The op had no line of the user's. This is that of some call to its function.
} rp_location;

typedef struct rp_node rp_node;
typedef struct rp_region rp_region;

typedef struct rp_value {
  rp_type type;
  rp_node *node;            // Null for a region's parameter.
  uint32_t index;           // Among the node's results, or the region's parameters.
  uint32_t id;              // Below the module's value_count: a key for side tables.
  uint32_t uses;            // As of the last rp_count_uses or rp_remove_dead_code.
  struct rp_value *renamed; // Belongs to ir/rewrite.c.
} rp_value;

typedef struct {
  rp_value **at;
  size_t count;
} rp_values;

// A list that lives until the end of the enclosing block. Builders copy it.
#define RP_VALUES(...) \
  ((rp_values){(rp_value *[]){__VA_ARGS__}, sizeof((rp_value *[]){__VA_ARGS__}) / sizeof(void *)})

struct rp_node {
  rp_op op;
  rp_values operands, results;
  const rp_attrs *attrs; // Never null. Shared between copies of a node.
  rp_region **regions;
  size_t region_count;
  const rp_location *location;
};

struct rp_region {
  rp_values parameters;
  RP_LIST(rp_node *) nodes; // Every value is defined before its uses.
  rp_values results;
};

typedef struct rp_function {
  rp_bytes name;
  rp_region *body;
  // A dictionary or null for each parameter and result; the arrays may be null too.
  const rp_attr **parameter_attrs, **result_attrs;
  const rp_location *location;
  bool has_effects; // Set by rp_order_functions.
} rp_function;

// Lets a node stop early along one dimension. The length is the whole dimension, or else a multiple
// of RP_PREFIX_BLOCK whose last block already lies in the part that does not matter.
enum { RP_PREFIX_BLOCK = 64 };
typedef enum {
  RP_PREFIX_OF_POINTS, // Of its result, whose rest nothing reads, or of what a `reduce` combines.
  RP_PREFIX_OF_TERMS,  // Of a matmul's contraction.
  RP_PREFIX_OF_SUMS,   // Of a matmul's result, whose other elements get no terms.
} rp_prefix_kind;

typedef struct {
  rp_value *result; // The node's.
  rp_prefix_kind kind;
  size_t dimension;
  // An i64 scalar. Or a vector, with a length for each position along `lengths_dimension`: a batch
  // dimension of a matmul, or one that a `reduce` keeps. A sum without lanes may stop anywhere.
  rp_value *length;
  size_t lengths_dimension;
} rp_prefix;

typedef struct {
  rp_arena *arena;
  rp_bytes name;
  const rp_attr *attrs; // A dictionary or null.
  RP_LIST(rp_function *) functions;
  rp_function *main;
  uint32_t value_count;
  RP_LIST(rp_prefix) prefixes; // The planner makes them.
  // Positions among the parameters and then the results of `main`, for which the runtime keeps
  // notes (base/abi.h). If there are any, the planner has added a last parameter and result to hold
  // those.
  RP_LIST(size_t) noted_ports;
  int64_t replicas, partitions; // The devices that it runs on. 0 if nothing has said.
  bool is_unoptimized;          // Passes do no more than later stages need.
  unsigned narrow_dots;         // Those of the target (base/dots.h), which change no result.
  bool is_for_gpu;              // So it gets none of the ops that only CPUs have.
  int64_t unrolled_size;        // About how many nodes have taken the place of LAPACK's routines.
  rp_table folded_products; // The magnitudes, as doubles, that folding a product has rounded to.
} rp_module;

static inline int64_t rp_replica_count(const rp_module *module) {
  return rp_max(module->replicas, 1);
}
static inline int64_t rp_partition_count(const rp_module *module) {
  return rp_max(module->partitions, 1);
}

rp_values rp_values_new(rp_arena *arena, size_t count);
rp_values rp_values_join(rp_arena *arena, rp_values first, rp_values second);

static inline rp_values rp_values_part(rp_values values, size_t first, size_t count) {
  return (rp_values){first ? values.at + first : values.at, count}; // An empty list may be null.
}

// Adds a result of `node` to its list, or without one a parameter to a region's.
rp_value *rp_append_value(rp_module *module, rp_type type, rp_node *node, rp_values *list);

// The node that makes `value` if it is an `op`, or null.
static inline const rp_node *rp_made_by(const rp_value *value, rp_op op) {
  return value->node && value->node->op == op ? value->node : NULL;
}

static inline size_t rp_rank(const rp_value *value) { return value->type.shape.count; }

// Whether the node, or anything that it runs, must be kept and kept in order.
bool rp_has_effects(const rp_node *node);

// Whether the op and the attributes are the same. Result types must already be known to agree.
bool rp_same_attrs(const rp_node *a, const rp_node *b);
uint64_t rp_hash_attrs(const rp_node *node);

// Whether it has a line, in a file that is no part of an installed Python package.
bool rp_is_users_line(const rp_location *location);

// For an op in a function that `call` calls: its own line if that is the user's, or else the call's
// if that is better. Either may be null.
const rp_location *rp_location_in_call(rp_arena *arena, const rp_location *own,
                                       const rp_location *call);

// "model.py:12:4 (jit(f)/sin)", or "an unknown location".
const char *rp_location_text(rp_arena *arena, const rp_location *location);

// Fails with "OP at LOCATION: MESSAGE".
_Noreturn void rp_fail_at(rp_arena *arena, const rp_node *node, rp_error_code code,
                          const char *format, ...) RP_PRINTF(4, 5);
