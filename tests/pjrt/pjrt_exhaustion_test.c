// Fails the Nth request for memory, pages or a thread, for every N, while a client is made and a
// program is compiled, stored, loaded and run. There is an error that says so or else the right
// result, nothing leaks, and the next attempt works. Each N gets a process that has started
// nothing.
#include "support/check.h"

#ifndef __linux__
int main(void) { return check_skip("needs the linker's --wrap"); }
#else
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/device.h"
#include "runtime/pool.h"
#include "support/pjrt_calls.h"

static atomic_long requests, first_refused, last_refused, live_blocks, mapped_pages;

static bool is_refused(void) {
  long number = ++requests;
  return number >= first_refused && number <= last_refused;
}

static long pages_of(size_t bytes) { return (long)rp_ceil_div((int64_t)bytes, getpagesize()); }

#define WRAP(type, name, ...)      \
  type __real_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__)

WRAP(void *, rp_calloc, size_t count, size_t item_bytes) {
  void *memory = is_refused() ? NULL : __real_rp_calloc(count, item_bytes);
  live_blocks += memory != NULL;
  return memory;
}

WRAP(void *, rp_malloc, size_t size_bytes) { return __wrap_rp_calloc(1, size_bytes); }

WRAP(void, rp_free, void *memory) {
  live_blocks -= memory != NULL;
  __real_rp_free(memory);
}

WRAP(void *, mmap, void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
  errno = ENOMEM;
  void *pages = is_refused() ? MAP_FAILED : __real_mmap(at, bytes, protection, flags, file, offset);
  if (pages != MAP_FAILED) mapped_pages += pages_of(bytes);
  return pages;
}

WRAP(int, munmap, void *pages, size_t bytes) {
  mapped_pages -= pages_of(bytes);
  return __real_munmap(pages, bytes);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*body)(void *),
     void *data) {
  return is_refused() ? EAGAIN : __real_pthread_create(thread, how, body, data);
}

enum { ROWS = 16, COLUMNS = 2048, DEVICES = 2 };
#define X "tensor<16x2048xf32>"
#define Z "tensor<16x1025xcomplex<f32>>"
#define MAIN(body) \
  "func.func @main(%x: " X " {tf.aliasing_output = 0 : i32}) -> " X " {" body " return %r : " X "}"
#define PAIR "({ ^bb0(%a: tensor<f32>, %b: tensor<f32>): "

// Threads, both routines, a constant, and a loop that sends the program to its device's thread.
static const char everything[] =
    MAIN("%s = \"stablehlo.sort\"(%x) <{dimension = 1 : i64}> " PAIR
         "  %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
         "  stablehlo.return %c : tensor<i1> }) : (" X ") -> " X "\n"
         "%z = stablehlo.fft %s, type = RFFT, length = [2048] : (" X ") -> " Z "\n"
         "%y = stablehlo.fft %z, type = IRFFT, length = [2048] : (" Z ") -> " X "\n"
         "%k = stablehlo.constant dense<[1.,2.,3.,4.,5.,6.,7.,8.,9.,1.,2.,3.,4.,5.,6.,7.]> : "
         "tensor<16xf32>\n"
         "%l = stablehlo.broadcast_in_dim %k, dims = [1] : (tensor<16xf32>) -> tensor<16x16xf32>\n"
         "%r = stablehlo.while(%v = %y) : " X " cond {\n"
         "  %e = stablehlo.slice %v [0:1, 2047:2048] : (" X ") -> tensor<1x1xf32>\n"
         "  %f = stablehlo.reshape %e : (tensor<1x1xf32>) -> tensor<f32>\n"
         "  %m = stablehlo.constant dense<1.0e4> : tensor<f32>\n"
         "  %g = stablehlo.compare LT, %f, %m : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
         "  stablehlo.return %g : tensor<i1>\n"
         "} do {\n"
         "  %p = stablehlo.dot %l, %v : (tensor<16x16xf32>, " X ") -> " X "\n"
         "  stablehlo.return %p : " X "\n}");

static const char collective[] = "module attributes {mhlo.num_replicas = 2 : i32} {" MAIN(
    "%r = \"stablehlo.all_reduce\"(%x) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}> " PAIR
    "  %c = stablehlo.add %a, %b : tensor<f32>\n"
    "  stablehlo.return %c : tensor<f32> }) : (" X ") -> " X "\n") "}";

typedef struct {
  const char *name, *text, *isa;
  int devices;
} scenario;

static rp_status store_and_load(PJRT_Client *client, PJRT_LoadedExecutable **executable) {
  ARGS(LoadedExecutable_GetExecutable, get, NULL, *executable);
  ARGS(Executable_Serialize, saved, NULL);
  rp_status status = CALL(LoadedExecutable_GetExecutable, get);
  CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = *executable));
  *executable = NULL;
  if (status) return status;
  saved.executable = get.executable;
  status = CALL(Executable_Serialize, saved);
  CHECK_OK(CALL_WITH(Executable_Destroy, .executable = get.executable));
  if (status) return status;
  ARGS(Executable_DeserializeAndLoad, load, NULL, client, saved.serialized_bytes,
       saved.serialized_bytes_size);
  status = CALL(Executable_DeserializeAndLoad, load);
  saved.serialized_executable_deleter(saved.serialized_executable);
  *executable = load.loaded_executable;
  return status;
}

