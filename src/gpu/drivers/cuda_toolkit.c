#include "gpu/drivers/cuda_toolkit.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu/drivers/cuda_abi.h"

enum { PATH_BYTES = 4096, MAX_ARCHITECTURES = 64 };

typedef struct {
  int major, oldest_architecture;
  const char *files[RP_CUDA_LIBRARY_COUNT];
} toolkit;

static const char *const library_names[] = {"NVRTC", "cuBLAS", "cuSOLVER", "cuFFT"};
static const toolkit toolkits[] = {
    {13, 75, {"libnvrtc.so.13", "libcublas.so.13", "libcusolver.so.12", "libcufft.so.12"}},
    {12, 50, {"libnvrtc.so.12", "libcublas.so.12", "libcusolver.so.11", "libcufft.so.11"}},
};

static char folders[4 * PATH_BYTES];
static int driver_version, architecture;
static const toolkit *chosen;

// A driver runs what any toolkit of its major version or an older one makes, apart from PTX.
static bool is_allowed(const toolkit *t) {
  return t->major <= driver_version / 1000 && t->oldest_architecture <= architecture;
}

static rp_status load_from(const toolkit *t, rp_cuda_library library, const rp_symbol *symbols,
                           void *table) {
  char path[PATH_BYTES];
  const char *file = t->files[library], *files[] = {file, NULL, NULL};
  for (const char *at = folders; *at && !files[1]; at += *at == ':') {
    int length = (int)strcspn(at, ":");
    if (length && snprintf(path, sizeof path, "%.*s/%s", length, at, file) < PATH_BYTES &&
        !access(path, R_OK)) {
      files[0] = path;
      files[1] = file;
    }
    at += length;
  }
  return rp_load_library(library_names[library], files, symbols, table);
}

rp_status rp_cuda_load(rp_cuda_library library, const rp_symbol *symbols, void *table) {
  rp_status status = load_from(chosen, library, symbols, table);
  for (const toolkit *t = toolkits; status && t < toolkits + RP_COUNT_OF(toolkits); t++) {
    if (t == chosen || !is_allowed(t)) continue;
    rp_status_free(status);
    status = load_from(t, library, symbols, table);
  }
  return status;
}

typedef struct {
  RP_NVRTC_CALLS(RP_CUDA_FIELD)
} nvrtc_calls;

// NVRTC opens its builtins by name when it first compiles, so it finds only those that are loaded
// or on the loader's path. If they are not beside it either, its own error says so.
static void load_builtins(const nvrtc_calls *calls, int major, int minor) {
  void *address;
  memcpy((void *)&address, (const void *)&calls->nvrtcVersion, sizeof address);
  Dl_info library;
  const char *slash = dladdr(address, &library) ? strrchr(library.dli_fname, '/') : NULL;
  char path[PATH_BYTES];
  if (slash && snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d",
                        (int)(slash - library.dli_fname), library.dli_fname, major, minor) > 0)
    dlopen(path, RTLD_NOW);
}

// Machine code runs on later GPUs of its major version, and PTX on all later ones.
static rp_status find_target(const toolkit *t, rp_cuda_target *out) {
#define SYMBOL(name, ...) {#name, offsetof(nvrtc_calls, name)},
  static const rp_symbol symbols[] = {RP_NVRTC_CALLS(SYMBOL){NULL}};
  nvrtc_calls calls;
  rp_status status = load_from(t, RP_NVRTC, symbols, &calls);
  if (status) return status;
  int major, minor, count, known[MAX_ARCHITECTURES], best = 0;
  if (calls.nvrtcVersion(&major, &minor) || calls.nvrtcGetNumSupportedArchs(&count) ||
      count > MAX_ARCHITECTURES || calls.nvrtcGetSupportedArchs(known))
    return rp_error(RP_INTERNAL, "NVRTC %d does not say what it compiles for", t->major);
  for (int i = 0; i < count; i++)
    if (known[i] <= architecture && known[i] > best) best = known[i];
  bool is_ptx = best / 10 != architecture / 10;
  if (!best || (is_ptx && 1000 * major + 10 * minor > driver_version))
    return rp_error(RP_FAILED_PRECONDITION,
                    "NVRTC %d.%d makes nothing that runs with this GPU and driver", major, minor);
  load_builtins(&calls, major, minor);
  *out = (rp_cuda_target){best, is_ptx};
  return RP_OK;
}

rp_status rp_cuda_choose_compiler(int version, int gpu_architecture, rp_cuda_target *out) {
  const char *path = getenv("REDPOLL_CUDA_PATH");
  if (snprintf(folders, sizeof folders, "%s", path ? path : "") >= (int)sizeof folders)
    return rp_error(RP_INVALID_ARGUMENT, "REDPOLL_CUDA_PATH is longer than %zu bytes",
                    sizeof folders - 1);
  driver_version = version;
  architecture = gpu_architecture;
  chosen = NULL;
  char reasons[2048] = "";
  for (const toolkit *t = toolkits; t < toolkits + RP_COUNT_OF(toolkits); t++) {
    if (chosen && !out->is_ptx) break;
    rp_cuda_target target = {0};
    rp_status status =
        is_allowed(t) ? find_target(t, &target)
                      : rp_error(RP_FAILED_PRECONDITION, "CUDA %d is too new for them", t->major);
    size_t used = strlen(reasons);
    if (status) snprintf(reasons + used, sizeof reasons - used, "; %s", rp_status_message(status));
    if (!status && (!chosen || !target.is_ptx)) {
      chosen = t;
      *out = target;
    }
    rp_status_free(status);
  }
  if (chosen) return RP_OK;
  return rp_error(RP_FAILED_PRECONDITION,
                  "no NVRTC suits a GPU of compute capability %d.%d and a driver for CUDA %d.%d%s",
                  architecture / 10, architecture % 10, version / 1000, version % 1000 / 10,
                  reasons);
}
