// The runtime, driven by programs written in C.
#include <fenv.h>
#include <float.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "runtime/launch.h"
#include "support/check.h"

enum { COUNT = 2000 };
static const int64_t dims[] = {COUNT};
static const rp_shape vector = {RP_I32, 1, dims, NULL, COUNT * sizeof(int32_t)};
static rp_memory memories[2];

static atomic_bool gate_is_open;
static atomic_int stopped_runs;
static pthread_t last_thread;

static void increment(rp_context *context) {
  const int32_t *in = context->buffers[0];
  int32_t *out = context->buffers[1];
  for (int i = 0; i < COUNT; i++) out[i] = in[i] + 1;
}

static void note_thread(rp_context *context) {
  last_thread = pthread_self();
  increment(context);
}

static void wait_at_gate(rp_context *context) {
  while (!atomic_load(&gate_is_open) && !atomic_load(&context->is_stopped)) sched_yield();
  atomic_fetch_add(&stopped_runs, atomic_load(&context->is_stopped));
  increment(context);
}

static void refuse(rp_context *context) {
  context->fail(context, rp_error(RP_NOT_FOUND, "the first failure"));
  context->fail(context, rp_error(RP_NOT_FOUND, "the second failure"));
}

enum { SHORT = 0, DONATES = 1, LONG = 2, ENDLESS = 4, HAS_EFFECTS = 8 };

static rp_port ports[2][2];

static void set_ports(void) {
  for (int donates = 0; donates < 2; donates++) {
    ports[donates][0] = (rp_port){vector, .is_donated = donates};
    ports[donates][1] = (rp_port){vector, .donor = donates ? 0 : -1};
  }
}

static rp_program *make_program(rp_entry *entry, int traits) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, set_ports);
  rp_program *program = rp_program_create(&(rp_options){.threads = 2});
  program->name = rp_bytes_of("test");
  program->parameters = &ports[traits & DONATES][0];
  program->results = &ports[traits & DONATES][1];
  program->parameter_count = program->result_count = 1;
  program->entry = entry;
  program->cost_ns = traits & ENDLESS ? INT64_MAX : traits & LONG ? 1000000000 : 0;
  program->has_effects = traits & HAS_EFFECTS;
  return program;
}

static rp_status launch_program(rp_program *program, rp_buffer *argument, rp_buffer **out) {
  rp_launch launch = {program, {argument->memory}, &argument, 1};
  rp_event *done = NULL;
  rp_status status = rp_launch_start(&launch, out, &done);
  rp_event_release(done);
  rp_program_release(program);
  return status;
}

static rp_buffer *apply(rp_entry *entry, int traits, rp_buffer *argument) {
  rp_buffer *result = NULL;
  if (!CHECK_OK(launch_program(make_program(entry, traits), argument, &result))) exit(1);
  return result;
}

static rp_buffer *zeros(void) {
  rp_buffer *buffer = NULL;
  CHECK_OK(rp_buffer_from_host(&memories[0], &vector, NULL, NULL, &buffer));
  return buffer;
}

static rp_status read_back(rp_buffer *buffer, int32_t *values) {
  rp_event *done = NULL;
  rp_status status = rp_buffer_to_host(buffer, &vector, values, &done);
  if (!status) status = rp_event_await(done);
  rp_event_release(done);
  return status;
}

// Destroys the buffer.
static bool holds(rp_buffer *buffer, int32_t expected) {
  int32_t values[COUNT];
  rp_status status = read_back(buffer, values);
  bool is_equal = !status;
  for (int i = 0; i < COUNT && is_equal; i++) is_equal = values[i] == expected;
  rp_status_free(status);
  rp_buffer_destroy(buffer);
  return is_equal;
}

static void *address_of(rp_buffer *buffer) {
  void *address = NULL;
  CHECK_OK(rp_buffer_address(buffer, &address));
  return address;
}

static void drain_queue(void) {
  while (atomic_load(&memories[0].device->job_count)) sched_yield();
}

static void test_choice_of_thread(void) {
  rp_buffer *x = zeros(), *y = apply(note_thread, SHORT, x);
  CHECK(rp_event_succeeded(y->ready) && pthread_equal(last_thread, pthread_self()));
  CHECK(holds(y, 1));
  CHECK(holds(apply(note_thread, LONG, x), 1) && !pthread_equal(last_thread, pthread_self()));

  rp_program *program = make_program(note_thread, ENDLESS);
  program->needs_caller = true;
  CHECK_OK(launch_program(program, x, &y));
  CHECK(pthread_equal(last_thread, pthread_self()) && holds(y, 1));
  rp_buffer_destroy(x);
}

