// Each instruction is one assignment, to a variable that is declared at the top. Integers are
// unsigned, so that they wrap. Memory is read and written as unsigned integers too, because a float
// and an integer may share a slot, and C would assume that they do not.
#include "gpu/codegen/render.h"

#include "loop/inst.h"

// Loop IR keeps addresses in integers, but a GPU's compiler needs to know which memory they are in.
typedef enum { NO_ADDRESS, IN_GLOBAL, IN_SHARED, IN_CONSTANT, IN_PRIVATE } address_space;

static const char *const space_names[] = {"", "GLOBAL", "SHARED", "CONSTANT", "PRIVATE"};
static const char *const kind_names[] = {"u32", "u64", "f32", "f64", "bool", "bool"};

// In a form, $0 to $3 are the arguments, $w is the first one's width in bits, and $m one less.
typedef struct {
  const char *integer, *real, *mask;
} forms;

#define ANY_KIND(form) \
  { form, form, form }
#define BITWISE(op) \
  { "$0 " op " $1", "REAL$w(BITS$w($0) " op " BITS$w($1))", "$0 " op " $1" }
#define ROUNDING(name) \
  { .real = "MATH$w(" name ")($0)" }

static const forms op_forms[RP_LOOP_OP_COUNT] = {
    [RP_LOOP_ADD] = ANY_KIND("$0 + $1"),
    [RP_LOOP_SUB] = ANY_KIND("$0 - $1"),
    [RP_LOOP_MUL] = ANY_KIND("$0 * $1"),
    [RP_LOOP_MIN] = {"(i$w)$0 < (i$w)$1 ? $0 : $1",
                     "$0 < $1 ? $0 : $1 < $0 ? $1 : $0 != $1 ? $0 + $1 "
                     ": REAL$w(BITS$w($0) | BITS$w($1))"},
    [RP_LOOP_MAX] = {"(i$w)$0 > (i$w)$1 ? $0 : $1",
                     "$0 > $1 ? $0 : $1 > $0 ? $1 : $0 != $1 ? $0 + $1 "
                     ": REAL$w(BITS$w($0) & BITS$w($1))"},
    [RP_LOOP_AND] = BITWISE("&"),
    [RP_LOOP_AND_NOT] = {"$0 & ~$1", "REAL$w(BITS$w($0) & ~BITS$w($1))", "$0 & !$1"},
    [RP_LOOP_OR] = BITWISE("|"),
    [RP_LOOP_XOR] = BITWISE("^"),
    [RP_LOOP_SHL] = {"$0 << ($1 & $m)"},
    [RP_LOOP_SHR] = {"$0 >> ($1 & $m)"},
    [RP_LOOP_SAR] = {"(u$w)((i$w)$0 >> ($1 & $m))"},
    [RP_LOOP_ROTATE_LEFT] = {"$0 << ($1 & $m) | $0 >> (($w - $1) & $m)"},
    [RP_LOOP_UMIN] = {"$0 < $1 ? $0 : $1"},
    [RP_LOOP_UMAX] = {"$0 > $1 ? $0 : $1"},
    [RP_LOOP_MUL_HIGH] = {"HIGH$w($0, $1) - ((i$w)$0 < 0 ? $1 : 0) - ((i$w)$1 < 0 ? $0 : 0)"},
    [RP_LOOP_UMUL_HIGH] = {"HIGH$w($0, $1)"},
    [RP_LOOP_SDIV] = {"(u$w)((i$w)$0 / (i$w)$1)"},
    [RP_LOOP_UDIV] = {"$0 / $1"},
    [RP_LOOP_FDIV] = {.real = "$0 / $1"},
    [RP_LOOP_LESSER] = {.real = "$0 < $1 ? $0 : $1"},
    [RP_LOOP_GREATER] = {.real = "$0 > $1 ? $0 : $1"},
    [RP_LOOP_EQ] = ANY_KIND("$0 == $1"),
    [RP_LOOP_NE] = ANY_KIND("$0 != $1"),
    [RP_LOOP_LT] = {"(i$w)$0 < (i$w)$1", "$0 < $1"},
    [RP_LOOP_LE] = {"(i$w)$0 <= (i$w)$1", "$0 <= $1"},
    [RP_LOOP_ULT] = {"$0 < $1"},
    [RP_LOOP_ULE] = {"$0 <= $1"},
    [RP_LOOP_NOT] = {"~$0", .mask = "!$0"},
    [RP_LOOP_SQRT] = ROUNDING("sqrt"),
    [RP_LOOP_FLOOR] = ROUNDING("floor"),
    [RP_LOOP_CEIL] = ROUNDING("ceil"),
    [RP_LOOP_TRUNC] = ROUNDING("trunc"),
    [RP_LOOP_ROUND_EVEN] = ROUNDING("rint"),
    [RP_LOOP_HALF_TO_FLOAT] = {"from_half((u16)$0)"},
    [RP_LOOP_FLOAT_TO_HALF] = {.real = "to_half($0)"},
    [RP_LOOP_FMA] = {.real = "MATH$w(fma)($0, $1, $2)"},
    [RP_LOOP_SELECT] = {.mask = "$0 ? $1 : $2"},
    [RP_LOOP_CONVERT] = {"(i$w)$0", "$0", "$0"},
    [RP_LOOP_ZERO_EXTEND] = {"$0"},
    [RP_LOOP_BITCAST] = {"REAL$w($0)", "BITS$w($0)"},
};

