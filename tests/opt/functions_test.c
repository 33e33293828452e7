// The expansions of CHLO's functions and of complex ops, against the evaluator's own functions.
#include <math.h>
#include <stdlib.h>

#include "ir/build.h"
#include "opt/optimize.h"
#include "support/check.h"
#include "support/core_form.h"
#include "support/differential.h"
#include "support/samples.h"

typedef enum {
  EACH_PART,    // An ulp is that of the part itself.
  AT_LEAST_ONE, // It is no less than that of 1: for functions with zeros away from the origin.
  LARGER_PART,  // It is that of the larger part.
} error_scale;

typedef struct {
  rp_op op;
  double ulps;
  error_scale scale;
  double limit; // If not zero, operands are 1/limit to limit in size, or zero.
} function;

static const function real_functions[] = {
    {RP_OP_ACOS, 2},
    {RP_OP_ACOSH, 2},
    {RP_OP_ASIN, 2},
    {RP_OP_ASINH, 2},
    {RP_OP_ATAN, 1},
    {RP_OP_ATANH, 2},
    {RP_OP_COSH, 2},
    {RP_OP_SINH, 2},
    {RP_OP_ERF, 2},
    {RP_OP_ERFC, 4},
    {RP_OP_ERF_INV, 4},
    {RP_OP_BESSEL_I1E, 8},
    {RP_OP_SQUARE, 0},
    {RP_OP_NEXT_AFTER, 0},
    {RP_OP_LGAMMA, 8, AT_LEAST_ONE},
    {RP_OP_DIGAMMA, 16, AT_LEAST_ONE, 1e4},
    {RP_OP_ZETA, 64, AT_LEAST_ONE, 20},
    {RP_OP_POLYGAMMA, 128, AT_LEAST_ONE, 20},
};

static const function complex_functions[] = {
    {RP_OP_ABS, 1},
    {RP_OP_ACOS, 4},
    {RP_OP_ACOSH, 4},
    {RP_OP_ASIN, 4},
    {RP_OP_ASINH, 4},
    {RP_OP_ATAN, 4},
    {RP_OP_ATANH, 4},
    {RP_OP_SQRT, 2},
    {RP_OP_LOG, 2},
    {RP_OP_SIGN, 2},
    {RP_OP_TAN, 8},
    {RP_OP_TANH, 8},
    {RP_OP_EXP, 3, EACH_PART, 150},
    {RP_OP_COSH, 4, EACH_PART, 150},
    {RP_OP_SINH, 4, EACH_PART, 150},
    {RP_OP_COSINE, 4, EACH_PART, 150},
    {RP_OP_SINE, 4, EACH_PART, 150},
    {RP_OP_MAXIMUM, 0},
    {RP_OP_MINIMUM, 0},
    {RP_OP_EXP2, 8, LARGER_PART, 8},
    {RP_OP_LOG2, 3},
    {RP_OP_LOG1P, 3, LARGER_PART},
    {RP_OP_EXPM1, 4, LARGER_PART, 150},
    {RP_OP_DIVIDE, 3, LARGER_PART, 1e18},
    {RP_OP_MULTIPLY, 2, LARGER_PART, 1e18},
    {RP_OP_SQUARE, 2, LARGER_PART, 1e18},
    {RP_OP_RSQRT, 4, LARGER_PART},
    {RP_OP_CBRT, 4, LARGER_PART, 1e18},
    {RP_OP_POWER, 64, LARGER_PART, 4},
    {RP_OP_LOGISTIC, 64, LARGER_PART, 3},
};

typedef struct {
  function tested;
  rp_element element;
} test_case;

static rp_module *module_of(rp_arena *arena, rp_op op, rp_type type) {
  rp_module *module = RP_NEW(arena, rp_module);
  *module = (rp_module){arena, .main = RP_NEW(arena, rp_function)};
  RP_PUSH(arena, module->functions, module->main);
  rp_builder b = {.module = module, .arena = arena};
  rp_values in =
      rp_open_region(&b, (rp_type[]){type, type}, (size_t)rp_ops[op].operands)->parameters;
  if (op == RP_OP_ABS) type.element = rp_real_element(type.element);
  rp_value *result = rp_build(&b, op, in, NULL, type);
  module->main->body = rp_close_region(&b, RP_VALUES(result));
  return module;
}

