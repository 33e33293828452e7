// Runs finished loop IR one lane at a time, as the oracle for back ends.
#pragma once

#include "loop/inst.h"

// Memory is this process's own. A call's address is a function of the program, or C that takes six
// integers.
int64_t interpret_loop(const rp_loop_program *program, int function, const int64_t *arguments);
