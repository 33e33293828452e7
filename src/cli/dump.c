// `redpoll dump`: prints a program as it stands after a stage of the compiler.
#include <stdio.h>

#include "base/exchange.h"
#include "cli/files.h"
#include "gpu/codegen/render.h"
#include "ir/analysis.h"
#include "ir/print.h"
#include "opt/optimize.h"

typedef struct stage stage;

static struct {
  size_t stage; // Its row.
  rp_draw_format format;
  bool is_for_gpu;
  rp_gpu_platform platform;
  bool lists_stages, lists_passes;
  uint32_t passes;              // A bit for each row of rp_passes.
  rp_target target;             // Nameless unless chosen.
  int64_t replicas, partitions; // 0 unless chosen.
  const char *output;
} settings;

struct stage {
  const char *name, *help;
  void (*print)(const stage *, const rp_compiler *, rp_module *, rp_text *out);
  rp_stage after; // For print_pipeline.
};

static void print_pipeline(const stage *s, const rp_compiler *compiler, rp_module *module,
                           rp_text *out) {
  rp_dump(compiler, module, s->after, out);
}

static void print_schedule(const stage *s, const rp_compiler *compiler, rp_module *module,
                           rp_text *out) {
  (void)s;
  rp_dump_schedule(compiler, module, settings.format, out);
}

static rp_gpu_lowered lower_for_gpu(const rp_compiler *compiler, rp_module *module) {
  rp_gpu_limits limits = rp_gpu_limits_for(settings.platform);
  rp_status status = rp_gpu_limits_from_environment(&limits);
  if (status) rp_throw(module->arena, status);
  return rp_gpu_lower(rp_plan_for_gpu(compiler, module), &limits, module->arena);
}

static void print_launches(const stage *s, const rp_compiler *compiler, rp_module *module,
                           rp_text *out) {
  (void)s;
  rp_gpu_lowered lowered = lower_for_gpu(compiler, module);
  rp_gpu_print_launches(&lowered, out);
}

static void print_source(const stage *s, const rp_compiler *compiler, rp_module *module,
                         rp_text *out) {
  (void)s;
  rp_gpu_lowered lowered = lower_for_gpu(compiler, module);
  rp_gpu_render(&lowered, settings.platform, out);
}

// The stages that both have, as a GPU has them.
static void print_for_gpu(const stage *s, const rp_compiler *compiler, rp_module *module,
                          rp_text *out) {
  if (s->print == print_schedule)
    rp_draw_schedule(rp_plan_for_gpu(compiler, module), settings.format, out);
  else if (s->after == RP_STAGE_PLAN) rp_plan_print(rp_plan_for_gpu(compiler, module), out);
  else if (s->after == RP_STAGE_LOOP) rp_loop_print(lower_for_gpu(compiler, module).code, out);
  else s->print(s, compiler, module, out);
}

static const stage stages[] = {
    {"read", "tensor IR, as StableHLO text", print_pipeline, RP_STAGE_READ},
    {"spmd", "tensor IR of one partition", print_pipeline, RP_STAGE_SPMD},
    {"opt", "tensor IR, inlined and simplified", print_pipeline, RP_STAGE_OPT},
    {"plan", "kernels and buffers", print_pipeline, RP_STAGE_PLAN},
    {"schedule", "the order of the kernels, with live bytes", print_schedule},
    {"loop", "loop IR", print_pipeline, RP_STAGE_LOOP},
    {"asm", "machine code", print_pipeline, RP_STAGE_ASM},
    {"launch", "for a GPU: each kernel's grid and block", print_launches},
    {"source", "for a GPU: the kernels, as its compiler gets them", print_source},
};

static void take_stage(const rp_invocation *in, const rp_option *option, const char *text) {
  *(size_t *)option->target = RP_CHOOSE(in, text, stages);
}

static void take_format(const rp_invocation *in, const rp_option *option, const char *text) {
  *(rp_draw_format *)option->target = (rp_draw_format)RP_CHOOSE(in, text, rp_draw_format_names);
}

static void take_platform(const rp_invocation *in, const rp_option *option, const char *text) {
  (void)option;
  settings.is_for_gpu = strcmp(text, "cpu") != 0;
  if (settings.is_for_gpu)
    settings.platform = (rp_gpu_platform)RP_CHOOSE(in, text, rp_gpu_platform_names);
}

