// Tells the profiler what a program's marked steps and generated functions are.
#pragma once

#include "cpu/lower.h"
#include "jit/jit.h"
#include "runtime/program.h"

// Does what the program's options ask for, which is usually nothing. Its code is loaded.
void rp_describe_for_profile(rp_program *program, const rp_plan *plan, const rp_lowered *lowered,
                             const rp_machine_code *code);
