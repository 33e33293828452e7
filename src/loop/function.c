// Starts functions, and brings them into their finished form.
#include "loop/builder.h"

enum { FIRST_KNOWN_SIZE = 512 };

rp_loop_program *rp_loop_program_new(rp_arena *arena, int vector_bytes) {
  RP_ASSERT(arena, vector_bytes == RP_NO_VECTORS || vector_bytes == 16 || vector_bytes == 32 ||
                       vector_bytes == 64);
  rp_loop_program *program = RP_NEW(arena, rp_loop_program);
  *program = (rp_loop_program){.arena = arena, .vector_bytes = vector_bytes};
  return program;
}

// Takes over the arrays of a builder that has finished, since fresh memory is slow.
static rp_loop *start(rp_loop_program *program, const char *name) {
  rp_arena *arena = program->arena;
  rp_loop *f = RP_NEW(arena, rp_loop);
  if (program->idle_builders) {
    rp_loop *idle = program->idle_builders;
    program->idle_builders = idle->next_idle;
    *f = *idle;
    *idle = (rp_loop){.arena = arena};
    memset(f->known, 0, FIRST_KNOWN_SIZE * sizeof *f->known);
  } else {
    f->known = RP_NEW_ARRAY(arena, rp_ref, FIRST_KNOWN_SIZE);
    f->known_capacity = FIRST_KNOWN_SIZE;
  }
  f->program = program;
  f->arena = arena;
  f->name = name;
  f->stack_bytes = 0;
  f->scratch = 0;
  f->insts.count = f->scopes.count = f->links.count = f->known_count = f->store_count = 0;
  f->known_size = FIRST_KNOWN_SIZE;
  f->first_reusable = 0;
  f->expander = NULL;
  f->scope = 1;
  RP_PUSH(arena, f->insts, (rp_inst){.op = RP_LOOP_RETURN});
  RP_PUSH(arena, f->links, (rp_loop_link){0});
  RP_PUSH(arena, f->scopes, (rp_loop_scope){0});
  RP_PUSH(arena, f->scopes, (rp_loop_scope){.kind = RP_SCOPE_FUNCTION, .heir = 1});
  return f;
}

static void retire(rp_loop *f) {
  f->next_idle = f->program->idle_builders;
  f->program->idle_builders = f;
}

rp_loop *rp_loop_function(rp_loop_program *program, const char *name, int parameter_count) {
  RP_ASSERT(program->arena, parameter_count >= 0 && parameter_count <= RP_MAX_PARAMETERS);
  rp_loop *f = start(program, name);
  f->parameter_count = parameter_count;
  for (int i = 0; i < parameter_count; i++)
    rp_loop_append(
        f, (rp_inst){.op = RP_LOOP_PARAMETER, .kind = RP_LOOP_I64, .lanes = 1, .number = i});
  return f;
}

rp_ref rp_loop_parameter(rp_loop *f, int index) {
  RP_ASSERT(f->arena, index >= 0 && index < f->parameter_count);
  return (rp_ref)index + 1;
}

// Sets `is_live` for all that an effect depends on, and returns how many that is. One backward
// sweep does it, except for what only the next value of a carry keeps alive.
static size_t mark_live(rp_loop *f, rp_ref *is_live) {
  size_t count = 0;
  is_live[0] = 1;
  for (rp_ref root = (rp_ref)f->insts.count - 1; root > 0; root--) {
    if (!is_live[root] && !rp_inst_is(&f->insts.at[root], RP_INST_EFFECT)) continue;
    is_live[root] = 1;
    for (rp_ref at = root;; at = f->yields.at[--f->yields.count]) {
      count++;
      for (int i = 0; i < RP_INST_ARGS; i++) {
        rp_ref arg = f->insts.at[at].args[i];
        if (arg > root && !is_live[arg]) RP_PUSH(f->arena, f->yields, arg);
        is_live[arg] = 1;
      }
      if (f->yields.count == 0) break;
    }
  }
  return count;
}

static void keep(const rp_loop *f, rp_ref old, rp_ref *places, rp_loop_code *code) {
  if (!places[old]) return;
  places[old] = (rp_ref)code->count;
  code->insts[code->count] = f->insts.at[old];
  code->insts[code->count++].uses = 0;
}

static void keep_list(const rp_loop *f, uint32_t link, rp_ref *places, rp_loop_code *code) {
  for (; link; link = f->links.at[link].next) keep(f, f->links.at[link].inst, places, code);
}

