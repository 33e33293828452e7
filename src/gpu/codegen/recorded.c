// Finds the runs of commands that a driver can record, and then replay with one call. These are the
// same in every run, and never wait for the device.
#include "gpu/codegen/builder.h"

// How many a recording would hold for the command, or INT64_MAX if it cannot.
static int64_t recorded_count(const rp_gpu_program *program, const rp_gpu_command *command) {
  int64_t each = 0;
  switch (command->kind) {
  case RP_COMMAND_LAUNCH:
    return program->kernels.at[command->number].takes_table ? INT64_MAX : command->count;
  case RP_COMMAND_COPY:
  case RP_COMMAND_GEMM: return 1;
  case RP_COMMAND_REPEAT:
    for (size_t i = 0; i < command->blocks->count; i++)
      each = rp_saturating_add(each, recorded_count(program, &command->blocks->at[i]));
    return command->count ? rp_saturating_multiply(each, command->count) : INT64_MAX;
  default: return INT64_MAX;
  }
}

static bool is_same_place(const void *item, const void *key) {
  const rp_place *a = item, *b = key;
  return a->kind == b->kind && a->buffer == b->buffer;
}

// Gives `whole` the start of each piece of memory that the commands reach.
static void add_places(rp_gpu_lowerer *self, rp_gpu_command *whole, rp_table *known,
                       const rp_gpu_commands *commands) {
  for (size_t c = 0; c < commands->count; c++) {
    const rp_gpu_command *command = &commands->at[c];
    if (command->kind == RP_COMMAND_REPEAT) add_places(self, whole, known, command->blocks);
    for (size_t i = 0; i < command->places.count; i++) {
      rp_place *place = &command->places.at[i];
      uint64_t hash = rp_hash_mix(rp_hash_mix(0, place->kind), (uint64_t)place->buffer);
      if (rp_table_find(known, hash, is_same_place, place)) continue;
      rp_table_add(self->arena, known, hash, place);
      RP_PUSH(self->lasting, whole->places, (rp_place){place->kind, 0, place->buffer});
    }
  }
}

static size_t block_count(const rp_gpu_command *command) {
  return command->kind == RP_COMMAND_CASE    ? (size_t)command->count
         : command->kind == RP_COMMAND_WHILE ? 2
                                             : command->kind == RP_COMMAND_REPEAT;
}

void rp_mark_recorded(rp_gpu_lowerer *self, rp_gpu_commands *commands) {
  rp_gpu_program *program = &self->out.program;
  rp_gpu_commands marked = {0};
  for (size_t first = 0, end; first < commands->count; first = end) {
    int64_t count = 0;
    for (end = first; end < commands->count; end++) {
      int64_t more = rp_saturating_add(count, recorded_count(program, &commands->at[end]));
      if (more > self->limits->recorded) break;
      count = more;
    }
    if (count < RP_GPU_FEWEST_RECORDED) {
      rp_gpu_command *alone = &commands->at[first];
      for (size_t i = 0; i < block_count(alone); i++) rp_mark_recorded(self, &alone->blocks[i]);
      RP_PUSH(self->lasting, marked, *alone);
      end = first + 1;
      continue;
    }
    rp_gpu_command whole = {RP_COMMAND_RECORDED, program->recorded_count++, count,
                            .blocks = RP_NEW(self->lasting, rp_gpu_commands)};
    *whole.blocks = (rp_gpu_commands){.at = commands->at + first, .count = end - first};
    add_places(self, &whole, &(rp_table){0}, whole.blocks);
    RP_PUSH(self->lasting, marked, whole);
  }
  *commands = marked;
}
