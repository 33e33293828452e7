// Prints finished functions. Literals appear where they are used.
#include <inttypes.h>

#include "base/element.h"
#include "loop/inst.h"

static void print_type(const rp_inst *inst, rp_text *out) {
  static const char *const names[] = {"i32", "i64", "f32", "f64", "m32", "m64"};
  rp_append(out, "%s", names[inst->kind]);
  if (inst->lanes > 1) rp_append(out, "x%d", inst->lanes);
}

static void print_lane(int kind, uint64_t bits, rp_text *out) {
  if (!rp_kind_is_float(kind)) {
    rp_append(out, "%" PRId64, rp_kind_signed(kind, bits));
    return;
  }
  double value = rp_float_from_bits(kind == RP_LOOP_F32 ? RP_F32 : RP_F64, bits);
  if (value != value) rp_append(out, "0x%" PRIx64, bits);
  else rp_append(out, "%.*g", kind == RP_LOOP_F32 ? 9 : 17, value);
}

static void print_operand(const rp_inst *insts, rp_ref value, rp_text *out) {
  const rp_inst *inst = &insts[value];
  if (inst->op == RP_LOOP_CONSTANT) {
    print_lane(inst->kind, inst->bits, out);
  } else if (inst->op == RP_LOOP_VECTOR) {
    for (int i = 0; i < inst->lanes; i++) {
      rp_append(out, "%c", i ? ' ' : '<');
      print_lane(inst->kind, inst->lane_bits[i], out);
    }
    rp_append(out, ">");
  } else if (rp_inst_is(inst, RP_INST_LITERAL)) {
    rp_append(out, "%s(%" PRId64 ")", rp_loop_ops[inst->op].name, inst->number);
  } else {
    rp_append(out, "%%%u", value);
  }
}

static void print_part(const rp_inst *insts, const char *before, rp_ref value, rp_text *out) {
  if (!value) return;
  rp_append(out, "%s", before);
  print_operand(insts, value, out);
}

static void print_access(const rp_inst *insts, const rp_inst *inst, rp_text *out) {
  static const char *const widths[] = {"", " as u8", " as s8", " as u16", " as s16"};
  print_part(insts, " [", inst->args[RP_ARG_BASE], out);
  print_part(insts, " + ", inst->args[RP_ARG_INDEX], out);
  if (inst->args[RP_ARG_INDEX]) rp_append(out, "*%d", rp_inst_stored_bytes(inst));
  if (inst->number) rp_append(out, " + %" PRId64, inst->number);
  rp_append(out, "]%s", widths[inst->width]);
  print_part(insts, ", ", inst->args[RP_ARG_VALUE], out);
  if (inst->count < inst->lanes) rp_append(out, ", count %d", inst->count);
  print_part(insts, ", mask ", inst->args[RP_ARG_MASK], out);
}

static void print_inst(const rp_inst *insts, rp_ref at, rp_text *out) {
  const rp_inst *inst = &insts[at];
  int op = inst->op;
  if (!rp_inst_is(inst, RP_INST_NO_VALUE)) rp_append(out, "%%%u = ", at);
  rp_append(out, "%s", rp_loop_ops[op].name);
  if (inst->lanes && op != RP_LOOP_PREFETCH) {
    rp_append(out, ".");
    print_type(inst, out);
  }
  if (op == RP_LOOP_LOAD || op == RP_LOOP_STORE || op == RP_LOOP_PREFETCH) {
    print_access(insts, inst, out);
    return;
  }
  for (int i = 0; i < RP_INST_ARGS; i++) print_part(insts, i ? ", " : " ", inst->args[i], out);
  if (op == RP_LOOP_PARAMETER || op == RP_LOOP_EXTRACT || op == RP_LOOP_INSERT ||
      op == RP_LOOP_HALF || op == RP_LOOP_DOT)
    rp_append(out, " #%" PRId64, inst->number);
  if (op == RP_LOOP_EXIT && inst->args[1]) rp_append(out, " + %" PRId64, inst->number);
  if (op == RP_LOOP_FIELDS)
    rp_append(out, " #%s%d", rp_loop_ops[inst->number].name, 8 * rp_inst_stored_bytes(inst));
  if (op == RP_LOOP_IF && inst->number) rp_append(out, " unlikely");
}

void rp_loop_print(const rp_loop_program *program, rp_text *out) {
  for (size_t i = 0; i < program->functions.count; i++) {
    const rp_loop_code *code = program->functions.at[i];
    rp_append(out, "%sfunction %d %s\n", i ? "\n" : "", code->number, code->name);
    int depth = 1;
    for (rp_ref at = 1; at < code->count; at++) {
      int op = code->insts[at].op;
      if (rp_inst_is(&code->insts[at], RP_INST_LITERAL)) continue;
      depth -= op == RP_LOOP_END_LOOP || op == RP_LOOP_ELSE || op == RP_LOOP_END_IF;
      rp_append(out, "%*s", 2 * depth, "");
      print_inst(code->insts, at, out);
      rp_append(out, "\n");
      depth += op == RP_LOOP_LOOP || op == RP_LOOP_IF || op == RP_LOOP_ELSE;
    }
  }
}
