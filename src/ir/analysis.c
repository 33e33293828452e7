#include "ir/analysis.h"

#include <math.h>

#include "base/table.h"
#include "ir/numerics.h"

typedef struct {
  rp_function *function;
  RP_LIST(const rp_node *) calls;
  size_t next_call;
  bool is_done;
} visit;

static rp_function *callee_of(const rp_node *node) {
  for (const rp_field *field = rp_ops[node->op].fields; field->name; field++)
    if (field->kind == RP_FIELD_FUNCTION)
      return *(rp_function *const *)((const char *)node->attrs + field->offset);
  return NULL;
}

static void collect_calls(rp_arena *arena, const rp_region *region, visit *caller) {
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    if (callee_of(node)) RP_PUSH(arena, caller->calls, node);
    for (size_t r = 0; r < node->region_count; r++) collect_calls(arena, node->regions[r], caller);
  }
}

static bool visits(const void *item, const void *function) {
  return ((const visit *)item)->function == function;
}

static visit *start_visit(rp_arena *arena, rp_table *seen, rp_function *function) {
  visit *started = RP_NEW(arena, visit);
  started->function = function;
  collect_calls(arena, function->body, started);
  rp_table_add(arena, seen, rp_hash_mix(0, (uintptr_t)function), started);
  return started;
}

void rp_order_functions(rp_module *module) {
  rp_arena *arena = module->arena;
  rp_table seen = {0};
  RP_LIST(visit *) stack = {0}; // The input decides how long a chain of calls is.
  RP_PUSH(arena, stack, start_visit(arena, &seen, module->main));
  module->functions.count = 0;

  while (stack.count) {
    visit *top = stack.at[stack.count - 1];
    if (top->next_call < top->calls.count) {
      const rp_node *call = top->calls.at[top->next_call++];
      rp_function *callee = callee_of(call);
      visit *earlier = rp_table_find(&seen, rp_hash_mix(0, (uintptr_t)callee), visits, callee);
      if (!earlier) RP_PUSH(arena, stack, start_visit(arena, &seen, callee));
      else if (!earlier->is_done)
        rp_fail_at(arena, call, RP_UNIMPLEMENTED, "@%.*s is recursive", RP_SPAN(callee->name));
      continue;
    }
    rp_function *function = top->function;
    function->has_effects = false;
    for (size_t i = 0; i < function->body->nodes.count && !function->has_effects; i++)
      function->has_effects = rp_has_effects(function->body->nodes.at[i]);
    RP_PUSH(arena, module->functions, function);
    top->is_done = true;
    stack.count--;
  }
}

static void clear_uses(const rp_region *region) {
  for (size_t i = 0; i < region->parameters.count; i++) region->parameters.at[i]->uses = 0;
  for (size_t i = 0; i < region->nodes.count; i++) {
    const rp_node *node = region->nodes.at[i];
    for (size_t k = 0; k < node->results.count; k++) node->results.at[k]->uses = 0;
    for (size_t r = 0; r < node->region_count; r++) clear_uses(node->regions[r]);
  }
}

static bool is_dead(const rp_node *node) {
  for (size_t k = 0; k < node->results.count; k++)
    if (node->results.at[k]->uses) return false;
  return !rp_has_effects(node);
}

// Walks backwards, so that a node's uses are all counted when it is reached.
static void add_uses(rp_region *region, bool removes_dead) {
  for (size_t i = 0; i < region->results.count; i++) region->results.at[i]->uses++;
  size_t first_kept = region->nodes.count;
  for (size_t i = region->nodes.count; i-- > 0;) {
    rp_node *node = region->nodes.at[i];
    if (removes_dead && is_dead(node)) continue;
    region->nodes.at[--first_kept] = node;
    for (size_t k = 0; k < node->operands.count; k++) node->operands.at[k]->uses++;
    for (size_t r = 0; r < node->region_count; r++) add_uses(node->regions[r], removes_dead);
  }
  if (first_kept == 0) return;
  region->nodes.at += first_kept;
  region->nodes.count -= first_kept;
  region->nodes.capacity -= first_kept;
}

