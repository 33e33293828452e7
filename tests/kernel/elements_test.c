// Compiled element-wise ops against the evaluator: on every type, instruction set and vector
// length, with and without subnormals. Types of up to 8 bits are tried on all pairs of values.
#include <math.h>
#include <stdlib.h>

#include "eval/scalar.h"
#include "kernel/elements.h"
#include "support/check.h"
#include "support/machines.h"
#include "support/samples.h"

enum { MAX_OPERANDS = 3, MAX_FAILURES = 40, EMULATED_SAMPLES = 128 };

typedef struct {
  rp_element_op op;
  bool keeps_subnormals;
  // If `constant_at` is an operand's position, that operand is a constant in the code.
  int constant_at;
  uint64_t constant;
  int64_t count;
  void *in[MAX_OPERANDS];
} test_case;

static int failures;

static rp_element operand_element(const test_case *c, int i) {
  return c->op.op == RP_OP_SELECT && i == 0 ? RP_I1 : c->op.operand;
}

static void build_kernel(rp_loop_program *program, const test_case *c, int lanes) {
  rp_loop *f = rp_loop_function(program, "kernel", 1 + MAX_OPERANDS);
  rp_loop_begin(f);
  rp_ref index = rp_loop_carry(f, rp_loop_i64(f, 0)), in[MAX_OPERANDS];
  for (int i = 0; i < rp_ops[c->op.op].operands; i++) {
    rp_loop_access access = {rp_loop_parameter(f, 1 + i), index};
    in[i] = i == c->constant_at ? rp_emit_constant(f, c->op.operand, c->constant, 1)
                                : rp_emit_load(f, operand_element(c, i), lanes, access);
  }
  rp_ref result = rp_loop_splat(f, rp_emit_element_op(f, c->op, in), lanes);
  rp_emit_store(f, c->op.result, result, (rp_loop_access){rp_loop_parameter(f, 0), index});
  rp_ref next = rp_loop_binary(f, RP_LOOP_ADD, index, rp_loop_i64(f, lanes));
  rp_loop_next(f, index, next);
  rp_loop_exit_unless(f, rp_loop_binary(f, RP_LOOP_LT, next, rp_loop_i64(f, c->count)));
  rp_loop_end(f);
  rp_loop_finish(f, 0);
}

// The first argument receives the results.
static kernel_call compile(rp_arena *arena, const test_case *c, const rp_target *target,
                           int lanes) {
  rp_loop_program *program = rp_loop_program_new(arena, target->vector_bytes);
  build_kernel(program, c, lanes);
  rp_loop_verify(program);
  void *out = rp_arena_array(arena, (size_t)c->count, (size_t)rp_element_bytes(c->op.result));
  return (kernel_call){rp_jit_compile(program, target), {out, c->in[0], c->in[1], c->in[2]}};
}

static uint64_t operand_bits(const test_case *c, int which, int64_t i) {
  if (which >= rp_ops[c->op.op].operands) return 0;
  return rp_element_load(operand_element(c, which), c->in[which], i);
}

static uint64_t expected_bits(const test_case *c, int64_t i) {
  rp_item in[MAX_OPERANDS] = {0};
  for (int k = 0; k < MAX_OPERANDS; k++) in[k].bits = operand_bits(c, k, i);
  if (c->op.op == RP_OP_BITCAST_CONVERT) return in[0].bits;
  if (c->op.op == RP_OP_CONVERT) return rp_item_convert(c->op.operand, c->op.result, in[0]).bits;
  return rp_item_apply(c->op.op, c->op.attrs, c->op.operand, in).bits;
}

static bool is_flushable(rp_element element, uint64_t bits) {
  if (!rp_is_float(element) || rp_elements[element].exponent_bits < 8) return false;
  double size = fabs(rp_float_from_bits(element, bits));
  return size > 0 && size < (element == RP_F64 ? 0x1p-1022 : 0x1p-126);
}

// Whether an op flushes a subnormal is left open, as long as it always does the same.
static bool may_flush(const test_case *c, int64_t i, uint64_t expected) {
  // Hardware also flushes a subnormal that would have rounded up to the least normal number.
  bool found = is_flushable(c->op.result, expected) || is_flushable(c->op.result, expected - 1);
  for (int k = 0; k < MAX_OPERANDS; k++)
    found |= is_flushable(operand_element(c, k), operand_bits(c, k, i));
  return found && !c->keeps_subnormals && c->op.op != RP_OP_SELECT &&
         c->op.op != RP_OP_BITCAST_CONVERT;
}

static bool agree(const test_case *c, uint64_t expected, uint64_t actual, double ulps) {
  rp_element element = c->op.result;
  if (expected == actual) return true;
  if (!rp_is_float(element) || c->op.op == RP_OP_SELECT || c->op.op == RP_OP_BITCAST_CONVERT)
    return false;
  double wanted = rp_float_from_bits(element, expected),
         found = rp_float_from_bits(element, actual);
  if (isnan(wanted) || isnan(found)) return isnan(wanted) && isnan(found);
  return signbit(wanted) == signbit(found) && ulps_between(element, wanted, found, wanted) <= ulps;
}

