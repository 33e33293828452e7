#include "runtime/launch.h"

#include "base/memory.h"
#include "base/os.h"
#include "runtime/allocator.h"
#include "runtime/copy.h"
#include "runtime/interrupt.h"
#include "runtime/notes.h"
#include "runtime/tuning.h"
#include "runtime/world.h"

// An argument or a result.
typedef struct {
  rp_buffer_storage *storage; // The execution has one reference for each slot.
  rp_buffer *result;
  bool is_kept, is_given;
} slot;

typedef struct {
  rp_job job;
  rp_run run;
  rp_program *program;
  rp_use use;
  void (*release)(void *attachment);
  rp_host *host;
  rp_status refusal; // Why it will not run, if it is queued only to tell other processes so.
  rp_caller_run delegated;
  bool has_thread;       // Of its own.
  atomic_bool has_begun; // Kept only if it is queued.
  rp_status outcome;
  void **addresses;
  uint64_t *versions;
  int32_t *old_notes;
  slot *results;
  slot arguments[];
} execution;

static rp_status run_execution(rp_job *job, rp_status failure);

static execution *create_execution(const rp_launch *launch) {
  rp_program *program = launch->program;
  size_t slots = program->parameter_count + program->result_count;
  execution *e = (execution *)rp_event_create(sizeof *e + slots * (sizeof(slot) + sizeof(void *)) +
                                              program->parameter_count * sizeof(rp_event *) +
                                              program->packed_parameter_count * sizeof(uint64_t) +
                                              2 * program->noted_count * sizeof(int32_t));
  if (!e) return NULL;
  e->program = rp_program_retain(program);
  e->results = e->arguments + program->parameter_count;
  e->addresses = (void **)(e->arguments + slots);
  e->job.inputs = (rp_event **)(e->addresses + slots);
  e->versions = (uint64_t *)(e->job.inputs + program->parameter_count);
  e->old_notes = (int32_t *)(e->versions + program->packed_parameter_count);
  e->job.run = run_execution;
  e->job.is_stopped = &e->run.context.is_stopped;
  e->job.has_effects = program->has_effects;
  e->job.is_endless = program->cost_ns == INT64_MAX;
  e->use = RP_HELD;
  e->release = launch->release;
  e->host = launch->host;
  rp_run_prepare(&e->run, program, e->addresses);
  e->run.device_ordinal = launch->memories[0]->device->ordinal - rp_world_first_id();
  e->run.number = launch->number;
  e->run.versions = e->versions;
  e->run.context.old_notes = e->old_notes;
  e->run.context.new_notes = e->old_notes + program->noted_count;
  e->run.attachment = launch->attachment;
  return e;
}

static rp_element element_of_port(const rp_program *program, size_t port) {
  return port < program->parameter_count
             ? program->parameters[port].shape.element
             : program->results[port - program->parameter_count].shape.element;
}

// The storage of an argument that was given may hold a result by now.
static void keep_notes(const execution *e) {
  for (size_t i = 0; i < e->program->noted_count; i++) {
    size_t port = e->program->noted_ports[i];
    if (!e->arguments[port].is_given)
      rp_keep_note(e->arguments[port].storage, element_of_port(e->program, port),
                   (rp_note)e->run.context.new_notes[i]);
  }
}