static void recount(rp_module *module, bool removes_dead) {
  for (size_t i = 0; i < module->functions.count; i++) clear_uses(module->functions.at[i]->body);
  for (size_t i = 0; i < module->prefixes.count; i++) module->prefixes.at[i].length->uses++;
  for (size_t i = 0; i < module->functions.count; i++)
    add_uses(module->functions.at[i]->body, removes_dead);
}

void rp_count_uses(rp_module *module) { recount(module, false); }

void rp_remove_dead_code(rp_module *module) { recount(module, true); }

void rp_remove_dead_nodes(rp_region *region) {
  clear_uses(region);
  add_uses(region, true);
}

rp_op rp_combiner_op(const rp_region *region) {
  if (region->parameters.count != 2 || region->results.count != 1) return RP_OP_NONE;
  const rp_node *node = region->results.at[0]->node;
  if (!node || !rp_op_is(node->op, RP_COMMUTES) || region->nodes.count != 1) return RP_OP_NONE;
  rp_value *const *in = node->operands.at, *const *parameters = region->parameters.at;
  bool takes_both = (in[0] == parameters[0] && in[1] == parameters[1]) ||
                    (in[0] == parameters[1] && in[1] == parameters[0]);
  return takes_both ? node->op : RP_OP_NONE;
}

static uint64_t extreme_float_bits(rp_element element, bool is_negative) {
  const rp_element_info *format = &rp_elements[element];
  if (format->specials == RP_SPECIALS_IEEE)
    return rp_float_to_bits(element, is_negative ? -INFINITY : INFINITY);
  if (rp_is_unsigned_float(element)) return is_negative ? 0 : 0xfe;
  uint64_t sign = UINT64_C(1) << (format->bits - 1);
  return (is_negative ? sign : 0) | (sign - 1 - (format->specials == RP_SPECIALS_NAN_ONES));
}

uint64_t rp_identity_bits(rp_op op, rp_element element) {
  if (rp_is_float(element)) {
    if (op == RP_OP_ADD) return rp_float_to_bits(element, -0.0);
    if (op == RP_OP_MULTIPLY) return rp_float_to_bits(element, 1);
    return extreme_float_bits(element, op == RP_OP_MAXIMUM);
  }
  uint64_t all = rp_integer_to_bits(element, -1);
  uint64_t sign = rp_is_signed(element) ? all - all / 2 : 0;
  switch (op) {
  case RP_OP_MULTIPLY: return 1;
  case RP_OP_AND: return all;
  case RP_OP_MAXIMUM: return sign;
  case RP_OP_MINIMUM: return all ^ sign;
  default: return 0;
  }
}

bool rp_splat_bits(const rp_value *value, uint64_t *bits) {
  while (rp_made_by(value, RP_OP_VIEW) || rp_made_by(value, RP_OP_BROADCAST_IN_DIM))
    value = value->node->operands.at[0];
  const rp_node *constant = rp_made_by(value, RP_OP_CONSTANT);
  if (!constant || rp_is_complex(value->type.element)) return false;
  if (!constant->attrs->literal.is_splat && rp_type_count(value->type) != 1) return false;
  *bits = rp_element_load(value->type.element, constant->attrs->literal.data, 0);
  return true;
}

// Small enough that the trip count's arithmetic cannot overflow.
static bool small_integer(const rp_value *value, int64_t *integer) {
  uint64_t bits;
  if (!rp_is_integer(value->type.element) || !rp_splat_bits(value, &bits)) return false;
  *integer = rp_integer_from_bits(value->type.element, bits);
  int64_t least = rp_is_signed(value->type.element) ? -(INT64_MAX / 4) : 0;
  return *integer >= least && *integer <= INT64_MAX / 4;
}

