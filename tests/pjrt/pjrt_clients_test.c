// The calls that GoMLX, ZML, R's pjrt and EXLA make, in their order and with their options.
#include <pthread.h>
#include <stdlib.h>

#include "ffi/abi.h"
#include "support/check.h"
#include "support/pjrt_calls.h"

// Large enough to be used in place.
enum { ROWS = 256, COLUMNS = 512, COUNT = ROWS * COLUMNS, BYTES = COUNT * sizeof(float) };
#define X "tensor<256x512xf32>"
#define TWICE(attributes)                                        \
  "func.func @main(%x: " X attributes ") -> " X " {\n"           \
  "  %0 = \"stablehlo.add\"(%x, %x) : (" X ", " X ") -> " X "\n" \
  "  \"stablehlo.return\"(%0) : (" X ") -> ()\n}"
#define DONATED " {tf.aliasing_output = 0 : i32}"
#define OPTION(name, kind, ...) \
  { sizeof(PJRT_NamedValue), NULL, name, sizeof(name) - 1, PJRT_NamedValue_k##kind, __VA_ARGS__ }
#define MANAGER(name, ...) CALL_WITH(AsyncHostToDeviceTransferManager_##name, NULL, __VA_ARGS__)

static const int64_t dims[] = {ROWS, COLUMNS}, by_rows[] = {COLUMNS * sizeof(float), sizeof(float)};
static const char portable[] = "\x20\x01", on_device_1[] = "\x1a\x02\x08\x01";
static _Alignas(64) float ramp[COUNT + 4];

static PJRT_Client *new_client(const PJRT_NamedValue *options, size_t count) {
  ARGS(Client_Create, args, .create_options = options, .num_options = count);
  if (!CHECK_OK(CALL(Client_Create, args))) exit(1);
  return args.client;
}

static PJRT_LoadedExecutable *compile(PJRT_Client *client, const char *text, const char *options) {
  PJRT_LoadedExecutable *executable = NULL;
  if (!CHECK_OK(compile_text(client, text, options, &executable))) exit(1);
  return executable;
}

static void finish(PJRT_Client *client, PJRT_LoadedExecutable *executable) {
  CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = executable));
  CHECK_OK(CALL_WITH(Client_Destroy, .client = client));
}

static const void *find_extension(int type) {
  const PJRT_Extension_Base *extension = GetPjrtApi()->extension_start;
  while (extension && extension->type != type) extension = extension->next;
  return extension;
}

static bool is_ramp(const float *values, float factor) {
  for (int i = 0; i < COUNT; i++)
    if (values[i] != factor * (float)i) return false;
  return true;
}

static bool holds_ramp(PJRT_Buffer *buffer, float factor) {
  static float values[COUNT];
  return CHECK_OK(download(buffer, values, BYTES)) && is_ramp(values, factor);
}

static const void *address_of(PJRT_Buffer *buffer) {
  ARGS(Buffer_OpaqueDeviceMemoryDataPointer, args, .buffer = buffer);
  CHECK_OK(CALL(Buffer_OpaqueDeviceMemoryDataPointer, args));
  return args.device_memory_ptr;
}

static PJRT_Memory *memory_of(PJRT_Client *client, int device) {
  ARGS(Device_DefaultMemory, args, .device = device_of(client, device));
  CHECK_OK(CALL(Device_DefaultMemory, args));
  return args.memory;
}

static bool is_ready(PJRT_Buffer *buffer) {
  ARGS(Buffer_ReadyEvent, ready, .buffer = buffer);
  CHECK_OK(CALL(Buffer_ReadyEvent, ready));
  ARGS(Event_IsReady, ask, .event = ready.event);
  CHECK_OK(CALL(Event_IsReady, ask));
  CHECK_OK(CALL_WITH(Event_Destroy, .event = ready.event));
  return ask.is_ready;
}

static void count_success(PJRT_Error *error, void *counter) {
  if (CHECK_OK(status_of_error(error))) ++*(_Atomic int *)counter;
}

