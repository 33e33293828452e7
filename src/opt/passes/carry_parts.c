// Makes a loop carry only those parts of a tensor that it changes, as of a table of Runge-Kutta
// stages. The rest is then invariant, and so is whatever is computed from it alone.
//
// That takes updates at constant places, which are the same or apart, and reads by views that each
// lie within one part or outside all.
#include "ir/analysis.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "opt/passes.h"
#include "opt/shapes.h"
#include "opt/simplify/simplify.h"

enum {
  MAX_PARTS = 16,
  LEAST_ELEMENTS = 128, // Smaller state may be in registers.
  NO_PART = -1,
  SEVERAL_PARTS = -2,
};

// One of the values that a loop carries.
typedef struct {
  RP_LIST(rp_box) parts;
  RP_LIST(const rp_node *) updates; // By part: any one of it.
  int64_t unexplained_uses;         // Of all its versions.
  bool is_whole_chain;              // The updates lead from the body's parameter to its result.
  bool reads_rest;
} state;

// Of a parameter that stands for a state, or an update of one.
typedef struct {
  state *state;
  int64_t updated_part;
  rp_values parts; // While copying: what they hold.
} version;

typedef struct {
  rp_arena *arena;
  version *versions; // By id.
  RP_LIST(const state *) states;
} splitter;

static bool is_split(const state *s) {
  return s && s->is_whole_chain && s->reads_rest && !s->unexplained_uses;
}

static bool contains(rp_box outer, rp_box inner) {
  for (size_t d = 0; d < outer.first.count; d++)
    if (inner.first.at[d] < outer.first.at[d] || inner.last.at[d] > outer.last.at[d]) return false;
  return true;
}

static bool meet(rp_box a, rp_box b) {
  for (size_t d = 0; d < a.first.count; d++)
    if (a.last.at[d] < b.first.at[d] || b.last.at[d] < a.first.at[d]) return false;
  return true;
}

static int64_t part_around(const state *s, rp_box box) {
  for (size_t p = 0; p < s->parts.count; p++)
    if (meet(s->parts.at[p], box))
      return contains(s->parts.at[p], box) ? (int64_t)p : SEVERAL_PARTS;
  return NO_PART;
}

static int64_t part_read_by(rp_arena *arena, const state *s, const rp_node *view) {
  return part_around(s, rp_view_box(arena, view->attrs->view, rp_result_type(view).shape));
}

static bool find_updated_box(rp_arena *arena, const rp_node *update, rp_box *box) {
  rp_dims whole = rp_result_type(update).shape, sizes = update->operands.at[1]->type.shape;
  *box = (rp_box){rp_dims_new(arena, whole.count), rp_dims_new(arena, whole.count)};
  for (size_t d = 0; d < whole.count; d++) {
    const rp_value *start = update->operands.at[2 + d];
    uint64_t bits;
    if (!sizes.at[d] || !rp_splat_bits(start, &bits)) return false;
    bool is_negative =
        rp_is_signed(start->type.element) && bits >> (rp_element_bits(start->type.element) - 1) & 1;
    uint64_t room = (uint64_t)(whole.at[d] - sizes.at[d]);
    box->first.at[d] = is_negative ? 0 : (int64_t)(bits < room ? bits : room);
    box->last.at[d] = box->first.at[d] + sizes.at[d] - 1;
  }
  return true;
}

// Returns the number of the part, or a negative one.
static int64_t add_part(rp_arena *arena, state *s, const rp_node *update) {
  rp_box box;
  if (!find_updated_box(arena, update, &box)) return SEVERAL_PARTS;
  int64_t part = part_around(s, box);
  if (part >= 0) return contains(box, s->parts.at[part]) ? part : SEVERAL_PARTS;
  if (part == SEVERAL_PARTS || s->parts.count == MAX_PARTS) return SEVERAL_PARTS;
  RP_PUSH(arena, s->parts, box);
  RP_PUSH(arena, s->updates, update);
  return (int64_t)s->parts.count - 1;
}

// Each version that is entered has one use that is accounted for: the next, or the loop's result.
static void consider_slot(splitter *self, const rp_node *loop, size_t slot) {
  const rp_value *x = loop->regions[1]->results.at[slot];
  const rp_value *tested = loop->regions[0]->parameters.at[slot];
  int64_t rest = rp_type_count(x->type);
  if (rest < LEAST_ELEMENTS || !rp_made_by(x, RP_OP_DYNAMIC_UPDATE_SLICE)) return;
  state *s = RP_NEW(self->arena, state);
  for (; rp_made_by(x, RP_OP_DYNAMIC_UPDATE_SLICE); x = x->node->operands.at[0]) {
    int64_t part = self->versions[x->id].state ? SEVERAL_PARTS : add_part(self->arena, s, x->node);
    if (part < 0) break;
    self->versions[x->id] = (version){s, part};
    s->unexplained_uses += (int64_t)x->uses - 1;
  }
  // The parts are stored a second time.
  for (size_t p = 0; p < s->parts.count; p++)
    rest -= 2 * rp_type_count(s->updates.at[p]->operands.at[1]->type);
  if (x != loop->regions[1]->parameters.at[slot] || rest < 0) return;
  s->is_whole_chain = true;
  self->versions[x->id] = self->versions[tested->id] = (version){s};
  s->unexplained_uses += (int64_t)x->uses + (int64_t)tested->uses - 1;
  RP_PUSH(self->arena, self->states, s);
}

static void consider(const rp_node *node, void *context) {
  splitter *self = context;
  for (size_t slot = 0; node->op == RP_OP_WHILE && slot < node->operands.count; slot++)
    consider_slot(self, node, slot);
  state *s = node->op == RP_OP_VIEW ? self->versions[node->operands.at[0]->id].state : NULL;
  if (!s) return;
  int64_t part = part_read_by(self->arena, s, node);
  s->unexplained_uses -= part != SEVERAL_PARTS;
  s->reads_rest |= part == NO_PART;
}

