#include "support/differential.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ir/analysis.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "support/check.h"

enum { SECONDS_PER_TRIAL = 60, SECONDS_TO_SHRINK = 20, MAX_FAILURES = 10 };

int threads_for(const trial *t) {
  static const int counts[] = {1, 7, 64};
  return counts[t->text.size % RP_COUNT_OF(counts)];
}

rp_bytes module_text(rp_arena *arena, const rp_module *module) {
  rp_text text = {.arena = arena};
  rp_print_module(module, &text);
  return (rp_bytes){text.data, text.size};
}

rp_tensor *evaluate(rp_arena *arena, const rp_module *module, const rp_tensor *arguments) {
  rp_values in = module->main->body->parameters, out = module->main->body->results;
  rp_tensor *typed = RP_NEW_ARRAY(arena, rp_tensor, in.count);
  for (size_t i = 0; i < in.count; i++) typed[i] = (rp_tensor){in.at[i]->type, arguments[i].data};
  rp_tensor *results = RP_NEW_ARRAY(arena, rp_tensor, out.count);
  for (size_t i = 0; i < out.count; i++) {
    rp_type type = out.at[i]->type;
    results[i] = (rp_tensor){type, rp_arena_array(arena, (size_t)rp_type_bytes(type), 1)};
  }
  rp_eval_module(arena, module, typed, results);
  return results;
}

static double number_at(rp_element element, const void *data, int64_t index) {
  uint64_t bits = rp_element_load(element, data, index);
  return rp_is_float(element) ? rp_float_from_bits(element, bits)
                              : (double)rp_integer_from_bits(element, bits);
}

static double largest_finite(rp_element element, const void *data, int64_t first, int64_t count) {
  double largest = 0;
  for (int64_t i = first; i < first + count; i++)
    if (isfinite(number_at(element, data, i)))
      largest = fmax(largest, fabs(number_at(element, data, i)));
  return largest;
}

static double ulp_of(rp_element element, double size) {
  const rp_element_info *format = &rp_elements[element];
  return ldexp(1, (int)rp_max(size > 0 ? ilogb(size) : INT64_MIN, 1 - format->bias) -
                      format->mantissa_bits);
}

void require_close(rp_arena *arena, const char *what, rp_tensor expected, const void *actual,
                   tolerance allowed) {
  rp_element element = rp_real_element(expected.type.element);
  int64_t parts = 1 + (element != expected.type.element),
          count = rp_type_count(expected.type) * parts;
  size_t bytes = (size_t)rp_element_bytes(element);
  if (!count || memcmp(expected.data, actual, (size_t)count * bytes) == 0) return;
  double norm = allowed.is_normwise ? largest_finite(element, expected.data, 0, count) : 0;
  for (int64_t i = 0; i < count; i++) {
    uint64_t wanted_bits = 0, found_bits = 0; // Unmasked: the bits above an element must be clear.
    memcpy(&wanted_bits, (const char *)expected.data + (size_t)i * bytes, bytes);
    memcpy(&found_bits, (const char *)actual + (size_t)i * bytes, bytes);
    if (wanted_bits == found_bits) continue;
    double wanted = number_at(element, expected.data, i), found = number_at(element, actual, i);
    if (isnan(wanted) && isnan(found)) continue;
    double size = fmax(norm, largest_finite(element, expected.data, i - i % parts, parts));
    if (allowed.ulps > 0 && fabs(found - wanted) <= allowed.ulps * ulp_of(element, size)) continue;
    rp_fail(arena, RP_INTERNAL,
            "%s, a %s: element %" PRId64 " is %.17g (0x%" PRIx64 "), not %.17g (0x%" PRIx64 ")",
            what, rp_type_text(arena, expected.type), i / parts, found, found_bits, wanted,
            wanted_bits);
  }
}

typedef struct {
  trial_check *check;
  test_program program;
} attempt;

static void run_attempt(rp_arena *arena, void *context) {
  const attempt *a = context;
  trial t = {a->program, module_text(arena, a->program.module),
             evaluate(arena, a->program.module, a->program.arguments)};
  a->check(arena, &t);
}

