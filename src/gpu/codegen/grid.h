// Launch planning: spreads a kernel's blocks over a device's grid.
//
// Limits arrive as data, so every platform's plans can be tested without its hardware. A block's
// number is x + grid[0] * (y + grid[1] * z), and a plan has each number below its block count
// exactly once. It may overshoot the end, so kernels check their bound.
//
// Keeps no state; call it from any thread.
#pragma once

#include "base/basics.h"
#include "base/status.h"

typedef enum { RP_CUDA, RP_ROCM, RP_OPENCL, RP_GPU_PLATFORM_COUNT } rp_gpu_platform;

// "cuda", "rocm", "opencl".
extern const char *const rp_gpu_platform_names[RP_GPU_PLATFORM_COUNT];

// The arguments of a CUDA kernel may take 4,096 bytes, of which this leaves some.
enum { RP_MAX_ADDRESSES = 480 };

typedef struct {
  int64_t grid[3];      // Blocks along each dimension.
  int64_t span;         // Blocks times threads, along any one dimension.
  int64_t threads;      // In a block.
  int64_t shared_bytes; // For a block.
  int64_t addresses;    // That a kernel can take as arguments.
  int64_t blas;         // 1 if the vendor's library multiplies matrices.
  int64_t bf16;         // 1 if it takes those of bf16, as well as f16, f32 and f64.
  int64_t fft;          // 1 if the vendor's library does Fourier transforms.
  int64_t fuel; // The small steps after which a kernel pauses. With none, the host runs all loops.
  int64_t recorded; // The commands in a recording. Zero if the driver makes none.
} rp_gpu_limits;

// What the platform's GPUs offer, if there is none to ask.
rp_gpu_limits rp_gpu_limits_for(rp_gpu_platform platform);

// Lowers the limits that REDPOLL_GPU_LIMITS lists, as in "x=4,y=3,threads=8".
rp_status rp_gpu_limits_from_environment(rp_gpu_limits *limits);

// Blocks are one-dimensional. All zero if there is nothing to launch.
typedef struct {
  int64_t grid[3], threads;
} rp_grid;

// The largest power of two that the limits allow as a block's size, up to `wanted`.
int64_t rp_block_threads(const rp_gpu_limits *limits, int64_t wanted);

// Fails if there is no legal launch of that many blocks of that size.
rp_status rp_plan_grid(const rp_gpu_limits *limits, int64_t blocks, int64_t threads, rp_grid *out);

static inline bool rp_grid_overshoots(const rp_grid *grid, int64_t blocks) {
  return blocks / grid->grid[0] / grid->grid[1] < grid->grid[2];
}

// For n >= 1.
static inline int64_t rp_power_below(int64_t n) {
  return INT64_C(1) << (63 - __builtin_clzll((uint64_t)n));
}

// Saturates at 2^62.
static inline int64_t rp_power_above(int64_t n) {
  int64_t below = rp_power_below(n);
  return below == n || below > INT64_MAX / 2 ? below : 2 * below;
}