static version *version_of(const rp_builder *b, const rp_value *old) {
  version *v = &((splitter *)b->context)->versions[old->id];
  return is_split(v->state) ? v : NULL;
}

static rp_value *read_part(rp_builder *b, rp_value *x, const state *s, size_t part) {
  rp_view view = rp_identity_view(b->arena, rp_rank(x));
  view.offsets = s->parts.at[part].first;
  return rp_build_view(b, x, view, s->updates.at[part]->operands.at[1]->type.shape);
}

static rp_value *write_parts(rp_builder *b, rp_value *x, const state *s, rp_value *const *parts) {
  for (size_t p = 0; p < s->parts.count; p++) {
    rp_values starts = rp_values_new(b->arena, rp_rank(x));
    for (size_t d = 0; d < starts.count; d++)
      starts.at[d] = rp_build_integer(b, rp_scalar_type(RP_I64), s->parts.at[p].first.at[d]);
    x = rp_build_dynamic_update(b, x, parts[p], starts);
  }
  return x;
}

// A state's parts take its place in the list of what is carried. In the region, it and all its
// versions become its initial value.
static rp_region *copy_loop_region(rp_builder *b, const rp_node *loop, size_t r,
                                   rp_values carried) {
  const rp_region *old = loop->regions[r];
  rp_value **next = rp_open_region(b, rp_types_of(b->arena, carried), carried.count)->parameters.at;
  rp_values arguments = rp_values_new(b->arena, loop->operands.count);
  for (size_t slot = 0; slot < arguments.count; slot++) {
    version *v = version_of(b, old->parameters.at[slot]);
    arguments.at[slot] = v ? loop->operands.at[slot] : *next;
    if (v) v->parts = (rp_values){next, v->state->parts.count};
    next += v ? v->parts.count : 1;
  }
  rp_values returned = rp_inline_region(b, old, arguments);
  if (r == 0) return rp_close_region(b, returned);
  rp_values results = rp_values_new(b->arena, carried.count);
  results.count = 0;
  for (size_t slot = 0; slot < returned.count; slot++) {
    const version *v = version_of(b, old->parameters.at[slot]);
    rp_values own =
        v ? version_of(b, old->results.at[slot])->parts : rp_values_part(returned, slot, 1);
    for (size_t i = 0; i < own.count; i++) results.at[results.count++] = own.at[i];
  }
  return rp_close_region(b, results);
}

static bool copy_loop(rp_builder *b, const rp_node *loop, rp_value **results) {
  rp_values parameters = loop->regions[1]->parameters;
  RP_LIST(rp_value *) list = {0};
  bool has_any = false;
  for (size_t slot = 0; slot < parameters.count; slot++) {
    const version *v = version_of(b, parameters.at[slot]);
    has_any |= v != NULL;
    if (!v) RP_PUSH(b->arena, list, loop->operands.at[slot]);
    for (size_t p = 0; v && p < v->state->parts.count; p++)
      RP_PUSH(b->arena, list, read_part(b, loop->operands.at[slot], v->state, p));
  }
  if (!has_any) return false;
  rp_values carried = {list.at, list.count};
  rp_region *regions[2];
  for (size_t r = 0; r < 2; r++) regions[r] = copy_loop_region(b, loop, r, carried);
  rp_node_spec spec = {RP_OP_WHILE,   carried, NULL, rp_types_of(b->arena, carried),
                       carried.count, regions, 2};
  rp_value **next = rp_build_node(b, &spec).at;
  for (size_t slot = 0; slot < parameters.count; slot++) {
    const version *v = version_of(b, parameters.at[slot]);
    results[slot] = v ? write_parts(b, loop->operands.at[slot], v->state, next) : *next;
    next += v ? v->state->parts.count : 1;
  }
  return true;
}

static bool copy_with_parts(rp_builder *b, const rp_node *node, rp_value **results) {
  if (node->op == RP_OP_WHILE) return copy_loop(b, node, results);
  if (node->op != RP_OP_VIEW && node->op != RP_OP_DYNAMIC_UPDATE_SLICE) return false;
  const rp_node *old = rp_original(node);
  const version *source = version_of(b, old->operands.at[0]);
  if (!source) return false;
  if (node->op == RP_OP_DYNAMIC_UPDATE_SLICE) {
    version *updated = version_of(b, old->results.at[0]);
    updated->parts = rp_values_join(b->arena, source->parts, (rp_values){0});
    updated->parts.at[updated->updated_part] = node->operands.at[1];
    results[0] = node->operands.at[0];
    return true;
  }
  int64_t part = part_read_by(b->arena, source->state, node);
  if (part == NO_PART) return false;
  rp_view view = node->attrs->view;
  view.offsets = rp_dims_copy(b->arena, view.offsets);
  for (size_t d = 0; d < view.offsets.count; d++)
    view.offsets.at[d] -= source->state->parts.at[part].first.at[d];
  results[0] = rp_build_view(b, source->parts.at[part], view, rp_result_type(node).shape);
  return true;
}

void rp_carry_parts(rp_module *module) {
  if (!rp_module_has(module, RP_OP_WHILE)) return;
  splitter self = {module->arena, RP_NEW_ARRAY(module->arena, version, module->value_count)};
  rp_visit_module(module, consider, &self);
  bool has_any = false;
  for (size_t i = 0; i < self.states.count; i++) has_any |= is_split(self.states.at[i]);
  if (has_any) rp_simplify_module(module, copy_with_parts, &self);
}
