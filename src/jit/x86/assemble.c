#include "jit/x86/assemble.h"

static rp_x86_operand reg(rp_jit_location at) { return rp_x86_register(at); }

static rp_x86_operand on_stack(int64_t offset) {
  return (rp_x86_operand){.kind = RP_X86_ADDRESS, .reg = RP_RSP, .offset = (int32_t)offset};
}

static rp_x86_operand in_data(size_t offset) {
  return (rp_x86_operand){.kind = RP_X86_DATA, .offset = (int32_t)offset};
}

static void binary(rp_assembler *e, rp_x86_form form, int size, rp_x86_operand x,
                   rp_x86_operand y) {
  rp_x86_encode(e,
                &(rp_x86_inst){.form = (uint16_t)form, .size = (uint8_t)size, .operands = {x, y}});
}

static void unary(rp_assembler *e, rp_x86_form form, int size, rp_jit_location x,
                  int64_t immediate) {
  rp_x86_encode(e, &(rp_x86_inst){.form = (uint16_t)form,
                                  .size = (uint8_t)size,
                                  .operands = {reg(x)},
                                  .immediate = immediate});
}

static void copy_general(rp_assembler *e, rp_jit_location to, rp_jit_location from) {
  if (to != from) rp_x86_move(e, &(rp_move){to, from, RP_GENERAL, 8, 0});
}

// The memory that an address literal points to.
static rp_x86_operand pointee(rp_assembler *e, rp_jit_literal *literal) {
  if (literal->kind == RP_LITERAL_TABLE) return in_data(rp_emit_literal(e, literal, true));
  if (literal->kind == RP_LITERAL_STACK)
    return on_stack(e->frame.stack_area + (int64_t)literal->bits);
  return (rp_x86_operand){.kind = RP_X86_FUNCTION, .offset = (int32_t)literal->bits};
}

static void load_general(rp_assembler *e, rp_jit_location to, rp_jit_literal *literal) {
  int64_t value = (int64_t)literal->bits;
  if (literal->kind != RP_LITERAL_WORD) binary(e, RP_X86_LEA, 8, reg(to), pointee(e, literal));
  else if (value == (uint32_t)value) unary(e, RP_X86_MOV_UNSIGNED, 4, to, value);
  else unary(e, value == (int32_t)value ? RP_X86_MOV_SIGNED : RP_X86_MOVABS, 8, to, value);
}

static void load_literal(rp_assembler *e, const rp_move *move) {
  rp_jit_literal *literal = rp_literal_at(e->m, move->from);
  rp_x86_operand to = reg(move->to);
  bool is_word = literal->kind == RP_LITERAL_WORD;
  if (move->bank == RP_GENERAL) {
    load_general(e, move->to, literal);
  } else if (move->bank == RP_PREDICATE) {
    binary(e, RP_X86_KMOV, 0, to, in_data(rp_emit_literal(e, literal, false)));
  } else if (is_word && literal->bits == 0) {
    rp_x86_encode(e, &(rp_x86_inst){.form = RP_X86_VXORPS, .size = 16, .operands = {to, to, to}});
  } else {
    rp_x86_form form = !is_word               ? RP_X86_VMOVUPS
                       : literal->bytes == 16 ? RP_X86_VBROADCAST_PAIR
                                              : RP_X86_VBROADCASTSD;
    binary(e, form, literal->bytes, to, in_data(rp_emit_literal(e, literal, !is_word)));
  }
}

void rp_x86_move(rp_assembler *e, const rp_move *move) {
  static const struct {
    rp_x86_form copy, load, store;
  } forms[RP_BANK_COUNT] = {{RP_X86_MOV, RP_X86_MOV, RP_X86_STORE},
                            {RP_X86_VMOVAPS, RP_X86_VMOVUPS, RP_X86_VMOVUPS_STORE},
                            {RP_X86_KMOV, RP_X86_KMOV, RP_X86_KMOV_STORE}};
  const rp_spill_slot *slots = e->m->slots.at;
  rp_jit_location from = move->from;
  if (!rp_is_register(move->to)) {
    if (!rp_is_register(from)) {
      from = e->m->backend->scratch[move->bank];
      rp_x86_move(e, &(rp_move){from, move->from, move->bank, move->bytes, 0});
    }
    binary(e, forms[move->bank].store, move->bytes, on_stack(slots[move->to].offset), reg(from));
  } else if (rp_is_literal(from)) {
    load_literal(e, move);
  } else if (rp_is_slot(from)) {
    binary(e, forms[move->bank].load, move->bytes, reg(move->to), on_stack(slots[from].offset));
  } else {
    binary(e, forms[move->bank].copy, move->bytes, reg(move->to), reg(from));
  }
}