static void use_much_stack(rp_context *context) {
  volatile char frame[24 << 20];
  for (size_t i = sizeof frame; i > 0; i -= 4096) frame[i - 1] = 1;
  if (frame[4095]) increment(context);
}

static void test_large_stack(void) {
  rp_buffer *x = zeros(), *y = NULL;
  rp_program *program = make_program(use_much_stack, SHORT);
  program->stack_bytes = 25 << 20;
  CHECK_OK(launch_program(program, x, &y));
  CHECK(holds(y, 1) && holds(x, 0));
}

static void test_donation_reuses_memory(void) {
  for (int traits = DONATES; traits <= (DONATES | LONG); traits += LONG) {
    rp_buffer *x = zeros();
    void *address = address_of(x);
    rp_buffer *y = apply(increment, traits, x), *unused;
    CHECK(rp_buffer_is_deleted(x) && address_of(y) == address && holds(y, 1));
    CHECK_ERROR(launch_program(make_program(increment, SHORT), x, &unused), "deleted or donated");
    rp_buffer_destroy(x);
  }
}

static void count_deletion(void *data, void *count) {
  (void)data;
  ++*(int *)count;
}

static void test_donation_spares_shared_memory(void) {
  rp_buffer *x = zeros();
  CHECK_OK(rp_buffer_pin(x));
  CHECK(holds(apply(increment, DONATES, x), 1) && !rp_buffer_is_deleted(x));
  const int32_t *pinned = address_of(x);
  rp_buffer_delete(x);
  CHECK(pinned[COUNT - 1] == 0);
  CHECK_OK(rp_buffer_unpin(x));
  CHECK_ERROR(rp_buffer_unpin(x), "no external reference");
  rp_buffer_destroy(x);

  int32_t host[COUNT] = {0};
  int deletions = 0;
  CHECK_OK(rp_buffer_view(&memories[0], &vector, host, count_deletion, &deletions, &x));
  CHECK(holds(apply(increment, DONATES, x), 1) && host[0] == 0 && deletions == 1);
  rp_buffer_destroy(x);
  CHECK_ERROR(rp_buffer_view(&memories[0], &vector, (char *)host + 1, NULL, NULL, &x), "aligned");
}

static void test_donation_waits_for_queued_readers(void) {
  atomic_store(&gate_is_open, false);
  rp_buffer *x = zeros(), *copy = NULL;
  void *address = address_of(x);
  rp_buffer *reader = apply(wait_at_gate, LONG, x), *y = apply(increment, DONATES, x);
  CHECK_OK(rp_buffer_copy(y, &memories[1], &copy));
  rp_buffer *z = apply(increment, DONATES, y), *far = apply(increment, DONATES, copy);
  CHECK(address_of(z) == address && !rp_event_succeeded(z->ready));
  atomic_store(&gate_is_open, true);
  CHECK(holds(reader, 1) && holds(z, 2) && holds(far, 2));
  rp_buffer_destroy(copy);
  rp_buffer_destroy(x);
  rp_buffer_destroy(y);
}

static void test_failure_reaches_dependents(void) {
  int32_t values[COUNT];
  rp_buffer *x = zeros(), *y = NULL;
  CHECK_ERROR(launch_program(make_program(refuse, SHORT), x, &y), "the first failure");
  y = apply(refuse, LONG, x);
  rp_buffer *z = apply(increment, SHORT, y);
  CHECK_ERROR(read_back(z, values), "the first failure");
  CHECK(holds(apply(increment, LONG, x), 1) && holds(x, 0));
  rp_buffer_destroy(y);
  rp_buffer_destroy(z);
}

static void test_only_unwanted_endless_runs_stop(void) {
  atomic_store(&gate_is_open, false);
  rp_buffer *x = zeros(), *y = apply(wait_at_gate, ENDLESS, x), *z = apply(increment, SHORT, y);
  rp_buffer_destroy(y);
  rp_buffer_destroy(z);
  CHECK(holds(apply(increment, LONG, x), 1) && atomic_load(&stopped_runs) == 1);

  y = apply(wait_at_gate, ENDLESS, x);
  z = apply(increment, SHORT, y);
  rp_buffer_destroy(y);
  rp_buffer_destroy(apply(wait_at_gate, ENDLESS | HAS_EFFECTS, x));
  rp_buffer_destroy(apply(wait_at_gate, LONG, x));
  atomic_store(&gate_is_open, true);
  drain_queue();
  CHECK(holds(z, 2) && holds(x, 0) && atomic_load(&stopped_runs) == 1);
}

static void launch_nested(rp_context *context) {
  rp_buffer *x = zeros();
  if (holds(apply(increment, LONG, x), 1)) increment(context);
  else refuse(context);
  rp_buffer_destroy(x);
}

