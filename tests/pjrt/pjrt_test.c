// The plugin through its C API alone.
#include <stdlib.h>

#include "support/check.h"
#include "support/pjrt_calls.h"

#define MATRIX "tensor<2x3xf32>"
#define PROGRAM(x_attributes, result_attributes)                                               \
  "func.func @main(%x: " MATRIX x_attributes ", %y: " MATRIX ") -> (" MATRIX result_attributes \
  ") {\n"                                                                                      \
  "  %sum = stablehlo.add %x, %y : " MATRIX "\n"                                               \
  "  %product = stablehlo.multiply %sum, %x : " MATRIX "\n"                                    \
  "  return %product : " MATRIX "\n}"
#define PLAIN PROGRAM("", "")
#define DONATING PROGRAM(" {tf.aliasing_output = 0 : i32}", "")

static const int64_t dims[] = {2, 3};
static const float x[] = {1, -2, 3, 0.5f, -4, 8}, y[] = {2, 5, -1, 1.5f, 3, -2};
static const float product[] = {3, -6, 6, 1, 4, 48};
static PJRT_Client *client;

static bool are_equal(const float *a, const float *b) {
  for (int i = 0; i < 6; i++)
    if (a[i] != b[i]) return false;
  return true;
}

static rp_status upload_both(int device, PJRT_Buffer **out) {
  rp_status status = upload(client, device, PJRT_Buffer_Type_F32, dims, 2, x, &out[0]);
  return status ? status : upload(client, device, PJRT_Buffer_Type_F32, dims, 2, y, &out[1]);
}

// Destroys the executable.
static rp_status run_and_compare(PJRT_LoadedExecutable *executable, int device,
                                 PJRT_Device *execute_device, const float *expected) {
  PJRT_Buffer *buffers[3] = {0};
  float result[6] = {0};
  rp_status status = upload_both(device, buffers);
  if (!status) status = execute(executable, NULL, execute_device, buffers, 2, &buffers[2]);
  if (!status) status = download(buffers[2], result, sizeof result);
  if (!status) CHECK(are_equal(result, expected));
  destroy_buffers(buffers, 3);
  CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = executable));
  return status;
}

static rp_status compile_and_run(const char *text, const char *options, int device,
                                 PJRT_Device *execute_device, const float *expected) {
  PJRT_LoadedExecutable *executable;
  rp_status status = compile_text(client, text, options, &executable);
  return status ? status : run_and_compare(executable, device, execute_device, expected);
}

static void test_placement(void) {
  const char *on_device_2 = "\x1a\x07\x4a\x05\x1a\x03\x0a\x01\x02", *portable = "\x20\x01";
  CHECK_OK(compile_and_run(PLAIN, "\x1a\x04\x20\x01\x28\x01", 0, NULL, product));
  CHECK_OK(compile_and_run(PLAIN, on_device_2, 2, NULL, product));
  CHECK_OK(compile_and_run(PLAIN, portable, 1, device_of(client, 1), product));
  CHECK_ERROR(compile_and_run(PLAIN, on_device_2, 1, NULL, NULL), "on device 1, but main runs on");
  CHECK_ERROR(compile_and_run(PLAIN, portable, 1, NULL, NULL), "needs an execute_device");
  CHECK_ERROR(compile_and_run(PLAIN, "\x1a\x02\x08\x07", 0, NULL, NULL), "no device 7");
  CHECK_ERROR(compile_and_run(PLAIN, "\x1a\x02\x20\x09", 0, NULL, NULL), "need 9 devices");
  CHECK_ERROR(compile_and_run(PLAIN, "\x1a\x09\x20", 0, NULL, NULL), "runs past the end");
  CHECK_ERROR(compile_and_run(PLAIN, "\x3a\x04\x0a\x02no", 0, NULL, NULL), "option: 'no'");
}

static void test_layouts(void) {
  const float by_columns[] = {3, 1, -6, 4, 6, 48};
  CHECK_OK(
      compile_and_run(PROGRAM("", " {mhlo.layout_mode = \"{0,1}\"}"), "", 0, NULL, by_columns));
  CHECK_ERROR(compile_and_run(PROGRAM(" {mhlo.layout_mode = \"{0,1}\"}", ""), "", 0, NULL, NULL),
              "must be f32[2,3]{0,1}, but is f32[2,3]");
  CHECK_ERROR(
      compile_and_run(PROGRAM("", " {mhlo.layout_mode = \"{1,0:T(2)}\"}"), "", 0, NULL, NULL),
      "no tiling");

  PJRT_Buffer_MemoryLayout columns = {
      sizeof columns, .tiled = {.minor_to_major = (int64_t[]){0, 1}, .minor_to_major_size = 2}};
  ARGS(Client_BufferFromHostBuffer, in, NULL, client, product, PJRT_Buffer_Type_F32, dims, 2,
       .device = device_of(client, 0), .device_layout = &columns);
  CHECK_OK(CALL(Client_BufferFromHostBuffer, in));
  float values[6];
  CHECK_OK(CALL_WITH(Buffer_CopyRawToHost, NULL, in.buffer, values, 0, sizeof values));
  CHECK(are_equal(values, by_columns));
  columns.tiled.minor_to_major = (int64_t[]){1, 0};
  CHECK_OK(CALL_WITH(Buffer_ToHostBuffer, NULL, in.buffer, &columns, values, sizeof values));
  CHECK(are_equal(values, product));
  CHECK_ERROR(download(in.buffer, values, 23), "does not fit in 23 bytes");
  CHECK_ERROR(CALL_WITH(Buffer_CopyRawToHost, NULL, in.buffer, values, 20, 5), "not inside");
  destroy_buffers(&in.buffer, 1);
  columns.tiled.num_tiles = 1;
  CHECK_ERROR(CALL(Client_BufferFromHostBuffer, in), "no tiles");
}

