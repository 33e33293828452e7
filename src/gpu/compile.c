// Takes a plan through lowering, rendering and the vendor's compiler.
#include "gpu/codegen/render.h"
#include "gpu/execute.h"
#include "runtime/tuning.h"

// A program runs on its device's thread, so that the caller can queue the next, unless its last run
// was brief.
enum { COST_NS = 2 * RP_INLINE_NS };

static void require(rp_arena *arena, rp_status status) {
  if (status) rp_throw(arena, status);
}

// Returns the block size that the most demanding kernel must come down to, or zero if all fit.
static int64_t build_kernels(rp_device_code *code, const rp_gpu_lowered *lowered, rp_arena *arena) {
  const rp_gpu_driver *driver = code->gpu->driver;
  size_t count = lowered->program.kernels.count;
  if (!count) return 0;
  rp_text source = {.arena = arena};
  rp_gpu_render(lowered, driver->platform, &source);
  require(arena,
          rp_module_get(code->gpu, (rp_bytes){source.data, source.size}, count, &code->module));
  int64_t least = 0;
  for (size_t i = 0; driver->most_threads && i < count; i++) {
    int64_t most;
    require(arena, driver->most_threads(code->module->native, i, &most));
    RP_ASSERT(arena, most > 0);
    if (most < lowered->program.kernels.at[i].grid.threads && (!least || most < least))
      least = most;
  }
  return least;
}

rp_gpu_lowered rp_gpu_compile(rp_gpu *gpu, const rp_plan *plan, rp_program *program) {
  rp_device_code *code = RP_NEW(&program->arena, rp_device_code);
  code->gpu = gpu;
  program->device_code = code;
  program->release_device_code = rp_device_code_release;

  rp_gpu_limits limits = gpu->limits;
  rp_gpu_lowered lowered;
  do {
    rp_module_release(gpu, code->module);
    code->module = NULL;
    lowered = rp_gpu_lower(plan, &limits, &program->arena);
    if (program->options.verify) rp_loop_verify(lowered.code);
    limits.threads = build_kernels(code, &lowered, plan->arena);
  } while (limits.threads);

  const rp_gpu_program *made = &lowered.program;
  code->recordings = RP_NEW_ARRAY(&program->arena, rp_recordings, (size_t)made->recorded_count);
  code->program = *made;
  code->constant_image = rp_arena_array(&program->arena, (size_t)made->constant_bytes, 1);
  for (size_t i = 0; i < lowered.constants.count; i++) {
    rp_gpu_constant constant = lowered.constants.at[i];
    memcpy(code->constant_image + constant.offset, constant.data.data, constant.data.size);
  }
  program->entry = rp_gpu_enter;
  program->options.keep_subnormals = true; // As kernels do. A driver may compute on our thread.
  program->cost_ns = made->may_never_end ? INT64_MAX : COST_NS;
  // One block holds the workspace, the plan's scratch memory and the table of addresses.
  program->scratch_bytes = (size_t)rp_saturating_add(
      rp_saturating_add(made->workspace_bytes, made->scratch_bytes), made->table_bytes);
  for (size_t i = 0; i < program->result_count; i++) program->results[i].donor = lowered.donors[i];
  return lowered;
}
