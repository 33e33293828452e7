#include "plan/tile/finite.h"

#include "base/abi.h"
#include "ir/analysis.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "plan/tile/region.h"
#include "plan/tuning.h"

typedef enum {
  NOT_ASKED,
  FROM_INPUTS, // Or for a loop's state, from what it starts and goes on with.
  FROM_NOTE,
  BY_READING,
  NEVER_KNOWN,
} method;

// By the id of a value from before the pass.
typedef struct {
  const rp_value *origin; // The largest value that it is taken from.
  const rp_node *loop;    // If the value is the state in its body.
  double repeats;         // About how often a run makes it.
  double saved;           // Elements that a run might not read. Summed at the origin.
  method how;
  bool is_argument;
  rp_value *note; // An i32 scalar.
} value_facts;

struct rp_finiteness {
  rp_module *module;
  bool has_notes;
  value_facts *facts;
  rp_value_list pending;
  rp_value *notes; // The last parameter of `main`.
  size_t notes_read;
};

static value_facts *facts_of(const rp_finiteness *self, const rp_value *value) {
  return &self->facts[value->id];
}

static bool is_users_loop(const rp_node *node) {
  return node && node->op == RP_OP_WHILE && !rp_is_tiled_loop(node) && !rp_is_parallel_loop(node);
}

// Nothing reads an undefined element.
static bool is_always_finite(const rp_value *value) {
  return !rp_is_float(value->type.element) || rp_made_by(value, RP_OP_UNDEFINED);
}

static bool cannot_overflow(const rp_node *convert) {
  rp_element from = convert->operands.at[0]->type.element;
  rp_element to = convert->results.at[0]->type.element;
  return to == RP_F64 || (to == RP_F32 && from != RP_F64);
}

// Whether each element of the value, if it comes from operand `k`, is finite when that one is.
static bool is_taken_from(const rp_value *value, size_t k) {
  const rp_node *node = value->node;
  switch (node->op) {
  case RP_OP_DYNAMIC_SLICE:
  case RP_OP_GATHER:
  case RP_OP_RESHAPE:
  case RP_OP_VIEW: return k == 0;
  case RP_OP_CONVERT: return cannot_overflow(node);
  case RP_OP_DYNAMIC_UPDATE_SLICE:
  case RP_OP_PAD: return k < 2;
  case RP_OP_CONCATENATE: return true;
  case RP_OP_SELECT: return k > 0;
  case RP_OP_OPTIMIZATION_BARRIER: return k == value->index;
  case RP_OP_SCATTER:
    return k != 1 && node->results.count == 1 &&
           node->regions[0]->results.at[0] == node->regions[0]->parameters.at[1];
  default: return false;
  }
}

static int64_t count_to_check(const rp_value *value) {
  return is_always_finite(value) ? 0 : rp_type_count(value->type);
}

static const rp_value *find_origin(const rp_finiteness *self, const rp_value *value) {
  const rp_node *node = value->node;
  if (is_always_finite(value)) return value;
  if (is_users_loop(node))
    return facts_of(self, node->regions[1]->results.at[value->index])->origin;
  const rp_value *largest = NULL;
  for (size_t k = 0; k < node->operands.count; k++) {
    if (!is_taken_from(value, k)) continue;
    const rp_value *origin = facts_of(self, node->operands.at[k])->origin;
    if (!largest || count_to_check(origin) > count_to_check(largest)) largest = origin;
  }
  return largest ? largest : value;
}

