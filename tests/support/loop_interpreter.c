#include "support/loop_interpreter.h"

#include <math.h>

#include "base/element.h"
#include "loop/builder.h"

typedef struct {
  uint64_t lanes[RP_MAX_LANES];
} value;

typedef struct {
  const rp_loop_program *program;
  const rp_inst *insts;
  value *values;
  char *stack;
} machine;

static rp_element element_of(int kind) { return kind == RP_LOOP_F32 ? RP_F32 : RP_F64; }

static double extreme(double x, double y, bool is_max) {
  if (isnan(x) || isnan(y)) return NAN;
  return (x == y ? signbit(x) != 0 : x < y) == is_max ? y : x;
}

// Rounding through a double changes no float that these give.
static double float_result(int op, int kind, double x, double y, double z) {
  switch (op) {
  case RP_LOOP_ADD: return x + y;
  case RP_LOOP_SUB: return x - y;
  case RP_LOOP_MUL: return x * y;
  case RP_LOOP_FDIV: return x / y;
  case RP_LOOP_MIN:
  case RP_LOOP_MAX: return extreme(x, y, op == RP_LOOP_MAX);
  case RP_LOOP_SQRT: return sqrt(x);
  case RP_LOOP_FLOOR: return floor(x);
  case RP_LOOP_CEIL: return ceil(x);
  case RP_LOOP_TRUNC: return trunc(x);
  case RP_LOOP_ROUND_EVEN: return nearbyint(x);
  default: return kind == RP_LOOP_F32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z);
  }
}

static uint64_t float_lane(const rp_inst *inst, int kind, const uint64_t *in) {
  rp_element element = element_of(kind);
  double x = rp_float_from_bits(element, in[0]), y = rp_float_from_bits(element, in[1]);
  switch (inst->op) {
  case RP_LOOP_EQ: return x == y;
  case RP_LOOP_NE: return x != y;
  case RP_LOOP_LT: return x < y;
  case RP_LOOP_LE: return x <= y;
  case RP_LOOP_LESSER: return in[!(x < y)];
  case RP_LOOP_GREATER: return in[!(x > y)];
  case RP_LOOP_FLOAT_TO_HALF: return rp_float_to_bits(RP_F16, x);
  case RP_LOOP_CONVERT:
    return rp_kind_is_float(inst->kind) ? rp_float_to_bits(element_of(inst->kind), x)
                                        : (uint64_t)(int64_t)x;
  default:
    return rp_float_to_bits(element,
                            float_result(inst->op, kind, x, y, rp_float_from_bits(element, in[2])));
  }
}

static uint64_t fields_lane(const rp_inst *inst, uint64_t x, uint64_t y) {
  int bits = 8 * rp_inst_stored_bytes(inst), op = (int)inst->number;
  int64_t ones = (1 << bits) - 1,
          bias = op == RP_LOOP_MIN || op == RP_LOOP_MAX ? 1 << (bits - 1) : 0;
  uint64_t result = 0;
  for (int at = 0; at < 32; at += bits) {
    int64_t a = (int64_t)(x >> at) & ones, b = (int64_t)(y >> at) & ones;
    int64_t field = ((a ^ bias) < (b ^ bias)) == (op == RP_LOOP_MIN || op == RP_LOOP_UMIN) ? a : b;
    if (op == RP_LOOP_ADD) field = a + b;
    if (op == RP_LOOP_SUB) field = a - b;
    if (op == RP_LOOP_MUL) field = a * b;
    result |= (uint64_t)(field & ones) << at;
  }
  return result;
}

