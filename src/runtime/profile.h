// Records where programs spend their time, and writes it out when the process ends.
//
// Only a program that was compiled for it is profiled: its code marks each change of step. Its
// runs and steps are also the spans of any trace that is recording.
#pragma once

#include <stdio.h>

#include "runtime/pool.h"

typedef struct {
  const char *name, *place; // The ops, and the source line.
  double flops, bytes;      // Of one call.
} rp_step_facts;

// One program's record. It lasts until the process ends.
typedef struct rp_profile rp_profile;

// Step zero stands for all that has no step of its own. Copies the facts. Null on exhaustion.
rp_profile *rp_profile_add(rp_bytes program_name, const rp_step_facts *steps, size_t count);

// Where one run is.
typedef struct {
  int64_t step, since_ns, began_ns;
  int device;
  bool is_in_tasks; // Their time is all the step's, so marks and kernels inside them do not count.
} rp_profile_cursor;

void rp_profile_begin(rp_profile *profile, rp_profile_cursor *cursor, int device);
void rp_profile_end(rp_profile *profile, rp_profile_cursor *cursor);

// Charges the time since the last mark to the cursor's step, and then moves to `step`.
void rp_profile_mark(rp_profile *profile, rp_profile_cursor *cursor, int64_t step, bool is_call);

// As rp_pool_run, and times the tasks, for the bound on what more cores could gain.
bool rp_profile_run(rp_profile *profile, rp_profile_cursor *cursor, rp_pool_user *user,
                    const rp_pool_kernel *kernel);

// Makes the process write its table to `path` and its trace to `path`.json when it ends. Fails if
// `path` cannot be written.
rp_status rp_profile_write_at_exit(const char *path);

void rp_profile_write_table(FILE *out);

// Adds a line to the file in which `perf` looks up generated code. Failure is ignored.
void rp_name_code(const void *code, size_t size_bytes, rp_bytes program_name, const char *name);