static double part_at(rp_element real, const void *data, int64_t index) {
  return rp_float_from_bits(real, rp_element_load(real, data, index));
}

static bool is_zeta(rp_op op) { return op == RP_OP_ZETA || op == RP_OP_POLYGAMMA; }

static bool is_in_domain(function tested, double x) {
  // Midway between two poles their terms may cancel, for the evaluator as well.
  if (is_zeta(tested.op) && x < 0 && fabs(x - floor(x) - 0.5) < 0.125) return false;
  return !tested.limit || x == 0 || (fabs(x) <= tested.limit && fabs(x) >= 1 / tested.limit);
}

static rp_tensor operand(rp_arena *arena, function tested, rp_type type, int which) {
  rp_element real = rp_real_element(type.element);
  int parts = 1 + (real != type.element);
  rp_tensor x = {type, rp_arena_array(arena, (size_t)rp_type_bytes(type), 1)};
  for (int64_t i = 0; i < rp_type_count(type) * parts; i++) {
    uint64_t bits = paired_sample_bits(real, i / parts, which * parts + (int)(i % parts));
    if (parts == 2 && which)
      bits = paired_sample_bits(real, i / 2 * 7 % rp_type_count(type), 2 + (int)(i % 2));
    for (int64_t retry = 1; !is_in_domain(tested, rp_float_from_bits(real, bits)); retry++) {
      bits = sample_bits(real, i + 1000, (uint64_t)(retry * 2 + which));
    }
    rp_element_store(real, x.data, i, bits);
  }
  return x;
}

static void check_function(rp_arena *arena, void *context) {
  const test_case *c = context;
  int64_t count = getenv("REDPOLL_TEST_FULL") ? 100000 : 4500;
  if (is_zeta(c->tested.op)) count /= 8;
  rp_type type = {c->element, RP_DIMS(count)};
  rp_tensor in[] = {operand(arena, c->tested, type, 0), operand(arena, c->tested, type, 1)};
  rp_tensor expected = *evaluate(arena, module_of(arena, c->tested.op, type), in);
  rp_module *module = module_of(arena, c->tested.op, type);
  rp_optimize(module);
  require_core_form(module);
  const void *actual = evaluate(arena, module, in)->data;

  rp_element real = rp_real_element(c->element);
  int64_t parts = 1 + rp_is_complex(expected.type.element), worst_at = 0;
  double worst = 0;
  for (int64_t i = 0; i < count * parts; i++) {
    double wanted = part_at(real, expected.data, i), scale = fabs(wanted);
    if (c->tested.scale == AT_LEAST_ONE) scale = fmax(scale, 1);
    if (c->tested.scale == LARGER_PART)
      scale = fmax(scale, fabs(part_at(real, expected.data, i ^ 1)));
    double error = ulps_between(real, wanted, part_at(real, actual, i), scale);
    if (error > worst) {
      worst = error;
      worst_at = i;
    }
  }
  rp_text operands = {arena};
  int64_t in_parts = 1 + rp_is_complex(c->element);
  for (int64_t k = 0; k < rp_ops[c->tested.op].operands * in_parts; k++)
    rp_append(&operands, " %.17g",
              part_at(real, in[k / in_parts].data, worst_at / parts * in_parts + k % in_parts));
  CHECK_MESSAGE(worst <= c->tested.ulps, "%s of %s%s: part %d is %.17g, not %.17g (%g ulp)",
                rp_ops[c->tested.op].name, rp_elements[c->element].name, operands.data,
                (int)(worst_at % parts), part_at(real, actual, worst_at),
                part_at(real, expected.data, worst_at), worst);
}

static void check_functions(const function *functions, size_t count, rp_element element) {
  for (size_t i = 0; i < count; i++) {
    rp_arena arena = {0};
    CHECK_OK(rp_arena_run(&arena, check_function, &(test_case){functions[i], element}));
    rp_arena_destroy(&arena);
  }
}

int main(void) {
  check_functions(real_functions, RP_COUNT_OF(real_functions), RP_F32);
  check_functions(real_functions, RP_COUNT_OF(real_functions), RP_F64);
  check_functions(complex_functions, RP_COUNT_OF(complex_functions), RP_C64);
  check_functions(complex_functions, RP_COUNT_OF(complex_functions), RP_C128);
  return check_exit_status();
}