static uint64_t stored_bits(rp_element element, const void *data, int64_t i) {
  uint64_t bits = 0; // Unmasked: the bits above an element must be clear.
  memcpy(&bits, (const char *)data + i * rp_element_bytes(element),
         (size_t)rp_element_bytes(element));
  return bits;
}

static void report(const test_case *c, int64_t i, const char *what, int lanes, uint64_t expected,
                   uint64_t actual) {
  failures++;
  CHECK_MESSAGE(
      false, "%s %s -> %s (%s, %d lanes, constant %d, %s): %llx %llx %llx gives %llx, not %llx",
      rp_ops[c->op.op].name, rp_elements[c->op.operand].name, rp_elements[c->op.result].name, what,
      lanes, c->constant_at, c->keeps_subnormals ? "keep" : "flush",
      (unsigned long long)operand_bits(c, 0, i), (unsigned long long)operand_bits(c, 1, i),
      (unsigned long long)operand_bits(c, 2, i), (unsigned long long)actual,
      (unsigned long long)expected);
}

// Next to a zero of digamma the evaluator's long doubles cancel, and it is the less accurate of the
// two. tests/loop/test_accuracy.py holds those points to mpmath's values.
static bool is_within_evaluators_error(const test_case *c, uint64_t expected, uint64_t actual) {
  return c->op.op == RP_OP_DIGAMMA && c->op.result == RP_F64 &&
         fabs(rp_float_from_bits(RP_F64, expected) - rp_float_from_bits(RP_F64, actual)) < 0x1p-58;
}

static bool matches_evaluator(const test_case *c, const void *out, const uint64_t *expected) {
  double ulps = !rp_op_is(c->op.op, RP_ELEMENTARY) ? 0 : rp_is_narrow_float(c->op.result) ? 1 : 2;
  for (int64_t i = 0; i < c->count; i++) {
    uint64_t actual = stored_bits(c->op.result, out, i);
    if (agree(c, expected[i], actual, ulps) || may_flush(c, i, expected[i]) ||
        is_within_evaluators_error(c, expected[i], actual))
      continue;
    report(c, i, "against the evaluator", 1, expected[i], actual);
    return false;
  }
  return true;
}

static bool has_same_bits(const test_case *c, const void *first, const void *out, const char *isa,
                          int lanes) {
  if (memcmp(first, out, (size_t)(c->count * rp_element_bytes(c->op.result))) == 0) return true;
  for (int64_t i = 0; i < c->count; i++) {
    uint64_t expected = stored_bits(c->op.result, first, i);
    uint64_t actual = stored_bits(c->op.result, out, i);
    if (agree(c, expected, actual, 0)) continue;
    report(c, i, isa, lanes, expected, actual);
    return false;
  }
  return true;
}

// The scalar code with no constant is checked against the evaluator, and all other code against it.
static bool check_all_builds(rp_arena *arena, const test_case *c, const uint64_t *expected) {
  int widest =
      (int)rp_max(4, rp_max(rp_element_bytes(c->op.operand), rp_element_bytes(c->op.result)));
  test_case plain = *c;
  plain.constant_at = -1;
  const void *first = NULL;
  for (rp_isa isa = RP_ISA_NONE + 1; isa < RP_ISA_COUNT; isa++) {
    if (!can_run(isa)) continue;
    rp_target target = rp_target_for(isa);
    kernel_call calls[RP_MAX_LANES];
    int count = 0;
    for (; widest << count <= target.vector_bytes; count++)
      calls[count] = compile(arena, c, &target, 1 << count);
    if (!first) calls[count] = compile(arena, &plain, &target, 1);
    run_kernels(arena, isa, c->keeps_subnormals, calls, count + !first);
    if (!first) {
      first = calls[count].arguments[0];
      if (!is_emulated(isa) && !matches_evaluator(c, first, expected)) return false;
    }
    for (int i = 0; i < count; i++)
      if (!has_same_bits(c, first, calls[i].arguments[0], target.name, 1 << i)) return false;
  }
  return true;
}

static void check_case(rp_arena *arena, void *context) {
  test_case *c = context;
  int operands = rp_ops[c->op.op].operands, bits = rp_element_bits(c->op.operand);
  bool is_paired = operands - (c->constant_at >= 0) > 1;
  int64_t edges = edge_count(c->op.operand),
          random_count = getenv("REDPOLL_TEST_FULL") ? 200000 : 4000;
  if (c->constant_at >= 0) random_count /= 10;
  int64_t samples = (is_paired ? edges * edges : edges) + (bits > 8 ? random_count : 0);
  int64_t step = is_any_emulated() ? samples / EMULATED_SAMPLES | 1 : 1;
  c->count = rp_round_up(samples / step, RP_MAX_LANES);
  for (int k = 0; k < operands; k++) {
    rp_element element = operand_element(c, k);
    c->in[k] = rp_arena_array(arena, (size_t)c->count, (size_t)rp_element_bytes(element));
    for (int64_t i = 0; i < c->count; i++) {
      uint64_t value = k == c->constant_at  ? c->constant
                       : is_paired && k < 2 ? paired_sample_bits(element, i * step, k)
                                            : sample_bits(element, i * step, (uint64_t)k);
      rp_element_store(element, c->in[k], i, value);
    }
  }
  uint64_t *expected = RP_NEW_ARRAY(arena, uint64_t, (size_t)c->count);
  for (int64_t i = 0; i < c->count; i++) expected[i] = expected_bits(c, i);
  c->keeps_subnormals = true;
  if (!CHECK(check_all_builds(arena, c, expected))) return;
  c->keeps_subnormals = false;
  if (rp_is_float(c->op.operand)) CHECK(check_all_builds(arena, c, expected));
}

