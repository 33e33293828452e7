// Runs a compiled program between guard pages.
#pragma once

#include "support/differential.h"

// The program agrees with the evaluator, and bit for bit with itself on every instruction set and
// any number of threads. It writes nothing but its results, and reads nothing outside its buffers.
trial_check check_compiled;
