// ROCm: HIP's module API, and hiprtc. The limits are the platform's usual ones, since HIP renumbers
// its device attributes between releases, and reports a grid that it cannot launch.
#include "gpu/drivers/cuda_like.h"

#define SYMBOL(field, cuda, hip, ...) {#hip, offsetof(rp_vendor_calls, field)},
static const rp_symbol driver_symbols[] = {RP_DRIVER_CALLS(SYMBOL){NULL}};
static const rp_symbol compiler_symbols[] = {RP_COMPILER_CALLS(SYMBOL){NULL}};
static const char *const driver_files[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                           "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so",
                                           NULL};
// Early releases of ROCm 5 have the compiler in the driver's library.
static const char *const compiler_files[] = {"libhiprtc.so.7",   "libhiprtc.so.6",
                                             "libhiprtc.so.5",   "/opt/rocm/lib/libhiprtc.so",
                                             "libamdhip64.so.5", NULL};

static struct own_calls {
  const char *(*hipGetErrorString)(int);
  int (*hipSetDevice)(int);
} calls;

#define OWN(name) \
  { #name, offsetof(struct own_calls, name) }
static const rp_symbol own_symbols[] = {OWN(hipGetErrorString), OWN(hipSetDevice), {NULL}};

static const char *describe(int error) { return calls.hipGetErrorString(error); }

static int make_current(int ordinal, int device) {
  (void)ordinal;
  return calls.hipSetDevice(device);
}

static rp_status load_compiler(int device, rp_vendor_calls *table) {
  (void)device;
  return rp_load_library("hiprtc", compiler_files, compiler_symbols, table);
}

static const rp_vendor rocm = {
    .name = "ROCm",
    .driver_name = "ROCm's HIP runtime",
    .compiler_name = "hiprtc",
    .driver_files = driver_files,
    .driver_symbols = driver_symbols,
    .load_compiler = load_compiler,
    .describe = describe,
    .make_current = make_current,
    .options = {"-O3", "-ffp-contract=off", "-w"},
    .stream_bytes = sizeof(rp_vendor_stream),
};

static rp_status open_rocm(rp_accelerator *devices, rp_gpu_limits *limits) {
  (void)limits;
  int first;
  rp_status status = rp_load_library(rocm.driver_name, driver_files, own_symbols, &calls);
  return status ? status : rp_vendor_open(&rocm, devices, &first);
}

const rp_gpu_driver rp_rocm_driver = {RP_ROCM, open_rocm, RP_VENDOR_DRIVER};