static rp_status bind_addresses(execution *e) {
  const rp_program *program = e->program;
  for (size_t i = 0; i < program->parameter_count + program->result_count; i++)
    e->addresses[i] = e->arguments[i].storage->data;
  for (size_t i = 0; i < program->packed_parameter_count; i++)
    e->versions[i] = rp_buffer_storage_version(e->arguments[program->packed_parameters[i]].storage);
  for (size_t i = 0; i < program->noted_count; i++) {
    size_t port = program->noted_ports[i];
    e->old_notes[i] =
        (int32_t)rp_note_of(e->arguments[port].storage, element_of_port(program, port));
  }
  for (size_t i = 0; i < program->result_count; i++) {
    const rp_port *port = &program->results[i];
    if (port->donor < 0) continue;
    void *result = e->results[i].storage->data;
    e->results[i].storage->version = 0;
    rp_keep_note(e->results[i].storage, port->shape.element, RP_NOTE_NONE);
    if (e->addresses[port->donor] == result) continue;
    const rp_device *device = e->results[i].storage->device;
    rp_status status = rp_copy_from_device(device, &port->shape, result, device, &port->shape,
                                           e->addresses[port->donor], program->options.threads);
    if (status) return status;
    e->addresses[port->donor] = result;
  }
  return RP_OK;
}

// Lets go of the storage before the event is set, so that whoever sees the event can donate it.
static rp_status run_execution(rp_job *job, rp_status failure) {
  execution *e = (execution *)job;
  rp_program *program = e->program;
  if (e->use == RP_QUEUED) atomic_store(&e->has_begun, true);
  if (e->refusal) {
    rp_status_free(failure);
    failure = e->refusal;
  }
  if (!failure) failure = bind_addresses(e);
  if (!failure) {
    bool is_own_stack = e->use == RP_QUEUED || e->has_thread;
    bool is_timed = job->is_endless || program->device_code;
    int64_t start = is_timed ? rp_now_ns() : 0;
    failure = rp_run_to_end(&e->run, is_own_stack ? RP_THREAD_STACK_BYTES - RP_STACK_RESERVE_BYTES
                                                  : RP_INLINE_STACK_BYTES);
    if (is_timed)
      atomic_store(&program->was_brief,
                   !e->run.pool.has_shared && rp_now_ns() - start < RP_BRIEF_NS);
  }
  if (e->run.member) failure = rp_member_finish(e->run.member, failure);
  if (!failure && !atomic_load(&e->run.context.is_stopped)) keep_notes(e);
  rp_free(e->host);
  for (size_t i = 0; i < program->parameter_count + program->result_count; i++)
    rp_buffer_storage_release(e->arguments[i].storage, e->use);
  if (e->release) e->release(e->run.attachment);
  rp_program_release(program);
  return failure;
}

// XLA takes a lone element at any rank, and Go's clients rely on that.
static bool fits(const rp_shape *argument, const rp_shape *parameter) {
  return rp_shape_equal(argument, parameter) ||
         (argument->element == parameter->element &&
          argument->size_bytes == parameter->size_bytes &&
          argument->size_bytes == rp_element_bytes(argument->element));
}

static rp_status check_arguments(const rp_launch *launch, execution *e) {
  const rp_program *program = launch->program;
  if (launch->argument_count != program->parameter_count)
    return rp_error(RP_INVALID_ARGUMENT, "%.*s takes %zu arguments, but got %zu",
                    RP_SPAN(program->name), program->parameter_count, launch->argument_count);
  const rp_device *device = launch->memories[0]->device;
  for (size_t i = 0; i < program->parameter_count; i++) {
    const rp_buffer *argument = launch->arguments[i];
    const rp_shape *shape = &program->parameters[i].shape;
    if (!argument) return rp_error(RP_INVALID_ARGUMENT, "argument %zu is a null pointer", i);
    if (!fits(&argument->shape, shape))
      return rp_error(RP_INVALID_ARGUMENT, "argument %zu of %.*s must be %s, but is %s", i,
                      RP_SPAN(program->name), rp_shape_describe(shape).text,
                      rp_shape_describe(&argument->shape).text);
    if (argument->memory->device != device)
      return rp_error(RP_INVALID_ARGUMENT,
                      "argument %zu is on device %d, but %.*s runs on device %d", i,
                      argument->memory->device->ordinal, RP_SPAN(program->name), device->ordinal);
  }
  for (size_t i = 0; i < launch->kept_count; i++)
    if ((uint64_t)launch->kept[i] < program->parameter_count)
      e->arguments[launch->kept[i]].is_kept = true;
  return RP_OK;
}

