// Reads MLIR bytecode that holds versioned StableHLO (VHLO) and Shardy ops: a "portable artifact"
// from StableHLO 0.9 on.
#pragma once

#include "read/source.h"

// Also true of a file that ends within the magic number, unless it is empty.
bool rp_is_bytecode(rp_bytes source);

// The program points into `source`.
rp_source_program rp_read_bytecode(rp_arena *arena, rp_bytes source);
