// The part of os.h that is macOS's own.
#include "base/os.h"

#ifdef __APPLE__

#include <limits.h>
#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <stdlib.h>
#include <sys/sysctl.h>

// Zero if there is no such setting. A narrower one fills the low bytes.
static int64_t setting(const char *name) {
  int64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

int rp_usable_cores(void) { return (int)rp_max(setting("hw.activecpu"), 1); }

// An efficiency core has about a third of a fast one's vector throughput.
int rp_full_cores(void) {
  int64_t fast = setting("hw.perflevel0.physicalcpu");
  if (!fast) return (int)rp_max(setting("hw.physicalcpu"), 1);
  return (int)(fast + setting("hw.perflevel1.physicalcpu") / 3);
}

// Swap grows on demand, so this allows as much of it as there is main memory.
int64_t rp_machine_memory_bytes(void) {
  int64_t bytes = setting("hw.memsize");
  return bytes ? 2 * bytes : INT64_MAX;
}

// Level 0 is the fast cores, several of which share a second-level cache.
int64_t rp_cache_bytes(int level) {
  int64_t sharers = setting("hw.perflevel0.cpusperl2");
  if (!sharers) return setting(level == 1 ? "hw.l1dcachesize" : "hw.l2cachesize");
  return level == 1 ? setting("hw.perflevel0.l1dcachesize")
                    : setting("hw.perflevel0.l2cachesize") / sharers;
}

bool rp_executable_path(char *path) {
  char raw[PATH_MAX];
  return _NSGetExecutablePath(raw, &(uint32_t){sizeof raw}) == 0 && realpath(raw, path);
}

bool rp_copy_if_readable(void *to, const void *from, size_t size_bytes) {
  vm_size_t copied;
  vm_read_overwrite(mach_task_self(), (vm_address_t)from, size_bytes, (vm_address_t)to, &copied);
  return true;
}

// A thread can name only itself here.
void rp_thread_name(pthread_t thread, const char *name) {
  (void)thread;
  (void)name;
}

void rp_semaphore_init(rp_semaphore *s) {
  *s = (rp_semaphore){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

void rp_semaphore_post(rp_semaphore *s) {
  pthread_mutex_lock(&s->lock);
  s->count++;
  pthread_cond_signal(&s->has_risen);
  pthread_mutex_unlock(&s->lock);
}

void rp_semaphore_wait(rp_semaphore *s) {
  pthread_mutex_lock(&s->lock);
  while (s->count == 0) pthread_cond_wait(&s->has_risen, &s->lock);
  s->count--;
  pthread_mutex_unlock(&s->lock);
}

#endif
