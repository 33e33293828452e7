// The part of os.h that says how much of a Linux machine this process may use.
#include "base/os.h"

#ifdef __linux__

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { PATH_BYTES = 4096, TEXT_BYTES = 256, MAX_CPUS = 8192 };

// The start of a file, or nothing if it cannot be read.
__attribute__((format(printf, 2, 3))) static void read_text(char text[TEXT_BYTES],
                                                            const char *path_format, ...) {
  char path[PATH_BYTES + TEXT_BYTES];
  va_list arguments;
  va_start(arguments, path_format);
  vsnprintf(path, sizeof path, path_format, arguments);
  va_end(arguments);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = file < 0 ? 0 : read(file, text, TEXT_BYTES - 1);
  text[rp_max(size, 0)] = 0;
  if (file >= 0) close(file);
}

// What is missing, negative or "max" is no limit: INT64_MAX.
static int64_t read_limit(const char *folder, const char *name) {
  char text[TEXT_BYTES], *end;
  read_text(text, "%s/%s", folder, name);
  int64_t limit = strtoll(text, &end, 10);
  return end == text || limit < 0 ? INT64_MAX : limit;
}

static int64_t quota_cores(const char *folder) {
  char text[TEXT_BYTES], *rest;
  read_text(text, "%s/cpu.max", folder);
  int64_t quota = strtoll(text, &rest, 10), period = strtoll(rest, NULL, 10);
  if (quota <= 0) {
    quota = read_limit(folder, "cpu.cfs_quota_us");
    period = read_limit(folder, "cpu.cfs_period_us");
  }
  bool is_limited = quota > 0 && quota < INT64_MAX && period > 0 && period < INT64_MAX;
  return is_limited ? rp_ceil_div(quota, period) : INT64_MAX;
}

static void tighten(int64_t *limit, int64_t other) { *limit = rp_min(*limit, other); }

void rp_cgroup_tighten(rp_cgroup_limits *limits, const char *mount, const char *group) {
  char folder[PATH_BYTES];
  snprintf(folder, sizeof folder, "%s%s", mount, group);
  for (;;) {
    tighten(&limits->cores, quota_cores(folder));
    tighten(&limits->memory_bytes, read_limit(folder, "memory.max"));
    tighten(&limits->memory_bytes, read_limit(folder, "memory.limit_in_bytes"));
    tighten(&limits->swap_bytes, read_limit(folder, "memory.swap.max"));
    tighten(&limits->total_bytes, read_limit(folder, "memory.memsw.limit_in_bytes"));
    char *slash = strrchr(folder, '/');
    if (!slash || (size_t)(slash - folder) < strlen(mount)) return;
    *slash = 0;
  }
}

static rp_cgroup_limits own_cgroup_limits(void) {
  rp_cgroup_limits limits = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return limits;
  char line[PATH_BYTES];
  while (fgets(line, sizeof line, file)) { // NUMBER:CONTROLLERS:GROUP
    line[strcspn(line, "\n")] = 0;
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) continue;
    *group++ = 0;
    if (!*controllers) rp_cgroup_tighten(&limits, "/sys/fs/cgroup", group);
    for (const char *name; (name = strsep(&controllers, ","));) {
      if (strcmp(name, "cpu") == 0) rp_cgroup_tighten(&limits, "/sys/fs/cgroup/cpu", group);
      if (strcmp(name, "memory") == 0) rp_cgroup_tighten(&limits, "/sys/fs/cgroup/memory", group);
    }
  }
  fclose(file);
  return limits;
}

int64_t rp_machine_memory_bytes(void) {
  rp_cgroup_limits limits = own_cgroup_limits();
  struct sysinfo info;
  if (sysinfo(&info) == 0) {
    tighten(&limits.memory_bytes, rp_saturating_multiply((int64_t)info.totalram, info.mem_unit));
    tighten(&limits.swap_bytes, rp_saturating_multiply((int64_t)info.totalswap, info.mem_unit));
  }
  return rp_min(rp_saturating_add(limits.memory_bytes, limits.swap_bytes), limits.total_bytes);
}