static uint64_t arithmetic_lane(const rp_inst *inst, int kind, const uint64_t *in) {
  int op = inst->op;
  if (op == RP_LOOP_HALF_TO_FLOAT)
    return rp_float_to_bits(RP_F32, rp_float_from_bits(RP_F16, in[0] & 0xffff));
  if (op == RP_LOOP_CONVERT && rp_kind_is_integer(kind) && rp_kind_is_float(inst->kind)) {
    int64_t x = rp_kind_signed(kind, in[0]);
    return rp_float_to_bits(element_of(inst->kind),
                            inst->kind == RP_LOOP_F32 ? (float)x : (double)x);
  }
  if (op == RP_LOOP_MUL_HALVES) return (in[0] & UINT32_MAX) * (in[1] & UINT32_MAX);
  bool is_bitwise = (op >= RP_LOOP_AND && op <= RP_LOOP_XOR) || op == RP_LOOP_BITCAST;
  if (rp_kind_is_float(kind) && !is_bitwise) return float_lane(inst, kind, in);
  uint64_t result = 0;
  rp_loop_fold_lane(inst, kind, in, &result);
  return result;
}

static uint64_t access_lane(const machine *m, const rp_inst *inst, int lane) {
  rp_ref index = inst->args[RP_ARG_INDEX], mask = inst->args[RP_ARG_MASK];
  if (lane >= inst->count || (mask && !m->values[mask].lanes[lane])) return 0;
  const uint64_t *indices = m->values[index].lanes;
  uint64_t position = index && m->insts[index].lanes > 1
                          ? (uint64_t)rp_kind_signed(m->insts[index].kind, indices[lane])
                          : indices[0] + (uint64_t)lane;
  size_t bytes = (size_t)rp_inst_stored_bytes(inst);
  uint64_t bits = 0, address = m->values[inst->args[RP_ARG_BASE]].lanes[0] + position * bytes +
                               (uint64_t)inst->number;
  void *memory;
  memcpy(&memory, &address, sizeof memory);
  if (inst->op == RP_LOOP_STORE)
    memcpy(memory, &m->values[inst->args[RP_ARG_VALUE]].lanes[lane], bytes);
  else memcpy(&bits, memory, bytes);
  if (inst->width == RP_SIGNED_BYTE) return (uint64_t)(int8_t)bits;
  return inst->width == RP_SIGNED_SHORT ? (uint64_t)(int16_t)bits : bits;
}

static uint64_t lane_of(const machine *m, const rp_inst *inst, int lane) {
  const uint64_t *x = m->values[inst->args[0]].lanes, *y = m->values[inst->args[1]].lanes,
                 *z = m->values[inst->args[2]].lanes;
  switch (inst->op) {
  case RP_LOOP_CONSTANT:
  case RP_LOOP_VECTOR: return rp_inst_lane(inst, lane);
  case RP_LOOP_TABLE: return (uintptr_t)m->program->tables.at[inst->number].data;
  case RP_LOOP_STACK: return (uintptr_t)(m->stack + inst->number);
  case RP_LOOP_FUNCTION: return (uint64_t)inst->number;
  case RP_LOOP_ANY: return memcmp(x, m->values[0].lanes, sizeof(value)) != 0;
  case RP_LOOP_SPLAT: return x[0];
  case RP_LOOP_EXTRACT: return x[inst->number];
  case RP_LOOP_INSERT: return lane == inst->number ? y[0] : x[lane];
  case RP_LOOP_SHUFFLE:
    return (int32_t)z[lane] < 0 ? 0 : (z[lane] < inst->lanes ? x : y)[z[lane] % inst->lanes];
  case RP_LOOP_PERMUTE: return x[y[lane] % inst->lanes];
  case RP_LOOP_FIELDS: return fields_lane(inst, x[lane], y[lane]);
  case RP_LOOP_HALF: return x[inst->number * inst->lanes + lane];
  case RP_LOOP_JOIN: return (2 * lane < inst->lanes ? x : y)[lane % (inst->lanes / 2)];
  case RP_LOOP_LOAD:
  case RP_LOOP_STORE: return access_lane(m, inst, lane);
  case RP_LOOP_PREFETCH: return 0;
  default:
    return arithmetic_lane(inst, m->insts[inst->args[0]].kind,
                           (uint64_t[]){x[lane], y[lane], z[lane]});
  }
}

