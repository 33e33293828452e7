// Checks an encoder against GNU binutils.
#pragma once

#include "jit/emit.h"

// The prefix of the names of the tools for "x86_64" or "aarch64", or null if there are none.
char *find_binutils(const char *architecture);

// The assembler reads the listing after `header`, and the disassembler must see the same
// instructions in its bytes as in ours, which `directive` gives it in units of `unit_bytes`.
void check_listing(const rp_assembler *e, const char *tools, const char *header,
                   const char *directive, size_t unit_bytes);

// The next of a fixed sequence, for choosing operands.
uint64_t operand_below(uint64_t limit);