static void check_with_constant(rp_element_op op, int constant_at, uint64_t constant) {
  if (failures >= MAX_FAILURES || !is_sampled()) return;
  expect_half_floats(op.result == RP_F16);
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, check_case, &(test_case){op, true, constant_at, constant}));
  rp_arena_destroy(&arena);
}

static void check_op(rp_op op, const rp_attrs *attrs, rp_element operand, rp_element result) {
  check_with_constant((rp_element_op){op, attrs, operand, result}, -1, 0);
}

static void check_ops(const rp_op *ops, size_t count, rp_element element) {
  for (size_t i = 0; i < count; i++) {
    rp_op op = ops[i];
    check_op(op, NULL, element, element);
    if (rp_ops[op].operands != 2) continue;
    int64_t edges = edge_count(element), step = rp_element_bits(element) < 32 ? edges / 9 | 1 : 1;
    for (int64_t edge = 0; edge < edges; edge += step)
      check_with_constant((rp_element_op){op, NULL, element, element}, edge % 5 != 4,
                          sample_bits(element, edge, 0));
  }
}

#define CHECK_OPS(element, ...) \
  check_ops((rp_op[]){__VA_ARGS__}, sizeof((rp_op[]){__VA_ARGS__}) / sizeof(rp_op), element)

static void check_float(rp_element element) {
  CHECK_OPS(element, RP_OP_ATAN2, RP_OP_CBRT, RP_OP_CEIL, RP_OP_COSINE, RP_OP_EXP, RP_OP_EXP2,
            RP_OP_LOG2, RP_OP_EXPM1, RP_OP_FLOOR, RP_OP_FMA, RP_OP_LOG, RP_OP_LOG1P, RP_OP_LOGISTIC,
            RP_OP_ROUND_AWAY, RP_OP_ROUND_EVEN, RP_OP_RSQRT, RP_OP_SINE, RP_OP_SQRT, RP_OP_TAN,
            RP_OP_TANH, RP_OP_LGAMMA, RP_OP_DIGAMMA);
  check_op(RP_OP_IS_FINITE, NULL, element, RP_I1);
  static const int formats[][2] = {{1, 0}, {2, 1},  {4, 3},   {5, 10}, {5, 4},
                                   {8, 7}, {8, 23}, {11, 51}, {30, 60}};
  for (size_t i = 0; i < RP_COUNT_OF(formats); i++)
    check_op(RP_OP_REDUCE_PRECISION, &(rp_attrs){.precision = {formats[i][0], formats[i][1]}},
             element, element);
}

static void check_element(rp_element element) {
  CHECK_OPS(element, RP_OP_ADD, RP_OP_MAXIMUM, RP_OP_MINIMUM, RP_OP_MULTIPLY, RP_OP_SELECT);
  if (element != RP_I1)
    CHECK_OPS(element, RP_OP_ABS, RP_OP_DIVIDE, RP_OP_NEGATE, RP_OP_POWER, RP_OP_REMAINDER,
              RP_OP_SIGN, RP_OP_SUBTRACT);
  if (rp_is_integer(element))
    CHECK_OPS(element, RP_OP_CLZ, RP_OP_POPCNT, RP_OP_SHIFT_LEFT, RP_OP_SHIFT_RIGHT_ARITHMETIC,
              RP_OP_SHIFT_RIGHT_LOGICAL);
  if (rp_is_float(element)) check_float(element);
  else CHECK_OPS(element, RP_OP_AND, RP_OP_NOT, RP_OP_OR, RP_OP_XOR);

  for (int64_t direction = RP_EQ; direction <= RP_LT; direction++) {
    check_op(RP_OP_COMPARE, &(rp_attrs){.compare = {direction, RP_ORDER_NATURAL}}, element, RP_I1);
    if (rp_is_float(element) && direction % 2)
      check_op(RP_OP_COMPARE, &(rp_attrs){.compare = {direction, RP_ORDER_TOTAL}}, element, RP_I1);
  }
  for (rp_element to = RP_I1; to <= RP_F64; to++) {
    check_op(RP_OP_CONVERT, NULL, element, to);
    if (rp_element_bits(to) == rp_element_bits(element))
      check_op(RP_OP_BITCAST_CONVERT, NULL, element, to);
  }
}

int main(int argc, char **argv) {
  const char *obstacle = machines_start(argc, argv);
  if (obstacle) return check_skip(obstacle);
  for (rp_element element = RP_I1; element <= RP_F64; element++) check_element(element);
  return check_exit_status();
}