// The marker `op` of the construct that `at` is directly in, searching in the direction `step`.
static rp_ref find_marker(const rp_inst *insts, rp_ref at, int op, int step) {
  for (int depth = 0;;) {
    int found = insts[at += (rp_ref)step].op;
    if (depth == 0 && found == op) return at;
    depth += (found == RP_LOOP_LOOP || found == RP_LOOP_IF) -
             (found == RP_LOOP_END_LOOP || found == RP_LOOP_END_IF);
  }
}

// Sets the carried or merged values after `marker`, all at once. Returns the position of the last.
static rp_ref enter(const machine *m, rp_ref marker, int op, int side) {
  rp_ref count = 0;
  while (m->insts[marker + 1 + count].op == op) count++;
  value *next = RP_NEW_ARRAY(m->program->arena, value, count);
  for (rp_ref i = 0; i < count; i++) next[i] = m->values[m->insts[marker + 1 + i].args[side]];
  memcpy(&m->values[marker + 1], next, count * sizeof *next);
  return marker + count;
}

static bool is_flag_set(const machine *m, const rp_inst *exit) {
  uint32_t flag = 0;
  uint64_t address = m->values[exit->args[1]].lanes[0] + (uint64_t)exit->number;
  if (exit->args[1]) memcpy(&flag, (const void *)(uintptr_t)address, sizeof flag);
  return flag;
}

static int64_t call(const rp_loop_program *program, uint64_t address, const int64_t *in) {
  if (address < program->functions.count) return interpret_loop(program, (int)address, in);
  int64_t (*function)(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t);
  memcpy(&function, &address, sizeof function);
  return function(in[0], in[1], in[2], in[3], in[4], in[5]);
}

int64_t interpret_loop(const rp_loop_program *program, int function, const int64_t *arguments) {
  const rp_loop_code *code = program->functions.at[function];
  const rp_inst *insts = code->insts;
  machine m = {program, insts, RP_NEW_ARRAY(program->arena, value, code->count),
               RP_NEW_ARRAY(program->arena, char, (size_t)code->stack_bytes)};
  int64_t outgoing[RP_MAX_PARAMETERS] = {0};
  for (rp_ref at = 1;; at++) {
    const rp_inst *inst = &insts[at];
    uint64_t first = m.values[inst->args[0]].lanes[0], *result = m.values[at].lanes;
    switch (inst->op) {
    case RP_LOOP_PARAMETER: *result = (uint64_t)arguments[inst->number]; break;
    case RP_LOOP_ARGUMENT: outgoing[inst->number] = (int64_t)first; break;
    case RP_LOOP_CALL: *result = (uint64_t)call(program, first, outgoing); break;
    case RP_LOOP_RETURN: return (int64_t)first;
    case RP_LOOP_LOOP: at = enter(&m, at, RP_LOOP_CARRY, 0); break;
    case RP_LOOP_EXIT:
      if (!first || is_flag_set(&m, inst)) at = find_marker(insts, at, RP_LOOP_END_LOOP, 1);
      break;
    case RP_LOOP_END_LOOP:
      at = enter(&m, find_marker(insts, at, RP_LOOP_LOOP, -1), RP_LOOP_CARRY, 1);
      break;
    case RP_LOOP_IF: at = first ? at : find_marker(insts, at, RP_LOOP_ELSE, 1); break;
    case RP_LOOP_ELSE:
      at = enter(&m, find_marker(insts, at, RP_LOOP_END_IF, 1), RP_LOOP_MERGE, 0);
      break;
    case RP_LOOP_END_IF: at = enter(&m, at, RP_LOOP_MERGE, 1); break;
    default:
      for (int lane = 0; lane < inst->lanes; lane++)
        result[lane] = lane_of(&m, inst, lane) & rp_kind_ones(inst->kind);
    }
  }
}