static bool passes(attempt a, bool explains) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    alarm(SECONDS_PER_TRIAL);
    rp_status status = rp_arena_run(a.program.module->arena, run_attempt, &a);
    if (status && explains) fprintf(stderr, "%s\n", rp_status_message(status));
    _exit(status != RP_OK);
  }
  int outcome = 1;
  if (child < 0 || waitpid(child, &outcome, 0) < 0) perror("cannot run a trial");
  else if (WIFSIGNALED(outcome) && explains) fprintf(stderr, "%s\n", strsignal(WTERMSIG(outcome)));
  return outcome == 0;
}

// A part of a program: some of its results, with some nodes of `main` replaced by parameters.
typedef struct {
  test_program whole;
  rp_values values;  // The parameters of `main`, then the results of its nodes.
  rp_tensor *data;   // Theirs.
  rp_values results; // Null for one that is dropped.
  bool *is_cut;      // By node.
} excerpt;

static rp_module *module_with_main(const rp_module *original) {
  rp_module *module = RP_NEW(original->arena, rp_module);
  *module =
      (rp_module){original->arena, original->name, .main = RP_NEW(original->arena, rp_function),
                  .value_count = original->value_count};
  module->main->name = original->main->name;
  return module;
}

static excerpt start_excerpt(test_program whole) {
  rp_arena *arena = whole.module->arena;
  rp_region body = *whole.module->main->body;
  RP_LIST(rp_value *) all = {0};
  for (size_t i = 0; i < body.parameters.count; i++) RP_PUSH(arena, all, body.parameters.at[i]);
  for (size_t i = 0; i < body.nodes.count; i++)
    for (size_t k = 0; k < body.nodes.at[i]->results.count; k++)
      RP_PUSH(arena, all, body.nodes.at[i]->results.at[k]);
  excerpt e = {whole,
               {all.at, all.count},
               NULL,
               {rp_arena_copy(arena, body.results.at, body.results.count, sizeof(rp_value *)),
                body.results.count},
               RP_NEW_ARRAY(arena, bool, body.nodes.count)};
  rp_module *revealing = module_with_main(whole.module);
  body.results = e.values;
  revealing->main->body = &body;
  e.data = evaluate(arena, revealing, whole.arguments);
  return e;
}

// The donation of a parameter, renumbered, if its result is still there.
static const rp_attr *kept_donation(const excerpt *e, size_t parameter) {
  const rp_function *main = e->whole.module->main;
  rp_arena *arena = e->whole.module->arena;
  if (!main->parameter_attrs || parameter >= main->body->parameters.count) return NULL;
  const rp_attr *original = main->parameter_attrs[parameter];
  const rp_value *result = original ? e->results.at[original->items[0]->bits] : NULL;
  if (!result || !rp_type_equal(result->type, e->values.at[parameter]->type)) return NULL;
  uint64_t position = 0;
  for (size_t r = 0; r < original->items[0]->bits; r++) position += e->results.at[r] != NULL;
  return donation_for(arena, position);
}

static test_program build_excerpt(const excerpt *e) {
  rp_module *module = module_with_main(e->whole.module);
  rp_arena *arena = module->arena;
  const rp_region *old = e->whole.module->main->body;
  rp_builder b = {.module = module, .arena = arena};
  rp_values in = rp_open_region(&b, rp_types_of(arena, e->values), e->values.count)->parameters;
  rp_rename(e->values, in);
  for (size_t i = 0; i < old->nodes.count; i++)
    if (!e->is_cut[i]) rp_copy_node(&b, old->nodes.at[i]);

  test_program part = {module, RP_NEW_ARRAY(arena, rp_tensor, in.count),
                       RP_NEW_ARRAY(arena, tolerance, e->results.count)};
  rp_values results = {rp_values_new(arena, e->results.count).at, 0};
  for (size_t r = 0; r < e->results.count; r++) {
    if (!e->results.at[r]) continue;
    part.tolerances[results.count] = e->whole.tolerances[r];
    results.at[results.count++] = e->results.at[r];
  }
  rp_region *body = module->main->body = rp_close_region(&b, rp_renamed(arena, results));
  rp_order_functions(module);
  rp_remove_dead_code(module);
  rp_order_functions(module);

  module->main->parameter_attrs = RP_NEW_ARRAY(arena, const rp_attr *, in.count);
  body->parameters.count = 0;
  for (size_t i = 0; i < in.count; i++) {
    if (!in.at[i]->uses) continue;
    size_t index = in.at[i]->index = (uint32_t)body->parameters.count++;
    body->parameters.at[index] = in.at[i];
    part.arguments[index] = e->data[i];
    module->main->parameter_attrs[index] = kept_donation(e, i);
  }
  return part;
}

