// Runs the cases in tests/opt/*.mlir, which `// -----` separates. Each must give the same results
// in the evaluator before and after optimizing, and then have the form that its comments state:
//
//   // COUNT: add 2, view 0     how many nodes there are of these ops
//   // ONLY: add 2              likewise, and there are no others
//   // IN LOOPS: add 1          likewise, inside loops
//   // CARRIES: 2               how many values all loops carry
//   // PRINTS: text             the printed module holds this text
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ir/verify.h"
#include "ir/visit.h"
#include "opt/optimize.h"
#include "read/read.h"
#include "support/check.h"
#include "support/core_form.h"
#include "support/differential.h"

// Small integers, whose sums are exact in any order. Odd rounds add special floats, and use the
// whole range of integers.
static rp_tensor random_argument(rp_arena *arena, rp_type type, int round, uint64_t *state) {
  static const double specials[] = {NAN, INFINITY, -INFINITY, -0.0};
  rp_tensor tensor = {type, rp_arena_array(arena, (size_t)rp_type_bytes(type), 1)};
  for (int64_t i = 0; i < rp_type_count(type); i++) {
    *state = rp_hash_mix(*state, 1);
    int64_t small = (int64_t)(*state % 9) - 3;
    uint64_t bits = rp_integer_to_bits(type.element, round % 2 ? (int64_t)*state : small);
    if (rp_is_float(type.element)) {
      bool is_special = round % 2 && (*state >> 32) % 8 == 0;
      bits =
          rp_float_to_bits(type.element, is_special ? specials[(*state >> 40) % 4] : (double)small);
    }
    rp_element_store(type.element, tensor.data, i, bits);
  }
  return tensor;
}

static void require_same_results(rp_arena *arena, const rp_module *before, const rp_module *after) {
  enum { ROUNDS = 8 };
  const rp_region *body = before->main->body;
  rp_tensor *arguments = RP_NEW_ARRAY(arena, rp_tensor, body->parameters.count);
  uint64_t state = 1;
  for (int round = 0; round < ROUNDS; round++) {
    for (size_t i = 0; i < body->parameters.count; i++)
      arguments[i] = random_argument(arena, body->parameters.at[i]->type, round, &state);
    rp_tensor *expected = evaluate(arena, before, arguments),
              *actual = evaluate(arena, after, arguments);
    for (size_t i = 0; i < body->results.count; i++)
      require_close(arena, rp_format(arena, "result %zu", i), expected[i], actual[i].data,
                    (tolerance){0});
  }
}

typedef struct {
  long everywhere[RP_OP_COUNT], in_loops[RP_OP_COUNT], carried;
} census;

static void count_op(const rp_node *node, void *counts) { ((long *)counts)[node->op]++; }

static void count_node(const rp_node *node, void *context) {
  census *found = context;
  found->everywhere[node->op]++;
  if (node->op != RP_OP_WHILE) return;
  found->carried += (long)node->operands.count;
  rp_visit_region(node->regions[1], count_op, found->in_loops);
}

// The rest of the line after `label`, or null.
static char *directive(rp_arena *arena, const char *text, const char *label) {
  const char *start = strstr(text, label);
  if (!start) return NULL;
  start += strlen(label);
  return (char *)rp_format(arena, "%.*s", (int)strcspn(start, "\n"), start);
}

static rp_op op_named(rp_arena *arena, const char *name) {
  for (rp_op op = 0; op < RP_OP_COUNT; op++)
    if (strcmp(strchr(rp_ops[op].name, '.') + 1, name) == 0) return op;
  rp_fail(arena, RP_NOT_FOUND, "no op is called %s", name);
}