static rp_status add_storage(execution *e, size_t index) {
  rp_buffer *result = e->results[index].result;
  size_t bytes = (size_t)result->shape.size_bytes;
  result->storage = rp_buffer_storage_create(result->memory->device, bytes);
  if (!result->storage) return rp_annotate(rp_allocation_failure(bytes), "for result %zu", index);
  e->job.result_bytes += (int64_t)bytes;
  return RP_OK;
}

static rp_status create_results(const rp_launch *launch, execution *e) {
  rp_status status = RP_OK;
  for (size_t i = 0; i < e->program->result_count && !status; i++) {
    const rp_port *port = &e->program->results[i];
    e->results[i].result = rp_buffer_create(launch->memories[port->memory_kind], &port->shape);
    if (!e->results[i].result) status = rp_out_of_memory();
    else if (port->donor < 0) status = add_storage(e, i);
  }
  return status;
}

// The functions from here to `commit` run under the runtime's lock.

// `count` devices would take turns on this thread.
static bool runs_inline(const rp_launch *launch, size_t count) {
  const rp_program *program = launch->program;
  if (program->needs_caller) return true;
  bool is_nested = rp_is_inside_run();
  if (!is_nested) {
    int64_t most_ns = count == 1 ? RP_INLINE_NS : RP_TAKE_TURNS_NS / (int64_t)count;
    bool is_short = program->cost_ns <= most_ns || (count == 1 && program->cost_ns < INT64_MAX &&
                                                    atomic_load(&program->was_brief));
    if (!is_short || program->stack_bytes > RP_INLINE_STACK_BYTES || program->devices_meet)
      return false;
    if (program->has_effects && launch->memories[0]->device->first) return false;
  }
  for (size_t i = 0; i < launch->argument_count; i++) {
    const rp_buffer *argument = launch->arguments[i];
    if (!rp_event_succeeded(argument->ready)) return false;
    // Waiting for earlier readers is cheaper than a copy.
    if (!is_nested && program->parameters[i].is_donated && argument->storage &&
        atomic_load(&argument->storage->uses) >= RP_QUEUED)
      return false;
  }
  return true;
}

static rp_status choose_donations(const rp_launch *launch, execution *e) {
  rp_status status = RP_OK;
  size_t count = launch->argument_count, clash = count;
  for (size_t i = 0; i < count; i++) {
    rp_buffer *argument = launch->arguments[i];
    slot *s = &e->arguments[i];
    s->is_given = e->program->parameters[i].is_donated && !s->is_kept && !argument->pins;
    if (!argument->storage && !status)
      status = rp_annotate(rp_buffer_deleted_error(), "it is argument %zu", i);
    if (s->is_given && argument->is_being_donated) clash = i;
    argument->is_being_donated |= s->is_given;
  }
  for (size_t i = 0; i < count; i++)
    if (!e->arguments[i].is_given && launch->arguments[i]->is_being_donated) clash = i;
  for (size_t i = 0; i < count; i++) launch->arguments[i]->is_being_donated = false;
  if (status || clash == count) return status;
  return rp_error(
      RP_INVALID_ARGUMENT,
      "argument %zu is a buffer that is donated in the same call, as in f(donate(a), a)", clash);
}

// A donor that others may still read is copied, to storage of the result's own.
static rp_status replace_shared_donors(const rp_launch *launch, execution *e, bool is_inline) {
  rp_status status = RP_OK;
  for (size_t i = 0; i < e->program->result_count && !status; i++) {
    int64_t donor = e->program->results[i].donor;
    if (donor < 0) continue;
    rp_buffer_storage *storage = launch->arguments[donor]->storage;
    rp_use uses = atomic_load(&storage->uses);
    bool is_alone = (is_inline ? uses : uses % RP_QUEUED) == RP_HELD;
    if (!e->arguments[donor].is_given || storage->is_view || !is_alone) status = add_storage(e, i);
  }
  return status;
}

