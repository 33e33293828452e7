// An executable: a program, the devices that it is for, and the source that it can be made from
// again. Once built, it only gains a marked program. Any thread may call.
#pragma once

#include "compiler/compiler.h"
#include "read/compile_options.h"

typedef struct {
  rp_bytes code;
  rp_bytes options; // A CompileOptionsProto.
} rp_source;

typedef struct {
  rp_arena arena;
  rp_program *program;
  _Atomic(rp_program *) marked; // What runs during a trace. Null until the first such run.
  rp_compiler compiler;
  rp_source source;
  rp_compile_options request;
  // The request, filled in. Its counts are at least 1. Unless it is portable, it has all its device
  // ids.
  rp_compile_options placement;
  int64_t *device_ids;        // The same by replica, then by partition. Null if portable.
  rp_bytes device_assignment; // A DeviceAssignmentProto. Empty if portable.
  char fingerprint[17];
} rp_executable;

rp_status rp_executable_compile(const rp_compiler *compiler, rp_source source, rp_executable **out);
// Accepts null.
void rp_executable_destroy(rp_executable *executable);

// The program to launch now. Ordinary code does not mark its steps, so the first launch during a
// trace compiles a twin that does. It lasts as long as the executable.
rp_program *rp_executable_program(rp_executable *executable);

// What one device runs, as StableHLO: the source, or else text that partitions it again. Failures
// unwind to `arena`.
rp_bytes rp_executable_device_code(rp_arena *arena, const rp_executable *executable);

// A serialized executable is its source behind a header with a version and a checksum. It holds no
// machine code, so it opens on any CPU. Free the bytes with rp_free.
rp_status rp_source_serialize(rp_source source, char **data, size_t *size);
// The result points into `serialized`.
rp_status rp_source_deserialize(rp_bytes serialized, rp_source *out);
