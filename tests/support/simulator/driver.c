// A stand-in for the CUDA driver, NVRTC, HIP and hiprtc, so that the code which calls them
// runs where there is no GPU. It checks our side of the calls as we understand them, and no more.
//
// Kernels are compiled by the host's C++ compiler, and a block's threads are coroutines that take
// their turns in reverse. Work waits in its stream until the host waits for it. Device memory
// cannot be touched at any other time. There are two devices.
//
// SIMULATE_GPU and SIMULATE_DRIVER set their architecture, as in 86, and version, as in 12080.
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "simulator.h"

#define ALSO(name, original) extern __typeof__(original) name __attribute__((alias(#original)))

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, FAILED = 6 };
enum { DEVICES = 2, MAX_THREADS = 1024, MAX_ARGUMENTS = 512, STACK_BYTES = 256 << 10 };
enum { MAX_ROUTINES = 64, NO_BINARY = 209 };
#define MEMORY_BYTES ((size_t)1 << 30)
#define REGION_BYTES ((size_t)64 << 30)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current = -1;

// Work runs under the lock. Whoever waits holds the gate, so an endless loop cannot starve it.
static void take_lock(void) {
  static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&gate);
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&gate);
}

static struct {
  const char *routine;
  int count;
} counts[MAX_ROUTINES];

static int place_of(const char *routine) {
  int i = 0;
  while (counts[i].routine && strcmp(counts[i].routine, routine) != 0) i++;
  return i;
}

void count_call(const char *routine) {
  take_lock();
  int i = place_of(routine);
  counts[i].routine = routine;
  counts[i].count++;
  pthread_mutex_unlock(&lock);
}

int simulated_calls(const char *routine) { return counts[place_of(routine)].count; }

// Devices

static int setting(const char *name, int usual) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : usual;
}

int architecture(void) { return setting("SIMULATE_GPU", 90); }
bool has_context(void) { return current >= 0; }
int cuDriverGetVersion(int *version) { return *version = setting("SIMULATE_DRIVER", 13000), 0; }

static char *region; // Each device has an equal part. Addresses are never used twice.
static size_t ends[DEVICES], used[DEVICES];