// Fills `is_usable`, by CPU number, and returns how many are.
static int read_affinity(bool is_usable[MAX_CPUS]) {
  cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
  bool is_known = sched_getaffinity(0, sizeof sets, sets) == 0;
  int64_t online = is_known ? 0 : rp_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
  int count = 0;
  for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
    is_usable[cpu] = is_known ? CPU_ISSET_S((size_t)cpu, sizeof sets, sets) : cpu < online;
    count += is_usable[cpu];
  }
  return count;
}

int rp_usable_cores(void) {
  bool is_usable[MAX_CPUS];
  return (int)rp_min(read_affinity(is_usable), own_cgroup_limits().cores);
}

typedef struct {
  int count, first; // Of its usable CPUs.
  bool has_own;
} cpu_list;

// Reads a list such as "0-3,64".
static cpu_list parse_list(char *text, const bool *is_usable, int cpu_count, int own) {
  cpu_list list = {0};
  while (*text >= '0' && *text <= '9') {
    int64_t first = strtoll(text, &text, 10);
    int64_t last = *text == '-' ? strtoll(text + 1, &text, 10) : first;
    for (int64_t cpu = first; cpu <= last && cpu < cpu_count; cpu++) {
      if (is_usable[cpu] && !list.count++) list.first = (int)cpu;
      list.has_own |= cpu == own;
    }
    text += *text == ',';
  }
  return list;
}

int rp_count_full_cores(const char *devices, const bool *is_usable, int cpu_count) {
  enum { FULL_CAPACITY = 1024 };
  char text[TEXT_BYTES], efficient[TEXT_BYTES];
  read_text(efficient, "%s/cpu_atom/cpus", devices); // Intel's, which may not give capacities.
  int64_t total = 0, greatest = 1;
  for (int cpu = 0; cpu < cpu_count; cpu++) {
    if (!is_usable[cpu]) continue;
    read_text(text, "%s/system/cpu/cpu%d/topology/thread_siblings_list", devices, cpu);
    cpu_list siblings = parse_list(text, is_usable, cpu_count, cpu);
    if (siblings.count && siblings.first != cpu) continue;
    read_text(text, "%s/system/cpu/cpu%d/cpu_capacity", devices, cpu);
    int64_t capacity = strtoll(text, NULL, 10);
    if (capacity <= 0 || capacity >= FULL_CAPACITY) {
      bool is_efficient = parse_list(efficient, is_usable, cpu_count, cpu).has_own;
      capacity = is_efficient ? FULL_CAPACITY / 2 : FULL_CAPACITY;
    }
    total += capacity;
    greatest = rp_max(greatest, capacity);
  }
  return (int)rp_max((total + greatest / 2) / greatest, 1);
}

int rp_full_cores(void) {
  bool is_usable[MAX_CPUS];
  read_affinity(is_usable);
  return (int)rp_min(rp_count_full_cores("/sys/devices", is_usable, MAX_CPUS),
                     own_cgroup_limits().cores);
}

int64_t rp_cache_share_bytes(const char *devices, const bool *is_usable, int cpu_count, int level) {
  int cpu = 0, index = level == 1 ? 0 : 2; // The first level's instructions are at 1.
  while (cpu + 1 < cpu_count && !is_usable[cpu]) cpu++;
  char text[TEXT_BYTES];
  read_text(text, "%s/system/cpu/cpu%d/cache/index%d/size", devices, cpu, index);
  int64_t bytes = rp_saturating_multiply(rp_max(strtoll(text, NULL, 10), 0), 1024);
  read_text(text, "%s/system/cpu/cpu%d/cache/index%d/shared_cpu_list", devices, cpu, index);
  return bytes / rp_max(parse_list(text, is_usable, cpu_count, cpu).count, 1);
}

int64_t rp_cache_bytes(int level) {
  bool is_usable[MAX_CPUS];
  read_affinity(is_usable);
  int64_t bytes = rp_cache_share_bytes("/sys/devices", is_usable, MAX_CPUS, level);
#ifdef _SC_LEVEL1_DCACHE_SIZE // Where a sandbox hides the files, glibc can ask an x86 itself.
  if (!bytes) bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
#endif
  return rp_max(bytes, 0);
}

#endif
