// `redpoll reduce`: shrinks a program for as long as it goes on failing in the same way.
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/os.h"
#include "base/table.h"
#include "cli/shrink.h"
#include "cli/tiles.h"
#include "cli/verdict.h"
#include "ir/print.h"
#include "read/read.h"

static struct {
  const char *output, *script;
  double seconds; // Zero unless it is given.
  bool finds_pass, writes_json, is_thorough;
} settings;

static void take_output_format(const rp_invocation *in, const rp_option *option, const char *text) {
  static const char *const formats[] = {"stablehlo", "mlir"};
  (void)option;
  RP_CHOOSE(in, text, formats);
}

static const rp_option options[] = {
    {"-o --output --dump-path", "FILE", "where the smallest failing program goes", rp_take_string,
     &settings.output},
    {"--script", "COMMAND",
     "fail when this exits with any status but 0; it gets a\ncandidate's path as its last argument",
     rp_take_string, &settings.script},
    {"--timeout", "SECONDS",
     "when a run counts as a hang (default: 60 for FILE itself,\nthen 10 times what that took, and "
     "at least 5)",
     rp_take_bound, &settings.seconds},
    {"--passes", NULL, "name the first pass that changes the answer", rp_take_switch,
     &settings.finds_pass},
    {"--thorough", NULL, "go on when a large program has almost stopped shrinking", rp_take_switch,
     &settings.is_thorough},
    {"--json", NULL, "report in JSON", rp_take_switch, &settings.writes_json},
    {"--output-format", "NAME", NULL, take_output_format},
    {"--all-computations", NULL, NULL, rp_take_switch, &(bool){0}}, // It always looks at all.
    {NULL},
};

enum { EXIT_INTERRUPTED = 130 };
static const int64_t longest_silence_ns = INT64_C(10) * 1000 * 1000 * 1000;

// A case in an arena of its own.
typedef struct {
  rp_arena arena;
  rp_case it;
} candidate;

typedef struct {
  rp_arena *arena;
  rp_judge judge;
  rp_verdict failure; // Of the best.
  candidate *best;
  size_t first_ops, ops, tries;
  bool is_cut_short; // Whether the last round left candidates untried.
  int64_t reported_ns;
  rp_table tried; // By hash.
  bool probes_in_vain;
  const char *arguments_path; // Null while there is none.
} reducer;

static rp_module *read_best(rp_arena *arena, const reducer *r) {
  rp_file file = r->best->it.subject->file;
  return rp_read_module(arena, file.content, file.name);
}

static const rp_subject *subject_of(const rp_text *text) {
  rp_file file = {"candidate", {text->data, text->size}};
  return rp_subject_read(text->arena, file, rp_trial.replicas, rp_trial.partitions);
}

typedef struct {
  reducer *reducer;
  const rp_shrinker *shrinker; // Null to change nothing.
  size_t first, count;
  candidate *made;
} attempt;

static const rp_tensor *probe(rp_arena *arena, reducer *r, const rp_text *text) {
  if (!text->size || r->probes_in_vain) return NULL;
  const rp_tensor *values =
      rp_probe_case(arena, &r->judge, (rp_case){subject_of(text), r->best->it.arguments});
  r->probes_in_vain = !values;
  return values;
}

// New parameters get the values that they had inside the program, where those can be found.
static rp_tensor *carry_arguments(rp_arena *arena, reducer *r, const rp_shrinking *s,
                                  const rp_subject *subject) {
  size_t old_count = r->best->it.subject->parameters.count;
  const rp_tensor *probed = probe(arena, r, &s->probe);
  rp_tensor *arguments = RP_NEW_ARRAY(arena, rp_tensor, subject->parameters.count);
  for (size_t i = 0; i < subject->parameters.count; i++) {
    size_t origin = s->origins.count ? s->origins.at[i] : i;
    rp_type type = subject->parameters.at[i];
    const rp_tensor *old = origin < old_count ? &r->best->it.arguments[origin]
                           : probed           ? &probed[origin - old_count]
                                              : NULL;
    arguments[i] =
        old ? rp_cropped(arena, *old, type.shape, s->keeps_end) : rp_random_tensor(arena, type, i);
  }
  return arguments;
}

