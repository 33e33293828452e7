#include "runtime/mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/os.h"

// A handle is an int in MPICH and a pointer in the others. Either travels in one register, and
// fills the low end of a zeroed word.
typedef uintptr_t handle;
typedef struct {
  int64_t room[8];
} message_status;

enum { THREAD_SERIALIZED = 2, ERROR_TEXT_BYTES = 4096, GROUP_TAG = 0 };
enum {
  ABI_WORLD = 0x101,
  ABI_BYTE = 0x247,
  ABI_ERRORS_RETURN = 0x143,
  ABI_THREAD_SERIALIZED = 2048
};
enum { MPICH_WORLD = 0x44000000, MPICH_BYTE = 0x4c00010d, MPICH_ERRORS_RETURN = 0x54000001 };

#define CALLS(X)                                                                                  \
  X(Initialized, int *)                                                                           \
  X(Finalized, int *)                                                                             \
  X(Init_thread, int *, char ***, int, int *)                                                     \
  X(Query_thread, int *)                                                                          \
  X(Finalize, void)                                                                               \
  X(Comm_dup, handle, handle *)                                                                   \
  X(Comm_size, handle, int *)                                                                     \
  X(Comm_set_errhandler, handle, handle)                                                          \
  X(Comm_group, handle, handle *)                                                                 \
  X(Comm_create_group, handle, handle, int, handle *)                                             \
  X(Group_incl, handle, int, const int *, handle *)                                               \
  X(Group_free, handle *)                                                                         \
  X(Iallgather, const void *, int, handle, void *, int, handle, handle, handle *)                 \
  X(Iallgatherv, const void *, int, handle, void *, const int *, const int *, handle, handle,     \
    handle *)                                                                                     \
  X(Ialltoall, const void *, int, handle, void *, int, handle, handle, handle *)                  \
  X(Ialltoallv, const void *, const int *, const int *, handle, void *, const int *, const int *, \
    handle, handle, handle *)                                                                     \
  X(Ibcast, void *, int, handle, int, handle, handle *)                                           \
  X(Error_string, int, char *, int *)                                                             \
  X(Allgather, const void *, int, handle, void *, int, handle, handle)                            \
  X(Isend, const void *, int, handle, int, int, handle, handle *)                                 \
  X(Irecv, void *, int, handle, int, int, handle, handle *)                                       \
  X(Iprobe, int, int, handle, int *, message_status *)                                            \
  X(Get_count, const message_status *, handle, int *)                                             \
  X(Test, handle *, int *, message_status *)

typedef struct known_group {
  struct known_group *next;
  handle communicator;
  int count, ranks[];
} known_group;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
#define FIELD(name, ...) int (*(name))(__VA_ARGS__);
  CALLS(FIELD)
  handle world, byte, errors_return, own;
  int thread_serialized;
  known_group *groups;
  rp_mpi_traffic traffic;
  int64_t abandoned_after_seconds; // Or 0.
  pid_t beginner;                  // This process, if we began MPI.
} mpi;

static rp_status check(int code) {
  if (!code) return RP_OK;
  char text[ERROR_TEXT_BYTES] = "";
  mpi.Error_string(code, text, &(int){0});
  return rp_error(RP_UNKNOWN, "MPI reports an error: %s", text);
}

// Open MPI's components look for its symbols among the global ones.
static void *open_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_GLOBAL); }