typedef struct {
  rp_text *out;
  const rp_gpu_kernel *kernel;
  const rp_loop_code *code;
  address_space *spaces;
  rp_ref *partners; // Of an END_LOOP its LOOP, and of an ELSE its END_IF.
  int depth;
} renderer;

static bool is_address_load(const renderer *self, const rp_inst *inst) {
  const rp_inst *base = &self->code->insts[inst->args[RP_ARG_BASE]];
  return inst->op == RP_LOOP_LOAD && base->op == RP_LOOP_PARAMETER &&
         base->number == RP_KERNEL_ADDRESSES;
}

// Whether it is written out where it is used, and needs no variable.
static bool is_named(const renderer *self, const rp_inst *inst) {
  return rp_inst_is(inst, RP_INST_LITERAL) || inst->op == RP_LOOP_PARAMETER ||
         is_address_load(self, inst);
}

static void put_value(const renderer *self, rp_ref value) {
  static const char *const parameters[RP_KERNEL_PARAMETERS] = {
      "", "block", "thread", "((SHARED u8 *)shared)", "n0", "n1"};
  const rp_inst *inst = &self->code->insts[value];
  long long number = inst->number;
  unsigned long long bits = inst->bits;
  int width = rp_kind_bits(inst->kind);
  rp_text *out = self->out;
  if (is_address_load(self, inst))
    rp_append(out, self->kernel->takes_table ? "((GLOBAL u8 *)table[%lld])" : "a%lld", number / 8);
  else if (inst->op == RP_LOOP_PARAMETER) rp_append(out, "%s", parameters[number]);
  else if (inst->op == RP_LOOP_TABLE) rp_append(out, "((CONSTANT u8 *)table%lld)", number);
  else if (inst->op == RP_LOOP_STACK) rp_append(out, "((PRIVATE u8 *)stack + %lld)", number);
  else if (inst->op != RP_LOOP_CONSTANT) rp_append(out, "v%u", value);
  else if (rp_kind_is_mask(inst->kind)) rp_append(out, bits ? "true" : "false");
  else if (!rp_kind_is_float(inst->kind)) rp_append(out, "(u%d)%lluu", width, bits);
  else rp_append(out, "REAL%d((u%d)0x%llxu)", width, width, bits);
}

static void put_form(const renderer *self, const char *form, const rp_inst *inst) {
  int width = rp_kind_bits(self->code->insts[inst->args[0]].kind);
  for (;; form += 2) {
    size_t plain = strcspn(form, "$");
    rp_append_bytes(self->out, form, plain);
    form += plain;
    if (!*form) return;
    if (form[1] == 'w' || form[1] == 'm') rp_append(self->out, "%d", width - (form[1] == 'm'));
    else put_value(self, inst->args[form[1] - '0']);
  }
}