static bool still_fails(trial_check *check, const excerpt *e, time_t deadline) {
  return time(NULL) < deadline && !passes((attempt){check, build_excerpt(e)}, false);
}

// Moves an exact result back to an operand of its node, if the failure shows there already.
static bool step_back(trial_check *check, excerpt *e, size_t r, time_t deadline) {
  rp_value *result = e->results.at[r];
  if (!result || !result->node || e->whole.tolerances[r].ulps > 0) return false;
  for (size_t i = 0; i < result->node->operands.count; i++) {
    e->results.at[r] = result->node->operands.at[i];
    if (still_fails(check, e, deadline)) return true;
  }
  e->results.at[r] = result;
  return false;
}

static test_program shrink(trial_check *check, test_program whole) {
  time_t deadline = time(NULL) + SECONDS_TO_SHRINK;
  excerpt e = start_excerpt(whole);
  for (size_t r = 0, left = e.results.count; r < e.results.count && left > 1; r++) {
    rp_value *result = e.results.at[r];
    e.results.at[r] = NULL;
    if (still_fails(check, &e, deadline)) left--;
    else e.results.at[r] = result;
  }
  for (size_t r = 0; r < e.results.count; r++)
    while (step_back(check, &e, r, deadline)) continue;

  const rp_region *body = whole.module->main->body;
  for (size_t i = body->nodes.count; i-- > 0;) {
    if (body->nodes.at[i]->op == RP_OP_CONSTANT) continue;
    size_t before = build_excerpt(&e).module->main->body->nodes.count;
    e.is_cut[i] = true;
    bool is_needed = build_excerpt(&e).module->main->body->nodes.count < before;
    if (is_needed) e.is_cut[i] = still_fails(check, &e, deadline);
  }
  test_program part = build_excerpt(&e);
  return passes((attempt){check, part}, false) ? whole : part;
}

static void print_program(rp_arena *arena, test_program program) {
  enum { SHOWN_COLUMNS = 400, SHOWN_ELEMENTS = 24 };
  for (const char *line = module_text(arena, program.module).data; *line;) {
    size_t length = strcspn(line, "\n");
    fprintf(stderr, "%.*s\n", (int)rp_min((int64_t)length, SHOWN_COLUMNS), line);
    line += length + (line[length] != 0);
  }
  for (size_t p = 0; p < program.module->main->body->parameters.count; p++) {
    rp_tensor x = program.arguments[p];
    fprintf(stderr, "argument %zu:", p);
    for (int64_t i = 0; i < rp_min(rp_type_count(x.type), SHOWN_ELEMENTS); i++)
      fprintf(stderr, " %g", number_at(rp_real_element(x.type.element), x.data, i));
    fprintf(stderr, "\n");
  }
}

typedef struct {
  trial_check *check;
  uint64_t seed;
  scatter_order order;
  int failures;
} sweep;

static void check_seed(rp_arena *arena, void *context) {
  sweep *s = context;
  test_program program = random_program(arena, s->seed, s->order);
  if (CHECK_MESSAGE(passes((attempt){s->check, program}, true),
                    "REDPOLL_TEST_SEEDS=%" PRIu64 " fails, as does this part of it:", s->seed))
    return;
  s->failures++;
  program = shrink(s->check, program);
  print_program(arena, program);
  passes((attempt){s->check, program}, true);
  fprintf(stderr, "\n");
}

void check_random_programs(trial_check *check, uint64_t quick_count, uint64_t full_count,
                           scatter_order order) {
  seed_range seeds = chosen_seeds(quick_count, full_count);
  sweep s = {check, seeds.first, order};
  for (; s.seed <= seeds.last && s.failures < MAX_FAILURES; s.seed++) {
    rp_arena arena = {0};
    CHECK_OK(rp_arena_run(&arena, check_seed, &s));
    rp_arena_destroy(&arena);
  }
}
