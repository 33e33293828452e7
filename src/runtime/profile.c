#include "runtime/profile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/os.h"
#include "runtime/trace.h"
#include "runtime/tuning.h"

enum { NAME_BYTES = 64, PLACE_BYTES = 192, PATH_BYTES = 4096 };

// The machines for which a step's time is bounded.
enum { ONE, FEW, MANY, MACHINES };
static const int machine_cores[MACHINES] = {1, 8, 64};

typedef struct {
  rp_trace_label label;
  char name[NAME_BYTES], place[PLACE_BYTES];
  _Atomic int64_t calls, time_ns;
  _Atomic int64_t pool_ns;            // The part of `time_ns` in the pool's kernels.
  _Atomic int64_t least_ns[MACHINES]; // What that part would take at best.
  _Atomic int64_t longest_ns, tasks;  // Of the one of them with the most work.
} row;

struct rp_profile {
  rp_profile *next;
  char name[NAME_BYTES];
  rp_trace_label label; // Of a whole run.
  int cores;
  size_t count;
  row rows[];
};

// It has no lock, so that neither a fork nor an exit can find one held.
static struct {
  _Atomic(rp_profile *) programs;
  atomic_int writer_process;
  rp_trace *trace;
  char path[PATH_BYTES];
} record;

// Keeps the end of a long text, where a file's name and line are. What could break a line or a JSON
// string becomes a question mark.
static void copy_text(char *to, size_t capacity, rp_bytes text) {
  size_t size = text.size < capacity ? text.size : capacity - 1;
  for (size_t i = 0; i < size; i++) {
    char c = text.data[text.size - size + i];
    to[i] = c < ' ' || c > '~' || c == '"' || c == '\\' ? '?' : c;
  }
  to[size] = 0;
}

rp_profile *rp_profile_add(rp_bytes program_name, const rp_step_facts *steps, size_t count) {
  rp_profile *profile = rp_calloc(1, sizeof *profile + count * sizeof *profile->rows);
  if (!profile) return NULL;
  copy_text(profile->name, NAME_BYTES, program_name);
  profile->label = (rp_trace_label){profile->name, profile->name, ""};
  profile->cores = rp_usable_cores();
  profile->count = count;
  for (size_t i = 0; i < count; i++) {
    row *r = &profile->rows[i];
    r->label = (rp_trace_label){profile->name, r->name, r->place, steps[i].flops, steps[i].bytes};
    copy_text(r->name, NAME_BYTES, (rp_bytes){steps[i].name, strlen(steps[i].name)});
    copy_text(r->place, PLACE_BYTES, (rp_bytes){steps[i].place, strlen(steps[i].place)});
  }
  profile->next = atomic_load(&record.programs);
  while (!atomic_compare_exchange_weak(&record.programs, &profile->next, profile)) continue;
  return profile;
}

void rp_profile_mark(rp_profile *profile, rp_profile_cursor *cursor, int64_t step, bool is_call) {
  enum { SHORTEST_SPAN_NS = 200 };
  if (cursor->is_in_tasks) return;
  int64_t now = rp_now_ns();
  row *r = &profile->rows[cursor->step];
  atomic_fetch_add_explicit(&r->time_ns, now - cursor->since_ns, memory_order_relaxed);
  if (now - cursor->since_ns >= SHORTEST_SPAN_NS) {
    rp_trace_add(&r->label, cursor->device, cursor->since_ns, now);
    now = rp_now_ns(); // The trace's page faults are not the next step's.
  }
  if (is_call) atomic_fetch_add_explicit(&profile->rows[step].calls, 1, memory_order_relaxed);
  cursor->step = step;
  cursor->since_ns = now;
}

void rp_profile_begin(rp_profile *profile, rp_profile_cursor *cursor, int device) {
  int64_t now = rp_now_ns();
  *cursor = (rp_profile_cursor){0, now, now, device};
  atomic_fetch_add_explicit(&profile->rows[0].calls, 1, memory_order_relaxed);
}

void rp_profile_end(rp_profile *profile, rp_profile_cursor *cursor) {
  rp_profile_mark(profile, cursor, 0, false);
  rp_trace_add(&profile->label, cursor->device, cursor->began_ns, cursor->since_ns);
}

