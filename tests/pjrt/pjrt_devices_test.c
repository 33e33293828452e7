// Several devices through the C API alone: assignments, collectives, transfers and failures.
#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "support/check.h"
#include "support/pjrt_calls.h"

enum { DEVICES = 8, USED = 4, MOST = 16 };

// Two replicas of two partitions. The message lists each partition's devices.
#define ON_5_1_6_2 "\x1a\x0e\x4a\x0c\x1a\x04\x0a\x02\x05\x06\x1a\x04\x0a\x02\x01\x02"
static const int assigned[USED] = {5, 1, 6, 2};

#define PAIR "tensor<2xi32>"
#define CHANNEL(n) "channel_handle = #stablehlo.channel_handle<handle = " #n ", type = 1>"
#define GLOBAL CHANNEL(1) ", use_global_device_ids"
#define GROUPS(rows, shape) "replica_groups = dense<" rows "> : tensor<" shape "xi64>"
#define ROUTES(rows, count) "source_target_pairs = dense<" rows "> : tensor<" #count "x2xi64>"
#define COMBINER(op)                                                                         \
  "({ ^bb0(%a: tensor<i32>, %b: tensor<i32>): %c = stablehlo." op " %a, %b : tensor<i32>\n " \
  "stablehlo.return %c : tensor<i32> })"
#define OP(name, attributes, region, size)                                                      \
  "%r = \"stablehlo." name "\"(%x) <{" attributes "}> " region " : (" PAIR ") -> tensor<" #size \
  "xi32>"
#define SUM_OF_ALL OP("all_reduce", GROUPS("[[0, 1, 2, 3]]", "1x4") ", " GLOBAL, COMBINER("add"), 2)
#define ID(kind)                                                                               \
  "%u = stablehlo." kind "_id : tensor<ui32>\n %i = stablehlo.convert %u : (tensor<ui32>) -> " \
  "tensor<i32>\n"
#define ID_AS_RESULT(kind) ID(kind) "%r = stablehlo.reshape %i : (tensor<i32>) -> tensor<1xi32>"
#define TOKEN "!stablehlo.token"
#define SEND(attributes)                                                                    \
  "%t = stablehlo.create_token : " TOKEN "\n %s = \"stablehlo.send\"(%x, %t) <{" attributes \
  "}> : (" PAIR ", " TOKEN ") -> " TOKEN "\n"
#define RECV(attributes) \
  "%r, %z = \"stablehlo.recv\"(%s) <{" attributes "}> : (" TOKEN ") -> (" PAIR ", " TOKEN ")\n"

static PJRT_Client *client;
static rp_arena arena;

typedef struct {
  PJRT_LoadedExecutable *executable;
  PJRT_Buffer *arguments[USED], *results[USED];
  int32_t values[MOST];
} trial;

static rp_status compile(const char *module_attributes, const char *body, int size,
                         const char *options, trial *t) {
  *t = (trial){0};
  return compile_text(client,
                      rp_format(&arena,
                                "module attributes {%s} { func.func @main(%%x: " PAIR
                                ") -> tensor<%dxi32> {\n%s\nreturn %%r : tensor<%dxi32> }}",
                                module_attributes, size, body, size),
                      options, &t->executable);
}

// The device numbered n has 10n + 1 and 10n + 2.
static void upload_all(const int *devices, trial *t) {
  for (int n = 0; n < USED; n++)
    CHECK_OK(upload(client, devices[n], PJRT_Buffer_Type_S32, (int64_t[]){2}, 1,
                    (int32_t[]){10 * n + 1, 10 * n + 2}, &t->arguments[n]));
}

static rp_status start(const trial *t, PJRT_Buffer *const *arguments, PJRT_Buffer **results,
                       size_t count, PJRT_ExecuteOptions *options) {
  PJRT_Buffer *const *inputs[USED], **outputs[USED];
  for (int n = 0; n < USED; n++) {
    inputs[n] = &arguments[n];
    outputs[n] = &results[n];
  }
  return CALL_WITH(LoadedExecutable_Execute, NULL, t->executable, options, inputs, count, 1,
                   outputs);
}

