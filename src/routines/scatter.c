// Shares a scatter between threads. Each task owns a range of the result, and applies the updates
// that fall there in their own order. So the bits are those of one thread, whatever the indices
// are.
//
// A task passes over the parts of the updates that cannot reach its range. Where the indices are
// sorted, or nearly so, that is most of them. Otherwise every task looks at every index.
#include <stdlib.h>

#include "routines/routines.h"

enum {
  TASKS_PER_THREAD = 4,
  // Ranges start at multiples of this many elements, so that tasks seldom share a cache line.
  RANGE_ALIGNMENT = 16,
  // Neighbouring samples of random indices are a third of their range apart.
  LOCAL_STEPS_PER_RANGE = 6,
};

// The estimates are rough, so threads must bring the time down to this share.
static const double worthwhile_share = 0.75;
// With one task each, all threads wait for the slowest.
static const double lone_task_penalty = 1.15;

typedef struct {
  const rp_scatter_call *call;
  rp_scatter_span spans[RP_MAX_SCATTER_PARTS];
  int64_t samples[RP_MAX_SCATTER_PARTS], sample_count;
  int64_t tasks;
} scatter_job;

static int compare_positions(const void *a, const void *b) {
  int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
  return (x > y) - (x < y);
}

// Takes a position from each part, and sorts them. Returns whether neighbours lie close together.
static bool take_samples(scatter_job *job) {
  const rp_scatter_call *call = job->call;
  int64_t *samples = job->samples, count = 0;
  double distance = 0;
  bool is_sorted = true;
  for (int64_t part = 0; part < call->parts; part++) {
    rp_scatter_span span;
    call->pass(call->closure, part, part + 1, &span, RP_SCATTER_SAMPLE);
    if (span.sample < 0) continue;
    int64_t step = count ? span.sample - samples[count - 1] : 0;
    is_sorted &= step >= 0;
    distance += (double)rp_max(step, -step);
    samples[count++] = span.sample;
  }
  if (!is_sorted) qsort(samples, (size_t)count, sizeof *samples, compare_positions);
  job->sample_count = count;
  return is_sorted || distance * LOCAL_STEPS_PER_RANGE <
                          (double)count * (double)(samples[count - 1] - samples[0]);
}

static void measure_parts(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  scatter_job *job = *(scatter_job *const *)closure;
  for (int64_t part = begin; part < end; part++)
    job->call->pass(job->call->closure, part, part + 1, &job->spans[part], RP_SCATTER_MEASURE);
}

// Ranges start at quantiles of the samples, so that each gets as many updates.
static int64_t range_start(const scatter_job *job, int64_t task) {
  if (task == 0) return 0;
  if (task == job->tasks) return job->call->places;
  return job->samples[task * job->sample_count / job->tasks] / RANGE_ALIGNMENT * RANGE_ALIGNMENT;
}

static rp_scatter_span range_of(const scatter_job *job, int64_t begin, int64_t end) {
  return (rp_scatter_span){range_start(job, begin), range_start(job, end) - 1};
}

static bool meet(rp_scatter_span a, rp_scatter_span b) {
  return rp_max(a.least, b.least) <= rp_min(a.most, b.most);
}

static double estimate_ns(const scatter_job *job) {
  const rp_scatter_call *call = job->call;
  double total = 0, longest = 0;
  for (int64_t task = 0, sample = 0; task < job->tasks; task++) {
    rp_scatter_span range = range_of(job, task, task + 1);
    int64_t visits = 0, first = sample;
    for (int64_t part = 0; part < call->parts; part++) visits += meet(range, job->spans[part]);
    while (sample < job->sample_count && job->samples[sample] <= range.most) sample++;
    double ns = ((double)call->find_ns * (double)visits +
                 (double)call->apply_ns * (double)(sample - first)) /
                (double)call->parts;
    total += ns;
    if (ns > longest) longest = ns;
  }
  total /= (double)call->threads;
  return (total > longest ? total : longest) * (job->tasks > call->threads ? 1 : lone_task_penalty);
}

static void apply_ranges(const void *closure, int64_t begin, int64_t end, void *local) {
  (void)local;
  const scatter_job *job = closure;
  const rp_scatter_call *call = job->call;
  rp_scatter_span range = range_of(job, begin, end);
  for (int64_t first = 0, last; first < call->parts; first = last + 1) {
    for (last = first; last < call->parts && meet(range, job->spans[last]);) last++;
    if (last > first) call->pass(call->closure, first, last, &range, RP_SCATTER_APPLY);
  }
}

// Returns 1 if threads would not help.
static int64_t choose_tasks(rp_context *context, scatter_job *job) {
  const rp_scatter_call *call = job->call;
  bool is_local = take_samples(job);
  if (job->sample_count < 2) return 1;
  for (int64_t part = 0; part < call->parts; part++)
    job->spans[part] = (rp_scatter_span){0, call->places - 1};
  if (is_local) context->routine_for(context, measure_parts, &job, call->parts, call->find_ns);

  int64_t best = 1;
  double best_ns = worthwhile_share * ((double)call->find_ns + (double)call->apply_ns);
  for (int64_t each = 1; each <= TASKS_PER_THREAD; each *= TASKS_PER_THREAD) {
    job->tasks = rp_min(each * call->threads, job->sample_count);
    double ns = estimate_ns(job);
    if (ns >= best_ns) continue;
    best = job->tasks;
    best_ns = ns;
  }
  return best;
}

void rp_scatter(rp_context *context, const rp_scatter_call *call) {
  scatter_job job;
  job.call = call;
  job.tasks = choose_tasks(context, &job);
  if (job.tasks > 1)
    context->routine_for(context, apply_ranges, &job, job.tasks,
                         rp_saturating_add(call->find_ns, call->apply_ns));
  else
    call->pass(call->closure, 0, call->parts, &(rp_scatter_span){0, call->places - 1},
               RP_SCATTER_APPLY);
}
