// The expansions of linear algebra, batch normalisation and random numbers agree with the
// evaluator, which defines those ops directly.
#include <math.h>

#include "ir/verify.h"
#include "opt/optimize.h"
#include "read/read.h"
#include "support/check.h"
#include "support/differential.h"

typedef double element_rule(rp_type type, int64_t index, bool is_imaginary);

typedef struct {
  const char *text;
  element_rule *first_argument;
  tolerance allowed;
} example;

// Between 0.5 and 1.5.
static double noise(rp_type type, int64_t index, bool is_imaginary) {
  uint64_t bits = rp_hash_mix(rp_hash_mix(type.shape.count + is_imaginary, (uint64_t)index), 1);
  return 0.5 + (double)(bits >> 11) * 0x1p-53;
}

// Either triangle is that of a positive definite matrix, but not of the same one.
static double dominant(rp_type type, int64_t index, bool is_imaginary) {
  int64_t n = type.shape.at[type.shape.count - 1];
  if (index % n == index / n % n) return is_imaginary ? 0.25 : 2;
  return (noise(type, index, is_imaginary) - 1) / sqrt((double)n);
}

static double second_is_indefinite(rp_type type, int64_t index, bool is_imaginary) {
  int64_t n = type.shape.at[type.shape.count - 1];
  return index == n * n + n + 1 ? -1 : dominant(type, index, is_imaginary);
}

static rp_tensor filled(rp_arena *arena, rp_type type, element_rule *rule) {
  rp_tensor x = {type, rp_arena_array(arena, (size_t)rp_type_bytes(type), 1)};
  rp_element real = rp_real_element(type.element);
  int64_t parts = 1 + (real != type.element);
  for (int64_t i = 0; i < rp_type_count(type) * parts; i++) {
    double value = rule(type, i / parts, i % parts);
    // Counters are about to wrap.
    rp_element_store(real, x.data, i,
                     rp_is_float(real) ? rp_float_to_bits(real, value)
                                       : rp_integer_to_bits(real, -2 - i));
  }
  return x;
}

static rp_module *optimised(rp_arena *arena, const char *text) {
  rp_module *module = rp_read_module(arena, rp_bytes_of(text), "example.mlir");
  rp_optimize(module);
  rp_verify_module(module);
  return module;
}

static void compare(rp_arena *arena, void *context) {
  const example *e = context;
  rp_module *module = rp_read_module(arena, rp_bytes_of(e->text), "example.mlir");
  rp_values in = module->main->body->parameters;
  rp_tensor *arguments = RP_NEW_ARRAY(arena, rp_tensor, in.count);
  for (size_t i = 0; i < in.count; i++)
    arguments[i] = filled(arena, in.at[i]->type, i ? noise : e->first_argument);
  rp_tensor *expected = evaluate(arena, module, arguments);
  rp_tensor *actual = evaluate(arena, optimised(arena, e->text), arguments);
  for (size_t r = 0; r < module->main->body->results.count; r++)
    require_close(arena, e->text, expected[r], actual[r].data, e->allowed);
}

// `operands` and `results` are lists of types, which end with null.
static void check_op(rp_arena *arena, const char *op, const char *attributes,
                     const char *const *operands, const char *const *results, example e) {
  rp_text parameters = {arena}, names = {arena}, from = {arena}, to = {arena}, returned = {arena};
  for (int i = 0; operands[i]; i++) {
    rp_append(&parameters, "%s%%a%d: %s", i ? ", " : "", i, operands[i]);
    rp_append(&names, "%s%%a%d", i ? ", " : "", i);
    rp_append(&from, "%s%s", i ? ", " : "", operands[i]);
  }
  for (int i = 0; results[i]; i++) {
    rp_append(&returned, "%s%%r%d", i ? ", " : "", i);
    rp_append(&to, "%s%s", i ? ", " : "", results[i]);
  }
  e.text = rp_format(arena,
                     "func.func @main(%s) -> (%s) {\n  %s = \"stablehlo.%s\"(%s) {%s} : (%s) -> "
                     "(%s)\n  return %s : %s\n}",
                     parameters.data, to.data, returned.data, op, names.data, attributes, from.data,
                     to.data, returned.data, to.data);
  CHECK_OK(rp_arena_run(arena, compare, &e));
}

#define TYPES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *truth(int flag) { return flag ? "true" : "false"; }

