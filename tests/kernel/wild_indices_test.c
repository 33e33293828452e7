// No value of an index, of any type, takes generated code out of bounds. Every op that takes one
// gets the extremes, as arguments and as constants, on arrays in registers, in loops and in tasks.
#include <inttypes.h>

#include "read/read.h"
#include "support/check.h"
#include "support/compiled.h"
#include "support/machines.h"

enum { WILD = 16 };

typedef struct {
  rp_element element;
  int64_t rows, columns;
  bool is_constant;
} variant;

// A narrower type keeps the low bits. Some of these wrap to little when they are scaled.
static uint64_t wild_bits(const variant *v, int i) {
  uint64_t sign = UINT64_C(1) << (8 * rp_element_bytes(v->element) - 1), word = UINT64_C(1) << 32;
  uint64_t rows = (uint64_t)v->rows, columns = (uint64_t)v->columns;
  const uint64_t all[WILD] = {
      sign,  sign - 1, sign + 1,     UINT64_MAX, rows - 1, rows,     columns,  columns - 1,
      -rows, 0,        sign / 2 + 1, sign / 4,   word / 2, word + 1, word - 1, word / columns + 1};
  return all[i % WILD];
}

// All pairs of extremes, as a row and a column. The first few have each extreme in each place.
static rp_tensor wild_pairs(rp_arena *arena, const variant *v) {
  size_t bytes = (size_t)rp_element_bytes(v->element);
  char *data = rp_arena_array(arena, 2 * WILD * WILD, bytes);
  for (int i = 0; i < 2 * WILD * WILD; i++) {
    uint64_t bits = wild_bits(v, i / 2 + i % 2 * (i / 2 / WILD + 5));
    memcpy(data + (size_t)i * bytes, &bits, bytes);
  }
  return (rp_tensor){{v->element, rp_dims_copy(arena, RP_DIMS(WILD * WILD, 2))}, data};
}

typedef struct {
  rp_text text, names, types; // The body, and its results.
  const char *array, *pairs, *scalar;
  int count;
} writer;

static const char *matrix(const writer *w, rp_element element, int64_t rows, int64_t columns) {
  return rp_type_text(w->text.arena, (rp_type){element, RP_DIMS(rows, columns)});
}

// Starts an op whose value is returned.
static void open_result(writer *w, const char *type) {
  rp_append(&w->names, "%s%%r%d", w->count ? ", " : "", w->count);
  rp_append(&w->types, "%s%s", w->count ? ", " : "", type);
  rp_append(&w->text, "%%r%d = ", w->count++);
}

static void add_slices(writer *w, const variant *v, int pair) {
  const char *one = matrix(w, v->element, 1, 1);
  for (int k = 0; k < 2; k++)
    rp_append(&w->text,
              "%%s%d_%d = stablehlo.slice %%i [%d:%d, %d:%d] : (%s) -> %s\n"
              "%%i%d_%d = stablehlo.reshape %%s%d_%d : (%s) -> %s\n",
              pair, k, pair, pair + 1, k, k + 1, w->pairs, one, pair, k, pair, k, one, w->scalar);
  const char *part = matrix(w, RP_I32, v->rows / 2, v->columns - 1);
  open_result(w, part);
  rp_append(&w->text,
            "stablehlo.dynamic_slice %%x, %%i%d_0, %%i%d_1, sizes = [%" PRId64 ", %" PRId64
            "] : (%s, %s, %s) -> %s\n",
            pair, pair, v->rows / 2, v->columns - 1, w->array, w->scalar, w->scalar, part);
  open_result(w, w->array);
  rp_append(
      &w->text,
      "stablehlo.dynamic_update_slice %%x, %%r%d, %%i%d_1, %%i%d_0 : (%s, %s, %s, %s) -> %s\n",
      w->count - 2, pair, pair, w->array, part, w->scalar, w->scalar, w->array);
  if (v->element != RP_I32) return;
  open_result(w, "tensor<i32>");
  rp_append(&w->text, "\"stablehlo.case\"(%%i%d_0) (", pair);
  for (int branch = 0; branch < 3; branch++)
    rp_append(&w->text,
              "%s{ %%b = stablehlo.constant dense<%d> : tensor<i32>\n"
              "stablehlo.return %%b : tensor<i32> }",
              branch ? ", " : "", branch);
  rp_append(&w->text, ") : (tensor<i32>) -> tensor<i32>\n");
}

// Gathers windows of one row and `width` columns, and adds them back.
static void add_windows(writer *w, int64_t width) {
  const char *windows = matrix(w, RP_I32, WILD * WILD, width);
  open_result(w, windows);
  rp_append(&w->text,
            "\"stablehlo.gather\"(%%x, %%i) <{dimension_numbers = #stablehlo.gather<offset_dims = "
            "[1], collapsed_slice_dims = [0], start_index_map = [0, 1], index_vector_dim = 1>, "
            "slice_sizes = array<i64: 1, %" PRId64 ">}> : (%s, %s) -> %s\n",
            width, w->array, w->pairs, windows);
  open_result(w, w->array);
  rp_append(&w->text,
            "\"stablehlo.scatter\"(%%x, %%i, %%r%d) <{scatter_dimension_numbers = "
            "#stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], "
            "scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>}> ({ ^bb0(%%a: "
            "tensor<i32>, %%b: tensor<i32>): %%c = stablehlo.add %%a, %%b : tensor<i32>\n"
            "stablehlo.return %%c : tensor<i32> }) : (%s, %s, %s) -> %s\n",
            w->count - 2, w->array, w->pairs, windows, w->array);
}

