// Builds loops, branches and calls.
#include "loop/builder.h"

static rp_loop_scope *current(const rp_loop *f) { return &f->scopes.at[f->scope]; }

static void enter(rp_loop *f, rp_scope_kind kind) {
  rp_loop_scope scope = {.kind = kind,
                         .parent = f->scope,
                         .heir = (uint32_t)f->scopes.count,
                         .loop_depth = (uint32_t)f->loops.count,
                         .floor = current(f)->floor};
  RP_PUSH(f->arena, f->scopes, scope);
  f->scope = scope.heir;
}

static void leave(rp_loop *f, rp_scope_kind kind) {
  rp_loop_scope *scope = current(f);
  RP_ASSERT(f->arena, scope->kind == kind);
  scope->heir = kind == RP_SCOPE_BEFORE_EXIT ? scope->parent : 0;
  f->scope = scope->parent;
}

static void mark(rp_loop *f, int op, rp_ref operand, int64_t number) {
  f->store_count = 0;
  rp_loop_append(f, (rp_inst){.op = (uint8_t)op, .args = {operand}, .number = number});
}

static rp_ref condition(rp_loop *f, rp_ref mask) {
  rp_inst inst = rp_loop_at(f, mask);
  RP_ASSERT(f->arena, rp_kind_is_mask(inst.kind) && inst.lanes == 1);
  return mask;
}

void rp_loop_begin(rp_loop *f) {
  uint32_t scope = (uint32_t)f->scopes.count;
  mark(f, RP_LOOP_LOOP, 0, scope);
  RP_PUSH(f->arena, f->loops, scope);
  enter(f, RP_SCOPE_BEFORE_EXIT);
  current(f)->begin = (rp_ref)f->insts.count - 1;
}

int rp_loop_depth(const rp_loop *f) { return (int)f->loops.count; }

rp_ref rp_loop_carry(rp_loop *f, rp_ref initial) {
  RP_ASSERT(f->arena, current(f)->kind == RP_SCOPE_BEFORE_EXIT);
  RP_ASSERT(f->arena, rp_loop_scope_of(f, initial)->loop_depth < f->loops.count);
  rp_ref carry =
      rp_loop_append(f, rp_inst_of(RP_LOOP_CARRY, rp_loop_type_of(f, initial), initial, 0));
  f->insts.at[carry].args[1] = carry;
  rp_loop_move(f, carry, current(f)->carries);
  return carry;
}

void rp_loop_polling_exit_unless(rp_loop *f, rp_ref scalar_mask, rp_ref base, int offset_bytes) {
  RP_ASSERT(f->arena, current(f)->kind == RP_SCOPE_BEFORE_EXIT);
  RP_ASSERT(f->arena, offset_bytes >= 0 && offset_bytes < 256);
  mark(f, RP_LOOP_EXIT, condition(f, scalar_mask), offset_bytes);
  f->insts.at[f->insts.count - 1].args[1] = base;
  enter(f, RP_SCOPE_AFTER_EXIT);
}

void rp_loop_exit_unless(rp_loop *f, rp_ref scalar_mask) {
  rp_loop_polling_exit_unless(f, scalar_mask, 0, 0);
}

void rp_loop_next(rp_loop *f, rp_ref carried, rp_ref value) {
  RP_ASSERT(f->arena, rp_loop_at(f, carried).op == RP_LOOP_CARRY);
  RP_ASSERT(f->arena, !rp_loop_has_escaped(f, carried));
  f->insts.at[carried].args[1] = value;
}

void rp_loop_end(rp_loop *f) {
  RP_ASSERT(f->arena, current(f)->kind == RP_SCOPE_AFTER_EXIT);
  uint32_t link = f->scopes.at[current(f)->parent].carries[0];
  for (; link; link = f->links.at[link].next) {
    rp_ref carry = f->links.at[link].inst;
    rp_ref next = rp_loop_coerce(f, f->insts.at[carry].args[1], rp_loop_type_of(f, carry));
    rp_loop_scope_of(f, next);
    f->insts.at[carry].args[1] = next;
  }
  mark(f, RP_LOOP_END_LOOP, 0, 0);
  leave(f, RP_SCOPE_AFTER_EXIT);
  leave(f, RP_SCOPE_BEFORE_EXIT);
  f->loops.count--;
}

void rp_loop_if(rp_loop *f, rp_ref scalar_mask, bool is_unlikely) {
  mark(f, RP_LOOP_IF, condition(f, scalar_mask), is_unlikely);
  enter(f, RP_SCOPE_THEN);
  if (is_unlikely) current(f)->floor = (uint32_t)f->loops.count;
}

void rp_loop_else(rp_loop *f, const rp_ref *values, size_t count) {
  size_t first_yield = f->yields.count;
  for (size_t i = 0; i < count; i++) {
    rp_loop_scope_of(f, values[i]);
    RP_PUSH(f->arena, f->yields, values[i]);
  }
  mark(f, RP_LOOP_ELSE, 0, 0);
  leave(f, RP_SCOPE_THEN);
  enter(f, RP_SCOPE_ELSE);
  current(f)->first_yield = first_yield;
}

void rp_loop_end_if(rp_loop *f, rp_ref *values, size_t count) {
  size_t first_yield = current(f)->first_yield;
  RP_ASSERT(f->arena, f->yields.count == first_yield + count);
  for (size_t i = 0; i < count; i++) {
    values[i] = rp_loop_coerce(f, values[i], rp_loop_type_of(f, f->yields.at[first_yield + i]));
    rp_loop_scope_of(f, values[i]);
  }
  mark(f, RP_LOOP_END_IF, 0, 0);
  leave(f, RP_SCOPE_ELSE);
  for (size_t i = 0; i < count; i++) {
    rp_ref first = f->yields.at[first_yield + i], second = values[i];
    if (first == second) continue;
    values[i] = rp_loop_append(f, rp_inst_of(RP_LOOP_MERGE, rp_loop_type_of(f, first), 0, 0));
    f->insts.at[values[i]].args[0] = first;
    f->insts.at[values[i]].args[1] = second;
  }
  f->yields.count = first_yield;
}

rp_ref rp_loop_call(rp_loop *f, rp_ref address, const rp_ref *arguments, int count) {
  RP_ASSERT(f->arena, count >= 0 && count <= RP_MAX_PARAMETERS);
  rp_loop_type word = {RP_LOOP_I64, 1};
  f->store_count = 0;
  for (int i = 0; i < count; i++)
    mark(f, RP_LOOP_ARGUMENT, rp_loop_coerce(f, arguments[i], word), i);
  return rp_loop_append(f, rp_inst_of(RP_LOOP_CALL, word, rp_loop_coerce(f, address, word), 0));
}
