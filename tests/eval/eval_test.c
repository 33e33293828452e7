// The evaluator's choices where the specification leaves room, and what no conformance case covers.
#include <math.h>

#include "eval/scalar.h"
#include "read/read.h"
#include "support/check.h"
#include "support/differential.h"

// From mpmath.
static const struct {
  rp_op op;
  double expected, x, y;
} function_values[] = {
    {RP_OP_ERF_INV, 8.86226925452758e-301, 1e-300},
    {RP_OP_ERF_INV, -0.2724627147267543, -0.3},
    {RP_OP_ERF_INV, 0.4881220505159588, 0.51},
    {RP_OP_ERF_INV, 5.8635847487551676, 0.9999999999999999},
    {RP_OP_DIGAMMA, 0.08394837197892231, -1.565},
    {RP_OP_DIGAMMA, -1000000000.5772156, 1e-09},
    {RP_OP_DIGAMMA, 1.910453526883736, 7.25},
    {RP_OP_DIGAMMA, 20.723265836446412, 1000000000.0},
    {RP_OP_BESSEL_I1E, 4.999999995000001e-10, 1e-09},
    {RP_OP_BESSEL_I1E, -0.13489649943989376, -7.9},
    {RP_OP_BESSEL_I1E, 0.0702263621902957, 31.5},
    {RP_OP_BESSEL_I1E, 0.06916367143083926, 32.5},
    {RP_OP_ZETA, 10.213055360466601, 1.5, 0.25},
    {RP_OP_ZETA, 3.3353347073342345e-10, 8.5, 14.5},
    {RP_OP_ZETA, 11.464275386547742, 2, -9.625},
    {RP_OP_ZETA, -61.34868339183118, 3, -0.25},
    {RP_OP_ZETA, 1.418360685889769e-16, 90, 1.5},
    {RP_OP_POLYGAMMA, 4.934802200544679, 1, 0.5},
    {RP_OP_POLYGAMMA, -2.3025275189845093e-10, 8, 47},
};

static const struct {
  rp_op op;
  rp_element element;
  uint64_t expected, x, y, z;
} bit_patterns[] = {
    {RP_OP_DIVIDE, RP_I8, 0xff, 7, 0},
    {RP_OP_DIVIDE, RP_U4, 0xf, 7, 0},
    {RP_OP_DIVIDE, RP_I64, UINT64_C(1) << 63, UINT64_C(1) << 63, UINT64_MAX},
    {RP_OP_REMAINDER, RP_I64, 0, UINT64_C(1) << 63, UINT64_MAX},
    {RP_OP_REMAINDER, RP_I8, 0xf9, 0xf9, 0},
    {RP_OP_SHIFT_LEFT, RP_I32, 0, 1, 32},
    {RP_OP_SHIFT_RIGHT_ARITHMETIC, RP_U8, 0xff, 0x80, 200},
    {RP_OP_SHIFT_RIGHT_LOGICAL, RP_I4, 1, 8, 3},
    {RP_OP_POWER, RP_I8, 0xff, 0xff, 0xfd},
    {RP_OP_POWER, RP_I8, 0, 2, 0xff},
    {RP_OP_MAXIMUM, RP_F32, 0, 0x80000000, 0},
    {RP_OP_MINIMUM, RP_F32, 0x80000000, 0, 0x80000000},
    {RP_OP_MINIMUM, RP_F16, 0x7e00, 0xfc00, 0x7e00},
    {RP_OP_NEXT_AFTER, RP_F32, 0x80000001, 0, 0xbf800000},
    {RP_OP_NEXT_AFTER, RP_F8E4M3FNUZ, 0, 0x81, 0x40},
    // The product is halfway between two floats, and a double has no room for the addend.
    {RP_OP_FMA, RP_F32, 0x3f801001, 0x3f800800, 0x3f800800, 0x00800000},
};

static const struct {
  rp_element from, to;
  uint64_t expected, x;
} conversions[] = {
    // Just above a tie, by less than a double can hold.
    {RP_U64, RP_F32, 0x5f000001, UINT64_C(0x8000008000000001)},
    {RP_I64, RP_BF16, 0x5e81, UINT64_C(0x4040000000000001)},
    {RP_F32, RP_I32, 0, 0x7fc00000},
    {RP_F32, RP_I64, INT64_MAX, 0x5f000000},
    {RP_F32, RP_I4, 8, 0xff800000},
    {RP_F32, RP_U8, 0, 0xc0000000},
};