int rp_x86_poll(rp_assembler *e, rp_jit_location base, int32_t offset) {
  rp_x86_operand flag = {.kind = RP_X86_ADDRESS, .reg = (uint8_t)base, .offset = offset};
  rp_x86_encode(e, &(rp_x86_inst){.form = RP_X86_CMP_BY, .size = 4, .operands = {flag}});
  return RP_X86_UNEQUAL;
}

static rp_x86_operand literal_operand(rp_assembler *e, const rp_minst *inst,
                                      rp_jit_literal *literal) {
  if (literal->kind > RP_LITERAL_WORDS) {
    load_general(e, RP_R11, literal);
    return reg(RP_R11);
  }
  int element = rp_x86_forms[inst->form].element_bytes;
  bool is_word = literal->kind == RP_LITERAL_WORD;
  bool fits_word = is_word && rp_x86_memory_bytes(inst->form, inst->size) <= 8;
  bool repeats = element == 8 || (element == 4 && literal->bits >> 32 == (uint32_t)literal->bits);
  bool is_broadcast = is_word && !fits_word && repeats && e->m->target->isa == RP_ISA_AVX512 &&
                      rp_x86_forms[inst->form].encoding >= RP_X86_EVEX;
  rp_x86_operand operand = in_data(rp_emit_literal(e, literal, !fits_word && !is_broadcast));
  operand.is_broadcast = is_broadcast;
  return operand;
}

static rp_x86_operand address_operand(rp_assembler *e, const rp_minst *inst) {
  rp_jit_location base = inst->uses[RP_USE_BASE];
  rp_x86_operand operand = {.kind = RP_X86_ADDRESS, .reg = (uint8_t)base};
  if (rp_is_literal(base)) operand = pointee(e, rp_literal_at(e->m, base));
  operand.offset += inst->offset;
  operand.index = (uint8_t)inst->uses[RP_USE_INDEX];
  operand.scale = inst->scale;
  operand.is_broadcast = inst->options & RP_X86_BROADCAST;
  return operand;
}

static rp_x86_operand use(rp_assembler *e, const rp_minst *inst, int k) {
  rp_jit_location at = inst->uses[k];
  if (inst->address_at == k + 1) return address_operand(e, inst);
  if (rp_is_register(at)) return reg(at);
  if (rp_is_slot(at)) return on_stack(e->m->slots.at[at].offset);
  return literal_operand(e, inst, rp_literal_at(e->m, at));
}

static void swap_sources(rp_x86_inst *x) {
  rp_x86_operand first = x->operands[1];
  x->operands[1] = x->operands[2];
  x->operands[2] = first;
}

static rp_x86_inst resolve(rp_assembler *e, const rp_minst *inst) {
  rp_x86_inst x = {.form = inst->form,
                   .size = inst->size,
                   .condition = inst->condition,
                   .is_zeroing = inst->options & RP_X86_ZEROING,
                   .immediate = inst->immediate};
  int count = 0, tied = rp_tied_use(inst), use_count = RP_USE_BASE;
  if (inst->options & RP_X86_MASKED) x.mask = (uint8_t)inst->uses[--use_count];
  if (inst->kind < RP_M_LOOP && inst->def) x.operands[count++] = reg(inst->def);
  for (int k = 0; k < use_count; k++)
    if (k != tied && (inst->uses[k] || inst->address_at == k + 1))
      x.operands[count++] = use(e, inst, k);
  return x;
}

// The digits of a name say which operands are multiplied and which is added. Only the third may be
// in memory.
static void order_fused(const rp_minst *inst, rp_x86_inst *x) {
  enum { ADDEND = 2 };
  bool must_swap = x->operands[1].kind != RP_X86_REGISTER;
  if (rp_tied_use(inst) == ADDEND) x->form += 2 * RP_X86_NEXT_ORDER;
  else if (!must_swap) x->form += RP_X86_NEXT_ORDER;
  if (must_swap) swap_sources(x);
}

static void sum(rp_assembler *e, const rp_minst *inst) {
  rp_jit_location x = inst->uses[0], y = inst->uses[1];
  if (y == inst->def) {
    y = x;
    x = inst->def;
  }
  rp_x86_operand total = {RP_X86_ADDRESS, (uint8_t)x, (uint8_t)y, 1, false, inst->immediate};
  if (x != inst->def) binary(e, RP_X86_LEA, inst->size, reg(inst->def), total);
  else if (y) binary(e, RP_X86_ADD, inst->size, reg(x), reg(y));
  else unary(e, RP_X86_ADD_BY, inst->size, x, inst->immediate);
}