int cuInit(unsigned flags) {
  if (getenv("SIMULATE_NO_DEVICE")) return NO_DEVICE;
  if (!region)
    region = mmap(NULL, DEVICES * REGION_BYTES, PROT_NONE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return flags || region == MAP_FAILED ? INVALID_VALUE : 0;
}

// The real NVRTC asks for the driver's private functions, to cache what it compiles.
int cuGetExportTable(const void **table, const void *id) {
  return (void)id, *table = NULL, INVALID_VALUE;
}

int cuDeviceGetCount(int *count) { return *count = DEVICES, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = MEMORY_BYTES, device < 0; }

int cuDeviceGetName(char *name, int size, int device) {
  snprintf(name, (size_t)size, "Simulated GPU");
  return device < 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  const int values[] = {[1] = MAX_THREADS,
                        [5] = INT32_MAX,
                        [6] = 65535,
                        [7] = 65535,
                        [8] = 48 << 10,
                        [75] = architecture() / 10,
                        [76] = architecture() % 10};
  return *value = values[attribute], device < 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &used[device], 0; }
int cuCtxSetCurrent(void *context) { return current = (int)((size_t *)context - used), 0; }
int hipSetDevice(int device) { return current = device, 0; }

const char *hipGetErrorString(int error) {
  return error == NO_DEVICE ? "no device is detected" : "the simulator refused the call";
}

int cuGetErrorString(int error, const char **text) { return *text = hipGetErrorString(error), 0; }

// Memory

static void protect(int device, int access) {
  mprotect(region + (size_t)device * REGION_BYTES, ends[device], access);
}

static bool is_on(int device, const void *address) {
  return (uintptr_t)address - (uintptr_t)region - (size_t)device * REGION_BYTES < ends[device];
}

typedef struct block {
  uintptr_t start, end;
  struct block *next;
} block;

static block *blocks;

bool is_allocated(const void *address, size_t size_bytes, size_t alignment) {
  if (!size_bytes) return true;
  uintptr_t start = (uintptr_t)address;
  take_lock();
  const block *b = blocks;
  while (b && !(b->start <= start && start < b->end && size_bytes <= b->end - start)) b = b->next;
  pthread_mutex_unlock(&lock);
  return b && current >= 0 && is_on(current, address) && start % alignment == 0;
}

bool is_matrix(const void *address, long long rows, long long columns, long long leading,
               size_t element_bytes) {
  if (rows < 0 || columns < 0 || leading < rows || leading < 1) return false;
  size_t count = rows && columns ? (size_t)((columns - 1) * leading + rows) : 0;
  return is_allocated(address, count * element_bytes, element_bytes);
}

// A page before each block holds its size.
int cuMemAlloc_v2(void **memory, size_t bytes) {
  if (current < 0 || !bytes) return current < 0 ? INVALID_CONTEXT : INVALID_VALUE;
  size_t page = (size_t)sysconf(_SC_PAGESIZE), whole = (bytes + 2 * page - 1) / page * page;
  take_lock();
  bool fits = used[current] + whole <= MEMORY_BYTES && ends[current] + whole <= REGION_BYTES;
  if (fits) {
    char *start = region + (size_t)current * REGION_BYTES + ends[current];
    mprotect(start, whole, PROT_READ | PROT_WRITE);
    memcpy(start, &whole, sizeof whole);
    *memory = memset(start + page, 0xa5, bytes < 64 * page ? bytes : 64 * page);
    mprotect(start, whole, PROT_NONE);
    block *added = malloc(sizeof *added);
    *added = (block){(uintptr_t)*memory, (uintptr_t)*memory + bytes, blocks};
    blocks = added;
    ends[current] += whole;
    used[current] += whole;
  }
  pthread_mutex_unlock(&lock);
  return fits ? 0 : OUT_OF_MEMORY;
}

int cuMemFree_v2(void *memory) {
  if (current < 0 || !is_on(current, memory)) abort(); // Nobody would see an error.
  size_t page = (size_t)sysconf(_SC_PAGESIZE), whole;
  char *start = (char *)memory - page;
  take_lock();
  block **link = &blocks;
  while (*link && (*link)->start != (uintptr_t)memory) link = &(*link)->next;
  block *freed = *link;
  if (!freed) abort();
  *link = freed->next;
  free(freed);
  mprotect(start, page, PROT_READ);
  memcpy(&whole, start, sizeof whole);
  mprotect(start, page, PROT_NONE);
  madvise(start, whole, MADV_DONTNEED);
  used[current] -= whole;
  pthread_mutex_unlock(&lock);
  return 0;
}

// Streams

typedef struct work {
  void (*run)(const struct work *);
  struct work *next;
  const void *from[2];
  void *to;
  size_t bytes;
  const struct kernel *kernel;
  unsigned grid[3], threads;
  void (*deferred)(const void *);
  size_t argument_bytes;
  uint64_t arguments[];
} work;

struct stream {
  int device;
  work *first, **last;
  struct stream *graph; // Takes the work while the stream is captured.
};

static int enqueue(stream *s, work wanted, const void *arguments) {
  if (!s || s->device != current) return INVALID_CONTEXT;
  if (s->graph) s = s->graph;
  work *w = malloc(sizeof *w + wanted.argument_bytes);
  *w = wanted;
  w->next = NULL;
  if (arguments) memcpy(w->arguments, arguments, wanted.argument_bytes);
  *s->last = w;
  s->last = &w->next;
  return 0;
}

static void run_deferred(const work *w) { w->deferred(w->arguments); }

bool defer(stream *s, void (*run)(const void *), const void *arguments, size_t size_bytes) {
  return !enqueue(s, (work){run_deferred, .deferred = run, size_bytes}, arguments);
}

int cuStreamCreate(stream **out, unsigned flags) {
  if (current < 0 || flags > 1) return INVALID_CONTEXT;
  stream *s = *out = malloc(sizeof *s);
  *s = (stream){current, NULL, &s->first};
  return 0;
}

int cuStreamDestroy_v2(stream *s) { return free(s), 0; }

int cuEventCreate(stream ***event, unsigned flags) {
  *event = calloc(1, sizeof **event);
  return flags > 7;
}

int cuEventRecord(stream **event, stream *s) { return *event = s, s->device != current; }

// Nothing is ever put on the default streams, which are 0, 1 and 2.
int cuStreamSynchronize(stream *s) {
  if ((uintptr_t)s > 2 && s->graph) return INVALID_VALUE;
  if ((uintptr_t)s <= 2 || !s->first) return 0;
  take_lock();
  protect(s->device, PROT_READ | PROT_WRITE);
  for (work *w; (w = s->first); free(w)) {
    w->run(w);
    s->first = w->next;
  }
  s->last = &s->first;
  protect(s->device, PROT_NONE);
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuEventSynchronize(stream **event) { return cuStreamSynchronize(*event); }

// A graph is a stream that never runs.
int cuStreamBeginCapture_v2(stream *s, int mode) {
  return s->graph || mode > 2 ? INVALID_VALUE : cuStreamCreate(&s->graph, 0);
}

int cuStreamEndCapture(stream *s, stream **graph) {
  *graph = s->graph;
  s->graph = NULL;
  return *graph ? 0 : INVALID_VALUE;
}

static int enqueue_all(const stream *graph, stream *s) {
  int error = 0;
  for (const work *w = graph->first; w && !error; w = w->next) error = enqueue(s, *w, w->arguments);
  return error;
}

int cuGraphInstantiateWithFlags(stream **out, const stream *graph, unsigned long long flags) {
  if (flags) return INVALID_VALUE;
  return cuStreamCreate(out, 0) || enqueue_all(graph, *out);
}

int cuGraphLaunch(const stream *graph, stream *s) {
  count_call("replay");
  return graph->device == s->device ? enqueue_all(graph, s) : INVALID_CONTEXT;
}

int cuGraphDestroy(stream *graph) {
  for (work *w; (w = graph->first); free(w)) graph->first = w->next;
  return cuStreamDestroy_v2(graph);
}

ALSO(cuGraphExecDestroy, cuGraphDestroy);

static void run_fill(const work *w) { memset(w->to, (int)w->threads, w->bytes); }

int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, stream *s) {
  if (!is_allocated(to, bytes, 1)) return INVALID_VALUE;
  return enqueue(s, (work){run_fill, .to = to, bytes, .threads = value}, NULL);
}

static void run_copy(const work *w) { memcpy(w->to, w->from[0], w->bytes); }

#define COPY(name, is_to_device, is_from_device)                                              \
  int name(void *to, const void *from, size_t bytes, stream *s) {                             \
    if (is_on(s->device, to) != (is_to_device) || is_on(s->device, from) != (is_from_device)) \
      return INVALID_VALUE;                                                                   \
    return enqueue(s, (work){run_copy, NULL, {from}, to, bytes}, NULL);                       \
  }
COPY(cuMemcpyHtoDAsync_v2, true, false)
COPY(cuMemcpyDtoHAsync_v2, false, true)
COPY(cuMemcpyDtoDAsync_v2, true, true)

// Compiling

// The first text goes before a source's prelude, and the second after it.
static const char before_prelude[] =
    "struct place { unsigned x, y, z; };\n"
    "extern \"C\" { place blockIdx, threadIdx; void (*yield)(); }\n"
    "template <class T, class F> T cast(F x) { T y; __builtin_memcpy(&y, &x, sizeof y); return y; "
    "}\n"
    "template <class... A> void call(void (*k)(A...), unsigned long long *a) {\n"
    "  struct in_order { in_order(void (*k)(A...), A... x) { k(x...); } } made{k, (A)*a++...};\n"
    "}\n"
    "template <class... A> constexpr int count(void (*)(A...)) { return sizeof...(A); }\n"
    "#define ENTRY(k) extern \"C\" { int k##_count = count(k); \\\n"
    "  void k##_call(unsigned long long *a) { call(k, a); } }\n"
    "#define asm(...)\n"
    "#define __global__\n"
    "#define __device__\n"
    "#define __launch_bounds__(n)\n"
    "#define __syncthreads yield\n"
    "#define atomicCAS __sync_val_compare_and_swap\n"
    "#define __float_as_uint cast<u32, f32>\n"
    "#define __uint_as_float cast<f32, u32>\n"
    "#define __double_as_longlong cast<i64, f64>\n"
    "#define __longlong_as_double cast<f64, i64>\n"
    "#define __umulhi(a, b) (u32)((u64)(a) * (b) >> 32)\n"
    "#define __umul64hi(a, b) (u64)((unsigned __int128)(a) * (b) >> 64)\n"
    "#define __builtin_amdgcn_workgroup_id_x() blockIdx.x\n"
    "#define __builtin_amdgcn_workgroup_id_y() blockIdx.y\n"
    "#define __builtin_amdgcn_workgroup_id_z() blockIdx.z\n"
    "#define __builtin_amdgcn_workitem_id_x() threadIdx.x\n"
    "#define __builtin_amdgcn_fence(order, scope) (void)0\n"
    "#define __builtin_amdgcn_s_barrier yield\n";
static const char after_prelude[] = "\n#define SHARED_ARRAY static\n"
                                    "#define MATH32(name) __builtin_##name##f\n"
                                    "#define MATH64(name) __builtin_##name\n"
                                    "#define from_half(h) (f32)cast<_Float16, u16>(h)\n"
                                    "#define to_half(x) cast<u16, _Float16>(x)\n";

typedef struct {
  char *source, *code;
  size_t code_bytes;
  bool is_ptx;
} program;

// Our code is a shared library, after this.
typedef struct {
  char mark[4];
  int architecture; // Zero for HIP.
  bool is_ptx;
  size_t bytes;
} header;

static const char mark[4] = "SIM";
static const int architectures[] = {75, 80, 86, 89, 90, 100, 120};
enum { ARCHITECTURES = sizeof architectures / sizeof *architectures };

int nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = ARCHITECTURES, 0; }
int nvrtcGetSupportedArchs(int *out) { return memcpy(out, architectures, sizeof architectures), 0; }

