#include "ir/visit.h"

void rp_visit_region(const rp_region *region, rp_visitor *visit, void *context) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    visit(node, context);
    for (size_t r = 0; r < node->region_count; r++)
      rp_visit_region(node->regions[r], visit, context);
  }
}

void rp_visit_module(const rp_module *module, rp_visitor *visit, void *context) {
  for (size_t i = 0; i < module->functions.count; i++)
    rp_visit_region(module->functions.at[i]->body, visit, context);
}

static void note_op(const rp_node *node, void *seen) { ((bool *)seen)[node->op] = true; }

bool rp_module_has(const rp_module *module, rp_op op) {
  bool seen[RP_OP_COUNT] = {0};
  rp_visit_module(module, note_op, seen);
  return seen[op];
}

typedef struct {
  bool (*test)(const rp_node *);
  bool is_found;
} node_search;

static void apply_test(const rp_node *node, void *context) {
  node_search *search = context;
  search->is_found = search->is_found || search->test(node);
}

bool rp_any_node(const rp_module *module, bool (*test)(const rp_node *)) {
  node_search search = {test};
  rp_visit_module(module, apply_test, &search);
  return search.is_found;
}