static rp_status download_all(trial *t, int size) {
  rp_status status = RP_OK;
  for (size_t n = 0; n < USED && !status; n++)
    status = download(t->results[n], t->values + n * (size_t)size, (size_t)size * sizeof(int32_t));
  return status;
}

static void finish(trial *t) {
  for (int n = 0; n < USED; n++) {
    if (t->arguments[n]) destroy_buffers(&t->arguments[n], 1);
    if (t->results[n]) destroy_buffers(&t->results[n], 1);
  }
  if (t->executable) CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = t->executable));
}

static rp_status run(const char *body, int size, const int32_t *expected) {
  trial t;
  rp_status status = compile("", body, size, ON_5_1_6_2, &t);
  upload_all(assigned, &t);
  if (!status) status = start(&t, t.arguments, t.results, USED, NULL);
  if (!status) status = download_all(&t, size);
  for (int i = 0; !status && expected && i < USED * size; i++)
    CHECK_MESSAGE(t.values[i] == expected[i], "%s\nvalue %d is %d, not %d", body, i, t.values[i],
                  expected[i]);
  finish(&t);
  return status;
}

static int id_of(PJRT_Device *device) {
  ARGS(Device_GetDescription, description, .device = device);
  CHECK_OK(CALL(Device_GetDescription, description));
  ARGS(DeviceDescription_Id, id, .device_description = description.device_description);
  CHECK_OK(CALL(DeviceDescription_Id, id));
  return id.id;
}

static int device_id_of(PJRT_Buffer *buffer) {
  ARGS(Buffer_Device, where, .buffer = buffer);
  CHECK_OK(CALL(Buffer_Device, where));
  return id_of(where.device);
}

static void check_assignment(const char *module_attributes, const char *options, const int *ids) {
  trial t;
  if (!CHECK_OK(compile(module_attributes, SUM_OF_ALL, 2, options, &t))) return;
  ARGS(LoadedExecutable_AddressableDevices, devices, .executable = t.executable);
  ARGS(LoadedExecutable_AddressableDeviceLogicalIds, logical, .executable = t.executable);
  CHECK_OK(CALL(LoadedExecutable_AddressableDevices, devices));
  CHECK_OK(CALL(LoadedExecutable_AddressableDeviceLogicalIds, logical));
  CHECK(devices.num_addressable_devices == USED &&
        logical.num_addressable_device_logical_ids == USED);
  upload_all(ids, &t);
  CHECK_ERROR(start(&t, t.arguments, t.results, 3, NULL), "4 devices of this process, but got 3");
  PJRT_Buffer *swapped[] = {t.arguments[0], t.arguments[1], t.arguments[3], t.arguments[2]};
  CHECK_ERROR(start(&t, swapped, t.results, USED, NULL),
              rp_format(&arena, "on device %d, but main runs on device %d", ids[3], ids[2]));
  CHECK_ERROR(execute(t.executable, NULL, device_of(client, ids[1]), t.arguments + 1, 1, t.results),
              "one call must start them all");
  CHECK_OK(start(&t, t.arguments, t.results, USED, NULL));
  CHECK_OK(download_all(&t, 2));
  for (int n = 0; n < USED; n++) {
    CHECK(id_of(devices.addressable_devices[n]) == ids[n] && device_id_of(t.results[n]) == ids[n]);
    PJRT_LogicalDeviceIds place = logical.addressable_device_logical_ids[n];
    CHECK(place.replica == n / 2 && place.partition == n % 2);
    CHECK(t.values[2 * (size_t)n] == 64 && t.values[2 * n + 1] == 68);
  }
  finish(&t);
}

