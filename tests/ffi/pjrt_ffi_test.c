// Custom calls through the PJRT C API, with the handlers of tests/ffi/handlers.cc.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ffi/abi.h"
#include "pjrt/ownership.h"
#include "support/check.h"
#include "support/pjrt_calls.h"

#define VECTOR "tensor<4xf32>"
#define TYPED "{api_version = 4 : i32}"
#define UNARY(target, attributes)                                                              \
  "func.func @main(%x: " VECTOR ") -> " VECTOR " {\n"                                          \
  "  %y = stablehlo.custom_call @" target "(%x) " attributes " : (" VECTOR ") -> " VECTOR "\n" \
  "  return %y : " VECTOR "\n}"
#define NULLARY(target, attributes, type)                                   \
  "func.func @main(%x: " VECTOR ") -> " type " {\n"                         \
  "  %y = stablehlo.custom_call @" target "() " attributes " : () -> " type \
  "\n  return %y : " type "\n}"
// Calls until the first element is 100 or more. Such a loop runs on the device's thread.
#define REPEATED(target)                                                                    \
  "func.func @main(%x: " VECTOR ") -> " VECTOR " {\n"                                       \
  "  %z = stablehlo.while(%v = %x) : " VECTOR " cond {\n"                                   \
  "    %first = stablehlo.slice %v [0:1] : (" VECTOR ") -> tensor<1xf32>\n"                 \
  "    %s = stablehlo.reshape %first : (tensor<1xf32>) -> tensor<f32>\n"                    \
  "    %limit = stablehlo.constant dense<100.0> : tensor<f32>\n"                            \
  "    %go = stablehlo.compare LT, %s, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>\n" \
  "    stablehlo.return %go : tensor<i1>\n"                                                 \
  "  } do {\n"                                                                              \
  "    %y = stablehlo.custom_call @" target "(%v) " TYPED " : (" VECTOR ") -> " VECTOR "\n" \
  "    stablehlo.return %y : " VECTOR "\n"                                                  \
  "  }\n  return %z : " VECTOR "\n}"

static PJRT_Client *client;
static const PJRT_FFI_Extension *ffi;
static const Redpoll_Ownership_Extension *ownership;
static void *library;
static int64_t scale_type;
static const float x[] = {1, 2, 3, 4};

static const void *find_extension(int type) {
  const PJRT_Extension_Base *at = GetPjrtApi()->extension_start;
  while (at && at->type != type) at = at->next;
  return at;
}

// ISO C has no cast between the two kinds of pointer.
#define SYMBOL(type, name)      \
  (((union {                    \
     void *address;             \
     __typeof__(type) function; \
   }){dlsym(library, name)})    \
       .function)

// The names are followed by more text, as a span may be.
static rp_status register_handler(const char *name, void *handler, uint32_t traits) {
  char padded[64];
  snprintf(padded, sizeof padded, "%s and more", name);
  ARGS(FFI_Register_Handler, args, padded, strlen(name), handler, "Hostile", 4, traits);
  return status_of_error(ffi->register_handler(&args));
}

static rp_status register_type(const char *name, int64_t *id) {
  ARGS(FFI_Type_Register, args, NULL, name, strlen(name), *id);
  rp_status status = status_of_error(ffi->type_register(&args));
  *id = args.type_id;
  return status;
}

static PJRT_ExecuteContext *new_context(void) {
  ARGS(ExecuteContext_Create, args, NULL);
  rp_status_free(CALL(ExecuteContext_Create, args));
  return args.context;
}

static void destroy_context(PJRT_ExecuteContext *context) {
  rp_status_free(CALL_WITH(ExecuteContext_Destroy, .context = context));
}

static rp_status lend(PJRT_ExecuteContext *context, int64_t type, void *data) {
  ARGS(FFI_UserData_Add, args, NULL, context, {type, data});
  return status_of_error(ffi->user_data_add(&args));
}

