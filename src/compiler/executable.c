#include "compiler/executable.h"

#include <stdio.h>

#include "base/memory.h"
#include "compiler/dumps.h"
#include "read/read.h"
#include "runtime/trace.h"
#include "runtime/world.h"

static rp_bytes keep(rp_arena *arena, rp_bytes bytes) {
  return (rp_bytes){rp_arena_copy(arena, bytes.data, bytes.size, 1), bytes.size};
}

static void read_options(rp_arena *arena, void *data) {
  rp_executable *executable = data;
  executable->source.code = keep(arena, executable->source.code);
  executable->source.options = keep(arena, executable->source.options);
  executable->placement = executable->request =
      rp_read_compile_options(arena, executable->source.options);
}

// A lone device is one of this process's. Several are the first of all.
static int64_t default_id(const rp_compile_options *p, int64_t number) {
  if (p->replicas * p->partitions > 1) return number;
  return rp_saturating_add(rp_max(p->device_ordinal, 0), rp_world_first_id());
}

static void place(rp_arena *arena, void *data) {
  rp_executable *executable = data;
  rp_compile_options *p = &executable->placement;
  p->replicas = executable->program->replicas;
  p->partitions = executable->program->partitions;
  int64_t count = p->replicas * p->partitions;
  if (p->is_portable && p->device_ids.count)
    rp_fail(arena, RP_INVALID_ARGUMENT, "a portable executable cannot have a device assignment");
  if (p->is_portable && count > 1)
    rp_fail(arena, RP_INVALID_ARGUMENT,
            "a portable executable runs on 1 device, but this one needs %lld", (long long)count);
  if (p->is_portable) return;

  int64_t *ids = executable->device_ids = RP_NEW_ARRAY(arena, int64_t, (size_t)count);
  for (int64_t i = 0; i < count; i++) {
    int64_t number = i % p->replicas * p->partitions + i / p->replicas;
    if (p->device_ids.count == (size_t)i) RP_PUSH(arena, p->device_ids, default_id(p, number));
    ids[number] = p->device_ids.at[i];
    if (rp_dims_has((rp_dims){p->device_ids.at, (size_t)i}, ids[number]))
      rp_fail(arena, RP_INVALID_ARGUMENT, "the device assignment names device %lld twice",
              (long long)ids[number]);
  }
  executable->device_assignment =
      rp_write_device_assignment(arena, p->replicas, p->partitions, p->device_ids.at);
}

rp_status rp_executable_compile(const rp_compiler *compiler, rp_source source,
                                rp_executable **out) {
  rp_executable *executable = rp_calloc(1, sizeof *executable);
  if (!executable) return rp_out_of_memory();
  executable->source = source;
  rp_status status = rp_arena_run(&executable->arena, read_options, executable);

  rp_compiler adjusted = *compiler;
  adjusted.options.keep_subnormals |= executable->placement.keeps_subnormals;
  adjusted.options.is_unoptimized |= executable->placement.is_unoptimized;
  adjusted.request = &executable->request;
  executable->compiler = adjusted;
  if (!status) rp_dump_if_asked(&adjusted, source.code);
  if (!status) status = rp_compile(&adjusted, source.code, "program", &executable->program);
  if (!status) status = rp_arena_run(&executable->arena, place, executable);
  if (status) {
    rp_executable_destroy(executable);
    return status;
  }
  uint64_t hash =
      rp_hash_bytes(adjusted.options.keep_subnormals, source.code.data, source.code.size);
  snprintf(executable->fingerprint, sizeof executable->fingerprint, "%016llx",
           (unsigned long long)rp_hash_bytes(hash, source.options.data, source.options.size));
  *out = executable;
  return RP_OK;
}

void rp_executable_destroy(rp_executable *executable) {
  if (!executable) return;
  rp_program_release(executable->marked);
  rp_program_release(executable->program);
  rp_arena_destroy(&executable->arena);
  rp_free(executable);
}

// A program that cannot be marked runs unseen.
static rp_program *compile_marked(const rp_executable *executable) {
  rp_compiler compiler = executable->compiler;
  rp_program *marked = NULL;
  if (!compiler.gpu && compiler.target.isa != RP_ISA_NONE && !compiler.options.is_profiled) {
    compiler.options.is_profiled = true;
    compiler.original = executable->program;
    rp_status_free(rp_compile(&compiler, executable->source.code, "program", &marked));
  }
  return marked ? marked : rp_program_retain(executable->program);
}

