// What the fuzzers feed their bytes to: each parser, and all that follows it.
#pragma once

#include "base/basics.h"
#include "base/status.h"

typedef struct {
  const char *name; // Also that of its folder in tests/fuzz.
  // Any input may be refused. Only a crash, a leak, a hang or RP_INTERNAL is a fault.
  rp_status (*feed)(rp_bytes input);
} fuzz_target;

// Ends with a null name.
extern const fuzz_target fuzz_targets[];
