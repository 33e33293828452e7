// Launch plans are legal, and number every block exactly once.
#include <stdlib.h>

#include "gpu/codegen/grid.h"
#include "support/check.h"

typedef unsigned __int128 wide;

static uint64_t state = 1;

// From 1 to `most`, with every magnitude about as likely.
static int64_t draw(int64_t most) {
  state += 0x9e3779b97f4a7c15u;
  uint64_t bits = rp_hash_mix(rp_hash_mix(0, state), state >> 32);
  uint64_t number = rp_hash_mix(bits, 1) >> (1 + bits % 63);
  return 1 + (int64_t)(number % (uint64_t)most);
}

static bool is_legal(const rp_gpu_limits *limits, const rp_grid *plan) {
  bool holds = plan->threads <= limits->threads;
  for (int d = 0; d < 3; d++)
    holds &= plan->grid[d] >= 1 && plan->grid[d] <= limits->grid[d] &&
             (wide)plan->grid[d] * (wide)(d ? 1 : plan->threads) <= (wide)limits->span;
  return holds;
}

static wide capacity(const rp_gpu_limits *limits, int64_t threads) {
  return (wide)rp_min(limits->grid[0], limits->span / threads) *
         (wide)rp_min(limits->grid[1], limits->span) * (wide)rp_min(limits->grid[2], limits->span);
}

static bool numbers_each_block_once(const rp_grid *plan, int64_t blocks) {
  unsigned char *visits = calloc((size_t)blocks, 1);
  bool is_checked = rp_grid_overshoots(plan, blocks), holds = true;
  for (int64_t z = 0; z < plan->grid[2]; z++)
    for (int64_t y = 0; y < plan->grid[1]; y++)
      for (int64_t x = 0; x < plan->grid[0]; x++) {
        int64_t block = x + plan->grid[0] * (y + plan->grid[1] * z);
        if (block < blocks) visits[block]++;
        else holds &= is_checked;
      }
  for (int64_t i = 0; i < blocks; i++) holds &= visits[i] == 1;
  free(visits);
  return holds;
}

// Returns whether there is a plan.
static bool check_plan(const rp_gpu_limits *limits, int64_t blocks, int64_t threads,
                       rp_grid *plan) {
  rp_status status = rp_plan_grid(limits, blocks, threads, plan);
  if ((wide)blocks > capacity(limits, threads)) return !CHECK_ERROR(status, "do not fit");
  if (!CHECK_OK(status)) return false;
  wide launched = (wide)plan->grid[0] * (wide)plan->grid[1] * (wide)plan->grid[2];
  CHECK_MESSAGE(is_legal(limits, plan) && plan->threads == threads && launched >= (wide)blocks &&
                    launched < 2 * (wide)blocks && launched <= UINT64_MAX &&
                    rp_grid_overshoots(plan, blocks) == (launched > (wide)blocks),
                "%lld blocks of %lld threads", (long long)blocks, (long long)threads);
  if (blocks <= 4096) CHECK(numbers_each_block_once(plan, blocks));
  return true;
}

static void check_small_limits(void) {
  int planes = 0, refusals = 0;
  for (int trial = 0; trial < 30000; trial++) {
    rp_gpu_limits limits = {{draw(12), draw(12), draw(12)}, draw(300), draw(40)};
    rp_grid plan;
    if (check_plan(&limits, draw(1000), rp_block_threads(&limits, draw(64)), &plan))
      planes += plan.grid[1] > 1 && plan.grid[2] > 1;
    else refusals++;
  }
  CHECK(planes > 1000 && refusals > 1000);
}

static void check_platforms(void) {
  for (int platform = 0; platform < RP_GPU_PLATFORM_COUNT; platform++) {
    rp_gpu_limits limits = rp_gpu_limits_for((rp_gpu_platform)platform);
    rp_grid plan;
    for (int trial = 0; trial < 30000; trial++)
      check_plan(&limits, draw(INT64_MAX), rp_block_threads(&limits, draw(2048)), &plan);
    CHECK(check_plan(&limits, rp_ceil_div(INT64_MAX, 256), 256, &plan));
    for (int64_t edge = -1; edge <= 1; edge++) {
      check_plan(&limits, (UINT32_MAX / 256) + edge, 256, &plan);
      check_plan(&limits, INT32_MAX + edge, 256, &plan);
      check_plan(&limits, (int64_t)capacity(&limits, 256) + edge, 256, &plan);
    }
    CHECK_OK(rp_plan_grid(&limits, 0, 256, &plan));
    CHECK(plan.grid[0] == 0 && plan.threads == 0);
    CHECK_ERROR(rp_plan_grid(&limits, 1, 2048, &plan), "blocks of 2048 threads");
  }
}

static rp_status lower_limits(const char *setting, rp_gpu_limits *limits) {
  setenv("REDPOLL_GPU_LIMITS", setting, true);
  *limits = rp_gpu_limits_for(RP_CUDA);
  return rp_gpu_limits_from_environment(limits);
}

static void check_environment(void) {
  rp_gpu_limits limits;
  CHECK_OK(lower_limits("x=4,z=1000000,threads=24,blas=0", &limits));
  CHECK(limits.grid[0] == 4 && limits.grid[1] == 65535 && limits.grid[2] == 65535 && !limits.blas);
  CHECK(rp_block_threads(&limits, 256) == 16);
  CHECK_ERROR(lower_limits("width=4", &limits), "must list NAME=NUMBER");
  CHECK_ERROR(lower_limits("x", &limits), "must list NAME=NUMBER");
  CHECK_ERROR(lower_limits("x=0", &limits), "x must be an integer of at least 1");
  CHECK_ERROR(lower_limits("y=3k", &limits), "y must be an integer");
}

int main(void) {
  check_small_limits();
  check_platforms();
  check_environment();
  return check_exit_status();
}
