// The part of os.h that is Linux's own.
#include "base/os.h"

#ifdef __linux__

#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

bool rp_executable_path(char *path) { return realpath("/proc/self/exe", path); }

// Through a pipe, so that the kernel refuses a bad address. A sanitizer would look at write's.
bool rp_copy_if_readable(void *to, const void *from, size_t size_bytes) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  if (syscall(SYS_write, ends[1], from, size_bytes) == (long)size_bytes)
    (void)!read(ends[0], to, size_bytes);
  close(ends[0]);
  close(ends[1]);
  return true;
}

void rp_thread_name(pthread_t thread, const char *name) { pthread_setname_np(thread, name); }

void rp_semaphore_init(rp_semaphore *s) { sem_init(s, 0, 0); }
void rp_semaphore_post(rp_semaphore *s) { sem_post(s); }

void rp_semaphore_wait(rp_semaphore *s) {
  while (sem_wait(s) != 0) continue;
}

#endif
