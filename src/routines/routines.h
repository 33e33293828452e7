// Plain C that generated code calls through its context (base/abi.h).
//
// A routine spreads its work with `routine_for`, and takes memory and tables from the context. If
// that fails, or the execution is stopped, it returns early and its output is garbage. A row's
// result depends on neither the other rows and their number, the number of threads, the instruction
// set nor the system's libm.
#pragma once

#include "base/abi.h"

// Stable. Whatever `less` answers, each row of positions is part of a permutation.
void rp_argsort(rp_context *context, const rp_argsort_call *call);

// `length` is that of the signal. A real signal's spectrum has length / 2 + 1 elements a row.
void rp_fft(rp_context *context, const rp_fft_call *call);

// Gives each place what a whole rp_argsort would. Places outside the rows are passed over.
void rp_argpartition(rp_context *context, const rp_argpartition_call *call);

// Applies every update once, and those that meet in one place in their order.
void rp_scatter(rp_context *context, const rp_scatter_call *call);
