// Fuses each f32 or f64 product that has exactly one use into the addition that uses it, unless
// the other term is a product too: only one of the two could be fused, and a b - b a must be zero.
// This comes last, and before anything is duplicated, so that a value has the same bits wherever
// it is computed.
#include "base/exchange.h"
#include "ir/collectives.h"
#include "opt/passes.h"
#include "opt/simplify/simplify.h"

enum { UNFUSED, FUSES_FIRST, FUSES_SECOND };

typedef struct {
  const rp_module *module;
  const rp_region **homes; // By the id of a product.
  bool *holds_products;    // By id: some of the value's elements are rounded products.
  unsigned char *choices;  // By the id of a sum.
  bool has_any;
} contraction;

// Whether term `k` of a sum can be fused into it.
static bool is_fusable(const contraction *c, const rp_region *region, const rp_node *sum,
                       size_t k) {
  const rp_value *term = sum->operands.at[k], *other = sum->operands.at[1 - k];
  return c->homes[term->id] == region && term->uses == 1 && !c->holds_products[other->id];
}

// So that a sharded program fuses what it would on one device.
static bool copies_from_devices(const rp_node *node) {
  if (node->op != RP_OP_CUSTOM_CALL || node->results.count != 1 ||
      !rp_bytes_are(node->attrs->custom_call.target, RP_EXCHANGE_CALL))
    return false;
  const rp_attr *kind = rp_attr_find(node->attrs->custom_call.config, "kind");
  return kind && kind->bits <= RP_EXCHANGE_COPY;
}

static void note_products(contraction *c, const rp_node *node) {
  bool passes_on = rp_op_is(node->op, RP_REINDEXES) || node->op == RP_OP_NEGATE ||
                   node->op == RP_OP_ABS || node->op == RP_OP_SELECT || copies_from_devices(node);
  bool holds = node->op == RP_OP_MULTIPLY || rp_holds_folded_product(c->module, node);
  for (size_t k = 0; passes_on && k < node->operands.count; k++) {
    const rp_value *operand = node->operands.at[k];
    holds |= rp_is_float(operand->type.element) && c->holds_products[operand->id];
  }
  if (holds) c->holds_products[node->results.at[0]->id] = true;
}

static void choose(contraction *c, const rp_region *region) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t r = 0; r < node->region_count; r++) choose(c, node->regions[r]);
    note_products(c, node);
    if (node->op != RP_OP_MULTIPLY && node->op != RP_OP_ADD && node->op != RP_OP_SUBTRACT) continue;
    const rp_value *result = node->results.at[0];
    if (result->type.element != RP_F32 && result->type.element != RP_F64) continue;
    if (node->op == RP_OP_MULTIPLY) c->homes[result->id] = region;
    else if (is_fusable(c, region, node, 0)) c->choices[result->id] = FUSES_FIRST;
    else if (is_fusable(c, region, node, 1)) c->choices[result->id] = FUSES_SECOND;
    c->has_any |= c->choices[result->id] != UNFUSED;
  }
}

static bool copy_fused(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op != RP_OP_ADD && node->op != RP_OP_SUBTRACT) return false;
  unsigned choice = ((const contraction *)b->context)->choices[node->results.at[0]->id];
  if (choice == UNFUSED) return false;
  bool is_second = choice == FUSES_SECOND;
  const rp_node *product = rp_made_by(node->operands.at[is_second], RP_OP_MULTIPLY);
  if (!product) return false;
  rp_value *x = product->operands.at[0], *y = product->operands.at[1];
  rp_value *addend = node->operands.at[!is_second];
  // Constants are second factors, and their negation is free.
  if (node->op == RP_OP_SUBTRACT && is_second) y = rp_build_unary(b, RP_OP_NEGATE, y);
  if (node->op == RP_OP_SUBTRACT && !is_second) addend = rp_build_unary(b, RP_OP_NEGATE, addend);
  results[0] = rp_build(b, RP_OP_FMA, RP_VALUES(x, y, addend), NULL, rp_result_type(node));
  return true;
}

void rp_fuse_multiply_adds(rp_module *module) {
  contraction c = {module, RP_NEW_ARRAY(module->arena, const rp_region *, module->value_count),
                   RP_NEW_ARRAY(module->arena, bool, module->value_count),
                   RP_NEW_ARRAY(module->arena, unsigned char, module->value_count)};
  for (size_t i = 0; i < module->functions.count; i++) choose(&c, module->functions.at[i]->body);
  if (c.has_any) rp_simplify_module(module, copy_fused, &c);
}
