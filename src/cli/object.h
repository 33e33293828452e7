// Writes a program as an object file, with no relocations.
#pragma once

#include "compiler/compiler.h"

typedef enum { RP_OBJECT_ELF, RP_OBJECT_MACH_O } rp_object_format;

// The symbols are NAME_code, NAME_image (aot/image.h) and NAME_state.
void rp_write_object(rp_text *out, rp_object_format format, const char *name,
                     const rp_program *program, const rp_target *target);

// What the writers of the formats share. Each section holds one symbol, which is global but is not
// exported from a shared library.

enum { RP_OBJECT_CODE, RP_OBJECT_IMAGE, RP_OBJECT_STATE, RP_OBJECT_SECTIONS };

typedef struct {
  const char *symbol;
  rp_bytes content; // The state's has a size alone: it is zeros.
  uint32_t alignment;
} rp_object_section;

// The file starts empty, and the host is little-endian.
void rp_write_elf(rp_text *out, const rp_object_section *sections, bool is_arm);
void rp_write_mach_o(rp_text *out, const rp_object_section *sections, bool is_arm);

// Appends zeros up to a multiple of `alignment`.
void rp_align_text(rp_text *out, size_t alignment);
// Returns the string's offset in the table.
uint32_t rp_add_to_string_table(rp_text *table, const char *text);
