#include "spmd/flatten.h"

#include "ir/analysis.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "spmd/static_indices.h"

enum { MOST_NODES = 1 << 22 }; // Each level of calls can double the size.

typedef struct {
  int64_t nodes;
  int call_depth;
  bool is_in_scalar_code;
  int manual_depth; // How many bodies of shard_map enclose the node.
} flattener;

static bool calls(const rp_node *node, const char *target) {
  return node->op == RP_OP_CUSTOM_CALL && rp_bytes_are(node->attrs->custom_call.target, target);
}

rp_marker rp_marker_of(const rp_node *node) {
  if (calls(node, RP_MANUAL_CALL)) return RP_MARKER_MANUAL;
  if (node->operands.count != 1 || node->results.count != 1) return RP_MARKER_NONE;
  if (calls(node, RP_SHARDING_CALL) && rp_is_identity_call(node)) return RP_MARKER_CONSTRAINT;
  if (calls(node, "SPMDFullToShardShape")) return RP_MARKER_TO_SHARD;
  return calls(node, "SPMDShardToFullShape") ? RP_MARKER_TO_FULL : RP_MARKER_NONE;
}

static bool same_types(rp_values a, rp_values b) {
  for (size_t i = 0; i < a.count && i < b.count; i++)
    if (!rp_type_equal(a.at[i]->type, b.at[i]->type)) return false;
  return a.count == b.count;
}

static void enter_call(rp_builder *b, const rp_node *node) {
  if (++((flattener *)b->context)->call_depth > RP_MAX_REGION_DEPTH)
    rp_fail_at(b->arena, node, RP_RESOURCE_EXHAUSTED,
               "calls nest more than %d deep in a program that is to be partitioned",
               RP_MAX_REGION_DEPTH);
}

static void inline_call(rp_builder *b, const rp_node *node, const rp_function *callee,
                        rp_value **results) {
  enter_call(b, node);
  rp_values returned = rp_inline_region(b, callee->body, node->operands);
  for (size_t i = 0; i < returned.count; i++) results[i] = returned.at[i];
  ((flattener *)b->context)->call_depth--;
}

// Its partitioning callbacks are for XLA's partitioner. Its body computes the same on whole values.
static void inline_custom_partitioning(rp_builder *b, const rp_node *node, rp_value **results) {
  const rp_function *body = node->attrs->custom_call.computation;
  if (!body || !same_types(body->body->parameters, node->operands) ||
      !same_types(body->body->results, node->results))
    rp_fail_at(b->arena, node, RP_UNIMPLEMENTED,
               "custom_partitioning calls into XLA's partitioner, and this one has no body that "
               "can run on gathered operands; use shard_map");
  inline_call(b, node, body, results);
}

static void copy_with(rp_builder *b, const rp_node *node, rp_region *const *regions, size_t count,
                      rp_value **results) {
  rp_region **copies = RP_NEW_ARRAY(b->arena, rp_region *, count);
  for (size_t r = 0; r < count; r++) copies[r] = rp_copy_region(b, regions[r]);
  rp_node_spec spec = {node->op,
                       node->operands,
                       node->attrs,
                       rp_types_of(b->arena, node->results),
                       node->results.count,
                       copies,
                       count,
                       .is_lasting = true};
  rp_build_into(b, &spec, results);
}

static bool flatten_node(rp_builder *b, const rp_node *node, rp_value **results) {
  flattener *f = b->context;
  if (++f->nodes > MOST_NODES)
    rp_fail_at(b->arena, node, RP_RESOURCE_EXHAUSTED,
               "with its calls inlined for partitioning, the program has over %d ops", MOST_NODES);
  if (rp_expand_static_indexing(b, node, results)) return true;
  rp_marker marker = rp_marker_of(node);
  if (node->op == RP_OP_CALL || node->op == RP_OP_COMPOSITE) {
    bool is_known = node->op == RP_OP_COMPOSITE &&
                    (rp_expand_known_composite(b, node, results) ||
                     (f->manual_depth && rp_expand_ragged_dot(b, node, results)));
    if (!is_known) inline_call(b, node, node->attrs->call.callee, results);
  } else if (calls(node, "CustomSPMDPartitioning")) {
    inline_custom_partitioning(b, node, results);
  } else if (marker == RP_MARKER_MANUAL) {
    const rp_function *body = node->attrs->custom_call.computation;
    if (!body) rp_fail_at(b->arena, node, RP_INVALID_ARGUMENT, "it has no body");
    f->manual_depth++;
    copy_with(b, node, &body->body, 1, results);
    f->manual_depth--;
  } else if (marker == RP_MARKER_CONSTRAINT && f->is_in_scalar_code) {
    results[0] = node->operands.at[0]; // It would hide what kind of combiner this is.
  } else if (node->region_count && !rp_is_control_flow(node) && !f->is_in_scalar_code) {
    f->is_in_scalar_code = true;
    copy_with(b, node, node->regions, node->region_count, results);
    f->is_in_scalar_code = false;
  } else {
    return false;
  }
  return true;
}

rp_region *rp_flatten(rp_module *module) {
  rp_builder b = {.module = module,
                  .arena = module->arena,
                  .location = module->main->location,
                  .copy_rule = flatten_node,
                  .context = &(flattener){0}};
  return rp_copy_region(&b, module->main->body);
}