// Each returns what it computes, and then what that should be.
static const char *const programs[] = {
    // A window that is partly outside is dropped whole, and the last update wins.
    "func.func @main() -> (tensor<4xi32>, tensor<4xi32>) {\n"
    "  %x = stablehlo.constant dense<0> : tensor<4xi32>\n"
    "  %i = stablehlo.constant dense<[0, 1, 3, -1]> : tensor<4xi32>\n"
    "  %u = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6], [7, 8]]> : tensor<4x2xi32>\n"
    "  %r = \"stablehlo.scatter\"(%x, %i, %u) ({ ^bb0(%a: tensor<i32>, %b: tensor<i32>):\n"
    "    stablehlo.return %b : tensor<i32> }) {scatter_dimension_numbers = #stablehlo.scatter<\n"
    "    update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}\n"
    "    : (tensor<4xi32>, tensor<4xi32>, tensor<4x2xi32>) -> tensor<4xi32>\n"
    "  %e = stablehlo.constant dense<[1, 3, 4, 0]> : tensor<4xi32>\n"
    "  return %r, %e : tensor<4xi32>, tensor<4xi32> }",

    // An unsigned start is never negative.
    "func.func @main() -> (tensor<1xi8>, tensor<1xi8>) {\n"
    "  %x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi8>\n"
    "  %i = stablehlo.constant dense<18446744073709551615> : tensor<ui64>\n"
    "  %r = stablehlo.dynamic_slice %x, %i, sizes = [1]\n"
    "    : (tensor<3xi8>, tensor<ui64>) -> tensor<1xi8>\n"
    "  %e = stablehlo.constant dense<3> : tensor<1xi8>\n"
    "  return %r, %e : tensor<1xi8>, tensor<1xi8> }",

    // The initial value counts once, and a sum in bf16 would stop at 256.
    "func.func @main() -> (tensor<bf16>, tensor<bf16>) {\n"
    "  %x = stablehlo.constant dense<1.0> : tensor<1000xbf16>\n"
    "  %i = stablehlo.constant dense<24.0> : tensor<bf16>\n"
    "  %r = stablehlo.reduce(%x init: %i) applies stablehlo.add across dimensions = [0]\n"
    "    : (tensor<1000xbf16>, tensor<bf16>) -> tensor<bf16>\n"
    "  %e = stablehlo.constant dense<1024.0> : tensor<bf16>\n"
    "  return %r, %e : tensor<bf16>, tensor<bf16> }",
};

// What XLA:CPU gives for the state below.
static const struct {
  const char *algorithm;
  uint32_t words[3];
} generated[] = {
    {"DEFAULT", {172511636, 1103493126, 3598856174}},
    {"PHILOX", {172511636, 1103493126, 3598856174}},
    {"THREE_FRY", {2968789339, 3784990900, 188576916}},
};

static rp_tensor *run_text(rp_arena *arena, const char *text) {
  return evaluate(arena, rp_read_module(arena, rp_bytes_of(text), "test.mlir"), NULL);
}

static void check_programs(rp_arena *arena, void *context) {
  (void)context;
  for (size_t i = 0; i < RP_COUNT_OF(programs); i++) {
    rp_tensor *results = run_text(arena, programs[i]);
    require_close(arena, programs[i], results[1], results[0].data, (tolerance){0});
  }
  for (size_t i = 0; i < RP_COUNT_OF(generated); i++) {
    const char *text = rp_format(arena,
                                 "func.func @main() -> tensor<3xui32> {\n"
                                 "  %%s = stablehlo.constant dense<[0x123456789abcdef, "
                                 "0xfffffffffffffffe]> : tensor<2xui64>\n"
                                 "  %%t, %%r = stablehlo.rng_bit_generator %%s, algorithm = %s\n"
                                 "    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui32>)\n"
                                 "  return %%r : tensor<3xui32> }",
                                 generated[i].algorithm);
    CHECK(memcmp(run_text(arena, text)->data, generated[i].words, sizeof generated[i].words) == 0);
  }
}

static void check_loop_frees_memory(rp_arena *arena, void *context) {
  (void)context;
  rp_tensor *count = run_text(
      arena, "func.func @main() -> tensor<i32> {\n"
             "  %one = stablehlo.constant dense<1> : tensor<i32>\n"
             "  %most = stablehlo.constant dense<100000> : tensor<i32>\n"
             "  %r = stablehlo.while(%i = %one) : tensor<i32> cond {\n"
             "    %c = stablehlo.compare LT, %i, %most : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
             "    stablehlo.return %c : tensor<i1>\n"
             "  } do {\n"
             "    %n = stablehlo.add %i, %one : tensor<i32>\n"
             "    stablehlo.return %n : tensor<i32>\n"
             "  }\n"
             "  return %r : tensor<i32> }");
  CHECK(rp_element_load(RP_I32, count->data, 0) == 100000);
  CHECK(arena->total_bytes < 1 << 20);
}

static void call_target(rp_arena *arena, void *target) {
  run_text(arena, rp_format(arena,
                            "func.func @main() -> tensor<i8> {\n"
                            "  %%r = stablehlo.custom_call @%s() : () -> tensor<i8>\n"
                            "  return %%r : tensor<i8> }",
                            (const char *)target));
}

int main(void) {
  for (size_t i = 0; i < RP_COUNT_OF(function_values); i++) {
    double expected = function_values[i].expected;
    double found =
        rp_real_function(function_values[i].op, function_values[i].x, function_values[i].y, true);
    CHECK_MESSAGE(fabs(found - expected) <= fabs(expected) * 0x1p-52, "function %zu is %.17g", i,
                  found);
  }
  for (size_t i = 0; i < RP_COUNT_OF(bit_patterns); i++) {
    rp_item operands[] = {{bit_patterns[i].x}, {bit_patterns[i].y}, {bit_patterns[i].z}};
    rp_item found = rp_item_apply(bit_patterns[i].op, NULL, bit_patterns[i].element, operands);
    CHECK_MESSAGE(found.bits == bit_patterns[i].expected, "bit pattern %zu", i);
  }
  for (size_t i = 0; i < RP_COUNT_OF(conversions); i++) {
    rp_item found =
        rp_item_convert(conversions[i].from, conversions[i].to, (rp_item){conversions[i].x});
    CHECK_MESSAGE(found.bits == conversions[i].expected, "conversion %zu", i);
  }

  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, check_programs, NULL));
  CHECK_OK(rp_arena_run(&arena, check_loop_frees_memory, NULL));
  CHECK_ERROR(rp_arena_run(&arena, call_target, "unheard_of"), "cannot call @unheard_of");
  CHECK_ERROR(rp_arena_run(&arena, call_target, "ApproxTopK"), "do not suit @ApproxTopK");
  rp_arena_destroy(&arena);
  return check_exit_status();
}
