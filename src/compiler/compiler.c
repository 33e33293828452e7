#include "compiler/compiler.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "compiler/exchanges.h"
#include "compiler/inspector.h"
#include "compiler/interpreted.h"
#include "compiler/profiled.h"
#include "compiler/signature.h"
#include "compiler/work.h"
#include "cpu/lower.h"
#include "ffi/calls.h"
#include "gpu/gpu.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "jit/jit.h"
#include "opt/optimize.h"
#include "plan/memory/usage.h"
#include "plan/tile/tile.h"
#include "read/read.h"
#include "spmd/spmd.h"

const char *const rp_stage_names[RP_STAGE_COUNT] = {"read", "spmd", "opt", "plan", "loop", "asm"};

rp_status rp_compiler_from_environment(rp_compiler *out) {
  static atomic_bool has_warned;
  rp_compiler compiler = {.runs_here = true};
  rp_status status = rp_options_from_environment(&compiler.options);
  if (!status) status = rp_target_host(&compiler.target);
  if (!status && compiler.options.is_profiled) status = rp_profile_write_at_exit(rp_profile_path());
  if (status) return status;
  const char *chosen = getenv("REDPOLL_ISA");
  if (compiler.target.isa == RP_ISA_NONE && !(chosen && *chosen) &&
      !atomic_exchange(&has_warned, true))
    fputs("redpoll: warning: there is no back end for this CPU, so programs run on the reference "
          "evaluator, which is very slow\n",
          stderr);
  *out = compiler;
  return RP_OK;
}

typedef struct {
  rp_plan *plan;
  rp_lowered lowered;
} stages;

int64_t rp_working_bytes(const rp_options *options, int64_t local_bytes) {
  return rp_saturating_multiply(rp_round_up(local_bytes, RP_BUFFER_ALIGNMENT), options->threads);
}

typedef struct {
  const rp_compiler *compiler;
  stages made;
} lowering;

// Only lowering tells what the threads need, which counts against the limit too.
static int64_t lower_and_measure(rp_plan *plan, void *context) {
  lowering *self = context;
  const rp_options *options = &self->compiler->options;
  rp_lower_options how = {options->threads, options->is_profiled};
  if (self->compiler->runs_here && !options->memory_limit_bytes) {
    const rp_module *module = plan->module;
    how.most_packed_bytes =
        rp_packed_weights_room_bytes() / rp_max(module->replicas * module->partitions, 1);
    // Only a client's buffers tell whether an argument is the same as last time.
    if (self->compiler->request) how.is_constant_parameter = rp_constant_parameters(module);
  }
  self->made = (stages){plan, rp_lower(plan, &self->compiler->target, how)};
  return rp_working_bytes(options, self->made.lowered.local_bytes);
}

static stages lower_within_limit(const rp_compiler *compiler, rp_plan *plan) {
  lowering self = {compiler};
  int64_t limit_bytes = compiler->options.memory_limit_bytes;
  if (limit_bytes) rp_fit_plan(plan, limit_bytes, lower_and_measure, &self);
  else lower_and_measure(plan, &self);
  return self.made;
}

static rp_plan *tile_and_plan(const rp_compiler *compiler, rp_module *module,
                              const bool *is_donated) {
  const rp_options *options = &compiler->options;
  if (options->tiles != RP_TILE_NEVER)
    rp_tile_module(module, (rp_tile_options){{&compiler->target, options->threads},
                                             options->tiles == RP_TILE_ALWAYS,
                                             compiler->runs_here && compiler->request});
  return rp_plan_module(module, &compiler->target, is_donated);
}