static void in_pair(rp_assembler *e, const rp_minst *inst) {
  copy_general(e, RP_RAX, inst->uses[0]);
  if (inst->form == RP_X86_DIV) binary(e, RP_X86_XOR, 4, reg(RP_RDX), reg(RP_RDX));
  if (inst->form == RP_X86_IDIV) unary(e, inst->size == 8 ? RP_X86_CQO : RP_X86_CDQ, 0, 0, 0);
  binary(e, inst->form, inst->size, use(e, inst, 1), reg(0));
  copy_general(e, inst->def, inst->form >= RP_X86_DIV ? RP_RAX : RP_RDX);
}

static void indexed(rp_assembler *e, const rp_minst *inst) {
  rp_bank bank = inst->options & RP_X86_MASKED ? RP_PREDICATE : RP_VECTOR;
  rp_minst copy = *inst;
  copy.uses[2] = e->m->backend->scratch[bank];
  rp_x86_move(e,
              &(rp_move){copy.uses[2], inst->uses[2], bank, bank == RP_VECTOR ? inst->size : 8, 0});
  rp_x86_inst x = resolve(e, &copy);
  rp_x86_encode(e, &x);
}

// Code without VEX prefixes runs slowly while the upper parts of the vector registers are in use.
static void leave_vector_code(rp_assembler *e) {
  if (e->m->widest_bytes > 16) unary(e, RP_X86_VZEROUPPER, 0, 0, 0);
}

static rp_registers saved_registers(const rp_machine *m) {
  return m->used_registers & m->backend->callee_saved;
}

// A realigned frame ends with the caller's stack pointer.
size_t rp_x86_prologue(rp_assembler *e) {
  const rp_machine *m = e->m;
  int64_t pushed = 8;
  for (rp_jit_location r = RP_RAX; r <= RP_R15; r++)
    if (saved_registers(m) >> r & 1) {
      unary(e, RP_X86_PUSH, 8, r, 0);
      pushed += 8;
    }
  rp_stack_frame *frame = &e->frame;
  frame->is_realigned = m->spill_alignment > 16;
  if (frame->is_realigned) {
    copy_general(e, RP_R11, RP_RSP);
    unary(e, RP_X86_SUB_BY, 8, RP_RSP, frame->size_bytes + 8);
    unary(e, RP_X86_AND_BY, 8, RP_RSP, -m->spill_alignment);
    binary(e, RP_X86_STORE, 8, on_stack(frame->size_bytes), reg(RP_R11));
  } else if (frame->size_bytes || m->makes_calls) {
    frame->size_bytes += pushed % 16;
    if (frame->size_bytes) unary(e, RP_X86_SUB_BY, 8, RP_RSP, frame->size_bytes);
  }
  return (size_t)(pushed + frame->size_bytes + m->spill_alignment);
}

static void epilogue(rp_assembler *e, rp_jit_location result) {
  if (result) copy_general(e, RP_RAX, result);
  if (e->frame.is_realigned) binary(e, RP_X86_MOV, 8, reg(RP_RSP), on_stack(e->frame.size_bytes));
  else if (e->frame.size_bytes) unary(e, RP_X86_ADD_BY, 8, RP_RSP, e->frame.size_bytes);
  for (rp_jit_location r = RP_R15; r >= RP_RAX; r--)
    if (saved_registers(e->m) >> r & 1) unary(e, RP_X86_POP, 8, r, 0);
  leave_vector_code(e);
  unary(e, RP_X86_RET, 0, 0, 0);
}

static void call(rp_assembler *e, rp_jit_location result) {
  leave_vector_code(e);
  unary(e, RP_X86_CALL, 8, e->m->backend->callee, 0);
  if (result) copy_general(e, result, RP_RAX);
}

static void single(rp_assembler *e, const rp_minst *inst) {
  rp_x86_inst x = resolve(e, inst);
  int sequence = inst->options & RP_X86_SEQUENCE;
  if (sequence == RP_X86_FUSED_ANY_ORDER) order_fused(inst, &x);
  // A selector lets the first source stay in memory only if the sources commute.
  else if (x.operands[1].kind != RP_X86_REGISTER && rp_x86_forms[x.form].operands[2] == 'v')
    swap_sources(&x);
  rp_x86_encode(e, &x);
  if (sequence == RP_X86_FLAG) binary(e, RP_X86_MOVZX_BYTE, 4, reg(inst->def), reg(inst->def));
}

void rp_x86_instruction(rp_assembler *e, const rp_minst *inst) {
  int sequence = inst->options & RP_X86_SEQUENCE;
  if (inst->kind == RP_M_CALL) call(e, inst->def);
  else if (inst->kind == RP_M_RETURN) epilogue(e, inst->uses[0]);
  else if (sequence == RP_X86_SUM) sum(e, inst);
  else if (sequence == RP_X86_IN_PAIR) in_pair(e, inst);
  else if (sequence == RP_X86_INDEXED) indexed(e, inst);
  else single(e, inst);
}
