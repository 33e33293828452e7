// Writes a trace as an XSpace, the protocol buffer that XLA's profiler merges into its own.
#pragma once

#include "base/arena.h"
#include "runtime/trace.h"

// Each device is a plane, and each of its threads a line. A span's time plus `epoch_ns` is that
// since 1970. Failures unwind to `arena`.
rp_bytes rp_write_xspace(rp_arena *arena, const rp_trace *trace, int64_t epoch_ns);