static void start_line(const renderer *self) { rp_append(self->out, "%*s", 2 * self->depth, ""); }

static void put_line(const renderer *self, const char *form, const rp_inst *inst) {
  start_line(self);
  put_form(self, form, inst);
  rp_append(self->out, "\n");
}

// The prefix is "v", or "next" for what a carry is about to become.
static void put_assignment(const renderer *self, const char *prefix, rp_ref to, rp_ref from) {
  start_line(self);
  rp_append(self->out, "%s%u = ", prefix, to);
  put_value(self, from);
  rp_append(self->out, ";\n");
}

static void put_element(const renderer *self, const rp_inst *inst) {
  address_space space = self->spaces[inst->args[RP_ARG_BASE]];
  RP_ASSERT(self->out->arena, space != NO_ADDRESS);
  rp_append(self->out, "((%s u%d *)(", space_names[space], 8 * rp_inst_stored_bytes(inst));
  put_value(self, inst->args[RP_ARG_BASE]);
  if (inst->number) rp_append(self->out, " + %lld", (long long)inst->number);
  put_form(self, inst->args[RP_ARG_INDEX] ? "))[(i64)$1]" : "))[0]", inst);
}

static void put_load(const renderer *self, const rp_inst *inst) {
  if (inst->args[RP_ARG_MASK]) put_form(self, "!$2 ? 0 : ", inst);
  if (rp_kind_is_float(inst->kind)) rp_append(self->out, "REAL%d", rp_kind_bits(inst->kind));
  else if (inst->width == RP_SIGNED_BYTE) rp_append(self->out, "(u32)(signed char)");
  else if (inst->width == RP_SIGNED_SHORT) rp_append(self->out, "(u32)(short)");
  rp_append(self->out, "(");
  put_element(self, inst);
  rp_append(self->out, ")");
}

static void put_store(const renderer *self, const rp_inst *inst) {
  start_line(self);
  if (inst->args[RP_ARG_MASK]) put_form(self, "if ($2) ", inst);
  put_element(self, inst);
  if (rp_kind_is_float(inst->kind)) rp_append(self->out, " = BITS%d", rp_kind_bits(inst->kind));
  else rp_append(self->out, " = (u%d)", 8 * rp_inst_stored_bytes(inst));
  put_form(self, "($3);\n", inst);
}

static const char *form_of(const renderer *self, const rp_inst *inst) {
  int from = self->code->insts[inst->args[0]].kind;
  // C leaves a conversion that does not fit undefined, not just unspecified.
  if (inst->op == RP_LOOP_CONVERT && rp_kind_is_float(from) && rp_kind_is_integer(inst->kind))
    return inst->kind == RP_LOOP_I32
               ? "$0 > -2147483648.0f && $0 < 2147483648.0f ? (u32)(i32)$0 : (u32)1 << 31"
               : "$0 > -9223372036854775808.0f && $0 < 9223372036854775808.0f ? (u64)(i64)$0 "
                 ": (u64)1 << 63";
  const forms *known = &op_forms[inst->op];
  const char *form = rp_kind_is_mask(from)    ? known->mask
                     : rp_kind_is_float(from) ? known->real
                                              : known->integer;
  if (!form)
    rp_fail(self->out->arena, RP_INTERNAL, "redpoll has a bug: a GPU kernel uses %s",
            rp_loop_ops[inst->op].name);
  return form;
}

static void put_call(const renderer *self, rp_ref at) {
  const rp_inst *insts = self->code->insts, *callee = &insts[insts[at].args[0]];
  RP_ASSERT(self->out->arena, callee->op == RP_LOOP_CONSTANT);
  if (callee->bits == RP_INTRINSIC_BARRIER) {
    put_line(self, "BARRIER();", callee);
    return;
  }
  start_line(self);
  rp_append(self->out, "v%u = SWAP%d(", at, callee->bits == RP_INTRINSIC_SWAP_64 ? 64 : 32);
  for (rp_ref i = at - 3; i < at; i++) put_form(self, i + 1 < at ? "$0, " : "$0);\n", &insts[i]);
}

