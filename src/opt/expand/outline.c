// Some ops expand into hundreds of nodes. Where a program has many, equal ones become calls of one
// function, so that the budget for inlining decides how often each is expanded.
#include "ir/analysis.h"
#include "ir/numerics.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/passes.h"

typedef struct {
  rp_bytes text;
  rp_function *function;
} outlined;

int64_t rp_expanded_size(const rp_node *node) {
  return 1 + rp_small_lapack_size(node) + rp_linear_algebra_size(node);
}

static rp_function *function_for(rp_module *module, const rp_node *node) {
  rp_arena *arena = module->arena;
  rp_builder b = {.module = module, .arena = arena, .location = node->location};
  rp_values in =
      rp_open_region(&b, rp_types_of(arena, node->operands), node->operands.count)->parameters;
  rp_node_spec spec = {node->op, in, node->attrs, rp_types_of(arena, node->results),
                       node->results.count};
  rp_function *function = RP_NEW(arena, rp_function);
  function->body = rp_close_region(&b, rp_build_node(&b, &spec));
  function->location = node->location;
  return function;
}

// Free-form attributes compare by address, so equal nodes are found by their text.
static rp_bytes text_of(rp_arena *arena, const rp_node *node) {
  rp_module alone = {arena};
  alone.main = function_for(&alone, node);
  RP_PUSH(arena, alone.functions, alone.main);
  rp_text text = {.arena = arena};
  rp_print_module(&alone, &text);
  return (rp_bytes){text.data, text.size};
}

static bool has_text(const void *item, const void *text) {
  return rp_bytes_equal(((const outlined *)item)->text, *(const rp_bytes *)text);
}

static bool copy_as_call(rp_builder *b, const rp_node *node, rp_value **results) {
  if (rp_expanded_size(node) == 1) return false;
  rp_table *known = b->context;
  rp_bytes text = text_of(b->arena, node);
  uint64_t hash = rp_hash_bytes(0, text.data, text.size);
  outlined *found = rp_table_find(known, hash, has_text, &text);
  if (!found) {
    found = RP_NEW(b->arena, outlined);
    *found = (outlined){text, function_for(b->module, node)};
    found->function->name = rp_bytes_of(rp_format(b->arena, "redpoll.outlined.%zu", known->count));
    rp_table_add(b->arena, known, hash, found);
  }
  rp_node_spec spec = {RP_OP_CALL, node->operands, &(rp_attrs){.call = {found->function}},
                       rp_types_of(b->arena, node->results), node->results.count};
  rp_build_into(b, &spec, results);
  return true;
}

static void add_growth(const rp_node *node, void *growth) {
  *(int64_t *)growth += rp_expanded_size(node) - 1;
}

void rp_outline_expansions(rp_module *module) {
  int64_t growth = 0;
  rp_visit_module(module, add_growth, &growth);
  if (growth <= RP_FREE_GROWTH) return;
  rp_rewrite_module(
      &(rp_builder){module, module->arena, .copy_rule = copy_as_call, .context = &(rp_table){0}});
  rp_order_functions(module);
}
