// The text reader, the importer and the printer.
#include <math.h>

#include "base/decimal.h"
#include "read/read.h"
#include "support/check.h"
#include "support/reading.h"

// A whole program, and a part of what it prints or of its error.
typedef struct {
  const char *source, *expected;
} example;

#define MAIN(parameters, body) "func.func @main(" parameters ") {\n" body "\nreturn\n}\n"
#define VECTOR(body) MAIN("%x: tensor<4xf32>, %s: tensor<f32>", body)
#define CONSTANT(literal) MAIN("", "%0 = stablehlo.constant " literal)
#define SHAPE(list, count) "%d = stablehlo.constant dense<" list "> : tensor<" count "xi64>\n"

// clang-format off
static const example accepted[] = {
  // Literals.
  {CONSTANT("dense<[[1, -2], [0x7F, 255]]> : tensor<2x2xi8>"), "dense<[[1, -2], [127, -1]]>"},
  {CONSTANT("dense<18446744073709551615> : tensor<ui64>"), "dense<18446744073709551615>"},
  {CONSTANT("dense<[-8, 7]> : tensor<2xi4>"), "dense<[-8, 7]>"},
  {CONSTANT("dense<[1, -0.0, 1.0E-1, 0x7FC00001, 1e-45, 3.4028235e38]> : tensor<6xf32>"),
   "dense<[1.0, -0.0, 0.1, 0x7FC00001, 1.0e-45, 3.4028235e38]>"},
  {CONSTANT("dense<(1.5,-2.0)> : tensor<3xcomplex<f64>>"), "dense<(1.5, -2.0)>"},
  {CONSTANT("dense<\"0x0000803F00000040\"> : tensor<2xf32>"), "dense<[1.0, 2.0]>"},
  {CONSTANT("dense<\"0x0D03\"> : tensor<10xi1>"), "[true, false, true, true, false, false, false, false, true, true]"},
  {CONSTANT("dense<\"0x01\"> : tensor<3xi1>"), "[true, false, false]"},
  {CONSTANT("dense<\"0xFF\"> : tensor<30xi1>"), "dense<true>"},
  {CONSTANT("dense<> : tensor<0x3xf32>"), "dense<> : tensor<0x3xf32>"},
  {CONSTANT("dense_resource<w> : tensor<2xi16>") "{-# dialect_resources: {builtin: {w: \"0x020000000100FEFF\"}} #-}",
   "dense<[1, -2]>"},
  // The generic form, aliases and defaults.
  {"\"builtin.module\"() ({\"func.func\"() <{function_type = (tensor<f32>) -> tensor<f32>, sym_name = \"main\"}> ({\n"
   "^bb0(%a: tensor<f32>): %0 = \"mhlo.negate\"(%a) : (tensor<f32>) -> tensor<f32>\n"
   "\"func.return\"(%0) : (tensor<f32>) -> ()}) : () -> ()}) : () -> ()", "stablehlo.negate %arg0"},
  {"!v = tensor<2xf32>\n#c = dense<[1.0, 2.0]> : !v\n" MAIN("", "%0 = \"stablehlo.constant\"() {value = #c} : () -> !v"),
   "dense<[1.0, 2.0]> : tensor<2xf32>"},
  {"func.func @only() { return }\nfunc.func private @other() { return }", "func.func @main()"},
  {VECTOR("%0 = \"stablehlo.reduce_window\"(%x, %s) ({^bb0(%a: tensor<f32>, %b: tensor<f32>): stablehlo.return %a : tensor<f32>})"
          "{window_dimensions = dense<2> : tensor<1xi64>} : (tensor<4xf32>, tensor<f32>) -> tensor<3xf32>"),
   "window_strides = array<i64: 1>, padding = dense<0> : tensor<1x2xi64>, base_dilations = array<i64: 1>"},
  {MAIN("%x: tensor<2x3xi1>", "%0 = \"stablehlo.sort\"(%x) ({^bb0(%a: tensor<i1>, %b: tensor<i1>): stablehlo.return %a : tensor<i1>})"
        ": (tensor<2x3xi1>) -> tensor<2x3xi1>"), "dimension = 1 : i64, is_stable = false"},
  {MAIN("%x: tensor<1x4x1xf32>", "%0 = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[o, 0, i]->[f, b, 0], "
        "window = {pad = [[1, 2]], reverse = [true]} : (tensor<1x4x1xf32>, tensor<1x4x1xf32>) -> tensor<1x1x4xf32>"),
   "padding = dense<[[1, 2]]> : tensor<1x2xi64>, lhs_dilation = array<i64: 1>, rhs_dilation = array<i64: 1>, window_reversal = array<i1: true>"},
  {VECTOR("%0:2 = stablehlo.reduce(%x init: %s), (%x init: %s) across dimensions = [0] : (tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>)"
          "-> (tensor<f32>, tensor<f32>) reducer(%a0: tensor<f32>, %b0: tensor<f32>) (%a1: tensor<f32>, %b1: tensor<f32>)"
          "{stablehlo.return %a1, %b0 : tensor<f32>, tensor<f32>}"), "stablehlo.return %arg3, %arg4"},
  // Custom calls.
  {VECTOR("stablehlo.custom_call @\"a b\\0A\"() {backend_config = \"\", mhlo.backend_config = {n = -3 : i16, v = array<i32: 1, 2>}} : () -> ()"),
   "@\"a b\\0A\"() {api_version = 4 : i32, backend_config = {n = -3 : i16, v = dense<[1, 2]> : tensor<2xi32>}}"},
  {VECTOR("%0 = stablehlo.custom_call @f(%s, %x) {output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [1, 0], "
          "operand_index = 1, operand_tuple_indices = []>]} : (tensor<f32>, tensor<4xf32>) -> tuple<tuple<tensor<i1>, tensor<i1>>, tuple<tensor<4xf32>>>"),
   "output_tuple_indices = [2], operand_index = 1"},
  // Tuples.
  {"func.func @main(%t: tuple<tensor<i8>, tuple<tensor<f32>, tensor<i1>>>) -> tuple<tensor<i1>, tuple<>> {\n"
   "%0 = stablehlo.get_tuple_element %t[1] : (tuple<tensor<i8>, tuple<tensor<f32>, tensor<i1>>>) -> tuple<tensor<f32>, tensor<i1>>\n"
   "%1 = stablehlo.get_tuple_element %0[1] : (tuple<tensor<f32>, tensor<i1>>) -> tensor<i1>\n"
   "%2 = stablehlo.tuple : tuple<>\n%3 = stablehlo.tuple %1, %2 : tuple<tensor<i1>, tuple<>>\nreturn %3 : tuple<tensor<i1>, tuple<>>}",
   "(%arg0: tensor<i8>, %arg1: tensor<f32>, %arg2: tensor<i1>) -> (tensor<i1>) {\n    return %arg2 :"},
  {"!t = tuple<tensor<i1>, tensor<f32>>\n" MAIN("%t: !t", "%0 = stablehlo.while(%u = %t) : !t cond {"
   "%c = stablehlo.get_tuple_element %u[0] : (!t) -> tensor<i1> stablehlo.return %c : tensor<i1>} do {stablehlo.return %u : !t}"),
   "%0:2 = stablehlo.while(%arg2 = %arg0, %arg3 = %arg1)"},
  // Synonyms.
  {VECTOR("%0 = stablehlo.create_token : !stablehlo.token"), "\"stablehlo.after_all\"()"},
  {VECTOR("%0 = chlo.tan %x : tensor<4xf32> -> tensor<4xf32>"), "stablehlo.tan %arg0"},
  {VECTOR("%0 = chlo.is_neg_inf %x : tensor<4xf32> -> tensor<4xi1>"), "dense<0xFF800000>"},
  {MAIN("%z: tensor<complex<f32>>", "%0 = chlo.conj %z : tensor<complex<f32>> -> tensor<complex<f32>>"), "stablehlo.complex %0, %2"},
  {VECTOR("%0 = \"chlo.constant_like\"(%x) {value = 2.5 : f32} : (tensor<4xf32>) -> tensor<4xf32>"), "dense<2.5> : tensor<4xf32>"},
  {MAIN("%a: tensor<3x1xf32>, %b: tensor<4xf32>", "%0 = chlo.broadcast_add %a, %b : (tensor<3x1xf32>, tensor<4xf32>) -> tensor<3x4xf32>"),
   "%arg1, dims = [1] : (tensor<4xf32>) -> tensor<3x4xf32>"},
  {MAIN("%a: tensor<3x4xf32>, %b: tensor<3xf32>", "%0 = chlo.broadcast_compare %a, %b {broadcast_dimensions = array<i64: 0>, "
        "comparison_direction = #chlo<comparison_direction LT>} : (tensor<3x4xf32>, tensor<3xf32>) -> tensor<3x4xi1>"), "compare LT, %0, %1"},
  // Sizes that constants decide.
  {VECTOR(SHAPE("[2, 2]", "2") "%0 = stablehlo.dynamic_reshape %x, %d : (tensor<4xf32>, tensor<2xi64>) -> tensor<?x?xf32>\n"
          "%1 = stablehlo.concatenate %0, %0, dim = 1 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<*xf32>"), "-> tensor<2x4xf32>"},
  {"func.func private @count(%v: tensor<?xf32>, %k: tensor<i32>) -> tensor<?xi8> {\n"
   "%n = stablehlo.get_dimension_size %v, dim = 0 : (tensor<?xf32>) -> tensor<i32>\n%m = stablehlo.multiply %n, %k : tensor<i32>\n"
   "%d = stablehlo.reshape %m : (tensor<i32>) -> tensor<1xi32>\n%0 = stablehlo.dynamic_iota %d, dim = 0 : (tensor<1xi32>) -> tensor<?xi8>\n"
   "return %0 : tensor<?xi8>}\n"
   VECTOR("%two = stablehlo.constant dense<2> : tensor<i32>\n%five = stablehlo.constant dense<5> : tensor<i32>\n"
          "%0 = call @count(%x, %two) : (tensor<4xf32>, tensor<i32>) -> tensor<?xi8>\n%1 = call @count(%x, %five) : (tensor<4xf32>, tensor<i32>) -> tensor<?xi8>\n"
          "%2 = stablehlo.concatenate %0, %1, dim = 0 : (tensor<?xi8>, tensor<?xi8>) -> tensor<?xi8>"),
   "(tensor<8xi8>, tensor<20xi8>) -> tensor<28xi8>"},
  {MAIN("%x: tensor<9xf32>, %i: tensor<1xi64>", SHAPE("1", "1") "%e = stablehlo.add %i, %d : tensor<1xi64>\n"
        "%0 = stablehlo.real_dynamic_slice %x, %i, %e, %d : (tensor<9xf32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<?xf32>"),
   "stablehlo.dynamic_slice %arg0, %3, sizes = [1]"},
  // One device.
  {"sdy.mesh @m = <[\"x\"=1]>\nfunc.func @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@m, [{\"x\"}]>}) -> tensor<4xf32> {\n"
   "sdy.sharding_group %x group_id=0 : tensor<4xf32>\n"
   "%0 = sdy.manual_computation(%x) in_shardings=[<@m, [{\"x\"}]>] out_shardings=[<@m, [{\"x\"}]>] manual_axes={\"x\"} (%y: tensor<4xf32>) {\n"
   "%1 = \"stablehlo.all_gather\"(%y) <{all_gather_dim = 0, replica_groups = dense<0> : tensor<1x1xi64>}> : (tensor<4xf32>) -> tensor<4xf32>\n"
   "sdy.return %1 : tensor<4xf32>} : (tensor<4xf32>) -> tensor<4xf32>\n"
   "%2 = sdy.sharding_constraint %0 <@m, [{}]> : tensor<4xf32>\nreturn %2 : tensor<4xf32>}", "{\n    %0 = \"stablehlo.all_gather\"(%arg0)"},
  {VECTOR("%0 = \"stablehlo.collective_permute\"(%x) {channel_handle = #stablehlo.channel_handle<handle = 3, type = 0>, source_target_pairs = dense<> : tensor<0x2xi64>} : (tensor<4xf32>) -> tensor<4xf32>"),
   "tensor<0x2xi64>, channel_handle = #stablehlo.channel_handle<handle = 3, type = 1>}>"},
  // Our own ops.
  {VECTOR("%0 = redpoll.view %x, dims = [-1, 0], steps = [0, -1], offsets = [3] : (tensor<4xf32>) -> tensor<2x4xf32>\n"
          "%1 = redpoll.fft_along %x, type = RFFT, length = [4], dimension = 0 : (tensor<4xf32>) -> tensor<3x2xf32>\n"
          "%2 = stablehlo.fma %s, %s, %s : tensor<f32>"), "dims = [-1, 0], steps = [0, -1], offsets = [3]"},
};