static void make_candidate(rp_arena *arena, void *data) {
  const attempt *a = data;
  reducer *r = a->reducer;
  // Checks are nothing to platforms, but may be what a script looks at.
  rp_file best = r->best->it.subject->file;
  rp_shrinking s = {r->judge.script ? read_best(arena, r) : rp_read_without_checks(arena, best),
                    a->first, a->count, .probe = {arena}};
  if (a->shrinker) a->shrinker->apply(&s);
  rp_text text = {.arena = arena};
  rp_print_module(s.module, &text);
  const rp_subject *subject = subject_of(&text);
  a->made->it = (rp_case){subject, r->judge.script ? NULL : carry_arguments(arena, r, &s, subject)};
}

static bool matches_any(const void *item, const void *key) { return item && !key; }

static bool is_new(reducer *r, rp_case it) {
  uint64_t hash = rp_hash_bytes(0, it.subject->file.content.data, it.subject->file.content.size);
  for (size_t i = 0; it.arguments && i < it.subject->parameters.count; i++)
    hash = rp_hash_bytes(hash, it.arguments[i].data, (size_t)rp_type_bytes(it.arguments[i].type));
  if (rp_table_find(&r->tried, hash, matches_any, NULL)) return false;
  rp_table_add(r->arena, &r->tried, hash, r);
  return true;
}

static bool still_fails(reducer *r, rp_case it) {
  r->tries++;
  rp_arena mark = *r->arena;
  rp_verdict verdict = rp_try_case(r->arena, &r->judge, it);
  bool is_same = rp_is_same_failure(r->arena, &verdict, &r->failure);
  rp_arena_rewind(r->arena, &mark);
  if (is_same) r->failure = verdict;
  return is_same;
}

static void save_best(reducer *r) {
  rp_case it = r->best->it;
  rp_arena mark = *r->arena;
  if (r->arguments_path)
    rp_write_archive(r->arena, r->arguments_path, it.subject, it.arguments, NULL);
  rp_write_parts(r->arena, settings.output, &it.subject->file.content, 1);
  rp_arena_rewind(r->arena, &mark);
}

static void discard(candidate *c) {
  rp_arena_destroy(&c->arena);
  free(c);
}

static bool improve(reducer *r, const rp_shrinker *shrinker, size_t first, size_t count) {
  candidate *made = calloc(1, sizeof *made);
  if (!made) rp_throw(r->arena, rp_out_of_memory());
  rp_status status =
      rp_arena_run(&made->arena, make_candidate, &(attempt){r, shrinker, first, count, made});
  bool is_better = !status && is_new(r, made->it) && still_fails(r, made->it);
  rp_status_free(status);
  discard(is_better ? r->best : made);
  if (!is_better) return false;
  r->best = made;
  save_best(r);
  return true;
}

typedef struct {
  const reducer *reducer;
  size_t (*count)(const rp_module *);
  size_t result;
} counting;

static void count_in_best(rp_arena *arena, void *data) {
  counting *c = data;
  c->result = c->count(read_best(arena, c->reducer));
}

static size_t count_of(const reducer *r, size_t (*count)(const rp_module *)) {
  rp_arena arena = {0};
  counting c = {r, count};
  rp_status status = rp_arena_run(&arena, count_in_best, &c);
  rp_arena_destroy(&arena);
  if (status) rp_throw(r->arena, status);
  return c.result;
}

static void report_progress(reducer *r, const char *how, const rp_shrinker *shrinker) {
  fprintf(stderr, "%zu ops and %zu bytes after %zu tries, %s %s\n", r->ops,
          r->best->it.subject->file.content.size, r->tries, how, shrinker->name);
  r->reported_ns = rp_now_ns();
}

