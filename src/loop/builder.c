// Adds instructions to a function: reuse, hoisting and literals.
#include "loop/builder.h"

#include "base/element.h"

enum { MAX_INSTS = 1 << 27, MAX_STACK_BYTES = 1 << 29 };

rp_arena *rp_loop_arena(const rp_loop *f) { return f->arena; }
int rp_loop_vector_bytes(const rp_loop *f) { return f->program->vector_bytes; }

rp_loop_type rp_loop_type_of(const rp_loop *f, rp_ref value) {
  rp_inst inst = rp_loop_at(f, value);
  return rp_inst_type(&inst);
}

// Zero if the value is out of reach.
static uint32_t open_scope(rp_loop *f, rp_ref value) {
  rp_loop_scope *scopes = f->scopes.at;
  uint32_t first = f->insts.at[value].scope & ~RP_SCOPE_MOVED, scope = first;
  while (scopes[scope].heir != scope) scope = scopes[scope].heir;
  scopes[first].heir = scope;
  return scope;
}

const rp_loop_scope *rp_loop_scope_of(rp_loop *f, rp_ref value) {
  RP_ASSERT(f->arena, value != 0 && value < f->insts.count);
  uint32_t scope = open_scope(f, value);
  if (!scope)
    rp_fail(f->arena, RP_INTERNAL, "redpoll has a bug: %s uses a value (%s) outside its scope",
            f->name, rp_loop_ops[f->insts.at[value].op].name);
  return &f->scopes.at[scope];
}

bool rp_loop_is_invariant(rp_loop *f, rp_ref value) {
  return rp_inst_is(&f->insts.at[value], RP_INST_LITERAL) ||
         rp_loop_scope_of(f, value)->loop_depth < f->loops.count;
}

bool rp_loop_has_escaped(const rp_loop *f, rp_ref value) {
  uint32_t scope = f->insts.at[value].scope & ~RP_SCOPE_MOVED;
  return f->scopes.at[scope].heir != scope;
}

static rp_ref push(rp_loop *f, const rp_inst *inst, uint32_t scope) {
  bool fits_register = inst->lanes <= RP_MAX_LANES && (inst->lanes & (inst->lanes - 1)) == 0 &&
                       rp_inst_bytes(inst) <= f->program->vector_bytes;
  RP_ASSERT(f->arena, fits_register);
  if (f->insts.count >= MAX_INSTS)
    rp_fail(f->arena, RP_RESOURCE_EXHAUSTED, "the program needs over %d instructions", MAX_INSTS);
  RP_PUSH(f->arena, f->insts, *inst);
  f->insts.at[f->insts.count - 1].scope = scope;
  return (rp_ref)f->insts.count - 1;
}

static bool needs_expansion(const rp_loop *f, const rp_inst *inst) {
  return f->expander && !f->expander->keeps(f->insts.at, inst);
}

rp_ref rp_loop_append(rp_loop *f, rp_inst inst) {
  if (needs_expansion(f, &inst)) return f->expander->expand(f, inst);
  for (int i = 0; i < RP_INST_ARGS; i++)
    if (inst.args[i]) rp_loop_scope_of(f, inst.args[i]);
  return push(f, &inst, f->scope);
}

void rp_loop_move(rp_loop *f, rp_ref inst, uint32_t *list) {
  uint32_t link = (uint32_t)f->links.count;
  RP_PUSH(f->arena, f->links, (rp_loop_link){inst, 0});
  if (list[0]) f->links.at[list[1]].next = link;
  else list[0] = link;
  list[1] = link;
  f->insts.at[inst].scope |= RP_SCOPE_MOVED;
}

// Places the instruction before the outermost loop that it does not depend on, but within
// `loop_depth` loops.
static rp_ref place(rp_loop *f, const rp_inst *inst, uint32_t loop_depth) {
  if (rp_inst_is(inst, RP_INST_LITERAL)) return push(f, inst, 1);
  if (f->scopes.at[f->scope].floor > loop_depth) loop_depth = f->scopes.at[f->scope].floor;
  for (int i = 0; i < RP_INST_ARGS; i++) {
    uint32_t depth = inst->args[i] ? rp_loop_scope_of(f, inst->args[i])->loop_depth : 0;
    if (depth > loop_depth) loop_depth = depth;
  }
  bool may_trap = inst->op == RP_LOOP_SDIV || inst->op == RP_LOOP_UDIV;
  if (loop_depth == f->loops.count || may_trap) return push(f, inst, f->scope);

  rp_loop_scope *loop = &f->scopes.at[f->loops.at[loop_depth]];
  rp_ref value = push(f, inst, loop->parent);
  rp_loop_move(f, value, loop->hoisted);
  return value;
}