static rp_status give(PJRT_ExecuteContext *context, int64_t type, void *data,
                      void (*deleter)(void *)) {
  Redpoll_UserData_Adopt_Args args = {sizeof args, context, type, data, deleter};
  return status_of_error(ownership->user_data_adopt(&args));
}

static PJRT_LoadedExecutable *compiled(const char *text) {
  PJRT_LoadedExecutable *executable = NULL;
  CHECK_OK(compile_text(client, text, "", &executable));
  return executable;
}

static void destroy(PJRT_LoadedExecutable *executable) {
  CHECK_OK(CALL_WITH(LoadedExecutable_Destroy, .executable = executable));
}

static rp_status start(PJRT_LoadedExecutable *executable, PJRT_ExecuteContext *context,
                       const float *input, PJRT_Buffer **result) {
  PJRT_Buffer *argument = NULL;
  PJRT_ExecuteOptions options = {sizeof options, .context = context};
  rp_status status = upload(client, 0, PJRT_Buffer_Type_F32, (int64_t[]){4}, 1, input, &argument);
  if (!status) status = execute(executable, &options, NULL, &argument, 1, result);
  destroy_buffers(&argument, 1);
  return status;
}

// `output` has 32 bytes or room for the result.
static rp_status run(PJRT_LoadedExecutable *executable, PJRT_ExecuteContext *context,
                     const float *input, void *output) {
  PJRT_Buffer *result = NULL;
  rp_status status = start(executable, context, input, &result);
  if (!status) status = download(result, output, 32);
  destroy_buffers(&result, 1);
  return status;
}

static rp_status run_text(const char *text, const float *input, void *output) {
  PJRT_LoadedExecutable *executable;
  rp_status status = compile_text(client, text, "", &executable);
  if (status) return status;
  status = run(executable, NULL, input, output);
  destroy(executable);
  return status;
}

static void test_registration(void) {
  CHECK(SYMBOL(int (*)(const XLA_FFI_Api *), "register_with")(XLA_FFI_GetApi()) == 0);
  CHECK_OK(register_type("test.scale", &scale_type)); // Finds the library's.
  int64_t other = 0, taken = scale_type, chosen = 77;
  CHECK_OK(register_type("test.other", &other));
  CHECK(scale_type && other && other != scale_type);
  CHECK_ERROR(register_type("test.third", &taken), "\"test.scale\" is registered as");
  CHECK_ERROR(register_type("test.scale", &chosen), "cannot have the id 77");
  CHECK_OK(register_type("test.third", &chosen));
  CHECK(chosen == 77);

  for (int i = 0; i < 2; i++) CHECK_OK(register_handler("scale", dlsym(library, "scale"), 0));
  CHECK_ERROR(register_handler("scale", dlsym(library, "fail"), 0), "\"scale\" is already");
  CHECK_ERROR(register_handler("none", NULL, 0), "no handler for its execute stage");
  CHECK_ERROR(run_text(UNARY("absent", TYPED), x, NULL), "registered for absent");
  CHECK_ERROR(run_text(UNARY("scale", ""), x, NULL), "needs api_version 4");
}

typedef struct {
  PJRT_LoadedExecutable *once, *repeated;
  float factor, power; // The first power of the factor that is 100 or more.
  int mistakes;
} caller;

static void *call_with_own_data(void *data) {
  caller *c = data;
  for (int round = 0; round < 200; round++) {
    PJRT_ExecuteContext *context = new_context();
    float factor = c->factor, y[4] = {0}, z[4] = {0};
    rp_status status =
        round % 2 ? lend(context, scale_type, &factor)
                  : give(context, scale_type, SYMBOL(void *(*)(float), "new_scale")(factor), NULL);
    if (!status) status = run(c->once, context, x, y);
    if (!status) status = run(c->repeated, context, x, z);
    destroy_context(context);
    c->mistakes += status || y[3] != 4 * c->factor || z[3] != 4 * c->power;
    rp_status_free(status);
  }
  return NULL;
}