static void commit(const rp_launch *launch, execution *e, bool is_inline) {
  e->use = is_inline ? RP_HELD : RP_QUEUED;
  for (size_t i = 0; i < launch->argument_count; i++) {
    rp_buffer *argument = launch->arguments[i];
    e->arguments[i].storage = rp_buffer_storage_retain(argument->storage, e->use);
    rp_job_add_input(&e->job, argument->ready);
    if (e->arguments[i].is_given)
      rp_buffer_storage_release(rp_buffer_take_storage(argument), RP_HELD);
  }
  for (size_t i = 0; i < e->program->result_count; i++) {
    rp_buffer *result = e->results[i].result;
    if (!result->storage) {
      result->storage =
          rp_buffer_storage_retain(e->arguments[e->program->results[i].donor].storage, RP_HELD);
      rp_accept_notes(result->storage);
    }
    e->results[i].storage = rp_buffer_storage_retain(result->storage, e->use);
    if (!is_inline) result->ready = rp_event_add_reader(&e->job.done);
  }
  if (!is_inline) rp_device_enqueue(launch->memories[0]->device, &e->job);
}

// One execution, on all of its devices that are in this process.
typedef struct {
  const rp_launch *launches;
  size_t count;
  execution **executions;
  rp_team *team; // Null for a lone device that exchanges nothing. Committed runs own it.
  bool spans_processes, is_inline, is_committed;
  bool is_next; // It is queued for one device, and has nothing to wait for.
} group;

static rp_status make_room(const group *g) {
  rp_status status = RP_OK;
  for (size_t i = 0; i < g->count && !status; i++)
    status = rp_device_make_room(g->launches[i].memories[0]->device);
  return status;
}

// Other processes will wait for this execution, so its refusal must take its place in the queues.
static void queue_refusal(group *g, rp_status refusal) {
  for (size_t i = 0; i < g->count; i++) {
    g->executions[i]->refusal = rp_status_copy(refusal);
    rp_device_enqueue(g->launches[i].memories[0]->device, &g->executions[i]->job);
  }
}

// All queues get their jobs under one hold of the lock. So any two executions are in the same
// order on every device, and the oldest can always run.
static rp_status schedule(group *g, rp_status status) {
  g->is_inline = !g->spans_processes;
  for (size_t i = 0; i < g->count && !status && g->is_inline; i++)
    g->is_inline = runs_inline(&g->launches[i], g->count);
  rp_status no_room = g->is_inline ? RP_OK : make_room(g);
  if (no_room) {
    rp_status_free(status);
    return no_room;
  }
  for (size_t i = 0; i < g->count && !status; i++) {
    status = choose_donations(&g->launches[i], g->executions[i]);
    if (!status) status = replace_shared_donors(&g->launches[i], g->executions[i], g->is_inline);
  }
  g->is_committed = !status || g->spans_processes;
  if (status && g->is_committed) queue_refusal(g, status);
  for (size_t i = 0; i < g->count && !status; i++) {
    if (i && !g->is_inline) rp_job_join(&g->executions[i]->job, &g->executions[0]->job);
    commit(&g->launches[i], g->executions[i], g->is_inline);
  }
  if (status || g->is_inline || g->team) return status;
  // A job stays first for a moment after it is done.
  const rp_job *job = &g->executions[0]->job, *first = g->launches->memories[0]->device->first;
  if (atomic_load(&first->done.is_ready)) first = first->next;
  g->is_next = first == job && !job->input_count;
  return status;
}