static bool read_architecture(const char *option, header *out) {
  static const char name[] = "--gpu-architecture=";
  if (strncmp(option, name, strlen(name)) != 0) return true;
  out->is_ptx = strstr(option, "=compute_");
  out->architecture = (int)strtol(strrchr(option, '_') + 1, NULL, 10);
  for (int i = 0; i < ARCHITECTURES; i++)
    if (architectures[i] == out->architecture) return true;
  return false;
}

int nvrtcCreateProgram(program **out, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *names) {
  *out = calloc(1, sizeof **out);
  (*out)->source = strdup(source);
  return !name || header_count || headers || names;
}

static void write_source(FILE *file, const char *source) {
  const char *kernels = strstr(source, "\n\n");
  fprintf(file, "%s%.*s%s%s", before_prelude, (int)(kernels - source), source, after_prelude,
          kernels);
  for (int number = 0; (kernels = strstr(kernels + 1, "\nKERNEL(")); number++) {
    const char *barrier = strstr(kernels, "BARRIER()");
    fprintf(file, "ENTRY(k%d) extern \"C\" { int k%d_threads = %ld, k%d_waits = %d; }\n", number,
            number, strtol(kernels + strlen("\nKERNEL("), NULL, 10), number,
            barrier && barrier < strstr(kernels, "\n}\n"));
  }
}