// Tries all the items at once, then halves, and so on down to single items. Later ones go first.
// Each candidate takes the program's ops from the budget.
static bool apply_shrinker(reducer *r, const rp_shrinker *shrinker, int64_t budget) {
  bool has_improved = false;
  size_t items = count_of(r, shrinker->count);
  for (size_t chunk = shrinker->takes_ranges ? items : 1; chunk;
       chunk = chunk > 1 ? (chunk + 1) / 2 : 0) {
    for (size_t passed = 0; passed < items && !rp_is_interrupted();) {
      if ((budget -= (int64_t)r->ops) < 0) {
        r->is_cut_short = true;
        return has_improved;
      }
      size_t count = chunk < items - passed ? chunk : items - passed;
      if (improve(r, shrinker, shrinker->takes_ranges ? items - passed - count : passed, count)) {
        has_improved = true;
        items = count_of(r, shrinker->count);
        r->ops = count_of(r, rp_count_ops);
        report_progress(r, "by", shrinker);
      } else {
        passed += count;
        if (rp_now_ns() - r->reported_ns > longest_silence_ns)
          report_progress(r, "still", shrinker);
      }
    }
  }
  return has_improved;
}

// A try takes time in proportion to the program, so trying each op of a large one would take hours.
// The shrinkers therefore take short turns, which grow longer only when a round gains little.
static void take_turns(reducer *r) {
  enum { TRIES_A_TURN = 16, FEWEST_CHARGED_OPS = 25000, GROWTH = 4, LITTLE = 8 };
  for (int64_t length = 1; !rp_is_interrupted();) {
    size_t ops_before = r->ops;
    bool has_improved = r->is_cut_short = false;
    for (const rp_shrinker *shrinker = rp_shrinkers; shrinker->name; shrinker++) {
      int64_t budget = TRIES_A_TURN * rp_max((int64_t)r->ops, FEWEST_CHARGED_OPS);
      has_improved |= apply_shrinker(r, shrinker, rp_saturating_multiply(budget, length));
    }
    if (!r->is_cut_short && !has_improved) return;
    if (!r->is_cut_short || r->ops < ops_before - ops_before / LITTLE) length = 1;
    else if (length == 1 || settings.is_thorough) length = rp_saturating_multiply(length, GROWTH);
    else return;
  }
}

// A program that fails on seeded arguments needs no second file.
static void try_seeded_arguments(rp_arena *arena, void *data) {
  reducer *r = data;
  rp_case seeded = {r->best->it.subject, rp_random_arguments(r->best->it.subject, rp_trial.seed)};
  (void)arena;
  if (!still_fails(r, seeded)) return;
  r->best->it = seeded;
  unlink(r->arguments_path);
  r->arguments_path = NULL;
}

static void shrink(reducer *r) {
  if (!r->judge.script) r->arguments_path = rp_format(r->arena, "%s.npz", settings.output);
  if (!improve(r, NULL, 0, 0) && !rp_is_interrupted())
    rp_fail(
        r->arena, RP_FAILED_PRECONDITION,
        "the failure goes away once the program is printed as StableHLO (see redpoll dump), or it "
        "does not happen each time");
  r->ops = count_of(r, rp_count_ops);
  r->reported_ns = rp_now_ns();
  take_turns(r);
  save_best(r);
  if (r->arguments_path && !rp_is_interrupted())
    rp_status_free(rp_arena_run(&r->best->arena, try_seeded_arguments, r));
}

