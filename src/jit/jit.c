#include "jit/jit.h"

#include "jit/arm64/backend.h"
#include "jit/emit.h"
#include "jit/x86/backend.h"

enum { FUNCTION_ALIGNMENT = 16, DATA_ALIGNMENT = 64 };

const rp_backend *const rp_backends[RP_ISA_COUNT] = {
    [RP_ISA_AVX2] = &rp_avx2_backend,
    [RP_ISA_AVX512] = &rp_avx512_backend,
    [RP_ISA_NEON] = &rp_neon_backend,
};

static void link_image(rp_assembler *e, const rp_jit_symbol *functions) {
  rp_arena *arena = e->m->arena;
  size_t limit = e->m->backend->reach_bytes;
  if (e->code.size + e->data.size + DATA_ALIGNMENT > limit)
    rp_fail(arena, RP_RESOURCE_EXHAUSTED, "the program needs over %zu bytes of machine code",
            limit);
  size_t padding = -e->code.size & (DATA_ALIGNMENT - 1), data_offset = e->code.size + padding;
  uint8_t *room = rp_byte_buffer_room(arena, &e->code, padding + e->data.size);
  memset(room, 0, padding);
  if (e->data.size) memcpy(room + padding, e->data.data, e->data.size);
  e->code.size = data_offset + e->data.size;

  for (int kind = RP_TO_DATA; kind <= RP_TO_FUNCTION; kind++)
    for (size_t i = 0; i < e->references[kind].count; i++) {
      rp_reference r = e->references[kind].at[i];
      size_t target = kind == RP_TO_DATA ? data_offset + r.target : functions[r.target].offset;
      e->m->backend->patch(e->code.data, r.field, target);
    }
}

static rp_machine_code compile(rp_assembler *e, const rp_target *target) {
  const rp_loop_program *program = e->program;
  rp_arena *arena = program->arena;
  const rp_backend *backend = rp_backends[target->isa];
  RP_ASSERT(arena, backend && program->vector_bytes <= target->vector_bytes);
  rp_machine *m = e->m = RP_NEW(arena, rp_machine);
  *m = (rp_machine){.arena = arena, .target = target, .backend = backend};

  // Expansion adds tables and vectors, which the caller's program should not see.
  rp_loop_program *expanded = rp_arena_copy(arena, program, 1, sizeof *program);
  expanded->tables.capacity = expanded->tables.count;
  expanded->known_tables = expanded->known_vectors = (rp_table){0};
  expanded->idle_builders = NULL;
  e->program = expanded;

  size_t count = program->functions.count, callers_bytes = 0, leaf_bytes = 0;
  rp_jit_symbol *functions = RP_NEW_ARRAY(arena, rp_jit_symbol, count);
  for (size_t i = 0; i < count; i++) {
    const rp_loop_code *code = program->functions.at[i];
    rp_select_function(m, expanded, code);
    rp_analyze_liveness(m);
    rp_allocate_registers(m);

    rp_emit_alignment(e, FUNCTION_ALIGNMENT);
    size_t offset = e->code.size;
    if (e->is_listing) rp_emit_line(e, offset, rp_format(arena, "function %zu %s", i, code->name));
    size_t stack_bytes = rp_emit_function(e);
    functions[i] = (rp_jit_symbol){code->name, offset, e->code.size - offset};
    // Nothing recurses, so a chain holds each caller at most once, and one other function.
    if (m->makes_calls) callers_bytes += stack_bytes;
    else if (stack_bytes > leaf_bytes) leaf_bytes = stack_bytes;
  }
  link_image(e, functions);
  return (rp_machine_code){
      {(const char *)e->code.data, e->code.size}, functions, count, callers_bytes + leaf_bytes};
}

rp_machine_code rp_jit_compile(const rp_loop_program *program, const rp_target *target) {
  return compile(&(rp_assembler){.program = program}, target);
}

void rp_jit_print(const rp_loop_program *program, const rp_target *target, rp_text *out) {
  enum { BYTES_COLUMN_WIDTH = 24 };
  rp_assembler e = {.program = program, .is_listing = true};
  compile(&e, target);
  for (size_t i = 0; i < e.listing.count; i++) {
    rp_listing_line line = e.listing.at[i];
    if (line.size_bytes == 0) {
      rp_append(out, "%s:\n", line.text);
      continue;
    }
    rp_append(out, "  %6zx  ", line.offset);
    for (size_t k = 0; k < line.size_bytes; k++)
      rp_append(out, "%02x", e.code.data[line.offset + k]);
    int padding = (int)rp_max(0, BYTES_COLUMN_WIDTH - 2 * (int64_t)line.size_bytes);
    rp_append(out, "%*s %s\n", padding, "", line.text);
  }
}