typedef struct {
  const rp_pool_kernel *kernel;
  int64_t (*clock)(void);
  _Atomic int64_t work_ns, longest_task_ns;
} timed_kernel;

static bool raise_to(_Atomic int64_t *greatest, int64_t value) {
  int64_t seen = atomic_load(greatest);
  while (seen < value && !atomic_compare_exchange_weak(greatest, &seen, value)) continue;
  return seen < value;
}

// Tasks that come together may share some set-up, so they are timed together. The longest of them
// took at least their mean.
static void time_tasks(const void *closure, int64_t begin, int64_t end, void *local) {
  timed_kernel *timed = (timed_kernel *)closure;
  int64_t start = timed->clock();
  timed->kernel->function(timed->kernel->closure, begin, end, local);
  int64_t time_ns = timed->clock() - start;
  atomic_fetch_add(&timed->work_ns, time_ns);
  raise_to(&timed->longest_task_ns, time_ns / (end - begin));
}

bool rp_profile_run(rp_profile *profile, rp_profile_cursor *cursor, rp_pool_user *user,
                    const rp_pool_kernel *kernel) {
  // A lone task is serial code, in which other kernels may be shared.
  if (cursor->is_in_tasks || kernel->tasks <= 1) return rp_pool_run(user, kernel);
  // A thread's own clock leaves out its waits for a core. It is slow, so a short kernel takes it
  // only where such waits are the rule.
  bool may_wait = kernel->cost_ns >= RP_WAKE_NS || user->threads > profile->cores;
  timed_kernel timed = {kernel, may_wait ? rp_thread_time_ns : rp_now_ns};
  rp_pool_kernel wrapper = *kernel;
  wrapper.function = time_tasks;
  wrapper.closure = &timed;
  cursor->is_in_tasks = true;
  int64_t start = rp_now_ns();
  bool has_run = rp_pool_run(user, &wrapper);
  row *r = &profile->rows[cursor->step];
  r->pool_ns += rp_now_ns() - start;
  cursor->is_in_tasks = false;

  for (int m = 0; m < MACHINES; m++) {
    int64_t threads = rp_min(machine_cores[m], rp_pool_most_threads(kernel));
    r->least_ns[m] += rp_max(timed.work_ns / threads, timed.longest_task_ns);
  }
  if (raise_to(&r->longest_ns, timed.work_ns)) r->tasks = kernel->tasks;
  return has_run;
}

// All that was not in tasks stays serial.
static double least_time_ns(const row *r, int machine) {
  return (double)(rp_max(r->time_ns - r->pool_ns, 0) + r->least_ns[machine]);
}

typedef struct {
  const row *row;
  int64_t time_ns;
} reading;

static int longest_first(const void *a, const void *b) {
  int64_t x = ((const reading *)a)->time_ns, y = ((const reading *)b)->time_ns;
  return (x < y) - (x > y);
}

static void write_rate(FILE *out, double amount, int64_t time_ns) {
  if (amount > 0) fprintf(out, " %8.1f", amount / (double)time_ns);
  else fprintf(out, " %8s", "-");
}

void rp_profile_write_table(FILE *out) {
  const rp_profile *first = atomic_load(&record.programs);
  size_t count = 0;
  for (const rp_profile *p = first; p; p = p->next) count += p->count;
  reading *readings = rp_calloc(count + 1, sizeof *readings);
  if (!readings) return;
  double total_ns = 0, least_ns[MACHINES] = {0};
  count = 0;
  for (const rp_profile *p = first; p; p = p->next)
    for (size_t i = 0; i < p->count; i++) {
      readings[count] = (reading){&p->rows[i], atomic_load(&p->rows[i].time_ns)};
      total_ns += (double)readings[count++].time_ns;
      for (int m = 0; m < MACHINES; m++) least_ns[m] += least_time_ns(&p->rows[i], m);
    }
  qsort(readings, count, sizeof *readings, longest_first);
  fprintf(out, "%10s %6s %8s %8s %8s %8s %9s  %-16s %-36s %s\n", "ms", "share", "calls", "GFLOP/s",
          "GB/s", "tasks", "ms@64", "program", "kernel", "source");
  for (const reading *r = readings; r->time_ns; r++) {
    int64_t calls = atomic_load(&r->row->calls);
    fprintf(out, "%10.3f %5.1f%% %8lld", (double)r->time_ns / 1e6,
            100 * (double)r->time_ns / total_ns, (long long)calls);
    write_rate(out, r->row->label.flops * (double)calls, r->time_ns);
    write_rate(out, r->row->label.bytes * (double)calls, r->time_ns);
    fprintf(out, " %8lld %9.3f  %-16s %-36s %s\n", (long long)rp_max(r->row->tasks, 1),
            least_time_ns(r->row, MANY) / 1e6, r->row->label.program, r->row->name, r->row->place);
  }
  if (least_ns[MANY] > 0)
    fprintf(
        out,
        "Over one core, %d cores could gain at most %.1fx and %d cores at most %.1fx. This is a "
        "bound, from measured task times.\n",
        machine_cores[FEW], least_ns[ONE] / least_ns[FEW], machine_cores[MANY],
        least_ns[ONE] / least_ns[MANY]);
  rp_free(readings);
}

