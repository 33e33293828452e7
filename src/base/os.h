// What redpoll needs from the operating system and the CPU. Any thread may use any function.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "base/basics.h"
#include "base/status.h"

#if defined(__APPLE__)
// The file name of a shared library, and of one version of it.
#define RP_LIBRARY(name) "lib" name ".dylib"
#define RP_LIBRARY_VERSION(name, version) "lib" name "." version ".dylib"
// LAPACK libraries that come with the system, separated by commas.
#define RP_SYSTEM_LAPACK "/System/Library/Frameworks/Accelerate.framework/Accelerate"

// There is sem_init, but it always fails.
typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t has_risen;
  int64_t count;
} rp_semaphore;
#elif defined(__linux__)
#define RP_LIBRARY(name) "lib" name ".so"
#define RP_LIBRARY_VERSION(name, version) "lib" name ".so." version
#define RP_SYSTEM_LAPACK "libflexiblas.so.3", "libmkl_rt.so"

typedef sem_t rp_semaphore;
#else
#error "redpoll needs Linux or macOS"
#endif

// What this process may use, given its affinity and its cgroup. These four read files.

// Hardware threads.
int rp_usable_cores(void);
// How many of the fastest cores they are worth. The SMT siblings of a core count once, and an
// efficiency core in part.
int rp_full_cores(void);
// Main memory and swap.
int64_t rp_machine_memory_bytes(void);
// One hardware thread's share of the data cache of level 1 or 2, or 0 if it is unknown.
int64_t rp_cache_bytes(int level);

// Linux only: their parts, which take the place of the system's files, so that any machine can be
// tested. `devices` stands for /sys/devices, and `is_usable` goes by CPU number.
int rp_count_full_cores(const char *devices, const bool *is_usable, int cpu_count);
int64_t rp_cache_share_bytes(const char *devices, const bool *is_usable, int cpu_count, int level);

// INT64_MAX is no limit.
typedef struct {
  int64_t cores, memory_bytes, swap_bytes, total_bytes;
} rp_cgroup_limits;

// Lowers them to those of a group and its parents, of version 1 or 2. `mount` is where the
// hierarchy is mounted, and `group` a path below it.
void rp_cgroup_tighten(rp_cgroup_limits *limits, const char *mount, const char *group);

// Fills `path`, of PATH_MAX bytes, with that of this process's program. A failure sets errno.
bool rp_executable_path(char *path);

// Copies a few bytes, unless the address is bad: then `to` stays as it was. Returns false, with
// errno set, only if it cannot tell.
bool rp_copy_if_readable(void *to, const void *from, size_t size_bytes);

// Monotonic, and no system call.
int64_t rp_now_ns(void);

// The time for which this thread has run. A system call.
int64_t rp_thread_time_ns(void);

// One step of a busy wait; `step` counts from 0. Now and then it offers the core to other threads,
// since the awaited one may be sharing it, and returns true: a good moment to look at the clock.
bool rp_spin(int64_t step);

// Starts a joinable thread that takes no asynchronous signal.
rp_status rp_thread_start(const char *name, size_t stack_bytes, void *(*body)(void *), void *data,
                          pthread_t *out);

// For debuggers and profilers, where the system allows it.
void rp_thread_name(pthread_t thread, const char *name);

// As pthread_cond_wait.
void rp_condition_wait_at_most(pthread_cond_t *condition, pthread_mutex_t *lock,
                               int64_t duration_ns);

// It starts at zero, and needs no destroying.
void rp_semaphore_init(rp_semaphore *semaphore);
void rp_semaphore_post(rp_semaphore *semaphore);
void rp_semaphore_wait(rp_semaphore *semaphore);

// Makes the thread round to nearest, trap nothing, and flush or keep subnormals. Returns the
// previous state.
uint64_t rp_float_state_enter(bool keep_subnormals);
void rp_float_state_restore(uint64_t state);

// A number that no earlier call in this process returned.
uint64_t rp_fresh_seed(void);
