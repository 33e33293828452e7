// Random programs agree with the evaluator on each GPU platform: OpenCL on this machine's driver,
// and CUDA and ROCm on the simulator. Most run under limits so small that their grids have three
// dimensions, and their addresses and rows go through memory.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compiler/compiler.h"
#include "gpu/gpu.h"
#include "support/check.h"
#include "support/differential.h"

enum { FENCE_BYTES = RP_DEVICE_ALIGNMENT, FILLER = 0x5a };

static const char *const limit_settings[] = {
    "",
    "x=3,y=2,threads=8,shared=1024,addresses=3,fuel=2",
    "x=2,y=3,threads=32,blas=0,fft=0,fuel=0",
};

static const rp_gpu_driver *driver;

static void require(rp_arena *arena, rp_status status) {
  if (status) rp_throw(arena, status);
}

// On the device, between fences. The trial's process ends soon, so nothing frees it.
static char *upload(rp_arena *arena, rp_accelerator *devices, rp_tensor x) {
  size_t bytes = (size_t)rp_type_bytes(x.type), whole = bytes + 2 * FENCE_BYTES;
  char *image = memset(rp_arena_array(arena, whole, 1), FILLER, whole);
  if (x.data && bytes) memcpy(image + FENCE_BYTES, x.data, bytes);
  char *memory = devices->allocate(devices, 0, whole);
  RP_ASSERT(arena, memory);
  require(arena, devices->copy(devices, 0, memory, image, whole, RP_TO_DEVICE));
  return memory + FENCE_BYTES;
}

static const void *download(rp_arena *arena, rp_accelerator *devices, rp_type type,
                            const char *memory) {
  size_t bytes = (size_t)rp_type_bytes(type), whole = bytes + 2 * FENCE_BYTES;
  char *image = rp_arena_array(arena, whole, 1);
  require(arena, devices->copy(devices, 0, image, memory - FENCE_BYTES, whole, RP_TO_HOST));
  for (size_t i = 0; i < FENCE_BYTES; i++)
    if (image[i] != FILLER || image[whole - 1 - i] != FILLER)
      rp_fail(arena, RP_INTERNAL, "a buffer was written out of bounds");
  return image + FENCE_BYTES;
}

static void check_on_gpu(rp_arena *arena, const trial *t, const char *limits) {
  rp_compiler compiler = {.options = {.threads = 1, .verify = true}};
  require(arena, rp_gpu_open(driver, &compiler.gpu));
  static rp_gpu_limits own;
  if (!own.threads) own = compiler.gpu->limits;
  compiler.gpu->limits = own;
  setenv("REDPOLL_GPU_LIMITS", limits, true);
  require(arena, rp_gpu_limits_from_environment(&compiler.gpu->limits));
  rp_accelerator *devices = &compiler.gpu->accelerator;
  rp_program *program;
  require(arena, rp_compile(&compiler, t->text, "random.mlir", &program));

  void **arguments = RP_NEW_ARRAY(arena, void *, program->parameter_count + program->result_count);
  void **results = arguments + program->parameter_count;
  for (size_t p = 0; p < program->parameter_count; p++)
    arguments[p] = upload(arena, devices, t->program.arguments[p]);
  for (size_t r = 0; r < program->result_count; r++) {
    int64_t donor = program->results[r].donor;
    results[r] =
        donor < 0 ? upload(arena, devices, (rp_tensor){t->expected[r].type}) : arguments[donor];
  }
  rp_run run;
  rp_run_prepare(&run, program, arguments);
  require(arena, rp_run_to_end(&run, SIZE_MAX));

  for (size_t r = 0; r < program->result_count; r++) {
    const char *what =
        rp_format(arena, "on %s with the limits \"%s\", result %zu", devices->platform, limits, r);
    require_close(arena, what, t->expected[r],
                  download(arena, devices, t->expected[r].type, results[r]),
                  t->program.tolerances[r]);
  }
  for (size_t p = 0; p < program->parameter_count; p++) {
    rp_tensor x = t->program.arguments[p];
    size_t bytes = (size_t)rp_type_bytes(x.type);
    if (bytes && !program->parameters[p].is_donated)
      RP_ASSERT(arena, !memcmp(x.data, download(arena, devices, x.type, arguments[p]), bytes));
  }
  rp_program_release(program);
}

// The number of parameters picks the limits, since a trial does not know its seed.
static void check_trial(rp_arena *arena, const trial *t) {
  size_t choice = t->program.module->main->body->parameters.count % RP_COUNT_OF(limit_settings);
  check_on_gpu(arena, t, limit_settings[choice]);
}

// An OpenCL kernel may turn out to allow fewer threads than its device does. PoCL's never do.
static rp_status few_threads(void *module, size_t kernel, int64_t *out) {
  (void)module;
  *out = kernel % 2 ? 24 : 100;
  return RP_OK;
}

static rp_status launch_few(rp_stream *stream, void *module, const rp_kernel_call *call) {
  int64_t most;
  few_threads(module, call->number, &most);
  if (call->kernel->grid.threads > most) return rp_error(RP_INTERNAL, "a block is too large");
  return rp_rocm_driver.launch(stream, module, call);
}

static bool has_opencl(void) {
  // In a child, since the trials fork, and no driver survives that.
  int outcome = 1;
  rp_gpu *gpu;
  pid_t child = fork();
  if (child == 0) _exit(rp_gpu_open(&rp_opencl_driver, &gpu) != RP_OK);
  return child > 0 && waitpid(child, &outcome, 0) == child && outcome == 0;
}

int main(int argc, char **argv) {
  const char *platform = argc > 1 ? argv[1] : "cuda";
  if (!strcmp(platform, "opencl")) {
    if (!has_opencl()) return check_skip("there is no OpenCL driver, such as PoCL");
    driver = &rp_opencl_driver;
    check_random_programs(check_trial, 2, 10, SCATTERS_IN_ORDER);
  } else {
    if (system("c++ --version >/dev/null 2>&1")) return check_skip("there is no C++ compiler");
    bool is_cuda = !strcmp(platform, "cuda");
    static rp_gpu_driver demanding;
    demanding = rp_rocm_driver;
    demanding.most_threads = few_threads;
    demanding.launch = launch_few;
    driver = is_cuda ? &rp_cuda_driver : &demanding;
    check_random_programs(check_trial, is_cuda ? 30 : 6, is_cuda ? 150 : 20, SCATTERS_IN_ORDER);
  }
  return check_exit_status();
}
