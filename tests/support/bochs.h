// Runs a function of this process on the Skylake server that Bochs emulates, which has AVX-512.
//
// The emulated CPU sees this process's memory at the same addresses and with the same protection:
// pages travel to it as it touches them, and back when the function returns. System calls are made
// on its behalf. So the function may do whatever one thread can, except start or wait for another.
#pragma once

#include "base/status.h"

// Returns null, or why there can be no emulator here. Children of this process may use it too, one
// at a time. It ends with the process.
const char *bochs_start(void);

// A fault is an error that names the instruction's address and bytes.
rp_status bochs_call(void (*function)(void *), void *argument);