static rp_ref *find_known(const rp_loop *f, const rp_inst *inst) {
  uint64_t words[2];
  memcpy(words, inst, sizeof words);
  uint64_t hash = rp_hash_mix(rp_hash_mix(inst->bits * 0x2545f4914f6cdd1du, words[0]), words[1]);
  size_t last = f->known_size - 1;
  for (size_t i = (hash >> 20) & last;; i = (i + 1) & last) {
    const rp_inst *other = &f->insts.at[f->known[i]];
    if (!f->known[i] ||
        (other->bits == inst->bits && memcmp(other, inst, offsetof(rp_inst, scope)) == 0))
      return &f->known[i];
  }
}

static void grow_known(rp_loop *f) {
  rp_ref *old = f->known;
  size_t old_size = f->known_size;
  f->known_size *= 4;
  if (f->known_size <= f->known_capacity) {
    old = rp_arena_copy(f->arena, old, old_size, sizeof *old);
    memset(f->known, 0, f->known_size * sizeof *old);
  } else {
    f->known = RP_NEW_ARRAY(f->arena, rp_ref, f->known_size);
    f->known_capacity = f->known_size;
  }
  for (size_t i = 0; i < old_size; i++)
    if (old[i]) *find_known(f, &f->insts.at[old[i]]) = old[i];
}

static rp_ref reuse_or_place(rp_loop *f, rp_inst inst, rp_ref first_reusable, uint32_t loop_depth) {
  if (needs_expansion(f, &inst)) return f->expander->expand(f, inst);
  if (2 * f->known_count >= f->known_size) grow_known(f);
  rp_ref *known = find_known(f, &inst);
  if (!*known) f->known_count++;
  else if (rp_inst_is(&inst, RP_INST_LITERAL)) return *known;
  else if (*known >= first_reusable && open_scope(f, *known)) return *known;
  return *known = place(f, &inst, loop_depth);
}

rp_ref rp_loop_pure(rp_loop *f, rp_inst inst) {
  return reuse_or_place(f, inst, f->first_reusable, 0);
}

rp_ref rp_loop_pure_within(rp_loop *f, rp_inst inst, int depth) {
  RP_ASSERT(f->arena, depth >= 1 && (size_t)depth <= f->loops.count);
  return reuse_or_place(f, inst, f->scopes.at[f->loops.at[depth - 1]].begin, (uint32_t)depth - 1);
}

static uint64_t lane_pattern(rp_loop_kind kind, uint64_t bits) {
  return rp_kind_is_mask(kind) ? bits != 0 : bits & rp_kind_ones(kind);
}

static rp_ref literal(rp_loop *f, int op, rp_loop_type type, uint64_t bits) {
  RP_ASSERT(f->arena, type.lanes >= 1 && type.lanes <= RP_MAX_LANES);
  rp_inst inst = rp_inst_of(op, type, 0, 0);
  inst.bits = bits;
  return rp_loop_pure(f, inst);
}

rp_ref rp_loop_constant(rp_loop *f, rp_loop_type type, uint64_t bits) {
  return literal(f, RP_LOOP_CONSTANT, type, lane_pattern(type.kind, bits));
}

static bool are_same_lanes(const void *item, const void *key) {
  return memcmp(item, key, RP_MAX_LANES * sizeof(uint64_t)) == 0;
}