static void test_assignments(void) {
  const char *two_by_two = "mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32";
  check_assignment("", ON_5_1_6_2, assigned);
  check_assignment(two_by_two, ON_5_1_6_2, assigned);
  check_assignment(two_by_two, "", (int[]){0, 1, 2, 3});
  check_assignment("", "\x1a\x04\x20\x02\x28\x02", (int[]){0, 1, 2, 3});

  trial t;
  const char *body = ID_AS_RESULT("replica");
  CHECK_ERROR(compile(two_by_two, body, 1, "\x1a\x02\x20\x03", &t),
              "ask for 3 replicas, but the module's mhlo.num_replicas is 2");
  CHECK_ERROR(compile("", body, 1, "\x1a\x04\x20\x03\x28\x03", &t),
              "need 9 devices, but the client has 8");
  CHECK_ERROR(compile("", body, 1, "\x1a\x08\x4a\x06\x1a\x04\x0a\x02\x03\x03", &t),
              "device 3 twice");
  CHECK_ERROR(compile(two_by_two, body, 1, "\x20\x01", &t), "on 1 device, but this one needs 4");
}

// A portable executable runs where it is told. So does one share of another, if it needs no others.
static void test_execute_device(void) {
  const char *body =
      ID("replica") "%b = stablehlo.broadcast %i, sizes = [2] : (tensor<i32>) -> " PAIR
                    "\n %r = stablehlo.add %x, %b : " PAIR;
  for (int is_portable = 0; is_portable < 2; is_portable++) {
    trial t;
    if (!CHECK_OK(compile("", body, 2, is_portable ? "\x20\x01" : ON_5_1_6_2, &t))) continue;
    upload_all(assigned, &t);
    CHECK_ERROR(execute(t.executable, NULL, device_of(client, 7), t.arguments, 1, t.results),
                "device 7");
    for (int n = 0; n < USED; n++) {
      CHECK_OK(execute(t.executable, NULL, device_of(client, assigned[n]), t.arguments + n, 1,
                       t.results + n));
      CHECK_OK(download(t.results[n], t.values, 2 * sizeof(int32_t)));
      CHECK(device_id_of(t.results[n]) == assigned[n]);
      CHECK(t.values[0] == 10 * n + 1 + (is_portable ? 0 : n / 2));
    }
    finish(&t);
  }
}

