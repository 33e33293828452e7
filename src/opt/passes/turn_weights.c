// A long loop that multiplies one vector by the same weights reads them from the caches in every
// step. Those serve whole rows much faster than strips of columns, so weights whose outputs are
// adjacent are transposed before the loop.
#include "ir/numerics.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

typedef struct {
  const rp_node *loop; // The one at the top of whose body the value is made.
  // For a product: its weights as they are before that loop, and which operand they are.
  const rp_value *weights;
  size_t side;
  rp_value *turned; // The same, as a view of their transposed copy.
} value_facts;

typedef struct {
  value_facts *facts;
  bool has_work;
} turner;

// What `x` is before the loop, or null if the loop computes it.
static const rp_value *before_loop(const turner *self, const rp_node *loop, const rp_value *x) {
  const rp_region *body = loop->regions[1];
  if (self->facts[x->id].loop != loop) return x;
  return !x->node && body->results.at[x->index] == x ? loop->operands.at[x->index] : NULL;
}

static bool gains_from_turning(const rp_node *product, size_t side) {
  const rp_value *w = product->operands.at[side], *x = product->operands.at[!side];
  const rp_dot *dot = &product->attrs->dot;
  rp_dims contracted = side ? dot->rhs_contracting : dot->lhs_contracting;
  return rp_is_float(w->type.element) && rp_rank(w) == 2 && !dot->lhs_batch.count &&
         rp_dims_equal(contracted, RP_DIMS(0)) && rp_type_count(x->type) == w->type.shape.at[0] &&
         rp_min(w->type.shape.at[0], w->type.shape.at[1]) >= RP_LEAST_TURNED_SIDE &&
         rp_type_bytes(w->type) >= RP_LEAST_TURNED_BYTES;
}

static void note_values(turner *self, const rp_node *loop, rp_values values) {
  for (size_t i = 0; i < values.count; i++) self->facts[values.at[i]->id].loop = loop;
}

static void examine_loop(const rp_node *loop, void *context) {
  turner *self = context;
  if (loop->op != RP_OP_WHILE || rp_trip_count(loop) < RP_FEWEST_TURNING_STEPS) return;
  const rp_region *body = loop->regions[1];
  int64_t read_bytes = 0;
  note_values(self, loop, body->parameters);
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    note_values(self, loop, node->results);
    for (size_t k = 0; node->op == RP_OP_DOT_GENERAL && k < 2; k++)
      read_bytes = rp_saturating_add(read_bytes, rp_type_bytes(node->operands.at[k]->type));
  }
  for (size_t i = 0; i < body->nodes.count && read_bytes <= RP_MOST_TURNED_BYTES; i++) {
    const rp_node *node = body->nodes.at[i];
    for (size_t side = 0; node->op == RP_OP_DOT_GENERAL && side < 2; side++) {
      const rp_value *weights = before_loop(self, loop, node->operands.at[side]);
      if (!weights || !gains_from_turning(node, side)) continue;
      self->facts[node->results.at[0]->id] = (value_facts){loop, weights, side};
      self->has_work = true;
    }
  }
}

static void turn_before(rp_builder *b, const rp_node *loop) {
  const rp_region *body = loop->regions[1];
  for (size_t i = 0; i < body->nodes.count; i++) {
    const rp_node *node = body->nodes.at[i];
    if (node->op != RP_OP_DOT_GENERAL) continue;
    value_facts *facts = &((turner *)b->context)->facts[node->results.at[0]->id];
    if (!facts->weights) continue;
    rp_value *rows = rp_build_transpose(b, facts->weights->renamed, RP_DIMS(1, 0));
    facts->turned = rp_build_transpose(b, rp_build_unary(b, RP_OP_COPY, rows), RP_DIMS(1, 0));
  }
}

static bool copy_turned(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op == RP_OP_WHILE) turn_before(b, node);
  if (node->op != RP_OP_DOT_GENERAL) return false;
  const value_facts *facts = &((const turner *)b->context)->facts[node->results.at[0]->id];
  if (!facts->turned) return false;
  rp_value *operands[] = {node->operands.at[0], node->operands.at[1]};
  operands[facts->side] = facts->turned;
  results[0] =
      rp_build_dot(b, operands[0], operands[1], node->attrs->dot, rp_result_type(node).element);
  return true;
}

void rp_turn_weights(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE) || !rp_module_has(module, RP_OP_DOT_GENERAL)) return;
  turner self = {RP_NEW_ARRAY(module->arena, value_facts, module->value_count)};
  rp_visit_module(module, examine_loop, &self);
  if (!self.has_work) return;
  rp_rewrite_module(&(rp_builder){
      .module = module, .arena = module->arena, .copy_rule = copy_turned, .context = &self});
}