// Leaves a callback on the event, and drops the event itself.
static void count_when_ready(PJRT_Event *event, _Atomic int *counter) {
  CHECK_OK(CALL_WITH(Event_OnReady, NULL, event, count_success, (void *)counter));
  CHECK_OK(CALL_WITH(Event_Destroy, .event = event));
}

// It sends the options of XLA's GPU client to every plugin, and compiles portable executables.
static void test_gomlx(void) {
  const PJRT_NamedValue options[] = {
      OPTION("preallocate", Bool, .bool_value = false),
      OPTION("memory_fraction", Float, .float_value = 0.5f),
      OPTION("allocator", String, .string_value = "bfc", .value_size = 3),
      OPTION("use_tfrt_gpu_client", Bool, .bool_value = true),
      OPTION("enable_mock_nccl", Bool, .bool_value = true)};
  CHECK_ERROR(CALL_WITH(Client_Create, NULL, options, 5), "no client option \"enable_mock_nccl\"");
  PJRT_Client *client = new_client(options, 4);
  PJRT_Device *device = device_of(client, 0);
  PJRT_LoadedExecutable *twice = compile(client, TWICE(DONATED), portable);

  // It waits for this event at once, so the array must have been copied.
  ARGS(Client_BufferFromHostBuffer, in, NULL, client, ramp, PJRT_Buffer_Type_F32, dims, 2,
       .host_buffer_semantics = 1, .device = device);
  CHECK_OK(CALL(Client_BufferFromHostBuffer, in));
  CHECK_OK(CALL_WITH(Event_Await, .event = in.done_with_host_buffer));
  CHECK_OK(CALL_WITH(Event_Destroy, .event = in.done_with_host_buffer));
  CHECK(address_of(in.buffer) != ramp);

  // Its "shared buffers" are views, and it lists the arguments that it does not donate.
  ARGS(Client_CreateViewOfDeviceBuffer, view, NULL, client, ramp, dims, 2, PJRT_Buffer_Type_F32,
       .device = device);
  CHECK_OK(CALL(Client_CreateViewOfDeviceBuffer, view));
  PJRT_Buffer *b[5] = {in.buffer, view.buffer};
  PJRT_ExecuteOptions keep = {sizeof keep, .non_donatable_input_indices = &(int64_t){0},
                              .num_non_donatable_input_indices = 1};
  for (int i = 0; i < 2; i++) {
    CHECK_OK(execute(twice, &keep, device, &b[i], 1, &b[2 + i]));
    CHECK(holds_ramp(b[2 + i], 2) && holds_ramp(b[i], 1));
  }

  ARGS(Buffer_Bitcast, cast, NULL, b[2], PJRT_Buffer_Type_U8, (int64_t[]){COUNT, 4}, 1);
  CHECK_ERROR(CALL(Buffer_Bitcast, cast), "another size");
  cast.num_dims = 2;
  CHECK_OK(CALL(Buffer_Bitcast, cast));
  b[4] = cast.out_buffer;
  destroy_buffers(b, 3);
  CHECK_OK(execute(twice, NULL, device, &b[3], 1, &b[0]));
  CHECK(holds_ramp(b[4], 2) && holds_ramp(b[0], 4));
  destroy_buffers(b, 5);
  finish(client, twice);
}

static PJRT_Buffer *bitcast(PJRT_Buffer *buffer, int type, int64_t count) {
  ARGS(Buffer_Bitcast, args, NULL, buffer, type, &count, 1);
  CHECK_OK(CALL(Buffer_Bitcast, args));
  return args.out_buffer;
}