static void test_nested_launch_bypasses_the_queue(void) {
  rp_buffer *x = zeros();
  CHECK(holds(apply(launch_nested, LONG, x), 1) && holds(x, 0));
}

static void *count_to_300(void *data) {
  rp_buffer **x = data;
  for (int step = 0; step < 300; step++) {
    rp_buffer *next = NULL;
    rp_status_free(launch_program(make_program(increment, step * 7 % 4), *x, &next));
    rp_buffer_destroy(*x);
    *x = next;
  }
  return NULL;
}

static void test_many_callers(void) {
  pthread_t threads[4];
  rp_buffer *values[4];
  for (int i = 0; i < 4; i++) {
    values[i] = zeros();
    pthread_create(&threads[i], NULL, count_to_300, &values[i]);
  }
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < 4; i++) CHECK(holds(values[i], 300));
}

static void halve_smallest(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  volatile float smallest = FLT_MIN;
  for (int64_t i = begin; i < end; i++) {
    float half = smallest / 2;
    memcpy((int32_t *)closure + i, &half, sizeof half);
    if (i % 100 == 0) sched_yield();
  }
}

static void halve_in_parallel(rp_context *context) {
  context->parallel_for(context, halve_smallest, context->buffers[1], COUNT, 1000000);
}

static void test_floating_point_state(void) {
  for (int round = 0; round < 8; round++) {
    rp_buffer *x = zeros(), *y = NULL;
    rp_program *program = make_program(halve_in_parallel, round & LONG);
    program->options.keep_subnormals = round % 2;
    fesetround(FE_UPWARD);
    CHECK_OK(launch_program(program, x, &y));
    volatile float smallest = FLT_MIN, one = 1;
    CHECK(smallest / 2 != 0 && one + smallest > 1);
    fesetround(FE_TONEAREST);
    CHECK(holds(y, round % 2 ? 0x400000 : 0) && holds(x, 0));
  }
}

static void test_fork_with_work_in_flight(void) {
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__) // Their locks do not survive.
  atomic_store(&gate_is_open, false);
  rp_buffer *x = zeros(), *y = apply(wait_at_gate, ENDLESS, x);
  pid_t child = fork();
  if (child == 0) {
    alarm(20);
    int32_t values[COUNT];
    bool failed = CHECK_ERROR(read_back(y, values), "forked");
    exit(failed && holds(apply(halve_in_parallel, LONG, x), 0) ? 0 : 1);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  atomic_store(&gate_is_open, true);
  CHECK(holds(y, 1) && holds(x, 0));
#endif
}

static void test_bad_launches(void) {
  rp_buffer *x = zeros(), *other = NULL, *out = NULL;
  rp_shape shorter;
  CHECK_OK(rp_shape_make(RP_I32, 1, &(int64_t){3}, NULL, &shorter));
  CHECK_OK(rp_buffer_from_host(&memories[0], &shorter, NULL, NULL, &other));
  CHECK_ERROR(launch_program(make_program(increment, SHORT), other, &out),
              "must be i32[2000], but is i32[3]");
  rp_program *program = make_program(increment, SHORT);
  rp_event *done;
  CHECK_ERROR(rp_launch_start(&(rp_launch){program, {&memories[1]}, &x, 1}, &out, &done),
              "is on device 0, but test runs on device 1");
  CHECK_ERROR(rp_launch_start(&(rp_launch){program, {&memories[0]}, &x, 0}, &out, &done),
              "takes 1 arguments, but got 0");
  program->scratch_bytes = (size_t)1 << 50;
  CHECK_ERROR(launch_program(program, x, &out), "out of memory");
  rp_buffer_destroy(x);
  rp_buffer_destroy(other);
}

int main(void) {
  for (int i = 0; i < 2; i++) {
    memories[i].threads = 2;
    CHECK_OK(rp_device_get(i, &memories[i].device));
  }
  test_choice_of_thread();
  test_large_stack();
  test_donation_reuses_memory();
  test_donation_spares_shared_memory();
  test_donation_waits_for_queued_readers();
  test_failure_reaches_dependents();
  test_only_unwanted_endless_runs_stop();
  test_nested_launch_bypasses_the_queue();
  test_many_callers();
  test_floating_point_state();
  // qemu-user 7.2 crashes when the child of a process with threads starts one.
  if (!getenv("REDPOLL_TEST_UNDER_QEMU")) test_fork_with_work_in_flight();
  test_bad_launches();
  drain_queue();
  CHECK(atomic_load(&memories[0].device->bytes_in_use) == 0);
  return check_exit_status();
}
