#include "gpu/execute.h"

#include "base/memory.h"
#include "base/os.h"

enum {
  STACK_ADDRESSES = 32,
  // Bounds what a long loop queues, and so how long it takes to notice that it was stopped.
  MOST_QUEUED_COMMANDS = 4096,
};

typedef struct {
  rp_stream *stream; // First, for rp_stream_of_run.
  rp_run *run;
  const rp_device_code *code;
  const rp_gpu_driver *driver;
  char *constants, *workspace, *table;
  int64_t queued;
  bool is_recording;
} executor;

typedef struct {
  void *const *buffers;
  char *scratch;
} frame;

static rp_status run_commands(executor *self, const frame *in, const rp_gpu_commands *commands);

static void *address_of(const executor *self, const frame *in, rp_place place) {
  char *base = place.kind == RP_PLACE_BUFFER      ? in->buffers[place.buffer]
               : place.kind == RP_PLACE_SCRATCH   ? in->scratch
               : place.kind == RP_PLACE_CONSTANTS ? self->constants
                                                  : self->workspace;
  return place.offset ? base + place.offset : base;
}

static bool is_stopped(const executor *self) { return atomic_load(&self->run->context.is_stopped); }

static rp_status wait_for_device(executor *self) {
  self->queued = 0;
  return self->driver->wait(self->stream);
}

static rp_status copy_now(executor *self, void *to, const void *from, size_t size_bytes,
                          rp_copy_direction direction) {
  rp_status status = self->driver->copy(self->stream, to, from, size_bytes, direction);
  return status ? status : wait_for_device(self);
}

static rp_status count_command(executor *self) {
  return self->is_recording || ++self->queued < MOST_QUEUED_COMMANDS ? RP_OK
                                                                     : wait_for_device(self);
}

static rp_status launch(executor *self, const rp_gpu_command *command, void *const *addresses) {
  int64_t numbers[RP_KERNEL_NUMBERS];
  memcpy(numbers, command->numbers, sizeof numbers);
  rp_kernel_call call = {&self->code->program.kernels.at[command->number], (size_t)command->number,
                         addresses, NULL, numbers};
  rp_status status = RP_OK;
  if (call.kernel->takes_table)
    status = copy_now(self, call.table = self->table, addresses,
                      command->places.count * sizeof *addresses, RP_TO_DEVICE);
  for (int64_t i = 0; i < command->count && !status && !is_stopped(self); i++, numbers[0]++) {
    if (i) status = count_command(self);
    if (!status) status = self->driver->launch(self->stream, self->code->module->native, &call);
  }
  return status;
}

static rp_status run_while(executor *self, const frame *in, const rp_gpu_command *loop,
                           const void *predicate) {
  for (;;) {
    uint8_t goes_on = 0;
    rp_status status = run_commands(self, in, &loop->blocks[0]);
    if (!status) status = copy_now(self, &goes_on, predicate, sizeof goes_on, RP_TO_HOST);
    if (status || !goes_on || is_stopped(self)) return status;
    if ((status = run_commands(self, in, &loop->blocks[1]))) return status;
  }
}

// Returns null on failure. Nothing has run, so the caller can still run the commands as usual.
static void *record(executor *self, const frame *in, const rp_gpu_commands *commands) {
  if (!self->driver->begin_recording(self->stream)) return NULL;
  self->is_recording = true;
  rp_status status = run_commands(self, in, commands);
  self->is_recording = false;
  bool is_whole = !status && !is_stopped(self);
  rp_status_free(status);
  return self->driver->end_recording(self->stream, is_whole);
}

static rp_status run_recorded(executor *self, const frame *in, const rp_gpu_command *command,
                              void *const *at) {
  rp_recordings *recordings = &self->code->recordings[command->number];
  if (atomic_exchange(&recordings->is_taken, true)) return run_commands(self, in, command->blocks);
  void **found =
      rp_find_recording(recordings, self->driver, self->stream, at, command->places.count);
  if (found && !*found) *found = record(self, in, command->blocks);
  bool replays = found && *found;
  rp_status status = replays ? self->driver->replay(self->stream, *found) : RP_OK;
  atomic_store(&recordings->is_taken, false);
  if (!replays) return run_commands(self, in, command->blocks);
  self->queued += command->count;
  return status;
}

static rp_status run_command(executor *self, const frame *in, const rp_gpu_command *command,
                             void *const *at) {
  rp_status status = RP_OK;
  rp_context *context = &self->run->context;
  uint32_t index = 0;
  switch (command->kind) {
  case RP_COMMAND_LAUNCH: return launch(self, command, at);
  case RP_COMMAND_COPY:
    if (at[0] == at[1]) return RP_OK;
    return self->driver->copy(self->stream, at[0], at[1], (size_t)command->count, RP_ON_DEVICE);
  case RP_COMMAND_GEMM: return self->driver->gemm(self->stream, command->gemm, at[0], at[1], at[2]);
  case RP_COMMAND_FFT: return self->driver->fft(self->stream, command->fft, at[0]);
  case RP_COMMAND_SEED:
    return copy_now(self, at[0], &(uint64_t){rp_fresh_seed()}, sizeof(uint64_t), RP_TO_DEVICE);
  case RP_COMMAND_REPEAT:
    for (int64_t i = 0; i < command->count && !status && !is_stopped(self); i++)
      status = run_commands(self, in, &command->blocks[0]);
    return status;
  case RP_COMMAND_WHILE: return run_while(self, in, command, at[0]);
  case RP_COMMAND_CASE:
    status = copy_now(self, &index, at[0], sizeof index, RP_TO_HOST);
    return status ? status
                  : run_commands(self, in, &command->blocks[rp_min(index, command->count - 1)]);
  case RP_COMMAND_CALL:
    return run_commands(self, &(frame){at, at[command->places.count - 1]},
                        &self->code->program.functions[command->number]);
  case RP_COMMAND_RECORDED: return run_recorded(self, in, command, at);
  case RP_COMMAND_CUSTOM_CALL:
    context->custom_call(context, command->number, at);
    return self->driver->enter(self->stream);
  }
  return status;
}