int nvrtcCompileProgram(program *p, int option_count, const char *const *options) {
  bool is_exact = false;
  for (int i = 0; i < option_count; i++)
    is_exact |= !strcmp(options[i], "--fmad=false") || !strcmp(options[i], "-ffp-contract=off");
  header head = {0};
  memcpy(head.mark, mark, sizeof mark);
  for (int i = 0; i < option_count; i++)
    if (!read_architecture(options[i], &head)) return INVALID_VALUE;
  p->is_ptx = head.is_ptx;
  count_call("compile");
  int output = memfd_create("kernels", 0);
  char command[256];
  snprintf(
      command, sizeof command,
      "c++ -x c++ -w -pipe -O0 -ffp-contract=off -fPIC -shared -nostdlib - -lgcc -o /dev/fd/%d",
      output);
  FILE *compiler = popen(command, "w");
  if (compiler) write_source(compiler, p->source);
  bool is_built = compiler && pclose(compiler) == 0 && is_exact;
  size_t bytes = head.bytes = (size_t)lseek(output, 0, SEEK_END);
  p->code = malloc(p->code_bytes = sizeof head + bytes);
  memcpy(p->code, &head, sizeof head);
  is_built &= pread(output, p->code + sizeof head, bytes, 0) == (ssize_t)bytes;
  close(output);
  return is_built ? 0 : FAILED;
}

