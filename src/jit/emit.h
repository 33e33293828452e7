// Lays out allocated functions and their data, and resolves the references between them.
#pragma once

#include "jit/machine.h"

typedef struct {
  uint8_t *data;
  size_t size, capacity;
} rp_byte_buffer;

typedef enum { RP_TO_LABEL, RP_TO_DATA, RP_TO_FUNCTION } rp_reference_kind;

typedef struct {
  size_t field, target;
} rp_reference;

typedef struct {
  size_t offset, size_bytes; // No bytes for a label.
  const char *text;
} rp_listing_line;

// Where a function keeps things, from the stack pointer up: spills, the stack area, and the back
// end's own, which its prologue adds.
typedef struct {
  int64_t stack_area, size_bytes;
  bool is_realigned;
} rp_stack_frame;

struct rp_assembler {
  rp_machine *m;
  const rp_loop_program *program;
  rp_byte_buffer code, data;
  rp_stack_frame frame;

  RP_LIST(size_t) labels; // Offsets in the code plus one, or zero until placed.
  RP_LIST(rp_reference) references[3];
  RP_LIST(uint32_t) unlikely; // Arms that wait for the end of the function.

  bool is_listing;
  RP_LIST(rp_listing_line) listing;
};

// Returns room for `size_bytes` more, which the caller adds to the size when it has written them.
uint8_t *rp_byte_buffer_room(rp_arena *arena, rp_byte_buffer *buffer, size_t size_bytes);

// Notes that the code at `field` refers to a label, an offset in the data, or a function.
void rp_emit_reference(rp_assembler *e, rp_reference_kind kind, size_t field, size_t target);

// The offset in the data of a literal's first word, or of all of it, or of a table.
size_t rp_emit_literal(rp_assembler *e, rp_jit_literal *literal, bool is_whole);

// Lists the code from `offset` to the end. Call it only if `is_listing`.
void rp_emit_line(rp_assembler *e, size_t offset, const char *text);

void rp_emit_alignment(rp_assembler *e, size_t alignment);

// Returns the bytes of stack that the function takes.
size_t rp_emit_function(rp_assembler *e);