static rp_status run(PJRT_Client *client, PJRT_LoadedExecutable *executable, int devices,
                     float *values) {
  PJRT_Buffer *arguments[DEVICES] = {0}, *results[DEVICES] = {0};
  rp_status status = RP_OK;
  for (int i = 0; i < ROWS * COLUMNS; i++) values[i] = (float)(i * 7 % 11);
  for (int d = 0; d < devices && !status; d++)
    status = upload(client, d, PJRT_Buffer_Type_F32, (int64_t[]){ROWS, COLUMNS}, 2, values,
                    &arguments[d]);
  PJRT_Buffer *const *inputs[] = {&arguments[0], &arguments[1]};
  PJRT_Buffer **outputs[] = {&results[0], &results[1]};
  if (!status)
    status = CALL_WITH(LoadedExecutable_Execute, NULL, executable, NULL, inputs, (size_t)devices, 1,
                       outputs);
  for (int d = 0; d < devices && !status; d++)
    status = download(results[d], values, sizeof(float[ROWS][COLUMNS]));
  destroy_buffers(arguments, DEVICES);
  destroy_buffers(results, DEVICES);
  return status;
}

static rp_status attempt(const scenario *s, float *values) {
  PJRT_Client *client = NULL;
  PJRT_LoadedExecutable *executable = NULL;
  rp_status status = create_client(DEVICES, &client);
  if (status) return status;
  status = compile_text(client, s->text, "", &executable);
  if (!status) status = store_and_load(client, &executable);
  if (!status) status = run(client, executable, s->devices, values);
  if (executable) CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = executable));
  CHECK_OK(CALL_WITH(Client_Destroy, .client = client));
  return status;
}

static void wait_until_idle(void) {
  for (int d = 0; d < DEVICES; d++) {
    rp_device *device;
    if (!CHECK_OK(rp_device_get(d, &device))) return;
    while (atomic_load(&device->job_count)) sched_yield();
  }
  rp_runtime_lock(); // A device's thread frees a job as it leaves the queue.
  rp_runtime_unlock();
  while (!rp_pool_is_asleep()) sched_yield();
}

// What a child tells its parent.
typedef struct {
  long requests, live_blocks, mapped_pages;
  bool has_failed, is_sound;
} outcome;

static void refuse_then_retry(const scenario *s, long first, long last, outcome *out) {
  static float values[2][ROWS * COLUMNS];
  alarm(120);
  setenv("REDPOLL_ISA", s->isa, 1);
  first_refused = first;
  last_refused = last;
  rp_status status = attempt(s, values[0]);
  last_refused = 0;
  *out = (outcome){requests, .has_failed = status != RP_OK, .is_sound = true};
  if (status)
    out->is_sound = CHECK_MESSAGE(rp_status_code(status) == RP_RESOURCE_EXHAUSTED, "%s",
                                  rp_status_message(status));
  rp_status_free(status);
  out->is_sound &= CHECK_OK(attempt(s, values[1]));
  if (!out->has_failed)
    out->is_sound &= CHECK(!memcmp((char *)values[0], (char *)values[1], sizeof values[0]));
  wait_until_idle();
  out->live_blocks = live_blocks;
  out->mapped_pages = mapped_pages;
}

static outcome in_child(const scenario *s, long first, long last) {
  static outcome *shared;
  if (!shared)
    shared =
        __real_mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
  if (fork() == 0) {
    refuse_then_retry(s, first, last, shared);
    _exit(0);
  }
  int ending = 1;
  wait(&ending);
  shared->is_sound &= ending == 0;
  return *shared;
}

static void test_scenario(const scenario *s) {
  outcome clean = in_child(s, 0, 0);
  long failures = 0;
  if (!CHECK(clean.is_sound && !clean.has_failed)) return;
  for (long n = 1; n <= clean.requests; n++)
    for (int lasts = 0; lasts < 2; lasts++) {
      outcome found = in_child(s, n, lasts ? INT32_MAX : n);
      failures += found.has_failed;
      CHECK_MESSAGE(found.is_sound && found.live_blocks <= clean.live_blocks &&
                        found.mapped_pages <= clean.mapped_pages,
                    "%s, refusing request %ld%s: %ld blocks and %ld pages leak", s->name, n,
                    lasts ? " and all after it" : "", found.live_blocks - clean.live_blocks,
                    found.mapped_pages - clean.mapped_pages);
    }
  CHECK_MESSAGE(failures > clean.requests && clean.requests > 20,
                "%s: %ld errors from %ld requests", s->name, failures, clean.requests);
}

int main(void) {
  static const scenario scenarios[] = {
      {"one device", everything, "", 1},
      {"two devices", collective, "", 2},
      {"the evaluator", MAIN("%r = stablehlo.abs %x : " X), "none", 1}};
  setenv("REDPOLL_THREADS", "2", 1);
  setenv("REDPOLL_CACHE_MIB", "0", 1);
  for (size_t i = 0; i < RP_COUNT_OF(scenarios); i++) test_scenario(&scenarios[i]);
  return check_exit_status();
}
#endif