// Assigns what one arm yields to the merges that follow `end`.
static void put_merges(const renderer *self, rp_ref end, int arm) {
  const rp_inst *insts = self->code->insts;
  for (rp_ref i = end + 1; insts[i].op == RP_LOOP_MERGE; i++)
    put_assignment(self, "v", i, insts[i].args[arm]);
}

static void put_next_values(const renderer *self, rp_ref loop) {
  const rp_inst *insts = self->code->insts;
  for (rp_ref i = loop + 1; insts[i].op == RP_LOOP_CARRY; i++)
    put_assignment(self, "next", i, insts[i].args[1]);
  for (rp_ref i = loop + 1; insts[i].op == RP_LOOP_CARRY; i++) {
    start_line(self);
    rp_append(self->out, "v%u = next%u;\n", i, i);
  }
}

static void open_scope(renderer *self, const char *form, const rp_inst *inst) {
  put_line(self, form, inst);
  self->depth++;
}

static void put_instruction(renderer *self, rp_ref at) {
  const rp_inst *insts = self->code->insts, *inst = &insts[at];
  switch (inst->op) {
  case RP_LOOP_LOOP:
    for (rp_ref i = at + 1; insts[i].op == RP_LOOP_CARRY; i++)
      put_assignment(self, "v", i, insts[i].args[0]);
    open_scope(self, "for (;;) {", inst);
    return;
  case RP_LOOP_EXIT: put_line(self, "if (!$0) break;", inst); return;
  case RP_LOOP_IF: open_scope(self, "if ($0) {", inst); return;
  case RP_LOOP_ELSE:
    put_merges(self, self->partners[at], 0);
    if (self->partners[at] == at + 1 && insts[at + 2].op != RP_LOOP_MERGE) return;
    self->depth--;
    open_scope(self, "} else {", inst);
    return;
  case RP_LOOP_END_LOOP:
  case RP_LOOP_END_IF:
    if (inst->op == RP_LOOP_END_IF) put_merges(self, at, 1);
    else put_next_values(self, self->partners[at]);
    self->depth--;
    put_line(self, "}", inst);
    return;
  case RP_LOOP_STORE: put_store(self, inst); return;
  case RP_LOOP_CALL: put_call(self, at); return;
  case RP_LOOP_CARRY:
  case RP_LOOP_MERGE:
  case RP_LOOP_ARGUMENT:
  case RP_LOOP_PREFETCH:
  case RP_LOOP_RETURN: return;
  default: break;
  }
  if (is_named(self, inst)) return;
  start_line(self);
  rp_append(self->out, "v%u = ", at);
  if (inst->op == RP_LOOP_LOAD) put_load(self, inst);
  else if (self->spaces[at])
    put_form(self, self->spaces[inst->args[0]] ? "$0 + (i64)$1" : "$1 + (i64)$0", inst);
  else put_form(self, form_of(self, inst), inst);
  rp_append(self->out, ";\n");
}

static address_space space_of(const renderer *self, const rp_inst *inst) {
  if (is_address_load(self, inst)) return IN_GLOBAL;
  switch (inst->op) {
  case RP_LOOP_PARAMETER: return inst->number == RP_KERNEL_SHARED ? IN_SHARED : NO_ADDRESS;
  case RP_LOOP_TABLE: return IN_CONSTANT;
  case RP_LOOP_STACK: return IN_PRIVATE;
  case RP_LOOP_ADD: return self->spaces[inst->args[self->spaces[inst->args[0]] ? 0 : 1]];
  default: return NO_ADDRESS;
  }
}

static void analyse(renderer *self) {
  rp_arena *arena = self->out->arena;
  const rp_loop_code *code = self->code;
  self->spaces = RP_NEW_ARRAY(arena, address_space, code->count);
  self->partners = RP_NEW_ARRAY(arena, rp_ref, code->count);
  RP_LIST(rp_ref) open = {0};
  for (rp_ref at = 1; at < code->count; at++) {
    const rp_inst *inst = &code->insts[at];
    RP_ASSERT(arena, inst->lanes <= 1);
    self->spaces[at] = space_of(self, inst);
    if (inst->op == RP_LOOP_LOOP || inst->op == RP_LOOP_ELSE) RP_PUSH(arena, open, at);
    if (inst->op == RP_LOOP_END_LOOP) self->partners[at] = open.at[--open.count];
    if (inst->op == RP_LOOP_END_IF) self->partners[open.at[--open.count]] = at;
  }
}

