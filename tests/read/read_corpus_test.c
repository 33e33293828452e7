// The readers, on StableHLO's conformance programs and on what JAX really sends.
#include <glob.h>
#include <stdlib.h>

#include "read/read.h"
#include "support/check.h"
#include "support/differential.h"
#include "support/reading.h"

static const rp_tensor *sample_arguments(rp_arena *arena, rp_values parameters) {
  rp_tensor *arguments = RP_NEW_ARRAY(arena, rp_tensor, parameters.count);
  for (size_t i = 0; i < parameters.count; i++) {
    rp_type type = parameters.at[i]->type;
    rp_element element = rp_real_element(type.element);
    arguments[i] = (rp_tensor){type, rp_arena_array(arena, (size_t)rp_type_bytes(type), 1)};
    for (int64_t k = 0; k < rp_type_count(type) * (1 + rp_is_complex(type.element)); k++) {
      int64_t small = (3 * k + (int64_t)i) % 5;
      rp_element_store(element, arguments[i].data, k,
                       rp_is_float(element) ? rp_float_to_bits(element, 0.1 + 0.2 * (double)small)
                                            : rp_integer_to_bits(element, small));
    }
  }
  return arguments;
}

// The line of each custom call, from its target on, and main's signature.
static const char *outline(rp_arena *arena, const char *printed) {
  rp_text text = {.arena = arena};
  const char *main_line = strstr(printed, "@main(");
  rp_append(&text, "%.*s\n", (int)strcspn(main_line, "\n"), main_line);
  for (const char *call = printed; (call = strstr(call, "custom_call @")); call++) {
    const char *attrs = strchr(call, '{');
    rp_append(&text, "%.*s %.*s\n", (int)strcspn(call, "("), call, (int)strcspn(attrs, "\n"),
              attrs);
  }
  return text.data;
}

// The serializer moves constants and expands some ops, so the two are compared by what they do.
static void compare_results(rp_arena *arena, rp_bytes bytecode, rp_bytes text, const char *path) {
  rp_module *first = rp_read_module(arena, bytecode, path),
            *second = rp_read_module(arena, text, path);
  const rp_tensor *arguments = sample_arguments(arena, first->main->body->parameters);
  rp_tensor *actual = evaluate(arena, first, arguments),
            *expected = evaluate(arena, second, arguments);
  tolerance allowed = {strstr(text.data, "chlo.") ? 64 : 0, true};
  for (size_t i = 0; i < second->main->body->results.count; i++)
    require_close(arena, path, expected[i], actual[i].data, allowed);
}

static void check_capture(rp_arena *arena, void *data) {
  const char *path = data;
  rp_bytes bytecode = file_content(arena, path);
  rp_bytes text = file_content(arena, rp_format(arena, "%.*s", (int)strlen(path) - 2, path));
  const char *full = getenv("REDPOLL_TEST_FULL");
  bool is_full = full && *full == '1';
  CHECK_MESSAGE(check_damaged_copies(bytecode, path, is_full ? 100000 : 2000) == 0,
                "a part of %s reads", path);
  check_damaged_copies(text, path, is_full ? 30000 : 300);

  const char *from_bytecode = outline(arena, check_round_trip(arena, bytecode, path));
  const char *from_text = outline(arena, check_round_trip(arena, text, path));
  CHECK_MESSAGE(!strcmp(from_bytecode, from_text), "%s has\n%s\nbut its text has\n%s", path,
                from_bytecode, from_text);
  if (!strstr(text.data, "custom_call") && !strstr(text.data, "sdy.manual_computation"))
    compare_results(arena, bytecode, text, path);
}

static void check_case(rp_arena *arena, void *path) {
  check_round_trip(arena, file_content(arena, path), path);
}

static size_t check_each(const char *pattern, void (*check)(rp_arena *, void *)) {
  glob_t paths;
  if (glob(pattern, 0, NULL, &paths) != 0) return 0;
  size_t count = paths.gl_pathc;
  for (size_t i = 0; i < count; i++) {
    rp_arena arena = {0};
    CHECK_OK(rp_arena_run(&arena, check, paths.gl_pathv[i]));
    rp_arena_destroy(&arena);
  }
  globfree(&paths);
  return count;
}

int main(void) {
  if (!check_each("../shared/reference/captures/*.mlirbc", check_capture))
    return check_skip("../shared is missing");
  CHECK(check_each("../shared/stablehlo/cases/*.mlir", check_case) > 2000);
  return check_exit_status();
}
