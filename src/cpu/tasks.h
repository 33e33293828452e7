// Runs work inline, or cut into tasks on the thread pool if it is large.
#pragma once

#include "cpu/lowerer.h"
#include "kernel/kernel.h"

// Starts an rp_task_function, which `node` names in profiles. The second ends it, and hands it to
// the pool.
rp_frame *rp_begin_tasks(rp_lowerer *self, const rp_node *node);
void rp_share_tasks(rp_lowerer *self, rp_frame *outlined, int64_t tasks, int64_t cost_ns);

// Emits code for the tasks from `begin` to `end`, a range that is not empty.
typedef void rp_emit_tasks(rp_frame *frame, rp_ref begin, rp_ref end, void *context);

// The tasks are independent.
void rp_run_tasks(rp_lowerer *self, const rp_node *node, int64_t tasks, int64_t cost_ns,
                  rp_emit_tasks *emit, void *context);

// Chooses the kernel's loops and tasks, and runs it.
void rp_run_kernel(rp_lowerer *self, const rp_node *node, const rp_kernel *kernel);
