// Reads StableHLO text, in its pretty and generic forms.
#pragma once

#include "read/source.h"

rp_source_program rp_read_text(rp_arena *arena, rp_bytes text, const char *file_name);

// One type, as bytecode holds those that it has no code for.
const rp_source_type *rp_read_type_text(rp_arena *arena, rp_bytes text);