// In the Trace Event format, which Perfetto opens.
static void write_trace(FILE *out) {
  rp_trace_stop(record.trace);
  const rp_trace_span *spans = record.trace->spans;
  fputs("{\"traceEvents\": [\n{\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", "
        "\"args\": {\"name\": \"redpoll\"}}",
        out);
  for (size_t i = 0; i < record.trace->count; i++) {
    const rp_trace_label *label = spans[i].label;
    // Whole numbers, since a locale may spell the decimal point as a comma.
    long long start = spans[i].start_ns, length = spans[i].end_ns - start;
    fprintf(
        out,
        ",\n{\"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"ts\": %lld.%03lld, \"dur\": %lld.%03lld, "
        "\"name\": \"%s\", \"cat\": \"%s\", \"args\": {\"source\": \"%s\"}}",
        spans[i].thread, start / 1000, start % 1000, length / 1000, length % 1000, label->name,
        label->program, label->place);
  }
  fputs("\n]}\n", out);
}

static void write_file(const char *suffix, void (*writer)(FILE *)) {
  char path[PATH_BYTES + 8];
  snprintf(path, sizeof path, "%s%s", record.path, suffix);
  FILE *out = fopen(path, "w");
  if (out) writer(out);
  if (!out || fclose(out) != 0)
    fprintf(stderr, "redpoll: warning: cannot write %s: %s\n", path, strerror(errno));
}

static void write_files(void) {
  if (atomic_load(&record.writer_process) != getpid()) return; // A forked child has only a copy.
  write_file("", rp_profile_write_table);
  write_file(".json", write_trace);
}

rp_status rp_profile_write_at_exit(const char *path) {
  if (atomic_load(&record.writer_process)) return RP_OK;
  // The process may change its directory later.
  char folder[PATH_BYTES] = "", whole[PATH_BYTES];
  bool is_relative = path[0] != '/' && getcwd(folder, sizeof folder);
  int length = snprintf(whole, sizeof whole, "%s%s%s", folder, is_relative ? "/" : "", path);
  errno = ENAMETOOLONG;
  FILE *out = length < PATH_BYTES ? fopen(whole, "a") : NULL;
  if (!out)
    return rp_error(RP_INVALID_ARGUMENT, "REDPOLL_PROFILE is \"%s\", which cannot be written: %s",
                    path, strerror(errno));
  fclose(out);
  int none = 0;
  if (!atomic_compare_exchange_strong(&record.writer_process, &none, getpid())) return RP_OK;
  memcpy(record.path, whole, (size_t)length + 1);
  record.trace = rp_trace_start();
  return record.trace && atexit(write_files) == 0 ? RP_OK : rp_out_of_memory();
}

void rp_name_code(const void *code, size_t size_bytes, rp_bytes program_name, const char *name) {
  char path[32], program[NAME_BYTES], function[PLACE_BYTES];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (file < 0) return;
  copy_text(program, sizeof program, program_name);
  copy_text(function, sizeof function, (rp_bytes){name, strlen(name)});
  dprintf(file, "%zx %zx %s: %s\n", (size_t)(uintptr_t)code, size_bytes, program, function);
  close(file);
}