static void test_donation(void) {
  PJRT_LoadedExecutable *executable;
  PJRT_Buffer *b[4] = {0};
  float values[6];
  CHECK_OK(compile_text(client, DONATING, "", &executable));
  CHECK_OK(upload_both(0, b));
  CHECK_ERROR(execute(executable, NULL, NULL, (PJRT_Buffer *[]){b[0], b[0]}, 2, &b[2]), "donated");

  PJRT_ExecuteOptions keep = {sizeof keep, .non_donatable_input_indices = &(int64_t){0},
                              .num_non_donatable_input_indices = 1};
  CHECK_OK(execute(executable, &keep, NULL, b, 2, &b[2]));
  CHECK(CHECK_OK(download(b[2], values, sizeof values)) && are_equal(values, product));
  CHECK(CHECK_OK(download(b[0], values, sizeof values)) && are_equal(values, x));

  keep.struct_size = offsetof(PJRT_ExecuteOptions, launch_id); // An old caller has no such field.
  CHECK_OK(execute(executable, &keep, NULL, b, 2, &b[3]));
  CHECK(CHECK_OK(download(b[3], values, sizeof values)) && are_equal(values, product));
  CHECK_ERROR(download(b[0], values, sizeof values), "deleted or donated");
  destroy_buffers(b, 4);
  CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = executable));
}

static void test_serialization(void) {
  ARGS(LoadedExecutable_GetExecutable, get, NULL);
  CHECK_OK(compile_text(client, PLAIN, "\x1a\x02\x08\x01", &get.loaded_executable));
  CHECK_OK(CALL(LoadedExecutable_GetExecutable, get));
  CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = get.loaded_executable));
  ARGS(Executable_Serialize, saved, .executable = get.executable);
  CHECK_OK(CALL(Executable_Serialize, saved));
  CHECK_OK(CALL_WITH(Executable_Destroy, .executable = get.executable));

  char *bytes = (char *)saved.serialized_bytes;
  ARGS(Executable_DeserializeAndLoad, load, NULL, client, bytes);
  for (size_t i = 0; i < saved.serialized_bytes_size; i++) {
    load.serialized_executable_size = i;
    CHECK_ERROR(CALL(Executable_DeserializeAndLoad, load), "serialized");
    load.serialized_executable_size = saved.serialized_bytes_size;
    bytes[i] ^= 4;
    CHECK_ERROR(CALL(Executable_DeserializeAndLoad, load), "serialized");
    bytes[i] ^= 4;
  }
  CHECK_OK(CALL(Executable_DeserializeAndLoad, load));
  saved.serialized_executable_deleter(saved.serialized_executable);
  CHECK_OK(run_and_compare(load.loaded_executable, 1, NULL, product));
}

#define CHECK_SERVED(name, handle, last)                                  \
  CHECK_ERROR(status_of_error(api->PJRT_##name(NULL)), "PJRT_" #name);    \
  CHECK_ERROR(CALL(name, ((PJRT_##name##_Args){0})), "struct_size of 0"); \
  if (strcmp(#handle, "struct_size") != 0) CHECK_ERROR(CALL_WITH(name, NULL), "null pointer");
#define CHECK_ABSENT(name) \
  CHECK_ERROR(status_of_error(api->PJRT_##name(NULL)), "does not implement PJRT_" #name);

static void test_every_slot_refuses_bad_arguments(void) {
  const PJRT_Api *api = GetPjrtApi();
  PJRT_CORE_SLOTS(CHECK_SERVED, CHECK_ABSENT)
  PJRT_Client *none;
  PJRT_Buffer *buffer;
  CHECK_ERROR(create_client(0, &none), "cpu_device_count must be");
  CHECK_ERROR(upload(client, 0, 99, dims, 2, x, &buffer), "PJRT_Buffer_Type 99");
  CHECK_ERROR(upload(client, 0, PJRT_Buffer_Type_F32, dims, 2, NULL, &buffer), "null pointer");
  CHECK_ERROR(upload(client, 9, PJRT_Buffer_Type_F32, dims, 2, x, &buffer), "null pointer");
  CHECK_ERROR(compile_and_run("func.func @main( {", "", 0, NULL, NULL), "program:1:");
}

int main(void) {
  CHECK_OK(CALL_WITH(Plugin_Initialize, NULL));
  if (!CHECK_OK(create_client(3, &client))) return 1;
  test_placement();
  test_layouts();
  test_donation();
  test_serialization();
  test_every_slot_refuses_bad_arguments();
  CHECK_OK(CALL_WITH(Client_Destroy, .client = client));
  return check_exit_status();
}