static const example refused[] = {
  {"", "no function @main"},
  {VECTOR("%0 = stablehlo.add %x, %y : tensor<4xf32>"),
   "test.mlir:2:24: in stablehlo.add: %y is not defined\n  %0 = stablehlo.add %x, %y : tensor<4xf32>\n                         ^"},
  {VECTOR("%x = stablehlo.abs %s : tensor<f32>"), "2:1: in stablehlo.abs: %x is already defined"},
  {VECTOR("%0 = stablehlo.abs %s#1 : tensor<f32>"), "%s#1 is not defined"},
  {VECTOR("%0:2 = stablehlo.abs %s : tensor<f32>"), "2 results have names, but 1 have types"},
  {VECTOR("%0 = stablehlo.abs %x : (tensor<5xf32>) -> tensor<5xf32>"), "operand 0 is tensor<4xf32>, not tensor<5xf32>"},
  {VECTOR("%0 = stablehlo.reverse %x, dim = [0] : tensor<4xf32>"), "no clause 'dim'"},
  {VECTOR("%0 = stablehlo.compare BELOW, %s, %s : (tensor<f32>, tensor<f32>) -> tensor<i1>"), "comparison_direction cannot be BELOW"},
  {VECTOR("%0 = \"stablehlo.concatenate\"(%x) : (tensor<4xf32>) -> tensor<4xf32>"), "the attribute dimension is missing"},
  {MAIN("%p: tensor<i1>", "\"stablehlo.if\"(%p) ({%a = stablehlo.not %p : tensor<i1> stablehlo.return}, "
        "{%b = stablehlo.not %a : tensor<i1> stablehlo.return}) : (tensor<i1>) -> ()"), "%a is not defined"},
  {"func.func @main(%x: tensor<f32>) -> tensor<f64> { return %x : tensor<f32> }", "in func.return: operand 0 is tensor<f32>, not tensor<f64>"},
  {"func.func @main() {\n%0 = stablehlo.iota dim = 0 : tensor<2xi8>", "2:43: in func.func: expected '}', but the text ends here"},
  {"func.func @main() { %0 = stablehlo.iota dim = 0 : tensor<2xi8> }", "does not end with a return"},
  {"func.func private @f()\n" MAIN("", "call @f() : () -> ()"), "@f has no body"},
  {MAIN("", "call @f() : () -> ()"), "func.call at test.mlir:2:1: there is no function @f"},
  {MAIN("", "call @main() : () -> ()"), "@main is recursive"},
  {MAIN("", "") MAIN("", ""), "@main is defined twice"},
  {CONSTANT("dense<256> : tensor<i8>"), "256 is not a value of i8"},
  {CONSTANT("dense<-1> : tensor<ui8>"), "-1 is not a value of ui8"},
  {CONSTANT("dense<1.5> : tensor<i32>"), "1.5 is not a value of i32"},
  {CONSTANT("dense<[1, 2]> : tensor<3xi32>"), "this list has 2 entries"},
  {CONSTANT("dense<\"0x010203\"> : tensor<2xi16>"), "3 bytes do not make a tensor<2xi16>"},
  {CONSTANT("dense_resource<__elided__> : tensor<2xi16>"), "does not hold the data of the resource __elided__"},
  {CONSTANT("dense<0> : tensor<4294967296x0x4294967296xi8>"), "a tensor as large as"},
  {CONSTANT("dense<0> : tensor<99999999999999999999xi8>"), "does not fit in 64 bits"},
  {MAIN("", "%0 = \"stablehlo.constant\"() {value = dense<[1, 2]> : tensor<2xi8>} : () -> tensor<9xi8>"), "its value is tensor<2xi8>"},
  {VECTOR("%0 = stablehlo.frobnicate %x : tensor<4xf32>"), "stablehlo.frobnicate at test.mlir:2:1: this op is not supported"},
  {VECTOR("\"stablehlo.outfeed\"(%x) : (tensor<4xf32>) -> () loc(#a)")
   "#f = loc(\"model.py\":12:4 to :9)\n#a = loc(\"jit(f)/outfeed\"(callsite(\"inner\"(#f) at \"outer.py\":1:1)))",
   "stablehlo.outfeed at model.py:12:4 (jit(f)/outfeed): the PJRT C API gives a client no way"},
  {VECTOR("\"a.b\"() : () -> () loc(#a)") "#a = loc(fused[unknown, \"name\"(#a)])", "a.b at test.mlir:2:1 (name)"},
  {MAIN("%q: tensor<4x!quant.uniform<i8:f32, 0.5:-3>>", ""), "func.func at test.mlir:1:1: a quantized type is not supported"},
  {MAIN("%q: tensor<4xi7>", ""), "the type i7 is not supported"},
  {MAIN("%q: tensor<?xf32>", ""), "shapes must be known at compile time"},
  {MAIN("%d: tensor<1xi64>", "%0 = stablehlo.dynamic_iota %d, dim = 0 : (tensor<1xi64>) -> tensor<?xi8>"),
   "stablehlo.dynamic_iota at test.mlir:2:1: operand 0 decides a shape"},
  {MAIN("", SHAPE("3", "1") "%0 = stablehlo.dynamic_iota %d, dim = 0 : (tensor<1xi64>) -> tensor<4xi8>"), "but must be tensor<3xi8>"},
  {MAIN("", "%no = stablehlo.constant dense<false> : tensor<i1>\n"
        "stablehlo.custom_call @shape_assertion(%no) {error_message = \"b is odd\"} : (tensor<i1>) -> ()"), "b is odd"},
  {VECTOR("%0 = \"stablehlo.all_to_all\"(%x) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<4xf32>) -> tensor<4xf32>"),
   "stablehlo.all_to_all at test.mlir:2:1: the attribute split_dimension is missing"},
};
// clang-format on