// It loads packed weights as bytes, and may pass a vector of one element for a scalar.
static void test_gomlx_with_narrow_elements(void) {
  PJRT_Client *client = new_client(NULL, 0);
  PJRT_LoadedExecutable *shift =
      compile(client,
              "func.func @main(%x: tensor<4xi4>, %y: tensor<i8>) -> tensor<4xi8> {\n"
              "  %0 = stablehlo.convert %x : (tensor<4xi4>) -> tensor<4xi8>\n"
              "  %1 = stablehlo.broadcast_in_dim %y, dims = [] : (tensor<i8>) -> tensor<4xi8>\n"
              "  %2 = stablehlo.add %0, %1 : tensor<4xi8>\n  return %2 : tensor<4xi8>\n}",
              "");
  PJRT_Buffer *b[6] = {0};
  char bytes[8];
  CHECK_OK(upload(client, 0, PJRT_Buffer_Type_U8, (int64_t[]){2}, 1, "\xe1\x47", &b[0]));
  b[1] = bitcast(b[0], PJRT_Buffer_Type_S4, 4);
  CHECK_OK(upload(client, 0, PJRT_Buffer_Type_S8, (int64_t[]){1}, 1, "\x10", &b[2]));
  CHECK_OK(execute(shift, NULL, NULL, &b[1], 2, &b[3]));
  CHECK(CHECK_OK(download(b[3], bytes, 4)) && !memcmp(bytes, "\x11\x0e\x17\x14", 4));
  b[4] = bitcast(b[1], PJRT_Buffer_Type_U2, 8);
  CHECK(CHECK_OK(download(b[4], bytes, 8)) && !memcmp(bytes, "\1\0\2\3\3\1\0\1", 8));
  b[5] = bitcast(b[4], PJRT_Buffer_Type_U16, 1);
  CHECK(CHECK_OK(download(b[5], bytes, 2)) && !memcmp(bytes, "\xe1\x47", 2));
  destroy_buffers(b, 6);
  finish(client, shift);
}

// It asks for Shardy, and expects a result with no annotation to follow the arguments.
static void test_gomlx_with_shardy(void) {
  PJRT_Client *client = NULL;
  CHECK_OK(create_client(2, &client));
  PJRT_LoadedExecutable *twice =
      compile(client,
              "module { sdy.mesh @m = <[\"d\"=2]>\n" TWICE(
                  " {sdy.sharding = #sdy.sharding<@m, [{\"d\"}, {}]>}") "}",
              "\x1a\x09\x20\x01\x28\x02\x30\x01\x98\x01\x01");
  PJRT_Buffer *b[4] = {0};
  for (int d = 0; d < 2; d++)
    CHECK_OK(upload(client, d, PJRT_Buffer_Type_F32, (int64_t[]){ROWS / 2, COLUMNS}, 2,
                    ramp + d * COUNT / 2, &b[d]));
  CHECK_OK(CALL_WITH(LoadedExecutable_Execute, NULL, twice, NULL,
                     (PJRT_Buffer *const *[]){&b[0], &b[1]}, 2, 1,
                     (PJRT_Buffer * *[]){&b[2], &b[3]}));
  static float values[COUNT];
  for (int d = 0; d < 2; d++) CHECK_OK(download(b[2 + d], values + d * COUNT / 2, BYTES / 2));
  CHECK(is_ramp(values, 2));
  destroy_buffers(b, 4);
  finish(client, twice);
}

typedef PJRT_AsyncHostToDeviceTransferManager manager;

static manager *begin_transfer(PJRT_Client *client, int type, PJRT_Buffer **buffer) {
  PJRT_ShapeSpec shape = {sizeof shape, NULL, dims, 2, type};
  ARGS(Client_CreateBuffersForAsyncHostToDevice, args, NULL, client, &shape, 1,
       .memory = memory_of(client, 1));
  if (!CHECK_OK(CALL(Client_CreateBuffersForAsyncHostToDevice, args))) exit(1);
  ARGS(AsyncHostToDeviceTransferManager_RetrieveBuffer, get, NULL, args.transfer_manager);
  CHECK_OK(CALL(AsyncHostToDeviceTransferManager_RetrieveBuffer, get));
  *buffer = get.buffer_out;
  return args.transfer_manager;
}

static void *transfer_in_parts(void *transfer) {
  enum { PARTS = 4, PART_BYTES = BYTES / PARTS };
  _Atomic int done = 0;
  for (int64_t i = 0; i < PARTS; i++) {
    ARGS(AsyncHostToDeviceTransferManager_TransferData, args, NULL, transfer, 0,
         (char *)ramp + i * PART_BYTES, i * PART_BYTES, PART_BYTES, i == PARTS - 1);
    CHECK_OK(CALL(AsyncHostToDeviceTransferManager_TransferData, args));
    count_when_ready(args.done_with_h2d_transfer, &done);
  }
  CHECK(done == PARTS);
  return NULL;
}