// Finds how the program fails, and what the judge needs to tell that from other failures.
static void diagnose(reducer *r) {
  rp_judge *judge = &r->judge;
  r->failure = rp_try_case(r->arena, judge, r->best->it);
  rp_verdict_kind alone = r->failure.kind;
  if (judge->script && (r->failure.child.code == 126 || r->failure.child.code == 127))
    rp_fail(r->arena, RP_NOT_FOUND, "the shell cannot run the script: %s", judge->script);
  if (!judge->script && (alone == RP_VERDICT_FINE || alone == RP_VERDICT_HANG)) {
    // With a reference, a hang does not shrink to a loop that is really endless.
    judge->reference = rp_trial.reference ? rp_trial.reference : rp_evaluator();
    rp_verdict compared = rp_try_case(r->arena, judge, r->best->it);
    if (alone == RP_VERDICT_FINE) r->failure = compared;
    else if (compared.kind != RP_VERDICT_HANG) judge->reference = NULL;
  }
  if (rp_is_interrupted()) rp_fail(r->arena, RP_CANCELLED, "interrupted");
  if (r->failure.kind == RP_VERDICT_UNDECIDED)
    rp_fail(r->arena, RP_FAILED_PRECONDITION, "the reference fails: %s", r->failure.child.message);
  if (r->failure.kind == RP_VERDICT_FINE)
    rp_fail(r->arena, RP_FAILED_PRECONDITION, "there is nothing to reduce: %s",
            judge->script ? "the script exits with 0"
                          : rp_format(r->arena, "%s agrees with %s", rp_trial.platform->name,
                                      judge->reference->name));
  if (!settings.seconds && r->failure.kind != RP_VERDICT_HANG)
    judge->seconds = fmax(5, 10e-9 * (double)r->failure.child.longest_phase_ns);
  fprintf(stderr, "%zu ops; %s: %s\n", r->first_ops, rp_verdict_names[r->failure.kind],
          r->failure.child.message);
}

static void add_member(rp_text *out, const char *name, const char *value) {
  rp_append(out, "%s\"%s\": ", out->size ? ", " : "{", name);
  if (value) rp_append_json_string(out, rp_bytes_of(value));
  else rp_append(out, "null");
}

static void report_shrinking(const reducer *r, rp_text *out) {
  size_t ops = count_of(r, rp_count_ops);
  const char *kind = rp_verdict_names[r->failure.kind], *message = r->failure.child.message;
  bool gave_up = r->is_cut_short && !rp_is_interrupted();
  if (settings.writes_json) {
    add_member(out, "output", settings.output);
    add_member(out, "arguments", r->arguments_path);
    add_member(out, "failure", kind);
    add_member(out, "message", message);
    rp_append(out, ", \"ops_before\": %zu, \"ops\": %zu, \"tries\": %zu, \"interrupted\": %s",
              r->first_ops, ops, r->tries, rp_is_interrupted() ? "true" : "false");
    rp_append(out, ", \"gave_up\": %s", gave_up ? "true" : "false");
    return;
  }
  rp_append(out, "%s%s has %zu of %zu ops, after %zu tries\n%s: %s\n",
            rp_is_interrupted() ? "interrupted: " : "", settings.output, ops, r->first_ops,
            r->tries, kind, message);
  if (r->arguments_path) rp_append(out, "it fails with --input %s\n", r->arguments_path);
  if (gave_up) rp_append(out, "it has almost stopped shrinking; --thorough would try on\n");
}

static bool report_pass(const reducer *r, rp_text *out) {
  const char *step;
  rp_verdict v = rp_find_faulty_pass(r->arena, &r->judge, r->best->it, &step);
  if (v.kind == RP_VERDICT_UNDECIDED)
    rp_fail(r->arena, RP_FAILED_PRECONDITION, "the evaluator fails: %s",
            rp_is_interrupted() ? "interrupted" : v.child.message);
  bool is_found = v.kind != RP_VERDICT_FINE;
  if (settings.writes_json) add_member(out, "pass", is_found ? step : NULL);
  else if (!is_found) rp_append(out, "no pass changes the answer\n");
  else
    rp_append(out, "the first pass that changes the answer is %s\n%s: %s\n", step,
              rp_verdict_names[v.kind], v.child.message);
  return is_found;
}

typedef struct {
  rp_invocation *in;
  reducer reducer;
} session;

static void work(rp_arena *arena, void *data) {
  session *s = data;
  reducer *r = &s->reducer;
  rp_text report = {.arena = arena};
  if (settings.output) {
    diagnose(r);
    shrink(r);
    report_shrinking(r, &report);
  }
  if (rp_is_interrupted()) s->in->exit_status = EXIT_INTERRUPTED;
  else if (settings.finds_pass && !report_pass(r, &report)) s->in->exit_status = RP_EXIT_FAILED;
  if (settings.writes_json) rp_append(&report, "}\n");
  rp_print_text(&report);
}