// clang-format off
static const struct {
  const char *body;
  int size;
  int32_t expected[MOST];
} cases[] = {
  {ID_AS_RESULT("replica"), 1, {0, 0, 1, 1}},
  {ID_AS_RESULT("partition"), 1, {0, 1, 0, 1}},
  // Across replicas, across both, and by global ids.
  {OP("all_reduce", GROUPS("[[0, 1]]", "1x2"), COMBINER("add"), 2), 2, {22, 24, 42, 44, 22, 24, 42, 44}},
  {OP("all_reduce", GROUPS("", "0x0"), COMBINER("maximum"), 2), 2, {21, 22, 31, 32, 21, 22, 31, 32}},
  {OP("all_reduce", GROUPS("[[0], [1]]", "2x1") ", " CHANNEL(1), COMBINER("add"), 2), 2, {12, 14, 12, 14, 52, 54, 52, 54}},
  {OP("all_reduce", GROUPS("[[3, 0], [1, 2]]", "2x2") ", " GLOBAL, COMBINER("subtract"), 2), 2, {30, 30, -10, -10, -10, -10, 30, 30}},
  {OP("all_reduce", GROUPS("[[0, 1, 3], [2, -1, -1]]", "2x3") ", " GLOBAL, COMBINER("add"), 2), 2, {43, 46, 43, 46, 21, 22, 43, 46}},
  {OP("all_reduce", GROUPS("[[3, 1, 2], [0, -1, -1]]", "2x3") ", " GLOBAL, COMBINER("minimum"), 2), 2, {1, 2, 11, 12, 11, 12, 11, 12}},
  {OP("cross-replica-sum", GROUPS("[[0, 1]]", "1x2"), "", 2), 2, {22, 24, 42, 44, 22, 24, 42, 44}},
  {OP("all_gather", "all_gather_dim = 0, " GROUPS("[[1, 0]]", "1x2"), "", 4), 4, {21, 22, 1, 2, 31, 32, 11, 12, 21, 22, 1, 2, 31, 32, 11, 12}},
  {OP("all_gather", "all_gather_dim = 0, " GROUPS("[[0], [1]]", "2x1") ", " CHANNEL(1), "", 4), 4, {1, 2, 11, 12, 1, 2, 11, 12, 21, 22, 31, 32, 21, 22, 31, 32}},
  {OP("reduce_scatter", "scatter_dimension = 0, " GROUPS("[[1, 0]]", "1x2"), COMBINER("add"), 1), 1, {24, 44, 22, 42}},
  {OP("reduce_scatter", "scatter_dimension = 0, " GROUPS("[[0, 3], [2, 1]]", "2x2") ", " GLOBAL, COMBINER("multiply"), 1), 1, {31, 264, 231, 64}},
  // Across replicas, or with a channel across partitions.
  {OP("all_to_all", "split_dimension = 0, concat_dimension = 0, split_count = 2, " GROUPS("[[0, 1]]", "1x2"), "", 2), 2, {1, 21, 11, 31, 2, 22, 12, 32}},
  {OP("all_to_all", "split_dimension = 0, concat_dimension = 0, split_count = 2, " GROUPS("[[1, 0]]", "1x2") ", " CHANNEL(1), "", 2), 2, {12, 2, 11, 1, 32, 22, 31, 21}},
  {OP("collective_permute", ROUTES("[[0, 1]]", 1), "", 2), 2, {0, 0, 0, 0, 1, 2, 11, 12}},
  {OP("collective_permute", ROUTES("[[0, 1], [1, 0]]", 2) ", " CHANNEL(1), "", 2), 2, {11, 12, 1, 2, 31, 32, 21, 22}},
  {OP("collective_permute", ROUTES("[[1, 1]]", 1), "", 2), 2, {0, 0, 0, 0, 21, 22, 31, 32}},
  {OP("collective_broadcast", GROUPS("[[1, 0]]", "1x2"), "", 2), 2, {21, 22, 31, 32, 21, 22, 31, 32}},
  {OP("collective_broadcast", GROUPS("[[1]]", "1x1") ", " CHANNEL(1), "", 2), 2, {0, 0, 11, 12, 0, 0, 31, 32}},
  {"%k = stablehlo.constant dense<1> : tensor<1xi32>\n %r = \"stablehlo.collective_broadcast\"(%x, %k) <{has_dynamic_root, " GROUPS("[[1, 0]]", "1x2") "}> : (" PAIR ", tensor<1xi32>) -> " PAIR, 2, {1, 2, 11, 12, 1, 2, 11, 12}},
  {OP("collective_reduce", GROUPS("[[1, 0]]", "1x2"), COMBINER("add"), 2), 2, {0, 0, 0, 0, 22, 24, 42, 44}},
  {SEND(CHANNEL(4) ", " ROUTES("[[0, 1], [1, 0]]", 2)) RECV(CHANNEL(4) ", " ROUTES("[[0, 1], [1, 0]]", 2)), 2, {11, 12, 1, 2, 31, 32, 21, 22}},
  {SEND(CHANNEL(4) ", " ROUTES("[[1, 0]]", 1)) RECV(CHANNEL(4) ", " ROUTES("[[1, 0]]", 1)), 2, {11, 12, 0, 0, 31, 32, 0, 0}},
};