static const char *replaced(rp_arena *arena, const char *text, char old, const char *new_text) {
  rp_text out = {.arena = arena};
  for (; *text; text++)
    rp_append(&out, "%.*s", *text == old ? (int)strlen(new_text) : 1,
              *text == old ? new_text : text);
  return out.data;
}

// As editors, Windows and chat windows leave a file.
static void check_variants(rp_arena *arena, const char *clean) {
  const char *variants[] = {
      replaced(arena, clean, '\n', "\r\n"),
      replaced(arena, clean, '\n', " // a \"comment\" > }\n\n\t"),
      rp_format(arena, "\xEF\xBB\xBF%s", clean),
      rp_format(arena, "%.*s", (int)strlen(clean) - 1, clean),
      rp_format(arena, "```mlir\n%s```\n", clean),
  };
  for (size_t i = 0; i < RP_COUNT_OF(variants); i++)
    CHECK_MESSAGE(!strcmp(check_round_trip(arena, rp_bytes_of(variants[i]), "a variant"), clean),
                  "variant %zu of\n%s", i, clean);
}

static void test_examples(rp_arena *arena) {
  for (size_t i = 0; i < RP_COUNT_OF(accepted); i++) {
    rp_bytes source = rp_bytes_of(accepted[i].source);
    const char *printed = check_round_trip(arena, source, source.data);
    if (!CHECK_MESSAGE(strstr(printed, accepted[i].expected), "expected %s in\n%s",
                       accepted[i].expected, printed))
      continue;
    check_variants(arena, printed);
    check_damaged_copies(source, source.data, 1000);
  }
  for (size_t i = 0; i < RP_COUNT_OF(refused); i++)
    CHECK_ERROR(read_and_print(arena, rp_bytes_of(refused[i].source), NULL), refused[i].expected);
}

