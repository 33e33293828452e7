// OpenCL 2.0 or later, through the system's loader. Shared virtual memory, of the coarse-grained
// kind, makes device addresses pointers, as they are on the other platforms.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "gpu/drivers/driver.h"

// clang-format off
#define OPENCL_CALLS(X)                                                                            \
  X(int,    GetPlatformIDs, uint32_t, void **, uint32_t *)                                         \
  X(int,    GetDeviceIDs, void *, uint64_t, uint32_t, void **, uint32_t *)                         \
  X(int,    GetDeviceInfo, void *, uint32_t, size_t, void *, size_t *)                             \
  X(void *, CreateContext, const intptr_t *, uint32_t, void *const *, void *, void *, int *)       \
  X(void *, CreateCommandQueueWithProperties, void *, void *, const uint64_t *, int *)             \
  X(void *, CreateProgramWithSource, void *, uint32_t, const char **, const size_t *, int *)       \
  X(int,    BuildProgram, void *, uint32_t, void *const *, const char *, void *, void *)           \
  X(int,    GetProgramBuildInfo, void *, void *, uint32_t, size_t, void *, size_t *)               \
  X(int,    ReleaseProgram, void *)                                                                \
  X(void *, CreateKernel, void *, const char *, int *)                                             \
  X(int,    ReleaseKernel, void *)                                                                 \
  X(int,    GetKernelWorkGroupInfo, void *, void *, uint32_t, size_t, void *, size_t *)            \
  X(int,    SetKernelArg, void *, uint32_t, size_t, const void *)                                  \
  X(int,    SetKernelArgSVMPointer, void *, uint32_t, const void *)                                \
  X(int,    SetKernelExecInfo, void *, uint32_t, size_t, const void *)                             \
  X(void *, SVMAlloc, void *, uint64_t, size_t, uint32_t)                                          \
  X(void,   SVMFree, void *, void *)                                                               \
  X(int,    EnqueueSVMMemcpy, void *, uint32_t, void *, const void *, size_t, uint32_t,            \
            void *const *, void **)                                                                \
  X(int,    EnqueueNDRangeKernel, void *, void *, uint32_t, const size_t *, const size_t *,        \
            const size_t *, uint32_t, void *const *, void **)                                      \
  X(int,    Finish, void *)
// clang-format on

#define FIELD(result, name, ...) result (*name)(__VA_ARGS__);
#define SYMBOL(result, name, ...) {"cl" #name, offsetof(struct opencl, name)},
static struct opencl { OPENCL_CALLS(FIELD) } cl;
static const rp_symbol symbols[] = {OPENCL_CALLS(SYMBOL){NULL}};

enum {
  CL_DEVICE_TYPE_GPU = 1 << 2,
  CL_DEVICE_TYPE_ACCELERATOR = 1 << 3,
  CL_DEVICE_TYPE_CPU = 1 << 1,
  CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
  CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
  CL_DEVICE_ADDRESS_BITS = 0x100d,
  CL_DEVICE_MAX_PARAMETER_SIZE = 0x1017,
  CL_DEVICE_SINGLE_FP_CONFIG = 0x101b,
  CL_DEVICE_GLOBAL_MEM_SIZE = 0x101f,
  CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
  CL_DEVICE_NAME = 0x102b,
  CL_DEVICE_SVM_CAPABILITIES = 0x1053,
  CL_DEVICE_SVM_COARSE_GRAIN_BUFFER = 1 << 0,
  CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,
  CL_CONTEXT_PLATFORM = 0x1084,
  CL_MEM_READ_WRITE = 1 << 0,
  CL_PROGRAM_BUILD_LOG = 0x1183,
  CL_KERNEL_WORK_GROUP_SIZE = 0x11b0,
  CL_KERNEL_EXEC_INFO_SVM_PTRS = 0x11b6,
  CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
  CL_OUT_OF_HOST_MEMORY = -6,
};

enum { MAX_PLATFORMS = 16, MAX_DIMENSIONS = 16, NAME_BYTES = 1024 };

// All devices are in one context.
static struct {
  void *context, *devices[RP_MAX_GPUS];
  uint32_t count;
  const char *options;
} state;

static rp_status check(int error, const char *call) {
  if (!error) return RP_OK;
  bool is_exhausted = error <= CL_MEM_OBJECT_ALLOCATION_FAILURE && error >= CL_OUT_OF_HOST_MEMORY;
  return rp_error(is_exhausted ? RP_RESOURCE_EXHAUSTED : RP_INTERNAL,
                  "cl%s failed with OpenCL's error %d%s", call, error,
                  is_exhausted ? ": it ran out of memory or resources" : "");
}