static rp_status run_commands(executor *self, const frame *in, const rp_gpu_commands *commands) {
  rp_status status = RP_OK;
  for (size_t c = 0; c < commands->count && !status && !is_stopped(self); c++) {
    const rp_gpu_command *command = &commands->at[c];
    size_t count = command->places.count;
    void *few[STACK_ADDRESSES] = {0};
    void **addresses = count <= STACK_ADDRESSES ? few : rp_calloc(count, sizeof *addresses);
    if (!addresses) return rp_out_of_memory();
    for (size_t i = 0; i < count; i++) addresses[i] = address_of(self, in, command->places.at[i]);
    status = run_command(self, in, command, addresses);
    if (addresses != few) rp_free((void *)addresses);
    if (!status) status = count_command(self);
  }
  return status;
}

static rp_status exhausted(const rp_accelerator *devices, int64_t size_bytes, const char *what) {
  return rp_error(RP_RESOURCE_EXHAUSTED,
                  "out of memory: cannot allocate %lld bytes for %s on a %s device of %.1f GiB",
                  (long long)size_bytes, what, devices->platform,
                  (double)devices->memory_bytes * 0x1p-30);
}

static rp_status place_constants(rp_device_code *code, int ordinal) {
  rp_accelerator *devices = &code->gpu->accelerator;
  size_t bytes = (size_t)code->program.constant_bytes;
  if (!bytes || code->constants[ordinal]) return RP_OK;
  void *memory = devices->allocate(devices, ordinal, bytes), *none = NULL;
  if (!memory) return exhausted(devices, (int64_t)bytes, "constants");
  rp_status status =
      devices->copy(devices, ordinal, memory, code->constant_image, bytes, RP_TO_DEVICE);
  if (status || !atomic_compare_exchange_strong(&code->constants[ordinal], &none, memory))
    devices->release(devices, ordinal, memory, bytes);
  return status;
}

// A custom call gives its memory back while its work is still queued, so giving back waits.
static void *allocate(rp_context *context, size_t size_bytes) {
  executor *self = ((rp_run *)context)->device_state;
  rp_accelerator *devices = &self->code->gpu->accelerator;
  return devices->allocate(devices, self->stream->ordinal, size_bytes);
}

static void release(rp_context *context, void *memory, size_t size_bytes) {
  executor *self = ((rp_run *)context)->device_state;
  rp_accelerator *devices = &self->code->gpu->accelerator;
  rp_status status = wait_for_device(self);
  if (status) context->fail(context, status);
  devices->release(devices, self->stream->ordinal, memory, size_bytes);
}

static rp_status run_on_device(rp_run *run) {
  rp_device_code *code = run->program->device_code;
  rp_accelerator *devices = &code->gpu->accelerator;
  int ordinal = run->device_ordinal;
  executor self = {NULL, run, code, code->gpu->driver};
  rp_status status = rp_stream_take(code->gpu, ordinal, &self.stream);
  if (status) return status;
  run->stream = self.stream->native;
  run->device_state = &self;
  run->context.allocate = allocate;
  run->context.release = release;

  size_t bytes = run->program->scratch_bytes;
  char *memory = devices->allocate(devices, ordinal, bytes);
  status = memory ? place_constants(code, ordinal)
                  : exhausted(devices, (int64_t)bytes, "temporary arrays");
  if (!status) {
    self.constants = code->constants[ordinal];
    self.workspace = memory;
    self.table = memory + bytes - code->program.table_bytes;
    frame main_frame = {run->context.buffers, memory + code->program.workspace_bytes};
    status = run_commands(&self, &main_frame, &code->program.functions[code->program.main]);
  }
  status = rp_stream_finish(code->gpu, self.stream, status);
  if (memory) devices->release(devices, ordinal, memory, bytes);
  return status;
}

rp_status rp_gpu_drain(void *device_state) { return wait_for_device(device_state); }

void rp_gpu_enter(rp_context *context) {
  rp_status status = run_on_device((rp_run *)context);
  if (status) context->fail(context, status);
}

void rp_device_code_release(void *data) {
  rp_device_code *code = data;
  rp_accelerator *devices = &code->gpu->accelerator;
  for (int ordinal = 0; ordinal < devices->device_count; ordinal++)
    if (code->constants[ordinal])
      devices->release(devices, ordinal, code->constants[ordinal],
                       (size_t)code->program.constant_bytes);
  for (int64_t i = 0; i < code->program.recorded_count && !rp_gpu_has_forked(code->gpu); i++)
    rp_recordings_release(&code->recordings[i], code->gpu->driver);
  rp_module_release(code->gpu, code->module);
}
