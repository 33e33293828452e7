#include "support/machines.h"

#include "base/os.h"
#include "base/pages.h"
#include "support/bochs.h"

static bool is_native[RP_ISA_COUNT], emulates, has_half_floats;

const char *machines_start(int argc, char **argv) {
  bool has_back_end = false;
  for (rp_isa isa = RP_ISA_NONE + 1; isa < RP_ISA_COUNT; isa++)
    has_back_end |= is_native[isa] = rp_host_supports(isa);
  if (!has_back_end) return "there is no back end for this CPU";
  emulates = argc > 1 && strcmp(argv[1], "--emulate") == 0 && !is_native[RP_ISA_AVX512];
  return emulates ? bochs_start() : NULL;
}

bool is_any_emulated(void) { return emulates; }
void expect_half_floats(bool is_expected) { has_half_floats = is_expected; }
bool is_emulated(rp_isa isa) {
  return emulates && (isa == RP_ISA_AVX512 || (isa == RP_ISA_AVX2 && has_half_floats));
}
bool can_run(rp_isa isa) { return is_native[isa] || is_emulated(isa); }

static void run_on(rp_arena *arena, rp_isa isa, void (*function)(void *), void *argument) {
  rp_status status = RP_OK;
  if (is_emulated(isa)) status = bochs_call(function, argument);
  else function(argument);
  if (status) rp_throw(arena, status);
}

typedef struct {
  const rp_program *program;
  void **arguments, **results;
  rp_status status;
} launch;

static void run_program(void *data) {
  launch *l = data;
  l->status = rp_program_run(l->program, l->arguments, l->results);
}

void run_program_on(rp_arena *arena, rp_isa isa, const rp_program *program, void **arguments,
                    void **results) {
  launch run = {program, arguments, results};
  run_on(arena, isa, run_program, &run);
  if (run.status) rp_throw(arena, rp_annotate(run.status, "on %s", rp_target_for(isa).name));
}

typedef struct {
  kernel_call *calls;
  void **code;
  int count;
  bool keeps_subnormals;
} batch;

static void run_batch(void *data) {
  const batch *b = data;
  uint64_t state = rp_float_state_enter(b->keeps_subnormals);
  for (int i = 0; i < b->count; i++) {
    kernel_call *call = &b->calls[i];
    int64_t (*kernel)(void *, void *, void *, void *, void *, void *);
    char *entry = (char *)b->code[i] + call->code.functions[call->code.function_count - 1].offset;
    memcpy(&kernel, &entry, sizeof kernel);
    void **in = call->arguments;
    call->result = kernel(in[0], in[1], in[2], in[3], in[4], in[5]);
  }
  rp_float_state_restore(state);
}

void run_kernels(rp_arena *arena, rp_isa isa, bool keeps_subnormals, kernel_call *calls,
                 int count) {
  batch b = {calls, RP_NEW_ARRAY(arena, void *, (size_t)count), count, keeps_subnormals};
  for (int i = 0; i < count; i++) {
    rp_status status = rp_code_map(calls[i].code.image, &b.code[i]);
    if (status) rp_throw(arena, status);
  }
  run_on(arena, isa, run_batch, &b);
  for (int i = 0; i < count; i++) rp_pages_unmap(b.code[i], calls[i].code.image.size);
}
