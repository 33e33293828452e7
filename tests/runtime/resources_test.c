// The allocator, strided copies and the settings.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/shape.h"
#include "support/check.h"

static void test_allocator(void) {
  for (size_t size = 0; size < 40 << 20; size = size * 3 + 1) {
    char *memory = rp_allocate(size);
    CHECK(memory && (uintptr_t)memory % RP_BUFFER_ALIGNMENT == 0);
    memset(memory, 1, size);
    rp_deallocate(memory, size);
  }
  CHECK(!rp_allocate((size_t)1 << 46) && !rp_allocate(SIZE_MAX));

#if !defined(__SANITIZE_ADDRESS__) // There nothing is cached.
  enum { MIB = 1 << 20 };
  rp_allocator_set_limit(0);
  CHECK(rp_allocator_cached_bytes() == 0);
  rp_allocator_set_limit(10 * MIB);
  void *blocks[4];
  for (int i = 0; i < 4; i++) blocks[i] = rp_allocate(4 * MIB);
  for (int i = 0; i < 4; i++) rp_deallocate(blocks[i], 4 * MIB);
  CHECK(rp_allocator_cached_bytes() == 8 * MIB);
  CHECK(rp_allocate(4 * MIB - 100) == blocks[3] && rp_allocator_cached_bytes() == 4 * MIB);
  rp_deallocate(blocks[3], 4 * MIB - 100);
#endif
}

static void test_strided_copies(void) {
  enum { A = 7, B = 1, C = 33, D = 45, COUNT = A * B * C * D };
  static int16_t source[4 * COUNT], copied[COUNT];
  for (int i = 0; i < 4 * COUNT; i++) source[i] = (int16_t)(i * 31);
  const int64_t dims[] = {A, B, C, D}, orders[][4] = {{3, 2, 1, 0}, {0, 3, 1, 2}};
  const int64_t all_strides[][4] = {
      {2 * C * D, 6, 2 * D, 2}, {2, 0, 2 * A, 2 * A * C}, {-2 * C * D, 0, 2 * D, -2}, {0, 0, 4, 2}};
  const char *middle = (const char *)(source + 2 * COUNT);
  for (size_t k = 0; k < RP_COUNT_OF(all_strides) * 2; k++) {
    const int64_t *from = all_strides[k / 2];
    int64_t to[4], mistakes = 0;
    rp_shape shape;
    CHECK_OK(rp_shape_make(RP_I16, 4, dims, orders[k % 2], &shape));
    rp_shape_byte_strides(&shape, to);
    rp_copy_to_dense(&shape, copied, middle, from, 3);
    for (int64_t i = 0; i < COUNT; i++) {
      int64_t a = i / (C * D), c = i / D % C, d = i % D;
      mistakes += memcmp((char *)copied + a * to[0] + c * to[2] + d * to[3],
                         middle + a * from[0] + c * from[2] + d * from[3], 2) != 0;
    }
    CHECK_MESSAGE(mistakes == 0, "case %zu", k);
  }
  rp_shape shape;
  CHECK_ERROR(rp_shape_make(RP_F32, 2, (int64_t[]){2, -1}, NULL, &shape), "dimension 1 is -1");
  CHECK_ERROR(rp_shape_make(RP_F32, 2, (int64_t[]){1ll << 40, 1ll << 40}, NULL, &shape), "memory");
  CHECK_ERROR(rp_shape_make(RP_F32, 2, dims, (int64_t[]){1, 1}, &shape), "each dimension once");
}

#ifdef __linux__
static void put(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void test_cgroup_quota(void) {
  char root[] = "/tmp/redpoll-cgroup-XXXXXX";
  if (!CHECK(mkdtemp(root) && chdir(root) == 0 && mkdir("a", 0700) == 0 && mkdir("a/b", 0700) == 0))
    return;
  put("a/b/cpu.max", "max 100000\n");
  put("cpu.cfs_quota_us", "-1\n");
  put("cpu.cfs_period_us", "100000\n");
  CHECK(rp_cgroup_cores(root, "/a/b") == 0);
  put("a/b/cpu.max", "800000 100000\n");
  CHECK(rp_cgroup_cores(root, "/a/b") == 8);
  put("a/cpu.max", "250000 100000\n");
  CHECK(rp_cgroup_cores(root, "/a/b") == 3);
  put("cpu.cfs_quota_us", "50000\n");
  CHECK(rp_cgroup_cores(root, "/not/mounted") == 1);
  const char *made[] = {"a/b/cpu.max",       "a/b", "a/cpu.max", "a", "cpu.cfs_quota_us",
                        "cpu.cfs_period_us", root};
  for (size_t i = 0; i < RP_COUNT_OF(made); i++) CHECK(remove(made[i]) == 0);
}
#endif

static void test_options(void) {
  rp_options options = {0};
  setenv("REDPOLL_THREADS", "3", 1);
  setenv("REDPOLL_SUBNORMALS", "keep", 1);
  CHECK_OK(rp_options_from_environment(&options));
  CHECK(options.threads == 3 && options.keep_subnormals);
  setenv("REDPOLL_THREADS", "3x", 1);
  CHECK_ERROR(rp_options_from_environment(&options), "REDPOLL_THREADS is \"3x\"");
  setenv("REDPOLL_SUBNORMALS", "yes", 1);
  CHECK_ERROR(rp_options_from_environment(&options), "flush or keep");
}

int main(void) {
  alarm(300); // A lost wake-up would otherwise hang.
  test_allocator();
  test_strided_copies();
#ifdef __linux__
  test_cgroup_quota();
#endif
  test_options();
  return check_exit_status();
}