static const char compiler_log[] = "see standard error";
int nvrtcGetProgramLogSize(program *p, size_t *size) { return *size = sizeof compiler_log, !p; }
int nvrtcGetProgramLog(program *p, char *log) {
  return memcpy(log, compiler_log, sizeof compiler_log), !p;
}

// There is no machine code for a virtual architecture.
int nvrtcGetCUBINSize(program *p, size_t *size) { return *size = p->is_ptx ? 0 : p->code_bytes, 0; }
int nvrtcGetCUBIN(program *p, char *code) {
  return memcpy(code, p->code, p->is_ptx ? 0 : p->code_bytes), 0;
}
int nvrtcGetPTXSize(program *p, size_t *size) { return *size = p->code_bytes, 0; }
int nvrtcGetPTX(program *p, char *code) { return memcpy(code, p->code, p->code_bytes), 0; }

int nvrtcDestroyProgram(program **p) {
  free((*p)->source);
  free((*p)->code);
  free(*p);
  return 0;
}

// Kernels

typedef struct kernel {
  int device, count, threads, waits;
  void (*call)(const uint64_t *);
  unsigned *block, *thread;
  struct kernel *next;
} kernel;

typedef struct {
  int file, device;
  void *library;
  kernel *kernels;
} module;

static ucontext_t scheduler, threads[MAX_THREADS];
static const work *running;
static unsigned finished;

static void yield(void) { swapcontext(&threads[*running->kernel->thread], &scheduler); }

static void run_thread(void) {
  running->kernel->call(running->arguments);
  finished++;
}

// A barrier that only some of a block's threads reach would hang a GPU.
static void run_waiting_block(const work *w) {
  static char *stacks;
  if (!stacks) stacks = malloc((size_t)MAX_THREADS * STACK_BYTES);
  for (unsigned t = 0; t < w->threads; t++) {
    getcontext(&threads[t]);
    threads[t].uc_stack = (stack_t){stacks + (size_t)t * STACK_BYTES, 0, STACK_BYTES};
    threads[t].uc_link = &scheduler;
    makecontext(&threads[t], run_thread, 0);
  }
  running = w;
  for (finished = 0; !finished;)
    for (unsigned t = w->threads; t-- > 0;)
      swapcontext(&scheduler, &threads[ *w->kernel->thread = t]);
  if (finished != w->threads) abort();
}

static void run_kernel(const work *w) {
  const kernel *k = w->kernel;
  for (k->block[2] = w->grid[2]; k->block[2]-- > 0;)
    for (k->block[1] = w->grid[1]; k->block[1]-- > 0;)
      for (k->block[0] = w->grid[0]; k->block[0]-- > 0;) {
        if (k->waits) run_waiting_block(w);
        else
          for (*k->thread = w->threads; (*k->thread)-- > 0;) k->call(w->arguments);
      }
}

// What the real NVRTC made cannot run here, but a test may want to know what it was.
static int refuse(const char *code) {
  enum { ABI_VERSION = 8, FLAGS = 48 };
  bool is_elf = !strncmp(code, "\177ELF", 4);
  const char *target = is_elf ? NULL : strstr(code, ".target ");
  if (is_elf)
    fprintf(stderr, "got machine code for sm_%d\n", code[FLAGS + (code[ABI_VERSION] >= 8)]);
  if (target) fprintf(stderr, "got PTX for %.*s\n", (int)strcspn(target, "\n"), target);
  return NO_BINARY;
}

int cuModuleLoadData(module **out, const void *code) {
  if (strncmp(code, mark, sizeof mark) != 0) return refuse(code);
  header head;
  memcpy(&head, code, sizeof head);
  if (head.architecture > architecture() ||
      (head.architecture && !head.is_ptx && head.architecture / 10 != architecture() / 10))
    return NO_BINARY;
  size_t bytes = head.bytes;
  module *m = *out = malloc(sizeof *m);
  *m = (module){memfd_create("module", MFD_CLOEXEC), current};
  if (write(m->file, (const char *)code + sizeof head, bytes) != (ssize_t)bytes) return FAILED;
  char path[32];
  snprintf(path, sizeof path, "/dev/fd/%d", m->file);
  if (!(m->library = dlopen(path, RTLD_NOW))) return FAILED;
  *(void (**)(void))dlsym(m->library, "yield") = yield;
  return 0;
}

