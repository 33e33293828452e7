// Reads programs for the readers' tests.
#pragma once

#include "ir/ir.h"

// On success `*printed`, if asked for, is the module's text, which lives in the arena. The reader
// sees a copy of exactly the source's size, so that a sanitizer notices any overrun.
rp_status read_and_print(rp_arena *arena, rp_bytes source, const char **printed);

// Checks that the source reads, and that what is printed reads back as the same text.
const char *check_round_trip(rp_arena *arena, rp_bytes source, const char *name);

// Reads every prefix, or an even sample of `most` of them, and `most` seeded mutations. Checks that
// each either reads and prints, or is refused as bad input. Returns how many prefixes were read.
size_t check_damaged_copies(rp_bytes source, const char *name, size_t most);

// Empty if the file cannot be read.
rp_bytes file_content(rp_arena *arena, const char *path);