static void take_passes(const rp_invocation *in, const rp_option *option, const char *text) {
  size_t count = 0;
  while (rp_passes[count].name) count++;
  do {
    int size = (int)strcspn(text, ",");
    const char *name = rp_format(in->arena, "%.*s", size, text);
    *(uint32_t *)option->target |= 1u << rp_choose(in, name, rp_passes, count, sizeof *rp_passes);
    text += size;
  } while (*text++);
}

// A pass relies on those before it that are not optional.
static void print_after_passes(rp_module *module, rp_text *out) {
  for (size_t i = 0; settings.passes >> i; i++)
    if (settings.passes >> i & 1 || !rp_passes[i].is_optional) rp_passes[i].run(module);
  rp_order_functions(module);
  rp_print_module(module, out);
}

static const rp_option options[] = {
    {"--stage", "NAME", "the stage (default read)", take_stage, &settings.stage},
    {"--format", "NAME", "for the schedule: text (default), svg for a timeline, dot for the graph",
     take_format, &settings.format},
    {"--platform", "NAME", "cpu (default), cuda, rocm or opencl, which need not be present",
     take_platform},
    {"--list-stages", NULL, "describe the stages", rp_take_switch, &settings.lists_stages},
    {"--passes", "A,B", "print the IR after these passes, and those that they need", take_passes,
     &settings.passes},
    {"--list-passes", NULL, "name the optimizer's passes, in order", rp_take_switch,
     &settings.lists_passes},
    {"--isa", "NAME", "the instruction set, which this machine need not have", rp_take_isa,
     &settings.target},
    {"--replicas --num-replicas", "N", "compile for N replicas, not as many as the program says",
     rp_take_integer, &settings.replicas, -1, RP_MAX_DEVICES},
    {"--partitions --num-partitions", "N", "likewise for partitions", rp_take_integer,
     &settings.partitions, -1, RP_MAX_DEVICES},
    {"-o --o --output", "FILE", "write there, not to standard output", rp_take_string,
     &settings.output},
    {NULL},
};

static void dump(rp_invocation *in) {
  if (settings.lists_stages) {
    for (size_t i = 0; i < RP_COUNT_OF(stages); i++)
      printf("%-10s%s\n", stages[i].name, stages[i].help);
    return;
  }
  if (settings.lists_passes) {
    for (const rp_pass *pass = rp_passes; pass->name; pass++) puts(pass->name);
    return;
  }
  if (settings.passes && settings.stage) rp_fail_usage(in, "--passes excludes --stage");
  if (settings.target.name) in->compiler.target = settings.target;
  const stage *chosen = &stages[settings.stage];
  if (settings.format != RP_DRAW_TEXT && chosen->print != print_schedule)
    rp_fail_usage(in, "--format %s needs --stage schedule", rp_draw_format_names[settings.format]);
  if (!settings.is_for_gpu && (chosen->print == print_launches || chosen->print == print_source))
    rp_fail_usage(in, "--stage %s needs --platform cuda, rocm or opencl", chosen->name);
  if (settings.is_for_gpu && chosen->after == RP_STAGE_ASM)
    rp_fail_usage(in, "--stage asm is for the CPU; a GPU's last stage is source");
  rp_text text = {.arena = in->arena};
  rp_module *module = rp_read_operand_module(in);
  if (settings.replicas > 0) module->replicas = settings.replicas;
  if (settings.partitions > 0) module->partitions = settings.partitions;
  if (settings.passes) print_after_passes(module, &text);
  else (settings.is_for_gpu ? print_for_gpu : chosen->print)(chosen, &in->compiler, module, &text);
  if (settings.output && strcmp(settings.output, "-") != 0) rp_write_text(settings.output, &text);
  else rp_print_text(&text);
}

const rp_command rp_dump_command = {
    "dump",
    "FILE",
    "print a program at a stage of the compiler",
    "Prints the program as it stands after a stage of the compiler.\n",
    "  redpoll dump model.mlirbc > model.mlir\n"
    "  redpoll dump model.mlir --stage asm --isa avx2\n"
    "  redpoll dump model.mlir --platform cuda --stage launch\n"
    "  redpoll dump model.mlir --stage schedule --format svg -o memory.svg\n",
    {options},
    dump,
};