// Little can be recomputed across a tiled region. So a program that is over its limit keeps its
// tiles only if they save much memory.
static rp_plan *plan_for_cpu(const rp_compiler *compiler, rp_module *module,
                             const bool *is_donated) {
  int64_t limit_bytes = compiler->options.memory_limit_bytes;
  if (!limit_bytes) return tile_and_plan(compiler, module, is_donated);
  rp_module *untiled = rp_clone_module(module);
  rp_plan *tiled = tile_and_plan(compiler, module, is_donated);
  int64_t working_bytes = lower_and_measure(tiled, &(lowering){compiler});
  int64_t tiled_bytes = rp_saturating_add(rp_plan_usage(tiled).total_bytes, working_bytes);
  if (tiled_bytes <= limit_bytes) return tiled;
  rp_plan *plain = rp_plan_module(untiled, &compiler->target, is_donated);
  return tiled_bytes < rp_plan_usage(plain).total_bytes / 2 ? tiled : plain;
}

// Once for each text, however often its program is compiled. Past the first few, nothing is said.
static void warn_once(const char *text) {
  enum { MOST_WARNINGS = 32 };
  static _Atomic uint64_t said[MOST_WARNINGS];
  uint64_t hash = rp_hash_bytes(0, text, strlen(text)) | 1;
  for (size_t i = 0; i < MOST_WARNINGS; i++) {
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&said[i], &found, hash))
      fprintf(stderr, "redpoll: warning: %s\n", text);
    if (!found || found == hash) return;
  }
}

// A client that counts partitions also says whether they share the work. A module on its own does
// so by its annotations.
static rp_port_shardings partition(const rp_compiler *compiler, rp_module *module) {
  const rp_compile_options *request = compiler->request;
  if ((request && request->partitions > 1 && !request->is_spmd) ||
      rp_attr_find(module->attrs, RP_PARTITIONED_ATTR))
    return (rp_port_shardings){0};
  rp_spmd_options options = {.free_results = RP_DIMS(1)};
  if (request) options = (rp_spmd_options){request->free_parameters, request->free_results};
  rp_port_shardings shardings = rp_partition(module, &options);
  if (shardings.warning) warn_once(shardings.warning);
  if (compiler->options.verify) rp_verify_module(module);
  return shardings;
}

// Everything between partitioning and machine code, as far as `last`.
static stages run_stages(const rp_compiler *compiler, rp_module *module, rp_stage last) {
  stages made = {0};
  if (last <= RP_STAGE_SPMD) return made;
  const bool *is_donated = rp_donated_parameters(module);
  module->is_unoptimized = compiler->options.is_unoptimized;
  module->narrow_dots = compiler->target.narrow_dots;
  if (compiler->options.keep_subnormals) module->narrow_dots &= ~(unsigned)RP_DOT_OF_BFLOATS;
  rp_optimize(module);
  if (compiler->options.verify) rp_verify_module(module);
  if (last == RP_STAGE_OPT) return made;

  if (compiler->target.isa == RP_ISA_NONE)
    rp_fail(module->arena, RP_FAILED_PRECONDITION, "the stage \"%s\" needs an instruction set",
            rp_stage_names[last]);
  made.plan = plan_for_cpu(compiler, module, is_donated);
  if (last == RP_STAGE_PLAN && !compiler->options.memory_limit_bytes) return made;

  made = lower_within_limit(compiler, made.plan);
  if (compiler->options.verify) rp_loop_verify(made.lowered.program);
  return made;
}

void rp_dump(const rp_compiler *compiler, rp_module *module, rp_stage stage, rp_text *out) {
  if (stage != RP_STAGE_READ) partition(compiler, module);
  stages made = run_stages(compiler, module, stage);
  if (stage == RP_STAGE_PLAN) rp_plan_print(made.plan, out);
  else if (stage == RP_STAGE_LOOP) rp_loop_print(made.lowered.program, out);
  else if (stage == RP_STAGE_ASM) rp_jit_print(made.lowered.program, &compiler->target, out);
  else rp_print_module(module, out);
}

void rp_dump_schedule(const rp_compiler *compiler, rp_module *module, rp_draw_format format,
                      rp_text *out) {
  partition(compiler, module);
  rp_draw_schedule(run_stages(compiler, module, RP_STAGE_PLAN).plan, format, out);
}