int cuModuleUnload(module *m) {
  for (kernel *k; (k = m->kernels); free(k)) m->kernels = k->next;
  dlclose(m->library);
  close(m->file);
  free(m);
  return 0;
}

static void *part_of(const module *m, const char *name, const char *part) {
  char symbol[64];
  snprintf(symbol, sizeof symbol, "%s_%s", name, part);
  return dlsym(m->library, symbol);
}

int cuModuleGetFunction(kernel **out, module *m, const char *name) {
  void *call = part_of(m, name, "call");
  if (!call) return INVALID_VALUE;
  kernel *k = *out = malloc(sizeof *k);
  *k = (kernel){m->device,
                *(int *)part_of(m, name, "count"),
                *(int *)part_of(m, name, "threads"),
                *(int *)part_of(m, name, "waits"),
                .block = dlsym(m->library, "blockIdx"),
                dlsym(m->library, "threadIdx"),
                m->kernels};
  memcpy(&k->call, &call, sizeof call);
  m->kernels = k;
  return 0;
}

int cuLaunchKernel(const kernel *k, unsigned x, unsigned y, unsigned z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, stream *s,
                   void **arguments, void **extra) {
  if (k->device != current) return INVALID_CONTEXT;
  if (x - 1 >= INT32_MAX || y - 1 >= 65535 || z - 1 >= 65535 ||
      block_x - 1 >= (unsigned)k->threads || block_y != 1 || block_z != 1 || shared_bytes ||
      extra || k->count > MAX_ARGUMENTS)
    return INVALID_VALUE;
  uint64_t words[MAX_ARGUMENTS];
  for (int i = 0; i < k->count; i++) memcpy(&words[i], arguments[i], sizeof *words);
  count_call("launch");
  size_t bytes = (size_t)k->count * sizeof *words;
  return enqueue(s, (work){run_kernel, .kernel = k, {x, y, z}, block_x, .argument_bytes = bytes},
                 words);
}

// HIP

int hipModuleLaunchKernel(const kernel *k, unsigned x, unsigned y, unsigned z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared_bytes, stream *s,
                          void **arguments, void **extra) {
  if ((uint64_t)x * block_x > UINT32_MAX) return INVALID_VALUE;
  return cuLaunchKernel(k, x, y, z, block_x, block_y, block_z, shared_bytes, s, arguments, extra);
}

ALSO(hipInit, cuInit);
ALSO(hipGetDeviceCount, cuDeviceGetCount);
ALSO(hipDeviceGet, cuDeviceGet);
ALSO(hipDeviceGetName, cuDeviceGetName);
ALSO(hipDeviceTotalMem, cuDeviceTotalMem_v2);
ALSO(hipMalloc, cuMemAlloc_v2);
ALSO(hipFree, cuMemFree_v2);
ALSO(hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2);
ALSO(hipMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2);
ALSO(hipMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2);
ALSO(hipStreamCreateWithFlags, cuStreamCreate);
ALSO(hipStreamDestroy, cuStreamDestroy_v2);
ALSO(hipEventCreateWithFlags, cuEventCreate);
ALSO(hipEventRecord, cuEventRecord);
ALSO(hipEventSynchronize, cuEventSynchronize);
ALSO(hipStreamSynchronize, cuStreamSynchronize);
ALSO(hipModuleLoadData, cuModuleLoadData);
ALSO(hipModuleUnload, cuModuleUnload);
ALSO(hipModuleGetFunction, cuModuleGetFunction);
ALSO(hiprtcCreateProgram, nvrtcCreateProgram);
ALSO(hiprtcCompileProgram, nvrtcCompileProgram);
ALSO(hiprtcGetProgramLogSize, nvrtcGetProgramLogSize);
ALSO(hiprtcGetProgramLog, nvrtcGetProgramLog);
ALSO(hiprtcGetCodeSize, nvrtcGetCUBINSize);
ALSO(hiprtcGetCode, nvrtcGetCUBIN);
ALSO(hiprtcDestroyProgram, nvrtcDestroyProgram);
