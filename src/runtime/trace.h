// Traces: which kernels ran when, on which thread, between a start and a stop.
//
// Several may record at once. Any thread may call, but not with the runtime's lock held.
#pragma once

#include "base/basics.h"

// What a span stands for. It and its texts must last as long as the process.
typedef struct {
  const char *program, *name, *place;
  double flops, bytes; // Of one call.
} rp_trace_label;

typedef struct {
  const rp_trace_label *label;
  int64_t start_ns, end_ns; // By rp_now_ns.
  int device, thread;       // Threads are numbered from 1.
} rp_trace_span;

enum { RP_MAX_SPANS = 1 << 19 }; // Later ones are dropped.

typedef struct rp_trace {
  struct rp_trace *next;
  size_t count;
  rp_trace_span spans[]; // In the order of their ends. Read them only after the stop.
} rp_trace;

// Null on exhaustion. After stopping it, free it with rp_free.
rp_trace *rp_trace_start(void);
// Accepts one that has stopped.
void rp_trace_stop(rp_trace *trace);

bool rp_is_tracing(void);
// Adds a span of this thread to every trace that is recording.
void rp_trace_add(const rp_trace_label *label, int device, int64_t start_ns, int64_t end_ns);