static rp_plan *plan_without_registers(const rp_compiler *compiler, rp_module *module) {
  const bool *is_donated = rp_donated_parameters(module);
  rp_compiler plain = *compiler;
  plain.target.narrow_dots = 0; // They are the host's.
  module->is_for_gpu = true;
  run_stages(&plain, module, RP_STAGE_OPT);
  rp_plan *plan = rp_plan_without_registers(module, is_donated);
  int64_t limit_bytes = compiler->options.memory_limit_bytes;
  return limit_bytes ? rp_fit_plan(plan, limit_bytes, NULL, NULL) : plan;
}

rp_plan *rp_plan_for_gpu(const rp_compiler *compiler, rp_module *module) {
  partition(compiler, module);
  return plan_without_registers(compiler, module);
}

// Weights that are all constants are packed at once, straight from the module. Constants that
// nothing else reads then need no copy.
static rp_status load_constants(rp_arena *arena, rp_program *program, const rp_lowered *lowered) {
  size_t count = program->constant_count = lowered->constants.count;
  rp_bytes *kept = rp_arena_copy(arena, lowered->constants.at, count, sizeof *kept);
  if (program->packer && !program->packed_parameter_count) {
    const void **sources = RP_NEW_ARRAY(arena, const void *, count);
    for (size_t i = 0; i < count; i++) {
      sources[i] = kept[i].data;
      if (!lowered->program_reads.constants[i]) kept[i].size = 0;
    }
    rp_status status = rp_program_pack_constants(program, sources);
    if (status) return status;
  }
  return rp_program_load_constants(program, kept, count);
}

static rp_status load(rp_arena *arena, rp_program *program, const rp_lowered *lowered,
                      const rp_machine_code *code) {
  program->scratch_bytes = (size_t)lowered->scratch_bytes;
  program->local_bytes = (size_t)lowered->local_bytes;
  program->stack_bytes = code->stack_bytes;
  program->cost_ns = lowered->cost_ns;
  for (size_t i = 0; i < program->result_count; i++) program->results[i].donor = lowered->donors[i];
  rp_status status =
      rp_program_load_code(program, code->image, code->functions[lowered->entry].offset);
  if (status) return status;
  if (lowered->packed_bytes)
    rp_program_set_packer(program, code->functions[lowered->packer].offset,
                          (size_t)lowered->packed_bytes, lowered->packer_reads.parameters);
  return load_constants(arena, program, lowered);
}

typedef struct {
  const rp_compiler *compiler;
  rp_program *program;
  rp_arena *arena; // The module's.
  rp_module *module;
  rp_bytes source; // If there is no module yet.
  const char *file_name;
} compilation;

static void read_source(rp_arena *arena, compilation *c) {
  if (arena == &c->program->arena) // The module stays, and points into its source.
    c->source.data = rp_arena_copy(arena, c->source.data, c->source.size, 1);
  c->module = rp_read_module(arena, c->source, c->file_name);
}

// A module that says 1 says only what every exporter writes, so it may be replicated.
static int64_t agreed_count(rp_arena *arena, const char *what, int64_t asked, int64_t declared) {
  if (asked && declared > 1 && asked != declared)
    rp_fail(arena, RP_INVALID_ARGUMENT,
            "the compile options ask for %lld %s, but the module's mhlo.num_%s is %lld",
            (long long)asked, what, what, (long long)declared);
  return rp_max(rp_max(asked, declared), 1);
}

static void count_devices(const rp_compile_options *request, rp_module *module,
                          rp_program *program) {
  rp_arena *arena = module->arena;
  program->replicas = module->replicas =
      agreed_count(arena, "replicas", request ? request->replicas : 0, module->replicas);
  program->partitions = module->partitions =
      agreed_count(arena, "partitions", request ? request->partitions : 0, module->partitions);
  if (rp_saturating_multiply(module->replicas, module->partitions) > RP_MAX_DEVICES)
    rp_fail(arena, RP_INVALID_ARGUMENT,
            "%lld replicas of %lld partitions need more than the %d devices that can exist",
            (long long)module->replicas, (long long)module->partitions, RP_MAX_DEVICES);
}

