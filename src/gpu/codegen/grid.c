#include "gpu/codegen/grid.h"

#include <stdlib.h>

#include "gpu/codegen/tuning.h"

const char *const rp_gpu_platform_names[RP_GPU_PLATFORM_COUNT] = {"cuda", "rocm", "opencl"};

rp_gpu_limits rp_gpu_limits_for(rp_gpu_platform platform) {
  // HIP adds arguments of its own, and OpenCL guarantees 1,024 bytes, of which numbers take 16.
  // OpenCL states no limit on groups, but its drivers for these same GPUs have those of both.
  // PoCL's compiler does not finish a kernel that has many barriers within branches, so no fuel.
  static const rp_gpu_limits limits[RP_GPU_PLATFORM_COUNT] = {
      [RP_CUDA] = {{INT32_MAX, 65535, 65535},
                   INT64_MAX,
                   1024,
                   48 << 10,
                   RP_MAX_ADDRESSES,
                   .blas = 1,
                   .bf16 = 1,
                   .fft = 1,
                   .fuel = RP_GPU_FUEL,
                   .recorded = RP_GPU_MOST_RECORDED},
      [RP_ROCM] = {{INT32_MAX, 65535, 65535}, UINT32_MAX, 1024, 64 << 10, 448, .fuel = RP_GPU_FUEL},
      [RP_OPENCL] = {{INT32_MAX, 65535, 65535}, UINT32_MAX, 256, 32 << 10, 126},
  };
  return limits[platform];
}

rp_status rp_gpu_limits_from_environment(rp_gpu_limits *limits) {
  rp_gpu_limits lowered = *limits;
  const struct {
    const char *name;
    int64_t *limit, least;
  } known[] = {
      {"x", &lowered.grid[0], 1},
      {"y", &lowered.grid[1], 1},
      {"z", &lowered.grid[2], 1},
      {"span", &lowered.span, 1},
      {"threads", &lowered.threads, 1},
      {"shared", &lowered.shared_bytes, 1024},
      {"addresses", &lowered.addresses, 1},
      {"blas", &lowered.blas, 0},
      {"fft", &lowered.fft, 0},
      {"fuel", &lowered.fuel, 0},
      {"recorded", &lowered.recorded, 0},
  };
  const char *setting = getenv("REDPOLL_GPU_LIMITS");
  for (const char *at = setting; at && *at;) {
    rp_bytes name = {at, strcspn(at, "=,")};
    size_t i = 0;
    while (i < RP_COUNT_OF(known) && !rp_bytes_are(name, known[i].name)) i++;
    if (i == RP_COUNT_OF(known) || at[name.size] != '=')
      return rp_error(RP_INVALID_ARGUMENT,
                      "REDPOLL_GPU_LIMITS is \"%s\", but must list NAME=NUMBER for any of x, y, z, "
                      "span, threads, shared, addresses, blas, fft, fuel and recorded",
                      setting);
    const char *digits = at + name.size + 1;
    char *end;
    int64_t value = strtoll(digits, &end, 10);
    if (end == digits || (*end && *end != ',') || value < known[i].least)
      return rp_error(RP_INVALID_ARGUMENT,
                      "in REDPOLL_GPU_LIMITS, %s must be an integer of at least %lld",
                      known[i].name, (long long)known[i].least);
    *known[i].limit = rp_min(*known[i].limit, value);
    at = end + (*end == ',');
  }
  *limits = lowered;
  return RP_OK;
}

int64_t rp_block_threads(const rp_gpu_limits *limits, int64_t wanted) {
  return rp_power_below(rp_min(wanted, rp_min(limits->threads, limits->span)));
}

rp_status rp_plan_grid(const rp_gpu_limits *limits, int64_t blocks, int64_t threads, rp_grid *out) {
  if (threads < 1 || threads > rp_min(limits->threads, limits->span))
    return rp_error(RP_RESOURCE_EXHAUSTED, "the device cannot run blocks of %lld threads",
                    (long long)threads);
  if (blocks == 0) {
    *out = (rp_grid){{0}};
    return RP_OK;
  }
  int64_t most_x = rp_min(limits->grid[0], limits->span / threads);
  int64_t most_y = rp_min(limits->grid[1], limits->span);
  int64_t most_z = rp_min(limits->grid[2], limits->span);

  // As few planes as will do, then as few rows, each evenly filled: that overshoots least.
  int64_t z = rp_ceil_div(rp_ceil_div(blocks, most_x), most_y);
  if (z > most_z)
    return rp_error(
        RP_RESOURCE_EXHAUSTED,
        "%lld blocks of %lld threads do not fit the device's grid of %lld x %lld x %lld",
        (long long)blocks, (long long)threads, (long long)most_x, (long long)most_y,
        (long long)most_z);
  int64_t plane = rp_ceil_div(blocks, z), y = rp_ceil_div(plane, most_x);
  *out = (rp_grid){{rp_ceil_div(plane, y), y, z}, threads};
  return RP_OK;
}