// The one that REDPOLL_MPI names, or else one of the launcher's family.
static void *find_library(const char *directory) {
#define STANDARD_NAMES RP_LIBRARY_VERSION("mpi_abi", "1"), RP_LIBRARY_VERSION("mpi_abi", "0")
  static const char *const open_mpi[] = {RP_LIBRARY_VERSION("mpi", "40"), STANDARD_NAMES, NULL};
  static const char *const mpich[] = {RP_LIBRARY_VERSION("mpi", "12"),
                                      RP_LIBRARY_VERSION("mpich", "12"), STANDARD_NAMES, NULL};
  const char *const *names = getenv("OMPI_COMM_WORLD_SIZE") ? open_mpi : mpich;
  const char *chosen = getenv("REDPOLL_MPI");
  if (chosen && *chosen) return open_library(chosen);
  void *library = NULL;
  for (size_t i = 0; names[i] && !library; i++)
    library = dlopen(names[i], RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
  char path[PATH_MAX];
  for (size_t i = 0; names[i] && !library && *directory; i++)
    if (snprintf(path, sizeof path, "%s/%s", directory, names[i]) < (int)sizeof path)
      library = open_library(path);
  for (size_t i = 0; names[i] && !library; i++) library = open_library(names[i]);
  return library ? library : open_library(RP_LIBRARY("mpi"));
}

static rp_status find_call(void *library, const char *name, void *field) {
  void *address = dlsym(library, name);
  memcpy(field, (const void *)&address, sizeof address); // ISO C has no such cast.
  return address ? RP_OK : rp_error(RP_FAILED_PRECONDITION, "the MPI library has no %s", name);
}

// A library with an interface of its own may have this call too, and then gives -1.
static bool has_standard_interface(void *library) {
  int (*get_version)(int *, int *), major = -1, minor = -1;
  rp_status_free(find_call(library, "MPI_Abi_get_version", (void *)&get_version));
  return get_version && !get_version(&major, &minor) && major == 1;
}

static rp_status load(const char *directory) {
  void *library = find_library(directory);
  if (!library)
    return rp_error(RP_FAILED_PRECONDITION,
                    "several processes need MPI, which cannot be loaded (%s). Install "
                    "redpoll[mpi], or set REDPOLL_MPI to the library of an MPICH or Open MPI",
                    dlerror());
  rp_status status = RP_OK;
#define FIND(call, ...) \
  if (!status) status = find_call(library, "MPI_" #call, (void *)&mpi.call);
  CALLS(FIND)
  if (status) return status;
  if (has_standard_interface(library)) {
    mpi.world = ABI_WORLD;
    mpi.byte = ABI_BYTE;
    mpi.errors_return = ABI_ERRORS_RETURN;
    mpi.thread_serialized = ABI_THREAD_SERIALIZED;
    return RP_OK;
  }
  mpi.thread_serialized = THREAD_SERIALIZED;
  mpi.world = (handle)dlsym(library, "ompi_mpi_comm_world");
  mpi.byte = (handle)dlsym(library, "ompi_mpi_byte");
  mpi.errors_return = (handle)dlsym(library, "ompi_mpi_errors_return");
  if (mpi.world) return RP_OK;
  // Handles of the wrong family would crash it. These symbols are part of MPICH's interface.
  if (!dlsym(library, "MPIR_Dup_fn") && !dlsym(library, "MPIR_Err_create_code"))
    return rp_error(RP_FAILED_PRECONDITION, "the MPI library's binary interface is not the "
                                            "standard one, nor that of MPICH or Open MPI");
  mpi.world = MPICH_WORLD;
  mpi.byte = MPICH_BYTE;
  mpi.errors_return = MPICH_ERRORS_RETURN;
  return RP_OK;
}

static void end_at_exit(void) {
  if (mpi.beginner != getpid()) return;
  int has_ended = 0;
  pthread_mutex_lock(&lock);
  mpi.Finalized(&has_ended);
  if (!has_ended && !mpi.abandoned_after_seconds) mpi.Finalize();
  pthread_mutex_unlock(&lock);
}

static rp_status begin(void) {
  int has_begun = 0, has_ended = 0, level = 0;
  mpi.Initialized(&has_begun);
  mpi.Finalized(&has_ended);
  if (has_ended) return rp_error(RP_FAILED_PRECONDITION, "MPI has already been finalized");
  rp_status status = check(has_begun ? mpi.Query_thread(&level)
                                     : mpi.Init_thread(NULL, NULL, mpi.thread_serialized, &level));
  if (!status && !has_begun) {
    mpi.beginner = getpid();
    atexit(end_at_exit);
  }
  if (status || level >= mpi.thread_serialized) return status;
  return rp_error(RP_FAILED_PRECONDITION,
                  "MPI allows calls from one thread only, but redpoll needs MPI_THREAD_SERIALIZED");
}

rp_status rp_mpi_start(const char *directory, int size, const void *own, int bytes, void *all) {
  int actual = 0;
  rp_status status = mpi.world ? RP_OK : load(directory);
  if (!status) status = begin();
  if (!status) status = check(mpi.Comm_size(mpi.world, &actual));
  if (!status && actual != size)
    status = rp_error(RP_FAILED_PRECONDITION,
                      "this is one of %d processes, but MPI knows of %d. Start them all with "
                      "the mpiexec that belongs to the MPI library",
                      size, actual);
  if (!status && !mpi.own) status = check(mpi.Comm_dup(mpi.world, &mpi.own));
  if (!status) status = check(mpi.Comm_set_errhandler(mpi.own, mpi.errors_return));
  if (!status) status = check(mpi.Allgather(own, bytes, mpi.byte, all, bytes, mpi.byte, mpi.own));
  return status;
}

// Takes the lock. The program may have ended MPI itself, and a call after that would abort.
static rp_status enter(void) {
  int has_ended = 0;
  pthread_mutex_lock(&lock);
  if (mpi.abandoned_after_seconds)
    return rp_error(RP_UNKNOWN,
                    "another process has not answered for %lld s, and is taken to be lost. "
                    "REDPOLL_TIMEOUT sets this time",
                    (long long)mpi.abandoned_after_seconds);
  mpi.Finalized(&has_ended);
  return has_ended ? rp_error(RP_FAILED_PRECONDITION, "MPI has been finalized") : RP_OK;
}

rp_status rp_mpi_send(int rank, int tag, const void *data, size_t bytes, rp_mpi_request *out) {
  *out = 0;
  rp_status status = enter();
  if (!status) status = check(mpi.Isend(data, (int)bytes, mpi.byte, rank, tag, mpi.own, out));
  mpi.traffic.messages++;
  mpi.traffic.bytes += (int64_t)bytes;
  pthread_mutex_unlock(&lock);
  return status;
}

rp_status rp_mpi_receive(int rank, int tag, void *data, size_t bytes, rp_mpi_request *out) {
  *out = 0;
  rp_status status = enter();
  if (!status) status = check(mpi.Irecv(data, (int)bytes, mpi.byte, rank, tag, mpi.own, out));
  pthread_mutex_unlock(&lock);
  return status;
}

rp_status rp_mpi_probe(int rank, int tag, int64_t *bytes) {
  int has_come = 0, count = -1;
  message_status found;
  rp_status status = enter();
  if (!status) status = check(mpi.Iprobe(rank, tag, mpi.own, &has_come, &found));
  if (!status && has_come) status = check(mpi.Get_count(&found, mpi.byte, &count));
  pthread_mutex_unlock(&lock);
  *bytes = count;
  return status;
}

rp_status rp_mpi_test(rp_mpi_request *request, bool *is_done) {
  int flag = 0;
  rp_status status = enter();
  if (!status) status = check(mpi.Test(request, &flag, &(message_status){{0}}));
  pthread_mutex_unlock(&lock);
  *is_done = flag || status;
  return status;
}

static rp_status create_group(const int *ranks, int count, known_group **out) {
  known_group *known = rp_calloc(1, sizeof *known + (size_t)count * sizeof *ranks);
  if (!known) return rp_out_of_memory();
  handle all = 0, some = 0;
  rp_status status = check(mpi.Comm_group(mpi.own, &all));
  if (!status) status = check(mpi.Group_incl(all, count, ranks, &some));
  if (!status)
    status = check(mpi.Comm_create_group(mpi.own, some, GROUP_TAG, &known->communicator));
  if (!status) status = check(mpi.Comm_set_errhandler(known->communicator, mpi.errors_return));
  if (some) mpi.Group_free(&some);
  if (all) mpi.Group_free(&all);
  if (status) {
    rp_free(known);
    return status;
  }
  known->count = count;
  memcpy(known->ranks, ranks, (size_t)count * sizeof *ranks);
  *out = known;
  return RP_OK;
}

rp_status rp_mpi_group_of(const int *ranks, int count, rp_mpi_group *out) {
  rp_status status = enter();
  known_group **at = &mpi.groups;
  while (*at &&
         ((*at)->count != count || memcmp((*at)->ranks, ranks, (size_t)count * sizeof *ranks) != 0))
    at = &(*at)->next;
  if (!status && !*at) status = create_group(ranks, count, at);
  if (*at) *out = (*at)->communicator;
  pthread_mutex_unlock(&lock);
  return status;
}

static int start_collective(handle group, rp_mpi_pattern pattern, const void *from,
                            rp_mpi_parts sent, void *to, rp_mpi_parts received, handle *out) {
  handle byte = mpi.byte;
  int each = (int)received.bytes;
  if (pattern == RP_MPI_BROADCAST) return mpi.Ibcast(to, each, byte, 0, group, out);
  if (!received.sizes)
    return (pattern == RP_MPI_ALL_GATHER ? mpi.Iallgather : mpi.Ialltoall)(from, each, byte, to,
                                                                           each, byte, group, out);
  if (pattern == RP_MPI_ALL_GATHER)
    return mpi.Iallgatherv(from, (int)sent.bytes, byte, to, received.sizes, received.offsets, byte,
                           group, out);
  return mpi.Ialltoallv(from, sent.sizes, sent.offsets, byte, to, received.sizes, received.offsets,
                        byte, group, out);
}

rp_status rp_mpi_collective(rp_mpi_group group, rp_mpi_pattern pattern, const void *from,
                            rp_mpi_parts sent, void *to, rp_mpi_parts received,
                            rp_mpi_request *out) {
  *out = 0;
  rp_status status = enter();
  if (!status) status = check(start_collective(group, pattern, from, sent, to, received, out));
  mpi.traffic.collectives++;
  mpi.traffic.bytes += (int64_t)sent.bytes;
  pthread_mutex_unlock(&lock);
  return status;
}

void rp_mpi_abandon(int64_t waited_seconds) {
  pthread_mutex_lock(&lock);
  mpi.abandoned_after_seconds = waited_seconds;
  pthread_mutex_unlock(&lock);
}

rp_mpi_traffic rp_mpi_count_traffic(void) {
  pthread_mutex_lock(&lock);
  rp_mpi_traffic traffic = mpi.traffic;
  pthread_mutex_unlock(&lock);
  return traffic;
}