static void trace_block(rp_finiteness *self, const rp_region *block, const rp_node *owner,
                        double repeats) {
  for (size_t k = 0; k < block->parameters.count; k++) {
    const rp_value *parameter = block->parameters.at[k];
    value_facts *facts = facts_of(self, parameter);
    *facts = (value_facts){parameter, .repeats = repeats,
                           .is_argument = block == self->module->main->body};
    if (!is_users_loop(owner) || block != owner->regions[1]) continue;
    facts->loop = owner;
    facts->origin = facts_of(self, owner->operands.at[k])->origin;
  }
  for (size_t i = 0; i < block->nodes.count; i++) {
    const rp_node *node = block->nodes.at[i];
    int64_t trips = node->op == RP_OP_WHILE ? rp_trip_count(node) : 1;
    for (size_t r = 0; rp_is_control_flow(node) && r < node->region_count; r++)
      trace_block(self, node->regions[r], node,
                  repeats * (double)(trips < 0 ? RP_GUESSED_TRIPS : trips));
    for (size_t k = 0; k < node->results.count; k++)
      *facts_of(self, node->results.at[k]) =
          (value_facts){find_origin(self, node->results.at[k]), .repeats = repeats};
  }
}

rp_finiteness *rp_trace_finiteness(rp_module *module, bool has_notes) {
  rp_finiteness *self = RP_NEW(module->arena, rp_finiteness);
  *self = (rp_finiteness){module, has_notes,
                          RP_NEW_ARRAY(module->arena, value_facts, module->value_count)};
  for (size_t f = 0; f < module->functions.count; f++)
    trace_block(self, module->functions.at[f]->body, NULL, 1);
  return self;
}

void rp_offer_saving(rp_finiteness *self, const rp_value *value, const rp_value *reader,
                     int64_t count) {
  facts_of(self, facts_of(self, value)->origin)->saved +=
      facts_of(self, reader)->repeats * (double)count;
}

static bool is_worth_reading(const rp_finiteness *self, const rp_value *value, double saved) {
  return facts_of(self, value)->repeats * (double)count_to_check(value) * RP_SAVED_PER_CHECKED <=
         saved;
}

static void ask(rp_finiteness *self, const rp_value *value, double saved, bool is_small_part) {
  value_facts *facts = facts_of(self, value);
  if (facts->how) return;
  facts->saved = saved;
  bool has_inputs = facts->origin != value;
  is_small_part &= !facts->loop; // The loop's result may need its note too.
  if (facts->is_argument && self->has_notes && !is_small_part && !is_always_finite(value))
    facts->how = FROM_NOTE;
  else if ((is_small_part || !has_inputs) && is_worth_reading(self, value, saved))
    facts->how = BY_READING;
  else facts->how = has_inputs ? FROM_INPUTS : NEVER_KNOWN;
  if (facts->how == FROM_INPUTS) RP_PUSH(self->module->arena, self->pending, value);
}

static void ask_inputs(rp_finiteness *self, const rp_value *value) {
  const value_facts *facts = facts_of(self, value);
  const rp_node *node = value->node;
  if (facts->loop) {
    ask(self, facts->loop->operands.at[value->index], facts->saved, false);
    ask(self, facts->loop->regions[1]->results.at[value->index], facts->saved, false);
  } else if (node->op == RP_OP_WHILE) {
    ask(self, node->regions[1]->parameters.at[value->index], facts->saved, false);
  } else {
    for (size_t k = 0; k < node->operands.count; k++) {
      const rp_value *input = node->operands.at[k];
      if (is_taken_from(value, k))
        ask(self, input, facts->saved,
            rp_type_count(input->type) <= rp_type_count(value->type) / RP_SAVED_PER_CHECKED);
    }
  }
}

static void ask_all(rp_finiteness *self, const rp_value *value, double saved) {
  ask(self, value, saved, false);
  while (self->pending.count) ask_inputs(self, self->pending.at[--self->pending.count]);
}

bool rp_ask_finiteness(rp_finiteness *self, const rp_value *value) {
  const rp_value *origin = facts_of(self, value)->origin;
  const value_facts *facts = facts_of(self, origin);
  if (!(facts->is_argument && self->has_notes) && !is_worth_reading(self, origin, facts->saved))
    return false;
  ask_all(self, value, facts->saved);
  return true;
}

