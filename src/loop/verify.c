// Checks finished functions: their structure, the reach of each value, and types.
#include "loop/inst.h"

typedef struct {
  rp_ref begin, middle; // LOOP and EXIT, or IF and ELSE.
} construct;

typedef struct {
  const rp_loop_program *program;
  const rp_loop_code *code;
  rp_ref at;
  RP_LIST(construct) open;
  construct closed;        // The latest.
  RP_LIST(rp_ref) visible; // In order.
  rp_ref *hidden_at;       // By value: the marker that ended its scope, or zero.
} verifier;

static void require(const verifier *v, bool holds, const char *rule) {
  if (!holds)
    rp_fail(v->program->arena, RP_INTERNAL, "redpoll has a bug: in %s, %%%u (%s) %s", v->code->name,
            v->at, rp_loop_ops[v->code->insts[v->at].op].name, rule);
}

static void require_reach(const verifier *v, rp_ref value, rp_ref from) {
  bool is_value = value && value < from && !rp_inst_is(&v->code->insts[value], RP_INST_NO_VALUE);
  require(v, is_value && (!v->hidden_at[value] || v->hidden_at[value] >= from),
          "uses a value that is out of reach");
}

static void hide_after(verifier *v, rp_ref marker) {
  while (v->visible.count && v->visible.at[v->visible.count - 1] > marker)
    v->hidden_at[v->visible.at[--v->visible.count]] = v->at;
}

static void check_marker(verifier *v, int op) {
  const rp_inst *insts = v->code->insts;
  if (op == RP_LOOP_LOOP || op == RP_LOOP_IF) {
    RP_PUSH(v->program->arena, v->open, (construct){v->at, 0});
    return;
  }
  bool is_middle = op == RP_LOOP_EXIT || op == RP_LOOP_ELSE;
  int opener = op == RP_LOOP_EXIT || op == RP_LOOP_END_LOOP ? RP_LOOP_LOOP : RP_LOOP_IF;
  require(v, v->open.count > 0, "is out of place");
  construct *top = &v->open.at[v->open.count - 1];
  require(v, insts[top->begin].op == opener && !top->middle == is_middle, "is out of place");
  if (op == RP_LOOP_ELSE) hide_after(v, top->begin);
  if (is_middle) {
    top->middle = v->at;
    return;
  }
  for (rp_ref carry = top->begin + 1; insts[carry].op == RP_LOOP_CARRY; carry++)
    require_reach(v, insts[carry].args[1], v->at);
  hide_after(v, top->middle);
  v->closed = *top;
  v->open.count--;
}

static void check_structure(verifier *v, const rp_inst *inst) {
  int before = inst[-1].op;
  if (inst->op == RP_LOOP_CARRY) {
    require(v, before == RP_LOOP_LOOP || before == RP_LOOP_CARRY, "is out of place");
    require_reach(v, inst->args[0], v->open.at[v->open.count - 1].begin);
    require(v, inst->args[1] < v->code->count, "has no next value");
  } else if (inst->op == RP_LOOP_MERGE) {
    require(v, before == RP_LOOP_END_IF || before == RP_LOOP_MERGE, "is out of place");
    require_reach(v, inst->args[0], v->closed.middle);
    require_reach(v, inst->args[1],
                  v->hidden_at[inst->args[1]] > v->closed.middle ? v->hidden_at[inst->args[1]]
                                                                 : v->at);
  } else {
    for (int i = 0; i < RP_INST_ARGS; i++)
      if (inst->args[i]) require_reach(v, inst->args[i], v->at);
  }
  require(v, before != RP_LOOP_ARGUMENT || inst->op == before || inst->op == RP_LOOP_CALL,
          "separates a call from its arguments");
  if (inst->op >= RP_LOOP_LOOP && inst->op <= RP_LOOP_END_IF && inst->op != RP_LOOP_CARRY)
    check_marker(v, inst->op);
  else RP_PUSH(v->program->arena, v->visible, v->at);
}

static bool has(const rp_inst *inst, int kind, int lanes) {
  return inst->kind == kind && inst->lanes == lanes;
}

static bool is_access_typed(const rp_inst *insts, const rp_inst *inst) {
  const rp_ref *args = inst->args;
  const rp_inst *index = &insts[args[RP_ARG_INDEX]];
  bool is_gather = index->lanes > 1 && has(index, rp_integer_kind(index->kind), inst->lanes);
  return has(&insts[args[RP_ARG_BASE]], RP_LOOP_I64, 1) && !rp_kind_is_mask(inst->kind) &&
         (!args[RP_ARG_INDEX] || has(index, RP_LOOP_I64, 1) || is_gather) &&
         (!args[RP_ARG_MASK] ||
          has(&insts[args[RP_ARG_MASK]], rp_mask_kind(inst->kind), inst->lanes)) &&
         (inst->op != RP_LOOP_STORE || has(&insts[args[RP_ARG_VALUE]], inst->kind, inst->lanes)) &&
         (inst->width == RP_FULL || inst->kind == RP_LOOP_I32) && inst->count >= 1 &&
         inst->count <= inst->lanes;
}

