// CUDA: the driver API on each device's primary context, and NVRTC. cuBLAS, cuFFT and cuSOLVER are
// used if they are installed.
#include "gpu/drivers/cuda.h"

#include <stdatomic.h>
#include <stdio.h>

#define SYMBOL(field, cuda, ...) {#cuda, offsetof(rp_vendor_calls, field)},
static const rp_symbol driver_symbols[] = {RP_DRIVER_CALLS(SYMBOL){NULL}};
static const rp_symbol compiler_symbols[] = {RP_COMPILER_CALLS(SYMBOL){NULL}};
static const rp_symbol ptx_symbols[] = {RP_PTX_CALLS(SYMBOL){NULL}};
static const char *const driver_files[] = {"libcuda.so.1", NULL};

static struct own_calls { RP_CUDA_CALLS(RP_CUDA_FIELD) } calls;

#define OWN(name, ...) {#name, offsetof(struct own_calls, name)},
static const rp_symbol own_symbols[] = {RP_CUDA_CALLS(OWN){NULL}};

static const char *describe(int error) {
  const char *text = NULL;
  calls.cuGetErrorString(error, &text);
  return text;
}

// A context takes memory, so only the devices that are used get one. It is never given back.
static int make_current(int ordinal, int device) {
  static void *_Atomic contexts[RP_MAX_GPUS];
  void *context = contexts[ordinal];
  int error = context ? 0 : calls.cuDevicePrimaryCtxRetain(&context, device);
  if (error) return error;
  contexts[ordinal] = context;
  return calls.cuCtxSetCurrent(context);
}

static int64_t attribute(int device, int which, int *error) {
  int value = 0;
  if (!*error) *error = calls.cuDeviceGetAttribute(&value, which, device);
  return value;
}

static int architecture_of(int device, int *error) {
  int64_t major = attribute(device, RP_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, error);
  int64_t minor = attribute(device, RP_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, error);
  return (int)(10 * major + minor);
}

static char target_option[48];

static rp_status load_compiler(int device, rp_vendor_calls *table) {
  int version = 0, error = calls.cuDriverGetVersion(&version);
  int architecture = architecture_of(device, &error);
  rp_cuda_target target = {0};
  rp_status status = rp_vendor_check(error, "describing a device");
  if (!status) status = rp_cuda_choose_compiler(version, architecture, &target);
  if (!status) status = rp_cuda_load(RP_NVRTC, compiler_symbols, table);
  if (!status && target.is_ptx) status = rp_cuda_load(RP_NVRTC, ptx_symbols, table);
  snprintf(target_option, sizeof target_option, "--gpu-architecture=%s_%d",
           target.is_ptx ? "compute" : "sm", target.architecture);
  return status;
}

static const rp_vendor cuda = {
    .name = "CUDA",
    .driver_name = "NVIDIA's driver",
    .compiler_name = "NVRTC",
    .driver_files = driver_files,
    .driver_symbols = driver_symbols,
    .load_compiler = load_compiler,
    .describe = describe,
    .make_current = make_current,
    .options = {target_option, "--fmad=false", "--disable-warnings"},
    .stream_bytes = sizeof(rp_cuda_stream),
};

static rp_status open_cuda(rp_accelerator *devices, rp_gpu_limits *limits) {
  int first = 0, error = 0;
  rp_status status = rp_load_library(cuda.driver_name, driver_files, own_symbols, &calls);
  if (!status) status = rp_vendor_open(&cuda, devices, &first);
  if (status) return status;
  limits->grid[0] = attribute(first, RP_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &error);
  limits->grid[1] = attribute(first, RP_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &error);
  limits->grid[2] = attribute(first, RP_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &error);
  limits->threads = attribute(first, RP_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &error);
  limits->shared_bytes =
      attribute(first, RP_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &error);
  int architecture = architecture_of(first, &error);
  snprintf(devices->compute_capability, sizeof devices->compute_capability, "%d.%d",
           architecture / 10, architecture % 10);

  // Without a library, its work is done as on the other platforms.
  enum { OLDEST_WITH_BF16 = 80 };
  limits->blas = rp_cublas_load();
  limits->bf16 = architecture >= OLDEST_WITH_BF16;
  limits->fft = rp_cufft_load();
  return rp_vendor_check(error, "describing a device");
}

rp_status rp_cuda_zero(rp_stream *stream, void *memory, size_t size_bytes) {
  return rp_vendor_check(calls.cuMemsetD8Async(memory, 0, size_bytes, stream->native), "zeroing");
}

rp_status rp_cuda_library_check(const char *library, int error, int exhausted) {
  if (error == exhausted) return rp_error(RP_RESOURCE_EXHAUSTED, "out of memory in %s", library);
  return error ? rp_error(RP_INTERNAL, "%s failed with status %d", library, error) : RP_OK;
}

// A recording is a CUDA graph. In the relaxed mode, no thread's other calls are forbidden
// meanwhile.
static bool begin_recording(rp_stream *stream) {
  return !calls.cuStreamBeginCapture_v2(stream->native, RP_CU_STREAM_CAPTURE_MODE_RELAXED);
}

static void *end_recording(rp_stream *stream, bool is_wanted) {
  void *graph = NULL, *recording = NULL;
  if (calls.cuStreamEndCapture(stream->native, &graph) || !graph) return NULL;
  if (is_wanted && calls.cuGraphInstantiateWithFlags(&recording, graph, 0)) recording = NULL;
  calls.cuGraphDestroy(graph);
  return recording;
}

static rp_status replay(rp_stream *stream, void *recording) {
  return rp_vendor_check(calls.cuGraphLaunch(recording, stream->native), "launching a graph");
}

static void discard(void *recording) { calls.cuGraphExecDestroy(recording); }

const rp_gpu_driver rp_cuda_driver = {
    RP_CUDA,
    open_cuda,
    RP_VENDOR_DRIVER,
    .begin_recording = begin_recording,
    .end_recording = end_recording,
    .replay = replay,
    .discard = discard,
    .gemm = rp_cublas_multiply,
    .fft = rp_cufft_transform,
    .find_target = rp_cusolver_find_target,
};