static void put_declarations(const renderer *self) {
  enum { NAMES_A_LINE = 12 };
  const rp_loop_code *code = self->code;
  rp_text *out = self->out;
  for (int kind = 0; kind < (int)RP_COUNT_OF(kind_names); kind++) {
    int count = 0;
    for (rp_ref at = 1; at < code->count; at++) {
      const rp_inst *inst = &code->insts[at];
      if (inst->kind != kind || rp_inst_is(inst, RP_INST_NO_VALUE) || is_named(self, inst) ||
          self->spaces[at] || (inst->op == RP_LOOP_CALL && !inst->uses))
        continue;
      if (count == 0) rp_append(out, "  %s", kind_names[kind]);
      else rp_append(out, count % NAMES_A_LINE ? "," : ",\n   ");
      rp_append(out, " v%u", at);
      if (inst->op == RP_LOOP_CARRY) rp_append(out, ", next%u", at);
      count++;
    }
    if (count) rp_append(out, ";\n");
  }
  for (rp_ref at = 1; at < code->count; at++)
    if (self->spaces[at] && !is_named(self, &code->insts[at]))
      rp_append(out, "  %s u8 *v%u;\n", space_names[self->spaces[at]], at);
}

static void put_kernel(renderer *self, size_t number) {
  const rp_gpu_kernel *kernel = self->kernel;
  rp_text *out = self->out;
  rp_append(out, "KERNEL(%lld) k%zu(", (long long)kernel->grid.threads, number);
  if (kernel->takes_table) rp_append(out, "GLOBAL u64 *table, ");
  for (long long i = 0; !kernel->takes_table && i < kernel->address_count; i++)
    rp_append(out, "GLOBAL u8 *a%lld, ", i);
  rp_append(out, "u64 n0, u64 n1) {\n");
  if (kernel->shared_bytes)
    rp_append(out, "  SHARED_ARRAY u64 shared[%lld];\n",
              (long long)rp_ceil_div(kernel->shared_bytes, 8));
  if (self->code->stack_bytes)
    rp_append(out, "  u64 stack[%lld];\n", (long long)self->code->stack_bytes / 8);
  rp_append(out,
            "  const u64 block = BLOCK_X + (u64)%lld * (BLOCK_Y + (u64)%lld * BLOCK_Z);\n"
            "  const u64 thread = THREAD;\n",
            (long long)kernel->grid.grid[0], (long long)kernel->grid.grid[1]);
  analyse(self);
  put_declarations(self);
  for (rp_ref at = 1; at < self->code->count; at++) put_instruction(self, at);
  rp_append(out, "}\n");
}

static void put_table(rp_text *out, size_t number, rp_bytes data) {
  rp_append(out, "\nTABLE u64 table%zu[] = {", number);
  for (size_t at = 0; at < data.size; at += 8) {
    unsigned long long word = 0;
    memcpy(&word, data.data + at, (size_t)rp_min(8, (int64_t)(data.size - at)));
    rp_append(out, "%s0x%llxu,", at % 32 ? " " : "\n  ", word);
  }
  rp_append(out, "\n};\n");
}

void rp_gpu_render(const rp_gpu_lowered *lowered, rp_gpu_platform platform, rp_text *out) {
  rp_append(out, "%s", rp_gpu_preludes[platform]);
  const rp_loop_program *code = lowered->code;
  for (size_t i = 0; i < code->tables.count; i++) put_table(out, i, code->tables.at[i]);
  for (size_t i = 0; i < lowered->program.kernels.count; i++) {
    const rp_gpu_kernel *kernel = &lowered->program.kernels.at[i];
    rp_append(out, "\n// %s\n", rp_ops[lowered->kernel_nodes.at[i]->op].name);
    put_kernel(&(renderer){out, kernel, code->functions.at[kernel->function], .depth = 1}, i);
  }
}