static rp_status form_team(group *g, const int64_t *device_ids) {
  const rp_program *program = g->launches->program;
  if (g->count == 1 && !program->exchanges) return RP_OK;
  int64_t own_id = g->launches->memories[0]->device->ordinal;
  rp_status status = rp_team_create(program, device_ids ? device_ids : &own_id, g->count, &g->team);
  if (status) return status;
  g->spans_processes = rp_team_spans_processes(g->team);
  for (size_t i = 0; i < g->count; i++) {
    rp_team_join(g->team, g->launches[i].number, &g->executions[i]->run, g->launches[i].host);
    g->executions[i]->job.has_effects |= g->spans_processes;
  }
  if (!g->spans_processes || !rp_is_inside_run()) return RP_OK;
  g->spans_processes = false;
  return rp_error(RP_FAILED_PRECONDITION,
                  "a callback cannot start an execution that involves other processes");
}

static void stop_all(const group *g) {
  for (size_t i = 0; i < g->count; i++) atomic_store(g->executions[i]->job.is_stopped, 1);
}

static void keep_first(rp_status *first, rp_status status) {
  if (*first) rp_status_free(status);
  else *first = status;
}

static void run_for_caller(void *data) {
  execution *e = data;
  e->outcome = rp_job_run(&e->job, RP_OK);
}

// Gives each execution from `first_delegated` on to a deputy, and runs the others on this thread.
static rp_status run_with_threads(const group *g, size_t first_delegated) {
  rp_caller caller = {0};
  // No callback of a program for several devices runs on the caller's thread, whose state in the
  // client, such as JAX's current mesh, is for all of them.
  if (g->count == 1) g->executions[0]->run.caller = &caller;
  for (size_t i = first_delegated; i < g->count; i++) {
    execution *e = g->executions[i];
    e->has_thread = true;
    e->delegated = (rp_caller_run){&caller, run_for_caller, e};
    rp_status status = rp_caller_delegate(&e->delegated);
    if (!status) continue;
    e->has_thread = false;
    e->run.caller = NULL;
    if (g->count > 1) rp_team_fail(g->team, status);
    else rp_status_free(status); // A lone device can do without.
  }
  for (size_t i = 0; i < g->count; i++)
    if (!g->executions[i]->has_thread) run_for_caller(g->executions[i]);

  rp_status first = RP_OK;
  while (!rp_caller_serve(&caller)) {
    keep_first(&first, rp_interrupted_error());
    stop_all(g);
  }
  for (size_t i = 0; i < g->count; i++) keep_first(&first, g->executions[i]->outcome);
  return first;
}

static bool wait_for_inputs(const rp_job *job) {
  for (size_t i = 0; i < job->input_count; i++)
    if (!rp_event_wait_interruptibly(job->inputs[i])) return false;
  return true;
}

// Devices that may wait for each other, or in the client's code, each get a thread for the time. So
// do those that would keep the caller from noticing an interrupt.
static rp_status run_inline(const group *g) {
  const rp_program *program = g->launches->program;
  bool is_ready = true;
  for (size_t i = 0; i < g->count && is_ready; i++)
    is_ready = wait_for_inputs(&g->executions[i]->job);
  bool spares_caller = (program->needs_caller && g->count > 1) ||
                       (program->cost_ns > RP_INTERRUPT_POLL_NS && rp_is_interruptible());
  if (is_ready && (spares_caller || (program->devices_meet && g->count > 1)))
    return run_with_threads(g, !spares_caller);
  rp_status first = RP_OK;
  for (size_t i = 0; i < g->count; i++)
    keep_first(&first,
               rp_job_run(&g->executions[i]->job, is_ready ? RP_OK : rp_interrupted_error()));
  return first;
}

// The client's callbacks must be done with before the launch returns. A run that is stopped before
// it begins calls none.
static rp_status await_all(const group *g) {
  rp_status first = RP_OK;
  bool is_interrupted = false;
  for (size_t i = 0; i < g->count; i++) {
    execution *e = g->executions[i];
    if (!is_interrupted && !rp_event_wait_interruptibly(&e->job.done)) {
      is_interrupted = true;
      stop_all(g);
    }
    if (!is_interrupted || atomic_load(&e->has_begun))
      keep_first(&first, rp_event_await(&e->job.done));
  }
  return first;
}

