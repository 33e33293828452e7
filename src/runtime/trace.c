#include "runtime/trace.h"

#include "base/memory.h"
#include "runtime/event.h"

// These change under the runtime's lock.
static rp_trace *recording;
static atomic_bool is_tracing;
static int thread_count;

rp_trace *rp_trace_start(void) {
  // Pages that no span reaches are never touched.
  rp_trace *trace = rp_malloc(sizeof *trace + RP_MAX_SPANS * sizeof *trace->spans);
  if (!trace) return NULL;
  rp_runtime_lock();
  *trace = (rp_trace){recording};
  recording = trace;
  atomic_store(&is_tracing, true);
  rp_runtime_unlock();
  return trace;
}

void rp_trace_stop(rp_trace *trace) {
  rp_runtime_lock();
  rp_trace **link = &recording;
  while (*link && *link != trace) link = &(*link)->next;
  if (*link) *link = trace->next;
  atomic_store(&is_tracing, recording != NULL);
  rp_runtime_unlock();
}

bool rp_is_tracing(void) { return atomic_load_explicit(&is_tracing, memory_order_relaxed); }

void rp_trace_add(const rp_trace_label *label, int device, int64_t start_ns, int64_t end_ns) {
  static _Thread_local int thread;
  if (!rp_is_tracing()) return;
  rp_runtime_lock();
  if (!thread) thread = ++thread_count;
  for (rp_trace *trace = recording; trace; trace = trace->next)
    if (trace->count < RP_MAX_SPANS)
      trace->spans[trace->count++] = (rp_trace_span){label, start_ns, end_ns, device, thread};
  rp_runtime_unlock();
}