static rp_status read_nested(rp_arena *arena, const char *before, const char *opening,
                             const char *closing, const char *after, int depth) {
  rp_text text = {.arena = arena};
  rp_append(&text, "%s", before);
  for (int i = 0; i < 2 * depth; i++) rp_append(&text, "%s", i < depth ? opening : closing);
  rp_append(&text, "%s", after);
  return read_and_print(arena, (rp_bytes){text.data, text.size}, NULL);
}

static void test_depth_is_bounded(rp_arena *arena) {
  const char *head = "func.func @main(%i: tensor<i32>) {", *branch = "\"stablehlo.case\"(%i) ({";
  const char *branch_end = "stablehlo.return}) : (tensor<i32>) -> () ";
  CHECK_OK(read_nested(arena, head, branch, branch_end, "return}", RP_MAX_REGION_DEPTH - 1));
  CHECK_ERROR(read_nested(arena, head, branch, branch_end, "return}", RP_MAX_REGION_DEPTH), "deep");
  CHECK_ERROR(read_nested(arena, head, branch, branch_end, "return}", 100000), "deep");
  CHECK_ERROR(read_nested(arena, "#a = ", "[", "]", "", 100000), "deep");
  CHECK_ERROR(read_nested(arena, "!a = ", "tuple<", ">", "", 100000), "deep");

  rp_text doubling = {.arena = arena};
  rp_append(&doubling, "#a0 = [1]\n");
  for (int i = 0; i < 100; i++) rp_append(&doubling, "#a%d = [#a%d, #a%d]\n", i + 1, i, i);
  CHECK_ERROR(read_and_print(arena, (rp_bytes){doubling.data, doubling.size}, NULL),
              "too much text");
}

