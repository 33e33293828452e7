// Shows a client the shardings of the values that a program marks, as JAX's
// `inspect_array_sharding` does, while that program is compiled.
#pragma once

#include "spmd/spmd.h"

// Gets the mark's key and a serialized OpSharding. Returns null, or the text of an error.
typedef const char *rp_inspector(const void *key, size_t key_bytes, const void *sharding,
                                 size_t sharding_bytes);

// For the whole process. Without one, marks are ignored.
void rp_set_inspector(rp_inspector *inspector);

// An error unwinds to the arena.
void rp_report_inspections(rp_arena *arena, const rp_port_shardings *shardings);