static void require_counts(rp_arena *arena, char *list, const long *counts, bool is_complete) {
  if (!list) return;
  long expected[RP_OP_COUNT];
  for (rp_op op = 0; op < RP_OP_COUNT; op++) expected[op] = is_complete ? 0 : counts[op];
  for (char *rest, *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
    expected[op_named(arena, name)] = strtol(strtok_r(NULL, ", ", &rest), NULL, 10);
  for (rp_op op = 0; op < RP_OP_COUNT; op++)
    if (counts[op] != expected[op])
      rp_fail(arena, RP_INTERNAL, "%ld of %s, not %ld", counts[op], rp_ops[op].name, expected[op]);
}

static void require_form(rp_arena *arena, const char *text, const rp_module *module,
                         const char *printed) {
  census found = {0};
  rp_visit_module(module, count_node, &found);
  require_counts(arena, directive(arena, text, "// COUNT:"), found.everywhere, false);
  require_counts(arena, directive(arena, text, "// ONLY:"), found.everywhere, true);
  require_counts(arena, directive(arena, text, "// IN LOOPS:"), found.in_loops, false);
  const char *carried = directive(arena, text, "// CARRIES:");
  if (carried && strtol(carried, NULL, 10) != found.carried)
    rp_fail(arena, RP_INTERNAL, "loops carry %ld values", found.carried);
  const char *fragment = directive(arena, text, "// PRINTS: ");
  if (fragment && !strstr(printed, fragment)) rp_fail(arena, RP_INTERNAL, "no %s", fragment);
}

typedef struct {
  const char *file, *text, *printed;
} test_case;

static void run_case(rp_arena *arena, void *context) {
  test_case *test = context;
  rp_module *before = rp_read_module(arena, rp_bytes_of(test->text), test->file);
  rp_module *after = rp_read_module(arena, rp_bytes_of(test->text), test->file);
  rp_optimize(after);
  test->printed = module_text(arena, after).data;
  rp_verify_module(after);
  require_core_form(after);
  require_same_results(arena, before, after);
  require_form(arena, test->text, after, test->printed);
}

static void check_case(const char *file, const char *text) {
  rp_arena arena = {0};
  test_case test = {file, text, ""};
  if (!CHECK_OK(rp_arena_run(&arena, run_case, &test)))
    fprintf(stderr, "in %s:\n%s\nwhich became:\n%s\n", file, text, test.printed);
  rp_arena_destroy(&arena);
}

static void check_file(const char *path) {
  static const char separator[] = "// -----\n";
  FILE *file = fopen(path, "r");
  char *text = NULL;
  size_t capacity = 0;
  if (!CHECK(file)) return;
  if (CHECK(getdelim(&text, &capacity, '\0', file) > 0)) {
    for (char *start = text, *end; start; start = end ? end + strlen(separator) : NULL) {
      end = strstr(start, separator);
      if (end) *end = '\0';
      check_case(path, start);
    }
  }
  free(text);
  fclose(file);
}

typedef struct {
  int functions, calls_each;
  long most_nodes;
} call_tree;

// Each function calls the one before it.
static void inline_call_tree(rp_arena *arena, void *context) {
  const call_tree *tree = context;
  rp_text text = {.arena = arena};
  rp_append(&text, "func.func @f0(%%v0: tensor<f32>) -> tensor<f32> {\n"
                   "  %%v1 = stablehlo.sine %%v0 : tensor<f32>\n  return %%v1 : tensor<f32>\n}\n");
  for (int f = 1; f <= tree->functions; f++) {
    rp_append(&text, "func.func @%s(%%v0: tensor<f32>) -> tensor<f32> {\n",
              f == tree->functions ? "main" : rp_format(arena, "f%d", f));
    for (int i = 0; i < tree->calls_each; i++)
      rp_append(&text, "  %%v%d = call @f%d(%%v%d) : (tensor<f32>) -> tensor<f32>\n", i + 1, f - 1,
                i);
    rp_append(&text, "  return %%v%d : tensor<f32>\n}\n", tree->calls_each);
  }
  rp_module *module = rp_read_module(arena, rp_bytes_of(text.data), "calls.mlir");
  rp_optimize(module);
  rp_verify_module(module);
  census found = {0};
  rp_visit_module(module, count_node, &found);
  CHECK(found.everywhere[RP_OP_SINE] > 0);
  CHECK(found.everywhere[RP_OP_SINE] + found.everywhere[RP_OP_CALL] <= tree->most_nodes);
}

static void check_call_tree(call_tree tree) {
  rp_arena arena = {0};
  CHECK_OK(rp_arena_run(&arena, inline_call_tree, &tree));
  rp_arena_destroy(&arena);
}

int main(void) {
  glob_t files;
  if (!CHECK(glob("tests/opt/*.mlir", 0, NULL, &files) == 0)) return check_exit_status();
  for (size_t i = 0; i < files.gl_pathc; i++) check_file(files.gl_pathv[i]);
  globfree(&files);

  check_call_tree((call_tree){.functions = 60, .calls_each = 2, .most_nodes = 20000});
  check_call_tree((call_tree){.functions = 20000, .calls_each = 1, .most_nodes = 200});
  return check_exit_status();
}