static rp_loop_code compact(rp_loop *f) {
  // The set of known instructions has served its purpose, and is often large enough for this.
  size_t count = f->insts.count;
  rp_ref *places = count <= f->known_capacity ? memset(f->known, 0, count * sizeof *places)
                                              : RP_NEW_ARRAY(f->arena, rp_ref, count);
  rp_loop_code code = {.name = f->name,
                       .parameter_count = f->parameter_count,
                       .insts = RP_NEW_ARRAY(f->arena, rp_inst, mark_live(f, places) + 1),
                       .count = 1,
                       .stack_bytes = f->stack_bytes};
  code.insts[0].op = RP_LOOP_RETURN;
  places[0] = 0;
  for (rp_ref i = 1; i < count; i++)
    if (rp_inst_is(&f->insts.at[i], RP_INST_LITERAL)) keep(f, i, places, &code);
  for (rp_ref i = 1; i < count; i++) {
    rp_inst *inst = &f->insts.at[i];
    if (inst->scope & RP_SCOPE_MOVED || rp_inst_is(inst, RP_INST_LITERAL)) continue;
    const rp_loop_scope *loop = &f->scopes.at[inst->op == RP_LOOP_LOOP ? inst->number : 0];
    keep_list(f, loop->hoisted[0], places, &code);
    keep(f, i, places, &code);
    keep_list(f, loop->carries[0], places, &code);
  }
  for (rp_inst *inst = code.insts + 1; inst < code.insts + code.count; inst++)
    for (int i = 0; i < RP_INST_ARGS; i++) {
      inst->args[i] = places[inst->args[i]];
      if (inst->args[i]) code.insts[inst->args[i]].uses++;
    }
  return code;
}

static bool is_same_function(const void *item, const void *key) {
  const rp_loop_code *a = item, *b = key;
  return a->count == b->count && a->parameter_count == b->parameter_count &&
         a->stack_bytes == b->stack_bytes &&
         memcmp(a->insts, b->insts, a->count * sizeof *a->insts) == 0;
}

int rp_loop_finish(rp_loop *f, rp_ref result) {
  RP_ASSERT(f->arena, f->scope == 1);
  if (result) result = rp_loop_coerce(f, result, (rp_loop_type){RP_LOOP_I64, 1});
  rp_loop_append(f, (rp_inst){.op = RP_LOOP_RETURN, .args = {result}});
  rp_loop_code code = compact(f);
  retire(f);

  rp_loop_program *program = f->program;
  uint64_t hash = rp_hash_bytes(0, code.insts, code.count * sizeof *code.insts);
  rp_loop_code *known = rp_table_find(&program->known_functions, hash, is_same_function, &code);
  if (!known) {
    code.number = (int)program->functions.count;
    known = rp_arena_copy(f->arena, &code, 1, sizeof code);
    rp_table_add(f->arena, &program->known_functions, hash, known);
    RP_PUSH(f->arena, program->functions, known);
  }
  return known->number;
}

// The copy is built flat, with its control flow as plain instructions, so nothing is hoisted.
rp_loop_code rp_loop_expand(rp_loop_program *program, const rp_loop_code *code,
                            rp_loop_expander expander) {
  size_t first = 1;
  while (first < code->count && expander.keeps(code->insts, &code->insts[first])) first++;
  if (first == code->count) return *code;

  rp_loop *f = start(program, code->name);
  f->parameter_count = code->parameter_count;
  f->stack_bytes = code->stack_bytes;
  f->expander = &expander;
  rp_ref *places = RP_NEW_ARRAY(f->arena, rp_ref, code->count);
  for (size_t i = 1; i < code->count; i++) {
    rp_inst inst = code->insts[i];
    for (int k = 0; k < RP_INST_ARGS; k++) inst.args[k] = places[inst.args[k]];
    if (inst.op == RP_LOOP_LOOP) inst.number = 0;
    if (inst.op >= RP_LOOP_LOOP) f->first_reusable = (rp_ref)f->insts.count;
    bool is_literal = rp_inst_is(&inst, RP_INST_LITERAL);
    places[i] = is_literal ? rp_loop_pure(f, inst) : rp_loop_append(f, inst);
  }
  for (size_t i = 1; i < code->count; i++)
    if (code->insts[i].op == RP_LOOP_CARRY)
      f->insts.at[places[i]].args[1] = places[code->insts[i].args[1]];
  rp_loop_code expanded = compact(f);
  expanded.number = code->number;
  retire(f);
  return expanded;
}