static bool is_operator_typed(const rp_inst *inst, const rp_inst *x, const rp_inst *y) {
  int kind = x->kind;
  if (rp_inst_is(inst, RP_INST_COMPARES)) kind = rp_mask_kind(kind);
  if (inst->op == RP_LOOP_HALF_TO_FLOAT) kind = RP_LOOP_F32;
  if (inst->op == RP_LOOP_FLOAT_TO_HALF) kind = RP_LOOP_I32;
  return (rp_loop_ops[inst->op].kinds >> x->kind & 1) &&
         has(inst, kind, inst->op == RP_LOOP_ANY ? 1 : x->lanes) &&
         (inst->op >= RP_LOOP_NOT || has(y, x->kind, x->lanes));
}

static bool is_typed(const rp_inst *insts, const rp_inst *inst) {
  const rp_inst *x = &insts[inst->args[0]], *y = &insts[inst->args[1]], *z = &insts[inst->args[2]];
  int kind = inst->kind, lanes = inst->lanes;
  bool are_alike = has(x, kind, lanes) && has(y, kind, lanes);
  if (inst->op < RP_LOOP_FIRST_PRIVATE_OP) return is_operator_typed(inst, x, y);
  switch (inst->op) {
  case RP_LOOP_FMA: return rp_kind_is_float(kind) && are_alike && has(z, kind, lanes);
  case RP_LOOP_DOT:
    return kind == (inst->number == RP_DOT_OF_BFLOATS ? RP_LOOP_F32 : RP_LOOP_I32) && lanes > 1 &&
           are_alike && has(z, kind, lanes);
  case RP_LOOP_SCALE: return rp_kind_is_float(kind) && lanes > 1 && are_alike;
  case RP_LOOP_EXPONENT:
  case RP_LOOP_MANTISSA: return rp_kind_is_float(kind) && lanes > 1 && has(x, kind, lanes);
  case RP_LOOP_FIELDS: return kind == RP_LOOP_I32 && lanes > 1 && are_alike;
  case RP_LOOP_SELECT:
    return has(x, rp_mask_kind(kind), lanes) && has(y, kind, lanes) && has(z, kind, lanes);
  case RP_LOOP_CONVERT: return x->lanes == lanes && x->kind != kind;
  case RP_LOOP_ZERO_EXTEND: return has(x, RP_LOOP_I32, lanes) && kind == RP_LOOP_I64;
  case RP_LOOP_BITCAST: return rp_inst_bytes(x) == rp_inst_bytes(inst);
  case RP_LOOP_SPLAT: return has(x, kind, 1);
  case RP_LOOP_EXTRACT: return has(inst, x->kind, 1) && inst->number < x->lanes;
  case RP_LOOP_INSERT: return has(x, kind, lanes) && has(y, kind, 1) && inst->number < lanes;
  case RP_LOOP_SHUFFLE: return are_alike && rp_inst_has_lanes(z) && has(z, RP_LOOP_I32, lanes);
  case RP_LOOP_PERMUTE: return has(x, kind, lanes) && has(y, rp_integer_kind(kind), lanes);
  case RP_LOOP_HALF: return has(x, kind, 2 * lanes);
  case RP_LOOP_JOIN: return has(x, kind, lanes / 2) && has(y, kind, lanes / 2);
  case RP_LOOP_MUL_HALVES:
  case RP_LOOP_CARRY:
  case RP_LOOP_MERGE: return are_alike;
  case RP_LOOP_LOAD:
  case RP_LOOP_STORE:
  case RP_LOOP_PREFETCH: return is_access_typed(insts, inst);
  case RP_LOOP_EXIT:
  case RP_LOOP_IF:
    return has(x, rp_mask_kind(x->kind), 1) && (!inst->args[1] || has(y, RP_LOOP_I64, 1));
  case RP_LOOP_ARGUMENT:
  case RP_LOOP_CALL: return has(x, RP_LOOP_I64, 1);
  case RP_LOOP_RETURN: return !inst->args[0] || has(x, RP_LOOP_I64, 1);
  default: return true;
  }
}

void rp_loop_verify(const rp_loop_program *program) {
  verifier v = {.program = program};
  for (size_t i = 0; i < program->functions.count; i++) {
    v.code = program->functions.at[i];
    v.visible.count = 0;
    v.hidden_at = RP_NEW_ARRAY(program->arena, rp_ref, v.code->count);
    for (v.at = 1; v.at < v.code->count; v.at++) {
      const rp_inst *inst = &v.code->insts[v.at];
      check_structure(&v, inst);
      require(&v, is_typed(v.code->insts, inst), "has operands of the wrong types");
      require(&v, rp_inst_bytes(inst) <= program->vector_bytes, "does not fit a register");
      require(&v, (inst->op == RP_LOOP_RETURN) == (v.at + 1 == v.code->count), "is out of place");
      require(&v, inst->op != RP_LOOP_RETURN || v.open.count == 0, "is inside a loop or branch");
    }
  }
}
