// Random programs mean the same to the evaluator after printing and reading, and after optimising.
#include "ir/verify.h"
#include "opt/layout/layouts.h"
#include "opt/optimize.h"
#include "read/read.h"
#include "support/check.h"
#include "support/core_form.h"
#include "support/differential.h"

static void require_same_results(rp_arena *arena, const trial *t, const rp_module *module,
                                 const char *stage) {
  rp_tensor *actual = evaluate(arena, module, t->program.arguments);
  RP_ASSERT(arena,
            module->main->body->results.count == t->program.module->main->body->results.count);
  for (size_t r = 0; r < module->main->body->results.count; r++) {
    RP_ASSERT(arena, rp_type_bytes(actual[r].type) == rp_type_bytes(t->expected[r].type));
    require_close(arena, rp_format(arena, "after %s, result %zu", stage, r), t->expected[r],
                  actual[r].data, t->program.tolerances[r]);
  }
}

// Few random programs would gain from another layout.
static void check_forced_layouts(rp_arena *arena, const trial *t) {
  rp_module *module = rp_read_module(arena, t->text, "random.mlir");
  for (const rp_pass *pass = rp_passes; strcmp(pass->name, "lay-out") != 0; pass++)
    rp_run_pass(pass, module);
  const int *const *moves = rp_choose_layouts(module, true);
  if (!moves) return;
  rp_move_dimensions(module, moves);
  rp_verify_module(module);
  require_same_results(arena, t, module, "moving dimensions");
}

static void check_stages(rp_arena *arena, const trial *t) {
  rp_module *module = rp_read_module(arena, t->text, "random.mlir");
  RP_ASSERT(arena, rp_bytes_equal(module_text(arena, module), t->text));
  require_same_results(arena, t, module, "reading");

  rp_optimize(module);
  require_core_form(module);
  rp_verify_module(module);
  module = rp_read_module(arena, module_text(arena, module), "optimised.mlir");
  require_same_results(arena, t, module, "optimising");
  check_forced_layouts(arena, t);
}

int main(void) {
  check_random_programs(check_stages, 200, 10000, SCATTERS_IN_ORDER);
  return check_exit_status();
}
