#include "cli/trial.h"

#include <math.h>

#include "base/os.h"
#include "runtime/device.h"

rp_trial_settings rp_trial = {rp_platforms, .bounds = {NAN, NAN, NAN}};

static struct { bool platform, reference, both; } is_unoptimized;
static bool has_zero_arguments, has_wide_floats;

static const rp_platform *unoptimized(rp_arena *arena, const rp_platform *platform) {
  rp_platform *copy = rp_arena_copy(arena, platform, 1, sizeof *platform);
  copy->is_unoptimized = true;
  copy->name = rp_format(arena, "unoptimised %s", platform->name);
  return copy;
}

void rp_trial_configure(const rp_invocation *in) {
  bool both = is_unoptimized.both || in->compiler.options.is_unoptimized;
  if (both || is_unoptimized.platform)
    rp_trial.platform = unoptimized(in->arena, rp_trial.platform);
  if (rp_trial.reference && (both || is_unoptimized.reference))
    rp_trial.reference = unoptimized(in->arena, rp_trial.reference);
}

static void take_reference(const rp_invocation *in, const rp_option *option, const char *text) {
  if (*text) rp_take_platform(in, option, text);
  else rp_trial.reference = NULL; // As XLA's tools turn it off.
}

// The format is told from the content.
static void take_format(const rp_invocation *in, const rp_option *option, const char *text) {
  static const char *const formats[] = {"hlo", "text", "mhlo", "stablehlo", "pb", "proto_binary"};
  (void)option;
  RP_CHOOSE(in, text, formats);
}

const rp_option rp_trial_options[] = {
    {"--platform --test-platform --device-type", "NAME",
     "where to run: cpu (the default), eval, another name from\n"
     "`redpoll info`, or the path of any PJRT plugin",
     rp_take_platform, &rp_trial.platform},
    {"--reference --reference-platform", "NAME", "run there too, and compare the results",
     take_reference, &rp_trial.reference},
    {"--abs-error --abs-error-bound", "X", "floats agree within this absolute error,",
     rp_take_bound, &rp_trial.bounds.absolute},
    {"--rel-error --rel-error-bound", "X", "or this relative error (both 1e-3 by default),",
     rp_take_bound, &rp_trial.bounds.relative},
    {"--max-ulp", "N", "or this many ulp; this makes those two 0 by default", rp_take_bound,
     &rp_trial.bounds.ulps},
    {"--input --input-literals-file", "PATH",
     "arguments: a .npy or .npz file, or a directory of .npy files;\nmay repeat", rp_take_strings,
     &rp_trial.inputs},
    {"--seed --random-seed", "N", "choose other random arguments (default 0)", rp_take_integer,
     &rp_trial.seed, -1, INT64_MAX},
    {"--wide-floats --use-large-float-range", NULL, "spread random floats over their type's range",
     rp_take_switch, &has_wide_floats},
    {"--random-init-input-literals", NULL, NULL, rp_take_negated_switch, &has_zero_arguments},
    {"--replicas --num-replicas", "N", "run N replicas, not as many as the program says",
     rp_take_integer, &rp_trial.replicas, -1, RP_MAX_DEVICES},
    {"--partitions --num-partitions", "N", "likewise for partitions", rp_take_integer,
     &rp_trial.partitions, -1, RP_MAX_DEVICES},
    {"--no-optimize --no-optimise", NULL,
     "turn optimisation off for the platform, but not the reference", rp_take_switch,
     &is_unoptimized.platform},
    {"--run-test-hlo-passes", NULL, NULL, rp_take_negated_switch, &is_unoptimized.platform},
    {"--run-reference-hlo-passes", NULL, NULL, rp_take_negated_switch, &is_unoptimized.reference},
    {"--xla-disable-all-hlo-passes", NULL, NULL, rp_take_switch, &is_unoptimized.both},
    {"--input-format", "NAME", NULL, take_format},
    {NULL},
};

static double given_or(double given, double otherwise) { return isnan(given) ? otherwise : given; }

rp_bounds rp_trial_bounds(void) {
  rp_bounds given = rp_trial.bounds;
  double usual = isnan(given.ulps) ? 1e-3 : 0;
  return (rp_bounds){given_or(given.absolute, usual), given_or(given.relative, usual),
                     given_or(given.ulps, 0)};
}

rp_tensor *rp_trial_arguments(const rp_subject *subject) {
  if (rp_trial.inputs.count) return rp_read_arguments(subject, rp_trial.inputs);
  rp_tensor *arguments = rp_random_arguments(subject, rp_trial.seed);
  for (size_t i = 0; i < subject->parameters.count; i++) {
    if (has_wide_floats) rp_spread_floats(arguments[i], rp_hash_mix((uint64_t)rp_trial.seed, i));
    if (has_zero_arguments) memset(arguments[i].data, 0, (size_t)rp_type_bytes(arguments[i].type));
  }
  return arguments;
}

static double bytes_of(rp_types types) {
  double bytes = 0;
  for (size_t i = 0; i < types.count; i++) bytes += (double)rp_type_bytes(types.at[i]);
  return bytes;
}

static const char *gib_text(rp_arena *arena, double bytes) {
  double tenths = round(bytes * 0x1p-30 * 10);
  return rp_format(arena, "%.*f", fmod(tenths, 10) != 0, tenths / 10);
}

rp_runner *rp_trial_compile(const rp_platform *platform, const rp_compiler *compiler,
                            const rp_subject *subject) {
  rp_runner *runner = platform->compile(platform, compiler, subject);
  // Touching more than there is would have the kernel end the process, with no message.
  double needed = (double)runner->temporary_bytes + bytes_of(subject->parameters) +
                  bytes_of(subject->results) * (rp_trial.reference ? 2 : 1);
  double present = (double)rp_machine_memory_bytes();
  if (needed > present)
    rp_fail(runner->arena, RP_RESOURCE_EXHAUSTED,
            "the program needs %s GiB of memory, but this machine has %s GiB",
            gib_text(runner->arena, needed), gib_text(runner->arena, present));
  return runner;
}

rp_tensor *rp_trial_results(const rp_platform *platform, const rp_compiler *compiler,
                            const rp_subject *subject, const rp_tensor *arguments) {
  rp_runner *runner = rp_trial_compile(platform, compiler, subject);
  runner->bind(runner, arguments);
  runner->execute(runner);
  return runner->fetch(runner);
}

rp_difference rp_judge_check(const rp_expectation *check, const rp_tensor *results) {
  rp_tensor expected = check->literal.data ? check->literal : results[check->actual + 1];
  return rp_compare(results[check->actual], expected, check->bounds);
}
