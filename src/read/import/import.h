// Turns a source program into tensor IR. It fills in defaults, flattens tuples, settles unknown
// sizes, and rewrites the ops that tensor IR lacks. Only functions that `main` reaches are
// imported.
#pragma once

#include "read/source.h"

// The module is not yet verified.
rp_module *rp_import(rp_arena *arena, const rp_source_program *program);