static bool contains(const uint8_t *data, size_t size, const char *text) {
  return memmem(data, size, text, strlen(text)) != NULL;
}

// It streams weights into buffers that it has already retrieved, and uses the profiler.
static void test_zml(void) {
  PJRT_Client *client =
      new_client(&(PJRT_NamedValue)OPTION("cpu_device_count", Int64, .int64_value = 4), 1);
  PJRT_LoadedExecutable *twice = compile(client, "module @zml {" TWICE(DONATED) "}", on_device_1);
  const PLUGIN_Profiler_Api *profiler =
      ((const PJRT_Profiler_Extension *)find_extension(PJRT_Extension_Type_Profiler))->profiler_api;
  CHECK(profiler->struct_size == 80);
  PLUGIN_Profiler_Create_Args session = {0};
  CHECK_OK(status_of_error(profiler->create(&session)));
  CHECK_ERROR(status_of_error(profiler->start(&(PLUGIN_Profiler_Start_Args){0})), "null pointer");
  CHECK_OK(status_of_error(profiler->start(&(PLUGIN_Profiler_Start_Args){0, session.profiler})));

  PJRT_Buffer *b[2] = {0};
  CHECK_OK(CALL_WITH(Client_DmaMap, NULL, client, ramp, BYTES));
  manager *transfer = begin_transfer(client, PJRT_Buffer_Type_F32, &b[0]);
  CHECK(!is_ready(b[0]));
  CHECK_OK(execute(twice, NULL, NULL, b, 1, &b[1]));
  CHECK(!is_ready(b[1]));
  pthread_t loader;
  CHECK(pthread_create(&loader, NULL, transfer_in_parts, transfer) == 0);
  CHECK(holds_ramp(b[1], 2));
  pthread_join(loader, NULL);
  CHECK_OK(MANAGER(Destroy, transfer));
  CHECK_OK(CALL_WITH(Client_DmaUnmap, NULL, client, ramp));
  destroy_buffers(b, 2);

  CHECK_OK(status_of_error(profiler->stop(&(PLUGIN_Profiler_Stop_Args){0, session.profiler})));
  finish(client, twice);
  PLUGIN_Profiler_CollectData_Args data = {0, session.profiler};
  CHECK_OK(status_of_error(profiler->collect_data(&data)));
  size_t size = data.buffer_size_in_bytes;
  CHECK(contains(data.buffer, size, "/device:CUSTOM:1") && contains(data.buffer, size, "zml"));
  CHECK(contains(data.buffer, size, "add 256x512") && data.buffer[size - 1] != 0);
  CHECK_OK(
      status_of_error(profiler->destroy(&(PLUGIN_Profiler_Destroy_Args){0, session.profiler})));
}

