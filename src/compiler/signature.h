// What a caller sees of `main`: shapes, layouts, memory kinds and donation.
#pragma once

#include "ir/ir.h"
#include "runtime/program.h"
#include "spmd/spmd.h"

// Fills in the program's name and ports, from `main` and its annotations. Failures unwind to the
// module's arena, and exhaustion of the program's arena to that one.
void rp_read_signature(rp_module *module, rp_program *program);

// Copies the shardings, if there are any, to the ports.
void rp_keep_shardings(rp_port_shardings shardings, rp_program *program);

// If a port is not row-major, gives the module a new `main` that takes and returns arrays as they
// lie in memory, and transposes them for the old one.
void rp_apply_layouts(rp_module *module, const rp_program *program);

// For rp_plan_module. In the module's arena.
bool *rp_donated_parameters(const rp_module *module);
// Likewise, those that JAX passes in place of the arrays that a function closes over.
bool *rp_constant_parameters(const rp_module *module);
