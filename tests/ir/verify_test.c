// The verifier. Each case is a valid op, and changes to its text that each break one constraint.
#include "ir/verify.h"

#include "ir/build.h"
#include "support/check.h"
#include "support/reading.h"

typedef struct {
  const char *old_text, *new_text, *error;
} change;

// `operands` and `results` are types without `tensor<>`, parted by spaces. `rest` is what stands
// between the operands and the types. A change is to the first of the three that has its old text.
typedef struct {
  const char *name, *operands, *rest, *results;
  change changes[8];
} op_case;

#define REGION(parameters, result) "{^bb0(" parameters "): stablehlo.return " result "}"
#define COMBINER REGION("%p: tensor<f32>, %q: tensor<f32>", "%p : tensor<f32>")
#define COMPARATOR(type)                                \
  "{^bb0(%p: tensor<" type ">, %q: tensor<" type ">): " \
  "%t = stablehlo.constant dense<true> : tensor<i1> stablehlo.return %t : tensor<i1>}"
#define LARGEST "1152921504606846976"

// clang-format off
static const op_case cases[] = {
  {"stablehlo.add", "2xf32 2xf32", "", "2xf32",
   {{" 2xf32", " 3xf32", "operand 1 is tensor<3xf32>, but must be tensor<2xf32>"}, {" 2xf32", "", "number of operands is 1"}}},
  {"stablehlo.sine", "f64", "", "f64", {{"f64", "i32", "does not take elements of i32"}, {"f64", "f32", "result 0 is tensor<f64>"}}},
  {"stablehlo.select", "i1 2xi8 2xi8", "", "2xi8", {{"i1", "3xi1", "operand 0 is"}, {"i1", "i8", "operand 0 is"}}},
  {"stablehlo.clamp", "f32 2xf32 2xf32", "", "2xf32", {{"f32", "1xf32", "operand 0 is"}}},
  {"stablehlo.bitcast_convert", "2x4xi8", "", "2xf32", {{"x4", "x3", "must have size 4"}, {"f32", "f6E2M3FN", "cannot be reinterpreted"}}},
  {"stablehlo.reduce_precision", "f32", "{exponent_bits = 5, mantissa_bits = 2}", "f32", {{"= 5", "= 0", "no format e0m2"}}},
  {"stablehlo.iota", "", "{iota_dimension = 0}", "2xi8", {{"= 0", "= 1", "out of range"}, {"= 0", "= -1", "out of range"}}},
  {"stablehlo.broadcast_in_dim", "1x3xi8", "{broadcast_dimensions = [0, 2]}", "2x5x3xi8",
   {{"[0, 2]", "[2, 2]", "repeats"}, {"[0, 2]", "[0, 1]", "cannot become"}, {"[0, 2]", "[0]", "must have 2 entries"}}},
  {"stablehlo.concatenate", "2x3xi8 4x3xi8", "{dimension = 0}", "6x3xi8",
   {{"4x3", "4x2", "operand 1 is"}, {"4x3", "4", "operand 1 is"}, {"6x", "7x", "result 0 is"}, {"2x3xi8 4x3xi8", "", "operand 0 is missing"}}},
  {"stablehlo.dynamic_slice", "4xf32 i32", "{slice_sizes = [2]}", "2xf32",
   {{"[2]", "[5]", "does not fit"}, {" i32", "", "needs 1 start indices"}, {"i32", "f32", "must be integers"}}},
  {"stablehlo.dynamic_update_slice", "4xf32 2xf32 i32", "", "4xf32", {{" 2x", " 5x", "does not fit"}, {"2xf32", "2xf16", "operand 1 is"}}},
  {"stablehlo.pad", "3xi8 i8", "{edge_padding_low = [-1], edge_padding_high = [2], interior_padding = [1]}", "6xi8",
   {{"[-1]", "[-9]", "negative size"}, {"[1]", "[-1]", "too small"}, {"[1]", "[" LARGEST "]", "too large"},
    {"[-1]", "[-9223372036854775808]", "too small"}, {"[2]", "[9223372036854775807]", "too large"}}},
  {"stablehlo.reshape", "2x3xi8", "", "6xi8", {{"6x", "7x", "number of elements"}, {"6xi8", "6xi16", "result 0 is"}}},
  {"stablehlo.slice", "9xi8", "{start_indices = [1], limit_indices = [8], strides = [3]}", "3xi8",
   {{"[8]", "[10]", "does not fit"}, {"[1]", "[-1]", "does not fit"}, {"[3]", "[0]", "too small"}}},
  {"stablehlo.transpose", "2x3xi8", "{permutation = [1, 0]}", "3x2xi8", {{"1, 0", "0, 0", "repeats"}, {"1, 0", "0, 1", "result 0 is"}}},
  {"redpoll.view", "6xi8", "{source_dims = [0, 0], steps = [2, -1], offsets = [1]}", "3x2xi8",
   {{"[1]", "[0]", "reads outside"}, {"[1]", "[2]", "reads outside"}, {"[2,", "[" LARGEST ",", "reads outside"}, {"[0, 0]", "[0, 1]", "out of range"}}},
  {"stablehlo.gather", "5x4x7xf32 7x3x1xi32",
   "{offset_dims = [2], collapsed_slice_dims = [0], operand_batching_dims = [2], start_indices_batching_dims = [0], "
   "start_index_map = [0], index_vector_dim = 2, slice_sizes = [1, 2, 1]}", "7x3x2xf32",
   {{"[1, 2, 1]", "[1, 5, 1]", "does not fit"}, {"[1, 2, 1]", "[0, 2, 1]", "slice size must be 1"}, {"map = [0]", "map = [2]", "repeats"},
    {"dim = 2", "dim = 4", "out of range"}, {"7x3x1", "6x3x1", "differ in size"}, {"7x3x1", "7x3x2", "must have 2 entries"},
    {"offset_dims = [2]", "offset_dims = [3]", "out of range"}}},
  {"stablehlo.scatter", "5x4xf32 3xi32 3x2xf32",
   "(" COMBINER ") {update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1}", "5x4xf32",
   {{"3x2x", "3x5x", "does not fit"}, {"3x2x", "4x2x", "operand 2 is"}, {"3x2x", "3x", "must have 2 entries"}, {"3x2xf32", "3x2xf16", "operand 2 is"}}},
  {"stablehlo.reduce", "2x3xf16 f16", "(" COMBINER ") {dimensions = [1]}", "2xf32",
   {{"[1]", "[2]", "out of range"}, {"3xf16", "3xf64", "the region takes f32"}, {" f16", " 1xf16", "operand 1 is"},
    {", %q: tensor<f32>", "", "number of region parameters"}, {"%q: tensor<f32>", "%q: tensor<2xf32>", "region parameter 1"}}},
  {"stablehlo.reduce_window", "5xf32 f32", "(" COMBINER ") {window_dimensions = [2], window_strides = [3], base_dilations = [2], padding = [[0, 1]]}", "3xf32",
   {{"[3]", "[0]", "too small"}, {"dilations = [2]", "dilations = [" LARGEST "]", "too large"}, {"[[0, 1]]", "[0]", "must have 2 entries"}, {"[[0, 1]]", "[[0, 2]]", "result 0 is"}}},
  {"stablehlo.select_and_scatter", "4xf32 3xf32 f32", "(" COMPARATOR("f32") ", " COMBINER ") {window_dimensions = [2]}", "4xf32",
   {{"3x", "2x", "operand 1 is"}, {", " COMBINER, "", "number of regions"}}},
  {"stablehlo.sort", "4xi8", "(" COMPARATOR("i8") ") {dimension = -1}", "4xi8", {{"-1", "-2", "out of range"}, {"4xi8", "4xi16", "region parameter 0"}}},
  {"redpoll.argsort_by", "4xi8", "(" COMPARATOR("i8") ")", "4xi32", {{"4xi32", "3xi32", "result 0 is"}}},
  {"redpoll.argsort", "4xui32", "", "2xi64", {{"2xi64", "5xi64", "cannot take 5 of 4"}, {"ui32", "f32", "keys must be"}}},
  {"redpoll.sort_keys", "2x4xui32", "", "2x4xui32", {{"ui32", "f32", "keys must be"}, {"2x4", "2x5", "result 0 is"}}},
  {"redpoll.reduce_segments", "9xf32 4xi32", "({^bb0(%p: tensor<f32>, %q: tensor<f32>): %t = stablehlo.add %p, %q : tensor<f32> stablehlo.return %t : tensor<f32>})", "3xf32",
   {{"9xf32", "0xf32", "must be a vector"}, {"4xi32", "4xi64", "the bounds must"}, {".add", ".subtract", "one commutative op"}, {"3xf32", "4xf32", "result 0 is"}}},
  {"redpoll.scan", "4xf32", "(" COMBINER ") {dimension = 0}", "4xf32", {{"= 0", "= 1", "out of range"}}},
  {"chlo.top_k", "4xf32", "{k = 2}", "2xf32 2xi32", {{"= 2", "= 5", "cannot take 5 of 4"}, {" 2xi32", "", "result 1 is missing"}}},
  {"stablehlo.map", "4xf32 4xf32", "(" COMBINER ") {dimensions = [0]}", "4xf32", {{" 4x", " 3x", "operand 1 is"}}},
  {"stablehlo.dot_general", "2x3xf32 3x4xf32", "{lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]}", "2x4xf32",
   {{"[0]", "[1]", "differ in size"}, {"[0]", "[]", "must have 1 entries"}, {"3x4xf32", "3x4xcomplex<f32>", "is complex"}}},
  {"stablehlo.dot", "3xf32 3x4xf32", "", "4xf32", {{"3xf32", "f32", "vectors and matrices"}}},
  {"stablehlo.convolution", "1x8x4xf32 3x2x6xf32",
   "{dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, feature_group_count = 2}", "1x6x6xf32",
   {{"= 2", "= 0", "too small"}, {"= 2", "= 3", "has 4 features"}, {"= 2", "= 4", "do not divide"}, {"[0, i", "[1, i", "out of range"},
    {"3x2x6", "3x2x6x1", "must have 3 entries"}, {"= 2", "= 2, batch_group_count = 2", "both feature and batch"}}},
  {"stablehlo.fft", "2x3xcomplex<f32>", "{fft_type = #stablehlo<fft_type IRFFT>, fft_length = [5]}", "2x5xf32",
   {{"[5]", "[6]", "operand 0 is"}, {"[5]", "[1, 2, 5]", "from 1 to 2 entries"}, {"complex<f32>", "f32", "RFFT takes real"}}},
  {"stablehlo.triangular_solve", "3x3xf32 3x2xf32", "{left_side = true, transpose_a = #stablehlo<transpose ADJOINT>}", "3x2xf32",
   {{"true", "false", "operand 1 is"}, {"3x3", "3x2", "square matrices"}}},
  {"stablehlo.batch_norm_training", "2x3xf32 3xf32 3xf32", "{epsilon = 0.5 : f32, feature_index = 1}", "2x3xf32 3xf32 3xf32",
   {{"= 1", "= 0", "operand 1 is"}, {"= 1", "= 2", "out of range"}}},
  {"stablehlo.rng_bit_generator", "2xui64", "{rng_algorithm = #stablehlo<rng_algorithm PHILOX>}", "2xui64 5xui32", {{"2x", "1x", "the state is"}}},
  {"stablehlo.case", "i32", "({stablehlo.return %x0 : tensor<i32>})", "i32",
   {{"({stablehlo.return %x0 : tensor<i32>})", "", "no branch"}, {"})", "}, {stablehlo.return})", "number of branch results"}}},
  {"stablehlo.while", "i1", "(" REGION("%p: tensor<i1>", "%p : tensor<i1>") ", " REGION("%q: tensor<i1>", "%x0 : tensor<i1>") ")", "i1",
   {{"%q: tensor<i1>", "%q: tensor<i8>", "body parameter 0"}, {"%x0 : tensor<i1>", "", "number of body results"}}},
  {"stablehlo.custom_call", "3x2xf32",
   "{call_target_name = \"f\", operand_layouts = [dense<[0, 1]> : tensor<2xindex>], "
   "output_operand_aliases = [#stablehlo.output_operand_alias<operand_index = 0>]}", "2x3xf32",
   {{"[0, 1]", "[1, 1]", "repeats"}, {"[0, 1]> : tensor<2", "0> : tensor<1", "does not suit"}, {"index = 0", "index = 1", "does not exist"},
    {"2x3x", "9x3x", "cannot alias"}}},
};
// clang-format on