static rp_value *note_constant(rp_builder *b, rp_note note) {
  return rp_build_integer(b, rp_scalar_type(RP_I32), note);
}

static rp_value *is_note(rp_builder *b, rp_value *note, rp_note wanted) {
  return rp_build_compare(b, RP_EQ, note, note_constant(b, wanted));
}

static rp_value *build_check(rp_builder *b, rp_value *value) {
  if (!count_to_check(value)) return note_constant(b, RP_NOTE_FINITE);
  rp_value *is_finite =
      rp_build(b, RP_OP_IS_FINITE, RP_VALUES(value), NULL, (rp_type){RP_I1, value->type.shape});
  if (rp_rank(value))
    is_finite = rp_build_reduce(b, RP_OP_AND, is_finite, rp_build_bits(b, rp_scalar_type(RP_I1), 1),
                                rp_dims_range(b->arena, 0, rp_rank(value)));
  return rp_build_select(b, is_finite, note_constant(b, RP_NOTE_FINITE),
                         note_constant(b, RP_NOTE_UNCERTAIN));
}

// Reading all of an argument repays itself if this run is long, or if runs keep coming with it.
static rp_value *read_note(rp_finiteness *self, rp_builder *b, rp_value *argument) {
  rp_value *note = rp_build_slice_in_dim(b, self->notes, 0, (int64_t)self->notes_read++, 1, 1);
  note = rp_build_reshape(b, note, (rp_dims){0});
  rp_value *is_new = is_note(b, note, RP_NOTE_NONE), *reads = is_note(b, note, RP_NOTE_SEEN);
  if (is_worth_reading(self, argument, facts_of(self, argument)->saved))
    reads = rp_build_binary(b, RP_OP_OR, reads, is_new);
  note = rp_build_select(b, is_new, note_constant(b, RP_NOTE_SEEN), note);
  rp_open_region(b, NULL, 0);
  return rp_close_branch(b, reads, build_check(b, argument), note);
}

// The least of the inputs' notes.
static rp_value *combine_notes(const rp_finiteness *self, rp_builder *b, const rp_value *value) {
  rp_value *least = NULL;
  for (size_t k = 0; k < value->node->operands.count; k++) {
    if (!is_taken_from(value, k)) continue;
    rp_value *note = facts_of(self, value->node->operands.at[k])->note;
    least = least ? rp_build_binary(b, RP_OP_MINIMUM, least, note) : note;
  }
  return least;
}

static void build_notes(rp_finiteness *self, rp_builder *b, rp_values values) {
  for (size_t k = 0; k < values.count; k++) {
    value_facts *facts = facts_of(self, values.at[k]);
    if (facts->note) continue;
    switch (facts->how) {
    case NOT_ASKED: break;
    case FROM_INPUTS: facts->note = combine_notes(self, b, values.at[k]); break;
    case FROM_NOTE: facts->note = read_note(self, b, values.at[k]); break;
    case BY_READING: facts->note = build_check(b, values.at[k]); break;
    case NEVER_KNOWN: facts->note = note_constant(b, RP_NOTE_UNCERTAIN); break;
    }
  }
}

static void build_block(rp_finiteness *self, rp_region *block, size_t parameter_count);

static void build_loop(rp_finiteness *self, rp_node *loop) {
  rp_module *module = self->module;
  rp_region *body = loop->regions[1];
  rp_type type = rp_scalar_type(RP_I32);
  size_t count = loop->results.count;
  for (size_t k = 0; k < count; k++) {
    value_facts *state = facts_of(self, body->parameters.at[k]);
    if (state->how != FROM_INPUTS) continue;
    loop->operands = rp_values_join(module->arena, loop->operands,
                                    RP_VALUES(facts_of(self, loop->operands.at[k])->note));
    rp_append_value(module, type, NULL, &loop->regions[0]->parameters);
    state->note = rp_append_value(module, type, NULL, &body->parameters);
    facts_of(self, loop->results.at[k])->note = rp_append_value(module, type, loop, &loop->results);
  }
  for (size_t r = 0; r < loop->region_count; r++) build_block(self, loop->regions[r], count);
  for (size_t k = 0; k < count; k++)
    if (facts_of(self, body->parameters.at[k])->how == FROM_INPUTS)
      body->results = rp_values_join(module->arena, body->results,
                                     RP_VALUES(facts_of(self, body->results.at[k])->note));
}

