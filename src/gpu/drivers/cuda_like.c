#include "gpu/drivers/cuda_like.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/memory.h"

// The same numbers for both vendors.
enum { OUT_OF_MEMORY = 2, STREAM_NON_BLOCKING = 1, EVENT_WITHOUT_TIMING = 2 };

static const rp_vendor *vendor;
static rp_vendor_calls calls;
static int handles[RP_MAX_GPUS];

rp_status rp_vendor_check(int error, const char *doing) {
  if (!error) return RP_OK;
  const char *text = vendor->describe(error);
  return rp_error(error == OUT_OF_MEMORY ? RP_RESOURCE_EXHAUSTED : RP_INTERNAL,
                  "%s failed while %s: %s (error %d)", vendor->name, doing,
                  text ? text : "unknown error", error);
}

static int make_current(int ordinal) { return vendor->make_current(ordinal, handles[ordinal]); }

static int find_devices(rp_accelerator *devices) {
  int count = 0, error = calls.init(0);
  if (!error) error = calls.count(&count);
  devices->device_count = 0;
  for (int i = 0; !error && i < count && devices->device_count < RP_MAX_GPUS; i++) {
    char name[sizeof devices->model] = "";
    int *handle = &handles[devices->device_count];
    error = calls.device(handle, i);
    if (!error) error = calls.name(name, sizeof name, *handle);
    if (i == 0) memcpy(devices->model, name, sizeof name);
    devices->device_count += !error && !strcmp(name, devices->model);
  }
  size_t bytes = 0;
  if (!error && count) error = calls.memory(&bytes, handles[0]);
  devices->memory_bytes = (int64_t)bytes;
  return error;
}

rp_status rp_vendor_open(const rp_vendor *chosen, rp_accelerator *devices, int *first) {
  vendor = chosen;
  rp_status status =
      rp_load_library(vendor->driver_name, vendor->driver_files, vendor->driver_symbols, &calls);
  if (!status) status = rp_vendor_check(find_devices(devices), "looking for devices");
  if (!status && !devices->device_count)
    status = rp_error(RP_NOT_FOUND, "there is no %s device", vendor->name);
  if (!status) status = vendor->load_compiler(handles[0], &calls);
  *first = handles[0];
  return status;
}

// A device loads the code when it first needs it.
typedef struct {
  pthread_mutex_t lock;
  char *code;
  size_t count;
  void *loaded[RP_MAX_GPUS];
  void **_Atomic functions[RP_MAX_GPUS];
} module;

void rp_vendor_unload(void *data) {
  module *self = data;
  for (int ordinal = 0; ordinal < RP_MAX_GPUS; ordinal++) {
    if (self->loaded[ordinal] && !make_current(ordinal)) calls.unload(self->loaded[ordinal]);
    rp_free((void *)self->functions[ordinal]);
  }
  pthread_mutex_destroy(&self->lock);
  rp_free(self->code);
  rp_free(self);
}

// With the lock held, and the device current.
static rp_status load(module *self, int ordinal) {
  if (self->functions[ordinal]) return RP_OK;
  void **functions = rp_calloc(self->count, sizeof *functions);
  if (!functions) return rp_out_of_memory();
  int error = self->loaded[ordinal] ? 0 : calls.load(&self->loaded[ordinal], self->code);
  for (size_t i = 0; i < self->count && !error; i++) {
    char name[32];
    snprintf(name, sizeof name, "k%zu", i);
    error = calls.function(&functions[i], self->loaded[ordinal], name);
  }
  if (error) rp_free((void *)functions);
  else self->functions[ordinal] = functions;
  return rp_vendor_check(error, "loading kernels");
}

// The log, or the machine code, with a NUL after it. Null on failure.
static char *fetch(void *program, int (*measure)(void *, size_t *), int (*get)(void *, char *)) {
  size_t size = 0;
  char *data = measure(program, &size) ? NULL : rp_calloc(size + 1, 1);
  if (!data || !get(program, data)) return data;
  rp_free(data);
  return NULL;
}