static void test_threads_see_only_their_own_data(void) {
  PJRT_LoadedExecutable *once = compiled(UNARY("scale", TYPED));
  PJRT_LoadedExecutable *repeated = compiled(REPEATED("scale"));
  caller callers[] = {{once, repeated, 2, 128}, {once, repeated, 3, 243}};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, call_with_own_data, &callers[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  CHECK(callers[0].mistakes == 0 && callers[1].mistakes == 0);

  float y[4], factor = 2;
  PJRT_ExecuteContext *context = new_context();
  CHECK_ERROR(run(once, NULL, x, y), "no user data of the type \"test.scale\"");
  CHECK_ERROR(run(repeated, context, x, y), "no user data of the type \"test.scale\"");
  CHECK_OK(lend(context, scale_type, &factor));
  CHECK_ERROR(lend(context, scale_type, y), "already has user data of the type \"test.scale\"");
  CHECK_ERROR(give(context, scale_type, y, free), "already has"); // Not freed, then.
  CHECK_ERROR(give(context, 77, y, NULL), "the type \"test.third\" has none");
  CHECK_ERROR(lend(context, 0, y), "register its type first");
  destroy_context(context);
  destroy(once);
  destroy(repeated);
}

// Handlers in C, which can claim any version and lay out their arguments as it did.

static int claimed_major, claimed_minor = XLA_FFI_API_MINOR;

static bool answers_version(XLA_FFI_CallFrame *frame) {
  if (!frame->extension_start) return false;
  XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
  metadata->api_version.major_version = claimed_major;
  metadata->api_version.minor_version = claimed_minor;
  return true;
}

static rp_status register_stages(const char *name, XLA_FFI_Handler_Bundle bundle) {
  XLA_FFI_Handler_Register_Args args = {
      sizeof args, NULL, {name, strlen(name)}, {"cpu", 3}, bundle};
  return (rp_status)XLA_FFI_GetApi()->XLA_FFI_Handler_Register(&args);
}

static atomic_int is_gate_open, deletions;

static void count_deletion(void *data) {
  free(data);
  deletions++;
}

static XLA_FFI_Error *wait_at_gate(XLA_FFI_CallFrame *frame) {
  if (answers_version(frame)) return NULL;
  while (!is_gate_open) sched_yield();
  XLA_FFI_InvokeContext_Get_Args get = {sizeof get, NULL, frame->ctx, &(XLA_FFI_TypeId){77}};
  XLA_FFI_Error *error = frame->api->XLA_FFI_InvokeContext_Get(&get);
  if (!error) memcpy(((XLA_FFI_Buffer *)frame->rets.rets[0])->data, get.data, sizeof x);
  return error;
}

static void test_owned_data_outlives_its_context(void) {
  CHECK_OK(register_stages("gate", (XLA_FFI_Handler_Bundle){.execute = wait_at_gate}));
  PJRT_LoadedExecutable *executable = compiled(REPEATED("gate"));
  PJRT_ExecuteContext *context = new_context();
  float *data = calloc(4, sizeof *data), y[4];
  data[0] = 500;
  CHECK_OK(give(context, 77, data, count_deletion));
  PJRT_Buffer *results[3] = {0};
  for (int i = 0; i < 3; i++) CHECK_OK(start(executable, context, x, &results[i]));
  PJRT_ExecuteOptions options = {sizeof options, .context = context};
  CHECK_ERROR(execute(executable, &options, NULL, NULL, 0, &results[0]), "takes 1 arguments");
  destroy_context(context);
  destroy(executable);
  CHECK(deletions == 0);
  is_gate_open = true;
  for (int i = 0; i < 3; i++) {
    CHECK_OK(download(results[i], y, sizeof y));
    CHECK(y[0] == 500);
  }
  CHECK(deletions == 1);
  destroy_buffers(results, 3);
}

typedef struct {
  size_t struct_size;
  void *extension_start, *ctx;
  XLA_FFI_TypeId *type_id;
  void *state;
  void (*deleter)(void *);
} early_state_args;

static XLA_FFI_TypeId early_type;

static XLA_FFI_Error *early_handler(XLA_FFI_CallFrame *frame) {
  if (answers_version(frame)) return NULL;
  early_state_args args = {offsetof(early_state_args, deleter), NULL, frame->ctx, &early_type};
  if (frame->stage == XLA_FFI_ExecutionStage_EXECUTE) {
    XLA_FFI_Error *error = frame->api->XLA_FFI_State_Get((XLA_FFI_State_Get_Args *)&args);
    if (!error) memcpy(((XLA_FFI_Buffer *)frame->rets.rets[0])->data, args.state, sizeof x);
    return error;
  }
  CHECK(frame->args.size == 0 && frame->rets.size == 0);
  args.state = memcpy(malloc(sizeof x), x, sizeof x);
  if (claimed_minor == 1) {
    args.struct_size = sizeof args;
    args.deleter = count_deletion;
  }
  return frame->api->XLA_FFI_State_Set((XLA_FFI_State_Set_Args *)&args);
}

static void test_early_versions(void) {
  CHECK_OK(
      register_stages("early", (XLA_FFI_Handler_Bundle){early_handler, .execute = early_handler}));
  XLA_FFI_TypeInfo info = {sizeof info, NULL, count_deletion};
  // Where version 0.2 has its type's information, 0.1 has whatever was on the stack.
  const XLA_FFI_TypeInfo *infos[] = {(const XLA_FFI_TypeInfo *)8, &info}; // NOLINT
  for (claimed_minor = 1; claimed_minor <= 2; claimed_minor++) {
    early_type.type_id = 0;
    XLA_FFI_Type_Register_Args type = {XLA_FFI_SIZE_TO(XLA_FFI_Type_Register_Args, type_id),
                                       NULL,
                                       {"early", (size_t)claimed_minor},
                                       &early_type,
                                       infos[claimed_minor - 1]};
    CHECK_OK((rp_status)XLA_FFI_GetApi()->XLA_FFI_Type_Register(&type));
    float y[4] = {0};
    deletions = 0;
    CHECK_OK(run_text(UNARY("early", TYPED), (float[4]){0}, y));
    CHECK(y[3] == x[3] && deletions == 1);
  }
  claimed_major = 1;
  CHECK_ERROR(run_text(UNARY("early", TYPED), x, NULL), "reports the FFI version 1.3");
}

#define COUNTER(start) "{has_side_effect = true, backend_config = {start = " #start " : i64}}"

static void test_stages(void) {
  int (*live_states)(void) = SYMBOL(int (*)(void), "count_live_states");
  PJRT_LoadedExecutable *executable = compiled(
      "func.func @main(%x: " VECTOR ") -> tensor<i64> {\n"
      "  %zero = stablehlo.constant dense<0> : tensor<i64>\n"
      "  %r:2 = stablehlo.while(%i = %zero, %last = %zero) : tensor<i64>, tensor<i64> cond {\n"
      "    %n = stablehlo.constant dense<3> : tensor<i64>\n"
      "    %go = stablehlo.compare LT, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>\n"
      "    stablehlo.return %go : tensor<i1>\n"
      "  } do {\n"
      "    %one = stablehlo.constant dense<1> : tensor<i64>\n"
      "    %next = stablehlo.add %i, %one : tensor<i64>\n"
      "    %y = stablehlo.custom_call @count_in_run() " COUNTER(
          7) " : () -> tensor<i64>\n"
             "    stablehlo.return %next, %y : tensor<i64>, tensor<i64>\n"
             "  }\n  return %r#1 : tensor<i64>\n}");
  for (int64_t round = 0, last = 0; round < 3; round++) {
    CHECK_OK(run(executable, NULL, x, &last));
    CHECK(last == (7 + round) * 100 + 2 && live_states() == 1);
  }
  destroy(executable);
  CHECK_ERROR(run_text(NULLARY("count_in_run", COUNTER(-1), "tensor<i64>"), x, NULL),
              "the start is negative");
  CHECK(live_states() == 0);
}

static void check_code(rp_status status, int code, const char *fragment) {
  CHECK(status && (int)rp_status_code(status) == code);
  CHECK_ERROR(status, fragment);
}

static void test_services_and_errors(void) {
  enum { OUT_OF_RANGE = 11, DATA_LOSS = 15 };
  float y[4] = {0};
  CHECK_OK(run_text(UNARY("square_later", TYPED), x, y));
  CHECK(y[0] == 1 && y[1] == 4 && y[2] == 9 && y[3] == 16);
  check_code(run_text(UNARY("square_later", TYPED), (float[]){1, -2, 3, 4}, y), OUT_OF_RANGE,
             "negative; in the custom call \"square_later\" at program:2");
  check_code(run_text(UNARY("fail", TYPED), x, y), DATA_LOSS, "100% of %s lost");
  check_code(run_text(REPEATED("fail"), x, y), DATA_LOSS, "100% of %s lost");

  int64_t first[3] = {0}, second[3] = {0};
  CHECK_OK(run_text(NULLARY("describe_run", TYPED, "tensor<3xi64>"), x, first));
  CHECK_OK(run_text(NULLARY("describe_run", TYPED, "tensor<3xi64>"), x, second));
  CHECK(first[0] != second[0] && first[1] == 0 && first[2] == 3);
}

static void copy_into_tuple(void *const *out, const void *const *in) {
  memcpy(out[0], in[0], sizeof x);
}

static void test_untyped(void) {
  float y[4] = {0};
  CHECK_OK(register_handler("tupled", (void *)copy_into_tuple, RP_FFI_TRAIT_UNTYPED));
  CHECK_OK(run_text("func.func @main(%x: " VECTOR ") -> tuple<" VECTOR "> {\n"
                    "  %y = stablehlo.custom_call @tupled(%x) : (" VECTOR ") -> tuple<" VECTOR ">\n"
                    "  return %y : tuple<" VECTOR ">\n}",
                    x, y));
  CHECK(y[0] == x[0] && y[3] == x[3]);
  CHECK_OK(register_handler("opaque", dlsym(library, "untyped_opaque"), RP_FFI_TRAIT_UNTYPED));
  CHECK_OK(run_text(UNARY("opaque", "{api_version = 3 : i32, backend_config = \"2.5\"}"), x, y));
  CHECK(y[0] == 2.5f);
  CHECK_ERROR(
      run_text(UNARY("opaque", "{api_version = 3 : i32, backend_config = \"12345\"}"), x, y),
      "too long: 12345");
}

int main(void) {
#ifdef HANDLERS_PATH
  library = dlopen(HANDLERS_PATH, RTLD_NOW);
  if (!CHECK_MESSAGE(library, "%s", dlerror())) return check_exit_status();
#endif
  if (!library) return check_skip("needs a C++ compiler and jaxlib's headers");
  alarm(300);
  setenv("REDPOLL_THREADS", "3", 1);
  ffi = find_extension(PJRT_Extension_Type_FFI);
  ownership = find_extension(Redpoll_Extension_Type_Ownership);
  if (!CHECK_OK(create_client(1, &client)) || !CHECK(ffi && ownership)) return check_exit_status();
  test_registration();
  test_threads_see_only_their_own_data();
  test_owned_data_outlives_its_context();
  test_early_versions();
  test_stages();
  test_services_and_errors();
  test_untyped();
  CHECK_OK(CALL_WITH(Client_Destroy, .client = client));
  return check_exit_status();
}
