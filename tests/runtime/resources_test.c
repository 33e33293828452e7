// The allocator, strided copies and the settings.
#include <ftw.h>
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
// Makes the folders on the way too.
static void put(const char *path, const char *text) {
  char folder[256];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
    mkdir(folder, 0700);
  }
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static rp_cgroup_limits limits_of(const char *group) {
  rp_cgroup_limits limits = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
  rp_cgroup_tighten(&limits, ".", group);
  return limits;
}

static void test_cgroup_limits(void) {
  put("a/b/cpu.max", "max 100000\n");
  put("a/b/memory.max", "max\n");
  put("cpu.cfs_quota_us", "-1\n");
  put("cpu.cfs_period_us", "100000\n");
  CHECK(limits_of("/a/b").cores == INT64_MAX && limits_of("/a/b").memory_bytes == INT64_MAX);
  put("a/b/cpu.max", "800000 100000\n");
  CHECK(limits_of("/a/b").cores == 8);
  put("a/cpu.max", "250000 100000\n");
  CHECK(limits_of("/a/b").cores == 3);
  put("cpu.cfs_quota_us", "50000\n");
  CHECK(limits_of("/not/mounted").cores == 1);

  put("a/memory.max", "5000\n");
  put("a/b/memory.swap.max", "0\n");
  CHECK(limits_of("/a/b").memory_bytes == 5000 && limits_of("/a/b").swap_bytes == 0);
  put("memory.limit_in_bytes", "4000\n");
  put("memory.memsw.limit_in_bytes", "4500\n");
  CHECK(limits_of("/a/b").memory_bytes == 4000 && limits_of("/a/b").total_bytes == 4500);
}

static void put_for_cpu(int cpu, const char *name, const char *text) {
  char path[128];
  snprintf(path, sizeof path, "system/cpu/cpu%d/%s", cpu, name);
  put(path, text);
}

// Two fast cores with two threads each, and four efficiency cores that share a cache.
static void test_cores_and_caches(void) {
  bool all[8], no_siblings[8], efficient[8];
  for (int cpu = 0; cpu < 8; cpu++) {
    all[cpu] = true;
    no_siblings[cpu] = cpu == 2 || cpu == 3;
    efficient[cpu] = cpu >= 4;
  }
  CHECK(rp_count_full_cores(".", all, 8) == 8 && rp_cache_share_bytes(".", all, 8, 2) == 0);
  for (int cpu = 0; cpu < 8; cpu++) {
    const char *siblings = cpu % 2 ? "1,3\n" : "0,2\n";
    if (cpu < 4) put_for_cpu(cpu, "topology/thread_siblings_list", siblings);
    put_for_cpu(cpu, "cache/index2/shared_cpu_list", cpu < 4 ? siblings : "4-7\n");
    put_for_cpu(cpu, "cache/index2/size", "2048K\n");
  }
  CHECK(rp_count_full_cores(".", all, 8) == 6 && rp_count_full_cores(".", no_siblings, 8) == 2);
  CHECK(rp_cache_share_bytes(".", all, 8, 2) == 1 << 20);
  CHECK(rp_cache_share_bytes(".", no_siblings, 8, 2) == 2 << 20);
  CHECK(rp_cache_share_bytes(".", efficient, 8, 2) == 512 << 10);
  put("cpu_atom/cpus", "4-7\n");
  CHECK(rp_count_full_cores(".", all, 8) == 4 && rp_count_full_cores(".", efficient, 8) == 4);
  for (int cpu = 0; cpu < 8; cpu++) put_for_cpu(cpu, "cpu_capacity", cpu < 4 ? "1024" : "256");
  CHECK(rp_count_full_cores(".", all, 8) == 3);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts, (void)kind, (void)place;
  return remove(path);
}

static void test_system_files(void) {
  char root[] = "/tmp/redpoll-system-XXXXXX";
  if (!CHECK(mkdtemp(root) && chdir(root) == 0)) return;
  test_cgroup_limits();
  test_cores_and_caches();
  CHECK(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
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
  test_system_files();
#endif
  test_options();
  return check_exit_status();
}