static void test_floats_read_back(rp_arena *arena) {
  static const rp_element elements[] = {RP_F8E4M3FN, RP_F8E8M0FNU, RP_BF16, RP_F16, RP_F32, RP_F64};
  for (uint64_t i = 0; i < 12000; i++) {
    rp_element element = elements[i % RP_COUNT_OF(elements)];
    uint64_t bits = rp_integer_to_bits(element, (int64_t)rp_hash_mix(1, i));
    double value = rp_float_from_bits(element, bits);
    if (!isfinite(value)) continue;
    rp_text text = {.arena = arena};
    rp_append_float(&text, element, value);
    CHECK_MESSAGE(rp_float_to_bits(element, rp_parse_decimal((rp_bytes){text.data, text.size})) ==
                      bits,
                  "%a prints as %s", value, text.data);
  }
  // A tie, which only the last of many digits breaks.
  CHECK(rp_parse_decimal(rp_bytes_of(rp_format(arena, "9007199254740993.%0900d", 0))) == 0x1p53);
  CHECK(rp_parse_decimal(rp_bytes_of(rp_format(arena, "9007199254740993.%0900d", 1))) ==
        0x1p53 + 2);
  CHECK(rp_parse_decimal(rp_bytes_of("-1e99999999999999999999")) == -INFINITY);
}

static void run_tests(rp_arena *arena, void *unused) {
  (void)unused;
  test_examples(arena);
  test_depth_is_bounded(arena);
  test_floats_read_back(arena);
}

int main(void) {
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, run_tests, NULL));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