static const char *type_list(rp_arena *arena, const char *types, const char *after_name,
                             bool has_types) {
  rp_text text = {.arena = arena};
  rp_append(&text, "%s", "");
  for (int i = 0; *types; i++) {
    int size = (int)strcspn(types, " ");
    rp_append(&text, "%s", i ? ", " : "");
    if (after_name) rp_append(&text, "%%x%d%s", i, after_name);
    if (has_types) rp_append(&text, "tensor<%.*s>", size, types);
    types += size + (types[size] == ' ');
  }
  return text.data;
}

static rp_bytes program_for(rp_arena *arena, op_case c, const change *edit) {
  const char **parts[] = {&c.operands, &c.rest, &c.results};
  for (size_t i = 0; edit && i < RP_COUNT_OF(parts); i++) {
    const char *text = *parts[i], *found = strstr(text, edit->old_text);
    if (!found) continue;
    *parts[i] = rp_format(arena, "%.*s%s%s", (int)(found - text), text, edit->new_text,
                          found + strlen(edit->old_text));
    break;
  }
  return rp_bytes_of(rp_format(
      arena, "func.func @main(%s) {\n\"%s\"(%s) %s : (%s) -> (%s)\nreturn\n}",
      type_list(arena, c.operands, ": ", true), c.name, type_list(arena, c.operands, "", false),
      c.rest, type_list(arena, c.operands, NULL, true), type_list(arena, c.results, NULL, true)));
}