static const char *make_temporary_directory(rp_arena *arena) {
  const char *parent = getenv("TMPDIR");
  char *path = (char *)rp_format(arena, "%s/redpoll-XXXXXX", parent && *parent ? parent : "/tmp");
  if (!mkdtemp(path)) rp_fail(arena, RP_UNKNOWN, "cannot make %s: %s", path, strerror(errno));
  return path;
}

static void check_usage(const rp_invocation *in) {
  if (!settings.output && !settings.finds_pass) rp_fail_usage(in, "reduce needs -o or --passes");
  if (settings.script && (settings.finds_pass || rp_trial.reference || rp_trial.inputs.count))
    rp_fail_usage(in, "--script excludes --passes, --reference and --input");
  if (settings.finds_pass && rp_trial.platform->path)
    rp_fail_usage(in, "--passes cannot look inside a plugin");
  if (settings.output && rp_is_directory(settings.output))
    settings.output = rp_format(in->arena, "%s/reduced.mlir", settings.output);
  if (settings.output && in->file && rp_is_same_file(in->file, settings.output))
    rp_fail_usage(in, "-o would overwrite %s", in->file);
  for (size_t i = 0; settings.output && i < rp_trial.inputs.count; i++)
    if (rp_is_same_file(rp_trial.inputs.at[i], rp_format(in->arena, "%s.npz", settings.output)))
      rp_fail_usage(in, "the arguments beside -o would overwrite %s", rp_trial.inputs.at[i]);
}

static void reduce(rp_invocation *in) {
  rp_arena *arena = in->arena;
  // In XLA's hlo_bisect, --input is the program.
  if (!in->file && rp_trial.inputs.count == 1)
    in->file = rp_trial.inputs.at[--rp_trial.inputs.count];
  check_usage(in);
  rp_trial_configure(in);
  const rp_subject *subject =
      rp_subject_read(arena, rp_read_operand(in), rp_trial.replicas, rp_trial.partitions);
  if (settings.finds_pass && subject->replicas * subject->partitions > 1)
    rp_fail_usage(in, "--passes takes a program for one device");
  session s = {in,
               {arena,
                {&in->compiler, NULL, settings.script,
                 .seconds = settings.seconds ? settings.seconds : 60}}};
  reducer *r = &s.reducer;
  if (!(r->best = calloc(1, sizeof *r->best))) rp_throw(arena, rp_out_of_memory());
  if (settings.script) { // It is to see one format only.
    rp_text text = {.arena = arena};
    rp_print_module(rp_read_module(arena, subject->file.content, subject->file.name), &text);
    subject = subject_of(&text);
  }
  r->best->it = (rp_case){subject, settings.script ? NULL : rp_trial_arguments(subject)};
  r->first_ops = rp_count_ops(subject->module);
  in->failure_exit_status = RP_EXIT_FAILED;

  rp_catch_interrupts();
  const char *directory = settings.script ? make_temporary_directory(arena) : NULL;
  if (directory) r->judge.script_file = rp_format(arena, "%s/candidate.mlir", directory);
  rp_status status = rp_arena_run(arena, work, &s);
  discard(r->best);
  if (directory) unlink(r->judge.script_file);
  if (directory) rmdir(directory);
  if (status) rp_throw(arena, status);
}

const rp_command rp_reduce_command = {
    "reduce",
    "FILE -o OUT",
    "shrink a program that fails",
    "Shrinks a program to a minimal one that still differs from the reference (eval by default),\n"
    "crashes, hangs or is refused. Ctrl-C stops, and keeps the best so far.\n",
    "  redpoll reduce model.mlir -o small.mlir --passes\n"
    "  redpoll reduce module.hlo -o small.mlir --platform ./plugin.so --reference cpu\n"
    "  redpoll reduce model.mlir -o small.mlir --script './still_works.sh --quick'\n",
    {options, rp_trial_options},
    reduce,
};
