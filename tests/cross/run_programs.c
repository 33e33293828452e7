// Runs many programs in one process, since starting an emulator costs more than most programs do.
//
//   run_programs [--emulate] ISA STEM...
//
// STEM.mlir gets the arguments that lie end to end in STEM.in, and its results go to STEM.ISA in
// the same way. A program that fails is reported, and leaves no such file.
#include <stdio.h>

#include "compiler/compiler.h"
#include "support/check.h"
#include "support/machines.h"

typedef struct {
  rp_compiler compiler;
  const char *stem;
  rp_program *program;
} job;

static rp_bytes read_whole(rp_arena *arena, const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) rp_fail(arena, RP_NOT_FOUND, "cannot open %s", path);
  fseek(file, 0, SEEK_END);
  size_t size = (size_t)ftell(file);
  char *data = rp_arena_reserve(arena, size, 1);
  RP_ASSERT(arena, fseek(file, 0, SEEK_SET) == 0);
  RP_ASSERT(arena, fread(data, 1, size, file) == size && fclose(file) == 0);
  return (rp_bytes){data, size};
}

static void **new_buffers(rp_arena *arena, const rp_port *ports, size_t count) {
  void **buffers = RP_NEW_ARRAY(arena, void *, count);
  for (size_t i = 0; i < count; i++) {
    char *memory =
        RP_NEW_ARRAY(arena, char, (size_t)ports[i].shape.size_bytes + RP_BUFFER_ALIGNMENT);
    buffers[i] = memory + -(uintptr_t)memory % RP_BUFFER_ALIGNMENT;
  }
  return buffers;
}

static void run_job(rp_arena *arena, void *context) {
  job *j = context;
  const char *path = rp_format(arena, "%s.mlir", j->stem);
  rp_status status = rp_compile(&j->compiler, read_whole(arena, path), path, &j->program);
  if (status) rp_throw(arena, status);
  const rp_program *program = j->program;
  void **arguments = new_buffers(arena, program->parameters, program->parameter_count);
  void **results = new_buffers(arena, program->results, program->result_count);
  rp_bytes input = read_whole(arena, rp_format(arena, "%s.in", j->stem));
  for (size_t i = 0; i < program->parameter_count; i++) {
    size_t size = (size_t)program->parameters[i].shape.size_bytes;
    RP_ASSERT(arena, size <= input.size);
    memcpy(arguments[i], input.data, size);
    input = (rp_bytes){input.data + size, input.size - size};
  }
  run_program_on(arena, j->compiler.target.isa, program, arguments, results);

  FILE *file = fopen(rp_format(arena, "%s.%s", j->stem, j->compiler.target.name), "wb");
  RP_ASSERT(arena, file);
  for (size_t i = 0; i < program->result_count; i++)
    fwrite(results[i], 1, (size_t)program->results[i].shape.size_bytes, file);
  RP_ASSERT(arena, fclose(file) == 0);
}

int main(int argc, char **argv) {
  const char *obstacle = machines_start(argc, argv);
  if (obstacle) return check_skip(obstacle);
  int at = argc > 1 && argv[1][0] == '-' ? 2 : 1;
  rp_isa isa = RP_ISA_COUNT - 1;
  while (isa && (at >= argc || strcmp(argv[at], rp_target_for(isa).name) != 0)) isa--;
  rp_compiler compiler = {rp_target_for(isa)};
  if (!CHECK(can_run(isa)) || !CHECK_OK(rp_options_from_environment(&compiler.options))) return 1;
  if (is_emulated(isa)) compiler.options.threads = 1;
  else compiler.target.narrow_dots |= rp_host_narrow_dots(isa);
  while (++at < argc) {
    job j = {compiler, argv[at]};
    rp_arena arena = {0};
    CHECK_OK(rp_annotate(rp_arena_run(&arena, run_job, &j), "in %s", j.stem));
    rp_program_release(j.program);
    rp_arena_destroy(&arena);
  }
  return check_exit_status();
}