static const char *program_text(rp_arena *arena, const variant *v, rp_tensor pairs) {
  writer w = {{arena}, {arena}, {arena}, .pairs = rp_type_text(arena, pairs.type)};
  w.scalar = rp_type_text(arena, rp_scalar_type(v->element));
  w.array = matrix(&w, RP_I32, v->rows, v->columns);
  if (v->is_constant) {
    rp_append(&w.text, "%%i = stablehlo.constant dense<\"0x");
    for (int64_t i = 0; i < rp_type_bytes(pairs.type); i++)
      rp_append(&w.text, "%02X", ((const uint8_t *)pairs.data)[i]);
    rp_append(&w.text, "\"> : %s\n", w.pairs);
  }
  for (int pair = 0; pair < WILD; pair++) add_slices(&w, v, pair);
  add_windows(&w, 1);
  add_windows(&w, v->columns - 1);
  add_windows(&w, v->columns);
  return rp_format(arena, "func.func @main(%%x: %s, %%%s: %s) -> (%s) {\n%sreturn %s : %s\n}",
                   w.array, v->is_constant ? "unused" : "i", w.pairs, w.types.data, w.text.data,
                   w.names.data, w.types.data);
}

static void check_variant(rp_arena *arena, void *data) {
  const variant *v = data;
  int32_t *numbers = RP_NEW_ARRAY(arena, int32_t, (size_t)(v->rows * v->columns));
  for (int32_t i = 0; i < v->rows * v->columns; i++) numbers[i] = i + 1;
  rp_tensor arguments[] = {{{RP_I32, RP_DIMS(v->rows, v->columns)}, numbers}, wild_pairs(arena, v)};
  rp_bytes text = rp_bytes_of(program_text(arena, v, arguments[1]));
  rp_module *module = rp_read_module(arena, text, "wild.mlir");
  test_program program = {module, arguments,
                          RP_NEW_ARRAY(arena, tolerance, module->main->body->results.count)};
  check_compiled(arena, &(trial){program, text, evaluate(arena, module, arguments)});
}

// Short rows lie end to end in vectors. One of those may be inside the array while the next is not.
static void check_padded_rows(rp_arena *arena, void *unused) {
  (void)unused;
  rp_bytes text = rp_bytes_of(
      "func.func @main(%x: tensor<51x4xf32>) -> tensor<51x4xf32> {\n"
      "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
      "  %sums = \"stablehlo.reduce_window\"(%x, %zero) <{window_dimensions = array<i64: 2, 3>,\n"
      "      padding = dense<[[0, 1], [2, 0]]> : tensor<2x2xi64>}> ({\n"
      "  ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
      "    %sum = stablehlo.add %a, %b : tensor<f32>\n"
      "    stablehlo.return %sum : tensor<f32>\n"
      "  }) : (tensor<51x4xf32>, tensor<f32>) -> tensor<51x4xf32>\n"
      "  return %sums : tensor<51x4xf32>\n}");
  float numbers[51 * 4];
  for (size_t i = 0; i < RP_COUNT_OF(numbers); i++) numbers[i] = (float)i;
  rp_tensor x = {{RP_F32, RP_DIMS(51, 4)}, numbers};
  rp_module *module = rp_read_module(arena, text, "padded.mlir");
  test_program program = {module, &x, RP_NEW(arena, tolerance)};
  check_compiled(arena, &(trial){program, text, evaluate(arena, module, &x)});
}

int main(int argc, char **argv) {
  static const rp_element elements[] = {RP_I8,  RP_U8,  RP_I16, RP_U16,
                                        RP_I32, RP_U32, RP_I64, RP_U64};
  static const int64_t shapes[][2] = {{2, 2}, {7, 19}, {260, 130}};
  const char *obstacle = machines_start(argc, argv);
  if (obstacle) return check_skip(obstacle);
  rp_arena arena = {0};
  for (size_t e = 0; e < RP_COUNT_OF(elements); e++)
    for (size_t s = 0; s < 2 * RP_COUNT_OF(shapes); s++) {
      variant v = {elements[e], shapes[s / 2][0], shapes[s / 2][1], s % 2};
      CHECK_OK(rp_annotate(rp_arena_run(&arena, check_variant, &v), "with %s indices, variant %zu",
                           rp_elements[v.element].name, s));
      rp_arena_destroy(&arena);
      arena = (rp_arena){0};
    }
  CHECK_OK(rp_arena_run(&arena, check_padded_rows, NULL));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
