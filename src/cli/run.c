// `redpoll run`: runs a program, and reports its results, its times and what it is compared with.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/report.h"
#include "cli/trial.h"
#include "runtime/profile.h"

static struct {
  rp_strings expected;
  const char *output, *archive;
  int64_t iterations;
  bool prints_literals, writes_json, splits_file, only_compiles, profiles, varies_seed;
} settings;

static void take_isolation(const rp_invocation *in, const rp_option *option, const char *text) {
  rp_take_switch(in, option, text);
  if (*(bool *)option->target) rp_fail_usage(in, "to find the op at fault, use redpoll reduce");
}

static const rp_option options[] = {
    {"--expect", "PATH", "compare the results with these arrays, given as for --input",
     rp_take_strings, &settings.expected},
    {"--output --dump-output-literal-to", "DIR", "write the results there, as 0.npy, 1.npy, ...",
     rp_take_string, &settings.output},
    {"--save --output-literals-file", "FILE",
     "write the arguments and results as one .npz, for --input\nand --expect", rp_take_string,
     &settings.archive},
    {"--iterations --num-repeats", "N", "run N more times, and report the times on standard error",
     rp_take_integer, &settings.iterations, 1, 100000000},
    {"--vary-seed --different-random-seeds", NULL,
     "instead, make each iteration a trial with the next seed", rp_take_switch,
     &settings.varies_seed},
    {"--isolate-instructions", NULL, NULL, take_isolation, &(bool){0}},
    {"--profile", NULL, "report each kernel's time on standard error (platform cpu only)",
     rp_take_switch, &settings.profiles},
    {"--print-literals --log-output", NULL, "print every element of a large result", rp_take_switch,
     &settings.prints_literals},
    {"--compile-only", NULL, "compile, but do not run", rp_take_switch, &settings.only_compiles},
    {"--run", NULL, NULL, rp_take_negated_switch, &settings.only_compiles},
    {"--split-input-file", NULL, "run each part of FILE between lines of `// -----`",
     rp_take_switch, &settings.splits_file},
    {"--json", NULL, "report in JSON", rp_take_switch, &settings.writes_json},
    {NULL},
};

static int64_t time_execution(rp_runner *runner) {
  int64_t start = rp_now_ns();
  runner->execute(runner);
  return rp_now_ns() - start;
}