static void check_matrices(rp_arena *arena, const char *batch, int n, const char *element) {
  static const char *const transpositions[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
  example e = {.first_argument = dominant, {strcmp(element, "bf16") == 0 ? 1 : 16, true}};
  const char *a = rp_format(arena, "tensor<%s%dx%dx%s>", batch, n, n, element);
  for (int form = 0; form < 24; form++) {
    const char *b =
        rp_format(arena, "tensor<%s%dx%dx%s>", batch, form & 1 ? n : 3, form & 1 ? 3 : n, element);
    const char *attributes = rp_format(
        arena,
        "left_side = %s, lower = %s, unit_diagonal = %s, transpose_a = #stablehlo<transpose %s>",
        truth(form & 1), truth(form & 2), truth(form & 4), transpositions[form / 8]);
    check_op(arena, "triangular_solve", attributes, TYPES(a, b), TYPES(b), e);
  }
  for (int form = 0; form < 4; form++) {
    e.first_argument = form & 2 ? second_is_indefinite : dominant;
    check_op(arena, "cholesky", rp_format(arena, "lower = %s", truth(form & 1)), TYPES(a), TYPES(a),
             e);
  }
}

static void check_batch_norm(rp_arena *arena, const char *element, double ulps) {
  static const int sizes[] = {3, 5, 4};
  example e = {.first_argument = noise, {ulps, true}};
  const char *x = rp_format(arena, "tensor<3x5x4x%s>", element);
  for (int d = 0; d < 3; d++) {
    const char *f = rp_format(arena, "tensor<%dx%s>", sizes[d], element);
    const char *attributes = rp_format(arena, "epsilon = 0.125 : f32, feature_index = %d : i64", d);
    check_op(arena, "batch_norm_inference", attributes, TYPES(x, f, f, f, f), TYPES(x), e);
    check_op(arena, "batch_norm_training", attributes, TYPES(x, f, f), TYPES(x, f, f), e);
    check_op(arena, "batch_norm_grad", attributes, TYPES(x, f, f, f, x), TYPES(x, f, f), e);
  }
}

static void check_bit_generators(rp_arena *arena) {
  static const char *const algorithms[] = {"DEFAULT", "THREE_FRY", "PHILOX"};
  static const char *const states[] = {"tensor<2xui64>", "tensor<3xui64>", "tensor<4xui32>"};
  static const char *const outputs[] = {"ui32",     "ui64",       "0xui32",
                                        "9xui8",    "3x7x5xui32", "3x4x6xui16",
                                        "5x3xui64", "1x3x3xi32",  "6xf32"};
  for (size_t i = 0; i < 9 * RP_COUNT_OF(outputs); i++)
    check_op(arena, "rng_bit_generator",
             rp_format(arena, "rng_algorithm = #stablehlo<rng_algorithm %s>", algorithms[i % 3]),
             TYPES(states[i / 3 % 3]),
             TYPES(states[i / 3 % 3], rp_format(arena, "tensor<%s>", outputs[i / 9])),
             (example){.first_argument = noise});
}

// Draws with the parameters 2 and 5. The bounds on the moments are five standard errors.
static void check_draws(rp_arena *arena, const char *distribution, const char *element, double mean,
                        double variance) {
  enum { COUNT = 4000 };
  const char *point = element[0] == 'i' ? "" : ".0";
  const char *text =
      rp_format(arena,
                "func.func @main() -> tensor<4000xf64> {\n"
                "  %%a = stablehlo.constant dense<2%s> : tensor<%s>\n"
                "  %%b = stablehlo.constant dense<5%s> : tensor<%s>\n"
                "  %%n = stablehlo.constant dense<4000> : tensor<1xi64>\n"
                "  %%x = stablehlo.rng %%a, %%b, %%n, distribution = %s\n"
                "      : (tensor<%s>, tensor<%s>, tensor<1xi64>) -> tensor<4000x%s>\n"
                "  %%y = stablehlo.convert %%x : (tensor<4000x%s>) -> tensor<4000xf64>\n"
                "  return %%y : tensor<4000xf64>\n}",
                point, element, point, element, distribution, element, element, element, element);
  rp_module *modules[] = {rp_read_module(arena, rp_bytes_of(text), "example.mlir"),
                          optimised(arena, text)};
  for (size_t m = 0; m < 2; m++) {
    const double *x = evaluate(arena, modules[m], NULL)->data;
    double sum = 0, squares = 0;
    int outside = 0, repeated = 0;
    const double *again = evaluate(arena, modules[m], NULL)->data;
    for (int i = 0; i < COUNT; i++) {
      sum += x[i] - mean;
      squares += (x[i] - mean) * (x[i] - mean);
      outside += !(x[i] >= 2 && x[i] < 5);
      repeated += x[i] == again[i];
    }
    CHECK(fabs(sum / COUNT) < 5 * sqrt(variance / COUNT));
    CHECK(fabs(squares / COUNT / variance - 1) < 5 * sqrt(2.0 / COUNT));
    CHECK(outside == 0 || strcmp(distribution, "NORMAL") == 0);
    CHECK(repeated < COUNT / 2);
  }
}

static void check_all(rp_arena *arena, void *context) {
  (void)context;
  check_matrices(arena, "", 0, "f32");
  check_matrices(arena, "", 1, "f32");
  check_matrices(arena, "2x3x", 5, "f32");
  check_matrices(arena, "2x", 7, "bf16");
  check_matrices(arena, "2x", 6, "complex<f32>");
  check_matrices(arena, "2x", 67, "f64");
  check_matrices(arena, "", 35, "complex<f64>");
  check_batch_norm(arena, "f16", 1);
  check_batch_norm(arena, "f32", 16);
  check_batch_norm(arena, "f64", 16);
  check_bit_generators(arena);
  check_draws(arena, "UNIFORM", "f32", 3.5, 0.75);
  check_draws(arena, "UNIFORM", "bf16", 3.5, 0.75);
  check_draws(arena, "UNIFORM", "i32", 3, 2.0 / 3);
  check_draws(arena, "NORMAL", "f64", 2, 25);
}

int main(void) {
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, check_all, NULL));
  rp_arena_destroy(&arena);
  return check_exit_status();
}