#define CALL(name, ...) check(cl.name(__VA_ARGS__), #name)

// Zero if the device does not know.
static int64_t device_number(void *device, uint32_t query) {
  uint64_t words[MAX_DIMENSIONS] = {0};
  return cl.GetDeviceInfo(device, query, sizeof words, words, NULL) ? 0 : (int64_t)words[0];
}

// Takes the platform's devices of that type that are like the first usable one.
static void find_devices(void *platform, uint64_t type, const char *wanted, char *model,
                         char *unusable) {
  void *devices[RP_MAX_GPUS];
  uint32_t count = 0;
  if (cl.GetDeviceIDs(platform, type, RP_MAX_GPUS, devices, &count)) return;
  for (uint32_t i = 0; i < count && i < RP_MAX_GPUS; i++) {
    char name[NAME_BYTES] = "";
    cl.GetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof name, name, NULL);
    if (!strstr(name, wanted) || (state.count && strcmp(name, model) != 0)) continue;
    bool is_usable =
        device_number(devices[i], CL_DEVICE_ADDRESS_BITS) == 64 &&
        device_number(devices[i], CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    memcpy(is_usable ? model : unusable, name, sizeof name);
    if (is_usable) state.devices[state.count++] = devices[i];
  }
}

static rp_status choose_devices(void **platform, char *model) {
  static const uint64_t types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR,
                                   CL_DEVICE_TYPE_CPU};
  const char *wanted = getenv("REDPOLL_OPENCL_DEVICE");
  if (!wanted) wanted = "";
  void *platforms[MAX_PLATFORMS];
  uint32_t count = 0;
  if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count)) count = 0;
  char unusable[NAME_BYTES] = "";
  state.count = 0;
  for (size_t t = 0; t < RP_COUNT_OF(types); t++)
    for (uint32_t p = 0; p < count && p < MAX_PLATFORMS; p++) {
      find_devices(*platform = platforms[p], types[t], wanted, model, unusable);
      if (state.count) return RP_OK;
    }
  if (*unusable)
    return rp_error(RP_FAILED_PRECONDITION,
                    "the OpenCL device %s lacks 64-bit shared virtual memory", unusable);
  if (*wanted)
    return rp_error(RP_NOT_FOUND,
                    "REDPOLL_OPENCL_DEVICE is \"%s\", which no device's name contains", wanted);
  return rp_error(RP_NOT_FOUND, "there is no OpenCL device: install your GPU's OpenCL driver, or "
                                "PoCL to run on the CPU");
}