static int compare_times(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void measure(rp_runner *runner, const rp_tensor *arguments, rp_report *report) {
  runner->bind(runner, arguments);
  report->first_run_ns = time_execution(runner);
  rp_dims times = report->later_runs_ns = rp_dims_new(runner->arena, (size_t)settings.iterations);
  for (size_t i = 0; i < times.count; i++) times.at[i] = time_execution(runner);
  qsort(times.at, times.count, sizeof *times.at, compare_times);
  report->results = runner->fetch(runner);
}

static void compare(rp_arena *arena, rp_report *report, const char *name,
                    const rp_tensor *expected) {
  size_t count = report->subject->own_result_count;
  rp_comparison comparison = {name, RP_NEW_ARRAY(arena, rp_difference, count)};
  for (size_t i = 0; i < count; i++)
    comparison.differences[i] = rp_compare(report->results[i], expected[i], rp_trial_bounds());
  RP_PUSH(arena, report->comparisons, comparison);
}

static void print_report(rp_arena *arena, const rp_report *report) {
  rp_text text = {.arena = arena}, times = {.arena = arena};
  if (settings.writes_json) {
    rp_append_report_json(&text, report);
  } else {
    rp_append_report(&text, report);
    rp_append_times(&times, report);
  }
  rp_print_text(&text);
  fflush(stdout);
  if (times.size) fputs(times.data, stderr);
}

static void run_file(rp_invocation *in, rp_file file) {
  rp_arena *arena = in->arena;
  in->failure_exit_status = RP_EXIT_BAD_INPUT;
  const rp_subject *subject = rp_subject_read(arena, file, rp_trial.replicas, rp_trial.partitions);
  const rp_tensor *arguments = rp_trial.inputs.count ? rp_trial_arguments(subject) : NULL;
  const rp_tensor *expected =
      settings.expected.count ? rp_read_results(subject, settings.expected) : NULL;
  if (settings.output) rp_make_directory(arena, settings.output);
  in->failure_exit_status = RP_EXIT_FAILED;

  const rp_platform *platform = rp_trial.platform, *reference = rp_trial.reference;
  if (settings.only_compiles) {
    platform->compile(platform, &in->compiler, subject);
    return;
  }
  rp_report report = {subject, platform->name, .lists_everything = settings.prints_literals};
  int64_t start = rp_now_ns();
  rp_runner *runner = rp_trial_compile(platform, &in->compiler, subject);
  report.compile_ns = rp_now_ns() - start;
  if (!arguments) arguments = rp_trial_arguments(subject); // Now that they are known to fit.
  measure(runner, arguments, &report);
  if (settings.output)
    rp_write_arrays(arena, settings.output, report.results, subject->own_result_count);
  if (settings.archive)
    rp_write_archive(arena, settings.archive, subject, arguments, report.results);

  report.checks = RP_NEW_ARRAY(arena, rp_difference, subject->checks.count);
  for (size_t i = 0; i < subject->checks.count; i++)
    report.checks[i] = rp_judge_check(&subject->checks.at[i], report.results);
  if (expected) compare(arena, &report, settings.expected.at[0], expected);
  if (reference)
    compare(arena, &report, reference->name,
            rp_trial_results(reference, &in->compiler, subject, arguments));
  print_report(arena, &report);
  if (!rp_report_agrees(&report)) in->exit_status = RP_EXIT_FAILED;
}

// Each part keeps its line numbers.
static void run_parts(rp_invocation *in, rp_file file) {
  static const char marker[] = "\n// -----";
  const char *start = file.content.data, *end = start + file.content.size;
  for (const char *at = start, *stop; at < end; at = stop) {
    stop = memmem(at + 1, (size_t)(end - at - 1), marker, sizeof marker - 1);
    if (!stop) stop = end;
    rp_text part = {.arena = in->arena};
    for (const char *c = start; c < at; c++)
      if (*c == '\n') rp_append(&part, "\n");
    rp_append_bytes(&part, at, (size_t)(stop - at));
    run_file(in, (rp_file){file.name, {part.data, part.size}});
  }
}

// Gives each seed a process, which releases all that a plugin holds when it ends. Returns true in
// those. Stops at the first that fails, so that its files are the ones that remain.
static bool fork_for_seeds(rp_invocation *in, int64_t count) {
  for (int64_t i = 0; i < count && in->exit_status == RP_EXIT_OK; i++) {
    fprintf(stderr, "seed %" PRId64 "\n", rp_trial.seed);
    pid_t child = fork();
    if (!child) return true;
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
      rp_fail(in->arena, RP_UNKNOWN, "cannot run a trial: %s", strerror(errno));
    if (WIFSIGNALED(status)) fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
    in->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : RP_EXIT_FAILED;
    rp_trial.seed = rp_wrapping_sum(rp_trial.seed, 1, 1);
  }
  return false;
}

static void run(rp_invocation *in) {
  if (settings.splits_file && (settings.output || settings.archive))
    rp_fail_usage(in, "%s holds the results of one program, so it excludes --split-input-file",
                  settings.output ? "--output" : "--save");
  if (settings.varies_seed && rp_trial.inputs.count)
    rp_fail_usage(in, "--vary-seed makes its own arguments, so it excludes --input");
  if (settings.archive && in->file && rp_is_same_file(in->file, settings.archive))
    rp_fail_usage(in, "--save would overwrite %s", in->file);
  if (settings.profiles && strcmp(rp_trial.platform->name, "cpu") != 0)
    rp_fail_usage(in, "--profile needs the platform cpu");
  in->compiler.options.is_profiled |= settings.profiles;
  rp_trial_configure(in);
  rp_file file = rp_read_operand(in);
  if (settings.varies_seed && settings.iterations) {
    if (!fork_for_seeds(in, settings.iterations)) return;
    settings.iterations = 0;
  }
  (settings.splits_file && file.content.size ? run_parts : run_file)(in, file);
  if (settings.profiles) rp_profile_write_table(stderr);
}

const rp_command rp_run_command = {
    "run",
    "FILE",
    "run a program, and compare it with a reference",
    "Runs the program's main function, prints its results and honours its check.* ops. Without\n"
    "--input, floats are uniform in [-1, 1), and integers in [0, 8).\n",
    "  redpoll run model.mlir --iterations 100\n"
    "  redpoll run model.mlir --input arguments.npz --output results\n"
    "  redpoll run module.hlo --reference eval --max-ulp 4\n"
    "  redpoll run module.hlo --platform ./xla_cuda_plugin.so --reference cpu\n",
    {rp_trial_options, options},
    run,
};