static rp_status compile(const char *source, char **code) {
  void *program = NULL;
  int error = calls.new_program(&program, source, "redpoll", 0, NULL, NULL);
  if (!error) error = calls.compile(program, RP_COUNT_OF(vendor->options), vendor->options);
  if (!error) *code = fetch(program, calls.code_size, calls.code);
  char *log = program && !*code ? fetch(program, calls.log_size, calls.log) : NULL;
  rp_status status = *code ? RP_OK
                           : rp_error(RP_INTERNAL, "%s failed with error %d: %.*s",
                                      vendor->compiler_name, error, RP_LOG_BYTES, log ? log : "");
  rp_free(log);
  if (program) calls.end_program(&program);
  return status;
}

// HIP compiles for the current device.
rp_status rp_vendor_build(const char *source, size_t kernel_count, void **out) {
  module *self = rp_calloc(1, sizeof *self);
  if (!self) return rp_out_of_memory();
  pthread_mutex_init(&self->lock, NULL);
  self->count = kernel_count;
  rp_status status = rp_vendor_check(make_current(0), "starting a device");
  if (!status) status = compile(source, &self->code);
  if (status) rp_vendor_unload(self);
  else *out = self;
  return status;
}

void *rp_vendor_allocate(int ordinal, size_t size_bytes) {
  void *memory = NULL;
  return make_current(ordinal) || calls.allocate(&memory, size_bytes) ? NULL : memory;
}

void rp_vendor_release(int ordinal, void *memory) {
  if (!make_current(ordinal)) calls.release(memory);
}

rp_status rp_vendor_create_stream(int ordinal, rp_stream **out) {
  rp_vendor_stream *stream = rp_calloc(1, vendor->stream_bytes);
  if (!stream) return rp_out_of_memory();
  stream->base.ordinal = ordinal;
  int error = make_current(ordinal);
  if (!error) error = calls.new_stream(&stream->base.native, STREAM_NON_BLOCKING);
  if (!error && (error = calls.new_event(&stream->event, EVENT_WITHOUT_TIMING)))
    calls.end_stream(stream->base.native);
  if (error) rp_free(stream);
  else *out = &stream->base;
  return rp_vendor_check(error, "creating a stream");
}

rp_status rp_vendor_enter(rp_stream *stream) {
  return rp_vendor_check(make_current(stream->ordinal), "starting a device");
}

rp_status rp_vendor_copy(rp_stream *stream, void *to, const void *from, size_t size_bytes,
                         rp_copy_direction direction) {
  int (*copy)(void *, const void *, size_t, void *) = direction == RP_TO_DEVICE ? calls.to_device
                                                      : direction == RP_TO_HOST ? calls.to_host
                                                                                : calls.on_device;
  return rp_vendor_check(copy(to, from, size_bytes, stream->native), "copying");
}

rp_status rp_vendor_launch(rp_stream *stream, void *data, const rp_kernel_call *call) {
  module *self = data;
  if (!self->functions[stream->ordinal]) {
    pthread_mutex_lock(&self->lock);
    rp_status status = load(self, stream->ordinal);
    pthread_mutex_unlock(&self->lock);
    if (status) return status;
  }
  const void *arguments[RP_MAX_ADDRESSES + RP_KERNEL_NUMBERS];
  int64_t count = 0;
  if (call->table) arguments[count++] = &call->table;
  for (; !call->table && count < call->kernel->address_count; count++)
    arguments[count] = &call->addresses[count];
  for (int i = 0; i < RP_KERNEL_NUMBERS; i++) arguments[count++] = &call->numbers[i];
  const rp_grid *grid = &call->kernel->grid;
  int error =
      calls.launch(self->functions[stream->ordinal][call->number], (unsigned)grid->grid[0],
                   (unsigned)grid->grid[1], (unsigned)grid->grid[2], (unsigned)grid->threads, 1, 1,
                   0, stream->native, (void **)arguments, NULL);
  return rp_vendor_check(error, "launching a kernel");
}

rp_status rp_vendor_wait(rp_stream *stream) {
  void *event = ((rp_vendor_stream *)stream)->event;
  int error = calls.record(event, stream->native);
  return rp_vendor_check(error ? error : calls.await(event), "running");
}

rp_status rp_vendor_wait_for_foreign(void *native) {
  return rp_vendor_check(calls.synchronize(native), "waiting for another library's stream");
}
