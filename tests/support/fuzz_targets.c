#include "support/fuzz_targets.h"

#include "base/memory.h"
#include "compiler/executable.h"
#include "read/numpy/npy.h"
#include "read/numpy/zip.h"
#include "read/read.h"

enum { MOST_BYTES = 1 << 20, MOST_NS = 1000 * 1000 };

static rp_compiler host_compiler(void) {
  rp_compiler compiler = {.options = {.threads = 1, .verify = true}};
  rp_status_free(rp_target_host(&compiler.target));
  return compiler;
}

static void **new_buffers(rp_arena *arena, const rp_port *ports, size_t count) {
  void **buffers = RP_NEW_ARRAY(arena, void *, count);
  for (size_t i = 0; i < count; i++) {
    if (ports[i].shape.size_bytes > MOST_BYTES) rp_throw(arena, rp_out_of_memory());
    char *memory =
        rp_arena_array(arena, (size_t)ports[i].shape.size_bytes + RP_BUFFER_ALIGNMENT, 1);
    buffers[i] = memory + -(uintptr_t)memory % RP_BUFFER_ALIGNMENT;
  }
  return buffers;
}

// Only a short program that calls nothing outside itself.
static void run_on_zeros(rp_arena *arena, void *data) {
  const rp_program *program = data;
  if (program->cost_ns > MOST_NS || program->scratch_bytes > MOST_BYTES || program->exchanges ||
      program->calls)
    return;
  rp_status status =
      rp_program_run(program, new_buffers(arena, program->parameters, program->parameter_count),
                     new_buffers(arena, program->results, program->result_count));
  if (status) rp_throw(arena, status);
}

static rp_status in_arena(void (*work)(rp_arena *, void *), void *data) {
  rp_arena arena = {0};
  rp_status status = rp_arena_run(&arena, work, data);
  rp_arena_destroy(&arena);
  return status;
}

static rp_status compile_and_run(rp_source source) {
  rp_compiler compiler = host_compiler();
  rp_executable *executable;
  rp_status status = rp_executable_compile(&compiler, source, &executable);
  if (status) return status;
  if (compiler.target.isa != RP_ISA_NONE) status = in_arena(run_on_zeros, executable->program);
  rp_executable_destroy(executable);
  return status;
}

static rp_status feed_program(rp_bytes input, rp_format_kind format) {
  if (rp_format_of(input) != format) return rp_error(RP_INVALID_ARGUMENT, "another format");
  return compile_and_run((rp_source){input, rp_bytes_of("")});
}

static rp_status feed_text(rp_bytes input) { return feed_program(input, RP_FORMAT_TEXT); }
static rp_status feed_bytecode(rp_bytes input) { return feed_program(input, RP_FORMAT_BYTECODE); }
static rp_status feed_hlo_text(rp_bytes input) { return feed_program(input, RP_FORMAT_HLO_TEXT); }
static rp_status feed_hlo_proto(rp_bytes input) { return feed_program(input, RP_FORMAT_HLO_PROTO); }

static rp_status feed_options(rp_bytes input) {
  const char *code = "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {\n"
                     "  return %x : tensor<8xf32>\n}";
  return compile_and_run((rp_source){rp_bytes_of(code), input});
}

// No mutation gets past the checksum, so a refused input is also tried under a fresh header.
static rp_status feed_executable(rp_bytes input) {
  enum { HEADER_BYTES = 40, OPTIONS_SIZE_AT = 24 };
  rp_source source;
  rp_status status = rp_source_deserialize(input, &source);
  if (!status) return compile_and_run(source);
  if (input.size < HEADER_BYTES) return status;
  rp_status_free(status);
  size_t rest = input.size - HEADER_BYTES;
  size_t options = (size_t)rp_min((uint8_t)input.data[OPTIONS_SIZE_AT], (int64_t)rest);
  const char *start = input.data + HEADER_BYTES;
  char *bytes;
  size_t size;
  status = rp_source_serialize((rp_source){{start + options, rest - options}, {start, options}},
                               &bytes, &size);
  if (status) return status;
  status = rp_source_deserialize((rp_bytes){bytes, size}, &source);
  if (!status) status = compile_and_run(source);
  rp_free(bytes);
  return status;
}

// Copies the elements, so that a sanitizer sees whether they are all there.
static void read_array(rp_arena *arena, void *content) {
  rp_array array = rp_read_npy(arena, *(rp_bytes *)content, "input");
  rp_arena_copy(arena, array.data, (size_t)rp_type_bytes(array.type), 1);
}

static void read_archive(rp_arena *arena, void *content) {
  rp_zip_members members = rp_read_zip(arena, *(rp_bytes *)content, "input");
  for (size_t i = 0; i < members.count; i++) {
    rp_arena_copy(arena, members.at[i].name.data, members.at[i].name.size, 1);
    read_array(arena, &members.at[i].content);
  }
}

static rp_status feed_npy(rp_bytes input) { return in_arena(read_array, &input); }
static rp_status feed_npz(rp_bytes input) { return in_arena(read_archive, &input); }

const fuzz_target fuzz_targets[] = {
    {"text", feed_text},
    {"bytecode", feed_bytecode},
    {"hlo_text", feed_hlo_text},
    {"hlo_proto", feed_hlo_proto},
    {"options", feed_options},
    {"executable", feed_executable},
    {"npy", feed_npy},
    {"npz", feed_npz},
    {NULL},
};