static void test_type_rules(rp_arena *arena, void *unused) {
  (void)unused;
  for (const op_case *c = cases; c < cases + RP_COUNT_OF(cases); c++) {
    check_round_trip(arena, program_for(arena, *c, NULL), c->name);
    check_damaged_copies(program_for(arena, *c, NULL), c->name, 1000);
    for (const change *edit = c->changes; edit->error; edit++) {
      rp_status status = read_and_print(arena, program_for(arena, *c, edit), NULL);
      CHECK_ERROR(rp_status_copy(status), rp_format(arena, "%s at test.mlir:2:1: ", c->name));
      CHECK_ERROR(status, edit->error);
    }
  }
}

typedef enum { SOUND, USED_EARLY, LEAKED, DEFINED_TWICE } flaw;

// Readers cannot make these mistakes, but a pass can.
static void verify_flawed(rp_arena *arena, void *data) {
  flaw chosen = *(const flaw *)data;
  rp_module module = {arena};
  rp_builder b = {&module, arena};
  rp_type type = rp_scalar_type(RP_I32);
  rp_region *body = rp_open_region(&b, &type, 1);
  rp_value *x = body->parameters.at[0];
  rp_open_region(&b, NULL, 0);
  rp_value *inner = rp_build_unary(&b, RP_OP_NEGATE, x);
  rp_region *branch = rp_close_region(&b, RP_VALUES(inner));
  rp_value *outer =
      rp_build_node(&b, &(rp_node_spec){RP_OP_CASE, RP_VALUES(x), NULL, &type, 1, &branch, 1})
          .at[0];
  if (chosen == USED_EARLY) inner->node->operands.at[0] = outer;
  if (chosen == DEFINED_TWICE) RP_PUSH(arena, body->nodes, outer->node);
  rp_function function = {rp_bytes_of("main"),
                          rp_close_region(&b, RP_VALUES(chosen == LEAKED ? inner : outer))};
  module.main = &function;
  RP_PUSH(arena, module.functions, &function);
  rp_verify_module(&module);
}

int main(void) {
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, test_type_rules, NULL));
  CHECK_OK(rp_arena_run(&arena, verify_flawed, &(flaw){SOUND}));
  CHECK_ERROR(rp_arena_run(&arena, verify_flawed, &(flaw){USED_EARLY}),
              "operand 0: the value is not defined here");
  CHECK_ERROR(rp_arena_run(&arena, verify_flawed, &(flaw){LEAKED}),
              "returned value 0: the value is not defined here");
  CHECK_ERROR(rp_arena_run(&arena, verify_flawed, &(flaw){DEFINED_TWICE}), "defined elsewhere");
  rp_arena_destroy(&arena);
  return check_exit_status();
}