static void compile(rp_arena *arena, void *data) {
  compilation *c = data;
  if (!c->module) read_source(arena, c);
  count_devices(c->compiler->request, c->module, c->program);
  rp_port_shardings shardings = partition(c->compiler, c->module);
  rp_program *original = c->compiler->original;
  if (!original) rp_report_inspections(arena, &shardings);
  rp_read_signature(c->module, c->program);
  rp_keep_shardings(shardings, c->program);
  c->program->work = rp_count_work(c->module);
  rp_apply_layouts(c->module, c->program);

  rp_status status = RP_OK;
  rp_gpu *gpu = c->compiler->gpu;
  if (gpu) {
    rp_gpu_lowered lowered =
        gpu->compile(gpu, plan_without_registers(c->compiler, c->module), c->program);
    rp_ffi_bind(c->program, lowered.custom_calls.at, lowered.custom_calls.count,
                gpu->driver->find_target);
  } else if (c->compiler->target.isa == RP_ISA_NONE) {
    status = rp_program_interpret(c->program, c->module);
  } else {
    stages made = run_stages(c->compiler, c->module, RP_STAGE_LOOP);
    rp_lowered lowered = made.lowered;
    if (original) rp_program_share_calls(c->program, original);
    else rp_ffi_bind(c->program, lowered.custom_calls.at, lowered.custom_calls.count, NULL);
    rp_bind_exchanges(c->program, lowered.exchanges.at, lowered.exchanges.count);
    const rp_module *planned = made.plan->module;
    c->program->noted_count = planned->noted_ports.count;
    c->program->noted_ports = rp_arena_copy(&c->program->arena, planned->noted_ports.at,
                                            planned->noted_ports.count, sizeof(size_t));
    rp_machine_code code = rp_jit_compile(lowered.program, &c->compiler->target);
    status = load(arena, c->program, &lowered, &code);
    if (!status) rp_describe_for_profile(c->program, made.plan, &lowered, &code);
  }
  if (status) rp_throw(arena, status);
}

// Both arenas may fail, the program's from inside the module's, which skips the inner unwinding.
static void compile_in_both_arenas(rp_arena *lasting, void *data) {
  compilation *c = data;
  rp_status status = rp_arena_run(c->arena, compile, c);
  if (status) rp_throw(lasting, status);
}

static rp_status make_program(compilation c, rp_program **out) {
  c.program = rp_program_create(&c.compiler->options);
  if (!c.program) return rp_out_of_memory();
  if (!c.arena) c.arena = &c.program->arena;
  jmp_buf *handler = c.arena->handler;
  uint64_t float_state = rp_float_state_enter(true);
  rp_status status = rp_arena_run(&c.program->arena, compile_in_both_arenas, &c);
  rp_float_state_restore(float_state);
  c.arena->handler = handler;
  if (status) rp_program_release(c.program);
  else *out = c.program;
  return status;
}

rp_status rp_compile_module(const rp_compiler *compiler, rp_module *module, rp_program **out) {
  return make_program((compilation){compiler, .arena = module->arena, .module = module}, out);
}

rp_status rp_compile(const rp_compiler *compiler, rp_bytes source, const char *file_name,
                     rp_program **out) {
  rp_arena arena = {0};
  bool keeps_module = !compiler->gpu && compiler->target.isa == RP_ISA_NONE;
  rp_status status = make_program((compilation){compiler, .arena = keeps_module ? NULL : &arena,
                                                .source = source, .file_name = file_name},
                                  out);
  rp_arena_destroy(&arena);
  return status;
}