static void test_transfers_that_go_wrong(void) {
  PJRT_Client *client = NULL;
  CHECK_OK(create_client(2, &client));
  PJRT_LoadedExecutable *twice = compile(client, TWICE(""), on_device_1);
  PJRT_Buffer *b[4] = {0};
  static float values[COUNT];

  manager *transfer = begin_transfer(client, PJRT_Buffer_Type_F32, &b[0]);
  ARGS(AsyncHostToDeviceTransferManager_BufferSize, size, NULL, transfer);
  CHECK(CHECK_OK(CALL(AsyncHostToDeviceTransferManager_BufferSize, size)) &&
        size.buffer_size == BYTES);
  ARGS(AsyncHostToDeviceTransferManager_BufferCount, count, NULL, transfer);
  CHECK(CHECK_OK(CALL(AsyncHostToDeviceTransferManager_BufferCount, count)) &&
        count.buffer_count == 1);
  ARGS(AsyncHostToDeviceTransferManager_Device, where, NULL, transfer);
  CHECK(CHECK_OK(CALL(AsyncHostToDeviceTransferManager_Device, where)) &&
        where.device_out == device_of(client, 1));
  CHECK_ERROR(MANAGER(RetrieveBuffer, transfer, 0), "has been retrieved");
  CHECK_ERROR(MANAGER(TransferData, transfer, -1, ramp, 0, 4), "no buffer -1");
  CHECK_ERROR(MANAGER(TransferData, transfer, 0, ramp, BYTES - 3, 4), "not inside");
  CHECK_ERROR(MANAGER(TransferData, transfer, 0, ramp, INT64_MAX, INT64_MAX), "not inside");
  CHECK_OK(execute(twice, NULL, NULL, b, 1, &b[1]));
  CHECK_OK(MANAGER(SetBufferError, transfer, 0, RP_NOT_FOUND, "no such file", 12));
  CHECK_ERROR(download(b[1], values, BYTES), "no such file");
  CHECK_ERROR(MANAGER(TransferData, transfer, 0, ramp, 0, 4), "has had its last");
  CHECK_OK(MANAGER(Destroy, transfer));

  CHECK_OK(MANAGER(Destroy, begin_transfer(client, PJRT_Buffer_Type_F32, &b[2])));
  CHECK_ERROR(download(b[2], values, BYTES), "given up");

  transfer = begin_transfer(client, PJRT_Buffer_Type_S4, &b[3]);
  CHECK_OK(MANAGER(TransferData, transfer, 0, ramp, 0, COUNT / 2, true));
  CHECK_OK(MANAGER(Destroy, transfer));
  CHECK_ERROR(download(b[3], values, BYTES), "takes a whole byte");
  destroy_buffers(b, 4);

  transfer = begin_transfer(client, PJRT_Buffer_Type_F32, &b[0]);
  destroy_buffers(b, 1);
  transfer_in_parts(transfer);
  CHECK_OK(MANAGER(Destroy, transfer));
  finish(client, twice);
}

static XLA_FFI_Error *do_nothing(XLA_FFI_CallFrame *frame) {
  (void)frame;
  return NULL;
}

// It lends column-major arrays that may be overwritten, and frees one as soon as its buffer is
// gone.
static void test_r(void) {
  const PJRT_FFI_Extension *ffi = find_extension(PJRT_Extension_Type_FFI);
  CHECK(ffi->base.struct_size == 48); // It takes no other.
  PJRT_FFI_Register_Handler_Args print = {sizeof print, "print_tensor", 12, NULL, "host", 4};
  XLA_FFI_Handler *handler = do_nothing;
  memcpy((void *)&print.handler, (void *)&handler, sizeof handler);
  CHECK_OK(status_of_error(ffi->register_handler(&print)));

  PJRT_Client *client =
      new_client(&(PJRT_NamedValue)OPTION("cpu_device_count", Int64, .int64_value = 2), 1);
  PJRT_LoadedExecutable *twice =
      compile(client, TWICE(DONATED),
              "\x1a\x11\x08\x01\x20\x01\x28\x01\x4a\x09\x08\x01\x10\x01\x1a\x03\x0a\x01\x01");
  const int64_t by_columns[] = {sizeof(float), ROWS * sizeof(float)};
  for (int is_row_major = 0; is_row_major < 2; is_row_major++) {
    float *host = aligned_alloc(64, BYTES);
    for (int i = 0; i < COUNT; i++)
      host[is_row_major ? i : i % COLUMNS * ROWS + i / COLUMNS] = (float)i;
    ARGS(Client_BufferFromHostBuffer, in, NULL, client, host, PJRT_Buffer_Type_F32, dims, 2,
         is_row_major ? by_rows : by_columns, 2, PJRT_HostBufferSemantics_kMutableZeroCopy,
         device_of(client, 1));
    CHECK_OK(CALL(Client_BufferFromHostBuffer, in));
    CHECK_OK(CALL_WITH(Event_Destroy, .event = in.done_with_host_buffer));
    CHECK((address_of(in.buffer) == host) == is_row_major);

    PJRT_Buffer *b[2] = {in.buffer};
    CHECK_OK(execute(twice, NULL, NULL, b, 1, &b[1]));
    ARGS(Buffer_IsDeleted, donated, .buffer = b[0]);
    CHECK(CHECK_OK(CALL(Buffer_IsDeleted, donated)) && donated.is_deleted);
    CHECK(holds_ramp(b[1], 2) && (!is_row_major || is_ramp(host, 1)));
    destroy_buffers(b, 1);
    free(host);
    CHECK(holds_ramp(b[1], 2));
    destroy_buffers(b, 2);
  }
  finish(client, twice);
}

