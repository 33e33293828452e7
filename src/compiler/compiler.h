// The pipeline, from a program's source to something that the runtime can run.
//
// Any number of threads may compile at once. Compiling happens in the default floating-point state,
// whatever the caller's. Run the result with rp_program_run or rp_launch_start, and free it with
// rp_program_release.
#pragma once

#include "ir/ir.h"
#include "plan/draw.h"
#include "read/compile_options.h"
#include "runtime/program.h"
#include "target/target.h"

typedef struct {
  rp_target target; // With RP_ISA_NONE, the evaluator runs the module as it was read.
  rp_options options;
  bool runs_here; // The program will run in this process, so it may pack weights ahead.
  const rp_compile_options *request; // The client's, for this compilation. May be null.
  struct rp_gpu *gpu; // If set, programs are for its devices, and `target` does not matter.
  // If set, it was compiled from the same source and request, and the new program stands in for
  // it: the client is asked nothing again, and custom calls keep their state.
  rp_program *original;
} rp_compiler;

// For this machine. Warns once a process if there is no back end for its CPU.
rp_status rp_compiler_from_environment(rp_compiler *out);

// `source` is in any format that rp_read_module knows, and need not outlive the call.
rp_status rp_compile(const rp_compiler *compiler, rp_bytes source, const char *file_name,
                     rp_program **out);

// The module must be as rp_read_module returns one, and is left optimised. The program does not
// refer to it, except with RP_ISA_NONE: then the module must outlive the program.
rp_status rp_compile_module(const rp_compiler *compiler, rp_module *module, rp_program **out);

// The memory that all threads together use for tiles and panels, beside a program's scratch memory.
int64_t rp_working_bytes(const rp_options *options, int64_t local_bytes);

typedef enum {
  RP_STAGE_READ,
  RP_STAGE_SPMD,
  RP_STAGE_OPT,
  RP_STAGE_PLAN,
  RP_STAGE_LOOP,
  RP_STAGE_ASM,
  RP_STAGE_COUNT
} rp_stage;

// "read", "spmd", "opt", "plan", "loop", "asm".
extern const char *const rp_stage_names[RP_STAGE_COUNT];

// Takes a module from rp_read_module as far as `stage` and appends its text there. The target need
// not be this machine's. Failures unwind to the module's arena.
void rp_dump(const rp_compiler *compiler, rp_module *module, rp_stage stage, rp_text *out);
// Likewise makes the plan from which src/gpu goes on.
rp_plan *rp_plan_for_gpu(const rp_compiler *compiler, rp_module *module);
// Likewise for the order of the plan's steps.
void rp_dump_schedule(const rp_compiler *compiler, rp_module *module, rp_draw_format format,
                      rp_text *out);