static const struct {
  const char *body;
  int size;
  const char *error;
} mistakes[] = {
  {OP("all_reduce", GROUPS("[[0, 2]]", "1x2"), COMBINER("add"), 2), 2, "names replica 2, but the program runs on 2 replicas"},
  {OP("all_reduce", GROUPS("[[1, 1]]", "1x2"), COMBINER("add"), 2), 2, "names replica 1 twice"},
  {OP("all_reduce", GROUPS("[[0, 1]]", "1x2") ", " GLOBAL, COMBINER("add"), 2), 2, "no group has device 2"},
  {OP("all_gather", "all_gather_dim = 0, " GROUPS("[[0, 1]]", "1x2"), "", 2), 2, "its groups have 2 devices"},
  {OP("collective_permute", ROUTES("[[0, 1], [1, 1]]", 2), "", 2), 2, "names replica 1 twice"},
  {"%r = stablehlo.custom_call @redpoll.exchange(%x) {backend_config = {kind = 1, channel = 0, groups = dense<[0, 1, -1]> : tensor<3xi64>, sources = dense<> : tensor<0xi64>}} : (" PAIR ") -> " PAIR, 2, "does not suit its types"},
  // These would wait for ever.
  {SEND(CHANNEL(4) ", " ROUTES("[[0, 1]]", 1)) RECV(CHANNEL(5) ", " ROUTES("[[0, 1]]", 1)), 2, "will never come"},
  {ID("replica") "%q = \"stablehlo.case\"(%i) ({" SUM_OF_ALL "\n stablehlo.return %r : " PAIR "}, { stablehlo.return %x : " PAIR "}) : (tensor<i32>) -> " PAIR "\n %r = stablehlo.negate %q : " PAIR, 2, "will never come"},
};
// clang-format on

static void test_collectives(void) {
  for (size_t i = 0; i < RP_COUNT_OF(cases); i++)
    CHECK_OK(run(cases[i].body, cases[i].size, cases[i].expected));
  for (size_t i = 0; i < RP_COUNT_OF(mistakes); i++)
    CHECK_ERROR(run(mistakes[i].body, mistakes[i].size, NULL), mistakes[i].error);
}

// What one device has sent to the host. It gets that back, swapped, from another thread.
typedef struct {
  int32_t values[2];
  bool refuses, stops_short, has_thread;
  PJRT_CopyToDeviceStream *stream;
  pthread_t thread;
} mailbox;

static PJRT_Error *take_chunk(PJRT_Chunk *chunk, PJRT_CallbackError *make_error, size_t total,
                              bool is_done, void *data) {
  mailbox *box = data;
  bool is_whole = is_done && total == sizeof box->values && chunk->size == total;
  if (is_whole) memcpy(box->values, chunk->data, total);
  chunk->deleter(chunk->data, chunk->deleter_arg);
  return box->refuses || !is_whole ? (*make_error)(RP_UNKNOWN, "no, thanks", 10) : NULL;
}

static void *fill_stream(void *data) {
  mailbox *box = data;
  for (int i = 1; i >= box->stops_short; i--)
    rp_status_free(CALL_WITH(CopyToDeviceStream_AddChunk, .stream = box->stream,
                             .chunk = &(PJRT_Chunk){&box->values[i], sizeof(int32_t)}));
  rp_status_free(CALL_WITH(CopyToDeviceStream_Destroy, .stream = box->stream));
  return NULL;
}

static void give_stream(PJRT_CopyToDeviceStream *stream, void *data) {
  mailbox *box = data;
  box->stream = stream;
  box->has_thread = pthread_create(&box->thread, NULL, fill_stream, box) == 0;
}

#define WITH_HOST(channel) CHANNEL(channel) ", is_host_transfer = true"