// A loop of unknown length cannot run inline, however short it turns out to be. But if it probably
// is, its caller need not go to sleep and be woken.
static void spin_if_brief(const group *g) {
  const rp_program *program = g->launches->program;
  const rp_job *job = &g->executions[0]->job;
  if (!atomic_load(&program->was_brief) || !g->is_next || program->options.threads == 1) return;
  int64_t since = rp_now_ns();
  for (int64_t step = 0; !atomic_load(&job->done.is_ready); step++)
    if (rp_spin(step) && rp_now_ns() - since > RP_BRIEF_NS) return;
}

// Leaves the failure to the events, as if the executions had been queued.
static void fail_results(group *g, rp_status failure) {
  for (size_t i = 0; i < g->count && g->is_inline; i++) {
    execution *e = g->executions[i];
    rp_event_set(&e->job.done, rp_status_copy(failure));
    rp_runtime_lock();
    for (size_t k = 0; k < g->launches->program->result_count; k++)
      e->results[k].result->ready = rp_event_add_reader(&e->job.done);
    rp_runtime_unlock();
  }
  g->is_inline = false;
  rp_status_free(failure);
}

static void let_go(const rp_launch *launch) {
  if (launch->release) launch->release(launch->attachment);
  rp_free(launch->host);
}

static rp_status create_and_start(group *g, const int64_t *device_ids) {
  for (size_t i = 0; i < g->count; i++)
    if (!(g->executions[i] = create_execution(&g->launches[i]))) return rp_out_of_memory();
  rp_status status = form_team(g, device_ids);
  for (size_t i = 0; i < g->count && !status; i++) {
    status = check_arguments(&g->launches[i], g->executions[i]);
    if (!status) status = create_results(&g->launches[i], g->executions[i]);
  }
  rp_runtime_lock();
  status = schedule(g, status);
  rp_runtime_unlock();
  if (status) return status;
  if (g->is_inline) status = run_inline(g);
  else if (g->launches->program->needs_caller) status = await_all(g);
  else spin_if_brief(g);
  if (!status || !rp_interrupt_poll()) return status;
  fail_results(g, status); // The client has an exception of its own to raise.
  return RP_OK;
}

static void hand_over(const group *g, size_t index, bool has_failed, rp_buffer **results,
                      rp_event **done) {
  execution *e = g->executions[index];
  if (!e) {
    let_go(&g->launches[index]);
    return;
  }
  if (!g->is_committed) {
    e->run.member = NULL;
    rp_status_free(run_execution(&e->job, rp_out_of_memory())); // Only to let go of what it holds.
  }
  for (size_t i = 0; i < g->launches->program->result_count; i++) {
    if (has_failed) rp_buffer_destroy(e->results[i].result);
    else results[i] = e->results[i].result;
  }
  if (done && !has_failed) *done = g->is_inline ? rp_event_done() : &e->job.done;
  if (!done || has_failed || g->is_inline) rp_event_release(&e->job.done);
}

rp_status rp_launch_start_all(const rp_launch *launches, size_t count, const int64_t *device_ids,
                              rp_buffer **const *results, rp_event **done) {
  execution *few[RP_FEW_DEVICES] = {0};
  group g = {launches, count, count <= RP_FEW_DEVICES ? few : rp_calloc(count, sizeof(void *))};
  if (!g.executions) {
    for (size_t i = 0; i < count; i++) let_go(&launches[i]);
    return rp_out_of_memory();
  }
  rp_status status = count ? create_and_start(&g, device_ids) : RP_OK;
  if (g.team && !g.is_committed) rp_team_destroy(g.team);
  for (size_t i = 0; i < count; i++)
    hand_over(&g, i, status != RP_OK, results ? results[i] : NULL, done ? &done[i] : NULL);
  if (g.executions != few) rp_free((void *)g.executions);
  return status;
}