static rp_status open_opencl(rp_accelerator *devices, rp_gpu_limits *limits) {
  static const char *const files[] = {"libOpenCL.so.1", "libOpenCL.so", NULL};
  void *platform = NULL;
  char model[NAME_BYTES] = "";
  rp_status status = rp_load_library("the OpenCL loader", files, symbols, &cl);
  if (!status) status = choose_devices(&platform, model);
  if (status) return status;
  int error = 0;
  const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform, 0};
  state.context = cl.CreateContext(properties, state.count, state.devices, NULL, NULL, &error);
  if (error) return check(error, "CreateContext");

  void *first = state.devices[0];
  state.options =
      device_number(first, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
          ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
          : "-w";
  snprintf(devices->model, sizeof devices->model, "%.*s", (int)sizeof devices->model - 1, model);
  devices->device_count = (int)state.count;
  devices->memory_bytes = device_number(first, CL_DEVICE_GLOBAL_MEM_SIZE);
  limits->threads = rp_max(rp_min(device_number(first, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                  device_number(first, CL_DEVICE_MAX_WORK_ITEM_SIZES)),
                           1);
  limits->shared_bytes =
      rp_min(limits->shared_bytes, device_number(first, CL_DEVICE_LOCAL_MEM_SIZE));
  limits->addresses = device_number(first, CL_DEVICE_MAX_PARAMETER_SIZE) / 8 - RP_KERNEL_NUMBERS;
  return RP_OK;
}

typedef struct {
  pthread_mutex_t
      lock; // A kernel's arguments are part of it, from when they are set until it is queued.
  void *program;
  size_t count;
  void *kernels[];
} module;

static void unload(void *data) {
  module *self = data;
  for (size_t i = 0; i < self->count; i++) cl.ReleaseKernel(self->kernels[i]);
  if (self->program) cl.ReleaseProgram(self->program);
  pthread_mutex_destroy(&self->lock);
  rp_free(self);
}

static rp_status with_log(rp_status status, void *program) {
  size_t size = 0;
  cl.GetProgramBuildInfo(program, state.devices[0], CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = rp_calloc(size + 1, 1);
  if (!log) return status;
  cl.GetProgramBuildInfo(program, state.devices[0], CL_PROGRAM_BUILD_LOG, size, log, NULL);
  status = rp_annotate(status, "the compiler said: %.*s", RP_LOG_BYTES, log);
  rp_free(log);
  return status;
}

static rp_status build(const char *source, size_t kernel_count, void **out) {
  module *self = rp_calloc(1, sizeof *self + kernel_count * sizeof(void *));
  if (!self) return rp_out_of_memory();
  pthread_mutex_init(&self->lock, NULL);
  int error = 0;
  self->program = cl.CreateProgramWithSource(state.context, 1, &source, NULL, &error);
  rp_status status = check(error, "CreateProgramWithSource");
  if (!status && (status = CALL(BuildProgram, self->program, 0, NULL, state.options, NULL, NULL)))
    status = with_log(status, self->program);
  while (!status && self->count < kernel_count) {
    char name[32];
    snprintf(name, sizeof name, "k%zu", self->count);
    self->kernels[self->count] = cl.CreateKernel(self->program, name, &error);
    status = check(error, "CreateKernel");
    self->count += !status;
  }
  if (status) unload(self);
  else *out = self;
  return status;
}

static rp_status most_threads(void *data, size_t kernel, int64_t *out) {
  size_t threads = 0;
  rp_status status =
      CALL(GetKernelWorkGroupInfo, ((module *)data)->kernels[kernel], state.devices[0],
           CL_KERNEL_WORK_GROUP_SIZE, sizeof threads, &threads, NULL);
  *out = (int64_t)threads;
  return status;
}

// The default alignment is that of the widest vector type, 128 bytes.
static void *allocate(int ordinal, size_t size_bytes) {
  (void)ordinal;
  return cl.SVMAlloc(state.context, CL_MEM_READ_WRITE, size_bytes, 0);
}

static void release(int ordinal, void *memory) {
  (void)ordinal;
  cl.SVMFree(state.context, memory);
}

static rp_status create_stream(int ordinal, rp_stream **out) {
  rp_stream *stream = rp_calloc(1, sizeof *stream);
  if (!stream) return rp_out_of_memory();
  int error = 0;
  stream->ordinal = ordinal;
  stream->native =
      cl.CreateCommandQueueWithProperties(state.context, state.devices[ordinal], NULL, &error);
  if (error) rp_free(stream);
  else *out = stream;
  return check(error, "CreateCommandQueueWithProperties");
}

static rp_status enter(rp_stream *stream) {
  (void)stream;
  return RP_OK;
}

static rp_status copy(rp_stream *stream, void *to, const void *from, size_t size_bytes,
                      rp_copy_direction direction) {
  (void)direction;
  return CALL(EnqueueSVMMemcpy, stream->native, false, to, from, size_bytes, 0, NULL, NULL);
}

static rp_status set_arguments(void *kernel, const rp_kernel_call *call) {
  uint32_t count = (uint32_t)call->kernel->address_count, next = 0;
  rp_status status = RP_OK;
  if (call->table) {
    status = CALL(SetKernelExecInfo, kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, count * sizeof(void *),
                  call->addresses);
    if (!status) status = CALL(SetKernelArgSVMPointer, kernel, next++, call->table);
  }
  for (; !call->table && next < count && !status; next++)
    status = CALL(SetKernelArgSVMPointer, kernel, next, call->addresses[next]);
  for (int i = 0; i < RP_KERNEL_NUMBERS && !status; i++)
    status = CALL(SetKernelArg, kernel, next++, sizeof *call->numbers, &call->numbers[i]);
  return status;
}

// The global size counts threads, not blocks.
static rp_status launch(rp_stream *stream, void *data, const rp_kernel_call *call) {
  module *self = data;
  const rp_grid *grid = &call->kernel->grid;
  size_t local[] = {(size_t)grid->threads, 1, 1}, global[3];
  for (int d = 0; d < 3; d++) global[d] = local[d] * (size_t)grid->grid[d];
  void *kernel = self->kernels[call->number];
  pthread_mutex_lock(&self->lock);
  rp_status status = set_arguments(kernel, call);
  if (!status)
    status =
        CALL(EnqueueNDRangeKernel, stream->native, kernel, 3, NULL, global, local, 0, NULL, NULL);
  pthread_mutex_unlock(&self->lock);
  return status;
}

static rp_status wait_for(rp_stream *stream) { return CALL(Finish, stream->native); }

const rp_gpu_driver rp_opencl_driver = {
    RP_OPENCL, open_opencl,   build, unload, most_threads, allocate,
    release,   create_stream, enter, copy,   launch,       wait_for,
};