// Awaits each device, since the mailboxes must last until all have ended. Returns how many failed.
static int run_with_host(const char *body, mailbox *boxes, const char *error, trial *t) {
  PJRT_SendCallbackInfo sends[USED], *send_lists[USED];
  PJRT_RecvCallbackInfo receives[USED], *receive_lists[USED];
  for (int n = 0; n < USED; n++) {
    *(send_lists[n] = &sends[n]) = (PJRT_SendCallbackInfo){7, &boxes[n], take_chunk};
    *(receive_lists[n] = &receives[n]) = (PJRT_RecvCallbackInfo){8, &boxes[n], give_stream};
  }
  PJRT_ExecuteOptions options = {sizeof options, NULL, send_lists, receive_lists, 1, 1};
  CHECK_OK(compile("", body, 2, ON_5_1_6_2, t));
  upload_all(assigned, t);
  CHECK_OK(start(t, t->arguments, t->results, USED, &options));
  int failures = 0;
  for (size_t n = 0; n < USED; n++) {
    rp_status status = download(t->results[n], t->values + 2 * n, 2 * sizeof(int32_t));
    failures += status != RP_OK;
    if (status) CHECK_ERROR(status, error);
    if (boxes[n].has_thread) pthread_join(boxes[n].thread, NULL);
  }
  finish(t);
  return failures;
}

static void test_host_transfers(void) {
  trial t;
  const char *echo = SEND(WITH_HOST(7)) RECV(WITH_HOST(8));
  CHECK(run_with_host(echo, (mailbox[USED]){0}, "nothing", &t) == 0);
  CHECK(!memcmp(t.values, (int32_t[]){2, 1, 12, 11, 22, 21, 32, 31}, 8 * sizeof(int32_t)));
  CHECK(run_with_host(echo, (mailbox[USED]){[1].stops_short = true}, "after 4 of its 8", &t) > 0);
  CHECK(run_with_host(SEND(WITH_HOST(9)) RECV(WITH_HOST(8)), (mailbox[USED]){0},
                      "no send callback for channel 9", &t) == USED);
  CHECK_ERROR(run(echo, 2, NULL), "no callback for channel 7");
  // An error on one device ends the execution on all, with that error.
  CHECK(run_with_host(SEND(WITH_HOST(7)) SUM_OF_ALL, (mailbox[USED]){[2].refuses = true},
                      "no, thanks", &t) == USED);
}

enum { ROUNDS = 203, THREADS = 4 };

// Queues a long chain of swaps without waiting. Threads use overlapping sets of devices.
static void *swap_often(void *data) {
  trial *t = data;
  rp_status status = RP_OK;
  for (int round = 0; round < ROUNDS && !status; round++) {
    status = start(t, t->arguments, t->results, USED, NULL);
    if (status || round + 1 == ROUNDS) continue;
    destroy_buffers(t->arguments, USED);
    for (int n = 0; n < USED; n++) t->arguments[n] = t->results[n];
  }
  return status ? status : download_all(t, 2);
}

static void test_many_queued_executions(void) {
  const char *swap = OP("collective_permute", ROUTES("[[0, 1], [1, 0]]", 2) ", " CHANNEL(1), "", 2);
  trial trials[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    CHECK_OK(compile("", swap, 2, i % 2 ? ON_5_1_6_2 : "\x1a\x04\x20\x02\x28\x02", &trials[i]));
    upload_all(i % 2 ? assigned : (int[]){0, 1, 2, 3}, &trials[i]);
  }
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, swap_often, &trials[i]);
  for (int i = 0; i < THREADS; i++) {
    void *status;
    pthread_join(threads[i], &status);
    CHECK_OK(status);
    CHECK(
        !memcmp(trials[i].values, (int32_t[]){11, 12, 1, 2, 31, 32, 21, 22}, 8 * sizeof(int32_t)));
    finish(&trials[i]);
  }
}

static void test_all(void) {
  if (!CHECK_OK(create_client(DEVICES, &client))) return;
  test_assignments();
  test_execute_device();
  test_collectives();
  test_host_transfers();
  test_many_queued_executions();
  CHECK_OK(CALL_WITH(Client_Destroy, .client = client));
}

int main(void) {
  test_all();
  setenv("REDPOLL_ISA", "none", 1);
  test_all();
  rp_arena_destroy(&arena);
  return check_exit_status();
}
