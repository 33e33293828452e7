// Serves a program's custom calls. See docs/ffi.md.
#pragma once

#include "ffi/registry.h"
#include "ir/ir.h"
#include "runtime/program.h"

// Binds each site to the target of its name, and runs the instantiate stages. `nodes` are the
// optimised custom calls, by site, and need not outlive the call. Failures unwind to the program's
// arena; releasing the program undoes all that was done. `own` has a device's own
// targets, which come before all others, and may be null.
void rp_ffi_bind(rp_program *program, const rp_node *const *nodes, size_t count,
                 rp_ffi_finder *own);