rp_counter rp_counter_of(const rp_node *loop) {
  const rp_counter none = {.trips = -1};
  const rp_region *condition = loop->regions[0], *body = loop->regions[1];
  const rp_node *test = rp_made_by(condition->results.at[0], RP_OP_COMPARE);
  if (!test || test->attrs->compare.direction != RP_LT) return none;
  const rp_value *counter = test->operands.at[0];
  size_t slot = counter->index;
  if (slot >= condition->parameters.count || condition->parameters.at[slot] != counter) return none;

  const rp_node *next = rp_made_by(body->results.at[slot], RP_OP_ADD);
  int64_t start, limit, step;
  if (!next || next->operands.at[0] != body->parameters.at[slot] ||
      !small_integer(loop->operands.at[slot], &start) ||
      !small_integer(test->operands.at[1], &limit) || !small_integer(next->operands.at[1], &step) ||
      step <= 0)
    return none;
  int64_t trips = limit > start ? rp_ceil_div(limit - start, step) : 0;
  int64_t last = start + trips * step;
  rp_element element = counter->type.element;
  bool wraps = rp_integer_from_bits(element, rp_integer_to_bits(element, last)) != last;
  return wraps ? none : (rp_counter){trips, slot, start, last - step};
}

int64_t rp_trip_count(const rp_node *loop) { return rp_counter_of(loop).trips; }

bool rp_reads_down_short_rows(const rp_node *node) {
  if (node->op != RP_OP_VIEW) return false;
  rp_type from = node->operands.at[0]->type, to = node->results.at[0]->type;
  size_t rank = to.shape.count;
  while (rank && to.shape.at[rank - 1] == 1) rank--;
  int64_t source = rank ? node->attrs->view.source_dims.at[rank - 1] : -1;
  if (source < 0 || rp_type_count(to) > rp_type_count(from)) return false;
  rp_dims row = {from.shape.at + source + 1, from.shape.count - (size_t)source - 1};
  return to.shape.at[rank - 1] >= RP_SHORTEST_BATCH && rp_dims_product(row) > 1 &&
         row.at[row.count - 1] < RP_LONG_ROW;
}

// On one device, with one kind of memory, these return their operands.
static const char *const identity_targets[] = {"LayoutConstraint",
                                               "MoveToDevice",
                                               "MoveToHost",
                                               "Sharding",
                                               "SPMDFullToShardShape",
                                               "SPMDShardToFullShape",
                                               "annotate_device_placement",
                                               "xla.sdy.FuncResultSharding"};

bool rp_is_identity_call(const rp_node *node) {
  if (node->operands.count != node->results.count) return false;
  for (size_t i = 0; i < node->results.count; i++)
    if (!rp_type_equal(node->operands.at[i]->type, node->results.at[i]->type)) return false;
  for (size_t i = 0; i < RP_COUNT_OF(identity_targets); i++)
    if (rp_bytes_are(node->attrs->custom_call.target, identity_targets[i])) return true;
  return false;
}

bool rp_is_lapack_call(const rp_node *node) {
  static const char prefix[] = "lapack_";
  if (node->op != RP_OP_CUSTOM_CALL || node->attrs->custom_call.has_side_effect) return false;
  rp_bytes target = node->attrs->custom_call.target;
  return target.size >= sizeof prefix && !memcmp(target.data, prefix, sizeof prefix - 1);
}

rp_op rp_called_function(rp_bytes target) {
  static const struct {
    const char *target;
    rp_op op;
  } functions[] = {
      {"mhlo.erf", RP_OP_ERF},
      {"cpu_lgamma_ffi", RP_OP_LGAMMA},
      {"cu_lgamma_ffi", RP_OP_LGAMMA},
      {"hip_lgamma_ffi", RP_OP_LGAMMA},
      {"cpu_digamma_ffi", RP_OP_DIGAMMA},
      {"cu_digamma_ffi", RP_OP_DIGAMMA},
      {"hip_digamma_ffi", RP_OP_DIGAMMA},
  };
  for (size_t i = 0; i < RP_COUNT_OF(functions); i++)
    if (rp_bytes_are(target, functions[i].target)) return functions[i].op;
  return RP_OP_NONE;
}
