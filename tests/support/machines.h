// Runs generated code on each instruction set that a test can reach: those of this CPU, and AVX-512
// under Bochs if the test is started with --emulate.
#pragma once

#include "jit/jit.h"
#include "runtime/program.h"

// Returns null, or why the test has to be skipped.
const char *machines_start(int argc, char **argv);

bool can_run(rp_isa isa);
// Emulated code is a hundred times slower, and has one thread.
bool is_emulated(rp_isa isa);
bool is_any_emulated(void);

// Bochs 2.7 rounds ties wrongly when it converts to f16. While cases do that, AVX2 is emulated too,
// so that the two can be compared with each other, though not with the evaluator.
void expect_half_floats(bool is_expected);

void run_program_on(rp_arena *arena, rp_isa isa, const rp_program *program, void **arguments,
                    void **results);

// Calls the last function of each of `count` programs, with the matching arguments.
typedef struct {
  rp_machine_code code;
  void *arguments[6];
  int64_t result;
} kernel_call;

void run_kernels(rp_arena *arena, rp_isa isa, bool keeps_subnormals, kernel_call *calls, int count);
