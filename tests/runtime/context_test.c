// The routines, called from the tasks of a running program.
#include "runtime/program.h"
#include "support/check.h"

enum { ROWS = 6, KEYS = 40000, SIGNAL = 1009 };

typedef struct {
  rp_context *context;
  uint32_t keys[ROWS][KEYS], positions[ROWS][KEYS];
  float signals[ROWS][SIGNAL], spectra[ROWS][SIGNAL / 2 + 1][2];
} arrays;

static void call_routines(const void *closure, int64_t begin, int64_t end, void *local) {
  arrays *a = (arrays *)closure;
  rp_context *context = a->context;
  *(volatile int64_t *)local = begin;
  context->argsort(context, &(rp_argsort_call){end - begin, KEYS, KEYS, 4, 4, a->keys[begin],
                                               a->positions[begin]});
  context->fft(context,
               &(rp_fft_call){2, end - begin, SIGNAL, 4, a->signals[begin], a->spectra[begin], 1});
  if (*(volatile int64_t *)local != begin) context->fail(context, rp_out_of_memory());
}

static void in_tasks(rp_context *context) {
  arrays *a = context->buffers[0];
  a->context = context;
  context->parallel_for(context, call_routines, a, ROWS, INT64_MAX);
}

static void at_once(rp_context *context) {
  arrays *a = context->buffers[0];
  a->context = context;
  call_routines(a, 0, ROWS, context->local);
}

static void run(rp_entry *entry, int threads, arrays *a) {
  uint64_t state = 1;
  memset(a, 0, sizeof *a);
  for (int i = 0; i < ROWS * KEYS; i++) {
    state = rp_hash_mix(state, 1);
    a->keys[i / KEYS][i % KEYS] = (uint32_t)state % 50000;
    a->signals[i % ROWS][i % SIGNAL] = (float)(state % 100);
  }
  rp_program *program = rp_program_create(&(rp_options){.threads = threads});
  program->entry = entry;
  program->local_bytes = 2 << 20;
  for (int call = 0; call < 2; call++) { // The second finds the first's tables.
    rp_run once;
    rp_run_prepare(&once, program, (void *[]){a});
    CHECK_OK(rp_run_to_end(&once, 0));
    CHECK(program->tables != NULL);
  }
  rp_program_release(program);
  a->context = NULL;
}

int main(void) {
  static arrays serial, parallel;
  run(at_once, 1, &serial);
  for (int variant = 0; variant < 4; variant++) {
    run(variant % 2 ? in_tasks : at_once, variant < 2 ? 4 : 64, &parallel);
    CHECK(memcmp((char *)&serial, (char *)&parallel, sizeof serial) == 0);
  }
  return check_exit_status();
}
