// Visits nodes in program order, each before those in its regions.
#pragma once

#include "ir/ir.h"

typedef void rp_visitor(const rp_node *node, void *context);

void rp_visit_region(const rp_region *region, rp_visitor *visit, void *context);
void rp_visit_module(const rp_module *module, rp_visitor *visit, void *context);

bool rp_any_node(const rp_module *module, bool (*test)(const rp_node *));
bool rp_module_has(const rp_module *module, rp_op op);

// Whether the node's regions work on tensors, rather than on single elements.
static inline bool rp_is_control_flow(const rp_node *node) {
  return node->op == RP_OP_WHILE || node->op == RP_OP_CASE || node->op == RP_OP_IF;
}