rp_ref rp_loop_constant_lanes(rp_loop *f, rp_loop_type type, const uint64_t *bits) {
  RP_ASSERT(f->arena, type.lanes >= 1 && type.lanes <= RP_MAX_LANES);
  uint64_t lanes[RP_MAX_LANES] = {0};
  bool is_uniform = true;
  for (int i = 0; i < type.lanes; i++) {
    lanes[i] = lane_pattern(type.kind, bits[i]);
    is_uniform &= lanes[i] == lanes[0];
  }
  if (is_uniform) return rp_loop_constant(f, type, lanes[0]);

  uint64_t hash = rp_hash_bytes(0, lanes, sizeof lanes);
  uint64_t *shared = rp_table_find(&f->program->known_vectors, hash, are_same_lanes, lanes);
  if (!shared) {
    shared = rp_arena_copy(f->arena, lanes, 1, sizeof lanes);
    rp_table_add(f->arena, &f->program->known_vectors, hash, shared);
  }
  rp_inst inst = rp_inst_of(RP_LOOP_VECTOR, type, 0, 0);
  inst.lane_bits = shared;
  return rp_loop_pure(f, inst);
}

rp_ref rp_loop_float(rp_loop *f, rp_loop_type type, double value) {
  RP_ASSERT(f->arena, rp_kind_is_float(type.kind));
  rp_element element = type.kind == RP_LOOP_F32 ? RP_F32 : RP_F64;
  return rp_loop_constant(f, type, rp_float_to_bits(element, value));
}

static const rp_loop_type address_type = {RP_LOOP_I64, 1};

rp_ref rp_loop_i64(rp_loop *f, int64_t value) {
  return rp_loop_constant(f, address_type, (uint64_t)value);
}

bool rp_loop_is_constant(const rp_loop *f, rp_ref value, uint64_t *bits) {
  rp_inst inst = rp_loop_at(f, value);
  if (inst.op != RP_LOOP_CONSTANT) return false;
  if (bits) *bits = inst.bits;
  return true;
}

typedef struct {
  const void *data;
  size_t size_bytes, number;
} known_table;

static bool is_same_table(const void *item, const void *key) {
  const known_table *a = item, *b = key;
  return a->data == b->data && a->size_bytes == b->size_bytes;
}

rp_ref rp_loop_table(rp_loop *f, const void *data, size_t size_bytes) {
  rp_loop_program *program = f->program;
  known_table key = {data, size_bytes, program->tables.count};
  uint64_t hash = rp_hash_mix(size_bytes, (uintptr_t)data);
  known_table *table = rp_table_find(&program->known_tables, hash, is_same_table, &key);
  if (!table) {
    table = rp_arena_copy(f->arena, &key, 1, sizeof key);
    rp_table_add(f->arena, &program->known_tables, hash, table);
    rp_bytes copy = {rp_arena_copy(f->arena, data, size_bytes, 1), size_bytes};
    RP_PUSH(f->arena, program->tables, copy);
  }
  return literal(f, RP_LOOP_TABLE, address_type, table->number);
}

rp_ref rp_loop_stack(rp_loop *f, size_t size_bytes) {
  if (size_bytes > (size_t)(MAX_STACK_BYTES - f->stack_bytes))
    rp_fail(f->arena, RP_RESOURCE_EXHAUSTED, "%s needs over %d bytes of stack", f->name,
            MAX_STACK_BYTES);
  int64_t offset = f->stack_bytes;
  f->stack_bytes += rp_round_up((int64_t)size_bytes, 16);
  return literal(f, RP_LOOP_STACK, address_type, (uint64_t)offset);
}

rp_ref rp_loop_scratch(rp_loop *f) {
  if (!f->scratch) f->scratch = rp_loop_stack(f, 4 * (size_t)f->program->vector_bytes);
  return f->scratch;
}

rp_ref rp_loop_shared_function(rp_loop *f, rp_loop_recipe *build, int variant) {
  rp_loop_program *program = f->program;
  for (size_t i = 0; i < program->shared_functions.count; i++) {
    rp_shared_function known = program->shared_functions.at[i];
    if (known.build == build && known.variant == variant)
      return rp_loop_function_address(f, known.function);
  }
  int function = build(program, variant);
  RP_PUSH(f->arena, program->shared_functions, (rp_shared_function){build, variant, function});
  return rp_loop_function_address(f, function);
}

rp_ref rp_loop_function_address(rp_loop *f, int function) {
  RP_ASSERT(f->arena, function >= 0 && (size_t)function < f->program->functions.count);
  return literal(f, RP_LOOP_FUNCTION, address_type, (uint64_t)function);
}