// It lends its binaries through XLA's client, and keeps each until it is told that it may let go.
static void test_exla(void) {
  PJRT_Client *client = new_client(NULL, 0);
  PJRT_LoadedExecutable *twice = compile(client, TWICE(""), portable);
  for (int offset = 0; offset <= 4; offset += 4) {
    ARGS(Client_BufferFromHostBuffer, in, NULL, client, ramp + offset, PJRT_Buffer_Type_F32, dims,
         2, by_rows, 2, PJRT_HostBufferSemantics_kImmutableZeroCopy,
         .memory = memory_of(client, 0));
    CHECK_OK(CALL(Client_BufferFromHostBuffer, in));
    _Atomic int released = 0;
    count_when_ready(in.done_with_host_buffer, &released);
    PJRT_Buffer *b[2] = {in.buffer};
    CHECK_OK(execute(twice, NULL, device_of(client, 0), b, 1, &b[1]));
    float first;
    CHECK_OK(CALL_WITH(Buffer_CopyRawToHost, NULL, b[0], &first, 0, sizeof first));
    CHECK(first == (float)offset && (offset || holds_ramp(b[1], 2)));
    CHECK(released == (offset != 0)); // Only an array that is not aligned was copied.
    CHECK_OK(CALL_WITH(Buffer_Delete, .buffer = b[0]));
    CHECK(released == 1);
    destroy_buffers(b, 2);
  }
  finish(client, twice);
}

// XLA's client aborts the process if one of these fails.
static void test_what_must_not_fail(void) {
  PJRT_Client *client = new_client(NULL, 0);
  ARGS(Device_CreateAsyncTrackingEvent, tracking, NULL, device_of(client, 0), "x", 1, ramp);
  CHECK(CHECK_OK(CALL(Device_CreateAsyncTrackingEvent, tracking)) && !tracking.event);
  CHECK_OK(CALL_WITH(AsyncTrackingEvent_Destroy, NULL));
  CHECK_OK(CALL_WITH(Client_Destroy, .client = client));

  ARGS(Event_Create, good, NULL);
  ARGS(Event_Create, bad, NULL);
  CHECK_OK(CALL(Event_Create, good));
  CHECK_OK(CALL(Event_Create, bad));
  CHECK_OK(CALL_WITH(Event_Set, NULL, bad.event, RP_INTERNAL, "it broke", 8));
  CHECK_ERROR(CALL_WITH(Event_Set, NULL, bad.event), "once");
  CHECK_ERROR(CALL_WITH(Event_Await, NULL, bad.event), "it broke");
  CHECK_OK(CALL_WITH(Event_Destroy, NULL, bad.event));
  _Atomic int calls = 0;
  CHECK_OK(CALL_WITH(Event_OnReady, NULL, good.event, count_success, (void *)&calls));
  CHECK(calls == 0);
  CHECK_OK(CALL_WITH(Event_Set, NULL, good.event));
  CHECK(calls == 1);
  CHECK_OK(CALL_WITH(Event_Destroy, NULL, good.event));
}

int main(void) {
  for (int i = 0; i < COUNT + 4; i++) ramp[i] = (float)i;
  test_gomlx();
  test_gomlx_with_narrow_elements();
  test_gomlx_with_shardy();
  test_zml();
  test_transfers_that_go_wrong();
  test_r();
  test_exla();
  test_what_must_not_fail();
  CHECK(is_ramp(ramp, 1));
  return check_exit_status();
}