rp_program *rp_executable_program(rp_executable *executable) {
  if (!rp_is_tracing()) return executable->program;
  if (!atomic_load(&executable->marked)) {
    rp_program *none = NULL, *marked = compile_marked(executable);
    if (!atomic_compare_exchange_strong(&executable->marked, &none, marked))
      rp_program_release(marked);
  }
  return atomic_load(&executable->marked);
}

rp_bytes rp_executable_device_code(rp_arena *arena, const rp_executable *executable) {
  if (!executable->program->is_partitioned) return executable->source.code;
  rp_module *module = rp_read_module(arena, executable->source.code, "program");
  rp_compile_options request = executable->placement;
  module->replicas = request.replicas;
  module->partitions = request.partitions;
  request.is_spmd = true;
  rp_text text = {.arena = arena};
  rp_dump(&(rp_compiler){.request = &request}, module, RP_STAGE_SPMD, &text);
  return (rp_bytes){text.data, text.size};
}

// The header is these little-endian 64-bit words. Then come the options, then the code.
enum { MAGIC, FORMAT, CHECKSUM, OPTIONS_SIZE, CODE_SIZE, HEADER_WORDS };
enum { WORD_BYTES = 8, HEADER_BYTES = HEADER_WORDS * WORD_BYTES, CURRENT_FORMAT = 1 };
static const char magic[WORD_BYTES] = "redpoll";

static void put_word(char *header, int index, uint64_t word) {
  for (int i = 0; i < WORD_BYTES; i++) header[index * WORD_BYTES + i] = (char)(word >> 8 * i);
}

static uint64_t get_word(const char *header, int index) {
  uint64_t word = 0;
  for (int i = 0; i < WORD_BYTES; i++)
    word |= (uint64_t)(uint8_t)header[index * WORD_BYTES + i] << 8 * i;
  return word;
}

// FNV-1a of all that follows the checksum. Unlike rp_hash_bytes, it can never change.
static uint64_t checksum(const char *data, size_t size) {
  uint64_t hash = 0xcbf29ce484222325u;
  for (size_t i = (size_t)(CHECKSUM + 1) * WORD_BYTES; i < size; i++)
    hash = (hash ^ (uint8_t)data[i]) * 0x100000001b3u;
  return hash;
}

rp_status rp_source_serialize(rp_source source, char **data, size_t *size) {
  size_t total = HEADER_BYTES + source.options.size + source.code.size;
  char *bytes = rp_malloc(total);
  if (!bytes) return rp_out_of_memory();
  memcpy(bytes, magic, sizeof magic);
  put_word(bytes, FORMAT, CURRENT_FORMAT);
  put_word(bytes, OPTIONS_SIZE, source.options.size);
  put_word(bytes, CODE_SIZE, source.code.size);
  memcpy(bytes + HEADER_BYTES, source.options.data, source.options.size);
  memcpy(bytes + HEADER_BYTES + source.options.size, source.code.data, source.code.size);
  put_word(bytes, CHECKSUM, checksum(bytes, total));
  *data = bytes;
  *size = total;
  return RP_OK;
}

rp_status rp_source_deserialize(rp_bytes serialized, rp_source *out) {
  const char *bytes = serialized.data;
  if (serialized.size < HEADER_BYTES || memcmp(bytes, magic, sizeof magic) != 0)
    return rp_error(RP_INVALID_ARGUMENT, "this is not an executable that redpoll serialized");
  if (get_word(bytes, FORMAT) != CURRENT_FORMAT)
    return rp_error(RP_INVALID_ARGUMENT,
                    "the serialized executable has format %llu, but redpoll %s knows only %d",
                    (unsigned long long)get_word(bytes, FORMAT), RP_VERSION, CURRENT_FORMAT);
  uint64_t options = get_word(bytes, OPTIONS_SIZE), rest = serialized.size - HEADER_BYTES;
  if (options > rest || get_word(bytes, CODE_SIZE) != rest - options ||
      get_word(bytes, CHECKSUM) != checksum(bytes, serialized.size))
    return rp_error(RP_INVALID_ARGUMENT, "the serialized executable is truncated or damaged");
  *out = (rp_source){{bytes + HEADER_BYTES + options, rest - options},
                     {bytes + HEADER_BYTES, options}};
  return RP_OK;
}