// The parameters from `parameter_count` on are new.
static void build_block(rp_finiteness *self, rp_region *block, size_t parameter_count) {
  rp_builder b = {.module = self->module, .arena = self->module->arena};
  rp_region *rebuilt = rp_open_region(&b, NULL, 0);
  build_notes(self, &b, rp_values_part(block->parameters, 0, parameter_count));
  for (size_t i = 0; i < block->nodes.count; i++) {
    rp_node *node = block->nodes.at[i];
    rp_values results = node->results;
    if (node->op == RP_OP_WHILE) build_loop(self, node);
    for (size_t r = 0; node->op == RP_OP_CASE && r < node->region_count; r++)
      build_block(self, node->regions[r], 0);
    RP_PUSH(b.arena, rebuilt->nodes, node);
    b.location = node->location;
    build_notes(self, &b, results);
  }
  block->nodes = rebuilt->nodes;
}

// The arguments that have notes come first, and then the results that are made from them.
static rp_value_list choose_noted_ports(rp_finiteness *self) {
  rp_module *module = self->module;
  const rp_region *body = module->main->body;
  for (size_t k = 0; k < body->results.count; k++) {
    const value_facts *origin = facts_of(self, facts_of(self, body->results.at[k])->origin);
    if (origin->how == FROM_NOTE) ask_all(self, body->results.at[k], origin->saved);
  }
  rp_values ports = rp_values_join(module->arena, body->parameters, body->results);
  rp_value_list noted = {0};
  for (size_t i = 0; i < ports.count; i++) {
    const value_facts *facts = facts_of(self, ports.at[i]);
    if (!facts->how || facts_of(self, facts->origin)->how != FROM_NOTE) continue;
    RP_PUSH(module->arena, module->noted_ports, i);
    RP_PUSH(module->arena, noted, ports.at[i]);
  }
  return noted;
}

static void return_notes(const rp_finiteness *self, rp_value_list noted) {
  rp_builder b = {.module = self->module, .arena = self->module->arena};
  rp_region *body = self->module->main->body, *added = rp_open_region(&b, NULL, 0);
  rp_values notes = rp_values_new(b.arena, noted.count);
  for (size_t i = 0; i < noted.count; i++)
    notes.at[i] = rp_build_reshape(&b, facts_of(self, noted.at[i])->note, RP_DIMS(1));
  body->results =
      rp_values_join(b.arena, body->results, RP_VALUES(rp_build_concatenate(&b, notes, 0)));
  for (size_t i = 0; i < added->nodes.count; i++) RP_PUSH(b.arena, body->nodes, added->nodes.at[i]);
}

void rp_build_finiteness(rp_finiteness *self) {
  rp_module *module = self->module;
  rp_value_list noted = choose_noted_ports(self);
  for (size_t f = 0; f < module->functions.count; f++) {
    rp_region *body = module->functions.at[f]->body;
    size_t count = body->parameters.count;
    if (noted.count && body == module->main->body) {
      rp_type type = {RP_I32, rp_dims_filled(module->arena, 1, (int64_t)noted.count)};
      self->notes = rp_append_value(module, type, NULL, &body->parameters);
    }
    build_block(self, body, count);
  }
  if (noted.count) return_notes(self, noted);
}

rp_value *rp_build_is_finite(const rp_finiteness *self, rp_builder *b, const rp_value *value) {
  return is_note(b, facts_of(self, value)->note, RP_NOTE_FINITE);
}
