// One program run on a platform, and judged by its checks and by a reference. `run` reports on a
// trial, and `reduce` makes many.
#pragma once

#include "cli/arrays.h"
#include "cli/platform.h"

typedef struct {
  const rp_platform *platform, *reference; // The reference may be null.
  rp_bounds bounds;                        // NaN where no option gives one.
  rp_strings inputs;
  int64_t seed, replicas, partitions;
} rp_trial_settings;

// What rp_trial_options sets.
extern rp_trial_settings rp_trial;
extern const rp_option rp_trial_options[];

// Once the options are parsed.
void rp_trial_configure(const rp_invocation *in);

rp_bounds rp_trial_bounds(void);
// From the input files, or else from the seed.
rp_tensor *rp_trial_arguments(const rp_subject *subject);

// Compiles for the platform, and fails if a run would not fit in this machine's memory.
rp_runner *rp_trial_compile(const rp_platform *, const rp_compiler *, const rp_subject *);
// Compiles, and runs once.
rp_tensor *rp_trial_results(const rp_platform *, const rp_compiler *, const rp_subject *,
                            const rp_tensor *arguments);

rp_difference rp_judge_check(const rp_expectation *check, const rp_tensor *results);
